//! Lloyd's algorithm (1957): move each centre to the mean of the rows nearest to it, and repeat.
//!
//! A step is one pass, and one more if a cluster is empty: its centre then takes over the row
//! farthest from any centre, the first of equals.

use super::data::resolution;
use super::source::{Draw, Drawn, Source, Statistics};
use super::vectors::Vectors;
use crate::Result;
use crate::error::ensure_unchanged;
use crate::run::Run;

/// How many more steps like the last a run is credited with, against a rival.
const HOPED_STEPS: f64 = 40.0;
/// So many spare rows nearly always refill the empty clusters.
const FEW_EXTRA_ROWS: usize = 256;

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
pub(crate) struct Solution<V = Vec<f64>> {
    pub(crate) centers: V,
    pub(crate) statistics: Statistics<V>,
    pub(crate) n_iter: usize,
    pub(crate) converged: bool,
}

impl<V> Solution<V> {
    pub(crate) fn inertia(&self) -> f64 {
        self.statistics.inertia()
    }
}

pub(super) fn lloyd<V: Vectors>(
    source: &mut dyn Source<V>,
    mut centers: V,
    stop: Stop,
    run: &Run,
) -> Result<Solution<V>> {
    let (dims, is_spherical) = (source.n_columns(), source.is_spherical());
    let mut statistics = source.statistics(&centers, run)?;
    let variance = (stop.shift_tol > 0.0).then(|| mean_variance(&statistics, &centers, dims));
    let least_shift = stop.shift_tol * variance.unwrap_or(0.0);
    let mut n_iter = usize::from(stop.is_updated).min(stop.max_iter);
    let (mut converged, mut shift) = (is_exact(&statistics, is_spherical), f64::INFINITY);
    while !converged && n_iter < stop.max_iter {
        ensure_unchanged(statistics.inertia().is_finite())?;
        // Only after a search can the loop end before it has new statistics.
        let means = &mut statistics.means;
        let mut next = if stop.is_updated { means.clone() } else { std::mem::take(means) };
        let is_refilled = refill(source, &centers, &statistics.weights, &mut next, run)?;
        let (k, before) = (statistics.weights.len(), statistics.fingerprint);
        for id in (0..k).filter(|_| is_spherical) {
            if !next.normalize(id, dims) {
                next.set_vector(id, centers.vector(id, dims));
            }
        }
        let shifts = source.shifts([&centers, &next], k, run)?;
        let gain: f64 =
            statistics.weights.iter().zip(&shifts).map(|(weight, by)| weight * by).sum();
        shift = shifts.iter().sum();
        if stop.is_updated && gain < stop.tol * statistics.inertia() {
            converged = !statistics.weights.contains(&0.0);
            if converged {
                break;
            }
            // Moving only the centres of empty clusters spares a whole pass.
            let is_kept = |&id: &usize| is_refilled && statistics.weights[id] > 0.0;
            for id in (0..statistics.weights.len()).filter(is_kept) {
                next.set_vector(id, centers.vector(id, dims));
            }
        }
        centers = next;
        statistics = source.statistics(&centers, run)?;
        n_iter += 1;
        run.advance(1);
        let is_full = !statistics.weights.contains(&0.0);
        let is_settled = statistics.fingerprint == before
            || gain < stop.tol * statistics.inertia()
            || shift < least_shift;
        converged = is_settled && is_full && !is_refilled || is_exact(&statistics, is_spherical);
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
fn mean_variance<V: Vectors>(statistics: &Statistics<V>, centers: &V, dims: usize) -> f64 {
    let mean = |id: usize| statistics.means.vector(id, dims);
    let clusters = || statistics.weights.iter().enumerate().filter(|&(_, &weight)| weight > 0.0);
    let (mut total, mut overall) = (0.0, V::default());
    for (id, weight) in clusters() {
        if total == 0.0 {
            overall.push_vector(mean(id));
        }
        total += weight;
        overall.step(0, mean(id), weight / total);
    }
    let recentered = clusters().map(|(id, weight)| {
        let [far, near] = [overall.vector(0, dims), centers.vector(id, dims)];
        weight * (V::squared_distance(mean(id), far) - V::squared_distance(mean(id), near))
    });
    (statistics.inertia() + recentered.sum::<f64>()) / (total * dims as f64)
}

/// If every row lies on its centre, drops the centres that are empty or repeat an earlier one.
pub(super) fn drop_surplus<V: Vectors>(
    source: &mut dyn Source<V>,
    solution: Solution<V>,
    run: &Run,
) -> Result<Solution<V>> {
    let (dims, is_spherical) = (source.n_columns(), source.is_spherical());
    if !is_exact(&solution.statistics, is_spherical) {
        return Ok(solution);
    }
    let (mut centers, mut n_kept) = (V::default(), 0);
    for (id, &weight) in solution.statistics.weights.iter().enumerate() {
        run.check()?;
        let center = solution.centers.vector(id, dims);
        // Parallel rows differ by rounding as unit vectors, so two centres can share them.
        let is_same =
            |kept| V::squared_distance(center, centers.vector(kept, dims)) <= resolution(true);
        if weight > 0.0 && !(is_spherical && (0..n_kept).any(is_same)) {
            centers.push_vector(center);
            n_kept += 1;
        }
    }
    if n_kept == solution.statistics.weights.len() {
        return Ok(solution);
    }
    Ok(Solution { statistics: source.statistics(&centers, run)?, centers, ..solution })
}

/// Whether every row lies on its centre.
pub(super) fn is_exact<V>(statistics: &Statistics<V>, is_spherical: bool) -> bool {
    let mut clusters = statistics.costs.iter().zip(&statistics.weights);
    clusters.all(|(&cost, weight)| cost <= weight * resolution(is_spherical))
}

/// Moves far rows from the `means` of their clusters to the empty ones. Returns whether it did.
fn refill<V: Vectors>(
    source: &mut dyn Source<V>,
    centers: &V,
    weights: &[f64],
    means: &mut V,
    run: &Run,
) -> Result<bool> {
    if !weights.contains(&0.0) {
        return Ok(false);
    }
    let (dims, k) = (source.n_columns(), weights.len());
    let empty: Vec<usize> = (0..k).filter(|&cluster| weights[cluster] == 0.0).collect();
    // The extra rows stand in for duplicates, and for rows that are alone in their cluster.
    let count = |n_extra: usize| 4 * empty.len() + n_extra.min(k);
    let (centers, base_scores) = (centers.clone(), vec![0.0; k]);
    let request = Draw { count: count(FEW_EXTRA_ROWS), centers, base_scores, seed: None };
    let mut drawn = source.draw(&request, run)?;
    let mut taken = spare_rows(&drawn, dims, weights, empty.len());
    if taken.len() < empty.len() && (request.count..count(k)).contains(&drawn.picks.len()) {
        drawn = source.draw(&Draw { count: count(k), ..request }, run)?;
        taken = spare_rows(&drawn, dims, weights, empty.len());
    }
    for (&(at, rest), &target) in taken.iter().zip(&empty) {
        let (row, pick) = (drawn.values.vector(at, dims), &drawn.picks[at]);
        source.withdraw(means, pick.cluster as usize, row, pick.weight / rest);
        means.set_vector(target, row);
    }
    Ok(!taken.is_empty())
}

/// The places of the first `count` distinct rows that their clusters can spare, each with the
/// weight that it leaves behind.
fn spare_rows<V: Vectors>(
    drawn: &Drawn<V>,
    dims: usize,
    weights: &[f64],
    count: usize,
) -> Vec<(usize, f64)> {
    let (mut weights, mut taken) = (weights.to_vec(), Vec::new());
    let row = |at: usize| drawn.values.vector(at, dims);
    for (at, pick) in drawn.picks.iter().enumerate() {
        if taken.len() == count {
            break;
        }
        let weight = &mut weights[pick.cluster as usize];
        let rest = *weight - pick.weight;
        if rest > 1e-9 * *weight && taken.iter().all(|&(other, _)| row(other) != row(at)) {
            *weight = rest;
            taken.push((at, rest));
        }
    }
    taken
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
