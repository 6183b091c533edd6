//! Gaussian mixtures, fitted by expectation-maximisation.
//!
//! The defaults are safe for density estimation: the ridge follows each column's spread within
//! groups, so the fit does not depend on the units, rounded columns reward no narrow component, and
//! one that collapses onto a few rows is repaired or reported. A row's label is its most
//! probable component, the lowest if they tie.

pub(crate) mod density;
pub(crate) mod em;
mod estimate;
mod gamma;
mod incomplete;
mod inverse;
mod kernels;
mod marginal;
mod mixture;
mod model;
pub(crate) mod plan;
mod prior;
mod prune;
mod repair;
mod ridge;
mod rounding;
mod search;
pub(crate) mod source;
mod step;
mod training;
mod variational;

use ndarray::{Array2, ArrayD, ArrayView2, ArrayViewD};

use self::density::Outputs;
use self::em::Outcome;
pub use self::mixture::Covariance;
use self::mixture::copy;
pub use self::model::GmmModel;
use self::plan::Plan;
pub use self::prior::{GmmPosterior, GmmPrior, WeightPrior};
use self::training::Training;
use crate::error::{ensure, ensure_row};
use crate::run::Run;
use crate::soft::{check_unchanged, matrix};
use crate::{Result, Rows, Scaling, memory};

/// What the first M-step of [`gmm`] is made on.
#[derive(Debug, Clone, Default)]
pub enum GmmInit<'a> {
    /// The clusters that k-means finds.
    #[default]
    KMeans,
    /// A component, from 0, for each row.
    Labels(&'a [i32]),
    /// The rows nearest to each of these `k` points.
    Means(ArrayView2<'a, f64>),
}

/// Parameters for [`gmm`] to start from. Those left out come from the first M-step.
#[derive(Debug, Clone, Default)]
pub struct GmmParameters<'a> {
    /// `k` weights that sum to 1.
    pub weights: Option<&'a [f64]>,
    /// `k` rows.
    pub means: Option<ArrayView2<'a, f64>>,
    /// Positive definite, in the shape that [`Covariance`] gives.
    pub covariances: Option<ArrayViewD<'a, f64>>,
}

/// What is added to every variance. Zero, of either kind, is plain maximum likelihood: a singular
/// covariance is then an error.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ridge {
    /// This fraction of the column's variance within groups. Rounded columns are allowed for, and
    /// collapsed components are repaired.
    Relative(f64),
    /// This amount, like scikit-learn's `reg_covar`. Collapsed components are only reported.
    Absolute(f64),
}

impl Ridge {
    fn amount(self) -> f64 {
        let (Self::Relative(amount) | Self::Absolute(amount)) = self;
        amount
    }

    fn is_zero(self) -> bool {
        self.amount() == 0.0
    }

    fn repairs(self) -> bool {
        matches!(self, Self::Relative(_)) && !self.is_zero()
    }
}

/// The options of [`gmm`].
#[derive(Debug, Clone)]
pub struct GmmOptions<'a> {
    /// The form of the covariances.
    pub covariance: Covariance,
    /// What the first M-step is made on.
    pub init: GmmInit<'a>,
    /// Starting parameters, which take precedence over `init`.
    pub given: GmmParameters<'a>,
    /// The number of k-means starts, of which the likeliest fit is kept.
    pub n_init: usize,
    /// What is added to every variance. The default is `Relative(1e-6)`.
    pub reg: Ridge,
    /// The most EM steps after the first M-step. The default is 300.
    pub max_iter: usize,
    /// Stops once a step changes the mean log-likelihood by less than this. The default is 1e-4.
    pub tol: f64,
    /// What each row counts for.
    pub sample_weight: Option<&'a [f64]>,
    /// Seeds k-means.
    pub seed: u64,
    /// Gives each column unit variance first. The results are in the original units, where
    /// spherical covariances are diagonal ones.
    pub standardize: bool,
    /// Reads NaN as a missing value, and maximises the likelihood of the other cells. The model then
    /// takes such rows too.
    pub allow_missing: bool,
    /// Fits a Bayesian mixture of at most `k` components.
    pub prior: Option<GmmPrior<'a>>,
}

