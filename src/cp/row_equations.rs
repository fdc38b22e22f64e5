//! The normal equations G f = z of one row f of a factor, with or without the constraint f ≥ 0.

use crate::arch::sqrt::sqrt;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{regions, saturating_mul};
use crate::linalg::cholesky::{factor_cholesky, solve_cholesky_rows};
use crate::tensor::{MatMut, MatRef};

/// A squared Cholesky pivot below this many ε for each unknown, relative to the largest diagonal entry, is
/// rounding error.
const MIN_PIVOT: f32 = 16.0;
/// The active-set method usually takes one or two steps from the previous sweep's row. This is the limit, for
/// each unknown.
const MAX_STEPS_PER_UNKNOWN: usize = 3;

regions! {
    pub struct RowRegions {
        /// G, row-major.
        gram,
        cholesky,
        /// 1 for each unknown that is free, and 0 for each that is held at zero.
        free_flags,
        /// The solution for the free unknowns.
        candidate,
        correction,
    }
}

pub const fn plan_row(rank: usize) -> RowRegions<usize> {
    let gram_len = saturating_mul(rank, rank);
    RowRegions {
        gram: gram_len,
        cholesky: gram_len,
        free_flags: rank,
        candidate: rank,
        correction: rank,
    }
}

pub struct RowEquations<'a, T> {
    pub rank: usize,
    pub regions: RowRegions<&'a mut [T]>,
}

