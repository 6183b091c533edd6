//! One of DIANA's splits.
//!
//! Each row carries its sum of distances within its cluster. A move costs one row of distances,
//! which updates the sums to the splinter group; the two parts then inherit their sums. Ties go
//! to the lowest row, and values within the sums' rounding are tied.

use super::splinter_kernels::{add_rows, first_at_least, update_differences};
use crate::Result;
use crate::error::ensure_unchanged;
use crate::metric::{Packed, Space, all};
use crate::run::{Run, blocks};

/// The rounding in an inherited sum, as a share of the largest sum that it descends from.
const ROUNDING: f64 = 1e-13;
/// Sums are measured afresh once subtraction has left this share of them. Sums cannot shrink so
/// much often, and the rounding stays below `ROUNDING / LEAST_SHARE` of their size.
const LEAST_SHARE: f64 = 1e-3;
/// Values read by one task of a move: enough to hide the scheduling.
const VALUES_PER_TASK: usize = 1 << 15;

pub(super) struct Split {
    /// Each part's lowest row, ascending.
    pub(super) lowest: [u32; 2],
    /// At least the largest distance between the parts, and at most the diameter.
    pub(super) height: f64,
}

pub(super) struct Cluster {
    /// Ascending.
    rows: Vec<u32>,
    /// Each row's summed distance to the others.
    totals: Vec<f64>,
    /// The largest total when they were last measured.
    scale: f64,
}

impl Cluster {
    pub(super) fn whole(space: &dyn Space, run: &Run) -> Result<Self> {
        let rows = all(space.n_rows());
        let mut cluster = Self { totals: vec![0.0; rows.len()], rows, scale: 0.0 };
        cluster.measure(&*space.pack(&cluster.rows, run)?, |rows| run.advance(rows), run)?;
        Ok(cluster)
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    fn largest_total(&self) -> f64 {
        self.totals.iter().copied().fold(0.0, f64::max)
    }

    /// Sums the distances *to* each row, as moves read them: a given matrix may be slightly
    /// asymmetric, and what is subtracted later must be what was added.
    fn measure(
        &mut self,
        packed: &dyn Packed,
        done: impl Fn(usize) + Sync,
        run: &Run,
    ) -> Result<()> {
        const ROWS: usize = 16;
        let span = self.len().min(256);
        run.try_for_each(
            blocks(self.len(), span).zip(self.totals.chunks_mut(span)),
            || vec![0.0; ROWS * span],
            |tile, (points, totals)| {
                totals.fill(0.0);
                for rows in self.rows.chunks(ROWS) {
                    run.check()?;
                    packed.fill(rows, points.clone(), tile);
                    add_rows(&mut tile[..rows.len() * totals.len()], totals);
                }
                done(totals.len());
                Ok(())
            },
        )?;
        self.scale = self.largest_total();
        Ok(())
    }

    /// Records the split, and returns the parts that still need one.
    pub(super) fn split(
        mut self,
        space: &dyn Space,
        cost: usize,
        splits: &mut Vec<Split>,
        run: &Run,
    ) -> Result<Vec<Self>> {
        if let [a, b] = self.rows[..] {
            splits.push(Split { lowest: [a, b], height: space.distance(a as usize, b as usize) });
        }
        if self.len() <= 2 {
            return Ok(Vec::new());
        }
        let packed = space.pack(&self.rows, run)?;
        if self.largest_total() < LEAST_SHARE * self.scale {
            self.measure(&*packed, |_| (), run)?;
        }
        if self.scale == 0.0 {
            // Among equal rows the lowest leaves alone, every time.
            let peel = |pair: &[u32]| Split { lowest: [pair[0], pair[1]], height: 0.0 };
            splits.extend(self.rows.windows(2).map(peel));
            return Ok(Vec::new());
        }
        let (sums, height) = self.gather_splinter(&*packed, cost, run)?;
        let part = || Self { rows: Vec::new(), totals: Vec::new(), scale: self.scale };
        let mut parts = vec![part(), part()];
        for ((&row, &total), sum) in self.rows.iter().zip(&self.totals).zip(sums) {
            let has_moved = total == f64::NEG_INFINITY;
            let part = &mut parts[usize::from(has_moved)];
            part.rows.push(row);
            part.totals.push(if has_moved { sum } else { total - sum });
        }
        ensure_unchanged(parts.iter().all(|part| !part.rows.is_empty()))?;
        parts.sort_by_key(|part| part.rows[0]);
        splits.push(Split { lowest: [parts[0].rows[0], parts[1].rows[0]], height });
        parts.retain(|part| part.len() > 1);
        Ok(parts)
    }

    /// Moves rows, and marks them with a total of minus infinity. Returns each row's summed
    /// distance to them, and the largest distance seen.
    fn gather_splinter(
        &mut self,
        packed: &dyn Packed,
        cost: usize,
        run: &Run,
    ) -> Result<(Vec<f64>, f64)> {
        let (len, rounding) = (self.len(), ROUNDING * self.scale);
        let span = (VALUES_PER_TASK / cost.max(8)).next_multiple_of(64).max(64);
        let (mut sums, mut differences, mut farthest) = (vec![0.0; len], vec![0.0; len], 0.0f64);
        let mut tops = vec![(0.0, 0.0); len.div_ceil(span)];
        let mut mover = first_at_least(&self.totals, self.largest_total() - rounding).unwrap_or(0);
        for n_moved in 1..len {
            self.totals[mover] = f64::NEG_INFINITY;
            // A row's difference is its mean distance to the others that stay, less that to the group.
            let by_total = 1.0 / (len - n_moved - 1).max(1) as f64;
            let factors = (by_total, by_total + 1.0 / n_moved as f64);
            let state = differences.chunks_mut(span).zip(sums.chunks_mut(span)).zip(&mut tops);
            run.for_each(blocks(len, span).zip(state), |(points, ((differences, sums), top))| {
                packed.fill(&self.rows[mover..=mover], points.clone(), differences);
                *top = update_differences(differences, &self.totals[points], sums, factors);
            })?;
            farthest = tops.iter().map(|top| top.0).fold(farthest, f64::max);
            let greatest = tops.iter().map(|top| top.1).fold(f64::NEG_INFINITY, f64::max);
            if greatest <= rounding * by_total {
                break;
            }
            let tied = greatest - rounding * by_total;
            let start = span * tops.iter().position(|top| top.1 >= tied).unwrap_or(0);
            mover = start + first_at_least(&differences[start..], tied).unwrap_or(0);
        }
        Ok((sums, farthest))
    }
}
