//! Labels and sums that follow moving centres, skipping the work that cannot change them.
//!
//! The quantised rows are sorted by cluster, so that a *group* of consecutive blocks lies near few
//! centres. For each group and centre, a *gap* bounds how much farther than its own centre any row
//! is from that one: Elkan's bounds (2003), shared by the group. A gap narrows by as much as both
//! centres drift, and a group is compared only with the centres whose gap has closed.

use super::blocks::{Blocks, Window};
use super::data::Data;
use super::hartigan::Found;
use super::nearest::{Assigner, Centers, is_too_coarse};
use super::ordering::order_by_place;
use super::relabel::{follow_few, relabel};
use super::source::Statistics;
use super::sums::{Move, PendingMoves, Sums, UNSET, Weighted};
use crate::kernel::centers::{Pairs, differing, narrow_gaps, prefetch, squared_distance};
use crate::{Result, bits};

use crate::kernel::{BLOCK, PADDING, dispatch};
use crate::metric::all;
use crate::run::{Run, rows_per_block};

/// With fewer centres or rows, comparing everything is cheaper than sorting and keeping gaps.
const MIN_SORTED_CENTERS: usize = 12;
const MIN_SORTED_ROWS: usize = 1024;
/// The memory that gaps may always take. More makes smaller groups, which prune better.
const GAP_BYTES_PER_ROW: usize = 16;
/// From these sizes on, it pays to measure how far centres have moved away from their rows. In
/// many dimensions that is much less than they have drifted.
const MIN_MEASURED_WORDS: usize = 48;
const MIN_MEASURED_CENTERS: usize = 128;
/// A tile spends as long on a pair besides its words as on this many words.
const PAIR_OVERHEAD: usize = 8;
/// Narrow rows are read in place, unless a quantised copy takes less memory than this.
const MAX_NARROW_COPY: usize = 1 << 24;
/// Sorting a row costs as much as comparing it with this many centres.
const SORT_COST: usize = 100;
/// In rows of up to this many words, measuring gaps is a good part of a pass. Once this many
/// passes in a row have pruned next to nothing, only one in so many measures them.
const MAX_RESTED_WORDS: usize = 64;
const IDLE_PASSES: usize = 4;

pub(super) struct Assignment {
    pub(super) blocks: Blocks,
    /// The label at each position.
    pub(super) labels: Vec<u32>,
    /// The centres that the labels belong to; none before the first pass.
    centers: Vec<f64>,
    sums: Sums,
    gaps: Option<Gaps>,
    has_tried_origins: bool,
    since_sort: Effort,
    last_pass: Effort,
    /// How many passes in a row have compared nearly all pairs.
    n_full_passes: usize,
}

struct Gaps {
    values: Vec<f32>,
    /// The gaps that a group has room for.
    stride: usize,
    group_rows: usize,
    /// For long rows, a lower bound at each position on the distance to its centre; else empty.
    distances: Vec<f32>,
}

#[derive(Clone, Copy, Default)]
struct Effort {
    n_pairs: usize,
    n_rechecks: usize,
    n_moves: usize,
}

impl Effort {
    fn add(&mut self, other: Self) {
        self.n_pairs += other.n_pairs;
        self.n_rechecks += other.n_rechecks;
        self.n_moves += other.n_moves;
    }
}

/// Some consecutive groups' parts of the labels and of [`Gaps`].
struct Task<'a> {
    index: usize,
    labels: &'a mut [u32],
    gaps: Option<&'a mut [f32]>,
    distances: Option<&'a mut [f32]>,
}

#[derive(Default)]
struct Scratch {
    assigner: Assigner,
    pending: PendingMoves,
    closed: Vec<u32>,
    window: Window,
}

impl Assignment {
    pub(super) fn new(rows: &Weighted) -> Result<Self> {
        Ok(Self {
            blocks: Blocks::new(&rows.data)?,
            labels: vec![UNSET; rows.data.len()],
            centers: Vec::new(),
            sums: Sums::default(),
            gaps: None,
            has_tried_origins: false,
            since_sort: Effort::default(),
            last_pass: Effort::default(),
            n_full_passes: 0,
        })
    }

