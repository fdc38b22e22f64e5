//! Frobenius norms of an unfolding and of its residual after a projection.

use crate::arch::sqrt::sqrt;
use crate::base::error::{Argument, Error, ErrorKind, InternalResult, Result};
use crate::base::scalar::{Real, Scalar};
use crate::base::workspace::{min, regions, saturating_mul};
use crate::kernel::{self, Update, gemm};
use crate::tensor::{MatMut, MatRef, ModeOrder, Unfolding, View, split_blocks};

/// The 2-norm of a sequence of norms: a scaled sum of squares, as in LAPACK's `lassq`, with Kahan summation.
#[derive(Clone, Copy)]
pub struct NormAccumulator<R> {
    scale: R,
    sum_of_squares: R,
    compensation: R,
}

impl<R: Real> NormAccumulator<R> {
    pub fn new() -> Self {
        Self { scale: R::ZERO, sum_of_squares: R::ZERO, compensation: R::ZERO }
    }

    pub fn add(&mut self, norm: R) {
        if norm > self.scale {
            let ratio = self.scale / norm;
            self.sum_of_squares = R::ONE + self.sum_of_squares * ratio * ratio;
            (self.scale, self.compensation) = (norm, R::ZERO);
        } else {
            let ratio = if norm == self.scale { R::ONE } else { norm / self.scale };
            let addend = ratio * ratio - self.compensation;
            let sum = self.sum_of_squares + addend;
            (self.sum_of_squares, self.compensation) = (sum, (sum - self.sum_of_squares) - addend);
        }
    }

    pub fn get_norm(&self) -> R {
        self.scale * sqrt(self.sum_of_squares)
    }
}

/// ‖A‖, which is not finite if an entry is not.
pub fn compute_unfolding_norm<T: Scalar>(a: &Unfolding<'_, T>) -> T::Real {
    let mut total = NormAccumulator::new();
    a.slabs().for_each(|slab| total.add(kernel::norm(slab)));
    total.get_norm()
}

/// Returns `norm`, or an error if `argument` has a non-finite entry or sums of its entries could overflow.
pub fn check_norm<R: Real>(argument: Argument, norm: R) -> Result<R> {
    match norm.partial_cmp(&(R::MAX * R::from_f32(0.5))) {
        None => Err(Error::new(ErrorKind::NotFinite, argument)),
        Some(core::cmp::Ordering::Greater) => Err(Error::new(ErrorKind::Overflow, argument)),
        Some(_) => Ok(norm),
    }
}

/// The norm of the input tensor `x`, validated by `check_norm`.
#[inline(never)]
pub fn compute_checked_norm<T: Scalar>(x: &View<'_, T>) -> Result<T::Real> {
    let order = ModeOrder::from_strides(x);
    check_norm(
        Argument::X,
        compute_unfolding_norm(&Unfolding::from_view(x, &order, order.fastest_mode())),
    )
}

/// The order of the blocks in which a residual is formed.
const RESIDUAL_BLOCK_SIZE: usize = 32;

regions! {
    struct ResidualRegions { coefficients, residual }
}

const fn plan_residual(rows: usize, cols: usize, rank: usize) -> ResidualRegions<usize> {
    let block_cols = min(cols, RESIDUAL_BLOCK_SIZE);
    ResidualRegions {
        coefficients: saturating_mul(rank, block_cols),
        residual: min(rows, RESIDUAL_BLOCK_SIZE) * block_cols,
    }
}

/// The workspace of `compute_residual_norm`.
pub const fn residual_norm_len(rows: usize, cols: usize, rank: usize) -> usize {
    plan_residual(rows, cols, rank).total_len()
}

/// ‖A − QQᴴA‖ for orthonormal columns Q. The residual is formed explicitly, so no digits cancel.
pub fn compute_residual_norm<T: Scalar>(
    a: &Unfolding<'_, T>,
    q: MatRef<'_, T>,
    work: &mut [T],
) -> InternalResult<T::Real> {
    let regions = plan_residual(a.rows(), a.cols(), q.cols()).split(work)?;
    let mut total = NormAccumulator::new();
    for slab in a.widen_slabs().slabs() {
        for cols in split_blocks(slab.cols(), RESIDUAL_BLOCK_SIZE) {
            let a = slab.col_range(cols);
            let mut coefficients = MatMut::dense(regions.coefficients, q.cols(), a.cols());
            gemm(coefficients.reborrow(), Update::Assign, q.adjoint(), a);
            for rows in split_blocks(a.rows(), RESIDUAL_BLOCK_SIZE) {
                let mut residual = MatMut::dense(regions.residual, rows.len(), a.cols());
                kernel::copy(residual.reborrow(), a.row_range(rows.clone()), T::Real::ONE);
                gemm(residual.reborrow(), Update::Subtract, q.row_range(rows), coefficients.view());
                total.add(kernel::norm(residual.view()));
            }
        }
    }
    Ok(total.get_norm())
}

/// A difference a² − b² has about four correct digits if it is at least this multiple of ε a².
pub const CANCELLATION_MARGIN: f32 = 32768.0;

/// ‖A − Â‖ / ‖A‖ for an orthogonal projection Â of norm `kept_norm`. It is a difference of squares, unless
/// too many digits of that cancel; only then is `compute_residual` called for ‖A − Â‖.
pub fn compute_relative_error<R: Real>(
    norm: R,
    kept_norm: R,
    compute_residual: impl FnOnce() -> InternalResult<R>,
) -> InternalResult<R> {
    if norm == R::ZERO {
        return Ok(R::ZERO);
    }
    let squared_error = R::ONE - (kept_norm / norm).abs2();
    match squared_error >= R::EPSILON * R::from_f32(CANCELLATION_MARGIN) {
        true => Ok(sqrt(squared_error)),
        false => Ok(compute_residual()? / norm),
    }
}
