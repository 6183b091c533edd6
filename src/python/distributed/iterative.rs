//! The iterative fits, which call back into Python for each pass.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::distributed::{Coordinator, decode};
use crate::python::arrays::State;
use crate::python::gmm::{Settings, state_of};
use crate::python::kmeans::InitSpec;
use crate::python::runner::Runner;
use crate::{Error, FuzzyOptions, KMeansOptions, Result};

/// The Python layer's `Source`.
#[derive(FromPyObject)]
struct Source {
    summary: PyBackedBytes,
    ask: Py<PyAny>,
}

impl Source {
    /// Runs a fit, and raises what a pass raised.
    fn run<T: Send>(
        &self,
        runner: &Runner,
        fit: impl FnOnce(Coordinator) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (summary, mut raised) = (decode(&self.summary)?, None);
        // With no work declared the fit stays on this thread, where Dask can see Ctrl-C.
        let outcome = runner.run(0.0, || {
            let ask = &mut |request: &[u8]| {
                let reply = Python::attach(|py| {
                    PyResult::Ok(self.ask.call1(py, (request,))?.extract::<&[u8]>(py)?.to_vec())
                });
                reply.map_err(|error| {
                    raised = Some(error);
                    Error::Cancelled
                })
            };
            fit(Coordinator { summary: &summary, ask })
        });
        raised.map_or(outcome, Err)
    }
}

#[pyfunction]
#[allow(clippy::too_many_arguments)]
fn remote_kmeans<'py>(
    source: Source,
    k: usize,
    init: InitSpec<'py>,
    n_init: usize,
    refine: Option<bool>,
    max_iter: usize,
    tol: f64,
    metric: &str,
    standardize: bool,
    seed: u64,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let (init, metric, sample_weight) = (init.borrow()?, metric.parse()?, None);
    let options = KMeansOptions {
        init,
        n_init,
        refine,
        max_iter,
        tol,
        shift_tol: 0.0,
        metric,
        sample_weight,
        standardize,
        allow_missing: false,
        min_size: None,
        max_size: None,
        seed,
    };
    State::of(runner.py(), source.run(&runner, |blocks| blocks.kmeans(k, &options))?)
}

#[pyfunction]
#[allow(clippy::too_many_arguments)]
fn remote_fuzzy_cmeans<'py>(
    source: Source,
    k: usize,
    m: f64,
    lower_m: bool,
    init: InitSpec<'py>,
    max_iter: usize,
    tol: f64,
    standardize: bool,
    seed: u64,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let init = init.borrow()?;
    let options =
        FuzzyOptions { m, lower_m, init, max_iter, tol, sample_weight: None, standardize, seed };
    State::of(runner.py(), source.run(&runner, |blocks| blocks.fuzzy_cmeans(k, &options))?)
}

#[pyfunction]
fn remote_gmm<'py>(
    source: Source,
    k: usize,
    settings: Settings<'py>,
    runner: Runner<'py>,
) -> PyResult<State<'py>> {
    let options = settings.options()?;
    state_of(runner.py(), source.run(&runner, |blocks| blocks.gmm(k, &options))?, &options)
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(remote_kmeans, module)?)?;
    module.add_function(wrap_pyfunction!(remote_fuzzy_cmeans, module)?)?;
    module.add_function(wrap_pyfunction!(remote_gmm, module)?)
}
