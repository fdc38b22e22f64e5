//! Runs a routine of the core without the GIL, and aborts it when a signal handler raises.
//!
//! The core's kernels report their operation counts to `poll_signals`. An exception travels from there to
//! `run_routine` as the payload of an unwind. The core owns no resource, so that leaks nothing.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use crate::error::Result;

/// A call on this many entries takes microseconds. Getting the GIL back from a busy thread takes 5 ms.
const MAX_ENTRIES_WITH_GIL: usize = 512;
/// Under a millisecond of work, beside which reading the clock costs nothing.
pub const OPERATIONS_PER_CLOCK_READ: usize = 1 << 18;
/// Short to a user, and long beside the 5 ms that each check may wait for the GIL.
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(100);

thread_local! {
    /// Only the main thread runs signal handlers. `None` until this thread's first call.
    static IS_MAIN_THREAD: Cell<Option<bool>> = const { Cell::new(None) };
    static OPERATION_COUNT: Cell<usize> = const { Cell::new(0) };
    /// When to check for signals next. `None` until the current call first reads the clock.
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub fn install_hook(module: &Bound<'_, PyModule>) -> PyResult<()> {
    tenslet::set_interrupt_hook(poll_signals);
    let py = module.py();
    if let Some(register_at_fork) = py.import("os")?.getattr_opt("register_at_fork")? {
        let hooks = [("after_in_child", wrap_pyfunction!(mark_main_thread, module)?)];
        register_at_fork.call((), Some(&hooks.into_py_dict(py)?))?;
    }
    Ok(())
}

/// The thread that forks is the main thread of the child.
#[pyfunction]
fn mark_main_thread() {
    IS_MAIN_THREAD.set(Some(true));
}

pub fn poll_signals(operation_count: usize) {
    let is_due = OPERATION_COUNT.with(|count| {
        let total = count.get().saturating_add(operation_count);
        let is_due = total >= OPERATIONS_PER_CLOCK_READ;
        count.set(if is_due { 0 } else { total });
        is_due
    });
    if is_due {
        check_signals_after_deadline();
    }
}

#[cold]
fn check_signals_after_deadline() {
    if IS_MAIN_THREAD.get() != Some(true) {
        return;
    }
    match DEADLINE.get() {
        Some(deadline) if Instant::now() < deadline => return,
        Some(_) => call_python(|py| py.check_signals()),
        None => {}
    }
    DEADLINE.set(Some(Instant::now() + SIGNAL_CHECK_INTERVAL));
}

/// Runs Python code from inside a routine, and aborts the routine if that raises.
pub fn call_python(function: impl FnOnce(Python<'_>) -> PyResult<()>) {
    if let Err(exception) = Python::attach(function) {
        resume_unwind(Box::new(exception));
    }
}

fn begin_call(py: Python<'_>) -> PyResult<()> {
    if IS_MAIN_THREAD.get().is_none() {
        let threading = py.import("threading")?;
        let main_thread = threading.call_method0("main_thread")?;
        IS_MAIN_THREAD.set(Some(threading.call_method0("current_thread")?.is(main_thread)));
    }
    DEADLINE.set(None);
    Ok(())
}

/// Runs a routine whose inputs and outputs have about `entry_count` entries.
pub fn run_routine<Output: Send>(
    py: Python<'_>,
    entry_count: usize,
    routine: impl FnOnce() -> tenslet::Result<Output> + Send,
) -> Result<Output> {
    begin_call(py)?;
    // The buffers of an aborted routine are dropped unread.
    let guarded = || catch_unwind(AssertUnwindSafe(|| tenslet::hold_exceptions(routine)));
    match if entry_count <= MAX_ENTRIES_WITH_GIL { guarded() } else { py.detach(guarded) } {
        Ok(output) => Ok(output?),
        Err(payload) => match payload.downcast::<PyErr>() {
            Ok(exception) => Err((*exception).into()),
            Err(panic) => resume_unwind(panic),
        },
    }
}
