//! Kernels of agglomerative clustering.

mod minima;
mod pairs;
mod scores;
#[cfg(test)]
mod tests;

pub(crate) use minima::*;
pub(crate) use pairs::*;
pub(crate) use scores::*;
