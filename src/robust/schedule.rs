//! The stages of the batch fit: which residuals count, from one iteration to the next.
//!
//! A fit cannot learn what it rejects. So the search rejects only errors that are gross beside the signal, while
//! the ranks grow. Trimming then keeps only the densest part of each slab's residuals, which removes outliers that
//! lie within the signal's range. Refinement readmits all that the noise explains.

use core::mem::replace;

use super::diagnostics::OUTLIER_THRESHOLD;
use super::params::{
    EARLY_ISOLATED_DEVIATIONS, GROSS_THRESHOLD, INLIER_THRESHOLD, ISOLATED_DEVIATIONS,
    LATE_GROSS_THRESHOLD, MAX_PEAK_RATIO, MAX_PREDICTION_VARIANCE, MIN_RESTART_MISFIT,
    MIN_RESTARTS, MIN_WEIGHT, SCALE_CUTOFF, SCALE_OUTLIER_TERM, SEARCH_TAIL_WEIGHT,
    SEARCH_THRESHOLD, SETTLED_CHANGE, STAGE_LEN, TRIM_THRESHOLD,
};
use super::scale::get_score_clip;
use crate::arch::sqrt::sqrt;
use crate::base::scalar::{Real, Scalar};
use crate::kernel::weights::{ROUNDING_ERROR, ResidualStats, WeightParams};

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Search,
    Trim,
    Refine,
}

pub struct Schedule<R> {
    /// The position in the schedule. It waits at the end of a stage until the fit has settled.
    step: usize,
    pub observed_count: R,
    /// Whether most entries are missing.
    is_sparse: bool,
    /// The statistics of the last pass.
    pub stats: ResidualStats<R>,
    /// The mean squared distance of the whitened fit from its mean frame, and from zero.
    pub signal_variance: R,
    pub mean_square: R,
    last_signal_variance: R,
    /// The searches that have been repeated.
    pub restart_count: u32,
    /// The least unexplained fraction with which one of them ended.
    min_misfit: R,
}

/// The steps at which the ranks start to grow, trimming starts, and refinement starts.
const GROWTH_STEP: usize = STAGE_LEN;
const TRIM_STEP: usize = 2 * STAGE_LEN + 2;
const REFINE_STEP: usize = TRIM_STEP + STAGE_LEN;

impl<R: Real> Schedule<R> {
    pub fn new(observed_count: usize, entry_count: usize, is_warm_start: bool) -> Self {
        Self {
            is_sparse: observed_count < entry_count / 2,
            step: if is_warm_start { 2 * STAGE_LEN } else { 0 },
            observed_count: R::from_usize(observed_count),
            stats: ResidualStats::ZERO,
            signal_variance: R::ZERO,
            mean_square: R::ZERO,
            last_signal_variance: R::ZERO,
            restart_count: 0,
            min_misfit: R::ONE,
        }
    }

    pub fn get_stage(&self) -> Stage {
        match self.step {
            0..TRIM_STEP => Stage::Search,
            TRIM_STEP..REFINE_STEP => Stage::Trim,
            _ => Stage::Refine,
        }
    }

    /// The fraction of the accepted readings' energy that the fit leaves.
    pub fn get_unexplained_fraction(&self) -> R {
        self.stats.sum_of_squares
            / (self.stats.sum_of_squares + self.mean_square * self.stats.weight + R::TINY)
    }

    /// Goes back to rank 1, if a search of sparse readings has just ended and may have missed a component.
    /// One direction has then settled on a few large residuals.
    pub fn try_restart(&mut self, remaining_iterations: usize) -> bool {
        let misfit = self.get_unexplained_fraction();
        if self.step != TRIM_STEP || !self.is_sparse || misfit < R::from_f32(MIN_RESTART_MISFIT) {
            return false;
        }
        if remaining_iterations < 2 * REFINE_STEP {
            return false;
        }
        let is_best = misfit * R::from_f32(1.0 - SETTLED_CHANGE) <= self.min_misfit;
        if is_best && self.restart_count >= MIN_RESTARTS {
            return false;
        }
        self.min_misfit = self.min_misfit.clamp_max(misfit);
        (self.step, self.restart_count) = (GROWTH_STEP / 2, self.restart_count + 1);
        true
    }

    pub fn skip_to_refinement(&mut self) {
        self.step = self.step.max(REFINE_STEP);
    }

    /// Whether the mean frame may still be wrong by as much as its entries differ, so that they count in `signal_variance`.
    /// That lasts until the ranks are full.
    pub fn is_learning_mean_frame(&self) -> bool {
        self.step < GROWTH_STEP + 3
    }

    /// The quarters of the ranks that may be in use.
    pub fn get_growth(&self) -> usize {
        (self.step + 1).saturating_sub(GROWTH_STEP).min(4)
    }

