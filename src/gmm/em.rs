//! Expectation-maximisation (Dempster, Laird and Rubin, 1977) for all four forms of covariance.
//!
//! A step is one pass, in which the source shares each row out under the current mixture and sums
//! its moments about the current means. It takes O(n k d²) time for full covariances and O(n k d)
//! for the others, and keeps nothing for a row. Among restarts, the first best wins.

use super::Ridge;
use super::density::Density;
use super::estimate::Estimate;
use super::mixture::{Covariance, Mixture, copy};
use super::plan::{Plan, Start};
use super::prior::GmmPosterior;
use super::repair::Support;
use super::ridge::{Regularization, SAMPLE_ROWS};
use super::source::{MixtureSource, MomentRequest, Responsibilities, Survey};
use super::variational::Prior;
use crate::error::invalid;
use crate::kernel::sums::add;
use crate::run::Run;
use crate::{Error, Init, Result, memory};

/// A column is determined by the others when less than this fraction of its variance is its own.
pub(super) const SINGULAR: f64 = 1e-12;
/// Steps of one run that may repair components. More would only delay giving up on an outlier.
pub(super) const MAX_REPAIRS: usize = 3;

/// Where a run of EM ended.
#[derive(Debug, Clone)]
pub(crate) struct Outcome {
    pub(crate) mixture: Mixture,
    /// The mean log-likelihood at the start of each step, or with a prior the mean lower bound.
    pub(crate) history: Vec<f64>,
    pub(crate) converged: bool,
    pub(crate) collapsed: Vec<usize>,
    pub(crate) total_weight: f64,
    /// Of the rows with weight.
    pub(crate) mean_weight: f64,
    /// As in [`Survey`].
    shares: Vec<f64>,
    pub(crate) posterior: Option<GmmPosterior>,
}

impl Outcome {
    /// The same for columns multiplied by `scales`.
    pub(super) fn rescaled(mut self, scales: &[f64]) -> Self {
        let shares = self.shares.iter().chain(std::iter::repeat(&1.0));
        let stretch: f64 = scales.iter().zip(shares).map(|(scale, share)| share * scale.ln()).sum();
        self.history.iter_mut().for_each(|likelihood| *likelihood -= stretch);
        if let Some(posterior) = &mut self.posterior {
            posterior.rescale(self.mixture.covariance, scales);
        }
        Self { mixture: self.mixture.rescaled(scales), ..self }
    }
}

/// The best of the plan's runs. A run with no collapsed component beats any run with one.
pub(crate) fn fit_mixture(
    source: &mut dyn MixtureSource,
    plan: &Plan,
    run: &Run,
) -> Result<Outcome> {
    let (k, d) = (plan.k as f64, source.n_columns() as f64);
    let size = if plan.covariance.has_matrices() { d * d } else { d };
    memory::require(64.0 * k * size, "a mixture of this size")?;
    let survey = source.survey(if plan.reg.repairs() { SAMPLE_ROWS } else { 0 })?;
    let mut em = Em {
        source,
        plan,
        run,
        survey,
        ridge: Regularization::default(),
        prior: None,
        overall: None,
    };
    let is_random = plan.start == Start::KMeans && plan.given.iter().any(Option::is_none);
    if plan.n_init == 1 || !is_random {
        return em.run_once(plan.seed);
    }
    let mut best: Option<((bool, f64), Outcome)> = None;
    for restart in 0..plan.n_init as u64 {
        // An odd stride keeps one seed's restarts apart from those of its neighbours.
        let mut outcome =
            em.run_once(plan.seed.wrapping_add(restart.wrapping_mul(0x9e37_79b9_7f4a_7c15)))?;
        let merit = (outcome.collapsed.is_empty(), em.merit(&mut outcome)?);
        if best.as_ref().is_none_or(|(highest, _)| merit > *highest) {
            best = Some((merit, outcome));
        }
    }
    Ok(best.expect("there was a restart").1)
}

