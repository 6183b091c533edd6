//! The logarithm of the gamma function and its derivative, for positive arguments: the recurrence
//! `Γ(x + 1) = x Γ(x)`, and then Stirling's series.

use std::f64::consts::TAU;

/// From here the series are exact to rounding.
const LARGE: f64 = 12.0;
/// The Bernoulli numbers B2, B4, ...
const BERNOULLI: [f64; 6] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0];

/// The sum over even `n` of `B(n) / (divisor(n) x^n)`.
fn series(x: f64, divisor: impl Fn(f64) -> f64) -> f64 {
    let (terms, ratio) = (BERNOULLI.iter().enumerate().rev(), x.powi(-2));
    terms.fold(0.0, |sum, (i, number)| (sum + number / divisor(2.0 * (i + 1) as f64)) * ratio)
}

pub(super) fn ln_gamma(mut x: f64) -> f64 {
    let mut product = 1.0;
    while x < LARGE {
        (product, x) = (product * x, x + 1.0);
    }
    (x - 0.5) * x.ln() - x + (TAU.sqrt() / product).ln() + x * series(x, |n| n * (n - 1.0))
}

pub(super) fn digamma(mut x: f64) -> f64 {
    let mut sum = 0.0;
    while x < LARGE {
        (sum, x) = (sum + x.recip(), x + 1.0);
    }
    x.ln() - 0.5 / x - series(x, |n| n) - sum
}

#[cfg(test)]
mod tests {
    use std::f64::consts::{LN_2, PI};

    use super::*;

    #[test]
    fn halves_have_their_closed_forms() {
        const EULER: f64 = 0.5772156649015329;
        for (mut x, mut log, mut slope) in
            [(1.0, 0.0, -EULER), (0.5, PI.ln() / 2.0, -EULER - 2.0 * LN_2)]
        {
            for _ in 0..40 {
                assert!((ln_gamma(x) - log).abs() < 1e-12 && (digamma(x) - slope).abs() < 1e-13);
                (log, slope, x) = (log + x.ln(), slope + x.recip(), x + 1.0);
            }
        }
    }
}
