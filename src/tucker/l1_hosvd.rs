//! L1-HOSVD, of Chachlakis, Prater-Bennette and Markopoulos, "L1-norm Tucker tensor decomposition".

use core::ops::ControlFlow;

use super::hosvd::{hosvd_len, truncate_modes};
use super::problem::TuckerProblem;
use super::sweep::SweepStats;
use crate::base::error::{Argument, InternalResult, Result, tri};
use crate::base::options::{Options, Report, Stop, check_tolerance};
use crate::base::scalar::{Real, Scalar};
use crate::base::workspace::{check_work, checked_size, max};
use crate::kernel;
use crate::linalg::l1_pca::{L1FixedPoint, l1_fixed_point_len, unscale_objective};
use crate::tenalg::tucker_shape::TuckerShape;
use crate::tensor::shape::{check_ranks, count_entries, div_rem, get_size};
use crate::tensor::{MatMut, MatRef, ModeOrder, Unfolding, View};

/// The workspace that [`l1_hosvd`] needs, in elements.
pub const fn l1_hosvd_workspace(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_ranks(dims, ranks));
    let (mut len, mut mode) = (hosvd_len(dims, ranks), 0);
    while mode < dims.len() {
        let cols = div_rem(count_entries(dims), dims[mode]).0;
        len = max(len, l1_fixed_point_len(dims[mode], cols, get_size(ranks, mode)));
        mode += 1;
    }
    checked_size(Argument::Work, len)
}

/// Fits a [`Tucker`](crate::Tucker) model whose factors are the [`l1_pca`](crate::l1_pca) of each
/// unfolding, starting from [`hosvd`](crate::hosvd). The objective is the L1 norm of the core.
///
/// `max_iter` and `tol` apply to each mode. Iterations are counted over all modes, and progress
/// reports the objective of the current mode.
pub fn l1_hosvd<'a, T: Scalar>(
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
    check_work(work, l1_hosvd_workspace(x.dims(), ranks))?;
    let problem = TuckerProblem::new(&x, shape)?;

    initialize_factors(&problem, options.warm_start, factors, work)?;
    let l1_pca = L1FixedPoint::new(problem.norm, &options);
    let mut progress =
        |step, objective| options.notify(step, unscale_objective(objective, l1_pca.scale_factor));
    let stats = run_l1_pca_on_unfoldings(&problem, &l1_pca, factors, work, &mut progress)?;
    Ok(finish_l1_fit(&problem, &stats, core, factors, work)?)
}

/// The caller's factors for a warm start, and otherwise those of the HOSVD.
pub fn initialize_factors<T: Scalar>(
    problem: &TuckerProblem<'_, T>,
    warm_start: bool,
    factors: &mut [T],
    work: &mut [T],
) -> Result<()> {
    if warm_start {
        return problem.prepare_warm_start(0, factors, work);
    }
    truncate_modes(problem, 0, factors, None, work)?;
    Ok(())
}

/// Uₙ ← argmax ‖UₙᴴX₍ₙ₎‖₁ for each mode n, starting from `factors`.
pub fn run_l1_pca_on_unfoldings<T: Scalar>(
    problem: &TuckerProblem<'_, T>,
    l1_pca: &L1FixedPoint<T::Real>,
    factors: &mut [T],
    work: &mut [T],
    progress: &mut dyn FnMut(usize, T::Real) -> ControlFlow<()>,
) -> InternalResult<SweepStats<T::Real>> {
    let order = ModeOrder::from_strides(problem.x);
    let mut total = SweepStats { stop: Stop::Converged, iterations: 0, objective: T::Real::ZERO };
    for mode in problem.shape.modes() {
        let (unfolding, factor) = (
            Unfolding::from_view(problem.x, &order, mode),
            problem.shape.get_factor_mut(factors, mode),
        );
        let stats = l1_pca.run(&unfolding, factor, work, &mut |step, objective| {
            progress(total.iterations + step, objective)
        })?;
        total.iterations += stats.iterations;
        if stats.stop != Stop::Converged {
            total.stop = stats.stop;
        }
        if stats.stop == Stop::Cancelled {
            break;
        }
    }
    Ok(total)
}

/// Applies the sign convention, and computes the core, its L1 norm and the error.
pub fn finish_l1_fit<T: Scalar>(
    problem: &TuckerProblem<'_, T>,
    &SweepStats { stop, iterations, .. }: &SweepStats<T::Real>,
    core: &mut [T],
    factors: &mut [T],
    work: &mut [T],
) -> InternalResult<Report<T::Real>> {
    for mode in problem.shape.modes() {
        kernel::normalize_columns(problem.shape.get_factor_mut(factors, mode));
    }
    problem.compute_core(factors, core, work)?;
    let (len, scale_factor) =
        (count_entries(problem.shape.ranks), problem.norm.compute_scale_factor(T::Real::ONE));
    let mut signs = MatMut::dense(work, 1, len);
    kernel::copy(signs.reborrow(), MatRef::dense(core, 1, len), T::Real::ONE);
    let objective = unscale_objective(kernel::apply_sign(signs, scale_factor), scale_factor);
    let error = problem.compute_error(factors, problem.compute_core_norm(core), work)?;
    Ok(Report { stop, iterations, objective, error })
}
