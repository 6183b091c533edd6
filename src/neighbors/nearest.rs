//! The general nearest-neighbour query, on which the others stand.
//!
//! A neighbour's *weight* is its key, raised to the *core* keys of both ends: their mutual
//! reachability. Points belong to *components*, and each query skips a range of them. Those two
//! options turn a search for neighbours into a step of Borůvka's algorithm.

use std::borrow::Cow;
use std::ops::Range;

use super::index::Strategy;
use super::scan_search::Batch;
use super::tree_search::Walker;
use super::{Index, KdTree, strip_for_threads};
use crate::Result;
use crate::kernel::select::{FEW, leading_bits, order_few};
use crate::kernel::{BLOCK, dispatch};
use crate::run::{Run, blocks};

/// A weight, and the position of the point that has it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Neighbor {
    pub(crate) weight: f64,
    pub(crate) point: u32,
}

impl Neighbor {
    /// Weights are not negative, and so order as their bits do.
    #[inline(always)]
    pub(crate) fn order(&self) -> u64 {
        self.weight.to_bits()
    }

    /// Moves the neighbour of this rank into place, with the lighter ones before it.
    pub(crate) fn select(neighbors: &mut [Self], rank: usize) -> Self {
        if neighbors.len() <= FEW {
            dispatch!(simd => order_few(simd, neighbors, |own| leading_bits(own.weight)));
            if neighbors.is_sorted_by_key(Self::order) {
                return neighbors[rank];
            }
        }
        *neighbors.select_nth_unstable_by_key(rank, Self::order).1
    }
}

/// What one row asks for: neighbours lighter than `limit`, in components outside the range `skip`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Query {
    pub(crate) limit: f64,
    pub(crate) core: f64,
    pub(crate) skip: (u32, u32),
}

impl Query {
    /// The nearest points of any component.
    pub(crate) const ANY: Self = Self { limit: f64::INFINITY, core: 0.0, skip: (1, 0) };

    /// The nearest points of the other components.
    pub(crate) fn outside(component: u32) -> Self {
        Self { skip: (component, component), ..Self::ANY }
    }
}

/// The points' core keys by position, and the least under each node of a tree.
pub(crate) struct Cores {
    pub(crate) of_point: Vec<f64>,
    pub(super) of_node: Vec<f64>,
}

/// Which of equally near points are kept. Neither rule depends on the threads.
#[derive(Clone, Copy)]
pub(crate) enum Ties<'a> {
    /// This never looks through a crowd of equal points.
    FirstFound,
    /// The lowest, among all whose keys round to one distance.
    LowestRow(&'a Index<'a>),
}

/// What all queries of one pass share.
#[derive(Clone, Copy)]
pub(crate) struct Pass<'a> {
    /// How many neighbours a row wants. When it is 1, each query must skip exactly one component.
    pub(super) k: usize,
    pub(crate) ties: Ties<'a>,
    /// Only the lightest neighbour among all rows that skip the same components is wanted.
    pub(crate) is_shared: bool,
    pub(crate) cores: Option<&'a Cores>,
    pub(super) components: &'a [u32],
    pub(super) spans: &'a [(u32, u32)],
}

impl<'a> Pass<'a> {
    pub(crate) fn new(k: usize, components: &'a Components) -> Self {
        let (components, spans) = (&components.of_point[..], &components.spans[..]);
        Self { k, ties: Ties::FirstFound, is_shared: false, cores: None, components, spans }
    }
}

/// The points' components by position, and the lowest and the highest in each region.
pub(crate) struct Components<'a> {
    pub(crate) of_point: Cow<'a, [u32]>,
    pub(super) spans: Vec<(u32, u32)>,
}

impl<'a> Components<'a> {
    pub(super) fn on_tree(tree: &KdTree, of_point: Cow<'a, [u32]>, run: &Run) -> Result<Self> {
        let spans = tree.fold_up(|leaf| span(&of_point[tree.positions(leaf)]), join_spans, run)?;
        Ok(Self { of_point, spans })
    }

    pub(super) fn in_blocks(of_point: Cow<'a, [u32]>) -> Self {
        Self { spans: of_point.chunks(BLOCK).map(span).collect(), of_point }
    }
}

fn span(components: &[u32]) -> (u32, u32) {
    components.iter().fold((u32::MAX, 0), |so_far, &next| join_spans(so_far, (next, next)))
}

fn join_spans(a: (u32, u32), b: (u32, u32)) -> (u32, u32) {
    (a.0.min(b.0), a.1.max(b.1))
}

