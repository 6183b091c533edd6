//! HDBSCAN (Campello, Moulavi, Zimek and Sander, 2015), exact and in linear memory.
//!
//! A row's *core distance* is the smallest radius that holds `min_pts` rows, itself included. The
//! *mutual reachability* of two rows is the largest of their distance and their core distances.
//! Single linkage on it holds DBSCAN's clusters at every radius, and the most stable of them are
//! selected. Equal edges are removed together, so the partition does not depend on row order.

mod condensed;
mod eps;
mod selection;

use std::borrow::Cow;
use std::collections::HashMap;

use self::condensed::CondensedTree;
pub use self::eps::{EpsOptions, EpsSummary, k_distances, scan_eps};
pub use self::selection::Selection;
use crate::error::ensure;
use crate::metric::{Dataset, all};
use crate::neighbors::spanning::reachability_tree;
use crate::neighbors::{Components, Index, PredictCache, Workload, search_model};
use crate::run::Run;
use crate::weights::Quorum;
use crate::{Dendrogram, Exemplars, Input, Metric, NOISE, Result, SparseRows, memory};

/// The options of [`hdbscan`].
#[derive(Debug, Clone, Default)]
pub struct HdbscanOptions {
    /// How many rows, its own included, a row's core distance must hold. More makes more noise.
    /// `None` is `min_cluster_size`, or all rows if there are fewer.
    pub min_pts: Option<f64>,
    /// `None` is Euclidean, but refuses input that looks like a distance matrix.
    pub metric: Option<Metric>,
    /// Which clusters of the hierarchy to take.
    pub selection: Selection,
    /// Clusters that split at a distance below this stay whole.
    pub selection_eps: f64,
    /// Whether the root of the hierarchy may be the answer.
    pub allow_single_cluster: bool,
    /// Gives each column unit variance first; distances are then in those units.
    pub standardize: bool,
}

/// The result of [`hdbscan`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Hdbscan {
    /// Each row's cluster, numbered by first row, or [`NOISE`].
    pub labels: Vec<i32>,
    /// The number of clusters.
    pub n_clusters: usize,
    /// How firmly each row belongs to its cluster, up to 1. It is 0 for noise.
    pub probabilities: Vec<f64>,
    /// Each row's GLOSH score, from 0 at a peak of density to 1 for an outlier.
    pub outlier_scores: Vec<f64>,
    /// Single linkage on mutual reachability.
    pub tree: Dendrogram,
    /// What [`Self::predict`] needs. That keeps an index of it, so change only a clone.
    pub model: HdbscanModel<'static>,
    cache: PredictCache,
}

impl Hdbscan {
    /// See [`HdbscanModel::predict`].
    pub fn predict<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        self.model.predict_cached(x, Some(&self.cache))
    }
}

/// The training rows of an [`Hdbscan`] fit, noise included.
#[derive(Debug, Clone, PartialEq)]
pub struct HdbscanModel<'a> {
    /// The training rows.
    pub rows: Exemplars<'a>,
    /// Each training row's cluster.
    pub labels: Cow<'a, [i32]>,
    /// For each cluster, the smallest mutual reachability that holds it together.
    pub reaches: Cow<'a, [f64]>,
}

impl HdbscanModel<'_> {
    /// For each new row, the cluster of its nearest training row if that is within the cluster's
    /// reach, or [`NOISE`]. Of equally near rows, the one in the lowest cluster counts.
    pub fn predict<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        self.predict_cached(x, None)
    }

    /// [`Self::predict`] with a cache that serves this model alone, if one is given.
    pub fn predict_cached<'a>(
        &self,
        x: impl Into<Input<'a>>,
        cache: Option<&PredictCache>,
    ) -> Result<Vec<i32>> {
        let (run, x) = (&Run::current(), x.into());
        let known = i64::from(NOISE)..self.reaches.len() as i64;
        ensure!(
            cache.is_some_and(PredictCache::is_filled)
                || self.labels.iter().all(|&label| known.contains(&label.into()))
                    && self.reaches.iter().all(|&reach| reach >= 0.0),
            "the model needs a non-negative reach for each cluster"
        );
        memory::require(48.0 * x.n_rows() as f64, "predict")?;
        let nearest = |index: &Index, labels: &Components| index.nearest_components(labels, run);
        let model = (&self.rows, &self.labels[..]);
        let Some(nearest) = search_model(model, cache, &x, Workload::Nearest(2), nearest, run)?
        else {
            return Ok(vec![NOISE; x.n_rows()]);
        };
        let label = |(distance, cluster): (f64, u32)| match self.reaches.get(cluster as usize) {
            Some(&reach) if distance <= reach => cluster as i32,
            _ => NOISE,
        };
        let mut labels: Vec<i32> = nearest.into_iter().map(label).collect();
        if matches!(self.rows.metric, Metric::Gower(_)) {
            self.label_training_rows(&x, &mut labels, run)?;
        }
        Ok(labels)
    }

    /// Gives rows that equal a training row its label. Missing cells can make another row as near.
    fn label_training_rows(&self, x: &Input, labels: &mut [i32], run: &Run) -> Result<()> {
        let kept = self.rows.rows.borrowed().into_sparse(run)?;
        let x = &x.borrowed().into_features(run)?.into_sparse(run)?;
        let cells = |rows: &SparseRows, row: usize| -> Result<Vec<(u32, u64)>> {
            run.check()?;
            let bits = |cell: f64| if cell.is_nan() { u64::MAX } else { cell.to_bits() };
            Ok(rows.entries(row).map(|(column, cell)| (column, bits(cell))).collect())
        };
        let mut known = HashMap::new();
        for (row, &label) in self.labels.iter().enumerate() {
            known.entry(cells(&kept, row)?).or_insert(label);
        }
        for (row, label) in labels.iter_mut().enumerate() {
            *label = known.get(&cells(x, row)?).copied().unwrap_or(*label);
        }
        Ok(())
    }
}

