//! The walk of OPTICS: always on to the unvisited row of least reachability, and of equals the
//! lowest. A row's predecessor is the first visited row that gives it that reachability.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::network::{Links, Network};
use crate::Result;
use crate::hdbscan::Sample;
use crate::kernel::larger;
use crate::metric::{Packed, Space, all};
use crate::run::{Run, blocks};

pub(super) const NO_ROW: u32 = u32::MAX;
/// Nodes in a task of measuring from one row: enough to hide waking a thread at every step.
const TASK: usize = 2048;
/// The reachability of a node with nothing left to visit, which no offer is below.
const DONE: f64 = -1.0;

/// A step of the walk. A row that weighs more than 1 takes two, as a row and its copies would: the
/// first has weight 1, and the second the rest.
#[derive(Clone, Copy)]
pub(super) struct Step {
    /// Twice the row, plus 1 for its second step.
    id: u32,
    pub(super) predecessor: u32,
    pub(super) reachability: f64,
}

impl Step {
    pub(super) fn row(self) -> usize {
        self.id as usize / 2
    }

    pub(super) fn is_first(self) -> bool {
        self.id.is_multiple_of(2)
    }

    /// Its place in the queue.
    fn key(self, node: u32) -> Reverse<u128> {
        let bits = u128::from(self.reachability.abs().to_bits());
        Reverse(bits << 64 | u128::from(self.id) << 32 | u128::from(node))
    }
}

/// The nodes that have been reached. An improved offer adds an entry, and leaves the old one stale.
struct Queue {
    /// Each node's next step, as far as it is known.
    steps: Vec<Step>,
    heap: BinaryHeap<Reverse<u128>>,
    /// The length from which stale entries are cleared out.
    due: usize,
}

impl Queue {
    fn is_current(steps: &[Step], key: Reverse<u128>) -> bool {
        let step = steps[key.0 as u32 as usize];
        step.reachability != DONE && step.key(key.0 as u32) == key
    }

    #[inline]
    fn offer(&mut self, node: u32, reachability: f64, predecessor: u32) {
        let step = &mut self.steps[node as usize];
        if reachability < step.reachability {
            (step.reachability, step.predecessor) = (reachability, predecessor);
            self.heap.push(step.key(node));
        }
    }

    fn pop(&mut self) -> Option<u32> {
        if self.heap.len() >= self.due {
            self.heap.retain(|&key| Self::is_current(&self.steps, key));
            self.due = 2 * self.heap.len() + 64;
        }
        let mut keys = std::iter::from_fn(|| self.heap.pop());
        keys.find(|&key| Self::is_current(&self.steps, key)).map(|key| key.0 as u32)
    }
}

/// Nodes that are measured one by one, and packed again once a quarter of them are done.
struct Targets<'a> {
    nodes: Vec<u32>,
    packed: Option<Box<dyn Packed + 'a>>,
    distances: Vec<f64>,
    n_uses: usize,
}

impl<'a> Targets<'a> {
    fn new(nodes: Vec<u32>) -> Self {
        Self { nodes, packed: None, distances: Vec::new(), n_uses: 0 }
    }

