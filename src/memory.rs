//! Refusing a job that cannot fit, before the allocator aborts or the system kills the process.

use sysinfo::{MemoryRefreshKind, System};

use crate::{Error, Result};

/// Asking the system costs about 100 µs, which only larger jobs can hide.
const ASK_SYSTEM_ABOVE: f64 = 32e6;
/// A trial reservation costs a few microseconds.
const RESERVE_ABOVE: f64 = 1e6;
/// Room for the small allocations that nobody asks about.
const MARGIN: f64 = 4e6;

/// Checks that `bytes` more can be had. `purpose` starts the message: "{purpose} needs 40.0 GB".
///
/// The size is a float so that callers' products cannot overflow.
pub(crate) fn require(bytes: f64, purpose: &str) -> Result<()> {
    if bytes < RESERVE_ABOVE {
        return Ok(());
    }
    let refuse = |reason: &str| {
        Err(Error::Memory(format!("{purpose} needs {} of memory, {reason}", readable(bytes))))
    };
    let available = (bytes >= ASK_SYSTEM_ABOVE).then(available_bytes).flatten();
    if let Some(available) = available.filter(|&available| bytes > available) {
        return refuse(&format!("but only {} is available", readable(available)));
    }
    // An untouched reservation is free, and reveals a cap on the address space.
    let mut trial = Vec::<u8>::new();
    let granted = trial.try_reserve_exact((bytes + MARGIN) as usize).is_ok();
    std::hint::black_box(&trial);
    if granted { Ok(()) } else { refuse("which is more than this process may allocate") }
}

fn available_bytes() -> Option<f64> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::everything());
    if system.total_memory() == 0 {
        return None;
    }
    // A container's file cache is reclaimable, so only its resident memory counts as used.
    let in_container = system
        .cgroup_limits()
        .map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    Some((system.available_memory().min(in_container) + system.free_swap()) as f64)
}

fn readable(bytes: f64) -> String {
    match bytes {
        ..1e9 => format!("{:.0} MB", bytes / 1e6),
        ..1e12 => format!("{:.1} GB", bytes / 1e9),
        _ => format!("{:.1} TB", bytes / 1e12),
    }
}
