//! Quantised copies of rows and centres, with bounds on how far rounding moved them.
//!
//! This is the idea of [`crate::quantize`], shaped for a search that is repeated many times
//! and usually close: 16-bit values leave almost nothing to recheck, and a block of rows shares one
//! scale and one error bound, so that a pass reads nothing but the values. The rows fill the lanes,
//! which makes the least distance an elementwise minimum, and lets any list of centres be chosen.

use std::slice::from_raw_parts;

use fearless_simd::prelude::*;

use super::{Lanes, Span, squared_distance, transposed};
use crate::Float;
use crate::kernel::tile::load;
use crate::kernel::{BLOCK, PADDING, dispatch, largest_magnitude};
use crate::quantize::{LENGTH_STEPS, Quantizer, SHIFT, SHORT_DIMS, VALUE_STEPS};

/// Rows longer than this, in scaled units, are left to the exact distance.
pub(super) const LARGEST_RADIUS: f32 = 1e15;
/// In scaled units, the error bound that covers float32 underflow.
const LEAST_ERROR: f32 = 1e-15;
/// Up to this many columns, moving single values is faster than transposing whole vectors.
const FEW_DIMS: usize = 2;
const LEAST_STEP: f32 = 1e-18;
/// Bounds the relative error of rounding to float32 and of one more operation.
const FLOAT_ERROR: f32 = 1.3e-7;

/// The origin, unit and element type that quantised vectors must share to be compared.
#[derive(Debug, Clone)]
pub(crate) struct BlockQuantizer {
    pub(super) base: Quantizer,
    /// Whether a word holds two 16-bit integers, or one float32. Integers take half the memory
    /// and a quarter of the arithmetic; floats are some hundred times finer.
    pub(crate) is_short: bool,
    /// The origin, readable a vector past its end.
    origin: Vec<f64>,
    /// The same in float32, if that holds it and the scale exactly; else empty.
    single_origin: Vec<f32>,
    /// The largest magnitude in the origin.
    farthest: f64,
}

/// How a block of rows was quantised, in scaled units.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct BlockScale {
    pub(super) step: f32,
    /// Bounds the length of a row, quantised or not.
    pub(super) radius: f32,
    /// Bounds how far rounding moved a row.
    pub(super) error_bound: f32,
}

/// Quantised centres, row-major.
pub(crate) struct QuantizedCenters {
    pub(super) words: Vec<i32>,
    /// For integers, each centre's step and its squared length.
    pub(super) terms: Vec<[f32; 2]>,
    /// Bounds how far rounding moved a centre, as a share of its quantised length.
    pub(super) error: f32,
    values: Vec<f64>,
}

impl BlockQuantizer {
    pub(crate) fn new(mut base: Quantizer) -> Self {
        // A power of two rounds nothing, so float32 rows need not be widened to be scaled.
        base.scale = f64::from_bits(base.scale.to_bits() & f64::INFINITY.to_bits());
        let is_short = SHORT_DIMS.contains(&base.origin.len());
        let origin = [&base.origin[..], &[0.0; PADDING]].concat();
        let is_single = |&value: &f64| f64::from(value as f32) == value;
        let mut single_origin = Vec::new();
        if (base.scale as f32).is_normal() && origin.iter().all(is_single) {
            single_origin.extend(origin.iter().map(|&value| value as f32));
        }
        Self { farthest: largest_magnitude(&origin), base, is_short, origin, single_origin }
    }

    pub(crate) fn dims(&self) -> usize {
        self.base.origin.len()
    }

    pub(crate) fn origin(&self) -> &[f64] {
        &self.base.origin
    }

    /// The words in a quantised vector.
    pub(crate) fn width(&self) -> usize {
        if self.is_short { self.dims().div_ceil(2) } else { self.dims() }
    }

    /// Bounds the magnitudes of a quantised block's values. It is not finite if one of them is not.
    pub(crate) fn bound(&self, scale: BlockScale) -> f64 {
        self.farthest + f64::from(scale.radius + scale.error_bound) / self.base.scale
    }

    /// A distance in scaled units, rounded up.
    #[inline(always)]
    pub(crate) fn length(&self, distance: f64) -> f32 {
        self.base.radius(distance).max(LEAST_ERROR)
    }

