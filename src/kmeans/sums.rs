//! Each cluster's sums, kept up to date from the rows that join and leave it.
//!
//! Rows are summed as offsets from an *anchor* near their cluster. A cluster whose sums have
//! cancelled too far, because it left its anchor or lost a heavy row, is summed afresh.

use std::borrow::Cow;
use std::ops::Range;

use super::data::Data;
use super::source::{Statistics, hash};
use crate::Result;
use crate::data::weights::weight_of;
use crate::kernel::centers::add_offset;
use crate::kernel::dispatch;
use crate::run::{Run, blocks, rows_per_block};

/// The label of a row that is in no cluster yet.
pub(super) const UNSET: u32 = u32::MAX;
/// How far a sum may fall below the terms that went into it: 4 of 16 digits for fewer fresh sums.
const MAX_CANCELLATION: f64 = 1e4;

/// Weighted rows, with the index of the first in the whole source.
#[derive(Clone)]
pub(super) struct Weighted<'a> {
    pub(super) data: Data<'a>,
    /// Zero rows on the sphere have none.
    pub(super) weights: Option<Cow<'a, [f64]>>,
    pub(super) first_index: u64,
}

impl Weighted<'_> {
    #[inline(always)]
    pub(super) fn weight(&self, row: usize) -> f64 {
        weight_of(self.weights.as_deref(), row)
    }
}

/// A row's change of cluster.
#[derive(Clone, Copy)]
pub(super) struct Move {
    pub(super) row: u32,
    pub(super) from: u32,
    pub(super) to: u32,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    count: i64,
    weight: f64,
    squares: f64,
    /// The same two sums with every term positive.
    gross_weight: f64,
    gross_squares: f64,
    fingerprint: u64,
}

/// What some moves add to the sums of the clusters that they touch.
#[derive(Default)]
pub(super) struct Changes {
    totals: Vec<(u32, Totals)>,
    offsets: Vec<f64>,
}

/// One thread's scratch for [`Sums::changes`].
#[derive(Default)]
pub(super) struct PendingMoves {
    pub(super) moves: Vec<Move>,
    /// Each cluster's place in the changes.
    slots: Vec<u32>,
    buffer: Vec<f64>,
}

#[derive(Default)]
pub(super) struct Sums {
    dims: usize,
    anchors: Vec<f64>,
    offsets: Vec<f64>,
    totals: Vec<Totals>,
    /// Which clusters have changed since they were last checked for cancellation.
    touched: Vec<bool>,
}

impl Sums {
    /// Makes room for the centres' clusters, and anchors each empty one at its centre.
    pub(super) fn prepare(&mut self, centers: &[f64], dims: usize) {
        let k = self.totals.len().max(centers.len() / dims);
        self.dims = dims;
        self.anchors.resize(k * dims, 0.0);
        self.offsets.resize(k * dims, 0.0);
        self.totals.resize(k, Totals::default());
        self.touched.resize(k, false);
        for (cluster, center) in centers.chunks_exact(dims).enumerate() {
            if self.totals[cluster].count == 0 {
                self.anchors[cluster * dims..][..dims].copy_from_slice(center);
                self.clear(cluster);
            }
        }
    }

    fn clear(&mut self, cluster: usize) {
        self.offsets[cluster * self.dims..][..self.dims].fill(0.0);
        self.totals[cluster] = Totals::default();
    }

