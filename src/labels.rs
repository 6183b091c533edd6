//! Flat clusterings' labels.

/// The label of a row that belongs to no cluster.
pub const NOISE: i32 = -1;
