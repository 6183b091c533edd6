//! Lloyd's algorithm (1957): move each centre to the mean of the rows nearest to it, and repeat.
//!
//! A step is one pass, and one more if a cluster is empty: its centre then takes over the row
//! farthest from any centre, the first of equals.

use super::data::resolution;
use super::nearest::nearest_to;
use super::source::{Draw, Source, Statistics};
use crate::Result;
use crate::error::ensure_unchanged;
use crate::kernel::centers::squared_distance;
use crate::run::Run;

/// How many more steps like the last a run is credited with, against a rival.
const HOPED_STEPS: f64 = 40.0;

/// When the loop stops. See [`KMeansOptions`](super::KMeansOptions).
#[derive(Debug, Clone, Copy)]
pub(super) struct Stop {
    pub(super) max_iter: usize,
    pub(super) tol: f64,
    pub(super) shift_tol: f64,
    /// The inertia to beat. The loop gives up once it is too far above that for its pace.
    pub(super) rival: f64,
    /// Whether the centres are the means of a search's clusters. That counts as the first update,
    /// and no other is made if it would save too little.
    pub(super) is_updated: bool,
}

/// Centres, with the clusters that they make.
#[derive(Debug, Clone)]
pub(crate) struct Solution {
    /// Row-major.
    pub(crate) centers: Vec<f64>,
    pub(crate) statistics: Statistics,
    pub(crate) n_iter: usize,
    pub(crate) converged: bool,
}

impl Solution {
    pub(crate) fn inertia(&self) -> f64 {
        self.statistics.inertia()
    }
}

pub(super) fn lloyd(
    source: &mut dyn Source,
    mut centers: Vec<f64>,
    stop: Stop,
    run: &Run,
) -> Result<Solution> {
    let dims = source.n_columns();
    let mut statistics = source.statistics(&centers, run)?;
    let least_shift = stop.shift_tol * mean_variance(&statistics, &centers, dims);
    let mut n_iter = usize::from(stop.is_updated).min(stop.max_iter);
    let (mut converged, mut shift) = (is_exact(&statistics, source.is_spherical()), f64::INFINITY);
    while !converged && n_iter < stop.max_iter {
        ensure_unchanged(statistics.inertia().is_finite())?;
        let mut next = statistics.means.clone();
        let is_refilled = refill(source, &centers, &statistics.weights, &mut next, run)?;
        if source.is_spherical() {
            for (next, old) in next.chunks_exact_mut(dims).zip(centers.chunks_exact(dims)) {
                if !normalize(next) {
                    next.copy_from_slice(old);
                }
            }
        }
        let shifts = centers.chunks_exact(dims).zip(next.chunks_exact(dims));
        let gains =
            shifts.zip(&statistics.weights).map(|((a, b), weight)| weight * squared_distance(a, b));
        let (gain, before) = (gains.sum::<f64>(), statistics.fingerprint);
        shift = squared_distance(&centers, &next);
        let is_futile =
            gain < stop.tol * statistics.inertia() && !statistics.weights.contains(&0.0);
        if stop.is_updated && is_futile {
            converged = true;
            break;
        }
        centers = next;
        statistics = source.statistics(&centers, run)?;
        n_iter += 1;
        run.advance(1);
        let is_full = !statistics.weights.contains(&0.0);
        let is_settled = statistics.fingerprint == before
            || gain < stop.tol * statistics.inertia()
            || shift < least_shift;
        converged =
            is_settled && is_full && !is_refilled || is_exact(&statistics, source.is_spherical());
        if is_full && statistics.inertia() - HOPED_STEPS * gain > stop.rival {
            break;
        }
    }
    ensure_unchanged(statistics.inertia().is_finite())?;
    // scikit-learn, whose rule this tolerance is, also counts the step that finds nothing to move.
    if stop.shift_tol > 0.0 && converged && n_iter < stop.max_iter && shift > least_shift {
        n_iter += 1;
    }
    Ok(Solution { centers, statistics, n_iter, converged })
}

