//! Kernels of the metrics that are not norms, and of distances that the caller supplies.

pub(crate) mod arc;
pub(crate) mod fields;
pub(crate) mod gower;
pub(crate) mod mirror;
#[cfg(test)]
mod tests;
