//! DIANA (Macnaughton-Smith and others, 1964; Kaufman and Rousseeuw, 1990): every cluster is split
//! by a splinter group, and a split's height is the cluster's diameter.
//!
//! A split measures from each row that moves to all others, which includes every pair that it
//! separates. So diameters follow from the leaves up, with no distance of their own.

use super::splinter::{Cluster, Split};
use crate::metric::{Dataset, Space};
use crate::run::Run;
use crate::{Dendrogram, Input, Metric, Result, memory};

/// The options of [`diana`].
#[derive(Debug, Clone, Default)]
pub struct DianaOptions {
    /// `None` is Euclidean, but refuses input that looks like a distance matrix.
    pub metric: Option<Metric>,
    /// Gives each column unit variance first; heights are then in those units.
    pub standardize: bool,
}

/// The result of [`diana`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Diana {
    /// The splits, read upwards as merges. The part that holds the lowest row is on the left.
    pub tree: Dendrogram,
    /// The mean over rows of one minus the diameter of the row's last cluster, as a share of the
    /// whole diameter. Near 1 means clear structure; it is 0 if all rows are equal.
    pub coefficient: f64,
}

/// Splits the rows from the top down, until each is alone.
///
/// The row farthest on average from the others starts a splinter group, and rows move over one at
/// a time while they are nearer to it than to the rest. Takes about O(n² d) time and O(n d) memory.
///
/// ```
/// use fast_cluster::{diana, ndarray::array};
///
/// let fit = diana(array![[0.0], [1.0], [8.0], [10.0]].view(), &Default::default())?;
/// assert_eq!(fit.tree.cut(2)?.labels, [0, 0, 1, 1]);
/// assert_eq!(fit.tree.merges()[2].height, 10.0);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn diana<'a>(x: impl Into<Input<'a>>, options: &DianaOptions) -> Result<Diana> {
    fit(x.into(), options)
}

fn fit(x: Input, options: &DianaOptions) -> Result<Diana> {
    let run = &Run::current();
    let dataset = Dataset::new(x, options.metric.as_ref(), options.standardize, None, run)?;
    memory::require(200.0 * dataset.len() as f64, "diana")?;
    let splits = split_all(&*dataset.space(run)?, dataset.cost(), run)?;
    Ok(assemble(dataset.len(), splits))
}

/// Splits in waves: large clusters once each, small ones to the end. `cost` is about the number
/// of values that one distance reads.
fn split_all(space: &dyn Space, cost: usize, run: &Run) -> Result<Vec<Split>> {
    /// Below this many rows a whole subtree is one task.
    const SMALL: usize = 128;
    run.phase("summing distances", space.n_rows());
    let mut wave = vec![Cluster::whole(space, run)?];
    run.phase("splitting", space.n_rows() - 1);
    let mut splits = Vec::with_capacity(space.n_rows() - 1);
    while !wave.is_empty() {
        // The longest tasks go first, so that threads finish together.
        wave.sort_by_key(|cluster| std::cmp::Reverse(cluster.len()));
        (wave, splits) = run.try_reduce(
            wave.into_iter(),
            (Vec::new(), splits),
            || (),
            |(), cluster| {
                let (mut pending, mut large, mut splits) = (vec![cluster], Vec::new(), Vec::new());
                while let Some(cluster) = pending.pop() {
                    for part in cluster.split(space, cost, &mut splits, run)? {
                        if part.len() < SMALL { &mut pending } else { &mut large }.push(part);
                    }
                }
                run.advance(splits.len());
                Ok((large, splits))
            },
            |all, (large, splits)| {
                all.0.extend(large);
                all.1.extend(splits);
            },
        )?;
    }
    Ok(splits)
}

/// The tree of splits that are listed parents first.
fn assemble(n_rows: usize, mut splits: Vec<Split>) -> Diana {
    // From the leaves up, a cluster goes by its lowest row.
    splits.reverse();
    let mut diameters = vec![0.0f64; n_rows];
    for Split { lowest: [left, right], height } in &mut splits {
        *height = height.max(diameters[*left as usize]).max(diameters[*right as usize]);
        diameters[*left as usize] = *height;
    }
    // The sort is stable, so a child as wide as its parent stays below it.
    splits.sort_by(|a, b| a.height.total_cmp(&b.height));
    let (mut nodes, mut last_diameters): (Vec<u32>, _) = ((0..n_rows as u32).collect(), 0.0);
    let merges = splits.iter().zip(n_rows as u32..).map(|(split, node)| {
        let children = split.lowest.map(|row| nodes[row as usize]);
        nodes[split.lowest[0] as usize] = node;
        let leaves = children.iter().filter(|&&child| (child as usize) < n_rows);
        last_diameters += leaves.count() as f64 * split.height;
        (children[0], children[1], split.height)
    });
    let tree = Dendrogram::from_children(n_rows, merges);
    let share = last_diameters / n_rows as f64 / diameters[0];
    Diana { tree, coefficient: if diameters[0] > 0.0 { (1.0 - share).max(0.0) } else { 0.0 } }
}
