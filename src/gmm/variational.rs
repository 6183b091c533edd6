//! Variational inference for a Bayesian mixture (Attias, 2000; Blei and Jordan, 2006), as two changes
//! to EM. The E-step weighs each component by its expected log density instead of that of its
//! estimate, and the M-step blends each estimate with the prior.
//!
//! The posterior is kept as a [`Mixture`]: each component's share of the rows, its expected mean, and
//! the inverse of its expected precision. The lower bound on the evidence is the E-step's
//! log-likelihood less the posterior's divergence from the prior.

use std::f64::consts::{LN_2, PI};

use ndarray::Array2;

use super::estimate::{Estimate, add_outer};
use super::gamma::{digamma, ln_gamma};
use super::inverse::{Inverse, batch_len};
use super::kernels::dot;
use super::mixture::{Covariance, Mixture};
use super::prior::{GmmPosterior, WeightPrior};
use super::ridge::Regularization;
use super::source::Survey;
use crate::Result;
use crate::run::{Run, blocks};

/// The part of an absolute ridge that keeps the default prior regular. It changes no other answer.
const TRACE_OF_RIDGE: f64 = 1e-6;

/// A checked [`GmmPrior`](super::GmmPrior), in the units of the source's rows.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Beliefs {
    pub(super) weights: WeightPrior,
    pub(super) concentration: f64,
    pub(super) mean_precision: Option<f64>,
    pub(super) mean: Option<Vec<f64>>,
    pub(super) degrees_of_freedom: Option<f64>,
    pub(super) covariance: Option<Vec<f64>>,
    pub(super) like_sklearn: bool,
}

impl Beliefs {
    /// The side of each Wishart.
    pub(super) fn side(&self, form: Covariance, d: usize) -> usize {
        if self.like_sklearn || form.has_matrices() { d } else { 1 }
    }
}

/// A prior with its defaults filled in, for a given number of rows.
#[derive(Debug, Clone)]
pub(super) struct Prior {
    weights: WeightPrior,
    concentration: f64,
    /// The number of components before any is dropped.
    most_components: f64,
    mean_precision: f64,
    degrees_of_freedom: f64,
    /// The mean and the Wishart's inverse scale, as one component.
    pub(super) component: Mixture,
    /// Half the logarithm of that covariance's determinant, once [`Self::set_scale`] is called.
    half_log: f64,
    /// That covariance before it was made regular.
    stated: Vec<f64>,
    pub(super) like_sklearn: bool,
    side: usize,
    /// The number of rows, and what each weighs.
    pub(super) count: f64,
    pub(super) unit: f64,
}

impl Prior {
    /// Takes the defaults from the first M-step, whose `spread` has the form of a covariance.
    ///
    /// The covariance of all rows, which is the usual choice, would swamp tight groups that lie far
    /// apart. So the part between the groups shrinks until no column exceeds its scale within groups,
    /// and the means' prior widens in step.
    pub(super) fn new(
        (beliefs, form): (&Beliefs, Covariance),
        (first, mut spread): (&Estimate, Vec<f64>),
        (survey, ridge): (&Survey, &Regularization),
        run: &Run,
    ) -> Result<Self> {
        let (d, unit) = (first.d, survey.mean_weight().min(1.0));
        let (count, side) = (survey.total_weight / unit, beliefs.side(form, d));
        let degrees_of_freedom = beliefs.degrees_of_freedom.unwrap_or(side as f64);
        let ratios = ridge.scales.iter().zip(first.overall_variances()).map(|(a, b)| a / b);
        let shrink = ratios.fold(1.0, f64::min).max(1e-200);
        first.add_between(&mut spread, shrink, run)?;
        spread.iter_mut().for_each(|value| *value *= count / (count - 1.0).max(1.0));
        let (mut regular, stride) = (spread.clone(), if form.has_matrices() { d + 1 } else { 1 });
        let ridges = if ridge.scales.is_empty() { TRACE_OF_RIDGE } else { degrees_of_freedom };
        for (value, amount) in regular.iter_mut().step_by(stride).zip(&ridge.amounts) {
            *value += ridges * amount;
        }
        let [stated, covariances] = [spread, regular].map(|own| match &beliefs.covariance {
            Some(given) => given.clone(),
            None if form == Covariance::Spherical => vec![own.iter().sum::<f64>() / d as f64],
            None => own,
        });
        let center = |j: usize| first.anchors[j] + first.mean_offset(j, first.anchors[j]);
        let means = beliefs.mean.clone().unwrap_or_else(|| (0..d).map(center).collect());
        let (weights, steps) = (vec![1.0], Vec::new());
        Ok(Self {
            weights: beliefs.weights,
            concentration: beliefs.concentration,
            most_components: first.k() as f64,
            mean_precision: beliefs.mean_precision.unwrap_or(shrink),
            degrees_of_freedom,
            component: Mixture { covariance: form, weights, means, covariances, steps },
            half_log: 0.0,
            stated,
            like_sklearn: beliefs.like_sklearn,
            side,
            count,
            unit,
        })
    }