    /// Quantises the first block of `rows`, of the row-major `values`, into the columns of `words`,
    /// and starts fetching the next. The last row also fills any spare lanes.
    pub(crate) fn encode_rows<T: Float>(
        &self,
        values: &[T],
        rows: &[u32],
        scratch: &mut Vec<Lanes<i32>>,
        words: &mut [Lanes<i32>],
    ) -> BlockScale {
        if !self.is_short {
            dispatch!(simd => self.transpose(simd, values, rows, words));
            return self.finish(&[], words);
        }
        scratch.resize(2 * self.width(), Default::default());
        dispatch!(simd => self.transpose(simd, values, rows, &mut scratch[..self.dims()]));
        self.finish(scratch, words)
    }

    /// Writes the rows' float32 offsets from the origin, as columns.
    #[inline(always)]
    fn transpose<S: Simd, T: Float>(
        &self,
        simd: S,
        values: &[T],
        rows: &[u32],
        columns: &mut [Lanes<i32>],
    ) {
        let (len, dims, scale) = (S::f32s::LEN, columns.len(), self.base.scale);
        let (ahead, rows) = (rows, &rows[..rows.len().min(BLOCK)]);
        let start = |lane: usize| rows[lane.min(rows.len() - 1)] as usize * dims;
        if dims <= FEW_DIMS {
            for (k, column) in columns.iter_mut().enumerate() {
                for (lane, word) in column.0.iter_mut().enumerate() {
                    let offset = (values[start(lane) + k].to_f64() - self.origin[k]) * scale;
                    *word = (offset as f32).to_bits() as i32;
                }
            }
            return;
        }
        let is_scattered = dims > PADDING || start(BLOCK).wrapping_sub(start(0)) >= BLOCK * dims;
        // Short rows go two to a vector, unless reading one would pass the end.
        if 2 * dims <= len
            && rows.iter().fold(0, |last, &row| row.max(last)) as usize * dims + len <= values.len()
        {
            let origin = widen(simd, &self.origin).0;
            let lanes: [u32; BLOCK] = std::array::from_fn(|lane| rows[lane.min(rows.len() - 1)]);
            for first in (0..BLOCK).step_by(len) {
                for &row in ahead.iter().skip(first + len).take(if is_scattered { len } else { 0 })
                {
                    Span::at(values, row as usize * dims).prefetch_start(1);
                }
                let mut square = [S::f32s::splat(simd, 0.0); PADDING];
                for pair in 0..len / 2 {
                    let low = widen(simd, &values[lanes[first + 2 * pair] as usize * dims..]).0;
                    let high =
                        widen(simd, &values[lanes[first + 2 * pair + 1] as usize * dims..]).0;
                    square[pair] = ((low - origin) * scale).narrow((high - origin) * scale);
                }
                for (at, vector) in transposed::<S, 2>(square)[..len / 2].iter().enumerate() {
                    if let Some(column) = columns.get_mut(at) {
                        vector.bitcast::<S::i32s>().store_slice(&mut column.0[first..first + len]);
                    }
                }
            }
            return;
        }
        for first in (0..BLOCK).step_by(len) {
            let (mut starts, mut next) = ([0; PADDING], [0; PADDING]);
            for lane in 0..len {
                starts[lane] = start(first + lane);
                next[lane] =
                    ahead.get(first + len + lane).map_or(starts[lane], |&row| row as usize * dims);
            }
            for (at, columns) in (0..).step_by(len).zip(columns.chunks_mut(len)) {
                // The next rows come a piece at a time, since a burst would stall on the first lines.
                if is_scattered {
                    for start in &next[..len] {
                        Span::at(values, start + at)
                            .prefetch_start((len * size_of::<T>()).div_ceil(64));
                    }
                }
                let origins = widen(simd, &self.origin[at..][..len]);
                let single_origins =
                    self.single_origin.get(at..at + len).map(|at| load::<S, S::f32s>(simd, at));
                let mut square = [S::f32s::splat(simd, 0.0); PADDING];
                for (vector, start) in square[..len].iter_mut().zip(starts) {
                    // Lanes past the end of a row read the next one, and are not stored.
                    let padded;
                    let chunk = match values.get(start + at..start + at + len) {
                        Some(chunk) => chunk,
                        None => {
                            padded = pad(&values[start + at..]);
                            &padded[..len]
                        }
                    };
                    *vector = match (singles(chunk), single_origins) {
                        (Some(chunk), Some(origins)) => {
                            (load::<S, S::f32s>(simd, chunk) - origins) * scale as f32
                        }
                        _ => {
                            let (low, high) = widen(simd, chunk);
                            ((low - origins.0) * scale).narrow((high - origins.1) * scale)
                        }
                    };
                }
                for (at, vector) in transposed::<S, 1>(square)[..len].iter().enumerate() {
                    if let Some(column) = columns.get_mut(at) {
                        vector.bitcast::<S::i32s>().store_slice(&mut column.0[first..first + len]);
                    }
                }
            }
        }
    }

