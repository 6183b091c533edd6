//! Finding the nearest centres of a block of rows, with the rows in the lanes.
//!
//! Rows and centres are quantised by a [`BlockQuantizer`], [`Pairs`] bounds their distances, and a
//! [`BlockAssignment`] finds the rows that those bounds settle. The others go to
//! [`squared_distance`], which defines "nearest".

mod assignment;
mod estimates;
pub(crate) mod mixed;
mod quantizer;
pub(crate) mod residuals;
pub(crate) mod sparse;
#[cfg(test)]
mod tests;
pub(crate) mod transfers;

pub(crate) use assignment::{BlockAssignment, narrow_gaps, saving};
pub(crate) use estimates::Pairs;
use fearless_simd::{f64x8, prelude::*};
pub(crate) use quantizer::{BlockQuantizer, BlockScale, QuantizedCenters};

use super::exp::each;
use super::tile::load;
use super::{BLOCK, PADDING, dispatch};

/// A value for each row of a block.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Lanes<T>(pub(crate) [T; BLOCK]);

impl<T: Copy + Default> Default for Lanes<T> {
    fn default() -> Self {
        Self([T::default(); BLOCK])
    }
}

impl Lanes<i32> {
    #[inline(always)]
    fn flatten(columns: &[Self]) -> &[i32] {
        const { assert!(size_of::<Self>() == BLOCK * size_of::<i32>()) };
        // SAFETY: a column is its array and has no padding, as asserted.
        unsafe { std::slice::from_raw_parts(columns.as_ptr().cast(), columns.len() * BLOCK) }
    }

    /// Views a buffer that starts on a cache line as columns.
    pub(crate) fn columns(words: &[i32]) -> &[Self] {
        // SAFETY: a column is an array of `i32`, for which any bits are valid.
        unsafe { words.align_to().1 }
    }

    /// See [`Self::columns`].
    pub(crate) fn columns_mut(words: &mut [i32]) -> &mut [Self] {
        // SAFETY: as in `columns`.
        unsafe { words.align_to_mut().1 }
    }
}

/// The squared distance, summed in eight lanes: the same bits on every instruction set.
#[inline(always)]
pub(crate) fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut total = 0.0;
    if !a_chunks.is_empty() {
        let mut lanes = [0.0; 8];
        for (a, b) in a_chunks.iter().zip(b_chunks) {
            for lane in 0..8 {
                lanes[lane] += (a[lane] - b[lane]) * (a[lane] - b[lane]);
            }
        }
        total = sum_lanes(lanes);
    }
    a_rest.iter().zip(b_rest).fold(total, |total, (a, b)| total + (a - b) * (a - b))
}

/// [`squared_distance`] to several points at once, so that no addition waits for the last.
#[inline(always)]
pub(crate) fn squared_distances<S: Simd, const N: usize>(
    simd: S,
    row: &[f64],
    points: [&[f64]; N],
) -> [f64; N] {
    let (chunks, rest) = row.as_chunks::<8>();
    let point_chunks = each!([chunks; N], p => &points[p].as_chunks::<8>().0[..chunks.len()]);
    let mut lanes = [f64x8::splat(simd, 0.0); N];
    for (at, chunk) in chunks.iter().enumerate() {
        let values = f64x8::from_slice(simd, chunk);
        for p in 0..N {
            let difference = values - f64x8::from_slice(simd, &point_chunks[p][at]);
            lanes[p] += difference * difference;
        }
    }
    each!([0.0; N], p => {
        let mut total = if chunks.is_empty() { 0.0 } else { sum_lanes(lanes[p].into()) };
        for (a, b) in rest.iter().zip(&points[p][8 * chunks.len()..]) {
            total += (a - b) * (a - b);
        }
        total
    })
}

#[inline(always)]
pub(crate) fn sum_lanes(x: [f64; 8]) -> f64 {
    ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]))
}