impl<T: Scalar> RowEquations<'_, T> {
    /// Entry `term` of z − G f, where z is `rhs` and f is `row`. Both have one row.
    #[inline(never)]
    pub fn compute_residual(&self, rhs: &MatRef<'_, T>, row: &MatRef<'_, T>, term: usize) -> T {
        let gram_row = self.regions.gram.get_range(term * self.rank..(term + 1) * self.rank);
        gram_row
            .iter()
            .enumerate()
            .fold(rhs.at(0, term), |sum, (s, &entry)| sum - entry * row.at(0, s))
    }

    /// Adds `factor` · `matrix` to G.
    #[inline(never)]
    pub fn add_to_gram(&mut self, matrix: &MatRef<'_, T>, factor: T::Real) {
        let rows = self.regions.gram.chunks_exact_mut(self.rank.max(1));
        for (r, row) in rows.take(self.rank).enumerate() {
            row.iter_mut()
                .enumerate()
                .for_each(|(s, entry)| *entry += matrix.at(r, s).mul_real(factor));
        }
    }

    /// The energy that `row` explains: 2 Re(fᴴz) − fᴴG f.
    pub fn compute_explained_energy(&self, rhs: &MatRef<'_, T>, row: &MatRef<'_, T>) -> T::Real {
        (0..self.rank).fold(T::Real::ZERO, |sum, term| {
            let factor = rhs.at(0, term) + self.compute_residual(rhs, row, term);
            sum + (row.at(0, term).conj_if(true) * factor).parts().0
        })
    }

    /// Writes the solution to `row`.
    pub fn solve_unconstrained(&mut self, rhs: &MatRef<'_, T>, row: &mut MatMut<'_, T>) {
        self.regions.free_flags.fill(T::ONE);
        self.solve_free_unknowns(rhs);
        (0..self.rank).for_each(|term| row.set(0, term, self.regions.candidate.get_element(term)));
    }

    /// Replaces the non-negative `row` by the non-negative solution, by the active-set method of Lawson and
    /// Hanson. It frees all unknowns with a positive residual at once. No step increases the error.
    #[inline(never)]
    pub fn solve_nonnegative(&mut self, rhs: &MatRef<'_, T>, row: &mut MatMut<'_, T>) {
        let (rank, zero) = (self.rank, T::Real::ZERO);
        for term in 0..rank {
            self.set_free(term, row.at(0, term).parts().0 > zero);
        }
        let mut has_moved = true;
        for _ in 0..MAX_STEPS_PER_UNKNOWN * rank {
            self.solve_free_unknowns(rhs);
            let (length, blocking_term) = self.find_step_length(&row.view());
            for term in 0..rank {
                let (old, new) =
                    (row.at(0, term).parts().0, self.regions.candidate.get_element(term).parts().0);
                let entry = if Some(term) == blocking_term {
                    zero
                } else {
                    (old + (new - old) * length).clamp_min(zero)
                };
                has_moved |= entry != old;
                row.set(0, term, T::from_re(entry));
                self.set_free(term, entry > zero || new > zero);
            }
            // If nothing has moved since unknowns were freed, their residuals were rounding errors.
            if blocking_term.is_none()
                && !(has_moved && self.free_violated_bounds(rhs, &row.view()))
            {
                return;
            }
            has_moved &= blocking_term.is_some();
        }
    }

    fn set_free(&mut self, term: usize, is_free: bool) {
        self.regions.free_flags.set_element(term, if is_free { T::ONE } else { T::ZERO });
    }

    /// The fraction of the step from `row` to the candidate that keeps it non-negative, and the unknown that
    /// limits it.
    fn find_step_length(&self, row: &MatRef<'_, T>) -> (T::Real, Option<usize>) {
        let (mut length, mut blocking_term) = (T::Real::ONE, None);
        for term in 0..self.rank {
            let (old, new) =
                (row.at(0, term).parts().0, self.regions.candidate.get_element(term).parts().0);
            let fraction = old / ((old - new).clamp_min(old) + T::Real::TINY);
            if new < T::Real::ZERO && fraction <= length {
                (length, blocking_term) = (fraction, Some(term));
            }
        }
        (length, blocking_term)
    }

    /// Frees each unknown at zero whose increase would reduce the error, and returns whether there was one.
    fn free_violated_bounds(&mut self, rhs: &MatRef<'_, T>, row: &MatRef<'_, T>) -> bool {
        let mut is_violated = false;
        for term in (0..self.rank).filter(|&term| row.at(0, term) == T::ZERO) {
            let is_free = self.compute_residual(rhs, row, term).parts().0 > T::Real::ZERO;
            self.set_free(term, is_free);
            is_violated |= is_free;
        }
        is_violated
    }

    /// Solves for the candidate. If the observations do not determine it, a ridge of √ε selects the solution of
    /// about the least norm, where rounding errors would select a different one in each sweep.
    #[inline(never)]
    fn solve_free_unknowns(&mut self, rhs: &MatRef<'_, T>) {
        let (rank, RowRegions { gram, cholesky, free_flags, candidate, correction }) =
            (self.rank, &mut self.regions);
        let gram = MatRef::dense(gram, rank, rank);
        let largest =
            (0..rank).fold(T::Real::ZERO, |largest, r| largest.clamp_min(gram.at(r, r).parts().0));
        let scale_factor = T::Real::ONE / (largest + T::Real::EPSILON * T::Real::EPSILON);
        let min_pivot = T::Real::EPSILON * T::Real::from_f32(MIN_PIVOT) * T::Real::from_usize(rank);
        let mut cholesky = MatMut::dense(cholesky, rank, rank);
        for ridge in [T::Real::ZERO, sqrt(T::Real::EPSILON)] {
            for (r, &flag) in free_flags.iter().enumerate().take(rank) {
                for (s, &other_flag) in free_flags.iter().enumerate().take(r + 1) {
                    cholesky.set(
                        r,
                        s,
                        gram.at(r, s).mul_real(scale_factor * (flag * other_flag).parts().0),
                    );
                }
                cholesky.set(r, r, cholesky.at(r, r) + T::from_re(ridge) + (T::ONE - flag));
            }
            factor_cholesky(&mut cholesky);
            if (0..rank).all(|r| cholesky.at(r, r).abs2() > min_pivot) {
                break;
            }
        }
        // The second pass is iterative refinement, which removes the bias of the ridges.
        candidate.fill(T::ZERO);
        for _ in 0..2 {
            let mut step = MatMut::dense(correction, 1, rank);
            for (r, &flag) in free_flags.iter().enumerate().take(rank) {
                let residual = (0..rank)
                    .fold(rhs.at(0, r), |sum, s| sum - gram.at(r, s) * candidate.get_element(s));
                step.set(0, r, residual.mul_real(scale_factor * flag.parts().0));
            }
            solve_cholesky_rows(&cholesky.view(), &mut step);
            candidate
                .iter_mut()
                .zip(&**correction)
                .take(rank)
                .for_each(|(entry, &step)| *entry += step);
        }
        poll_interrupt(rank * rank * rank);
    }
}
