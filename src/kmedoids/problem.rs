//! The rows that count, and exact distances among them.

use crate::data::weights::weight_of;
use crate::error::ensure_unchanged;
use crate::kernel::BLOCK;
use crate::metric::{Packed, Space};
use crate::run::{Run, blocks};
use crate::{Result, Rows};

/// The rows of positive weight, numbered from 0.
///
/// A given matrix may be slightly asymmetric. Distances are always read from the medoid to the row,
/// so that the search has one cost and cannot cycle.
pub(super) struct Problem<'a> {
    pub(super) space: &'a dyn Space,
    /// Each one's row in the space.
    pub(super) rows: Vec<u32>,
    pub(super) weights: Vec<f64>,
    /// Whether each may be a medoid.
    pub(super) is_eligible: Vec<bool>,
    packed: Box<dyn Packed + 'a>,
    /// The square matrix of just these rows, if the caller gave one.
    pub(super) matrix: Option<&'a Rows<'a>>,
    /// Enough to hide the scheduling of a few nanoseconds a row, or fewer if distances are slow.
    pub(super) rows_per_task: usize,
    pub(super) run: &'a Run,
}

/// Candidates that one task measures together.
pub(super) const BATCH: usize = 16;

/// Checked rows give no other distances, unless another thread writes to them.
pub(super) fn are_finite(distances: &[f64]) -> bool {
    distances.iter().fold(true, |all, &distance| all & (distance < f64::INFINITY))
}

/// The distances from a few candidates to all rows.
#[derive(Default)]
pub(super) struct Columns {
    candidates: Vec<u32>,
    /// For each task's rows, candidate after candidate.
    tiles: Vec<Vec<f64>>,
}

impl Columns {
    pub(super) fn has(&self, candidate: u32) -> bool {
        self.candidates.contains(&candidate)
    }

    /// The distances from one of the candidates, a task's rows at a time.
    pub(super) fn of(&self, candidate: u32) -> impl ExactSizeIterator<Item = &[f64]> + Send {
        let at = self.candidates.iter().position(|&row| row == candidate).expect("it was measured");
        self.tiles.iter().map(move |tile| {
            let len = tile.len() / self.candidates.len();
            &tile[at * len..][..len]
        })
    }
}

impl<'a> Problem<'a> {
    pub(super) fn new(
        space: &'a dyn Space,
        matrix: Option<&'a Rows<'a>>,
        weights: Option<&[f64]>,
        nearly_empty: &[u32],
        run: &'a Run,
    ) -> Result<Self> {
        let weight = |&row: &u32| weight_of(weights, row as usize);
        let rows: Vec<u32> = (0..space.n_rows() as u32).filter(|row| weight(row) > 0.0).collect();
        // Relative weights keep products with tiny distances from vanishing.
        let heaviest = rows.iter().map(weight).fold(0.0, f64::max);
        Ok(Self {
            space,
            weights: rows.iter().map(|row| weight(row) / heaviest).collect(),
            is_eligible: rows.iter().map(|row| nearly_empty.binary_search(row).is_err()).collect(),
            packed: space.pack(&rows, run)?,
            matrix: matrix.filter(|_| rows.len() == space.n_rows()),
            rows,
            rows_per_task: ((1 << 17) / space.cost().max(1)).clamp(1, 1024).next_multiple_of(BLOCK),
            run,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether no weight is so small that it could underflow in float32 products.
    pub(super) fn suits_float32(&self) -> bool {
        self.weights.iter().all(|&weight| weight >= 1e-12)
    }

    /// The rows that may be medoids.
    pub(super) fn eligible(&self) -> Vec<u32> {
        (0..self.len() as u32).filter(|&row| self.is_eligible[row as usize]).collect()
    }

    /// The rows in the space of some of these.
    pub(super) fn in_space(&self, chosen: &[u32]) -> Vec<u32> {
        chosen.iter().map(|&row| self.rows[row as usize]).collect()
    }

    /// The distances from a few candidates to all rows. Measuring them together reads the rows once.
    pub(super) fn columns(&self, candidates: &[u32]) -> Result<Columns> {
        let (rows, count) = (self.in_space(candidates), candidates.len());
        let spans = blocks(self.len(), self.rows_per_task);
        let tiles = self.run.map(spans, |points| {
            let mut tile = vec![0.0; count * points.len()];
            self.packed.fill(&rows, points, &mut tile);
            are_finite(&tile).then_some(tile)
        })?;
        ensure_unchanged(tiles.iter().all(Option::is_some))?;
        let tiles = tiles.into_iter().flatten().collect();
        Ok(Columns { candidates: candidates.to_vec(), tiles })
    }

    /// Calls `visit(i, start, distances)` with the distances from `candidates[i]` to the rows from
    /// `start` on, until all rows have been seen.
    pub(super) fn scan(
        &self,
        candidates: &[u32],
        mut visit: impl FnMut(usize, usize, &[f64]),
    ) -> Result<()> {
        const SPAN: usize = 512;
        let candidates = self.in_space(candidates);
        let mut tile = vec![0.0; candidates.len() * SPAN.min(self.len())];
        for rows in blocks(self.len(), SPAN) {
            self.run.check()?;
            self.packed.fill(&candidates, rows.clone(), &mut tile);
            for (i, distances) in tile.chunks_exact(rows.len()).take(candidates.len()).enumerate() {
                visit(i, rows.start, distances);
            }
        }
        Ok(())
    }

    /// One score for each candidate, from a function that scores a batch.
    pub(super) fn score(
        &self,
        candidates: &[u32],
        score: impl Fn(&[u32], &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Vec<f64>> {
        let mut scores = vec![0.0; candidates.len()];
        let batches = candidates.chunks(BATCH).zip(scores.chunks_mut(BATCH));
        self.run.try_for_each(
            batches,
            || (),
            |(), (candidates, scores)| {
                self.run.advance(candidates.len());
                score(candidates, scores)
            },
        )?;
        Ok(scores)
    }
}
