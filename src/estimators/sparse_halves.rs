//! Lloyd's algorithm for two centres on sparse rows.
//!
//! The nearer of two centres is a side of one hyperplane, so a step takes one product for each
//! stored value, and only the rows that change sides change the sums. Ties go to the first centre.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use crate::data::weights::weight_of;
use crate::run::{Run, blocks};
use crate::{Result, SparseRows};

/// Stored values in a task, about.
const TASK: usize = 1 << 14;

/// For each row, 1 if it is nearer to the second centre, and otherwise 0.
pub(super) fn sides(x: &SparseRows, pair: ArrayView2<f64>, run: &Run) -> Result<Vec<i32>> {
    let normal = &pair.row(1) - &pair.row(0);
    let offset = 0.5 * normal.dot(&(&pair.row(1) + &pair.row(0)));
    let normal = normal.as_slice().expect("a new array is contiguous");
    let step = (TASK * x.n_rows() / (x.values().len() + 1)).max(1);
    let mut labels = vec![0; x.n_rows()];
    run.for_each(labels.chunks_mut(step).zip(blocks(x.n_rows(), step)), |(labels, rows)| {
        for (label, row) in labels.iter_mut().zip(rows) {
            let product: f64 = x.entries(row).map(|(at, value)| value * normal[at as usize]).sum();
            *label = i32::from(product > offset);
        }
    })?;
    Ok(labels)
}

/// The centres that `pair` leads to, or `None` if a side is left without weight. It stops as
/// [`KMeansOptions`](crate::KMeansOptions) describes.
pub(super) fn lloyd(
    x: &SparseRows,
    weights: Option<&[f64]>,
    mut pair: Array2<f64>,
    (max_iter, shift_tol): (usize, f64),
    run: &Run,
) -> Result<Option<Array2<f64>>> {
    let (mut labels, mut sums) = (Vec::new(), Array2::zeros(pair.dim()));
    let mut least_shift = None;
    for _ in 0..max_iter {
        let mut before = std::mem::replace(&mut labels, sides(x, pair.view(), run)?);
        if before == labels {
            break;
        }
        // Taking a heavy row out of a sum would lose the light ones.
        if weights.is_some() {
            before.clear();
            sums.fill(0.0);
        }
        let mut totals = Array1::<f64>::zeros(2);
        for (row, &label) in labels.iter().enumerate() {
            let (side, weight) = (label as usize, weight_of(weights, row));
            totals[side] += weight;
            if before.get(row) != Some(&label) {
                x.entries(row).for_each(|(at, value)| sums[[side, at as usize]] += weight * value);
            }
            if before.get(row) == Some(&(1 - label)) {
                x.entries(row).for_each(|(at, value)| sums[[1 - side, at as usize]] -= value);
            }
        }
        if totals.iter().any(|&total| total == 0.0) {
            return Ok(None);
        }
        let least = *least_shift
            .get_or_insert_with(|| shift_tol * mean_variance(x, weights, &sums, totals.sum()));
        let mut shift = 0.0;
        for ((mut center, sums), total) in pair.rows_mut().into_iter().zip(sums.rows()).zip(totals)
        {
            let mut means = &sums / total;
            ndarray::Zip::from(&mut center).and(&mut means).for_each(|own, mean| {
                (*own, *mean) = (*mean, *mean - *own);
            });
            shift += means.dot(&means);
        }
        if shift < least {
            break;
        }
    }
    Ok(Some(pair))
}

fn mean_variance(x: &SparseRows, weights: Option<&[f64]>, sums: &Array2<f64>, total: f64) -> f64 {
    let square = |row| x.row(row).1.iter().map(|value| value * value).sum::<f64>();
    let squares: f64 = (0..x.n_rows()).map(|row| weight_of(weights, row) * square(row)).sum();
    let (mean, mean_square) = (sums.sum_axis(Axis(0)) / total, squares / total);
    // What is left after cancelling must not count as spread.
    (mean_square * (1.0 - 1e-12) - mean.dot(&mean)).max(0.0) / x.n_columns() as f64
}
