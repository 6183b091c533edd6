//! Euclidean distances from inner products, at half the arithmetic of direct differences.
//!
//! `|u - v|² = |u|² + |v|² - 2 u·v` cancels when two rows are much nearer to each other than to
//! the centre, so those pairs are computed again directly. The others keep about twelve digits,
//! which serves a mean, though not a method that must break ties as the metric does.

use std::ops::Range;

use crate::Result;
use crate::kernel::mixed::products::{count_from, fill_roots};
use crate::kernel::mixed::sums::{add, sum_of_squares};
use crate::kernel::{BLOCK, Panel, dispatch};
use crate::memory;
use crate::metric::{Geometry, Packed, Space};
use crate::run::Run;

/// Below this share of a row's distance from the centre, a distance is computed directly.
const NEAR: f64 = 0.01;
/// With more than one near pair in this many, a whole line is cheaper than its near pairs.
const ONE_BY_ONE: usize = 32;

pub(super) struct Products<'a> {
    geometry: &'a Geometry<'a>,
    points: &'a [u32],
    direct: &'a dyn Packed,
    centre: Vec<f64>,
    /// Each point as `[v, 1, |v|²]`, to meet rows as `[-2 u, |u|², 1]`.
    panel: Panel<f64>,
}

impl<'a> Products<'a> {
    /// With fewer columns the root costs more than the differences, and nothing is gained.
    pub(super) const LEAST_DIMS: usize = 8;

    /// `direct` holds `points` of a Euclidean `geometry`.
    pub(super) fn new(
        geometry: &'a Geometry<'a>,
        points: &'a [u32],
        direct: &'a dyn Packed,
        run: &Run,
    ) -> Result<Self> {
        let dims = geometry.rows.dims();
        memory::require(8.0 * points.len() as f64 * (dims + 2) as f64, "a centred copy of X")?;
        let sample: Vec<u32> = points.iter().copied().step_by(points.len().div_ceil(256)).collect();
        let mut centre = vec![0.0; dims];
        geometry.rows.gather(&sample).chunks_exact(dims).for_each(|row| add(&mut centre, row));
        centre.iter_mut().for_each(|sum| *sum /= sample.len() as f64);
        let panel = Panel::zeros(points.len(), dims + 2);
        let mut products = Self { geometry, points, direct, centre, panel };
        for (block, points) in points.chunks(BLOCK).enumerate() {
            run.check()?;
            let mut lines = products.centred(points, 1.0);
            for (lane, line) in lines.chunks_exact_mut(dims + 2).enumerate() {
                line.swap(dims, dims + 1);
                products.panel.set(block * BLOCK + lane, line);
            }
        }
        Ok(products)
    }

    /// Each row as `[factor * u, |u|², 1]`.
    fn centred(&self, rows: &[u32], factor: f64) -> Vec<f64> {
        let dims = self.centre.len();
        let mut lines = vec![1.0; rows.len() * (dims + 2)];
        dispatch!(simd => for (line, &row) in lines.chunks_exact_mut(dims + 2).zip(rows) {
            let (values, rest) = line.split_at_mut(dims);
            self.geometry.rows.read_inline(row as usize..row as usize + 1, values);
            values.iter_mut().zip(&self.centre).for_each(|(value, centre)| *value -= centre);
            rest[0] = sum_of_squares(simd, values);
            values.iter_mut().for_each(|value| *value *= factor);
        });
        lines
    }
}

impl Packed for Products<'_> {
    fn fill(&self, rows: &[u32], points: Range<usize>, out: &mut [f64]) {
        let (dims, width) = (self.centre.len(), points.len());
        let lines = self.centred(rows, -2.0);
        for (offset, block) in self.panel.cover(points.clone()) {
            fill_roots(&lines, block, &mut out[offset..], width);
        }
        for ((out, line), &row) in out.chunks_exact_mut(width).zip(lines.chunks(dims + 2)).zip(rows)
        {
            let limit = NEAR * line[dims].sqrt();
            match width - count_from(out, limit) {
                0 => {}
                n_near if n_near * ONE_BY_ONE > width => {
                    self.direct.fill(&[row], points.clone(), out);
                }
                _ => {
                    for (out, &point) in out.iter_mut().zip(&self.points[points.clone()]) {
                        if out.is_nan() || *out < limit {
                            *out = self.geometry.distance(row as usize, point as usize);
                        }
                    }
                }
            }
        }
    }
}
