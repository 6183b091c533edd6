//! Linkage under any metric, on just those rows of the distance matrix that are in use.
//!
//! A cluster that has not merged yet needs no storage: its row can be read from the [`Space`], and
//! is only cached. A merged cluster owns a row, made from its halves' rows by the update formula.
//! Columns are never written. The distance between two clusters is in the row of the newer one,
//! and a row copies what it lacks from the newer rows just before it is used.
//!
//! Time is O(n²) plus about one evaluation of each distance. At worst n/2 merged clusters exist
//! at once, which is half a square matrix; a chain usually keeps a few hundred.

use super::kernels::lowest_few;
use super::schedule::{Clusters, Near, Pair, Schedule};
use super::{Join, LinkageMethod};
use crate::kernel::{Aligned, dispatch, first_least_sum};
use crate::metric::{Packed, Space, all};
use crate::run::{Run, blocks, rows_per_block};
use crate::{Error, Result, memory};

/// The most rows of unmerged clusters that are kept. More wastes fewer guesses, but takes memory.
const CACHED_ROWS: usize = 2048;
/// Nanoseconds of work in a task: enough to hide handing it to a thread.
const TASK_TIME: f64 = 6000.0;
/// As a mask, this hides a column.
const HIDDEN: f64 = f64::INFINITY;

/// How to read a space's rows.
#[derive(Clone, Copy)]
pub(super) struct Fetching {
    /// Roughly the nanoseconds of one distance.
    cost: f64,
    /// Rows read together. All but one are guesses, so only a faster tile justifies several.
    batch: usize,
}

impl Fetching {
    pub(super) const GIVEN: Self = Self { cost: 5.0, batch: 1 };

    /// A single row is slow once the features overflow a core's nearest caches.
    pub(super) fn of_features(n_rows: usize, dims: usize) -> Self {
        let batch =
            if n_rows * dims <= 1 << 14 { 1 } else { (dims / 8).clamp(8, 32).next_multiple_of(4) };
        Self { cost: 0.4 + 0.04 * dims as f64, batch }
    }

    /// For clusters of some mean size, whose own rows fill the tile.
    pub(super) fn of_groups(size: f64, dims: usize) -> Self {
        Self { cost: size * size * Self::of_features(1, dims).cost, batch: 1 }
    }

    /// The columns in a task.
    fn step(self) -> usize {
        let least = if self.batch > 1 { 256 } else { 64 };
        ((TASK_TIME / (self.cost * self.batch as f64)) as usize).max(least).next_multiple_of(64)
    }
}

/// Merges the rows of a space, which stand for clusters of the given sizes.
pub(super) fn join_all(
    (space, fetching): (&dyn Space, Fetching),
    sizes: Vec<f64>,
    method: LinkageMethod,
    run: &Run,
) -> Result<Vec<Join>> {
    let len = sizes.len();
    method.check_scale(space)?;
    let mut table = Table::new((space, fetching), sizes, method, run)?;
    Ok(method.in_heights(Schedule::new(&mut table, len, run).one_by_one(method)?))
}

/// A row in the store. Times count merges.
#[derive(Clone, Copy)]
struct Held {
    slot: u32,
    /// When its cluster was made; 0 if it has not merged.
    born: u32,
    /// When it last copied from the newer rows.
    updated: u32,
    used: u32,
}

struct Table<'s> {
    space: &'s dyn Space,
    fetching: Fetching,
    method: LinkageMethod,
    now: u32,
    /// Each cluster's column and row, by name.
    columns: Vec<u32>,
    rows: Vec<Option<Held>>,
    /// Each column's cluster, and its size.
    ids: Vec<u32>,
    sizes: Vec<f64>,
    packed: Box<dyn Packed + 's>,
    /// Masks that hide the columns of clusters that are gone; also of those that have merged; also
    /// of those whose row is cached.
    living: Vec<f64>,
    unmerged: Vec<f64>,
    unfetched: Vec<f64>,
    n_living: usize,
    /// The merged clusters as (birth, name, slot), oldest first.
    merged: Vec<(u32, u32, u32)>,
    /// The unmerged clusters that have a row, and perhaps some that have merged since.
    cached: Vec<u32>,
    /// The cluster last searched from, whose neighbours are the likeliest to be wanted next.
    guide: u32,
    store: Store,
}

/// Slots for rows. Memory that is never used is never touched.
struct Store {
    values: Aligned<f64>,
    stride: usize,
    n_slots: usize,
    free: Vec<u32>,
}

impl Store {
    fn take(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.n_slots += 1;
            self.n_slots as u32 - 1
        })
    }

    fn at(&self, slot: u32) -> usize {
        slot as usize * self.stride
    }

    /// The rows in some slots, which must ascend.
    fn rows_mut(&mut self, slots: impl Iterator<Item = u32>, width: usize) -> Vec<&mut [f64]> {
        let (mut rows, mut next) = (self.values.chunks_exact_mut(self.stride), 0);
        let row = |slot: u32| {
            let skipped = slot - std::mem::replace(&mut next, slot + 1);
            &mut rows.nth(skipped as usize).expect("the store has room for the worst case")[..width]
        };
        slots.map(row).collect()
    }
}

