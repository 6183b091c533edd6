//! Input under a metric, checked for a fit.

use super::directions::WithZeroRows;
use super::formula::Formula;
use super::gower::GowerSpace;
use super::matrix_checks::resembles_distances;
use super::mismatch::Mismatches;
use super::pairwise::PairwiseSpace;
use super::precomputed::{Matrix, check_distances, radius_in};
use super::{Exemplars, ForSums, Geometry, Metric, Space, SparseSpace, square};
use crate::data::weights::check_weights;
use crate::error::{ensure, invalid};
use crate::run::Run;
use crate::{Input, Points, Result, Scaling, SparseRows, memory};

/// Training input with its kind and metric settled, standardised if that was asked for.
pub(crate) struct Dataset<'a> {
    pub(crate) input: Input<'a>,
    /// [`Metric::Precomputed`] for every kind of distances.
    pub(crate) metric: Metric,
    scaling: Option<Scaling>,
}

impl<'a> Dataset<'a> {
    /// The most rows for [`Self::tabulate`], whose matrix then takes 134 MB.
    pub(crate) const MOST_TABULATED: usize = 4096;

    /// Checks input and weights. Without a metric it is Euclidean, unless `x` looks like distances.
    pub(crate) fn new(
        x: Input<'a>,
        metric: Option<&Metric>,
        standardize: bool,
        weights: Option<&[f64]>,
        run: &Run,
    ) -> Result<Self> {
        let is_distances = x.is_distances() || metric.is_some_and(Metric::is_precomputed);
        let mut dataset = if is_distances {
            ensure!(
                metric.is_none_or(Metric::is_precomputed),
                "X holds distances, so metric must be \"precomputed\" or left out"
            );
            let input = check_distances(x, metric == Some(&Metric::Condensed), run)?;
            Self { input, metric: Metric::Precomputed, scaling: None }
        } else {
            Self::of_features(x.into_features(run)?, metric, run)?
        };
        ensure!(
            !standardize || dataset.metric.formula().is_ok_and(Formula::can_standardize),
            "standardize has no meaning with the {} metric",
            dataset.metric.name()
        );
        check_weights(weights, dataset.len())?;
        dataset.input.claim_headroom(run)?;
        if let Metric::Gower(gower) = &mut dataset.metric {
            gower.freeze(&dataset.input, weights, run)?;
        }
        if standardize {
            dataset.scaling = Some(Scaling::fit(&dataset.input, weights, run)?);
            dataset.input = Scaling::apply_any(dataset.scaling.as_ref(), dataset.input, run)?;
        }
        Ok(dataset)
    }

    fn of_features(input: Input<'a>, named: Option<&Metric>, run: &Run) -> Result<Self> {
        match named {
            Some(Metric::Gower(gower)) => {
                input.check_shape().and_then(|()| gower.check(&input, "X", run))?;
            }
            _ => _ = input.check_for_fit(run)?,
        }
        ensure!(
            named.is_some() || !resembles_distances(&input, run)?,
            "X looks like a distance matrix (square, symmetric, non-negative, zero diagonal): pass \
             metric=\"precomputed\" if it is one, or metric=\"euclidean\" if its rows are features"
        );
        Ok(Self { input, metric: named.cloned().unwrap_or(Metric::Euclidean), scaling: None })
    }

    /// The number of rows to cluster.
    pub(crate) fn len(&self) -> usize {
        match &self.input {
            Input::Condensed(entries) => (2 * entries.n_rows()).isqrt() + 1,
            input => input.n_rows(),
        }
    }

    /// The time of one distance, counted in columns of a Euclidean one.
    pub(crate) fn cost(&self) -> usize {
        match &self.input {
            Input::Sparse(x) => 40 + x.values().len() / x.n_rows(),
            input => self.metric.cost(input.n_columns()),
        }
    }

    /// The known distances, if some are not: sorted, each once, and all finite. They may be stored
    /// one way or both, and the diagonal may be among them.
    pub(crate) fn graph(&self) -> Option<&SparseRows<'a>> {
        if let Input::Graph(known) = &self.input { Some(known) } else { None }
    }

    /// The limit on distances that a user means by `eps`.
    pub(crate) fn radius(&self, eps: f64) -> f64 {
        if self.input.is_distances() { radius_in(&self.input, eps) } else { eps }
    }

    /// The square matrix of this dataset's `space`, to about twelve digits. It is for methods that
    /// would compute each of few distances many times.
    pub(crate) fn tabulate(&self, space: &dyn Space, run: &Run) -> Result<Vec<f64>> {
        // A given matrix's halves may differ by rounding, so the upper one is always mirrored.
        let cost = if self.input.is_distances() { usize::MAX } else { self.cost() };
        Ok(square(&ForSums(space), cost, run)?.into_raw_vec_and_offset().0)
    }

    /// The distances among all rows. A method that can do without some asks [`Self::graph`] first.
    pub(crate) fn space(&self, run: &Run) -> Result<Box<dyn Space + '_>> {
        match self.input.borrowed() {
            Input::Square(entries) => Ok(Box::new(Matrix::square(entries))),
            Input::Condensed(entries) => Ok(Box::new(Matrix::condensed(entries, self.len()))),
            Input::Graph(_) => Err(invalid!(
                "X leaves some distances unknown (not stored, or infinity), but this method needs \
                 them all: use dbscan, hdbscan, single linkage, leiden or spectral"
            )),
            features @ (Input::Dense(_) | Input::Narrow(_) | Input::Sparse(_)) => {
                measure(features, None, &self.metric, run)
            }
        }
    }

    /// Copies what is needed to measure from new rows to the chosen ones.
    pub(crate) fn keep(&self, chosen: &[u32], run: &Run) -> Result<Exemplars<'static>> {
        if self.input.is_distances() {
            return Ok(Exemplars::of_distances(&self.input, self.len(), chosen));
        }
        let (metric, scaling) = (self.metric.clone(), self.scaling.clone());
        let rows = self.input.select(chosen, run)?;
        Ok(Exemplars { metric, scaling, rows, indices: Vec::new().into(), graph_checksum: None })
    }
}

