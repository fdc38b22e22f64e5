//! The CP model under estimation. It occupies one workspace region, so that one copy saves or restores it.

use core::mem::swap;

use crate::base::error::InternalResult;
use crate::base::random::Lcg;
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::{SliceAccess, try_split};
use crate::base::workspace::saturating_mul;
use crate::linalg::orthonormalize::orthonormalize;
use crate::sparse::harmonic::generate_unit_atom;
use crate::sparse::search::AtomSearch;
use crate::tenalg::khatri_rao::{FactorMatrices, count_rows_before};
use crate::tensor::shape::{div_rem, get_size, sum_sizes};
use crate::tensor::{MatMut, MatRef};

/// The rows after the factors: the weights, and the positions.
const EXTRA_ROWS: usize = 2;

/// The number of elements in a model.
pub const fn model_len(dims: &[usize], max_rank: usize) -> usize {
    saturating_mul(sum_sizes(dims).saturating_add(EXTRA_ROWS), max_rank)
}

/// A row-major matrix with one column per term: its unit vector in each mode, its weight, and the position of its
/// atom. The real part of a position is the atom's index. Its imaginary part is the fraction of an index by which
/// a harmonic is off the grid, which keeps its precision at any index.
pub struct CpModel<'a, T: Scalar> {
    pub dims: &'a [usize],
    pub max_rank: usize,
    pub entries: &'a mut [T],
    /// The number of terms in use.
    pub rank: usize,
    /// ‖X‖² − ‖X − model‖², as of the last sweep.
    pub explained_energy: T::Real,
}

/// A copy of a model, to undo a trial.
pub struct CpSnapshot<'a, T: Scalar> {
    pub entries: &'a mut [T],
    rank: usize,
    pub explained_energy: T::Real,
}

impl<'a, T: Scalar> CpSnapshot<'a, T> {
    pub fn new(entries: &'a mut [T]) -> Self {
        Self { entries, rank: 0, explained_energy: T::Real::ZERO }
    }

    /// The position of `term` in the copy of a model of this `max_rank`.
    pub fn get_position(&self, term: usize, max_rank: usize) -> T {
        self.entries.get_element(self.entries.len() - max_rank + term)
    }

    /// The weight of `term` in the copy of a model of this `max_rank`.
    pub fn get_weight(&self, term: usize, max_rank: usize) -> T {
        self.entries.get_element(self.entries.len() - EXTRA_ROWS * max_rank + term)
    }
}

impl<'a, T: Scalar> CpModel<'a, T> {
    /// Creates a model of rank 0.
    pub fn new(dims: &'a [usize], max_rank: usize, work: &'a mut [T]) -> InternalResult<Self> {
        let entries = try_split(work, model_len(dims, max_rank))?.0;
        entries.fill(T::ZERO);
        Ok(Self { dims, max_rank, entries, rank: 0, explained_energy: T::Real::ZERO })
    }

