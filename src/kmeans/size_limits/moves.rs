//! The cheapest moves of rows out of one cluster: its edges in the graph of clusters.
//!
//! A cluster lists edges to its nearer targets only, each with its cheapest few rows, and keeps a
//! lower bound on all that it leaves out. So nothing is stored for each pair of row and centre.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::Problem;
use crate::Result;
use crate::data::weights::weight_of;
use crate::kernel::centers::squared_distance;
use crate::kernel::{BLOCK, Norm, Panel, dispatch, extent};
use crate::run::Run;

/// A row, and what moving it adds to the inertia. The cheapest is the greatest, for the heap.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Move {
    pub(super) cost: f64,
    pub(super) row: u32,
}

impl Eq for Move {}

impl Ord for Move {
    fn cmp(&self, other: &Self) -> Ordering {
        other.cost.total_cmp(&self.cost).then(other.row.cmp(&self.row))
    }
}

impl PartialOrd for Move {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The moves from one cluster to another.
pub(super) struct Edge {
    pub(super) to: u32,
    /// No move is cheaper.
    pub(super) least: f64,
    /// The cheapest moves, some of whose rows may have left.
    queue: BinaryHeap<Move>,
    /// No move outside the queue is cheaper.
    bound: f64,
}

/// How many moves an edge queues: enough to repay the pass over the cluster that finds them.
fn queue_length(n_members: usize) -> usize {
    8 + n_members / 16
}

impl Edge {
    /// Takes in a row that has joined the cluster.
    #[inline]
    pub(super) fn offer(&mut self, offered: Move, n_members: usize) {
        self.least = self.least.min(offered.cost);
        if offered.cost < self.bound {
            self.queue.push(offered);
            if self.queue.len() > 4 * queue_length(n_members) {
                (self.queue, self.bound) = (BinaryHeap::new(), self.least);
            }
        }
    }

    /// The cheapest move of a row that is still in the cluster `from`, if it has any.
    #[inline]
    pub(super) fn cheapest(&mut self, from: &Cluster, labels: &[u32]) -> Option<Move> {
        while self.queue.peek().is_some_and(|top| labels[top.row as usize] != from.id as u32) {
            self.queue.pop();
        }
        if self.queue.is_empty() {
            self.refill(from);
        }
        let top = self.queue.peek().copied();
        self.least = top.map_or(f64::INFINITY, |top| top.cost);
        top
    }

    fn refill(&mut self, from: &Cluster) {
        let (own, other) = (from.center(from.id), from.center(self.to as usize));
        let mut moves = Vec::with_capacity(from.members.len());
        from.problem.for_each_row(
            from.members,
            #[inline(always)]
            |row, weight, values| {
                let rise = squared_distance(values, other) - squared_distance(values, own);
                moves.push(Move { cost: weight * rise, row });
            },
        );
        let length = queue_length(moves.len());
        self.bound = f64::INFINITY;
        if length < moves.len() {
            self.bound = moves.select_nth_unstable_by(length, |a, b| b.cmp(a)).1.cost;
        }
        self.queue = moves.iter().take(length).copied().collect();
    }
}

/// A cluster's listed edges.
#[derive(Default)]
pub(super) struct Edges {
    pub(super) listed: Vec<Edge>,
    /// No move to another target has a lower sum of cost and the target's price. That stays true,
    /// since prices only rise during an assignment.
    pub(super) bound: f64,
}

/// One cluster under given centres.
pub(super) struct Cluster<'a> {
    pub(super) problem: &'a Problem<'a>,
    pub(super) centers: &'a [f64],
    pub(super) id: usize,
    pub(super) members: &'a [u32],
}