    /// The distance of a slab's log scale from the others, in median deviations, beyond which it is whitened.
    /// `None` keeps the whitening: while a fit of full rank converges, its slabs' scales show only which of them lag behind.
    pub fn get_max_deviations(&self, noise_change: R) -> Option<R> {
        match self.step < 2 * STAGE_LEN {
            true => Some(R::from_f32(EARLY_ISOLATED_DEVIATIONS)),
            false => (noise_change >= -R::from_f32(SETTLED_CHANGE))
                .then_some(R::from_f32(ISOLATED_DEVIATIONS)),
        }
    }

    /// The thresholds for whitened noise of this standard deviation.
    #[inline(never)]
    pub fn get_params<T: Scalar<Real = R>>(&self, noise: R) -> WeightParams<R> {
        let margin = (self.stats.inlier_count * R::from_f32(2.0) / self.observed_count - R::ONE)
            .clamp_min(R::ZERO);
        // Without outliers, the search accepts all inliers.
        let max_reduction = R::from_f32(1.0 - SEARCH_THRESHOLD / INLIER_THRESHOLD);
        let min_threshold =
            R::from_f32(SEARCH_THRESHOLD) / (R::ONE - max_reduction * margin.abs2());
        let mut params = WeightParams {
            variance: noise.abs2(),
            mean_square: self.mean_square * R::from_f32(ROUNDING_ERROR),
            min_threshold: min_threshold.abs2(),
            max_threshold: R::from_f32(TRIM_THRESHOLD).abs2(),
            base_threshold: R::ZERO,
            gross: R::from_f32(GROSS_THRESHOLD).abs2() * self.signal_variance,
            inlier_threshold: R::from_f32(INLIER_THRESHOLD).abs2(),
            score_clip: R::from_f32(get_score_clip::<T>()),
            score_cutoff: R::from_f32(SCALE_CUTOFF).abs2(),
            outlier_term: R::from_f32(SCALE_OUTLIER_TERM),
            tail_weight: R::from_f32(MIN_WEIGHT),
            huber_weight: R::ZERO,
            max_variance: R::from_f32(MAX_PREDICTION_VARIANCE),
            min_huber_decay: R::from_f32(1.0 / MAX_PEAK_RATIO).abs2(),
        };
        match self.get_stage() {
            Stage::Search => {
                params.max_threshold = R::ONE / R::EPSILON;
                params.tail_weight = R::from_f32(SEARCH_TAIL_WEIGHT);
                // A constant pull lets the fit grow into a tall peak, but many outliers of one sign would bias it.
                params.huber_weight =
                    margin.abs2() * R::from_f32(LATE_GROSS_THRESHOLD / GROSS_THRESHOLD);
            }
            Stage::Trim => {}
            Stage::Refine => {
                // The more outliers there are, the more likely it is that a large residual is one,
                // and not misfit or a sign of a scale that is too small.
                let widening = R::from_f32(OUTLIER_THRESHOLD - INLIER_THRESHOLD) * margin.abs2();
                params.max_threshold = (R::from_f32(INLIER_THRESHOLD) + widening).abs2();
                params.outlier_term += (R::ONE - params.outlier_term) * margin.abs2();
                params.base_threshold = params.max_threshold * params.variance;
                params.gross = R::from_f32(LATE_GROSS_THRESHOLD).abs2() * self.signal_variance;
            }
        }
        params
    }

    /// Takes in a pass that changed the logarithm of the noise by `noise_change`, and returns whether the fit has
    /// converged. `is_late` ends a stage that has not settled.
    #[inline(never)]
    pub fn advance(
        &mut self,
        stats: ResidualStats<R>,
        noise_change: R,
        tol: R,
        is_late: bool,
    ) -> bool {
        let (stage, last) = (self.get_stage(), replace(&mut self.stats, stats));
        let last_variance = replace(&mut self.last_signal_variance, self.signal_variance);
        let settled = R::from_f32(SETTLED_CHANGE);
        let is_improving =
            noise_change < -settled || self.signal_variance * (R::ONE - settled) > last_variance;
        self.step += 1;
        if self.get_stage() != stage && is_improving && !is_late {
            self.step -= 1;
        }
        let rounding = R::EPSILON.abs2() * self.observed_count * self.mean_square.clamp_min(R::ONE);
        let (change, tolerance) =
            ((stats.sum_of_squares - last.sum_of_squares).abs(), R::from_f32(10.0) * sqrt(tol));
        let is_exact = stats.sum_of_squares <= rounding * R::from_f32(ROUNDING_ERROR).abs2()
            && stats.sum_of_squares + stats.sum_of_squares >= last.sum_of_squares;
        stage == Stage::Refine
            && tol > R::ZERO
            && (is_exact || change <= tolerance * stats.sum_of_squares)
            && noise_change.abs() <= sqrt(tolerance)
    }
}
