//! One step of EM: a pass for the moments, and from them the next mixture.

use super::Ridge;
use super::em::{Em, Fit, MAX_REPAIRS, SINGULAR};
use super::estimate::Estimate;
use super::mixture::{Covariance, copy};
use super::plan::Plan;
use super::ridge::Regularization;
use super::source::{MomentRequest, Moments, Responsibilities};
use super::variational::Prior;
use crate::Result;
use crate::error::ensure;
use crate::soft::check_unchanged;

/// Passes in which anchors may close in on the means. Each gains about 15 digits.
const MAX_PASSES: usize = 16;
/// A tied covariance is the overall one less that of the means, while that loses at most 3 digits.
const MOST_OVERALL_TO_WITHIN: f64 = 1e3;

impl Em<'_> {
    /// An E-step and an M-step.
    pub(super) fn step(
        &mut self,
        responsibilities: Responsibilities,
        anchors: Vec<f64>,
        fit: &mut Fit,
    ) -> Result<()> {
        let (covariance, run) = (self.plan.covariance, self.run);
        let is_tied = covariance == Covariance::Tied;
        fit.estimate = None;
        // With few columns, products cost hardly more than squares.
        let subtracts = is_tied
            && self.source.n_columns() > 3
            && !fit.needs_products
            && !self.survey.has_gaps();
        let pools =
            matches!(responsibilities, Responsibilities::Posterior(own) if own.pools_products());
        let full = covariance.has_matrices() && !subtracts && !pools;
        let (mut estimate, Moments { log_likelihood, least_likely, unobserved, pooled, .. }) =
            self.estimate(responsibilities, anchors, full)?;
        estimate.deduct(&unobserved, &fit.added);
        let mut tied = if subtracts { self.tied_by_subtraction(&estimate)? } else { None };
        if subtracts && tied.is_none() {
            fit.needs_products = true;
            estimate = self.estimate(responsibilities, estimate.means(), true)?.0;
        }
        if pools {
            tied = Some(estimate.within_from_pooled(pooled));
        } else if is_tied && tied.is_none() {
            tied = Some(estimate.within(run)?);
        }
        if matches!(responsibilities, Responsibilities::Posterior(_)) {
            fit.history.push(log_likelihood / self.survey.total_weight);
            fit.least_likely = least_likely;
        }
        if self.ridge.amounts.is_empty() {
            self.ridge = Regularization::new(self.plan, &self.survey, &estimate, run)?;
        }
        if let Some(beliefs) = &self.plan.beliefs {
            if self.prior.is_none() {
                let within = tied.clone().map_or_else(|| estimate.within(run), Ok)?;
                let (first, scales) = ((&estimate, within), (&self.survey, &self.ridge));
                let mut prior = Prior::new((beliefs, covariance), first, scales, run)?;
                let height = self.density(&mut prior.component)?.heights[0];
                prior.set_scale(height);
                self.prior = Some(prior);
            }
        } else {
            self.mend(&mut estimate, fit)?;
        }
        fit.mixture = estimate.mixture(covariance, &tied.unwrap_or_default(), run)?;
        fit.estimate = Some(estimate);
        self.regularize(fit)?;
        if let Some(prior) = &self.prior {
            // The blend shrinks what the ridge has added, and gaps can inherit no more than is left.
            let rates = prior.update(&mut fit.mixture);
            for (added, rate) in
                fit.added.chunks_mut(self.source.n_columns()).zip(rates.iter().cycle())
            {
                added.iter_mut().for_each(|added| *added *= rate);
            }
        }
        Ok(())
    }

    /// Notes the collapsed components, and repairs them if it may.
    fn mend(&self, estimate: &mut Estimate, fit: &mut Fit) -> Result<()> {
        let (&Plan { reg, max_iter, .. }, run) = (self.plan, self.run);
        if let Some(c) = estimate.masses.iter().position(|&mass| mass == 0.0) {
            ensure!(
                !reg.is_zero(),
                "component {c} has no rows, so with reg=0 it cannot be estimated: raise reg or lower k"
            );
        }
        let (support, scales) = (self.support(estimate), &self.ridge.scales);
        fit.collapsed = support.sift(estimate, scales, run)?;
        let was_repaired = reg.repairs()
            && !fit.collapsed.is_empty()
            && fit.repairs < MAX_REPAIRS
            && fit.history.len() < max_iter
            && support.repair(estimate, &fit.collapsed, scales, fit.repairs);
        fit.repairs += usize::from(was_repaired);
        Ok(())
    }

    /// Adds the ridge and the variance of rounding to a fit's maximum likelihood mixture.
    pub(super) fn regularize(&self, fit: &mut Fit) -> Result<()> {
        let before = self.survey.has_gaps().then(|| fit.mixture.variances());
        self.ridge.apply(&mut fit.mixture, self.run)?;
        if let Some(before) = before {
            fit.added = fit.mixture.variances().iter().zip(before).map(|(a, b)| a - b).collect();
        }
        Ok(())
    }

    /// The estimate and its moments, in one pass unless the anchors prove too far off.
    fn estimate(
        &mut self,
        responsibilities: Responsibilities,
        mut anchors: Vec<f64>,
        full: bool,
    ) -> Result<(Estimate, Moments)> {
        let mut passes = 0;
        let squares =
            |prior: &Prior| prior.component.variances().iter().map(|v| v * prior.unit).collect();
        let prior: Vec<f64> = self.prior.as_ref().map(squares).unwrap_or_default();
        loop {
            let moments = self.source.moments(&MomentRequest {
                responsibilities,
                anchors: &anchors,
                full,
            })?;
            check_unchanged(moments.masses.iter().chain(&moments.sums))?;
            let estimate = Estimate::new(&moments, anchors, full, self.run)?;
            passes += 1;
            if passes == MAX_PASSES || !estimate.has_cancelled(&self.ridge.amounts, &prior) {
                return Ok((estimate, moments));
            }
            anchors = estimate.means();
        }
    }

    /// The tied covariance without any component's products, unless too many digits cancel.
    fn tied_by_subtraction(&mut self, estimate: &Estimate) -> Result<Option<Vec<f64>>> {
        // The error of the subtraction must also stay far below a fixed ridge.
        let most = match self.plan.reg {
            Ridge::Absolute(ridge) if ridge > 0.0 => ridge / SINGULAR,
            _ => f64::INFINITY,
        };
        let mut variances =
            estimate.overall_variances().into_iter().zip(estimate.within_variances());
        if variances.any(|(overall, within)| overall > most.min(MOST_OVERALL_TO_WITHIN * within)) {
            return Ok(None);
        }
        if self.overall.is_none() {
            let center = &estimate.means()[..estimate.d];
            let (all, _) =
                self.estimate(Responsibilities::Nearest(center), center.to_vec(), true)?;
            self.overall = Some(all.spreads);
        }
        let mut tied = copy(self.overall.as_deref().unwrap_or_default(), self.run)?;
        estimate.add_between(&mut tied, -1.0, self.run)?;
        Ok(Some(tied))
    }
}
