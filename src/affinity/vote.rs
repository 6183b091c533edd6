//! Labelling new rows by the weighted vote of their nearest training rows. Ties go to the lowest
//! cluster.

use std::borrow::Cow;

use super::fingerprint;
use super::weights::{Kernel, checked};
use crate::error::ensure;
use crate::neighbors::{Components, Index, Neighbor, Pass, Query, Ties, Workload, search_model};
use crate::run::{Run, blocks};
use crate::{Exemplars, Input, NOISE, PredictCache, Result, SparseRows};

/// The labelled rows of a [`Leiden`](crate::Leiden) or [`Spectral`](crate::Spectral) fit.
#[derive(Debug, Clone, PartialEq)]
pub struct GraphModel<'a> {
    /// All training rows.
    pub rows: Exemplars<'a>,
    /// Each one's cluster.
    pub labels: Cow<'a, [i32]>,
    /// How many of them vote on a new row.
    pub n_neighbors: usize,
    /// Whether rows are given as their affinities to the training rows, which then all vote.
    pub is_affinity: bool,
    /// The training rows' hashes, ascending.
    pub hashes: Cow<'a, [u64]>,
    /// The training row that has each hash.
    pub hashed_rows: Cow<'a, [u32]>,
}

impl GraphModel<'_> {
    /// The cluster with most weight among each row's nearest training rows, or [`NOISE`] if it has
    /// no known distance or affinity to any. A training row gets its own label.
    pub fn predict<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        self.predict_cached(x, None)
    }

    /// [`Self::predict`] with a cache that serves this model alone, if one is given.
    pub fn predict_cached<'a>(
        &self,
        x: impl Into<Input<'a>>,
        cache: Option<&PredictCache>,
    ) -> Result<Vec<i32>> {
        self.label(x.into(), cache, &Run::current())
    }

    fn label(&self, x: Input, cache: Option<&PredictCache>, run: &Run) -> Result<Vec<i32>> {
        let is_sound = self.n_neighbors > 0 && self.hashes.len() == self.hashed_rows.len();
        ensure!(is_sound && !self.labels.is_empty(), "the model is incomplete");
        if self.is_affinity {
            let (found, n_rows) = (x.n_columns(), self.labels.len());
            ensure!(
                found == n_rows,
                "X must hold the affinities to all {n_rows} training rows, but it has {found} columns"
            );
            return self.label_entries(&checked(x, run)?, run);
        }
        if let Some(known) = self.rows.graph_from(&x, run)? {
            ensure!(
                known.n_columns() == self.labels.len(),
                "the model needs a label for each of its rows"
            );
            return self.label_entries(&known, run);
        }
        if self.rows.metric.is_precomputed() {
            return self.search(&x, cache, run);
        }
        x.check_columns(self.rows.rows.n_columns())?;
        let x = x.into_features(run)?;
        let hashes = fingerprint::of_features(&x, run)?;
        let known: Vec<_> =
            hashes.into_iter().enumerate().map(|(row, hash)| self.recall(row, hash)).collect();
        if let Some(labels) = known.iter().copied().collect() {
            return Ok(labels);
        }
        let votes = self.search(&x, cache, run)?;
        Ok(known.into_iter().zip(votes).map(|(known, vote)| known.unwrap_or(vote)).collect())
    }

    /// The label of a training row with this hash: of the one in the same place, if several have it.
    fn recall(&self, row: usize, hash: u64) -> Option<i32> {
        let first = self.hashes.partition_point(|&other| other < hash);
        let count = self.hashes[first..].partition_point(|&other| other == hash);
        let rows = &self.hashed_rows[first..first + count];
        // Rows of a graph that have no entries are alike, but not the same.
        let is_blank = hash == 0 && self.rows.metric.is_precomputed();
        let at = rows.binary_search(&(row as u32)).ok().or((!is_blank).then_some(0))?;
        self.labels.get(*rows.get(at)? as usize).copied()
    }

    /// From affinities or known distances to the training rows.
    fn label_entries(&self, x: &SparseRows, run: &Run) -> Result<Vec<i32>> {
        let (mut labels, hashes) = (vec![0; x.n_rows()], fingerprint::of_entries(x, run)?);
        run.phase("voting", x.n_rows());
        run.for_each(labels.chunks_mut(256).zip(blocks(x.n_rows(), 256)), |(labels, rows)| {
            let mut voters = Vec::new();
            run.advance(rows.len());
            for (label, row) in labels.iter_mut().zip(rows) {
                *label = self.recall(row, hashes[row]).unwrap_or_else(|| {
                    voters.clear();
                    voters.extend(
                        x.entries(row).map(|(other, value)| (value, self.labels[other as usize])),
                    );
                    if self.is_affinity { heaviest(&mut voters) } else { self.vote(&mut voters) }
                });
            }
        })?;
        Ok(labels)
    }

    fn search(&self, x: &Input, cache: Option<&PredictCache>, run: &Run) -> Result<Vec<i32>> {
        // A pass for one neighbour is of a special kind.
        let k = self.n_neighbors.min(self.labels.len()).max(2);
        let search = |index: &Index, clusters: &Components| {
            let (mut pass, mut votes) =
                (Pass::new(k, clusters), vec![NOISE; index.row_ids().len()]);
            pass.ties = Ties::LowestRow(index);
            let answer = |label: &mut i32, _, found: &mut [Neighbor], _| {
                let voter = |other: &Neighbor| {
                    (index.distance(other.weight), clusters.of_point[other.point as usize] as i32)
                };
                found.sort_by_key(|other| (other.order(), index.point_ids()[other.point as usize]));
                *label = self.vote(&mut found.iter().map(voter).collect());
            };
            index.nearest_for_all(&pass, &mut votes, |_, _| Some(Query::ANY), answer, run)?;
            let mut labels = votes.clone();
            index.row_ids().iter().zip(votes).for_each(|(&row, vote)| labels[row as usize] = vote);
            Ok(labels)
        };
        let labels =
            search_model((&self.rows, &self.labels), cache, x, Workload::Nearest(k), search, run)?;
        Ok(labels.unwrap_or_default())
    }

    /// The winner among the nearest of some distances and labels.
    fn vote(&self, voters: &mut Vec<(f64, i32)>) -> i32 {
        voters.sort_by(|a, b| a.0.total_cmp(&b.0));
        voters.truncate(self.n_neighbors);
        if let Some(&(0.0, label)) = voters.first() {
            return label;
        }
        let kernel = Kernel::new(voters.iter().map(|voter| voter.0));
        voters.iter_mut().for_each(|voter| voter.0 = kernel.weight(voter.0));
        heaviest(voters)
    }
}

/// The label with most weight.
fn heaviest(voters: &mut [(f64, i32)]) -> i32 {
    voters.sort_by_key(|voter| voter.1);
    let totals = voters
        .chunk_by(|a, b| a.1 == b.1)
        .map(|same| (same.iter().map(|voter| voter.0).sum(), same[0].1));
    totals.fold((0.0, NOISE), |best, next: (f64, i32)| if next.0 > best.0 { next } else { best }).1
}
