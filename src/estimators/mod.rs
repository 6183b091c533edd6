//! The algorithms that only the scikit-learn estimators offer, built on k-means and the Laplacian.

pub(crate) mod bisect;
mod inertia;
pub(crate) mod kernel_graph;
mod krylov;
mod lottery;
pub(crate) mod minibatch;
mod moving_centers;
mod rotation;
mod sparse_halves;
pub(crate) mod spectral;

pub(crate) use inertia::label_and_score;
