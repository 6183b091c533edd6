//! What a fit asks of its rows, wherever they are.
//!
//! Requests and replies are plain data. A source in several parts sends the request to a
//! [`Local`] on each part, and merges the replies in the parts' order.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::Local;
use super::lloyd::Solution;
use super::vectors::Vectors;
use crate::kernel::centers::squared_distance;
use crate::rng::Rng;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Points, Result};

/// Rows that answer requests, each in one pass. Centres are [`Vectors`], by
/// default row-major. A spherical source answers for its rows scaled to unit length.
pub(crate) trait Source<V: Vectors = Vec<f64>> {
    fn n_rows(&self) -> usize;

    fn n_columns(&self) -> usize;

    fn is_spherical(&self) -> bool;

    /// Sums over the rows nearest to each centre.
    fn statistics(&mut self, centers: &[V::Item], run: &Run) -> Result<Statistics<V>>;

    /// The rows of highest priority.
    fn draw(&mut self, request: &Draw<V>, run: &Run) -> Result<Drawn<V>>;

    /// The means of `k` clusters from [`hartigan::search`](super::hartigan::search) on the rows in
    /// place, if that suits this source. Otherwise the start comes from a sample.
    fn search(&mut self, _k: usize, _rng: &mut Rng, _run: &Run) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }

    /// The squared distance that each of `k` centres has moved.
    fn shifts(&self, [old, new]: [&V; 2], k: usize, run: &Run) -> Result<Vec<f64>> {
        let dims = self.n_columns();
        let shift = |id| V::squared_distance(old.vector(id, dims), new.vector(id, dims));
        let (mut shifts, step) = (vec![0.0; k], rows_per_block(dims));
        run.for_each(shifts.chunks_mut(step).zip(blocks(k, step)), |(shifts, ids)| {
            shifts.iter_mut().zip(ids).for_each(|(out, id)| *out = shift(id));
        })?;
        Ok(shifts)
    }

    /// Takes a row out of a cluster's mean. The row weighs `ratio` times as much as the rest.
    fn withdraw(&self, means: &mut V, cluster: usize, row: &[V::Entry], ratio: f64) {
        means.step(cluster, row, -ratio);
    }

    /// The source itself if it is in memory, which spares a copy of a small one.
    fn in_memory(&mut self) -> Option<&mut dyn InMemory> {
        None
    }

    /// A source of the same kind over rows that were drawn from this one.
    fn of_sample(
        &self,
        rows: Points<'static, f64>,
        weights: Vec<f64>,
        run: &Run,
    ) -> Result<Sample> {
        let mut sample = Local::new(rows, None, self.is_spherical(), run)?;
        sample.rows.weights = Some(weights.into());
        Ok(Box::new(sample))
    }
}

/// What seeding and refinement, which make many passes, also ask of their rows.
pub(crate) trait InMemory: Source + Send {
    /// The squared distance between two centres.
    fn distance(&self, a: &[f64], b: &[f64]) -> f64 {
        squared_distance(a, b)
    }

    /// Another source over the same rows, which remembers answers of its own.
    fn twin<'s>(&self) -> Box<dyn InMemory + 's>
    where
        Self: 's;

    /// Up to `k` distinct rows with weight by greedy k-means++: fewer only if there are no more.
    fn plus_plus(&mut self, k: usize, rng: &mut Rng, run: &Run) -> Result<Vec<f64>>;

    /// A new centre for each of these clusters, to share its rows.
    fn split(
        &mut self,
        solution: &Solution,
        clusters: &[usize],
        rng: &mut Rng,
        run: &Run,
    ) -> Result<Vec<f64>>;

    /// About how much the inertia would grow without each centre, in arbitrary units.
    fn utilities(&mut self, centers: &[f64], run: &Run) -> Result<Vec<f64>>;

    /// The centres of an optimum of Lloyd's algorithm, improved by any finer moves.
    fn polish(&mut self, solution: Solution, _run: &Run) -> Result<Vec<f64>> {
        Ok(solution.centers)
    }

    /// The squared distance from one centre to the nearest of others.
    fn distance_to_nearest(&self, center: &[f64], others: &[f64]) -> f64 {
        let distances = others.chunks_exact(center.len()).map(|other| self.distance(center, other));
        distances.fold(f64::INFINITY, f64::min)
    }
}

/// Drawn rows, with weights under which their sums estimate the source's.
pub(crate) type Sample = Box<dyn InMemory>;

/// The clusters that some centres make.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Statistics<V = Vec<f64>> {
    /// Each cluster's weight.
    pub(crate) weights: Vec<f64>,
    /// Each cluster's mean; the centre itself if it has no weight.
    pub(crate) means: V,
    /// Each cluster's weighted squared distances to its centre.
    pub(crate) costs: Vec<f64>,
    /// A hash of the labels of the rows with weight, by which a loop sees that none changed.
    pub(crate) fingerprint: u64,
    /// The weight of the zero rows of a spherical source, which count in no cluster.
    pub(crate) zero_weight: f64,
}

impl<V> Statistics<V> {
    pub(crate) fn inertia(&self) -> f64 {
        self.costs.iter().sum()
    }

    pub(super) fn with_means<W>(self, means: W) -> Statistics<W> {
        let Self { weights, costs, fingerprint, zero_weight, .. } = self;
        Statistics { weights, means, costs, fingerprint, zero_weight }
    }
}

