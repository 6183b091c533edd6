//! k-means with limits on the clusters' sizes (Bradley, Bennett and Demiriz, 2000).
//!
//! Lloyd's algorithm runs with an optimal assignment within the limits ([`transport`]) in place of
//! the nearest centres. A step takes at most O(n k d) time and a shortest path for each row that
//! must move, and O(n + k d) memory. The start is the best of several on a sample ([`search`]).

mod moves;
mod search;
mod transport;

use ndarray::Array2;
use transport::Assignment;

use super::lloyd::normalize;
use super::{Init, KMeans, KMeansModel, KMeansOptions, fit_checked};
use crate::data::dense::check_k;
use crate::data::weights::weight_of;
use crate::error::ensure;
use crate::kernel::centers::squared_distance;
use crate::kernel::{BLOCK, dispatch};
use crate::metric::Coordinates;
use crate::run::Run;
use crate::{Metric, Result, Rows, Scaling, memory};

/// Rows to split into `k` clusters of `min_size` to `max_size` rows.
struct Problem<'a> {
    /// Of unit length if `is_spherical`.
    rows: &'a Coordinates<'a>,
    weights: Option<&'a [f64]>,
    is_spherical: bool,
    k: usize,
    min_size: usize,
    max_size: usize,
}

/// Centres, and prices that nearly suit them.
#[derive(Clone)]
struct Start {
    centers: Vec<f64>,
    prices: Vec<f64>,
}

/// Centres with their optimal assignment.
struct Solution {
    centers: Vec<f64>,
    assignment: Assignment,
    inertia: f64,
    n_iter: usize,
    converged: bool,
}

/// [`kmeans`](super::kmeans) on checked rows and weights, with a limit among the options.
pub(super) fn fit(x: Rows, k: usize, options: &KMeansOptions, run: &Run) -> Result<KMeans> {
    let n_rows = x.n_rows();
    let (min_size, max_size) = checked_limits(n_rows, k, options)?;
    let is_given = matches!(options.init, Init::Centers(_));
    let refine = options.refine.unwrap_or(!is_given);
    // Without refinement, the steps within the limits begin at the seeds themselves.
    let max_iter = if refine { options.max_iter } else { 0 };
    let free = fit_checked((&x).into(), k, &KMeansOptions { max_iter, ..options.clone() }, run)?;
    let mut sizes = vec![0; k];
    free.labels.iter().for_each(|&label| sizes[label as usize] += 1);
    let misplaced = |&size: &usize| size.abs_diff(size.clamp(min_size.max(1), max_size));
    let n_misplaced: usize = sizes.iter().map(misplaced).sum();
    if refine && n_misplaced == 0 {
        return Ok(free);
    }

    memory::require(400.0 * k as f64 + 160.0 * n_rows as f64, "kmeans with size limits")?;
    let KMeansModel { centers, metric, scaling } = free.model;
    let x = Scaling::apply_if(scaling.as_ref(), x, run)?;
    let rows = &Coordinates::new(x.borrowed(), &metric, run)?;
    // A zero row is at cosine distance 1 from every centre, so it is placed as if it had no weight.
    let weight = |row| weight_of(options.sample_weight, row);
    let zero_cost: f64 = (0..n_rows).filter(|&row| !rows.has_direction(row)).map(weight).sum();
    let directed = |row| if rows.has_direction(row) { weight(row) } else { 0.0 };
    let weights: Option<Vec<f64>> = (zero_cost > 0.0).then(|| (0..n_rows).map(directed).collect());
    let (weights, is_spherical) =
        (weights.as_deref().or(options.sample_weight), metric == Metric::Cosine);
    let problem = Problem { rows, weights, is_spherical, k, min_size, max_size };
    // With fewer distinct rows than clusters, copies of a row fill several.
    let centers = centers.iter().copied().cycle().take(k * problem.dims()).collect();
    let mut starts = vec![Start { centers, prices: vec![0.0; k] }];
    if options.max_iter > 0 {
        let effort = search::Effort {
            n_random: if is_given { 0 } else { options.n_init - 1 },
            refine: refine && !is_given,
            is_nearly_met: n_misplaced < n_rows / 10,
        };
        starts = search::starts(&problem, starts.remove(0), effort, options.seed, run)?;
    }
    run.phase("iterating within the limits", options.max_iter * starts.len());
    let solutions = run.map(starts.into_iter(), |start| {
        problem.lloyd(start, options.max_iter, options.tol, run)
    })?;
    let solutions = solutions.into_iter().collect::<Result<Vec<_>>>()?;
    let best = solutions.into_iter().min_by(|a, b| a.inertia.total_cmp(&b.inertia));
    let Solution { centers, assignment, inertia, n_iter, converged } =
        problem.finish(best.expect("there is at least one start"), run)?;

    let centers = Array2::from_shape_vec((k, problem.dims()), centers).expect("k centres").into();
    let model = KMeansModel { centers, metric, scaling };
    Ok(KMeans {
        labels: assignment.labels.into_iter().map(|label| label as i32).collect(),
        n_clusters: k,
        centers: model.unscaled_centers(),
        allow_missing: false,
        // Between unit vectors, the cosine distance is half the squared distance.
        inertia: if is_spherical { 0.5 * inertia + zero_cost } else { inertia },
        n_iter,
        converged,
        model,
    })
}

