//! Sums over rows that tell what a candidate medoid would gain and lose.

use fearless_simd::prelude::*;

use super::norm::{Largest, Magnitudes};
use super::quantized::{BlockTerms, Precision, Terms, lower_bounds};
use super::quantized_products::dispatch_product;
use super::tile::{FusedSquares, load, tile};
use super::{BLOCK, Norm, Panel, Step, dispatch};
use crate::Float;

/// What a row has at stake in a swap: its distances to its two nearest medoids, and its weight.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stake<T> {
    pub(crate) first: T,
    pub(crate) second: T,
    pub(crate) weight: T,
}

/// Rows' stakes and clusters.
pub(crate) struct Stakes {
    entries: Vec<(Stake<f64>, u32)>,
    /// The second distances side by side, rounded up.
    limits: Vec<f32>,
}

impl Stakes {
    pub(crate) fn new(entries: Vec<(Stake<f64>, u32)>) -> Self {
        let limits = entries.iter().map(|entry| (entry.0.second as f32).next_up()).collect();
        Self { entries, limits }
    }

    /// From a candidate's distances to the rows from `start` on, returns what they gain by it.
    /// Adds to `reliefs` how much less each cluster would then lose with its own medoid.
    pub(crate) fn tally<T: Float>(
        &self,
        start: usize,
        distances: &[T],
        reliefs: &mut [f64],
    ) -> f64 {
        let (entries, limits) = (&self.entries[start..], &self.limits[start..]);
        let (mut gain, mut hits) = (0.0, [0; STRETCH]);
        dispatch!(simd => {
            let rows = entries.chunks(STRETCH).zip(limits.chunks(STRETCH));
            for (distances, (entries, limits)) in distances.chunks(STRETCH).zip(rows) {
                let n_hits = within(simd, distances, limits, &mut hits);
                for &at in &hits[..n_hits] {
                    let (stake, cluster) = entries[at as usize];
                    let distance = distances[at as usize].to_f64();
                    let kept = if distance > stake.first { distance } else { stake.first };
                    gain += stake.weight * (kept - distance);
                    let kept = if kept < stake.second { kept } else { stake.second };
                    reliefs[cluster as usize] += stake.weight * (stake.second - kept);
                }
            }
        });
        gain
    }
}

/// Values that are compared before their hits are handled, which costs one mispredicted branch.
const STRETCH: usize = 512;

/// Lists the positions whose value, in float32, is at most its limit. Returns their number.
#[inline(always)]
fn within<S: Simd, T: Float>(
    simd: S,
    values: &[T],
    limits: &[f32],
    hits: &mut [u32; STRETCH],
) -> usize {
    let (lanes, mut n_hits) = (S::f32s::LEN, 0);
    let mut positions = S::u32s::from_fn(simd, |lane| lane as u32);
    for (values, limits) in values.chunks_exact(lanes).zip(limits.chunks_exact(lanes)) {
        let values = S::f32s::from_fn(simd, |lane| values[lane].to_f64() as f32);
        let mask = values.simd_le(load::<S, S::f32s>(simd, limits));
        positions.compress(mask).store_slice(&mut hits[n_hits..n_hits + lanes]);
        n_hits += mask.to_bitmask().count_ones() as usize;
        positions += lanes as u32;
    }
    for at in values.len() / lanes * lanes..values.len() {
        hits[n_hits] = at as u32;
        n_hits += usize::from(values[at].to_f64() as f32 <= limits[at]);
    }
    n_hits
}

/// The weighted sum of how far the distances fall short of `firsts`, each by at least `floor`.
pub(crate) fn gain(distances: &[f64], firsts: &[f64], weights: &[f64], floor: f64) -> f64 {
    let term = |distance: f64, first: f64, weight: f64| weight * (first - distance).max(floor);
    let (whole, rest) = distances.as_chunks::<8>();
    let mut lanes = [0.0; 8];
    dispatch!(_ => {
        let stakes = firsts.as_chunks::<8>().0.iter().zip(weights.as_chunks::<8>().0);
        for (distances, (firsts, weights)) in whole.iter().zip(stakes) {
            for lane in 0..8 {
                lanes[lane] += term(distances[lane], firsts[lane], weights[lane]);
            }
        }
    });
    let rest = (distances.len() - rest.len()..distances.len())
        .map(|at| term(distances[at], firsts[at], weights[at]));
    lanes.into_iter().chain(rest).sum()
}

/// One value for each candidate of a block.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Lanes(pub(crate) [f32; BLOCK]);

impl Lanes {
    pub(crate) const ZERO: Self = Self([0.0; BLOCK]);
}

/// How a length, which obeys the triangle inequality, becomes a distance.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Curve {
    Straight,
    Square,
    /// The arc over a chord, on a sphere whose diameter is the inverse of this.
    Arc(f32),
}

