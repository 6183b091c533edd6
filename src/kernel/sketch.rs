//! The coarse filter: rounded copies of rows that give proven bounds on Euclidean distances.
//!
//! A row `x` is centred, scaled and rounded to `q`, in float32 or to integers with one scale a row.
//! By the triangle inequality `|d(x, y) - d(qx, qy)| <= |x - qx| + |y - qy|`; each term is that
//! row's *slack*. `d(qx, qy)²` comes from an inner product, with the squared norms shrunk by more
//! than float32 arithmetic can err. Whatever the bound cannot rule out must be rechecked exactly.

use std::ops::RangeInclusive;

#[cfg(target_arch = "x86_64")]
use fearless_simd::Level;
use fearless_simd::prelude::*;

use super::rounded_products::{Product, dispatch_product};
use super::tile::{load, tile};
use super::{BLOCK, Block, dispatch, largest_magnitude, level};
use crate::bits;

/// Covers the few float32 roundings in comparing a bound with a radius.
const ROUND_UP: f64 = 1.0 + 1e-6;
/// In a frame's units, slack that covers float32 underflow.
const LEAST_SLACK: f64 = 1e-15;
/// In a frame's units, the magnitude past which float32 squares could overflow.
const LARGEST_VALUE: f64 = 1e15;
/// Flips four signed bytes to the unsigned ones, 128 higher, that the processor wants on one side.
const UNSIGNED: u32 = 0x8080_8080;
/// The most 16-bit steps in one value, and in a vector's length, whose square must fit an `i32`.
pub(super) const VALUE_STEPS: f32 = 32767.0;
pub(super) const LENGTH_STEPS: f32 = 46000.0;
/// Fewer columns gain little from 16 bits, and have neighbours too close for them. With more,
/// rounding could lengthen a vector past what an `i32` holds.
pub(super) const SHORT_DIMS: RangeInclusive<usize> = 5..=1 << 14;
/// Fewer columns gain little from 7 bits, and with more they are too coarse to rule anything out.
#[cfg(target_arch = "x86_64")]
const NARROW_DIMS: RangeInclusive<usize> = 12..=2048;
/// Adding this leaves the nearest integer in the low bits, which vectorises where `as` does not.
pub(super) const SHIFT: f64 = (3u64 << 51) as f64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(crate) enum Precision {
    Float32,
    /// Twice the rate of float32 under AVX2, with a slack near 0.01%.
    Int16,
    /// Twice that again. Its sums must fit 16 bits, so the slack grows with the columns: 1% at 64,
    /// and 2% at 384.
    Int7,
    /// Four times the rate of float32, with a slack near 1% of a row's distance from the centre.
    Int8,
}

impl Precision {
    /// Those that this processor has for rows of `dims` values, from the fastest to float32.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    pub(crate) fn ladder(dims: usize) -> &'static [Self] {
        match level() {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) if dims * 127 * 127 < i32::MAX as usize => {
                &[Self::Int8, Self::Float32]
            }
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) if NARROW_DIMS.contains(&dims) => {
                &[Self::Int7, Self::Int16, Self::Float32]
            }
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) if SHORT_DIMS.contains(&dims) => &[Self::Int16, Self::Float32],
            _ => &[Self::Float32],
        }
    }

    /// The fastest whose slack is at most about 1%, however long the rows are.
    pub(crate) fn fastest_fine(dims: usize) -> Self {
        Self::ladder(dims).iter().copied().find(|&step| step != Self::Int7).unwrap_or(Self::Float32)
    }

    /// The 32-bit words that hold a rounded row.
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

/// The origin, unit and precision that sketches must share to be compared. Any choice is correct;
/// a central origin and a typical unit make the bounds tight.
#[derive(Debug, Clone)]
pub(crate) struct Frame {
    pub(crate) precision: Precision,
    pub(crate) center: Vec<f64>,
    /// What lengths are multiplied by.
    pub(crate) zoom: f64,
}

/// What the bound needs of a rounded row besides its words, in the frame's units.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Terms {
    /// The squared norm, shrunk by [`Precision::relative_error`].
    pub(crate) norm: f32,
    pub(crate) slack: f32,
    /// The length of one integer step; 1 for float32.
    pub(crate) scale: f32,
    /// What the block's unsigned bytes add to this row's inner products, or to both of their halves.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub(crate) offset: i32,
}

/// The [`Terms`] of a block's points.
#[derive(Clone)]
#[repr(align(64))]
pub(crate) struct BlockTerms {
    pub(crate) norms: [f32; BLOCK],
    pub(crate) slacks: [f32; BLOCK],
    pub(crate) scales: [f32; BLOCK],
}

impl BlockTerms {
    pub(crate) const ZERO: Self =
        Self { norms: [0.0; BLOCK], slacks: [0.0; BLOCK], scales: [0.0; BLOCK] };

    pub(crate) fn set(&mut self, lane: usize, terms: Terms) {
        (self.norms[lane], self.slacks[lane]) = (terms.norm, terms.slack);
        self.scales[lane] = terms.scale;
    }
}

