//! Leiden's local moving: each node goes to the cluster that raises the modularity most.
//!
//! Threads propose moves for a batch of nodes against the same labels, and one then applies those
//! that still pay, in order. So the threads change nothing. A node stays where it is among equals.

use super::network::{Edge, Links, Network};
use super::optimize::Search;
use crate::Result;
use crate::kernel::larger;

/// A batch is at most this share of the nodes, so that few neighbours meet in one.
const BATCHES: usize = 32;
const LARGEST_BATCH: usize = 4096;
/// The fewest nodes that repay a task, and the most that one takes.
const TASK: (usize, usize) = (32, 128);
const MOST_SWEEPS: usize = 64;
/// Gains below this share of a node's degree may be rounding.
const NOISE: f64 = 1e-6;
/// In place of a cluster: the node should start one of its own.
const ALONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Proposal {
    node: u32,
    to: u32,
    /// The weight of its edges into that cluster, less those into its own.
    pull: f64,
}

struct Clusters<'a> {
    network: &'a Network,
    /// The resolution over the network's volume.
    scale: f64,
    labels: &'a mut [u32],
    volumes: Vec<f64>,
    sizes: Vec<u32>,
    unused: Vec<u32>,
}

impl Clusters<'_> {
    #[inline]
    fn propose(&self, proposal: &mut Proposal, links: &mut Links) {
        let (node, labels) = (proposal.node as usize, &*self.labels);
        let (own, degree) = (labels[node], self.network.degrees[node]);
        links.add(self.network.edges(node), |to| labels[to as usize]);
        let (inside, toll) = (links.to(own), self.scale * degree);
        let staying = inside - toll * (self.volumes[own as usize] - degree) + NOISE * degree;
        let (mut most, mut best) = if staying < 0.0 {
            (0.0, Edge { to: ALONE, weight: 0.0 })
        } else {
            (staying, Edge { to: own, weight: inside as f32 })
        };
        for link in links.drain() {
            let gain = f64::from(link.weight) - toll * self.volumes[link.to as usize];
            best = std::hint::select_unpredictable(gain > most, link, best);
            most = larger(gain, most);
        }
        (proposal.to, proposal.pull) = (best.to, f64::from(best.weight) - inside);
    }

    /// Makes the move if it still pays, and returns its gain.
    #[inline]
    fn apply(&mut self, Proposal { node, to, pull }: Proposal) -> Option<f64> {
        let (own, degree) =
            (self.labels[node as usize] as usize, self.network.degrees[node as usize]);
        let to = match to {
            ALONE if self.sizes[own] > 1 => *self.unused.last()? as usize,
            _ if to == ALONE || self.sizes[to as usize] == 0 => return None,
            _ => to as usize,
        };
        let gain = pull - self.scale * degree * (self.volumes[to] - (self.volumes[own] - degree));
        if gain <= 0.0 {
            return None;
        }
        if self.sizes[to] == 0 {
            self.unused.pop();
        }
        self.labels[node as usize] = to as u32;
        (self.sizes[own], self.sizes[to]) = (self.sizes[own] - 1, self.sizes[to] + 1);
        self.volumes[to] += degree;
        self.volumes[own] -= degree;
        if self.sizes[own] == 0 {
            self.volumes[own] = 0.0;
            self.unused.push(own as u32);
        }
        Some(gain)
    }
}

impl Search<'_> {
    /// Sweeps over the nodes in `order` until little is gained. Labels are below the node count.
    pub(super) fn move_nodes(
        &self,
        network: &Network,
        order: &[u32],
        labels: &mut [u32],
    ) -> Result<()> {
        let len = network.len();
        let (mut volumes, mut sizes) = (vec![0.0; len], vec![0; len]);
        for (&label, degree) in labels.iter().zip(&network.degrees) {
            volumes[label as usize] += degree;
            sizes[label as usize] += 1;
        }
        let unused: Vec<u32> =
            (0..len as u32).filter(|&label| sizes[label as usize] == 0).collect();
        // From single nodes nearly all move, so all are due again and none need be marked.
        let mut is_fresh = unused.is_empty();
        let scale = self.resolution / network.volume;
        let mut clusters = Clusters { network, scale, labels, volumes, sizes, unused };
        let (mut is_due, mut due, mut batch) = (vec![true; len], order.to_vec(), Vec::new());
        let mut own = self.pool.take();
        for _ in 0..MOST_SWEEPS {
            self.run.check()?;
            let mut gain = 0.0;
            for nodes in due.chunks((len / BATCHES).clamp(1, LARGEST_BATCH)) {
                batch.clear();
                batch.extend(nodes.iter().map(|&node| Proposal { node, to: 0, pull: 0.0 }));
                nodes.iter().for_each(|&node| is_due[node as usize] = is_fresh);
                let size = nodes.len().div_ceil(self.run.n_threads()).clamp(TASK.0, TASK.1);
                let propose = |(task, nodes): (&mut [Proposal], &[u32]), links: &mut Links| {
                    for (at, proposal) in task.iter_mut().enumerate() {
                        network.read_ahead(nodes, at);
                        clusters.propose(proposal, links);
                    }
                };
                if nodes.len() <= 2 * TASK.0 {
                    propose((&mut batch, nodes), &mut own);
                } else {
                    let tasks = batch.chunks_mut(size).zip(nodes.chunks(size));
                    self.run
                        .for_each(tasks, |task| self.pool.with(|links| propose(task, links)))?;
                }
                for &proposal in &batch {
                    let node = proposal.node as usize;
                    // A node whose neighbour has just moved must look again.
                    if proposal.to == clusters.labels[node] || is_due[node] && !is_fresh {
                        continue;
                    }
                    let Some(more) = clusters.apply(proposal) else {
                        is_due[node] = true;
                        continue;
                    };
                    gain += more;
                    let label = clusters.labels[node];
                    for edge in network.edges(node).iter().take_while(|_| !is_fresh) {
                        is_due[edge.to as usize] |= clusters.labels[edge.to as usize] != label;
                    }
                }
            }
            if 2.0 * gain <= self.sweep_tolerance() * network.volume {
                break;
            }
            is_fresh = false;
            due.clear();
            due.extend(order.iter().filter(|&&node| is_due[node as usize]));
        }
        self.pool.give_back(own);
        Ok(())
    }
}
