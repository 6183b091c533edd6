//! The lowest eigenpairs of a Laplacian, by Chebyshev-filtered subspace iteration (Zhou, Saad, Tiago
//! and Chelikowsky, 2006).
//!
//! A polynomial damps the upper spectrum in a block of vectors, and the Rayleigh-Ritz method then
//! separates them. A block finds repeated eigenvalues, which single-vector Lanczos can miss, and
//! nearly all the time goes to sparse products: about one over the root of the gap for each vector.

use nalgebra::DMatrix;
use ndarray::{Array1, Array2, Axis, s};

use super::laplacian::{Laplacian, WIDTH};
use crate::rng::Rng;
use crate::run::{Run, blocks};
use crate::{Result, memory};

const MOST_ROUNDS: usize = 200;
const HIGHEST_DEGREE: f64 = 4000.0;
/// How far a round may raise a vector's error above the others, before the block loses digits.
const MOST_GROWTH: f64 = 1e5;
/// Rows in a task of a dense product.
const TASK: usize = 1 << 8;

/// Eigenvalues, ascending, with unit eigenvectors as columns.
pub(super) struct Eigenpairs {
    pub(super) values: Array1<f64>,
    pub(super) vectors: Array2<f64>,
    pub(super) converged: bool,
}

/// At least the `count` lowest eigenpairs after those of eigenvalue 0. There must be so many.
pub(super) fn lowest(
    laplacian: &Laplacian,
    count: usize,
    seed: u64,
    run: &Run,
) -> Result<Eigenpairs> {
    // Spare vectors widen the gap to the eigenvalues that are damped.
    let (len, width) = (laplacian.len(), (count + (count / 4).max(6)).next_multiple_of(WIDTH));
    run.phase("finding eigenvectors", 0);
    if len - laplacian.components.len() <= 2 * width.max(32) && len <= 8 * width.max(32) {
        memory::require(40.0 * len as f64 * len as f64, "the eigenvectors")?;
        let (values, vectors) = decompose(&laplacian.deflated_matrix());
        return Ok(Eigenpairs { values, vectors, converged: true });
    }
    let width = width.min((len - laplacian.components.len()) / WIDTH * WIDTH);
    memory::require(
        16.0 * (width + width.min(WIDTH * run.n_threads())) as f64 * (len + 4 * width) as f64,
        "the eigenvectors",
    )?;
    let rng = &mut Rng::new(seed);
    let mut vectors = Array2::from_shape_simple_fn((len, width), || rng.uniform() - 0.5);
    let mut images = Array2::zeros((len, width));
    let mut values = Array1::zeros(width);
    let (mut damped, mut degree, mut n_settled) = (1.0..2.0, 6, 0);
    for _ in 0..MOST_ROUNDS {
        laplacian.deflate(&mut vectors);
        let panels = vectors.axis_chunks_iter_mut(Axis(1), WIDTH).skip(n_settled / WIDTH);
        run.try_for_each(panels, || (), |(), panel| laplacian.filter(panel, &damped, degree, run))?;
        let residuals;
        (values, residuals) = rayleigh_ritz(laplacian, &mut vectors, &mut images, run)?;
        let top = values[width - 1];
        // A vector's error is its residual over the gap, whose scale is that of the eigenvalues.
        // Clusters need two digits of it; a small graph gets more for little.
        let tolerance = if laplacian.is_small() { 1e-3 } else { 1e-2 } * top.clamp(1e-7, 1e-2);
        n_settled = residuals.iter().take(count).take_while(|&&each| each <= tolerance).count();
        if n_settled == count {
            break;
        }
        let start = top.max(1e-12);
        damped = start..(start + 0.1).max(2.0);
        // The logarithm of the growth at an eigenvalue, for each degree.
        let rate =
            |value: f64| (1.0 + 2.0 * (start - value.max(0.0)) / (damped.end - start)).acosh();
        let pairs = || values.iter().zip(&residuals);
        let needed = pairs()
            .take(count)
            .map(|(&value, residual)| (4.0 * residual / tolerance).ln() / rate(value));
        let safe = pairs().map(|(value, residual)| {
            (MOST_GROWTH / residual.max(1e-9)).ln() / rate(value - 2.0 * residual)
        });
        // The Ritz values of an early round are far too high to trust for long.
        let most = HIGHEST_DEGREE.min(2.0 * degree as f64);
        degree = safe.fold(needed.fold(0.0, f64::max).min(most), f64::min).max(4.0) as usize;
    }
    Ok(Eigenpairs { values, vectors, converged: n_settled == count })
}

