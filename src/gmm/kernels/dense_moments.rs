//! A cluster's weighted sums over all the rows of a strip, for when most rows have weight in it.

use fearless_simd::prelude::*;

use crate::kernel::exp::each;
use crate::kernel::strip::{Line, padded};
use crate::kernel::tile::load;
use crate::soft::kernels::{add_all, sum_each};

/// The most columns whose products [`add_dense`] takes. They must fit in a few sets of registers.
pub(super) const FEW_COLUMNS: usize = 8;

/// One cluster's sums: of its responsibilities, of its weighted deviations, and of their squares or their
/// products (the lower triangle, row by row).
pub(super) struct Sums<'a> {
    pub(super) mass: &'a mut f64,
    pub(super) deviations: &'a mut [f64],
    pub(super) products: &'a mut [f64],
}

/// Adds a strip to one cluster's sums, with all products if `full`.
#[inline(always)]
pub(super) fn add_dense<S: Simd>(
    simd: S,
    columns: &[Line],
    len: usize,
    (weights, anchor): (&Line, &[f64]),
    full: bool,
    sums: &mut Sums,
) {
    let d = columns.len();
    macro_rules! band {
        ($first:literal..$end:literal, $full:literal, $skipped:expr) => {
            add_band::<S, $first, $end, $full>(
                simd,
                (columns, len),
                (weights, anchor),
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
    (weights, anchor): (&Line, &[f64]),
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
        let weight: S::f64s = load(simd, &weights[at..]);
        let deviations =
            each!([zero; END], j => load::<S, S::f64s>(simd, &columns[j][at..]) - anchor[j]);
        if FIRST == 0 {
            sums[width + n_products] += weight;
        }
        for i in FIRST..END {
            let weighted = weight * deviations[i];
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
