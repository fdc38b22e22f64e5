//! The HOSVD with ranks that are chosen for a tolerance.
//!
//! An equal fraction of the tolerance for each mode meets it, but keeps too many directions in a mode whose
//! noise the other modes remove. So the rest of the tolerance is then spent on the core's weakest slabs.

use core::cell::Cell;

use super::hosvd::{TruncationOrder, plan_hosvd};
use super::problem::{ChainRegions, TuckerProblem, plan_projection};
use crate::arch::sqrt::sqrt;
use crate::base::error::{Argument, InternalResult, Result, tri};
use crate::base::options::{Report, Stop, check_tolerance};
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{check_work, checked_size, max};
use crate::kernel;
use crate::linalg::norms::compute_checked_norm;
use crate::linalg::svd::truncated::{TruncationParams, compute_truncated_svd};
use crate::tenalg::ttm_chain::{StridedInput, TtmChain};
use crate::tenalg::ttm_order::TtmBuffers;
use crate::tenalg::tucker_shape::{TuckerShape, get_factor_offset};
use crate::tensor::shape::{check_ranks, count_entries, get_size, split_at_mode};
use crate::tensor::{MatRef, View};

/// The fraction of the squared tolerance that truncation may use. The error is known to four digits.
const USABLE_FRACTION: f32 = 0.999;

/// The workspace that [`hosvd_to_tolerance`] needs under these maximum ranks, in elements.
pub const fn hosvd_to_tolerance_workspace(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_ranks(dims, ranks));
    // Smaller ranks may be projected in another order, but never through a larger tensor.
    let len =
        max(plan_hosvd(dims, ranks, true).total_len(), plan_projection(dims, ranks).total_len());
    checked_size(Argument::Work, len)
}

/// [`hosvd`](crate::hosvd) with ranks that keep the relative error within `tol`, and are at or near the
/// smallest that do.
///
/// `ranks` holds a maximum for each mode, by which the buffers are sized, and receives the ranks chosen;
/// the model is laid out for those. If the error exceeds `tol` by more than rounding, which only the
/// maxima can cause, the report says [`Stop::Limit`].
pub fn hosvd_to_tolerance<'a, T: Scalar>(
    x: impl Into<View<'a, T>>,
    tol: T::Real,
    ranks: &mut [usize],
    core: &mut [T],
    factors: &mut [T],
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let x = x.into();
    let dims = x.dims();
    check_tolerance(Argument::Tol, tol)?;
    TuckerShape::new(dims, ranks, core.len(), factors.len())?;
    check_work(work, hosvd_to_tolerance_workspace(dims, ranks))?;
    let norm = compute_checked_norm(&x)?;
    // `reduce_rank` also moves the factors that are not yet written.
    factors.get_range_mut(..get_factor_offset(dims, ranks, dims.len())).fill(T::ZERO);

    let budget = tol.clamp_max(T::Real::ONE).abs2() * T::Real::from_f32(USABLE_FRACTION);
    let mut fit = AdaptiveFit { x: &x, norm, budget, ranks, core, factors };
    let is_capped = fit.truncate_modes(work)?;
    let problem = fit.get_problem();
    let mut error =
        problem.compute_error(fit.factors, problem.compute_core_norm(fit.core), work)?;
    if norm > T::Real::ZERO {
        error = fit.remove_weak_slabs(error);
    }
    let stop = if is_capped && error > tol { Stop::Limit } else { Stop::Converged };
    Ok(Report {
        stop,
        iterations: 0,
        objective: fit.get_problem().compute_core_norm(fit.core),
        error,
    })
}

struct AdaptiveFit<'a, T: Scalar> {
    x: &'a View<'a, T>,
    norm: T::Real,
    /// The largest acceptable squared relative error.
    budget: T::Real,
    ranks: &'a mut [usize],
    core: &'a mut [T],
    factors: &'a mut [T],
}

