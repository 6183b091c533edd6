//! Bindings for comparing and judging clusterings.

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{State, Vector};
use super::input::Data;
use super::metric::MetricSpec;
use super::runner::Runner;
use crate::scores::stability::stability_of;
use crate::{Control, EvaluateOptions, Evaluation, Overlap, Result, StabilityOptions};

#[pyfunction]
fn compare<'py>(
    a: Vector<'py, i32>,
    b: Vector<'py, i32>,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (a, b) = (a.as_slice()?, b.as_slice()?);
    let found = runner.run(8.0 * a.len() as f64, || crate::compare(a, b))?;
    let state = State::new(runner.py());
    state.set("ari", found.ari)?;
    state.set("nmi", found.nmi)?;
    state.set("ami", found.ami)?;
    let of_cells = |part: fn(&Overlap) -> u32| -> Vec<i64> {
        found.table.cells.iter().map(|cell| part(cell).into()).collect()
    };
    state.set_array("rows", of_cells(|cell| cell.a))?;
    state.set_array("columns", of_cells(|cell| cell.b))?;
    state.set_array("counts", of_cells(|cell| cell.count))?;
    state.set_array("labels_a", found.table.labels_a)?;
    state.set_array("labels_b", found.table.labels_b)?;
    state.set_array("matching", found.matching)?;
    Ok(state)
}

/// One score, by its name.
#[pyfunction]
fn evaluate<'py>(
    x: Data<'py>,
    labels: Vector<'py, i32>,
    metric: MetricSpec,
    standardize: bool,
    n_features: Option<usize>,
    name: &str,
    runner: Runner<'py>,
) -> PyResult<f64> {
    let options = EvaluateOptions { metric: metric.0, standardize, n_features };
    let ((n, d), rows, labels) = (x.size(), x.input(), labels.as_slice()?);
    let score: fn(&Evaluation) -> Result<f64> = match name {
        "silhouette" => |scores| scores.silhouette(),
        "davies_bouldin" => |scores| scores.davies_bouldin(),
        "calinski_harabasz" => |scores| scores.calinski_harabasz(),
        "dbcv" => |scores| scores.dbcv(),
        _ => return Err(PyValueError::new_err(format!("there is no score {name:?}"))),
    };
    runner.run(n * n * (d + 8.0) / 4.0, || score(&crate::evaluate(rows, labels, &options)?))
}

/// `refit` takes the indices of some rows and returns their labels. It has threads of its own, and
/// answers signals.
#[pyfunction]
fn stability<'py>(
    labels: Vector<'py, i32>,
    refit: Bound<'py, PyAny>,
    n_resamples: usize,
    fraction: f64,
    seed: u64,
) -> PyResult<State<'py>> {
    let (py, options) = (refit.py(), StabilityOptions { n_resamples, fraction, seed });
    let method = |rows: &[usize]| -> PyResult<Vec<i32>> {
        let rows = PyArray1::from_iter(py, rows.iter().map(|&row| row as i64));
        Ok(refit.call1((rows,))?.extract::<Vector<i32>>()?.as_array().to_vec())
    };
    let labels = labels.as_array().to_vec();
    let found = Control::inline(|_| ()).watch(|| stability_of(&labels, method, &options))?;
    let state = State::new(py);
    state.set_array("cluster", found.clusters)?;
    let sizes: Vec<i64> = found.sizes.iter().map(|&size| size as i64).collect();
    state.set_array("size", sizes)?;
    state.set_array("jaccard", found.jaccard)?;
    Ok(state)
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(compare, module)?)?;
    module.add_function(wrap_pyfunction!(evaluate, module)?)?;
    module.add_function(wrap_pyfunction!(stability, module)?)
}
