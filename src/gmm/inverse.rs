//! Factorising and inverting one covariance.

use super::kernels::{cholesky_row, inverse_row};
use super::mixture::Covariance;
use crate::Result;
use crate::run::Run;

/// The reciprocal of a smaller variance could overflow.
const LEAST_VARIANCE: f64 = 1e-300;

/// The values in a task of whole covariances of the given size: enough to repay waking a thread.
pub(super) fn batch_len(size: usize) -> usize {
    size * ((1 << 13) / size).max(1)
}

/// The lower Cholesky factor, unless some column's variance given the earlier ones is no more than
/// the fraction `tolerance` of its own.
pub(super) fn cholesky(
    matrix: &[f64],
    d: usize,
    tolerance: f64,
    run: &Run,
) -> Result<Option<Vec<f64>>> {
    let mut lower = vec![0.0; d * d];
    for (i, row) in matrix.chunks(d).enumerate() {
        check_if_long(i, run)?;
        let is_regular = cholesky_row(row, i, &mut lower) > LEAST_VARIANCE.max(tolerance * row[i]);
        if !is_regular {
            return Ok(None);
        }
    }
    Ok(Some(lower))
}

/// Looks for a cancellation in a loop over the rows of a matrix, unless that is small.
pub(super) fn check_if_long(row: usize, run: &Run) -> Result<()> {
    if row > 128 { run.check() } else { Ok(()) }
}

/// A covariance, inverted.
pub(super) struct Inverse {
    /// The inverse Cholesky factor of a matrix, or the reciprocals of variances.
    pub(super) values: Vec<f64>,
    /// Half the logarithm of the covariance's determinant.
    pub(super) half_log: f64,
    pub(super) form: Covariance,
    d: usize,
}

impl Inverse {
    /// None if the covariance is singular by [`cholesky`]'s `tolerance`.
    pub(super) fn new(
        covariance: &[f64],
        form: Covariance,
        d: usize,
        tolerance: f64,
        run: &Run,
    ) -> Result<Option<Self>> {
        if !form.has_matrices() {
            let logs: f64 = covariance.iter().map(|variance| variance.ln()).sum();
            let half_log = logs / 2.0 * (d / covariance.len()) as f64;
            let is_regular = covariance.iter().all(|&variance| variance > LEAST_VARIANCE);
            let values = covariance.iter().map(|variance| variance.recip()).collect();
            return Ok(is_regular.then_some(Self { values, half_log, form, d }));
        }
        let Some(lower) = cholesky(covariance, d, tolerance, run)? else { return Ok(None) };
        let mut values = vec![0.0; d * d];
        for (i, row) in lower.chunks(d).enumerate() {
            check_if_long(i, run)?;
            inverse_row(row, i, &mut values);
        }
        let is_regular = values.iter().all(|value| value.abs() < 1e160);
        let half_log = lower.iter().step_by(d + 1).map(|root| root.ln()).sum();
        Ok(is_regular.then_some(Self { values, half_log, form, d }))
    }

    /// Each column's variance given all the others.
    pub(super) fn conditional_variances(&self) -> Vec<f64> {
        let mut precisions = vec![0.0; self.d];
        if self.form.has_matrices() {
            for (i, row) in self.values.chunks(self.d).enumerate() {
                precisions
                    .iter_mut()
                    .zip(&row[..=i])
                    .for_each(|(sum, value)| *sum += value * value);
            }
        } else {
            precisions
                .iter_mut()
                .zip(self.values.iter().cycle())
                .for_each(|(own, value)| *own = *value);
        }
        precisions.into_iter().map(f64::recip).collect()
    }
}
