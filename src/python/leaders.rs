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
    let state = State::new(runner.py());
    state.set_array("labels", fit.labels)?;
    state.set("n_clusters", fit.n_clusters)?;
    state.set_array("leaders", fit.leaders.iter().map(|&row| row as i64).collect::<Vec<_>>())?;
    state.set("radius", radius)?;
    state.set("eps", fit.model.eps)?;
    state.set_exemplars(fit.model.cores)?;
    state.set_array("core_labels", fit.model.core_labels.into_owned())?;
    Ok(state)
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(leaders, module)?)
}
