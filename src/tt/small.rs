//! TT-SVD in a small workspace.
//!
//! It does not store the remainder C of Algorithm 1, but recomputes it from the input for each core, a tile
//! at a time. It sweeps from both ends toward a center, so the largest mode need not be factored.

use super::budget::{ErrorBudget, count_spectra_values};
use super::builder::TrainBuilder;
use super::cores::{CompressionParams, MaxRanks, count_max_train_entries, get_sweep_mode};
use super::remainder::{Remainder, plan_remainder};
use crate::base::error::{Argument, Error, ErrorKind, InternalError, InternalResult, Result, tri};
use crate::base::options::Report;
use crate::base::scalar::{Scalar, cast_to_reals};
use crate::base::workspace::{check_work, regions};
use crate::kernel;
use crate::linalg::norms::compute_checked_norm;
use crate::linalg::row_blocks::RowBlockSource;
use crate::linalg::svd::truncated::{
    TruncationParams, TruncationStats, compute_truncated_svd_of_rows,
};
use crate::tenalg::matricization::Matricization;
use crate::tensor::{MatMut, ModeOrder, View};

/// [`tt_svd`](crate::tt_svd) in a workspace that grows about as the square root of the tensor.
///
/// `max_rank` must be less than `usize::MAX`. Each sweep reads `x` once for each mode. The error has the
/// same bound, but the sweep runs from both ends toward one mode, so the train is a different one.
pub fn tt_svd_small<'a, T: Scalar>(
    x: impl Into<View<'a, T>>,
    max_rank: usize,
    tol: T::Real,
    ranks: &mut [usize],
    cores: &mut [T],
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let x = x.into();
    let (dims, order) = (x.dims(), x.dims().len());
    check_work(work, tt_svd_small_workspace(dims, max_rank))?;
    let cores_len = count_max_train_entries(dims, max_rank);
    let mut train = TrainBuilder::try_new(order, cores_len, tol, ranks, cores)?;
    let norm = compute_checked_norm(&x)?;

    let params = select_center(dims, max_rank);
    let SmallRegions { spectra, sweep: work } = plan_small(dims, &params).split(work)?;
    let largest_rank = MaxRanks::from_uniform(&max_rank).find_largest_rank(dims);
    let mut budget = ErrorBudget::new(tol, norm, order, largest_rank, cast_to_reals(spectra));
    loop {
        let center_len = run_sweep(&x, norm, &params, Some(&mut budget), &mut train, work)?;
        if !budget.try_restart_sweep() {
            let report = budget.create_report(train.compute_center_norm(center_len));
            train.close_gap(center_len);
            return Ok(report);
        }
    }
}

/// The workspace of [`tt_svd_small`], in elements.
pub const fn tt_svd_small_workspace(dims: &[usize], max_rank: usize) -> Result<usize> {
    tri!(MaxRanks::try_from_uniform(dims, &max_rank));
    if max_rank == usize::MAX {
        return Err(Error::new(ErrorKind::Setting, Argument::MaxRank));
    }
    plan_small(dims, &select_center(dims, max_rank)).check_total_len()
}

regions! {
    struct SmallRegions { spectra, sweep }
}

const fn plan_small(dims: &[usize], params: &CompressionParams) -> SmallRegions<usize> {
    let largest_rank = MaxRanks::from_uniform(&params.max_rank).find_largest_rank(dims);
    SmallRegions {
        spectra: count_spectra_values(dims.len(), largest_rank),
        sweep: compression_len(dims, params),
    }
}

/// Selects the center with the smallest workspace.
const fn select_center(dims: &[usize], max_rank: usize) -> CompressionParams {
    let (mut best_center, mut best_len, mut center) = (0, usize::MAX, 0);
    while center < dims.len() {
        let len = compression_len(dims, &CompressionParams { max_rank, center });
        if len <= best_len {
            (best_center, best_len) = (center, len);
        }
        center += 1;
    }
    CompressionParams { max_rank, center: best_center }
}

/// The workspace of `compress_to_max_rank`.
pub(crate) const fn compression_len(dims: &[usize], params: &CompressionParams) -> usize {
    plan_remainder(dims, params).total_len()
}

/// As `svd::compress_to_max_rank`.
#[inline(always)]
pub(crate) fn compress_to_max_rank<T: Scalar>(
    x: &View<'_, T>,
    params: &CompressionParams,
    ranks: &mut [usize],
    cores: &mut [T],
    work: &mut [T],
) -> Result<T::Real> {
    let (norm, mut train) = (compute_checked_norm(x)?, TrainBuilder::new(ranks, cores));
    let center_len = run_sweep(x, norm, params, None, &mut train, work)?;
    train.close_gap(center_len);
    Ok(norm)
}

/// As `svd::run_sweep`.
#[inline(always)]
fn run_sweep<T: Scalar>(
    x: &View<'_, T>,
    norm: T::Real,
    params: &CompressionParams,
    mut budget: Option<&mut ErrorBudget<'_, T::Real>>,
    train: &mut TrainBuilder<'_, T>,
    work: &mut [T],
) -> InternalResult<usize> {
    let (dims, row_major) = (x.dims(), ModeOrder::row_major(x.dims().len()));
    let (input, mut step) = (Matricization::new(x, &row_major), 0);
    train.clear();
    loop {
        let mode = get_sweep_mode(step, params.center, dims.len());
        // Borrowed in place, as `?` would copy it on the stack.
        let Ok((c, svd_work)) = &mut Remainder::new(&input, dims, params, mode, train, work) else {
            return Err(InternalError);
        };
        let (rows, cols) = (c.count_rows(), c.get_shape()[1]);
        if mode == params.center {
            c.copy_rows(MatMut::dense(train.get_free_entries(), rows, cols), 0, T::Real::ONE);
            return Ok(rows * cols);
        }
        let truncation = TruncationParams {
            abs_tol: budget.as_deref_mut().and_then(ErrorBudget::compute_abs_tol),
            ..TruncationParams::with_rank(params.max_rank.min(rows).min(cols))
        };
        let stats = split_off_core(c, norm, &truncation, mode, train, svd_work)?;
        if let Some(budget) = budget.as_deref_mut() {
            budget.record_spectrum(&truncation, &stats, stats.get_singular_values(svd_work));
            budget.add_discarded_norm(stats.discarded_norm);
        }
        step += 1;
    }
}

#[inline(never)]
fn split_off_core<T: Scalar>(
    c: &Remainder<'_, T>,
    norm: T::Real,
    truncation: &TruncationParams<T::Real>,
    mode: usize,
    train: &mut TrainBuilder<'_, T>,
    svd_work: &mut [T],
) -> InternalResult<TruncationStats<T::Real>> {
    let (u, stats) = compute_truncated_svd_of_rows(c, norm, truncation, svd_work)?;
    kernel::copy(train.push_core(mode, c.direction, [u.rows(), u.cols()]), u, T::Real::ONE);
    Ok(stats)
}
