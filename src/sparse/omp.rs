//! Orthogonal matching pursuit (OMP), and simultaneous OMP (SOMP) after Tropp, Gilbert and Strauss.
//!
//! `Pursuit::run_batch` is the algorithm. OMP is SOMP with one signal per support.

use core::ops::Range;

use super::code::{Code, Ending, NO_ATOM, Outcome};
use super::dictionary::Dictionary;
use super::incremental_qr::{IncrementalQr, plan_qr};
use super::score_cache::{ScoreCache, ScoreCacheRegions, plan_score_cache};
use super::search::{AtomScore, AtomSearch, SearchParams, plan_search};
use crate::base::error::{
    Argument, Error, ErrorKind, InternalResult, Result, check_len, check_positive, tri,
};
use crate::base::options::check_tolerance;
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::{SliceAccess, try_split};
use crate::base::tuning::TUNING;
use crate::base::workspace::{check_work, min, regions, saturating_mul};
use crate::kernel;
use crate::linalg::norms::check_norm;
use crate::tensor::shape::check_dims;
use crate::tensor::{MatMut, MatRef, split_blocks};

/// Independent pursuits run in batches, so that one matrix product serves all their searches. The large size
/// applies from two full batches on; smaller problems keep a workspace that suits a microcontroller.
const SMALL_BATCH_SIZE: usize = 12;
const LARGE_BATCH_SIZE: usize = 48;
const MAX_BATCH_SIZE: usize = TUNING.max_omp_batch_size;
/// A correlation of at most this many ε ‖Y‖ is rounding error.
const CORRELATION_TOL: f32 = 4.0;

/// The sizes of a problem.
#[derive(Clone, Copy)]
struct PursuitParams {
    atom_len: usize,
    stored_count: usize,
    support_count: usize,
    signals_per_support: usize,
    n_atoms: usize,
}

regions! {
    struct PursuitRegions {
        /// The residuals of one batch, column-major.
        residuals,
        /// One `IncrementalQr` per pursuit of a batch.
        factorizations,
        score_cache,
        search,
    }
}

impl PursuitParams {
    const fn for_omp(len: usize, stored: usize, signal_count: usize, n_atoms: usize) -> Self {
        Self {
            atom_len: len,
            stored_count: stored,
            support_count: signal_count,
            signals_per_support: 1,
            n_atoms,
        }
    }

    const fn for_somp(len: usize, stored: usize, signal_count: usize, n_atoms: usize) -> Self {
        Self { signals_per_support: signal_count, ..Self::for_omp(len, stored, 1, n_atoms) }
    }

    const fn get_batch_size(&self) -> usize {
        match self.support_count >= 2 * LARGE_BATCH_SIZE {
            true => LARGE_BATCH_SIZE,
            false => min(self.support_count, SMALL_BATCH_SIZE),
        }
    }

    /// The largest possible support: its atoms are distinct and linearly independent.
    const fn get_max_atoms(&self) -> usize {
        let max_atoms = min(self.n_atoms, self.atom_len);
        if self.stored_count > 0 { min(max_atoms, self.stored_count) } else { max_atoms }
    }

    /// The signals of the support with this index.
    const fn get_signal_range(&self, support: usize) -> Range<usize> {
        support * self.signals_per_support..(support + 1) * self.signals_per_support
    }

    const fn get_search_params(&self) -> SearchParams {
        SearchParams {
            atom_len: self.atom_len,
            stored_count: self.stored_count,
            max_signal_count: saturating_mul(self.get_batch_size(), self.signals_per_support),
            is_workspace_small: false,
        }
    }

    const fn plan_score_cache(&self) -> ScoreCacheRegions<usize> {
        plan_score_cache(self.atom_len, self.stored_count, self.signals_per_support)
    }

    const fn plan_pursuit(&self) -> PursuitRegions<usize> {
        let search_params = self.get_search_params();
        let qr_plan = plan_qr(self.atom_len, self.get_max_atoms(), self.signals_per_support);
        PursuitRegions {
            residuals: saturating_mul(self.atom_len, search_params.max_signal_count),
            factorizations: saturating_mul(self.get_batch_size(), qr_plan.total_len()),
            score_cache: self.plan_score_cache().total_len(),
            search: plan_search(&search_params).total_len(),
        }
    }

    const fn compute_workspace_len(&self) -> Result<usize> {
        let signal_count = saturating_mul(self.support_count, self.signals_per_support);
        tri!(check_dims(Argument::Signals, &[self.atom_len, signal_count]));
        tri!(check_positive(Argument::AtomCount, self.n_atoms));
        self.plan_pursuit().check_total_len()
    }
}

