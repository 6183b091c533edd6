//! Each column's weighted mean and standard deviation, in one pass and in any units.
//!
//! A block of rows gets the corrected two-pass algorithm while it is in the cache, and blocks merge
//! by the update of Chan, Golub and LeVeque (1979). So threads and machines use the same code.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::data::dense::with_points;
use crate::data::gaps::Reader;
use crate::data::weights::weight_of;
use crate::kernel::dispatch;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Float, Points, Result, Rows, SparseRows, memory};

/// Fewer rows in a block would not hide the cost of merging it.
const LEAST_BLOCK: usize = 128;

/// The statistics of the rows with weight.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ColumnStats {
    pub(crate) weight: f64,
    pub(crate) columns: Vec<Column>,
}

/// The mean is kept as a sum, so that its rounding adds no variance far from the origin.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Column {
    origin: f64,
    offset: f64,
    /// The standard deviation. Unlike the variance, it does not vanish in tiny units.
    pub(crate) deviation: f64,
}

impl Column {
    pub(crate) fn mean(&self) -> f64 {
        self.origin + self.offset
    }

    /// Values that differ only by rounding, as 0.1 + 0.2 and 0.3 do, count as equal.
    pub(crate) fn is_constant(&self) -> bool {
        self.deviation <= f64::EPSILON * self.mean().abs()
    }

    fn merge(&mut self, weight: f64, other: &Self, other_weight: f64) {
        // Stepping from the heavier mean loses least.
        let lighter = if other_weight > weight { std::mem::replace(self, *other) } else { *other };
        let share = weight.min(other_weight) / (weight + other_weight);
        if share > 0.0 {
            self.absorb(&lighter, share);
        }
    }

    /// Takes in other rows, which have `share` of the joint weight.
    fn absorb(&mut self, other: &Self, share: f64) {
        let gap = (other.origin - self.origin) + (other.offset - self.offset);
        let scale = scale_for(gap.abs().max(self.deviation).max(other.deviation));
        let [own, others, between] =
            [self.deviation, other.deviation, gap].map(|spread| (spread * scale).powi(2));
        self.offset += share * gap;
        self.deviation = ((1.0 - share) * (own + share * between) + share * others).sqrt() / scale;
    }
}

/// A factor that keeps the squares of values up to `size` from vanishing, and rounds nothing.
fn scale_for(size: f64) -> f64 {
    if size < 1e-100 { 2f64.powi(600) } else { 1.0 }
}

impl ColumnStats {
    /// Of checked rows and weights. There may be no rows, and no weight.
    pub(crate) fn of(x: &Rows, weights: Option<&[f64]>, run: &Run) -> Result<Self> {
        let width = x.n_columns();
        let parts = blocks(x.n_rows(), rows_per_block(width).max(LEAST_BLOCK));
        let n_held = parts.len().min(run.n_threads()) + 1;
        memory::require(64.0 * n_held as f64 * width as f64, "the statistics of X's columns")?;
        let empty = Self { weight: 0.0, columns: vec![Column::default(); width] };
        let of_part = |rows| with_points!(x, x => Self::of_block::<_, false>(x, weights, rows).0);
        run.reduce(parts, empty, of_part, |total, part| total.merge(&part))
    }

    /// Of checked, canonical sparse rows, some of which have weight.
    pub(crate) fn of_sparse(x: &SparseRows, weights: Option<&[f64]>) -> Result<Self> {
        memory::require(48.0 * x.n_columns() as f64, "the statistics of X's columns")?;
        let mut columns = vec![(Column::default(), 0.0, 0_usize); x.n_columns()];
        let (mut weight, mut n_rows) = (0.0, 0);
        for row in (0..x.n_rows()).filter(|&row| weight_of(weights, row) > 0.0) {
            let own = weight_of(weights, row);
            (weight, n_rows) = (weight + own, n_rows + 1);
            for (at, origin) in x.entries(row) {
                let (column, seen, count) = &mut columns[at as usize];
                column.merge(*seen, &Column { origin, ..Column::default() }, own);
                (*seen, *count) = (*seen + own, *count + 1);
            }
        }
        let with_zeros = |(mut column, seen, count): (Column, f64, usize)| {
            if count < n_rows {
                column.merge(seen, &Column::default(), (weight - seen).max(0.0));
            }
            column
        };
        Ok(Self { weight, columns: columns.into_iter().map(with_zeros).collect() })
    }

    /// Each column's statistics and weight, over the cells that are not NaN.
    pub(crate) fn each_observed(
        read: Reader,
        (n_rows, width): (usize, usize),
        weights: Option<&[f64]>,
        run: &Run,
    ) -> Result<Vec<(Column, f64)>> {
        let parts = blocks(n_rows, rows_per_block(width).max(LEAST_BLOCK));
        let n_held = (parts.len().min(run.n_threads()) + 1) as f64;
        let bytes = n_held * (64 + 8 * LEAST_BLOCK.min(n_rows)) as f64 * width as f64;
        memory::require(bytes, "the statistics of X's columns")?;
        let of_part = |values: &mut Vec<f64>, rows: Range<usize>| {
            // Short rows go several abreast to fill the vectors, and gaps make up the last line.
            let abreast = if weights.is_some() { 1 } else { 64_usize.div_ceil(width) };
            values.resize(rows.len().next_multiple_of(abreast) * width, 0.0);
            read(rows.clone(), &mut values[..rows.len() * width]);
            values[rows.len() * width..].fill(f64::NAN);
            let x = Points::new(&values[..], rows.len().div_ceil(abreast), abreast * width);
            let weights = weights.map(|all| &all[rows]);
            let (stats, shares) = Self::of_block::<_, true>(&x, weights, 0..x.n_rows());
            let weights = shares.into_iter().map(|share| share * stats.weight);
            Ok(Vec::from_iter(stats.columns.into_iter().zip(weights)))
        };
        let empty = vec![(Column::default(), 0.0); width];
        run.try_reduce(parts, empty, Default::default, of_part, |total, part| {
            for (at, (other, other_weight)) in part.into_iter().enumerate() {
                let (own, weight) = &mut total[at % width];
                own.merge(*weight, &other, other_weight);
                *weight += other_weight;
            }
        })
    }

