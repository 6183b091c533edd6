//! The search for many centres, or among long rows: make too many clusters, and merge them.
//!
//! 1. Rows drawn by cost, as in k-means|| (Bahmani and others, 2012), become clusters of their own,
//!    level by level, until there are three to eight times `k`.
//! 2. Ward's rule merges neighbours back to `k`, in stages.
//! 3. After each level and stage, *sweeps* move rows by Hartigan's rule (1975). A row meets only
//!    the centres nearest to its own, and most sweeps take only the rows closest to moving.
//!
//! A sweep costs O(n d) whatever `k` is, and there are one or two dozen. A few *far* sweeps
//! meet every centre. Distances are approximate, so the result is only a start for Lloyd's exact
//! steps. Ties go to the nearer neighbour.

mod dense;
mod means;
mod partition;
mod resize;
mod sweep;

pub(super) use dense::{best_of_searches, search_dense};
pub(crate) use means::{Blend, Change, Means, Member, Rival};
use partition::Partition;

use crate::data::weights::weight_of;
use crate::kernel::largest_magnitude;
use crate::rng::Rng;
use crate::run::Run;
use crate::{Result, memory};

/// How many times `k` clusters are made: as many as leave each about so many rows, within limits.
/// More find smaller groups, and take longer.
const EXCESS: (f64, f64) = (3.0, 8.0);
const ROWS_PER_SEED: f64 = 30.0;
const LEAST_SEEDS: usize = 16;
/// The most that one level multiplies the number of clusters by.
const FAN_OUT: f64 = 8.5;
/// The rows in a pilot sample, for each of its clusters and in all.
const PILOT_ROWS: (usize, usize) = (40, 1024);
/// Clusters of more rows than this move less in a sweep, and get more of them.
const LARGE_CLUSTER: usize = 180;
/// The share of each cluster's rows that a sweep visits.
const VISITED: f64 = 0.35;
/// See [`Partition::threshold`].
const THRESHOLD: f32 = 0.03;
/// Seeds that leave less than this share of the inertia have found groups that had no centre.
const FOUND_GROUPS: f64 = 0.7;
/// The share of the inertia that a sweep must save for there to be another.
const LEAST_GAIN: f64 = 3e-4;
/// Bounds each loop that goes on while it gains.
const MAX_ROUNDS: usize = 30;

/// Centres, and the cluster in which the search left each row with weight.
pub(crate) struct Found {
    pub(crate) centers: Vec<f64>,
    pub(crate) members: Vec<Member>,
}

/// `k` clusters of the rows with weight, of which there must be some. It finds none if there seem
/// to be too few distinct rows, or if their distances leave the range of float32.
pub(crate) fn search<M: Means>(
    means: M,
    (n_rows, weights): (usize, Option<&[f64]>),
    k: usize,
    rng: &mut Rng,
    run: &Run,
) -> Result<Option<Found>> {
    let n_candidates = means.n_candidates();
    memory::require(80.0 * n_rows as f64 + 60.0 * (k * n_candidates) as f64, "kmeans")?;
    let mut rest = members(n_rows, weights);
    let most = n_seeds::<M>(rest.len(), k);
    // While each row meets every centre, a pilot sample will do.
    let pilot_k = (most / 2).min(n_candidates * 3 / 4);
    let pilot = take_sample(&mut rest, (PILOT_ROWS.0 * pilot_k).max(PILOT_ROWS.1), rng);
    run.phase("seeding", 0);
    let mut partition = Partition::new(means, pilot, rng, run)?;
    if !rest.is_empty() {
        partition.grow(pilot_k, 0, n_candidates)?;
        partition.admit(rest)?;
    }
    conclude(partition, k)
}

/// [`search`] from the `k` clusters that `labels` give, each of which must have weight.
pub(crate) fn improve<M: Means>(
    means: M,
    (labels, weights): (&[i32], Option<&[f64]>),
    k: usize,
    rng: &mut Rng,
    run: &Run,
) -> Result<Option<Found>> {
    let n_candidates = means.n_candidates();
    memory::require(80.0 * labels.len() as f64 + 60.0 * (k * n_candidates) as f64, "kmeans")?;
    let mut partition = Partition::new(means, members(labels.len(), weights), rng, run)?;
    partition.means.blend(&vec![Blend { base: 0, other: 0, share: 0.0 }; k], run)?;
    partition.weights.resize(k, 0.0);
    let mut transfers = Vec::new();
    for member in partition.members.iter_mut().filter(|member| labels[member.row as usize] > 0) {
        member.cluster = labels[member.row as usize] as u32;
        transfers.push(member.transfer(0, member.cluster));
    }
    partition.transfer(&transfers)?;
    partition.sort_members()?;
    let following = |own| (own..own + k.min(n_candidates)).map(|id| (id % k) as u32).collect();
    partition.neighbors = (0..k).map(following).collect();
    partition.link_rivals()?;
    partition.sweep(1.0)?;
    conclude(partition, k)
}

