//! Up to 64 candidates side by side, and bounds from quantised rows on what each gains and loses.

use fearless_simd::prelude::*;

use super::assignment::MedoidDistances;
use crate::kernel::centers::prefetch;
use crate::kernel::norm::{Largest, Magnitudes};
use crate::kernel::quantized::lower_bounds;
use crate::kernel::quantized_products::dispatch_product;
use crate::kernel::tile::{FusedSquares, load, tile};
use crate::kernel::{BLOCK, Norm, Panel, Step, dispatch};
use crate::quantize::{BlockTerms, Precision, QuantizedRows, Terms};

/// One value for each candidate of a block.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Lanes(pub(super) [f32; BLOCK]);

impl Lanes {
    pub(super) const ZERO: Self = Self([0.0; BLOCK]);
}

/// How a length, which obeys the triangle inequality, becomes a distance.
#[derive(Debug, Clone, Copy)]
pub(super) enum Curve {
    Straight,
    Square,
    /// The arc over a chord, on a sphere whose diameter is the inverse of this.
    Arc(f32),
}

impl Curve {
    /// A length for a distance: at least the true one, and also obeying the triangle inequality.
    pub(super) fn length(self, distance: f64) -> f64 {
        match self {
            Self::Straight | Self::Arc(_) => distance,
            Self::Square => distance.sqrt(),
        }
    }
}

/// Quantised rows, and the means to bound distances among them from below.
pub(super) struct Filter {
    pub(super) rows: QuantizedRows,
    /// The precision, unless the rows are float32 and compared by differences. Inner products are
    /// faster, but err by a share of the rows' norms and not of their distance.
    pub(super) by_products: Option<Precision>,
    pub(super) norm: Norm,
    pub(super) curve: Curve,
}

/// Up to 64 rows of a [`Filter`], side by side.
pub(super) struct Candidates<'a> {
    filter: &'a Filter,
    words: Panel<u32>,
    /// The words of a row.
    dims: usize,
    terms: BlockTerms,
    /// The lanes in use: 32 or 64, filled up with repeats.
    width: usize,
    /// Covers the roundings in a key, and the few on the way from it to a distance.
    shrink: f32,
    largest_error: f32,
}

/// A float32 [`Step`] on words that hold the bits.
struct OnBits<T>(T);

impl<S: Simd, T: Step<S, S::f32s>> Step<S, S::u32s> for OnBits<T> {
    #[inline(always)]
    fn step(&self, total: S::u32s, row: S::u32s, point: S::u32s) -> S::u32s {
        self.0.step(total.bitcast(), row.bitcast(), point.bitcast()).bitcast()
    }
}

impl Filter {
    pub(super) fn candidates(&self, rows: &[u32]) -> Candidates<'_> {
        let (dims, width) = (self.dims(), rows.len().next_multiple_of(BLOCK / 2));
        let (mut words, mut terms) = (Vec::with_capacity(width * dims), BlockTerms::ZERO);
        for (lane, &row) in rows.iter().cycle().take(width).enumerate() {
            let own = &self.rows.words[row as usize * dims..][..dims];
            let precision = self.by_products.unwrap_or(Precision::Float32);
            words.extend(own.iter().map(|&word| precision.for_block(word)));
            terms.set(lane, self.rows.terms[row as usize]);
        }
        let words = Panel::of_block(&words, dims);
        let shrink = 1.0 - (dims / 2 + 8) as f32 * f32::EPSILON;
        let largest_error = terms.errors.into_iter().fold(0.0, f32::max);
        Candidates { filter: self, words, dims, terms, width, shrink, largest_error }
    }

    fn dims(&self) -> usize {
        self.rows.words.len() / self.rows.terms.len()
    }
}