impl Default for GmmOptions<'_> {
    fn default() -> Self {
        Self {
            covariance: Covariance::Full,
            init: GmmInit::KMeans,
            given: GmmParameters::default(),
            n_init: 1,
            reg: Ridge::Relative(1e-6),
            max_iter: 300,
            tol: 1e-4,
            sample_weight: None,
            seed: 0,
            standardize: false,
            allow_missing: false,
            prior: None,
        }
    }
}

/// The result of [`gmm`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Gmm {
    /// Each row's most probable component.
    pub labels: Vec<i32>,
    /// The number of components: `k`, unless there are fewer distinct rows or a prior drops some.
    pub n_clusters: usize,
    /// Each component's share of the weight.
    pub weights: Vec<f64>,
    /// Each component's mean.
    pub means: Array2<f64>,
    /// The covariances, in the shape that [`Covariance`] gives.
    pub covariances: ArrayD<f64>,
    /// What each column was found to be rounded to, or 0.
    pub steps: Vec<f64>,
    /// The weighted sum of the rows' log densities.
    pub log_likelihood: f64,
    /// The number of free parameters, `p`.
    pub n_parameters: usize,
    /// `p ln n - 2 log_likelihood`, with `n` the summed weight. Weights with a mean below 1 are
    /// first scaled up to that mean. Infinite if a component is collapsed.
    pub bic: f64,
    /// `2 p - 2 log_likelihood`. Infinite if a component is collapsed.
    pub aic: f64,
    /// The components that rest on too few rows to estimate them.
    pub collapsed: Vec<usize>,
    /// The number of EM steps.
    pub n_iter: usize,
    /// Whether `tol` was met.
    pub converged: bool,
    /// The mean log-likelihood at the start of each step, or with a prior the mean lower bound.
    pub history: Vec<f64>,
    /// With a prior, the last step's lower bound on the logarithm of the evidence.
    pub lower_bound: Option<f64>,
    /// With a prior, the rest of the posterior. A fit that Python saved lacks it.
    pub posterior: Option<GmmPosterior>,
    /// What scoring and sampling need.
    pub model: GmmModel,
}

