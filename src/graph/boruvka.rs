//! Borůvka's algorithm (1926): in each of O(log n) rounds, every component of joined rows takes its
//! lightest edge to another component.
//!
//! A row remembers its few lightest edges, and a weight that none of its others is below. It
//! searches again only when that weight is below the best edge that its component has. Components that
//! choose each other in a cycle do so at one weight, so any tie rule gives a minimum tree; ours
//! depends on the order of the rows alone.

use std::hint::select_unpredictable;

use super::Edge;
use crate::data::weights::Quorum;
use crate::error::ensure_unchanged;
use crate::kernel::nearest::PLACES;
use crate::metric::all;
use crate::neighbors::{Cores, Index, Neighbor, Pass, Query};
use crate::rng::Rng;
use crate::run::{Run, blocks};
use crate::{Result, memory};

/// Edges that a row remembers where searching is dear: more save searches, but slow each one.
pub(super) const MEMORY: usize = 4;
/// Positions in a task of a pass that does little with each.
const STEP: usize = 1 << 12;
/// The mean size of a component from which its rows gain by pooling their limits as they search.
const SHARE_FROM: usize = 8;
/// Components whose bounds one task keeps track of.
const SLOTS: usize = 256;

/// What a row knows of its edges to other components.
#[derive(Clone, Copy)]
struct Known<const N: usize> {
    /// No edge that is not listed weighs less.
    rest: f64,
    /// Ascending, and infinite past the last edge.
    weights: [f64; N],
    points: [u32; N],
}

impl<const N: usize> Default for Known<N> {
    fn default() -> Self {
        Self { rest: 0.0, weights: [f64::INFINITY; N], points: [0; N] }
    }
}

impl<const N: usize> Known<N> {
    /// From sorted edges.
    fn new(edges: &[Neighbor], rest: f64) -> Self {
        let mut known = Self { rest, ..Self::default() };
        for (place, edge) in edges.iter().take(N).enumerate() {
            (known.weights[place], known.points[place]) = (edge.weight, edge.point);
        }
        known
    }

    /// Drops the leading edges that no longer leave the row's component.
    #[inline(always)]
    fn drop_inner(&mut self, component: u32, components: &[u32]) {
        while self.weights[0] < f64::INFINITY && components[self.points[0] as usize] == component {
            self.weights.copy_within(1.., 0);
            self.points.copy_within(1.., 0);
            self.weights[N - 1] = f64::INFINITY;
        }
    }
}

/// A component's lightest known edge, between positions.
const NO_EDGE: Edge = Edge { a: 0, b: 0, length: f64::INFINITY };

/// The tree's edges between positions, in no particular order and with weights for lengths, and each
/// position's core key. If each row makes the quorum alone, there are no cores.
pub(super) fn edges(index: &Index, quorum: &Quorum, run: &Run) -> Result<(Vec<Edge>, Vec<f64>)> {
    fn with_memory<const N: usize>(
        index: &Index,
        quorum: &Quorum,
        run: &Run,
    ) -> Result<(Vec<Edge>, Vec<f64>)> {
        let len = require_memory::<N>(index)?;
        if quorum.usual_neighbors() == 0 {
            return Ok((grow(index, None, vec![Known::<N>::default(); len], run)?, Vec::new()));
        }
        let (known, cores) = start_from_neighbors::<N>(index, quorum, run)?;
        Ok((grow(index, Some(&cores), known, run)?, cores.of_point))
    }
    (if index.is_cheap() { with_memory::<1> } else { with_memory::<MEMORY> })(index, quorum, run)
}

/// Each position's nearest rows, and a key that no other row is below.
type Lists<'a, 'f> = &'f (dyn Fn(usize) -> (&'a [Neighbor], f64) + Sync);

