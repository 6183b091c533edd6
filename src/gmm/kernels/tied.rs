//! Missing cells under a tied covariance, where one [`System`] a row serves all components.
//!
//! Gaps are filled with the first mean, the *origin*, and the rows are scored as if complete. A
//! component's slopes are then the row's less those of its mean, its *pulls*. The M-step takes each
//! row once, with the values that the whole mixture expects, and corrects the sums in its gaps alone.

use fearless_simd::prelude::*;

use super::conditional::check_if_many;
use super::gaps::Gaps;
use super::system::{Block, System, add_at, store_at, vector_at, with_system};
use super::{dot, lanes};
use crate::kernel::exp::each;
use crate::kernel::strip::{
    Line, STRIP, add_squares, by_groups, lines, load_group, padded, store_group, write_squares,
};
use crate::kernel::tile::load;
use crate::kernel::{Aligned, dispatch};
use crate::run::Run;
use crate::soft::Strip;
use crate::{Result, memory};

/// Slopes, pulls and offsets from the origin are in units of each column's conditional deviation.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct TiedConditionals {
    pub(crate) origin: Vec<f64>,
    deviations: Vec<f64>,
    /// The upper triangular matrix that gives the slopes of a whitened row.
    factor: Vec<f64>,
    /// The fields of a [`Block`] whose lanes are all equal.
    system: Aligned<f64>,
    /// For each column, a value for each component, padded to `width`.
    pulls: Aligned<f64>,
    width: usize,
}

/// One thread's working space.
pub(super) struct TiedScratch {
    slopes: Vec<Line>,
    /// A value for each row and component.
    by_row: Aligned<f64>,
}

/// What the gaps add to the moments of rows that hold their expected values, and the pooled products.
pub(crate) struct Corrections {
    /// For each column and vector of components: to the weight of its gaps, its sum and its squares.
    own: Aligned<f64>,
    /// For each column and each earlier one, a vector that sums to their product in all components.
    pooled: Aligned<f64>,
}

/// Evaluates `$body` with the vectors that the components fill, which are a constant if they are few.
macro_rules! by_blocks {
    ($tied:expr, $simd:expr, $n_blocks:ident => $body:expr) => {
        match $tied.width / crate::kernel::strip::lanes_of($simd) {
            1 => {
                let $n_blocks = 1;
                $body
            }
            2 => {
                let $n_blocks = 2;
                $body
            }
            $n_blocks => $body,
        }
    };
}

impl TiedConditionals {
    /// `inverse` is the inverse Cholesky factor. The other lists are as in
    /// [`Conditional`](super::Conditional).
    pub(crate) fn new(
        (means, inverse): (&[f64], &[f64]),
        deviations: Vec<f64>,
        (refunds, slopes): (&[f64], &[f64]),
    ) -> Result<Self> {
        let (d, lanes) = (deviations.len(), lanes());
        let (origin, width) = (means[..d].to_vec(), (means.len() / d).next_multiple_of(lanes));
        memory::require(8.0 * d as f64 * ((d + 4) * (lanes + 1)) as f64, "a mixture with gaps")?;
        let mut system = Aligned::new(d * (d + 3) * lanes);
        let fields = [&origin[..], &deviations, refunds, slopes].into_iter().flatten();
        system.chunks_mut(lanes).zip(fields).for_each(|(vector, &value)| vector.fill(value));
        let mut pulls = Aligned::new(d * width);
        for (c, mean) in means.chunks(d).enumerate() {
            let offset: Vec<f64> = mean.iter().zip(&origin).map(|(a, b)| a - b).collect();
            slopes
                .chunks(d)
                .enumerate()
                .for_each(|(j, row)| pulls[j * width + c] = dot(row, &offset));
        }
        let entry = |at: usize| deviations[at / d] * inverse[at % d * d + at / d];
        let factor = (0..d * d).map(entry).collect();
        Ok(Self { origin, deviations, factor, system, pulls, width })
    }

