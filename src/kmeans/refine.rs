//! Escaping local optima by moving centres, and keeping each change that lowers the inertia.
//!
//! A *breath* (Fritzke, 2020) adds a few centres, runs Lloyd, drops as many of the centres that are
//! missed least, and runs Lloyd again. Breaths that split the costliest clusters come first, and
//! find clusters that the start missed. Then random trials choose among optima of similar cost:
//! breaths at far rows, swaps (Fränti, 2018) and fresh seeds. All of it costs some dozens of short,
//! mostly local runs of Lloyd.

use super::lloyd::{Solution, is_exact, lloyd};
use super::source::InMemory;
use super::trials::{EXHALE, Trial, challenge};
use crate::Result;
use crate::rng::Rng;
use crate::run::Run;

/// The share of the inertia by which two optima must differ to count as different.
const MIN_GAIN: f64 = 2e-4;
/// Bounds each stage's time on data without structure, where small gains never run out.
const MAX_ROUNDS: usize = 60;
/// The patience that a trial uses up if it finds the same optimum or a far worse one. A close call
/// uses 1, since it shows that there are many optima to choose from.
const DECISIVE: f64 = 4.0;
/// With more centres, fresh seeds seldom beat refined ones.
const MAX_RESEEDED: usize = 20;

/// The share of the inertia by which a pilot sample may misjudge two optima.
const SAMPLE_ERROR: f64 = 0.05;
/// Optima count as one if moving one's centres to the other's costs this share of the inertia.
const LIKENESS: f64 = 0.03;
/// Each finalist takes a run of Lloyd on many rows.
const MAX_FINALISTS: usize = 4;
/// With more centres, optima differ in many places at once, and so little in their totals.
const MAX_COMPARED: usize = 64;
/// A finalist that ends within this share of the best earns this much patience for more trials.
const CLOSE_CALL: f64 = 0.01;
const PATIENCE_PER_CLOSE_CALL: f64 = 2.0;
/// The most trials that run side by side. Their number never depends on the threads'.
const MAX_WAVE: usize = 8;
/// Breaths build on each other, so a wider wave of them would waste more.
const MAX_BREATH_WAVE: usize = 4;
/// With fewer rows, a trial is too short to hand to another thread.
const MIN_WAVE_ROWS: usize = 256;
/// The memory that a wave's quantised copies of the rows may take.
const WAVE_BYTES: usize = 1 << 23;

/// Optima at least as good as `start` after Lloyd: the best, and then some that come close.
pub(super) fn refine(
    source: &mut dyn InMemory,
    start: Vec<f64>,
    rng: &mut Rng,
    run: &Run,
) -> Result<Vec<Solution>> {
    run.phase("refining", 0);
    let mut search = Refinement::new(source, start, rng, run)?;
    search.split_costliest()?;
    search.try_at_random(search.patience())?;
    Ok(search.finalists())
}

/// The centres of whichever optimum of a sample leads lowest on this source. If others end close
/// to it, the sample could not tell optima apart, and the search goes on for a while.
pub(super) fn play_off(
    source: &mut dyn InMemory,
    finalists: Vec<Solution>,
    rng: &mut Rng,
    run: &Run,
) -> Result<Vec<f64>> {
    let mut starts = finalists.into_iter().map(|finalist| finalist.centers);
    let mut search = Refinement::new(source, starts.next().expect("there is a best"), rng, run)?;
    let mut n_close = 0.0;
    for start in starts {
        let outcome = challenge(search.source, start, &search.best, run)?;
        n_close += f64::from((MIN_GAIN..CLOSE_CALL).contains(&search.record(outcome).abs()));
    }
    search.try_at_random(n_close * PATIENCE_PER_CLOSE_CALL)?;
    Ok(search.best.centers)
}

struct Refinement<'s> {
    source: &'s mut dyn InMemory,
    /// Each runs a trial beside the source's.
    twins: Vec<Box<dyn InMemory + 's>>,
    best: Solution,
    /// The other outcomes, by rising inertia.
    beaten: Vec<Solution>,
    rng: &'s mut Rng,
    run: &'s Run,
}

impl<'s> Refinement<'s> {
    fn new(
        source: &'s mut dyn InMemory,
        start: Vec<f64>,
        rng: &'s mut Rng,
        run: &'s Run,
    ) -> Result<Self> {
        let best = lloyd(source, start, EXHALE, run)?;
        let (n_rows, dims) = (source.n_rows(), source.n_columns());
        let n_twins =
            if n_rows < MIN_WAVE_ROWS { 0 } else { WAVE_BYTES / (n_rows * (2 * dims + 32)) };
        let twins = (0..n_twins.min(MAX_WAVE - 1)).map(|_| source.twin()).collect();
        Ok(Self { source, twins, best, beaten: Vec::new(), rng, run })
    }

    fn k(&self) -> usize {
        self.best.statistics.weights.len()
    }

