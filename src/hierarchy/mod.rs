//! Agglomerative clustering.
//!
//! Single linkage is a spanning tree. For the other methods, a *schedule* decides which clusters
//! to look at and when to merge, and asks a set of [`Clusters`](schedule::Clusters) for nearest
//! neighbours. There are three such sets: [`centers`] searches among centres in linear memory,
//! [`table`] keeps rows of distances and serves any metric, and [`square`] serves few clusters.
//! Where a graph says which clusters may merge, [`connected`] does the job instead.

mod centers;
mod connected;
mod kernels;
mod leaf_order;
mod members;
mod method;
mod min_plus;
mod passive;
mod scan_index;
mod schedule;
mod square;
mod summaries;
mod table;
mod tree_index;
mod weights;

pub use connected::Connectivity;
pub use leaf_order::LeafOrderOptions;
pub use method::LinkageMethod;
use passive::Roles;
use table::Fetching;
use weights::WardSpace;

use crate::error::ensure;
use crate::graph::{Distances, Edge, UnionFind};
use crate::metric::{Dataset, ForSums, Geometry, Space, Subset, measure};
use crate::neighbors::Distinct;
use crate::run::Run;
use crate::{Dendrogram, Input, Metric, Result, memory};

/// Two clusters, each named by one of its rows, and the distance at which they merge.
type Join = (u32, u32, f64);

/// The optional arguments of [`linkage`].
#[derive(Debug, Clone, Default)]
pub struct LinkageOptions<'a> {
    /// `None` means Euclidean, but refuses input that looks like a distance matrix.
    pub metric: Option<Metric>,
    /// Whether to give each column unit variance first. Heights are then in the scaled units.
    pub standardize: bool,
    /// Only clusters that one of its edges joins may merge, and parts that none joins merge last,
    /// at infinity. Single, complete, average and weighted linkage then see only the distances
    /// along the edges. Under the other methods, heights may fall.
    pub connectivity: Option<Connectivity<'a>>,
    /// What each row counts for, as if it were repeated. A row of weight 0 joins its nearest row at
    /// height 0, and changes nothing else.
    pub sample_weight: Option<&'a [f64]>,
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
    let LinkageOptions { metric, standardize, connectivity, sample_weight: weights } = options;
    if let Some(metric) = metric.as_ref().filter(|_| method.is_euclidean()) {
        ensure!(
            *metric == Metric::Euclidean || metric.is_precomputed(),
            "method {:?} needs Euclidean distances, but metric is {:?}: use the method \"single\", \
             \"complete\", \"average\" or \"weighted\"",
            method.name(),
            metric.name()
        );
    }
    let dataset = Dataset::new(x, metric.as_ref(), *standardize, *weights, run)?;
    ensure!(
        !(connectivity.is_some() && method.is_euclidean() && dataset.input.is_distances()),
        "with connectivity, method {:?} compares the clusters' centres, but X holds only \
         distances: pass the rows, or use \"single\", \"complete\", \"average\" or \"weighted\"",
        method.name()
    );
    let len = dataset.len();
    memory::require(120.0 * len as f64, "linkage")?;
    let roles = Roles::new(&dataset, *weights, method, connectivity.is_some(), run)?;
    if method == LinkageMethod::Single && connectivity.is_none() && roles.active.len() == len {
        return Distances::of(&dataset, run)?.spanning_tree(run)?.dendrogram(run);
    }
    let (sizes, unit) = weights::sizes_of(&roles.active, *weights, method);
    let active = (&roles.active[..], &sizes[..]);
    let is_forest = method == LinkageMethod::Single && dataset.graph().is_some();
    let (mut edges, hanging) = if connectivity.is_some() || is_forest {
        let needs_lengths = !method.is_euclidean() || !roles.passive.is_empty();
        let graph = connected::read_edges(&dataset, connectivity.as_ref(), needs_lengths, run)?;
        let edges = connected::merge_along(&graph, &dataset, active, method, run)?;
        (edges, roles.hang_along(&graph, run)?)
    } else {
        (merge_freely(&dataset, active, method, run)?, roles.hang_from_nearest(&dataset, run)?)
    };
    if unit != 1.0 {
        edges.iter_mut().for_each(|edge| edge.length *= unit);
    }
    let mut edges = roles.combine(edges, hanging);
    join_parts(&mut edges, len);
    Dendrogram::from_edges(len, &edges, run)
}

