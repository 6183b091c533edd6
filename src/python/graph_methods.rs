//! Bindings for Leiden and spectral clustering.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::arrays::{State, Vector};
use super::cache::{self, PredictCache};
use super::input::Data;
use super::metric::MetricSpec;
use super::runner::Runner;
use crate::{Graph, GraphModel, GraphOptions, LeidenOptions, SpectralOptions};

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

fn state_of<'py>(
    py: Python<'py>,
    model: GraphModel,
    n_clusters: usize,
    graph: Option<Graph>,
) -> PyResult<State<'py>> {
    let state = State::new(py);
    state.set_array("labels", model.labels.into_owned())?;
    state.set("n_clusters", n_clusters)?;
    state.set("n_neighbors", model.n_neighbors)?;
    state.set("is_affinity", model.is_affinity)?;
    state.set_array("hashes", model.hashes.into_owned())?;
    state.set_array("hashed_rows", model.hashed_rows.into_owned())?;
    state.set_exemplars(model.rows)?;
    if let Some(graph) = graph {
        state.set_array("graph_indices", graph.indices)?;
        state.set_array("graph_distances", graph.distances)?;
        state.set("graph_recall", graph.recall)?;
    }
    Ok(state)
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
    let state = state_of(runner.py(), fit.model, fit.n_clusters, fit.graph)?;
    state.set("modularity", fit.modularity)?;
    state.set("resolution", fit.resolution)?;
    Ok(state)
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
    let state = state_of(runner.py(), fit.model, fit.n_clusters, fit.graph)?;
    state.set_array("embedding", fit.embedding)?;
    state.set_array("eigenvalues", fit.eigenvalues)?;
    state.set("converged", fit.converged)?;
    Ok(state)
}

#[pyfunction]
fn graph_predict<'py>(
    state: State<'py>,
    x: Data<'py>,
    runner: Runner<'py>,
    cache: &Bound<'py, PredictCache>,
) -> PyResult<Bound<'py, PyArray1<i32>>> {
    let (rows, labels) = (state.get_exemplars()?, state.get::<Vector<i32>>("labels")?);
    let (hashes, hashed_rows): (Vector<u64>, Vector<u32>) =
        (state.get("hashes")?, state.get("hashed_rows")?);
    let model = GraphModel {
        rows: rows.borrow()?,
        labels: labels.as_slice()?.into(),
        n_neighbors: state.get("n_neighbors")?,
        is_affinity: state.get("is_affinity")?,
        hashes: hashes.as_slice()?.into(),
        hashed_rows: hashed_rows.as_slice()?.into(),
    };
    let (input, cache) = (x.input(), Some(&cache.get().0));
    let work = cache::work(cache, x.size(), model.labels.len());
    Ok(runner.run(work, || model.predict_cached(input, cache))?.into_pyarray(runner.py()))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(leiden, module)?)?;
    module.add_function(wrap_pyfunction!(spectral, module)?)?;
    module.add_function(wrap_pyfunction!(graph_predict, module)?)
}
