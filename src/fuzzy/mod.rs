//! Fuzzy c-means: centres and memberships `u` that minimise the sum of `u^m` times squared distance.
//!
//! A row's memberships sum to 1, and are proportional to its squared distances to the power
//! `-1/(m-1)`. A row on several centres belongs equally to those alone. Its label is its nearest
//! centre, the lowest if they tie.

pub(crate) mod iterate;
mod kernels;
pub(crate) mod model;

use ndarray::Array2;

use self::iterate::{Settled, settle};
pub use self::model::FuzzyModel;
use self::model::{Assigned, assign, require_memberships};
use crate::data::dense::check_k;
use crate::data::weights::check_weights;
use crate::error::ensure;
use crate::run::Run;
use crate::soft::{InMemory, check_unchanged, matrix, rescale_means};
use crate::{Init, Result, Rows, Scaling};

/// The options of [`fuzzy_cmeans`].
#[derive(Debug, Clone)]
pub struct FuzzyOptions<'a> {
    /// The fuzziness, above 1. Near 1 the fit is k-means; the default is 2.
    pub m: f64,
    /// If centres merge, as they do in many columns, halves `m - 1` until they stay apart. It
    /// applies only to the default `m`, 2. The model has the one that was used. The default is true.
    pub lower_m: bool,
    /// The first centres, or how the k-means fit that finds them is seeded.
    pub init: Init<'a>,
    /// The most centre updates. The default is 300.
    pub max_iter: usize,
    /// Stops once no centre moves by more than this fraction of its cluster's radius. The default is
    /// 1e-4; 0 runs all `max_iter` steps.
    pub tol: f64,
    /// What each row counts for.
    pub sample_weight: Option<&'a [f64]>,
    /// Gives each column unit variance first.
    pub standardize: bool,
    /// Seeds the start.
    pub seed: u64,
}

impl Default for FuzzyOptions<'_> {
    fn default() -> Self {
        Self {
            m: 2.0,
            lower_m: true,
            init: Init::KMeansPlusPlus,
            max_iter: 300,
            tol: 1e-4,
            sample_weight: None,
            standardize: false,
            seed: 0,
        }
    }
}

/// The result of [`fuzzy_cmeans`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Fuzzy {
    /// Each row's nearest centre.
    pub labels: Vec<i32>,
    /// The number of centres: `k`, unless the start found fewer distinct rows.
    pub n_clusters: usize,
    /// How many centres lie apart. In many columns, too large an `m` draws them together.
    pub n_distinct: usize,
    /// One centre a row, in the units of the input.
    pub centers: Array2<f64>,
    /// Each row's membership of each cluster.
    pub memberships: Array2<f64>,
    /// The weighted sum of memberships to the power `m` times squared distances.
    pub objective: f64,
    /// The weighted mean of each row's summed squared memberships: from `1/k`, all shared, to 1.
    pub partition_coefficient: f64,
    /// The number of centre updates.
    pub n_iter: usize,
    /// Whether `tol` was met.
    pub converged: bool,
    /// What [`Self::predict`] needs.
    pub model: FuzzyModel<'static>,
}

impl Fuzzy {
    /// See [`FuzzyModel::predict`].
    pub fn predict<'a>(&self, x: impl Into<Rows<'a>>) -> Result<Vec<i32>> {
        self.model.predict(x)
    }

    /// See [`FuzzyModel::predict_proba`].
    pub fn predict_proba<'a>(&self, x: impl Into<Rows<'a>>) -> Result<Array2<f64>> {
        self.model.predict_proba(x)
    }

    /// The record of a fit to `d` columns, in the units that `scaling` gives.
    pub(crate) fn new(
        settled: Settled,
        assigned: Assigned,
        (d, total_weight): (usize, f64),
        scaling: Option<Scaling>,
    ) -> Self {
        let Settled { centers, m, n_distinct, n_iter, converged } = settled;
        let Assigned { labels, memberships, totals: [objective, crispness] } = assigned;
        let (n_clusters, mut unscaled) = (centers.len() / d, centers.clone());
        if let Some(Scaling { scales }) = &scaling {
            rescale_means(&mut unscaled, scales);
        }
        Self {
            labels,
            n_clusters,
            n_distinct,
            centers: matrix(unscaled, d),
            memberships: matrix(memberships, n_clusters),
            objective,
            partition_coefficient: crispness / total_weight,
            n_iter,
            converged,
            model: FuzzyModel { centers: matrix(centers, d).into(), m, scaling },
        }
    }
}

/// Gives each row a degree of membership in each of `k` clusters.
///
/// A step takes O(n k d) time. The memberships are the only n-by-k array, written once at the end.
///
/// ```
/// use fast_cluster::{fuzzy_cmeans, ndarray::array};
///
/// let x = array![[0.0], [1.0], [5.0], [9.0], [10.0]];
/// let fit = fuzzy_cmeans(x.view(), 2, &Default::default())?;
/// assert_ne!(fit.labels[0], fit.labels[4]);
/// assert!((fit.memberships[[2, 0]] - 0.5).abs() < 0.01);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn fuzzy_cmeans<'a>(x: impl Into<Rows<'a>>, k: usize, options: &FuzzyOptions) -> Result<Fuzzy> {
    fit(x.into(), k, options)
}

fn fit(x: Rows, k: usize, options: &FuzzyOptions) -> Result<Fuzzy> {
    let (run, weights) = (&Run::current(), options.sample_weight);
    let (n, d) = (x.n_rows(), x.n_columns());
    x.check_for_fit(run)?;
    check_weights(weights, n)?;
    check_k(k, n)?;
    require_memberships(n, k)?;
    let (x, scaling) = Scaling::fit_if(options.standardize, x, weights, run)?;
    let source = &mut InMemory { x, weights, labels: &[], run };
    let settled = settle(source, n, k, options, scaling.as_ref(), run)?;
    let assigned = assign(&source.x, weights, (&settled.centers, settled.m), true, run)?;
    check_unchanged(&assigned.totals)?;
    let total_weight = weights.map_or(n as f64, |weights| weights.iter().sum());
    Ok(Fuzzy::new(settled, assigned, (d, total_weight), scaling))
}

fn check_m(m: f64) -> Result<()> {
    ensure!(
        m > 1.0 && m.is_finite(),
        "m must be finite and above 1, but is {m:?}: for 1, use kmeans"
    );
    Ok(())
}
