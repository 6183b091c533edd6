//! Nearest neighbours on the k-d tree (Friedman, Bentley and Finkel, 1977): about O(log n) a row.
//! The rows of one leaf walk together as a *packet*, nearest nodes first, and each drops out of a
//! subtree whose box, least core key or components rule out a lighter neighbour.

mod leaves;

use std::hint::select_unpredictable;

use fearless_simd::{Simd, SimdBase, f64x8};

use super::top_k::TopK;
use super::{Components, KdTree, Neighbor, Pass, Query, Ties};
use crate::kernel::nearest::{LANES, Lanes, PLACES, Ranking, outside, parts};
use crate::kernel::norm::{Largest, Magnitudes, Squares};
use crate::kernel::{Aligned, Block, Bounds, Norm, Step, dispatch, extent};
use crate::metric::all;
use crate::rng::Rng;
use crate::run::Run;
use crate::{Result, bits};

/// Units of work between two checks for cancellation.
const CHECK_EVERY: usize = 1 << 13;
/// A row's sweep over a leaf ends in branches, and so costs this many points' sweeps over a packet,
/// or over one of its four parts.
const POINTS_PER_ROW: (u32, u32) = (2, 6);

/// Whether, on a sample, finding a point's `k` nearest measures at most this share of all points.
pub(super) fn measures_at_most(
    tree: &KdTree,
    norm: Norm,
    k: usize,
    share: f64,
    run: &Run,
) -> Result<bool> {
    const SAMPLE: usize = 24;
    let own = Components::on_tree(tree, all(tree.len()).into(), run)?;
    let pass = Pass::new(k, &own);
    let mut walker = Walker::new(tree, None, norm, &pass);
    // Leaves are about 70% full, and cost as much as full ones.
    let budget = 0.7 * share * (SAMPLE.min(tree.leaves.len()) * tree.len()) as f64;
    for leaf in Rng::new(0).spread(tree.leaves.len(), SAMPLE).map(|at| tree.leaves[at] as usize) {
        walker.clear();
        tree.positions(leaf).for_each(|at| walker.pose(at, Query::outside(at as u32)));
        walker.walk(leaf, run)?;
        if walker.work as f64 > budget {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A subtree still to be searched, for some lanes, none of which has a neighbour there below `least`.
#[derive(Clone, Copy)]
struct Visit {
    node: u32,
    lanes: u64,
    least: f64,
}

/// The points of a leaf, in a window of whole vectors.
#[derive(Clone, Copy)]
struct Leaf<'a> {
    first: usize,
    block: Block<'a, f64>,
    /// The lanes of the window that are worth measuring.
    points: u64,
}

/// One thread's packet of queries, a lane each.
#[repr(C, align(64))]
pub(super) struct Walker<'a> {
    /// Zero in a lane without a query.
    limits: [f64; LANES],
    cores: [f64; LANES],
    /// When `k` is 1: the weight and position of each lane's neighbour, and the component that it skips.
    weights: [f64; LANES],
    positions: [f64; LANES],
    components: [f64; LANES],
    /// The first and the last component that each lane skips.
    skips: [[u32; LANES]; 2],
    /// The position of each lane's row. The rows that ask fill the first lanes.
    sources: [u32; LANES],
    n_asked: usize,
    /// The low and the high corner of those rows.
    corners: Vec<f64>,
    /// The most by which a lane's last skipped component exceeds its first.
    widest_skip: u32,
    /// The components that all lanes skip.
    common: (u32, u32),
    points: &'a KdTree,
    rows: Option<&'a KdTree>,
    norm: Norm,
    pass: &'a Pass<'a>,
    /// For a larger `k`, each lane has a ranking if that will do, or else a list.
    rankings: Vec<Ranking>,
    lists: Vec<TopK>,
    found: [Neighbor; PLACES],
    columns: Option<Aligned<f64>>,
    stack: Vec<Visit>,
    /// How many times a row has measured a leaf, or a packet a box.
    work: usize,
    next_check: usize,
}

impl<'a> Walker<'a> {
    pub(super) fn new(
        points: &'a KdTree,
        rows: Option<&'a KdTree>,
        norm: Norm,
        pass: &'a Pass,
    ) -> Self {
        let needs_lists = pass.k > PLACES || matches!(pass.ties, Ties::LowestRow(_));
        Self {
            limits: [0.0; LANES],
            cores: [0.0; LANES],
            weights: [0.0; LANES],
            positions: [0.0; LANES],
            components: [0.0; LANES],
            skips: [[0; LANES]; 2],
            sources: [0; LANES],
            n_asked: 0,
            corners: vec![0.0; 2 * points.dims()],
            widest_skip: 0,
            common: (0, u32::MAX),
            points,
            rows,
            norm,
            pass,
            rankings: vec![Ranking::EMPTY; if pass.k > 1 && !needs_lists { LANES } else { 0 }],
            lists: vec![TopK::new(pass.k); if needs_lists { LANES } else { 0 }],
            found: [Neighbor::default(); PLACES],
            columns: None,
            stack: Vec::new(),
            work: 0,
            next_check: CHECK_EVERY,
        }
    }

    fn row_tree(&self) -> &'a KdTree {
        self.rows.unwrap_or(self.points)
    }

    /// Starts a new packet.
    #[inline(always)]
    pub(super) fn clear(&mut self) {
        (self.limits, self.weights) = ([0.0; LANES], [f64::INFINITY; LANES]);
        (self.n_asked, self.widest_skip, self.common) = (0, 0, (0, u32::MAX));
    }

    #[inline(always)]
    pub(super) fn pose(&mut self, position: usize, Query { limit, core, skip }: Query) {
        let lane = self.n_asked % LANES;
        (self.limits[lane], self.cores[lane], self.components[lane]) = (limit, core, skip.0.into());
        (self.skips[0][lane], self.skips[1][lane]) = skip;
        (self.sources[lane], self.n_asked) = (position as u32, self.n_asked + 1);
        self.widest_skip = self.widest_skip.max(skip.1.saturating_sub(skip.0));
        self.common = (self.common.0.max(skip.0), self.common.1.min(skip.1));
        if let Some(ranking) = self.rankings.get_mut(lane) {
            ranking.weights = Ranking::EMPTY.weights;
        } else if let Some(list) = self.lists.get_mut(lane) {
            list.clear(self.pass.k);
        }
    }

    pub(super) fn n_asked(&self) -> usize {
        self.n_asked
    }

    /// A lane's position, its neighbours, and a weight that no other is below.
    #[inline(always)]
    pub(super) fn answer(&mut self, lane: usize) -> (usize, &mut [Neighbor], f64) {
        let (lane, at) = (lane % LANES, self.sources[lane % LANES] as usize);
        if let Some(list) = self.lists.get_mut(lane) {
            return (at, list.neighbors(self.pass, &mut self.limits[lane]), self.limits[lane]);
        }
        if let Some(Ranking { weights, points }) = self.rankings.get(lane) {
            self.found =
                std::array::from_fn(|at| Neighbor { weight: weights[at], point: points[at] });
        } else {
            let weight = self.weights[lane];
            self.found[0] = Neighbor { weight, point: self.positions[lane] as u32 };
            return (at, &mut self.found[..usize::from(weight < f64::INFINITY)], self.limits[lane]);
        }
        let found = &mut self.found[..self.pass.k];
        let len =
            found.iter().rposition(|other| other.weight < f64::INFINITY).map_or(0, |last| last + 1);
        (at, &mut found[..len], self.limits[lane])
    }

    /// Serves the packet, whose rows all lie in one leaf.
    pub(super) fn walk(&mut self, leaf: usize, run: &Run) -> Result<()> {
        if self.n_asked == 0 {
            return Ok(());
        }
        let (own, sources) = (self.row_tree().block(0..0), &self.sources[..self.n_asked]);
        let mut columns = self.columns.take().unwrap_or_else(|| Aligned::new(own.dims * LANES));
        let mut corners = std::mem::take(&mut self.corners);
        dispatch!(simd => for (k, column) in columns.chunks_exact_mut(LANES).enumerate() {
            let values = &own.values[k * own.stride..];
            column.iter_mut().zip(sources).for_each(|(out, &at)| *out = values[at as usize]);
            let first = column[0];
            let width = sources.len().next_multiple_of(8);
            column[sources.len()..width].fill(first);
            (corners[k], corners[own.dims + k]) = extent(simd, &column[..width]);
        });
        let values = &columns[..];
        macro_rules! drain {
            ($norm:expr, $step:expr, $dims:expr) => {
                dispatch!(simd => {
                    let packet = Block { values, stride: LANES, width: LANES, dims: $dims };
                    self.drain_in_parts(simd, ($norm, &$step), (leaf, packet, &corners), run)
                })
            };
        }
        let outcome = match (self.norm, own.dims) {
            (Norm::Squared, 2) => drain!(Norm::Squared, Squares, 2),
            (Norm::Squared, 3) => drain!(Norm::Squared, Squares, 3),
            (Norm::Squared, dims) => drain!(Norm::Squared, Squares, dims),
            (Norm::Sum, dims) => drain!(Norm::Sum, Magnitudes, dims),
            (Norm::Largest, dims) => drain!(Norm::Largest, Largest, dims),
        };
        (self.columns, self.corners) = (Some(columns), corners);
        outcome
    }

    /// Only AVX-512 has the registers for all lanes at once.
    #[inline(always)]
    fn drain_in_parts<S: Simd>(
        &mut self,
        simd: S,
        metric: (Norm, &impl Step<S, f64x8<S>>),
        home: (usize, Block<f64>, &[f64]),
        run: &Run,
    ) -> Result<()> {
        if const { S::f64s::LEN == 8 } {
            self.drain::<S, 8>(simd, metric, home, run)
        } else {
            self.drain::<S, 2>(simd, metric, home, run)
        }
    }

    #[inline(always)]
    fn drain<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        (norm, step): (Norm, &impl Step<S, f64x8<S>>),
        (home, packet, corners): (usize, Block<f64>, &[f64]),
        run: &Run,
    ) -> Result<()> {
        let (tree, pass, dims) = (self.points, self.pass, packet.dims);
        let own = Bounds { low: &corners[..dims], high: &corners[dims..][..dims] };
        let start =
            Visit { node: KdTree::ROOT as u32, lanes: bits::lowest(self.n_asked), least: 0.0 };
        self.stack.clear();
        match self.rows {
            None => {
                tree.push_outward(home, &mut self.stack, |node| Visit {
                    node: node as u32,
                    ..start
                });
                for visit in &mut self.stack {
                    visit.least = norm.gap(own, bounds(tree, visit.node as usize, dims));
                }
            }
            Some(_) => self.stack.push(start),
        }
        let mut reach = self.reach::<S, N>(simd);
        while let Some(Visit { node, lanes, least }) = self.stack.pop() {
            let node = node as usize;
            if least >= reach
                || self.common.0 <= pass.spans[node].0 && pass.spans[node].1 <= self.common.1
            {
                continue;
            }
            if let Some((left, right)) = tree.children(node) {
                let left = self.approach::<S, N>(simd, step, packet, left, lanes);
                let right = self.approach::<S, N>(simd, step, packet, right, lanes);
                let (near, far) =
                    select_unpredictable(left.least <= right.least, (left, right), (right, left));
                for visit in [far, near] {
                    self.stack.push(visit);
                    self.stack.truncate(self.stack.len() - usize::from(visit.lanes == 0));
                }
                self.work += 2;
                continue;
            }
            // Whole vectors are read, so the window on the last leaves starts earlier.
            let positions = tree.positions(node);
            let first = positions.start.min(tree.len() - LANES);
            let block = Block { dims, ..tree.block(first..first + LANES) };
            let strangers = (bits::lowest(positions.len()) << (positions.start - first))
                & outside(simd, &pass.components[first..], self.common);
            let mut points = 0;
            for at in parts::<N>(strangers) {
                let keys = Lanes::<S, N>::box_keys(simd, step, block.slice(at..LANES), own);
                points |=
                    keys.max(self.cores_from(simd, first + at)).below(Lanes::splat(simd, reach))
                        << at;
            }
            points &= strangers;
            let leaf = Leaf { first, block, points };
            if points == 0 {
                continue;
            }
            if pass.k > 1 || !self.lists.is_empty() {
                self.list::<S, N>(simd, step, packet, leaf, lanes);
            } else {
                let before = self.limits;
                let n_parts = parts::<N>(lanes).count() as u32;
                let per_row = if N == 8 { POINTS_PER_ROW.0 } else { POINTS_PER_ROW.1 };
                if lanes.count_ones() * per_row < points.count_ones() * n_parts {
                    self.sweep_rows::<S, N>(simd, step, packet, leaf, lanes);
                } else {
                    self.sweep_points::<S, N>(simd, step, packet, leaf, lanes);
                }
                self.keep_gains::<S, N>(simd, &before);
            }
            reach = self.reach::<S, N>(simd);
            self.work += lanes.count_ones() as usize;
            if self.work >= self.next_check {
                self.next_check = self.work + CHECK_EVERY;
                run.check()?;
            }
        }
        Ok(())
    }

    /// The highest limit of a lane.
    #[inline(always)]
    fn reach<S: Simd, const N: usize>(&self, simd: S) -> f64 {
        let mut highest = Lanes::<S, N>::splat(simd, 0.0);
        for at in parts::<N>(bits::lowest(self.n_asked)) {
            highest = highest.max(Lanes::load(simd, &self.limits[at..]));
        }
        highest.highest()
    }

    /// Which lanes may have a lighter neighbour under a node.
    #[inline(always)]
    fn approach<S: Simd, const N: usize>(
        &self,
        simd: S,
        step: &impl Step<S, f64x8<S>>,
        packet: Block<f64>,
        node: usize,
        lanes: u64,
    ) -> Visit {
        let (low, high) = self.pass.spans[node];
        let strangers = if high - low > self.widest_skip {
            u64::MAX
        } else {
            outside(simd, &self.skips[0], (0, low))
                | outside(simd, &self.skips[1], (high, u32::MAX))
        };
        let bounds = bounds(self.points, node, packet.dims);
        let core = Lanes::splat(simd, self.pass.cores.map_or(0.0, |cores| cores.of_node[node]));
        let (mut wanted, mut least) = (0, Lanes::<S, N>::splat(simd, f64::INFINITY));
        for at in parts::<N>(lanes) {
            let keys = Lanes::box_keys(simd, step, packet.slice(at..LANES), bounds);
            let weights = keys.max(Lanes::load(simd, &self.cores[at..])).max(core);
            wanted |= weights.below(Lanes::load(simd, &self.limits[at..])) << at;
            least = least.min(keys.only(simd, lanes >> at));
        }
        Visit { node: node as u32, lanes: lanes & strangers & wanted, least: least.lowest() }
    }

    #[inline(always)]
    fn cores_from<S: Simd, const N: usize>(&self, simd: S, first: usize) -> Lanes<S, N> {
        match self.pass.cores {
            Some(cores) => Lanes::load(simd, &cores.of_point[first..]),
            None => Lanes::splat(simd, 0.0),
        }
    }
}

/// A node's box, with a length that the compiler may know.
#[inline(always)]
fn bounds(tree: &KdTree, node: usize, dims: usize) -> Bounds<'_> {
    let Bounds { low, high } = tree.bounds(node);
    Bounds { low: &low[..dims], high: &high[..dims] }
}