impl Gmm {
    /// See [`GmmModel::predict`].
    pub fn predict<'a>(&self, x: impl Into<Rows<'a>>) -> Result<Vec<i32>> {
        self.model.predict(x)
    }

    /// See [`GmmModel::predict_proba`].
    pub fn predict_proba<'a>(&self, x: impl Into<Rows<'a>>) -> Result<Array2<f64>> {
        self.model.predict_proba(x)
    }

    /// See [`GmmModel::score_samples`].
    pub fn score_samples<'a>(&self, x: impl Into<Rows<'a>>) -> Result<Vec<f64>> {
        self.model.score_samples(x)
    }

    /// See [`GmmModel::impute`].
    pub fn impute<'a>(&self, x: impl Into<Rows<'a>>) -> Result<Array2<f64>> {
        self.model.impute(x)
    }

    /// See [`GmmModel::sample`].
    pub fn sample(&self, n: usize, seed: u64) -> Result<Array2<f64>> {
        self.model.sample(n, seed)
    }

    /// Assembles the result in the original units. `label` makes the last pass, over the original
    /// rows, and returns their labels and log-likelihood.
    pub(crate) fn new(
        outcome: Outcome,
        scaling: Option<&Scaling>,
        allows_gaps: bool,
        run: &Run,
        label: impl FnOnce(&GmmModel) -> Result<(Vec<i32>, f64)>,
    ) -> Result<Self> {
        let (k, d) = outcome.mixture.shape();
        let n_parameters = outcome.mixture.covariance.n_parameters(k, d);
        let Outcome {
            mixture,
            history,
            converged,
            collapsed,
            total_weight,
            mean_weight,
            posterior,
            ..
        } = match scaling {
            Some(Scaling { scales }) => outcome.rescaled(scales),
            None => outcome,
        };
        let (covariance, covariances) = (mixture.covariance, copy(&mixture.covariances, run)?);
        let (weights, means) = (mixture.weights.clone(), mixture.means.clone());
        let mut steps = mixture.steps.clone();
        steps.resize(d, 0.0);
        let model = GmmModel::from_mixture(mixture, allows_gaps, run)?;
        let (labels, log_likelihood) = label(&model)?;
        check_unchanged([&log_likelihood])?;
        // Fractions say how rows compare with each other, and not that there are fewer of them.
        let unit = mean_weight.min(1.0);
        let misfit =
            if collapsed.is_empty() { -2.0 * log_likelihood / unit } else { f64::INFINITY };
        Ok(Self {
            labels,
            n_clusters: k,
            weights,
            means: matrix(means, d),
            covariances: ArrayD::from_shape_vec(covariance.shape(k, d), covariances)
                .expect("the form gives the length"),
            steps,
            log_likelihood,
            n_parameters,
            bic: misfit + n_parameters as f64 * (total_weight / unit).ln(),
            aic: misfit + n_parameters as f64 * 2.0,
            collapsed,
            n_iter: history.len(),
            converged,
            lower_bound: posterior
                .as_ref()
                .and(history.last())
                .map(|bound| bound * total_weight / unit),
            history,
            posterior,
            model,
        })
    }
}

/// Fits a mixture of `k` Gaussians.
///
/// A step takes O(n k d²) time with full covariances, and O(n k d) with the others. Beyond the
/// labels and the k-means start, memory does not grow with n.
///
/// ```
/// use fast_cluster::{gmm, ndarray::array};
///
/// let x = array![[0.0], [1.0], [2.0], [10.0], [11.0], [12.0]];
/// let fit = gmm(x.view(), 2, &Default::default())?;
/// assert_eq!(fit.weights, [0.5, 0.5]);
/// let scores = fit.score_samples(array![[1.0], [6.0]].view())?;
/// assert!(scores[1] < scores[0]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn gmm<'a>(x: impl Into<Rows<'a>>, k: usize, options: &GmmOptions) -> Result<Gmm> {
    fit(x.into(), k, options)
}

fn fit(x: Rows, k: usize, options: &GmmOptions) -> Result<Gmm> {
    let (run, n) = (&Run::current(), x.n_rows());
    let &GmmOptions { sample_weight, allow_missing, standardize, .. } = options;
    let training = Training::new(x.borrowed(), sample_weight, allow_missing, standardize, run)?;
    let scaling = training.scaling.as_ref();
    let plan = Plan::new(k, (n, x.n_columns()), options, scaling, run)?;
    let labels = match options.init {
        GmmInit::Labels(labels) => check_labels(labels, n, plan.k).map(|()| labels)?,
        _ => &[],
    };
    memory::require(4.0 * n as f64, "gmm")?;
    Gmm::new(training.fit(&plan, labels, run)?, scaling, allow_missing, run, |model| {
        let mut labels = vec![0; n];
        let outputs = Outputs { labels: &mut labels, ..Default::default() };
        let log_likelihood = model.density.evaluate(&x, training.weights(), outputs, true, run)?;
        Ok((labels, log_likelihood))
    })
}

pub(crate) fn check_labels(labels: &[i32], n_rows: usize, k: usize) -> Result<()> {
    ensure!(labels.len() == n_rows, "init has {} labels, but X has {n_rows} rows", labels.len());
    for (row, &label) in labels.iter().enumerate() {
        ensure_row!(
            (label as usize) < k,
            (row, None),
            "init's labels must be from 0 to {}, but row {row} has {label}",
            k - 1
        );
    }
    Ok(())
}
