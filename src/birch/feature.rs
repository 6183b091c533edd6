//! Clustering features in the form of BETULA (Lang and Schubert, 2020): a weight, a mean and the
//! summed squared deviation from it. Unlike raw sums, these do not cancel far from the origin.

use crate::error::invalid;
use crate::{Error, Result};

/// Which size of a subcluster the threshold bounds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Criterion {
    /// The root mean square distance between distinct members. Weights must be 0 or at least 1.
    #[default]
    Diameter,
    /// The root mean square distance from the members to their centre.
    Radius,
}

impl Criterion {
    /// The name that parses to this criterion.
    pub fn name(self) -> &'static str {
        match self {
            Self::Diameter => "diameter",
            Self::Radius => "radius",
        }
    }

    #[inline(always)]
    pub(super) fn squared_size(self, Mass { weight, deviation }: Mass) -> f64 {
        match self {
            Self::Radius => deviation / weight,
            Self::Diameter if weight > 1.0 => 2.0 * deviation / (weight - 1.0),
            Self::Diameter => 0.0,
        }
    }
}

impl std::str::FromStr for Criterion {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        [Self::Diameter, Self::Radius]
            .into_iter()
            .find(|criterion| criterion.name() == name)
            .ok_or_else(|| {
                invalid!("criterion must be \"diameter\" or \"radius\", but is {name:?}")
            })
    }
}

/// The threshold as a test on features.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limit {
    criterion: Criterion,
    /// The largest square whose root is within the threshold, so that reported sizes are too.
    squared: f64,
}

impl Limit {
    pub(super) fn new(criterion: Criterion, threshold: f64) -> Self {
        let mut squared = (threshold * threshold).next_up().next_up();
        while squared.sqrt() > threshold {
            squared = squared.next_down();
        }
        Self { criterion, squared }
    }

    #[inline(always)]
    pub(super) fn admits(self, mass: Mass) -> bool {
        self.criterion.squared_size(mass) <= self.squared
    }
}

/// A feature without its mean, which is stored where it can be searched.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Mass {
    pub(super) weight: f64,
    /// The weighted sum of squared distances to the mean.
    pub(super) deviation: f64,
}

impl Mass {
    #[inline(always)]
    pub(super) fn of_row(weight: f64) -> Self {
        Self { weight, deviation: 0.0 }
    }

    /// The union with a feature whose mean is `squared_gap` away, and the share of the way to
    /// that mean at which the union's lies.
    #[inline(always)]
    pub(super) fn join(self, other: Self, squared_gap: f64) -> (Self, f64) {
        let weight = self.weight + other.weight;
        let rate = other.weight / weight;
        let deviation = self.deviation + other.deviation + squared_gap * self.weight * rate;
        (Self { weight, deviation }, rate)
    }
}

/// A flat list of features.
#[derive(Debug, Clone)]
pub(super) struct Features {
    pub(super) dims: usize,
    /// Row-major.
    pub(super) means: Vec<f64>,
    pub(super) masses: Vec<Mass>,
}

impl Features {
    pub(super) fn new(dims: usize) -> Self {
        Self { dims, means: Vec::new(), masses: Vec::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.masses.len()
    }

    #[inline(always)]
    pub(super) fn mean(&self, index: usize) -> &[f64] {
        &self.means[index * self.dims..][..self.dims]
    }
}