    /// Measures float columns, which for integers are in `floats` and go into `words` in pairs.
    fn finish(&self, floats: &[Lanes<i32>], words: &mut [Lanes<i32>]) -> BlockScale {
        let growth = 1.0 + (self.dims() + 8) as f32 * f32::EPSILON;
        dispatch!(simd => {
            let (largest, squared) = measure(simd, if self.is_short { floats } else { words });
            let radius = squared.sqrt() * growth;
            if radius > LARGEST_RADIUS || radius.is_nan() {
                words.fill(Default::default());
                return BlockScale { step: 0.0, radius: 0.0, error_bound: f32::INFINITY };
            }
            let step = step_for(largest, radius);
            let moved = if self.is_short { shorten(simd, floats, step, words).sqrt() * growth } else { 0.0 };
            let error_bound = moved + FLOAT_ERROR * radius + LEAST_ERROR;
            BlockScale { step, radius: radius + error_bound, error_bound }
        })
    }

    /// Quantises row-major centres.
    pub(crate) fn encode_centers(&self, centers: &[f64]) -> QuantizedCenters {
        let (dims, k) = (self.dims(), centers.len() / self.dims());
        let (words, values) = (vec![0; k * self.width()], vec![0.0; 3 * dims.next_multiple_of(2)]);
        let mut quantized =
            QuantizedCenters { words, terms: vec![[0.0; 2]; k], error: FLOAT_ERROR, values };
        for (id, center) in centers.chunks_exact(dims).enumerate() {
            self.encode_center(center, id, &mut quantized);
        }
        quantized
    }

    /// Replaces one quantised centre.
    pub(crate) fn encode_center(&self, center: &[f64], id: usize, out: &mut QuantizedCenters) {
        // Pulling a centre in to a box around all quantised rows only lowers its estimates.
        const BOX: f64 = 4.0 * LARGEST_RADIUS as f64;
        let words = &mut out.words[id * self.width()..][..self.width()];
        let (offsets, rest) = out.values.split_at_mut(center.len().next_multiple_of(2));
        let (quantized, zeros) = rest.split_at_mut(offsets.len());
        dispatch!(_ => {
            for ((offset, value), origin) in offsets.iter_mut().zip(center).zip(&self.origin) {
                *offset = ((value - origin) * self.base.scale).clamp(-BOX, BOX);
            }
            if !self.is_short {
                return words.iter_mut().zip(&*offsets).for_each(|(word, &x)| *word = (x as f32).to_bits() as i32);
            }
            let largest = f64::from_bits(offsets.iter().map(|x| x.abs().to_bits()).fold(0, u64::max));
            let step = step_for(largest as f32, squared_distance(offsets, zeros).sqrt() as f32);
            let inverse = f64::from(step).recip();
            for (quantized, offset) in quantized.iter_mut().zip(&*offsets) {
                *quantized = offset * inverse + SHIFT;
            }
            for (word, [low, high]) in words.iter_mut().zip(quantized.as_chunks::<2>().0) {
                *word = (low.to_bits() as i32 & 0xffff) | (high.to_bits() as i32) << 16;
            }
            quantized.iter_mut().for_each(|value| *value = (*value - SHIFT) * f64::from(step));
            let squared = squared_distance(quantized, zeros);
            out.terms[id] = [step, squared as f32];
            // What the smallest step moves is within every row's error bound.
            if step > LEAST_STEP {
                let error = (squared_distance(quantized, offsets) / squared).sqrt() as f32;
                out.error = out.error.max(error + FLOAT_ERROR);
            }
        })
    }
}

