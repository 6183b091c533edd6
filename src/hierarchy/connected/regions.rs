//! Ward, centroid and median linkage among clusters that an edge joins.
//!
//! A merge can bring clusters closer, or newly join them, so the closest pair of all merges next.
//! Each pair belongs to the newer of its two clusters, which is queued under the least score of
//! its pairs. That stays a lower bound until the cluster itself merges (Müllner, 2011).
//!
//! A merge measures the union against its neighbours, which is O(n d log n) in all on a grid. A hub
//! that absorbs its neighbours one by one would make it quadratic, and gets a [`Ranking`].
//! Among equal heights, the pair whose newer cluster is oldest goes first.

use super::centroids::Centroids;
use super::queue::{Queue, Ticket};
use super::ranking::{Neighbor, Ranking};
use crate::Result;
use crate::error::ensure_unchanged;
use crate::graph::{CsrGraph, Edge};
use crate::hierarchy::LinkageMethod;
use crate::run::{Run, blocks};

/// With fewer neighbours, measuring all is as fast as a ranking.
const LEAST_RANKED: usize = 48;
/// A cluster is ranked once it has spent this many searches of its present neighbours.
const RANKING_COST: usize = 16;
/// Values that a task reads: enough to hide the scheduling.
const VALUES_PER_TASK: usize = 1 << 15;
/// As a node, that of a cluster that has been absorbed. It is newer than all others.
const GONE: u32 = u32::MAX;
const END: usize = usize::MAX;

/// What a walk over lists of neighbours reads.
#[derive(Clone, Copy)]
struct Link {
    /// The cluster that absorbed this one, or itself.
    parent: u32,
    /// Its number in the dendrogram, which rises with every merge.
    node: u32,
    /// The last walk that met it.
    seen: u64,
}

struct Region<C: Centroids> {
    /// Neighbours outside the ranking. They may repeat, or have been absorbed.
    neighbors: Vec<u32>,
    ranking: Option<Box<Ranking<C>>>,
    /// The neighbours listed in all its searches.
    work: usize,
    /// The first of the hubs that have ranked this cluster, in [`Regions::watchers`].
    watcher: usize,
    nearest: Neighbor,
}

/// For each cluster, a linked list of the hubs that have ranked it. A place that is taken out of a
/// list is used again.
struct Watchers {
    /// A hub, and the next place in its list.
    places: Vec<(u32, usize)>,
    free: usize,
}

impl Watchers {
    fn push(&mut self, first: &mut usize, hub: u32) {
        if self.free == END {
            self.free = self.places.len();
            self.places.push((0, END));
        }
        let at = self.free;
        self.free = std::mem::replace(&mut self.places[at], (hub, *first)).1;
        *first = at;
    }

    fn pop(&mut self, first: &mut usize) -> Option<u32> {
        let (hub, next) = self.places.get_mut(*first)?;
        (*first, *next, self.free) = (*next, self.free, *first);
        Some(*hub)
    }
}

struct Regions<'r, C: Centroids> {
    centroids: C,
    links: Vec<Link>,
    regions: Vec<Region<C>>,
    watchers: Watchers,
    /// A median moves half way to each neighbour that it absorbs, which no ranking outlasts.
    may_rank: bool,
    next_node: u32,
    n_walks: u64,
    scores: Vec<f64>,
    run: &'r Run,
}

pub(super) fn merge_all(
    graph: &CsrGraph,
    centroids: impl Centroids,
    method: LinkageMethod,
    run: &Run,
) -> Result<Vec<Edge>> {
    let (len, mut all) = (graph.n_rows(), Regions::new(graph, centroids, method, run)?);
    let mut queue = Queue::new((0..len as u32).filter_map(|id| all.ticket(id)).collect(), run)?;
    let (mut merges, mut unchecked) = (Vec::with_capacity(len), 0);
    while let Some((_, node, mut id)) = queue.pop() {
        if all.node(id) != node {
            continue;
        }
        let nearest = all.regions[id as usize].nearest;
        if all.node(nearest.id) == nearest.node {
            ensure_unchanged(nearest.score.is_finite())?;
            merges.push(Edge { a: id, b: nearest.id, length: nearest.score.sqrt() });
            id = all.merge(id, nearest.id);
            run.advance(1);
        }
        unchecked += (all.search(id)? + 1) * (all.centroids.cost(id) + 8);
        all.ticket(id).into_iter().for_each(|ticket| queue.push(ticket));
        if unchecked > VALUES_PER_TASK {
            unchecked = 0;
            run.check()?;
        }
    }
    Ok(merges)
}

impl<'r, C: Centroids> Regions<'r, C> {
    fn new(graph: &CsrGraph, centroids: C, method: LinkageMethod, run: &'r Run) -> Result<Self> {
        let len = graph.n_rows();
        let region = |row: usize| {
            let (neighbors, mut nearest) = (graph.row(row).0.to_vec(), Neighbor::NONE);
            for &id in neighbors.iter().take_while(|&&id| (id as usize) < row) {
                nearest.offer(Neighbor { score: centroids.score(row as u32, id), node: id, id });
            }
            Region { neighbors, ranking: None, work: 0, watcher: END, nearest }
        };
        let cost = (centroids.cost(0) + 8) * (graph.n_entries() / len + 1);
        let regions = run.reduce(
            blocks(len, (4 * VALUES_PER_TASK).div_ceil(cost)),
            Vec::with_capacity(len),
            |rows| rows.map(region).collect::<Vec<_>>(),
            Vec::extend,
        )?;
        Ok(Self {
            centroids,
            links: (0..len as u32).map(|id| Link { parent: id, node: id, seen: 0 }).collect(),
            regions,
            watchers: Watchers { places: Vec::new(), free: END },
            may_rank: !method.ignores_sizes(),
            next_node: len as u32,
            n_walks: 0,
            scores: Vec::new(),
            run,
        })
    }