impl Candidates<'_> {
    /// Writes the keys from each of up to 64 rows to `keys`.
    pub(super) fn keys(&self, rows: &[u32], keys: &mut [Lanes; BLOCK]) {
        // A cluster's rows lie all over memory.
        rows.iter().for_each(|&row| prefetch(&self.words_of(row)[..1]));
        let Some(precision) = self.filter.by_products else {
            return match self.filter.norm {
                Norm::Squared => dispatch!(simd => self.subtract(simd, FusedSquares, rows, keys)),
                Norm::Sum => dispatch!(simd => self.subtract(simd, Magnitudes, rows, keys)),
                Norm::Largest => dispatch!(simd => self.subtract(simd, Largest, rows, keys)),
            };
        };
        let mut terms = [Terms::default(); BLOCK];
        terms
            .iter_mut()
            .zip(rows)
            .for_each(|(terms, &row)| *terms = self.filter.rows.terms[row as usize]);
        let block = self.words.block(0);
        dispatch_product!(precision, simd, product => lower_bounds(
            simd,
            product,
            &terms[..rows.len()],
            #[inline(always)]
            |i| self.row_and_prefetch(rows, i),
            (block, &self.terms),
            #[inline(always)]
            |i, j, bounds| store(bounds.max(0.0), &mut keys[i % BLOCK], j),
        ))
    }

    #[inline(always)]
    fn words_of(&self, row: u32) -> &[u32] {
        &self.filter.rows.words[row as usize * self.dims..][..self.dims]
    }

    /// Long rows are fetched one tile ahead, since all together would overflow the cache.
    #[inline(always)]
    fn row_and_prefetch(&self, rows: &[u32], at: usize) -> &[u32] {
        if let Some(&later) = rows.get(at + 4).filter(|_| self.dims > 16) {
            prefetch(self.words_of(later));
        }
        self.words_of(rows[at])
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
            |i| self.row_and_prefetch(rows, i),
            block,
            #[inline(always)]
            |i, j, totals: S::u32s| store(totals.bitcast::<S::f32s>(), &mut keys[i % BLOCK], j),
        );
    }

    /// Writes lower bounds on the distances from each of up to 64 rows to `lines`.
    pub(super) fn bounds(&self, rows: &[u32], lines: &mut [[f32; BLOCK]]) {
        #[inline(always)]
        fn convert<S: Simd>(
            simd: S,
            candidates: &Candidates,
            keys: &Lanes,
            error: f32,
            line: &mut [f32; BLOCK],
        ) {
            for first in (0..BLOCK).step_by(S::f32s::LEN) {
                let lengths = candidates.lengths(simd, keys, first, error).max(0.0);
                candidates
                    .distances::<S>(lengths)
                    .store_slice(&mut line[first..first + S::f32s::LEN]);
            }
        }
        let mut keys = [Lanes::ZERO; BLOCK];
        self.keys(rows, &mut keys);
        dispatch!(simd => for ((keys, &row), line) in keys.iter().zip(rows).zip(lines) {
            convert(simd, self, keys, self.filter.rows.terms[row as usize].error, line);
        })
    }

    /// A lower bound on the length from a row with these keys to the nearest candidate.
    pub(super) fn gap(&self, keys: &Lanes, row: u32) -> f32 {
        #[inline(always)]
        fn least<S: Simd>(simd: S, candidates: &Candidates, keys: &Lanes, error: f32) -> f32 {
            let mut least = S::f32s::splat(simd, f32::INFINITY);
            for first in (0..candidates.width).step_by(S::f32s::LEN) {
                least = least.min(candidates.lengths(simd, keys, first, error));
            }
            least.reduce_min()
        }
        dispatch!(simd => least(simd, self, keys, self.filter.rows.terms[row as usize].error))
    }

    /// For rows of one cluster: adds to `gains` at least what they gain by each candidate, and to
    /// `losses` at most what they then lose with their medoid. With each row's distances comes a
    /// length beyond which it is nearer to its second medoid.
    pub(super) fn weigh(
        &self,
        keys: &[Lanes; BLOCK],
        rows: (&[u32], &[(MedoidDistances<f32>, f32)]),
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
        (rows, to_medoids): (&[u32], &[(MedoidDistances<f32>, f32)]),
        gains: &mut [f64; BLOCK],
        losses: &mut [f64; BLOCK],
    ) {
        // Roots are the dearest step, so rows that no candidate can help are set aside first.
        let (mut helped, mut n_near, mut lost) = ([(0u32, 0.0); BLOCK], 0, 0.0);
        let stretch = 1.0 / (self.shrink * self.shrink);
        for (at, ((keys, &row), (near, horizon))) in
            keys.iter().zip(rows).zip(to_medoids).enumerate()
        {
            let error = self.filter.rows.terms[row as usize].error;
            let length = (horizon + error + self.largest_error) * stretch;
            let limit = if self.filter.norm == Norm::Squared { length * length } else { length };
            let mut least: S::f32s = load(simd, &keys.0);
            for first in (0..BLOCK).step_by(S::f32s::LEN) {
                least = least.min(load::<S, S::f32s>(simd, &keys.0[first & (self.width - 1)..]));
            }
            let is_near = least.simd_le(limit).any_true();
            helped[n_near % BLOCK] = (at as u32, error);
            n_near += usize::from(is_near);
            let loss = (near.weight * (near.second - near.first)).to_bits();
            lost += f32::from_bits(loss & u32::from(is_near).wrapping_sub(1));
        }
        let zero = S::f32s::splat(simd, 0.0);
        for first in (0..self.width).step_by(2 * S::f32s::LEN) {
            let mut sums = [(zero, zero + lost); 2];
            for &(at, error) in &helped[..n_near] {
                let (keys, (near, _)) = (&keys[at as usize % BLOCK], to_medoids[at as usize]);
                for (half, (gain, loss)) in sums.iter_mut().enumerate() {
                    let lengths = self.lengths(simd, keys, first + half * S::f32s::LEN, error);
                    let change = self.distances::<S>(lengths).min(near.second) - near.first;
                    *gain = change.min(zero).mul_add(near.weight, *gain);
                    *loss = change.max(zero).mul_add(near.weight, *loss);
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
    fn lengths<S: Simd>(&self, simd: S, keys: &Lanes, first: usize, error: f32) -> S::f32s {
        let keys: S::f32s = load(simd, &keys.0[first..]);
        let lengths = if self.filter.norm == Norm::Squared { keys.sqrt() } else { keys };
        lengths.mul_sub(self.shrink, load::<S, S::f32s>(simd, &self.terms.errors[first..]) + error)
    }

    #[inline(always)]
    fn distances<S: Simd>(&self, lengths: S::f32s) -> S::f32s {
        match self.filter.curve {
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
pub(super) mod tests {
    use super::*;
    use crate::kernel::at_every_level;
    use crate::quantize::Quantizer;
    use crate::rng::Rng;

    pub(in crate::kmedoids) fn near(rng: &mut Rng) -> MedoidDistances<f64> {
        let first = rng.uniform();
        MedoidDistances { first, second: first + rng.uniform(), weight: rng.uniform() }
    }

    /// A row's gain and loss.
    pub(in crate::kmedoids) fn outcome(
        MedoidDistances { first, second, weight }: MedoidDistances<f64>,
        distance: f64,
    ) -> (f64, f64) {
        (weight * (first - distance).max(0.0), weight * (distance.clamp(first, second) - first))
    }

    #[test]
    fn quantised_sums_are_tight_bounds() {
        let (rng, dims, len) = (&mut Rng::new(1), 3, 40);
        let values: Vec<f64> = (0..len * dims).map(|_| 0.6 * rng.uniform()).collect();
        let (points, rows) = (crate::metric::all(len), [39, 2, 5, 7, 11, 13, 17]);
        let to_medoids = rows.map(|_| near(rng));
        let rounded = to_medoids.map(|MedoidDistances { first, second, weight }| {
            let near = MedoidDistances {
                first: first as f32,
                second: second as f32,
                weight: weight as f32,
            };
            (near, near.second.max(near.second.sqrt()))
        });
        let filter = |by_products: Option<Precision>, norm, curve| {
            let precision = by_products.unwrap_or(Precision::Float32);
            let quantizer = Quantizer { scale: 1.0, ..Quantizer::around(&values, dims, precision) };
            let width = precision.words(dims);
            let (mut words, mut values) = (vec![0; len * width], values.clone());
            let rows = values.chunks_mut(dims).zip(words.chunks_mut(width));
            let terms = rows.map(|(row, words)| quantizer.encode(row, words)).collect();
            Filter { rows: QuantizedRows { words, terms }, by_products, norm, curve }
        };
        let floats = |norm, curve| filter(None, norm, curve);
        let check = |filter: Filter, finish: fn(f64) -> f64, tolerance: f64| {
            let (candidates, mut keys) = (filter.candidates(&points), [Lanes::ZERO; BLOCK]);
            let (mut gains, mut losses) = ([0.0; BLOCK], [0.0; BLOCK]);
            candidates.keys(&rows, &mut keys);
            candidates.weigh(&keys, (&rows, &rounded), &mut gains, &mut losses);
            for (lane, point) in values.chunks(dims).enumerate() {
                let mut excess = gains[lane] - losses[lane];
                for (row, near) in rows.into_iter().zip(to_medoids) {
                    let row = &values[row as usize * dims..];
                    let key = filter.norm.of(row.iter().zip(point).map(|(a, b)| a - b));
                    let (gain, loss) = outcome(near, finish(key));
                    excess += loss - gain;
                }
                assert!((-1e-6..tolerance).contains(&excess), "{:?} {excess}", filter.curve);
            }
        };
        at_every_level(|| {
            let arc = |key: f64| 2.0 * (key.sqrt() / 2.0).asin();
            check(floats(Norm::Squared, Curve::Straight), f64::sqrt, 1e-3);
            check(floats(Norm::Squared, Curve::Square), |key| key, 1e-3);
            check(floats(Norm::Squared, Curve::Arc(0.5)), arc, 1e-3);
            check(floats(Norm::Sum, Curve::Straight), |key| key, 1e-3);
            check(floats(Norm::Largest, Curve::Straight), |key| key, 1e-3);
            check(
                filter(Some(Precision::fastest_fine(dims)), Norm::Squared, Curve::Straight),
                f64::sqrt,
                0.05,
            );
        });
    }
}