pub(super) struct Em<'a> {
    pub(super) source: &'a mut dyn MixtureSource,
    pub(super) plan: &'a Plan,
    pub(super) run: &'a Run,
    pub(super) survey: Survey,
    /// Empty until the first M-step.
    pub(super) ridge: Regularization,
    /// That of a Bayesian mixture, from the first M-step on.
    pub(super) prior: Option<Prior>,
    /// The covariance of all rows, once a tied fit has needed it.
    pub(super) overall: Option<Vec<f64>>,
}

/// The state of one run.
#[derive(Default)]
pub(super) struct Fit {
    pub(super) mixture: Mixture,
    pub(super) history: Vec<f64>,
    pub(super) converged: bool,
    pub(super) repairs: usize,
    /// Whether a tied covariance has proved to need each component's products.
    pub(super) needs_products: bool,
    /// The last M-step's estimate and collapsed components.
    pub(super) estimate: Option<Estimate>,
    pub(super) collapsed: Vec<usize>,
    /// The last E-step's lowest log density, and its row.
    pub(super) least_likely: Option<(f64, Vec<f64>)>,
    /// The likelihood that the next step's is compared with. A repair leaves none.
    previous: Option<f64>,
    /// With gaps, what was last added to each component's variance in each column.
    pub(super) added: Vec<f64>,
}

impl Fit {
    pub(super) fn without_repairs(mixture: Mixture) -> Self {
        Self { mixture, repairs: MAX_REPAIRS, ..Self::default() }
    }

    /// The mean log-likelihood at the start of the last step.
    pub(super) fn likelihood(&self) -> f64 {
        self.history.last().copied().unwrap_or(f64::NEG_INFINITY)
    }
}

