//! Bindings for k-means.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{State, Vector, optional_slice};
use super::input::Data;
use super::runner::Runner;
use super::values::Loans;
use crate::kmeans::sequence::uses_threads;
use crate::{Init, KMeansModel, KMeansOptions, OnlineKMeans, OnlineKMeansOptions};

/// An `init` argument: a name, or a float64 array of centres.
#[derive(FromPyObject)]
pub(super) enum InitSpec<'py> {
    Name(String),
    Centers(PyReadonlyArray2<'py, f64>),
}

impl InitSpec<'_> {
    pub(super) fn borrow(&self) -> PyResult<Init<'_>> {
        Ok(match self {
            Self::Name(name) => name.parse()?,
            Self::Centers(centers) => Init::Centers(centers.as_array()),
        })
    }
}

impl State<'_> {
    /// Runs `job` on the stored model and new rows, and tells it whether they may have gaps.
    fn use_kmeans_model<T: Send>(
        &self,
        x: &Data,
        runner: &Runner,
        job: fn(&KMeansModel, crate::Input, bool) -> crate::Result<T>,
    ) -> PyResult<T> {
        let loans = Loans::default();
        let model: KMeansModel = self.read(&loans)?;
        let ((n, d), rows) = (x.size(), x.input());
        let work = n * d * (model.centers.nrows() + 16) as f64 / 4.0;
        let allow_missing = self.get_optional("allow_missing")?.unwrap_or(false);
        runner.run(work + model.centers.len() as f64, || job(&model, rows, allow_missing))
    }
}

#[pyfunction]
#[allow(clippy::too_many_arguments)]
fn kmeans<'py>(
    x: Data<'py>,
    k: usize,
    init: InitSpec<'py>,
    n_init: usize,
    refine: Option<bool>,
    max_iter: usize,
    tol: f64,
    shift_tol: f64,
    metric: &str,
    sample_weight: Option<Vector<'py, f64>>,
    standardize: bool,
    allow_missing: bool,
    min_size: Option<usize>,
    max_size: Option<usize>,
    seed: u64,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (init, metric, sample_weight) =
        (init.borrow()?, metric.parse()?, optional_slice(&sample_weight)?);
    let options = KMeansOptions {
        init,
        n_init,
        refine,
        max_iter,
        tol,
        shift_tol,
        metric,
        sample_weight,
        standardize,
        allow_missing,
        min_size,
        max_size,
        seed,
    };
    let ((n, d), rows) = (x.size(), x.input());
    let passes =
        if refine.unwrap_or(!matches!(options.init, Init::Centers(_))) { 16.0 } else { 1.0 };
    let passes = if min_size.or(max_size).is_some() { 256.0 } else { passes };
    let fit = runner.run(passes * n * (d + 8.0) * k as f64, || {
        crate::kmeans::check_and_fit(rows, k, &options)
    })?;
    State::of(runner.py(), fit)
}

#[pyfunction]
fn kmeans_predict<'py>(
    state: State<'py>,
    x: Data<'py>,
    runner: Runner<'py>,
) -> PyResult<Bound<'py, PyArray1<i32>>> {
    let labels = state.use_kmeans_model(&x, &runner, |model, x, allow_missing| {
        if allow_missing { model.predict_with_gaps(x) } else { model.predict(x) }
    })?;
    Ok(labels.into_pyarray(runner.py()))
}

#[pyfunction]
fn kmeans_transform<'py>(
    state: State<'py>,
    x: Data<'py>,
    runner: Runner<'py>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let distances = state.use_kmeans_model(&x, &runner, |model, x, allow_missing| {
        if allow_missing { model.transform_with_gaps(x) } else { model.transform(x) }
    })?;
    Ok(distances.into_pyarray(runner.py()))
}

#[pyfunction]
fn kmeans_impute<'py>(
    state: State<'py>,
    x: Data<'py>,
    runner: Runner<'py>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    Ok(state
        .use_kmeans_model(&x, &runner, |model, x, _| model.impute(x))?
        .into_pyarray(runner.py()))
}

/// A stream at one moment. An update returns the next, so no call sees half of one.
#[pyclass(frozen, module = "fast_cluster._fast_cluster")]
struct KMeansStream(OnlineKMeans);

#[pymethods]
impl KMeansStream {
    #[staticmethod]
    fn start(
        k: usize,
        forget: Option<f64>,
        init: InitSpec,
        seed: u64,
        runner: Runner,
    ) -> PyResult<Self> {
        let options = OnlineKMeansOptions { forget, init: init.borrow()?, seed };
        Ok(Self(runner.run(0.0, || OnlineKMeans::new(k, &options))?))
    }

    #[staticmethod]
    fn from_state(state: State) -> PyResult<Self> {
        state.read(&Loans::default()).map(Self)
    }

    fn state<'py>(&self, py: Python<'py>) -> PyResult<State<'py>> {
        State::of(py, self.0.clone())
    }

    #[getter]
    fn n_seen(&self) -> u64 {
        self.0.n_seen()
    }

    fn updated(
        &self,
        x: Data,
        sample_weight: Option<Vector<f64>>,
        runner: Runner,
    ) -> PyResult<Self> {
        let (rows, weights, state) = (x.input(), optional_slice(&sample_weight)?, self.0.state());
        // The batch fit that seeds the stream can always use threads.
        let (n, d) = x.size();
        let seeding = if state.is_seeded { 0.0 } else { (state.k as f64).powi(2) * d * 24.0 };
        let work = seeding + if uses_threads(state.k, d as usize) { 8.0 * n * d } else { 0.0 };
        Ok(Self(runner.run(work, || self.0.updated(rows, weights))?))
    }

    /// The state of a k-means model, with `counts`.
    fn model<'py>(&self, runner: Runner<'py>) -> PyResult<State<'py>> {
        let (model, counts) = runner.run(0.0, || Ok((self.0.model()?, self.0.counts()?)))?;
        let state = State::of(runner.py(), model)?;
        state.set_array("counts", counts)?;
        Ok(state)
    }
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<KMeansStream>()?;
    module.add_function(wrap_pyfunction!(kmeans, module)?)?;
    module.add_function(wrap_pyfunction!(kmeans_impute, module)?)?;
    module.add_function(wrap_pyfunction!(kmeans_predict, module)?)?;
    module.add_function(wrap_pyfunction!(kmeans_transform, module)?)
}
