//! Sweeps for the divisive methods: DIANA's running sums, and counts over bit columns.

use fearless_simd::prelude::*;

use super::tile::load;
use super::{BLOCK, dispatch};

/// Adds each of the `distances` to its row's sum to the splinter group, and replaces it with the
/// row's urge to move, `total * by_total - sum * by_sum`. Returns the largest distance and the
/// largest urge.
pub(crate) fn urge(
    distances: &mut [f64],
    totals: &[f64],
    sums: &mut [f64],
    factors: (f64, f64),
) -> (f64, f64) {
    #[inline(always)]
    fn sweep<S: Simd>(
        simd: S,
        distances: &mut [f64],
        totals: &[f64],
        sums: &mut [f64],
        (by_total, by_sum): (f64, f64),
    ) -> (f64, f64) {
        let lanes = S::f64s::LEN;
        let mut farthest = S::f64s::splat(simd, 0.0);
        let mut keenest = S::f64s::splat(simd, f64::NEG_INFINITY);
        let rows = totals.chunks_exact(lanes).zip(sums.chunks_exact_mut(lanes));
        for (distances, (totals, sums)) in distances.chunks_exact_mut(lanes).zip(rows) {
            let distance: S::f64s = load(simd, distances);
            let sum = load::<S, S::f64s>(simd, sums) + distance;
            let urge = load::<S, S::f64s>(simd, totals) * by_total - sum * by_sum;
            (farthest, keenest) = (farthest.max(distance), keenest.max(urge));
            sum.store_slice(sums);
            urge.store_slice(distances);
        }
        let (mut farthest, mut keenest) = (farthest.reduce_max(), keenest.reduce_max());
        for at in distances.len() / lanes * lanes..distances.len() {
            sums[at] += distances[at];
            farthest = farthest.max(distances[at]);
            distances[at] = totals[at] * by_total - sums[at] * by_sum;
            keenest = keenest.max(distances[at]);
        }
        (farthest, keenest)
    }
    dispatch!(simd => sweep(simd, distances, totals, sums, factors))
}

/// The first position that holds at least `limit`.
pub(crate) fn first_at_least(values: &[f64], limit: f64) -> Option<usize> {
    let holds = |values: &[f64]| values.iter().fold(false, |any, &value| any | (value >= limit));
    let start = 32
        * dispatch!(_ => values.as_chunks::<32>().0.iter().take_while(|part| !holds(*part)).count());
    values[start..].iter().position(|&value| value >= limit).map(|at| start + at)
}

/// Adds the rows of a tile to `totals`. They are summed among themselves first, which rounds less.
pub(crate) fn add_rows(tile: &mut [f64], totals: &mut [f64]) {
    let (sums, others) = tile.split_at_mut(totals.len());
    dispatch!(_ => {
        for row in others.chunks_exact(totals.len()) {
            sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        }
        totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += *sum);
    })
}

/// 64 rows by 64 columns of bits, a word for each column.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct BitTile(pub(crate) [u64; BLOCK]);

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
pub(crate) fn count_both<S: Simd>(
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
pub(crate) fn compare<S: Simd, T: PartialEq>(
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
    use crate::kernel::at_every_level;
    use crate::rng::Rng;

    #[test]
    fn sweeps_equal_plain_loops() {
        let rng = &mut Rng::new(0);
        for len in [1, 7, 8, 75] {
            let [distances, totals, sums] =
                [(); 3].map(|()| (0..len).map(|_| rng.below(99) as f64).collect::<Vec<_>>());
            let added: Vec<f64> = sums.iter().zip(&distances).map(|(a, b)| a + b).collect();
            let urges: Vec<f64> =
                totals.iter().zip(&added).map(|(a, b)| a * 0.3 - b * 0.7).collect();
            let largest = |values: &[f64]| values.iter().copied().fold(f64::MIN, f64::max);
            at_every_level(|| {
                let (mut values, mut sums) = (distances.clone(), sums.clone());
                let tops = urge(&mut values, &totals, &mut sums, (0.3, 0.7));
                assert_eq!(
                    (tops, &values, &sums),
                    ((largest(&distances), largest(&urges)), &urges, &added)
                );
                assert_eq!(first_at_least(&urges, tops.1), urges.iter().position(|&x| x == tops.1));
                add_rows(&mut [&distances[..], &totals].concat(), &mut sums);
                assert!((0..len).all(|at| sums[at] == added[at] + distances[at] + totals[at]));
            });
        }
    }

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
