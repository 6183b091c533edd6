//! Distance matrices, and the silhouette of a clustering.

mod centroids;
mod distances;
mod groups;
mod pair_sums;
mod silhouette;

pub use distances::{DistanceOptions, condensed_distances, distances, distances_between};
pub use silhouette::{SilhouetteOptions, silhouette, silhouette_samples};