impl<T: Scalar> AdaptiveFit<'_, T> {
    fn get_problem(&self) -> TuckerProblem<'_, T> {
        let shape = TuckerShape { dims: self.x.dims(), ranks: self.ranks };
        TuckerProblem { x: self.x, shape, norm: self.norm }
    }

    /// The sequentially truncated HOSVD, in which no mode discards more than an equal fraction of the budget.
    /// Returns whether a mode reached a maximum rank that is below its size.
    #[inline(never)]
    fn truncate_modes(&mut self, work: &mut [T]) -> InternalResult<bool> {
        let dims = self.x.dims();
        let ChainRegions { first, second, scratch } =
            plan_hosvd(dims, self.ranks, true).split(work)?;
        let (input, mut y) =
            (StridedInput::new(self.x), TtmChain::new(TtmBuffers { first, second }));
        let (mut order, mut is_capped) = (TruncationOrder::new(dims), false);
        let mode_budget = self.budget / T::Real::from_usize(dims.len());
        // What capped modes have discarded beyond their fractions, which the later ones must make up for.
        let mut excess = T::Real::ZERO;
        while let Some(mode) = order.take_next_mode() {
            let (rows, max_rank) = (get_size(dims, mode), get_size(self.ranks, mode));
            let abs_tol = Some(self.norm * sqrt((mode_budget - excess).clamp_min(T::Real::ZERO)));
            let params = TruncationParams { max_rank, abs_tol, warm_start: false };
            let buffer = self.factors.get_range_mut(get_factor_offset(dims, self.ranks, mode)..);
            let unfolding = y.unfold(&input, self.ranks, mode);
            let stats =
                compute_truncated_svd(&unfolding, self.norm.into(), &params, buffer, scratch)?;
            y.project_mode(&input, self.ranks, mode, MatRef::dense(buffer, rows, stats.rank));

            // The factor is already dense at its new rank.
            self.reduce_rank(mode, stats.rank, [1, max_rank, rows]);
            is_capped |= stats.rank == max_rank && max_rank < rows;
            let discarded = stats.discarded_norm / self.norm.clamp_min(T::Real::TINY);
            excess = (excess + discarded.abs2() - mode_budget).clamp_min(T::Real::ZERO);
        }
        y.copy_row_major(&input, self.ranks, self.core);
        Ok(is_capped)
    }

    /// Removes the last slab of the core, in the mode where that is smallest, for as long as the budget
    /// allows. Each adds its squared norm to the squared `error`. Returns the new error.
    #[inline(always)]
    fn remove_weak_slabs(&mut self, mut error: T::Real) -> T::Real {
        loop {
            let (mut weakest_mode, mut least_norm) = (None, self.norm);
            for mode in 0..self.ranks.len() {
                let [outer, rank, inner] = split_at_mode(self.ranks, mode);
                let rows = MatRef::dense(self.core, outer, rank * inner);
                let norm = kernel::norm(rows.col_range((rank - 1) * inner..rank * inner));
                if rank > 1 && norm <= least_norm {
                    (weakest_mode, least_norm) = (Some(mode), norm);
                }
            }
            let squared_error = error.abs2() + (least_norm / self.norm).abs2();
            let Some(mode) = weakest_mode.filter(|_| squared_error <= self.budget) else {
                return error;
            };
            error = sqrt(squared_error);
            let shape @ [_, rank, _] = split_at_mode(self.ranks, mode);
            truncate_middle_mode(self.core, &shape, rank - 1, 0);
            self.reduce_rank(mode, rank - 1, [get_size(self.x.dims(), mode), rank, 1]);
        }
    }

    /// Truncates the factor of `mode`, viewed in this `shape`, and moves the later factors to follow it.
    #[inline(never)]
    fn reduce_rank(&mut self, mode: usize, rank: usize, shape: [usize; 3]) {
        let dims = self.x.dims();
        let offset = get_factor_offset(dims, self.ranks, mode);
        let trailing_len =
            get_factor_offset(dims, self.ranks, dims.len()) - offset - count_entries(&shape);
        truncate_middle_mode(self.factors.get_range_mut(offset..), &shape, rank, trailing_len);
        self.ranks.set_element(mode, rank);
    }
}

/// Reduces the middle mode of the dense tensor at the start of `buffer` to `new_size`. The next `trailing_len`
/// elements move with its end.
#[inline(never)]
fn truncate_middle_mode<T: Scalar>(
    buffer: &mut [T],
    &[outer, size, inner]: &[usize; 3],
    new_size: usize,
    trailing_len: usize,
) {
    let cells = Cell::from_mut(buffer).as_slice_of_cells();
    for slab in 1..outer + 1 {
        let len = if slab == outer { trailing_len } else { new_size * inner };
        let (target, source) =
            (cells.get_range(slab * new_size * inner..), cells.get_range(slab * size * inner..));
        target.iter().zip(source).take(len).for_each(|(target, source)| target.set(source.get()));
    }
}
