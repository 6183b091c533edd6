//! Each component's moments, added up strip by strip.
//!
//! A component that many of a strip's rows have weight in takes all of them, several rows to a
//! vector. Otherwise it lists its rows, and takes them when they are enough.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::dense_moments::{FEW_COLUMNS, Sums, add_dense};
use super::listed_moments::Gathered;
use crate::gmm::inverse::check_if_long;
use crate::kernel::exp::each;
use crate::kernel::strip::{Line, ListedRow, STRIP, append_rows, padded, write_squares};
use crate::kernel::tile::load;
use crate::kernel::{Aligned, dispatch};
use crate::run::Run;
use crate::{Points, Result, Rows};

/// A list is added up once it has this many rows.
const ENOUGH: usize = Gathered::ROWS / 2;

/// A local of this type makes the compiler align the stack frame. The sums spill from the registers,
/// and an unaligned spill that straddles two pages nearly doubles the kernel's time.
#[repr(align(64))]
struct AlignedStack(#[expect(dead_code)] u8);

/// Sums over rows for each component, in the layout of [`Sums`], and the rows still to be added.
pub(crate) struct MomentSums<'a> {
    x: &'a Rows<'a>,
    run: &'a Run,
    anchors: &'a [f64],
    full: bool,
    /// The masses, deviations and products.
    sums: [Vec<f64>; 3],
    /// The number of such rows in a strip from which taking all its rows is faster than listing.
    dense_from: usize,
    lists: Vec<Vec<ListedRow>>,
    /// Empty while the lists point into `x`, and else the rows that they point to.
    copies: Aligned<f64>,
    /// The rows that [`Self::add_changed`] has copied.
    n_changed: usize,
    gathered: Gathered,
    /// The sums of the listed rows, padded to whole vectors.
    listed: Aligned<f64>,
}

impl<'a> MomentSums<'a> {
    /// Measures the rows of `x` from each component's anchor, with all products if `full`.
    pub(crate) fn new(x: &'a Rows, anchors: &'a [f64], full: bool, run: &'a Run) -> Self {
        let (d, gathered) = (x.n_columns(), Gathered::new(x.n_columns(), full));
        let (k, n_products) = (anchors.len() / d, if full { d * (d + 1) / 2 } else { d });
        // Estimated cycles for a whole strip, over those for one listed row. With one or two
        // columns, taking every row costs no more than finding out which to take.
        let dense_from = match full {
            _ if d <= 2 => 0,
            true if d > FEW_COLUMNS => usize::MAX,
            true => 12 * (n_products + d + 2) / 20,
            false => 24 * (d + 1) / (10 + d / 3),
        };
        let listed = Aligned::new(k * gathered.width * (1 + if full { gathered.width } else { 1 }));
        let sums = [k, k * d, k * n_products].map(|len| vec![0.0; len]);
        Self {
            x,
            run,
            anchors,
            full,
            sums,
            dense_from,
            lists: vec![Vec::new(); k],
            copies: Aligned::default(),
            n_changed: 0,
            gathered,
            listed,
        }
    }

    /// Adds a strip of `len` rows from row `first`, given its columns and their responsibilities.
    pub(crate) fn add(
        &mut self,
        columns: &[Line],
        (first, len): (usize, usize),
        weights: &[Line],
    ) -> Result<()> {
        let Self { anchors, full, dense_from, .. } = *self;
        let [masses, deviations, products] = &mut self.sums;
        let (d, n_products) = (columns.len(), products.len() / weights.len());
        // Each row has weight in some component, so counting may be known not to pay.
        let is_all_dense = dense_from <= STRIP / weights.len();
        dispatch!(simd => for (c, (line, list)) in weights.iter().zip(&mut self.lists).enumerate() {
            std::hint::black_box(&mut AlignedStack(0));
            let mask = if is_all_dense { u128::MAX } else { positive(simd, line, len) };
            if mask.count_ones() as usize >= dense_from {
                let sums = &mut Sums {
                    mass: &mut masses[c],
                    deviations: &mut deviations[c * d..],
                    products: &mut products[c * n_products..],
                };
                add_dense(simd, columns, len, (line, &anchors[c * d..]), full, sums);
            } else {
                append_rows(list, mask, line, (first, d));
            }
        });
        if is_all_dense { Ok(()) } else { self.add_lists(ENOUGH) }
    }

