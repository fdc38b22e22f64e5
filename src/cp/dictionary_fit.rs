//! The state of a D-JIRAFE fit: a solver, and the tensor that it currently fits.

use super::als::{Als, Constraint, StoppingCriteria, form_normal_equations};
use super::fiber_scan::{ResidualScan, compute_fiber_mttkrp};
use super::model::{CpModel, model_len};
use super::momentum::Momentum;
use super::solver::CpSolver;
use super::threshold::SearchSpace;
use super::train_mttkrp::TrainMttkrp;
use super::whitening::{Whitening, scale_rows, whitening_len};
use crate::arch::sqrt::sqrt;
use crate::base::error::{InternalError, InternalResult};
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::sparse::code::NO_ATOM;
use crate::tenalg::khatri_rao::count_rows_before;
use crate::tenalg::mttkrp::DenseMttkrp;
use crate::tensor::shape::get_size;

/// Two harmonics can approach each other with ever larger weights that cancel, to fit a tone that is not pure. A
/// ridge on the weights stops that. It shrinks a lone weight by at most this many of its standard errors.
const RIDGE: f32 = 0.3;
/// Noise rarely raises a score by more than this many standard deviations.
const SIGNIFICANT_SCORE: f32 = 4.0;

/// The tensor that the model is fitted to.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Train,
    Tensor,
    /// The tensor with its slabs scaled by `DictionaryFit::whitening`. The model is scaled alike.
    Whitened,
}

pub struct DictionaryFit<'s, 'a, 'o, T: Scalar> {
    pub solver: &'s mut CpSolver<'a, 'o, T>,
    pub source: Source,
    /// The identity, unless the source is `Whitened`.
    whitening: Whitening<'a, T::Real>,
    momentum: Momentum<'a, T>,
    /// `Als::total_energy` without whitening.
    total_energy: T::Real,
    /// `ScanStats::local_fiber_energy` of the last whitened residual, and otherwise 0.
    pub local_fiber_energy: T::Real,
}

impl<'s, 'a, 'o, T: Scalar> DictionaryFit<'s, 'a, 'o, T> {
    /// Callers borrow the result in place, as `?` would copy it on the stack.
    #[inline(never)]
    pub fn new(solver: &'s mut CpSolver<'a, 'o, T>) -> InternalResult<Self> {
        let (dims, total_energy) = (solver.model.dims, solver.als.total_energy);
        solver.attach_search()?;
        let work = solver.reserve_scratch(whitening_len(dims))?;
        let previous = solver.reserve_scratch(model_len(dims, solver.model.max_rank))?;
        let mut fit = Self {
            momentum: Momentum::new(previous),
            solver,
            source: Source::Train,
            whitening: Whitening::new(dims, work),
            total_energy,
            local_fiber_energy: T::Real::ZERO,
        };
        fit.remove_whitening();
        Ok(fit)
    }

    /// Whether the atoms are harmonics, which are fitted off the grid.
    #[inline(always)]
    pub fn is_harmonic(&self) -> bool {
        T::COMPLEX && self.solver.problem.params.stored_count == Some(0)
    }

    /// The constraint under which the atoms adapt.
    #[inline(always)]
    pub fn get_constraint(&self) -> Constraint {
        if self.is_harmonic() { Constraint::OffGrid } else { Constraint::BestAtoms }
    }

