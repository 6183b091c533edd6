//! Metrics that are a rising function of a norm on transformed rows.
//!
//! Cosine and correlation are half the squared distance between unit vectors, and a great circle
//! follows from its chord. So trees and filters need only know the three norms.

use std::ops::Range;
use std::sync::Arc;

use super::directions::Normalizer;
use super::formula::{Finish, Formula, Transform};
use super::products::Products;
use super::{Metric, Packed, Space, ranks};
use crate::data::dense::with_points;
use crate::error::{ensure, ensure_row, invalid};
use crate::kernel::{BLOCK, Norm, Panel, dispatch, put_all};
use crate::run::{Run, blocks, rows_per_block};
use crate::{Float, Input, Points, Result, Rows, memory};

/// Rows as float64 coordinates. Unit vectors are made on the fly, which saves a copy of the input.
pub(crate) struct Coordinates<'a> {
    rows: Input<'a>,
    normalizers: Option<Vec<Normalizer>>,
}

impl<'a> Coordinates<'a> {
    /// The rows as they are.
    pub(crate) fn plain(rows: Rows<'a>) -> Self {
        Self::of_features(rows.into())
    }

    /// Checked rows of any kind, as they are.
    pub(super) fn of_features(rows: Input<'a>) -> Self {
        Self { rows, normalizers: None }
    }

    /// Transforms checked rows for a metric that has coordinates.
    pub(crate) fn new(rows: impl Into<Input<'a>>, metric: &Metric, run: &Run) -> Result<Self> {
        Self::named(rows.into(), "X", geometric(metric)?.0, run)
    }

    fn named(rows: Input<'a>, name: &str, transform: Transform, run: &Run) -> Result<Self> {
        Ok(match transform {
            Transform::Identity => Self::of_features(rows),
            Transform::Direction { centered } => {
                Self { normalizers: Some(Normalizer::of_rows(&rows, centered, run)?), rows }
            }
            Transform::Ranks => {
                let ranks = ranks::of_dense(&rows, run)?;
                Self::named(ranks, name, Transform::Direction { centered: true }, run)?
            }
            Transform::Globe => Self::plain(on_unit_sphere(rows, name, run)?),
        })
    }

    /// False only for a row that could not be made a unit vector. Its coordinates are zero,
    /// unless it has been [set apart](Geometry::with_zero_rows_apart).
    pub(crate) fn has_direction(&self, row: usize) -> bool {
        self.normalizers.as_ref().is_none_or(|all| all[row].has_direction())
    }

    /// The rows before they are made unit vectors.
    #[inline(always)]
    pub(crate) fn stored(&self) -> &Input<'a> {
        &self.rows
    }

    /// What a stored row is multiplied by, after any centring.
    #[inline(always)]
    pub(crate) fn factor(&self, row: usize) -> f64 {
        self.normalizers.as_ref().map_or(1.0, |all| all[row].factor())
    }

    pub(super) fn normalizers(&self) -> Option<&[Normalizer]> {
        self.normalizers.as_deref()
    }

    pub(crate) fn has_zero_rows(&self) -> bool {
        self.normalizers.iter().flatten().any(|normalizer| !normalizer.has_direction())
    }

    /// A copy of the chosen rows.
    fn select(&self, rows: &[u32], run: &Run) -> Result<Coordinates<'static>> {
        let of_rows = |all: &Vec<Normalizer>| rows.iter().map(|&row| all[row as usize]).collect();
        let normalizers = self.normalizers.as_ref().map(of_rows);
        Ok(Coordinates { rows: self.rows.select(rows, run)?, normalizers })
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.n_rows()
    }

    pub(crate) fn dims(&self) -> usize {
        self.rows.n_columns()
    }

    /// Writes consecutive rows' coordinates to `out`, row-major.
    #[inline]
    pub(crate) fn read(&self, rows: Range<usize>, out: &mut [f64]) {
        dispatch!(_ => self.read_inline(rows, out))
    }

    /// [`Self::read`] for a caller that has already dispatched.
    #[inline(always)]
    pub(crate) fn read_inline(&self, rows: Range<usize>, out: &mut [f64]) {
        self.rows.read(rows.clone(), out);
        let Some(normalizers) = &self.normalizers else { return };
        for (out, normalizer) in out.chunks_mut(self.dims()).zip(&normalizers[rows]) {
            out.iter_mut().for_each(|value| *value = normalizer.apply(*value));
        }
    }

    /// Starts to fetch a row that is about to be read.
    #[inline]
    pub(crate) fn prefetch(&self, row: usize) {
        if let Input::Dense(rows) = &self.rows {
            with_points!(rows, rows => crate::kernel::centers::prefetch(rows.row(row)));
        }
    }

    /// The chosen rows' coordinates, row-major.
    pub(crate) fn gather(&self, rows: &[u32]) -> Vec<f64> {
        let mut values = vec![0.0; rows.len() * self.dims()];
        dispatch!(_ => for (out, &row) in values.chunks_exact_mut(self.dims()).zip(rows) {
            self.read_inline(row as usize..row as usize + 1, out);
        });
        values
    }

    /// The chosen rows, packed for the tile.
    pub(crate) fn panel(&self, rows: &[u32], run: &Run) -> Result<Panel<f64>> {
        let dims = self.dims();
        memory::require(8.0 * rows.len() as f64 * dims as f64, "a packed copy of X")?;
        let mut panel = Panel::zeros(rows.len(), dims);
        let mut parts: Vec<_> = panel.blocks_mut().zip(rows.chunks(BLOCK)).collect();
        run.for_each(parts.chunks_mut(rows_per_block(BLOCK * dims)), |parts| {
            for (block, rows) in parts {
                put_all(block, &self.gather(rows), dims);
            }
        })?;
        Ok(panel)
    }
}

