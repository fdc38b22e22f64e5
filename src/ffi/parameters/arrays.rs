//! Parameters that are one array.

use core::slice;

use super::parameter::Parameter;
use crate::base::error::check_len;
use crate::base::workspace::saturating_mul;
use crate::ffi::types::{tlet_array, tlet_buf};
use crate::ffi::validator::{Validation, Validator};
use crate::{Argument, Error, ErrorKind, MatMut, Result, Scalar};

impl<T> tlet_array<T> {
    #[inline(always)]
    pub(super) fn validate(&self, argument: Argument, validator: &mut Validator) -> Validation {
        validator.check_input(argument, self.data, self.len)
    }

    /// # Safety
    /// `self` must have passed `validate`, as must every other argument.
    #[inline(always)]
    pub(super) unsafe fn borrow<'a>(&self) -> &'a [T] {
        // SAFETY: the array is valid, and no output overlaps it.
        unsafe { slice::from_raw_parts(self.data, self.len) }
    }
}

impl tlet_array<u8> {
    /// An empty mask may be null.
    #[inline(always)]
    pub(super) fn validate_mask(&self, validator: &mut Validator) -> Validation {
        if self.len == 0 { Ok(()) } else { self.validate(Argument::Missing, validator) }
    }

    /// # Safety
    /// `self` must have passed `validate_mask`, and every other argument its validation.
    #[inline(always)]
    pub(super) unsafe fn borrow_mask<'a>(&self) -> Result<&'a [bool]> {
        // SAFETY: `validate_mask` checked a mask that is not empty.
        let bytes = if self.len == 0 { &[] } else { unsafe { self.borrow() } };
        // A byte other than 0 or 1 is not a valid `bool`.
        bytemuck::checked::try_cast_slice(bytes)
            .map_err(|_| Error::new(ErrorKind::Setting, Argument::Missing))
    }
}

impl<T> tlet_buf<T> {
    /// One element, or none if `data` is null.
    #[inline(always)]
    pub(super) fn from_nullable(data: *mut T) -> Self {
        Self { data, len: usize::from(!data.is_null()) }
    }

    #[inline(always)]
    pub(super) fn validate(&self, argument: Argument, validator: &mut Validator) -> Validation {
        validator.check_output(self.data, self.len, argument)
    }

    /// `T` must be valid for any bits, since the caller need not initialize an output.
    ///
    /// # Safety
    /// `self` must have passed `validate`, as must every other argument. It is borrowed only once.
    #[inline(always)]
    pub(super) unsafe fn borrow<'a>(&self) -> &'a mut [T] {
        if self.len == 0 {
            return &mut [];
        }
        // SAFETY: the array is valid, and nothing overlaps it.
        unsafe { slice::from_raw_parts_mut(self.data, self.len) }
    }
}

/// The row-major matrix at the start of an output.
#[inline(always)]
pub fn view_as_matrix<T: Scalar>(
    argument: Argument,
    output: &mut [T],
    [rows, cols]: [usize; 2],
) -> Result<MatMut<'_, T>> {
    check_len(argument, output.len(), saturating_mul(rows, cols))?;
    Ok(MatMut::dense(output, rows, cols))
}

