//! Every metric on sparse rows, in time and memory that follow the stored values.
//!
//! A distance is defined by a merge of the two rows, which adds the dense formula's terms in its
//! order, less those that are zero. Most metrics also split into a *size* for each row, less an
//! *overlap* summed over the columns that both rows store. Posting lists give the overlaps with
//! many points at once, and the merge is kept for the pairs where that would lose digits.

use std::ops::Range;
use std::sync::Arc;

use super::directions::Normalizer;
use super::formula::{Finish, Formula, Pairwise, Transform};
use super::mismatch::jaccard;
use super::{Packed, Space, ranks};
use crate::error::invalid;
use crate::kernel::Norm;
use crate::kernel::metrics::gower::Term;
use crate::kernel::metrics::ratios::{Exponent, bray_curtis, canberra_term, share};
use crate::run::Run;
use crate::{Result, SparseRows, memory};

/// A key below this share of its two sizes has lost more than three digits to cancellation.
const CANCELLED: f64 = 1e-3;

/// What is summed over the columns.
pub(super) enum Sum {
    Squares(Finish),
    Magnitudes,
    Largest,
    Hamming,
    Jaccard,
    Dice,
    Canberra,
    BrayCurtis,
    Minkowski(Exponent),
    /// Each used column's term, and the weight of all columns that count where both rows are zero.
    Gower(Vec<Term>, f64),
}

/// The rows or the points of a space.
pub(crate) struct Side<'a> {
    /// The stored coordinates, in columns that are numbered among those in use.
    pub(crate) matrix: SparseRows<'a>,
    /// Each row's key to the origin; 1 for a row that has no direction.
    pub(crate) sizes: Vec<f64>,
    /// Under the correlation, each row's coordinate in the columns that it does not store.
    backgrounds: Vec<f64>,
}

pub(crate) struct SparseSpace<'a> {
    pub(crate) rows: Arc<Side<'a>>,
    pub(crate) points: Arc<Side<'a>>,
    pub(super) sum: Sum,
    /// The input's number of columns, used or not.
    pub(super) dims: f64,
    /// Whether sizes and overlaps are whole numbers, so that no sum of them rounds.
    pub(super) is_whole: bool,
    /// Under Bray-Curtis, whether no value is negative, so that a pair's sizes are its denominator.
    is_positive: bool,
}

impl<'a> SparseSpace<'a> {
    /// From canonical, checked `rows` to `points`, or among the rows themselves.
    pub(super) fn new(
        rows: SparseRows<'a>,
        points: Option<SparseRows<'a>>,
        formula: Formula,
        run: &Run,
    ) -> Result<Self> {
        let dims = rows.n_columns();
        let used = used_columns(&rows, points.as_ref(), run)?;
        let (sum, transform) = match formula {
            Formula::Geometric(Transform::Globe, ..) | Formula::Pairwise(Pairwise::Dtw { .. }) => {
                return Err(invalid!("this metric reads whole rows, and has no sparse form"));
            }
            Formula::Geometric(transform, Norm::Squared, finish) => {
                (Sum::Squares(finish), transform)
            }
            Formula::Geometric(transform, Norm::Sum, _) => (Sum::Magnitudes, transform),
            Formula::Geometric(transform, Norm::Largest, _) => (Sum::Largest, transform),
            Formula::Hamming => (Sum::Hamming, Transform::Identity),
            Formula::Jaccard => (Sum::Jaccard, Transform::Identity),
            Formula::Dice => (Sum::Dice, Transform::Identity),
            Formula::Pairwise(Pairwise::Canberra) => (Sum::Canberra, Transform::Identity),
            Formula::Pairwise(Pairwise::BrayCurtis) => (Sum::BrayCurtis, Transform::Identity),
            Formula::Pairwise(Pairwise::Minkowski(p)) => (Sum::Minkowski(p), Transform::Identity),
            Formula::Gower(gower) => {
                let all = gower.terms()?;
                let weight =
                    all.iter().filter(|term| term.floor < 0.0).map(|term| term.weight).sum();
                let of_used = |used: &Vec<u32>| used.iter().map(|&at| all[at as usize]).collect();
                (Sum::Gower(used.as_ref().map(of_used).unwrap_or(all), weight), Transform::Identity)
            }
        };
        let side = |x| Side::new(x, used.as_deref(), transform, &sum, run).map(Arc::new);
        let rows = side(rows)?;
        let points = points.map_or_else(|| Ok(Arc::clone(&rows)), side)?;
        let is_whole = |side: &Side| {
            side.matrix.values().iter().all(|&value| value == value as i32 as f64)
                && side.sizes.iter().all(|&size| size < 1e15)
        };
        let is_whole = transform == Transform::Identity && is_whole(&rows) && is_whole(&points);
        let is_positive = |side: &Side| side.matrix.values().iter().all(|&value| value >= 0.0);
        let is_positive =
            matches!(sum, Sum::BrayCurtis) && is_positive(&rows) && is_positive(&points);
        Ok(Self { rows, points, sum, dims: dims as f64, is_whole, is_positive })
    }

