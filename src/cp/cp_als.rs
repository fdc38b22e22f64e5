//! The CP decomposition by alternating least squares, with no dictionary.

use super::accelerated_als::{LeastSquares, Target, run_accelerated_als};
use super::new_term::perturb_term;
use super::output::{Cp, cp_factors_len};
use super::params::CpParams;
use super::problem::CpProblem;
use super::solver::{CpSolver, NEW_TERM_CRITERIA};
use crate::base::error::{InternalError, InternalResult, Result, tri};
use crate::base::options::{Options, Report};
use crate::base::scalar::Scalar;
use crate::kernel;
use crate::linalg::norms::compute_checked_norm;
use crate::tensor::View;
use crate::tensor::shape::get_size;

/// The longest mode is the center of the train, so the TT-SVD never factors its unfolding. The train of
/// a matrix is its truncated SVD, which needs no oversampling.
pub(super) const fn get_params(dims: &[usize], rank: usize) -> CpParams {
    let (mut longest_mode, mut mode) = (0, 0);
    while mode < dims.len() {
        if dims[mode] > get_size(dims, longest_mode) {
            longest_mode = mode;
        }
        mode += 1;
    }
    let params = CpParams { stored_count: None, ..CpParams::new(0, rank, longest_mode, false) };
    if dims.len() == 2 { CpParams { tt_rank: rank, ..params } } else { params }
}

/// The workspace length of [`cp_als`], in elements.
pub const fn cp_als_workspace(dims: &[usize], rank: usize) -> Result<usize> {
    tri!(cp_factors_len(dims, rank));
    get_params(dims, rank).plan_fit(dims).check_total_len()
}

/// Fits a sum of `rank` outer products to `x` by alternating least squares.
///
/// Without a warm start, it first compresses `x` to a tensor train, on which sweeps are cheap, and builds the
/// model there one term at a time; a matrix starts from its truncated SVD. `max_iter` limits the final sweeps on
/// the train and the sweeps on `x` separately; the report counts all sweeps. When the sweeps converge slowly, as
/// they do on correlated factors, a Gauss–Newton step precedes each.
///
/// For missing entries or non-negative factors, see [`cp_als_masked`](crate::cp_als_masked).
///
/// It has converged when the squared changes of the unit vectors in one sweep sum to at most `tol`. That bound
/// shrinks if the residual has less than 1% of ‖X‖². The objective is 1 − ‖X − X̂‖² / ‖X‖².
pub fn cp_als<'a, T: Scalar>(
    x: impl Into<View<'a, T>>,
    rank: usize,
    mut out: Cp<'_, T>,
    mut options: Options<'_, T::Real>,
    work: &mut [T],
) -> Result<Report<T::Real>> {
    fit_complete_tensor(&x.into(), rank, &mut out, &mut options, work)
}

#[inline(always)]
pub(super) fn fit_complete_tensor<T: Scalar>(
    x: &View<'_, T>,
    rank: usize,
    out: &mut Cp<'_, T>,
    options: &mut Options<'_, T::Real>,
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let problem =
        CpProblem { x, dictionary: None, sketch: None, params: get_params(x.dims(), rank) };
    problem.check_arguments(out, options, work)?;
    let norm =
        if options.warm_start { compute_checked_norm(x) } else { problem.compute_tt_svd(work) };
    estimate_factors(&problem, norm?, out, options, work)
}

/// Out of line, so that the solver is not on the stack during the TT-SVD.
#[inline(never)]
fn estimate_factors<T: Scalar>(
    problem: &CpProblem<'_, T>,
    norm: T::Real,
    out: &mut Cp<'_, T>,
    options: &mut Options<'_, T::Real>,
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let Ok(solver) = &mut CpSolver::new(problem, norm, options, work) else {
        return Err(InternalError.into());
    };
    if solver.als.options.warm_start {
        solver.model.load_factors(out.factors);
    } else if problem.x.dims().len() == 2 {
        load_singular_vectors(solver);
    } else {
        for _ in 0..problem.params.max_rank {
            append_term(solver)?;
            run_accelerated_als(
                solver,
                &mut LeastSquares,
                Target::Train,
                NEW_TERM_CRITERIA.cast(),
            )?;
        }
        run_accelerated_als(solver, &mut LeastSquares, Target::Train, solver.get_criteria())?;
    }
    let has_converged =
        run_accelerated_als(solver, &mut LeastSquares, Target::Tensor, solver.get_criteria())?;
    solver.write_result(has_converged, out)
}

/// Appends the term that best approximates the residual of the train, and returns its index.
#[inline(always)]
pub(super) fn append_term<T: Scalar>(solver: &mut CpSolver<'_, '_, T>) -> InternalResult<usize> {
    let term = solver.model.rank;
    solver.initialize_term::<false>()?;
    perturb_term(&mut solver.model, term);
    Ok(term)
}

/// Starts from the two cores of a matrix's train, which are the optimum. Further terms get arbitrary vectors.
#[inline(never)]
fn load_singular_vectors<T: Scalar>(solver: &mut CpSolver<'_, '_, T>) {
    let CpSolver { model, cores, .. } = solver;
    model.rank = model.max_rank;
    for (mode, core) in
        [(0, &cores.get_left_unfolding(0)), (1, &cores.get_right_unfolding(1).transpose())]
    {
        kernel::copy(model.get_factor_mut(mode).col_range(0..core.cols()), *core, T::Real::ONE);
    }
    model.normalize_factors();
}
