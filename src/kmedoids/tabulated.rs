//! Filling a [`Table`], and screening candidates by it.
//!
//! Its entries are lower bounds, so the changes in cost that it gives are too. They come from
//! quantised rows where those are fine enough, and otherwise from distances that are rounded down.

use std::ops::Range;

use super::assignment::Assignment;
use super::lanes::Filter;
use super::problem::Problem;
use super::quantized::{Quantized, TINY};
use super::screen;
use super::table::{Line, Nearest, Table};
use crate::kernel::metrics::mirror::transpose_tile;
use crate::kernel::{Aligned, BLOCK, dispatch};
use crate::metric::{Packed, all};
use crate::quantize::Precision;
use crate::rng::Rng;
use crate::run::blocks;
use crate::{Result, memory};

/// Rows whose exact distances show the scale, and whether quantised rows are fine enough.
const N_PROBES: usize = 4;
/// The share of the distances within a cluster that bounds may lose, and still guide a search.
const MOST_SLACK: f64 = 2e-3;
/// Up to these rows and compared values, quantising saves little. Without it the same distances
/// give the same table, whether rows are dense or sparse or the matrix is given.
const EXACT_UP_TO: (usize, usize) = (512, 100_000_000);
/// In scaled units, where entries are clipped so that no sum of them overflows.
const HUGE: f64 = 1e30;

pub(super) struct TableScreen {
    pub(super) table: Table,
    /// What distances are multiplied by.
    scale: f64,
}

impl TableScreen {
    /// For `k` clusters. Unless distances are `symmetric` to the last digits, all are read.
    pub(super) fn new(problem: &Problem, k: usize, is_symmetric: bool) -> Result<Self> {
        let (len, run) = (problem.len(), problem.run);
        memory::require(4.0 * ((len + 2 * BLOCK) as f64).powi(2), "a table of distances")?;
        let probes = Probes::new(problem)?;
        let mut table = Table::new(&problem.weights);
        let first_row = |strip: usize| if is_symmetric { strip * BLOCK } else { 0 };
        run.phase("distances", table.n_strips());
        type Filler<'a> = dyn Fn(Range<usize>, usize, &mut [Line]) -> Result<()> + Sync + 'a;
        let mut fill = |part: &Filler| {
            let strips = table.strips_mut().zip(blocks(len, BLOCK)).enumerate();
            run.try_for_each(
                strips,
                || (),
                |(), (strip, (lines, candidates))| {
                    let first = first_row(strip);
                    part(candidates, first, &mut lines[first..]).map(|()| run.advance(1))
                },
            )
        };
        let scale = if let Some((filter, scale)) = probes.fine_filter(problem, k)? {
            let rows = all(len);
            fill(&|candidates, first, lines| {
                let candidates = filter.candidates(&rows[candidates]);
                rows[first..].chunks(BLOCK).zip(lines.chunks_mut(BLOCK)).try_for_each(
                    |(rows, lines)| {
                        candidates.bounds(rows, lines);
                        run.check()
                    },
                )
            })?;
            scale
        } else {
            let (packed, scale) =
                (problem.space.pack_for_sums(&problem.rows, run)?, probes.scale());
            fill(&|candidates, first, lines| {
                round_down(problem, &*packed, scale, (candidates, first), lines)
            })?;
            scale
        };
        if is_symmetric {
            mirror(problem, &mut table)?;
        }
        Ok(Self { table, scale })
    }

    /// For each candidate, a lower bound, up to a tie, on the change in cost that it can bring.
    pub(super) fn changes(&self, assignment: &Assignment, candidates: &[u32]) -> Result<Vec<f64>> {
        let bounds = self.bounds(assignment)?;
        let change = |&row: &u32| bounds[row as usize].1 - bounds[row as usize].0;
        let mut changes: Vec<f64> = candidates.iter().map(change).collect();
        let open = candidates.iter().zip(&mut changes).filter(|(_, change)| **change < 0.0);
        let (rows, open): (Vec<u32>, Vec<_>) = open.unzip();
        assignment.problem.run.advance(candidates.len() - rows.len());
        if !rows.is_empty() {
            let exact = screen::changes(assignment, &rows)?;
            open.into_iter().zip(exact).for_each(|(change, exact)| *change = exact);
        }
        Ok(changes)
    }

    /// For every row as a candidate, at least its gain and at most its least loss. Without medoids
    /// the loss is the cost.
    pub(super) fn bounds(&self, assignment: &Assignment) -> Result<Vec<(f64, f64)>> {
        let (len, k) = (assignment.nearest.len(), assignment.medoids.len());
        let mut nearest = Nearest::none(len);
        if k == 0 {
            nearest.firsts.fill(0.0);
        }
        for (row, own) in assignment.nearest.iter().enumerate().filter(|_| k > 0) {
            // The addition keeps any true gain from underflowing.
            nearest.firsts[row] = ((own.first * self.scale + TINY) as f32).next_up();
            nearest.seconds[row] = ((own.second * self.scale) as f32).next_down();
            nearest.clusters[row] = own.cluster;
        }
        let error = (len / 2 + 8) as f64 * f64::from(f32::EPSILON);
        let (most, least) = ((1.0 + error) / self.scale, (1.0 - error) / self.scale);
        let mut bounds = vec![(0.0, 0.0); len];
        assignment.problem.run.try_for_each(
            bounds.chunks_mut(BLOCK).enumerate(),
            || Aligned::new(BLOCK * k.max(1)),
            |losses, (strip, bounds)| {
                let prices = self.table.prices(strip, &nearest, losses);
                for ((bound, gain), loss) in bounds.iter_mut().zip(prices.gains).zip(prices.losses)
                {
                    *bound = (f64::from(gain) * most, f64::from(loss) * least);
                }
                Ok(())
            },
        )?;
        Ok(bounds)
    }
}

