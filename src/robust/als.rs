//! Weighted alternating least squares for the factors and the core, with shrinkage of weak directions.

use core::ops::Range;

use super::basis::{NO_MODE, Transform, copy_values, scale_slabs, sum_values};
use super::frame::multiply_real;

use super::params::MIN_WEIGHT;
use super::scale::compute_shrinkage;
use super::solver::{BatchSolver, MAX_TILE_FRAMES, get_mode_range};
use super::tiles::TileTask;
use crate::arch::sqrt::sqrt;

use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::base::tuning::TUNING;
use crate::kernel::weights::profile;
use crate::kernel::weights_systems::{count_pairs, multiply_hermitian, solve_systems};
use crate::kernel::{self, Update, gemm, multiply_dense_fibers};
use crate::linalg::orthonormalize::orthonormalize;
use crate::tensor::shape::{div_rem, get_size};
use crate::tensor::{MatMut, MatRef, split_blocks};

/// Exchanges the first two modes of a row-major tensor of this shape.
#[inline(never)]
pub fn swap_leading_modes<T: Scalar>(
    target: &mut [T],
    source: &[T],
    [first, second, inner]: [usize; 3],
) {
    let mut target = target.iter_mut();
    for j in 0..second {
        for i in 0..first {
            let start = (i * second + j) * inner;
            source
                .get_range(start..start + inner)
                .iter()
                .zip(&mut target)
                .for_each(|(&value, out)| *out = value);
        }
    }
}