    /// Starts from the clusters that a search has found. It must be new.
    pub(super) fn adopt(&mut self, rows: &Weighted, found: &Found, run: &Run) -> Result<()> {
        self.labels.fill(0);
        found.members.iter().for_each(|member| self.labels[member.row as usize] = member.cluster);
        self.sums.prepare(&found.centers, rows.data.dims());
        self.add_clusters(rows, &vec![true; found.centers.len() / rows.data.dims()], run)?;
        self.restore_digits(rows, run)
    }

    /// Gives every row its nearest centre.
    pub(super) fn follow(&mut self, rows: &Weighted, centers: &[f64], run: &Run) -> Result<()> {
        if self.centers == centers {
            return Ok(());
        }
        let (data, is_unlabelled) = (&rows.data, self.labels[0] == UNSET);
        let k = centers.len() / data.dims();
        if let Some(labels) = self.shortcut(data, centers, run)? {
            self.sums.prepare(centers, data.dims());
            let pairs = (0..).zip(self.labels.iter().zip(&labels)).filter(|(_, (a, b))| a != b);
            let moves: Vec<_> = pairs.map(|(row, (&from, &to))| Move { row, from, to }).collect();
            let parts = moves.chunks(rows_per_block(data.dims()));
            self.sums.apply(rows, parts.map(|moves| moves.iter().copied()), run)?;
            self.labels = labels;
        } else {
            if !self.centers.is_empty() {
                self.arrange(data, k.max(self.centers.len() / data.dims()), run)?;
            }
            // A copy is of no use to a pass that may be the last, or after which rows are sorted.
            let is_reused = !self.centers.is_empty() || is_unlabelled && !self.repays_sorting(k);
            if is_reused && (!data.is_narrow() || self.blocks.size() <= MAX_NARROW_COPY) {
                self.blocks.store(data, run)?;
            }
            self.sums.prepare(centers, data.dims());
            self.pass(rows, centers, run)?;
            // Added centres may lie just beside old ones, which is no fault of the filter.
            if !self.centers.is_empty() && centers.len() > self.centers.len() {
                self.last_pass.n_rechecks = 0;
            }
        }
        self.centers.clear();
        self.centers.extend_from_slice(centers);
        if is_unlabelled {
            self.add_clusters(rows, &vec![true; k], run)?;
        }
        self.restore_digits(rows, run)
    }

    /// The new labels, if the rows are still in their own order and the old labels lead to them
    /// quicker than a pass.
    fn shortcut(&self, data: &Data, centers: &[f64], run: &Run) -> Result<Option<Vec<u32>>> {
        if self.gaps.is_some() || self.labels[0] == UNSET {
            Ok(None)
        } else if self.centers.is_empty() {
            relabel(data, centers, &self.labels, run)
        } else {
            follow_few(data, [&self.centers, centers], &self.labels, run)
        }
    }

    /// The clusters, measured against `centers`.
    pub(super) fn statistics(&self, centers: &[f64], run: &Run) -> Result<Statistics> {
        self.sums.statistics(centers, run)
    }

    /// Sums afresh the clusters whose sums have cancelled.
    fn restore_digits(&mut self, rows: &Weighted, run: &Run) -> Result<()> {
        // The first round may only recover a weight, and the second then moves the anchor.
        for _ in 0..2 {
            let Some(cleared) = self.sums.clear_cancelled(run)? else { break };
            self.add_clusters(rows, &cleared, run)?;
        }
        Ok(())
    }

    fn repays_sorting(&self, k: usize) -> bool {
        k >= MIN_SORTED_CENTERS && self.labels.len() >= MIN_SORTED_ROWS
    }

