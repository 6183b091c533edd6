//! Cancelling a call and following its progress.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::ThreadPool;

thread_local! {
    static CURRENT: RefCell<Option<Control>> = const { RefCell::new(None) };
}

/// A handle through which another thread can stop calls and see how far they are.
///
/// ```
/// use fast_cluster::{Control, Error, dbscan, ndarray::array};
///
/// let control = Control::new();
/// control.cancel();
/// let x = array![[0.0], [1.0]];
/// let fit = control.watch(|| dbscan(x.view(), 0.5, 2, &Default::default()));
/// assert_eq!(fit.unwrap_err(), Error::Cancelled);
/// ```
#[derive(Clone, Default)]
pub struct Control(Arc<Shared>);

type Callback = Box<dyn Fn(&Control) + Send + Sync>;

#[derive(Default)]
struct Shared {
    cancelled: AtomicBool,
    phase: Mutex<(&'static str, u64)>,
    done: AtomicU64,
    between_blocks: Option<Callback>,
}

/// How far a call is through its current phase.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What the call is doing.
    pub phase: &'static str,
    /// The steps finished.
    pub done: u64,
    /// The most steps that the phase takes, or 0 if that is unknown.
    pub total: u64,
}

impl Control {
    /// A control for calls that run on the current rayon pool.
    pub fn new() -> Self {
        Self::default()
    }

    /// A control for calls that stay on the calling thread and never touch a pool. They call
    /// `between_blocks` whenever they could stop.
    pub fn inline(between_blocks: impl Fn(&Control) + Send + Sync + 'static) -> Self {
        let between_blocks = Some(Box::new(between_blocks) as Callback);
        Self(Arc::new(Shared { between_blocks, ..Shared::default() }))
    }

    /// Runs `job` with the calls that it makes on this thread under this control.
    ///
    /// [`ThreadPool::install`] moves its job to another thread, so on a pool of your own use
    /// [`Self::watch_in`].
    pub fn watch<R>(&self, job: impl FnOnce() -> R) -> R {
        Self::with_current(Some(self.clone()), job)
    }

    /// Runs `job` on a pool, with the calls that it makes under this control.
    pub fn watch_in<R: Send>(&self, pool: &ThreadPool, job: impl FnOnce() -> R + Send) -> R {
        pool.install(|| self.watch(job))
    }

    pub(super) fn with_current<R>(control: Option<Self>, job: impl FnOnce() -> R) -> R {
        struct Restore(Option<Control>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _restore = Restore(CURRENT.replace(control));
        job()
    }

    /// Makes the watched calls return [`Error::Cancelled`](crate::Error::Cancelled) shortly.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
    }

    /// How far the watched call is.
    pub fn progress(&self) -> Progress {
        let (phase, total) = *self.0.phase.lock().unwrap_or_else(PoisonError::into_inner);
        Progress { phase, done: self.0.done.load(Relaxed), total }
    }

    pub(super) fn current() -> Option<Self> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub(super) fn is_inline(&self) -> bool {
        self.0.between_blocks.is_some()
    }

    pub(super) fn poll(&self) {
        if let Some(callback) = &self.0.between_blocks {
            callback(self);
        }
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Relaxed)
    }

    pub(super) fn start_phase(&self, phase: &'static str, total: u64) {
        *self.0.phase.lock().unwrap_or_else(PoisonError::into_inner) = (phase, total);
        self.0.done.store(0, Relaxed);
    }

    pub(super) fn advance(&self, steps: u64) {
        self.0.done.fetch_add(steps, Relaxed);
    }
}
