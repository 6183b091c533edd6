//! Rows as k-means reads them: where they lie, and at unit length for spherical k-means.

use std::ops::{Mul, Range, Sub};
use std::sync::Arc;

use crate::data::dense::{is_allowed, with_points};
use crate::kernel::centers::Span;
use crate::kernel::centers::residuals::Scaled;
use crate::kernel::{BLOCK, largest_magnitude};
use crate::metric::{Coordinates, SPHERE_RESOLUTION};
use crate::quantize::{Precision, Quantizer};
use crate::run::Run;
use crate::{Float, Input, Metric, Result, Rows};

/// The squared distance up to which two rows count as one.
pub(super) fn resolution(is_spherical: bool) -> f64 {
    if is_spherical { SPHERE_RESOLUTION } else { 0.0 }
}

/// Checked rows of floats or of narrow numbers.
#[derive(Clone)]
pub(super) struct Data<'a> {
    pub(super) coordinates: Arc<Coordinates<'a>>,
    dims: usize,
    is_spherical: bool,
}

impl<'a> Data<'a> {
    /// Sparse rows are written out.
    pub(super) fn new(x: impl Into<Input<'a>>, is_spherical: bool, run: &Run) -> Result<Self> {
        let metric = if is_spherical { Metric::Cosine } else { Metric::Euclidean };
        let x = match x.into() {
            x @ Input::Narrow(_) => x,
            x => x.into_dense(run)?.into(),
        };
        let dims = x.n_columns();
        Ok(Self { coordinates: Arc::new(Coordinates::new(x, &metric, run)?), dims, is_spherical })
    }

    #[inline(always)]
    pub(super) fn stored(&self) -> &Input<'a> {
        self.coordinates.stored()
    }

    pub(super) fn len(&self) -> usize {
        self.coordinates.len()
    }

    #[inline(always)]
    pub(super) fn dims(&self) -> usize {
        self.dims
    }

    #[inline(always)]
    pub(super) fn is_spherical(&self) -> bool {
        self.is_spherical
    }

    pub(super) fn is_double(&self) -> bool {
        matches!(self.stored(), Input::Dense(Rows::F64(_)))
    }

    pub(super) fn is_narrow(&self) -> bool {
        matches!(self.stored(), Input::Narrow(_))
    }

    /// There must be some rows.
    #[inline(always)]
    pub(super) fn bytes_per_row(&self) -> usize {
        self.span(0).bytes()
    }

    /// One row, converted in `buffer` (of one row's length) if need be.
    #[inline(always)]
    pub(super) fn row<'s>(&'s self, row: usize, buffer: &'s mut [f64]) -> &'s [f64] {
        match self.stored() {
            Input::Dense(Rows::F64(points)) if !self.is_spherical => return points.row(row),
            Input::Dense(Rows::F32(points)) if !self.is_spherical => {
                buffer
                    .iter_mut()
                    .zip(points.row(row))
                    .for_each(|(out, &value)| *out = value.into());
            }
            _ => self.coordinates.read(row..row + 1, buffer),
        }
        buffer
    }

    #[inline(always)]
    pub(super) fn span(&self, row: usize) -> Span {
        match self.stored() {
            Input::Dense(x) => with_points!(x, points => Span::of(points.row(row))),
            Input::Narrow(x) => x.span(row),
            _ => Span::default(),
        }
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, row: usize) {
        self.span(row).prefetch();
    }

    /// The block of rows from `first`, if they are short enough to fetch while another is searched.
    #[inline]
    pub(super) fn block_ahead(&self, first: usize) -> Span {
        let is_worthwhile = first < self.len() && self.bytes_per_row() <= 512;
        if is_worthwhile { self.span(first).repeated(BLOCK) } else { Span::default() }
    }

    /// Refuses all rows if some of these floats have a value that is not allowed.
    pub(super) fn check(&self, rows: Range<usize>, run: &Run) -> Result<()> {
        let Input::Dense(x) = self.stored() else { return Ok(()) };
        let is_sound = with_points!(x, points => is_allowed(largest_magnitude(points.rows(rows))));
        if is_sound { Ok(()) } else { x.check_values("X", run).map(drop) }
    }

    /// Consecutive rows, row-major.
    pub(super) fn read(&self, rows: Range<usize>) -> Vec<f64> {
        let mut values = vec![0.0; rows.len() * self.dims()];
        self.coordinates.read(rows, &mut values);
        values
    }

    /// The chosen rows, row-major.
    pub(super) fn gather(&self, rows: &[u32]) -> Vec<f64> {
        self.coordinates.gather(rows)
    }

    /// An origin and a scale that suit these rows, of which there must be some.
    pub(super) fn quantizer(&self) -> Quantizer {
        Quantizer::fit(&*self.coordinates, Precision::Float32)
    }

    /// The rows that are zero on the sphere, and so at cosine distance 1 from every centre.
    pub(super) fn zero_rows(&self) -> impl Iterator<Item = usize> {
        let n_rows = if self.is_spherical { self.len() } else { 0 };
        (0..n_rows).filter(|&row| !self.coordinates.has_direction(row))
    }
}

/// A precision that holds the stored values exactly.
pub(super) trait Element: Float + Sub<Output = Self> + Mul<Output = Self> {
    /// One row, converted in `buffer` if need be.
    fn row<'s>(data: &'s Data, row: usize, buffer: &'s mut [Self]) -> Scaled<'s, Self>;
}

impl Element for f32 {
    #[inline(always)]
    fn row<'s>(data: &'s Data, row: usize, buffer: &'s mut [f32]) -> Scaled<'s, f32> {
        let values = match data.stored() {
            Input::Dense(Rows::F32(points)) => points.row(row),
            Input::Narrow(x) => {
                x.read(row..row + 1, buffer);
                buffer
            }
            _ => unreachable!("the rows have double precision"),
        };
        Scaled { values, factor: data.coordinates.factor(row) as f32 }
    }
}

impl Element for f64 {
    #[inline(always)]
    fn row<'s>(data: &'s Data, row: usize, _: &'s mut [f64]) -> Scaled<'s, f64> {
        let Input::Dense(Rows::F64(points)) = data.stored() else {
            unreachable!("the rows have single precision")
        };
        Scaled { values: points.row(row), factor: data.coordinates.factor(row) }
    }
}
