//! A train's whole tensor: the product of its left and its right half, each multiplied out.

use super::cores::{Core, Cores, Direction, check_train_shape, compute_core_offset};
use super::exponents::{BondExponents, find_max_part, get_exponent, get_max_part, scale_strided};
use super::model::Train;
use crate::base::error::{Argument, Error, ErrorKind, InternalResult, Result, check_len, tri};
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{check_work, checked_size, max, regions, saturating_mul};
use crate::tensor::shape::{count_entries, div_rem, find_balanced_split, get_size};

regions! {
    struct ReconstructRegions {
        /// The product of the cores before the middle bond.
        left,
        right,
        /// Every other partial product.
        scratch,
        equilibrated_cores,
        exponents,
    }
}

/// The tensor has `len` entries.
const fn plan_reconstruct(
    dims: &[usize],
    ranks: &[usize],
    len: usize,
) -> ReconstructRegions<usize> {
    let (mut left, mut right, mut scratch, mut largest_rank) = (1, 1, 1, 1);
    let (middle, mut left_rows, mut bond) = (find_balanced_split(dims), 1, 0);
    while bond <= dims.len() {
        let rank = get_size(ranks, bond);
        let left_len = if bond <= middle { saturating_mul(left_rows, rank) } else { 0 };
        let right_len =
            if bond >= middle { saturating_mul(div_rem(len, left_rows).0, rank) } else { 0 };
        if (bond ^ middle) % 2 == 1 {
            scratch = max(scratch, max(left_len, right_len));
        } else {
            (left, right) = (max(left, left_len), max(right, right_len));
        }
        (largest_rank, left_rows) = (max(largest_rank, rank), left_rows * get_size(dims, bond));
        bond += 1;
    }
    let equilibrated_cores = compute_core_offset(dims, ranks, dims.len());
    ReconstructRegions { left, right, scratch, equilibrated_cores, exponents: largest_rank }
}

/// The workspace of [`Train::reconstruct`], in elements.
pub const fn tt_reconstruct_workspace(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_train_shape(dims, ranks));
    let len = tri!(checked_size(Argument::Dims, count_entries(dims)));
    plan_reconstruct(dims, ranks, len).check_total_len()
}

impl<T: Scalar> Train<'_, T> {
    /// Writes the train's tensor to `out`, row-major.
    pub fn reconstruct(&self, out: &mut [T], work: &mut [T]) -> Result<()> {
        let len = checked_size(Argument::Dims, count_entries(self.cores.dims))?;
        let plan = plan_reconstruct(self.cores.dims, self.cores.ranks, len);
        check_work(work, plan.check_total_len())?;
        check_len(Argument::Out, out.len(), len)?;
        let ReconstructRegions { left, right, scratch, equilibrated_cores, exponents } =
            plan.split(work)?;
        // Scaling costs as much as all products of a small train, so the first pass does without.
        let mut underflow_threshold = self.compute_underflow_threshold();
        loop {
            let (mut cores, mut exponent) = (self.cores, 0);
            if underflow_threshold.is_none() {
                exponent = equilibrate_train(&self.cores, equilibrated_cores, exponents)?;
                cores.entries = equilibrated_cores;
            }
            let middle = find_balanced_split(cores.dims);
            let rows = cores.contract(Direction::LeftToRight, middle, left, scratch);
            let size = cores.contract(Direction::RightToLeft, middle, right, scratch);
            let rank = get_size(cores.ranks, middle);
            let (left, right) =
                (left.get_range_mut(..rows * rank), right.get_range_mut(..rank * size));
            if underflow_threshold.is_none() {
                // With the right half at about 1, the left one has the range of the result.
                let right_exponent = get_exponent(find_max_part(right, 1));
                scale_strided(right, 1, -right_exponent);
                scale_strided(left, 1, exponent + right_exponent);
                if !is_product_finite(left, right, rank, size) {
                    return Err(Error::new(ErrorKind::Overflow, Argument::Cores));
                }
            }
            let right = Core { left_rank: rank, size, right_rank: 1, entries: right };
            right.extend_product(left, rows, Direction::LeftToRight, out);
            let is_accurate =
                |threshold| out.iter().take(len).any(|&entry| get_max_part(entry) >= threshold);
            if underflow_threshold.take().is_none_or(is_accurate) {
                return Ok(());
            }
        }
    }
}

/// Writes cores with entries up to about 1, and returns the binary exponent that makes them equal `cores`.
#[inline(never)]
fn equilibrate_train<T: Scalar>(
    cores: &Cores<'_, T>,
    out: &mut [T],
    exponents: &mut [T],
) -> InternalResult<i32> {
    let mut exponents = BondExponents::new(exponents)?;
    for mode in (0..cores.dims.len()).rev() {
        let core = cores.get_core(mode);
        let offset = cores.entries.len() - core.entries.len();
        exponents.equilibrate_core(&core, out.get_range_mut(offset..));
    }
    Ok(exponents.get_exponent(0))
}

/// Whether no sum overflows in the product of `left` and the `rank` × `cols` matrix `right`.
#[inline(always)]
fn is_product_finite<T: Scalar>(left: &[T], right: &[T], rank: usize, cols: usize) -> bool {
    let mut bound = T::Real::ZERO;
    for index in 0..rank {
        let right_row = right.get_range(index * cols..(index + 1) * cols);
        bound += find_max_part(left.get_range(index..), rank) * find_max_part(right_row, 1);
    }
    // A part of a complex product is a sum of two terms.
    bound < T::Real::MAX * T::Real::from_f32(if T::COMPLEX { 0.5 } else { 1.0 })
}
