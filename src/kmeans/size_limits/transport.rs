//! The cheapest assignment of rows to given centres within limits on the clusters' sizes.
//!
//! This is a transportation problem. Each cluster has a price (its dual variable), and each row
//! takes the least sum of cost and price. Surplus rows then travel along shortest paths in the
//! graph of clusters, which raises prices so that every row stays at its best (successive shortest
//! paths; Ahuja, Magnanti and Orlin, 1993, section 9.7). The prices of the last centres leave few
//! rows to move. A row stays where it is among equals.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Problem;
use super::moves::{Cluster, Edges, Move};
use crate::Result;
use crate::data::weights::weight_of;
use crate::kernel::{Norm, Panel, dispatch, extent};
use crate::run::Run;

/// Edges listed beyond those in use. More slow every search, and fewer force more scans.
const SPARE_EDGES: usize = 6;

/// Rows in clusters, and the prices under which each is at its best.
pub(super) struct Assignment {
    /// One for every row of the problem; only the members' have a meaning.
    pub(super) labels: Vec<u32>,
    pub(super) members: Vec<Vec<u32>>,
    /// Positive only for a cluster at its upper limit, and negative only at its lower.
    pub(super) prices: Vec<f64>,
    /// Each cluster's least and greatest size.
    pub(super) limits: Vec<(usize, usize)>,
    /// Where each row is among its cluster's members.
    places: Vec<u32>,
}

impl Assignment {
    /// Deals some of `n_rows` rows to the clusters in turn. The limits must admit their number.
    pub(super) fn new(
        n_rows: usize,
        rows: impl Iterator<Item = usize>,
        limits: Vec<(usize, usize)>,
    ) -> Self {
        let k = limits.len();
        let (mut labels, mut places) = (vec![0; n_rows], vec![0; n_rows]);
        let mut members = vec![Vec::new(); k];
        for (turn, row) in rows.enumerate() {
            (labels[row], places[row]) = ((turn % k) as u32, (turn / k) as u32);
            members[turn % k].push(row as u32);
        }
        Self { labels, members, prices: vec![0.0; k], limits, places }
    }

    fn relabel(&mut self, row: u32, to: u32) {
        let (from, place) = (self.labels[row as usize], self.places[row as usize]);
        let members = &mut self.members[from as usize];
        members.swap_remove(place as usize);
        if let Some(&moved) = members.get(place as usize) {
            self.places[moved as usize] = place;
        }
        self.labels[row as usize] = to;
        self.places[row as usize] = self.members[to as usize].len() as u32;
        self.members[to as usize].push(row);
    }

    /// Makes the assignment optimal for these centres.
    pub(super) fn solve(&mut self, problem: &Problem, centers: &[f64], run: &Run) -> Result<()> {
        let k = self.members.len();
        let scan_all = |this: &Self, may_leave: bool| {
            let mut scans: Vec<(Edges, Vec<(u32, u32)>)> =
                (0..k).map(|_| Default::default()).collect();
            run.try_for_each(
                scans.iter_mut().enumerate(),
                || (),
                |(), (id, (edges, leavers))| {
                    let cluster = Cluster { problem, centers, id, members: &this.members[id] };
                    *edges = cluster.scan(
                        &this.prices,
                        SPARE_EDGES,
                        may_leave.then_some(leavers),
                        run,
                    )?;
                    Ok(())
                },
            )?;
            Ok::<(Vec<_>, Vec<_>), crate::Error>(scans.into_iter().unzip())
        };
        let (mut edges, leavers) = scan_all(self, true)?;
        let mut leavers = leavers.concat();
        if 8 * leavers.len() > self.members.iter().map(Vec::len).sum() {
            leavers.drain(..).for_each(|(row, to)| self.relabel(row, to));
            edges = scan_all(self, false)?.0;
        }
        let mut panel = Panel::zeros(k, problem.dims());
        centers
            .chunks_exact(problem.dims())
            .enumerate()
            .for_each(|(id, center)| panel.set(id, center));
        self.prices.push(0.0);
        let mut network = Network {
            problem,
            centers,
            panel,
            assignment: self,
            edges,
            n_scans: vec![0; k],
            quotas: Vec::new(),
            surplus: Vec::new(),
            costs: vec![0.0; k],
            paths: Paths::new(k + 1),
        };
        for (row, to) in leavers {
            run.check()?;
            network.transfer(row, to as usize);
        }
        network.balance(run)
    }
}

