//! Clusters as a centre, a weight and a spread, from which a pair has the *score*
//!
//! ```text
//! (key of the two centres + both spreads) / (both weights)
//! ```
//!
//! With weights 1/(2 size) that is Ward's squared height, and with weights 1/2 the centroid's or
//! the median's. With each cluster's mean squared deviation as its spread, it is the mean key of
//! the pairs of rows: twice the average cosine distance, and a lower bound for complete linkage.
//! Without spreads it bounds average linkage from below, since norms are convex (Yu and others,
//! "ParChain", 2021). Where the score is only a bound, [`Members`] gives the distance.

use super::LinkageMethod;
use super::kernels::{Probe, split_key};
use super::members::{Gathered, Members};
use super::schedule::{Near, Pair};
use crate::kernel::Norm;
use crate::metric::Geometry;
use crate::run::{Run, rows_per_block};
use crate::{Result, memory};

/// Indexes see rounded centres. If those are `r` apart and rounding moved them by `a` and `b`, the
/// true key is at least `(1 - t) (r² - 2 (a² + b²) / t)` for any `0 < t < 1`. This is `t`: more
/// admits more near ties, and less widens the searches around a centre that was rounded.
const TOLERANCE: f64 = 1e-3;
/// Also covers the rounding that sums over many merges, rows or coordinates gather.
const ROUND_UP: f64 = (1.0 + 1e-9) / (1.0 - TOLERANCE);

#[derive(Clone, Copy)]
struct Summary {
    size: f64,
    weight: f64,
    spread: f64,
    /// What the rounding of the centre can add to a key.
    error: f64,
}

pub(super) struct Summaries<'g> {
    pub(super) dims: usize,
    pub(super) norm: Norm,
    pub(super) method: LinkageMethod,
    has_spreads: bool,
    /// For each cluster its rounded centre, and then what the rounding lost. The second part keeps
    /// heights accurate for tight clusters far from the origin.
    centers: Vec<f64>,
    summaries: Vec<Summary>,
    pub(super) members: Option<Members<'g>>,
}

/// The state of one search: an index offers every cluster whose score is at most `limit`.
pub(super) struct Search {
    pub(super) id: u32,
    pub(super) best: Near,
    pub(super) limit: f64,
}

impl Search {
    pub(super) fn new(id: u32) -> Self {
        Self { id, best: Near::NONE, limit: f64::MAX }
    }
}

/// Whether scores only bound the distances, so that clusters must keep their rows.
pub(super) fn needs_members(geometry: &Geometry, method: LinkageMethod) -> bool {
    method == LinkageMethod::Complete || !(method.is_euclidean() || geometry.is_quadratic())
}

impl<'g> Summaries<'g> {
    /// A cluster for each of `rows`, which stands for `counts` equal rows.
    pub(super) fn new(
        geometry: &'g Geometry<'g>,
        (rows, counts): (&[u32], &[f64]),
        method: LinkageMethod,
        run: &Run,
    ) -> Result<Self> {
        let (dims, norm) = (geometry.rows.dims(), geometry.norm);
        let purpose = format!("{} linkage", method.name());
        memory::require(rows.len() as f64 * (28.0 * dims as f64 + 160.0), &purpose)?;
        let (mut centers, step) = (vec![0.0; 2 * dims * rows.len()], rows_per_block(4 * dims));
        run.for_each(centers.chunks_mut(2 * dims * step).zip(rows.chunks(step)), |(out, rows)| {
            for (out, &row) in out.chunks_exact_mut(2 * dims).zip(rows) {
                geometry.rows.read(row as usize..row as usize + 1, &mut out[..dims]);
            }
        })?;
        center_columns(&mut centers, dims);
        let members =
            needs_members(geometry, method).then(|| Members::new(geometry, rows, counts, method));
        let has_spreads = match members {
            Some(_) => method == LinkageMethod::Complete && norm == Norm::Squared,
            None => !method.is_euclidean(),
        };
        let summaries = counts.iter().map(|&size| summary(method, size, 0.0, 0.0)).collect();
        Ok(Self { dims, norm, method, has_spreads, centers, summaries, members })
    }

    pub(super) fn size(&self, id: u32) -> f64 {
        self.summaries[id as usize].size
    }

    #[inline(always)]
    pub(super) fn split_center(&self, id: u32) -> &[f64] {
        &self.centers[2 * self.dims * id as usize..][..2 * self.dims]
    }

