//! Complete, average and weighted distances between clusters, from the rows in them.
//!
//! Complete linkage works in keys. Average linkage weighs each row by its count, and weighted
//! linkage halves a row's weight at every merge.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::LinkageMethod;
use super::kernels::{Fold, fold_block};
use crate::Result;
use crate::kernel::{Aligned, BLOCK, Block, Norm, PADDING, Panel, put};
use crate::metric::{Finish, Geometry, Packed, Space};
use crate::run::Run;

const END: u32 = u32::MAX;
/// Rows folded between two looks at the clock.
const ROWS_PER_CHECK: usize = 1024;

#[derive(Clone, Copy)]
struct Member {
    weight: f64,
    next: u32,
    /// In the first member of a cluster, which names it: the last.
    last: u32,
}

/// Each cluster's rows, as a linked list.
pub(super) struct Members<'g> {
    geometry: &'g Geometry<'g>,
    method: LinkageMethod,
    fold: Fold,
    /// A distance is at least this times the norm of the coordinate differences.
    unit: f64,
    points: Vec<f64>,
    members: Vec<Member>,
    /// The pairs of rows measured so far.
    pub(super) work: AtomicU64,
}

/// Scratch that holds one cluster row by row, and another column by column.
#[derive(Default)]
pub(super) struct Gathered {
    rows: Vec<f64>,
    weights: Vec<f64>,
    /// Which cluster the rows are. Scratch must not outlive a merge.
    id: Option<u32>,
    columns: Vec<f64>,
    pub(super) work: u64,
}

impl<'g> Members<'g> {
    pub(super) fn new(
        geometry: &'g Geometry<'g>,
        rows: &[u32],
        counts: &[f64],
        method: LinkageMethod,
    ) -> Self {
        const TINY: f64 = 1e-30;
        let fold = match (method, geometry.norm) {
            (LinkageMethod::Complete, _) => Fold::LargestKey,
            (_, Norm::Squared) if geometry.finish == Finish::Root => Fold::SumOfRoots,
            (_, Norm::Squared) => Fold::SumOfConverted,
            _ => Fold::SumOfKeys,
        };
        let member = |(&count, id)| Member {
            weight: if method.ignores_sizes() { 1.0 } else { count },
            next: END,
            last: id,
        };
        Self {
            geometry,
            method,
            fold,
            unit: geometry.key_to_distance(TINY * TINY) / TINY,
            points: geometry.rows.gather(rows),
            members: counts.iter().zip(0..).map(member).collect(),
            work: AtomicU64::new(0),
        }
    }

    /// The highest score that a pair at some distance can have.
    pub(super) fn highest_score(&self, distance: f64) -> f64 {
        match self.fold {
            Fold::LargestKey | Fold::SumOfKeys => distance,
            Fold::SumOfRoots | Fold::SumOfConverted => (distance / self.unit).powi(2),
        }
    }

    /// Counts what searches did with some scratch.
    pub(super) fn account(&self, scratch: &Gathered) {
        self.work.fetch_add(scratch.work, Relaxed);
    }

    pub(super) fn merge(&mut self, kept: u32, absorbed: u32) {
        let last = self.members[kept as usize].last;
        self.members[last as usize].next = absorbed;
        self.members[kept as usize].last = self.members[absorbed as usize].last;
        let mut at = if self.method.ignores_sizes() { kept } else { END };
        while let Some(member) = self.members.get_mut(at as usize) {
            // So small a weight counts for nothing, and halving it further would slow arithmetic.
            member.weight = (0.5 * member.weight).max(1e-120);
            at = member.next;
        }
    }

    /// The coordinates and the weight of each row in a cluster.
    fn of(&self, id: u32) -> impl Iterator<Item = (&[f64], f64)> {
        let (mut at, dims) = (id as usize, self.geometry.rows.dims());
        std::iter::from_fn(move || {
            let member = self.members.get(at)?;
            let row = std::mem::replace(&mut at, member.next as usize);
            Some((&self.points[row * dims..][..dims], member.weight))
        })
    }

    /// The distinct rows in a cluster.
    pub(super) fn count(&self, id: u32) -> usize {
        self.of(id).count()
    }

    fn gather(&self, id: u32, scratch: &mut Gathered) {
        if scratch.id.replace(id) != Some(id) {
            scratch.rows.clear();
            scratch.weights.clear();
            for (point, weight) in self.of(id) {
                scratch.rows.extend(point);
                scratch.weights.push(weight);
            }
        }
    }

    /// Folds the gathered rows into a total for each point of a block, as [`fold_block`] does.
    fn fold(&self, scratch: &Gathered, block: Block<f64>, totals: &mut [f64], run: &Run) {
        let convert = |keys: &mut [f64]| self.geometry.keys_to_distances(keys);
        let parts = scratch.rows.chunks(ROWS_PER_CHECK * block.dims);
        for rows in parts.zip(scratch.weights.chunks(ROWS_PER_CHECK)) {
            if rows.1.len() >= BLOCK && run.check().is_err() {
                break;
            }
            fold_block((self.geometry.norm, self.fold), &convert, rows, block, totals);
        }
    }

