//! A cluster's weighted sums over all the rows of a strip, for when most rows have a share in it.

use fearless_simd::prelude::*;

use super::{Line, padded};
use crate::kernel::dispatch;
use crate::kernel::exp::each;
use crate::kernel::tile::load;

/// The most columns whose products [`add_dense`] takes. They must fit in a few sets of registers.
pub(super) const FEW_COLUMNS: usize = 8;

/// One cluster's sums: of its shares, of its weighted deviations, and of their squares or their
/// products (the lower triangle, row by row).
pub(super) struct Sums<'a> {
    pub(super) mass: &'a mut f64,
    pub(super) deviations: &'a mut [f64],
    pub(super) products: &'a mut [f64],
}

/// The sum of the lanes of each of the first `count` vectors. Sharing the shuffles between eight is
/// three times faster than taking them one by one.
#[inline(always)]
fn sum_each<S: Simd, const N: usize>(vectors: [S::f64s; N], count: usize) -> [f64; N] {
    let (lanes, mut sums) = (S::f64s::LEN, [0.0; N]);
    for part in 0..count.div_ceil(8) {
        let mut eight = each!([vectors[0]; 8], i => vectors[8 * part + i]);
        for round in 1..=lanes.ilog2() {
            for i in 0..8 >> round {
                let (even, odd) = eight[2 * i].deinterleave(eight[2 * i + 1]);
                eight[i] = even + odd;
            }
        }
        for i in 0..8 / lanes {
            eight[i].store_slice(&mut sums[8 * part + i * lanes..][..lanes]);
        }
    }
    sums
}

#[inline(always)]
fn add_all(totals: &mut [f64], sums: &[f64]) {
    for (total, sum) in totals[..sums.len()].iter_mut().zip(sums) {
        *total += sum;
    }
}

/// Adds a strip to one cluster's sums, with all products if `full`.
#[inline(always)]
pub(super) fn add_dense<S: Simd>(
    simd: S,
    columns: &[Line],
    len: usize,
    (shares, anchor): (&Line, &[f64]),
    full: bool,
    sums: &mut Sums,
) {
    let d = columns.len();
    macro_rules! band {
        ($first:literal..$end:literal, $full:literal, $skipped:expr) => {
            add_band::<S, $first, $end, $full>(
                simd,
                (columns, len),
                (shares, anchor),
                $skipped,
                sums,
            )
        };
    }
    if !full {
        for skipped in (0..d).step_by(4) {
            match d - skipped {
                1 => band!(0..1, false, skipped),
                2 => band!(0..2, false, skipped),
                3 => band!(0..3, false, skipped),
                _ => band!(0..4, false, skipped),
            }
        }
        return;
    }
    match d {
        1 => band!(0..1, true, 0),
        2 => band!(0..2, true, 0),
        3 => band!(0..3, true, 0),
        4 => band!(0..4, true, 0),
        _ => band!(0..5, true, 0),
    }
    match d {
        ..6 => {}
        6 => band!(5..6, true, 0),
        _ => band!(5..7, true, 0),
    }
    if d == FEW_COLUMNS {
        band!(7..8, true, 0);
    }
}

/// Adds the sums for columns `FIRST..END`, counted after the `skipped` ones.
#[inline(always)]
fn add_band<S: Simd, const FIRST: usize, const END: usize, const FULL: bool>(
    simd: S,
    (columns, len): (&[Line], usize),
    (shares, anchor): (&Line, &[f64]),
    skipped: usize,
    out: &mut Sums,
) {
    let before = |column: usize| if FULL { column * (column + 1) / 2 } else { column };
    let (zero, width, n_products) =
        (S::f64s::splat(simd, 0.0), END - FIRST, before(END) - before(FIRST));
    let (columns, anchor) = (&columns[skipped..][..END], &anchor[skipped..][..END]);
    // The deviations, then the products, then the mass.
    let mut sums = [zero; 24];
    for vector in 0..padded(len) / S::f64s::LEN {
        let at = vector * S::f64s::LEN;
        let share: S::f64s = load(simd, &shares[at..]);
        let deviations =
            each!([zero; END], j => load::<S, S::f64s>(simd, &columns[j][at..]) - anchor[j]);
        if FIRST == 0 {
            sums[width + n_products] += share;
        }
        for i in FIRST..END {
            let weighted = share * deviations[i];
            sums[i - FIRST] += weighted;
            // A loop of constant length is sure to be unrolled.
            for (j, &deviation) in deviations.iter().enumerate() {
                if j == i || FULL && j < i {
                    let slot = width + before(i) - before(FIRST) + if FULL { j } else { 0 };
                    sums[slot] = weighted.mul_add(deviation, sums[slot]);
                }
            }
        }
    }
    let has_mass = FIRST == 0 && skipped == 0;
    let sums = sum_each::<S, 24>(sums, width + n_products + 1);
    add_all(&mut out.deviations[skipped + FIRST..], &sums[..width]);
    add_all(&mut out.products[skipped + before(FIRST)..], &sums[width..][..n_products]);
    if has_mass {
        *out.mass += sums[width + n_products];
    }
}

/// For each line of `shares`, adds the weighted deviations from its anchor to its row of `totals`.
pub(crate) fn add_deviations(
    columns: &[Line],
    len: usize,
    shares: &[Line],
    anchors: &[f64],
    totals: &mut [f64],
) {
    #[inline(always)]
    fn kernel<S: Simd, const D: usize>(
        simd: S,
        (columns, len): (&[Line], usize),
        first: usize,
        (shares, anchors): (&[Line], &[f64]),
        totals: &mut [f64],
    ) -> usize {
        let (d, columns) = (columns.len(), &columns[first..][..D]);
        for (c, shares) in shares.iter().enumerate() {
            let anchor = &anchors[c * d + first..][..D];
            let mut sums = [S::f64s::splat(simd, 0.0); 8];
            for vector in 0..padded(len) / S::f64s::LEN {
                let at = vector * S::f64s::LEN;
                let share: S::f64s = load(simd, &shares[at..]);
                for j in 0..D {
                    let values: S::f64s = load(simd, &columns[j][at..]);
                    sums[j] = (values - anchor[j]).mul_add(share, sums[j]);
                }
            }
            add_all(&mut totals[c * d + first..], &sum_each::<S, 8>(sums, D)[..D]);
        }
        D
    }
    let (strip, clusters, mut done) = ((columns, len), (shares, anchors), 0);
    dispatch!(simd => while done < columns.len() {
        done += match columns.len() - done {
            1 => kernel::<_, 1>(simd, strip, done, clusters, totals),
            2 => kernel::<_, 2>(simd, strip, done, clusters, totals),
            3 => kernel::<_, 3>(simd, strip, done, clusters, totals),
            4..8 => kernel::<_, 4>(simd, strip, done, clusters, totals),
            _ => kernel::<_, 8>(simd, strip, done, clusters, totals),
        };
    })
}
