//! Exact nearest-neighbour search: on a k-d tree where boxes prune, and by a tiled scan elsewhere.
//!
//! A link's *weight* is its key (its distance, for a metric without coordinates), raised to the
//! *floors* of its two ends. Points belong to *groups*, and each query skips a range of groups.
//! Those two options turn a search for neighbours into a step of Borůvka's algorithm. Of equal
//! weights the first found is kept, in an order that does not depend on the threads.

mod queries;
mod scan;
mod shortlist;
mod tree;

use std::ops::Range;

pub(crate) use self::queries::{is_small, kth_distances, nearest_groups};
use self::scan::Scan;
use self::tree::Walker;
use crate::kernel::spanning::LANES;
use crate::kernel::{BLOCK, Norm};
use crate::metric::{Space, all};
use crate::neighbors::{KdTree, STRIP};
use crate::run::{Run, blocks};
use crate::{Result, bits, memory};

/// Up to here a tree always wins, and is built on trust.
const FEW_DIMS: usize = 4;
/// Fewer points, or fewer rows, do not repay a tree.
const TREE_FROM: usize = LANES;
/// With fewer points for each dimension, trying a tree adds too much to the cost of a scan.
const TRIAL_FROM_PER_DIM: usize = 100;

/// What a scan spends on each row's list, in coordinates that a tree could measure meanwhile.
const SCAN_OVERHEAD: usize = 12_000;

/// A weight, and the position of the point that it leads to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Link {
    pub(crate) weight: f64,
    pub(crate) point: u32,
}

impl Link {
    /// Weights are not negative, and so order as their bits do.
    #[inline(always)]
    pub(crate) fn order(&self) -> u64 {
        self.weight.to_bits()
    }

    /// Moves the link of this rank into place, with the lighter ones before it.
    pub(crate) fn select(links: &mut [Self], rank: usize) -> Self {
        *links.select_nth_unstable_by_key(rank, Self::order).1
    }
}

/// What one row asks for: links lighter than `limit`, to groups outside the range `skip`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Query {
    pub(crate) limit: f64,
    pub(crate) floor: f64,
    pub(crate) skip: (u32, u32),
}

impl Query {
    /// The nearest points of any group.
    pub(crate) const ANY: Self = Self { limit: f64::INFINITY, floor: 0.0, skip: (1, 0) };

    /// The nearest points of the other groups.
    pub(crate) fn outside(group: u32) -> Self {
        Self { skip: (group, group), ..Self::ANY }
    }

    #[inline(always)]
    fn skips(&self, (low, high): (u32, u32)) -> bool {
        self.skip.0 <= low && high <= self.skip.1
    }
}

/// The points' floors by position, and the least under each node of the tree.
pub(crate) struct Floors {
    pub(crate) of_point: Vec<f64>,
    of_node: Vec<f64>,
}

/// What all queries of one pass share.
pub(crate) struct Goal<'a> {
    k: usize,
    /// Only the lightest link among all rows that skip the same groups is wanted.
    pub(crate) is_shared: bool,
    groups: &'a [u32],
    floors: Option<&'a Floors>,
    /// The lowest and highest group under each node, or in each block.
    spans: Vec<(u32, u32)>,
}

/// Rows and points, each in an order of the search's choice. A *position* is an index into it.
pub(crate) struct Search<'s> {
    space: &'s dyn Space,
    method: Method<'s>,
}

enum Method<'s> {
    /// `rows` is absent when the rows are the points.
    Tree {
        points: KdTree,
        rows: Option<KdTree>,
        norm: Norm,
    },
    Scan(Scan<'s>),
}

impl<'s> Search<'s> {
    /// Prepares to find about `k` neighbours for each row among the rows themselves.
    pub(crate) fn among(space: &'s dyn Space, k: usize, run: &Run) -> Result<Self> {
        Self::new(space, true, k, run)
    }

    /// Prepares to find about `k` points for each row. There must be some of both.
    pub(crate) fn between(space: &'s dyn Space, k: usize, run: &Run) -> Result<Self> {
        Self::new(space, false, k, run)
    }

