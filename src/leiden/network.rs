//! The graph that Leiden works on, whose nodes stand for sets of rows.

use super::moves::MOST_COPIED;
use crate::graph::CsrGraph;
use crate::run::{Groups, PerThread, Run, blocks};
use crate::{Result, memory};

/// Relative to the heaviest, no edge is lighter, so that none vanishes in single precision.
const LIGHTEST: f64 = 1e-30;
/// Nodes in a task of a pass over all edges.
pub(super) const TASK: usize = 1 << 10;

const READ_AHEAD: usize = 16;

#[derive(Clone, Copy, Default)]
pub(super) struct Edge {
    pub(super) to: u32,
    pub(super) weight: f32,
}

/// Each edge is listed at both ends. Edges within a node count only in its degree.
pub(super) struct Network {
    starts: Vec<usize>,
    edges: Vec<Edge>,
    pub(super) degrees: Vec<f64>,
    /// The sum of the degrees.
    pub(super) volume: f64,
}

impl Network {
    /// From a graph without loops.
    pub(super) fn new(graph: &CsrGraph, run: &Run) -> Result<Self> {
        let len = graph.n_rows();
        let per_thread = 8 * len + 12 * len.min(MOST_COPIED);
        let bytes = 20 * graph.n_entries() + 100 * len + per_thread * run.n_threads();
        memory::require(bytes as f64, "leiden")?;
        let heaviest = graph.heaviest();
        let (mut edges, mut degrees) = (vec![Edge::default(); graph.n_entries()], vec![0.0; len]);
        let starts = graph.starts().to_vec();
        let mut rest = &mut edges[..];
        let tasks = blocks(len, TASK).zip(degrees.chunks_mut(TASK)).map(|(rows, degrees)| {
            let edges = rest.split_off_mut(..starts[rows.end] - starts[rows.start]);
            (rows, degrees, edges.expect("the starts are the graph's"))
        });
        run.for_each(tasks, |(rows, degrees, edges)| {
            let mut edges = edges.iter_mut();
            for (row, degree) in rows.zip(degrees) {
                let mut total = 0.0;
                for ((to, weight), edge) in graph.edges(row).zip(&mut edges) {
                    *edge = Edge { to, weight: (weight / heaviest).max(LIGHTEST) as f32 };
                    total += f64::from(edge.weight);
                }
                *degree = total;
            }
        })?;
        Ok(Self { starts, edges, volume: degrees.iter().sum(), degrees })
    }

    pub(super) fn len(&self) -> usize {
        self.degrees.len()
    }

    pub(super) fn n_entries(&self) -> usize {
        self.edges.len()
    }

    #[inline(always)]
    pub(super) fn edges(&self, node: usize) -> &[Edge] {
        &self.edges[self.starts[node]..self.starts[node + 1]]
    }

    /// Brings the edges of the next few nodes into the cache, every few places. Loads that wait for
    /// nothing overlap, whereas the work on one node would wait for each in turn.
    #[inline(always)]
    pub(super) fn read_ahead(&self, nodes: &[u32], at: usize) {
        if at.is_multiple_of(READ_AHEAD) {
            let mut seen = 0;
            for &node in nodes[at..].iter().take(READ_AHEAD) {
                let first = self.starts[node as usize];
                for line in 0..4 {
                    seen ^= self.edges.get(first + 8 * line).map_or(0, |edge| edge.to);
                }
            }
            std::hint::black_box(seen);
        }
    }

    /// The share of the weight that lies between nodes.
    pub(super) fn cut(&self) -> f64 {
        self.edges.iter().map(|edge| f64::from(edge.weight)).sum::<f64>() / self.volume
    }

    /// The modularity of the partition into single nodes.
    pub(super) fn modularity(&self, resolution: f64) -> f64 {
        let expected: f64 = self.degrees.iter().map(|degree| (degree / self.volume).powi(2)).sum();
        1.0 - self.cut() - resolution * expected
    }

