//! The weight tensor W of reweighted L1-HOOI.
//!
//! Each weight is a sum of the conformities of the entry's fibers. So only those are stored, and weights are
//! computed a block at a time.

use core::ops::Range;

use super::problem::TuckerProblem;
use super::sweep::SweepInput;
use crate::arch::sqrt::sqrt;
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::kernel::{Update, copy_block, gemm, multiply_fibers};
use crate::tensor::shape::{count_entries, div_rem, get_size};
use crate::tensor::{MatMut, MatRef, ModeOrder, Unfolding, split_blocks};

/// The maximum number of entries that are weighted at a time.
pub const MAX_BLOCK_LEN: usize = 1024;
/// The maximum number of columns in a block of a mode product.
const MAX_BLOCK_COLS: usize = 64;
/// Conformities are scaled to at most twice this, so that their sum over `MAX_ORDER` modes is below 1.
const CONFORMITY_SCALE: f32 = 1.0 / 128.0;
/// Sums that differ by less than this many ε are equal but for rounding.
const MIN_RELATIVE_RANGE: f32 = 64.0;

/// The number of fibers of all modes.
pub const fn count_fibers(dims: &[usize]) -> usize {
    let (mut count, mut mode) = (0usize, 0);
    while mode < dims.len() {
        count = count.saturating_add(div_rem(count_entries(dims), dims[mode]).0);
        mode += 1;
    }
    count
}

/// The weights of entries that are indexed in the given order of modes.
pub struct WeightTensor<'a, T: Scalar> {
    problem: &'a TuckerProblem<'a, T>,
    order: &'a ModeOrder,
    /// αₙ ‖Uₙᴴ fiber‖ for each fiber of each mode n.
    conformities: &'a mut [T::Real],
    /// A weight is `(sum - min_sum) * slope + intercept`.
    min_sum: T::Real,
    slope: T::Real,
    intercept: T::Real,
}

impl<'a, T: Scalar> WeightTensor<'a, T> {
    /// W = 1.
    pub fn new(
        problem: &'a TuckerProblem<'a, T>,
        order: &'a ModeOrder,
        conformities: &'a mut [T::Real],
    ) -> Self {
        let zero = T::Real::ZERO;
        conformities.fill(zero);
        Self { problem, order, conformities, min_sum: zero, slope: zero, intercept: T::Real::ONE }
    }

    /// Lines 4 to 9 of Algorithm 1: the conformities, and the normalization of their sums to [0, 1].
    #[inline(never)]
    pub fn compute_conformities(&mut self, factors: &[T], alpha: &[T::Real], block: &mut [T]) {
        let (problem, zero, one) = (self.problem, T::Real::ZERO, T::Real::ONE);
        let max_alpha = alpha.iter().fold(zero, |max, &alpha| max.clamp_min(alpha));
        let scale_factor = problem.norm.compute_scale_factor(one);
        let conformity_scale = (problem.norm * scale_factor)
            .clamp_min(one)
            .compute_scale_factor(T::Real::from_f32(CONFORMITY_SCALE));
        let mut conformities = self.conformities.iter_mut();
        for mode in problem.shape.modes() {
            // An empty `alpha` means equal importance.
            let importance =
                conformity_scale * alpha.get(mode).map_or(one, |&alpha| alpha / max_alpha);
            let factor = problem.shape.get_factor(factors, mode);
            for slab in Unfolding::from_view(problem.x, self.order, mode).slabs() {
                for cols in split_blocks(slab.cols(), div_rem(block.len(), factor.cols()).0) {
                    let mut projected = MatMut::dense(block, factor.cols(), cols.len());
                    gemm(
                        projected.reborrow(),
                        Update::Assign,
                        factor.adjoint(),
                        slab.col_range(cols),
                    );
                    for (j, conformity) in (0..projected.cols()).zip(&mut conformities) {
                        let squares = (0..projected.rows())
                            .map(|i| projected.at(i, j).mul_real(scale_factor).abs2());
                        *conformity =
                            importance * sqrt(squares.fold(zero, |sum, square| sum + square));
                    }
                }
            }
        }

        (self.min_sum, self.slope, self.intercept) = (zero, one, zero);
        let (mut min_sum, mut max_sum) = (T::Real::MAX, zero);
        for entries in split_blocks(count_entries(problem.shape.dims), block.len()) {
            for &sum in &*self.compute_weights(entries, cast_to_reals(block)) {
                (min_sum, max_sum) = (min_sum.clamp_max(sum), max_sum.clamp_min(sum));
            }
        }
        // The paper divides by zero if all sums are equal, and would amplify rounding errors near that.
        let has_range =
            max_sum - min_sum > max_sum * T::Real::EPSILON * T::Real::from_f32(MIN_RELATIVE_RANGE);
        self.min_sum = min_sum;
        (self.slope, self.intercept) =
            if has_range { (one / (max_sum - min_sum), zero) } else { (zero, one) };
    }

