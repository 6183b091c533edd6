//! Squared distances from inner products.

use fearless_simd::prelude::*;

use super::tile::{Dot, load, store_partial, tile};
use super::{BLOCK, Block, dispatch};
use crate::bits;

/// The most coordinates that one tile goes through. A block of more would overflow a core's cache.
const STRETCH: usize = 384;

/// The points to store together: of long ones, only as many as a tile holds in its registers. They
/// then stay in the nearest cache while all rows pass.
pub(crate) fn strip_lanes(dims: usize) -> usize {
    /// Below this, a whole block fits that cache.
    const LEAST_DIMS: usize = 96;
    fn of_tile<S: Simd>(_: S) -> usize {
        if S::f64s::LEN == 8 { 32 } else { 8 }
    }
    if dims < LEAST_DIMS { BLOCK } else { dispatch!(simd => of_tile(simd)) }
}

/// Writes the squared distance of row `i` and point `j` to `out[i * stride + j]`, given the squared
/// norms of both. Each row gets a mask of those so small that they lost three digits or more.
pub(crate) fn keys_from_products(
    rows: (&[f64], &[f64]),
    points: (Block<f64>, &[f64]),
    out: (&mut [f64], usize),
    inexact: &mut [u64],
) {
    #[inline(always)]
    fn sweep<S: Simd>(
        simd: S,
        (rows, row_norms): (&[f64], &[f64]),
        (block, norms): (Block<f64>, &[f64]),
        (out, stride): (&mut [f64], usize),
        inexact: &mut [u64],
    ) {
        inexact.fill(0);
        let (real, dims) = (bits::lowest(block.width), block.dims);
        let last = (dims - 1) / STRETCH * STRETCH;
        let from = |first: usize| Block {
            values: &block.values[first * block.stride..],
            dims: STRETCH.min(dims - first),
            ..block
        };
        let width = block.width.next_multiple_of(S::f64s::LEN);
        let mut earlier = vec![0.0; if last > 0 { row_norms.len() * width } else { 0 }];
        for first in (0..last).step_by(STRETCH) {
            tile(
                simd,
                &Dot,
                row_norms.len(),
                #[inline(always)]
                |i| &rows[i * dims + first..],
                from(first),
                #[inline(always)]
                |i, j, products: S::f64s| {
                    let sums = &mut earlier[i * width + j..][..S::f64s::LEN];
                    (products + load::<S, S::f64s>(simd, sums)).store_slice(sums);
                },
            );
        }
        tile(
            simd,
            &Dot,
            row_norms.len(),
            #[inline(always)]
            |i| &rows[i * dims + last..],
            from(last),
            #[inline(always)]
            |i, j, mut products: S::f64s| {
                if last > 0 {
                    products += load::<S, S::f64s>(simd, &earlier[i * width + j..]);
                }
                let norms = load::<S, S::f64s>(simd, &norms[j..]) + row_norms[i];
                let keys = products.mul_add(-2.0, norms);
                inexact[i] |= keys.simd_lt(norms * 1e-3).to_bitmask() << j & real;
                store_partial(keys, &mut out[i * stride + j..i * stride + block.width]);
            },
        );
    }
    dispatch!(simd => sweep(simd, rows, points, out, inexact))
}
