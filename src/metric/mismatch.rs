//! The Hamming, Jaccard and Dice distances, which all follow from the number of columns that differ.
//!
//! Rows are packed into words with as few bits a column as their values need: one for binary data,
//! a few for small codes, and all 64 otherwise.

use std::ops::Range;

use super::{Packed, Space};
use crate::kernel::metrics::fields::Fields;
use crate::kernel::metrics::ratios::share;
use crate::kernel::{Panel, dispatch};
use crate::run::{Run, blocks, rows_per_block};
use crate::{Input, Result, memory};

/// How a value becomes the contents of its field.
#[derive(Clone, Copy)]
enum Coding {
    NonZero,
    /// Whole numbers, counted from the least.
    Above(f64),
    Bits,
}

/// What the number of differing columns is a share of.
#[derive(Clone, Copy)]
enum Whole {
    Columns(f64),
    /// The columns that are not zero in either row.
    Union,
    /// The values that are not zero.
    Sizes,
}

struct Words {
    words: Vec<u64>,
    /// For Jaccard and Dice, each row's number of non-zero columns.
    sizes: Vec<f64>,
}

pub(super) struct Mismatches {
    rows: Words,
    /// Absent when the points are the rows.
    points: Option<Words>,
    fields: Fields,
    n_words: usize,
    whole: Whole,
}

impl Mismatches {
    pub(super) fn hamming(rows: &Input, points: Option<&Input>, run: &Run) -> Result<Self> {
        let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
        for x in [Some(rows), points].into_iter().flatten() {
            let parts = blocks(x.n_rows(), rows_per_block(x.n_columns()));
            let extent = |part: Range<usize>| {
                let mut values = vec![0.0; part.len() * x.n_columns()];
                x.read(part, &mut values);
                whole_extent(&values)
            };
            for extent in run.map(parts, extent)? {
                (low, high) = (low.min(extent.0), high.max(extent.1));
            }
        }
        let (coding, width) = if high - low <= f64::from(i32::MAX) {
            (Coding::Above(low), ((high - low) as u32).max(1).ilog2() as usize + 1)
        } else {
            (Coding::Bits, 64)
        };
        Self::new(
            rows,
            points,
            (coding, Fields::new(width)),
            Whole::Columns(rows.n_columns() as f64),
            run,
        )
    }

    pub(super) fn jaccard(rows: &Input, points: Option<&Input>, run: &Run) -> Result<Self> {
        Self::new(rows, points, (Coding::NonZero, Fields::new(1)), Whole::Union, run)
    }

    pub(super) fn dice(rows: &Input, points: Option<&Input>, run: &Run) -> Result<Self> {
        Self::new(rows, points, (Coding::NonZero, Fields::new(1)), Whole::Sizes, run)
    }

    fn new(
        rows: &Input,
        points: Option<&Input>,
        (coding, fields): (Coding, Fields),
        whole: Whole,
        run: &Run,
    ) -> Result<Self> {
        Ok(Self {
            rows: Words::new(rows, coding, fields, run)?,
            points: points.map(|points| Words::new(points, coding, fields, run)).transpose()?,
            fields,
            n_words: rows.n_columns().div_ceil(fields.per_word()),
            whole,
        })
    }

    fn points(&self) -> &Words {
        self.points.as_ref().unwrap_or(&self.rows)
    }

    fn words<'w>(&self, side: &'w Words, row: usize) -> &'w [u64] {
        &side.words[row * self.n_words..][..self.n_words]
    }
}

/// The least and the greatest value, with infinity for the greatest if any is not a whole number.
fn whole_extent(values: &[f64]) -> (f64, f64) {
    dispatch!(_ => {
        let (mut lows, mut highs) = ([f64::INFINITY; 16], [f64::NEG_INFINITY; 16]);
        for chunk in values.chunks(16) {
            for ((low, high), &value) in lows.iter_mut().zip(&mut highs).zip(chunk) {
                *low = low.min(value);
                *high = high.max(if value.trunc() == value { value } else { f64::INFINITY });
            }
        }
        (lows.into_iter().fold(f64::INFINITY, f64::min), highs.into_iter().fold(-f64::MAX, f64::max))
    })
}