    /// Sums up the pending moves, and forgets them.
    pub(super) fn changes(&self, rows: &Weighted, pending: &mut PendingMoves) -> Changes {
        let (dims, mut changes) = (self.dims, Changes::default());
        let PendingMoves { moves, slots, buffer } = pending;
        if moves.is_empty() {
            return changes;
        }
        slots.resize(self.totals.len(), UNSET);
        buffer.resize(dims, 0.0);
        let most = self.totals.len().min(2 * moves.len()).min(32);
        let lookahead = (4096 / rows.data.bytes_per_row()).clamp(2, 32);
        moves.iter().take(lookahead).for_each(|first| rows.data.prefetch(first.row as usize));
        changes.totals.reserve(most);
        changes.offsets.reserve(most * dims);
        dispatch!(simd => for (at, &Move { row, from, to }) in moves.iter().enumerate() {
            if let Some(later) = moves.get(at + lookahead) {
                rows.data.prefetch(later.row as usize);
            }
            let weight = rows.weight(row as usize);
            if weight == 0.0 {
                continue;
            }
            let values = rows.data.row(row as usize, buffer);
            let name = hash(rows.first_index + u64::from(row), 0);
            for (cluster, sign) in [(to, 1), (from, -1i64)] {
                let Some(slot) = slots.get_mut(cluster as usize) else { continue };
                if *slot == UNSET {
                    *slot = changes.totals.len() as u32;
                    changes.totals.push((cluster, Totals::default()));
                    changes.offsets.resize(changes.totals.len() * dims, 0.0);
                }
                let signed = weight * sign as f64;
                let offsets = &mut changes.offsets[*slot as usize * dims..];
                let anchor = &self.anchors[cluster as usize * dims..];
                let square = add_offset(simd, offsets, values, anchor, signed);
                changes.totals[*slot as usize].1.add(&Totals {
                    count: sign,
                    weight: signed,
                    squares: signed * square,
                    gross_weight: weight,
                    gross_squares: weight * square,
                    fingerprint: name.wrapping_mul(sign as u64),
                });
            }
        });
        changes.totals.iter().for_each(|&(cluster, _)| slots[cluster as usize] = UNSET);
        moves.clear();
        changes
    }

    /// Makes the moves, each part in one task.
    pub(super) fn apply(
        &mut self,
        rows: &Weighted,
        parts: impl ExactSizeIterator<Item: Iterator<Item = Move>> + Send,
        run: &Run,
    ) -> Result<()> {
        let running = self.take_running();
        let sum = |pending: &mut PendingMoves, moves| {
            pending.moves.extend(moves);
            Ok(self.changes(rows, pending))
        };
        let add = |running: &mut RunningSums, changes| running.add(&changes);
        let running = run.try_reduce(parts, running, PendingMoves::default, sum, add)?;
        self.restore(running);
        Ok(())
    }

    /// Splits off what [`Self::changes`] does not read, so that threads can add to it meanwhile.
    pub(super) fn take_running(&mut self) -> RunningSums {
        RunningSums {
            dims: self.dims,
            offsets: std::mem::take(&mut self.offsets),
            totals: self.totals.clone(),
            touched: std::mem::take(&mut self.touched),
        }
    }

    pub(super) fn restore(&mut self, running: RunningSums) {
        RunningSums { offsets: self.offsets, totals: self.totals, touched: self.touched, .. } =
            running;
    }

    /// The weighted squared distances to the cluster's mean.
    fn scatter(&self, cluster: usize) -> f64 {
        let Totals { weight, squares, .. } = self.totals[cluster];
        let offsets = &self.offsets[cluster * self.dims..][..self.dims];
        let inverse = weight.recip();
        let scatter = squares - offsets.iter().map(|sum| sum * inverse * sum).sum::<f64>();
        if scatter > 1e-13 * squares { scatter } else { 0.0 }
    }

