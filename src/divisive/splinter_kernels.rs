//! Sweeps over DIANA's running sums.

use fearless_simd::prelude::*;

use crate::kernel::dispatch;
use crate::kernel::tile::load;

/// Adds each of the `distances` to its row's sum to the splinter group, and replaces it with the
/// row's difference, `total * by_total - sum * by_sum`. Returns the largest distance and the
/// largest difference.
pub(super) fn update_differences(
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
        let mut greatest = S::f64s::splat(simd, f64::NEG_INFINITY);
        let rows = totals.chunks_exact(lanes).zip(sums.chunks_exact_mut(lanes));
        for (distances, (totals, sums)) in distances.chunks_exact_mut(lanes).zip(rows) {
            let distance: S::f64s = load(simd, distances);
            let sum = load::<S, S::f64s>(simd, sums) + distance;
            let difference = load::<S, S::f64s>(simd, totals) * by_total - sum * by_sum;
            (farthest, greatest) = (farthest.max(distance), greatest.max(difference));
            sum.store_slice(sums);
            difference.store_slice(distances);
        }
        let (mut farthest, mut greatest) = (farthest.reduce_max(), greatest.reduce_max());
        for at in distances.len() / lanes * lanes..distances.len() {
            sums[at] += distances[at];
            farthest = farthest.max(distances[at]);
            distances[at] = totals[at] * by_total - sums[at] * by_sum;
            greatest = greatest.max(distances[at]);
        }
        (farthest, greatest)
    }
    dispatch!(simd => sweep(simd, distances, totals, sums, factors))
}

/// The first position that holds at least `limit`.
pub(super) fn first_at_least(values: &[f64], limit: f64) -> Option<usize> {
    let holds = |values: &[f64]| values.iter().fold(false, |any, &value| any | (value >= limit));
    let start = 32
        * dispatch!(_ => values.as_chunks::<32>().0.iter().take_while(|part| !holds(*part)).count());
    values[start..].iter().position(|&value| value >= limit).map(|at| start + at)
}

/// Adds the rows of a tile to `totals`. They are summed among themselves first, which rounds less.
pub(super) fn add_rows(tile: &mut [f64], totals: &mut [f64]) {
    let (sums, others) = tile.split_at_mut(totals.len());
    dispatch!(_ => {
        for row in others.chunks_exact(totals.len()) {
            sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        }
        totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += *sum);
    })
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
            let differences: Vec<f64> =
                totals.iter().zip(&added).map(|(a, b)| a * 0.3 - b * 0.7).collect();
            let largest = |values: &[f64]| values.iter().copied().fold(f64::MIN, f64::max);
            at_every_level(|| {
                let (mut values, mut sums) = (distances.clone(), sums.clone());
                let tops = update_differences(&mut values, &totals, &mut sums, (0.3, 0.7));
                assert_eq!(
                    (tops, &values, &sums),
                    ((largest(&distances), largest(&differences)), &differences, &added)
                );
                assert_eq!(
                    first_at_least(&differences, tops.1),
                    differences.iter().position(|&x| x == tops.1)
                );
                add_rows(&mut [&distances[..], &totals].concat(), &mut sums);
                assert!((0..len).all(|at| sums[at] == added[at] + distances[at] + totals[at]));
            });
        }
    }
}
