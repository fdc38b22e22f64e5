//! The output buffers of a CP fit, and the conversion of a model to their conventions.

use super::model::CpModel;
use crate::arch::sqrt::sqrt;
use crate::base::error::{Argument, Result, check_positive, tri};
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{checked_size, saturating_mul};
use crate::kernel;
use crate::sparse::code::NO_ATOM;
use crate::sparse::search::AtomSearch;
use crate::tensor::shape::{check_dims, sum_sizes};
use crate::tensor::{MatMut, MatRef};

/// The output buffers of a CP fit: X ≈ Σᵣ `weights[r]` · F₀[:, r] ∘ F₁[:, r] ∘ …, in order of decreasing norm.
#[derive(Debug)]
pub struct Cp<'a, T: Scalar> {
    /// One weight per term, which includes the term's sign or phase.
    pub weights: &'a mut [T],
    /// The factors, concatenated; factor n is a row-major `dims[n]` × rank matrix. Each column has norm 1 and
    /// a real, positive largest entry, except in the dictionary's mode, where the columns are its atoms.
    pub factors: &'a mut [T],
    /// With a dictionary: the atom index of each term.
    pub support: &'a mut [usize],
    /// With a dictionary: each term's atom index, fractional off the grid, divided by the number of atoms. For
    /// harmonic atoms this is the frequency in cycles per sample. It may be empty.
    pub frequencies: &'a mut [T::Real],
}

impl<T: Scalar> Default for Cp<'_, T> {
    fn default() -> Self {
        Self { weights: &mut [], factors: &mut [], support: &mut [], frequencies: &mut [] }
    }
}

/// The total number of elements in the factors of a CP model with these `dims` and `rank`.
pub const fn cp_factors_len(dims: &[usize], rank: usize) -> Result<usize> {
    tri!(check_dims(Argument::Dims, dims));
    tri!(check_positive(Argument::Rank, rank));
    checked_size(Argument::Factors, saturating_mul(sum_sizes(dims), rank))
}

/// A fitted model of `scale_factor` · X, with unit atoms.
pub(super) struct ModelWriter<'a, T: Scalar> {
    pub model: &'a CpModel<'a, T>,
    pub search: Option<&'a AtomSearch<'a, T>>,
    pub dictionary_mode: usize,
    /// The number of atoms that the positions refer to.
    pub atom_count: usize,
    pub scale_factor: T::Real,
    /// Mode 0 is omitted, and the weights are written as moduli.
    pub is_sketch: bool,
}

impl<T: Scalar> ModelWriter<'_, T> {
    /// The reciprocal of the norm of the term's atom, or 1 with no dictionary.
    #[inline(never)]
    fn get_inverse_atom_norm(&self, term: usize) -> T::Real {
        match self.search {
            Some(search) => search.get_inverse_norm(self.model.get_atom(term)),
            None => T::Real::ONE,
        }
    }

    /// Whether every output weight is finite. An atom of small norm has a large weight.
    #[inline(never)]
    pub fn has_finite_weights(&self) -> bool {
        (0..self.model.rank).all(|term| {
            let norm = sqrt(self.model.get_weight(term).abs2()) / self.scale_factor;
            let inverse_atom_norm = self.get_inverse_atom_norm(term).clamp_min(T::Real::ONE);
            norm * inverse_atom_norm <= T::Real::MAX * T::Real::from_f32(0.5)
        })
    }

    /// Writes the terms in order of decreasing norm, and pads them to `max_rank` with zeros and `NO_ATOM`.
    #[inline(never)]
    pub fn write_model(&self, out: &mut Cp<'_, T>) {
        let model = self.model;
        let row_count = sum_sizes(model.dims.get_range(usize::from(self.is_sketch)..));
        let mut factors = MatMut::dense(out.factors, row_count, model.max_rank);
        kernel::fill_zero(factors.reborrow());
        for term in 0..model.max_rank {
            let (mut index, mut weight) = (term, T::ZERO);
            if term < model.rank {
                index = model.count_preceding_terms(term);
                weight = self.write_vectors(term, factors.col(index));
            }
            out.weights.set_element(index, weight);

            if self.search.is_none() {
                continue;
            }
            let (mut atom, mut frequency) = (NO_ATOM, T::Real::ZERO);
            if term < model.rank {
                let (index, fraction) = model.get_position(term).parts();
                atom = model.get_nearest_atom(term, self.atom_count);
                frequency = (index + fraction) / T::Real::from_usize(self.atom_count);
                // The sum may round up to the period.
                frequency = if frequency < T::Real::ONE { frequency } else { T::Real::ZERO };
            }
            out.support.set_element(index, atom);
            if !out.frequencies.is_empty() {
                out.frequencies.set_element(index, frequency);
            }
        }
    }

    /// Writes the vectors of `term` to `column`, one below the other, and returns the matching weight.
    #[inline(always)]
    fn write_vectors(&self, term: usize, mut column: MatMut<'_, T>) -> T {
        let mut weight = self.model.get_weight(term).mul_real(T::Real::ONE / self.scale_factor);
        let mut first_row = 0;
        for mode in usize::from(self.is_sketch)..self.model.dims.len() {
            let vector = self.model.get_factor(mode).col(term);
            let mut out = column.reborrow().row_range(first_row..first_row + vector.rows());
            let is_atom = self.search.is_some() && mode == self.dictionary_mode;
            let inverse_norm =
                if is_atom { self.get_inverse_atom_norm(term) } else { T::Real::ONE };
            kernel::copy(out.reborrow(), vector, T::Real::ONE / inverse_norm);
            if !is_atom {
                // The weight absorbs the phase that the normalization removes.
                kernel::normalize_columns(out.reborrow());
                weight *= kernel::dot(out.view(), vector);
            }
            weight = weight.mul_real(inverse_norm);
            first_row += vector.rows();
        }
        // `norm`, because the square of the weight may overflow.
        if self.is_sketch {
            T::from_re(kernel::norm(MatRef::dense(&[weight], 1, 1)))
        } else {
            weight
        }
    }
}
