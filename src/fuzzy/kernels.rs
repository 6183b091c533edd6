//! Fuzzy memberships of a strip of rows.
//!
//! With `r` the nearest centre's squared distance over a centre's own, its *closeness* is
//! `r^(1/(m-1))`, which lies in `[0, 1]` for any `m`. Memberships are the closenesses over their sum
//! `s`, and a membership to the power `m` is `closeness * r / s^m`. So a pair costs one power, or
//! none if `m` is 2.

use fearless_simd::prelude::*;

use crate::kernel::dispatch;
use crate::kernel::exp::{each, exp, ln};
use crate::kernel::strip::{Line, by_groups, load_group, padded, store_group};
use crate::kernel::tile::load;
use crate::soft::kernels::{add_all, sum_each};

/// Closenesses below the exponential of this are zero, which keeps their products normal.
const FLOOR: f64 = -340.0;

/// For a group of rows, writes the closenesses to the start of `spare`, and replaces the squares by
/// closeness times ratio. Returns the nearest squares and the summed closenesses.
#[inline(always)]
fn closenesses<S: Simd, const N: usize>(
    simd: S,
    squares: &mut [Line],
    at: usize,
    m: f64,
    spare: &mut [Line],
) -> ([S::f64s; N], [S::f64s; N]) {
    let (zero, one) = (S::f64s::splat(simd, 0.0), S::f64s::splat(simd, 1.0));
    let mut nearest = [S::f64s::splat(simd, f64::INFINITY); N];
    let (mut least_log, mut totals, power) = (nearest, [zero; N], 1.0 / (m - 1.0));
    // The logarithms have a loop of their own, since short loops overlap better.
    for (line, spare) in squares.iter().zip(&mut *spare) {
        let square = load_group::<S, N>(simd, line, at);
        nearest = each!(nearest, v => nearest[v].min(square[v]));
        if m != 2.0 {
            let logs = ln(simd, square);
            least_log = each!(logs, v => least_log[v].min(logs[v]));
            store_group::<S, N>(logs, spare, 0);
        }
    }
    for (line, spare) in squares.iter_mut().zip(spare) {
        let square = load_group::<S, N>(simd, line, at);
        let ratios =
            each!(square, v => square[v].simd_eq(zero).select(one, nearest[v] / square[v]));
        let closeness = if m == 2.0 {
            ratios
        } else {
            let logs = load_group::<S, N>(simd, spare, 0);
            let powers = exp(simd, each!(logs, v => (least_log[v] - logs[v]) * power), FLOOR);
            each!(powers, v => nearest[v].simd_eq(zero).select(ratios[v], powers[v]))
        };
        totals = each!(totals, v => totals[v] + closeness[v]);
        store_group::<S, N>(each!(ratios, v => ratios[v] * closeness[v]), line, at);
        store_group::<S, N>(closeness, spare, 0);
    }
    (nearest, totals)
}

/// `exp(boost) * totals^-power`, capped far below overflow.
#[inline(always)]
fn inverse_power<S: Simd, const N: usize>(
    simd: S,
    totals: [S::f64s; N],
    power: f64,
    boost: f64,
) -> [S::f64s; N] {
    let logs = ln(simd, totals);
    exp(simd, each!(logs, v => logs[v].mul_add(-power, boost).min(50.0)), 2.0 * FLOOR)
}

/// Replaces squared distances by the row's weight times its membership to the power `m`. Adds
/// these, and these times the squares, for each centre to the lanes of its two `totals`.
///
/// For a huge `m` all powers would underflow, so they then share an arbitrary factor.
pub(crate) fn powered_memberships(
    squares: &mut [Line],
    len: usize,
    weights: &Line,
    m: f64,
    spare: &mut [Line],
    totals: &mut [[[f64; 8]; 2]],
) {
    #[inline(always)]
    fn kernel<S: Simd, const N: usize>(
        simd: S,
        squares: &mut [Line],
        len: usize,
        weights: &Line,
        m: f64,
        spare: &mut [Line],
        totals: &mut [[[f64; 8]; 2]],
    ) {
        let boost = (m * (squares.len() as f64).ln() - 300.0).clamp(0.0, f64::MAX);
        let lanes = S::f64s::LEN;
        for at in (0..padded(len)).step_by(N * lanes) {
            let (nearest, sums) = closenesses::<S, N>(simd, squares, at, m, spare);
            let weight = load_group::<S, N>(simd, weights, at);
            let scale = if m == 2.0 {
                each!(sums, v => weight[v] / (sums[v] * sums[v]))
            } else {
                let scale = inverse_power(simd, sums, m, boost);
                each!(scale, v => scale[v] * weight[v])
            };
            let cost_scale = each!(scale, v => scale[v] * nearest[v]);
            for ((line, spare), [masses, costs]) in
                squares.iter_mut().zip(&*spare).zip(&mut *totals)
            {
                let (powered, closeness) =
                    (load_group::<S, N>(simd, line, at), load_group::<S, N>(simd, spare, 0));
                let powered = each!(powered, v => powered[v] * scale[v]);
                store_group::<S, N>(powered, line, at);
                let (masses, costs) = (&mut masses[..lanes], &mut costs[..lanes]);
                let (mut mass, mut cost) =
                    (S::f64s::from_slice(simd, masses), S::f64s::from_slice(simd, costs));
                for v in 0..N {
                    mass += powered[v];
                    cost = closeness[v].mul_add(cost_scale[v], cost);
                }
                mass.store_slice(masses);
                cost.store_slice(costs);
            }
        }
    }
    // Powers are long chains, which only four vectors at once can hide.
    dispatch!(simd => kernel::<_, 4>(simd, squares, len, weights, m, spare, totals))
}

