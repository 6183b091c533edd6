//! The small linear system in one row's missing cells, for a vector of components at a time.
//!
//! It is a block of the precision matrix, scaled to a unit diagonal and factorised as `L D Lᵀ`.

use fearless_simd::prelude::*;

use super::scores::FARTHEST;
use crate::kernel::exp::ln;
use crate::kernel::tile::load;

/// No product of this many pivots underflows.
const PIVOTS_AT_ONCE: usize = 16;

/// The vector at a place among vectors. Taking it as a chunk needs one check of bounds, not two.
#[inline(always)]
pub(super) fn vector_at<S: Simd>(simd: S, vectors: &[f64], place: usize) -> S::f64s {
    match S::f64s::LEN {
        8 => load(simd, &vectors.as_chunks::<8>().0[place]),
        4 => load(simd, &vectors.as_chunks::<4>().0[place]),
        _ => load(simd, &vectors.as_chunks::<2>().0[place]),
    }
}

#[inline(always)]
pub(super) fn store_at<S: Simd>(value: S::f64s, vectors: &mut [f64], place: usize) {
    value.store_slice(match S::f64s::LEN {
        8 => &mut vectors.as_chunks_mut::<8>().0[place],
        4 => &mut vectors.as_chunks_mut::<4>().0[place],
        _ => &mut vectors.as_chunks_mut::<2>().0[place],
    });
}

#[inline(always)]
pub(super) fn add_at<S: Simd>(
    simd: S,
    weight: S::f64s,
    value: S::f64s,
    totals: &mut [f64],
    place: usize,
) {
    store_at::<S>(weight.mul_add(value, vector_at(simd, totals, place)), totals, place);
}

/// The fields of [`Conditional`](super::Conditional), with a vector of components for each value.
/// Lanes past the last component hold zeros.
#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    pub(super) fill: &'a [f64],
    pub(super) deviations: &'a [f64],
    pub(super) refunds: &'a [f64],
    pub(super) slopes: &'a [f64],
}

/// The cells, the inverse of their system, and four spare vectors for each cell.
type Inverted<'a, V> = (&'a [u32], &'a [V], [&'a mut [V]; 4]);

impl<'a> Block<'a> {
    /// From the fields for `d` columns, one after the other.
    #[inline(always)]
    pub(super) fn of(values: &'a [f64], d: usize) -> Self {
        let len = values.len() / (d + 3);
        let row = |row: usize| &values[row * len..][..len];
        Self { fill: row(0), deviations: row(1), refunds: row(2), slopes: &values[3 * len..] }
    }
}

/// Evaluates `$body` with `$system` as the factorised [`System`] in `$cells`. The usual sizes are
/// constants there, so that their loops unroll and their values stay in registers.
macro_rules! with_system {
    ($simd:expr, $block:expr, $cells:expr, $room:expr, $system:ident => $body:block) => {
        match $cells.len() {
            1 => with_system!(@ 1, $simd, $block, $cells, $system, $body),
            2 => with_system!(@ 2, $simd, $block, $cells, $system, $body),
            3 => with_system!(@ 3, $simd, $block, $cells, $system, $body),
            4 => with_system!(@ 4, $simd, $block, $cells, $system, $body),
            m => {
                $room.resize($room.len().max(m * (m + 4)), S::f64s::splat($simd, 0.0));
                #[allow(unused_mut)]
                let mut $system = System::new($simd, $block, $cells, &mut $room);
                $body
            }
        }
    };
    (@ $m:literal, $simd:expr, $block:expr, $cells:expr, $system:ident, $body:block) => {{
        let mut room = [S::f64s::splat($simd, 0.0); $m * ($m + 4)];
        #[allow(unused_mut)]
        let mut $system = System::new($simd, $block, &$cells[..$m], &mut room);
        $body
    }};
}
pub(super) use with_system;

pub(super) struct System<'a, S: Simd> {
    simd: S,
    block: Block<'a>,
    cells: &'a [u32],
    /// `L` below the diagonal, and the reciprocal of `D` on it.
    factor: &'a mut [S::f64s],
    pivots: &'a mut [S::f64s],
    /// The right-hand side, which is solved for in place.
    values: &'a mut [S::f64s],
    spare: &'a mut [S::f64s],
}

impl<'a, S: Simd> System<'a, S> {
    #[inline(always)]
    pub(super) fn new(
        simd: S,
        block: Block<'a>,
        cells: &'a [u32],
        room: &'a mut [S::f64s],
    ) -> Self {
        let (m, one) = (cells.len(), S::f64s::splat(simd, 1.0));
        let (factor, room) = room.split_at_mut(m * m);
        let (pivots, room) = room.split_at_mut(m);
        let (values, spare) = room[..3 * m].split_at_mut(m);
        let d = block.fill.len() / S::f64s::LEN;
        factor[0] = one;
        for a in 1..m {
            let mut pivot = one;
            for b in 0..a {
                let (row, column) = (cells[a] as usize, cells[b] as usize);
                let mut entry = vector_at(simd, block.slopes, row * d + column)
                    * vector_at(simd, block.deviations, column);
                for c in 0..b {
                    entry = (-spare[c]).mul_add(factor[b * m + c], entry);
                }
                (spare[b], factor[a * m + b]) = (entry, entry * factor[b * m + b]);
                pivot = (-entry).mul_add(factor[a * m + b], pivot);
            }
            // Only rounding can take a pivot this low.
            pivots[a] = pivot.max(f64::EPSILON);
            factor[a * m + a] = one / pivots[a];
        }
        Self { simd, block, cells, factor, pivots, values, spare }
    }

