//! The graph of each row's `k` nearest other rows.
//!
//! An [`Index`](crate::neighbors::Index) finds them, in about O(n log n) time in few dimensions and
//! O(n² d) in many, unless a `recall` below 1 allows a quicker search.
//! Equal distances go to the lower row. Equal rows, and rows without a direction,
//! are set aside first, since all their distances tie.

mod ties;

use std::cell::Cell;

use ndarray::Array2;

use crate::error::ensure;
use crate::graph::CsrGraph;
use crate::metric::{Dataset, Space};
use crate::neighbors::{Distinct, Lists, approximate_lists, knn_lists};
use crate::run::Run;
use crate::{Input, Metric, Result, SparseRows, memory};

/// The options of [`knn_graph`].
#[derive(Debug, Clone)]
pub struct KnnGraphOptions {
    /// `None` is Euclidean, but refuses input that looks like a distance matrix.
    pub metric: Option<Metric>,
    /// The least share of the true neighbours to find, above 0. The default, 1, is exact.
    pub recall: f64,
    /// Gives each column unit variance first; distances are then in those units.
    pub standardize: bool,
    /// Seeds a search whose `recall` is below 1.
    pub seed: u64,
}

impl Default for KnnGraphOptions {
    fn default() -> Self {
        Self { metric: None, recall: 1.0, standardize: false, seed: 0 }
    }
}

/// The result of [`knn_graph`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Graph {
    /// For each row, its `k` neighbours: nearest first, and ties to the lower row.
    pub indices: Array2<i32>,
    /// The distances to them. Where too few are known, the last are infinite.
    pub distances: Array2<f64>,
    /// The share of the true neighbours that it holds, measured on a sample: 1 after an exact
    /// search.
    pub recall: f64,
}

impl Graph {
    /// The graph as known distances, for a method that takes those.
    pub fn to_input(&self) -> Result<Input<'static>> {
        let (n_rows, k) = self.indices.dim();
        let starts: Vec<usize> = (0..=n_rows).map(|row| row * k).collect();
        let columns: Vec<u32> = self.indices.iter().map(|&other| other as u32).collect();
        let values: Vec<f64> = self.distances.iter().copied().collect();
        SparseRows::new(starts, columns, values, n_rows).map(Input::Graph)
    }
}

/// Finds the lists of `k` in a space.
type Search<'a> = &'a dyn Fn(&dyn Space, usize) -> Result<Lists>;

/// Finds each row's `k` nearest other rows.
///
/// Takes about O(n log n) time in few dimensions and O(n² d) in many, and O(n (d + k)) memory.
///
/// ```
/// use fast_cluster::{knn_graph, ndarray::array};
///
/// let x = array![[0.0], [1.0], [2.0], [6.0]];
/// let graph = knn_graph(&x, 2, &Default::default())?;
/// assert_eq!(graph.indices, array![[1, 2], [0, 2], [1, 0], [2, 1]]);
/// assert_eq!(graph.distances.row(3), array![4.0, 5.0]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn knn_graph<'a>(
    x: impl Into<Input<'a>>,
    k: usize,
    options: &KnnGraphOptions,
) -> Result<Graph> {
    build(x.into(), k, options)
}

fn build(x: Input, k: usize, options: &KnnGraphOptions) -> Result<Graph> {
    let (run, recall) = (&Run::current(), options.recall);
    ensure!(
        recall > 0.0 && recall <= 1.0,
        "recall must be above 0 and at most 1, but is {recall:?}"
    );
    let dataset = Dataset::new(x, options.metric.as_ref(), options.standardize, None, run)?;
    let n_rows = dataset.len();
    ensure!(k > 0, "k must be at least 1, but is 0");
    ensure!(
        k < n_rows,
        "k must be less than the number of rows, {n_rows}, since a row is not its own neighbour, \
         but is {k}"
    );
    memory::require(n_rows as f64 * (12.0 * k as f64 + 32.0), "the graph")?;
    let measured = Cell::new(1.0);
    let search =
        |space: &dyn Space, k| match approximate_lists(space, k, (recall, options.seed), run)? {
            Some((lists, recall)) => {
                measured.set(recall);
                Ok(lists)
            }
            None => knn_lists(space, k, run),
        };
    let (rows, distances) = match dataset.graph() {
        Some(known) => among_known(known, k, run)?,
        None => without_ties(&*dataset.space(run)?, k, &search, run)?,
    };
    let (shape, indices) = ((n_rows, k), rows.into_iter().map(|row| row as i32).collect());
    Ok(Graph {
        indices: Array2::from_shape_vec(shape, indices).expect("each row has k neighbours"),
        distances: Array2::from_shape_vec(shape, distances).expect("each row has k neighbours"),
        recall: measured.get(),
    })
}

/// Sets crowds of ties aside, and has `search` find the neighbours of the other rows.
fn without_ties(space: &dyn Space, k: usize, search: Search, run: &Run) -> Result<Lists> {
    if k == 0 {
        return Ok(Lists::default());
    }
    if let Some(geometry) = space.with_zero_rows() {
        return ties::with_zero_rows(
            geometry,
            k,
            &|others, k| without_ties(others, k, search, run),
            run,
        );
    }
    match space.geometry().zip(Distinct::if_sampled(space, run)?.filter(Distinct::is_crowded)) {
        Some((geometry, distinct)) => ties::with_copies(geometry, &distinct, k, search, run),
        None => search(space, k),
    }
}

/// A pair that is not known is infinitely far, and ties like any other.
fn among_known(known: &SparseRows, k: usize, run: &Run) -> Result<Lists> {
    let graph = CsrGraph::of_distances(known.n_rows(), |row| known.entries(row), run)?;
    let offer = |row: usize, offers: &mut Vec<_>| {
        offers.extend(graph.edges(row).map(|(other, distance)| (distance.abs(), other)));
        let is_unknown =
            |&other: &u32| other as usize != row && graph.row(row).0.binary_search(&other).is_err();
        let unknown = (0..).filter(is_unknown).take(k.saturating_sub(offers.len()));
        offers.extend(unknown.map(|other| (f64::INFINITY, other)));
    };
    nearest_offers(known.n_rows(), k, offer, run)
}

/// For each row, the `k` nearest of the distances and rows that `offer` lists: at least so many.
fn nearest_offers(
    n_rows: usize,
    k: usize,
    offer: impl Fn(usize, &mut Vec<(f64, u32)>) + Sync,
    run: &Run,
) -> Result<Lists> {
    memory::require(12.0 * n_rows as f64 * k as f64, "the graph")?;
    let (mut rows, mut distances, step) =
        (vec![0; n_rows * k], vec![0.0; n_rows * k], 4096 / k + 1);
    let parts = rows.chunks_mut(step * k).zip(distances.chunks_mut(step * k)).enumerate();
    run.try_for_each(parts, Vec::new, |offers, (part, (rows, distances))| {
        for (row, (rows, distances)) in
            (part * step..).zip(rows.chunks_mut(k).zip(distances.chunks_mut(k)))
        {
            offers.clear();
            offer(row, offers);
            offers.sort_unstable_by_key(|&(distance, other)| (distance.to_bits(), other));
            for ((row, distance), &offer) in rows.iter_mut().zip(distances).zip(&*offers) {
                (*distance, *row) = offer;
            }
        }
        Ok(())
    })?;
    Ok((rows, distances))
}
