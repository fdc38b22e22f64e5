//! The sequentially truncated HOSVD of Vannieuwenhoven, Vandebril and Meerbergen.

use super::problem::{ChainRegions, TuckerProblem, plan_projection};
use crate::base::error::{Argument, InternalResult, Result, tri};
use crate::base::options::{Report, Stop};
use crate::base::scalar::Scalar;
use crate::base::workspace::{check_work, checked_size, max, min};
use crate::linalg::norms::compute_unfolding_norm;
use crate::linalg::svd::truncated::{TruncationParams, compute_truncated_svd, truncated_svd_len};
use crate::tenalg::ttm_chain::{StridedInput, TtmChain};
use crate::tenalg::ttm_order::{ModeSet, TtmBuffers, get_mode_bit};
use crate::tenalg::tucker_shape::TuckerShape;
use crate::tensor::View;
use crate::tensor::shape::{check_ranks, count_entries, div_rem, get_size};

/// An SVD costs the entries times the shorter side of the unfolding. A mode is long if that side exceeds
/// this, and is truncated after the others have made the tensor smaller.
const MAX_SHORT_SIDE: usize = 128;

/// The order of truncation: the short modes, then the long ones, each by index.
pub struct TruncationOrder<'a> {
    dims: &'a [usize],
    step: usize,
}

impl<'a> TruncationOrder<'a> {
    pub const fn new(dims: &'a [usize]) -> Self {
        Self { dims, step: 0 }
    }

    #[inline(never)]
    pub const fn take_next_mode(&mut self) -> Option<usize> {
        while self.step < 2 * self.dims.len() {
            let (pass, mode) = div_rem(self.step, self.dims.len());
            let rows = get_size(self.dims, mode);
            let is_long = min(rows, div_rem(count_entries(self.dims), rows).0) > MAX_SHORT_SIDE;
            self.step += 1;
            if is_long == (pass == 1) {
                return Some(mode);
            }
        }
        None
    }
}

/// Projecting a mode at full rank changes no other factor, so that is skipped unless `projects_every_mode`.
pub const fn plan_hosvd(
    dims: &[usize],
    ranks: &[usize],
    projects_every_mode: bool,
) -> ChainRegions<usize> {
    let (mut buffers, mut step, mut scratch) = (TtmBuffers::EMPTY, 0, 0);
    let (mut entry_count, mut order) = (count_entries(dims), TruncationOrder::new(dims));
    while let Some(mode) = order.take_next_mode() {
        let (rows, rank) = (get_size(dims, mode), get_size(ranks, mode));
        let cols = div_rem(entry_count, rows).0;
        scratch = max(scratch, truncated_svd_len(rows, cols, rank));
        entry_count = cols * rank;
        if projects_every_mode || rank < rows {
            buffers.reserve(step, entry_count);
            step += 1;
        }
    }
    ChainRegions { first: buffers.first, second: buffers.second, scratch }
}

/// The workspace of `truncate_modes` and of the methods of `TuckerProblem`.
pub const fn hosvd_len(dims: &[usize], ranks: &[usize]) -> usize {
    max(plan_hosvd(dims, ranks, false).total_len(), plan_projection(dims, ranks).total_len())
}

/// The workspace that [`hosvd`] needs, in elements.
pub const fn hosvd_workspace(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_ranks(dims, ranks));
    checked_size(Argument::Work, hosvd_len(dims, ranks))
}

/// Fits a [`Tucker`](crate::Tucker) model of the given ranks in one pass over the modes. Its error is within
/// a factor √order of the optimum. The objective is the Frobenius norm of the core.
pub fn hosvd<'a, T: Scalar>(
    x: impl Into<View<'a, T>>,
    ranks: &[usize],
    core: &mut [T],
    factors: &mut [T],
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let x = x.into();
    let shape = TuckerShape::new(x.dims(), ranks, core.len(), factors.len())?;
    check_work(work, hosvd_workspace(x.dims(), ranks))?;
    let problem = TuckerProblem::new(&x, shape)?;

    // A mode at full rank is not projected, so the chain then does not end in the core.
    let ends_in_core = ranks.iter().zip(x.dims()).all(|(rank, size)| rank < size);
    truncate_modes(&problem, 0, factors, ends_in_core.then_some(core), work)?;
    if !ends_in_core {
        problem.compute_core(factors, core, work)?;
    }
    let objective = problem.compute_core_norm(core);
    let error = problem.compute_error(factors, objective, work)?;
    Ok(Report { stop: Stop::Converged, iterations: 0, objective, error })
}

/// Computes the factors that are not fixed, and returns the norm of the core.
#[inline(never)]
pub fn truncate_modes<T: Scalar>(
    problem: &TuckerProblem<'_, T>,
    fixed_modes: ModeSet,
    factors: &mut [T],
    core: Option<&mut [T]>,
    work: &mut [T],
) -> InternalResult<T::Real> {
    let shape @ &TuckerShape { dims, ranks } = &problem.shape;
    let ChainRegions { first, second, scratch } = plan_hosvd(dims, ranks, false).split(work)?;
    let (input, mut y) =
        (StridedInput::new(problem.x), TtmChain::new(TtmBuffers { first, second }));
    let mut order = TruncationOrder::new(dims);
    while let Some(mode) = order.take_next_mode() {
        // Uₙ ← the leading left singular vectors of Y₍ₙ₎
        let params = TruncationParams::with_rank(get_size(ranks, mode));
        if fixed_modes & get_mode_bit(mode) == 0 {
            let factor = shape.get_factor_buffer(factors, mode);
            compute_truncated_svd(
                &y.unfold(&input, ranks, mode),
                problem.norm.into(),
                &params,
                factor,
                scratch,
            )?;
        }
        // Y ← Y ×ₙ Uₙᴴ
        if params.max_rank < get_size(dims, mode) {
            y.project_mode(&input, ranks, mode, shape.get_factor(factors, mode));
        }
    }
    if let Some(core) = core {
        y.copy_row_major(&input, ranks, core);
    }
    Ok(compute_unfolding_norm(&y.unfold(&input, ranks, dims.len())))
}
