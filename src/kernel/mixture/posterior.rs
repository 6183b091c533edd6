//! From scores to probabilities and labels.

use fearless_simd::prelude::*;

use super::{Line, by_groups, load_group, padded, store_group};
use crate::kernel::dispatch;
use crate::kernel::exp::{each, exp, ln};

/// Replaces each score by the row's weight times the component's probability, and writes the rows'
/// log densities. Scores more than `-floor` below a row's best count for nothing. Returns the
/// weighted sum of the log densities.
pub(crate) fn posterior(
    scores: &mut [Line],
    len: usize,
    weights: &Line,
    floor: f64,
    densities: &mut Line,
) -> f64 {
    #[inline(always)]
    fn kernel<S: Simd, const N: usize>(
        simd: S,
        scores: &mut [Line],
        len: usize,
        weights: &Line,
        floor: f64,
        densities: &mut Line,
    ) -> f64 {
        let zeros = [S::f64s::splat(simd, 0.0); N];
        let mut likelihood = zeros[0];
        for at in (0..padded(len)).step_by(N * S::f64s::LEN) {
            let mut best = load_group::<S, N>(simd, &scores[0], at);
            for line in &scores[1..] {
                let score = load_group::<S, N>(simd, line, at);
                best = each!(best, v => best[v].max(score[v]));
            }
            let mut totals = zeros;
            for line in scores.iter_mut() {
                let score = load_group::<S, N>(simd, line, at);
                let gaps = each!(best, v => score[v] - best[v]);
                let mut closest = gaps[0];
                for &gap in &gaps[1..] {
                    closest = closest.max(gap);
                }
                let matters = closest.simd_ge(floor).any_true();
                let odds = if matters { exp(simd, gaps, floor) } else { zeros };
                totals = each!(totals, v => totals[v] + odds[v]);
                store_group::<S, N>(odds, line, at);
            }
            let (weight, logs) = (load_group::<S, N>(simd, weights, at), ln(simd, totals));
            let density = each!(best, v => best[v] + logs[v]);
            store_group::<S, N>(density, densities, at);
            for v in 0..N {
                likelihood = density[v].mul_add(weight[v], likelihood);
            }
            let scale = each!(totals, v => weight[v] / totals[v]);
            for line in scores.iter_mut() {
                let odds = load_group::<S, N>(simd, line, at);
                store_group::<S, N>(each!(odds, v => odds[v] * scale[v]), line, at);
            }
        }
        likelihood.reduce_sum()
    }
    // The exponential is one long chain, which only four vectors at once can hide.
    dispatch!(simd => kernel::<_, 4>(simd, scores, len, weights, floor, densities))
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
