//! Gower's weighted mean over the usable columns. One formula serves every type of column, and the
//! scalar and tiled versions round the same operations in the same order.

use fearless_simd::prelude::*;

use crate::kernel::tile::{load, store_partial};
use crate::kernel::{Block, dispatch};

/// A column adds `min(|a - b| * slope, weight)` to the numerator and `weight` to the denominator,
/// if `a + b > floor`. A missing value, which is NaN, never passes that test.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub(crate) slope: f64,
    pub(crate) weight: f64,
    pub(crate) floor: f64,
}

impl Term {
    /// What a pair of values adds to the numerator, if the column is usable for them.
    #[inline(always)]
    pub(crate) fn difference(self, a: f64, b: f64) -> Option<f64> {
        (a + b > self.floor).then(|| ((a - b).abs() * self.slope).min(self.weight))
    }
}

/// The distance of a pair with these values, which is 1 if no column is usable.
#[inline(always)]
pub(crate) fn distance(terms: &[Term], pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (mut sum, mut usable) = (0.0, 0.0);
    for (term, (a, b)) in terms.iter().zip(pairs) {
        if let Some(difference) = term.difference(a, b) {
            sum += difference;
            usable += term.weight;
        }
    }
    if usable > 0.0 { sum / usable } else { 1.0 }
}

/// Writes the distance of row `i` (of row-major `rows`) and point `j` to `out[i * stride + j]`.
/// Without `has_gaps`, every column must be usable for every pair.
pub(crate) fn fill(
    terms: &[Term],
    has_gaps: bool,
    rows: &[f64],
    block: Block<f64>,
    out: &mut [f64],
    stride: usize,
) {
    if has_gaps {
        dispatch!(simd => sweep::<_, true>(simd, terms, rows, block, out, stride))
    } else {
        dispatch!(simd => sweep::<_, false>(simd, terms, rows, block, out, stride))
    }
}

#[inline(always)]
fn sweep<S: Simd, const GAPS: bool>(
    simd: S,
    terms: &[Term],
    rows: &[f64],
    block: Block<f64>,
    out: &mut [f64],
    stride: usize,
) {
    let total_weight = terms.iter().fold(0.0, |total, term| total + term.weight);
    for (i, row) in rows.chunks_exact(terms.len()).enumerate() {
        let out = &mut out[i * stride..][..block.width];
        let mut first = 0;
        while first + 3 * S::f64s::LEN < block.width {
            strip::<S, GAPS, 4>(simd, (terms, total_weight), row, block, first, out);
            first += 4 * S::f64s::LEN;
        }
        while first < block.width {
            strip::<S, GAPS, 1>(simd, (terms, total_weight), row, block, first, out);
            first += S::f64s::LEN;
        }
    }
}

#[inline(always)]
fn strip<S: Simd, const GAPS: bool, const VECTORS: usize>(
    simd: S,
    (terms, total_weight): (&[Term], f64),
    row: &[f64],
    block: Block<f64>,
    first: usize,
    out: &mut [f64],
) {
    let (zero, one) = (S::f64s::splat(simd, 0.0), S::f64s::splat(simd, 1.0));
    let mut sums = [zero; VECTORS];
    let mut usable = [S::f64s::splat(simd, if GAPS { 0.0 } else { total_weight }); VECTORS];
    for (k, (term, &value)) in terms.iter().zip(row).enumerate() {
        let column = &block.values[k * block.stride + first..][..VECTORS * S::f64s::LEN];
        let weight = S::f64s::splat(simd, term.weight);
        for vector in 0..VECTORS {
            let points: S::f64s = load(simd, &column[vector * S::f64s::LEN..]);
            let part = ((points - value).abs() * term.slope).min(weight);
            if GAPS {
                let counts = (points + value).simd_gt(term.floor);
                sums[vector] += counts.select(part, zero);
                usable[vector] += counts.select(weight, zero);
            } else {
                sums[vector] += part;
            }
        }
    }
    for vector in 0..VECTORS {
        let means = usable[vector].simd_gt(zero).select(sums[vector] / usable[vector], one);
        store_partial(means, &mut out[first + vector * S::f64s::LEN..]);
    }
}
