//! The robust fit of one frame to a known orthonormal basis, which `clean` and the tracker share.
//!
//! Readings are whitened, so that their noise has variance 1. Each pass takes a conjugate-gradient step with an exact
//! line search, and then reweights by the leave-one-out residuals. The threshold falls from the size of the signal to
//! that of the noise.

use core::mem::swap;

use super::basis::{FrameShape, Transform, scale_slabs};
use super::masked_input::{get_max_part, is_observed};
use super::params::{
    CORE_ERROR_MARGIN, GRADUAL_THRESHOLD_DECAY, INLIER_THRESHOLD, THRESHOLD_DECAY,
};
use super::scale::{compute_weight, get_median_square, get_min_noise};
use crate::arch::sqrt::sqrt;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{max, regions};
use crate::kernel::select_nth;
use crate::kernel::weights::{ROUNDING_ERROR, get_reading_bound};

/// The entries from which a median is estimated, to within a quarter.
const SAMPLE_LEN: usize = 31;
/// The passes in which `GRADUAL_THRESHOLD_DECAY` lowers the threshold as far as `THRESHOLD_DECAY` does in 6.
const GRADUAL_PASSES: usize = 12;
/// The leverage that marks a missing reading.
const MISSING: f32 = -1.0;

regions! {
    pub struct FrameRegions {
        residuals,
        weights,
        leverage,
        /// The standard deviation of each entry's noise.
        deviations,
        core,
        gradient,
        last_gradient,
        direction,
        /// For a transform, and for one value for each slab of a mode.
        scratch,
    }
}

pub const fn plan_frame(shape: &FrameShape<'_>) -> FrameRegions<usize> {
    let (frame_len, core_len) = (shape.count_entries(), shape.count_core_entries());
    let (mut scratch, mut mode) = (shape.get_scratch_len(), 0);
    while mode < shape.model.dims.len() {
        (scratch, mode) = (max(scratch, shape.model.dims[mode]), mode + 1);
    }
    FrameRegions {
        residuals: frame_len,
        weights: frame_len,
        leverage: frame_len,
        deviations: frame_len,
        core: core_len,
        gradient: core_len,
        last_gradient: core_len,
        direction: core_len,
        scratch,
    }
}

pub struct FrameSolver<'a, T: Scalar> {
    pub shape: FrameShape<'a>,
    /// The readings, until `whiten` and `solve` replace them. A missing one has the residual 0.
    pub residuals: &'a mut [T],
    pub weights: &'a mut [T::Real],
    /// The diagonal of the projection onto the basis, and negative for a missing reading.
    pub leverage: &'a mut [T::Real],
    pub deviations: &'a mut [T::Real],
    /// The expected coefficients before `solve`, and the fitted ones after it.
    pub core: &'a mut [T],
    pub gradient: &'a mut [T],
    pub last_gradient: &'a mut [T],
    pub direction: &'a mut [T],
    pub scratch: &'a mut [T],
    /// A frame. After `solve`, its real parts are the squared scores.
    pub image: &'a mut [T],
    pub observed_count: usize,
    /// The length of the last step, relative to `direction`.
    step: T::Real,
}

pub struct FrameParams<R> {
    /// The usual squared distance between the expected core and a frame's own.
    pub spread: R,
    /// The last threshold, in standard deviations.
    pub min_threshold: R,
    /// With 0, the frame is only scored against the expected core.
    pub max_passes: usize,
}

/// Sums over the entries, from the last reweighting.
struct WeightStats<R> {
    weight: R,
    change: R,
    rejected_leverage: R,
}

