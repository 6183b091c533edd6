//! How much each column counts.

use ndarray::Array2;

use super::KPrototypesModel;
use super::limits::limits_of;
use super::model::{capped, is_category};
use crate::data::column_stats::ColumnStats;
use crate::data::weights::weight_of;
use crate::error::ensure;
use crate::rng::Rng;
use crate::run::Run;
use crate::{Gower, Input, Result, memory};

/// In fewer rows, categories may all differ by chance.
const MIN_IDENTIFIED_ROWS: usize = 32;
/// The rows that are looked at first for a category that repeats.
const SAMPLE: usize = 256;
/// Keeps the cost finite.
const MAX_WEIGHT: f64 = 1e50;

/// The model of checked rows, without its centres. Its scales are the standard deviations. Wild
/// numbers are capped if it `may_cap`, unless they are all that tells the rows apart.
pub(super) fn measure(
    x: &Input,
    gower: &Gower,
    row_weights: Option<&[f64]>,
    may_cap: bool,
    run: &Run,
) -> Result<KPrototypesModel> {
    let (n_rows, dims) = (x.n_rows(), x.n_columns());
    let types: Vec<_> = (0..dims).map(|column| gower.type_of(column)).collect();
    let mut weights = gower.weights.clone().unwrap_or_else(|| vec![1.0; dims]);
    let heaviest = weights.iter().copied().fold(0.0, f64::max);
    ensure!(
        (MAX_WEIGHT.recip()..=MAX_WEIGHT).contains(&heaviest),
        "the largest of the columns' weights must be between 1e-50 and 1e50, but is {heaviest:e}"
    );
    let (numbers, categories): (Vec<usize>, Vec<usize>) =
        (0..dims).partition(|&column| !is_category(types[column]));
    let mut limits = Array2::from_shape_fn((dims, 2), |(_, side)| [f64::MIN, f64::MAX][side]);
    let mut scales = vec![1.0; dims];
    if !numbers.is_empty() {
        let found = if may_cap {
            limits_of(x, &numbers, row_weights, run)?
        } else {
            vec![[f64::MIN, f64::MAX]; numbers.len()]
        };
        let read = &|rows: std::ops::Range<usize>, out: &mut [f64]| {
            let mut values = vec![0.0; rows.len() * dims];
            x.read(rows, &mut values);
            for (out, row) in out.chunks_exact_mut(numbers.len()).zip(values.chunks_exact(dims)) {
                for ((out, &column), &limits) in out.iter_mut().zip(&numbers).zip(&found) {
                    *out = capped(row[column], limits);
                }
            }
        };
        let stats = ColumnStats::each_observed(read, (n_rows, numbers.len()), row_weights, run)?;
        for ((&column, own), (stats, weight)) in numbers.iter().zip(found).zip(stats) {
            limits.row_mut(column).assign(&ndarray::aview1(&own));
            if weight == 0.0 || stats.is_constant() || stats.deviation < 1e-250 {
                weights[column] = 0.0;
            } else {
                scales[column] = stats.deviation;
            }
        }
    }
    let mut identifiers = Vec::new();
    for &column in &categories {
        if weights[column] > 0.0 && is_identifier(x, column, row_weights, run)? {
            weights[column] = 0.0;
            identifiers.push(column);
        }
    }
    if weights.iter().all(|&weight| weight == 0.0) {
        if may_cap && limits.iter().any(|limit| limit.abs() < f64::MAX) {
            return measure(x, gower, row_weights, false, run);
        }
        ensure!(
            identifiers.is_empty(),
            "X has nothing to cluster: column {} has another category in every row, and no other \
             column tells rows apart",
            identifiers[0]
        );
        // Constant columns make one cluster, in which their rows must count.
        weights = gower.weights.clone().unwrap_or_else(|| vec![1.0; dims]);
        for &column in numbers.iter().filter(|&&column| weights[column] > 0.0) {
            let mut cells = cells_of(x, column, 0..n_rows, row_weights);
            limits.row_mut(column).fill(cells.next().unwrap_or(0.0));
        }
    }
    Ok(KPrototypesModel { centers: Array2::default((0, dims)), types, weights, scales, limits })
}

/// The values that one column has in those of some rows that have weight.
pub(super) fn cells_of(
    x: &Input,
    column: usize,
    rows: impl Iterator<Item = usize>,
    weights: Option<&[f64]>,
) -> impl Iterator<Item = f64> {
    let mut values = vec![0.0; x.n_columns()];
    let cell = move |row: usize| match x {
        Input::Dense(x) => x.get(row, column),
        _ => {
            x.read(row..row + 1, &mut values);
            values[column]
        }
    };
    rows.filter(move |&row| weight_of(weights, row) > 0.0).map(cell).filter(|cell| !cell.is_nan())
}

/// Whether no two rows share a category, so that the column cannot show any to be alike.
fn is_identifier(x: &Input, column: usize, weights: Option<&[f64]>, run: &Run) -> Result<bool> {
    let repeats = |values: &mut [f64]| -> Result<bool> {
        run.sort_by(values, f64::total_cmp)?;
        Ok(values.windows(2).any(|pair| pair[0] == pair[1]))
    };
    let mut rng = Rng::new(0);
    if repeats(&mut Vec::from_iter(cells_of(x, column, rng.spread(x.n_rows(), SAMPLE), weights)))? {
        return Ok(false);
    }
    memory::require(24.0 * x.n_rows() as f64, "a column of X")?;
    let mut values = Vec::from_iter(cells_of(x, column, 0..x.n_rows(), weights));
    Ok(values.len() >= MIN_IDENTIFIED_ROWS && !repeats(&mut values)?)
}
