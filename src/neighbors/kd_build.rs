//! Building a k-d tree in O(n d log n): split the widest side at a sampled median, moving each
//! column with a SIMD partition. The tree does not depend on the thread count.

use super::kd_tree::{KdTree, Node};
use crate::kernel::slices::partition_column as partition;
use crate::kernel::{Aligned, BLOCK, PADDING, dispatch, extent, mark_below};
use crate::metric::Coordinates;
use crate::rng::Rng;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Result, memory};

/// Values in a subtree that is worth a task of its own.
const TASK_VALUES: usize = 1 << 15;

impl KdTree {
    /// A tree over all rows, of which there must be some, with leaves of at most `leaf_size`.
    pub(crate) fn build(source: &Coordinates, leaf_size: usize, run: &Run) -> Result<Self> {
        let (len, dims) = (source.len(), source.dims());
        let bytes_per_row = (dims * 8 + 16 + dims * 128 / leaf_size) as f64;
        memory::require(len as f64 * bytes_per_row, "a k-d tree of X")?;
        // An odd number of cache lines keeps the columns from competing for one cache set.
        let stride = (len + PADDING).next_multiple_of(16) + 8;
        let mut columns = Aligned::new(stride * dims);
        let mut ids = vec![0; len];
        let mut whole = Part {
            start: 0,
            columns: columns.chunks_exact_mut(stride).map(|column| &mut column[..len]).collect(),
            ids: &mut ids,
        };
        whole.fill(source, run)?;
        let pieces = whole.build(leaf_size, run)?;
        let nodes = pieces.iter().map(|piece| &piece.nodes[..]).collect::<Vec<_>>().concat();
        let corners = pieces.iter().map(|piece| &piece.corners[..]).collect::<Vec<_>>().concat();
        let is_leaf = |&node: &u32| nodes[node as usize].right_offset == 0;
        let leaves = (0..nodes.len() as u32).filter(is_leaf).collect();
        Ok(Self { dims, stride, columns, ids, nodes, corners, leaves })
    }
}

#[derive(Default)]
struct Subtree {
    nodes: Vec<Node>,
    corners: Vec<f64>,
}

/// Consecutive positions of every column.
struct Part<'a> {
    start: usize,
    columns: Vec<&'a mut [f64]>,
    ids: &'a mut [u32],
}

#[derive(Default)]
struct Scratch {
    marks: Vec<u64>,
    values: Vec<f64>,
    ids: Vec<u32>,
}

