//! Higher-order orthogonal iteration: Algorithm 4.2 of De Lathauwer, De Moor and Vandewalle, "On the best
//! rank-1 and rank-(R1, R2, …, RN) approximation of higher-order tensors".

use super::hosvd::{hosvd_len, truncate_modes};
use super::problem::TuckerProblem;
use super::sweep::{CoreNorm, Sweep, SweepStats, plan_sweep};
use crate::arch::sqrt::sqrt;
use crate::base::error::{Argument, Error, ErrorKind, InternalResult, Result, check_index, tri};
use crate::base::options::{Options, Report, Stop, check_tolerance};
use crate::base::random::Lcg;
use crate::base::scalar::{Real, Scalar};
use crate::base::workspace::{check_work, checked_size, max};
use crate::kernel;
use crate::linalg::norms::{check_norm, compute_residual_norm};
use crate::linalg::orthonormalize::reorthonormalize;
use crate::linalg::svd::truncated::{TruncationParams, compute_truncated_svd};
use crate::tenalg::ttm_order::{ModeSet, get_mode_bit};
use crate::tenalg::tucker_shape::TuckerShape;
use crate::tensor::View;
use crate::tensor::shape::{check_ranks, get_size};

/// The perturbation of a start, relative to its error. It leaves a saddle point within a few sweeps, and
/// vanishes for an exact fit.
const PERTURBATION: f32 = 0.25;

/// The departure from orthonormality that a fixed factor may have in each column. It admits factors that
/// were computed in single precision.
const ORTHONORMALITY_TOL: f32 = 1e-5;

/// The workspace that [`hooi`] and [`hooi_with_fixed_factors`] need, in elements.
pub const fn hooi_workspace(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_ranks(dims, ranks));
    let sweep_len = plan_sweep(dims, ranks, CoreNorm::L2).total_len();
    checked_size(Argument::Work, max(hosvd_len(dims, ranks), sweep_len))
}

/// Fits a [`Tucker`](crate::Tucker) model by least squares, starting from [`hosvd`](crate::hosvd). The
/// objective is the Frobenius norm of the core.
///
/// It has converged when a sweep changes the subspaces by Σ ‖UUᴴ − VVᴴ‖² ≤ `tol`, or does not increase
/// the objective.
pub fn hooi<'a, T: Scalar>(
    x: impl Into<View<'a, T>>,
    ranks: &[usize],
    core: &mut [T],
    factors: &mut [T],
    mut options: Options<'_, T::Real>,
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let x = x.into();
    check_tolerance(Argument::Tol, options.tol)?;
    let shape = TuckerShape::new(x.dims(), ranks, core.len(), factors.len())?;
    check_work(work, hooi_workspace(x.dims(), ranks))?;
    let problem = TuckerProblem::new(&x, shape)?;

    let SweepStats { stop, iterations, .. } =
        fit_factors(&problem, 0, factors, &mut options, work)?;
    problem.compute_core(factors, core, work)?;
    let objective = problem.compute_core_norm(core);
    let error = problem.compute_error(factors, objective, work)?;
    Ok(Report { stop, iterations, objective, error })
}

/// [`hooi`] that does not change the factors of `fixed_modes`. It reads them from `factors`, and their
/// columns must be orthonormal. It reads the other factors only for a warm start.
pub fn hooi_with_fixed_factors<'a, T: Scalar>(
    x: impl Into<View<'a, T>>,
    ranks: &[usize],
    fixed_modes: &[usize],
    core: &mut [T],
    factors: &mut [T],
    mut options: Options<'_, T::Real>,
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let x = x.into();
    check_tolerance(Argument::Tol, options.tol)?;
    let shape = TuckerShape::new(x.dims(), ranks, core.len(), factors.len())?;
    check_work(work, hooi_workspace(x.dims(), ranks))?;
    let fixed_modes = check_fixed_factors(&shape, fixed_modes, factors, work)?;
    let problem = TuckerProblem::new(&x, shape)?;

    let SweepStats { stop, iterations, .. } =
        fit_factors(&problem, fixed_modes, factors, &mut options, work)?;
    problem.compute_core(factors, core, work)?;
    // The fixed factors are not orthonormal enough for the norm of the core to give the error.
    let residual = problem.compute_residual_norm(factors, work)?;
    let error = if residual > T::Real::ZERO { residual / problem.norm } else { residual };
    Ok(Report { stop, iterations, objective: problem.compute_core_norm(core), error })
}