impl crate::quantize::RowSource for Coordinates<'_> {
    fn len(&self) -> usize {
        self.len()
    }

    fn dims(&self) -> usize {
        self.dims()
    }

    fn read_row(&self, row: usize, out: &mut [f64]) {
        self.read(row..row + 1, out);
    }
}

fn geometric(metric: &Metric) -> Result<(Transform, Norm, Finish)> {
    match metric.formula()? {
        Formula::Geometric(transform, norm, finish) => Ok((transform, norm, finish)),
        Formula::Hamming
        | Formula::Jaccard
        | Formula::Dice
        | Formula::Gower(_)
        | Formula::Pairwise(_) => Err(invalid!("the {} metric has no coordinates", metric.name())),
    }
}

fn on_unit_sphere(rows: Input, name: &str, run: &Run) -> Result<Rows<'static>> {
    let (n_rows, found) = (rows.n_rows(), rows.n_columns());
    ensure!(found == 2, "haversine_km needs 2 columns, latitude and longitude, but X has {found}");
    let rows = rows.into_dense(run)?;
    let step = 4096;
    let mut values = vec![0.0; 3 * n_rows];
    run.try_for_each(
        values.chunks_mut(3 * step).zip(blocks(n_rows, step)),
        || (),
        |(), (out, part)| {
            for (out, row) in out.chunks_exact_mut(3).zip(part) {
                let (latitude, longitude) = (rows.get(row, 0), rows.get(row, 1));
                ensure_row!(
                    latitude.abs() <= 90.0,
                    (row, Some(0)),
                    "haversine_km needs latitudes (column 0) from -90 to 90 degrees, but row {row} \
                     has {latitude:?} in {name}"
                );
                ensure_row!(
                    longitude.abs() <= 360.0,
                    (row, Some(1)),
                    "haversine_km needs longitudes (column 1) from -360 to 360 degrees, but row \
                     {row} has {longitude:?} in {name}"
                );
                let (height, ring) = sin_cos_degrees(latitude);
                let (east, forward) = sin_cos_degrees(longitude);
                out.copy_from_slice(&[ring * forward, ring * east, height]);
            }
            Ok(())
        },
    )?;
    Ok(Points::new(values, n_rows, 3).into())
}

/// Reduces the angle in degrees, where that is exact, so that 180 and -180 are one meridian and a
/// pole is one point.
fn sin_cos_degrees(degrees: f64) -> (f64, f64) {
    let quarters = (degrees / 90.0 + 4.5) as i32 - 4;
    let (sin, cos) = (degrees - 90.0 * f64::from(quarters)).to_radians().sin_cos();
    [(sin, cos), (cos, -sin), (-sin, -cos), (-cos, sin)][quarters.rem_euclid(4) as usize]
}

/// A [`Space`] whose distance is a rising function of a *key*, a [`Norm`] of coordinate
/// differences. Search by key; convert before any sum, mean or height.
pub(crate) struct Geometry<'a> {
    pub(crate) rows: Arc<Coordinates<'a>>,
    pub(crate) points: Arc<Coordinates<'a>>,
    pub(crate) norm: Norm,
    pub(crate) finish: Finish,
}

impl<'a> Geometry<'a> {
    /// Among the rows, of which those without a direction are at the origin.
    pub(crate) fn new(rows: Input<'a>, metric: &Metric, run: &Run) -> Result<Self> {
        Self::build(rows, None, metric, 0.0, run)
    }

    /// From `rows` to `points`, or among the rows themselves. Each that has no direction is at the
    /// greatest distance from all others.
    pub(super) fn with_zero_rows_apart(
        rows: Input<'a>,
        points: Option<Input<'a>>,
        metric: &Metric,
        run: &Run,
    ) -> Result<Self> {
        Self::build(rows, points, metric, 4.0, run)
    }

    fn build(
        rows: Input<'a>,
        points: Option<Input<'a>>,
        metric: &Metric,
        spacing: f64,
        run: &Run,
    ) -> Result<Self> {
        let (transform, norm, finish) = geometric(metric)?;
        let side = |x, name, spacing| {
            let mut side = Coordinates::named(x, name, transform, run)?;
            side.normalizers.iter_mut().for_each(|all| Normalizer::set_apart(all, spacing));
            Result::<_>::Ok(Arc::new(side))
        };
        let rows = side(rows, "X", spacing)?;
        let points = points.map_or_else(|| Ok(Arc::clone(&rows)), |y| side(y, "Y", -spacing))?;
        Ok(Self { rows, points, norm, finish })
    }