/// Merges at infinity what the edges leave apart.
fn join_parts(edges: &mut Vec<Edge>, n_rows: usize) {
    if edges.len() + 1 < n_rows {
        let sets = UnionFind::new(n_rows);
        edges.iter().for_each(|edge| _ = sets.union(edge.a, edge.b));
        let firsts = (1..n_rows as u32).filter(|&row| sets.find(row) == row);
        edges.extend(firsts.map(|b| Edge { a: 0, b, length: f64::INFINITY }));
    }
}

/// The merges of some rows in order. Each names two clusters by the place of one of their rows.
fn merge_freely(
    dataset: &Dataset,
    (rows, sizes): (&[u32], &[f64]),
    method: LinkageMethod,
    run: &Run,
) -> Result<Vec<Edge>> {
    let whole;
    let space: Box<dyn Space> = if rows.len() == dataset.len() {
        dataset.space(run)?
    } else if dataset.input.is_distances() {
        whole = dataset.space(run)?;
        Box::new(Subset { space: &*whole, rows })
    } else {
        measure(dataset.input.select(rows, run)?, None, &dataset.metric, run)?
    };
    if rows.len() == 1 {
        return Ok(Vec::new());
    }
    if method == LinkageMethod::Single {
        return Distances::All(space).spanning_tree(run)?.into_edges(run);
    }
    if let Some(Distinct { rows: firsts, copies, .. }) = Distinct::if_repetitive(&*space, run)? {
        let (kept, sizes) = (
            Vec::from_iter(firsts.iter().map(|&at| rows[at as usize])),
            centers::summed(sizes, &firsts, &copies),
        );
        let others = merge_freely(dataset, (&kept, &sizes), method, run)?.into_iter();
        let others = others.map(|edge| Edge {
            a: firsts[edge.a as usize],
            b: firsts[edge.b as usize],
            ..edge
        });
        return Ok(copies.iter().map(|&(a, b)| Edge { a, b, length: 0.0 }).chain(others).collect());
    }
    run.phase("merging", rows.len() - 1);
    let (weighted, summed) = (WardSpace { space: &*space, sizes }, ForSums(&*space));
    let is_weighted = method == LinkageMethod::Ward && sizes.iter().any(|&size| size != 1.0);
    let between: &dyn Space = if is_weighted { &weighted } else { &summed };
    let centered = space.geometry().filter(|rows| centers::suit(rows, method));
    // The table fetches rows singly, which is slow where they are sparse or very cheap.
    let is_slow_to_fetch = match &dataset.input {
        Input::Sparse(_) => true,
        input => !input.is_distances() && centered.is_none() && dataset.cost() <= 12,
    };
    let is_few =
        square::suits(rows.len(), dataset.cost(), centered.is_some() && method.is_reducible())
            || is_slow_to_fetch && rows.len() <= Dataset::MOST_TABULATED;
    let joins = if is_few && method.check_scale(between).is_ok() {
        let keys = space.geometry().filter(|_| !is_weighted).map(Geometry::in_keys);
        let values = square::tabulate(dataset, (between, keys), method, run)?;
        square::join_all(values, sizes.to_vec(), method, run)?
    } else if let Some(geometry) = centered {
        centers::join_all((geometry, sizes), method, run)?
    } else {
        let fetching = match &dataset.input {
            Input::Square(_) | Input::Condensed(_) | Input::Graph(_) => Fetching::GIVEN,
            Input::Sparse(_) => Fetching::of_features(rows.len(), dataset.cost()),
            Input::Dense(_) | Input::Narrow(_) => {
                Fetching::of_features(rows.len(), dataset.input.n_columns())
            }
        };
        table::join_all((between, fetching), sizes.to_vec(), method, run)?
    };
    if method.is_reducible() {
        return in_order_of_height(joins, run);
    }
    Ok(joins.into_iter().map(|(a, b, length)| Edge { a, b, length }).collect())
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
