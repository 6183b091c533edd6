//! Rows sorted by cluster, so that each cluster is a range of positions.

use std::ops::Range;

use super::compare::label_range;
use crate::error::ensure;
use crate::run::Run;
use crate::{NOISE, Result, memory};

pub(super) struct Groups {
    /// The row at each position. Noise has none.
    pub(super) rows: Vec<u32>,
    /// The cluster at each position, numbered without gaps.
    pub(super) clusters: Vec<u32>,
    /// Each row's cluster, numbered in the same way, or [`NOISE`].
    pub(super) of_row: Vec<i32>,
    starts: Vec<usize>,
}

impl Groups {
    /// Checks that the labels suit `score`: one for each row, and at least two clusters.
    pub(super) fn to_score(labels: &[i32], n_rows: usize, score: &str, run: &Run) -> Result<Self> {
        let found = labels.len();
        ensure!(found == n_rows, "labels has {found} values, but X has {n_rows} rows");
        memory::require(64.0 * n_rows as f64, score)?;
        // A copy cannot change between the passes that count and place the rows.
        let mut of_row = labels.to_vec();
        let (rows, sizes) = match label_range(&of_row) {
            (low, span) if span <= n_rows as u64 => by_counting(&mut of_row, low, span as usize),
            _ => by_sorting(&mut of_row, run)?,
        };
        let (mut starts, mut clusters) = (vec![0], Vec::with_capacity(rows.len()));
        for (size, cluster) in sizes.into_iter().filter(|&size| size > 0).zip(0..) {
            clusters.resize(clusters.len() + size, cluster);
            starts.push(clusters.len());
        }
        let n_clusters = starts.len() - 1;
        ensure!(
            n_clusters >= 2,
            "{score} needs at least 2 clusters besides noise, but labels has {n_clusters}"
        );
        Ok(Self { rows, clusters, of_row, starts })
    }

    /// The same positions as one cluster.
    pub(super) fn merged(&self) -> Self {
        let len = self.rows.len();
        let of_row = self.of_row.iter().map(|&cluster| cluster.min(0)).collect();
        Self { rows: self.rows.clone(), clusters: vec![0; len], of_row, starts: vec![0, len] }
    }

    /// All positions, in ranges of at most `height` that each lie within one cluster.
    pub(super) fn strips(&self, height: usize) -> Vec<Range<usize>> {
        (0..self.n_clusters())
            .map(|cluster| self.members(cluster))
            .flat_map(|all| all.clone().step_by(height).map(move |at| at..all.end.min(at + height)))
            .collect()
    }

    pub(super) fn n_clusters(&self) -> usize {
        self.starts.len() - 1
    }

    /// A cluster's positions.
    #[inline(always)]
    pub(super) fn members(&self, cluster: usize) -> Range<usize> {
        self.starts[cluster]..self.starts[cluster + 1]
    }

    /// The positions of the cluster that holds a position.
    #[inline(always)]
    pub(super) fn around(&self, position: usize) -> Range<usize> {
        self.members(self.clusters[position] as usize)
    }
}

fn without_noise(labels: &[i32]) -> impl Iterator<Item = (i32, u32)> {
    labels.iter().copied().zip(0..).filter(|&(label, _)| label != NOISE)
}

/// The rows in the order of their labels, and the number with each label from `low` on. The labels
/// are left numbered without gaps.
fn by_counting(labels: &mut [i32], low: i32, span: usize) -> (Vec<u32>, Vec<usize>) {
    let mut sizes = vec![0; span];
    without_noise(labels).for_each(|(label, _)| sizes[label.abs_diff(low) as usize] += 1);
    // For each label, its next position and its cluster.
    let (mut next, mut len, mut n_clusters) = (Vec::with_capacity(span), 0, 0);
    for &size in &sizes {
        next.push((len, n_clusters));
        (len, n_clusters) = (len + size, n_clusters + i32::from(size > 0));
    }
    let mut rows = vec![0; len];
    for (label, row) in labels.iter_mut().zip(0..).filter(|(label, _)| **label != NOISE) {
        let (at, cluster) = &mut next[label.abs_diff(low) as usize];
        (rows[*at], *label) = (row, *cluster);
        *at += 1;
    }
    (rows, sizes)
}

/// The same for labels that lie far apart.
fn by_sorting(labels: &mut [i32], run: &Run) -> Result<(Vec<u32>, Vec<usize>)> {
    let mut pairs: Vec<_> = without_noise(labels).collect();
    run.sort_by(&mut pairs, Ord::cmp)?;
    let mut sizes = Vec::new();
    for members in pairs.chunk_by(|a, b| a.0 == b.0) {
        members.iter().for_each(|&(_, row)| labels[row as usize] = sizes.len() as i32);
        sizes.push(members.len());
    }
    Ok((pairs.into_iter().map(|(_, row)| row).collect(), sizes))
}

/// What the silhouette needs of each position.
pub(super) struct Means {
    /// The summed distance to its own cluster.
    pub(super) own_sums: Vec<f64>,
    /// The least mean distance to another cluster.
    pub(super) nearest: Vec<f64>,
}

impl Means {
    pub(super) fn new(len: usize) -> Self {
        Self { own_sums: vec![0.0; len], nearest: vec![f64::INFINITY; len] }
    }
}
