//! Bindings for Leiden and spectral clustering.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::arrays::State;
use super::cache::{self, PredictCache};
use super::input::Data;
use super::metric::MetricSpec;
use super::runner::Runner;
use super::values::Loans;
use crate::{GraphModel, GraphOptions, LeidenOptions, SpectralOptions};

/// `n_neighbors`, `metric`, `is_affinity` and `standardize`.
#[derive(FromPyObject)]
struct GraphSpec(usize, MetricSpec, bool, bool);

impl From<GraphSpec> for GraphOptions {
    fn from(GraphSpec(n_neighbors, metric, is_affinity, standardize): GraphSpec) -> Self {
        Self { n_neighbors, metric: metric.0, is_affinity, standardize }
    }
}

fn work(x: &Data) -> f64 {
    let (n, d) = x.size();
    n * (n * d / 2.0 + 5000.0)
}

#[pyfunction]
fn leiden<'py>(
    x: Data<'py>,
    k: Option<usize>,
    resolution: Option<f64>,
    graph: GraphSpec,
    seed: u64,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (options, input) = (LeidenOptions { k, resolution, graph: graph.into(), seed }, x.input());
    let fit = runner.run(work(&x), || crate::leiden(input, &options))?;
    State::of(runner.py(), fit)
}

#[pyfunction]
fn spectral<'py>(
    x: Data<'py>,
    k: usize,
    graph: GraphSpec,
    seed: u64,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (options, input) = (SpectralOptions { graph: graph.into(), seed }, x.input());
    let fit = runner.run(work(&x), || crate::spectral(input, k, &options))?;
    State::of(runner.py(), fit)
}

#[pyfunction]
fn graph_predict<'py>(
    state: State<'py>,
    x: Data<'py>,
    runner: Runner<'py>,
    cache: &Bound<'py, PredictCache>,
) -> PyResult<Bound<'py, PyArray1<i32>>> {
    let loans = Loans::default();
    let model: GraphModel = state.read(&loans)?;
    let (input, cache) = (x.input(), Some(&cache.get().0));
    let work = cache::work(cache, x.size(), model.labels.len());
    Ok(runner.run(work, || model.predict_cached(input, cache))?.into_pyarray(runner.py()))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(leiden, module)?)?;
    module.add_function(wrap_pyfunction!(spectral, module)?)?;
    module.add_function(wrap_pyfunction!(graph_predict, module)?)
}
