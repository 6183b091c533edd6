//! Linkage in linear memory, by nearest-neighbour searches among the clusters' centres.
//!
//! An index proposes neighbours by their [score](super::summaries), and each is then measured
//! exactly. Where that takes all pairs of two clusters' rows, it pays only while clusters are
//! small: a matrix of the clusters that are left finishes the job.

use std::sync::atomic::Ordering::Relaxed;

use super::members::{Gathered, Groups};
use super::scan_index::ScanIndex;
use super::schedule::{Clusters, Near, Pair, Schedule};
use super::summaries::{Summaries, needs_members};
use super::table::Fetching;
use super::tree_index::TreeIndex;
use super::{Join, LinkageMethod, square, table};
use crate::Result;
use crate::kernel::Norm;
use crate::metric::{Dataset, Geometry, all};
use crate::neighbors::{Distinct, KdTree, plan};
use crate::quantize::Precision;
use crate::run::Run;

/// Above this many dimensions, centres bound the distances between members too loosely to help.
const MEMBER_DIMS: usize = 16;
/// Up to this many rows, the table alone is faster than members.
const MEMBER_ROWS: usize = 1000;
/// So it is up to this many for each dimension, under the norms that have no scan to fall back on.
const TREE_ONLY_ROWS_PER_DIM: usize = 500;
/// Members hand over once a cluster has this many rows on average. Fewer saves measuring large
/// clusters again and again, but makes the matrix larger.
const HAND_OVER_SIZE: usize = 10;
/// Above this many rows, in few dimensions, numbering clusters by place saves more cache misses
/// than it costs.
const SORT_ABOVE_ROWS: usize = 1 << 14;
const SORT_UP_TO_DIMS: usize = 16;
/// The scan holds the reciprocals of sizes in float32. The largest size is near 1.
const LEAST_SCANNED: f64 = 1e-15;
/// A scan that has failed once tends to fail again, so the tree may then be this much slower.
const AFTER_FAILURE: f64 = 20.0;
/// The searches that try out the first index.
const FIRST_SEARCHES: usize = 32;
/// The most searches in a task: the rows of one tile.
const TASK: usize = 64;
/// More lets the threads finish together, but leaves a tile fewer rows.
const TASKS_PER_THREAD: usize = 4;

/// Whether this strategy can do a job, and is the better one.
pub(super) fn suit(geometry: &Geometry, method: LinkageMethod) -> bool {
    let (len, dims) = (geometry.rows.len(), geometry.rows.dims());
    if needs_members(geometry, method) {
        let is_tree_only = geometry.norm != Norm::Squared && dims > 4;
        let most_for_table = if is_tree_only { TREE_ONLY_ROWS_PER_DIM * dims } else { MEMBER_ROWS };
        return dims <= MEMBER_DIMS && len > most_for_table;
    }
    // With so few rows the table is no larger than the data, and measures each pair only once.
    len > 2 * dims || !method.is_reducible()
}

