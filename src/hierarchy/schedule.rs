//! Which clusters to search from, and when to merge (Müllner, 2011, surveys the first and last).
//!
//! Each cluster remembers its nearest neighbour. Once that one changes the memory is *stale*, but
//! its distance remains a lower bound.
//!
//! - A **chain** follows nearest neighbours until two are mutual. It makes at most three searches
//!   for each merge, one at a time.
//! - **Rounds** search from many clusters at once, then merge all mutual pairs. Some inputs yield
//!   one pair a round, so rounds spend a credit that only merges earn, and the chain takes over
//!   while it is spent. Searches stay O(n) on any input.
//! - A **heap** always merges the closest pair of all. Centroid and median linkage need that, since
//!   their merges can bring clusters closer.
//!
//! Ties: a cluster merges with its neighbour as soon as that one is known to have nothing
//! *strictly* closer, so equal distances neither form cycles nor need an order.

use std::collections::BinaryHeap;

use super::{Join, LinkageMethod};
use crate::Result;
use crate::error::ensure_unchanged;
use crate::run::Run;

/// The searches that each merge pays for. More suits inputs on which few pairs are mutual, where a
/// batch is still far cheaper than single searches; it also bounds the waste.
const CREDIT_PER_MERGE: usize = 10;
/// How many clusters a round can look over for the price of one search.
const GLANCES_PER_SEARCH: usize = 32;
const GONE: u32 = u32::MAX;

/// A cluster's nearest neighbour.
#[derive(Debug, Clone, Copy)]
pub(super) struct Near {
    pub(super) id: u32,
    pub(super) distance: f64,
}

impl Near {
    pub(super) const NONE: Self = Self { id: 0, distance: f64::INFINITY };
}

/// Two clusters that merge. The union has the name of the first.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pair {
    pub(super) kept: u32,
    pub(super) absorbed: u32,
    pub(super) distance: f64,
}

/// Clusters, named by numbers from 0. Distances are in any unit that orders pairs rightly.
pub(super) trait Clusters {
    /// Writes a nearest neighbour of each of `ids` to `found`.
    fn search(&mut self, ids: &[u32], found: &mut [Near], run: &Run) -> Result<()>;

    /// Which of two clusters their union is named after.
    fn heir(&self, a: u32, _b: u32) -> u32 {
        a
    }

    /// Merges pairs that have no cluster in common.
    fn merge(&mut self, pairs: &[Pair], run: &Run) -> Result<()>;

    /// Whether the remaining merges are better left to another strategy.
    fn is_spent(&self) -> bool {
        false
    }
}

/// Times count merges, from 1.
#[derive(Clone, Copy)]
struct Entry {
    /// The distance to `nearest`, or a lower bound on all distances if that is stale.
    bound: f64,
    /// For a cluster that is gone, the one that absorbed it.
    nearest: u32,
    searched: u32,
    changed: u32,
}

pub(super) struct Schedule<'a, C> {
    clusters: &'a mut C,
    entries: Vec<Entry>,
    joins: Vec<Join>,
    chain: Vec<u32>,
    found: Vec<Near>,
    run: &'a Run,
}

impl<'a, C: Clusters> Schedule<'a, C> {
    pub(super) fn new(clusters: &'a mut C, len: usize, run: &'a Run) -> Self {
        let entry = |id| Entry { bound: 0.0, nearest: id, searched: 0, changed: 1 };
        let entries = (0..len as u32).map(entry).collect();
        let joins = Vec::with_capacity(len);
        Self { clusters, entries, joins, chain: Vec::new(), found: Vec::new(), run }
    }

    /// One search at a time, which makes the fewest.
    pub(super) fn one_by_one(self, method: LinkageMethod) -> Result<Vec<Join>> {
        if method.is_reducible() { self.by_chain() } else { self.by_heap() }
    }

    /// For reducible methods. The chain grows one cluster outward, so that few merged clusters
    /// exist at any time.
    fn by_chain(mut self) -> Result<Vec<Join>> {
        self.follow_chain(0, 1)?;
        Ok(self.joins)
    }

    /// For reducible methods. It stops early if the clusters are spent.
    pub(super) fn by_rounds(mut self) -> Result<Vec<Join>> {
        let mut live: Vec<u32> = (0..self.entries.len() as u32).collect();
        let (mut spent, mut due, mut pairs) = (0, Vec::new(), Vec::new());
        while live.len() > 1 && !self.clusters.is_spent() {
            due.clear();
            due.extend(live.iter().filter(|&&id| self.is_due(id)));
            let cost = due.len() + live.len() / GLANCES_PER_SEARCH + 1;
            if spent + cost > 3 * self.entries.len() + CREDIT_PER_MERGE * self.joins.len() {
                self.follow_chain(live[0], live.len() - live.len().div_ceil(8))?;
            } else {
                spent += cost;
                self.search(&due)?;
                pairs.clear();
                for &id in &live {
                    if self.is_fresh(id) && self.is_mutual(id) {
                        pairs.push(self.pair_up(id)?);
                    }
                }
                self.clusters.merge(&pairs, self.run)?;
                self.run.advance(pairs.len());
                self.run.check()?;
            }
            live.retain(|&id| self.entry(id).changed != GONE);
        }
        Ok(self.joins)
    }

