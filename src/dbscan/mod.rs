//! DBSCAN (Ester, Kriegel, Sander and Xu, 1996), exact and in linear memory.
//!
//! A row is *core* when the weight within `eps`, its own included, reaches `min_pts`. Core rows
//! within `eps` of each other share a cluster. Clusters are numbered by their first core row, and
//! any other row joins the lowest-numbered cluster that has a core row within `eps`.

mod border;
mod graph;
mod numbering;
mod pairs;
mod tree_cores;
mod tree_edges;

use std::borrow::Cow;

use self::tree_cores::Role;
use crate::data::weights::Quorum;
use crate::error::ensure;
use crate::graph::Distances;
use crate::kernel::Norm;
use crate::metric::{Dataset, Geometry, Space};
use crate::neighbors::{Components, Distinct, Index, KdTree, PredictCache, Workload, search_model};
use crate::run::Run;
use crate::{Exemplars, Input, Metric, NOISE, Result, memory};

/// The options of [`dbscan`].
#[derive(Debug, Clone, Default)]
pub struct DbscanOptions<'a> {
    /// `None` is Euclidean, but refuses input that looks like a distance matrix.
    pub metric: Option<Metric>,
    /// What each row counts for. A row of weight 0 is labelled, but is never core.
    pub sample_weight: Option<&'a [f64]>,
    /// Gives each column unit variance first; `eps` is then in those units.
    pub standardize: bool,
}

/// The result of [`dbscan`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Dbscan {
    /// Each row's cluster, from 0, or [`NOISE`].
    pub labels: Vec<i32>,
    /// The number of clusters.
    pub n_clusters: usize,
    /// Which rows are core.
    pub is_core: Vec<bool>,
    /// The weight that makes a row core.
    pub min_pts: f64,
    /// What [`Self::predict`] needs. That keeps an index of it, so change only a clone.
    pub model: DbscanModel<'static>,
    pub(crate) cache: PredictCache,
}

impl Dbscan {
    /// Which rows belong to a cluster without being core.
    pub fn is_border(&self) -> Vec<bool> {
        self.labels
            .iter()
            .zip(&self.is_core)
            .map(|(&label, &core)| label != NOISE && !core)
            .collect()
    }

    /// Which rows belong to no cluster.
    pub fn is_noise(&self) -> Vec<bool> {
        self.labels.iter().map(|&label| label == NOISE).collect()
    }

    /// See [`DbscanModel::predict`].
    pub fn predict<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        self.model.predict_cached(x, Some(&self.cache))
    }
}

/// The core rows of a [`Dbscan`] fit.
#[derive(Debug, Clone, PartialEq)]
pub struct DbscanModel<'a> {
    /// The radius of the fit.
    pub eps: f64,
    /// The core rows.
    pub cores: Exemplars<'a>,
    /// Each core row's cluster.
    pub core_labels: Cow<'a, [i32]>,
}

impl DbscanModel<'_> {
    /// For each new row, the lowest-numbered cluster with a core row within `eps`, or [`NOISE`].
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
        check_eps(self.eps)?;
        let radius = self.cores.radius(self.eps);
        if let Some(known) = self.cores.graph_from(&x, run)? {
            ensure!(
                self.core_labels.len() == known.n_columns(),
                "the model needs a label for each core row"
            );
            return graph::predict(&known, &self.core_labels, radius, run);
        }
        let label = |index: &Index, cores: &Components| {
            let labels =
                border::labels(index, index.largest_key_within(radius), cores, |_| None, run)?;
            Ok(numbering::to_row_order(index.row_ids(), &labels, |_| false, run)?.0)
        };
        let model = (&self.cores, &self.core_labels[..]);
        let labels = search_model(model, cache, &x, Workload::Radius(radius), label, run)?;
        Ok(labels.unwrap_or_else(|| vec![NOISE; x.n_rows()]))
    }
}

/// Finds dense clusters of any shape, and leaves the other rows as noise.
///
/// Takes about O(n log n) time in few dimensions and up to O(n² d) in many, and O(n d) memory
/// whatever `eps` is.
///
/// ```
/// use fast_cluster::{dbscan, ndarray::array};
///
/// let x = array![[0.0, 0.0], [0.0, 1.0], [9.0, 9.0], [9.0, 8.0], [4.0, 4.0]];
/// let fit = dbscan(x.view(), 1.5, 2, &Default::default())?;
/// assert_eq!(fit.labels, [0, 0, 1, 1, -1]);
/// assert_eq!(fit.predict(array![[8.0, 8.0]].view())?, [1]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn dbscan<'a>(
    x: impl Into<Input<'a>>,
    eps: f64,
    min_pts: impl Into<f64>,
    options: &DbscanOptions,
) -> Result<Dbscan> {
    fit(x.into(), eps, min_pts.into(), options)
}

