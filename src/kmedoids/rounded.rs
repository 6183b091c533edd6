//! Screening candidates by rounded rows, for metrics that have coordinates.
//!
//! A swap's change in cost rises with every distance to the candidate, so lower bounds on those
//! give a lower bound on it. Bounds come from rounded rows, less what rounding can have moved them.
//!
//! The triangle inequality rules out most rows unseen. It is applied to *lengths* between
//! coordinates, which obey it even where distances, such as cosine's, do not.

use std::ops::Range;

use super::assignment::Assignment;
use super::gauges::{Gauges, TINY};
use crate::Result;
use crate::kernel::BLOCK;
use crate::kernel::medoids::{Candidates, Gauge, Lanes, Stake};
use crate::run::{Run, blocks};

/// Covers the roundings in a float32 sum of [`BLOCK`] weighted terms.
const SUM_ERROR: f64 = (BLOCK / 2 + 8) as f64 * f32::EPSILON as f64;
/// A short list's clusters are shared out to make about this many tasks.
const LEAST_TASKS: usize = 16;
/// Values of rows that a task should read, to hide the packing of its candidates.
const VALUES_PER_TASK: usize = 1 << 15;

/// A cluster's rows, by falling reach.
#[derive(Default)]
struct Group {
    version: Option<u64>,
    rows: Vec<u32>,
    /// With at least the length to the second medoid.
    stakes: Vec<(Stake<f32>, f32)>,
    /// How far from the medoid a candidate can be and still matter to each row.
    reaches: Vec<f32>,
    /// What the rows from each position on lose with their medoid, if no candidate helps.
    tails: Vec<f64>,
}

/// For each of a block's candidates, what some clusters gain and the least that one of them loses.
type Balance = [(f64, f64); BLOCK];

pub(super) struct RoundedScreen {
    gauges: Gauges,
    groups: Vec<Group>,
}

impl RoundedScreen {
    pub(super) fn new(gauges: Gauges) -> Self {
        Self { gauges, groups: Vec::new() }
    }

    /// For each candidate, a lower bound on the change in cost that it can bring. A cluster's
    /// version must differ whenever its rows or their places do.
    pub(super) fn changes(
        &mut self,
        assignment: &Assignment,
        (members, versions): (&[Vec<u32>], &[u64]),
        candidates: &[u32],
    ) -> Result<Vec<f64>> {
        self.groups.resize_with(members.len(), Group::default);
        let clusters = self.groups.iter_mut().zip(members).zip(versions);
        let stale: Vec<_> =
            clusters.filter(|((group, _), now)| group.version != Some(**now)).collect();
        assignment.problem.run.for_each(stale.into_iter(), |((group, members), &version)| {
            let fresh = Group::new(assignment, members, &self.gauges);
            *group = Group { version: Some(version), ..fresh };
        })?;
        let Some(coarse) = self.gauges.coarse.as_ref().filter(|_| candidates.len() > BLOCK / 2)
        else {
            return self.bounds(&self.gauges.fine, assignment, candidates);
        };
        let mut changes = self.bounds(coarse, assignment, candidates)?;
        let open = candidates.iter().zip(&mut changes).filter(|(_, change)| **change < 0.0);
        let (rows, open): (Vec<u32>, Vec<_>) = open.unzip();
        let mut n_false = 0;
        for (change, bound) in
            open.into_iter().zip(self.bounds(&self.gauges.fine, assignment, &rows)?)
        {
            *change = bound;
            n_false += usize::from(bound >= 0.0);
        }
        // Clusters that are tight beside their spacing are beyond the sketches' resolution.
        if n_false > (candidates.len() / 2).max(assignment.places.len() / 16) {
            self.gauges.coarse = None;
        }
        Ok(changes)
    }

