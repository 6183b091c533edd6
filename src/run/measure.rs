//! The measuring mode, which only the `measure` feature compiles. While a thread records, its calls
//! plan their tasks for many threads but run them one after another, and log the processor time at
//! which each starts. `benches/scaling` replays that log on any number of threads.

use std::panic::Location;

/// What happens at one moment of the log.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "measure"), allow(dead_code))]
pub(crate) enum Event {
    /// Tasks that may run side by side follow, handed out at this place in the source.
    Fork(&'static Location<'static>),
    /// Work starts that each thread does once, before its first task.
    Setup,
    Task,
    /// A task starts to add its outcome, which only one task can do at a time.
    Ordered,
    Join,
    Phase(&'static str),
}

#[cfg(not(feature = "measure"))]
pub(crate) fn log(_: Event) {}

#[cfg(not(feature = "measure"))]
pub(crate) fn planned_threads() -> Option<usize> {
    None
}

#[cfg(feature = "measure")]
pub(crate) use recording::*;

#[cfg(feature = "measure")]
#[cfg_attr(not(feature = "python"), allow(dead_code))]
mod recording {
    use std::cell::RefCell;
    use std::time::Instant;

    use rustix::time::{ClockId, clock_gettime};

    use super::Event;

    /// Asking for the processor time is a system call, so the wall clock bridges this many seconds.
    const BRIDGED: f64 = 1e-4;

    thread_local! {
        static RECORDER: RefCell<Option<Recorder>> = const { RefCell::new(None) };
    }

    struct Recorder {
        n_threads: usize,
        /// Both clocks when the processor time was last asked for.
        asked: (Instant, f64),
        log: Vec<(Event, f64)>,
    }

    fn both_clocks() -> (Instant, f64) {
        let time = clock_gettime(ClockId::ThreadCPUTime);
        (Instant::now(), time.tv_sec as f64 + 1e-9 * time.tv_nsec as f64)
    }

    pub(crate) fn start() {
        RECORDER.set(Some(Recorder { n_threads: 1, asked: both_clocks(), log: Vec::new() }));
        log(Event::Phase(""));
    }

    pub(crate) fn finish() -> Vec<(Event, f64)> {
        log(Event::Phase(""));
        RECORDER.take().map_or_else(Vec::new, |recorder| recorder.log)
    }

    /// Makes the next calls plan for `n_threads`, and says whether this thread records.
    pub(crate) fn plan_for(n_threads: usize) -> bool {
        RECORDER.with_borrow_mut(|own| own.as_mut().map(|own| own.n_threads = n_threads).is_some())
    }

    pub(crate) fn planned_threads() -> Option<usize> {
        RECORDER.with_borrow(|recorder| recorder.as_ref().map(|recorder| recorder.n_threads))
    }

    #[inline(never)]
    pub(crate) fn log(event: Event) {
        RECORDER.with_borrow_mut(|recorder| {
            let Some(Recorder { asked, log, .. }) = recorder else { return };
            let mut since = asked.0.elapsed().as_secs_f64();
            if since > BRIDGED {
                (*asked, since) = (both_clocks(), 0.0);
            }
            let previous = log.last().map_or(0.0, |&(_, time)| time);
            log.push((event, previous.max(asked.1 + since)));
        });
    }
}
