//! A matrix in compressed sparse rows.

use std::borrow::Cow;
use std::ops::Range;

use crate::data::dense::MAX_ROWS;
use crate::error::ensure;
use crate::run::{Groups, Run, blocks, rows_per_block};
use crate::{Points, Result, Rows, memory};

/// A sparse matrix. Within a row, columns may come in any order and more than once.
///
/// ```
/// use fast_cluster::{DbscanOptions, Metric, SparseRows, dbscan};
///
/// let words = SparseRows::new(vec![0, 2, 3, 4], vec![7, 9, 7, 2], vec![3.0, 1.0, 5.0, 1.0], 10)?;
/// let options = DbscanOptions { metric: Some(Metric::Cosine), ..Default::default() };
/// assert_eq!(dbscan(&words, 0.1, 2, &options)?.labels, [0, 0, -1]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct SparseRows<'a> {
    starts: Cow<'a, [usize]>,
    columns: Cow<'a, [u32]>,
    values: Cow<'a, [f64]>,
    n_columns: usize,
    /// Whether the values were float32, which decides how a radius is rounded.
    pub(crate) was_single: bool,
}

/// The starts, the columns and the values.
type Parts<'a> = (Cow<'a, [usize]>, Cow<'a, [u32]>, Cow<'a, [f64]>);

impl<'a> SparseRows<'a> {
    /// Row `i` holds the `columns` and `values` from `starts[i]` up to `starts[i + 1]`.
    pub fn new(
        starts: impl Into<Cow<'a, [usize]>>,
        columns: impl Into<Cow<'a, [u32]>>,
        values: impl Into<Cow<'a, [f64]>>,
        n_columns: usize,
    ) -> Result<Self> {
        let x = Self::trusted(starts, columns, values, n_columns);
        check_entries(&x.columns, x.values.len(), n_columns)?;
        ensure!(
            x.starts.first() == Some(&0)
                && x.starts.last() == Some(&x.values.len())
                && x.starts.is_sorted(),
            "the sparse matrix is malformed: its row starts (indptr) must rise from 0 to the \
             number of stored values, {}",
            x.values.len()
        );
        Ok(x)
    }

    /// Entry `i` is `values[i]`, at `rows[i]` and `columns[i]`.
    pub fn from_coordinates(
        rows: &[u32],
        columns: &[u32],
        values: &[f64],
        (n_rows, n_columns): (usize, usize),
    ) -> Result<Self> {
        ensure!(n_rows <= MAX_ROWS, "X has {n_rows} rows, but the limit is {MAX_ROWS}");
        check_entries(rows, values.len(), n_rows)?;
        check_entries(columns, values.len(), n_columns)?;
        let entries = || (0..rows.len()).map(|at| (rows[at], columns[at], values[at]));
        Self::grouped(entries, (n_rows, n_columns))
    }

    pub(crate) fn trusted(
        starts: impl Into<Cow<'a, [usize]>>,
        columns: impl Into<Cow<'a, [u32]>>,
        values: impl Into<Cow<'a, [f64]>>,
        n_columns: usize,
    ) -> Self {
        let (starts, columns, values) = (starts.into(), columns.into(), values.into());
        Self { starts, columns, values, n_columns, was_single: false }
    }

    /// Entries of row, column and value, in their order within each row.
    pub(crate) fn grouped<I: Iterator<Item = (u32, u32, f64)>>(
        entries: impl Fn() -> I,
        (n_rows, n_columns): (usize, usize),
    ) -> Result<Self> {
        let n_entries = entries().count();
        memory::require(8.0 * n_rows as f64 + 28.0 * n_entries as f64, "a sparse copy of X")?;
        let pairs = || entries().map(|(row, column, value)| (row, (column, value)));
        let Groups { starts, values } = Groups::new(n_rows, pairs);
        let (columns, values): (Vec<_>, Vec<_>) = values.into_iter().unzip();
        Ok(Self::trusted(starts, columns, values, n_columns))
    }

