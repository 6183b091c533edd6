//! All pairs of some rows and a block of points.

use fearless_simd::prelude::*;

use super::larger;
use crate::bits;
use crate::kernel::norm::Squares;
use crate::kernel::tile::{Dot, load, store_partial, tile};
use crate::kernel::{BLOCK, Block, Norm, dispatch};

/// What to make of the keys between some rows and one point.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fold {
    LargestKey,
    SumOfKeys,
    SumOfRoots,
    SumOfConverted,
}

/// Folds weighted rows into a total for each point of a block. Lanes past its width are spoiled.
pub(crate) fn fold_block(
    (norm, fold): (Norm, Fold),
    convert: &dyn Fn(&mut [f64]),
    (rows, weights): (&[f64], &[f64]),
    block: Block<f64>,
    totals: &mut [f64],
) {
    #[inline(always)]
    fn fused<S: Simd, const ROOTS: bool>(
        simd: S,
        (rows, weights): (&[f64], &[f64]),
        block: Block<f64>,
        totals: &mut [f64],
    ) {
        tile(
            simd,
            &Squares,
            weights.len(),
            #[inline(always)]
            |i| &rows[i * block.dims..],
            block,
            #[inline(always)]
            |i, j, keys: S::f64s| {
                let total: S::f64s = load(simd, &totals[j..]);
                let total =
                    if ROOTS { keys.sqrt().mul_add(weights[i], total) } else { keys.max(total) };
                total.store_slice(&mut totals[j..j + S::f64s::LEN]);
            },
        );
    }
    const ROWS: usize = 8;
    match (norm, fold) {
        (Norm::Squared, Fold::SumOfRoots) => {
            dispatch!(simd => fused::<_, true>(simd, (rows, weights), block, totals));
        }
        (Norm::Squared, Fold::LargestKey) => {
            dispatch!(simd => fused::<_, false>(simd, (rows, weights), block, totals));
        }
        _ => {
            let mut keys = [0.0; ROWS * BLOCK];
            for (rows, weights) in rows.chunks(ROWS * block.dims).zip(weights.chunks(ROWS)) {
                let keys = &mut keys[..weights.len() * block.width];
                norm.fill(rows, block, keys, block.width);
                if fold == Fold::SumOfConverted {
                    convert(keys);
                }
                dispatch!(_ => for (keys, weight) in keys.chunks_exact(block.width).zip(weights) {
                    let pairs = totals.iter_mut().zip(keys);
                    match fold {
                        Fold::LargestKey => pairs.for_each(|(total, &key)| *total = larger(*total, key)),
                        _ => pairs.for_each(|(total, key)| *total += weight * key),
                    }
                });
            }
        }
    }
}

/// The sum of squares.
pub(crate) fn squared_norm(values: &[f64]) -> f64 {
    let (chunks, rest) = values.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for chunk in chunks {
        sums.iter_mut().zip(chunk).for_each(|(sum, value)| *sum += value * value);
    }
    sums.iter().sum::<f64>() + Norm::Squared.of(rest.iter().copied())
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
        let real = bits::lowest(block.width);
        tile(
            simd,
            &Dot,
            row_norms.len(),
            #[inline(always)]
            |i| &rows[i * block.dims..],
            block,
            #[inline(always)]
            |i, j, products: S::f64s| {
                let norms = load::<S, S::f64s>(simd, &norms[j..]) + row_norms[i];
                let keys = products.mul_add(-2.0, norms);
                inexact[i] |= keys.simd_lt(norms * 1e-3).to_bitmask() << j & real;
                store_partial(keys, &mut out[i * stride + j..i * stride + block.width]);
            },
        );
    }
    dispatch!(simd => sweep(simd, rows, points, out, inexact))
}