    /// Empties the clusters whose sums have cancelled too far, anchors them at their means and
    /// returns which they are, if any. Their rows must then be added again.
    pub(super) fn clear_cancelled(&mut self, run: &Run) -> Result<Option<Vec<bool>>> {
        let has_weight = |totals: &Totals| totals.gross_weight <= MAX_CANCELLATION * totals.weight;
        let has_cancelled = |&cluster: &usize| {
            let totals = &self.totals[cluster];
            let has_digits = || totals.gross_squares <= MAX_CANCELLATION * self.scatter(cluster);
            self.touched[cluster] && totals.count != 0 && !(has_weight(totals) && has_digits())
        };
        let tasks = blocks(self.totals.len(), rows_per_block(2 * self.dims));
        let of_task = |clusters: Range<usize>| Vec::from_iter(clusters.filter(has_cancelled));
        let cancelled = run.reduce(tasks, Vec::new(), of_task, Extend::extend)?;
        self.touched.fill(false);
        let mut cleared = None;
        for cluster in cancelled {
            let totals = self.totals[cluster];
            if has_weight(&totals) {
                let part = cluster * self.dims..(cluster + 1) * self.dims;
                for (anchor, sum) in self.anchors[part.clone()].iter_mut().zip(&self.offsets[part])
                {
                    *anchor += sum / totals.weight;
                }
            }
            self.clear(cluster);
            cleared.get_or_insert_with(|| vec![false; self.totals.len()])[cluster] = true;
        }
        Ok(cleared)
    }

    pub(super) fn statistics(&self, centers: &[f64], run: &Run) -> Result<Statistics> {
        let (dims, k) = (self.dims, centers.len() / self.dims);
        let (mut means, mut costs) = (vec![0.0; centers.len()], vec![0.0; k]);
        let step = rows_per_block(4 * dims);
        let tasks = means.chunks_mut(step * dims).zip(costs.chunks_mut(step)).enumerate();
        run.for_each(tasks, |(task, (means, costs))| {
            for (cluster, (mean, cost)) in (task * step..).zip(means.chunks_mut(dims).zip(costs)) {
                *cost = self.measure(cluster, &centers[cluster * dims..][..dims], mean);
            }
        })?;
        let (mut weights, mut fingerprint) = (vec![0.0; k], 0u64);
        for (cluster, totals) in self.totals[..k].iter().enumerate().filter(|own| own.1.count != 0)
        {
            weights[cluster] = totals.weight;
            let term = totals.fingerprint.wrapping_mul(hash(cluster as u64, 1) | 1);
            fingerprint = fingerprint.wrapping_add(term);
        }
        Ok(Statistics { weights, means, costs, fingerprint, zero_weight: 0.0 })
    }

    /// Writes a cluster's mean, and returns its cost around `center`.
    fn measure(&self, cluster: usize, center: &[f64], mean: &mut [f64]) -> f64 {
        let (first, Totals { count, weight, .. }) = (cluster * self.dims, self.totals[cluster]);
        mean.copy_from_slice(center);
        if count == 0 {
            return 0.0;
        }
        let mut off_center = 0.0;
        let sums = self.anchors[first..].iter().zip(&self.offsets[first..]);
        for (value, (anchor, sum)) in mean.iter_mut().zip(sums) {
            let offset = sum / weight;
            off_center += (anchor - *value + offset).powi(2);
            *value = anchor + offset;
        }
        let scatter = self.scatter(cluster);
        let is_one_point = scatter == 0.0 && *mean == *center;
        if is_one_point { 0.0 } else { scatter + weight * off_center }
    }
}

/// The part of [`Sums`] that moves change.
pub(super) struct RunningSums {
    dims: usize,
    offsets: Vec<f64>,
    totals: Vec<Totals>,
    touched: Vec<bool>,
}

impl RunningSums {
    pub(super) fn add(&mut self, changes: &Changes) {
        for ((cluster, totals), offsets) in
            changes.totals.iter().zip(changes.offsets.chunks_exact(self.dims))
        {
            let cluster = *cluster as usize;
            self.totals[cluster].add(totals);
            self.touched[cluster] = true;
            let sums = &mut self.offsets[cluster * self.dims..];
            sums.iter_mut().zip(offsets).for_each(|(sum, offset)| *sum += offset);
        }
    }
}

impl Totals {
    #[inline(always)]
    fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.weight += other.weight;
        self.squares += other.squares;
        self.gross_weight += other.gross_weight;
        self.gross_squares += other.gross_squares;
        self.fingerprint = self.fingerprint.wrapping_add(other.fingerprint);
    }
}
