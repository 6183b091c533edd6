//! Bindings for distance matrices and the silhouette.

use numpy::{IntoPyArray, PyArray1, PyArrayDyn};
use pyo3::prelude::*;

use super::arrays::Vector;
use super::input::Data;
use super::metric::MetricSpec;
use super::runner::Runner;
use crate::ndarray::Array1;
use crate::{DistanceOptions, Metric, SilhouetteOptions};

#[pyfunction]
fn distances<'py>(
    x: Data<'py>,
    y: Option<Data<'py>>,
    metric: MetricSpec,
    condensed: bool,
    standardize: bool,
    runner: Runner<'py>,
) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
    let options = DistanceOptions { metric: metric.0.unwrap_or(Metric::Euclidean), standardize };
    let ((n, d), (m, _)) = (x.size(), y.as_ref().unwrap_or(&x).size());
    let d = d.max(options.metric.cost(d as usize) as f64);
    let (x, y) = (x.input(), y.as_ref().map(Data::input));
    let found = runner.run((n + 4.0) * (m + 4.0) * (d + 8.0) / 2.0, || {
        Ok(match y {
            Some(y) => crate::distances_between(x, y, &options)?.into_dyn(),
            None if condensed => Array1::from(crate::condensed_distances(x, &options)?).into_dyn(),
            None => crate::distances(x, &options)?.into_dyn(),
        })
    })?;
    Ok(found.into_pyarray(runner.py()))
}

#[pyfunction]
fn silhouette_samples<'py>(
    x: Data<'py>,
    labels: Vector<'py, i32>,
    metric: MetricSpec,
    standardize: bool,
    runner: Runner<'py>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let is_given = matches!(metric.0, Some(Metric::Precomputed));
    let options = SilhouetteOptions { metric: metric.0, standardize };
    let ((n, d), rows, labels) = (x.size(), x.input(), labels.as_slice()?);
    let work = if is_given { 8.0 * n * d } else { n * n * (d + 8.0) / 4.0 };
    let scores = runner.run(work, || crate::silhouette_samples(rows, labels, &options))?;
    Ok(scores.into_pyarray(runner.py()))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(distances, module)?)?;
    module.add_function(wrap_pyfunction!(silhouette_samples, module)?)
}
