//! The seven methods, and their update formulas (Lance and Williams, 1967).

use super::Join;
use crate::error::{ensure, invalid};
use crate::kernel::{dispatch, larger};
use crate::metric::Space;
use crate::{Error, Result};

/// How far apart two clusters are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum LinkageMethod {
    /// The distance between their nearest rows.
    Single,
    /// The distance between their farthest rows.
    Complete,
    /// The mean distance between their rows (UPGMA).
    Average,
    /// The plain mean of the distances to the two halves of a cluster, whatever their sizes (WPGMA).
    Weighted,
    /// The Euclidean distance between their means (UPGMC). Heights may fall.
    Centroid,
    /// The Euclidean distance between their centres, each midway between those of its two halves
    /// (WPGMC). Heights may fall.
    Median,
    /// The root of twice what merging them adds to the summed squared deviations.
    #[default]
    Ward,
}

/// Evaluates `$body` with the method as a constant, so that its loops hold one formula.
macro_rules! with_method {
    ($given:expr, $method:ident => $body:expr) => {
        with_method!($given, $method, $body; Single Complete Average Weighted Centroid Median Ward)
    };
    ($given:expr, $method:ident, $body:expr; $($name:ident)*) => {
        match $given {$(
            LinkageMethod::$name => {
                let $method = LinkageMethod::$name;
                $body
            }
        )*}
    };
}

impl LinkageMethod {
    /// Every method.
    pub const ALL: [Self; 7] = [
        Self::Single,
        Self::Complete,
        Self::Average,
        Self::Weighted,
        Self::Centroid,
        Self::Median,
        Self::Ward,
    ];

    /// The name that parses to this method.
    pub fn name(self) -> &'static str {
        match self {
            Self::Single => "single",
            Self::Complete => "complete",
            Self::Average => "average",
            Self::Weighted => "weighted",
            Self::Centroid => "centroid",
            Self::Median => "median",
            Self::Ward => "ward",
        }
    }

    /// Whether it is defined on squared Euclidean distances.
    pub(super) fn is_euclidean(self) -> bool {
        matches!(self, Self::Centroid | Self::Median | Self::Ward)
    }

    /// Whether merging two mutual nearest neighbours never brings them closer to a third cluster.
    pub(super) fn is_reducible(self) -> bool {
        !matches!(self, Self::Centroid | Self::Median)
    }

    /// Whether both halves of a cluster count the same, whatever their sizes.
    pub(super) fn ignores_sizes(self) -> bool {
        matches!(self, Self::Weighted | Self::Median)
    }

    /// Whether repeating a row changes the distances between clusters.
    pub(super) fn uses_sizes(self) -> bool {
        matches!(self, Self::Average | Self::Centroid | Self::Ward)
    }

    /// Refuses distances that are too small to square, if the method does that.
    pub(super) fn check_scale(self, space: &dyn Space) -> Result<()> {
        let mut distances = (0..space.n_rows()).map(|point| space.distance(0, point));
        if !self.is_euclidean() || distances.clone().any(|distance| distance >= 1e-100) {
            return Ok(());
        }
        let tiny = distances.find(|&distance| distance > 0.0).unwrap_or(0.0);
        ensure!(
            tiny == 0.0,
            "the distances from row 0 are as small as {tiny:e}, but method {:?} squares them, and \
             squares of values below 1e-100 lose their precision: rescale the data",
            self.name()
        );
        Ok(())
    }

    /// Turns the distances from cluster `a` to clusters of the given `sizes` into those from the
    /// union of `a` and `b`. They are all squared if the method [`is_euclidean`](Self::is_euclidean).
    pub(super) fn update(
        self,
        (from_a, size_a): (&mut [f64], f64),
        (from_b, size_b): (&[f64], f64),
        between: f64,
        sizes: &[f64],
    ) {
        dispatch!(_ => with_method!(self, method => for ((x, &y), &size) in from_a.iter_mut().zip(from_b).zip(sizes) {
            *x = method.to_union([*x, y], [size_a, size_b], between, size);
        }))
    }

    /// [`Self::update`] for one cluster of some `size`, which is at `x` from `a` and `y` from `b`.
    #[inline(always)]
    pub(super) fn to_union(
        self,
        [x, y]: [f64; 2],
        sizes: [f64; 2],
        between: f64,
        size: f64,
    ) -> f64 {
        let [a, b] = if self.ignores_sizes() { [1.0; 2] } else { sizes };
        match self {
            Self::Single => {
                if y < x {
                    y
                } else {
                    x
                }
            }
            Self::Complete => larger(y, x),
            Self::Average | Self::Weighted => (a * x + b * y) / (a + b),
            Self::Centroid | Self::Median => (a * x + b * y - a * b * between / (a + b)) / (a + b),
            Self::Ward => ((a + size) * x + (b + size) * y - size * between) / (a + b + size),
        }
    }

    /// Turns joins at the distances of [`Self::update`] into joins at heights.
    pub(super) fn in_heights(self, mut joins: Vec<Join>) -> Vec<Join> {
        if self.is_euclidean() {
            joins.iter_mut().for_each(|join| join.2 = join.2.sqrt());
        }
        joins
    }
}

impl std::str::FromStr for LinkageMethod {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|method| method.name() == name).ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            invalid!("method must be one of {names}, but is {name:?}")
        })
    }
}