impl<'a, T: Scalar> FrameSolver<'a, T> {
    #[inline(always)]
    pub fn new(
        shape: FrameShape<'a>,
        regions: FrameRegions<&'a mut [T]>,
        image: &'a mut [T],
    ) -> Self {
        let len = shape.count_entries();
        Self {
            shape,
            residuals: regions.residuals.get_range_mut(..len),
            weights: cast_to_reals(regions.weights).get_range_mut(..len),
            leverage: cast_to_reals(regions.leverage).get_range_mut(..len),
            deviations: cast_to_reals(regions.deviations).get_range_mut(..len),
            core: regions.core,
            gradient: regions.gradient,
            last_gradient: regions.last_gradient,
            direction: regions.direction,
            scratch: regions.scratch,
            image: image.get_range_mut(..len),
            observed_count: 0,
            step: T::Real::ZERO,
        }
    }

    /// Writes the leverage of each entry: the product of the squared norms of its rows in the `factors`.
    #[inline(never)]
    pub fn write_leverage(&mut self, factors: &[T]) {
        let model = self.shape.model;
        self.leverage.fill(T::Real::ONE - T::Real::EPSILON * T::Real::from_f32(ROUNDING_ERROR));
        for mode in model.modes() {
            let factor = model.get_factor(factors, mode);
            let norms = cast_to_reals(self.scratch).get_range_mut(..factor.rows());
            for (i, norm) in norms.iter_mut().enumerate() {
                *norm = (0..factor.cols())
                    .fold(T::Real::ZERO, |sum, k| sum + factor.at(i, k).abs2())
                    .clamp_max(T::Real::ONE);
            }
            scale_slabs(self.leverage, norms, self.shape.count_inner(model.dims, mode));
        }
    }

    /// Writes the frame that `core` describes to `image`.
    #[inline(never)]
    pub fn expand_core(&mut self, factors: &[T]) {
        self.shape.transform(&Transform::EXPAND, factors, self.core, self.image, self.scratch);
    }

    /// Writes that frame in the units of the readings.
    #[inline(never)]
    pub fn write_fit(&mut self, factors: &[T]) {
        self.expand_core(factors);
        self.unwhiten_image();
    }

    /// Converts `image` to the units of the readings. A value saturates, since the fit of readings near the largest finite
    /// value can exceed it.
    #[inline(never)]
    pub fn unwhiten_image(&mut self) {
        for (value, &deviation) in self.image.iter_mut().zip(&*self.deviations) {
            let bound = T::Real::MAX * (T::Real::ONE - T::Real::EPSILON - T::Real::EPSILON)
                / deviation.clamp_min(T::Real::ONE);
            let [re, im] = <[_; 2]>::from(value.parts())
                .map(|part| part.clamp_min(-bound).clamp_max(bound) * deviation);
            *value = T::from_parts(re, im);
        }
    }

    /// Whitens the readings, marks the missing ones, and subtracts the expected frame. The first weights reject what is
    /// far outside both this frame's deviations from that and the usual ones, whose squared norm is `spread`.
    #[inline(never)]
    fn start(&mut self, factors: &[T], spread: T::Real) -> WeightStats<T::Real> {
        let (zero, min_ratio) = (T::Real::ZERO, T::Real::ONE / get_reading_bound::<T::Real>());
        let core_len = T::Real::from_usize(self.core.len());
        // Noise, which does not shrink with the leverage, dominates in an entry with almost none.
        let min_leverage =
            T::Real::from_f32(0.01) * core_len / T::Real::from_usize(self.image.len());
        self.expand_core(factors);
        let entries = self
            .residuals
            .iter_mut()
            .zip(&mut *self.image)
            .zip(&mut *self.leverage)
            .zip(&*self.deviations);
        for (((residual, value), leverage), &deviation) in entries {
            if is_observed(*residual) {
                let divisor =
                    deviation.clamp_min(get_max_part(*residual) * min_ratio + get_min_noise());
                let (re, im) = residual.parts();
                *residual = T::from_parts(re / divisor, im / divisor) - *value;
                *value = T::from_re(residual.abs2() / (*leverage + min_leverage));
                self.observed_count += 1;
            } else {
                (*residual, *leverage) = (T::ZERO, T::Real::from_f32(MISSING));
            }
        }
        // No entry of a frame deviates by more than its core does, times the root of its leverage.
        let inlier_threshold = T::Real::from_f32(INLIER_THRESHOLD).abs2();
        let usual = inlier_threshold * spread;
        let threshold = (inlier_threshold * self.estimate_variance()).clamp_min(usual);
        self.weights.fill(zero);
        self.reweight(threshold.clamp_min(T::Real::ONE), zero)
    }

