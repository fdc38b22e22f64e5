//! Hermitian eigenpairs by tridiagonal reduction, which is faster than Jacobi on larger matrices.
//!
//! Every use is optional. Jacobi takes over if the eigenvalues are clustered, and on a device, where this
//! code would cost too much flash.

use super::orthonormalize::{refine_orthonormality, reorthonormalize_len};
use crate::arch::sqrt::sqrt;
use crate::base::error::InternalResult;
use crate::base::scalar::{Real, Scalar};
use crate::base::tuning::TUNING;
use crate::base::workspace::regions;
use crate::kernel::{self, PaddedMatrix, Update, gemm, gemmt, padded_matrix_len, plan_eigenpairs};
use crate::tensor::MatMut;

/// The measured break-even order against Jacobi, for the leading eigenpairs.
const MIN_ORDER: usize = 12;
/// The measured break-even order of preconditioning, in double precision.
const MIN_PRECONDITIONED_ORDER: usize = 17;
/// The same in single precision, where Jacobi has twice the lanes.
const MIN_PRECONDITIONED_ORDER_F32: usize = 25;
/// R Rᴴ resolves the singular values above this multiple of √ε σ₁.
const RESOLUTION_MARGIN: f32 = 16.0;

pub fn is_faster_than_jacobi(order: usize) -> bool {
    TUNING.use_tridiagonal_eigh && order >= MIN_ORDER
}

regions! {
    struct EigenpairRegions { solver, reorthonormalize }
}

const fn plan_leading_eigenpairs(order: usize, count: usize) -> EigenpairRegions<usize> {
    EigenpairRegions {
        solver: plan_eigenpairs(order, count).total_len(),
        reorthonormalize: reorthonormalize_len(order, count),
    }
}

pub const fn eigenpairs_len(order: usize, count: usize) -> usize {
    if order >= MIN_ORDER { plan_leading_eigenpairs(order, count).total_len() } else { 0 }
}

/// Completes a Hermitian matrix from its upper triangle.
pub fn fill_lower_triangle<T: Scalar>(mut a: MatMut<'_, T>) {
    for i in 0..a.rows().min(a.cols()) {
        for j in 0..i {
            a.set(i, j, a.at(j, i).conj_if(true));
        }
    }
}

pub struct Eigenpairs<'a, T: Scalar> {
    /// In decreasing order.
    pub values: &'a mut [T::Real],
    /// The sum of the other eigenvalues.
    pub remaining_trace: T::Real,
    /// Orthonormal columns, for the values before the first that is too close to another to separate.
    pub vectors: MatMut<'a, T>,
}

/// The `count` largest eigenpairs of the positive semidefinite matrix `padded`, which is destroyed.
/// Returns `None` if the matrix is zero.
pub fn compute_leading_eigenpairs<'a, T: Scalar>(
    mut padded: PaddedMatrix<'_, T>,
    count: usize,
    work: &'a mut [T],
) -> InternalResult<Option<Eigenpairs<'a, T>>> {
    let a = padded.as_matrix_mut();
    let regions = plan_leading_eigenpairs(a.cols(), count).split(work)?;
    let mut trace = (0..a.cols()).fold(T::Real::ZERO, |sum, i| sum + a.at(i, i).parts().0);
    if trace < T::Real::TINY {
        return Ok(None);
    }
    let scale_factor = T::Real::from_f32(2.0) / trace.floor_power_of_two();
    kernel::scale(a, T::from_re(scale_factor));
    let (values, mut vectors) = padded.compute_leading_eigenpairs(count, regions.solver)?;
    for value in values.iter_mut() {
        *value = *value / scale_factor;
        trace -= *value;
    }
    let orthonormal_count = refine_orthonormality(vectors.reborrow(), 0, regions.reorthonormalize)?;
    let remaining_trace = trace.clamp_min(T::Real::ZERO);
    Ok(Some(Eigenpairs {
        values,
        remaining_trace,
        vectors: vectors.col_range(0..orthonormal_count),
    }))
}

regions! {
    struct PreconditionRegions { gram, eigenpairs }
}

const fn plan_precondition(order: usize) -> PreconditionRegions<usize> {
    PreconditionRegions {
        gram: padded_matrix_len(order, order),
        eigenpairs: plan_leading_eigenpairs(order, order).total_len(),
    }
}

pub const fn precondition_len(order: usize) -> usize {
    if order >= MIN_PRECONDITIONED_ORDER { plan_precondition(order).total_len() } else { 0 }
}

/// R ← WᴴR, for the square R of a pivoted QR and the eigenvectors W of R Rᴴ. The rows become so nearly
/// orthogonal that Jacobi converges in about one sweep. An empty `work` skips the step.
pub fn precondition_jacobi<T: Scalar>(r: MatMut<'_, T>, work: &mut [T]) -> InternalResult<()> {
    let order = r.cols();
    let is_single = size_of::<T::Real>() == size_of::<f32>();
    let min_order = if is_single { MIN_PRECONDITIONED_ORDER_F32 } else { MIN_PRECONDITIONED_ORDER };
    if !TUNING.use_tridiagonal_eigh || order < min_order || work.is_empty() {
        return Ok(());
    }
    // Mixing the rows would destroy the relative accuracy of values that R Rᴴ does not resolve.
    let compute_row_norm = |row: usize| kernel::norm(r.view().row_range(row..row + 1));
    let resolution = T::Real::from_f32(RESOLUTION_MARGIN) * sqrt(T::Real::EPSILON);
    if compute_row_norm(order - 1) <= compute_row_norm(0) * resolution {
        return Ok(());
    }
    let regions = plan_precondition(order).split(work)?;
    let mut padded = PaddedMatrix::try_new(regions.gram, order, order)?;
    let mut gram = padded.as_matrix_mut().transpose();
    gemmt(gram.reborrow(), Update::Assign, r.view().conjugate(), r.view().transpose());
    fill_lower_triangle(gram);
    if let Some(eigenpairs) = compute_leading_eigenpairs(padded, order, regions.eigenpairs)?
        && eigenpairs.vectors.cols() == order
    {
        let mut r_copy = MatMut::dense_like(regions.gram, r.view());
        kernel::copy(r_copy.reborrow(), r.view(), T::Real::ONE);
        gemm(r, Update::Assign, eigenpairs.vectors.view().adjoint(), r_copy.view());
    }
    Ok(())
}
