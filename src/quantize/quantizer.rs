//! Scalar quantisation of one row, with a bound on how far that moved it.

use fearless_simd::{f64x8, prelude::*};

use super::{Precision, RowSource, Terms};
use crate::kernel::centers::sum_lanes;
use crate::kernel::sums::sum_of_squares;
use crate::kernel::{BLOCK, dispatch, largest_magnitude};
use crate::rng::Rng;

/// Rows whose middle becomes the origin.
const SAMPLE: usize = 63;
/// Covers the few float32 roundings in comparing a bound with a radius.
const ROUND_UP: f64 = 1.0 + 1e-6;
/// In scaled units, the error that covers float32 underflow.
const LEAST_ERROR: f64 = 1e-15;
/// In scaled units, the magnitude past which float32 squares could overflow.
const LARGEST_VALUE: f64 = 1e15;
/// The most 16-bit steps in one value, and in a vector's length, whose square must fit an `i32`.
pub(crate) const VALUE_STEPS: f32 = 32767.0;
pub(crate) const LENGTH_STEPS: f32 = 46000.0;
/// Adding this leaves the nearest integer in the low bits, which vectorises where `as` does not.
pub(crate) const SHIFT: f64 = (3u64 << 51) as f64;

/// The origin, scale and precision that quantised rows must share to be compared. Any choice is
/// correct; a central origin and a typical scale make the bounds tight.
#[derive(Debug, Clone)]
pub(crate) struct Quantizer {
    pub(crate) precision: Precision,
    pub(crate) origin: Vec<f64>,
    /// What lengths are multiplied by.
    pub(crate) scale: f64,
    /// Whether a row too far out for float32 is pulled in, and keeps its lower bounds alone, which
    /// [`Self::decoder`] allows for. Otherwise its error is infinite.
    pub(crate) clamps: bool,
}

impl Quantizer {
    /// A quantiser around the middle of a row-major sample, which a few outliers cannot move.
    pub(crate) fn around(sample: &[f64], dims: usize, precision: Precision) -> Self {
        let origin = middle(sample.to_vec(), dims);
        let mut offsets = vec![0.0; dims];
        let reach = |row: &[f64]| {
            offsets.iter_mut().zip(row.iter().zip(&origin)).for_each(|(out, (x, c))| *out = x - c);
            largest_magnitude(&offsets)
        };
        let typical = middle(sample.chunks_exact(dims).map(reach).collect(), 1)[0];
        Self {
            precision,
            origin,
            scale: if typical > 1e-120 { 1.0 / typical } else { 1.0 },
            clamps: false,
        }
    }

    /// A quantiser that suits these rows, of which there must be some.
    pub(crate) fn fit(source: &impl RowSource, precision: Precision) -> Self {
        let dims = source.dims();
        let mut sample = vec![0.0; source.len().min(SAMPLE) * dims];
        let rows = sample.chunks_exact_mut(dims);
        Rng::new(0)
            .spread(source.len(), SAMPLE)
            .zip(rows)
            .for_each(|(row, out)| source.read_row(row, out));
        Self::around(&sample, dims, precision)
    }

    /// A distance in scaled units, rounded up.
    pub(crate) fn radius(&self, distance: f64) -> f32 {
        (distance * self.scale * ROUND_UP) as f32
    }

    /// [`Self::radius`] of up to a block of distances, and then zeros.
    pub(crate) fn radii(&self, distances: &[f64]) -> [f32; BLOCK] {
        let mut radii = [0.0; BLOCK];
        radii
            .iter_mut()
            .zip(distances)
            .for_each(|(radius, &distance)| *radius = self.radius(distance));
        radii
    }

