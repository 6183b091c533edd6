//! Cutting space into cells of similar load for DBSCAN, each with a halo of its neighbours' rows.
//!
//! Cuts are planes across one coordinate, in the space where the metric is a norm (the unit sphere
//! for angles and great circles). No norm is below the gap in one coordinate, so a row farther from
//! a cut than the reach of `eps` has no neighbour beyond it. A row without a direction lies at the
//! centre of the sphere: it has neighbours only if `eps` is at least 1, whose reach spans the radius.

use serde::{Deserialize, Serialize};

use super::summary::check_block;
use crate::dbscan::check_eps;
use crate::error::{ensure, invalid};
use crate::kernel::Norm;
use crate::metric::{Formula, Geometry, all};
use crate::run::{Run, blocks, rows_per_block};
use crate::{Metric, Result, Rows};

/// A cut is tried at each multiple of one over this among the sampled rows.
const QUANTILES: usize = 8;
/// A cut that leaves a larger share of the load on one side is not worth its copies.
const LARGEST_SIDE: f64 = 0.9;
/// Nor is one that multiplies the load by more than this.
const MOST_COPIES: f64 = 1.6;

/// A plane that divides a region.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct CellCut {
    /// The coordinate that it crosses.
    pub axis: u32,
    /// The least value on its high side.
    pub value: f64,
    /// The number of cuts on its low side.
    pub n_below: u32,
}

/// A division of space.
#[derive(Debug, Clone, PartialEq)]
pub struct Cells {
    /// The metric of the fit.
    pub metric: Metric,
    /// The radius of the fit.
    pub eps: f64,
    /// Each cut, then those on its low side, then those on its high side. There is one more cell.
    pub cuts: Vec<CellCut>,
}

/// A row's part in a cell, as the bits of a byte. A copy with neither bit lies in the outer halo,
/// and is there only to tell which of the inner halo's rows are core.
pub mod cell_part {
    /// The row lies in the cell.
    pub const OWNED: u8 = 1;
    /// The row is within `eps` of this cell and of another.
    pub const BOUNDARY: u8 = 2;
}

/// The copies that the cells need of a block's rows, in the order of the rows.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CellCopies {
    /// Each copy's row in the block.
    pub rows: Vec<u32>,
    /// Each copy's cell.
    pub cells: Vec<u32>,
    /// Each copy's [`cell_part`].
    pub parts: Vec<u8>,
}

pub(super) fn check_metric(metric: &Metric) -> Result<()> {
    ensure!(
        matches!(metric.formula(), Ok(Formula::Geometric(..))),
        "over blocks, metric must be euclidean, sqeuclidean, manhattan, chebyshev, cosine, \
         correlation, spearman or haversine_km, but is {:?}",
        metric.to_string()
    );
    Ok(())
}

/// The geometry of checked rows, if the metric is one that cells can serve.
fn geometry<'a>(x: Rows<'a>, metric: &Metric, run: &Run) -> Result<Geometry<'a>> {
    check_metric(metric)?;
    Geometry::new(x.into(), metric, run)
}

/// The most that two rows within `eps` differ by in a coordinate, with room for rounding.
fn reach(geometry: &Geometry, eps: f64) -> f64 {
    let key = geometry.largest_key_within(eps);
    (if geometry.norm == Norm::Squared { key.sqrt() } else { key }) * (1.0 + 1e-9) + 1e-150
}

