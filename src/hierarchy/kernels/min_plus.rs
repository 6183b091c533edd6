//! Products in which sums take the place of products, and minima that of sums.

use fearless_simd::prelude::*;

use crate::bits;
use crate::kernel::tile::load;

/// The columns that are found together. More check fewer bounds, but make them looser.
pub(crate) const STRIP: usize = 32;

/// The least of `a[i] + b[i]`.
#[inline(always)]
pub(crate) fn least_sum<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let step = 2 * S::f64s::LEN;
    let (a, b) = (a.chunks_exact(step), b.chunks_exact(step));
    let rest = a.remainder().iter().zip(b.remainder()).map(|(a, b)| a + b);
    let least = rest.fold(f64::INFINITY, |least, sum| if sum < least { sum } else { least });
    if a.len() == 0 {
        return least;
    }
    let mut lows = [S::f64s::splat(simd, least); 2];
    for (a, b) in a.zip(b) {
        for (half, low) in lows.iter_mut().enumerate() {
            let at = half * S::f64s::LEN;
            *low = low.min(load::<S, S::f64s>(simd, &a[at..]) + load::<S, S::f64s>(simd, &b[at..]));
        }
    }
    lows[0].min(lows[1]).reduce_min()
}

/// For each column, the least of `row[i] + lines[i][column]`.
///
/// `floors` holds each line's least value, and a line whose floor can lower no column is skipped.
/// So that most are, the `likely` lines go first.
#[inline(always)]
pub(crate) fn least_sums<S: Simd>(
    simd: S,
    row: &[f64],
    (lines, floors): (&[[f64; STRIP]], &[f64]),
    likely: &[u32],
) -> [f64; STRIP] {
    /// Lines whose floors are checked together.
    const GROUP: usize = 32;
    let lanes = S::f64s::LEN;
    // Enough vectors at any width. Those that a wider one does not need stay unused.
    let mut lows = [S::f64s::splat(simd, f64::INFINITY); STRIP / 2];
    let lows = &mut lows[..STRIP / lanes];
    for &at in likely {
        lower(simd, lows, row[at as usize], &lines[at as usize]);
    }
    let mut ceiling = highest::<S>(lows);
    let ((rows, rest), (floors, _)) = (row.as_chunks::<GROUP>(), floors.as_chunks::<GROUP>());
    let (groups, last) = lines.as_chunks::<GROUP>();
    for ((row, floors), lines) in rows.iter().zip(floors).zip(groups) {
        let mut open = 0;
        for at in (0..GROUP).step_by(lanes) {
            let bounds =
                load::<S, S::f64s>(simd, &row[at..]) + load::<S, S::f64s>(simd, &floors[at..]);
            open |= bounds.simd_lt(ceiling).to_bitmask() << at;
        }
        if open != 0 {
            for at in bits::ones(open) {
                lower(simd, lows, row[at % GROUP], &lines[at % GROUP]);
            }
            ceiling = highest::<S>(lows);
        }
    }
    for (&value, line) in rest.iter().zip(last) {
        lower(simd, lows, value, line);
    }
    let mut sums = [0.0; STRIP];
    for (low, sums) in lows.iter().zip(sums.chunks_exact_mut(lanes)) {
        low.store_slice(sums);
    }
    sums
}

#[inline(always)]
fn lower<S: Simd>(simd: S, lows: &mut [S::f64s], value: f64, line: &[f64; STRIP]) {
    for (low, line) in lows.iter_mut().zip(line.chunks_exact(S::f64s::LEN)) {
        *low = low.min(load::<S, S::f64s>(simd, line) + value);
    }
}

#[inline(always)]
fn highest<S: Simd>(lows: &[S::f64s]) -> f64 {
    let mut high = lows[0];
    for low in &lows[1..] {
        high = high.max(*low);
    }
    high.reduce_max()
}
