//! Forward selection and ridge regression on Gram matrices.

use super::params::READINGS_PER_REGRESSOR;
use super::record::MAX_PARENTS;
use super::solver::{MAX_COLUMNS, split_rows};
use crate::arch::sqrt::sqrt;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::kernel::{Update, gemm, gemmt};
use crate::linalg::cholesky::{factor_cholesky, solve_cholesky_rows};
use crate::linalg::eigh::fill_lower_triangle;
use crate::tensor::{MatMut, MatRef};

/// A candidate is dependent on those selected if they leave less than this fraction of its variance.
const MIN_PIVOT: f32 = 1e-4;

/// Of candidates whose gains differ by less than this fraction the first is taken, so that rounding does not decide.
const TIE_MARGIN: f32 = 1e-3;

/// Adds the products of the rows of `block` to the upper triangle of `gram`.
#[inline(never)]
pub fn add_to_gram<R: Real>(gram: &mut [R], block: &[R], order: usize, len: usize) {
    let rows = MatRef::dense(block, order, len);
    gemmt(MatMut::dense(gram, order, order), Update::Add, rows, rows.transpose());
}

/// Copies the upper triangle of `gram` to the lower one.
pub fn symmetrize<R: Real>(gram: &mut [R], order: usize) {
    fill_lower_triangle(MatMut::dense(gram, order, order));
}

/// Solves the normal equations in the first `order` − 1 rows of the symmetric `gram`, whose last row is the target's.
/// The solution replaces the start of that row.
#[inline(never)]
pub fn solve_normal_equations<R: Real>(gram: &mut [R], order: usize) {
    let count = order - 1;
    let mut scales = [R::ZERO; MAX_COLUMNS];
    for (index, scale) in scales.iter_mut().enumerate().take(count) {
        *scale = R::ONE / sqrt(gram.get_element(index * order + index) + R::TINY);
    }
    scales.set_element(count, R::ONE);
    for (row, &row_scale) in gram.chunks_mut(order.max(1)).zip(&scales).take(order) {
        row.iter_mut().zip(&scales).for_each(|(entry, &scale)| *entry = *entry * scale * row_scale);
    }
    let (mut matrix, mut target) =
        MatMut::dense(gram, order, order).col_range(0..count).split_at_row(count);
    factor_cholesky(&mut matrix);
    solve_cholesky_rows(&matrix.view(), &mut target);
    let solution = gram.get_range_mut(count * order..count * order + count);
    solution.iter_mut().zip(&scales).for_each(|(value, &scale)| *value *= scale);
}

/// Orthogonal least squares: each step takes the candidate that explains most of the rest, relative to its penalty.
pub struct ForwardSelection<'a, R> {
    /// The inverse of the deviance that each candidate must gain, or 0 to exclude it.
    pub priorities: &'a mut [R],
    /// The candidates' variances, and their covariances with the target, given those selected.
    pub variances: &'a mut [R],
    pub covariances: &'a mut [R],
    min_variances: &'a mut [R],
    gains: &'a mut [R],
    /// The rows of the partial Cholesky factor.
    factor: &'a mut [R],
    count: usize,
    pub residual: R,
}

impl<'a, R: Real> ForwardSelection<'a, R> {
    /// The caller fills the public arrays, and calls `start`.
    pub fn new(work: &'a mut [R], len: usize) -> Self {
        let (rows, factor) = work.split_at_index(5 * len);
        let [priorities, variances, covariances, min_variances, gains] = split_rows(rows, len);
        Self {
            priorities,
            variances,
            covariances,
            min_variances,
            gains,
            factor,
            count: 0,
            residual: R::ZERO,
        }
    }

    pub fn start(&mut self, target: usize) {
        self.residual = self.variances.get_element(target);
        for (bound, &variance) in self.min_variances.iter_mut().zip(&*self.variances) {
            *bound = variance * R::from_f32(MIN_PIVOT) + R::EPSILON.abs2();
        }
    }

    /// The number of regressors that `reading_count` readings support, up to `max_count`.
    pub fn get_max_count(reading_count: R, max_count: usize) -> usize {
        (reading_count / R::from_f32(READINGS_PER_REGRESSOR))
            .to_usize()
            .min(max_count)
            .min(MAX_PARENTS)
    }

    /// The best candidate, if its gain on `reading_count` readings exceeds its penalty.
    pub fn find_best(&mut self, reading_count: R) -> Option<usize> {
        let candidates = self
            .variances
            .iter()
            .zip(&*self.min_variances)
            .zip(self.covariances.iter().zip(&*self.priorities));
        for (gain, ((&variance, &bound), (&covariance, &priority))) in
            self.gains.iter_mut().zip(candidates)
        {
            let priority = if variance > bound { priority } else { R::ZERO };
            *gain = covariance / variance.clamp_min(bound) * covariance * priority;
        }
        let mut best = (0, R::ZERO);
        for (index, &gain) in self.gains.iter().enumerate() {
            if gain > best.1 {
                best = (index, gain * R::from_f32(1.0 + TIE_MARGIN));
            }
        }
        (best.1 * reading_count > self.residual).then_some(best.0)
    }

    /// Selects `index`. `write_row` writes its covariances with all candidates.
    pub fn select(&mut self, index: usize, write_row: impl FnOnce(&mut [R])) {
        let (len, variance) = (self.variances.len(), self.variances.get_element(index));
        self.priorities.set_element(index, R::ZERO);
        if variance <= self.min_variances.get_element(index) {
            return;
        }
        let (previous, row) = self.factor.split_at_index(self.count * len);
        let (previous, row) = (MatRef::dense(previous, self.count, len), row.get_range_mut(..len));
        write_row(row);
        if self.count > 0 {
            gemm(
                MatMut::dense(row, 1, len),
                Update::Subtract,
                previous.col(index).transpose(),
                previous,
            );
        }
        let inverse = R::ONE / sqrt(variance);
        let projection = self.covariances.get_element(index) * inverse;
        for (entry, (variance, covariance)) in
            row.iter_mut().zip(self.variances.iter_mut().zip(&mut *self.covariances))
        {
            *entry *= inverse;
            *variance -= entry.abs2();
            *covariance -= *entry * projection;
        }
        self.residual =
            (self.residual - projection.abs2()).clamp_min(self.residual * R::from_f32(MIN_PIVOT));
        self.count += 1;
    }
}
