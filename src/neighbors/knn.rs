//! The `k` nearest other rows of every row.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::index::Strategy;
use super::{Index, Neighbor, Pass, Query, Ties, Workload, plan, scan_search, whole_rows};
use crate::Result;
use crate::kernel::nearest::{PLACES, ranked};
use crate::metric::{Geometry, Space, all};
use crate::run::Run;

/// The entries whose pages one task touches, and the distances in a page.
const TOUCHED: usize = 1 << 18;
const PER_PAGE: usize = 512;

/// `k` rows and `k` distances for each row, row after row.
pub(crate) type Lists = (Vec<u32>, Vec<f64>);

/// [`Lists`] whose rows threads write in any order.
pub(super) struct ScatteredLists {
    rows: Vec<AtomicU32>,
    distances: Vec<AtomicU64>,
    k: usize,
}

impl ScatteredLists {
    pub(super) fn new(len: usize, k: usize, run: &Run) -> Result<Self> {
        // Zeroed integers come from the system untouched, and become atomic in place.
        let rows: Vec<_> = vec![0; len * k].into_iter().map(AtomicU32::new).collect();
        let distances: Vec<_> = vec![0; len * k].into_iter().map(AtomicU64::new).collect();
        // Otherwise the first task would wait for every page, deaf to signals.
        run.for_each(rows.chunks(TOUCHED).zip(distances.chunks(TOUCHED)), |(rows, distances)| {
            for (row, distance) in rows.iter().zip(distances).step_by(PER_PAGE) {
                row.store(0, Relaxed);
                distance.store(0, Relaxed);
            }
        })?;
        Ok(Self { rows, distances, k })
    }

    /// Sets a row's list to the first `k` of these distances and rows.
    #[inline]
    pub(super) fn set(&self, row: u32, found: impl Iterator<Item = (f64, u32)>) {
        let first = row as usize * self.k;
        let places = self.rows[first..][..self.k].iter().zip(&self.distances[first..]);
        for ((row, distance), found) in places.zip(found) {
            distance.store(found.0.to_bits(), Relaxed);
            row.store(found.1, Relaxed);
        }
    }

    pub(super) fn finish(self) -> Lists {
        let distances = self.distances.into_iter().map(|bits| f64::from_bits(bits.into_inner()));
        (self.rows.into_iter().map(AtomicU32::into_inner).collect(), distances.collect())
    }
}

impl Index<'_> {
    /// For each position, what `keep` makes of it, of its `k` nearest other rows, and of a key
    /// that no other row is below. There must be that many, and at least one.
    pub(crate) fn knn<T: Clone + Default + Send>(
        &self,
        k: usize,
        ties: Ties,
        keep: impl Fn(usize, &mut [Neighbor], f64) -> T + Sync,
        run: &Run,
    ) -> Result<Vec<T>> {
        let (own, len) = (self.singletons(run)?, self.row_ids().len());
        let mut values = vec![T::default(); len];
        let pass = &Pass { ties, ..Pass::new(k, &own) };
        let answer =
            |value: &mut T, at, found: &mut [Neighbor], limit| *value = keep(at, found, limit);
        match &self.strategy {
            Strategy::Scan(scan)
                if let Some(geometry) =
                    scan.geometry().filter(|own| plan::keeps_whole_rows(own, k)) =>
            {
                whole_rows::nearest((scan, geometry), (k, ties), &mut values, answer, run)?;
            }
            Strategy::Scan(scan) if plan::pairs_once(len, k) => {
                let batches = scan_search::each_pair_once(scan, pass, run)?;
                let size = batches[0].len();
                let parts = batches.into_iter().zip(values.chunks_mut(size));
                run.try_for_each(
                    parts,
                    || (),
                    |(), (batch, values)| {
                        batch.finish(
                            &mut |at, found, limit| {
                                answer(&mut values[at % size], at, found, limit)
                            },
                            run,
                        )
                    },
                )?;
            }
            Strategy::Scan(_) | Strategy::Tree(_) | Strategy::Inverted(_) => {
                let query = |_: &T, at| Some(Query::outside(at as u32));
                self.nearest_for_all(pass, &mut values, query, answer, run)?;
            }
        }
        Ok(values)
    }
}