/// The values, if they are float32.
#[inline(always)]
fn singles<T: Float>(values: &[T]) -> Option<&[f32]> {
    if size_of::<T>() != size_of::<f32>() {
        return None;
    }
    // SAFETY: `Float` is `f32` or `f64`, which their sizes tell apart.
    Some(unsafe { from_raw_parts(values.as_ptr().cast(), values.len()) })
}

/// As many values as a float32 vector has lanes, in float64.
#[inline(always)]
fn widen<S: Simd, T: Float>(simd: S, values: &[T]) -> (S::f64s, S::f64s) {
    if let Some(values) = singles(values) {
        return load::<S, S::f32s>(simd, values).widen();
    }
    let start = values[..S::f32s::LEN].as_ptr();
    // SAFETY: a `Float` that is not `f32` is `f64`; the length was checked.
    let values: &[f64] = unsafe { from_raw_parts(start.cast(), S::f32s::LEN) };
    (load(simd, values), load(simd, &values[S::f64s::LEN..]))
}

#[cold]
fn pad<T: Float>(values: &[T]) -> [T; PADDING] {
    std::array::from_fn(|lane| values.get(lane).copied().unwrap_or_default())
}

#[inline(always)]
fn step_for(largest: f32, length: f32) -> f32 {
    (largest / VALUE_STEPS).max(length / LENGTH_STEPS).max(LEAST_STEP)
}

/// The largest magnitude and the largest squared length in float columns. A NaN makes that NaN.
#[inline(always)]
fn measure<S: Simd>(simd: S, columns: &[Lanes<i32>]) -> (f32, f32) {
    let (len, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
    let (mut largest, mut squares) = ([zero; BLOCK / 4], [zero; BLOCK / 4]);
    for column in columns {
        for part in 0..BLOCK / len {
            let value: S::f32s = load::<S, S::i32s>(simd, &column.0[part * len..]).bitcast();
            largest[part] = largest[part].max(value.abs());
            squares[part] = value.mul_add(value, squares[part]);
        }
    }
    let mut total = zero;
    for &part in &squares[..BLOCK / len] {
        total += part;
    }
    let squared = if total.reduce_sum().is_nan() { f32::NAN } else { greatest::<S>(&squares) };
    (greatest::<S>(&largest), squared)
}

#[inline(always)]
fn greatest<S: Simd>(parts: &[S::f32s; BLOCK / 4]) -> f32 {
    let mut greatest = parts[0];
    for &part in &parts[1..BLOCK / S::f32s::LEN] {
        greatest = greatest.max(part);
    }
    greatest.reduce_max()
}

/// Quantises pairs of float columns to multiples of `step`. Returns the largest squared error.
#[inline(always)]
fn shorten<S: Simd>(simd: S, floats: &[Lanes<i32>], step: f32, words: &mut [Lanes<i32>]) -> f32 {
    const SHIFT: f32 = (3 << 22) as f32;
    let (len, inverse) = (S::f32s::LEN, step.recip());
    let mut errors = [S::f32s::splat(simd, 0.0); BLOCK / 4];
    for (words, pair) in words.iter_mut().zip(floats.as_chunks::<2>().0) {
        for (part, errors) in errors[..BLOCK / len].iter_mut().enumerate() {
            let mut halves = [S::i32s::splat(simd, 0); 2];
            for (half, column) in halves.iter_mut().zip(pair) {
                let value: S::f32s = load::<S, S::i32s>(simd, &column.0[part * len..]).bitcast();
                let shifted = value.mul_add(inverse, SHIFT);
                let error = (shifted - SHIFT).mul_sub(step, value);
                *errors = error.mul_add(error, *errors);
                *half = shifted.bitcast();
            }
            (halves[0] & 0xffff | halves[1] << 16u32)
                .store_slice(&mut words.0[part * len..][..len]);
        }
    }
    greatest::<S>(&errors)
}
