//! Centres as lists of their non-zero values, of which means have no more than their rows.

use crate::kmeans::lloyd::normalize;
use crate::kmeans::vectors::Vectors;
use crate::run::Run;
use crate::{Result, memory};

/// The centres' values in one task.
pub(super) const TASK_VALUES: usize = 1 << 12;

/// A column and its value.
pub(super) type Entry = (u32, f64);

/// Each centre's entries, by ascending column.
pub(super) type Centers = Vec<Vec<Entry>>;

/// The non-zero values of row-major centres.
pub(super) fn from_dense(values: &[f64], dims: usize, run: &Run) -> Result<Centers> {
    let count = |center: &[f64]| center.iter().filter(|&&value| value != 0.0).count();
    let counts = run.map(values.chunks_exact(dims), count)?;
    memory::require(48.0 * counts.iter().sum::<usize>() as f64, "an index of the centres")?;
    run.map(values.chunks_exact(dims).zip(counts), |(center, count)| {
        let mut entries = Vec::with_capacity(count);
        entries.extend((0..).zip(center.iter().copied()).filter(|entry| entry.1 != 0.0));
        entries
    })
}

/// Something of each centre.
#[track_caller]
pub(super) fn each<T: Send>(
    centers: &[Vec<Entry>],
    of: impl Fn(&[Entry]) -> T + Sync,
    run: &Run,
) -> Result<Vec<T>> {
    let n_values: usize = centers.iter().map(Vec::len).sum();
    let parts = centers.chunks((TASK_VALUES * centers.len() / n_values.max(1)).max(1));
    let of_part = |part: &[Vec<Entry>]| Vec::from_iter(part.iter().map(|center| of(center)));
    run.reduce(parts, Vec::with_capacity(centers.len()), of_part, Extend::extend)
}

/// Calls `visit` with each column that either vector has, ascending, and with both values.
#[inline(always)]
pub(super) fn merge(a: &[Entry], b: &[Entry], mut visit: impl FnMut(u32, f64, f64)) {
    let (mut i, mut j) = (0, 0);
    while let (Some(&(left, x)), Some(&(right, y))) = (a.get(i), b.get(j)) {
        let (has_x, has_y) = (left <= right, right <= left);
        visit(left.min(right), if has_x { x } else { 0.0 }, if has_y { y } else { 0.0 });
        (i, j) = (i + usize::from(has_x), j + usize::from(has_y));
    }
    a[i..].iter().for_each(|&(column, x)| visit(column, x, 0.0));
    b[j..].iter().for_each(|&(column, y)| visit(column, 0.0, y));
}

impl Vectors for Centers {
    type Item = Vec<Entry>;
    type Entry = Entry;

    fn vector(&self, at: usize, _: usize) -> &[Entry] {
        &self[at]
    }

    fn set_vector(&mut self, at: usize, vector: &[Entry]) {
        self[at] = vector.to_vec();
    }

    fn push_vector(&mut self, vector: &[Entry]) {
        self.push(vector.to_vec());
    }

    fn step(&mut self, at: usize, target: &[Entry], share: f64) {
        let mut moved = Vec::with_capacity(self[at].len().max(target.len()));
        merge(&self[at], target, |column, x, y| moved.push((column, x + (y - x) * share)));
        moved.retain(|entry| entry.1 != 0.0);
        self[at] = moved;
    }

    fn normalize(&mut self, at: usize, _: usize) -> bool {
        let mut values: Vec<f64> = self[at].iter().map(|entry| entry.1).collect();
        let has_direction = normalize(&mut values);
        self[at].iter_mut().zip(values).for_each(|(entry, value)| entry.1 = value);
        has_direction
    }

    fn squared_distance(a: &[Entry], b: &[Entry]) -> f64 {
        let mut total = 0.0;
        merge(a, b, |_, x, y| total += (x - y) * (x - y));
        total
    }
}

/// A squared length in twice the precision, so that taking most of it away leaves the rest right.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Squares {
    pub(super) high: f64,
    pub(super) low: f64,
}

impl Squares {
    pub(super) fn of(values: impl Iterator<Item = f64>) -> Self {
        values.fold(Self::default(), |sum, value| sum.plus(value * value))
    }

    /// Knuth's two-sum.
    #[inline(always)]
    pub(super) fn plus(self, term: f64) -> Self {
        let high = self.high + term;
        let taken = high - self.high;
        Self { high, low: self.low + ((self.high - (high - taken)) + (term - taken)) }
    }

    #[inline(always)]
    pub(super) fn total(self) -> f64 {
        self.high + self.low
    }

    /// The squared distance from a row to `scale` times this vector, given both their values in the
    /// row's columns.
    #[inline(always)]
    pub(super) fn distance(self, scale: f64, pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
        let (shared, rest) = pairs.fold((0.0, self), |(shared, rest), (x, y)| {
            (shared + (x - scale * y).powi(2), rest.plus(-(y * y)))
        });
        shared + scale * scale * rest.total().max(0.0)
    }
}
