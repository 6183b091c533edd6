//! Gower's distance for mixed columns with gaps (Gower, 1971), as R's `daisy` defines it.

use std::ops::Range;

use super::{Coordinates, Packed, Space};
use crate::data::dense::with_points;
use crate::data::weights::weight_of;
use crate::error::{ensure, ensure_row, invalid};
use crate::kernel::Panel;
use crate::kernel::metrics::gower::{self, Term};
use crate::run::{Run, blocks, rows_per_block};
use crate::{Error, Float, Input, Result, Rows, memory};

/// How [`Gower`] compares the two values of a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnType {
    /// The absolute difference over the column's range, at most 1. A constant column gives 0.
    Numeric,
    /// Level codes, compared as numbers. They are not ranked again.
    Ordered,
    /// Category codes: 0 if equal, else 1.
    Nominal,
    /// 0 or 1, compared as categories, but left out for a pair in which both are 0.
    AsymmetricBinary,
}

impl ColumnType {
    const ALL: [Self; 4] = [Self::Numeric, Self::Ordered, Self::Nominal, Self::AsymmetricBinary];

    /// The name that parses to this type.
    pub fn name(self) -> &'static str {
        match self {
            Self::Numeric => "numeric",
            Self::Ordered => "ordered",
            Self::Nominal => "nominal",
            Self::AsymmetricBinary => "asymmetric_binary",
        }
    }
}

impl std::str::FromStr for ColumnType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name).ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            invalid!("a Gower type must be one of {names}, but is {name:?}")
        })
    }
}

/// The settings of [`Metric::Gower`](super::Metric::Gower): the weighted mean of the columns'
/// differences, each from 0 to 1, over the columns in which neither value is missing (NaN).
///
/// Two rows with no usable column are at distance 1.
///
/// ```
/// use fast_cluster::ColumnType::{Nominal, Numeric};
/// use fast_cluster::{DistanceOptions, Gower, Metric, condensed_distances, ndarray::array};
///
/// let x = array![[0.0, 7.0], [2.0, 3.0], [4.0, f64::NAN]];
/// let gower = Gower { types: Some(vec![Numeric, Nominal]), ..Default::default() };
/// let options = DistanceOptions { metric: Metric::Gower(gower), ..Default::default() };
/// assert_eq!(condensed_distances(x.view(), &options)?, [0.75, 1.0, 0.5]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Gower {
    /// Each column's type. `None` makes them all numeric.
    pub types: Option<Vec<ColumnType>>,
    /// Each column's non-negative weight. `None` makes them equal.
    pub weights: Option<Vec<f64>>,
    /// What each numeric or ordered column's differences are divided by. `None` takes the ranges
    /// of the training rows, and the model keeps those for `predict`.
    pub ranges: Option<Vec<f64>>,
}

impl Gower {
    /// Keeps differences and ranges finite.
    const LARGEST: f64 = 1e100;

    pub(crate) fn type_of(&self, column: usize) -> ColumnType {
        self.types.as_ref().map_or(ColumnType::Numeric, |types| types[column])
    }

    /// Checks the settings and the rows against each other.
    pub(crate) fn check(&self, x: &Input, name: &str, run: &Run) -> Result<()> {
        let width = x.n_columns();
        let check_len = |setting: &str, found: usize| {
            ensure!(found == width, "Gower has {found} {setting}, but {name} has {width} columns");
            Ok::<(), Error>(())
        };
        check_len("types", self.types.as_ref().map_or(width, Vec::len))?;
        for (setting, values) in [("weights", &self.weights), ("ranges", &self.ranges)] {
            check_len(setting, values.as_ref().map_or(width, Vec::len))?;
            for (column, value) in values.iter().flatten().enumerate() {
                ensure!(
                    (0.0..=f64::MAX).contains(value),
                    "Gower {setting} must be non-negative and finite, but column {column} has \
                     {value:?}"
                );
            }
        }
        ensure!(
            self.weights.as_ref().is_none_or(|weights| weights.iter().any(|&weight| weight > 0.0)),
            "Gower weights are all zero, but at least one must be positive"
        );
        let check_part = |(): &mut (), rows| {
            each_cell(x, rows, |row, column, value| self.check_cell(name, (row, column), value))
        };
        run.try_for_each(parts_of(x), || (), check_part)
    }

    #[inline]
    fn check_cell(&self, name: &str, (row, column): (usize, usize), value: f64) -> Result<()> {
        let (holds, rule) = match self.type_of(column) {
            ColumnType::AsymmetricBinary => {
                ((value == 0.0) | (value == 1.0), "an asymmetric_binary value must be 0 or 1")
            }
            _ => (value.abs() <= Self::LARGEST, "values must be finite and at most 1e100"),
        };
        ensure_row!(
            holds || value.is_nan(),
            (row, Some(column)),
            "{name} has {value:?} at row {row}, column {column}, but {rule}"
        );
        Ok(())
    }

    /// Fixes the ranges, unless they are given, from the checked rows that have weight.
    pub(super) fn freeze(&mut self, x: &Input, weights: Option<&[f64]>, run: &Run) -> Result<()> {
        if self.ranges.is_some() {
            return Ok(());
        }
        memory::require(56.0 * x.n_columns() as f64, "the ranges of X's columns")?;
        // The least and the greatest stored value, and how many there are.
        let mut extents = vec![(f64::INFINITY, f64::NEG_INFINITY, 0); x.n_columns()];
        let counts = |row: usize| weight_of(weights, row) > 0.0;
        for rows in parts_of(x) {
            run.check()?;
            each_cell(x, rows, |row, column, value| {
                let (low, high, count) = &mut extents[column];
                if counts(row) {
                    // `min` and `max` pass over NaN.
                    (*low, *high, *count) = (low.min(value), high.max(value), *count + 1);
                }
                Ok(())
            })?;
        }
        let n_rows = (0..x.n_rows()).filter(|&row| counts(row)).count();
        let range = |&(low, high, count): &(f64, f64, usize)| {
            if count < n_rows { high.max(0.0) - low.min(0.0) } else { (high - low).max(0.0) }
        };
        self.ranges = Some(extents.iter().map(range).collect());
        Ok(())
    }

