//! The distribution of a row's missing cells given its observed ones, under full covariances.
//!
//! Let `P` be a component's precision matrix, and `δ` the row less the mean, once its missing cells
//! `M` are filled with any values. Its *slopes* are `g = (P δ)[M]`. The missing cells then have the
//! covariance `P[M, M]⁻¹`, and their mean is `P[M, M]⁻¹ g` short of those values. The observed cells'
//! squared Mahalanobis distance is that of `δ` less `gᵀ P[M, M]⁻¹ g`. So `m` gaps cost O(m d + m³),
//! whatever their pattern. A vector holds one value of several components.

use fearless_simd::prelude::*;

use super::gaps::{GappedRow, Gaps};
use super::moments::{MomentSums, positive};
use super::system::{Block, System, store_at, vector_at, with_system};
use crate::bits::ones;
use crate::kernel::exp::each;
use crate::kernel::strip::{Line, STRIP, lanes_of};
use crate::kernel::{Aligned, dispatch};
use crate::run::Run;
use crate::{Result, memory};

/// A row with more gaps takes long enough to look for a cancellation.
const MANY_GAPS: u32 = 48;

/// One component's values for each column.
pub(crate) struct Conditional {
    /// What gaps are filled with: the mean, which loses no digits.
    pub(crate) fill: Vec<f64>,
    /// The standard deviation given all other columns.
    pub(crate) deviations: Vec<f64>,
    /// What a gap adds to the score if it is the only one and lies at its expected value.
    pub(crate) refunds: Vec<f64>,
    /// The rows of the precision matrix, each times its column's entry of `deviations`.
    pub(crate) slopes: Vec<f64>,
}

/// All components' values, in blocks of as many as a vector holds.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Conditionals {
    d: usize,
    lanes: usize,
    n_blocks: usize,
    values: Aligned<f64>,
}

/// What gaps add to the moments of rows that are filled in, in the blocks of [`Conditionals`]: for
/// each column, the weight of its gaps and a row of their summed covariances.
pub(crate) struct Uncertainty(Aligned<f64>);

impl Conditionals {
    /// Of `k` components in `d` columns.
    pub(crate) fn new(
        (k, d): (usize, usize),
        component: impl Fn(usize) -> Result<Conditional> + Sync,
        run: &Run,
    ) -> Result<Self> {
        let lanes = super::lanes();
        let (n_blocks, size) = (k.div_ceil(lanes), d * (d + 3) * lanes);
        memory::require(8.0 * n_blocks as f64 * size as f64, "a mixture with gaps")?;
        let mut values = Aligned::new(n_blocks * size);
        let fill = |(): &mut (), (block, values): (usize, &mut [f64])| {
            for lane in 0..lanes.min(k - block * lanes) {
                let Conditional { fill, deviations, refunds, slopes } =
                    component(block * lanes + lane)?;
                let own = [fill, deviations, refunds, slopes].into_iter().flatten();
                values[lane..].iter_mut().step_by(lanes).zip(own).for_each(|(to, from)| *to = from);
            }
            Ok(())
        };
        run.try_for_each(values.chunks_mut(size).enumerate(), || (), fill)?;
        Ok(Self { d, lanes, n_blocks, values })
    }

