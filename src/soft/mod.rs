//! What the methods of soft assignment, mixtures and fuzzy c-means, have in common: a start from
//! k-means, and passes that give each row a value for each cluster without storing any.

pub(crate) mod kernels;
mod source;
mod tasks;
#[cfg(test)]
pub(crate) mod tests;

use std::ops::Range;

use ndarray::Array2;
pub(crate) use source::{InMemory, StartSource};
pub(crate) use tasks::{Tasks, take};

use self::kernels::squares_to_centers;
use crate::error::ensure_unchanged;
use crate::kernel::strip::{Ahead, Columns, Line, lines, read_rows};
use crate::{Result, Rows};

/// One thread's working space: a strip of rows and a value for each of them and each cluster.
#[derive(Default)]
pub(crate) struct Strip {
    pub(crate) len: usize,
    pub(crate) columns: Vec<Line>,
    pub(crate) weights: Line,
    pub(crate) scores: Vec<Line>,
    pub(crate) ahead: Ahead,
    /// For what lies between the columns and the scores. Its user gives it a size.
    pub(crate) spare: Vec<Line>,
}

impl Strip {
    pub(crate) fn new(k: usize, d: usize) -> Self {
        Self { columns: lines(d), scores: lines(k), ..Default::default() }
    }

    pub(crate) fn read(&mut self, x: &Rows, weights: Option<&[f64]>, rows: Range<usize>) {
        self.len = rows.len();
        self.weights.set_weights(weights, rows.clone());
        self.ahead = read_rows(x, rows, &mut self.columns);
    }

    pub(crate) fn columns_and_scores(&mut self) -> (Columns<'_>, &mut [Line]) {
        (Columns { lines: &self.columns, len: self.len, ahead: self.ahead }, &mut self.scores)
    }

    /// Fills the scores with squared distances.
    pub(crate) fn measure(&mut self, centers: &[f64]) {
        let (columns, scores) = self.columns_and_scores();
        squares_to_centers(columns, centers, scores);
    }
}

/// Sums over checked rows are finite, unless another thread has written to the rows since.
pub(crate) fn check_unchanged<'a>(sums: impl IntoIterator<Item = &'a f64>) -> Result<()> {
    ensure_unchanged(sums.into_iter().all(|sum| sum.is_finite()))
}

/// Rows of `width` values as an array.
pub(crate) fn matrix(values: Vec<f64>, width: usize) -> Array2<f64> {
    Array2::from_shape_vec((values.len() / width, width), values).expect("the rows are whole")
}

/// Multiplies each column of row-major means by its scale.
pub(crate) fn rescale_means(means: &mut [f64], scales: &[f64]) {
    means.iter_mut().zip(scales.iter().cycle()).for_each(|(mean, scale)| *mean *= scale);
}
