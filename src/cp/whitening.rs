//! Noise whose variance differs between slabs, as between antennas. Scaling the slabs whitens it, and keeps
//! the CP structure: the rows of the factors are scaled alike.

use super::model::CpModel;
use crate::arch::sqrt::sqrt;
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::kernel;
use crate::tenalg::khatri_rao::count_rows_before;
use crate::tensor::shape::sum_sizes;

/// A slab with less than this fraction of its mode's mean variance counts as empty, like a dead antenna.
const MIN_VARIANCE_FRACTION: f32 = 1e-5;

/// The number of elements in a `Whitening`.
pub const fn whitening_len(dims: &[usize]) -> usize {
    sum_sizes(dims).saturating_mul(2).saturating_add(dims.len())
}

pub struct Whitening<'a, R> {
    /// The factor of each slab, mode after mode. Each is at most 1.
    pub scales: &'a mut [R],
    /// The energy of each slab of the whitened residual, in the same order.
    pub slab_energies: &'a mut [R],
    /// The number of slabs that are not empty in each mode, and 1 in the dictionary's.
    pub slab_counts: &'a mut [R],
}

impl<'a, R: Real> Whitening<'a, R> {
    /// `reset` initializes it.
    #[inline(always)]
    pub fn new<T: Scalar<Real = R>>(dims: &[usize], work: &'a mut [T]) -> Self {
        let (slab_counts, rest) = cast_to_reals(work).split_at_index(dims.len());
        let (scales, slab_energies) = rest.split_at_index(sum_sizes(dims));
        Self { scales, slab_energies, slab_counts }
    }

    /// Makes it the identity.
    #[inline(always)]
    pub fn reset(&mut self, dims: &[usize], dictionary_mode: usize) {
        self.scales.fill(R::ONE);
        self.slab_counts
            .iter_mut()
            .zip(dims)
            .for_each(|(count, &size)| *count = R::from_usize(size));
        self.slab_counts.set_element(dictionary_mode, R::ONE);
    }

    /// Sets the scales that equalize `slab_energies` within each mode, and converts `model` to them.
    #[inline(never)]
    pub fn update_scales<T: Scalar<Real = R>>(
        &mut self,
        model: &mut CpModel<'_, T>,
        dictionary_mode: usize,
    ) {
        self.restore_model(model);
        for mode in (0..model.dims.len()).filter(|&mode| mode != dictionary_mode) {
            let slabs =
                count_rows_before(model.dims, mode)..count_rows_before(model.dims, mode + 1);
            let scales = self.scales.get_range_mut(slabs.clone());
            let (mut sum, mut min_variance) = (R::ZERO, R::MAX);
            for (scale, &energy) in scales.iter_mut().zip(self.slab_energies.get_range(slabs)) {
                let variance = energy / scale.abs2();
                (*scale, sum) = (variance, sum + variance);
                min_variance = min_variance.clamp_max(variance);
            }
            let floor =
                sum * R::from_f32(MIN_VARIANCE_FRACTION) / R::from_usize(scales.len()) + R::TINY;
            let mut slab_count = R::ZERO;
            for scale in scales {
                let variance = *scale;
                slab_count += variance / (variance + floor);
                *scale = sqrt((min_variance + floor) / (variance + floor));
            }
            self.slab_counts.set_element(mode, slab_count.clamp_min(R::ONE));
        }
        scale_model(model, self.scales, false);
    }

    /// Converts a model of the whitened tensor to a model of the tensor.
    #[inline(always)]
    pub fn restore_model<T: Scalar<Real = R>>(&self, model: &mut CpModel<'_, T>) {
        scale_model(model, self.scales, true);
    }
}

/// Multiplies or divides the rows of the factors by `scales`, and moves the new norms into the weights.
#[inline(never)]
fn scale_model<T: Scalar>(model: &mut CpModel<'_, T>, scales: &[T::Real], is_inverse: bool) {
    scale_rows(model.entries, model.max_rank, scales, is_inverse);
    for mode in 0..model.dims.len() {
        for term in 0..model.rank {
            let norm = kernel::norm(model.get_factor(mode).col(term));
            model.set_weight(term, model.get_weight(term).mul_real(norm));
        }
    }
    model.normalize_factors();
}

/// Multiplies or divides the first rows of a row-major matrix with `col_count` columns by `scales`.
#[inline(never)]
pub fn scale_rows<T: Scalar>(
    entries: &mut [T],
    col_count: usize,
    scales: &[T::Real],
    is_inverse: bool,
) {
    for (row, &scale) in entries.chunks_mut(col_count.max(1)).zip(scales) {
        let factor = if is_inverse { T::Real::ONE / scale } else { scale };
        row.iter_mut().for_each(|entry| *entry = entry.mul_real(factor));
    }
}
