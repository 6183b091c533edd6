//! The iteration of fuzzy c-means (Bezdek, 1981): move each centre to the mean of all rows, each
//! weighted by its membership to the power `m`, and repeat.
//!
//! A step is one pass of O(n k d) time that keeps nothing for a row.

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::kernels::{add_deviations, powered_memberships};
use super::{FuzzyOptions, check_m};
use crate::data::dense::check_k;
use crate::error::ensure;
use crate::kernel::centers::squared_distance;
use crate::kernel::strip::lines;
use crate::kernel::sums::add;
use crate::kmeans::Start;
use crate::run::{Run, blocks};
use crate::soft::{InMemory, StartSource, Strip, Tasks, check_unchanged};
use crate::{Init, KMeansOptions, Result, Scaling, memory};

/// Centres closer than this fraction of their clusters' radius count as one. Centres that share out
/// a single round cluster between them stay several times farther apart.
const MERGED: f64 = 0.05;
/// Centres merge when `m - 1` is above about 2 / d, so this many halvings serve thousands of columns.
const MOST_HALVINGS: i32 = 12;

/// The rows that fuzzy c-means is fitted to. Replies for separate rows add up, so a source over many
/// blocks can answer by building an [`InMemory`] on each.
pub(crate) trait FuzzySource: StartSource {
    /// One pass over the rows. Centres are row-major.
    fn weighted_sums(&mut self, centers: &[f64], m: f64) -> Result<WeightedSums>;
}

/// For each centre, sums over the rows, each weighted by its weight times its membership to the
/// power `m`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct WeightedSums {
    /// Of 1.
    pub(crate) masses: Vec<f64>,
    /// Of the deviations from the centre.
    pub(crate) sums: Vec<f64>,
    /// Of the squared distances.
    pub(crate) costs: Vec<f64>,
}

impl WeightedSums {
    pub(crate) fn zeros(k: usize, d: usize) -> Self {
        Self { masses: vec![0.0; k], sums: vec![0.0; k * d], costs: vec![0.0; k] }
    }

    pub(crate) fn add(&mut self, other: Self) {
        add(&mut self.masses, &other.masses);
        add(&mut self.sums, &other.sums);
        add(&mut self.costs, &other.costs);
    }
}

impl FuzzySource for InMemory<'_> {
    fn weighted_sums(&mut self, centers: &[f64], m: f64) -> Result<WeightedSums> {
        let (x, d) = (&self.x, self.n_columns());
        let k = centers.len() / d;
        let tasks = Tasks::new(x, k, 2 * d, self.run)?;
        self.run.try_reduce(
            blocks(x.n_rows(), tasks.size),
            WeightedSums::zeros(k, d),
            || (Strip::new(k, d), lines(k)),
            |(strip, spare), rows| {
                let (mut sums, mut lanes) = (vec![0.0; k * d], vec![[[0.0; 8]; 2]; k]);
                for rows in tasks.strips(rows, self.run) {
                    strip.read(x, self.weights, rows?);
                    strip.measure(centers);
                    powered_memberships(
                        &mut strip.scores,
                        strip.len,
                        &strip.weights,
                        m,
                        spare,
                        &mut lanes,
                    );
                    add_deviations(&strip.columns, strip.len, &strip.scores, centers, &mut sums);
                }
                let total =
                    |which: usize| lanes.iter().map(|two| two[which].iter().sum()).collect();
                Ok(WeightedSums { masses: total(0), sums, costs: total(1) })
            },
            WeightedSums::add,
        )
    }
}

/// Where the iteration ended.
#[derive(Debug, Clone)]
pub(crate) struct Settled {
    /// Row-major, in the source's units.
    pub(crate) centers: Vec<f64>,
    pub(crate) m: f64,
    pub(crate) n_distinct: usize,
    pub(crate) n_iter: usize,
    pub(crate) converged: bool,
}

