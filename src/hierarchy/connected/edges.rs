//! Complete, average and weighted linkage on the edges of a graph, as scikit-learn defines them.
//!
//! A union inherits the edges of its halves. Where both have one to the same cluster, the method's
//! update formula combines the two, and any other edge keeps its length. The half with fewer edges
//! hands them over, so m edges take O(m log n) time whatever the degrees (Dhulipala and others,
//! 2021). Among equal lengths the edge that was listed first goes first.

use rustc_hash::FxHashMap;

use super::queue::Queue;
use crate::Result;
use crate::error::ensure;
use crate::graph::Edge;
use crate::hierarchy::LinkageMethod;
use crate::run::Run;

/// The length of an edge that has merged, or has been combined into another.
const GONE: f64 = -1.0;

struct Contraction {
    method: LinkageMethod,
    /// With the names of the clusters that they now join, the lower first.
    edges: Vec<Edge>,
    between: FxHashMap<(u32, u32), u32>,
    /// Each cluster's edges, of which some may be gone.
    incident: Vec<Vec<u32>>,
    sizes: Vec<f64>,
}

/// `edges` have their lower row first.
pub(super) fn merge_all(
    edges: Vec<Edge>,
    sizes: Vec<f64>,
    method: LinkageMethod,
    run: &Run,
) -> Result<Vec<Edge>> {
    let (len, n_edges) = (sizes.len(), edges.len());
    ensure!(
        u32::try_from(n_edges).is_ok(),
        "connectivity has {n_edges} edges, but the limit is {}",
        u32::MAX
    );
    let ticket = |edge: &Edge, at: u32| (edge.length.abs().to_bits(), at, at);
    let tickets = edges.iter().zip(0..).map(|(edge, at)| ticket(edge, at)).collect();
    let mut queue = Queue::new(tickets, run)?;
    let mut graph = Contraction::new(edges, sizes, method, run)?;
    let mut merges = Vec::with_capacity(len);
    while let Some((queued, _, at)) = queue.pop() {
        let edge = graph.edges[at as usize];
        if edge.length == GONE {
            continue;
        }
        // Edges only grow, so a ticket is a lower bound until it is renewed here.
        if edge.length > f64::from_bits(queued) {
            queue.push(ticket(&edge, at));
            continue;
        }
        graph.contract(at);
        merges.push(edge);
        run.advance(1);
        if merges.len().is_multiple_of(64) {
            run.check()?;
        }
    }
    Ok(merges)
}

impl Contraction {
    fn new(edges: Vec<Edge>, sizes: Vec<f64>, method: LinkageMethod, run: &Run) -> Result<Self> {
        let mut between = FxHashMap::with_capacity_and_hasher(edges.len(), Default::default());
        let mut incident = vec![Vec::new(); sizes.len()];
        for (edge, at) in edges.iter().zip(0_u32..) {
            between.insert((edge.a, edge.b), at);
            incident[edge.a as usize].push(at);
            incident[edge.b as usize].push(at);
            if at.is_multiple_of(1 << 16) {
                run.check()?;
            }
        }
        Ok(Self { method, edges, between, incident, sizes })
    }

    fn contract(&mut self, at: u32) {
        let Edge { a, b, .. } = self.edges[at as usize];
        self.edges[at as usize].length = GONE;
        self.between.remove(&(a, b));
        let has_more = self.incident[a as usize].len() >= self.incident[b as usize].len();
        let (kept, absorbed) = if has_more { (a, b) } else { (b, a) };
        let (own_size, their_size) = (self.sizes[kept as usize], self.sizes[absorbed as usize]);
        let share =
            if self.method.ignores_sizes() { 0.5 } else { their_size / (own_size + their_size) };
        self.sizes[kept as usize] += their_size;
        for theirs in std::mem::take(&mut self.incident[absorbed as usize]) {
            let Edge { a, b, length } = self.edges[theirs as usize];
            if length == GONE {
                continue;
            }
            self.between.remove(&(a, b));
            let other = if a == absorbed { b } else { a };
            let (a, b) = (other.min(kept), other.max(kept));
            let slot = self.between.entry((a, b)).or_insert(theirs);
            let mut united = length;
            if *slot != theirs {
                let own = self.edges[*slot as usize].length;
                let longer = own.max(length);
                united = match self.method {
                    LinkageMethod::Complete => longer,
                    _ => (own * (1.0 - share) + length * share).clamp(own.min(length), longer),
                };
                // The shorter edge stays, since its ticket is still a lower bound.
                let dropped = if length < own { std::mem::replace(slot, theirs) } else { theirs };
                self.edges[dropped as usize].length = GONE;
            }
            self.edges[*slot as usize] = Edge { a, b, length: united };
            if *slot == theirs {
                self.incident[kept as usize].push(theirs);
            }
        }
    }
}
