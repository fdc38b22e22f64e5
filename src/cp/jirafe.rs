//! D-JIRAFE, after Boudehane et al., "Dictionary-based tensor-train sparse coding": a CP model whose factor P of
//! one mode is P = D S, for a dictionary D and a selection matrix S, estimated from a tensor train.
//!
//! `run_d_jirafe` and `estimate_from_train` are the algorithm. Step 1 is that of the paper's Algorithm 1. Its
//! step 2 alternates ALS and atom selection on one core; here `detector` adds one term at a time, and all terms
//! are fitted to the whole train. `tri_als` has the printed scheme.

use super::als::Constraint::BestAtoms;
use super::als::StoppingCriteria;
use super::detector::Detector;
use super::dictionary_fit::{DictionaryFit, Source};
use super::output::{Cp, cp_factors_len};
use super::params::CpParams;
use super::problem::CpProblem;
use super::solver::{CpSolver, NEW_TERM_CRITERIA};
use crate::arch::sqrt::sqrt;
use crate::base::error::{
    Argument, Error, ErrorKind, InternalError, InternalResult, Result, check_index, check_len, tri,
};
use crate::base::options::{Options, Report};
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::linalg::norms::compute_checked_norm;
use crate::sparse::dictionary::Dictionary;
use crate::tensor::View;

/// The documented bound of `Jirafe::polish`.
const MAX_POLISH_SWEEPS: usize = 10;
/// A warm start with harmonics alternates brief refits with this search, until it changes nothing.
const SEARCH_CRITERIA: StoppingCriteria<f32> = StoppingCriteria { max_sweeps: 1, tol: 1e-4 };
const MAX_SEARCH_ROUNDS: usize = 5;
const DEFAULT_FALSE_ALARM_RATE: f32 = 1e-3;
/// With a fixed rank, a false alarm only takes a term that would fit noise anyway.
const FIXED_RANK_FALSE_ALARM_RATE: f32 = 0.1;

/// The options of [`d_jirafe`]. All are false by default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Jirafe {
    /// Treat `rank` as an upper bound, and keep the terms that noise does not explain, which may be none. See
    /// [`Detection`]. The omitted terms have the weight 0 and the atom [`NO_ATOM`](crate::NO_ATOM).
    pub choose_rank: bool,
    /// Return harmonics at their fitted frequencies, and the nearest atoms as the support. Otherwise each is
    /// replaced by that atom after the fit.
    pub off_grid: bool,
    /// Finish with up to 10 sweeps on the tensor itself, which helps in strong noise.
    pub polish: bool,
    /// Compress with [`tt_svd_small`](crate::tt_svd_small).
    pub small_workspace: bool,
}

impl Jirafe {
    pub(crate) fn check_dictionary<T: Scalar>(&self, dictionary: &Dictionary<'_, T>) -> Result<()> {
        match dictionary {
            Dictionary::Stored(_) if self.off_grid => {
                Err(Error::new(ErrorKind::NotHarmonic, Argument::Dictionary))
            }
            _ => Ok(()),
        }
    }
}

/// The additional option and output of [`d_jirafe_detect`]. By default the rate is 1e-3, and `snr` is empty.
#[derive(Debug)]
pub struct Detection<'a, R> {
    /// With [`Jirafe::choose_rank`]: the probability that Gaussian noise adds a term to the result, strictly
    /// between 0 and 1. The variance of the noise may differ between the slabs of each mode without atoms.
    pub false_alarm_rate: R,
    /// The signal-to-noise ratio of each term: its squared norm over the mean variance of the noise in one entry,
    /// or 0 for an omitted term. It may be empty.
    pub snr: &'a mut [R],
}

impl<R: Real> Default for Detection<'_, R> {
    fn default() -> Self {
        Self { false_alarm_rate: R::from_f32(DEFAULT_FALSE_ALARM_RATE), snr: &mut [] }
    }
}

