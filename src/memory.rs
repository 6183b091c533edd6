//! Refusing a job that cannot fit, before the allocator aborts or the system kills the process.
//!
//! Rust aborts when an allocation fails, so the question is put beforehand, in two ways. Whatever
//! may be as large as the input, or larger, is announced with [`require`]. Everything else, a few
//! values a row and a few rows a thread, is covered by the *headroom* that a call claims when it
//! checks its input. Each question asks for the headroom of all running calls too.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{Error, Result};

/// Asking the system costs a few hundred microseconds, which only larger jobs can hide.
const ASK_SYSTEM_ABOVE: f64 = 64e6;
/// A trial reservation costs a few microseconds.
const RESERVE_ABOVE: f64 = 1e6;
/// Room for small allocations. For those of a thread, glibc takes address space 64 MiB at a time.
const MARGIN: f64 = 72e6;
/// Each further thread takes as much, until so little is left that it must do without.
const ARENA: f64 = 68e6;
/// The unannounced bytes that a call may take for each row, and for each column on each thread.
const HEADROOM_PER_ROW: f64 = 32.0;
const HEADROOM_PER_COLUMN: f64 = 1024.0;
/// Linux refuses any one reservation beyond its memory, though it grants the same in parts.
const LARGEST_PART: f64 = 256e6;

/// The headroom of all running calls, which share one address space.
static CLAIMED: AtomicU64 = AtomicU64::new(0);

/// Checks that `bytes` more can be had. `purpose` starts the message: "{purpose} needs 40.0 GB".
///
/// The size is a float so that callers' products cannot overflow.
///
/// ```
/// assert!(fast_cluster::memory::require(1e18, "a matrix").is_err());
/// ```
pub fn require(bytes: f64, purpose: &str) -> Result<()> {
    if bytes < RESERVE_ABOVE {
        return Ok(());
    }
    let available = (bytes >= ASK_SYSTEM_ABOVE).then(available).flatten();
    if let Some(available) = available.filter(|&available| bytes > available as f64) {
        let (bytes, available) = (readable(bytes), readable(available as f64));
        let message =
            format!("{purpose} needs {bytes} of memory, but only {available} is available");
        return Err(Error::Memory(message));
    }
    require_addresses(bytes, purpose)
}

/// As [`require`] for memory that stays mostly untouched, so that only a cap on the address space
/// refuses it.
pub fn require_addresses(bytes: f64, purpose: &str) -> Result<()> {
    // A trial reservation touches no page, and so costs next to nothing.
    let headroom = CLAIMED.load(Relaxed) as f64 + MARGIN;
    let trial = |bytes: f64| {
        let mut space = Vec::<u8>::new();
        space.try_reserve_exact(bytes as usize).ok().map(|()| std::hint::black_box(space))
    };
    let n_parts = (headroom / LARGEST_PART).ceil();
    let parts = std::iter::repeat_n(headroom / n_parts, n_parts as usize);
    if [bytes].into_iter().chain(parts).map(trial).collect::<Option<Vec<_>>>().is_some() {
        return Ok(());
    }
    let needs = match bytes {
        0.0 => format!("{} of memory", readable(headroom)),
        _ => format!("{} of memory and {} to spare", readable(bytes), readable(headroom)),
    };
    Err(Error::Memory(format!(
        "{purpose} needs {needs}, which is more than this process may allocate"
    )))
}

/// One call's claim on address space for its unannounced allocations. It allocates nothing.
#[derive(Default)]
pub(crate) struct Headroom(AtomicU64);

impl Headroom {
    /// Grows to what input of this shape needs, and checks that there is that much.
    pub(crate) fn claim(&self, n_rows: usize, n_columns: usize, n_threads: usize) -> Result<()> {
        // Threads share out the rows, so a few rows keep only one busy.
        let n_busy = n_threads.min(n_rows.div_ceil(64)).max(1);
        let bytes = HEADROOM_PER_ROW * n_rows as f64
            + HEADROOM_PER_COLUMN * n_columns as f64 * n_busy as f64;
        if bytes < RESERVE_ABOVE {
            return Ok(());
        }
        let bytes = (bytes + ARENA * (n_busy.min(8) - 1) as f64).min(1e12) as u64;
        CLAIMED.fetch_add(bytes.saturating_sub(self.0.fetch_max(bytes, Relaxed)), Relaxed);
        require_addresses(0.0, &format!("working on {n_rows} rows of {n_columns} columns"))
    }
}

impl Drop for Headroom {
    fn drop(&mut self) {
        if let bytes @ 1.. = *self.0.get_mut() {
            CLAIMED.fetch_sub(bytes, Relaxed);
        }
    }
}

/// The bytes of memory that this process can still take, if the system tells.
///
/// It follows the limits of the process's control group, as set by a container, Slurm or systemd.
///
/// ```
/// assert_ne!(fast_cluster::memory::available(), Some(0));
/// ```
pub fn available() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::everything());
    if system.total_memory() == 0 {
        return None;
    }
    let group = cfg!(target_os = "linux").then(|| group_limit(&mut system)).flatten();
    Some(room(system.available_memory(), system.free_swap(), group))
}

/// The limit of the process's control group and what the group holds, if there is a limit.
fn group_limit(system: &mut System) -> Option<(u64, u64)> {
    let (pid, nothing) = (sysinfo::get_current_pid().ok()?, ProcessRefreshKind::nothing());
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        nothing.without_tasks(),
    );
    let limits = system.process(pid)?.cgroup_limits()?;
    // The group's file cache is reclaimable, so only its resident memory counts as used.
    Some((limits.total_memory, limits.rss))
}

fn room(memory: u64, swap: u64, group: Option<(u64, u64)>) -> u64 {
    match group {
        // The machine's swap is no promise that the group may use it.
        Some((limit, used)) => memory.min(limit.saturating_sub(used)),
        None => memory + swap,
    }
}

fn readable(bytes: f64) -> String {
    match bytes {
        ..1e9 => format!("{:.0} MB", bytes / 1e6),
        ..1e12 => format!("{:.1} GB", bytes / 1e9),
        _ => format!("{:.1} TB", bytes / 1e12),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_gets_what_its_limit_leaves_and_no_swap() {
        assert_eq!(room(100, 50, None), 150);
        assert_eq!(room(100, 50, Some((30, 10))), 20);
        assert_eq!(room(5, 50, Some((30, 10))), 5);
        assert_eq!(room(100, 50, Some((30, 31))), 0);
    }
}