/// The workspace length of [`omp`], in elements, for `signals` signals of length `len` and `stored` stored
/// atoms (0 for harmonic atoms). It grows as `len` × `n_atoms`.
pub const fn omp_workspace(
    len: usize,
    stored: usize,
    signals: usize,
    n_atoms: usize,
) -> Result<usize> {
    PursuitParams::for_omp(len, stored, signals, n_atoms).compute_workspace_len()
}

/// The workspace length of [`somp`], in elements. The parameters are those of [`omp_workspace`].
pub const fn somp_workspace(
    len: usize,
    stored: usize,
    signals: usize,
    n_atoms: usize,
) -> Result<usize> {
    PursuitParams::for_somp(len, stored, signals, n_atoms).compute_workspace_len()
}

/// Approximates each column of `signals` by its own few atoms, by orthogonal matching pursuit.
///
/// Each step selects the atom with the largest normalized correlation with the residual, and refits all
/// selected atoms by least squares. A pursuit stops at `n_atoms` atoms, or when the residual norm is at most
/// `tol` times the signal's norm. Returns whether every signal met `tol`, or true if `tol` is 0.
///
/// ```
/// use nalgebra::{Matrix2, Vector2};
/// use tenslet::{Code, const_size, omp, omp_workspace};
///
/// let (atoms, signal) = (Matrix2::new(1.0, 10.0, 0.0, 10.0), Vector2::new(3.0, 0.0));
/// let (mut support, mut coefficients) = ([0], [0.0]);
/// let code = Code { support: &mut support, coefficients: &mut coefficients, outcomes: &mut [] };
/// omp(&atoms, &signal, 1, 0.0, code, &mut [0.0f32; const_size(omp_workspace(2, 2, 1, 1))])?;
/// assert_eq!((support, coefficients), ([0], [3.0]));
/// # Ok::<(), tenslet::Error>(())
/// ```
pub fn omp<'a, T: Scalar>(
    dictionary: impl Into<Dictionary<'a, T>>,
    signals: impl Into<MatRef<'a, T>>,
    n_atoms: usize,
    tol: T::Real,
    code: Code<'_, T>,
    work: &mut [T],
) -> Result<bool> {
    let (dictionary, signals) = (dictionary.into(), signals.into());
    let params =
        PursuitParams::for_omp(signals.rows(), dictionary.stored(), signals.cols(), n_atoms);
    Pursuit { signals, params, tol, code }.run_all_batches(&dictionary, work)
}

/// [`omp`] with one support for all columns of `signals`.
///
/// Each step selects the atom whose normalized correlations with the residuals have the largest ℓ2 norm.
/// `tol` applies to the Frobenius norms of the residuals and the signals.
pub fn somp<'a, T: Scalar>(
    dictionary: impl Into<Dictionary<'a, T>>,
    signals: impl Into<MatRef<'a, T>>,
    n_atoms: usize,
    tol: T::Real,
    code: Code<'_, T>,
    work: &mut [T],
) -> Result<bool> {
    let (dictionary, signals) = (dictionary.into(), signals.into());
    let params =
        PursuitParams::for_somp(signals.rows(), dictionary.stored(), signals.cols(), n_atoms);
    Pursuit { signals, params, tol, code }.run_all_batches(&dictionary, work)
}

/// The arguments of a call.
struct Pursuit<'a, T: Scalar> {
    signals: MatRef<'a, T>,
    params: PursuitParams,
    tol: T::Real,
    code: Code<'a, T>,
}

/// The status of the pursuit of one support.
#[derive(Clone, Copy)]
struct PursuitStatus<R> {
    /// The power of two by which the signals are multiplied.
    scale_factor: R,
    /// The norm of the scaled signals.
    signal_norm: R,
    outcome: Outcome<R>,
}

impl<R: Real> PursuitStatus<R> {
    const INITIAL: Self = Self {
        scale_factor: R::ZERO,
        signal_norm: R::ZERO,
        outcome: Outcome { atoms: 0, residual: R::ZERO, ending: Ending::ATOMS },
    };

    fn is_running(&self) -> bool {
        self.outcome.ending == Ending::ATOMS
    }

    fn is_significant(&self, score: R) -> bool {
        score > (R::EPSILON * R::from_f32(CORRELATION_TOL) * self.signal_norm).abs2()
    }

    /// Records the residual norm, and stops the pursuit if it meets `tol`.
    fn record_residual(&mut self, residual_norm: R, tol: R) {
        self.outcome.residual = residual_norm / (self.signal_norm + R::TINY);
        if tol > R::ZERO && self.outcome.residual <= tol {
            self.outcome.ending = Ending::TOLERANCE;
        }
    }
}

