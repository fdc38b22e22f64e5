//! L1-norm principal components, by the fixed-point iteration Q ← polar(A sgn(AᴴQ)).

use core::ops::ControlFlow;

use super::blocked_sum::{BlockedSum, Part, blocked_sum_len};
use super::norms::{check_norm, compute_residual_norm, residual_norm_len};
use super::orthonormalize::reorthonormalize;
use super::polar::{polar_update_len, update_polar};
use super::svd::truncated::{TruncationParams, compute_truncated_svd, truncated_svd_len};
use crate::base::error::{Argument, InternalResult, Result, tri};
use crate::base::options::{Options, Report, Stop, check_tolerance};
use crate::base::scalar::{Real, Scalar};
use crate::base::tuning::TUNING;
use crate::base::workspace::{check_work, max, min, regions, saturating_mul};
use crate::kernel::{self, Update, gemm};
use crate::tensor::shape::{check_dims, check_rank, check_size};
use crate::tensor::{MatMut, MatRef, Unfolding, split_blocks};

/// The columns of A whose signs are stored at a time.
const SIGN_BLOCK_COLS: usize = 128;
/// The relative rounding error of an objective, in units of ε.
const OBJECTIVE_ERROR: f32 = 4.0;

regions! {
    struct FixedPointRegions {
        gradient,
        blocked_sum,
        /// For a block of signs, and then for the polar factor.
        scratch,
    }
}

const fn plan_fixed_point(rows: usize, cols: usize, rank: usize) -> FixedPointRegions<usize> {
    let gradient = saturating_mul(rows, rank);
    let signs_len = saturating_mul(min(cols, SIGN_BLOCK_COLS), rank);
    FixedPointRegions {
        gradient,
        blocked_sum: blocked_sum_len(gradient, cols),
        scratch: max(signs_len, polar_update_len(rows, rank)),
    }
}

/// The workspace of `L1FixedPoint::run`.
pub(crate) const fn l1_fixed_point_len(rows: usize, cols: usize, rank: usize) -> usize {
    plan_fixed_point(rows, cols, rank).total_len()
}

/// The parameters of the iteration.
pub(crate) struct L1FixedPoint<R> {
    /// A power of two that brings ‖A‖ to about 1. Objectives are multiplied by it.
    pub scale_factor: R,
    pub max_iter: usize,
    /// Stop when the signs repeat or the relative increase of the objective is at most this; if `None`,
    /// only at `max_iter`.
    pub tol: Option<R>,
}

pub(crate) struct L1Stats<R> {
    pub stop: Stop,
    pub iterations: usize,
    /// `scale_factor` ‖AᴴQ‖₁
    pub objective: R,
}

/// An L1 norm in the units of the data. It saturates, as it can exceed their Frobenius norm many times.
#[inline(never)]
pub(crate) fn unscale_objective<R: Real>(objective: R, scale_factor: R) -> R {
    objective.clamp_max(R::MAX * scale_factor.clamp_max(R::ONE)) / scale_factor
}

impl<R: Real> L1FixedPoint<R> {
    /// The iteration that `options` specify, for a matrix of this norm.
    pub fn new(norm: R, options: &Options<'_, R>) -> Self {
        let tol = (options.tol > R::ZERO).then_some(options.tol);
        Self { scale_factor: norm.compute_scale_factor(R::ONE), max_iter: options.max_iter, tol }
    }

    /// Maximizes ‖AᴴQ‖₁, starting from the orthonormal `q`.
    pub fn run<T: Scalar<Real = R>>(
        &self,
        a: &Unfolding<'_, T>,
        mut q: MatMut<'_, T>,
        work: &mut [T],
        progress: &mut dyn FnMut(usize, R) -> ControlFlow<()>,
    ) -> InternalResult<L1Stats<R>> {
        let a = a.widen_slabs();
        let regions = plan_fixed_point(a.rows(), a.cols(), q.cols()).split(work)?;
        let mut gradient = MatMut::dense(regions.gradient, a.rows(), q.cols());
        let (mut previous_objective, mut previous_norm) = (R::ZERO, R::ZERO);
        // Re tr(Qᴴ A B) for the previous signs B. The objective equals it if the signs repeat.
        let mut lower_bound = R::ZERO;
        let mut iterations = 0;
        loop {
            // B = sgn(AᴴQ) and G = A B, except for the last block, which a converged Q does not need.
            let mut sum = BlockedSum::new(gradient.reborrow(), Part::Full, regions.blocked_sum);
            let (objective, last_block) =
                self.sum_signed_columns(&a, &q, &mut sum, regions.scratch);
            let finish = |stop| Ok(L1Stats { stop, iterations, objective });
            if iterations > 0 && progress(iterations, objective).is_break() {
                return finish(Stop::Cancelled);
            }

            // Single precision cannot confirm repeated signs from the objective, and compares ‖G‖ too.
            let tol = self.tol.filter(|_| iterations > 0);
            let rounding_error = R::EPSILON * R::from_f32(OBJECTIVE_ERROR) * objective;
            let is_at_lower_bound =
                tol.is_some() && !T::COMPLEX && objective - lower_bound <= rounding_error;
            if (is_at_lower_bound && size_of::<R>() == size_of::<f64>())
                || tol.is_some_and(|tol| objective - previous_objective <= tol * objective)
            {
                return finish(Stop::Converged);
            }
            sum.add_product(last_block, view_signs(regions.scratch, &last_block, q.cols()).view());
            sum.finish();
            let norm = kernel::norm(gradient.view());
            if is_at_lower_bound && norm == previous_norm {
                return finish(Stop::Converged);
            } else if iterations == self.max_iter {
                return finish(Stop::Limit);
            }

            // Q ← polar(G)
            update_polar(gradient.view(), norm, a.cols(), q.reborrow(), regions.scratch)?;
            lower_bound = kernel::dot(q.view(), gradient.view()).parts().0;
            (previous_objective, previous_norm, iterations) = (objective, norm, iterations + 1);
        }
    }