    /// Adds points' totals to a cluster's.
    fn combine(&self, total: f64, totals: &[f64], weights: &[f64]) -> f64 {
        match self.fold {
            Fold::LargestKey => totals.iter().fold(total, |a, &b| if b > a { b } else { a }),
            _ => totals.iter().zip(weights).fold(total, |sum, (part, weight)| sum + part * weight),
        }
    }

    fn finish(&self, total: f64, weight_of_pairs: f64) -> f64 {
        if self.fold == Fold::LargestKey { total } else { total / weight_of_pairs }
    }

    /// The distance between two clusters, or anything from `enough` up if it is at least that.
    pub(super) fn distance(
        &self,
        a: u32,
        b: u32,
        enough: f64,
        scratch: &mut Gathered,
        run: &Run,
    ) -> f64 {
        let dims = self.geometry.rows.dims();
        self.gather(a, scratch);
        scratch.columns.resize(BLOCK * dims + PADDING, 0.0);
        let (mut others, mut total, mut weight) = (self.of(b), 0.0, 0.0);
        let mut weights = [0.0; BLOCK];
        loop {
            let mut width = 0;
            for (point, weight) in others.by_ref().take(BLOCK) {
                put(&mut scratch.columns, width, point);
                weights[width] = weight;
                width += 1;
            }
            if width > 0 {
                let block = Block { values: &scratch.columns, stride: BLOCK, width, dims };
                let mut totals = [0.0; BLOCK];
                self.fold(scratch, block, &mut totals, run);
                total = self.combine(total, &totals[..width], &weights);
                weight += weights[..width].iter().sum::<f64>();
                // Gathering a row costs about as much as measuring it against a dozen.
                scratch.work += (width * (scratch.weights.len() + 12)) as u64;
            }
            if width < BLOCK || (self.fold == Fold::LargestKey && total >= enough) {
                return self.finish(total, weight * scratch.weights.iter().sum::<f64>());
            }
        }
    }
}

/// Some clusters, as a space whose rows they are.
pub(super) struct Groups<'a> {
    pub(super) members: &'a Members<'a>,
    pub(super) ids: &'a [u32],
    pub(super) run: &'a Run,
}

impl Space for Groups<'_> {
    fn n_rows(&self) -> usize {
        self.ids.len()
    }

    fn n_points(&self) -> usize {
        self.ids.len()
    }

    fn distance(&self, row: usize, point: usize) -> f64 {
        let (a, b) = (self.ids[row], self.ids[point]);
        self.members.distance(a, b, f64::INFINITY, &mut Gathered::default(), self.run)
    }

    fn cost(&self) -> usize {
        let mean_size = self.members.members.len() / self.ids.len();
        // Converting and folding a key takes as long as some 16 columns.
        mean_size * mean_size * (self.members.geometry.rows.dims() + 16)
    }

    fn pack<'s>(&'s self, points: &[u32], _: &Run) -> Result<Box<dyn Packed + 's>> {
        let rows_of = |&point: &u32| self.members.of(self.ids[point as usize]);
        let len = points.iter().flat_map(rows_of).count();
        let mut panel = Panel::zeros(len, self.members.geometry.rows.dims());
        let (mut weights, mut starts, mut sums) = (Vec::with_capacity(len), vec![0], Vec::new());
        for point in points {
            for (coordinates, weight) in rows_of(point) {
                panel.set(weights.len(), coordinates);
                weights.push(weight);
            }
            sums.push(weights[starts[sums.len()]..].iter().sum());
            starts.push(weights.len());
        }
        Ok(Box::new(PackedGroups { groups: self, panel, weights, starts, sums }))
    }
}

/// The rows of some clusters, one cluster after another.
struct PackedGroups<'s> {
    groups: &'s Groups<'s>,
    panel: Panel<f64>,
    weights: Vec<f64>,
    /// Where each cluster starts, and where the last ends.
    starts: Vec<usize>,
    /// Each cluster's weight.
    sums: Vec<f64>,
}

impl Packed for PackedGroups<'_> {
    fn fill(&self, rows: &[u32], points: Range<usize>, out: &mut [f64]) {
        let Groups { members, ids, run } = *self.groups;
        // Starting with a whole block keeps one block's spoiled lanes out of the next one's totals.
        let (first, end) = (self.starts[points.start] / BLOCK * BLOCK, self.starts[points.end]);
        let (mut scratch, mut totals) = (Gathered::default(), Aligned::new(end - first + BLOCK));
        for (out, &row) in out.chunks_exact_mut(points.len()).zip(rows) {
            members.gather(ids[row as usize], &mut scratch);
            totals.fill(0.0);
            for (offset, block) in self.panel.cover(first..end) {
                members.fold(&scratch, block, &mut totals[offset..], run);
            }
            let weight: f64 = scratch.weights.iter().sum();
            for (out, point) in out.iter_mut().zip(points.clone()) {
                let (start, end) = (self.starts[point], self.starts[point + 1]);
                let total = members.combine(
                    0.0,
                    &totals[start - first..end - first],
                    &self.weights[start..],
                );
                *out = members.finish(total, weight * self.sums[point]);
            }
        }
    }
}
