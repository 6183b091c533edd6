//! Medoids with each row's two nearest, and the exact price of a swap.

use super::problem::{Columns, Problem, are_finite};
use crate::Result;
use crate::error::ensure_unchanged;
use crate::kernel::BLOCK;
use crate::run::blocks;

/// A swap must save this share of its gain, so that rounding cannot make a tie look like progress.
pub(super) const LEAST_SAVING: f64 = 1e-11;

/// A row's distances to its nearest and second nearest medoids, and its weight.
#[derive(Debug, Clone, Copy)]
pub(super) struct MedoidDistances<T> {
    pub(super) first: T,
    pub(super) second: T,
    pub(super) weight: T,
}

impl MedoidDistances<f64> {
    /// What the row gains by a candidate at some distance, and then loses with its own medoid.
    #[inline(always)]
    pub(super) fn outcome(self, distance: f64) -> (f64, f64) {
        let kept = if distance > self.first { distance } else { self.first };
        let capped = if kept < self.second { kept } else { self.second };
        (self.weight * (kept - distance), self.weight * (capped - self.first))
    }
}

/// A row's two nearest medoids.
#[derive(Clone, Copy)]
pub(super) struct NearestTwo {
    pub(super) first: f64,
    pub(super) second: f64,
    pub(super) cluster: u32,
    second_cluster: u32,
}

impl NearestTwo {
    const NONE: Self = Self {
        first: f64::INFINITY,
        second: f64::INFINITY,
        cluster: u32::MAX,
        second_cluster: u32::MAX,
    };

    #[inline(always)]
    fn offer(&mut self, cluster: u32, distance: f64) {
        if distance < self.first {
            *self =
                Self { first: distance, second: self.first, cluster, second_cluster: self.cluster };
        } else if distance < self.second {
            (self.second, self.second_cluster) = (distance, cluster);
        }
    }

    #[inline(always)]
    pub(super) fn weighted(&self, weight: f64) -> MedoidDistances<f64> {
        MedoidDistances { first: self.first, second: self.second, weight }
    }
}

/// What bringing in one candidate would do.
pub(super) struct Offer<'c> {
    candidate: u32,
    columns: &'c Columns,
    /// What the rows nearer to it than to any medoid save.
    gain: f64,
    /// What each cluster's other rows then lose if their medoid goes.
    losses: Vec<f64>,
}

impl Offer<'_> {
    /// Of some clusters, the one whose medoid is missed least.
    pub(super) fn cheapest(&self, clusters: impl Iterator<Item = usize>) -> Option<usize> {
        clusters.min_by(|&a, &b| self.losses[a].total_cmp(&self.losses[b]))
    }

    pub(super) fn improves(&self, cluster: usize) -> bool {
        self.losses[cluster] < self.gain * (1.0 - LEAST_SAVING)
    }
}

#[derive(Clone)]
pub(super) struct Assignment<'a> {
    pub(super) problem: &'a Problem<'a>,
    pub(super) medoids: Vec<u32>,
    pub(super) nearest: Vec<NearestTwo>,
}

impl<'a> Assignment<'a> {
    /// No medoids yet.
    pub(super) fn empty(problem: &'a Problem<'a>) -> Self {
        Self { problem, medoids: Vec::new(), nearest: vec![NearestTwo::NONE; problem.len()] }
    }

    /// Each row's share of the cost.
    pub(super) fn costs(&self) -> impl Iterator<Item = f64> + Clone {
        self.nearest.iter().zip(&self.problem.weights).map(|(own, weight)| weight * own.first)
    }

    pub(super) fn cost(&self) -> f64 {
        // Four sums need not wait for each other.
        let mut sums = [0.0; 4];
        for (nearest, weights) in self.nearest.chunks(4).zip(self.problem.weights.chunks(4)) {
            for ((sum, own), weight) in sums.iter_mut().zip(nearest).zip(weights) {
                *sum += weight * own.first;
            }
        }
        sums.iter().sum()
    }

    /// Each cluster's rows, ascending.
    pub(super) fn members(&self) -> Vec<Vec<u32>> {
        let mut members = vec![Vec::new(); self.medoids.len()];
        for (row, own) in self.nearest.iter().enumerate() {
            members[own.cluster as usize].push(row as u32);
        }
        members
    }

    /// Adds a cluster.
    pub(super) fn add(&mut self, medoid: u32, columns: &Columns) -> Result<()> {
        let cluster = self.medoids.len() as u32;
        self.medoids.push(medoid);
        let tasks = self.nearest.chunks_mut(self.problem.rows_per_task).zip(columns.of(medoid));
        self.problem.run.for_each(tasks, |(nearest, distances)| {
            nearest.iter_mut().zip(distances).for_each(|(own, &to)| own.offer(cluster, to));
        })
    }