/// The clusters and one more node, the sink, to which each cluster passes its *quota* of rows.
/// The quotas stay within the limits, and the flow is complete once each equals its cluster's size.
struct Network<'a> {
    problem: &'a Problem<'a>,
    centers: &'a [f64],
    panel: Panel<f64>,
    assignment: &'a mut Assignment,
    edges: Vec<Edges>,
    /// How often each cluster's listed edges have proved too few.
    n_scans: Vec<u32>,
    quotas: Vec<usize>,
    /// What each node has received but not passed on; negative if it is owed rows.
    surplus: Vec<isize>,
    /// Scratch for one row.
    costs: Vec<f64>,
    paths: Paths,
}

/// What Dijkstra's algorithm does at some distance, in the order that it prefers among equals.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Finish,
    Visit,
    /// The node's unlisted edges may matter from here on.
    Rescan,
}

/// The state of one search.
struct Paths {
    distances: Vec<f64>,
    /// The node before each, and the row that moves from there unless either is the sink.
    steps: Vec<(u32, u32)>,
    reached: Vec<u32>,
    /// Distances are not negative, so their bits order them.
    events: BinaryHeap<Reverse<(u64, Event, u32)>>,
    /// The distance of the nearest node yet that is owed a row.
    limit: f64,
}

impl Paths {
    fn new(len: usize) -> Self {
        Self {
            distances: vec![f64::INFINITY; len],
            steps: vec![(0, 0); len],
            reached: Vec::new(),
            events: BinaryHeap::new(),
            limit: f64::INFINITY,
        }
    }

    #[inline]
    fn improves(&self, node: usize, distance: f64) -> bool {
        distance < self.distances[node] && distance < self.limit
    }

    #[inline]
    fn reach(&mut self, node: usize, distance: f64, step: (u32, u32), is_owed: bool) {
        if !self.improves(node, distance) {
            return;
        }
        if self.distances[node] == f64::INFINITY {
            self.reached.push(node as u32);
        }
        (self.distances[node], self.steps[node]) = (distance, step);
        if is_owed {
            self.limit = distance;
        }
        let event = if is_owed { Event::Finish } else { Event::Visit };
        self.events.push(Reverse((distance.to_bits(), event, node as u32)));
    }
}

