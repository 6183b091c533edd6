//! NumPy arrays in, and states in and out.

use numpy::{Element, IntoPyArray, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::values::{Lender, Loans, to_dict};
use crate::storage::field::wrong_type;
use crate::storage::{Field, Source, Value, value};
use crate::{Result, Rows};

/// A two-dimensional array of either element type. The Python layer makes it aligned.
pub(super) enum Matrix<'py> {
    F32(PyReadonlyArray2<'py, f32>),
    F64(PyReadonlyArray2<'py, f64>),
}

impl<'py> FromPyObject<'_, 'py> for Matrix<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match object.extract() {
            Ok(array) => Ok(Self::F64(array)),
            Err(_) => Ok(Self::F32(object.extract()?)),
        }
    }
}

impl Matrix<'_> {
    pub(super) fn rows(&self) -> Rows<'_> {
        match self {
            Self::F32(array) => array.as_array().into(),
            Self::F64(array) => array.as_array().into(),
        }
    }

    /// The number of rows and of columns, as floats for estimates of work.
    pub(super) fn size(&self) -> (f64, f64) {
        let shape = match self {
            Self::F32(array) => array.shape(),
            Self::F64(array) => array.shape(),
        };
        (shape[0] as f64, shape[1] as f64)
    }
}

pub(super) type Vector<'py, T> = PyReadonlyArray1<'py, T>;

pub(super) fn optional_slice<'a, T: Element>(
    vector: &'a Option<Vector<T>>,
) -> PyResult<Option<&'a [T]>> {
    Ok(vector.as_ref().map(Vector::as_slice).transpose()?)
}

/// A result's named arrays and scalars.
#[derive(FromPyObject, IntoPyObject)]
pub(super) struct State<'py>(Bound<'py, PyDict>);

impl<'py> State<'py> {
    pub(super) fn new(py: Python<'py>) -> Self {
        Self(PyDict::new(py))
    }

    /// The entries of a result or a model, as a file has them.
    pub(super) fn of<'a>(py: Python<'py>, record: impl Field<'a>) -> PyResult<Self> {
        to_dict(py, record.into_state()?).map(Self)
    }

    /// A model that borrows the state's arrays for as long as `loans` lives.
    pub(super) fn read<'a, T: Field<'a>>(&self, loans: &'a Loans<'py>) -> PyResult<T> {
        Ok(T::take("", &mut self.entries(loans))?)
    }

    /// All entries at once, for a job that reads them without the GIL.
    pub(super) fn borrow<'a>(&self, loans: &'a Loans<'py>) -> PyResult<crate::storage::State<'a>> {
        Lender::new(loans).state(&self.0)
    }

    /// The entries for any [`Field`] to read. Each is looked at only when it is asked for.
    pub(super) fn entries<'a>(&self, loans: &'a Loans<'py>) -> Entries<'a, 'py> {
        Entries(self.0.clone(), Lender::new(loans))
    }

    pub(super) fn set(&self, name: &str, value: impl IntoPyObject<'py>) -> PyResult<()> {
        self.0.set_item(name, value)
    }

    /// Hands a `Vec` or an `ndarray` array to NumPy without a copy.
    pub(super) fn set_array(&self, name: &str, values: impl IntoPyArray) -> PyResult<()> {
        self.set(name, values.into_pyarray(self.0.py()))
    }

    /// A state may come from a file, so a wrong type is the value's fault.
    pub(super) fn get_optional<T: FromPyObjectOwned<'py>>(
        &self,
        name: &str,
    ) -> PyResult<Option<T>> {
        let wrong = || PyValueError::new_err(format!("the model's {name} has the wrong type"));
        self.0.get_item(name)?.map(|value| value.extract().map_err(|_| wrong())).transpose()
    }

    pub(super) fn get<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<T> {
        self.get_optional(name)?
            .ok_or_else(|| PyValueError::new_err(format!("the model has no {name}")))
    }

    pub(super) fn get_vec<T: value::Element>(&self, name: &str) -> PyResult<Vec<T>> {
        Ok(<Vec<T> as Field>::copy(name, &self.entries(&Loans::default()))?)
    }
}

pub(super) struct Entries<'a, 'py>(Bound<'py, PyDict>, Lender<'a, 'py>);

impl<'a> Source<'a> for Entries<'a, '_> {
    fn has(&self, name: &str) -> bool {
        self.0.get_item(name).is_ok_and(|value| value.is_some_and(|value| !value.is_none()))
    }

    fn copy(&self, name: &str) -> Result<Option<Value<'a>>> {
        let value = self.0.get_item(name).transpose();
        value.map(|value| self.1.value(&value?)).transpose().map_err(|_| wrong_type(name))
    }
}
