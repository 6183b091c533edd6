//! Edge weights: from distances, or as the caller gives them.
//!
//! Each row judges distances on its own scale, so that dense and sparse regions hold together alike
//! (Zelnik-Manor and Perona, 2004). As in UMAP, its nearest neighbour has weight 1.

use super::fingerprint::{key, term};
use crate::error::{ensure, invalid_row};
use crate::graph::CsrGraph;
use crate::run::{Run, blocks};
use crate::{Input, Result, SparseRows};

const TASK: usize = 1 << 10;

/// How one row weighs its neighbours.
#[derive(Clone, Copy)]
pub(super) struct Kernel {
    nearest: f64,
    scale: f64,
}

impl Kernel {
    /// A neighbour at the mean of these distances gets the weight `exp(-2)`.
    pub(super) fn new(distances: impl ExactSizeIterator<Item = f64> + Clone) -> Self {
        let (count, nearest) = (distances.len(), distances.clone().fold(f64::INFINITY, f64::min));
        let excess = distances.map(|distance| distance - nearest).sum::<f64>() / count as f64;
        // On a grid, distances that differ only by rounding must weigh the same.
        Self { nearest, scale: (excess / 2.0).max(1e-3 * nearest).max(f64::MIN_POSITIVE) }
    }

    /// Always positive, so that no edge is lost.
    #[inline]
    pub(super) fn weight(self, distance: f64) -> f64 {
        ((self.nearest - distance) / self.scale).max(-30.0).exp()
    }
}

/// Turns distances into weights: the mean of what an edge's two ends make of it.
pub(super) fn from_distances(mut graph: CsrGraph, run: &Run) -> Result<CsrGraph> {
    let kernel = |row| Kernel::new(graph.row(row).1.iter().copied());
    let kernels = run
        .map(blocks(graph.n_rows(), TASK), |rows| rows.map(kernel).collect::<Vec<_>>())?
        .concat();
    let weight = |row: usize, other: u32, distance| {
        (kernels[row].weight(distance) + kernels[other as usize].weight(distance)) / 2.0
    };
    graph.reweigh(weight, run)?;
    Ok(graph)
}

/// The positive entries of a matrix of affinities, which must have none that is negative.
pub(super) fn checked<'a>(x: Input<'a>, run: &Run) -> Result<SparseRows<'a>> {
    ensure!(!x.is_distances(), "X must be a matrix of affinities, but holds distances");
    let x = x.into_sparse(run)?.canonical(|a, b| a + b, 0.0, run)?;
    let Some(at) = x.values().iter().position(|value| !(0.0..=1e100).contains(value)) else {
        return Ok(x);
    };
    let (value, (row, column)) = (x.values()[at], x.place_of(at));
    Err(invalid_row!(
        (row, Some(column)),
        "X has {value:?} at row {row}, column {column}, but affinities must be non-negative and \
         finite (at most 1e100)"
    ))
}

/// The graph of a square matrix: the mean of each pair's two entries, without the diagonal.
pub(super) fn from_affinities(x: &SparseRows, run: &Run) -> Result<CsrGraph> {
    // Hashes of the two halves cancel if they are equal, which spares a transposition.
    let imbalance = |rows: std::ops::Range<usize>| {
        let mut sum = 0_u64;
        for row in rows.map(|row| row as u32) {
            for (column, value) in x.entries(row as usize) {
                let hash =
                    term(key(u64::from(row.min(column)) << 32 | u64::from(row.max(column))), value);
                sum = sum.wrapping_add(if row <= column { hash } else { hash.wrapping_neg() });
            }
        }
        sum
    };
    if run.reduce(blocks(x.n_rows(), TASK), 0, imbalance, |sum: &mut u64, part| {
        *sum = sum.wrapping_add(part)
    })? == 0
    {
        crate::memory::require(12.0 * x.values().len() as f64, "the graph")?;
        return Ok(CsrGraph::from_parts(
            x.starts().to_vec(),
            x.columns().to_vec(),
            x.values().to_vec(),
        ));
    }
    let arcs = |row| x.entries(row).filter(move |&(other, _)| other as usize != row);
    CsrGraph::symmetrized(x.n_rows(), arcs, 0.0, f64::midpoint, run)
}
