//! Powers without branches or library calls, so that a loop over them vectorises and has the same
//! bits on every instruction set.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// Adding this leaves a small whole number in the lowest bits of a float.
const SHIFT: f64 = (3u64 << 51) as f64;

/// `base` to a positive power, which must not overflow. Results below 1e-307 may be 0. The
/// relative error is a few units in the last place, times the size of the result's exponent.
#[inline(always)]
pub(crate) fn power(base: f64, exponent: f64) -> f64 {
    exp2(exponent * log2(base))
}

/// [`power`] of each value. One loop would wait for its long chain of steps.
#[inline(always)]
pub(crate) fn raise(values: &mut [f64], exponent: f64) {
    values.iter_mut().for_each(|value| *value = log2(*value));
    values.iter_mut().for_each(|value| *value = exp2(exponent * *value));
}

/// `base` to a whole power from 1 to 15.
#[inline(always)]
pub(crate) fn whole_power(base: f64, exponent: u32) -> f64 {
    let factor = |bit: u32, value: f64| if exponent & bit != 0 { value } else { 1.0 };
    let square = base * base;
    let fourth = square * square;
    (factor(1, base) * factor(2, square)) * (factor(4, fourth) * factor(8, fourth * fourth))
}

#[inline(always)]
fn log2(value: f64) -> f64 {
    // The mantissa is taken around 1, where the series of the inverse tanh is short.
    let biased = value.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let mantissa = f64::from_bits((biased & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits());
    let exponent = f64::from_bits(SHIFT.to_bits() | biased >> 52) - (SHIFT + 1023.0);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    const TERMS: [f64; 10] = {
        let (mut terms, mut k) = ([0.0; 10], 0);
        while k < terms.len() {
            terms[k] = 2.0 * LOG2_E / (2 * k + 1) as f64;
            k += 1;
        }
        terms
    };
    let logarithm = exponent + ratio * polynomial(&TERMS, ratio * ratio);
    if value < f64::MIN_POSITIVE { f64::NEG_INFINITY } else { logarithm }
}

#[inline(always)]
fn exp2(value: f64) -> f64 {
    const TERMS: [f64; 14] = {
        let (mut terms, mut k) = ([1.0; 14], 1);
        while k < terms.len() {
            terms[k] = terms[k - 1] * LN_2 / k as f64;
            k += 1;
        }
        terms
    };
    let value = if value > -1023.0 { value } else { -1023.0 };
    let shifted = value + SHIFT;
    let scale = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    scale * polynomial(&TERMS, value - (shifted - SHIFT))
}

/// Even and odd terms make two chains, each half as long as Horner's.
#[inline(always)]
fn polynomial<const N: usize>(terms: &[f64; N], x: f64) -> f64 {
    let (square, mut even, mut odd) = (x * x, terms[N - 2], terms[N - 1]);
    for pair in (0..N / 2 - 1).rev() {
        (even, odd) = (even * square + terms[2 * pair], odd * square + terms[2 * pair + 1]);
    }
    even + odd * x
}
