//! DBSCAN from the pairs within reach, for any index without a tree. It asks for each pair once.
//!
//! Every pair within reach adds weight to both rows. If both are core by then they are joined;
//! otherwise the pair is put aside until the end, which happens fewer than `min_pts` times a row.
//! If that exceeds a linear budget, the pairs are dropped and found again once all cores are known.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::{border, numbering};
use crate::data::weights::Quorum;
use crate::graph::UnionFind;
use crate::kernel::{BLOCK, equal_to};
use crate::metric::all;
use crate::neighbors::{Hit, Index, STRIP, Visitor};
use crate::run::{Run, lock};
use crate::{Result, bits};

/// The budget of records put aside, of 16 bytes each.
const ASIDE_PER_ROW: usize = 32;

/// A row, a block, and the row's neighbours in that block.
type Pairs = (u32, u32, u64);

/// Each position's label and whether it is core, and the number of clusters. The quorum is in the
/// index's order.
pub(super) fn label(
    index: &Index,
    limit: f64,
    quorum: &Quorum,
    run: &Run,
) -> Result<(Vec<i32>, Vec<bool>, usize)> {
    let ids = index.row_ids();
    let graph = Graph::new(ids.len(), quorum);
    graph.visit_pairs(index, limit, true, run)?;
    let aside = std::mem::take(&mut *lock(&graph.aside));
    let is_complete = graph.n_aside.load(Relaxed) <= graph.budget();
    if is_complete {
        run.for_each(aside.iter(), |aside| {
            aside.iter().for_each(|&pairs| graph.join_cores(pairs))
        })?;
    } else {
        graph.visit_pairs(index, limit, false, run)?;
    }
    let is_core: Vec<bool> = (0..ids.len()).map(|row| graph.is_core(row)).collect();
    let (mut labels, n_clusters) = numbering::number(&graph.forest, |row| is_core[row], ids, run)?;
    if is_complete {
        for &(row, block, mask) in aside.iter().flatten() {
            for other in bits::ones(mask).map(|lane| block as usize * BLOCK + lane) {
                for (from, to) in [(row as usize, other), (other, row as usize)] {
                    if is_core[from] && !is_core[to] {
                        labels[to] = lower(labels[to], labels[from]);
                    }
                }
            }
        }
    } else if n_clusters > 0 {
        labels = border::of_training_rows(index, limit, labels, |at| is_core[at], run)?;
    }
    Ok((labels, is_core, n_clusters))
}

/// The lower of two labels, noise being the highest.
fn lower(a: i32, b: i32) -> i32 {
    (a as u32).min(b as u32) as i32
}

/// What is known so far. Every field only ever grows, so stale reads cost time but not truth.
struct Graph<'a> {
    quorum: &'a Quorum,
    weights: Vec<AtomicU64>,
    /// For each block, its rows that are core.
    cores: Vec<AtomicU64>,
    /// For each block, whether all its rows are core and joined.
    is_one_set: Vec<AtomicBool>,
    forest: UnionFind,
    aside: Mutex<Vec<Vec<Pairs>>>,
    n_aside: AtomicUsize,
}

impl<'a> Graph<'a> {
    fn new(n_rows: usize, quorum: &'a Quorum) -> Self {
        let n_blocks = n_rows.div_ceil(BLOCK);
        let graph = Self {
            quorum,
            weights: (0..n_rows).map(|_| AtomicU64::new(0)).collect(),
            cores: (0..n_blocks).map(|_| AtomicU64::new(0)).collect(),
            is_one_set: (0..n_blocks).map(|_| AtomicBool::new(false)).collect(),
            forest: UnionFind::new(n_rows),
            aside: Mutex::default(),
            n_aside: AtomicUsize::new(0),
        };
        (0..n_rows).for_each(|row| graph.add_weight(row, quorum.share(row)));
        graph
    }

    fn budget(&self) -> usize {
        ASIDE_PER_ROW * self.weights.len()
    }

    fn is_core(&self, row: usize) -> bool {
        self.cores[row / BLOCK].load(Relaxed) >> (row % BLOCK) & 1 == 1
    }

    fn add_weight(&self, row: usize, weight: u64) {
        let add = |total: u64| Some(total.saturating_add(weight));
        let (Ok(before) | Err(before)) = self.weights[row].fetch_update(Relaxed, Relaxed, add);
        if before.saturating_add(weight) >= self.quorum.needed && self.quorum.share(row) > 0 {
            self.cores[row / BLOCK].fetch_or(1 << (row % BLOCK), Relaxed);
        }
    }