    /// Turns the scores of rows that are filled with the origin into those of their observed cells.
    /// The strip's spare lines must hold the whitened rows.
    pub(crate) fn marginalize(&self, strip: &mut Strip, gaps: &mut Gaps, run: &Run) -> Result<()> {
        #[inline(always)]
        fn kernel<S: Simd>(
            simd: S,
            (tied, n_blocks): (&TiedConditionals, usize),
            gaps: &Gaps,
            TiedScratch { slopes, by_row, .. }: &mut TiedScratch,
            run: &Run,
        ) -> Result<()> {
            let (d, mut room) = (slopes.len(), Vec::new());
            let (block, pulls, gains) = (Block::of(&tied.system, d), &*tied.pulls, &mut **by_row);
            for row in gaps.complete_rows() {
                (0..n_blocks).for_each(|b| {
                    store_at::<S>(S::f64s::splat(simd, 0.0), gains, row.place() * n_blocks + b)
                });
            }
            for &row in gaps.rows() {
                check_if_many(row, run)?;
                let (cells, place) = (gaps.cells(row), row.place());
                with_system!(simd, block, cells, room, system => {
                    let height = system.height();
                    for b in 0..n_blocks {
                        let removed = system.eliminate(
                            #[inline(always)]
                            |_, j| vector_at(simd, pulls, j * n_blocks + b) - slopes[j][place],
                        );
                        store_at::<S>(removed.mul_add(0.5, height), gains, place * n_blocks + b);
                    }
                });
            }
            Ok(())
        }
        let (d, width) = (self.origin.len(), self.width);
        let mut scratch = gaps.tied.take().unwrap_or_else(|| TiedScratch {
            slopes: lines(d),
            by_row: Aligned::new(STRIP * width),
        });
        dispatch!(simd => self.find_slopes(simd, &strip.spare, &mut scratch.slopes));
        dispatch!(simd => by_blocks!(self, simd, n_blocks => kernel(simd, (self, n_blocks), gaps, &mut scratch, run)))?;
        add_squares(&scratch.by_row, (strip.len, width), &mut strip.scores);
        gaps.tied = Some(scratch);
        Ok(())
    }

    #[inline(always)]
    fn find_slopes<S: Simd>(&self, simd: S, white: &[Line], slopes: &mut [Line]) {
        const N: usize = 8;
        for at in (0..STRIP).step_by(N * S::f64s::LEN) {
            for (j, (out, factor)) in
                slopes.iter_mut().zip(self.factor.chunks(white.len())).enumerate()
            {
                let mut sums = [S::f64s::splat(simd, 0.0); N];
                for (line, &entry) in white[j..].iter().zip(&factor[j..]) {
                    let values = load_group::<S, N>(simd, line, at);
                    sums = each!(sums, v => values[v].mul_add(entry, sums[v]));
                }
                store_group::<S, N>(sums, out, at);
            }
        }
    }

    /// Writes their expected values into the gaps of a strip that [`Self::marginalize`] has seen, and
    /// whose scores are now responsibilities.
    pub(crate) fn complete(
        &self,
        strip: &mut Strip,
        gaps: &mut Gaps,
        corrections: &mut Corrections,
        run: &Run,
    ) -> Result<()> {
        #[inline(always)]
        fn kernel<S: Simd>(
            simd: S,
            (tied, n_blocks): (&TiedConditionals, usize),
            (strip, gaps): (&mut Strip, &Gaps),
            TiedScratch { slopes, by_row, .. }: &TiedScratch,
            corrections: &mut Corrections,
            run: &Run,
        ) -> Result<()> {
            let (d, mut room) = (slopes.len(), Vec::new());
            let (block, pulls) = (Block::of(&tied.system, d), &*tied.pulls);
            let (own, pooled) = (&mut *corrections.own, &mut *corrections.pooled);
            let (zero, columns) = (S::f64s::splat(simd, 0.0), &mut strip.columns[..d]);
            let (origin, deviations) = (&tied.origin[..d], &tied.deviations[..d]);
            for &row in gaps.rows() {
                check_if_many(row, run)?;
                let (cells, place) = (gaps.cells(row), row.place());
                let shares = &by_row[place * tied.width..][..n_blocks * S::f64s::LEN];
                let scale = strip.weights[place].max(f64::MIN_POSITIVE).recip();
                with_system!(simd, block, cells, room, system => {
                    let (cells, inverse, [means, expected, given, offsets]) = system.into_inverse();
                    for ((mean, given), &j) in means.iter_mut().zip(&mut *given).zip(cells) {
                        let mut sum = zero;
                        for b in 0..n_blocks {
                            let pull = vector_at(simd, pulls, j as usize * n_blocks + b);
                            sum = vector_at(simd, shares, b).mul_add(pull, sum);
                        }
                        *mean = zero + sum.reduce_sum() * scale;
                        *given = *mean - slopes[j as usize][place];
                    }
                    multiply::<S>(inverse, given, expected);
                    for (expected, j) in expected.iter().zip(cells.iter().map(|&j| j as usize)) {
                        columns[j][place] = origin[j] + deviations[j] * expected[0];
                    }
                    for b in 0..n_blocks {
                        let share = vector_at(simd, shares, b);
                        for ((given, &mean), &j) in given.iter_mut().zip(&*means).zip(cells) {
                            *given = vector_at(simd, pulls, j as usize * n_blocks + b) - mean;
                        }
                        // How far each component's expectation lies from the mixture's.
                        multiply::<S>(inverse, given, offsets);
                        for (a, (&offset, &j)) in offsets.iter().zip(cells).enumerate() {
                            let square = offset.mul_add(expected[a].mul_add(2.0, offset), inverse[a * cells.len() + a]);
                            let own = &mut own[3 * (j as usize * n_blocks + b) * S::f64s::LEN..][..3 * S::f64s::LEN];
                            store_at::<S>(vector_at(simd, own, 0) + share, own, 0);
                            add_at(simd, share, offset, own, 1);
                            add_at(simd, share, square, own, 2);
                        }
                        for a in 1..cells.len() {
                            let first = cells[a] as usize * d;
                            for c in 0..a {
                                let product = offsets[a].mul_add(offsets[c], inverse[a * cells.len() + c]);
                                add_at(simd, share, product, pooled, first + cells[c] as usize);
                            }
                        }
                    }
                });
            }
            Ok(())
        }
        let mut scratch = gaps.tied.take().expect("the strip has been scored");
        write_squares(&strip.scores, strip.len, self.width, &mut scratch.by_row);
        dispatch!(simd => by_blocks!(self, simd, n_blocks => kernel(simd, (self, n_blocks), (strip, gaps), &scratch, corrections, run)))?;
        gaps.tied = Some(scratch);
        Ok(())
    }