impl Words {
    fn new(x: &Input, coding: Coding, fields: Fields, run: &Run) -> Result<Self> {
        let (n_rows, n_columns) = (x.n_rows(), x.n_columns());
        let (n_words, step) = (n_columns.div_ceil(fields.per_word()), rows_per_block(n_columns));
        memory::require(8.0 * n_rows as f64 * (n_words + 1) as f64, "a packed copy of X")?;
        let mut words = vec![0; n_rows * n_words];
        run.for_each(words.chunks_mut(step * n_words).zip(blocks(n_rows, step)), |(out, rows)| {
            let mut values = vec![0.0; n_columns];
            for (out, row) in out.chunks_exact_mut(n_words).zip(rows) {
                x.read(row..row + 1, &mut values);
                dispatch!(_ => encode(&values, coding, fields, out));
            }
        })?;
        let size = |row: &[u64]| row.iter().map(|word| f64::from(word.count_ones())).sum();
        let sizes = match coding {
            Coding::NonZero => words.chunks_exact(n_words).map(size).collect(),
            _ => Vec::new(),
        };
        Ok(Self { words, sizes })
    }
}

#[inline(always)]
fn encode(values: &[f64], coding: Coding, fields: Fields, out: &mut [u64]) {
    for (word, values) in out.iter_mut().zip(values.chunks(fields.per_word())) {
        for (field, &value) in values.iter().enumerate() {
            let code = match coding {
                Coding::NonZero => u64::from(value != 0.0),
                Coding::Above(least) => (value - least) as u64,
                // Adding zero makes the two zeros one.
                Coding::Bits => (value + 0.0).to_bits(),
            };
            *word |= code << (field * fields.width);
        }
    }
}

/// Two empty sets are at no distance.
#[inline(always)]
pub(super) fn jaccard(differing: f64, sizes: f64) -> f64 {
    share(differing, 0.5 * (sizes + differing))
}

impl Space for Mismatches {
    fn n_rows(&self) -> usize {
        self.rows.words.len() / self.n_words
    }

    fn n_points(&self) -> usize {
        self.points().words.len() / self.n_words
    }

    fn distance(&self, row: usize, point: usize) -> f64 {
        let (rows, points) = (&self.rows, self.points());
        let differing = self.fields.count(self.words(rows, row), self.words(points, point));
        match self.whole {
            Whole::Columns(n_columns) => differing / n_columns,
            Whole::Union => jaccard(differing, rows.sizes[row] + points.sizes[point]),
            Whole::Sizes => share(differing, rows.sizes[row] + points.sizes[point]),
        }
    }

    fn pack<'s>(&'s self, points: &[u32], run: &Run) -> Result<Box<dyn Packed + 's>> {
        memory::require(8.0 * points.len() as f64 * self.n_words as f64, "a packed copy of X")?;
        let mut panel = Panel::zeros(points.len(), self.n_words);
        for part in blocks(points.len(), rows_per_block(self.n_words)) {
            run.check()?;
            part.for_each(|at| panel.set(at, self.words(self.points(), points[at] as usize)));
        }
        let sizes = points.iter().filter_map(|&point| self.points().sizes.get(point as usize));
        Ok(Box::new(PackedWords { space: self, panel, sizes: sizes.copied().collect() }))
    }
}

struct PackedWords<'s> {
    space: &'s Mismatches,
    panel: Panel<u64>,
    sizes: Vec<f64>,
}

impl Packed for PackedWords<'_> {
    fn fill(&self, rows: &[u32], points: Range<usize>, out: &mut [f64]) {
        let (space, out) = (self.space, &mut out[..rows.len() * points.len()]);
        if out.is_empty() {
            return;
        }
        let mut words = Vec::with_capacity(rows.len() * space.n_words);
        words.extend(rows.iter().flat_map(|&row| space.words(&space.rows, row as usize)));
        for (offset, block) in self.panel.cover(points.clone()) {
            space.fields.fill(&words, block, &mut out[offset..], points.len());
        }
        dispatch!(_ => {
            if let Whole::Columns(n_columns) = space.whole {
                return out.iter_mut().for_each(|count| *count /= n_columns);
            }
            let is_union = matches!(space.whole, Whole::Union);
            for (out, &row) in out.chunks_exact_mut(points.len()).zip(rows) {
                let own = space.rows.sizes[row as usize];
                for (count, size) in out.iter_mut().zip(&self.sizes[points.clone()]) {
                    let sizes = own + size;
                    *count = if is_union { jaccard(*count, sizes) } else { share(*count, sizes) };
                }
            }
        })
    }
}