    fn join_cores(&self, (row, block, mask): Pairs) {
        if !self.is_core(row as usize) {
            return;
        }
        let is_one_set = self.is_one_set[block as usize].load(Relaxed);
        let cores = bits::ones(mask & self.cores[block as usize].load(Relaxed));
        for lane in cores.take(if is_one_set { 1 } else { BLOCK }) {
            self.forest.union(row, block * BLOCK as u32 + lane as u32);
        }
    }

    /// The root that all rows of a block share, if they are known to.
    fn common_root(&self, block: usize) -> Option<u32> {
        self.is_one_set[block].load(Relaxed).then(|| self.forest.find((block * BLOCK) as u32))
    }

    /// Visits each pair once: to weigh and join, or, when all cores are known, only to join.
    fn visit_pairs(&self, index: &Index, limit: f64, weighs: bool, run: &Run) -> Result<()> {
        let rows = all(self.weights.len());
        let work = |rows: &[u32]| self.cores.len() - rows[0] as usize / BLOCK;
        run.phase("comparing rows", rows.chunks(STRIP).map(work).sum());
        run.try_for_each(
            rows.chunks(STRIP),
            || (),
            |(), rows| {
                let mut strip =
                    Strip { graph: self, rows, weighs, is_one_set: false, aside: Vec::new() };
                index.radius(rows, limit, &mut strip, run)?;
                lock(&self.aside).push(strip.aside);
                run.advance(work(rows));
                Ok(())
            },
        )
    }

    /// Adds the pairs' weight to the rows that still need it, and returns those that must wait.
    fn weigh(&self, (row, block, mask): Pairs) -> Option<Pairs> {
        let (start, cores) = (block as usize * BLOCK, &self.cores[block as usize]);
        if !self.is_core(row as usize) {
            self.add_weight(row as usize, self.quorum.sum(start, mask));
        }
        for lane in bits::ones(mask & !cores.load(Relaxed)) {
            self.add_weight(start + lane, self.quorum.share(row as usize));
        }
        let waiting = if self.is_core(row as usize) { mask & !cores.load(Relaxed) } else { mask };
        (waiting != 0).then_some((row, block, waiting))
    }
}

/// Consecutive rows, as they meet the rows from their own on.
struct Strip<'a> {
    graph: &'a Graph<'a>,
    rows: &'a [u32],
    weighs: bool,
    is_one_set: bool,
    aside: Vec<Pairs>,
}

impl Visitor for Strip<'_> {
    fn skips(&mut self, block: usize) -> bool {
        let (graph, first) = (self.graph, self.rows[0] as usize);
        let mut own_blocks = first / BLOCK..(first + self.rows.len()).div_ceil(BLOCK);
        if block < own_blocks.start {
            return true;
        }
        let own_root = graph.common_root(own_blocks.start);
        self.is_one_set = self.is_one_set
            || own_root.is_some() && own_blocks.all(|own| graph.common_root(own) == own_root);
        self.is_one_set && graph.common_root(block) == own_root
    }

    /// Clears the pairs that another visit covers, or that can change nothing.
    fn narrow(&mut self, start: usize, hits: &mut [Hit]) {
        let (graph, block) = (self.graph, start / BLOCK);
        let (cores, width) =
            (graph.cores[block].load(Relaxed), BLOCK.min(graph.weights.len() - start));
        // Only cores are ever joined, so a shared root implies that both rows are core.
        let root = |lane: usize| graph.forest.find((start + lane.min(width - 1)) as u32);
        let roots: Option<[u32; BLOCK]> =
            (hits.len() > BLOCK / 2).then(|| std::array::from_fn(root));
        if roots.is_some_and(|roots| {
            cores == bits::lowest(width) && equal_to(&roots, roots[0]) == u64::MAX
        }) {
            graph.is_one_set[block].store(true, Relaxed);
        }
        for Hit { row, points } in hits {
            let row = self.rows[*row] as usize;
            *points &= !bits::lowest((row + 1).saturating_sub(start).min(BLOCK));
            if !self.weighs {
                *points &= if graph.is_core(row) { cores } else { 0 };
            }
            let own_root = graph.forest.find(row as u32);
            *points = match &roots {
                Some(roots) => *points & !equal_to(roots, own_root),
                None => bits::retain(*points, |lane| root(lane) != own_root),
            };
        }
    }

    fn visit(&mut self, start: usize, hits: &[Hit]) {
        let (graph, n_before) = (self.graph, self.aside.len());
        for hit in hits {
            let pairs = (self.rows[hit.row], (start / BLOCK) as u32, hit.points);
            if self.weighs {
                self.aside.extend(graph.weigh(pairs));
            }
            graph.join_cores(pairs);
        }
        let n_new = self.aside.len() - n_before;
        if n_new > 0 && graph.n_aside.fetch_add(n_new, Relaxed) + n_new > graph.budget() {
            self.aside.clear();
        }
    }
}
