//! SIMD on slices. Nothing here starts a thread or validates input.

#![allow(unsafe_code)]

pub(crate) mod centers;
mod dispatch;
pub(crate) mod exp;
pub(crate) mod metrics;
pub(crate) mod nearest;
pub(crate) mod norm;
pub(crate) mod pair_keys;
mod panel;
pub(crate) mod products;
pub(crate) mod quantized;
pub(crate) mod quantized_products;
pub(crate) mod select;
pub(crate) mod slices;
pub(crate) mod strip;
pub(crate) mod sums;
#[cfg(test)]
mod tests;
pub(crate) mod tile;

#[cfg(test)]
pub(crate) use dispatch::at_every_level;
pub use dispatch::instruction_set;
pub(crate) use dispatch::{baseline, dispatch, level};
pub(crate) use norm::{Bounds, Norm};
pub(crate) use panel::{Aligned, BLOCK, Block, PADDING, Panel, put, put_all, put_in_columns};
pub(crate) use slices::{
    at_most, equal_to, extent, first_least, first_least_sum, largest_magnitude, mark_below, nonzero,
};
pub(crate) use tile::Step;

/// `f64::max` spends instructions on NaN, which checked input does not hold.
#[inline(always)]
pub(crate) fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}
