//! Rows of two-valued columns, as bits.

use std::fmt::Debug;
use std::ops::Range;

use super::bit_columns::compare;
use crate::error::ensure;
use crate::kernel::{BLOCK, dispatch};
use crate::run::{Run, blocks, rows_per_block};
use crate::{Result, memory};

/// Some rows, ascending. A bit is set where a cell differs from the input's first row.
pub(super) struct BitRows {
    pub(super) rows: Vec<u32>,
    /// Row after row, each `width` words long.
    pub(super) words: Vec<u64>,
    pub(super) width: usize,
}

impl BitRows {
    /// Reads row-major cells. Also returns each column's two values, which are equal if it has one.
    pub(super) fn read<T: Copy + PartialEq + Debug + Send + Sync>(
        cells: &[T],
        n_columns: usize,
        run: &Run,
    ) -> Result<(Self, Vec<[T; 2]>)> {
        let (n_rows, width) = (cells.len() / n_columns, n_columns.div_ceil(BLOCK));
        memory::require(n_rows as f64 * (24.0 * width as f64 + 16.0), "monothetic")?;
        let (zeros, step) = (&cells[..n_columns], rows_per_block(n_columns / 4));
        let mut words = vec![0; n_rows * width];
        let mut ones = zeros.to_vec();
        let parts = blocks(n_rows, step).zip(words.chunks_mut(step * width));
        // Each block finds its own second values; one that disagrees is read again to name the cell.
        for (rows, found) in run.map(parts, |(rows, words)| {
            let mut found = zeros.to_vec();
            let outcome = read_block(cells, rows.clone(), &mut found, words);
            (rows, outcome.map(|()| found))
        })? {
            let mut merged = ones.clone();
            if found.and_then(|found| learn(&found, zeros, &mut merged, 0)).is_ok() {
                ones = merged;
            } else {
                read_block(cells, rows.clone(), &mut ones, &mut words[rows.start * width..])?;
            }
        }
        let values = zeros.iter().zip(ones).map(|(&zero, one)| [zero, one]).collect();
        Ok((Self { rows: (0..n_rows as u32).collect(), words, width }, values))
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    /// The rows without and with a bit in the column, of which `n_ones` have it.
    pub(super) fn split(self, column: usize, n_ones: usize) -> [Self; 2] {
        let (width, word, bit) = (self.width, column / BLOCK, column % BLOCK);
        let sizes = [self.len() - n_ones, n_ones];
        // Every row is written to both sides, which needs a spare place but no branch.
        let [mut zeros, mut ones] = sizes.map(|size| Self {
            rows: vec![0; size + 1],
            words: vec![0; (size + 1) * width],
            width,
        });
        let mut n_seen = 0;
        for (at, (&row, words)) in self.rows.iter().zip(self.words.chunks_exact(width)).enumerate()
        {
            for (side, at) in [(&mut zeros, at - n_seen), (&mut ones, n_seen)] {
                side.rows[at] = row;
                match words {
                    [word] => side.words[at] = *word,
                    _ => side.words[at * width..][..width].copy_from_slice(words),
                }
            }
            n_seen += (words[word] >> bit & 1) as usize;
        }
        [zeros, ones].map(|mut side| {
            side.rows.pop();
            side.words.truncate(side.len() * width);
            side
        })
    }
}

fn read_block<T: Copy + PartialEq + Debug>(
    cells: &[T],
    rows: Range<usize>,
    ones: &mut [T],
    words: &mut [u64],
) -> Result<()> {
    let n_columns = ones.len();
    let zeros = &cells[..n_columns];
    dispatch!(simd => {
        for (row, words) in rows.zip(words.chunks_exact_mut(n_columns.div_ceil(BLOCK))) {
            let cells = &cells[row * n_columns..][..n_columns];
            for (word, first) in words.iter_mut().zip((0..n_columns).step_by(BLOCK)) {
                let some = &cells[first..n_columns.min(first + BLOCK)];
                let is_strange;
                (*word, is_strange) = compare(simd, some, &zeros[first..], &ones[first..]);
                if is_strange {
                    learn(cells, zeros, ones, row)?;
                }
            }
        }
        Ok(())
    })
}

/// Notes a row's new second values, and refuses missing and third ones.
#[cold]
fn learn<T: Copy + PartialEq + Debug>(
    cells: &[T],
    zeros: &[T],
    ones: &mut [T],
    row: usize,
) -> Result<()> {
    check_present(cells, row)?;
    for (column, ((cell, zero), one)) in cells.iter().zip(zeros).zip(ones).enumerate() {
        if cell != zero && cell != one {
            ensure!(
                one == zero,
                "monothetic needs two-valued columns, but column {column} holds {zero:?}, {one:?} \
                 and, at row {row}, {cell:?}"
            );
            *one = *cell;
        }
    }
    Ok(())
}

/// Refuses a row that has a cell which, like NaN, does not equal itself.
pub(super) fn check_present<T: PartialEq>(cells: &[T], row: usize) -> Result<()> {
    for (column, cell) in cells.iter().enumerate() {
        ensure!(
            cell.eq(cell),
            "X has a missing value (NaN) at row {row}, column {column}, but monothetic needs \
             every cell: drop or fill it first"
        );
    }
    Ok(())
}
