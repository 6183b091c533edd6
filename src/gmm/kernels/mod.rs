//! SIMD for mixtures, on a strip of rows at a time.

mod conditional;
mod dense_moments;
mod factor;
mod gaps;
mod listed_moments;
mod moments;
mod posterior;
mod scores;
mod screened;
mod system;
#[cfg(test)]
mod tests;
mod tied;

pub(super) use conditional::{Conditional, Conditionals, Uncertainty};
pub(super) use factor::{cholesky_row, dot, inverse_row};
pub(super) use gaps::{Gaps, ObservedSums, observed_scores};
pub(super) use moments::MomentSums;
pub(super) use posterior::{lowest, posterior};
pub(super) use scores::{
    Peaks, diagonal_scores, filled_scores, full_scores, pack_factor, spherical_scores, whiten,
};
pub(super) use screened::{SCREENED_FROM, screened_scores};
pub(super) use tied::{Corrections, TiedConditionals};

/// The float64 values in a vector.
fn lanes() -> usize {
    crate::kernel::dispatch!(simd => crate::kernel::strip::lanes_of(simd))
}
