//! Views of nalgebra matrices, with no copy.

use nalgebra::{Dim, Matrix, Storage, StorageMut};

use super::{MatMut, MatRef, View};
use crate::base::scalar::Scalar;

fn get_layout<T: Scalar, R: Dim, C: Dim, S>(matrix: &Matrix<T, R, C, S>) -> ([usize; 2], [isize; 2])
where
    S: Storage<T, R, C>,
{
    let (row_stride, col_stride) = matrix.strides();
    (matrix.shape().into(), [row_stride as isize, col_stride as isize])
}

impl<'a, T: Scalar, R: Dim, C: Dim, S> From<&'a Matrix<T, R, C, S>> for MatRef<'a, T>
where
    S: Storage<T, R, C>,
{
    fn from(matrix: &'a Matrix<T, R, C, S>) -> Self {
        let (dims, strides) = get_layout(matrix);
        // SAFETY: nalgebra's `Storage` guarantees initialized entries at these strides.
        unsafe { Self::from_raw(matrix.as_ptr(), dims, strides) }
    }
}

impl<'a, T: Scalar, R: Dim, C: Dim, S> From<&'a mut Matrix<T, R, C, S>> for MatMut<'a, T>
where
    S: StorageMut<T, R, C>,
{
    fn from(matrix: &'a mut Matrix<T, R, C, S>) -> Self {
        let (dims, strides) = get_layout(matrix);
        // SAFETY: `StorageMut` guarantees distinct entries at these strides, and the borrow is exclusive.
        unsafe { Self::from_raw(matrix.as_mut_ptr(), dims, strides) }
    }
}

impl<'a, T: Scalar, R: Dim, C: Dim, S> From<&'a Matrix<T, R, C, S>> for View<'a, T>
where
    S: Storage<T, R, C>,
{
    fn from(matrix: &'a Matrix<T, R, C, S>) -> Self {
        MatRef::from(matrix).into()
    }
}
