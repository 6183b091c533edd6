//! Screening candidates by exact distances, for any metric.
//!
//! A candidate matters only to rows that are nearer to it than to their second medoid. So each
//! cluster's loss starts at what removing its medoid would cost, and those few rows relieve it
//! (Schubert and Rousseeuw, 2021).

use fearless_simd::prelude::*;

use super::assignment::{Assignment, LEAST_SAVING, MedoidDistances};
use super::problem::BATCH;
use crate::data::dense::with_points;
use crate::kernel::dispatch;
use crate::kernel::tile::load;
use crate::{Float, Result};

/// The share of a removal's cost that rounding may add to a loss.
const CANCELLATION: f64 = 1e-13;

/// For each candidate, a lower bound, up to a tie, on the change in cost that it can bring.
pub(super) fn changes(assignment: &Assignment, candidates: &[u32]) -> Result<Vec<f64>> {
    let (problem, k, cost) = (assignment.problem, assignment.medoids.len(), assignment.cost());
    let mut removals = vec![0.0; k];
    let entries: Vec<_> = (assignment.nearest.iter().zip(&problem.weights))
        .map(|(own, &weight)| {
            let mut near = own.weighted(weight);
            // No improving swap leaves one row with the whole cost, so this cap changes no
            // decision. It keeps a far or absent second medoid from swamping the sums.
            near.second = near.second.min(2.0 * cost / weight).min(f64::MAX);
            removals[own.cluster as usize] += weight * (near.second - near.first);
            (near, own.cluster)
        })
        .collect();
    let to_medoids = MedoidDistanceList::new(entries);
    problem.score(candidates, |candidates, changes| {
        let (mut gains, mut reliefs) = ([0.0; BATCH], vec![0.0; candidates.len() * k]);
        if let Some(matrix) = problem.matrix {
            for (i, reliefs) in reliefs.chunks_exact_mut(k).enumerate() {
                // The diagonal counts as zero, whatever rounding left there.
                let own = candidates[i] as usize;
                gains[i] = to_medoids.tally(own, &[0.0f64], reliefs)
                    + with_points!(matrix, matrix => {
                        to_medoids.tally(0, &matrix.row(own)[..own], reliefs)
                            + to_medoids.tally(own + 1, &matrix.row(own)[own + 1..], reliefs)
                    });
            }
        } else {
            problem.scan(candidates, |i, start, distances| {
                gains[i] += to_medoids.tally(start, distances, &mut reliefs[i * k..]);
            })?;
        }
        for ((change, gain), reliefs) in changes.iter_mut().zip(gains).zip(reliefs.chunks(k)) {
            let loss = |(removal, relief): (&f64, &f64)| removal * (1.0 - CANCELLATION) - relief;
            let least = removals.iter().zip(reliefs).map(loss).fold(f64::INFINITY, f64::min);
            *change = least.max(0.0) - gain * (1.0 - LEAST_SAVING / 2.0);
        }
        Ok(())
    })
}

/// Rows' distances to their medoids, and their clusters.
struct MedoidDistanceList {
    entries: Vec<(MedoidDistances<f64>, u32)>,
    /// The second distances side by side, rounded up.
    limits: Vec<f32>,
}

impl MedoidDistanceList {
    fn new(entries: Vec<(MedoidDistances<f64>, u32)>) -> Self {
        let limits = entries.iter().map(|entry| (entry.0.second as f32).next_up()).collect();
        Self { entries, limits }
    }

    /// From a candidate's distances to the rows from `start` on, returns what they gain by it.
    /// Adds to `reliefs` how much less each cluster would then lose with its own medoid.
    fn tally<T: Float>(&self, start: usize, distances: &[T], reliefs: &mut [f64]) -> f64 {
        let (entries, limits) = (&self.entries[start..], &self.limits[start..]);
        let (mut gain, mut hits) = (0.0, [0; STRETCH]);
        dispatch!(simd => {
            let rows = entries.chunks(STRETCH).zip(limits.chunks(STRETCH));
            for (distances, (entries, limits)) in distances.chunks(STRETCH).zip(rows) {
                let n_hits = within(simd, distances, limits, &mut hits);
                for &at in &hits[..n_hits] {
                    let (near, cluster) = entries[at as usize];
                    let distance = distances[at as usize].to_f64();
                    let kept = if distance > near.first { distance } else { near.first };
                    gain += near.weight * (kept - distance);
                    let kept = if kept < near.second { kept } else { near.second };
                    reliefs[cluster as usize] += near.weight * (near.second - kept);
                }
            }
        });
        gain
    }
}

/// Values that are compared before their hits are handled, which costs one mispredicted branch.
const STRETCH: usize = 512;

/// Lists the positions whose value, in float32, is at most its limit. Returns their number.
#[inline(always)]
fn within<S: Simd, T: Float>(
    simd: S,
    values: &[T],
    limits: &[f32],
    hits: &mut [u32; STRETCH],
) -> usize {
    let (lanes, mut n_hits) = (S::f32s::LEN, 0);
    let mut positions = S::u32s::from_fn(simd, |lane| lane as u32);
    for (values, limits) in values.chunks_exact(lanes).zip(limits.chunks_exact(lanes)) {
        let values = S::f32s::from_fn(simd, |lane| values[lane].to_f64() as f32);
        let mask = values.simd_le(load::<S, S::f32s>(simd, limits));
        positions.compress(mask).store_slice(&mut hits[n_hits..n_hits + lanes]);
        n_hits += mask.to_bitmask().count_ones() as usize;
        positions += lanes as u32;
    }
    for at in values.len() / lanes * lanes..values.len() {
        hits[n_hits] = at as u32;
        n_hits += usize::from(values[at].to_f64() as f32 <= limits[at]);
    }
    n_hits
}

#[cfg(test)]
mod tests {
    use super::super::lanes::tests::{near, outcome};
    use super::*;
    use crate::kernel::at_every_level;
    use crate::rng::Rng;

    #[test]
    fn tally_equals_a_plain_sum() {
        let rng = &mut Rng::new(0);
        let entries: Vec<_> = (0..150).map(|row| (near(rng), row % 3)).collect();
        let distances: Vec<f32> = (5..150).map(|_| 2.0 * rng.uniform() as f32).collect();
        let (mut gain, mut reliefs) = (0.0, [0.0; 3]);
        for (&(near, cluster), &distance) in entries[5..].iter().zip(&distances) {
            let (gained, lost) = outcome(near, distance.into());
            gain += gained;
            reliefs[cluster as usize] += near.weight * (near.second - near.first) - lost;
        }
        let to_medoids = MedoidDistanceList::new(entries);
        at_every_level(|| {
            let mut found = [0.0; 3];
            assert!((to_medoids.tally(5, &distances, &mut found) - gain).abs() < 1e-12);
            assert!(
                found.iter().zip(reliefs).all(|(found, relief)| (found - relief).abs() < 1e-12)
            );
        });
    }
}