    /// Takes the log density of [`Self::component`] at its mean.
    pub(super) fn set_scale(&mut self, height: f64) {
        self.half_log = -height - self.component.means.len() as f64 / 2.0 * (2.0 * PI).ln();
    }

    fn counts(&self, mixture: &Mixture) -> Vec<f64> {
        mixture.weights.iter().map(|share| share * self.count).collect()
    }

    /// How many Wisharts each of the mixture's covariances stands for, and their degrees of freedom.
    fn wisharts(&self, mixture: &Mixture) -> (f64, Vec<f64>) {
        if mixture.covariance == Covariance::Tied {
            let copies = if self.like_sklearn { mixture.weights.len() as f64 } else { 1.0 };
            return (copies, vec![self.degrees_of_freedom + self.count / copies]);
        }
        (1.0, self.counts(mixture).iter().map(|count| self.degrees_of_freedom + count).collect())
    }

    /// Turns each component's own estimate into its posterior. Returns the share that each
    /// covariance keeps of itself.
    pub(super) fn update(&self, mixture: &mut Mixture) -> Vec<f64> {
        let (counts, (copies, freedoms)) = (self.counts(mixture), self.wisharts(mixture));
        let (Mixture { means: center, covariances: scale, .. }, d) =
            (&self.component, self.component.means.len());
        let rates = Vec::from_iter(freedoms.iter().map(|own| 1.0 - self.degrees_of_freedom / own));
        let covariances = mixture.covariances.chunks_mut(scale.len());
        for ((covariance, freedom), rate) in covariances.zip(&freedoms).zip(&rates) {
            covariance
                .iter_mut()
                .zip(scale)
                .for_each(|(own, prior)| *own = rate * *own + prior / freedom);
        }
        for (c, (mean, count)) in mixture.means.chunks_mut(d).zip(counts).enumerate() {
            let (at, pull) =
                (c % freedoms.len(), self.mean_precision / (self.mean_precision + count));
            let offset: Vec<f64> =
                mean.iter().zip(center).map(|(own, prior)| own - prior).collect();
            let covariance = &mut mixture.covariances[at * scale.len()..][..scale.len()];
            add_outer(covariance, count * pull / (copies * freedoms[at]), &offset);
            mean.iter_mut().zip(offset).for_each(|(own, offset)| *own -= pull * offset);
        }
        rates
    }

    /// For each component, the parameters of the Beta distribution of its weight or its share.
    fn betas(&self, counts: &[f64]) -> Vec<(f64, f64)> {
        let (alpha, mut later) = (self.concentration, 0.0);
        let beta = |&count: &f64| match self.weights {
            WeightPrior::DirichletProcess => {
                let sum = later + count;
                (1.0 + count, alpha + std::mem::replace(&mut later, sum))
            }
            WeightPrior::DirichletDistribution => (
                alpha + count,
                (self.most_components - 1.0) * alpha + (self.count - count).max(0.0),
            ),
        };
        let mut betas: Vec<_> = counts.iter().rev().map(beta).collect();
        betas.reverse();
        betas
    }

