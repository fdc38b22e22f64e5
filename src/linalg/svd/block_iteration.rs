//! The leading right singular vectors of a large tall matrix A, by block iteration on G = AᴴA.
//!
//! G is never formed: a pass reads A once, in blocks of rows, and multiplies G by a block of vectors. Each
//! pass is followed by a Rayleigh–Ritz step. The next basis is either G X for the Ritz vectors X, which is
//! subspace iteration, or X with its previous direction and its residuals, which is Knyazev's LOBPCG. LOBPCG
//! converges at the rate of Lanczos if there is no gap, but reuses products and so keeps their rounding errors.

use core::ops::Range;

use super::jacobi::{PartialSvd, PartialSvdParams};
use super::rank_selection::{GRAM_ERROR_MARGIN, TruncationParams, select_rank};
use crate::arch::sqrt::sqrt;
use crate::base::error::InternalResult;
use crate::base::random::Lcg;
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{regions, round_up, saturating_mul};
use crate::kernel::{self, Update, gemm};
use crate::linalg::blocked_sum::{BlockedSum, Part, blocked_sum_len};
use crate::linalg::eigh::fill_lower_triangle;
use crate::linalg::gram::choose_input_scale_factor;
use crate::linalg::norms::NormAccumulator;
use crate::linalg::orthonormalize::orthonormalize;
use crate::linalg::qr::tsqr_len;
use crate::linalg::row_blocks::{
    COPY_BLOCK_ROWS, DEFAULT_TSQR_BLOCK_ROWS, RowBlockSource, TallUnfolding, read_rows,
};
use crate::tensor::{MatMut, MatRef, split_blocks};

/// The passes for one block size. On Gaussian noise they capture over 99% of the optimal squared norm.
const MAX_PASSES: usize = 12;

/// Vectors beyond the rank. They speed up convergence and estimate the gap. A block is a multiple of
/// this, to fill SIMD registers.
const MIN_OVERSAMPLING: usize = 4;
/// Convergence: the estimated loss of squared norm, relative to the kept and to the discarded one.
const MAX_ESTIMATED_LOSS: f32 = 1e-6;
/// The rounding error of G x, in units of ε ‖A‖ ‖A x‖.
const PRODUCT_ERROR: f32 = 8.0;
/// The rows that stay in cache between the two products of a pass.
const PASS_BLOCK_ROWS: usize = 128;

/// A sample is `SAMPLE_RUN_ROWS` consecutive rows in every `SAMPLE_PERIOD` such runs. The period is prime,
/// so that it does not follow a mode of a tensor.
const SAMPLE_RUN_ROWS: usize = 16;
pub const SAMPLE_PERIOD: usize = 31;
const SAMPLE_PASSES: usize = 3;

/// Convergence after a sampled start: the proven loss, relative to the discarded squared norm.
const MAX_PROVEN_LOSS: f32 = 1e-5;

/// The number of vectors that are iterated to find `rank` of them.
pub const fn choose_block_size(rank: usize) -> usize {
    round_up(rank.saturating_add(MIN_OVERSAMPLING), MIN_OVERSAMPLING)
}

regions! {
    struct IterationRegions {
        /// Orthonormal columns: the Ritz vectors X, their previous directions, and their residuals.
        basis,
        /// G times the basis.
        products,
        ritz_values,
        residual_norms,
        singular_values,
        /// The projection of G on the basis, and then the rotation of the basis.
        projection,
        projection_svd,
        row_block,
        /// A block of rows times a block of vectors.
        coefficients,
        blocked_sum,
    }
}

const fn plan_iteration(rows: usize, cols: usize, block_size: usize) -> IterationRegions<usize> {
    let basis_size = saturating_mul(3, block_size);
    IterationRegions {
        basis: saturating_mul(cols, basis_size),
        products: saturating_mul(cols, basis_size),
        ritz_values: block_size,
        residual_norms: block_size,
        singular_values: block_size,
        projection: saturating_mul(basis_size, basis_size),
        projection_svd: tsqr_len(basis_size, basis_size, DEFAULT_TSQR_BLOCK_ROWS),
        row_block: saturating_mul(COPY_BLOCK_ROWS, cols),
        coefficients: saturating_mul(PASS_BLOCK_ROWS, block_size),
        blocked_sum: blocked_sum_len(saturating_mul(cols, block_size), rows),
    }
}

