//! Rows that start as clusters of some size.

use std::ops::Range;

use super::LinkageMethod;
use crate::Result;
use crate::data::weights::weight_of;
use crate::kernel::dispatch;
use crate::metric::{Packed, Space};
use crate::run::Run;

/// A lighter row counts as this share of the heaviest, which keeps reciprocals and scores finite.
const LEAST_SHARE: f64 = 1e-100;

/// The sizes of some rows that have weight, and what heights found with them are multiplied by.
///
/// The largest is brought near 1 by a power of four, which changes no digit of a height.
pub(super) fn sizes_of(
    rows: &[u32],
    weights: Option<&[f64]>,
    method: LinkageMethod,
) -> (Vec<f64>, f64) {
    let weights = weights.filter(|_| method.uses_sizes());
    let mut sizes: Vec<f64> = rows.iter().map(|&row| weight_of(weights, row as usize)).collect();
    if weights.is_none() {
        return (sizes, 1.0);
    }
    let largest = sizes.iter().copied().fold(0.0, f64::max);
    let root = 2.0_f64.powi((largest.log2() / 2.0) as i32);
    sizes.iter_mut().for_each(|size| *size = (*size / root / root).max(LEAST_SHARE));
    (sizes, if method == LinkageMethod::Ward { root } else { 1.0 })
}

/// Ward's heights between rows of the given sizes.
pub(super) struct WardSpace<'s> {
    pub(super) space: &'s dyn Space,
    pub(super) sizes: &'s [f64],
}

#[inline(always)]
fn factor(a: f64, b: f64) -> f64 {
    (2.0 * (a * b) / (a + b)).sqrt()
}

impl Space for WardSpace<'_> {
    fn n_rows(&self) -> usize {
        self.sizes.len()
    }

    fn n_points(&self) -> usize {
        self.sizes.len()
    }

    fn distance(&self, row: usize, point: usize) -> f64 {
        self.space.distance(row, point) * factor(self.sizes[row], self.sizes[point])
    }

    fn cost(&self) -> usize {
        self.space.cost()
    }

    fn pack<'s>(&'s self, points: &[u32], run: &Run) -> Result<Box<dyn Packed + 's>> {
        Ok(Box::new(PackedWard {
            packed: self.space.pack_for_sums(points, run)?,
            of_rows: self.sizes,
            of_points: points.iter().map(|&point| self.sizes[point as usize]).collect(),
        }))
    }
}

struct PackedWard<'s> {
    packed: Box<dyn Packed + 's>,
    of_rows: &'s [f64],
    of_points: Vec<f64>,
}

impl Packed for PackedWard<'_> {
    fn fill(&self, rows: &[u32], points: Range<usize>, out: &mut [f64]) {
        self.packed.fill(rows, points.clone(), out);
        let sizes = &self.of_points[points];
        dispatch!(_ => for (out, &row) in out.chunks_mut(sizes.len().max(1)).zip(rows) {
            let own = self.of_rows[row as usize];
            out.iter_mut().zip(sizes).for_each(|(out, &size)| *out *= factor(own, size));
        });
    }
}
