//! The interface of a kind of parameter.

use crate::Result;
use crate::ffi::validator::{Validation, Validator};

/// How a C argument of type `Raw` becomes a Rust value that borrows its memory for `'a`.
pub trait Parameter<'a, Raw> {
    type Value;

    /// Checks every pointer that `convert` follows. It reads structs, but no array element.
    ///
    /// # Safety
    /// `raw` must satisfy the C contract.
    unsafe fn validate(self, raw: Raw, validator: &mut Validator) -> Validation;

    /// Converts `raw`, and checks its shape and values. `order` follows `Validator::order`: a kind that
    /// has a shape sets it, and a list reads it.
    ///
    /// # Safety
    /// All arguments of the call must have passed `validate`, in the same sequence and with one
    /// `Validator`. Each is converted once, and `'a` ends with the call.
    unsafe fn convert(self, raw: Raw, order: &mut usize) -> Result<Self::Value>;
}
