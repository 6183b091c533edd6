//! The exponential and the logarithm of vectors of `f64`, each within four units in the last place.
//!
//! Both split off a power of two and evaluate a polynomial, which interpolates the function at
//! Chebyshev nodes. They take several vectors at once, so that the long chains of dependent steps
//! overlap. Neither makes or accepts subnormal numbers, which many processors handle slowly.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use fearless_simd::prelude::*;

/// The exponential of anything lower is subnormal, or nearly.
pub(crate) const LEAST_EXPONENT: f64 = -708.0;

/// `ln 2` in two parts, the first short enough to multiply by an exponent exactly.
const LN_2_PARTS: [f64; 2] = [0.6931471804855391, 7.440617110012397e-11];
/// `exp r` for `|r| <= ln 2 / 2`, highest power first.
const EXP_TERMS: [f64; 12] = [
    2.510038319586702e-08,
    2.7620085455018414e-07,
    2.7557268464831627e-06,
    2.4801521302241082e-05,
    0.00019841269863050506,
    0.001388888891720967,
    0.008333333333330063,
    0.041666666666624136,
    0.16666666666666669,
    0.5000000000000001,
    1.0,
    1.0,
];
/// `ln m / s` in powers of `s²`, where `s = (m - 1) / (m + 1)` and `1/2 <= m² <= 2`.
const LN_TERMS: [f64; 8] = [
    0.14616576421644237,
    0.15331711346673008,
    0.18182889433757515,
    0.22222211130560726,
    0.28571428626001427,
    0.3999999999989945,
    0.666666666666667,
    2.0,
];
const MANTISSA_BITS: u32 = 52;
/// From here up a float's last bit is worth 1, so its low bits hold a whole number.
const WHOLE: f64 = (1u64 << MANTISSA_BITS) as f64;

/// Applies an expression to each of `N` vectors. Unlike `array::map`, it is always inlined.
macro_rules! each {
    ($like:expr, $i:ident => $value:expr) => {{
        let mut all = $like;
        #[allow(clippy::needless_range_loop)]
        for $i in 0..all.len() {
            all[$i] = $value;
        }
        all
    }};
}
pub(crate) use each;

#[inline(always)]
fn polynomial<S: Simd, const N: usize, const TERMS: usize>(
    simd: S,
    terms: [f64; TERMS],
    x: [S::f64s; N],
) -> [S::f64s; N] {
    let mut total = [S::f64s::splat(simd, terms[0]); N];
    for &term in &terms[1..] {
        total = each!(x, i => total[i].mul_add(x[i], term));
    }
    total
}

/// AVX-512 can look up sixteenths of a power of two in registers, which halves the polynomial.
#[cfg(target_arch = "x86_64")]
mod tabled {
    use std::arch::x86_64::*;

    use fearless_simd::{Avx512, f64x8, prelude::*};

    use super::{LN_2_PARTS, LOG2_E, WHOLE, polynomial};

    /// `2^(j/16)`.
    const POWERS: [[f64; 8]; 2] = [
        [
            1.0,
            1.0442737824274138,
            1.0905077326652577,
            1.1387886347566916,
            1.189207115002721,
            1.241857812073484,
            1.2968395546510096,
            1.3542555469368927,
        ],
        [
            std::f64::consts::SQRT_2,
            1.4768261459394993,
            1.5422108254079407,
            1.6104903319492543,
            1.681792830507429,
            1.7562521603732995,
            1.8340080864093424,
            1.9152065613971474,
        ],
    ];
    /// `exp r` for `|r| <= ln 2 / 32`, highest power first.
    const TERMS: [f64; 7] = [
        0.0013889034471524727,
        0.008333449799593924,
        0.041666666664957566,
        0.16666666665299382,
        0.5,
        1.0,
        1.0,
    ];

    fearless_simd::kernel!(
        #[inline(always)]
        pub(super) fn exp(simd: Avx512, x: f64x8<Avx512>, floor: f64) -> f64x8<Avx512> {
            let rounder = 1.5 * WHOLE / 16.0;
            let shifted = x.mul_add(LOG2_E, rounder);
            let power = shifted - rounder;
            let rest = power.mul_add(-LN_2_PARTS[1], power.mul_add(-LN_2_PARTS[0], x));
            let [small] = polynomial(simd, TERMS, [rest]);
            let (low, high) =
                (f64x8::load_array(simd, POWERS[0]), f64x8::load_array(simd, POWERS[1]));
            let fraction = _mm512_permutex2var_pd(
                low.into(),
                _mm512_castpd_si512(shifted.into()),
                high.into(),
            );
            let kept = _mm512_cmp_pd_mask::<_CMP_GE_OQ>(x.into(), _mm512_set1_pd(floor));
            _mm512_maskz_scalef_pd(kept, _mm512_mul_pd(fraction, small.into()), power.into())
                .simd_into(simd)
        }
    );
}

