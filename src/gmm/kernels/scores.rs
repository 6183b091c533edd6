//! Each component's *score* at each row: its peak less half the squared Mahalanobis distance.
//!
//! Means are subtracted before anything is multiplied, so distance from the origin costs no digits.

use fearless_simd::prelude::*;

use crate::kernel::exp::each;
use crate::kernel::strip::{Columns, Line, by_groups, load_group, padded, store_group};
use crate::soft::kernels::squared_distances;

/// Rows of a triangular factor that share each load of the data.
pub(super) const TILE: usize = 4;
/// Squared distances stop here, so that differences and weighted sums of scores are finite.
pub(super) const FARTHEST: f64 = 1e240;

/// The components' means, one after the other, and their scores there.
#[derive(Clone, Copy)]
pub(crate) struct Peaks<'a> {
    pub(crate) means: &'a [f64],
    pub(crate) heights: &'a [f64],
}

/// A strip's columns, from which a mean is subtracted.
pub(super) trait Cells: Copy {
    fn n_columns(self) -> usize;

    fn first_columns(self, count: usize) -> Self;

    /// Column `j` of a group of rows, less its mean.
    fn deviations<S: Simd, const N: usize>(
        self,
        simd: S,
        j: usize,
        at: usize,
        mean: f64,
    ) -> [S::f64s; N];
}

impl Cells for &[Line] {
    #[inline(always)]
    fn n_columns(self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn first_columns(self, count: usize) -> Self {
        &self[..count]
    }

    #[inline(always)]
    fn deviations<S: Simd, const N: usize>(
        self,
        simd: S,
        j: usize,
        at: usize,
        mean: f64,
    ) -> [S::f64s; N] {
        let values = load_group::<S, N>(simd, &self[j], at);
        each!(values, v => values[v] - mean)
    }
}

/// Columns whose gaps hold zeros, and count as lying at the mean.
#[derive(Clone, Copy)]
struct Gapped<'a> {
    columns: &'a [Line],
    present: &'a [Line],
}

impl Cells for Gapped<'_> {
    #[inline(always)]
    fn n_columns(self) -> usize {
        self.columns.len()
    }

    #[inline(always)]
    fn first_columns(self, count: usize) -> Self {
        Self { columns: &self.columns[..count], present: &self.present[..count] }
    }

    #[inline(always)]
    fn deviations<S: Simd, const N: usize>(
        self,
        simd: S,
        j: usize,
        at: usize,
        mean: f64,
    ) -> [S::f64s; N] {
        let values = load_group::<S, N>(simd, &self.columns[j], at);
        let present = load_group::<S, N>(simd, &self.present[j], at);
        each!(values, v => present[v].mul_add(-mean, values[v]))
    }
}

/// Appends a lower triangular matrix of side `d` in the order that the kernels read it: in bands of
/// rows, the short band first, and each band column by column.
pub(crate) fn pack_factor(lower: &[f64], d: usize, packed: &mut Vec<f64>) {
    for end in ((d - 1) % TILE + 1..=d).step_by(TILE) {
        for j in 0..end {
            packed.extend((end.saturating_sub(TILE)..end).map(|i| lower[i * d + j]));
        }
    }
}

#[inline(always)]
fn store_scores<S: Simd, const N: usize>(
    squares: [S::f64s; N],
    height: f64,
    out: &mut Line,
    at: usize,
) {
    store_group::<S, N>(
        each!(squares, v => squares[v].min(FARTHEST).mul_add(-0.5, height)),
        out,
        at,
    );
}