/// The workspace of a `BlockIteration`, for a `max_block_size` of at most a third of `cols`.
pub const fn block_iteration_len(rows: usize, cols: usize, max_block_size: usize) -> usize {
    plan_iteration(rows, cols, max_block_size).total_len()
}

/// The state of the iteration. Its squared norms and eigenvalues are those of A `input_scale_factor` /
/// `scaled_unit_norm`, whose norm is about 1.
pub struct BlockIteration<'a, T: Scalar> {
    a: &'a TallUnfolding<'a, T>,
    regions: IterationRegions<&'a mut [T]>,
    cols: usize,
    max_block_size: usize,
    block_size: usize,
    /// The columns of the basis whose products are computed.
    basis_size: usize,
    input_scale_factor: T::Real,
    /// A power of two near ‖A‖ `input_scale_factor`.
    scaled_unit_norm: T::Real,
    /// ‖A‖², over the rows that the last pass of `Pass::Sample` or `Pass::First` read.
    squared_norm: T::Real,
    /// ‖A x‖² for the last vector x of the block, when the products were last computed from scratch.
    restart_quotient: T::Real,
    random: Lcg,
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Sample,
    /// All rows, and also their norm.
    First,
    Subsequent,
}

fn view_columns<T: Scalar>(region: &mut [T], rows: usize, cols: Range<usize>) -> MatMut<'_, T> {
    MatMut::dense(region, cols.end, rows).transpose().col_range(cols)
}

impl<'a, T: Scalar> BlockIteration<'a, T> {
    /// `norm` is ‖A‖ or an upper bound of about its size.
    pub fn new(
        a: &'a TallUnfolding<'a, T>,
        norm: T::Real,
        max_block_size: usize,
        work: &'a mut [T],
    ) -> InternalResult<Self> {
        let [rows, cols] = a.get_shape();
        let input_scale_factor = choose_input_scale_factor(norm);
        let scaled_norm =
            if norm > T::Real::ZERO { norm * input_scale_factor } else { T::Real::ONE };
        Ok(Self {
            a,
            regions: plan_iteration(rows, cols, max_block_size).split(work)?,
            cols,
            max_block_size,
            block_size: 0,
            basis_size: 0,
            input_scale_factor,
            scaled_unit_norm: scaled_norm.floor_power_of_two(),
            squared_norm: T::Real::ZERO,
            restart_quotient: T::Real::ZERO,
            random: Lcg(1),
        })
    }

