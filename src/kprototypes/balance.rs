//! How much a category that differs costs, against the numbers.
//!
//! No one value suits all tables: random categories split clear groups of numbers unless they are
//! cheap, and noisy numbers split clear groups of categories unless those are dear. So a few values
//! each cluster a small sample, and the one whose clusters explain it best is kept. The measure is
//! the classification likelihood of a latent class model, in which splitting noise gains nothing.
//! The choice depends neither on `k` nor on the seed, so that the costs of fits can be compared.

use std::f64::consts::{E, TAU};

use super::KPrototypesModel;
use super::model::Layout;
use crate::kmeans::mixed::{self, MixedRows, Terms};
use crate::rng::Rng;
use crate::run::Run;
use crate::{Input, KMeansOptions, Result, memory};

/// What a mismatch may cost, in variances of a number. The first holds unless another is better by
/// the margin, in nats a row.
const BALANCES: [f64; 3] = [1.5, 0.5, 4.0];
const MARGIN: f64 = 0.02;
/// The numbers of clusters that are tried, as far as each cluster can have so many rows.
const KS: [usize; 3] = [8, 4, 2];
const MIN_CLUSTER_ROWS: usize = 16;
const SAMPLE: usize = 512;

/// The balance for checked rows, whose model has each number's standard deviation as its scale.
/// The columns' weights count only as far as they are zero, so that none is undone.
pub(super) fn choose(
    x: &Input,
    model: &KPrototypesModel,
    weights: Option<&[f64]>,
    run: &Run,
) -> Result<f64> {
    let even = model.weights.iter().map(|&weight| f64::from(weight > 0.0)).collect();
    let layout = KPrototypesModel { weights: even, ..model.clone() }.layout();
    let Terms { factors, costs } = &layout.terms;
    if !factors.iter().any(|&factor| factor > 0.0) || !costs.contains(&1.0) {
        return Ok(BALANCES[0]);
    }
    let dims = layout.terms.dims();
    memory::require(96.0 * SAMPLE as f64 * dims as f64, "a sample of X")?;
    run.phase("balancing", 0);
    let (values, n_distinct) = sample(x, &layout, weights);
    let ks = Vec::from_iter(KS.into_iter().filter(|k| k * MIN_CLUSTER_ROWS <= n_distinct));
    let trials = Vec::from_iter(ks.iter().flat_map(|&k| BALANCES.map(|balance| (k, balance))));
    let read = &|rows: std::ops::Range<usize>, out: &mut [f64]| {
        out.copy_from_slice(&values[rows.start * dims..rows.end * dims]);
    };
    // With fewer starts or steps, a poor optimum often outweighs the difference between balances.
    let options = KMeansOptions {
        refine: Some(false),
        n_init: 8,
        max_iter: 20,
        tol: 1e-3,
        ..Default::default()
    };
    let likelihoods = run.map(trials.into_iter(), |(k, balance)| {
        let costs = costs.iter().map(|cost| cost * balance).collect();
        let terms = &Terms { factors: factors.clone(), costs };
        let rows = MixedRows { read, n_rows: values.len() / dims, terms };
        Ok(likelihood(&values, terms, &mixed::fit(rows, k, &options, None, run)?))
    })?;
    let mut scores = [MARGIN, 0.0, 0.0];
    for (at, likelihood) in likelihoods.into_iter().enumerate() {
        let likelihood: Result<f64> = likelihood;
        scores[at % BALANCES.len()] += likelihood? / ks.len() as f64;
    }
    let better = |best: usize, at: usize| if scores[at] > scores[best] { at } else { best };
    Ok(BALANCES[(1..BALANCES.len()).fold(0, better)])
}

/// Rows spread evenly by weight, less those with no cell that counts, and how many of them differ.
fn sample(x: &Input, layout: &Layout, weights: Option<&[f64]>) -> (Vec<f64>, usize) {
    let mut rng = Rng::new(0);
    let mut rows = Vec::from_iter(rng.spread(x.n_rows(), SAMPLE));
    if let Some(weights) = weights {
        let (spacing, mut passed) = (weights.iter().sum::<f64>() / SAMPLE as f64, 0.0);
        let mut due = (0..SAMPLE).map(|at| (at as f64 + rng.uniform()) * spacing).peekable();
        rows.clear();
        for (row, weight) in weights.iter().enumerate() {
            passed += weight;
            rows.extend(std::iter::from_fn(|| due.next_if(|&due| due < passed)).map(|_| row));
        }
    }
    let (Terms { factors, costs }, mut values) = (&layout.terms, Vec::new());
    let mut cells = vec![0.0; layout.terms.dims()];
    rows.retain(|&row| {
        layout.read(x, row..row + 1, &mut cells);
        let mut terms = cells.iter().zip(factors.iter().chain(costs));
        let counts = terms.any(|(cell, &term)| term > 0.0 && !cell.is_nan());
        values.extend(cells.iter().filter(|_| counts));
        counts
    });
    rows.dedup();
    (values, rows.len())
}

/// The log-likelihood a row, up to a constant, of the rows and their labels. A cluster has its own
/// shares of the categories and its own means; a column of numbers has one variance.
fn likelihood(values: &[f64], terms: &Terms, fit: &mixed::Fit) -> f64 {
    let (dims, labels) = (terms.dims(), &fit.labels);
    let cells_of = |column: usize| {
        let cells = values.chunks_exact(dims).map(move |row| row[column] + 0.0).zip(labels);
        cells.filter(|(value, _)| !value.is_nan()).map(|(value, &label)| (label as usize, value))
    };
    let n_log_n = |count: usize| count as f64 * (count as f64).ln();
    let sizes = fit.solution.statistics.weights.iter().filter(|&&size| size > 0.0);
    let mut total: f64 = sizes.map(|size| size * size.ln()).sum();
    for (column, &factor) in terms.factors.iter().enumerate().filter(|(_, by)| **by > 0.0) {
        let mut sorted = Vec::from_iter(cells_of(column).map(|cell| cell.1));
        sorted.sort_unstable_by(f64::total_cmp);
        let steps = sorted.windows(2).map(|pair| (pair[1] - pair[0]) * factor);
        let Some(step) = steps.filter(|&step| step > 0.0).min_by(f64::total_cmp) else { continue };
        let offsets = cells_of(column).map(|(own, value)| value - fit.typical[own * dims + column]);
        let squares: f64 = offsets.map(|offset| (offset * factor).powi(2)).sum();
        // A rounded value is no more certain than its step, or a cluster of ties would gain all.
        let floor = (step * step / (TAU * E)).max(1e-6);
        total -= 0.5 * sorted.len() as f64 * (squares / sorted.len() as f64 + floor).ln();
    }
    for (column, _) in (terms.factors.len()..).zip(&terms.costs).filter(|(_, cost)| **cost > 0.0) {
        let mut cells = Vec::from_iter(cells_of(column).map(|(own, value)| (own, value.to_bits())));
        cells.sort_unstable();
        total += cells.chunk_by(|a, b| a == b).map(|same| n_log_n(same.len())).sum::<f64>();
        total -= cells.chunk_by(|a, b| a.0 == b.0).map(|own| n_log_n(own.len())).sum::<f64>();
    }
    total / labels.len() as f64
}