#[inline(always)]
fn fit_factors<T: Scalar>(
    problem: &TuckerProblem<'_, T>,
    fixed_modes: ModeSet,
    factors: &mut [T],
    options: &mut Options<'_, T::Real>,
    work: &mut [T],
) -> Result<SweepStats<T::Real>> {
    // The objective that the result must reach: that of a start which is then perturbed.
    let mut min_objective = T::Real::ZERO;
    if options.warm_start {
        problem.prepare_warm_start(fixed_modes, factors, work)?;
    } else {
        let core_norm = truncate_modes(problem, fixed_modes, factors, None, work)?;
        // For a matrix the start is optimal, and `tol` = 0 requests exactly the textbook sweeps.
        if problem.shape.dims.len() > 2 && options.tol > T::Real::ZERO && core_norm > T::Real::ZERO
        {
            perturb_factors(problem, fixed_modes, core_norm, factors, work)?;
            min_objective = core_norm * (T::Real::ONE - T::Real::EPSILON * T::Real::from_f32(16.0));
        }
    }
    let stats = iterate(problem, fixed_modes, factors, options, work)?;
    if stats.objective < min_objective {
        truncate_modes(problem, fixed_modes, factors, None, work)?;
    }
    Ok(stats)
}

#[inline(never)]
fn iterate<T: Scalar>(
    mut problem: &TuckerProblem<'_, T>,
    fixed_modes: ModeSet,
    factors: &mut [T],
    options: &mut Options<'_, T::Real>,
    work: &mut [T],
) -> InternalResult<SweepStats<T::Real>> {
    let (shape, norm) = (&problem.shape, problem.norm);
    let (mut sweep, mut objective) = (Sweep::new(problem, CoreNorm::L2, work)?, T::Real::ZERO);
    for iteration in 1..=options.max_iter {
        for mode in problem.free_modes(fixed_modes) {
            // Y ← X ×ₘ Uₘᴴ for all m ≠ n
            let (y, scratch) = sweep.project_other_modes(&mut problem, factors, mode);
            // Uₙ ← the leading left singular vectors of Y₍ₙ₎
            let params = TruncationParams {
                max_rank: get_size(shape.ranks, mode),
                abs_tol: None,
                warm_start: true,
            };
            let factor = shape.get_factor_buffer(factors, mode);
            objective =
                compute_truncated_svd(&y.into(), norm.into(), &params, factor, scratch)?.kept_norm;
            sweep.measure_change(factors, mode, options.tol)?;
        }
        let progress = options.notify(iteration, objective);
        if let Some(stop) = sweep.check_stop(progress, objective, options.tol) {
            return Ok(SweepStats { stop, iterations: iteration, objective });
        }
    }
    Ok(SweepStats { stop: Stop::Limit, iterations: options.max_iter, objective })
}

/// On sparse or symmetric data, the HOSVD can lie in a set that sweeps never leave, and whose best point is
/// only a saddle of the objective. A pseudo-random perturbation moves the start out of every such set.
#[inline(never)]
fn perturb_factors<T: Scalar>(
    problem: &TuckerProblem<'_, T>,
    fixed_modes: ModeSet,
    core_norm: T::Real,
    factors: &mut [T],
    work: &mut [T],
) -> InternalResult<()> {
    let squared_error = (T::Real::ONE - (core_norm / problem.norm).abs2()).clamp_min(T::Real::ZERO);
    let mut random = Lcg(1);
    for mode in problem.free_modes(fixed_modes) {
        let mut factor = problem.shape.get_factor_mut(factors, mode);
        let amplitude = T::Real::from_f32(PERTURBATION)
            * sqrt(squared_error / T::Real::from_usize(factor.rows()));
        for i in 0..factor.rows() {
            for j in 0..factor.cols() {
                let mut noise = [T::ZERO];
                random.fill(&mut noise);
                factor.set(i, j, factor.at(i, j) + noise[0].mul_real(amplitude));
            }
        }
        reorthonormalize(factor, 0, work)?;
    }
    Ok(())
}

/// U has orthonormal columns if U = UUᴴU and ‖U‖² is their number.
#[inline(never)]
fn check_fixed_factors<T: Scalar>(
    shape: &TuckerShape<'_>,
    fixed_modes: &[usize],
    factors: &[T],
    work: &mut [T],
) -> Result<ModeSet> {
    let mut mode_set = 0;
    for &mode in fixed_modes {
        check_index(Argument::FixedModes, mode, shape.dims.len())?;
        let factor = shape.get_factor(factors, mode);
        let expected_norm = sqrt(T::Real::from_usize(factor.cols()));
        let tol = T::Real::from_f32(ORTHONORMALITY_TOL) * expected_norm;
        if (check_norm(Argument::Factors, kernel::norm(factor))? - expected_norm).abs() > tol
            || compute_residual_norm(&factor.into(), factor, work)? > tol + tol
        {
            return Err(Error::new(ErrorKind::NotOrthonormal, Argument::Factors).in_mode(mode));
        }
        mode_set |= get_mode_bit(mode);
    }
    Ok(mode_set)
}
