//! Kernels of agglomerative clustering.

mod minima;
mod pairs;
mod scores;
#[cfg(test)]
mod tests;

pub(crate) use minima::*;
pub(crate) use pairs::*;
pub(crate) use scores::*;

/// `f64::max` spends instructions on NaN.
#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}