/// Multiplies a group of rows, less the mean, by a packed factor, and hands over each coordinate.
#[inline(always)]
pub(super) fn multiply<S: Simd, const N: usize>(
    simd: S,
    (columns, at): (impl Cells, usize),
    mean: &[f64],
    mut factor: &[f64],
    mut sink: impl FnMut(usize, [S::f64s; N]),
) {
    let (rows, factor, sink) = ((columns, at), &mut factor, &mut sink);
    let mut first = (columns.n_columns() - 1) % TILE + 1;
    match first {
        1 => band::<S, N, 1>(simd, rows, mean, 0, factor, sink),
        2 => band::<S, N, 2>(simd, rows, mean, 0, factor, sink),
        3 => band::<S, N, 3>(simd, rows, mean, 0, factor, sink),
        _ => first = 0,
    }
    #[expect(clippy::redundant_closure, reason = "a call through the reference is not inlined")]
    multiply_from::<S, N>(
        simd,
        rows,
        mean,
        (first, factor),
        #[inline(always)]
        |i, white| sink(i, white),
    );
}

/// [`multiply`] for the whole bands from coordinate `first` on, given that part of the factor.
#[inline(always)]
pub(super) fn multiply_from<S: Simd, const N: usize>(
    simd: S,
    rows: (impl Cells, usize),
    mean: &[f64],
    (mut first, mut factor): (usize, &[f64]),
    mut sink: impl FnMut(usize, [S::f64s; N]),
) {
    while first < rows.0.n_columns() {
        band::<S, N, TILE>(simd, rows, mean, first, &mut factor, &mut sink);
        first += TILE;
    }
}

#[inline(always)]
fn band<S: Simd, const N: usize, const R: usize>(
    simd: S,
    (columns, at): (impl Cells, usize),
    mean: &[f64],
    first: usize,
    factor: &mut &[f64],
    sink: &mut impl FnMut(usize, [S::f64s; N]),
) {
    let (entries, rest) = factor.split_at((first + R) * R);
    *factor = rest;
    let (entries, columns, mean) =
        (entries.as_chunks::<R>().0, columns.first_columns(first + R), &mean[..first + R]);
    let mut totals = [[S::f64s::splat(simd, 0.0); N]; R];
    macro_rules! add_column {
        ($j:expr, $rows:expr) => {
            let deviations = columns.deviations::<S, N>(simd, $j, at, mean[$j]);
            for i in $rows {
                totals[i] = each!(deviations, v => deviations[v].mul_add(entries[$j][i], totals[i][v]));
            }
        };
    }
    for j in 0..first {
        add_column!(j, 0..R);
    }
    for j in 0..R {
        add_column!(first + j, j..R);
    }
    for (i, total) in totals.into_iter().enumerate() {
        sink(first + i, total);
    }
}

/// Scores under full covariances, given each one's packed whitening factor.
pub(crate) fn full_scores(strip: Columns, peaks: Peaks, factors: &[f64], scores: &mut [Line]) {
    scores_of((strip.lines, strip), peaks, factors, scores);
}

/// [`full_scores`] with each component's mean in the gaps, which hold zeros. `present` is 0 there.
pub(crate) fn filled_scores(
    (strip, present): (Columns, &[Line]),
    peaks: Peaks,
    factors: &[f64],
    scores: &mut [Line],
) {
    scores_of((Gapped { columns: strip.lines, present }, strip), peaks, factors, scores);
}

