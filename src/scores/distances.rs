//! All distances among some rows, or between two sets of rows, in float64.
//!
//! Each entry is the metric's one scalar function of its two rows, bit for bit, so a method gives
//! the same answer from this matrix as from the rows.

use ndarray::Array2;

use crate::error::ensure;
use crate::metric::{Dataset, condensed, rectangle, space_between, square};
use crate::run::Run;
use crate::{Input, Metric, Result};

/// The options of [`distances`], [`condensed_distances`] and [`distances_between`].
#[derive(Debug, Clone)]
pub struct DistanceOptions {
    /// Any metric but a precomputed one. The default is Euclidean.
    pub metric: Metric,
    /// Gives each column unit variance first.
    pub standardize: bool,
}

impl Default for DistanceOptions {
    fn default() -> Self {
        Self { metric: Metric::Euclidean, standardize: false }
    }
}

impl DistanceOptions {
    fn checked_metric(&self) -> Result<&Metric> {
        ensure!(
            !self.metric.is_precomputed(),
            "metric must not be \"precomputed\": distances computes them from rows of features"
        );
        Ok(&self.metric)
    }

    fn dataset<'a>(&self, x: Input<'a>, run: &Run) -> Result<Dataset<'a>> {
        Dataset::new(x, Some(self.checked_metric()?), self.standardize, None, run)
    }
}

/// The square matrix of distances among the rows: exactly symmetric, with a zero diagonal.
///
/// ```
/// use fast_cluster::{distances, ndarray::array};
///
/// let x = array![[0.0, 0.0], [3.0, 4.0]];
/// assert_eq!(distances(x.view(), &Default::default())?, array![[0.0, 5.0], [5.0, 0.0]]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn distances<'a>(x: impl Into<Input<'a>>, options: &DistanceOptions) -> Result<Array2<f64>> {
    let run = &Run::current();
    let dataset = options.dataset(x.into(), run)?;
    square(&*dataset.space(run)?, dataset.cost(), run)
}

/// The upper triangle of [`distances`], row by row, as SciPy's `pdist` and
/// [`Metric::Condensed`] lay it out.
///
/// ```
/// use fast_cluster::{condensed_distances, ndarray::array};
///
/// let x = array![[0.0], [1.0], [5.0]];
/// assert_eq!(condensed_distances(x.view(), &Default::default())?, [1.0, 5.0, 4.0]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn condensed_distances<'a>(
    x: impl Into<Input<'a>>,
    options: &DistanceOptions,
) -> Result<Vec<f64>> {
    let run = &Run::current();
    let dataset = options.dataset(x.into(), run)?;
    condensed(&*dataset.space(run)?, run)
}

/// The distance from each row of `x` to each row of `y`. Gower's ranges and the scales of
/// `standardize` come from both together.
///
/// ```
/// use fast_cluster::{distances_between, ndarray::array};
///
/// let (x, y) = (array![[0.0], [1.0]], array![[5.0]]);
/// assert_eq!(distances_between(x.view(), y.view(), &Default::default())?, array![[5.0], [4.0]]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn distances_between<'a, 'b>(
    x: impl Into<Input<'a>>,
    y: impl Into<Input<'b>>,
    options: &DistanceOptions,
) -> Result<Array2<f64>> {
    let (run, x, y) = (&Run::current(), x.into(), y.into());
    let metric = options.checked_metric()?;
    rectangle(&*space_between(x.borrowed(), y.borrowed(), metric, options.standardize, run)?, run)
}
