//! The update of a factor one row at a time, which missing entries and non-negativity require.
//!
//! With missing entries, the objective is the squared error over the observed entries plus λ ‖X̂‖² over all entries.
//! Without that penalty, the model would fit noise with whatever is large only in the gaps. Where the mask is
//! uniform, the penalty only scales the model, which `restore_scale` undoes.

use super::accelerated_als::{FactorSolver, LeastSquares, ROUNDING_ERROR, solve_shared_equations};
use super::mask_grams::{MaskGrams, plan_mask_grams};
use super::model::CpModel;
use super::normal_equations::{NormalEquations, dot_columns};
use super::row_equations::{RowEquations, plan_row};
use crate::arch::sqrt::sqrt;
use crate::base::error::InternalResult;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::{Real, Scalar};
use crate::base::workspace::regions;
use crate::kernel::add_carry;
use crate::tensor::{MatMut, View};

/// The fraction of the residual's norm by which the penalty shrinks the model. That increases the error by half
/// the square of this fraction, which is 0.05%.
const SHRINKAGE: f32 = 0.03;

regions! {
    pub struct RowSolverRegions { mask_grams, row }
}

pub const fn plan_row_solver(dims: &[usize], max_rank: usize) -> RowSolverRegions<usize> {
    RowSolverRegions {
        mask_grams: plan_mask_grams(dims, max_rank).total_len(),
        row: plan_row(max_rank).total_len(),
    }
}

/// The tensor is 0 at its missing entries.
pub struct RowSolver<'a, T: Scalar> {
    /// `None` for a complete tensor, whose rows share one normal matrix.
    pub mask_grams: Option<MaskGrams<'a, T>>,
    /// The Gauss–Newton step takes the JᴴJ of a complete tensor times this fraction, which is its mean over
    /// random masks. The gradient is exact, so only the rate of convergence depends on that.
    pub observed_fraction: T::Real,
    pub is_nonnegative: bool,
    /// While terms are added, the model also shrinks by its relative squared error. A term would otherwise fit the
    /// later terms with a few large entries, from which ALS does not recover.
    pub is_adding_terms: bool,
    /// λ. It is 0 for a complete tensor.
    penalty_factor: T::Real,
    row: RowEquations<'a, T>,
}

impl<T: Scalar> FactorSolver<T> for RowSolver<'_, T> {
    #[inline(always)]
    fn prepare_mode(&mut self, model: &CpModel<'_, T>, mode: usize) {
        self.row.rank = model.rank;
        if let Some(mask_grams) = &mut self.mask_grams {
            mask_grams.compute_grams(model, mode);
        }
    }

    #[inline(never)]
    fn solve_factor(
        &mut self,
        equations: &mut NormalEquations<'_, T>,
        model: &CpModel<'_, T>,
        is_incremental: bool,
    ) -> T::Real {
        if self.mask_grams.is_none() {
            self.row.regions.gram.fill(T::ZERO);
            self.row.add_to_gram(&equations.normal_matrix, T::Real::ONE);
            solve_shared_equations(equations, model, is_incremental);
        }
        let (mut objective, mut carry) = (T::Real::ZERO, T::Real::ZERO);
        for index in 0..equations.mttkrp.rows() {
            self.load_gram(equations, model, index);
            carry += self.solve_row(equations, model, index);
            add_carry(&mut objective, &mut carry);
        }
        objective
    }

    #[inline(never)]
    fn subtract_model(
        &mut self,
        equations: &NormalEquations<'_, T>,
        model: &CpModel<'_, T>,
        gradient: &mut MatMut<'_, T>,
    ) {
        if self.mask_grams.is_none() {
            return LeastSquares.subtract_model(equations, model, gradient);
        }
        let factor = T::Real::ONE / (self.observed_fraction + self.penalty_factor);
        for index in 0..gradient.rows() {
            self.load_gram(equations, model, index);
            let rhs = equations.mttkrp.row_range(index..index + 1);
            let row = equations.solution.view().row_range(index..index + 1);
            for term in 0..model.rank {
                gradient.set(
                    index,
                    term,
                    self.row.compute_residual(&rhs, &row, term).mul_real(factor),
                );
            }
        }
    }

    #[inline(never)]
    fn update_penalty(&mut self, model: &CpModel<'_, T>, total_energy: T::Real) {
        if self.mask_grams.is_some() {
            let rounding = total_energy * T::Real::EPSILON * T::Real::from_f32(ROUNDING_ERROR);
            let residual_energy =
                (total_energy - model.explained_energy - rounding).clamp_min(T::Real::ZERO);
            let squared_error = residual_energy / (total_energy + T::Real::TINY);
            let excess = if self.is_adding_terms { squared_error } else { T::Real::ZERO };
            let shrinkage = T::Real::from_f32(SHRINKAGE) * sqrt(squared_error) + excess;
            self.penalty_factor = shrinkage * self.observed_fraction;
        }
    }

    #[inline(never)]
    fn compute_penalty(&self, model: &CpModel<'_, T>) -> T::Real {
        let mut energy = T::ZERO;
        for r in (0..model.rank).filter(|_| self.mask_grams.is_some()) {
            for s in 0..model.rank {
                let weights = model.get_weight(r).conj_if(true) * model.get_weight(s);
                let factors = (0..model.dims.len()).map(|mode| model.get_factor(mode));
                energy += factors
                    .fold(weights, |product, factor| product * dot_columns(&factor, r, &factor, s));
            }
            poll_interrupt(model.get_factors().entries.len());
        }
        self.penalty_factor * energy.parts().0
    }

    #[inline(always)]
    fn is_nonnegative(&self) -> bool {
        !T::COMPLEX && self.is_nonnegative
    }
}

