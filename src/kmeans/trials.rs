//! The moves that refinement tries, each followed by a short run of Lloyd.

use super::lloyd::{Solution, Stop, lloyd};
use super::source::{Draw, InMemory};
use crate::Result;
use crate::rng::Rng;
use crate::run::Run;

/// Runs of Lloyd within a trial need only show where they lead.
pub(super) const INHALE: Stop = Stop { max_iter: 10, tol: 1e-3, ..EXHALE };
pub(super) const EXHALE: Stop =
    Stop { max_iter: 50, tol: 1e-4, shift_tol: 0.0, rival: f64::INFINITY, is_updated: false };

#[derive(Debug, Clone, Copy)]
pub(super) enum Trial {
    /// A breath with new centres beside this many of the costliest.
    Split(usize),
    /// A breath with new centres at far rows.
    Reach,
    /// Random centres move to far rows.
    Swap,
    Reseed,
}

impl Trial {
    /// Where this move from `best` leads.
    pub(super) fn run(
        self,
        source: &mut dyn InMemory,
        best: &Solution,
        rng: &mut Rng,
        run: &Run,
    ) -> Result<Solution> {
        let (k, dims) = (best.statistics.weights.len(), source.n_columns());
        match self {
            Self::Split(count) => {
                let more = source.split(best, &costliest(best, count), rng, run)?;
                breathe(source, [&best.centers[..], &more].concat(), best, run)
            }
            Self::Reach => {
                let rows = far_rows(source, best, k.min(5), rng, run)?;
                breathe(source, [&best.centers[..], &rows].concat(), best, run)
            }
            Self::Swap => {
                let mut swapped = best.centers.clone();
                for row in far_rows(source, best, 2, rng, run)?.chunks_exact(dims) {
                    swapped[rng.below(k) * dims..][..dims].copy_from_slice(row);
                }
                challenge(source, swapped, best, run)
            }
            Self::Reseed => {
                let seeds = source.plus_plus(k, rng, run)?;
                challenge(source, seeds, best, run)
            }
        }
    }
}

/// Lets `more` centres settle, and returns to as many as `best` has.
fn breathe(
    source: &mut dyn InMemory,
    more: Vec<f64>,
    best: &Solution,
    run: &Run,
) -> Result<Solution> {
    let more = lloyd(source, more, INHALE, run)?;
    let fewer = drop_centers(source, more.centers, best.statistics.weights.len(), run)?;
    challenge(source, fewer, best, run)
}

/// Runs Lloyd for as long as it may beat `best`.
pub(super) fn challenge(
    source: &mut dyn InMemory,
    centers: Vec<f64>,
    best: &Solution,
    run: &Run,
) -> Result<Solution> {
    lloyd(source, centers, Stop { rival: best.inertia(), ..EXHALE }, run)
}

/// From one to `most` rows, drawn by their share of the inertia.
fn far_rows(
    source: &mut dyn InMemory,
    solution: &Solution,
    most: usize,
    rng: &mut Rng,
    run: &Run,
) -> Result<Vec<f64>> {
    let (centers, base_scores) =
        (solution.centers.clone(), vec![0.0; solution.statistics.weights.len()]);
    let request =
        Draw { count: 1 + rng.below(most), centers, base_scores, seed: Some(rng.next_u64()) };
    Ok(source.draw(&request, run)?.values)
}

/// The `count` costliest clusters, of those that cost anything.
fn costliest(solution: &Solution, count: usize) -> Vec<usize> {
    let costs = &solution.statistics.costs;
    let mut clusters: Vec<usize> = (0..costs.len()).filter(|&id| costs[id] > 0.0).collect();
    clusters.sort_by(|&a, &b| costs[b].total_cmp(&costs[a]));
    clusters.truncate(count);
    clusters
}

/// Drops the centres whose rows lose least by going to their second nearest, until `k` are left.
fn drop_centers(
    source: &mut dyn InMemory,
    mut centers: Vec<f64>,
    k: usize,
    run: &Run,
) -> Result<Vec<f64>> {
    let (dims, utilities) = (source.n_columns(), source.utilities(&centers, run)?);
    let count = utilities.len();
    let center = |id: usize| &centers[id * dims..][..dims];
    let mut by_utility: Vec<usize> = (0..count).collect();
    by_utility.sort_by(|&a, &b| utilities[a].total_cmp(&utilities[b]));
    let (mut dropped, mut spared) = (Vec::new(), Vec::new());
    let mut is_kept = vec![true; count];
    for id in by_utility {
        if dropped.len() == count - k {
            break;
        }
        if spared.contains(&id) {
            continue;
        }
        run.check()?;
        dropped.push(id);
        is_kept[id] = false;
        // Each of two close centres is of little use only as long as the other stays.
        let others = (0..count).filter(|&other| is_kept[other]);
        let distances = others.map(|other| (source.distance(center(id), center(other)), other));
        if spared.len() < k {
            spared.extend(distances.min_by(|a, b| a.0.total_cmp(&b.0)).map(|nearest| nearest.1));
        }
    }
    // Filling holes from the end leaves the other centres their numbers, and so their bounds.
    dropped.sort_unstable();
    for &id in dropped.iter().rev() {
        let last = centers.len() - dims;
        centers.copy_within(last.., id * dims);
        centers.truncate(last);
    }
    Ok(centers)
}
