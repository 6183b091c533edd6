//! Scratch that outlives a phase and stays with one thread, and so in that core's cache.

use std::sync::Mutex;

use super::{Run, lock};

/// The alignment keeps the locks out of each other's cache lines.
#[repr(align(128))]
struct Slot<T>(Mutex<Option<T>>);

pub(crate) struct PerThread<T>(Vec<Slot<T>>);

impl<T> PerThread<T> {
    pub(crate) fn new(run: &Run) -> Self {
        Self((0..run.n_threads).map(|_| Slot(Mutex::new(None))).collect())
    }

    /// Runs a job, which must start no tasks, on this thread's value.
    pub(crate) fn with<R>(&self, new: impl FnOnce() -> T, job: impl FnOnce(&mut T) -> R) -> R {
        let Slot(slot) = &self.0[rayon::current_thread_index().unwrap_or(0) % self.0.len()];
        job(lock(slot).get_or_insert_with(new))
    }
}
