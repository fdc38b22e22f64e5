//! The truncated SVD, and the only selection among its algorithms.

use super::block_iteration::{
    BlockIteration, SAMPLE_PERIOD, block_iteration_len, choose_block_size,
};
use super::jacobi::{PartialSvd, PartialSvdParams, compute_qr_scale_factor, left_vectors_len};
use super::rank_selection::{GRAM_ERROR_MARGIN, is_gram_accurate, select_rank};
pub use super::rank_selection::{TruncationParams, TruncationStats};
use crate::arch::fenv::hold_exceptions;
use crate::arch::sqrt::sqrt;
use crate::base::error::InternalResult;
use crate::base::scalar::{Real, Scalar};
use crate::base::tuning::TUNING;
use crate::base::workspace::{max, min, regions, saturating_mul};
use crate::kernel::{self, PaddedMatrix};
use crate::linalg::gram::{Gram, choose_input_scale_factor, gram_len};
use crate::linalg::norms::{CANCELLATION_MARGIN, compute_residual_norm, residual_norm_len};
use crate::linalg::orthonormalize::orthonormalize;
use crate::linalg::qr::{compute_tsqr_r, tsqr_len};
use crate::linalg::row_blocks::{DEFAULT_TSQR_BLOCK_ROWS, RowBlockSource, TallUnfolding};
use crate::tensor::{MatMut, MatRef, Unfolding};

/// The norm of a matrix or an upper bound of about its size, and its Gram matrix if that is computed.
#[derive(Clone, Copy)]
pub struct NormAndGram<R> {
    pub norm: R,
    gram: Option<Gram<R>>,
}

impl<R: Real> From<R> for NormAndGram<R> {
    fn from(norm: R) -> Self {
        Self { norm, gram: None }
    }
}

/// The workspace of `with_partial_svd`.
pub(crate) const fn partial_svd_len(rows: usize, cols: usize, vector_count: usize) -> usize {
    max(tsqr_len(rows, cols, DEFAULT_TSQR_BLOCK_ROWS), gram_len(rows, cols, vector_count))
}