    #[inline(always)]
    fn block(&self, block: usize) -> Block<'_> {
        let size = self.d * (self.d + 3) * self.lanes;
        Block::of(&self.values[block * size..][..size], self.d)
    }

    /// Finds the slopes of a strip whose gaps hold zeros.
    pub(crate) fn find_slopes(&self, columns: &[Line], gaps: &mut Gaps, run: &Run) -> Result<()> {
        #[inline(always)]
        fn some<S: Simd, const M: usize>(
            simd: S,
            block: Block,
            (columns, present, row): (&[Line], &[Line], usize),
            cells: &[u32],
            out: &mut [f64],
        ) {
            let (d, len) = (columns.len(), columns.len() * S::f64s::LEN);
            let (present, fill) = (&present[..d], &block.fill[..len]);
            let slopes = each!([fill; M], a => &block.slopes[cells[a] as usize * len..][..len]);
            let mut sums = [S::f64s::splat(simd, 0.0); M];
            for j in 0..d {
                let deviation =
                    (-vector_at(simd, fill, j)).mul_add(present[j][row], columns[j][row]);
                sums = each!(sums, a => deviation.mul_add(vector_at(simd, slopes[a], j), sums[a]));
            }
            for (a, &sum) in sums.iter().enumerate() {
                store_at::<S>(sum, out, a);
            }
        }
        #[inline(always)]
        fn kernel<S: Simd>(
            simd: S,
            all: &Conditionals,
            columns: &[Line],
            gaps: &Gaps,
            slopes: &mut [f64],
            run: &Run,
        ) -> Result<()> {
            let (lanes, size) = (S::f64s::LEN, gaps.count * S::f64s::LEN);
            for b in 0..all.n_blocks {
                let (block, slopes) = (all.block(b), &mut slopes[b * size..]);
                for &row in gaps.rows() {
                    check_if_many(row, run)?;
                    let (mut cells, mut out) =
                        (gaps.cells(row), &mut slopes[row.first() * lanes..]);
                    let row = (columns, &gaps.present[..], row.place());
                    while cells.len() > 4 {
                        some::<S, 4>(simd, block, row, cells, out);
                        (cells, out) = (&cells[4..], &mut out[4 * lanes..]);
                    }
                    match cells.len() {
                        1 => some::<S, 1>(simd, block, row, cells, out),
                        2 => some::<S, 2>(simd, block, row, cells, out),
                        3 => some::<S, 3>(simd, block, row, cells, out),
                        _ => some::<S, 4>(simd, block, row, cells, out),
                    }
                }
            }
            Ok(())
        }
        gaps.list();
        let len = self.n_blocks * self.lanes * gaps.count;
        if len > gaps.slopes.len() {
            memory::require(24.0 * len as f64, "the gaps in a block of rows")?;
            gaps.slopes.resize(len);
        }
        gaps.with_slopes(
            |gaps, slopes| dispatch!(simd => kernel(simd, self, columns, gaps, slopes, run)),
        )
    }

    /// Turns the scores of filled rows into those of their observed cells, given their slopes.
    pub(crate) fn marginalize(&self, gaps: &Gaps, scores: &mut [Line], run: &Run) -> Result<()> {
        #[inline(always)]
        fn kernel<S: Simd>(
            simd: S,
            all: &Conditionals,
            gaps: &Gaps,
            scores: &mut [Line],
            run: &Run,
        ) -> Result<()> {
            let (lanes, mut room) = (S::f64s::LEN, Vec::new());
            for b in 0..all.n_blocks {
                let block = all.block(b);
                for &row in gaps.rows() {
                    check_if_many(row, run)?;
                    let cells = gaps.cells(row);
                    let slopes = &gaps.slopes[(b * gaps.count + row.first()) * lanes..];
                    with_system!(simd, block, cells, room, system => {
                        let removed = system.eliminate(#[inline(always)] |a, _| vector_at(simd, slopes, a));
                        let gain = removed.mul_add(0.5, system.height());
                        for lane in 0..lanes {
                            if let Some(line) = scores.get_mut(b * lanes + lane) {
                                line[row.place()] += gain[lane];
                            }
                        }
                    });
                }
            }
            Ok(())
        }
        dispatch!(simd => kernel(simd, self, gaps, scores, run))
    }

    /// Calls `sink(component, row, weight, cells, values)` for each row of a strip of `len`, and each
    /// component that it has weight in. The values expected in the cells are a vector's length apart.
    /// This uses up the slopes.
    #[inline(always)]
    fn for_each_filling<S: Simd>(
        &self,
        simd: S,
        (gaps, slopes): (&Gaps, &mut [f64]),
        (weights, len): (&[Line], usize),
        mut uncertainty: Option<&mut Uncertainty>,
        run: &Run,
        mut sink: impl FnMut(usize, usize, f64, &[u32], &[f64]) -> Result<()>,
    ) -> Result<()> {
        let (lanes, mut room, none) = (S::f64s::LEN, Vec::new(), Line::default());
        let size = self.d * (self.d + 1) * lanes;
        for b in 0..self.n_blocks {
            let lines = each!([&none; 8], lane => weights.get(b * lanes + lane).unwrap_or(&none));
            let (block, mut mask) = (self.block(b), 0);
            for line in &lines[..lanes] {
                mask |= positive(simd, line, len);
            }
            let (mut rows, mut n_rows) = ([GappedRow::default(); STRIP], 0);
            for &row in gaps.all_rows() {
                rows[n_rows % STRIP] = row;
                n_rows += (mask >> row.place()) as usize & 1;
            }
            for &row in &rows[..n_rows] {
                check_if_many(row, run)?;
                let (cells, place) = (gaps.cells(row), row.place());
                let slopes = &mut slopes[(b * gaps.count + row.first()) * lanes..];
                let weight = S::f64s::from_fn(
                    simd,
                    #[inline(always)]
                    |lane| lines[lane][place],
                );
                if !cells.is_empty() {
                    with_system!(simd, block, cells, room, system => {
                        system.expect(slopes);
                        if let Some(Uncertainty(totals)) = &mut uncertainty {
                            system.add_covariance(weight, &mut totals[b * size..]);
                        }
                    });
                }
                for lane in ones(weight.simd_gt(0.0).to_bitmask()) {
                    let values = slopes.get(lane..).unwrap_or_default();
                    sink(b * lanes + lane, place, lines[lane][place], cells, values)?;
                }
            }
        }
        Ok(())
    }

    /// Adds each row of a strip of `len` from row `first`, filled in as each component expects it, to
    /// that component's moments.
    pub(crate) fn complete(
        &self,
        gaps: &mut Gaps,
        (first, len): (usize, usize),
        weights: &[Line],
        (moments, uncertainty): (&mut MomentSums, &mut Uncertainty),
        run: &Run,
    ) -> Result<()> {
        let (rows, d) = (&*moments.rows_to_copy(first..first + len), self.d);
        gaps.with_slopes(|gaps, slopes| {
            dispatch!(simd => self.for_each_filling(
                simd,
                (gaps, slopes),
                (weights, len),
                Some(uncertainty),
                run,
                #[inline(always)]
                |c, row, weight, cells, values| {
                    let copy = moments.add_copy(c, &rows[row * d..][..d], weight)?;
                    for (a, &cell) in cells.iter().enumerate() {
                        copy[cell as usize] = values[a * lanes_of(simd)];
                    }
                    Ok(())
                },
            ))
        })
    }

    /// Adds what each component expects in each gap, times its probability, to row-major `out`.
    pub(crate) fn add_expected(
        &self,
        gaps: &mut Gaps,
        probabilities: &[Line],
        out: &mut [f64],
        run: &Run,
    ) -> Result<()> {
        let weights = (probabilities, out.len() / self.d);
        let add = |_, row: usize, probability: f64, cells: &[u32], values: &[f64]| {
            for (a, &cell) in cells.iter().enumerate() {
                out[row * self.d + cell as usize] += probability * values[a * self.lanes];
            }
            Ok(())
        };
        gaps.with_slopes(|gaps, slopes| dispatch!(simd => self.for_each_filling(simd, (gaps, slopes), weights, None, run, add)))
    }

    pub(crate) fn no_uncertainty(&self) -> Uncertainty {
        Uncertainty(Aligned::new(self.n_blocks * self.d * (self.d + 1) * self.lanes))
    }

    /// Moves the covariances to the components' lower triangles of `products`, and returns the weight
    /// of the gaps for each component and column.
    pub(crate) fn take(&self, uncertainty: &mut Uncertainty, products: &mut [f64]) -> Vec<f64> {
        let (d, lanes, mut weights) = (self.d, self.lanes, Vec::new());
        for (c, mut products) in products.chunks_mut(d * (d + 1) / 2).enumerate() {
            for i in 0..d {
                let start = (c / lanes * d + i) * (d + 1) * lanes + c % lanes;
                let mut sums = uncertainty.0[start..].iter_mut().step_by(lanes).map(std::mem::take);
                weights.extend(sums.next());
                let row = products.split_off_mut(..=i).unwrap_or_default();
                row.iter_mut().zip(sums).for_each(|(product, sum)| *product += sum);
            }
        }
        weights
    }
}

#[inline(always)]
pub(super) fn check_if_many(row: GappedRow, run: &Run) -> Result<()> {
    if row.count > MANY_GAPS { run.check() } else { Ok(()) }
}
