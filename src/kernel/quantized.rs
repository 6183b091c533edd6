//! The tile on quantised rows: lower bounds on their distances, from inner products.
//!
//! [`crate::quantize`] makes the rows, and explains the bound.

use fearless_simd::prelude::*;

use super::centers::prefetch;
use super::quantized_products::{Product, dispatch_product};
use super::tile::{load, tile};
use super::{BLOCK, Block};
use crate::bits;

/// Flips four signed bytes to the unsigned ones, 128 higher, that the processor wants on one side.
const UNSIGNED: u32 = 0x8080_8080;

/// The number type of a quantised row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(crate) enum Precision {
    Float32,
    /// Twice the rate of float32 under AVX2, with an error near 0.01%.
    Int16,
    /// Twice that again. Its sums must fit 16 bits, so the error grows with the columns: 1% at 64,
    /// and 2% at 384.
    Int7,
    /// Four times the rate of float32, with an error near 1% of a row's distance from the centre.
    Int8,
}

impl Precision {
    /// The 32-bit words that hold a quantised row.
    pub(crate) fn words(self, dims: usize) -> usize {
        match self {
            Self::Float32 => dims,
            Self::Int16 => dims.div_ceil(2),
            Self::Int7 | Self::Int8 => dims.div_ceil(4),
        }
    }

    /// A row's word as the points of a block must hold it.
    #[inline(always)]
    pub(crate) fn for_block(self, word: u32) -> u32 {
        match self {
            Self::Float32 | Self::Int16 => word,
            Self::Int7 => (word ^ UNSIGNED) - UNSIGNED / 2,
            Self::Int8 => word ^ UNSIGNED,
        }
    }

    /// The share of two squared norms by which float32 arithmetic can miss a squared distance.
    pub(crate) fn relative_error(self, dims: usize) -> f64 {
        let roundings = match self {
            Self::Float32 => dims / 2 + 8,
            Self::Int16 | Self::Int7 | Self::Int8 => 8,
        };
        roundings as f64 * f64::from(f32::EPSILON)
    }
}

/// What the bound needs of a quantised row besides its words, in scaled units.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Terms {
    /// The squared norm, shrunk by [`Precision::relative_error`].
    pub(crate) norm: f32,
    /// Bounds how far quantising moved the row.
    pub(crate) error: f32,
    /// The length of one integer step; 1 for float32.
    pub(crate) step: f32,
    /// What the block's unsigned bytes add to this row's inner products, or to both of their halves.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub(crate) offset: i32,
}

/// The [`Terms`] of a block's points.
#[derive(Clone)]
#[repr(align(64))]
pub(crate) struct BlockTerms {
    pub(crate) norms: [f32; BLOCK],
    pub(crate) errors: [f32; BLOCK],
    pub(crate) steps: [f32; BLOCK],
}

impl BlockTerms {
    pub(crate) const ZERO: Self =
        Self { norms: [0.0; BLOCK], errors: [0.0; BLOCK], steps: [0.0; BLOCK] };

    pub(crate) fn set(&mut self, lane: usize, terms: Terms) {
        (self.norms[lane], self.errors[lane]) = (terms.norm, terms.error);
        self.steps[lane] = terms.step;
    }
}

/// Calls `sink(i, j, bounds)` with lower bounds on the squared distances between quantised row `i`
/// and the quantised points from `j` on. Both closures must be `#[inline(always)]`.
#[inline(always)]
pub(crate) fn lower_bounds<'r, S: Simd>(
    simd: S,
    product: &impl Product<S>,
    row_terms: &[Terms],
    row_words: impl Fn(usize) -> &'r [u32],
    (block, terms): (Block<u32>, &BlockTerms),
    mut sink: impl FnMut(usize, usize, S::f32s),
) {
    tile(
        simd,
        product,
        row_terms.len(),
        row_words,
        block,
        #[inline(always)]
        |i, j, total| {
            // The remainder changes nothing, but shows the compiler that the loads are in bounds.
            let (row, j) = (&row_terms[i], j % BLOCK / S::f32s::LEN * S::f32s::LEN);
            let products = product.finish(total, row, load(simd, &terms.steps[j..]));
            let norms = load::<S, S::f32s>(simd, &terms.norms[j..]) + row.norm;
            sink(i, j, products.mul_add(-2.0 * row.step, norms));
        },
    );
}

/// What [`lower_bounds`] gave for one row and a block.
#[derive(Clone)]
#[repr(align(64))]
pub(crate) struct Bounds(pub(crate) [f32; BLOCK]);

