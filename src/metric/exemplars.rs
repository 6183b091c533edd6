//! The training rows that a model keeps, and the distances from new rows to them.

use std::borrow::Cow;

use super::dataset::{check_values, measure};
use super::matrix_checks::check_entries;
use super::precomputed::{Matrix, is_single, known_distances, radius_in};
use super::{Metric, Space};
use crate::error::ensure;
use crate::run::Run;
use crate::{Input, Points, Result, Scaling, SparseRows};

/// The training rows that a model keeps for `predict`, and how to measure to them.
#[derive(Debug, Clone, PartialEq)]
pub struct Exemplars<'a> {
    /// The metric of the fit.
    pub metric: Metric,
    /// The scaling of the fit, which `rows` already have.
    pub scaling: Option<Scaling>,
    /// The kept rows. With a precomputed metric: no rows, and a column for each training row, in
    /// the precision of the training distances.
    pub rows: Input<'a>,
    /// With a precomputed metric, which training rows are kept; otherwise empty.
    pub indices: Cow<'a, [u32]>,
    /// If only some training distances were known, their checksum. `predict` knows them again by
    /// it, and reads them as the fit did: both ways, and with each row at 0 from itself.
    pub graph_checksum: Option<u32>,
}

impl Exemplars<'_> {
    pub(super) fn of_distances(input: &Input, n_rows: usize, chosen: &[u32]) -> Exemplars<'static> {
        let rows = if is_single(input) {
            Points::<f32>::new(Vec::new(), 0, n_rows).into()
        } else {
            Points::<f64>::new(Vec::new(), 0, n_rows).into()
        };
        Exemplars {
            metric: Metric::Precomputed,
            scaling: None,
            rows,
            indices: chosen.to_vec().into(),
            graph_checksum: if let Input::Graph(known) = input {
                Some(checksum(known))
            } else {
                None
            },
        }
    }

    /// The limit on distances that the fit took `eps` to mean.
    pub(crate) fn radius(&self, eps: f64) -> f64 {
        if self.metric.is_precomputed() { radius_in(&self.rows, eps) } else { eps }
    }

    /// Checks new rows, and gives the distances from them to the exemplars. A model that can do
    /// without some distances asks [`Self::graph_from`] first.
    pub(crate) fn space_from<'s>(&'s self, x: Input<'s>, run: &Run) -> Result<Box<dyn Space + 's>> {
        let n_columns = self.rows.n_columns();
        ensure!(n_columns > 0, "the model has no columns");
        if self.metric.is_precomputed() {
            self.check_width(&x)?;
            ensure!(
                !matches!(x, Input::Sparse(_) | Input::Graph(_)),
                "X is sparse, but this model needs the distances to all training rows"
            );
            let entries = x.into_dense(run)?;
            check_entries(&entries, run)?;
            return Ok(Box::new(Matrix::to_training_rows(entries, &self.indices)));
        }
        x.check_columns(n_columns)?;
        let (x, kept) = (x.into_features(run)?, self.rows.borrowed().into_features(run)?);
        check_values(&kept, "the model", &self.metric, run)?;
        check_values(&x, "X", &self.metric, run)?;
        let x = Scaling::apply_any(self.scaling.as_ref(), x, run)?;
        measure(x, Some(kept), &self.metric, run)
    }

    /// If `x` leaves some distances unknown, the known ones from each of its rows, with a column
    /// for each exemplar. A pair may be listed twice.
    pub(crate) fn graph_from(&self, x: &Input, run: &Run) -> Result<Option<SparseRows<'static>>> {
        if !self.metric.is_precomputed() {
            return Ok(None);
        }
        self.check_width(x)?;
        let Some(mut known) = known_distances(x.borrowed(), run)? else { return Ok(None) };
        let (n_rows, n_columns) = known.shape();
        if n_rows == n_columns && self.graph_checksum == Some(checksum(&known)) {
            let both_ways = |row: u32| {
                let pair = move |(other, to)| [(row, other, to), (other, row, to)];
                known.entries(row as usize).flat_map(pair).chain([(row, row, 0.0)])
            };
            known = SparseRows::grouped(|| (0..n_rows as u32).flat_map(both_ways), known.shape())?;
        }
        let mut kept: Vec<(u32, u32)> = self.indices.iter().copied().zip(0..).collect();
        kept.sort_unstable();
        let to_exemplars = |row, out: &mut Vec<_>| {
            out.extend(known.entries(row).filter_map(|(column, distance)| {
                let at = kept.binary_search_by_key(&column, |pair| pair.0).ok()?;
                Some((kept[at].1, distance))
            }));
        };
        let shape = (known.n_rows(), kept.len());
        SparseRows::collect(shape, known.values().len(), to_exemplars, run).map(Some)
    }

    fn check_width(&self, x: &Input) -> Result<()> {
        let (n_columns, found) = (self.rows.n_columns(), x.n_columns());
        ensure!(
            found == n_columns,
            "with a precomputed metric, X must hold the distances to all {n_columns} training rows, \
             but it has {found} columns"
        );
        ensure!(
            self.indices.iter().all(|&index| (index as usize) < n_columns),
            "the model refers to a training row that does not exist"
        );
        Ok(())
    }
}

fn checksum(known: &SparseRows) -> u32 {
    let (mut sum, mut bytes) = (crc32fast::Hasher::new(), Vec::new());
    for row in 0..known.n_rows() {
        let (columns, values) = known.row(row);
        bytes.clear();
        bytes.extend((columns.len() as u32).to_le_bytes());
        bytes.extend(columns.iter().flat_map(|column| column.to_le_bytes()));
        bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        sum.update(&bytes);
    }
    sum.finalize()
}
