//! Some rows of a space, as a space.

use std::ops::Range;

use super::{Packed, Space};
use crate::Result;
use crate::run::Run;

pub(crate) struct Subset<'a, T: ?Sized> {
    pub(crate) space: &'a T,
    pub(crate) rows: &'a [u32],
}

fn select(rows: &[u32], chosen: &[u32]) -> Vec<u32> {
    chosen.iter().map(|&at| rows[at as usize]).collect()
}

impl<T: Space + ?Sized> Space for Subset<'_, T> {
    fn n_rows(&self) -> usize {
        self.rows.len()
    }

    fn n_points(&self) -> usize {
        self.rows.len()
    }

    fn distance(&self, row: usize, point: usize) -> f64 {
        self.space.distance(self.rows[row] as usize, self.rows[point] as usize)
    }

    fn pack<'s>(&'s self, points: &[u32], run: &Run) -> Result<Box<dyn Packed + 's>> {
        let packed = self.space.pack(&select(self.rows, points), run)?;
        Ok(Box::new(PackedSubset { packed, rows: self.rows }))
    }
}

struct PackedSubset<'s> {
    packed: Box<dyn Packed + 's>,
    rows: &'s [u32],
}

impl Packed for PackedSubset<'_> {
    fn fill(&self, rows: &[u32], points: Range<usize>, out: &mut [f64]) {
        self.packed.fill(&select(self.rows, rows), points, out);
    }
}