    /// With `GAPS` it leaves out NaNs, and also gives each column's share of the weight.
    fn of_block<T: Float, const GAPS: bool>(
        x: &Points<T>,
        weights: Option<&[f64]>,
        rows: Range<usize>,
    ) -> (Self, Vec<f64>) {
        let present = || rows.clone().filter(|&row| weight_of(weights, row) > 0.0);
        let Some(first) = present().next() else {
            return (Self { weight: 0.0, columns: vec![] }, vec![]);
        };
        let weight: f64 = present().map(|row| weight_of(weights, row)).sum();
        let share_of = |row: usize| weight_of(weights, row) / weight;
        // Measured from one of its values, a constant column has exactly no variance.
        let first_of = |k: usize| {
            let mut values = present().map(|row| x.row(row)[k].to_f64());
            if GAPS {
                values.find(|value| !value.is_nan()).unwrap_or(0.0)
            } else {
                x.row(first)[k].to_f64()
            }
        };
        let (width, or_zero) =
            (x.n_columns(), |gap: f64| if GAPS && gap.is_nan() { 0.0 } else { gap });
        let mut sums = [(); 5].map(|()| vec![0.0; width]);
        let [origins, offsets, scales, squares, shares] =
            sums.each_mut().map(|sums| &mut sums[..width]);
        origins.iter_mut().enumerate().for_each(|(k, origin)| *origin = first_of(k));
        let mean = |sum: f64, share: f64| if GAPS && share > 0.0 { sum / share } else { sum };
        dispatch!(_ => {
            for row in present() {
                let (share, values) = (share_of(row), &x.row(row)[..width]);
                for k in 0..width {
                    let gap = values[k].to_f64() - origins[k];
                    offsets[k] += share * or_zero(gap);
                    scales[k] += or_zero(gap).abs();
                    if GAPS {
                        shares[k] += if gap.is_nan() { 0.0 } else { share };
                    }
                }
            }
            for k in 0..width {
                origins[k] += mean(std::mem::take(&mut offsets[k]), shares[k]);
                scales[k] = scale_for(scales[k]);
            }
            for row in present() {
                let (share, values) = (share_of(row), &x.row(row)[..width]);
                for k in 0..width {
                    let gap = or_zero((values[k].to_f64() - origins[k]) * scales[k]);
                    offsets[k] += share * gap;
                    squares[k] += share * gap * gap;
                }
            }
        });
        let column = |k: usize| {
            let (offset, square) = (mean(offsets[k], shares[k]), mean(squares[k], shares[k]));
            let deviation = (square - offset * offset).max(0.0).sqrt() / scales[k];
            Column { origin: origins[k], offset: offset / scales[k], deviation }
        };
        let stats = Self { weight, columns: (0..width).map(column).collect() };
        let [.., shares] = sums;
        (stats, shares)
    }

    /// Adds the statistics of other rows with the same columns.
    pub(crate) fn merge(&mut self, other: &Self) {
        if other.weight == 0.0 {
            return;
        }
        for (own, column) in self.columns.iter_mut().zip(&other.columns) {
            own.merge(self.weight, column, other.weight);
        }
        self.weight += other.weight;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn stats(values: &[f64], weights: &[f64]) -> ColumnStats {
        let x = Points::new(values, values.len(), 1).into();
        ColumnStats::of(&x, Some(weights), &Run::current()).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(0),
            failure_persistence: None,
            ..Default::default()
        })]

        /// The oracle adds integers, and both the origin and the unit are exact.
        #[test]
        fn any_split_gives_the_exact_deviation(
            rows in prop::collection::vec((0..50_i64, 0..4_i64), 1..60),
            origin in prop::sample::select(vec![0.0, 1.7e9, -4e15]),
            exponent in -900..250,
            size in 1..20_usize,
        ) {
            let unit = 2f64.powi(exponent);
            let (values, weights): (Vec<f64>, Vec<f64>) =
                rows.iter().map(|&(x, w)| ((origin + x as f64) * unit, w as f64)).unzip();
            let mut total = stats(&[], &[]);
            for (values, weights) in values.chunks(size).zip(weights.chunks(size)) {
                total.merge(&stats(values, weights));
            }
            let [n, sum, squares] = [0, 1, 2].map(|p| rows.iter().map(|(x, w)| w * x.pow(p)).sum::<i64>());
            let expected = ((n * squares - sum * sum) as f64).sqrt() / n.max(1) as f64;
            prop_assert_eq!(total.weight, n as f64);
            prop_assert!((total.columns[0].deviation / unit - expected).abs() <= 1e-13 * expected);
        }
    }
}
