//! Mini-batch k-means (Sculley, 2010): label a small random batch, and move each centre to the mean
//! of all the rows that it has ever taken.
//!
//! A step takes O(b k d) time for b rows, with a row's stored values as d if it is sparse. Ties go
//! to the lowest centre. Centres that take almost nothing start again on random rows.

use ndarray::Array2;

use super::lottery::Lottery;
use super::moving_centers::{Dense, MovingCenters, Progress, Sparse};
use crate::data::weights::{check_weights, weight_of};
use crate::error::ensure;
use crate::kmeans::{Start, fit_checked};
use crate::rng::Rng;
use crate::run::Run;
use crate::{Init, Input, KMeansOptions, Result, memory};

/// The rows for each centre that must pass before starved centres are looked for again.
const ROWS_BETWEEN_RESTARTS: usize = 10;

/// All that the next step needs.
pub(crate) struct MiniBatch {
    pub(crate) centers: Array2<f64>,
    /// The weight that each centre has taken.
    pub(crate) counts: Vec<f64>,
    /// The rows seen since starved centres were last looked for.
    pub(crate) n_recent: usize,
}

/// How batches are drawn, and when to stop.
pub(crate) struct Schedule {
    pub(crate) batch_size: usize,
    pub(crate) most_steps: usize,
    /// Stops once a step's squared moves sum to at most this share of the mean column variance.
    pub(crate) tol: f64,
    /// Stops after this many steps in which the smoothed inertia reaches no new low.
    pub(crate) patience: Option<usize>,
}

pub(crate) struct MiniBatchOptions<'a> {
    /// Without one, the input is the only batch.
    pub(crate) schedule: Option<Schedule>,
    /// A centre is starved if its count is below this share of the largest.
    pub(crate) starved_share: f64,
    pub(crate) sample_weight: Option<&'a [f64]>,
    pub(crate) seed: u64,
}

pub(crate) struct Outcome {
    pub(crate) n_steps: usize,
    /// The inertia of all rows, as the last batches suggest it.
    pub(crate) inertia: f64,
}

struct Stepper {
    centers: Box<dyn MovingCenters>,
    counts: Vec<f64>,
    n_recent: usize,
    starved_share: f64,
    rng: Rng,
}

impl MiniBatch {
    /// The state after learning from `x`.
    pub(crate) fn learn(self, x: Input, options: &MiniBatchOptions) -> Result<(Self, Outcome)> {
        let (run, weights) = (&Run::current(), options.sample_weight);
        let Self { centers, counts, n_recent } = self;
        let x = x.into_features(run)?;
        x.check_for_fit(run)?;
        check_weights(weights, x.n_rows())?;
        let (k, dims) = (counts.len(), x.n_columns());
        ensure!(k > 0, "the model has no centres");
        memory::require(32.0 * k as f64 * dims as f64, "holding the centres")?;
        let Start::Given(values) = Start::new(&Init::Centers(centers.view()), k, dims, None, run)?
        else {
            unreachable!("the centres were given")
        };
        let centers: Box<dyn MovingCenters> = match x {
            Input::Sparse(_) => Box::new(Sparse::new(&values, dims)),
            _ => Box::new(Dense::new(values, dims)),
        };
        let (starved_share, rng) = (options.starved_share, Rng::new(options.seed));
        let mut stepper = Stepper { centers, counts, n_recent, starved_share, rng };
        let outcome = match &options.schedule {
            Some(schedule) => stepper.follow(&x, weights, schedule, run)?,
            None => Outcome { n_steps: 1, inertia: stepper.step(&x, weights, run)?.inertia },
        };
        let Stepper { centers, counts, n_recent, .. } = stepper;
        let centers = Array2::from_shape_vec((k, dims), centers.into_values());
        Ok((Self { centers: centers.expect("there are k centres"), counts, n_recent }, outcome))
    }
}

