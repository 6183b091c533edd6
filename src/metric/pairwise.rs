//! Metrics on dense rows that have no geometry, so that each pair must be measured.
//!
//! Several break the triangle inequality. Nothing can rely on it here, since only a
//! [`Geometry`](super::Geometry) offers bounds.

use std::ops::Range;

use super::formula::{Formula, Pairwise};
use super::{Coordinates, Packed, Space};
use crate::kernel::metrics::{dtw, ratios};
use crate::kernel::{Block, PADDING, Panel};
use crate::run::Run;
use crate::{Input, Result};

pub(super) struct PairwiseSpace<'a> {
    formula: Pairwise,
    rows: Coordinates<'a>,
    /// Absent when the points are the rows.
    points: Option<Coordinates<'a>>,
    /// Lets warping stop within a tile, whose distances then mean nothing.
    run: Run,
}

impl<'a> PairwiseSpace<'a> {
    pub(super) fn new(rows: Input<'a>, points: Option<Input<'a>>, formula: Pairwise) -> Self {
        let (rows, points) = (Coordinates::of_features(rows), points.map(Coordinates::of_features));
        Self { formula, rows, points, run: Run::current() }
    }

    fn points(&self) -> &Coordinates<'a> {
        self.points.as_ref().unwrap_or(&self.rows)
    }

    fn fill(&self, rows: &[f64], block: Block<f64>, out: &mut [f64], stride: usize) {
        match self.formula {
            Pairwise::Canberra => ratios::fill_canberra(rows, block, out, stride),
            Pairwise::BrayCurtis => ratios::fill_bray_curtis(rows, block, out, stride),
            Pairwise::Minkowski(exponent) => exponent.fill(rows, block, out, stride),
            Pairwise::Dtw { window } if self.run.confirm().is_ok() => {
                dtw::fill(window, rows, block, (out, stride), &|| self.run.check().is_ok());
            }
            Pairwise::Dtw { .. } => {}
        }
    }
}

impl Space for PairwiseSpace<'_> {
    fn n_rows(&self) -> usize {
        self.rows.len()
    }

    fn n_points(&self) -> usize {
        self.points().len()
    }

    fn distance(&self, row: usize, point: usize) -> f64 {
        let (dims, mut distance) = (self.rows.dims(), [0.0]);
        let mut values = vec![0.0; 2 * dims + PADDING];
        self.rows.read(row..row + 1, &mut values[..dims]);
        self.points().read(point..point + 1, &mut values[dims..2 * dims]);
        let block = Block { values: &values[dims..], stride: 1, width: 1, dims };
        self.fill(&values[..dims], block, &mut distance, 1);
        distance[0]
    }

    fn cost(&self) -> usize {
        Formula::Pairwise(self.formula).cost(self.rows.dims())
    }

    fn pack<'s>(&'s self, points: &[u32], run: &Run) -> Result<Box<dyn Packed + 's>> {
        Ok(Box::new(PackedPairwise { space: self, panel: self.points().panel(points, run)? }))
    }
}

struct PackedPairwise<'s> {
    space: &'s PairwiseSpace<'s>,
    panel: Panel<f64>,
}

impl Packed for PackedPairwise<'_> {
    fn fill(&self, rows: &[u32], points: Range<usize>, out: &mut [f64]) {
        if rows.is_empty() || points.is_empty() {
            return;
        }
        let rows = self.space.rows.gather(rows);
        for (offset, block) in self.panel.cover(points.clone()) {
            self.space.fill(&rows, block, &mut out[offset..], points.len());
        }
    }
}
