//! Finding near rows. An [`Index`] answers every query, by the strategy that [`plan`] picks: a k-d
//! tree where boxes prune, and a tiled scan where they do not.

mod approximate;
mod cache;
mod cores;
mod distinct;
mod index;
mod inverted;
mod kd_build;
mod kd_tree;
mod knn;
mod nearest;
mod pivots;
pub(crate) mod plan;
mod projection;
mod radius;
mod scan;
mod scan_search;
mod selection;
#[cfg(test)]
mod tests;
mod top_k;
mod tree_search;
mod whole_rows;

pub(crate) use approximate::approximate_lists;
pub use cache::PredictCache;
pub(crate) use cache::search_model;
pub(crate) use cores::core_distances;
pub(crate) use distinct::Distinct;
pub(crate) use index::Index;
pub(crate) use kd_tree::{KdTree, Packet};
pub(crate) use knn::{Lists, admit_zero_cores, knn_lists, kth_distances};
pub(crate) use nearest::{Components, Cores, Neighbor, Pass, Query, Ties};
pub(crate) use plan::Workload;
pub(crate) use radius::Visitor;
pub(crate) use scan::{Hit, STRIP, strip_for_threads};
pub(crate) use selection::kth_keys;
