//! Screening candidates under metrics that have coordinates.
//!
//! A swap's change in cost rises with every distance to the candidate, so lower bounds on those
//! give a lower bound on it. Candidates pass filters of quantised rows, from coarse to fine, and
//! then float64 where even float32 cannot tell them apart, as in tight groups that lie far apart.
//!
//! The triangle inequality rules out most rows unseen. It is applied to *lengths* between
//! coordinates, which obey it even where distances, such as cosine's, do not.

use std::ops::Range;

use super::assignment::{Assignment, LEAST_SAVING, MedoidDistances};
use super::lanes::{Curve, Filter, Lanes};
use super::problem::Problem;
use super::quantized::{Quantized, TINY};
use crate::Result;
use crate::kernel::{BLOCK, dispatch};
use crate::run::blocks;

/// Covers the roundings in a float32 sum of [`BLOCK`] weighted terms.
const SUM_ERROR: f64 = (BLOCK / 2 + 8) as f64 * f32::EPSILON as f64;
/// A candidate that is nearer to another medoid than this share of a cluster's margin draws none of
/// its rows, and lowers its loss by at most twice this share.
const NEGLIGIBLE: f64 = 1e-4;
/// A short list's clusters are shared out to make about this many tasks.
const LEAST_TASKS: usize = 128;
/// Rows that a task should read, to hide the packing of its candidates.
const LEAST_ROWS: usize = 1024;

/// A cluster's rows, by falling reach, in scaled units.
#[derive(Default)]
struct Cluster {
    version: Option<u64>,
    rows: Vec<u32>,
    /// With at least the length to the second medoid.
    to_medoids: Vec<(MedoidDistances<f32>, f32)>,
    /// How far from the medoid a candidate can be and still matter to each row.
    reaches: Vec<f32>,
    /// What the rows from each position on lose with their medoid, if no candidate helps.
    tails: Vec<f64>,
    /// The least by which a row's length to its second medoid exceeds that to its first.
    margin: f64,
}

/// A value for each candidate of a block.
type Sums = [f64; BLOCK];

pub(super) struct PrunedScreen {
    /// Those that have not proved too coarse, the fastest first.
    filters: Vec<Filter>,
    /// Whether what passes the filters is screened again in float64.
    pub(super) is_exact: bool,
    curve: Curve,
    /// What distances are multiplied by.
    scale: f64,
    clusters: Vec<Cluster>,
}

impl PrunedScreen {
    /// `None` unless the problem has coordinates.
    pub(super) fn new(problem: &Problem) -> Result<Option<Self>> {
        let geometry = problem.space.geometry().filter(|_| problem.suits_float32());
        let Some(geometry) = geometry else { return Ok(None) };
        let quantized = Quantized::new(problem, geometry);
        let filters =
            quantized.kinds().map(|kind| quantized.filter(kind)).collect::<Result<_>>()?;
        let (curve, scale) = (quantized.curve, quantized.scale);
        Ok(Some(Self { filters, is_exact: false, curve, scale, clusters: Vec::new() }))
    }

    /// For each candidate, a lower bound, up to a tie, on the change in cost that it can bring. A
    /// cluster's version must differ whenever its rows or their nearest medoids do.
    pub(super) fn changes(
        &mut self,
        assignment: &Assignment,
        (members, versions): (&[Vec<u32>], &[u64]),
        candidates: &[u32],
    ) -> Result<Vec<f64>> {
        self.clusters.resize_with(members.len(), Cluster::default);
        let clusters = self.clusters.iter_mut().zip(members).zip(versions);
        let stale: Vec<_> = clusters.filter(|((old, _), now)| old.version != Some(**now)).collect();
        assignment.problem.run.for_each(stale.into_iter(), |((cluster, members), &version)| {
            let fresh = Cluster::new(assignment, members, self.curve, self.scale);
            *cluster = Cluster { version: Some(version), ..fresh };
        })?;
        let mut changes = vec![f64::NEG_INFINITY; candidates.len()];
        // Inner products fill whole blocks, which few candidates do not repay.
        let is_skipped =
            |filter: &Filter| filter.by_products.is_some() && changes.len() <= BLOCK / 2;
        let first = self.filters.iter().take_while(|filter| is_skipped(filter)).count();
        let mut n_too_coarse = 0;
        for stage in first..self.filters.len() + usize::from(self.is_exact) {
            let open = candidates.iter().zip(&mut changes).filter(|(_, change)| **change < 0.0);
            let (rows, open): (Vec<u32>, Vec<_>) = open.unzip();
            let bounds = self.bounds(self.filters.get(stage), assignment, &rows)?;
            let n_false = bounds.iter().filter(|&&bound| bound >= 0.0).count();
            if stage > first && n_false > (candidates.len() / 2).max(assignment.nearest.len() / 16)
            {
                n_too_coarse = stage;
            }
            open.into_iter().zip(bounds).for_each(|(change, bound)| *change = bound);
        }
        self.filters.drain(..n_too_coarse);
        Ok(changes)
    }