    /// Turns the tile's bound for two rows, with their norms and their errors, into the least and
    /// the greatest that their true squared distance can be. The greatest allows for only a `share`
    /// of the errors, and so is a guess unless that is 1.
    pub(crate) fn decoder(
        &self,
        share: f64,
    ) -> impl Fn(f32, [f32; 2], [f32; 2]) -> (f64, f64) + use<> {
        let relative = self.precision.relative_error(self.origin.len());
        // The share of two stored norms by which a bound can fall short of the truth.
        let (shortfall, unit) = (3.0 * relative / (1.0 - relative), 1.0 / self.scale);
        #[inline(always)]
        move |bound, norms, errors| {
            let [norms, errors] = [norms, errors].map(|[a, b]| f64::from(a) + f64::from(b));
            let (bound, may_be_clamped) = (f64::from(bound), norms > 0.25 * LARGEST_VALUE.powi(2));
            let near = (bound.max(0.0).sqrt() * (2.0 - ROUND_UP) - errors).max(0.0) * unit;
            let far =
                ((bound + shortfall * norms).max(0.0).sqrt() + share * errors) * ROUND_UP * unit;
            (near * near, if may_be_clamped { f64::INFINITY } else { far * far })
        }
    }

    /// Quantises a row into `words`, using the row itself as scratch.
    pub(crate) fn encode(&self, row: &mut [f64], words: &mut [u32]) -> Terms {
        dispatch!(simd => {
            row.iter_mut().zip(&self.origin).for_each(|(x, origin)| *x = (*x - origin) * self.scale);
            let mut largest = largest_magnitude(row);
            if largest > LARGEST_VALUE && self.clamps {
                row.iter_mut().for_each(|x| *x = x.clamp(-LARGEST_VALUE, LARGEST_VALUE));
                largest = LARGEST_VALUE;
            } else if largest > LARGEST_VALUE {
                words.fill(0);
                return Terms { error: f32::INFINITY, ..Terms::default() };
            }
            let (step, offset, [norm, moved]) = match self.precision {
                Precision::Float32 => {
                    words.iter_mut().zip(&*row).for_each(|(word, &x)| *word = (x as f32).to_bits());
                    (1.0, 0, squares(simd, row, None))
                }
                Precision::Int16 => round_to_shorts(simd, row, largest, words),
                Precision::Int7 => round_to_narrow_bytes(simd, row, largest, words),
                Precision::Int8 => round_to_bytes(simd, row, (largest.max(LEAST_ERROR) / 127.0) as f32, words),
            };
            let shrink = (1.0 - self.precision.relative_error(row.len())).max(0.0);
            // The second term covers the rounding in centring and in the exact key.
            let error = (moved.sqrt() + 1e-10 * norm.sqrt() + LEAST_ERROR) * ROUND_UP;
            Terms { norm: (norm * shrink) as f32, error: error as f32, step, offset }
        })
    }
}

/// For each column, a median of medians of three. Unlike the true median it needs no branches.
fn middle(mut rows: Vec<f64>, dims: usize) -> Vec<f64> {
    let order = |a: f64, b: f64| if a < b { (a, b) } else { (b, a) };
    while rows.len() >= 3 * dims {
        let third = rows.len() / dims / 3 * dims;
        let (first, rest) = rows.split_at_mut(third);
        dispatch!(_ => for ((a, &b), &c) in first.iter_mut().zip(&*rest).zip(&rest[third..]) {
            let (low, high) = order(*a, b);
            *a = order(low, order(high, c).0).1;
        });
        rows.drain(third..3 * third);
    }
    rows[..dims].to_vec()
}

#[inline(always)]
fn round_to_shorts<S: Simd>(
    simd: S,
    row: &[f64],
    largest: f64,
    words: &mut [u32],
) -> (f32, i32, [f64; 2]) {
    let length = sum_of_squares(simd, row).sqrt();
    let step = (largest.max(LEAST_ERROR) as f32 / VALUE_STEPS).max(length as f32 / LENGTH_STEPS);
    let (unit, inverse) = (f64::from(step), 1.0 / f64::from(step));
    let short = |x: f64| (x * inverse + SHIFT).to_bits() as u32 & 0xffff;
    // Any pairing gives the same products, and this one needs no shuffles.
    let (low, high) = row.split_at(words.len());
    words.iter_mut().zip(low).for_each(|(word, &x)| *word = short(x));
    words.iter_mut().zip(high).for_each(|(word, &x)| *word |= short(x) << 16);
    (step, 0, squares(simd, row, Some(unit)))
}

