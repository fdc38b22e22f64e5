//! The noise scale of each slab in the batch fit, and the whitening that follows from it.

use super::basis::{copy_values, scale_slabs, sum_slabs, sum_values, visit_slabs};
use super::masked_input::{get_max_part, is_observed};
use super::params::{
    MAX_LOG_UNIT_RATIO, MIN_SCALE_RATIO, SCALE_TARGET, SIGNIFICANCE, UNIT_DISPERSION,
};
use super::scale::{
    approximate_log, compute_exp, compute_log, compute_median, compute_weight, get_min_noise,
    get_quantization_error, get_quantization_term, get_score_clip, shrink_log_scales,
    update_quantization,
};
use super::solver::{BatchSolver, get_mode_range};
use crate::arch::sqrt::sqrt;
use crate::base::error::{Argument, Error, ErrorKind, Result};
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::kernel::{
    self,
    weights::{get_reading_bound, profile},
};
use crate::tensor::MatMut;

/// The changes of the logarithms of the noise scales in a pass. The first two add up to that of the common scale.
pub struct ScaleChange<R> {
    /// The estimate from all readings.
    pub common: R,
    /// The medians that were taken out of the slabs' log scales.
    pub medians: R,
    /// The most negative change among the slabs whose scales are far above the others.
    pub max_decrease: R,
}

