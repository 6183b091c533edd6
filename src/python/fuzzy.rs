//! Bindings for fuzzy c-means.

use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::prelude::*;

use super::arrays::{Matrix, State, Vector, optional_slice};
use super::kmeans::InitSpec;
use super::runner::Runner;
use super::values::Loans;
use crate::{FuzzyModel, FuzzyOptions, Rows};

impl State<'_> {
    /// Runs `job` on the stored model and new rows.
    fn use_fuzzy_model<T: Send>(
        &self,
        x: &Matrix,
        runner: &Runner,
        job: fn(&FuzzyModel, Rows) -> crate::Result<T>,
    ) -> PyResult<T> {
        let loans = Loans::default();
        let model: FuzzyModel = self.read(&loans)?;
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
    State::of(runner.py(), fit)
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
