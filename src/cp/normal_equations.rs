//! The least-squares problem of one mode in ALS. `atom_update` solves it under the dictionary constraint.
//!
//! The unknown F is the mode's factor times the weights. Its normal equations are F Hᵀ = Z, where Z is the
//! MTTKRP and H is the Hadamard product of the Gram matrices of the other factors.

use super::model::CpModel;
use crate::arch::sqrt::sqrt;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::{Real, Scalar};
use crate::kernel;
use crate::linalg::cholesky::{factor_cholesky, solve_cholesky_rows};
use crate::tensor::{MatMut, MatRef};

/// A sweep at the optimum moves each term by up to this many ε of ‖X‖, which is about 1.
const ROUNDING_CHANGE: f32 = 16.0;
/// Up to this length a plain sum is accurate, and faster than a call of the compensated kernel.
const MAX_PLAIN_SUM_LEN: usize = 128;

pub struct NormalEquations<'a, T: Scalar> {
    pub mode: usize,
    /// H.
    pub normal_matrix: MatRef<'a, T>,
    /// Z.
    pub mttkrp: MatRef<'a, T>,
    /// F.
    pub solution: MatMut<'a, T>,
    /// The Gram matrix of the mode's current factor.
    pub gram: &'a mut [T],
    /// Scratch space for a Cholesky factor, for another matrix of that size, and for a column or a row of F.
    pub cholesky: &'a mut [T],
    pub coupling: &'a mut [T],
    pub vector: &'a mut [T],
}

/// The inner product of column `a_col` of `a`, conjugated, with column `b_col` of `b`.
#[inline(never)]
pub fn dot_columns<T: Scalar>(
    a: &MatRef<'_, T>,
    a_col: usize,
    b: &MatRef<'_, T>,
    b_col: usize,
) -> T {
    if a.rows() > MAX_PLAIN_SUM_LEN {
        return dot_long_columns(a, a_col, b, b_col);
    }
    (0..a.rows()).fold(T::ZERO, |sum, i| sum + a.at(i, a_col).conj_if(true) * b.at(i, b_col))
}

/// Out of line, so that the common case needs no stack frame.
#[cold]
#[inline(never)]
fn dot_long_columns<T: Scalar>(
    a: &MatRef<'_, T>,
    a_col: usize,
    b: &MatRef<'_, T>,
    b_col: usize,
) -> T {
    kernel::dot(a.col(a_col), b.col(b_col))
}

/// The part of the squared `change` of a unit vector that is not rounding error, in a term of this `norm`.
#[inline(never)]
pub fn discount_rounding<R: Real>(change: R, norm: R) -> R {
    let rounding = R::EPSILON * R::from_f32(ROUNDING_CHANGE);
    (change - (rounding / norm.clamp_min(R::EPSILON).clamp_max(R::ONE)).abs2()).clamp_min(R::ZERO)
}

impl<T: Scalar> NormalEquations<'_, T> {
    /// F = Z H⁻ᵀ.
    #[inline(never)]
    pub fn solve_unconstrained(&mut self) {
        let rank = self.normal_matrix.rows();
        let mut cholesky = MatMut::dense(self.cholesky, rank, rank);
        kernel::copy(cholesky.reborrow(), self.normal_matrix, T::Real::ONE);
        factor_cholesky(&mut cholesky);
        kernel::copy(self.solution.reborrow(), self.mttkrp, T::Real::ONE);
        solve_cholesky_rows(&cholesky.view(), &mut self.solution);
    }

    /// Stores F in `model` as unit vectors and weights, and returns the squared change of the vectors. A term
    /// of negligible weight keeps its vector.
    #[inline(never)]
    pub fn store_solution(&self, model: &mut CpModel<'_, T>) -> T::Real {
        let (solution, mut change) = (self.solution.view(), T::Real::ZERO);
        for r in 0..solution.cols() {
            let norm = sqrt(dot_columns(&solution, r, &solution, r).parts().0);
            model.set_weight(r, T::from_re(norm));
            let inverse_norm = T::Real::ONE / (norm + T::Real::TINY);
            if norm * norm > T::Real::TINY {
                let (mut factor, mut term_change) =
                    (model.get_factor_mut(self.mode), T::Real::ZERO);
                for i in 0..solution.rows() {
                    let entry = solution.at(i, r).mul_real(inverse_norm);
                    term_change += (entry - factor.at(i, r)).abs2();
                    factor.set(i, r, entry);
                }
                change += discount_rounding(term_change, norm);
            }
        }
        change
    }

    /// Sets F from the vectors and weights of `model`.
    #[inline(always)]
    pub fn load_solution(&mut self, model: &CpModel<'_, T>) {
        let factor = model.get_factor(self.mode);
        for r in 0..model.rank {
            let weight = model.get_weight(r);
            self.solution.col(r).map_column_from(factor.col(r), |entry| entry * weight);
        }
    }

    /// ‖X‖² − ‖X − model‖² = 2 Re tr(FᴴZ) − Σ H ∘ FᴴF.
    #[inline(never)]
    pub fn compute_explained_energy(&self) -> T::Real {
        let (solution, mut energy) = (self.solution.view(), T::ZERO);
        for r in 0..solution.cols() {
            energy += dot_columns(&solution, r, &self.mttkrp, r).mul_real(T::Real::from_f32(2.0));
            for s in 0..solution.cols() {
                energy -= self.normal_matrix.at(r, s) * dot_columns(&solution, r, &solution, s);
            }
            poll_interrupt(solution.rows() * solution.cols());
        }
        energy.parts().0
    }
}