impl Statistics {
    /// Adds the statistics of other rows under the same centres.
    pub(crate) fn merge(&mut self, other: &Self) {
        let dims = self.means.len() / self.weights.len();
        let means = self.means.chunks_exact_mut(dims).zip(other.means.chunks_exact(dims));
        for (cluster, (mean, other_mean)) in means.enumerate() {
            let (weight, other_weight) = (self.weights[cluster], other.weights[cluster]);
            if other_weight > 0.0 {
                // Stepping from the heavier mean loses least, and keeps equal means exact.
                let share = weight.min(other_weight) / (weight + other_weight);
                for (value, &other) in mean.iter_mut().zip(other_mean) {
                    let (from, to) =
                        if weight >= other_weight { (*value, other) } else { (other, *value) };
                    *value = from + share * (to - from);
                }
            }
            self.weights[cluster] += other_weight;
            self.costs[cluster] += other.costs[cluster];
        }
        self.fingerprint = self.fingerprint.wrapping_add(other.fingerprint);
        self.zero_weight += other.zero_weight;
    }
}

/// A request for rows. A row's *score* is `base_scores[its cluster]` plus its squared distance to
/// its centre, or 1 if there are no centres. Rows without weight or score are never drawn.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Draw<V = Vec<f64>> {
    /// The most rows to return.
    pub(crate) count: usize,
    pub(crate) centers: V,
    pub(crate) base_scores: Vec<f64>,
    /// With a seed, a row's priority is its weight times its score over a uniform number, which
    /// makes a priority sample (Duffield, Lund and Thorup, 2007). Without, it is the score, which
    /// finds the costliest rows.
    pub(crate) seed: Option<u64>,
}

impl<V: Sync> Draw<V> {
    /// The picks, in order, among the rows that `offer` puts on each task's shortlist.
    pub(super) fn select(
        &self,
        tasks: impl ExactSizeIterator<Item = Range<usize>> + Send,
        offer: impl Fn(Range<usize>, &mut Shortlist<V>) + Sync,
        run: &Run,
    ) -> Result<Vec<Pick>> {
        // A task can pass over whatever the tasks before it have ruled out.
        let known = AtomicU64::new(0);
        let list = |cutoff| Shortlist { request: self, picks: Vec::new(), cutoff };
        let of_task = |rows| {
            let mut own = list(f64::from_bits(known.load(Relaxed)));
            offer(rows, &mut own);
            own.trim();
            own.picks
        };
        let mut all = run.reduce(tasks, list(0.0), of_task, |all, picks| {
            picks.into_iter().for_each(|pick| all.push(pick));
            known.store(all.cutoff.to_bits(), Relaxed);
        })?;
        all.trim();
        run.sort_by(&mut all.picks, Pick::order)?;
        Ok(all.picks)
    }
}

/// The rows that may be among those of highest priority.
pub(super) struct Shortlist<'r, V> {
    request: &'r Draw<V>,
    picks: Vec<Pick>,
    cutoff: f64,
}

impl<V> Shortlist<'_, V> {
    /// Considers a row, with its cluster and squared distance if the request has centres.
    #[inline(always)]
    pub(super) fn offer(&mut self, index: u64, weight: f64, nearest: Option<(u32, f64)>) {
        let (cluster, score) = match nearest {
            Some((id, squared)) => (id, self.request.base_scores[id as usize] + squared),
            None => (0, 1.0),
        };
        if weight > 0.0 && score > 0.0 {
            let priority = self.request.priority(weight, score, index);
            self.push(Pick { priority, index, weight, score, cluster });
        }
    }

    #[inline(always)]
    fn push(&mut self, pick: Pick) {
        if pick.priority >= self.cutoff {
            self.picks.push(pick);
            if self.picks.len() / 2 > self.request.count {
                self.trim();
            }
        }
    }

    fn trim(&mut self) {
        let count = self.request.count;
        if self.picks.len() > count {
            self.cutoff = self.picks.select_nth_unstable_by(count, Pick::order).1.priority;
            self.picks.truncate(count);
        }
    }
}

impl<V> Draw<V> {
    /// The priority of the row with this index.
    #[inline(always)]
    pub(super) fn priority(&self, weight: f64, score: f64, index: u64) -> f64 {
        self.seed.map_or(score, |seed| {
            weight * score * (1u64 << 53) as f64 / ((hash(index, seed) >> 11) + 1) as f64
        })
    }
}

/// The reply to a [`Draw`], by falling priority and then rising index.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Drawn<V = Vec<f64>> {
    pub(crate) values: V,
    pub(crate) picks: Vec<Pick>,
}

/// What is known of a drawn row besides its values.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Default)]
pub(crate) struct Pick {
    pub(crate) priority: f64,
    /// The row's index in the whole source.
    pub(crate) index: u64,
    pub(crate) weight: f64,
    pub(crate) score: f64,
    pub(crate) cluster: u32,
}

impl Pick {
    fn order(&self, other: &Self) -> std::cmp::Ordering {
        other.priority.total_cmp(&self.priority).then(self.index.cmp(&other.index))
    }
}

impl Drawn {
    /// Each pick with its values.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Pick, &[f64])> {
        let dims = self.values.len().checked_div(self.picks.len()).unwrap_or(1);
        self.picks.iter().zip(self.values.chunks_exact(dims))
    }

    /// Adds other rows' reply to the same request, which asked for `count`.
    pub(crate) fn merge(&mut self, other: &Self, count: usize) {
        let mut both: Vec<_> = self.iter().chain(other.iter()).collect();
        both.sort_by(|a, b| a.0.order(b.0));
        both.truncate(count);
        let values = both.iter().flat_map(|(_, row)| *row).copied().collect();
        *self = Self { values, picks: both.iter().map(|(pick, _)| **pick).collect() };
    }
}

/// A well-mixed word from two (the finaliser of SplitMix64).
#[inline(always)]
pub(super) fn hash(a: u64, b: u64) -> u64 {
    let mut x = a.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ b;
    x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}