/// Checks two sets of rows, and gives the distances from the first to the second. Ranges and
/// scales come from both together, so that neither set is favoured.
pub(crate) fn space_between<'a>(
    x: Input<'a>,
    y: Input<'a>,
    metric: &Metric,
    standardize: bool,
    run: &Run,
) -> Result<Box<dyn Space + 'a>> {
    let (x, y) = (x.into_features(run)?, y.into_features(run)?);
    let (width, found) = (x.n_columns(), y.n_columns());
    ensure!(found == width, "Y has {found} columns, but X has {width}");
    ensure!(width > 0, "X has no columns, but at least one is needed");
    x.check_columns(width).and(y.check_columns(width))?;
    let largest = check_values(&x, "X", metric, run)?.max(check_values(&y, "Y", metric, run)?);
    // Values whose squares may vanish go the way of a fit too, which refuses them.
    let needs_fit = standardize || matches!(metric, Metric::Gower(_)) || largest < 1e-50;
    if !needs_fit {
        return measure(x, Some(y), metric, run);
    }
    let both = stacked(&x, &y, run)?;
    let Dataset { metric, scaling, .. } = Dataset::new(both, Some(metric), standardize, None, run)?;
    let scale = |rows| Scaling::apply_any(scaling.as_ref(), rows, run);
    measure(scale(x)?, Some(scale(y)?), &metric, run)
}

/// The rows of `x` and then of `y`, or a zero row if there are none.
fn stacked(x: &Input, y: &Input, run: &Run) -> Result<Input<'static>> {
    let (n_x, n_y, width) = (x.n_rows(), y.n_rows(), x.n_columns());
    let n_rows = (n_x + n_y).max(1);
    if matches!(x, Input::Sparse(_)) || matches!(y, Input::Sparse(_)) {
        let (x, y) = (x.borrowed().into_sparse(run)?, y.borrowed().into_sparse(run)?);
        let copy = |row: usize, out: &mut Vec<_>| {
            out.extend(if row < n_x { x.entries(row) } else { y.entries(row - n_x) });
        };
        let n_stored = x.values().len() + y.values().len();
        return Ok(SparseRows::collect((n_rows, width), n_stored, copy, run)?.into());
    }
    memory::require(8.0 * n_rows as f64 * width as f64, "a joint copy of X and Y")?;
    let mut values = vec![0.0; n_rows * width];
    x.read(0..n_x, &mut values);
    y.read(0..n_y, &mut values[n_x * width..]);
    Ok(Points::new(values, n_rows, width).into())
}

/// Returns the largest magnitude, or 0 for Gower, which has no common scale.
pub(super) fn check_values(x: &Input, name: &str, metric: &Metric, run: &Run) -> Result<f64> {
    match metric {
        Metric::Gower(gower) => gower.check(x, name, run).map(|()| 0.0),
        _ => x.check_values(name, run),
    }
}

/// The distances from checked features to checked `points`, or among the features themselves.
pub(crate) fn measure<'a>(
    rows: Input<'a>,
    points: Option<Input<'a>>,
    metric: &Metric,
    run: &Run,
) -> Result<Box<dyn Space + 'a>> {
    let formula = metric.formula()?;
    formula.check_width(rows.n_columns())?;
    let is_sparse = |x: &Input| matches!(x, Input::Sparse(_));
    if !formula.reads_whole_rows() && (is_sparse(&rows) || points.as_ref().is_some_and(is_sparse)) {
        let points = points.map(|points| points.into_sparse(run)).transpose()?;
        return Ok(Box::new(SparseSpace::new(rows.into_sparse(run)?, points, formula, run)?));
    }
    Ok(match formula {
        Formula::Hamming => Box::new(Mismatches::hamming(&rows, points.as_ref(), run)?),
        Formula::Jaccard => Box::new(Mismatches::jaccard(&rows, points.as_ref(), run)?),
        Formula::Dice => Box::new(Mismatches::dice(&rows, points.as_ref(), run)?),
        Formula::Pairwise(formula) => Box::new(PairwiseSpace::new(rows, points, formula)),
        Formula::Gower(gower) => {
            let points = points.map(|points| points.into_dense(run)).transpose()?;
            Box::new(GowerSpace::new(rows.into_dense(run)?, points, gower)?)
        }
        Formula::Geometric(..) => {
            let geometry = Geometry::with_zero_rows_apart(rows, points, metric, run)?;
            if geometry.rows.has_zero_rows() || geometry.points.has_zero_rows() {
                Box::new(WithZeroRows(geometry))
            } else {
                Box::new(geometry)
            }
        }
    })
}
