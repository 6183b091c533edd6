//! The moves that refinement tries, each followed by a short run of Lloyd.

use super::Local;
use super::blocks::Window;
use super::lloyd::{Solution, Stop, lloyd, normalize};
use super::nearest::{Assigner, Centers};
use super::seeding::plus_plus;
use super::source::{Draw, Source};
use crate::Result;
use crate::kernel::centers::squared_distance;
use crate::rng::Rng;
use crate::run::{self, Run};

/// Runs of Lloyd within a trial need only show where they lead.
const INHALE: Stop = Stop { max_iter: 10, tol: 1e-3, ..EXHALE };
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
        source: &mut Local,
        best: &Solution,
        rng: &mut Rng,
        run: &Run,
    ) -> Result<Solution> {
        let (k, dims) = (best.statistics.weights.len(), source.n_columns());
        match self {
            Self::Split(count) => {
                let more = add_centers(source, best, count, rng);
                breathe(source, more, best, run)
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
                let seeds = plus_plus(source, k, rng, run)?;
                challenge(source, seeds, best, run)
            }
        }
    }
}

/// Lets `more` centres settle, and returns to as many as `best` has.
fn breathe(source: &mut Local, more: Vec<f64>, best: &Solution, run: &Run) -> Result<Solution> {
    let more = lloyd(source, more, INHALE, run)?;
    let fewer = drop_centers(source, more.centers, best.statistics.weights.len(), run)?;
    challenge(source, fewer, best, run)
}

/// Runs Lloyd for as long as it may beat `best`.
pub(super) fn challenge(
    source: &mut Local,
    centers: Vec<f64>,
    best: &Solution,
    run: &Run,
) -> Result<Solution> {
    lloyd(source, centers, Stop { rival: best.inertia(), ..EXHALE }, run)
}

/// From one to `most` rows, drawn by their share of the inertia.
fn far_rows(
    source: &mut Local,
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

/// Adds a centre just beside each of the `count` costliest.
fn add_centers(source: &Local, solution: &Solution, count: usize, rng: &mut Rng) -> Vec<f64> {
    let (dims, costs) = (source.n_columns(), &solution.statistics.costs);
    let mut costliest: Vec<usize> =
        (0..costs.len()).filter(|&cluster| costs[cluster] > 0.0).collect();
    costliest.sort_by(|&a, &b| costs[b].total_cmp(&costs[a]));
    let mut centers = solution.centers.clone();
    for &cluster in costliest.iter().take(count) {
        let spread = (costs[cluster] / solution.statistics.weights[cluster] / dims as f64).sqrt();
        let center = &solution.centers[cluster * dims..][..dims];
        let first = centers.len();
        centers.extend(center.iter().map(|value| value + 0.1 * spread * (rng.uniform() - 0.5)));
        if source.is_spherical() {
            normalize(&mut centers[first..]);
        }
    }
    centers
}

/// Drops the centres whose rows lose least by going to their second nearest, until `k` are left.
fn drop_centers(
    source: &mut Local,
    mut centers: Vec<f64>,
    k: usize,
    run: &Run,
) -> Result<Vec<f64>> {
    let (dims, utilities) = (source.n_columns(), utilities(source, &centers, run)?);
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
        let distances = others.map(|other| (squared_distance(center(id), center(other)), other));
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

/// About how much the inertia would grow without each centre, in arbitrary units.
fn utilities(source: &mut Local, centers: &[f64], run: &Run) -> Result<Vec<f64>> {
    let k = centers.len() / source.n_columns();
    let (rows, assignment) = source.assignment()?;
    let blocks = &assignment.blocks;
    let centers = Centers::new(centers, &blocks.quantizers);
    run.try_reduce(
        run::blocks(blocks.n_blocks(), ((1 << 16) / (k * (blocks.quantizer().width() + 4))).max(1)),
        vec![0.0; k],
        <(Assigner, Window)>::default,
        |(assigner, window), part| {
            let mut utilities = vec![0.0; k];
            for block in part {
                let block = blocks.block(block, &rows.data, window);
                let (_, assignment) = assigner.decide(centers.against(block), None);
                for (lane, &row) in block.rows.iter().enumerate() {
                    let margin = f64::from(assignment.second.0[lane] - assignment.least.0[lane]);
                    utilities[assignment.labels.0[lane] as usize] +=
                        rows.weight(row as usize) * margin;
                }
            }
            Ok(utilities)
        },
        |total, more| total.iter_mut().zip(more).for_each(|(total, more)| *total += more),
    )
}
