//! Running blocks of work on threads, with cancellation and progress.
//!
//! Algorithms reach rayon only through [`Run`]. That keeps small and single-threaded jobs off
//! every pool, above all the global one, which hangs in a forked child. Results have the same bits
//! at any thread count as long as block sizes do not depend on it.

mod control;
mod groups;
pub(crate) mod measure;
mod per_thread;
mod sort;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::Location;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use control::{Control, Progress};
pub(crate) use groups::Groups;
use measure::Event;
pub(crate) use per_thread::PerThread;

use crate::memory::Headroom;
use crate::{Error, Result};

/// Consecutive ranges of `size` that cover `0..len`.
pub(crate) fn blocks(
    len: usize,
    size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    (0..len.div_ceil(size)).map(move |block| block * size..len.min((block + 1) * size))
}

/// Consecutive parts of `values` with the given lengths.
pub(crate) fn split_by_lengths<'a, T>(
    mut values: &'a mut [T],
    lengths: &'a [usize],
) -> impl ExactSizeIterator<Item = &'a mut [T]> {
    lengths.iter().map(move |&length| values.split_off_mut(..length).expect("the lengths fit"))
}

/// Where each of some consecutive parts starts.
pub(crate) fn starts(lengths: &[usize]) -> Vec<usize> {
    lengths.iter().scan(0, |next, length| Some(std::mem::replace(next, *next + length))).collect()
}

/// Rows in a block of a pass that does little with each value: enough to hide the scheduling.
pub(crate) fn rows_per_block(n_columns: usize) -> usize {
    ((1 << 16) / n_columns.max(1)).max(1)
}

/// Locks a mutex. A panic elsewhere reaches the caller through rayon, so poison is ignored.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The threads and the control of one call. A public function takes [`Run::current`] once and
/// hands it down, since worker threads cannot see the caller's control.
pub(crate) struct Run {
    control: Option<Control>,
    n_threads: usize,
    /// Whether every task stays on this thread. Only a measured call has more threads and does.
    is_serial: bool,
    headroom: Headroom,
}

impl Run {
    pub(crate) fn current() -> Self {
        let control = Control::current();
        let is_inline = control.as_ref().is_some_and(Control::is_inline);
        let n_threads = if is_inline { 1 } else { rayon::current_num_threads() };
        let is_serial = n_threads == 1;
        let n_threads = measure::planned_threads().unwrap_or(n_threads);
        Self { control, n_threads, is_serial, headroom: Headroom::default() }
    }

    /// Keeps room until the call ends for a few values a row, and a few dense rows a thread.
    pub(crate) fn claim_headroom(&self, n_rows: usize, n_columns: usize) -> Result<()> {
        self.headroom.claim(n_rows, n_columns, self.n_threads)
    }

    pub(crate) fn n_threads(&self) -> usize {
        self.n_threads
    }

    /// Fails once the call is cancelled. No thread should go 100 ms without asking.
    pub(crate) fn check(&self) -> Result<()> {
        self.control.iter().for_each(Control::poll);
        self.confirm()
    }

