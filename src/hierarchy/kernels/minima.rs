//! The least values of rows.

use fearless_simd::prelude::*;

use crate::kernel::dispatch;
use crate::kernel::larger;
use crate::kernel::tile::load;

/// The least of some values, each raised to its mask.
#[inline(always)]
fn least<S: Simd>(simd: S, values: &[f64], masks: &[f64]) -> f64 {
    let step = 2 * S::f64s::LEN;
    let (values, masks) = (values.chunks_exact(step), masks.chunks_exact(step));
    let rest = values.remainder().iter().zip(masks.remainder());
    let mut lows = [S::f64s::splat(simd, f64::INFINITY); 2];
    for (values, masks) in values.zip(masks) {
        for (half, low) in lows.iter_mut().enumerate() {
            let at = half * S::f64s::LEN;
            *low = low.min(
                load::<S, S::f64s>(simd, &values[at..]).max(load::<S, S::f64s>(simd, &masks[at..])),
            );
        }
    }
    let low = lows[0].min(lows[1]).reduce_min();
    rest.fold(low, |low, (&value, &mask)| low.min(larger(value, mask)))
}

/// The positions of the `count` least values. A mask of 0 shows a value, and infinity hides it.
pub(crate) fn lowest_few(values: &[f64], masks: &[f64], count: usize) -> Vec<usize> {
    const PART: usize = 32;
    let (mut kept, mut limit) =
        (Vec::<(u64, usize)>::with_capacity(2 * count + PART), f64::INFINITY);
    dispatch!(simd => for (part, (values, masks)) in values.chunks(PART).zip(masks.chunks(PART)).enumerate() {
        if least(simd, values, masks) >= limit {
            continue;
        }
        for (at, (&value, &mask)) in values.iter().zip(masks).enumerate() {
            if larger(value, mask) < limit {
                kept.push((larger(value, mask).to_bits(), part * PART + at));
            }
        }
        if kept.len() > 2 * count {
            limit = f64::from_bits(kept.select_nth_unstable(count).1.0);
            kept.truncate(count);
        }
    });
    kept.sort_unstable();
    kept.iter().take(count).map(|&(_, at)| at).collect()
}

/// The lane of the least score, if that is finite and at most `limit`.
#[inline(always)]
pub(crate) fn lowest_within<S: Simd, const N: usize>(
    simd: S,
    scores: &[f64; N],
    limit: f64,
) -> Option<usize> {
    let mut low = S::f64s::splat(simd, f64::INFINITY);
    for scores in scores.chunks_exact(S::f64s::LEN) {
        low = low.min(S::f64s::from_slice(simd, scores));
    }
    if low.simd_le(limit).to_bitmask() == 0 {
        return None;
    }
    let (low, mut lanes) = (low.reduce_min(), 0);
    for (vector, scores) in scores.chunks_exact(S::f64s::LEN).enumerate() {
        lanes |=
            S::f64s::from_slice(simd, scores).simd_eq(low).to_bitmask() << (vector * S::f64s::LEN);
    }
    // A NaN from changed input can hide the least, and callers mark spent lanes with infinity.
    (lanes != 0 && low <= limit.min(f64::MAX)).then_some(lanes.trailing_zeros() as usize)
}
