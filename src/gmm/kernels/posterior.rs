//! From scores to responsibilities.

use fearless_simd::prelude::*;

use crate::kernel::dispatch;
use crate::kernel::exp::{each, exp, ln};
use crate::kernel::strip::{Line, STRIP, load_group, padded, store_group};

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
        best: &mut Line,
    ) -> f64 {
        let groups = || (0..padded(len)).step_by(N * S::f64s::LEN);
        let zeros = [S::f64s::splat(simd, 0.0); N];
        for at in groups() {
            let mut highest = load_group::<S, N>(simd, &scores[0], at);
            for line in &scores[1..] {
                let score = load_group::<S, N>(simd, line, at);
                highest = each!(highest, v => highest[v].max(score[v]));
            }
            store_group::<S, N>(highest, best, at);
        }
        let mut totals = Line::default();
        for line in scores.iter_mut() {
            for at in groups() {
                let (score, best) =
                    (load_group::<S, N>(simd, line, at), load_group::<S, N>(simd, best, at));
                let gaps = each!(best, v => score[v] - best[v]);
                let mut closest = gaps[0];
                for &gap in &gaps[1..] {
                    closest = closest.max(gap);
                }
                if !closest.simd_ge(floor).any_true() {
                    store_group::<S, N>(zeros, line, at);
                    continue;
                }
                let (odds, total) = (exp(simd, gaps, floor), load_group::<S, N>(simd, &totals, at));
                store_group::<S, N>(odds, line, at);
                store_group::<S, N>(each!(total, v => total[v] + odds[v]), &mut totals, at);
            }
        }
        let mut likelihood = zeros[0];
        for at in groups() {
            let (total, weight) =
                (load_group::<S, N>(simd, &totals, at), load_group::<S, N>(simd, weights, at));
            let (highest, logs) = (load_group::<S, N>(simd, best, at), ln(simd, total));
            let density = each!(logs, v => highest[v] + logs[v]);
            store_group::<S, N>(density, best, at);
            for v in 0..N {
                likelihood = density[v].mul_add(weight[v], likelihood);
            }
            let scale = each!(total, v => weight[v] / total[v]);
            for line in scores.iter_mut() {
                let odds = load_group::<S, N>(simd, line, at);
                store_group::<S, N>(each!(odds, v => odds[v] * scale[v]), line, at);
            }
        }
        likelihood.reduce_sum()
    }
    // The exponential is one long chain, which only four vectors at once can hide. But among many
    // components, two are far more often all negligible.
    dispatch!(simd => if scores.len() < 32 {
        kernel::<_, 4>(simd, scores, len, weights, floor, densities)
    } else {
        kernel::<_, 2>(simd, scores, len, weights, floor, densities)
    })
}

/// The lowest value of a line.
pub(crate) fn lowest(line: &Line) -> f64 {
    #[inline(always)]
    fn kernel<S: Simd>(simd: S, line: &Line) -> f64 {
        let mut least = load_group::<S, 4>(simd, line, 0);
        for group in 1..STRIP / (4 * S::f64s::LEN) {
            let values = load_group::<S, 4>(simd, line, group * 4 * S::f64s::LEN);
            least = each!(least, v => least[v].min(values[v]));
        }
        least[0].min(least[1]).min(least[2].min(least[3])).reduce_min()
    }
    dispatch!(simd => kernel(simd, line))
}
