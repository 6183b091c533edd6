//! Weighted rows as the leaves of a tree.
//!
//! The copies of a repeated row part at its core distance, and until then are a cluster if there
//! are enough of them. So a row that is heavy enough gets a weightless *twin* at that distance.

use super::Sample;
use crate::data::weights::{Quorum, weight_of};
use crate::graph::Edge;
use crate::{Dendrogram, Result, run::Run};

/// The rows, and then the twins.
pub(super) struct Leaves<'a> {
    n_rows: usize,
    weights: Option<&'a [f64]>,
    /// The row of each twin.
    twins: Vec<u32>,
    /// The least weight of a cluster.
    pub(super) min_size: f64,
}

impl<'a> Leaves<'a> {
    pub(super) fn new(sample: &'a Sample, min_size: usize) -> Self {
        let (weights, min_size) = (sample.weights.as_deref(), min_size as f64);
        let rows = weights.into_iter().flatten().zip(0..);
        let heavy = rows.filter(|&(&weight, _)| Quorum::is_reached(min_size, weight));
        Self { n_rows: sample.len(), weights, twins: heavy.map(|row| row.1).collect(), min_size }
    }

    pub(super) fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub(super) fn weight(&self, leaf: usize) -> f64 {
        if leaf < self.n_rows { weight_of(self.weights, leaf) } else { 0.0 }
    }

    /// The weight beneath each merge, if the rows have weights.
    pub(super) fn weigh(&self, tree: &Dendrogram) -> Option<Vec<f64>> {
        self.weights?;
        let mut totals = Vec::with_capacity(tree.merges().len());
        for merge in tree.merges() {
            let weight = |node: u32| match (node as usize).checked_sub(tree.n_rows()) {
                Some(merge) => totals[merge],
                None => self.weight(node as usize),
            };
            totals.push(weight(merge.left) + weight(merge.right));
        }
        Some(totals)
    }

    /// The ascending edges of a tree of the rows with those to the twins, if there are any.
    pub(super) fn with_twins(
        &self,
        edges: &[Edge],
        cores: &[f64],
        run: &Run,
    ) -> Result<Option<(Vec<Edge>, Dendrogram)>> {
        if self.twins.is_empty() {
            return Ok(None);
        }
        let twins = self.twins.iter().zip(self.n_rows as u32..);
        let twins = twins.map(|(&a, b)| Edge { a, b, length: cores[a as usize] });
        let edges = crate::graph::sorted(twins.chain(edges.iter().copied()).collect(), run)?;
        let tree = Dendrogram::from_edges(edges.len() + 1, &edges, run)?;
        Ok(Some((edges, tree)))
    }

    /// Gives each twin the value of its row.
    pub(super) fn extend(&self, mut values: Vec<u32>) -> Vec<u32> {
        self.twins.iter().for_each(|&row| values.push(values[row as usize]));
        values
    }
}