    fn node(&self, id: u32) -> u32 {
        self.links[id as usize].node
    }

    fn ticket(&self, id: u32) -> Option<Ticket> {
        let nearest = self.regions[id as usize].nearest;
        (nearest.node != GONE).then(|| (nearest.score.to_bits(), self.node(id), id))
    }

    /// The cluster that holds another now.
    fn find(&mut self, mut id: u32) -> u32 {
        loop {
            let parent = self.links[id as usize].parent;
            if parent == id {
                return id;
            }
            self.links[id as usize].parent = self.links[parent as usize].parent;
            id = self.links[id as usize].parent;
        }
    }

    /// Returns the union, which is the half with more neighbours.
    fn merge(&mut self, a: u32, b: u32) -> u32 {
        let degree = |id: u32| {
            let region = &self.regions[id as usize];
            region.neighbors.len() + region.ranking.as_ref().map_or(0, |all| all.len)
        };
        let (kept, absorbed) = if degree(a) >= degree(b) { (a, b) } else { (b, a) };
        for id in [kept, absorbed] {
            // A hub can no longer trust its ranking of this cluster, so it lists it again.
            while let Some(hub) = self.watchers.pop(&mut self.regions[id as usize].watcher) {
                if self.node(hub) != GONE {
                    self.regions[hub as usize].neighbors.push(kept);
                }
            }
        }
        let [union, other] =
            self.regions.get_disjoint_mut([kept as usize, absorbed as usize]).expect("two halves");
        union.neighbors.extend(std::mem::take(&mut other.neighbors));
        union
            .neighbors
            .extend(other.ranking.take().into_iter().flat_map(|ranking| ranking.into_ids()));
        self.centroids.merge(kept, absorbed);
        self.links[absorbed as usize] = Link { parent: kept, node: GONE, seen: 0 };
        self.links[kept as usize].node = self.next_node;
        self.next_node += 1;
        kept
    }

    /// Leaves in a list each living neighbour once.
    fn tidy(&mut self, id: u32, neighbors: &mut Vec<u32>) {
        self.n_walks += 1;
        self.links[id as usize].seen = self.n_walks;
        neighbors.retain_mut(|other| {
            *other = self.find(*other);
            std::mem::replace(&mut self.links[*other as usize].seen, self.n_walks) != self.n_walks
        });
    }

    /// Fills `scores` for some neighbours, with infinity for those from the node `newest` on.
    fn measure(&mut self, id: u32, neighbors: &[u32], newest: u32) -> Result<()> {
        let Self { centroids, links, scores, .. } = self;
        let score = |&other: &u32| match links[other as usize].node < newest {
            true => centroids.score(id, other),
            false => f64::INFINITY,
        };
        scores.clear();
        let cost = centroids.cost(id) + 8;
        if neighbors.len() * cost < 2 * VALUES_PER_TASK {
            scores.extend(neighbors.iter().map(score));
            return Ok(());
        }
        scores.resize(neighbors.len(), 0.0);
        let step = VALUES_PER_TASK.div_ceil(cost).max(16);
        self.run.for_each(scores.chunks_mut(step).zip(neighbors.chunks(step)), |(out, others)| {
            out.iter_mut().zip(others).for_each(|(out, other)| *out = score(other));
        })
    }

    /// Finds the nearest of a cluster's older neighbours, or for a hub of all, and returns how many
    /// it measured.
    fn search(&mut self, id: u32) -> Result<usize> {
        let mut neighbors = std::mem::take(&mut self.regions[id as usize].neighbors);
        self.tidy(id, &mut neighbors);
        let (region, degree) = (&mut self.regions[id as usize], neighbors.len());
        let mut ranking = region.ranking.take();
        region.work += degree;
        if self.may_rank && degree >= LEAST_RANKED && region.work > RANKING_COST * degree {
            ranking.get_or_insert_with(|| Box::new(Ranking::new()));
        }
        self.measure(id, &neighbors, if ranking.is_some() { GONE } else { self.node(id) })?;
        let node = |other: u32| self.links[other as usize].node;
        let scored = neighbors.iter().zip(&self.scores).filter(|pair| *pair.1 < f64::INFINITY);
        let measured = scored.map(|(&id, &score)| Neighbor { score, node: node(id), id });
        let (mut nearest, mut n_measured) = (Neighbor::NONE, degree);
        if let Some(ranking) = &mut ranking {
            let has_changed = |other: Neighbor| node(other.id) != other.node;
            (nearest, n_measured) = ranking.search((&self.centroids, id), measured, has_changed);
            for other in neighbors.drain(..) {
                self.watchers.push(&mut self.regions[other as usize].watcher, id);
            }
        } else {
            measured.for_each(|other| nearest.offer(other));
        }
        let region = &mut self.regions[id as usize];
        *region = Region { neighbors, ranking, nearest, ..*region };
        Ok(n_measured)
    }
}
