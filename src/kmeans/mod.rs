//! k-means: `k` centres that minimise the weighted squared distances from rows to their nearest.
//!
//! A fit seeds and refines a start, and runs Lloyd's algorithm from it over a [`Source`]. Every
//! assignment is exact in float64, with ties to the lowest centre.

mod assignment;
mod blocks;
mod data;
mod gaps;
mod hartigan;
mod lloyd;
mod local;
pub(crate) mod mixed;
mod model;
mod nearest;
mod one_column;
mod online;
mod ordering;
mod refine;
mod relabel;
mod sampling;
mod seeding;
pub(crate) mod sequence;
mod size_limits;
mod source;
mod sparse;
mod start;
mod sums;
#[cfg(test)]
mod tests;
mod transfers;
mod trials;
mod vectors;

pub(crate) use lloyd::Solution;
use lloyd::{Stop, drop_surplus, lloyd};
pub(crate) use local::Local;
pub use model::KMeansModel;
pub(crate) use model::is_spherical;
use ndarray::Array2;
pub(crate) use nearest::nearest_centers;
pub use online::{OnlineKMeans, OnlineKMeansOptions, OnlineKMeansState};
pub(crate) use source::{Draw, Drawn, Source, Statistics};
pub use start::Init;
pub(crate) use start::Start;
use start::Starts;
use vectors::Vectors;

use crate::data::dense::check_k;
use crate::data::weights::check_weights;
use crate::error::ensure;
use crate::rng::Rng;
use crate::run::Run;
use crate::{Input, Metric, Result, Scaling, memory};

/// From this many products of a row's and a centre's values, one exact step costs a good part of
/// the default search. It must then save this many times `tol`, or `k / 10` times if that is more,
/// since its cost grows with `k` and the search's hardly does.
const COSTLY_STEP: f64 = 1e9;
const COSTLY_TOL_FACTOR: f64 = 100.0;

/// The options of [`kmeans`].
#[derive(Debug, Clone)]
pub struct KMeansOptions<'a> {
    /// How the first centres are chosen.
    pub init: Init<'a>,
    /// How many starts to run; the best is kept. Given centres are run once.
    pub n_init: usize,
    /// Whether to escape local optima by moving centres. `None` does unless centres are given.
    pub refine: Option<bool>,
    /// The most centre updates in the final run of Lloyd's algorithm.
    pub max_iter: usize,
    /// Stops once an update of the centres saves less than this share of the inertia. With 0 the
    /// fit runs until no label changes. After the default search in 16 or more columns, with
    /// `n k d` above 1e9, the share is `max(100, k / 10)` times this.
    pub tol: f64,
    /// Also stops once the centres' squared moves sum to less than this share of the mean column
    /// variance, which is scikit-learn's `tol`. The default, 0, never does.
    pub shift_tol: f64,
    /// [`Metric::Euclidean`], or [`Metric::Cosine`] for spherical k-means.
    pub metric: Metric,
    /// What each row counts for. A row of weight 0 is labelled, but is never a seed.
    pub sample_weight: Option<&'a [f64]>,
    /// Gives each column unit variance first.
    pub standardize: bool,
    /// Takes NaN as a missing value. Distances and means then use the cells that are there.
    pub allow_missing: bool,
    /// The fewest rows in a cluster, whatever their weights. With either limit, the labels are the
    /// cheapest assignment to the centres within the limits, and `shift_tol` has no effect.
    pub min_size: Option<usize>,
    /// The most rows in a cluster, whatever their weights.
    pub max_size: Option<usize>,
    /// Fixes every random choice.
    pub seed: u64,
}

impl Default for KMeansOptions<'_> {
    fn default() -> Self {
        Self {
            init: Init::KMeansPlusPlus,
            n_init: 1,
            refine: None,
            max_iter: 300,
            tol: 1e-5,
            shift_tol: 0.0,
            metric: Metric::Euclidean,
            sample_weight: None,
            standardize: false,
            allow_missing: false,
            min_size: None,
            max_size: None,
            seed: 0,
        }
    }
}

/// The result of [`kmeans`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct KMeans {
    /// Each row's nearest centre, unless a size limit forbids it.
    pub labels: Vec<i32>,
    /// `k`, or the number of distinct rows with weight if that is less.
    pub n_clusters: usize,
    /// One centre a row, in the units of the input.
    pub centers: Array2<f64>,
    /// The weighted sum of squared distances to the centres, or of cosine distances.
    pub inertia: f64,
    /// The centre updates in the final run of Lloyd's algorithm.
    pub n_iter: usize,
    /// False if that run stopped at `max_iter`.
    pub converged: bool,
    /// Whether the fit allowed missing values, as [`Self::predict`] then does.
    pub allow_missing: bool,
    /// What [`Self::predict`] needs.
    pub model: KMeansModel<'static>,
}