/// Replaces squared distances by memberships. Returns the weighted sums of the rows' objectives and
/// of their squared memberships.
pub(crate) fn memberships(
    squares: &mut [Line],
    len: usize,
    weights: &Line,
    m: f64,
    spare: &mut [Line],
) -> [f64; 2] {
    #[inline(always)]
    fn kernel<S: Simd, const N: usize>(
        simd: S,
        squares: &mut [Line],
        len: usize,
        weights: &Line,
        m: f64,
        spare: &mut [Line],
    ) -> [f64; 2] {
        let [mut objective, mut crispness] = [S::f64s::splat(simd, 0.0); 2];
        for at in (0..padded(len)).step_by(N * S::f64s::LEN) {
            let (nearest, sums) = closenesses::<S, N>(simd, squares, at, m, spare);
            let (weight, discount) =
                (load_group::<S, N>(simd, weights, at), inverse_power(simd, sums, m - 1.0, 0.0));
            let scale = each!(sums, v => sums[v].recip());
            let mut squared = [S::f64s::splat(simd, 0.0); N];
            for (line, spare) in squares.iter_mut().zip(&*spare) {
                let closeness = load_group::<S, N>(simd, spare, 0);
                let memberships = each!(scale, v => closeness[v] * scale[v]);
                squared =
                    each!(memberships, v => memberships[v].mul_add(memberships[v], squared[v]));
                store_group::<S, N>(memberships, line, at);
            }
            for v in 0..N {
                objective = (nearest[v] * discount[v]).mul_add(weight[v], objective);
                crispness = squared[v].mul_add(weight[v], crispness);
            }
        }
        [objective.reduce_sum(), crispness.reduce_sum()]
    }
    by_groups!(kernel(squares, len, weights, m, spare))
}

/// For each line of `weights`, adds the weighted deviations from its anchor to its row of `totals`.
pub(crate) fn add_deviations(
    columns: &[Line],
    len: usize,
    weights: &[Line],
    anchors: &[f64],
    totals: &mut [f64],
) {
    #[inline(always)]
    fn kernel<S: Simd, const D: usize>(
        simd: S,
        (columns, len): (&[Line], usize),
        first: usize,
        (weights, anchors): (&[Line], &[f64]),
        totals: &mut [f64],
    ) -> usize {
        let (d, columns) = (columns.len(), &columns[first..][..D]);
        for (c, weights) in weights.iter().enumerate() {
            let anchor = &anchors[c * d + first..][..D];
            let mut sums = [S::f64s::splat(simd, 0.0); 8];
            for vector in 0..padded(len) / S::f64s::LEN {
                let at = vector * S::f64s::LEN;
                let weight: S::f64s = load(simd, &weights[at..]);
                for j in 0..D {
                    let values: S::f64s = load(simd, &columns[j][at..]);
                    sums[j] = (values - anchor[j]).mul_add(weight, sums[j]);
                }
            }
            add_all(&mut totals[c * d + first..], &sum_each::<S, 8>(sums, D)[..D]);
        }
        D
    }
    let (strip, clusters, mut done) = ((columns, len), (weights, anchors), 0);
    dispatch!(simd => while done < columns.len() {
        done += match columns.len() - done {
            1 => kernel::<_, 1>(simd, strip, done, clusters, totals),
            2 => kernel::<_, 2>(simd, strip, done, clusters, totals),
            3 => kernel::<_, 3>(simd, strip, done, clusters, totals),
            4..8 => kernel::<_, 4>(simd, strip, done, clusters, totals),
            _ => kernel::<_, 8>(simd, strip, done, clusters, totals),
        };
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::strip::lines;
    use crate::soft::tests::{assert_close, each_case, sum};

    #[test]
    fn memberships_and_sums_match_scalar_loops() {
        each_case(|case| {
            let ((n, d, k), squares, weights) = (case.shape, case.measure(), case.weights.clone());
            for m in [1.3, 2.0] {
                let closeness = |row: usize, c: usize| squares[c][row].powf(1.0 / (1.0 - m));
                let membership = |row, c| closeness(row, c) / sum(k, |c| closeness(row, c));
                let powered = |row: usize, c| weights[row] * membership(row, c).powf(m);
                let cost = |c: usize| sum(n, |row| powered(row, c) * squares[c][row]);
                case.out = squares.clone();
                assert_close(
                    memberships(&mut case.out, n, &weights, m, &mut lines(k))[0],
                    sum(k, cost),
                );
                case.assert_lines(membership);
                case.out = squares.clone();
                let mut totals = vec![[[0.0; 8]; 2]; k];
                powered_memberships(&mut case.out, n, &weights, m, &mut lines(k), &mut totals);
                case.assert_lines(powered);
                assert_close(totals[0][0].iter().sum(), sum(n, |row| powered(row, 0)));
                assert_close(totals[0][1].iter().sum(), cost(0));
                let mut sums = vec![0.0; k * d];
                add_deviations(&case.columns, n, &case.out, &case.centers, &mut sums);
                for (c, j) in (0..k * d).map(|at| (at / d, at % d)) {
                    assert_close(
                        sums[c * d + j],
                        sum(n, |row| powered(row, c) * case.deviation(row, c, j)),
                    );
                }
            }
        });
    }
}
