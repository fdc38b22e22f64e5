//! The least-squares problem min ‖Y − D C‖ of one pursuit, as a QR factorization of the selected unit atoms D
//! that grows by one column per step.

use super::search::AtomSearch;
use crate::arch::sqrt::sqrt;
use crate::base::error::InternalResult;
use crate::base::scalar::{Real, Scalar};
use crate::base::workspace::{regions, saturating_mul};
use crate::kernel::{self, Update, gemm};
use crate::linalg::orthonormalize::extend_basis;
use crate::linalg::triangular::{Triangle, solve_triangular};
use crate::tensor::{MatMut, MatRef};

/// One Gram–Schmidt pass is accurate if it leaves at least this fraction of a unit vector's norm.
const MIN_ONE_PASS_NORM: f32 = 0.5;
/// An atom is linearly dependent if its diagonal entry of R is at most this many ε √(column count).
const DEPENDENCE_TOL: f32 = 16.0;

regions! {
    pub struct QrRegions {
        /// Column-major.
        q,
        /// Column-major.
        r,
        /// Qᴴ Y, row-major.
        projections,
    }
}

pub const fn plan_qr(atom_len: usize, max_atoms: usize, signal_count: usize) -> QrRegions<usize> {
    QrRegions {
        q: saturating_mul(atom_len, max_atoms),
        r: saturating_mul(max_atoms, max_atoms),
        projections: saturating_mul(max_atoms, signal_count),
    }
}

pub struct IncrementalQr<'a, T: Scalar> {
    q: MatMut<'a, T>,
    r: MatMut<'a, T>,
    projections: MatMut<'a, T>,
    /// Y − Q Qᴴ Y.
    pub residuals: MatMut<'a, T>,
}

impl<'a, T: Scalar> IncrementalQr<'a, T> {
    /// Views the factorization of up to `max_atoms` atoms that is stored at the start of `state`.
    #[inline(always)]
    pub fn new(
        state: &'a mut [T],
        max_atoms: usize,
        residuals: MatMut<'a, T>,
    ) -> InternalResult<Self> {
        let (atom_len, signal_count) = (residuals.rows(), residuals.cols());
        let regions = plan_qr(atom_len, max_atoms, signal_count).split(state)?;
        Ok(Self {
            q: MatMut::dense(regions.q, max_atoms, atom_len).transpose(),
            r: MatMut::dense(regions.r, max_atoms, max_atoms).transpose(),
            projections: MatMut::dense(regions.projections, max_atoms, signal_count),
            residuals,
        })
    }

    /// Computes column `step` of Q and R from `atom`, by Gram–Schmidt. Returns false if the atom is
    /// numerically in the span of the previous atoms.
    #[inline(never)]
    pub fn try_append_atom(
        &mut self,
        search: &AtomSearch<'_, T>,
        atom: usize,
        step: usize,
    ) -> bool {
        let (basis, mut column) = self.q.split_at_col(step);
        search.write_unit_atom(atom, &mut column);
        if step > 0 {
            let mut above_diagonal = self.r.col(step).row_range(0..step);
            gemm(above_diagonal.reborrow(), Update::Assign, basis.adjoint(), column.view());
            gemm(column.reborrow(), Update::Subtract, basis, above_diagonal.view());
        }
        let diagonal = kernel::norm(column.view());
        self.r.set(step, step, T::from_re(diagonal));

        let min_norm = T::Real::from_f32(MIN_ONE_PASS_NORM);
        if diagonal >= min_norm {
            kernel::scale(column, T::from_re(T::Real::ONE / diagonal));
            return true;
        }
        let tol = T::Real::EPSILON * T::Real::from_f32(DEPENDENCE_TOL);
        diagonal > tol * sqrt(T::Real::from_usize(step + 1))
            && extend_basis(&basis, &mut column, min_norm)
    }

    /// Projects column `step` of Q out of the residuals, and returns their new norm.
    #[inline(never)]
    pub fn update_residuals(&mut self, step: usize) -> T::Real {
        let column = self.q.view().col(step);
        let mut projection = self.projections.reborrow().row_range(step..step + 1);
        if projection.cols() == 1 {
            projection.set(0, 0, kernel::dot(column, self.residuals.view()));
        } else {
            gemm(projection.reborrow(), Update::Assign, column.adjoint(), self.residuals.view());
        }
        gemm(self.residuals.reborrow(), Update::Subtract, column, projection.view());
        kernel::norm(self.residuals.view())
    }

    /// Column `step` of Q.
    pub fn get_basis_vector(&self, step: usize) -> MatRef<'_, T> {
        self.q.view().col(step)
    }

    /// Row `step` of Qᴴ Y.
    pub fn get_projection(&self, step: usize) -> MatRef<'_, T> {
        self.projections.view().row_range(step..step + 1)
    }

    /// Solves R C = Qᴴ Y for the first `atom_count` atoms. C overwrites Qᴴ Y.
    #[inline(never)]
    pub fn solve_coefficients(&mut self, atom_count: usize) {
        let r = self.r.view().row_range(0..atom_count).col_range(0..atom_count);
        solve_triangular(
            &r,
            Triangle::Upper,
            &mut self.projections.reborrow().row_range(0..atom_count),
        );
    }

    /// C, after `solve_coefficients(atom_count)`.
    pub fn get_coefficients(&self, atom_count: usize) -> MatRef<'_, T> {
        self.projections.view().row_range(0..atom_count)
    }
}