    /// Computes the weights from the squared scores in `image`, which becomes the weighted residuals. The squared
    /// threshold of an entry is at least its leverage times `core_variance`.
    #[inline(never)]
    fn reweight(&mut self, threshold: T::Real, core_variance: T::Real) -> WeightStats<T::Real> {
        let (zero, half_threshold) = (T::Real::ZERO, threshold * T::Real::from_f32(0.5));
        let mut stats = WeightStats { weight: zero, change: zero, rejected_leverage: zero };
        let entries = self
            .residuals
            .iter()
            .zip(&mut *self.image)
            .zip(&mut *self.weights)
            .zip(&*self.leverage);
        for (((&residual, value), weight), &leverage) in entries {
            let (score, mut new) = (value.parts().0, T::Real::ONE);
            if leverage < zero {
                new = zero;
            } else if score > half_threshold {
                new = compute_weight(score / threshold.clamp_min(core_variance * leverage));
                stats.rejected_leverage += (T::Real::ONE - new) * leverage;
            }
            stats.weight += new;
            stats.change += (new - *weight).abs();
            (*weight, *value) = (new, residual.mul_real(new));
        }
        stats
    }

    /// Moves the core along the gradient, or along its conjugate to the last direction, to the least weighted sum of
    /// squares. Returns the squared norm of the step.
    #[inline(never)]
    fn take_step(&mut self, factors: &[T], is_conjugate: bool) -> T::Real {
        let zero = T::Real::ZERO;
        swap(&mut self.gradient, &mut self.last_gradient);
        self.shape.transform(&Transform::PROJECT, factors, self.image, self.gradient, self.scratch);
        let mut momentum = zero;
        if is_conjugate {
            let gain = multiply_real(self.gradient, self.gradient)
                - multiply_real(self.gradient, self.last_gradient);
            momentum = gain.clamp_min(zero)
                / (multiply_real(self.last_gradient, self.last_gradient)
                    + gain.abs() * T::Real::EPSILON
                    + T::Real::TINY);
        }
        for (direction, &gradient) in self.direction.iter_mut().zip(&*self.gradient) {
            *direction =
                if is_conjugate { gradient + direction.mul_real(momentum) } else { gradient };
        }
        self.shape.transform(&Transform::EXPAND, factors, self.direction, self.image, self.scratch);
        let curvature = self
            .image
            .iter()
            .zip(&*self.weights)
            .fold(zero, |sum, (value, &weight)| sum + weight * value.abs2());
        let norm_squared = multiply_real(self.direction, self.direction);
        let step = multiply_real(self.gradient, self.direction)
            / (curvature + norm_squared * T::Real::EPSILON + T::Real::TINY);
        self.core
            .iter_mut()
            .zip(&*self.direction)
            .for_each(|(entry, direction)| *entry += direction.mul_real(step));
        self.step = step;
        step * step * norm_squared
    }

    /// The variance of the Gaussian whose squares have the median of a sample of the observed entries of `image`.
    #[inline(never)]
    pub fn estimate_variance(&mut self) -> T::Real {
        let (len, mut sample, mut count) = (self.image.len(), [T::Real::ZERO; SAMPLE_LEN], 0);
        // One entry from each stratum, at a position that follows no mode.
        let stratum_len = (self.observed_count / SAMPLE_LEN).max(1);
        let mut start = 0;
        for position in 0..self.observed_count.min(SAMPLE_LEN) {
            let end = (position + 1) * len / self.observed_count.clamp(1, SAMPLE_LEN);
            let first = if self.observed_count > SAMPLE_LEN {
                start + position * position % stratum_len
            } else {
                start
            };
            let Some(index) =
                (first..len).find(|&index| self.leverage.get_element(index) >= T::Real::ZERO)
            else {
                break;
            };
            sample.set_element(count, self.image.get_element(index).parts().0);
            (count, start) = (
                count + 1,
                if self.observed_count > SAMPLE_LEN { end.max(index + 1) } else { index + 1 },
            );
        }
        select_nth(sample.get_range_mut(..count), count / 2)
            / T::Real::from_f32(get_median_square::<T>())
    }

