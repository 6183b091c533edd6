//! Which strategy an index takes. Every crossover between them is here.

use std::sync::Arc;

use super::index::{Strategy, Trees};
use super::inverted::Inverted;
use super::scan::Scan;
use super::{KdTree, STRIP, tree_search};
use crate::kernel::select::MOST_RANKED;
use crate::kernel::{BLOCK, Norm};
use crate::metric::{Coordinates, Geometry, Space, SparseSpace, all};
use crate::quantize::Precision;
use crate::rng::Rng;
use crate::run::Run;
use crate::{Points, Result, memory};

/// Up to here a tree always wins a search for nearest neighbours, and is built on trust.
const FEW_DIMS: usize = 4;
/// The same for a search within a radius, which prunes from its first step.
const FEW_DIMS_FOR_RADIUS: usize = 6;
/// Above this, a tree of all points is too dear to be built before one of a sample has pruned.
const SAMPLE_FIRST_DIMS: usize = 16;
/// What a scan spends on each row's list, in coordinates that a tree could measure meanwhile.
const SCAN_OVERHEAD: usize = 12_000;
/// With fewer rows or points, quantising them costs more than the filter saves.
const FILTER_FROM: (usize, usize) = (16, 400);
/// From this many dimensions, a third as many points repay it.
const LONG_DIMS: usize = 64;
/// With fewer rows or points, finding principal axes costs about as much as the whole scan.
const PROJECT_FROM: usize = 8000;
/// Shorter rows gain little from a projection, and longer ones take too long over their axes.
const PROJECTED_DIMS: std::ops::RangeInclusive<usize> = 96..=8192;
/// The most memory for the lists of all rows at once, which let a scan meet each pair only once.
/// Long lists get an eighth of it, since they cost more than the pairs do.
const MOST_LIST_BYTES: usize = 1 << 30;

/// What an index will mostly be asked.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Workload {
    /// About this many nearest points for each row.
    Nearest(usize),
    /// The points within this distance.
    Radius(f64),
}

/// A strategy that a test insists on, wherever it is possible.
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(not(test), expect(dead_code))]
pub(super) enum Forced {
    Tree,
    Inverted,
    Projected,
    WholeRows { filters: bool },
    Scan { filters: bool, pairs_once: bool },
}

#[cfg(test)]
thread_local! {
    pub(super) static FORCED: std::cell::Cell<Option<Forced>> = const { std::cell::Cell::new(None) };
}

fn forced() -> Option<Forced> {
    #[cfg(test)]
    return FORCED.get();
    #[cfg(not(test))]
    None
}

pub(super) fn choose<'s>(
    space: &'s dyn Space,
    is_among: bool,
    workload: Workload,
    run: &Run,
) -> Result<Strategy<'s>> {
    if let Workload::Nearest(k) = workload {
        memory::require(64.0 * STRIP as f64 * k as f64, "a search for so many neighbours")?;
    }
    if let Some(sparse) = inverts(space, workload) {
        return Ok(Strategy::Inverted(Inverted::new(sparse, workload, run)?));
    }
    let Some(geometry) = space.geometry() else {
        return Ok(Strategy::Scan(Scan::of_distances(space, is_among, run)?));
    };
    let mut order = None;
    if let Some((points, prunes)) = try_tree(geometry, workload, run)? {
        if prunes {
            let rows = (!is_among).then(|| KdTree::build(&geometry.rows, BLOCK, run));
            let (points, rows) = (Arc::new(points), rows.transpose()?);
            return Ok(Strategy::Tree(Trees { points, rows, norm: geometry.norm }));
        }
        // The tree's order still brings near points early, and keeps components together.
        order = Some({ points }.ids);
    }
    if let (Workload::Radius(radius), true) = (workload, may_project(geometry))
        && let Some(scan) = Scan::projected(geometry, is_among, radius, run)?
    {
        return Ok(Strategy::Scan(scan));
    }
    let scan = match first_precision(geometry, workload) {
        Some(precision) => Scan::filtered(geometry, order, is_among, precision, workload, run)?,
        None => Scan::exact(geometry, order.unwrap_or_else(|| all(space.n_points())), is_among),
    };
    Ok(Strategy::Scan(scan))
}

/// The sparse rows of a space, if an inverted index serves them better than a scan.
pub(crate) fn inverts<'s>(space: &'s dyn Space, workload: Workload) -> Option<&'s SparseSpace<'s>> {
    let sparse = space.sparse().filter(|sparse| sparse.has_bounds())?;
    let pays = match (forced(), workload) {
        (Some(forced), _) => forced == Forced::Inverted,
        (None, Workload::Nearest(_)) => true,
        // Where rows are near without sharing a column, a scan skips what is joined already.
        (None, Workload::Radius(radius)) => {
            let mut rngs = (Rng::new(0), Rng::new(1));
            let pairs = rngs.0.spread(space.n_rows(), 16).zip(rngs.1.spread(space.n_points(), 16));
            pairs.filter(|&(row, point)| sparse.least_apart(row, point) <= radius).count() < 8
        }
    };
    pays.then_some(sparse)
}

