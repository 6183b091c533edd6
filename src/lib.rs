//! Fast, exact clustering.
//!
//! Each method is a function of the rows, a few required arguments and an options struct. It returns
//! a plain record with each row's label, and most results can also label new rows:
//!
//! ```
//! use fast_cluster::{DbscanOptions, Metric, NOISE, dbscan, ndarray::array};
//!
//! let places = array![[48.85, 2.35], [48.80, 2.13], [51.51, -0.13]];
//! let options = DbscanOptions { metric: Some(Metric::HaversineKm), ..Default::default() };
//! let fit = dbscan(&places, 25.0, 2, &options)?;
//! assert_eq!(fit.labels, [0, 0, NOISE]);
//! assert_eq!(fit.sizes(), [2]);
//! assert_eq!(fit.predict(&array![[48.86, 2.29]])?, [0]);
//! # Ok::<(), fast_cluster::Error>(())
//! ```
//!
//! # Methods
//!
//! | to find | use |
//! | --- | --- |
//! | `k` compact clusters | [`kmeans()`], or [`kmedoids()`] for any [`Metric`] |
//! | `k` clusters of numbers mixed with categories | [`kprototypes()`], or [`kmedoids()`] with [`Gower`] |
//! | each row's probability or degree of membership | [`gmm()`], [`fuzzy_cmeans`] |
//! | dense clusters of any shape, and noise | [`hdbscan()`], [`dbscan()`], [`optics()`]; [`k_distances`] and [`scan_eps`] help to choose a radius |
//! | the peaks of the density | [`mean_shift()`] |
//! | communities among embeddings, or in a graph | [`leiden()`], [`spectral()`] |
//! | a hierarchy | [`linkage`] from the bottom up, or [`diana`] from the top down; then [`Dendrogram::cut`] |
//! | rules on two-valued columns | [`monothetic`] |
//! | near-duplicates | [`leaders()`] |
//! | clusters in a stream, or in more rows than memory holds | [`OnlineKMeans`], [`BirchTree`], [`birch()`]; [`distributed`] for fits over blocks of rows |
//! | how good a clustering is | [`silhouette`], [`evaluate`], [`stability`]; [`compare`] for two clusterings |
//! | distances and nearest neighbours | [`distances`], [`distances_between`], [`condensed_distances`], [`knn_graph()`] |
//!
//! # Input
//!
//! Rows are a view of, or a reference to, a two-dimensional [`ndarray`] array of `f32` or `f64`. Most
//! methods take any [`Input`], which may also be [`SparseRows`], 8- or 16-bit numbers, or distances.
//! Bad input is an [`Error`], never a panic.
//!
//! # Saving
//!
//! Every result and stream has `save(path)`, and [`load`] opens the file again. The Python package
//! reads and writes the same files, so a model that was fitted on a data frame can be served from
//! Rust: see [`Saved`].
//!
//! # Threads
//!
//! Calls run on the current rayon pool, and give the same bits at any thread count. A [`Control`]
//! cancels them and follows their progress.
//!
//! # Debug builds
//!
//! The SIMD kernels are very slow unless they are optimised. To optimise your dependencies and still
//! debug your own code, add this to the `Cargo.toml` at the root of your workspace:
//!
//! ```toml
//! [profile.dev.package."*"]
//! opt-level = 3
//! debug-assertions = false
//! overflow-checks = false
//! ```

mod affinity;
mod birch;
mod bits;
mod data;
mod dbscan;
pub mod distributed;
mod divisive;
mod error;
#[cfg(feature = "python")]
mod estimators;
mod float;
mod fuzzy;
mod gmm;
mod graph;
mod hdbscan;
mod hierarchy;
mod kernel;
mod kmeans;
mod kmedoids;
mod knn_graph;
mod kprototypes;
mod labels;
mod leaders;
mod leiden;
mod mean_shift;
pub mod memory;
mod metric;
mod neighbors;
mod optics;
#[cfg(feature = "python")]
mod python;
mod quantize;
mod rng;
mod run;
mod scores;
mod soft;
mod spectral;
mod storage;

pub use affinity::{GraphModel, GraphOptions};
pub use birch::{Birch, BirchOptions, BirchState, BirchTree, BirchTreeOptions, Criterion, birch};
pub use data::{Input, NarrowRows, Points, Rows, Scaling, SparseRows};
pub use dbscan::{Dbscan, DbscanModel, DbscanOptions, dbscan};
pub use divisive::{
    Association, Branch, Diana, DianaOptions, Monothetic, MonotheticModel, MonotheticOptions,
    Question, diana, monothetic,
};
pub use error::{Error, Invalid, Result};
pub use float::Float;
pub use fuzzy::{Fuzzy, FuzzyModel, FuzzyOptions, fuzzy_cmeans};
pub use gmm::{
    Covariance, Gmm, GmmInit, GmmModel, GmmOptions, GmmParameters, GmmPosterior, GmmPrior, Ridge,
    WeightPrior, gmm,
};
pub use graph::{Cut, Dendrogram, Merge};
pub use hdbscan::{
    EpsOptions, EpsSummary, Hdbscan, HdbscanModel, HdbscanOptions, Selection, hdbscan, k_distances,
    scan_eps,
};
pub use hierarchy::{Connectivity, LeafOrderOptions, LinkageMethod, LinkageOptions, linkage};
pub use kernel::instruction_set;
pub use kmeans::{
    Init, KMeans, KMeansModel, KMeansOptions, OnlineKMeans, OnlineKMeansOptions, OnlineKMeansState,
    kmeans,
};
pub use kmedoids::{KMedoids, KMedoidsInit, KMedoidsModel, KMedoidsOptions, kmedoids};
pub use knn_graph::{Graph, KnnGraphOptions, knn_graph};
pub use kprototypes::{KPrototypes, KPrototypesModel, KPrototypesOptions, kprototypes};
pub use labels::NOISE;
pub use leaders::{LeaderOrder, Leaders, LeadersOptions, leaders};
pub use leiden::{Leiden, LeidenOptions, leiden};
pub use mean_shift::{MeanShift, MeanShiftModel, MeanShiftOptions, Seeds, mean_shift};
pub use metric::{ColumnType, Exemplars, Gower, Metric};
pub use ndarray;
pub use neighbors::PredictCache;
pub use optics::{Optics, OpticsOptions, optics};
pub use run::{Control, Progress};
pub use scores::{
    Comparison, Contingency, DistanceOptions, EvaluateOptions, Evaluation, Overlap,
    SilhouetteOptions, Stability, StabilityOptions, compare, condensed_distances, distances,
    distances_between, evaluate, silhouette, silhouette_samples, stability,
};
pub use spectral::{Spectral, SpectralOptions, spectral};
pub use storage::{Cell, Choice, Saved, Schema, load};
