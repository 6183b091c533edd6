//! Kernels for nearest-neighbour searches and the spanning tree above them.

use std::hint::select_unpredictable;

use fearless_simd::{f64x8, mask64x8, prelude::*, u32x16};

use super::exp::each;
use super::tile::load;
use super::{BLOCK, Block, Bounds, Step, dispatch, larger, mark_below};
use crate::bits;

/// Rows in a packet, and points in a leaf.
pub(crate) const LANES: usize = 64;
/// Places in a [`Ranking`].
pub(crate) const PLACES: usize = 16;

/// A value for each of `8 * N` rows or points: by default all [`LANES`], or else a part of them
/// that fits the registers.
#[derive(Clone, Copy)]
pub(crate) struct Lanes<S: Simd, const N: usize = 8>([f64x8<S>; N]);

/// Where the parts of `8 * N` lanes start, as far as any lane is chosen.
#[inline(always)]
pub(crate) fn parts<const N: usize>(chosen: u64) -> impl Iterator<Item = usize> {
    let end = if 8 * N == LANES { LANES } else { LANES - chosen.leading_zeros() as usize };
    (0..end.div_ceil(8 * N)).map(|part| part * 8 * N % LANES)
}

impl<S: Simd, const N: usize> Lanes<S, N> {
    #[inline(always)]
    pub(crate) fn splat(simd: S, value: f64) -> Self {
        Self([f64x8::splat(simd, value); N])
    }

    #[inline(always)]
    pub(crate) fn load(simd: S, values: &[f64]) -> Self {
        let values = &values[..8 * N];
        Self(each!(Self::splat(simd, 0.0).0, i => load(simd, &values[8 * i..])))
    }

    #[inline(always)]
    pub(crate) fn store(self, out: &mut [f64]) {
        for (vector, out) in self.0.into_iter().zip(out[..8 * N].as_chunks_mut::<8>().0) {
            vector.store_slice(out);
        }
    }

    #[inline(always)]
    pub(crate) fn max(self, other: Self) -> Self {
        Self(each!(self.0, i => self.0[i].max(other.0[i])))
    }

    #[inline(always)]
    pub(crate) fn min(self, other: Self) -> Self {
        Self(each!(self.0, i => self.0[i].min(other.0[i])))
    }

    #[inline(always)]
    pub(crate) fn below(self, other: Self) -> u64 {
        let mut mask = 0;
        for i in 0..N {
            mask |= self.0[i].simd_lt(other.0[i]).to_bitmask() << (8 * i);
        }
        mask
    }

    /// Infinity in all but the chosen lanes.
    #[inline(always)]
    pub(crate) fn only(self, simd: S, chosen: u64) -> Self {
        let infinity = f64x8::splat(simd, f64::INFINITY);
        Self(
            each!(self.0, i => mask64x8::from_bitmask(simd, chosen >> (8 * i) & 0xff).select(self.0[i], infinity)),
        )
    }

    /// The first lane with the least value, and that value.
    #[inline(always)]
    pub(crate) fn least(self, simd: S) -> (usize, f64) {
        let least = self.lowest();
        ((!Self::splat(simd, least).below(self)).trailing_zeros() as usize, least)
    }

    #[inline(always)]
    pub(crate) fn lowest(self) -> f64 {
        let mut halves = [self.0[0], self.0[N - 1]];
        for i in 1..N / 2 {
            halves = [halves[0].min(self.0[i]), halves[1].min(self.0[N - 1 - i])];
        }
        halves[0].min(halves[1]).reduce_min()
    }

    #[inline(always)]
    pub(crate) fn highest(self) -> f64 {
        let mut halves = [self.0[0], self.0[N - 1]];
        for i in 1..N / 2 {
            halves = [halves[0].max(self.0[i]), halves[1].max(self.0[N - 1 - i])];
        }
        halves[0].max(halves[1]).reduce_max()
    }

    /// `then` where this is below `other`, and `otherwise` elsewhere.
    #[inline(always)]
    pub(crate) fn if_below(self, other: Self, then: Self, otherwise: Self) -> Self {
        Self(each!(self.0, i => self.0[i].simd_lt(other.0[i]).select(then.0[i], otherwise.0[i])))
    }

    /// `then` where this equals `value`, and `otherwise` elsewhere.
    #[inline(always)]
    pub(crate) fn if_equal(self, value: f64, then: Self, otherwise: Self) -> Self {
        Self(each!(self.0, i => self.0[i].simd_eq(value).select(then.0[i], otherwise.0[i])))
    }

