//! Prim's algorithm (1957), for metrics without coordinates and for few rows: each pair is measured
//! about once, in O(n) memory. Of equally near rows, the first joins the tree first.

use std::ops::Range;

use super::Edge;
use crate::Result;
use crate::error::ensure_unchanged;
use crate::kernel::first_least;
use crate::kernel::nearest::relax;
use crate::metric::Space;
use crate::run::{Run, blocks};

/// Rows in a task: enough to hide waking a thread at every step.
const TASK: usize = 2048;

/// Some rows, with their distances to the newest, and their edges' lengths and sources.
type Task<'a> = ((Range<usize>, &'a mut [f64]), (&'a mut [f64], &'a mut [f64]));

/// The tree's edges, in no particular order.
pub(super) fn edges(space: &dyn Space, cores: &[f64], run: &Run) -> Result<Vec<Edge>> {
    let n_rows = space.n_rows();
    let core = |row: u32| cores[row as usize];
    let mut edges = Vec::with_capacity(n_rows.saturating_sub(1));
    // For each row outside the tree: its core distance, and its shortest edge into the tree.
    let mut rows: Vec<u32> = (1..n_rows as u32).collect();
    let mut outer_cores: Vec<f64> = rows.iter().map(|&row| core(row)).collect();
    let (mut lengths, mut sources) = (vec![f64::INFINITY; rows.len()], vec![0.0; rows.len()]);
    let (mut distances, mut newest) = (vec![0.0; rows.len()], 0);
    run.phase("spanning the rows", rows.len());
    while !rows.is_empty() {
        let packed = space.pack(&rows, run)?;
        // Rows that have joined are measured in vain until the rest are packed again.
        let n_steps = (rows.len() / 4).max(64).min(rows.len());
        for _ in 0..n_steps {
            let step = |((part, distances), (lengths, sources)): Task| {
                packed.fill(&[newest], part.clone(), distances);
                relax(
                    (newest.into(), core(newest)),
                    distances,
                    &outer_cores[part.clone()],
                    lengths,
                    sources,
                );
                let (at, length) = first_least(lengths);
                (length, part.start + at)
            };
            let mut tasks = blocks(rows.len(), TASK)
                .zip(distances.chunks_mut(TASK))
                .zip(lengths.chunks_mut(TASK).zip(sources.chunks_mut(TASK)));
            let shorter = |best: &mut (f64, usize), next: (f64, usize)| {
                *best = if next.0 < best.0 { next } else { *best }
            };
            // Going through the runner, which looks for signals, costs as much as a short step.
            let (_, at) = match tasks.len() {
                1 if edges.len() % 16 != 0 => step(tasks.next().expect("there is one task")),
                _ => run.reduce(tasks, (f64::INFINITY, 0), step, shorter)?,
            };
            ensure_unchanged(lengths[at].is_finite() && outer_cores[at].is_finite())?;
            newest = rows[at];
            let (a, b) = (newest.min(sources[at] as u32), newest.max(sources[at] as u32));
            // Mirrored entries of a matrix may differ by rounding, and the upper one counts.
            let length = space.distance(a as usize, b as usize).max(core(a)).max(core(b));
            edges.push(Edge { a, b, length });
            (outer_cores[at], lengths[at]) = (f64::INFINITY, f64::INFINITY);
            run.advance(1);
        }
        drop(packed);
        keep_outside(&mut rows, &outer_cores);
        keep_outside(&mut lengths, &outer_cores);
        keep_outside(&mut sources, &outer_cores);
        outer_cores.retain(|core| core.is_finite());
    }
    // A row whose core distance is not finite has left without an edge.
    ensure_unchanged(edges.len() + 1 >= n_rows)?;
    Ok(edges)
}

fn keep_outside<T>(values: &mut Vec<T>, outer_cores: &[f64]) {
    let mut outer_cores = outer_cores.iter();
    values.retain(|_| outer_cores.next().is_some_and(|core| core.is_finite()));
}
