//! The public API against naive oracles.

mod birch;
mod cancellation;
mod dbscan;
mod distributed;
mod divisive;
mod fuzzy;
mod gmm;
mod hdbscan;
mod hierarchy;
mod kmeans;
mod kmedoids;
mod scores;
mod storage;
mod support;
