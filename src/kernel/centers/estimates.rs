//! Lower bounds on the squared distances between a quantised block and quantised centres.

use fearless_simd::prelude::*;

use super::{BlockQuantizer, BlockScale, Lanes, QuantizedCenters, Span};
use crate::kernel::tile::{FusedSquares, load, tile};
use crate::kernel::{BLOCK, Block, Step, baseline, dispatch, level};

/// The share of two squared lengths by which float32 can miss a squared distance between integers.
const SHORT_ERROR: f32 = 5.0 * f32::EPSILON;
/// A block of up to this many words a row stays in the first cache.
const CACHED_WORDS: usize = 80;

/// A full block of quantised rows, and the centres to compare it with.
#[derive(Clone, Copy)]
pub(crate) struct Pairs<'a> {
    pub(crate) quantizer: &'a BlockQuantizer,
    pub(crate) words: &'a [Lanes<i32>],
    pub(crate) scale: BlockScale,
    pub(crate) centers: &'a QuantizedCenters,
    /// The chosen centres. Ties go to the first.
    pub(crate) ids: &'a [u32],
    /// What the caller reads next, which is fetched bit by bit meanwhile.
    pub(crate) ahead: Span,
}

/// What an estimate `e` says of the true distance, in scaled units: it is at least
/// `sqrt(e) / stretch - error_bound`, and at most `sqrt((e + floor) * growth) * stretch +
/// error_bound`.
#[derive(Clone, Copy)]
pub(super) struct Tolerance {
    pub(super) floor: f32,
    pub(super) growth: f32,
    pub(super) stretch: f32,
    pub(super) error_bound: f32,
}