    /// Writes the weights of `entries` to the start of `out`, and returns that part.
    #[inline(never)]
    pub fn compute_weights<'b>(
        &self,
        entries: Range<usize>,
        out: &'b mut [T::Real],
    ) -> &'b mut [T::Real] {
        let dims = self.problem.shape.dims;
        let (out, mut conformities) = (out.get_range_mut(..entries.len()), &*self.conformities);
        out.fill(-self.min_sum);
        for (mode, &rows) in dims.iter().enumerate() {
            let inner = self.order.stride(dims, mode);
            let (line, mut col) = div_rem(entries.start, inner);
            let (outer, mut row) = div_rem(line, rows);
            let (mut slab, mut remaining) = (conformities.get_range(outer * inner..), &mut *out);
            while let Some(line_conformities @ [first, ..]) = slab.get(col..)
                && !remaining.is_empty()
            {
                // Along the fastest mode, consecutive entries are in the same fiber.
                let len = remaining.len().min(if inner == 1 { rows - row } else { inner - col });
                let sums;
                (sums, remaining) = remaining.split_at_index(len);
                match inner {
                    1 => sums.iter_mut().for_each(|sum| *sum += *first),
                    _ => {
                        sums.iter_mut().zip(line_conformities).for_each(|(sum, &term)| *sum += term)
                    }
                }
                (row, col) = (if inner == 1 { rows } else { row + 1 }, 0);
                if row == rows {
                    (row, slab) = (0, slab.get_range(inner..));
                }
            }
            conformities = conformities.get_range(div_rem(count_entries(dims), rows).0..);
        }
        for sum in &mut *out {
            *sum = (*sum * self.slope + self.intercept)
                .clamp_min(T::Real::ZERO)
                .clamp_max(T::Real::ONE);
        }
        out
    }
}

/// The tensor X ∘ W, which is formed a block at a time.
pub struct WeightedInput<'a, T: Scalar> {
    pub weights: WeightTensor<'a, T>,
    pub entry_block: &'a mut [T],
    pub weight_block: &'a mut [T::Real],
}

impl<T: Scalar> WeightedInput<'_, T> {
    /// Recomputes W, and returns ‖ΔW‖². `previous` receives the old conformities.
    #[inline(never)]
    pub fn update_weights(
        &mut self,
        factors: &[T],
        alpha: &[T::Real],
        previous: &mut [T::Real],
    ) -> T::Real {
        let Self { weights, entry_block, weight_block } = self;
        previous.iter_mut().zip(&*weights.conformities).for_each(|(copy, &value)| *copy = value);
        let previous = WeightTensor { conformities: previous, ..*weights };
        weights.compute_conformities(factors, alpha, entry_block);
        let mut change = T::Real::ZERO;
        for entries in split_blocks(count_entries(weights.problem.shape.dims), entry_block.len()) {
            let new = weights.compute_weights(entries.clone(), cast_to_reals(entry_block));
            let pairs = new.iter().zip(previous.compute_weights(entries, weight_block));
            change += pairs.fold(T::Real::ZERO, |sum, (&new, old)| sum + (new - *old).abs2());
        }
        change
    }

    /// Writes the `entries` of X ∘ W to `entry_block`, from `offset` on.
    fn load_entries(&mut self, x: &Unfolding<'_, T>, entries: Range<usize>, offset: usize) {
        let block = self.entry_block.get_range_mut(offset..offset + entries.len());
        copy_block(MatMut::dense(block, 1, entries.len()), x, [0, entries.start], T::Real::ONE);
        let weights = self.weights.compute_weights(entries, self.weight_block);
        block.iter_mut().zip(weights).for_each(|(entry, weight)| *entry = entry.mul_real(*weight));
    }
}

impl<T: Scalar> SweepInput<T> for WeightedInput<'_, T> {
    #[inline(never)]
    fn multiply_into(&mut self, out: &mut [T], mode: usize, matrix: MatRef<'_, T>) {
        let WeightTensor { problem, order, .. } = self.weights;
        let (rows, inner) =
            (get_size(problem.shape.dims, mode), order.stride(problem.shape.dims, mode));
        let (x, rank, block_len) =
            (Unfolding::flatten(problem.x, order), matrix.rows(), self.entry_block.len());
        let (slab_len, slab_count) = (rows * inner, div_rem(x.cols(), rows * inner).0);
        if slab_len <= block_len {
            for slabs in split_blocks(slab_count, div_rem(block_len, slab_len).0) {
                self.load_entries(&x, slabs.start * slab_len..slabs.end * slab_len, 0);
                let fibers =
                    Unfolding::along_middle_mode(self.entry_block, [slabs.len(), rows, inner]);
                multiply_fibers(
                    out.get_range_mut(slabs.start * rank * inner..),
                    inner,
                    matrix,
                    &fibers,
                );
            }
            return;
        }
        for slab in 0..slab_count {
            let mut out = MatMut::dense(out.get_range_mut(slab * rank * inner..), rank, inner);
            for cols in split_blocks(inner, MAX_BLOCK_COLS.min(block_len)) {
                for block_rows in split_blocks(rows, div_rem(block_len, cols.len()).0) {
                    // Complete rows are consecutive entries, and are loaded together.
                    let rows_per_load = if cols.len() == inner { block_rows.len() } else { 1 };
                    for loaded in split_blocks(block_rows.len(), rows_per_load) {
                        let first = slab * slab_len
                            + (block_rows.start + loaded.start) * inner
                            + cols.start;
                        self.load_entries(
                            &x,
                            first..first + loaded.len() * cols.len(),
                            loaded.start * cols.len(),
                        );
                    }
                    let update = if block_rows.start == 0 { Update::Assign } else { Update::Add };
                    let block = MatRef::dense(self.entry_block, block_rows.len(), cols.len());
                    gemm(
                        out.reborrow().col_range(cols.clone()),
                        update,
                        matrix.col_range(block_rows),
                        block,
                    );
                }
            }
        }
    }
}
