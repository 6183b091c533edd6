//! The kinds of input.

use std::ops::Range;

use ndarray::{ArrayBase, ArrayView2, Data, Ix2};

use super::{NarrowRows, SparseRows};
use crate::data::dense::{MAGNITUDES, MAX_ROWS, is_allowed, refuse_value};
use crate::error::ensure;
use crate::kernel::largest_magnitude;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Float, Points, Result, Rows};

/// What a method clusters: rows of features, or the distances among them.
///
/// An `ndarray` view, a reference to an array, [`SparseRows`] and [`NarrowRows`] all convert into
/// features, which [`Metric::Precomputed`](crate::Metric::Precomputed) reads as distances instead.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Input<'a> {
    /// Features in `f32` or `f64`.
    Dense(Rows<'a>),
    /// Features in 8 or 16 bits.
    Narrow(NarrowRows<'a>),
    /// Features that are mostly zero. Repeated entries add up.
    Sparse(SparseRows<'a>),
    /// The square matrix of distances, symmetric up to rounding.
    Square(Rows<'a>),
    /// One column that holds the upper triangle of that matrix, row by row.
    Condensed(Rows<'a>),
    /// The known distances. A pair that is not stored is infinitely far, one that is stored one
    /// way counts both ways, and one that is stored twice counts at the smaller.
    Graph(SparseRows<'a>),
}

macro_rules! from_features {
    ($($source:ty => $variant:ident),*) => {$(
        impl<'a> From<$source> for Input<'a> {
            fn from(x: $source) -> Self {
                Self::$variant(x.into())
            }
        }
    )*};
}
from_features!(
    Rows<'a> => Dense, ArrayView2<'a, f32> => Dense, ArrayView2<'a, f64> => Dense,
    NarrowRows<'a> => Narrow, ArrayView2<'a, u8> => Narrow, ArrayView2<'a, i8> => Narrow,
    ArrayView2<'a, u16> => Narrow, ArrayView2<'a, i16> => Narrow, SparseRows<'a> => Sparse
);

impl<'a, T: Float> From<Points<'a, T>> for Input<'a>
where
    Points<'a, T>: Into<Rows<'a>>,
{
    fn from(points: Points<'a, T>) -> Self {
        Self::Dense(points.into())
    }
}

impl<'a, S: Data> From<&'a ArrayBase<S, Ix2>> for Input<'a>
where
    ArrayView2<'a, S::Elem>: Into<Input<'a>>,
{
    fn from(array: &'a ArrayBase<S, Ix2>) -> Self {
        array.view().into()
    }
}

impl<'a> From<&'a Rows<'_>> for Input<'a> {
    fn from(x: &'a Rows) -> Self {
        Self::Dense(x.borrowed())
    }
}

impl<'a> From<&'a SparseRows<'_>> for Input<'a> {
    fn from(x: &'a SparseRows) -> Self {
        Self::Sparse(x.borrowed())
    }
}

impl<'a> Input<'a> {
    /// The number of rows, as stored.
    pub fn n_rows(&self) -> usize {
        self.shape().0
    }

    /// The number of columns, as stored.
    pub fn n_columns(&self) -> usize {
        self.shape().1
    }

    fn shape(&self) -> (usize, usize) {
        match self {
            Self::Dense(x) | Self::Square(x) | Self::Condensed(x) => (x.n_rows(), x.n_columns()),
            Self::Narrow(x) => (x.n_rows(), x.n_columns()),
            Self::Sparse(x) | Self::Graph(x) => x.shape(),
        }
    }

    /// The same input, without a copy.
    pub fn borrowed(&self) -> Input<'_> {
        match self {
            Self::Dense(x) => Input::Dense(x.borrowed()),
            Self::Narrow(x) => Input::Narrow(x.borrowed()),
            Self::Sparse(x) => Input::Sparse(x.borrowed()),
            Self::Square(x) => Input::Square(x.borrowed()),
            Self::Condensed(x) => Input::Condensed(x.borrowed()),
            Self::Graph(x) => Input::Graph(x.borrowed()),
        }
    }

    /// Whether it holds distances rather than features.
    pub(crate) fn is_distances(&self) -> bool {
        match self {
            Self::Dense(_) | Self::Narrow(_) | Self::Sparse(_) => false,
            Self::Square(_) | Self::Condensed(_) | Self::Graph(_) => true,
        }
    }

    /// Features, with sparse ones in canonical form, or written out if they are nearly dense.
    pub(crate) fn into_features(self, run: &Run) -> Result<Self> {
        ensure!(!self.is_distances(), "X must be rows of features, but holds distances");
        let Self::Sparse(x) = self else { return Ok(self) };
        let x = x.canonical(|a, b| a + b, 0.0, run)?;
        Ok(if x.is_nearly_dense() { x.to_dense()?.into() } else { x.into() })
    }

    /// The stored matrix in floats, which is a copy unless it has them already.
    pub(crate) fn into_dense(self, run: &Run) -> Result<Rows<'a>> {
        match self {
            Self::Dense(x) | Self::Square(x) | Self::Condensed(x) => Ok(x),
            Self::Narrow(x) => x.select(&Vec::from_iter(0..x.n_rows() as u32), run),
            Self::Sparse(x) | Self::Graph(x) => x.to_dense(),
        }
    }

    /// The stored matrix without its zeros, which is a copy unless it is sparse already.
    pub(crate) fn into_sparse(self, run: &Run) -> Result<SparseRows<'a>> {
        if let Self::Sparse(x) | Self::Graph(x) = self {
            return Ok(x);
        }
        let values = |row: usize| {
            let mut values = vec![0.0; self.n_columns()];
            self.read(row..row + 1, &mut values);
            (0..).zip(values).filter(|entry| entry.1 != 0.0)
        };
        let count = |rows: Range<usize>| rows.flat_map(values).count();
        let tasks = blocks(self.n_rows(), rows_per_block(self.n_columns()));
        let n_stored = run.reduce(tasks, 0, count, |total, part| *total += part)?;
        let non_zero = |row, entries: &mut Vec<(u32, f64)>| entries.extend(values(row));
        SparseRows::collect(self.shape(), n_stored, non_zero, run)
    }

    /// Writes consecutive rows to `out` in double precision.
    #[inline(always)]
    pub(crate) fn read(&self, rows: Range<usize>, out: &mut [f64]) {
        match self {
            Self::Dense(x) | Self::Square(x) | Self::Condensed(x) => x.read(rows, out),
            Self::Narrow(x) => x.read(rows, out),
            Self::Sparse(x) | Self::Graph(x) => x.read(rows, out),
        }
    }

    /// A copy of the chosen rows, as features. Narrow ones become float32.
    pub(crate) fn select(&self, rows: &[u32], run: &Run) -> Result<Input<'static>> {
        Ok(match self {
            Self::Dense(x) | Self::Square(x) | Self::Condensed(x) => x.select(rows, run)?.into(),
            Self::Narrow(x) => x.select(rows, run)?.into(),
            Self::Sparse(x) | Self::Graph(x) => x.select(rows, run)?.into(),
        })
    }

    /// Checks that there is something to fit.
    pub(crate) fn check_shape(&self) -> Result<()> {
        ensure!(self.n_rows() > 0, "X has no rows, but at least one is needed");
        ensure!(self.n_columns() > 0, "X has no columns, but at least one is needed");
        self.check_columns(self.n_columns())
    }

    /// Checks that rows given to a fitted model, possibly none, have the model's columns.
    pub(crate) fn check_columns(&self, expected: usize) -> Result<()> {
        let (n_rows, found) = self.shape();
        ensure!(found == expected, "X has {found} columns, but the model was fitted on {expected}");
        ensure!(n_rows <= MAX_ROWS, "X has {n_rows} rows, but the limit is {MAX_ROWS}");
        Ok(())
    }

    /// Keeps room until the call ends for the small buffers that any method needs for this input.
    pub(crate) fn claim_headroom(&self, run: &Run) -> Result<()> {
        match self {
            Self::Dense(_) | Self::Narrow(_) => run.claim_headroom(self.n_rows(), self.n_columns()),
            Self::Sparse(_) | Self::Graph(_) | Self::Square(_) => {
                run.claim_headroom(self.n_rows(), 0)
            }
            Self::Condensed(_) => Ok(()),
        }
    }

    /// Refuses NaN, infinity and values too large to square. Returns the largest magnitude.
    pub(crate) fn check_values(&self, name: &str, run: &Run) -> Result<f64> {
        self.claim_headroom(run)?;
        match self {
            Self::Dense(x) | Self::Square(x) | Self::Condensed(x) => x.check_values(name, run),
            Self::Narrow(x) => x
                .largest(run)?
                .map_err(|(value, row, column)| refuse_value(name, value, (row, column))),
            Self::Sparse(x) | Self::Graph(x) => {
                match x.values().iter().position(|&x| !is_allowed(x)) {
                    Some(at) => Err(refuse_value(name, x.values()[at], x.place_of(at))),
                    None => Ok(largest_magnitude(x.values())),
                }
            }
        }
    }

    /// All checks on features to fit. Returns the largest magnitude.
    pub(crate) fn check_for_fit(&self, run: &Run) -> Result<f64> {
        self.check_shape()?;
        let largest = self.check_values("X", run)?;
        ensure!(
            largest == 0.0 || largest >= MAGNITUDES.start,
            "the largest value in X is {largest:e}, but squares of values below 1e-100 lose their \
             precision: rescale the data"
        );
        Ok(largest)
    }

    /// All checks on features given to a fitted model. Returns the largest magnitude.
    pub(crate) fn check_for_predict(&self, n_columns: usize, run: &Run) -> Result<f64> {
        self.check_columns(n_columns)?;
        self.check_values("X", run)
    }
}
