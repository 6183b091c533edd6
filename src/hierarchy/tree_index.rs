//! A k-d tree of centres that follows merges: a union takes the place of one of its halves, and
//! boxes grow to hold it. The tree is rebuilt once half of its places are empty.

use fearless_simd::Simd;

use super::kernels::{LEAF, Probe, leaf_scores, lowest_within};
use super::members::Gathered;
use super::schedule::{Near, Pair};
use super::summaries::{Search, Summaries};
use crate::kernel::{Aligned, dispatch, larger};
use crate::metric::Coordinates;
use crate::neighbors::KdTree;
use crate::rng::Rng;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Points, Result, bits};

const EMPTY: u32 = u32::MAX;
/// Following one merge up the tree costs as much as fitting the boxes above this many leaves.
const LEAVES_PER_MERGE: usize = 4;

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
            index.nodes[node as usize].leaf = leaf as u32;
            for (place, &row) in (leaf * LEAF..).zip(&tree.ids[tree.positions(node as usize)]) {
                let id = ids[row as usize];
                (index.ids[place], index.places[id as usize]) = (id, place as u32);
            }
        }
        for node in 0..tree.n_nodes() {
            if let Some((left, right)) = tree.children(node) {
                index.nodes[node].right = right as u32;
                (index.nodes[left].parent, index.nodes[right].parent) = (node as u32, node as u32);
            }
        }
        index.refresh(summaries, &vec![u32::MAX; tree.leaves.len()], run)?;
        Ok(index)
    }

    /// Reads again the places of each leaf that its mask names, and fits all boxes anew.
    fn refresh(&mut self, summaries: &Summaries, masks: &[u32], run: &Run) -> Result<()> {
        let (dims, width) = (self.dims, 2 * (self.dims + 1));
        let (mut fitted, step) =
            (vec![0.0; masks.len() * width], rows_per_block(16 * LEAF * (dims + 2)));
        let leaves = self.columns.as_chunks_mut::<LEAF>().0.chunks_mut(step * (dims + 2));
        let tasks = blocks(masks.len(), step).zip(leaves).zip(fitted.chunks_mut(step * width));
        run.for_each(tasks, |((numbers, leaves), fitted)| {
            let each = leaves.chunks_exact_mut(dims + 2).zip(fitted.chunks_exact_mut(width));
            for (number, (leaf, bounds)) in numbers.zip(each).filter(|leaf| masks[leaf.0] != 0) {
                let ids = &self.ids[number * LEAF..][..LEAF];
                for lane in bits::ones(masks[number].into()) {
                    let vacant = Probe { center: &[], spread: f64::INFINITY, weight: 0.0 };
                    let cluster =
                        if ids[lane] == EMPTY { vacant } else { summaries.probe(ids[lane]) };
                    leaf.iter_mut().zip(cluster.center).for_each(|(column, &x)| column[lane] = x);
                    (leaf[dims][lane], leaf[dims + 1][lane]) = (cluster.spread, cluster.weight);
                }
                fit_box(leaf, bounds);
            }
        })?;
        for ((&node, bounds), &mask) in
            self.leaves.iter().zip(fitted.chunks_exact(width)).zip(masks)
        {
            if mask != 0 {
                self.boxes[width * node as usize..][..width].copy_from_slice(bounds);
            }
        }
        for node in (0..self.nodes.len()).rev() {
            if self.nodes[node].right != 0 {
                self.refit(node);
            }
        }
        Ok(())
    }

    pub(super) fn living(&self) -> Vec<u32> {
        self.ids.iter().copied().filter(|&id| id != EMPTY).collect()
    }

    pub(super) fn is_worn(&self, n_living: usize) -> bool {
        2 * n_living < self.built_with && self.leaves.len() > 2
    }

    /// The mean share of the centres that a few searches measure.
    pub(super) fn share_measured(
        &self,
        summaries: &Summaries,
        ids: &[u32],
        run: &Run,
    ) -> Result<f64> {
        const SAMPLES: usize = 24;
        let sample: Vec<usize> = Rng::new(0).spread(ids.len(), SAMPLES).collect();
        let n_leaves = run.map(sample.iter(), |&at| {
            self.visit(summaries, &ids[at..=at], &mut [Near::NONE], &mut Gathered::default(), run)
        })?;
        Ok((n_leaves.iter().sum::<usize>() * LEAF) as f64 / sample.len() as f64 / ids.len() as f64)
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

    /// Follows merges that the summaries have made.
    pub(super) fn merge(&mut self, pairs: &[Pair], summaries: &Summaries, run: &Run) -> Result<()> {
        if pairs.len() * LEAVES_PER_MERGE <= self.leaves.len().max(LEAF) {
            pairs.iter().for_each(|pair| self.follow(pair, summaries.probe(pair.kept)));
            return Ok(());
        }
        let mut masks = vec![0; self.leaves.len()];
        for pair in pairs {
            let places = [pair.kept, pair.absorbed].map(|id| self.places[id as usize] as usize);
            places.iter().for_each(|place| masks[place / LEAF] |= 1 << (place % LEAF));
            self.ids[places[1]] = EMPTY;
        }
        self.refresh(summaries, &masks, run)
    }

    fn follow(&mut self, &Pair { kept, absorbed, .. }: &Pair, union: Probe) {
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

/// Writes the box of a leaf's clusters, as [`TreeIndex::boxes`] holds it.
fn fit_box(leaf: &[[f64; LEAF]], bounds: &mut [f64]) {
    /// The greatest of a column's values times `sign`, among the places that are taken.
    #[inline(always)]
    fn greatest(column: &[f64; LEAF], sign: f64, weights: &[f64; LEAF]) -> f64 {
        let mut tops = [f64::NEG_INFINITY; 8];
        for (values, weights) in column.as_chunks::<8>().0.iter().zip(weights.as_chunks::<8>().0) {
            for lane in 0..8 {
                let value =
                    if weights[lane] > 0.0 { sign * values[lane] } else { f64::NEG_INFINITY };
                tops[lane] = larger(value, tops[lane]);
            }
        }
        tops.into_iter().fold(f64::NEG_INFINITY, larger)
    }
    let dims = leaf.len() - 2;
    let ((low, high), weights) = (bounds.split_at_mut(dims + 1), &leaf[dims + 1]);
    dispatch!(_ => {
        for k in 0..=dims {
            low[k] = -greatest(&leaf[k], -1.0, weights);
            high[k] = greatest(&leaf[if k < dims { k } else { k + 1 }], 1.0, weights);
        }
    });
    high[dims] = high[dims].max(0.0);
}
