//! Screening candidates by exact distances, for any metric.
//!
//! A candidate matters only to rows that are nearer to it than to their second medoid. So each
//! cluster's loss starts at what removing its medoid would cost, and those few rows relieve it
//! (Schubert and Rousseeuw, 2021).

use super::assignment::{Assignment, LEAST_SAVING};
use super::problem::BATCH;
use crate::Result;
use crate::kernel::medoids::Stakes;
use crate::points::with_points;

/// The share of a removal's cost that rounding may add to a loss.
const CANCELLATION: f64 = 1e-13;

/// For each candidate, a lower bound, up to a tie, on the change in cost that it can bring.
pub(super) fn changes(assignment: &Assignment, candidates: &[u32]) -> Result<Vec<f64>> {
    let (problem, k, cost) = (assignment.problem, assignment.medoids.len(), assignment.cost());
    let mut removals = vec![0.0; k];
    let entries: Vec<_> = (assignment.places.iter().zip(&problem.weights))
        .map(|(place, &weight)| {
            let mut stake = place.stake(weight);
            // No improving swap leaves one row with the whole cost, so this cap changes no
            // decision. It keeps a far or absent second medoid from swamping the sums.
            stake.second = stake.second.min(2.0 * cost / weight).min(f64::MAX);
            removals[place.cluster as usize] += weight * (stake.second - stake.first);
            (stake, place.cluster)
        })
        .collect();
    let stakes = Stakes::new(entries);
    problem.score(candidates, |candidates, changes| {
        let (mut gains, mut reliefs) = ([0.0; BATCH], vec![0.0; candidates.len() * k]);
        if let Some(matrix) = problem.matrix {
            for (i, reliefs) in reliefs.chunks_exact_mut(k).enumerate() {
                // The diagonal counts as zero, whatever rounding left there.
                let own = candidates[i] as usize;
                gains[i] = stakes.tally(own, &[0.0f64], reliefs)
                    + with_points!(matrix, matrix => {
                        stakes.tally(0, &matrix.row(own)[..own], reliefs)
                            + stakes.tally(own + 1, &matrix.row(own)[own + 1..], reliefs)
                    });
            }
        } else {
            problem.scan(candidates, |i, start, distances| {
                gains[i] += stakes.tally(start, distances, &mut reliefs[i * k..]);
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
