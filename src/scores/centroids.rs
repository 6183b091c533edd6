//! What centroids tell of mean distances, for metrics that have coordinates.
//!
//! Every such distance is a convex function of the coordinates, so a row's mean distance to a
//! cluster is at least its distance to the centroid (Jensen), and most clusters need no visit.
//! Cosine and correlation are sums of squares, whose means follow exactly from centroid and spread.

use super::groups::{Groups, Means};
use super::pair_sums::Tiling;
use crate::kernel::first_least;
use crate::kernel::sums::sum;
use crate::kernel::{Panel, dispatch};
use crate::metric::{Geometry, Packed};
use crate::rng::Rng;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Result, memory};

/// Rows searched together: more share each visit to a cluster, but all their bounds are held.
const STRIP: usize = 512;
const MAX_BOUNDS: usize = 1 << 17;
/// The share of a bound that is given up to cover rounding in its sum.
const ROUNDING: f64 = 1e-10;

pub(super) struct Centroids<'a> {
    geometry: &'a Geometry<'a>,
    groups: &'a Groups,
    panel: Panel<f64>,
    /// Each cluster's mean key to its centroid.
    spreads: Vec<f64>,
    /// How far rounding may have moved each centroid.
    slacks: Vec<f64>,
}

impl<'a> Centroids<'a> {
    pub(super) fn new(geometry: &'a Geometry<'a>, groups: &'a Groups, run: &Run) -> Result<Self> {
        let (n_clusters, dims) = (groups.n_clusters(), geometry.rows.dims());
        memory::require(8.0 * n_clusters as f64 * dims as f64, "the clusters' centroids")?;
        let panel = Panel::zeros(n_clusters, dims);
        run.try_reduce(
            0..n_clusters,
            Self { geometry, groups, panel, spreads: Vec::new(), slacks: Vec::new() },
            || (),
            |(), cluster| centroid_and_spread(geometry, &groups.rows[groups.members(cluster)], run),
            |all, (centroid, spread)| {
                all.panel.set(all.spreads.len(), &centroid);
                all.spreads.push(spread);
                let error = geometry.norm.of(centroid.iter().map(|value| value * f64::EPSILON));
                all.slacks.push(geometry.key_to_distance(error));
            },
        )
    }

    fn strip_len(&self) -> usize {
        (MAX_BOUNDS / self.panel.len().max(self.geometry.rows.dims())).clamp(4, STRIP)
    }

    /// The keys from the rows at some positions to all centroids, row-major.
    fn keys(&self, positions: &[usize]) -> Vec<f64> {
        let rows: Vec<u32> = positions.iter().map(|&at| self.groups.rows[at]).collect();
        let (rows, n_clusters) = (self.geometry.rows.gather(&rows), self.panel.len());
        let mut keys = vec![0.0; positions.len() * n_clusters];
        for (offset, block) in self.panel.cover(0..n_clusters) {
            self.geometry.norm.fill(&rows, block, &mut keys[offset..], n_clusters);
        }
        keys
    }

    /// Both means of every position, for a quadratic metric.
    pub(super) fn closed_form(&self, run: &Run) -> Result<Means> {
        let (len, step) = (self.groups.rows.len(), self.strip_len());
        let mut means = Means::new(len);
        let parts = means.own_sums.chunks_mut(step).zip(means.nearest.chunks_mut(step));
        run.phase("measuring to centroids", len);
        run.for_each(parts.zip(blocks(len, step)), |((own_sums, nearest), part)| {
            let positions: Vec<usize> = part.collect();
            let mut keys = self.keys(&positions);
            for (row, keys) in keys.chunks_exact_mut(self.panel.len()).enumerate() {
                keys.iter_mut().zip(&self.spreads).for_each(|(key, spread)| *key += spread);
                let own = self.groups.clusters[positions[row]] as usize;
                let own_key = std::mem::replace(&mut keys[own], f64::INFINITY);
                let size = self.groups.members(own).len() as f64;
                own_sums[row] = self.geometry.key_to_distance(own_key) * size;
                nearest[row] = self.geometry.key_to_distance(first_least(keys).1);
            }
            run.advance(positions.len());
        })?;
        Ok(means)
    }

    /// The share of the pairs across clusters that [`Self::find_nearest`] computes, from a sample.
    pub(super) fn share_visited(&self, packed: &dyn Packed, run: &Run) -> Result<f64> {
        let len = self.groups.rows.len();
        let sample: Vec<usize> = Rng::new(0).spread(len, self.strip_len().min(32)).collect();
        let visited = self.search(packed, &sample, &mut vec![f64::INFINITY; sample.len()], run)?;
        let others: usize = sample.iter().map(|&at| len - self.groups.around(at).len()).sum();
        Ok(visited as f64 / others as f64)
    }

