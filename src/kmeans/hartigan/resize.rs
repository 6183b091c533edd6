//! Adding and merging clusters, and keeping track of which are neighbours.

use std::ops::Range;

use super::means::{Blend, Means, Member};
use super::partition::{NONE, Partition};
use crate::Result;
use crate::rng::Rng;
use crate::run::{Run, split_by_lengths};

/// A new cluster inherits up to this many times the neighbours that it keeps.
const INHERITED: usize = 3;
/// The nearest neighbours, with which a cluster may merge.
const PARTNERS: usize = 8;
/// Margins may be stale, so they discount Ward's cost by at most this factor.
const MAX_RELIEF: f64 = 4.0;
/// The clusters in one thread's task.
const TASK_CLUSTERS: usize = 16;

impl<M: Means> Partition<'_, M> {
    /// Makes clusters of about `count` single rows, and at most `most`. They are drawn in
    /// proportion to their cost, from the `n_donors` loosest clusters. Returns how many it made.
    pub(super) fn seed(&mut self, count: usize, most: usize, n_donors: usize) -> Result<usize> {
        let may_leave = self.loosest(n_donors)?;
        let is_free = |row: &Member| f64::from(row.weight) < may_leave[row.cluster as usize];
        let costs = self.sum_by_cluster(|row| if is_free(row) { row.cost() } else { 0.0 })?;
        let spacing = costs.iter().sum::<f64>() / count as f64;
        let (mut due, n_candidates) = (spacing * self.rng.uniform(), self.means.n_candidates());
        // A cluster's seeds take the numbers after it, which keeps neighbours close in memory.
        let (mut parents, mut families, mut transfers) = (Vec::new(), Vec::new(), Vec::new());
        // Each seed's place among its parent's members.
        let mut seeds = Vec::new();
        for (cluster, members) in split_by_lengths(&mut self.members, &self.sizes).enumerate() {
            let first = parents.len();
            parents.push(cluster as u32);
            let mut free = may_leave[cluster];
            for (at, member) in members.iter().enumerate().take_while(|_| costs[cluster] > 0.0) {
                if f64::from(member.weight) >= free {
                    continue;
                }
                due -= member.cost();
                if due < 0.0 {
                    if parents.len() - first < n_candidates && transfers.len() < most {
                        free -= f64::from(member.weight);
                        transfers.push(member.transfer(first as u32, parents.len() as u32));
                        seeds.push(at);
                        parents.push(cluster as u32);
                    }
                    due = spacing * (0.5 + self.rng.uniform());
                }
            }
            families.push(first as u32..parents.len() as u32);
        }
        self.each_cluster(|cluster, members| {
            let Range { start, end } = families[cluster];
            for member in &mut *members {
                member.cluster = start;
                member.slack = if end > start + 1 { 0.0 } else { member.slack };
            }
            for (own, &at) in (start + 1..end).zip(&seeds[start as usize - cluster..]) {
                (members[at].cluster, members[at].distance) = (own, 0.0);
            }
        })?;
        let copy = |&base: &u32| Blend { base, other: base, share: 0.0 };
        self.means.blend(&parents.iter().map(copy).collect::<Vec<_>>(), self.run)?;
        let mut weights = vec![0.0; parents.len()];
        for (family, &weight) in families.iter().zip(&self.weights) {
            weights[family.start as usize] = weight;
        }
        self.weights = weights;
        self.transfer(&transfers)?;
        let inherit = |(): &mut (), own: u32| {
            let known = self.neighbors[parents[own as usize] as usize].iter();
            let others =
                known.flat_map(|&old| families[old as usize].clone()).filter(|&id| id != own);
            let mut list = Vec::with_capacity(parents.len().min(INHERITED * n_candidates));
            list.extend([own].into_iter().chain(others).take(INHERITED * n_candidates));
            list
        };
        self.neighbors = lists(parents.len(), || (), inherit, self.run)?;
        self.sort_members()?;
        Ok(transfers.len())
    }

    /// The weight that each cluster can give to seeds, which is 0 but for the `count` that are most
    /// likely to hold two groups: those with the greatest cost times mean squared distance.
    fn loosest(&mut self, count: usize) -> Result<Vec<f64>> {
        let mut may_leave = self.may_leave();
        if count < self.k() {
            let costs = self.sum_by_cluster(Member::cost)?;
            let looseness = |&id: &usize| costs[id] / self.weights[id].sqrt();
            let mut order: Vec<usize> = (0..self.k()).collect();
            order.sort_by(|a, b| looseness(b).total_cmp(&looseness(a)));
            order[count..].iter().for_each(|&id| may_leave[id] = 0.0);
        }
        Ok(may_leave)
    }

    /// Keeps the nearest of each cluster's neighbours and of some of theirs, as in NN-descent
    /// (Dong, Charikar and Li, 2011).
    pub(super) fn rank_neighbors(&mut self) -> Result<()> {
        let (k, seed, n_candidates) = (self.k(), self.rng.next_u64(), self.means.n_candidates());
        let n_explored = if k > n_candidates { n_candidates / 2 } else { 0 };
        let mut ranked = vec![Vec::new(); k];
        self.run.try_for_each(
            ranked.chunks_mut(TASK_CLUSTERS).enumerate(),
            || (self.means.scratch(), vec![NONE; k], Vec::new(), Vec::new(), Vec::new()),
            |(scratch, seen_by, pool, distances, keys), (task, lists)| {
                let mut rng = Rng::new(seed ^ task as u64);
                for (own, list) in ((TASK_CLUSTERS * task) as u32..).zip(lists) {
                    let known = &self.neighbors[own as usize];
                    // The square of a uniform number favours the front of a list.
                    let mut near =
                        |list: &[u32]| list[(rng.uniform().powi(2) * list.len() as f64) as usize];
                    let explored = (0..2 * n_explored).map(|_| {
                        let neighbor = near(known);
                        near(&self.neighbors[neighbor as usize])
                    });
                    seen_by[own as usize] = own;
                    let is_new =
                        |&id: &u32| std::mem::replace(&mut seen_by[id as usize], own) != own;
                    let others = known.iter().copied().chain(explored).filter(is_new);
                    pool.clear();
                    pool.extend(others.take(known.len() + n_explored));
                    distances.resize(pool.len(), 0.0);
                    self.means.separations(own as usize, pool, scratch, distances);
                    let key = |(distance, &id): (&f32, &u32)| {
                        u64::from(distance.to_bits()) << 32 | u64::from(id)
                    };
                    keys.clear();
                    keys.extend(distances.iter().zip(&*pool).map(key));
                    keys.sort_unstable();
                    let nearest = keys.iter().map(|&key| key as u32);
                    *list = [own].into_iter().chain(nearest).take(n_candidates).collect();
                }
                Ok(())
            },
        )?;
        self.neighbors = ranked;
        Ok(())
    }

    /// Makes a neighbour of the best other cluster for one row of each. Two parts of one isolated
    /// group may have no neighbour in common, and could otherwise never merge.
    pub(super) fn link_rivals(&mut self) -> Result<()> {
        if self.k() > self.means.n_candidates() {
            let parts = self.members.chunk_by(|a, b| a.cluster == b.cluster);
            let members: Vec<Member> = parts.map(|members| members[members.len() - 1]).collect();
            let rivals = self.means.rivals(&members, &self.inverse_masses(), self.run)?;
            for (member, rival) in members.iter().zip(rivals) {
                self.neighbors[member.cluster as usize].push(rival.cluster);
            }
        }
        self.rank_neighbors()
    }

    /// Merges the clusters that are missed least into neighbours, until at most `k` are left.
    pub(super) fn merge(&mut self, k: usize) -> Result<()> {
        let mut numbers: Vec<u32> = (0..self.k() as u32).collect();
        let mut is_merged = vec![false; self.k()];
        let mut utilities =
            self.sum_by_cluster(|row| f64::from(row.weight) * f64::from(row.margin))?;
        while self.k() > k {
            let partners = self.choose_partners(self.k() - k, &utilities)?;
            let (blends, renumbered) = self.unite(&partners)?;
            // The margins of a merged cluster's rows are unknown until the next sweep.
            let utility = |blend: &Blend| {
                if blend.base == blend.other {
                    utilities[blend.base as usize]
                } else {
                    f64::INFINITY
                }
            };
            utilities = blends.iter().map(utility).collect();
            for (number, is_merged) in numbers.iter_mut().zip(&mut is_merged) {
                *is_merged |= partners[*number as usize] != *number;
                *number = renumbered[*number as usize];
            }
        }
        self.each_cluster(|cluster, members| {
            for member in members {
                member.slack = if is_merged[cluster] { 0.0 } else { member.slack };
                member.cluster = numbers[cluster];
            }
        })?;
        self.sort_members()?;
        Ok(())
    }

    /// Joins the means, weights and neighbours of partners. Returns what each new cluster is made
    /// of, and each old one's new number.
    fn unite(&mut self, partners: &[u32]) -> Result<(Vec<Blend>, Vec<u32>)> {
        let (mut blends, mut weights, mut numbers) = (Vec::new(), Vec::new(), vec![0; self.k()]);
        let weight = |id: u32| self.weights[id as usize];
        for (own, &partner) in (0..).zip(partners).filter(|&(own, &partner)| own <= partner) {
            (numbers[own as usize], numbers[partner as usize]) =
                (blends.len() as u32, blends.len() as u32);
            let (base, other) =
                if weight(own) < weight(partner) { (partner, own) } else { (own, partner) };
            let added = if base == other { 0.0 } else { weight(other) };
            blends.push(Blend { base, other, share: added / (weight(base) + added) });
            weights.push(weight(base) + added);
        }
        self.means.blend(&blends, self.run)?;
        let most = 2 * self.means.n_candidates();
        let interleave = |seen_by: &mut Vec<u32>, own: u32| {
            let blend = &blends[own as usize];
            let [first, second] =
                [blend.base, blend.other].map(|id| &self.neighbors[id as usize][..]);
            let second = if blend.base == blend.other { &[] } else { second };
            let both = first.iter().zip(second).flat_map(|(a, b)| [a, b]);
            let both = both.chain(first.iter().skip(second.len()));
            let is_new = |&id: &u32| std::mem::replace(&mut seen_by[id as usize], own) != own;
            let mut list = Vec::with_capacity(first.len() + second.len());
            list.extend(both.map(|&old| numbers[old as usize]).filter(is_new).take(most));
            list
        };
        self.neighbors = lists(blends.len(), || vec![NONE; blends.len()], interleave, self.run)?;
        self.weights = weights;
        Ok((blends, numbers))
    }

    /// What each cluster merges with, which is itself for all but from one to `most` pairs.
    ///
    /// Losing a cluster costs what Ward's rule says of the merge, or its `utilities` if that is
    /// less: what its rows pay in their next best clusters, where the next sweep will send them.
    fn choose_partners(&self, most: usize, utilities: &[f64]) -> Result<Vec<u32>> {
        let mut offers = vec![(0.0, 0, 0); self.k()];
        self.run.try_for_each(
            offers.chunks_mut(2 * TASK_CLUSTERS).enumerate(),
            || (self.means.scratch(), [0.0; PARTNERS]),
            |(scratch, distances), (task, offers)| {
                for (own, offer) in (2 * TASK_CLUSTERS * task..).zip(offers) {
                    let others = &self.neighbors[own][1..];
                    let others = &others[..others.len().min(PARTNERS)];
                    self.means.separations(own, others, scratch, distances);
                    let ward = |(&other, &distance): (&u32, &f32)| {
                        let inverse_mass =
                            self.mass(own).recip() + self.mass(other as usize).recip();
                        (f64::from(distance) / inverse_mass, other)
                    };
                    let best =
                        others.iter().zip(&*distances).map(ward).min_by(|a, b| a.0.total_cmp(&b.0));
                    *offer = match best {
                        Some((cost, other)) => {
                            (cost.min(utilities[own].max(cost / MAX_RELIEF)), own as u32, other)
                        }
                        None => (f64::INFINITY, own as u32, ((own + 1) % self.k()) as u32),
                    };
                }
                Ok(())
            },
        )?;
        offers.sort_unstable_by_key(|&(cost, own, _)| {
            u128::from(cost.to_bits()) << 32 | u128::from(own)
        });
        let (mut partners, mut n_pairs) = ((0..self.k() as u32).collect::<Vec<_>>(), 0);
        // Both of a pair often make the same offer. Dearer ones wait until the means have moved.
        for &(_, a, b) in offers.iter().take(most * 3 / 2) {
            if n_pairs < most && partners[a as usize] == a && partners[b as usize] == b {
                partners.swap(a as usize, b as usize);
                n_pairs += 1;
            }
        }
        Ok(partners)
    }
}

/// A list of neighbours for each of `k` clusters.
#[track_caller]
fn lists<S>(
    k: usize,
    scratch: impl Fn() -> S + Sync,
    list_of: impl Fn(&mut S, u32) -> Vec<u32> + Sync,
    run: &Run,
) -> Result<Vec<Vec<u32>>> {
    let (mut lists, step) = (vec![Vec::new(); k], 2 * TASK_CLUSTERS);
    run.try_for_each(lists.chunks_mut(step).enumerate(), scratch, |scratch, (task, lists)| {
        for (own, list) in ((step * task) as u32..).zip(lists) {
            *list = list_of(scratch, own);
        }
        Ok(())
    })?;
    Ok(lists)
}
