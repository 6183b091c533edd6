//! The spectral embedding of a dense matrix by a restarted block Krylov method, without a copy.
//!
//! The eigenvalues of a smooth kernel fall fast, so about ten products with the matrix find the
//! leading ones. Where they fall slowly, the method gives up early in favour of the graph's solver.

use ndarray::{Array1, Array2, ArrayView2, Axis, concatenate, s};

use crate::rng::Rng;
use crate::run::{Run, blocks};
use crate::spectral::{decompose, orthonormalizer};
use crate::{Result, Rows, memory};

/// The products between two restarts.
const DEPTH: usize = 4;
const MOST_RESTARTS: usize = 6;
/// The search is slow if the block's last eigenvalue is above this share of the last one wanted.
const SLOW_FALL: f64 = 0.8;
/// A residual of this share of the gap to the next eigenvalue bounds a vector's error alike.
const TOLERANCE: f64 = 1e-4;
/// The graph's solver must sort out eigenvalues this close, which may be pieces of the graph.
const LEAST_GAP: f64 = 1e-6;
/// Rows in a task.
const STRIP: usize = 48;

/// The `k` lowest eigenvalues of the normalised Laplacian, and their eigenvectors over the roots of
/// the `degrees`. The matrix must be symmetric; its diagonal is ignored.
pub(super) fn embed(
    x: &Rows,
    degrees: &[f64],
    k: usize,
    seed: u64,
    run: &Run,
) -> Result<Option<(Vec<f64>, Array2<f64>)>> {
    let (len, width) = (degrees.len(), (k + (k / 4).max(5)).next_multiple_of(8));
    if len < 4 * (DEPTH + 1) * width || degrees.iter().any(|&degree| degree < 1e-200) {
        return Ok(None);
    }
    let n_values = (4 * (DEPTH + 1) * width + STRIP * run.n_threads()) as f64 * len as f64;
    memory::require(8.0 * n_values, "the eigenvectors")?;
    run.phase("finding eigenvectors", 0);
    let roots = Array1::from_iter(degrees.iter().map(|degree| degree.sqrt())).insert_axis(Axis(1));
    let multiply = |block: &Array2<f64>| Ok(product(x, (block / &roots).view(), run)? / &roots);
    let rng = &mut Rng::new(seed);
    let mut basis = Array2::from_shape_simple_fn((len, width), || rng.uniform() - 0.5);
    basis.column_mut(0).assign(&roots.column(0));
    basis = orthonormal(basis, &Array2::zeros((len, 0)));
    let mut images: Array2<f64> = multiply(&basis)?;
    for _ in 0..MOST_RESTARTS {
        for _ in 0..DEPTH {
            let block =
                orthonormal(images.slice(s![.., images.ncols() - width..]).to_owned(), &basis);
            images = concatenate![Axis(1), images, multiply(&block)?];
            basis = concatenate![Axis(1), basis, block];
        }
        let (values, rotation) = decompose(&-basis.t().dot(&images));
        let (values, rotation) = (-&values.slice(s![..width]), rotation.slice(s![.., ..width]));
        (basis, images) = (basis.dot(&rotation), images.dot(&rotation));
        let (vectors, gap) = (basis.slice(s![.., ..k]), values[k - 1] - values[k]);
        if gap < LEAST_GAP || values[k - 1] <= 0.0 || values[width - 1] > SLOW_FALL * values[k - 1]
        {
            break;
        }
        let residuals =
            (&images - &basis * &values).mapv_into(|error| error * error).sum_axis(Axis(0));
        let overlaps = vectors.t().dot(&vectors) - Array2::<f64>::eye(k);
        if residuals.iter().take(k).all(|square| square.sqrt() <= TOLERANCE * gap)
            && overlaps.iter().all(|overlap| overlap.abs() <= TOLERANCE)
        {
            let least = 1e-8 * roots.iter().copied().fold(0.0, f64::max);
            let eigenvalues = values.iter().take(k).map(|value| 1.0 - value).collect();
            return Ok(Some((eigenvalues, &vectors / &roots.mapv(|root| root.max(least) / least))));
        }
    }
    Ok(None)
}

/// The matrix without its diagonal, times some columns.
fn product(x: &Rows, block: ArrayView2<f64>, run: &Run) -> Result<Array2<f64>> {
    let (len, mut out) = (x.n_rows(), Array2::zeros(block.dim()));
    run.try_for_each(
        out.axis_chunks_iter_mut(Axis(0), STRIP).zip(blocks(len, STRIP)),
        || vec![0.0; STRIP * len],
        |buffer, (mut out, rows)| {
            let strip = &mut buffer[..rows.len() * len];
            x.read(rows.clone(), strip);
            rows.clone().enumerate().for_each(|(at, row)| strip[at * len + row] = 0.0);
            let strip = ArrayView2::from_shape((rows.len(), len), strip);
            out.assign(&strip.expect("the rows are whole").dot(&block));
            Ok(())
        },
    )?;
    Ok(out)
}

/// Orthonormal columns that span what `block` adds to `basis`. Each round mends the rounding of the
/// last, which is all that is left of a block that adds nothing.
fn orthonormal(mut block: Array2<f64>, basis: &Array2<f64>) -> Array2<f64> {
    for _ in 0..3 {
        block -= &basis.dot(&basis.t().dot(&block));
        let squares = block.t().dot(&block) + Array2::<f64>::eye(block.ncols()) * 1e-200;
        block = block.dot(&orthonormalizer(squares).0);
    }
    block
}