impl<R: Real> Detection<'_, R> {
    #[inline(never)]
    fn check_arguments(&self, rank: usize) -> Result<()> {
        if !(R::ZERO < self.false_alarm_rate && self.false_alarm_rate < R::ONE) {
            return Err(Error::new(ErrorKind::Setting, Argument::FalseAlarmRate));
        }
        if self.snr.is_empty() { Ok(()) } else { check_len(Argument::Snr, self.snr.len(), rank) }
    }
}

/// A tensor of order 3 or more, with a dictionary for one of its modes.
#[derive(Clone, Copy, Debug)]
pub struct Sparse<'a, T: Scalar> {
    /// The tensor.
    pub x: View<'a, T>,
    /// The dictionary. The length of its atoms is the size of `mode`.
    pub dictionary: Dictionary<'a, T>,
    /// The mode whose factor consists of atoms.
    pub mode: usize,
}

/// Checks the sizes that both forms of D-JIRAFE take.
pub(super) const fn check_shape(dims: &[usize], rank: usize, mode: usize) -> Result<()> {
    tri!(cp_factors_len(dims, rank));
    if dims.len() < 3 {
        return Err(Error::new(ErrorKind::TooFewModes, Argument::X).sizes(dims.len(), 3));
    }
    check_index(Argument::Mode, mode, dims.len())
}

/// The workspace length of [`d_jirafe`], in elements, for `stored` stored atoms (0 for harmonic atoms).
pub const fn d_jirafe_workspace(
    dims: &[usize],
    stored: usize,
    rank: usize,
    mode: usize,
    how: Jirafe,
) -> Result<usize> {
    tri!(check_shape(dims, rank, mode));
    CpParams::new(stored, rank, mode, how.small_workspace).plan_fit(dims).check_total_len()
}

/// Fits a sum of `rank` outer products whose vectors of `problem.mode` are atoms. Two terms may share an atom.
/// `options.tol` and the report are as in [`cp_als`](crate::cp_als). `options.max_iter` limits the sweeps of
/// each refit. After (`rank` + 1) · `max_iter` sweeps in all, the call only completes the model, in at most
/// 2 · `rank` + 8 more, and has not converged.
///
/// With a warm start, it only sweeps the tensor itself from `out.factors`, which is dictionary-based CPD (DCPD).
pub fn d_jirafe<T: Scalar>(
    problem: &Sparse<'_, T>,
    rank: usize,
    how: Jirafe,
    out: Cp<'_, T>,
    options: Options<'_, T::Real>,
    work: &mut [T],
) -> Result<Report<T::Real>> {
    d_jirafe_detect(problem, rank, how, Detection::default(), out, options, work)
}

/// [`d_jirafe`] with a false-alarm rate, and with the signal-to-noise ratio of each term as an output.
#[inline(always)]
pub fn d_jirafe_detect<T: Scalar>(
    problem: &Sparse<'_, T>,
    rank: usize,
    how: Jirafe,
    mut detection: Detection<'_, T::Real>,
    mut out: Cp<'_, T>,
    mut options: Options<'_, T::Real>,
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let Sparse { x, dictionary, mode } = problem;
    check_shape(x.dims(), rank, *mode)?;
    how.check_dictionary(dictionary)?;
    let params = CpParams::new(dictionary.stored(), rank, *mode, how.small_workspace);
    let problem = CpProblem { x, dictionary: Some(dictionary), sketch: None, params };
    run_d_jirafe(&problem, how, &mut detection, &mut out, &mut options, work)
}

#[inline(always)]
pub(crate) fn run_d_jirafe<T: Scalar>(
    problem: &CpProblem<'_, T>,
    how: Jirafe,
    detection: &mut Detection<'_, T::Real>,
    out: &mut Cp<'_, T>,
    options: &mut Options<'_, T::Real>,
    work: &mut [T],
) -> Result<Report<T::Real>> {
    detection.check_arguments(problem.params.max_rank)?;
    problem.check_dictionary_arguments(out, options, work)?;
    // Step 1: [G₁, …, G_Q] = TT-SVD(X, R + 2), with the energy in the dictionary's core.
    let norm = match options.warm_start {
        true => compute_checked_norm(problem.x),
        false => problem.compute_tt_svd(work),
    };
    estimate_factors(problem, norm?, how, detection, out, options, work)
}

