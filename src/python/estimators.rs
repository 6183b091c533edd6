//! Bindings for the algorithms that only the scikit-learn estimators offer.

use std::sync::Mutex;

use ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{State, Vector, optional_slice};
use super::input::Data;
use super::runner::Runner;
use crate::estimators::bisect::{self, BisectOptions, Start};
use crate::estimators::minibatch::{MiniBatch, MiniBatchOptions, Schedule};
use crate::estimators::spectral::{self, Rounding};
use crate::estimators::{kernel_graph, label_and_score};
use crate::run::lock;
use crate::{Error, Init};

#[pyfunction]
fn kmeans_score<'py>(
    x: Data<'py>,
    centers: PyReadonlyArray2<'py, f64>,
    sample_weight: Option<Vector<'py, f64>>,
    runner: Runner<'py>,
) -> PyResult<(Bound<'py, PyArray1<i32>>, f64)> {
    let (rows, centers, weights) = (x.input(), centers.as_array(), optional_slice(&sample_weight)?);
    let work = x.size().0 * x.size().1 * (centers.nrows() + 16) as f64 / 4.0;
    let (labels, inertia) = runner.run(work, || label_and_score(rows, centers, weights))?;
    Ok((labels.into_pyarray(runner.py()), inertia))
}

/// `schedule` is the batch size, the most steps, the tolerance and the patience.
#[pyfunction]
fn minibatch_kmeans<'py>(
    state: State<'py>,
    x: Data<'py>,
    schedule: Option<(usize, usize, f64, Option<usize>)>,
    starved_share: f64,
    sample_weight: Option<Vector<'py, f64>>,
    seed: u64,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let model = MiniBatch {
        centers: state.get::<PyReadonlyArray2<f64>>("centers")?.as_array().to_owned(),
        counts: state.get_vec("counts")?,
        n_recent: state.get("n_recent")?,
    };
    let schedule = schedule.map(|(batch_size, most_steps, tol, patience)| Schedule {
        batch_size,
        most_steps,
        tol,
        patience,
    });
    let sample_weight = optional_slice(&sample_weight)?;
    let options = MiniBatchOptions { schedule, starved_share, sample_weight, seed };
    let (work, rows) = (x.size().0 * x.size().1 * model.counts.len() as f64 / 4.0, x.input());
    let (model, outcome) = runner.run(work, || model.learn(rows, &options))?;
    let state = State::new(runner.py());
    state.set_array("centers", model.centers)?;
    state.set_array("counts", model.counts)?;
    state.set("n_recent", model.n_recent)?;
    state.set("n_steps", outcome.n_steps)?;
    state.set("inertia", outcome.inertia)?;
    Ok(state)
}

/// `init` is a name, or a function from a cluster's row indices to two centres.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
fn bisecting_kmeans<'py>(
    x: Data<'py>,
    k: usize,
    init: Bound<'py, PyAny>,
    n_init: usize,
    max_iter: usize,
    shift_tol: f64,
    is_by_size: bool,
    sample_weight: Option<Vector<'py, f64>>,
    seed: u64,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (callback, failure) = (init.clone().unbind(), Mutex::new(None));
    let ask = |py: Python, rows: &[u32]| -> PyResult<Array2<f64>> {
        let centers = callback.bind(py).call1((PyArray1::from_slice(py, rows),))?;
        Ok(centers.extract::<PyReadonlyArray2<f64>>()?.as_array().to_owned())
    };
    let starter = |rows: &[u32]| {
        Python::attach(|py| ask(py, rows)).map_err(|error| {
            *lock(&failure) = Some(error);
            Error::Cancelled
        })
    };
    let start = match init.is_callable() {
        true => Start::Given(&starter),
        false if init.extract::<String>()?.parse::<Init>()? == Init::Random => Start::Random,
        false => Start::PlusPlus,
    };
    let (sample_weight, rows) = (optional_slice(&sample_weight)?, x.input());
    let options =
        BisectOptions { start, n_init, max_iter, shift_tol, sample_weight, seed, is_by_size };
    let work = 16.0 * x.size().0 * (x.size().1 + 8.0);
    let fit = runner.run(work, || bisect::bisect(rows, k, &options));
    let fit = fit.map_err(|error| lock(&failure).take().unwrap_or(error))?;
    let state = State::new(runner.py());
    state.set_array("labels", fit.labels)?;
    state.set_array("centers", fit.centers)?;
    state.set("inertia", fit.inertia)?;
    state.set_array("parents", fit.parents)?;
    state.set_array("pairs", fit.pairs)?;
    Ok(state)
}

#[pyfunction]
fn bisecting_predict<'py>(
    parents: Vector<'py, u32>,
    pairs: PyReadonlyArray2<'py, f64>,
    x: Data<'py>,
    runner: Runner<'py>,
) -> PyResult<Bound<'py, PyArray1<i32>>> {
    let (parents, pairs, rows) = (parents.as_slice()?, pairs.as_array(), x.input());
    let work = 8.0 * x.size().0 * x.size().1;
    Ok(runner.run(work, || bisect::predict(rows, parents, pairs))?.into_pyarray(runner.py()))
}

#[pyfunction]
fn exponential_kernel<'py>(
    x: Data<'py>,
    gamma: f64,
    is_laplacian: bool,
    runner: Runner<'py>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let ((n, d), rows) = (x.size(), x.input());
    let job = || kernel_graph::exponential_kernel(rows, gamma, is_laplacian);
    Ok(runner.run(n * n * (d + 8.0), job)?.into_pyarray(runner.py()))
}

#[pyfunction]
fn spectral_partition<'py>(
    x: Data<'py>,
    n_vectors: usize,
    rounding: &str,
    k: usize,
    n_init: usize,
    seed: u64,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let rounding = match rounding {
        "kmeans" => Rounding::KMeans { k, n_init },
        "discretize" => Rounding::Discretize,
        "cluster_qr" => Rounding::Pivots,
        _ => return Err(PyValueError::new_err(format!("{rounding:?} does not assign labels"))),
    };
    let ((n, d), rows) = (x.size(), x.input());
    let fit = runner
        .run(n * (16.0 * d + 1000.0), || spectral::partition(rows, n_vectors, rounding, seed))?;
    let state = State::new(runner.py());
    state.set_array("labels", fit.labels)?;
    state.set("n_pieces", fit.n_pieces)?;
    state.set("converged", fit.converged)?;
    Ok(state)
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(kmeans_score, module)?)?;
    module.add_function(wrap_pyfunction!(minibatch_kmeans, module)?)?;
    module.add_function(wrap_pyfunction!(bisecting_kmeans, module)?)?;
    module.add_function(wrap_pyfunction!(bisecting_predict, module)?)?;
    module.add_function(wrap_pyfunction!(exponential_kernel, module)?)?;
    module.add_function(wrap_pyfunction!(spectral_partition, module)?)
}
