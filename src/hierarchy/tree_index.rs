//! A k-d tree of centres that follows merges: a union takes the place of one of its halves, and
//! boxes grow to hold it. The tree is rebuilt once half of its places are empty.

use fearless_simd::Simd;

use super::kernels::{LEAF, Probe, leaf_scores, lowest_within};
use super::members::Gathered;
use super::schedule::Near;
use super::summaries::{Search, Summaries};
use crate::kernel::{Aligned, dispatch};
use crate::metric::Coordinates;
use crate::neighbors::KdTree;
use crate::rng::Rng;
use crate::run::Run;
use crate::{Points, Result};

const EMPTY: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Node {
    parent: u32,
    /// The right child, or 0 in a leaf. The left child is the next node.
    right: u32,
    leaf: u32,
}

pub(super) struct TreeIndex {
    dims: usize,
    nodes: Vec<Node>,
    /// For each node: the low corner and the least spread, then the high corner and the greatest
    /// weight. Together they give a lower bound on scores.
    boxes: Vec<f64>,
    /// Each leaf's node.
    leaves: Vec<u32>,
    /// For each leaf, a column for each coordinate, then the spreads, then the weights. An empty
    /// place has an infinite spread and no weight.
    columns: Aligned<f64>,
    /// The cluster in each place, and each cluster's place.
    ids: Vec<u32>,
    places: Vec<u32>,
    built_with: usize,
}

impl TreeIndex {
    pub(super) fn new(summaries: &Summaries, ids: &[u32], run: &Run) -> Result<Self> {
        let dims = summaries.dims;
        let tree = {
            let mut values: Vec<f64> = Vec::with_capacity(ids.len() * dims);
            ids.iter().for_each(|&id| values.extend(summaries.probe(id).center));
            let centers = Coordinates::plain(Points::new(values, ids.len(), dims).into());
            KdTree::build(&centers, LEAF, run)?
        };
        let n_places = tree.leaves.len() * LEAF;
        let mut index = Self {
            dims,
            nodes: vec![Node::default(); tree.n_nodes()],
            boxes: vec![0.0; tree.n_nodes() * 2 * (dims + 1)],
            leaves: tree.leaves.clone(),
            columns: Aligned::new(n_places * (dims + 2)),
            ids: vec![EMPTY; n_places],
            places: vec![0; ids.iter().max().map_or(0, |&id| id as usize + 1)],
            built_with: ids.len(),
        };
        for (leaf, &node) in tree.leaves.iter().enumerate() {
            let chosen = &tree.ids[tree.positions(node as usize)];
            index.nodes[node as usize].leaf = leaf as u32;
            index.clear_box(node as usize);
            index.leaf_mut(leaf)[dims].fill(f64::INFINITY);
            for (place, &row) in (leaf * LEAF..).zip(chosen) {
                let id = ids[row as usize];
                (index.ids[place], index.places[id as usize]) = (id, place as u32);
                index.store(place, summaries.probe(id));
            }
            if leaf.is_multiple_of(1024) {
                run.check()?;
            }
        }
        for node in (0..tree.n_nodes()).rev() {
            if let Some((left, right)) = tree.children(node) {
                index.nodes[node].right = right as u32;
                (index.nodes[left].parent, index.nodes[right].parent) = (node as u32, node as u32);
                index.refit(node);
            }
        }
        Ok(index)
    }

    pub(super) fn living(&self) -> Vec<u32> {
        self.ids.iter().copied().filter(|&id| id != EMPTY).collect()
    }

    pub(super) fn is_worn(&self, n_living: usize) -> bool {
        2 * n_living < self.built_with && self.leaves.len() > 2
    }

    /// The mean share of the centres that a few searches measure.
    pub(super) fn share_measured(&self, summaries: &Summaries, ids: &[u32], run: &Run) -> f64 {
        const SAMPLES: usize = 24;
        let (mut n_leaves, mut n_searches) = (0, 0);
        for at in Rng::new(0).spread(ids.len(), SAMPLES) {
            let (ids, scratch) = (&ids[at..=at], &mut Gathered::default());
            n_leaves += self.visit(summaries, ids, &mut [Near::NONE], scratch, run);
            n_searches += 1;
        }
        (n_leaves * LEAF) as f64 / f64::from(n_searches) / ids.len() as f64
    }

    pub(super) fn search(
        &self,
        summaries: &Summaries,
        ids: &[u32],
        found: &mut [Near],
        scratch: &mut Gathered,
        run: &Run,
    ) {
        self.visit(summaries, ids, found, scratch, run);
    }

    pub(super) fn merge(&mut self, kept: u32, absorbed: u32, union: Probe) {
        let [kept, absorbed] = [kept, absorbed].map(|id| self.places[id as usize] as usize);
        let (dims, leaf) = (self.dims, absorbed / LEAF);
        let has_grown = self.store(kept, union);
        self.ids[absorbed] = EMPTY;
        self.leaf_mut(leaf)[dims][absorbed % LEAF] = f64::INFINITY;
        self.leaf_mut(leaf)[dims + 1][absorbed % LEAF] = 0.0;
        self.settle(kept / LEAF, has_grown);
        if leaf != kept / LEAF {
            self.settle(leaf, false);
        }
    }

    /// Passes a change in a leaf up the tree. Weights are kept exact: to a large cluster far away,
    /// a box that claims too small a cluster looks nearer by a wide margin.
    fn settle(&mut self, leaf: usize, has_grown: bool) {
        let (node, dims) = (self.leaves[leaf] as usize, self.dims);
        let (stated, weights) = (self.box_mut(node).1[dims], &self.leaf(leaf)[dims + 1]);
        if !weights.iter().fold(false, |any, &weight| any | (weight == stated)) {
            match weights.iter().copied().fold(0.0, f64::max) {
                0.0 => self.clear_box(node),
                greatest => self.box_mut(node).1[dims] = greatest,
            }
        } else if !has_grown {
            return;
        }
        self.refit_above(node);
    }

