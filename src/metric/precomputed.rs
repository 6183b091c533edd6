//! Distances that the caller supplies, read in place.

use std::ops::Range;

use super::matrix_checks::{check_distance, check_entries, check_square, rounding, typical_entry};
use super::{Packed, Space};
use crate::data::dense::with_points;
use crate::error::ensure;
use crate::kernel::dispatch;
use crate::run::Run;
use crate::{Error, Float, Input, Result, Rows, SparseRows};

/// Checks input that holds distances, and settles its kind.
pub(super) fn check_distances<'a>(
    x: Input<'a>,
    is_condensed: bool,
    run: &Run,
) -> Result<Input<'a>> {
    let (n_rows, n_columns) = (x.n_rows(), x.n_columns());
    let x = if is_condensed || matches!(x, Input::Condensed(_)) {
        let (len, side) = (n_rows * n_columns, (2 * n_rows).isqrt() + 1);
        ensure!(len > 0, "X has no rows, but at least one is needed");
        ensure!(
            n_columns == 1 && side * (side - 1) / 2 == len,
            "a condensed precomputed matrix must be one column of n(n-1)/2 values, but X has {len}"
        );
        Input::Condensed(x.into_dense(run)?)
    } else {
        x.check_shape()?;
        ensure!(
            n_rows == n_columns,
            "a precomputed matrix must be square, or condensed in one dimension, but X is \
             {n_rows} by {n_columns}"
        );
        match x {
            Input::Sparse(stored) | Input::Graph(stored) => {
                return tidy(stored, run).map(Input::Graph);
            }
            dense => Input::Square(dense.into_dense(run)?),
        }
    };
    let verdict = match &x {
        Input::Square(entries) => check_square(entries, run),
        _ => check_entries(&x.borrowed().into_dense(run)?, run),
    };
    match verdict {
        Err(fault @ Error::Invalid(_)) => finite_entries(&x, run)?.map(Input::Graph).ok_or(fault),
        verdict => verdict.map(|()| x),
    }
}

/// The checked, finite distances of a matrix that is sparse or holds infinity.
pub(super) fn known_distances<'a>(x: Input<'a>, run: &Run) -> Result<Option<SparseRows<'a>>> {
    match x {
        Input::Sparse(stored) | Input::Graph(stored) => tidy(stored, run).map(Some),
        dense => finite_entries(&dense, run),
    }
}

/// Checks stored distances, sorts them, and keeps the least of each that is finite.
fn tidy<'a>(stored: SparseRows<'a>, run: &Run) -> Result<SparseRows<'a>> {
    let values = stored.values();
    let least = -rounding(typical_entry(values), stored.was_single);
    for (at, &value) in values.iter().enumerate().filter(|pair| *pair.1 != f64::INFINITY) {
        check_distance(value, least, || stored.place_of(at))?;
    }
    let signed = values.iter().any(|value| value.is_sign_negative());
    let clamped = signed.then(|| values.iter().map(|&value| widen(value)).collect());
    let stored = match clamped {
        Some(values) => stored.with_values(values),
        None => stored,
    };
    stored.canonical(f64::min, f64::INFINITY, run)
}

/// The entries of a dense matrix that are not infinity, unless that is all of them.
fn finite_entries(x: &Input, run: &Run) -> Result<Option<SparseRows<'static>>> {
    let entries = x.borrowed().into_dense(run)?;
    let (len, is_condensed) = (x.n_rows() * x.n_columns(), matches!(x, Input::Condensed(_)));
    let is_known = |value: f64| value != f64::INFINITY;
    let n_known =
        with_points!(&entries, x => x.values().iter().filter(|x| is_known(x.to_f64())).count());
    if n_known == len {
        return Ok(None);
    }
    let side = (2 * len).isqrt() + 1;
    let shape = if is_condensed { (side, side) } else { (x.n_rows(), x.n_columns()) };
    let copy = |row: usize, out: &mut Vec<_>| {
        let columns = if is_condensed { row as u32 + 1 } else { 0 }..shape.1 as u32;
        let at = row * shape.1 - if is_condensed { row * (row + 1) / 2 } else { 0 };
        with_points!(&entries, x => {
            let values = x.values()[at..].iter().map(|value| value.to_f64());
            out.extend(columns.clone().zip(values).filter(|entry| is_known(entry.1)));
        });
    };
    let mut known = SparseRows::collect(shape, n_known, copy, run)?;
    known.was_single = is_single(x);
    tidy(known, run).map(Some)
}

pub(super) fn is_single(x: &Input) -> bool {
    match x {
        Input::Dense(x) | Input::Square(x) | Input::Condensed(x) => matches!(x, Rows::F32(_)),
        Input::Narrow(_) => true,
        Input::Sparse(x) | Input::Graph(x) => x.was_single,
    }
}

