//! The ALS update of the dictionary's mode, whose vectors are atoms.
//!
//! No update here inverts H, which is singular if terms are collinear in the other modes. They invert
//! G = H ∘ AᴴA, for the atoms A, which is regular whenever the terms are linearly independent.

use super::model::CpModel;
use super::normal_equations::{NormalEquations, discount_rounding, dot_columns};
use crate::arch::sqrt::sqrt;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::kernel::{Update, gemm};
use crate::linalg::cholesky::{factor_cholesky, solve_cholesky_rows};
use crate::linalg::triangular::{Triangle, solve_triangular};
use crate::sparse::search::AtomSearch;
use crate::tensor::{MatMut, MatRef};

/// A longer step could leave the main lobe. The unit is an FFT bin: 1 / length cycles per sample.
const MAX_FREQUENCY_STEP: f32 = 0.25;
/// The Levenberg–Marquardt damping, relative to the curvature for a lone term. It bounds the steps of terms
/// that are too close to be resolved.
const DAMPING: f32 = 1e-5;

impl<T: Scalar> NormalEquations<'_, T> {
    /// With all vectors fixed, solves G w = diag(AᴴZ) for the weights w. It leaves the Cholesky factor of G.
    #[inline(never)]
    pub fn update_weights(&mut self, model: &mut CpModel<'_, T>) {
        let rank = model.rank;
        let gram = MatRef::dense(self.gram, rank, rank);
        let mut cholesky = MatMut::dense(self.cholesky, rank, rank);
        let mut weights = MatMut::dense(self.vector, 1, rank);
        for r in 0..rank {
            (0..rank).for_each(|s| cholesky.set(r, s, self.normal_matrix.at(r, s) * gram.at(r, s)));
            weights.set(0, r, dot_columns(&model.get_factor(self.mode), r, &self.mttkrp, r));
        }
        factor_cholesky(&mut cholesky);
        solve_cholesky_rows(&cholesky.view(), &mut weights);
        (0..rank).for_each(|r| model.set_weight(r, weights.at(0, r)));
        self.load_solution(model);
    }

    /// After `update_weights`: replaces each atom by the best one, given the other terms. Returns the squared
    /// change of the vectors.
    #[inline(never)]
    pub fn select_atoms(
        &mut self,
        model: &mut CpModel<'_, T>,
        search: &mut AtomSearch<'_, T>,
    ) -> T::Real {
        let mut change = T::Real::ZERO;
        for term in 0..model.rank {
            self.compute_conditional_solution(term);
            let target = MatRef::dense(self.vector, self.solution.rows(), 1);
            let atom = search.find_best_atom(&target, &[]);
            if self.try_replace_atom(model, term, atom, search) {
                change += T::Real::ONE;
            }
        }
        change
    }

    /// Gives `term` the `atom` if it fits `vector` better than the current one, which may be off the grid, and
    /// returns whether it does. Either way it updates the term's weight and its column of F.
    #[inline(never)]
    fn try_replace_atom(
        &mut self,
        model: &mut CpModel<'_, T>,
        term: usize,
        atom: usize,
        search: &AtomSearch<'_, T>,
    ) -> bool {
        let target = MatRef::dense(self.vector, self.solution.rows(), 1);
        let mut weight = dot_columns(&model.get_factor(self.mode), term, &target, 0);
        let (mut column, mut is_replaced) = (self.solution.col(term), false);
        if atom != model.get_atom(term) {
            search.write_unit_atom(atom, &mut column);
            let new_weight = dot_columns(&column.view(), 0, &target, 0);
            if new_weight.abs2() > weight.abs2() {
                model.set_atom(self.mode, term, atom, search);
                (weight, is_replaced) = (new_weight, true);
            }
        }
        model.set_weight(term, weight);
        column.map_column_from(model.get_factor(self.mode).col(term), |entry| entry * weight);
        is_replaced
    }

    /// Writes to `vector` the best unconstrained column r of F, given the others: Z[:, r] − Σₛ≠ᵣ H[r, s] F[:, s].
    #[inline(never)]
    fn compute_conditional_solution(&mut self, r: usize) {
        for (i, out) in self.vector.iter_mut().enumerate().take(self.solution.rows()) {
            *out = (0..self.solution.cols())
                .filter(|&s| s != r)
                .fold(self.mttkrp.at(i, r), |sum, s| {
                    sum - self.normal_matrix.at(r, s) * self.solution.at(i, s)
                });
        }
        poll_interrupt(self.solution.rows() * self.solution.cols());
    }

    /// After `update_weights`: one Gauss–Newton step on the frequencies of all harmonics, with the weights
    /// eliminated (variable projection). Returns the squared change of the vectors, apart from their phases.
    #[inline(never)]
    pub fn refine_frequencies(&mut self, model: &mut CpModel<'_, T>, atom_count: usize) -> T::Real {
        let (rank, len) = (model.rank, T::Real::from_usize(self.solution.rows()));
        self.form_frequency_equations(model);
        let mut hessian = MatMut::dense(self.gram, rank, rank);
        let mut steps = MatMut::dense(self.vector, 1, rank);
        factor_cholesky(&mut hessian);
        solve_cholesky_rows(&hessian.view(), &mut steps);

        // A step of one bin changes a unit vector by this norm.
        let norm_per_bin = T::Real::TAU / sqrt(T::Real::from_f32(12.0));
        let max_step = T::Real::from_f32(MAX_FREQUENCY_STEP) * norm_per_bin;
        let mut change = T::Real::ZERO;
        for term in 0..rank {
            let (scaled_step, norm) =
                (self.vector.get_element(term).parts().0, sqrt(model.get_weight(term).abs2()));
            let step = scaled_step / (norm.clamp_min(scaled_step.abs() / max_step) + T::Real::TINY);
            let offset = step / norm_per_bin * T::Real::from_usize(atom_count) / len;
            model.shift_harmonic(self.mode, term, offset, atom_count);
            change += discount_rounding(step * step, norm);
        }
        change
    }

    /// Writes the Hessian to `gram` and the gradient to `vector`, for the unknowns |wᵣ| · stepᵣ. With the
    /// derivatives i D of the atoms and B = H ∘ AᴴD, the Hessian is the real part of H ∘ DᴴD − BᴴG⁻¹B, with its
    /// rows and columns rotated by the phases of the weights.
    #[inline(never)]
    fn form_frequency_equations(&mut self, model: &CpModel<'_, T>) {
        let (rank, atoms) = (model.rank, model.get_factor(self.mode));
        let len = T::Real::from_usize(atoms.rows());
        let slope = sqrt(T::Real::from_f32(12.0)) / len;
        // The derivatives are centered, have a norm of about 1, and include the phases.
        for r in 0..rank {
            let weight = model.get_weight(r);
            let phase = weight.mul_real(slope / (sqrt(weight.abs2()) + T::Real::TINY));
            let mut time = (T::Real::ONE - len) * T::Real::from_f32(0.5);
            for i in 0..atoms.rows() {
                self.solution.set(i, r, (atoms.at(i, r) * phase).mul_real(time));
                time += T::Real::ONE;
            }
        }
        let derivatives = self.solution.view();
        let mut coupling = MatMut::dense(self.coupling, rank, rank);
        let mut hessian = MatMut::dense(self.gram, rank, rank);
        multiply_hadamard(&mut coupling, &atoms, &derivatives, &self.normal_matrix);
        multiply_hadamard(&mut hessian, &derivatives, &derivatives, &self.normal_matrix);
        for (r, out) in self.vector.iter_mut().enumerate().take(rank) {
            let correlation = (0..rank)
                .fold(dot_columns(&derivatives, r, &self.mttkrp, r), |sum, s| {
                    sum - coupling.at(s, r).conj_if(true) * model.get_weight(s)
                });
            *out = T::from_re(correlation.parts().1);
        }
        solve_triangular(&MatRef::dense(self.cholesky, rank, rank), Triangle::Lower, &mut coupling);
        for r in 0..rank {
            for s in 0..=r {
                let entry =
                    hessian.at(r, s) - dot_columns(&coupling.view(), r, &coupling.view(), s);
                let damping = T::Real::from_f32(if r == s { DAMPING } else { 0.0 });
                hessian.set(r, s, T::from_re(entry.parts().0 + damping));
            }
        }
    }

    /// After `update_weights`: the increase of the residual's energy if `term` is removed and the other weights
    /// are refitted, |w|² / G⁻¹[term, term].
    #[inline(never)]
    pub fn compute_removal_cost(&mut self, model: &CpModel<'_, T>, term: usize) -> T::Real {
        let rank = model.rank;
        let mut column = MatMut::dense(self.vector, rank, 1);
        (0..rank).for_each(|r| column.set(r, 0, if r == term { T::ONE } else { T::ZERO }));
        solve_triangular(&MatRef::dense(self.cholesky, rank, rank), Triangle::Lower, &mut column);
        model.get_weight(term).abs2() / dot_columns(&column.view(), 0, &column.view(), 0).parts().0
    }
}

/// `out` = `factor` ∘ `a`ᴴ`b`.
#[inline(never)]
fn multiply_hadamard<T: Scalar>(
    out: &mut MatMut<'_, T>,
    a: &MatRef<'_, T>,
    b: &MatRef<'_, T>,
    factor: &MatRef<'_, T>,
) {
    gemm(out.reborrow(), Update::Assign, a.adjoint(), *b);
    for r in 0..out.rows() {
        (0..out.cols()).for_each(|s| out.set(r, s, out.at(r, s) * factor.at(r, s)));
    }
}
