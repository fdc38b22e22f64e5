//! What a tracker learns from a frame: the scales of its slabs, and one step of subspace iteration on each mode's scatter
//! matrix, of which only the product with the factor is kept. That is Strobach's low-rank adaptive filter.

use super::state::TrackerState;
use crate::arch::sqrt::sqrt;
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{max, regions, saturating_mul};
use crate::kernel::weights::ROUNDING_ERROR;
use crate::kernel::{self, Update, copy_block, gemm, multiply_dense_fibers};
use crate::linalg::orthonormalize::orthonormalize;
use crate::robust::basis::{
    FrameShape, Transform, copy_values, scale_slabs, sum_slabs, sum_values,
};
use crate::robust::frame::{FrameSolver, multiply_real, plan_frame};
use crate::robust::masked_input::{get_max_part, is_observed};
use crate::robust::params::{MAX_SCALE_PULL, SIGNIFICANCE, START_FRAMES, TREND_FRAMES};
use crate::robust::scale::{
    approximate_log, clamp_log_scale, compute_exp, compute_log, compute_weight, get_min_noise,
    get_quantization_error, get_quantization_term, get_score_clip, update_quantization,
};
use crate::robust::solver::get_mode_range;
use crate::tenalg::mode_product::multiply_unfoldings;
use crate::tenalg::tucker_shape::TuckerShape;
use crate::tensor::shape::{count_entries, get_size, split_at_mode, sum_sizes};
use crate::tensor::{MatMut, MatRef, Unfolding};
use crate::tucker::model::Tucker;

regions! {
    pub struct UpdateRegions {
        solver,
        /// For each slab: its sum of readings, and later the logarithm of the factor by which its scale changes.
        slab_values,
        /// A frame that is projected in all modes but one, or the counts of a mode's slabs.
        fibers,
        /// The new image of a factor, and its product with the old factor.
        image,
        rotation,
    }
}

pub const fn plan_update(shape: &FrameShape<'_>) -> UpdateRegions<usize> {
    let TuckerShape { dims, ranks } = shape.model;
    let mut plan = UpdateRegions {
        solver: plan_frame(shape).total_len(),
        slab_values: sum_sizes(dims),
        fibers: 0,
        image: 0,
        rotation: 0,
    };
    let mut mode = 0;
    while mode < dims.len() {
        let [outer, rank, inner] = split_at_mode(ranks, mode);
        plan.fibers = max(plan.fibers, saturating_mul(dims[mode], outer * inner));
        plan.image = max(plan.image, saturating_mul(dims[mode], rank));
        plan.rotation = max(plan.rotation, saturating_mul(rank, rank));
        mode += 1;
    }
    plan
}

/// The update of a tracker by one frame.
pub struct FrameUpdate<'a, T: Scalar> {
    pub state: TrackerState<'a, T>,
    pub solver: FrameSolver<'a, T>,
    pub slab_values: &'a mut [T::Real],
    pub fibers: &'a mut [T],
    pub image: &'a mut [T],
    pub rotation: &'a mut [T],
}

