//! The parameter that is a tensor of 16-bit counts.

use core::slice::from_raw_parts;

use super::parameter::Parameter;
use crate::ffi::types::tlet_int16_view;
use crate::ffi::validator::{Validation, Validator};
use crate::{Argument, Error, Int16View, Real, Result, Scalar};

/// A strided tensor of counts.
pub struct Int16Tensor(pub Argument);

/// A tensor of counts whose pointers are valid. A real type and its complex type share the C struct, so the
/// routine's body selects the scalar type.
pub struct Int16Parts<'a, R> {
    argument: Argument,
    raw: &'a tlet_int16_view<R>,
}

impl<'a, R: Real> Parameter<'a, *const tlet_int16_view<R>> for Int16Tensor {
    type Value = Int16Parts<'a, R>;

    #[inline(never)]
    unsafe fn validate(
        self,
        view: *const tlet_int16_view<R>,
        validator: &mut Validator,
    ) -> Validation {
        // SAFETY: the C contract.
        let view = unsafe { validator.check_struct(self.0, view) }?;
        validator.check_order(self.0, view.order)?;
        validator.check_input(Argument::Dims, view.dims, view.order)?;
        if !view.strides.is_null() {
            validator.check_input(Argument::Strides, view.strides, view.order)?;
        }
        validator.check_input(self.0, view.data, view.len)
    }

    #[inline(always)]
    unsafe fn convert(
        self,
        view: *const tlet_int16_view<R>,
        order: &mut usize,
    ) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct.
        let raw = unsafe { &*view };
        *order = raw.order;
        Ok(Int16Parts { argument: self.0, raw })
    }
}

impl<'a, R: Real> Int16Parts<'a, R> {
    /// Checks the shape and the calibration.
    #[inline(never)]
    pub fn create_view<T: Scalar<Real = R>>(&self) -> Result<Int16View<'a, T>> {
        let raw = self.raw;
        // SAFETY: `Int16Tensor::validate` checked the three arrays.
        let (data, dims, strides) = unsafe {
            (
                from_raw_parts(raw.data, raw.len),
                from_raw_parts(raw.dims, raw.order),
                (!raw.strides.is_null()).then(|| from_raw_parts(raw.strides, raw.order)),
            )
        };
        let view = Int16View::with_optional_strides(data, dims, strides)
            .map_err(|error| Error { argument: self.argument, ..error })?
            .with_calibration(raw.scale, raw.offset)?;
        Ok(if raw.has_sentinel == 0 { view } else { view.with_sentinel(raw.sentinel) })
    }
}
