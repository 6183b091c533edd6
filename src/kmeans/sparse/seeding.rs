//! The passes of greedy k-means++ over sparse rows.

use super::centers::Centers;
use super::nearest::Index;
use super::source::SparseSource;
use crate::Result;
use crate::kmeans::data::resolution;
use crate::kmeans::seeding::{MAX_TRIALS, Seeds, choose_seeds, draw_by_mass};
use crate::rng::Rng;
use crate::run::Run;

/// Up to `k` distinct rows with weight: fewer only if there are no more.
pub(super) fn plus_plus(
    source: &SparseSource,
    k: usize,
    rng: &mut Rng,
    run: &Run,
) -> Result<Centers> {
    run.phase("seeding", k);
    let squared = vec![f64::INFINITY; source.rows.len()];
    let seeds = choose_seeds(&mut Seeding { source, squared }, k, rng, run)?;
    Ok(source.rows.gather(seeds.iter().map(|&row| row as usize)))
}

struct Seeding<'s> {
    source: &'s SparseSource<'s>,
    /// From each row to the nearest seed.
    squared: Vec<f64>,
}

impl Seeds for Seeding<'_> {
    fn draw(&self, count: usize, is_first: bool, rng: &mut Rng) -> Vec<u32> {
        let mass = |row| self.source.weight(row) * if is_first { 1.0 } else { self.squared[row] };
        draw_by_mass(self.squared.len(), mass, count, rng)
    }

    fn savings(&mut self, trials: &[u32], run: &Run) -> Result<[f64; MAX_TRIALS]> {
        let rows = &self.source.rows;
        let trials = rows.gather(trials.iter().map(|&row| row as usize));
        let index = Index::for_distances(rows, &trials, run)?;
        let savings = |part| {
            let mut savings = [0.0; MAX_TRIALS];
            index.distances(part, |row, squares| {
                let (weight, least) = (self.source.weight(row), self.squared[row]);
                for (saved, square) in savings.iter_mut().zip(squares) {
                    *saved += weight * (least - square).max(0.0);
                }
            });
            savings
        };
        run.reduce(rows.tasks(0).1, [0.0; MAX_TRIALS], savings, |total, savings| {
            total.iter_mut().zip(savings).for_each(|(total, saved)| *total += saved)
        })
    }

    fn add(&mut self, row: u32, _: usize, run: &Run) -> Result<()> {
        let rows = &self.source.rows;
        let (seed, least) =
            (rows.gather([row as usize].into_iter()), resolution(rows.is_spherical));
        let (index, (step, tasks)) = (Index::for_distances(rows, &seed, run)?, rows.tasks(0));
        run.for_each(self.squared.chunks_mut(step).zip(tasks), |(squared, part)| {
            let first = part.start;
            index.distances(part, |row, squares| {
                let own = &mut squared[row - first];
                *own = own.min(if squares[0] > least { squares[0] } else { 0.0 });
            });
        })
    }
}
