//! Finding a strip's missing cells, and leaving them out where the columns are independent.

use fearless_simd::prelude::*;

use super::scores::{FARTHEST, Peaks};
use super::tied::TiedScratch;
use crate::bits::{self, ones};
use crate::kernel::Aligned;
use crate::kernel::exp::each;
use crate::kernel::strip::{Columns, Line, STRIP, load_group, padded, store_group};
use crate::kernel::tile::load;
use crate::kernel::{dispatch, equal_to};
use crate::soft::kernels::sum_each;

/// Where a strip has missing cells.
#[derive(Default)]
pub(crate) struct Gaps {
    /// Whether there are any.
    pub(crate) any: bool,
    /// For each column, 1 where it is observed and 0 where it is not.
    pub(crate) present: Vec<Line>,
    /// For each column, the rows that lack it, in two halves.
    lacking: Vec<[u64; 2]>,
    /// For each stretch of columns, a bit for each that a row lacks.
    masks: Vec<Line>,
    /// Once they are listed, the rows, fewest gaps first, since equal loops in a row predict well.
    order: Vec<GappedRow>,
    n_complete: usize,
    /// The missing columns of each row in turn, ascending.
    cells: Vec<u32>,
    /// The row of each of those cells.
    places: Vec<u8>,
    /// The number of those cells.
    pub(super) count: usize,
    /// For [`Conditionals`](super::Conditionals), for each of its blocks a vector for each cell.
    pub(super) slopes: Aligned<f64>,
    pub(super) tied: Option<TiedScratch>,
    is_listed: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct GappedRow {
    place: u32,
    /// The number of its gaps.
    pub(super) count: u32,
    first: usize,
}

impl GappedRow {
    /// Where it is in the strip. The remainder spares a bounds check.
    #[inline(always)]
    pub(super) fn place(self) -> usize {
        self.place as usize % STRIP
    }

    /// Where its first gap is among all cells.
    #[inline(always)]
    pub(super) fn first(self) -> usize {
        self.first
    }
}

impl Gaps {
    /// Finds the NaNs of a strip of `len` rows, and replaces them by zeros.
    pub(crate) fn find(&mut self, columns: &mut [Line], len: usize) {
        #[inline(always)]
        fn kernel<S: Simd>(simd: S, column: &mut Line, present: &mut Line) -> [u64; 2] {
            let (zero, one) = (S::f64s::splat(simd, 0.0), S::f64s::splat(simd, 1.0));
            each!([0; 2], half => {
                let mut observed = 0;
                for vector in 0..64 / S::f64s::LEN {
                    let at = 64 * half + vector * S::f64s::LEN;
                    let [values] = load_group::<S, 1>(simd, column, at);
                    let is_number = values.simd_eq(values);
                    observed |= is_number.to_bitmask() << (vector * S::f64s::LEN);
                    store_group::<S, 1>([is_number.select(values, zero)], column, at);
                    store_group::<S, 1>([is_number.select(one, zero)], present, at);
                }
                !observed
            })
        }
        self.present.resize_with(columns.len(), Line::default);
        self.lacking.resize(columns.len(), [0; 2]);
        dispatch!(simd => for (j, column) in columns.iter_mut().enumerate() {
            self.lacking[j] = kernel(simd, column, &mut self.present[j]);
        });
        self.any = self.lacking.iter().any(|&halves| halves != [0; 2]);
        self.order.resize(len, GappedRow::default());
        self.is_listed = false;
    }

    /// The rows that lack a column.
    #[inline(always)]
    pub(crate) fn rows_lacking(&self, column: usize) -> impl Iterator<Item = usize> + use<> {
        let [low, high] = self.lacking[column];
        ones(low).chain(ones(high).map(|row| row + 64))
    }

    /// Adds each column's amount to the rows that lack it.
    pub(crate) fn add_to_lacking(&self, amounts: &[f64], out: &mut Line) {
        dispatch!(_ => for (present, &amount) in self.present.iter().zip(amounts) {
            add_where_lacking(present, amount, out);
        });
    }