impl Pairs<'_> {
    /// The share of itself, or of the squared lengths for integers, that arithmetic can err by.
    #[inline(always)]
    fn error(&self) -> f32 {
        if self.quantizer.is_short {
            SHORT_ERROR
        } else {
            (self.words.len() / 2 + 8) as f32 * f32::EPSILON
        }
    }

    /// A centre is no longer than a row plus their distance, so the block bounds its errors too.
    #[inline(always)]
    pub(super) fn tolerance(&self) -> Tolerance {
        let (BlockScale { radius, error_bound, .. }, error) = (self.scale, self.error());
        Tolerance {
            floor: if self.quantizer.is_short { 5.0 * error * radius * radius } else { 0.0 }
                + f32::MIN_POSITIVE,
            growth: if error < 0.01 { 1.0 + 12.0 * error } else { f32::INFINITY },
            stretch: 1.0 + 1.01 * self.centers.error + 2e-6,
            error_bound: error_bound + self.centers.error * radius,
        }
    }

    /// Sets `out[i]` to the estimates for the i-th chosen centre.
    pub(crate) fn estimate(self, out: &mut [Lanes<f32>]) {
        if !self.quantizer.is_short {
            return dispatch!(simd => self.by_differences(simd, out));
        }
        match level() {
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx512(token) => {
                dispatch!(@ token, simd, self.by_products(simd, &x86::Fused(token), out))
            }
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::Avx2(token) => {
                use crate::kernel::quantized_products::x86::Shorts;
                dispatch!(@ token, simd, self.by_products(simd, &Shorts(token), out))
            }
            _ => dispatch!(@ baseline(), simd, self.by_products(simd, &Widened, out)),
        }
    }

    #[inline(always)]
    fn lines_per_center(&self) -> usize {
        if self.ahead.bytes() == 0 { 0 } else { self.ahead.lines().div_ceil(self.ids.len().max(1)) }
    }

    #[inline(always)]
    fn tile<S: Simd>(
        self,
        simd: S,
        step: &impl Step<S, S::i32s>,
        sink: impl FnMut(usize, usize, S::i32s),
    ) {
        let (dims, share) = (self.words.len(), self.lines_per_center());
        let block = Block { values: Lanes::flatten(self.words), stride: BLOCK, width: BLOCK, dims };
        tile(
            simd,
            step,
            self.ids.len(),
            #[inline(always)]
            |i| {
                self.ahead.prefetch_lines(i * share, share);
                &self.centers.words[self.ids[i] as usize * dims..]
            },
            block,
            sink,
        );
    }

    #[inline(always)]
    fn by_differences<S: Simd>(self, simd: S, out: &mut [Lanes<f32>]) {
        let shrink = (1.0 - self.error()).max(0.0);
        self.tile(
            simd,
            &Differences,
            #[inline(always)]
            |i, lane, total| {
                (total.bitcast::<S::f32s>() * shrink)
                    .store_slice(&mut out[i].0[lane..][..S::f32s::LEN])
            },
        );
    }

    #[inline(always)]
    fn by_products<S: Simd>(self, simd: S, step: &impl Step<S, S::i32s>, out: &mut [Lanes<f32>]) {
        let (len, unit, shrink) = (S::f32s::LEN, self.scale.step, 1.0 - SHORT_ERROR);
        let mut squares = [S::i32s::splat(simd, 0); BLOCK / 4];
        for column in self.words {
            for (part, square) in squares[..BLOCK / len].iter_mut().enumerate() {
                let words: S::i32s = load(simd, &column.0[part * len..]);
                *square = step.step(*square, words, words);
            }
        }
        let (mut norms, area) =
            (Lanes([0.0; BLOCK]), (f64::from(unit).powi(2) * f64::from(shrink)) as f32);
        for (square, norms) in squares.iter().zip(norms.0.chunks_exact_mut(len)) {
            (square.to_float::<S::f32s>() * area).store_slice(norms);
        }
        // With eight lanes, one centre's totals fill half the registers, and need its terms once.
        if len == 8 && self.words.len() <= CACHED_WORDS {
            let (dims, share) = (self.words.len(), self.lines_per_center());
            for (i, (&id, out)) in self.ids.iter().zip(out).enumerate() {
                self.ahead.prefetch_lines(i * share, share);
                let mut totals = [S::i32s::splat(simd, 0); BLOCK / 8];
                let center = &self.centers.words[id as usize * dims..][..dims];
                for (column, &word) in self.words.iter().zip(center) {
                    let word = S::i32s::splat(simd, word);
                    for (part, total) in totals.iter_mut().enumerate() {
                        *total = step.step(*total, word, load(simd, &column.0[part * len..]));
                    }
                }
                let [center_unit, center_norm] = self.centers.terms[id as usize];
                for (part, total) in totals.iter().enumerate() {
                    let lane = part * len;
                    let norms = load::<S, S::f32s>(simd, &norms.0[lane..]) + center_norm * shrink;
                    let estimates =
                        total.to_float::<S::f32s>().mul_add(-2.0 * unit * center_unit, norms);
                    estimates.store_slice(&mut out.0[lane..][..len]);
                }
            }
            return;
        }
        self.tile(
            simd,
            step,
            #[inline(always)]
            |i, lane, total| {
                let [center_unit, center_norm] = self.centers.terms[self.ids[i] as usize];
                let norms = load::<S, S::f32s>(simd, &norms.0[lane..]) + center_norm * shrink;
                let estimates =
                    total.to_float::<S::f32s>().mul_add(-2.0 * unit * center_unit, norms);
                estimates.store_slice(&mut out[i].0[lane..][..len]);
            },
        );
    }
}

/// Squared differences of words that hold floats.
struct Differences;

impl<S: Simd> Step<S, S::i32s> for Differences {
    #[inline(always)]
    fn step(&self, total: S::i32s, a: S::i32s, b: S::i32s) -> S::i32s {
        let total: S::f32s = FusedSquares.step(total.bitcast(), a.bitcast(), b.bitcast());
        total.bitcast()
    }
}

/// Products of words that hold two integers, without a special instruction.
struct Widened;

impl<S: Simd> Step<S, S::i32s> for Widened {
    #[inline(always)]
    fn step(&self, total: S::i32s, a: S::i32s, b: S::i32s) -> S::i32s {
        total + (a << 16u32 >> 16u32) * (b << 16u32 >> 16u32) + (a >> 16u32) * (b >> 16u32)
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m512i, _mm512_dpwssd_epi32};

    use fearless_simd::{Avx512, i32x16, prelude::*};

    use super::Step;

    pub(super) struct Fused(pub(super) Avx512);

    fearless_simd::kernel!(
        #[inline(always)]
        fn add_products(_token: Avx512, total: __m512i, a: __m512i, b: __m512i) -> __m512i {
            _mm512_dpwssd_epi32(total, a, b)
        }
    );

    impl Step<Avx512, i32x16<Avx512>> for Fused {
        #[inline(always)]
        fn step(
            &self,
            total: i32x16<Avx512>,
            a: i32x16<Avx512>,
            b: i32x16<Avx512>,
        ) -> i32x16<Avx512> {
            add_products(self.0, total.into(), a.into(), b.into()).simd_into(self.0)
        }
    }
}