impl<T: Scalar> BatchSolver<'_, T> {
    /// Updates the core and the factors of the modes of a frame.
    #[inline(never)]
    pub fn update_frame_basis(&mut self) {
        self.update_core();
        self.shape.modes().for_each(|mode| self.update_factor(mode));
    }

    /// Writes the orthonormal `directions` that the slabs of the core span along `mode`, their expansion in the
    /// other modes of a frame, and the mean of the factor's rows in that basis. For the frame mode, the core is
    /// first shrunk along the modes of a frame. Returns the sum of the squares of that core.
    #[inline(never)]
    pub fn prepare_design(&mut self, mode: usize) -> T::Real {
        let (model, [outer, rank, inner]) = (self.shape.model, self.split_core(mode));
        let (cols, len) = (outer * inner, outer * rank * inner);
        swap_leading_modes(self.core_copy, self.core, [outer, rank, inner]);
        let parts = cast_to_reals(self.core_copy.get_range_mut(..len));
        for other in self.shape.modes().filter(|_| mode == self.shape.frame_mode) {
            let inner = self.shape.count_inner(model.ranks, other) * (1 + usize::from(T::COMPLEX));
            scale_slabs(parts, self.gains.get_range_mut(get_mode_range(model.ranks, other)), inner);
        }

        // The mean slab of the model is the mean row of the factor times the unfolded core.
        let (unfolding, weight) = (
            MatRef::dense(self.core_copy, rank, cols),
            T::from_re(T::Real::ONE / T::Real::from_usize(get_size(model.dims, mode))),
        );
        let factor = model.get_factor(self.factors, mode).col_range(0..rank);
        let (mean_row, triangle) = self.scratch.split_at_index(rank);
        gemm(
            MatMut::dense(mean_row, 1, rank),
            Update::Assign,
            MatRef::broadcast(&weight, 1, factor.rows()),
            factor,
        );
        let energy = kernel::norm(unfolding).abs2();
        kernel::copy(MatMut::dense(self.directions, rank, cols), unfolding, T::Real::ONE);
        orthonormalize(MatMut::dense(self.directions, rank.min(cols), cols).transpose(), 0);
        self.directions.get_range_mut(rank.min(cols) * cols..len).fill(T::ZERO);
        gemm(
            MatMut::dense(triangle, rank, rank),
            Update::Assign,
            unfolding,
            MatRef::dense(self.directions, rank, cols).adjoint(),
        );
        gemm(
            MatMut::dense(self.prior_mean, 1, rank),
            Update::Assign,
            MatRef::dense(mean_row, 1, rank),
            MatRef::dense(triangle, rank, rank),
        );

        swap_leading_modes(self.core_copy, self.directions, [rank, outer, inner]);
        let skipped_mode = if mode == self.shape.frame_mode { NO_MODE } else { mode };
        let transform = Transform { is_projection: false, skipped_mode, count: self.frame_rank };
        self.shape.transform(&transform, self.factors, self.core_copy, self.design, self.scratch);
        energy
    }

    /// Replaces the `systems` of these `rows` of the factor of `mode` by −A⁻¹ and the ridge solutions.
    #[inline(never)]
    pub fn solve_rows(&mut self, mode: usize, rows: Range<usize>) {
        let (model, rank, width) = (self.shape.model, self.get_rank(mode), rows.len());
        let (batch, scratch) = self.systems.split_at_index((count_pairs(rank) + rank) * width);
        let (triangles, targets) = batch.split_at_index(count_pairs(rank) * width);
        let gains = self.gains.get_range(get_mode_range(model.ranks, mode));
        let first_slab = get_mode_range(model.dims, mode).start;
        let fractions = &*self
            .slabs
            .get_row(profile::SIGNAL_FRACTION, first_slab + rows.start..first_slab + rows.end);

        // Solves for the difference from the prior mean, so that a row with no reading gets exactly that mean.
        for a in 0..rank {
            let targets = targets.get_range_mut(a * width..(a + 1) * width);
            for b in 0..rank {
                let (mean, row) =
                    (self.prior_mean.get_element(b), count_pairs(a.max(b)) + a.min(b));
                let entries = triangles.get_range(row * width..).iter().zip(fractions);
                for (target, (entry, &fraction)) in targets.iter_mut().zip(entries) {
                    *target -= mean.mul_real(fraction) * entry.conj_if(b < a);
                }
            }
            let gain = gains.get_element(a);
            let ridge = T::from_re(self.mean_weight * (T::Real::ONE - gain) / gain + self.damping);
            triangles
                .get_range_mut((count_pairs(a) + a) * width..)
                .iter_mut()
                .take(width)
                .for_each(|entry| *entry += ridge);
        }
        solve_systems(batch, [rank, width], scratch);
    }

    /// Adds the prior mean to the solutions in `systems`, records the energy of each of these `rows`, and writes them to the
    /// factor. Unless `is_shrunk`, their shrinkage is undone there, so that a weak direction can grow.
    #[inline(never)]
    pub fn finish_rows(&mut self, mode: usize, rows: Range<usize>, is_shrunk: bool) {
        let (model, rank, width) = (self.shape.model, self.get_rank(mode), rows.len());
        let solutions = self.systems.get_range_mut(count_pairs(rank) * width..);
        let first_slab = get_mode_range(model.dims, mode).start;
        let [_, _, fractions, .., energies] =
            self.slabs.get_rows(first_slab + rows.start..first_slab + rows.end);
        let mut factor = model.get_factor_mut(self.factors, mode).row_range(rows);
        let gains = self.gains.get_range(get_mode_range(model.ranks, mode));
        energies.fill(T::Real::ZERO);
        for (a, solutions) in solutions.chunks_mut(width.max(1)).take(rank).enumerate() {
            let inverse_gain =
                if is_shrunk { T::Real::ONE } else { T::Real::ONE / gains.get_element(a) };
            for (row, ((solution, &fraction), energy)) in
                solutions.iter_mut().zip(&*fractions).zip(&mut *energies).enumerate()
            {
                let mean = self.prior_mean.get_element(a).mul_real(fraction);
                factor.set(row, a, mean + solution.mul_real(inverse_gain));
                *solution += mean;
                *energy += solution.abs2();
            }
        }
    }

    #[inline(never)]
    fn update_factor(&mut self, mode: usize) {
        self.prepare_design(mode);
        for rows in split_blocks(get_size(self.shape.model.dims, mode), MAX_TILE_FRAMES) {
            match self.frame_rank * usize::from(TUNING.use_unrolled_ranks) {
                2 => self.write_slab_systems::<2>(mode, rows.clone()),
                3 => self.write_slab_systems::<3>(mode, rows.clone()),
                4 => self.write_slab_systems::<4>(mode, rows.clone()),
                _ => self.write_slab_systems::<0>(mode, rows.clone()),
            }
            self.solve_rows(mode, rows.clone());
            self.finish_rows(mode, rows, false);
        }
        self.orthonormalize_factor(mode, false);
    }

    /// Makes the factor of `mode` orthonormal. The core becomes `core_copy` times the factor's triangle.
    #[inline(never)]
    pub fn orthonormalize_factor(&mut self, mode: usize, normalizes_phases: bool) {
        let shape @ [_, rank, _] = self.split_core(mode);
        let mut factor = self.shape.model.get_factor_mut(self.factors, mode).col_range(0..rank);
        let (triangle, copy) = self.scratch.split_at_index(rank * rank);
        let mut copy = MatMut::dense(copy, factor.rows(), rank);
        kernel::copy(copy.reborrow(), factor.view(), T::Real::ONE);
        orthonormalize(factor.reborrow(), 0);
        if normalizes_phases {
            kernel::normalize_columns(factor.reborrow());
        }
        gemm(
            MatMut::dense(triangle, rank, rank),
            Update::Assign,
            factor.view().adjoint(),
            copy.view(),
        );
        multiply_dense_fibers(
            self.core,
            &MatRef::dense(triangle, rank, rank),
            self.core_copy,
            shape,
        );
    }

    /// Contracts the entries' normal equations with the design, into those of these `rows` of a factor. `FRAME_RANK` is
    /// the frame rank, or 0 for any.
    #[inline(never)]
    fn write_slab_systems<const FRAME_RANK: usize>(&mut self, mode: usize, rows: Range<usize>) {
        let dims = self.shape.model.dims;
        let (size, inner) = (get_size(dims, mode), self.shape.count_inner(dims, mode));
        let outer = div_rem(self.frame_len, size * inner).0;
        let frame_rank = if FRAME_RANK > 0 { FRAME_RANK } else { self.frame_rank.max(1) };
        let (rank, width, pair_count) = (self.get_rank(mode), rows.len(), count_pairs(frame_rank));
        let batch = self.systems.get_range_mut(..(count_pairs(rank) + rank) * width);
        batch.fill(T::ZERO);
        let directions = self.directions.get_range_mut(..rank * frame_rank);
        for fiber in 0..outer * inner {
            let (before, after) = div_rem(fiber, inner);
            for (k, direction) in directions.chunks_exact_mut(frame_rank).enumerate() {
                for (a, entry) in direction.iter_mut().enumerate() {
                    *entry =
                        self.design.get_element(((a * outer + before) * rank + k) * inner + after);
                }
            }
            for (mut index, row) in rows.clone().enumerate() {
                let start = ((before * size + row) * inner + after) * (pair_count + frame_rank);
                // The patterns give the slices lengths that the compiler knows.
                let (Some(equations), Some(product)) = (
                    self.normal_equations.get(start..start + pair_count + frame_rank),
                    self.scratch.get_mut(..frame_rank),
                ) else {
                    return debug_assert!(false, "the plan omits the equations of an entry");
                };
                let mut lefts = directions.chunks_exact(frame_rank);
                for k in 0..=rank {
                    match lefts.next() {
                        Some(direction) => multiply_hermitian(product, direction, equations),
                        None => product
                            .iter_mut()
                            .zip(equations.get_range(pair_count..))
                            .for_each(|(copy, &target)| *copy = target),
                    }
                    for right in directions.chunks_exact(frame_rank).take(k + 1) {
                        let terms = product.iter().zip(right);
                        let sum = terms.fold(batch.get_element(index), |sum, (&left, right)| {
                            sum + left * right.conj_if(true)
                        });
                        batch.set_element(index, sum);
                        index += width;
                    }
                }
            }
        }
    }

    /// Collects the entries' normal equations, and takes one gradient step with an exact line search.
    #[inline(never)]
    pub fn update_core(&mut self) {
        self.split_frames().for_each(|frames| self.visit_tiles(frames, TileTask::AddToEntries));
        let len = self.frame_rank * self.shape.count_core_entries();
        copy_values(self.core_copy, self.core.get_range(..len));
        self.apply_normal_equations();
        let transform = Transform { count: self.frame_rank, ..Transform::PROJECT };
        self.shape.transform(&transform, self.factors, self.design, self.core_copy, self.scratch);
        let curvature = self.apply_normal_equations();
        let gradient = self.core_copy.get_range(..len);
        let slope = multiply_real(gradient, gradient);
        let step = slope / (curvature.clamp_min(slope * T::Real::EPSILON) + T::Real::TINY);
        self.core
            .iter_mut()
            .zip(gradient)
            .for_each(|(entry, slope)| *entry += slope.mul_real(step));
    }

    /// Writes the residuals t − y A of the entries' normal equations to `design`, for the expansion y of `core_copy`.
    /// Returns the sum of y A yᴴ.
    #[inline(never)]
    fn apply_normal_equations(&mut self) -> T::Real {
        let (rank, pair_count) = (self.frame_rank, count_pairs(self.frame_rank));
        let transform = Transform { count: rank, ..Transform::EXPAND };
        self.shape.transform(&transform, self.factors, self.core_copy, self.design, self.scratch);
        let (coefficients, product) = self.scratch.get_range_mut(..2 * rank).split_at_index(rank);
        let mut design = MatMut::dense(self.design, rank, self.frame_len);
        let (systems, mut sum) =
            (self.normal_equations.chunks((pair_count + rank).max(1)), T::Real::ZERO);
        for (entry, equations) in systems.take(self.frame_len).enumerate() {
            coefficients.iter_mut().enumerate().for_each(|(a, value)| *value = design.at(a, entry));
            multiply_hermitian(product, coefficients, equations);
            sum += multiply_real(product, coefficients);
            for (a, (&target, &product)) in
                equations.get_range(pair_count..).iter().zip(&*product).enumerate()
            {
                design.set(a, entry, target - product);
            }
        }
        sum
    }

    /// Sets the shrinkage of each direction against noise of this `variance`. Of each factor, only the first column
    /// and `growth` quarters of the others may be above the least gain. Then sets the frame rank for the next update.
    #[inline(never)]
    pub fn update_gains(&mut self, variance: T::Real, growth: usize) {
        let (model, frame_mode) = (self.shape.model, self.shape.frame_mode);
        let mut live_count = 1;
        for mode in model.modes() {
            let [outer, rank, inner] = self.split_core(mode);
            let other_sizes = model
                .modes()
                .filter(|&other| other != mode)
                .map(|other| get_size(model.dims, other));
            let shape =
                [get_size(model.dims, mode), other_sizes.fold(0, usize::max) + outer * inner];
            let max_count = 1 + (growth * get_size(model.ranks, mode).max(4)) / 4;
            let factor = model.get_factor(self.factors, mode);
            let gains = self.gains.get_range_mut(get_mode_range(model.ranks, mode));
            for (k, gain) in gains.iter_mut().take(rank).enumerate() {
                let slab = MatRef::dense(self.core, outer, rank * inner)
                    .col_range(k * inner..(k + 1) * inner);
                let mut energy = kernel::norm(slab).abs2();
                if mode == frame_mode {
                    // The frames are shrunk towards their mean, so only their variation counts.
                    let mean = (0..factor.rows()).fold(T::ZERO, |sum, i| sum + factor.at(i, k));
                    let mean = mean.mul_real(T::Real::ONE / T::Real::from_usize(factor.rows()));
                    energy *= (0..factor.rows())
                        .fold(T::Real::ZERO, |sum, i| sum + (factor.at(i, k) - mean).abs2());
                }
                // The first column of a mode of the frames carries their offset.
                let shrinkage = if k == 0 && mode != frame_mode {
                    T::Real::ONE
                } else if k < max_count {
                    compute_shrinkage(energy, variance, shape)
                } else {
                    T::Real::ZERO
                };
                *gain = shrinkage.clamp_min(T::Real::from_f32(MIN_WEIGHT));
                if mode == frame_mode && shrinkage > T::Real::ZERO {
                    live_count = k + 1;
                }
            }
        }
        let candidate_count = get_size(model.ranks, frame_mode).div_ceil(4).max(2);
        self.grow_frame_rank(live_count + candidate_count);
    }

    /// Brings up to `rank` columns of the frame mode's factor into use, with zero coefficients.
    #[inline(never)]
    pub fn grow_frame_rank(&mut self, rank: usize) {
        let max_rank = get_size(self.shape.model.ranks, self.shape.frame_mode)
            .min(self.shape.count_core_entries());
        self.frame_rank = rank.min(max_rank).max(self.frame_rank);
    }

    /// Sets each slab's signal fraction from the energy of its fit. A slab that whitening has scaled down only for
    /// its noise has a small one.
    #[inline(never)]
    pub fn update_signal_fractions(&mut self) {
        for mode in self.shape.model.modes() {
            let unit = if mode == self.shape.frame_mode { self.scale_factor } else { T::Real::ONE };
            let [whitening, _, fractions, .., energies] =
                self.slabs.get_rows(get_mode_range(self.shape.model.dims, mode));
            let mean = sum_values(energies) / T::Real::from_usize(energies.len()) + T::Real::TINY;
            for ((fraction, &whitening), &energy) in
                fractions.iter_mut().zip(&*whitening).zip(&*energies)
            {
                *fraction = sqrt(energy / mean).clamp_min(whitening / unit).clamp_max(T::Real::ONE);
            }
        }
    }
}
