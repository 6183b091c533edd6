//! The distances among the rows, whether all are known or only some.

use super::spanning::{reachability_tree, spanning_tree};
use super::{CsrGraph, Edge, SpanningTree, UnionFind, sorted};
use crate::data::weights::Quorum;
use crate::metric::{Dataset, Space};
use crate::neighbors::core_distances;
use crate::run::{Run, blocks};
use crate::{Result, memory};

/// Rows in a task of a pass over the edges.
const TASK: usize = 1 << 10;

pub(crate) enum Distances<'a> {
    All(Box<dyn Space + 'a>),
    /// Pairs without an edge are infinitely far apart.
    Known(CsrGraph),
}

impl<'a> Distances<'a> {
    pub(crate) fn of(dataset: &'a Dataset, run: &Run) -> Result<Self> {
        let Some(known) = dataset.graph() else { return dataset.space(run).map(Self::All) };
        run.phase("reading the graph", 0);
        CsrGraph::of_distances(dataset.len(), |row| known.entries(row), run).map(Self::Known)
    }

    pub(crate) fn space(&self) -> Option<&dyn Space> {
        if let Self::All(space) = self { Some(&**space) } else { None }
    }

    /// Each row's smallest radius that holds a quorum, which all rows together must make.
    pub(crate) fn core_distances(&self, quorum: &Quorum, run: &Run) -> Result<Vec<f64>> {
        let graph = match self {
            Self::All(space) => return core_distances(&**space, quorum, run),
            Self::Known(graph) => graph,
        };
        let mut cores = vec![0.0; graph.n_rows()];
        let Some(rank) = quorum.usual_neighbors().checked_sub(1) else { return Ok(cores) };
        let tasks = cores.chunks_mut(TASK).zip(blocks(graph.n_rows(), TASK));
        run.try_for_each(tasks, Vec::new, |edges, (cores, rows)| {
            let order = |edge: &(u32, f64)| edge.1.abs().to_bits();
            for (core, row) in cores.iter_mut().zip(rows) {
                edges.clear();
                edges.extend(graph.edges(row));
                let found = if quorum.shares.is_some() {
                    edges.sort_unstable_by_key(order);
                    quorum.radius(row, edges.iter().copied())
                } else {
                    (rank < edges.len()).then(|| edges.select_nth_unstable_by_key(rank, order).1.1)
                };
                *core = found.unwrap_or(f64::INFINITY);
            }
            Ok(())
        })?;
        Ok(cores)
    }

    /// A minimum spanning tree. Infinite edges join what nothing else does.
    pub(crate) fn spanning_tree(&self, run: &Run) -> Result<SpanningTree> {
        match self {
            Self::All(space) => spanning_tree(&**space, run),
            Self::Known(_) => Ok(self.reachability_tree(&Quorum::of_neighbors(0), run)?.0),
        }
    }

    /// [`Self::spanning_tree`] under mutual reachability, and the [`Self::core_distances`].
    pub(crate) fn reachability_tree(
        &self,
        quorum: &Quorum,
        run: &Run,
    ) -> Result<(SpanningTree, Vec<f64>)> {
        match self {
            Self::All(space) => reachability_tree(&**space, quorum, run),
            Self::Known(graph) => {
                let cores = self.core_distances(quorum, run)?;
                Ok((of_graph(graph, &cores, run)?.into(), cores))
            }
        }
    }
}

/// The minimum tree of a graph, with each edge raised to the core distances of its ends.
fn of_graph(graph: &CsrGraph, cores: &[f64], run: &Run) -> Result<Vec<Edge>> {
    let n_rows = graph.n_rows();
    memory::require(16.0 * graph.n_entries() as f64 + 20.0 * n_rows as f64, "a spanning forest")?;
    run.phase("joining rows", 0);
    let edges_to_lower = |row: usize| {
        let lower = graph.edges(row).take_while(move |&(other, _)| (other as usize) < row);
        lower.map(move |(a, to)| Edge {
            a,
            b: row as u32,
            length: to.max(cores[row]).max(cores[a as usize]),
        })
    };
    let edges = run.reduce(
        blocks(n_rows, TASK),
        Vec::with_capacity(graph.n_entries() / 2),
        |rows| {
            rows.flat_map(edges_to_lower)
                .filter(|edge| edge.length < f64::INFINITY)
                .collect::<Vec<_>>()
        },
        Vec::extend,
    )?;
    minimum_tree(n_rows, edges, run)
}

/// Kruskal's algorithm (1956). Infinite edges join what the given ones do not.
pub(crate) fn minimum_tree(n_rows: usize, edges: Vec<Edge>, run: &Run) -> Result<Vec<Edge>> {
    let (sets, mut tree) = (UnionFind::new(n_rows), Vec::with_capacity(n_rows - 1));
    for edges in sorted(edges, run)?.chunks(1 << 18) {
        run.check()?;
        tree.extend(edges.iter().filter(|edge| sets.union(edge.a, edge.b)));
    }
    let roots = (1..n_rows as u32).filter(|&row| sets.find(row) == row);
    tree.extend(roots.map(|b| Edge { a: 0, b, length: f64::INFINITY }));
    Ok(tree)
}

/// Extends the ascending edges of a tree of some rows to the others. Each of those hangs from a row of
/// the tree at some distance, and so joins nothing.
pub(crate) fn attach(
    edges: &[Edge],
    (rows, others): (&[u32], &[u32]),
    anchors: impl Iterator<Item = (u32, f64)>,
) -> Vec<Edge> {
    let row = |at: u32| rows[at as usize];
    let leaves = anchors.zip(others).map(|((a, length), &b)| Edge { a: row(a), b, length });
    let edges = edges.iter().map(|edge| Edge { a: row(edge.a), b: row(edge.b), ..*edge });
    let mut edges: Vec<Edge> = edges.chain(leaves).collect();
    edges.sort_by(|a, b| a.length.total_cmp(&b.length));
    edges
}
