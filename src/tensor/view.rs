//! A borrowed strided tensor.

use core::marker::PhantomData;

use super::matrix::MatRef;
use super::shape::{check_extent, count_entries, get_size};
use crate::base::error::Result;
use crate::base::scalar::Scalar;

/// A borrowed tensor with any strides. A reference to a [`Tensor`](super::Tensor) or to an
/// nalgebra matrix converts into one.
///
/// ```
/// use tenslet::View;
///
/// let data = [1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0];
/// let rows_reversed = View::with_strides(&data, &[2, 3], &[-3, 1])?;
/// assert_eq!(rows_reversed.get(&[0, 1]), Some(5.0));
/// # Ok::<(), tenslet::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct View<'a, T> {
    // Invariant: every entry that `axes` addresses from `origin` is aligned and valid for reads for 'a.
    origin: *const T,
    axes: Axes<'a>,
    borrow: PhantomData<&'a [T]>,
}

#[derive(Clone, Copy, Debug)]
enum Axes<'a> {
    Borrowed(&'a [usize], Option<&'a [isize]>),
    Matrix([usize; 2], [isize; 2]),
}

// SAFETY: a `View` is a shared borrow of its entries.
unsafe impl<T: Sync> Send for View<'_, T> {}
// SAFETY: a `View` is a shared borrow of its entries.
unsafe impl<T: Sync> Sync for View<'_, T> {}

impl<'a, T: Scalar> View<'a, T> {
    pub(crate) const EMPTY: Self =
        Self { origin: core::ptr::null(), axes: Axes::Borrowed(&[0], None), borrow: PhantomData };

    /// A row-major tensor at the start of `data`.
    pub fn new(data: &'a [T], dims: &'a [usize]) -> Result<Self> {
        Self::with_optional_strides(data, dims, None)
    }

    /// A tensor with the given stride, in elements, along each mode. `data` starts at the entry with
    /// the lowest address, whatever the signs of the strides.
    pub fn with_strides(data: &'a [T], dims: &'a [usize], strides: &'a [isize]) -> Result<Self> {
        Self::with_optional_strides(data, dims, Some(strides))
    }

    #[inline(always)]
    pub(crate) fn with_optional_strides(
        data: &'a [T],
        dims: &'a [usize],
        strides: Option<&'a [isize]>,
    ) -> Result<Self> {
        let origin = data.as_ptr().wrapping_add(check_extent(data.len(), dims, strides)?);
        Ok(Self { origin, axes: Axes::Borrowed(dims, strides), borrow: PhantomData })
    }

    /// A row-major tensor in a buffer whose length the caller has checked.
    pub(crate) fn dense(data: &'a [T], dims: &'a [usize]) -> Self {
        debug_assert!(count_entries(dims) <= data.len());
        if count_entries(dims) > data.len() {
            return Self::EMPTY;
        }
        Self { origin: data.as_ptr(), axes: Axes::Borrowed(dims, None), borrow: PhantomData }
    }

    /// The size of each mode.
    #[inline(always)]
    pub fn dims(&self) -> &[usize] {
        match &self.axes {
            Axes::Borrowed(dims, _) => dims,
            Axes::Matrix(dims, _) => dims,
        }
    }

    /// The entry at `index`, if there is one.
    pub fn get(&self, index: &[usize]) -> Option<T> {
        let dims = self.dims();
        if index.len() != dims.len() || index.iter().zip(dims).any(|(i, size)| i >= size) {
            return None;
        }
        let offsets = index.iter().enumerate().map(|(mode, &i)| i as isize * self.stride(mode));
        // SAFETY: each index is below the size of its mode.
        Some(unsafe { self.origin.offset(offsets.sum()).read() })
    }

    /// The first two modes as a matrix; a vector is a column.
    pub(crate) fn as_matrix(&self) -> MatRef<'a, T> {
        let dims = [get_size(self.dims(), 0), get_size(self.dims(), 1)];
        // SAFETY: these are the entries whose other indices are 0.
        unsafe { MatRef::from_raw(self.origin, dims, [self.stride(0), self.stride(1)]) }
    }

    #[inline(always)]
    pub(crate) fn origin(&self) -> *const T {
        self.origin
    }

    /// The stride of a mode. Past the last mode, where the only index is 0, its value is arbitrary.
    pub(crate) fn stride(&self, mode: usize) -> isize {
        let strides = match &self.axes {
            Axes::Borrowed(dims, None) => {
                return count_entries(dims.get(mode + 1..).unwrap_or_default()) as isize;
            }
            Axes::Borrowed(_, Some(strides)) => *strides,
            Axes::Matrix(_, strides) => strides,
        };
        strides.get(mode).copied().unwrap_or(0)
    }
}

impl<'a, T: Scalar> From<MatRef<'a, T>> for View<'a, T> {
    fn from(matrix: MatRef<'a, T>) -> Self {
        let axes = Axes::Matrix([matrix.rows(), matrix.cols()], matrix.strides());
        Self { origin: matrix.ptr_at(0, 0), axes, borrow: PhantomData }
    }
}