    #[inline(always)]
    pub fn get_search_space(&self) -> SearchSpace<'_, T::Real> {
        let (params, dims) = (&self.solver.problem.params, self.solver.model.dims);
        SearchSpace {
            slab_counts: self.whitening.slab_counts,
            atom_len: T::Real::from_usize(get_size(dims, params.dictionary_mode)),
            stored_count: params.stored_count.unwrap_or(0),
        }
    }

    /// The sweeps that remain of the call's total, which is `max_iter` for each term and for the result.
    #[inline(never)]
    fn count_remaining_sweeps(&self) -> usize {
        let CpSolver { model, als, .. } = &*self.solver;
        als.options.max_iter.saturating_mul(model.max_rank + 1).saturating_sub(als.sweep_count)
    }

    /// Whether the call is cancelled or has no sweeps left. Only steps that complete the model may follow.
    #[inline(always)]
    pub fn is_exhausted(&self) -> bool {
        self.solver.als.is_cancelled || self.count_remaining_sweeps() == 0
    }

    /// Runs ALS on the source for at least one sweep and at most `max_iter`, and returns whether it converged.
    #[inline(never)]
    pub fn run_sweeps(
        &mut self,
        constraint: Constraint,
        criteria: StoppingCriteria<T::Real>,
    ) -> InternalResult<bool> {
        if self.solver.model.rank == 0 {
            self.solver.model.explained_energy = T::Real::ZERO;
            return Ok(true);
        }
        let max_sweeps = criteria
            .max_sweeps
            .min(self.solver.als.options.max_iter)
            .min(self.count_remaining_sweeps());
        self.momentum.start(&self.solver.model);
        self.update_grams();
        let mut sweep_count = 0;
        loop {
            let (ridge, mut change) = (self.compute_ridge(constraint), T::Real::ZERO);
            for mode in 0..self.solver.model.dims.len() {
                self.compute_mttkrp(mode)?;
                let CpSolver { model, als, .. } = &mut *self.solver;
                change += als.update_factor(model, mode, constraint, ridge);
                als.update_gram(model, mode);
            }
            sweep_count += 1;
            let CpSolver { problem, model, als, .. } = &mut *self.solver;
            let has_converged = als.finish_sweep(model, change, criteria.tol);
            if has_converged || als.is_cancelled || sweep_count >= max_sweeps {
                return Ok(has_converged && !als.is_cancelled);
            }
            if self.momentum.extrapolate_model(model, constraint, &problem.params) {
                self.update_grams();
            }
        }
    }

    #[inline(never)]
    fn update_grams(&mut self) {
        let CpSolver { model, als, .. } = &mut *self.solver;
        (0..model.dims.len()).for_each(|mode| als.update_gram(model, mode));
    }

    #[inline(never)]
    fn compute_ridge(&self, constraint: Constraint) -> T::Real {
        if !T::COMPLEX || constraint != Constraint::OffGrid {
            return T::Real::ZERO;
        }
        let explained_fraction =
            self.solver.model.explained_energy / (self.solver.als.total_energy + T::Real::TINY);
        let residual_fraction =
            (T::Real::ONE - explained_fraction).clamp_min(T::Real::ZERO).clamp_max(T::Real::ONE);
        T::Real::from_f32(RIDGE) * residual_fraction
            / sqrt(self.get_search_space().count_degrees_of_freedom(0))
    }

    /// The MTTKRP of the source, as `Als` needs it. The whitened tensor is not formed: the scales go to the
    /// factors for the duration of the product, and then to its result.
    #[inline(never)]
    fn compute_mttkrp(&mut self, mode: usize) -> InternalResult<()> {
        let scales = if self.source == Source::Whitened { &*self.whitening.scales } else { &[] };
        let solver = &mut *self.solver;
        scale_rows(solver.model.entries, solver.model.max_rank, scales, false);
        if self.source == Source::Train {
            compute_train_mttkrp(solver, mode)?;
        } else if solver.problem.params.is_sketch {
            let CpSolver { problem, model, als, scratch, scale_factor, .. } = &mut *solver;
            let regions = &mut problem.params.plan_scan(model.dims).split(scratch)?;
            compute_fiber_mttkrp(
                problem.x,
                *scale_factor,
                model,
                als.dictionary_mode,
                mode,
                regions,
                als.regions.mttkrp,
            );
        } else {
            compute_dense_mttkrp(solver, mode)?;
        }
        let CpSolver { model, als, .. } = solver;
        scale_rows(model.entries, model.max_rank, scales, true);
        let slabs = count_rows_before(model.dims, mode)..count_rows_before(model.dims, mode + 1);
        scale_rows(als.regions.mttkrp, model.rank, scales.get(slabs).unwrap_or_default(), false);
        Ok(())
    }

    /// Refits the weights. Returns the term from `first_term` on whose removal would increase the energy of the
    /// residual least, and that increase.
    #[inline(never)]
    pub fn find_weakest_term(&mut self, first_term: usize) -> InternalResult<(usize, T::Real)> {
        if self.solver.model.rank == 0 {
            return Ok((0, T::Real::MAX));
        }
        self.update_grams();
        self.compute_mttkrp(0)?;
        Ok(compare_terms(&mut self.solver.als, &mut self.solver.model, first_term))
    }

    #[inline(always)]
    pub fn refit_weights(&mut self) -> InternalResult<()> {
        self.find_weakest_term(usize::MAX).map(drop)
    }

    /// The energy of X − model, whatever the source. It must not be whitened.
    #[inline(never)]
    pub fn compute_residual_energy(&mut self) -> InternalResult<T::Real> {
        match self.solver.try_compute_residual_norm()? {
            Some(norm) => Ok(norm.abs2()),
            None if self.solver.model.rank == 0 => Ok(self.total_energy),
            None => self.scan_residual(false),
        }
    }

    /// The energy of the residual after a sweep. Unless the source is the train, it also scores the atoms if
    /// `is_scored`.
    #[inline(always)]
    pub fn measure_residual(&mut self, is_scored: bool) -> InternalResult<T::Real> {
        if self.source != Source::Train {
            return self.scan_residual(is_scored);
        }
        let energy = self.total_energy - self.solver.model.explained_energy;
        Ok(energy.clamp_min(self.total_energy * T::Real::EPSILON))
    }

    /// Directly after `measure_residual` has scored the atoms: writes those with the highest local maxima to
    /// `peaks`, if a term with `min_energy` could stand out there. If the fibers are very many, it could not.
    #[inline(never)]
    pub fn find_candidates(
        &mut self,
        residual_energy: T::Real,
        min_energy: T::Real,
        peaks: &mut [usize],
    ) {
        let space = self.get_search_space();
        let mean_score = residual_energy / space.atom_len;
        let deviation = mean_score / sqrt(space.count_fibers());
        let min_score = mean_score + T::Real::from_f32(SIGNIFICANT_SCORE) * deviation - min_energy;
        let CpSolver { problem, model, scratch, .. } = &mut *self.solver;
        let scores =
            cast_to_reals(scratch).get_range(..problem.params.count_searched_atoms(model.dims));
        find_peaks(scores, min_score.clamp_min(T::Real::ZERO), peaks);
    }

    /// It leaves the scores at the start of the solver's scratch space.
    #[inline(never)]
    fn scan_residual(&mut self, is_scored: bool) -> InternalResult<T::Real> {
        let CpSolver { problem, model, als, scratch, scale_factor, .. } = &mut *self.solver;
        let mut scan = ResidualScan {
            x: problem.x,
            scale_factor: *scale_factor,
            mode: als.dictionary_mode,
            model,
            whitening: &mut self.whitening,
            regions: problem.params.plan_scan(model.dims).split(scratch)?,
        };
        let stats = scan.scan_fibers(als.search.as_mut().filter(|_| is_scored));
        if self.source == Source::Whitened {
            (als.total_energy, self.local_fiber_energy) =
                (stats.total_energy, stats.local_fiber_energy);
            return Ok(stats.residual_energy);
        }
        Ok(stats.residual_energy + self.solver.get_discarded_energy())
    }

    /// Adapts the whitening to the residual that was last measured, and measures it again.
    #[inline(never)]
    pub fn update_whitening(&mut self) -> InternalResult<T::Real> {
        self.whitening.update_scales(&mut self.solver.model, self.solver.als.dictionary_mode);
        self.measure_residual(false)
    }

    /// Converts the model to one of the tensor as it was given.
    #[inline(never)]
    pub fn remove_whitening(&mut self) {
        let solver = &mut *self.solver;
        if self.source == Source::Whitened {
            self.whitening.restore_model(&mut solver.model);
            (self.source, solver.als.total_energy) = (Source::Tensor, self.total_energy);
        }
        self.whitening.reset(solver.model.dims, solver.als.dictionary_mode);
        if let Some(sketch) = solver.problem.sketch {
            self.whitening.slab_counts.set_element(0, sketch.block_count.clamp_min(T::Real::ONE));
        }
    }
}