    /// For any method. Every pair is covered by the bound of whichever of the two changed last, so
    /// a merge need not tell the other clusters that it came closer.
    pub(super) fn by_heap(mut self) -> Result<Vec<Join>> {
        let ids: Vec<u32> = (0..self.entries.len() as u32).collect();
        self.search(&ids)?;
        // Among ties the newest goes first: it absorbs equal rows before they search again.
        let ticket = |entry: Entry, id: u32| {
            u128::from(!entry.bound.to_bits()) << 64
                | u128::from(entry.changed) << 32
                | u128::from(!id)
        };
        let mut heap: BinaryHeap<_> = ids.iter().map(|&id| ticket(self.entry(id), id)).collect();
        while let Some(first) = heap.pop().filter(|_| self.n_live() > 1) {
            let (changed, id) = ((first >> 32) as u32, !(first as u32));
            if changed != self.entry(id).changed {
                continue;
            }
            ensure_unchanged(self.entry(id).bound.is_finite())?;
            let id = if self.is_fresh(id) { self.merge(id)? } else { id };
            self.search(&[id])?;
            heap.push(ticket(self.entry(id), id));
        }
        Ok(self.joins)
    }

    /// Merges until `n_left` clusters are left.
    fn follow_chain(&mut self, mut start: u32, n_left: usize) -> Result<()> {
        while self.n_live() > n_left && !self.clusters.is_spent() {
            let tip = self.chain.pop().unwrap_or(start);
            if self.entry(tip).changed == GONE {
                continue;
            }
            if !self.is_fresh(tip) {
                self.search(&[tip])?;
            }
            ensure_unchanged(self.entry(tip).bound.is_finite())?;
            if self.is_mutual(tip) {
                start = self.merge(tip)?;
            } else {
                self.chain.extend([tip, self.entry(tip).nearest]);
            }
        }
        Ok(())
    }

    fn entry(&self, id: u32) -> Entry {
        self.entries[id as usize]
    }

    fn n_live(&self) -> usize {
        self.entries.len() - self.joins.len()
    }

    fn now(&self) -> u32 {
        self.joins.len() as u32 + 1
    }

    fn is_fresh(&self, id: u32) -> bool {
        let entry = self.entry(id);
        entry.changed != GONE && self.entry(entry.nearest).changed <= entry.searched
    }

    fn is_mutual(&self, id: u32) -> bool {
        let entry = self.entry(id);
        self.entry(entry.nearest).bound >= entry.bound
    }

    /// Whether a round should search from a cluster. While its old neighbour is still merging at
    /// lower heights, the answer would soon be stale again. The lowest bound of all never waits.
    fn is_due(&mut self, id: u32) -> bool {
        if self.is_fresh(id) {
            return false;
        }
        let mut heir = self.entry(id).nearest;
        while self.entry(heir).changed == GONE {
            heir = self.entry(heir).nearest;
        }
        self.entries[id as usize].nearest = heir;
        self.is_mutual(id)
    }

    fn search(&mut self, ids: &[u32]) -> Result<()> {
        self.found.resize(ids.len(), Near::NONE);
        self.clusters.search(ids, &mut self.found, self.run)?;
        // A cancelled search may have stopped halfway.
        self.run.confirm()?;
        let searched = self.now();
        for (&id, near) in ids.iter().zip(&self.found) {
            let is_other = near.id != id && self.entries[near.id as usize].changed != GONE;
            ensure_unchanged(
                near.distance == f64::INFINITY || (is_other && !near.distance.is_nan()),
            )?;
            let entry = &mut self.entries[id as usize];
            *entry = Entry { bound: near.distance.abs(), nearest: near.id, searched, ..*entry };
        }
        Ok(())
    }

    /// Merges a cluster with its nearest, and returns the union.
    fn merge(&mut self, id: u32) -> Result<u32> {
        let pair = self.pair_up(id)?;
        self.clusters.merge(&[pair], self.run)?;
        self.run.advance(1);
        if self.joins.len().is_multiple_of(256) {
            self.run.check()?;
        }
        Ok(pair.kept)
    }

    /// Records the merge of a cluster with its nearest, which the clusters must then be told.
    fn pair_up(&mut self, id: u32) -> Result<Pair> {
        let Entry { nearest, bound, .. } = self.entry(id);
        ensure_unchanged(bound.is_finite())?;
        let kept = self.clusters.heir(id, nearest);
        let absorbed = if kept == id { nearest } else { id };
        self.joins.push((kept, absorbed, bound));
        let entry = Entry { bound, nearest: kept, searched: 0, changed: self.now() };
        self.entries[kept as usize] = entry;
        self.entries[absorbed as usize] = Entry { changed: GONE, ..entry };
        Ok(Pair { kept, absorbed, distance: bound })
    }
}
