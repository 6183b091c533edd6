//! Borůvka's algorithm (1926): in each of O(log n) rounds, every group of joined rows takes its
//! lightest link to another group.
//!
//! A row remembers its few lightest links, and a weight that none of its others is below. It
//! searches again only when that weight is below the best link that its group has. Groups that
//! choose each other in a cycle do so at one weight, so any tie rule gives a minimum tree; ours
//! depends on the order of the rows alone.

use std::hint::select_unpredictable;

use super::Edge;
use crate::error::ensure;
use crate::kernel::spanning::PLACES;
use crate::metric::all;
use crate::neighbors::nearest::{Floors, Link, Query, Search};
use crate::run::{Run, blocks};
use crate::{Result, memory};

/// Links that a row remembers where searching is dear: more save searches, but slow each one.
pub(super) const MEMORY: usize = 4;
/// Positions in a task of a pass that does little with each.
const STEP: usize = 1 << 14;
/// The mean size of a group from which its rows gain by pooling their limits as they search.
const SHARE_FROM: usize = 8;
/// Groups whose bounds one task keeps track of.
const SLOTS: usize = 256;

/// What a row knows of its links to other groups.
#[derive(Clone, Copy)]
struct Known<const N: usize> {
    /// No link that is not listed weighs less.
    rest: f64,
    /// Ascending, and infinite past the last link.
    weights: [f64; N],
    points: [u32; N],
}

impl<const N: usize> Default for Known<N> {
    fn default() -> Self {
        Self { rest: 0.0, weights: [f64::INFINITY; N], points: [0; N] }
    }
}

impl<const N: usize> Known<N> {
    /// From sorted links.
    fn new(links: &[Link], rest: f64) -> Self {
        let mut known = Self { rest, ..Self::default() };
        for (place, link) in links.iter().take(N).enumerate() {
            (known.weights[place], known.points[place]) = (link.weight, link.point);
        }
        known
    }

    /// Drops the leading links that no longer leave the row's group.
    #[inline(always)]
    fn drop_inner(&mut self, group: u32, groups: &[u32]) {
        while self.weights[0] < f64::INFINITY && groups[self.points[0] as usize] == group {
            self.weights.copy_within(1.., 0);
            self.points.copy_within(1.., 0);
            self.weights[N - 1] = f64::INFINITY;
        }
    }
}

/// A group's lightest known link, between positions.
const NO_EDGE: Edge = Edge { a: 0, b: 0, length: f64::INFINITY };

/// The tree's edges in no particular order, with weights for lengths, and each position's floor:
/// the weight of its `k`th nearest other row. If `k` is 0 there are no floors.
pub(super) fn edges(search: &Search, k: usize, run: &Run) -> Result<(Vec<Edge>, Vec<f64>)> {
    if search.is_cheap() { grow::<1>(search, k, run) } else { grow::<MEMORY>(search, k, run) }
}

fn grow<const N: usize>(search: &Search, k: usize, run: &Run) -> Result<(Vec<Edge>, Vec<f64>)> {
    let len = search.row_ids().len();
    memory::require((2 * size_of::<Known<N>>() + 64) as f64 * len as f64, "a spanning tree of X")?;
    let (known, floors) = match k {
        0 => (vec![Known::<N>::default(); len], None),
        _ => start_from_neighbors(search, k, run).map(|(known, floors)| (known, Some(floors)))?,
    };
    let edges = Vec::with_capacity(len - 1);
    let mut forest = Forest { search, floors, known, groups: all(len), sizes: vec![1; len], edges };
    while forest.sizes.len() > 1 {
        forest.round(run)?;
    }
    Ok((forest.edges, forest.floors.map_or(Vec::new(), |floors| floors.of_point)))
}

