//! The conditional mean and variance of the unknown readings.
//!
//! The mean minimizes the weighted sum of the squared innovations. Conjugate gradients find it, with the banded
//! precision matrix of each series as the preconditioner.

use super::log::{PADDING, is_unknown, to_indicator};
use super::operator::Operator;
use super::params::MAX_READING;
use super::record::{Record, Scope};
use super::solver::Solver;
use super::statistics::{clamp_magnitude, compute_dot};
use crate::arch::divide::divide;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::kernel::weights::ROUNDING_ERROR;

const MAX_ITERATIONS: usize = 20;

/// Replaces the rows of a band by those of LDLᵀ: the inverse of D's entry, and the two entries of L.
fn factor_band<R: Real>(band: &mut [[R; 3]]) {
    let (mut previous, mut before_previous) = ([R::ZERO; 3], [R::ZERO; 3]);
    for row in band {
        let [diagonal, first, second] = *row;
        let first = first - second * previous[1];
        let (l1, l2) = (first * previous[0], second * before_previous[0]);
        // The ridge exceeds the rounding errors, which would otherwise grow after a pivot that has cancelled.
        let ridge = diagonal * R::EPSILON * R::from_f32(ROUNDING_ERROR);
        let pivot = diagonal + ridge - l1 * first - l2 * second;
        *row = [R::ONE / (pivot.clamp_min(ridge) + R::TINY), l1, l2];
        (previous, before_previous) = (*row, previous);
    }
}

/// Solves LDLᵀ `solution` = `right`.
fn solve_band<R: Real>(factor: &[[R; 3]], right: &[R], solution: &mut [R]) {
    let (mut previous, mut before_previous) = (R::ZERO, R::ZERO);
    for ((&[_, l1, l2], &right), value) in factor.iter().zip(right).zip(&mut *solution) {
        *value = right - l2 * before_previous - l1 * previous;
        (previous, before_previous) = (*value, previous);
    }
    let (mut next, mut after_next) = (R::ZERO, R::ZERO);
    for (&[inverse, l1, l2], value) in factor.iter().zip(solution).rev() {
        *value = *value * inverse - next;
        (next, after_next) = (after_next + l1 * *value, l2 * *value);
    }
}

/// Calls `consume` with each index and that diagonal entry of the inverse of LDLᵀ, by Takahashi's recurrence.
#[inline(always)]
fn invert_band<R: Real>(factor: &[[R; 3]], mut consume: impl FnMut(usize, R)) {
    let (mut next, mut after_next) = ([R::ZERO; 3], [R::ZERO; 3]);
    let (mut next_variance, mut covariance, mut last_variance) = (R::ZERO, R::ZERO, R::ZERO);
    for (index, &row) in factor.iter().enumerate().rev() {
        let (l1, l2) = (next[1], after_next[2]);
        let (first, second) =
            (l1 * next_variance + l2 * covariance, l1 * covariance + l2 * last_variance);
        let variance =
            (row[0] + l1 * first + l2 * second).clamp_min(row[0]).clamp_max(R::ROOT_HUGE);
        consume(index, variance);
        (next_variance, covariance, last_variance) = (variance, -first, next_variance);
        (next, after_next) = (row, next);
    }
}