impl KMeans {
    /// See [`KMeansModel::predict`] and [`KMeansModel::predict_with_gaps`].
    pub fn predict<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        if self.allow_missing { self.model.predict_with_gaps(x) } else { self.model.predict(x) }
    }

    /// See [`KMeansModel::transform`] and [`KMeansModel::transform_with_gaps`].
    pub fn transform<'a>(&self, x: impl Into<Input<'a>>) -> Result<Array2<f64>> {
        if self.allow_missing { self.model.transform_with_gaps(x) } else { self.model.transform(x) }
    }

    /// See [`KMeansModel::impute`].
    pub fn impute<'a>(&self, x: impl Into<Input<'a>>) -> Result<Array2<f64>> {
        self.model.impute(x)
    }

    /// The record of a solution in the units that `scaling` gives.
    pub(crate) fn new(
        solution: Solution,
        labels: Vec<i32>,
        metric: &Metric,
        scaling: Option<Scaling>,
    ) -> Self {
        Self::without_centers(solution, labels, metric, scaling).with_centers()
    }

    fn with_centers(self) -> Self {
        if self.centers.is_empty() {
            Self { centers: self.model.unscaled_centers(), ..self }
        } else {
            self
        }
    }

    /// Leaves the centres only in the model. Those of sparse rows can be most of a fit's memory.
    fn without_centers(
        solution: Solution,
        labels: Vec<i32>,
        metric: &Metric,
        scaling: Option<Scaling>,
    ) -> Self {
        // Between unit vectors, the cosine distance is half the squared distance.
        let inertia = solution.inertia() * if *metric == Metric::Cosine { 0.5 } else { 1.0 }
            + solution.statistics.zero_weight;
        let Solution { centers, statistics, n_iter, converged } = solution;
        let n_clusters = statistics.weights.len();
        let centers = Array2::from_shape_vec((n_clusters, centers.len() / n_clusters), centers);
        let centers = centers.expect("a centre for each cluster").into();
        let model = KMeansModel { centers, metric: metric.clone(), scaling };
        Self {
            labels,
            n_clusters,
            centers: Array2::default((0, 0)),
            inertia,
            n_iter,
            converged,
            allow_missing: false,
            model,
        }
    }
}

/// Splits the rows into `k` compact clusters.
///
/// A step takes at most O(n k d) time, and far less once the centres settle. Beyond the input, a
/// fit needs at most the input's size plus 64 bytes a row, and `standardize` a float64 copy.
///
/// ```
/// use fast_cluster::{KMeansOptions, kmeans, ndarray::array};
///
/// let x = array![[0.0, 0.0], [0.0, 1.0], [9.0, 9.0], [9.0, 8.0]];
/// let fit = kmeans(x.view(), 2, &KMeansOptions { seed: 7, ..Default::default() })?;
/// assert_eq!(fit.inertia, 1.0);
/// assert_eq!(fit.predict(array![[8.0, 8.0]].view())?, [fit.labels[2]]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn kmeans<'a>(x: impl Into<Input<'a>>, k: usize, options: &KMeansOptions) -> Result<KMeans> {
    check_and_fit(x.into(), k, options).map(KMeans::with_centers)
}

/// [`kmeans`], but for sparse rows the centres are only in the model.
pub(crate) fn check_and_fit(x: Input, k: usize, options: &KMeansOptions) -> Result<KMeans> {
    let run = &Run::current();
    let x = x.into_features(run)?;
    x.check_shape()?;
    let has_gaps = gaps::are_found(&x, options, run)?;
    if !has_gaps {
        x.check_for_fit(run)?;
    }
    check_weights(options.sample_weight, x.n_rows())?;
    let fit = if has_gaps {
        gaps::fit(x, k, options, run)
    } else if options.min_size.is_some() || options.max_size.is_some() {
        ensure!(
            !matches!(x, Input::Sparse(_)),
            "min_size and max_size need dense rows, but X is sparse: reduce its columns first, for \
             example by a truncated SVD"
        );
        size_limits::fit(x.into_dense(run)?, k, options, run)
    } else {
        fit_complete(x, k, options, run)
    }?;
    Ok(KMeans { allow_missing: options.allow_missing, ..fit })
}