    #[inline(always)]
    fn leaf(&self, leaf: usize) -> &[[f64; LEAF]] {
        &self.columns.as_chunks().0[leaf * (self.dims + 2)..][..self.dims + 2]
    }

    fn leaf_mut(&mut self, leaf: usize) -> &mut [[f64; LEAF]] {
        &mut self.columns.as_chunks_mut().0[leaf * (self.dims + 2)..][..self.dims + 2]
    }

    fn box_mut(&mut self, node: usize) -> (&mut [f64], &mut [f64]) {
        let side = self.dims + 1;
        self.boxes[2 * side * node..][..2 * side].split_at_mut(side)
    }

    fn clear_box(&mut self, node: usize) {
        let (low, high) = self.box_mut(node);
        low.fill(f64::INFINITY);
        high.fill(f64::NEG_INFINITY);
        high[high.len() - 1] = 0.0;
    }

    /// Writes a cluster to a place, and tells whether its leaf's box had to grow.
    fn store(&mut self, place: usize, cluster: Probe) -> bool {
        let (leaf, dims) = (place / LEAF, self.dims);
        let values = cluster.center.iter().chain([&cluster.spread, &cluster.weight]);
        self.leaf_mut(leaf)
            .iter_mut()
            .zip(values)
            .for_each(|(column, &x)| column[place % LEAF] = x);
        let (low, high) = self.box_mut(self.leaves[leaf] as usize);
        let mut has_grown = false;
        let mut include = |low: &mut f64, high: &mut f64, least: f64, greatest: f64| {
            has_grown |= (least < *low) | (greatest > *high);
            *low = if least < *low { least } else { *low };
            *high = if greatest > *high { greatest } else { *high };
        };
        for ((low, high), &x) in low.iter_mut().zip(&mut *high).zip(cluster.center) {
            include(low, high, x, x);
        }
        include(&mut low[dims], &mut high[dims], cluster.spread, cluster.weight);
        has_grown
    }

    /// Fits a node's box to its children's, and tells whether it changed.
    fn refit(&mut self, node: usize) -> bool {
        let side = self.dims + 1;
        let [own, left, right] =
            [node, node + 1, self.nodes[node].right as usize].map(|node| 2 * side * node);
        let mut has_changed = false;
        for k in 0..2 * side {
            let (a, b) = (self.boxes[left + k], self.boxes[right + k]);
            let value = if (a < b) == (k < side) { a } else { b };
            has_changed |= std::mem::replace(&mut self.boxes[own + k], value) != value;
        }
        has_changed
    }

    fn refit_above(&mut self, mut node: usize) {
        while node != KdTree::ROOT && self.refit(self.nodes[node].parent as usize) {
            node = self.nodes[node].parent as usize;
        }
    }

    /// Searches, and returns the number of leaves visited.
    fn visit(
        &self,
        summaries: &Summaries,
        ids: &[u32],
        found: &mut [Near],
        scratch: &mut Gathered,
        run: &Run,
    ) -> usize {
        let (mut n_leaves, mut stack) = (0, Vec::with_capacity(32));
        dispatch!(simd => for (&id, near) in ids.iter().zip(found) {
            let mut search = Search::new(id);
            n_leaves += self.climb(simd, summaries, &mut search, (&mut stack, scratch), run);
            *near = search.best;
        });
        n_leaves
    }

    /// Searches a cluster's own leaf, then its sibling, its parent's sibling and so on.
    #[inline(always)]
    fn climb<S: Simd>(
        &self,
        simd: S,
        summaries: &Summaries,
        search: &mut Search,
        (stack, scratch): (&mut Vec<(usize, f64)>, &mut Gathered),
        run: &Run,
    ) -> usize {
        let (probe, own) = (summaries.probe(search.id), self.places[search.id as usize] as usize);
        let (mut top, mut n_leaves) = (self.leaves[own / LEAF] as usize, 0);
        let (norm, width) = (summaries.norm, 2 * (self.dims + 1));
        let boxed = |node: usize| &self.boxes[width * node..][..width];
        stack.push((top, 0.0));
        loop {
            while let Some((at, score)) = stack.pop() {
                let node = self.nodes[at];
                if score > search.limit {
                    continue;
                }
                if node.right != 0 {
                    let left = (at + 1, probe.box_score(norm, boxed(at + 1)));
                    let right = node.right as usize;
                    let right = (right, probe.box_score(norm, boxed(right)));
                    stack.extend(if left.1 < right.1 { [right, left] } else { [left, right] });
                    continue;
                }
                let leaf = node.leaf as usize;
                let mut scores = leaf_scores(simd, norm, probe, self.leaf(leaf));
                if leaf == own / LEAF {
                    scores[own % LEAF] = f64::INFINITY;
                }
                while let Some(lane) = lowest_within(simd, &scores, search.limit) {
                    scores[lane] = f64::INFINITY;
                    summaries.offer(search, self.ids[leaf * LEAF + lane], scratch, run);
                }
                n_leaves += 1;
            }
            while stack.is_empty() {
                if top == KdTree::ROOT {
                    return n_leaves;
                }
                let parent = self.nodes[top].parent as usize;
                let sibling = parent + 1 + self.nodes[parent].right as usize - top;
                let score = probe.box_score(norm, boxed(sibling));
                if score <= search.limit {
                    stack.push((sibling, score));
                }
                top = parent;
            }
        }
    }
}
