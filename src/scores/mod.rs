//! Distance matrices, and the scores that judge a clustering.

mod centroids;
mod compare;
mod dbcv;
mod dispersion;
mod distances;
mod evaluate;
mod groups;
mod information;
mod matching;
mod pair_sums;
mod silhouette;
pub(crate) mod stability;

pub use compare::{Comparison, Contingency, Overlap, compare};
pub use distances::{DistanceOptions, condensed_distances, distances, distances_between};
pub use evaluate::{EvaluateOptions, Evaluation, evaluate};
pub use silhouette::{SilhouetteOptions, silhouette, silhouette_samples};
pub use stability::{Stability, StabilityOptions, stability};