/// [`check_and_fit`] on rows and weights that have been checked. It checks `k` and the other options.
pub(crate) fn fit_checked(
    x: Input,
    k: usize,
    options: &KMeansOptions,
    run: &Run,
) -> Result<KMeans> {
    let fit = if gaps::are_found(&x, options, run)? { gaps::fit } else { fit_complete };
    fit(x, k, options, run)
}

fn fit_complete(x: Input, k: usize, options: &KMeansOptions, run: &Run) -> Result<KMeans> {
    let KMeansOptions { metric, sample_weight, standardize, .. } = options;
    let is_spherical = is_spherical(metric)?;
    let scaling = standardize.then(|| Scaling::fit(&x, *sample_weight, run)).transpose()?;
    let x = Scaling::apply_any(scaling.as_ref(), x, run)?;
    if one_column::applies(x.n_columns(), options) {
        check_options(k, x.n_rows(), options)?;
        return one_column::fit(&x.into_dense(run)?, k, *sample_weight, scaling, run);
    }
    if let Input::Sparse(x) = x {
        let fit = sparse::fit(x, k, options, (scaling.as_ref(), false), run)?;
        return Ok(KMeans::without_centers(fit.solution, fit.labels, metric, scaling));
    }
    let source = &mut Local::new(x, *sample_weight, is_spherical, run)?;
    let solution = solve(source, k, options, scaling.as_ref(), run)?;
    let labels = source.labels(&solution.centers, run)?;
    Ok(KMeans::new(solution, labels, metric, scaling))
}

fn check_options(k: usize, n_rows: usize, options: &KMeansOptions) -> Result<()> {
    check_k(k, n_rows)?;
    ensure!(options.n_init > 0, "n_init must be at least 1, but is 0");
    for tol in [options.tol, options.shift_tol] {
        ensure!(
            tol >= 0.0 && tol.is_finite(),
            "tol must be a non-negative finite number, but is {tol:?}"
        );
    }
    Ok(())
}

/// The whole fit but for the labels, on a source with some weight. The source has already applied
/// the options' weights and metric, and the `scaling`.
pub(crate) fn solve(
    source: &mut dyn Source,
    k: usize,
    options: &KMeansOptions,
    scaling: Option<&Scaling>,
    run: &Run,
) -> Result<Solution> {
    let &KMeansOptions { ref init, n_init, refine, seed, .. } = options;
    let dims = source.n_columns();
    check_options(k, source.n_rows(), options)?;
    check_source(source, run)?;
    let start = Start::new(init, k, dims, scaling, run)?;
    let is_given = matches!(start, Start::Given(_));
    let n_init = if is_given { 1 } else { n_init };
    memory::require(
        8.0 * (n_init as f64 + 8.0) * k as f64 * (dims + 16) as f64,
        "holding the centres",
    )?;
    let starts = start.centers(
        source,
        k,
        (n_init, refine.unwrap_or(!is_given)),
        &mut Rng::new(seed),
        run,
    )?;
    let is_costly = dims >= 16 && source.n_rows() as f64 * (k * dims) as f64 > COSTLY_STEP;
    descend(source, starts, k, is_costly, options, run)
}

fn check_source<V: Vectors>(source: &mut dyn Source<V>, run: &Run) -> Result<()> {
    if source.is_spherical() {
        let drawn = source.draw(&Draw { count: 1, ..Draw::default() }, run)?;
        ensure!(
            !drawn.picks.is_empty(),
            "X is all zero where it has weight, so no centre has a direction"
        );
    }
    Ok(())
}

/// The best of Lloyd's runs from the starts. See [`COSTLY_STEP`].
fn descend<V: Vectors>(
    source: &mut dyn Source<V>,
    starts: Starts<V>,
    k: usize,
    is_costly: bool,
    options: &KMeansOptions,
    run: &Run,
) -> Result<Solution<V>> {
    let &KMeansOptions { max_iter, tol, shift_tol, .. } = options;
    let mut best: Option<Solution<V>> = None;
    let factor = COSTLY_TOL_FACTOR.max(k as f64 / 10.0);
    let tol = if starts.is_searched && is_costly { factor * tol } else { tol };
    let stop =
        Stop { max_iter, tol, shift_tol, rival: f64::INFINITY, is_updated: starts.is_updated };
    for centers in starts.centers {
        run.phase("iterating", max_iter);
        let solution = lloyd(source, centers, stop, run)?;
        if best.as_ref().is_none_or(|best| solution.inertia() < best.inertia()) {
            best = Some(solution);
        }
    }
    drop_surplus(source, best.expect("there is at least one start"), run)
}