    /// Fits the core, from the value that it has.
    #[inline(never)]
    pub fn solve(&mut self, factors: &[T], params: &FrameParams<T::Real>) {
        let (zero, half, core_len) =
            (T::Real::ZERO, T::Real::from_f32(0.5), T::Real::from_usize(self.core.len()));
        let (min_threshold, max_passes) = (params.min_threshold.abs2(), params.max_passes);
        let (mut stats, mut pass) = (self.start(factors, params.spread), 0);
        // With passes to spare, it rejects less at a time, and so need not allow for the pull of accepted outliers.
        let is_gradual = max_passes >= GRADUAL_PASSES;
        let decay = if is_gradual { GRADUAL_THRESHOLD_DECAY } else { THRESHOLD_DECAY };
        loop {
            poll_interrupt(self.image.len() * 32);
            let has_same_weights = pass > 0 && stats.change < half;
            let step_squared =
                if max_passes > 0 { self.take_step(factors, has_same_weights) } else { zero };
            pass += 1;
            let (mut largest, mut sandwich) = (zero, zero);
            let entries = self
                .residuals
                .iter_mut()
                .zip(&mut *self.image)
                .zip(&*self.weights)
                .zip(&*self.leverage);
            for (((residual, value), &weight), &leverage) in entries {
                *residual -= value.mul_real(if leverage < zero { zero } else { self.step });
                let (square, slack) = (residual.abs2(), T::Real::ONE - leverage);
                let score = square * (slack + weight * leverage).abs2() / slack;
                *value = T::from_re(score);
                if weight > half {
                    (largest, sandwich) = (largest.clamp_min(score), sandwich + square * leverage);
                }
            }
            // Rejecting only the largest residuals at a time spares those that an outlier has pulled away.
            let has_majority = stats.weight > half * T::Real::from_usize(self.observed_count);
            let threshold = (largest * T::Real::from_f32(if has_majority { decay } else { 1.0 }))
                .clamp_min(min_threshold);
            // With one more rejection the rest would fit exactly, whichever reading is the wrong one.
            let is_ambiguous = largest > min_threshold
                && stats.weight < core_len + T::Real::ONE + half
                && stats.weight + half > T::Real::from_usize(self.observed_count);
            let has_converged =
                threshold <= min_threshold && has_same_weights && step_squared <= core_len * half;
            if pass >= max_passes || has_converged || is_ambiguous {
                return;
            }
            // The variance of a coefficient's error, from the accepted residuals and the unfinished descent.
            let sandwich = if is_gradual { zero } else { sandwich };
            let core_variance =
                (sandwich + step_squared / core_len * stats.rejected_leverage) / core_len;
            stats = self.reweight(threshold, T::Real::from_f32(CORE_ERROR_MARGIN) * core_variance);
        }
    }

    /// Writes the scores, unless `scores` is empty, for noise with this `variance`.
    #[inline(never)]
    pub fn write_scores(&self, scores: &mut [T::Real], variance: T::Real) {
        let inverse = T::Real::ONE / variance;
        scores
            .iter_mut()
            .zip(&*self.image)
            .for_each(|(score, value)| *score = sqrt(value.parts().0 * inverse));
    }
}

/// The real part of the inner product of two cores.
#[inline(never)]
pub fn multiply_real<T: Scalar>(a: &[T], b: &[T]) -> T::Real {
    a.iter().zip(b).fold(T::Real::ZERO, |sum, (&a, b)| sum + (a * b.conj_if(true)).parts().0)
}