    pub(super) fn is_centered(&self) -> bool {
        !self.rows.backgrounds.is_empty() || !self.points.backgrounds.is_empty()
    }

    pub(crate) fn is_among_rows(&self) -> bool {
        Arc::ptr_eq(&self.rows, &self.points)
    }

    /// For each column, the positions among `points` of those that store it, with their values.
    fn postings(&self, points: &[u32]) -> Result<SparseRows<'static>> {
        let entries = || {
            points.iter().zip(0..).flat_map(|(&point, at)| {
                self.points.stored(point as usize).map(move |(column, value)| (column, at, value))
            })
        };
        SparseRows::grouped(entries, (self.points.matrix.n_columns(), points.len()))
    }

    /// Calls `add(position, overlap)` for each of some postings of a column in which a row
    /// [stores](Side::stored) `value`.
    #[inline(always)]
    pub(crate) fn overlaps(
        &self,
        value: f64,
        (positions, values): (&[u32], &[f64]),
        mut add: impl FnMut(usize, f64),
    ) {
        macro_rules! each {
            (|$other:pat_param| $overlap:expr) => {
                positions.iter().zip(values).for_each(|(&at, &$other)| add(at as usize, $overlap))
            };
        }
        match self.sum {
            Sum::Squares(_) => each!(|other| 2.0 * value * other),
            Sum::Magnitudes | Sum::BrayCurtis => {
                each!(|other| value.abs() + other.abs() - (value - other).abs())
            }
            Sum::Hamming => each!(|other| if value == other { 2.0 } else { 1.0 }),
            Sum::Canberra => each!(|other| 2.0 - canberra_term(value, other)),
            Sum::Jaccard | Sum::Dice | Sum::Largest | Sum::Minkowski(_) | Sum::Gower(..) => {
                each!(|_| 2.0)
            }
        }
    }

    /// A pair's distance from its summed overlap: to twelve digits, or if `exact` to the last bit.
    #[inline(always)]
    fn distance_from(&self, row: usize, point: usize, overlap: f64, exact: bool) -> f64 {
        let (a, b) = (self.rows.sizes[row], self.points.sizes[point]);
        let key = a + b - overlap;
        let is_sound = |key: f64, sizes: f64| self.is_whole || !exact && key > CANCELLED * sizes;
        match self.sum {
            Sum::Hamming => return key / self.dims,
            Sum::Jaccard => return jaccard(key, a + b),
            Sum::Dice => return share(key, a + b),
            Sum::Canberra if overlap == 0.0 || !exact && key > CANCELLED * (a + b) => return key,
            Sum::BrayCurtis if self.is_positive && is_sound(key, a + b) => {
                return share(key, a + b);
            }
            Sum::Largest if overlap == 0.0 => return a.max(b),
            Sum::Magnitudes if is_sound(key, a + b) => return key,
            Sum::Squares(Finish::Halve) if !self.is_centered() && overlap == 0.0 => {
                return if row == point && self.is_among_rows() { 0.0 } else { 1.0 };
            }
            Sum::Squares(finish) => {
                let (u, v) = (self.rows.background(row), self.points.background(point));
                let key = key + 2.0 * self.dims * u * v;
                if is_sound(key, a + b + self.dims * (u * u + v * v)) && row != point {
                    return finish.apply(key);
                }
            }
            Sum::Largest | Sum::Magnitudes | Sum::Gower(..) => {}
            Sum::Canberra | Sum::BrayCurtis | Sum::Minkowski(_) => {}
        }
        self.distance(row, point)
    }

    fn packed(&self, points: &[u32], exact: bool) -> Result<Box<dyn Packed + '_>> {
        let postings = self.postings(points)?;
        Ok(Box::new(PackedSparse { space: self, points: points.to_vec(), postings, exact }))
    }

    /// Folds `step(total, column, a, b)` over the columns that either row stores, in order.
    #[inline(always)]
    fn merge<T>(
        &self,
        row: usize,
        point: usize,
        start: T,
        step: impl Fn(T, u32, f64, f64) -> T,
    ) -> T {
        let ((left, xs), (right, ys)) = (self.rows.matrix.row(row), self.points.matrix.row(point));
        let (u, v) = (self.rows.background(row), self.points.background(point));
        let (mut i, mut j, mut total) = (0, 0, start);
        while i < left.len() && j < right.len() {
            let column = left[i].min(right[j]);
            let (in_left, in_right) = (left[i] == column, right[j] == column);
            let a = std::hint::select_unpredictable(in_left, xs[i].to_bits(), u.to_bits());
            let b = std::hint::select_unpredictable(in_right, ys[j].to_bits(), v.to_bits());
            total = step(total, column, f64::from_bits(a), f64::from_bits(b));
            (i, j) = (i + usize::from(in_left), j + usize::from(in_right));
        }
        total = (i..left.len()).fold(total, |total, i| step(total, left[i], xs[i], v));
        (j..right.len()).fold(total, |total, j| step(total, right[j], u, ys[j]))
    }
}

