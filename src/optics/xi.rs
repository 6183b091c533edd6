//! Clusters as valleys of the reachability plot: the xi method of Ankerst, Breunig, Kriegel and
//! Sander (1999), with the predecessor correction of Schubert and Gertz (2018).
//!
//! A cluster runs from an area that falls steeply, by the share xi or more in a step, to one that
//! rises steeply. Where the paper's definitions and its algorithm differ, this does as ELKI and
//! scikit-learn do. Time is O(n), times the depth to which valleys nest.

use std::ops::RangeInclusive;

use crate::Result;
use crate::data::weights::Quorum;
use crate::run::Run;

/// A bar of the reachability plot.
#[derive(Clone, Copy)]
pub(super) struct Bar {
    pub(super) height: f64,
    pub(super) weight: f64,
    /// The bar of its predecessor, or one beyond all.
    pub(super) predecessor: usize,
}

pub(super) struct Valleys<'a> {
    pub(super) bars: &'a [Bar],
    pub(super) xi: f64,
    /// The most weight that may lie between two steep bars of one area.
    pub(super) min_pts: f64,
    pub(super) min_size: f64,
    pub(super) corrects_predecessors: bool,
}

/// A steeply falling area that may yet open a cluster.
struct Descent {
    bars: RangeInclusive<usize>,
    /// The highest bar since its end.
    highest_since: f64,
}

impl Valleys<'_> {
    /// The plot ends in an infinite bar, which closes the last valleys.
    fn height(&self, at: usize) -> f64 {
        self.bars.get(at).map_or(f64::INFINITY, |bar| bar.height)
    }

    /// A bar over the next. Between two zero or two infinite bars it is NaN: neither up nor down.
    fn ratio(&self, at: usize) -> f64 {
        self.height(at) / self.height(at + 1)
    }

    /// The last steep bar of the area that starts here, before the plot turns or stays flat.
    fn area_end(
        &self,
        start: usize,
        is_steep: impl Fn(f64) -> bool,
        turns: impl Fn(f64) -> bool,
    ) -> usize {
        let (mut end, mut flat) = (start, 0.0);
        for at in start..self.bars.len() {
            if is_steep(self.ratio(at)) {
                (end, flat) = (at, 0.0);
                continue;
            }
            flat += self.bars[at].weight;
            if turns(self.ratio(at)) || flat > self.min_pts {
                break;
            }
        }
        end
    }

    /// Each cluster's first and last bar, by their ends, and the inner before the outer.
    pub(super) fn find(&self, run: &Run) -> Result<Vec<[usize; 2]>> {
        let kept = 1.0 - self.xi;
        let (falls, rises) = (|ratio| ratio >= 1.0 / kept, |ratio| ratio <= kept);
        let mut weight_before = vec![0.0];
        weight_before.extend(self.bars.iter().scan(0.0, |total, bar| {
            *total += bar.weight;
            Some(*total)
        }));
        let (mut descents, mut clusters) = (Vec::<Descent>::new(), Vec::new());
        let (mut at, mut highest, mut work) = (0, 0.0_f64, 0);
        while at < self.bars.len() {
            highest = highest.max(self.height(at));
            let ratio = self.ratio(at);
            if !falls(ratio) && !rises(ratio) {
                at += 1;
                continue;
            }
            descents.retain_mut(|descent| {
                descent.highest_since = descent.highest_since.max(highest);
                highest < f64::INFINITY && highest <= kept * self.height(*descent.bars.start())
            });
            let end = if falls(ratio) {
                let end = self.area_end(at, falls, |ratio| ratio < 1.0);
                descents.push(Descent { bars: at..=end, highest_since: 0.0 });
                end
            } else {
                let end = self.area_end(at, rises, |ratio| ratio > 1.0);
                let is_large = |&[first, last]: &[usize; 2]| {
                    Quorum::is_reached(
                        self.min_size,
                        weight_before[last + 1] - weight_before[first],
                    )
                };
                let valleys = descents.iter().rev().filter_map(|down| self.between(down, at..=end));
                clusters.extend(valleys.filter(is_large));
                end
            };
            (at, highest, work) = (end + 1, 0.0, work + descents.len() + 1);
            if work >= 1 << 16 {
                work = 0;
                run.check()?;
            }
        }
        Ok(clusters)
    }

    /// The valley between two areas, with its higher side cut down to the lower.
    fn between(&self, descent: &Descent, ascent: RangeInclusive<usize>) -> Option<[usize; 2]> {
        let (mut first, mut last, kept) = (*descent.bars.start(), *ascent.end(), 1.0 - self.xi);
        let (left, right) = (self.height(first), self.height(last + 1));
        if right * kept < descent.highest_since {
            return None;
        }
        if left * kept >= right {
            while first < *descent.bars.end() && self.height(first + 1) > right {
                first += 1;
            }
        } else if right * kept >= left {
            while last > *ascent.start() && self.height(last - 1) > left {
                last -= 1;
            }
        }
        // A last row that was reached from outside the valley only happens to follow it.
        let belongs = |&last: &usize| {
            !self.corrects_predecessors
                || self.height(first) > self.height(last)
                || (first..last).contains(&self.bars[last].predecessor)
        };
        (*ascent.start()..=last).rev().find(belongs).map(|last| [first, last])
    }
}

/// The clusters that hold no other, in order.
pub(super) fn innermost(clusters: &[[usize; 2]]) -> impl Iterator<Item = [usize; 2]> {
    let mut free_from = 0;
    clusters.iter().copied().filter(move |&[first, last]| {
        let is_free = first >= free_from;
        free_from = if is_free { last + 1 } else { free_from };
        is_free
    })
}