    /// By a filter, or without one in float64.
    fn bounds(
        &self,
        filter: Option<&Filter>,
        assignment: &Assignment,
        rows: &[u32],
    ) -> Result<Vec<f64>> {
        let (problem, k) = (assignment.problem, self.clusters.len());
        let n_blocks = rows.len().div_ceil(BLOCK);
        let n_parts = (LEAST_TASKS / n_blocks.max(1)).min(problem.len() / LEAST_ROWS);
        let parts: Vec<_> = blocks(k, k.div_ceil(n_parts.max(1))).collect();
        let mut totals = vec![(0.0, f64::MAX); rows.len()];
        problem.run.try_reduce(
            0..n_blocks * parts.len(),
            &mut totals,
            || (),
            |(), task| {
                let (first, part) = (task / parts.len() * BLOCK, task % parts.len());
                let rows = &rows[first..rows.len().min(first + BLOCK)];
                problem.run.advance(if part == 0 { rows.len() } else { 0 });
                let clusters = parts[part].clone();
                let sums = match filter {
                    Some(filter) => self.sum_filtered(filter, assignment, rows, clusters),
                    None => self.sum_exactly(assignment, rows, clusters),
                };
                Ok((first, sums?))
            },
            |totals, (first, (gains, losses))| {
                for ((total, gain), loss) in totals[first..].iter_mut().zip(gains).zip(losses) {
                    *total = (total.0 + gain, total.1.min(loss));
                }
            },
        )?;
        let error = if filter.is_some() { SUM_ERROR } else { -LEAST_SAVING / 4.0 };
        let change =
            |(gain, loss): (f64, f64)| (loss * (1.0 - error) - gain * (1.0 + error)) / self.scale;
        Ok(totals.into_iter().map(change).collect())
    }

    fn sum_filtered(
        &self,
        filter: &Filter,
        assignment: &Assignment,
        rows: &[u32],
        clusters: Range<usize>,
    ) -> Result<(Sums, Sums)> {
        let (candidates, mut keys) = (filter.candidates(rows), [Lanes::ZERO; BLOCK]);
        let mut gaps = Vec::with_capacity(clusters.len());
        for medoids in assignment.medoids[clusters.clone()].chunks(BLOCK) {
            candidates.keys(medoids, &mut keys);
            gaps.extend(keys.iter().zip(medoids).map(|(keys, &row)| candidates.gap(keys, row)));
        }
        self.sum(assignment, rows, clusters, gaps, |reached, gains, losses| {
            candidates.keys(reached.0, &mut keys);
            candidates.weigh(&keys, reached, gains, losses);
        })
    }

    fn sum_exactly(
        &self,
        assignment: &Assignment,
        rows: &[u32],
        clusters: Range<usize>,
    ) -> Result<(Sums, Sums)> {
        let (problem, width) = (assignment.problem, rows.len());
        let candidates = problem.space.pack(&problem.in_space(rows), problem.run)?;
        let (mut tile, mut gaps) = (vec![0.0; BLOCK * width], Vec::with_capacity(clusters.len()));
        for medoids in assignment.medoids[clusters.clone()].chunks(BLOCK) {
            candidates.fill(&problem.in_space(medoids), 0..width, &mut tile);
            gaps.extend(tile.chunks(width).take(medoids.len()).map(|distances| {
                let least = distances.iter().copied().fold(f64::INFINITY, f64::min);
                (self.curve.length(least * self.scale) as f32).next_down()
            }));
        }
        self.sum(assignment, rows, clusters, gaps, |(reached, _), gains, losses| {
            candidates.fill(&problem.in_space(reached), 0..width, &mut tile);
            dispatch!(_ => for (distances, &row) in tile.chunks_exact(width).zip(reached) {
                let weight = problem.weights[row as usize] * self.scale;
                let near = assignment.nearest[row as usize].weighted(weight);
                for ((gain, loss), &to) in gains.iter_mut().zip(&mut *losses).zip(distances) {
                    let (gained, lost) = near.outcome(to);
                    (*gain, *loss) = (*gain + gained, *loss + lost);
                }
            });
        })
    }