impl Frame {
    /// A frame around the middle of a row-major sample, which a few outliers cannot move.
    pub(crate) fn around(sample: &[f64], dims: usize, precision: Precision) -> Self {
        let center = middle(sample.to_vec(), dims);
        let mut offsets = vec![0.0; dims];
        let reach = |row: &[f64]| {
            offsets.iter_mut().zip(row.iter().zip(&center)).for_each(|(out, (x, c))| *out = x - c);
            largest_magnitude(&offsets)
        };
        let typical = middle(sample.chunks_exact(dims).map(reach).collect(), 1)[0];
        Self { precision, center, zoom: if typical > 1e-120 { 1.0 / typical } else { 1.0 } }
    }

    /// A distance in the frame's units, rounded up.
    pub(crate) fn radius(&self, distance: f64) -> f32 {
        (distance * self.zoom * ROUND_UP) as f32
    }

    /// Rounds a row into `words`, using the row itself as scratch.
    pub(crate) fn round(&self, row: &mut [f64], words: &mut [u32]) -> Terms {
        dispatch!(_ => {
            row.iter_mut().zip(&self.center).for_each(|(x, center)| *x = (*x - center) * self.zoom);
            let largest = largest_magnitude(row);
            if largest > LARGEST_VALUE {
                words.fill(0);
                return Terms { slack: f32::INFINITY, ..Terms::default() };
            }
            let (scale, offset, [norm, error]) = match self.precision {
                Precision::Float32 => {
                    words.iter_mut().zip(&*row).for_each(|(word, &x)| *word = (x as f32).to_bits());
                    (1.0, 0, squares(row, #[inline(always)] |x| f64::from(x as f32)))
                }
                Precision::Int16 => round_to_shorts(row, largest, words),
                Precision::Int7 => round_to_narrow_bytes(row, largest, words),
                Precision::Int8 => round_to_bytes(row, (largest.max(LEAST_SLACK) / 127.0) as f32, words),
            };
            let shrink = (1.0 - self.precision.relative_error(row.len())).max(0.0);
            // The second term covers the rounding in centring and in the exact key.
            let slack = (error.sqrt() + 1e-10 * norm.sqrt() + LEAST_SLACK) * ROUND_UP;
            Terms { norm: (norm * shrink) as f32, slack: slack as f32, scale, offset }
        })
    }
}

/// For each column, a median of medians of three. Unlike the true median it needs no branches.
fn middle(mut rows: Vec<f64>, dims: usize) -> Vec<f64> {
    let order = |a: f64, b: f64| if a < b { (a, b) } else { (b, a) };
    while rows.len() >= 3 * dims {
        let third = rows.len() / dims / 3 * dims;
        let (first, rest) = rows.split_at_mut(third);
        dispatch!(_ => for ((a, &b), &c) in first.iter_mut().zip(&*rest).zip(&rest[third..]) {
            let (low, high) = order(*a, b);
            *a = order(low, order(high, c).0).1;
        });
        rows.drain(third..3 * third);
    }
    rows[..dims].to_vec()
}

#[inline(always)]
fn round_to_shorts(row: &[f64], largest: f64, words: &mut [u32]) -> (f32, i32, [f64; 2]) {
    let length = squares(
        row,
        #[inline(always)]
        |x| x,
    )[0]
    .sqrt();
    let scale = (largest.max(LEAST_SLACK) as f32 / VALUE_STEPS).max(length as f32 / LENGTH_STEPS);
    let (step, inverse) = (f64::from(scale), 1.0 / f64::from(scale));
    let short = |x: f64| (x * inverse + SHIFT).to_bits() as u32 & 0xffff;
    // Any pairing gives the same products, and this one needs no shuffles.
    let (low, high) = row.split_at(words.len());
    words.iter_mut().zip(low).for_each(|(word, &x)| *word = short(x));
    words.iter_mut().zip(high).for_each(|(word, &x)| *word |= short(x) << 16);
    (
        scale,
        0,
        squares(
            row,
            #[inline(always)]
            |x| (x * inverse + SHIFT - SHIFT) * step,
        ),
    )
}

#[inline(always)]
fn round_to_bytes(row: &[f64], scale: f32, words: &mut [u32]) -> (f32, i32, [f64; 2]) {
    let (step, inverse) = (f64::from(scale), 1.0 / f64::from(scale));
    let mut sum = 0;
    for (words, row) in words.chunks_mut(BLOCK / 4).zip(row.chunks(BLOCK)) {
        let mut bytes = [0u8; BLOCK];
        bytes
            .iter_mut()
            .zip(row)
            .for_each(|(byte, x)| *byte = (x * inverse + SHIFT).to_bits() as u8);
        sum += bytes.iter().map(|&byte| i32::from(byte as i8)).sum::<i32>();
        for (word, bytes) in words.iter_mut().zip(bytes.as_chunks().0) {
            *word = u32::from_le_bytes(*bytes);
        }
    }
    let sums = squares(
        row,
        #[inline(always)]
        |x| (x * inverse + SHIFT - SHIFT) * step,
    );
    (scale, sum.wrapping_mul(128), sums)
}

/// The low halves of the words make one 16-bit sum, and the high halves another. Neither can
/// overflow while the values in it make a vector of at most 181 steps.
#[inline(always)]
fn round_to_narrow_bytes(row: &[f64], largest: f64, words: &mut [u32]) -> (f32, i32, [f64; 2]) {
    let (chunks, rest) = row.as_chunks::<8>();
    let (mut lanes, mut halves) = ([0.0; 8], [0.0f64; 2]);
    for chunk in chunks {
        lanes.iter_mut().zip(chunk).for_each(|(lane, x)| *lane += x * x);
    }
    lanes.iter_mut().zip(rest).for_each(|(lane, x)| *lane += x * x);
    lanes.iter().enumerate().for_each(|(at, lane)| halves[at / 2 % 2] += lane);
    // Rounding lengthens a half by at most half a step in each of its values.
    let steps = 180.9 - 0.5 * ((row.len() / 2 + 2) as f64).sqrt();
    let scale = (largest.max(LEAST_SLACK) / 63.0).max(halves[0].max(halves[1]).sqrt() / steps);
    let (scale, _, sums) = round_to_bytes(row, scale as f32, words);
    let sum_from = |byte: u32| {
        let pair = |word: &u32| {
            i32::from((word >> (8 * byte)) as i8) + i32::from((word >> (8 * byte + 8)) as i8)
        };
        64 * words.iter().map(pair).sum::<i32>()
    };
    (scale, (sum_from(0) & 0xffff) | sum_from(2) << 16, sums)
}

/// The summed squares of the rounded values, and of their errors.
#[inline(always)]
fn squares(row: &[f64], round: impl Fn(f64) -> f64) -> [f64; 2] {
    let (chunks, rest) = row.as_chunks::<8>();
    let mut last = [0.0; 8];
    last[..rest.len()].copy_from_slice(rest);
    let (mut norms, mut errors) = ([0.0; 8], [0.0; 8]);
    for chunk in chunks.iter().chain([&last]) {
        for lane in 0..8 {
            let rounded = round(chunk[lane]);
            norms[lane] += rounded * rounded;
            errors[lane] += (chunk[lane] - rounded) * (chunk[lane] - rounded);
        }
    }
    [norms.iter().sum(), errors.iter().sum()]
}

/// Calls `sink(i, j, bounds)` with lower bounds on the squared distances between rounded row `i`
/// and the rounded points from `j` on. Both closures must be `#[inline(always)]`.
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
            let products = product.finish(total, row, load(simd, &terms.scales[j..]));
            let norms = load::<S, S::f32s>(simd, &terms.norms[j..]) + row.norm;
            sink(i, j, products.mul_add(-2.0 * row.scale, norms));
        },
    );
}

