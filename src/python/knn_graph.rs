//! Bindings for the neighbour graph.

use pyo3::prelude::*;

use super::arrays::State;
use super::input::Data;
use super::metric::MetricSpec;
use super::runner::Runner;
use crate::KnnGraphOptions;

#[pyfunction]
fn knn_graph<'py>(
    x: Data<'py>,
    k: usize,
    metric: MetricSpec,
    recall: f64,
    standardize: bool,
    seed: u64,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let options = KnnGraphOptions { metric: metric.0, recall, standardize, seed };
    let ((n, d), input) = (x.size(), x.input());
    let work = n * (n * d / 2.0 + 100.0 * k as f64);
    let graph = runner.run(work, || crate::knn_graph(input, k, &options))?;
    State::of(runner.py(), graph)
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(knn_graph, module)?)
}
