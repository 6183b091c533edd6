//! A tree as flat arrays, for storing and sending.

use super::feature::{Features, Limit, Mass};
use super::nodes::{Node, Nodes};
use super::{BirchTree, BirchTreeOptions, Criterion};
use crate::error::ensure;
use crate::{Result, Scaling, memory};

/// Everything in a [`BirchTree`]: a tree restored from it goes on exactly as the original would.
///
/// Nodes are listed level by level from the root, and entries node by node.
#[derive(Debug, Clone, PartialEq)]
pub struct BirchState {
    /// The options, with the threshold as it has risen.
    pub options: BirchTreeOptions,
    /// What the columns are divided by.
    pub scaling: Option<Scaling>,
    /// The number of rows given.
    pub n_seen: u64,
    /// The rounds of merges so far.
    pub n_rebuilds: u64,
    /// The number of columns, or 0 before the first row.
    pub n_columns: usize,
    /// The number of entries in each node.
    pub node_sizes: Vec<u32>,
    /// Each entry's mean in scaled units, row-major.
    pub means: Vec<f64>,
    /// Each entry's summed weight.
    pub weights: Vec<f64>,
    /// Each entry's summed squared deviation from its mean.
    pub deviations: Vec<f64>,
}

/// No tree of finite rows is deeper, and nothing here recurses further.
const MAX_LEVELS: usize = 64;

impl BirchTree {
    /// The tree as flat arrays.
    pub fn to_state(&self) -> BirchState {
        let (mut node_sizes, mut entries) = (Vec::new(), Features::new(self.nodes.dims));
        let nodes = self.nodes.leaves.iter().chain(&self.nodes.branches.nodes);
        entries.means.reserve(nodes.map(Node::len).sum::<usize>() * entries.dims);
        for (level, ids) in self.nodes.levels().into_iter().enumerate().rev() {
            for node in ids.into_iter().map(|id| self.nodes.node(level, id)) {
                node.append_to(&mut entries);
                node_sizes.push(node.len() as u32);
            }
        }
        BirchState {
            options: self.options.clone(),
            scaling: self.scaling.clone(),
            n_seen: self.n_seen,
            n_rebuilds: self.n_rebuilds,
            n_columns: self.nodes.dims,
            node_sizes,
            weights: entries.masses.iter().map(|mass| mass.weight).collect(),
            deviations: entries.masses.iter().map(|mass| mass.deviation).collect(),
            means: entries.means,
        }
    }

    /// Restores a tree, and refuses a damaged state.
    ///
    /// ```
    /// use fast_cluster::{BirchTree, ndarray::array};
    ///
    /// let mut tree = BirchTree::new(&Default::default())?;
    /// tree.update(array![[0.0], [1.0]].view(), None)?;
    /// assert_eq!(BirchTree::from_state(&tree.to_state())?.centers(), tree.centers());
    /// # Ok::<(), fast_cluster::Error>(())
    /// ```
    pub fn from_state(state: &BirchState) -> Result<Self> {
        let mut tree = Self::with_scaling(&state.options, state.scaling.clone())?;
        let mut nodes = Nodes::new(state.n_columns, state.options.branching);
        state.check_values()?;
        let levels = state.levels(nodes.capacity)?;
        memory::require(nodes.bytes(state.weights.len()), "the BIRCH tree")?;
        let limit = Limit::new(state.options.criterion, state.options.threshold);
        let least_weight = f64::from(state.options.criterion == Criterion::Diameter);
        let (mut below, mut end) = (Vec::new().into_iter(), state.weights.len());
        for (level, sizes) in levels.iter().rev().enumerate() {
            let n_entries: usize = sizes.iter().map(|&size| size as usize).sum();
            let mut entries = end - n_entries..end;
            end -= n_entries;
            let mut stored = Vec::new();
            for &size in *sizes {
                let mut node = Node::with_capacity(0, nodes.dims);
                for entry in entries.by_ref().take(size as usize) {
                    let (weight, deviation) = (state.weights[entry], state.deviations[entry]);
                    let mass = Mass { weight, deviation };
                    ensure!(
                        level > 0 || (weight >= least_weight && limit.admits(mass)),
                        "the tree has a subcluster that its criterion does not allow"
                    );
                    node.push(&state.means[entry * nodes.dims..][..nodes.dims], mass);
                    node.children.extend(below.next());
                }
                stored.extend(nodes.store(level, node));
            }
            if level == 0 {
                nodes.n_subclusters = n_entries;
            }
            (nodes.branches.root, nodes.branches.height) = (stored[0], level);
            below = stored.into_iter();
        }
        (tree.nodes, tree.n_seen, tree.n_rebuilds) = (nodes, state.n_seen, state.n_rebuilds);
        Ok(tree)
    }
}

impl BirchState {
    fn check_values(&self) -> Result<()> {
        let Self { n_columns, node_sizes, means, weights, deviations, scaling, .. } = self;
        let n_entries: usize = node_sizes.iter().map(|&size| size as usize).sum();
        ensure!(
            (weights.len(), deviations.len()) == (n_entries, n_entries)
                && Some(means.len()) == n_entries.checked_mul(*n_columns)
                && (n_entries == 0 || *n_columns > 0),
            "the tree's arrays do not match in size"
        );
        // Wide enough for any rows and weights that `update` accepts, and for their rounding.
        ensure!(
            means.iter().all(|mean| mean.abs() <= 2e100)
                && weights.iter().all(|&weight| weight > 0.0 && weight <= 1e70)
                && deviations.iter().all(|deviation| (0.0..=1e290).contains(deviation)),
            "the tree holds a value that no rows could have given"
        );
        let is_sound = |Scaling { scales }: &Scaling| {
            (*n_columns == 0 || scales.len() == *n_columns)
                && scales.iter().all(|&scale| scale > 0.0 && scale.is_finite())
        };
        ensure!(scaling.as_ref().is_none_or(is_sound), "the tree needs a positive scale a column");
        Ok(())
    }

    /// The node sizes of each level.
    fn levels(&self, capacity: usize) -> Result<Vec<&[u32]>> {
        let (mut levels, mut rest, mut width) = (Vec::new(), &self.node_sizes[..], 1);
        while !rest.is_empty() {
            let sizes = rest.split_off(..width).unwrap_or_default();
            ensure!(
                !sizes.is_empty()
                    && levels.len() < MAX_LEVELS
                    && sizes.iter().all(|&size| (1..=capacity).contains(&(size as usize))),
                "the tree's nodes do not form a tree"
            );
            width = sizes.iter().map(|&size| size as usize).sum();
            levels.push(sizes);
        }
        Ok(levels)
    }
}
