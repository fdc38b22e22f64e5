//! The variances of the innovations: of each series, of each phase of its period, and around each frame.

use super::log::{is_unknown, to_indicator};
use super::params::{
    FIT_THRESHOLD, MAX_INNOVATION_ENERGY, MAX_MOVED_FRACTION, MIN_UNEXPLAINED, MIN_VOLATILITY,
    PHASE_PRIOR, VOLATILITY_CLIP, VOLATILITY_DECAY, VOLATILITY_MARGIN, VOLATILITY_PRIOR,
};
use super::record::{RECENT_LAG_COUNT, Record, RecordMut, Scope, field};
use super::solver::{Solver, split_rows};
use super::statistics::{compute_robust_mean, sum_terms};
use crate::arch::divide::divide;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::kernel::weights::ROUNDING_ERROR;

/// The frames that share a local variance.
const BLOCK_LEN: usize = 4;

/// The variance of the rounding error of a standardized reading. That of an offset series is larger.
pub fn get_min_variance<R: Real>(record: Record<'_, R>) -> R {
    let (center, scale) = (record.get(field::CENTER).abs(), record.get(field::SCALE));
    let offset = divide(center, scale.clamp_min(center * R::EPSILON));
    (R::EPSILON * (R::from_f32(ROUNDING_ERROR) + offset)).abs2()
}

/// The squared threshold of the robust weights. The rare changes of a discrete series are no outliers.
pub fn get_squared_fit_threshold<R: Real>(record: Record<'_, R>) -> R {
    let threshold = R::from_f32(FIT_THRESHOLD).abs2();
    if record.is_discrete() {
        threshold * record.get(field::RUN_LEN).clamp_min(R::ONE)
    } else {
        threshold
    }
}

/// Replaces each sum by that of all, with weights that decay with the distance.
fn smooth_sums<R: Real>(sums: &mut [[R; 2]], forward: &mut [[R; 2]]) {
    let decay = R::from_f32(VOLATILITY_DECAY);
    // The constant keeps the state from becoming subnormal, which is slow.
    let advance = |state: [R; 2], sum: [R; 2]| {
        [0, 1].map(|k| decay * state.get_element(k) + (sum.get_element(k) + R::EPSILON))
    };
    let mut state = [R::ZERO; 2];
    for (&sum, forward) in sums.iter().zip(&mut *forward) {
        state = advance(state, sum);
        *forward = state;
    }
    state = [R::ZERO; 2];
    for (sum, &forward) in sums.iter_mut().zip(&*forward).rev() {
        let later = state;
        state = advance(state, *sum);
        *sum = advance(later, forward);
    }
}

