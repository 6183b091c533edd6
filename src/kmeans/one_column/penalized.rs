//! The runs of sorted values that minimise their squared deviations plus a penalty for each run.
//!
//! `best[end]`, the optimum of the first `end` values, is the least of `best[start]` plus the cost
//! of `start..end`. The best start never falls as the end rises, so halving finds the starts of a
//! block of ends together, in O(log n) time each. Ties go to the earliest start.
//!
//! All runs of a block span one pivot, and their costs are sums of positive terms measured from
//! it. Prefix sums would cancel when the values have a large offset or far outliers.

use fearless_simd::prelude::*;

use crate::Result;
use crate::kernel::dispatch;
use crate::kernel::tile::load;
use crate::run::Run;

/// A run that grows away from its first value, in either direction.
pub(super) struct Moments {
    pub(super) weight: f64,
    /// From the first value to the mean.
    pub(super) offset: f64,
    /// The weighted squared deviations from the mean.
    pub(super) cost: f64,
    inverse_weight: f64,
    last: f64,
    /// From the mean to the last value.
    reach: f64,
}

impl Moments {
    pub(super) fn new(first: f64) -> Self {
        Self { weight: 0.0, offset: 0.0, cost: 0.0, inverse_weight: 0.0, last: first, reach: 0.0 }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, value: f64, weight: f64) {
        let (distance, before) = (self.reach + (value - self.last).abs(), self.weight);
        self.weight += weight;
        self.inverse_weight = 1.0 / self.weight.max(f64::MIN_POSITIVE);
        self.reach = distance * (before * self.inverse_weight);
        self.offset += distance * (weight * self.inverse_weight);
        self.cost += weight * distance * self.reach;
        self.last = value;
    }
}

/// The parts of runs on one side of the pivot. Joining two costs their own costs and
/// `(sum of offsets)² / (sum of inverse weights)`, as in Ward's method.
#[derive(Default)]
struct Parts {
    costs: Vec<f64>,
    offsets: Vec<f64>,
    inverse_weights: Vec<f64>,
}

impl Parts {
    #[inline(always)]
    fn resize(&mut self, len: usize) -> impl DoubleEndedIterator<Item = [&mut f64; 3]> {
        let Self { costs, offsets, inverse_weights } = self;
        [&mut *costs, offsets, inverse_weights].into_iter().for_each(|all| all.resize(len, 0.0));
        costs.iter_mut().zip(offsets).zip(inverse_weights).map(|((a, b), c)| [a, b, c])
    }

    /// The cheapest part in `low..=high` to join to one on the other side, and its cost.
    #[inline(always)]
    fn cheapest<S: Simd>(
        &self,
        simd: S,
        (low, high): (usize, usize),
        (offset, inverse_weight): (f64, f64),
    ) -> (usize, f64) {
        let (mut best, mut next, lanes) = ((low, f64::INFINITY), low, S::f64s::LEN);
        if high - low >= 4 * lanes {
            let mut least = S::f64s::splat(simd, f64::INFINITY);
            let mut places = S::f64s::splat(simd, 0.0);
            let [costs, offsets, inverses] = [&self.costs, &self.offsets, &self.inverse_weights]
                .map(|all| all[low..=high].chunks_exact(lanes));
            let mut place = S::f64s::splat(simd, low as f64);
            for ((costs, offsets), inverses) in costs.zip(offsets).zip(inverses) {
                let distances = load::<S, S::f64s>(simd, offsets) + offset;
                let inverses = load::<S, S::f64s>(simd, inverses) + inverse_weight;
                let costs = load::<S, S::f64s>(simd, costs) + distances * distances / inverses;
                places = costs.simd_lt(least).select(place, places);
                least = least.min(costs);
                place += lanes as f64;
                next += lanes;
            }
            for (lane, (&cost, &place)) in
                least.as_slice().iter().zip(places.as_slice()).enumerate()
            {
                if (cost, place as usize + lane) < (best.1, best.0) {
                    best = (place as usize + lane, cost);
                }
            }
        }
        for at in next..high + 1 {
            let distance = self.offsets[at] + offset;
            let cost =
                self.costs[at] + distance * distance / (self.inverse_weights[at] + inverse_weight);
            best = std::hint::select_unpredictable(cost < best.1, (at, cost), best);
        }
        best
    }
}