impl<T: Scalar> Pursuit<'_, T> {
    /// Validates the arguments, runs every pursuit, and returns whether all met `tol`.
    #[inline(never)]
    fn run_all_batches(&mut self, dictionary: &Dictionary<'_, T>, work: &mut [T]) -> Result<bool> {
        let PursuitParams { support_count, n_atoms, .. } = self.params;
        let support_len = saturating_mul(n_atoms, support_count);
        let coefficients_len = saturating_mul(n_atoms, self.signals.cols());
        check_work(work, self.params.compute_workspace_len())?;
        check_tolerance(Argument::Tol, self.tol)?;
        check_len(Argument::Support, self.code.support.len(), support_len)?;
        check_len(Argument::Coefficients, self.code.coefficients.len(), coefficients_len)?;
        if !self.code.outcomes.is_empty() {
            check_len(Argument::Outcomes, self.code.outcomes.len(), support_count)?;
        }
        let signal_norm = check_norm(Argument::Signals, kernel::norm(self.signals))?;
        let mut regions = self.params.plan_pursuit().split(work)?;
        let search_work = core::mem::take(&mut regions.search);
        let mut search =
            AtomSearch::new(dictionary, &self.params.get_search_params(), search_work)?;
        // The coefficient of a single atom is up to ‖Y‖ / ‖d‖.
        let max_inverse_norm = T::Real::MAX * T::Real::from_f32(0.5) / (signal_norm + T::Real::ONE);
        if search.get_stored_inverse_norms().iter().any(|&value| value > max_inverse_norm) {
            return Err(Error::new(ErrorKind::Overflow, Argument::Signals));
        }

        try_split(self.code.support, support_len)?.0.fill(NO_ATOM);
        try_split(self.code.coefficients, coefficients_len)?.0.fill(T::ZERO);
        let mut is_tol_met = true;
        for batch in split_blocks(support_count, self.params.get_batch_size().min(MAX_BATCH_SIZE)) {
            is_tol_met &= self.run_batch(batch, &mut search, &mut regions)?;
        }
        Ok(is_tol_met)
    }

    /// Runs the pursuits of the supports in `batch` in lockstep, and returns whether all met `tol`.
    #[inline(never)]
    fn run_batch(
        &mut self,
        batch: Range<usize>,
        search: &mut AtomSearch<'_, T>,
        regions: &mut PursuitRegions<&mut [T]>,
    ) -> InternalResult<bool> {
        let params = &self.params;
        let max_atoms = params.get_max_atoms().min(search.get_atom_count());
        let qr_len = plan_qr(params.atom_len, max_atoms, params.signals_per_support).total_len();
        let mut score_cache = ScoreCache::new(params.plan_score_cache(), regions.score_cache)?;
        let signal_count = batch.len() * params.signals_per_support;
        let mut residuals =
            MatMut::dense(regions.residuals, signal_count, params.atom_len).transpose();
        let mut statuses = [PursuitStatus::INITIAL; MAX_BATCH_SIZE];
        let statuses = try_split(&mut statuses, batch.len())?.0;
        let mut best_atoms = [AtomScore::ZERO; MAX_BATCH_SIZE];
        let best_atoms = try_split(&mut best_atoms, batch.len())?.0;

        // Initialize the residuals to the signals Y, scaled to a norm of at most 1.
        for (index, status) in statuses.iter_mut().enumerate() {
            let signals = self.signals.col_range(params.get_signal_range(batch.start + index));
            let norm = kernel::norm(signals);
            status.scale_factor =
                T::Real::from_f32(0.5) / norm.floor_power_of_two().clamp_min(T::Real::TINY);
            status.signal_norm = norm * status.scale_factor;
            status.record_residual(status.signal_norm, self.tol);
            let residuals = residuals.reborrow().col_range(params.get_signal_range(index));
            kernel::copy(residuals, signals, status.scale_factor);
        }

        for step in 0..max_atoms {
            if !statuses.iter().any(PursuitStatus::is_running) {
                break;
            }
            // 1. Select the atom d that maximizes ‖residualsᴴ d‖ / ‖d‖.
            match &mut score_cache {
                Some(cache) => best_atoms.fill(cache.find_best_atom(search, &residuals.view())),
                None => search.find_best_atoms(&residuals.view(), &[], best_atoms),
            }
            for (index, (status, best)) in statuses.iter_mut().zip(&*best_atoms).enumerate() {
                if !status.is_running() {
                    continue;
                }
                let state = try_split(regions.factorizations, index * qr_len)?.1;
                let residuals = residuals.reborrow().col_range(params.get_signal_range(index));
                let mut qr = IncrementalQr::new(state, max_atoms, residuals)?;

                // 2. Append d to the support and to its QR factorization.
                if !status.is_significant(best.score)
                    || !qr.try_append_atom(search, best.atom, step)
                {
                    status.outcome.ending = Ending::EXHAUSTED;
                    continue;
                }
                let support_index = step * params.support_count + batch.start + index;
                self.code.support.set_element(support_index, best.atom);
                status.outcome.atoms += 1;

                // 3. Update the residuals to Y − Q Qᴴ Y, and test the tolerance.
                status.record_residual(qr.update_residuals(step), self.tol);
                if let Some(cache) = &mut score_cache
                    && step + 1 < max_atoms
                {
                    cache.update_scores(search, &qr, step);
                }
            }
        }

        // 4. Solve R C = Qᴴ Y for the coefficients.
        let mut is_tol_met = true;
        for (index, status) in statuses.iter_mut().enumerate() {
            if status.is_running() && max_atoms < self.params.n_atoms {
                status.outcome.ending = Ending::EXHAUSTED;
            }
            let state = try_split(regions.factorizations, index * qr_len)?.1;
            let residuals = residuals.reborrow().col_range(self.params.get_signal_range(index));
            let mut qr = IncrementalQr::new(state, max_atoms, residuals)?;
            qr.solve_coefficients(status.outcome.atoms);
            while !self.has_finite_coefficients(batch.start + index, status, &qr, search) {
                self.remove_last_atom(batch.start + index, status, &mut qr);
            }
            let coefficients = qr.get_coefficients(status.outcome.atoms);
            self.write_result(batch.start + index, status, &coefficients, search);
            is_tol_met &= status.outcome.ending == Ending::TOLERANCE;
        }
        Ok(is_tol_met || self.tol == T::Real::ZERO)
    }

    /// Whether `write_result` would write finite values. Nearly dependent atoms have large coefficients.
    #[inline(never)]
    fn has_finite_coefficients(
        &self,
        support: usize,
        status: &PursuitStatus<T::Real>,
        qr: &IncrementalQr<'_, T>,
        search: &AtomSearch<'_, T>,
    ) -> bool {
        // Both sides are multiplied by TINY, so that the test itself does not overflow.
        let limit = T::Real::MAX * T::Real::TINY * T::Real::from_f32(0.5) * status.scale_factor;
        let coefficients = qr.get_coefficients(status.outcome.atoms);
        (0..coefficients.rows()).all(|step| {
            let atom = self.code.support.get_element(step * self.params.support_count + support);
            let inverse_norm = search.get_inverse_norm(atom);
            (0..coefficients.cols()).all(|signal| {
                let (re, im) = coefficients.at(step, signal).parts();
                (re.abs() + im.abs()) * T::Real::TINY * inverse_norm <= limit
            })
        })
    }

    /// Removes the last atom of `support`, and solves for the coefficients of the others.
    #[cold]
    #[inline(never)]
    fn remove_last_atom(
        &mut self,
        support: usize,
        status: &mut PursuitStatus<T::Real>,
        qr: &mut IncrementalQr<'_, T>,
    ) {
        let atom_count = status.outcome.atoms - 1;
        self.code.support.set_element(atom_count * self.params.support_count + support, NO_ATOM);
        (status.outcome.atoms, status.outcome.ending) = (atom_count, Ending::EXHAUSTED);
        let signals = self.signals.col_range(self.params.get_signal_range(support));
        kernel::copy(qr.residuals.reborrow(), signals, status.scale_factor);
        let residual_norm =
            (0..atom_count).fold(status.signal_norm, |_, step| qr.update_residuals(step));
        status.record_residual(residual_norm, self.tol);
        qr.solve_coefficients(atom_count);
    }

    /// Writes the outcome of `support`, and its coefficients in the units of the caller's signals and atoms.
    #[inline(always)]
    fn write_result(
        &mut self,
        support: usize,
        status: &PursuitStatus<T::Real>,
        coefficients: &MatRef<'_, T>,
        search: &AtomSearch<'_, T>,
    ) {
        let params = &self.params;
        let mut out = MatMut::dense(self.code.coefficients, params.n_atoms, self.signals.cols())
            .col_range(params.get_signal_range(support));
        for step in 0..coefficients.rows() {
            let atom = self.code.support.get_element(step * params.support_count + support);
            let factor = search.get_inverse_norm(atom) / status.scale_factor;
            for signal in 0..coefficients.cols() {
                out.set(step, signal, coefficients.at(step, signal).mul_real(factor));
            }
        }
        if !self.code.outcomes.is_empty() {
            self.code.outcomes.set_element(support, status.outcome);
        }
    }
}
