//! Which version a file gets: the oldest one whose readers give its answers.
//!
//! An old reader ignores entries that it does not know. So the rule lists what version 1 knew, and
//! anything else makes a file newer without being mentioned here.

use super::value::{Item, Value};

/// The newest version.
pub(crate) const VERSION: u32 = 2;

const METRICS: &str = "chebyshev correlation cosine euclidean gower hamming haversine_km jaccard \
    manhattan precomputed";
const METHODS: &str = "fuzzy_cmeans gmm kmeans kmedoids";
/// The last five came later, but change no prediction.
const SCHEMA: &str = "n_columns columns encodings metric gower_weights standardize row_order units";

pub(super) fn oldest_for(value: &Value) -> u32 {
    if matches!(value, Value::Item(item) if fits_version_1(item)) { 1 } else { VERSION }
}

/// The entries of a kind's state in version 1.
fn known_entries(kind: &str) -> Option<&'static [&'static str]> {
    const FLAT: &str = "labels n_clusters n_iter converged";
    const CENTERS: &str = "centers scaled_centers scales";
    const ROWS: &str =
        "exemplar_rows exemplar_indices scales gower_types gower_weights gower_ranges";
    const TREE: &str = "threshold max_subclusters criterion branching scales n_seen n_rebuilds \
        tree_columns node_sizes entry_means entry_weights entry_deviations";
    Some(match kind {
        "birch" => &[FLAT, CENTERS, TREE],
        "birch_subclusters" | "kmeans" => &[FLAT, CENTERS, "inertia"],
        "birch_tree" => &[TREE],
        "choice" => &["k ks scores objectives"],
        "cut" => &[FLAT],
        "dbscan" => &[FLAT, ROWS, "is_core eps min_pts core_labels"],
        "dendrogram" | "diana" => &["Z coefficient"],
        "fuzzy_cmeans" => {
            &[FLAT, CENTERS, "m n_distinct memberships objective partition_coefficient"]
        }
        "gmm" => &[
            FLAT,
            "covariance weights means covariances log_likelihood n_parameters bic aic collapsed",
            "history",
        ],
        "hdbscan" => &[FLAT, ROWS, "probabilities outlier_scores Z min_cluster_size reaches"],
        "kmedoids" => &[FLAT, ROWS, "medoids cost"],
        "monothetic" => &[FLAT, "questions values"],
        "online_kmeans" => {
            &["k forget is_random seed n_seen n_columns is_seeded rows weights n_spare"]
        }
        _ => return None,
    })
}

fn fits_version_1(Item { kind, schema, state, .. }: &Item) -> bool {
    let Some(known) = known_entries(kind) else { return false };
    let lists = |names: &str, name: &str| names.split(' ').any(|listed| listed == name);
    let schema_fits = schema.iter().flatten().all(|(name, value)| match &name[..] {
        "longitude" => value.as_count() == Some(1),
        name => lists(SCHEMA, name),
    });
    let state_fits = state.iter().all(|(name, value)| match (&name[..], value) {
        // A dendrogram's leaf names change no answer.
        ("names", _) if matches!(&kind[..], "dendrogram" | "diana") => true,
        ("best", Value::Item(best)) => fits_version_1(best),
        ("metric", Value::Text(metric)) => lists(METRICS, metric),
        ("method", Value::Text(method)) => lists(METHODS, method),
        ("steps", _) => value.as_slice::<f64>().is_some_and(|all| all.iter().all(|&x| x == 0.0)),
        (name, _) => known.iter().any(|names| lists(names, name)),
    });
    schema_fits && state_fits
}