/// Sets `masks[i]` to the points that may lie within `radii[i]` (see [`Frame::radius`]) of row `i`.
pub(crate) fn candidates(
    precision: Precision,
    (words, terms): (&[u32], &[Terms]),
    radii: &[f32],
    points: (Block<u32>, &BlockTerms),
    masks: &mut [u64],
) {
    #[inline(always)]
    fn sweep<S: Simd>(
        simd: S,
        product: &impl Product<S>,
        (words, terms): (&[u32], &[Terms]),
        radii: &[f32],
        points: (Block<u32>, &BlockTerms),
        masks: &mut [u64],
    ) {
        let (radii, masks) = (&radii[..terms.len()], &mut masks[..terms.len()]);
        let (block, slacks) = (points.0, &points.1.slacks);
        for (group, masks) in masks.chunks_mut(BLOCK).enumerate() {
            let first = group * BLOCK;
            let (terms, words) = (&terms[first..][..masks.len()], &words[first * block.dims..]);
            let mut reaches = [0.0; BLOCK];
            for ((reach, radius), terms) in reaches.iter_mut().zip(&radii[first..]).zip(terms) {
                *reach = radius + terms.slack;
            }
            // A piece for each vector of points spares every comparison a shift and an update.
            let mut pieces = [[0u16; BLOCK]; BLOCK / 4];
            lower_bounds(
                simd,
                product,
                terms,
                #[inline(always)]
                |i| &words[i * block.dims..],
                points,
                #[inline(always)]
                |i, j, bounds| {
                    let (i, vector) = (i % BLOCK, j % BLOCK / S::f32s::LEN);
                    let reach =
                        load::<S, S::f32s>(simd, &slacks[vector * S::f32s::LEN..]) + reaches[i];
                    pieces[vector][i] = bounds.simd_le(reach * reach).to_bitmask() as u16;
                },
            );
            for (i, mask) in masks.iter_mut().enumerate().take(BLOCK) {
                let piece = |vector: usize| u64::from(pieces[vector][i]) << (vector * S::f32s::LEN);
                *mask =
                    (0..BLOCK / S::f32s::LEN).map(piece).sum::<u64>() & bits::lowest(block.width);
            }
        }
    }
    dispatch_product!(precision, simd, product => {
        sweep(simd, product, (words, terms), radii, points, masks)
    })
}
