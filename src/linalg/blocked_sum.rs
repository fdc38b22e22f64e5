//! Two-level summation of matrix products, which keeps the rounding error of a long sum small.

use crate::base::scalar::Scalar;
use crate::base::tuning::TUNING;
use crate::kernel::{self, Update, gemm, gemmt};
use crate::tensor::{MatMut, MatRef};

/// The length of the inner dimension that one partial sum covers.
pub const GROUP_DEPTH: usize = 1 << 14;

/// The workspace of a sum of `entry_count` entries over an inner dimension of length `depth`.
pub const fn blocked_sum_len(entry_count: usize, depth: usize) -> usize {
    if TUNING.use_two_level_sums && depth > GROUP_DEPTH { entry_count } else { 0 }
}

/// Which entries of a sum are computed.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Full,
    Upper,
}

/// Σₖ AₖBₖ, where the factors are consecutive blocks of the inner dimension.
pub struct BlockedSum<'a, T: Scalar> {
    /// The sum of the current group, and after `finish` the total.
    sum: MatMut<'a, T>,
    /// The sum of the completed groups.
    work: &'a mut [T],
    part: Part,
    group_depth: usize,
    has_completed_group: bool,
}

impl<'a, T: Scalar> BlockedSum<'a, T> {
    /// `work` has `blocked_sum_len` elements.
    #[inline(always)]
    pub fn new(sum: MatMut<'a, T>, part: Part, work: &'a mut [T]) -> Self {
        Self { sum, work, part, group_depth: 0, has_completed_group: false }
    }

    #[inline(always)]
    pub fn add_product(&mut self, a: MatRef<'_, T>, b: MatRef<'_, T>) {
        if TUNING.use_two_level_sums && self.group_depth >= GROUP_DEPTH {
            self.add_completed_groups();
            let completed = MatMut::dense(self.work, self.sum.rows(), self.sum.cols());
            kernel::copy(completed, self.sum.view(), T::Real::ONE);
            (self.group_depth, self.has_completed_group) = (0, true);
        }
        let update = if self.group_depth == 0 { Update::Assign } else { Update::Add };
        self.group_depth += a.cols();
        match self.part {
            Part::Full => gemm(self.sum.reborrow(), update, a, b),
            Part::Upper => gemmt(self.sum.reborrow(), update, a, b),
        }
    }

    /// Leaves the total in `sum`.
    #[inline(always)]
    pub fn finish(mut self) {
        self.add_completed_groups();
    }

    #[inline(always)]
    fn add_completed_groups(&mut self) {
        if TUNING.use_two_level_sums && self.has_completed_group {
            let completed = MatRef::dense(self.work, self.sum.rows(), self.sum.cols());
            for i in 0..completed.rows() {
                for j in if self.part == Part::Upper { i } else { 0 }..completed.cols() {
                    self.sum.set(i, j, self.sum.at(i, j) + completed.at(i, j));
                }
            }
        }
    }
}
