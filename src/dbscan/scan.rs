//! DBSCAN by the tiled scan, for any metric: O(n²) distances, each pair once.
//!
//! Every pair within reach adds weight to both rows. If both are core by then they are joined;
//! otherwise the pair is put aside until the end, which happens fewer than `min_pts` times a row.
//! If that exceeds a linear budget, the pairs are dropped and found again once all cores are known.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::{Labelling, numbering};
use crate::graph::UnionFind;
use crate::kernel::{BLOCK, equal_to};
use crate::metric::{Space, all};
use crate::neighbors::{RadiusScan, STRIP, Strip};
use crate::run::{Run, blocks, lock};
use crate::weights::Quorum;
use crate::{NOISE, Result, bits};

/// The budget of records put aside, of 16 bytes each.
const ASIDE_PER_ROW: usize = 32;

/// A row, a block, and the row's neighbours in that block.
type Pairs = (u32, u32, u64);

pub(super) fn label(space: &dyn Space, eps: f64, quorum: &Quorum, run: &Run) -> Result<Labelling> {
    let rows = all(space.n_rows());
    let graph = Graph::new(rows.len(), quorum);
    let scan = RadiusScan::new(space, &rows, eps, run)?;
    graph.visit_pairs(&scan, &rows, true, run)?;
    let aside = std::mem::take(&mut *lock(&graph.aside));
    let is_complete = graph.n_aside.load(Relaxed) <= graph.budget();
    if is_complete {
        run.for_each(aside.iter(), |aside| {
            aside.iter().for_each(|&pairs| graph.join_cores(pairs))
        })?;
    } else {
        graph.visit_pairs(&scan, &rows, false, run)?;
    }
    drop(scan);
    let is_core: Vec<bool> = (0..rows.len()).map(|row| graph.is_core(row)).collect();
    let (mut labels, n_clusters) = numbering::number(&graph.forest, |row| is_core[row], None, run)?;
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
        let (cores, core_labels) = numbering::core_rows(&labels, &is_core, run)?;
        let others: Vec<u32> = rows.into_iter().filter(|&row| !is_core[row as usize]).collect();
        let found = lowest_labels(space, &others, (&cores, &core_labels), eps, run)?;
        others.iter().zip(found).for_each(|(&row, label)| labels[row as usize] = label);
    }
    Ok(Labelling { labels, is_core, n_clusters })
}

/// The lower of two labels, noise being the highest.
fn lower(a: i32, b: i32) -> i32 {
    (a as u32).min(b as u32) as i32
}

