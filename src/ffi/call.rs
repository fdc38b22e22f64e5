//! The sequence of every call: validate all pointers, then convert them and run, then report.
//!
//! No slice is made and no array element is read until every argument is known to be free of overlap.

use core::mem::offset_of;

use super::status::get_status;
use super::types::tlet_report;
use super::validator::{Validation, Validator};
use super::versioned::{self, Versioned, compute_version_size};
use crate::{Argument, Error, Real, Result};

// SAFETY: the struct starts with `size`, and the first version ends with `error`.
unsafe impl<R: Real> Versioned for tlet_report<R> {
    const SIZES: &[usize] = &[compute_version_size::<Self, R>(offset_of!(Self, error))];
    const IS_OUTPUT: bool = true;
}

/// Calls `run` if `validate` accepts the arguments, writes the outcome to `report`, and returns the status.
///
/// # Safety
/// `report` must satisfy the C contract.
#[inline(always)]
pub unsafe fn call_routine<R: Real, Outcome: Into<tlet_report<R>>>(
    report: *mut tlet_report<R>,
    validate: impl Fn(&mut Validator) -> Validation,
    run: impl FnOnce() -> Result<Outcome>,
) -> i32 {
    // SAFETY: the C contract.
    let outcome = match unsafe { validate_call(&validate, report) }
        .and_then(|()| crate::hold_exceptions(run))
    {
        Ok(outcome) => outcome.into(),
        Err(Error { kind, argument: Argument::Report, .. }) => return get_status(kind),
        Err(error) => error.into(),
    };
    if !report.is_null() {
        // SAFETY: no error names the report, so it passed validation.
        unsafe { versioned::write(report, report.cast::<usize>().read(), outcome) };
    }
    outcome.fault.status
}

/// It is not inlined, so that the validator is off the stack while the routine runs.
///
/// # Safety
/// `report` must satisfy the C contract.
#[inline(never)]
unsafe fn validate_call<R: Real>(
    validate: &impl Fn(&mut Validator) -> Validation,
    report: *mut tlet_report<R>,
) -> Result<()> {
    let mut validator = Validator::new();
    // The report is checked after a failure too. Its own error takes precedence, as it cannot be written.
    let _ = validate(&mut validator);
    if !report.is_null() {
        // SAFETY: the C contract.
        let _ = unsafe { versioned::validate(Argument::Report, report, &mut validator) };
    }
    validator.result
}

/// The result of `run`, or 0 if either step fails.
#[inline(always)]
pub fn call_query(
    validate: impl Fn(&mut Validator) -> Validation,
    run: impl FnOnce() -> Result<usize>,
) -> usize {
    let is_valid = validate(&mut Validator::new()).is_ok();
    if is_valid { run().unwrap_or(0) } else { 0 }
}