pub(super) fn join_all(
    (geometry, sizes): (&Geometry, &[f64]),
    method: LinkageMethod,
    run: &Run,
) -> Result<Vec<Join>> {
    let (rows, counts, mut all_joins) = join_equal_rows(geometry, sizes, run)?;
    run.advance(all_joins.len());
    let len = rows.len();
    let summaries = Summaries::new(geometry, (&rows, &counts), method, run)?;
    let can_scan =
        summaries.norm == Norm::Squared && counts.iter().all(|&size| size > LEAST_SCANNED);
    let precision = can_scan.then(|| Precision::coarsest(summaries.dims, len));
    drop(counts);
    let is_in_keys = summaries.members.is_none() || method == LinkageMethod::Complete;
    let mut centers = Centers::new(summaries, len, precision, run)?;
    let schedule = Schedule::new(&mut centers, len, run);
    let mut joins = if method.is_reducible() { schedule.by_rounds() } else { schedule.by_heap() }?;
    if let Some(members) = centers.summaries.members.as_ref().filter(|_| centers.n_living > 1) {
        // In order of size, loops over the clusters' rows have lengths that can be predicted.
        let mut ids = centers.index.living();
        ids.sort_by_cached_key(|&id| members.count(id));
        let sizes = ids.iter().map(|&id| centers.summaries.size(id)).collect();
        let groups = Groups { members, ids: &ids, run };
        let last = if ids.len() <= Dataset::MOST_TABULATED {
            let values = crate::metric::square(&groups, usize::MAX, run)?;
            square::join_all(values.into_raw_vec_and_offset().0, sizes, method, run)?
        } else {
            let mean_size = len as f64 / ids.len() as f64;
            let fetching = Fetching::of_groups(mean_size, geometry.rows.dims());
            table::join_all((&groups, fetching), sizes, method, run)?
        };
        joins.extend(last.into_iter().map(|(a, b, at)| (ids[a as usize], ids[b as usize], at)));
    }
    all_joins.extend(joins.into_iter().map(|(a, b, distance)| {
        let height = if is_in_keys { geometry.key_to_distance(distance) } else { distance };
        (rows[a as usize], rows[b as usize], height)
    }));
    Ok(all_joins)
}

/// The distinct rows, with near ones close together where that pays, their summed sizes, and the joins
/// of their copies.
fn join_equal_rows(
    geometry: &Geometry,
    sizes: &[f64],
    run: &Run,
) -> Result<(Vec<u32>, Vec<f64>, Vec<Join>)> {
    let mut distinct = Distinct::new(&geometry.rows, run)?;
    let mut rows = std::mem::take(&mut distinct.rows);
    if rows.len() > SORT_ABOVE_ROWS && geometry.rows.dims() <= SORT_UP_TO_DIMS {
        rows = KdTree::build(&geometry.rows, 64, run)?.ids;
        if !distinct.copies.is_empty() {
            rows.retain(|&row| distinct.count(row) > 0.0);
        }
    }
    let counts = summed(sizes, &rows, &distinct.copies);
    Ok((rows, counts, distinct.copies.iter().map(|&(first, row)| (first, row, 0.0)).collect()))
}

/// The sizes of the distinct `rows`, with those of their copies added.
pub(super) fn summed(sizes: &[f64], rows: &[u32], copies: &[(u32, u32)]) -> Vec<f64> {
    let mut sizes = sizes.to_vec();
    copies.iter().for_each(|&(first, row)| sizes[first as usize] += sizes[row as usize]);
    rows.iter().map(|&row| sizes[row as usize]).collect()
}

enum CenterIndex {
    Tree(TreeIndex),
    Scan(ScanIndex),
}

impl CenterIndex {
    /// The faster index for some clusters, judged by a few searches of the tree. `precision` is
    /// that of a scan, if one is allowed, and `allowance` multiplies what the tree may measure.
    fn new(
        summaries: &Summaries,
        ids: Vec<u32>,
        (precision, allowance): (Option<Precision>, f64),
        run: &Run,
    ) -> Result<Self> {
        let is_batched = summaries.method.is_reducible();
        let most = allowance * plan::break_even_for_centers(ids.len(), summaries.dims, is_batched);
        let Some(precision) = precision.filter(|_| most.is_finite()) else {
            return Ok(Self::Tree(TreeIndex::new(summaries, &ids, run)?));
        };
        if most > 0.0 {
            let tree = TreeIndex::new(summaries, &ids, run)?;
            if tree.share_measured(summaries, &ids, run)? < most {
                return Ok(Self::Tree(tree));
            }
        }
        Ok(Self::Scan(ScanIndex::new(summaries, ids, precision, run)?))
    }

    fn living(&self) -> Vec<u32> {
        match self {
            Self::Tree(tree) => tree.living(),
            Self::Scan(scan) => scan.living(),
        }
    }
}

