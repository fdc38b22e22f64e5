//! The normal matrices of a factor's rows, for a tensor with missing entries.
//!
//! Entry (r, s) of a row's matrix is Σ conj(kᵣ) kₛ over the observed entries of its slab, where k is a row of the
//! Khatri–Rao product. That is an MTTKRP of the 0/1 mask, with one column uᵣ ∗ conj(uₛ) for each pair of terms.

use core::ops::Range;

use super::model::CpModel;
use crate::base::error::InternalResult;
use crate::base::scalar::Scalar;
use crate::base::slices::SliceAccess;
use crate::base::workspace::{max, min, regions, saturating_mul};
use crate::tenalg::khatri_rao::FactorMatrices;
use crate::tenalg::mttkrp::{DenseMttkrp, plan_mttkrp};
use crate::tensor::shape::{get_size, sum_sizes};
use crate::tensor::{MatMut, MatRef, View, split_blocks};

/// The pairs of terms in one MTTKRP. This bounds the workspace, and is enough for a fast matrix product.
const MAX_BLOCK_PAIRS: usize = 64;

regions! {
    pub struct MaskGramRegions {
        /// The columns of one block of pairs, for all modes.
        pair_factors,
        mttkrp,
        /// For each block of pairs, a row-major matrix with a row for each index of the mode.
        grams,
    }
}

/// The pairs (r, s) with s ≤ r.
const fn count_pairs(rank: usize) -> usize {
    saturating_mul(rank, rank).saturating_add(rank).div_ceil(2)
}

pub const fn plan_mask_grams(dims: &[usize], max_rank: usize) -> MaskGramRegions<usize> {
    let (mut max_size, mut mode) = (0, 0);
    while mode < dims.len() {
        max_size = max(max_size, dims[mode]);
        mode += 1;
    }
    let block_len = min(count_pairs(max_rank), MAX_BLOCK_PAIRS);
    MaskGramRegions {
        pair_factors: saturating_mul(sum_sizes(dims), block_len),
        mttkrp: plan_mttkrp(dims, block_len).total_len(),
        grams: saturating_mul(max_size, count_pairs(max_rank)),
    }
}

pub struct MaskGrams<'a, T: Scalar> {
    mttkrp: DenseMttkrp<'a, T>,
    pair_factors: &'a mut [T],
    grams: &'a mut [T],
}

impl<'a, T: Scalar> MaskGrams<'a, T> {
    /// `mask` is 1 at the observed entries, and 0 at the others.
    #[inline(never)]
    pub fn new(mask: &'a View<'a, T>, max_rank: usize, work: &'a mut [T]) -> InternalResult<Self> {
        let MaskGramRegions { pair_factors, mttkrp, grams } =
            plan_mask_grams(mask.dims(), max_rank).split(work)?;
        let block_len = count_pairs(max_rank).min(MAX_BLOCK_PAIRS);
        Ok(Self {
            mttkrp: DenseMttkrp::new(mask, T::Real::ONE, block_len, mttkrp)?,
            pair_factors,
            grams,
        })
    }

    /// Computes the matrices of `mode`, under the conditions of `DenseMttkrp::compute_mttkrp`.
    #[inline(never)]
    pub fn compute_grams(&mut self, model: &CpModel<'_, T>, mode: usize) {
        let (dims, pair_count) = (model.dims, count_pairs(model.rank));
        for block in split_blocks(pair_count, MAX_BLOCK_PAIRS) {
            write_pair_factors(model, &block, self.pair_factors);
            let rank = block.len();
            let factors =
                FactorMatrices { dims, entries: self.pair_factors, rank, row_stride: rank };
            let out = self.grams.get_range_mut(block.start * get_size(dims, mode)..);
            // The blocks share one buffer for the partial product, so only a single block can reuse it.
            self.mttkrp.compute_mttkrp_from(&factors, mode, pair_count <= MAX_BLOCK_PAIRS, out);
        }
    }

    /// Writes the matrix of the row `index` of `mode` to `out`, row-major.
    #[inline(never)]
    pub fn load_gram(&self, model: &CpModel<'_, T>, mode: usize, index: usize, out: &mut [T]) {
        let (rank, size) = (model.rank, get_size(model.dims, mode));
        let [mut r, mut s] = [0, 0];
        for block in split_blocks(count_pairs(rank), MAX_BLOCK_PAIRS) {
            let start = block.start * size + index * block.len();
            for &entry in self.grams.get_range(start..start + block.len()) {
                out.set_element(s * rank + r, entry.conj_if(true));
                out.set_element(r * rank + s, entry);
                [r, s] = if s == r { [r + 1, 0] } else { [r, s + 1] };
            }
        }
    }
}

/// Writes the columns uᵣ ∗ conj(uₛ) of the pairs in `block` to `out`, row-major.
#[inline(never)]
fn write_pair_factors<T: Scalar>(model: &CpModel<'_, T>, block: &Range<usize>, out: &mut [T]) {
    let pairs = (0..model.rank).flat_map(|r| (0..r + 1).map(move |s| [r, s]));
    let vectors = MatRef::dense(model.get_factors().entries, sum_sizes(model.dims), model.max_rank);
    let mut products = MatMut::dense(out, vectors.rows(), block.len());
    for (column, [r, s]) in pairs.skip(block.start).take(block.len()).enumerate() {
        for i in 0..vectors.rows() {
            products.set(i, column, vectors.at(i, r) * vectors.at(i, s).conj_if(true));
        }
    }
}
