//! The workspace of `clean_series`.

use bytemuck::try_cast_slice_mut;

use super::log::{LogShape, PADDING};
use super::record::{MAX_PARENTS, MAX_PERIODS, RECORD_LEN};
use super::statistics::{SAMPLE_LEN, compute_median_of_three};
use crate::base::error::{InternalError, InternalResult};
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::base::state::cast_to_words_mut;
use crate::base::workspace::{max, min, regions, saturating_mul};

/// The series among which one finds its parents and neighbors. It bounds the cost of each.
pub const MAX_POOL_LEN: usize = 128;
/// The frames that a Gram matrix accumulates at a time.
pub const BLOCK_LEN: usize = 128;
/// The columns of a regression: the intercept, 4 own lags, 3 for each period, the parents, and the target.
pub const MAX_COLUMNS: usize = 6 + 3 * MAX_PERIODS + MAX_PARENTS;
/// The rows of `scratch`.
const SCRATCH_ROWS: usize = 8;

regions! {
    pub struct SolverRegions {
        values, weights, innovations, direction, gradient, scores, flags,
        residuals, variances, band, times, offsets,
        scratch, sample, per_series, regressors, gram, block, selection, records,
    }
}

pub const fn plan_solver(shape: &LogShape) -> SolverRegions<usize> {
    let (len, pool_len) = (shape.get_padded_len(), min(shape.series_count, MAX_POOL_LEN));
    SolverRegions {
        values: len,
        weights: len,
        innovations: len,
        direction: len,
        gradient: len,
        scores: len,
        flags: len / 4 + 1,
        residuals: len,
        variances: len,
        band: saturating_mul(len, 3),
        times: len,
        offsets: shape.series_count.saturating_add(1),
        scratch: saturating_mul(shape.frame_count.saturating_add(PADDING), SCRATCH_ROWS),
        sample: SAMPLE_LEN,
        per_series: saturating_mul(shape.series_count, 2),
        regressors: saturating_mul(shape.series_count, MAX_PARENTS + 1),
        gram: max(9 * pool_len * pool_len, MAX_COLUMNS * MAX_COLUMNS),
        block: max(3 * pool_len, MAX_COLUMNS) * BLOCK_LEN,
        selection: (MAX_PARENTS + 7) * 4 * pool_len + MAX_COLUMNS * MAX_COLUMNS,
        records: saturating_mul(shape.series_count, RECORD_LEN),
    }
}

/// The state of a call. The arrays from `values` to `flags` have padded rows.
pub struct Solver<'a, R> {
    pub shape: LogShape,
    /// The periods in frames, or 0.
    pub periods: [usize; MAX_PERIODS],
    /// The standardized log, with the current estimate of each reading that is not accepted.
    pub values: &'a mut [R],
    /// The inverse of each innovation's variance.
    pub weights: &'a mut [R],
    pub innovations: &'a mut [R],
    pub direction: &'a mut [R],
    pub gradient: &'a mut [R],
    pub scores: &'a mut [R],
    pub flags: &'a mut [u8],
    /// This and the next three have an element for each unknown, in the order of series and frames.
    pub residuals: &'a mut [R],
    pub variances: &'a mut [R],
    /// The entries of the precision matrix that couple an unknown with itself and the two before it, or their LDLᵀ factor.
    pub band: &'a mut [[R; 3]],
    pub times: &'a mut [u32],
    /// The index of each series' first unknown, and their count.
    pub offsets: &'a mut [u32],
    pub scratch: &'a mut [R],
    pub sample: &'a mut [R],
    pub per_series: &'a mut [R],
    /// For each series, the number of its selected regressors and their codes.
    pub regressors: &'a mut [u32],
    pub gram: &'a mut [R],
    pub block: &'a mut [R],
    pub selection: &'a mut [R],
}

impl<'a, R: Real> Solver<'a, R> {
    /// Returns the solver, and a buffer for the records of a model that the caller does not keep.
    #[inline(always)]
    pub fn new(shape: LogShape, work: &'a mut [R]) -> InternalResult<(Self, &'a mut [R])> {
        let regions = plan_solver(&shape).split(work)?;
        let solver = Self {
            shape,
            periods: [0; MAX_PERIODS],
            values: regions.values,
            weights: regions.weights,
            innovations: regions.innovations,
            direction: regions.direction,
            gradient: regions.gradient,
            scores: regions.scores,
            flags: try_cast_slice_mut(regions.flags).map_err(|_| InternalError)?,
            residuals: regions.residuals,
            variances: regions.variances,
            band: regions.band.as_chunks_mut().0,
            times: cast_to_words_mut(regions.times),
            offsets: cast_to_words_mut(regions.offsets),
            scratch: regions.scratch,
            sample: regions.sample,
            per_series: regions.per_series,
            regressors: cast_to_words_mut(regions.regressors),
            gram: regions.gram,
            block: regions.block,
            selection: regions.selection,
        };
        Ok((solver, regions.records))
    }

    /// The indices of a series' unknowns.
    #[inline(always)]
    pub fn get_unknowns(&self, series: usize) -> core::ops::Range<usize> {
        self.offsets.get_element(series) as usize..self.offsets.get_element(series + 1) as usize
    }

    /// Extends a series before its first frame, by a value that a spike there does not affect.
    pub fn write_padding(&mut self, series: usize) {
        let row = self.shape.get_row(series);
        let value = match *self.values.get_range(row.clone()) {
            [a, b, c, ..] => compute_median_of_three(a, b, c),
            [first, ..] => first,
            [] => R::ZERO,
        };
        self.values.get_range_mut(row.start - PADDING..row.start).fill(value);
    }
}

/// Splits `scratch` into rows of `len` elements.
#[inline(always)]
pub fn split_rows<R, const COUNT: usize>(mut scratch: &mut [R], len: usize) -> [&mut [R]; COUNT] {
    core::array::from_fn(|_| {
        let row;
        (row, scratch) = core::mem::take(&mut scratch).split_at_index(len);
        row
    })
}
