//! Expectation-maximisation (Dempster, Laird and Rubin, 1977) for all four forms of covariance.
//!
//! A step is one pass, in which the source shares each row out under the current mixture and sums
//! its moments about the current means. It takes O(n k d²) time for full covariances and O(n k d)
//! for the others, and keeps nothing for a row. Among restarts, the first best wins.

use super::Ridge;
use super::density::Density;
use super::estimate::Estimate;
use super::mixture::{Covariance, Mixture};
use super::repair::Support;
use super::ridge::{SAMPLE_ROWS, column_scales};
use super::source::{MixtureSource, MomentRequest, Responsibilities, Survey};
use crate::error::{ensure, invalid};

use crate::run::Run;
use crate::{Error, Init, Result, memory};

/// A column is determined by the others when less than this fraction of its variance is its own.
const SINGULAR: f64 = 1e-12;
/// Steps of one run that may repair components. More would only delay giving up on an outlier.
const MAX_REPAIRS: usize = 3;
/// Passes in which anchors may close in on the means. Each gains about 15 digits.
const MAX_PASSES: usize = 16;
/// A tied covariance is the overall one less that of the means, while that loses at most 3 digits.
const MOST_OVERALL_TO_WITHIN: f64 = 1e3;

/// Where the first M-step gets its responsibilities.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Start {
    KMeans,
    /// The labels that the source holds.
    Labels,
    /// The cells of these points.
    Means(Vec<f64>),
}

/// A fit's checked settings, in the units of the source's rows.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Plan {
    pub(crate) k: usize,
    pub(crate) covariance: Covariance,
    pub(crate) start: Start,
    /// The weights, means and covariances that replace those of the first M-step.
    pub(crate) given: [Option<Vec<f64>>; 3],
    pub(crate) n_init: usize,
    pub(crate) reg: Ridge,
    pub(crate) max_iter: usize,
    pub(crate) tol: f64,
    pub(crate) seed: u64,
}

/// Where a run of EM ended.
#[derive(Debug, Clone)]
pub(crate) struct Outcome {
    pub(crate) mixture: Mixture,
    /// The mean log-likelihood at the start of each step.
    pub(crate) history: Vec<f64>,
    pub(crate) converged: bool,
    pub(crate) collapsed: Vec<usize>,
    pub(crate) total_weight: f64,
}

/// The best of the plan's runs. A run with no collapsed component beats any run with one.
pub(crate) fn fit_mixture(
    source: &mut dyn MixtureSource,
    plan: &Plan,
    run: &Run,
) -> Result<Outcome> {
    let (k, d) = (plan.k as f64, source.n_columns() as f64);
    let size = if plan.covariance.has_matrices() { d * d } else { d };
    memory::require(64.0 * k * size + 4096.0 * (k + d), "a mixture of this size")?;
    let survey = source.survey(if plan.reg.repairs() { SAMPLE_ROWS } else { 0 })?;
    let mut em =
        Em { source, plan, run, survey, scales: Vec::new(), ridge: Vec::new(), overall: None };
    let is_random = plan.start == Start::KMeans && plan.given.iter().any(Option::is_none);
    if plan.n_init == 1 || !is_random {
        return em.run_once(plan.seed);
    }
    let mut best: Option<((bool, f64), Outcome)> = None;
    for restart in 0..plan.n_init as u64 {
        // An odd stride keeps one seed's restarts apart from those of its neighbours.
        let mut outcome =
            em.run_once(plan.seed.wrapping_add(restart.wrapping_mul(0x9e37_79b9_7f4a_7c15)))?;
        let density = em.density(&mut outcome.mixture)?;
        let request = MomentRequest {
            responsibilities: Responsibilities::Posterior(&density),
            anchors: &outcome.mixture.means,
            full: false,
        };
        let merit = (outcome.collapsed.is_empty(), em.source.moments(&request)?.log_likelihood);
        if best.as_ref().is_none_or(|(highest, _)| merit > *highest) {
            best = Some((merit, outcome));
        }
    }
    Ok(best.expect("there was a restart").1)
}

struct Em<'a> {
    source: &'a mut dyn MixtureSource,
    plan: &'a Plan,
    run: &'a Run,
    survey: Survey,
    /// For each column, a typical variance and what is added to its variances. Both are empty until
    /// the first M-step.
    scales: Vec<f64>,
    ridge: Vec<f64>,
    /// The covariance of all rows, once a tied fit has needed it.
    overall: Option<Vec<f64>>,
}

