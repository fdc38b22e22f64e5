//! The iteration of `cp_als`: ALS sweeps, each after a damped Gauss–Newton step once ALS alone is slow.
//!
//! With correlated factors, ALS converges slowly in the directions of low curvature, in which the changes of several
//! factors cancel. The step moves in those directions, and the sweep removes its second-order error.
//! Both are undone if together they increase the error.

use super::als::{Als, AlsInput, StoppingCriteria, form_normal_equations};
use super::gauss_newton::{GaussNewton, get_mode_range};
use super::model::CpModel;
use super::normal_equations::{NormalEquations, dot_columns};
use super::solver::CpSolver;
use super::train_mttkrp::TrainMttkrp;
use crate::base::error::InternalResult;
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::kernel::{self, Update, gemm};
use crate::linalg::cholesky::{factor_cholesky, solve_cholesky_rows};
use crate::tenalg::mttkrp::DenseMttkrp;
use crate::tensor::MatMut;

/// ALS is slow if the squared change in a sweep exceeds this fraction of that in the sweep before.
const SLOW_CONTRACTION: f32 = 0.5;
/// The damping is relative to the diagonal of JᴴJ, which is 1.
const INITIAL_DAMPING: f32 = 1e-3;
/// The factors on the damping after an accepted and after a rejected step.
const DAMPING_DECREASE: f32 = 1.0 / 3.0;
const DAMPING_INCREASE: f32 = 4.0;
/// The rounding errors of the gradient and of the explained energy are up to this many ε, relative to ‖X‖ and ‖X‖².
pub const ROUNDING_ERROR: f32 = 8.0;
/// In units of ε. With less damping, the rounding error of the gradient would move a term by its own norm.
const MIN_DAMPING: f32 = 8.0 * ROUNDING_ERROR;

/// The least-squares problem of one factor. `equations` are those of a complete tensor with no constraint.
pub trait FactorSolver<T: Scalar> {
    /// Precedes `solve_factor` or `subtract_model` for `mode`, which is 0 or follows that of the previous call.
    fn prepare_mode(&mut self, _model: &CpModel<'_, T>, _mode: usize) {}

    /// Writes the best F to `equations.solution`. For the last mode, it returns the explained energy less the
    /// penalty. `is_incremental` is as in `solve_shared_equations`.
    fn solve_factor(
        &mut self,
        equations: &mut NormalEquations<'_, T>,
        model: &CpModel<'_, T>,
        is_incremental: bool,
    ) -> T::Real;

    /// Subtracts the model's MTTKRP from the tensor's in `gradient`, for the F in `equations.solution`.
    fn subtract_model(
        &mut self,
        equations: &NormalEquations<'_, T>,
        model: &CpModel<'_, T>,
        gradient: &mut MatMut<'_, T>,
    );

    /// Adapts the penalty to the error of `model`.
    fn update_penalty(&mut self, _model: &CpModel<'_, T>, _total_energy: T::Real) {}

    /// What the solver adds to the squared error of `model`.
    fn compute_penalty(&self, _model: &CpModel<'_, T>) -> T::Real {
        T::Real::ZERO
    }

    fn is_nonnegative(&self) -> bool {
        false
    }
}

/// The solver for a complete tensor with no constraint.
pub struct LeastSquares;

impl<T: Scalar> FactorSolver<T> for LeastSquares {
    #[inline(always)]
    fn solve_factor(
        &mut self,
        equations: &mut NormalEquations<'_, T>,
        model: &CpModel<'_, T>,
        is_incremental: bool,
    ) -> T::Real {
        solve_shared_equations(equations, model, is_incremental);
        match equations.mode + 1 == model.dims.len() {
            true => equations.compute_explained_energy(),
            false => T::Real::ZERO,
        }
    }

    #[inline(always)]
    fn subtract_model(
        &mut self,
        equations: &NormalEquations<'_, T>,
        _: &CpModel<'_, T>,
        gradient: &mut MatMut<'_, T>,
    ) {
        let (solution, normal_matrix) = (equations.solution.view(), equations.normal_matrix);
        gemm(gradient.reborrow(), Update::Subtract, solution, normal_matrix.transpose());
    }
}

/// F = Z H⁻ᵀ. If `is_incremental`, it solves for the change of F. The ridge of the Cholesky factor then does not
/// bias the result, which in single precision would move the optimum of correlated factors by degrees.
#[inline(never)]
pub fn solve_shared_equations<T: Scalar>(
    equations: &mut NormalEquations<'_, T>,
    model: &CpModel<'_, T>,
    is_incremental: bool,
) {
    if !is_incremental {
        return equations.solve_unconstrained();
    }
    let (rank, factor) = (model.rank, model.get_factor(equations.mode));
    let NormalEquations { normal_matrix, mttkrp, solution, cholesky, .. } = equations;
    let mut matrix = MatMut::dense(cholesky, rank, rank);
    for term in 0..rank {
        let weight = model.get_weight(term);
        matrix.col(term).map_column_from(normal_matrix.col(term), |entry| entry * weight);
    }
    kernel::copy(solution.reborrow(), *mttkrp, T::Real::ONE);
    gemm(solution.reborrow(), Update::Subtract, factor, matrix.view().transpose());
    kernel::copy(matrix.reborrow(), *normal_matrix, T::Real::ONE);
    factor_cholesky(&mut matrix);
    solve_cholesky_rows(&matrix.view(), solution);
    for term in 0..rank {
        let weight = model.get_weight(term);
        (0..factor.rows()).for_each(|i| {
            solution.set(i, term, solution.at(i, term) + factor.at(i, term) * weight)
        });
    }
}

/// What a run of the iteration fits.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    /// The tensor train, on which sweeps are cheap.
    Train,
    Tensor,
}

/// What a pass over the modes does with their equations.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    /// An ALS sweep. It leaves the result of `FactorSolver::solve_factor` as the model's explained energy.
    Solve { is_incremental: bool },
    /// Writes the negative gradient of half the squared error to the snapshot's buffer.
    Differentiate,
}