/// Finds the floors, and keeps the neighbours met on the way as each row's first links.
fn start_from_neighbors<const N: usize>(
    search: &Search,
    k: usize,
    run: &Run,
) -> Result<(Vec<Known<N>>, Floors)> {
    let len = search.row_ids().len();
    let keep = |links: &mut [Link], heaviest: f64| {
        if k < N {
            return (links[k - 1].weight, Known::new(links, heaviest));
        }
        if links.len() > PLACES {
            Link::select(links, N - 1);
        }
        (heaviest, Known::new(links, heaviest))
    };
    let found: Vec<(f64, Known<N>)> = search.neighborhoods(k.max(N).min(len - 1), keep, run)?;
    let floors = search.floors(found.iter().map(|found| found.0).collect());
    let mut known: Vec<Known<N>> = found.into_iter().map(|found| found.1).collect();
    run.for_each(known.chunks_mut(STEP).zip(floors.of_point.chunks(STEP)), |(known, own)| {
        for (known, own) in known.iter_mut().zip(own) {
            let mut links: [Link; N] = std::array::from_fn(|place| {
                let (key, point) = (known.weights[place], known.points[place]);
                Link { weight: key.max(*own).max(floors.of_point[point as usize]), point }
            });
            links.sort_unstable_by_key(Link::order);
            *known = Known::new(&links, known.rest);
        }
    })?;
    Ok((known, floors))
}

struct Forest<'a, const N: usize> {
    search: &'a Search<'a>,
    floors: Option<Floors>,
    known: Vec<Known<N>>,
    /// Each position's group. Groups are numbered by their first position.
    groups: Vec<u32>,
    sizes: Vec<u32>,
    edges: Vec<Edge>,
}

