//! The dense tensor of a CP model, and its distance from a given tensor.

use super::output::cp_factors_len;
use crate::base::error::{Argument, InternalResult, Result, check_len, tri};
use crate::base::scalar::Scalar;
use crate::base::slices::SliceAccess;
use crate::base::workspace::{check_work, max, regions, saturating_mul};
use crate::kernel::{self, Update, gemm};
use crate::linalg::norms::{NormAccumulator, check_norm};
use crate::tenalg::khatri_rao::{FactorMatrices, compute_khatri_rao};
use crate::tenalg::matricization::Matricization;
use crate::tenalg::mttkrp::{TILE_COLS, TILE_ROWS, count_tile_entries, get_balanced_shape};
use crate::tensor::shape::{count_entries, find_balanced_split};
use crate::tensor::{MatMut, MatRef, ModeOrder, View, split_blocks};

regions! {
    /// The buffers of a `MatricizedModel`. `left` first holds the transpose of `right`.
    struct MatricizedRegions { left, right }
}

const fn plan_matricized(dims: &[usize], rank: usize) -> MatricizedRegions<usize> {
    let [rows, cols] = get_balanced_shape(dims);
    MatricizedRegions {
        left: saturating_mul(max(rows, cols), rank),
        right: saturating_mul(rank, cols),
    }
}

/// The balanced matricization of a CP model, as the product `left` `right`.
struct MatricizedModel<'a, T: Scalar> {
    left: MatRef<'a, T>,
    right: MatRef<'a, T>,
}

impl<'a, T: Scalar> MatricizedModel<'a, T> {
    #[inline(never)]
    fn new(
        factors: &FactorMatrices<'_, T>,
        weights: &[T],
        work: &'a mut [T],
    ) -> InternalResult<Self> {
        let (dims, rank) = (factors.dims, factors.rank);
        let regions = plan_matricized(dims, rank).split(work)?;
        let split_mode = find_balanced_split(dims);
        let transposed = compute_khatri_rao(factors, split_mode..dims.len(), regions.left);
        let mut right = MatMut::dense(regions.right, rank, transposed.rows());
        kernel::copy(right.reborrow(), transposed.view().transpose(), T::Real::ONE);
        let mut left = compute_khatri_rao(factors, 0..split_mode, regions.left);
        (0..rank).for_each(|term| kernel::scale(left.col(term), weights.get_element(term)));
        Ok(Self { left: left.into_view(), right: right.into_view() })
    }
}

/// The workspace length of [`cp_reconstruct`], in elements.
pub const fn cp_reconstruct_workspace(dims: &[usize], rank: usize) -> Result<usize> {
    tri!(cp_factors_len(dims, rank));
    plan_matricized(dims, rank).check_total_len()
}

/// Writes the tensor of a CP model to `out`, row-major. The rank is `weights.len()`.
pub fn cp_reconstruct<T: Scalar>(
    dims: &[usize],
    weights: &[T],
    factors: &[T],
    out: &mut [T],
    work: &mut [T],
) -> Result<()> {
    let rank = weights.len();
    let factors_len = cp_factors_len(dims, rank)?;
    check_len(Argument::Factors, factors.len(), factors_len)?;
    check_len(Argument::Out, out.len(), count_entries(dims))?;
    check_work(work, cp_reconstruct_workspace(dims, rank))?;
    check_norm(Argument::Weights, kernel::norm(MatRef::dense(weights, 1, rank)))?;
    check_norm(Argument::Factors, kernel::norm(MatRef::dense(factors, 1, factors_len)))?;
    let factors = FactorMatrices { dims, entries: factors, rank, row_stride: rank };
    let MatricizedModel { left, right } = MatricizedModel::new(&factors, weights, work)?;
    gemm(MatMut::dense(out, left.rows(), right.cols()), Update::Assign, left, right);
    Ok(())
}

