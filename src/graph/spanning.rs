//! The exact minimum spanning tree that carries single linkage and HDBSCAN.
//!
//! Metrics with coordinates use Borůvka's algorithm on a nearest-neighbour search, and the others
//! Prim's. Memory is linear either way, and the edges do not depend on the number of threads.

use super::{Dendrogram, UnionFind, boruvka, kruskal, prim, sorted};
use crate::Result;
use crate::data::weights::Quorum;
use crate::metric::{Geometry, Space, all};
use crate::neighbors::plan::{inverts, is_small};
use crate::neighbors::{
    Cores, Distinct, Index, Neighbor, Workload, admit_zero_cores, core_distances, kth_keys,
};
use crate::run::Run;

/// Values in a task of a pass that does little with each.
const STEP: usize = 1 << 13;

/// An edge between two rows.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Edge {
    pub(crate) a: u32,
    pub(crate) b: u32,
    pub(crate) length: f64,
}

/// A minimum spanning tree, shortest edge first.
pub(crate) struct SpanningTree {
    edges: Vec<Edge>,
    /// If the edges are between the positions of an index, the row at each.
    rows: Option<Vec<u32>>,
}

impl From<Vec<Edge>> for SpanningTree {
    fn from(edges: Vec<Edge>) -> Self {
        Self { edges, rows: None }
    }
}

impl SpanningTree {
    /// The edges between rows.
    pub(crate) fn into_edges(self, run: &Run) -> Result<Vec<Edge>> {
        let Self { mut edges, rows } = self;
        if let Some(rows) = rows {
            let to_rows =
                |edge: &mut Edge| (edge.a, edge.b) = (rows[edge.a as usize], rows[edge.b as usize]);
            run.for_each(edges.chunks_mut(STEP), |edges| edges.iter_mut().for_each(to_rows))?;
        }
        Ok(edges)
    }

    /// Single linkage.
    pub(crate) fn dendrogram(&self, run: &Run) -> Result<Dendrogram> {
        match &self.rows {
            Some(rows) => kruskal::dendrogram(rows, &self.edges, run),
            None => Dendrogram::from_edges(self.edges.len() + 1, &self.edges, run),
        }
    }
}

pub(super) fn spanning_tree(space: &dyn Space, run: &Run) -> Result<SpanningTree> {
    let (geometry, alone) = (space.geometry(), &Quorum::of_neighbors(0));
    let Some((geometry, distinct)) = geometry.zip(Distinct::if_repetitive(space, run)?) else {
        return Ok(reachability_tree(space, alone, run)?.0);
    };
    let mut edges: Vec<Edge> =
        distinct.copies.iter().map(|&(a, b)| Edge { a, b, length: 0.0 }).collect();
    let (others, _) = reachability_tree(&geometry.among(&distinct.rows, run)?, alone, run)?;
    let row = |at: u32| distinct.rows[at as usize];
    let others = others.into_edges(run)?.into_iter();
    edges.extend(others.map(|edge| Edge { a: row(edge.a), b: row(edge.b), ..edge }));
    Ok(edges.into())
}

/// The tree under mutual reachability, and the rows' core distances. All rows together must make
/// the quorum.
pub(crate) fn reachability_tree(
    space: &dyn Space,
    quorum: &Quorum,
    run: &Run,
) -> Result<(SpanningTree, Vec<f64>)> {
    if let Some(geometry) = space.with_zero_rows() {
        let (tree, mut cores) = reachability_tree(geometry, quorum, run)?;
        if admit_zero_cores(geometry, &mut cores) {
            return Ok((through_zero_row(geometry, tree.into_edges(run)?).into(), cores));
        }
    }
    if inverts(space, Workload::Nearest(1)).is_some() && space.n_rows() > 1 {
        return by_search(space, quorum, run);
    }
    let Some(geometry) = space.geometry() else {
        return by_prim(space, quorum, run).map(|(edges, cores)| (edges.into(), cores));
    };
    if !is_small(geometry) {
        return by_search(space, quorum, run);
    }
    let (mut edges, mut cores) = by_prim(&geometry.in_keys(), quorum, run)?;
    edges.iter_mut().for_each(|edge| edge.length = geometry.key_to_distance(edge.length));
    geometry.keys_to_distances(&mut cores);
    Ok((edges.into(), cores))
}

/// Replaces the edges longer than 1 by edges to a row without a direction, which is at 1 from all.
fn through_zero_row(geometry: &Geometry, mut edges: Vec<Edge>) -> Vec<Edge> {
    let len = geometry.n_rows();
    let hub = (0..len).find(|&row| !geometry.rows.has_direction(row)).unwrap_or(0) as u32;
    edges.retain(|edge| edge.length <= 1.0);
    let parts = UnionFind::new(len);
    edges.iter().for_each(|edge| _ = parts.union(edge.a, edge.b));
    let others = (0..len as u32).filter(|&row| row != hub && parts.find(row) == row);
    edges.extend(others.map(|row| Edge { a: row.min(hub), b: row.max(hub), length: 1.0 }));
    edges
}

fn by_prim(space: &dyn Space, quorum: &Quorum, run: &Run) -> Result<(Vec<Edge>, Vec<f64>)> {
    let cores = core_distances(space, quorum, run)?;
    Ok((sorted(prim::edges(space, &cores, run)?, run)?, cores))
}

fn by_search(space: &dyn Space, quorum: &Quorum, run: &Run) -> Result<(SpanningTree, Vec<f64>)> {
    let k = quorum.usual_neighbors();
    let selected = space.geometry().filter(|_| quorum.shares.is_none());
    let selected = selected.map_or(Ok(None), |geometry| kth_keys(geometry, k, run))?;
    let n_listed = boruvka::MEMORY.max(if selected.is_some() { 0 } else { k });
    let index = Index::among(space, Workload::Nearest(n_listed), run)?;
    let (mut edges, core_keys) = match selected {
        None => boruvka::edges(&index, quorum, run)?,
        Some(keys) => {
            let keys = index.row_ids().iter().map(|&row| keys[row as usize]).collect();
            let cores = index.cores(keys, run)?;
            (boruvka::edges_from_lists(&index, &cores, &|_| (&[], 0.0), run)?, cores.of_point)
        }
    };
    run.for_each(edges.chunks_mut(STEP), |edges| {
        edges.iter_mut().for_each(|edge| edge.length = index.distance(edge.length));
    })?;
    let cores = if k == 0 { vec![0.0; space.n_rows()] } else { index.distances_by_row(&core_keys) };
    let rows = Some(index.row_ids().to_vec());
    drop((index, core_keys));
    Ok((SpanningTree { edges: sorted(edges, run)?, rows }, cores))
}

/// Single linkage on mutual reachability, with positions for leaves and keys for heights. `lists`
/// gives a position's nearest rows, and a key that no other row is below.
pub(crate) fn dendrogram_from_lists<'a>(
    index: &Index,
    cores: &Cores,
    lists: impl Fn(usize) -> (&'a [Neighbor], f64) + Sync,
    run: &Run,
) -> Result<Dendrogram> {
    let edges = sorted(boruvka::edges_from_lists(index, cores, &lists, run)?, run)?;
    kruskal::dendrogram(&all(edges.len() + 1), &edges, run)
}
