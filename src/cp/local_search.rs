//! Escapes from local optima in the choice of stored atoms. ALS changes an atom only if that helps with all else
//! fixed, but correlated terms have adapted to each other's atoms.

use super::als::Constraint::{BestAtoms, FixedAtoms, Unconstrained};
use super::als::StoppingCriteria;
use super::dictionary_fit::DictionaryFit;
use super::momentum::is_greater_energy;
use super::solver::CpSolver;
use crate::base::error::{InternalError, InternalResult};
use crate::base::scalar::Scalar;

/// Unconstrained terms that converge this fast are well separated, and need no dictionary to be identified.
const SEPARATION_CRITERIA: StoppingCriteria<f32> = StoppingCriteria { max_sweeps: 10, tol: 1e-6 };
/// Enough sweeps to tell whether a neighboring atom fits better.
const TRIAL_CRITERIA: StoppingCriteria<f32> = StoppingCriteria { max_sweeps: 3, tol: 1e-8 };
const MAX_TRIAL_ROUNDS: usize = 3;

/// Frees the atoms' vectors, refits, and selects the nearest atoms. If that refit is slow, it also replaces each
/// atom by its two nearest neighbors in turn. It keeps every improvement.
#[inline(always)]
pub fn improve_atoms<T: Scalar>(fit: &mut DictionaryFit<'_, '_, '_, T>) -> InternalResult<()> {
    fit.solver.model.save_to(&mut fit.solver.snapshot);
    let is_separated = fit.run_sweeps(Unconstrained, SEPARATION_CRITERIA.cast())?;
    let CpSolver { model, als, .. } = &mut *fit.solver;
    model.select_nearest_atoms(als.dictionary_mode, als.search.as_mut().ok_or(InternalError)?);
    fit.run_sweeps(BestAtoms, SEPARATION_CRITERIA.cast())?;
    keep_if_better(fit.solver);
    for _ in 0..MAX_TRIAL_ROUNDS {
        if is_separated {
            break;
        }
        let mut has_improved = false;
        for term in 0..fit.solver.model.rank {
            for atom in find_neighboring_atoms(fit.solver, term)? {
                if fit.is_exhausted() {
                    return Ok(());
                }
                let CpSolver { model, als, snapshot, .. } = &mut *fit.solver;
                model.save_to(snapshot);
                model.set_atom(
                    als.dictionary_mode,
                    term,
                    atom,
                    als.search.as_ref().ok_or(InternalError)?,
                );
                fit.run_sweeps(FixedAtoms, TRIAL_CRITERIA.cast())?;
                has_improved |= keep_if_better(fit.solver);
            }
        }
        if !has_improved {
            break;
        }
    }
    Ok(())
}

/// Restores the snapshot unless the model is better, and returns whether it is.
#[inline(never)]
fn keep_if_better<T: Scalar>(solver: &mut CpSolver<'_, '_, T>) -> bool {
    let is_better =
        is_greater_energy(solver.model.explained_energy, solver.snapshot.explained_energy);
    if !is_better {
        solver.model.restore_from(&solver.snapshot);
    }
    is_better
}

/// The two other atoms that are most correlated with the atom of `term`.
#[inline(never)]
fn find_neighboring_atoms<T: Scalar>(
    solver: &mut CpSolver<'_, '_, T>,
    term: usize,
) -> InternalResult<[usize; 2]> {
    let atom = solver.model.get_atom(term);
    let vector = solver.model.get_factor(solver.als.dictionary_mode).col(term);
    let search = solver.als.search.as_mut().ok_or(InternalError)?;
    let nearest = search.find_best_atom(&vector, &[atom]);
    Ok([nearest, search.find_best_atom(&vector, &[atom, nearest])])
}
