//! Inserting rows in order, with their leaves found ahead of time.
//!
//! Only a split or a rebuild changes where a row goes. So a window of rows is routed at once, and
//! the next window on other threads while this one commits. The first row that needs a split ends
//! the stretch, and what was routed beyond it is dropped. The tree is therefore exactly that of
//! inserting row by row, whatever the windows, chunks and threads.
//!
//! One committer keeps up with about two routers. With more threads, long stretches are also
//! committed [side by side](super::side_by_side).

use std::ops::Range;

use fearless_simd::Simd;

use super::feature::{Limit, Mass};
use super::nodes::{Branches, Node, Nodes};
use super::side_by_side::PARTS_PER_THREAD;
use crate::data::weights::weight_of;
use crate::kernel::dispatch;
use crate::run::{Run, blocks};
use crate::{Float, Points, Result};

/// What a search costs beyond its coordinates, counted in coordinates.
const SEARCH_OVERHEAD: usize = 4;
/// The coordinates in a task of routing: enough to repay waking a thread.
const TASK_WORK: usize = 1 << 13;
/// The most tasks in a window. More would push the rows out of the cache before they commit.
const MAX_TASKS: usize = 16;

/// The threads from which committing side by side repays its copies.
const MANY_THREADS: usize = 8;
/// The most work in a part of a window that is committed side by side, in tasks.
const TASKS_PER_PART: usize = 4;

/// What became of a row in its leaf.
pub(super) enum Placed {
    /// It joined a subcluster, or has no weight.
    Joined,
    /// It started a subcluster.
    Apart,
    /// There was no room for that.
    Nowhere,
}

impl Node {
    #[inline(always)]
    pub(super) fn place<S: Simd, T: Float>(
        &mut self,
        simd: S,
        (row, weight): (&[T], f64),
        limit: Limit,
        has_room: bool,
    ) -> Placed {
        if weight == 0.0 || self.absorb(simd, row, Mass::of_row(weight), limit) {
            return Placed::Joined;
        }
        if !has_room {
            return Placed::Nowhere;
        }
        self.push(row, Mass::of_row(weight));
        Placed::Apart
    }
}

/// The leaves, as the one thread that commits sees them.
struct Committer<'a> {
    leaves: &'a mut [Node],
    n_subclusters: &'a mut usize,
    capacity: usize,
    budget: usize,
    limit: Limit,
    weights: Option<&'a [f64]>,
}

impl Committer<'_> {
    /// Returns the first row that does not fit without a split or a rebuild, or the end.
    fn commit<T: Float>(&mut self, x: &Points<T>, rows: Range<usize>, routes: &[u32]) -> usize {
        let values = x.rows(rows.clone()).chunks_exact(x.n_columns());
        dispatch!(simd => {
            for ((row, values), &leaf) in rows.clone().zip(values).zip(routes) {
                let leaf = &mut self.leaves[leaf as usize];
                let has_room = leaf.len() < self.capacity && *self.n_subclusters < self.budget;
                match leaf.place(simd, (values, weight_of(self.weights, row)), self.limit, has_room) {
                    Placed::Joined => {}
                    Placed::Apart => *self.n_subclusters += 1,
                    Placed::Nowhere => return row,
                }
            }
            rows.end
        })
    }
}

impl Nodes {
    /// Inserts rows from `*next` on, into a tree that is not empty, and stops before the first that
    /// needs a split or exceeds the budget. `*next` is up to date even after a cancellation.
    pub(super) fn insert_while_room<T: Float>(
        &mut self,
        (x, weights): (&Points<T>, Option<&[f64]>),
        next: &mut usize,
        (limit, budget): (Limit, usize),
        run: &Run,
    ) -> Result<()> {
        let strips = self.capacity.min(budget).min(self.n_subclusters + x.n_rows()).div_ceil(32);
        let task = (TASK_WORK / ((self.dims + SEARCH_OVERHEAD) * strips)).max(16);
        // A window must also repay copying the leaves.
        let least = (2 * task).max(self.n_subclusters / 4);
        let most = (run.n_threads() * PARTS_PER_THREAD * TASKS_PER_PART * task).max(least);
        let has_threads = run.n_threads() >= MANY_THREADS;
        while *next < x.n_rows() {
            let (first, left) = (*next, x.n_rows() - *next);
            let size = (self.calm / 2).min(most).min(left);
            let is_wide = has_threads && size >= least;
            let end = first
                + if is_wide {
                    size
                } else if has_threads {
                    left.min(2 * least)
                } else {
                    left
                };
            if is_wide {
                *next = self.commit_side_by_side((x, weights), first..end, (limit, budget), run)?;
                run.advance(*next - first);
            } else {
                self.commit_in_turn((x, weights), (next, end, task), (limit, budget), run)?;
            }
            self.calm = self.calm.saturating_add(*next - first);
            if *next < end {
                self.calm /= 3;
                break;
            }
        }
        Ok(())
    }

    /// [`Self::insert_while_room`] up to row `end`, with one thread that commits.
    fn commit_in_turn<T: Float>(
        &mut self,
        (x, weights): (&Points<T>, Option<&[f64]>),
        (next, end, task): (&mut usize, usize, usize),
        (limit, budget): (Limit, usize),
        run: &Run,
    ) -> Result<()> {
        let Self { branches, leaves, n_subclusters, capacity, .. } = self;
        let mut committer =
            Committer { leaves, n_subclusters, capacity: *capacity, budget, limit, weights };
        let first = *next;
        // Windows grow with the stretch, so that the dropped routes are a bounded share of it.
        let window_from =
            |start: usize| start..end.min(start + ((start - first) / 4).clamp(8, MAX_TASKS * task));
        let (mut window, mut routes, mut later_routes) = (window_from(first), vec![], vec![]);
        route(branches, x, window.clone(), task, &mut routes, run)?;
        while !window.is_empty() {
            let later = window_from(window.end);
            let is_shared = window.len() >= task;
            let commit = || {
                *next = committer.commit(x, window.clone(), &routes);
                Ok(())
            };
            let mut route_later =
                || route(branches, x, later.clone(), task, &mut later_routes, run);
            run.join(is_shared, commit, || if is_shared { route_later() } else { Ok(()) })?;
            run.advance(*next - window.start);
            if *next < window.end {
                break;
            }
            if !is_shared {
                route_later()?;
            }
            window = later;
            std::mem::swap(&mut routes, &mut later_routes);
        }
        Ok(())
    }
}

fn route<T: Float>(
    branches: &Branches,
    x: &Points<T>,
    rows: Range<usize>,
    task: usize,
    routes: &mut Vec<u32>,
    run: &Run,
) -> Result<()> {
    routes.resize(rows.len(), 0);
    if rows.len() <= task {
        branches.route(x, rows, routes);
        return Ok(());
    }
    run.for_each(routes.chunks_mut(task).zip(blocks(rows.len(), task)), |(routes, part)| {
        branches.route(x, rows.start + part.start..rows.start + part.end, routes);
    })
}
