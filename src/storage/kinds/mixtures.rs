//! Gaussian mixtures.

use std::borrow::Cow;

use ndarray::{ArrayD, CowArray, Ix2};

use crate::storage::field::record;
use crate::storage::{Field, Source, State, Value};
use crate::{Gmm, GmmModel, GmmPosterior, Result};

record!(Gmm {
    model,
    labels,
    n_clusters,
    weights,
    means,
    covariances,
    steps,
    log_likelihood,
    n_parameters,
    bic,
    aic,
    collapsed,
    n_iter,
    converged,
    history,
    lower_bound,
    posterior,
} then narrow_collapsed);

record!(GmmPosterior {
    counts,
    expected_weights,
    weight_concentration,
    mean_precision,
    degrees_of_freedom,
    prior_concentration,
    prior_mean_precision,
    prior_mean,
    prior_degrees_of_freedom,
    prior_covariance,
    score_offset,
    bound_offset,
});

/// Components are int32, as labels are.
fn narrow_collapsed(state: &mut State) -> Result<()> {
    let collapsed = Vec::<usize>::take("collapsed", state)?.into_iter();
    collapsed.map(|component| component as i32).collect::<Vec<_>>().put("collapsed", state)
}

/// In version 1, no column counted as rounded.
pub(super) fn add_steps(state: &mut State) {
    if let Some(&[(1..), n_columns]) = state.get("means").map(Value::shape) {
        let none = || Value::array(&[n_columns], vec![0.0; n_columns]);
        state.entry("steps".into()).or_insert_with(none);
    }
}

/// The parameters are the result's entries, and are factorised again.
impl<'a> Field<'a> for GmmModel {
    fn put(self, _: &str, state: &mut State<'a>) -> Result<()> {
        self.allows_missing().then_some(true).put("allow_missing", state)?;
        self.covariance().name().to_owned().put("covariance", state)
    }

    fn take(_: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        let model = Self::with_steps(
            String::take("covariance", source)?.parse()?,
            &Cow::<[f64]>::copy("weights", source)?,
            CowArray::<f64, Ix2>::copy("means", source)?.view(),
            ArrayD::<f64>::copy("covariances", source)?.view(),
            &Option::<Cow<[f64]>>::copy("steps", source)?.unwrap_or_default(),
        )?;
        let allows_gaps = <Option<bool> as Field>::take("allow_missing", source)? == Some(true);
        if allows_gaps { model.allow_missing() } else { Ok(model) }
    }
}