impl<T: Scalar> FrameUpdate<'_, T> {
    /// Writes the sum of the readings in each slab. Returns the geometric mean of the sizes of those that are not zero,
    /// if that is needed for a first noise scale, and 0 if there is none.
    #[inline(never)]
    pub fn measure_readings(&mut self) -> T::Real {
        let (zero, mut log_sum, mut count) = (T::Real::ZERO, T::Real::ZERO, 0);
        let needs_mean = self.state.stats.noise == zero;
        for (value, &reading) in self.solver.weights.iter_mut().zip(&*self.solver.residuals) {
            *value = get_quantization_term(reading);
            if is_observed(reading) && reading != T::ZERO {
                count += 1;
                if needs_mean {
                    log_sum += approximate_log(get_max_part(reading));
                }
            }
        }
        let dims = self.state.shape.dims;
        for mode in self.state.shape.modes() {
            sum_slabs(
                self.solver.weights,
                self.slab_values.get_range_mut(get_mode_range(dims, mode)),
                split_at_mode(dims, mode)[2],
            );
        }
        if count == 0 {
            zero
        } else {
            compute_exp(log_sum / T::Real::from_usize(count)).clamp_min(get_min_noise())
        }
    }

    /// Writes the standard deviation of each entry's noise.
    #[inline(never)]
    pub fn write_deviations(&mut self, noise: T::Real) {
        let dims = self.state.shape.dims;
        self.solver.deviations.fill(T::Real::ONE);
        for mode in self.state.shape.modes() {
            scale_slabs(
                self.solver.deviations,
                self.state.scales.get_range_mut(get_mode_range(dims, mode)),
                split_at_mode(dims, mode)[2],
            );
        }
        let bound = T::Real::MAX * T::Real::from_f32(0.5) / noise.clamp_min(T::Real::ONE);
        self.solver.deviations.iter_mut().for_each(|scale| *scale = scale.clamp_max(bound) * noise);
    }

    /// The squared score up to which a frame teaches the factors if it alone is a large part of what they know of their weakest
    /// direction, and else 0. That direction's rows may be wrong by as much as it contributes.
    #[inline(never)]
    pub fn get_weak_direction_threshold(&self) -> T::Real {
        let (image, core) = (self.state.shape.get_factor(self.state.images, 0), &*self.solver.core);
        let energy = core.get_element(core.len() - 1).abs2() * T::Real::from_f32(START_FRAMES);
        let is_new = energy > kernel::norm(image.col(image.cols() - 1));
        if is_new { energy / T::Real::from_usize(self.solver.image.len()) } else { T::Real::ZERO }
    }

    /// Replaces the residuals by the frame to learn from: the readings whose squared scores are below `threshold`, and the
    /// fit elsewhere. The weights become the terms of the scale estimate, and the leverages 1 where a reading counts in it.
    /// Leaves the whitened fit in `image`.
    #[inline(never)]
    pub fn impute_frame(&mut self, threshold: T::Real, is_starting: bool) {
        let solver = &mut self.solver;
        let (zero, one, inverse) = (T::Real::ZERO, T::Real::ONE, T::Real::ONE / threshold);
        let inverse_clip = one / T::Real::from_f32(get_score_clip::<T>());
        if !is_starting {
            solver
                .weights
                .iter_mut()
                .zip(&*solver.image)
                .for_each(|(copy, score)| *copy = score.parts().0);
        }
        solver.expand_core(self.state.factors);
        let (rounding, half) =
            (T::Real::EPSILON * T::Real::from_f32(ROUNDING_ERROR), T::Real::from_f32(0.5));
        let entries = solver
            .residuals
            .iter_mut()
            .zip(&*solver.image)
            .zip(&mut *solver.weights)
            .zip(&mut *solver.leverage);
        for (((imputed, &fit), term), count) in entries {
            let residual = *imputed;
            *imputed = fit
                + residual.mul_real(if is_starting {
                    *term
                } else {
                    compute_weight(*term * inverse)
                });
            (*term, *count) = match is_starting {
                _ if *count < zero => (zero, zero),
                true if get_max_part(fit + residual) <= get_max_part(fit) * rounding => {
                    (zero, zero)
                }
                true => (approximate_log(get_max_part(fit + residual)), one),
                // As the leverage nears 1, a score no longer depends on the entry's own scale, which would drift without bound.
                false => (
                    ((term.clamp_min(fit.mul_real(rounding).abs2()) * inverse_clip).clamp_max(one)
                        - half)
                        * (one - count.abs2()),
                    one,
                ),
            };
        }
    }

    /// Computes the changes of the scales of the slabs of `mode`, and returns the mean of their logarithms, which it leaves
    /// to the common noise. `slab_values` gets the reciprocals of the remaining factors.
    #[inline(never)]
    pub fn update_scales(&mut self, mode: usize, is_starting: bool) -> T::Real {
        let (state, one) = (&mut self.state, T::Real::ONE);
        let (range, inner) =
            (get_mode_range(state.shape.dims, mode), split_at_mode(state.shape.dims, mode)[2]);
        let (sums, counts) = (
            cast_to_reals(self.image).get_range_mut(..range.len()),
            cast_to_reals(self.fibers).get_range_mut(..range.len()),
        );
        sum_slabs(self.solver.weights, sums, inner);
        sum_slabs(self.solver.leverage, counts, inner);
        let (changes, scales) = (
            self.slab_values.get_range_mut(range.clone()),
            state.scales.get_range_mut(range.clone()),
        );
        let quantizations = state.quantization.as_chunks_mut::<3>().0.get_range_mut(range.clone());
        // A Newton step on the mean term, whose slope is about 0.45 near the solution, gives the logarithm of the scale.
        let min_gain = T::Real::from_f32(2.2) / state.stats.age;
        // Slabs with the finest step share their evidence for it.
        let min_step = quantizations
            .iter()
            .filter(|state| state[2] > T::Real::ZERO)
            .fold(T::Real::MAX, |min, state| min.clamp_max(state[1]));
        let has_min_step = |state: &[T::Real; 3]| {
            state[2] > T::Real::ZERO && state[1] * T::Real::from_f32(0.75) < min_step
        };
        let shared_count = quantizations
            .iter()
            .filter(|state| has_min_step(state))
            .fold(T::Real::ZERO, |sum, state| sum + state[2]);
        let slabs = changes
            .iter_mut()
            .zip(&*scales)
            .zip(state.drifts.get_range_mut(range))
            .zip(quantizations);
        for ((((change, &scale), drift), quantization), (&sum, &count)) in
            slabs.zip(sums.iter().zip(&*counts))
        {
            let reading_sum = core::mem::replace(change, T::Real::ZERO);
            if count == T::Real::ZERO {
                continue;
            }
            update_quantization(quantization, reading_sum);
            if is_starting {
                *change = sum / (count + one) / state.stats.age;
            } else {
                // A scale whose corrections keep their sign is far from the solution, and takes larger steps.
                *drift += (sum / count - *drift) / T::Real::from_f32(TREND_FRAMES);
                let gain = (drift.abs() * T::Real::from_f32(4.0) - one).clamp_min(min_gain);
                let pull = (approximate_log(scale) * T::Real::from_f32(0.3))
                    .clamp_min(-T::Real::from_f32(MAX_SCALE_PULL))
                    .clamp_max(T::Real::from_f32(MAX_SCALE_PULL));
                *change = (sum / count - pull) * gain;
            }
            let floor = get_quantization_error(
                quantization,
                if has_min_step(quantization) {
                    shared_count.clamp_min(quantization[2])
                } else {
                    quantization[2]
                },
            );
            if floor > T::Real::ZERO {
                let log_ratio =
                    compute_log(floor) - compute_log(state.stats.noise) - compute_log(scale);
                *change = change.clamp_min(clamp_log_scale(log_ratio));
            }
        }
        let mean = sum_values(changes) / T::Real::from_usize(changes.len());
        for (change, scale) in changes.iter_mut().zip(scales) {
            let log_scale = approximate_log(*scale) + *change - mean;
            let factor = if clamp_log_scale(log_scale) == log_scale {
                compute_exp(*change - mean)
            } else {
                one
            };
            (*scale, *change) = (*scale * factor, one / factor);
        }
        mean
    }

    /// Y ← `decay` Y + `weight` A Aᴴ U for the fibers A of the imputed frame along `mode`, with the rows rescaled by
    /// `slab_values`; U ← orth(Y); and Y and the mean core follow U.
    #[inline(never)]
    pub fn update_factor(&mut self, mode: usize, decay: T::Real, weight: T::Real) {
        let (state, solver) = (&mut self.state, &mut self.solver);
        let (model, core_shape @ [outer, rank, inner]) =
            (state.shape, split_at_mode(state.shape.ranks, mode));
        let rows = get_size(model.dims, mode);
        let transform = Transform { skipped_mode: mode, ..Transform::PROJECT };
        solver.shape.transform(
            &transform,
            state.factors,
            solver.residuals,
            self.fibers,
            solver.scratch,
        );
        multiply_dense_fibers(
            solver.gradient,
            &model.get_factor(state.factors, mode).adjoint(),
            self.fibers,
            [outer, rows, inner],
        );
        multiply_unfoldings(
            MatMut::dense(self.image, rows, rank),
            self.fibers,
            solver.gradient,
            [outer, inner],
        );

        let row_factors = self.slab_values.get_range_mut(get_mode_range(model.dims, mode));
        let (old, factor) = (
            model.get_factor_buffer(state.images, mode),
            model.get_factor_buffer(state.factors, mode),
        );
        let mut entries = self.image.iter_mut().zip(&mut *old).zip(&mut *factor);
        for &row_factor in &*row_factors {
            for ((image, old), entry) in entries.by_ref().take(rank) {
                *image = (image.mul_real(weight) + old.mul_real(decay)).mul_real(row_factor);
                (*old, *entry) = (entry.mul_real(row_factor), *image);
            }
        }
        orthonormalize(MatMut::dense(factor, rows, rank), 0);
        let mut rotation = MatMut::dense(self.rotation, rank, rank);
        gemm(
            rotation.reborrow(),
            Update::Assign,
            MatRef::dense(old, rows, rank).adjoint(),
            MatRef::dense(factor, rows, rank),
        );
        gemm(
            MatMut::dense(old, rows, rank),
            Update::Assign,
            MatRef::dense(self.image, rows, rank),
            rotation.view(),
        );
        multiply_dense_fibers(
            solver.gradient,
            &rotation.view().adjoint(),
            state.mean_core,
            core_shape,
        );
        copy_values(state.mean_core, solver.gradient);
        if mode + 1 < model.dims.len() || state.stats.age <= T::Real::from_f32(START_FRAMES) {
            scale_slabs(
                cast_to_reals(solver.residuals),
                row_factors,
                split_at_mode(model.dims, mode)[2] * (1 + usize::from(T::COMPLEX)),
            );
        }
    }

    /// Learns from a usual frame, whose noise has this `variance`.
    #[inline(never)]
    pub fn learn_usual_frame(&mut self, variance: T::Real, is_starting: bool) {
        let (one, stats) = (T::Real::ONE, &mut self.state.stats);
        stats.age = (stats.age + one).clamp_max(
            (stats.memory + stats.memory).clamp_min(T::Real::from_f32(4.0 * TREND_FRAMES)),
        );
        let (mean_rate, mut distance) =
            (one / stats.age.clamp_max(T::Real::from_f32(START_FRAMES)), T::Real::ZERO);
        for (mean, &entry) in self.state.mean_core.iter_mut().zip(&*self.solver.core) {
            distance += (entry - *mean).abs2();
            *mean += (entry - *mean).mul_real(mean_rate);
        }
        stats.spread +=
            (distance - stats.spread) / stats.age.clamp_max(T::Real::from_f32(TREND_FRAMES));
        let decay = one - one / stats.memory.clamp_max(stats.age + one);
        let (order, mut log_change) = (self.state.shape.dims.len(), T::Real::ZERO);
        for mode in 0..order {
            log_change += self.update_scales(mode, is_starting);
            self.update_factor(mode, decay, one / variance);
        }
        if is_starting {
            let solver = &mut self.solver;
            solver.shape.transform(
                &Transform::PROJECT,
                self.state.factors,
                solver.residuals,
                self.state.mean_core,
                solver.scratch,
            );
        }
        self.rescale_noise(compute_exp(log_change / T::Real::from_usize(order)));
    }

    /// Multiplies the common noise scale by `factor`. The images keep their weights, each in the noise of its own time.
    #[inline(never)]
    pub fn rescale_noise(&mut self, factor: T::Real) {
        let stats = &mut self.state.stats;
        let noise = (stats.noise.clamp_max(T::Real::HUGE / factor.clamp_min(T::Real::ONE))
            * factor)
            .clamp_min(get_min_noise());
        let inverse = core::mem::replace(&mut stats.noise, noise) / noise;
        stats.spread *= inverse * inverse;
        self.state.mean_core.iter_mut().for_each(|entry| *entry = entry.mul_real(inverse));
    }

    /// Learns from a surprising frame, in the modes that have a rank to spare: it may show a source that is rarely active.
    /// It counts for at most a few usual frames, since it may as well be garbage.
    #[inline(never)]
    pub fn learn_surprising_frame(&mut self, variance: T::Real) {
        let (one, model, stats) = (T::Real::ONE, self.state.shape, self.state.stats);
        let energy = multiply_real(self.solver.residuals, self.solver.residuals) + one;
        // The first steps of a slab that has been constant make its frames surprising.
        let quantizations = self.state.quantization.as_chunks_mut::<3>().0;
        let values = self.slab_values.get_range_mut(..sum_sizes(model.dims));
        for (quantization, value) in quantizations.iter_mut().zip(values) {
            update_quantization(quantization, core::mem::replace(value, one));
        }
        for mode in model.modes() {
            let (image, [outer, rank, inner]) =
                (model.get_factor(self.state.images, mode), split_at_mode(model.ranks, mode));
            if stats.surprise_count <= one {
                let noise_edge = sqrt(T::Real::from_usize(image.rows()))
                    + sqrt(stats.memory * T::Real::from_usize(2 * outer * inner));
                let is_spare = kernel::norm(image.col(rank - 1))
                    < noise_edge.abs2() * T::Real::from_f32(SIGNIFICANCE * 0.5);
                self.state.spare_flags.set_element(mode, T::Real::from_usize(is_spare.into()));
            }
            if self.state.spare_flags.get_element(mode) > T::Real::ZERO {
                let weight = kernel::norm(image.col(0)) / stats.memory
                    * T::Real::from_f32(START_FRAMES)
                    / energy
                    + one / variance;
                self.update_factor(mode, one - one / stats.memory, weight.clamp_max(one));
            }
        }
    }
}

