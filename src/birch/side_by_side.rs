//! Committing a window of rows on many threads, each with its own leaves.
//!
//! Between splits, a leaf's fate depends only on its own rows, in their order. What ties leaves
//! together is the first row that needs a split or exceeds the budget, and that is known only
//! afterwards. Leaves that went past it go back to a copy, and take their earlier rows again.

use std::hint::black_box;
use std::ops::Range;

use super::feature::Limit;
use super::insertion::Placed;
use super::nodes::{Node, Nodes};
use crate::data::weights::weight_of;
use crate::kernel::dispatch;
use crate::run::{Groups, Run, blocks};
use crate::{Float, Points, Result, memory};

/// The most groups of leaves for each thread. More would balance better, but cut each group's rows
/// into shorter runs, and leave it too few leaves for their searches to overlap in the processor.
const GROUPS_PER_THREAD: usize = 4;

/// The tasks of routing in a window, for each thread.
pub(super) const PARTS_PER_THREAD: usize = 2;

/// What a group of leaves did with its rows.
#[derive(Default)]
struct Attempt {
    /// The leaves as they were, if they had any rows.
    before: Vec<Node>,
    /// The rows that started a subcluster.
    founders: Vec<usize>,
    /// The row that found its leaf full.
    blocked: Option<usize>,
    /// One past the last row that it took.
    end: usize,
}

impl Nodes {
    /// Returns the first row that does not fit without a split or a rebuild, or the end. After an
    /// error the tree is unusable, so this is only for one that is then dropped.
    pub(super) fn commit_side_by_side<T: Float>(
        &mut self,
        (x, weights): (&Points<T>, Option<&[f64]>),
        window: Range<usize>,
        (limit, budget): (Limit, usize),
        run: &Run,
    ) -> Result<usize> {
        memory::require(self.bytes(self.n_subclusters), "a copy of the BIRCH tree")?;
        let Self { branches, leaves, n_subclusters, capacity, .. } = self;
        let shift =
            leaves.len().div_ceil(GROUPS_PER_THREAD * run.n_threads()).next_power_of_two().ilog2();
        let (size, n_groups) = (1 << shift, leaves.len().div_ceil(1 << shift));
        let task = window.len().div_ceil(PARTS_PER_THREAD * run.n_threads());
        let parts = run.map(blocks(window.len(), task), |part| {
            let (rows, mut routes) =
                (window.start + part.start..window.start + part.end, vec![0; part.len()]);
            branches.route(x, rows.clone(), &mut routes);
            let routed = || routes.iter().zip(rows.clone());
            Groups::new(n_groups, || {
                routed().map(|(&leaf, row)| (leaf >> shift, (leaf, row as u32)))
            })
        })?;
        let attempt = |group: usize, leaves: &mut [Node], end: usize| {
            let mut attempt = Attempt::default();
            let rows: Vec<_> = parts.iter().map(|part| part.of(group)).collect::<Vec<_>>().concat();
            // The rows are scattered. Touching them in one go lets their cache misses overlap.
            black_box(
                rows.iter()
                    .fold(0, |bits, &(_, row)| bits ^ x.row(row as usize)[0].to_f64().to_bits()),
            );
            dispatch!(simd => for (leaf, row) in rows.iter().map(|&(leaf, row)| (leaf as usize, row as usize)) {
                if row >= end {
                    break;
                }
                if attempt.before.is_empty() {
                    attempt.before = leaves.to_vec();
                }
                let leaf = &mut leaves[leaf - group * size];
                let has_room = leaf.len() < *capacity;
                match leaf.place(simd, (x.row(row), weight_of(weights, row)), limit, has_room) {
                    Placed::Joined => {}
                    Placed::Apart => attempt.founders.push(row),
                    Placed::Nowhere => {
                        attempt.blocked = Some(row);
                        break;
                    }
                }
                attempt.end = row + 1;
            });
            attempt
        };
        let groups = leaves.chunks_mut(size).enumerate();
        let attempts = run.map(groups, |(group, leaves)| attempt(group, leaves, window.end))?;

        let mut founders: Vec<usize> =
            attempts.iter().flat_map(|own| &own.founders).copied().collect();
        founders.sort_unstable();
        let one_too_many = founders.get(budget.saturating_sub(*n_subclusters)).copied();
        let stops = attempts.iter().filter_map(|own| own.blocked).chain(one_too_many);
        let end = stops.min().unwrap_or(window.end);
        *n_subclusters += founders.partition_point(|&row| row < end);
        run.for_each(
            leaves.chunks_mut(size).zip(attempts).enumerate(),
            |(group, (leaves, mut own))| {
                if own.end > end {
                    leaves.swap_with_slice(&mut own.before);
                    attempt(group, leaves, end);
                }
            },
        )?;
        Ok(end)
    }
}
