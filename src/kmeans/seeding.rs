//! Greedy k-means++ (Arthur and Vassilvitskii, 2007).
//!
//! Each seed is the best of a few rows drawn in proportion to their weighted squared distance from
//! the seeds so far. One pass over the quantised rows scores all of them, and only the winner's
//! distances are made exact. It costs O(n k d log k).

use super::Local;
use super::blocks::{Blocks, Window};
use super::data::resolution;
use super::nearest::{Assigner, Centers};
use super::source::Source;
use super::sums::Weighted;
use crate::kernel::centers::{Lanes, saving, squared_distance};
use crate::kernel::{BLOCK, dispatch};
use crate::rng::Rng;
use crate::run::Run;
use crate::{Result, bits};

/// The most rows tried for one seed.
pub(super) const MAX_TRIALS: usize = 12;

/// One block's distances to the nearest seed.
#[derive(Clone)]
struct Cover {
    squared: [f64; BLOCK],
    /// In scaled units, rounded up.
    distances: Lanes<f32>,
    /// As shares of the largest weight.
    weights: Lanes<f32>,
    /// For each trial, the rows that it may be nearer to.
    nearer: [u64; MAX_TRIALS],
}

struct Seeding<'s> {
    rows: &'s Weighted<'s>,
    blocks: &'s Blocks,
    covers: Vec<Cover>,
    /// Each block's share of the next draw.
    masses: Vec<f64>,
    resolution: f64,
}

/// Up to `k` distinct rows with weight, row-major: fewer only if there are no more.
pub(super) fn plus_plus(
    source: &mut Local,
    k: usize,
    rng: &mut Rng,
    run: &Run,
) -> Result<Vec<f64>> {
    let resolution = resolution(source.is_spherical());
    let (rows, assignment) = source.assignment()?;
    assignment.blocks.store(&rows.data, run)?;
    let seeding = &mut Seeding::new(rows, &assignment.blocks, resolution);
    Ok(rows.data.gather(&choose_seeds(seeding, k, rng, run)?))
}

/// Rows that know their distances to the seeds so far.
pub(super) trait Seeds {
    /// Rows drawn by mass, with replacement; none if no mass is left.
    fn draw(&self, count: usize, is_first: bool, rng: &mut Rng) -> Vec<u32>;

    /// What each of these rows would save as a seed.
    fn savings(&mut self, trials: &[u32], run: &Run) -> Result<[f64; MAX_TRIALS]>;

    /// Makes a seed of a row, which was the given one of the last trials.
    fn add(&mut self, row: u32, trial: usize, run: &Run) -> Result<()>;
}

/// The rows that [`plus_plus`] returns.
pub(super) fn choose_seeds(
    seeding: &mut impl Seeds,
    k: usize,
    rng: &mut Rng,
    run: &Run,
) -> Result<Vec<u32>> {
    let n_trials = (2 + (k as f64).ln() as usize).min(MAX_TRIALS);
    let mut seeds = Vec::with_capacity(k);
    for seed in 0..k {
        let trials = seeding.draw(if seed == 0 { 1 } else { n_trials }, seed == 0, rng);
        if trials.is_empty() {
            break;
        }
        let savings = if seed == 0 { [0.0; MAX_TRIALS] } else { seeding.savings(&trials, run)? };
        let better = |best, trial| if savings[trial] > savings[best] { trial } else { best };
        let best = (1..trials.len()).fold(0, better);
        seeds.push(trials[best]);
        if seed + 1 < k {
            seeding.add(trials[best], best, run)?;
        }
        run.advance(1);
    }
    Ok(seeds)
}

impl<'s> Seeding<'s> {
    fn new(rows: &'s Weighted, blocks: &'s Blocks, resolution: f64) -> Self {
        let heaviest = rows
            .weights
            .as_ref()
            .map_or(1.0, |weights| weights.iter().copied().fold(0.0, f64::max));
        let (mut covers, mut masses) = (Vec::with_capacity(blocks.n_blocks()), Vec::new());
        for block in 0..blocks.n_blocks() {
            let (mut weights, mut mass) = (Lanes::default(), 0.0);
            for (share, &row) in weights.0.iter_mut().zip(blocks.rows(block)) {
                let weight = rows.weight(row as usize);
                *share = (weight / heaviest) as f32;
                mass += weight;
            }
            let (squared, nearer) = ([f64::INFINITY; BLOCK], [u64::MAX; MAX_TRIALS]);
            covers.push(Cover { squared, distances: Lanes::default(), weights, nearer });
            masses.push(mass);
        }
        Self { rows, blocks, covers, masses, resolution }
    }