impl<'s> Table<'s> {
    fn new(
        (space, fetching): (&'s dyn Space, Fetching),
        sizes: Vec<f64>,
        method: LinkageMethod,
        run: &Run,
    ) -> Result<Self> {
        let len = sizes.len();
        // An odd number of cache lines keeps a column's entries from competing for one cache set.
        let stride = len.next_multiple_of(16) + 8;
        let n_slots = len.min(len / 2 + CACHED_ROWS + 2 * fetching.batch);
        let purpose =
            format!("the distance matrix for {} linkage of {len} clusters", method.name());
        memory::require(8.0 * stride as f64 * n_slots as f64, &purpose).map_err(|error| {
            Error::Memory(format!(
                "{error}; from features, the methods \"single\", \"ward\", \"centroid\" and \
                 \"median\" need no matrix"
            ))
        })?;
        let (ids, values) = (all(len), Aligned::new(stride * n_slots));
        Ok(Self {
            space,
            fetching,
            method,
            now: 0,
            columns: ids.clone(),
            rows: vec![None; len],
            packed: space.pack(&ids, run)?,
            ids,
            sizes,
            living: vec![0.0; len],
            unmerged: vec![0.0; len],
            unfetched: vec![0.0; len],
            n_living: len,
            merged: Vec::new(),
            cached: Vec::new(),
            guide: 0,
            store: Store { values, stride, n_slots: 0, free: Vec::new() },
        })
    }

    fn column(&self, id: u32) -> usize {
        self.columns[id as usize] as usize
    }

    fn row(&self, slot: u32) -> &[f64] {
        &self.store.values[self.store.at(slot)..][..self.ids.len()]
    }

    /// Brings a cluster's row up to date, fetching it if need be.
    fn refresh(&mut self, id: u32, run: &Run) -> Result<Held> {
        if self.rows[id as usize].is_none() {
            self.fetch(self.batch_with(id), run)?;
        }
        let column = self.column(id);
        let held = self.rows[id as usize].as_mut().expect("the row was fetched");
        let first = self.merged.partition_point(|&(born, ..)| born <= held.updated);
        (held.updated, held.used) = (self.now, self.now);
        let (start, stride) = (self.store.at(held.slot), self.store.stride);
        let values = &mut *self.store.values;
        for &(_, newer, slot) in &self.merged[first..] {
            values[start + self.columns[newer as usize] as usize] =
                values[slot as usize * stride + column];
        }
        Ok(*held)
    }

    /// A cluster that lacks a row, and those that a chain will probably visit soon after.
    fn batch_with(&self, id: u32) -> Vec<u32> {
        let mut batch = vec![id];
        let len = self.fetching.batch;
        if let Some(guide) = self.rows[self.guide as usize].filter(|_| len > 1) {
            let columns = lowest_few(self.row(guide.slot), &self.unfetched, len);
            let others = columns.into_iter().map(|column| self.ids[column]);
            batch.extend(others.filter(|&other| other != id).take(len - 1));
        }
        batch
    }

    fn fetch(&mut self, mut batch: Vec<u32>, run: &Run) -> Result<()> {
        self.evict();
        batch.sort_unstable();
        let mut slots: Vec<u32> = batch.iter().map(|_| self.store.take()).collect();
        slots.sort_unstable();
        for (&id, &slot) in batch.iter().zip(&slots) {
            self.rows[id as usize] = Some(Held { slot, born: 0, updated: 0, used: self.now });
            self.unfetched[self.columns[id as usize] as usize] = HIDDEN;
        }
        self.cached.extend(&batch);
        let (width, step) = (self.ids.len(), self.fetching.step());
        let mut tasks: Vec<_> = blocks(width, step).map(|part| (part, Vec::new())).collect();
        for row in self.store.rows_mut(slots.into_iter(), width) {
            tasks.iter_mut().zip(row.chunks_mut(step)).for_each(|(task, piece)| task.1.push(piece));
        }
        let (packed, is_squared) = (&*self.packed, self.method.is_euclidean());
        run.try_for_each(
            tasks.into_iter(),
            || vec![0.0; batch.len() * step.min(width)],
            |distances, (part, pieces)| {
                let len = part.len();
                packed.fill(&batch, part, &mut distances[..batch.len() * len]);
                dispatch!(_ => for (piece, from) in pieces.into_iter().zip(distances.chunks(len)) {
                    for (out, &distance) in piece.iter_mut().zip(from) {
                        *out = if is_squared { distance * distance } else { distance };
                    }
                });
                Ok(())
            },
        )
    }

    /// Drops the least recently used rows of a full cache.
    fn evict(&mut self) {
        let rows = &mut self.rows;
        self.cached.retain(|&id| rows[id as usize].is_some_and(|held| held.born == 0));
        if self.cached.len() > CACHED_ROWS {
            self.cached.sort_by_key(|&id| rows[id as usize].map(|held| held.used));
            for id in self.cached.drain(..CACHED_ROWS / 8) {
                self.store.free.extend(rows[id as usize].take().map(|held| held.slot));
                self.unfetched[self.columns[id as usize] as usize] = 0.0;
            }
        }
    }

    /// Removes the columns of clusters that are gone.
    fn compact(&mut self, run: &Run) -> Result<()> {
        let width = self.ids.len();
        let kept: Vec<u32> =
            (0..width as u32).filter(|&at| self.living[at as usize] == 0.0).collect();
        fn keep<T: Copy>(values: &mut [T], kept: &[u32]) {
            kept.iter().enumerate().for_each(|(to, &from)| values[to] = values[from as usize]);
        }
        for values in [&mut self.sizes, &mut self.living, &mut self.unmerged, &mut self.unfetched] {
            keep(values, &kept);
            values.truncate(kept.len());
        }
        keep(&mut self.ids, &kept);
        self.ids.truncate(kept.len());
        self.ids.iter().zip(0..).for_each(|(&id, column)| self.columns[id as usize] = column);
        let held = self.ids.iter().filter_map(|&id| self.rows[id as usize]);
        let mut slots: Vec<u32> = held.map(|held| held.slot).collect();
        slots.sort_unstable();
        let mut rows = self.store.rows_mut(slots.into_iter(), width);
        run.for_each(rows.chunks_mut(rows_per_block(width)), |rows| {
            rows.iter_mut().for_each(|row| keep(row, &kept));
        })?;
        self.packed = self.space.pack(&self.ids, run)?;
        Ok(())
    }

    fn nearest_in_row(&mut self, id: u32, run: &Run) -> Result<Near> {
        let (slot, own) = (self.refresh(id, run)?.slot, self.column(id));
        self.living[own] = HIDDEN;
        let (column, distance) = first_least_sum([self.row(slot), &self.living]);
        (self.living[own], self.guide) = (0.0, id);
        Ok(Near { id: self.ids[column], distance })
    }

    /// The nearest unmerged cluster in a later column. That is all that a heap needs of an unmerged
    /// cluster, and is contiguous in a given matrix.
    fn nearest_later(&self, id: u32, distances: &mut Vec<f64>) -> Near {
        let later = self.column(id) + 1..self.ids.len();
        if later.is_empty() {
            return Near::NONE;
        }
        distances.resize(later.len(), 0.0);
        self.packed.fill(&[id], later.clone(), distances);
        let (offset, distance) = first_least_sum([distances, &self.unmerged[later.clone()]]);
        let distance = if self.method.is_euclidean() { distance * distance } else { distance };
        Near { id: self.ids[later.start + offset], distance }
    }
}

impl Clusters for Table<'_> {
    fn search(&mut self, ids: &[u32], found: &mut [Near], run: &Run) -> Result<()> {
        let is_unmerged = |&id: &u32| self.unmerged[self.column(id)] == 0.0;
        if !self.method.is_reducible() && ids.iter().all(is_unmerged) {
            return run.try_for_each(
                found.iter_mut().zip(ids),
                Vec::new,
                |scratch, (near, &id)| {
                    *near = self.nearest_later(id, scratch);
                    Ok(())
                },
            );
        }
        for (near, &id) in found.iter_mut().zip(ids) {
            *near = self.nearest_in_row(id, run)?;
        }
        Ok(())
    }

