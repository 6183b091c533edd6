//! Checking a fit's options.

use ndarray::{ArrayViewD, aview1};

use super::mixture::{
    Covariance, Mixture, checked, checked_covariances, checked_means, checked_weights,
    rescale_covariances,
};
use super::variational::Beliefs;
use super::{GmmInit, GmmModel, GmmOptions, GmmPrior, Ridge};
use crate::data::dense::check_k;
use crate::error::{ensure, invalid};
use crate::run::Run;
use crate::soft::rescale_means;
use crate::{Result, Scaling};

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
    /// Whether other starts are tried where that of k-means is in doubt.
    pub(crate) searches: bool,
    /// Present for a Bayesian mixture.
    pub(crate) beliefs: Option<Beliefs>,
}

impl Plan {
    /// Checks the options for `n` rows of `d` columns, and puts them in the scaled units.
    pub(crate) fn new(
        k: usize,
        (n, d): (usize, usize),
        options: &GmmOptions,
        scaling: Option<&Scaling>,
        run: &Run,
    ) -> Result<Self> {
        let GmmOptions { covariance, n_init, reg, max_iter, tol, seed, ref given, .. } = *options;
        let is_bound = options.prior.as_ref().is_some_and(|prior| !prior.like_sklearn);
        let k = if is_bound { k.min(n) } else { k };
        check_k(k, n)?;
        ensure!(n_init >= 1, "n_init must be at least 1, but is {n_init}");
        ensure!(
            tol >= 0.0 && tol.is_finite(),
            "tol must be non-negative and finite, but is {tol:?}"
        );
        let amount = reg.amount();
        ensure!(
            (0.0..=1e50).contains(&amount),
            "reg must be non-negative and finite (at most 1e50), but is {amount:?}"
        );
        let shrink: Vec<f64> = scaling.iter().flat_map(|s| &s.scales).map(|s| s.recip()).collect();
        let means = |name, means| {
            let mut means = checked_means(name, means, (k, d))?;
            rescale_means(&mut means, &shrink);
            Result::<_>::Ok(means)
        };
        let covariances = |given: &ArrayViewD<f64>| {
            scaled_covariances(given.view(), covariance, (k, d), &shrink, run)
        };
        let start = match &options.init {
            GmmInit::KMeans => Start::KMeans,
            GmmInit::Labels(_) => Start::Labels,
            GmmInit::Means(points) => Start::Means(means("init", points.view())?),
        };
        let given = [
            given.weights.map(|weights| checked_weights(weights, k)).transpose()?,
            given.means.as_ref().map(|given| means("means", given.view())).transpose()?,
            given.covariances.as_ref().map(covariances).transpose()?,
        ];
        let beliefs = |prior| Beliefs::new(prior, covariance, (k, d), &shrink, run);
        let beliefs = options.prior.as_ref().map(beliefs).transpose()?;
        let has_units = beliefs.iter().any(|own| own.mean.is_some() || own.covariance.is_some());
        let is_own_start =
            start == Start::KMeans && given.iter().all(Option::is_none) && !has_units;
        let searches = is_own_start && reg.repairs() && k > 1 && tol > 0.0 && max_iter > 0;
        Ok(Self {
            k,
            covariance,
            start,
            given,
            n_init,
            reg,
            max_iter,
            tol,
            seed,
            searches,
            beliefs,
        })
    }
}

impl Beliefs {
    /// `shrink` is what standardising multiplies each column by, or empty.
    fn new(
        prior: &GmmPrior,
        form: Covariance,
        (k, d): (usize, usize),
        shrink: &[f64],
        run: &Run,
    ) -> Result<Self> {
        let GmmPrior {
            weights,
            concentration,
            mean_precision,
            degrees_of_freedom,
            like_sklearn,
            ..
        } = *prior;
        let mean = |mean: &[f64]| {
            let mut mean = checked("the prior's mean", aview1(mean).into_dyn(), &[d], 1e101)?;
            rescale_means(&mut mean, shrink);
            Result::<_>::Ok(mean)
        };
        let covariance = |given: &ArrayViewD<f64>| {
            let values =
                checked("the prior's covariance", given.view(), &form.shape_of_one(d), 1e300)?;
            let values = ArrayViewD::from_shape(form.shape(1, d), &values).expect("it was checked");
            scaled_covariances(values, form, (1, d), shrink, run).map_err(|error| match error {
                crate::Error::Invalid(fault) => invalid!("in the prior, {fault}"),
                other => other,
            })
        };
        let beliefs = Self {
            weights,
            concentration: concentration.unwrap_or(1.0 / k as f64),
            mean_precision,
            mean: prior.mean.map(mean).transpose()?,
            degrees_of_freedom,
            covariance: prior.covariance.as_ref().map(covariance).transpose()?,
            like_sklearn,
        };
        for (name, value, least) in [
            ("concentration", concentration, 0.0),
            ("mean precision", mean_precision, 0.0),
            ("degrees of freedom", degrees_of_freedom, beliefs.side(form, d) as f64 - 1.0),
        ] {
            let Some(value) = value else { continue };
            ensure!(
                (1e-100..=1e100).contains(&(value - least)),
                "the prior's {name} must be above {least} (by 1e-100 to 1e100), but is {value:?}"
            );
        }
        Ok(beliefs)
    }
}

/// Checks given covariances, and multiplies their columns by `shrink` unless that is empty.
fn scaled_covariances(
    covariances: ArrayViewD<f64>,
    covariance: Covariance,
    (k, d): (usize, usize),
    shrink: &[f64],
    run: &Run,
) -> Result<Vec<f64>> {
    ensure!(
        shrink.is_empty() || covariance != Covariance::Spherical,
        "standardize cannot start from given spherical covariances, which it would stretch"
    );
    let mut covariances = checked_covariances(covariances, covariance, (k, d), run)?;
    if !shrink.is_empty() {
        rescale_covariances(&mut covariances, covariance, shrink);
    }
    let (weights, means, steps) = (vec![1.0; k], vec![0.0; k * d], Vec::new());
    let trial = Mixture { covariance, weights, means, covariances, steps };
    Ok(GmmModel::from_mixture(trial, false, run)?.mixture.covariances)
}