/// The columns that hold values, if they are so few that the others must not cost memory.
fn used_columns(
    rows: &SparseRows,
    points: Option<&SparseRows>,
    run: &Run,
) -> Result<Option<Vec<u32>>> {
    let stored = [rows.columns(), points.map_or(&[], SparseRows::columns)];
    let n_stored = stored[0].len() + stored[1].len();
    memory::require(24.0 * n_stored as f64, "an index of X's columns")?;
    if rows.n_columns() <= n_stored {
        return Ok(None);
    }
    let mut used = stored.concat();
    run.sort_by(&mut used, u32::cmp)?;
    used.dedup();
    Ok(Some(used))
}

impl<'a> Side<'a> {
    fn new(
        mut matrix: SparseRows<'a>,
        used: Option<&[u32]>,
        transform: Transform,
        sum: &Sum,
        run: &Run,
    ) -> Result<Self> {
        if transform == Transform::Ranks {
            let direction = Transform::Direction { centered: true };
            return Self::new(ranks::of_sparse(&matrix, run)?, used, direction, sum, run);
        }
        let (n_rows, dims) = matrix.shape();
        let size = |row| {
            let values = matrix.row(row).1.iter().copied();
            match sum {
                Sum::Squares(Finish::Halve) => 1.0,
                Sum::Squares(_) => Norm::Squared.of(values),
                Sum::Magnitudes | Sum::BrayCurtis => Norm::Sum.of(values),
                Sum::Largest | Sum::Minkowski(_) => Norm::Largest.of(values),
                Sum::Hamming | Sum::Jaccard | Sum::Dice | Sum::Canberra | Sum::Gower(..) => {
                    values.len() as f64
                }
            }
        };
        let (sizes, mut backgrounds) = ((0..n_rows).map(size).collect(), Vec::new());
        if let Transform::Direction { centered } = transform {
            let normalizer = |row| Normalizer::of_sparse(matrix.row(row), dims, centered);
            if centered {
                backgrounds.extend((0..n_rows).map(|row| normalizer(row).apply(0.0)));
            }
            let unit = |row, entries: &mut Vec<_>| {
                let normalizer = normalizer(row);
                if normalizer.has_direction() {
                    entries.extend(matrix.entries(row).map(|(at, x)| (at, normalizer.apply(x))));
                }
            };
            matrix = SparseRows::collect(matrix.shape(), matrix.values().len(), unit, run)?;
        }
        if let Some(used) = used {
            let rank = |column: &u32| used.partition_point(|other| other < column) as u32;
            let columns = matrix.columns().iter().map(rank).collect();
            matrix = matrix.with_columns(columns, used.len());
        }
        Ok(Self { matrix, sizes, backgrounds })
    }

    #[inline(always)]
    fn background(&self, row: usize) -> f64 {
        self.backgrounds.get(row).copied().unwrap_or(0.0)
    }

    /// A row's columns, and how far its coordinates there are from its background.
    #[inline(always)]
    fn stored(&self, row: usize) -> impl Iterator<Item = (u32, f64)> + Clone {
        let background = self.background(row);
        self.matrix.entries(row).map(move |(column, value)| (column, value - background))
    }
}

