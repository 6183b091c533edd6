//! The optimal leaf order (Bar-Joseph, Gifford and Jaakkola, 2001): of the orders that flipping
//! subtrees can give, one with the least summed distance between adjacent rows.
//!
//! Each node gets the cost of the best path through its leaves for every pair of ends, one in each
//! child. Those follow from the children's by two min-plus products. Time is O(n³) at worst, and
//! memory O(n²). The order starts at the lower of its two end rows.

use std::ops::Range;

use super::kernels::least_sum;
use super::min_plus::{View, multiply};
use crate::error::ensure;
use crate::kernel::{dispatch, first_least};
use crate::metric::{Dataset, Packed};
use crate::run::{Run, blocks};
use crate::{Dendrogram, Input, Metric, Result, memory};

/// Rows whose distances are found together.
const ROWS_PER_TASK: usize = 16;

/// The optional arguments of [`Dendrogram::reordered`].
#[derive(Debug, Clone, Default)]
pub struct LeafOrderOptions {
    /// `None` means Euclidean, but refuses input that looks like a distance matrix.
    pub metric: Option<Metric>,
    /// Whether to give each column unit variance first.
    pub standardize: bool,
}

impl Dendrogram {
    /// The same tree with its subtrees flipped so that adjacent leaves are as near as they can be:
    /// the [`order`](Self::order) with the least summed distance between neighbours.
    ///
    /// `x` holds the rows of the tree or their distances. Takes O(n³) time at worst, and between
    /// 4 n² and 10 n² bytes.
    ///
    /// ```
    /// use fast_cluster::{LinkageMethod, linkage, ndarray::array};
    ///
    /// let x = array![[1.0], [0.0], [7.0], [5.0]];
    /// let tree = linkage(x.view(), LinkageMethod::Average, &Default::default())?;
    /// assert_eq!(tree.order(), [0, 1, 2, 3]);
    /// assert_eq!(tree.reordered(x.view(), &Default::default())?.order(), [1, 0, 3, 2]);
    /// # Ok::<(), fast_cluster::Error>(())
    /// ```
    pub fn reordered<'a>(
        &self,
        x: impl Into<Input<'a>>,
        options: &LeafOrderOptions,
    ) -> Result<Self> {
        reorder(self, x.into(), options, &Run::current())
    }
}

fn reorder(
    tree: &Dendrogram,
    x: Input,
    options: &LeafOrderOptions,
    run: &Run,
) -> Result<Dendrogram> {
    let dataset = Dataset::new(x, options.metric.as_ref(), options.standardize, None, run)?;
    let (len, found) = (tree.n_rows(), dataset.len());
    ensure!(found == len, "X has {found} rows, but the tree has {len}");
    let space = dataset.space(run)?;
    if len == 1 {
        return Ok(tree.clone());
    }
    let layout = Layout::new(tree);
    memory::require(layout.bytes(), &format!("the optimal order of {len} leaves"))?;
    let packed = space.pack_for_sums(&layout.rows, run)?;
    let mut paths = Paths { layout: &layout, packed: &*packed, costs: vec![Vec::new(); len - 1] };
    run.phase("ordering leaves", len * (len - 1) / 2);
    for level in &layout.levels {
        let found = run.map(level.iter(), |&fork| paths.solve(&layout.forks[fork], run))?;
        for (&fork, costs) in level.iter().zip(found) {
            paths.costs[fork] = costs?;
        }
    }
    let leaders = paths.trace(run)?;
    let children = tree.merges().iter().zip(leaders).map(|(merge, leader)| match leader {
        _ if leader == merge.left as usize => (merge.left, merge.right, merge.height),
        _ => (merge.right, merge.left, merge.height),
    });
    Ok(Dendrogram::from_children(len, children))
}

/// A merge, with the smaller child first.
#[derive(Clone)]
struct Fork {
    children: [usize; 2],
    /// The places of each child's leaves.
    places: [Range<usize>; 2],
}