/// Finds dense clusters of any shape and of differing densities, with no radius to choose.
///
/// Takes about O(n log n) time in few dimensions and O(n² d) in many, and O(n d) memory.
///
/// ```
/// use fast_cluster::{hdbscan, ndarray::array};
///
/// let x = array![[0.0], [0.1], [0.2], [10.0], [11.0], [12.0], [50.0]];
/// let fit = hdbscan(x.view(), 3, &Default::default())?;
/// assert_eq!(fit.labels, [0, 0, 0, 1, 1, 1, -1]);
/// assert_eq!(fit.predict(array![[13.0], [1.0]].view())?, [1, -1]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn hdbscan<'a>(
    x: impl Into<Input<'a>>,
    min_cluster_size: usize,
    options: &HdbscanOptions,
) -> Result<Hdbscan> {
    fit(x.into(), min_cluster_size, options)
}

fn fit(x: Input, min_cluster_size: usize, options: &HdbscanOptions) -> Result<Hdbscan> {
    let run = &Run::current();
    let selection_eps = options.selection_eps;
    ensure!(
        min_cluster_size >= 2,
        "min_cluster_size must be at least 2, but is {min_cluster_size}"
    );
    ensure!(
        selection_eps >= 0.0 && selection_eps.is_finite(),
        "selection_eps must be a non-negative finite number, but is {selection_eps:?}"
    );
    let dataset = Dataset::new(x, options.metric.as_ref(), options.standardize, None, run)?;
    let n_rows = dataset.len();
    let k = match options.min_pts {
        Some(min_pts) => neighbors_within(n_rows, min_pts)?,
        None => min_cluster_size.min(n_rows) - 1,
    };
    memory::require(128.0 * n_rows as f64, "hdbscan")?;
    let (edges, _) = reachability_tree(&*dataset.space(run)?, k, run)?;
    run.phase("selecting clusters", 0);
    let tree =
        Dendrogram::from_joins(n_rows, edges.into_iter().map(|e| (e.a, e.b, e.length)), run)?;
    let condensed = CondensedTree::new(&tree, min_cluster_size, run)?;
    let ((flat, outlier_scores), rows) = run.join(
        n_rows > 1 << 14,
        || Ok((condensed.select(options, min_cluster_size), condensed.outlier_scores())),
        || dataset.keep(&all(n_rows), run),
    )?;
    let selection::Flat { labels, probabilities, reaches } = flat;
    let n_clusters = reaches.len();
    let model = HdbscanModel { rows, labels: labels.clone().into(), reaches: reaches.into() };
    Ok(Hdbscan {
        labels,
        n_clusters,
        probabilities,
        outlier_scores,
        tree,
        model,
        cache: PredictCache::default(),
    })
}

/// How many other rows make a row core, as DBSCAN counts them.
fn neighbors_needed(min_pts: f64) -> Result<usize> {
    let needed = Quorum::new(min_pts, None)?.needed;
    Ok(usize::try_from(needed.saturating_sub(1)).unwrap_or(usize::MAX))
}

/// [`neighbors_needed`], where every row must have that many.
fn neighbors_within(n_rows: usize, min_pts: f64) -> Result<usize> {
    let k = neighbors_needed(min_pts)?;
    ensure!(k < n_rows, "min_pts must be at most the number of rows, {n_rows}, but is {min_pts}");
    Ok(k)
}
