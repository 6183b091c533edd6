//! Bindings for DBSCAN.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::arrays::{State, Vector, optional_slice};
use super::cache::{self, PredictCache};
use super::input::Data;
use super::metric::MetricSpec;
use super::runner::Runner;
use super::values::Loans;
use crate::{DbscanModel, DbscanOptions};

#[pyfunction]
fn dbscan<'py>(
    x: Data<'py>,
    eps: f64,
    min_pts: f64,
    metric: MetricSpec,
    sample_weight: Option<Vector<'py, f64>>,
    standardize: bool,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let sample_weight = optional_slice(&sample_weight)?;
    let options = DbscanOptions { metric: metric.0, sample_weight, standardize };
    let ((n, d), rows) = (x.size(), x.input());
    let fit = runner.run(n * n * d / 4.0, || crate::dbscan(rows, eps, min_pts, &options))?;
    State::of(runner.py(), fit)
}

#[pyfunction]
#[pyo3(signature = (state, x, runner, cache=None))]
fn dbscan_predict<'py>(
    state: State<'py>,
    x: Data<'py>,
    runner: Runner<'py>,
    cache: Option<&Bound<'py, PredictCache>>,
) -> PyResult<Bound<'py, PyArray1<i32>>> {
    let loans = Loans::default();
    let model: DbscanModel = state.read(&loans)?;
    let (rows, cache) = (x.input(), cache.map(|cache| &cache.get().0));
    let work = cache::work(cache, x.size(), model.core_labels.len());
    Ok(runner.run(work, || model.predict_cached(rows, cache))?.into_pyarray(runner.py()))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(dbscan, module)?)?;
    module.add_function(wrap_pyfunction!(dbscan_predict, module)?)
}