    /// For each of a block's candidates, what some clusters gain, and the least that one of them
    /// loses. `gaps` are lengths from their medoids that no candidate is within, and `weigh` adds
    /// the gains and losses of up to a block of rows.
    fn sum(
        &self,
        assignment: &Assignment,
        candidates: &[u32],
        clusters: Range<usize>,
        gaps: Vec<f32>,
        mut weigh: impl FnMut((&[u32], &[(MedoidDistances<f32>, f32)]), &mut Sums, &mut Sums),
    ) -> Result<(Sums, Sums)> {
        let (mut gains, mut least) = ([0.0; BLOCK], [f64::INFINITY; BLOCK]);
        let mut least_untouched = f64::INFINITY;
        let homes = candidates.iter().map(|&row| &assignment.nearest[row as usize]);
        let farthest = homes.clone().map(|home| home.first).fold(0.0, f64::max);
        let least_margin = (self.curve.length(farthest * self.scale) + TINY) / NEGLIGIBLE;
        for (at, gap) in clusters.zip(gaps) {
            let cluster = &self.clusters[at];
            if cluster.reaches.first().is_none_or(|&reach| reach <= gap) {
                least_untouched = least_untouched.min(cluster.tails[0]);
                continue;
            }
            if cluster.margin > least_margin
                && homes.clone().all(|home| home.cluster as usize != at)
            {
                least_untouched = least_untouched.min(cluster.tails[0] * (1.0 - 2.0 * NEGLIGIBLE));
                continue;
            }
            let n_reached = cluster.reaches.partition_point(|&reach| reach > gap);
            let mut losses = [cluster.tails[n_reached]; BLOCK];
            for reached in
                cluster.rows[..n_reached].chunks(BLOCK).zip(cluster.to_medoids.chunks(BLOCK))
            {
                assignment.problem.run.check()?;
                weigh(reached, &mut gains, &mut losses);
            }
            least.iter_mut().zip(losses).for_each(|(least, loss)| *least = least.min(loss));
        }
        Ok((gains, least.map(|least| least.min(least_untouched))))
    }
}

impl Cluster {
    fn new(assignment: &Assignment, members: &[u32], curve: Curve, scale: f64) -> Self {
        let distances = |row: u32| {
            let nearest = &assignment.nearest[row as usize];
            (nearest.first * scale, nearest.second * scale)
        };
        let weight = |row: u32| assignment.problem.weights[row as usize];
        // Non-negative floats order as their bits do.
        let entry = |&row: &u32| {
            let (first, second) = distances(row);
            let reach = (curve.length(first) + curve.length(second)) * (1.0 + SUM_ERROR) + TINY;
            u64::from(!(reach as f32).to_bits()) << 32 | u64::from(row)
        };
        let mut order: Vec<u64> = members.iter().map(entry).collect();
        order.sort_unstable();
        let rows: Vec<u32> = order.iter().map(|&entry| entry as u32).collect();
        let near = |&row: &u32| {
            let (first, second) = distances(row);
            let near = MedoidDistances {
                // The addition keeps any true gain from underflowing.
                first: ((first + TINY) as f32).next_up(),
                second: (second as f32).next_down(),
                weight: weight(row) as f32,
            };
            (near, (curve.length(second) + TINY) as f32)
        };
        let to_medoids: Vec<_> = rows.iter().map(near).collect();
        let mut tails = vec![0.0; rows.len() + 1];
        for (at, &row) in rows.iter().enumerate().rev() {
            let nearest = &assignment.nearest[row as usize];
            tails[at] = tails[at + 1] + weight(row) * scale * (nearest.second - nearest.first);
        }
        let reaches = order.iter().map(|entry| f32::from_bits(!(entry >> 32) as u32)).collect();
        let margin = |(first, second)| curve.length(second) - curve.length(first);
        let margin =
            members.iter().map(|&row| margin(distances(row))).fold(f64::INFINITY, f64::min);
        Self { version: None, rows, to_medoids, reaches, tails, margin }
    }
}
