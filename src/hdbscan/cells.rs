//! The hierarchy within one step of rounded data, where distances say nothing and counts do.
//!
//! Each set of equal rows is a *cell*, and touches the cells one step away. Its *mass* is the number
//! of rows in it and in those, which gives the core distance that its rows would have if they were
//! spread evenly. Peaks of mass that chance could explain are levelled, by their persistence
//! (Chazal, Guibas, Oudot and Skraba, 2013).

use super::repeats::Hierarchy;
use super::resolution::{Resolution, is_within};
use crate::graph::{CsrGraph, Distances, Edge, UnionFind, minimum_tree};
use crate::metric::{Space, Subset, all, measure};
use crate::neighbors::knn_lists;
use crate::run::Run;
use crate::{Metric, Points, Result, memory};

/// Where a cell touches this many, the step is one level: some columns are far finer than it.
const MOST_TOUCHING: usize = 32;
/// How far the root of a peak's mass must exceed that of its saddle. The root of a count has a
/// standard deviation of a half.
const SIGNIFICANT: f64 = 2.5;

impl Hierarchy<'_> {
    /// The spanning tree, with its levels up to one step made anew. `firsts` gives each row the first
    /// that equals it.
    pub(super) fn within_step(
        &self,
        resolution: &Resolution,
        firsts: &[u32],
        run: &Run,
    ) -> Result<Vec<Edge>> {
        let (&Self { sample, leaves, edges, min_pts, .. }, step) = (self, resolution.step);
        memory::require(96.0 * firsts.len() as f64, "hdbscan")?;
        let (inner, outer) =
            edges.split_at(edges.partition_point(|edge| is_within(edge.length, step)));
        let mut rows = all(firsts.len());
        rows.retain(|&row| firsts[row as usize] == row);
        let Some(touching) = self.touching(&rows, resolution, run)? else {
            let inner = inner.iter().map(|&edge| Edge { length: step, ..edge });
            return Ok(inner.chain(outer.iter().copied()).collect());
        };
        let mut counts = vec![0.0; firsts.len()];
        firsts
            .iter()
            .enumerate()
            .for_each(|(leaf, &first)| counts[first as usize] += leaves.weight(leaf));
        let count = |cell: usize| counts[rows[cell] as usize];
        let mass = |cell| {
            touching.row(cell).0.iter().fold(count(cell), |sum, &other| sum + count(other as usize))
        };
        let masses =
            level_peaks(&touching, &(0..rows.len()).map(mass).collect::<Vec<_>>(), min_pts);
        let most = (0..rows.len()).map(|cell| touching.row(cell).0.len()).max().unwrap_or(0);
        let dims = (most / 2).clamp(1, sample.dataset().input.n_columns()) as f64;
        // At each cell's first row. Lighter cells are not core within a step.
        let mut levels = vec![f64::INFINITY; firsts.len()];
        for (&row, mass) in rows.iter().zip(masses).filter(|cell| cell.1 >= min_pts) {
            levels[row as usize] = step * (min_pts / mass).powf(1.0 / dims);
        }
        let copies = firsts.iter().zip(0..).map(|(&first, row)| (first, row));
        let pairs = (0..rows.len()).flat_map(|cell| {
            let (rows, lower) = (&rows, touching.row(cell).0.iter());
            lower
                .take_while(move |&&other| (other as usize) < cell)
                .map(move |&other| (rows[other as usize], rows[cell]))
        });
        let level = |row: u32| levels[firsts[row as usize] as usize];
        let anew = copies.chain(pairs).map(|(a, b)| Edge { a, b, length: level(a).max(level(b)) });
        let inner = inner.iter().map(|&edge| Edge { length: step, ..edge });
        let edges =
            anew.filter(|edge| edge.length <= step).chain(inner).chain(outer.iter().copied());
        minimum_tree(firsts.len(), edges.collect(), run)
    }

    /// The graph of the cells of some ascending rows, unless a cell touches too many.
    fn touching(
        &self,
        rows: &[u32],
        resolution: &Resolution,
        run: &Run,
    ) -> Result<Option<CsrGraph>> {
        let (step, k) = (resolution.step, MOST_TOUCHING.min(rows.len() - 1));
        let within = |space: &dyn Space, step: f64| {
            let (cells, lengths) = knn_lists(space, k, run)?;
            let arcs = |at: usize| {
                (at * k..(at + 1) * k)
                    .map(|at| (cells[at], lengths[at]))
                    .filter(|arc| is_within(arc.1, step))
            };
            CsrGraph::of_distances(rows.len(), arcs, run)
        };
        let graph = match (self.distances, &resolution.of_columns) {
            _ if k == 0 => return Ok(None),
            (Distances::Known(graph), _) => {
                let cell = |(row, to)| {
                    Some((
                        rows.binary_search(&row).ok().filter(|_| is_within(to, step))? as u32,
                        to,
                    ))
                };
                CsrGraph::of_distances(
                    rows.len(),
                    |at| graph.edges(rows[at] as usize).filter_map(cell),
                    run,
                )?
            }
            (Distances::All(_), Some(steps)) => {
                memory::require(8.0 * rows.len() as f64 * steps.len() as f64, "hdbscan")?;
                let mut values = vec![0.0; rows.len() * steps.len()];
                self.sample.dataset().input.select(rows, run)?.read(0..rows.len(), &mut values);
                values
                    .iter_mut()
                    .zip(steps.iter().cycle())
                    .for_each(|(value, step)| *value /= step);
                let in_steps = Points::new(values, rows.len(), steps.len()).into();
                within(&*measure(in_steps, None, &Metric::Euclidean, run)?, 1.0)?
            }
            (Distances::All(space), None) => match space.geometry() {
                Some(geometry) => within(&geometry.among(rows, run)?, step)?,
                None => within(&Subset { space: &**space, rows }, step)?,
            },
        };
        let is_sparse = (0..rows.len()).all(|cell| graph.row(cell).0.len() < MOST_TOUCHING);
        Ok(is_sparse.then_some(graph))
    }
}

