//! Approximate distances between the rows of one cluster and the centres around it.
//!
//! Both sides are *residuals*: offsets from the cluster's own centre, each quantised to bytes with
//! a scale of its own. The error is then about 0.3% of the distances that matter, however far the
//! cluster lies from the others. Nothing here is a bound.

use std::ops::{Range, RangeInclusive};

use fearless_simd::prelude::*;

use super::{Span, transposed};
use crate::Float;
use crate::kernel::quantized_products::{Product, dispatch_product};
use crate::kernel::tile::{load, tile};
use crate::kernel::{Aligned, BLOCK, Block, PADDING, dispatch};
use crate::quantize::{Precision, Terms};

/// Fewer columns do not repay quantising. With more, rounding alone would fill the 16-bit sums of
/// 7-bit products.
const BYTE_DIMS: RangeInclusive<usize> = 24..=1 << 14;
/// The top bit of each byte, which turns signed bytes into unsigned ones and back.
const SIGNS: u32 = 0x8080_8080;
/// The values of the rows that are quantised together, which should fit the first cache.
const CHUNK_VALUES: usize = 3072;

/// `values` times `factor`.
#[derive(Clone, Copy)]
pub(crate) struct Scaled<'a, T> {
    pub(crate) values: &'a [T],
    pub(crate) factor: T,
}

/// Writes `(vector - origin) * scale` to the start of `out`.
#[inline(always)]
pub(crate) fn residual<T: Float>(vector: Scaled<T>, origin: &[T], scale: T, out: &mut [f32]) {
    let (one, factor) = (T::from_f64(1.0), vector.factor);
    let terms = out.iter_mut().zip(vector.values).zip(origin);
    if factor == one {
        terms.for_each(|((out, &x), &origin)| *out = ((x - origin) * scale).to_f64() as f32);
    } else {
        terms.for_each(|((out, &x), &origin)| {
            *out = ((x * factor - origin) * scale).to_f64() as f32
        });
    }
}

/// The length of a buffer for one residual. What lies past the columns must be zero.
#[inline(always)]
pub(crate) fn padded<S: Simd>(_: S, dims: usize) -> usize {
    dims.next_multiple_of(if dims < *BYTE_DIMS.start() { 1 } else { 4 } * S::f32s::LEN)
}

/// The inner product of two [`padded`] residuals.
#[inline(always)]
pub(crate) fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let (len, mut sums) = (S::f32s::LEN, [S::f32s::splat(simd, 0.0); 4]);
    if a.len() < 4 * len {
        for (a, b) in a.chunks_exact(len).zip(b.chunks_exact(len)) {
            sums[0] = load::<S, S::f32s>(simd, a).mul_add(load::<S, S::f32s>(simd, b), sums[0]);
        }
        return sums[0].reduce_sum();
    }
    let whole = a.len() / (4 * len) * (4 * len);
    for (a, b) in a.chunks_exact(4 * len).zip(b.chunks_exact(4 * len)) {
        for (part, sum) in sums.iter_mut().enumerate() {
            let a: S::f32s = load(simd, &a[part * len..]);
            *sum = a.mul_add(load::<S, S::f32s>(simd, &b[part * len..]), *sum);
        }
    }
    for (a, b) in a[whole..].chunks_exact(len).zip(b[whole..].chunks_exact(len)) {
        sums[0] = load::<S, S::f32s>(simd, a).mul_add(load::<S, S::f32s>(simd, b), sums[0]);
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum()
}

/// Adds `weight` times a [`padded`] residual to `sums`.
#[inline(always)]
pub(crate) fn add_scaled<S: Simd>(simd: S, sums: &mut [f32], residual: &[f32], weight: f32) {
    let len = S::f32s::LEN;
    for (sums, values) in sums.chunks_exact_mut(len).zip(residual.chunks_exact(len)) {
        let sum = load::<S, S::f32s>(simd, sums);
        load::<S, S::f32s>(simd, values).mul_add(weight, sum).store_slice(sums);
    }
}

/// Quantised centres, column by column. The first must be the origin itself.
pub(crate) struct CenterPanel {
    words: Aligned<u32>,
    len: usize,
    norms: Vec<f32>,
    steps: Vec<f32>,
}

/// One thread's residuals: a few in float32, and up to [`BLOCK`] quantised.
pub(crate) struct Residuals {
    precision: Precision,
    dims: usize,
    /// The values and the words in one residual.
    padded: usize,
    width: usize,
    floats: Aligned<f32>,
    words: Aligned<u32>,
    terms: [Terms; BLOCK],
}

