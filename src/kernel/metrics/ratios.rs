//! The Canberra, Bray-Curtis and Minkowski distances, which each need a division.
//!
//! Dense and sparse rows share the scalar terms here. A pair's terms are added in order and
//! unfused, and a column of two zeros adds nothing, so both give the same bits.

use super::power::{power, whole_power};
use crate::kernel::{BLOCK, Block, Norm, dispatch};

/// Stands for the infinite Bray-Curtis distance between opposite rows.
const OPPOSITE: f64 = 1e100;

/// `part / whole`, where nothing out of nothing is 0.
#[inline(always)]
pub(crate) fn share(part: f64, whole: f64) -> f64 {
    part / if whole > 0.0 { whole } else { 1.0 }
}

#[inline(always)]
pub(crate) fn canberra_term(a: f64, b: f64) -> f64 {
    share((a - b).abs(), a.abs() + b.abs())
}

/// From the summed magnitudes of two rows' differences, and of their sums.
#[inline(always)]
pub(crate) fn bray_curtis(differences: f64, sums: f64) -> f64 {
    let ratio = if differences > 0.0 { differences / sums } else { 0.0 };
    if ratio < OPPOSITE { ratio } else { OPPOSITE }
}

/// The exponent of a Minkowski distance. Differences are taken as shares of the largest, so that no
/// power overflows, and rows that differ in one column are at exactly that difference.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Exponent(pub(crate) f64);

impl Exponent {
    #[inline(always)]
    fn small_whole(self) -> Option<u32> {
        Some(self.0 as u32).filter(|&whole| whole < 16 && f64::from(whole) == self.0)
    }

    #[inline(always)]
    pub(crate) fn term(self, difference: f64, largest: f64) -> f64 {
        let base = share(difference.abs(), largest);
        match self.small_whole() {
            Some(whole) => whole_power(base, whole),
            None => power(base, self.0),
        }
    }

    #[inline(always)]
    pub(crate) fn distance(self, total: f64, largest: f64) -> f64 {
        largest * power(total, 1.0 / self.0)
    }

    /// The time of a term, counted in Euclidean ones.
    pub(crate) fn cost(self) -> usize {
        if self.small_whole().is_some() { 6 } else { 30 }
    }

    /// Writes the distance of row `i` (of row-major `rows`) and point `j` to `out[i * stride + j]`.
    pub(crate) fn fill(self, rows: &[f64], block: Block<f64>, out: &mut [f64], stride: usize) {
        Norm::Largest.fill(rows, block, out, stride);
        dispatch!(_ => for (row, out) in rows.chunks_exact(block.dims).zip(out.chunks_mut(stride)) {
            let (out, mut largest) = (&mut out[..block.width], [0.0; BLOCK]);
            largest[..block.width].copy_from_slice(out);
            // Each arm is `term`, with its choice made outside the loop.
            let totals = match self.small_whole() {
                Some(whole) => sum_terms(row, block, &largest, #[inline(always)] |a, b, largest| {
                    whole_power(share((a - b).abs(), largest), whole)
                }),
                None => sum_terms(row, block, &largest, #[inline(always)] |a, b, largest| {
                    power(share((a - b).abs(), largest), self.0)
                }),
            };
            for (out, total) in out.iter_mut().zip(totals) {
                *out = self.distance(total, *out);
            }
        })
    }
}

/// As [`Exponent::fill`].
pub(crate) fn fill_canberra(rows: &[f64], block: Block<f64>, out: &mut [f64], stride: usize) {
    dispatch!(_ => for (row, out) in rows.chunks_exact(block.dims).zip(out.chunks_mut(stride)) {
        let totals =
            sum_terms(row, block, &[0.0; BLOCK], #[inline(always)] |a, b, _| canberra_term(a, b));
        out[..block.width].copy_from_slice(&totals[..block.width]);
    })
}

/// As [`Exponent::fill`].
pub(crate) fn fill_bray_curtis(rows: &[f64], block: Block<f64>, out: &mut [f64], stride: usize) {
    let opposites: Vec<f64> = rows.iter().map(|value| -value).collect();
    let mut sums = vec![0.0; rows.len() / block.dims * block.width];
    Norm::Sum.fill(rows, block, out, stride);
    Norm::Sum.fill(&opposites, block, &mut sums, block.width);
    dispatch!(_ => for (sums, out) in sums.chunks_exact(block.width).zip(out.chunks_mut(stride)) {
        for (out, &sum) in out.iter_mut().zip(sums) {
            *out = bray_curtis(*out, sum);
        }
    })
}

/// For each point, the sum of `term(row's value, point's value, its scale)` over the columns.
#[inline(always)]
fn sum_terms(
    row: &[f64],
    block: Block<f64>,
    scales: &[f64; BLOCK],
    term: impl Fn(f64, f64, f64) -> f64,
) -> [f64; BLOCK] {
    let mut totals = [0.0; BLOCK];
    for (k, &value) in row.iter().enumerate() {
        let column = &block.values[k * block.stride..][..block.width];
        for ((total, &other), &scale) in totals.iter_mut().zip(column).zip(scales) {
            *total += term(value, other, scale);
        }
    }
    totals
}