impl Space for SparseSpace<'_> {
    fn n_rows(&self) -> usize {
        self.rows.matrix.n_rows()
    }

    fn n_points(&self) -> usize {
        self.points.matrix.n_rows()
    }

    fn distance(&self, row: usize, point: usize) -> f64 {
        if row == point && self.is_among_rows() {
            return 0.0;
        }
        let count = |differ: fn(f64, f64) -> bool| {
            self.merge(row, point, 0, |count, _, a, b| count + u32::from(differ(a, b))).into()
        };
        let largest = || self.merge(row, point, 0.0, |key: f64, _, a, b| key.max((a - b).abs()));
        let one_sided = || count(|a, b| (a == 0.0) != (b == 0.0));
        let sizes = || self.rows.sizes[row] + self.points.sizes[point];
        match &self.sum {
            Sum::Squares(finish) => {
                let add =
                    |(key, n): (f64, usize), _, a: f64, b: f64| (key + (a - b) * (a - b), n + 1);
                let (key, n_merged) = self.merge(row, point, (0.0, 0), add);
                let lens = [self.rows.matrix.span(row).len(), self.points.matrix.span(point).len()];
                let (u, v) = (self.rows.background(row), self.points.background(point));
                let is_apart = n_merged == lens[0] + lens[1] && u * v == 0.0;
                if *finish == Finish::Halve && is_apart {
                    return 1.0;
                }
                finish.apply(key + (self.dims - n_merged as f64) * (u - v) * (u - v))
            }
            Sum::Magnitudes => self.merge(row, point, 0.0, |key, _, a, b| key + (a - b).abs()),
            Sum::Largest => largest(),
            Sum::Hamming => count(|a, b| a != b) / self.dims,
            Sum::Jaccard => jaccard(one_sided(), sizes()),
            Sum::Dice => share(one_sided(), sizes()),
            Sum::Canberra => self.merge(row, point, 0.0, |sum, _, a, b| sum + canberra_term(a, b)),
            Sum::BrayCurtis => {
                let add = |(apart, joint), _, a: f64, b: f64| {
                    (apart + (a - b).abs(), joint + (a + b).abs())
                };
                let (differences, sums) = self.merge(row, point, (0.0, 0.0), add);
                bray_curtis(differences, sums)
            }
            Sum::Minkowski(p) => {
                let largest = largest();
                p.distance(
                    self.merge(row, point, 0.0, |sum, _, a, b| sum + p.term(a - b, largest)),
                    largest,
                )
            }
            Sum::Gower(terms, weight) => {
                let add = |(sum, usable): (f64, f64), column: u32, a: f64, b: f64| {
                    let term = terms[column as usize];
                    let counted = if term.floor < 0.0 { term.weight } else { 0.0 };
                    match term.difference(a, b) {
                        Some(difference) => (sum + difference, usable + (term.weight - counted)),
                        None => (sum, usable - counted),
                    }
                };
                let (sum, usable) = self.merge(row, point, (0.0, *weight), add);
                if usable > 1e-12 * weight { sum / usable } else { 1.0 }
            }
        }
    }

    fn pack<'s>(&'s self, points: &[u32], _: &Run) -> Result<Box<dyn Packed + 's>> {
        self.packed(points, true)
    }

    fn pack_for_sums<'s>(&'s self, points: &[u32], _: &Run) -> Result<Box<dyn Packed + 's>> {
        self.packed(points, false)
    }

    fn sparse(&self) -> Option<&SparseSpace<'_>> {
        Some(self)
    }
}

struct PackedSparse<'s> {
    space: &'s SparseSpace<'s>,
    points: Vec<u32>,
    postings: SparseRows<'static>,
    exact: bool,
}

impl Packed for PackedSparse<'_> {
    fn fill(&self, rows: &[u32], points: Range<usize>, out: &mut [f64]) {
        let space = self.space;
        for (out, &row) in out.chunks_exact_mut(points.len().max(1)).zip(rows) {
            out.fill(0.0);
            for (column, value) in space.rows.stored(row as usize) {
                let (positions, values) = self.postings.row(column as usize);
                let first = positions.partition_point(|&at| (at as usize) < points.start);
                let near = &positions[first..positions.len().min(first + points.len())];
                let near = &near[..near.partition_point(|&at| (at as usize) < points.end)];
                let add = |at: usize, overlap| out[at - points.start] += overlap;
                space.overlaps(value, (near, &values[first..]), add);
            }
            for (out, &point) in out.iter_mut().zip(&self.points[points.clone()]) {
                *out = space.distance_from(row as usize, point as usize, *out, self.exact);
            }
        }
    }
}
