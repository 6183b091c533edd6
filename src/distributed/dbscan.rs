//! Exact DBSCAN over [`Cells`](super::Cells), in the manner of MR-DBSCAN (He and others, 2011).
//!
//! A cell sees every row within twice `eps` of it. So it knows which rows within `eps` of it are
//! core, and it may miss a core row farther out but never invents one. Hence every link that it
//! finds is real, and every real link is found by the cell of either end. Clusters of different
//! cells are one if they share a boundary row. Border rows wait until the clusters have their final
//! numbers, since they join the lowest.

use serde::{Deserialize, Serialize};

use super::cells::{cell_part, check_metric};
use super::summary::check_block;
use crate::data::weights::Quorum;
use crate::dbscan::{check_eps, label};
use crate::error::ensure;
use crate::graph::UnionFind;
use crate::metric::measure;
use crate::run::Run;
use crate::{DbscanModel, Exemplars, Metric, NOISE, Result, Rows, memory};

/// Refuses bad options before any block is read.
pub fn check_dbscan_options(
    metric: &Metric,
    eps: f64,
    min_pts: f64,
    standardize: bool,
) -> Result<()> {
    check_eps(eps)?;
    check_metric(metric)?;
    ensure!(
        !(standardize && *metric == Metric::HaversineKm),
        "standardize has no meaning with the haversine_km metric"
    );
    Quorum::new(min_pts, None).map(drop)
}

/// The copies that one cell received, in any order.
#[derive(Debug, Clone)]
pub struct CellRows<'a> {
    /// The rows.
    pub x: Rows<'a>,
    /// Their weights.
    pub sample_weight: Option<&'a [f64]>,
    /// Their places among all rows.
    pub ids: &'a [u64],
    /// Their [`cell_part`]s in this cell.
    pub parts: &'a [u8],
}

/// DBSCAN within one cell, which stays where the cell is.
#[derive(Debug, Clone, PartialEq)]
pub struct CellLabels {
    /// Each copy's cluster in the cell's own numbering, or [`NOISE`].
    pub labels: Vec<i32>,
    /// Which copies are known to be core.
    pub is_core: Vec<bool>,
}

/// What a cell tells the coordinator.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CellReport {
    /// For each of its clusters, the first core row that it owns, or `u64::MAX`.
    pub first_rows: Vec<u64>,
    /// Its core boundary rows.
    pub boundary_rows: Vec<u64>,
    /// Their clusters.
    pub boundary_labels: Vec<u32>,
}

