//! The nodes of a CF-tree: finding a row's leaf, and splitting what overflows.
//!
//! All leaves are equally deep. A branch holds the feature of each child as it was at the last
//! split beneath it. Between splits the branches are constant, so threads can route rows ahead of
//! the one that commits them.

use std::ops::Range;

use fearless_simd::Simd;

use super::feature::{Features, Limit, Mass};
use super::means::Means;
use crate::error::ensure_unchanged;
use crate::kernel::dispatch;
use crate::{Float, Points, Result};

#[derive(Debug, Clone)]
pub(super) struct Node {
    pub(super) means: Means,
    pub(super) masses: Vec<Mass>,
    /// Each entry's node, one level down. Empty in a leaf.
    pub(super) children: Vec<u32>,
}

impl Node {
    pub(super) fn with_capacity(len: usize, dims: usize) -> Self {
        let (means, masses) = (Means::with_capacity(len, dims), Vec::with_capacity(len));
        Self { means, masses, children: Vec::new() }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.masses.len()
    }

    #[inline(always)]
    pub(super) fn push<T: Float>(&mut self, mean: &[T], mass: Mass) {
        self.means.push(mean);
        self.masses.push(mass);
    }

    /// Adds a feature to the nearest entry, unless that would take it past the limit.
    #[inline(always)]
    pub(super) fn absorb<S: Simd, T: Float>(
        &mut self,
        simd: S,
        mean: &[T],
        mass: Mass,
        limit: Limit,
    ) -> bool {
        let (entry, squared_gap) = self.means.nearest(simd, mean);
        let (joined, rate) = self.masses[entry].join(mass, squared_gap);
        let fits = limit.admits(joined);
        if fits {
            self.masses[entry] = joined;
            self.means.pull(entry, mean, rate);
        }
        fits
    }

    pub(super) fn append_to(&self, features: &mut Features) {
        features.means.extend_from_slice(&self.means.row_major());
        features.masses.extend_from_slice(&self.masses);
    }

    pub(super) fn distances(&self, point: &[f64], out: &mut Vec<f64>) {
        dispatch!(simd => self.means.distances(simd, point, self.len(), out));
    }

    pub(super) fn read_mean(&self, entry: usize, out: &mut Vec<f64>) {
        out.clear();
        self.means.append_to(entry, out);
    }

    /// The mean of some entries, measured from the first so that equal ones give their own value.
    fn joint_mean(&self, means: &[f64], mut entries: impl Iterator<Item = usize>) -> Vec<f64> {
        let (dims, first) = (self.means.dims(), entries.next().expect("no node is empty"));
        let (mut mean, mut weight) =
            (means[first * dims..][..dims].to_vec(), self.masses[first].weight);
        dispatch!(_ => for entry in entries {
            weight += self.masses[entry].weight;
            let rate = self.masses[entry].weight / weight;
            for (mean, value) in mean.iter_mut().zip(&means[entry * dims..]) {
                *mean += (value - *mean) * rate;
            }
        });
        mean
    }

    /// The feature of all entries together.
    pub(super) fn summary(&self) -> (Vec<f64>, Mass) {
        let mean = self.joint_mean(&self.means.row_major(), 0..self.len());
        let mut gaps = Vec::with_capacity(2 * self.len());
        self.distances(&mean, &mut gaps);
        let mut total = Mass::of_row(0.0);
        for (mass, gap) in self.masses.iter().zip(gaps) {
            total.weight += mass.weight;
            total.deviation += mass.deviation + mass.weight * gap;
        }
        (mean, total)
    }

    /// Two nodes, by a step of 2-means from a far pair of entries. Each gets a quarter of the
    /// entries and at least two, which keeps the height logarithmic.
    pub(super) fn split(&self) -> [Self; 2] {
        let (len, dims, means) = (self.len(), self.means.dims(), &*self.means.row_major());
        let mean_of = |entry: usize| &means[entry * dims..][..dims];
        let [mut to_left, mut to_right] = [(); 2].map(|()| Vec::with_capacity(2 * len));
        let farthest = |distances: &[f64]| {
            mean_of((0..len).max_by_key(|&entry| distances[entry].to_bits()).unwrap_or(0))
        };
        self.distances(mean_of(0), &mut to_left);
        self.distances(farthest(&to_left), &mut to_left);
        self.distances(farthest(&to_left), &mut to_right);
        let mut order = Vec::with_capacity(len);
        let sides = divide(&to_left, &to_right, &mut order);
        for (side, distances) in sides.into_iter().zip([&mut to_left, &mut to_right]) {
            self.distances(
                &self.joint_mean(means, side.iter().map(|&(_, entry)| entry)),
                distances,
            );
        }
        divide(&to_left, &to_right, &mut order).map(|side| {
            let mut node = Self::with_capacity(len - 1, dims);
            for &(_, entry) in side {
                node.push(mean_of(entry), self.masses[entry]);
                node.children.extend(self.children.get(entry));
            }
            node
        })
    }
}

