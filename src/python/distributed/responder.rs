//! A responder that outlives a call, and so must own what it borrows.

#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;

use crate::python::arrays::{Matrix, Vector, optional_slice};
use crate::python::runner::Runner;
use crate::{Block, BlockOptions, Responder, Scaling};

/// Each field borrows from the next, and is dropped before it.
#[pyclass(frozen, module = "fast_cluster._fast_cluster")]
pub(super) struct BlockResponder {
    responder: Mutex<Responder<'static>>,
    _block: Arc<Block<'static>>,
    _rows: Py<PyAny>,
    _weights: Py<PyAny>,
    _labels: Py<PyAny>,
    work: f64,
}

#[pymethods]
impl BlockResponder {
    #[new]
    fn new(
        x: Bound<PyAny>,
        sample_weight: Bound<PyAny>,
        labels: Bound<PyAny>,
        scales: Option<Vector<f64>>,
        before: (usize, usize),
        runner: Runner,
    ) -> PyResult<Self> {
        let matrix: Matrix = x.extract()?;
        let weights: Option<Vector<f64>> = sample_weight.extract()?;
        let start: Option<Vector<i32>> = labels.extract()?;
        let options = BlockOptions {
            sample_weight: optional_slice(&weights)?,
            labels: optional_slice(&start)?.unwrap_or_default(),
            scaling: scales.map(|scales| Scaling { scales: scales.as_array().to_vec() }),
            n_rows_before: before.0,
            n_present_before: before.1,
        };
        let ((n, d), rows) = (matrix.size(), matrix.rows());
        let block = runner.run(n * d, || Block::new(rows, options))?;
        // SAFETY: the block borrows only the three arrays' buffers. `self` keeps the arrays alive
        // for longer than the block, and NumPy does not move the buffer of a referenced array.
        let block = Arc::new(unsafe { std::mem::transmute::<Block<'_>, Block<'static>>(block) });
        // SAFETY: the `Arc` keeps the block in place, unchanged, for longer than the responder, and
        // no reference to either leaves `self`.
        let responder = unsafe { &*Arc::as_ptr(&block) }.responder();
        Ok(Self {
            responder: Mutex::new(responder),
            _block: block,
            _rows: x.unbind(),
            _weights: sample_weight.unbind(),
            _labels: labels.unbind(),
            work: 16.0 * n * d,
        })
    }

    /// The reply, and whether later ones depend on this request.
    fn answer(&self, request: &[u8], runner: Runner) -> PyResult<(Vec<u8>, bool)> {
        runner.run(self.work, || {
            let mut responder = self.responder.lock().unwrap_or_else(PoisonError::into_inner);
            Ok((responder.answer(request)?, responder.remembers()))
        })
    }
}
