//! Metrics from Python.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::{ColumnType, Gower, Metric, Result};

/// A metric as the Python input layer gives it: a name, or Gower's types and weights.
pub(super) struct MetricSpec(pub(super) Option<Metric>);

impl<'py> FromPyObject<'_, 'py> for MetricSpec {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if object.is_none() {
            return Ok(Self(None));
        }
        if object.is_instance_of::<PyTuple>() {
            let (types, weights) = object.extract()?;
            let gower = Gower { types: parse_types(types)?, weights, ranges: None };
            return Ok(Self(Some(Metric::Gower(gower))));
        }
        Ok(Self(Some(object.extract::<&str>()?.parse()?)))
    }
}

/// The spelling that results record, for a name that may be a synonym.
#[pyfunction]
pub(super) fn metric_name(name: &str) -> PyResult<String> {
    Ok(name.parse::<Metric>()?.to_string())
}

pub(super) fn parse_types(names: Option<Vec<String>>) -> Result<Option<Vec<ColumnType>>> {
    names.map(|names| names.iter().map(|name| name.parse()).collect()).transpose()
}
