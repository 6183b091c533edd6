//! The leader algorithm (Hartigan, 1975), and its form for fingerprints (Taylor, 1995; Butina,
//! 1999): rows are taken in turn, and one that is still free leads a cluster of all free rows
//! within the radius.
//!
//! A batch of free rows searches at once, and their finds are then applied in turn, so the answer
//! is the sequential one. The batch grows while most of its rows do lead. Time is that of one
//! radius search for each leader, and memory is linear whatever the radius.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::error::{ensure, invalid};
use crate::graph::CsrGraph;
use crate::kernel::BLOCK;
use crate::metric::{Dataset, all};
use crate::neighbors::{Hit, Index, STRIP, Visitor, Workload, strip_for_threads};
use crate::run::Run;
use crate::{DbscanModel, Error, Input, Metric, NOISE, PredictCache, Result, bits, memory};

/// The order in which [`leaders`] takes the rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum LeaderOrder {
    /// As they are given, which keeps the first of each set of near-duplicates.
    #[default]
    Rows,
    /// Those with most rows within the radius first, and ties to the lower row.
    Density,
}

impl std::str::FromStr for LeaderOrder {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "rows" => Ok(Self::Rows),
            "density" => Ok(Self::Density),
            _ => Err(invalid!("order must be one of rows, density, but is {name:?}")),
        }
    }
}

/// The options of [`leaders`].
#[derive(Debug, Clone, Default)]
pub struct LeadersOptions {
    /// Which rows get the first chance to lead.
    pub order: LeaderOrder,
    /// `None` is Euclidean, but refuses input that looks like a distance matrix.
    pub metric: Option<Metric>,
    /// Gives each column unit variance first; the radius is then in those units.
    pub standardize: bool,
}

/// The result of [`leaders`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Leaders {
    /// Each row's cluster, from 0 in the order in which they were founded.
    pub labels: Vec<i32>,
    /// The number of clusters.
    pub n_clusters: usize,
    /// Each cluster's leading row.
    pub leaders: Vec<usize>,
    /// The radius of the fit.
    pub radius: f64,
    /// The leaders as core rows: DBSCAN's rule for new rows is also this method's.
    pub model: DbscanModel<'static>,
    pub(crate) cache: PredictCache,
}

impl Leaders {
    /// For each new row, the first cluster whose leader is within the radius, or [`NOISE`].
    pub fn predict<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        self.model.predict_cached(x, Some(&self.cache))
    }
}

/// Groups rows around leaders: every row is within `radius` of its own, and no two leaders are.
///
/// ```
/// use fast_cluster::{leaders, ndarray::array};
///
/// let fit = leaders(&array![[0.0], [1.0], [2.0], [0.5]], 1.0, &Default::default())?;
/// assert_eq!((fit.leaders, fit.labels), (vec![0, 2], vec![0, 0, 1, 0]));
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn leaders<'a>(
    x: impl Into<Input<'a>>,
    radius: f64,
    options: &LeadersOptions,
) -> Result<Leaders> {
    fit(x.into(), radius, options)
}

fn fit(x: Input, radius: f64, options: &LeadersOptions) -> Result<Leaders> {
    let run = &Run::current();
    ensure!(
        radius >= 0.0 && radius.is_finite(),
        "radius must be a finite number from 0, but is {radius:?}"
    );
    let dataset = Dataset::new(x, options.metric.as_ref(), options.standardize, None, run)?;
    let (len, reach) = (dataset.len(), dataset.radius(radius));
    memory::require(120.0 * len as f64, "leaders")?;
    let by_density = options.order == LeaderOrder::Density;
    let (labels, leaders) = if let Some(known) = dataset.graph() {
        let near = |row| known.entries(row).filter(|entry| entry.1 <= reach);
        on_graph(&CsrGraph::of_distances(len, near, run)?, by_density)
    } else {
        let space = dataset.space(run)?;
        let index = Index::among(&*space, Workload::Radius(reach), run)?;
        let last = dataset.nearly_empty_rows(None, run)?;
        on_index(&index, index.largest_key_within(reach), (by_density, &last), run)?
    };
    let model = DbscanModel {
        // DBSCAN's radius is positive, and no distance lies between 0 and this one.
        eps: radius.max(0.0_f64.next_up()),
        cores: dataset.keep(&leaders, run)?,
        core_labels: (0..leaders.len() as i32).collect(),
    };
    let leaders: Vec<usize> = leaders.into_iter().map(|row| row as usize).collect();
    let n_clusters = leaders.len();
    Ok(Leaders { labels, n_clusters, leaders, radius, model, cache: Default::default() })
}

