//! Bindings for saving and loading.

use std::io::{self, Write};
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::runner::Runner;
use super::values::{Lender, Loans, to_python};
use crate::Error;
use crate::storage::{self, container, version};

/// A file's result or stream, checked and brought up to date by way of its Rust type.
#[pyfunction]
fn load<'py>(path: PathBuf, runner: Runner<'py>) -> PyResult<Bound<'py, PyAny>> {
    // Only the factorising of a large mixture has a use for threads.
    let work = path.metadata().map_or(0.0, |file| file.len() as f64);
    to_python(runner.py(), runner.run(work, || crate::load(&path)?.into_value())?)
}

#[pyfunction]
fn write_saved<'py>(item: Bound<'py, PyAny>, file: Bound<'py, PyAny>) -> PyResult<()> {
    let loans = Loans::default();
    Ok(container::write(&Lender::new(&loans).value(&item)?, &mut BinaryFile(file))?)
}

struct BinaryFile<'py>(Bound<'py, PyAny>);

impl Write for BinaryFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let py = self.0.py();
        let write = || self.0.call_method1("write", (PyBytes::new(py, bytes),))?.extract();
        // Wrapped as "other", an exception is not retried, and comes out again as itself.
        py.check_signals().and_then(|()| write()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A file that replaces another when it is committed.
#[pyclass(module = "fast_cluster._fast_cluster")]
struct Draft {
    draft: Option<storage::Draft>,
    target: PathBuf,
    /// Where to write.
    #[pyo3(get)]
    path: std::ffi::OsString,
}

#[pymethods]
impl Draft {
    #[new]
    fn new(target: PathBuf) -> PyResult<Self> {
        let draft = storage::Draft::new(&target).map_err(|error| Error::io(&target, &error))?;
        Ok(Self { path: draft.path().into(), draft: Some(draft), target })
    }

    fn commit(&mut self, py: Python) -> PyResult<()> {
        let draft = self.draft.take();
        let outcome = py.detach(|| draft.map_or(Ok(()), storage::Draft::commit));
        Ok(outcome.map_err(|error| Error::io(&self.target, &error))?)
    }

    /// Removes the file, unless it has been committed.
    fn discard(&mut self) {
        self.draft = None;
    }
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("FORMAT_VERSION", version::VERSION)?;
    module.add_class::<Draft>()?;
    module.add_function(wrap_pyfunction!(load, module)?)?;
    module.add_function(wrap_pyfunction!(write_saved, module)?)
}
