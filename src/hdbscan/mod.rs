//! HDBSCAN (Campello, Moulavi, Zimek and Sander, 2015), exact and in linear memory.
//!
//! A row's *core distance* is the smallest radius that holds `min_pts` rows, itself included. The
//! *mutual reachability* of two rows is the largest of their distance and their core distances.
//! Single linkage on it holds DBSCAN's clusters at every radius, and the most stable of them are
//! selected. Equal edges are removed together, so the partition does not depend on row order.

mod cells;
mod condensed;
mod eps;
mod leaves;
mod repeats;
mod resolution;
mod sample;
mod selection;

use std::borrow::Cow;
use std::collections::HashMap;

use self::condensed::{CondensedTree, share_of_peak};
pub use self::eps::{EpsOptions, EpsSummary, k_distances, scan_eps};
use self::leaves::Leaves;
use self::repeats::Hierarchy;
pub(crate) use self::repeats::first_copies;
pub(crate) use self::sample::Sample;
pub use self::selection::Selection;
use crate::data::weights::Quorum;
use crate::error::ensure;
use crate::graph::{Edge, attach};
use crate::metric::Dataset;
use crate::neighbors::{Components, Index, PredictCache, Workload, search_model};
use crate::run::Run;
use crate::{Dendrogram, Exemplars, Input, Metric, NOISE, Result, SparseRows, memory};

