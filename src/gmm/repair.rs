//! Finding and mending components that have collapsed onto too few rows.
//!
//! Such a component has a likelihood without bound, and makes its rows, often outliers, the most
//! normal of all. It is given up, and takes over one half of the component that gains most from a
//! split, as in split-and-merge EM (Ueda, Nakano, Ghahramani and Hinton, 2000).

use super::estimate::Estimate;
use super::kernels::dot;
use super::mixture::Covariance;
use super::source::Survey;

/// With no row to spare, a few rows in a line still make a spike. A larger margin would give up
/// small true groups.
const SPARE_ROWS: f64 = 3.0;
/// A component is light below this fraction of an equal share of the weight.
const LIGHT: f64 = 0.25;
/// The mean of half a Gaussian, in deviations.
const HALF_MEAN: f64 = 0.8;
/// A split needs only the rough direction of the longest axis.
const POWER_STEPS: usize = 12;

/// How much weight a component needs.
#[derive(Debug, Clone, Copy)]
pub(super) struct Support {
    needed: f64,
    light: f64,
    /// Whether a light component on copies of one row counts as collapsed too.
    is_strict: bool,
}

impl Support {
    /// `is_strict` asks for a margin over the rows that a covariance needs to exist at all.
    pub(super) fn new(
        survey: &Survey,
        form: Covariance,
        (k, d): (usize, usize),
        is_strict: bool,
    ) -> Self {
        // Weights are counts, unless they are mostly fractions or all above one.
        let one_row =
            (survey.total_weight / survey.n_rows as f64).min(1.0).max(survey.least_weight);
        let light = LIGHT * survey.total_weight / k as f64;
        let least = if form == Covariance::Full { d as f64 + 1.0 } else { 2.0 };
        let rows = (light / one_row).clamp(least, least + if is_strict { SPARE_ROWS } else { 0.0 });
        // Responsibilities are fractions, so a count is rounded.
        Self { needed: (rows - 0.5) * one_row, light, is_strict }
    }

    /// The collapsed components. `scales` holds a typical variance for each column.
    pub(super) fn collapsed(&self, estimate: &Estimate, scales: &[f64]) -> Vec<usize> {
        let is_point = |c: usize| {
            let mut variances = estimate.variances(estimate.spread(c)).zip(scales);
            self.is_strict && variances.all(|(variance, scale)| variance <= 1e-12 * scale)
        };
        let is_spike = |c: usize| {
            self.is_light(estimate, c) && is_point(c) && !(0..estimate.k()).all(is_point)
        };
        (0..estimate.k()).filter(|&c| estimate.masses[c] < self.needed || is_spike(c)).collect()
    }

    fn is_light(&self, estimate: &Estimate, c: usize) -> bool {
        estimate.masses[c] < self.light
    }

    /// Moves each collapsed component into another. Later `attempt`s pass over the best candidates,
    /// which have failed. Returns whether anything could be split.
    pub(super) fn repair(
        &self,
        estimate: &mut Estimate,
        collapsed: &[usize],
        scales: &[f64],
        attempt: usize,
    ) -> bool {
        let candidate = |estimate: &Estimate, c: usize| {
            let (length, axis) = longest_axis(estimate, c, scales);
            let is_fit =
                estimate.masses[c] >= 2.0 * self.needed && length > 0.0 && length.is_finite();
            is_fit.then_some((estimate.masses[c] * length, c, axis))
        };
        let sound = (0..estimate.k()).filter(|c| !collapsed.contains(c));
        let mut candidates: Vec<_> = sound.filter_map(|c| candidate(estimate, c)).collect();
        let has_candidates = !candidates.is_empty();
        for &freed in collapsed {
            if candidates.is_empty() {
                break;
            }
            candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
            let (_, donor, axis) = candidates.remove(attempt % candidates.len());
            split(estimate, donor, freed, &axis);
            candidates.extend([donor, freed].into_iter().filter_map(|c| candidate(estimate, c)));
        }
        has_candidates
    }

    /// Gives light components that stay collapsed the spread of all rows, so that their own rows do
    /// not look normal. Returns whether there were any.
    pub(super) fn widen(&self, estimate: &mut Estimate, collapsed: &[usize]) -> bool {
        let light: Vec<_> = collapsed.iter().filter(|&&c| self.is_light(estimate, c)).collect();
        if !light.is_empty() {
            let overall = estimate.overall();
            for &c in &light {
                estimate.spreads[c * overall.len()..][..overall.len()].copy_from_slice(&overall);
            }
        }
        !light.is_empty()
    }
}

/// A component's variance along its longest axis, relative to `scales`, and one deviation along it.
fn longest_axis(estimate: &Estimate, c: usize, scales: &[f64]) -> (f64, Vec<f64>) {
    let (d, spread) = (estimate.d, estimate.spread(c));
    let relative = estimate.variances(spread).zip(scales).map(|(variance, scale)| variance / scale);
    let (widest, mut length) =
        relative.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
    let mut axis = vec![0.0; d];
    axis[widest] = (length * scales[widest]).sqrt();
    for _ in 0..if estimate.full { POWER_STEPS } else { 0 } {
        // The rows' covariance with any direction, over its deviation, leaves a valid remainder.
        let norm = axis.iter().zip(scales).map(|(a, scale)| a * a / scale).sum::<f64>().sqrt();
        let direction: Vec<f64> =
            axis.iter().zip(scales).map(|(a, scale)| a / norm / scale).collect();
        axis = spread.chunks(d).map(|row| dot(row, &direction)).collect();
        length = dot(&axis, &direction);
        axis.iter_mut().for_each(|value| *value /= length.sqrt());
    }
    (length, axis)
}

/// Replaces `donor` and `freed` by the halves of `donor` on either side of its mean.
fn split(estimate: &mut Estimate, donor: usize, freed: usize, axis: &[f64]) {
    let (d, size) = (estimate.d, estimate.size());
    let step: Vec<f64> = axis.iter().map(|value| HALF_MEAN * value).collect();
    for (i, row) in estimate.spreads[donor * size..][..size].chunks_mut(d).enumerate() {
        for (j, value) in row.iter_mut().enumerate() {
            *value -= step[j] * step[if estimate.full { i } else { j }];
        }
    }
    estimate.spreads.copy_within(donor * size..(donor + 1) * size, freed * size);
    estimate.anchors.copy_within(donor * d..(donor + 1) * d, freed * d);
    for (j, step) in step.into_iter().enumerate() {
        estimate.shifts[freed * d + j] = estimate.shifts[donor * d + j] + step;
        estimate.shifts[donor * d + j] -= step;
    }
    estimate.masses[donor] /= 2.0;
    estimate.masses[freed] = estimate.masses[donor];
}
