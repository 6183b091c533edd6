//! Moving rows by Hartigan's rule: to the cluster that they add least to, once means have followed.
//!
//! The rule is sequential. Here the rows of a *batch* all decide against the same means, on any
//! number of threads, and the means follow before the next batch.

use std::ops::{Range, RangeInclusive};

use super::means::{Means, Member};
use super::partition::{LEAST_REMAINDER, LIGHT_ROWS, NONE, Partition, Transfer, gather};
use crate::Result;
use crate::kernel::centers::transfers::{Candidates, added_cost};
use crate::kernel::dispatch;
use crate::run::{blocks, split_by_lengths};

/// The most rows of one cluster that share the work of preparing its neighbours' centres.
const GROUP_ROWS: usize = 256;
/// Groups of fewer values are handed to a thread together.
const TASK_VALUES: f64 = 8192.0;
/// Among fewer groups, a large one that starts last keeps the other threads waiting.
const FEW_GROUPS: usize = 256;
/// More batches let the means follow sooner, and leave fewer groups to share among threads.
const BATCHES: RangeInclusive<usize> = 4..=8;
const GROUPS_PER_BATCH: usize = 64;
/// Fewer rows of a cluster do not repay preparing its neighbours' centres.
const LEAST_VISITED: usize = 12;
/// What a row's slack is multiplied by when a sweep passes it over.
const AGING: f32 = 0.6;
/// A far sweep's first batch, which shows whether the rest is worthwhile, is one of this many
/// parts.
const FAR_PARTS: usize = 32;
/// The share of the inertia that a far sweep must save, at a million values of centres for each
/// row. It grows with the square of that cost.
const FAR_GAIN: f64 = 2e-3;
/// Later sweeps make up most of a larger saving, so none is tried for it.
const MAX_FAR_GAIN: f64 = 0.015;

/// The rows that move in one batch.
#[derive(Default)]
struct Moves {
    transfers: Vec<Transfer>,
    /// What they would save one at a time.
    gain: f64,
}

/// A row's squared distance to a centre, and what it adds to that cluster for each unit of weight.
#[derive(Clone, Copy)]
struct Choice {
    cluster: u32,
    distance: f32,
    cost: f32,
}

impl Moves {
    fn add(&mut self, mut other: Self) {
        self.transfers.append(&mut other.transfers);
        self.gain += other.gain;
    }

    /// Records how close the choice is, and moves the row if it should and its weight `may_leave`.
    #[inline(always)]
    fn decide(
        &mut self,
        member: &mut Member,
        [own, other]: [Choice; 2],
        threshold: f32,
        may_leave: &mut f64,
    ) {
        let (weight, saving) = (f64::from(member.weight), own.cost - other.cost);
        member.margin = (other.cost - own.distance).abs();
        member.slack = (saving.abs() / own.distance.max(1e-30).sqrt()).max(1e-20);
        member.distance = own.distance;
        if saving > -threshold * own.cost && weight < *may_leave && other.cluster != own.cluster {
            *may_leave -= weight;
            self.gain += weight * f64::from(saving.max(0.0));
            self.transfers.push(member.transfer(own.cluster, other.cluster));
            (member.cluster, member.distance) = (other.cluster, other.distance.max(0.0));
        }
    }
}