/// Out of line, so that the solver is not on the stack during the TT-SVD.
#[inline(never)]
fn estimate_factors<T: Scalar>(
    problem: &CpProblem<'_, T>,
    norm: T::Real,
    how: Jirafe,
    detection: &mut Detection<'_, T::Real>,
    out: &mut Cp<'_, T>,
    options: &mut Options<'_, T::Real>,
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let Ok(solver) = &mut CpSolver::new(problem, norm, options, work) else {
        return Err(InternalError.into());
    };
    let Ok(fit) = &mut DictionaryFit::new(solver) else {
        return Err(InternalError.into());
    };
    let has_converged = if fit.solver.als.options.warm_start {
        run_dcpd(fit, out.factors)?
    } else {
        estimate_from_train(fit, how, detection.false_alarm_rate)?
    };
    write_result(fit, how, has_converged, detection.snr, out)
}

/// The signal-to-noise ratios are those of the fit off the grid, so grid mismatch does not count as noise.
#[inline(never)]
fn write_result<T: Scalar>(
    fit: &mut DictionaryFit<'_, '_, '_, T>,
    how: Jirafe,
    has_converged: bool,
    snr: &mut [T::Real],
    out: &mut Cp<'_, T>,
) -> Result<Report<T::Real>> {
    fit.solver.model.save_to(&mut fit.solver.snapshot);
    let is_rounded = fit.is_harmonic() && !how.off_grid;
    let noise_energy =
        if is_rounded && !snr.is_empty() { fit.compute_residual_energy()? } else { T::Real::ZERO };
    if fit.is_harmonic() {
        convert_positions(fit.solver, is_rounded)?;
        // Only the weights are refitted, without the ridge. Free vectors would turn a weak term towards the grid
        // mismatch of a strong one.
        fit.refit_weights()?;
    }
    let residual_energy = fit.compute_residual_energy()?;
    let report = fit.solver.write_model(sqrt(residual_energy), has_converged, out)?;
    write_snr(fit, if is_rounded { noise_energy } else { residual_energy }, snr);
    Ok(report)
}

/// Returns whether the fit converged.
#[inline(always)]
fn estimate_from_train<T: Scalar>(
    fit: &mut DictionaryFit<'_, '_, '_, T>,
    how: Jirafe,
    rate: T::Real,
) -> InternalResult<bool> {
    let (criteria, constraint) = (fit.solver.get_criteria(), fit.get_constraint());
    let (max_rank, is_rank_fixed) = (fit.solver.model.max_rank, !how.choose_rank);

    // Step 2: add the significant terms of the train one at a time, and refit all terms after each.
    let false_alarm_rate =
        if is_rank_fixed { T::Real::from_f32(DEFAULT_FALSE_ALARM_RATE) } else { rate };
    Detector { fit, false_alarm_rate, is_rank_fixed }.select_terms()?;

    // Step 3: continue on X itself, as the truncation to the train loses the weakest terms.
    if how.choose_rank && !fit.solver.als.is_cancelled {
        let mut detector = Detector { fit, false_alarm_rate, is_rank_fixed };
        detector.start_whitening()?;
        detector.select_terms()?;
    } else if is_rank_fixed && fit.solver.model.rank < max_rank {
        fit.source = Source::Tensor;
        let false_alarm_rate = T::Real::from_f32(FIXED_RANK_FALSE_ALARM_RATE);
        if !(Detector { fit, false_alarm_rate, is_rank_fixed }).select_terms()? {
            fit.source = Source::Train;
        }
        // The remaining terms fit noise.
        while fit.solver.model.rank < max_rank {
            fit.solver.initialize_term::<true>()?;
            fit.run_sweeps(constraint, NEW_TERM_CRITERIA.cast())?;
        }
    }

    // Step 4: converge to the caller's tolerance.
    let is_complete = !fit.is_exhausted();
    let mut has_converged = fit.run_sweeps(constraint, criteria)?;
    if how.polish && fit.source == Source::Train {
        fit.source = Source::Tensor;
        has_converged |= fit.run_sweeps(
            constraint,
            StoppingCriteria { max_sweeps: MAX_POLISH_SWEEPS, ..criteria },
        )?;
    }
    fit.remove_whitening();
    Ok(has_converged && is_complete)
}

