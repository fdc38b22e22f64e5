//! The options of an iterative fit, and its progress callback.

use core::mem::offset_of;
use core::ops::ControlFlow;
use core::ptr::{null, null_mut};

use super::parameter::Parameter;
use crate::ffi::status::{TLET_NOT_CONVERGED, TLET_OK};
use crate::ffi::types::{tlet_array, tlet_options, tlet_report};
use crate::ffi::validator::{Validation, Validator};
use crate::ffi::versioned::{self, Versioned, compute_version_size};
use crate::{Argument, ErrorKind, Options, Progress, Real, Report, Result};

// SAFETY: the struct starts with `size`, and the first version ends with `missing`.
unsafe impl<R: Real> Versioned for tlet_options<R> {
    const SIZES: &[usize] =
        &[compute_version_size::<Self, tlet_array<u8>>(offset_of!(Self, missing))];
    const IS_OUTPUT: bool = false;
}

impl<R: Real> Default for tlet_options<R> {
    #[inline(always)]
    fn default() -> Self {
        let Options { max_iter, tol, warm_start, .. } = Options::default();
        Self {
            size: size_of::<Self>(),
            max_iter,
            tol,
            warm_start: warm_start.into(),
            progress: None,
            context: null_mut(),
            missing: tlet_array { data: null(), len: 0 },
        }
    }
}

/// Validated options. Only `FitOptions` makes them, so the callback is the C caller's.
pub struct FitParams<R>(tlet_options<R>);

impl<R: Real> FitParams<R> {
    /// Calls `fit` with these options.
    #[inline(always)]
    pub fn run(
        self,
        fit: impl FnOnce(Options<'_, R>) -> Result<Report<R>>,
    ) -> Result<tlet_report<R>> {
        let tlet_options { max_iter, tol, warm_start, progress, context, .. } = self.0;
        let mut forward_progress = move |Progress { iteration, objective }| match progress {
            // SAFETY: by the C contract, the callback accepts its `context` and returns.
            Some(callback) if unsafe { callback(context, iteration, objective) } != 0 => {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        };
        let progress = Some(&mut forward_progress as _);
        let options = Options { max_iter, tol, warm_start: warm_start != 0, progress };
        let mut report = tlet_report::from(fit(options)?);
        // `tol` = 0 requests exactly `max_iter` iterations, so reaching them is a success.
        if tol == R::ZERO && report.fault.status == TLET_NOT_CONVERGED {
            report.fault.status = TLET_OK;
        }
        Ok(report)
    }
}

/// Checks options that are not null, and returns their mask.
///
/// # Safety
/// `options` must satisfy the C contract.
#[inline(always)]
unsafe fn validate_options<R: Real>(
    options: *const tlet_options<R>,
    validator: &mut Validator,
) -> Validation<tlet_array<u8>> {
    // SAFETY: the C contract, and `read` follows a successful `validate`.
    let options = unsafe {
        versioned::validate(Argument::Options, options, validator)?;
        versioned::read(options, tlet_options::default())
    };
    if !matches!(options.warm_start, 0 | 1) {
        validator.reject(Argument::Options, ErrorKind::Setting)?;
    }
    Ok(options.missing)
}

/// Options without a mask, or null for the defaults.
pub struct FitOptions;

impl<R: Real> Parameter<'_, *const tlet_options<R>> for FitOptions {
    type Value = FitParams<R>;

    unsafe fn validate(
        self,
        options: *const tlet_options<R>,
        validator: &mut Validator,
    ) -> Validation {
        // SAFETY: the C contract.
        if options.is_null() || unsafe { validate_options(options, validator) }?.len == 0 {
            return Ok(());
        }
        validator.reject(Argument::Missing, ErrorKind::Setting)
    }

    #[inline(always)]
    unsafe fn convert(self, options: *const tlet_options<R>, _: &mut usize) -> Result<Self::Value> {
        let defaults = tlet_options::default();
        Ok(FitParams(match options.is_null() {
            true => defaults,
            // SAFETY: `validate` checked the struct.
            false => unsafe { versioned::read(options, defaults) },
        }))
    }
}

pub struct MaskedFitParams<'a, R> {
    pub params: FitParams<R>,
    pub missing: &'a [bool],
}

/// Options that may have a mask, or null for the defaults.
pub struct MaskedFitOptions;

impl<'a, R: Real> Parameter<'a, *const tlet_options<R>> for MaskedFitOptions {
    type Value = MaskedFitParams<'a, R>;

    unsafe fn validate(
        self,
        options: *const tlet_options<R>,
        validator: &mut Validator,
    ) -> Validation {
        if options.is_null() {
            return Ok(());
        }
        // SAFETY: the C contract.
        unsafe { validate_options(options, validator) }?.validate_mask(validator)
    }

    #[inline(always)]
    unsafe fn convert(
        self,
        options: *const tlet_options<R>,
        order: &mut usize,
    ) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct.
        let params = unsafe { FitOptions.convert(options, order) }?;
        // SAFETY: `validate` checked the mask.
        let missing = unsafe { params.0.missing.borrow_mask() }?;
        Ok(MaskedFitParams { params, missing })
    }
}