    /// The keys from one point of `source` to the first points of `block`.
    #[inline(always)]
    pub(crate) fn keys(
        simd: S,
        step: &impl Step<S, f64x8<S>>,
        (source, point): (Block<f64>, usize),
        block: Block<f64>,
    ) -> Self {
        let mut keys = Self::splat(simd, 0.0);
        for k in 0..block.dims {
            let row = f64x8::splat(simd, source.values[k * source.stride + point]);
            let points = Self::load(simd, &block.values[k * block.stride..]);
            keys.0 = each!(keys.0, i => step.step(keys.0[i], row, points.0[i]));
        }
        keys
    }

    /// The keys from the first points of a block to the nearest spot of a box.
    #[inline(always)]
    pub(crate) fn box_keys(
        simd: S,
        step: &impl Step<S, f64x8<S>>,
        block: Block<f64>,
        bounds: Bounds,
    ) -> Self {
        let mut keys = Self::splat(simd, 0.0);
        for k in 0..block.dims {
            let (low, high) = (bounds.low[k], bounds.high[k]);
            let rows = Self::load(simd, &block.values[k * block.stride..]);
            keys.0 =
                each!(keys.0, i => step.step(keys.0[i], rows.0[i], rows.0[i].max(low).min(high)));
        }
        keys
    }
}

/// Which of the first [`LANES`] values lie outside `low..=high`.
#[inline(always)]
pub(crate) fn outside<S: Simd>(simd: S, values: &[u32], (low, high): (u32, u32)) -> u64 {
    let mut mask = 0;
    for first in [0, 16, 32, 48] {
        let values: u32x16<S> = load(simd, &values[..LANES][first..]);
        mask |= (values.simd_lt(low) | values.simd_gt(high)).to_bitmask() << first;
    }
    mask
}

/// The lowest weights seen so far, ascending, with their points. Ties keep their order of arrival.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Ranking {
    pub(crate) weights: [f64; PLACES],
    pub(crate) points: [u32; PLACES],
}

impl Ranking {
    pub(crate) const EMPTY: Self = Self { weights: [f64::INFINITY; PLACES], points: [0; PLACES] };

    /// Enters `weights[b]` for point `first + b`, for each bit `b` of `chosen`, without a branch.
    #[inline(always)]
    pub(crate) fn enter<S: Simd>(&mut self, simd: S, weights: &[f64], first: u32, chosen: u64) {
        let mut front: f64x8<S> = load(simd, &self.weights);
        let mut back: f64x8<S> = load(simd, &self.weights[8..]);
        let mut points: u32x16<S> = load(simd, &self.points);
        let places: u32x16<S> = load(simd, &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]);
        for lane in bits::ones(chosen) {
            let weight = weights[lane];
            let ahead = front.simd_le(weight).to_bitmask() | back.simd_le(weight).to_bitmask() << 8;
            let place = u32x16::splat(simd, ahead.count_ones());
            let moved = places.simd_gt(place).select(points.slide::<15>(points), points);
            points = places.simd_eq(place).select(u32x16::splat(simd, first + lane as u32), moved);
            back = back.min(front.slide::<7>(back).max(weight));
            front = front.min(f64x8::splat(simd, 0.0).slide::<7>(front).max(weight));
        }
        front.store_slice(&mut self.weights[..8]);
        back.store_slice(&mut self.weights[8..]);
        points.store_slice(&mut self.points);
    }
}

/// One step of Prim's algorithm: shortens each point's edge to `max(distance, both core distances)` from
/// `source` where that is less. Sources are floats so that they fill the same lanes.
pub(crate) fn relax(
    (source, core): (f64, f64),
    distances: &[f64],
    cores: &[f64],
    lengths: &mut [f64],
    sources: &mut [f64],
) {
    dispatch!(_ => for ((length, from), (&distance, &own)) in lengths.iter_mut().zip(sources).zip(distances.iter().zip(cores)) {
        let new = larger(larger(distance, own), core);
        (*from, *length) = (select_unpredictable(new < *length, source, *from), if new < *length { new } else { *length });
    })
}

