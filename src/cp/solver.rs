//! The state of a CP fit, and the steps from which the three algorithms are composed.

use super::als::{Als, AlsInput, Constraint, StoppingCriteria, plan_als};
use super::model::{CpModel, CpSnapshot};
use super::new_term::{
    compute_core_residual, plan_new_term, project_onto_best_atom, project_onto_singular_vector,
    propagate_rank_one, split_bond_matrix,
};
use super::output::{Cp, ModelWriter};
use super::params::CpParams;
use super::problem::{CpProblem, FitBuffers};
use super::reconstruct::compute_residual_norm;
use super::train_mttkrp::TrainMttkrp;
use crate::arch::sqrt::sqrt;
use crate::base::error::{Argument, Error, ErrorKind, InternalError, InternalResult, Result};
use crate::base::options::{Options, Report, Stop};
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::try_split;
use crate::base::tuning::TUNING;
use crate::kernel;
use crate::sparse::search::plan_search;
use crate::tenalg::mttkrp::DenseMttkrp;
use crate::tensor::MatMut;
use crate::tt::cores::{Cores, compute_core_offset};

/// After a new term, a few loose sweeps suffice: the next term or the final sweeps continue from them.
pub const NEW_TERM_CRITERIA: StoppingCriteria<f32> = StoppingCriteria { max_sweeps: 10, tol: 1e-4 };

pub struct CpSolver<'a, 'o, T: Scalar> {
    pub problem: &'a CpProblem<'a, T>,
    /// The model of `scale_factor` · X.
    pub model: CpModel<'a, T>,
    pub snapshot: CpSnapshot<'a, T>,
    pub als: Als<'a, 'o, T>,
    /// The train of `scale_factor` · X. It is not initialized after a warm start.
    pub cores: Cores<'a, T>,
    pub scratch: &'a mut [T],
    /// The power of two that brings ‖X‖ to about 1.
    pub scale_factor: T::Real,
}

impl<'a, 'o, T: Scalar> CpSolver<'a, 'o, T> {
    /// Starts from rank 0, for a checked `problem` with ‖X‖ = `norm`. Unless the start is warm, `work` holds the
    /// result of `problem.compute_tt_svd`. Callers borrow the result in place, as `?` would copy it on the stack.
    #[inline(never)]
    pub fn new(
        problem: &'a CpProblem<'a, T>,
        norm: T::Real,
        options: &'a mut Options<'o, T::Real>,
        work: &'a mut [T],
    ) -> InternalResult<Self> {
        let (dims, params) = (problem.x.dims(), &problem.params);
        let FitBuffers { tt_ranks, tt_cores, scratch } = problem.split_workspace(work)?;
        let scale_factor = norm.compute_scale_factor(T::Real::ONE);
        if !options.warm_start {
            let start = compute_core_offset(dims, tt_ranks, params.center_mode);
            let len = compute_core_offset(dims, tt_ranks, params.center_mode + 1) - start;
            let center = MatMut::dense(try_split(tt_cores, start)?.1, 1, len);
            kernel::scale(center, T::from_re(scale_factor));
        }
        let mut total_energy = (norm * scale_factor).abs2();
        if let Some(sketch) = problem.sketch {
            total_energy += (sketch.discarded_norm * scale_factor).abs2();
        }
        let regions = params.plan_solver(dims).split(scratch)?;
        Ok(Self {
            problem,
            model: CpModel::new(dims, params.max_rank, regions.model)?,
            snapshot: CpSnapshot::new(regions.snapshot),
            als: Als {
                search: None,
                dictionary_mode: params.dictionary_mode,
                total_energy,
                options,
                sweep_count: 0,
                is_cancelled: false,
                regions: plan_als(dims, params.max_rank).split(regions.als)?,
            },
            cores: Cores { dims, ranks: tt_ranks, entries: tt_cores },
            scratch: regions.scratch,
            scale_factor,
        })
    }