impl Residuals {
    pub(crate) fn new(dims: usize) -> Self {
        let coarsest = Precision::ladder(dims.min(1024))[0];
        let has_bytes = matches!(coarsest, Precision::Int7 | Precision::Int8);
        let precision =
            if has_bytes && BYTE_DIMS.contains(&dims) { coarsest } else { Precision::Float32 };
        let padded = dispatch!(simd => padded(simd, dims));
        let width = if precision == Precision::Float32 { dims } else { padded / 4 };
        Self {
            precision,
            dims,
            padded,
            width,
            floats: Aligned::new((CHUNK_VALUES / padded / 4 * 4).clamp(4, BLOCK) * padded),
            words: Aligned::new(BLOCK * width),
            terms: [Terms::default(); BLOCK],
        }
    }

    /// Room for `most` centres.
    pub(crate) fn panel(&self, most: usize) -> CenterPanel {
        let lanes = most.next_multiple_of(PADDING);
        let (norms, steps) = (vec![0.0; lanes], vec![0.0; lanes]);
        CenterPanel { words: Aligned::new(lanes * self.width), len: 0, norms, steps }
    }

    /// How many residuals are best loaded at once.
    #[inline(always)]
    pub(crate) fn chunk(&self) -> usize {
        self.floats.len() / self.padded
    }

    /// Quantises `count` residuals, at most [`BLOCK`], which `write` gives by their position.
    #[inline(always)]
    pub(crate) fn load(&mut self, count: usize, mut write: impl FnMut(usize, &mut [f32])) {
        for first in (0..count).step_by(self.chunk()) {
            let part = first..count.min(first + self.chunk());
            dispatch!(_ => for (at, buffer) in part.clone().zip(self.floats.chunks_exact_mut(self.padded)) {
                write(at, buffer);
            });
            self.quantize(part);
        }
    }

    /// Fills a panel with `count` residuals, which `write` gives by their position.
    #[inline(always)]
    pub(crate) fn load_panel(
        &mut self,
        panel: &mut CenterPanel,
        count: usize,
        mut write: impl FnMut(usize, &mut [f32]),
    ) {
        panel.len = count;
        for first in (0..count).step_by(PADDING) {
            self.load(
                PADDING.min(count - first),
                #[inline(always)]
                |at, out| write(first + at, out),
            );
            self.transpose(panel, first);
        }
    }

    /// Moves [`PADDING`] loaded residuals to a panel's lanes from `first` on.
    fn transpose(&self, panel: &mut CenterPanel, first: usize) {
        for (lane, terms) in (first..first + PADDING).zip(&self.terms) {
            (panel.norms[lane], panel.steps[lane]) = (terms.norm, terms.step);
        }
        let (width, stride) = (self.width, panel.len.next_multiple_of(PADDING));
        let (words, out) = (&self.words[..PADDING * width], &mut panel.words[first..]);
        if self.precision == Precision::Float32 {
            for (lane, words) in words.chunks_exact(width).enumerate() {
                out[lane..].iter_mut().step_by(stride).zip(words).for_each(|(out, &x)| *out = x);
            }
        } else {
            dispatch!(simd => transpose_bytes(simd, words, self.precision, out, stride))
        }
    }

    /// Writes the squared distances from the first `count` loaded residuals to the centres, a row
    /// of whole [`PADDING`]s each. Meanwhile it fetches what lies `ahead`.
    pub(crate) fn distances(
        &mut self,
        count: usize,
        panel: &CenterPanel,
        ahead: &[Span],
        out: &mut [f32],
    ) {
        dispatch_product!(self.precision, simd, product => {
            self.products(simd, product, count, panel, ahead, out)
        })
    }

    #[inline(always)]
    fn products<S: Simd>(
        &mut self,
        simd: S,
        product: &impl Product<S>,
        count: usize,
        panel: &CenterPanel,
        ahead: &[Span],
        out: &mut [f32],
    ) {
        let (len, stride) = (S::f32s::LEN, panel.len.next_multiple_of(PADDING));
        let (words, width, terms) = (&*self.words, self.width, &mut self.terms);
        let lines = ahead.first().map_or(0, Span::lines).div_ceil(panel.len.div_ceil(len));
        let block = Block { values: &panel.words, stride, width: panel.len, dims: width };
        tile(
            simd,
            product,
            count,
            #[inline(always)]
            |i| &words[i * width..],
            block,
            #[inline(always)]
            |i, j, total: S::u32s| {
                let row = &mut terms[i % BLOCK];
                if j == 0 {
                    // The first centre is zero, so its total is what unsigned bytes add to all.
                    row.offset = total.as_slice()[0] as i32;
                }
                if let Some(span) = ahead.get(i) {
                    span.prefetch_lines(j / len * lines, lines);
                }
                let products = product.finish(total, row, load(simd, &panel.steps[j..]));
                let norms = load::<S, S::f32s>(simd, &panel.norms[j..]) + row.norm;
                let distances = products.mul_add(-2.0 * row.step, norms);
                distances.store_slice(&mut out[i * stride + j..][..len]);
            },
        );
    }

