//! The k-means search on rows with categories or gaps.
//!
//! A row's distance to a centre adds up its cells that are there ([`Terms`]), and a centre holds
//! its rows' means and commonest categories. Each of Lloyd's two steps still lowers the cost, so
//! sampling, seeding, refinement and the loop are those of complete rows. A pass costs O(n k d).

mod categories;
mod seeding;
mod source;
mod table;
mod tally;

use std::ops::Range;

use ndarray::Array2;
use source::MixedSource;
use table::{Table, transpose};

use super::{Init, KMeansOptions, Solution, Source, solve};
use crate::data::gaps::Reader;
pub(crate) use crate::kernel::centers::mixed::Terms;
use crate::kernel::centers::mixed::{Cells, STRIP};
use crate::kernel::dispatch;
use crate::run::{Run, blocks};
use crate::{Result, Scaling, memory};

/// Checked rows, with their columns in the order of `terms`.
#[derive(Clone, Copy)]
pub(crate) struct MixedRows<'r> {
    pub(crate) read: Reader<'r>,
    pub(crate) n_rows: usize,
    pub(crate) terms: &'r Terms,
}

pub(crate) struct Fit {
    /// Its centres have no gaps.
    pub(crate) solution: Solution,
    pub(crate) labels: Vec<i32>,
    /// The means and commonest categories of the labelled rows; NaN where they have no value.
    pub(crate) typical: Vec<f64>,
}

/// [`solve`] and the labels. Unless centres are given, clusters are numbered by falling weight, so
/// that a row with nothing to go by joins the largest. Rows that tie can upset that order again.
pub(crate) fn fit(
    rows: MixedRows,
    k: usize,
    options: &KMeansOptions,
    scaling: Option<&Scaling>,
    run: &Run,
) -> Result<Fit> {
    let table = Table::new(rows, options.sample_weight, run)?;
    let source = &mut MixedSource::new(table, None, run)?;
    let mut solution = solve(source, k, options, scaling, run)?;
    let (dims, weights) = (rows.terms.dims(), &solution.statistics.weights);
    let mut order = Vec::from_iter(0..weights.len());
    order.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
    if !matches!(options.init, Init::Centers(_)) && !order.is_sorted() {
        let weights: Vec<f64> = order.iter().map(|&id| weights[id]).collect();
        let centers = order.iter().flat_map(|id| &solution.centers[id * dims..][..dims]);
        solution.centers = source.completed(&Vec::from_iter(centers.copied()));
        solution.statistics = source.statistics(&solution.centers, run)?;
        // Rows that tie have gone to other centres, which must follow them.
        if solution.statistics.weights != weights {
            let k = order.len();
            let centers = ndarray::aview1(&solution.centers).into_shape_with_order((k, dims));
            let init = Init::Centers(centers.expect("a centre for each cluster"));
            let max_iter = options.max_iter - solution.n_iter;
            let rest = KMeansOptions { init, refine: Some(false), max_iter, ..options.clone() };
            let next = solve(source, k, &rest, None, run)?;
            solution = Solution { n_iter: solution.n_iter + next.n_iter, ..next };
        }
    }
    solution.centers = source.completed(&solution.centers);
    let (labels, typical) = source.finish(&solution.centers, run)?;
    Ok(Fit { solution, labels, typical })
}

/// Rows in a task that compares them with this many values of centres.
fn task_rows(n_rows: usize, n_values: usize) -> usize {
    let least = ((1 << 17) / n_values.max(1)).clamp(256, 2048);
    least.max((n_rows / 256).min(1 << 14)).next_multiple_of(STRIP)
}

impl MixedRows<'_> {
    /// Each row's nearest centre, with ties to the lowest.
    pub(crate) fn labels(self, centers: &[f64], run: &Run) -> Result<Vec<i32>> {
        memory::require(4.0 * self.n_rows as f64, "a label for each row")?;
        let mut labels = vec![0; self.n_rows];
        self.each_strip(&mut labels, (1, centers.len()), run, |strip, labels| {
            let found = dispatch!(simd => self.terms.nearest(simd, strip, centers));
            labels.copy_from_slice(&found.labels[..labels.len()]);
        })?;
        Ok(labels)
    }

    /// The root of each row's distance to each centre.
    pub(super) fn distances(self, centers: &[f64], run: &Run) -> Result<Array2<f64>> {
        let (dims, n_rows) = (self.terms.dims(), self.n_rows);
        let k = centers.len() / dims;
        let bytes = 8.0 * n_rows as f64 * k as f64;
        memory::require(bytes, "the distance from each row to each centre")?;
        let mut values = vec![0.0; n_rows * k];
        self.each_strip(&mut values, (k, centers.len()), run, |strip, out| {
            dispatch!(simd => for (id, center) in centers.chunks_exact(dims).enumerate() {
                let squares = self.terms.to_center(simd, strip, center);
                out.chunks_exact_mut(k).zip(squares).for_each(|(out, square)| out[id] = square.sqrt());
            })
        })?;
        Ok(Array2::from_shape_vec((n_rows, k), values).expect("a value for each row and centre"))
    }

    /// Hands `job` each strip with its part of `out`, which has `width` entries for a row.
    fn each_strip<T: Send>(
        self,
        out: &mut [T],
        (width, n_values): (usize, usize),
        run: &Run,
        job: impl Fn(&[Cells], &mut [T]) + Sync,
    ) -> Result<()> {
        let (dims, step) = (self.terms.dims(), task_rows(self.n_rows, n_values));
        memory::require((16 * STRIP * run.n_threads()) as f64 * dims as f64, "rows of X")?;
        run.phase("comparing", self.n_rows);
        run.try_for_each(
            out.chunks_mut(step * width).zip(blocks(self.n_rows, step)),
            || (Vec::new(), vec![[0.0; STRIP]; dims]),
            |(buffer, strip), (out, rows)| {
                for (out, first) in out.chunks_mut(STRIP * width).zip(rows.clone().step_by(STRIP)) {
                    check_if_slow(n_values, run)?;
                    self.read_strip(first..rows.end.min(first + STRIP), buffer, strip);
                    job(strip, out);
                }
                run.advance(rows.len());
                Ok(())
            },
        )
    }

    fn read_strip(self, rows: Range<usize>, buffer: &mut Vec<f64>, strip: &mut [Cells]) {
        buffer.resize(rows.len() * strip.len(), 0.0);
        (self.read)(rows, buffer);
        transpose(buffer, strip);
    }
}

/// Looks for a cancellation within a task, if one strip meets so many values of centres.
fn check_if_slow(n_values: usize, run: &Run) -> Result<()> {
    if n_values > 1 << 12 { run.check() } else { Ok(()) }
}