/// For each of up to 64 rows, the points that may lie within its radius, in scaled units. With
/// `both_ways` the points' own radii count too, and the bounds of all such pairs are kept.
pub(crate) fn candidates(
    precision: Precision,
    rows: (&[u32], &[Terms]),
    radii: &[f32; BLOCK],
    points: (Block<u32>, &BlockTerms),
    both_ways: Option<(&[f32; BLOCK], &mut [Bounds])>,
) -> [u64; BLOCK] {
    #[inline(always)]
    fn sweep<S: Simd, const BOTH_WAYS: bool>(
        simd: S,
        product: &impl Product<S>,
        (words, terms): (&[u32], &[Terms]),
        radii: &[f32; BLOCK],
        (block, block_terms): (Block<u32>, &BlockTerms),
        (point_radii, kept): (&[f32; BLOCK], &mut [Bounds]),
    ) -> [u64; BLOCK] {
        let mut errors = [0.0; BLOCK];
        errors.iter_mut().zip(terms).for_each(|(error, terms)| *error = terms.error);
        let reaches: [f32; BLOCK] = std::array::from_fn(|i| radii[i] + errors[i]);
        // A piece for each vector of points spares every comparison a shift and an update.
        let mut pieces = [[0u16; BLOCK]; BLOCK / 4];
        lower_bounds(
            simd,
            product,
            terms,
            #[inline(always)]
            |i| &words[i * block.dims..],
            // A constant width lets the compiler unroll the tile. Panels are padded to it.
            (Block { width: BLOCK, stride: BLOCK, ..block }, block_terms),
            #[inline(always)]
            |i, j, bounds| {
                let (i, vector) = (i % BLOCK, j % BLOCK / S::f32s::LEN);
                let j = vector * S::f32s::LEN;
                let mut reach = S::f32s::splat(simd, reaches[i]);
                if BOTH_WAYS {
                    reach = reach.max(load::<S, S::f32s>(simd, &point_radii[j..]) + errors[i]);
                }
                reach += load::<S, S::f32s>(simd, &block_terms.errors[j..]);
                pieces[vector][i] = bounds.simd_le(reach * reach).to_bitmask() as u16;
                if BOTH_WAYS && pieces[vector][i] != 0 {
                    bounds.store_slice(&mut kept[i].0[j..j + S::f32s::LEN]);
                }
            },
        );
        let mut masks = [0; BLOCK];
        for (i, mask) in masks.iter_mut().enumerate() {
            let piece = |vector: usize| u64::from(pieces[vector][i]) << (vector * S::f32s::LEN);
            *mask = (0..BLOCK / S::f32s::LEN).map(piece).sum::<u64>() & bits::lowest(block.width);
        }
        masks
    }
    match both_ways {
        Some(both_ways) => dispatch_product!(precision, simd, product => {
            sweep::<_, true>(simd, product, rows, radii, points, both_ways)
        }),
        None => dispatch_product!(precision, simd, product => {
            sweep::<_, false>(simd, product, rows, radii, points, (radii, &mut []))
        }),
    }
}

/// Writes the squared distance of chosen quantised row `i`, of up to 64, and point `j` to
/// `out[i * stride + j]`, in whole vectors. Returns those that are at most the row's limit or the
/// point's. A pair has the same bits whichever of the two is the row.
pub(crate) fn estimate(
    precision: Precision,
    rows: (&[u32], &[Terms], &[u32]),
    points: (Block<u32>, &BlockTerms),
    limits: (&[f32; BLOCK], &[f32; BLOCK]),
    out: (&mut [f32], usize),
) -> [u64; BLOCK] {
    #[inline(always)]
    fn sweep<S: Simd>(
        simd: S,
        product: &impl Product<S>,
        (words, all_terms, chosen): (&[u32], &[Terms], &[u32]),
        (block, block_terms): (Block<u32>, &BlockTerms),
        (limits, point_limits): (&[f32; BLOCK], &[f32; BLOCK]),
        (out, stride): (&mut [f32], usize),
    ) -> [u64; BLOCK] {
        let (mut terms, mut masks) = ([Terms::default(); BLOCK], [0; BLOCK]);
        terms.iter_mut().zip(chosen).for_each(|(terms, &row)| *terms = all_terms[row as usize]);
        let words_of = |i: usize| {
            &words[chosen[i.min(chosen.len() - 1)] as usize * block.dims..][..block.dims]
        };
        tile(
            simd,
            product,
            chosen.len(),
            #[inline(always)]
            |i| {
                prefetch(words_of(i + 4));
                words_of(i)
            },
            Block { stride: BLOCK, ..block },
            #[inline(always)]
            |i, j, total| {
                let (i, j) = (i % BLOCK, j % BLOCK / S::f32s::LEN * S::f32s::LEN);
                let steps = load::<S, S::f32s>(simd, &block_terms.steps[j..]) * terms[i].step;
                let norms = load::<S, S::f32s>(simd, &block_terms.norms[j..]) + terms[i].norm;
                let key = product.finish(total, &terms[i], steps).mul_add(-2.0, norms);
                let limit = load::<S, S::f32s>(simd, &point_limits[j..]).max(limits[i]);
                masks[i] |= key.simd_le(limit).to_bitmask() << j;
                key.store_slice(&mut out[i * stride + j..][..S::f32s::LEN]);
            },
        );
        masks.map(|mask| mask & bits::lowest(block.width))
    }
    dispatch_product!(precision, simd, product => sweep(simd, product, rows, points, limits, out))
}
