//! One entry of a train's tensor: a product of one matrix from each core.

use core::mem::swap;

use super::cores::{check_train_shape, find_largest_sizes};
use super::exponents::{
    BondExponents, ZERO_EXPONENT, get_exponent, get_max_part, saturate_exponent,
    scale_by_power_of_two,
};
use super::model::Train;
use crate::base::error::{Argument, Error, ErrorKind, InternalResult, Result, check_index, tri};
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::base::tuning::TUNING;
use crate::base::workspace::{check_work, regions};
use crate::kernel::{Update, gemm};
use crate::tensor::shape::check_same_order;
use crate::tensor::{MatMut, MatRef};

/// Up to this rank the exponents are on the stack, so that two vectors suffice as workspace.
const MAX_STACK_RANK: usize = 64;

regions! {
    struct EntryRegions {
        /// The row vector G₀[i₀] … Gₖ[iₖ].
        current,
        next,
        exponents,
    }
}

const fn plan_entry(dims: &[usize], ranks: &[usize]) -> EntryRegions<usize> {
    let rank = find_largest_sizes(dims, ranks).rank;
    let exponents = if rank > MAX_STACK_RANK { rank } else { 0 };
    EntryRegions { current: rank, next: rank, exponents }
}

/// The workspace of [`Train::entry`], in elements: twice the largest rank, or three times a rank above 64.
pub const fn tt_entry_workspace(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_train_shape(dims, ranks));
    plan_entry(dims, ranks).check_total_len()
}

impl<'a, T: Scalar> Train<'a, T> {
    /// The entry of the train's tensor at `index`, which has a value for each mode.
    pub fn entry(&self, index: &[usize], work: &mut [T]) -> Result<T> {
        let dims = self.cores.dims;
        let plan = plan_entry(dims, self.cores.ranks);
        check_work(work, plan.check_total_len())?;
        check_same_order(Argument::Index, index.len(), dims.len())?;
        for (&mode_index, &size) in index.iter().zip(dims) {
            check_index(Argument::Index, mode_index, size)?;
        }
        let mut regions = plan.split(work)?;
        if TUNING.try_unscaled_tt_entry
            && let Some(threshold) = self.compute_underflow_threshold()
        {
            let entry = self.multiply_unscaled(index, &mut regions);
            if get_max_part(entry) >= threshold {
                return Ok(entry);
            }
        }
        let entry = self.multiply_scaled(index, &mut regions)?;
        match get_max_part(entry) <= T::Real::MAX {
            true => Ok(entry),
            false => Err(Error::new(ErrorKind::Overflow, Argument::Cores)),
        }
    }

    /// The matrix G[`index`] of the core of `mode`.
    fn get_core_slice(&self, mode: usize, index: usize) -> MatRef<'a, T> {
        let core = self.cores.get_core(mode);
        core.get_right_unfolding().col_range(index * core.right_rank..(index + 1) * core.right_rank)
    }

    fn multiply_unscaled(&self, index: &[usize], regions: &mut EntryRegions<&mut [T]>) -> T {
        let EntryRegions { current, next, .. } = regions;
        current.set_element(0, T::ONE);
        for (mode, &mode_index) in index.iter().enumerate() {
            let matrix = self.get_core_slice(mode, mode_index);
            let vector = MatRef::dense(current, 1, matrix.rows());
            gemm(MatMut::dense(next, 1, matrix.cols()), Update::Assign, vector, matrix);
            swap(current, next);
        }
        current.get_element(0)
    }

    /// The same product, with an exponent for each element of the vector.
    #[inline(never)]
    fn multiply_scaled(
        &self,
        index: &[usize],
        regions: &mut EntryRegions<&mut [T]>,
    ) -> InternalResult<T> {
        let (EntryRegions { current, next, exponents }, mut stack_region) =
            (regions, [0u32; MAX_STACK_RANK]);
        let mut exponents = match exponents.is_empty() {
            true => BondExponents::new(&mut stack_region),
            false => BondExponents::new(exponents),
        }?;
        current.set_element(0, T::ONE);
        for (mode, &mode_index) in index.iter().enumerate() {
            let matrix = self.get_core_slice(mode, mode_index);
            for col in 0..matrix.cols() {
                let max_exponent = (0..matrix.rows()).fold(ZERO_EXPONENT, |max, row| {
                    max.max(exponents.get_exponent(row) + get_exponent(matrix.at(row, col)))
                });
                let mut sum = T::ZERO;
                for row in 0..matrix.rows() {
                    let shift = exponents.get_exponent(row) - max_exponent;
                    sum += current.get_element(row)
                        * scale_by_power_of_two(matrix.at(row, col), shift);
                }
                let sum_exponent = get_exponent(sum);
                next.set_element(col, scale_by_power_of_two(sum, -sum_exponent));
                exponents.next.set_element(col, saturate_exponent(max_exponent + sum_exponent));
            }
            swap(current, next);
            exponents.advance();
        }
        Ok(scale_by_power_of_two(current.get_element(0), exponents.get_exponent(0)))
    }
}