/// The masses, with each insignificant peak cut down to its saddle. An island's saddle is `least`.
fn level_peaks(touching: &CsrGraph, masses: &[f64], least: f64) -> Vec<f64> {
    // Cells go by rank, the heaviest first, so that a component's root is its peak.
    let (mut cells, mut ranks) = (all(masses.len()), vec![0; masses.len()]);
    cells.sort_by_key(|&cell| std::cmp::Reverse(masses[cell as usize].to_bits()));
    cells.iter().zip(0..).for_each(|(&cell, rank)| ranks[cell as usize] = rank);
    let mass = |rank: u32| masses[cells[rank as usize] as usize];
    let heavier = |rank: u32| {
        let others = touching.row(cells[rank as usize] as usize).0.iter();
        others.map(|&other| ranks[other as usize]).filter(move |&other| other < rank)
    };
    let is_chance = |peak, saddle: f64| mass(peak).sqrt() < saddle.sqrt() + SIGNIFICANT;
    let (sets, in_order) = (UnionFind::new(cells.len()), all(cells.len()));
    // For each peak, the mass that it is cut to, and the higher peak whose cut it shares.
    let mut cuts: Vec<(f64, u32)> = in_order.iter().map(|&rank| (mass(rank), rank)).collect();
    for alike in in_order.chunk_by(|&a, &b| mass(a) == mass(b)) {
        let saddle = mass(alike[0]);
        let touched = alike.iter().flat_map(|&rank| heavier(rank)).map(|other| sets.find(other));
        let peaks: Vec<u32> = touched.chain(alike.iter().copied()).collect();
        alike.iter().for_each(|&rank| heavier(rank).for_each(|other| _ = sets.union(rank, other)));
        for peak in peaks {
            let elder = sets.find(peak);
            if elder != peak && is_chance(peak, saddle) {
                cuts[peak as usize] = (saddle, elder);
                // Of two equal peaks neither is spared, lest the order of the rows decide.
                if mass(peak) == mass(elder) {
                    cuts[elder as usize].0 = saddle;
                }
            }
        }
    }
    for rank in 0..cuts.len() {
        if sets.find(rank as u32) == rank as u32 && is_chance(rank as u32, least) {
            cuts[rank].0 = cuts[rank].0.min(least);
        }
        cuts[rank].0 = cuts[rank].0.min(cuts[cuts[rank].1 as usize].0);
    }
    ranks.iter().map(|&rank| cuts[rank as usize].0).collect()
}
