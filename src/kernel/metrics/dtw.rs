//! Dynamic time warping (Sakoe and Chiba, 1978), one pair of series to a lane.
//!
//! A cell of the table is its squared difference plus the least of the three cells before it. Only
//! the last line of the table is kept, and only the band within the window is visited.

use fearless_simd::prelude::*;

use crate::kernel::tile::{load, store_partial};
use crate::kernel::{Block, dispatch};

/// Each cell waits for its left neighbour, so this many vectors of pairs advance side by side.
const VECTORS: usize = 4;
/// Steps between two questions whether to go on: a few milliseconds.
const CELLS_PER_CHECK: usize = 1 << 20;

/// Writes the distance of series `i` (of row-major `rows`) and point `j` to `out[i * stride + j]`.
/// One pair of long series can take seconds, so it gives up as soon as `goes_on` is false.
pub(crate) fn fill(
    window: usize,
    rows: &[f64],
    block: Block<f64>,
    (out, stride): (&mut [f64], usize),
    goes_on: &dyn Fn() -> bool,
) {
    dispatch!(simd => fill_with(simd, window.min(block.dims), rows, block, (out, stride), goes_on))
}

#[inline(always)]
fn fill_with<S: Simd>(
    simd: S,
    window: usize,
    rows: &[f64],
    block: Block<f64>,
    (out, stride): (&mut [f64], usize),
    goes_on: &dyn Fn() -> bool,
) {
    let (len, lanes) = (block.dims, S::f64s::LEN);
    let zeros = [S::f64s::splat(simd, 0.0); VECTORS];
    let infinite = [S::f64s::splat(simd, f64::INFINITY); VECTORS];
    let (mut points, mut line, mut n_cells) = (vec![zeros; len], vec![zeros; len], 0);
    for first in (0..block.width).step_by(VECTORS * lanes) {
        let n_vectors = (block.width - first).div_ceil(lanes).min(VECTORS);
        for (k, vectors) in points.iter_mut().enumerate() {
            for (at, vector) in vectors[..n_vectors].iter_mut().enumerate() {
                *vector = load(simd, &block.values[k * block.stride + first + at * lanes..]);
            }
        }
        for (row, out) in rows.chunks_exact(len).zip(out.chunks_mut(stride)) {
            line.fill(infinite);
            for (i, &value) in row.iter().enumerate() {
                let band = i.saturating_sub(window)..len.min(i + window + 1);
                let corner = match band.start {
                    0 if i == 0 => zeros,
                    0 => infinite,
                    start => line[start - 1],
                };
                n_cells += band.len();
                advance(simd, value, &points[band.clone()], corner, &mut line[band]);
                if n_cells >= CELLS_PER_CHECK {
                    n_cells = 0;
                    if !goes_on() {
                        return;
                    }
                }
            }
            for (at, total) in line[len - 1][..n_vectors].iter().enumerate() {
                store_partial(total.sqrt(), &mut out[first + at * lanes..block.width]);
            }
        }
    }
}

/// Replaces a band of the table's last line with the next line's. `diagonal` is the cell before it.
#[inline(always)]
fn advance<S: Simd>(
    simd: S,
    value: f64,
    points: &[[S::f64s; VECTORS]],
    mut diagonal: [S::f64s; VECTORS],
    line: &mut [[S::f64s; VECTORS]],
) {
    let value = S::f64s::splat(simd, value);
    let mut left = [S::f64s::splat(simd, f64::INFINITY); VECTORS];
    for (cells, points) in line.iter_mut().zip(points) {
        for at in 0..VECTORS {
            let (difference, above) = (value - points[at], cells[at]);
            left[at] = difference * difference + above.min(diagonal[at]).min(left[at]);
            (diagonal[at], cells[at]) = (above, left[at]);
        }
    }
}
