//! A tensor that owns its entries, in fixed capacity.

use core::ops::{Deref, DerefMut};

use heapless::Vec;

use super::shape::{MAX_ORDER, check_extent};
use super::view::View;
use crate::base::error::{Argument, Error, ErrorKind, Result};
use crate::base::scalar::Scalar;

/// A row-major tensor of at most `CAP` entries, held inline. It dereferences to the slice of its
/// entries, so it can also be an output.
///
/// ```
/// use tenslet::Tensor;
///
/// let x = Tensor::<f32, 64>::from_fn(&[2, 3, 4], |index| index[2] as f32)?;
/// assert_eq!(x.view().get(&[1, 2, 3]), Some(3.0));
/// assert_eq!(x.len(), 24);
/// # Ok::<(), tenslet::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor<T, const CAP: usize> {
    dims: Vec<usize, MAX_ORDER>,
    entries: Vec<T, CAP>,
}

impl<T: Scalar, const CAP: usize> Tensor<T, CAP> {
    /// A tensor of zeros.
    pub fn zeros(dims: &[usize]) -> Result<Self> {
        Self::from_fn(dims, |_| T::ZERO)
    }

    /// A copy of the row-major tensor at the start of `data`.
    pub fn from_slice(data: &[T], dims: &[usize]) -> Result<Self> {
        Self::from_view(View::new(data, dims)?)
    }

    /// A row-major copy of a view.
    pub fn from_view(view: View<'_, T>) -> Result<Self> {
        Self::from_fn(view.dims(), |index| view.get(index).unwrap_or(T::ZERO))
    }

    /// A tensor whose entries `entry` computes from their indices, in row-major order.
    pub fn from_fn(dims: &[usize], mut entry: impl FnMut(&[usize]) -> T) -> Result<Self> {
        check_extent(CAP, dims, None)?;
        let too_large = Error::new(ErrorKind::TooLarge, Argument::Dims);
        let dims = Vec::<usize, MAX_ORDER>::from_slice(dims).or(Err(too_large))?;
        let mut index = dims.clone();
        index.fill(0);
        let mut entries = Vec::new();
        loop {
            entries.push(entry(&index)).or(Err(too_large))?;
            let has_wrapped = index.iter_mut().zip(&dims).rev().all(|(i, &size)| {
                *i = if *i + 1 == size { 0 } else { *i + 1 };
                *i == 0
            });
            if has_wrapped {
                return Ok(Self { dims, entries });
            }
        }
    }

    /// The size of each mode.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// A read-only view of the tensor.
    pub fn view(&self) -> View<'_, T> {
        View::dense(&self.entries, &self.dims)
    }
}

impl<T, const CAP: usize> Deref for Tensor<T, CAP> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.entries
    }
}

impl<T, const CAP: usize> DerefMut for Tensor<T, CAP> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.entries
    }
}

impl<'a, T: Scalar, const CAP: usize> From<&'a Tensor<T, CAP>> for View<'a, T> {
    fn from(tensor: &'a Tensor<T, CAP>) -> Self {
        tensor.view()
    }
}
