//! The one way that a job runs under Python: GIL released, on a private pool or inline, answering
//! signals and reporting progress.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyMemoryError;
use pyo3::intern;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::run::lock;
use crate::{Control, Result};

/// How often a running job looks for signals and reports progress.
const TICK: Duration = Duration::from_millis(50);
/// Work, in coordinates compared, below which waking a pool costs more than it saves.
const TINY_WORK: f64 = 1e6;
/// More threads than this for each core could only exhaust the system.
const MAX_THREADS_PER_CORE: usize = 16;
const MAX_IDLE_POOLS: usize = 8;
const STACK: usize = 8 << 20;

/// The limit set through threadpoolctl, or 0.
static THREAD_LIMIT: AtomicUsize = AtomicUsize::new(0);
/// Each call borrows a whole pool, so that no call waits on another's tasks. Locked only under
/// the GIL, so no fork finds it held. A forked child has the pools without their threads.
static IDLE_POOLS: Mutex<(u32, Vec<ThreadPool>)> = Mutex::new((0, Vec::new()));

/// The usable cores. Asking reads several files, so the answer is kept for a moment.
fn n_cores(_: Python) -> usize {
    static LAST: Mutex<Option<(Instant, usize)>> = Mutex::new(None);
    let mut last = lock(&LAST);
    last.take_if(|(asked, _)| asked.elapsed() > TICK);
    let ask = || std::thread::available_parallelism().map_or(1, NonZero::get);
    last.get_or_insert_with(|| (Instant::now(), ask())).1
}

#[pyfunction]
fn default_threads(py: Python) -> usize {
    let from_variable = |name| {
        // OpenMP allows a list, whose first entry is the outermost level.
        std::env::var(name).ok()?.split(',').next()?.trim().parse().ok()
    };
    let is_the_users = |_: &_| {
        let ask = py.import("fast_cluster._threads").and_then(|m| m.call_method0("is_limit_dasks"));
        !ask.and_then(|answer| answer.is_truthy()).unwrap_or(false)
    };
    NonZero::new(THREAD_LIMIT.load(Relaxed))
        .or_else(|| from_variable("RAYON_NUM_THREADS"))
        .or_else(|| from_variable("OMP_NUM_THREADS").filter(is_the_users))
        .map_or_else(|| n_cores(py), NonZero::get)
}

#[pyfunction]
fn set_thread_limit(py: Python, limit: usize) {
    // threadpoolctl undoes a limit by setting the earlier count, which must not become a limit.
    THREAD_LIMIT.store(0, Relaxed);
    THREAD_LIMIT.store(if limit == default_threads(py) { 0 } else { limit }, Relaxed);
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(default_threads, module)?)?;
    module.add_function(wrap_pyfunction!(set_thread_limit, module)?)
}

fn borrow_pool(_: Python, n_threads: usize) -> PyResult<ThreadPool> {
    let (owner, pools) = &mut *lock(&IDLE_POOLS);
    if std::mem::replace(owner, std::process::id()) != *owner {
        std::mem::forget(std::mem::take(pools));
    }
    if let Some(at) = pools.iter().position(|pool| pool.current_num_threads() == n_threads) {
        return Ok(pools.remove(at));
    }
    let builder = ThreadPoolBuilder::new().thread_name(|index| format!("fast-cluster-{index}"));
    // A thread that gets its stack but nothing more aborts the process.
    crate::memory::require_addresses((n_threads * STACK) as f64, "starting the threads")?;
    let pool = builder.num_threads(n_threads).stack_size(STACK).build().map_err(|error| {
        PyMemoryError::new_err(format!("could not start {n_threads} threads: {error}"))
    })?;
    // Threads allocate as they start, which must be over before the job asks what is left.
    pool.broadcast(|_| ());
    Ok(pool)
}

fn return_pool(_: Python, pool: ThreadPool) {
    let pools = &mut lock(&IDLE_POOLS).1;
    pools.insert(0, pool);
    pools.truncate(MAX_IDLE_POOLS);
}

/// The Python layer's `Runner`, which holds `n_threads` and draws the progress bar.
#[derive(FromPyObject)]
pub(super) struct Runner<'py>(Bound<'py, PyAny>);

impl<'py> Runner<'py> {
    pub(super) fn py(&self) -> Python<'py> {
        self.0.py()
    }

    /// Runs a job. `work` is roughly how many coordinates it compares.
    pub(super) fn run<T: Send>(
        &self,
        work: f64,
        job: impl FnOnce() -> Result<T> + Send,
    ) -> PyResult<T> {
        let (mut job, mut outcome) = (Some(job), None);
        self.run_erased(work, &mut || outcome = job.take().map(|job| job()))?;
        Ok(outcome.expect("the job ran")?)
    }

    fn run_erased(&self, work: f64, job: &mut (dyn FnMut() + Send)) -> PyResult<()> {
        let py = self.py();
        let watcher = Arc::new(Watcher {
            runner: self.0.clone().unbind(),
            state: Mutex::new((Instant::now(), None)),
        });
        let n_threads = if work < TINY_WORK { 1 } else { self.n_threads()? };
        #[cfg(feature = "measure")]
        let n_threads = if crate::run::measure::plan_for(n_threads) { 1 } else { n_threads };
        if n_threads == 1 {
            let watcher = Arc::clone(&watcher);
            let control = Control::inline(move |control| watcher.tick(control));
            py.detach(|| control.watch(job));
        } else {
            let (pool, control) = (borrow_pool(py, n_threads)?, Control::new());
            py.detach(|| {
                pool.in_place_scope(|scope| {
                    let (running, finished) = mpsc::channel::<()>();
                    scope.spawn(|_| {
                        let _running = running;
                        control.watch(job);
                    });
                    while finished.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                        watcher.tick(&control);
                    }
                });
            });
            return_pool(py, pool);
        }
        let interruption = lock(&watcher.state).1.take();
        interruption.map_or(Ok(()), Err)
    }

    fn n_threads(&self) -> PyResult<usize> {
        let py = self.py();
        let asked: Option<usize> = self.0.getattr(intern!(py, "n_threads"))?.extract()?;
        Ok(asked.unwrap_or_else(|| default_threads(py)).min(MAX_THREADS_PER_CORE * n_cores(py)))
    }
}

struct Watcher {
    runner: Py<PyAny>,
    /// The time of the last tick, and the exception that stopped the job.
    state: Mutex<(Instant, Option<PyErr>)>,
}

impl Watcher {
    /// Runs on the calling thread, since Python handles signals only on its main one.
    fn tick(&self, control: &Control) {
        let (last, interruption) = &mut *lock(&self.state);
        if last.elapsed() < TICK || interruption.is_some() {
            return;
        }
        let progress = control.progress();
        let report = |py: Python| {
            py.check_signals()?;
            let arguments = (progress.phase, progress.done, progress.total);
            self.runner.call_method1(py, intern!(py, "report"), arguments).map(drop)
        };
        *interruption = Python::try_attach(report).and_then(PyResult::err);
        *last = Instant::now();
        if interruption.is_some() {
            control.cancel();
        }
    }
}