    /// Lists each row's missing columns, unless that is done.
    pub(crate) fn list(&mut self) {
        /// Columns whose gaps fit the bits of a float's fraction.
        const WORD: usize = 52;
        const CLASSES: u32 = 8;
        if std::mem::replace(&mut self.is_listed, true) {
            return;
        }
        let Self { present, masks, order, cells, places, .. } = self;
        masks.resize_with(present.len().div_ceil(WORD), Line::default);
        let bits = |mask: f64| mask.to_bits() & bits::lowest(WORD);
        let mut counts = [0; STRIP];
        dispatch!(_ => for (masks, present) in masks.iter_mut().zip(present.chunks(WORD)) {
            // Adding 2^52 leaves a whole number in the low bits.
            masks.fill((1u64 << WORD) as f64);
            for (bit, present) in present.iter().enumerate() {
                add_where_lacking(present, (1u64 << bit) as f64, masks);
            }
            counts.iter_mut().zip(masks.iter()).for_each(|(count, &mask)| *count += bits(mask).count_ones());
        });
        let (len, classes) = (order.len(), counts.map(|count| count.min(CLASSES - 1)));
        self.count = counts[..len].iter().sum::<u32>() as usize;
        cells.resize(self.count, 0);
        places.resize(self.count, 0);
        let (mut next, mut first) = (order.iter_mut(), 0);
        let (cells, places) = (&mut cells[..self.count], &mut places[..self.count]);
        for class in 0..CLASSES {
            for (half, classes) in classes.as_chunks().0.iter().enumerate() {
                let rows =
                    equal_to(classes, class) & bits::lowest(len.saturating_sub(64 * half).min(64));
                for (row, listed) in ones(rows).map(|row| (64 * half + row) % STRIP).zip(&mut next)
                {
                    *listed = GappedRow { place: row as u32, count: counts[row], first };
                    for (word, masks) in masks.iter().enumerate() {
                        for bit in ones(bits(masks[row])) {
                            (cells[first], places[first]) = ((word * WORD + bit) as u32, row as u8);
                            first += 1;
                        }
                    }
                }
            }
            if class == 0 {
                self.n_complete = len - next.len();
            }
        }
    }

    /// The rows that have no gaps.
    #[inline(always)]
    pub(super) fn complete_rows(&self) -> &[GappedRow] {
        &self.order[..self.n_complete]
    }

    #[inline(always)]
    pub(super) fn all_rows(&self) -> &[GappedRow] {
        &self.order
    }

    /// The rows that have gaps.
    #[inline(always)]
    pub(super) fn rows(&self) -> &[GappedRow] {
        &self.order[self.n_complete..]
    }

    #[inline(always)]
    pub(super) fn cells(&self, row: GappedRow) -> &[u32] {
        &self.cells[row.first..][..row.count as usize]
    }

    /// Writes each column's value into its gaps, once they are listed.
    pub(crate) fn fill(&self, columns: &mut [Line], values: &[f64]) {
        let values = &values[..columns.len()];
        for (&column, &row) in self.cells.iter().zip(&self.places) {
            columns[column as usize][usize::from(row) % STRIP] = values[column as usize];
        }
    }

