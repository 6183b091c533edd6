//! What the overlap of two sparse rows must be for them to be near, and what it can be at most.

use super::formula::Finish;
use super::sparse::{SparseSpace, Sum};

/// Room for the rounding of sums over columns, relative to the rows' sizes.
const SLACK: f64 = 1e-9;

/// The sums that do not follow from sizes and overlaps.
macro_rules! unbounded {
    () => {
        Sum::Largest | Sum::Canberra | Sum::BrayCurtis | Sum::Minkowski(_) | Sum::Gower(..)
    };
}

/// Rows within some distance overlap by at least `slope` times their summed sizes, less `offset`.
#[derive(Clone, Copy)]
pub(crate) struct Threshold {
    pub(crate) slope: f64,
    offset: f64,
    partner: Partner,
}

/// The best partner of a row that can share only a part of itself.
#[derive(Clone, Copy)]
enum Partner {
    /// That part, scaled to unit length.
    Unit,
    /// That part alone, whose size is its squared norm or its norm.
    Part { squared: bool },
}

impl Threshold {
    #[inline(always)]
    pub(crate) fn overlap(self, sizes: f64) -> f64 {
        self.slope * sizes - self.offset
    }

    /// Whether a row of this size can be near another by sharing only a part of this norm.
    #[inline(always)]
    pub(crate) fn admits(self, size: f64, norm: f64) -> bool {
        let (overlap, partner) = match self.partner {
            Partner::Unit => (2.0 * norm, 1.0),
            Partner::Part { squared: true } => (2.0 * norm * norm, norm * norm),
            Partner::Part { squared: false } => (2.0 * norm, norm),
        };
        overlap >= self.overlap(size + partner)
    }
}

impl SparseSpace<'_> {
    /// Whether distances follow from sizes and overlaps alone, as the other methods here assume.
    pub(crate) fn has_bounds(&self) -> bool {
        match self.sum {
            Sum::Squares(_) => !self.is_centered(),
            Sum::Magnitudes | Sum::Hamming | Sum::Jaccard | Sum::Dice => true,
            unbounded!() => false,
        }
    }

    #[inline(always)]
    pub(crate) fn threshold(&self, distance: f64) -> Threshold {
        let plain = Partner::Part { squared: false };
        let (slope, key, partner) = match self.sum {
            _ if distance < 0.0 => (1.0, f64::NEG_INFINITY, plain),
            Sum::Squares(Finish::Halve) => (1.0, 2.0 * distance, Partner::Unit),
            Sum::Squares(Finish::Square) => (1.0, distance, Partner::Part { squared: true }),
            Sum::Squares(_) => (1.0, distance * distance, Partner::Part { squared: true }),
            Sum::Hamming => (1.0, distance * self.dims, plain),
            Sum::Jaccard => (2.0 - 2.0 / (2.0 - distance.min(1.0)), 0.0, plain),
            Sum::Dice => (1.0 - distance.min(1.0), 0.0, plain),
            Sum::Magnitudes => (1.0, distance, plain),
            unbounded!() => (0.0, f64::INFINITY, plain),
        };
        Threshold { slope: slope - SLACK, offset: key * (1.0 + SLACK) + 1e-300, partner }
    }

    #[inline(always)]
    pub(crate) fn has_unit_rows(&self) -> bool {
        matches!(self.sum, Sum::Squares(Finish::Halve))
    }

    #[inline(always)]
    pub(crate) fn size_of_point(&self, point: u32) -> f64 {
        // Unit vectors spare a read from memory.
        if self.has_unit_rows() { 1.0 } else { self.points.sizes[point as usize] }
    }

    /// What one stored value adds to its row's size.
    #[inline(always)]
    pub(crate) fn size_of(&self, value: f64) -> f64 {
        match self.sum {
            Sum::Squares(_) => value * value,
            Sum::Magnitudes => value.abs(),
            Sum::Hamming | Sum::Jaccard | Sum::Dice | unbounded!() => 1.0,
        }
    }

    #[inline(always)]
    pub(crate) fn norm_of(&self, size: f64) -> f64 {
        if matches!(self.sum, Sum::Squares(_)) { size.sqrt() } else { size }
    }

    #[inline(always)]
    pub(crate) fn norm_of_one(&self, value: f64) -> f64 {
        if matches!(self.sum, Sum::Squares(_)) { value.abs() } else { self.size_of(value) }
    }

    /// At least the norm that is left of a whole without a part.
    #[inline(always)]
    pub(crate) fn norm_without(&self, whole: f64, part: f64) -> f64 {
        let whole = whole * (1.0 + 1e-12);
        self.norm_of(if matches!(self.sum, Sum::Squares(_)) {
            whole * whole - part * part
        } else {
            whole - part
        })
    }

    /// The most that two parts with these norms overlap.
    #[inline(always)]
    pub(crate) fn most_overlap(&self, a: f64, b: f64) -> f64 {
        let least = if a < b { a } else { b };
        2.0 * if matches!(self.sum, Sum::Squares(_)) { a * b } else { least }
    }

    /// At most the size, and equal for points that are equally far from a row that they do not meet.
    pub(crate) fn size_class(&self, size: f64) -> f64 {
        if matches!(self.sum, Sum::Jaccard | Sum::Dice) { size.min(1.0) } else { size }
    }

    /// A lower bound on the distance of two rows that share no column. It is exact where such
    /// distances tie.
    pub(crate) fn least_apart(&self, row: usize, point: usize) -> f64 {
        let sizes = self.rows.sizes[row] + self.points.sizes[point];
        let key = if self.is_whole { sizes } else { sizes * (1.0 - SLACK) };
        match self.sum {
            Sum::Squares(Finish::Halve) => 1.0,
            Sum::Squares(finish) => finish.apply(key),
            Sum::Hamming => sizes / self.dims,
            Sum::Jaccard | Sum::Dice => sizes.min(1.0),
            Sum::Magnitudes => key,
            unbounded!() => 0.0,
        }
    }
}
