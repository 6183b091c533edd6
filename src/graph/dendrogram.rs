//! A binary tree of merges over the rows, with its cuts and its leaf order.
//!
//! Children always come before their parent, so every walk is one loop over the merges: a chain
//! as deep as the data is long needs no stack.

use ndarray::{Array2, ArrayView2};

use super::Edge;
use crate::Result;
use crate::data::dense::check_k;
use crate::error::{ensure, ensure_unchanged};
use crate::run::Run;

/// One merge of a [`Dendrogram`] on `n` rows. Nodes below `n` are rows, and node `n + i` is what
/// merge `i` made.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Merge {
    /// The node whose leaves come first.
    pub left: u32,
    /// The node whose leaves come second.
    pub right: u32,
    /// The distance between the two: infinity if no known distance joins them.
    pub height: f64,
    /// The number of rows in both.
    pub size: u32,
}

impl Merge {
    fn to_row(self) -> [f64; 4] {
        [self.left.into(), self.right.into(), self.height, self.size.into()]
    }
}

/// A hierarchy of clusters: `n - 1` merges that join `n` rows into one tree.
///
/// ```
/// use fast_cluster::{Dendrogram, ndarray::array};
///
/// let z = array![[0.0, 2.0, 1.0, 2.0], [1.0, 3.0, 4.0, 3.0]];
/// let tree = Dendrogram::from_matrix(z.view())?;
/// assert_eq!(tree.order(), [1, 0, 2]);
/// assert_eq!(tree.cut(2)?.labels, [0, 1, 0]);
/// assert_eq!(tree.cut_at_height(0.5)?.n_clusters, 3);
/// assert_eq!(tree.to_matrix(), z);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Dendrogram {
    merges: Vec<Merge>,
}

/// A flat clustering cut from a [`Dendrogram`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cut {
    /// Each row's cluster. Clusters are numbered by their first row.
    pub labels: Vec<i32>,
    /// The number of clusters.
    pub n_clusters: usize,
}

impl Dendrogram {
    /// From edges in merge order: each joins the clusters that hold its two rows, which must be
    /// apart until then. As in SciPy, the lower node goes left.
    pub(crate) fn from_edges(n_rows: usize, edges: &[Edge], run: &Run) -> Result<Self> {
        let mut sets: Vec<_> =
            (0..n_rows as u32).map(|row| Set { parent: row, node: row, size: 1 }).collect();
        let mut merges = Vec::with_capacity(n_rows - 1);
        for &Edge { a, b, length: height } in edges {
            if merges.len() % (1 << 16) == 0 {
                run.check()?;
            }
            let (a, b) = (root(&mut sets, a), root(&mut sets, b));
            ensure_unchanged(a != b && height >= 0.0)?;
            let ([left, right], size) =
                merge_sets(&mut sets, (a, b), (n_rows + merges.len()) as u32);
            merges.push(Merge { left, right, height, size });
        }
        ensure_unchanged(merges.len() + 1 == n_rows)?;
        Ok(Self { merges })
    }

    /// From merges that make one tree.
    pub(super) fn from_merges(merges: Vec<Merge>) -> Self {
        Self { merges }
    }

    /// From `(left, right, height)` in merge order, with nodes numbered as in [`Merge`]. The sides
    /// are kept, so the caller decides the leaf order.
    pub(crate) fn from_children(
        n_rows: usize,
        children: impl IntoIterator<Item = (u32, u32, f64)>,
    ) -> Self {
        let mut merges = Vec::with_capacity(n_rows - 1);
        for (left, right, height) in children {
            let size = size_of_node(&merges, n_rows, left) + size_of_node(&merges, n_rows, right);
            merges.push(Merge { left, right, height, size });
        }
        debug_assert_eq!(merges.len() + 1, n_rows);
        Self { merges }
    }

    /// Reads and checks SciPy's linkage matrix: a row of left, right, height and size per merge.
    pub fn from_matrix(z: ArrayView2<f64>) -> Result<Self> {
        let (n_rows, n_columns) = (z.nrows() + 1, z.ncols());
        ensure!(n_columns == 4, "Z must have 4 columns, but has {n_columns}");
        ensure!(
            n_rows <= i32::MAX as usize,
            "Z joins {n_rows} rows, but the limit is {}",
            i32::MAX
        );
        let mut is_merged = vec![false; 2 * n_rows];
        let mut merges = Vec::with_capacity(n_rows - 1);
        for i in 0..n_rows - 1 {
            let [left, right, height, stated] = [0, 1, 2, 3].map(|column| z[[i, column]]);
            for node in [left, right] {
                ensure!(
                    f64::from(node as u32) == node && (node as usize) < n_rows + i,
                    "row {i} of Z must join whole numbers below {}, but has {node}",
                    n_rows + i
                );
                let was_merged = std::mem::replace(&mut is_merged[node as usize], true);
                ensure!(!was_merged, "row {i} of Z joins node {node}, which is already merged");
            }
            ensure!(
                height >= 0.0,
                "heights must not be negative or NaN, but row {i} of Z has {height}"
            );
            let (left, right) = (left as u32, right as u32);
            let size = size_of_node(&merges, n_rows, left) + size_of_node(&merges, n_rows, right);
            ensure!(f64::from(size) == stated, "row {i} of Z joins {size} rows, but says {stated}");
            merges.push(Merge { left, right, height, size });
        }
        Ok(Self { merges })
    }

