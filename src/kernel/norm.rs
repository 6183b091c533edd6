//! Exact *keys*: float64 sums over coordinate differences that order pairs as a metric does.
//!
//! Scalar, tiled and box versions all round the same operations in the same order. Since rounding
//! is monotone, tiles equal the scalar key bit for bit and box bounds need no slack.

use fearless_simd::prelude::*;

use super::tile::{float_step, load, store_partial, tile};
use super::{BLOCK, Block, Step, dispatch, larger};
use crate::bits;

/// How coordinate differences make a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Norm {
    /// The sum of squares.
    Squared,
    /// The sum of magnitudes.
    Sum,
    /// The largest magnitude.
    Largest,
}

float_step!(Squares, |total, row, point| total + (row - point) * (row - point));
float_step!(Magnitudes, |total, row, point| total + (row - point).abs());
float_step!(Largest, |total, row, point| total.max((row - point).abs()));

/// [`dispatch!`] with `$step` bound to the norm's [`Step`].
macro_rules! dispatch_norm {
    ($norm:expr, $simd:ident, $step:ident => $body:expr) => {
        match $norm {
            Norm::Squared => dispatch!($simd => { let $step = &Squares; $body }),
            Norm::Sum => dispatch!($simd => { let $step = &Magnitudes; $body }),
            Norm::Largest => dispatch!($simd => { let $step = &Largest; $body }),
        }
    };
}

/// An axis-aligned box.
#[derive(Clone, Copy)]
pub(crate) struct Bounds<'a> {
    pub(crate) low: &'a [f64],
    pub(crate) high: &'a [f64],
}

impl Norm {
    /// The key of a pair with these coordinate differences. This defines all the others.
    #[inline(always)]
    pub(crate) fn of(self, differences: impl Iterator<Item = f64>) -> f64 {
        match self {
            Self::Squared => differences.fold(0.0, |total, x| total + x * x),
            Self::Sum => differences.fold(0.0, |total, x| total + x.abs()),
            Self::Largest => differences.fold(0.0, |total, x| larger(total, x.abs())),
        }
    }

    /// A lower bound on the key of any point in `a` and any point in `b`.
    #[inline(always)]
    pub(crate) fn gap(self, a: Bounds, b: Bounds) -> f64 {
        let sides = a.low.iter().zip(a.high).zip(b.low.iter().zip(b.high));
        self.of(sides.map(|((a_low, a_high), (b_low, b_high))| {
            larger(larger(a_low - b_high, b_low - a_high), 0.0)
        }))
    }

    /// An upper bound on the key of a point and any in a box.
    #[inline(always)]
    pub(crate) fn farthest(self, point: &[f64], bounds: Bounds) -> f64 {
        let sides = point.iter().zip(bounds.low.iter().zip(bounds.high));
        self.of(sides.map(|(at, (low, high))| larger(at - low, high - at)))
    }

    /// An upper bound on the key of any two points in a box.
    #[inline(always)]
    pub(crate) fn diagonal(self, bounds: Bounds) -> f64 {
        self.of(bounds.high.iter().zip(bounds.low).map(|(high, low)| high - low))
    }

    /// Writes the key of row `i` (of row-major `rows`) and point `j` to `out[i * stride + j]`.
    pub(crate) fn fill(self, rows: &[f64], block: Block<f64>, out: &mut [f64], stride: usize) {
        dispatch_norm!(self, simd, step => fill(simd, step, rows, block, out, stride))
    }

    /// For each row `i` in `chosen`, sets `masks[i]` to the points whose key is at most `limit`.
    pub(crate) fn within(
        self,
        rows: &[f64],
        chosen: u64,
        block: Block<f64>,
        limit: f64,
        masks: &mut [u64; BLOCK],
    ) {
        dispatch_norm!(self, simd, step => within(simd, step, rows, chosen, block, limit, masks))
    }

    /// The points that may be within `limit` of something in the box.
    pub(crate) fn reaching(self, block: Block<f64>, bounds: Bounds, limit: f64) -> u64 {
        dispatch_norm!(self, simd, step => box_mask::<_, false>(simd, step, block, bounds, limit))
    }

