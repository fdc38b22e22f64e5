//! The layout of a Tucker model's core and factors.

use core::ops::Range;

use crate::base::error::{Argument, Result, check_len, tri};
use crate::base::scalar::Scalar;
use crate::base::slices::SliceAccess;
use crate::base::workspace::{checked_size, saturating_mul};
use crate::kernel;
use crate::linalg::norms::check_norm;
use crate::tensor::shape::{check_ranks, count_entries, get_size};
use crate::tensor::{MatMut, MatRef};

/// The number of elements in the core of a model with these ranks.
pub const fn core_len(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_ranks(dims, ranks));
    Ok(count_entries(ranks))
}

/// The number of elements in all the factors of a model with these ranks.
pub const fn factors_len(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_ranks(dims, ranks));
    checked_size(Argument::Factors, get_factor_offset(dims, ranks, dims.len()))
}

/// The number of elements in the factors before `mode`.
pub const fn get_factor_offset(dims: &[usize], ranks: &[usize], mut mode: usize) -> usize {
    let mut offset = 0usize;
    while mode > 0 {
        mode -= 1;
        offset = offset.saturating_add(saturating_mul(get_size(dims, mode), get_size(ranks, mode)));
    }
    offset
}

/// The sizes and ranks of a model.
#[derive(Clone, Copy, Debug)]
pub struct TuckerShape<'a> {
    pub dims: &'a [usize],
    pub ranks: &'a [usize],
}

impl<'a> TuckerShape<'a> {
    /// Checks the shape against the lengths of the model's two buffers.
    pub fn new(
        dims: &'a [usize],
        ranks: &'a [usize],
        core_buffer_len: usize,
        factors_buffer_len: usize,
    ) -> Result<Self> {
        check_len(Argument::Core, core_buffer_len, core_len(dims, ranks)?)?;
        check_len(Argument::Factors, factors_buffer_len, factors_len(dims, ranks)?)?;
        Ok(Self { dims, ranks })
    }

    pub fn check_finite<T: Scalar>(&self, factors: &[T]) -> Result<()> {
        let entries = MatRef::dense(factors, 1, self.factors_len());
        check_norm(Argument::Factors, kernel::norm(entries)).map(drop)
    }

    pub fn factors_len(&self) -> usize {
        get_factor_offset(self.dims, self.ranks, self.dims.len())
    }

    pub fn modes(&self) -> Range<usize> {
        0..self.dims.len()
    }

    pub fn get_factor<'b, T: Scalar>(&self, factors: &'b [T], mode: usize) -> MatRef<'b, T> {
        let data = factors.get_range(get_factor_offset(self.dims, self.ranks, mode)..);
        MatRef::dense(data, get_size(self.dims, mode), get_size(self.ranks, mode))
    }

    /// The part of `factors` that starts with the factor of `mode`.
    pub fn get_factor_buffer<'b, T>(&self, factors: &'b mut [T], mode: usize) -> &'b mut [T] {
        factors.get_range_mut(get_factor_offset(self.dims, self.ranks, mode)..)
    }

    pub fn get_factor_mut<'b, T: Scalar>(
        &self,
        factors: &'b mut [T],
        mode: usize,
    ) -> MatMut<'b, T> {
        let data = self.get_factor_buffer(factors, mode);
        MatMut::dense(data, get_size(self.dims, mode), get_size(self.ranks, mode))
    }
}
