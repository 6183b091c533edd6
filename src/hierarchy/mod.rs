//! Agglomerative clustering.
//!
//! Single linkage is a spanning tree. For the other methods, a *schedule* decides which clusters
//! to look at and when to merge, and asks a set of [`Clusters`](schedule::Clusters) for nearest
//! neighbours. There are three such sets: [`centers`] searches among centres in linear memory,
//! [`table`] keeps rows of distances and serves any metric, and [`square`] serves few rows.

mod centers;
mod kernels;
mod members;
mod method;
mod scan_index;
mod schedule;
mod square;
mod summaries;
mod table;
mod tree_index;

pub use method::LinkageMethod;
use table::Fetching;

use crate::error::ensure;
use crate::graph::{Distances, Edge, attach};
use crate::metric::{Dataset, ForSums, Space, all};
use crate::run::Run;
use crate::{Dendrogram, Input, Metric, Result, memory};

/// Two clusters, each named by one of its rows, and the distance at which they merge.
type Join = (u32, u32, f64);

/// The optional arguments of [`linkage`].
#[derive(Debug, Clone, Default)]
pub struct LinkageOptions {
    /// `None` means Euclidean, but refuses input that looks like a distance matrix.
    pub metric: Option<Metric>,
    /// Whether to give each column unit variance first. Heights are then in the scaled units.
    pub standardize: bool,
}

/// Builds a hierarchy by merging the two closest clusters until one is left.
///
/// The tree is exact, with SciPy's heights. Where several pairs are equally close, any of them may
/// merge first, but the choice does not depend on the thread count. Time is about O(n log n) for
/// single, Ward, centroid and median linkage in few dimensions, and O(n² d) otherwise. Those four
/// need O(n d) memory when given features; the others need at most half a distance matrix, and
/// usually far less. Only few rows are merged on their whole matrix, of at most 134 MB.
///
/// ```
/// use fast_cluster::{LinkageMethod, linkage, ndarray::array};
///
/// let x = array![[0.0], [1.0], [5.0], [7.0]];
/// let tree = linkage(x.view(), LinkageMethod::Average, &Default::default())?;
/// assert_eq!(tree.merges()[2].height, 5.5);
/// assert_eq!(tree.cut(2)?.labels, [0, 0, 1, 1]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn linkage<'a>(
    x: impl Into<Input<'a>>,
    method: LinkageMethod,
    options: &LinkageOptions,
) -> Result<Dendrogram> {
    fit(x.into(), method, options, &Run::current())
}

fn fit(x: Input, method: LinkageMethod, options: &LinkageOptions, run: &Run) -> Result<Dendrogram> {
    if let Some(metric) = options.metric.as_ref().filter(|_| method.is_euclidean()) {
        ensure!(
            *metric == Metric::Euclidean || metric.is_precomputed(),
            "method {:?} needs Euclidean distances, but metric is {:?}: use the method \"single\", \
             \"complete\", \"average\" or \"weighted\"",
            method.name(),
            metric.name()
        );
    }
    let dataset = Dataset::new(x, options.metric.as_ref(), options.standardize, None, run)?;
    memory::require(96.0 * dataset.len() as f64, "linkage")?;
    // Complete linkage needs every pair to be near, so no row can bridge two clusters.
    let full = if method == LinkageMethod::Complete { None } else { dataset.full_rows(run)? };
    let Some(full) = full else {
        return Dendrogram::from_edges(dataset.len(), &merge_all(&dataset, method, run)?, run);
    };
    let edges = merge_all(&full.dataset, method, run)?;
    let anchors = full.nearest(&*dataset.space(run)?, &all(full.rows.len()), run)?;
    Dendrogram::from_edges(dataset.len(), &attach(&edges, &full, anchors.into_iter()), run)
}

/// The merges in order. Each names two clusters by one of their rows.
fn merge_all(dataset: &Dataset, method: LinkageMethod, run: &Run) -> Result<Vec<Edge>> {
    if dataset.len() == 1 {
        return Ok(Vec::new());
    }
    if method == LinkageMethod::Single {
        return Distances::of(dataset, run)?.spanning_tree(run);
    }
    let space = &*dataset.space(run)?;
    run.phase("merging", dataset.len() - 1);
    let joins = if square::suits(dataset, space, method) {
        square::join_all(dataset, space, method, run)?
    } else if let Some(geometry) = space.geometry().filter(|rows| centers::suit(rows, method)) {
        centers::join_all(geometry, method, run)?
    } else {
        join_by_table(dataset, space, method, run)?
    };
    if method.is_reducible() {
        return in_order_of_height(joins, run);
    }
    Ok(joins.into_iter().map(|(a, b, length)| Edge { a, b, length }).collect())
}

fn join_by_table(
    dataset: &Dataset,
    space: &dyn Space,
    method: LinkageMethod,
    run: &Run,
) -> Result<Vec<Join>> {
    let fetching = match &dataset.input {
        Input::Square(_) | Input::Condensed(_) | Input::Graph(_) => Fetching::GIVEN,
        Input::Sparse(_) => Fetching::of_features(dataset.len(), dataset.cost()),
        Input::Dense(_) | Input::Narrow(_) => {
            Fetching::of_features(dataset.len(), dataset.input.n_columns())
        }
    };
    table::join_all((&ForSums(space), fetching), vec![1.0; dataset.len()], method, run)
}

/// Sorts joins that were found in any order that puts children first.
fn in_order_of_height(mut joins: Vec<Join>, run: &Run) -> Result<Vec<Edge>> {
    // Rounding can leave a parent just below its child, which must not reorder them.
    let mut levels = vec![0.0_f64; joins.len() + 1];
    let mut ranks = Vec::with_capacity(joins.len());
    for (rank, (a, b, height)) in joins.iter_mut().enumerate() {
        *height = height.max(levels[*a as usize]).max(levels[*b as usize]).abs();
        (levels[*a as usize], levels[*b as usize]) = (*height, *height);
        ranks.push((height.to_bits(), rank as u32, *a, *b));
    }
    run.sort_by(&mut ranks, |a, b| (a.0, a.1).cmp(&(b.0, b.1)))?;
    Ok(ranks
        .into_iter()
        .map(|(height, _, a, b)| Edge { a, b, length: f64::from_bits(height) })
        .collect())
}