    fn bounds(&self, gauge: &Gauge, assignment: &Assignment, rows: &[u32]) -> Result<Vec<f64>> {
        let (run, k) = (assignment.problem.run, self.groups.len());
        let n_blocks = rows.len().div_ceil(BLOCK);
        let n_parts = (LEAST_TASKS / n_blocks.max(1)).min(gauge.words.len() / VALUES_PER_TASK);
        let parts: Vec<_> = blocks(k, k.div_ceil(n_parts.max(1))).collect();
        let mut totals = vec![(0.0, f64::from(f32::MAX)); rows.len()];
        run.try_reduce(
            0..n_blocks * parts.len(),
            &mut totals,
            || (),
            |(), task| {
                let (first, part) = (task / parts.len() * BLOCK, task % parts.len());
                let rows = &rows[first..rows.len().min(first + BLOCK)];
                run.advance(if part == 0 { rows.len() } else { 0 });
                let (candidates, clusters) = (gauge.candidates(rows), parts[part].clone());
                Ok((first, self.balance(&candidates, &assignment.medoids, clusters, run)?))
            },
            |totals, (first, balance)| {
                for (total, (gain, loss)) in totals[first..].iter_mut().zip(balance) {
                    *total = (total.0 + gain, total.1.min(loss));
                }
            },
        )?;
        let change = |(gain, loss): (f64, f64)| {
            (loss * (1.0 - SUM_ERROR) - gain * (1.0 + SUM_ERROR)) / self.gauges.zoom
        };
        Ok(totals.into_iter().map(change).collect())
    }

    fn balance(
        &self,
        candidates: &Candidates,
        medoids: &[u32],
        clusters: Range<usize>,
        run: &Run,
    ) -> Result<Balance> {
        let mut keys = [Lanes::ZERO; BLOCK];
        let mut gaps = Vec::with_capacity(clusters.len());
        for medoids in medoids[clusters.clone()].chunks(BLOCK) {
            candidates.keys(medoids, &mut keys);
            gaps.extend(keys.iter().zip(medoids).map(|(keys, &row)| candidates.gap(keys, row)));
        }
        let (mut gains, mut least) = ([0.0; BLOCK], [f64::INFINITY; BLOCK]);
        let mut least_untouched = f64::INFINITY;
        for (group, gap) in self.groups[clusters].iter().zip(gaps) {
            if group.reaches.first().is_none_or(|&reach| reach <= gap) {
                least_untouched = least_untouched.min(group.tails[0]);
                continue;
            }
            let n_reached = group.reaches.partition_point(|&reach| reach > gap);
            let mut losses = [group.tails[n_reached]; BLOCK];
            for reached in group.rows[..n_reached].chunks(BLOCK).zip(group.stakes.chunks(BLOCK)) {
                run.check()?;
                candidates.keys(reached.0, &mut keys);
                candidates.weigh(&keys, reached, &mut gains, &mut losses);
            }
            least.iter_mut().zip(losses).for_each(|(least, loss)| *least = least.min(loss));
        }
        Ok(std::array::from_fn(|lane| (gains[lane], least[lane].min(least_untouched))))
    }
}

impl Group {
    fn new(assignment: &Assignment, members: &[u32], gauges: &Gauges) -> Self {
        let distances = |row: u32| {
            let place = &assignment.places[row as usize];
            (place.first * gauges.zoom, place.second * gauges.zoom)
        };
        // Non-negative floats order as their bits do.
        let entry = |&row: &u32| {
            let (first, second) = distances(row);
            let reach = (gauges.length(first) + gauges.length(second)) * (1.0 + SUM_ERROR) + TINY;
            u64::from(!(reach as f32).to_bits()) << 32 | u64::from(row)
        };
        let mut order: Vec<u64> = members.iter().map(entry).collect();
        order.sort_unstable();
        let rows: Vec<u32> = order.iter().map(|&entry| entry as u32).collect();
        let stake = |&row: &u32| {
            let (first, second) = distances(row);
            let stake = Stake {
                // The addition keeps any true gain from underflowing.
                first: ((first + TINY) as f32).next_up(),
                second: (second as f32).next_down(),
                weight: assignment.problem.weights[row as usize] as f32,
            };
            (stake, (gauges.length(second) + TINY) as f32)
        };
        let stakes: Vec<_> = rows.iter().map(stake).collect();
        let mut tails = vec![0.0; rows.len() + 1];
        for (at, (stake, _)) in stakes.iter().enumerate().rev() {
            let loss = stake.weight * (stake.second - stake.first).max(0.0);
            tails[at] = tails[at + 1] + f64::from(loss);
        }
        let reaches = order.iter().map(|entry| f32::from_bits(!(entry >> 32) as u32)).collect();
        Self { version: None, rows, stakes, reaches, tails }
    }
}