/// How many clusters to make on the way to `k`.
fn n_seeds<M: Means>(n_rows: usize, k: usize) -> usize {
    // If each row meets all of them, their number multiplies the cost of a sweep.
    let most = if M::MEETS_ALL { EXCESS.0 } else { EXCESS.1 };
    let excess = (n_rows as f64 / k as f64 / ROWS_PER_SEED).clamp(EXCESS.0, most);
    ((excess * k as f64) as usize).max(LEAST_SEEDS).min((k + n_rows).div_ceil(2))
}

/// Makes too many clusters of all the rows, and merges them into `k`.
fn conclude<M: Means>(mut partition: Partition<M>, k: usize) -> Result<Option<Found>> {
    partition.grow(n_seeds::<M>(partition.members.len(), k), k, usize::MAX)?;
    // Sparse rows are nearly as far from every centre, so that a threshold would move most of them.
    partition.threshold = if M::MEETS_ALL { 0.0 } else { THRESHOLD };
    partition.find_missed_groups(k / 4 + 2)?;
    if partition.k() < k {
        return Ok(None);
    }
    partition.run.phase("refining", 0);
    partition.shrink(k)?;
    partition.settle()?;
    let centers = partition.means.centers();
    let is_sound = partition.inertia().is_finite() && largest_magnitude(&centers).is_finite();
    Ok(is_sound.then_some(Found { centers, members: partition.members }))
}

/// The rows with weight, all in the first cluster.
fn members(n_rows: usize, weights: Option<&[f64]>) -> Vec<Member> {
    let heaviest = weights.map_or(1.0, |weights| weights.iter().copied().fold(0.0, f64::max));
    let rows = (0..n_rows).filter(|&row| weight_of(weights, row) > 0.0);
    let member = |row: usize| {
        let weight = ((weight_of(weights, row) / heaviest) as f32).max(1e-20);
        Member { row: row as u32, weight, ..Member::default() }
    };
    rows.map(member).collect()
}

/// Takes out `size` random members, or all unless there are twice as many.
fn take_sample(members: &mut Vec<Member>, size: usize, rng: &mut Rng) -> Vec<Member> {
    if members.len() < 2 * size {
        return std::mem::take(members);
    }
    let mut drawn = rng.spread(members.len(), size).peekable();
    let mut positions = 0..;
    let is_drawn = |_: &mut Member| drawn.next_if_eq(&positions.next().unwrap_or(0)).is_some();
    members.extract_if(.., is_drawn).collect()
}

impl<M: Means> Partition<'_, M> {
    /// Seeds clusters in even levels until there are about `target`: at least `least` if the rows
    /// allow it, and at most `most`.
    fn grow(&mut self, target: usize, least: usize, most: usize) -> Result<()> {
        while self.k() < least.max(target * 5 / 6) {
            let ratio = target as f64 / self.k() as f64;
            let n_levels = (ratio.ln() / FAN_OUT.ln()).ceil();
            let count = (self.k() as f64 * (ratio.powf(n_levels.recip()) - 1.0)).ceil();
            if self.seed(count as usize, most - self.k(), usize::MAX)? == 0 {
                break;
            }
            self.sweep(1.0)?;
            self.rank_neighbors()?;
        }
        Ok(())
    }

    /// Seeds the `count` loosest clusters, again for as long as that saves much.
    fn find_missed_groups(&mut self, count: usize) -> Result<()> {
        for _ in 0..MAX_ROUNDS {
            let before = self.inertia();
            self.seed(count, count, count)?;
            self.sweep(VISITED)?;
            if self.inertia() >= FOUND_GROUPS * before {
                break;
            }
        }
        Ok(())
    }

    /// Merges down to `k` clusters. The last merges matter most, so the stages get shorter.
    fn shrink(&mut self, k: usize) -> Result<()> {
        let has_large_clusters = !M::MEETS_ALL && self.members.len() > LARGE_CLUSTER * k;
        for eighths in [9, 4, 2, 1, 0] {
            self.merge(k + (k * eighths).div_ceil(8))?;
            if eighths == 1 { self.link_rivals() } else { self.rank_neighbors() }?;
            if eighths == 4 || eighths == 1 || eighths == 2 && has_large_clusters {
                self.sweep_far()?;
            }
            self.sweep(VISITED)?;
            if eighths <= 1 && has_large_clusters || eighths == 1 && M::MEETS_ALL {
                self.sweep(VISITED)?;
            }
        }
        Ok(())
    }

    /// Lowers the threshold to nothing, and sweeps until few rows move.
    fn settle(&mut self) -> Result<()> {
        self.threshold /= 2.0;
        self.sweep(VISITED)?;
        self.sweep(VISITED)?;
        self.threshold = 0.0;
        self.sweep_far()?;
        let least_gain = LEAST_GAIN * self.inertia();
        for _ in 0..MAX_ROUNDS {
            if self.sweep(VISITED)? <= least_gain {
                break;
            }
        }
        Ok(())
    }
}
