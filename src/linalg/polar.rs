//! The polar factor U Vᴴ: the nearest matrix with orthonormal columns.

use super::norms::check_norm;
use super::orthonormalize::{complete_unitary, extend_basis, refine_orthonormality};
use super::svd::jacobi::{PartialSvd, PartialSvdParams, compute_default_rcond, left_vectors_len};
use super::svd::thin::{SvdReport, plan_svd};
use super::svd::truncated::{partial_svd_len, with_partial_svd};
use crate::arch::sqrt::sqrt;
use crate::base::error::{Argument, Error, ErrorKind, InternalResult, Result, tri};
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::{Real, Scalar};
use crate::base::workspace::{check_work, regions, saturating_mul};
use crate::kernel::{self, Update, gemm};
use crate::tensor::shape::{check_dims, check_size};
use crate::tensor::{MatMut, MatRef};

regions! {
    struct PolarRegions { qr, scratch, u }
}

const fn plan_polar(rows: usize, cols: usize) -> PolarRegions<usize> {
    let svd = plan_svd(rows, cols);
    PolarRegions { qr: svd.qr, scratch: svd.scratch, u: saturating_mul(rows, cols) }
}

/// The workspace that [`polar`] and [`polar_proper`] need, in elements.
pub const fn polar_workspace(rows: usize, cols: usize) -> Result<usize> {
    tri!(check_dims(Argument::A, &[rows, cols]));
    plan_polar(rows, cols).check_total_len()
}

/// Writes to `q`, of the shape of `a`, the nearest matrix with orthonormal columns (rows, if `a` is
/// wide): U Vᴴ. If `a` is rank-deficient, that matrix is not unique, and `q` is one of them.
pub fn polar<'a, T: Scalar>(
    a: impl Into<MatRef<'a, T>>,
    q: impl Into<MatMut<'a, T>>,
    work: &mut [T],
) -> Result<SvdReport> {
    compute_polar_factor::<T, false>(a.into(), q.into(), work)
}

/// Writes to `q` the nearest rotation (det = +1) to the real, square `a`: U diag(1, …, 1, det(U Vᵀ)) Vᵀ.
/// Its workspace is [`polar_workspace`].
///
/// For centered points pᵢ and tᵢ and `a` = Σ tᵢ pᵢᵀ, it minimizes Σ ‖`q` pᵢ − tᵢ‖², also if the points are
/// coplanar. If the reported rank is below the order less 1, as for collinear points in space, the rotation
/// is not unique, and `q` is one of them.
///
/// ```
/// use nalgebra::{Matrix3, Vector3};
/// use tenslet::{const_size, polar_proper, polar_workspace};
///
/// let (a, mut q) = (Matrix3::from_diagonal(&Vector3::new(3.0f32, -2.0, 1.0)), Matrix3::zeros());
/// polar_proper(&a, &mut q, &mut [0.0; const_size(polar_workspace(3, 3))])?;
/// assert!((q - Matrix3::from_diagonal(&Vector3::new(1.0, -1.0, -1.0))).norm() < 1e-6);
/// # Ok::<(), tenslet::Error>(())
/// ```
pub fn polar_proper<'a, T: Scalar>(
    a: impl Into<MatRef<'a, T>>,
    q: impl Into<MatMut<'a, T>>,
    work: &mut [T],
) -> Result<SvdReport> {
    let a = a.into();
    if T::COMPLEX {
        return Err(Error::new(ErrorKind::NotReal, Argument::A));
    }
    check_size(Argument::A, 1, a.cols(), a.rows())?;
    compute_polar_factor::<T, true>(a, q.into(), work)
}

#[inline(always)]
fn compute_polar_factor<T: Scalar, const IS_PROPER: bool>(
    a: MatRef<'_, T>,
    q: MatMut<'_, T>,
    work: &mut [T],
) -> Result<SvdReport> {
    check_work(work, polar_workspace(a.rows(), a.cols()))?;
    q.check_shape(Argument::Q, a.rows(), a.cols())?;
    let norm = check_norm(Argument::A, kernel::norm(a))?;
    let (a, mut q) = if a.rows() >= a.cols() { (a, q) } else { (a.transpose(), q.transpose()) };
    let regions = plan_polar(a.rows(), a.cols()).split(work)?;
    let params = PartialSvdParams { norm, min_value: T::Real::ZERO, vector_count: a.cols() };
    let mut svd = PartialSvd::from_qr(&a, params, regions.qr, regions.scratch)?;
    svd.complete_vectors();
    let mut u = MatMut::dense(regions.u, a.cols(), a.rows()).transpose();
    svd.compute_left_vectors(&a, u.reborrow(), regions.scratch)?;
    gemm(q.reborrow(), Update::Assign, u.view(), svd.vh.view());
    if IS_PROPER && is_reflection(&q.view(), regions.scratch) {
        kernel::scale(u.col(a.cols() - 1), -T::ONE);
        gemm(q, Update::Assign, u.view(), svd.vh.view());
    }
    let rank = svd.count_values_above(compute_default_rcond(a.rows(), a.cols()));
    Ok(SvdReport { rank, converged: svd.converged })
}