impl Index<'_> {
    pub(crate) fn cores(&self, of_point: Vec<f64>, run: &Run) -> Result<Cores> {
        let Some((tree, _)) = self.tree() else {
            return Ok(Cores { of_point, of_node: Vec::new() });
        };
        let least = |leaf| of_point[tree.positions(leaf)].iter().map(|key| key.to_bits()).min();
        let of_node =
            tree.fold_up(|leaf| least(leaf).map_or(0.0, f64::from_bits), f64::min, run)?;
        Ok(Cores { of_point, of_node })
    }

    pub(crate) fn components<'a>(
        &self,
        of_point: impl Into<Cow<'a, [u32]>>,
        run: &Run,
    ) -> Result<Components<'a>> {
        match self.tree() {
            Some((tree, _)) => Components::on_tree(tree, of_point.into(), run),
            None => Ok(Components::in_blocks(of_point.into())),
        }
    }

    /// Each point as a component of its own, numbered by its position.
    pub(crate) fn singletons(&self, run: &Run) -> Result<Components<'static>> {
        self.components(crate::metric::all(self.point_ids().len()), run)
    }

    /// Searches for the rows at some positions. `query` gives a position's query, if it has one.
    /// `answer` then gets its neighbours, and a weight that no other is below. They are sorted if
    /// `k` is at most 16 and the first found of equals are kept.
    pub(crate) fn nearest_outside<T: ?Sized>(
        &self,
        (pass, positions): (&Pass, Range<usize>),
        state: &mut T,
        query: impl Fn(&T, usize) -> Option<Query>,
        answer: impl Fn(&mut T, usize, &mut [Neighbor], f64),
        run: &Run,
    ) -> Result<()> {
        match &self.strategy {
            Strategy::Scan(scan) => {
                let queries = positions.clone().filter_map(|at| Some((at, query(state, at)?)));
                let mut batch = Batch::new(scan, pass, queries);
                batch.search(run)?;
                batch.finish(&mut |at, found, limit| answer(state, at, found, limit), run)?;
            }
            Strategy::Inverted(inverted) => {
                let queries: Vec<_> =
                    positions.clone().filter_map(|at| Some((at, query(state, at)?))).collect();
                let answer =
                    &mut |at, found: &mut [Neighbor], limit| answer(state, at, found, limit);
                inverted.nearest(pass, &queries, answer, run)?;
            }
            Strategy::Tree(trees) => {
                let mut walker = Walker::new(&trees.points, trees.rows.as_ref(), trees.norm, pass);
                for (leaf, part) in trees.of_rows().leaves_of(positions.clone()) {
                    walker.clear();
                    for at in part {
                        if let Some(query) = query(state, at) {
                            walker.pose(at, query);
                        }
                    }
                    walker.walk(leaf, run)?;
                    for lane in 0..walker.n_asked() {
                        let (at, found, limit) = walker.answer(lane);
                        answer(state, at, found, limit);
                    }
                }
            }
        }
        run.advance(positions.len());
        Ok(())
    }

    /// [`Self::nearest_outside`] for all rows, each with its own entry of `values`.
    pub(crate) fn nearest_for_all<T: Send>(
        &self,
        pass: &Pass,
        values: &mut [T],
        query: impl Fn(&T, usize) -> Option<Query> + Sync,
        answer: impl Fn(&mut T, usize, &mut [Neighbor], f64) + Sync,
        run: &Run,
    ) -> Result<()> {
        let len = values.len();
        let size = match pass.ties {
            Ties::FirstFound => self.task_size(),
            // The answer is unique, so the tasks may depend on the threads.
            Ties::LowestRow(_) => self.task_size().min(strip_for_threads(len, run)),
        };
        run.phase("finding neighbours", len);
        run.try_for_each(
            blocks(len, size).zip(values.chunks_mut(size)),
            || (),
            |(), (part, values)| {
                let first = part.start;
                self.nearest_outside(
                    (pass, part),
                    values,
                    |values, at| query(&values[at - first], at),
                    |values, at, found, limit| answer(&mut values[at - first], at, found, limit),
                    run,
                )
            },
        )
    }

    /// For each row, the distance to the nearest point and that point's component: the lowest, if
    /// several points are as near.
    pub(crate) fn nearest_components(
        &self,
        components: &Components,
        run: &Run,
    ) -> Result<Vec<(f64, u32)>> {
        #[derive(Clone)]
        struct Nearest {
            key: f64,
            component: u32,
            may_tie: bool,
        }
        let none = Nearest { key: f64::INFINITY, component: u32::MAX, may_tie: false };
        let (pass, mut all) = (Pass::new(2, components), vec![none; self.row_ids().len()]);
        let answer = |best: &mut Nearest, _, found: &mut [Neighbor], _| {
            let nearest = found.iter().take_while(|other| other.weight == found[0].weight);
            best.may_tie = nearest.clone().count() > 1;
            if let Some(component) =
                nearest.map(|other| pass.components[other.point as usize]).min()
            {
                (best.key, best.component) = (found[0].weight, component);
                best.may_tie &= component > 0;
            }
        };
        self.nearest_for_all(&pass, &mut all, |_, _| Some(Query::ANY), answer, run)?;
        // Asking again for lower components alone never lists all of a crowd of equal points.
        while all.iter().any(|best| best.may_tie) {
            let query = |best: &Nearest, _| {
                let (limit, skip) = (best.key.next_up(), (best.component, u32::MAX));
                best.may_tie.then_some(Query { limit, core: best.key, skip })
            };
            self.nearest_for_all(&pass, &mut all, query, answer, run)?;
        }
        let mut by_row = vec![(0.0, 0); all.len()];
        for (&row, best) in self.row_ids().iter().zip(all) {
            by_row[row as usize] = (self.distance(best.key), best.component);
        }
        Ok(by_row)
    }
}
