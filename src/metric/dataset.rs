//! Rows under a metric: checked for a fit, and kept for `predict`.

use std::borrow::Cow;

use super::gower::GowerSpace;
use super::matrix_checks::resembles_distances;
use super::mismatch::Mismatches;
use super::precomputed::Matrix;
use super::{Geometry, Metric, Products, Space, square};
use crate::error::ensure;
use crate::run::Run;
use crate::weights::check_weights;
use crate::{Points, Result, Rows, Scaling, memory};

/// Training rows with their metric settled, standardised if that was asked for.
pub(crate) struct Dataset<'a> {
    pub(crate) rows: Rows<'a>,
    pub(crate) metric: Metric,
    scaling: Option<Scaling>,
}

impl<'a> Dataset<'a> {
    /// The most rows for [`Self::tabulate`], whose matrix then takes 134 MB.
    pub(crate) const MOST_TABULATED: usize = 4096;

    /// Checks rows and weights. Without a metric it is Euclidean, unless `x` looks like distances.
    pub(crate) fn new(
        x: Rows<'a>,
        metric: Option<&Metric>,
        standardize: bool,
        weights: Option<&[f64]>,
        run: &Run,
    ) -> Result<Self> {
        let is_named = metric.is_some();
        let metric = metric.cloned().unwrap_or(Metric::Euclidean);
        let has_own_units = metric.is_precomputed()
            || matches!(
                metric,
                Metric::HaversineKm | Metric::Gower(_) | Metric::Hamming | Metric::Jaccard
            );
        ensure!(
            !(standardize && has_own_units),
            "standardize has no meaning with the {} metric",
            metric.name()
        );
        match &metric {
            Metric::Condensed => {}
            Metric::Precomputed => x.check_shape()?,
            Metric::Gower(gower) => x.check_shape().and_then(|()| gower.check(&x, "X", run))?,
            _ => _ = x.check_for_fit(run)?,
        }
        ensure!(
            is_named || !resembles_distances(&x, run)?,
            "X looks like a distance matrix (square, symmetric, non-negative, zero diagonal): pass \
             metric=\"precomputed\" if it is one, or metric=\"euclidean\" if its rows are features"
        );
        let mut dataset = Self { rows: x, metric, scaling: None };
        check_weights(weights, dataset.len())?;
        if let Metric::Gower(gower) = &mut dataset.metric {
            gower.freeze(&dataset.rows, weights, run)?;
        }
        (dataset.rows, dataset.scaling) = Scaling::fit_if(standardize, dataset.rows, weights, run)?;
        Ok(dataset)
    }

    /// The number of rows to cluster.
    pub(crate) fn len(&self) -> usize {
        match self.metric {
            Metric::Condensed => (2 * self.rows.n_rows()).isqrt() + 1,
            _ => self.rows.n_rows(),
        }
    }

    /// The time of one distance, counted in columns of a Euclidean one.
    pub(crate) fn cost(&self) -> usize {
        match self.metric {
            Metric::Precomputed | Metric::Condensed => 16,
            Metric::HaversineKm => 40,
            Metric::Hamming | Metric::Jaccard => 1 + self.rows.n_columns() / 32,
            _ => self.rows.n_columns(),
        }
    }

    /// The square matrix of this dataset's `space`, to about twelve digits. It is for methods that
    /// would compute each of few distances many times.
    pub(crate) fn tabulate(&self, space: &dyn Space, run: &Run) -> Result<Vec<f64>> {
        let products = space.geometry().and_then(Products::new);
        let source = products.as_ref().map_or(space, |products| products);
        // A given matrix's halves may differ by rounding, so the upper one is always mirrored.
        let cost = if self.metric.is_precomputed() { usize::MAX } else { self.cost() };
        Ok(square(source, cost, run)?.into_raw_vec_and_offset().0)
    }

    /// The distances among the rows. This makes the checks that are particular to the metric.
    pub(crate) fn space(&self, run: &Run) -> Result<Box<dyn Space + '_>> {
        let rows = self.rows.borrowed();
        Ok(match self.metric {
            Metric::Precomputed => Box::new(Matrix::square(rows, run)?),
            Metric::Condensed => Box::new(Matrix::condensed(rows, run)?),
            _ => measure(rows, None, &self.metric, run)?,
        })
    }

    /// Copies what is needed to measure from new rows to the chosen ones.
    pub(crate) fn keep(&self, chosen: &[u32], run: &Run) -> Result<Exemplars<'static>> {
        let (metric, rows, indices) = if self.metric.is_precomputed() {
            let shape = Points::<f64>::new(Vec::new(), 0, self.len());
            (Metric::Precomputed, shape.into(), chosen.to_vec())
        } else {
            (self.metric.clone(), self.rows.select(chosen, run)?, Vec::new())
        };
        Ok(Exemplars { metric, scaling: self.scaling.clone(), rows, indices: indices.into() })
    }
}