/// Iterates until `criteria` are met, and returns whether the factors converged. Even a cancelled fit sweeps
/// once, so that its weights match its factors.
#[inline(never)]
pub fn run_accelerated_als<T: Scalar>(
    solver: &mut CpSolver<'_, '_, T>,
    factor_solver: &mut impl FactorSolver<T>,
    target: Target,
    criteria: StoppingCriteria<T::Real>,
) -> InternalResult<bool> {
    let (rounding, total_energy) =
        (T::Real::EPSILON * T::Real::from_f32(ROUNDING_ERROR), solver.als.total_energy);
    let (mut damping, mut previous_change) = (T::Real::from_f32(INITIAL_DAMPING), T::Real::MAX);
    let mut has_step = false;
    for _ in 0..criteria.max_sweeps.max(1) {
        factor_solver.update_penalty(&solver.model, total_energy);
        let previous_objective =
            solver.model.explained_energy - factor_solver.compute_penalty(&solver.model);
        let mut is_stationary = false;
        if has_step {
            let squared_gradient = run_pass(solver, factor_solver, target, Pass::Differentiate)?;
            is_stationary = squared_gradient <= rounding * rounding * total_energy;
            take_step(solver, damping, factor_solver)?;
        }
        let change =
            run_pass(solver, factor_solver, target, Pass::Solve { is_incremental: has_step })?;
        let loss = previous_objective - solver.model.explained_energy;
        solver.model.explained_energy += factor_solver.compute_penalty(&solver.model);
        let is_accepted = !has_step || loss <= rounding * total_energy;
        if !is_accepted {
            solver.model.restore_from(&solver.snapshot);
            damping = (damping * T::Real::from_f32(DAMPING_INCREASE)).clamp_max(T::Real::ONE);
        } else if has_step {
            let min_damping = T::Real::EPSILON * T::Real::from_f32(MIN_DAMPING);
            damping = (damping * T::Real::from_f32(DAMPING_DECREASE)).clamp_min(min_damping);
        }
        let is_converged = (solver.als.finish_sweep(&solver.model, change, criteria.tol)
            && is_accepted)
            || (is_stationary && criteria.tol > T::Real::ZERO);
        if is_converged || solver.als.is_cancelled {
            return Ok(!solver.als.is_cancelled);
        }
        let is_slow = change > previous_change * T::Real::from_f32(SLOW_CONTRACTION);
        has_step = is_accepted && !is_stationary && (has_step || is_slow);
        previous_change = if is_accepted { change } else { T::Real::ZERO };
    }
    Ok(false)
}

/// Returns the squared norm of the change of all unit vectors, or of the gradient.
#[inline(never)]
fn run_pass<T: Scalar>(
    solver: &mut CpSolver<'_, '_, T>,
    factor_solver: &mut impl FactorSolver<T>,
    target: Target,
    pass: Pass,
) -> InternalResult<T::Real> {
    let CpSolver { problem, model, snapshot, als, cores, scratch, scale_factor } = solver;
    let (order, max_rank) = (model.dims.len(), model.max_rank);
    let input = &mut match target {
        Target::Train => {
            AlsInput::Train(TrainMttkrp::new(cores, problem.params.tt_rank, max_rank, scratch)?)
        }
        Target::Tensor => {
            AlsInput::Dense(DenseMttkrp::new(problem.x, *scale_factor, max_rank, scratch)?)
        }
    };
    let mut squared_norm = T::Real::ZERO;
    (0..order).for_each(|mode| als.update_gram(model, mode));
    // The last sweep has left the gradient of the last mode at 0.
    if pass == Pass::Differentiate {
        snapshot.entries.fill(T::ZERO);
    }
    for mode in 0..order - usize::from(pass == Pass::Differentiate) {
        als.compute_mttkrp(model, input, mode);
        factor_solver.prepare_mode(model, mode);
        squared_norm += match pass {
            Pass::Solve { is_incremental } => {
                update_factor(factor_solver, als, model, mode, is_incremental)
            }
            Pass::Differentiate => {
                write_gradient(factor_solver, als, model, mode, snapshot.entries)
            }
        };
    }
    Ok(squared_norm)
}

