//! Bindings for OPTICS. Its state serves HDBSCAN's `predict`.

use pyo3::prelude::*;

use super::arrays::{State, Vector, optional_slice};
use super::input::Data;
use super::metric::MetricSpec;
use super::runner::Runner;
use super::values::Loans;
use crate::{Exemplars, OpticsOptions};

#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "it mirrors the Python function")]
fn optics<'py>(
    x: Data<'py>,
    min_pts: f64,
    max_eps: f64,
    xi: f64,
    min_cluster_size: Option<usize>,
    metric: MetricSpec,
    predecessor_correction: bool,
    literal_repeats: bool,
    sample_weight: Option<Vector<'py, f64>>,
    standardize: bool,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let options = OpticsOptions {
        max_eps,
        xi,
        min_cluster_size,
        metric: metric.0,
        predecessor_correction,
        literal_repeats,
        sample_weight: optional_slice(&sample_weight)?,
        standardize,
    };
    let ((n, d), rows) = (x.size(), x.input());
    let fit = runner.run(n * n * d / 2.0, || crate::optics(rows, min_pts, &options))?;
    State::of(runner.py(), fit)
}

#[pyfunction]
fn optics_cut<'py>(py: Python<'py>, state: State<'py>, eps: f64) -> PyResult<State<'py>> {
    let order: Vec<usize> =
        state.get_vec::<i64>("order")?.into_iter().map(|row| row as usize).collect();
    let reachability = state.get::<Vector<f64>>("reachability")?;
    let cores = state.get::<Vector<f64>>("core_distances")?;
    let predecessors = state.get::<Vector<i32>>("predecessors")?;
    let radius = state.read::<Exemplars>(&Loans::default())?.radius(eps);
    let limits = (eps, radius, state.get("max_eps")?);
    let distances = (reachability.as_slice()?, cores.as_slice()?);
    State::of(py, crate::optics::cut(&order, distances, predecessors.as_slice()?, limits)?)
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(optics, module)?)?;
    module.add_function(wrap_pyfunction!(optics_cut, module)?)
}
