//! Cutting a pass over the rows into tasks for threads, and tasks into strips for the kernels.

use std::ops::Range;

use crate::kernel::strip::{Line, STRIP};
use crate::run::{Run, blocks};
use crate::{Result, Rows, memory};

/// The shape of a pass, whose tasks depend only on the work that a row takes.
#[derive(Clone, Copy)]
pub(crate) struct Tasks {
    /// Rows in a task: enough to hide the scheduling and the adding up of the tasks' sums.
    pub(crate) size: usize,
    /// The threads that get a task.
    pub(crate) n_busy: usize,
    is_slow: bool,
}

impl Tasks {
    /// For `k` clusters that each take about `work` multiplications a row, besides an exponential.
    /// Checks that each thread can have its strip.
    pub(crate) fn new(x: &Rows, k: usize, work: usize, run: &Run) -> Result<Self> {
        let per_row = k.saturating_mul(work + 30);
        let size = ((1 << 20) / per_row).max(1024).next_multiple_of(STRIP);
        let n_busy = run.n_threads().min(x.n_rows().div_ceil(size));
        let n_lines = 2.0 * (k + x.n_columns()) as f64 * n_busy as f64;
        memory::require(n_lines * size_of::<Line>() as f64, "a block of rows for each thread")?;
        Ok(Self { size, n_busy, is_slow: per_row > 1 << 14 })
    }

    /// The strips of a task, or an error once the call is cancelled.
    pub(crate) fn strips(
        self,
        rows: Range<usize>,
        run: &Run,
    ) -> impl Iterator<Item = Result<Range<usize>>> {
        blocks(rows.len(), STRIP).map(move |strip| {
            if self.is_slow {
                run.check()?;
            }
            Ok(rows.start + strip.start..rows.start + strip.end)
        })
    }
}

/// Splits off the first `count` values of an output, which is empty if it is not wanted.
pub(crate) fn take<'a, T>(output: &mut &'a mut [T], count: usize) -> &'a mut [T] {
    output.split_off_mut(..count).unwrap_or_default()
}