    /// Fails if a cancellation is known. Unlike [`Self::check`], it does not look for a new one.
    pub(crate) fn confirm(&self) -> Result<()> {
        if self.control.as_ref().is_some_and(Control::is_cancelled) {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }

    /// Starts a phase of at most `total` steps (0 if unknown) on the progress bar.
    pub(crate) fn phase(&self, name: &'static str, total: usize) {
        measure::log(Event::Phase(name));
        if let Some(control) = &self.control {
            control.start_phase(name, total as u64);
        }
    }

    pub(crate) fn advance(&self, steps: usize) {
        if let Some(control) = &self.control {
            control.advance(steps as u64);
        }
    }

    /// Runs both jobs, side by side if `worthwhile` and a thread is free.
    #[track_caller]
    pub(crate) fn join<A: Send, B: Send>(
        &self,
        worthwhile: bool,
        a: impl FnOnce() -> Result<A> + Send,
        b: impl FnOnce() -> Result<B> + Send,
    ) -> Result<(A, B)> {
        if !worthwhile {
            let (a, b) = (a(), b());
            return Ok((a?, b?));
        }
        self.check()?;
        measure::log(Event::Fork(Location::caller()));
        let (a, b) = if self.is_serial { (as_task(a), as_task(b)) } else { fork(a, b) };
        measure::log(Event::Join);
        Ok((a?, b?))
    }

    /// Hands out the items in order to whichever thread is free, each thread with its own
    /// `scratch`. After an error no item is started, and the earliest item's error is returned.
    #[track_caller]
    pub(crate) fn try_for_each<I: ExactSizeIterator + Send, S>(
        &self,
        items: I,
        scratch: impl Fn() -> S + Sync,
        body: impl Fn(&mut S, I::Item) -> Result<()> + Sync,
    ) -> Result<()> {
        let n_workers = if self.is_serial { 1 } else { self.n_threads.min(items.len()) };
        let queue = Mutex::new((items.enumerate(), None::<(usize, Error)>));
        let next = || match &mut *lock(&queue) {
            (items, None) => items.next(),
            _ => None,
        };
        measure::log(Event::Fork(Location::caller()));
        on_threads(n_workers, &|| {
            let mut own = None;
            while let Some((index, item)) = next() {
                let own = own.get_or_insert_with(|| {
                    measure::log(Event::Setup);
                    scratch()
                });
                measure::log(Event::Task);
                if let Err(error) = self.check().and_then(|()| body(own, item)) {
                    let failure = &mut lock(&queue).1;
                    if failure.as_ref().is_none_or(|(earliest, _)| index < *earliest) {
                        *failure = Some((index, error));
                    }
                }
            }
        });
        measure::log(Event::Join);
        let failure = lock(&queue).1.take();
        // A long item may have given up halfway.
        failure.map_or_else(|| self.confirm(), |(_, error)| Err(error))
    }

    /// [`Self::try_for_each`] for a body that needs no scratch and cannot fail.
    #[track_caller]
    pub(crate) fn for_each<I: ExactSizeIterator + Send>(
        &self,
        items: I,
        body: impl Fn(I::Item) + Sync,
    ) -> Result<()> {
        self.try_for_each(
            items,
            || (),
            |(), item| {
                body(item);
                Ok(())
            },
        )
    }

    /// Adds each item's outcome to `total` in the items' order, holding only those that finish
    /// early.
    #[track_caller]
    pub(crate) fn try_reduce<I: ExactSizeIterator + Send, S, T: Send, A: Send>(
        &self,
        items: I,
        total: A,
        scratch: impl Fn() -> S + Sync,
        body: impl Fn(&mut S, I::Item) -> Result<T> + Sync,
        add: impl Fn(&mut A, T) + Sync,
    ) -> Result<A> {
        let state = Mutex::new((total, 0, BTreeMap::new()));
        self.try_for_each(items.enumerate(), scratch, |scratch, (index, item)| {
            let outcome = body(scratch, item)?;
            measure::log(Event::Ordered);
            let (total, due, early) = &mut *lock(&state);
            if index != *due {
                early.insert(index, outcome);
                return Ok(());
            }
            let mut next = Some(outcome);
            while let Some(outcome) = next {
                add(total, outcome);
                *due += 1;
                next = early.remove(due);
            }
            Ok(())
        })?;
        Ok(state.into_inner().unwrap_or_else(PoisonError::into_inner).0)
    }

    /// [`Self::try_reduce`] for a body that needs no scratch and cannot fail.
    #[track_caller]
    pub(crate) fn reduce<I: ExactSizeIterator + Send, T: Send, A: Send>(
        &self,
        items: I,
        total: A,
        body: impl Fn(I::Item) -> T + Sync,
        add: impl Fn(&mut A, T) + Sync,
    ) -> Result<A> {
        self.try_reduce(items, total, || (), |(), item| Ok(body(item)), add)
    }

    /// Each item's outcome, in order.
    #[track_caller]
    pub(crate) fn map<I: ExactSizeIterator + Send, T: Send>(
        &self,
        items: I,
        body: impl Fn(I::Item) -> T + Sync,
    ) -> Result<Vec<T>> {
        let outcomes = Vec::with_capacity(items.len());
        self.reduce(items, outcomes, body, Vec::push)
    }
}

fn as_task<A>(job: impl FnOnce() -> A) -> A {
    measure::log(Event::Task);
    job()
}

/// A thread that waits for the other half runs strangers' jobs, which must not find its control.
fn fork<A: Send, B: Send>(a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B + Send) -> (A, B) {
    Control::with_current(None, || rayon::join(a, b))
}

/// Not generic, so that rayon's machinery is compiled once.
fn on_threads(n_workers: usize, work: &(dyn Fn() + Sync)) {
    if n_workers <= 1 {
        return work();
    }
    let half = n_workers / 2;
    fork(|| on_threads(half, work), || on_threads(n_workers - half, work));
}