    /// Each weight's expected logarithm.
    fn log_weights(&self, counts: &[f64]) -> Vec<f64> {
        let mut left = 0.0;
        let log_weight = |(a, b): (f64, f64)| {
            let own = left + digamma(a) - digamma(a + b);
            if self.weights == WeightPrior::DirichletProcess {
                left += digamma(b) - digamma(a + b);
            }
            own
        };
        self.betas(counts).into_iter().map(log_weight).collect()
    }

    /// The logarithm of the integral of the weights' unnormalised density, given these counts.
    fn log_volume(&self, counts: &[f64]) -> f64 {
        let betas = self.betas(counts).into_iter();
        match self.weights {
            WeightPrior::DirichletProcess => {
                betas.map(|(a, b)| ln_gamma(a) + ln_gamma(b) - ln_gamma(a + b)).sum()
            }
            WeightPrior::DirichletDistribution => {
                let total = self.most_components * self.concentration + counts.iter().sum::<f64>();
                betas.map(|(a, _)| ln_gamma(a)).sum::<f64>() - ln_gamma(total)
            }
        }
    }

    /// `function` summed over the half degrees of freedom of a covariance's Wisharts. The one
    /// variance of a sphere has those of all columns, and the second value says so.
    fn over_columns(&self, freedom: f64, function: fn(f64) -> f64) -> (f64, f64) {
        let d = self.component.means.len();
        if self.side == 1 && self.component.covariance == Covariance::Spherical {
            return (function(freedom * d as f64 / 2.0), d as f64);
        }
        let one: f64 = (0..self.side).map(|i| function((freedom - i as f64) / 2.0)).sum();
        (one * (d / self.side) as f64, 1.0)
    }

    /// For each component, the logarithm of what takes the place of its weight in the E-step.
    pub(super) fn log_factors(&self, mixture: &Mixture) -> Vec<f64> {
        let (counts, d) = (self.counts(mixture), self.component.means.len() as f64);
        let excess = |freedom: f64| {
            let (sum, times) = self.over_columns(freedom, digamma);
            times * sum - d * (times * freedom / 2.0).ln()
        };
        let excesses: Vec<f64> = self.wisharts(mixture).1.into_iter().map(excess).collect();
        let parts = self.log_weights(&counts).into_iter().zip(counts).zip(excesses.iter().cycle());
        parts
            .map(|((weight, count), excess)| {
                weight + (excess - d / (self.mean_precision + count)) / 2.0
            })
            .collect()
    }

    /// The Kullback-Leibler divergence of the posterior, whose covariances are regular, from the prior.
    pub(super) fn divergence(&self, mixture: &Mixture, run: &Run) -> Result<f64> {
        let (counts, (copies, freedoms)) = (self.counts(mixture), self.wisharts(mixture));
        let (Mixture { covariance: form, means: center, covariances: scale, .. }, d) =
            (&self.component, self.component.means.len());
        let (before, columns) = (self.degrees_of_freedom, d as f64);
        let log_gamma_before = self.over_columns(before, ln_gamma).0;
        let sharing = mixture.means.len() / freedoms.len();
        let of_covariance = |at: usize| {
            let (covariance, freedom) =
                (&mixture.covariances[at * scale.len()..][..scale.len()], freedoms[at]);
            let Some(inverse) = Inverse::new(covariance, *form, d, 0.0, run)? else {
                return Ok(f64::INFINITY);
            };
            let mut spread: Vec<f64> = scale.iter().map(|value| copies * value).collect();
            for mean in mixture.means[at * sharing..][..sharing].chunks(d) {
                let offset: Vec<f64> = mean.iter().zip(center).map(|(a, b)| a - b).collect();
                add_outer(&mut spread, self.mean_precision, &offset);
            }
            let (digammas, times) = self.over_columns(freedom, digamma);
            let wishart = before
                * (inverse.half_log - self.half_log + columns / 2.0 * freedom.ln())
                + log_gamma_before
                - self.over_columns(freedom, ln_gamma).0
                + ((freedom - before) * times * digammas - freedom * columns) / 2.0;
            Result::<_>::Ok(copies * wishart + trace_of_product(&inverse, &spread, d) / 2.0)
        };
        let batches = blocks(freedoms.len(), batch_len(scale.len()) / scale.len());
        let parts = run.map(batches, |batch| batch.map(of_covariance).sum::<Result<f64>>())?;
        let of_means = counts.iter().map(|count| {
            let ratio = self.mean_precision / (self.mean_precision + count);
            columns / 2.0 * (ratio - 1.0 - ratio.ln())
        });
        let of_weights = dot(&counts, &self.log_weights(&counts)) - self.log_volume(&counts)
            + self.log_volume(&vec![0.0; counts.len()]);
        Ok(parts.into_iter().sum::<Result<f64>>()? + of_means.sum::<f64>() + of_weights)
    }