fn on_graph(graph: &CsrGraph, by_density: bool) -> (Vec<i32>, Vec<u32>) {
    let (mut labels, mut leaders) = (vec![NOISE; graph.n_rows()], Vec::new());
    let mut turns = all(labels.len());
    if by_density {
        turns.sort_by_key(|&row| !graph.row(row as usize).0.len());
    }
    for row in turns {
        if labels[row as usize] == NOISE {
            for &member in graph.row(row as usize).0.iter().chain([&row]) {
                if labels[member as usize] == NOISE {
                    labels[member as usize] = leaders.len() as i32;
                }
            }
            leaders.push(row);
        }
    }
    (labels, leaders)
}

/// The rows in `last` take their turns after all others.
fn on_index(
    index: &Index,
    limit: f64,
    (by_density, last): (bool, &[u32]),
    run: &Run,
) -> Result<(Vec<i32>, Vec<u32>)> {
    let ids = index.row_ids();
    let counts = if by_density { count_neighbors(index, limit, run)? } else { Vec::new() };
    let mut turns = all(ids.len());
    let rank = |&at: &u32| {
        let row = ids[at as usize];
        (last.binary_search(&row).is_ok(), counts.get(at as usize).map(|count| !count), row)
    };
    run.sort_by(&mut turns, |a, b| rank(a).cmp(&rank(b)))?;
    let (mut labels, mut leaders) = (vec![NOISE; ids.len()], Vec::new());
    let (mut free, mut waiting, mut size) = (Free::all(ids.len()), &turns[..], STRIP / 4);
    run.phase("choosing leaders", ids.len());
    while !waiting.is_empty() {
        let is_free = |&at: &u32| labels[ids[at as usize] as usize] == NOISE;
        let batch: Vec<_> = (0..).zip(waiting).filter(|turn| is_free(turn.1)).take(size).collect();
        // A row that was counted with no neighbour need not look again.
        let has_company = |&at: &u32| counts.get(at as usize) != Some(&0);
        let searchers = batch.iter().map(|turn| *turn.1).filter(has_company).collect();
        let Some(finds) = search(index, limit, searchers, &free, run)? else {
            size = size.div_ceil(4);
            continue;
        };
        let n_before = leaders.len();
        for &(_, &at) in &batch {
            if free.take(at as usize, 1) == 0 {
                continue;
            }
            let label = leaders.len() as i32;
            labels[ids[at as usize] as usize] = label;
            leaders.push(ids[at as usize]);
            let own = &finds[finds.partition_point(|find| find.0 < at)..];
            for &(_, first, points) in own.iter().take_while(|find| find.0 == at) {
                let taken = bits::ones(free.take(first as usize, points));
                taken.for_each(|lane| labels[ids[first as usize + lane] as usize] = label);
            }
        }
        let n_passed = batch.last().map_or(waiting.len(), |turn| turn.0 + 1);
        waiting = &waiting[n_passed..];
        run.advance(n_passed);
        size = (4 * (leaders.len() - n_before)).clamp(1, 2 * STRIP * run.n_threads());
    }
    Ok((labels, leaders))
}

/// A bit for each position whose row has no cluster yet.
struct Free(Vec<u64>);

impl Free {
    fn all(len: usize) -> Self {
        let word = |at: usize| bits::lowest(len.saturating_sub(at * BLOCK).min(BLOCK));
        Self((0..len / BLOCK + 2).map(word).collect())
    }

    /// The 64 positions from `first` on.
    fn from(&self, first: usize) -> u64 {
        let [low, high] = [0, 1].map(|word| u128::from(self.0[first / BLOCK + word]));
        ((high << BLOCK | low) >> (first % BLOCK)) as u64
    }

    /// Takes those of some positions from `first` on that are free, and returns them.
    fn take(&mut self, first: usize, wanted: u64) -> u64 {
        let taken = wanted & self.from(first);
        let shifted = u128::from(taken) << (first % BLOCK);
        self.0[first / BLOCK] ^= shifted as u64;
        self.0[first / BLOCK + 1] ^= (shifted >> BLOCK) as u64;
        taken
    }
}

