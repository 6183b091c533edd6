//! Rows as unit vectors, for the cosine and the correlation.
//!
//! A zero row, or a constant one if rows are centred, has no direction. It is at distance 1 from
//! every other row, which no coordinates can express. So its coordinates are far from all others,
//! which lets a search skip it, and its distances are put right afterwards.

use std::ops::{Add, Range};

use super::{Geometry, Packed, Space};
use crate::kernel::{dispatch, larger};
use crate::run::{Run, blocks, rows_per_block};
use crate::{Input, Result, SparseRows};

/// Short rows are read this many values at a time.
const READ_VALUES: usize = 512;

/// Makes a row a unit vector, or zero if it has no direction.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Normalizer {
    shift: f64,
    factor: f64,
    offset: f64,
}

impl Normalizer {
    #[inline(always)]
    pub(super) fn apply(self, value: f64) -> f64 {
        (value - self.shift) * self.factor + self.offset
    }

    /// The numbers of [`Self::apply`], in its order.
    pub(super) fn terms(self) -> [f64; 3] {
        [self.shift, self.factor, self.offset]
    }

    pub(super) fn factor(self) -> f64 {
        self.factor
    }

    pub(super) fn has_direction(self) -> bool {
        self.factor != 0.0
    }

    /// Puts each row without a direction at a place of its own, a multiple of `step` from the rest.
    pub(super) fn set_apart(all: &mut [Self], step: f64) {
        let zero_rows = all.iter_mut().filter(|normalizer| !normalizer.has_direction());
        zero_rows.zip(1_u32..).for_each(|(own, rank)| own.offset = step * f64::from(rank));
    }

    pub(super) fn of_rows(x: &Input, centered: bool, run: &Run) -> Result<Vec<Self>> {
        let (dims, step) = (x.n_columns(), rows_per_block(x.n_columns()));
        let mut normalizers = vec![Self::default(); x.n_rows()];
        let parts = normalizers.chunks_mut(step).zip(blocks(x.n_rows(), step));
        run.try_for_each(
            parts,
            || vec![0.0; dims * (READ_VALUES / dims).max(1)],
            |values, (normalizers, part)| {
                let rows = blocks(part.len(), values.len() / dims);
                dispatch!(_ => for rows in rows {
                    let values = &mut values[..rows.len() * dims];
                    x.read(part.start + rows.start..part.start + rows.end, values);
                    for (normalizer, values) in normalizers[rows].iter_mut().zip(values.chunks_exact(dims)) {
                        *normalizer = Self::of_dense(values, centered);
                    }
                });
                Ok(())
            },
        )?;
        Ok(normalizers)
    }

    #[inline(always)]
    fn of_dense(values: &[f64], centered: bool) -> Self {
        // Averaging offsets from one value makes a constant row exactly zero.
        let (first, mut shift) = (values[0], 0.0);
        if centered {
            shift = first
                + fold(values, |sum, value| sum + (value - first), f64::add) / values.len() as f64;
        }
        let largest = fold(values, |most, value| larger((value - shift).abs(), most), larger);
        Self::new(
            shift,
            largest,
            #[inline(always)]
            |scale| fold(values, |sum, value| sum + ((value - shift) * scale).powi(2), f64::add),
        )
    }

    /// Unless it is centred, a sparse row gets the bits of the dense one.
    pub(super) fn of_sparse(
        (columns, values): (&[u32], &[f64]),
        dims: usize,
        centered: bool,
    ) -> Self {
        if centered && values.len() == dims {
            return Self::of_dense(values, centered);
        }
        let shift = if centered { values.iter().sum::<f64>() / dims as f64 } else { 0.0 };
        let largest =
            values.iter().fold(shift.abs(), |most, value| most.max((value - shift).abs()));
        Self::new(shift, largest, |scale| {
            let square = |value: f64| ((value - shift) * scale).powi(2);
            let in_lanes = columns.partition_point(|&column| (column as usize) < dims / 8 * 8);
            let mut lanes = [0.0; 8];
            for (&column, &value) in columns[..in_lanes].iter().zip(values) {
                lanes[column as usize % 8] += square(value);
            }
            let rest = values[in_lanes..].iter().map(|&value| square(value));
            lanes.into_iter().chain(rest).sum::<f64>() + (dims - values.len()) as f64 * square(0.0)
        })
    }

