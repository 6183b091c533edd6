//! What a packet does at a leaf: it measures the points, and lowers its limits.

use fearless_simd::{Simd, f64x8};

use super::{Leaf, Walker};
use crate::bits;
use crate::kernel::nearest::{LANES, Lanes, PLACES, outside, parts};
use crate::kernel::{Block, Step};
use crate::neighbors::Neighbor;

/// The most points that a list is offered without looking at its limit in between.
const OFFER_AT_ONCE: u32 = 24;
/// The most components of a packet that pool their limits after one leaf.
const MOST_POOLS: usize = 3;

impl Walker<'_> {
    /// Stores one lane's weights to a leaf, and returns the points that would improve its list.
    #[inline(always)]
    fn measure<S: Simd, const N: usize>(
        &self,
        simd: S,
        step: &impl Step<S, f64x8<S>>,
        (packet, lane): (Block<f64>, usize),
        leaf: Leaf,
        stored: &mut [f64; LANES],
    ) -> u64 {
        let (core, mut lighter) = (Lanes::<S, N>::splat(simd, self.cores[lane]), 0);
        for at in parts::<N>(leaf.points) {
            let keys = Lanes::keys(simd, step, (packet, lane), leaf.block.slice(at..LANES));
            let weights = keys.max(self.cores_from(simd, leaf.first + at).max(core));
            weights.store(&mut stored[at..]);
            lighter |= weights.below(Lanes::splat(simd, self.limits[lane])) << at;
        }
        let skip = (self.skips[0][lane], self.skips[1][lane]);
        lighter & leaf.points & outside(simd, &self.pass.components[leaf.first..], skip)
    }

    /// Offers a leaf's points to some lanes' lists.
    #[inline(always)]
    pub(super) fn list<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        step: &impl Step<S, f64x8<S>>,
        packet: Block<f64>,
        leaf: Leaf,
        lanes: u64,
    ) {
        let mut stored = [0.0; LANES];
        for lane in bits::ones(lanes).map(|lane| lane % LANES) {
            let mut chosen = self.measure::<S, N>(simd, step, (packet, lane), leaf, &mut stored);
            while chosen != 0 {
                // Offering every fourth point first lowers the limit, which rules out many others.
                let quarter = (u64::MAX / 15) << (chosen.trailing_zeros() % 4);
                let some =
                    if chosen.count_ones() > OFFER_AT_ONCE { chosen & quarter } else { chosen };
                let (first, limit) = (leaf.first as u32, &mut self.limits[lane]);
                if let Some(ranking) = self.rankings.get_mut(lane) {
                    ranking.enter(simd, &stored, first, some);
                    *limit = limit.min(ranking.weights[(self.pass.k - 1) % PLACES]);
                } else {
                    let offers = bits::ones(some)
                        .map(|at| Neighbor { weight: stored[at], point: first + at as u32 });
                    self.lists[lane].offer(offers, self.pass, limit);
                }
                chosen &= !some;
                if chosen != 0 {
                    chosen &= Lanes::<S>::load(simd, &stored)
                        .below(Lanes::splat(simd, self.limits[lane]));
                }
            }
        }
    }

    /// Lowers some lanes' limits to their lightest neighbours into a leaf, a row at a time.
    #[inline(always)]
    pub(super) fn sweep_rows<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        step: &impl Step<S, f64x8<S>>,
        packet: Block<f64>,
        leaf: Leaf,
        lanes: u64,
    ) {
        let mut stored = [0.0; LANES];
        for lane in bits::ones(lanes).map(|lane| lane % LANES) {
            let chosen = self.measure::<S, N>(simd, step, (packet, lane), leaf, &mut stored);
            if chosen != 0 {
                let (point, weight) =
                    Lanes::<S>::load(simd, &stored).only(simd, chosen).least(simd);
                (self.limits[lane], self.positions[lane]) = (weight, (leaf.first + point) as f64);
            }
        }
    }

    /// Does the same for all lanes, a point at a time and without a branch.
    #[inline(always)]
    pub(super) fn sweep_points<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        step: &impl Step<S, f64x8<S>>,
        packet: Block<f64>,
        leaf: Leaf,
        lanes: u64,
    ) {
        let never = Lanes::<S, N>::splat(simd, f64::INFINITY);
        for first in parts::<N>(lanes).filter(|first| lanes >> first & bits::lowest(8 * N) != 0) {
            let mut limits = Lanes::load(simd, &self.limits[first..]);
            let mut positions = Lanes::load(simd, &self.positions[first..]);
            let (components, part) =
                (Lanes::load(simd, &self.components[first..]), packet.slice(first..LANES));
            for point in bits::ones(leaf.points) {
                let (at, own) = (leaf.first + point, Lanes::load(simd, &self.cores[first..]));
                let cores = match self.pass.cores {
                    Some(cores) => own.max(Lanes::splat(simd, cores.of_point[at])),
                    None => own,
                };
                let cores = components.if_equal(self.pass.components[at].into(), never, cores);
                let weights = Lanes::keys(simd, step, (leaf.block, point), part).max(cores);
                positions =
                    weights.if_below(limits, Lanes::splat(simd, (at as u32).into()), positions);
                limits = limits.min(weights);
            }
            limits.store(&mut self.limits[first..]);
            positions.store(&mut self.positions[first..]);
        }
    }

    /// Records the neighbours that lowered limits, and pools the limits within their components.
    #[inline(always)]
    pub(super) fn keep_gains<S: Simd, const N: usize>(&mut self, simd: S, before: &[f64; LANES]) {
        let (asked, mut gainers) = (bits::lowest(self.n_asked), 0);
        for at in parts::<N>(asked) {
            let (limits, before) =
                (Lanes::<S, N>::load(simd, &self.limits[at..]), Lanes::load(simd, &before[at..]));
            let weights = Lanes::load(simd, &self.weights[at..]);
            limits.if_below(before, limits, weights).store(&mut self.weights[at..]);
            gainers |= limits.below(before) << at;
        }
        for _ in 0..if self.pass.is_shared { MOST_POOLS } else { 0 } {
            if gainers == 0 {
                break;
            }
            let component = self.skips[0][gainers.trailing_zeros() as usize % LANES];
            let fellows = asked & !outside(simd, &self.skips[0], (component, component));
            let mut least = Lanes::<S, N>::splat(simd, f64::INFINITY);
            for at in parts::<N>(fellows & gainers) {
                least = least.min(
                    Lanes::load(simd, &self.limits[at..]).only(simd, (fellows & gainers) >> at),
                );
            }
            let pooled = Lanes::<S, N>::splat(simd, least.lowest());
            for at in parts::<N>(fellows) {
                let limits = Lanes::load(simd, &self.limits[at..]);
                limits.min(pooled.only(simd, fellows >> at)).store(&mut self.limits[at..]);
            }
            gainers &= !fellows;
        }
    }
}
