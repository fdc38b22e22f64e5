//! The choice of the terms of a fit with a dictionary: forward selection with backward elimination. A term is
//! *significant* if it explains more energy than noise would at the false-alarm rate.

use super::als::Constraint::FixedAtoms;
use super::als::StoppingCriteria;
use super::dictionary_fit::{DictionaryFit, Source};
use super::local_search::improve_atoms;
use super::new_term::randomize_term;
use super::solver::NEW_TERM_CRITERIA;
use crate::base::error::{InternalError, InternalResult};
use crate::base::scalar::{Real, Scalar};
use crate::sparse::code::NO_ATOM;

/// Before a decision on the rank, the fit must leave less than the weakest term explains.
const DECISION_CRITERIA: StoppingCriteria<f32> =
    StoppingCriteria { max_sweeps: usize::MAX, tol: 1e-8 };
/// The vectors of a candidate start at random. Its atom is fixed until they have found their direction.
const DIRECTION_CRITERIA: StoppingCriteria<f32> = StoppingCriteria { max_sweeps: 2, tol: 0.0 };
/// More sweeps add less than 0.1 dB of sensitivity.
const CANDIDATE_CRITERIA: StoppingCriteria<f32> = StoppingCriteria { max_sweeps: 5, tol: 1e-4 };
/// The scores ignore the structure of the other modes, so the best term may not have the highest peak.
const CANDIDATE_COUNT: usize = 4;
/// A term whose norm is below this many ε of ‖X‖ is rounding error.
const ROUNDING_NORM: f32 = 100.0;
/// A term with less than this fraction of ‖X‖² is an artifact of incomplete convergence.
const MIN_ENERGY_FRACTION: f32 = 1e-14;

pub struct Detector<'f, 's, 'a, 'o, T: Scalar> {
    pub fit: &'f mut DictionaryFit<'s, 'a, 'o, T>,
    pub false_alarm_rate: T::Real,
    pub is_rank_fixed: bool,
}

impl<T: Scalar> Detector<'_, '_, '_, '_, T> {
    /// Adds and removes terms until all are significant, and it finds no other significant term in the source.
    /// Returns whether it has added any.
    #[inline(never)]
    pub fn select_terms(&mut self) -> InternalResult<bool> {
        let (max_rank, mut has_added) = (self.fit.solver.model.max_rank, false);
        // Enough steps to add every term, and to replace it once.
        for _ in 0..3 * max_rank + 1 {
            let is_full = self.fit.solver.model.rank == max_rank;
            self.refit_terms(is_full || !self.is_rank_fixed)?;
            if self.fit.solver.als.is_cancelled {
                break;
            }
            let residual_energy = self.fit.measure_residual(!is_full)?;
            let (mut min_gain, mut candidates) = (T::Real::ZERO, [NO_ATOM; CANDIDATE_COUNT]);
            if !is_full {
                min_gain = self.compute_min_energy(residual_energy, true);
                if self.fit.source != Source::Train {
                    self.fit.find_candidates(residual_energy, min_gain, &mut candidates);
                }
            }
            if self.remove_weak_terms(residual_energy, 1)? {
                continue;
            }
            if is_full
                || self.fit.is_exhausted()
                || !self.try_add_term(residual_energy, min_gain, &candidates)?
            {
                break;
            }
            has_added = true;
        }
        Ok(has_added)
    }

    /// A refit that is not `is_decisive` is brief, as the rank cannot be final.
    #[inline(always)]
    fn refit_terms(&mut self, is_decisive: bool) -> InternalResult<()> {
        if self.fit.source == Source::Whitened {
            self.fit.update_whitening()?;
        }
        let criteria = if is_decisive { DECISION_CRITERIA } else { NEW_TERM_CRITERIA };
        self.fit.run_sweeps(self.fit.get_constraint(), criteria.cast())?;
        if is_decisive
            && self.fit.solver.model.rank > 1
            && !self.fit.is_harmonic()
            && !self.fit.is_exhausted()
        {
            improve_atoms(self.fit)?;
        }
        Ok(())
    }