    #[inline(always)]
    pub(super) fn probe(&self, id: u32) -> Probe<'_> {
        let Summary { weight, spread, error, .. } = self.summaries[id as usize];
        Probe { center: &self.split_center(id)[..self.dims], spread: spread - error, weight }
    }

    /// Measures a candidate exactly, and tightens the search if it is the nearest so far.
    pub(super) fn offer(&self, search: &mut Search, other: u32, scratch: &mut Gathered, run: &Run) {
        let id = search.id;
        let distance = match &self.members {
            Some(members) => members.distance(id, other, search.best.distance, scratch, run),
            None => {
                let (a, b) = (self.summaries[id as usize], self.summaries[other as usize]);
                let key = split_key(self.split_center(id), self.split_center(other));
                (key + (a.spread + b.spread)) / (a.weight + b.weight)
            }
        };
        if distance < search.best.distance {
            search.best = Near { id: other, distance };
            let score = self.members.as_ref().map_or(distance, |all| all.highest_score(distance));
            // Nothing is nearer than a distance of 0, so ties need not be looked at.
            search.limit = if distance == 0.0 { f64::MIN } else { score * ROUND_UP };
        }
    }

    /// Makes `kept` the union of itself and `absorbed`.
    pub(super) fn merge(&mut self, kept: u32, absorbed: u32) {
        let (rule, width) = (self.rule(), 2 * self.dims);
        let ranges = [kept, absorbed].map(|id| width * id as usize).map(|at| at..at + width);
        let [center, other] = self.centers.get_disjoint_mut(ranges).expect("two clusters");
        let halves = [kept, absorbed].map(|id| self.summaries[id as usize]);
        self.summaries[kept as usize] = rule.unite(halves, center, other);
        self.members.iter_mut().for_each(|members| members.merge(kept, absorbed));
    }

    /// [`Self::merge`] for pairs that have no cluster in common.
    pub(super) fn merge_all(&mut self, pairs: &[Pair], run: &Run) -> Result<()> {
        let (rule, width, step) =
            (self.rule(), 2 * self.dims, rows_per_block(32 * self.dims + 512));
        // Handing out the centres takes a look at each cluster, which few merges do not repay.
        if pairs.len() <= step || 4 * pairs.len() * (self.dims + 16) < self.summaries.len() {
            pairs.iter().for_each(|pair| self.merge(pair.kept, pair.absorbed));
            return Ok(());
        }
        let mut centers: Vec<_> = self.centers.chunks_exact_mut(width).collect();
        let mut take = |id: u32| std::mem::take(&mut centers[id as usize]);
        let mut unions: Vec<_> = pairs
            .iter()
            .map(|pair| [pair.kept, pair.absorbed])
            .map(|ids| (ids.map(|id| self.summaries[id as usize]), ids.map(&mut take)))
            .collect();
        run.for_each(unions.chunks_mut(step), |unions| {
            for (halves, [center, other]) in unions {
                halves[0] = rule.unite(*halves, center, other);
            }
        })?;
        for (pair, ([union, _], _)) in pairs.iter().zip(unions) {
            self.summaries[pair.kept as usize] = union;
            self.members.iter_mut().for_each(|members| members.merge(pair.kept, pair.absorbed));
        }
        Ok(())
    }

    fn rule(&self) -> Rule {
        Rule { method: self.method, norm: self.norm, has_spreads: self.has_spreads }
    }
}

/// How two clusters become one.
#[derive(Clone, Copy)]
struct Rule {
    method: LinkageMethod,
    norm: Norm,
    has_spreads: bool,
}

impl Rule {
    /// Moves the first centre to the union's, and returns its summary.
    fn unite(self, [a, b]: [Summary; 2], center: &mut [f64], other: &[f64]) -> Summary {
        let share = if self.method.ignores_sizes() { 0.5 } else { b.size / (a.size + b.size) };
        let (mut spread, dims) = (0.0, center.len() / 2);
        if self.has_spreads {
            spread = (1.0 - share) * (a.spread + share * split_key(center, other));
            spread += share * b.spread;
        }
        let ((highs, lows), (other_highs, other_lows)) =
            (center.split_at_mut(dims), other.split_at(dims));
        for ((high, low), (other_high, other_low)) in
            highs.iter_mut().zip(&mut *lows).zip(other_highs.iter().zip(other_lows))
        {
            let step = *low + share * ((other_high - *high) + (other_low - *low));
            // Knuth's error-free sum.
            let sum = *high + step;
            let taken = sum - *high;
            (*high, *low) = (sum, (*high - (sum - taken)) + (step - taken));
        }
        let moved = self.norm.of(lows.iter().copied());
        let error = if self.norm == Norm::Squared { 2.0 * moved / TOLERANCE } else { moved };
        summary(self.method, a.size + b.size, spread, error)
    }
}

fn summary(method: LinkageMethod, size: f64, spread: f64, error: f64) -> Summary {
    Summary { size, weight: weight_of_size(method, size), spread, error }
}

pub(super) fn weight_of_size(method: LinkageMethod, size: f64) -> f64 {
    if method == LinkageMethod::Ward { 0.5 / size } else { 0.5 }
}

/// Subtracts the first row from the columns where that is exact, because all values are within a
/// factor of two of it (Sterbenz's lemma). Means of such columns then need less rounding.
fn center_columns(centers: &mut [f64], dims: usize) {
    for column in 0..dims {
        let first = centers[column];
        let is_near = |row: &[f64]| (row[column] - first).abs() < 0.5 * first.abs();
        if centers.chunks_exact(2 * dims).all(is_near) {
            centers.chunks_exact_mut(2 * dims).for_each(|row| row[column] -= first);
        }
    }
}
