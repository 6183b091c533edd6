//! Medoids with each row's two nearest, and the exact price of a swap.

use super::problem::{Columns, Problem, ROWS_PER_TASK};
use crate::Result;
use crate::kernel::BLOCK;
use crate::kernel::medoids::Stake;
use crate::run::blocks;

/// A swap must save this share of its gain, so that rounding cannot make a tie look like progress.
pub(super) const LEAST_SAVING: f64 = 1e-11;

/// A row's two nearest medoids.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) first: f64,
    pub(super) second: f64,
    pub(super) cluster: u32,
    fallback: u32,
}

impl Place {
    const NOWHERE: Self =
        Self { first: f64::INFINITY, second: f64::INFINITY, cluster: u32::MAX, fallback: u32::MAX };

    #[inline(always)]
    fn offer(&mut self, cluster: u32, distance: f64) {
        if distance < self.first {
            *self = Self { first: distance, second: self.first, cluster, fallback: self.cluster };
        } else if distance < self.second {
            (self.second, self.fallback) = (distance, cluster);
        }
    }

    pub(super) fn stake(&self, weight: f64) -> Stake<f64> {
        Stake { first: self.first, second: self.second, weight }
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
    pub(super) places: Vec<Place>,
}

impl<'a> Assignment<'a> {
    /// No medoids yet.
    pub(super) fn empty(problem: &'a Problem<'a>) -> Self {
        Self { problem, medoids: Vec::new(), places: vec![Place::NOWHERE; problem.len()] }
    }

    /// Each row's share of the cost.
    pub(super) fn costs(&self) -> impl Iterator<Item = f64> + Clone {
        self.places.iter().zip(&self.problem.weights).map(|(place, weight)| weight * place.first)
    }

    pub(super) fn cost(&self) -> f64 {
        self.costs().sum()
    }

    /// Each cluster's rows, ascending.
    pub(super) fn members(&self) -> Vec<Vec<u32>> {
        let mut members = vec![Vec::new(); self.medoids.len()];
        for (row, place) in self.places.iter().enumerate() {
            members[place.cluster as usize].push(row as u32);
        }
        members
    }

    /// Adds a cluster.
    pub(super) fn add(&mut self, medoid: u32, columns: &Columns) -> Result<()> {
        let cluster = self.medoids.len() as u32;
        self.medoids.push(medoid);
        let tasks = self.places.chunks_mut(ROWS_PER_TASK).zip(columns.of(medoid));
        self.problem.run.for_each(tasks, |(places, distances)| {
            places.iter_mut().zip(distances).for_each(|(place, &to)| place.offer(cluster, to));
        })
    }

    /// The most by which any swap's change in cost can have fallen since an earlier assignment.
    ///
    /// A row at distance `d` from the candidate adds `min(d - first, cap)` to a change, where
    /// `cap` is `second - first` if its medoid goes, and otherwise 0.
    pub(super) fn drift_since(&self, earlier: &[Place]) -> f64 {
        let (mut shared, mut extras) = (0.0, vec![0.0; self.medoids.len()]);
        for ((now, then), weight) in self.places.iter().zip(earlier).zip(&self.problem.weights) {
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
            blocks(problem.len(), ROWS_PER_TASK).zip(columns.of(candidate)),
            (0.0, vec![0.0; k]),
            |(rows, distances)| {
                let (mut gain, mut losses) = (0.0, vec![0.0; k]);
                let stakes = self.places[rows.clone()].iter().zip(&problem.weights[rows]);
                for ((place, weight), &distance) in stakes.zip(distances) {
                    let kept = if distance > place.first { distance } else { place.first };
                    gain += weight * (kept - distance);
                    let kept = if kept < place.second { kept } else { place.second };
                    losses[place.cluster as usize] += weight * (kept - place.first);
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
        let mut stirred = vec![false; k];
        stirred[cluster] = true;
        let cluster = cluster as u32;
        let tasks = blocks(problem.len(), ROWS_PER_TASK).zip(self.places.chunks_mut(ROWS_PER_TASK));
        problem.run.try_reduce(
            tasks.zip(offer.columns.of(offer.candidate)),
            stirred,
            || (),
            |(), ((rows, places), distances)| {
                let (mut stirred, mut unsettled) = (vec![false; k], Vec::new());
                for (at, (place, &distance)) in places.iter_mut().zip(distances).enumerate() {
                    let is_bereft = (place.cluster == cluster) | (place.fallback == cluster);
                    if !(is_bereft | (distance < place.second)) {
                        continue;
                    }
                    stirred[place.cluster as usize] = true;
                    if is_bereft && distance > place.second {
                        unsettled.push(at);
                        continue;
                    }
                    if place.cluster == cluster {
                        (place.first, place.cluster) = (place.second, place.fallback);
                    }
                    if is_bereft {
                        place.second = f64::INFINITY;
                    }
                    place.offer(cluster, distance);
                    stirred[place.cluster as usize] = true;
                }
                for some in unsettled.chunks(BLOCK) {
                    let points: Vec<u32> =
                        some.iter().map(|at| problem.rows[rows.start + at]).collect();
                    for (&at, place) in some.iter().zip(locate(problem, &medoids, &points)?) {
                        places[at] = place;
                        stirred[place.cluster as usize] = true;
                    }
                }
                Ok(stirred)
            },
            |all, some| all.iter_mut().zip(some).for_each(|(all, some)| *all |= some),
        )
    }
}

/// The places of some points among the medoids, both given as rows of the space.
fn locate(problem: &Problem, medoids: &[u32], points: &[u32]) -> Result<Vec<Place>> {
    let mut tile = vec![0.0; medoids.len() * points.len()];
    problem.space.pack(points, problem.run)?.fill(medoids, 0..points.len(), &mut tile);
    let mut places = vec![Place::NOWHERE; points.len()];
    for (cluster, distances) in tile.chunks_exact(points.len()).enumerate() {
        places.iter_mut().zip(distances).for_each(|(place, &to)| place.offer(cluster as u32, to));
    }
    Ok(places)
}