    fn is_done(&self) -> bool {
        is_exact(&self.best.statistics, self.source.is_spherical())
    }

    /// Runs as many of the trials as a wave has room for, all from the best so far. Returns the
    /// share by which each raises the inertia.
    fn attempt(&mut self, trials: impl Iterator<Item = Trial>) -> Result<Vec<f64>> {
        let Self { source, twins, best, rng, run, .. } = self;
        let sources = std::iter::once(&mut **source).chain(twins.iter_mut().map(Box::as_mut));
        let wave: Vec<_> =
            sources.zip(trials).map(|pair| (pair, Rng::new(rng.next_u64()))).collect();
        let outcomes = run.map(wave.into_iter(), |((source, trial), mut rng)| {
            trial.run(source, best, &mut rng, run)
        })?;
        outcomes.into_iter().map(|outcome| Ok(self.record(outcome?))).collect()
    }

    fn record(&mut self, mut outcome: Solution) -> f64 {
        let loss = outcome.inertia() / self.best.inertia() - 1.0;
        // Only rows that change under the fit can make a trial lose centres.
        if outcome.centers.len() != self.best.centers.len() {
            return f64::INFINITY;
        }
        if loss < 0.0 {
            std::mem::swap(&mut self.best, &mut outcome);
        }
        if self.k() <= MAX_COMPARED {
            let place = self.beaten.partition_point(|other| other.inertia() <= outcome.inertia());
            self.beaten.insert(place, outcome);
        }
        loss
    }

    /// Breathes until it no longer helps, more shallowly after each failure.
    fn split_costliest(&mut self) -> Result<()> {
        let shallower = |depth: usize| depth - depth.div_ceil(4);
        let (mut depth, mut n_trials) = ((self.k() / 10).max(4).min(self.k() / 2), 0);
        // A shallower breath among so many centres could not make a gain that counts.
        let least_depth = (MIN_GAIN * 10.0 * self.k() as f64) as usize;
        while depth > least_depth && n_trials < MAX_ROUNDS && !self.is_done() {
            let depths = std::iter::successors(Some(depth), |&depth| Some(shallower(depth)));
            let depths = depths.take(MAX_BREATH_WAVE).take_while(|&depth| depth > least_depth);
            let losses = self.attempt(depths.map(Trial::Split))?;
            n_trials += losses.len();
            if losses.iter().all(|&loss| loss >= -MIN_GAIN) {
                depth = losses.iter().fold(depth, |depth, _| shallower(depth));
            }
        }
        Ok(())
    }

    fn patience(&self) -> f64 {
        // Tiny problems have few optima, and small ones make trials cheap.
        let size = (self.source.n_rows() as f64 * self.best.centers.len() as f64).log2();
        let patience =
            (12.0 * size - 122.0).clamp(2.0 * DECISIVE, if size < 15.0 { 48.0 } else { 32.0 });
        // A trial reaches only a few of many centres.
        patience * (self.k() as f64 / MAX_RESEEDED as f64).sqrt().clamp(1.0, 2.0)
    }

    fn try_at_random(&mut self, mut patience: f64) -> Result<()> {
        let (k, mut n_trials) = (self.k(), 0);
        let kinds =
            &[Trial::Reach, Trial::Swap, Trial::Reseed][..if k <= MAX_RESEEDED { 3 } else { 2 }];
        while patience > 0.0 && n_trials < MAX_ROUNDS && !self.is_done() {
            // No trial starts that the patience might not have lasted for.
            let wave = n_trials..n_trials + (patience / DECISIVE).ceil() as usize;
            for loss in self.attempt(wave.map(|at| kinds[at % kinds.len()]))? {
                // Misplacing one centre of k costs in proportion to 1 / k.
                let is_decisive = loss.abs() < MIN_GAIN || loss > 0.5 / k as f64;
                patience -= if is_decisive { DECISIVE } else { f64::from(loss > 0.0) };
                n_trials += 1;
            }
        }
        Ok(())
    }

    /// The best, and the optima that differ from it and might beat it on more rows.
    fn finalists(self) -> Vec<Solution> {
        let (dims, limit) = (self.source.n_columns(), self.best.inertia() * (1.0 + SAMPLE_ERROR));
        let is_like = |a: &Solution, b: &Solution| {
            let clusters = a.centers.chunks_exact(dims).zip(&a.statistics.weights);
            let shift: f64 = clusters
                .map(|(center, weight)| {
                    weight * self.source.distance_to_nearest(center, &b.centers)
                })
                .sum();
            shift <= LIKENESS * a.inertia()
        };
        let mut finalists = vec![self.best];
        for other in self.beaten.into_iter().take_while(|other| other.inertia() < limit) {
            if finalists.len() < MAX_FINALISTS
                && !finalists.iter().any(|known| is_like(&other, known))
            {
                finalists.push(other);
            }
        }
        finalists
    }
}
