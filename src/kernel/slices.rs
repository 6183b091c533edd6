//! Sweeps over one slice: ranges, comparisons and partitions.

use fearless_simd::prelude::*;

use super::exp::each;
use super::tile::load;
use super::{BLOCK, dispatch};
use crate::{Float, bits};

/// The largest magnitude, or NaN if any value is NaN.
pub(crate) fn largest_magnitude<T: Float>(values: &[T]) -> f64 {
    /// Magnitudes order as their bits do, with NaN on top.
    #[inline(always)]
    fn largest_bits<T: Float>(values: &[T]) -> u64 {
        values.iter().map(|value| value.to_f64().abs().to_bits()).fold(0, u64::max)
    }
    #[inline(always)]
    fn sweep<S: Simd, T: Float, V: SimdFloat<S, Element = T>>(simd: S, values: &[T]) -> f64 {
        let zero = V::splat(simd, T::default());
        let (mut highs, mut is_sound) = ([zero; 2], zero.simd_eq(zero));
        let parts = values.chunks_exact(2 * V::LEN);
        let rest = largest_bits(parts.remainder());
        for part in parts {
            let (a, b): (V, V) = (load(simd, part), load(simd, &part[V::LEN..]));
            highs = [highs[0].max(a.abs()), highs[1].max(b.abs())];
            is_sound &= a.simd_eq(a) & b.simd_eq(b);
        }
        let largest = if is_sound.all_true() {
            highs[0].max(highs[1]).reduce_max().to_f64()
        } else {
            f64::NAN
        };
        f64::from_bits(largest.abs().to_bits().max(rest))
    }
    if values.len() < 16 {
        return f64::from_bits(largest_bits(values));
    }
    dispatch!(simd => sweep::<_, T, T::Native<_>>(simd, values))
}

/// The least and the greatest of some values, of which there must be at least one.
#[inline(always)]
pub(crate) fn extent<S: Simd>(simd: S, values: &[f64]) -> (f64, f64) {
    let Some(last) = values.len().checked_sub(S::f64s::LEN) else {
        return values.iter().fold((values[0], values[0]), |(low, high), &value| {
            (if value < low { value } else { low }, if value > high { value } else { high })
        });
    };
    let mut low: S::f64s = load(simd, &values[last..]);
    let mut high = low;
    for chunk in values.chunks_exact(S::f64s::LEN) {
        let vector = S::f64s::from_slice(simd, chunk);
        (low, high) = (low.min(vector), high.max(vector));
    }
    (low.reduce_min(), high.reduce_max())
}

/// Sets one bit of `marks` for each value below the pivot, and returns their number.
#[inline(always)]
pub(crate) fn mark_below<S: Simd>(simd: S, values: &[f64], pivot: f64, marks: &mut [u64]) -> usize {
    let mut count = 0;
    for (mark, values) in marks.iter_mut().zip(values.chunks(BLOCK)) {
        let whole = values.len() / S::f64s::LEN * S::f64s::LEN;
        *mark = 0;
        for first in (0..whole).step_by(S::f64s::LEN) {
            let vector: S::f64s = load(simd, &values[first..]);
            *mark |= vector.simd_lt(pivot).to_bitmask() << first;
        }
        for (at, &value) in values.iter().enumerate().skip(whole) {
            *mark |= u64::from(value < pivot) << at;
        }
        count += mark.count_ones() as usize;
    }
    count
}

/// An element type that [`partition_column`] can move.
pub(crate) trait Lane: Copy {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;
}

impl Lane for f64 {
    type Vector<S: Simd> = S::f64s;
}

impl Lane for u32 {
    type Vector<S: Simd> = S::u32s;
}

/// Moves the marked values to the front, keeping the order on both sides. `spare` needs room for
/// the unmarked ones and one more vector.
pub(crate) fn partition_column<T: Lane>(values: &mut [T], marks: &[u64], spare: &mut [T]) {
    #[inline(always)]
    fn sweep<S: Simd, T: Lane>(simd: S, values: &mut [T], marks: &[u64], spare: &mut [T]) {
        partition::<S, T::Vector<S>>(simd, values, marks, spare);
    }
    dispatch!(simd => sweep(simd, values, marks, spare))
}