    /// The network with one node for each label below `count`.
    pub(super) fn aggregate(
        &self,
        labels: &[u32],
        count: usize,
        pool: &Pool,
        run: &Run,
    ) -> Result<Self> {
        let groups = by_label(labels, count, 0..self.len() as u32);
        let edges = Vec::with_capacity(self.edges.len().min(count.saturating_mul(count)));
        let merged = Self { starts: vec![0], edges, degrees: Vec::new(), volume: self.volume };
        let merge = |task: std::ops::Range<usize>| {
            pool.with(|links| {
                let mut part = Self {
                    starts: Vec::new(),
                    edges: Vec::new(),
                    degrees: Vec::new(),
                    volume: 0.0,
                };
                for group in task {
                    let mut degree = 0.0;
                    for (at, &node) in (groups.starts[group]..).zip(groups.of(group)) {
                        self.read_ahead(&groups.values, at);
                        degree += self.degrees[node as usize];
                        links.add(self.edges(node as usize), |to| labels[to as usize]);
                    }
                    let outward = links.drain().filter(|link| link.to as usize != group);
                    part.edges.extend(outward);
                    part.starts.push(part.edges.len());
                    part.degrees.push(degree);
                }
                part
            })
        };
        run.reduce(tasks(&groups).into_iter(), merged, merge, |all, part| {
            all.starts.extend(part.starts.iter().map(|end| end + all.edges.len()));
            all.edges.extend(part.edges);
            all.degrees.extend(part.degrees);
        })
    }
}

/// The nodes by label. Those with one label keep the given `order`.
pub(super) fn by_label(
    labels: &[u32],
    count: usize,
    order: impl Iterator<Item = u32> + Clone,
) -> Groups<u32> {
    Groups::new(count, || order.clone().map(|node| (labels[node as usize], node)))
}

/// Runs of labels that hold about a task's worth of nodes.
pub(super) fn tasks(groups: &Groups<u32>) -> Vec<std::ops::Range<usize>> {
    let size = (groups.values.len() / 128).clamp(64, TASK);
    let (mut tasks, mut first) = (Vec::new(), 0);
    for (end, &start) in groups.starts.iter().enumerate().skip(1) {
        if start - groups.starts[first] >= size || end + 1 == groups.starts.len() {
            tasks.push(std::mem::replace(&mut first, end)..end);
        }
    }
    tasks
}

/// Sums the weights of edges by the label at their far end.
pub(super) struct Links {
    totals: Vec<f32>,
    labels: Vec<u32>,
    len: usize,
}

impl Links {
    #[inline(always)]
    pub(super) fn add(&mut self, edges: &[Edge], label_of: impl Fn(u32) -> u32) {
        let (totals, labels, mut len) = (&mut self.totals[..], &mut self.labels[..], self.len);
        for edge in edges {
            let label = label_of(edge.to);
            let total = &mut totals[label as usize];
            // Whether a label is new is hard to predict, so it is written either way.
            labels[len] = label;
            len += usize::from(total.to_bits() == 0);
            *total += edge.weight;
        }
        self.len = len;
    }

    #[inline(always)]
    pub(super) fn to(&self, label: u32) -> f64 {
        self.totals[label as usize].into()
    }

    /// The sums, in the order of their first edges. All must be taken.
    #[inline(always)]
    pub(super) fn drain(&mut self) -> impl Iterator<Item = Edge> {
        let totals = &mut self.totals[..];
        let labels = self.labels[..std::mem::take(&mut self.len)].iter();
        labels.map(|&to| Edge { to, weight: std::mem::take(&mut totals[to as usize]) })
    }
}

/// Empty [`Links`] for labels up to some number, kept because clearing one costs as much as a task.
pub(super) struct Pool {
    links: PerThread<Links>,
    most: usize,
}

impl Pool {
    pub(super) fn new(most: usize, run: &Run) -> Self {
        Self { links: PerThread::new(run), most }
    }

    pub(super) fn with<T>(&self, job: impl FnOnce(&mut Links) -> T) -> T {
        let new =
            || Links { totals: vec![0.0; self.most + 1], labels: vec![0; self.most + 2], len: 0 };
        self.links.with(new, job)
    }
}