/// The entries that lean to each of two points, as far as that leaves both sides enough.
fn divide<'o>(
    to_left: &[f64],
    to_right: &[f64],
    order: &'o mut Vec<(f64, usize)>,
) -> [&'o [(f64, usize)]; 2] {
    let (len, least) = (to_left.len(), (to_left.len() / 4).max(2));
    order.clear();
    order.extend(to_left.iter().zip(to_right).map(|(left, right)| left - right).zip(0..));
    let mut n_left = 0;
    for at in 0..len {
        order.swap(n_left, at);
        n_left += usize::from(order[n_left].0 < 0.0);
    }
    if !(least..=len - least).contains(&n_left) {
        order.sort_by(|a, b| a.0.total_cmp(&b.0));
    }
    order.split_at(n_left.clamp(least, len - least)).into()
}

/// The levels above the leaves.
#[derive(Debug, Clone, Default)]
pub(super) struct Branches {
    pub(super) nodes: Vec<Node>,
    /// A leaf if `height` is 0.
    pub(super) root: u32,
    pub(super) height: usize,
}

impl Branches {
    /// Rows that go down a level together: their searches overlap in the processor.
    const ABREAST: usize = 64;

    /// Finds the leaf of each of some rows.
    pub(super) fn route<T: Float>(&self, x: &Points<T>, rows: Range<usize>, leaves: &mut [u32]) {
        let dims = x.n_columns();
        let groups =
            leaves.chunks_mut(Self::ABREAST).zip(x.rows(rows).chunks(Self::ABREAST * dims));
        dispatch!(simd => for (places, values) in groups {
            places.fill(self.root);
            for _ in 0..self.height {
                if self.nodes[self.root as usize].means.are_long() {
                    self.descend_together(simd, values, places);
                    continue;
                }
                for (place, row) in places.iter_mut().zip(values.chunks_exact(dims)) {
                    let node = &self.nodes[*place as usize];
                    *place = node.children[node.means.nearest(simd, row).0];
                }
            }
        })
    }

