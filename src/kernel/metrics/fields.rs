//! Counting the columns in which rows differ, with many columns packed into each word.

use fearless_simd::prelude::*;

use crate::kernel::tile::{store_partial, tile};
use crate::kernel::{Block, Step, dispatch};

/// A division of a word into equal fields.
#[derive(Clone, Copy)]
pub(crate) struct Fields {
    /// The bits of each field, from 1 to 64.
    pub(crate) width: usize,
    /// The top bit of every field.
    tops: u64,
    /// The other bits of every field.
    rest: u64,
}

struct SingleBits;

impl<S: Simd> Step<S, S::u64s> for SingleBits {
    #[inline(always)]
    fn step(&self, total: S::u64s, row: S::u64s, point: S::u64s) -> S::u64s {
        total + (row ^ point).count_ones()
    }
}

impl<S: Simd> Step<S, S::u64s> for Fields {
    #[inline(always)]
    fn step(&self, total: S::u64s, row: S::u64s, point: S::u64s) -> S::u64s {
        // Adding ones to a field's lower bits carries into its top bit unless they are all zero.
        let changed = row ^ point;
        total + ((((changed & self.rest) + self.rest) | changed) & self.tops).count_ones()
    }
}

impl Fields {
    pub(crate) fn new(width: usize) -> Self {
        let bottoms = (0..64 / width).fold(0u64, |bits, field| bits | 1 << (field * width));
        let tops = bottoms << (width - 1);
        Self { width, tops, rest: tops - bottoms }
    }

    pub(crate) fn per_word(self) -> usize {
        64 / self.width
    }

    /// The number of fields in which two rows of words differ.
    pub(crate) fn count(self, row: &[u64], point: &[u64]) -> f64 {
        let differing = |changed: u64| (((changed & self.rest) + self.rest) | changed) & self.tops;
        let counts = row.iter().zip(point).map(|(a, b)| u64::from(differing(a ^ b).count_ones()));
        dispatch!(_ => counts.sum::<u64>()) as f64
    }

    /// Writes the count of row `i` (of row-major `rows`) and point `j` to `out[i * stride + j]`.
    pub(crate) fn fill(self, rows: &[u64], block: Block<u64>, out: &mut [f64], stride: usize) {
        if self.width == 1 {
            dispatch!(simd => fill(simd, &SingleBits, rows, block, out, stride))
        } else {
            dispatch!(simd => fill(simd, &self, rows, block, out, stride))
        }
    }
}

#[inline(always)]
fn fill<S: Simd>(
    simd: S,
    step: &impl Step<S, S::u64s>,
    rows: &[u64],
    block: Block<u64>,
    out: &mut [f64],
    stride: usize,
) {
    // A count written into the mantissa of 2^52 converts without an instruction that AVX2 lacks.
    const SHIFT: f64 = (1u64 << 52) as f64;
    tile(
        simd,
        step,
        rows.len() / block.dims,
        #[inline(always)]
        |i| &rows[i * block.dims..],
        block,
        #[inline(always)]
        |i, j, counts: S::u64s| {
            let counts = S::f64s::from_bits(counts | SHIFT.to_bits()) - SHIFT;
            store_partial(counts, &mut out[i * stride + j..i * stride + block.width]);
        },
    );
}
