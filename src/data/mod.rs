//! What the methods take: each kind of input, and what is known of it.

pub(crate) mod column_stats;
pub(crate) mod dense;
pub(crate) mod gaps;
mod input;
mod narrow;
mod scaling;
mod sparse;
pub(crate) mod weights;

pub use dense::{Points, Rows};
pub use input::Input;
pub use narrow::NarrowRows;
pub use scaling::Scaling;
pub use sparse::SparseRows;
