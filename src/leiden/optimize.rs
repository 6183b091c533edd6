//! The Leiden algorithm at one resolution (Traag, Waltman and van Eck, 2019).
//!
//! An iteration moves nodes between clusters, splits each cluster into connected parts, and goes on
//! with the parts as nodes, until each cluster is one node. A node grows only along edges, so every
//! cluster is connected. An iteration takes time about linear in the edges.

use std::hint::select_unpredictable;

use super::network::{Network, Pool, by_label, tasks};
use crate::Result;
use crate::kernel::larger;
use crate::metric::all;
use crate::rng::Rng;
use crate::run::Run;

const MOST_ITERATIONS: usize = 20;
/// Small graphs are started again until about this many edges have been seen.
const RESTARTED_ENTRIES: usize = 100_000;
const MOST_STARTS: usize = 8;

/// Connected clusters of a network's nodes.
pub(super) struct Partition {
    pub(super) labels: Vec<u32>,
    /// One node for each cluster.
    pub(super) clusters: Network,
}

pub(super) struct Search<'a> {
    pub(super) network: &'a Network,
    pub(super) resolution: f64,
    pub(super) seed: u64,
    pub(super) pool: &'a Pool,
    pub(super) run: &'a Run,
}

impl Search<'_> {
    /// The gain in modularity that is worth another iteration. On small graphs, any is.
    fn tolerance(&self) -> f64 {
        (1e-9 * self.network.n_entries() as f64).min(2e-3)
    }

    pub(super) fn sweep_tolerance(&self) -> f64 {
        self.tolerance() / 4.0
    }

    /// The best partition found.
    pub(super) fn optimize(&self) -> Result<Partition> {
        let n_starts = (RESTARTED_ENTRIES / self.network.n_entries()).clamp(1, MOST_STARTS);
        let (seeds, mut found) = (&mut Rng::new(self.seed), Vec::new());
        self.run.phase("finding communities", 0);
        if n_starts == 1 {
            return Ok(self.converge(seeds)?.1);
        }
        while found.len() < n_starts {
            let [mut a, mut b] = [(); 2].map(|()| Rng::new(seeds.next_u64()));
            found.extend(<[_; 2]>::from(self.run.join(
                true,
                || self.converge(&mut a),
                || self.converge(&mut b),
            )?));
            found.sort_by(|a, b| b.0.total_cmp(&a.0));
            // Two starts that end at the same optimum have most likely found the highest.
            if found[0].0 - found[1].0 < 1e-6 {
                break;
            }
        }
        Ok(found.swap_remove(0).1)
    }

    /// A quick partition, from one iteration.
    pub(super) fn sketch(&self) -> Result<Partition> {
        self.iterate(all(self.network.len()), &mut Rng::new(self.seed))
    }

    /// Iterates from single nodes. Returns the modularity too.
    fn converge(&self, rng: &mut Rng) -> Result<(f64, Partition)> {
        let scored = |found: Partition| (found.clusters.modularity(self.resolution), found);
        let mut best = scored(self.iterate(all(self.network.len()), rng)?);
        for _ in 1..MOST_ITERATIONS {
            let next = scored(self.iterate(best.1.labels.clone(), rng)?);
            let gain = next.0 - best.0;
            if gain > 0.0 {
                best = next;
            }
            if gain < self.tolerance() {
                break;
            }
        }
        Ok(best)
    }

    fn iterate(&self, mut labels: Vec<u32>, rng: &mut Rng) -> Result<Partition> {
        let (mut coarse, mut nodes) = (None, all(self.network.len()));
        loop {
            let network = coarse.as_ref().unwrap_or(self.network);
            let order = shuffled(network.len(), rng);
            self.move_nodes(network, &order, &mut labels)?;
            let (parts, clusters) = self.refine(network, &order, &labels)?;
            self.run.advance(1);
            let merged = network.aggregate(&parts, clusters.len(), self.pool, self.run)?;
            nodes.iter_mut().for_each(|node| *node = parts[*node as usize]);
            if merged.len() == network.len() {
                return Ok(Partition { labels: nodes, clusters: merged });
            }
            (coarse, labels) = (Some(merged), clusters);
        }
    }

    /// Splits each cluster into connected parts: a node that is still alone joins the part that
    /// raises the modularity most. Returns each node's part, and each part's cluster.
    fn refine(
        &self,
        network: &Network,
        order: &[u32],
        labels: &[u32],
    ) -> Result<(Vec<u32>, Vec<u32>)> {
        let groups = by_label(labels, network.len(), order.iter().copied());
        let mut places = vec![0_u32; network.len()];
        groups.values.iter().zip(0..).for_each(|(&node, place)| places[node as usize] = place);
        let scale = self.resolution / network.volume;
        // For each place in a task, the place in its cluster of the node that its part began with.
        let split = |task: std::ops::Range<usize>| {
            let (mut leaders, mut volumes, mut is_alone) = (Vec::new(), Vec::new(), Vec::new());
            self.pool.with(|links| {
                for group in task.filter(|&group| !groups.of(group).is_empty()) {
                    let (members, first, done) =
                        (groups.of(group), groups.starts[group] as u32, leaders.len());
                    // One place more stands for all nodes outside, and is never worth joining.
                    let outside = members.len() as u32;
                    leaders.extend(0..=outside);
                    volumes.clear();
                    volumes.extend(members.iter().map(|&node| network.degrees[node as usize]));
                    volumes.push(f64::INFINITY);
                    is_alone.clear();
                    is_alone.resize(members.len(), true);
                    let own = &mut leaders[done..];
                    for (at, &node) in members.iter().enumerate() {
                        network.read_ahead(&groups.values, first as usize + at);
                        if !is_alone[at] {
                            continue;
                        }
                        let place = |to: u32| places[to as usize].wrapping_sub(first).min(outside);
                        links.add(network.edges(node as usize), |to| own[place(to) as usize]);
                        let (toll, mut best) = (scale * volumes[at], (0.0, outside));
                        for link in links.drain() {
                            let gain = f64::from(link.weight) - toll * volumes[link.to as usize];
                            best = (
                                larger(gain, best.0),
                                select_unpredictable(gain > best.0, link.to, best.1),
                            );
                        }
                        if best.1 != outside {
                            (own[at], is_alone[best.1 as usize]) = (best.1, false);
                            volumes[best.1 as usize] += volumes[at];
                        }
                    }
                    leaders.pop();
                    leaders[done..].iter_mut().for_each(|leader| *leader += first);
                }
            });
            leaders
        };
        let leaders = self.run.map(tasks(&groups).into_iter(), split)?.concat();
        let (mut numbers, mut clusters) = (vec![0; network.len()], Vec::new());
        let occupied = groups.starts.windows(2).filter(|ends| ends[0] < ends[1]);
        for (cluster, ends) in (0..).zip(occupied) {
            for place in (ends[0]..ends[1]).filter(|&place| leaders[place] as usize == place) {
                numbers[place] = clusters.len() as u32;
                clusters.push(cluster);
            }
        }
        places.iter_mut().for_each(|place| *place = numbers[leaders[*place as usize] as usize]);
        Ok((places, clusters))
    }
}

/// The nodes in a random order. Large graphs keep short runs, whose edges are together in memory.
fn shuffled(len: usize, rng: &mut Rng) -> Vec<u32> {
    let length = (len >> 12).clamp(1, 32);
    let mut firsts: Vec<usize> = (0..len).step_by(length).collect();
    for at in 1..firsts.len() {
        firsts.swap(at, rng.below(at + 1));
    }
    let mut order = Vec::with_capacity(len);
    firsts.into_iter().for_each(|first| order.extend(first as u32..len.min(first + length) as u32));
    order
}