/// Where each optimal run starts, and then the number of values, which are distinct and ascending.
pub(super) fn best_cuts(
    values: &[f64],
    weights: &[f64],
    penalty: f64,
    run: &Run,
) -> Result<Vec<u32>> {
    dispatch!(simd => sweep(simd, values, weights, penalty, run))
}

#[inline(always)]
fn sweep<S: Simd>(
    simd: S,
    values: &[f64],
    weights: &[f64],
    penalty: f64,
    run: &Run,
) -> Result<Vec<u32>> {
    let len = values.len();
    run.phase("finding breaks", len);
    let (mut best, mut starts) = (vec![0.0; len + 1], vec![0_u32; len + 1]);
    best[1] = penalty;
    let (mut left, mut right) = (Parts::default(), Parts::default());
    // Ends up to `pivot + 1` are settled. A block's runs hold the value at `pivot`, and more.
    let (mut pivot, mut width, mut reported) = (0, 1_usize, 0);
    while pivot + 1 < len {
        let (first, done) = (starts[pivot + 1] as usize, pivot + 1);
        width = width.min(len - done);
        let mut moments = Moments::new(values[pivot]);
        for (part, at) in left.resize(done - first).rev().zip((first..done).rev()) {
            moments.add(values[at], weights[at]);
            let [cost, offset, inverse_weight] = part;
            (*cost, *offset) = (best[at] + moments.cost, moments.offset);
            *inverse_weight = moments.inverse_weight;
        }
        let (mut moments, gap) = (Moments::new(values[done]), values[done] - values[pivot]);
        for ([cost, offset, inverse_weight], at) in right.resize(width).zip(done..) {
            moments.add(values[at], weights[at]);
            (*cost, *offset) = (moments.cost, moments.offset + gap);
            *inverse_weight = moments.inverse_weight;
        }
        let (best, starts) = (&mut best[done..=done + width], &mut starts[done..=done + width]);
        for level in (0..=width.ilog2()).rev() {
            let step = 1 << level;
            for end in (step..=width).step_by(2 * step) {
                let low = starts[end - step] as usize - first;
                let high = starts.get(end + step).map_or(pivot, |&start| start as usize) - first;
                let part = (right.offsets[end - 1], right.inverse_weights[end - 1]);
                let (start, cost) = left.cheapest(simd, (low, high), part);
                (best[end], starts[end]) =
                    (cost + right.costs[end - 1] + penalty, (first + start) as u32);
            }
            if width >> 16 > 0 {
                run.check()?;
            }
        }
        // A run that starts after the pivot costs at least this, so cheaper ends are settled. The
        // first end that is not takes its best start after the pivot, if that is cheaper.
        let floor = best[0] + penalty;
        let mut settled = best[1..].iter().take_while(|&&cost| cost <= floor).count();
        let is_cut_short = settled < width;
        if is_cut_short {
            settled += 1;
            let (mut moments, mut later) =
                (Moments::new(values[pivot + settled]), (0, f64::INFINITY));
            for start in (0..settled).rev() {
                moments.add(values[done + start], weights[done + start]);
                let cost = best[start] + moments.cost + penalty;
                if cost <= later.1 {
                    later = (done + start, cost);
                }
            }
            if later.1 < best[settled] {
                (starts[settled], best[settled]) = (later.0 as u32, later.1);
            }
        }
        pivot += settled;
        width = if is_cut_short { settled + settled / 4 + 1 } else { 2 * settled };
        if pivot - reported >= 1 << 12 {
            run.advance(pivot - std::mem::replace(&mut reported, pivot));
            run.check()?;
        }
    }
    let earlier = |&end: &u32| (end > 0).then(|| starts[end as usize]);
    let mut cuts: Vec<u32> = std::iter::successors(Some(len as u32), earlier).collect();
    cuts.reverse();
    Ok(cuts)
}
