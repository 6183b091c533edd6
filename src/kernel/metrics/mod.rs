//! Kernels of the metrics that are not norms, and of distances that the caller supplies.

pub(crate) mod arc;
pub(crate) mod dtw;
pub(crate) mod fields;
pub(crate) mod gower;
pub(crate) mod mirror;
mod power;
pub(crate) mod ratios;
#[cfg(test)]
mod tests;