    /// Takes `len` elements from the start of the scratch space, for the rest of the fit.
    #[inline(never)]
    pub fn reserve_scratch(&mut self, len: usize) -> InternalResult<&'a mut [T]> {
        let reserved;
        (reserved, self.scratch) = try_split(core::mem::take(&mut self.scratch), len)?;
        Ok(reserved)
    }

    /// Creates the search of the problem's dictionary. It is not part of `new`, so that `cp_als` does not link it.
    #[inline(never)]
    pub fn attach_search(&mut self) -> InternalResult<()> {
        let (problem, dictionary) = (self.problem, self.problem.dictionary.ok_or(InternalError)?);
        let params = problem.params.get_search_params(self.model.dims, dictionary.stored());
        let work = self.reserve_scratch(plan_search(&params).total_len())?;
        self.als.search = Some(problem.create_search(dictionary, work).or(Err(InternalError))?);
        Ok(())
    }

    /// The caller's `max_iter` and `tol`.
    #[inline(always)]
    pub fn get_criteria(&self) -> StoppingCriteria<T::Real> {
        StoppingCriteria { max_sweeps: self.als.options.max_iter, tol: self.als.options.tol }
    }

    /// Runs ALS on the tensor train, and returns whether it converged.
    #[inline(never)]
    pub fn fit_train(
        &mut self,
        constraint: Constraint,
        criteria: StoppingCriteria<T::Real>,
    ) -> InternalResult<bool> {
        let CpParams { tt_rank, max_rank, .. } = self.problem.params;
        let mut input =
            AlsInput::Train(TrainMttkrp::new(&self.cores, tt_rank, max_rank, self.scratch)?);
        Ok(self.als.run_sweeps(&mut self.model, &mut input, constraint, criteria))
    }

    /// Appends the term that best approximates the residual of the train, and returns its weight. With
    /// `HAS_ATOM`, its vector of the center's mode is an atom.
    #[inline(never)]
    pub fn initialize_term<const HAS_ATOM: bool>(&mut self) -> InternalResult<T> {
        let CpParams { tt_rank, max_rank, center_mode, .. } = self.problem.params;
        let (term, model, cores) = (self.model.rank, &mut self.model, &self.cores);
        let plan = plan_new_term(cores.dims, tt_rank);
        let (term_work, train_work) = try_split(self.scratch, plan.total_len())?;
        let mut regions = plan.split(term_work)?;
        let mut train = TrainMttkrp::new(cores, tt_rank, max_rank, train_work)?;
        compute_core_residual(model, &mut train, center_mode, regions.core);
        model.rank += 1;
        if HAS_ATOM {
            let search = self.als.search.as_mut().ok_or(InternalError)?;
            project_onto_best_atom(model, search, cores, center_mode, &mut regions);
        } else {
            project_onto_singular_vector(model, cores, center_mode, &mut regions);
        }
        split_bond_matrix(cores, center_mode, &mut regions);
        Ok(propagate_rank_one(model, term, cores, center_mode, &mut regions))
    }

    /// The energy that a stream's sketch omits, scaled like the model.
    #[inline(always)]
    pub fn get_discarded_energy(&self) -> T::Real {
        self.problem
            .sketch
            .map_or(T::Real::ZERO, |sketch| (sketch.discarded_norm * self.scale_factor).abs2())
    }

    /// ‖X − model‖ from one MTTKRP, if that is accurate and the tuning table allows it.
    #[inline(always)]
    pub fn try_compute_residual_norm(&mut self) -> InternalResult<Option<T::Real>> {
        let (x, model) = (self.problem.x, &self.model);
        if !TUNING.use_cp_error_from_mttkrp || self.problem.params.is_sketch || model.rank == 0 {
            return Ok(None);
        }
        let dense = DenseMttkrp::new(x, self.scale_factor, model.max_rank, self.scratch)?;
        Ok(self.als.try_compute_residual_norm(model, &mut AlsInput::Dense(dense)))
    }

    /// ‖X − model‖, scaled like the model.
    #[inline(always)]
    fn compute_residual_norm(&mut self) -> InternalResult<T::Real> {
        if let Some(norm) = self.try_compute_residual_norm()? {
            return Ok(norm);
        }
        let (factors, weights) = (self.model.get_factors(), self.model.get_weights());
        compute_residual_norm(self.problem.x, self.scale_factor, &factors, weights, self.scratch)
    }

    /// Writes the model to `out` and returns the report. It fails, and writes nothing, if a weight overflows.
    #[inline(never)]
    pub fn write_result(
        &mut self,
        has_converged: bool,
        out: &mut Cp<'_, T>,
    ) -> Result<Report<T::Real>> {
        let residual_norm = self.compute_residual_norm()?;
        self.write_model(residual_norm, has_converged, out)
    }

    /// `write_result` for a known `residual_norm`, which is scaled like the model.
    #[inline(always)]
    pub fn write_model(
        &self,
        residual_norm: T::Real,
        has_converged: bool,
        out: &mut Cp<'_, T>,
    ) -> Result<Report<T::Real>> {
        let writer = ModelWriter {
            model: &self.model,
            search: self.als.search.as_ref(),
            dictionary_mode: self.als.dictionary_mode,
            atom_count: self.problem.dictionary.map_or(0, |dictionary| dictionary.atoms()),
            scale_factor: self.scale_factor,
            is_sketch: self.problem.params.is_sketch,
        };
        if !writer.has_finite_weights() {
            return Err(Error::new(ErrorKind::Overflow, Argument::X));
        }
        writer.write_model(out);

        let error = residual_norm / (sqrt(self.als.total_energy) + T::Real::TINY);
        let stop = match (self.als.is_cancelled, has_converged) {
            (true, _) => Stop::Cancelled,
            (false, true) => Stop::Converged,
            (false, false) => Stop::Limit,
        };
        let objective = T::Real::ONE - error * error;
        Ok(Report { stop, iterations: self.als.sweep_count, objective, error })
    }
}
