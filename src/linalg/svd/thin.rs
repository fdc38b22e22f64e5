//! The thin singular value decomposition.

use super::jacobi::{
    PartialSvd, PartialSvdParams, complete_vectors, compute_default_rcond, compute_qr_scale_factor,
    count_orthonormal_columns, count_values_above, left_vectors_len,
};
use crate::base::error::{Argument, InternalResult, Result, check_len, tri};
use crate::base::scalar::Scalar;
use crate::base::slices::SliceAccess;
use crate::base::tuning::TUNING;
use crate::base::workspace::{check_work, max, min, regions};
use crate::kernel::{self, SvdProblem};
use crate::linalg::eigh::precondition_len;
use crate::linalg::norms::check_norm;
use crate::linalg::orthonormalize::orthonormalize;
use crate::linalg::qr::{compute_tsqr_r, tsqr_len};
use crate::linalg::row_blocks::DEFAULT_TSQR_BLOCK_ROWS;
use crate::tensor::shape::check_matrix_dims;
use crate::tensor::{MatMut, MatRef};

/// The result of [`svd`] and of the routines built on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SvdReport {
    /// The numerical rank: the number of singular values above rounding error, or above `rcond` times the
    /// largest if that is given.
    pub rank: usize,
    /// False if the Jacobi iteration reached its maximum number of sweeps.
    pub converged: bool,
}

regions! {
    pub(crate) struct SvdRegions {
        qr,
        /// For the preconditioner, and then for the singular vectors of the long side.
        scratch,
    }
}

pub(crate) const fn plan_svd(rows: usize, cols: usize) -> SvdRegions<usize> {
    let (long, short) = (max(rows, cols), min(rows, cols));
    SvdRegions {
        qr: tsqr_len(long, short, DEFAULT_TSQR_BLOCK_ROWS),
        scratch: max(left_vectors_len(long, short, short), precondition_len(short)),
    }
}

/// The workspace that [`svd`], [`singular_values`] and [`svd_parts`] need, in elements.
pub const fn svd_workspace(rows: usize, cols: usize) -> Result<usize> {
    tri!(check_matrix_dims(Argument::A, rows, cols));
    plan_svd(rows, cols).check_total_len()
}

/// The thin SVD, A = U diag(s) Vᴴ.
///
/// With k the smaller size of `a`, `u` is rows × k, `s` gets k values in decreasing order, and
/// `vh` is k × cols. All vectors are orthonormal, those of zero values too. Small values keep their
/// relative accuracy if `a` is a well-conditioned matrix with scaled rows or columns. In each row of
/// `vh` (column of `u`, if `a` is wide) the largest entry is real and positive.
///
/// ```
/// use nalgebra::{Matrix2, Matrix3x2};
/// use tenslet::{const_size, svd, svd_workspace};
///
/// let a = Matrix3x2::new(3.0f32, 0.0, 4.0, 5.0, 0.0, 0.0);
/// let (mut u, mut s, mut vh) = (Matrix3x2::zeros(), [0.0; 2], Matrix2::zeros());
/// svd(&a, &mut u, &mut s, &mut vh, &mut [0.0; const_size(svd_workspace(3, 2))])?;
/// assert!((u * Matrix2::from_partial_diagonal(&s) * vh - a).norm() < 1e-5);
/// # Ok::<(), tenslet::Error>(())
/// ```
pub fn svd<'a, T: Scalar>(
    a: impl Into<MatRef<'a, T>>,
    u: impl Into<MatMut<'a, T>>,
    s: &mut [T::Real],
    vh: impl Into<MatMut<'a, T>>,
    work: &mut [T],
) -> Result<SvdReport> {
    svd_parts(a.into(), Some(u.into()), s, Some(vh.into()), work)
}

/// The singular values alone, bit-identical to those of [`svd`].
pub fn singular_values<'a, T: Scalar>(
    a: impl Into<MatRef<'a, T>>,
    s: &mut [T::Real],
    work: &mut [T],
) -> Result<SvdReport> {
    svd_parts(a.into(), None, s, None, work)
}

