//! FasterPAM's eager swaps on a [`Table`], a strip of candidates at a time.
//!
//! This is many times cheaper than the exact search, so it can afford several starts. It works in
//! float32 on bounds, and only proposes medoids: the exact search has the last word.

use super::problem::Problem;
use super::table::{Nearest, Table};
use crate::Result;
use crate::kernel::{Aligned, BLOCK};
use crate::rng::Rng;
use crate::run::blocks;

/// A swap must save this share of its gain, so that rounding seldom passes for progress.
const LEAST_SAVING: f32 = 1e-5;
/// Three passes are usual. The limit is for rounding that makes swaps go round in a circle.
const MOST_PASSES: usize = 30;

/// Random starts, fewer if there are so many medoids that swaps take most of the time.
pub(super) fn random_starts(problem: &Problem, k: usize, rng: &mut Rng) -> Vec<Vec<u32>> {
    /// The swaps that one medoid needs cost about as much as passes over this many candidates.
    const SWAPPING: usize = 40;
    /// Few rows can afford more effort than their passes take.
    const LEAST_WORK: usize = 300_000;
    let (len, mut rows) = (problem.len(), problem.eligible());
    let n_starts = (8 * len * len).max(LEAST_WORK) / (len * (len + SWAPPING * k));
    let draw = |_| {
        for at in 0..k {
            let other = at + rng.below(rows.len() - at);
            rows.swap(at, other);
        }
        rows[..k].to_vec()
    };
    (0..if k == 1 { 1 } else { n_starts.clamp(2, 6) / 2 * 2 }).map(draw).collect()
}

/// The cheapest of the local optima that some starts lead to, ties to the first.
pub(super) fn best_from(
    problem: &Problem,
    table: &Table,
    starts: &[Vec<u32>],
    rng: &mut Rng,
) -> Result<Vec<u32>> {
    // In their own order, sorted rows would lead the medoids along in many small steps.
    let mut order: Vec<usize> = (0..table.n_strips()).collect();
    (1..order.len()).for_each(|at| order.swap(at, rng.below(at + 1)));
    let run = problem.run;
    run.phase("swapping", 0);
    // A thread's descents take each strip in turn while it is cached. None affects another.
    let size = starts.len().div_ceil(run.n_threads());
    let outcomes = run.map(blocks(starts.len(), size), |group| {
        // Descents that began at the same strip would often end in the same optimum.
        let first_step = |at: usize| at * order.len() / starts.len();
        let begin = |at: usize| Descent::new(table, &starts[at], first_step(at));
        let mut descents: Vec<_> = group.map(begin).collect();
        let mut losses = Aligned::new(BLOCK * starts.iter().map(Vec::len).max().unwrap_or(0));
        for (step, &strip) in order.iter().cycle().take(MOST_PASSES * order.len()).enumerate() {
            let mut open = descents.iter_mut().filter(|own| own.n_idle < order.len()).peekable();
            if open.peek().is_none() || run.check().is_err() {
                break;
            }
            for descent in open.filter(|own| own.first_step <= step) {
                descent.visit(strip, &problem.is_eligible, &mut losses);
            }
        }
        let outcome = |descent: Descent| (table.cost(&descent.nearest), descent.medoids);
        descents.into_iter().map(outcome).collect::<Vec<_>>()
    })?;
    let best = outcomes.into_iter().flatten().min_by(|a, b| a.0.total_cmp(&b.0));
    Ok(best.expect("there is a start").1)
}

struct Descent<'t> {
    table: &'t Table,
    medoids: Vec<u32>,
    nearest: Nearest,
    /// The strips that it lets pass before it begins.
    first_step: usize,
    /// The strips visited since the last swap.
    n_idle: usize,
}

impl<'t> Descent<'t> {
    fn new(table: &'t Table, start: &[u32], first_step: usize) -> Self {
        Self {
            table,
            medoids: start.to_vec(),
            nearest: table.nearest(start),
            first_step,
            n_idle: 0,
        }
    }

    /// Makes a strip's improving swaps, the best first, as long as they still improve.
    fn visit(&mut self, strip: usize, is_eligible: &[bool], losses: &mut [f32]) {
        let prices =
            self.table.prices(strip, &self.nearest, &mut losses[..BLOCK * self.medoids.len()]);
        let change = |lane: usize| prices.losses[lane] - prices.gains[lane];
        let lanes = (0..BLOCK).zip(&is_eligible[strip * BLOCK..]);
        let improving = lanes.filter(|&(lane, &is_eligible)| is_eligible && change(lane) < 0.0);
        let mut lanes: Vec<usize> = improving.map(|pair| pair.0).collect();
        lanes.sort_by(|&a, &b| change(a).total_cmp(&change(b)));
        self.n_idle += 1;
        for lane in lanes {
            let (candidate, cluster) = ((strip * BLOCK + lane) as u32, prices.clusters[lane]);
            let (gain, loss) = self.table.price(candidate, cluster, &self.nearest);
            if loss < gain * (1.0 - LEAST_SAVING) {
                let gone = std::mem::replace(&mut self.medoids[cluster as usize], candidate);
                self.table.update(&mut self.nearest, &self.medoids, cluster, gone);
                self.n_idle = 0;
            }
        }
    }
}
