//! What each metric computes. Everything else asks a [`Formula`], never the metric's name.

use super::{Gower, Metric};
use crate::Result;
use crate::error::{ensure, invalid};
use crate::kernel::Norm;
use crate::kernel::metrics::arc::half_angle;
use crate::kernel::metrics::ratios::Exponent;

pub(crate) const EARTH_RADIUS_KM: f64 = 6371.0088;
/// Squared distances between unit vectors up to this are the rounding of their lengths.
pub(crate) const SPHERE_RESOLUTION: f64 = 1e-28;
/// Squared distances this near to 2 are right angles, so that rows with no column in common tie.
const RIGHT_ANGLE_RESOLUTION: f64 = 6e-14;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Formula<'m> {
    /// A rising function of a norm of the differences of transformed rows.
    Geometric(Transform, Norm, Finish),
    Hamming,
    Jaccard,
    Dice,
    Gower(&'m Gower),
    Pairwise(Pairwise),
}

/// A function of two rows' values that offers no bounds.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Pairwise {
    Canberra,
    BrayCurtis,
    Minkowski(Exponent),
    Dtw { window: usize },
}

/// How a row becomes coordinates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transform {
    Identity,
    /// To unit length, after subtracting its mean if `centered`.
    Direction {
        centered: bool,
    },
    /// To its ranks, and then to their centred direction.
    Ranks,
    /// From latitude and longitude to a point on the unit sphere.
    Globe,
}

/// How a *key*, or reduced distance, becomes a distance.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Finish {
    Keep,
    Root,
    /// Keeps a sum of squares, so that only the distances' roots obey the triangle inequality.
    Square,
    /// Half the squared chord is one minus the cosine.
    Halve,
    /// The great circle over a squared chord, in kilometres.
    Arc,
}

impl Finish {
    #[inline(always)]
    pub(crate) fn apply(self, key: f64) -> f64 {
        match self {
            Self::Keep | Self::Square => key,
            Self::Root => key.sqrt(),
            Self::Halve if key <= SPHERE_RESOLUTION => 0.0,
            Self::Halve if (key - 2.0).abs() <= RIGHT_ANGLE_RESOLUTION => 1.0,
            Self::Halve => (0.5 * key).min(2.0),
            Self::Arc => 2.0 * EARTH_RADIUS_KM * half_angle(key),
        }
    }
}

impl Metric {
    pub(crate) fn formula(&self) -> Result<Formula<'_>> {
        use {Finish::*, Formula::Geometric, Transform::*};
        Ok(match self {
            Self::Euclidean | Self::Minkowski(2.0) => Geometric(Identity, Norm::Squared, Root),
            Self::SquaredEuclidean => Geometric(Identity, Norm::Squared, Square),
            Self::Manhattan | Self::Minkowski(1.0) => Geometric(Identity, Norm::Sum, Keep),
            Self::Chebyshev | Self::Minkowski(f64::INFINITY) => {
                Geometric(Identity, Norm::Largest, Keep)
            }
            Self::Cosine => Geometric(Direction { centered: false }, Norm::Squared, Halve),
            Self::Correlation => Geometric(Direction { centered: true }, Norm::Squared, Halve),
            Self::Spearman => Geometric(Ranks, Norm::Squared, Halve),
            Self::HaversineKm => Geometric(Globe, Norm::Squared, Arc),
            Self::Hamming => Formula::Hamming,
            Self::Jaccard => Formula::Jaccard,
            Self::Dice => Formula::Dice,
            &Self::Minkowski(p) => {
                ensure!(p > 0.0, "the Minkowski exponent p must be positive, but is {p}");
                Formula::Pairwise(Pairwise::Minkowski(Exponent(p)))
            }
            Self::Canberra => Formula::Pairwise(Pairwise::Canberra),
            Self::BrayCurtis => Formula::Pairwise(Pairwise::BrayCurtis),
            Self::Dtw { window } => {
                Formula::Pairwise(Pairwise::Dtw { window: window.unwrap_or(usize::MAX) })
            }
            Self::Gower(gower) => Formula::Gower(gower),
            Self::Precomputed | Self::Condensed => {
                return Err(invalid!("metric must not be \"precomputed\": this needs features"));
            }
        })
    }

    /// The time of one distance between dense rows, counted in columns of a Euclidean one.
    pub(crate) fn cost(&self, n_columns: usize) -> usize {
        /// Reading a given distance.
        const LOOKUP: usize = 16;
        self.formula().map_or(LOOKUP, |formula| formula.cost(n_columns))
    }
}

impl Formula<'_> {
    /// Whether each column has units of its own that matter, so that standardising has a meaning.
    pub(super) fn can_standardize(self) -> bool {
        match self {
            Self::Geometric(transform, ..) => transform != Transform::Globe,
            Self::Pairwise(formula) => !matches!(formula, Pairwise::Dtw { .. }),
            Self::Hamming | Self::Jaccard | Self::Dice | Self::Gower(_) => false,
        }
    }

    /// Whether zeros save nothing, so that sparse rows are read as dense ones.
    pub(super) fn reads_whole_rows(self) -> bool {
        matches!(self, Self::Geometric(Transform::Globe, ..) | Self::Pairwise(Pairwise::Dtw { .. }))
    }

    /// Refuses rows so long that their distances could overflow.
    pub(super) fn check_width(self, n_columns: usize) -> Result<()> {
        if let Self::Pairwise(Pairwise::Minkowski(Exponent(p))) = self {
            let least = (n_columns.max(2) as f64).log10() / 50.0;
            ensure!(
                p >= least,
                "in {n_columns} columns the Minkowski exponent p must be at least {least:.4}, or \
                 distances could overflow, but it is {p}"
            );
        }
        Ok(())
    }

    pub(super) fn cost(self, n_columns: usize) -> usize {
        match self {
            Self::Geometric(Transform::Globe, ..) => 40,
            Self::Geometric(..) | Self::Gower(_) => n_columns,
            Self::Hamming | Self::Jaccard | Self::Dice => 1 + n_columns / 32,
            Self::Pairwise(Pairwise::Canberra) => 4 * n_columns,
            Self::Pairwise(Pairwise::BrayCurtis) => 2 * n_columns,
            Self::Pairwise(Pairwise::Minkowski(exponent)) => 30 + exponent.cost() * n_columns,
            Self::Pairwise(Pairwise::Dtw { window }) => {
                let band = n_columns.min(2 * window.min(n_columns) + 1);
                // The cap leaves room to multiply by any number of rows.
                (2 * n_columns).saturating_mul(band).min(1 << 30)
            }
        }
    }
}
