//! Parameters that are structs of arrays to write: fitted models, sparse codes and the states of streams.

use core::mem::offset_of;
use core::slice::from_raw_parts;

use super::parameter::Parameter;
use crate::ffi::types::*;
use crate::ffi::validator::{Validation, Validator};
use crate::{Argument, Code, Cp, Findings, Outcome, Real, Result, Scalar};

type TuckerPointer<T> = *const tlet_tucker<T, <T as Scalar>::Real>;

pub struct TuckerBuffers<'a, T> {
    pub core: &'a mut [T],
    pub factors: &'a mut [T],
}

/// The core and the factors of a Tucker fit. The other fields of the struct are not read.
pub struct TuckerOutput;

impl<'a, T: Scalar> Parameter<'a, TuckerPointer<T>> for TuckerOutput {
    type Value = TuckerBuffers<'a, T>;

    unsafe fn validate(self, fit: TuckerPointer<T>, validator: &mut Validator) -> Validation {
        // SAFETY: the C contract.
        let fit = unsafe { validator.check_struct(Argument::Fit, fit) }?;
        fit.core.validate(Argument::Core, validator)?;
        fit.factors.validate(Argument::Factors, validator)
    }

    #[inline(always)]
    unsafe fn convert(self, fit: TuckerPointer<T>, _: &mut usize) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct and both buffers.
        Ok(unsafe {
            TuckerBuffers { core: (*fit).core.borrow(), factors: (*fit).factors.borrow() }
        })
    }
}

pub struct WeightedTuckerBuffers<'a, T: Scalar> {
    pub model: TuckerBuffers<'a, T>,
    pub weights: &'a mut [T::Real],
}

/// The core, the factors and the weights.
pub struct WeightedTuckerOutput;

impl<'a, T: Scalar> Parameter<'a, TuckerPointer<T>> for WeightedTuckerOutput {
    type Value = WeightedTuckerBuffers<'a, T>;

    unsafe fn validate(self, fit: TuckerPointer<T>, validator: &mut Validator) -> Validation {
        // SAFETY: the C contract, and the first call checks `fit`.
        unsafe {
            TuckerOutput.validate(fit, validator)?;
            (*fit).weights.validate(Argument::Weights, validator)
        }
    }

    #[inline(always)]
    unsafe fn convert(self, fit: TuckerPointer<T>, order: &mut usize) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct and these buffers.
        unsafe {
            let model = TuckerOutput.convert(fit, order)?;
            Ok(WeightedTuckerBuffers { model, weights: (*fit).weights.borrow() })
        }
    }
}

pub struct RobustTuckerBuffers<'a, T: Scalar> {
    pub model: TuckerBuffers<'a, T>,
    pub findings: Findings<'a, T::Real>,
    /// One element, or none.
    pub noise: &'a mut [tlet_noise<T::Real>],
}

/// Every field of a `tlet_tucker`.
pub struct RobustTuckerOutput;

impl<'a, T: Scalar> Parameter<'a, TuckerPointer<T>> for RobustTuckerOutput {
    type Value = RobustTuckerBuffers<'a, T>;

    unsafe fn validate(self, fit: TuckerPointer<T>, validator: &mut Validator) -> Validation {
        // SAFETY: the C contract, and the first call checks `fit`.
        let fit = unsafe {
            TuckerOutput.validate(fit, validator)?;
            &*fit
        };
        fit.scores.validate(Argument::Scores, validator)?;
        fit.weights.validate(Argument::Weights, validator)?;
        fit.health.validate(Argument::Health, validator)?;
        tlet_buf::from_nullable(fit.noise).validate(Argument::Noise, validator)
    }

    #[inline(always)]
    unsafe fn convert(self, fit: TuckerPointer<T>, order: &mut usize) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct and all its buffers.
        unsafe {
            let (model, fit) = (TuckerOutput.convert(fit, order)?, &*fit);
            let findings = Findings {
                scores: fit.scores.borrow(),
                weights: fit.weights.borrow(),
                health: fit.health.borrow(),
            };
            let noise = tlet_buf::from_nullable(fit.noise).borrow();
            Ok(RobustTuckerBuffers { model, findings, noise })
        }
    }
}

/// The same buffer with the Rust type of its elements, for which any bits are valid too.
fn cast_outcomes<R: Real>(outcomes: tlet_buf<tlet_outcome<R>>) -> tlet_buf<Outcome<R>> {
    const {
        assert!(size_of::<Outcome<R>>() == size_of::<tlet_outcome<R>>());
        assert!(offset_of!(Outcome<R>, residual) == offset_of!(tlet_outcome<R>, residual));
        assert!(offset_of!(Outcome<R>, ending) == offset_of!(tlet_outcome<R>, ending));
    }
    tlet_buf { data: outcomes.data.cast(), len: outcomes.len }
}

type CodePointer<T> = *const tlet_code<T, <T as Scalar>::Real>;

/// The result of a pursuit.
pub struct CodeOutput;

impl<'a, T: Scalar> Parameter<'a, CodePointer<T>> for CodeOutput {
    type Value = Code<'a, T>;

    unsafe fn validate(self, code: CodePointer<T>, validator: &mut Validator) -> Validation {
        // SAFETY: the C contract.
        let code = unsafe { validator.check_struct(Argument::Code, code) }?;
        code.support.validate(Argument::Support, validator)?;
        code.coefficients.validate(Argument::Coefficients, validator)?;
        cast_outcomes(code.outcomes).validate(Argument::Outcomes, validator)
    }

