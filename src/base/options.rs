//! The options of an iterative fit, and its report.

use core::ops::ControlFlow;

use super::error::{Argument, Error, ErrorKind, Result};
use super::scalar::Real;

/// Settings of an iterative fit.
///
/// ```
/// use core::ops::ControlFlow;
/// use tenslet::{Options, Progress};
///
/// let mut print_progress = |step: Progress<f32>| {
///     println!("{}: {}", step.iteration, step.objective);
///     ControlFlow::Continue(())
/// };
/// let options = Options { max_iter: 20, progress: Some(&mut print_progress), ..Options::default() };
/// ```
pub struct Options<'a, R> {
    /// The maximum number of iterations. The default is 100.
    pub max_iter: usize,
    /// The convergence tolerance; each method defines its measure. The default is 1e-8,
    /// and 0 runs exactly `max_iter` iterations.
    pub tol: R,
    /// Start from the factors that the output buffer holds. They need not be orthonormal.
    pub warm_start: bool,
    /// Called after each iteration. `Break` cancels the fit, which returns its current result.
    pub progress: Option<&'a mut dyn FnMut(Progress<R>) -> ControlFlow<()>>,
}

/// The state of a fit after an iteration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress<R> {
    /// The number of completed iterations. It is 0, as is the objective, while L1-HOOI finds its start.
    pub iteration: usize,
    /// The value that the method maximizes.
    pub objective: R,
}

/// Why a fit stopped. Its outputs are valid in each case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It met its tolerance.
    Converged,
    /// It reached `max_iter`, or a maximum rank.
    Limit,
    /// The progress callback cancelled it.
    Cancelled,
}

/// The outcome of a fit.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report<R> {
    /// Why it stopped.
    pub stop: Stop,
    /// The number of completed iterations.
    pub iterations: usize,
    /// The value that the method maximizes.
    pub objective: R,
    /// The relative error of the reconstruction, ‖X − X̂‖ / ‖X‖; 0 for a zero input.
    pub error: R,
}

impl<R> Report<R> {
    /// Whether the fit met its tolerance.
    pub fn converged(&self) -> bool {
        self.stop == Stop::Converged
    }
}

impl<R: Real> Default for Options<'_, R> {
    fn default() -> Self {
        Self { max_iter: 100, tol: R::from_f32(1e-8), warm_start: false, progress: None }
    }
}

impl<R: Real> Options<'_, R> {
    /// Reports progress.
    pub(crate) fn notify(&mut self, iteration: usize, objective: R) -> ControlFlow<()> {
        match &mut self.progress {
            Some(progress) => progress(Progress { iteration, objective }),
            None => ControlFlow::Continue(()),
        }
    }
}

/// Checks that a tolerance is finite and not negative.
pub(crate) fn check_tolerance<R: Real>(argument: Argument, tol: R) -> Result<()> {
    if R::ZERO <= tol && tol <= R::MAX {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Setting, argument))
}