    /// Adds Aₖ sgn(AₖᴴQ) to `sum` for each block of columns Aₖ but the last. Returns the objective and the
    /// last block, whose signs are left in `scratch`.
    #[inline(always)]
    fn sum_signed_columns<'a, T: Scalar<Real = R>>(
        &self,
        a: &Unfolding<'a, T>,
        q: &MatMut<'_, T>,
        sum: &mut BlockedSum<'_, T>,
        scratch: &mut [T],
    ) -> (R, MatRef<'a, T>) {
        let (mut objective, mut compensation, mut remaining_cols) = (R::ZERO, R::ZERO, a.cols());
        let mut block = MatRef::dense(&[], 0, 0);
        for slab in a.slabs() {
            for cols in split_blocks(slab.cols(), SIGN_BLOCK_COLS) {
                block = slab.col_range(cols);
                let mut signs = view_signs(scratch, &block, q.cols());
                gemm(signs.reborrow(), Update::Assign, block.adjoint(), q.view());
                let addend = kernel::apply_sign(signs.reborrow(), self.scale_factor) - compensation;
                let total = objective + addend;
                (objective, compensation) = (total, (total - objective) - addend);
                remaining_cols -= block.cols();
                if remaining_cols > 0 {
                    sum.add_product(block, signs.view());
                }
            }
        }
        (objective, block)
    }
}

/// The signs of `block`, with a row for each of its columns. On hosts the layout follows that of `block`.
#[inline(always)]
fn view_signs<'a, T: Scalar>(
    scratch: &'a mut [T],
    block: &MatRef<'_, T>,
    rank: usize,
) -> MatMut<'a, T> {
    match TUNING.match_operand_layout && block.strides()[0] != 1 && block.cols() > 4 * rank {
        true => MatMut::dense(scratch, rank, block.cols()).transpose(),
        false => MatMut::dense(scratch, block.cols(), rank),
    }
}

regions! {
    struct L1PcaRegions {
        initial_q,
        /// For the initialization, the iteration and the error, in turn.
        scratch,
    }
}

const fn plan_l1_pca(rows: usize, cols: usize, rank: usize) -> L1PcaRegions<usize> {
    let solver_len = max(truncated_svd_len(rows, cols, rank), l1_fixed_point_len(rows, cols, rank));
    L1PcaRegions {
        initial_q: rows * rank,
        scratch: max(solver_len, residual_norm_len(rows, cols, rank)),
    }
}

/// The workspace that [`l1_pca`] needs, in elements.
pub const fn l1_pca_workspace(rows: usize, cols: usize, rank: usize) -> Result<usize> {
    tri!(check_dims(Argument::A, &[rows, cols]));
    tri!(check_rank(Argument::Rank, 0, rank, rows));
    tri!(check_dims(Argument::Q, &[rows, rank]));
    plan_l1_pca(rows, cols, rank).check_total_len()
}

/// Finds orthonormal columns `q` at a local maximum of ‖QᴴA‖₁, the objective. The columns of `a` are
/// the samples, and are not centered; `q` has as many rows as `a`, and a column for each component.
///
/// It starts from the leading singular vectors, and has converged when the signs repeat or the relative
/// increase of the objective in an iteration is at most `tol`.
pub fn l1_pca<'a, T: Scalar>(
    a: impl Into<MatRef<'a, T>>,
    q: impl Into<MatMut<'a, T>>,
    mut options: Options<'_, T::Real>,
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let (a, mut q) = (a.into(), q.into());
    let (rows, cols, rank) = (a.rows(), a.cols(), q.cols());
    check_work(work, l1_pca_workspace(rows, cols, rank))?;
    check_size(Argument::Q, 0, q.rows(), rows)?;
    check_tolerance(Argument::Tol, options.tol)?;
    let norm = check_norm(Argument::A, kernel::norm(a))?;

    let a = Unfolding::from(a);
    let L1PcaRegions { initial_q, scratch } = plan_l1_pca(rows, cols, rank).split(work)?;
    if options.warm_start {
        check_norm(Argument::Q, kernel::norm(q.view()))?;
        reorthonormalize(q.reborrow(), 0, scratch)?;
    } else {
        let params = TruncationParams::with_rank(rank);
        compute_truncated_svd(&a, norm.into(), &params, initial_q, scratch)?;
        kernel::copy(q.reborrow(), MatRef::dense(initial_q, rows, rank), T::Real::ONE);
    }
    let fixed_point = L1FixedPoint::new(norm, &options);
    let scale_factor = fixed_point.scale_factor;
    let mut progress = |iteration, objective| {
        options.notify(iteration, unscale_objective(objective, scale_factor))
    };
    let L1Stats { stop, iterations, objective } =
        fixed_point.run(&a, q.reborrow(), scratch, &mut progress)?;
    kernel::normalize_columns(q.reborrow());
    let error = match norm > T::Real::ZERO {
        true => compute_residual_norm(&a, q.view(), scratch)? / norm,
        false => norm,
    };
    Ok(Report { stop, iterations, objective: unscale_objective(objective, scale_factor), error })
}