    #[inline(always)]
    unsafe fn convert(self, code: CodePointer<T>, _: &mut usize) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct and its buffers.
        unsafe {
            let code = &*code;
            Ok(Code {
                support: code.support.borrow(),
                coefficients: code.coefficients.borrow(),
                outcomes: cast_outcomes(code.outcomes).borrow(),
            })
        }
    }
}

type CpPointer<T> = *const tlet_cp<T, <T as Scalar>::Real>;

/// The result of a CP fit.
pub struct CpOutput;

impl<'a, T: Scalar> Parameter<'a, CpPointer<T>> for CpOutput {
    type Value = Cp<'a, T>;

    unsafe fn validate(self, fit: CpPointer<T>, validator: &mut Validator) -> Validation {
        // SAFETY: the C contract.
        let fit = unsafe { validator.check_struct(Argument::Fit, fit) }?;
        fit.weights.validate(Argument::Weights, validator)?;
        fit.factors.validate(Argument::Factors, validator)?;
        fit.support.validate(Argument::Support, validator)?;
        fit.frequencies.validate(Argument::Frequencies, validator)
    }

    #[inline(always)]
    unsafe fn convert(self, fit: CpPointer<T>, _: &mut usize) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct and its buffers.
        unsafe {
            let fit = &*fit;
            Ok(Cp {
                weights: fit.weights.borrow(),
                factors: fit.factors.borrow(),
                support: fit.support.borrow(),
                frequencies: fit.frequencies.borrow(),
            })
        }
    }
}

pub struct TrackerParts<'a, T> {
    pub dims: &'a [usize],
    pub ranks: &'a [usize],
    pub state: &'a mut [T],
}

/// The shape and the state of a tracker.
pub struct TrackerHandle;

impl<'a, T: Scalar> Parameter<'a, *const tlet_tracker<T>> for TrackerHandle {
    type Value = TrackerParts<'a, T>;

    unsafe fn validate(
        self,
        tracker: *const tlet_tracker<T>,
        validator: &mut Validator,
    ) -> Validation {
        // SAFETY: the C contract.
        let tracker = unsafe { validator.check_struct(Argument::Tracker, tracker) }?;
        validator.check_shape(tracker.order, tracker.dims)?;
        validator.check_input(Argument::Ranks, tracker.ranks, tracker.order)?;
        tracker.state.validate(Argument::State, validator)
    }

    #[inline(always)]
    unsafe fn convert(
        self,
        tracker: *const tlet_tracker<T>,
        order: &mut usize,
    ) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct and its arrays.
        unsafe {
            let tracker = &*tracker;
            *order = tracker.order;
            Ok(TrackerParts {
                dims: from_raw_parts(tracker.dims, tracker.order),
                ranks: from_raw_parts(tracker.ranks, tracker.order),
                state: tracker.state.borrow(),
            })
        }
    }
}

pub struct StreamParts<'a, T> {
    pub dims: &'a [usize],
    pub rank: usize,
    pub state: &'a mut [T],
}

/// The shape and the state of a one-pass D-JIRAFE.
pub struct StreamHandle;

impl<'a, T: Scalar> Parameter<'a, *const tlet_jirafe_stream<T>> for StreamHandle {
    type Value = StreamParts<'a, T>;

    unsafe fn validate(
        self,
        stream: *const tlet_jirafe_stream<T>,
        validator: &mut Validator,
    ) -> Validation {
        // SAFETY: the C contract.
        let stream = unsafe { validator.check_struct(Argument::Stream, stream) }?;
        validator.check_shape(stream.order, stream.dims)?;
        stream.state.validate(Argument::State, validator)
    }

    #[inline(always)]
    unsafe fn convert(
        self,
        stream: *const tlet_jirafe_stream<T>,
        order: &mut usize,
    ) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct and its arrays.
        unsafe {
            let stream = &*stream;
            *order = stream.order;
            let dims = from_raw_parts(stream.dims, stream.order);
            Ok(StreamParts { dims, rank: stream.rank, state: stream.state.borrow() })
        }
    }
}

pub struct FilterParts<'a, R> {
    pub dims: &'a [usize],
    pub state: &'a mut [R],
}

/// The shape and the state of a filter.
pub struct FilterHandle;

impl<'a, R: Real> Parameter<'a, *const tlet_filter<R>> for FilterHandle {
    type Value = FilterParts<'a, R>;

    unsafe fn validate(
        self,
        filter: *const tlet_filter<R>,
        validator: &mut Validator,
    ) -> Validation {
        // SAFETY: the C contract.
        let filter = unsafe { validator.check_struct(Argument::Filter, filter) }?;
        validator.check_shape(filter.order, filter.dims)?;
        filter.state.validate(Argument::State, validator)
    }

    #[inline(always)]
    unsafe fn convert(
        self,
        filter: *const tlet_filter<R>,
        order: &mut usize,
    ) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct and its arrays.
        unsafe {
            let filter = &*filter;
            *order = filter.order;
            Ok(FilterParts {
                dims: from_raw_parts(filter.dims, filter.order),
                state: filter.state.borrow(),
            })
        }
    }
}