impl<R: Real> Solver<'_, R> {
    /// Lists the unknowns, and returns their number.
    fn list_unknowns(&mut self) -> usize {
        let mut count = 0;
        self.offsets.set_element(0, 0);
        for series in 0..self.shape.series_count {
            for (time, &flags) in
                self.flags.get_range(self.shape.get_row(series)).iter().enumerate()
            {
                self.times.set_element(count, time as u32);
                count += usize::from(is_unknown(flags));
            }
            self.offsets.set_element(series + 1, count as u32);
        }
        count
    }

    /// Factors the band that couples the unknowns of each series. Each term counts separately, so it is positive definite.
    #[inline(never)]
    fn factor_precision(&mut self, operator: &Operator<'_, R>) {
        let shape = self.shape;
        let count = self.offsets.get_element(shape.series_count) as usize;
        self.band.get_range_mut(..count).fill([R::ZERO; 3]);
        for series in 0..shape.series_count {
            for term in operator.get_terms(series).filter(|term| term.lag < shape.frame_count) {
                let (row, unknowns) = (shape.get_row(series), self.get_unknowns(term.source));
                let weights = self.weights.get_range(row.start + term.lag..row.end + PADDING);
                let [a, b, c] = term.taps;
                poll_interrupt(12 * unknowns.len());
                for (sums, &time) in self
                    .band
                    .get_range_mut(unknowns.clone())
                    .iter_mut()
                    .zip(self.times.get_range(unknowns))
                {
                    let Some(&[u, v, w]) =
                        weights.get(time as usize..).and_then(<[R]>::first_chunk)
                    else {
                        break;
                    };
                    sums[0] += a * a * u + b * b * v + c * c * w;
                    sums[1] += a * b * u + b * c * v;
                    sums[2] += a * c * u;
                }
            }
        }
        for series in 0..shape.series_count {
            let unknowns = self.get_unknowns(series);
            let (band, times) =
                (self.band.get_range_mut(unknowns.clone()), self.times.get_range(unknowns));
            // So far the entries are for the two frames before, which need not be unknown.
            let (mut previous, mut before_previous) = (None, None);
            for (row, &time) in band.iter_mut().zip(times) {
                let [diagonal, first, second] = *row;
                let get_entry = |other: Option<u32>| match other.map(|other| time - other) {
                    Some(1) => first,
                    Some(2) => second,
                    _ => R::ZERO,
                };
                *row = [diagonal, get_entry(previous), get_entry(before_previous)];
                (previous, before_previous) = (Some(time), previous);
            }
            factor_band(band);
        }
    }

    /// Writes the innovations of a log that is `direction` at the unknowns, and 0 elsewhere.
    #[inline(never)]
    fn scatter_direction(&mut self, operator: &Operator<'_, R>) {
        self.innovations.fill(R::ZERO);
        for series in 0..self.shape.series_count {
            for term in operator.get_terms(series).filter(|term| term.lag < self.shape.frame_count)
            {
                let (row, unknowns) = (self.shape.get_row(series), self.get_unknowns(term.source));
                // The sums that reach the padding have no weight.
                let innovations =
                    self.innovations.get_range_mut(row.start + term.lag..row.end + PADDING);
                poll_interrupt(6 * unknowns.len());
                for (&value, &time) in self
                    .direction
                    .get_range(unknowns.clone())
                    .iter()
                    .zip(self.times.get_range(unknowns))
                {
                    let Some([u, v, w]) =
                        innovations.get_mut(time as usize..).and_then(<[R]>::first_chunk_mut)
                    else {
                        break;
                    };
                    (*u, *v, *w) = (
                        *u + term.taps[0] * value,
                        *v + term.taps[1] * value,
                        *w + term.taps[2] * value,
                    );
                }
            }
        }
    }

    /// Weights the `innovations`, and writes the gradient at the `count` unknowns to the start of `gradient`.
    #[inline(never)]
    fn gather_gradient(&mut self, operator: &Operator<'_, R>, count: usize) {
        self.gradient.get_range_mut(..count).fill(R::ZERO);
        for series in 0..self.shape.series_count {
            let row = self.shape.get_row(series);
            let row = row.start..row.end + PADDING;
            let products = self.innovations.get_range_mut(row.clone());
            products
                .iter_mut()
                .zip(self.weights.get_range(row.clone()))
                .for_each(|(product, &weight)| *product *= weight);
            for term in operator.get_terms(series).filter(|term| term.lag < self.shape.frame_count)
            {
                let (products, unknowns) = (
                    self.innovations.get_range(row.start + term.lag..row.end),
                    self.get_unknowns(term.source),
                );
                poll_interrupt(6 * unknowns.len());
                for (sum, &time) in self
                    .gradient
                    .get_range_mut(unknowns.clone())
                    .iter_mut()
                    .zip(self.times.get_range(unknowns))
                {
                    let Some(&[u, v, w]) =
                        products.get(time as usize..).and_then(<[R]>::first_chunk)
                    else {
                        break;
                    };
                    *sum += term.taps[0] * u + term.taps[1] * v + term.taps[2] * w;
                }
            }
        }
    }

    /// Moves the unknowns to their conditional mean. `innovations` is up to date on entry, and is overwritten.
    #[inline(never)]
    pub fn fill_unknowns(&mut self, operator: &Operator<'_, R>, tolerance: f32) {
        let count = self.list_unknowns();
        if count == 0 {
            return;
        }
        self.factor_precision(operator);
        self.gather_gradient(operator, count);
        self.residuals
            .iter_mut()
            .zip(self.gradient.get_range(..count))
            .for_each(|(residual, &gradient)| *residual = -gradient);
        self.direction.get_range_mut(..count).fill(R::ZERO);
        let mut previous_norm = None;
        for _ in 0..MAX_ITERATIONS {
            let (residuals, preconditioned) =
                (self.residuals.get_range(..count), self.variances.get_range_mut(..count));
            solve_band(self.band.get_range(..count), residuals, preconditioned);
            let norm = compute_dot(residuals, preconditioned).clamp_min(R::ZERO);
            if previous_norm.is_some() && norm <= R::from_f32(tolerance) * R::from_usize(count) {
                break;
            }
            let divide_norm =
                |divisor: R| norm / (divisor.clamp_min(R::ZERO) + norm * R::EPSILON + R::TINY);
            let momentum = previous_norm.replace(norm).map_or(R::ZERO, divide_norm);
            self.direction
                .iter_mut()
                .zip(&*preconditioned)
                .for_each(|(direction, &value)| *direction = value + momentum * *direction);
            self.scatter_direction(operator);
            self.gather_gradient(operator, count);
            let step = divide_norm(compute_dot(self.direction.get_range(..count), self.gradient));
            self.take_step(step);
        }
    }

    fn take_step(&mut self, step: R) {
        for series in 0..self.shape.series_count {
            let start = self.shape.get_row(series).start;
            for unknown in self.get_unknowns(series) {
                let index = start + self.times.get_element(unknown) as usize;
                let value =
                    self.values.get_element(index) + step * self.direction.get_element(unknown);
                self.values.set_element(index, clamp_magnitude(value, R::from_f32(MAX_READING)));
                self.residuals.set_element(
                    unknown,
                    self.residuals.get_element(unknown) - step * self.gradient.get_element(unknown),
                );
            }
        }
    }

    /// Writes the `variances` of the unknowns, after `fill_unknowns`.
    ///
    /// The band gives the variance if all other series are known, and the univariate equation that if none is. The
    /// precision is interpolated between them by how much of the series' coupling is with unknowns of the same frame.
    #[inline(never)]
    pub fn update_variances(&mut self, operator: &Operator<'_, R>) {
        let count = self.offsets.get_element(self.shape.series_count) as usize;
        invert_band(self.band.get_range(..count), |unknown, variance| {
            self.variances.set_element(unknown, variance)
        });
        if operator.scope == Scope::Univariate {
            return;
        }
        self.write_unknown_coupling(operator);
        self.factor_precision(&Operator { scope: Scope::Univariate, ..*operator });
        for series in 0..self.shape.series_count {
            let (record, unknowns) =
                (Record::new(operator.records, series), self.get_unknowns(series));
            let ratio = record.get_equation(Scope::Univariate).variance
                / record.get_equation(Scope::Joint).variance;
            let total = self.per_series.get_element(self.shape.series_count + series) + R::TINY;
            invert_band(self.band.get_range(unknowns.clone()), |index, univariate| {
                let unknown = unknowns.start + index;
                let fraction = (self.residuals.get_element(unknown) / total).clamp_max(R::ONE);
                let joint = self.variances.get_element(unknown);
                let precision = fraction / (univariate * ratio).clamp_min(joint)
                    + divide(R::ONE - fraction, joint);
                self.variances.set_element(unknown, R::ONE / precision);
            });
        }
    }

    /// Writes each unknown's coupling with other unknowns to `residuals`, and each series' total to the second half of
    /// `per_series`. The coupling of i with j is Qᵢⱼ² / Qⱼⱼ, which is the precision that i loses without j.
    fn write_unknown_coupling(&mut self, operator: &Operator<'_, R>) {
        let shape = self.shape;
        let get_precision = |series| {
            R::ONE / Record::new(operator.records, series).get_equation(Scope::Joint).variance
        };
        let get_energy = |taps: [R; 3]| taps.iter().fold(R::ZERO, |sum, tap| sum + tap.abs2());
        self.per_series.fill(R::ZERO);
        self.residuals
            .get_range_mut(..self.offsets.get_element(shape.series_count) as usize)
            .fill(R::ZERO);
        for series in 0..shape.series_count {
            for term in operator.get_terms(series) {
                let sum = self.per_series.get_element(term.source)
                    + get_energy(term.taps) * get_precision(series);
                self.per_series.set_element(term.source, sum);
            }
        }
        for series in 0..shape.series_count {
            let own_energy =
                operator.get_terms(series).next().map_or(R::ONE, |term| get_energy(term.taps));
            for term in operator.get_terms(series).filter(|term| term.source != series) {
                let precision = get_precision(series);
                for (target, other) in [(series, term.source), (term.source, series)] {
                    let coupling = get_energy(term.taps)
                        * precision
                        * (own_energy * precision / self.per_series.get_element(other));
                    let total = shape.series_count + target;
                    self.per_series
                        .set_element(total, self.per_series.get_element(total) + coupling);
                    let (unknowns, flags) =
                        (self.get_unknowns(target), self.flags.get_range(shape.get_row(other)));
                    for (sum, &time) in self
                        .residuals
                        .get_range_mut(unknowns.clone())
                        .iter_mut()
                        .zip(self.times.get_range(unknowns))
                    {
                        *sum +=
                            coupling * to_indicator(is_unknown(flags.get_element(time as usize)));
                    }
                }
            }
        }
    }
}