    /// Changes the source from the train to the whitened tensor. The terms were selected as if the noise were
    /// white, so some may fit a noisy slab. Such terms can cancel, and then removing one costs the energy of all.
    /// So only terms that exceed the energy of as many noise terms stay; `select_terms` finds the others again.
    #[inline(never)]
    pub fn start_whitening(&mut self) -> InternalResult<()> {
        self.fit.source = Source::Whitened;
        self.fit.measure_residual(false)?;
        let residual_energy = self.fit.update_whitening()?;
        if self.remove_weak_terms(residual_energy, self.fit.solver.model.rank + 1)? {
            self.fit.measure_residual(false)?;
        }
        Ok(())
    }

    /// The least energy that a significant term explains. `residual_energy` is that of the model, and the term
    /// is either one of its terms or, if `is_new`, an additional one.
    #[inline(never)]
    fn compute_min_energy(&self, residual_energy: T::Real, is_new: bool) -> T::Real {
        let rank = self.fit.solver.model.rank + usize::from(is_new);
        let ratio = self.fit.get_search_space().compute_threshold::<T>(rank, self.false_alarm_rate);
        let fraction = if is_new { ratio / (T::Real::ONE + ratio) } else { ratio };
        let min_fraction = (T::Real::EPSILON * T::Real::from_f32(ROUNDING_NORM))
            .abs2()
            .clamp_min(T::Real::from_f32(MIN_ENERGY_FRACTION));
        fraction * residual_energy + min_fraction * self.fit.solver.als.total_energy + T::Real::TINY
    }

    /// Removes the terms with less than `multiple` times the significant energy, and returns whether there are any.
    #[inline(never)]
    fn remove_weak_terms(
        &mut self,
        residual_energy: T::Real,
        multiple: usize,
    ) -> InternalResult<bool> {
        let rank = self.fit.solver.model.rank;
        if rank == 0 {
            return Ok(false);
        }
        let min_energy =
            self.compute_min_energy(residual_energy, false) * T::Real::from_usize(multiple);
        while let (term, cost) = self.fit.find_weakest_term(0)?
            && cost < min_energy
        {
            self.fit.solver.model.remove_term(term);
        }
        Ok(self.fit.solver.model.rank < rank)
    }

    /// Adds a term that explains `min_energy` if it finds one: the best term of the train's residual, or else a
    /// term with one of the atoms `candidates`.
    #[inline(always)]
    fn try_add_term(
        &mut self,
        residual_energy: T::Real,
        min_energy: T::Real,
        candidates: &[usize],
    ) -> InternalResult<bool> {
        let (term, fit) = (self.fit.solver.model.rank, &mut *self.fit);
        if fit.source == Source::Train {
            let is_significant = fit.solver.initialize_term::<true>()?.abs2() >= min_energy;
            fit.solver.model.rank = term + usize::from(is_significant);
            return Ok(is_significant);
        }
        fit.solver.model.save_to(&mut fit.solver.snapshot);
        for &atom in candidates.iter().take_while(|&&atom| atom != NO_ATOM) {
            let (model, als) = (&mut fit.solver.model, &fit.solver.als);
            model.rank += 1;
            randomize_term(model, term);
            model.set_atom(
                als.dictionary_mode,
                term,
                atom,
                als.search.as_ref().ok_or(InternalError)?,
            );
            fit.run_sweeps(FixedAtoms, DIRECTION_CRITERIA.cast())?;
            fit.run_sweeps(fit.get_constraint(), CANDIDATE_CRITERIA.cast())?;
            // The cost of removing the term is an upper bound on its gain, and needs no scan.
            if fit.find_weakest_term(term)?.1 >= min_energy {
                let new_energy = fit.measure_residual(false)?;
                // Noise that the whitening does not model must not pass for a term either.
                let fiber_count = fit.get_search_space().count_fibers();
                let excess = (fit.local_fiber_energy * fiber_count / (new_energy + T::Real::TINY))
                    .clamp_min(T::Real::ONE);
                if residual_energy - new_energy >= min_energy * excess {
                    return Ok(true);
                }
            }
            fit.solver.model.restore_from(&fit.solver.snapshot);
            if fit.is_exhausted() {
                break;
            }
        }
        Ok(false)
    }
}