    /// Takes rows down one level, those of each node together.
    #[inline(always)]
    fn descend_together<S: Simd, T: Float>(&self, simd: S, values: &[T], places: &mut [u32]) {
        let mut order: Vec<(u32, usize)> = places.iter().copied().zip(0..).collect();
        order.sort_unstable();
        let mut entries = Vec::new();
        for rows in order.chunk_by(|a, b| a.0 == b.0) {
            let node = &self.nodes[rows[0].0 as usize];
            entries.clear();
            entries.extend(rows.iter().map(|&(_, row)| row));
            node.means.nearest_to_each(simd, values, &mut entries);
            rows.iter()
                .zip(&entries)
                .for_each(|(&(_, row), &entry)| places[row] = node.children[entry]);
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Nodes {
    pub(super) branches: Branches,
    pub(super) leaves: Vec<Node>,
    pub(super) n_subclusters: usize,
    pub(super) dims: usize,
    /// The most entries in a node; at least 3.
    pub(super) capacity: usize,
    /// About how many rows have lately gone in between splits. It decides only how work is shared.
    pub(super) calm: usize,
}

impl Nodes {
    pub(super) fn new(dims: usize, branching: usize) -> Self {
        let (branches, capacity) = (Branches::default(), branching.max(3));
        Self { branches, leaves: Vec::new(), n_subclusters: 0, dims, capacity, calm: 0 }
    }

    /// About the memory that so many subclusters take, in half-full leaves.
    pub(super) fn bytes(&self, n_subclusters: usize) -> f64 {
        let fill = (self.capacity / 2).clamp(1, n_subclusters.max(1));
        let leaf = Means::bytes(fill, self.dims) + (size_of::<Node>() + 32 * fill) as f64;
        leaf * (n_subclusters / fill) as f64 * (1.0 + 1.0 / fill as f64)
    }

    /// Fails if another thread has spoilt the rows since their check. Such a tree could never shrink.
    pub(super) fn check_finite(&self) -> Result<()> {
        let is_finite = |node: &Node| {
            node.means.are_finite()
                && node.masses.iter().all(|mass| (mass.weight + mass.deviation).is_finite())
        };
        ensure_unchanged(self.leaves.iter().all(is_finite))
    }

    /// A node by its level, which is 0 for leaves.
    pub(super) fn node(&self, level: usize, id: u32) -> &Node {
        &(if level == 0 { &self.leaves } else { &self.branches.nodes })[id as usize]
    }

    fn arena(&mut self, level: usize) -> &mut Vec<Node> {
        if level == 0 { &mut self.leaves } else { &mut self.branches.nodes }
    }

    /// The nodes of each level from left to right, the leaves first.
    pub(super) fn levels(&self) -> Vec<Vec<u32>> {
        let Branches { root, height, .. } = self.branches;
        let mut levels = vec![Vec::new(); height + 1];
        levels[height].extend((self.n_subclusters > 0).then_some(root));
        for level in (1..=height).rev() {
            let children = levels[level].iter().flat_map(|&id| &self.node(level, id).children);
            levels[level - 1] = children.copied().collect();
        }
        levels
    }

    /// The leaves' numbers from left to right.
    pub(super) fn leaf_ids(&self) -> Vec<u32> {
        self.levels().swap_remove(0)
    }

    /// The leaves from left to right.
    pub(super) fn ordered_leaves(&self) -> impl Iterator<Item = &Node> {
        self.leaf_ids().into_iter().map(|id| self.node(0, id))
    }

    pub(super) fn subclusters(&self) -> Features {
        let mut features = Features::new(self.dims);
        features.means.reserve(self.n_subclusters * self.dims);
        self.ordered_leaves().for_each(|leaf| leaf.append_to(&mut features));
        features
    }

    /// Stores a node, in as many pieces as it takes to fit, and returns their numbers.
    pub(super) fn store(&mut self, level: usize, node: Node) -> Vec<u32> {
        if node.len() > self.capacity {
            return node.split().into_iter().flat_map(|half| self.store(level, half)).collect();
        }
        let arena = self.arena(level);
        arena.push(node);
        vec![arena.len() as u32 - 1]
    }

    /// A branch over nodes of the given level.
    pub(super) fn branch_over(&self, level: usize, children: Vec<u32>) -> Node {
        let mut branch = Node::with_capacity(children.len(), self.dims);
        for &child in &children {
            let (mean, mass) = self.node(level, child).summary();
            branch.push(&mean, mass);
        }
        Node { children, ..branch }
    }

    /// Adds levels above some nodes until one holds them all.
    pub(super) fn crown(&mut self, mut level: usize, mut tops: Vec<u32>) {
        while tops.len() > 1 {
            tops = self.store(level + 1, self.branch_over(level, tops));
            level += 1;
        }
        (self.branches.root, self.branches.height) = (tops[0], level);
    }

    /// Adds a feature to its nearest subcluster or beside it, and splits what overflows.
    pub(super) fn insert(&mut self, mean: &[f64], mass: Mass, limit: Limit) {
        if self.n_subclusters == 0 {
            self.leaves.push(Node::with_capacity(1, self.dims));
        }
        let (mut path, mut id) = (Vec::new(), self.branches.root);
        let is_absorbed = dispatch!(simd => {
            for _ in 0..self.branches.height {
                let node = &self.branches.nodes[id as usize];
                let entry = node.means.nearest(simd, mean).0;
                path.push((id, entry));
                id = node.children[entry];
            }
            self.n_subclusters > 0 && self.leaves[id as usize].absorb(simd, mean, mass, limit)
        });
        if is_absorbed {
            return;
        }
        self.leaves[id as usize].push(mean, mass);
        self.n_subclusters += 1;
        let Some(sibling) = self.split_if_overfull(0, id) else { return };
        let mut sibling = Some(sibling);
        for (level, &(parent, entry)) in path.iter().rev().enumerate() {
            let (mean, mass) = self.node(level, id).summary();
            let added = sibling.map(|sibling| (sibling, self.node(level, sibling).summary()));
            let node = &mut self.branches.nodes[parent as usize];
            node.means.set(entry, &mean);
            node.masses[entry] = mass;
            if let Some((sibling, (mean, mass))) = added {
                node.push(&mean, mass);
                node.children.push(sibling);
            }
            (id, sibling) = (parent, self.split_if_overfull(level + 1, parent));
        }
        self.crown(path.len(), [id].into_iter().chain(sibling).collect());
    }

    /// Returns the number of the half that moved out.
    fn split_if_overfull(&mut self, level: usize, id: u32) -> Option<u32> {
        let node = self.node(level, id);
        let [left, right] = (node.len() > self.capacity).then(|| node.split())?;
        self.arena(level)[id as usize] = left;
        self.store(level, right).pop()
    }
}
