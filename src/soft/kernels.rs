//! SIMD on a strip of rows: distances to centres, labels, and sums across lanes.

use fearless_simd::prelude::*;

use crate::kernel::exp::each;
use crate::kernel::strip::{Ahead, Columns, Line, by_groups, load_group, padded, store_group};

/// Centres that share each load of the data.
const TILE: usize = 4;

/// Writes each row's squared distance to each centre.
pub(crate) fn squares_to_centers(strip: Columns, centers: &[f64], squares: &mut [Line]) {
    #[inline(always)]
    fn kernel<S: Simd, const N: usize>(
        simd: S,
        strip: Columns,
        centers: &[f64],
        squares: &mut [Line],
    ) {
        squared_distances::<S, N, false>(
            simd,
            strip,
            (centers, centers),
            #[inline(always)]
            |c, at, group| store_group::<S, N>(group, &mut squares[c], at),
        );
    }
    by_groups!(kernel(strip, centers, squares))
}

/// Calls `sink(centre, at, squares)` for each centre and group of rows. If `SCALED`, each squared
/// difference is multiplied by its entry of `scales`, which has the shape of `centers`.
#[inline(always)]
pub(crate) fn squared_distances<S: Simd, const N: usize, const SCALED: bool>(
    simd: S,
    strip: Columns,
    (centers, scales): (&[f64], &[f64]),
    mut sink: impl FnMut(usize, usize, [S::f64s; N]),
) {
    let k = centers.len() / strip.lines.len();
    let (whole, ahead) = (k / TILE * TILE, &mut strip.ahead.in_parts::<S, N>(k));
    for first in (0..whole).step_by(TILE) {
        distance_tile::<S, N, SCALED, TILE>(
            simd,
            strip,
            (centers, scales),
            first,
            ahead,
            &mut sink,
        );
    }
    for single in whole..k {
        distance_tile::<S, N, SCALED, 1>(simd, strip, (centers, scales), single, ahead, &mut sink);
    }
}

#[inline(always)]
fn distance_tile<S: Simd, const N: usize, const SCALED: bool, const R: usize>(
    simd: S,
    Columns { lines: columns, len, .. }: Columns,
    (centers, scales): (&[f64], &[f64]),
    first: usize,
    ahead: &mut Ahead,
    sink: &mut impl FnMut(usize, usize, [S::f64s; N]),
) {
    let d = columns.len();
    let centers = each!([centers; R], c => &centers[(first + c) * d..][..d]);
    let scales = each!([scales; R], c => &scales[(first + c) * d..][..d]);
    for at in (0..padded(len)).step_by(N * S::f64s::LEN) {
        let mut totals = [[S::f64s::splat(simd, 0.0); N]; R];
        for (j, column) in columns.iter().enumerate() {
            let values = load_group::<S, N>(simd, column, at);
            for c in 0..R {
                totals[c] = each!(values, v => {
                    let deviation = values[v] - centers[c][j];
                    let scaled = if SCALED { deviation * scales[c][j] } else { deviation };
                    scaled.mul_add(deviation, totals[c][v])
                });
            }
        }
        for (c, total) in totals.into_iter().enumerate() {
            sink(first + c, at, total);
            ahead.fetch_part();
        }
    }
}

/// For each row, the first line whose value times `sign` is highest.
pub(crate) fn highest(scores: &[Line], sign: f64, labels: &mut [i32]) {
    #[inline(always)]
    fn kernel<S: Simd, const N: usize>(simd: S, scores: &[Line], sign: f64, labels: &mut [i32]) {
        let mut found = Line::default();
        for at in (0..padded(labels.len())).step_by(N * S::f64s::LEN) {
            let mut best = [S::f64s::splat(simd, f64::NEG_INFINITY); N];
            let mut winners = [S::f64s::splat(simd, 0.0); N];
            for (line, c) in scores.iter().zip(0i32..) {
                let (score, c) =
                    (load_group::<S, N>(simd, line, at), S::f64s::splat(simd, c.into()));
                winners =
                    each!(best, v => (score[v] * sign).simd_gt(best[v]).select(c, winners[v]));
                best = each!(best, v => best[v].max(score[v] * sign));
            }
            store_group::<S, N>(winners, &mut found, at);
        }
        // Adding 2^52 leaves the whole number in the low bits, and vectorises where a cast does not.
        for (label, found) in labels.iter_mut().zip(*found) {
            *label = (found + (1u64 << 52) as f64).to_bits() as i32;
        }
    }
    by_groups!(kernel(scores, sign, labels))
}

/// The sum of the lanes of each of the first `count` vectors. Sharing the shuffles between eight is
/// three times faster than taking them one by one.
#[inline(always)]
pub(crate) fn sum_each<S: Simd, const N: usize>(vectors: [S::f64s; N], count: usize) -> [f64; N] {
    let (lanes, mut sums) = (S::f64s::LEN, [0.0; N]);
    for part in 0..count.div_ceil(8) {
        let mut eight = each!([vectors[0]; 8], i => vectors[8 * part + i]);
        for round in 1..=lanes.ilog2() {
            for i in 0..8 >> round {
                let (even, odd) = eight[2 * i].deinterleave(eight[2 * i + 1]);
                eight[i] = even + odd;
            }
        }
        for i in 0..8 / lanes {
            eight[i].store_slice(&mut sums[8 * part + i * lanes..][..lanes]);
        }
    }
    sums
}

#[inline(always)]
pub(crate) fn add_all(totals: &mut [f64], sums: &[f64]) {
    for (total, sum) in totals[..sums.len()].iter_mut().zip(sums) {
        *total += sum;
    }
}