/// Rounded rows, and the means to bound distances among them from below.
pub(crate) struct Gauge {
    /// Row after row: float32 bits, or a sketch's words.
    pub(crate) words: Vec<u32>,
    /// Sketches are compared by inner products, which is faster than by differences, but errs by a
    /// share of the rows' norms and not of their distance.
    pub(crate) sketch: Option<(Precision, Vec<Terms>)>,
    /// How far rounding may have moved each row.
    pub(crate) slacks: Vec<f32>,
    pub(crate) norm: Norm,
    pub(crate) curve: Curve,
}

/// Up to 64 rows of a [`Gauge`], side by side.
pub(crate) struct Candidates<'a> {
    gauge: &'a Gauge,
    words: Panel<u32>,
    terms: BlockTerms,
    /// The lanes in use: 32 or 64, filled up with repeats.
    width: usize,
    /// Covers the roundings in a key, and the few on the way from it to a distance.
    shrink: f32,
    largest_slack: f32,
}

/// A float32 [`Step`] on words that hold the bits.
struct OnBits<T>(T);

impl<S: Simd, T: Step<S, S::f32s>> Step<S, S::u32s> for OnBits<T> {
    #[inline(always)]
    fn step(&self, total: S::u32s, row: S::u32s, point: S::u32s) -> S::u32s {
        self.0.step(total.bitcast(), row.bitcast(), point.bitcast()).bitcast()
    }
}

impl Gauge {
    pub(crate) fn candidates(&self, rows: &[u32]) -> Candidates<'_> {
        let (dims, width) = (self.dims(), rows.len().next_multiple_of(BLOCK / 2));
        let (mut words, mut terms) = (Vec::with_capacity(width * dims), BlockTerms::ZERO);
        for (lane, &row) in rows.iter().cycle().take(width).enumerate() {
            let own = &self.words[row as usize * dims..][..dims];
            match &self.sketch {
                None => words.extend(own),
                Some((precision, all_terms)) => {
                    words.extend(own.iter().map(|&word| precision.for_block(word)));
                    terms.set(lane, all_terms[row as usize]);
                }
            }
            terms.errors[lane] = self.slacks[row as usize];
        }
        let words = Panel::of_block(&words, dims);
        let shrink = 1.0 - (dims / 2 + 8) as f32 * f32::EPSILON;
        let largest_slack = terms.errors.into_iter().fold(0.0, f32::max);
        Candidates { gauge: self, words, terms, width, shrink, largest_slack }
    }

    fn dims(&self) -> usize {
        self.words.len() / self.slacks.len()
    }
}

