//! Hartigan's rule: what a row adds to a cluster's cost, once the centre has followed it.
//!
//! A row of weight `w`, at squared distance `D` from the centre of a cluster of mass `M`, adds
//! `w D / (1 + w / M)`. On a sphere, `M` is the length of the cluster's sum, and the same reasoning
//! gives `2 w D / (g + sqrt(g² - D w / M))` with `g = 1 + w / M`. A negative `w` takes a row out.

use fearless_simd::prelude::*;

use crate::kernel::PADDING;
use crate::kernel::tile::load;

/// The most clusters that a row chooses among. Their positions ride in a cost's low bits.
pub(crate) const MAX_CANDIDATES: usize = 256;

/// What a row at a squared `distance` adds to a cluster, for each unit of its weight, if that is
/// `share` of the cluster's mass: negative for its own.
#[inline(always)]
pub(crate) fn added_cost(distance: f32, share: f32, curvature: f32) -> f32 {
    let mut growth = 1.0 + share;
    if curvature != 0.0 {
        growth = 0.5 * (growth + (growth * growth - curvature * distance * share).max(0.0).sqrt());
    }
    distance / growth.max(1e-6)
}

/// [`added_cost`] for several clusters that the row is not in.
#[inline(always)]
pub(super) fn joining_cost<S: Simd>(distance: S::f32s, share: S::f32s, curvature: f32) -> S::f32s {
    let mut growth = share + 1.0;
    if curvature != 0.0 {
        let root = growth.mul_sub(growth, distance * share * curvature).max(0.0).sqrt();
        growth = (growth + root) * 0.5;
    }
    distance / growth
}

/// The clusters that some rows may join, after the one that they are in.
#[derive(Default)]
pub(crate) struct Candidates {
    inverse_masses: Vec<f32>,
    /// Each lane's position, or all ones where there is nothing to join.
    tags: Vec<u32>,
    /// The inverse squared radius of the sphere, or 0.
    curvature: f32,
}

impl Candidates {
    pub(crate) fn set(&mut self, inverse_masses: impl Iterator<Item = f32>, curvature: f32) {
        self.inverse_masses.clear();
        self.inverse_masses.extend(inverse_masses);
        let count = self.inverse_masses.len();
        debug_assert!(count <= MAX_CANDIDATES);
        self.inverse_masses.resize(count.next_multiple_of(PADDING), 0.0);
        self.tags.clear();
        self.tags.extend([u32::MAX].into_iter().chain(1..count as u32));
        self.tags.resize(self.inverse_masses.len(), u32::MAX);
        self.curvature = curvature;
    }

    /// The distances that one row takes.
    pub(crate) fn stride(&self) -> usize {
        self.tags.len()
    }

    /// The position of the other cluster that a row adds least to, and how much for each unit of
    /// its weight.
    #[inline(always)]
    pub(crate) fn cheapest<S: Simd>(
        &self,
        simd: S,
        distances: &[f32],
        weight: f32,
    ) -> Option<(usize, f32)> {
        const POSITION: u32 = MAX_CANDIDATES as u32 - 1;
        let (len, mut least) = (S::f32s::LEN, S::u32s::splat(simd, u32::MAX));
        let lanes = self.inverse_masses.chunks_exact(len).zip(self.tags.chunks_exact(len));
        for (distances, (inverse_masses, tags)) in distances.chunks_exact(len).zip(lanes) {
            let distance = load::<S, S::f32s>(simd, distances).max(0.0);
            let share = load::<S, S::f32s>(simd, inverse_masses) * weight;
            // Non-negative floats order as their bits do.
            let bits = joining_cost::<S>(distance, share, self.curvature).bitcast::<S::u32s>();
            least = least.min(bits & !POSITION | load::<S, S::u32s>(simd, tags));
        }
        let least = least.reduce_min();
        (least < f32::INFINITY.to_bits())
            .then(|| ((least & POSITION) as usize, f32::from_bits(least | POSITION)))
    }
}
