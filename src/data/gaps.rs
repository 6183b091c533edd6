//! Features with missing values (NaN), for the methods that fit on the cells that are there.

use std::ops::Range;

use super::dense::{MAGNITUDES, is_allowed, refuse_value};
use crate::data::column_stats::ColumnStats;
use crate::error::{ensure, invalid};
use crate::kernel::dispatch;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Input, Result, Rows, Scaling};

/// Writes consecutive rows, row-major, in double precision.
pub(crate) type Reader<'r> = &'r (dyn Fn(Range<usize>, &mut [f64]) + Sync);

impl Input<'_> {
    /// Whether any value is missing. It refuses all else that [`Self::check_values`] does.
    pub(crate) fn has_gaps(&self, run: &Run) -> Result<bool> {
        self.check_observed("X", run)
    }

    fn check_observed(&self, name: &str, run: &Run) -> Result<bool> {
        if let Self::Sparse(x) = self {
            ensure!(
                !x.values().iter().any(|value| value.is_nan()),
                "{name} is sparse and has a missing value (NaN), but allow_missing needs dense rows"
            );
            return self.check_values(name, run).map(|_| false);
        }
        self.claim_headroom(run)?;
        let width = self.n_columns();
        let check = |values: &mut Vec<f64>, rows: Range<usize>| {
            let values = match self {
                Self::Dense(Rows::F64(x)) => x.rows(rows.clone()),
                _ => {
                    values.resize(rows.len() * width, 0.0);
                    self.read(rows.clone(), values);
                    values
                }
            };
            let (mut has_gaps, mut has_faults) = (false, false);
            let is_fault = |value: f64| !value.is_nan() & !is_allowed(value);
            dispatch!(_ => for &value in values {
                has_gaps |= value.is_nan();
                has_faults |= is_fault(value);
            });
            match has_faults.then(|| values.iter().position(|&value| is_fault(value))).flatten() {
                Some(at) => {
                    Err(refuse_value(name, values[at], (rows.start + at / width, at % width)))
                }
                None => Ok(has_gaps),
            }
        };
        let parts = blocks(self.n_rows(), rows_per_block(width));
        run.try_reduce(parts, false, Vec::new, check, |any, found| *any |= found)
    }
}

impl ColumnStats {
    /// Of the cells that are there, in checked rows that are to be fitted. It refuses a column
    /// without any, and values that are all too small.
    pub(crate) fn of_observed(x: &Input, weights: Option<&[f64]>, run: &Run) -> Result<Self> {
        let shape = (x.n_rows(), x.n_columns());
        let observed = Self::each_observed(&|rows, out| x.read(rows, out), shape, weights, run)?;
        if let Some(column) = observed.iter().position(|&(_, weight)| weight == 0.0) {
            let rows = if weights.is_some() { "every row with weight" } else { "every row" };
            return Err(invalid!("column {column} of X is missing in {rows}: leave it out"));
        }
        let size = (observed.iter())
            .fold(0.0, |size, (column, _)| (column.mean().abs() + column.deviation).max(size));
        ensure!(
            size == 0.0 || size >= MAGNITUDES.start,
            "the values in X are about {size:e}, but squares of values below 1e-100 lose their \
             precision: rescale the data"
        );
        let weight = weights.map_or(x.n_rows() as f64, |weights| weights.iter().sum());
        Ok(Self { weight, columns: observed.into_iter().map(|(column, _)| column).collect() })
    }
}

impl Scaling {
    /// [`Self::apply_if`] for checked rows that may have gaps, which stay.
    pub(crate) fn apply_with_gaps<'a>(
        scaling: Option<&Self>,
        x: Rows<'a>,
        run: &Run,
    ) -> Result<Rows<'a>> {
        let Some(scaling) = scaling else { return Ok(x) };
        let scaled = scaling.divide(x.into(), run)?;
        scaled.check_observed("standardized X", run)?;
        scaled.into_dense(run)
    }
}