impl Stepper {
    /// Rows are drawn by weight, and then count alike.
    fn follow(
        &mut self,
        x: &Input,
        weights: Option<&[f64]>,
        schedule: &Schedule,
        run: &Run,
    ) -> Result<Outcome> {
        let &Schedule { batch_size, most_steps, tol, patience } = schedule;
        let (n_rows, lottery) = (x.n_rows(), Lottery::new(weights, x.n_rows()));
        ensure!((1..=n_rows).contains(&batch_size), "a batch must have from 1 to {n_rows} rows");
        let mut least_shift = f64::NEG_INFINITY;
        if tol > 0.0 {
            let mean = KMeansOptions { sample_weight: weights, ..Default::default() };
            let spread = fit_checked(x.borrowed(), 1, &mean, run)?.inertia;
            least_shift = tol * spread / (lottery.total * x.n_columns() as f64);
        }
        // The average spans about one pass over the rows.
        let rate = (2.0 * batch_size as f64 / (n_rows + 1) as f64).min(1.0);
        let (mut smoothed, mut lowest, mut n_idle) = (0.0, f64::INFINITY, 0);
        run.phase("iterating", most_steps.saturating_mul(batch_size));
        let mut n_steps = 0;
        while n_steps < most_steps {
            let rows: Vec<u32> = (0..batch_size).map(|_| lottery.draw(&mut self.rng)).collect();
            let Progress { inertia, shift } = self.step(&x.select(&rows, run)?, None, run)?;
            n_steps += 1;
            // The first batch's inertia is that of the seeds, so the average starts at the second.
            smoothed = if n_steps <= 2 { inertia } else { smoothed + rate * (inertia - smoothed) };
            if n_steps == 1 {
                continue;
            }
            n_idle = if smoothed < lowest { 0 } else { n_idle + 1 };
            lowest = lowest.min(smoothed);
            if shift <= least_shift || patience.is_some_and(|most| n_idle >= most) {
                break;
            }
        }
        Ok(Outcome { n_steps, inertia: smoothed * lottery.total / batch_size as f64 })
    }

    fn step(&mut self, batch: &Input, weights: Option<&[f64]>, run: &Run) -> Result<Progress> {
        self.n_recent = self.n_recent.saturating_add(batch.n_rows());
        let is_due = self.counts.contains(&0.0)
            || self.n_recent >= ROWS_BETWEEN_RESTARTS * self.counts.len();
        let mut progress = self.centers.take(batch, weights, &mut self.counts, run)?;
        if is_due {
            self.n_recent = 0;
            if self.restart_starved(batch, weights) {
                progress.shift = f64::INFINITY;
            }
        }
        Ok(progress)
    }

    /// Moves the most starved centres, at most one for two rows, onto different rows of the batch.
    fn restart_starved(&mut self, batch: &Input, weights: Option<&[f64]>) -> bool {
        let counts = &mut self.counts;
        let least = self.starved_share * counts.iter().copied().fold(0.0, f64::max);
        let n_starved = counts.iter().filter(|&&count| count < least).count();
        if n_starved == 0 {
            return false;
        }
        let mut rows: Vec<_> =
            (0..batch.n_rows()).filter(|&row| weight_of(weights, row) > 0.0).collect();
        let mut by_count = Vec::from_iter(0..counts.len());
        by_count.sort_by(|&a, &b| counts[a].total_cmp(&counts[b]));
        let n_moved = n_starved.min(rows.len() / 2).min(counts.len() - 1);
        // With no count of its own, a moved centre would at once be starved again.
        let grace = counts[by_count[n_moved]];
        let mut values = vec![0.0; batch.n_columns()];
        for &id in &by_count[..n_moved] {
            let row = rows.swap_remove(self.rng.below(rows.len()));
            batch.read(row..row + 1, &mut values);
            self.centers.place(id, &values);
            counts[id] = grace;
        }
        n_moved > 0
    }
}
