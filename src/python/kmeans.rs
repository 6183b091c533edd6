//! Bindings for k-means.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{State, Vector, optional_slice};
use super::input::Data;
use super::runner::Runner;
use crate::{
    Init, KMeans, KMeansModel, KMeansOptions, OnlineKMeans, OnlineKMeansOptions, OnlineKMeansState,
};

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
    /// Stores `centers` in the input's units, `metric`, and the scaled centres if there are any.
    pub(super) fn set_kmeans_model(&self, model: KMeansModel) -> PyResult<()> {
        self.set("metric", model.metric.name())?;
        if model.scaling.is_some() {
            self.set_array("centers", model.unscaled_centers())?;
        }
        let name = if model.scaling.is_some() { "scaled_centers" } else { "centers" };
        self.set_array(name, model.centers.into_owned())?;
        self.set_scaling(model.scaling)
    }

    pub(super) fn set_kmeans(&self, fit: KMeans) -> PyResult<()> {
        self.set_array("labels", fit.labels)?;
        self.set("n_clusters", fit.n_clusters)?;
        self.set("inertia", fit.inertia)?;
        self.set("n_iter", fit.n_iter)?;
        self.set("converged", fit.converged)?;
        if fit.allow_missing {
            self.set("allow_missing", true)?;
        }
        self.set_kmeans_model(fit.model)
    }

    /// Runs `job` on the stored model and new rows, and tells it whether they may have gaps.
    fn use_kmeans_model<T: Send>(
        &self,
        x: &Data,
        runner: &Runner,
        job: fn(&KMeansModel, crate::Input, bool) -> crate::Result<T>,
    ) -> PyResult<T> {
        let scaling = self.get_scaling()?;
        let centers: PyReadonlyArray2<f64> =
            self.get(if scaling.is_some() { "scaled_centers" } else { "centers" })?;
        let metric = self.get::<String>("metric")?.parse()?;
        let model = KMeansModel { centers: centers.as_array().into(), metric, scaling };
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
    let state = State::new(runner.py());
    state.set_kmeans(fit)?;
    Ok(state)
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

/// Centres that still need their scales go by another name, so that no reader takes them as they are.
fn rows_name<T>(scales: &[T]) -> &'static str {
    if scales.is_empty() { "rows" } else { "unscaled_rows" }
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
        let values = |name| Ok::<_, PyErr>(state.get::<Vector<f64>>(name)?.as_array().to_vec());
        let scales = state.get_optional::<Vector<f64>>("scales")?;
        let scales = scales.map_or(Vec::new(), |scales| scales.as_array().to_vec());
        let is_sparse = state.get_optional::<Bound<PyAny>>("sparse_rows")?.is_some();
        let sparse_rows = match is_sparse.then(|| state.get_features("sparse_rows")).transpose()? {
            Some(Data::Sparse(x)) => Some(x),
            _ => None,
        };
        Ok(Self(OnlineKMeans::from_state(OnlineKMeansState {
            k: state.get("k")?,
            forget: state.get("forget")?,
            is_random: state.get("is_random")?,
            seed: state.get("seed")?,
            n_seen: state.get("n_seen")?,
            n_columns: state.get("n_columns")?,
            is_seeded: state.get("is_seeded")?,
            rows: values(rows_name(&scales))?,
            weights: values("weights")?,
            n_spare: state.get("n_spare")?,
            sparse_rows,
            scales: scales.as_chunks().0.to_vec(),
        })?))
    }

    fn state<'py>(&self, py: Python<'py>) -> PyResult<State<'py>> {
        let (own, state) = (self.0.state(), State::new(py));
        state.set("k", own.k)?;
        state.set("forget", own.forget)?;
        state.set("is_random", own.is_random)?;
        state.set("seed", own.seed)?;
        state.set("n_seen", own.n_seen)?;
        state.set("n_columns", own.n_columns)?;
        state.set("is_seeded", own.is_seeded)?;
        state.set_array(rows_name(&own.scales), own.rows.clone())?;
        if !own.scales.is_empty() {
            state.set_array("scales", own.scales.concat())?;
        }
        if let Some(x) = &own.sparse_rows {
            state.set_features("sparse_rows", x.into())?;
        }
        state.set_array("weights", own.weights.clone())?;
        state.set("n_spare", own.n_spare)?;
        Ok(state)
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
        // Only long rows, and the batch fit that seeds the stream, have a use for threads.
        let (n, d) = x.size();
        let seeding = if state.is_seeded { 0.0 } else { (state.k as f64).powi(2) * d * 24.0 };
        let work = seeding + if d >= 128.0 { 8.0 * n * d } else { 0.0 };
        Ok(Self(runner.run(work, || self.0.updated(rows, weights))?))
    }

    /// The state of a k-means model, with `counts`.
    fn model<'py>(&self, runner: Runner<'py>) -> PyResult<State<'py>> {
        let (model, counts) = runner.run(0.0, || Ok((self.0.model()?, self.0.counts()?)))?;
        let state = State::new(runner.py());
        state.set_kmeans_model(model)?;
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
