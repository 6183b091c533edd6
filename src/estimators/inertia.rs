//! What given centres cost: the weighted squared distances from rows to their own.

use ndarray::ArrayView2;

use crate::data::weights::{check_chunk_weights, weight_of};
use crate::kernel::centers::squared_distance;
use crate::kernel::dispatch;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Input, KMeansModel, Metric, Result, SparseRows};

/// Below this share of a centre's squared length, the expanded distance has lost too many digits.
const CANCELLED: f64 = 1e-6;

/// Each row's nearest centre, with ties to the lowest. It checks the rows and the centres.
pub(super) fn nearest(x: &Input, centers: ArrayView2<f64>) -> Result<Vec<i32>> {
    KMeansModel { centers: centers.into(), metric: Metric::Euclidean, scaling: None }
        .predict(x.borrowed())
}

/// Each row's nearest centre, and the inertia.
pub(crate) fn label_and_score(
    x: Input,
    centers: ArrayView2<f64>,
    weights: Option<&[f64]>,
) -> Result<(Vec<i32>, f64)> {
    let run = &Run::current();
    let x = x.into_features(run)?;
    check_chunk_weights(weights, x.n_rows())?;
    let labels = nearest(&x, centers)?;
    let inertia = cluster_inertias(&x, centers, &labels, weights, run)?.iter().sum();
    Ok((labels, inertia))
}

/// The inertia of each cluster of checked rows.
pub(super) fn cluster_inertias(
    x: &Input,
    centers: ArrayView2<f64>,
    labels: &[i32],
    weights: Option<&[f64]>,
    run: &Run,
) -> Result<Vec<f64>> {
    let ((k, dims), centers) = (centers.dim(), centers.as_standard_layout());
    let centers = centers.as_slice().expect("the layout is standard");
    let center = |id: usize| &centers[id * dims..][..dims];
    let (lengths, row_size): (Vec<f64>, _) = match x {
        Input::Sparse(x) => (
            (0..k).map(|id| center(id).iter().map(|value| value * value).sum()).collect(),
            x.values().len() / x.n_rows().max(1),
        ),
        _ => (Vec::new(), dims),
    };
    run.try_reduce(
        blocks(x.n_rows(), rows_per_block(row_size)),
        vec![0.0; k],
        Vec::new,
        |buffer, rows| {
            let (mut sums, first) = (vec![0.0; k], rows.start);
            if !matches!(x, Input::Sparse(_)) {
                buffer.resize(rows.len() * dims, 0.0);
                x.read(rows.clone(), buffer);
            }
            dispatch!(_ => for row in rows {
                let id = labels[row] as usize;
                sums[id] += weight_of(weights, row) * match x {
                    Input::Sparse(x) => sparse_distance(x, row, center(id), lengths[id], buffer),
                    _ => squared_distance(&buffer[(row - first) * dims..][..dims], center(id)),
                };
            });
            Ok(sums)
        },
        |total, sums| total.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum),
    )
}

fn sparse_distance(
    x: &SparseRows,
    row: usize,
    center: &[f64],
    squared_length: f64,
    buffer: &mut Vec<f64>,
) -> f64 {
    let terms = x.entries(row).map(|(at, value)| value * (value - 2.0 * center[at as usize]));
    let expanded = squared_length + terms.sum::<f64>();
    if expanded >= CANCELLED * squared_length {
        return expanded;
    }
    buffer.resize(center.len(), 0.0);
    x.read(row..row + 1, buffer);
    squared_distance(buffer, center)
}