impl<M: Means> Partition<'_, M> {
    /// Offers rows the neighbours of their cluster: in each, the `share` with the least slack, and
    /// all with none. Returns about how much it saved.
    pub(super) fn sweep(&mut self, share: f64) -> Result<f64> {
        let (mut members, sizes) =
            (std::mem::take(&mut self.members), std::mem::take(&mut self.sizes));
        let step = (4096 * self.k() / members.len()).max(1);
        let mut clusters: Vec<_> = split_by_lengths(&mut members, &sizes).collect();
        self.run.for_each(clusters.chunks_mut(step), |clusters| {
            clusters.iter_mut().for_each(|members| keep_least_slack(members, share));
        })?;
        if M::MEETS_ALL {
            let counts: Vec<usize> = clusters.iter().map(|members| members.len()).collect();
            self.members = members;
            return self.sweep_all(&sizes, &counts);
        }
        let groups: Vec<_> = clusters.into_iter().flat_map(groups_of).collect();
        let n_batches = (groups.len() / GROUPS_PER_BATCH).clamp(*BATCHES.start(), *BATCHES.end());
        let mut batches: Vec<_> = (0..n_batches).map(|_| Vec::new()).collect();
        groups.into_iter().for_each(|group| batches[self.rng.below(n_batches)].push(group));
        let gain =
            batches.into_iter().map(|batch| self.visit(batch, false)).sum::<Result<f64>>()?;
        self.members = members;
        self.sort_members()?;
        self.run.advance(1);
        Ok(gain)
    }

    /// Offers every other cluster to the first `counts` members of clusters of the given `sizes`.
    fn sweep_all(&mut self, sizes: &[usize], counts: &[usize]) -> Result<f64> {
        let (mut batches, mut first) = (vec![Vec::new(); *BATCHES.end()], 0);
        for (&size, &count) in sizes.iter().zip(counts) {
            for at in first..first + count {
                let batch = self.rng.below(batches.len());
                batches[batch].push(at as u32);
            }
            first += size;
        }
        let gain = batches.iter().map(|batch| self.visit_far(batch)).sum::<Result<f64>>()?;
        self.sort_members()?;
        self.run.advance(1);
        Ok(gain)
    }

    /// Gives more rows to the clusters, which must all be neighbours of the first.
    pub(super) fn admit(&mut self, mut members: Vec<Member>) -> Result<()> {
        self.visit(groups_of(&mut members).collect(), true)?;
        members.append(&mut self.members);
        self.members = members;
        self.sort_members()?;
        Ok(())
    }

    /// Compares a batch of groups with their clusters' neighbours, and then moves rows and means.
    /// Rows that `are_new` are in no cluster yet.
    fn visit(&mut self, mut groups: Vec<&mut [Member]>, are_new: bool) -> Result<f64> {
        let n_rows: usize = groups.iter().map(|group| group.len()).sum();
        let task_rows = (TASK_VALUES / self.means.pair_cost()) as usize;
        let step = (task_rows * groups.len() / n_rows.max(1)).max(1);
        if groups.len() < FEW_GROUPS {
            groups.sort_by_key(|group| std::cmp::Reverse(group.len() / 64));
        }
        let (inverse_masses, curvature) = (self.inverse_masses(), self.means.curvature());
        let moves = self.run.try_reduce(
            groups.chunks_mut(step),
            Moves::default(),
            || (self.means.scratch(), Candidates::default(), Vec::new()),
            |(scratch, candidates, distances), groups| {
                let mut moves = Moves::default();
                for group in groups {
                    let clusters = &self.neighbors[group[0].cluster as usize];
                    let clusters = &clusters[..clusters.len().min(self.means.n_candidates())];
                    candidates
                        .set(clusters.iter().map(|&id| inverse_masses[id as usize]), curvature);
                    distances.resize(distances.len().max(group.len() * candidates.stride()), 0.0);
                    self.means.compare(group, clusters, scratch, distances);
                    let weight: f32 = group.iter().map(|member| member.weight).sum();
                    let mut may_leave = f64::from((1.0 - LEAST_REMAINDER) * weight);
                    let rows = group.iter_mut().zip(distances.chunks_exact(candidates.stride()));
                    dispatch!(simd => for (member, distances) in rows {
                        let best = candidates.cheapest(simd, distances, member.weight);
                        let (at, cost) = best.unwrap_or((0, f32::INFINITY));
                        if are_new {
                            let at = if cost < distances[0] { at } else { 0 };
                            member.cluster = clusters[at];
                            member.distance = distances[at].max(0.0);
                            moves.transfers.push(member.transfer(NONE, member.cluster));
                            continue;
                        }
                        let other = Choice { cluster: clusters[at], distance: distances[at], cost };
                        let (cluster, distance) = (clusters[0], distances[0]);
                        let share = -member.weight * inverse_masses[cluster as usize];
                        let cost = added_cost(distance, share, curvature);
                        let choices = [Choice { cluster, distance, cost }, other];
                        moves.decide(member, choices, self.threshold, &mut may_leave);
                    });
                }
                Ok(moves)
            },
            Moves::add,
        )?;
        self.transfer(&moves.transfers)?;
        Ok(moves.gain)
    }

    /// Offers every other cluster to the half of the rows that are farthest from their centres.
    /// In many dimensions a row's best is often no neighbour of its own. It stops after a small
    /// first batch if that saves too little for what the rest would cost.
    pub(super) fn sweep_far(&mut self) -> Result<()> {
        let work = self.k() as f64 * self.means.pair_cost() / 1e6;
        let (least_gain, inertia) = (FAR_GAIN * work * work, self.inertia());
        if M::MEETS_ALL || self.k() <= self.means.n_candidates() || least_gain > MAX_FAR_GAIN {
            return Ok(());
        }
        let drawn = self.rng.spread(self.members.len(), 256);
        let mut distances: Vec<f32> = drawn.map(|at| self.members[at].distance).collect();
        distances.sort_by(f32::total_cmp);
        let least = distances[distances.len() / 2];
        let mut batches = [(); 1 + *BATCHES.start()].map(|()| Vec::new());
        let far = self.run.map(blocks(self.members.len(), LIGHT_ROWS), |part| {
            Vec::from_iter(part.filter(|&at| self.members[at].distance >= least))
        })?;
        for at in far.into_iter().flatten() {
            let part = self.rng.below(FAR_PARTS);
            batches[if part == 0 { 0 } else { 1 + part % *BATCHES.start() }].push(at as u32);
        }
        let gain = self.visit_far(&batches[0])? * FAR_PARTS as f64;
        if gain > least_gain.max(super::LEAST_GAIN) * inertia {
            batches[1..].iter().try_for_each(|batch| self.visit_far(batch).map(drop))?;
        }
        self.sort_members()?;
        self.run.advance(1);
        Ok(())
    }

    /// The `positions` ascend, and their members have not moved since they were sorted.
    fn visit_far(&mut self, positions: &[u32]) -> Result<f64> {
        let mut batch = Vec::new();
        gather(&self.members, positions, &mut batch, self.run)?;
        let (inverse_masses, curvature) = (self.inverse_masses(), self.means.curvature());
        let rivals = self.means.rivals(&batch, &inverse_masses, self.run)?;
        let may_leave = self.may_leave();
        // A task takes whole clusters, since their rows share the weight that may leave.
        let (mut tasks, mut rest) = (Vec::new(), &mut self.members[..]);
        let (mut start, mut first) = (0, 0);
        while start < batch.len() {
            let last = batch[(start + LIGHT_ROWS / 4).min(batch.len()) - 1].cluster;
            let end = start + batch[start..].partition_point(|member| member.cluster <= last);
            let next = positions[end - 1] as usize + 1;
            let members = rest.split_off_mut(..next - first).expect("the positions ascend");
            tasks.push((start..end, first, members));
            (start, first) = (end, next);
        }
        let threshold = self.threshold;
        let decide = |(part, first, members): (Range<usize>, usize, &mut [Member])| {
            let (mut moves, mut cluster, mut free) = (Moves::default(), NONE, 0.0);
            for (&at, rival) in positions[part.clone()].iter().zip(&rivals[part]) {
                let member = &mut members[at as usize - first];
                if member.cluster != cluster {
                    (cluster, free) = (member.cluster, may_leave[member.cluster as usize]);
                }
                let choice = |cluster: u32, distance: f32, weight: f32| {
                    let share = weight * inverse_masses[cluster as usize];
                    Choice { cluster, distance, cost: added_cost(distance, share, curvature) }
                };
                let own = choice(cluster, rival.own_distance, -member.weight);
                let other = choice(rival.cluster, rival.distance, member.weight);
                moves.decide(member, [own, other], threshold, &mut free);
            }
            moves
        };
        let moves = self.run.reduce(tasks.into_iter(), Moves::default(), decide, Moves::add)?;
        self.transfer(&moves.transfers)?;
        Ok(moves.gain)
    }
}

/// Narrows a cluster's members to those that a sweep visits.
fn keep_least_slack(members: &mut &mut [Member], share: f64) {
    let n_urgent = members.iter().filter(|member| member.slack == 0.0).count();
    let count = ((share * members.len() as f64) as usize).max(n_urgent).max(LEAST_VISITED);
    if count + 4 < members.len() {
        let count = count.next_multiple_of(4);
        members.select_nth_unstable_by(count, |a, b| a.slack.total_cmp(&b.slack));
        let rest = members.split_off_mut(count..).unwrap_or_default();
        rest.iter_mut().for_each(|member| member.slack *= AGING);
    }
}

/// A cluster's members, in even parts.
fn groups_of(members: &mut [Member]) -> impl Iterator<Item = &mut [Member]> {
    let n_groups = members.len().div_ceil(GROUP_ROWS).max(1);
    members.chunks_mut(members.len().div_ceil(n_groups).next_multiple_of(4).max(1))
}