/// The training rows that a model keeps for `predict`, and how to measure to them.
#[derive(Debug, Clone, PartialEq)]
pub struct Exemplars<'a> {
    /// The metric of the fit.
    pub metric: Metric,
    /// The scaling of the fit, which `rows` already have.
    pub scaling: Option<Scaling>,
    /// The kept rows. With a precomputed metric: no rows, and a column for each training row.
    pub rows: Rows<'a>,
    /// With a precomputed metric, which training rows are kept; otherwise empty.
    pub indices: Cow<'a, [u32]>,
}

impl Exemplars<'_> {
    /// Checks new rows, and gives the distances from them to the exemplars.
    pub(crate) fn space_from<'s>(&'s self, x: Rows<'s>, run: &Run) -> Result<Box<dyn Space + 's>> {
        let n_columns = self.rows.n_columns();
        ensure!(n_columns > 0, "the model has no columns");
        if self.metric.is_precomputed() {
            let found = x.n_columns();
            ensure!(
                found == n_columns,
                "with a precomputed metric, X must hold the distances to all {n_columns} training \
                 rows, but it has {found} columns"
            );
            ensure!(
                self.indices.iter().all(|&index| (index as usize) < n_columns),
                "the model refers to a training row that does not exist"
            );
            return Ok(Box::new(Matrix::to_training_rows(x, &self.indices, run)?));
        }
        x.check_columns(n_columns)?;
        check_values(&self.rows, "the model", &self.metric, run)?;
        check_values(&x, "X", &self.metric, run)?;
        let x = Scaling::apply_if(self.scaling.as_ref(), x, run)?;
        measure(x, Some(self.rows.borrowed()), &self.metric, run)
    }
}

/// Checks two sets of rows, and gives the distances from the first to the second. Ranges and
/// scales come from both together, so that neither set is favoured.
pub(crate) fn space_between<'a>(
    x: Rows<'a>,
    y: Rows<'a>,
    metric: &Metric,
    standardize: bool,
    run: &Run,
) -> Result<Box<dyn Space + 'a>> {
    let (width, found) = (x.n_columns(), y.n_columns());
    ensure!(found == width, "Y has {found} columns, but X has {width}");
    ensure!(width > 0, "X has no columns, but at least one is needed");
    x.check_columns(width).and(y.check_columns(width))?;
    let largest = check_values(&x, "X", metric, run)?.max(check_values(&y, "Y", metric, run)?);
    let (n_x, n_rows) = (x.n_rows(), x.n_rows() + y.n_rows());
    // Values whose squares may vanish go the way of a fit too, which refuses them.
    let needs_fit = standardize || matches!(metric, Metric::Gower(_)) || largest < 1e-50;
    if !needs_fit {
        return measure(x, Some(y), metric, run);
    }
    memory::require(8.0 * n_rows as f64 * width as f64, "a joint copy of X and Y")?;
    let mut values = vec![0.0; n_rows.max(1) * width];
    x.read(0..n_x, &mut values);
    y.read(0..y.n_rows(), &mut values[n_x * width..]);
    let both = Points::new(values, n_rows.max(1), width).into();
    let Dataset { metric, scaling, .. } = Dataset::new(both, Some(metric), standardize, None, run)?;
    let scale = |rows| Scaling::apply_if(scaling.as_ref(), rows, run);
    measure(scale(x)?, Some(scale(y)?), &metric, run)
}

/// Returns the largest magnitude, or 0 for Gower, which has no common scale.
fn check_values(x: &Rows, name: &str, metric: &Metric, run: &Run) -> Result<f64> {
    match metric {
        Metric::Gower(gower) => gower.check(x, name, run).map(|()| 0.0),
        _ => x.check_values(name, run),
    }
}

/// The distances from checked `rows` to checked `points`, or among the rows themselves.
fn measure<'a>(
    rows: Rows<'a>,
    points: Option<Rows<'a>>,
    metric: &Metric,
    run: &Run,
) -> Result<Box<dyn Space + 'a>> {
    Ok(match metric {
        Metric::Hamming => Box::new(Mismatches::hamming(&rows, points.as_ref(), run)?),
        Metric::Jaccard => Box::new(Mismatches::jaccard(&rows, points.as_ref(), run)?),
        Metric::Gower(gower) => Box::new(GowerSpace::new(rows, points, gower)?),
        _ => Box::new(Geometry::new(rows, points, metric, run)?),
    })
}
