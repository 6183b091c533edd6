//! What the methods take: each kind of input, and what is known of it.

pub(crate) mod column_stats;
mod input;
mod narrow;
mod sparse;

pub use input::Input;
pub use narrow::NarrowRows;
pub use sparse::SparseRows;
