//! All pairs of some rows and a block of points.

use fearless_simd::prelude::*;

use crate::kernel::larger;
use crate::kernel::norm::Squares;
use crate::kernel::tile::{load, tile};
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
