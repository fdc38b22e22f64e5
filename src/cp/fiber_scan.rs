//! Passes over a tensor in batches of fibers of the dictionary's mode: its whitened residual, and an MTTKRP.

use super::model::CpModel;
use super::whitening::{Whitening, scale_rows};
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{min, regions, saturating_mul};
use crate::kernel::{self, Update, copy_block, gemm};
use crate::linalg::norms::NormAccumulator;
use crate::sparse::search::{AtomSearch, SearchParams};
use crate::tenalg::khatri_rao::count_rows_before;
use crate::tensor::shape::{div_rem, get_size, sum_sizes};
use crate::tensor::{MatMut, MatRef, ModeOrder, Unfolding, View, split_blocks};

const MAX_BATCH_SIZE: usize = 16;

regions! {
    pub struct ScanRegions {
        /// One per atom: the energy of the residual along it, summed over all fibers. It must be the first region.
        scores,
        /// One row per fiber of a batch.
        fibers,
        /// One row per fiber: its coefficient of each term's atom.
        coefficients,
        /// The whitening factor of each fiber, and then its energy.
        fiber_values,
    }
}

pub const fn plan_scan(
    search: &SearchParams,
    atom_count: usize,
    max_rank: usize,
) -> ScanRegions<usize> {
    let batch_size = min(search.max_signal_count, MAX_BATCH_SIZE);
    ScanRegions {
        scores: atom_count,
        fibers: saturating_mul(batch_size, search.atom_len),
        coefficients: saturating_mul(batch_size, max_rank),
        fiber_values: batch_size,
    }
}

/// The energies of the whitened tensor and of its residual.
#[derive(Clone, Copy)]
pub struct ScanStats<R> {
    pub total_energy: R,
    pub residual_energy: R,
    /// The mean energy of a fiber of the residual, weighted by the energy of the last term in that fiber.
    pub local_fiber_energy: R,
}

/// The residual of `model` for the whitened `scale_factor` · `x`.
pub struct ResidualScan<'a, 'w, T: Scalar> {
    pub x: &'a View<'a, T>,
    pub scale_factor: T::Real,
    pub mode: usize,
    pub model: &'a CpModel<'a, T>,
    pub whitening: &'a mut Whitening<'w, T::Real>,
    pub regions: ScanRegions<&'a mut [T]>,
}

impl<T: Scalar> ResidualScan<'_, '_, T> {
    /// Writes the slab energies of the whitening and, if there is a `search`, the scores. The residual is
    /// explicit, so that its energy is accurate however much larger the model is.
    #[inline(never)]
    pub fn scan_fibers(
        &mut self,
        mut search: Option<&mut AtomSearch<'_, T>>,
    ) -> ScanStats<T::Real> {
        let row_major = ModeOrder::row_major(self.x.dims().len());
        let unfolding = Unfolding::from_view(self.x, &row_major, self.mode);
        let (mut total, mut residual) = (NormAccumulator::new(), NormAccumulator::new());
        let (rank, mut local_sum, mut local_weight) =
            (self.model.rank, T::Real::ZERO, T::Real::TINY);
        self.whitening.slab_energies.fill(T::Real::ZERO);
        self.regions.scores.fill(T::ZERO);
        for batch in split_blocks(unfolding.cols(), self.regions.fiber_values.len()) {
            batch
                .clone()
                .enumerate()
                .for_each(|(row, fiber)| self.compute_coefficients(fiber, row));
            total.add(self.load_residual(&unfolding, batch.start, batch.len()));
            let fibers =
                MatRef::dense(self.regions.fibers, batch.len(), unfolding.rows()).transpose();
            for (col, fiber) in batch.enumerate() {
                let norm = kernel::norm(fibers.col(col));
                residual.add(norm);
                if rank > 0 {
                    let weight = self.regions.coefficients.get_element((col + 1) * rank - 1).abs2();
                    (local_sum, local_weight) =
                        (local_sum + weight * norm * norm, local_weight + weight);
                }
                let energies = &mut *self.whitening.slab_energies;
                for slab in list_slabs(self.model.dims, self.mode, fiber) {
                    energies.set_element(slab, energies.get_element(slab) + norm * norm);
                }
            }
            if let Some(search) = &mut search {
                search.add_scores(&fibers, cast_to_reals(self.regions.scores));
            }
        }
        ScanStats {
            total_energy: total.get_norm().abs2(),
            residual_energy: residual.get_norm().abs2(),
            local_fiber_energy: local_sum / local_weight,
        }
    }

    /// Writes the coefficients and the whitening factor of `fiber` to `row` of the batch.
    #[inline(never)]
    fn compute_coefficients(&mut self, fiber: usize, row: usize) {
        let (rank, factors) = (self.model.rank, self.model.get_factors());
        let coefficients = self.regions.coefficients.get_range_mut(row * rank..(row + 1) * rank);
        coefficients
            .iter_mut()
            .zip(self.model.get_weights())
            .for_each(|(out, &weight)| *out = weight);
        let mut scale = T::Real::ONE;
        for slab in list_slabs(factors.dims, self.mode, fiber) {
            scale *= self.whitening.scales.get_element(slab);
            let entries = factors.entries.get_range(slab * factors.row_stride..);
            coefficients.iter_mut().zip(entries).for_each(|(out, &entry)| *out *= entry);
        }
        cast_to_reals(self.regions.fiber_values).set_element(row, scale);
    }