fn checked_limits(n_rows: usize, k: usize, options: &KMeansOptions) -> Result<(usize, usize)> {
    check_k(k, n_rows)?;
    let (min_size, max_size) =
        (options.min_size.unwrap_or(0), options.max_size.unwrap_or(usize::MAX));
    ensure!(
        min_size <= max_size,
        "min_size must be at most max_size, {max_size}, but is {min_size}"
    );
    let (most, least) = (n_rows / k, n_rows.div_ceil(k));
    ensure!(
        min_size <= most,
        "min_size must be at most {most} for {n_rows} rows to fill {k} clusters, but is {min_size}"
    );
    ensure!(
        max_size >= least,
        "max_size must be at least {least} for {k} clusters to hold {n_rows} rows, but is {max_size}"
    );
    Ok((min_size, max_size.min(n_rows)))
}

impl Problem<'_> {
    fn dims(&self) -> usize {
        self.rows.dims()
    }

    /// Calls `body`, which must be `#[inline(always)]`, with each row, its weight and its values.
    #[inline(always)]
    fn for_each_row(&self, rows: &[u32], mut body: impl FnMut(u32, f64, &[f64])) {
        for rows in rows.chunks(4 * BLOCK) {
            let values = self.rows.gather(rows);
            dispatch!(_ => for (&row, values) in rows.iter().zip(values.chunks_exact(self.dims())) {
                body(row, weight_of(self.weights, row as usize), values);
            });
        }
    }

    /// Lloyd's steps. They keep a row in every cluster, so that no centre is lost.
    fn lloyd(&self, start: Start, max_iter: usize, tol: f64, run: &Run) -> Result<Solution> {
        let Start { mut centers, prices } = start;
        let (n_rows, limits) = (self.rows.len(), (self.min_size.max(1), self.max_size));
        let mut assignment = Assignment::new(n_rows, 0..n_rows, vec![limits; self.k]);
        assignment.prices = prices;
        let (mut n_iter, mut before) = (0, f64::INFINITY);
        loop {
            let (means, inertia, gain) = self.assign(&mut assignment, &centers, run)?;
            let converged = inertia >= before || gain == 0.0 || before - inertia < tol * inertia;
            if converged || n_iter == max_iter {
                return Ok(Solution { centers, assignment, inertia, n_iter, converged });
            }
            (centers, before) = (means, inertia);
            n_iter += 1;
            run.advance(1);
        }
    }

    /// Makes the assignment optimal. Returns the clusters' means, the inertia, and what moving the
    /// centres to the means would save.
    fn assign(
        &self,
        assignment: &mut Assignment,
        centers: &[f64],
        run: &Run,
    ) -> Result<(Vec<f64>, f64, f64)> {
        assignment.solve(self, centers, run)?;
        let outcome = self.means(assignment, centers, run)?;
        // Prices left by centres that were far away would round away the costs' digits.
        if assignment.prices.iter().all(|price| price.abs() <= 1e3 * outcome.1) {
            return Ok(outcome);
        }
        assignment.prices.fill(0.0);
        assignment.solve(self, centers, run)?;
        self.means(assignment, centers, run)
    }

    fn means(
        &self,
        assignment: &Assignment,
        centers: &[f64],
        run: &Run,
    ) -> Result<(Vec<f64>, f64, f64)> {
        let mut means = centers.to_vec();
        let (inertia, gain) = run.reduce(
            means.chunks_exact_mut(self.dims()).zip(&assignment.members),
            (0.0, 0.0),
            |(center, members)| {
                let (mut mean, mut total, mut cost) = (vec![0.0; center.len()], 0.0, 0.0);
                self.for_each_row(
                    members,
                    #[inline(always)]
                    |_, weight, values| {
                        for ((sum, value), center) in mean.iter_mut().zip(values).zip(&*center) {
                            *sum += weight * (value - center);
                        }
                        total += weight;
                        cost += weight * squared_distance(values, center);
                    },
                );
                mean.iter_mut()
                    .zip(&*center)
                    .for_each(|(sum, center)| *sum = center + *sum / total);
                if total == 0.0 || self.is_spherical && !normalize(&mut mean) {
                    return (cost, 0.0);
                }
                let gain = total * squared_distance(&mean, center);
                center.copy_from_slice(&mean);
                (cost, gain)
            },
            |totals, (cost, gain)| *totals = (totals.0 + cost, totals.1 + gain),
        )?;
        Ok((means, inertia, gain))
    }

    /// Lifts the steps' own lower limit, and brings rows without weight as near to their centres
    /// as the room left by the others allows.
    fn finish(&self, mut solution: Solution, run: &Run) -> Result<Solution> {
        let Solution { centers, assignment, inertia, .. } = &mut solution;
        if self.min_size == 0 && assignment.prices.iter().any(|&price| price < 0.0) {
            assignment.limits.fill((0, self.max_size));
            assignment.prices.iter_mut().for_each(|price| *price = price.max(0.0));
            *inertia = self.assign(assignment, centers, run)?.1;
        }
        let Some(weights) = self.weights.filter(|weights| weights.contains(&0.0)) else {
            return Ok(solution);
        };
        let room = |members: &Vec<u32>| {
            let taken = members.iter().filter(|&&row| weights[row as usize] > 0.0).count();
            let least = self.min_size.max(members.len().min(1));
            (least.saturating_sub(taken), self.max_size - taken)
        };
        let weightless = || (0..weights.len()).filter(|&row| weights[row] == 0.0);
        let mut rest = Assignment::new(
            weights.len(),
            weightless(),
            assignment.members.iter().map(room).collect(),
        );
        rest.solve(&Problem { weights: None, ..*self }, centers, run)?;
        weightless().for_each(|row| assignment.labels[row] = rest.labels[row]);
        Ok(solution)
    }
}