    /// Sorts the rows or quantises them finer if that is due, and makes room for `k` centres' gaps.
    fn arrange(&mut self, data: &Data, k: usize, run: &Run) -> Result<()> {
        let n_rows = self.labels.len();
        let Effort { n_pairs, n_rechecks, .. } = self.last_pass;
        let is_too_coarse = is_too_coarse(n_rechecks, n_rows, n_pairs);
        let has_new_origins = is_too_coarse
            && n_rows >= MIN_SORTED_ROWS
            && !std::mem::replace(&mut self.has_tried_origins, true)
            && self.blocks.spread_origins(data, n_rows / k / 2);
        let has_new_floats = is_too_coarse && !has_new_origins && self.blocks.quantizer().is_short;
        if has_new_floats {
            self.blocks.use_floats();
        }
        let Effort { n_pairs, n_moves, .. } = self.since_sort;
        let is_sort_due = has_new_origins
            || match self.gaps {
                None => self.repays_sorting(k),
                // Waiting until the passes have cost more than a sort bounds what sorts can waste.
                Some(_) => 4 * n_moves > n_rows && n_pairs > 8 * n_rows * (k + SORT_COST),
            };
        if is_sort_due {
            run.check()?;
            (self.gaps, self.since_sort) = (None, Effort::default());
            let mut clusters = all(self.centers.len() / data.dims());
            order_by_place(&mut clusters, &self.centers, data.dims());
            let order;
            (order, self.labels) = self.sorted(&clusters);
            self.blocks.reorder(order);
        }
        if is_sort_due || self.gaps.as_ref().is_some_and(|gaps| gaps.stride < k || has_new_floats) {
            self.gaps = None;
            let stride = k.next_multiple_of(PADDING);
            let spare =
                data.bytes_per_row().saturating_sub(4 * self.blocks.quantizer().width()) / 2;
            let group_rows =
                (4 * stride).div_ceil(GAP_BYTES_PER_ROW + spare).next_multiple_of(BLOCK);
            let values = vec![f32::NEG_INFINITY; n_rows.div_ceil(group_rows) * stride];
            let is_long =
                self.blocks.quantizer().width() >= MIN_MEASURED_WORDS && k >= MIN_MEASURED_CENTERS;
            let distances = vec![0.0; if is_long { n_rows } else { 0 }];
            self.gaps = Some(Gaps { values, stride, group_rows, distances });
        }
        Ok(())
    }

    /// The rows and their labels, cluster by cluster in the given order of all clusters.
    fn sorted(&self, clusters: &[u32]) -> (Vec<u32>, Vec<u32>) {
        let mut starts = vec![0; clusters.len()];
        self.labels.iter().for_each(|&label| starts[label as usize] += 1);
        let mut labels = Vec::with_capacity(self.labels.len());
        for &cluster in clusters {
            let size = std::mem::replace(&mut starts[cluster as usize], labels.len());
            labels.resize(labels.len() + size, cluster);
        }
        let mut order = vec![0; self.labels.len()];
        for (&row, &label) in self.blocks.order().iter().zip(&self.labels) {
            order[starts[label as usize]] = row;
            starts[label as usize] += 1;
        }
        (order, labels)
    }

    /// How far each centre has moved, rounded up: 0 only if it has not. A new or dropped centre
    /// has come or gone infinitely far.
    fn drifts(&self, centers: &[f64], dims: usize, stride: usize) -> Vec<f32> {
        let mut drifts = vec![f32::INFINITY; stride];
        let pairs = self.centers.chunks_exact(dims).zip(centers.chunks_exact(dims));
        dispatch!(_ => for (drift, (old, new)) in drifts.iter_mut().zip(pairs) {
            let squared = squared_distance(old, new);
            let is_still = squared == 0.0 && old == new;
            *drift = if is_still { 0.0 } else { self.blocks.quantizer().length(squared.sqrt()) };
        });
        drifts
    }

