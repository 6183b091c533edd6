//! Two ways from a spectral embedding to clusters without k-means. Both rotate it so that each row
//! lies near one axis, which is its cluster, and take O(n k²) time. Ties go to the lowest axis.

use nalgebra::DMatrix;
use ndarray::{Array1, Array2, ArrayView2, Axis};

use crate::Result;
use crate::error::invalid;
use crate::rng::Rng;
use crate::run::Run;

const MOST_ROUNDS: usize = 30;
/// Rows in a task.
const TASK: usize = 1 << 10;

/// Alternates between the best labels and the best rotation (Yu and Shi, 2003).
pub(super) fn discretize(mut vectors: Array2<f64>, seed: u64, run: &Run) -> Result<Vec<i32>> {
    for axis in [Axis(0), Axis(1)] {
        for mut lane in vectors.lanes_mut(axis) {
            lane /= lane.dot(&lane).sqrt().max(f64::MIN_POSITIVE);
        }
    }
    let (n_rows, k) = vectors.dim();
    let (mut axes, mut overlaps) = (Array2::zeros((k, k)), Array1::<f64>::zeros(n_rows));
    let mut row = Rng::new(seed).below(n_rows);
    for mut axis in axes.rows_mut() {
        run.check()?;
        axis.assign(&vectors.row(row));
        overlaps += &vectors.dot(&axis).mapv_into(f64::abs);
        row = first_largest(overlaps.iter().map(|overlap| -overlap));
    }
    let mut labels = nearest_axes(&vectors, axes.view(), |product| product, run)?;
    for _ in 0..MOST_ROUNDS {
        axes.fill(0.0);
        for (row, &label) in vectors.rows().into_iter().zip(&labels) {
            axes.row_mut(label as usize).scaled_add(1.0, &row);
        }
        let next = nearest_axes(&vectors, orthogonal(&axes)?.view(), |product| product, run)?;
        if std::mem::replace(&mut labels, next) == labels {
            break;
        }
    }
    Ok(labels)
}

/// Takes the axes from the pivots of a QR factorisation (Damle, Minden and Ying, 2019).
pub(super) fn by_pivots(vectors: &Array2<f64>, run: &Run) -> Result<Vec<i32>> {
    let (mut residuals, mut pivots) = (vectors.clone(), Vec::new());
    for _ in 0..vectors.ncols() {
        let pivot = first_largest(residuals.rows().into_iter().map(|row| row.dot(&row)));
        let row = residuals.row(pivot);
        let direction = &row / row.dot(&row).sqrt().max(f64::MIN_POSITIVE);
        run.for_each(residuals.axis_chunks_iter_mut(Axis(0), TASK), |mut rows| {
            for mut row in rows.rows_mut() {
                let along = row.dot(&direction);
                row.scaled_add(-along, &direction);
            }
        })?;
        pivots.push(pivot);
    }
    nearest_axes(vectors, orthogonal(&vectors.select(Axis(0), &pivots))?.view(), f64::abs, run)
}

/// The orthogonal matrix nearest to a square one.
fn orthogonal(matrix: &Array2<f64>) -> Result<Array2<f64>> {
    let k = matrix.nrows();
    let factors = DMatrix::from_fn(k, k, |row, column| matrix[[row, column]])
        .try_svd_unordered(true, true, f64::EPSILON, 1000 * k)
        .and_then(|svd| svd.u.zip(svd.v_t));
    let (left, right) = factors.ok_or_else(|| {
        invalid!("the embedding has no best rotation: use assign_labels=\"kmeans\"")
    })?;
    let [left, right] = [left, right].map(|factor| Array2::from_shape_fn((k, k), |at| factor[at]));
    Ok(left.dot(&right))
}

/// For each row, the row of `axes` whose inner product with it scores most.
fn nearest_axes(
    vectors: &Array2<f64>,
    axes: ArrayView2<f64>,
    score: fn(f64) -> f64,
    run: &Run,
) -> Result<Vec<i32>> {
    let mut labels = vec![0; vectors.nrows()];
    let tasks = labels.chunks_mut(TASK).zip(vectors.axis_chunks_iter(Axis(0), TASK));
    run.for_each(tasks, |(labels, rows)| {
        for (label, products) in labels.iter_mut().zip(rows.dot(&axes.t()).rows()) {
            *label = first_largest(products.iter().copied().map(score)) as i32;
        }
    })?;
    Ok(labels)
}

fn first_largest(values: impl Iterator<Item = f64>) -> usize {
    values.enumerate().min_by(|a, b| b.1.total_cmp(&a.1)).map_or(0, |largest| largest.0)
}
