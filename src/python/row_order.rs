//! The checksums by which a result notices that its rows have come back in another order.

use pyo3::prelude::*;

use super::arrays::Matrix;
use crate::run::blocks;

/// The order is checked on at most this many evenly spaced rows.
const SAMPLED_ROWS: usize = 2048;
/// Rows whose cache lines stay at hand from one column to the next.
const BLOCK: usize = 256;

/// For each column, the sum of its values' bits, and the CRC of a sample in order.
#[pyfunction]
fn checksums(x: Matrix) -> (Vec<u64>, Vec<u32>) {
    match &x {
        Matrix::F32(x) => of_columns(x.as_array(), |value| value.to_bits().into()),
        Matrix::F64(x) => of_columns(x.as_array(), f64::to_bits),
    }
}

fn of_columns<T: Copy>(
    x: numpy::ndarray::ArrayView2<T>,
    bits: impl Fn(T) -> u64,
) -> (Vec<u64>, Vec<u32>) {
    let columns: Vec<_> = x.columns().into_iter().collect();
    let mut totals = vec![0_u64; columns.len()];
    for rows in blocks(x.nrows(), BLOCK) {
        for (total, column) in totals.iter_mut().zip(&columns) {
            *total = rows.clone().fold(*total, |sum, row| sum.wrapping_add(bits(column[row])));
        }
    }
    totals.iter_mut().for_each(|total| *total &= u64::MAX >> (64 - 8 * size_of::<T>()));
    let mut bytes = Vec::with_capacity(8 * x.nrows().min(SAMPLED_ROWS));
    let sequences = columns.iter().map(|column| {
        bytes.clear();
        for row in (0..x.nrows()).step_by(x.nrows().div_ceil(SAMPLED_ROWS).max(1)) {
            bytes.extend_from_slice(&bits(column[row]).to_le_bytes()[..size_of::<T>()]);
        }
        crc32fast::hash(&bytes)
    });
    (totals, sequences.collect())
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(checksums, module)?)
}
