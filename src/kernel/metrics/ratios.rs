//! The Canberra, Bray-Curtis and Minkowski distances, which each need a division.
//!
//! Dense and sparse rows share the scalar terms here. A pair's terms are added in order and
//! unfused, and a column of two zeros adds nothing, so both give the same bits.

use super::power::{power, raise, whole_power};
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
            let (largest, mut totals, mut terms) = (&mut out[..block.width], [0.0; BLOCK], [0.0; BLOCK]);
            let terms = &mut terms[..block.width];
            for (k, &value) in row.iter().enumerate() {
                let column = block.values[k * block.stride..].iter().zip(&*largest);
                for (term, (&other, &largest)) in terms.iter_mut().zip(column) {
                    *term = share((value - other).abs(), largest);
                }
                // These are the steps of `term`, each for all points.
                match self.small_whole() {
                    Some(whole) => terms.iter_mut().for_each(|term| *term = whole_power(*term, whole)),
                    None => raise(terms, self.0),
                }
                totals.iter_mut().zip(&*terms).for_each(|(total, term)| *total += term);
            }
            raise(&mut totals[..block.width], 1.0 / self.0);
            largest.iter_mut().zip(totals).for_each(|(largest, root)| *largest *= root);
        })
    }
}

/// As [`Exponent::fill`].
pub(crate) fn fill_canberra(rows: &[f64], block: Block<f64>, out: &mut [f64], stride: usize) {
    dispatch!(_ => for (row, out) in rows.chunks_exact(block.dims).zip(out.chunks_mut(stride)) {
        let totals = &mut out[..block.width];
        totals.fill(0.0);
        for (k, &value) in row.iter().enumerate() {
            for (total, &other) in totals.iter_mut().zip(&block.values[k * block.stride..]) {
                *total += canberra_term(value, other);
            }
        }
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
