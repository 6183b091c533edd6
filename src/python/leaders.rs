//! Bindings for the leader algorithm. Its state serves DBSCAN's `predict`.

use pyo3::prelude::*;

use super::arrays::State;
use super::input::Data;
use super::metric::MetricSpec;
use super::runner::Runner;
use crate::LeadersOptions;

#[pyfunction]
fn leaders<'py>(
    x: Data<'py>,
    radius: f64,
    order: &str,
    metric: MetricSpec,
    standardize: bool,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let options = LeadersOptions { order: order.parse()?, metric: metric.0, standardize };
    let ((n, d), rows) = (x.size(), x.input());
    let fit = runner.run(n * n * d / 4.0, || crate::leaders(rows, radius, &options))?;
    State::of(runner.py(), fit)
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(leaders, module)?)
}