    #[inline(always)]
    fn new(shift: f64, largest: f64, scaled_squares: impl FnOnce(f64) -> f64) -> Self {
        if largest < f64::MIN_POSITIVE {
            return Self::default();
        }
        // A power of two keeps tiny rows' squares from vanishing, and rounds nothing.
        let scale = 1.0 / f64::from_bits(largest.to_bits() & f64::INFINITY.to_bits());
        Self { shift, factor: scale / scaled_squares(scale).sqrt(), offset: 0.0 }
    }
}

/// Canonical rows at unit length, with the bits of dense ones. Those without a direction are empty.
pub(crate) fn unit_rows(x: &SparseRows, run: &Run) -> Result<SparseRows<'static>> {
    let unit = |row, entries: &mut Vec<_>| {
        let normalizer = Normalizer::of_sparse(x.row(row), x.n_columns(), false);
        if normalizer.has_direction() {
            entries.extend(x.entries(row).map(|(at, value)| (at, normalizer.apply(value))));
        }
    };
    SparseRows::collect(x.shape(), x.values().len(), unit, run)
}

/// Folds from 0 in eight lanes, which the compiler may vectorise without changing the bits.
#[inline(always)]
fn fold(values: &[f64], step: impl Fn(f64, f64) -> f64, join: impl Fn(f64, f64) -> f64) -> f64 {
    let (chunks, rest) = values.as_chunks::<8>();
    let (mut lanes, mut total) = ([0.0; 8], 0.0);
    for chunk in chunks {
        for lane in 0..8 {
            lanes[lane] = step(lanes[lane], chunk[lane]);
        }
    }
    for lane in lanes {
        total = join(total, lane);
    }
    for &value in rest {
        total = step(total, value);
    }
    total
}

/// A [`Geometry`] in which some rows or points have no direction.
pub(crate) struct WithZeroRows<'a>(pub(crate) Geometry<'a>);

impl WithZeroRows<'_> {
    /// The distance of a pair in which one has no direction.
    fn fixed(&self, row: usize, point: usize) -> f64 {
        if self.0.is_among_rows() && row == point { 0.0 } else { 1.0 }
    }

    fn patch<'s>(&'s self, inner: Box<dyn Packed + 's>, points: &[u32]) -> Box<dyn Packed + 's> {
        let is_zero = |&at: &usize| !self.0.points.has_direction(points[at] as usize);
        let zero_points = (0..points.len()).filter(is_zero).collect();
        Box::new(Patched { space: self, inner, points: points.to_vec(), zero_points })
    }
}

impl Space for WithZeroRows<'_> {
    fn n_rows(&self) -> usize {
        self.0.n_rows()
    }

    fn n_points(&self) -> usize {
        self.0.n_points()
    }

    fn distance(&self, row: usize, point: usize) -> f64 {
        if self.0.rows.has_direction(row) && self.0.points.has_direction(point) {
            self.0.distance(row, point)
        } else {
            self.fixed(row, point)
        }
    }

    fn pack<'s>(&'s self, points: &[u32], run: &Run) -> Result<Box<dyn Packed + 's>> {
        Ok(self.patch(self.0.pack(points, run)?, points))
    }

    fn pack_for_sums<'s>(&'s self, points: &[u32], run: &Run) -> Result<Box<dyn Packed + 's>> {
        Ok(self.patch(self.0.pack_for_sums(points, run)?, points))
    }

    fn cost(&self) -> usize {
        self.0.cost()
    }

    fn with_zero_rows(&self) -> Option<&Geometry<'_>> {
        Some(&self.0)
    }
}

struct Patched<'s> {
    space: &'s WithZeroRows<'s>,
    inner: Box<dyn Packed + 's>,
    points: Vec<u32>,
    /// Where among the points those without a direction are.
    zero_points: Vec<usize>,
}

impl Packed for Patched<'_> {
    fn fill(&self, rows: &[u32], points: Range<usize>, out: &mut [f64]) {
        self.inner.fill(rows, points.clone(), out);
        let [first, end] = [points.start, points.end]
            .map(|bound| self.zero_points.partition_point(|&at| at < bound));
        for (out, &row) in out.chunks_exact_mut(points.len().max(1)).zip(rows) {
            let row = row as usize;
            let fix = |at: usize| {
                out[at - points.start] = self.space.fixed(row, self.points[at] as usize)
            };
            if self.space.0.rows.has_direction(row) {
                self.zero_points[first..end].iter().copied().for_each(fix);
            } else {
                points.clone().for_each(fix);
            }
        }
    }
}
