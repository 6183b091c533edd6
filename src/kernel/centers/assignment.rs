//! What a block's estimates prove: labels, doubts and gaps.

use fearless_simd::prelude::*;

use super::quantizer::LARGEST_RADIUS;
use super::{Lanes, Pairs};
use crate::bits;
use crate::kernel::tile::load;
use crate::kernel::{BLOCK, dispatch};

/// Covers a few float32 roundings.
const ROUNDING: f32 = 1e-6;

/// What the estimates say of each row of a block.
#[derive(Default)]
pub(crate) struct BlockAssignment {
    /// The centre with the least estimate.
    pub(crate) labels: Lanes<u32>,
    /// Bounds the distance to that centre. A centre whose estimate has a greater root is farther,
    /// by at least 99% of the difference.
    pub(crate) reaches: Lanes<f32>,
    /// The least estimate, and the next.
    pub(crate) least: Lanes<f32>,
    pub(crate) second: Lanes<f32>,
    /// The rows with a second centre within reach.
    pub(crate) doubtful: u64,
}

impl BlockAssignment {
    /// Compares the estimates. If there are `gaps`, it lowers that of each chosen centre to a bound
    /// on how much farther than its nearest centre any row is from it.
    pub(crate) fn decide(
        &mut self,
        pairs: Pairs,
        estimates: &[Lanes<f32>],
        gaps: Option<&mut [f32]>,
    ) {
        dispatch!(simd => {
            self.find_least(simd, pairs, estimates);
            if let Some(gaps) = gaps {
                self.lower_gaps(simd, pairs, estimates, gaps);
            }
        })
    }

    #[inline(always)]
    fn find_least<S: Simd>(&mut self, simd: S, pairs: Pairs, estimates: &[Lanes<f32>]) {
        let (len, tolerance) = (S::f32s::LEN, pairs.tolerance());
        let infinity = S::f32s::splat(simd, f32::INFINITY);
        // Several vectors at once hide the latency, as far as the registers go.
        let together = if len == 16 { 4 } else { 2 };
        self.doubtful = 0;
        for first in (0..BLOCK).step_by(together * len) {
            let (mut least, mut second) = ([infinity; 4], [infinity; 4]);
            let mut ids = [S::f32s::splat(simd, f32::from_bits(pairs.ids[0])); 4];
            for (estimates, &id) in estimates.iter().zip(pairs.ids) {
                let id = S::f32s::splat(simd, f32::from_bits(id));
                for part in 0..together {
                    let estimate: S::f32s = load(simd, &estimates.0[first + part * len..]);
                    ids[part] = estimate.simd_lt(least[part]).select(id, ids[part]);
                    second[part] = second[part].min(least[part].max(estimate));
                    least[part] = least[part].min(estimate);
                }
            }
            for part in 0..together {
                let lanes = first + part * len..first + (part + 1) * len;
                let root = ((least[part].max(0.0) + tolerance.floor) * tolerance.growth).sqrt();
                let reach = root.mul_add(tolerance.stretch, 2.0 * tolerance.error_bound)
                    * tolerance.stretch;
                // Beyond this, the centre may be one that was pulled in.
                let reach = root.simd_le(2.0 * LARGEST_RADIUS).select(reach, infinity);
                self.doubtful |= second[part].simd_le(reach * reach).to_bitmask() << lanes.start;
                reach.store_slice(&mut self.reaches.0[lanes.clone()]);
                least[part].store_slice(&mut self.least.0[lanes.clone()]);
                second[part].store_slice(&mut self.second.0[lanes.clone()]);
                ids[part].bitcast::<S::u32s>().store_slice(&mut self.labels.0[lanes]);
            }
        }
    }

