//! Bindings for k-prototypes.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::arrays::{State, Vector, optional_slice};
use super::input::Data;
use super::metric::parse_types;
use super::runner::Runner;
use super::values::Loans;
use crate::{KPrototypesModel, KPrototypesOptions};

#[pyfunction]
#[allow(clippy::too_many_arguments)]
fn kprototypes<'py>(
    x: Data<'py>,
    k: usize,
    types: Option<Vec<String>>,
    weights: Option<Vec<f64>>,
    n_init: usize,
    max_iter: usize,
    sample_weight: Option<Vector<'py, f64>>,
    seed: u64,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (types, sample_weight) = (parse_types(types)?, optional_slice(&sample_weight)?);
    let options = KPrototypesOptions { types, weights, n_init, max_iter, sample_weight, seed };
    let ((n, d), rows) = (x.size(), x.input());
    let work = 64.0 * n * (d + 8.0) * k as f64;
    let fit = runner.run(work, || crate::kprototypes(rows, k, &options))?;
    State::of(runner.py(), fit)
}

#[pyfunction]
fn kprototypes_predict<'py>(
    state: State<'py>,
    x: Data<'py>,
    runner: Runner<'py>,
) -> PyResult<Bound<'py, PyArray1<i32>>> {
    let loans = Loans::default();
    let model: KPrototypesModel = state.read(&loans)?;
    let ((n, d), rows) = (x.size(), x.input());
    let work = n * d * (model.centers.nrows() + 16) as f64;
    Ok(runner.run(work, || model.predict(rows))?.into_pyarray(runner.py()))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(kprototypes, module)?)?;
    module.add_function(wrap_pyfunction!(kprototypes_predict, module)?)
}
