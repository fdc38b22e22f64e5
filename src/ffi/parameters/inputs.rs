//! Parameters that are structs of arrays to read: tensors, models and dictionaries.

use core::slice::from_raw_parts;

use super::parameter::Parameter;
use crate::ffi::types::*;
use crate::ffi::validator::{Validation, Validator};
use crate::tensor::shape::check_same_order;
use crate::{
    Argument, Dictionary, Error, MatRef, Noise, Real, Result, Scalar, Train, Tucker, View,
};

/// A strided tensor.
pub struct Tensor(pub Argument);

impl<'a, T: Scalar> Parameter<'a, *const tlet_view<T>> for Tensor {
    type Value = View<'a, T>;

    #[inline(never)]
    unsafe fn validate(self, view: *const tlet_view<T>, validator: &mut Validator) -> Validation {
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
    unsafe fn convert(self, view: *const tlet_view<T>, order: &mut usize) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct and its three arrays.
        let (data, dims, strides) = unsafe {
            let view = &*view;
            (
                from_raw_parts(view.data, view.len),
                from_raw_parts(view.dims, view.order),
                (!view.strides.is_null()).then(|| from_raw_parts(view.strides, view.order)),
            )
        };
        *order = dims.len();
        View::with_optional_strides(data, dims, strides)
            .map_err(|error| Error { argument: self.0, ..error })
    }
}

/// A strided tensor of order 2.
pub struct Matrix(pub Argument);

impl<'a, T: Scalar> Parameter<'a, *const tlet_view<T>> for Matrix {
    type Value = MatRef<'a, T>;

    #[inline(always)]
    unsafe fn validate(self, view: *const tlet_view<T>, validator: &mut Validator) -> Validation {
        // SAFETY: the C contract.
        unsafe { Tensor(self.0).validate(view, validator) }
    }

    #[inline(always)]
    unsafe fn convert(self, view: *const tlet_view<T>, order: &mut usize) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct.
        let view = unsafe { &*view };
        *order = view.order;
        // SAFETY: `validate` checked its arrays.
        unsafe { convert_matrix(view, self.0) }
    }
}

/// # Safety
/// `view` must have passed `Tensor::validate`, as must every other argument.
unsafe fn convert_matrix<'a, T: Scalar>(
    view: &tlet_view<T>,
    argument: Argument,
) -> Result<MatRef<'a, T>> {
    check_same_order(argument, view.order, 2)?;
    // SAFETY: the arrays are valid, and both lists have two elements.
    let (data, dims, strides) = unsafe {
        let strides = view.strides.cast::<[isize; 2]>().as_ref();
        (from_raw_parts(view.data, view.len), view.dims.cast::<[usize; 2]>().read(), strides)
    };
    let strides = strides.copied().unwrap_or([dims[1] as isize, 1]);
    MatRef::with_strides(data, dims, strides).map_err(|error| Error { argument, ..error })
}

/// A fitted Tucker model.
pub struct TuckerInput;

impl<'a, T: Scalar> Parameter<'a, *const tlet_model<T>> for TuckerInput {
    type Value = Tucker<'a, T>;

    unsafe fn validate(self, model: *const tlet_model<T>, validator: &mut Validator) -> Validation {
        // SAFETY: the C contract.
        let model = unsafe { validator.check_struct(Argument::Model, model) }?;
        validator.check_shape(model.order, model.dims)?;
        validator.check_input(Argument::Ranks, model.ranks, model.order)?;
        model.core.validate(Argument::Core, validator)?;
        model.factors.validate(Argument::Factors, validator)
    }

    #[inline(always)]
    unsafe fn convert(self, model: *const tlet_model<T>, order: &mut usize) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct and its arrays.
        unsafe {
            let model = &*model;
            *order = model.order;
            let (dims, ranks) =
                (from_raw_parts(model.dims, model.order), from_raw_parts(model.ranks, model.order));
            Tucker::new(dims, ranks, model.core.borrow(), model.factors.borrow())
        }
    }
}

/// The noise model of a robust fit.
pub struct NoiseInput;

impl<R: Real> Parameter<'_, *const tlet_noise<R>> for NoiseInput {
    type Value = Noise<R>;

    unsafe fn validate(self, noise: *const tlet_noise<R>, validator: &mut Validator) -> Validation {
        validator.check_input(Argument::Noise, noise, 1)
    }

    #[inline(always)]
    unsafe fn convert(self, noise: *const tlet_noise<R>, _: &mut usize) -> Result<Noise<R>> {
        // SAFETY: `validate` checked the struct.
        let tlet_noise { centre, floor, slope, limit, gross } = unsafe { *noise };
        Ok(Noise { centre, floor, slope, limit, gross })
    }
}

/// A tensor train.
pub struct TrainInput;

impl<'a, T: Scalar> Parameter<'a, *const tlet_train<T>> for TrainInput {
    type Value = Train<'a, T>;

    unsafe fn validate(self, train: *const tlet_train<T>, validator: &mut Validator) -> Validation {
        // SAFETY: the C contract.
        let train = unsafe { validator.check_struct(Argument::Train, train) }?;
        validator.check_shape(train.order, train.dims)?;
        validator.check_input(Argument::Ranks, train.ranks, train.order + 1)?;
        train.cores.validate(Argument::Cores, validator)
    }

    #[inline(always)]
    unsafe fn convert(self, train: *const tlet_train<T>, order: &mut usize) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct and its arrays.
        unsafe {
            let train = &*train;
            *order = train.order;
            let dims = from_raw_parts(train.dims, train.order);
            Train::new(dims, from_raw_parts(train.ranks, train.order + 1), train.cores.borrow())
        }
    }
}

/// A stored or harmonic dictionary.
pub struct DictionaryInput;

impl<'a, T: Scalar> Parameter<'a, *const tlet_dictionary<T>> for DictionaryInput {
    type Value = Dictionary<'a, T>;

    unsafe fn validate(
        self,
        dictionary: *const tlet_dictionary<T>,
        validator: &mut Validator,
    ) -> Validation {
        // SAFETY: the C contract.
        let stored = unsafe { validator.check_struct(Argument::Dictionary, dictionary) }?.stored;
        if stored.is_null() {
            return Ok(());
        }
        // SAFETY: the C contract.
        unsafe { Matrix(Argument::Dictionary).validate(stored, validator) }
    }

    #[inline(always)]
    unsafe fn convert(
        self,
        dictionary: *const tlet_dictionary<T>,
        order: &mut usize,
    ) -> Result<Self::Value> {
        // SAFETY: `validate` checked the struct.
        let dictionary = unsafe { &*dictionary };
        if dictionary.stored.is_null() {
            return Ok(Dictionary::Harmonic(dictionary.harmonics));
        }
        // SAFETY: `validate` checked the matrix.
        unsafe { Matrix(Argument::Dictionary).convert(dictionary.stored, order) }
            .map(Dictionary::Stored)
    }
}
