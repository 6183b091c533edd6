//! A responder that outlives a call, and so must own what it borrows.

use std::sync::Mutex;

use ndarray::{ArrayView, Dimension};
use numpy::{Element, PyArray, PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use self_cell::self_cell;

use crate::Scaling;
use crate::distributed::{Block, BlockOptions, Responder};
use crate::python::arrays::Vector;
use crate::python::runner::Runner;
use crate::run::lock;

#[derive(FromPyObject)]
enum HeldMatrix {
    F64(Py<PyArray2<f64>>),
    F32(Py<PyArray2<f32>>),
}

/// A block's rows, weights and starting labels.
type Arrays = (HeldMatrix, Option<Py<PyArray1<f64>>>, Option<Py<PyArray1<i32>>>);

self_cell!(
    struct HeldBlock {
        owner: Arrays,
        #[covariant]
        dependent: Block,
    }
);

self_cell!(
    struct HeldResponder {
        owner: HeldBlock,
        #[not_covariant]
        dependent: Responder,
    }
);

/// A view that lasts as long as the reference to the array, with or without the GIL.
#[allow(unsafe_code)]
fn view<'a, T: Element, D: Dimension>(
    array: &'a Py<PyArray<T, D>>,
    py: Python,
) -> ArrayView<'a, T, D> {
    // SAFETY: NumPy neither frees nor moves the buffer of a referenced array, and the Python layer
    // makes it aligned and never writes to it.
    unsafe { array.bind(py).as_raw_array().deref_into_view() }
}

#[pyclass(frozen, module = "fast_cluster._fast_cluster")]
pub(super) struct BlockResponder {
    held: Mutex<HeldResponder>,
    work: f64,
}

#[pymethods]
impl BlockResponder {
    #[new]
    fn new(
        arrays: Arrays,
        scales: Option<Vector<f64>>,
        before: (usize, usize),
        runner: Runner,
    ) -> PyResult<Self> {
        let (py, mut size) = (runner.py(), 0.0);
        let block = HeldBlock::try_new(arrays, |(x, weights, labels)| {
            let rows: crate::Rows = match x {
                HeldMatrix::F64(x) => view(x, py).into(),
                HeldMatrix::F32(x) => view(x, py).into(),
            };
            // A vector that is not contiguous becomes empty, which its check refuses.
            let options = BlockOptions {
                sample_weight: weights.as_ref().map(|w| view(w, py).to_slice().unwrap_or_default()),
                labels: labels.as_ref().and_then(|l| view(l, py).to_slice()).unwrap_or_default(),
                scaling: scales.map(|scales| Scaling { scales: scales.as_array().to_vec() }),
                n_rows_before: before.0,
                n_present_before: before.1,
            };
            size = rows.n_rows() as f64 * rows.n_columns() as f64;
            runner.run(size, || Block::new(rows, options))
        })?;
        let held = HeldResponder::new(block, |block| block.borrow_dependent().responder());
        Ok(Self { held: Mutex::new(held), work: 16.0 * size })
    }

    /// The reply, and whether later ones depend on this request.
    fn answer(&self, request: &[u8], runner: Runner) -> PyResult<(Vec<u8>, bool)> {
        runner.run(self.work, || {
            lock(&self.held).with_dependent_mut(|_, responder| {
                Ok((responder.answer(request)?, responder.remembers()))
            })
        })
    }
}
