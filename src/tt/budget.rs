//! The distribution of a tolerance over the splits of a sweep.
//!
//! The splits discard mutually orthogonal parts of the tensor, so their squared errors add. The first sweep
//! allows each split the whole tolerance, which gives a lower bound on each rank. If the sum is within the
//! tolerance too, those ranks are minimal. Otherwise the sweep is repeated, and the singular values that it
//! recorded set each split's fraction: the smallest values of all bonds are discarded first.

use crate::arch::sqrt::sqrt;
use crate::base::options::{Report, Stop};
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::base::workspace::saturating_mul;
use crate::linalg::svd::truncated::{TruncationParams, TruncationStats};

/// The fraction of a tolerance that is reserved for the rounding errors of the discarded norms.
const ROUNDING_MARGIN: f32 = 1.0 / 256.0;
/// The fraction of the squared tolerance that a split may always discard. The sum over the splits of a
/// train of the highest order is within `ROUNDING_MARGIN`.
const MIN_SPLIT_FRACTION: f32 = ROUNDING_MARGIN / 64.0;
/// Only a maximum rank makes a planned sweep miss the tolerance. The third sweep plans again with better
/// estimates, and the fourth minimizes the error.
const MAX_SWEEPS: u8 = 4;
/// Resolves the threshold to single precision.
const BISECTION_STEPS: usize = 24;

/// The number of real values that an `ErrorBudget` records, for ranks up to `largest_rank`.
pub const fn count_spectra_values(order: usize, largest_rank: usize) -> usize {
    saturating_mul(order - 1, largest_rank)
}

/// All errors and singular values in it are squared, and relative to `norm`.
pub struct ErrorBudget<'a, R> {
    tol: R,
    norm: R,
    allowed_error: R,
    error: R,
    /// A row of `largest_rank` singular values for each split. No split can discard its first value, so that
    /// element holds the error that the maximum rank forces, negated to lie below every threshold.
    spectra: &'a mut [R],
    largest_rank: usize,
    split_count: u8,
    split_index: u8,
    sweep_index: u8,
    /// Whether a smaller fraction for some split would reduce `error`.
    is_error_reducible: bool,
    split_error: R,
}

impl<'a, R: Real> ErrorBudget<'a, R> {
    /// `norm` is that of the tensor, and `spectra` has `count_spectra_values` elements.
    pub fn new(tol: R, norm: R, order: usize, largest_rank: usize, spectra: &'a mut [R]) -> Self {
        // The cores have rounding errors of about ε, which no discarded norm includes.
        let usable_tol = tol.clamp_max(R::ONE) * R::from_f32(1.0 - ROUNDING_MARGIN) - R::EPSILON;
        Self {
            tol,
            norm: if norm > R::ZERO { norm } else { R::ONE },
            allowed_error: usable_tol.clamp_min(R::ZERO).abs2(),
            error: R::ZERO,
            spectra,
            largest_rank,
            split_count: (order - 1) as u8,
            split_index: 0,
            sweep_index: 0,
            is_error_reducible: false,
            split_error: R::ZERO,
        }
    }

    /// The norm of all that this sweep has discarded.
    pub fn get_discarded_norm(&self) -> R {
        self.norm * sqrt(self.error)
    }

    /// The absolute tolerance δₖ of the next split, or `None` if the ranks are fixed.
    pub fn compute_abs_tol(&mut self) -> Option<R> {
        let split_error = match self.sweep_index {
            0 => self.allowed_error,
            index if index + 1 < MAX_SWEEPS => self.plan_split_error(),
            _ => R::ZERO,
        };
        self.split_error = split_error;
        let min_error = self.allowed_error * R::from_f32(MIN_SPLIT_FRACTION);
        (self.tol > R::ZERO).then_some(self.norm * sqrt(split_error.clamp_min(min_error)))
    }

    /// Finds the largest common threshold at which the remaining splits stay within the tolerance. The next
    /// split gets its values below that threshold, and an equal fraction of the slack.
    fn plan_split_error(&self) -> R {
        let [start, end] = [self.split_index, self.split_count].map(usize::from);
        let spectra = self.spectra.get_range(start * self.largest_rank..end * self.largest_rank);
        let remaining_error = self.allowed_error - self.error;
        let (mut threshold, mut step) = (R::ZERO, remaining_error.clamp_min(R::ZERO));
        for _ in 0..BISECTION_STEPS {
            if sum_values_up_to(spectra, threshold + step) <= remaining_error {
                threshold += step;
            }
            step *= R::from_f32(0.5);
        }
        let slack = remaining_error - sum_values_up_to(spectra, threshold);
        let own_error = sum_values_up_to(spectra.get_range(..self.largest_rank), threshold);
        own_error + slack / R::from_usize((self.split_count - self.split_index).into())
    }

    /// Records the singular values of a split, for the next sweep. If `values` ends before
    /// `params.max_rank`, its last value repeats until the discarded norm is accounted for.
    pub fn record_spectrum(
        &mut self,
        params: &TruncationParams<R>,
        stats: &TruncationStats<R>,
        values: &[R],
    ) {
        let row = self.spectra.get_range_mut(usize::from(self.split_index) * self.largest_rank..);
        let (mut tail, mut square) = ((stats.discarded_norm / self.norm).abs2(), R::ZERO);
        for (index, element) in row.iter_mut().take(self.largest_rank).enumerate() {
            if index >= params.max_rank {
                square = R::ZERO;
            } else if let Some(&value) = values.get(index) {
                square = (value / self.norm).abs2();
            }
            if index >= stats.rank {
                square = square.clamp_max(tail);
                tail -= square;
            }
            *element = square;
        }
        row.set_element(0, -tail);
        self.is_error_reducible |= stats.rank < params.max_rank && self.split_error > R::ZERO;
        self.split_index += 1;
    }

    pub fn add_discarded_norm(&mut self, discarded_norm: R) {
        self.error += (discarded_norm / self.norm).abs2();
    }

    /// Replaces the sum of this sweep's discarded norms, where that sum is only a bound on the error.
    pub fn set_discarded_norm(&mut self, discarded_norm: R) {
        self.error = (discarded_norm / self.norm).abs2();
    }

    /// Starts another sweep and returns true, unless the last one gave the result.
    pub fn try_restart_sweep(&mut self) -> bool {
        let is_met = self.error <= self.allowed_error * R::from_f32(1.0 + ROUNDING_MARGIN);
        if is_met || !self.is_error_reducible {
            return false;
        }
        (self.error, self.split_index, self.is_error_reducible) = (R::ZERO, 0, false);
        self.sweep_index += 1;
        true
    }

    pub fn create_report(&self, train_norm: R) -> Report<R> {
        let error = sqrt(self.error);
        let stop =
            if R::ZERO < self.tol && self.tol < error { Stop::Limit } else { Stop::Converged };
        Report { stop, iterations: 0, objective: train_norm, error }
    }
}

#[inline(never)]
fn sum_values_up_to<R: Real>(values: &[R], threshold: R) -> R {
    values.iter().filter(|&&value| value <= threshold).fold(R::ZERO, |sum, value| sum + value.abs())
}