    /// The most by which any swap's change in cost can have fallen since an earlier assignment.
    ///
    /// A row at distance `d` from the candidate adds `min(d - first, cap)` to a change, where
    /// `cap` is `second - first` if its medoid goes, and otherwise 0.
    pub(super) fn drift_since(&self, earlier: &[NearestTwo]) -> f64 {
        let (mut shared, mut extras) = (0.0, vec![0.0; self.medoids.len()]);
        for ((now, then), weight) in self.nearest.iter().zip(earlier).zip(&self.problem.weights) {
            let rise = (now.first - then.first).max(0.0);
            let cap = if now.cluster == then.cluster { now.second - now.first } else { 0.0 };
            shared += weight * rise;
            // With one medoid the caps are infinite, and `max` drops their difference.
            extras[then.cluster as usize] +=
                weight * (then.second - then.first - cap - rise).max(0.0);
        }
        (shared + extras.into_iter().fold(0.0, f64::max)) * (1.0 + 1e-6)
    }

    /// Prices all swaps that bring in a candidate.
    pub(super) fn offer<'c>(&self, candidate: u32, columns: &'c Columns) -> Result<Offer<'c>> {
        let (problem, k) = (self.problem, self.medoids.len());
        let (gain, losses) = problem.run.reduce(
            blocks(problem.len(), problem.rows_per_task).zip(columns.of(candidate)),
            (0.0, vec![0.0; k]),
            |(rows, distances)| {
                let (mut gain, mut losses) = (0.0, vec![0.0; k]);
                let to_medoids = self.nearest[rows.clone()].iter().zip(&problem.weights[rows]);
                for ((own, weight), &distance) in to_medoids.zip(distances) {
                    let (gained, lost) = own.weighted(*weight).outcome(distance);
                    gain += gained;
                    losses[own.cluster as usize] += lost;
                }
                (gain, losses)
            },
            |total, (gain, losses)| {
                total.0 += gain;
                total.1.iter_mut().zip(losses).for_each(|(total, loss)| *total += loss);
            },
        )?;
        Ok(Offer { candidate, columns, gain, losses })
    }

    /// Makes the offered candidate a cluster's medoid. Flags the clusters whose rows felt it.
    pub(super) fn swap(&mut self, cluster: usize, offer: &Offer) -> Result<Vec<bool>> {
        let (problem, k) = (self.problem, self.medoids.len());
        self.medoids[cluster] = offer.candidate;
        let medoids = problem.in_space(&self.medoids);
        let mut dirty = vec![false; k];
        dirty[cluster] = true;
        let cluster = cluster as u32;
        let tasks = blocks(problem.len(), problem.rows_per_task)
            .zip(self.nearest.chunks_mut(problem.rows_per_task));
        problem.run.try_reduce(
            tasks.zip(offer.columns.of(offer.candidate)),
            dirty,
            || (),
            |(), ((rows, nearest), distances)| {
                let (mut dirty, mut unsettled) = (vec![false; k], Vec::new());
                for (at, (own, &distance)) in nearest.iter_mut().zip(distances).enumerate() {
                    let loses_one = (own.cluster == cluster) | (own.second_cluster == cluster);
                    if !(loses_one | (distance < own.second)) {
                        continue;
                    }
                    dirty[own.cluster as usize] = true;
                    if loses_one && distance > own.second {
                        unsettled.push(at);
                        continue;
                    }
                    if own.cluster == cluster {
                        (own.first, own.cluster) = (own.second, own.second_cluster);
                    }
                    if loses_one {
                        own.second = f64::INFINITY;
                    }
                    own.offer(cluster, distance);
                    dirty[own.cluster as usize] = true;
                }
                for some in unsettled.chunks(BLOCK) {
                    let points: Vec<u32> =
                        some.iter().map(|at| problem.rows[rows.start + at]).collect();
                    for (&at, own) in some.iter().zip(locate(problem, &medoids, &points)?) {
                        nearest[at] = own;
                        dirty[own.cluster as usize] = true;
                    }
                }
                Ok(dirty)
            },
            |all, some| all.iter_mut().zip(some).for_each(|(all, some)| *all |= some),
        )
    }
}

/// The two nearest medoids of some points, both given as rows of the space.
fn locate(problem: &Problem, medoids: &[u32], points: &[u32]) -> Result<Vec<NearestTwo>> {
    let mut tile = vec![0.0; medoids.len() * points.len()];
    problem.space.pack(points, problem.run)?.fill(medoids, 0..points.len(), &mut tile);
    ensure_unchanged(are_finite(&tile))?;
    let mut nearest = vec![NearestTwo::NONE; points.len()];
    for (cluster, distances) in tile.chunks_exact(points.len()).enumerate() {
        nearest.iter_mut().zip(distances).for_each(|(own, &to)| own.offer(cluster as u32, to));
    }
    Ok(nearest)
}
