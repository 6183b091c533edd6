//! The first pass over the blocks: checks, counts and the columns' variances.

use serde::{Deserialize, Serialize};

use crate::data::column_stats::ColumnStats;
use crate::data::weights::{check_chunk_weights, check_weights};
use crate::error::{ensure, invalid};
use crate::run::Run;
use crate::{Points, Result, Rows, Scaling};

/// What a fit must know of some rows before it starts.
///
/// See [`Coordinator`](super::Coordinator) for an example.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BlockSummary {
    pub(super) n_rows: usize,
    pub(super) n_columns: usize,
    /// Of the rows with weight: their number, their sum of weights and the least.
    pub(super) n_present: usize,
    pub(super) weight: f64,
    pub(super) least_weight: f64,
    largest: f64,
    /// Present to standardise.
    stats: Option<ColumnStats>,
}

impl BlockSummary {
    /// Checks and sums up a block, which may have no rows and no weight.
    pub fn new<'a>(
        x: impl Into<Rows<'a>>,
        sample_weight: Option<&[f64]>,
        standardize: bool,
    ) -> Result<Self> {
        let (run, x) = (&Run::current(), x.into());
        let (n_rows, n_columns) = (x.n_rows(), x.n_columns());
        let largest = check_block(&x, sample_weight, run)?;
        let stats = standardize.then(|| ColumnStats::of(&x, sample_weight, run)).transpose()?;
        let (n_present, weight, least_weight) =
            sample_weight.map_or((n_rows, n_rows as f64, 1.0), |weights| {
                let present = || weights.iter().copied().filter(|&weight| weight > 0.0);
                (present().count(), present().sum(), present().fold(f64::INFINITY, f64::min))
            });
        Ok(Self { n_rows, n_columns, n_present, weight, least_weight, largest, stats })
    }

    /// Adds the summary of other rows.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let (own, found) = (self.n_columns, other.n_columns);
        ensure!(own == found, "one block of X has {own} columns, but another has {found}");
        match (&mut self.stats, &other.stats) {
            (Some(own), Some(more)) => own.merge(more),
            (None, None) => {}
            _ => return Err(invalid!("standardize must be the same for all blocks")),
        }
        self.n_rows += other.n_rows;
        self.n_present += other.n_present;
        self.weight += other.weight;
        self.least_weight = self.least_weight.min(other.least_weight);
        self.largest = self.largest.max(other.largest);
        Ok(())
    }

    /// Refuses what a fit in memory would: no rows, no weight, or values too small to square.
    pub fn check_for_fit(&self) -> Result<()> {
        let largest = vec![self.largest; self.n_rows.min(1)];
        Rows::from(Points::new(largest, self.n_rows.min(1), 1)).check_for_fit(&Run::current())?;
        check_weights(Some(&[self.weight.min(1.0)]), 1)
    }

    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// The number of rows whose weight is not zero.
    pub fn n_present(&self) -> usize {
        self.n_present
    }

    /// What gives each column unit variance, if the summary was made to standardise.
    pub fn scaling(&self) -> Option<Scaling> {
        self.stats.as_ref().map(Scaling::of)
    }
}

/// All checks on one block's rows and weights. Returns the largest magnitude.
pub(super) fn check_block(x: &Rows, weights: Option<&[f64]>, run: &Run) -> Result<f64> {
    ensure!(x.n_columns() > 0, "X has no columns, but at least one is needed");
    let largest = x.check_for_predict(x.n_columns(), run)?;
    check_chunk_weights(weights, x.n_rows())?;
    Ok(largest)
}
