//! A condensed matrix, read one whole row at a time.
//!
//! Left of the diagonal, every entry of a row is on a cache line of its own. Fetching those is most
//! of the time that linkage takes, so the loop is kept bare to have many loads in flight at once.

use std::ops::Range;

use crate::metric::{Packed, Space};
use crate::points::with_points;
use crate::run::Run;
use crate::{Float, Result, Rows};

/// Checked entries, and the space that checked them.
pub(super) struct Condensed<'a> {
    pub(super) entries: &'a Rows<'a>,
    pub(super) space: &'a dyn Space,
}

impl Condensed<'_> {
    /// The entry of `row` and a later row is here plus the later row.
    fn origin(&self, row: u32) -> usize {
        let row = row as usize;
        (row * (2 * self.n_rows() - row - 1) / 2).wrapping_sub(row + 1)
    }
}

impl Space for Condensed<'_> {
    fn n_rows(&self) -> usize {
        self.space.n_rows()
    }

    fn n_points(&self) -> usize {
        self.space.n_points()
    }

    fn distance(&self, row: usize, point: usize) -> f64 {
        self.space.distance(row, point)
    }

    fn pack<'s>(&'s self, points: &[u32], run: &Run) -> Result<Box<dyn Packed + 's>> {
        if !points.is_sorted_by(|a, b| a < b) {
            return self.space.pack(points, run);
        }
        let origins = points.iter().map(|&point| self.origin(point)).collect();
        Ok(Box::new(Ascending { matrix: self, points: points.to_vec(), origins }))
    }
}

struct Ascending<'s> {
    matrix: &'s Condensed<'s>,
    points: Vec<u32>,
    origins: Vec<usize>,
}

impl Packed for Ascending<'_> {
    fn fill(&self, rows: &[u32], range: Range<usize>, out: &mut [f64]) {
        let (points, origins) = (&self.points[range.clone()], &self.origins[range]);
        with_points!(self.matrix.entries, entries => {
            let values = entries.values();
            let read = |origin: usize, row: u32| {
                values[origin.wrapping_add(row as usize)].to_f64() + 0.0
            };
            for (out, &row) in out.chunks_exact_mut(points.len().max(1)).zip(rows) {
                let n_before = points.partition_point(|&point| point < row);
                let after = n_before + usize::from(points.get(n_before) == Some(&row));
                for (out, &origin) in out.iter_mut().zip(&origins[..n_before]) {
                    *out = read(origin, row);
                }
                out[n_before..after].fill(0.0);
                let origin = self.matrix.origin(row);
                for (out, &point) in out[after..].iter_mut().zip(&points[after..]) {
                    *out = read(origin, point);
                }
            }
        })
    }
}
