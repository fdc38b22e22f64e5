//! Nesterov's extrapolation between ALS sweeps, which alone converge slowly when terms are correlated.

use super::als::Constraint;
use super::model::{CpModel, CpSnapshot};
use super::params::CpParams;
use crate::arch::sqrt::sqrt;
use crate::base::scalar::{Real, Scalar};

/// The relative rounding error of an explained energy, in units of ε.
const ENERGY_ROUNDING: f32 = 8.0;

/// The state of one run of sweeps.
pub struct Momentum<'a, T: Scalar> {
    /// The model after the previous sweep.
    previous: CpSnapshot<'a, T>,
    /// The norm of the previous step, or 0 before the first.
    step_norm: T::Real,
    /// The fraction of that step by which the model was extrapolated.
    factor: T::Real,
}

impl<'a, T: Scalar> Momentum<'a, T> {
    /// `work` has the length of a model.
    #[inline(always)]
    pub fn new(work: &'a mut [T]) -> Self {
        Self { previous: CpSnapshot::new(work), step_norm: T::Real::ZERO, factor: T::Real::ZERO }
    }

    /// Starts a run from `model`.
    #[inline(always)]
    pub fn start(&mut self, model: &CpModel<'_, T>) {
        model.save_to(&mut self.previous);
        self.step_norm = T::Real::ZERO;
    }

    /// After a sweep: continues its step by the ratio of its norm to that of the previous step, at most 1, so
    /// that fast convergence is not disturbed. It restarts if the sweep has undone some of the last
    /// extrapolation, or if the fit is worse. Returns whether it has moved the model.
    #[inline(never)]
    pub fn extrapolate_model(
        &mut self,
        model: &mut CpModel<'_, T>,
        constraint: Constraint,
        params: &CpParams,
    ) -> bool {
        let step_norm = sqrt(model.compute_squared_distance(&self.previous));
        let is_restart = self.step_norm == T::Real::ZERO
            || step_norm < self.factor * self.step_norm
            || is_greater_energy(self.previous.explained_energy, model.explained_energy);
        let ratio = step_norm / (self.step_norm.clamp_min(step_norm) + T::Real::TINY);
        (self.step_norm, self.factor) = (step_norm, if is_restart { T::Real::ZERO } else { ratio });
        if is_restart {
            model.save_to(&mut self.previous);
            return false;
        }
        // `previous` gets the result of the sweep, and `model` is overwritten from the old model on.
        model.swap_with(&mut self.previous);
        for mode in 0..model.dims.len() {
            let is_free = mode != params.dictionary_mode || constraint == Constraint::Unconstrained;
            model.extrapolate_factor(
                mode,
                &self.previous,
                if is_free { ratio } else { T::Real::ZERO },
            );
        }
        model.normalize_factors();
        for term in 0..model.rank {
            let position = self.previous.get_position(term, model.max_rank);
            let (index_step, fraction_step) = (position - model.get_position(term)).parts();
            model.set_position(term, position);
            // A longer step has wrapped around.
            let step = index_step + fraction_step;
            if T::COMPLEX && constraint == Constraint::OffGrid && step.abs() < T::Real::ONE {
                model.shift_harmonic(
                    params.dictionary_mode,
                    term,
                    step * ratio,
                    params.count_searched_atoms(model.dims),
                );
            }
        }
        true
    }
}

/// Whether one explained energy exceeds another by more than rounding error.
#[inline(always)]
pub fn is_greater_energy<R: Real>(energy: R, other: R) -> bool {
    energy > other * (R::ONE + R::EPSILON * R::from_f32(ENERGY_ROUNDING))
}