/// Turns the columns into the best eigenvectors within their span. Returns their eigenvalues and
/// the norms of their residuals. `images` is scratch.
fn rayleigh_ritz(
    laplacian: &Laplacian,
    vectors: &mut Array2<f64>,
    images: &mut Array2<f64>,
    run: &Run,
) -> Result<(Array1<f64>, Array1<f64>)> {
    let mut basis = Array2::eye(vectors.ncols());
    for attempt in 0..4 {
        if attempt > 0 {
            run.for_each(vectors.axis_chunks_iter_mut(Axis(0), TASK), |mut rows| {
                rows.dot(&basis).assign_to(&mut rows)
            })?;
        }
        laplacian.deflate(vectors);
        let condition;
        (basis, condition) = orthonormalizer(inner_products(vectors, vectors, run)?);
        if condition < 1e5 {
            break;
        }
    }
    let panels =
        vectors.axis_chunks_iter(Axis(1), WIDTH).zip(images.axis_chunks_iter_mut(Axis(1), WIDTH));
    run.try_for_each(panels, || (), |(), (panel, image)| laplacian.multiply(panel, image, run))?;
    let (values, rotation) =
        decompose(&basis.t().dot(&inner_products(vectors, images, run)?).dot(&basis));
    let rotation = basis.dot(&rotation);
    let squares = run.reduce(
        vectors.axis_chunks_iter_mut(Axis(0), TASK).zip(images.axis_chunks_iter(Axis(0), TASK)),
        Array1::<f64>::zeros(values.len()),
        |(mut rows, images)| {
            rows.dot(&rotation).assign_to(&mut rows);
            (images.dot(&rotation) - &rows * &values)
                .mapv_into(|error| error * error)
                .sum_axis(Axis(0))
        },
        |total, part| *total += &part,
    )?;
    Ok((values, squares.mapv_into(f64::sqrt)))
}

/// What to multiply columns with these inner products by to make them orthonormal (Stathopoulos and
/// Wu, 2002), and the condition number, by which rounding errors grow.
pub(crate) fn orthonormalizer(products: Array2<f64>) -> (Array2<f64>, f64) {
    let scales = products.diag().mapv(|square| square.max(f64::MIN_POSITIVE).sqrt().recip());
    let by_row = scales.view().insert_axis(Axis(1));
    let (values, vectors) = decompose(&(products * &scales * by_row));
    let largest = values[values.len() - 1];
    let values = values.mapv(|value| value.max(f64::EPSILON * largest));
    (vectors * by_row / values.mapv(f64::sqrt), largest / values[0])
}

fn inner_products(a: &Array2<f64>, b: &Array2<f64>, run: &Run) -> Result<Array2<f64>> {
    run.reduce(
        blocks(a.nrows(), TASK),
        Array2::zeros((a.ncols(), b.ncols())),
        |rows| a.slice(s![rows.clone(), ..]).t().dot(&b.slice(s![rows, ..])),
        |total, part| *total += &part,
    )
}

/// The ascending eigenvalues and the eigenvectors of a symmetric matrix.
pub(crate) fn decompose(matrix: &Array2<f64>) -> (Array1<f64>, Array2<f64>) {
    let len = matrix.nrows();
    let eigen = DMatrix::from_fn(len, len, |row, column| matrix[[row, column]]).symmetric_eigen();
    let mut order: Vec<usize> = (0..len).collect();
    order.sort_by(|&a, &b| eigen.eigenvalues[a].total_cmp(&eigen.eigenvalues[b]));
    let vectors =
        Array2::from_shape_fn((len, len), |(row, at)| eigen.eigenvectors[(row, order[at])]);
    (order.iter().map(|&at| eigen.eigenvalues[at]).collect(), vectors)
}
