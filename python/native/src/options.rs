//! The options and the report of an iterative fit.

use std::ops::ControlFlow;

use pyo3::prelude::*;
use tenslet::{Options, Progress, Report};

use crate::arguments::parse_count;
use crate::error::Result;
use crate::interrupt::{OPERATIONS_PER_CLOCK_READ, call_python, poll_signals, run_routine};
use crate::scalar::{Real, widen};

/// An iteration counts as at least this much work, so that a fit of a tiny tensor reads the clock too.
const MIN_OPERATIONS_PER_ITERATION: usize = OPERATIONS_PER_CLOCK_READ / 16;

/// Python's `(max_iter, tol, callback)`. `None` selects the default.
pub struct SolverOptions {
    max_iter: Option<usize>,
    tol: Option<f64>,
    callback: Option<Py<PyAny>>,
}

impl<'py> FromPyObject<'_, 'py> for SolverOptions {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (max_iter, tol, callback): (Option<Bound<'py, PyAny>>, _, _) = value.extract()?;
        let max_iter = max_iter.map(|count| parse_count("max_iter", &count)).transpose()?;
        Ok(Self { max_iter, tol, callback })
    }
}

impl SolverOptions {
    /// Runs an iterative routine. It takes the GIL only to call the callback or to check for signals.
    pub fn run_solver<R: Real, Output: Send>(
        &self,
        py: Python<'_>,
        warm_start: bool,
        solver: impl FnOnce(Options<'_, R>) -> tenslet::Result<Output> + Send,
    ) -> Result<Output> {
        // `max_iter` can make a fit of any size long, so it never keeps the GIL.
        run_routine(py, usize::MAX, || {
            let mut report_progress = |progress: Progress<R>| {
                poll_signals(MIN_OPERATIONS_PER_ITERATION);
                if let Some(callback) = &self.callback {
                    let arguments = (progress.iteration, widen(progress.objective));
                    call_python(|py| callback.bind(py).call1(arguments).map(drop));
                }
                ControlFlow::Continue(())
            };
            let defaults = Options::default();
            solver(Options {
                max_iter: self.max_iter.unwrap_or(defaults.max_iter),
                tol: self.tol.map_or(defaults.tol, R::round_from),
                warm_start,
                progress: Some(&mut report_progress),
            })
        })
    }
}

/// `(error, objective, converged, iterations)`.
pub type ReportFields = (f64, f64, bool, usize);

pub fn convert_report<R: Real>(report: Report<R>) -> ReportFields {
    (widen(report.error), widen(report.objective), report.converged(), report.iterations)
}