/// A tree of the points, if one is worth trying, and whether it beats a scan.
fn try_tree(geometry: &Geometry, workload: Workload, run: &Run) -> Result<Option<(KdTree, bool)>> {
    let (points, n_rows) = (&*geometry.points, geometry.n_rows());
    let (len, dims) = (points.len(), points.dims());
    let (is_trusted, is_worth_trying) = match (forced(), workload) {
        (Some(forced), _) => (forced == Forced::Tree, false),
        (_, Workload::Nearest(k))
            if keeps_whole_rows(geometry, k) && len <= (12 * dims * dims).min(6000) =>
        {
            (false, false)
        }
        (_, Workload::Nearest(_)) => {
            (dims <= FEW_DIMS || len * dims <= SCAN_OVERHEAD, n_rows.min(len) >= 100 * dims)
        }
        (_, Workload::Radius(_)) => (dims <= FEW_DIMS_FOR_RADIUS, len >= 32 * BLOCK),
    };
    if n_rows.min(len) < BLOCK || !(is_trusted || is_worth_trying) {
        return Ok(None);
    }
    run.phase("building a tree", 0);
    let is_radius = matches!(workload, Workload::Radius(_));
    if !is_trusted && (is_radius || dims > SAMPLE_FIRST_DIMS) {
        let rows: Vec<u32> = Rng::new(0).spread(len, len / 16).map(|row| row as u32).collect();
        let sample = Coordinates::plain(Points::new(points.gather(&rows), rows.len(), dims).into());
        let workload = match workload {
            Workload::Nearest(k) => Workload::Nearest(k.div_ceil(16).max(2)),
            radius => radius,
        };
        // Small leaves make the sample's tree prune nearly as well as the whole one.
        if !prunes(&KdTree::build(&sample, 8, run)?, geometry, workload, 3.0, run)? {
            return Ok(None);
        }
    }
    let tree = KdTree::build(points, if is_radius && dims <= 3 { 48 } else { BLOCK }, run)?;
    let prunes = is_trusted || prunes(&tree, geometry, workload, 1.0, run)?;
    Ok(Some((tree, prunes)))
}

/// Whether some trial searches of a tree cost at most `allowance` times what a scan would.
fn prunes(
    tree: &KdTree,
    geometry: &Geometry,
    workload: Workload,
    allowance: f64,
    run: &Run,
) -> Result<bool> {
    let (norm, dims) = (geometry.norm, tree.dims() as f64);
    // Both are the share of all pairs at which the tree's float64 tiles cost as much as a scan.
    match workload {
        Workload::Nearest(k) => {
            let share = break_even(norm, geometry.n_points(), tree.dims());
            tree_search::measures_at_most(tree, norm, k, allowance * share, run)
        }
        Workload::Radius(radius) => {
            let share = if norm == Norm::Squared { 0.015 + 0.3 / dims } else { 0.15 };
            Ok(tree.share_in_reach(norm, geometry.largest_key_within(radius), run)?
                <= allowance * share)
        }
    }
}

/// The share of the points that a tree may measure for a nearest one, and still beat a scan.
fn break_even(norm: Norm, n_points: usize, dims: usize) -> f64 {
    let share = if norm == Norm::Squared { 0.03 + 2.0 / dims as f64 } else { 0.6 };
    share + SCAN_OVERHEAD as f64 / dims as f64 / n_points as f64
}

/// [`break_even`] for linkage's Euclidean centres: infinity if a tree needs no trial, and 0 if it
/// deserves none. Their tree serves one query at a time, which also leaves a scan's tile mostly
/// idle unless queries come in batches.
pub(crate) fn break_even_for_centers(n_points: usize, dims: usize, is_batched: bool) -> f64 {
    match dims {
        ..=FEW_DIMS => f64::INFINITY,
        _ if dims <= 48 => {
            break_even(Norm::Squared, n_points, dims) * if is_batched { 0.03 } else { 0.06 }
        }
        _ => 0.0,
    }
}

/// Whether a scan is long enough to look for principal axes first.
fn may_project(geometry: &Geometry) -> bool {
    let (n_rows, len) = (geometry.n_rows(), geometry.n_points());
    let pays = forced().map_or(n_rows.min(len) >= PROJECT_FROM, |way| way == Forced::Projected);
    pays && geometry.norm == Norm::Squared && PROJECTED_DIMS.contains(&geometry.points.dims())
}