    /// Blocks in a task that compares them with `count` rows.
    fn step(&self, count: usize) -> usize {
        ((1 << 15) / (count * (self.blocks.quantizer().width() + 8))).max(1)
    }
}

impl Seeds for Seeding<'_> {
    fn draw(&self, count: usize, is_first: bool, rng: &mut Rng) -> Vec<u32> {
        let total: f64 = self.masses.iter().sum();
        let one = |_| {
            let (block, rest) = locate(self.masses.iter().copied(), rng.uniform() * total)?;
            let rows = self.blocks.rows(block);
            let masses = rows.iter().zip(self.covers[block].squared).map(|(&row, squared)| {
                self.rows.weight(row as usize) * if is_first { 1.0 } else { squared }
            });
            Some(rows[locate(masses, rest)?.0])
        };
        (0..count).filter_map(one).collect()
    }

    fn savings(&mut self, trials: &[u32], run: &Run) -> Result<[f64; MAX_TRIALS]> {
        let (blocks, step) = (self.blocks, self.step(trials.len()));
        let trials = Centers::new(&self.rows.data.gather(trials), &blocks.quantizers);
        run.try_reduce(
            self.covers.chunks_mut(step).enumerate(),
            [0.0; MAX_TRIALS],
            <(Assigner, Window)>::default,
            |(assigner, window), (task, covers)| {
                let mut savings = [0.0; MAX_TRIALS];
                for (block, cover) in (task * step..).zip(covers) {
                    let pairs = trials.against(blocks.block(block, &self.rows.data, window));
                    let estimates = assigner.estimate(pairs);
                    dispatch!(simd => for (trial, estimates) in estimates.iter().enumerate() {
                        let Cover { distances, weights, .. } = &*cover;
                        let (saved, nearer) = saving(simd, pairs, estimates, distances, weights);
                        savings[trial] += f64::from(saved);
                        cover.nearer[trial] = nearer;
                    });
                }
                Ok(savings)
            },
            |total, savings| {
                total.iter_mut().zip(savings).for_each(|(total, saved)| *total += saved)
            },
        )
    }

    fn add(&mut self, row: u32, trial: usize, run: &Run) -> Result<()> {
        let seed = &self.rows.data.gather(&[row]);
        let (weighted, data, blocks, step) =
            (self.rows, &self.rows.data, self.blocks, self.step(4));
        let tasks = self.covers.chunks_mut(step).zip(self.masses.chunks_mut(step)).enumerate();
        run.for_each(tasks, |(task, (covers, masses))| {
            let mut buffer = vec![0.0; seed.len()];
            dispatch!(_ => for ((block, cover), mass) in (task * step..).zip(covers).zip(masses) {
                let rows = blocks.rows(block);
                let nearer = cover.nearer[trial] & bits::lowest(rows.len());
                if nearer == 0 {
                    continue;
                }
                for lane in bits::ones(nearer) {
                    let squared = squared_distance(data.row(rows[lane] as usize, &mut buffer), seed);
                    if squared < cover.squared[lane] {
                        cover.squared[lane] = if squared > self.resolution { squared } else { 0.0 };
                        cover.distances.0[lane] = blocks.quantizer().length(squared.sqrt());
                    }
                }
                let mut lanes = [0.0; 8];
                for (lane, (&row, squared)) in rows.iter().zip(&cover.squared).enumerate() {
                    lanes[lane % 8] += weighted.weight(row as usize) * squared;
                }
                *mass = lanes.iter().sum();
            })
        })
    }
}

/// [`Seeds::draw`] for rows whose masses are not summed up already.
pub(super) fn draw_by_mass(
    n_rows: usize,
    mass: impl Fn(usize) -> f64,
    count: usize,
    rng: &mut Rng,
) -> Vec<u32> {
    const PART: usize = 1024;
    let masses = |part: usize| (PART * part..n_rows.min(PART * (part + 1))).map(&mass);
    let sums: Vec<f64> = (0..n_rows.div_ceil(PART)).map(|part| masses(part).sum()).collect();
    let total: f64 = sums.iter().sum();
    let one = |_| {
        let (part, rest) = locate(sums.iter().copied(), rng.uniform() * total)?;
        Some((PART * part + locate(masses(part), rest)?.0) as u32)
    };
    (0..count).filter_map(one).collect()
}

/// The positive mass in which `target` falls, or the last one, and how far into it.
fn locate(masses: impl Iterator<Item = f64>, mut target: f64) -> Option<(usize, f64)> {
    let mut found = None;
    for (at, mass) in masses.enumerate().filter(|&(_, mass)| mass > 0.0) {
        found = Some((at, target));
        target -= mass;
        if target < 0.0 {
            break;
        }
    }
    found
}
