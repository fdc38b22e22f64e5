//! A train under construction, whose ranks become known one split at a time.

use core::cell::Cell;

use super::cores::Direction;
use crate::base::error::{Argument, Result, check_len};
use crate::base::options::check_tolerance;
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::kernel;
use crate::tensor::{MatMut, MatRef};

/// Cores grow from both ends of `entries`, toward the orthogonality center.
pub struct TrainBuilder<'a, T> {
    pub ranks: &'a mut [usize],
    pub entries: &'a mut [T],
    /// The end of the cores before the center.
    pub front: usize,
    /// The start of the cores after the center.
    pub back: usize,
}

impl<'a, T: Scalar> TrainBuilder<'a, T> {
    /// `ranks` has one element for each bond. Nothing is written yet.
    pub fn new(ranks: &'a mut [usize], entries: &'a mut [T]) -> Self {
        Self { front: 0, back: entries.len(), ranks, entries }
    }

    /// Checks the outputs of a compression, whose cores need `cores_len` elements, and its `tol`.
    #[inline(always)]
    pub fn try_new<R: Real>(
        order: usize,
        cores_len: usize,
        tol: R,
        ranks: &'a mut [usize],
        cores: &'a mut [T],
    ) -> Result<Self> {
        check_tolerance(Argument::Tol, tol)?;
        check_len(Argument::Ranks, ranks.len(), order + 1)?;
        check_len(Argument::Cores, cores.len(), cores_len)?;
        Ok(Self::new(ranks.get_range_mut(..order + 1), cores))
    }

    /// Removes all cores, and sets all ranks to 1.
    pub fn clear(&mut self) {
        self.ranks.fill(1);
        (self.front, self.back) = (0, self.entries.len());
    }

    /// The entries between the two ends. The next core from the left, or the center, starts there.
    pub fn get_free_entries(&mut self) -> &mut [T] {
        self.entries.get_range_mut(self.front..self.back)
    }

    /// Adds the core of `mode`, and returns it with a column for each index of the bond toward the center.
    #[inline(never)]
    pub fn push_core(
        &mut self,
        mode: usize,
        direction: Direction,
        [rows, rank]: [usize; 2],
    ) -> MatMut<'_, T> {
        if direction == Direction::LeftToRight {
            let start = self.front;
            self.ranks.set_element(mode + 1, rank);
            self.front += rows * rank;
            return MatMut::dense(self.entries.get_range_mut(start..), rows, rank);
        }
        self.ranks.set_element(mode, rank);
        self.back -= rows * rank;
        MatMut::dense(self.entries.get_range_mut(self.back..), rank, rows).transpose()
    }

    /// The norm of the center, which has `center_len` entries. It is also the train's norm.
    pub fn compute_center_norm(&mut self, center_len: usize) -> T::Real {
        kernel::norm(MatRef::dense(self.get_free_entries(), 1, center_len))
    }

    /// Moves the cores after the center up to its end. The center has `center_len` entries.
    pub fn close_gap(&mut self, center_len: usize) {
        // `copy_within` would link a panic.
        let entries = Cell::from_mut(&mut *self.entries).as_slice_of_cells();
        let targets = entries.get_range(self.front + center_len..);
        for (target, source) in targets.iter().zip(entries.get_range(self.back..)) {
            target.set(source.get());
        }
    }
}
