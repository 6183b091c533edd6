//! Writing all of a space's distances into a matrix.

use ndarray::Array2;

use super::{Packed, Space, all};
use crate::kernel::BLOCK;
use crate::kernel::metrics::mirror::fill_from_upper;
use crate::run::{Run, blocks};
use crate::{Result, memory};

/// A tile's rows and points: more rows reuse each packed point, but the tile should stay in cache.
const STRIP: usize = 32;
const SPAN: usize = 512;
/// From this cost on, copying an entry across the diagonal is cheaper than computing it.
const MIRROR_FROM: usize = 40;

/// The distances from each row to each point.
pub(crate) fn rectangle(space: &dyn Space, run: &Run) -> Result<Array2<f64>> {
    tabulate(space, Part::Whole, run)
}

/// The distances among some rows, at the given [cost](super::Dataset::cost) each.
pub(crate) fn square(space: &dyn Space, cost: usize, run: &Run) -> Result<Array2<f64>> {
    tabulate(space, if cost >= MIRROR_FROM { Part::Upper } else { Part::Whole }, run)
}

/// The upper triangle of [`square`], row by row.
pub(crate) fn condensed(space: &dyn Space, run: &Run) -> Result<Vec<f64>> {
    let n = space.n_rows();
    let purpose = format!("a condensed matrix of distances among {n} rows");
    memory::require(4.0 * n as f64 * (n - 1) as f64, &purpose)?;
    let mut values = vec![0.0; n * (n - 1) / 2];
    fill(space, &mut values, Part::Condensed, run)?;
    Ok(values)
}

fn tabulate(space: &dyn Space, part: Part, run: &Run) -> Result<Array2<f64>> {
    let (n_rows, width) = (space.n_rows(), space.n_points());
    let purpose = format!("a {n_rows} by {width} matrix of distances");
    memory::require(8.0 * n_rows as f64 * width as f64, &purpose)?;
    let mut values = vec![0.0; n_rows * width];
    if !values.is_empty() {
        fill(space, &mut values, part, run)?;
    }
    if part == Part::Upper {
        copy_upper_to_lower(&mut values, width, run)?;
    }
    Ok(Array2::from_shape_vec((n_rows, width), values).expect("the shape gave the length"))
}

/// The entries that are computed. Each row has a *line* of the output, which ends with them.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Whole,
    /// Those right of the diagonal, in their places in a square.
    Upper,
    /// Those right of the diagonal, and no others.
    Condensed,
}

impl Part {
    fn first_point(self, row: usize) -> usize {
        if self == Self::Whole { 0 } else { row + 1 }
    }

    fn line_len(self, row: usize, n_points: usize) -> usize {
        n_points - if self == Self::Condensed { row + 1 } else { 0 }
    }

    /// Takes some rows' lines from the front of `values`.
    fn take<'v>(self, values: &mut &'v mut [f64], rows: &[u32], n_points: usize) -> &'v mut [f64] {
        let len = rows.iter().map(|&row| self.line_len(row as usize, n_points)).sum();
        values.split_off_mut(..len).expect("the lines fill the buffer")
    }
}

/// The rows of a tile, and of a task.
fn plan(n_rows: usize, n_points: usize, cost: usize) -> (usize, usize) {
    /// A thread takes several megabytes, since two that first touch one huge page both clear it.
    const TASK_ENTRIES: usize = 1 << 20;
    /// Unless that is more than a few milliseconds, in Euclidean columns.
    const TASK_COST: usize = 1 << 25;
    /// From this cost on, many tasks matter more than reusing each point for a whole strip.
    const THIN_FROM: usize = 1 << 11;
    let most = (TASK_ENTRIES.min(TASK_COST / cost.max(1)) / n_points).min(n_rows / 16);
    let least = if cost < THIN_FROM { STRIP } else { (n_rows / 256 / 4 * 4).clamp(4, STRIP) };
    let height = (STRIP * SPAN / SPAN.min(n_points)).min(most).max(least);
    (height, most.max(1).next_multiple_of(height))
}

fn fill(space: &dyn Space, mut values: &mut [f64], part: Part, run: &Run) -> Result<()> {
    let (rows, n_points) = (all(space.n_rows()), space.n_points());
    let packed = space.pack(&all(n_points), run)?;
    let span = SPAN.min(n_points);
    let (height, task_rows) = plan(rows.len(), n_points, space.cost());
    run.phase("distances", values.len());
    run.try_for_each(
        rows.chunks(task_rows).map(|rows| (rows, part.take(&mut values, rows, n_points))),
        || vec![0.0; height.min(rows.len()) * span],
        |tile, (rows, mut lines)| {
            for rows in rows.chunks(height) {
                let out = part.take(&mut lines, rows, n_points);
                if part == Part::Whole && span == n_points {
                    run.check()?;
                    packed.fill(rows, 0..n_points, out);
                } else {
                    fill_by_tiles(&*packed, (rows, n_points), part, tile, out, run)?;
                }
                run.advance(out.len());
            }
            Ok(())
        },
    )
}

fn fill_by_tiles(
    packed: &dyn Packed,
    (rows, n_points): (&[u32], usize),
    part: Part,
    tile: &mut [f64],
    out: &mut [f64],
    run: &Run,
) -> Result<()> {
    // Starting on a whole vector keeps the loads aligned.
    let first = part.first_point(rows[0] as usize) / 8 * 8;
    for span in blocks(n_points, SPAN).skip(first / SPAN).filter(|span| first < span.end) {
        run.check()?;
        let points = span.start.max(first)..span.end;
        packed.fill(rows, points.clone(), tile);
        let mut line_end = 0;
        for (&row, found) in rows.iter().zip(tile.chunks(points.len())) {
            line_end += part.line_len(row as usize, n_points);
            let start = part.first_point(row as usize).max(points.start);
            if start < points.end {
                out[line_end - (n_points - start)..line_end - (n_points - points.end)]
                    .copy_from_slice(&found[start - points.start..]);
            }
        }
    }
    Ok(())
}

fn copy_upper_to_lower(values: &mut [f64], n: usize, run: &Run) -> Result<()> {
    let halves = values.chunks_exact_mut(n).enumerate().map(|(row, line)| line.split_at_mut(row));
    let (mut lower, upper): (Vec<_>, Vec<_>) = halves.unzip();
    run.for_each(lower.chunks_mut(BLOCK).rev(), |lines| fill_from_upper(lines, &upper))
}