    fn pass(&mut self, rows: &Weighted, centers: &[f64], run: &Run) -> Result<()> {
        let dims = rows.data.dims();
        let (k, is_first) = (centers.len() / dims, self.labels[0] == UNSET);
        let (stride, group_rows) =
            self.gaps.as_ref().map_or((0, BLOCK), |gaps| (gaps.stride, gaps.group_rows));
        let own_drifts = self.drifts(centers, dims, stride);
        let mut drifts = own_drifts.clone();
        drifts.iter_mut().skip(k).for_each(|drift| *drift = f32::NEG_INFINITY);
        let mut running = self.sums.take_running();
        let (blocks, sums) = (&self.blocks, &self.sums);
        let quantized = Centers::new(centers, &blocks.quantizers);
        let row_work =
            if stride > 0 { k.min(64) } else { k } * (blocks.quantizer().width() + PAIR_OVERHEAD);
        let task_groups = ((1 << 21) / row_work)
            .clamp(if k * dims > 1 << 14 { 128 } else { 512 }, 8192)
            .div_ceil(group_rows);
        let is_slow = k * dims > 1 << 16;
        let measures = self.n_full_passes < IDLE_PASSES
            || self.n_full_passes.is_multiple_of(IDLE_PASSES)
            || blocks.quantizer().width() > MAX_RESTED_WORDS;

        let task_rows = task_groups * group_rows;
        let (all_gaps, all_distances) = match &mut self.gaps {
            Some(gaps) => (&mut gaps.values[..], &mut gaps.distances[..]),
            None => Default::default(),
        };
        let mut all_gaps = all_gaps.chunks_mut(task_groups * stride.max(1));
        let mut all_distances = all_distances.chunks_mut(task_rows);
        let tasks = self.labels.chunks_mut(task_rows).enumerate();
        let tasks = tasks.map(|(index, labels)| Task {
            index,
            labels,
            gaps: all_gaps.next(),
            distances: all_distances.next(),
        });
        let task = |scratch: &mut Scratch, Task { index: task, labels, gaps, distances }: Task| {
            let Scratch { assigner, pending, closed, window } = scratch;
            let mut task_gaps = gaps.map(|gaps| gaps.chunks_exact_mut(stride));
            let mut task_distances = distances.map(|distances| distances.chunks_mut(group_rows));
            let mut n_pairs = 0;
            for (group, labels) in (task * task_groups..).zip(labels.chunks_mut(group_rows)) {
                let mut gaps = task_gaps.as_mut().and_then(Iterator::next);
                let mut distances = task_distances.as_mut().and_then(Iterator::next);
                let first_block = group * group_rows / BLOCK;
                if let Some(gaps) = &mut gaps {
                    // Non-negative floats order as their bits do.
                    let own = labels.iter().map(|&label| own_drifts[label as usize].to_bits());
                    let mut own = f32::from_bits(own.fold(0, u32::max));
                    if let Some(distances) = &mut distances
                        && own > 0.0
                    {
                        if own < f32::INFINITY && blocks.stored(first_block).is_some() {
                            let blocks = (first_block..).map_while(|index| blocks.stored(index));
                            let blocks = blocks.map(|block| quantized.against(block));
                            own = own.min(retreat(blocks, labels, distances, assigner, closed));
                        }
                        distances.fill(0.0);
                    }
                    if !reopen(gaps, (&drifts, own), measures, closed) {
                        continue;
                    }
                }
                for (index, labels) in (first_block..).zip(labels.chunks_mut(BLOCK)) {
                    if is_slow {
                        run.check()?;
                    }
                    if gaps.is_none()
                        && let Some(later) = blocks.stored(index + 2)
                    {
                        prefetch(later.words);
                    }
                    let block = blocks.block(index, &rows.data, window);
                    let pairs = quantized.against(block);
                    let pairs = match gaps {
                        Some(_) => Pairs {
                            ids: closed,
                            ahead: blocks.span(index + 1, closed.len()),
                            ..pairs
                        },
                        None => pairs,
                    };
                    n_pairs += labels.len() * pairs.ids.len();
                    let assignment = assigner.nearest(
                        (&rows.data, block.rows),
                        centers,
                        pairs,
                        gaps.as_deref_mut().filter(|_| measures),
                    );
                    if let Some(distances) = &mut distances {
                        let distances = &mut distances[(index - first_block) * BLOCK..];
                        assignment.bound_distances(pairs, distances);
                    }
                    let found = &assignment.labels.0[..labels.len()];
                    let moved = if is_first { 0 } else { differing(labels, found) };
                    if moved == 0 && !is_first {
                        continue;
                    }
                    for lane in bits::ones(moved) {
                        pending.moves.push(Move {
                            row: (index * BLOCK + lane) as u32,
                            from: labels[lane],
                            to: found[lane],
                        });
                    }
                    labels.copy_from_slice(found);
                }
            }
            // Looking the rows up in one loop lets the cache misses overlap.
            pending
                .moves
                .iter_mut()
                .for_each(|moved| moved.row = blocks.order()[moved.row as usize]);
            let n_rechecks = std::mem::take(&mut assigner.n_rechecks);
            let effort = Effort { n_pairs, n_rechecks, n_moves: pending.moves.len() };
            Ok((sums.changes(rows, pending), effort))
        };
        self.last_pass = Effort::default();
        let total = (&mut running, &mut self.last_pass);
        run.try_reduce(tasks, total, Scratch::default, task, |total, (changes, effort)| {
            total.0.add(&changes);
            total.1.add(effort);
        })?;
        self.since_sort.add(self.last_pass);
        let is_full = self.last_pass.n_pairs as f64 > 0.97 * self.labels.len() as f64 * k as f64;
        self.n_full_passes = if is_full { self.n_full_passes + 1 } else { 0 };
        self.sums.restore(running);
        Ok(())
    }