impl Network<'_> {
    fn sink(&self) -> usize {
        self.edges.len()
    }

    /// Moves a row, and offers it to the edges of its new cluster.
    fn transfer(&mut self, row: u32, to: usize) {
        self.assignment.relabel(row, to as u32);
        let (values, costs) = (self.problem.rows.gather(&[row]), &mut self.costs);
        for (offset, block) in self.panel.cover(0..costs.len()) {
            Norm::Squared.fill(&values, block, &mut costs[offset..], 0);
        }
        let (own, weight) = (costs[to], weight_of(self.problem.weights, row as usize));
        let (edges, n_members) = (&mut self.edges[to], self.assignment.members[to].len());
        dispatch!(simd => {
            costs.iter_mut().for_each(|cost| *cost = weight * (*cost - own));
            costs[to] = f64::INFINITY;
            for edge in &mut edges.listed {
                let cost = std::mem::replace(&mut costs[edge.to as usize], f64::INFINITY);
                edge.offer(Move { cost, row }, n_members);
            }
            costs.iter_mut().zip(&self.assignment.prices).for_each(|(cost, price)| *cost += price);
            edges.bound = edges.bound.min(extent(simd, costs).0);
        })
    }

    fn balance(mut self, run: &Run) -> Result<()> {
        let Assignment { members, prices, limits, .. } = &*self.assignment;
        for ((members, &price), &(low, high)) in members.iter().zip(prices).zip(limits) {
            let quota = match price {
                0.0 => members.len().clamp(low, high),
                ..0.0 => low,
                _ => high,
            };
            self.quotas.push(quota);
            self.surplus.push(members.len() as isize - quota as isize);
        }
        self.surplus.push(-self.surplus.iter().sum::<isize>());
        // Taking the sources in turn lets prices rise evenly, so that fewer rows move twice.
        let mut sources: Vec<usize> = (0..=self.sink()).collect();
        while !sources.is_empty() {
            sources.retain(|&node| self.surplus[node] > 0);
            for &source in &sources {
                run.check()?;
                let end = self.search(source, run)?;
                self.augment(source, end);
            }
        }
        let Assignment { prices, limits, .. } = self.assignment;
        let mut origin = prices.pop().expect("the sink has a price");
        if self.quotas.iter().zip(&*limits).all(|(_, (low, high))| low == high) {
            // The sink has no edges, and any origin will do. The median keeps most prices small.
            origin = *prices.clone().select_nth_unstable_by(limits.len() / 2, f64::total_cmp).1;
        }
        for ((price, quota), &(low, high)) in prices.iter_mut().zip(self.quotas).zip(&*limits) {
            *price -= origin;
            if *price > 0.0 && quota < high || *price < 0.0 && quota > low {
                *price = 0.0;
            }
        }
        Ok(())
    }

    /// Dijkstra's algorithm on the costs net of prices, up to the nearest node that is owed a row.
    fn search(&mut self, source: usize, run: &Run) -> Result<usize> {
        self.paths.reach(source, 0.0, (0, 0), false);
        loop {
            let Reverse((bits, event, node)) =
                self.paths.events.pop().expect("the limits can be met");
            let (now, node) = (f64::from_bits(bits), node as usize);
            match event {
                Event::Finish => return Ok(node),
                Event::Visit if now > self.paths.distances[node] => continue,
                Event::Visit => {}
                Event::Rescan => {
                    // Mostly the bound has only aged, so the list grows every other time.
                    self.n_scans[node] += 1;
                    let n_spare = SPARE_EDGES << (self.n_scans[node] / 2).min(28);
                    let Self { problem, centers, ref assignment, .. } = *self;
                    let cluster =
                        Cluster { problem, centers, id: node, members: &assignment.members[node] };
                    self.edges[node] = cluster.scan(&assignment.prices, n_spare, None, run)?;
                }
            }
            self.visit(node, now);
        }
    }

    fn visit(&mut self, node: usize, now: f64) {
        let sink = self.sink();
        let Self { problem, centers, paths, quotas, surplus, .. } = self;
        let Assignment { labels, members, prices, limits, .. } = &*self.assignment;
        let start = paths.distances[node];
        // Rounding must not lead back before the present.
        let after = |net: f64| if start + net > now { start + net } else { now };
        let via = |cost: f64, to: usize| after(cost + (prices[to] - prices[node]));
        if node == sink {
            for to in (0..sink).filter(|&to| quotas[to] > limits[to].0) {
                paths.reach(to, via(0.0, to), (node as u32, 0), surplus[to] < 0);
            }
            return;
        }
        if quotas[node] < limits[node].1 {
            paths.reach(sink, via(0.0, sink), (node as u32, 0), surplus[sink] < 0);
        }
        let cluster = Cluster { problem, centers, id: node, members: &members[node] };
        for edge in &mut self.edges[node].listed {
            let to = edge.to as usize;
            if paths.improves(to, via(edge.least, to))
                && let Some(Move { cost, row }) = edge.cheapest(&cluster, labels)
            {
                paths.reach(to, via(cost, to), (node as u32, row), surplus[to] < 0);
            }
        }
        let unlisted = after(self.edges[node].bound - prices[node]);
        if unlisted < paths.limit {
            paths.events.push(Reverse((unlisted.to_bits(), Event::Rescan, node as u32)));
        }
    }

    /// Raises the prices so that the path found costs nothing, and sends one row along it.
    fn augment(&mut self, source: usize, end: usize) {
        let Paths { distances, reached, events, limit, .. } = &mut self.paths;
        for node in reached.drain(..) {
            let distance = std::mem::replace(&mut distances[node as usize], f64::INFINITY);
            self.assignment.prices[node as usize] += (*limit - distance).max(0.0);
        }
        events.clear();
        *limit = f64::INFINITY;
        self.surplus[source] -= 1;
        self.surplus[end] += 1;
        let mut node = end;
        while node != source {
            let (from, row) = self.paths.steps[node];
            if node == self.sink() {
                self.quotas[from as usize] += 1;
            } else if from as usize == self.sink() {
                self.quotas[node] -= 1;
            } else {
                self.transfer(row, node);
            }
            node = from as usize;
        }
    }
}
