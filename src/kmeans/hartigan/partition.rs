//! Clusters of rows, whose weights and means follow the rows that move.

use super::means::{Change, Means, Member};
use crate::Result;
use crate::rng::Rng;
use crate::run::{Groups, Run, blocks, split_by_lengths};

/// The share of a cluster's weight that must stay when rows leave together, so that it never falls
/// empty and its mean keeps some digits.
pub(super) const LEAST_REMAINDER: f32 = 1e-3;
/// Stands for the cluster of a row that is in none.
pub(super) const NONE: u32 = u32::MAX;
/// The rows in a task that does little with each.
pub(super) const LIGHT_ROWS: usize = 2048;
/// The same for clusters.
const LIGHT_CLUSTERS: usize = 4096;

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
    spare: Vec<Member>,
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
            spare: Vec::new(),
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

    /// Something of each cluster's members, which must be sorted.
    #[track_caller]
    pub(super) fn each_cluster<T: Send>(
        &mut self,
        of: impl Fn(usize, &mut [Member]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let step = (LIGHT_ROWS * self.sizes.len() / self.members.len()).max(1);
        let mut clusters =
            Vec::from_iter(split_by_lengths(&mut self.members, &self.sizes).enumerate());
        let of_part = |part: &mut [(usize, &mut [Member])]| {
            Vec::from_iter(part.iter_mut().map(|(cluster, members)| of(*cluster, members)))
        };
        self.run.reduce(clusters.chunks_mut(step), Vec::new(), of_part, Extend::extend)
    }

    #[track_caller]
    pub(super) fn sum_by_cluster(
        &mut self,
        term: impl Fn(&Member) -> f64 + Sync,
    ) -> Result<Vec<f64>> {
        self.each_cluster(|_, members| members.iter().map(&term).sum())
    }

    /// Makes the weights and the means follow.
    pub(super) fn transfer(&mut self, transfers: &[Transfer]) -> Result<()> {
        // The last list takes the sides that are in no cluster.
        let k = self.k();
        let sides = |at: usize| {
            let Transfer { change, from, to } = transfers[at];
            let leaving = Change { weight: -change.weight, ..change };
            [(to.min(k as u32), change), (from.min(k as u32), leaving)].into_iter()
        };
        let shape = (k + 1, transfers.len(), Some(2 * transfers.len()));
        let lists = self.run.group(shape, sides, "kmeans")?;
        let mut changes = vec![&[][..]; k];
        let parts = self.weights.chunks_mut(LIGHT_CLUSTERS).zip(changes.chunks_mut(LIGHT_CLUSTERS));
        self.run.for_each(parts.zip(blocks(k, LIGHT_CLUSTERS)), |((weights, changes), ids)| {
            for ((weight, changes), cluster) in weights.iter_mut().zip(changes).zip(ids) {
                *changes = lists.of(cluster);
                let terms = changes.iter().map(|change| f64::from(change.weight));
                let (net, gross) =
                    terms.fold((*weight, *weight), |sums, x| (sums.0 + x, sums.1 + x.abs()));
                // Rounding must not leave a cluster without weight.
                *weight = net.max(1e-14 * gross);
            }
        })?;
        self.means.update(&changes, &self.weights, self.run)
    }

    pub(super) fn sort_members(&mut self) -> Result<()> {
        let members = &self.members;
        let pair = |at: usize| std::iter::once((members[at].cluster, at as u32));
        let Groups { starts, values } =
            self.run.group((self.k(), members.len(), Some(members.len())), pair, "kmeans")?;
        self.sizes = starts.windows(2).map(|ends| ends[1] - ends[0]).collect();
        gather(members, &values, &mut self.spare, self.run)?;
        std::mem::swap(&mut self.members, &mut self.spare);
        Ok(())
    }
}

/// Replaces `out` with the members at some positions.
#[track_caller]
pub(super) fn gather(
    members: &[Member],
    positions: &[u32],
    out: &mut Vec<Member>,
    run: &Run,
) -> Result<()> {
    out.resize(positions.len(), Member::default());
    run.for_each(
        out.chunks_mut(LIGHT_ROWS).zip(positions.chunks(LIGHT_ROWS)),
        |(out, positions)| {
            out.iter_mut().zip(positions).for_each(|(out, &at)| *out = members[at as usize]);
        },
    )
}