/// The whole fit but for the memberships, on `n_rows` to which the source has already applied the
/// options' weights and the `scaling`. Checks `k` and the options.
pub(crate) fn settle(
    source: &mut dyn FuzzySource,
    n_rows: usize,
    k: usize,
    options: &FuzzyOptions,
    scaling: Option<&Scaling>,
    run: &Run,
) -> Result<Settled> {
    let (&FuzzyOptions { m, lower_m, ref init, tol, seed, .. }, d) = (options, source.n_columns());
    check_k(k, n_rows)?;
    check_m(m)?;
    ensure!(tol >= 0.0 && tol.is_finite(), "tol must be non-negative and finite, but is {tol:?}");
    memory::require(
        (48 + 16 * run.n_threads()) as f64 * k as f64 * d as f64,
        "holding the centres",
    )?;
    // A centre that starts on a row clings to it, and two in one group seldom part.
    let start = match Start::new(init, k, d, scaling, run)? {
        Start::Given(centers) => centers,
        _ => source.start(k, init.clone(), seed)?,
    };
    let are_apart = |fit: &Settled| fit.n_distinct * d == fit.centers.len();
    let first = iterate(source, start.clone(), m, options, run)?;
    let started_apart = || count_distinct(&start, &vec![0.0; start.len() / d], run);
    let may_lower = lower_m && m == FuzzyOptions::default().m;
    if may_lower && !are_apart(&first) && started_apart()? * d == start.len() {
        let lower = (1..=MOST_HALVINGS).map(|times| 1.0 + (m - 1.0) / 2f64.powi(times));
        for m in lower.filter(|&m| m > 1.0) {
            let fit = iterate(source, start.clone(), m, options, run)?;
            if are_apart(&fit) {
                return Ok(fit);
            }
        }
    }
    Ok(first)
}

fn iterate(
    source: &mut dyn FuzzySource,
    mut centers: Vec<f64>,
    m: f64,
    &FuzzyOptions { max_iter, tol, .. }: &FuzzyOptions,
    run: &Run,
) -> Result<Settled> {
    let d = source.n_columns();
    run.phase("iterating", max_iter);
    let mut squared_radii = vec![0.0; centers.len() / d];
    let (mut n_iter, mut converged) = (0, false);
    while !converged && n_iter < max_iter {
        let WeightedSums { masses, sums, costs } = source.weighted_sums(&centers, m)?;
        check_unchanged(masses.iter().chain(&sums))?;
        converged = tol > 0.0;
        if masses.contains(&0.0) && costs.iter().any(|&cost| cost > 0.0) {
            converged &= !refill(source, &mut centers, &masses)?;
        }
        for (c, center) in centers.chunks_mut(d).enumerate().filter(|&(c, _)| masses[c] > 0.0) {
            let (mut moved, mut beyond_rounding) = (0.0, 0.0);
            for (value, sum) in center.iter_mut().zip(&sums[c * d..]) {
                let shift = sum / masses[c];
                *value += shift;
                moved += shift * shift;
                beyond_rounding += (shift.abs() - f64::EPSILON * value.abs()).max(0.0).powi(2);
            }
            squared_radii[c] = (costs[c] / masses[c] - moved).max(0.0);
            converged &= beyond_rounding <= tol * tol * squared_radii[c];
        }
        n_iter += 1;
        run.advance(1);
    }
    let n_distinct = count_distinct(&centers, &squared_radii, run)?;
    Ok(Settled { centers, m, n_distinct, n_iter, converged })
}

/// With `m` near 1 a centre may have no weight at all. It then takes the row that a step of k-means
/// would give it. Returns whether any moved.
fn refill(source: &mut dyn FuzzySource, centers: &mut [f64], masses: &[f64]) -> Result<bool> {
    let (k, d) = (masses.len(), source.n_columns());
    let view = ArrayView2::from_shape((k, d), &*centers).expect("a centre for each mass");
    let stepped = source.kmeans(
        k,
        &KMeansOptions { init: Init::Centers(view), max_iter: 1, ..Default::default() },
    )?;
    let mut has_moved = false;
    for c in (0..k).filter(|&c| masses[c] == 0.0 && stepped.len() == k * d) {
        let (center, stepped) = (&mut centers[c * d..][..d], &stepped[c * d..][..d]);
        has_moved |= center != stepped;
        center.copy_from_slice(stepped);
    }
    Ok(has_moved)
}

/// The number of centres that have not merged with an earlier one.
fn count_distinct(centers: &[f64], squared_radii: &[f64], run: &Run) -> Result<usize> {
    let centers: Vec<_> =
        centers.chunks(centers.len() / squared_radii.len()).zip(squared_radii).collect();
    let is_distinct = |&c: &usize| {
        let (center, radius) = centers[c];
        centers[..c].iter().all(|&(other, other_radius)| {
            squared_distance(center, other) > MERGED * MERGED * radius.min(*other_radius)
        })
    };
    run.reduce(
        blocks(centers.len(), 256),
        0,
        |part| part.filter(is_distinct).count(),
        |sum, count| *sum += count,
    )
}