/// [`svd`] with either set of vectors optional.
#[inline]
pub fn svd_parts<T: Scalar>(
    mut a: MatRef<'_, T>,
    mut u: Option<MatMut<'_, T>>,
    s: &mut [T::Real],
    mut vh: Option<MatMut<'_, T>>,
    work: &mut [T],
) -> Result<SvdReport> {
    let norm = check_svd_arguments(&a, u.as_ref(), s.len(), vh.as_ref(), work)?;
    let (mut u, mut vh) = (u.as_mut().map(MatMut::reborrow), vh.as_mut().map(MatMut::reborrow));
    if a.rows() < a.cols() {
        (a, u, vh) = (a.transpose(), vh.map(MatMut::transpose), u.map(MatMut::transpose));
    }

    if TUNING.use_compact_svd {
        let (values, scale_factor) = (s.get_range_mut(..a.cols()), compute_qr_scale_factor(norm));
        let mut problem = SvdProblem { a, u, values, vh, scale_factor };
        return Ok(compute_compact_svd(&mut problem, work)?);
    }

    let regions = plan_svd(a.rows(), a.cols()).split(work)?;
    let vector_count = if u.is_some() || vh.is_some() { a.cols() } else { 0 };
    let params = PartialSvdParams { norm, min_value: T::Real::ZERO, vector_count };
    let mut svd = PartialSvd::from_qr(&a, params, regions.qr, regions.scratch)?;
    svd.complete_vectors();
    s.iter_mut().zip(&*svd.values).for_each(|(out, &value)| *out = value);
    if let Some(vh) = vh {
        kernel::copy(vh, svd.vh.view(), T::Real::ONE);
    }
    if let Some(u) = u {
        svd.compute_left_vectors(&a, u, regions.scratch)?;
    }
    let rank = svd.count_values_above(compute_default_rcond(a.rows(), a.cols()));
    Ok(SvdReport { rank, converged: svd.converged })
}

/// The SVD of the device table, which writes to the outputs with no intermediate copy.
#[inline(always)]
fn compute_compact_svd<T: Scalar>(
    problem: &mut SvdProblem<'_, T>,
    work: &mut [T],
) -> InternalResult<SvdReport> {
    let converged;
    if problem.is_direct() {
        converged = problem.solve_directly(work)?;
    } else {
        let mut r = compute_tsqr_r(&problem.a, problem.scale_factor, T::Real::ZERO, work)?;
        converged = problem.solve_from_r(&mut r)?;
        if let Some(u) = &mut problem.u {
            orthonormalize(
                u.reborrow(),
                count_orthonormal_columns(problem.values, problem.a.cols()),
            );
        }
    }
    let rcond = compute_default_rcond(problem.a.rows(), problem.a.cols());
    let rank = count_values_above(problem.values, rcond);
    if rank < problem.values.len()
        && let Some(vh) = &mut problem.vh
    {
        complete_vectors(problem.values, vh);
    }
    Ok(SvdReport { rank, converged })
}

/// Returns the norm of `a`.
#[inline(never)]
fn check_svd_arguments<T: Scalar>(
    a: &MatRef<'_, T>,
    u: Option<&MatMut<'_, T>>,
    s_len: usize,
    vh: Option<&MatMut<'_, T>>,
    work: &[T],
) -> Result<T::Real> {
    let (rows, cols, value_count) = (a.rows(), a.cols(), a.rows().min(a.cols()));
    check_work(work, svd_workspace(rows, cols))?;
    u.map_or(Ok(()), |u| u.check_shape(Argument::U, rows, value_count))?;
    check_len(Argument::S, s_len, value_count)?;
    vh.map_or(Ok(()), |vh| vh.check_shape(Argument::Vh, value_count, cols))?;
    check_norm(Argument::A, kernel::norm(*a))
}
