//! The ridge, whose scale is each column's variance within groups.
//!
//! The overall variance would swamp tight groups that lie far apart. The fitted components'
//! variances shrink as `k` grows, and with a collinear column the ridge alone sets the density in
//! one direction, so BIC would then reward every added component. The scale is therefore read from
//! the spacing of a column's distinct values, which neither the gaps between groups, outliers nor `k`
//! affect, and it stays fixed for the whole fit.

use super::estimate::Estimate;
use super::inverse::{Inverse, batch_len};
use super::mixture::{Covariance, Mixture};
use super::plan::Plan;
use super::rounding::{added_variance, step_of, step_of_rare};
use super::source::Survey;
use crate::Result;
use crate::run::Run;

/// Rows whose spacing is measured. More would steady the scale, which needs only its magnitude.
pub(super) const SAMPLE_ROWS: usize = 2048;
/// For `n` Gaussian values, the deviation is about this times `n` times the first decile of the gaps.
const DEVIATIONS_PER_GAP: f64 = 2.7;
/// The spacing overstates the deviation by about the number of separate groups. When they are many,
/// this multiple of the variance within the first components caps the scale.
const MOST_TIMES_WITHIN: f64 = 100.0;
/// A smaller variance is as good as none: a ridge on it would underflow.
pub(super) const LEAST_SCALE: f64 = 1e-270;

/// What keeps the covariances of one fit regular. Each list has a value for each column.
#[derive(Debug, Default)]
pub(super) struct Regularization {
    /// A positive variance within groups. Empty unless the ridge is relative.
    pub(super) scales: Vec<f64>,
    /// What is added to every variance.
    pub(super) amounts: Vec<f64>,
    /// What the values are rounded to, or 0. Empty if no column is rounded.
    steps: Vec<f64>,
}

impl Regularization {
    pub(super) fn new(plan: &Plan, survey: &Survey, first: &Estimate, run: &Run) -> Result<Self> {
        let (d, reg) = (first.d, plan.reg.amount());
        if !plan.reg.repairs() {
            return Ok(Self { amounts: vec![reg; d], ..Self::default() });
        }
        let (within, overall) = (first.within_variances(), first.overall_variances());
        let real = |variance: f64| (variance > LEAST_SCALE).then_some(variance);
        let n_rows = survey.total_weight / survey.one_row();
        let (mut scales, mut floors, mut steps) = (Vec::new(), Vec::new(), Vec::new());
        for j in 0..d {
            if j % 64 == 63 {
                run.check()?;
            }
            let (n_cells, values) =
                distinct_ascending(survey.sample.chunks_exact(d).map(|row| row[j]));
            let n_sampled = n_rows * n_cells as f64 / survey.n_rows as f64;
            let cap = real(within[j]).map_or(f64::INFINITY, |within| MOST_TIMES_WITHIN * within);
            let scale = real(variance_from_spacing(&values)).or(real(overall[j]));
            let least = values.iter().map(|value| value.abs()).reduce(f64::min).unwrap_or(0.0);
            scales.push(scale.map(|scale| scale.min(cap)));
            // The ridge must cover the floating-point error of the values.
            floors.push(scale.map_or(0.0, |_| (f64::EPSILON * least).powi(2)));
            steps.push(scale.map(|_| match values[..] {
                // Gaps may leave the sample too little of a column to tell.
                [] | [_] if n_cells < 3 && survey.has_gaps() => 0.0,
                [usual] => step_of_rare(first.mean_offset(j, usual), overall[j], n_rows),
                _ => step_of(&values, n_sampled),
            }));
        }
        // A constant column has no scale of its own. Borrowing one keeps the fit free of units.
        let borrowed = scales.iter().flatten().copied().reduce(f64::min).unwrap_or(1.0);
        let scales: Vec<f64> = scales.iter().map(|scale| scale.unwrap_or(borrowed)).collect();
        let amounts = scales.iter().zip(floors).map(|(scale, floor)| (reg * scale).max(floor));
        let amounts = amounts.map(|amount| amount.max(1e-290)).collect();
        if plan.covariance == Covariance::Spherical {
            // A sphere can shrink onto rounded values only if every column is rounded.
            let finest = steps.iter().flatten().copied().reduce(f64::min);
            steps.fill(finest);
        }
        let mut steps: Vec<f64> = steps.into_iter().map(Option::unwrap_or_default).collect();
        if steps.iter().all(|&step| step == 0.0) {
            steps.clear();
        }
        Ok(Self { scales, amounts, steps })
    }

    /// Adds the ridge and the variance of rounding to maximum likelihood covariances.
    pub(super) fn apply(&self, mixture: &mut Mixture, run: &Run) -> Result<()> {
        let (form, d) = (mixture.covariance, self.amounts.len());
        let mean = [self.amounts.iter().sum::<f64>() / d as f64];
        let amounts = if form == Covariance::Spherical { &mean } else { &self.amounts[..] };
        let (size, stride) = if form.has_matrices() { (d * d, d + 1) } else { (amounts.len(), 1) };
        mixture.steps.clone_from(&self.steps);
        let apply = |covariance: &mut [f64]| {
            let variances: Vec<f64> = covariance.iter().step_by(stride).copied().collect();
            let diagonal = covariance.iter_mut().step_by(stride);
            diagonal.zip(amounts).for_each(|(value, amount)| *value += amount);
            if self.steps.is_empty() {
                return Ok(());
            }
            let inverse = Inverse::new(covariance, form, d, 0.0, run)?;
            let conditional = inverse.map_or_else(|| vec![0.0; d], |it| it.conditional_variances());
            for (j, value) in covariance.iter_mut().step_by(stride).enumerate() {
                *value += added_variance(self.steps[j], variances[j], conditional[j]);
            }
            Ok(())
        };
        let batches = mixture.covariances.chunks_mut(batch_len(size));
        run.try_for_each(batches, || (), |(), batch| batch.chunks_mut(size).try_for_each(apply))
    }
}

/// How many of the values are not NaN, and the distinct ones of those.
fn distinct_ascending(values: impl Iterator<Item = f64>) -> (usize, Vec<f64>) {
    // Integers sort faster. This map keeps the order, and is its own inverse.
    let flip = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
    let mut keys: Vec<i64> = values.map(|value| flip((value + 0.0).to_bits() as i64)).collect();
    let value_of = |key: i64| f64::from_bits(flip(key) as u64);
    keys.retain(|&key| !value_of(key).is_nan());
    keys.sort_unstable();
    let count = keys.len();
    keys.dedup();
    (count, keys.into_iter().map(value_of).collect())
}

/// Never more than the variance of the `values`, which are distinct and ascending.
fn variance_from_spacing(values: &[f64]) -> f64 {
    let mut gaps: Vec<f64> = values.windows(2).map(|pair| pair[1] - pair[0]).collect();
    if gaps.is_empty() {
        return 0.0;
    }
    let (count, decile) = (values.len() as f64, gaps.len() / 10);
    let gap = *gaps.select_nth_unstable_by_key(decile, |gap| gap.to_bits()).1;
    let offsets = values.iter().map(|value| value - values[0]);
    let mean = offsets.clone().sum::<f64>() / count;
    let variance = offsets.map(|offset| (offset - mean).powi(2)).sum::<f64>() / count;
    variance.min((DEVIATIONS_PER_GAP * count * gap).powi(2))
}