    /// Adds the products of a completed strip's columns, about some centre.
    pub(crate) fn pool(&self, strip: &mut Strip, center: &[f64], corrections: &mut Corrections) {
        #[inline(always)]
        fn kernel<S: Simd, const N: usize>(
            simd: S,
            (lines, len): (&[Line], usize),
            pooled: &mut [f64],
        ) {
            let (d, zero) = (lines.len(), S::f64s::splat(simd, 0.0));
            for i in (1..d).step_by(4) {
                let lefts = each!([&lines[0]; 4], a => &lines[(i + a).min(d - 1)]);
                for j in (0..d.min(i + 4) - 1).step_by(N) {
                    let rights = each!([&lines[0]; N], b => &lines[(j + b).min(d - 1)]);
                    let mut sums = [[zero; N]; 4];
                    for at in (0..padded(len) / S::f64s::LEN).map(|vector| vector * S::f64s::LEN) {
                        let rights = each!([zero; N], b => load(simd, &rights[b][at..]));
                        for (sums, left) in sums.iter_mut().zip(lefts) {
                            let left: S::f64s = load(simd, &left[at..]);
                            *sums = each!(*sums, b => left.mul_add(rights[b], sums[b]));
                        }
                    }
                    for (row, sums) in (i..d).zip(sums) {
                        for (column, sum) in (j..d).zip(sums) {
                            store_at::<S>(
                                vector_at(simd, pooled, row * d + column) + sum,
                                pooled,
                                row * d + column,
                            );
                        }
                    }
                }
            }
        }
        let Strip { columns, spare, weights, len, .. } = strip;
        spare.resize_with(columns.len(), Line::default);
        dispatch!(_ => {
            let roots = each!(**weights, row => weights[row].sqrt());
            for (((out, column), center), deviation) in spare.iter_mut().zip(&*columns).zip(center).zip(&self.deviations) {
                let scale = deviation.recip();
                (0..STRIP).for_each(|row| out[row] = (column[row] - center) * scale * roots[row]);
            }
        });
        by_groups!(kernel((spare, *len), &mut corrections.pooled))
    }

    pub(crate) fn no_corrections(&self) -> Corrections {
        let d = self.origin.len();
        Corrections { own: Aligned::new(3 * d * self.width), pooled: Aligned::new(d * d * lanes()) }
    }

    /// Moves the corrections to the components' sums and squares about their anchors, and returns the
    /// weight of the gaps for each component and column, and the matrix of the pooled products.
    pub(crate) fn take(
        &self,
        Corrections { own, pooled }: &mut Corrections,
        (anchors, sums, squares): (&[f64], &mut [f64], &mut [f64]),
    ) -> (Vec<f64>, Vec<f64>) {
        let (d, lanes, mut weights) = (self.origin.len(), lanes(), Vec::with_capacity(sums.len()));
        for (c, anchor) in anchors.chunks(d).enumerate() {
            for (j, deviation) in self.deviations.iter().enumerate() {
                let at = 3 * (j * self.width + c - c % lanes) + c % lanes;
                let sum = deviation * own[at + lanes];
                weights.push(own[at]);
                sums[c * d + j] += sum;
                squares[c * d + j] += deviation * deviation * own[at + 2 * lanes]
                    + 2.0 * (self.origin[j] - anchor[j]) * sum;
            }
        }
        let mut products = vec![0.0; d * d];
        for (i, left) in self.deviations.iter().enumerate() {
            for (j, right) in self.deviations[..i].iter().enumerate() {
                products[i * d + j] =
                    left * right * pooled[(i * d + j) * lanes..][..lanes].iter().sum::<f64>();
                products[j * d + i] = products[i * d + j];
            }
        }
        own.fill(0.0);
        pooled.fill(0.0);
        (weights, products)
    }
}

/// A square matrix times a vector.
#[inline(always)]
fn multiply<S: Simd>(matrix: &[S::f64s], vector: &[S::f64s], out: &mut [S::f64s]) {
    for (at, out) in out.iter_mut().enumerate() {
        let row = &matrix[at * vector.len()..][..vector.len()];
        let mut sum = row[0] * vector[0];
        for column in 1..vector.len() {
            sum = row[column].mul_add(vector[column], sum);
        }
        *out = sum;
    }
}
