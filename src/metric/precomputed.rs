//! Distances that the caller supplies, read in place.

use std::ops::Range;

use super::matrix_checks::{check_entries, check_square};
use super::{Packed, Space};
use crate::error::ensure;
use crate::kernel::dispatch;
use crate::points::with_points;
use crate::run::Run;
use crate::{Float, Result, Rows};

#[derive(Clone, Copy)]
enum Layout<'a> {
    Square,
    Condensed,
    /// From new rows to all training rows, of which these are the points.
    Columns(&'a [u32]),
}

pub(crate) struct Matrix<'a> {
    entries: Rows<'a>,
    layout: Layout<'a>,
    n_rows: usize,
}

impl<'a> Matrix<'a> {
    pub(super) fn square(entries: Rows<'a>, run: &Run) -> Result<Self> {
        let (n_rows, n_columns) = (entries.n_rows(), entries.n_columns());
        ensure!(
            n_rows == n_columns,
            "a precomputed matrix must be square, or condensed in one dimension, but X is \
             {n_rows} by {n_columns}"
        );
        check_square(&entries, run)?;
        Ok(Self { entries, layout: Layout::Square, n_rows })
    }

    /// A square matrix that needs no checks.
    pub(crate) fn trusted(entries: Rows<'a>) -> Self {
        Self { n_rows: entries.n_rows(), entries, layout: Layout::Square }
    }

    pub(super) fn condensed(entries: Rows<'a>, run: &Run) -> Result<Self> {
        let len = entries.n_rows() * entries.n_columns();
        let n_rows = (2 * len).isqrt() + 1;
        ensure!(len > 0, "X has no rows, but at least one is needed");
        ensure!(
            entries.n_columns() == 1 && n_rows * (n_rows - 1) / 2 == len,
            "a condensed precomputed matrix must be one column of n(n-1)/2 values, but X has {len}"
        );
        check_entries(&entries, run)?;
        Ok(Self { entries, layout: Layout::Condensed, n_rows })
    }

    /// Distances from new rows to all training rows, of which `points` matter.
    pub(super) fn to_training_rows(
        entries: Rows<'a>,
        points: &'a [u32],
        run: &Run,
    ) -> Result<Self> {
        check_entries(&entries, run)?;
        Ok(Self { n_rows: entries.n_rows(), entries, layout: Layout::Columns(points) })
    }

    /// In a condensed matrix, where the entry of rows `low < high` is.
    #[inline(always)]
    fn condensed_at(&self, low: usize, high: usize) -> usize {
        low * (2 * self.n_rows - low - 1) / 2 + high - low - 1
    }
}

/// Adding zero turns a negative zero, whose bits would sort wrongly, into the plain one.
#[inline(always)]
fn widen<T: Float>(entry: T) -> f64 {
    entry.to_f64() + 0.0
}

#[inline(always)]
fn copy<T: Float>(entries: &[T], out: &mut [f64]) {
    out.iter_mut().zip(entries).for_each(|(out, &entry)| *out = widen(entry));
}

impl Space for Matrix<'_> {
    fn n_rows(&self) -> usize {
        self.n_rows
    }

    fn n_points(&self) -> usize {
        match self.layout {
            Layout::Columns(columns) => columns.len(),
            _ => self.n_rows,
        }
    }

    fn distance(&self, row: usize, point: usize) -> f64 {
        let width = self.entries.n_columns();
        let at = match self.layout {
            Layout::Columns(columns) => row * width + columns[point] as usize,
            _ if row == point => return 0.0,
            Layout::Square => row * width + point,
            Layout::Condensed => self.condensed_at(row.min(point), row.max(point)),
        };
        with_points!(&self.entries, x => widen(x.values()[at]))
    }

    fn pack<'s>(&'s self, points: &[u32], _: &Run) -> Result<Box<dyn Packed + 's>> {
        let columns: Vec<u32> = match self.layout {
            Layout::Columns(columns) => points.iter().map(|&at| columns[at as usize]).collect(),
            _ => points.to_vec(),
        };
        let is_run = columns.windows(2).all(|pair| pair[0] + 1 == pair[1]);
        Ok(Box::new(Chosen { matrix: self, columns, is_run }))
    }
}