impl Em<'_> {
    fn run_once(&mut self, seed: u64) -> Result<Outcome> {
        let (&Plan { covariance, max_iter, searches, .. }, run) = (self.plan, self.run);
        let mut fit = self.start(seed)?;
        run.phase("EM", max_iter);
        if searches && self.prior.is_none() {
            self.iterate_and_search(&mut fit, seed)?;
        } else {
            self.iterate(&mut fit, max_iter)?;
        }
        if self.prior.as_ref().is_some_and(|prior| !prior.like_sklearn) {
            self.prune(&mut fit)?;
            if searches && fit.converged && self.try_standardized(&mut fit, seed)? {
                self.prune(&mut fit)?;
            }
        }
        let Fit { mut mixture, history, converged, collapsed, estimate, .. } = fit;
        if let Some(mut estimate) = estimate
            && self.repairs()
            && covariance != Covariance::Tied
            && self.support(&estimate).widen(&mut estimate, &collapsed, &self.ridge.scales, run)?
        {
            mixture = estimate.mixture(covariance, &[], run)?;
            self.ridge.apply(&mut mixture, run)?;
        }
        self.density(&mut mixture)?;
        Ok(Outcome {
            posterior: self.prior.as_ref().map(|prior| prior.conclude(&mut mixture)),
            mixture,
            history,
            converged,
            collapsed,
            total_weight: self.survey.total_weight,
            mean_weight: self.survey.mean_weight(),
            shares: self.survey.shares.clone(),
        })
    }

    /// What restarts are compared by.
    fn merit(&mut self, outcome: &mut Outcome) -> Result<f64> {
        if let (Some(_), Some(&bound)) = (&self.prior, outcome.history.last()) {
            return Ok(bound);
        }
        let density = self.density(&mut outcome.mixture)?;
        let request = MomentRequest {
            responsibilities: Responsibilities::Posterior(&density),
            anchors: &outcome.mixture.means,
            full: false,
        };
        Ok(self.source.moments(&request)?.log_likelihood)
    }

    /// A prior leaves no component to collapse.
    fn repairs(&self) -> bool {
        self.plan.reg.repairs() && self.plan.beliefs.is_none()
    }

    /// Steps until the fit converges or has made `n_steps` in all.
    pub(super) fn iterate(&mut self, fit: &mut Fit, n_steps: usize) -> Result<()> {
        while !fit.converged && fit.history.len() < n_steps {
            let (density, cost) = self.expectation(&mut fit.mixture)?;
            let (means, repairs) = (std::mem::take(&mut fit.mixture).means, fit.repairs);
            self.step(Responsibilities::Posterior(&density), means, fit)?;
            *fit.history.last_mut().expect("the step added to it") -= cost;
            let now = (fit.repairs == repairs).then(|| fit.likelihood());
            let both = now.zip(std::mem::replace(&mut fit.previous, now));
            fit.converged = both.is_some_and(|(now, before)| (now - before).abs() < self.plan.tol);
            self.run.advance(1);
        }
        Ok(())
    }

    /// What the E-step shares the rows out by, and what a prior takes off their mean log-likelihood.
    fn expectation(&self, mixture: &mut Mixture) -> Result<(Density, f64)> {
        let Some(prior) = &self.prior else { return Ok((self.density(mixture)?, 0.0)) };
        let ones = vec![1.0; mixture.weights.len()];
        let shares = std::mem::replace(&mut mixture.weights, ones);
        let mut density = self.density(mixture)?;
        mixture.weights = shares;
        add(&mut density.heights, &prior.log_factors(mixture));
        Ok((density, prior.divergence(mixture, self.run)? / prior.count))
    }

    fn start(&mut self, seed: u64) -> Result<Fit> {
        let (Plan { k, covariance, start, given, reg, beliefs, .. }, d) =
            (self.plan, self.source.n_columns());
        let mut fit = Fit::default();
        fit.mixture.covariance = *covariance;
        match start {
            _ if let [Some(_), Some(means), Some(_)] = given => {
                if beliefs.is_some() {
                    // The prior's defaults come from an M-step.
                    self.step(Responsibilities::Nearest(means), means.clone(), &mut fit)?;
                }
            }
            Start::Labels => self.step(Responsibilities::Labels, vec![0.0; k * d], &mut fit)?,
            Start::Means(_) | Start::KMeans => {
                let mut centers = match start {
                    Start::Means(means) => means.clone(),
                    _ => self.source.start(*k, Init::KMeansPlusPlus, seed)?,
                };
                // Where rows are too few to differ, a fixed ridge still gives the spare components a shape.
                let keeps_all = matches!(reg, Ridge::Absolute(ridge) if *ridge > 0.0);
                if keeps_all || given.iter().any(Option::is_some) {
                    centers = centers.iter().cycle().take(k * d).copied().collect();
                }
                self.step(Responsibilities::Nearest(&centers), centers.clone(), &mut fit)?;
            }
        }
        let Mixture { weights, means, covariances, .. } = &mut fit.mixture;
        for (part, given) in [weights, means, covariances].into_iter().zip(given) {
            if let Some(given) = given {
                *part = copy(given, self.run)?;
                (fit.estimate, fit.added) = (None, Vec::new());
            }
        }
        Ok(fit)
    }

    pub(super) fn support(&self, estimate: &Estimate) -> Support {
        let Plan { covariance, reg, .. } = *self.plan;
        Support::new(&self.survey, covariance, (estimate.k(), estimate.d), reg.repairs())
    }

    /// Factorises the covariances. Where the ridge is lost in the rounding of a very long component,
    /// that component's variances are raised just enough.
    pub(super) fn density(&self, mixture: &mut Mixture) -> Result<Density> {
        let ((_, d), form, reg) = (mixture.shape(), mixture.covariance, self.plan.reg);
        // A fixed ridge stands as given for as long as the matrix can be factorised at all.
        let (tolerance, mut raise, growth) = match reg {
            Ridge::Absolute(ridge) if ridge > 0.0 => (0.0, 4.0 * f64::EPSILON, 10.0),
            _ => (SINGULAR, 100.0 * SINGULAR, 100.0),
        };
        loop {
            match Density::new(mixture, tolerance, self.survey.has_gaps(), self.run)? {
                Ok(density) => return Ok(density),
                Err(singular) if reg.is_zero() || !form.has_matrices() || raise > 1e-3 => {
                    return Err(singular_error(form, singular[0]));
                }
                Err(singular) => {
                    for c in singular {
                        let matrix = &mut mixture.covariances[c * d * d..][..d * d];
                        matrix.iter_mut().step_by(d + 1).for_each(|value| *value *= 1.0 + raise);
                    }
                }
            }
            raise *= growth;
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
