//! Bindings for Gaussian mixtures.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use super::arrays::{Matrix, State, Vector, optional_slice};
use super::runner::Runner;
use super::values::Loans;
use crate::storage::{Field, Value};
use crate::{Covariance, Gmm, GmmInit, GmmModel, GmmOptions, GmmParameters, GmmPrior, Ridge, Rows};

/// The Python layer's `Settings`.
#[derive(FromPyObject)]
pub(super) struct Settings<'py> {
    covariance: String,
    init_labels: Option<Vector<'py, i32>>,
    init_means: Option<PyReadonlyArray2<'py, f64>>,
    weights: Option<Vector<'py, f64>>,
    means: Option<PyReadonlyArray2<'py, f64>>,
    covariances: Option<PyReadonlyArrayDyn<'py, f64>>,
    n_init: usize,
    reg: f64,
    reg_is_absolute: bool,
    max_iter: usize,
    tol: f64,
    sample_weight: Option<Vector<'py, f64>>,
    standardize: bool,
    seed: u64,
    allow_missing: bool,
    prior: Option<Prior<'py>>,
}

/// The Python layer's `Prior`.
#[derive(FromPyObject)]
struct Prior<'py> {
    weights: String,
    concentration: Option<f64>,
    mean_precision: Option<f64>,
    mean: Option<Vector<'py, f64>>,
    degrees_of_freedom: Option<f64>,
    covariance: Option<PyReadonlyArrayDyn<'py, f64>>,
    like_sklearn: bool,
}

impl Prior<'_> {
    fn options(&self) -> PyResult<GmmPrior<'_>> {
        let Self { concentration, mean_precision, degrees_of_freedom, like_sklearn, .. } = *self;
        Ok(GmmPrior {
            weights: self.weights.parse()?,
            concentration,
            mean_precision,
            mean: optional_slice(&self.mean)?,
            degrees_of_freedom,
            covariance: self.covariance.as_ref().map(|covariance| covariance.as_array()),
            like_sklearn,
        })
    }
}

impl Settings<'_> {
    pub(super) fn options(&self) -> PyResult<GmmOptions<'_>> {
        let Self { n_init, reg, max_iter, tol, standardize, seed, allow_missing, .. } = *self;
        let init = match (&self.init_labels, &self.init_means) {
            (Some(labels), _) => GmmInit::Labels(labels.as_slice()?),
            (_, Some(means)) => GmmInit::Means(means.as_array()),
            _ => GmmInit::KMeans,
        };
        let given = GmmParameters {
            weights: optional_slice(&self.weights)?,
            means: self.means.as_ref().map(|means| means.as_array()),
            covariances: self.covariances.as_ref().map(|covariances| covariances.as_array()),
        };
        let reg = if self.reg_is_absolute { Ridge::Absolute(reg) } else { Ridge::Relative(reg) };
        let (covariance, sample_weight) =
            (self.covariance.parse()?, optional_slice(&self.sample_weight)?);
        Ok(GmmOptions {
            covariance,
            init,
            given,
            n_init,
            reg,
            max_iter,
            tol,
            sample_weight,
            seed,
            standardize,
            allow_missing,
            prior: self.prior.as_ref().map(Prior::options).transpose()?,
        })
    }
}

/// About how many coordinates one pass compares for a row.
fn work_per_row(covariance: Covariance, k: f64, d: f64) -> f64 {
    let matrices = match covariance {
        Covariance::Full => k,
        Covariance::Tied => 1.0,
        _ => 0.0,
    };
    (k * (d + 24.0) + matrices * d * d / 2.0) / 2.0
}

#[pyfunction]
fn gmm<'py>(
    x: Matrix<'py>,
    k: usize,
    settings: Settings<'py>,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (options, (n, d), rows) = (settings.options()?, x.size(), x.rows());
    let work = 8.0 * n * work_per_row(options.covariance, k as f64, d);
    let fit = runner.run(work, || crate::gmm(rows, k, &options))?;
    state_of(runner.py(), fit, &options)
}

pub(super) fn state_of<'py>(
    py: Python<'py>,
    mut fit: Gmm,
    options: &GmmOptions,
) -> PyResult<State<'py>> {
    // Only the scikit-learn estimator shows the posterior.
    fit.posterior.take_if(|_| !options.prior.as_ref().is_some_and(|prior| prior.like_sklearn));
    State::of(py, fit)
}

/// A state's mixture, factorised once for all later calls.
#[pyclass(frozen, module = "fast_cluster._fast_cluster")]
struct Mixture(GmmModel);

impl Mixture {
    fn work_per_row(&self) -> f64 {
        let (k, d) = self.0.shape();
        work_per_row(self.0.covariance(), k as f64, d as f64)
    }

    fn apply<T: Send>(
        &self,
        x: &Matrix,
        runner: &Runner,
        job: fn(&GmmModel, Rows) -> crate::Result<T>,
    ) -> PyResult<T> {
        let rows = x.rows();
        runner.run(x.size().0 * self.work_per_row(), || job(&self.0, rows))
    }
}

#[pymethods]
impl Mixture {
    #[new]
    fn new(state: State<'_>, steps: Vector<f64>, runner: Runner<'_>) -> PyResult<Self> {
        let loans = Loans::default();
        let mut state = state.borrow(&loans)?;
        state.insert("steps".into(), Value::array(&[steps.len()?], steps.as_slice()?));
        let axes = |name| state.get(name).map_or(&[][..], Value::shape).iter().map(|&n| n as f64);
        let work = axes("covariances").chain(axes("steps")).product();
        Ok(Self(runner.run(work, || GmmModel::take("", &mut state))?))
    }

    fn predict<'py>(
        &self,
        x: Matrix<'py>,
        runner: Runner<'py>,
    ) -> PyResult<Bound<'py, PyArray1<i32>>> {
        Ok(self.apply(&x, &runner, |model, x| model.predict(x))?.into_pyarray(runner.py()))
    }

    fn predict_proba<'py>(
        &self,
        x: Matrix<'py>,
        runner: Runner<'py>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        Ok(self.apply(&x, &runner, |model, x| model.predict_proba(x))?.into_pyarray(runner.py()))
    }

    fn score_samples<'py>(
        &self,
        x: Matrix<'py>,
        runner: Runner<'py>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(self.apply(&x, &runner, |model, x| model.score_samples(x))?.into_pyarray(runner.py()))
    }

    fn impute<'py>(
        &self,
        x: Matrix<'py>,
        runner: Runner<'py>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        Ok(self.apply(&x, &runner, |model, x| model.impute(x))?.into_pyarray(runner.py()))
    }

    fn sample<'py>(
        &self,
        n: usize,
        seed: u64,
        runner: Runner<'py>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let work = n as f64 * self.0.shape().1 as f64 * 100.0;
        Ok(runner.run(work, || self.0.sample(n, seed))?.into_pyarray(runner.py()))
    }
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Mixture>()?;
    module.add_function(wrap_pyfunction!(gmm, module)?)
}
