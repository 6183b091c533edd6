//! A fitted mixture: scoring new rows and drawing samples.

use std::f64::consts::TAU;

use ndarray::{Array2, ArrayView2, ArrayViewD};

use super::density::{Density, Outputs};
use super::inverse::cholesky;
use super::kernels::dot;
use super::mixture::{
    Covariance, Mixture, checked_covariances, checked_means, checked_steps, checked_weights,
};
use crate::error::{ensure, invalid};
use crate::rng::Rng;
use crate::run::Run;
use crate::soft::matrix;
use crate::{Input, Result, Rows, memory};

/// A Gaussian mixture with its covariances factorised, ready to score rows.
#[derive(Debug, Clone, PartialEq)]
pub struct GmmModel {
    pub(super) mixture: Mixture,
    pub(crate) density: Density,
}

impl GmmModel {
    /// Checks and factorises a mixture's parameters. See [`Covariance`] for the shapes.
    ///
    /// ```
    /// use fast_cluster::{Covariance, GmmModel, ndarray::array};
    ///
    /// let (means, variances) = (array![[0.0], [10.0]], array![1.0, 4.0].into_dyn());
    /// let model = GmmModel::new(Covariance::Spherical, &[0.5, 0.5], means.view(), variances.view())?;
    /// assert_eq!(model.predict(array![[1.0], [5.0]].view())?, [0, 1]);
    /// # Ok::<(), fast_cluster::Error>(())
    /// ```
    pub fn new(
        covariance: Covariance,
        weights: &[f64],
        means: ArrayView2<f64>,
        covariances: ArrayViewD<f64>,
    ) -> Result<Self> {
        Self::with_steps(covariance, weights, means, covariances, &[])
    }

    /// As [`Self::new`], for columns that are rounded to the given [`steps`](super::Gmm::steps).
    pub fn with_steps(
        covariance: Covariance,
        weights: &[f64],
        means: ArrayView2<f64>,
        covariances: ArrayViewD<f64>,
        steps: &[f64],
    ) -> Result<Self> {
        let (run, shape) = (&Run::current(), means.dim());
        ensure!(!means.is_empty(), "means must not be empty, but has shape {shape:?}");
        let mixture = Mixture {
            covariance,
            weights: checked_weights(weights, shape.0)?,
            means: checked_means("means", means, shape)?,
            covariances: checked_covariances(covariances, covariance, shape, run)?,
            steps: checked_steps(steps, shape.1)?,
        };
        Self::from_mixture(mixture, false, run)
    }

    /// The same model, which reads NaN as a missing value and scores the other cells of its row.
    pub fn allow_missing(self) -> Result<Self> {
        if self.allows_missing() {
            Ok(self)
        } else {
            Self::from_mixture(self.mixture, true, &Run::current())
        }
    }

    /// Whether rows may have missing values.
    pub fn allows_missing(&self) -> bool {
        self.density.marginals.is_some()
    }

    pub(crate) fn from_mixture(mixture: Mixture, allows_gaps: bool, run: &Run) -> Result<Self> {
        memory::require(32.0 * mixture.covariances.len() as f64, "factorising the covariances")?;
        let density = Density::new(&mixture, 0.0, allows_gaps, run)?.map_err(|singular| {
            invalid!(
                "covariances must be positive definite, but that of component {} is not",
                singular[0]
            )
        })?;
        Ok(Self { mixture, density })
    }

    /// The form of the covariances.
    pub fn covariance(&self) -> Covariance {
        self.mixture.covariance
    }

    /// The number of components and of columns.
    pub fn shape(&self) -> (usize, usize) {
        self.mixture.shape()
    }