    /// Lends the slopes out to be written while the rest is read.
    pub(super) fn with_slopes<T>(&mut self, job: impl FnOnce(&Self, &mut [f64]) -> T) -> T {
        let mut slopes = std::mem::take(&mut self.slopes);
        let outcome = job(self, &mut slopes);
        self.slopes = slopes;
        outcome
    }
}

#[inline(always)]
fn add_where_lacking(present: &Line, amount: f64, out: &mut Line) {
    out.iter_mut().zip(present.iter()).for_each(|(out, own)| *out += (1.0 - own) * amount);
}

/// The values less a point, with zeros in the gaps, which must hold zeros.
#[inline(always)]
fn deviation<S: Simd>(values: S::f64s, present: S::f64s, point: f64) -> S::f64s {
    present.mul_add(-point, values)
}

/// Scores of the observed cells under diagonal covariances or, with one precision for each
/// component, spherical ones. Each gap adds its entry of `refunds`, which has the means' shape.
/// A row without gaps gets the very bits that the kernels for complete rows give it.
pub(crate) fn observed_scores(
    strip: Columns,
    gaps: &Gaps,
    peaks: Peaks,
    (precisions, refunds): (&[f64], &[f64]),
    is_spherical: bool,
    scores: &mut [Line],
) {
    #[inline(always)]
    fn kernel<S: Simd, const IS_SPHERICAL: bool>(
        simd: S,
        (strip, present): (Columns, &[Line]),
        peaks: Peaks,
        (precisions, refunds): (&[f64], &[f64]),
        scores: &mut [Line],
    ) {
        const N: usize = 4;
        let (d, zeros) = (strip.lines.len(), [S::f64s::splat(simd, 0.0); N]);
        let (one, present) = (S::f64s::splat(simd, 1.0), &present[..d]);
        let mut ahead = strip.ahead.in_parts::<S, N>(scores.len());
        for (c, out) in scores.iter_mut().enumerate() {
            let (mean, refunds) = (&peaks.means[c * d..][..d], &refunds[c * d..][..d]);
            let scales = if IS_SPHERICAL { mean } else { &precisions[c * d..][..d] };
            for at in (0..padded(strip.len)).step_by(N * S::f64s::LEN) {
                let (mut squares, mut heights) =
                    (zeros, each!(zeros, v => zeros[v] + peaks.heights[c]));
                for j in 0..d {
                    let values = load_group::<S, N>(simd, &strip.lines[j], at);
                    let present = load_group::<S, N>(simd, &present[j], at);
                    for v in 0..N {
                        let deviation = deviation::<S>(values[v], present[v], mean[j]);
                        let scaled = if IS_SPHERICAL { deviation } else { deviation * scales[j] };
                        squares[v] = scaled.mul_add(deviation, squares[v]);
                        heights[v] = (one - present[v]).mul_add(refunds[j], heights[v]);
                    }
                }
                if IS_SPHERICAL {
                    squares = each!(squares, v => squares[v] * precisions[c]);
                }
                let found = each!(zeros, v => squares[v].min(FARTHEST).mul_add(-0.5, heights[v]));
                store_group::<S, N>(found, out, at);
                ahead.fetch_part();
            }
        }
    }
    let (strip, scales) = ((strip, &gaps.present[..]), (precisions, refunds));
    dispatch!(simd => if is_spherical {
        kernel::<_, true>(simd, strip, peaks, scales, scores)
    } else {
        kernel::<_, false>(simd, strip, peaks, scales, scores)
    })
}

/// For each component and column, sums over the rows in which that column is observed.
pub(crate) struct ObservedSums {
    /// For each component, the responsibilities of all rows.
    pub(crate) masses: Vec<f64>,
    /// Of the responsibilities, the weighted deviations and their squares.
    pub(crate) columns: Vec<[f64; 3]>,
}

impl ObservedSums {
    pub(crate) fn new(k: usize, d: usize) -> Self {
        Self { masses: vec![0.0; k], columns: vec![[0.0; 3]; k * d] }
    }

    /// Adds a strip, given the rows' responsibilities and the point that each component measures from.
    pub(crate) fn add(&mut self, strip: Columns, gaps: &Gaps, weights: &[Line], anchors: &[f64]) {
        /// Columns at a time: their twelve sums fill the registers of AVX2.
        const R: usize = 4;
        #[inline(always)]
        fn band<S: Simd>(
            simd: S,
            (strip, present): (Columns, &[Line]),
            (weights, anchor): (&Line, &[f64]),
            first: usize,
        ) -> [f64; 16] {
            let places = each!([0; R], i => (first + i).min(anchor.len() - 1));
            let columns = each!([weights; R], i => &strip.lines[places[i]]);
            let present = each!([weights; R], i => &present[places[i]]);
            let anchor = each!([0.0; R], i => anchor[places[i]]);
            let mut sums = [S::f64s::splat(simd, 0.0); 16];
            for vector in 0..padded(strip.len) / S::f64s::LEN {
                let at = vector * S::f64s::LEN;
                let weight: S::f64s = load(simd, &weights[at..]);
                sums[3 * R] += weight;
                for i in 0..R {
                    let present: S::f64s = load(simd, &present[i][at..]);
                    let deviation =
                        deviation::<S>(load(simd, &columns[i][at..]), present, anchor[i]);
                    let weighted = weight * deviation;
                    sums[3 * i] = weight.mul_add(present, sums[3 * i]);
                    sums[3 * i + 1] += weighted;
                    sums[3 * i + 2] = weighted.mul_add(deviation, sums[3 * i + 2]);
                }
            }
            sum_each::<S, 16>(sums, 3 * R + 1)
        }
        let d = strip.lines.len();
        dispatch!(simd => for (c, line) in weights.iter().enumerate() {
            for (part, totals) in self.columns[c * d..][..d].chunks_mut(R).enumerate() {
                let own = (line, &anchors[c * d..][..d]);
                let sums = band(simd, (strip, &gaps.present), own, part * R);
                for (total, sum) in totals.as_flattened_mut().iter_mut().zip(sums) {
                    *total += sum;
                }
                if part == 0 {
                    self.masses[c] += sums[3 * R];
                }
            }
        });
    }
}
