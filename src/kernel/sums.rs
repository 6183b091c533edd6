//! Sums along the rows and down the columns of a tile of distances.

use fearless_simd::prelude::*;

#[inline(always)]
pub(crate) fn sum<S: Simd>(simd: S, values: &[f64]) -> f64 {
    if values.len() < 2 * S::f64s::LEN {
        return values.iter().fold(0.0, |sum, value| sum + value);
    }
    let (mut even, mut odd) = (S::f64s::splat(simd, 0.0), S::f64s::splat(simd, 0.0));
    let pairs = values.chunks_exact(2 * S::f64s::LEN);
    let rest = pairs.remainder().iter().fold(0.0, |sum, value| sum + value);
    for pair in pairs {
        even += S::f64s::from_slice(simd, &pair[..S::f64s::LEN]);
        odd += S::f64s::from_slice(simd, &pair[S::f64s::LEN..]);
    }
    (even + odd).reduce_sum() + rest
}

#[inline(always)]
pub(crate) fn sum_of_squares<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let mut total = S::f64s::splat(simd, 0.0);
    let vectors = values.chunks_exact(S::f64s::LEN);
    let rest = vectors.remainder().iter().fold(0.0, |sum, value| sum + value * value);
    for vector in vectors {
        let vector = S::f64s::from_slice(simd, vector);
        total = vector.mul_add(vector, total);
    }
    total.reduce_sum() + rest
}

#[inline(always)]
pub(crate) fn add(totals: &mut [f64], values: &[f64]) {
    totals.iter_mut().zip(values).for_each(|(total, value)| *total += value);
}