struct Centers<'g> {
    summaries: Summaries<'g>,
    index: CenterIndex,
    /// The coarsest at which a scan has not failed.
    precision: Option<Precision>,
    /// See [`CenterIndex::new`].
    allowance: f64,
    len: usize,
    n_living: usize,
}

impl<'g> Centers<'g> {
    fn new(
        summaries: Summaries<'g>,
        len: usize,
        precision: Option<Precision>,
        run: &Run,
    ) -> Result<Self> {
        let index = CenterIndex::new(&summaries, all(len), (precision, 1.0), run)?;
        Ok(Self { summaries, index, precision, allowance: 1.0, len, n_living: len })
    }

    /// Replaces a tree that is half empty, or a scan that cannot tell neighbours apart, as in tight
    /// clusters that lie far from each other.
    fn renew_index(&mut self, run: &Run) -> Result<()> {
        match &self.index {
            CenterIndex::Tree(tree) if tree.is_worn(self.n_living) => {}
            CenterIndex::Scan(scan) if scan.is_too_coarse() => {
                self.precision =
                    self.precision.and_then(|coarse| coarse.finer(self.summaries.dims));
                self.allowance = AFTER_FAILURE;
            }
            _ => return Ok(()),
        }
        self.index = CenterIndex::new(
            &self.summaries,
            self.index.living(),
            (self.precision, self.allowance),
            run,
        )?;
        Ok(())
    }

    fn search_index(&self, ids: &[u32], found: &mut [Near], run: &Run) -> Result<()> {
        let summaries = &self.summaries;
        // No search depends on those beside it, so a batch can be split to suit the threads.
        let step =
            (ids.len() / (TASKS_PER_THREAD * run.n_threads())).next_power_of_two().clamp(4, TASK);
        let search = |(task, found): (usize, &mut [Near])| {
            let (guide, ids) = (ids[task * step / TASK * TASK], &ids[task * step..][..found.len()]);
            let scratch = &mut Gathered::default();
            match &self.index {
                CenterIndex::Tree(tree) => tree.search(summaries, ids, found, scratch, run),
                CenterIndex::Scan(scan) => {
                    scan.search(summaries, (ids, guide), found, scratch, run)
                }
            }
            summaries.members.iter().for_each(|members| members.account(scratch));
        };
        if ids.len() <= step {
            search((0, found));
            return Ok(());
        }
        run.for_each(found.chunks_mut(step).enumerate(), search)
    }
}

impl Clusters for Centers<'_> {
    fn search(&mut self, ids: &[u32], found: &mut [Near], run: &Run) -> Result<()> {
        // The parts grow, so that a poor index is noticed early and a good one seldom paused.
        let mut start = 0;
        while start < ids.len() {
            let is_untried = self.n_living == self.len && start < 8 * TASK;
            let part = start
                ..ids.len().min(4 * start + if is_untried { FIRST_SEARCHES } else { 8 * TASK });
            start = part.end;
            self.renew_index(run)?;
            self.search_index(&ids[part.clone()], &mut found[part], run)?;
        }
        Ok(())
    }

    /// The larger cluster's centre moves less, so its place in the index stays the better one.
    fn heir(&self, a: u32, b: u32) -> u32 {
        if self.summaries.size(a) >= self.summaries.size(b) { a } else { b }
    }

    fn merge(&mut self, pairs: &[Pair], run: &Run) -> Result<()> {
        self.summaries.merge_all(pairs, run)?;
        self.n_living -= pairs.len();
        match &mut self.index {
            CenterIndex::Tree(tree) => tree.merge(pairs, &self.summaries, run),
            CenterIndex::Scan(scan) => scan.merge(pairs, &self.summaries, run),
        }
    }

    /// The limit on work keeps time quadratic when one cluster grows a row at a time.
    fn is_spent(&self) -> bool {
        self.summaries.members.as_ref().is_some_and(|members| {
            self.n_living <= Dataset::MOST_TABULATED.min(self.len / HAND_OVER_SIZE)
                || members.work.load(Relaxed) > (self.len as u64).pow(2) / 2
        })
    }
}
