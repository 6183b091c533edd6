//! Bindings for fuzzy c-means.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{Matrix, State, Vector, optional_slice};
use super::kmeans::InitSpec;
use super::runner::Runner;
use crate::{Fuzzy, FuzzyModel, FuzzyOptions, Rows};

impl State<'_> {
    pub(super) fn set_fuzzy(&self, fit: Fuzzy) -> PyResult<()> {
        self.set_array("labels", fit.labels)?;
        self.set("n_clusters", fit.n_clusters)?;
        self.set("n_distinct", fit.n_distinct)?;
        self.set_array("centers", fit.centers)?;
        self.set_array("memberships", fit.memberships)?;
        self.set("objective", fit.objective)?;
        self.set("partition_coefficient", fit.partition_coefficient)?;
        self.set("n_iter", fit.n_iter)?;
        self.set("converged", fit.converged)?;
        self.set("m", fit.model.m)?;
        if fit.model.scaling.is_some() {
            self.set_array("scaled_centers", fit.model.centers.into_owned())?;
        }
        self.set_scaling(fit.model.scaling)
    }

    /// Runs `job` on the stored model and new rows.
    fn use_fuzzy_model<T: Send>(
        &self,
        x: &Matrix,
        runner: &Runner,
        job: fn(&FuzzyModel, Rows) -> crate::Result<T>,
    ) -> PyResult<T> {
        let (m, scaling) = (self.get("m")?, self.get_scaling()?);
        let name = if scaling.is_some() { "scaled_centers" } else { "centers" };
        let centers: PyReadonlyArray2<f64> = self.get(name)?;
        let model = FuzzyModel { centers: centers.as_array().into(), m, scaling };
        let ((n, d), rows) = (x.size(), x.rows());
        runner.run(n * (d + 16.0) * model.centers.nrows() as f64 / 2.0, || job(&model, rows))
    }
}

#[pyfunction]
#[allow(clippy::too_many_arguments)]
fn fuzzy_cmeans<'py>(
    x: Matrix<'py>,
    k: usize,
    m: f64,
    lower_m: bool,
    init: InitSpec<'py>,
    max_iter: usize,
    tol: f64,
    sample_weight: Option<Vector<'py, f64>>,
    standardize: bool,
    seed: u64,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (init, sample_weight) = (init.borrow()?, optional_slice(&sample_weight)?);
    let options =
        FuzzyOptions { m, lower_m, init, max_iter, tol, sample_weight, standardize, seed };
    let ((n, d), rows) = (x.size(), x.rows());
    let fit =
        runner.run(4.0 * n * (d + 16.0) * k as f64, || crate::fuzzy_cmeans(rows, k, &options))?;
    let state = State::new(runner.py());
    state.set_fuzzy(fit)?;
    Ok(state)
}

#[pyfunction]
fn fuzzy_predict<'py>(
    state: State<'py>,
    x: Matrix<'py>,
    runner: Runner<'py>,
) -> PyResult<Bound<'py, PyArray1<i32>>> {
    Ok(state.use_fuzzy_model(&x, &runner, |model, x| model.predict(x))?.into_pyarray(runner.py()))
}

#[pyfunction]
fn fuzzy_predict_proba<'py>(
    state: State<'py>,
    x: Matrix<'py>,
    runner: Runner<'py>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let memberships = state.use_fuzzy_model(&x, &runner, |model, x| model.predict_proba(x))?;
    Ok(memberships.into_pyarray(runner.py()))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fuzzy_cmeans, module)?)?;
    module.add_function(wrap_pyfunction!(fuzzy_predict, module)?)?;
    module.add_function(wrap_pyfunction!(fuzzy_predict_proba, module)?)
}