/// The state of one run.
#[derive(Default)]
struct RunState {
    history: Vec<f64>,
    repairs: usize,
    /// Whether a tied covariance has proved to need each component's products.
    needs_products: bool,
    /// The last M-step's estimate and collapsed components, and whether it was repaired instead.
    estimate: Option<Estimate>,
    collapsed: Vec<usize>,
    was_repaired: bool,
}

impl Em<'_> {
    fn run_once(&mut self, seed: u64) -> Result<Outcome> {
        let Plan { covariance, max_iter, tol, reg, .. } = *self.plan;
        let mut state = RunState::default();
        let mut mixture = self.start(seed, &mut state)?;
        self.run.phase("EM", max_iter);
        let (mut previous, mut converged) = (f64::NEG_INFINITY, false);
        while !converged && state.history.len() < max_iter {
            let density = self.density(&mut mixture)?;
            mixture =
                self.step(Responsibilities::Posterior(&density), mixture.means, &mut state)?;
            let likelihood = state.history[state.history.len() - 1];
            converged = (likelihood - previous).abs() < tol && !state.was_repaired;
            previous = if state.was_repaired { f64::NEG_INFINITY } else { likelihood };
            self.run.advance(1);
        }
        if let Some(estimate) = &mut state.estimate
            && reg.repairs()
            && covariance != Covariance::Tied
            && self.support(estimate).widen(estimate, &state.collapsed)
        {
            mixture = estimate.mixture(covariance, &[], &self.ridge);
        }
        self.density(&mut mixture)?;
        let RunState { history, collapsed, .. } = state;
        Ok(Outcome {
            mixture,
            history,
            converged,
            collapsed,
            total_weight: self.survey.total_weight,
        })
    }

    fn start(&mut self, seed: u64, state: &mut RunState) -> Result<Mixture> {
        let (Plan { k, covariance, start, given, .. }, d) = (self.plan, self.source.n_columns());
        if let [Some(weights), Some(means), Some(covariances)] = given.clone() {
            return Ok(Mixture { covariance: *covariance, weights, means, covariances });
        }
        let centers = match start {
            Start::KMeans => Some(self.source.start(*k, Init::KMeansPlusPlus, seed)?),
            Start::Means(means) => Some(means.clone()),
            Start::Labels => None,
        };
        let mut mixture = match centers {
            Some(mut centers) => {
                if given.iter().any(Option::is_some) {
                    centers = centers.iter().cycle().take(k * d).copied().collect();
                }
                self.step(Responsibilities::Nearest(&centers), centers.clone(), state)?
            }
            None => self.step(Responsibilities::Labels, vec![0.0; k * d], state)?,
        };
        let parts = [&mut mixture.weights, &mut mixture.means, &mut mixture.covariances];
        for (part, given) in parts.into_iter().zip(given) {
            if let Some(given) = given {
                part.clone_from(given);
                state.estimate = None;
            }
        }
        Ok(mixture)
    }

    /// An E-step and an M-step.
    fn step(
        &mut self,
        responsibilities: Responsibilities,
        anchors: Vec<f64>,
        state: &mut RunState,
    ) -> Result<Mixture> {
        let Plan { covariance, reg, max_iter, .. } = *self.plan;
        let is_tied = covariance == Covariance::Tied;
        // With few columns, products cost hardly more than squares.
        let subtracts = is_tied && self.source.n_columns() > 3 && !state.needs_products;
        let (mut estimate, likelihood) =
            self.estimate(responsibilities, anchors, covariance.has_matrices() && !subtracts)?;
        let mut tied = if subtracts { self.tied_by_subtraction(&estimate)? } else { None };
        if subtracts && tied.is_none() {
            state.needs_products = true;
            estimate = self.estimate(responsibilities, estimate.means(), true)?.0;
        }
        if is_tied && tied.is_none() {
            tied = Some(estimate.within());
        }
        if matches!(responsibilities, Responsibilities::Posterior(_)) {
            state.history.push(likelihood / self.survey.total_weight);
        }
        if self.ridge.is_empty() {
            self.choose_ridge(&estimate);
        }
        if let Some(c) = estimate.masses.iter().position(|&mass| mass == 0.0) {
            ensure!(
                !reg.is_zero(),
                "component {c} has no rows, so with reg=0 it cannot be estimated: raise reg or lower k"
            );
        }
        let support = self.support(&estimate);
        state.collapsed = support.collapsed(&estimate, &self.scales);
        state.was_repaired = reg.repairs()
            && !state.collapsed.is_empty()
            && state.repairs < MAX_REPAIRS
            && state.history.len() < max_iter
            && support.repair(&mut estimate, &state.collapsed, &self.scales, state.repairs);
        state.repairs += usize::from(state.was_repaired);
        let mixture = estimate.mixture(covariance, &tied.unwrap_or_default(), &self.ridge);
        state.estimate = Some(estimate);
        Ok(mixture)
    }

    /// The estimate and the log-likelihood, in one pass unless the anchors prove too far off.
    fn estimate(
        &mut self,
        responsibilities: Responsibilities,
        mut anchors: Vec<f64>,
        full: bool,
    ) -> Result<(Estimate, f64)> {
        let mut passes = 0;
        loop {
            let moments = self.source.moments(&MomentRequest {
                responsibilities,
                anchors: &anchors,
                full,
            })?;
            let estimate = Estimate::new(&moments, anchors, full);
            passes += 1;
            if passes == MAX_PASSES || !estimate.has_cancelled(&self.ridge) {
                return Ok((estimate, moments.log_likelihood));
            }
            anchors = estimate.means();
        }
    }

    /// The tied covariance without any component's products, unless too many digits cancel.
    fn tied_by_subtraction(&mut self, estimate: &Estimate) -> Result<Option<Vec<f64>>> {
        let (d, within, overall) = (estimate.d, estimate.within(), estimate.overall());
        if overall
            .iter()
            .zip(within)
            .any(|(overall, within)| *overall > MOST_OVERALL_TO_WITHIN * within)
        {
            return Ok(None);
        }
        if self.overall.is_none() {
            let center = &estimate.means()[..d];
            self.overall = Some(
                self.estimate(Responsibilities::Nearest(center), center.to_vec(), true)?.0.spreads,
            );
        }
        let subtract =
            |all: &Vec<f64>| all.iter().zip(estimate.between(true)).map(|(a, b)| a - b).collect();
        Ok(self.overall.as_ref().map(subtract))
    }

    fn choose_ridge(&mut self, first: &Estimate) {
        self.ridge = match self.plan.reg {
            Ridge::Relative(reg) if reg > 0.0 => {
                let floors;
                (self.scales, floors) = column_scales(&self.survey.sample, first);
                self.scales
                    .iter()
                    .zip(floors)
                    .map(|(scale, floor)| (reg * scale).max(floor).max(1e-290))
                    .collect()
            }
            Ridge::Relative(ridge) | Ridge::Absolute(ridge) => vec![ridge; first.d],
        };
    }

    fn support(&self, estimate: &Estimate) -> Support {
        Support::new(
            &self.survey,
            self.plan.covariance,
            (estimate.k(), estimate.d),
            self.plan.reg.repairs(),
        )
    }

    /// Factorises the covariances. Where the ridge is lost in the rounding of a very long component,
    /// that component's variances are raised just enough.
    fn density(&self, mixture: &mut Mixture) -> Result<Density> {
        let ((_, d), form) = (mixture.shape(), mixture.covariance);
        let mut raise = 100.0 * SINGULAR;
        loop {
            match Density::new(mixture, SINGULAR, self.run)? {
                Ok(density) => return Ok(density),
                Err(singular)
                    if self.plan.reg.is_zero() || !form.has_matrices() || raise > 1e-3 =>
                {
                    return Err(singular_error(form, singular[0]));
                }
                Err(singular) => {
                    for c in singular {
                        let matrix = &mut mixture.covariances[c * d * d..][..d * d];
                        matrix.iter_mut().step_by(d + 1).for_each(|value| *value *= 1.0 + raise);
                    }
                }
            }
            raise *= 100.0;
        }
    }
}

fn singular_error(form: Covariance, c: usize) -> Error {
    let (owner, whose) = match form {
        Covariance::Tied => ("every component".into(), "their"),
        _ => (format!("component {c}"), "its"),
    };
    invalid!(
        "the covariance of {owner} is singular: {whose} rows are too few, or a column is constant or \
         collinear in them. Raise reg or lower k"
    )
}
