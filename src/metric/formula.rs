//! What each metric computes. Everything else asks a [`Formula`], never the metric's name.

use super::{Gower, Metric};
use crate::Result;
use crate::error::invalid;
use crate::kernel::Norm;
use crate::kernel::metrics::arc::half_angle;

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
    Gower(&'m Gower),
}

/// How a row becomes coordinates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Transform {
    Identity,
    /// To unit length, after subtracting its mean if `centered`.
    Direction {
        centered: bool,
    },
    /// From latitude and longitude to a point on the unit sphere.
    Globe,
}

/// How a *key*, or reduced distance, becomes a distance.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Finish {
    Keep,
    Root,
    /// Half the squared chord is one minus the cosine.
    Halve,
    /// The great circle over a squared chord, in kilometres.
    Arc,
}

impl Finish {
    #[inline(always)]
    pub(crate) fn apply(self, key: f64) -> f64 {
        match self {
            Self::Keep => key,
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
            Self::Euclidean => Geometric(Identity, Norm::Squared, Root),
            Self::Manhattan => Geometric(Identity, Norm::Sum, Keep),
            Self::Chebyshev => Geometric(Identity, Norm::Largest, Keep),
            Self::Cosine => Geometric(Direction { centered: false }, Norm::Squared, Halve),
            Self::Correlation => Geometric(Direction { centered: true }, Norm::Squared, Halve),
            Self::HaversineKm => Geometric(Globe, Norm::Squared, Arc),
            Self::Hamming => Formula::Hamming,
            Self::Jaccard => Formula::Jaccard,
            Self::Gower(gower) => Formula::Gower(gower),
            Self::Precomputed | Self::Condensed => {
                return Err(invalid!("metric must not be \"precomputed\": this needs features"));
            }
        })
    }
}

impl Formula<'_> {
    /// Whether the columns' units matter, so that standardising has a meaning.
    pub(super) fn can_standardize(self) -> bool {
        match self {
            Self::Geometric(Transform::Identity | Transform::Direction { .. }, ..) => true,
            Self::Geometric(Transform::Globe, ..) | Self::Hamming | Self::Jaccard => false,
            Self::Gower(_) => false,
        }
    }

    /// The time of one distance between dense rows, counted in columns of a Euclidean one.
    pub(super) fn cost(self, n_columns: usize) -> usize {
        match self {
            Self::Geometric(Transform::Identity | Transform::Direction { .. }, ..) => n_columns,
            Self::Geometric(Transform::Globe, ..) => 40,
            Self::Hamming | Self::Jaccard => 1 + n_columns / 32,
            Self::Gower(_) => n_columns,
        }
    }
}
