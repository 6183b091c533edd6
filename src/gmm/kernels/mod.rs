//! SIMD for mixtures, on a strip of rows at a time.

mod dense_moments;
mod factor;
mod listed_moments;
mod moments;
mod posterior;
mod scores;
#[cfg(test)]
mod tests;

pub(super) use factor::{cholesky_row, dot, inverse_row};
pub(super) use moments::MomentSums;
pub(super) use posterior::{lowest, posterior};
pub(super) use scores::{
    Peaks, diagonal_scores, full_scores, pack_factor, spherical_scores, whiten,
};