impl<R: Real> Solver<'_, R> {
    /// Writes the squared innovations of a series to the first row of `scratch`, and whether each is known to the second.
    fn write_squares(&mut self, series: usize) {
        let row = self.shape.get_row(series);
        let [squares, known] = split_rows(self.scratch, row.len());
        poll_interrupt(row.len());
        squares
            .iter_mut()
            .zip(self.innovations.get_range(row.clone()))
            .for_each(|(square, value)| *square = value.abs2());
        known
            .iter_mut()
            .zip(self.flags.get_range(row))
            .for_each(|(known, &flags)| *known = to_indicator(!is_unknown(flags)));
    }

    /// Estimates the variance of each equation from `innovations`.
    #[inline(never)]
    pub fn estimate_variances(&mut self, records: &mut [R], scope: Scope) {
        for series in 0..self.shape.series_count {
            self.write_squares(series);
            let [squares, known] = split_rows(self.scratch, self.shape.frame_count);
            let mut record = RecordMut::new(records, series);
            let view = record.view();
            let count = view.get(field::READING_COUNT) + R::ONE;
            let mean = compute_robust_mean(squares, known, get_squared_fit_threshold(view));
            // The fill moves part of each innovation to the unknown frames around it.
            let bound = mean * R::from_f32(VOLATILITY_CLIP);
            let moved = sum_terms(squares, known, |square: R, known: R| {
                square.clamp_max(bound) * (R::ONE - known)
            });
            let mean =
                mean + divide(moved, count).clamp_max(mean * R::from_f32(MAX_MOVED_FRACTION));
            // One typical change counts as a further innovation, which decides for a series of few readings or changes.
            let mut variance = (mean + divide(view.get(field::STEP).abs2(), count))
                .clamp_min(get_min_variance(view));
            if scope == Scope::Joint {
                variance = variance.clamp_min(
                    view.get_equation(Scope::Univariate).variance * R::from_f32(MIN_UNEXPLAINED),
                );
            }
            record.set_variance(scope, variance);
        }
    }

    /// Writes the `weights` from `innovations`.
    #[inline(never)]
    pub fn update_weights(&mut self, records: &[R], scope: Scope) {
        let len = self.shape.frame_count;
        let period =
            self.periods.iter().copied().filter(|&period| 0 < period && period < len).min();
        for series in 0..self.shape.series_count {
            self.write_squares(series);
            let variance = Record::new(records, series).get_equation(scope).variance;
            let [squares, known, factors, phases, counts] = split_rows(self.scratch, len);
            let (bound, inverse) = (variance * R::from_f32(VOLATILITY_CLIP), R::ONE / variance);
            squares
                .iter_mut()
                .zip(&*known)
                .for_each(|(square, &known)| *square = square.clamp_max(bound) * inverse * known);
            factors.fill(R::ONE);
            if let Some(period) = period {
                write_phase_factors(
                    squares,
                    known,
                    phases.get_range_mut(..period),
                    counts,
                    factors,
                );
            }

            let block_count = len.div_ceil(BLOCK_LEN);
            let (rows, blocks) = self.scratch.split_at_index(3 * len);
            let [squares, known, factors] = split_rows(rows, len);
            let [sums, forward] = split_rows(blocks.as_chunks_mut().0, block_count);
            let add = |values: &[R]| values.iter().fold(R::ZERO, |sum, &value| sum + value);
            for (sum, (squares, known)) in
                sums.iter_mut().zip(squares.chunks(BLOCK_LEN).zip(known.chunks(BLOCK_LEN)))
            {
                *sum = [add(squares), add(known)];
            }
            smooth_sums(sums, forward);
            let prior = R::from_f32(VOLATILITY_PRIOR);
            for (factors, &[sum, count]) in factors.chunks_mut(BLOCK_LEN).zip(&*sums) {
                let local = (sum + prior) / (count + prior);
                factors.iter_mut().for_each(|factor| *factor *= local);
            }
            let row = self.shape.get_row(series);
            let inputs = factors.iter().zip(self.innovations.get_range(row.clone()));
            for (weight, (factor, innovation)) in
                self.weights.get_range_mut(row.clone()).iter_mut().zip(inputs)
            {
                let min_variance = innovation.abs2() * R::from_f32(1.0 / MAX_INNOVATION_ENERGY);
                let (low, high) = (
                    *factor * R::from_f32(1.0 / VOLATILITY_MARGIN),
                    *factor * R::from_f32(VOLATILITY_MARGIN),
                );
                let factor =
                    R::ONE.clamp_min(low).clamp_max(high).clamp_min(R::from_f32(MIN_VOLATILITY));
                *weight = R::ONE / (variance * factor).clamp_min(min_variance);
            }
            // The first frames are predicted from the padding, which is about a step from the true past.
            let step_variance =
                Record::new(records, series).get(field::STEP).abs2().clamp_max(R::from_f32(0.25));
            for weight in self.weights.get_range_mut(row).iter_mut().take(RECENT_LAG_COUNT) {
                *weight = *weight / (*weight * step_variance).clamp_min(R::ONE);
            }
        }
    }
}

/// Writes the mean of `squares` at the phase of each frame to `factors`, and divides `squares` by it.
fn write_phase_factors<R: Real>(
    squares: &mut [R],
    known: &[R],
    phases: &mut [R],
    counts: &mut [R],
    factors: &mut [R],
) {
    let period = phases.len().max(1);
    phases.fill(R::from_f32(PHASE_PRIOR));
    counts.get_range_mut(..period).fill(R::from_f32(PHASE_PRIOR));
    for (squares, known) in squares.chunks(period).zip(known.chunks(period)) {
        phases.iter_mut().zip(squares).for_each(|(sum, &square)| *sum += square);
        counts.iter_mut().zip(known).for_each(|(count, &known)| *count += known);
    }
    phases.iter_mut().zip(&*counts).for_each(|(sum, &count)| *sum = *sum / count);
    for factors in factors.chunks_mut(period) {
        factors.iter_mut().zip(&*phases).for_each(|(factor, &mean)| *factor = mean);
    }
    squares.iter_mut().zip(&*factors).for_each(|(square, &factor)| *square = *square / factor);
}