    /// The points that are within `limit` of everything in the box.
    pub(crate) fn covering(self, block: Block<f64>, bounds: Bounds, limit: f64) -> u64 {
        dispatch_norm!(self, simd, step => box_mask::<_, true>(simd, step, block, bounds, limit))
    }
}

/// Whether two rows' [`Norm::Squared`] key is at most `limit`. A sum across lanes settles all but
/// the closest calls, sparing the key's one long chain of additions.
pub(crate) fn is_squared_within(a: &[f64], b: &[f64], limit: f64) -> bool {
    #[inline(always)]
    fn estimate<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
        let (a, b) = (a.chunks_exact(S::f64s::LEN), b.chunks_exact(S::f64s::LEN));
        let rest = Norm::Squared.of(a.remainder().iter().zip(b.remainder()).map(|(a, b)| a - b));
        let mut total = S::f64s::splat(simd, 0.0);
        for (a, b) in a.zip(b) {
            total = Squares.step(total, load(simd, a), load(simd, b));
        }
        total.reduce_sum() + rest
    }
    let estimate = dispatch!(simd => estimate(simd, a, b));
    if (estimate - limit).abs() > 2.0 * a.len() as f64 * f64::EPSILON * estimate {
        return estimate < limit;
    }
    Norm::Squared.of(a.iter().zip(b).map(|(a, b)| a - b)) <= limit
}

/// Writes the total of row `i` (of row-major `rows`) and point `j` to `out[i * stride + j]`.
#[inline(always)]
pub(crate) fn fill<S: Simd>(
    simd: S,
    step: &impl Step<S, S::f64s>,
    rows: &[f64],
    block: Block<f64>,
    out: &mut [f64],
    stride: usize,
) {
    tile(
        simd,
        step,
        rows.len() / block.dims,
        #[inline(always)]
        |i| &rows[i * block.dims..],
        block,
        #[inline(always)]
        |i, j, totals| store_partial(totals, &mut out[i * stride + j..i * stride + block.width]),
    );
}

#[inline(always)]
fn within<S: Simd>(
    simd: S,
    step: &impl Step<S, S::f64s>,
    rows: &[f64],
    chosen: u64,
    block: Block<f64>,
    limit: f64,
    masks: &mut [u64; BLOCK],
) {
    let mut picks = [0u8; BLOCK];
    for (pick, row) in picks.iter_mut().zip(bits::ones(chosen)) {
        *pick = row as u8;
        masks[row] = 0;
    }
    let real = bits::lowest(block.width);
    tile(
        simd,
        step,
        chosen.count_ones() as usize,
        #[inline(always)]
        |i| &rows[usize::from(picks[i % BLOCK]) * block.dims..],
        block,
        #[inline(always)]
        |i, j, keys| {
            let row = usize::from(picks[i % BLOCK]) % BLOCK;
            masks[row] |= keys.simd_le(limit).to_bitmask() << j & real;
        },
    );
}

/// Each point's key to the box's nearest spot, or to its farthest corner.
#[inline(always)]
pub(crate) fn box_keys<S: Simd, const FARTHEST: bool>(
    simd: S,
    step: &impl Step<S, S::f64s>,
    block: Block<f64>,
    first: usize,
    bounds: Bounds,
) -> S::f64s {
    let zero = S::f64s::splat(simd, 0.0);
    let mut keys = zero;
    for (k, (&low, &high)) in bounds.low.iter().zip(bounds.high).enumerate() {
        let points: S::f64s = load(simd, &block.values[k * block.stride + first..]);
        keys = if FARTHEST {
            step.step(keys, (points - low).abs().max((points - high).abs()), zero)
        } else {
            step.step(keys, points, points.max(low).min(high))
        };
    }
    keys
}

#[inline(always)]
fn box_mask<S: Simd, const FARTHEST: bool>(
    simd: S,
    step: &impl Step<S, S::f64s>,
    block: Block<f64>,
    bounds: Bounds,
    limit: f64,
) -> u64 {
    let mut mask = 0;
    for first in (0..block.width).step_by(S::f64s::LEN) {
        let keys = box_keys::<S, FARTHEST>(simd, step, block, first, bounds);
        mask |= keys.simd_le(limit).to_bitmask() << first;
    }
    mask & bits::lowest(block.width)
}