    /// Describes the posterior, and gives `mixture` the weights with which it scores new rows.
    pub(super) fn conclude(&self, mixture: &mut Mixture) -> GmmPosterior {
        let (counts, (k, d)) = (self.counts(mixture), mixture.shape());
        let (betas, mut left) = (self.betas(&counts), 1.0);
        let expected = |&(a, b): &(f64, f64)| {
            let own = left * a / (a + b);
            if self.weights == WeightPrior::DirichletProcess {
                left *= b / (a + b);
            }
            own
        };
        let (expected_weights, _) = normalized(betas.iter().map(expected).collect());
        let factors = self.log_factors(mixture);
        let highest = factors.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let (odds, total) = normalized(factors.iter().map(|own| (own - highest).exp()).collect());
        let (before, columns) = (self.degrees_of_freedom, d as f64);
        let normalizer = before * (self.half_log - columns / 2.0 * LN_2)
            - self.over_columns(before, ln_gamma).0
            + columns / 2.0 * self.mean_precision.ln();
        let posterior = GmmPosterior {
            weight_concentration: Array2::from_shape_fn((2, k), |(row, c)| {
                <[f64; 2]>::from(betas[c])[row]
            }),
            mean_precision: counts.iter().map(|count| self.mean_precision + count).collect(),
            degrees_of_freedom: self.wisharts(mixture).1.into_iter().cycle().take(k).collect(),
            counts,
            expected_weights,
            prior_concentration: self.concentration,
            prior_mean_precision: self.mean_precision,
            prior_mean: self.component.means.clone(),
            prior_degrees_of_freedom: before,
            prior_covariance: self.component.covariance.of_one(self.stated.clone(), d),
            score_offset: highest + total.ln(),
            bound_offset: self.count * columns / 2.0 * (2.0 * PI).ln() - k as f64 * normalizer
                + self.log_volume(&vec![0.0; k]),
        };
        mixture.weights = if self.like_sklearn { odds } else { posterior.expected_weights.clone() };
        posterior
    }
}

/// The values over their sum, and that sum.
pub(super) fn normalized(mut values: Vec<f64>) -> (Vec<f64>, f64) {
    let total: f64 = values.iter().sum();
    values.iter_mut().for_each(|value| *value /= total);
    (values, total)
}

/// The trace of a precision times a spread of the same form.
fn trace_of_product(inverse: &Inverse, spread: &[f64], d: usize) -> f64 {
    if !inverse.form.has_matrices() {
        return dot(&inverse.values, spread) * (d / spread.len()) as f64;
    }
    let form = |(i, row): (usize, &[f64])| {
        let products = spread.chunks(d).map(|other| dot(&other[..=i], &row[..=i]));
        products.zip(&row[..=i]).map(|(product, own)| product * own).sum::<f64>()
    };
    inverse.values.chunks(d).enumerate().map(form).sum()
}
