//! The min-plus product of two matrices, with bounds that skip most of its terms.

use super::kernels::{STRIP, least_sum, least_sums};
use crate::Result;
use crate::kernel::dispatch;
use crate::run::{Run, blocks, rows_per_block};

/// With a shorter side, preparing the bounds costs more than they save.
const LEAST_SIDE: usize = 24;
/// Rows in a task, which share each strip while it is in cache.
const ROWS_PER_TASK: usize = 16;

/// Rows of `width` values, which start `stride` apart.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub(super) values: &'a [f64],
    pub(super) n_rows: usize,
    pub(super) width: usize,
    pub(super) stride: usize,
}

impl<'a> View<'a> {
    pub(super) fn whole(values: &'a [f64], width: usize) -> Self {
        Self { values, n_rows: values.len() / width, width, stride: width }
    }

    #[inline(always)]
    fn row(&self, row: usize) -> &'a [f64] {
        &self.values[row * self.stride..][..self.width]
    }

    pub(super) fn transposed(&self, run: &Run) -> Result<Vec<f64>> {
        let mut values = vec![0.0; self.n_rows * self.width];
        let step = rows_per_block(self.n_rows).next_multiple_of(8);
        let tasks = blocks(self.width, step).zip(values.chunks_mut(step * self.n_rows));
        run.for_each(tasks, |(columns, out)| {
            for rows in blocks(self.n_rows, 8) {
                for (column, out) in columns.clone().zip(out.chunks_exact_mut(self.n_rows)) {
                    rows.clone().for_each(|row| out[row] = self.row(row)[column]);
                }
            }
        })?;
        Ok(values)
    }
}

/// Some rows of the right factor as columns, each less its product with a typical left row. What
/// is left of the products is then nearly level, so that one bound serves all columns.
struct Strip {
    bases: [f64; STRIP],
    lines: Vec<[f64; STRIP]>,
    floors: Vec<f64>,
    /// The lines that are best for the typical row.
    likely: Vec<u32>,
}

impl Strip {
    fn new(right: View, first: usize, typical: &[f64]) -> Self {
        let (mut lines, mut bases) = (vec![[0.0; STRIP]; right.width], [0.0; STRIP]);
        // The last row fills any spare lanes.
        let rows: [_; STRIP] =
            std::array::from_fn(|lane| right.row((first + lane).min(right.n_rows - 1)));
        let mut likely = Vec::with_capacity(STRIP);
        for (base, row) in bases.iter_mut().zip(rows) {
            *base = dispatch!(simd => least_sum(simd, typical, row));
            let best = typical.iter().zip(row).position(|(a, b)| a + b == *base);
            likely.push(best.unwrap_or(0) as u32);
        }
        likely.sort_unstable();
        likely.dedup();
        let mut floors = Vec::with_capacity(right.width);
        dispatch!(simd => for (at, line) in lines.iter_mut().enumerate() {
            *line = std::array::from_fn(|lane| rows[lane][at] - bases[lane]);
            floors.push(least_sum(simd, line, &[0.0; STRIP]));
        });
        Self { bases, lines, floors, likely }
    }
}

/// For each row of `left` and each of `right`, the least of their elementwise sums.
pub(super) fn multiply(left: View, right: View, out: &mut [f64], run: &Run) -> Result<()> {
    let width = right.n_rows;
    if left.n_rows.min(left.width).min(width) < LEAST_SIDE {
        let step = rows_per_block(left.width + 4);
        return run.for_each(out.chunks_mut(step).enumerate(), |(task, out)| {
            let (mut row, mut column) = (task * step / width, task * step % width);
            dispatch!(simd => for out in out {
                *out = least_sum(simd, left.row(row), right.row(column));
                (row, column) = if column + 1 == width { (row + 1, 0) } else { (row, column + 1) };
            });
        });
    }
    let mut typical = vec![0.0; left.width];
    let sample = (0..left.n_rows).step_by(left.n_rows / 16);
    let share = 1.0 / sample.len() as f64;
    for row in sample {
        typical.iter_mut().zip(left.row(row)).for_each(|(mean, value)| *mean += share * value);
    }
    let strips = run.map((0..width).step_by(STRIP), |first| Strip::new(right, first, &typical))?;
    run.try_for_each(
        blocks(left.n_rows, ROWS_PER_TASK).zip(out.chunks_mut(ROWS_PER_TASK * width)),
        || (),
        |(), (rows, out)| {
            for (strip, columns) in strips.iter().zip(blocks(width, STRIP)) {
                run.check()?;
                let bounded = (&strip.lines[..], &strip.floors[..]);
                dispatch!(simd => for (row, out) in rows.clone().zip(out.chunks_exact_mut(width)) {
                    let sums = least_sums(simd, left.row(row), bounded, &strip.likely);
                    for (out, (sum, base)) in out[columns.clone()].iter_mut().zip(sums.iter().zip(&strip.bases)) {
                        *out = sum + base;
                    }
                });
            }
            Ok(())
        },
    )
}
