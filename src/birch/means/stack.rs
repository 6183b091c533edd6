//! Long points one after another, so that moving or copying one touches no other.

use fearless_simd::prelude::*;

use crate::Float;
use crate::kernel::tile::load;

/// Points that are measured together, to keep several additions in flight.
const ABREAST: usize = 4;

/// A growing list of points.
#[derive(Debug, Clone)]
pub(super) struct Stack {
    values: Vec<f64>,
    dims: usize,
}

impl Stack {
    pub(super) fn new(dims: usize) -> Self {
        Self { values: Vec::new(), dims }
    }

    #[inline(always)]
    pub(super) fn push<T: Float>(&mut self, point: &[T]) {
        self.values.extend(point.iter().map(|value| value.to_f64()));
    }

    pub(super) fn buffers(&self) -> impl Iterator<Item = &[f64]> {
        std::iter::once(&self.values[..])
    }

    pub(super) fn set(&mut self, index: usize, point: &[f64]) {
        self.values[index * self.dims..][..self.dims].copy_from_slice(point);
    }

    pub(super) fn swap_remove(&mut self, index: usize) {
        let last = self.values.len() - self.dims;
        self.values.copy_within(last.., index * self.dims);
        self.values.truncate(last);
    }

    #[inline(always)]
    pub(super) fn pull<T: Float>(&mut self, index: usize, target: &[T], rate: f64) {
        for (own, value) in self.values[index * self.dims..].iter_mut().zip(target) {
            *own += (value.to_f64() - *own) * rate;
        }
    }

    #[inline(always)]
    pub(super) fn coordinates(&self, index: usize) -> impl Iterator<Item = f64> {
        self.values[index * self.dims..][..self.dims].iter().copied()
    }

    /// The squared distances to the points from `first` on. The last fills any spare places.
    #[inline(always)]
    fn sweep<S: Simd, T: Float>(&self, simd: S, first: usize, row: &[T]) -> [f64; ABREAST] {
        let (dims, lanes) = (row.len(), S::f64s::LEN);
        let point =
            |at: usize| &self.values[((first + at) * dims).min(self.values.len() - dims)..][..dims];
        let points = [point(0), point(1), point(2), point(3)];
        let mut totals = [S::f64s::splat(simd, 0.0); ABREAST];
        for start in (0..dims / lanes).map(|vector| vector * lanes) {
            let values = &row[start..start + lanes];
            let values = S::f64s::from_fn(simd, |lane| values[lane].to_f64());
            for (total, point) in totals.iter_mut().zip(points) {
                let difference = values - load::<S, S::f64s>(simd, &point[start..]);
                *total = difference.mul_add(difference, *total);
            }
        }
        let mut sums = [0.0; ABREAST];
        for ((sum, total), point) in sums.iter_mut().zip(totals).zip(points) {
            let rest = (dims / lanes * lanes..dims).map(|k| (row[k].to_f64() - point[k]).powi(2));
            *sum = rest.fold(total.reduce_sum(), |sum, square| sum + square);
        }
        sums
    }

    #[inline(always)]
    pub(super) fn nearest<S: Simd, T: Float>(&self, simd: S, row: &[T]) -> (usize, f64) {
        let (mut best, mut first) = ((0, f64::INFINITY), 0);
        while first * self.dims < self.values.len() {
            for (at, squared) in (first..).zip(self.sweep(simd, first, row)) {
                best = if squared < best.1 { (at, squared) } else { best };
            }
            first += ABREAST;
        }
        best
    }

    #[inline(always)]
    pub(super) fn distances<S: Simd>(&self, simd: S, row: &[f64], out: &mut Vec<f64>) {
        let len = self.values.len() / self.dims;
        out.clear();
        while out.len() < len {
            out.extend(self.sweep(simd, out.len(), row));
        }
        out.truncate(len);
    }
}
