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
mod names;
mod nearly_empty;
mod pairwise;
mod precomputed;
mod products;
mod ranks;
mod row_keys;
mod sparse;
mod sparse_bounds;
mod subset;
mod tabulate;

use std::ops::Range;

pub(crate) use coordinates::{Coordinates, Geometry};
pub(crate) use dataset::{Dataset, measure, space_between};
pub(crate) use directions::unit_rows;
pub use exemplars::Exemplars;
pub(crate) use formula::{
    EARTH_RADIUS_KM, Finish, Formula, Pairwise, SPHERE_RESOLUTION, Transform,
};
pub use gower::{ColumnType, Gower};
pub(crate) use row_keys::RowKeys;
pub(crate) use sparse::SparseSpace;
pub(crate) use sparse_bounds::Threshold;
pub(crate) use subset::Subset;
pub(crate) use tabulate::{condensed, rectangle, square};

use crate::Result;
use crate::run::Run;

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
    /// The summed squared differences.
    SquaredEuclidean,
    /// The `p`-th root of the summed `p`-th powers of the absolute differences, for a positive `p`.
    Minkowski(f64),
    /// The sum of `|a - b| / (|a| + |b|)` over the columns that are not zero in both rows.
    Canberra,
    /// The sum of `|a - b|` over the sum of `|a + b|`. Two zero rows are at 0.
    BrayCurtis,
    /// The number of columns that are zero in just one row, over the number of non-zero values.
    Dice,
    /// One minus Spearman's rank correlation of the rows. A constant row is at 1 from all others.
    Spearman,
    /// Dynamic time warping. Each row is a series, and the distance is the root of the least summed
    /// squared differences along a warping path.
    Dtw {
        /// The most by which matched positions may differ. `None` sets no limit.
        window: Option<usize>,
    },
}

impl Metric {
    pub(crate) fn is_precomputed(&self) -> bool {
        matches!(self, Self::Precomputed | Self::Condensed)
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

    /// The [time of one distance](Metric::cost) if that can be long, and otherwise 1.
    fn cost(&self) -> usize {
        1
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

    fn cost(&self) -> usize {
        self.0.cost()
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
