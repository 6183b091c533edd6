//! DBSCAN (Ester, Kriegel, Sander and Xu, 1996), exact and in linear memory.
//!
//! A row is *core* when the weight within `eps`, its own included, reaches `min_pts`. Core rows
//! within `eps` of each other share a cluster. Clusters are numbered by their first core row, and
//! any other row joins the lowest-numbered cluster that has a core row within `eps`.

mod numbering;
mod scan;
mod tree_border;
mod tree_cores;
mod tree_links;

use std::borrow::Cow;

use crate::error::ensure;
use crate::kernel::Norm;
use crate::metric::{Coordinates, Dataset, Geometry, Space, all};
use crate::neighbors::{Distinct, KdTree};
use crate::rng::Rng;
use crate::run::Run;
use crate::weights::Quorum;
use crate::{Exemplars, Input, Metric, NOISE, Points, Result, memory};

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
    /// What [`Self::predict`] needs.
    pub model: DbscanModel<'static>,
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
        self.model.predict(x)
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
        let (run, x) = (&Run::current(), x.into());
        check_eps(self.eps)?;
        let space = self.cores.space_from(x.borrowed(), run)?;
        let (n_rows, n_cores) = (space.n_rows(), space.n_points());
        ensure!(self.core_labels.len() == n_cores, "the model needs a label for each core row");
        if n_rows == 0 || n_cores == 0 {
            return Ok(vec![NOISE; n_rows]);
        }
        match TreeSearch::if_it_prunes(&*space, self.eps, run)? {
            Some((search, geometry)) => search.predict(&self.core_labels, &geometry.rows, run),
            None => {
                let cores = (&all(n_cores)[..], &self.core_labels[..]);
                scan::lowest_labels(&*space, &all(n_rows), cores, self.cores.radius(self.eps), run)
            }
        }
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
    let quorum = Quorum::new(min_pts, *sample_weight)?;
    memory::require(32.0 * dataset.len() as f64, "dbscan")?;
    let (space, radius) = (dataset.space(run)?, dataset.radius(eps));
    // In few dimensions the tree takes a crowd of equal rows as one.
    let may_merge = sample_weight.is_none() && dataset.input.n_columns() > 3;
    let distinct = if may_merge { Distinct::if_repetitive(&*space, run)? } else { None };
    let Labelling { labels, is_core, n_clusters } = match space.geometry().zip(distinct) {
        Some((geometry, distinct)) => label_distinct(geometry, &distinct, (radius, min_pts), run)?,
        None => label(&*space, radius, &quorum, run)?,
    };
    drop(space);
    let (cores, core_labels) = numbering::core_rows(&labels, &is_core, run)?;
    let model =
        DbscanModel { eps, cores: dataset.keep(&cores, run)?, core_labels: core_labels.into() };
    Ok(Dbscan { labels, n_clusters, is_core, model })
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
    let Some((search, _)) = TreeSearch::if_it_prunes(space, eps, run)? else {
        return scan::label(space, eps, quorum, run);
    };
    let ids = &search.tree.ids;
    let roles = search.find_cores(&quorum.reordered(ids), run)?;
    let forest = search.link_cores(&roles, run)?;
    let is_core = |position: usize| roles[position] == tree_cores::Role::Core;
    let (core_labels, n_clusters) = numbering::number(&forest, is_core, Some(ids), run)?;
    drop(forest);
    let labels = search.label_borders(&roles, &core_labels, run)?;
    drop(core_labels);
    let (labels, is_core) = numbering::to_row_order(ids, &labels, is_core, run)?;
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
struct TreeSearch {
    tree: KdTree,
    norm: Norm,
    limit: f64,
}

impl TreeSearch {
    /// Up to here a tree always wins, and is cheap enough to build on trust.
    const FEW_DIMS: usize = 6;
    /// Fewer rows or points than this do not repay a tree; in more dimensions it takes far more.
    const LEAST_ROWS: usize = 64;

    fn new(points: &Coordinates, norm: Norm, limit: f64, run: &Run) -> Result<Self> {
        let leaf_size = if points.dims() <= 3 { 48 } else { 64 };
        Ok(Self { tree: KdTree::build(points, leaf_size, run)?, norm, limit })
    }

    fn if_it_prunes<'s>(
        space: &'s dyn Space,
        eps: f64,
        run: &Run,
    ) -> Result<Option<(Self, &'s Geometry<'s>)>> {
        let is_large = space.n_rows().min(space.n_points()) >= Self::LEAST_ROWS;
        let Some(geometry) = space.geometry().filter(|_| is_large) else { return Ok(None) };
        let (points, norm, limit) =
            (&geometry.points, geometry.norm, geometry.largest_key_within(eps));
        let (len, dims) = (points.len(), points.dims());
        run.phase("building a tree", 0);
        if dims <= Self::FEW_DIMS {
            return Ok(Some((Self::new(points, norm, limit, run)?, geometry)));
        }
        if len < 32 * Self::LEAST_ROWS {
            return Ok(None);
        }
        // The share of pairs at which the tree's float64 tiles cost as much as a filtered scan.
        let break_even = if norm == Norm::Squared { 0.015 + 0.3 / dims as f64 } else { 0.15 };
        let rows: Vec<u32> =
            Rng::new(0).spread(len, len.div_ceil(16)).map(|row| row as u32).collect();
        let sample = Coordinates::plain(Points::new(points.gather(&rows), rows.len(), dims).into());
        // Small leaves make the sample's tree prune nearly as well as the whole one.
        if KdTree::build(&sample, 8, run)?.share_in_reach(norm, limit) > 3.0 * break_even {
            return Ok(None);
        }
        let search = Self::new(points, norm, limit, run)?;
        Ok((search.tree.share_in_reach(norm, limit) <= break_even).then_some((search, geometry)))
    }
}