regions! {
    pub(super) struct ResidualRegions {
        model,
        /// A tile of X, if it must be gathered.
        tile,
        /// The same tile of the residual.
        difference,
    }
}

pub(super) const fn plan_residual(dims: &[usize], rank: usize) -> ResidualRegions<usize> {
    let tile = count_tile_entries(get_balanced_shape(dims));
    ResidualRegions { model: plan_matricized(dims, rank).total_len(), tile, difference: tile }
}

/// ‖`scale_factor` · `x` − model‖. The residual is formed tile by tile, so the result is accurate at any size.
#[inline(always)]
pub(super) fn compute_residual_norm<T: Scalar>(
    x: &View<'_, T>,
    scale_factor: T::Real,
    factors: &FactorMatrices<'_, T>,
    weights: &[T],
    work: &mut [T],
) -> InternalResult<T::Real> {
    compute_weighted_residual_norm(x, scale_factor, factors, weights, work, |_, _| {})
}

/// `compute_residual_norm`, where `weigh_row` may change each row of a tile, given its row-major index in `x`.
#[inline(never)]
pub(super) fn compute_weighted_residual_norm<T: Scalar>(
    x: &View<'_, T>,
    scale_factor: T::Real,
    factors: &FactorMatrices<'_, T>,
    weights: &[T],
    work: &mut [T],
    weigh_row: impl Fn(&mut [T], usize),
) -> InternalResult<T::Real> {
    let regions = plan_residual(factors.dims, factors.rank).split(work)?;
    let MatricizedModel { left, right } = MatricizedModel::new(factors, weights, regions.model)?;
    let row_major = ModeOrder::row_major(x.dims().len());
    let matrix = Matricization::new(x, &row_major);
    let mut norm = NormAccumulator::new();
    for rows in split_blocks(left.rows(), TILE_ROWS) {
        for cols in split_blocks(right.cols(), TILE_COLS) {
            let tile = matrix.get_block(right.cols(), rows.clone(), cols.clone(), regions.tile);
            let mut difference = MatMut::dense(regions.difference, tile.rows(), tile.cols());
            kernel::copy(difference.reborrow(), tile, scale_factor);
            gemm(
                difference,
                Update::Subtract,
                left.row_range(rows.clone()),
                right.col_range(cols.clone()),
            );
            for (i, row) in rows.clone().zip(regions.difference.chunks_exact_mut(cols.len().max(1)))
            {
                weigh_row(row, i * right.cols() + cols.start);
            }
            norm.add(kernel::norm(MatRef::dense(regions.difference, rows.len(), cols.len())));
        }
    }
    Ok(norm.get_norm())
}

/// Adds the model to the row-major tensor `data` where `mask` is 0. `mask` is 1 elsewhere. The workspace is that
/// of `plan_residual`.
#[inline(never)]
pub(super) fn fill_gaps<T: Scalar>(
    data: &mut [T],
    mask: &[T],
    factors: &FactorMatrices<'_, T>,
    weights: &[T],
    work: &mut [T],
) -> InternalResult<()> {
    let regions = plan_residual(factors.dims, factors.rank).split(work)?;
    let MatricizedModel { left, right } = MatricizedModel::new(factors, weights, regions.model)?;
    for rows in split_blocks(left.rows(), TILE_ROWS) {
        for cols in split_blocks(right.cols(), TILE_COLS) {
            let tile = MatMut::dense(regions.tile, rows.len(), cols.len());
            gemm(tile, Update::Assign, left.row_range(rows.clone()), right.col_range(cols.clone()));
            for (i, estimates) in rows.clone().zip(regions.tile.chunks_exact(cols.len().max(1))) {
                let start = i * right.cols() + cols.start;
                let entries = data.get_range_mut(start..).iter_mut().zip(mask.get_range(start..));
                for ((entry, weight), estimate) in entries.zip(estimates) {
                    *entry += estimate.mul_real(T::Real::ONE - weight.parts().0);
                }
            }
        }
    }
    Ok(())
}
