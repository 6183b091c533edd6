//! A copy of the rows in strips, which is how the kernel reads them.

use super::MixedRows;
use super::categories::Categories;
use crate::data::weights::weight_of;
use crate::error::ensure;
use crate::kernel::centers::mixed::{Cells, STRIP, Terms};
use crate::kernel::exp::each;
use crate::kernel::{dispatch, extent};
use crate::run::{Run, rows_per_block};
use crate::{Result, memory};

pub(super) struct Table {
    pub(super) terms: Terms,
    pub(super) n_rows: usize,
    /// Strip after strip, each column by column. Rows past the last are all missing.
    cells: Vec<f64>,
    /// For each strip. A row with no cell that counts has no weight.
    pub(super) weights: Vec<Cells>,
    /// The least and the greatest value of each number; out of order if it has none.
    pub(super) extents: Vec<[f64; 2]>,
    pub(super) categories: Categories,
}

/// Writes up to a strip of row-major rows column by column.
pub(super) fn transpose(rows: &[f64], strip: &mut [Cells]) {
    if rows.len() < STRIP * strip.len() {
        strip.fill([f64::NAN; STRIP]);
    }
    for (lane, row) in (0..STRIP).zip(rows.chunks_exact(strip.len())) {
        strip.iter_mut().zip(row).for_each(|(cells, &value)| cells[lane] = value);
    }
}

impl Table {
    pub(super) fn new(rows: MixedRows, given: Option<&[f64]>, run: &Run) -> Result<Self> {
        let MixedRows { n_rows, terms, .. } = rows;
        let (dims, n_strips) = (terms.dims(), n_rows.div_ceil(STRIP));
        let n_held = STRIP * (n_strips + run.n_threads());
        memory::require(n_held as f64 * (9 * dims + 32) as f64, "a copy of X")?;
        let step = rows_per_block(STRIP * dims);
        let mut cells = vec![0.0; n_strips * dims * STRIP];
        let mut weights = vec![[0.0; STRIP]; n_strips];
        let unbounded = vec![[f64::INFINITY, f64::NEG_INFINITY]; terms.factors.len()];
        let tasks = cells
            .as_chunks_mut()
            .0
            .chunks_mut(step * dims)
            .zip(weights.chunks_mut(step))
            .enumerate();
        let copy = |buffer: &mut Vec<f64>, (task, parts): (usize, (&mut [Cells], &mut [Cells]))| {
            let mut extents = unbounded.clone();
            for (at, (strip, weights)) in (task * step..).zip(parts.0.chunks_mut(dims).zip(parts.1))
            {
                let own = at * STRIP..n_rows.min((at + 1) * STRIP);
                rows.read_strip(own.clone(), buffer, strip);
                let mut counts = [false; STRIP];
                dispatch!(simd => {
                    for (cells, &term) in strip.iter().zip(terms.factors.iter().chain(&terms.costs)) {
                        for (counts, value) in counts.iter_mut().zip(cells) {
                            *counts |= !value.is_nan() & (term > 0.0);
                        }
                    }
                    for ([low, high], cells) in extents.iter_mut().zip(&*strip) {
                        let or = |gap: f64| each!(*cells, at => if cells[at].is_nan() { gap } else { cells[at] });
                        *low = low.min(extent(simd, &or(f64::INFINITY)).0);
                        *high = high.max(extent(simd, &or(f64::NEG_INFINITY)).1);
                    }
                });
                for ((weight, row), counts) in weights.iter_mut().zip(own).zip(counts) {
                    *weight = if counts { weight_of(given, row) } else { 0.0 };
                }
            }
            Ok(extents)
        };
        let extents = run.try_reduce(tasks, unbounded.clone(), Vec::new, copy, |all, part| {
            for (all, [low, high]) in all.iter_mut().zip(part) {
                *all = [all[0].min(low), all[1].max(high)];
            }
        })?;
        ensure!(
            weights.as_flattened().iter().any(|&weight| weight > 0.0),
            "X has nothing to cluster: every value that has weight is missing"
        );
        let categories = Categories::default();
        let table = Self { terms: terms.clone(), n_rows, cells, weights, extents, categories };
        Ok(Self { categories: Categories::of(&table, run)?, ..table })
    }

    #[inline(always)]
    pub(super) fn dims(&self) -> usize {
        self.terms.dims()
    }

    #[inline(always)]
    pub(super) fn strip(&self, at: usize) -> &[Cells] {
        &self.cells.as_chunks().0[at * self.dims()..][..self.dims()]
    }

    #[inline(always)]
    pub(super) fn weight(&self, row: usize) -> f64 {
        self.weights.as_flattened()[row]
    }

    #[inline(always)]
    pub(super) fn get(&self, row: usize, column: usize) -> f64 {
        self.strip(row / STRIP)[column][row % STRIP]
    }

    /// The chosen rows, row-major and with their gaps.
    pub(super) fn gather(&self, rows: impl IntoIterator<Item = usize>) -> Vec<f64> {
        let mut values = Vec::new();
        for row in rows {
            values.extend(self.strip(row / STRIP).iter().map(|cells| cells[row % STRIP]));
        }
        values
    }
}
