//! Every kind of input from Python.

use numpy::ndarray::Axis;
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::arrays::{Matrix, Vector};
use crate::{Input, NarrowRows, SparseRows};

/// An array, or one of the input layer's records.
pub(super) enum Data<'py> {
    Dense(Matrix<'py>),
    Condensed(Flat<'py>),
    Narrow(Narrow<'py>),
    Sparse(SparseRows<'static>),
}

#[derive(FromPyObject)]
pub(super) enum Flat<'py> {
    F64(PyReadonlyArray1<'py, f64>),
    F32(PyReadonlyArray1<'py, f32>),
}

pub(super) enum Narrow<'py> {
    U8(PyReadonlyArray2<'py, u8>),
    I8(PyReadonlyArray2<'py, i8>),
    U16(PyReadonlyArray2<'py, u16>),
    I16(PyReadonlyArray2<'py, i16>),
    Float16(PyReadonlyArray2<'py, u16>),
    Bfloat16(PyReadonlyArray2<'py, u16>),
}

/// `rows` holds each row's start if `is_compressed`, and otherwise each value's row.
#[derive(FromPyObject)]
struct Sparse<'py> {
    shape: (usize, usize),
    is_compressed: bool,
    rows: Vector<'py, i64>,
    columns: Vector<'py, i64>,
    values: Flat<'py>,
}

impl Sparse<'_> {
    fn to_rows(&self) -> PyResult<SparseRows<'static>> {
        crate::memory::require(16.0 * self.columns.len()? as f64, "a sparse copy of X")?;
        // An index that does not fit is outside any shape, which the constructors report.
        let narrow = |indices: &[i64]| -> Vec<u32> {
            indices.iter().map(|&index| index.try_into().unwrap_or(u32::MAX)).collect()
        };
        let (rows, columns) = (self.rows.as_slice()?, narrow(self.columns.as_slice()?));
        let values: Vec<f64> = match &self.values {
            Flat::F64(values) => values.as_slice()?.to_vec(),
            Flat::F32(values) => values.as_slice()?.iter().map(|&value| value.into()).collect(),
        };
        let x = if self.is_compressed {
            let starts: Vec<usize> = rows.iter().map(|&start| start as usize).collect();
            SparseRows::new(starts, columns, values, self.shape.1)?
        } else {
            SparseRows::from_coordinates(&narrow(rows), &columns, &values, self.shape)?
        };
        Ok(if matches!(self.values, Flat::F32(_)) { x.with_single_precision() } else { x })
    }
}

impl<'py> FromPyObject<'_, 'py> for Data<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(matrix) = object.extract() {
            return Ok(Self::Dense(matrix));
        }
        if object.hasattr("is_compressed")? {
            return object.extract::<Sparse>()?.to_rows().map(Self::Sparse);
        }
        let name: String = object.getattr("dtype")?.getattr("name")?.extract()?;
        let bits = || object.call_method1("view", ("uint16",));
        Ok(match &name[..] {
            "float32" | "float64" => Self::Condensed(object.extract()?),
            "uint8" => Self::Narrow(Narrow::U8(object.extract()?)),
            "int8" => Self::Narrow(Narrow::I8(object.extract()?)),
            "uint16" => Self::Narrow(Narrow::U16(object.extract()?)),
            "int16" => Self::Narrow(Narrow::I16(object.extract()?)),
            "float16" => Self::Narrow(Narrow::Float16(bits()?.extract()?)),
            "bfloat16" => Self::Narrow(Narrow::Bfloat16(bits()?.extract()?)),
            _ => return Err(PyTypeError::new_err(format!("X cannot have dtype {name}"))),
        })
    }
}

impl Data<'_> {
    pub(super) fn input(&self) -> Input<'_> {
        match self {
            Self::Dense(matrix) => matrix.rows().into(),
            Self::Condensed(Flat::F32(x)) => {
                Input::Condensed(x.as_array().insert_axis(Axis(1)).into())
            }
            Self::Condensed(Flat::F64(x)) => {
                Input::Condensed(x.as_array().insert_axis(Axis(1)).into())
            }
            Self::Narrow(Narrow::U8(x)) => x.as_array().into(),
            Self::Narrow(Narrow::I8(x)) => x.as_array().into(),
            Self::Narrow(Narrow::U16(x)) => x.as_array().into(),
            Self::Narrow(Narrow::I16(x)) => x.as_array().into(),
            Self::Narrow(Narrow::Float16(x)) => NarrowRows::from_float16_bits(x.as_array()).into(),
            Self::Narrow(Narrow::Bfloat16(x)) => {
                NarrowRows::from_bfloat16_bits(x.as_array()).into()
            }
            Self::Sparse(x) => x.into(),
        }
    }

    /// The number of rows and the work of comparing two, as floats for estimates of work.
    pub(super) fn size(&self) -> (f64, f64) {
        match self {
            Self::Dense(matrix) => matrix.size(),
            Self::Sparse(x) => {
                (x.n_rows() as f64, 40.0 + x.values().len() as f64 / x.n_rows().max(1) as f64)
            }
            Self::Condensed(_) => {
                let side = (2.0 * self.input().n_rows() as f64).sqrt();
                (side, side / 2.0)
            }
            Self::Narrow(_) => (self.input().n_rows() as f64, self.input().n_columns() as f64),
        }
    }
}