/// The value of this rank, from 0, among some values. `spare` is scratch.
pub(crate) fn ranked(values: &[f64], rank: usize, spare: &mut Vec<f64>) -> f64 {
    /// The value of any rank among the minima of these many parts is a close upper bound.
    const PARTS: usize = 32;
    spare.clear();
    if rank >= PLACES || values.len() < 2 * PARTS {
        spare.extend(values);
        return *spare.select_nth_unstable_by(rank, f64::total_cmp).1;
    }
    dispatch!(simd => {
        let mut lows = Lanes::<_, { PARTS / 8 }>::load(simd, values);
        for part in values.as_chunks::<PARTS>().0 {
            lows = lows.min(Lanes::load(simd, part));
        }
        let (mut minima, mut bound) = ([0.0; PARTS], f64::INFINITY);
        lows.store(&mut minima);
        for low in minima {
            let n_within = PARTS - Lanes::splat(simd, low).below(lows).count_ones() as usize;
            bound = select_unpredictable(n_within > rank && low < bound, low, bound);
        }
        let mut ranking = Ranking::EMPTY;
        for part in values.chunks(BLOCK) {
            let mut marks = [0];
            mark_below(simd, part, bound, &mut marks);
            ranking.enter(simd, part, 0, marks[0]);
        }
        ranking.weights[rank].min(bound)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::norm::Squares;
    use crate::kernel::{Norm, at_every_level};
    use crate::rng::Rng;

    /// Small whole numbers, so that ties are common.
    fn whole_numbers(rng: &mut Rng, len: usize) -> Vec<f64> {
        (0..len).map(|_| rng.below(20) as f64).collect()
    }

    #[test]
    fn a_ranking_is_the_start_of_a_stable_sort() {
        at_every_level(|| {
            let mut rng = Rng::new(1);
            for _ in 0..50 {
                let (weights, chosen) = (whole_numbers(&mut rng, LANES), rng.next_u64() | 0xffff);
                let mut ranking = Ranking::EMPTY;
                dispatch!(simd => ranking.enter(simd, &weights, 7, chosen));
                let mut expected: Vec<usize> = bits::ones(chosen).collect();
                expected.sort_by(|&a, &b| weights[a].total_cmp(&weights[b]));
                for (place, &lane) in expected[..PLACES].iter().enumerate() {
                    assert_eq!(ranking.points[place], 7 + lane as u32);
                    assert_eq!(ranking.weights[place], weights[lane]);
                }
            }
        });
    }

    #[test]
    fn lanes_have_the_bits_of_scalar_keys() {
        at_every_level(|| {
            let mut rng = Rng::new(2);
            let values: Vec<f64> = (0..5 * LANES).map(|_| rng.uniform()).collect();
            let block = Block { values: &values, stride: LANES, width: LANES, dims: 5 };
            let (mut keys, chosen) = ([0.0; LANES], rng.next_u64());
            let least = dispatch!(simd => {
                let lanes: Lanes<_> = Lanes::keys(simd, &Squares, (block, 3), block);
                lanes.store(&mut keys);
                lanes.only(simd, chosen).least(simd)
            });
            for (point, &key) in keys.iter().enumerate() {
                let differences = values.chunks(LANES).map(|column| column[3] - column[point]);
                assert_eq!(key, Norm::Squared.of(differences));
            }
            let pairs = bits::ones(chosen).map(|lane| (lane, keys[lane]));
            assert_eq!(Some(least), pairs.min_by(|a, b| a.1.total_cmp(&b.1)));
        });
    }

    #[test]
    fn ranks_are_those_of_a_sort() {
        at_every_level(|| {
            let mut rng = Rng::new(4);
            for (len, most) in [(20, 9), (64, 3), (97, 1000), (700, 40), (700, 99_999)] {
                let values: Vec<f64> = (0..len).map(|_| rng.below(most) as f64).collect();
                let mut sorted = values.clone();
                sorted.sort_by(f64::total_cmp);
                assert!((0..20).all(|rank| ranked(&values, rank, &mut Vec::new()) == sorted[rank]));
            }
        });
    }

    #[test]
    fn relaxing_keeps_the_shorter_edge() {
        at_every_level(|| {
            let mut rng = Rng::new(3);
            for len in 1..80 {
                let [distances, cores, old] = [(); 3].map(|()| whole_numbers(&mut rng, len));
                let (mut lengths, mut sources) = (old.clone(), vec![0.0; len]);
                relax((9.0, 4.0), &distances, &cores, &mut lengths, &mut sources);
                for i in 0..len {
                    let new = distances[i].max(cores[i]).max(4.0);
                    assert_eq!(
                        (lengths[i], sources[i]),
                        if new < old[i] { (new, 9.0) } else { (old[i], 0.0) }
                    );
                }
            }
        });
    }
}
