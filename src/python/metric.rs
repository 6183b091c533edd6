//! Metrics from Python, and exemplars to and from a state.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::arrays::{State, Vector};
use super::input::Data;
use crate::{ColumnType, Exemplars, Gower, Metric, Result, Scaling};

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

fn parse_types(names: Option<Vec<String>>) -> Result<Option<Vec<ColumnType>>> {
    names.map(|names| names.iter().map(|name| name.parse()).collect()).transpose()
}

/// Exemplars whose arrays Python holds.
pub(super) struct HeldExemplars<'py> {
    metric: Metric,
    scaling: Option<Scaling>,
    pub(super) rows: Data<'py>,
    indices: Vector<'py, u32>,
    graph_checksum: Option<u32>,
}

impl HeldExemplars<'_> {
    pub(super) fn borrow(&self) -> PyResult<Exemplars<'_>> {
        Ok(Exemplars {
            metric: self.metric.clone(),
            scaling: self.scaling.clone(),
            rows: self.rows.input(),
            indices: self.indices.as_slice()?.into(),
            graph_checksum: self.graph_checksum,
        })
    }
}

impl<'py> State<'py> {
    pub(super) fn set_exemplars(&self, exemplars: Exemplars) -> PyResult<()> {
        self.set("metric", exemplars.metric.to_string())?;
        if let Metric::Gower(Gower { types, weights, ranges }) = exemplars.metric {
            if let Some(types) = types {
                let names: Vec<_> = types.into_iter().map(ColumnType::name).collect();
                self.set("gower_types", names)?;
            }
            weights.map_or(Ok(()), |weights| self.set_array("gower_weights", weights))?;
            ranges.map_or(Ok(()), |ranges| self.set_array("gower_ranges", ranges))?;
        }
        self.set_scaling(exemplars.scaling)?;
        exemplars.graph_checksum.map_or(Ok(()), |sum| self.set("graph_checksum", sum))?;
        self.set_features("exemplar_rows", exemplars.rows)?;
        self.set_array("exemplar_indices", exemplars.indices.into_owned())
    }

    pub(super) fn get_exemplars(&self) -> PyResult<HeldExemplars<'py>> {
        let mut metric = self.get::<String>("metric")?.parse()?;
        if let Metric::Gower(gower) = &mut metric {
            let floats = |name| {
                let values: Option<Vector<f64>> = self.get_optional(name)?;
                PyResult::Ok(values.map(|values| values.as_array().to_vec()))
            };
            gower.types = parse_types(self.get_optional("gower_types")?)?;
            (gower.weights, gower.ranges) = (floats("gower_weights")?, floats("gower_ranges")?);
        }
        Ok(HeldExemplars {
            metric,
            scaling: self.get_scaling()?,
            rows: self.get_features("exemplar_rows")?,
            indices: self.get("exemplar_indices")?,
            graph_checksum: self.get_optional::<Option<u32>>("graph_checksum")?.flatten(),
        })
    }
}