/// A distance of `eps` may have been rounded up on its way into a float32 matrix.
pub(super) fn radius_in(distances: &Input, eps: f64) -> f64 {
    if is_single(distances) { eps.max((eps as f32).min(f32::MAX).into()) } else { eps }
}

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
    /// These constructors all take entries that are checked already.
    pub(crate) fn square(entries: Rows<'a>) -> Self {
        Self { n_rows: entries.n_rows(), entries, layout: Layout::Square }
    }

    pub(super) fn condensed(entries: Rows<'a>, n_rows: usize) -> Self {
        Self { entries, layout: Layout::Condensed, n_rows }
    }

    /// Distances from new rows to all training rows, of which `points` matter.
    pub(super) fn to_training_rows(entries: Rows<'a>, points: &'a [u32]) -> Self {
        Self { n_rows: entries.n_rows(), entries, layout: Layout::Columns(points) }
    }

    /// In a condensed matrix, the entry of `row` and a later row is here plus the later row.
    #[inline(always)]
    fn origin(&self, row: u32) -> usize {
        let row = row as usize;
        (row * (2 * self.n_rows - row - 1) / 2).wrapping_sub(row + 1)
    }
}

/// What was rounded below zero becomes zero, as does a negative zero, whose bits would sort wrongly.
#[inline(always)]
fn widen<T: Float>(entry: T) -> f64 {
    if entry.to_f64() > 0.0 { entry.to_f64() } else { 0.0 }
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
            Layout::Condensed => self.origin(row.min(point) as u32).wrapping_add(row.max(point)),
        };
        with_points!(&self.entries, x => widen(x.values()[at]))
    }

    fn pack<'s>(&'s self, points: &[u32], _: &Run) -> Result<Box<dyn Packed + 's>> {
        let columns: Vec<u32> = match self.layout {
            Layout::Columns(columns) => points.iter().map(|&at| columns[at as usize]).collect(),
            _ => points.to_vec(),
        };
        let is_run = columns.windows(2).all(|pair| pair[0] + 1 == pair[1]);
        let origins = match self.layout {
            Layout::Condensed => columns.iter().map(|&column| self.origin(column)).collect(),
            Layout::Square | Layout::Columns(_) => Vec::new(),
        };
        let ascends = columns.is_sorted_by(|a, b| a < b);
        Ok(Box::new(Chosen { matrix: self, columns, origins, is_run, ascends }))
    }
}

struct Chosen<'s> {
    matrix: &'s Matrix<'s>,
    columns: Vec<u32>,
    /// Whether the columns are consecutive, so that parts of rows can be copied whole.
    is_run: bool,
    ascends: bool,
    /// In a condensed matrix, each column's [`Matrix::origin`].
    origins: Vec<usize>,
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

    /// Left of the diagonal, each column is a stream in memory, and every entry of a row is on a
    /// cache line of its own. The loop over those is kept bare, to have many loads in flight.
    #[inline(always)]
    fn fill_condensed<T: Float>(
        &self,
        values: &[T],
        rows: &[u32],
        part: Range<usize>,
        out: &mut [f64],
    ) {
        /// The columns that are read at once for consecutive rows, which share their cache lines.
        const STREAMS: usize = 16;
        let (columns, origins) = (&self.columns[part.clone()], &self.origins[part]);
        let read = |origin: usize, row: u32| widen(values[origin.wrapping_add(row as usize)]);
        let is_band = rows.len() > 1 && rows[0].abs_diff(rows[1]) < 8;
        let n_before = |row: u32| match self.ascends {
            true => columns.partition_point(|&column| column < row),
            false => 0,
        };
        let n_shared = rows.iter().min().filter(|_| is_band).map_or(0, |&row| n_before(row));
        for (group, origins) in origins[..n_shared].chunks(STREAMS).enumerate() {
            for (out, &row) in out.chunks_exact_mut(columns.len()).zip(rows) {
                let cells = out[group * STREAMS..].iter_mut().zip(origins);
                cells.for_each(|(out, &origin)| *out = read(origin, row));
            }
        }
        for (out, &row) in out.chunks_exact_mut(columns.len()).zip(rows) {
            let (own, before) = (self.matrix.origin(row), n_before(row));
            if !self.ascends {
                for ((out, &column), &origin) in out.iter_mut().zip(columns).zip(origins) {
                    let (origin, later) = if column < row { (origin, row) } else { (own, column) };
                    *out = if column == row { 0.0 } else { read(origin, later) };
                }
                continue;
            }
            let cells = out[n_shared..].iter_mut().zip(&origins[n_shared..before]);
            cells.for_each(|(out, &origin)| *out = read(origin, row));
            let after = before + usize::from(columns.get(before) == Some(&row));
            out[before..after].fill(0.0);
            if let (true, Some(&first)) = (self.is_run, columns.get(after)) {
                copy(&values[own.wrapping_add(first as usize)..], &mut out[after..]);
            } else {
                let cells = out[after..].iter_mut().zip(&columns[after..]);
                cells.for_each(|(out, &column)| *out = read(own, column));
            }
        }
    }
}

impl Packed for Chosen<'_> {
    fn fill(&self, rows: &[u32], points: Range<usize>, out: &mut [f64]) {
        if points.is_empty() {
            return;
        }
        with_points!(&self.matrix.entries, x => match self.matrix.layout {
            Layout::Condensed => dispatch!(_ => self.fill_condensed(x.values(), rows, points, out)),
            Layout::Square | Layout::Columns(_) => {
                dispatch!(_ => self.fill_full(x.values(), rows, &self.columns[points], out))
            }
        })
    }
}
