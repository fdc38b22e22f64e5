//! The order of a tensor's modes in memory.

use super::shape::{MAX_ORDER, get_size};
use super::view::View;
use crate::base::scalar::Scalar;
use crate::base::slices::SliceAccess;

/// The modes, by increasing stride. Mode products keep that order, so a
/// column-major input is read as fast as a row-major one.
pub struct ModeOrder {
    modes: [u8; MAX_ORDER],
    len: usize,
}

impl ModeOrder {
    #[inline(always)]
    pub fn row_major(order: usize) -> Self {
        let mut modes = [0; MAX_ORDER];
        modes.iter_mut().zip((0..order).rev()).for_each(|(entry, mode)| *entry = mode as u8);
        Self { modes, len: order }
    }

    pub fn from_strides<T: Scalar>(x: &View<'_, T>) -> Self {
        // A broadcast mode (stride 0) sorts last, where it does not separate contiguous modes.
        let get_key = |mode: u8| x.stride(mode.into()).unsigned_abs().wrapping_sub(1);
        let mut order = Self::row_major(x.dims().len());
        let mut unsorted = order.modes.get_range_mut(..order.len);
        while let [first, rest @ ..] = unsorted {
            for other in rest.iter_mut() {
                if get_key(*other) < get_key(*first) {
                    core::mem::swap(first, other);
                }
            }
            unsorted = rest;
        }
        order
    }

    #[inline(always)]
    pub fn modes(&self) -> &[u8] {
        self.modes.get_range(..self.len)
    }

    pub fn fastest_mode(&self) -> usize {
        self.modes[0].into()
    }

    /// The stride of a mode in a dense tensor with this order of modes.
    pub fn stride(&self, dims: &[usize], mode: usize) -> usize {
        let modes = self.modes().iter().map(|&other| usize::from(other));
        modes.take_while(|&other| other != mode).map(|other| get_size(dims, other)).product()
    }
}
