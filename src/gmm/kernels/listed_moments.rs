//! A component's moments from a list of the rows that have weight in it. A vector here holds several
//! columns of one row.

use fearless_simd::prelude::*;

use crate::data::dense::with_points;
use crate::kernel::exp::each;
use crate::kernel::strip::{ListedRow, widened};
use crate::kernel::tile::load;
use crate::kernel::{Aligned, dispatch};
use crate::{Float, Rows};

/// Working space for adding listed rows to moments.
pub(super) struct Gathered {
    /// The number of columns, rounded up to whole vectors. Extra entries hold meaningless values.
    pub(super) width: usize,
    anchor: Aligned<f64>,
    deviations: Aligned<f64>,
    weighted: Aligned<f64>,
}

impl Gathered {
    /// Rows added at a time. More would pass over the totals less often, but leave the cache.
    pub(super) const ROWS: usize = 64;

    pub(super) fn new(d: usize, full: bool) -> Self {
        let width = d.next_multiple_of(8);
        let rows = || Aligned::new(if full { Self::ROWS * (width + 8) } else { 0 });
        Self { width, anchor: Aligned::new(width), deviations: rows(), weighted: rows() }
    }

    /// Adds the weighted deviations from `anchor` to the first row of `totals`. The rows after it
    /// take the lower triangle of their products if `full`, else only the diagonal, as one row.
    /// Returns the summed weight.
    pub(super) fn add(
        &mut self,
        x: &Rows,
        listed: &[ListedRow],
        anchor: &[f64],
        totals: &mut [f64],
    ) -> f64 {
        self.anchor[..anchor.len()].copy_from_slice(anchor);
        let d = anchor.len();
        for listed in listed.chunks(Self::ROWS) {
            if self.weighted.is_empty() {
                with_points!(x, x => dispatch!(simd => self.gather::<_, _, false>(simd, x.values(), d, listed, totals)));
            } else {
                with_points!(x, x => dispatch!(simd => self.gather::<_, _, true>(simd, x.values(), d, listed, totals)));
                dispatch!(simd => self.add_products(simd, d, listed.len(), &mut totals[self.width..]));
            }
        }
        let (fours, rest) = listed.as_chunks::<4>();
        let parts =
            fours.iter().fold([0.0; 4], |parts, four| each!(parts, i => parts[i] + four[i].weight));
        parts.into_iter().chain(rest.iter().map(|entry| entry.weight)).sum()
    }

    /// Spaces the gathered rows by an odd number of cache lines, which spreads them over the sets.
    #[inline(always)]
    fn stride(&self) -> usize {
        self.width | 8
    }

    #[inline(always)]
    fn gather<S: Simd, T: Float, const FULL: bool>(
        &mut self,
        simd: S,
        values: &[T],
        d: usize,
        listed: &[ListedRow],
        totals: &mut [f64],
    ) {
        let mut column = 0;
        while column < d {
            column += match (d - column).div_ceil(S::f64s::LEN) {
                1 => self.gather_part::<S, T, FULL, 1>(simd, values, column, listed, totals),
                2 | 3 => self.gather_part::<S, T, FULL, 2>(simd, values, column, listed, totals),
                _ => self.gather_part::<S, T, FULL, 4>(simd, values, column, listed, totals),
            };
        }
    }

    #[inline(always)]
    fn gather_part<S: Simd, T: Float, const FULL: bool, const N: usize>(
        &mut self,
        simd: S,
        values: &[T],
        column: usize,
        listed: &[ListedRow],
        totals: &mut [f64],
    ) -> usize {
        let (lanes, stride, zeros) = (S::f64s::LEN, self.stride(), [S::f64s::splat(simd, 0.0); N]);
        let anchor = each!(zeros, v => load(simd, &self.anchor[column + v * lanes..]));
        let (all_deviations, all_weighted) = (&mut *self.deviations, &mut *self.weighted);
        let (mut sums, mut squares) = (zeros, zeros);
        for (row, entry) in listed.iter().enumerate() {
            let row_values = widened::<S, T, N>(simd, values, entry.start + column, lanes);
            let deviations = each!(zeros, v => row_values[v] - anchor[v]);
            let weighted = each!(zeros, v => deviations[v] * entry.weight);
            sums = each!(sums, v => sums[v] + weighted[v]);
            if FULL {
                store::<S, N>(deviations, &mut all_deviations[row * stride + column..]);
                store::<S, N>(weighted, &mut all_weighted[row * stride + column..]);
            } else {
                squares = each!(squares, v => weighted[v].mul_add(deviations[v], squares[v]));
            }
        }
        add_to(simd, sums, &mut totals[column..]);
        if !FULL {
            add_to(simd, squares, &mut totals[self.width + column..]);
        }
        N * lanes
    }

    #[inline(always)]
    fn add_products<S: Simd>(&self, simd: S, d: usize, n_rows: usize, totals: &mut [f64]) {
        if const { S::f64s::LEN == 8 } {
            self.add_bands::<S, 8>(simd, d, n_rows, totals);
        } else {
            self.add_bands::<S, 4>(simd, d, n_rows, totals);
        }
    }

    #[inline(always)]
    fn add_bands<S: Simd, const R: usize>(
        &self,
        simd: S,
        d: usize,
        n_rows: usize,
        totals: &mut [f64],
    ) {
        for i in (0..d).step_by(R) {
            let mut j = 0;
            while j < i + R {
                j += match (i + R - j) / S::f64s::LEN {
                    1 => self.add_tile::<S, R, 1>(simd, (i, j), n_rows, totals),
                    2 | 4 => self.add_tile::<S, R, 2>(simd, (i, j), n_rows, totals),
                    _ => self.add_tile::<S, R, 3>(simd, (i, j), n_rows, totals),
                };
            }
        }
    }

    #[inline(always)]
    fn add_tile<S: Simd, const R: usize, const N: usize>(
        &self,
        simd: S,
        (i, j): (usize, usize),
        n_rows: usize,
        totals: &mut [f64],
    ) -> usize {
        let (lanes, stride, zeros) = (S::f64s::LEN, self.stride(), [S::f64s::splat(simd, 0.0); N]);
        let mut sums = [zeros; R];
        let rows = self.weighted.chunks_exact(stride).zip(self.deviations.chunks_exact(stride));
        for (weighted, deviations) in rows.take(n_rows) {
            let (weighted, deviations) = (&weighted[i..][..R], &deviations[j..][..N * lanes]);
            let deviations = each!(zeros, v => load(simd, &deviations[v * lanes..]));
            for (sums, &weighted) in sums.iter_mut().zip(weighted) {
                *sums = each!(zeros, v => deviations[v].mul_add(weighted, sums[v]));
            }
        }
        for (row, sums) in sums.into_iter().enumerate() {
            add_to(simd, sums, &mut totals[(i + row) * self.width + j..]);
        }
        N * lanes
    }
}

#[inline(always)]
fn store<S: Simd, const N: usize>(vectors: [S::f64s; N], out: &mut [f64]) {
    let out = &mut out[..N * S::f64s::LEN];
    for (v, vector) in vectors.into_iter().enumerate() {
        vector.store_slice(&mut out[v * S::f64s::LEN..][..S::f64s::LEN]);
    }
}

#[inline(always)]
fn add_to<S: Simd, const N: usize>(simd: S, vectors: [S::f64s; N], out: &mut [f64]) {
    let out = &mut out[..N * S::f64s::LEN];
    store::<S, N>(
        each!(vectors, v => vectors[v] + load::<S, S::f64s>(simd, &out[v * S::f64s::LEN..])),
        out,
    );
}
