//! Screening and mirroring a matrix of distances at the speed of memory.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::Float;
use crate::kernel::exp::each;
use crate::kernel::strip::{by_lanes, transposed};
use crate::kernel::tile::load;
use crate::kernel::{BLOCK, dispatch};

/// Lanes in the widest vector. The sides of a tile are multiples of it.
pub(crate) const LANES: usize = 16;

/// Whether every value is from 0 to `most`.
pub(crate) fn all_within<T: Float>(values: &[T], most: T) -> bool {
    let zero = T::default();
    dispatch!(_ => values.iter().fold(true, |all, &value| all & (value >= zero) & (value <= most)))
}

/// Mirrored entries `a` and `b` agree if both are from `least` to `most`, and
/// `|a - b| <= relative * a + absolute`.
#[derive(Clone, Copy)]
pub(crate) struct Tolerance {
    pub(crate) relative: f64,
    pub(crate) absolute: f64,
    pub(crate) least: f64,
    pub(crate) most: f64,
}

/// Whether a tile of an `n` by `n` matrix agrees with its mirror image, up to rounding in `T`.
///
/// The image is first transposed into `spare`, so that both tiles are read along their rows.
pub(crate) fn agrees<T: Float>(
    (values, n): (&[T], usize),
    tile: [Range<usize>; 2],
    tolerance: Tolerance,
    spare: &mut [T],
) -> bool {
    dispatch!(simd => compare::<_, T, T::Native<_>>(simd, (values, n), tile, tolerance, spare))
}

#[inline(always)]
fn compare<S: Simd, T: Float, V: SimdFloat<S, Element = T>>(
    simd: S,
    (values, n): (&[T], usize),
    [rows, columns]: [Range<usize>; 2],
    tolerance: Tolerance,
    spare: &mut [T],
) -> bool {
    let zero = V::splat(simd, T::default());
    let square = V::LEN * V::LEN;
    // Squares are stored whole, in the order in which the second loop reads them.
    let band = columns.len() * V::LEN;
    for (across, j) in columns.clone().step_by(V::LEN).enumerate() {
        for (down, i) in rows.clone().step_by(V::LEN).enumerate() {
            let source = &values[j * n + i..];
            let mut vectors = [zero; LANES];
            for lane in 0..V::LEN {
                prefetch(source, (lane + V::LEN) * n);
                vectors[lane] = load(simd, &source[lane * n..]);
            }
            let out = &mut spare[down * band + across * square..][..square];
            let vectors = transpose(vectors);
            for lane in 0..V::LEN {
                vectors[lane].store_slice(&mut out[lane * V::LEN..][..V::LEN]);
            }
        }
    }
    let [relative, absolute, lowest, most] =
        [tolerance.relative, tolerance.absolute, tolerance.least, tolerance.most].map(T::from_f64);
    let (mut least, mut greatest, mut agree) = (zero, zero, zero.simd_eq(zero));
    for (down, i) in rows.step_by(V::LEN).enumerate() {
        for (across, j) in columns.clone().step_by(V::LEN).enumerate() {
            let source = &values[i * n + j..];
            let image = &spare[down * band + across * square..][..square];
            for lane in 0..V::LEN {
                prefetch(source, (lane + V::LEN) * n);
                let (a, b): (V, V) =
                    (load(simd, &source[lane * n..]), load(simd, &image[lane * V::LEN..]));
                // NaN on either side fails here, whatever `min` and `max` make of it.
                agree &= (a - b).abs().simd_le(a * relative + absolute);
                (least, greatest) = (least.min(a.min(b)), greatest.max(a.max(b)));
            }
        }
    }
    (agree & least.simd_ge(lowest) & greatest.simd_le(most)).all_true()
}

/// Writes the transpose of the first [`BLOCK`] lines of `source` to those of `out`.
pub(crate) fn transpose_tile(source: &[[f32; BLOCK]], out: &mut [[f32; BLOCK]]) {
    #[inline(always)]
    fn by_squares<S: Simd>(simd: S, source: &[[f32; BLOCK]], out: &mut [[f32; BLOCK]]) {
        let (source, out, side) = (&source[..BLOCK], &mut out[..BLOCK], S::f32s::LEN);
        for j in (0..BLOCK).step_by(side) {
            for i in (0..BLOCK).step_by(side) {
                let mut vectors = [S::f32s::splat(simd, 0.0); LANES];
                for lane in 0..side {
                    vectors[lane] = load(simd, &source[i + lane][j..]);
                }
                let vectors = transpose(vectors);
                for lane in 0..side {
                    vectors[lane].store_slice(&mut out[j + lane][i..i + side]);
                }
            }
        }
    }
    dispatch!(simd => by_squares(simd, source, out))
}

/// A tile's rows are too short for the processor to see them coming. `at` may be out of bounds.
#[inline(always)]
fn prefetch<T>(values: &[T], at: usize) {
    let address = values.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    _ = address;
}

/// Transposes the first `V::LEN` vectors by a perfect shuffle for each bit of the lane number.
#[inline(always)]
fn transpose<S: Simd, V: SimdBase<S>>(vectors: [V; LANES]) -> [V; LANES] {
    #[inline(always)]
    fn shuffle<S: Simd, V: SimdBase<S>>(vectors: [V; LANES], is_needed: bool) -> [V; LANES] {
        let mut shuffled = vectors;
        for pair in 0..if is_needed { V::LEN / 2 } else { 0 } {
            (shuffled[2 * pair], shuffled[2 * pair + 1]) =
                vectors[pair].interleave(vectors[pair + V::LEN / 2]);
        }
        shuffled
    }
    let vectors = shuffle(shuffle(vectors, true), V::LEN >= 4);
    shuffle(shuffle(vectors, V::LEN >= 8), V::LEN >= 16)
}

/// Fills consecutive rows of a square matrix left of the diagonal. `upper` holds each row from the
/// diagonal on.
pub(crate) fn fill_from_upper(lines: &mut [&mut [f64]], upper: &[&mut [f64]]) {
    #[inline(always)]
    fn kernel<S: Simd, const L: usize>(simd: S, lines: &mut [&mut [f64]], upper: &[&mut [f64]]) {
        let (first, zeros) = (lines[0].len(), [S::f64s::splat(simd, 0.0); L]);
        let (squares, whole) = (lines.as_chunks_mut::<L>().0, first / L * L);
        for column in (0..whole).step_by(L) {
            let sources = each!([&[][..]; L], i => &upper[column + i][first - column - i..]);
            for (at, lines) in squares.iter_mut().enumerate() {
                let square =
                    transposed::<S, L>(each!(zeros, i => load(simd, &sources[i][at * L..])));
                for (line, vector) in lines.iter_mut().zip(square) {
                    vector.store_slice(&mut line[column..][..L]);
                }
            }
        }
        let n_begun = squares.len() * L;
        for (at, line) in lines.iter_mut().enumerate() {
            let row = line.len();
            for column in if at < n_begun { whole } else { 0 }..row {
                line[column] = upper[column][row - column];
            }
        }
    }
    dispatch!(simd => by_lanes!(kernel(simd, lines, upper)))
}
