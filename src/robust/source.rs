//! The formats in which a frame can be passed.

use super::masked_input::{Masked, gather_readings};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::base::slices::SliceAccess;
use crate::tensor::Int16View;
use crate::tensor::shape::count_entries;

/// A frame that a routine gathers once, into its workspace or its output. Only the routine's argument checks are
/// generic over it, so that the algorithm is compiled once for each scalar type.
pub trait FrameSource<T> {
    fn get_dims(&self) -> &[usize];

    /// Checks what the constructor could not.
    fn check_source(&self) -> Result<()>;

    /// Writes all the readings to `out`, row-major, with NaN for the missing ones.
    fn gather_readings(&self, out: &mut [T]);
}

impl<T: Scalar> FrameSource<T> for Masked<'_, T> {
    #[inline(always)]
    fn get_dims(&self) -> &[usize] {
        self.x.dims()
    }

    #[inline(always)]
    fn check_source(&self) -> Result<()> {
        self.check()
    }

    #[inline(always)]
    fn gather_readings(&self, out: &mut [T]) {
        gather_readings(self, out);
    }
}

impl<T: Scalar> FrameSource<T> for Int16View<'_, T> {
    #[inline(always)]
    fn get_dims(&self) -> &[usize] {
        self.dims()
    }

    #[inline(always)]
    fn check_source(&self) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn gather_readings(&self, out: &mut [T]) {
        self.read_entries(0, T::Real::ONE, out.get_range_mut(..count_entries(self.dims())));
    }
}
