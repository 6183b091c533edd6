//! Standardising: giving each column unit variance.

use crate::data::column_stats::{Column, ColumnStats};
use crate::error::ensure;
use crate::kernel::dispatch;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Input, Points, Result, Rows, memory};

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
        let fit = || Self::fit(&x.borrowed().into(), weights, run);
        let scaling = standardize.then(fit).transpose()?;
        Ok((Self::apply_if(scaling.as_ref(), x, run)?, scaling))
    }

    /// The scaling that standardises checked features.
    pub(crate) fn fit(x: &Input, weights: Option<&[f64]>, run: &Run) -> Result<Self> {
        Ok(Self::of(&match x {
            Input::Sparse(x) => ColumnStats::of_sparse(x, weights)?,
            _ => ColumnStats::of(&x.borrowed().into_dense(run)?, weights, run)?,
        }))
    }

    /// [`Self::apply_any`] for dense rows.
    pub(crate) fn apply_if<'a>(scaling: Option<&Self>, x: Rows<'a>, run: &Run) -> Result<Rows<'a>> {
        Self::apply_any(scaling, x.into(), run)?.into_dense(run)
    }

    /// Divides the columns of checked features by their scales, if there are any.
    pub(crate) fn apply_any<'a>(
        scaling: Option<&Self>,
        x: Input<'a>,
        run: &Run,
    ) -> Result<Input<'a>> {
        let Some(scaling) = scaling else { return Ok(x) };
        let scaled = scaling.divide(x, run)?;
        scaled.check_values("standardized X", run)?;
        Ok(scaled)
    }

    pub(super) fn divide<'a>(&self, x: Input<'a>, run: &Run) -> Result<Input<'a>> {
        let scales = &self.scales;
        let (n_rows, width) = (x.n_rows(), x.n_columns());
        ensure!(
            scales.len() == width && scales.iter().all(|&scale| scale > 0.0 && scale.is_finite()),
            "the model's scales must be {width} positive numbers"
        );
        if let Input::Sparse(x) = x {
            let stored = x.values().iter().zip(x.columns());
            let values = stored.map(|(value, &column)| value / scales[column as usize]).collect();
            return Ok(x.with_values(values).into());
        }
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
        Ok(Points::new(values, n_rows, width).into())
    }

    pub(crate) fn of(stats: &ColumnStats) -> Self {
        let scale = |column: &Column| if column.is_constant() { 1.0 } else { column.deviation };
        Self { scales: stats.columns.iter().map(scale).collect() }
    }
}