impl Candidates<'_> {
    /// Writes the keys from each of up to 64 rows to `keys`.
    pub(crate) fn keys(&self, rows: &[u32], keys: &mut [Lanes; BLOCK]) {
        let Some((precision, all_terms)) = &self.gauge.sketch else {
            return match self.gauge.norm {
                Norm::Squared => dispatch!(simd => self.subtract(simd, FusedSquares, rows, keys)),
                Norm::Sum => dispatch!(simd => self.subtract(simd, Magnitudes, rows, keys)),
                Norm::Largest => dispatch!(simd => self.subtract(simd, Largest, rows, keys)),
            };
        };
        let mut terms = [Terms::default(); BLOCK];
        terms.iter_mut().zip(rows).for_each(|(terms, &row)| *terms = all_terms[row as usize]);
        let block = self.words.block(0);
        dispatch_product!(*precision, simd, product => lower_bounds(
            simd,
            product,
            &terms[..rows.len()],
            #[inline(always)]
            |i| &self.gauge.words[rows[i] as usize * block.dims..],
            (block, &self.terms),
            #[inline(always)]
            |i, j, bounds| store(bounds.max(0.0), &mut keys[i % BLOCK], j),
        ))
    }

    #[inline(always)]
    fn subtract<S: Simd>(
        &self,
        simd: S,
        step: impl Step<S, S::f32s>,
        rows: &[u32],
        keys: &mut [Lanes; BLOCK],
    ) {
        let block = self.words.block(0);
        tile(
            simd,
            &OnBits(step),
            rows.len(),
            #[inline(always)]
            |i| &self.gauge.words[rows[i] as usize * block.dims..],
            block,
            #[inline(always)]
            |i, j, totals: S::u32s| store(totals.bitcast::<S::f32s>(), &mut keys[i % BLOCK], j),
        );
    }

    /// A lower bound on the length from a row with these keys to the nearest candidate.
    pub(crate) fn gap(&self, keys: &Lanes, row: u32) -> f32 {
        #[inline(always)]
        fn least<S: Simd>(simd: S, candidates: &Candidates, keys: &Lanes, slack: f32) -> f32 {
            let mut least = S::f32s::splat(simd, f32::INFINITY);
            for first in (0..candidates.width).step_by(S::f32s::LEN) {
                least = least.min(candidates.lengths(simd, keys, first, slack));
            }
            least.reduce_min()
        }
        dispatch!(simd => least(simd, self, keys, self.gauge.slacks[row as usize]))
    }

    /// For rows of one cluster: adds to `gains` at least what they gain by each candidate, and to
    /// `losses` at most what they then lose with their medoid. With each row's stake comes a
    /// length beyond which it is nearer to its second medoid.
    pub(crate) fn weigh(
        &self,
        keys: &[Lanes; BLOCK],
        rows: (&[u32], &[(Stake<f32>, f32)]),
        gains: &mut [f64; BLOCK],
        losses: &mut [f64; BLOCK],
    ) {
        dispatch!(simd => self.weigh_with(simd, keys, rows, gains, losses))
    }

    #[inline(always)]
    fn weigh_with<S: Simd>(
        &self,
        simd: S,
        keys: &[Lanes; BLOCK],
        (rows, stakes): (&[u32], &[(Stake<f32>, f32)]),
        gains: &mut [f64; BLOCK],
        losses: &mut [f64; BLOCK],
    ) {
        // Roots are the dearest step, so rows that no candidate can help are set aside first.
        let (mut near, mut n_near, mut lost) = ([(0u32, 0.0); BLOCK], 0, 0.0);
        let stretch = 1.0 / (self.shrink * self.shrink);
        for (at, ((keys, &row), (stake, horizon))) in keys.iter().zip(rows).zip(stakes).enumerate()
        {
            let slack = self.gauge.slacks[row as usize];
            let length = (horizon + slack + self.largest_slack) * stretch;
            let limit = if self.gauge.norm == Norm::Squared { length * length } else { length };
            let mut least: S::f32s = load(simd, &keys.0);
            for first in (0..BLOCK).step_by(S::f32s::LEN) {
                least = least.min(load::<S, S::f32s>(simd, &keys.0[first & (self.width - 1)..]));
            }
            let is_near = least.simd_le(limit).any_true();
            near[n_near % BLOCK] = (at as u32, slack);
            n_near += usize::from(is_near);
            let loss = (stake.weight * (stake.second - stake.first)).to_bits();
            lost += f32::from_bits(loss & u32::from(is_near).wrapping_sub(1));
        }
        let zero = S::f32s::splat(simd, 0.0);
        for first in (0..self.width).step_by(2 * S::f32s::LEN) {
            let mut sums = [(zero, zero + lost); 2];
            for &(at, slack) in &near[..n_near] {
                let (keys, (stake, _)) = (&keys[at as usize % BLOCK], stakes[at as usize]);
                for (half, (gain, loss)) in sums.iter_mut().enumerate() {
                    let lengths = self.lengths(simd, keys, first + half * S::f32s::LEN, slack);
                    let change = self.distances::<S>(lengths).min(stake.second) - stake.first;
                    *gain = change.min(zero).mul_add(stake.weight, *gain);
                    *loss = change.max(zero).mul_add(stake.weight, *loss);
                }
            }
            for (half, (gain, loss)) in sums.into_iter().enumerate() {
                for lane in 0..S::f32s::LEN {
                    gains[first + half * S::f32s::LEN + lane] -= f64::from(gain[lane]);
                    losses[first + half * S::f32s::LEN + lane] += f64::from(loss[lane]);
                }
            }
        }
    }

    /// Lower bounds on the lengths to the candidates from `first` on. They may be negative.
    #[inline(always)]
    fn lengths<S: Simd>(&self, simd: S, keys: &Lanes, first: usize, slack: f32) -> S::f32s {
        let keys: S::f32s = load(simd, &keys.0[first..]);
        let lengths = if self.gauge.norm == Norm::Squared { keys.sqrt() } else { keys };
        lengths.mul_sub(self.shrink, load::<S, S::f32s>(simd, &self.terms.errors[first..]) + slack)
    }

    #[inline(always)]
    fn distances<S: Simd>(&self, lengths: S::f32s) -> S::f32s {
        match self.gauge.curve {
            Curve::Straight => lengths,
            Curve::Square => lengths.max(0.0) * lengths.max(0.0),
            Curve::Arc(inverse_diameter) => {
                // The arcsine's series has no negative term, so any part of it is a lower bound.
                let square = (lengths * inverse_diameter) * (lengths * inverse_diameter);
                let mut series = square.mul_add(231.0 / 13312.0, 63.0 / 2816.0);
                for term in [35.0 / 1152.0, 5.0 / 112.0, 3.0 / 40.0, 1.0 / 6.0, 1.0] {
                    series = series.mul_add(square, term);
                }
                lengths * series
            }
        }
    }
}

