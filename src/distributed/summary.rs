//! The first pass over the blocks: checks, counts and the columns' variances.

use super::wire::{seal, unseal, wire_struct};
use crate::error::ensure;
use crate::run::{Run, blocks, rows_per_block};
use crate::weights::{check_chunk_weights, check_weights, weight_of};
use crate::{Points, Result, Rows, Scaling};

/// What a fit must know of some rows before it starts.
///
/// See [`Coordinator`](super::Coordinator) for an example.
#[derive(Debug, Clone, PartialEq)]
pub struct BlockSummary {
    pub(super) n_rows: usize,
    pub(super) n_columns: usize,
    /// Of the rows with weight: their number, their sum of weights and the least.
    pub(super) n_present: usize,
    pub(super) weight: f64,
    pub(super) least_weight: f64,
    largest: f64,
    /// To standardise: each column's mean and summed squared deviation.
    spreads: Option<Vec<(f64, f64)>>,
}

wire_struct!(BlockSummary { n_rows, n_columns, n_present, weight, least_weight, largest, spreads });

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
        let mut summary = Self::of_no_rows(n_columns, standardize);
        if sample_weight.is_none() && !standardize {
            (summary.n_present, summary.weight, summary.least_weight) =
                (n_rows, n_rows as f64, 1.0);
        } else {
            let of_part = |rows: std::ops::Range<usize>| {
                let (mut part, mut values) =
                    (Self::of_no_rows(n_columns, standardize), vec![0.0; n_columns]);
                for row in rows {
                    x.read(row..row + usize::from(standardize), &mut values);
                    let weight = weight_of(sample_weight, row);
                    part.add(1, weight, weight, values.iter().map(|&value| (value, 0.0)));
                }
                part
            };
            let parts = blocks(n_rows, rows_per_block(n_columns));
            summary =
                run.reduce(parts, summary, of_part, |total, part| total.add_summary(&part))?;
        }
        Ok(Self { n_rows, largest, ..summary })
    }

    fn of_no_rows(n_columns: usize, standardize: bool) -> Self {
        let spreads = standardize.then(|| vec![(0.0, 0.0); n_columns]);
        let (weight, least_weight, largest) = (0.0, f64::INFINITY, 0.0);
        Self { n_rows: 0, n_columns, n_present: 0, weight, least_weight, largest, spreads }
    }

    /// The update of Chan, Golub and LeVeque, under which a constant column has no variance at all.
    fn add(
        &mut self,
        count: usize,
        weight: f64,
        least: f64,
        more: impl Iterator<Item = (f64, f64)>,
    ) {
        if weight == 0.0 {
            return;
        }
        let rate = weight / (self.weight + weight);
        let spreads = self.spreads.as_deref_mut().unwrap_or_default();
        for ((mean, deviation), (other_mean, other_deviation)) in spreads.iter_mut().zip(more) {
            let gap = other_mean - *mean;
            *mean += gap * rate;
            *deviation += other_deviation + gap * gap * self.weight * rate;
        }
        self.n_present += count;
        self.weight += weight;
        self.least_weight = self.least_weight.min(least);
    }

    fn add_summary(&mut self, other: &Self) {
        let spreads = other.spreads.iter().flatten().copied();
        self.add(other.n_present, other.weight, other.least_weight, spreads);
        self.n_rows += other.n_rows;
        self.largest = self.largest.max(other.largest);
    }

    /// Adds the summary of other rows.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let (own, found) = (self.n_columns, other.n_columns);
        ensure!(own == found, "one block of X has {own} columns, but another has {found}");
        ensure!(
            self.spreads.is_some() == other.spreads.is_some(),
            "standardize must be the same for all blocks"
        );
        self.add_summary(other);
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
        let scale = |&(_, deviation): &(f64, f64)| {
            Some((deviation / self.weight).sqrt()).filter(|&scale| scale > 0.0).unwrap_or(1.0)
        };
        self.spreads.as_ref().map(|spreads| Scaling { scales: spreads.iter().map(scale).collect() })
    }

    /// The summary as a message.
    pub fn to_bytes(&self) -> Vec<u8> {
        seal(self)
    }

    /// The summary in a message from the same version of this crate.
    pub fn from_bytes(message: &[u8]) -> Result<Self> {
        Ok(unseal(message)?.0)
    }
}

/// All checks on one block's rows and weights. Returns the largest magnitude.
pub(super) fn check_block(x: &Rows, weights: Option<&[f64]>, run: &Run) -> Result<f64> {
    ensure!(x.n_columns() > 0, "X has no columns, but at least one is needed");
    let largest = x.check_for_predict(x.n_columns(), run)?;
    check_chunk_weights(weights, x.n_rows())?;
    Ok(largest)
}
