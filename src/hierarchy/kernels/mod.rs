//! Kernels of agglomerative clustering.

mod min_plus;
mod minima;
mod pairs;
mod scores;
#[cfg(test)]
mod tests;

pub(crate) use min_plus::*;
pub(crate) use minima::*;
pub(crate) use pairs::*;
pub(crate) use scores::*;
