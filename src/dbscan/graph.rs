//! DBSCAN on known distances, in three passes over the edges.

use super::{Labelling, numbering};
use crate::data::weights::Quorum;
use crate::graph::{CsrGraph, UnionFind};
use crate::metric::all;
use crate::run::{Run, blocks};
use crate::{NOISE, Result, SparseRows};

/// Rows in a task: enough to hide the scheduling where rows have few edges.
const TASK: usize = 1 << 10;

pub(super) fn label(graph: &CsrGraph, eps: f64, quorum: &Quorum, run: &Run) -> Result<Labelling> {
    let n_rows = graph.n_rows();
    let near = |row| graph.edges(row).filter(|edge| edge.1 <= eps).map(|edge| edge.0 as usize);
    let is_core = each_row(n_rows, run, |row| {
        let own = quorum.share(row);
        let total = near(row).fold(own, |sum, other| sum.saturating_add(quorum.share(other)));
        own > 0 && total >= quorum.needed
    })?;
    let forest = UnionFind::new(n_rows);
    run.for_each(blocks(n_rows, TASK), |rows| {
        for row in rows.filter(|&row| is_core[row]) {
            let lower = near(row).take_while(|&other| other < row).filter(|&other| is_core[other]);
            lower.for_each(|other| _ = forest.union(row as u32, other as u32));
        }
    })?;
    let (of_cores, n_clusters) = numbering::number(&forest, |row| is_core[row], &all(n_rows), run)?;
    let labels = each_row(n_rows, run, |row| {
        if is_core[row] { of_cores[row] } else { lowest(near(row).map(|other| of_cores[other])) }
    })?;
    Ok(Labelling { labels, is_core, n_clusters })
}

/// Labels new rows from their known distances to the core rows.
pub(super) fn predict(
    known: &SparseRows,
    core_labels: &[i32],
    eps: f64,
    run: &Run,
) -> Result<Vec<i32>> {
    each_row(known.n_rows(), run, |row| {
        let near = known.entries(row).filter(|entry| entry.1 <= eps);
        lowest(near.map(|(core, _)| core_labels[core as usize]))
    })
}

fn lowest(labels: impl Iterator<Item = i32>) -> i32 {
    labels.filter(|&label| label != NOISE).min().unwrap_or(NOISE)
}

fn each_row<T: Send>(
    n_rows: usize,
    run: &Run,
    value: impl Fn(usize) -> T + Sync,
) -> Result<Vec<T>> {
    let part = |rows: std::ops::Range<usize>| rows.map(&value).collect::<Vec<T>>();
    run.reduce(blocks(n_rows, TASK), Vec::with_capacity(n_rows), part, Vec::extend)
}
