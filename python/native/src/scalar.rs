//! The four scalar types, and dispatch from a NumPy dtype to generic code.

use numpy::{Element, PyArrayDescr, PyArrayDescrMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use tenslet::Complex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScalarType {
    F32,
    F64,
    C32,
    C64,
}

impl ScalarType {
    /// `None` for any other dtype, and for a non-native byte order.
    pub fn from_dtype(dtype: &Bound<'_, PyArrayDescr>) -> Option<Self> {
        let scalar_type = match dtype.char() {
            b'f' => Self::F32,
            b'd' => Self::F64,
            b'F' => Self::C32,
            b'D' => Self::C64,
            _ => return None,
        };
        dtype.is_native_byteorder()?.then_some(scalar_type)
    }
}

impl<'py> FromPyObject<'_, 'py> for ScalarType {
    type Error = PyErr;

    fn extract(dtype: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Self::from_dtype(&*dtype.cast()?).ok_or_else(|| PyTypeError::new_err("unsupported dtype"))
    }
}

pub trait Scalar: tenslet::Scalar<Real: Real> + Element {
    const TYPE: ScalarType;
}

pub trait Real: tenslet::Real + Element + Into<f64> {
    fn round_from(value: f64) -> Self;
}

pub type RealOf<T> = <T as tenslet::Scalar>::Real;

macro_rules! implement_scalars {
    ($real:ty, $real_type:ident, $complex_type:ident) => {
        impl Scalar for $real {
            const TYPE: ScalarType = ScalarType::$real_type;
        }

        impl Scalar for Complex<$real> {
            const TYPE: ScalarType = ScalarType::$complex_type;
        }

        impl Real for $real {
            fn round_from(value: f64) -> Self {
                value as $real
            }
        }
    };
}

implement_scalars!(f32, F32, C32);
implement_scalars!(f64, F64, C64);

/// Converts a real result to Python's precision.
pub fn widen(value: impl Real) -> f64 {
    value.into()
}

/// `dispatch!(py, scalar_type, |T| body)` evaluates `body` with `T` as that scalar type, and converts its
/// value to a Python object.
macro_rules! dispatch {
    ($py:expr, $scalar_type:expr, |$T:ident| $body:expr) => {
        match $scalar_type {
            $crate::scalar::ScalarType::F32 => dispatch!(@call $py, $T, f32, $body),
            $crate::scalar::ScalarType::F64 => dispatch!(@call $py, $T, f64, $body),
            $crate::scalar::ScalarType::C32 => dispatch!(@call $py, $T, tenslet::Complex<f32>, $body),
            $crate::scalar::ScalarType::C64 => dispatch!(@call $py, $T, tenslet::Complex<f64>, $body),
        }
    };
    (@call $py:expr, $T:ident, $type:ty, $body:expr) => {{
        type $T = $type;
        let value = $body;
        Ok(pyo3::IntoPyObjectExt::into_py_any(value, $py)?)
    }};
}
pub(crate) use dispatch;

/// `dispatch!` for a routine that has no complex form.
macro_rules! dispatch_real {
    ($py:expr, $scalar_type:expr, |$R:ident| $body:expr) => {
        match $scalar_type {
            $crate::scalar::ScalarType::F32 => $crate::scalar::dispatch!(@call $py, $R, f32, $body),
            $crate::scalar::ScalarType::F64 => $crate::scalar::dispatch!(@call $py, $R, f64, $body),
            _ => Err($crate::error::Error::from_message("dtype: must be real")),
        }
    };
}
pub(crate) use dispatch_real;