    fn offer(
        &mut self,
        (space, firsts): (&'a dyn Space, &[u32]),
        (row, core): (u32, f64),
        queue: &mut Queue,
        run: &Run,
    ) -> Result<()> {
        let steps = &queue.steps;
        let is_open = |node: &u32| steps[*node as usize].reachability != DONE;
        let is_checked = self.n_uses.is_multiple_of(64);
        self.n_uses += 1;
        if is_checked {
            let n_open = self.nodes.iter().copied().filter(is_open).count();
            if self.packed.is_none() || 4 * n_open <= 3 * self.nodes.len() {
                self.nodes.retain(is_open);
                self.packed = None;
                let rows: Vec<u32> = self.nodes.iter().map(|&node| firsts[node as usize]).collect();
                self.packed = (n_open > 0).then(|| space.pack(&rows, run)).transpose()?;
                self.distances.resize(n_open, 0.0);
            }
        }
        let Some(packed) = &self.packed else { return Ok(()) };
        let gains = |(part, distances): (Range<usize>, &mut [f64])| {
            packed.fill(&[row], part.clone(), distances);
            let offers = self.nodes[part].iter().zip(distances);
            let offers = offers.map(|(&node, distance)| (node, larger(*distance, core)));
            offers.filter(|&(node, to)| to < steps[node as usize].reachability).collect::<Vec<_>>()
        };
        let mut tasks = blocks(self.nodes.len(), TASK).zip(self.distances.chunks_mut(TASK));
        // Going through the runner, which looks for signals, costs as much as a short step.
        let gains = match tasks.len() {
            1 if !is_checked => tasks.next().map_or_else(Vec::new, gains),
            _ => run.reduce(tasks, Vec::new(), gains, Vec::extend)?,
        };
        gains.into_iter().for_each(|(node, to)| queue.offer(node, to, row));
        Ok(())
    }
}

/// The steps in order. Core distances and reachabilities above `max_eps` count as infinite.
pub(super) fn walk(
    network: &Network,
    (sample, space): (&Sample, Option<&dyn Space>),
    max_eps: f64,
    run: &Run,
) -> Result<Vec<Step>> {
    let Network { firsts, nodes, cores, links, crowded } = network;
    let unreached =
        |&row: &u32| Step { id: 2 * row, predecessor: NO_ROW, reachability: max_eps.next_up() };
    let mut queue =
        Queue { steps: firsts.iter().map(unreached).collect(), heap: BinaryHeap::new(), due: 0 };
    let next_copies = next_copies(nodes, firsts.len());
    let mut is_crowded = vec![false; firsts.len()];
    crowded.iter().for_each(|&node| is_crowded[node as usize] = true);
    let everyone = if crowded.is_empty() { Vec::new() } else { all(firsts.len()) };
    let (mut everyone, mut crowded) = (Targets::new(everyone), Targets::new(crowded.clone()));
    let (mut steps, mut starts) =
        (Vec::with_capacity(nodes.len()), nodes.iter().zip(0..).peekable());
    run.phase("ordering rows", nodes.len());
    loop {
        let start = |queue: &Queue| {
            let is_past = |&(&node, row): &(&u32, usize)| {
                let next = queue.steps[node as usize];
                next.reachability == DONE || next.row() > row
            };
            while starts.next_if(is_past).is_some() {}
            starts.peek().map(|start| *start.0)
        };
        let Some(node) = queue.pop().or_else(|| { start }(&queue)) else { return Ok(steps) };
        let (at, step) = (node as usize, queue.steps[node as usize]);
        let is_reached = step.predecessor != NO_ROW;
        steps.push(if is_reached { step } else { Step { reachability: f64::INFINITY, ..step } });
        if steps.len().is_multiple_of(1024) {
            run.advance(1024);
            run.check()?;
        }
        let next = match next_copies.get(step.row()) {
            _ if step.is_first() && sample.weight(step.row()) > 1.0 => Some(step.id + 1),
            Some(&row) if row != NO_ROW => Some(2 * row),
            _ => None,
        };
        match next {
            Some(id) => queue.steps[at].id = id,
            None => queue.steps[at].reachability = DONE,
        }
        if next.is_some() && is_reached {
            queue.heap.push(queue.steps[at].key(node));
        }
        // A later copy has nothing to offer that the first had not.
        let (row, core) = (firsts[at], cores[at]);
        if step.id != 2 * row || core > max_eps {
            continue;
        }
        queue.offer(node, core, row);
        let offer = |(other, to)| queue.offer(other, larger(to, core), row);
        match links {
            Links::None => {}
            Links::Listed(arcs) => arcs.from(at).for_each(offer),
            Links::Known(graph) => graph.edges(at).for_each(offer),
        }
        let targets = if is_crowded[at] { &mut everyone } else { &mut crowded };
        if let Some(space) = space.filter(|_| !targets.nodes.is_empty()) {
            targets.offer((space, firsts), (row, core), &mut queue, run)?;
        }
    }
}

/// For each row, the next of its node. Empty if no two rows share one.
fn next_copies(nodes: &[u32], n_nodes: usize) -> Vec<u32> {
    if nodes.len() == n_nodes {
        return Vec::new();
    }
    let (mut next, mut latest) = (vec![NO_ROW; nodes.len()], vec![NO_ROW; n_nodes]);
    for (row, &node) in nodes.iter().enumerate().rev() {
        next[row] = std::mem::replace(&mut latest[node as usize], row as u32);
    }
    next
}
