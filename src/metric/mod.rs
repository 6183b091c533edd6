//! Each metric once, behind one interface.
//!
//! A [`Dataset`] checks rows under a [`Metric`]. Algorithms see it as a [`Space`], and keep what
//! `predict` needs as [`Exemplars`].

mod coordinates;
mod dataset;
mod directions;
mod exemplars;
mod formula;
mod gower;
mod matrix_checks;
mod mismatch;
mod nearly_empty;
mod precomputed;
mod products;
mod sparse;
mod sparse_bounds;
mod subset;
mod tabulate;

use std::ops::Range;

pub(crate) use coordinates::{Coordinates, Geometry};
pub(crate) use dataset::{Dataset, measure, space_between};
pub(crate) use directions::unit_rows;
pub use exemplars::Exemplars;
pub(crate) use formula::{EARTH_RADIUS_KM, Finish, Formula, SPHERE_RESOLUTION, Transform};
pub use gower::{ColumnType, Gower};
pub(crate) use nearly_empty::FullRows;
pub(crate) use precomputed::Matrix;
pub(crate) use sparse::SparseSpace;
pub(crate) use sparse_bounds::Threshold;
pub(crate) use subset::Subset;
pub(crate) use tabulate::{condensed, rectangle, square};

use crate::error::invalid;
use crate::run::Run;
use crate::{Error, Result};

/// How far apart two rows are.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Metric {
    /// The root of the summed squared differences.
    Euclidean,
    /// The summed absolute differences.
    Manhattan,
    /// The largest absolute difference.
    Chebyshev,
    /// One minus the cosine of the angle between the rows. A zero row is at 1 from all others.
    Cosine,
    /// One minus Pearson's correlation of the rows. A constant row is at 1 from all others.
    Correlation,
    /// The share of the columns whose values differ.
    Hamming,
    /// Among the columns that are not zero in both rows, the share that are zero in one.
    Jaccard,
    /// A mean over columns of mixed types, which alone allows missing values (NaN).
    Gower(Gower),
    /// Great-circle kilometres between rows of latitude and longitude in degrees.
    HaversineKm,
    /// Reads a dense matrix as an [`Input::Square`](crate::Input::Square), and a sparse one, or one
    /// that holds infinity, as an [`Input::Graph`](crate::Input::Graph).
    Precomputed,
    /// Reads one column as an [`Input::Condensed`](crate::Input::Condensed).
    Condensed,
}

impl Metric {
    const NAMED: [Self; 10] = [
        Self::Euclidean,
        Self::Manhattan,
        Self::Chebyshev,
        Self::Cosine,
        Self::Correlation,
        Self::Hamming,
        Self::Jaccard,
        Self::HaversineKm,
        Self::Gower(Gower { types: None, weights: None, ranges: None }),
        Self::Precomputed,
    ];

    /// The name that parses to this metric.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Euclidean => "euclidean",
            Self::Manhattan => "manhattan",
            Self::Chebyshev => "chebyshev",
            Self::Cosine => "cosine",
            Self::Correlation => "correlation",
            Self::Hamming => "hamming",
            Self::Jaccard => "jaccard",
            Self::Gower(_) => "gower",
            Self::HaversineKm => "haversine_km",
            Self::Precomputed | Self::Condensed => "precomputed",
        }
    }

    pub(crate) fn is_precomputed(&self) -> bool {
        matches!(self, Self::Precomputed | Self::Condensed)
    }
}

impl std::str::FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        if name == "haversine" {
            return Err(invalid!(
                "metric \"haversine\" leaves the units open (other libraries use radians): use \
                 \"haversine_km\", with latitude and longitude in degrees and distances in km"
            ));
        }
        Self::NAMED.into_iter().find(|metric| metric.name() == name).ok_or_else(|| {
            let names = Self::NAMED.map(|metric| metric.name()).join(", ");
            invalid!("metric must be one of {names}, but is {name:?}")
        })
    }
}

/// Distances from *rows* to *points*. In a fit both are the training rows; in `predict` the rows
/// are new and the points are the exemplars.
pub(crate) trait Space: Sync {
    fn n_rows(&self) -> usize;

    fn n_points(&self) -> usize;

    /// The scalar float64 function that defines the metric.
    fn distance(&self, row: usize, point: usize) -> f64;

    /// Lays out some points, in the given order, for computing many distances to them.
    fn pack<'s>(&'s self, points: &[u32], run: &Run) -> Result<Box<dyn Packed + 's>>;

    /// Like [`Self::pack`], but right only to about twelve digits where that is faster.
    fn pack_for_sums<'s>(&'s self, points: &[u32], run: &Run) -> Result<Box<dyn Packed + 's>> {
        self.pack(points, run)
    }

    /// Coordinates for trees and filters, if the metric has them.
    fn geometry(&self) -> Option<&Geometry<'_>> {
        None
    }

    /// If some rows have no direction, coordinates that put those far from all, and not at 1.
    fn with_zero_rows(&self) -> Option<&Geometry<'_>> {
        None
    }

    /// The stored values, for an inverted index, if the rows are sparse.
    fn sparse(&self) -> Option<&SparseSpace<'_>> {
        None
    }
}

/// A space that always packs [for sums](Space::pack_for_sums), which need no equal bits.
pub(crate) struct ForSums<'s>(pub(crate) &'s dyn Space);

impl Space for ForSums<'_> {
    fn n_rows(&self) -> usize {
        self.0.n_rows()
    }

    fn n_points(&self) -> usize {
        self.0.n_points()
    }

    fn distance(&self, row: usize, point: usize) -> f64 {
        self.0.distance(row, point)
    }

    fn pack<'s>(&'s self, points: &[u32], run: &Run) -> Result<Box<dyn Packed + 's>> {
        self.0.pack_for_sums(points, run)
    }
}

/// Points prepared by [`Space::pack`].
pub(crate) trait Packed: Send + Sync {
    /// Fills `out`, row-major and without gaps, with the distances from `rows` to a range of the
    /// packed points. They equal [`Space::distance`] bit for bit.
    fn fill(&self, rows: &[u32], points: Range<usize>, out: &mut [f64]);
}

/// The indices `0..len`.
pub(crate) fn all(len: usize) -> Vec<u32> {
    (0..len as u32).collect()
}
