//! Outputs and workspaces. NumPy allocates them, so `tracemalloc` sees them, large ones get huge pages,
//! and a failed allocation is a `MemoryError`.

use std::convert::Infallible;
use std::ffi::c_int;
use std::ops::{Deref, DerefMut};
use std::ptr;

use numpy::npyffi::{NpyTypes, PY_ARRAY_API, get_type_object, npy_intp};
use numpy::{Element, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods};
use pyo3::prelude::*;
use tenslet::MatMut;

use crate::error::{Error, Result};
use crate::input::Input;
use crate::scalar::Scalar;

/// A new row-major array that Python cannot reach yet. Unlike a `PyArray`, it can be used without the GIL.
pub struct Buffer<T> {
    array: Py<PyAny>,
    /// Owned by `array`.
    entries: *mut [T],
}

// SAFETY: a `Buffer` owns its entries exclusively, as a `Box<[T]>` does.
unsafe impl<T: Send> Send for Buffer<T> {}

/// A type for which every bit pattern is a value.
///
/// # Safety
/// `Stored` must have the size and alignment of `Self`.
pub unsafe trait Entry: Copy + 'static {
    type Stored: Element;
}

// SAFETY: it is the same type.
unsafe impl<T: Scalar> Entry for T {
    type Stored = T;
}

// SAFETY: the two types differ only in sign, by which `NO_ATOM` reads as -1 in Python.
unsafe impl Entry for usize {
    type Stored = isize;
}

impl<T: Entry> Buffer<T> {
    /// As `numpy.empty`: the entries are arbitrary.
    pub fn new(py: Python<'_>, shape: &[usize]) -> Result<Self> {
        // SAFETY: `usize` has the layout of `npy_intp`. NumPy only reads the shape, and returns null with an
        // exception if a size is negative or the allocation fails. Otherwise the array is aligned,
        // contiguous and unshared, and whatever the C allocator left in it is a valid `T`.
        unsafe {
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                get_type_object(py, NpyTypes::PyArray_Type),
                T::Stored::get_dtype(py).into_dtype_ptr(),
                shape.len() as c_int,
                shape.as_ptr().cast::<npy_intp>().cast_mut(),
                ptr::null_mut(),
                ptr::null_mut(),
                0,
                ptr::null_mut(),
            );
            let array = Bound::from_owned_ptr_or_err(py, array)?;
            let data = array.cast_unchecked::<PyArrayDyn<T::Stored>>().data().cast();
            let array = array.unbind();
            Ok(Self { array, entries: ptr::slice_from_raw_parts_mut(data, shape.iter().product()) })
        }
    }

    /// A copy of the first entries of `source`.
    pub fn from_prefix(py: Python<'_>, shape: &[usize], source: &[T]) -> Result<Self> {
        let mut buffer = Self::new(py, shape)?;
        let len = buffer.len();
        buffer.copy_from_slice(&source[..len]);
        Ok(buffer)
    }

    /// Copies of the consecutive arrays at the start of `self`, which then need not keep it alive.
    pub fn unpack<const N: usize>(
        &self,
        py: Python<'_>,
        shapes: impl Iterator<Item = [usize; N]>,
    ) -> Result<Vec<Self>> {
        let mut remaining = &self[..];
        let copy_next = |shape: [usize; N]| {
            let array = Self::from_prefix(py, &shape, remaining)?;
            remaining = &remaining[array.len()..];
            Ok(array)
        };
        shapes.map(copy_next).collect()
    }
}

impl<T: Scalar> Buffer<T> {
    /// Fills `self` with the factor matrices of a warm start, which must have the given shapes.
    pub fn pack_init(
        &mut self,
        init: &[Input<'_>],
        shapes: impl ExactSizeIterator<Item = [usize; 2]>,
    ) -> Result<()> {
        if init.len() != shapes.len() {
            let message = format!("init: {} factors for {} modes", init.len(), shapes.len());
            return Err(Error::from_message(message));
        }
        let mut offset = 0;
        for (factor, [rows, cols]) in init.iter().zip(shapes) {
            if factor.dims != [rows, cols] {
                let actual: Vec<_> = factor.dims.iter().map(usize::to_string).collect();
                return Err(Error::from_message(format!(
                    "init: has a factor of shape ({}), not ({rows}, {cols})",
                    actual.join(", ")
                )));
            }
            self[offset..][..rows * cols].copy_from_slice(factor.as_slice()?);
            offset += rows * cols;
        }
        Ok(())
    }

    pub fn as_matrix(&mut self, shape: &[usize]) -> tenslet::Result<MatMut<'_, T>> {
        MatMut::new(self, shape[0], shape[1..].iter().product())
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: `self.array` keeps the entries alive, and nothing else refers to it.
        unsafe { &*self.entries }
    }
}

impl<T> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.entries }
    }
}

impl<'py, T> IntoPyObject<'py> for Buffer<T> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = Infallible;

    fn into_pyobject(self, py: Python<'py>) -> std::result::Result<Self::Output, Infallible> {
        Ok(self.array.into_bound(py))
    }
}
