//! Inserting rows in order, with their leaves found ahead of time.
//!
//! Only a split or a rebuild changes where a row goes. So a window of rows is routed at once, and
//! the next window on other threads while this one commits. The first row that needs a split ends
//! the stretch, and what was routed beyond it is dropped. The tree is therefore exactly that of
//! inserting row by row, whatever the windows, chunks and threads.

use std::ops::Range;

use super::feature::{Limit, Mass};
use super::nodes::{Branches, Node, Nodes};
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
                let mass = Mass::of_row(weight_of(self.weights, row));
                let leaf = &mut self.leaves[leaf as usize];
                if mass.weight == 0.0 || leaf.absorb(simd, values, mass, self.limit) {
                    continue;
                }
                if leaf.len() >= self.capacity || *self.n_subclusters >= self.budget {
                    return row;
                }
                leaf.push(values, mass);
                *self.n_subclusters += 1;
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
        let Self { branches, leaves, n_subclusters, capacity, dims } = self;
        let strips = (*capacity).min(budget).min(*n_subclusters + x.n_rows()).div_ceil(32);
        let task = (TASK_WORK / ((*dims + SEARCH_OVERHEAD) * strips)).max(16);
        let mut committer =
            Committer { leaves, n_subclusters, capacity: *capacity, budget, limit, weights };
        let first = *next;
        // Windows grow with the stretch, so that the dropped routes are a bounded share of it.
        let window_from = |start: usize| {
            start..x.n_rows().min(start + ((start - first) / 4).clamp(8, MAX_TASKS * task))
        };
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
