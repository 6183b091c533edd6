//! The small linear system in one row's missing cells, for a vector of components at a time.
//!
//! It is a block of the precision matrix, scaled to a unit diagonal and factorised as `L D Lᵀ`.

use fearless_simd::prelude::*;

use super::scores::FARTHEST;
use crate::kernel::exp::ln;
use crate::kernel::tile::load;

/// No product of this many pivots underflows.
const PIVOTS_AT_ONCE: usize = 16;

/// The vector at a place among vectors.
#[inline(always)]
pub(super) fn vector_at<S: Simd>(simd: S, vectors: &[f64], place: usize) -> S::f64s {
    load(simd, &vectors[place * S::f64s::LEN..(place + 1) * S::f64s::LEN])
}

#[inline(always)]
pub(super) fn store_at<S: Simd>(value: S::f64s, vectors: &mut [f64], place: usize) {
    value.store_slice(&mut vectors[place * S::f64s::LEN..(place + 1) * S::f64s::LEN]);
}

/// The fields of [`Conditional`](super::Conditional), with a vector of components for each value.
/// Lanes past the last component hold zeros.
#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    pub(super) fill: &'a [f64],
    pub(super) deviations: &'a [f64],
    pub(super) refunds: &'a [f64],
    pub(super) shifts: &'a [f64],
    pub(super) slopes: &'a [f64],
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
                $room.resize($room.len().max(m * (m + 3)), S::f64s::splat($simd, 0.0));
                let mut $system = System::new($simd, $block, $cells, &mut $room);
                $body
            }
        }
    };
    (@ $m:literal, $simd:expr, $block:expr, $cells:expr, $system:ident, $body:block) => {{
        let mut room = [S::f64s::splat($simd, 0.0); $m * ($m + 3)];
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
        let (values, spare) = room[..2 * m].split_at_mut(m);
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

    /// Solves `L` for the row's slopes. Returns the part of the squared distance that moving the
    /// gaps to their expected values removes.
    #[inline(always)]
    pub(super) fn eliminate(&mut self, slopes: &[f64]) -> S::f64s {
        let (m, zero) = (self.cells.len(), S::f64s::splat(self.simd, 0.0));
        let (slopes, mut removed) = (&slopes[..m * S::f64s::LEN], zero);
        for a in 0..m {
            let mut slope = vector_at(self.simd, slopes, a);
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
        let m = self.cells.len();
        self.eliminate(slopes);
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

    /// For each missing cell, adds `weight` to the first of its `d + 1` totals, and that times its
    /// covariances to the others. The inverse overwrites the factor from the last row up
    /// (Takahashi's recurrence).
    #[inline(always)]
    pub(super) fn add_covariance(&mut self, weight: S::f64s, totals: &mut [f64]) {
        let (simd, m, cells) = (self.simd, self.cells.len(), self.cells);
        let (width, zero) = (self.block.fill.len() / S::f64s::LEN + 1, S::f64s::splat(simd, 0.0));
        for a in (0..m).rev() {
            for b in a + 1..m {
                self.spare[b] = -self.factor[b * m + a];
            }
            let (scale, place) =
                (weight * self.of_cell(self.block.deviations, a), cells[a] as usize * width);
            store_at::<S>(vector_at(simd, totals, place) + weight, totals, place);
            for b in (a..m).rev() {
                let mut entry = if b == a { self.factor[a * m + a] } else { zero };
                for c in a + 1..m {
                    entry = self.spare[c].mul_add(self.factor[b * m + c], entry);
                }
                (self.factor[b * m + a], self.factor[a * m + b]) = (entry, entry);
                let place = cells[b] as usize * width + 1 + cells[a] as usize;
                let scale = scale * self.of_cell(self.block.deviations, b);
                store_at::<S>(entry.mul_add(scale, vector_at(simd, totals, place)), totals, place);
            }
        }
    }
}