impl Cells {
    /// Cuts until each cell and its halo have about `most_rows` or fewer, or no cut helps. Each
    /// row of the sample stands for its entry in `multiplicities` of all rows.
    pub fn new<'a>(
        sample: impl Into<Rows<'a>>,
        multiplicities: &[f64],
        metric: Metric,
        eps: f64,
        most_rows: f64,
    ) -> Result<Self> {
        let (run, sample) = (&Run::current(), sample.into());
        check_eps(eps)?;
        sample.check_shape()?;
        sample.check_values("X", run)?;
        let members = all(sample.n_rows());
        crate::data::weights::check_weights(Some(multiplicities), members.len())?;
        let geometry = geometry(sample, &metric, run)?;
        let mut cutter = Cutter {
            coordinates: geometry.points.gather(&members),
            dims: geometry.points.dims(),
            multiplicities,
            halo: 2.0 * reach(&geometry, eps),
            most_rows,
            cuts: Vec::new(),
        };
        cutter.divide(&members, run)?;
        Ok(Self { metric, eps, cuts: cutter.cuts })
    }

    /// The number of cells.
    pub fn n_cells(&self) -> usize {
        self.cuts.len() + 1
    }

    /// Where a block's rows go: each to its own cell and, `with_halo`, to all within twice `eps`.
    pub fn copies<'a>(&self, x: impl Into<Rows<'a>>, with_halo: bool) -> Result<CellCopies> {
        let (run, x) = (&Run::current(), x.into());
        check_eps(self.eps)?;
        check_block(&x, None, run)?;
        let geometry = geometry(x, &self.metric, run)?;
        let (points, reach) = (&geometry.points, reach(&geometry, self.eps));
        let halo = if with_halo { 2.0 * reach } else { -1.0 };
        let copy_rows = |(): &mut (), rows: std::ops::Range<usize>| {
            let mut values = vec![0.0; rows.len() * points.dims()];
            points.read(rows.clone(), &mut values);
            let (mut copies, mut stack) = (CellCopies::default(), Vec::new());
            for (row, point) in rows.zip(values.chunks_exact(points.dims())) {
                let first = copies.rows.len();
                self.visit(point, (reach, halo), &mut stack, |cell, parts| {
                    copies.rows.push(row as u32);
                    copies.cells.push(cell as u32);
                    copies.parts.push(parts);
                })
                .ok_or_else(|| invalid!("the cuts do not divide the space of X"))?;
                let parts = &mut copies.parts[first..];
                if parts.iter().filter(|&&parts| parts != 0).count() == 1 {
                    parts.iter_mut().for_each(|parts| *parts &= cell_part::OWNED);
                }
            }
            Ok(copies)
        };
        let parts = blocks(points.len(), rows_per_block(points.dims()));
        run.try_reduce(
            parts,
            CellCopies::default(),
            || (),
            copy_rows,
            |all, more| {
                all.rows.extend(more.rows);
                all.cells.extend(more.cells);
                all.parts.extend(more.parts);
            },
        )
    }

    /// Calls `found` with each cell within `halo` of a point, marked as boundary within `reach`.
    /// Returns `None` if the cuts are damaged.
    fn visit<'s>(
        &'s self,
        point: &[f64],
        (reach, halo): (f64, f64),
        stack: &mut Vec<(&'s [CellCut], usize, u8)>,
        mut found: impl FnMut(usize, u8),
    ) -> Option<()> {
        stack.push((&self.cuts, 0, cell_part::OWNED | cell_part::BOUNDARY));
        while let Some((mut cuts, mut cell, parts)) = stack.pop() {
            while let Some((cut, rest)) = cuts.split_first() {
                let (low, high) = rest.split_at_checked(cut.n_below as usize)?;
                let gap = point.get(cut.axis as usize)? - cut.value;
                let sides = [(low, cell), (high, cell + low.len() + 1)];
                if gap.abs() <= halo {
                    let (cuts, cell) = sides[usize::from(gap < 0.0)];
                    let kept = if gap.abs() <= reach { cell_part::BOUNDARY } else { 0 };
                    stack.push((cuts, cell, parts & kept));
                }
                (cuts, cell) = sides[usize::from(gap >= 0.0)];
            }
            found(cell, parts);
        }
        Some(())
    }
}

struct Cutter<'a> {
    coordinates: Vec<f64>,
    dims: usize,
    multiplicities: &'a [f64],
    halo: f64,
    most_rows: f64,
    cuts: Vec<CellCut>,
}

impl Cutter<'_> {
    fn value(&self, member: u32, axis: usize) -> f64 {
        self.coordinates[member as usize * self.dims + axis]
    }

    /// The members that each side of a cut needs.
    fn sides(&self, members: &[u32], axis: usize, value: f64) -> [Vec<u32>; 2] {
        [1.0, -1.0].map(|sign| {
            let is_needed = |member: &u32| sign * (self.value(*member, axis) - value) <= self.halo;
            members.iter().copied().filter(is_needed).collect()
        })
    }

    fn load(&self, members: &[u32]) -> f64 {
        members.iter().map(|&member| self.multiplicities[member as usize]).sum()
    }

    /// Divides a region, given the sampled rows in it and in its halo.
    fn divide(&mut self, members: &[u32], run: &Run) -> Result<()> {
        let load = self.load(members);
        if load <= self.most_rows || members.len() < 2 {
            return Ok(());
        }
        let mut best = None::<(f64, usize, f64)>;
        for axis in 0..self.dims {
            run.check()?;
            let mut values: Vec<_> = members.iter().map(|&row| self.value(row, axis)).collect();
            values.sort_unstable_by(f64::total_cmp);
            for quantile in 1..QUANTILES {
                // Halfway to the next value, so that a cut passes between lumps of equal rows.
                let low = values[quantile * (values.len() - 1) / QUANTILES];
                let Some(high) = values.get(values.partition_point(|&value| value <= low)) else {
                    continue;
                };
                let value = low.midpoint(*high);
                let [low, high] = self.sides(members, axis, value).map(|side| self.load(&side));
                let cost = low * low + high * high;
                let helps =
                    low.max(high) <= LARGEST_SIDE * load && low + high <= MOST_COPIES * load;
                if helps && best.is_none_or(|best| cost < best.0) {
                    best = Some((cost, axis, value));
                }
            }
        }
        let Some((_, axis, value)) = best else { return Ok(()) };
        let ([low, high], at) = (self.sides(members, axis, value), self.cuts.len());
        self.cuts.push(CellCut { axis: axis as u32, value, n_below: 0 });
        self.divide(&low, run)?;
        self.cuts[at].n_below = (self.cuts.len() - at - 1) as u32;
        self.divide(&high, run)
    }
}
