//! Bindings for agglomerative clustering and the dendrogram.

use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::arrays::{State, Vector, optional_slice};
use super::input::Data;
use super::metric::MetricSpec;
use super::runner::Runner;
use super::values::Loans;
use crate::{Dendrogram, LeafOrderOptions, LinkageOptions, Metric};

fn tree_of(state: &State) -> PyResult<Dendrogram> {
    state.read(&Loans::default())
}

#[pyfunction]
fn linkage<'py>(
    x: Data<'py>,
    method: &str,
    metric: MetricSpec,
    standardize: bool,
    connectivity: Option<Data<'py>>,
    sample_weight: Option<Vector<'py, f64>>,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let connectivity = match &connectivity {
        None => None,
        Some(Data::Sparse(matrix)) => Some(matrix.into()),
        Some(_) => return Err(PyTypeError::new_err("connectivity must be sparse")),
    };
    let (method, sample_weight) = (method.parse()?, optional_slice(&sample_weight)?);
    let options = LinkageOptions { metric: metric.0, standardize, connectivity, sample_weight };
    let ((n, d), rows) = (x.size(), x.input());
    let is_given = matches!(options.metric, Some(Metric::Precomputed));
    let work = if is_given { n * d } else { n * n * d / 4.0 };
    let z = runner.run(work, || crate::linkage(rows, method, &options)?.into_matrix())?;
    let state = State::new(runner.py());
    state.set_array("Z", z)?;
    Ok(state)
}

#[pyfunction]
fn dendrogram_reordered<'py>(
    tree: State<'py>,
    x: Data<'py>,
    metric: MetricSpec,
    standardize: bool,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (tree, options) = (tree_of(&tree)?, LeafOrderOptions { metric: metric.0, standardize });
    let ((n, d), rows) = (x.size(), x.input());
    let reordered = runner.run(n * n * (d + 30.0), || tree.reordered(rows, &options))?;
    State::of(runner.py(), reordered)
}

#[pyfunction]
fn dendrogram_order<'py>(py: Python<'py>, tree: State<'py>) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let order: Vec<i64> = tree_of(&tree)?.order().into_iter().map(i64::from).collect();
    Ok(order.into_pyarray(py))
}

#[pyfunction]
fn dendrogram_cut<'py>(py: Python<'py>, tree: State<'py>, k: usize) -> PyResult<State<'py>> {
    State::of(py, tree_of(&tree)?.cut(k)?)
}

#[pyfunction]
fn dendrogram_cut_at_height<'py>(
    py: Python<'py>,
    tree: State<'py>,
    height: f64,
) -> PyResult<State<'py>> {
    State::of(py, tree_of(&tree)?.cut_at_height(height)?)
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(linkage, module)?)?;
    module.add_function(wrap_pyfunction!(dendrogram_reordered, module)?)?;
    module.add_function(wrap_pyfunction!(dendrogram_order, module)?)?;
    module.add_function(wrap_pyfunction!(dendrogram_cut, module)?)?;
    module.add_function(wrap_pyfunction!(dendrogram_cut_at_height, module)?)
}