/// Adds `weight * (row - anchor)` to `sums`, and returns the squared length of `row - anchor`.
#[inline(always)]
pub(crate) fn add_offset<S: Simd>(
    simd: S,
    sums: &mut [f64],
    row: &[f64],
    anchor: &[f64],
    weight: f64,
) -> f64 {
    let (sums, anchor) = (&mut sums[..row.len()], &anchor[..row.len()]);
    let whole = row.len() / S::f64s::LEN * S::f64s::LEN;
    let mut total = 0.0;
    if whole > 0 {
        let mut squares = S::f64s::splat(simd, 0.0);
        for at in (0..whole).step_by(S::f64s::LEN) {
            let offset =
                load::<S, S::f64s>(simd, &row[at..]) - load::<S, S::f64s>(simd, &anchor[at..]);
            let sum = offset.mul_add(weight, load::<S, S::f64s>(simd, &sums[at..]));
            sum.store_slice(&mut sums[at..at + S::f64s::LEN]);
            squares = offset.mul_add(offset, squares);
        }
        total = squares.reduce_sum();
    }
    for at in whole..row.len() {
        let offset = row[at] - anchor[at];
        sums[at] += weight * offset;
        total += offset * offset;
    }
    total
}

/// Where some values lie in memory, whatever their type.
#[derive(Clone, Copy, Default)]
pub(crate) struct Span {
    start: usize,
    len: usize,
}

impl Span {
    #[inline(always)]
    pub(crate) fn of<T>(values: &[T]) -> Self {
        Self { start: values.as_ptr().addr(), len: size_of_val(values) }
    }

    /// No values, from a place that may be out of bounds.
    #[inline(always)]
    pub(crate) fn at<T>(values: &[T], place: usize) -> Self {
        Self { start: values.as_ptr().wrapping_add(place).addr(), len: 0 }
    }

    /// These values and those that follow, `count` times as many in all.
    #[inline(always)]
    pub(crate) fn repeated(self, count: usize) -> Self {
        Self { len: self.len * count, ..self }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len
    }

    /// The most cache lines that the values can touch.
    #[inline(always)]
    fn lines(&self) -> usize {
        (self.len + 63).div_ceil(64)
    }

    /// Asks for the first cache lines, after which the processor keeps ahead itself.
    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        self.prefetch_lines(0, self.lines().min(33));
    }

    /// Asks for `count` cache lines however short the values are, which takes no branch.
    #[inline(always)]
    pub(crate) fn prefetch_start(&self, count: usize) {
        Self { len: 64 * count, ..*self }.prefetch_lines(0, count);
    }

    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    fn prefetch_lines(&self, first: usize, count: usize) {
        #[cfg(target_arch = "x86_64")]
        for line in first..self.lines().min(first + count) {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            let address = std::ptr::without_provenance(self.start + 64 * line);
            // SAFETY: a prefetch never faults, and every x86-64 processor has the instruction.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address) };
        }
    }
}

/// See [`Span::prefetch`].
#[inline(always)]
pub(crate) fn prefetch<T>(values: &[T]) {
    Span::of(values).prefetch();
}

/// Transposes as many rows as a vector has lanes. Each of the first vectors holds `PER` rows.
#[inline(always)]
fn transposed<S: Simd, const PER: usize>(square: [S::f32s; PADDING]) -> [S::f32s; PADDING] {
    #[inline(always)]
    fn shuffle<S: Simd, const PER: usize>(square: [S::f32s; PADDING]) -> [S::f32s; PADDING] {
        let (half, mut shuffled) = (S::f32s::LEN / PER / 2, square);
        for pair in 0..half {
            (shuffled[2 * pair], shuffled[2 * pair + 1]) =
                square[pair].interleave(square[pair + half]);
        }
        shuffled
    }
    // One round for each halving of the lanes, spelt out so that all stays in registers.
    let square = shuffle::<S, PER>(shuffle::<S, PER>(square));
    let square = if S::f32s::LEN >= 8 { shuffle::<S, PER>(square) } else { square };
    if S::f32s::LEN >= 16 { shuffle::<S, PER>(square) } else { square }
}

/// The positions, among at most 64, at which two lists differ.
pub(crate) fn differing(a: &[u32], b: &[u32]) -> u64 {
    #[inline(always)]
    fn sweep<S: Simd>(simd: S, a: &[u32], b: &[u32]) -> u64 {
        let whole = a.len() / S::u32s::LEN * S::u32s::LEN;
        let mut mask = 0;
        for first in (0..whole).step_by(S::u32s::LEN) {
            let (a, b): (S::u32s, S::u32s) = (load(simd, &a[first..]), load(simd, &b[first..]));
            mask |= (!a.simd_eq(b)).to_bitmask() << first;
        }
        (whole..a.len()).fold(mask, |mask, at| mask | u64::from(a[at] != b[at]) << at)
    }
    dispatch!(simd => sweep(simd, a, b))
}