    fn new(space: &'s dyn Space, is_among: bool, k: usize, run: &Run) -> Result<Self> {
        let (n_rows, n_points) = (space.n_rows(), space.n_points());
        memory::require(64.0 * STRIP as f64 * k as f64, "a search for min_pts neighbours")?;
        let scan = |order| {
            Ok(Self { space, method: Method::Scan(Scan::new(space, order, is_among, k, run)?) })
        };
        let Some(geometry) = space.geometry() else { return scan(all(n_points)) };
        let (dims, norm) = (geometry.points.dims(), geometry.norm);
        let is_trusted = dims <= FEW_DIMS || n_points * dims <= SCAN_OVERHEAD;
        if n_rows.min(n_points) < if is_trusted { TREE_FROM } else { TRIAL_FROM_PER_DIM * dims } {
            return scan(all(n_points));
        }
        run.phase("building a tree", 0);
        let points = KdTree::build(&geometry.points, LANES, run)?;
        let rows = (!is_among).then(|| KdTree::build(&geometry.rows, LANES, run)).transpose()?;
        let search = Self { space, method: Method::Tree { points, rows, norm } };
        if is_trusted {
            return Ok(search);
        }
        let groups = all(n_points);
        let budget = tree::break_even(norm, dims) * n_points as f64 + (SCAN_OVERHEAD / dims) as f64;
        let goal = search.goal(k, &groups, None);
        let prunes = search.walker(&goal).is_some_and(|mut trial| trial.stays_within(budget, run));
        match search.method {
            // The tree's order still brings near points early, and keeps groups together.
            Method::Tree { points, .. } if !prunes => scan({ points }.ids),
            _ => Ok(search),
        }
    }

    /// The point at each position.
    pub(crate) fn point_ids(&self) -> &[u32] {
        match &self.method {
            Method::Tree { points, .. } => &points.ids,
            Method::Scan(scan) => &scan.points,
        }
    }

    /// The row at each position.
    pub(crate) fn row_ids(&self) -> &[u32] {
        match &self.method {
            Method::Tree { points, rows, .. } => &rows.as_ref().unwrap_or(points).ids,
            Method::Scan(scan) => scan.rows(),
        }
    }

    /// Whether a low limit makes a query cheaper.
    pub(crate) fn prunes(&self) -> bool {
        matches!(self.method, Method::Tree { .. })
    }

    /// Whether a query costs so little that keeping more than its first answer does not pay.
    pub(crate) fn is_cheap(&self) -> bool {
        matches!(&self.method, Method::Tree { points, .. } if points.dims() <= FEW_DIMS)
    }

    /// Positions in a task: more share what they learn, fewer keep all threads busy.
    pub(crate) fn task_size(&self) -> usize {
        let strips = if self.prunes() { self.space.n_rows() / (64 * STRIP) } else { 1 };
        STRIP * strips.clamp(1, 32)
    }

    /// The distance that a weight stands for.
    #[inline]
    pub(crate) fn distance(&self, weight: f64) -> f64 {
        self.space.geometry().map_or(weight, |geometry| geometry.key_to_distance(weight))
    }

    pub(crate) fn floors(&self, of_point: Vec<f64>) -> Floors {
        let Method::Tree { points, .. } = &self.method else {
            return Floors { of_point, of_node: Vec::new() };
        };
        let least = |leaf| of_point[points.positions(leaf)].iter().map(|x| x.to_bits()).min();
        let of_node = points.fold_up(|leaf| least(leaf).map_or(0.0, f64::from_bits), f64::min);
        Floors { of_point, of_node }
    }

