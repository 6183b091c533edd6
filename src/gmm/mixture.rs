//! The parameters of a mixture, and the checks on those that come from outside.

use std::str::FromStr;

use ndarray::{ArrayD, ArrayView2, ArrayViewD};

use super::inverse::check_if_long;
use crate::error::{ensure, invalid};
use crate::run::Run;
use crate::soft::rescale_means;
use crate::{Error, Result, memory};

/// The form of a mixture's covariances, for `k` components in `d` columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Covariance {
    /// A matrix for each component: shape `(k, d, d)`.
    #[default]
    Full,
    /// One matrix for all components: shape `(d, d)`.
    Tied,
    /// A variance for each component and column: shape `(k, d)`.
    Diag,
    /// One variance for each component: shape `(k,)`.
    Spherical,
}

impl Covariance {
    /// The name that [`FromStr`] takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Tied => "tied",
            Self::Diag => "diag",
            Self::Spherical => "spherical",
        }
    }

    pub(crate) fn shape(self, k: usize, d: usize) -> Vec<usize> {
        match self {
            Self::Full => vec![k, d, d],
            Self::Tied => vec![d, d],
            Self::Diag => vec![k, d],
            Self::Spherical => vec![k],
        }
    }

    /// The shape of one component's covariance.
    pub(super) fn shape_of_one(self, d: usize) -> Vec<usize> {
        self.shape(1, d).split_off(usize::from(self != Self::Tied))
    }

    /// One component's covariance as an array.
    pub(super) fn of_one(self, values: Vec<f64>, d: usize) -> ArrayD<f64> {
        ArrayD::from_shape_vec(self.shape_of_one(d), values).expect("the form gives the length")
    }

    pub(crate) fn has_matrices(self) -> bool {
        matches!(self, Self::Full | Self::Tied)
    }

    /// The number of free parameters of a whole mixture.
    pub(crate) fn n_parameters(self, k: usize, d: usize) -> usize {
        let spreads = match self {
            Self::Full => k * d * (d + 1) / 2,
            Self::Tied => d * (d + 1) / 2,
            Self::Diag => k * d,
            Self::Spherical => k,
        };
        k - 1 + k * d + spreads
    }
}

impl FromStr for Covariance {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let all = [Self::Full, Self::Tied, Self::Diag, Self::Spherical];
        all.into_iter().find(|form| form.name() == name).ok_or_else(|| {
            invalid!(r#"covariance must be "full", "tied", "diag" or "spherical", but is {name:?}"#)
        })
    }
}

/// A mixture's parameters, each flattened in row-major order.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Mixture {
    pub(crate) covariance: Covariance,
    pub(crate) weights: Vec<f64>,
    pub(crate) means: Vec<f64>,
    pub(crate) covariances: Vec<f64>,
    /// What each column is rounded to, or 0. Empty if none is rounded.
    pub(crate) steps: Vec<f64>,
}

impl Mixture {
    /// The number of components and of columns.
    pub(crate) fn shape(&self) -> (usize, usize) {
        (self.weights.len(), self.means.len() / self.weights.len())
    }

    /// The variance of each component in each column.
    pub(super) fn variances(&self) -> Vec<f64> {
        let (k, d) = self.shape();
        let place = |c: usize, j: usize| match self.covariance {
            Covariance::Full => (c * d + j) * d + j,
            Covariance::Tied => j * d + j,
            Covariance::Diag => c * d + j,
            Covariance::Spherical => c,
        };
        (0..k * d).map(|at| self.covariances[place(at / d, at % d)]).collect()
    }

    /// The same density for columns multiplied by `scales`, under which spheres are no longer round.
    pub(crate) fn rescaled(mut self, scales: &[f64]) -> Self {
        if self.covariance == Covariance::Spherical {
            self.covariance = Covariance::Diag;
            let repeat = |&variance| std::iter::repeat_n(variance, scales.len());
            self.covariances = self.covariances.iter().flat_map(repeat).collect();
        }
        rescale_means(&mut self.means, scales);
        rescale_means(&mut self.steps, scales);
        rescale_covariances(&mut self.covariances, self.covariance, scales);
        self
    }
}

/// For any form but the spherical.
pub(super) fn rescale_covariances(covariances: &mut [f64], form: Covariance, scales: &[f64]) {
    let d = scales.len();
    for (i, row) in covariances.chunks_mut(d).enumerate() {
        for (j, value) in row.iter_mut().enumerate() {
            *value *= scales[j] * scales[if form.has_matrices() { i % d } else { j }];
        }
    }
}

/// The values of an array that must have the given shape, and magnitudes of at most `limit`.
pub(super) fn checked(
    name: &str,
    values: ArrayViewD<f64>,
    shape: &[usize],
    limit: f64,
) -> Result<Vec<f64>> {
    ensure!(
        values.shape() == shape,
        "{name} must have shape {shape:?}, but has {:?}",
        values.shape()
    );
    for value in &values {
        ensure!(
            value.abs() <= limit,
            "{name} must be finite (at most {limit:e}), but holds {value:?}"
        );
    }
    memory::require(8.0 * values.len() as f64, name)?;
    Ok(values.iter().copied().collect())
}

pub(super) fn checked_weights(weights: &[f64], k: usize) -> Result<Vec<f64>> {
    let weights = checked("weights", ndarray::aview1(weights).into_dyn(), &[k], 2.0)?;
    let (total, least) = (weights.iter().sum::<f64>(), weights.iter().fold(1.0, |a, &b| b.min(a)));
    ensure!(least >= 0.0, "weights must not be negative, but one is {least:?}");
    ensure!((total - 1.0).abs() <= 1e-6, "weights must sum to 1, but sum to {total:?}");
    Ok(weights)
}

pub(super) fn checked_steps(steps: &[f64], d: usize) -> Result<Vec<f64>> {
    let shape = [if steps.is_empty() { 0 } else { d }];
    let steps = checked("steps", ndarray::aview1(steps).into_dyn(), &shape, 1e120)?;
    Ok(if steps.iter().all(|&step| step == 0.0) { Vec::new() } else { steps })
}

/// A copy that can be cancelled, since covariances may take gigabytes.
pub(super) fn copy(values: &[f64], run: &Run) -> Result<Vec<f64>> {
    let mut copy = Vec::with_capacity(values.len());
    for part in values.chunks(1 << 20) {
        check_if_long(part.len(), run)?;
        copy.extend_from_slice(part);
    }
    Ok(copy)
}

pub(super) fn checked_means(
    name: &str,
    means: ArrayView2<f64>,
    (k, d): (usize, usize),
) -> Result<Vec<f64>> {
    checked(name, means.into_dyn(), &[k, d], 1e101)
}

/// Checks all but positive definiteness, which only factorising shows.
pub(super) fn checked_covariances(
    covariances: ArrayViewD<f64>,
    form: Covariance,
    (k, d): (usize, usize),
    run: &Run,
) -> Result<Vec<f64>> {
    let values = checked("covariances", covariances, &form.shape(k, d), 1e300)?;
    for (c, matrix) in values.chunks(d * d).enumerate().filter(|_| form.has_matrices()) {
        for (i, j) in (0..d).flat_map(|i| (0..i).map(move |j| (i, j))) {
            if j == 0 {
                check_if_long(i, run)?;
            }
            let scale = matrix[i * d + i].abs().sqrt() * matrix[j * d + j].abs().sqrt();
            ensure!(
                (matrix[i * d + j] - matrix[j * d + i]).abs() <= 1e-4 * scale,
                "covariances must be symmetric, but matrix {c} is not at row {i}, column {j}"
            );
        }
    }
    Ok(values)
}
