//! Picking the least few of a row of values, with hardly a branch that depends on them.

use fearless_simd::{f32x16, prelude::*, u32x16};

use super::BLOCK;
use super::exp::each;
use super::tile::load;

/// The most values that [`order_few`] takes.
pub(crate) const FEW: usize = 32;
/// The largest `k` for which [`bound_on_kth`] is close.
pub(crate) const MOST_RANKED: usize = 40;

/// A close upper bound on the `k`th least of whole blocks of values: the `k`th least among the minima
/// of their lanes. It is at most `f32::MAX`.
#[inline(always)]
pub(crate) fn bound_on_kth<S: Simd>(simd: S, values: &[f32], k: usize) -> f32 {
    #[inline(always)]
    fn of_lanes<S: Simd, const N: usize>(simd: S, values: &[f32], k: f32) -> f32 {
        let (most, zero) = (f32x16::splat(simd, f32::MAX), f32x16::splat(simd, 0.0));
        let mut lows = [most; N];
        for part in values.chunks_exact(16 * N) {
            lows = each!(lows, v => lows[v].min(load::<S, f32x16<S>>(simd, &part[16 * v..])));
        }
        let (minima, mut counts) = (each!([[0.0; 16]; N], v => lows[v].into()), [zero; N]);
        for &low in minima.as_flattened() {
            counts = each!(counts, v => counts[v] + lows[v].simd_ge(low).select(zero + 1.0, zero));
        }
        let mut bound = most;
        for v in 0..N {
            bound = bound.min(counts[v].simd_ge(k).select(lows[v], most));
        }
        bound.reduce_min()
    }
    if k <= 16 {
        of_lanes::<S, 2>(simd, values, k as f32)
    } else {
        of_lanes::<S, 4>(simd, values, k as f32)
    }
}

/// The values of a block that are above `low`, and at most the square of `reach` plus their margin.
#[inline(always)]
pub(crate) fn within_reach<S: Simd>(
    simd: S,
    values: &[f32; BLOCK],
    low: f32,
    (reach, margins): (f32, &[f32; BLOCK]),
) -> u64 {
    let mut mask = 0;
    for first in (0..BLOCK).step_by(S::f32s::LEN) {
        let values: S::f32s = load(simd, &values[first..]);
        let reach = load::<S, S::f32s>(simd, &margins[first..]) + reach;
        mask |= (values.simd_gt(low) & values.simd_le((reach * reach).min(f32::MAX))).to_bitmask()
            << first;
    }
    mask
}

/// The values of a block that are at most `high`.
#[inline(always)]
pub(crate) fn up_to<S: Simd>(simd: S, values: &[f32; BLOCK], high: f32) -> u64 {
    let mut mask = 0;
    for first in (0..BLOCK).step_by(S::f32s::LEN) {
        mask |= load::<S, S::f32s>(simd, &values[first..]).simd_le(high).to_bitmask() << first;
    }
    mask
}

/// Sorts up to [`FEW`] items by all but the last five bits of a key. Items that tie keep their order.
#[inline(always)]
pub(crate) fn order_few<S: Simd, T: Copy + Default>(
    simd: S,
    items: &mut [T],
    key: impl Fn(&T) -> u32,
) {
    let (mut keys, mut before) = ([0; FEW], [T::default(); FEW]);
    for ((item, at), (out, copy)) in items.iter().zip(0..).zip(keys.iter_mut().zip(&mut before)) {
        (*out, *copy) = (key(item) & !(FEW as u32 - 1) | at, *item);
    }
    let all: [u32x16<S>; 2] = [load(simd, &keys), load(simd, &keys[16..])];
    let mut ranks = [u32x16::splat(simd, 0); 2];
    for &key in keys.iter().take(items.len()) {
        ranks = each!(ranks, v => all[v].simd_gt(key).select(ranks[v] + 1, ranks[v]));
    }
    let ranks: [[u32; 16]; 2] = [ranks[0].into(), ranks[1].into()];
    for (&rank, &item) in ranks.as_flattened().iter().zip(&before).take(items.len()) {
        items[rank as usize] = item;
    }
}

/// A key for [`order_few`] from the leading bits of a value that is not negative.
#[inline(always)]
pub(crate) fn leading_bits(value: f64) -> u32 {
    (value as f32).to_bits()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::{at_every_level, dispatch};
    use crate::rng::Rng;

    #[test]
    fn the_bound_keeps_at_least_k_values_and_few_more() {
        at_every_level(|| {
            let mut rng = Rng::new(1);
            let values: Vec<f32> = (0..10 * BLOCK).map(|_| rng.uniform() as f32).collect();
            for k in 1..=MOST_RANKED {
                let bound = dispatch!(simd => bound_on_kth(simd, &values, k));
                let kept =
                    |block| dispatch!(simd => up_to(simd, block, bound)).count_ones() as usize;
                let n_kept: usize = values.as_chunks().0.iter().map(kept).sum();
                assert_eq!(n_kept, values.iter().filter(|&&value| value <= bound).count());
                assert!((k..=2 * k + 2).contains(&n_kept));
            }
        });
    }

    #[test]
    fn few_items_come_out_as_from_a_stable_sort() {
        at_every_level(|| {
            let mut rng = Rng::new(2);
            for len in 0..=FEW {
                let mut items: Vec<_> = (0..len).map(|at| (rng.below(12) as f64, at)).collect();
                let mut expected = items.clone();
                expected.sort_by(|a, b| a.0.total_cmp(&b.0));
                dispatch!(simd => order_few(simd, &mut items, |item| leading_bits(item.0)));
                assert_eq!(items, expected);
            }
        });
    }
}