/// The partial products of a sweep stay in the scratch space from one mode to the next.
#[inline(always)]
fn compute_train_mttkrp<T: Scalar>(
    solver: &mut CpSolver<'_, '_, T>,
    mode: usize,
) -> InternalResult<()> {
    let CpSolver { problem, model, als, cores, scratch, .. } = solver;
    let train = &mut TrainMttkrp::new(cores, problem.params.tt_rank, model.max_rank, scratch);
    train.as_mut().or(Err(InternalError))?.compute_mttkrp(model, mode, als.regions.mttkrp);
    Ok(())
}

/// As `compute_train_mttkrp`.
#[inline(always)]
fn compute_dense_mttkrp<T: Scalar>(
    solver: &mut CpSolver<'_, '_, T>,
    mode: usize,
) -> InternalResult<()> {
    let CpSolver { problem, model, als, scratch, scale_factor, .. } = solver;
    let dense = &mut DenseMttkrp::new(problem.x, *scale_factor, model.max_rank, scratch);
    dense.as_mut().or(Err(InternalError))?.compute_mttkrp(
        &model.get_factors(),
        mode,
        als.regions.mttkrp,
    );
    Ok(())
}

/// `DictionaryFit::find_weakest_term`, given the Gram matrices and the MTTKRP of mode 0.
#[inline(never)]
fn compare_terms<T: Scalar>(
    als: &mut Als<'_, '_, T>,
    model: &mut CpModel<'_, T>,
    first_term: usize,
) -> (usize, T::Real) {
    let mut equations = form_normal_equations(&mut als.regions, model, 0, T::Real::ZERO);
    equations.update_weights(model);
    let mut weakest = (first_term, T::Real::MAX);
    for term in first_term..model.rank {
        let cost = equations.compute_removal_cost(model, term);
        weakest = if cost < weakest.1 { (term, cost) } else { weakest };
    }
    weakest
}

/// Writes the indices of the highest local maxima of the cyclic `scores` above `min_score`, in decreasing
/// order, padded with `NO_ATOM`.
#[inline(never)]
fn find_peaks<R: Real>(scores: &[R], min_score: R, peaks: &mut [usize]) {
    let mut upper_bound = R::MAX;
    for peak in peaks {
        *peak = NO_ATOM;
        let (mut best_score, mut previous) = (min_score, scores.last().copied().unwrap_or(R::ZERO));
        for (atom, &score) in scores.iter().enumerate() {
            let next = scores.get(atom + 1).copied().unwrap_or(scores.get_element(0));
            if score >= previous.clamp_min(next) && best_score < score && score < upper_bound {
                (*peak, best_score) = (atom, score);
            }
            previous = score;
        }
        upper_bound = best_score;
    }
}