/// DCPD (Cohen and Gillis): constrained ALS on X itself, from `factors`. Returns whether it converged.
#[inline(always)]
fn run_dcpd<T: Scalar>(
    fit: &mut DictionaryFit<'_, '_, '_, T>,
    factors: &[T],
) -> InternalResult<bool> {
    let criteria = fit.solver.get_criteria();
    let CpSolver { model, als, .. } = &mut *fit.solver;
    model.load_factors(factors);
    model.select_nearest_atoms(als.dictionary_mode, als.search.as_mut().ok_or(InternalError)?);
    fit.source = Source::Tensor;
    // Harmonics move only locally, so their search needs sweeps of its own. Those must not see the grid mismatch
    // of a strong term, which a weak term would move to.
    for _ in 0..if fit.is_harmonic() { MAX_SEARCH_ROUNDS } else { 0 } {
        fit.run_sweeps(fit.get_constraint(), NEW_TERM_CRITERIA.cast())?;
        if fit.is_exhausted() || fit.run_sweeps(BestAtoms, SEARCH_CRITERIA.cast())? {
            break;
        }
    }
    fit.run_sweeps(fit.get_constraint(), criteria)
}

/// Converts the positions of the harmonics from the grid of the search to that of the dictionary. If
/// `is_rounded`, it replaces each harmonic by the nearest atom.
#[inline(never)]
fn convert_positions<T: Scalar>(
    solver: &mut CpSolver<'_, '_, T>,
    is_rounded: bool,
) -> InternalResult<()> {
    let CpSolver { problem, model, als, .. } = solver;
    let atom_count = problem.dictionary.ok_or(InternalError)?.atoms();
    // A power of two, so the integer part converts exactly.
    let grid_size = problem.params.count_searched_atoms(model.dims);
    for term in 0..model.rank {
        let product = model.get_atom(term) as u64 * atom_count as u64;
        let remainder = T::Real::from_usize(product as usize & (grid_size - 1));
        let offset = (remainder
            + model.get_position(term).parts().1 * T::Real::from_usize(atom_count))
            / T::Real::from_usize(grid_size);
        let atom = (product >> grid_size.trailing_zeros()) as usize;
        model.set_harmonic_position(term, atom, offset, atom_count);
        if is_rounded {
            model.set_position(
                term,
                T::from_re(T::Real::from_usize(model.get_nearest_atom(term, atom_count))),
            );
            model.shift_harmonic(als.dictionary_mode, term, T::Real::ZERO, atom_count);
        }
    }
    Ok(())
}

/// Writes the ratios of the terms in the solver's snapshot, in the order of the result.
#[inline(never)]
fn write_snr<T: Scalar>(
    fit: &DictionaryFit<'_, '_, '_, T>,
    residual_energy: T::Real,
    snr: &mut [T::Real],
) {
    let CpSolver { model, snapshot, als, .. } = &*fit.solver;
    let rounding_energy = als.total_energy * T::Real::EPSILON.abs2() + T::Real::TINY;
    let freedom = fit.get_search_space().count_degrees_of_freedom(model.rank);
    for term in 0..model.max_rank.min(snr.len()) {
        match term < model.rank {
            true => {
                let energy = snapshot.get_weight(term, model.max_rank).abs2();
                snr.set_element(
                    model.count_preceding_terms(term),
                    energy / residual_energy.clamp_min(rounding_energy) * freedom,
                );
            }
            false => snr.set_element(term, T::Real::ZERO),
        }
    }
}