    /// Each row's most probable component; the lowest, if several tie.
    pub fn predict<'a>(&self, x: impl Into<Rows<'a>>) -> Result<Vec<i32>> {
        self.for_rows(x.into(), 1, |labels| Outputs { labels, ..Default::default() })
    }

    /// The probability of each component for each row.
    pub fn predict_proba<'a>(&self, x: impl Into<Rows<'a>>) -> Result<Array2<f64>> {
        let (k, _) = self.shape();
        let values = self.for_rows(x.into(), k, |probabilities| Outputs {
            probabilities,
            ..Default::default()
        })?;
        Ok(matrix(values, k))
    }

    /// The natural logarithm of the density at each row. The lowest are the most anomalous.
    pub fn score_samples<'a>(&self, x: impl Into<Rows<'a>>) -> Result<Vec<f64>> {
        self.for_rows(x.into(), 1, |densities| Outputs { densities, ..Default::default() })
    }

    /// The rows with each NaN replaced by its expected value, given the other cells of its row.
    ///
    /// ```
    /// use fast_cluster::{Covariance, GmmModel, ndarray::array};
    ///
    /// let (mean, covariance) = (array![[0.0, 10.0]], array![[1.0, 0.5], [0.5, 1.0]].into_dyn());
    /// let model = GmmModel::new(Covariance::Tied, &[1.0], mean.view(), covariance.view())?;
    /// let filled = model.impute(array![[2.0, f64::NAN]].view())?;
    /// assert!((filled[[0, 1]] - 11.0).abs() < 1e-12);
    /// # Ok::<(), fast_cluster::Error>(())
    /// ```
    pub fn impute<'a>(&self, x: impl Into<Rows<'a>>) -> Result<Array2<f64>> {
        let ((_, d), run) = (self.shape(), &Run::current());
        let other = || Self::from_mixture(self.mixture.clone(), true, run);
        let other = (!self.allows_missing()).then(other).transpose()?;
        let outputs: fn(&mut [f64]) -> Outputs = |filled| Outputs { filled, ..Default::default() };
        Ok(matrix(other.as_ref().unwrap_or(self).for_rows(x.into(), d, outputs)?, d))
    }

    fn for_rows<T: Clone + Default>(
        &self,
        x: Rows,
        width: usize,
        outputs: fn(&mut [T]) -> Outputs,
    ) -> Result<Vec<T>> {
        let run = &Run::current();
        if self.allows_missing() {
            x.check_columns(self.shape().1)?;
            Input::from(&x).has_gaps(run)?;
        } else {
            x.check_for_predict(self.shape().1, run)?;
        }
        memory::require(
            size_of::<T>() as f64 * x.n_rows() as f64 * width as f64,
            "the prediction",
        )?;
        let mut values = vec![T::default(); x.n_rows() * width];
        self.density.evaluate(&x, None, outputs(&mut values), false, run)?;
        Ok(values)
    }

    /// `n` independent draws from the mixture.
    pub fn sample(&self, n: usize, seed: u64) -> Result<Array2<f64>> {
        let (run, (k, d)) = (&Run::current(), self.shape());
        let Mixture { covariance, weights, means, covariances, .. } = &self.mixture;
        memory::require(
            8.0 * (n as f64 * d as f64 + covariances.len().max(k * d) as f64),
            "the sample",
        )?;
        let mut roots = Vec::new();
        if covariance.has_matrices() {
            for matrix in covariances.chunks(d * d) {
                roots.push(cholesky(matrix, d, 0.0, run)?.expect("it was factorised before"));
            }
        } else {
            let deviations = |row: &[f64]| row.iter().cycle().take(d).map(|v| v.sqrt()).collect();
            roots.extend(covariances.chunks(covariances.len() / k).map(deviations));
        }
        let mut bounds = weights.clone();
        (1..k).for_each(|c| bounds[c] += bounds[c - 1]);
        let (mut values, mut seeds) = (vec![0.0; n * d], Rng::new(seed));
        let parts = values.chunks_mut(d * ((1 << 16) / roots[0].len()).clamp(1, 4096));
        run.for_each(parts.map(|part| (part, seeds.next_u64())), |(part, seed)| {
            let (mut rng, mut noise) = (Rng::new(seed), vec![0.0; d.next_multiple_of(2)]);
            for row in part.chunks_mut(d) {
                let draw = rng.uniform() * bounds[k - 1];
                let c = bounds.partition_point(|&bound| bound <= draw).min(k - 1);
                fill_normal(&mut noise, &mut rng);
                let root = &roots[c % roots.len()];
                for (i, (value, mean)) in row.iter_mut().zip(&means[c * d..]).enumerate() {
                    *value = mean
                        + if covariance.has_matrices() {
                            dot(&root[i * d..][..=i], &noise[..=i])
                        } else {
                            root[i] * noise[i]
                        };
                }
            }
        })?;
        Ok(matrix(values, d))
    }
}

/// Standard normal values in pairs, by the transform of Box and Muller.
fn fill_normal(values: &mut [f64], rng: &mut Rng) {
    for pair in values.chunks_exact_mut(2) {
        let radius = (-2.0 * (1.0 - rng.uniform()).ln()).sqrt();
        let (sine, cosine) = (TAU * rng.uniform()).sin_cos();
        (pair[0], pair[1]) = (radius * cosine, radius * sine);
    }
}