/// The coarsest precision that a scan should try, if a filter applies and pays.
fn first_precision(geometry: &Geometry, workload: Workload) -> Option<Precision> {
    let (len, dims) = (geometry.n_points(), geometry.points.dims());
    let least_points = FILTER_FROM.1 / if dims >= LONG_DIMS { 3 } else { 1 };
    let pays = match forced() {
        Some(Forced::Scan { filters, .. } | Forced::WholeRows { filters }) => filters,
        _ => geometry.n_rows() >= FILTER_FROM.0 && len >= least_points,
    };
    let is_bounded = Precision::Float32.relative_error(dims) < 0.25;
    let n_answers = match workload {
        Workload::Nearest(k) => k.max(20),
        Workload::Radius(_) => 1,
    };
    (geometry.norm == Norm::Squared && pays && is_bounded)
        .then(|| Precision::coarsest(dims, len / n_answers))
}

/// Whether a scan for the `k` nearest of every row should pick them from all of a row's bounds.
pub(super) fn keeps_whole_rows(geometry: &Geometry, k: usize) -> bool {
    let (len, dims) = (geometry.n_rows(), geometry.rows.dims());
    let cost = if geometry.norm == Norm::Squared { dims + 100 } else { 20 * dims };
    let pays =
        forced().map_or(len * cost <= 4_000_000, |way| matches!(way, Forced::WholeRows { .. }));
    pays && k <= MOST_RANKED && k < len && geometry.is_among_rows()
}

/// Whether a scan for the `k` nearest of every row should meet each pair once.
pub(super) fn pairs_once(n_rows: usize, k: usize) -> bool {
    match forced() {
        Some(Forced::Scan { pairs_once, .. }) => pairs_once,
        _ => {
            n_rows >= 4 * STRIP
                && n_rows * (64 * k + 400) <= MOST_LIST_BYTES / if k > 64 { 8 } else { 1 }
        }
    }
}

/// Whether an approximate search for `k` neighbours could beat an exact one.
pub(super) fn approximates(geometry: &Geometry, k: usize) -> bool {
    let (len, dims) = (geometry.n_rows(), geometry.rows.dims());
    let is_bounded = Precision::Float32.relative_error(dims) < 0.25;
    geometry.norm == Norm::Squared && is_bounded && dims >= 12 && k <= 256 && len >= 6000 + 200 * k
}

/// Whether so many probes a row, which meet this share of the rows, cost less than a scan. That
/// meets half of the rows, and does less for each pair. A probe also takes two bytes.
pub(super) fn probes_pay(n_probes: usize, share: f64) -> bool {
    share <= 1.0 / 3.0 && n_probes <= 512
}

/// Whether a filtered scan whose shorter side has so many rows should first order them.
pub(super) fn orders(len: usize, workload: Workload) -> bool {
    let least = match workload {
        Workload::Nearest(_) => 2048,
        Workload::Radius(_) => 8192,
    };
    len >= least || forced().is_some()
}

/// Whether new rows should search a tree of a model's points that is kept for later calls. A few
/// rows lose little where it prunes nothing, but long points would take too much memory.
pub(super) fn keeps_tree(new: &Geometry, n_points: usize) -> bool {
    let (n_rows, dims) = (new.n_rows(), new.rows.dims());
    n_rows > 0 && n_points >= BLOCK && (dims <= FEW_DIMS || (dims <= LONG_DIMS && n_rows < BLOCK))
}

/// Whether all pairs of rows are measured before a tree or a filter has paid for itself.
pub(crate) fn is_small(geometry: &Geometry) -> bool {
    let dims = geometry.rows.dims();
    let most = (50 + 50 * dims).min((56_000 / (dims + 32)).max(250)).max(200);
    forced().is_none() && geometry.n_rows() <= most
}

/// Where the distance to a far neighbour is selected from.
pub(super) enum Selecting {
    Tree,
    Tiles,
}

/// How to find each row's `k`th nearest without lists, unless lists are faster.
pub(super) fn selects(geometry: &Geometry, k: usize) -> Option<Selecting> {
    let (len, dims) = (geometry.n_rows(), geometry.rows.dims());
    // In sixteenths of a nanosecond: what a filtered scan spends on a list, against all pairs.
    let beats_filter = 16 * k * (350 + dims) > len * (dims + 12);
    let pays =
        k >= 32 && (beats_filter || geometry.norm != Norm::Squared || dims <= 8 && k >= 10 * dims);
    (pays && forced().is_none()).then_some(if dims <= 12 {
        Selecting::Tree
    } else {
        Selecting::Tiles
    })
}

impl super::Index<'_> {
    /// Whether a query costs so little that keeping more than its first answer does not pay.
    pub(crate) fn is_cheap(&self) -> bool {
        self.tree().is_some_and(|(tree, _)| tree.dims() <= FEW_DIMS)
    }
}