    /// Writes the residual of `count` fibers from `first_fiber` on, and returns the norm of their data.
    #[inline(never)]
    fn load_residual(
        &mut self,
        unfolding: &Unfolding<'_, T>,
        first_fiber: usize,
        count: usize,
    ) -> T::Real {
        let ScanRegions { fibers, coefficients, fiber_values, .. } = &mut self.regions;
        let atom_len = unfolding.rows();
        copy_block(
            MatMut::dense(fibers, count, atom_len).transpose(),
            unfolding,
            [0, first_fiber],
            self.scale_factor,
        );
        scale_rows(fibers, atom_len, cast_to_reals(fiber_values).get_range(..count), false);
        let fibers = MatMut::dense(fibers, count, atom_len);
        let norm = kernel::norm(fibers.view());
        let coefficients = MatRef::dense(coefficients, count, self.model.rank);
        gemm(fibers, Update::Subtract, coefficients, self.model.get_factor(self.mode).transpose());
        norm
    }
}

/// Writes the MTTKRP of `mode` for `scale_factor` · `x` to `out`, row-major. It reads `x` for every mode, but
/// needs much less workspace than `DenseMttkrp`.
#[inline(never)]
pub fn compute_fiber_mttkrp<T: Scalar>(
    x: &View<'_, T>,
    scale_factor: T::Real,
    model: &CpModel<'_, T>,
    fiber_mode: usize,
    mode: usize,
    regions: &mut ScanRegions<&mut [T]>,
    out: &mut [T],
) {
    let (row_major, rank) = (ModeOrder::row_major(model.dims.len()), model.rank);
    let unfolding = Unfolding::from_view(x, &row_major, fiber_mode);
    let atom_len = unfolding.rows();
    out.fill(T::ZERO);
    for batch in split_blocks(unfolding.cols(), regions.fiber_values.len()) {
        let mut fibers = MatMut::dense(regions.fibers, atom_len, batch.len());
        copy_block(fibers.reborrow(), &unfolding, [0, batch.start], scale_factor);
        regions.coefficients.fill(T::ONE);
        if mode != fiber_mode {
            let products = MatMut::dense(regions.coefficients, batch.len(), rank);
            gemm(
                products,
                Update::Assign,
                fibers.view().transpose(),
                model.get_factor(fiber_mode).conjugate(),
            );
        }
        for (row, fiber) in regions.coefficients.chunks_mut(rank.max(1)).zip(batch.clone()) {
            contract_fiber(model, fiber_mode, mode, fiber, row, out);
        }
        if mode == fiber_mode {
            let coefficients = MatRef::dense(regions.coefficients, batch.len(), rank);
            gemm(MatMut::dense(out, atom_len, rank), Update::Add, fibers.view(), coefficients);
        }
    }
}

/// Multiplies `row` by the conjugate entries of each term at `fiber`, in all modes but `fiber_mode` and `mode`.
/// If those differ, it adds the result to the row of `out` that is the fiber's index in `mode`.
#[inline(never)]
fn contract_fiber<T: Scalar>(
    model: &CpModel<'_, T>,
    fiber_mode: usize,
    mode: usize,
    fiber: usize,
    row: &mut [T],
    out: &mut [T],
) {
    let (first_slab, mut out_index) = (count_rows_before(model.dims, mode), None);
    for slab in list_slabs(model.dims, fiber_mode, fiber) {
        if (first_slab..first_slab + get_size(model.dims, mode)).contains(&slab) {
            out_index = Some(slab - first_slab);
        } else {
            let entries = model.entries.get_range(slab * model.max_rank..);
            row.iter_mut()
                .zip(entries)
                .for_each(|(product, &entry)| *product *= entry.conj_if(true));
        }
    }
    if let Some(index) = out_index {
        out.get_range_mut(index * model.rank..)
            .iter_mut()
            .zip(row)
            .for_each(|(sum, product)| *sum += *product);
    }
}

/// The slabs that contain `fiber`, as rows of the stacked factors. The fibers are along `fiber_mode`, in
/// row-major order.
#[inline(always)]
fn list_slabs(dims: &[usize], fiber_mode: usize, mut fiber: usize) -> impl Iterator<Item = usize> {
    let mut first_slab = sum_sizes(dims);
    (0..dims.len()).rev().filter_map(move |mode| {
        let size = get_size(dims, mode);
        first_slab -= size;
        if mode == fiber_mode {
            return None;
        }
        let index;
        (fiber, index) = div_rem(fiber, size);
        Some(first_slab + index)
    })
}
