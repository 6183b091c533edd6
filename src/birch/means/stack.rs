//! Long points one after another, so that moving or copying one touches no other.

use fearless_simd::prelude::*;

use crate::Float;
use crate::kernel::Aligned;
use crate::kernel::exp::each;
use crate::kernel::tile::load;

/// Points that are measured together, to keep several additions in flight.
const ABREAST: usize = 4;

/// A growing list of points.
#[derive(Debug, Clone)]
pub(super) struct Stack {
    values: Aligned<f64>,
    dims: usize,
}

impl Stack {
    pub(super) fn with_capacity(len: usize, dims: usize) -> Self {
        let mut values = Aligned::new(len * dims);
        values.resize(0);
        Self { values, dims }
    }

    #[inline(always)]
    pub(super) fn push<T: Float>(&mut self, point: &[T]) {
        let first = self.values.len();
        self.values.resize(first + self.dims);
        self.values[first..].iter_mut().zip(point).for_each(|(own, value)| *own = value.to_f64());
    }

    pub(super) fn buffers(&self) -> impl Iterator<Item = &[f64]> {
        std::iter::once(self.values())
    }

    pub(super) fn set(&mut self, index: usize, point: &[f64]) {
        self.values[index * self.dims..][..self.dims].copy_from_slice(point);
    }

    pub(super) fn swap_remove(&mut self, index: usize) {
        let last = self.values.len() - self.dims;
        self.values.copy_within(last.., index * self.dims);
        self.values.resize(last);
    }

    #[inline(always)]
    pub(super) fn pull<T: Float>(&mut self, index: usize, target: &[T], rate: f64) {
        for (own, value) in self.values[index * self.dims..].iter_mut().zip(target) {
            *own += (value.to_f64() - *own) * rate;
        }
    }

    pub(super) fn values(&self) -> &[f64] {
        &self.values
    }

    #[inline(always)]
    pub(super) fn point(&self, index: usize) -> &[f64] {
        &self.values[index * self.dims..][..self.dims]
    }

    /// Each row's squared distances to the points from `first` on. The last fills any spare places.
    #[inline(always)]
    fn sweep<S: Simd, T: Float, const R: usize>(
        &self,
        simd: S,
        first: usize,
        rows: [&[T]; R],
    ) -> [[f64; ABREAST]; R] {
        let (dims, lanes, zero) = (self.dims, S::f64s::LEN, S::f64s::splat(simd, 0.0));
        let point =
            |at: usize| &self.values[((first + at) * dims).min(self.values.len() - dims)..][..dims];
        let (points, rows) =
            ([point(0), point(1), point(2), point(3)], each!(rows, r => &rows[r][..dims]));
        let mut totals = [[zero; ABREAST]; R];
        for start in (0..dims / lanes).map(|vector| vector * lanes) {
            let values = each!([zero; R], r => {
                let values = &rows[r][start..start + lanes];
                S::f64s::from_fn(simd, #[inline(always)] |lane| values[lane].to_f64())
            });
            for p in 0..ABREAST {
                let point = load::<S, S::f64s>(simd, &points[p][start..start + lanes]);
                for r in 0..R {
                    let difference = values[r] - point;
                    totals[r][p] = difference.mul_add(difference, totals[r][p]);
                }
            }
        }
        each!([[0.0; ABREAST]; R], r => each!([0.0; ABREAST], p => {
            let mut total = totals[r][p].reduce_sum();
            for k in dims / lanes * lanes..dims {
                total += (rows[r][k].to_f64() - points[p][k]).powi(2);
            }
            total
        }))
    }

    #[inline(always)]
    pub(super) fn nearest<S: Simd, T: Float, const R: usize>(
        &self,
        simd: S,
        rows: [&[T]; R],
    ) -> [(usize, f64); R] {
        let (mut best, mut first) = ([(0, f64::INFINITY); R], 0);
        while first * self.dims < self.values.len() {
            for (best, found) in best.iter_mut().zip(&self.sweep(simd, first, rows)) {
                for (at, &squared) in (first..).zip(found) {
                    *best = if squared < best.1 { (at, squared) } else { *best };
                }
            }
            first += ABREAST;
        }
        best
    }

    #[inline(always)]
    pub(super) fn distances<S: Simd>(
        &self,
        simd: S,
        row: &[f64],
        count: usize,
        out: &mut Vec<f64>,
    ) {
        out.clear();
        while out.len() < count {
            out.extend(self.sweep(simd, out.len(), [row])[0]);
        }
        out.truncate(count);
    }
}