    /// The rows that `fill(row, entries)` gives, each time into empty `entries`.
    #[track_caller]
    pub(crate) fn collect(
        (n_rows, n_columns): (usize, usize),
        most_stored: usize,
        fill: impl Fn(usize, &mut Vec<(u32, f64)>) + Sync,
        run: &Run,
    ) -> Result<SparseRows<'static>> {
        type Parts = (Vec<usize>, Vec<u32>, Vec<f64>);
        memory::require(8.0 * n_rows as f64 + 12.0 * most_stored as f64, "a sparse copy of X")?;
        let mut all: Parts = (
            Vec::with_capacity(n_rows + 1),
            Vec::with_capacity(most_stored),
            Vec::with_capacity(most_stored),
        );
        all.0.push(0);
        let of_rows = |entries: &mut Vec<(u32, f64)>, rows: Range<usize>| {
            let (mut ends, mut columns, mut values) = Parts::default();
            for row in rows {
                entries.clear();
                fill(row, entries);
                columns.extend(entries.iter().map(|entry| entry.0));
                values.extend(entries.iter().map(|entry| entry.1));
                ends.push(values.len());
            }
            Ok((ends, columns, values))
        };
        let append = |(starts, columns, values): &mut Parts, part: Parts| {
            starts.extend(part.0.iter().map(|end| end + values.len()));
            columns.extend(part.1);
            values.extend(part.2);
        };
        let tasks = blocks(n_rows, rows_per_block(8 * (1 + most_stored / n_rows.max(1))));
        let (starts, columns, values) = run.try_reduce(tasks, all, Vec::new, of_rows, append)?;
        Ok(SparseRows::trusted(starts, columns, values, n_columns))
    }

    pub(crate) fn into_parts(self) -> Parts<'a> {
        (self.starts, self.columns, self.values)
    }

    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        self.starts.len() - 1
    }

    /// The number of columns.
    pub fn n_columns(&self) -> usize {
        self.n_columns
    }

    /// Where each row starts, and then where the last ends.
    pub fn starts(&self) -> &[usize] {
        &self.starts
    }

    /// The column of each stored value.
    pub fn columns(&self) -> &[u32] {
        &self.columns
    }

    /// The stored values, row after row.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// Says that the values were rounded to float32, so that a distance stored for 0.3 is within a
    /// radius of 0.3.
    pub fn with_single_precision(self) -> Self {
        Self { was_single: true, ..self }
    }

    /// The same rows, without a copy.
    pub fn borrowed(&self) -> SparseRows<'_> {
        let parts =
            SparseRows::trusted(self.starts(), self.columns(), self.values(), self.n_columns);
        SparseRows { was_single: self.was_single, ..parts }
    }

    pub(crate) fn shape(&self) -> (usize, usize) {
        (self.n_rows(), self.n_columns)
    }

    #[inline(always)]
    pub(crate) fn span(&self, row: usize) -> Range<usize> {
        self.starts[row]..self.starts[row + 1]
    }

    /// A row's columns and values.
    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> (&[u32], &[f64]) {
        (&self.columns[self.span(row)], &self.values[self.span(row)])
    }

    /// A row's pairs of column and value.
    #[inline(always)]
    pub(crate) fn entries(&self, row: usize) -> impl Iterator<Item = (u32, f64)> + Clone {
        let (columns, values) = self.row(row);
        columns.iter().copied().zip(values.iter().copied())
    }

    /// The row and the column of a stored value.
    pub(crate) fn place_of(&self, at: usize) -> (usize, usize) {
        (self.starts.partition_point(|&start| start <= at) - 1, self.columns[at] as usize)
    }

    /// The same pattern with other values.
    pub(crate) fn with_values(self, values: Vec<f64>) -> Self {
        assert_eq!(values.len(), self.values.len());
        Self { values: values.into(), ..self }
    }

    /// The same values in other columns, which must keep their order.
    pub(crate) fn with_columns(self, columns: Vec<u32>, n_columns: usize) -> Self {
        Self { columns: columns.into(), n_columns, ..self }
    }

    /// With ascending columns, each once: repeated entries are combined in their order, and those
    /// equal to `absent` are dropped.
    pub(crate) fn canonical(
        self,
        combine: fn(f64, f64) -> f64,
        absent: f64,
        run: &Run,
    ) -> Result<Self> {
        let ascends = |row| self.row(row).0.is_sorted_by(|a, b| a < b);
        if !self.values.contains(&absent) && (0..self.n_rows()).all(ascends) {
            return Ok(self);
        }
        let tidy = |row, entries: &mut Vec<(u32, f64)>| {
            entries.extend(self.entries(row));
            entries.sort_by_key(|entry| entry.0);
            entries.dedup_by(|later, first| {
                let is_repeat = later.0 == first.0;
                first.1 = if is_repeat { combine(first.1, later.1) } else { first.1 };
                is_repeat
            });
            entries.retain(|entry| entry.1 != absent);
        };
        let tidied = Self::collect(self.shape(), self.values.len(), tidy, run)?;
        Ok(Self { was_single: self.was_single, ..tidied })
    }

    /// A copy of the chosen rows.
    pub(crate) fn select(&self, rows: &[u32], run: &Run) -> Result<SparseRows<'static>> {
        let len = rows.iter().map(|&row| self.span(row as usize).len()).sum();
        let copy = |at: usize, out: &mut Vec<_>| out.extend(self.entries(rows[at] as usize));
        Self::collect((rows.len(), self.n_columns), len, copy, run)
    }

    /// Writes consecutive canonical rows to `out`, zeros and all.
    pub(crate) fn read(&self, rows: Range<usize>, out: &mut [f64]) {
        for (out, row) in out.chunks_exact_mut(self.n_columns.max(1)).zip(rows) {
            out.fill(0.0);
            self.entries(row).for_each(|(column, value)| out[column as usize] = value);
        }
    }

    /// Whether writing out the zeros takes little memory, or a few times what the matrix has now.
    /// Vector code and trees are then much the faster way to the same answer.
    pub(crate) fn is_nearly_dense(&self) -> bool {
        let n_cells = self.n_rows().saturating_mul(self.n_columns);
        n_cells <= (8 * (self.values.len() + self.n_rows())).max(1 << 16)
    }

    pub(crate) fn to_dense(&self) -> Result<Rows<'static>> {
        memory::require(8.0 * self.n_rows() as f64 * self.n_columns as f64, "a copy of X")?;
        let mut values = vec![0.0; self.n_rows() * self.n_columns];
        self.read(0..self.n_rows(), &mut values);
        Ok(Points::new(values, self.n_rows(), self.n_columns).into())
    }
}

fn check_entries(indices: &[u32], n_values: usize, bound: usize) -> Result<()> {
    const MOST: usize = u32::MAX as usize;
    ensure!(bound <= MOST, "X has {bound} columns, but the limit is {MOST}");
    ensure!(
        indices.len() == n_values,
        "the sparse matrix is malformed: it has {} indices for {n_values} stored values",
        indices.len()
    );
    ensure!(
        indices.iter().max().is_none_or(|&index| (index as usize) < bound),
        "the sparse matrix is malformed: an index is outside its shape, which allows 0 to below \
         {bound}"
    );
    Ok(())
}
