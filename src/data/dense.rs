//! Row-major matrices of either element type, and the checks that all input passes.

use std::borrow::Cow;
use std::ops::Range;

use ndarray::{Array2, ArrayBase, ArrayView2, Data, Ix2};

use crate::error::{ensure, invalid_row};
use crate::kernel::largest_magnitude;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Error, Float, Input, Result, memory};

/// Rows are numbered with 32 bits, and labels are `i32`.
pub(crate) const MAX_ROWS: usize = i32::MAX as usize;
/// Weighted sums of squares of values within these magnitudes neither overflow nor vanish.
pub(crate) const MAGNITUDES: Range<f64> = 1e-100..1e100;

const GAP_RULE: &str = "must be finite: drop or fill it first, or fit kmeans or gmm with \
                        allow_missing, whose impute also fills gaps";

/// Whether input may hold a value.
pub(crate) fn is_allowed(value: f64) -> bool {
    value.abs() <= MAGNITUDES.end
}

/// Checks the number of clusters against the number of rows.
pub(crate) fn check_k(k: usize, n_rows: usize) -> Result<()> {
    ensure!(k > 0, "k must be at least 1, but is 0");
    ensure!(k <= n_rows, "k must be at most the number of rows, {n_rows}, but is {k}");
    Ok(())
}

/// A row-major matrix, borrowed when the source is already laid out that way.
#[derive(Debug, Clone, PartialEq)]
pub struct Points<'a, T: Float> {
    values: Cow<'a, [T]>,
    n_rows: usize,
    n_columns: usize,
}

impl<'a, T: Float> Points<'a, T> {
    pub(crate) fn new(values: impl Into<Cow<'a, [T]>>, n_rows: usize, n_columns: usize) -> Self {
        let values = values.into();
        assert_eq!(values.len(), n_rows * n_columns);
        Self { values, n_rows, n_columns }
    }

    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// The number of columns.
    pub fn n_columns(&self) -> usize {
        self.n_columns
    }

    /// All values, row after row.
    #[inline(always)]
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// The matrix as an owned array.
    pub fn into_array(self) -> Array2<T> {
        Array2::from_shape_vec((self.n_rows, self.n_columns), self.values.into_owned())
            .expect("the length was checked at construction")
    }

    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> &[T] {
        &self.values[row * self.n_columns..][..self.n_columns]
    }

    /// The values of consecutive rows.
    #[inline(always)]
    pub(crate) fn rows(&self, rows: Range<usize>) -> &[T] {
        &self.values[rows.start * self.n_columns..rows.end * self.n_columns]
    }

    pub(crate) fn borrowed(&self) -> Points<'_, T> {
        Points::new(self.values(), self.n_rows, self.n_columns)
    }

    /// A copy of the chosen rows.
    pub(crate) fn select(&self, rows: &[u32], run: &Run) -> Result<Points<'static, T>> {
        let width = self.n_columns;
        let step = rows_per_block(width);
        let bytes = size_of::<T>() as f64 * rows.len() as f64 * width as f64;
        memory::require(bytes, "a copy of rows of X")?;
        let mut values = vec![T::default(); rows.len() * width];
        run.for_each(values.chunks_mut(step * width).zip(rows.chunks(step)), |(out, rows)| {
            let source = self.values();
            for (out, &row) in out.chunks_exact_mut(width).zip(rows) {
                copy_row(&source[row as usize * width..][..width], out);
            }
        })?;
        Ok(Points::new(values, rows.len(), width))
    }

    /// Refuses NaN, infinity and values too large to square. Returns the largest magnitude.
    fn check_values(&self, name: &str, run: &Run) -> Result<f64> {
        let largest = run
            .map(blocks(self.values.len(), 1 << 17), |part| largest_magnitude(&self.values[part]))?
            .into_iter()
            .max_by(f64::total_cmp)
            .unwrap_or(0.0);
        if is_allowed(largest) {
            return Ok(largest);
        }
        let at = self.values.iter().position(|value| !is_allowed(value.to_f64())).unwrap_or(0);
        Err(refuse_value(
            name,
            self.values[at].to_f64(),
            (at / self.n_columns, at % self.n_columns),
        ))
    }
}

/// The error for a value that input may not hold.
pub(crate) fn refuse_value(name: &str, value: f64, (row, column): (usize, usize)) -> Error {
    let (found, rule) = if value.is_nan() {
        let rule = if name == "X" { GAP_RULE } else { "must be finite: drop or fill it first" };
        ("a missing value (NaN)".into(), rule)
    } else if value.is_infinite() {
        ("infinity".into(), "must be finite")
    } else {
        (format!("{value:e}"), "must be at most 1e100 in magnitude: rescale the data")
    };
    invalid_row!(
        (row, Some(column)),
        "{name} has {found} at row {row}, column {column}, but values {rule}"
    )
}