/// [`edges`] where the cores and the nearest rows are known.
pub(super) fn edges_from_lists(
    index: &Index,
    cores: &Cores,
    lists: Lists,
    run: &Run,
) -> Result<Vec<Edge>> {
    fn with_memory<const N: usize>(
        index: &Index,
        cores: &Cores,
        lists: Lists,
        run: &Run,
    ) -> Result<Vec<Edge>> {
        let mut known = vec![Known::<N>::default(); require_memory::<N>(index)?];
        let tasks = blocks(known.len(), STEP).zip(known.chunks_mut(STEP));
        run.try_for_each(tasks, Vec::new, |edges, (part, known)| {
            for (at, known) in part.zip(known) {
                let ((nearest, rest), own) = (lists(at), cores.of_point[at]);
                edges.clear();
                edges.extend(nearest.iter().map(|&Neighbor { weight, point }| Neighbor {
                    weight: weight.max(own).max(cores.of_point[point as usize]),
                    point,
                }));
                let next = (N < edges.len()).then(|| Neighbor::select(edges, N).weight);
                edges.truncate(N);
                edges.sort_unstable_by_key(Neighbor::order);
                *known = Known::new(edges, next.map_or(rest, |next| next.min(rest)).max(own));
            }
            Ok(())
        })?;
        grow(index, Some(cores), known, run)
    }
    let with_memory = if index.is_cheap() { with_memory::<1> } else { with_memory::<MEMORY> };
    with_memory(index, cores, lists, run)
}

/// Returns the number of rows.
fn require_memory<const N: usize>(index: &Index) -> Result<usize> {
    let len = index.row_ids().len();
    memory::require((2 * size_of::<Known<N>>() + 64) as f64 * len as f64, "a spanning tree of X")?;
    Ok(len)
}

fn grow<const N: usize>(
    index: &Index,
    cores: Option<&Cores>,
    known: Vec<Known<N>>,
    run: &Run,
) -> Result<Vec<Edge>> {
    let (len, edges) = (known.len(), Vec::with_capacity(known.len() - 1));
    let mut forest = Forest { index, cores, known, components: all(len), n_components: len, edges };
    while forest.n_components > 1 {
        forest.round(run)?;
    }
    Ok(forest.edges)
}

/// Finds the cores, and keeps the neighbours met on the way as each row's first edges.
fn start_from_neighbors<const N: usize>(
    index: &Index,
    quorum: &Quorum,
    run: &Run,
) -> Result<(Vec<Known<N>>, Cores)> {
    let keep = |edges: &mut [Neighbor], core: f64, rest: f64| {
        if edges.len() > PLACES {
            Neighbor::select(edges, N - 1);
        }
        Known::new(edges, if edges.len() <= N { rest } else { core })
    };
    let found = index.neighborhoods(quorum, N, keep, run)?;
    let cores = index.cores(found.iter().map(|found| found.0).collect(), run)?;
    let mut known: Vec<Known<N>> = found.into_iter().map(|found| found.1).collect();
    run.for_each(known.chunks_mut(STEP).zip(cores.of_point.chunks(STEP)), |(known, own)| {
        for (known, own) in known.iter_mut().zip(own) {
            let mut edges: [Neighbor; N] = std::array::from_fn(|place| {
                let (key, point) = (known.weights[place], known.points[place]);
                Neighbor { weight: key.max(*own).max(cores.of_point[point as usize]), point }
            });
            edges.sort_unstable_by_key(Neighbor::order);
            *known = Known::new(&edges, known.rest);
        }
    })?;
    Ok((known, cores))
}

struct Forest<'a, const N: usize> {
    index: &'a Index<'a>,
    cores: Option<&'a Cores>,
    known: Vec<Known<N>>,
    /// Each position's component. Components are numbered by their first position.
    components: Vec<u32>,
    n_components: usize,
    edges: Vec<Edge>,
}

