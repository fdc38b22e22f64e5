//! The outputs and the options of the cleaning of a log.

use core::mem::offset_of;
use core::ptr::null;

use super::parameter::Parameter;
use crate::ffi::types::*;
use crate::ffi::validator::{Validation, Validator};
use crate::ffi::versioned::{self, Versioned, compute_version_size};
use crate::{Argument, ErrorKind, Real, Result, SeriesEvent, SeriesFindings, SeriesOptions};

pub struct SeriesBuffers<'a, R> {
    pub repaired: &'a mut [R],
    pub findings: SeriesFindings<'a, R>,
    /// One element, or none.
    pub counts: &'a mut [tlet_series_counts],
    pub model: &'a mut [R],
}

/// The same buffer with the Rust type of its elements.
fn cast_events<R: Real>(events: tlet_buf<tlet_series_event<R>>) -> tlet_buf<SeriesEvent<R>> {
    macro_rules! assert_same_offsets {
        ($($field:ident)*) => {
            $(assert!(offset_of!(SeriesEvent<R>, $field) == offset_of!(tlet_series_event<R>, $field));)*
        };
    }
    const {
        assert!(size_of::<SeriesEvent<R>>() == size_of::<tlet_series_event<R>>());
        assert_same_offsets!(series start end kind is_replaced score);
    }
    tlet_buf { data: events.data.cast(), len: events.len }
}

/// Every field of a `tlet_series`.
pub struct SeriesOutput;

impl<'a, R: Real> Parameter<'a, *const tlet_series<R>> for SeriesOutput {
    type Value = SeriesBuffers<'a, R>;

    unsafe fn validate(self, fit: *const tlet_series<R>, validator: &mut Validator) -> Validation {
        // SAFETY: the C contract.
        let fit = unsafe { validator.check_struct(Argument::Fit, fit) }?;
        fit.repaired.validate(Argument::Repaired, validator)?;
        fit.scores.validate(Argument::Scores, validator)?;
        fit.deviations.validate(Argument::Deviations, validator)?;
        fit.outliers.validate(Argument::Outliers, validator)?;
        fit.events.validate(Argument::Events, validator)?;
        tlet_buf::from_nullable(fit.counts).validate(Argument::Counts, validator)?;
        fit.model.validate(Argument::Model, validator)
    }

    #[inline(always)]
    unsafe fn convert(self, fit: *const tlet_series<R>, _: &mut usize) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct and its buffers. Not all bits are a valid `bool` or event, but
        // a routine reads no element of an output before it has written it.
        unsafe {
            let fit = &*fit;
            let outliers =
                tlet_buf { data: fit.outliers.data.cast::<bool>(), len: fit.outliers.len };
            let findings = SeriesFindings {
                scores: fit.scores.borrow(),
                outliers: outliers.borrow(),
                deviations: fit.deviations.borrow(),
                events: cast_events(fit.events).borrow(),
            };
            let counts = tlet_buf::from_nullable(fit.counts).borrow();
            Ok(SeriesBuffers {
                repaired: fit.repaired.borrow(),
                findings,
                counts,
                model: fit.model.borrow(),
            })
        }
    }
}

// SAFETY: the struct starts with `size`, and the first version ends with `missing`.
unsafe impl<R: Real> Versioned for tlet_series_options<R> {
    const SIZES: &[usize] =
        &[compute_version_size::<Self, tlet_array<u8>>(offset_of!(Self, missing))];
    const IS_OUTPUT: bool = false;
}

/// The caller's options, with 0 in every field that it lacks.
///
/// # Safety
/// `options` must be null or have passed `versioned::validate`.
#[inline(always)]
unsafe fn read_options<R: Real>(options: *const tlet_series_options<R>) -> tlet_series_options<R> {
    let missing = tlet_array { data: null(), len: 0 };
    let zeros = tlet_series_options { size: 0, threshold: R::ZERO, keep_segments: 0, missing };
    // SAFETY: the caller's guarantee.
    if options.is_null() { zeros } else { unsafe { versioned::read(options, zeros) } }
}

pub struct SeriesParams<'a, R> {
    pub options: SeriesOptions<R>,
    pub missing: &'a [bool],
}

/// Options that may have a mask, or null for the defaults.
pub struct SeriesFitOptions;

impl<'a, R: Real> Parameter<'a, *const tlet_series_options<R>> for SeriesFitOptions {
    type Value = SeriesParams<'a, R>;

    unsafe fn validate(
        self,
        options: *const tlet_series_options<R>,
        validator: &mut Validator,
    ) -> Validation {
        // SAFETY: the C contract, and `read_options` follows a successful `validate`.
        let options = unsafe {
            if !options.is_null() {
                versioned::validate(Argument::Options, options, validator)?;
            }
            read_options(options)
        };
        if !matches!(options.keep_segments, 0 | 1) {
            validator.reject(Argument::Options, ErrorKind::Setting)?;
        }
        options.missing.validate_mask(validator)
    }

    #[inline(always)]
    unsafe fn convert(
        self,
        options: *const tlet_series_options<R>,
        _: &mut usize,
    ) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct.
        let tlet_series_options { threshold, keep_segments, missing, .. } =
            unsafe { read_options(options) };
        let mut options =
            SeriesOptions { replace_segments: keep_segments == 0, ..SeriesOptions::default() };
        if threshold != R::ZERO {
            options.threshold = threshold;
        }
        // SAFETY: `validate` checked the mask.
        Ok(SeriesParams { options, missing: unsafe { missing.borrow_mask() }? })
    }
}
