//! Choosing where the steps within the limits begin.
//!
//! Tight limits move the best centres far from the free optimum, and leave many local optima. So
//! several starts compete on a sample, and then variants of the best, each with one centre moved.
//! The sample is stratified by place, since the limits make the optimum follow the rows' counts.

use super::{Problem, Solution, Start};
use crate::kernel::centers::squared_distance;
use crate::metric::{Coordinates, all};
use crate::rng::Rng;
use crate::run::Run;
use crate::{Metric, Points, Result, Rows, memory};

/// The sample's rows for each cluster, and its least size.
const ROWS_PER_CLUSTER: usize = 40;
const LEAST_SAMPLE: usize = 1000;
/// The sample is thinned from a random one this many times as large.
const THINNING: usize = 16;
/// Runs side by side in each round.
const WIDTH: usize = 4;
/// A trial need only show which optimum it is heading for.
const TRIAL_STEPS: usize = 50;
const TRIAL_TOL: f64 = 1e-3;

/// How hard to search.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    /// Random starts that the caller asked for.
    pub(super) n_random: usize,
    pub(super) refine: bool,
    /// Whether the first start nearly meets the limits. It then goes to all rows as it is, since a
    /// sample can miss its small clusters.
    pub(super) is_nearly_met: bool,
}

/// The starts worth running on all rows.
pub(super) fn starts(
    whole: &Problem,
    first: Start,
    effort: Effort,
    seed: u64,
    run: &Run,
) -> Result<Vec<Start>> {
    let (k, n_rows, rng) = (whole.k, whole.rows.len(), &mut Rng::new(seed));
    let size = k * ROWS_PER_CLUSTER.max(LEAST_SAMPLE.div_ceil(k));
    if 2 * size > n_rows {
        return compete(whole, first, effort, rng, run);
    }
    run.phase("sampling", 0);
    memory::require(8.0 * size as f64 * whole.dims() as f64, "a sample of X")?;
    let mut pool: Vec<u32> = rng.spread(n_rows, THINNING * size).map(|row| row as u32).collect();
    let mut sample = Vec::with_capacity(size);
    stratify(whole, &mut pool, size, rng, &mut sample, run)?;
    let values = Rows::from(Points::new(whole.rows.gather(&sample), size, whole.dims()));
    let weights: Option<Vec<f64>> =
        whole.weights.map(|weights| sample.iter().map(|&row| weights[row as usize]).collect());
    let part = Problem {
        rows: &Coordinates::new(values, &Metric::Euclidean, run)?,
        weights: weights.as_deref(),
        min_size: whole.min_size * size / n_rows,
        max_size: (whole.max_size * size).div_ceil(n_rows),
        ..*whole
    };
    let prices = part.lloyd(first.clone(), 0, 0.0, run)?.assignment.prices;
    let first = Start { prices, ..first };
    compete(&part, first, effort, rng, run)
}

fn compete(
    problem: &Problem,
    first: Start,
    effort: Effort,
    rng: &mut Rng,
    run: &Run,
) -> Result<Vec<Start>> {
    let Effort { n_random, refine, is_nearly_met } = effort;
    if !refine && n_random == 0 {
        return Ok(vec![first]);
    }
    let (k, dims, n_rows) = (problem.k, problem.dims(), problem.rows.len());
    // Among many clusters, luck averages out and one moved centre changes little.
    let n_rounds = if refine { (256 / k).min(3) } else { 0 };
    let n_random = n_random + if refine { (512 / k).clamp(1, WIDTH - 1) } else { 0 };
    run.phase("searching within the limits", 0);
    let mut trials = vec![first.clone()];
    for _ in 0..n_random {
        let mut rows = Vec::with_capacity(k);
        stratify(problem, &mut all(n_rows), k, rng, &mut rows, run)?;
        let mut centers = first.centers.clone();
        for (center, &row) in centers.chunks_exact_mut(dims).zip(&rows) {
            move_to_row(problem, center, row);
        }
        trials.push(Start { centers, prices: vec![0.0; k] });
    }
    let mut ranking: Vec<(f64, Start)> = Vec::new();
    for _ in 0..=n_rounds {
        let outcome = |start| {
            let Solution { centers, assignment, inertia, .. } =
                problem.lloyd(start, TRIAL_STEPS, TRIAL_TOL, run)?;
            Ok((inertia, Start { centers, prices: assignment.prices }))
        };
        ranking
            .extend(run.map(trials.into_iter(), outcome)?.into_iter().collect::<Result<Vec<_>>>()?);
        ranking.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranking.truncate(2);
        let variant = |_| {
            let mut start = ranking[0].1.clone();
            let row = rng.below(n_rows) as u32;
            let (moved, near) = (rng.below(k), nearest(&start, &problem.rows.gather(&[row])));
            move_to_row(problem, &mut start.centers[moved * dims..][..dims], row);
            start.prices[moved] = start.prices[near];
            start
        };
        trials = (0..WIDTH).map(variant).collect();
    }
    let mut starts: Vec<Start> = ranking.into_iter().map(|(_, start)| start).collect();
    if is_nearly_met {
        starts[1] = first;
    }
    Ok(starts)
}

/// On the sphere, a zero row cannot be a centre.
fn move_to_row(problem: &Problem, center: &mut [f64], row: u32) {
    let values = problem.rows.gather(&[row]);
    if !problem.is_spherical || values.iter().any(|&value| value != 0.0) {
        center.copy_from_slice(&values);
    }
}

/// The cluster that a row of weight 1 would take.
fn nearest(start: &Start, row: &[f64]) -> usize {
    let centers = start.centers.chunks_exact(row.len()).zip(&start.prices);
    let costs = centers.map(|(center, price)| squared_distance(row, center) + price);
    costs.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(id, _)| id)
}

/// Draws one row from each of `count` equal parts of `rows`, which are halved again and again
/// across the line between two that are far apart.
fn stratify(
    problem: &Problem,
    rows: &mut [u32],
    count: usize,
    rng: &mut Rng,
    sample: &mut Vec<u32>,
    run: &Run,
) -> Result<()> {
    if count == 1 {
        sample.push(rows[rng.below(rows.len())]);
        return Ok(());
    }
    run.check()?;
    let few: Vec<u32> = rng.spread(rows.len(), 8).map(|at| rows[at]).collect();
    let few = problem.rows.gather(&few);
    let farthest = |from: &[f64]| {
        let distances =
            few.chunks_exact(problem.dims()).map(|row| (squared_distance(row, from), row));
        distances.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are rows").1
    };
    let one = farthest(&few[..problem.dims()]);
    let (other, mut keys) = (farthest(one), Vec::with_capacity(rows.len()));
    problem.for_each_row(
        rows,
        #[inline(always)]
        |row, _, values| {
            keys.push((squared_distance(values, one) - squared_distance(values, other), row))
        },
    );
    let middle = rows.len() * (count / 2) / count;
    keys.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    rows.iter_mut().zip(keys).for_each(|(row, key)| *row = key.1);
    let (left, right) = rows.split_at_mut(middle);
    stratify(problem, left, count / 2, rng, sample, run)?;
    stratify(problem, right, count - count / 2, rng, sample, run)
}