fn scores_of(strip: (impl Cells, Columns), peaks: Peaks, factors: &[f64], scores: &mut [Line]) {
    #[inline(always)]
    fn kernel<S: Simd, const N: usize>(
        simd: S,
        strip: (impl Cells, Columns),
        peaks: Peaks,
        factors: &[f64],
        scores: &mut [Line],
    ) {
        // With a constant number of columns, a component's parameters stay in registers.
        match strip.0.n_columns() {
            1 => with_columns::<S, N>(simd, 1, strip, peaks, factors, scores),
            2 => with_columns::<S, N>(simd, 2, strip, peaks, factors, scores),
            3 => with_columns::<S, N>(simd, 3, strip, peaks, factors, scores),
            4 => with_columns::<S, N>(simd, 4, strip, peaks, factors, scores),
            d => with_columns::<S, N>(simd, d, strip, peaks, factors, scores),
        }
    }
    #[inline(always)]
    fn with_columns<S: Simd, const N: usize>(
        simd: S,
        d: usize,
        (cells, strip): (impl Cells, Columns),
        peaks: Peaks,
        factors: &[f64],
        scores: &mut [Line],
    ) {
        let (columns, len, size) =
            (cells.first_columns(d), strip.len, factors.len() / scores.len());
        let mut ahead = strip.ahead.in_parts::<S, N>(scores.len());
        for (c, (out, &height)) in scores.iter_mut().zip(peaks.heights).enumerate() {
            let (mut mean, mut factor) = (&peaks.means[c * d..][..d], &factors[c * size..]);
            let (mut short_mean, mut short_factor) = ([0.0; TILE], [0.0; TILE * TILE]);
            if d <= TILE {
                short_mean[..d].copy_from_slice(mean);
                short_factor[..d * d].copy_from_slice(&factor[..d * d]);
                (mean, factor) = (&short_mean, &short_factor);
            }
            for at in (0..padded(len)).step_by(N * S::f64s::LEN) {
                let mut squares = [S::f64s::splat(simd, 0.0); N];
                multiply::<S, N>(
                    simd,
                    (columns, at),
                    mean,
                    factor,
                    #[inline(always)]
                    |_, white| squares = each!(white, v => white[v].mul_add(white[v], squares[v])),
                );
                store_scores::<S, N>(squares, height, out, at);
                ahead.fetch_part();
            }
        }
    }
    by_groups!(kernel(strip, peaks, factors, scores))
}

/// The rows less `origin`, times a packed factor.
pub(crate) fn whiten(strip: Columns, origin: &[f64], factor: &[f64], out: &mut [Line]) {
    #[inline(always)]
    fn kernel<S: Simd, const N: usize>(
        simd: S,
        strip: Columns,
        origin: &[f64],
        factor: &[f64],
        out: &mut [Line],
    ) {
        for at in (0..padded(strip.len)).step_by(N * S::f64s::LEN) {
            multiply::<S, N>(
                simd,
                (strip.lines, at),
                origin,
                factor,
                #[inline(always)]
                |i, white| store_group::<S, N>(white, &mut out[i], at),
            );
        }
    }
    by_groups!(kernel(strip, origin, factor, out))
}

/// Scores under diagonal covariances, given the reciprocal of each variance.
pub(crate) fn diagonal_scores(
    strip: Columns,
    peaks: Peaks,
    precisions: &[f64],
    scores: &mut [Line],
) {
    #[inline(always)]
    fn kernel<S: Simd, const N: usize>(
        simd: S,
        strip: Columns,
        peaks: Peaks,
        precisions: &[f64],
        scores: &mut [Line],
    ) {
        squared_distances::<S, N, true>(
            simd,
            strip,
            (peaks.means, precisions),
            #[inline(always)]
            |c, at, squares| store_scores::<S, N>(squares, peaks.heights[c], &mut scores[c], at),
        );
    }
    by_groups!(kernel(strip, peaks, precisions, scores))
}

/// Scores under spherical covariances, given the reciprocal of each component's variance, or none
/// if they are all 1.
pub(crate) fn spherical_scores(
    strip: Columns,
    peaks: Peaks,
    precisions: &[f64],
    scores: &mut [Line],
) {
    #[inline(always)]
    fn kernel<S: Simd, const N: usize>(
        simd: S,
        strip: Columns,
        peaks: Peaks,
        precisions: &[f64],
        scores: &mut [Line],
    ) {
        squared_distances::<S, N, false>(
            simd,
            strip,
            (peaks.means, peaks.means),
            #[inline(always)]
            |c, at, squares| {
                let scaled =
                    each!(squares, v => squares[v] * precisions.get(c).copied().unwrap_or(1.0));
                store_scores::<S, N>(scaled, peaks.heights[c], &mut scores[c], at);
            },
        );
    }
    by_groups!(kernel(strip, peaks, precisions, scores))
}