/// Calls `consume` with the SVD of the tall matrix `a`: from its Gram matrix if `is_gram_accurate` accepts
/// that, or else from its QR. `gram` describes a Gram matrix that is already in `work`.
#[inline(always)]
pub(crate) fn with_partial_svd<T: Scalar, Output>(
    a: &impl RowBlockSource<T>,
    params: PartialSvdParams<T::Real>,
    mut gram: Option<Gram<T::Real>>,
    work: &mut [T],
    is_gram_accurate: impl FnOnce(&PartialSvd<'_, T>) -> bool,
    consume: impl FnOnce(&mut PartialSvd<'_, T>) -> InternalResult<Output>,
) -> InternalResult<Output> {
    if TUNING.use_gram_svd {
        if gram.is_none() {
            gram = Gram::compute(a, choose_input_scale_factor(params.norm), work)?;
        }
        if let Some(gram) = gram
            && let Some(mut svd) =
                PartialSvd::from_gram(gram, a.get_shape()[1], params.vector_count, work)?
            && is_gram_accurate(&svd)
        {
            return consume(&mut svd);
        }
    }
    consume(&mut PartialSvd::from_qr(a, params, work, &mut [])?)
}

/// The cost model: the largest short side at which factoring costs less than the maximum number of passes of
/// block iteration. That is 24 block sizes for a square matrix, whose eigensolver dominates, and rises to 64
/// for a very tall one, whose Gram matrix does.
const fn get_max_direct_order(long: usize, block_size: usize) -> usize {
    if !TUNING.use_block_iteration {
        return usize::MAX;
    }
    let square_order = saturating_mul(MIN_COLS_PER_BLOCK_VECTOR, block_size);
    min(square_order.saturating_add(long / 16), saturating_mul(64, block_size))
}

const MIN_COLS_PER_BLOCK_VECTOR: usize = 24;

/// The largest block for which iteration costs less than factoring: the inverse of `get_max_direct_order`.
const fn get_max_block_size(long: usize, short: usize) -> usize {
    let order = short.saturating_sub(1);
    max(order.saturating_sub(long / 16) / MIN_COLS_PER_BLOCK_VECTOR, order / 64)
}

/// The largest block in any case. Iteration goes this far if the alternative is a QR and a Jacobi SVD, which
/// cost many times as much as a Gram matrix.
const fn get_block_size_limit(short: usize, max_rank: usize) -> usize {
    min(choose_block_size(max_rank), short / 8)
}

/// An iteration that is tried before the matrix is factored.
#[derive(Clone, Copy)]
enum Iteration {
    /// Factoring would cost more than the maximum number of passes.
    Oversampled { max_block_size: usize },
    /// Factoring costs more than two passes, which are enough if the spectrum has a large gap.
    FromSample,
}

/// A pass takes 4 operations for each entry and vector, and a Gram matrix 1 for each entry and column.
const MIN_COLS_PER_SAMPLED_VECTOR: usize = 10;
/// With fewer columns the Gram matrix is limited by memory bandwidth, as a pass is.
const MIN_SAMPLED_COLS: usize = 24;
/// With fewer rows, the fixed cost of the sampled passes exceeds the saving.
const MIN_SAMPLED_ROWS: usize = 64 * SAMPLE_PERIOD;

fn select_iteration<R>(
    [long, short]: [usize; 2],
    params: &TruncationParams<R>,
) -> Option<Iteration> {
    let (rank, has_tolerance) = (params.max_rank, params.abs_tol.is_some());
    let max_block_size = choose_block_size(rank).min(get_max_block_size(long, short));
    if !TUNING.use_block_iteration {
        None
    } else if choose_block_size(if has_tolerance { 1 } else { rank }) <= max_block_size {
        Some(Iteration::Oversampled { max_block_size })
    } else if !has_tolerance
        && !params.warm_start
        && short >= MIN_SAMPLED_COLS.max(saturating_mul(MIN_COLS_PER_SAMPLED_VECTOR, rank))
        && long >= MIN_SAMPLED_ROWS.max(SAMPLE_PERIOD * short / 2)
        && block_iteration_len(long, short, rank) <= partial_svd_len(long, short, rank)
    {
        Some(Iteration::FromSample)
    } else {
        None
    }
}

regions! {
    struct TruncatedSvdRegions { solver, left_vectors }
}

const fn plan_truncated_svd(rows: usize, cols: usize, rank: usize) -> TruncatedSvdRegions<usize> {
    let (long, short, block_size) = (max(rows, cols), min(rows, cols), choose_block_size(rank));
    let mut solver =
        partial_svd_len(long, min(short, get_max_direct_order(long, block_size)), rank);
    if short > get_max_direct_order(0, choose_block_size(1)) {
        solver = max(solver, block_iteration_len(long, short, get_block_size_limit(short, rank)));
    }
    TruncatedSvdRegions { solver, left_vectors: left_vectors_len(rows, short, min(rank, short)) }
}

/// The workspace of `compute_truncated_svd` and `refine_discarded_norm`, for any size up to this one.
pub const fn truncated_svd_len(rows: usize, cols: usize, max_rank: usize) -> usize {
    let residual_len = residual_norm_len(rows, cols, min(max_rank, min(rows, cols)));
    max(plan_truncated_svd(rows, cols, max_rank).total_len(), residual_len)
}

/// Computes the norm and the Gram matrix of `a` in one pass, if `compute_truncated_svd` would start with that
/// and the norm is finite and in range. `work` must then be passed to it unchanged.
pub fn try_compute_norm_and_gram<T: Scalar>(
    a: &Unfolding<'_, T>,
    params: &TruncationParams<T::Real>,
    work: &mut [T],
) -> InternalResult<Option<NormAndGram<T::Real>>> {
    let tall = TallUnfolding::new(a);
    if !TUNING.use_gram_svd || select_iteration(tall.get_shape(), params).is_some() {
        return Ok(None);
    }
    // The entries are not checked yet, so their squares may overflow.
    let gram = hold_exceptions(|| Gram::compute(&tall, T::Real::ONE, work))?;
    Ok(gram.map(|gram| NormAndGram { norm: gram.norm, gram: Some(gram) }))
}

/// Writes the leading left singular vectors of `a` to `u`, as a row-major matrix, in order of decreasing
/// singular value. Beyond the rank of `a` they are an orthonormal completion.
pub fn compute_truncated_svd<T: Scalar>(
    a: &Unfolding<'_, T>,
    NormAndGram { norm, gram }: NormAndGram<T::Real>,
    params: &TruncationParams<T::Real>,
    u: &mut [T],
    work: &mut [T],
) -> InternalResult<TruncationStats<T::Real>> {
    let regions = plan_truncated_svd(a.rows(), a.cols(), params.max_rank).split(work)?;
    let tall = TallUnfolding::new(a);
    let iterated = match select_iteration(tall.get_shape(), params).filter(|_| gram.is_none()) {
        Some(Iteration::Oversampled { mut max_block_size }) => {
            let gram_resolution =
                norm * sqrt(T::Real::EPSILON * T::Real::from_f32(GRAM_ERROR_MARGIN));
            if params.abs_tol.is_some_and(|abs_tol| abs_tol < gram_resolution) {
                max_block_size = get_block_size_limit(tall.get_shape()[1], params.max_rank);
            }
            let start = (params.warm_start && params.abs_tol.is_none())
                .then(|| MatRef::dense(u, a.rows(), params.max_rank));
            BlockIteration::new(&tall, norm, max_block_size, regions.solver)?.run(params, start)?
        }
        Some(Iteration::FromSample) => {
            BlockIteration::new(&tall, norm, params.max_rank, regions.solver)?.run_from_sample()?
        }
        None => None,
    };
    if let Some(svd) = iterated {
        return truncate(&svd, &tall, params, u, regions.left_vectors);
    }
    with_partial_svd(
        &tall,
        PartialSvdParams { norm, min_value: T::Real::ZERO, vector_count: params.max_rank },
        gram,
        regions.solver,
        |svd| is_gram_accurate(svd, params, [a.rows(), a.cols()]),
        |svd| {
            svd.complete_vectors();
            truncate(svd, &tall, params, u, regions.left_vectors)
        },
    )
}

/// Selects the rank, and writes that many left singular vectors of the unfolding to `u`.
fn truncate<T: Scalar>(
    svd: &PartialSvd<'_, T>,
    tall: &TallUnfolding<'_, T>,
    params: &TruncationParams<T::Real>,
    u: &mut [T],
    work: &mut [T],
) -> InternalResult<TruncationStats<T::Real>> {
    let (stats, [long, short]) = (select_rank(svd, params), tall.get_shape());
    if tall.is_transposed() {
        let vectors = svd.vh.view().row_range(0..stats.rank).transpose();
        kernel::copy(MatMut::dense(u, short, stats.rank), vectors, T::Real::ONE);
    } else {
        let (mut u, computed_count) = (MatMut::dense(u, long, stats.rank), stats.rank.min(short));
        svd.compute_left_vectors(tall, u.reborrow().col_range(0..computed_count), work)?;
        kernel::fill_zero(u.reborrow().col_range(computed_count..stats.rank));
        orthonormalize(u.reborrow(), computed_count);
        kernel::normalize_columns(u);
    }
    Ok(stats)
}

/// Returns the discarded norm d of the truncation of `a` to `u`, such that hypot(d, `other_error`) has about
/// four correct digits. It reads `a` only if `stats` is not that accurate.
#[inline(always)]
pub fn refine_discarded_norm<T: Scalar>(
    a: &Unfolding<'_, T>,
    u: MatRef<'_, T>,
    stats: &TruncationStats<T::Real>,
    other_error: T::Real,
    work: &mut [T],
) -> InternalResult<T::Real> {
    if !TUNING.use_gram_svd || !stats.is_from_gram {
        return Ok(stats.discarded_norm);
    } else if stats.rank >= a.rows().min(a.cols()) {
        return Ok(T::Real::ZERO);
    }
    let resolution = sqrt(T::Real::EPSILON * T::Real::from_f32(CANCELLATION_MARGIN));
    match stats.discarded_norm.clamp_min(other_error) >= stats.kept_norm * resolution {
        true => Ok(stats.discarded_norm),
        false => compute_residual_norm(a, u, work),
    }
}

/// The workspace of `compute_truncated_svd_of_rows`, where `block_rows` is the source's `TSQR_BLOCK_ROWS`.
pub const fn truncated_svd_of_rows_len(rows: usize, cols: usize, block_rows: usize) -> usize {
    tsqr_len(rows, cols, block_rows)
}

/// Returns the leading left singular vectors of the transpose of `a`, stored in `work`. It reads each row
/// once, and its discarded norm needs no refinement. `max_rank` is at most the number of columns.
#[inline(always)]
pub fn compute_truncated_svd_of_rows<'a, T: Scalar>(
    a: &impl RowBlockSource<T>,
    norm: T::Real,
    params: &TruncationParams<T::Real>,
    work: &'a mut [T],
) -> InternalResult<(MatRef<'a, T>, TruncationStats<T::Real>)> {
    let scale_factor = compute_qr_scale_factor(norm);
    Ok(truncate_r(compute_tsqr_r(a, scale_factor, T::Real::ZERO, work)?, scale_factor, params))
}

/// Not inlined, so that its locals are off the stack while the row source runs.
#[inline(never)]
fn truncate_r<'a, T: Scalar>(
    r: PaddedMatrix<'a, T>,
    scale_factor: T::Real,
    params: &TruncationParams<T::Real>,
) -> (MatRef<'a, T>, TruncationStats<T::Real>) {
    let mut svd = PartialSvd::from_r(r, scale_factor, params.max_rank);
    svd.complete_vectors();
    let stats = select_rank(&svd, params);
    (svd.vh.into_view().row_range(0..stats.rank).transpose(), stats)
}