impl CellRows<'_> {
    fn check(&self, run: &Run) -> Result<()> {
        let n_rows = self.x.n_rows();
        ensure!(
            (self.ids.len(), self.parts.len()) == (n_rows, n_rows),
            "a cell needs an id and a part for each of its {n_rows} rows"
        );
        check_block(&self.x, self.sample_weight, run).map(drop)
    }

    /// Runs DBSCAN on the cell and its halo.
    pub fn label(
        &self,
        metric: &Metric,
        eps: f64,
        min_pts: f64,
    ) -> Result<(CellLabels, CellReport)> {
        let run = &Run::current();
        check_eps(eps)?;
        self.check(run)?;
        let quorum = Quorum::new(min_pts, self.sample_weight)?;
        check_metric(metric)?;
        let space = measure(self.x.borrowed().into(), None, metric, run)?;
        if self.ids.is_empty() {
            return Ok((CellLabels { labels: vec![], is_core: vec![] }, CellReport::default()));
        }
        memory::require(32.0 * self.ids.len() as f64, "dbscan")?;
        let found = label(&*space, eps, &quorum, run)?;
        let first_rows = vec![u64::MAX; found.n_clusters];
        let mut report = CellReport { first_rows, ..Default::default() };
        for row in (0..self.ids.len()).filter(|&row| found.is_core[row]) {
            let (id, label) = (self.ids[row], found.labels[row] as usize);
            if self.parts[row] & cell_part::OWNED != 0 {
                report.first_rows[label] = report.first_rows[label].min(id);
            }
            if self.parts[row] & cell_part::BOUNDARY != 0 {
                report.boundary_rows.push(id);
                report.boundary_labels.push(label as u32);
            }
        }
        Ok((CellLabels { labels: found.labels, is_core: found.is_core }, report))
    }

    /// Gives the owned rows their final labels, and leaves the others' unspecified. `numbers` is
    /// this cell's part of what [`join_cells`] returns.
    ///
    /// Also returns the model that labels new rows that lie in the cell.
    pub fn settle(
        &self,
        found: &CellLabels,
        numbers: &[i32],
        metric: &Metric,
        eps: f64,
    ) -> Result<(Vec<i32>, DbscanModel<'static>)> {
        let run = &Run::current();
        self.check(run)?;
        ensure!(
            (found.labels.len(), found.is_core.len()) == (self.ids.len(), self.ids.len()),
            "a cell needs a label for each of its rows"
        );
        let number = |&label: &i32| numbers.get(label as usize).copied().unwrap_or(NOISE);
        let mut labels: Vec<i32> = found.labels.iter().map(number).collect();
        let (mut cores, mut borders) = (Vec::new(), Vec::new());
        for (row, &parts) in self.parts.iter().enumerate() {
            if found.is_core[row] && parts != 0 {
                cores.push(row as u32);
            } else if found.labels[row] != NOISE && parts & cell_part::OWNED != 0 {
                borders.push(row as u32);
            }
        }
        let (rows, metric) = (self.x.select(&cores, run)?, metric.clone());
        let model = DbscanModel {
            eps,
            cores: Exemplars {
                metric,
                scaling: None,
                rows: rows.into(),
                indices: Vec::new().into(),
                graph_checksum: None,
            },
            core_labels: cores.iter().map(|&row| labels[row as usize]).collect(),
        };
        for (&row, label) in borders.iter().zip(model.predict(self.x.select(&borders, run)?)?) {
            labels[row as usize] = label;
        }
        Ok((labels, model))
    }
}

/// Joins clusters across the cuts, and numbers them by their first core rows.
///
/// Returns, for each cell, the final number of each of its clusters ([`NOISE`] for one that lies
/// in the outer halo alone), and then the number of clusters.
pub fn join_cells(reports: &[CellReport]) -> Result<(Vec<Vec<i32>>, usize)> {
    let run = &Run::current();
    let mut first_rows: Vec<u64> = Vec::new();
    let mut shared_rows: Vec<(u64, u32)> = Vec::new();
    for CellReport { first_rows: own, boundary_rows, boundary_labels } in reports {
        let offset = first_rows.len() as u32;
        first_rows.extend(own);
        ensure!(first_rows.len() <= i32::MAX as usize, "there are too many clusters to number");
        ensure!(
            boundary_rows.len() == boundary_labels.len()
                && boundary_labels.iter().all(|&label| (label as usize) < own.len()),
            "a cell's report needs one of its clusters for each boundary row"
        );
        let clusters = boundary_labels.iter().map(|label| offset + label);
        shared_rows.extend(boundary_rows.iter().copied().zip(clusters));
    }
    run.sort_by(&mut shared_rows, Ord::cmp)?;
    let forest = UnionFind::new(first_rows.len());
    for pair in shared_rows.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
        forest.union(pair[0].1, pair[1].1);
    }
    let mut owned: Vec<(u64, u32)> = first_rows.into_iter().zip(0..).collect();
    owned.retain(|&(first_row, _)| first_row != u64::MAX);
    run.sort_by(&mut owned, Ord::cmp)?;
    let (mut at_root, mut n_clusters) = (vec![NOISE; forest.len()], 0);
    for (_, cluster) in owned {
        let number = &mut at_root[forest.find(cluster) as usize];
        if *number == NOISE {
            *number = n_clusters;
            n_clusters += 1;
        }
    }
    let mut numbers =
        (0..forest.len() as u32).map(|cluster| at_root[forest.find(cluster) as usize]);
    let of_cell = |report: &CellReport| numbers.by_ref().take(report.first_rows.len()).collect();
    Ok((reports.iter().map(of_cell).collect(), n_clusters as usize))
}