/// Each row's `k` nearest other rows and their distances, row after row: nearest first, and ties to
/// the lower row.
pub(crate) fn knn_lists(space: &dyn Space, k: usize, run: &Run) -> Result<Lists> {
    let index = &Index::among(space, Workload::Nearest(k), run)?;
    let (ids, ties) = (index.row_ids(), Ties::LowestRow(index));
    let (lists, geometry) = (ScatteredLists::new(ids.len(), k, run)?, space.geometry());
    let to_distances = |found: &mut [Neighbor]| {
        for Neighbor { weight, point } in found {
            *weight = geometry.map_or(*weight, |geometry| geometry.key_to_distance(*weight));
            *point = ids[*point as usize];
        }
    };
    let store = |at: usize, found: &mut [Neighbor]| {
        if !found.is_sorted_by(|a, b| a.weight < b.weight) {
            found.sort_unstable_by_key(|other| (other.order(), other.point));
        }
        let found = found.iter().map(|other| (other.weight, other.point));
        lists.set(ids[at], found.chain(std::iter::repeat((f64::INFINITY, u32::MAX))));
    };
    let store_keys = |at, found: &mut [Neighbor], _| {
        to_distances(found);
        store(at, found);
    };
    if index.tree().is_some() && k < PLACES && k + 1 < ids.len() {
        // The tree is faster when it need not break ties, and one more neighbour shows where it must.
        let tie_limit = |at, found: &mut [Neighbor], limit| {
            to_distances(found);
            let is_tied = found.get(k).is_none_or(|next| next.weight == found[k - 1].weight);
            store(at, found);
            if is_tied { index.past_ties(limit) } else { 0.0 }
        };
        let mut limits = index.knn(k + 1, Ties::FirstFound, tie_limit, run)?;
        if limits.iter().any(|&limit| limit > 0.0) {
            let own = index.singletons(run)?;
            let pass = Pass { ties, ..Pass::new(k, &own) };
            let query = |&limit: &f64, at| {
                (limit > 0.0).then(|| Query { limit, ..Query::outside(at as u32) })
            };
            let answer =
                |_: &mut f64, at, found: &mut [Neighbor], limit| store_keys(at, found, limit);
            index.nearest_for_all(&pass, &mut limits, query, answer, run)?;
        }
    } else {
        index.knn(k, ties, store_keys, run)?;
    }
    Ok(lists.finish())
}

/// Core distances that were found with the rows without a direction far from all. Corrects them,
/// unless some other row's is so long that it would need a new search.
pub(crate) fn admit_zero_cores(geometry: &Geometry, cores: &mut [f64]) -> bool {
    let has_direction = |row| geometry.rows.has_direction(row);
    cores.iter_mut().enumerate().all(|(row, core)| {
        *core = if has_direction(row) { *core } else { core.min(1.0) };
        *core <= 1.0
    })
}

/// Each row's distance to its `k`th nearest other row, of which there must be that many.
pub(crate) fn kth_distances(space: &dyn Space, k: usize, run: &Run) -> Result<Vec<f64>> {
    if k == 0 {
        return Ok(vec![0.0; space.n_rows()]);
    }
    if let Some(geometry) = space.with_zero_rows() {
        let mut cores = kth_distances(geometry, k, run)?;
        if admit_zero_cores(geometry, &mut cores) {
            return Ok(cores);
        }
    }
    if let Some(geometry) = space.geometry().filter(|geometry| plan::is_small(geometry)) {
        return kth_of_all_keys(geometry, k, run);
    }
    if let Some(geometry) = space.geometry()
        && let Some(mut keys) = super::kth_keys(geometry, k, run)?
    {
        geometry.keys_to_distances(&mut keys);
        return Ok(keys);
    }
    let index = Index::among(space, Workload::Nearest(k), run)?;
    Ok(index.distances_by_row(&index.knn(k, Ties::FirstFound, |_, _, kth| kth, run)?))
}

/// Among few rows, measuring all pairs costs less than keeping each row's list up to date.
fn kth_of_all_keys(geometry: &Geometry, k: usize, run: &Run) -> Result<Vec<f64>> {
    const STRIP: usize = 16;
    let (keys, rows) = (geometry.in_keys(), all(geometry.n_rows()));
    let (packed, mut found) = (keys.pack(&rows, run)?, vec![0.0; rows.len()]);
    run.phase("finding neighbours", 0);
    run.try_for_each(
        rows.chunks(STRIP).zip(found.chunks_mut(STRIP)),
        || (vec![0.0; STRIP * rows.len()], Vec::new()),
        |(tile, spare), (strip, found)| {
            packed.fill(strip, 0..rows.len(), tile);
            // The row itself has rank 0.
            found
                .iter_mut()
                .zip(tile.chunks(rows.len()))
                .for_each(|(key, all)| *key = ranked(all, k, spare));
            Ok(())
        },
    )?;
    geometry.keys_to_distances(&mut found);
    Ok(found)
}
