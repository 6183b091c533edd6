//! Distance matrices, and the silhouette of a clustering.

mod centroids;
mod distances;
mod groups;
mod pair_sums;
mod products;
mod silhouette;

pub(crate) use distances::rectangle;
pub use distances::{DistanceOptions, condensed_distances, distances, distances_between};
pub use silhouette::{SilhouetteOptions, silhouette, silhouette_samples};
