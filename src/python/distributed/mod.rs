//! Bindings for fits over remote blocks.

mod dbscan;
mod iterative;
mod responder;

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::arrays::{Matrix, Vector, optional_slice};
use super::runner::Runner;
use crate::distributed::{self, BlockSummary, decode, encode};

/// A block's summary as a message, and its number of rows with weight.
#[pyfunction]
fn summarize_block(
    x: Matrix,
    sample_weight: Option<Vector<f64>>,
    standardize: bool,
    runner: Runner,
) -> PyResult<(Vec<u8>, usize)> {
    let ((n, d), rows, weights) = (x.size(), x.rows(), optional_slice(&sample_weight)?);
    let summary = runner.run(n * d, || BlockSummary::new(rows, weights, standardize))?;
    Ok((encode(&summary), summary.n_present()))
}

type Scales<'py> = Option<Bound<'py, PyArray1<f64>>>;

/// The checked summary of all blocks, and the columns' scales.
#[pyfunction]
fn merge_summaries<'py>(
    first: &[u8],
    others: Vec<PyBackedBytes>,
    runner: Runner<'py>,
) -> PyResult<(Vec<u8>, Scales<'py>)> {
    let total = runner.run(0.0, || {
        let mut total: BlockSummary = decode(first)?;
        others.iter().try_for_each(|other| total.merge(&decode(other)?))?;
        total.check_for_fit().map(|()| total)
    })?;
    Ok((encode(&total), total.scaling().map(|scaling| scaling.scales.into_pyarray(runner.py()))))
}

#[pyfunction]
fn merge_replies(py: Python, replies: Vec<PyBackedBytes>) -> PyResult<Vec<u8>> {
    Ok(py.detach(|| distributed::merge_replies(&replies))?)
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(summarize_block, module)?)?;
    module.add_function(wrap_pyfunction!(merge_summaries, module)?)?;
    module.add_function(wrap_pyfunction!(merge_replies, module)?)?;
    module.add_class::<responder::BlockResponder>()?;
    iterative::register(module)?;
    dbscan::register(module)
}
