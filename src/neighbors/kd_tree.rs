//! A k-d tree with tight boxes, whose leaves are searched and queried as SIMD units.
//!
//! Points are stored in tree order, column by column; a *position* is an index into that order,
//! and `ids` maps it back to a row. Nodes are in preorder, so children follow their parent.

use std::ops::Range;

use crate::Result;
use crate::kernel::{Aligned, BLOCK, Block, Bounds, Norm};
use crate::rng::Rng;
use crate::run::Run;

const LEAVES_PER_TASK: usize = 16;

#[derive(Debug, Clone, Copy)]
pub(super) struct Node {
    pub(super) start: u32,
    pub(super) end: u32,
    /// How far ahead the right child is; 0 in a leaf. The left child is always next.
    pub(super) right_offset: u32,
}

pub(crate) struct KdTree {
    pub(super) dims: usize,
    pub(super) stride: usize,
    pub(super) columns: Aligned<f64>,
    /// The row at each position.
    pub(crate) ids: Vec<u32>,
    pub(super) nodes: Vec<Node>,
    /// For each node, its low corner and then its high corner.
    pub(super) corners: Vec<f64>,
    /// The leaves, in order of position.
    pub(crate) leaves: Vec<u32>,
}

impl KdTree {
    pub(crate) const ROOT: usize = 0;

    pub(crate) fn len(&self) -> usize {
        self.ids.len()
    }

    pub(crate) fn dims(&self) -> usize {
        self.dims
    }

    pub(crate) fn n_nodes(&self) -> usize {
        self.nodes.len()
    }

    #[inline(always)]
    pub(crate) fn positions(&self, node: usize) -> Range<usize> {
        self.nodes[node].start as usize..self.nodes[node].end as usize
    }

    #[inline(always)]
    pub(crate) fn children(&self, node: usize) -> Option<(usize, usize)> {
        let offset = self.nodes[node].right_offset as usize;
        (offset > 0).then_some((node + 1, node + offset))
    }

