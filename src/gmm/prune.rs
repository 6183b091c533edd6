//! Dropping the components that a Bayesian mixture does not need.
//!
//! Two components that share a group of many rows give it up to one of them only after thousands of
//! steps. So each is tried as one with its nearest neighbour, and the merger stands if it raises the
//! lower bound (Hughes and Sudderth, 2013). Pairs that overlap most go first, the lowest if they tie.

use std::collections::HashSet;

use super::em::{Em, Fit};
use super::estimate::add_outer;
use super::mixture::{Covariance, Mixture};
use super::variational::normalized;
use crate::kernel::strip::STRIP;
use crate::run::blocks;
use crate::soft::Strip;
use crate::{Points, Result};

/// A merger is given up once this many more steps like its last would not make up what it lost.
const PATIENCE: f64 = 20.0;

impl Em<'_> {
    /// Drops unused components, and merges those of a converged fit while that raises the bound.
    pub(super) fn prune(&mut self, fit: &mut Fit) -> Result<()> {
        // A component keeps its name until it changes, so that no pair is tried twice.
        let mut names: Vec<usize> = (0..fit.mixture.weights.len()).collect();
        let (mut next_name, mut tried) = (names.len(), HashSet::new());
        loop {
            names = self.drop_unused(&mut fit.mixture).into_iter().map(|c| names[c]).collect();
            let pairs = self.neighbors(&mut fit.mixture)?.into_iter();
            let pairs: Vec<_> = pairs.map(|(a, b)| [names[a], names[b]]).collect();
            let n_before = names.len();
            for [a, b] in pairs {
                let place = |name| names.iter().position(|&own| own == name);
                let (Some(kept), Some(other)) = (place(a), place(b)) else { continue };
                if !fit.converged || !tried.insert([a.min(b), a.max(b)]) {
                    continue;
                }
                let mut start = fit.mixture.clone();
                merge(&mut start, kept, other);
                let order = by_falling_weight(&start, |c| c != other);
                if self.try_merger(fit, select(&start, &order))? {
                    (names[kept], next_name) = (next_name, next_name + 1);
                    names = order.into_iter().map(|c| names[c]).collect();
                }
            }
            if names.len() == n_before {
                return Ok(());
            }
        }
    }

    /// Keeps the components that hold half a row, heaviest first, and returns their old places.
    fn drop_unused(&self, mixture: &mut Mixture) -> Vec<usize> {
        let heaviest = mixture.weights.iter().copied().fold(0.0, f64::max);
        let least = heaviest.min(0.5 * self.survey.one_row() / self.survey.total_weight);
        let order = by_falling_weight(mixture, |c| mixture.weights[c] >= least);
        *mixture = select(mixture, &order);
        order
    }

    fn try_merger(&mut self, fit: &mut Fit, start: Mixture) -> Result<bool> {
        let (mut trial, mut before) = (Fit::without_repairs(start), f64::NEG_INFINITY);
        self.run.phase("EM", self.plan.max_iter);
        for n_steps in 1..=self.plan.max_iter {
            self.iterate(&mut trial, n_steps)?;
            let now = trial.likelihood();
            if now > fit.likelihood() {
                self.iterate(&mut trial, self.plan.max_iter)?;
                let has_converged = trial.converged;
                if has_converged {
                    *fit = trial;
                }
                return Ok(has_converged);
            }
            if trial.converged || now + PATIENCE * (now - before) <= fit.likelihood() {
                break;
            }
            before = now;
        }
        Ok(false)
    }

    /// For each component, the other one that best explains its mean: that one, and then itself.
    fn neighbors(&self, mixture: &mut Mixture) -> Result<Vec<(usize, usize)>> {
        let (density, (k, d)) = (self.density(mixture)?, mixture.shape());
        let means = Points::new(&mixture.means[..], k, d).into();
        let (mut strip, mut pairs) = (Strip::new(k, d), Vec::new());
        for rows in blocks(k, STRIP) {
            self.run.check()?;
            strip.read(&means, None, rows.clone());
            density.score_complete(&mut strip, f64::NEG_INFINITY);
            for (at, own) in rows.enumerate() {
                let loss = |c: usize| strip.scores[own][at] - strip.scores[c][at];
                let others = (0..k).filter(|&c| c != own).map(|c| (loss(c), (c, own)));
                pairs.extend(others.min_by(|a, b| a.0.total_cmp(&b.0)));
            }
        }
        pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(pairs.into_iter().map(|(_, pair)| pair).collect())
    }
}

fn by_falling_weight(mixture: &Mixture, is_kept: impl Fn(usize) -> bool) -> Vec<usize> {
    let mut order: Vec<usize> = (0..mixture.weights.len()).filter(|&c| is_kept(c)).collect();
    order.sort_by(|&a, &b| mixture.weights[b].total_cmp(&mixture.weights[a]));
    order
}

/// The mixture of the chosen components.
fn select(mixture: &Mixture, order: &[usize]) -> Mixture {
    let pick = |values: &[f64]| {
        let size = values.len() / mixture.weights.len();
        order.iter().flat_map(|c| &values[c * size..][..size]).copied().collect::<Vec<_>>()
    };
    let is_tied = mixture.covariance == Covariance::Tied;
    Mixture {
        covariance: mixture.covariance,
        weights: normalized(pick(&mixture.weights)).0,
        means: pick(&mixture.means),
        covariances: if is_tied { mixture.covariances.clone() } else { pick(&mixture.covariances) },
        steps: mixture.steps.clone(),
    }
}

/// Gives component `kept` the weight, mean and covariance that it has together with `other`.
fn merge(mixture: &mut Mixture, kept: usize, other: usize) {
    let ((k, d), Mixture { covariance, weights, means, covariances, .. }) =
        (mixture.shape(), mixture);
    let gap: Vec<f64> = (0..d).map(|j| means[other * d + j] - means[kept * d + j]).collect();
    weights[kept] += weights[other];
    let rate = weights[other] / weights[kept].max(f64::MIN_POSITIVE);
    means[kept * d..].iter_mut().zip(&gap).for_each(|(own, gap)| *own += rate * gap);
    if *covariance == Covariance::Tied {
        return add_outer(covariances, weights[kept] * rate * (1.0 - rate), &gap);
    }
    let size = covariances.len() / k;
    for i in 0..size {
        let (own, others) = (covariances[kept * size + i], covariances[other * size + i]);
        covariances[kept * size + i] = (1.0 - rate) * own + rate * others;
    }
    add_outer(&mut covariances[kept * size..][..size], rate * (1.0 - rate), &gap);
}