    /// SciPy's linkage matrix: a row of left, right, height and size for each merge.
    pub fn to_matrix(&self) -> Array2<f64> {
        self.merges.iter().copied().map(Merge::to_row).collect::<Vec<[f64; 4]>>().into()
    }

    /// [`Self::to_matrix`] on the threads of the current call.
    #[cfg(feature = "python")]
    pub(crate) fn into_matrix(self) -> Result<Array2<f64>> {
        const STEP: usize = 1 << 14;
        let mut rows = vec![[0.0; 4]; self.merges.len()];
        Run::current().for_each(
            rows.chunks_mut(STEP).zip(self.merges.chunks(STEP)),
            |(rows, merges)| {
                rows.iter_mut().zip(merges).for_each(|(row, merge)| *row = merge.to_row());
            },
        )?;
        Ok(rows.into())
    }

    /// The number of leaves.
    pub fn n_rows(&self) -> usize {
        self.merges.len() + 1
    }

    /// The merges, in order. Heights rise, except under centroid and median linkage, and under
    /// Ward's with a connectivity.
    pub fn merges(&self) -> &[Merge] {
        &self.merges
    }

    /// The rows from left to right, as a drawing without crossings has them.
    pub fn order(&self) -> Vec<u32> {
        let n_rows = self.n_rows();
        let mut starts = vec![0; 2 * n_rows - 1];
        for (i, merge) in self.merges.iter().enumerate().rev() {
            let start = starts[n_rows + i];
            starts[merge.left as usize] = start;
            starts[merge.right as usize] = start + size_of_node(&self.merges, n_rows, merge.left);
        }
        let mut order = vec![0; n_rows];
        for (row, &start) in starts[..n_rows].iter().enumerate() {
            order[start as usize] = row as u32;
        }
        order
    }

    /// Undoes the last `k - 1` merges, which leaves exactly `k` clusters whatever the heights.
    pub fn cut(&self, k: usize) -> Result<Cut> {
        let n_rows = self.n_rows();
        check_k(k, n_rows)?;
        Ok(self.flatten(|merge| merge < n_rows - k))
    }

    /// The largest subtrees whose merges are all at or below `height`.
    pub fn cut_at_height(&self, height: f64) -> Result<Cut> {
        ensure!(height >= 0.0, "height must be at least 0, but is {height}");
        let n_rows = self.n_rows();
        let mut is_low = vec![true; 2 * n_rows - 1];
        for (i, merge) in self.merges.iter().enumerate() {
            is_low[n_rows + i] = merge.height <= height
                && is_low[merge.left as usize]
                && is_low[merge.right as usize];
        }
        Ok(self.flatten(|merge| is_low[n_rows + merge]))
    }

    /// The clusters that some merges make. Every merge beneath a kept one must be kept.
    fn flatten(&self, is_kept: impl Fn(usize) -> bool) -> Cut {
        let n_rows = self.n_rows();
        let mut tops: Vec<u32> = (0..(2 * n_rows - 1) as u32).collect();
        for (i, merge) in self.merges.iter().enumerate().rev().filter(|(i, _)| is_kept(*i)) {
            tops[merge.left as usize] = tops[n_rows + i];
            tops[merge.right as usize] = tops[n_rows + i];
        }
        let (mut numbers, mut n_clusters) = (vec![None; tops.len()], 0);
        let label = |&top: &u32| {
            *numbers[top as usize].get_or_insert_with(|| {
                n_clusters += 1;
                n_clusters - 1
            })
        };
        let labels = tops[..n_rows].iter().map(label).collect();
        Cut { labels, n_clusters: n_clusters as usize }
    }
}

/// A cluster in a union-find: at its root, its node and its number of rows.
#[derive(Clone, Copy)]
pub(super) struct Set {
    pub(super) parent: u32,
    pub(super) node: u32,
    pub(super) size: u32,
}

#[inline]
pub(super) fn root(sets: &mut [Set], mut member: u32) -> usize {
    while sets[member as usize].parent != member {
        let grandparent = sets[sets[member as usize].parent as usize].parent;
        sets[member as usize].parent = grandparent;
        member = grandparent;
    }
    member as usize
}

/// Makes `node` of two roots, and returns its children and its size.
#[inline]
pub(super) fn merge_sets(sets: &mut [Set], (a, b): (usize, usize), node: u32) -> ([u32; 2], u32) {
    let children = [sets[a].node.min(sets[b].node), sets[a].node.max(sets[b].node)];
    let size = sets[a].size + sets[b].size;
    let (small, large) =
        std::hint::select_unpredictable(sets[a].size < sets[b].size, (a, b), (b, a));
    sets[small].parent = large as u32;
    sets[large] = Set { parent: large as u32, node, size };
    (children, size)
}

fn size_of_node(merges: &[Merge], n_rows: usize, node: u32) -> u32 {
    (node as usize).checked_sub(n_rows).map_or(1, |merge| merges[merge].size)
}