struct Chosen<'s> {
    matrix: &'s Matrix<'s>,
    columns: Vec<u32>,
    /// Whether the columns are consecutive, so that parts of rows can be copied whole.
    is_run: bool,
}

impl Chosen<'_> {
    #[inline(always)]
    fn fill_full<T: Float>(&self, values: &[T], rows: &[u32], columns: &[u32], out: &mut [f64]) {
        let (width, first) = (self.matrix.entries.n_columns(), columns[0] as usize);
        let has_diagonal = matches!(self.matrix.layout, Layout::Square);
        for (out, &row) in out.chunks_exact_mut(columns.len()).zip(rows) {
            let line = &values[row as usize * width..][..width];
            if self.is_run {
                copy(&line[first..], out);
            } else {
                out.iter_mut().zip(columns).for_each(|(out, &at)| *out = widen(line[at as usize]));
            }
            if has_diagonal && line[row as usize] != T::default() {
                for (out, &column) in out.iter_mut().zip(columns) {
                    *out = if column == row { 0.0 } else { *out };
                }
            }
        }
    }

    #[inline(always)]
    fn fill_condensed<T: Float>(
        &self,
        values: &[T],
        rows: &[u32],
        columns: &[u32],
        out: &mut [f64],
    ) {
        /// Left of the diagonal, each column is a stream in memory. This many are read at once.
        const STREAMS: usize = 16;
        let (matrix, width, first) = (self.matrix, columns.len(), columns[0] as usize);
        // The columns before this one are fetched singly; the others are right of every diagonal.
        let mut scattered = width;
        if self.is_run {
            let last_row = rows.iter().fold(0, |last, &row| last.max(row as usize));
            scattered = (last_row + 1).saturating_sub(first).min(width);
        }
        for (group, columns) in columns[..scattered].chunks(STREAMS).enumerate() {
            // The entry of a column and a later row is at the column's origin plus the row.
            let mut origins = [0; STREAMS];
            for (origin, &column) in origins.iter_mut().zip(columns) {
                let next = column as usize + 1;
                *origin = matrix.condensed_at(column as usize, next).wrapping_sub(next);
            }
            let last_column = columns.iter().fold(0, |last, &column| last.max(column));
            for (out, &row) in out.chunks_exact_mut(width).zip(rows) {
                let out = &mut out[group * STREAMS..][..columns.len()];
                if row > last_column {
                    for (out, origin) in out.iter_mut().zip(origins) {
                        *out = widen(values[origin.wrapping_add(row as usize)]);
                    }
                    continue;
                }
                for (out, &column) in out.iter_mut().zip(columns) {
                    let (low, high) = (row.min(column) as usize, row.max(column) as usize);
                    *out = if low == high {
                        0.0
                    } else {
                        widen(values[matrix.condensed_at(low, high)])
                    };
                }
            }
        }
        if scattered < width {
            for (out, &row) in out.chunks_exact_mut(width).zip(rows) {
                let start = matrix.condensed_at(row as usize, first + scattered);
                copy(&values[start..], &mut out[scattered..]);
            }
        }
    }
}

impl Packed for Chosen<'_> {
    fn fill(&self, rows: &[u32], points: Range<usize>, out: &mut [f64]) {
        let columns = &self.columns[points];
        if columns.is_empty() {
            return;
        }
        with_points!(&self.matrix.entries, x => match self.matrix.layout {
            Layout::Condensed => dispatch!(_ => self.fill_condensed(x.values(), rows, columns, out)),
            _ => dispatch!(_ => self.fill_full(x.values(), rows, columns, out)),
        })
    }
}