    fn merge(&mut self, pairs: &[Pair], run: &Run) -> Result<()> {
        pairs.iter().try_for_each(|&pair| self.merge_pair(pair, run))
    }
}

impl Table<'_> {
    fn merge_pair(
        &mut self,
        Pair { kept: a, absorbed: b, distance }: Pair,
        run: &Run,
    ) -> Result<()> {
        // Fetching the second row may evict the first, so go on until both are held.
        let (held_a, held_b) = loop {
            let held = (self.refresh(a, run)?, self.refresh(b, run)?);
            if self.rows[a as usize].is_some() {
                break held;
            }
        };
        let (column_a, column_b, width) = (self.column(a), self.column(b), self.ids.len());
        let (size_a, size_b) = (self.sizes[column_a], self.sizes[column_b]);
        let ranges = [held_a, held_b].map(|held| self.store.at(held.slot)).map(|at| at..at + width);
        let [row_a, row_b] = self.store.values.get_disjoint_mut(ranges).expect("two slots");
        self.method.update((row_a, size_a), (row_b, size_b), distance, &self.sizes);

        self.now += 1;
        for born in [held_a.born, held_b.born] {
            if let Ok(at) = self.merged.binary_search_by_key(&born, |cluster| cluster.0) {
                self.merged.remove(at);
            }
        }
        self.merged.push((self.now, a, held_a.slot));
        self.rows[a as usize] = Some(Held { born: self.now, updated: self.now, ..held_a });
        self.rows[b as usize] = None;
        self.store.free.push(held_b.slot);
        self.sizes[column_a] = size_a + size_b;
        (self.unmerged[column_a], self.unmerged[column_b]) = (HIDDEN, HIDDEN);
        (self.living[column_b], self.guide) = (HIDDEN, a);
        self.n_living -= 1;
        if 4 * self.n_living < 3 * width && width > 64 {
            self.compact(run)?;
        }
        Ok(())
    }
}
