//! Euclidean distances as roots of inner products.

use fearless_simd::prelude::*;

use crate::kernel::tile::{Dot, store_partial, tile};
use crate::kernel::{Block, dispatch};

/// Writes the root of the inner product of row `i` (of row-major `rows`) and point `j` to
/// `out[i * stride + j]`. A negative product gives NaN.
pub(crate) fn fill_roots(rows: &[f64], block: Block<f64>, out: &mut [f64], stride: usize) {
    dispatch!(simd => roots(simd, rows, block, out, stride))
}

#[inline(always)]
fn roots<S: Simd>(simd: S, rows: &[f64], block: Block<f64>, out: &mut [f64], stride: usize) {
    tile(
        simd,
        &Dot,
        rows.len() / block.dims,
        #[inline(always)]
        |i| &rows[i * block.dims..],
        block,
        #[inline(always)]
        |i, j, products: S::f64s| {
            store_partial(products.sqrt(), &mut out[i * stride + j..i * stride + block.width]);
        },
    );
}

/// How many values are at least `limit`, which NaN is not.
pub(crate) fn count_from(values: &[f64], limit: f64) -> usize {
    dispatch!(_ => values.iter().map(|&value| usize::from(value >= limit)).sum())
}
