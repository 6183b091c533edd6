//! One row at a time of a Cholesky factor and of its inverse. Matrices are row-major, of side `d`.

use crate::kernel::dispatch;

/// The inner product, summed in eight parts so that it vectorises.
#[inline(always)]
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut parts = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            parts[lane] += a[lane] * b[lane];
        }
    }
    let [p, q, r, s, t, u, v, w] = parts;
    a_rest
        .iter()
        .zip(b_rest)
        .fold(((p + t) + (r + v)) + ((q + u) + (s + w)), |sum, (a, b)| sum + a * b)
}

/// Fills row `i` of `lower` from the same row of the matrix. Returns the square of its diagonal
/// entry, which is not positive if the matrix is not positive definite.
pub(crate) fn cholesky_row(matrix_row: &[f64], i: usize, lower: &mut [f64]) -> f64 {
    let d = matrix_row.len();
    let (above, row) = lower.split_at_mut(i * d);
    dispatch!(_ => {
        for (j, earlier) in above.chunks_exact(d).enumerate() {
            row[j] = (matrix_row[j] - dot(&row[..j], &earlier[..j])) / earlier[j];
        }
        let pivot = matrix_row[i] - dot(&row[..i], &row[..i]);
        row[i] = pivot.sqrt();
        pivot
    })
}

/// Fills row `i` of `inverse`, which must be zero, from the same row of the factor.
pub(crate) fn inverse_row(lower_row: &[f64], i: usize, inverse: &mut [f64]) {
    let d = lower_row.len();
    let (above, row) = inverse.split_at_mut(i * d);
    row[i] = 1.0 / lower_row[i];
    dispatch!(_ => {
        for (j, earlier) in above.chunks_exact(d).enumerate() {
            // The zeros past the diagonal make up whole vectors.
            let (scale, end) = (lower_row[j] * row[i], (j + 1).next_multiple_of(8).min(d));
            for (value, earlier) in row[..end].iter_mut().zip(earlier) {
                *value -= scale * earlier;
            }
        }
    })
}
