//! Bindings for mean shift.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{Matrix, State, Vector, optional_slice};
use super::runner::Runner;
use super::values::Loans;
use crate::{MeanShiftModel, MeanShiftOptions, Seeds};

#[derive(FromPyObject)]
enum SeedsSpec<'py> {
    Name(String),
    Given(PyReadonlyArray2<'py, f64>),
}

#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "it mirrors the Python function")]
fn mean_shift<'py>(
    x: Matrix<'py>,
    bandwidth: Option<f64>,
    quantile: Option<f64>,
    seeds: SeedsSpec<'py>,
    min_bin_size: usize,
    cluster_all: bool,
    max_iter: usize,
    sample_weight: Option<Vector<'py, f64>>,
    standardize: bool,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let options = MeanShiftOptions {
        quantile,
        seeds: match &seeds {
            SeedsSpec::Name(name) => name.parse()?,
            SeedsSpec::Given(seeds) => Seeds::Given(seeds.as_array()),
        },
        min_bin_size,
        cluster_all,
        max_iter,
        sample_weight: optional_slice(&sample_weight)?,
        standardize,
    };
    let ((n, d), rows) = (x.size(), x.rows());
    let fit = runner.run(8.0 * n * n * d, || crate::mean_shift(rows, bandwidth, &options))?;
    State::of(runner.py(), fit)
}

#[pyfunction]
fn mean_shift_predict<'py>(
    state: State<'py>,
    x: Matrix<'py>,
    runner: Runner<'py>,
) -> PyResult<Bound<'py, PyArray1<i32>>> {
    let loans = Loans::default();
    let model: MeanShiftModel = state.read(&loans)?;
    let ((n, d), rows) = (x.size(), x.rows());
    let work = n * d * (model.centers.nrows() + 16) as f64 / 4.0;
    Ok(runner.run(work, || model.predict(rows))?.into_pyarray(runner.py()))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(mean_shift, module)?)?;
    module.add_function(wrap_pyfunction!(mean_shift_predict, module)?)
}
