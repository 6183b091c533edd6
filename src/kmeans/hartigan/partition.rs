//! Clusters of rows, whose weights and means follow the rows that move.

use super::means::{Change, Means, Member};
use crate::Result;
use crate::rng::Rng;
use crate::run::{Groups, Run, split_by_lengths, starts};

/// The share of a cluster's weight that must stay when rows leave together, so that it never falls
/// empty and its mean keeps some digits.
pub(super) const LEAST_REMAINDER: f32 = 1e-3;
/// Stands for the cluster of a row that is in none.
pub(super) const NONE: u32 = u32::MAX;

pub(super) struct Partition<'r, M> {
    pub(super) means: M,
    /// Sorted by cluster, except while rows move.
    pub(super) members: Vec<Member>,
    pub(super) sizes: Vec<usize>,
    pub(super) weights: Vec<f64>,
    /// For each cluster, itself and then the nearest others.
    pub(super) neighbors: Vec<Vec<u32>>,
    /// A row moves even if that raises its cost by this share. Rows between clusters then go back
    /// and forth, which frees the means as annealing does.
    pub(super) threshold: f32,
    pub(super) rng: &'r mut Rng,
    pub(super) run: &'r Run,
}

#[derive(Clone, Copy)]
pub(super) struct Transfer {
    change: Change,
    from: u32,
    to: u32,
}

impl Member {
    pub(super) fn transfer(&self, from: u32, to: u32) -> Transfer {
        Transfer { change: Change { row: self.row, weight: self.weight }, from, to }
    }

    pub(super) fn cost(&self) -> f64 {
        f64::from(self.weight) * f64::from(self.distance)
    }
}

impl<'r, M: Means> Partition<'r, M> {
    /// One cluster of all `members`.
    pub(super) fn new(
        means: M,
        members: Vec<Member>,
        rng: &'r mut Rng,
        run: &'r Run,
    ) -> Result<Self> {
        let transfers: Vec<_> = members.iter().map(|member| member.transfer(NONE, 0)).collect();
        let mut partition = Self {
            means,
            sizes: vec![members.len()],
            members,
            weights: vec![0.0],
            neighbors: vec![vec![0]],
            threshold: 0.0,
            rng,
            run,
        };
        partition.transfer(&transfers)?;
        partition.sweep(1.0)?;
        Ok(partition)
    }

    pub(super) fn k(&self) -> usize {
        self.weights.len()
    }

    /// What a row's weight is measured against, in Hartigan's rule.
    pub(super) fn mass(&self, cluster: usize) -> f64 {
        self.weights[cluster] * self.means.concentration(cluster)
    }

    pub(super) fn inverse_masses(&self) -> Vec<f32> {
        (0..self.k()).map(|cluster| self.mass(cluster).recip() as f32).collect()
    }

    /// The weight that may leave each cluster at once.
    pub(super) fn may_leave(&self) -> Vec<f64> {
        self.weights.iter().map(|weight| f64::from(1.0 - LEAST_REMAINDER) * weight).collect()
    }

    /// As of each row's last comparison.
    pub(super) fn inertia(&self) -> f64 {
        self.members.iter().map(Member::cost).sum()
    }

    pub(super) fn sum_by_cluster(&self, term: impl Fn(&Member) -> f64) -> Vec<f64> {
        let parts = starts(&self.sizes).into_iter().zip(&self.sizes);
        parts.map(|(start, &size)| self.members[start..][..size].iter().map(&term).sum()).collect()
    }

    /// Makes the weights and the means follow.
    pub(super) fn transfer(&mut self, transfers: &[Transfer]) -> Result<()> {
        let sides = || {
            let sides = transfers.iter().flat_map(|&Transfer { change, from, to }| {
                [(to, change), (from, Change { weight: -change.weight, ..change })]
            });
            sides.filter(|&(cluster, _)| cluster != NONE)
        };
        let (mut counts, mut gross) = (vec![0; self.k()], self.weights.clone());
        sides().for_each(|(cluster, change)| {
            counts[cluster as usize] += 1;
            self.weights[cluster as usize] += f64::from(change.weight);
            gross[cluster as usize] += f64::from(change.weight.abs());
        });
        // Rounding must not leave a cluster without weight.
        self.weights.iter_mut().zip(gross).for_each(|(own, gross)| *own = own.max(1e-14 * gross));
        let (mut changes, mut next) =
            (vec![Change::default(); counts.iter().sum()], starts(&counts));
        sides().for_each(|(cluster, change)| {
            changes[next[cluster as usize]] = change;
            next[cluster as usize] += 1;
        });
        let changes: Vec<_> = split_by_lengths(&mut changes, &counts).map(|part| &*part).collect();
        self.means.update(&changes, &self.weights, self.run)
    }

    pub(super) fn sort_members(&mut self) -> Result<()> {
        let members = std::mem::take(&mut self.members);
        let pair = |at: usize| std::iter::once((members[at].cluster, members[at]));
        let Groups { starts, values } =
            self.run.group((self.k(), members.len()), pair, "kmeans")?;
        self.sizes = starts.windows(2).map(|ends| ends[1] - ends[0]).collect();
        self.members = values;
        Ok(())
    }
}
