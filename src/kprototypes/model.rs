//! What a fit keeps for new rows.

use std::ops::Range;

use ndarray::Array2;

use super::check_rows;
use crate::error::ensure;
use crate::kmeans::mixed::{MixedRows, Terms};
use crate::run::Run;
use crate::{ColumnType, Gower, Input, Result};

/// Prototypes that label new rows, and the distance to them.
///
/// A number adds `weight * ((value - center) / scale)²`, once it is within its limits. A category
/// adds `weight` if it differs, and a missing value adds nothing.
#[derive(Debug, Clone, PartialEq)]
pub struct KPrototypesModel {
    /// One prototype a row. Where a cluster has no value, it has the one typical of all rows.
    pub centers: Array2<f64>,
    /// Each column's type.
    pub types: Vec<ColumnType>,
    /// Each column's weight, which is 0 if it cannot tell clusters apart.
    pub weights: Vec<f64>,
    /// For each column of numbers, the difference that costs as much as another category.
    pub scales: Vec<f64>,
    /// For each column, the lowest and the highest number. Others are moved to these.
    pub limits: Array2<f64>,
}

pub(super) fn is_category(kind: ColumnType) -> bool {
    matches!(kind, ColumnType::Nominal | ColumnType::AsymmetricBinary)
}

/// A gap stays one.
#[inline(always)]
pub(super) fn capped(value: f64, [low, high]: [f64; 2]) -> f64 {
    let value = if value < low { low } else { value };
    if value > high { high } else { value }
}

/// The columns as the search takes them: the numbers, and then the categories.
pub(super) struct Layout {
    pub(super) terms: Terms,
    /// The input's column at each place, and its limits.
    columns: Vec<(usize, [f64; 2])>,
}

impl Layout {
    pub(super) fn read(&self, x: &Input, rows: Range<usize>, out: &mut [f64]) {
        x.read(rows, out);
        let mut given = vec![0.0; self.columns.len()];
        for row in out.chunks_exact_mut(given.len()) {
            given.copy_from_slice(row);
            for (out, &(column, limits)) in row.iter_mut().zip(&self.columns) {
                *out = capped(given[column], limits);
            }
        }
    }

    /// Row-major values, with the input's order of columns.
    pub(super) fn in_given_order(&self, values: &[f64]) -> Array2<f64> {
        let dims = self.columns.len();
        let mut matrix = Array2::zeros((values.len() / dims, dims));
        for (at, &value) in values.iter().enumerate() {
            matrix[[at / dims, self.columns[at % dims].0]] = value;
        }
        matrix
    }
}

impl KPrototypesModel {
    /// Each row's nearest prototype by the cells that are not NaN, with ties to the lowest. A
    /// category that the fit has not seen differs from all.
    pub fn predict<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        self.label(&x.into())
    }

    fn label(&self, x: &Input) -> Result<Vec<i32>> {
        let run = &Run::current();
        self.check()?;
        x.check_columns(self.centers.ncols())?;
        check_rows(x, &Gower { types: Some(self.types.clone()), ..Gower::default() }, run)?;
        let layout = self.layout();
        let centers = (self.centers.rows().into_iter())
            .flat_map(|center| layout.columns.iter().map(move |&(column, _)| center[column]));
        let read = &|rows, out: &mut [f64]| layout.read(x, rows, out);
        let rows = MixedRows { read, n_rows: x.n_rows(), terms: &layout.terms };
        rows.labels(&Vec::from_iter(centers), run)
    }

    /// It may come from a damaged file.
    fn check(&self) -> Result<()> {
        let dims = self.centers.ncols();
        ensure!(!self.centers.is_empty(), "the model has no prototypes");
        ensure!(
            [self.types.len(), self.weights.len(), self.scales.len()] == [dims; 3]
                && self.limits.dim() == (dims, 2),
            "the model must have a type, a weight, a scale and limits for each of {dims} columns"
        );
        ensure!(
            self.centers.iter().all(|value| value.is_finite())
                && self.weights.iter().all(|weight| (0.0..=f64::MAX).contains(weight))
                && self.scales.iter().all(|&scale| scale > 0.0 && scale.is_finite())
                && self.limits.rows().into_iter().all(|limits| limits[0] <= limits[1]),
            "the model's prototypes, weights, scales or limits are damaged"
        );
        Ok(())
    }

    pub(super) fn layout(&self) -> Layout {
        let (numbers, categories): (Vec<usize>, Vec<usize>) =
            (0..self.types.len()).partition(|&column| !is_category(self.types[column]));
        let factors = numbers.iter().map(|&at| self.weights[at].sqrt() / self.scales[at]).collect();
        let costs = categories.iter().map(|&at| self.weights[at]).collect();
        let with_limits = |&at: &usize| (at, [self.limits[[at, 0]], self.limits[[at, 1]]]);
        let columns = numbers.iter().chain(&categories).map(with_limits).collect();
        Layout { terms: Terms { factors, costs }, columns }
    }
}
