//! The distance tile: some rows against a block of points, with the sums held in registers.
//!
//! Each lane is one pair, and adds its coordinates in order. So a pair's result does not depend on
//! where in a tile it falls, and unfused steps give exactly the bits of a scalar loop.

use fearless_simd::prelude::*;

use super::Block;

/// How one coordinate of a pair enters its running total, which starts at zero.
pub(crate) trait Step<S: Simd, V> {
    fn step(&self, total: V, row: V, point: V) -> V;
}

/// Declares a unit type that is a [`Step`] for every float vector.
macro_rules! float_step {
    ($(#[$doc:meta])* $name:ident, |$total:ident, $row:ident, $point:ident| $body:expr) => {
        $(#[$doc])*
        pub(crate) struct $name;

        impl<S: fearless_simd::Simd, V: fearless_simd::SimdFloat<S>> $crate::kernel::Step<S, V> for $name {
            #[inline(always)]
            fn step(&self, $total: V, $row: V, $point: V) -> V {
                $body
            }
        }
    };
}
pub(crate) use float_step;

float_step!(
    /// The inner product, fused where the processor can.
    Dot, |total, row, point| row.mul_add(point, total)
);
float_step!(
    /// The squared Euclidean distance, fused where the processor can. It is faster than
    /// [`Norm::Squared`](super::Norm), and differs from it by rounding.
    FusedSquares, |total, row, point| (row - point).mul_add(row - point, total)
);

/// Calls `sink(i, j, totals)` with the totals of `row(i)` against points `j..j + V::LEN`, for every
/// row and every vector of the block. Both closures must be `#[inline(always)]`.
#[inline(always)]
pub(crate) fn tile<'r, S: Simd, V: SimdBase<S>>(
    simd: S,
    step: &impl Step<S, V>,
    n_rows: usize,
    row: impl Fn(usize) -> &'r [V::Element],
    block: Block<V::Element>,
    mut sink: impl FnMut(usize, usize, V),
) where
    V::Element: 'r,
{
    let mut first = 0;
    while first + 4 <= n_rows {
        let rows = [row(first), row(first + 1), row(first + 2), row(first + 3)];
        strips(simd, step, first, rows, block, &mut sink);
        first += 4;
    }
    for single in first..n_rows {
        strips(simd, step, single, [row(single)], block, &mut sink);
    }
}

#[inline(always)]
fn strips<S: Simd, V: SimdBase<S>, const ROWS: usize>(
    simd: S,
    step: &impl Step<S, V>,
    first_row: usize,
    rows: [&[V::Element]; ROWS],
    block: Block<V::Element>,
    sink: &mut impl FnMut(usize, usize, V),
) {
    // AVX-512 and NEON have 32 vector registers; the others have 16.
    let has_room = const { size_of::<V>() == 64 || cfg!(target_arch = "aarch64") || ROWS == 1 };
    let mut point = 0;
    while has_room && point + 3 * V::LEN < block.width {
        strip::<S, V, ROWS, 4>(simd, step, (first_row, point), rows, block, sink);
        point += 4 * V::LEN;
    }
    while point + V::LEN < block.width {
        strip::<S, V, ROWS, 2>(simd, step, (first_row, point), rows, block, sink);
        point += 2 * V::LEN;
    }
    if point < block.width {
        strip::<S, V, ROWS, 1>(simd, step, (first_row, point), rows, block, sink);
    }
}

#[inline(always)]
fn strip<S: Simd, V: SimdBase<S>, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    step: &impl Step<S, V>,
    (first_row, first_point): (usize, usize),
    rows: [&[V::Element]; ROWS],
    block: Block<V::Element>,
    sink: &mut impl FnMut(usize, usize, V),
) {
    let Block { values, stride, dims, .. } = block;
    assert!(dims > 0 && rows.iter().all(|row| row.len() >= dims));
    let values = &values[first_point..][..(dims - 1).strict_mul(stride) + VECTORS * V::LEN];
    let zero = V::splat(simd, Default::default());
    let mut totals = [[zero; VECTORS]; ROWS];
    for k in 0..dims {
        let mut points = [zero; VECTORS];
        for (vector, points) in points.iter_mut().enumerate() {
            let start = k * stride + vector * V::LEN;
            // SAFETY: `values` was cut to end at the last vector of the last coordinate.
            *points = V::from_slice(simd, unsafe { values.get_unchecked(start..start + V::LEN) });
        }
        for (totals, row) in totals.iter_mut().zip(rows) {
            // SAFETY: every row was asserted to have `dims` values.
            let coordinate = V::splat(simd, unsafe { *row.get_unchecked(k) });
            for (total, points) in totals.iter_mut().zip(points) {
                *total = step.step(*total, coordinate, points);
            }
        }
    }
    // Left as a loop, a long sink keeps the totals on the stack.
    macro_rules! unrolled {
        ($($i:literal)*) => {$(
            if let Some(totals) = totals.get($i) {
                for (vector, &total) in totals.iter().enumerate() {
                    sink(first_row + $i, first_point + vector * V::LEN, total);
                }
            }
        )*};
    }
    unrolled!(0 1 2 3);
}

/// Stores as many lanes as `out` has room for.
#[inline(always)]
pub(crate) fn store_partial<S: Simd, V: SimdBase<S>>(vector: V, out: &mut [V::Element]) {
    match out.get_mut(..V::LEN) {
        Some(out) => vector.store_slice(out),
        None => out.copy_from_slice(&vector.as_slice()[..out.len()]),
    }
}

/// Loads a vector from the start of `values`.
#[inline(always)]
pub(crate) fn load<S: Simd, V: SimdBase<S>>(simd: S, values: &[V::Element]) -> V {
    V::from_slice(simd, &values[..V::LEN])
}