fn fit(x: Input, eps: f64, min_pts: f64, options: &DbscanOptions) -> Result<Dbscan> {
    let run = &Run::current();
    let DbscanOptions { metric, sample_weight, standardize } = options;
    check_eps(eps)?;
    let dataset = Dataset::new(x, metric.as_ref(), *standardize, *sample_weight, run)?;
    memory::require(32.0 * dataset.len() as f64, "dbscan")?;
    let Labelling { labels, is_core, n_clusters } =
        label_dataset(&dataset, (eps, min_pts), *sample_weight, run)?;
    let (cores, core_labels) = numbering::core_rows(&labels, &is_core, run)?;
    let model =
        DbscanModel { eps, cores: dataset.keep(&cores, run)?, core_labels: core_labels.into() };
    Ok(Dbscan { labels, n_clusters, is_core, min_pts, model, cache: PredictCache::default() })
}

/// DBSCAN on any kind of input. Nearly empty rows count for nothing.
pub(crate) fn label_dataset(
    dataset: &Dataset,
    (eps, min_pts): (f64, f64),
    weights: Option<&[f64]>,
    run: &Run,
) -> Result<Labelling> {
    let (mut quorum, radius) = (Quorum::new(min_pts, weights)?, dataset.radius(eps));
    for row in dataset.nearly_empty_rows(weights, run)? {
        quorum.shares.get_or_insert_with(|| vec![1; dataset.len()])[row as usize] = 0;
    }
    let space = match Distances::of(dataset, run)? {
        Distances::All(space) => space,
        Distances::Known(known) => return graph::label(&known, radius, &quorum, run),
    };
    // In few dimensions the tree takes a crowd of equal rows as one.
    let may_merge = weights.is_none() && dataset.input.n_columns() > 3;
    let distinct = if may_merge { Distinct::if_repetitive(&*space, run)? } else { None };
    match space.geometry().zip(distinct) {
        Some((geometry, distinct)) => label_distinct(geometry, &distinct, (radius, min_pts), run),
        None => label(&*space, radius, &quorum, run),
    }
}

pub(crate) fn check_eps(eps: f64) -> Result<()> {
    ensure!(eps > 0.0 && eps.is_finite(), "eps must be a positive finite number, but is {eps:?}");
    Ok(())
}

pub(crate) struct Labelling {
    pub(crate) labels: Vec<i32>,
    pub(crate) is_core: Vec<bool>,
    pub(crate) n_clusters: usize,
}

/// DBSCAN on checked input, by whichever strategy is faster.
pub(crate) fn label(space: &dyn Space, eps: f64, quorum: &Quorum, run: &Run) -> Result<Labelling> {
    let index = &Index::among(space, Workload::Radius(eps), run)?;
    let (ids, limit) = (index.row_ids(), index.largest_key_within(eps));
    let (labels, is_core, n_clusters) = match index.tree() {
        Some((tree, norm)) => {
            TreeSearch { tree, norm, limit }.label(index, quorum.reordered(ids), run)?
        }
        None => pairs::label(index, limit, &quorum.reordered(ids), run)?,
    };
    let (labels, is_core) = numbering::to_row_order(ids, &labels, |at| is_core[at], run)?;
    Ok(Labelling { labels, is_core, n_clusters })
}

/// Labels each set of equal rows as one row of greater weight.
fn label_distinct(
    geometry: &Geometry,
    distinct: &Distinct,
    (eps, min_pts): (f64, f64),
    run: &Run,
) -> Result<Labelling> {
    let quorum = Quorum::of_copies(min_pts, distinct.rows.iter().map(|&row| distinct.count(row)))?;
    let found = label(&geometry.among(&distinct.rows, run)?, eps, &quorum, run)?;
    Ok(Labelling {
        labels: distinct.spread(&found.labels),
        is_core: distinct.spread(&found.is_core),
        ..found
    })
}

/// A tree over the points, and the largest key that is within `eps`.
struct TreeSearch<'a> {
    tree: &'a KdTree,
    norm: Norm,
    limit: f64,
}

impl TreeSearch<'_> {
    /// What [`pairs::label`] gives, by walks that take dense regions whole.
    fn label(
        &self,
        index: &Index,
        quorum: Quorum,
        run: &Run,
    ) -> Result<(Vec<i32>, Vec<bool>, usize)> {
        let roles = self.find_cores(&{ quorum }, run)?;
        let is_core = |at: usize| roles[at] == Role::Core;
        let (cores, n_clusters) =
            numbering::number(&self.join_cores(&roles, run)?, is_core, &self.tree.ids, run)?;
        let labels = border::of_training_rows(
            index,
            self.limit,
            cores,
            |at| roles[at] != Role::Sparse,
            run,
        )?;
        Ok((labels, roles.into_iter().map(|role| role == Role::Core).collect(), n_clusters))
    }
}
