//! Finding and mending components that have collapsed onto too few rows.
//!
//! Such a component has a likelihood without bound, and makes its rows, often outliers, the most
//! normal of all. It is given up, and takes over one half of the component that gains most from a
//! split, as in split-and-merge EM (Ueda, Nakano, Ghahramani and Hinton, 2000).
//!
//! A small group that lies far from the rest is no collapse. The rows that it lacks for a covariance
//! of its own are made up with the covariance within all components.

use super::estimate::{Estimate, add_outer};
use super::kernels::dot;
use super::mixture::Covariance;
use super::source::Survey;
use crate::Result;
use crate::run::Run;

/// With no row to spare, a few rows in a line still make a spike.
const SPARE_ROWS: f64 = 3.0;
/// The rows that make a group in any number of columns. Fewer are taken for outliers.
const LEAST_GROUP: f64 = 5.0;
/// Fewer copies of one row may be a repeated error, so they get no density above the ordinary.
const MANY_COPIES: f64 = 20.0;
/// Two components are far apart when their means differ by this many joint deviations.
const FAR: f64 = 4.0;
/// A component is light below this fraction of an equal share of the weight.
const LIGHT: f64 = 0.25;
/// The mean of half a Gaussian, in deviations.
const HALF_MEAN: f64 = 0.8;
/// A split needs only the rough direction of the longest axis.
const POWER_STEPS: usize = 12;

/// How much weight a component needs.
#[derive(Debug, Clone, Copy)]
pub(super) struct Support {
    /// For a covariance of its own.
    needed: f64,
    /// For a borrowed one.
    pub(super) least_group: f64,
    light: f64,
    one_row: f64,
}

impl Support {
    /// `repairs` asks for a margin over the rows that a covariance needs to exist at all.
    pub(super) fn new(
        survey: &Survey,
        form: Covariance,
        (k, d): (usize, usize),
        repairs: bool,
    ) -> Self {
        let (one_row, light) = (survey.one_row(), LIGHT * survey.total_weight / k as f64);
        let least = if form == Covariance::Full { d as f64 + 1.0 } else { 2.0 };
        let rows = (light / one_row).clamp(least, least + if repairs { SPARE_ROWS } else { 0.0 });
        // Responsibilities are fractions, so a count is rounded.
        let weight = |rows: f64| (rows - 0.5) * one_row;
        let least_group = weight(if repairs { rows.min(LEAST_GROUP) } else { rows });
        Self { needed: weight(rows), least_group, light, one_row }
    }

    /// Completes the covariances of small far groups, and returns the other components that lack
    /// rows: the collapsed ones. `scales` holds a typical variance for each column.
    pub(super) fn sift(
        &self,
        estimate: &mut Estimate,
        scales: &[f64],
        run: &Run,
    ) -> Result<Vec<usize>> {
        let (sound, small): (Vec<_>, Vec<_>) =
            (0..estimate.k()).partition(|&c| estimate.masses[c] >= self.needed);
        let (groups, collapsed): (Vec<_>, Vec<_>) = small.into_iter().partition(|&c| {
            estimate.masses[c] >= self.least_group
                && !sound.is_empty()
                && sound.iter().all(|&other| are_far(estimate, c, other, scales))
        });
        complete(estimate, &groups, self.needed + self.one_row, run)?;
        Ok(collapsed)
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

    /// Keeps outliers from looking normal in the final mixture. Light components that stay collapsed
    /// get the spread of all rows, and those on a few copies of one row that within components.
    /// Returns whether there were any.
    pub(super) fn widen(
        &self,
        estimate: &mut Estimate,
        collapsed: &[usize],
        scales: &[f64],
        run: &Run,
    ) -> Result<bool> {
        let many = MANY_COPIES * self.one_row;
        let (collapsed, mut copies): (Vec<_>, Vec<_>) = (0..estimate.k())
            .filter(|&c| estimate.masses[c] < self.light)
            .partition(|c| collapsed.contains(c));
        copies.retain(|&c| {
            let mut variances = estimate.variances(c).zip(scales);
            estimate.masses[c] < many && variances.all(|(own, scale)| own <= 1e-12 * scale)
        });
        complete(estimate, &copies, many, run)?;
        if !collapsed.is_empty() {
            let mut overall = estimate.within(run)?;
            estimate.add_between(&mut overall, 1.0, run)?;
            collapsed.iter().for_each(|&c| estimate.spread_mut(c).copy_from_slice(&overall));
        }
        Ok(!collapsed.is_empty() || !copies.is_empty())
    }
}

/// Gives components the spread that they would have if typical rows brought them up to `mass`.
fn complete(estimate: &mut Estimate, components: &[usize], mass: f64, run: &Run) -> Result<()> {
    if !components.is_empty() {
        let within = estimate.within(run)?;
        for &c in components {
            estimate.blend(c, &within, 1.0 - estimate.masses[c] / mass);
        }
    }
    Ok(())
}

/// Whether two components with matrices are far apart along the line between their means.
fn are_far(estimate: &Estimate, a: usize, b: usize, scales: &[f64]) -> bool {
    let gap: Vec<f64> = estimate.gap(a, b).collect();
    let variances = estimate.variances(b).zip(scales).map(|(own, scale)| own + 1e-6 * scale);
    let line: Vec<f64> = gap.iter().zip(variances).map(|(gap, variance)| gap / variance).collect();
    let variance = |c: usize| -> f64 {
        estimate.spread(c).chunks(estimate.d).zip(&line).map(|(row, l)| l * dot(row, &line)).sum()
    };
    dot(&gap, &line) > FAR * (variance(a) + variance(b)).max(0.0).sqrt()
}

/// A component's variance along its longest axis, relative to `scales`, and one deviation along it.
fn longest_axis(estimate: &Estimate, c: usize, scales: &[f64]) -> (f64, Vec<f64>) {
    let (d, spread) = (estimate.d, estimate.spread(c));
    let relative = estimate.variances(c).zip(scales).map(|(variance, scale)| variance / scale);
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
    add_outer(estimate.spread_mut(donor), -1.0, &step);
    estimate.spreads.copy_within(donor * size..(donor + 1) * size, freed * size);
    estimate.anchors.copy_within(donor * d..(donor + 1) * d, freed * d);
    for (j, step) in step.into_iter().enumerate() {
        estimate.shifts[freed * d + j] = estimate.shifts[donor * d + j] + step;
        estimate.shifts[donor * d + j] -= step;
    }
    estimate.masses[donor] /= 2.0;
    estimate.masses[freed] = estimate.masses[donor];
}
