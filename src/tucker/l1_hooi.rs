//! L1-HOOI, of Chachlakis, Prater-Bennette and Markopoulos, "L1-norm Tucker tensor decomposition".
//!
//! It maximizes the L1 norm of the core, which outlying fibers affect less than its Frobenius norm.

use core::ops::ControlFlow;

use super::l1_hosvd::{
    finish_l1_fit, initialize_factors, l1_hosvd_workspace, run_l1_pca_on_unfoldings,
};
use super::problem::TuckerProblem;
use super::sweep::{CoreNorm, Sweep, SweepInput, SweepStats, plan_sweep};
use crate::base::error::{Argument, InternalResult, Result, tri};
use crate::base::options::{Options, Report, Stop, check_tolerance};
use crate::base::scalar::{Real, Scalar};
use crate::base::workspace::{check_work, checked_size, max};
use crate::linalg::l1_pca::{L1FixedPoint, unscale_objective};
use crate::tenalg::tucker_shape::TuckerShape;
use crate::tensor::View;

/// The maximum number of L1-PCA steps in one update of a factor. Real signs repeat well before it.
const MAX_REAL_STEPS: usize = 100;
/// Complex phases converge only linearly, so a sweep gains more by going on to the next mode.
const MAX_COMPLEX_STEPS: usize = 8;

/// The workspace that [`l1_hooi`] needs, in elements.
pub const fn l1_hooi_workspace(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    let start_len = tri!(l1_hosvd_workspace(dims, ranks));
    checked_size(Argument::Work, max(start_len, plan_sweep(dims, ranks, CoreNorm::L1).total_len()))
}

/// Fits a [`Tucker`](crate::Tucker) model at a local maximum of the core's L1 norm, the objective,
/// starting from [`l1_hosvd`](crate::l1_hosvd). A sweep iterates each mode until its signs repeat (for
/// complex data, a few times), and never decreases the objective.
///
/// It has converged when a sweep changes the subspaces by Σ ‖UUᴴ − VVᴴ‖² ≤ `tol`, or does not increase
/// the objective.
///
/// The core is the orthogonal projection of `x`, so outliers still affect the reconstruction.
pub fn l1_hooi<'a, T: Scalar>(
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
    check_work(work, l1_hooi_workspace(x.dims(), ranks))?;
    let problem = TuckerProblem::new(&x, shape)?;

    // Uₙ ← L1-HOSVD
    initialize_factors(&problem, options.warm_start, factors, work)?;
    let is_cancelled = !options.warm_start && {
        let mut progress = |_, _| options.notify(0, T::Real::ZERO);
        let l1_pca = configure_l1_pca(&problem);
        run_l1_pca_on_unfoldings(&problem, &l1_pca, factors, work, &mut progress)?.stop
            == Stop::Cancelled
    };
    let stats = match is_cancelled {
        true => SweepStats { stop: Stop::Cancelled, iterations: 0, objective: T::Real::ZERO },
        false => iterate_l1_hooi(&problem, &mut &problem, factors, &mut options, work)?,
    };
    Ok(finish_l1_fit(&problem, &stats, core, factors, work)?)
}

/// The sweeps of L1-HOOI on `input`, starting from `factors`.
#[inline(never)]
pub fn iterate_l1_hooi<T: Scalar>(
    problem: &TuckerProblem<'_, T>,
    input: &mut impl SweepInput<T>,
    factors: &mut [T],
    options: &mut Options<'_, T::Real>,
    work: &mut [T],
) -> InternalResult<SweepStats<T::Real>> {
    let l1_pca = configure_l1_pca(problem);
    let (mut sweep, mut objective) = (Sweep::new(problem, CoreNorm::L1, work)?, T::Real::ZERO);
    for iteration in 1..=options.max_iter {
        for mode in problem.shape.modes() {
            // A ← the mode-n unfolding of X ×ₘ Uₘᴴ for all m ≠ n
            let (a, scratch) = sweep.project_other_modes(input, factors, mode);
            // Uₙ ← argmax ‖UₙᴴA‖₁, by repeating Uₙ ← polar(A sgn(AᴴUₙ))
            let factor = problem.shape.get_factor_mut(factors, mode);
            let stats =
                l1_pca.run(&a.into(), factor, scratch, &mut |_, _| ControlFlow::Continue(()))?;
            objective = stats.objective;
            sweep.measure_change(factors, mode, options.tol)?;
        }
        let progress = options.notify(iteration, unscale_objective(objective, l1_pca.scale_factor));
        if let Some(stop) = sweep.check_stop(progress, objective, options.tol) {
            return Ok(SweepStats { stop, iterations: iteration, objective });
        }
    }
    Ok(SweepStats { stop: Stop::Limit, iterations: options.max_iter, objective })
}

fn configure_l1_pca<T: Scalar>(problem: &TuckerProblem<'_, T>) -> L1FixedPoint<T::Real> {
    L1FixedPoint {
        scale_factor: problem.norm.compute_scale_factor(T::Real::ONE),
        max_iter: if T::COMPLEX { MAX_COMPLEX_STEPS } else { MAX_REAL_STEPS },
        tol: Some(T::Real::ZERO),
    }
}