/// A view's values row after row, which are copied only if they are laid out otherwise.
pub(crate) fn row_major<T: Copy>(view: ArrayView2<'_, T>) -> Cow<'_, [T]> {
    view.to_slice().map_or_else(|| view.iter().copied().collect(), Cow::Borrowed)
}

/// A call to `memcpy` costs more than copying a short row.
#[inline(always)]
fn copy_row<T: Copy>(row: &[T], out: &mut [T]) {
    match (row, out) {
        (&[a], [x]) => *x = a,
        (&[a, b], [x, y]) => (*x, *y) = (a, b),
        (&[a, b, c], [x, y, z]) => (*x, *y, *z) = (a, b, c),
        (row, out) => out.copy_from_slice(row),
    }
}

/// The rows that a function clusters: any two-dimensional `ndarray` view or array reference of
/// `f32` or `f64` converts into this. Only one that is not row-major is copied.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Rows<'a> {
    /// Single precision.
    F32(Points<'a, f32>),
    /// Double precision.
    F64(Points<'a, f64>),
}

/// Evaluates an expression that is generic over the element type of some [`Rows`].
macro_rules! with_points {
    ($rows:expr, $points:pat => $body:expr) => {
        match $rows {
            $crate::Rows::F32($points) => $body,
            $crate::Rows::F64($points) => $body,
        }
    };
}
pub(crate) use with_points;

impl<'a> From<Points<'a, f32>> for Rows<'a> {
    fn from(points: Points<'a, f32>) -> Self {
        Self::F32(points)
    }
}

impl<'a> From<Points<'a, f64>> for Rows<'a> {
    fn from(points: Points<'a, f64>) -> Self {
        Self::F64(points)
    }
}

impl<'a, T: Float> From<ArrayView2<'a, T>> for Rows<'a>
where
    Points<'a, T>: Into<Rows<'a>>,
{
    fn from(view: ArrayView2<'a, T>) -> Self {
        Points::new(row_major(view), view.nrows(), view.ncols()).into()
    }
}

impl<'a, S: Data> From<&'a ArrayBase<S, Ix2>> for Rows<'a>
where
    ArrayView2<'a, S::Elem>: Into<Rows<'a>>,
{
    fn from(array: &'a ArrayBase<S, Ix2>) -> Self {
        array.view().into()
    }
}

impl Rows<'_> {
    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        with_points!(self, points => points.n_rows)
    }

    /// The number of columns.
    pub fn n_columns(&self) -> usize {
        with_points!(self, points => points.n_columns)
    }

    /// The same rows, without a copy.
    pub fn borrowed(&self) -> Rows<'_> {
        with_points!(self, points => points.borrowed().into())
    }

    pub(crate) fn get(&self, row: usize, column: usize) -> f64 {
        with_points!(self, points => points.row(row)[column].to_f64())
    }

    /// Writes consecutive rows to `out` in double precision.
    #[inline(always)]
    pub(crate) fn read(&self, rows: Range<usize>, out: &mut [f64]) {
        with_points!(self, points => {
            for (out, value) in out.iter_mut().zip(points.rows(rows)) {
                *out = value.to_f64();
            }
        })
    }

    /// A copy of the chosen rows.
    pub(crate) fn select(&self, rows: &[u32], run: &Run) -> Result<Rows<'static>> {
        with_points!(self, points => Ok(points.select(rows, run)?.into()))
    }

    /// Refuses NaN, infinity and values too large to square. Returns the largest magnitude.
    pub(crate) fn check_values(&self, name: &str, run: &Run) -> Result<f64> {
        with_points!(self, points => points.check_values(name, run))
    }

    pub(crate) fn check_shape(&self) -> Result<()> {
        Input::Dense(self.borrowed()).check_shape()
    }

    pub(crate) fn check_columns(&self, expected: usize) -> Result<()> {
        Input::Dense(self.borrowed()).check_columns(expected)
    }

    pub(crate) fn check_for_fit(&self, run: &Run) -> Result<f64> {
        Input::Dense(self.borrowed()).check_for_fit(run)
    }

    pub(crate) fn check_for_predict(&self, n_columns: usize, run: &Run) -> Result<f64> {
        Input::Dense(self.borrowed()).check_for_predict(n_columns, run)
    }
}
