//! Bindings for Gaussian mixtures.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use super::arrays::{Matrix, State, Vector, optional_slice};
use super::runner::Runner;
use crate::{Covariance, Gmm, GmmInit, GmmModel, GmmOptions, GmmParameters, Ridge, Rows};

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
}

impl Settings<'_> {
    pub(super) fn options(&self) -> PyResult<GmmOptions<'_>> {
        let Self { n_init, reg, max_iter, tol, standardize, seed, .. } = *self;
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
        })
    }
}

impl State<'_> {
    pub(super) fn set_gmm(&self, fit: Gmm) -> PyResult<()> {
        self.set_array("labels", fit.labels)?;
        self.set("n_clusters", fit.n_clusters)?;
        self.set("covariance", fit.model.covariance().name())?;
        self.set_array("weights", fit.weights)?;
        self.set_array("means", fit.means)?;
        self.set_array("covariances", fit.covariances)?;
        self.set_array("steps", fit.steps)?;
        self.set("log_likelihood", fit.log_likelihood)?;
        self.set("n_parameters", fit.n_parameters)?;
        self.set("bic", fit.bic)?;
        self.set("aic", fit.aic)?;
        self.set_array(
            "collapsed",
            fit.collapsed.into_iter().map(|c| c as i32).collect::<Vec<_>>(),
        )?;
        self.set("n_iter", fit.n_iter)?;
        self.set("converged", fit.converged)?;
        self.set_array("history", fit.history)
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
    let state = State::new(runner.py());
    state.set_gmm(fit)?;
    Ok(state)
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
        let covariance = state.get::<String>("covariance")?.parse()?;
        let (weights, means) =
            (state.get::<Vector<f64>>("weights")?, state.get::<PyReadonlyArray2<f64>>("means")?);
        let covariances: PyReadonlyArrayDyn<f64> = state.get("covariances")?;
        let (weights, means, covariances) =
            (weights.as_slice()?, means.as_array(), covariances.as_array());
        let steps = steps.as_slice()?;
        let work = covariances.len() as f64 * means.ncols() as f64;
        Ok(Self(
            runner.run(work, || {
                GmmModel::with_steps(covariance, weights, means, covariances, steps)
            })?,
        ))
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