    /// The same space, with its keys for distances.
    pub(crate) fn in_keys(&self) -> Self {
        Self {
            rows: Arc::clone(&self.rows),
            points: Arc::clone(&self.points),
            finish: Finish::Keep,
            ..*self
        }
    }

    /// The distances among some of the rows.
    pub(crate) fn among(&self, rows: &[u32], run: &Run) -> Result<Geometry<'static>> {
        let rows = Arc::new(self.rows.select(rows, run)?);
        Ok(Geometry { points: Arc::clone(&rows), rows, norm: self.norm, finish: self.finish })
    }

    /// Whether the points are the rows.
    pub(crate) fn is_among_rows(&self) -> bool {
        Arc::ptr_eq(&self.rows, &self.points)
    }

    pub(crate) fn key(&self, row: usize, point: usize) -> f64 {
        let (Input::Dense(rows), Input::Dense(points)) = (&self.rows.rows, &self.points.rows)
        else {
            let (a, b) = (self.rows.gather(&[row as u32]), self.points.gather(&[point as u32]));
            return self.norm.of(a.iter().zip(b).map(|(a, b)| a - b));
        };
        let normalizers = self.rows.normalizers.as_ref().zip(self.points.normalizers.as_ref());
        with_points!(rows, rows => with_points!(points, points => {
            let pairs = rows.row(row).iter().zip(points.row(point));
            let pairs = pairs.map(|(a, b)| (a.to_f64(), b.to_f64()));
            match normalizers.map(|(rows, points)| (rows[row], points[point])) {
                None => self.norm.of(pairs.map(|(a, b)| a - b)),
                Some((u, v)) => self.norm.of(pairs.map(|(a, b)| u.apply(a) - v.apply(b))),
            }
        }))
    }

    #[inline]
    pub(crate) fn key_to_distance(&self, key: f64) -> f64 {
        self.finish.apply(key)
    }

    /// Whether distance is proportional to a sum of squares, whose means have a closed form.
    pub(crate) fn is_quadratic(&self) -> bool {
        matches!(self.finish, Finish::Halve | Finish::Square)
    }

    /// Converts keys in place.
    pub(crate) fn keys_to_distances(&self, keys: &mut [f64]) {
        #[inline(always)]
        fn convert(keys: &mut [f64], finish: Finish) {
            for key in keys {
                *key = finish.apply(*key);
            }
        }
        match self.finish {
            Finish::Keep | Finish::Square => {}
            Finish::Root => dispatch!(_ => convert(keys, Finish::Root)),
            Finish::Halve => dispatch!(_ => convert(keys, Finish::Halve)),
            Finish::Arc => dispatch!(_ => convert(keys, Finish::Arc)),
        }
    }

    /// The largest key whose distance is at most `distance`, which must not be negative.
    pub(crate) fn largest_key_within(&self, distance: f64) -> f64 {
        // Non-negative floats order as their bits do.
        let (mut inside, mut outside) = (0, f64::INFINITY.to_bits());
        while outside - inside > 1 {
            let middle = u64::midpoint(inside, outside);
            let is_inside = self.key_to_distance(f64::from_bits(middle)) <= distance;
            *if is_inside { &mut inside } else { &mut outside } = middle;
        }
        f64::from_bits(inside)
    }
}

impl Space for Geometry<'_> {
    fn n_rows(&self) -> usize {
        self.rows.len()
    }

    fn n_points(&self) -> usize {
        self.points.len()
    }

    fn distance(&self, row: usize, point: usize) -> f64 {
        self.key_to_distance(self.key(row, point))
    }

    fn pack<'s>(&'s self, points: &[u32], run: &Run) -> Result<Box<dyn Packed + 's>> {
        Ok(Box::new(PackedCoordinates { geometry: self, panel: self.points.panel(points, run)? }))
    }

    fn pack_for_sums<'s>(&'s self, points: &[u32], run: &Run) -> Result<Box<dyn Packed + 's>> {
        Products::new(self).map_or_else(|| self.pack(points, run), |fast| fast.pack(points, run))
    }

    fn cost(&self) -> usize {
        self.rows.dims()
    }

    fn geometry(&self) -> Option<&Geometry<'_>> {
        Some(self)
    }
}

struct PackedCoordinates<'s> {
    geometry: &'s Geometry<'s>,
    panel: Panel<f64>,
}

impl Packed for PackedCoordinates<'_> {
    fn fill(&self, rows: &[u32], points: Range<usize>, out: &mut [f64]) {
        let out = &mut out[..rows.len() * points.len()];
        if out.is_empty() {
            return;
        }
        let rows = self.geometry.rows.gather(rows);
        for (offset, block) in self.panel.cover(points.clone()) {
            self.geometry.norm.fill(&rows, block, &mut out[offset..], points.len());
        }
        self.geometry.keys_to_distances(out);
    }
}
