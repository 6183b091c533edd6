//! Rows of 8- and 16-bit numbers, which stay as they are stored and are widened as they are read.

use std::borrow::Cow;
use std::ops::Range;

use ndarray::ArrayView2;

use crate::data::dense::row_major;
use crate::kernel::centers::Span;
use crate::kernel::dispatch;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Float, Points, Result, Rows, memory};

/// A row-major matrix of `u8`, `i8`, `u16`, `i16`, float16 or bfloat16. Views of the integer types
/// convert into it. Every such value is exactly a float32.
#[derive(Debug, Clone, PartialEq)]
pub struct NarrowRows<'a> {
    values: Values<'a>,
    n_rows: usize,
    n_columns: usize,
}

#[derive(Debug, Clone, PartialEq)]
enum Values<'a> {
    U8(Cow<'a, [u8]>),
    I8(Cow<'a, [i8]>),
    U16(Cow<'a, [u16]>),
    I16(Cow<'a, [i16]>),
    Float16(Cow<'a, [u16]>),
    Bfloat16(Cow<'a, [u16]>),
}

macro_rules! from_views {
    ($($element:ty => $variant:ident),*) => {$(
        impl<'a> From<ArrayView2<'a, $element>> for NarrowRows<'a> {
            fn from(view: ArrayView2<'a, $element>) -> Self {
                Self::new(view, Values::$variant)
            }
        }
    )*};
}
from_views!(u8 => U8, i8 => I8, u16 => U16, i16 => I16);

impl<'a> NarrowRows<'a> {
    /// IEEE half-precision numbers, given as their bits.
    pub fn from_float16_bits(bits: ArrayView2<'a, u16>) -> Self {
        Self::new(bits, Values::Float16)
    }

    /// bfloat16 numbers, given as their bits.
    pub fn from_bfloat16_bits(bits: ArrayView2<'a, u16>) -> Self {
        Self::new(bits, Values::Bfloat16)
    }

    fn new<T: Copy>(view: ArrayView2<'a, T>, wrap: fn(Cow<'a, [T]>) -> Values<'a>) -> Self {
        Self { values: wrap(row_major(view)), n_rows: view.nrows(), n_columns: view.ncols() }
    }

    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// The number of columns.
    pub fn n_columns(&self) -> usize {
        self.n_columns
    }

    /// The same rows, without a copy.
    pub fn borrowed(&self) -> NarrowRows<'_> {
        let values = match &self.values {
            Values::U8(values) => Values::U8(values[..].into()),
            Values::I8(values) => Values::I8(values[..].into()),
            Values::U16(values) => Values::U16(values[..].into()),
            Values::I16(values) => Values::I16(values[..].into()),
            Values::Float16(values) => Values::Float16(values[..].into()),
            Values::Bfloat16(values) => Values::Bfloat16(values[..].into()),
        };
        NarrowRows { values, ..*self }
    }

    /// Writes consecutive rows to `out`, which may be of either precision.
    pub(crate) fn read<T: Float>(&self, rows: Range<usize>, out: &mut [T]) {
        #[inline(always)]
        fn convert<V: Copy, T: Float>(values: &[V], out: &mut [T], widen: impl Fn(V) -> f32) {
            for (out, &value) in out.iter_mut().zip(values) {
                *out = T::from_f64(widen(value).into());
            }
        }
        let part = rows.start * self.n_columns..rows.end * self.n_columns;
        dispatch!(_ => match &self.values {
            Values::U8(values) => convert(&values[part], out, f32::from),
            Values::I8(values) => convert(&values[part], out, f32::from),
            Values::U16(values) => convert(&values[part], out, f32::from),
            Values::I16(values) => convert(&values[part], out, f32::from),
            Values::Float16(values) => convert(&values[part], out, from_float16),
            Values::Bfloat16(values) => {
                convert(&values[part], out, |bits| f32::from_bits(u32::from(bits) << 16));
            }
        })
    }

    /// Where a row lies in memory.
    #[inline(always)]
    pub(crate) fn span(&self, row: usize) -> Span {
        let part = row * self.n_columns..(row + 1) * self.n_columns;
        match &self.values {
            Values::U8(values) => Span::of(&values[part]),
            Values::I8(values) => Span::of(&values[part]),
            Values::I16(values) => Span::of(&values[part]),
            Values::U16(values) | Values::Float16(values) | Values::Bfloat16(values) => {
                Span::of(&values[part])
            }
        }
    }

    /// A float32 copy of the chosen rows.
    pub(crate) fn select(&self, rows: &[u32], run: &Run) -> Result<Rows<'static>> {
        let (width, step) = (self.n_columns.max(1), rows_per_block(self.n_columns));
        memory::require(4.0 * rows.len() as f64 * width as f64, "a float32 copy of X")?;
        let mut values = vec![0.0_f32; rows.len() * self.n_columns];
        run.for_each(values.chunks_mut(step * width).zip(rows.chunks(step)), |(out, rows)| {
            for (out, &row) in out.chunks_exact_mut(width).zip(rows) {
                self.read(row as usize..row as usize + 1, out);
            }
        })?;
        Ok(Points::new(values, rows.len(), self.n_columns).into())
    }

    /// The largest magnitude, or the first value that is not finite, with its row and column.
    pub(super) fn largest(&self, run: &Run) -> Result<Result<f64, (f64, usize, usize)>> {
        let width = self.n_columns.max(1);
        let of_block = |values: &mut Vec<f32>, rows: Range<usize>| {
            values.resize(rows.len() * self.n_columns, 0.0);
            self.read(rows.clone(), values);
            let largest = crate::kernel::largest_magnitude(values);
            let fault = (!largest.is_finite()).then(|| values.iter().position(|x| !x.is_finite()));
            Ok(fault.flatten().map_or(Ok(largest), |at| {
                Err((values[at].into(), rows.start + at / width, at % width))
            }))
        };
        let keep = |all: &mut Result<f64, _>, part: Result<f64, _>| {
            *all = all.and_then(|all| part.map(|part| all.max(part)));
        };
        run.try_reduce(
            blocks(self.n_rows, rows_per_block(width)),
            Ok(0.0),
            Vec::new,
            of_block,
            keep,
        )
    }
}

/// Free of branches, so that it vectorises, and of subnormal float32s, which some processors take
/// a hundred cycles over.
#[inline(always)]
fn from_float16(bits: u16) -> f32 {
    const BIAS: u32 = (127 - 15) << 23;
    const EXPONENT: u32 = 31 << 23;
    const LEAST_NORMAL: u32 = BIAS + (1 << 23);
    let (sign, shifted) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7FFF) << 13);
    let subnormal = f32::from_bits(shifted + LEAST_NORMAL) - f32::from_bits(LEAST_NORMAL);
    let normal = shifted + if shifted >= EXPONENT { 2 * BIAS } else { BIAS };
    f32::from_bits(sign | if shifted < 1 << 23 { subnormal.to_bits() } else { normal })
}

#[cfg(test)]
mod tests {
    use super::from_float16;

    #[test]
    fn every_float16_has_its_value() {
        for bits in 0..=u16::MAX {
            let (exponent, fraction) =
                (i32::from(bits >> 10 & 31), f32::from(bits & 1023) / 1024.0);
            let size = match exponent {
                0 => fraction * 2f32.powi(-14),
                31 if fraction == 0.0 => f32::INFINITY,
                31 => f32::NAN,
                _ => (1.0 + fraction) * 2f32.powi(exponent - 15),
            };
            let (expected, found) =
                (if bits >> 15 == 1 { -size } else { size }, from_float16(bits));
            assert!(found == expected || found.is_nan() && expected.is_nan(), "{bits:#x}");
        }
    }
}