impl Part<'_> {
    fn split_at(&mut self, middle: usize) -> (Part<'_>, Part<'_>) {
        let (left, right) =
            self.columns.iter_mut().map(|column| column.split_at_mut(middle)).unzip();
        let (left_ids, right_ids) = self.ids.split_at_mut(middle);
        (
            Part { start: self.start, columns: left, ids: left_ids },
            Part { start: self.start + middle, columns: right, ids: right_ids },
        )
    }

    fn fill(&mut self, source: &Coordinates, run: &Run) -> Result<()> {
        let (len, dims) = (self.ids.len(), self.columns.len());
        if len > rows_per_block(dims).max(BLOCK) {
            let (mut left, mut right) = self.split_at(len / 2);
            return run.join(true, || left.fill(source, run), || right.fill(source, run)).map(drop);
        }
        let step = (2048 / dims).max(8);
        let mut rows = vec![0.0; step.min(len) * dims];
        for part in blocks(len, step) {
            source.read(self.start + part.start..self.start + part.end, &mut rows);
            for (k, column) in self.columns.iter_mut().enumerate() {
                for (value, row) in column[part.clone()].iter_mut().zip(rows.chunks_exact(dims)) {
                    *value = row[k];
                }
            }
        }
        self.ids.iter_mut().zip(self.start as u32..).for_each(|(id, row)| *id = row);
        Ok(())
    }

    /// The subtree, in pieces that follow each other in preorder.
    fn build(&mut self, leaf_size: usize, run: &Run) -> Result<Vec<Subtree>> {
        let len = self.ids.len();
        let mut top = Subtree::default();
        if len * self.columns.len() <= TASK_VALUES || len <= leaf_size {
            self.grow(0, len, leaf_size, &mut top, &mut Scratch::default());
            return Ok(vec![top]);
        }
        let extents =
            run.map(self.columns.iter(), |column| dispatch!(simd => extent(simd, column)))?;
        let widest = self.add_node(
            0,
            len,
            &mut top,
            #[inline(always)]
            |k, _| extents[k],
        );
        let middle = self.split_on_threads(widest, run)?;
        let (mut left, mut right) = self.split_at(middle);
        let (left, right) =
            run.join(true, || left.build(leaf_size, run), || right.build(leaf_size, run))?;
        let n_left: usize = left.iter().map(|piece| piece.nodes.len()).sum();
        top.nodes[0].right_offset = 1 + n_left as u32;
        Ok([top].into_iter().chain(left).chain(right).collect())
    }

    fn grow(
        &mut self,
        start: usize,
        end: usize,
        leaf_size: usize,
        subtree: &mut Subtree,
        scratch: &mut Scratch,
    ) {
        let node = subtree.nodes.len();
        let widest = dispatch!(simd => self.add_node(start, end, subtree, #[inline(always)] |_, values| extent(simd, values)));
        if end - start > leaf_size {
            let middle = self.split(start, end, widest, scratch);
            self.grow(start, middle, leaf_size, subtree, scratch);
            subtree.nodes[node].right_offset = (subtree.nodes.len() - node) as u32;
            self.grow(middle, end, leaf_size, subtree, scratch);
        }
    }

    /// Appends a leaf with its box, and returns the box's widest side.
    #[inline(always)]
    fn add_node(
        &self,
        start: usize,
        end: usize,
        subtree: &mut Subtree,
        extent_of: impl Fn(usize, &[f64]) -> (f64, f64),
    ) -> usize {
        let position = |offset| (self.start + offset) as u32;
        subtree.nodes.push(Node { start: position(start), end: position(end), right_offset: 0 });
        let (first, dims) = (subtree.corners.len(), self.columns.len());
        subtree.corners.resize(first + 2 * dims, 0.0);
        let (low, high) = subtree.corners[first..].split_at_mut(dims);
        let mut widest = (0, 0.0);
        for (k, column) in self.columns.iter().enumerate() {
            (low[k], high[k]) = extent_of(k, &column[start..end]);
            if high[k] - low[k] > widest.1 {
                widest = (k, high[k] - low[k]);
            }
        }
        widest.0
    }

    /// Moves about half of the points, the lower on one side, to the front. Returns where they end.
    fn split(&mut self, start: usize, end: usize, side: usize, scratch: &mut Scratch) -> usize {
        let len = end - start;
        if scratch.values.len() < len + PADDING {
            *scratch = Scratch {
                marks: vec![0; len.div_ceil(BLOCK)],
                values: vec![0.0; len + PADDING],
                ids: vec![0; len + PADDING],
            };
        }
        let n_lower = mark_lower_half(&self.columns[side][start..end], &mut scratch.marks);
        for column in &mut self.columns {
            partition(&mut column[start..end], &scratch.marks, &mut scratch.values);
        }
        partition(&mut self.ids[start..end], &scratch.marks, &mut scratch.ids);
        start + n_lower
    }

    /// [`Self::split`] of the whole part, with a task for each column.
    fn split_on_threads(&mut self, side: usize, run: &Run) -> Result<usize> {
        let len = self.ids.len();
        let mut marks = vec![0; len.div_ceil(BLOCK)];
        let n_lower = mark_lower_half(self.columns[side], &mut marks);
        let n_spare = len - n_lower + 2 * PADDING;
        let move_columns = || {
            run.try_for_each(
                self.columns.iter_mut(),
                || vec![0.0; n_spare],
                |spare, column| {
                    partition(column, &marks, spare);
                    Ok(())
                },
            )
        };
        run.join(true, move_columns, || {
            partition(self.ids, &marks, &mut vec![0; n_spare]);
            Ok(())
        })?;
        Ok(n_lower)
    }
}

/// Marks about half of the values, the lower ones, and returns their number.
fn mark_lower_half(values: &[f64], marks: &mut [u64]) -> usize {
    let (len, pivot) = (values.len(), sampled_median(values));
    let mut n_lower = dispatch!(simd => mark_below(simd, values, pivot, marks));
    if n_lower <= len / 8 {
        // Sharing out the pivot's ties keeps the tree shallow on heavy duplicates.
        for at in (0..len).filter(|&at| values[at] == pivot).take(len / 2 - n_lower) {
            marks[at / BLOCK] |= 1 << (at % BLOCK);
            n_lower += 1;
        }
    }
    // Only a NaN, written to the input after it was checked, could leave a side empty.
    n_lower.clamp(1, len - 1)
}

/// A median of medians of three, from 9 values or, where balance matters more, from 81.
#[inline(always)]
fn sampled_median(values: &[f64]) -> f64 {
    let count = if values.len() < 2048 { 9 } else { 81 };
    let mut sample = [0.0; 81];
    let mut rng = Rng::new(values.len() as u64);
    for (part, value) in sample[..count].iter_mut().enumerate() {
        *value = values[(part * values.len() + rng.below(values.len())) / count];
    }
    let mut left = count;
    while left > 1 {
        left /= 3;
        for at in 0..left {
            let (a, b, c) = (sample[at], sample[at + left], sample[at + 2 * left]);
            sample[at] = a.min(b).max(a.max(b).min(c));
        }
    }
    sample[0]
}