    #[inline(always)]
    fn of_cell(&self, row: &[f64], a: usize) -> S::f64s {
        vector_at(self.simd, row, self.cells[a] as usize)
    }

    /// What the gaps add to the score if they lie at their expected values.
    #[inline(always)]
    pub(super) fn height(&self) -> S::f64s {
        let (m, one) = (self.cells.len(), S::f64s::splat(self.simd, 1.0));
        let (mut height, mut product) = (self.of_cell(self.block.refunds, 0), one);
        for a in 1..m {
            height += self.of_cell(self.block.refunds, a);
            product *= self.pivots[a];
            if a % PIVOTS_AT_ONCE == 0 || a + 1 == m {
                height = ln(self.simd, [product])[0].mul_add(-0.5, height);
                product = one;
            }
        }
        height
    }

    /// Solves `L` for the row's slopes, which are asked for by gap and column. Returns the part of
    /// the squared distance that moving the gaps to their expected values removes.
    #[inline(always)]
    pub(super) fn eliminate(&mut self, slope: impl Fn(usize, usize) -> S::f64s) -> S::f64s {
        let (m, zero) = (self.cells.len(), S::f64s::splat(self.simd, 0.0));
        let mut removed = zero;
        for a in 0..m {
            let mut slope = slope(a, self.cells[a] as usize);
            for b in 0..a {
                slope = (-self.factor[a * m + b]).mul_add(self.values[b], slope);
            }
            self.values[a] = slope;
            removed = (slope * self.factor[a * m + a]).mul_add(slope, removed);
        }
        // A distance that was cut short must stay far.
        removed.simd_lt(FARTHEST / 2.0).select(removed, zero)
    }

    /// Replaces each of the row's slopes by the expected value of its cell.
    #[inline(always)]
    pub(super) fn expect(&mut self, slopes: &mut [f64]) {
        let (simd, m) = (self.simd, self.cells.len());
        self.eliminate(
            #[inline(always)]
            |a, _| vector_at(simd, slopes, a),
        );
        for a in (0..m).rev() {
            let mut solution = self.values[a] * self.factor[a * m + a];
            for b in a + 1..m {
                solution = (-self.factor[b * m + a]).mul_add(self.values[b], solution);
            }
            self.values[a] = solution;
            let (deviation, fill) =
                (self.of_cell(self.block.deviations, a), self.of_cell(self.block.fill, a));
            store_at::<S>((-solution).mul_add(deviation, fill), slopes, a);
        }
    }

    /// The inverse overwrites the factor from the last row up (Takahashi's recurrence).
    #[inline(always)]
    pub(super) fn into_inverse(self) -> Inverted<'a, S::f64s> {
        let Self { simd, cells, factor, pivots, values, spare, .. } = self;
        let (m, zero) = (cells.len(), S::f64s::splat(simd, 0.0));
        for a in (0..m).rev() {
            for b in a + 1..m {
                spare[b] = -factor[b * m + a];
            }
            for b in (a..m).rev() {
                let mut entry = if b == a { factor[a * m + a] } else { zero };
                for c in a + 1..m {
                    entry = spare[c].mul_add(factor[b * m + c], entry);
                }
                (factor[b * m + a], factor[a * m + b]) = (entry, entry);
            }
        }
        let (spare, more) = spare.split_at_mut(m);
        (cells, factor, [pivots, values, spare, more])
    }

    /// For each missing cell, adds `weight` to the first of its `d + 1` totals, and that times its
    /// covariances to the others.
    #[inline(always)]
    pub(super) fn add_covariance(self, weight: S::f64s, totals: &mut [f64]) {
        let (simd, deviations) = (self.simd, self.block.deviations);
        let (width, (cells, inverse, _)) =
            (deviations.len() / S::f64s::LEN + 1, self.into_inverse());
        for (a, &row) in cells.iter().enumerate() {
            let (row, inverse) = (row as usize, &inverse[a * cells.len()..]);
            let scale = weight * vector_at(simd, deviations, row);
            store_at::<S>(vector_at(simd, totals, row * width) + weight, totals, row * width);
            for (&column, &entry) in cells[..=a].iter().zip(inverse) {
                let scale = scale * vector_at(simd, deviations, column as usize);
                add_at(simd, scale, entry, totals, row * width + 1 + column as usize);
            }
        }
    }
}
