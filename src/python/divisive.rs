//! Bindings for DIANA and monothetic splitting.

use std::fmt::Debug;

use ndarray::Array2;
use numpy::{Element, IntoPyArray, PyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::State;
use super::input::Data;
use super::metric::MetricSpec;
use super::runner::Runner;
use super::values::Loans;
use crate::storage::Field;
use crate::{DianaOptions, Monothetic, MonotheticModel, MonotheticOptions};

#[pyfunction]
fn diana<'py>(
    x: Data<'py>,
    metric: MetricSpec,
    standardize: bool,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let ((n, d), rows) = (x.size(), x.input());
    let options = DianaOptions { metric: metric.0, standardize };
    let fit = runner.run(n * n * d, || crate::diana(rows, &options))?;
    State::of(runner.py(), fit)
}

/// The element types that are read without a copy.
#[derive(FromPyObject)]
enum Cells<'py> {
    U8(PyReadonlyArray2<'py, u8>),
    I8(PyReadonlyArray2<'py, i8>),
    I32(PyReadonlyArray2<'py, i32>),
    I64(PyReadonlyArray2<'py, i64>),
    F32(PyReadonlyArray2<'py, f32>),
    F64(PyReadonlyArray2<'py, f64>),
}

#[pyfunction]
fn monothetic<'py>(
    x: Cells<'py>,
    k: Option<usize>,
    max_depth: Option<usize>,
    criterion: &str,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let options = &MonotheticOptions { max_depth, criterion: criterion.parse()? };
    match x {
        Cells::U8(x) => split(x, k, options, runner),
        Cells::I8(x) => split(x, k, options, runner),
        Cells::I32(x) => split(x, k, options, runner),
        Cells::I64(x) => split(x, k, options, runner),
        Cells::F32(x) => split(x, k, options, runner),
        Cells::F64(x) => split(x, k, options, runner),
    }
}

fn split<'py, T: Element + Copy + PartialEq + Debug>(
    x: PyReadonlyArray2<'py, T>,
    k: Option<usize>,
    options: &MonotheticOptions,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let x = x.as_array();
    let work = x.len() as f64 * (x.ncols() as f64 / 8.0 + 8.0);
    let fit = runner.run(work, || crate::monothetic(x, k, options))?;
    let Monothetic { labels, n_clusters, model: MonotheticModel { values, questions } } = fit;
    let model = MonotheticModel::<u8> { values: Vec::new(), questions };
    let state = State::of(runner.py(), Monothetic { labels, n_clusters, model })?;
    state.set_array("values", Array2::from(values))?;
    Ok(state)
}

/// The model of a state, for cells that are 0 for a column's first value and 1 for its second.
fn model_of(state: &State, n_columns: usize) -> PyResult<MonotheticModel<u8>> {
    let questions = Field::copy("questions", &state.entries(&Loans::default()))?;
    Ok(MonotheticModel { values: vec![[0, 1]; n_columns], questions })
}

#[pyfunction]
fn monothetic_rules(state: State, n_columns: usize) -> PyResult<Vec<Vec<(usize, u8)>>> {
    Ok(model_of(&state, n_columns)?.rules()?)
}

#[pyfunction]
fn monothetic_predict<'py>(
    state: State<'py>,
    x: PyReadonlyArray2<'py, u8>,
    runner: Runner<'py>,
) -> PyResult<Bound<'py, PyArray1<i32>>> {
    let x = x.as_array();
    let model = model_of(&state, x.ncols())?;
    Ok(runner.run(x.len() as f64, || model.predict(x))?.into_pyarray(runner.py()))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(diana, module)?)?;
    module.add_function(wrap_pyfunction!(monothetic, module)?)?;
    module.add_function(wrap_pyfunction!(monothetic_rules, module)?)?;
    module.add_function(wrap_pyfunction!(monothetic_predict, module)?)
}
