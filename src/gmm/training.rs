//! Preparing rows in memory for a fit, and choosing the source that reads them.

use super::em::{Outcome, fit_mixture};
use super::incomplete::{Census, Incomplete};
use super::plan::Plan;
use crate::data::column_stats::ColumnStats;
use crate::data::weights::check_weights;
use crate::run::Run;
use crate::soft::InMemory;
use crate::{Input, Result, Rows, Scaling};

/// Checked rows and weights.
pub(super) struct Training<'a> {
    /// Standardised, if there is a `scaling`.
    x: Rows<'a>,
    weights: Option<&'a [f64]>,
    pub(super) scaling: Option<Scaling>,
    /// Present if there are gaps.
    census: Option<Census>,
}

impl<'a> Training<'a> {
    pub(super) fn new(
        x: Rows<'a>,
        weights: Option<&'a [f64]>,
        allows_gaps: bool,
        standardize: bool,
        run: &Run,
    ) -> Result<Self> {
        x.check_shape()?;
        let has_gaps = allows_gaps && Input::from(&x).has_gaps(run)?;
        if !has_gaps {
            x.check_for_fit(run)?;
            check_weights(weights, x.n_rows())?;
            let (x, scaling) = Scaling::fit_if(standardize, x, weights, run)?;
            return Ok(Self { x, weights, scaling, census: None });
        }
        check_weights(weights, x.n_rows())?;
        let stats = ColumnStats::of_observed(&Input::from(&x), weights, run)?;
        let (census, scaling) =
            (Census::new(&x, weights, run)?, standardize.then(|| Scaling::of(&stats)));
        let x = Scaling::apply_with_gaps(scaling.as_ref(), x, run)?;
        Ok(Self { x, weights, scaling, census: Some(census) })
    }

    pub(super) fn weights(&self) -> Option<&[f64]> {
        self.census.as_ref().and_then(|census| census.weights.as_deref()).or(self.weights)
    }

    /// `labels` are those of the start, if it has any.
    pub(super) fn fit(&self, plan: &Plan, labels: &[i32], run: &Run) -> Result<Outcome> {
        let mut rows = InMemory { x: self.x.borrowed(), weights: self.weights(), labels, run };
        match &self.census {
            Some(census) => {
                fit_mixture(&mut Incomplete { rows, shares: census.shares.clone() }, plan, run)
            }
            None => fit_mixture(&mut rows, plan, run),
        }
    }
}
