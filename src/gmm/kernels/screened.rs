//! Scores under full covariances in many columns, where most are negligible.
//!
//! A squared distance is a sum over whitened coordinates, and the first half of those take a quarter
//! of the work. That partial sum bounds the score from above. So each row finishes its most promising
//! component, and then only those that could still matter. Those get the bits that
//! [`full_scores`](super::full_scores) gives them, and the others keep their bounds.

use fearless_simd::prelude::*;

use super::scores::{FARTHEST, Peaks, TILE, multiply, multiply_from};
use crate::kernel::exp::each;
use crate::kernel::strip::{Columns, Line, STRIP, by_groups, load_group, padded, store_group};

/// In fewer columns, half of them seldom set a component far enough back.
pub(crate) const SCREENED_FROM: usize = 40;
/// With more of a strip's rows, working through all costs less than copying some.
const MOST_COPIED: usize = STRIP * 5 / 8;

/// As [`full_scores`](super::full_scores), but a score more than `-floor` below its row's best may
/// be any other such value. `spare` has a line for each column.
pub(crate) fn screened_scores(
    strip: Columns,
    peaks: Peaks,
    (factors, floor): (&[f64], f64),
    spare: &mut [Line],
    scores: &mut [Line],
) {
    #[inline(always)]
    fn kernel<S: Simd, const N: usize>(
        simd: S,
        strip: Columns,
        peaks: Peaks,
        (factors, floor): (&[f64], f64),
        spare: &mut [Line],
        squares: &mut [Line],
    ) {
        let (d, len, size) = (strip.lines.len(), strip.len, factors.len() / squares.len());
        // Whole bands are left over, so the head of the factor is packed as one of its size would be.
        let head = d - d / 2 / TILE * TILE;
        let skipped: usize =
            ((d - 1) % TILE + 1..=head).step_by(TILE).map(|end| end * end.min(TILE)).sum();
        let score = |c: usize, square: f64| square.min(FARTHEST) * -0.5 + peaks.heights[c];
        let mut ahead = strip.ahead.in_parts::<S, N>(squares.len());
        let (mut best, mut guesses) = ([f64::NEG_INFINITY; STRIP], [0; STRIP]);
        for (c, line) in squares.iter_mut().enumerate() {
            for at in (0..padded(len)).step_by(N * S::f64s::LEN) {
                let mut sums = [S::f64s::splat(simd, 0.0); N];
                multiply::<S, N>(
                    simd,
                    (&strip.lines[..head], at),
                    &peaks.means[c * d..],
                    &factors[c * size..],
                    #[inline(always)]
                    |_, white| sums = each!(white, v => white[v].mul_add(white[v], sums[v])),
                );
                store_group::<S, N>(sums, line, at);
                ahead.fetch_part();
            }
            for row in 0..STRIP {
                let bound = score(c, line[row]);
                guesses[row] = if bound > best[row] { c } else { guesses[row] };
                best[row] = best[row].max(bound);
            }
        }
        best.fill(f64::NEG_INFINITY);
        let mut sums = Line::default();
        for is_first in [true, false] {
            for (c, line) in squares.iter_mut().enumerate() {
                let (mut rows, mut count) = ([0; STRIP], 0);
                for row in 0..len {
                    // This is how the posterior tests a score, so rounding cannot set the two at odds.
                    let matters = score(c, line[row]) - best[row] >= floor;
                    rows[count % STRIP] = row as u8;
                    count += usize::from(((guesses[row] == c) == is_first) & matters);
                }
                let (rows, is_copied) = (&rows[..count], count <= MOST_COPIED);
                if is_copied {
                    for (to, from) in spare.iter_mut().zip(strip.lines).chain([(&mut sums, &*line)])
                    {
                        to.iter_mut()
                            .zip(rows)
                            .for_each(|(to, &row)| *to = from[usize::from(row) % STRIP]);
                    }
                } else {
                    sums.copy_from_slice(&line[..]);
                }
                let (columns, end) = if is_copied { (&*spare, count) } else { (strip.lines, len) };
                for at in (0..end).step_by(N * S::f64s::LEN) {
                    let (mut own, factor) =
                        (load_group::<S, N>(simd, &sums, at), &factors[c * size + skipped..]);
                    multiply_from::<S, N>(
                        simd,
                        (columns, at),
                        &peaks.means[c * d..],
                        (head, factor),
                        #[inline(always)]
                        |_, white| own = each!(white, v => white[v].mul_add(white[v], own[v])),
                    );
                    store_group::<S, N>(own, &mut sums, at);
                }
                for (at, row) in rows.iter().map(|&row| usize::from(row)).enumerate() {
                    line[row] = sums[if is_copied { at } else { row }];
                    best[row] = best[row].max(score(c, line[row]));
                }
            }
        }
        for (c, line) in squares.iter_mut().enumerate() {
            line.iter_mut().for_each(|square| *square = score(c, *square));
        }
    }
    by_groups!(kernel(strip, peaks, (factors, floor), spare, scores))
}