    pub(super) fn terms(&self) -> Result<Vec<Term>> {
        let ranges = self.ranges.as_ref().ok_or_else(|| invalid!("the model has no ranges"))?;
        let weights = self.weights.as_deref();
        let heaviest = weights.map_or(1.0, |weights| weights.iter().copied().fold(0.0, f64::max));
        let term = |(column, &range): (usize, &f64)| {
            let (kind, weight) = (self.type_of(column), weight_of(weights, column) / heaviest);
            let slope = match kind {
                ColumnType::Nominal | ColumnType::AsymmetricBinary => f64::MAX,
                _ if range == 0.0 => 0.0,
                // The whole range must give the whole weight, whichever way the quotient rounds.
                _ if weight / range * range < weight => (weight / range).next_up(),
                _ => (weight / range).min(f64::MAX),
            };
            let floor = if kind == ColumnType::AsymmetricBinary { 0.0 } else { f64::NEG_INFINITY };
            Term { slope, weight, floor }
        };
        Ok(ranges.iter().enumerate().map(term).collect())
    }
}

fn parts_of(x: &Input) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    let width = match x {
        Input::Sparse(x) => x.values().len() / x.n_rows().max(1),
        _ => x.n_columns(),
    };
    blocks(x.n_rows(), rows_per_block(width))
}

/// Calls `visit(row, column, value)` for the stored cells of some rows.
fn each_cell(
    x: &Input,
    mut rows: Range<usize>,
    mut visit: impl FnMut(usize, usize, f64) -> Result<()>,
) -> Result<()> {
    if let Input::Sparse(x) = x {
        return rows.try_for_each(|row| {
            x.entries(row).try_for_each(|(column, value)| visit(row, column as usize, value))
        });
    }
    let mut values = vec![0.0; rows.len() * x.n_columns()];
    x.read(rows.clone(), &mut values);
    rows.zip(values.chunks(x.n_columns())).try_for_each(|(row, values)| {
        values.iter().enumerate().try_for_each(|(column, &value)| visit(row, column, value))
    })
}

pub(super) struct GowerSpace<'a> {
    rows: Rows<'a>,
    /// Absent when the points are the rows.
    points: Option<Rows<'a>>,
    terms: Vec<Term>,
    /// Whether some pair may be unable to use some column.
    has_gaps: bool,
}

impl<'a> GowerSpace<'a> {
    /// From checked `rows` to checked `points`, or among the rows themselves.
    pub(super) fn new(rows: Rows<'a>, points: Option<Rows<'a>>, gower: &Gower) -> Result<Self> {
        let terms = gower.terms()?;
        let has_nan = |x: &Rows| with_points!(x, x => x.values().iter().any(|x| x.is_nan()));
        let has_gaps = terms.iter().any(|term| term.floor == 0.0)
            || has_nan(&rows)
            || points.as_ref().is_some_and(has_nan);
        Ok(Self { rows, points, terms, has_gaps })
    }

    fn points(&self) -> &Rows<'a> {
        self.points.as_ref().unwrap_or(&self.rows)
    }
}

impl Space for GowerSpace<'_> {
    fn n_rows(&self) -> usize {
        self.rows.n_rows()
    }

    fn n_points(&self) -> usize {
        self.points().n_rows()
    }

    fn distance(&self, row: usize, point: usize) -> f64 {
        if self.points.is_none() && row == point {
            return 0.0;
        }
        with_points!(&self.rows, rows => with_points!(self.points(), points => {
            let pairs = rows.row(row).iter().zip(points.row(point));
            gower::distance(&self.terms, pairs.map(|(a, b)| (a.to_f64(), b.to_f64())))
        }))
    }

    fn pack<'s>(&'s self, points: &[u32], run: &Run) -> Result<Box<dyn Packed + 's>> {
        let panel = Coordinates::plain(self.points().borrowed()).panel(points, run)?;
        Ok(Box::new(PackedGower { space: self, panel, ids: points.to_vec() }))
    }
}

struct PackedGower<'s> {
    space: &'s GowerSpace<'s>,
    panel: Panel<f64>,
    ids: Vec<u32>,
}

impl Packed for PackedGower<'_> {
    fn fill(&self, rows: &[u32], points: Range<usize>, out: &mut [f64]) {
        if rows.is_empty() || points.is_empty() {
            return;
        }
        let GowerSpace { terms, has_gaps, .. } = self.space;
        let values = Coordinates::plain(self.space.rows.borrowed()).gather(rows);
        for (offset, block) in self.panel.cover(points.clone()) {
            gower::fill(terms, *has_gaps, &values, block, &mut out[offset..], points.len());
        }
        if !has_gaps || self.space.points.is_some() {
            return;
        }
        // A training row is at no distance from itself, even if it has no usable column.
        let lines = out.chunks_mut(points.len()).zip(values.chunks(terms.len()));
        for ((out, values), row) in lines.zip(rows) {
            let is_usable = |(term, &x): (&Term, &f64)| x > term.floor && term.weight > 0.0;
            if !terms.iter().zip(values).any(is_usable) {
                let cells = out.iter_mut().zip(&self.ids[points.clone()]);
                cells.filter(|(_, id)| *id == row).for_each(|(out, _)| *out = 0.0);
            }
        }
    }
}