    #[inline(always)]
    pub fn get_factors(&self) -> FactorMatrices<'_, T> {
        let Self { dims, rank, max_rank: row_stride, .. } = *self;
        FactorMatrices { dims, entries: self.entries, rank, row_stride }
    }

    #[inline(never)]
    pub fn get_factor(&self, mode: usize) -> MatRef<'_, T> {
        self.get_factors().get_factor(mode)
    }

    #[inline(never)]
    pub fn get_factor_mut(&mut self, mode: usize) -> MatMut<'_, T> {
        let entries =
            self.entries.get_range_mut(count_rows_before(self.dims, mode) * self.max_rank..);
        MatMut::dense(entries, get_size(self.dims, mode), self.max_rank).col_range(0..self.rank)
    }

    fn get_weights_offset(&self) -> usize {
        self.entries.len() - EXTRA_ROWS * self.max_rank
    }

    fn get_positions_offset(&self) -> usize {
        self.entries.len() - self.max_rank
    }

    pub fn get_weights(&self) -> &[T] {
        self.entries.get_range(self.get_weights_offset()..)
    }

    pub fn get_weight(&self, term: usize) -> T {
        self.entries.get_element(self.get_weights_offset() + term)
    }

    pub fn set_weight(&mut self, term: usize, weight: T) {
        self.entries.set_element(self.get_weights_offset() + term, weight);
    }

    pub fn get_position(&self, term: usize) -> T {
        self.entries.get_element(self.get_positions_offset() + term)
    }

    pub fn set_position(&mut self, term: usize, position: T) {
        self.entries.set_element(self.get_positions_offset() + term, position);
    }

    pub fn get_atom(&self, term: usize) -> usize {
        self.get_position(term).parts().0.to_usize()
    }

    /// The atom nearest to the position of `term`, modulo `atom_count`.
    #[inline(never)]
    pub fn get_nearest_atom(&self, term: usize, atom_count: usize) -> usize {
        let is_next = self.get_position(term).parts().1 >= T::Real::from_f32(0.5);
        let atom = self.get_atom(term) + usize::from(is_next);
        if atom < atom_count { atom } else { 0 }
    }

    /// Sets the position of `term`, and its vector of `mode`, to `atom`.
    #[inline(never)]
    pub fn set_atom(&mut self, mode: usize, term: usize, atom: usize, search: &AtomSearch<'_, T>) {
        self.set_position(term, T::from_re(T::Real::from_usize(atom)));
        search.write_unit_atom(atom, &mut self.get_factor_mut(mode).col(term));
    }

    /// Replaces each vector of `mode` by the atom at the smallest angle to it, which is SOMP with one atom.
    #[inline(never)]
    pub fn select_nearest_atoms(&mut self, mode: usize, search: &mut AtomSearch<'_, T>) {
        for term in 0..self.rank {
            let atom = search.find_best_atom(&self.get_factor(mode).col(term), &[]);
            self.set_atom(mode, term, atom, search);
        }
    }

    /// Sets the position of a harmonic to `atom` + `offset` modulo `atom_count`, for an `offset` of at least −1.
    #[inline(never)]
    pub fn set_harmonic_position(
        &mut self,
        term: usize,
        atom: usize,
        offset: T::Real,
        atom_count: usize,
    ) {
        let carry = (offset + T::Real::ONE).to_usize();
        let fraction =
            (offset - (T::Real::from_usize(carry) - T::Real::ONE)).clamp_min(T::Real::ZERO);
        let atom = div_rem(atom + carry + atom_count - 1, atom_count).1;
        self.set_position(term, T::from_parts(T::Real::from_usize(atom), fraction));
    }

    /// Moves a harmonic by `offset` atoms, as in `set_harmonic_position`, and updates its vector of `mode`.
    #[inline(never)]
    pub fn shift_harmonic(&mut self, mode: usize, term: usize, offset: T::Real, atom_count: usize) {
        let offset = self.get_position(term).parts().1 + offset;
        self.set_harmonic_position(term, self.get_atom(term), offset, atom_count);
        let (atom, fraction) = (self.get_atom(term), self.get_position(term).parts().1);
        generate_unit_atom(&mut self.get_factor_mut(mode).col(term), atom, fraction, atom_count);
    }

    /// The sum of the squared distances of all vectors from those of `other`.
    #[inline(always)]
    pub fn compute_squared_distance(&self, other: &CpSnapshot<'_, T>) -> T::Real {
        let pairs = self.entries.iter().zip(&*other.entries).take(self.get_weights_offset());
        pairs.fold(T::Real::ZERO, |sum, (&entry, &other)| sum + (entry - other).abs2())
    }

    /// Exchanges the entries with those of `other`, which also gets the explained energy.
    #[inline(always)]
    pub fn swap_with(&mut self, other: &mut CpSnapshot<'_, T>) {
        self.entries
            .iter_mut()
            .zip(&mut *other.entries)
            .for_each(|(entry, other)| swap(entry, other));
        other.explained_energy = self.explained_energy;
    }

    /// Replaces the factor F of `mode` by G + `fraction` · (G − F), for the factor G of `target`.
    #[inline(always)]
    pub fn extrapolate_factor(
        &mut self,
        mode: usize,
        target: &CpSnapshot<'_, T>,
        fraction: T::Real,
    ) {
        let start = count_rows_before(self.dims, mode) * self.max_rank;
        let entries =
            self.entries.get_range_mut(start..start + get_size(self.dims, mode) * self.max_rank);
        for (entry, &target) in entries.iter_mut().zip(target.entries.get_range(start..)) {
            *entry = target + (target - *entry).mul_real(fraction);
        }
    }

    /// Replaces `term` by the last term.
    #[inline(never)]
    pub fn remove_term(&mut self, term: usize) {
        self.rank -= 1;
        for row in self.entries.chunks_mut(self.max_rank.max(1)) {
            row.set_element(term, row.get_element(self.rank));
        }
    }

    /// The index of `term` after a stable sort by decreasing norm.
    #[inline(never)]
    pub fn count_preceding_terms(&self, term: usize) -> usize {
        let energy = self.get_weight(term).abs2();
        let precedes = |&other: &usize| {
            let other_energy = self.get_weight(other).abs2();
            other_energy > energy || (other_energy == energy && other < term)
        };
        (0..self.rank).filter(precedes).count()
    }

    /// Sets all `max_rank` terms from packed `factors`, and normalizes their vectors.
    pub fn load_factors(&mut self, factors: &[T]) {
        let len = self.get_weights_offset();
        self.entries.iter_mut().zip(factors).take(len).for_each(|(entry, &value)| *entry = value);
        self.rank = self.max_rank;
        self.normalize_factors();
    }

    /// Sets the vectors of all `max_rank` terms to pseudo-random numbers, not normalized.
    pub fn randomize_factors(&mut self, seed: u32) {
        let len = self.get_weights_offset();
        Lcg(seed).fill(self.entries.get_range_mut(..len));
        self.rank = self.max_rank;
    }

    /// Scales every vector to norm 1. A zero vector becomes a coordinate vector.
    #[inline(never)]
    pub fn normalize_factors(&mut self) {
        for mode in 0..self.dims.len() {
            let mut factor = self.get_factor_mut(mode);
            (0..factor.cols()).for_each(|term| orthonormalize(factor.col(term), 0));
        }
    }

    /// `other` has the same `dims` and `max_rank`.
    pub fn copy_from(&mut self, other: &CpModel<'_, T>) {
        self.entries.iter_mut().zip(&*other.entries).for_each(|(entry, &copy)| *entry = copy);
        (self.rank, self.explained_energy) = (other.rank, other.explained_energy);
    }

    #[inline(never)]
    pub fn save_to(&self, snapshot: &mut CpSnapshot<'_, T>) {
        snapshot.entries.iter_mut().zip(&*self.entries).for_each(|(copy, &entry)| *copy = entry);
        (snapshot.rank, snapshot.explained_energy) = (self.rank, self.explained_energy);
    }

    #[inline(never)]
    pub fn restore_from(&mut self, snapshot: &CpSnapshot<'_, T>) {
        self.entries.iter_mut().zip(&*snapshot.entries).for_each(|(entry, &copy)| *entry = copy);
        (self.rank, self.explained_energy) = (snapshot.rank, snapshot.explained_energy);
    }
}
