//! Where a spectrum is truncated, and whether a Gram matrix is accurate enough to decide that.

use super::jacobi::PartialSvd;
use crate::arch::sqrt::sqrt;
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::linalg::gram::count_additions;

/// A Gram matrix perturbs the squared values by ε σ₁². That is harmless up to this ratio of σ₁ to the
/// smallest kept value.
const MAX_GRAM_CONDITION: f32 = 16.0;
/// It is also harmless for a squared norm that exceeds the perturbation by this factor.
pub const GRAM_ERROR_MARGIN: f32 = 1024.0;

/// How many singular vectors to keep.
#[derive(Clone, Copy)]
pub struct TruncationParams<R> {
    pub max_rank: usize,
    /// Keep the fewest vectors, at least one, whose discarded norm is within this bound.
    pub abs_tol: Option<R>,
    /// Whether the output holds `max_rank` approximate vectors on entry, from which an iteration may start.
    pub warm_start: bool,
}

impl<R> TruncationParams<R> {
    pub fn with_rank(rank: usize) -> Self {
        Self { max_rank: rank, abs_tol: None, warm_start: false }
    }
}

/// The result of a truncation to the vectors U.
#[derive(Clone, Copy)]
pub struct TruncationStats<R> {
    pub rank: usize,
    /// ‖UᴴA‖
    pub kept_norm: R,
    /// ‖A − UUᴴA‖. See `refine_discarded_norm`.
    pub discarded_norm: R,
    /// Whether the square of `discarded_norm` has an absolute error of about ε ‖A‖².
    pub(super) is_from_gram: bool,
    /// Where the computed singular values are: an address in the workspace, and a count.
    values_address: usize,
    value_count: usize,
}

impl<R: Real> TruncationStats<R> {
    /// The leading singular values: those that are kept, and any further ones that were computed. `work`
    /// is the workspace of the truncation, unchanged since.
    #[allow(dead_code)]
    pub fn get_singular_values<'a, T: Scalar<Real = R>>(&self, work: &'a mut [T]) -> &'a [R] {
        let start = self.values_address.wrapping_sub(work.as_ptr().addr()) / size_of::<R>();
        cast_to_reals(work).get_range(start..start + self.value_count)
    }
}

/// Discards singular values from the smallest up, as far as `params` requires or allows.
#[inline(never)]
pub fn select_rank<T: Scalar>(
    svd: &PartialSvd<'_, T>,
    params: &TruncationParams<T::Real>,
) -> TruncationStats<T::Real> {
    // Squares are relative to σ₁², so they do not overflow.
    let largest = svd.get_largest_value();
    let scale = if largest > T::Real::ZERO { largest } else { T::Real::ONE };
    let mut rank = params.max_rank;
    let (mut kept, mut discarded) = (T::Real::ZERO, (svd.remaining_norm / scale).abs2());
    if params.abs_tol.is_some() {
        rank = rank.min(svd.values.len());
    }
    for (index, &value) in svd.values.iter().enumerate().rev() {
        let square = (value / scale).abs2();
        let is_within_tolerance = |abs_tol| scale * sqrt(discarded + square) <= abs_tol;
        if index >= rank
            || (index > 0 && index + 1 == rank && params.abs_tol.is_some_and(is_within_tolerance))
        {
            (rank, discarded) = (rank.min(index), discarded + square);
        } else {
            kept += square;
        }
    }
    TruncationStats {
        rank,
        kept_norm: scale * sqrt(kept),
        discarded_norm: scale * sqrt(discarded),
        is_from_gram: svd.is_from_gram,
        values_address: svd.values.as_ptr().addr(),
        value_count: svd.values.len(),
    }
}

/// Whether the error of a Gram matrix affects neither the selected rank nor the quality of the vectors.
pub fn is_gram_accurate<T: Scalar>(
    svd: &PartialSvd<'_, T>,
    params: &TruncationParams<T::Real>,
    [rows, cols]: [usize; 2],
) -> bool {
    let margin =
        T::Real::from_f32(GRAM_ERROR_MARGIN) + T::Real::from_usize(count_additions(rows.max(cols)));
    let (largest, max_condition) = (svd.get_largest_value(), T::Real::from_f32(MAX_GRAM_CONDITION));
    let resolution = largest * sqrt(T::Real::EPSILON * margin);
    let stats = select_rank(svd, params);
    let vector_count = stats.rank.min(svd.values.len());
    let smallest_kept = svd.values.get_element(vector_count.saturating_sub(1));
    let are_vectors_accurate = smallest_kept >= largest / max_condition
        || (stats.rank == rows && smallest_kept >= resolution)
        || (stats.discarded_norm >= resolution
            && smallest_kept >= resolution / sqrt(max_condition));
    vector_count <= svd.vh.rows()
        && are_vectors_accurate
        && params.abs_tol.is_none_or(|abs_tol| abs_tol >= resolution)
}