/// A few rows, each with its exact distances to all.
struct Probes {
    rows: Vec<u32>,
    distances: Vec<Vec<f64>>,
}

impl Probes {
    fn new(problem: &Problem) -> Result<Self> {
        let rows: Vec<u32> =
            Rng::new(0).spread(problem.len(), N_PROBES).map(|row| row as u32).collect();
        let columns = problem.columns(&rows)?;
        let distances =
            rows.iter().map(|&row| columns.of(row).collect::<Vec<_>>().concat()).collect();
        Ok(Self { rows, distances })
    }

    /// A power of two that makes a typical distance about 1.
    fn scale(&self) -> f64 {
        let sample = self.distances.iter().flat_map(|all| all.iter().step_by(1 + all.len() / 16));
        let mut sample: Vec<f64> = sample.copied().filter(|&distance| distance > 1e-280).collect();
        match sample.len() {
            0 => 1.0,
            len => {
                (-sample.select_nth_unstable_by(len / 2, f64::total_cmp).1.log2().round()).exp2()
            }
        }
    }

    /// The fastest filter that keeps the distances to the probes' nearest rows, and its scale.
    fn fine_filter(&self, problem: &Problem, k: usize) -> Result<Option<(Filter, f64)>> {
        let (len, geometry) = (problem.len(), problem.space.geometry());
        let pays = |dims: usize| len > EXACT_UP_TO.0 || len * len * dims > EXACT_UP_TO.1;
        let geometry = geometry.filter(|own| pays(own.rows.dims()));
        let Some(quantized) = geometry.map(|geometry| Quantized::new(problem, geometry)) else {
            return Ok(None);
        };
        let n_near = (len / k / 2).max(2).min(len);
        let nearest_rows = |distances: &Vec<f64>| {
            let mut rows = all(len);
            let order =
                |a: &u32, b: &u32| distances[*a as usize].total_cmp(&distances[*b as usize]);
            rows.select_nth_unstable_by(n_near - 1, order);
            rows.truncate(n_near.min(BLOCK));
            rows
        };
        let near: Vec<_> = self.distances.iter().map(nearest_rows).collect();
        // Eight bits are never fine enough.
        let finer = |coarse| if coarse == Precision::Int8 { Precision::Float32 } else { coarse };
        for by_products in quantized.kinds() {
            let filter = quantized.filter(by_products.map(finer))?;
            let (candidates, mut lines) = (filter.candidates(&self.rows), [[0.0; BLOCK]; BLOCK]);
            let is_fine =
                near.iter().zip(&self.distances).enumerate().all(|(lane, (rows, exact))| {
                    candidates.bounds(rows, &mut lines);
                    let kept: f64 =
                        lines[..rows.len()].iter().map(|line| f64::from(line[lane])).sum();
                    let whole: f64 = rows.iter().map(|&row| exact[row as usize]).sum();
                    kept >= (1.0 - MOST_SLACK) * whole * quantized.scale
                });
            if is_fine {
                return Ok(Some((filter, quantized.scale)));
            }
        }
        Ok(None)
    }
}

/// Fills the lines of the rows from `first` on with their distances from some candidates.
fn round_down(
    problem: &Problem,
    packed: &dyn Packed,
    scale: f64,
    (candidates, first): (Range<usize>, usize),
    lines: &mut [Line],
) -> Result<()> {
    /// Rows that are measured together.
    const SPAN: usize = 4 * BLOCK;
    let (candidates, len) = (&problem.rows[candidates], problem.len() - first);
    let factor = scale * (1.0 - f64::from(f32::EPSILON));
    let (mut exact, mut tile) = (vec![0.0; BLOCK * SPAN.min(len)], [[0.0; BLOCK]; BLOCK]);
    for span in blocks(len, SPAN) {
        problem.run.check()?;
        packed.fill(candidates, first + span.start..first + span.end, &mut exact);
        for part in blocks(span.len(), BLOCK) {
            dispatch!(_ => for (line, exact) in tile.iter_mut().zip(exact.chunks(span.len())) {
                for (entry, &distance) in line.iter_mut().zip(&exact[part.clone()]) {
                    let scaled = distance * factor;
                    *entry = (if scaled < HUGE { scaled } else { HUGE }) as f32;
                }
            });
            transpose_tile(&tile, &mut lines[span.start + part.start..]);
        }
    }
    Ok(())
}

/// Copies the tiles below the diagonal to their places above it.
fn mirror(problem: &Problem, table: &mut Table) -> Result<()> {
    let halves = table.strips_mut().enumerate().map(|(strip, all)| all.split_at_mut(strip * BLOCK));
    let (above, below): (Vec<_>, Vec<_>) = halves.unzip();
    problem.run.for_each(above.into_iter().enumerate().rev(), |(strip, lines)| {
        for (other, tile) in lines.chunks_exact_mut(BLOCK).enumerate() {
            transpose_tile(&below[other][(strip - other) * BLOCK..], tile);
        }
    })
}