/// Defines a kind of parameter that is one input or output array. The closure-like part makes its
/// `tlet_array` or `tlet_buf` from the C argument and the current order.
macro_rules! array_parameter {
    ($(#[$doc:meta])* $kind:ident $(($field:ty))?: $raw_type:ty => $value:ty,
     |$this:pat_param, $raw:ident, $order:pat_param| ($argument:expr, $array:expr)) => {
        $(#[$doc])*
        pub struct $kind $((pub $field))?;

        impl<'a, T: 'a> Parameter<'a, $raw_type> for $kind {
            type Value = $value;

            #[inline(always)]
            unsafe fn validate(self, $raw: $raw_type, validator: &mut Validator) -> Validation {
                let ($this, $order) = (self, validator.order);
                $array.validate($argument, validator)
            }

            #[inline(always)]
            unsafe fn convert(self, $raw: $raw_type, order: &mut usize) -> Result<$value> {
                let $order = *order;
                // SAFETY: `validate` checked the same array.
                Ok(unsafe { $array.borrow() })
            }
        }
    };
}

array_parameter! {
    /// An array to read.
    Input(Argument): tlet_array<T> => &'a [T], |Self(argument), array, _| (argument, array)
}
pub use Input as RealInput;

array_parameter! {
    /// An array to write, or a workspace.
    Output(Argument): tlet_buf<T> => &'a mut [T], |Self(argument), buffer, _| (argument, buffer)
}
pub use Output as RealOutput;

array_parameter! {
    /// One value to write.
    ValueOutput(Argument): *mut T => &'a mut [T],
    |Self(argument), data, _| (argument, tlet_buf { data, len: 1 })
}
pub use ValueOutput as RealValueOutput;

array_parameter! {
    /// A tracker's verdict to write, or null.
    VerdictOutput: *mut T => &'a mut [T],
    |_, data, _| (Argument::Verdict, tlet_buf::from_nullable(data))
}
array_parameter! {
    /// The counts of a cleaning to write, or null.
    CountsOutput: *mut T => &'a mut [T],
    |_, data, _| (Argument::Counts, tlet_buf::from_nullable(data))
}
array_parameter! {
    /// One value for each mode.
    ModeList(Argument): *const T => &'a [T],
    |Self(argument), data, order| (argument, tlet_array { data, len: order })
}
array_parameter! {
    /// The `order` + 1 values for the bonds of a tensor train.
    BondList(Argument): *const T => &'a [T],
    |Self(argument), data, order| (argument, tlet_array { data, len: order + 1 })
}
array_parameter! {
    /// One value for each mode, to write.
    ModeListOutput(Argument): *mut T => &'a mut [T],
    |Self(argument), data, order| (argument, tlet_buf { data, len: order })
}
array_parameter! {
    /// The `order` + 1 values for the bonds of a tensor train, to write.
    BondListOutput(Argument): *mut T => &'a mut [T],
    |Self(argument), data, order| (argument, tlet_buf { data, len: order + 1 })
}

/// An array to read. An empty one may be null.
pub struct OptionalInput(pub Argument);
pub use {OptionalInput as ModeSet, OptionalInput as OptionalRealInput};

impl<'a, T: 'a> Parameter<'a, tlet_array<T>> for OptionalInput {
    type Value = &'a [T];

    unsafe fn validate(self, array: tlet_array<T>, validator: &mut Validator) -> Validation {
        if array.len == 0 { Ok(()) } else { array.validate(self.0, validator) }
    }

    #[inline(always)]
    unsafe fn convert(self, array: tlet_array<T>, _: &mut usize) -> Result<Self::Value> {
        // SAFETY: `validate` checked an array that is not empty.
        Ok(if array.len == 0 { &[] } else { unsafe { array.borrow() } })
    }
}

/// One real value for each mode, or null for an empty list.
pub struct ModeWeights(pub Argument);

impl<'a, R: 'a> Parameter<'a, *const R> for ModeWeights {
    type Value = &'a [R];

    unsafe fn validate(self, data: *const R, validator: &mut Validator) -> Validation {
        // SAFETY: the C contract.
        if data.is_null() { Ok(()) } else { unsafe { ModeList(self.0).validate(data, validator) } }
    }

    #[inline(always)]
    unsafe fn convert(self, data: *const R, order: &mut usize) -> Result<Self::Value> {
        // SAFETY: `validate` checked a list that is not null.
        if data.is_null() { Ok(&[]) } else { unsafe { ModeList(self.0).convert(data, order) } }
    }
}

/// An array to write, or `{NULL, 0}` to omit it.
pub struct OptionalOutput(pub Argument);

impl<'a, T: 'a> Parameter<'a, tlet_buf<T>> for OptionalOutput {
    type Value = Option<&'a mut [T]>;

    #[inline(always)]
    unsafe fn validate(self, buffer: tlet_buf<T>, validator: &mut Validator) -> Validation {
        buffer.validate(self.0, validator)
    }

    #[inline(always)]
    unsafe fn convert(self, buffer: tlet_buf<T>, _: &mut usize) -> Result<Self::Value> {
        // SAFETY: `validate` checked the buffer.
        Ok((!buffer.data.is_null()).then(|| unsafe { buffer.borrow() }))
    }
}