    /// [`Self::add`] for columns that differ from `x`. The two are not to be mixed.
    pub(crate) fn add_changed(
        &mut self,
        columns: &[Line],
        len: usize,
        weights: &[Line],
    ) -> Result<()> {
        let (d, first) = (columns.len(), self.n_changed);
        self.copies.resize(self.copies.len().max((first + STRIP) * d + 8));
        write_squares(columns, len, d, &mut self.copies[first * d..]);
        self.add(columns, (first, len), weights)?;
        self.n_changed = if self.lists.iter().all(Vec::is_empty) { 0 } else { first + len };
        Ok(())
    }

    /// Some rows, ready for [`Self::add_copy`].
    pub(crate) fn rows_to_copy(&mut self, rows: Range<usize>) -> Cow<'a, [f64]> {
        if self.copies.is_empty() {
            self.copies = Aligned::new(self.lists.len() * ENOUGH * self.x.n_columns());
        }
        match self.x {
            Rows::F64(x) => x.rows(rows).into(),
            Rows::F32(x) => x.rows(rows).iter().map(|&value| f64::from(value)).collect(),
        }
    }

    /// Adds a copy of a row to component `c`, and returns it to be changed first. Not to be mixed
    /// with [`Self::add`].
    #[inline(always)]
    pub(crate) fn add_copy(&mut self, c: usize, row: &[f64], weight: f64) -> Result<&mut [f64]> {
        if self.lists[c].len() == ENOUGH {
            self.add_list(c)?;
        }
        let list = &mut self.lists[c];
        let start = (c * ENOUGH + list.len()) * row.len();
        list.push(ListedRow { start, weight });
        let copy = &mut self.copies[start..][..row.len()];
        copy.copy_from_slice(row);
        Ok(copy)
    }

    /// Adds and empties the lists of at least `least` rows.
    fn add_lists(&mut self, least: usize) -> Result<()> {
        for c in 0..self.lists.len() {
            if self.lists[c].len() >= least {
                self.add_list(c)?;
            }
        }
        Ok(())
    }

    fn add_list(&mut self, c: usize) -> Result<()> {
        let (d, size) = (self.x.n_columns(), self.listed.len() / self.lists.len());
        let (anchor, totals) = (&self.anchors[c * d..][..d], &mut self.listed[c * size..][..size]);
        let copies = Points::new(&self.copies[..], self.copies.len(), 1).into();
        let rows = if self.copies.is_empty() { self.x } else { &copies };
        self.sums[0][c] += self.gathered.add(rows, &self.lists[c], anchor, totals);
        self.lists[c].clear();
        check_if_long(if self.full { d } else { 0 }, self.run)
    }

    /// Hands over the masses, deviations and products, and starts again from zero.
    pub(crate) fn take(&mut self) -> Result<[Vec<f64>; 3]> {
        self.add_lists(1)?;
        self.n_changed = 0;
        let (d, size) = (self.x.n_columns(), self.listed.len() / self.lists.len());
        let mut sums =
            self.sums.each_mut().map(|sums| std::mem::replace(sums, vec![0.0; sums.len()]));
        let [_, deviations, products] = &mut sums;
        let (mut deviations, mut products) = (&mut deviations[..], &mut products[..]);
        for listed in self.listed.chunks_mut(size) {
            check_if_long(if self.full { d } else { 0 }, self.run)?;
            for (i, row) in listed.chunks_mut(self.gathered.width).take(d + 1).enumerate() {
                let (rest, len) = match i {
                    0 => (&mut deviations, d),
                    _ => (&mut products, if self.full { i } else { d }),
                };
                let totals = rest.split_off_mut(..len).unwrap_or_default();
                totals.iter_mut().zip(row).for_each(|(total, sum)| *total += std::mem::take(sum));
            }
        }
        Ok(sums)
    }
}

/// The rows whose weight is positive.
#[inline(always)]
pub(super) fn positive<S: Simd>(simd: S, line: &Line, len: usize) -> u128 {
    let halves = each!([0; 2], half => {
        let mut mask = 0;
        for vector in 0..64 / S::f64s::LEN {
            let at = vector * S::f64s::LEN;
            mask |= load::<S, S::f64s>(simd, &line[64 * half + at..]).simd_gt(0.0).to_bitmask() << at;
        }
        mask
    });
    (u128::from(halves[1]) << 64 | u128::from(halves[0])) & u128::MAX >> (STRIP - padded(len))
}
