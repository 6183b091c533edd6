//! Bindings for k-medoids.

use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::prelude::*;

use super::arrays::{State, Vector, optional_slice};
use super::input::Data;
use super::metric::MetricSpec;
use super::runner::Runner;
use super::values::Loans;
use crate::{KMedoidsInit, KMedoidsModel, KMedoidsOptions};

#[derive(FromPyObject)]
enum Init {
    Named(String),
    Rows(Vec<usize>),
}

#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "it mirrors the Python function")]
fn kmedoids<'py>(
    x: Data<'py>,
    k: usize,
    metric: MetricSpec,
    init: Init,
    sample: Option<usize>,
    n_init: usize,
    max_iter: usize,
    sample_weight: Option<Vector<'py, f64>>,
    standardize: bool,
    seed: u64,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let init = match &init {
        Init::Named(name) => name.parse()?,
        Init::Rows(rows) => KMedoidsInit::Rows(rows),
    };
    let sample_weight = optional_slice(&sample_weight)?;
    let options = KMedoidsOptions {
        metric: metric.0,
        init,
        sample,
        n_init,
        max_iter,
        sample_weight,
        standardize,
        seed,
    };
    let ((n, d), rows) = (x.size(), x.input());
    let (n, cost) = match &options.metric {
        Some(crate::Metric::Precomputed) => ((n * d).sqrt(), 0.0),
        metric => (n, metric.as_ref().map_or(d, |metric| metric.cost(d as usize) as f64)),
    };
    let work = n * n * (4.0 + cost / 8.0) * n_init as f64;
    let fit = runner.run(work, || crate::kmedoids(rows, k, &options))?;
    State::of(runner.py(), fit)
}

/// Runs `job` on the stored model and new rows.
fn use_model<T: Send>(
    state: &State,
    x: &Data,
    runner: &Runner,
    job: fn(&KMedoidsModel, crate::Input) -> crate::Result<T>,
) -> PyResult<T> {
    let loans = Loans::default();
    let model: KMedoidsModel = state.read(&loans)?;
    let ((n, d), rows) = (x.size(), x.input());
    runner.run(n * d * (model.medoids.rows.n_rows() as f64 + 1.0), || job(&model, rows))
}

#[pyfunction]
fn kmedoids_predict<'py>(
    state: State<'py>,
    x: Data<'py>,
    runner: Runner<'py>,
) -> PyResult<Bound<'py, PyArray1<i32>>> {
    Ok(use_model(&state, &x, &runner, |model, x| model.predict(x))?.into_pyarray(runner.py()))
}

#[pyfunction]
fn kmedoids_transform<'py>(
    state: State<'py>,
    x: Data<'py>,
    runner: Runner<'py>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    Ok(use_model(&state, &x, &runner, |model, x| model.transform(x))?.into_pyarray(runner.py()))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(kmedoids, module)?)?;
    module.add_function(wrap_pyfunction!(kmedoids_transform, module)?)?;
    module.add_function(wrap_pyfunction!(kmedoids_predict, module)?)
}