/// Whether the real orthogonal `q` has determinant −1, by Gaussian elimination with partial pivoting.
fn is_reflection<T: Scalar>(q: &MatRef<'_, T>, work: &mut [T]) -> bool {
    let order = q.rows();
    let mut lu = MatMut::dense(work, order, order);
    kernel::copy(lu.reborrow(), *q, T::Real::ONE);
    let mut is_negative = false;
    for k in 0..order {
        let mut largest = (k, T::Real::ZERO);
        (k..order).for_each(|i| kernel::update_argmax(&mut largest, i, lu.at(i, k).abs2()));
        let pivot_row = largest.0;
        lu.swap_rows(k, pivot_row);
        let pivot = lu.at(k, k).parts().0;
        is_negative ^= (pivot_row != k) ^ (pivot < T::Real::ZERO);
        for i in k + 1..order {
            let multiplier = lu.at(i, k).parts().0 / pivot;
            (k + 1..order)
                .for_each(|j| lu.set(i, j, lu.at(i, j) - lu.at(k, j).mul_real(multiplier)));
        }
        poll_interrupt((order - k) * (order - k));
    }
    is_negative
}

/// The polar factor from a Gram matrix has an error of about ε (σ₁ / σₙ)², and an objective at its maximum
/// changes by the square of that. This error is accepted,
const MAX_GRAM_POLAR_ERROR: f32 = 1e-10;
/// and so is this σ₁ / σₙ in any precision.
const MAX_GRAM_POLAR_CONDITION: f32 = 16.0;

regions! {
    struct PolarUpdateRegions { partial_svd, left_vectors, u, v }
}

const fn plan_polar_update(rows: usize, cols: usize) -> PolarUpdateRegions<usize> {
    PolarUpdateRegions {
        partial_svd: partial_svd_len(rows, cols, cols),
        left_vectors: left_vectors_len(rows, cols, cols),
        u: saturating_mul(rows, cols),
        v: saturating_mul(cols, cols),
    }
}

/// The workspace of `update_polar`.
pub(super) const fn polar_update_len(rows: usize, cols: usize) -> usize {
    plan_polar_update(rows, cols).total_len()
}

/// Replaces the orthonormal `q` by a polar factor of the tall `a`, whose norm is `norm` and whose rank is at
/// most `max_rank`. On the null space of `a` the factor stays near `q`, because an arbitrary completion
/// would move an iteration out of the range of its data.
pub(super) fn update_polar<T: Scalar>(
    a: MatRef<'_, T>,
    norm: T::Real,
    max_rank: usize,
    q: MatMut<'_, T>,
    work: &mut [T],
) -> InternalResult<()> {
    let (rows, cols) = (a.rows(), a.cols());
    let regions = plan_polar_update(rows, cols).split(work)?;
    let max_rank = max_rank.min(cols);
    let mut u = MatMut::dense(regions.u, rows, cols);
    let mut v = MatMut::dense(regions.v, cols, cols);
    let gram_rcond = sqrt(T::Real::EPSILON / T::Real::from_f32(MAX_GRAM_POLAR_ERROR))
        .clamp_max(T::Real::from_f32(1.0 / MAX_GRAM_POLAR_CONDITION));
    let rank = with_partial_svd(
        &a,
        PartialSvdParams { norm, min_value: norm * T::Real::EPSILON, vector_count: max_rank },
        None,
        regions.partial_svd,
        |svd| svd.count_values_above(gram_rcond).min(svd.vh.rows()) >= max_rank,
        |svd| {
            let rank = svd.count_values_above(compute_default_rcond(rows, cols)).min(max_rank);
            svd.compute_left_vectors(&a, u.reborrow().col_range(0..rank), regions.left_vectors)?;
            let range_v = svd.vh.view().row_range(0..rank).adjoint();
            kernel::copy(v.reborrow().col_range(0..rank), range_v, T::Real::ONE);
            Ok(rank)
        },
    )?;
    if rank < cols {
        complete_unitary(v.reborrow(), rank, regions.partial_svd)?;
        let null_v = v.view().col_range(rank..cols);
        gemm(u.reborrow().col_range(rank..cols), Update::Assign, q.view(), null_v);
    }
    // Some column of `q` has a sine of at least 1 / √cols to any smaller basis.
    let min_sine = T::Real::from_f32(0.5) / sqrt(T::Real::from_usize(cols));
    for j in refine_orthonormality(u.reborrow(), rank, regions.left_vectors)?..cols {
        let ((basis, mut column), mut candidates) = (u.split_at_col(j), 0..cols);
        while !extend_basis(&basis, &mut column, min_sine)
            && let Some(candidate) = candidates.next()
        {
            kernel::copy(column.reborrow(), q.view().col(candidate), T::Real::ONE);
        }
    }
    gemm(q, Update::Assign, u.view(), v.view().adjoint());
    Ok(())
}