    /// Iterates until the truncation that `params` specifies has converged, or for `MAX_PASSES`. `start` holds
    /// approximate left singular vectors of the unfolding. Under a tolerance the block grows geometrically,
    /// and the result is `None` if it would exceed `max_block_size`.
    pub fn run(
        mut self,
        params: &TruncationParams<T::Real>,
        start: Option<MatRef<'_, T>>,
    ) -> InternalResult<Option<PartialSvd<'a, T>>> {
        let mut rank = params.max_rank;
        if let Some(start) = start {
            self.set_start(start);
        } else if params.abs_tol.is_some() {
            rank = rank.min(MIN_OVERSAMPLING);
        }
        let mut first_pass = Pass::First;
        while choose_block_size(rank) <= self.max_block_size {
            self.grow_block(choose_block_size(rank));
            self.step(first_pass)?;
            self.restart();
            first_pass = Pass::Subsequent;

            for pass_count in 2.. {
                self.step(Pass::Subsequent)?;
                let remaining_norm = self.compute_remaining_norm(params.abs_tol);
                let truncation = TruncationParams { max_rank: rank, ..*params };
                let stats = select_rank(&self.view_svd(remaining_norm), &truncation);
                let has_converged = self.has_converged(stats.rank, stats.discarded_norm);
                let exceeded_tol = params.abs_tol.filter(|&abs_tol| stats.discarded_norm > abs_tol);
                if let Some(abs_tol) = exceeded_tol.filter(|_| rank < params.max_rank) {
                    // The second pass may still underestimate the leading values.
                    if has_converged || pass_count > 2 {
                        let missing_rank =
                            self.bound_missing_rank(rank, stats.discarded_norm, abs_tol);
                        // Double the rank, or as far as the block allows, unless it is known to need more.
                        let block_rank = self.max_block_size / MIN_OVERSAMPLING * MIN_OVERSAMPLING
                            - MIN_OVERSAMPLING;
                        rank = (rank + missing_rank + 1)
                            .max((2 * rank).min(block_rank))
                            .min(params.max_rank);
                        self.restart();
                        break;
                    }
                } else if has_converged || pass_count >= MAX_PASSES {
                    return Ok(Some(self.finish(remaining_norm)));
                }
                if self.are_products_accurate() { self.append_residuals() } else { self.restart() }
            }
        }
        Ok(None)
    }

    /// Finds `max_block_size` vectors from a start that a sample of the rows gives. Returns `None` unless
    /// their values so far exceed the discarded norm that one or two passes provably converge.
    pub fn run_from_sample(mut self) -> InternalResult<Option<PartialSvd<'a, T>>> {
        let rank = self.max_block_size;
        self.grow_block(rank);
        for _ in 1..SAMPLE_PASSES {
            self.step(Pass::Sample)?;
            self.restart();
        }
        for pass in [Pass::Sample, Pass::First, Pass::Subsequent] {
            self.step(pass)?;
            // No discarded eigenvalue exceeds the sum of all of them.
            let discarded = self.subtract_captured_squares();
            let next_value = discarded + self.get_resolution();
            if next_value + next_value >= self.get_ritz_value(rank - 1) {
                break;
            }
            let loss = (0..rank).fold(T::Real::ZERO, |sum, j| {
                sum + self.estimate_loss(j, next_value) * next_value / self.get_ritz_value(j)
            });
            if pass != Pass::Sample && loss <= T::Real::from_f32(MAX_PROVEN_LOSS) * discarded {
                let remaining_norm = self.unscale_square(discarded);
                return Ok(Some(self.finish(remaining_norm)));
            }
            self.restart();
        }
        Ok(None)
    }

    /// Sets the first vectors from left singular vectors `u` of the unfolding.
    fn set_start(&mut self, u: MatRef<'_, T>) {
        self.block_size = u.cols();
        let mut basis = view_columns(self.regions.basis, self.cols, 0..u.cols());
        if self.a.is_transposed() {
            return kernel::copy(basis, u.conjugate(), T::Real::ONE);
        }
        let mut next_row = 0;
        while next_row < u.rows() {
            let rows = next_row..u.rows();
            let block = read_rows(self.a, rows, self.input_scale_factor, self.regions.row_block);
            let update = if next_row == 0 { Update::Assign } else { Update::Add };
            let u_block = u.row_range(next_row..next_row + block.rows());
            gemm(basis.reborrow(), update, block.adjoint(), u_block);
            next_row += block.rows().max(1);
        }
    }

    /// Extends the block with random vectors, and makes it the whole basis.
    fn grow_block(&mut self, block_size: usize) {
        let new_entries = self.block_size * self.cols..block_size * self.cols;
        self.random.fill(self.regions.basis.get_range_mut(new_entries));
        orthonormalize(view_columns(self.regions.basis, self.cols, 0..block_size), 0);
        (self.block_size, self.basis_size) = (block_size, 0);
    }

    /// The step of subspace iteration: the basis becomes orth(G X).
    fn restart(&mut self) {
        let mut basis = view_columns(self.regions.basis, self.cols, 0..self.block_size);
        let products = view_columns(self.regions.products, self.cols, 0..self.block_size);
        kernel::copy(basis.reborrow(), products.view(), T::Real::ONE);
        orthonormalize(basis, 0);
        self.basis_size = 0;
    }

    /// The step of LOBPCG: the residuals, which `compute_residuals` left after the basis, join it.
    fn append_residuals(&mut self) {
        let cols = 0..self.basis_size + self.block_size;
        orthonormalize(view_columns(self.regions.basis, self.cols, cols), self.basis_size);
    }

    /// Multiplies the block that follows the first `basis_size` columns by G, and updates the Ritz pairs.
    fn step(&mut self, pass: Pass) -> InternalResult<()> {
        self.multiply_new_block(pass);
        self.apply_rayleigh_ritz()?;
        self.compute_residuals();
        Ok(())
    }

    fn multiply_new_block(&mut self, pass: Pass) {
        let new_cols = self.basis_size..self.basis_size + self.block_size;
        self.basis_size = new_cols.end;
        let vectors = view_columns(self.regions.basis, self.cols, new_cols.clone()).into_view();
        let products = view_columns(self.regions.products, self.cols, new_cols);
        let mut sum = BlockedSum::new(products, Part::Full, self.regions.blocked_sum);
        let inverse_unit = T::Real::ONE / self.scaled_unit_norm;
        let (run_rows, period) = match pass {
            Pass::Sample => (SAMPLE_RUN_ROWS, SAMPLE_RUN_ROWS * SAMPLE_PERIOD),
            _ => (PASS_BLOCK_ROWS, PASS_BLOCK_ROWS),
        };
        let mut norm = NormAccumulator::new();
        for mut rows in split_blocks(self.a.get_shape()[0], period) {
            rows.end = rows.end.min(rows.start + run_rows);
            while !rows.is_empty() {
                let buffer = &mut *self.regions.row_block;
                let block = read_rows(self.a, rows.clone(), self.input_scale_factor, buffer);
                rows.start += block.rows().max(1);
                let mut coefficients =
                    view_columns(self.regions.coefficients, block.rows(), 0..vectors.cols());
                gemm(coefficients.reborrow(), Update::Assign, block, vectors);
                kernel::scale(coefficients.reborrow(), T::from_re(inverse_unit * inverse_unit));
                sum.add_product(block.adjoint(), coefficients.view());
                if pass != Pass::Subsequent {
                    norm.add(kernel::norm(block));
                }
            }
        }
        sum.finish();
        if pass != Pass::Subsequent {
            self.squared_norm = (norm.get_norm() * inverse_unit).abs2();
        }
    }

    /// Rotates the basis and its products to the Ritz vectors, followed by the directions of their change.
    fn apply_rayleigh_ritz(&mut self) -> InternalResult<()> {
        let (size, block_size) = (self.basis_size, self.block_size);
        let mut basis = view_columns(self.regions.basis, self.cols, 0..size);
        let mut products = view_columns(self.regions.products, self.cols, 0..size);
        let mut projection = MatMut::dense(self.regions.projection, size, size);
        gemm(projection.reborrow(), Update::Assign, basis.view().adjoint(), products.view());
        // The later products are smaller, and so have smaller errors. Jacobi keeps that relative accuracy.
        fill_lower_triangle(projection.reborrow());
        if size == block_size {
            self.restart_quotient = projection.at(size - 1, size - 1).parts().0.abs();
        }
        let norm = kernel::norm(projection.view());
        let params = PartialSvdParams { norm, min_value: T::Real::ZERO, vector_count: block_size };
        let mut svd =
            PartialSvd::from_qr(&projection.view(), params, self.regions.projection_svd, &mut [])?;
        svd.complete_vectors();
        let ritz_values = cast_to_reals(self.regions.ritz_values).iter_mut().take(block_size);
        ritz_values.zip(&*svd.values).for_each(|(out, &value)| *out = value);

        self.basis_size = size.min(2 * block_size);
        let mut rotation = view_columns(self.regions.projection, size, 0..self.basis_size);
        kernel::fill_zero(rotation.reborrow());
        let eigenvectors = svd.vh.view().adjoint();
        kernel::copy(rotation.reborrow().col_range(0..block_size), eigenvectors, T::Real::ONE);
        (block_size..self.basis_size).for_each(|j| rotation.set(j - block_size, j, T::ONE));
        orthonormalize(rotation.reborrow(), 0);
        for matrix in [&mut basis, &mut products] {
            for rows in split_blocks(self.cols, COPY_BLOCK_ROWS) {
                let mut copy = view_columns(self.regions.row_block, rows.len(), 0..size);
                let block = matrix.reborrow().row_range(rows);
                kernel::copy(copy.reborrow(), block.view(), T::Real::ONE);
                let rotated = block.col_range(0..rotation.cols());
                gemm(rotated, Update::Assign, copy.view(), rotation.view());
            }
        }
        Ok(())
    }

    /// Stores R = (I − XXᴴ) G X after the basis, and the column norms of R less their rounding errors.
    fn compute_residuals(&mut self) {
        let (first_col, block_size) = (self.basis_size, self.block_size);
        let (basis, free) = self.regions.basis.split_at_index(first_col * self.cols);
        let ritz_vectors = view_columns(basis, self.cols, 0..block_size).into_view();
        let mut residuals = view_columns(free, self.cols, 0..block_size);
        let products = view_columns(self.regions.products, self.cols, 0..block_size).into_view();
        let mut projection = MatMut::dense(self.regions.projection, block_size, block_size);
        gemm(projection.reborrow(), Update::Assign, ritz_vectors.adjoint(), products);
        kernel::copy(residuals.reborrow(), products, T::Real::ONE);
        gemm(residuals.reborrow(), Update::Subtract, ritz_vectors, projection.view());

        let noise = T::Real::EPSILON * T::Real::from_f32(PRODUCT_ERROR) * sqrt(self.squared_norm);
        let ritz_values = cast_to_reals(self.regions.ritz_values).iter().take(block_size);
        let norms = cast_to_reals(self.regions.residual_norms).iter_mut();
        for (j, (&value, norm)) in ritz_values.zip(norms).enumerate() {
            let error = noise * sqrt(value).clamp_min(noise);
            *norm = (kernel::norm(residuals.view().col(j)) - error).clamp_min(T::Real::ZERO);
        }
    }

    fn get_ritz_value(&mut self, index: usize) -> T::Real {
        cast_to_reals(self.regions.ritz_values).get_element(index)
    }

    fn get_residual_norm(&mut self, index: usize) -> T::Real {
        cast_to_reals(self.regions.residual_norms).get_element(index)
    }

    /// The error of a difference of squared norms.
    fn get_resolution(&self) -> T::Real {
        T::Real::EPSILON * T::Real::from_f32(GRAM_ERROR_MARGIN) * self.squared_norm
    }

    fn unscale_square(&self, square: T::Real) -> T::Real {
        sqrt(square) * self.scaled_unit_norm / self.input_scale_factor
    }

    /// Stores the singular values ‖Aᴴ uⱼ‖ for uⱼ = A xⱼ / ‖A xⱼ‖, which are √(θⱼ + ‖rⱼ‖² / θⱼ). Returns ‖A‖²
    /// less their squares, or 0 if that is below the rounding error.
    fn subtract_captured_squares(&mut self) -> T::Real {
        let (mut remaining, mut previous) = (self.squared_norm, self.squared_norm);
        for j in 0..self.block_size {
            let (value, residual_norm) = (self.get_ritz_value(j), self.get_residual_norm(j));
            let gain = match residual_norm > T::Real::ZERO {
                true => residual_norm * (residual_norm / value.clamp_min(residual_norm)),
                false => T::Real::ZERO,
            };
            previous = (value + gain).clamp_max(previous);
            remaining -= previous;
            let singular_value = self.unscale_square(previous);
            cast_to_reals(self.regions.singular_values).set_element(j, singular_value);
        }
        let noise = T::Real::EPSILON * T::Real::from_f32(PRODUCT_ERROR) * self.squared_norm;
        if remaining > noise { remaining } else { T::Real::ZERO }
    }

    /// The norm of A outside the block. It takes a pass if a difference of squares cannot resolve `abs_tol`.
    fn compute_remaining_norm(&mut self, abs_tol: Option<T::Real>) -> T::Real {
        let remaining = self.subtract_captured_squares();
        let resolution = self.get_resolution();
        if remaining >= resolution + resolution
            || abs_tol.is_none_or(|abs_tol| abs_tol >= self.unscale_square(resolution))
        {
            return self.unscale_square(remaining);
        }
        let vectors = view_columns(self.regions.basis, self.cols, 0..self.block_size).into_view();
        let mut norm = NormAccumulator::new();
        for rows in split_blocks(self.a.get_shape()[0], COPY_BLOCK_ROWS) {
            let mut block = MatMut::dense(self.regions.row_block, rows.len(), self.cols);
            self.a.copy_rows(block.reborrow(), rows.start, self.input_scale_factor);
            let mut coefficients =
                view_columns(self.regions.coefficients, rows.len(), 0..self.block_size);
            gemm(coefficients.reborrow(), Update::Assign, block.view(), vectors);
            gemm(block.reborrow(), Update::Subtract, coefficients.view(), vectors.adjoint());
            norm.add(kernel::norm(block.view()));
        }
        norm.get_norm() / self.input_scale_factor
    }

    /// Bounds the error of Ritz value `index` by min(‖r‖, ‖r‖² / gap), if no discarded eigenvalue exceeds
    /// `next_value`.
    fn estimate_loss(&mut self, index: usize, next_value: T::Real) -> T::Real {
        let (gap, residual_norm) =
            (self.get_ritz_value(index) - next_value, self.get_residual_norm(index));
        if gap > residual_norm { residual_norm * (residual_norm / gap) } else { residual_norm }
    }

    fn has_converged(&mut self, rank: usize, discarded_norm: T::Real) -> bool {
        let next_value = self.get_ritz_value(rank) + self.get_residual_norm(rank);
        let (mut loss, mut kept) = (T::Real::ZERO, T::Real::ZERO);
        for j in 0..rank {
            loss += self.estimate_loss(j, next_value);
            kept += self.get_ritz_value(j);
        }
        let discarded = (discarded_norm * self.input_scale_factor / self.scaled_unit_norm).abs2();
        loss <= T::Real::from_f32(MAX_ESTIMATED_LOSS) * kept.clamp_max(discarded)
    }

    /// Whether the stored products resolve the smallest Ritz value, so that LOBPCG may reuse them.
    fn are_products_accurate(&mut self) -> bool {
        let error = T::Real::EPSILON * sqrt(self.get_ritz_value(0)) * sqrt(self.restart_quotient);
        self.get_ritz_value(self.block_size - 1) > error * T::Real::from_f32(GRAM_ERROR_MARGIN)
    }

    /// The vectors beyond `rank` that `abs_tol` needs, if none captures more than the last of those.
    fn bound_missing_rank(
        &mut self,
        rank: usize,
        discarded_norm: T::Real,
        abs_tol: T::Real,
    ) -> usize {
        let value = cast_to_reals(self.regions.singular_values).get_element(rank - 1);
        let max_ratio = sqrt(T::Real::from_usize(self.cols));
        let ratio =
            if value > discarded_norm / max_ratio { discarded_norm / value } else { max_ratio };
        (ratio * ratio * (T::Real::ONE - (abs_tol / discarded_norm).abs2())).to_usize()
    }

    fn view_svd(&mut self, remaining_norm: T::Real) -> PartialSvd<'_, T> {
        PartialSvd {
            values: cast_to_reals(self.regions.singular_values).get_range_mut(..self.block_size),
            remaining_norm,
            vh: MatMut::dense(self.regions.basis, 0, self.cols),
            converged: true,
            is_from_gram: true,
        }
    }

    /// Returns orth(G X), which is one step better than X at no cost, and captures at least the stored values.
    fn finish(mut self, remaining_norm: T::Real) -> PartialSvd<'a, T> {
        self.restart();
        let vectors = view_columns(self.regions.basis, self.cols, 0..self.block_size).into_view();
        let mut vh = MatMut::dense(self.regions.products, self.block_size, self.cols);
        kernel::copy(vh.reborrow(), vectors.adjoint(), T::Real::ONE);
        kernel::normalize_columns(vh.reborrow().transpose());
        let values = cast_to_reals(self.regions.singular_values).get_range_mut(..self.block_size);
        PartialSvd { values, remaining_norm, vh, converged: true, is_from_gram: true }
    }
}