/// For each row, the lowest label of a point within reach.
pub(super) fn lowest_labels(
    space: &dyn Space,
    rows: &[u32],
    (points, labels): (&[u32], &[i32]),
    eps: f64,
    run: &Run,
) -> Result<Vec<i32>> {
    let mut found = vec![NOISE; rows.len()];
    run.phase("labelling rows", rows.len());
    if rows.len() <= 2 {
        // Packing the points would cost more than measuring them.
        for (found, &row) in found.iter_mut().zip(rows) {
            let best = |part: Range<usize>| {
                let near =
                    part.filter(|&at| space.distance(row as usize, points[at] as usize) <= eps);
                near.fold(NOISE, |best, at| lower(best, labels[at]))
            };
            *found = run.map(blocks(points.len(), 4096), best)?.into_iter().fold(NOISE, lower);
        }
        return Ok(found);
    }
    let scan = RadiusScan::new(space, points, eps, run)?;
    run.try_for_each(
        found.chunks_mut(STRIP).zip(rows.chunks(STRIP)),
        || (),
        |(), (found, rows)| {
            let mut strip = scan.strip(rows);
            for (block, labels) in labels.chunks(BLOCK).enumerate() {
                let lowest = labels.iter().copied().fold(NOISE, lower);
                if found.iter().all(|&best| lower(best, lowest) == best) {
                    continue;
                }
                run.check()?;
                scan.find_candidates(&mut strip, block);
                for &row in &strip.busy {
                    let is_lower = |lane: usize| lower(found[row], labels[lane]) != found[row];
                    strip.masks[row] = bits::retain(strip.masks[row], is_lower);
                }
                scan.confirm(&mut strip, block);
                for &row in &strip.busy {
                    let near = bits::ones(strip.masks[row]).map(|lane| labels[lane]);
                    found[row] = near.fold(found[row], lower);
                }
            }
            run.advance(rows.len());
            Ok(())
        },
    )?;
    Ok(found)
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
    fn visit_pairs(&self, scan: &RadiusScan, rows: &[u32], weigh: bool, run: &Run) -> Result<()> {
        let work = |rows: &[u32]| scan.n_blocks() - rows[0] as usize / BLOCK;
        run.phase("comparing rows", rows.chunks(STRIP).map(work).sum());
        run.try_for_each(
            rows.chunks(STRIP),
            || (),
            |(), rows| self.visit_strip(scan, rows, weigh, run).map(|()| run.advance(work(rows))),
        )
    }

    fn visit_strip(&self, scan: &RadiusScan, rows: &[u32], weigh: bool, run: &Run) -> Result<()> {
        let first = rows[0] as usize;
        let own_blocks = first / BLOCK..(first + rows.len()).div_ceil(BLOCK);
        let (mut strip, mut aside, mut is_one_set) = (None, Vec::new(), false);
        for block in own_blocks.start..scan.n_blocks() {
            let own_root = self.common_root(own_blocks.start);
            is_one_set = is_one_set
                || own_root.is_some()
                    && own_blocks.clone().all(|own| self.common_root(own) == own_root);
            if is_one_set && self.common_root(block) == own_root {
                continue;
            }
            run.check()?;
            let strip = strip.get_or_insert_with(|| scan.strip(rows));
            scan.find_candidates(strip, block);
            self.drop_needless(strip, first, block, weigh);
            scan.confirm(strip, block);
            let n_before = aside.len();
            for &row in strip.busy.iter().filter(|&&row| strip.masks[row] != 0) {
                let pairs = (rows[row], block as u32, strip.masks[row]);
                if weigh {
                    aside.extend(self.weigh(pairs));
                }
                self.join_cores(pairs);
            }
            let n_new = aside.len() - n_before;
            if n_new > 0 && self.n_aside.fetch_add(n_new, Relaxed) + n_new > self.budget() {
                aside.clear();
            }
        }
        lock(&self.aside).push(aside);
        Ok(())
    }

    /// Clears the pairs that another visit covers, or that can change nothing.
    fn drop_needless(&self, strip: &mut Strip, first: usize, block: usize, weigh: bool) {
        let (start, cores) = (block * BLOCK, self.cores[block].load(Relaxed));
        let width = BLOCK.min(self.weights.len() - start);
        let is_busy = strip.busy.len() > BLOCK / 2;
        // Only cores are ever joined, so a shared root implies that both rows are core.
        let root = |lane: usize| self.forest.find((start + lane.min(width - 1)) as u32);
        let roots: Option<[u32; BLOCK]> = is_busy.then(|| std::array::from_fn(root));
        if roots.is_some_and(|roots| {
            cores == bits::lowest(width) && equal_to(&roots, roots[0]) == u64::MAX
        }) {
            self.is_one_set[block].store(true, Relaxed);
        }
        for &offset in &strip.busy {
            let (row, mask) = (first + offset, &mut strip.masks[offset]);
            *mask &= !bits::lowest((row + 1).saturating_sub(start).min(BLOCK));
            if !weigh {
                *mask &= if self.is_core(row) { cores } else { 0 };
            }
            let own_root = self.forest.find(row as u32);
            *mask = match &roots {
                Some(roots) => *mask & !equal_to(roots, own_root),
                None => bits::retain(*mask, |lane| root(lane) != own_root),
            };
        }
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
