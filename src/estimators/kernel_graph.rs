//! Dense affinities: the exponential kernels of rows, and the graph of any square matrix.

use std::ops::Range;

use fearless_simd::prelude::*;
use ndarray::{Array2, ArrayView1};

use crate::data::dense::with_points;
use crate::error::{ensure, ensure_unchanged, invalid_row};
use crate::graph::CsrGraph;
use crate::kernel::centers::squared_distance;
use crate::kernel::dispatch;
use crate::kernel::exp::{LEAST_EXPONENT, exp};
use crate::run::{Run, blocks, split_by_lengths};
use crate::{DistanceOptions, Float, Input, Metric, Points, Result, Rows, distances, memory};

/// Rows in a task, whose mirrored entries are then whole cache lines.
const STRIP: usize = 16;
/// An edge below this share of the degrees at both its ends is lost in their rounding.
const NEGLIGIBLE: f64 = 1e-15;
/// How far a symmetric matrix's row may be from its column, as a share of its degree.
const ROUNDING: f64 = 1e-10;

/// `exp(-gamma d²)` of Euclidean distances, or if `is_laplacian`, `exp(-gamma d)` of Manhattan ones.
pub(crate) fn exponential_kernel(x: Input, gamma: f64, is_laplacian: bool) -> Result<Array2<f64>> {
    ensure!(gamma >= 0.0 && gamma.is_finite(), "gamma must be non-negative, but is {gamma:?}");
    let metric = if is_laplacian { Metric::Manhattan } else { Metric::Euclidean };
    let mut matrix = distances(x, &DistanceOptions { metric, ..Default::default() })?;
    let values = matrix.as_slice_mut().expect("the layout is standard");
    Run::current().for_each(values.chunks_mut(1 << 15), |values| {
        dispatch!(simd => {
            let (chunks, rest) = values.as_chunks_mut::<32>();
            for chunk in chunks {
                decay(simd, chunk, gamma, is_laplacian);
            }
            let mut padded = [0.0; 32];
            padded[..rest.len()].copy_from_slice(rest);
            decay(simd, &mut padded, gamma, is_laplacian);
            rest.copy_from_slice(&padded[..rest.len()]);
        })
    })?;
    Ok(matrix)
}

#[inline(always)]
fn decay<S: Simd>(simd: S, distances: &mut [f64; 32], gamma: f64, is_laplacian: bool) {
    for lanes in distances.chunks_exact_mut(S::f64s::LEN) {
        let distance = S::f64s::from_slice(simd, lanes);
        let cost = if is_laplacian { distance } else { distance * distance };
        let [affinity] = exp(simd, [cost * -gamma], LEAST_EXPONENT);
        lanes.copy_from_slice(affinity.as_slice());
    }
}

/// Checks a matrix of affinities. Returns each row's sum without the diagonal, in the mean of the
/// matrix and its transpose, and whether the two agree to within rounding.
pub(super) fn degrees_of(x: &Rows, run: &Run) -> Result<(Vec<f64>, bool)> {
    x.check_shape()?;
    let (len, width) = (x.n_rows(), x.n_columns());
    ensure!(len == width, "a matrix of affinities must be square, but X is {len} by {width}");
    run.claim_headroom(len, 2 * STRIP * len)?;
    run.phase("reading the affinities", len);
    let mut degrees = vec![0.0; len];
    let is_symmetric = run.try_reduce(
        blocks(len, STRIP).zip(degrees.chunks_mut(STRIP)),
        true,
        || (Vec::new(), vec![0.0; len]),
        |(strip, given), (rows, degrees)| {
            with_points!(x, x => check_entries(x, rows.clone()))?;
            with_points!(x, x => symmetric_rows(x, rows.clone(), strip));
            run.advance(rows.len());
            let mut is_symmetric = true;
            dispatch!(_ => for ((row, degree), means) in rows.zip(degrees).zip(strip.chunks_exact(len)) {
                x.read(row..row + 1, given);
                given[row] = 0.0;
                *degree = ArrayView1::from(means).sum();
                is_symmetric &= squared_distance(given, means).sqrt() <= ROUNDING * *degree;
            });
            Ok(is_symmetric)
        },
        |all, is_symmetric| *all &= is_symmetric,
    )?;
    Ok((degrees, is_symmetric))
}