    /// Lowers each position's value to its least mean distance to another cluster.
    pub(super) fn find_nearest(
        &self,
        packed: &dyn Packed,
        nearest: &mut [f64],
        run: &Run,
    ) -> Result<()> {
        let (len, step) = (nearest.len(), self.strip_len());
        run.phase("finding the nearest clusters", len);
        run.try_for_each(
            nearest.chunks_mut(step).zip(blocks(len, step)),
            || (),
            |(), (nearest, part)| {
                self.search(packed, &part.collect::<Vec<_>>(), nearest, run)?;
                run.advance(nearest.len());
                Ok(())
            },
        )
    }

    /// Visits each row's likeliest cluster, then those that may still beat it. Returns the number
    /// of distances that this took.
    fn search(
        &self,
        packed: &dyn Packed,
        positions: &[usize],
        nearest: &mut [f64],
        run: &Run,
    ) -> Result<usize> {
        let n_clusters = self.panel.len();
        let mut bounds = self.keys(positions);
        self.geometry.keys_to_distances(&mut bounds);
        // Pairs of a cluster and an index into `positions`.
        let mut visits = Vec::with_capacity(positions.len());
        for (row, bounds) in bounds.chunks_exact_mut(n_clusters).enumerate() {
            for (bound, slack) in bounds.iter_mut().zip(&self.slacks) {
                *bound = *bound * (1.0 - ROUNDING) - slack;
            }
            bounds[self.groups.clusters[positions[row]] as usize] = f64::INFINITY;
            let likeliest = first_least(bounds).0;
            bounds[likeliest] = f64::INFINITY;
            visits.push((likeliest, row));
        }
        let visited = self.visit(packed, positions, &mut visits, nearest, run)?;
        visits.clear();
        for (row, bounds) in bounds.chunks_exact(n_clusters).enumerate() {
            let rivals = (0..n_clusters).filter(|&cluster| bounds[cluster].max(0.0) < nearest[row]);
            visits.extend(rivals.map(|cluster| (cluster, row)));
        }
        Ok(visited + self.visit(packed, positions, &mut visits, nearest, run)?)
    }

    fn visit(
        &self,
        packed: &dyn Packed,
        positions: &[usize],
        visits: &mut [(usize, usize)],
        nearest: &mut [f64],
        run: &Run,
    ) -> Result<usize> {
        const TILE: Tiling = Tiling::COMPUTED;
        /// What a visit costs before its first distance, in distances.
        const OVERHEAD: usize = 32;
        let (mut tile, mut visited) = (vec![0.0; TILE.rows * TILE.points], 0);
        visits.sort_unstable();
        for visits in visits.chunk_by(|a, b| a.0 == b.0).flat_map(|all| all.chunks(TILE.rows)) {
            let members = self.groups.members(visits[0].0);
            let rows: Vec<u32> =
                visits.iter().map(|&(_, row)| self.groups.rows[positions[row]]).collect();
            let mut sums = [0.0; TILE.rows];
            for part in blocks(members.end, TILE.points).skip(members.start / TILE.points) {
                run.check()?;
                let points = part.start.max(members.start)..part.end;
                packed.fill(&rows, points.clone(), &mut tile);
                let lines = tile.chunks_exact(points.len()).take(rows.len());
                dispatch!(simd => for (total, line) in sums.iter_mut().zip(lines) {
                    *total += sum(simd, line);
                });
            }
            for (&(_, row), total) in visits.iter().zip(sums) {
                nearest[row] = nearest[row].min(total / members.len() as f64);
            }
            visited += rows.len() * (members.len() + OVERHEAD);
        }
        Ok(visited)
    }
}

/// The spread is computed only for a quadratic metric.
fn centroid_and_spread(geometry: &Geometry, rows: &[u32], run: &Run) -> Result<(Vec<f64>, f64)> {
    let (dims, size) = (geometry.rows.dims(), rows.len() as f64);
    // Offsets from one member keep their precision far from the origin, and vanish for duplicates.
    let mut centroid = geometry.rows.gather(&rows[..1]);
    let (mut offsets, mut squares) = (vec![0.0; dims], vec![0.0; dims]);
    for part in rows.chunks(rows_per_block(dims)) {
        run.check()?;
        for row in geometry.rows.gather(part).chunks_exact(dims) {
            for ((offset, value), anchor) in offsets.iter_mut().zip(row).zip(&centroid) {
                *offset += value - anchor;
            }
        }
    }
    centroid.iter_mut().zip(offsets).for_each(|(value, offset)| *value += offset / size);
    for part in rows.chunks(rows_per_block(dims)).filter(|_| geometry.is_quadratic()) {
        run.check()?;
        for row in geometry.rows.gather(part).chunks_exact(dims) {
            for ((square, value), mean) in squares.iter_mut().zip(row).zip(&centroid) {
                *square += (value - mean) * (value - mean);
            }
        }
    }
    Ok((centroid, squares.iter().sum::<f64>() / size))
}
