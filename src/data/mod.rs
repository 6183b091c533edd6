//! The input, and what is known of it.

pub(crate) mod column_stats;