impl<T: Scalar> BatchSolver<'_, T> {
    /// Reads the tensor once, for the magnitude and the quantization step of each slab. It writes no output, and
    /// returns the number of observed readings.
    #[inline(never)]
    pub fn measure_readings(&mut self) -> Result<usize> {
        let (dims, zero, frame_len) = (self.shape.model.dims, T::Real::ZERO, self.frame_len);
        let first_frame = get_mode_range(dims, self.shape.frame_mode).start;
        self.slabs.values.fill(zero);
        self.entries.values.fill(zero);
        let (mut observed_count, mut largest) = (0, zero);
        for frame in 0..self.frame_count {
            let (readings, sums) = self.scratch.split_at_index(frame_len);
            self.input.gather(MatMut::dense(readings, 1, frame_len), [frame, 0]);
            let [values, .., log_sums, counts, _, _] = self.entries.get_rows(0..frame_len);
            let (mut frame_sum, mut frame_count, mut max_log) = (zero, zero, T::Real::MAX);
            // The first passes bound the logarithms, so that a fill value such as 1e36 does not decide its slabs' scales.
            for is_bounded in [false, false, true] {
                (frame_sum, frame_count) = (zero, zero);
                for (((&reading, value), log_sum), count) in
                    readings.iter().zip(&mut *values).zip(&mut *log_sums).zip(&mut *counts)
                {
                    *value = get_quantization_term(reading);
                    let reading = if is_observed(reading) {
                        observed_count += usize::from(is_bounded);
                        reading
                    } else {
                        T::ZERO
                    };

                    if reading != T::ZERO {
                        largest = largest.clamp_min(get_max_part(reading));
                        let log = approximate_log(get_max_part(reading)).clamp_max(max_log);
                        (frame_sum, frame_count) = (frame_sum + log, frame_count + T::Real::ONE);
                        if is_bounded {
                            (*log_sum, *count) = (*log_sum + log, *count + T::Real::ONE);
                        }
                    }
                }
                max_log = frame_sum / frame_count.clamp_min(T::Real::ONE)
                    + T::Real::from_f32(MAX_LOG_UNIT_RATIO);
            }
            self.slabs.values.set_element(
                profile::SCORE_SUM * self.slabs.width + first_frame + frame,
                frame_sum,
            );
            self.slabs.values.set_element(
                profile::FREEDOM * self.slabs.width + first_frame + frame,
                frame_count,
            );
            // The first three rows of the profile are not yet in use.
            let states = self.slabs.values.as_chunks_mut::<3>().0;
            for mode in self.shape.modes() {
                let states = states.get_range_mut(get_mode_range(dims, mode));
                let sums = cast_to_reals(sums).get_range_mut(..states.len());
                sum_slabs(values, sums, self.shape.count_inner(dims, mode));
                states
                    .iter_mut()
                    .zip(&*sums)
                    .for_each(|(state, &sum)| update_quantization(state, sum));
            }
        }
        if observed_count == 0 {
            return Err(Error::new(ErrorKind::AllMissing, Argument::X));
        }

        let (states, steps) = self.slabs.values.split_at_index(3 * self.slabs.width);
        for (step, state) in steps.iter_mut().zip(states.as_chunks::<3>().0) {
            *step = get_quantization_error(state, state[2] - T::Real::from_f32(2.0));
        }
        states.fill(T::Real::ONE);
        for mode in self.shape.modes() {
            let steps = self.slabs.get_row(profile::QUANTIZATION, get_mode_range(dims, mode));
            let entries = self.entries.get_row(profile::QUANTIZATION, 0..frame_len);
            visit_slabs(entries, steps, self.shape.count_inner(dims, mode), |entry, step| {
                *entry = entry.clamp_min(*step)
            });
        }
        let change = self.update_scales(None);
        let max_log = approximate_log(T::Real::MAX * T::Real::from_f32(0.5));
        let magnitude = compute_exp((change.common + change.medians).clamp_max(max_log))
            .clamp_min(get_min_noise());
        // A reading above the limit could make the core overflow, unless it is so far above the others that it is clamped.
        let limit =
            T::Real::MAX / sqrt(T::Real::from_usize(observed_count) * T::Real::from_f32(16.0));
        if largest > limit && magnitude > limit / get_reading_bound::<T::Real>() {
            return Err(Error::new(ErrorKind::Overflow, Argument::X));
        }
        // A slab of zeros needs a floor too.
        let floors = self.entries.get_row(profile::QUANTIZATION, 0..frame_len);
        floors.iter_mut().for_each(|floor| *floor = floor.clamp_min(magnitude * T::Real::EPSILON));
        self.scale_factor = magnitude.compute_scale_factor(T::Real::ONE);
        self.noise = magnitude * self.scale_factor * T::Real::from_f32(2.0);
        self.slabs
            .get_row(profile::WHITENING, first_frame..first_frame + self.frame_count)
            .fill(self.scale_factor);
        Ok(observed_count)
    }

    /// Writes the profile of a frame's entries from that of the slabs, and clears the sums of both.
    #[inline(never)]
    pub fn expand_profile(&mut self) {
        let (dims, frame_len) = (self.shape.model.dims, self.frame_len);
        for row in [profile::WHITENING, profile::VARIANCE, profile::SIGNAL_FRACTION] {
            let entries = self.entries.get_row(row, 0..frame_len);
            entries.fill(T::Real::ONE);
            for mode in self.shape.modes() {
                scale_slabs(
                    entries,
                    self.slabs.get_row(row, get_mode_range(dims, mode)),
                    self.shape.count_inner(dims, mode),
                );
            }
        }
        self.entries.get_row(profile::SCORE_SUM, 0..2 * frame_len).fill(T::Real::ZERO);
        self.slabs.get_row(profile::SCORE_SUM, 0..2 * self.slabs.width).fill(T::Real::ZERO);
    }

    /// Adds up the entries' sums for the slabs of `mode`.
    #[inline(never)]
    pub fn reduce_sums(&mut self, mode: usize) {
        let dims = self.shape.model.dims;
        for row in [profile::SCORE_SUM, profile::FREEDOM]
            .into_iter()
            .filter(|_| mode != self.shape.frame_mode)
        {
            let sums = self.slabs.get_row(row, get_mode_range(dims, mode));
            sum_slabs(
                self.entries.get_row(row, 0..self.frame_len),
                sums,
                self.shape.count_inner(dims, mode),
            );
        }
    }

    /// Updates the slabs' relative scales from the sums of a pass. With a `gain`, those are of the terms of the
    /// M-estimate; otherwise of the logarithms of the readings' sizes.
    #[inline(never)]
    pub fn update_scales(&mut self, gain: Option<T::Real>) -> ScaleChange<T::Real> {
        let (one, target) = (T::Real::ONE, T::Real::from_f32(SCALE_TARGET * get_score_clip::<T>()));
        let estimate_log_scale = |mean: T::Real| match gain {
            Some(gain) => {
                gain * compute_log((mean / target).clamp_min(T::Real::from_f32(MIN_SCALE_RATIO)))
            }
            None => mean,
        };
        let total = sum_values(self.entries.get_row(profile::SCORE_SUM, 0..self.frame_len));
        let total_count = sum_values(self.entries.get_row(profile::FREEDOM, 0..self.frame_len));
        // Each mean includes one more reading with the prior value, so that an empty slab keeps its scale.
        let mean = match gain {
            Some(_) => (total + target) / (total_count + one),
            None => total / total_count.clamp_min(one),
        };
        let common = estimate_log_scale(mean);
        let mut change =
            ScaleChange { common, medians: T::Real::ZERO, max_decrease: T::Real::ZERO };
        for mode in self.shape.model.modes() {
            self.reduce_sums(mode);
            let [.., sums, counts, log_scales, _] =
                self.slabs.get_rows(get_mode_range(self.shape.model.dims, mode));
            for ((log_scale, &sum), &count) in log_scales.iter_mut().zip(&*sums).zip(&*counts) {
                let step = estimate_log_scale((sum + mean) / (count + one)) - common;
                if *log_scale > T::Real::from_f32(SIGNIFICANCE) {
                    change.max_decrease = change.max_decrease.clamp_max(step);
                }
                *log_scale += step;
            }
            change.medians += shrink_log_scales(log_scales, counts, cast_to_reals(self.scratch));
        }
        change
    }

    /// Sets the whitening of each slab, and rescales the model to match. Whitening trades the plain least-squares
    /// error for equal relative errors, so it is kept for a mode whose scales are as far apart as different units
    /// are, and for a slab that is more than `max_deviations` median deviations from the others. With
    /// `None`, the whitening stays and only the variances change.
    #[inline(never)]
    pub fn update_whitening(&mut self, max_deviations: Option<T::Real>) {
        let one = T::Real::ONE;
        for mode in self.shape.model.modes() {
            let is_frame_mode = mode == self.shape.frame_mode;
            let unit = if is_frame_mode { self.scale_factor } else { one };
            let [whitening, variances, .., log_scales, energies] =
                self.slabs.get_rows(get_mode_range(self.shape.model.dims, mode));
            let log_mean_energy =
                approximate_log(sum_values(energies) / T::Real::from_usize(energies.len()));
            let deviation = compute_median(log_scales, true, cast_to_reals(self.scratch));
            let mode_ratio = deviation / T::Real::from_f32(UNIT_DISPERSION);
            let slab_limit = T::Real::from_f32(core::f32::consts::LN_2)
                + max_deviations.unwrap_or(one) * deviation;
            let mut factor = self.shape.model.get_factor_mut(self.factors, mode);
            let mut has_changed = false;
            for (row, ((whitening, variance), &log_scale)) in
                whitening.iter_mut().zip(variances).zip(&*log_scales).enumerate()
            {
                let mut distance = log_scale;
                if is_frame_mode {
                    // A frame with a small scale but no small signal would dominate the other factors, which would then fit it exactly.
                    let log_signal = (approximate_log(energies.get_element(row)) - log_mean_energy)
                        * T::Real::from_f32(0.5)
                        - approximate_log(*whitening / unit);
                    distance = log_scale.clamp_min(log_signal.clamp_max(T::Real::ZERO));
                }
                let kept = log_scale
                    * compute_weight((distance / slab_limit).abs2().clamp_min(mode_ratio.abs2()));
                let new = if max_deviations.is_some() {
                    unit * compute_exp(kept - log_scale)
                } else {
                    *whitening
                };
                *variance = (compute_exp(log_scale) * (new / unit)).abs2();
                if new != *whitening {
                    kernel::scale(
                        factor.reborrow().row_range(row..row + 1),
                        T::from_re(new / *whitening),
                    );
                    (*whitening, has_changed) = (new, true);
                }
            }
            if has_changed {
                copy_values(self.core_copy, self.core);
                self.orthonormalize_factor(mode, false);
            }
        }
    }
}
