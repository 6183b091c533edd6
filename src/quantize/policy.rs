//! The one policy that picks a precision: the coarsest, unless measuring its false candidates
//! exactly costs more than a finer one adds to every pair.
//!
//! Costs are counted in steps of the tile: one word of one pair.

use std::ops::RangeInclusive;

#[cfg(target_arch = "x86_64")]
use fearless_simd::Level;

use super::Precision;
use crate::Result;
use crate::kernel::level;

/// Fewer columns gain little from 16 bits, and have neighbours too close for them. With more,
/// rounding could lengthen a vector past what an `i32` holds.
pub(crate) const SHORT_DIMS: RangeInclusive<usize> = 5..=1 << 14;
/// Fewer columns gain little from 7 bits, and with more they are too coarse to rule anything out.
#[cfg(target_arch = "x86_64")]
const NARROW_DIMS: RangeInclusive<usize> = 12..=2048;
/// With fewer points for each one that is wanted, 7 bits save less than their candidates cost.
const NARROW_FROM: usize = 400;

/// What a filter has done, in a trial or so far.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Tally {
    /// The pairs that went through the tile.
    pub(crate) pairs: usize,
    /// Those that were then measured exactly, only to be ruled out.
    pub(crate) false_candidates: usize,
}

impl Tally {
    /// What false candidates add to the mean cost of a pair.
    pub(crate) fn waste(self, dims: usize) -> f64 {
        self.false_candidates as f64 * (20 * dims + 800) as f64 / self.pairs.max(1) as f64
    }
}

impl Precision {
    /// Those that this processor has for rows of `dims` values, from the coarsest to float32.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    pub(crate) fn ladder(dims: usize) -> &'static [Self] {
        let ladder: &[Self] = match level() {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) if dims * 127 * 127 < i32::MAX as usize => {
                &[Self::Int8, Self::Float32]
            }
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) if NARROW_DIMS.contains(&dims) => {
                &[Self::Int7, Self::Int16, Self::Float32]
            }
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) if SHORT_DIMS.contains(&dims) => &[Self::Int16, Self::Float32],
            _ => &[Self::Float32],
        };
        #[cfg(test)]
        if let Some(at) = ladder.iter().position(|&step| Some(step) == FORCED.get()) {
            return &ladder[at..=at];
        }
        ladder
    }

    /// Where to start, for a search that passes over this many points for each one that it wants.
    pub(crate) fn coarsest(dims: usize, points_per_answer: usize) -> Self {
        let first = Self::ladder(dims)[0];
        let is_wasteful = first == Self::Int7 && points_per_answer < NARROW_FROM;
        first.finer(dims).filter(|_| is_wasteful).unwrap_or(first)
    }

    /// The coarsest whose error is at most about 1%, however long the rows are.
    pub(crate) fn fastest_fine(dims: usize) -> Self {
        Self::coarsest(dims, 0)
    }

    /// The next step of the ladder.
    pub(crate) fn finer(self, dims: usize) -> Option<Self> {
        Self::ladder(dims).iter().copied().skip_while(|&step| step != self).nth(1)
    }

    /// Whether the next finer precision, or float64 after float32, could have been cheaper. This
    /// is for a filter that is judged as it runs.
    pub(crate) fn is_too_coarse(self, dims: usize, tally: Tally) -> bool {
        let finer = self.finer(dims).map_or(4 * dims, |finer| finer.words(dims));
        self.words(dims) as f64 + tally.waste(dims) > finer as f64
    }

    /// Runs a trial at this precision, and at finer ones while they could be cheaper. Returns what
    /// the cheapest trial made.
    pub(crate) fn choose<T>(
        self,
        dims: usize,
        mut trial: impl FnMut(Self) -> Result<(T, Tally)>,
    ) -> Result<T> {
        let cost = |precision: Self, tally: Tally| precision.words(dims) as f64 + tally.waste(dims);
        let ((mut best, mut tally), mut chosen) = (trial(self)?, self);
        for finer in std::iter::successors(self.finer(dims), |step| step.finer(dims)) {
            if !chosen.is_too_coarse(dims, tally)
                || cost(finer, Tally::default()) >= cost(chosen, tally)
            {
                break;
            }
            let found = trial(finer)?;
            if cost(finer, found.1) < cost(chosen, tally) {
                ((best, tally), chosen) = (found, finer);
            }
        }
        Ok(best)
    }
}

#[cfg(test)]
thread_local! {
    static FORCED: std::cell::Cell<Option<Precision>> = const { std::cell::Cell::new(None) };
}

/// Runs a test once for each precision of the ladder, which the policy then always picks.
#[cfg(test)]
pub(crate) fn at_every_precision(dims: usize, mut test: impl FnMut()) {
    for &precision in Precision::ladder(dims) {
        FORCED.set(Some(precision));
        test();
    }
    FORCED.set(None);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finer_precision_is_chosen_only_if_it_removes_the_false_candidates() {
        let (coarsest, finest) = (Precision::ladder(64)[0], Precision::Float32);
        let choose = |false_at: &dyn Fn(Precision) -> usize| {
            let trial = |step| Ok((step, Tally { pairs: 1000, false_candidates: false_at(step) }));
            coarsest.choose(64, trial).unwrap()
        };
        assert_eq!(choose(&|_| 0), coarsest);
        assert_eq!(choose(&|_| 500), coarsest);
        assert_eq!(choose(&|step| if step == finest { 0 } else { 500 }), finest);
        at_every_precision(64, || assert_eq!(Precision::ladder(64).len(), 1));
    }
}