impl Cluster<'_> {
    fn center(&self, id: usize) -> &[f64] {
        &self.centers[id * self.problem.dims()..][..self.problem.dims()]
    }

    /// The targets that may draw a row at these prices, and `n_spare` more. The second result is
    /// [`Edges::bound`] for the rest, by the triangle inequality.
    fn targets(&self, prices: &[f64], n_spare: usize) -> (Vec<usize>, f64) {
        let (own, k) = (self.center(self.id), self.centers.len() / self.problem.dims());
        let (mut farthest, mut lightest, mut heaviest) = (0.0_f64, f64::INFINITY, 0.0_f64);
        self.problem.for_each_row(
            self.members,
            #[inline(always)]
            |_, weight, values| {
                farthest = farthest.max(squared_distance(values, own));
                (lightest, heaviest) = (lightest.min(weight), heaviest.max(weight));
            },
        );
        let diameter = 2.0 * farthest.sqrt() * (1.0 + 1e-12);
        let mut bounds = Vec::with_capacity(k);
        dispatch!(_ => for to in (0..k).filter(|&to| to != self.id) {
            let distance = squared_distance(own, self.center(to)).sqrt();
            let rise = distance * (distance - diameter);
            bounds.push(((rise * lightest).min(rise * heaviest) + prices[to], to));
        });
        let count = n_spare + bounds.iter().filter(|bound| bound.0 < prices[self.id]).count();
        let rest = keep_least(&mut bounds, count);
        (bounds.into_iter().map(|bound| bound.1).collect(), rest)
    }

    /// Lists the edges. With `leavers`, rows that are better off elsewhere at these prices go
    /// there, with their targets, and do not count for the edges.
    pub(super) fn scan(
        &self,
        prices: &[f64],
        n_spare: usize,
        mut leavers: Option<&mut Vec<(u32, u32)>>,
        run: &Run,
    ) -> Result<Edges> {
        if self.members.is_empty() {
            return Ok(Edges { listed: Vec::new(), bound: f64::INFINITY });
        }
        let (targets, bound) = self.targets(prices, n_spare);
        let centers: Vec<&[f64]> =
            [self.id].iter().chain(&targets).map(|&id| self.center(id)).collect();
        let centers = centers.concat();
        let mut costs = vec![[0.0; BLOCK]; 1 + targets.len()];
        let mut cheapest = vec![Move { cost: f64::INFINITY, row: 0 }; targets.len()];
        for rows in self.members.chunks(BLOCK) {
            run.check()?;
            let panel = Panel::of_block(&self.problem.rows.gather(rows), self.problem.dims());
            Norm::Squared.fill(&centers, panel.block(0), costs.as_flattened_mut(), BLOCK);
            let (own, costs) = costs.split_first_mut().expect("the cluster's own centre is first");
            let (mut weights, mut absent) = ([0.0; BLOCK], [f64::INFINITY; BLOCK]);
            for (lane, &row) in rows.iter().enumerate() {
                (weights[lane], absent[lane]) =
                    (weight_of(self.problem.weights, row as usize), 0.0);
            }
            dispatch!(simd => {
                let (mut best, mut choice) = ([0.0; BLOCK], [self.id; BLOCK]);
                for (costs, &to) in costs.iter_mut().zip(&targets) {
                    let toll = prices[to] - prices[self.id];
                    for lane in 0..BLOCK {
                        costs[lane] = weights[lane] * (costs[lane] - own[lane]);
                        let is_better = costs[lane] + toll < best[lane];
                        best[lane] = if is_better { costs[lane] + toll } else { best[lane] };
                        choice[lane] = if is_better { to } else { choice[lane] };
                    }
                }
                if let Some(leavers) = &mut leavers {
                    for lane in (0..rows.len()).filter(|&lane| choice[lane] != self.id) {
                        leavers.push((rows[lane], choice[lane] as u32));
                        absent[lane] = f64::INFINITY;
                    }
                }
                for (costs, cheapest) in costs.iter().zip(&mut cheapest) {
                    let mut present = absent;
                    present.iter_mut().zip(costs).for_each(|(sum, cost)| *sum += cost);
                    let cost = extent(simd, &present).0;
                    if cost < cheapest.cost {
                        let lane = present.iter().position(|&other| other == cost).unwrap_or(0);
                        *cheapest = Move { cost, row: rows[lane] };
                    }
                }
            });
        }
        // No more edges than rows keeps the memory linear.
        let priced = cheapest.iter().zip(&targets).map(|(first, &to)| first.cost + prices[to]);
        let mut kept: Vec<(f64, usize)> = priced.zip(0..).collect();
        let bound = bound.min(keep_least(&mut kept, self.members.len() + 2 * n_spare));
        let edge = |(_, at): (f64, usize)| {
            let first = cheapest[at];
            let queue = first.cost.is_finite().then_some(first).into_iter().collect();
            Edge { to: targets[at] as u32, least: first.cost, queue, bound: first.cost }
        };
        Ok(Edges { listed: kept.into_iter().map(edge).collect(), bound })
    }
}

/// Keeps the `count` least keys, in the order of their numbers, and returns the next.
fn keep_least(keys: &mut Vec<(f64, usize)>, count: usize) -> f64 {
    if count >= keys.len() {
        return f64::INFINITY;
    }
    let next =
        keys.select_nth_unstable_by(count, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))).1.0;
    keys.truncate(count);
    keys.sort_unstable_by_key(|key| key.1);
    next
}