impl<'a, T: Scalar> RowSolver<'a, T> {
    /// `mask` is 1 at the observed entries, and 0 at the others.
    #[inline(never)]
    pub fn new(
        mask: &'a View<'a, T>,
        has_gaps: bool,
        max_rank: usize,
        work: &'a mut [T],
    ) -> InternalResult<Self> {
        let regions = plan_row_solver(mask.dims(), max_rank).split(work)?;
        Ok(Self {
            mask_grams: if has_gaps {
                Some(MaskGrams::new(mask, max_rank, regions.mask_grams)?)
            } else {
                None
            },
            observed_fraction: T::Real::ONE,
            is_nonnegative: false,
            is_adding_terms: true,
            penalty_factor: T::Real::ZERO,
            row: RowEquations { rank: 0, regions: plan_row(max_rank).split(regions.row)? },
        })
    }

    /// Scales the fitted `model` to the least error over the observed entries.
    #[inline(never)]
    pub fn restore_scale(&self, model: &mut CpModel<'_, T>) {
        // The weights are optimal under the penalty, so ⟨X, X̂⟩ = `observed_energy` + `penalty`.
        let penalty = self.compute_penalty(model);
        let observed_energy = (model.explained_energy - penalty - penalty).clamp_min(penalty);
        let factor = T::Real::ONE + penalty / (observed_energy + T::Real::TINY);
        (0..model.rank)
            .for_each(|term| model.set_weight(term, model.get_weight(term).mul_real(factor)));
    }

    /// With missing entries, loads the normal matrix of the row `index`.
    #[inline(never)]
    fn load_gram(
        &mut self,
        equations: &NormalEquations<'_, T>,
        model: &CpModel<'_, T>,
        index: usize,
    ) {
        if let Some(mask_grams) = &self.mask_grams {
            mask_grams.load_gram(model, equations.mode, index, self.row.regions.gram);
            self.row.add_to_gram(&equations.normal_matrix, self.penalty_factor);
        }
    }

    /// Solves for the row `index`. In the last mode, it returns the row's part of the objective. For a complete
    /// tensor, the row holds the unconstrained solution on entry.
    #[inline(never)]
    fn solve_row(
        &mut self,
        equations: &mut NormalEquations<'_, T>,
        model: &CpModel<'_, T>,
        index: usize,
    ) -> T::Real {
        let rhs = &equations.mttkrp.row_range(index..index + 1);
        let row = &mut equations.solution.reborrow().row_range(index..index + 1);
        let is_negative = |term| row.at(0, term).parts().0 < T::Real::ZERO;
        if !self.is_nonnegative() {
            self.row.solve_unconstrained(rhs, row);
        } else if self.mask_grams.is_some() || (0..model.rank).any(is_negative) {
            let factor = model.get_factor(equations.mode);
            (0..model.rank)
                .for_each(|term| row.set(0, term, factor.at(index, term) * model.get_weight(term)));
            self.row.solve_nonnegative(rhs, row);
        }
        match equations.mode + 1 == model.dims.len() {
            true => self.row.compute_explained_energy(rhs, &row.view()),
            false => T::Real::ZERO,
        }
    }
}
