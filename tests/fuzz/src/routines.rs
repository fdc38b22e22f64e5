//! The routines of tenslet.h, as build.rs generates them.

use tenslet::Scalar;

use crate::arguments::Parameter;
use crate::case::Case;

pub struct Routine<T: Scalar> {
    pub name: &'static str,
    /// It has no complex form.
    is_real_only: bool,
    /// The statuses that its entry in the header lists.
    pub statuses: &'static [i32],
    /// Makes the arguments, calls the routine and returns its status.
    pub(crate) call: fn(&mut Case<'_, T>) -> i32,
}

type AnyFunction = unsafe extern "C" fn();

/// Calls a C function. The types of the arguments determine its signature.
macro_rules! call_function {
    ($function:expr, $result:ty, $($argument:expr),*) => {
        // SAFETY: the arguments follow the header's prototype, and satisfy its contract.
        unsafe {
            std::mem::transmute::<AnyFunction, unsafe extern "C" fn($(call_function!(@infer $argument)),*) -> $result>(
                $function,
            )($($argument),*)
        }
    };
    (@infer $argument:expr) => { _ };
}

macro_rules! call_query {
    ($name:ident($($argument:expr),*)) => {{
        unsafe extern "C" {
            fn $name();
        }
        call_function!($name, usize, $($argument),*)
    }};
}

macro_rules! call_routine {
    (real $name:ident $arguments:tt) => {
        call_routine!($name $arguments, real32 "_f32" real64 "_f64")
    };
    ($name:ident $arguments:tt) => {
        call_routine!($name $arguments, real32 "_f32" real64 "_f64" complex32 "_c32" complex64 "_c64")
    };
    ($name:ident($($argument:expr),*), $($function:ident $suffix:literal)*) => {{
        unsafe extern "C" {
            $(#[link_name = concat!("tlet_", stringify!($name), $suffix)] fn $function();)*
        }
        let type_index = 2 * usize::from(T::COMPLEX) + size_of::<T::Real>() / 8;
        call_function!([$($function as AnyFunction),*][type_index], i32, $($argument),*)
    }};
}

/// All routines of the scalar type `T`, sorted by name.
#[allow(clippy::missing_transmute_annotations)]
pub fn list_routines<T: Scalar>() -> Vec<Routine<T>> {
    let mut routines: Vec<Routine<T>> = include!(concat!(env!("OUT_DIR"), "/routines.rs"));
    routines.retain(|routine| !(T::COMPLEX && routine.is_real_only));
    routines
}
