//! Leiden's local moving: each node goes to the cluster that raises the modularity most.
//!
//! Threads propose moves for a batch of nodes against the same labels, and one then applies those
//! that still pay, in order. So the threads change nothing. A node stays where it is among equals.
//!
//! Each thread reads its own copy of the labels, and keeps it up to date from a log of the moves.
//! Shared ones would travel between the cores' caches after every batch.

use super::network::{Edge, Links, Network};
use super::optimize::Search;
use crate::Result;
use crate::kernel::larger;
use crate::run::PerThread;

/// A batch is at most this share of the nodes, so that few neighbours that move meet in one: in the
/// first sweeps from single nodes, and in others.
const BATCHES: (usize, usize) = (32, 12);
const BUSY_SWEEPS: usize = 3;
const LARGEST_BATCH: usize = 1 << 14;
/// The fewest nodes that repay a task, and the most that do not repay waking threads.
const LEAST_TASK: usize = 32;
const MOST_UNSHARED: usize = 160;
/// With more nodes, a batch changes too few labels for copies to pay.
pub(super) const MOST_COPIED: usize = 1 << 18;
const MOST_SWEEPS: usize = 64;
/// Gains below this share of a node's degree may be rounding.
const NOISE: f64 = 1e-6;
/// In place of a cluster: the node should start one of its own.
const ALONE: u32 = u32::MAX;
/// In place of a cluster: the node is best where it is.
const STAY: u32 = ALONE - 1;

#[derive(Clone, Copy, Default)]
struct Proposal {
    node: u32,
    to: u32,
    /// The weight of its edges into that cluster, less those into its own.
    pull: f64,
}

/// A move that was made, with the volumes that it left its old and its new cluster.
struct Move {
    node: u32,
    to: u32,
    volumes: [f64; 2],
}

struct Replica {
    labels: Vec<u32>,
    volumes: Vec<f64>,
    /// How much of the log it has applied.
    n_applied: usize,
}

impl Replica {
    fn catch_up(&mut self, log: &[Move]) -> (&[u32], &[f64]) {
        for &Move { node, to, volumes } in &log[std::mem::replace(&mut self.n_applied, log.len())..]
        {
            let from = std::mem::replace(&mut self.labels[node as usize], to);
            [self.volumes[from as usize], self.volumes[to as usize]] = volumes;
        }
        (&self.labels, &self.volumes)
    }
}

struct Clusters<'a> {
    network: &'a Network,
    /// The resolution over the network's volume.
    scale: f64,
    labels: &'a mut [u32],
    volumes: Vec<f64>,
    sizes: Vec<u32>,
    unused: Vec<u32>,
    /// Absent unless threads keep replicas.
    log: Option<Vec<Move>>,
}

impl Clusters<'_> {
    /// Calls `job` with this thread's view of the labels and the volumes.
    fn read(&self, replicas: &PerThread<Replica>, mut job: impl FnMut((&[u32], &[f64]))) {
        let Some(log) = &self.log else { return job((self.labels, &self.volumes)) };
        let new = || Replica {
            labels: self.labels.to_vec(),
            volumes: self.volumes.clone(),
            n_applied: log.len(),
        };
        replicas.with(new, |replica| job(replica.catch_up(log)));
    }

    #[inline]
    fn propose(
        &self,
        node: usize,
        (labels, volumes): (&[u32], &[f64]),
        links: &mut Links,
    ) -> Proposal {
        let (own, degree) = (labels[node], self.network.degrees[node]);
        links.add(self.network.edges(node), |to| labels[to as usize]);
        let (inside, toll) = (links.to(own), self.scale * degree);
        let staying = inside - toll * (volumes[own as usize] - degree) + NOISE * degree;
        let (mut most, mut best) = if staying < 0.0 {
            (0.0, Edge { to: ALONE, weight: 0.0 })
        } else {
            (staying, Edge { to: own, weight: inside as f32 })
        };
        for link in links.drain() {
            let gain = f64::from(link.weight) - toll * volumes[link.to as usize];
            best = std::hint::select_unpredictable(gain > most, link, best);
            most = larger(gain, most);
        }
        let to = if best.to == own { STAY } else { best.to };
        Proposal { node: node as u32, to, pull: f64::from(best.weight) - inside }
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
        if let Some(log) = &mut self.log {
            log.push(Move { node, to: to as u32, volumes: [self.volumes[own], self.volumes[to]] });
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
        let is_copied =
            self.run.n_threads() > 1 && (BATCHES.1 * MOST_UNSHARED..=MOST_COPIED).contains(&len);
        let (log, replicas) = (is_copied.then(Vec::new), PerThread::new(self.run));
        let mut clusters = Clusters { network, scale, labels, volumes, sizes, unused, log };
        let (mut is_due, mut due, mut batch) = (vec![true; len], order.to_vec(), Vec::new());
        let n_busy = if is_fresh { BUSY_SWEEPS } else { 0 };
        for sweep in 0..MOST_SWEEPS {
            self.run.check()?;
            let n_batches = if sweep < n_busy { BATCHES.0 } else { BATCHES.1 };
            let mut gain = 0.0;
            for nodes in due.chunks((len / n_batches).clamp(1, LARGEST_BATCH)) {
                batch.resize(nodes.len(), Proposal::default());
                nodes.iter().for_each(|&node| is_due[node as usize] = is_fresh);
                let size = nodes.len().div_ceil(4 * self.run.n_threads()).max(LEAST_TASK);
                let propose = |(task, nodes): (&mut [Proposal], &[u32])| {
                    self.pool.with(|links| {
                        clusters.read(&replicas, |view| {
                            for (at, proposal) in task.iter_mut().enumerate() {
                                network.read_ahead(nodes, at);
                                *proposal = clusters.propose(nodes[at] as usize, view, links);
                            }
                        })
                    })
                };
                if nodes.len() <= MOST_UNSHARED {
                    propose((&mut batch, nodes));
                } else {
                    self.run.for_each(batch.chunks_mut(size).zip(nodes.chunks(size)), propose)?;
                }
                for &proposal in &batch {
                    let node = proposal.node as usize;
                    // A node whose neighbour has just moved must look again.
                    if proposal.to == STAY || is_due[node] && !is_fresh {
                        continue;
                    }
                    let Some(more) = clusters.apply(proposal) else {
                        is_due[node] = true;
                        continue;
                    };
                    gain += more;
                    let label = clusters.labels[node];
                    let (is_due, labels) = (&mut is_due[..len], &clusters.labels[..len]);
                    for edge in if is_fresh { &[] } else { network.edges(node) } {
                        is_due[edge.to as usize] |= labels[edge.to as usize] != label;
                    }
                }
            }
            if 2.0 * gain <= self.sweep_tolerance() * network.volume {
                break;
            }
            is_fresh = false;
            due.resize(len, 0);
            let n_due = order.iter().fold(0, |count, &node| {
                due[count] = node;
                count + usize::from(is_due[node as usize])
            });
            due.truncate(n_due);
        }
        Ok(())
    }
}
