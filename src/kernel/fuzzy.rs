//! Fuzzy memberships of a strip of rows.
//!
//! With `r` the nearest centre's squared distance over a centre's own, its *closeness* is
//! `r^(1/(m-1))`, which lies in `[0, 1]` for any `m`. Memberships are the closenesses over their sum
//! `s`, and a membership to the power `m` is `closeness * r / s^m`. So a pair costs one power, or
//! none if `m` is 2.

use fearless_simd::prelude::*;

use super::dispatch;
use super::exp::{each, exp, ln};
use super::mixture::{
    Columns, Line, by_groups, load_group, padded, squared_distances, store_group,
};

/// Closenesses below the exponential of this are zero, which keeps their products normal.
const FLOOR: f64 = -340.0;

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

/// Replaces squared distances by *pulls*: the row's weight times its membership to the power `m`.
/// Adds each centre's pulls and its pulls times squares to the lanes of its two `totals`.
///
/// For a huge `m` all pulls would underflow, so they then share an arbitrary factor.
pub(crate) fn pulls(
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
                let (pull, closeness) =
                    (load_group::<S, N>(simd, line, at), load_group::<S, N>(simd, spare, 0));
                let pull = each!(pull, v => pull[v] * scale[v]);
                store_group::<S, N>(pull, line, at);
                let (masses, costs) = (&mut masses[..lanes], &mut costs[..lanes]);
                let (mut mass, mut cost) =
                    (S::f64s::from_slice(simd, masses), S::f64s::from_slice(simd, costs));
                for v in 0..N {
                    mass += pull[v];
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
                let shares = each!(scale, v => closeness[v] * scale[v]);
                squared = each!(shares, v => shares[v].mul_add(shares[v], squared[v]));
                store_group::<S, N>(shares, line, at);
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
