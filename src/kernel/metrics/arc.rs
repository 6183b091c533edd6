//! The arc over a chord, without a branch or a call, so that a loop over it vectorises.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_6};

/// The Taylor coefficients of `(asin(s) - s) / s³` in `s²`: enough for `s` up to one half.
const SERIES: [f64; 24] = {
    let (mut series, mut ratio, mut term) = ([0.0; 24], 1.0, 0);
    while term < series.len() {
        let even = 2.0 * (term + 1) as f64;
        ratio *= (even - 1.0) / even;
        series[term] = ratio / (even + 1.0);
        term += 1;
    }
    series
};

/// Half the angle between two unit vectors at this squared distance.
///
/// Every coefficient is positive and rounding is monotone, so the result never falls as the chord
/// grows. A shorter minimax polynomial would not promise that, and searches by chord rely on it.
#[inline(always)]
pub(crate) fn half_angle(squared_chord: f64) -> f64 {
    let is_far = squared_chord > 1.0;
    let gap = 0.5 - 0.25 * squared_chord.sqrt();
    let reflected = if gap > 0.0 { gap } else { 0.0 };
    let square = if is_far { reflected } else { 0.25 * squared_chord };
    let (sine, fourth) = (square.sqrt(), square * square);
    let eighth = fourth * fourth;
    // Four short chains of dependent operations overlap better than one long one.
    let tail = (chain::<0>(eighth) + square * chain::<1>(eighth))
        + fourth * (chain::<2>(eighth) + square * chain::<3>(eighth));
    let angle = sine + sine * square * tail;
    // The two branches meet at a sixth of pi, which neither may round past.
    let angle = if is_far { FRAC_PI_2 - 2.0 * angle } else { angle };
    if (angle > FRAC_PI_6) == is_far { angle } else { FRAC_PI_6 }
}

/// The polynomial in `x` of every fourth coefficient.
#[inline(always)]
fn chain<const FIRST: usize>(x: f64) -> f64 {
    let [a, b, c, d, e, f] = const {
        let series = SERIES.split_at(FIRST).1;
        [series[0], series[4], series[8], series[12], series[16], series[20]]
    };
    a + x * (b + x * (c + x * (d + x * (e + x * f))))
}
