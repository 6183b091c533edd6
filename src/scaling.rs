//! Standardising: giving each column unit variance.

use crate::data::column_stats::{Column, ColumnStats};
use crate::error::ensure;
use crate::kernel::dispatch;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Points, Result, Rows, memory};

/// What each column was divided by: its weighted standard deviation, or 1 if it is constant.
///
/// Columns are not centred, which would change cosine distances.
#[derive(Debug, Clone, PartialEq)]
pub struct Scaling {
    /// One positive divisor for each column.
    pub scales: Vec<f64>,
}

impl Scaling {
    /// Standardises checked rows if asked to, and returns the scaling that it used.
    pub(crate) fn fit_if<'a>(
        standardize: bool,
        x: Rows<'a>,
        weights: Option<&[f64]>,
        run: &Run,
    ) -> Result<(Rows<'a>, Option<Self>)> {
        let stats = standardize.then(|| ColumnStats::of(&x, weights, run)).transpose()?;
        let scaling = stats.map(|stats| Self::of(&stats));
        Ok((Self::apply_if(scaling.as_ref(), x, run)?, scaling))
    }

    /// Divides the columns of checked rows by their scales, if there are any.
    pub(crate) fn apply_if<'a>(scaling: Option<&Self>, x: Rows<'a>, run: &Run) -> Result<Rows<'a>> {
        let Some(Self { scales }) = scaling else { return Ok(x) };
        let (n_rows, width) = (x.n_rows(), x.n_columns());
        ensure!(
            scales.len() == width && scales.iter().all(|&scale| scale > 0.0 && scale.is_finite()),
            "the model's scales must be {width} positive numbers"
        );
        memory::require(8.0 * n_rows as f64 * width as f64, "a standardized copy of X")?;
        let step = rows_per_block(width);
        let mut values = vec![0.0; n_rows * width];
        run.for_each(values.chunks_mut(step * width).zip(blocks(n_rows, step)), |(out, rows)| {
            dispatch!(_ => {
                x.read(rows, out);
                for row in out.chunks_exact_mut(width) {
                    row.iter_mut().zip(scales).for_each(|(value, scale)| *value /= scale);
                }
            })
        })?;
        let scaled = Rows::from(Points::new(values, n_rows, width));
        scaled.check_values("standardized X", run)?;
        Ok(scaled)
    }

    pub(crate) fn of(stats: &ColumnStats) -> Self {
        let scale = |column: &Column| if column.is_constant() { 1.0 } else { column.deviation };
        Self { scales: stats.columns.iter().map(scale).collect() }
    }
}
