//! One sparse row against all centres, with the centres in the lanes.
//!
//! Every slice here has a multiple of [`PADDING`](crate::kernel::PADDING) values.

use fearless_simd::prelude::*;

use super::transfers::joining_cost;
use crate::Float;
use crate::kernel::tile::load;

/// A precision in which products are summed.
pub(crate) trait Lane: Float {
    /// Adds `factor` times `values` to `sums`.
    fn add_scaled<S: Simd>(simd: S, sums: &mut [Self], values: &[Self], factor: Self);

    /// The same for the listed lanes only.
    fn add_listed(sums: &mut [Self], values: &[(u32, Self)], factor: Self);
}

macro_rules! lane {
    ($float:ty, $vector:ident) => {
        impl Lane for $float {
            #[inline(always)]
            fn add_scaled<S: Simd>(simd: S, sums: &mut [Self], values: &[Self], factor: Self) {
                let len = S::$vector::LEN;
                for (sums, values) in sums.chunks_exact_mut(16).zip(values.chunks_exact(16)) {
                    for (sums, values) in sums.chunks_exact_mut(len).zip(values.chunks_exact(len)) {
                        let sum = load::<S, S::$vector>(simd, sums);
                        load::<S, S::$vector>(simd, values).mul_add(factor, sum).store_slice(sums);
                    }
                }
            }

            #[inline(always)]
            fn add_listed(sums: &mut [Self], values: &[(u32, Self)], factor: Self) {
                values.iter().for_each(|&(lane, value)| sums[lane as usize] += factor * value);
            }
        }
    };
}
lane!(f32, f32s);
lane!(f64, f64s);

/// The position of a least value, that value, and the next least.
#[inline(always)]
pub(crate) fn two_least<S: Simd>(simd: S, values: &[f32]) -> (usize, f32, f32) {
    let (len, far) = (S::f32s::LEN, S::f32s::splat(simd, f32::INFINITY));
    let (mut least, mut second) = (far, far);
    let (mut first, mut starts) = (S::u32s::splat(simd, 0), S::u32s::splat(simd, 0));
    for values in values.chunks_exact(len) {
        let value = load::<S, S::f32s>(simd, values);
        starts = value.simd_lt(least).select(first, starts);
        second = second.min(least.max(value));
        least = least.min(value);
        first += len as u32;
    }
    let best = least.reduce_min();
    let positions = starts + load::<S, S::u32s>(simd, &LANES);
    let position = least.simd_eq(best).select(positions, S::u32s::splat(simd, u32::MAX));
    let position = position.reduce_min();
    let others = positions.simd_eq(position).select(second, least);
    (position as usize, best, others.reduce_min())
}

const LANES: [u32; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

/// What turns a row's products with the clusters' sums into distances and costs.
pub(crate) struct Clusters<'a> {
    /// What each sum is multiplied by to give -2 times its centre.
    pub(crate) factors: &'a [f32],
    /// The centres' squared lengths.
    pub(crate) norms: &'a [f32],
    pub(crate) inverse_masses: &'a [f32],
    pub(crate) curvature: f32,
}

impl Clusters<'_> {
    /// Turns the `products` of a row of squared length `norm` into squared distances, and writes
    /// each [`joining_cost`].
    #[inline(always)]
    pub(crate) fn price<S: Simd>(
        &self,
        simd: S,
        (norm, weight): (f32, f32),
        products: &mut [f32],
        costs: &mut [f32],
    ) {
        let len = S::f32s::LEN;
        let centers = self.factors.chunks_exact(len).zip(self.norms.chunks_exact(len));
        let clusters = centers.zip(self.inverse_masses.chunks_exact(len));
        let outs = products.chunks_exact_mut(len).zip(costs.chunks_exact_mut(len));
        for ((products, costs), ((factors, norms), inverse_masses)) in outs.zip(clusters) {
            let [product, factor, norms, inverse_mass] =
                [&*products, factors, norms, inverse_masses];
            let distance = load::<S, S::f32s>(simd, product)
                .mul_add(load::<S, S::f32s>(simd, factor), load::<S, S::f32s>(simd, norms) + norm)
                .max(0.0);
            let share = load::<S, S::f32s>(simd, inverse_mass) * weight;
            distance.store_slice(products);
            joining_cost::<S>(distance, share, self.curvature).store_slice(costs);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::{at_every_level, dispatch};
    use crate::rng::Rng;

    #[test]
    fn the_two_least_scores_are_those_of_a_sort() {
        at_every_level(|| {
            let mut rng = Rng::new(0);
            for len in (1..=8).cycle().take(200).map(|vectors| 16 * vectors) {
                let mut draw = || Vec::from_iter((0..len).map(|_| rng.below(20) as f32));
                let (mut scores, column) = (draw(), draw());
                let expected = Vec::from_iter(scores.iter().zip(&column).map(|(a, b)| a - 2.0 * b));
                let (at, least, second) = dispatch!(simd => {
                    f32::add_scaled(simd, &mut scores, &column, -2.0);
                    two_least(simd, &scores)
                });
                assert_eq!(scores, expected);
                scores.sort_by(f32::total_cmp);
                assert_eq!([expected[at], least, second], [scores[0], scores[0], scores[1]]);
            }
        });
    }
}
