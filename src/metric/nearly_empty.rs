//! Rows that miss most of their values.
//!
//! Gower's distance skips gaps, so such a row is near every row that agrees with what little it
//! has. It is labelled, but must not stand for a cluster, make one dense, or join two.

use super::{Dataset, Metric, Space, all};
use crate::data::weights::weight_of;
use crate::kernel::first_least;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Input, Result};

/// A dataset without its nearly empty rows.
pub(crate) struct FullRows {
    pub(crate) dataset: Dataset<'static>,
    /// The number that each of its rows has in the whole, ascending.
    pub(crate) rows: Vec<u32>,
    /// The others, ascending.
    pub(crate) nearly_empty: Vec<u32>,
}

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

    /// `None` if no row is nearly empty.
    pub(crate) fn full_rows(&self, run: &Run) -> Result<Option<FullRows>> {
        let nearly_empty = self.nearly_empty_rows(None, run)?;
        if nearly_empty.is_empty() {
            return Ok(None);
        }
        let mut rows = all(self.len());
        rows.retain(|row| nearly_empty.binary_search(row).is_err());
        let input = self.input.select(&rows, run)?;
        let dataset = Dataset::new(input, Some(&self.metric), false, None, run)?;
        Ok(Some(FullRows { dataset, rows, nearly_empty }))
    }
}

impl FullRows {
    /// For each nearly empty row of the whole `space`, the nearest row of [`Self::dataset`] and its
    /// distance. `order` lists all those rows, and ties go to the first in it.
    pub(crate) fn nearest(
        &self,
        space: &dyn Space,
        order: &[u32],
        run: &Run,
    ) -> Result<Vec<(u32, f64)>> {
        let points: Vec<u32> = order.iter().map(|&at| self.rows[at as usize]).collect();
        let (packed, mut found) =
            (space.pack(&points, run)?, vec![(0, 0.0); self.nearly_empty.len()]);
        run.try_for_each(
            found.iter_mut().zip(&self.nearly_empty),
            || vec![0.0; points.len()],
            |distances, (found, &row)| {
                packed.fill(&[row], 0..points.len(), distances);
                let (at, distance) = first_least(distances);
                *found = (order[at], distance);
                Ok(())
            },
        )?;
        Ok(found)
    }

    /// A value for every row of the whole, from those of the full and the nearly empty rows.
    pub(crate) fn spread<T: Copy + Default>(
        &self,
        full: &[T],
        others: impl Iterator<Item = T>,
    ) -> Vec<T> {
        let mut values = vec![T::default(); self.rows.len() + self.nearly_empty.len()];
        self.rows.iter().zip(full).for_each(|(&row, &value)| values[row as usize] = value);
        self.nearly_empty.iter().zip(others).for_each(|(&row, value)| values[row as usize] = value);
        values
    }
}