    /// Adds all rows of the wanted clusters to their sums.
    fn add_clusters(&mut self, rows: &Weighted, wanted: &[bool], run: &Run) -> Result<()> {
        let step = rows_per_block(rows.data.dims()).clamp(256, 1 << 14);
        // In sorted order a task touches few sums, which matters once they outgrow the cache.
        let is_wide = self.gaps.is_none() && wanted.len() * rows.data.dims() > 1 << 14;
        let sorted = is_wide.then(|| self.sorted(&all(wanted.len())));
        let (order, labels) = sorted
            .as_ref()
            .map_or((self.blocks.order(), &self.labels), |(order, labels)| (order, labels));
        let parts = order.chunks(step).zip(labels.chunks(step)).map(|(order, labels)| {
            let members = order.iter().zip(labels).filter(|&(_, &label)| wanted[label as usize]);
            members.map(|(&row, &to)| Move { row, from: UNSET, to })
        });
        self.sums.apply(rows, parts, run)
    }
}

/// How much farther from its centre any row of a group can be than the `distances` that it had.
fn retreat<'a>(
    blocks: impl Iterator<Item = Pairs<'a>>,
    labels: &[u32],
    distances: &[f32],
    assigner: &mut Assigner,
    owners: &mut Vec<u32>,
) -> f32 {
    let mut most = 0.0f32;
    for ((labels, distances), pairs) in
        labels.chunks(BLOCK).zip(distances.chunks(BLOCK)).zip(blocks)
    {
        owners.clear();
        for label in labels {
            if !owners.contains(label) {
                owners.push(*label);
            }
        }
        let (_, assignment) = assigner.decide(Pairs { ids: owners, ..pairs }, None);
        most = assignment
            .reaches
            .0
            .iter()
            .zip(distances)
            .fold(most, |most, (new, old)| most.max(new - old));
    }
    most * (1.0 + 4.0 * f32::EPSILON)
}

/// Narrows a group's gaps and lists the closed ones, given how far its `own` centres have moved
/// away. If the labels may change, it returns true and resets those gaps: to be measured again,
/// or else to stay closed.
fn reopen(
    gaps: &mut [f32],
    (drifts, own): (&[f32], f32),
    measures: bool,
    closed: &mut Vec<u32>,
) -> bool {
    narrow_gaps(gaps, drifts, own, closed);
    let may_change = own == f32::INFINITY
        || closed.len() > 1
            && closed.iter().any(|&id| drifts[id as usize] > 0.0 || gaps[id as usize] < 0.0);
    if may_change {
        let gap = if measures { f32::INFINITY } else { 0.0 };
        closed.iter().for_each(|&id| gaps[id as usize] = gap);
    }
    may_change
}