    /// For an estimate `e` and a reach `t`, the gap `sqrt(e) - t` is `sqrt(t² + z t) - t` with
    /// `z = e / t - t`, and rises with both. So the least `z` and `t` bound it, with one root.
    #[inline(always)]
    fn lower_gaps<S: Simd>(
        &self,
        simd: S,
        pairs: Pairs,
        estimates: &[Lanes<f32>],
        gaps: &mut [f32],
    ) {
        let (len, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
        let (mut reaches, mut inverses, mut total) = ([zero; BLOCK / 4], [zero; BLOCK / 4], zero);
        for (reach, values) in reaches.iter_mut().zip(self.reaches.0.chunks_exact(len)) {
            *reach = load::<S, S::f32s>(simd, values) * (1.0 + ROUNDING);
            total += *reach;
        }
        // Overstating the shortest reaches costs less than the bound would lose by them.
        let floor = total.reduce_sum() * (0.5 / BLOCK as f32);
        let mut shortest = S::f32s::splat(simd, f32::INFINITY);
        for part in 0..BLOCK / len {
            reaches[part] = reaches[part].max(floor);
            inverses[part] = reaches[part].recip();
            shortest = shortest.min(reaches[part]);
        }
        let (t, shrink) = (shortest.reduce_min(), pairs.tolerance().stretch.recip());
        for (estimates, &id) in estimates.iter().zip(pairs.ids) {
            let mut least = S::f32s::splat(simd, 1e18);
            for part in 0..BLOCK / len {
                let estimate: S::f32s = load(simd, &estimates.0[part * len..]);
                least = least.min(estimate.mul_sub(inverses[part], reaches[part]));
            }
            let z = least.reduce_min();
            let gap = (((t + z) * t).sqrt() * (1.0 - ROUNDING) - t) * shrink;
            let (gap, old) = (if gap > 0.0 { gap } else { 0.0 }, &mut gaps[id as usize]);
            *old = if gap < *old { gap } else { *old };
        }
    }

    /// Sets up to a block of lower bounds on the rows' distances to their nearest centres.
    pub(crate) fn bound_distances(&self, pairs: Pairs, out: &mut [f32]) {
        let tolerance = pairs.tolerance();
        let shrink = tolerance.stretch.recip();
        dispatch!(_ => for (out, least) in out.iter_mut().zip(self.least.0) {
            *out = least.max(0.0).sqrt() * shrink - tolerance.error_bound;
        })
    }

    /// Lists each centre that is within reach of some doubtful rows, with those rows.
    #[inline(always)]
    pub(crate) fn contenders<S: Simd>(
        &self,
        simd: S,
        ids: &[u32],
        estimates: &[Lanes<f32>],
        out: &mut Vec<(u32, u64)>,
    ) {
        out.clear();
        for (estimates, &id) in estimates.iter().zip(ids) {
            let mut mask = 0;
            for first in (0..BLOCK).step_by(S::f32s::LEN) {
                let reach: S::f32s = load(simd, &self.reaches.0[first..]);
                mask |= load::<S, S::f32s>(simd, &estimates.0[first..])
                    .simd_le(reach * reach)
                    .to_bitmask()
                    << first;
            }
            if mask & self.doubtful != 0 {
                out.push((id, mask));
            }
        }
    }
}

/// Narrows each gap by its centre's drift and by `own_drift`, and lists the centres whose gap has
/// closed. Both slices are padded to whole vectors, the drifts with minus infinity.
pub(crate) fn narrow_gaps(gaps: &mut [f32], drifts: &[f32], own_drift: f32, closed: &mut Vec<u32>) {
    #[inline(always)]
    fn sweep<S: Simd>(simd: S, gaps: &mut [f32], drifts: &[f32], own: f32, closed: &mut Vec<u32>) {
        let len = S::f32s::LEN;
        for (at, (gaps, drifts)) in
            gaps.chunks_exact_mut(len).zip(drifts.chunks_exact(len)).enumerate()
        {
            let drift = S::f32s::from_slice(simd, drifts);
            let gap = S::f32s::from_slice(simd, gaps).mul_sub(1.0 - ROUNDING, drift + own);
            gap.store_slice(gaps);
            let mask = (!gap.simd_gt(0.0) & drift.simd_ge(0.0)).to_bitmask();
            closed.extend(bits::ones(mask).map(|lane| (at * len + lane) as u32));
        }
    }
    closed.clear();
    dispatch!(simd => sweep(simd, gaps, drifts, own_drift, closed))
}

/// What a new centre would do for rows now at the given `distances` (rounded up): about how much
/// weighted squared distance it would save, and the rows that it may be nearer to.
#[inline(always)]
pub(crate) fn saving<S: Simd>(
    simd: S,
    pairs: Pairs,
    estimates: &Lanes<f32>,
    distances: &Lanes<f32>,
    weights: &Lanes<f32>,
) -> (f32, u64) {
    let (mut saved, mut mask, tolerance) = (S::f32s::splat(simd, 0.0), 0, pairs.tolerance());
    for first in (0..BLOCK).step_by(S::f32s::LEN) {
        let estimate: S::f32s = load(simd, &estimates.0[first..]);
        let distance: S::f32s = load(simd, &distances.0[first..]);
        let reach = (distance + tolerance.error_bound) * tolerance.stretch;
        mask |= estimate.simd_le(reach * reach).to_bitmask() << first;
        let less = distance.mul_sub(distance, estimate).max(0.0);
        saved = less.mul_add(load::<S, S::f32s>(simd, &weights.0[first..]), saved);
    }
    (saved.reduce_sum(), mask)
}
