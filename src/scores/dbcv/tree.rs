//! One cluster's minimum spanning tree under mutual reachability, by Prim's algorithm.
//!
//! Many edges tie at a core distance, and the choice among them decides which nodes are internal.
//! So the rule is the textbook's: the tree grows from the cluster's first row, the first of equally
//! near rows joins it, and by the earliest of its equally short edges.
//!
//! No edge is shorter than the core distance of its end, so a row that has such an edge is *settled*,
//! and waits in a heap without being measured again. Most rows settle early.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::Result;
use crate::error::ensure_unchanged;
use crate::kernel::first_least;
use crate::kernel::nearest::relax;
use crate::metric::{Packed, Space};
use crate::run::Run;
use crate::scores::groups::Groups;

/// Steps between looks for a signal and for settled rows.
const STRIDE: usize = 16;
/// Fewer rows are measured sooner than they are packed again.
const REPACK_FROM: usize = 128;

pub(super) struct Interior {
    /// The positions of the internal nodes.
    pub(super) nodes: Vec<usize>,
    /// The longest internal edge.
    pub(super) sparseness: f64,
}

/// The bits of its length, the position that it brings into the tree, and the one that it leaves.
type Edge = (u64, usize, usize);

/// The rows that are still measured. One that has joined the tree has an infinite core and length.
#[derive(Default)]
struct Open {
    positions: Vec<usize>,
    cores: Vec<f64>,
    lengths: Vec<f64>,
    sources: Vec<f64>,
}

impl Open {
    fn push(&mut self, position: usize, core: f64, length: f64, source: f64) {
        self.positions.push(position);
        self.cores.push(core);
        self.lengths.push(length);
        self.sources.push(source);
    }

    fn edge(&self, at: usize) -> Edge {
        (self.lengths[at].abs().to_bits(), self.positions[at], self.sources[at] as usize)
    }

    fn is_worth_repacking(&self) -> bool {
        let unsettled = self.lengths.iter().zip(&self.cores).filter(|(length, core)| length > core);
        self.cores.len() >= REPACK_FROM && 4 * unsettled.count() < 3 * self.cores.len()
    }

    fn without_settled(&self, settled: &mut BinaryHeap<Reverse<Edge>>) -> Self {
        let mut rest = Self::default();
        for (at, &core) in self.cores.iter().enumerate() {
            if self.lengths[at] > core {
                rest.push(self.positions[at], core, self.lengths[at], self.sources[at]);
            } else if core.is_finite() {
                settled.push(Reverse(self.edge(at)));
            }
        }
        rest
    }
}

/// Of a cluster with at least two rows. `packed` holds the rows of `groups`.
pub(super) fn interior(
    (space, packed): (&dyn Space, &dyn Packed),
    groups: &Groups,
    cluster: usize,
    cores: &[f64],
    run: &Run,
) -> Result<Interior> {
    let members = groups.members(cluster);
    let (mut open, mut settled) = (Open::default(), BinaryHeap::new());
    (members.start + 1..members.end).for_each(|at| open.push(at, cores[at], f64::INFINITY, 0.0));
    let (mut edges, mut newest) = (Vec::with_capacity(members.len()), members.start);
    let (mut distances, mut repacked) = (vec![0.0; members.len()], None);
    for step in 1..members.len() {
        if step % STRIDE == 0 {
            run.check()?;
            run.advance(STRIDE);
            if open.is_worth_repacking() {
                open = open.without_settled(&mut settled);
                let rows: Vec<u32> = open.positions.iter().map(|&at| groups.rows[at]).collect();
                repacked = (!rows.is_empty()).then(|| space.pack(&rows, run)).transpose()?;
            }
        }
        let (row, distances) = ([groups.rows[newest]], &mut distances[..open.cores.len()]);
        let mut nearest = None;
        if !distances.is_empty() {
            match &repacked {
                Some(repacked) => repacked.fill(&row, 0..distances.len(), distances),
                None => packed.fill(&row, members.start + 1..members.end, distances),
            }
            let source = (newest as f64, cores[newest]);
            relax(source, distances, &open.cores, &mut open.lengths, &mut open.sources);
            nearest = Some(first_least(&open.lengths).0);
        }
        let is_first = |&at: &usize| settled.peek().is_none_or(|next| open.edge(at) < next.0);
        let edge = match nearest.filter(is_first) {
            Some(at) => {
                let edge = open.edge(at);
                (open.cores[at], open.lengths[at]) = (f64::INFINITY, f64::INFINITY);
                edge
            }
            None => settled.pop().map_or((f64::INFINITY.to_bits(), 0, 0), |next| next.0),
        };
        ensure_unchanged(f64::from_bits(edge.0).is_finite())?;
        newest = edge.1;
        edges.push(edge);
    }
    let mut degrees = vec![0u32; members.len()];
    for at in edges.iter().flat_map(|&(_, a, b)| [a, b]) {
        degrees[at - members.start] += 1;
    }
    let is_internal = |at: usize| members.len() == 2 || degrees[at - members.start] > 1;
    let internal = edges.iter().filter(|&&(_, a, b)| is_internal(a) && is_internal(b));
    let sparseness =
        internal.max().or(edges.iter().max()).map_or(0.0, |edge| f64::from_bits(edge.0));
    Ok(Interior { nodes: members.clone().filter(|&at| is_internal(at)).collect(), sparseness })
}