#[inline(always)]
fn store<S: Simd, V: SimdBase<S, Element = f32>>(vector: V, lanes: &mut Lanes, first: usize) {
    vector.store_slice(&mut lanes.0[first..first + V::LEN]);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::at_every_level;
    use crate::quantize::Quantizer;
    use crate::rng::Rng;

    fn stake(rng: &mut Rng) -> Stake<f64> {
        let first = rng.uniform();
        Stake { first, second: first + rng.uniform(), weight: rng.uniform() }
    }

    /// A row's gain and loss.
    fn outcome(Stake { first, second, weight }: Stake<f64>, distance: f64) -> (f64, f64) {
        (weight * (first - distance).max(0.0), weight * (distance.clamp(first, second) - first))
    }

    #[test]
    fn tally_equals_a_plain_sum() {
        let rng = &mut Rng::new(0);
        let entries: Vec<_> = (0..150).map(|row| (stake(rng), row % 3)).collect();
        let distances: Vec<f32> = (5..150).map(|_| 2.0 * rng.uniform() as f32).collect();
        let (mut gain, mut reliefs) = (0.0, [0.0; 3]);
        for (&(stake, cluster), &distance) in entries[5..].iter().zip(&distances) {
            let (gained, lost) = outcome(stake, distance.into());
            gain += gained;
            reliefs[cluster as usize] += stake.weight * (stake.second - stake.first) - lost;
        }
        let stakes = Stakes::new(entries);
        at_every_level(|| {
            let mut found = [0.0; 3];
            assert!((stakes.tally(5, &distances, &mut found) - gain).abs() < 1e-12);
            assert!(
                found.iter().zip(reliefs).all(|(found, relief)| (found - relief).abs() < 1e-12)
            );
        });
    }

    #[test]
    fn rounded_sums_are_tight_bounds() {
        let (rng, dims, len) = (&mut Rng::new(1), 3, 40);
        let values: Vec<f64> = (0..len * dims).map(|_| 0.6 * rng.uniform()).collect();
        let (points, rows) = (crate::metric::all(len), [39, 2, 5, 7, 11, 13, 17]);
        let stakes = rows.map(|_| stake(rng));
        let rounded = stakes.map(|Stake { first, second, weight }| {
            let stake = Stake { first: first as f32, second: second as f32, weight: weight as f32 };
            (stake, stake.second.max(stake.second.sqrt()))
        });
        let floats = |norm, curve| {
            let words = values.iter().map(|&value| (value as f32).to_bits()).collect();
            Gauge { words, sketch: None, slacks: vec![1e-5; len], norm, curve }
        };
        let sketches = || {
            let precision = Precision::fastest_fine(dims);
            let frame = Quantizer::around(&values, dims, precision);
            let (frame, width) = (Quantizer { scale: 1.0, ..frame }, precision.words(dims));
            let (mut words, mut values) = (vec![0; len * width], values.clone());
            let rows = values.chunks_mut(dims).zip(words.chunks_mut(width));
            let terms: Vec<_> = rows.map(|(row, words)| frame.encode(row, words)).collect();
            let slacks = terms.iter().map(|terms| terms.error).collect();
            let sketch = Some((precision, terms));
            Gauge { words, sketch, slacks, ..floats(Norm::Squared, Curve::Straight) }
        };
        let check = |gauge: Gauge, finish: fn(f64) -> f64, tolerance: f64| {
            let (candidates, mut keys) = (gauge.candidates(&points), [Lanes::ZERO; BLOCK]);
            let (mut gains, mut losses) = ([0.0; BLOCK], [0.0; BLOCK]);
            candidates.keys(&rows, &mut keys);
            candidates.weigh(&keys, (&rows, &rounded), &mut gains, &mut losses);
            for (lane, point) in values.chunks(dims).enumerate() {
                let mut excess = gains[lane] - losses[lane];
                for (row, stake) in rows.into_iter().zip(stakes) {
                    let row = &values[row as usize * dims..];
                    let key = gauge.norm.of(row.iter().zip(point).map(|(a, b)| a - b));
                    let (gain, loss) = outcome(stake, finish(key));
                    excess += loss - gain;
                }
                assert!((-1e-6..tolerance).contains(&excess), "{:?} {excess}", gauge.curve);
            }
        };
        at_every_level(|| {
            let arc = |key: f64| 2.0 * (key.sqrt() / 2.0).asin();
            check(floats(Norm::Squared, Curve::Straight), f64::sqrt, 1e-3);
            check(floats(Norm::Squared, Curve::Square), |key| key, 1e-3);
            check(floats(Norm::Squared, Curve::Arc(0.5)), arc, 1e-3);
            check(floats(Norm::Sum, Curve::Straight), |key| key, 1e-3);
            check(floats(Norm::Largest, Curve::Straight), |key| key, 1e-3);
            check(sketches(), f64::sqrt, 0.05);
        });
    }
}
