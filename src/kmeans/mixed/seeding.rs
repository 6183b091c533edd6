//! The passes of greedy k-means++ over rows with categories or gaps.

use super::table::Table;
use super::task_rows;
use crate::Result;
use crate::kernel::centers::mixed::{Cells, STRIP};
use crate::kernel::centers::sum_lanes;
use crate::kernel::{dispatch, larger};
use crate::kmeans::seeding::{MAX_TRIALS, Seeds, choose_seeds, draw_by_mass};
use crate::rng::Rng;
use crate::run::{Run, blocks};

/// Up to `k` rows with weight, whose gaps `complete` fills: fewer only if every row lies on one.
pub(super) fn plus_plus(
    table: &Table,
    complete: impl Fn(&[f64]) -> Vec<f64>,
    k: usize,
    rng: &mut Rng,
    run: &Run,
) -> Result<Vec<f64>> {
    let centers_at = &|rows: &[u32]| complete(&table.gather(rows.iter().map(|&row| row as usize)));
    let distances = vec![[f64::MAX; STRIP]; table.weights.len()];
    Ok(centers_at(&choose_seeds(&mut Seeding { table, centers_at, distances }, k, rng, run)?))
}

struct Seeding<'s> {
    table: &'s Table,
    centers_at: &'s dyn Fn(&[u32]) -> Vec<f64>,
    /// From each row to the nearest seed.
    distances: Vec<Cells>,
}

impl Seeds for Seeding<'_> {
    fn draw(&self, count: usize, is_first: bool, rng: &mut Rng) -> Vec<u32> {
        let distances = self.distances.as_flattened();
        let mass = |row| self.table.weight(row) * if is_first { 1.0 } else { distances[row] };
        draw_by_mass(self.table.n_rows, mass, count, rng)
    }

    fn savings(&mut self, trials: &[u32], run: &Run) -> Result<[f64; MAX_TRIALS]> {
        let (table, distances, trials) = (self.table, &self.distances, (self.centers_at)(trials));
        let of_task = |strips: std::ops::Range<usize>| {
            let mut lanes = [[0.0; 8]; MAX_TRIALS];
            dispatch!(simd => for at in strips {
                for (lanes, trial) in lanes.iter_mut().zip(trials.chunks_exact(table.dims())) {
                    let new = table.terms.to_center(simd, table.strip(at), trial);
                    let (old, weights) = (&distances[at], &table.weights[at]);
                    for row in 0..STRIP {
                        lanes[row % 8] += weights[row] * larger(old[row] - new[row], 0.0);
                    }
                }
            });
            lanes.map(sum_lanes)
        };
        let tasks = blocks(distances.len(), task_rows(table.n_rows, trials.len()) / STRIP);
        run.reduce(tasks, [0.0; MAX_TRIALS], of_task, |total, savings| {
            total.iter_mut().zip(savings).for_each(|(total, saved)| *total += saved)
        })
    }

    fn add(&mut self, row: u32, _: usize, run: &Run) -> Result<()> {
        let (table, seed) = (self.table, (self.centers_at)(&[row]));
        let step = task_rows(table.n_rows, seed.len()) / STRIP;
        run.for_each(self.distances.chunks_mut(step).enumerate(), |(task, distances)| {
            dispatch!(simd => for (at, distances) in (task * step..).zip(distances) {
                let new = table.terms.to_center(simd, table.strip(at), &seed);
                distances.iter_mut().zip(new).for_each(|(old, new)| *old = old.min(new));
            })
        })
    }
}
