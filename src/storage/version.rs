//! Which version a file gets: the oldest one whose readers give its answers.
//!
//! An old reader ignores entries that it does not know. So the rule lists what version 1 knew, and
//! anything else makes a file newer without being mentioned here.

use super::value::{Item, Value};

/// The newest version.
pub(crate) const VERSION: u32 = 2;

const KINDS: &str = "birch birch_subclusters birch_tree choice cut dbscan dendrogram diana \
    fuzzy_cmeans gmm hdbscan kmeans kmedoids monothetic online_kmeans";
const METRICS: &str = "chebyshev correlation cosine euclidean gower hamming haversine_km jaccard \
    manhattan precomputed";
const STATE: &str = "Z aic best bic branching centers coefficient collapsed converged core_labels \
    cost covariance covariances criterion entry_deviations entry_means entry_weights eps \
    exemplar_indices exemplar_rows forget gower_ranges gower_types gower_weights history inertia \
    is_core is_random is_seeded k ks labels log_likelihood m max_subclusters means medoids \
    memberships method min_cluster_size min_pts n_clusters n_columns n_distinct n_iter \
    n_parameters n_rebuilds n_seen n_spare node_sizes objective objectives outlier_scores \
    partition_coefficient probabilities questions reaches rows scaled_centers scales scores seed \
    threshold tree_columns values weights";
/// The last four came later, but change no prediction.
const SCHEMA: &str = "n_columns columns encodings metric gower_weights standardize row_order";

pub(super) fn oldest_for(value: &Value) -> u32 {
    if matches!(value, Value::Item(item) if fits_version_1(item)) { 1 } else { VERSION }
}

fn fits_version_1(Item { kind, schema, state, .. }: &Item) -> bool {
    let lists = |names: &str, name: &str| names.split(' ').any(|listed| listed == name);
    let schema_fits = schema.iter().flatten().all(|(name, value)| match &name[..] {
        "longitude" => value.as_count() == Some(1),
        name => lists(SCHEMA, name),
    });
    let state_fits = state.iter().all(|(name, value)| match (&name[..], value) {
        (_, Value::Null) => true,
        ("best", Value::Item(best)) => fits_version_1(best),
        ("metric", Value::Text(metric)) => lists(METRICS, metric),
        ("steps", _) => value.as_slice::<f64>().is_some_and(|all| all.iter().all(|&x| x == 0.0)),
        (name, _) => lists(STATE, name),
    });
    lists(KINDS, kind) && schema_fits && state_fits
}