/// Takes the factors of a `model` of frames along `frame_mode`, and the scatter matrices of its core, scaled to a trace of 1.
#[inline(never)]
pub fn copy_model<T: Scalar>(
    state: &mut TrackerState<'_, T>,
    model: &Tucker<'_, T>,
    frame_mode: usize,
    work: &mut [T],
) {
    let ranks = model.shape.ranks;
    let scale_factor = T::Real::ONE
        / kernel::norm(MatRef::dense(model.core, 1, count_entries(ranks))).clamp_min(T::Real::TINY);
    for mode in state.shape.modes() {
        let model_mode = mode + usize::from(mode >= frame_mode);
        let fibers = Unfolding::along_middle_mode(model.core, split_at_mode(ranks, model_mode));
        let rank = fibers.rows();
        let (scatter, fiber) = work.split_at_index(rank * rank);
        let (mut scatter, mut fiber) =
            (MatMut::dense(scatter, rank, rank), MatMut::dense(fiber, rank, 1));
        for col in 0..fibers.cols() {
            copy_block(fiber.reborrow(), &fibers, [0, col], scale_factor);
            let update = if col == 0 { Update::Assign } else { Update::Add };
            gemm(scatter.reborrow(), update, fiber.view(), fiber.view().adjoint());
        }
        let mut factor = state.shape.get_factor_mut(state.factors, mode);
        kernel::copy(
            factor.reborrow(),
            model.shape.get_factor(model.factors, model_mode),
            T::Real::ONE,
        );
        orthonormalize(factor.reborrow(), 0);
        gemm(
            state.shape.get_factor_mut(state.images, mode),
            Update::Assign,
            factor.view(),
            scatter.view(),
        );
    }
}
