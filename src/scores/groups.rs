//! Rows sorted by cluster, so that each cluster is a range of positions.

use std::ops::Range;

use crate::run::Run;
use crate::{NOISE, Result};

pub(super) struct Groups {
    /// The row at each position. Noise has none.
    pub(super) rows: Vec<u32>,
    /// The cluster at each position, numbered without gaps.
    pub(super) clusters: Vec<u32>,
    starts: Vec<usize>,
}

impl Groups {
    pub(super) fn new(labels: &[i32], run: &Run) -> Result<Self> {
        let labelled = labels.iter().copied().zip(0u32..).filter(|&(label, _)| label != NOISE);
        let mut pairs: Vec<_> = labelled.collect();
        run.sort_by(&mut pairs, Ord::cmp)?;
        let (mut starts, mut clusters) = (vec![0], Vec::with_capacity(pairs.len()));
        for (members, cluster) in pairs.chunk_by(|a, b| a.0 == b.0).zip(0..) {
            clusters.resize(clusters.len() + members.len(), cluster);
            starts.push(clusters.len());
        }
        Ok(Self { rows: pairs.into_iter().map(|(_, row)| row).collect(), clusters, starts })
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