    #[inline(always)]
    pub(crate) fn bounds(&self, node: usize) -> Bounds<'_> {
        let (low, high) = self.corners[2 * self.dims * node..][..2 * self.dims].split_at(self.dims);
        Bounds { low, high }
    }

    /// The points at some positions.
    #[inline(always)]
    pub(crate) fn block(&self, positions: Range<usize>) -> Block<'_, f64> {
        let (stride, dims) = (self.stride, self.dims);
        Block { values: &self.columns[positions.start..], stride, width: positions.len(), dims }
    }

    /// A value for each node: `leaf(node)` for leaves, and `join` of the children's above them.
    pub(crate) fn fold_up<T: Copy + Default + Send>(
        &self,
        leaf: impl Fn(usize) -> T + Sync,
        join: impl Fn(T, T) -> T,
        run: &Run,
    ) -> Result<Vec<T>> {
        let of_leaves = |leaves: &[u32]| leaves.iter().map(|&node| leaf(node as usize)).collect();
        let parts: Vec<Vec<T>> = run.map(self.leaves.chunks(1024), of_leaves)?;
        let mut from_last = parts.into_iter().flatten().rev();
        let mut values = vec![T::default(); self.n_nodes()];
        for node in (0..self.n_nodes()).rev() {
            values[node] = match self.children(node) {
                Some((left, right)) => join(values[left], values[right]),
                None => from_last.next().unwrap_or_default(),
            };
        }
        Ok(values)
    }

    /// The leaves that hold some positions, each with its part of them.
    pub(super) fn leaves_of(
        &self,
        Range { start, end }: Range<usize>,
    ) -> impl Iterator<Item = (usize, Range<usize>)> {
        let first = self.leaves.partition_point(|&leaf| self.positions(leaf as usize).end <= start);
        self.leaves[first..].iter().map_while(move |&leaf| {
            let own = self.positions(leaf as usize);
            (own.start < end).then(|| (leaf as usize, own.start.max(start)..own.end.min(end)))
        })
    }

    /// Tasks of consecutive leaves, each with its first position and its part of `values`, which
    /// has an entry for every position.
    pub(crate) fn tasks<'a, T>(
        &'a self,
        mut values: &'a mut [T],
    ) -> impl ExactSizeIterator<Item = (&'a [u32], usize, &'a mut [T])> {
        self.leaves.chunks(LEAVES_PER_TASK).map(move |leaves| {
            let start = self.positions(leaves[0] as usize).start;
            let end = self.positions(leaves[leaves.len() - 1] as usize).end;
            (leaves, start, values.split_off_mut(..end - start).expect("a value for each position"))
        })
    }

    /// Pushes subtrees that together hold every point, so that they pop nearest first: `leaf`
    /// itself, its sibling, its parent's sibling and so on.
    pub(crate) fn push_outward<T>(
        &self,
        leaf: usize,
        stack: &mut Vec<T>,
        item: impl Fn(usize) -> T,
    ) {
        let mut node = Self::ROOT;
        while let Some((left, right)) = self.children(node) {
            let (toward, away) = if leaf < right { (left, right) } else { (right, left) };
            stack.push(item(away));
            node = toward;
        }
        stack.push(item(leaf));
    }

    /// Walks the subtrees on `stack` with a packet. Each entry has the packet's rows that are
    /// still wanted there. `visit(node, rows)` returns the rows that go on to the node's children.
    #[inline(always)]
    pub(crate) fn walk(
        &self,
        stack: &mut Vec<(u32, u64)>,
        mut visit: impl FnMut(usize, u64) -> u64,
    ) {
        while let Some((node, rows)) = stack.pop() {
            let rows = visit(node as usize, rows);
            if let Some((left, right)) = self.children(node as usize).filter(|_| rows != 0) {
                stack.push((right as u32, rows));
                stack.push((left as u32, rows));
            }
        }
    }

    /// Estimates the share of all pairs that a search within `limit` must compute.
    pub(crate) fn share_in_reach(&self, norm: Norm, limit: f64, run: &Run) -> Result<f64> {
        let of_leaf = |leaf: usize| {
            let packet = self.block(self.positions(self.leaves[leaf] as usize));
            let mut pairs = 0;
            self.walk(&mut vec![(Self::ROOT as u32, u64::MAX)], |node, rows| {
                let rows = rows & norm.reaching(packet, self.bounds(node), limit);
                if self.children(node).is_none() {
                    pairs += rows.count_ones() as usize * self.positions(node).len();
                }
                rows
            });
            (pairs, packet.width)
        };
        let leaves: Vec<usize> = Rng::new(0).spread(self.leaves.len(), 16).collect();
        let add =
            |total: &mut (usize, usize), (pairs, rows)| *total = (total.0 + pairs, total.1 + rows);
        let (pairs, n_rows) = run.reduce(leaves.into_iter(), (0, 0), of_leaf, add)?;
        Ok(pairs as f64 / (n_rows * self.len()) as f64)
    }
}

/// Scratch for querying a tree with the rows of one leaf at a time.
pub(crate) struct Packet {
    /// The leaf's rows, row-major.
    pub(crate) rows: Vec<f64>,
    pub(crate) masks: [u64; BLOCK],
    pub(crate) stack: Vec<(u32, u64)>,
    loaded: Option<usize>,
}

impl Packet {
    pub(crate) fn new() -> Self {
        Self { rows: Vec::new(), masks: [0; BLOCK], stack: Vec::new(), loaded: None }
    }

    /// Makes `rows` hold a leaf. A packet must always be loaded from the same tree.
    #[inline]
    pub(crate) fn load(&mut self, tree: &KdTree, leaf: usize) {
        if self.loaded.replace(leaf) == Some(leaf) {
            return;
        }
        let block = tree.block(tree.positions(leaf));
        self.rows.resize(block.width * block.dims, 0.0);
        for (point, row) in self.rows.chunks_exact_mut(block.dims).enumerate() {
            block.read(point, row);
        }
    }
}
