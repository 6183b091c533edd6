//! Looking past the optimum that a k-means start leads to, where k-means is known to mislead.
//!
//! It cuts along the column with the largest units, whether or not the groups differ there. And it
//! would rather halve a large group than give a centre to a few far rows. Each doubt costs a few
//! steps from another start, which replaces the fit only if it is likelier.

use super::density::Outputs;
use super::em::{Em, Fit};
use super::estimate::Estimate;
use super::mixture::{Covariance, Mixture};
use super::plan::Plan;
use super::ridge::LEAST_SCALE;
use super::training::Training;
use crate::{Points, Result, Rows};

/// Steps in which another start must overtake the fit.
const TRIAL_STEPS: usize = 3;
/// Columns whose variances differ by more than this factor count very unequally in k-means.
const UNEQUAL: f64 = 4.0;
/// The halves of a Gaussian are 3.5 apart, in squared joint deviations.
const HALVES: f64 = 4.5;
/// Data that follow the mixture hold a row that counts as far once in the exponential of this.
const SURPRISE: f64 = 10.0;

impl Em<'_> {
    /// Steps until convergence, and replaces the fit by any likelier one that is found.
    pub(super) fn iterate_and_search(&mut self, fit: &mut Fit, seed: u64) -> Result<()> {
        let max_iter = self.plan.max_iter;
        // Left alone, one half of a halved group widens until it covers the far rows and hides them.
        self.iterate(fit, max_iter.min(2))?;
        if !fit.converged {
            self.try_far_rows(fit, HALVES, TRIAL_STEPS.min(max_iter))?;
            self.iterate(fit, max_iter)?;
        }
        if !fit.converged {
            return Ok(());
        }
        self.try_standardized(fit, seed)?;
        self.try_far_rows(fit, f64::INFINITY, max_iter)
    }

    /// Returns whether a start from standardised rows has replaced the fit.
    pub(super) fn try_standardized(&mut self, fit: &mut Fit, seed: u64) -> Result<bool> {
        let Some(start) = self.standardized_start(fit, seed)? else { return Ok(false) };
        self.try_start(fit, start, self.plan.max_iter)
    }

    /// Gives far rows the components of pairs that are at most `separation` apart, while that pays.
    fn try_far_rows(&mut self, fit: &mut Fit, separation: f64, n_steps: usize) -> Result<()> {
        for _ in 1..self.plan.k {
            let Some(start) = self.far_row_start(fit, separation)? else { break };
            if !self.try_start(fit, start, n_steps)? {
                break;
            }
        }
        Ok(())
    }

    /// Makes up to `n_steps` from `start`, and replaces `fit` if that leads higher.
    fn try_start(&mut self, fit: &mut Fit, start: Mixture, n_steps: usize) -> Result<bool> {
        let mut trial = Fit::without_repairs(start);
        self.regularize(&mut trial)?;
        self.run.phase("EM", self.plan.max_iter);
        for until in [1, TRIAL_STEPS, n_steps] {
            self.iterate(&mut trial, until.min(n_steps))?;
            let is_behind = trial.likelihood() <= fit.likelihood() + self.plan.tol;
            if (until > 1 && is_behind) || !trial.collapsed.is_empty() {
                return Ok(false);
            }
        }
        if fit.converged && !trial.converged {
            return Ok(false);
        }
        trial.repairs = fit.repairs;
        *fit = trial;
        Ok(true)
    }

    /// A fit to the standardised sample, if it explains the sample better than `fit` does.
    fn standardized_start(&mut self, fit: &mut Fit, seed: u64) -> Result<Option<Mixture>> {
        let (&Plan { covariance, tol, .. }, (k, d)) = (self.plan, fit.mixture.shape());
        let (n, run) = (self.survey.sample.len() / d, self.run);
        let is_bayesian = self.plan.beliefs.is_some();
        let k = if is_bayesian { self.plan.k.min(n) } else { k };
        let variances = fit.estimate.iter().flat_map(Estimate::overall_variances);
        let (least, most) = (variances.filter(|&variance| variance > LEAST_SCALE))
            .fold((f64::INFINITY, 0.0), |(least, most), v| (v.min(least), v.max(most)));
        let rows_needed = 2
            * if is_bayesian { 1 } else { k }
            * if covariance == Covariance::Full { d + 1 } else { 2 };
        if covariance == Covariance::Spherical || most <= UNEQUAL * least || n < rows_needed {
            return Ok(None);
        }
        let is_blank =
            |j: usize| self.survey.sample[j..].iter().step_by(d).all(|value| value.is_nan());
        if (0..d).any(is_blank) {
            return Ok(None);
        }
        let sample = Rows::from(Points::new(&self.survey.sample[..], n, d));
        let training = Training::new(sample.borrowed(), None, self.survey.has_gaps(), true, run)?;
        let plan = Plan { k, seed, n_init: 1, searches: false, ..self.plan.clone() };
        let scales = &training.scaling.as_ref().expect("it was asked for").scales;
        let other = training.fit(&plan, &[], run)?.rescaled(scales);
        let found = other.history.last().copied().unwrap_or(f64::NEG_INFINITY);
        if is_bayesian {
            // Bounds under different priors do not compare, so the trial on all rows decides.
            return Ok(Some(other.mixture));
        }
        let density = self.density(&mut fit.mixture)?;
        let own = density.evaluate(&sample, None, Outputs::default(), true, run)? / n as f64;
        // A fit to part of the rows flatters itself there, by less than one for each parameter.
        let is_part = n < self.survey.n_rows;
        let margin = if is_part { covariance.n_parameters(k, d) as f64 / n as f64 } else { tol };
        let is_better = other.collapsed.is_empty() && found > own + margin;
        Ok((is_better && other.mixture.shape() == (k, d)).then_some(other.mixture))
    }

    /// If the least likely row is far from every component: the two components that overlap most
    /// as one, and the other on that row.
    fn far_row_start(&self, fit: &Fit, most_apart: f64) -> Result<Option<Mixture>> {
        let (Some(estimate), Some((density, row))) = (&fit.estimate, &fit.least_likely) else {
            return Ok(None);
        };
        // The tail bound of Laurent and Massart (2000) for half a chi-squared variable.
        let surprise = SURPRISE + (self.survey.n_rows as f64).ln();
        let is_far = fit.likelihood() - density > surprise + (estimate.d as f64 * surprise).sqrt();
        let pair = is_far.then(|| most_overlapping(estimate, &self.ridge.amounts)).flatten();
        let Some((_, (kept, freed))) = pair.filter(|pair| pair.0 <= most_apart) else {
            return Ok(None);
        };
        let (mut estimate, within) = (estimate.clone(), estimate.within(self.run)?);
        estimate.merge(kept, freed);
        estimate.place(freed, self.support(&estimate).least_group, row, &within);
        estimate.mixture(self.plan.covariance, &fit.mixture.covariances, self.run).map(Some)
    }
}

/// The first of the pairs whose means are the fewest joint deviations apart, and the square of that.
fn most_overlapping(estimate: &Estimate, ridge: &[f64]) -> Option<(f64, (usize, usize))> {
    let separation = |(a, b): (usize, usize)| {
        let variances = estimate.variances(a).zip(estimate.variances(b)).zip(ridge);
        let terms = estimate.gap(a, b).zip(variances);
        (terms.map(|(gap, ((a, b), ridge))| gap * gap / (a + b + ridge)).sum::<f64>(), (a, b))
    };
    let pairs = (0..estimate.k()).flat_map(|b| (0..b).map(move |a| (a, b)));
    pairs.map(separation).min_by(|a, b| a.0.total_cmp(&b.0))
}