    fn quantize(&mut self, part: Range<usize>) {
        let (precision, dims) = (self.precision, self.dims);
        let words = self.words[part.start * self.width..].chunks_exact_mut(self.width);
        let residuals = self.floats.chunks_exact(self.padded).zip(&mut self.terms[part]);
        dispatch!(simd => for ((values, terms), words) in residuals.zip(words) {
            (terms.norm, terms.step) = if precision == Precision::Float32 {
                words.iter_mut().zip(values).for_each(|(word, value)| *word = value.to_bits());
                (dot(simd, values, values), 1.0)
            } else {
                to_bytes(simd, values, dims, precision, words)
            };
        })
    }
}

/// Writes [`PADDING`] rows of whole vectors of signed bytes as columns of unsigned ones.
#[inline(always)]
fn transpose_bytes<S: Simd>(
    simd: S,
    rows: &[u32],
    precision: Precision,
    out: &mut [u32],
    stride: usize,
) {
    let (len, width) = (S::u32s::LEN, rows.len() / PADDING);
    // As [`Precision::for_block`] does.
    let lower = SIGNS - precision.for_block(0);
    for lane in (0..PADDING).step_by(len) {
        for at in (0..width).step_by(len) {
            let mut square = [S::f32s::splat(simd, 0.0); PADDING];
            for (row, vector) in square[..len].iter_mut().enumerate() {
                let words: S::u32s = load(simd, &rows[(lane + row) * width + at..]);
                *vector = ((words ^ SIGNS) - lower).bitcast();
            }
            for (column, vector) in transposed::<S, 1>(square)[..len].iter().enumerate() {
                vector
                    .bitcast::<S::u32s>()
                    .store_slice(&mut out[(at + column) * stride + lane..][..len]);
            }
        }
    }
}

/// Packs each four vectors of values into one of words. Returns the squared length and the step.
#[inline(always)]
fn to_bytes<S: Simd>(
    simd: S,
    values: &[f32],
    dims: usize,
    precision: Precision,
    words: &mut [u32],
) -> (f32, f32) {
    /// Adding this leaves the nearest integer in the low bits.
    const SHIFT: f32 = (3 << 22) as f32;
    let (len, zero) = (S::f32s::LEN, S::f32s::splat(simd, 0.0));
    let (mut squares, mut largest) = ([zero; 4], [zero; 2]);
    for values in values.chunks_exact(4 * len) {
        for (part, square) in squares.iter_mut().enumerate() {
            let value: S::f32s = load(simd, &values[part * len..]);
            *square = value.mul_add(value, *square);
            largest[part % 2] = largest[part % 2].max(value.abs());
        }
    }
    let (low, high) =
        ((squares[0] + squares[1]).reduce_sum(), (squares[2] + squares[3]).reduce_sum());
    let largest = largest[0].max(largest[1]).reduce_max().max(1e-30);
    let step = if precision == Precision::Int7 {
        // Each half of a word makes a 16-bit sum, which holds the square of 181 steps.
        let steps = 180.9 - 0.5 * ((dims / 2 + 2 * len) as f32).sqrt();
        (largest / 63.0).max(low.max(high).sqrt() / steps)
    } else {
        largest / 127.0
    };
    let inverse = step.recip();
    let excess = SHIFT.to_bits().wrapping_mul(0x0101_0101);
    for (words, values) in words.chunks_exact_mut(len).zip(values.chunks_exact(4 * len)) {
        let mut word = S::u32s::splat(simd, excess.wrapping_neg());
        for part in 0..4 {
            let value: S::f32s = load(simd, &values[part * len..]);
            word += value.mul_add(inverse, SHIFT + 128.0).bitcast::<S::u32s>() << (8 * part as u32);
        }
        (word ^ SIGNS).store_slice(words);
    }
    (low + high, step)
}
