//! Rows that miss most of their values.
//!
//! Gower's distance skips gaps, so such a row is near every row that agrees with what little it
//! has. It is labelled, but must not stand for a cluster, make one dense, or join two.

use super::{Dataset, Metric, all};
use crate::data::weights::weight_of;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Input, Result};

impl Dataset<'_> {
    /// The rows with under half as many values as the median row, in the columns that have weight.
    pub(crate) fn nearly_empty_rows(&self, weights: Option<&[f64]>, run: &Run) -> Result<Vec<u32>> {
        let Metric::Gower(gower) = &self.metric else { return Ok(Vec::new()) };
        let width = self.input.n_columns();
        let counts = |column: usize| weight_of(gower.weights.as_deref(), column) > 0.0;
        let n_columns = (0..width).filter(|&column| counts(column)).count();
        let is_gap = |&(column, value): &(usize, f64)| value.is_nan() && counts(column);
        let n_values: Vec<usize> = if let Input::Sparse(x) = &self.input {
            let cells = |row| x.entries(row).map(|(column, value)| (column as usize, value));
            (0..self.len()).map(|row| n_columns - cells(row).filter(is_gap).count()).collect()
        } else {
            let count = |rows: std::ops::Range<usize>| {
                let mut values = vec![0.0; rows.len() * width];
                self.input.read(rows, &mut values);
                let n_gaps = |row: &[f64]| row.iter().copied().enumerate().filter(is_gap).count();
                values.chunks(width).map(|row| n_columns - n_gaps(row)).collect::<Vec<_>>()
            };
            run.map(blocks(self.len(), rows_per_block(width)), count)?.concat()
        };
        let mut ranked: Vec<_> =
            n_values.iter().enumerate().map(|(row, &n)| (n, weight_of(weights, row))).collect();
        ranked.sort_by_key(|pair| pair.0);
        let half = ranked.iter().map(|pair| pair.1).sum::<f64>() / 2.0;
        let passed = ranked.iter().scan(0.0, |passed, &(count, weight)| {
            *passed += weight;
            Some((count, *passed))
        });
        let mut upper_half = passed.filter(|pair| pair.1 >= half);
        let lower = upper_half.clone().next().map_or(0, |pair| pair.0);
        let upper = upper_half.find(|pair| pair.1 > half).map_or(lower, |pair| pair.0);
        let mut rows = all(self.len());
        rows.retain(|&row| 4 * n_values[row as usize] < lower + upper);
        Ok(rows)
    }
}