    /// A pass that finds `k` links a row, at least one. `groups` is by position. When `k` is 1,
    /// each query must skip exactly one group.
    pub(crate) fn goal<'a>(
        &self,
        k: usize,
        groups: &'a [u32],
        floors: Option<&'a Floors>,
    ) -> Goal<'a> {
        let spans = match &self.method {
            Method::Tree { points, .. } => points.fold_up(
                |leaf| span(&groups[points.positions(leaf)]),
                |left, right| (left.0.min(right.0), left.1.max(right.1)),
            ),
            Method::Scan(_) => groups.chunks(BLOCK).map(span).collect(),
        };
        Goal { k, is_shared: false, groups, floors, spans }
    }

    fn walker<'a>(&'a self, goal: &'a Goal) -> Option<Walker<'a>> {
        let Method::Tree { points, rows, norm } = &self.method else { return None };
        Some(Walker::new(points, rows.as_ref(), *norm, goal))
    }

    /// Serves the rows at some positions. `ask` gives a position's query, if it has one. `hear`
    /// then gets its links (sorted if `k` is at most 16) and a weight that no other link is below.
    pub(crate) fn serve<T: ?Sized>(
        &self,
        (goal, positions): (&Goal, Range<usize>),
        state: &mut T,
        ask: impl Fn(&T, usize) -> Option<Query>,
        hear: impl Fn(&mut T, usize, &mut [Link], f64),
        run: &Run,
    ) -> Result<()> {
        if let Method::Scan(scan) = &self.method {
            let asked = positions.clone().filter_map(|at| Some((at, ask(state, at)?)));
            for seeker in &mut scan.serve(goal, asked.collect(), run)? {
                let (at, links, limit) = seeker.answer();
                hear(state, at, links, limit);
            }
        } else if let Some(mut walker) = self.walker(goal) {
            for (leaf, part) in walker.packets(positions.clone()) {
                walker.clear();
                for (lane, at) in part.clone().enumerate() {
                    if let Some(query) = ask(state, at) {
                        walker.pose(lane, query);
                    }
                }
                walker.walk(leaf, part.clone(), run)?;
                for lane in bits::ones(walker.asked()) {
                    let (links, limit) = walker.answer(lane);
                    hear(state, part.start + lane, links, limit);
                }
            }
        }
        run.advance(positions.len());
        Ok(())
    }

    /// [`Self::serve`] for all rows, each with its own entry of `values`.
    pub(crate) fn serve_all<T: Send>(
        &self,
        goal: &Goal,
        values: &mut [T],
        ask: impl Fn(&T, usize) -> Option<Query> + Sync,
        hear: impl Fn(&mut T, &mut [Link], f64) + Sync,
        run: &Run,
    ) -> Result<()> {
        let (len, size) = (values.len(), self.task_size());
        run.phase("finding neighbours", len);
        run.try_for_each(
            blocks(len, size).zip(values.chunks_mut(size)),
            || (),
            |(), (part, values)| {
                let first = part.start;
                self.serve(
                    (goal, part),
                    values,
                    |values, at| ask(&values[at - first], at),
                    |values, at, links, limit| hear(&mut values[at - first], links, limit),
                    run,
                )
            },
        )
    }

    /// For each position, what `keep` makes of its `k` nearest other rows, of which there must be
    /// that many, and of the heaviest of their weights.
    pub(crate) fn neighborhoods<T: Clone + Default + Send>(
        &self,
        k: usize,
        keep: impl Fn(&mut [Link], f64) -> T + Sync,
        run: &Run,
    ) -> Result<Vec<T>> {
        let groups = all(self.space.n_rows());
        let mut values = vec![T::default(); groups.len()];
        if k > 0 {
            self.serve_all(
                &self.goal(k, &groups, None),
                &mut values,
                |_, at| Some(Query::outside(at as u32)),
                |value, links, limit| *value = keep(links, limit),
                run,
            )?;
        }
        Ok(values)
    }

    /// Distances in the order of rows, from a weight for each position.
    pub(crate) fn distances_by_row(&self, weights: &[f64]) -> Vec<f64> {
        let mut distances = vec![0.0; weights.len()];
        self.row_ids()
            .iter()
            .zip(weights)
            .for_each(|(&row, &weight)| distances[row as usize] = weight);
        if let Some(geometry) = self.space.geometry() {
            geometry.keys_to_distances(&mut distances);
        }
        distances
    }
}

fn span(groups: &[u32]) -> (u32, u32) {
    groups.iter().fold((u32::MAX, 0), |(low, high), &group| (low.min(group), high.max(group)))
}