/// The options of [`hdbscan`].
#[derive(Debug, Clone, Default)]
pub struct HdbscanOptions<'a> {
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
    /// Under [`Selection::Eom`], a cluster with more rows gives way to its parts.
    pub max_cluster_size: Option<usize>,
    /// What each row counts for: whole weights give the answer of repeated rows. A row of weight 0
    /// is labelled as a new row would be.
    pub sample_weight: Option<&'a [f64]>,
    /// Gives each column unit variance first; distances are then in those units.
    pub standardize: bool,
    /// Takes equal rows as infinitely dense and rounded values as exact, as the paper and
    /// scikit-learn do. Each set of `min_pts` equal rows then tends to become a cluster.
    pub literal_repeats: bool,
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
    /// The fewest rows that a cluster may have.
    pub min_cluster_size: usize,
    /// What [`Self::predict`] needs. That keeps an index of it, so change only a clone.
    pub model: HdbscanModel<'static>,
    pub(crate) cache: PredictCache,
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
    /// The training rows, but for those without weight and nearly empty ones.
    pub rows: Exemplars<'a>,
    /// Each training row's cluster.
    pub labels: Cow<'a, [i32]>,
    /// For each cluster, how near to one of its rows a new row must be: the smallest mutual
    /// reachability that holds it together, and at least `selection_eps`.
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
        // As an unsigned cluster, noise comes after every cluster.
        let label = |(distance, cluster)| label_within(&self.reaches, distance, cluster as i32);
        if let Some(known) = self.rows.graph_from(&x, run)? {
            ensure!(self.labels.len() == known.n_columns(), "the model needs a label for each row");
            let nearest = |row| {
                let clusters =
                    known.entries(row).map(|(at, to)| (to, self.labels[at as usize] as u32));
                clusters.reduce(|a, b| if b < a { b } else { a }).map_or(NOISE, label)
            };
            return Ok((0..known.n_rows()).map(nearest).collect());
        }
        memory::require(48.0 * x.n_rows() as f64, "predict")?;
        let nearest = |index: &Index, labels: &Components| index.nearest_components(labels, run);
        let model = (&self.rows, &self.labels[..]);
        let Some(nearest) = search_model(model, cache, &x, Workload::Nearest(2), nearest, run)?
        else {
            return Ok(vec![NOISE; x.n_rows()]);
        };
        let mut labels: Vec<i32> = nearest.into_iter().map(label).collect();
        if matches!(self.rows.metric, Metric::Gower(_)) {
            self.label_training_rows(&x, &mut labels, run)?;
        }
        Ok(labels)
    }

    /// Lets each cluster of equal rows, which has no extent, reach a thousandth of the way to the
    /// next row of its `tree`, so that rounding does not make a copy noise. A fit has done this.
    pub fn widen_reaches(&mut self, tree: &Dendrogram) {
        let n_rows = tree.n_rows();
        if !self.reaches.contains(&0.0) {
            return;
        }
        // For each node, the first level above it that is not 0.
        let mut gaps = vec![f64::INFINITY; 2 * n_rows - 1];
        for (at, merge) in tree.merges().iter().enumerate().rev() {
            let gap = if merge.height > 0.0 { merge.height } else { gaps[n_rows + at] };
            (gaps[merge.left as usize], gaps[merge.right as usize]) = (gap, gap);
        }
        let nearest = gaps.iter().copied().fold(f64::INFINITY, f64::min);
        for (&label, gap) in self.labels.iter().zip(gaps) {
            if let Some(reach @ 0.0) = self.reaches.to_mut().get_mut(label as usize) {
                *reach =
                    [gap, nearest].into_iter().find(|gap| gap.is_finite()).unwrap_or(0.0) / 1e3;
            }
        }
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

/// The label of a row's nearest training row if that is within its cluster's reach, up to rounding.
pub(crate) fn label_within(reaches: &[f64], distance: f64, label: i32) -> i32 {
    let is_near = reaches.get(label as usize).is_some_and(|reach| distance <= reach * (1.0 + 1e-9));
    if is_near { label } else { NOISE }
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
    if let Some(most) = options.max_cluster_size {
        ensure!(most >= 1, "max_cluster_size must be at least 1, but is {most}");
    }
    let weights = options.sample_weight;
    let dataset = Dataset::new(x, options.metric.as_ref(), options.standardize, weights, run)?;
    memory::require(
        if weights.is_some() { 360.0 } else { 170.0 } * dataset.len() as f64,
        "hdbscan",
    )?;
    let sample = &Sample::new(&dataset, weights, run)?;
    let (fit, edges, cores) = fit_sample(sample, min_cluster_size, options, run)?;
    if sample.absent.is_empty() {
        Ok(fit)
    } else {
        add_absent_rows(fit, (&edges, &cores), sample, run)
    }
}

/// Graph, spanning tree, condensed tree, selection. Also gives the tree's edges and core distances.
fn fit_sample(
    sample: &Sample,
    min_cluster_size: usize,
    options: &HdbscanOptions,
    run: &Run,
) -> Result<(Hdbscan, Vec<Edge>, Vec<f64>)> {
    let (dataset, n_rows) = (sample.whole, sample.len());
    let min_pts = options.min_pts.unwrap_or(sample.total_weight().min(min_cluster_size as f64));
    let (quorum, distances) = (sample.quorum(min_pts)?, sample.distances(run)?);
    let (spanning, cores) = distances.reachability_tree(&quorum, run)?;
    run.phase("selecting clusters", 0);
    let (tree, edges) = (spanning.dendrogram(run)?, spanning.into_edges(run)?);
    let leaves = &Leaves::new(sample, min_cluster_size);
    let twinned = leaves.with_twins(&edges, &cores, run)?;
    let (all_edges, full_tree) = twinned.as_ref().map_or((&edges, &tree), |own| (&own.0, &own.1));
    let mut condensed = CondensedTree::new(full_tree, leaves, None, run)?;
    if !options.literal_repeats {
        let are_counts = sample.weights.iter().flatten().all(|weight| weight.fract() == 0.0);
        let found = Hierarchy {
            sample,
            leaves,
            distances: &distances,
            min_pts: if are_counts { (neighbors_needed(min_pts)? + 1) as f64 } else { min_pts },
            cores: &cores,
            edges: all_edges,
            tree: full_tree,
        };
        condensed = found.condense_again(&condensed, run)?.unwrap_or(condensed);
    }
    drop((distances, twinned));
    let options =
        &HdbscanOptions { selection_eps: dataset.radius(options.selection_eps), ..options.clone() };
    let ((flat, outlier_scores), rows) = run.join(
        n_rows > 1 << 14,
        || Ok((condensed.select(options), condensed.outlier_scores())),
        || dataset.keep(&sample.rows, run),
    )?;
    let selection::Flat { labels, probabilities, reaches } = flat;
    let n_clusters = reaches.len();
    let mut model = HdbscanModel { rows, labels: labels.clone().into(), reaches: reaches.into() };
    model.widen_reaches(&tree);
    let cache = PredictCache::default();
    Ok((
        Hdbscan {
            labels,
            n_clusters,
            probabilities,
            outlier_scores,
            tree,
            min_cluster_size,
            model,
            cache,
        },
        edges,
        cores,
    ))
}

/// Extends a fit of the sample. The others are labelled as `predict` would label them, and are
/// scored like their nearest row, less for being outside its core distance.
fn add_absent_rows(
    mut fit: Hdbscan,
    (edges, cores): (&[Edge], &[f64]),
    sample: &Sample,
    run: &Run,
) -> Result<Hdbscan> {
    let anchors = sample.anchors((&fit.labels, cores), run)?;
    let outcome = |&(row, distance): &(u32, f64)| {
        let (row, reaches) = (row as usize, &fit.model.reaches);
        let label = label_within(reaches, distance, fit.labels[row]);
        let share = share_of_peak(cores[row], distance);
        let probability = if label == NOISE { 0.0 } else { share * fit.probabilities[row] };
        (label, probability, 1.0 - share * (1.0 - fit.outlier_scores[row]))
    };
    let others: Vec<_> = anchors.iter().map(outcome).collect();
    fit.labels = sample.spread(fit.labels, others.iter().map(|other| other.0));
    fit.probabilities = sample.spread(fit.probabilities, others.iter().map(|other| other.1));
    fit.outlier_scores = sample.spread(fit.outlier_scores, others.iter().map(|other| other.2));
    let anchors = anchors.iter().map(|&(row, distance)| (row, distance.max(cores[row as usize])));
    let edges = attach(edges, (&sample.rows, &sample.absent), anchors);
    fit.tree = Dendrogram::from_edges(sample.whole.len(), &edges, run)?;
    Ok(fit)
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
