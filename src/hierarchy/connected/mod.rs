//! Linkage in which only clusters that an edge joins may merge.
//!
//! The closest joined pair of all merges next. Single linkage is the graph's spanning forest,
//! [`edges`] serves the methods that combine the lengths of edges, and [`regions`] those that
//! compare centres.

mod centroids;
mod edges;
mod queue;
mod ranking;
mod regions;

use centroids::SparseCentroids;

use super::LinkageMethod;
use super::summaries::Summaries;
use crate::error::{ensure, invalid};
use crate::graph::{CsrGraph, Edge, minimum_tree};
use crate::metric::Dataset;
use crate::run::{Run, blocks};
use crate::{Graph, Input, Result, SparseRows, memory};

/// Which rows are next to each other. An edge that is given one way counts both ways.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Connectivity<'a> {
    /// A square matrix, in which each entry that is not zero is an edge.
    Matrix(SparseRows<'a>),
    /// An edge from each row to each of its neighbours at a finite distance.
    Graph(&'a Graph),
}

impl<'a> From<&'a SparseRows<'_>> for Connectivity<'a> {
    fn from(matrix: &'a SparseRows) -> Self {
        Self::Matrix(matrix.borrowed())
    }
}

impl<'a> From<&'a Graph> for Connectivity<'a> {
    fn from(graph: &'a Graph) -> Self {
        Self::Graph(graph)
    }
}

impl Connectivity<'_> {
    /// The checked edges, each stored at least one way.
    fn arcs(&self, n_rows: usize, run: &Run) -> Result<SparseRows<'_>> {
        let matrix = match self {
            Self::Matrix(matrix) => matrix.borrowed(),
            Self::Graph(graph) => {
                let known = graph.to_input()?.into_sparse(run)?;
                let is_known = known.values().iter().map(|to| f64::from(to.is_finite())).collect();
                known.with_values(is_known)
            }
        };
        let (height, width) = matrix.shape();
        ensure!(
            (height, width) == (n_rows, n_rows),
            "connectivity must have a row and a column for each of the {n_rows} rows of X, but has \
             shape ({height}, {width})"
        );
        if let Some(at) = matrix.values().iter().position(|value| value.is_nan()) {
            let (row, column) = matrix.place_of(at);
            return Err(invalid!("connectivity has NaN at row {row}, column {column}"));
        }
        matrix.canonical(|a, b| a + b, 0.0, run)
    }
}

/// The edges along which clusters may merge: without a `connectivity`, the known distances. Their
/// lengths are left at 0 unless they are known or `needs_lengths`.
pub(super) fn read_edges(
    dataset: &Dataset,
    connectivity: Option<&Connectivity>,
    needs_lengths: bool,
    run: &Run,
) -> Result<CsrGraph> {
    let len = dataset.len();
    run.phase("reading the graph", 0);
    let known = |row| dataset.graph().into_iter().flat_map(move |known| known.entries(row));
    let Some(connectivity) = connectivity else { return CsrGraph::of_distances(len, known, run) };
    let arcs = connectivity.arcs(len, run)?;
    if let Some(known) = dataset.graph() {
        let has = |from: usize, to: usize| arcs.row(from).0.binary_search(&(to as u32)).is_ok();
        let allowed = |row| {
            known
                .entries(row)
                .filter(move |arc| has(row, arc.0 as usize) || has(arc.0 as usize, row))
        };
        return CsrGraph::of_distances(len, allowed, run);
    }
    let unmeasured = |row| arcs.row(row).0.iter().map(|&other| (other, 0.0));
    let mut graph = CsrGraph::of_distances(len, unmeasured, run)?;
    if needs_lengths {
        let space = dataset.space(run)?;
        // The halves of a given matrix may differ by rounding.
        let length = |a: usize, b: u32, _| space.distance(a.min(b as usize), a.max(b as usize));
        graph.reweigh(length, run)?;
    }
    Ok(graph)
}

/// The merges among `rows`, in order. Parts that no edge joins are left apart.
pub(super) fn merge_along(
    graph: &CsrGraph,
    dataset: &Dataset,
    (rows, sizes): (&[u32], &[f64]),
    method: LinkageMethod,
    run: &Run,
) -> Result<Vec<Edge>> {
    let needed = 200.0 * rows.len() as f64 + 64.0 * graph.n_entries() as f64;
    memory::require(needed, "linkage with connectivity")?;
    let among = (rows.len() < graph.n_rows()).then(|| subgraph(graph, rows));
    let graph = among.as_ref().unwrap_or(graph);
    run.phase("merging", rows.len() - 1);
    if !method.is_euclidean() {
        let edges = list_edges(graph, run)?;
        if method != LinkageMethod::Single {
            return edges::merge_all(edges, sizes.to_vec(), method, run);
        }
        let mut forest = minimum_tree(rows.len(), edges, run)?;
        forest.retain(|edge| edge.length.is_finite());
        return Ok(forest);
    }
    if let Input::Sparse(x) = &dataset.input {
        return regions::merge_all(
            graph,
            SparseCentroids::new(x, (rows, sizes), method)?,
            method,
            run,
        );
    }
    let space = dataset.space(run)?;
    let geometry = space.geometry().expect("Euclidean features have coordinates");
    regions::merge_all(graph, Summaries::new(geometry, (rows, sizes), method, run)?, method, run)
}

/// The graph among some rows, which ascend.
fn subgraph(graph: &CsrGraph, rows: &[u32]) -> CsrGraph {
    let mut places = vec![None; graph.n_rows()];
    rows.iter().zip(0..).for_each(|(&row, place)| places[row as usize] = Some(place));
    let (mut starts, mut edges) = (vec![0], (Vec::new(), Vec::new()));
    for &row in rows {
        let kept = |(other, length)| Some((places[other as usize]?, length));
        edges.extend(graph.edges(row as usize).filter_map(kept));
        starts.push(edges.0.len());
    }
    CsrGraph::from_parts(starts, edges.0, edges.1)
}

/// Each edge once, in order of its higher row and then its lower one.
pub(super) fn list_edges(graph: &CsrGraph, run: &Run) -> Result<Vec<Edge>> {
    let to_lower = |row: usize| {
        let lower = graph.edges(row).take_while(move |edge| (edge.0 as usize) < row);
        lower.map(move |(a, length)| Edge { a, b: row as u32, length })
    };
    run.reduce(
        blocks(graph.n_rows(), 1 << 12),
        Vec::with_capacity(graph.n_entries() / 2),
        |rows| rows.flat_map(to_lower).collect::<Vec<_>>(),
        Vec::extend,
    )
}