impl<const N: usize> Forest<'_, N> {
    fn round(&mut self, run: &Run) -> Result<()> {
        let mut best = self.best_known(run)?;
        if N == 1 || !self.keep_proven(&mut best) {
            self.improve(&mut best, run)?;
        }
        self.join(&mut best, run)?;
        Ok(())
    }

    /// Each group's lightest remembered link.
    fn best_known(&mut self, run: &Run) -> Result<Vec<Edge>> {
        let groups = &self.groups;
        let mut best = vec![NO_EDGE; self.sizes.len()];
        run.reduce(
            blocks(groups.len(), STEP).zip(self.known.chunks_mut(STEP)),
            &mut best,
            |(part, known)| {
                let mut offers = Vec::new();
                for (at, known) in part.zip(known) {
                    known.drop_inner(groups[at], groups);
                    if known.weights[0] < f64::INFINITY {
                        offers.push(Edge {
                            a: at as u32,
                            b: known.points[0],
                            length: known.weights[0],
                        });
                    }
                }
                offers
            },
            |best, offers| accept(best, groups, &offers),
        )?;
        Ok(best)
    }

    /// If many groups' links are certain without a search, forgets the others and returns true.
    /// Their rows can wait, and often need never search.
    fn keep_proven(&self, best: &mut [Edge]) -> bool {
        let mut is_proven = vec![true; best.len()];
        for (known, &group) in self.known.iter().zip(&self.groups) {
            is_proven[group as usize] &= known.rest >= best[group as usize].length;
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

    /// Searches until every group's link is its lightest, except that the largest group, whose
    /// search would cost most, takes none.
    fn improve(&mut self, best: &mut [Edge], run: &Run) -> Result<()> {
        let (search, groups, floors) = (self.search, &self.groups, self.floors.as_ref());
        let largest = (0..best.len()).max_by_key(|&group| self.sizes[group]).unwrap_or(0);
        let mut goal = search.goal(N, groups, floors);
        goal.is_shared = groups.len() >= SHARE_FROM * best.len();
        let mut bounds: Vec<f64> = best.iter().map(|edge| edge.length).collect();
        bounds[largest] = 0.0;
        let size = search.task_size();
        run.phase("joining rows", groups.len());
        run.try_reduce(
            blocks(groups.len(), size).zip(self.known.chunks_mut(size)),
            &mut *best,
            || (),
            |(), (part, known)| {
                let first = part.start;
                // Bounds that other tasks find stay out of sight, lest ties depend on timing.
                let mut task = (known, [(u32::MAX, 0.0); SLOTS], Vec::new());
                let bound = |slots: &[(u32, f64); SLOTS], group: u32| {
                    let (owner, bound) = slots[group as usize % SLOTS];
                    if owner == group { bound } else { bounds[group as usize] }
                };
                search.serve(
                    (&goal, part),
                    &mut task,
                    |(known, slots, _), at| {
                        let bound = bound(slots, groups[at]);
                        (known[at - first].rest < bound).then(|| Query {
                            // Where a limit saves nothing, a full answer may save the next search.
                            limit: if search.prunes() { bound } else { f64::INFINITY },
                            floor: floors.map_or(0.0, |floors| floors.of_point[at]),
                            skip: (groups[at], groups[at]),
                        })
                    },
                    |(known, slots, offers), at, links, rest| {
                        known[at - first] = Known::new(links, rest);
                        let Some(&Link { weight, point }) = links.first() else { return };
                        if weight < bound(slots, groups[at]) {
                            slots[groups[at] as usize % SLOTS] = (groups[at], weight);
                            offers.push(Edge { a: at as u32, b: point, length: weight });
                        }
                    },
                    run,
                )?;
                Ok(task.2)
            },
            |best, offers| accept(best, groups, &offers),
        )?;
        best[largest] = NO_EDGE;
        Ok(())
    }

    /// Adds the groups' links, but for those that close a cycle, and numbers the groups anew.
    fn join(&mut self, best: &mut [Edge], run: &Run) -> Result<()> {
        let (ids, groups, mut parents) = (self.search.row_ids(), &self.groups, vec![0; best.len()]);
        // Most links stay within a stretch of groups, and stretches can be joined side by side.
        let stretches =
            blocks(best.len(), STEP).zip(best.chunks_mut(STEP).zip(parents.chunks_mut(STEP)));
        let leftovers = run.map(stretches, |(part, (best, parents))| {
            let (first, mut leftovers, mut n_kept) = (part.start as u32, Vec::new(), 0);
            parents.iter_mut().zip(0..).for_each(|(parent, at)| *parent = at);
            for at in 0..best.len() {
                let Edge { a, b, length } = best[at];
                if length == f64::INFINITY {
                    continue;
                }
                let (edge, other) =
                    (Edge { a: ids[a as usize], b: ids[b as usize], length }, groups[b as usize]);
                if part.contains(&(other as usize)) {
                    best[n_kept] = edge;
                    n_kept += usize::from(unite(parents, at as u32, other - first));
                } else {
                    leftovers.push((first + at as u32, other, edge));
                }
            }
            parents.iter_mut().for_each(|parent| *parent += first);
            (n_kept, leftovers)
        })?;
        for (best, (n_kept, leftovers)) in best.chunks(STEP).zip(leftovers) {
            self.edges.extend_from_slice(&best[..n_kept]);
            let joining = leftovers.into_iter().filter(|&(a, b, _)| unite(&mut parents, a, b));
            self.edges.extend(joining.map(|(_, _, edge)| edge));
        }
        // A parent comes before its children, so one pass turns parents into new numbers.
        let (mut sizes, mut n_groups) = (vec![0; parents.len()], 0);
        for group in 0..parents.len() {
            let (parent, size) = (parents[group] as usize, self.sizes[group]);
            parents[group] = select_unpredictable(parent == group, n_groups, parents[parent]);
            n_groups += u32::from(parent == group);
            sizes[parents[group] as usize] += size;
        }
        sizes.truncate(n_groups as usize);
        ensure!(sizes.len() < self.sizes.len(), "X changed while it was being read");
        self.sizes = sizes;
        run.for_each(self.groups.chunks_mut(4 * STEP), |groups| {
            groups.iter_mut().for_each(|group| *group = parents[*group as usize]);
        })
    }
}

fn accept(best: &mut [Edge], groups: &[u32], offers: &[Edge]) {
    for offer in offers {
        let best = &mut best[groups[offer.a as usize] as usize];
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