/// `exp x` for `x` up to 709, but zero where `x` is below `floor`, itself at least
/// [`LEAST_EXPONENT`].
#[inline(always)]
pub(crate) fn exp<S: Simd, const N: usize>(simd: S, x: [S::f64s; N], floor: f64) -> [S::f64s; N] {
    #[cfg(target_arch = "x86_64")]
    if const { S::f64s::LEN == 8 }
        && let Some(token) = simd.level().as_avx512()
    {
        return each!(x, i => {
            let x = fearless_simd::f64x8::from_slice(token, x[i].as_slice());
            S::f64s::from_slice(simd, tabled::exp(token, x, floor).as_slice())
        });
    }
    let rounder = 1.5 * WHOLE;
    let shifted = each!(x, i => x[i].mul_add(LOG2_E, rounder));
    let rest = each!(x, i => {
        let power = shifted[i] - rounder;
        power.mul_add(-LN_2_PARTS[1], power.mul_add(-LN_2_PARTS[0], x[i]))
    });
    // Estrin's scheme, whose chains are half as long as Horner's.
    let [a, b, c, d, e, f, g, h, j, k, _, _] = EXP_TERMS;
    let small = each!(x, i => {
        let (r, square) = (rest[i], rest[i] * rest[i]);
        let high = r.mul_add(a, b).mul_add(square, r.mul_add(c, d));
        let middle = r.mul_add(e, f).mul_add(square, r.mul_add(g, h));
        let low = r.mul_add(j, k).mul_add(square, r + 1.0);
        high.mul_add(square * square, middle).mul_add(square * square, low)
    });
    each!(x, i => {
        let bits = small[i].to_bits() + (shifted[i].to_bits() << MANTISSA_BITS);
        x[i].simd_ge(floor).select(S::f64s::from_bits(bits), S::f64s::splat(simd, 0.0))
    })
}

/// `ln x` for positive normal `x`. Zero and subnormal numbers give about -709.
#[inline(always)]
pub(crate) fn ln<S: Simd, const N: usize>(simd: S, x: [S::f64s; N]) -> [S::f64s; N] {
    // The offset makes the exponent step up at the root of two instead of at two.
    let (least, one) = (FRAC_1_SQRT_2.to_bits(), 1f64.to_bits());
    let ratio = each!(x, i => {
        let fraction = (x[i].to_bits() + (one - least)) & ((1 << MANTISSA_BITS) - 1);
        let mantissa = S::f64s::from_bits(fraction + least);
        (mantissa - 1.0) / (mantissa + 1.0)
    });
    let series = polynomial(simd, LN_TERMS, each!(x, i => ratio[i] * ratio[i]));
    each!(x, i => {
        let biased = (x[i].to_bits() + (one - least)) >> MANTISSA_BITS;
        let power = S::f64s::from_bits(biased | WHOLE.to_bits()) - (WHOLE + 1023.0);
        power.mul_add(LN_2, ratio[i] * series[i])
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::{at_every_level, dispatch};
    use crate::rng::Rng;

    #[inline(always)]
    fn both<S: Simd>(simd: S, x: f64) -> (f64, f64) {
        let x = [S::f64s::splat(simd, x)];
        (exp(simd, x, LEAST_EXPONENT)[0][0], ln(simd, x)[0][1])
    }

    fn assert_close(found: f64, expected: f64, x: f64) {
        assert!(found.to_bits().abs_diff(expected.to_bits()) <= 4, "{found} {expected} at {x}");
    }

    #[test]
    fn exp_matches_the_standard_library() {
        at_every_level(|| {
            let exp = |x| dispatch!(simd => both(simd, x)).0;
            let mut rng = Rng::new(0);
            let wide = (0..50_000).map(|_| LEAST_EXPONENT + 1417.0 * rng.uniform());
            let tiny = (0..1000).flat_map(|power| [0.5f64.powi(power), -0.5f64.powi(power)]);
            let seams = (-1021..1022).map(|power| (f64::from(power) + 0.5) * LN_2);
            for x in wide.chain(tiny).chain(seams).chain([LEAST_EXPONENT, 709.0]) {
                assert_close(exp(x), x.exp(), x);
            }
            assert_eq!(exp(0.0), 1.0);
            for x in [-708.001, -1e5, -1e300, f64::NEG_INFINITY] {
                assert_eq!(exp(x), 0.0);
            }
        });
    }

    #[test]
    fn ln_matches_the_standard_library() {
        at_every_level(|| {
            let ln = |x| dispatch!(simd => both(simd, x)).1;
            let mut rng = Rng::new(0);
            for power in -1022..1024 {
                let edges = [1.0, 2f64.next_down(), 2f64.sqrt(), 2f64.sqrt().next_down()];
                let draws = if (-2..2).contains(&power) { 5000 } else { 20 };
                for mantissa in (0..draws).map(|_| 1.0 + rng.uniform()).chain(edges) {
                    let x = mantissa * 2f64.powi(power);
                    assert_close(ln(x), x.ln(), x);
                }
            }
            assert_eq!(ln(1.0), 0.0);
            assert!((-710.0..-708.0).contains(&ln(0.0)));
        });
    }
}
