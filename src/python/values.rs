//! The crate's tree of values, to and from Python's objects.
//!
//! A tuple stands for a result or a stream: whether it is a stream, its kind, schema and state.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use numpy::ndarray::ArrayD;
use numpy::{
    IntoPyArray, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use serde_json::value::RawValue;

use crate::storage::value::{Array, Element, Elements, Item, with_dtypes};
use crate::storage::{State, Value};

/// Hands the arrays to NumPy without a copy.
pub(super) fn to_python<'py>(py: Python<'py>, value: Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Int(integer) => match i64::try_from(integer) {
            Ok(short) => short.into_bound_py_any(py),
            Err(_) => integer.into_bound_py_any(py),
        },
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Verbatim(json) => py.import("json")?.call_method1("loads", (json.get(),)),
        Value::List(values) => {
            let values = values.into_iter().map(|value| to_python(py, value));
            values.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Value::Array(array) => to_numpy(py, array),
        Value::Dict(entries) => Ok(to_dict(py, entries)?.into_any()),
        Value::Item(item) => {
            let schema = item.schema.map(|schema| to_dict(py, schema)).transpose()?;
            (item.is_stream, item.kind, schema, to_dict(py, item.state)?).into_bound_py_any(py)
        }
    }
}

pub(super) fn to_dict<'py>(py: Python<'py>, state: State) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (name, value) in state {
        dict.set_item(name, to_python(py, value)?)?;
    }
    Ok(dict)
}

fn owned_array<'py, T: numpy::Element + Clone>(
    py: Python<'py>,
    shape: &[usize],
    elements: Cow<[T]>,
) -> PyResult<Bound<'py, PyAny>> {
    let array = ArrayD::from_shape_vec(shape, elements.into_owned())
        .map_err(|error| PyValueError::new_err(error.to_string()))?;
    Ok(array.into_pyarray(py).into_any())
}

/// Keeps arrays borrowed for as long as values refer to them. It is a list that only grows.
#[derive(Default)]
pub(super) struct Loans<'py>(OnceCell<Box<(Loan<'py>, Loans<'py>)>>);

/// Reads Python's objects, and borrows their arrays.
pub(super) struct Lender<'a, 'py>(Cell<&'a Loans<'py>>);

impl<'a, 'py> Lender<'a, 'py> {
    pub(super) fn new(loans: &'a Loans<'py>) -> Self {
        Self(Cell::new(loans))
    }

    pub(super) fn value(&self, object: &Bound<'py, PyAny>) -> PyResult<Value<'a>> {
        Ok(if let Ok(array) = object.cast::<PyUntypedArray>() {
            self.array(array)?
        } else if object.is_none() {
            Value::Null
        } else if let Ok(flag) = object.cast::<PyBool>() {
            Value::Bool(flag.is_true())
        } else if let Ok(number) = object.cast::<PyFloat>() {
            Value::Float(number.value())
        } else if let Ok(text) = object.cast::<PyString>() {
            text.to_str().map_or_else(|_| verbatim(object), |text| Ok(Value::Text(text.into())))?
        } else if object.is_instance_of::<PyInt>() {
            let integer = object.extract::<i64>().map(i128::from).or_else(|_| object.extract());
            integer.map(Value::Int).or_else(|_| verbatim(object))?
        } else if let Ok(list) = object.cast::<PyList>() {
            Value::List(list.iter().map(|each| self.value(&each)).collect::<PyResult<_>>()?)
        } else if let Ok(dict) = object.cast::<PyDict>() {
            Value::Dict(self.state(dict)?)
        } else if object.is_instance_of::<PyTuple>() {
            let (is_stream, kind, schema, state): (_, _, Option<_>, _) = object.extract()?;
            let schema = schema.map(|schema| self.state(&schema)).transpose()?;
            Value::Item(Box::new(Item { is_stream, kind, schema, state: self.state(&state)? }))
        } else {
            return Err(PyTypeError::new_err(format!("{object:?} cannot be saved")));
        })
    }

    pub(super) fn state(&self, dict: &Bound<'py, PyDict>) -> PyResult<State<'a>> {
        let mut state = State::new();
        for (name, value) in dict {
            state.insert(name.extract::<String>()?.into(), self.value(&value)?);
        }
        Ok(state)
    }

    fn array(&self, array: &Bound<'py, PyUntypedArray>) -> PyResult<Value<'a>> {
        let loan = match Loan::of(array)? {
            Some(loan) => loan,
            None => {
                let dtype = array.dtype().call_method1("newbyteorder", ("=",))?;
                let copy = array.call_method1("astype", (&dtype, "C"))?;
                Loan::of(copy.cast()?)?.ok_or_else(|| {
                    PyTypeError::new_err(format!("an array of dtype {dtype} cannot be saved"))
                })?
            }
        };
        let mut last = self.0.get();
        while let Some(link) = last.0.get() {
            last = &link.1;
        }
        let (loan, rest) = &**last.0.get_or_init(|| Box::new((loan, Loans::default())));
        self.0.set(rest);
        Ok(Value::Array(Array { shape: array.shape().to_vec(), elements: loan.elements()? }))
    }
}

fn verbatim<'a>(object: &Bound<PyAny>) -> PyResult<Value<'a>> {
    let json = object.py().import("json")?.call_method1("dumps", (object,))?.extract()?;
    RawValue::from_string(json)
        .map(Value::Verbatim)
        .map_err(|e| PyValueError::new_err(e.to_string()))
}

macro_rules! of_any_dtype {
    ($($variant:ident $type:ident $name:literal),*) => {
        fn to_numpy<'py>(py: Python<'py>, array: Array) -> PyResult<Bound<'py, PyAny>> {
            match array.elements {
                $(Elements::$variant(elements) => owned_array(py, &array.shape, elements)),*
            }
        }

        enum Loan<'py> {
            $($variant(PyReadonlyArrayDyn<'py, $type>)),*
        }

        impl<'py> Loan<'py> {
            /// None unless the array's memory is a slice of a known type, in C order.
            fn of(array: &Bound<'py, PyUntypedArray>) -> PyResult<Option<Self>> {
                if !array.is_c_contiguous() || !array.is_aligned() {
                    return Ok(None);
                }
                $(if let Ok(array) = array.cast::<PyArrayDyn<$type>>() {
                    return Ok(Some(Self::$variant(array.try_readonly()?)));
                })*
                Ok(None)
            }

            fn elements(&self) -> PyResult<Elements<'_>> {
                Ok(match self { $(Self::$variant(array) => $type::wrap(array.as_slice()?.into())),* })
            }
        }
    };
}
with_dtypes!(of_any_dtype);
