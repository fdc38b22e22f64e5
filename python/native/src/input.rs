//! Borrows NumPy arrays as the core's views, with no copy.

use std::slice;

use numpy::{
    PyArrayDescrMethods, PyArrayDyn, PyArrayMethods, PyReadonlyArray1, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use tenslet::{Argument, MAX_ORDER, MatRef, View};

use crate::error::Result;
use crate::scalar::{Scalar, ScalarType};

export_functions!(is_borrowable);

/// An array that the core can read in place.
pub struct Input<'py> {
    array: Bound<'py, PyUntypedArray>,
    pub scalar_type: ScalarType,
    // Copies, since another thread may assign to `array.shape` while the GIL is released.
    pub dims: Vec<usize>,
    /// In elements; `None` if the array is row-major.
    strides: Option<Vec<isize>>,
}

/// The scalar type of an array whose entries are aligned and a whole number of elements apart.
fn get_borrowable_type(array: &Bound<'_, PyUntypedArray>) -> Option<ScalarType> {
    let dtype = array.dtype();
    let scalar_type = ScalarType::from_dtype(&dtype)?;
    let has_whole_strides = array.is_contiguous()
        || array.strides().iter().all(|stride| stride.unsigned_abs() % dtype.itemsize() == 0);
    (array.is_aligned() && has_whole_strides).then_some(scalar_type)
}

/// Whether `value` is a plain `ndarray` that needs no conversion, and has `ndim` modes if that is given.
#[pyfunction]
fn is_borrowable(value: &Bound<'_, PyAny>, ndim: Option<usize>) -> bool {
    // SAFETY: NumPy's macro only reads the type of a live object.
    let is_exact = unsafe { numpy::npyffi::PyArray_CheckExact(value.py(), value.as_ptr()) } != 0;
    is_exact
        && value.cast::<PyUntypedArray>().is_ok_and(|array| {
            ndim.map_or(array.ndim() <= MAX_ORDER, |ndim| array.ndim() == ndim)
                && get_borrowable_type(array).is_some()
        })
}

impl<'py> FromPyObject<'_, 'py> for Input<'py> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let array = value.cast::<PyUntypedArray>()?.to_owned();
        let scalar_type = get_borrowable_type(&array)
            .ok_or_else(|| PyTypeError::new_err("array has an unsupported dtype or alignment"))?;
        let strides = (!array.is_c_contiguous()).then(|| {
            let itemsize = array.dtype().itemsize() as isize;
            array.strides().iter().map(|stride| stride / itemsize).collect()
        });
        Ok(Self { dims: array.shape().to_vec(), array, scalar_type, strides })
    }
}

impl Input<'_> {
    pub fn count_entries(&self) -> usize {
        self.dims.iter().product()
    }

    /// The memory from the entry with the lowest address to that with the highest.
    fn as_extent<T: Scalar>(&self) -> Result<&[T]> {
        if self.scalar_type != T::TYPE {
            return Err(PyTypeError::new_err("arrays have different dtypes").into());
        }
        let (mut offset, mut len) = (0, self.count_entries());
        if len == 0 {
            return Ok(&[]);
        }
        if let Some(strides) = &self.strides {
            len = 1;
            for (&size, &stride) in self.dims.iter().zip(strides) {
                let span = (size - 1) * stride.unsigned_abs();
                offset += if stride < 0 { span } else { 0 };
                len += span;
            }
        }
        // SAFETY: the dtype is `T`, the entries are aligned, and all of them lie in one allocation that
        // `self.array` keeps alive. As in NumPy's own routines, the caller must not write to it meanwhile.
        Ok(unsafe {
            let origin = self.array.cast_unchecked::<PyArrayDyn<T>>().data();
            slice::from_raw_parts(origin.sub(offset), len)
        })
    }

    /// The entries of a row-major array.
    pub fn as_slice<T: Scalar>(&self) -> Result<&[T]> {
        match self.strides {
            None => self.as_extent(),
            Some(_) => Err(PyTypeError::new_err("array is not C-contiguous").into()),
        }
    }

    /// An invalid shape is reported as an error in `argument`.
    pub fn as_view<T: Scalar>(&self, argument: Argument) -> Result<View<'_, T>> {
        let view = match &self.strides {
            None => View::new(self.as_extent()?, &self.dims),
            Some(strides) => View::with_strides(self.as_extent()?, &self.dims, strides),
        };
        Ok(view.map_err(|error| tenslet::Error { argument, ..error })?)
    }

    /// As `as_view`. A vector is one column.
    pub fn as_matrix<T: Scalar>(&self, argument: Argument) -> Result<MatRef<'_, T>> {
        let (dims, strides) = match (&self.dims[..], self.strides.as_deref()) {
            (&[rows], None) => ([rows, 1], [1, 1]),
            (&[rows], Some(&[stride])) => ([rows, 1], [stride, 1]),
            (&[rows, cols], None) => ([rows, cols], [cols as isize, 1]),
            (&[rows, cols], Some(&[row_stride, col_stride])) => {
                ([rows, cols], [row_stride, col_stride])
            }
            _ => return Err(PyTypeError::new_err("array is not a matrix").into()),
        };
        let matrix = MatRef::with_strides(self.as_extent()?, dims, strides);
        Ok(matrix.map_err(|error| tenslet::Error { argument, ..error })?)
    }
}

/// The row-major entries that are missing, from the bytes of a flat boolean array; empty for `None`.
pub struct Mask(pub Vec<bool>);

impl<'py> FromPyObject<'_, 'py> for Mask {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let bytes: Option<PyReadonlyArray1<'py, u8>> = value.extract()?;
        // NumPy allows any byte in a boolean array, and Rust does not.
        let missing = bytes.map(|bytes| bytes.as_array().iter().map(|&byte| byte != 0).collect());
        Ok(Self(missing.unwrap_or_default()))
    }
}