impl Fork {
    fn n_pairs(&self) -> usize {
        self.places[0].len() * self.places[1].len()
    }
}

/// The leaves in an order in which each subtree is a range of *places*.
struct Layout {
    /// The row in each place.
    rows: Vec<u32>,
    forks: Vec<Fork>,
    /// The forks from the leaves up. Those of one level do not depend on each other.
    levels: Vec<Vec<usize>>,
}

impl Layout {
    fn new(tree: &Dendrogram) -> Self {
        let (len, merges) = (tree.n_rows(), tree.merges());
        let size = |node: usize| node.checked_sub(len).map_or(1, |at| merges[at].size as usize);
        let (mut starts, mut forks) = (vec![0; 2 * len - 1], Vec::with_capacity(len));
        for (at, merge) in merges.iter().enumerate().rev() {
            let mut children = [merge.left as usize, merge.right as usize];
            children.sort_by_key(|&child| (size(child), child));
            starts[children[0]] = starts[len + at];
            starts[children[1]] = starts[len + at] + size(children[0]);
            let places = children.map(|child| starts[child]..starts[child] + size(child));
            forks.push(Fork { children, places });
        }
        forks.reverse();
        let mut rows = vec![0; len];
        (0..len).for_each(|row| rows[starts[row]] = row as u32);
        let (mut depths, mut levels) = (vec![0; len], Vec::new());
        for (at, fork) in forks.iter().enumerate() {
            let level = depths[fork.children[0]].max(depths[fork.children[1]]);
            depths.push(level + 1);
            levels.resize(levels.len().max(level + 1), Vec::new());
            levels[level].push(at);
        }
        Self { rows, forks, levels }
    }

    /// A node's place among the forks, unless it is a leaf.
    fn fork_of(&self, node: usize) -> Option<usize> {
        node.checked_sub(self.rows.len())
    }

    /// The costs of all pairs, and at the fullest level two more matrices and a child's transpose.
    fn bytes(&self) -> f64 {
        let scratch = |&at: &usize| {
            let children = self.forks[at].children.iter().filter_map(|&node| self.fork_of(node));
            let largest = children.map(|child| self.forks[child].n_pairs()).max();
            2.0 * self.forks[at].n_pairs() as f64 + largest.unwrap_or(0) as f64
        };
        let of_levels = self.levels.iter().map(|level| level.iter().map(scratch).sum());
        let len = self.rows.len() as f64;
        8.0 * (len * len / 2.0 + of_levels.fold(0.0, f64::max)) + 1000.0 * len
    }
}

struct Paths<'a> {
    layout: &'a Layout,
    /// The rows in the order of their places.
    packed: &'a dyn Packed,
    /// For each fork, the best paths from each leaf of its first child to each of its second.
    costs: Vec<Vec<f64>>,
}

