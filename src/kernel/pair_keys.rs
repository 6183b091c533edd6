//! Exact squared keys from one row to a few chosen points, read where they are stored.
//!
//! A key is one long chain of additions, so several points share the lanes of one chain.

use fearless_simd::prelude::*;

use super::centers::Span;
use super::dispatch;
use super::exp::each;
use super::strip::{by_lanes, transposed};
use super::tile::load;
use crate::Float;

/// The points that take the time of one.
pub(crate) const AT_ONCE: usize = 8;

/// The [`Norm::Squared`](super::Norm) keys from a row to some points. With `maps`, a point's values
/// are first shifted down, scaled and offset by its three numbers. It fetches `next` meanwhile.
pub(crate) fn squared_keys<T: Float>(
    row: &[f64],
    (points, next): ([&[T]; AT_ONCE], [&[T]; AT_ONCE]),
    maps: Option<&[[f64; 3]; AT_ONCE]>,
) -> [f64; AT_ONCE] {
    #[inline(always)]
    fn kernel<S: Simd, T: Float, const MAPS: bool, const L: usize>(
        simd: S,
        row: &[f64],
        (points, next): ([&[T]; AT_ONCE], [&[T]; AT_ONCE]),
        maps: &[[f64; 3]; AT_ONCE],
    ) -> [f64; AT_ONCE] {
        let (zero, (whole, rest)) = (S::f64s::splat(simd, 0.0), row.as_chunks::<L>());
        let parts = each!([&[][..]; AT_ONCE], i => &points[i].as_chunks::<L>().0[..whole.len()]);
        let mut totals = [zero; AT_ONCE];
        for (at, own) in whole.iter().enumerate() {
            if (at * L * size_of::<T>()).is_multiple_of(64) {
                next.iter().for_each(|next| Span::at(next, at * L).prefetch_start(1));
            }
            let own: S::f64s = load(simd, own);
            for (group, total) in totals.iter_mut().enumerate().take(AT_ONCE / L) {
                let squares = each!([zero; L], i => {
                    let (values, [shift, factor, offset]) = (&parts[group * L + i][at], maps[group * L + i]);
                    let values = S::f64s::from_fn(simd, #[inline(always)] |lane| values[lane].to_f64());
                    let difference = own - if MAPS { (values - shift) * factor + offset } else { values };
                    difference * difference
                });
                for squares in transposed::<S, L>(squares) {
                    *total += squares;
                }
            }
        }
        let mut keys = each!([0.0; AT_ONCE], i => totals[i / L][i % L]);
        for (at, own) in (whole.len() * L..).zip(rest) {
            keys = each!(keys, i => {
                let (value, [shift, factor, offset]) = (points[i][at].to_f64(), maps[i]);
                let difference = own - if MAPS { (value - shift) * factor + offset } else { value };
                keys[i] + difference * difference
            });
        }
        keys
    }
    match maps {
        Some(maps) => {
            dispatch!(simd => by_lanes!(kernel::<T, true>(simd, row, (points, next), maps)))
        }
        None => {
            dispatch!(simd => by_lanes!(kernel::<T, false>(simd, row, (points, next), &[[0.0; 3]; AT_ONCE])))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::{Norm, at_every_level};
    use crate::rng::Rng;

    #[test]
    fn keys_have_the_bits_of_scalar_keys() {
        at_every_level(|| {
            let mut rng = Rng::new(5);
            for dims in 1..36 {
                let row: Vec<f64> = (0..dims).map(|_| rng.uniform()).collect();
                let values: Vec<f32> = (0..AT_ONCE * dims).map(|_| rng.uniform() as f32).collect();
                let points = std::array::from_fn(|i| &values[i * dims..][..dims]);
                let maps = [[(); 3]; AT_ONCE].map(|map| map.map(|()| rng.uniform()));
                let key = |point: &[f32], [shift, factor, offset]: [f64; 3]| {
                    let mapped = point.iter().map(|&x| (f64::from(x) - shift) * factor + offset);
                    Norm::Squared.of(row.iter().zip(mapped).map(|(a, b)| a - b))
                };
                let plain = points.map(|point| key(point, [0.0, 1.0, 0.0]));
                assert_eq!(squared_keys(&row, (points, points), None), plain);
                let mapped = std::array::from_fn(|i| key(points[i], maps[i]));
                assert_eq!(squared_keys(&row, (points, points), Some(&maps)), mapped);
            }
        });
    }
}
