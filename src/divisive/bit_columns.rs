//! Two-valued columns as bits, and counts over them.

use fearless_simd::prelude::*;

use crate::kernel::BLOCK;
use crate::kernel::tile::load;

/// 64 rows by 64 columns of bits, a word for each column.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct BitTile(pub(crate) [u64; BLOCK]);

impl BitTile {
    pub(crate) const ZERO: Self = Self([0; BLOCK]);

    /// From a word for each of up to 64 rows.
    #[inline(always)]
    pub(crate) fn from_rows(rows: impl Iterator<Item = u64>) -> Self {
        /// Exchanges the off-diagonal quarters of every square of side `2 * HALF`.
        #[inline(always)]
        fn exchange<const HALF: usize>(words: &mut [u64; BLOCK]) {
            let low = u64::MAX / ((1 << HALF) + 1);
            for square in words.chunks_exact_mut(2 * HALF) {
                let (upper, lower) = square.split_at_mut(HALF);
                for (upper, lower) in upper.iter_mut().zip(lower) {
                    let differences = (*upper >> HALF ^ *lower) & low;
                    (*upper, *lower) = (*upper ^ differences << HALF, *lower ^ differences);
                }
            }
        }
        let mut words = [0; BLOCK];
        words.iter_mut().zip(rows).for_each(|(word, row)| *word = row);
        exchange::<32>(&mut words);
        exchange::<16>(&mut words);
        exchange::<8>(&mut words);
        exchange::<4>(&mut words);
        exchange::<2>(&mut words);
        exchange::<1>(&mut words);
        Self(words)
    }
}

/// Adds to `counts[j]` the rows that have a one both in `column` of `a` and in column `j` of `b`.
#[inline(always)]
pub(super) fn count_both<S: Simd>(
    simd: S,
    (a, column): (&[BitTile], usize),
    b: &[BitTile],
    counts: &mut [u64; BLOCK],
) {
    let lanes = S::u64s::LEN;
    for first in (0..BLOCK).step_by(8 * lanes) {
        let mut totals = [S::u64s::splat(simd, 0); 8];
        for (a, b) in a.iter().zip(b) {
            let own = S::u64s::splat(simd, a.0[column % BLOCK]);
            for (vector, total) in totals.iter_mut().enumerate() {
                *total +=
                    (load::<S, S::u64s>(simd, &b.0[first + vector * lanes..]) & own).count_ones();
            }
        }
        for (total, counts) in totals.into_iter().zip(counts[first..].chunks_exact_mut(lanes)) {
            (total + load::<S, S::u64s>(simd, counts)).store_slice(counts);
        }
    }
}

/// For up to 64 cells: which differ from `zeros`, and whether any also differs from `ones`.
#[inline(always)]
pub(super) fn compare<S: Simd, T: PartialEq>(
    simd: S,
    cells: &[T],
    zeros: &[T],
    ones: &[T],
) -> (u64, bool) {
    let (mut flags, mut is_strange) = ([0u8; BLOCK], false);
    let mut flag = |cells: &[T], zeros: &[T], ones: &[T]| {
        for ((flag, cell), (zero, one)) in flags.iter_mut().zip(cells).zip(zeros.iter().zip(ones)) {
            *flag = u8::from(cell != zero);
            is_strange |= (cell != zero) & (cell != one);
        }
    };
    match cells.len() {
        // A known length needs no loop.
        BLOCK => flag(&cells[..BLOCK], &zeros[..BLOCK], &ones[..BLOCK]),
        _ => flag(cells, zeros, ones),
    }
    let mut word = 0;
    for first in (0..BLOCK).step_by(S::u8s::LEN) {
        word |= load::<S, S::u8s>(simd, &flags[first..]).simd_eq(1).to_bitmask() << first;
    }
    (word, is_strange)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::{at_every_level, dispatch};
    use crate::rng::Rng;

    #[test]
    fn bit_counts_equal_plain_counts() {
        let rng = &mut Rng::new(1);
        let rows: Vec<u64> = (0..100).map(|_| rng.next_u64()).collect();
        let tiles: Vec<_> =
            rows.chunks(BLOCK).map(|rows| BitTile::from_rows(rows.iter().copied())).collect();
        let both = |j: usize| rows.iter().map(|row| row >> 5 & row >> j & 1).sum::<u64>();
        let cells: Vec<u16> = (0..BLOCK).map(|j| 3 + (rows[0] >> j & 1) as u16).collect();
        at_every_level(|| {
            let mut counts = [0; BLOCK];
            dispatch!(simd => count_both(simd, (&tiles, 5), &tiles, &mut counts));
            assert_eq!(counts, std::array::from_fn(both));
            let read = |len, one| dispatch!(simd => compare(simd, &cells[..len], &[3; BLOCK], &[one; BLOCK]));
            assert_eq!(
                (read(BLOCK, 4), read(40, 5)),
                ((rows[0], false), (rows[0] % (1 << 40), true))
            );
        });
    }
}