#[inline(always)]
fn round_to_bytes<S: Simd>(
    simd: S,
    row: &[f64],
    step: f32,
    words: &mut [u32],
) -> (f32, i32, [f64; 2]) {
    let (unit, inverse) = (f64::from(step), 1.0 / f64::from(step));
    #[inline(always)]
    fn pack(row: &[f64], inverse: f64, words: &mut [u32]) -> i32 {
        let mut bytes = [0u8; BLOCK];
        bytes
            .iter_mut()
            .zip(row)
            .for_each(|(byte, x)| *byte = (x * inverse + SHIFT).to_bits() as u8);
        for (word, bytes) in words.iter_mut().zip(bytes.as_chunks().0) {
            *word = u32::from_le_bytes(*bytes);
        }
        bytes.iter().map(|&byte| i32::from(byte as i8)).sum()
    }
    // Whole blocks have a constant length, and so become a few vector operations.
    let (blocks, rest) = row.as_chunks::<BLOCK>();
    let (whole, last) = words.split_at_mut(blocks.len() * BLOCK / 4);
    let mut sum = if rest.is_empty() { 0 } else { pack(rest, inverse, last) };
    for (row, words) in blocks.iter().zip(whole.as_chunks_mut::<{ BLOCK / 4 }>().0) {
        sum += pack(row, inverse, words);
    }
    (step, sum.wrapping_mul(128), squares(simd, row, Some(unit)))
}

/// The low halves of the words make one 16-bit sum, and the high halves another. Neither can
/// overflow while the values in it make a vector of at most 181 steps.
#[inline(always)]
fn round_to_narrow_bytes<S: Simd>(
    simd: S,
    row: &[f64],
    largest: f64,
    words: &mut [u32],
) -> (f32, i32, [f64; 2]) {
    let (chunks, rest) = row.as_chunks::<8>();
    let (mut lanes, mut halves) = ([0.0; 8], [0.0f64; 2]);
    for chunk in chunks {
        lanes.iter_mut().zip(chunk).for_each(|(lane, x)| *lane += x * x);
    }
    lanes.iter_mut().zip(rest).for_each(|(lane, x)| *lane += x * x);
    lanes.iter().enumerate().for_each(|(at, lane)| halves[at / 2 % 2] += lane);
    // Rounding lengthens a half by at most half a step in each of its values.
    let steps = 180.9 - 0.5 * ((row.len() / 2 + 2) as f64).sqrt();
    let step = (largest.max(LEAST_ERROR) / 63.0).max(halves[0].max(halves[1]).sqrt() / steps);
    let (step, _, sums) = round_to_bytes(simd, row, step as f32, words);
    let sum_from = |byte: u32| {
        let pair = |word: &u32| {
            i32::from((word >> (8 * byte)) as i8) + i32::from((word >> (8 * byte + 8)) as i8)
        };
        64 * words.iter().map(pair).sum::<i32>()
    };
    (step, (sum_from(0) & 0xffff) | sum_from(2) << 16, sums)
}

/// The summed squares of the values once they are rounded to multiples of `unit`, or without one to
/// float32, and those of their errors. Eight lanes give the same bits on every instruction set.
#[inline(always)]
fn squares<S: Simd>(simd: S, row: &[f64], unit: Option<f64>) -> [f64; 2] {
    let ((chunks, rest), inverse) = (row.as_chunks::<8>(), unit.map_or(1.0, f64::recip));
    let last: [f64; 8] = std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0.0));
    let mut sums = [f64x8::splat(simd, 0.0); 2];
    for part in [chunks, &[last]] {
        for chunk in part {
            let values = f64x8::from_slice(simd, chunk);
            let rounded = match unit {
                Some(unit) => (values * inverse + SHIFT - SHIFT) * unit,
                None => f64x8::from_fn(
                    simd,
                    #[inline(always)]
                    |lane| f64::from(chunk[lane] as f32),
                ),
            };
            sums = [sums[0] + rounded * rounded, sums[1] + (values - rounded) * (values - rounded)];
        }
    }
    [sum_lanes(sums[0].into()), sum_lanes(sums[1].into())]
}
