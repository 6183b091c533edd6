//! The exact minimum spanning tree that carries single linkage and HDBSCAN.
//!
//! Metrics with coordinates use Borůvka's algorithm on a nearest-neighbour search, and the others
//! Prim's. Memory is linear either way, and the edges do not depend on the number of threads.

use super::{boruvka, prim};
use crate::Result;
use crate::data::weights::Quorum;
use crate::graph::UnionFind;
use crate::metric::{Geometry, Space};
use crate::neighbors::plan::{inverts, is_small};
use crate::neighbors::{
    Cores, Distinct, Index, Neighbor, Workload, admit_zero_cores, core_distances,
};
use crate::rng::Rng;
use crate::run::{Run, split_by_lengths};

/// An edge between two rows.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Edge {
    pub(crate) a: u32,
    pub(crate) b: u32,
    pub(crate) length: f64,
}

/// A minimum spanning tree of the rows, shortest edge first.
pub(super) fn spanning_tree(space: &dyn Space, run: &Run) -> Result<Vec<Edge>> {
    let (geometry, alone) = (space.geometry(), &Quorum::of_neighbors(0));
    let Some((geometry, distinct)) = geometry.zip(Distinct::if_repetitive(space, run)?) else {
        return Ok(reachability_tree(space, alone, run)?.0);
    };
    let mut edges: Vec<Edge> =
        distinct.copies.iter().map(|&(a, b)| Edge { a, b, length: 0.0 }).collect();
    let (others, _) = reachability_tree(&geometry.among(&distinct.rows, run)?, alone, run)?;
    let row = |at: u32| distinct.rows[at as usize];
    edges.extend(others.into_iter().map(|edge| Edge { a: row(edge.a), b: row(edge.b), ..edge }));
    Ok(edges)
}

/// A minimum spanning tree under mutual reachability, shortest edge first, and the rows' core
/// distances. All rows together must make the quorum.
pub(crate) fn reachability_tree(
    space: &dyn Space,
    quorum: &Quorum,
    run: &Run,
) -> Result<(Vec<Edge>, Vec<f64>)> {
    if let Some(geometry) = space.with_zero_rows() {
        let (edges, mut cores) = reachability_tree(geometry, quorum, run)?;
        if admit_zero_cores(geometry, &mut cores) {
            return Ok((through_zero_row(geometry, edges), cores));
        }
    }
    if inverts(space, Workload::Nearest(1)).is_some() && space.n_rows() > 1 {
        return by_search(space, quorum, run);
    }
    let Some(geometry) = space.geometry() else { return by_prim(space, quorum, run) };
    if !is_small(geometry) {
        return by_search(space, quorum, run);
    }
    let (mut edges, mut cores) = by_prim(&geometry.in_keys(), quorum, run)?;
    edges.iter_mut().for_each(|edge| edge.length = geometry.key_to_distance(edge.length));
    geometry.keys_to_distances(&mut cores);
    Ok((edges, cores))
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

fn by_search(space: &dyn Space, quorum: &Quorum, run: &Run) -> Result<(Vec<Edge>, Vec<f64>)> {
    let k = quorum.usual_neighbors();
    let index = Index::among(space, Workload::Nearest(k.max(boruvka::MEMORY)), run)?;
    let (mut edges, core_keys) = boruvka::edges(&index, quorum, run)?;
    run.for_each(edges.chunks_mut(1 << 15), |edges| {
        edges.iter_mut().for_each(|edge| edge.length = index.distance(edge.length));
    })?;
    let cores = if k == 0 { vec![0.0; space.n_rows()] } else { index.distances_by_row(&core_keys) };
    drop((index, core_keys));
    let edges = sorted(edges, run)?;
    Ok((edges, cores))
}

/// A minimum spanning tree under mutual reachability, shortest edge first and with keys for lengths.
/// `lists` gives a position's nearest rows, and a key that no other row is below.
pub(crate) fn spanning_edges_from_lists<'a>(
    index: &Index,
    cores: &Cores,
    lists: impl Fn(usize) -> (&'a [Neighbor], f64) + Sync,
    run: &Run,
) -> Result<Vec<Edge>> {
    sorted(boruvka::edges_from_lists(index, cores, &lists, run)?, run)
}

/// Sorts by length: into buckets of like lengths, and then each bucket on its own. Ties end in an
/// order that depends on the given one alone.
pub(super) fn sorted(mut edges: Vec<Edge>, run: &Run) -> Result<Vec<Edge>> {
    const BUCKETS: usize = 1 << 11;
    let order = |edge: &Edge| edge.length.abs().to_bits();
    if edges.len() < 16 * BUCKETS {
        edges.sort_unstable_by_key(order);
        return Ok(edges);
    }
    let mut rng = Rng::new(0);
    let sample = rng.spread(edges.len(), 256).map(|at| order(&edges[at]));
    let sample: Vec<u64> = sample.filter(|&bits| bits > 0).collect();
    let (low, high) = (sample.iter().min().unwrap_or(&0), sample.iter().max().unwrap_or(&0));
    let shift = ((high - low) / BUCKETS as u64 + 1).ilog2() + 1;
    let bucket =
        |edge: &Edge| (order(edge).saturating_sub(*low) >> shift).min(BUCKETS as u64 - 1) as usize;
    let mut sizes = [0; BUCKETS];
    edges.iter().for_each(|edge| sizes[bucket(edge)] += 1);
    let mut total = 0;
    let mut next = sizes.map(|size| {
        total += size;
        total - size
    });
    let mut sorted = vec![Edge::default(); edges.len()];
    for edges in edges.chunks(1 << 20) {
        run.check()?;
        for edge in edges {
            sorted[next[bucket(edge)]] = *edge;
            next[bucket(edge)] += 1;
        }
    }
    run.for_each(split_by_lengths(&mut sorted, &sizes), |bucket| {
        bucket.sort_unstable_by_key(order)
    })?;
    Ok(sorted)
}