impl Paths<'_> {
    fn solve(&self, fork: &Fork, run: &Run) -> Result<Vec<f64>> {
        let [first, second] = fork.places.clone();
        let mut distances = vec![0.0; fork.n_pairs()];
        let rows = self.layout.rows[first].chunks(ROWS_PER_TASK);
        run.for_each(
            rows.zip(distances.chunks_mut(ROWS_PER_TASK * second.len())),
            |(rows, out)| {
                self.packed.fill(rows, second.clone(), out);
            },
        )?;
        let halves = self.extend(fork.children[1], distances, run)?;
        let costs = self.extend(fork.children[0], halves, run)?;
        run.advance(costs.len());
        Ok(costs)
    }

    /// Each row of `paths` has the costs of some paths that arrive at each leaf of a node. Leads
    /// them through all its leaves, and returns a row for each leaf at which they can then end.
    fn extend(&self, node: usize, paths: Vec<f64>, run: &Run) -> Result<Vec<f64>> {
        let Some(at) = self.layout.fork_of(node) else { return Ok(paths) };
        let [n_first, n_second] = self.layout.forks[at].places.clone().map(|places| places.len());
        let arrivals = View::whole(&paths, n_first + n_second);
        let at_first = View { width: n_first, ..arrivals };
        let at_second = View { values: &paths[n_first..], width: n_second, ..arrivals };
        let mut extended = vec![0.0; paths.len()];
        let (to_first, to_second) = extended.split_at_mut(n_first * arrivals.n_rows);
        let costs = View::whole(&self.costs[at], n_second);
        multiply(costs, at_second, to_first, run)?;
        multiply(View::whole(&costs.transposed(run)?, n_first), at_first, to_second, run)?;
        Ok(extended)
    }

    /// Where a path through a node's leaves can end if it starts at some place, and at what cost.
    fn other_ends(&self, node: usize, start: usize) -> (Range<usize>, Vec<f64>) {
        let Some(at) = self.layout.fork_of(node) else { return (start..start + 1, vec![0.0]) };
        let ([first, second], costs) = (self.layout.forks[at].places.clone(), &self.costs[at]);
        if first.contains(&start) {
            let row = &costs[(start - first.start) * second.len()..][..second.len()];
            return (second, row.to_vec());
        }
        (first, costs[start - second.start..].iter().step_by(second.len()).copied().collect())
    }

    /// The leaves of a fork's two children that are adjacent on the best path between two `ends`.
    fn seam(&self, fork: &Fork, ends: [usize; 2], run: &Run) -> Result<[usize; 2]> {
        let [(first, to_first), (second, to_second)] =
            [0, 1].map(|side| self.other_ends(fork.children[side], ends[side]));
        let (rows, width) = (&self.layout.rows[first.clone()], second.len());
        let mut totals = to_first;
        run.try_for_each(
            blocks(rows.len(), ROWS_PER_TASK).zip(totals.chunks_mut(ROWS_PER_TASK)),
            || vec![0.0; ROWS_PER_TASK.min(rows.len()) * width],
            |distances, (part, totals)| {
                self.packed.fill(&rows[part], second.clone(), distances);
                dispatch!(simd => for (total, row) in totals.iter_mut().zip(distances.chunks(width)) {
                    *total += least_sum(simd, row, &to_second);
                });
                Ok(())
            },
        )?;
        let (best, mut onward) = (first_least(&totals).0, vec![0.0; width]);
        self.packed.fill(&rows[best..=best], second.clone(), &mut onward);
        onward.iter_mut().zip(to_second).for_each(|(distance, cost)| *distance += cost);
        Ok([first.start + best, second.start + first_least(&onward).0])
    }

    /// For each fork, the child that comes first on the best path of all.
    fn trace(&self, run: &Run) -> Result<Vec<usize>> {
        let Layout { rows, forks, levels } = self.layout;
        let root = forks.len() - 1;
        let (best, second) = (first_least(&self.costs[root]).0, &forks[root].places[1]);
        // Each node's first and last leaf, as places.
        let mut ends = vec![[0; 2]; rows.len() + forks.len()];
        ends[rows.len() + root] = [best / second.len(), second.start + best % second.len()];
        ends[rows.len() + root].sort_by_key(|&place| rows[place]);
        let mut leaders = vec![0; forks.len()];
        for level in levels.iter().rev() {
            let seams = run.map(level.iter(), |&at| {
                let [start, end] = ends[rows.len() + at];
                self.seam(&forks[at], [start.min(end), start.max(end)], run)
            })?;
            for (&at, seam) in level.iter().zip(seams) {
                let ([start, end], seam) = (ends[rows.len() + at], seam?);
                let (leader, follower) = if start < end { (0, 1) } else { (1, 0) };
                leaders[at] = forks[at].children[leader];
                ends[leaders[at]] = [start, seam[leader]];
                ends[forks[at].children[follower]] = [seam[follower], end];
            }
        }
        Ok(leaders)
    }
}