impl<const N: usize> Forest<'_, N> {
    fn round(&mut self, run: &Run) -> Result<()> {
        let is_fresh = self.edges.is_empty() && self.cores.is_none();
        let mut best =
            if is_fresh { vec![NO_EDGE; self.n_components] } else { self.best_known(run)? };
        if N == 1 || !self.keep_proven(&mut best) {
            self.improve(&mut best, run)?;
        }
        self.join(&mut best, run)?;
        Ok(())
    }

    /// Each component's lightest remembered edge.
    fn best_known(&mut self, run: &Run) -> Result<Vec<Edge>> {
        let components = &self.components;
        let mut best = vec![NO_EDGE; self.n_components];
        run.reduce(
            blocks(components.len(), STEP).zip(self.known.chunks_mut(STEP)),
            &mut best,
            |(part, known)| {
                let (mut offers, mut last) = (Vec::new(), (u32::MAX, 0.0));
                for (at, known) in part.zip(known) {
                    known.drop_inner(components[at], components);
                    // Neighbouring positions mostly share a component, and need not all offer.
                    if known.weights[0]
                        < select_unpredictable(last.0 == components[at], last.1, f64::INFINITY)
                    {
                        last = (components[at], known.weights[0]);
                        offers.push(Edge {
                            a: at as u32,
                            b: known.points[0],
                            length: known.weights[0],
                        });
                    }
                }
                offers
            },
            |best, offers| accept(best, components, &offers),
        )?;
        Ok(best)
    }

    /// If many components' edges are certain without a index, forgets the others and returns true.
    /// Their rows can wait, and often need never search.
    fn keep_proven(&self, best: &mut [Edge]) -> bool {
        let mut is_proven = vec![true; best.len()];
        for (known, &component) in self.known.iter().zip(&self.components) {
            is_proven[component as usize] &= known.rest >= best[component as usize].length;
        }
        let are_many = is_proven.iter().filter(|&&is_proven| is_proven).count() * 8 >= best.len();
        if are_many {
            best.iter_mut()
                .zip(is_proven)
                .filter(|(_, is_proven)| !is_proven)
                .for_each(|(edge, _)| *edge = NO_EDGE);
        }
        are_many
    }

    /// Searches until every component's edge is its lightest, except that the largest component, whose
    /// search would cost most, takes none.
    fn improve(&mut self, best: &mut [Edge], run: &Run) -> Result<()> {
        let (index, components, cores) = (self.index, &self.components, self.cores);
        let largest = self.likely_largest();
        let on_index = index.components(&components[..], run)?;
        let mut pass = Pass::new(N, &on_index);
        pass.cores = cores;
        pass.is_shared = components.len() >= SHARE_FROM * best.len();
        let mut bounds: Vec<f64> = best.iter().map(|edge| edge.length).collect();
        bounds[largest] = 0.0;
        let size = index.task_size();
        run.phase("joining rows", components.len());
        run.try_reduce(
            blocks(components.len(), size).zip(self.known.chunks_mut(size)),
            &mut *best,
            || (),
            |(), (part, known)| {
                let first = part.start;
                // Bounds that other tasks find stay out of sight, lest ties depend on timing.
                let mut task = (known, [(u32::MAX, 0.0); SLOTS], Vec::new());
                let bound = |slots: &[(u32, f64); SLOTS], component: u32| {
                    let (owner, bound) = slots[component as usize % SLOTS];
                    if owner == component { bound } else { bounds[component as usize] }
                };
                index.nearest_outside(
                    (&pass, part),
                    &mut task,
                    |(known, slots, _), at| {
                        let bound = bound(slots, components[at]);
                        (known[at - first].rest < bound).then(|| Query {
                            // Where a limit saves nothing, a full answer may save the next search.
                            limit: if index.tree().is_some() { bound } else { f64::INFINITY },
                            core: cores.map_or(0.0, |cores| cores.of_point[at]),
                            skip: (components[at], components[at]),
                        })
                    },
                    |(known, slots, offers), at, edges, rest| {
                        known[at - first] = Known::new(edges, rest);
                        let Some(&Neighbor { weight, point }) = edges.first() else { return };
                        if weight < bound(slots, components[at]) {
                            slots[components[at] as usize % SLOTS] = (components[at], weight);
                            offers.push(Edge { a: at as u32, b: point, length: weight });
                        }
                    },
                    run,
                )?;
                Ok(task.2)
            },
            |best, offers| accept(best, components, &offers),
        )?;
        best[largest] = NO_EDGE;
        Ok(())
    }

    /// The commonest component in a sample of the positions.
    fn likely_largest(&self) -> usize {
        let mut rng = Rng::new(0);
        let sample = rng.spread(self.components.len(), 256).map(|at| self.components[at]);
        let mut sample: Vec<u32> = sample.collect();
        sample.sort_unstable();
        sample
            .chunk_by(u32::eq)
            .max_by_key(|alike| alike.len())
            .map_or(0, |alike| alike[0] as usize)
    }

    /// Adds the components' edges, but for those that close a cycle, and numbers the components anew.
    fn join(&mut self, best: &mut [Edge], run: &Run) -> Result<()> {
        let (components, len) = (&self.components, best.len());
        let mut parents = vec![0; len];
        // Most edges stay within a stretch of components, and stretches can be joined side by side.
        let stretches = blocks(len, STEP).zip(best.chunks_mut(STEP).zip(parents.chunks_mut(STEP)));
        let leftovers = run.map(stretches, |(part, (best, parents))| {
            let (first, mut leftovers, mut n_kept) = (part.start as u32, Vec::new(), 0);
            parents.iter_mut().zip(0..).for_each(|(parent, at)| *parent = at);
            for at in 0..best.len() {
                let edge = best[at];
                if edge.length == f64::INFINITY {
                    continue;
                }
                let other = components[edge.b as usize];
                if part.contains(&(other as usize)) {
                    best[n_kept] = edge;
                    n_kept += usize::from(unite(parents, at as u32, other - first));
                } else {
                    leftovers.push((first + at as u32, other, edge));
                }
            }
            // A parent comes before its children, so one pass makes every parent a root.
            (0..parents.len()).for_each(|at| parents[at] = parents[parents[at] as usize]);
            parents.iter_mut().for_each(|parent| *parent += first);
            (n_kept, leftovers)
        })?;
        for (best, (n_kept, leftovers)) in best.chunks(STEP).zip(leftovers) {
            self.edges.extend_from_slice(&best[..n_kept]);
            let joining = leftovers.into_iter().filter(|&(a, b, _)| unite(&mut parents, a, b));
            self.edges.extend(joining.map(|(_, _, edge)| edge));
        }
        // A root's new number counts the roots before it: in its stretch, and in earlier ones.
        let mut ranks = vec![0; len];
        let mut firsts =
            run.map(blocks(len, STEP).zip(ranks.chunks_mut(STEP)), |(part, ranks)| {
                part.zip(ranks).fold(0, |count, (at, rank)| {
                    *rank = count;
                    count + u32::from(parents[at] as usize == at)
                })
            })?;
        let total =
            firsts.iter_mut().fold(0, |first, count| first + std::mem::replace(count, first));
        ensure_unchanged((total as usize) < len)?;
        self.n_components = total as usize;
        run.for_each(self.components.chunks_mut(2 * STEP), |components| {
            for component in components {
                let mut root = parents[*component as usize] as usize;
                while parents[root] as usize != root {
                    root = parents[root] as usize;
                }
                *component = firsts[root / STEP] + ranks[root];
            }
        })
    }
}

fn accept(best: &mut [Edge], components: &[u32], offers: &[Edge]) {
    for offer in offers {
        let best = &mut best[components[offer.a as usize] as usize];
        *best = select_unpredictable(offer.length < best.length, *offer, *best);
    }
}

/// Puts the higher root of two members under the lower, and tells whether they were apart.
/// Unlike [`UnionFind`](crate::graph::UnionFind), it works on a slice and needs no atomics.
#[inline(always)]
fn unite(parents: &mut [u32], a: u32, b: u32) -> bool {
    let (a, b) = (root(parents, a), root(parents, b));
    parents[a.max(b) as usize] = a.min(b);
    a != b
}

#[inline(always)]
fn root(parents: &mut [u32], mut member: u32) -> u32 {
    while parents[member as usize] != member {
        parents[member as usize] = parents[parents[member as usize] as usize];
        member = parents[member as usize];
    }
    member
}