/// The graph of the mean of each pair's two entries, without the diagonal and negligible edges.
pub(super) fn graph_of(x: &Rows, degrees: &[f64], run: &Run) -> Result<CsrGraph> {
    let len = degrees.len();
    run.phase("reading the graph", 2 * len);
    let strips = || blocks(len, STRIP);
    let read = |rows: Range<usize>, out: &mut Vec<f64>| {
        run.advance(rows.len());
        with_points!(x, x => symmetric_rows(x, rows, out))
    };
    let floors: Vec<f64> = degrees.iter().map(|degree| NEGLIGIBLE * degree).collect();
    let is_edge =
        |row: usize, weight: f64, other_floor: f64| (weight > floors[row]) | (weight > other_floor);

    let mut starts = vec![0; len + 1];
    run.try_for_each(strips().zip(starts[1..].chunks_mut(STRIP)), Vec::new, |strip, task| {
        let (rows, counts) = task;
        read(rows.clone(), strip);
        for ((row, count), weights) in rows.zip(counts).zip(strip.chunks_exact(len)) {
            *count = weights.iter().zip(&floors).filter(|&(&a, &b)| is_edge(row, a, b)).count();
        }
        Ok(())
    })?;
    (1..=len).for_each(|row| starts[row] += starts[row - 1]);

    memory::require(12.0 * starts[len] as f64, "the graph")?;
    let (mut neighbors, mut weights) = (vec![0; starts[len]], vec![0.0; starts[len]]);
    let sizes: Vec<usize> = strips().map(|rows| starts[rows.end] - starts[rows.start]).collect();
    let parts =
        split_by_lengths(&mut neighbors, &sizes).zip(split_by_lengths(&mut weights, &sizes));
    run.try_for_each(strips().zip(parts), Vec::new, |strip, (rows, (neighbors, weights))| {
        read(rows.clone(), strip);
        let mut at = 0;
        for (row, entries) in rows.zip(strip.chunks_exact(len)) {
            for ((&weight, &floor), other) in entries.iter().zip(&floors).zip(0..) {
                // Writing first and then deciding needs no branch that depends on the data.
                if at < weights.len() {
                    (neighbors[at], weights[at]) = (other, weight);
                }
                at += usize::from(is_edge(row, weight, floor));
            }
        }
        ensure_unchanged(at == weights.len())
    })?;
    Ok(CsrGraph::from_parts(starts, neighbors, weights))
}

fn check_entries<T: Float>(x: &Points<T>, rows: Range<usize>) -> Result<()> {
    let is_allowed = |value: &T| (value.to_f64() >= 0.0) & (value.to_f64() <= 1e100);
    let values = x.rows(rows.clone());
    if dispatch!(_ => values.iter().fold(true, |all, value| all & is_allowed(value))) {
        return Ok(());
    }
    let at = values.iter().position(|value| !is_allowed(value)).unwrap_or(0);
    let (value, row, column) = (values[at], rows.start + at / x.n_rows(), at % x.n_rows());
    Err(invalid_row!(
        (row, Some(column)),
        "the affinity at row {row}, column {column} is {value:?}, but affinities must be \
         non-negative and finite (at most 1e100)"
    ))
}

/// Some rows of the mean of a matrix and its transpose, with a zero diagonal.
fn symmetric_rows<T: Float>(x: &Points<T>, rows: Range<usize>, out: &mut Vec<f64>) {
    let len = x.n_rows();
    out.resize(rows.len() * len, 0.0);
    for others in blocks(len, STRIP) {
        let mut tile = [[0.0; STRIP]; STRIP];
        for (at, other) in others.clone().enumerate() {
            for (line, value) in tile.iter_mut().zip(&x.row(other)[rows.clone()]) {
                line[at] = value.to_f64();
            }
        }
        for ((row, out), line) in rows.clone().zip(out.chunks_exact_mut(len)).zip(&tile) {
            let entries = x.row(row)[others.clone()].iter().zip(line);
            for (out, (own, mirrored)) in out[others.clone()].iter_mut().zip(entries) {
                *out = 0.5 * (own.to_f64() + mirrored);
            }
        }
    }
    rows.zip(out.chunks_exact_mut(len)).for_each(|(row, out)| out[row] = 0.0);
}
