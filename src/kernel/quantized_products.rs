//! Inner products of the quantised rows of [`super::quantized`], by each instruction set's best means.

use fearless_simd::prelude::*;

use super::Step;
use super::quantized::Terms;
use super::tile::Dot;

/// Inner products of quantised rows, whose words are float32 bits or packed integers.
pub(crate) trait Product<S: Simd>: Step<S, S::u32s> {
    /// Turns a total into the inner product divided by the row's step.
    fn finish(&self, total: S::u32s, row: &Terms, steps: S::f32s) -> S::f32s;
}

pub(crate) struct Floats;

impl<S: Simd> Step<S, S::u32s> for Floats {
    #[inline(always)]
    fn step(&self, total: S::u32s, row: S::u32s, point: S::u32s) -> S::u32s {
        let total: S::f32s = Dot.step(total.bitcast(), row.bitcast(), point.bitcast());
        total.bitcast()
    }
}

impl<S: Simd> Product<S> for Floats {
    #[inline(always)]
    fn finish(&self, total: S::u32s, _: &Terms, _: S::f32s) -> S::f32s {
        total.bitcast()
    }
}

#[cfg(target_arch = "x86_64")]
pub(crate) mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::{Avx2, Avx512, f32x8, f32x16, i32x8, prelude::*, u32x8, u32x16};

    use super::{Product, Step, Terms};

    /// Words that hold two 16-bit integers.
    pub(crate) struct Shorts(pub(crate) Avx2);

    fearless_simd::kernel!(
        #[inline(always)]
        fn pair_products(_token: Avx2, a: __m256i, b: __m256i) -> __m256i {
            _mm256_madd_epi16(a, b)
        }
    );

    impl Step<Avx2, i32x8<Avx2>> for Shorts {
        #[inline(always)]
        fn step(&self, total: i32x8<Avx2>, a: i32x8<Avx2>, b: i32x8<Avx2>) -> i32x8<Avx2> {
            total + i32x8::simd_from(self.0, pair_products(self.0, a.into(), b.into()))
        }
    }

    impl Step<Avx2, u32x8<Avx2>> for Shorts {
        #[inline(always)]
        fn step(&self, total: u32x8<Avx2>, a: u32x8<Avx2>, b: u32x8<Avx2>) -> u32x8<Avx2> {
            self.step(total.cast_signed(), a.cast_signed(), b.cast_signed()).cast_unsigned()
        }
    }

    impl Product<Avx2> for Shorts {
        #[inline(always)]
        fn finish(&self, total: u32x8<Avx2>, _: &Terms, steps: f32x8<Avx2>) -> f32x8<Avx2> {
            total.cast_signed().to_float::<f32x8<Avx2>>() * steps
        }
    }

    /// Words that hold four 7-bit integers. A total holds two 16-bit sums, which may wrap.
    pub(crate) struct NarrowBytes(pub(crate) Avx2);

    fearless_simd::kernel!(
        #[inline(always)]
        fn add_to_halves(_token: Avx2, total: __m256i, points: __m256i, row: __m256i) -> __m256i {
            _mm256_add_epi16(total, _mm256_maddubs_epi16(points, row))
        }
    );

    fearless_simd::kernel!(
        #[inline(always)]
        fn join_halves(_token: Avx2, total: __m256i, offset: i32) -> __m256i {
            _mm256_madd_epi16(
                _mm256_sub_epi16(total, _mm256_set1_epi32(offset)),
                _mm256_set1_epi16(1),
            )
        }
    );

    impl Step<Avx2, u32x8<Avx2>> for NarrowBytes {
        #[inline(always)]
        fn step(&self, total: u32x8<Avx2>, row: u32x8<Avx2>, point: u32x8<Avx2>) -> u32x8<Avx2> {
            add_to_halves(self.0, total.into(), point.into(), row.into()).simd_into(self.0)
        }
    }

    impl Product<Avx2> for NarrowBytes {
        #[inline(always)]
        fn finish(&self, total: u32x8<Avx2>, row: &Terms, steps: f32x8<Avx2>) -> f32x8<Avx2> {
            let product = i32x8::simd_from(self.0, join_halves(self.0, total.into(), row.offset));
            product.to_float::<f32x8<Avx2>>() * steps
        }
    }

    /// Words that hold four bytes.
    pub(crate) struct Bytes(pub(crate) Avx512);

    fearless_simd::kernel!(
        #[inline(always)]
        fn add_products(_token: Avx512, total: __m512i, points: __m512i, row: __m512i) -> __m512i {
            _mm512_dpbusd_epi32(total, points, row)
        }
    );

    type Words = u32x16<Avx512>;

    impl Step<Avx512, Words> for Bytes {
        #[inline(always)]
        fn step(&self, total: Words, row: Words, point: Words) -> Words {
            add_products(self.0, total.into(), point.into(), row.into()).simd_into(self.0)
        }
    }

    impl Product<Avx512> for Bytes {
        #[inline(always)]
        fn finish(&self, total: Words, row: &Terms, steps: f32x16<Avx512>) -> f32x16<Avx512> {
            let product = total.cast_signed() - row.offset;
            product.to_float::<f32x16<Avx512>>() * steps
        }
    }
}

/// [`dispatch!`] with `$product` bound to the precision's [`Product`].
macro_rules! dispatch_product {
    ($precision:expr, $simd:ident, $product:ident => $body:expr) => {
        match ($precision, $crate::kernel::level()) {
            #[cfg(target_arch = "x86_64")]
            ($crate::kernel::quantized::Precision::Int8, fearless_simd::Level::Avx512(token)) => {
                let $product = &$crate::kernel::quantized_products::x86::Bytes(token);
                $crate::kernel::dispatch!(@ token, $simd, $body)
            }
            #[cfg(target_arch = "x86_64")]
            ($crate::kernel::quantized::Precision::Int16, fearless_simd::Level::Avx2(token)) => {
                let $product = &$crate::kernel::quantized_products::x86::Shorts(token);
                $crate::kernel::dispatch!(@ token, $simd, $body)
            }
            #[cfg(target_arch = "x86_64")]
            ($crate::kernel::quantized::Precision::Int7, fearless_simd::Level::Avx2(token)) => {
                let $product = &$crate::kernel::quantized_products::x86::NarrowBytes(token);
                $crate::kernel::dispatch!(@ token, $simd, $body)
            }
            _ => {
                let $product = &$crate::kernel::quantized_products::Floats;
                $crate::kernel::dispatch!($simd => $body)
            }
        }
    };
}
pub(crate) use dispatch_product;