#[inline(always)]
fn partition<S: Simd, V: SimdBase<S>>(
    simd: S,
    values: &mut [V::Element],
    marks: &[u64],
    spare: &mut [V::Element],
) {
    let whole = values.len() / V::LEN * V::LEN;
    let (mut front, mut back) = (0, 0);
    for first in (0..whole).step_by(V::LEN) {
        let marked = marks[first / BLOCK] >> (first % BLOCK) & bits::lowest(V::LEN);
        let mask = V::Mask::from_bitmask(simd, marked);
        let vector: V = load(simd, &values[first..]);
        // The front never passes the values just read, so its unused lanes overwrite nothing.
        vector.compress(mask).store_slice(&mut values[front..front + V::LEN]);
        vector.compress(!mask).store_slice(&mut spare[back..back + V::LEN]);
        front += marked.count_ones() as usize;
        back += V::LEN - marked.count_ones() as usize;
    }
    for at in whole..values.len() {
        let marked = (marks[at / BLOCK] >> (at % BLOCK) & 1) as usize;
        let value = values[at];
        (values[front], spare[back]) = (value, value);
        (front, back) = (front + marked, back + 1 - marked);
    }
    values[front..].copy_from_slice(&spare[..back]);
}

/// The positions that hold `wanted`.
pub(crate) fn equal_to(values: &[u32; BLOCK], wanted: u32) -> u64 {
    #[inline(always)]
    fn sweep<S: Simd>(simd: S, values: &[u32; BLOCK], wanted: u32) -> u64 {
        let mut mask = 0;
        for first in (0..BLOCK).step_by(S::u32s::LEN) {
            let vector: S::u32s = load(simd, &values[first..]);
            mask |= vector.simd_eq(wanted).to_bitmask() << first;
        }
        mask
    }
    dispatch!(simd => sweep(simd, values, wanted))
}

/// The positions, among at most 64, that hold at most `limit`.
pub(crate) fn at_most(values: &[f64], limit: f64) -> u64 {
    let mut mark = [0];
    dispatch!(simd => mark_below(simd, values, limit.next_up(), &mut mark));
    mark[0]
}

/// The positions of the masks that are not empty.
pub(crate) fn nonzero(masks: &[u64; BLOCK]) -> u64 {
    #[inline(always)]
    fn sweep<S: Simd>(simd: S, masks: &[u64; BLOCK]) -> u64 {
        let mut nonzero = 0;
        for first in (0..BLOCK).step_by(S::u64s::LEN) {
            let vector: S::u64s = load(simd, &masks[first..]);
            nonzero |= vector.simd_ne(0).to_bitmask() << first;
        }
        nonzero
    }
    dispatch!(simd => sweep(simd, masks))
}

/// The first position of the least value, and that value.
pub(crate) fn first_least(values: &[f64]) -> (usize, f64) {
    first_least_sum([values])
}

/// [`first_least`] among the sums of equally long slices.
pub(crate) fn first_least_sum<const N: usize>(terms: [&[f64]; N]) -> (usize, f64) {
    #[inline(always)]
    fn sweep<S: Simd, const N: usize>(simd: S, terms: [&[f64]; N]) -> (usize, f64) {
        let values = terms[0];
        let Some(last) = values.len().checked_sub(2 * S::f64s::LEN) else {
            let sums = (0..values.len()).map(|at| terms.iter().map(|term| term[at]).sum::<f64>());
            let lower = |best: (usize, f64), (at, x)| if x < best.1 { (at, x) } else { best };
            return sums.enumerate().fold((0, f64::INFINITY), lower);
        };
        // The last step overlaps the one before, which spares a loop over the remainder.
        let (len, steps) = (S::f64s::LEN, 0..values.len().div_ceil(2 * S::f64s::LEN));
        let (far, lanes) = (
            S::f64s::splat(simd, f64::INFINITY),
            S::f64s::from_fn(
                simd,
                #[inline(always)]
                |lane| lane as f64,
            ),
        );
        let (mut lows, mut firsts) = ([far; 2], [S::f64s::splat(simd, 0.0); 2]);
        for first in steps.map(|step| (2 * len * step).min(last)) {
            let (parts, first) = (
                each!(terms, i => &terms[i][first..first + 2 * len]),
                S::f64s::splat(simd, first as i64 as f64),
            );
            for v in 0..2 {
                let mut next: S::f64s = load(simd, &parts[0][v * len..]);
                for part in &parts[1..] {
                    next += load::<S, S::f64s>(simd, &part[v * len..]);
                }
                firsts[v] = next.simd_lt(lows[v]).select(first, firsts[v]);
                lows[v] = next.min(lows[v]);
            }
        }
        let least = lows[0].min(lows[1]).reduce_min();
        let low = lows[0].simd_eq(least).select(firsts[0] + lanes, far);
        let high = lows[1].simd_eq(least).select(firsts[1] + lanes + len as f64, far);
        // A NaN can leave no lane equal.
        ((low.min(high).reduce_min() as usize).min(values.len() - 1), least)
    }
    dispatch!(simd => sweep(simd, terms))
}
