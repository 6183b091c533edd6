//! The native module under the Python package. It converts, and holds no algorithm.
//!
//! A fit returns its *state*, a dict of named arrays and scalars, and `predict` takes it back.

mod allocator;
mod arrays;
mod birch;
mod cache;
mod dbscan;
mod distributed;
mod divisive;
mod estimators;
mod evaluation;
mod fuzzy;
mod gmm;
mod graph_methods;
mod hdbscan;
mod hierarchy;
mod input;
mod kmeans;
mod kmedoids;
mod knn_graph;
mod kprototypes;
mod leaders;
mod mean_shift;
#[cfg(feature = "measure")]
mod measure;
mod metric;
mod optics;
mod row_order;
mod runner;
mod scores;
mod storage;
mod values;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyOSError, PyValueError};
use pyo3::prelude::*;

use crate::{Error, Invalid};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(Invalid { place: Some(place), .. }) => Python::attach(|py| {
                let arguments = (place.template, place.row, place.column);
                (py.import("fast_cluster._errors"))
                    .and_then(|errors| errors.call_method1("row_error", arguments))
                    .map_or_else(|failure| failure, PyErr::from_value)
            }),
            Error::Invalid(fault) => PyValueError::new_err(fault.to_string()),
            Error::Memory(message) => PyMemoryError::new_err(message),
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
            // Windows takes the last number as its own code, and other systems ignore it.
            Error::Io { path, code: Some(code), message, .. } => {
                let words = message.trim_end_matches(&format!(" (os error {code})")).to_owned();
                PyOSError::new_err((code, words, path.as_os_str().to_owned(), code))
            }
            Error::Io { .. } => PyValueError::new_err(error.to_string()),
        }
    }
}

#[pyfunction]
fn instruction_set() -> &'static str {
    crate::instruction_set()
}

#[pyfunction]
fn available_memory() -> Option<u64> {
    crate::memory::available()
}

#[pymodule]
fn _fast_cluster(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(instruction_set, module)?)?;
    module.add_function(wrap_pyfunction!(available_memory, module)?)?;
    module.add_function(wrap_pyfunction!(metric::metric_name, module)?)?;
    runner::register(module)?;
    row_order::register(module)?;
    #[cfg(feature = "measure")]
    measure::register(module)?;
    dbscan::register(module)?;
    birch::register(module)?;
    distributed::register(module)?;
    divisive::register(module)?;
    evaluation::register(module)?;
    estimators::register(module)?;
    fuzzy::register(module)?;
    gmm::register(module)?;
    graph_methods::register(module)?;
    hdbscan::register(module)?;
    hierarchy::register(module)?;
    kmeans::register(module)?;
    kmedoids::register(module)?;
    knn_graph::register(module)?;
    kprototypes::register(module)?;
    module.add_class::<cache::PredictCache>()?;
    leaders::register(module)?;
    mean_shift::register(module)?;
    optics::register(module)?;
    scores::register(module)?;
    storage::register(module)?;
    // Nothing imports all of a private module, and the stub need not list every name twice.
    module.delattr("__all__")
}
