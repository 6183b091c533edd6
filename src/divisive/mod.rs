//! Hierarchies built from the top: DIANA, which splits by distances, and monothetic splitting,
//! which asks about one column at a time.

mod association;
mod bit_columns;
mod bit_rows;
mod diana;
mod lookahead;
mod monothetic;
mod questions;
mod splinter;
mod splinter_kernels;

pub use association::Association;
pub use diana::{Diana, DianaOptions, diana};
pub use monothetic::{
    Branch, Monothetic, MonotheticModel, MonotheticOptions, Question, monothetic,
};
