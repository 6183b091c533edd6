//! The prior of a Bayesian mixture, and the posterior that a fit reports.

use std::str::FromStr;

use ndarray::{Array2, ArrayD, ArrayViewD};

use super::mixture::{Covariance, Mixture};
use crate::error::invalid;
use crate::{Error, Result};

/// The prior of a mixture's weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum WeightPrior {
    /// Each component takes a Beta(1, concentration) share of what the earlier ones leave.
    #[default]
    DirichletProcess,
    /// A symmetric Dirichlet distribution.
    DirichletDistribution,
}

impl FromStr for WeightPrior {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "dirichlet_process" => Ok(Self::DirichletProcess),
            "dirichlet_distribution" => Ok(Self::DirichletDistribution),
            _ => Err(invalid!(
                r#"prior must be "dirichlet_process" or "dirichlet_distribution", but is {name:?}"#
            )),
        }
    }
}

/// Makes [`gmm`](super::gmm) fit a Bayesian mixture by variational inference. Then `k` is an upper
/// bound: components that the rows do not call for are dropped.
///
/// Each component's precision matrix has a Wishart prior, and its mean a Gaussian one.
///
/// ```
/// use fast_cluster::{GmmOptions, gmm, ndarray::Array2};
///
/// let x = Array2::from_shape_fn((60, 1), |(i, _)| (i % 2 * 50) as f64 + (i as f64).sin());
/// let options = GmmOptions { prior: Some(Default::default()), ..Default::default() };
/// assert_eq!(gmm(x.view(), 5, &options)?.n_clusters, 2);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct GmmPrior<'a> {
    /// The prior of the weights.
    pub weights: WeightPrior,
    /// Higher values favour more components. The default is `1 / k`.
    pub concentration: Option<f64>,
    /// How many rows the prior mean counts for. The default is 1, or less if groups lie far apart.
    pub mean_precision: Option<f64>,
    /// The default is the mean of all rows.
    pub mean: Option<&'a [f64]>,
    /// The Wishart's degrees of freedom. They must exceed its side less 1, and default to its side:
    /// `d`, or 1 for the variances of diagonal and spherical covariances.
    pub degrees_of_freedom: Option<f64>,
    /// The Wishart's inverse scale, in the shape of one component's covariance. The default is the
    /// covariance of all rows, less the part that is due to groups that lie far apart.
    pub covariance: Option<ArrayViewD<'a, f64>>,
    /// Follows scikit-learn's `BayesianGaussianMixture`. All `k` components are kept, each has a
    /// Wishart of side `d` whatever the form of covariance, and the result's `weights` are those
    /// that give rows their variational responsibilities.
    pub like_sklearn: bool,
}

/// What a Bayesian fit knows beyond the expected means, and the inverses of the expected precisions.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct GmmPosterior {
    /// The number of rows that each component accounts for.
    pub counts: Vec<f64>,
    /// The expected weights, scaled to sum to 1.
    pub expected_weights: Vec<f64>,
    /// In two rows, the parameters of each component's Beta distribution: of its share of what
    /// the earlier ones leave under the process, and of its weight under the distribution.
    pub weight_concentration: Array2<f64>,
    /// For each component, how many rows its mean counts for.
    pub mean_precision: Vec<f64>,
    /// Of each component's Wishart.
    pub degrees_of_freedom: Vec<f64>,
    /// The concentration that the prior had.
    pub prior_concentration: f64,
    /// The mean precision that the prior had.
    pub prior_mean_precision: f64,
    /// The mean that the prior had.
    pub prior_mean: Vec<f64>,
    /// The degrees of freedom that the prior had.
    pub prior_degrees_of_freedom: f64,
    /// The covariance that the prior had.
    pub prior_covariance: ArrayD<f64>,
    /// With `like_sklearn`, what turns the model's log densities into scikit-learn's scores.
    pub score_offset: f64,
    /// With `like_sklearn`, what turns the lower bound into scikit-learn's, which drops constants.
    pub bound_offset: f64,
}

impl GmmPosterior {
    /// Restates the prior for columns multiplied by `scales`.
    pub(super) fn rescale(&mut self, form: Covariance, scales: &[f64]) {
        let prior = Mixture {
            covariance: form,
            weights: vec![1.0],
            means: std::mem::take(&mut self.prior_mean),
            covariances: self.prior_covariance.iter().copied().collect(),
            steps: Vec::new(),
        };
        let Mixture { covariance, means, covariances, .. } = prior.rescaled(scales);
        self.prior_covariance = covariance.of_one(covariances, scales.len());
        self.prior_mean = means;
    }
}