/// A searcher's position, and the free positions within reach of it from another one on.
type Find = (u32, u32, u64);

/// What some positions find, sorted. `None` if that would take more than linear memory.
fn search(
    index: &Index,
    limit: f64,
    mut searchers: Vec<u32>,
    free: &Free,
    run: &Run,
) -> Result<Option<Vec<Find>>> {
    searchers.sort_unstable();
    let tasks = searchers.chunks(STRIP.min(strip_for_threads(searchers.len(), run)));
    let budget = (2 * index.row_ids().len() + STRIP * STRIP) / tasks.len().max(1);
    let of_task = |(): &mut (), rows: &[u32]| {
        let is_tree = index.tree().is_some();
        let mut finder = Finder { rows, free, is_tree, budget, finds: Vec::new() };
        index.radius(rows, limit, &mut finder, run)?;
        finder.finds.sort_unstable();
        Ok((finder.finds.len() <= budget).then_some(finder.finds))
    };
    let append = |all: &mut Option<Vec<Find>>, part: Option<Vec<Find>>| match (all.as_mut(), part) {
        (Some(all), Some(part)) => all.extend(part),
        _ => *all = None,
    };
    run.try_reduce(tasks, Some(Vec::new()), || (), of_task, append)
}

struct Finder<'a> {
    rows: &'a [u32],
    free: &'a Free,
    is_tree: bool,
    budget: usize,
    finds: Vec<Find>,
}

impl Visitor for Finder<'_> {
    fn skips(&mut self, region: usize) -> bool {
        self.finds.len() > self.budget || !self.is_tree && self.free.0[region] == 0
    }

    fn narrow(&mut self, first: usize, hits: &mut [Hit]) {
        hits.iter_mut().for_each(|hit| hit.points &= self.free.from(first));
    }

    fn visit(&mut self, first: usize, hits: &[Hit]) {
        let free = self.free.from(first);
        let finds = hits.iter().map(|hit| (self.rows[hit.row], first as u32, hit.points & free));
        self.finds.extend(finds.filter(|find| find.2 != 0));
    }
}

/// For each position, how many other rows are within the limit.
fn count_neighbors(index: &Index, limit: f64, run: &Run) -> Result<Vec<u32>> {
    let positions = all(index.row_ids().len());
    let counts: Vec<AtomicU32> = positions.iter().map(|_| AtomicU32::new(0)).collect();
    run.phase("counting neighbours", positions.len());
    let of_task = |(): &mut (), rows: &[u32]| {
        let each_pair_once = index.tree().is_none();
        let mut counter =
            Counter { rows, own: vec![0; rows.len()], counts: &counts, each_pair_once };
        index.radius(rows, limit, &mut counter, run)?;
        for (&at, count) in rows.iter().zip(counter.own) {
            counts[at as usize].fetch_add(count - u32::from(!each_pair_once), Relaxed);
        }
        run.advance(rows.len());
        Ok(())
    };
    run.try_for_each(positions.chunks(index.task_size()), || (), of_task)?;
    Ok(counts.into_iter().map(AtomicU32::into_inner).collect())
}

struct Counter<'a> {
    rows: &'a [u32],
    own: Vec<u32>,
    counts: &'a [AtomicU32],
    /// A tree measures a pair faster than it could be credited to its other row.
    each_pair_once: bool,
}

impl Visitor for Counter<'_> {
    fn skips(&mut self, region: usize) -> bool {
        self.each_pair_once && region < self.rows[0] as usize / BLOCK
    }

    fn narrow(&mut self, first: usize, hits: &mut [Hit]) {
        for hit in hits.iter_mut().filter(|_| self.each_pair_once) {
            let n_covered = (self.rows[hit.row] as usize + 1).saturating_sub(first);
            hit.points &= !bits::lowest(n_covered.min(BLOCK));
        }
    }

    fn visit(&mut self, first: usize, hits: &[Hit]) {
        hits.iter().for_each(|hit| self.own[hit.row] += hit.points.count_ones());
        if self.each_pair_once && !hits.is_empty() {
            let mut theirs = [0; BLOCK];
            hits.iter().flat_map(|hit| bits::ones(hit.points)).for_each(|lane| theirs[lane] += 1);
            for (total, count) in self.counts[first..].iter().zip(theirs).filter(|pair| pair.1 > 0)
            {
                total.fetch_add(count, Relaxed);
            }
        }
    }
}