/// Solves for the factor of `mode`, and returns the squared change of its unit vectors.
#[inline(never)]
fn update_factor<T: Scalar>(
    factor_solver: &mut impl FactorSolver<T>,
    als: &mut Als<'_, '_, T>,
    model: &mut CpModel<'_, T>,
    mode: usize,
    is_incremental: bool,
) -> T::Real {
    let equations = &mut form_normal_equations(&mut als.regions, model, mode, T::Real::ZERO);
    model.explained_energy = factor_solver.solve_factor(equations, model, is_incremental);
    let change = equations.store_solution(model);
    als.update_gram(model, mode);
    change
}

/// Writes the gradient of one mode to its part of `out`, and returns its squared norm.
#[inline(never)]
fn write_gradient<T: Scalar>(
    factor_solver: &mut impl FactorSolver<T>,
    als: &mut Als<'_, '_, T>,
    model: &CpModel<'_, T>,
    mode: usize,
    out: &mut [T],
) -> T::Real {
    let equations = &mut form_normal_equations(&mut als.regions, model, mode, T::Real::ZERO);
    let entries = out.get_range_mut(get_mode_range(model, equations.mode));
    let mut gradient = MatMut::dense(entries, equations.mttkrp.rows(), model.rank);
    kernel::copy(gradient.reborrow(), equations.mttkrp, T::Real::ONE);
    equations.load_solution(model);
    factor_solver.subtract_model(equations, model, &mut gradient);
    // The weights are optimal, so a component along a unit vector is rounding error. It would lie in the null
    // space of JᴴJ, where one vector of a term grows as another shrinks.
    let (factor, mut squared_norm) = (model.get_factor(equations.mode), T::Real::ZERO);
    for term in 0..model.rank {
        let component = dot_columns(&factor, term, &gradient.view(), term);
        for i in 0..factor.rows() {
            let is_bound = factor_solver.is_nonnegative() && factor.at(i, term) == T::ZERO;
            let entry = if is_bound {
                T::ZERO
            } else {
                gradient.at(i, term) - factor.at(i, term) * component
            };
            gradient.set(i, term, entry);
            squared_norm += entry.abs2();
        }
    }
    squared_norm
}

/// Moves the model by the step for the gradient in the snapshot's buffer, and leaves the old model there. Under
/// non-negativity, zero entries stay at zero: only the sweeps release them.
#[inline(never)]
fn take_step<T: Scalar>(
    solver: &mut CpSolver<'_, '_, T>,
    damping: T::Real,
    factor_solver: &impl FactorSolver<T>,
) -> InternalResult<()> {
    let CpSolver { model, snapshot, als, scratch, .. } = solver;
    let is_nonnegative = factor_solver.is_nonnegative();
    let mut gauss_newton = GaussNewton::new(model, als.regions.grams, damping, scratch)?;
    gauss_newton.solve(model, snapshot.entries, |vector| {
        if factor_solver.is_nonnegative() {
            zero_bound_entries(model, vector);
        }
    });
    model.save_to(snapshot);
    gauss_newton.apply_step(model, |entry| match is_nonnegative {
        true => T::from_re(entry.parts().0.clamp_min(T::Real::ZERO)),
        false => entry,
    });
    model.normalize_factors();
    Ok(())
}

/// Zeroes the entries of `vector` at which the factors are zero.
#[inline(never)]
fn zero_bound_entries<T: Scalar>(model: &CpModel<'_, T>, vector: &mut [T]) {
    let rows = model.get_factors().entries.chunks_exact(model.max_rank.max(1));
    let vector = vector.get_range_mut(..get_mode_range(model, model.dims.len()).start);
    for (row, factor_row) in vector.chunks_exact_mut(model.rank.max(1)).zip(rows) {
        for (entry, &factor_entry) in row.iter_mut().zip(factor_row) {
            *entry = if factor_entry == T::ZERO { T::ZERO } else { *entry };
        }
    }
}
