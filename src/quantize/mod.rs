//! Quantised copies of rows, which give proven bounds on Euclidean distances.
//!
//! A row `x` is moved to an origin, scaled and rounded to `q`: to float32, or to integers with one
//! step a row. By the triangle inequality `|d(x, y) - d(qx, qy)| <= |x - qx| + |y - qy|`; each term
//! is that row's *error bound*. `d(qx, qy)²` comes from an inner product, with the squared norms
//! shrunk by more than float32 arithmetic can err. This is filter and refine, as in the VA-file
//! (Weber, Schek and Blott, 1998): what the bound cannot rule out must be measured exactly.

mod policy;
mod quantizer;
mod rows;

#[cfg(test)]
pub(crate) use policy::at_every_precision;
pub(crate) use policy::{SHORT_DIMS, Tally};
pub(crate) use quantizer::{LENGTH_STEPS, Quantizer, SHIFT, VALUE_STEPS};
pub(crate) use rows::{QuantizedPanel, QuantizedRows, RowSource};

pub(crate) use crate::kernel::quantized::{BlockTerms, Precision, Terms};