/// The rows' variance, averaged over the columns, from their clusters around `centers`.
fn mean_variance(statistics: &Statistics, centers: &[f64], dims: usize) -> f64 {
    let clusters = || statistics.means.chunks_exact(dims).zip(&statistics.weights);
    let (total, mut overall) = (statistics.weights.iter().sum::<f64>(), vec![0.0; dims]);
    for (mean, weight) in clusters() {
        overall.iter_mut().zip(mean).for_each(|(sum, value)| *sum += value * (weight / total));
    }
    let recentered = clusters().zip(centers.chunks_exact(dims)).map(|((mean, weight), center)| {
        weight * (squared_distance(mean, &overall) - squared_distance(mean, center))
    });
    (statistics.inertia() + recentered.sum::<f64>()) / (total * dims as f64)
}

/// If every row lies on its centre, drops the centres that are empty or repeat an earlier one.
pub(super) fn drop_surplus(
    source: &mut dyn Source,
    solution: Solution,
    run: &Run,
) -> Result<Solution> {
    let (dims, is_spherical) = (source.n_columns(), source.is_spherical());
    if !is_exact(&solution.statistics, is_spherical) {
        return Ok(solution);
    }
    let mut centers = Vec::new();
    for (center, &weight) in solution.centers.chunks_exact(dims).zip(&solution.statistics.weights) {
        run.check()?;
        // Parallel rows differ by rounding as unit vectors, so two centres can share them.
        let is_repeat = is_spherical && nearest_to(center, &centers).1 <= resolution(true);
        if weight > 0.0 && !is_repeat {
            centers.extend_from_slice(center);
        }
    }
    if centers.len() == solution.centers.len() {
        return Ok(solution);
    }
    Ok(Solution { statistics: source.statistics(&centers, run)?, centers, ..solution })
}

/// Whether every row lies on its centre.
pub(super) fn is_exact(statistics: &Statistics, is_spherical: bool) -> bool {
    let mut clusters = statistics.costs.iter().zip(&statistics.weights);
    clusters.all(|(&cost, weight)| cost <= weight * resolution(is_spherical))
}

/// Moves far rows from the `means` of their clusters to the empty ones. Returns whether it did.
fn refill(
    source: &mut dyn Source,
    centers: &[f64],
    weights: &[f64],
    means: &mut [f64],
    run: &Run,
) -> Result<bool> {
    if !weights.contains(&0.0) {
        return Ok(false);
    }
    let (dims, k) = (source.n_columns(), weights.len());
    let empty: Vec<usize> = (0..k).filter(|&cluster| weights[cluster] == 0.0).collect();
    // The extra rows stand in for duplicates, and for rows that are alone in their cluster.
    let request = Draw {
        count: 4 * empty.len() + k,
        centers: centers.to_vec(),
        base_scores: vec![0.0; k],
        seed: None,
    };
    let drawn = source.draw(&request, run)?;
    let (mut weights, mut taken) = (weights.to_vec(), Vec::<&[f64]>::new());
    for (pick, row) in drawn.iter() {
        let Some(&target) = empty.get(taken.len()) else { break };
        let donor = pick.cluster as usize;
        let rest = weights[donor] - pick.weight;
        if rest <= 1e-9 * weights[donor] || taken.contains(&row) {
            continue;
        }
        for (mean, value) in means[donor * dims..].iter_mut().zip(row) {
            *mean += (*mean - value) * (pick.weight / rest);
        }
        weights[donor] = rest;
        means[target * dims..][..dims].copy_from_slice(row);
        taken.push(row);
    }
    Ok(!taken.is_empty())
}

/// Scales a vector to unit length, unless it is zero.
pub(super) fn normalize(vector: &mut [f64]) -> bool {
    let largest = vector.iter().fold(0.0, |largest, value| value.abs().max(largest));
    if largest < f64::MIN_POSITIVE {
        return false;
    }
    let inverse = largest.recip();
    let length = largest * vector.iter().map(|value| (value * inverse).powi(2)).sum::<f64>().sqrt();
    // A unit row stays as it is, so that its copies lie exactly on their centre.
    if (length - 1.0).abs() > 1e-14 {
        vector.iter_mut().for_each(|value| *value /= length);
    }
    true
}
