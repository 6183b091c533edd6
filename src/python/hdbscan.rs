//! Bindings for HDBSCAN and the choice of eps.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::arrays::{State, Vector, optional_slice};
use super::cache::{self, PredictCache};
use super::input::Data;
use super::metric::MetricSpec;
use super::runner::Runner;
use super::values::Loans;
use crate::{EpsOptions, EpsSummary, HdbscanModel, HdbscanOptions};

/// Roughly how many coordinates a search among the rows compares.
fn work(x: &Data) -> f64 {
    let (n, d) = x.size();
    n * n * d / 2.0
}

#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "it mirrors the Python function")]
fn hdbscan<'py>(
    x: Data<'py>,
    min_cluster_size: usize,
    min_pts: Option<f64>,
    metric: MetricSpec,
    selection: &str,
    selection_eps: f64,
    allow_single_cluster: bool,
    max_cluster_size: Option<usize>,
    sample_weight: Option<Vector<'py, f64>>,
    standardize: bool,
    literal_repeats: bool,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (metric, selection) = (metric.0, selection.parse()?);
    let options = HdbscanOptions {
        min_pts,
        metric,
        selection,
        selection_eps,
        allow_single_cluster,
        max_cluster_size,
        sample_weight: optional_slice(&sample_weight)?,
        standardize,
        literal_repeats,
    };
    let rows = x.input();
    let fit = runner.run(work(&x), || crate::hdbscan(rows, min_cluster_size, &options))?;
    State::of(runner.py(), fit)
}

#[pyfunction]
#[pyo3(signature = (state, x, runner, cache=None))]
fn hdbscan_predict<'py>(
    state: State<'py>,
    x: Data<'py>,
    runner: Runner<'py>,
    cache: Option<&Bound<'py, PredictCache>>,
) -> PyResult<Bound<'py, PyArray1<i32>>> {
    let loans = Loans::default();
    let model: HdbscanModel = state.read(&loans)?;
    let (rows, cache) = (x.input(), cache.map(|cache| &cache.get().0));
    let work = cache::work(cache, x.size(), model.labels.len());
    Ok(runner.run(work, || model.predict_cached(rows, cache))?.into_pyarray(runner.py()))
}

#[pyfunction]
fn k_distances<'py>(
    x: Data<'py>,
    min_pts: f64,
    metric: MetricSpec,
    standardize: bool,
    runner: Runner<'py>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (options, rows) = (EpsOptions { metric: metric.0, standardize }, x.input());
    let distances = runner.run(work(&x), || crate::k_distances(rows, min_pts, &options))?;
    Ok(distances.into_pyarray(runner.py()))
}

#[pyfunction]
fn scan_eps<'py>(
    x: Data<'py>,
    eps_values: Vector<'py, f64>,
    min_pts: f64,
    metric: MetricSpec,
    standardize: bool,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (options, rows) = (EpsOptions { metric: metric.0, standardize }, x.input());
    let radii = eps_values.as_array().to_vec();
    let scan = runner.run(work(&x), || crate::scan_eps(rows, &radii, min_pts, &options))?;
    let column = |cell: fn(&EpsSummary) -> usize| -> Vec<i64> {
        scan.iter().map(|summary| cell(summary) as i64).collect()
    };
    let state = State::new(runner.py());
    state.set_array("eps", radii)?;
    state.set_array("n_clusters", column(|summary| summary.n_clusters))?;
    state.set_array("n_noise", column(|summary| summary.n_noise))?;
    state.set_array("largest", column(|summary| summary.largest))?;
    Ok(state)
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(hdbscan, module)?)?;
    module.add_function(wrap_pyfunction!(hdbscan_predict, module)?)?;
    module.add_function(wrap_pyfunction!(k_distances, module)?)?;
    module.add_function(wrap_pyfunction!(scan_eps, module)?)
}
