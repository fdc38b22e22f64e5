//! The factor model of a frame's prediction errors: e = L f + noise, where f is standard Gaussian.
//!
//! The prior of each factor is one more row of the least-squares problem, after those of the series. Matrices are
//! stored by columns, so that all inner loops run over the series.

use super::params::{EXPANSION_WEIGHT, INITIAL_LOADING};
use super::series::clamp_abs;
use crate::arch::sqrt::sqrt;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::base::workspace::{min, regions, saturating_mul};
use crate::tensor::shape::div_rem;

/// The number of factors. Its bound keeps the state and the time linear in the number of series.
pub const fn count_factors(series_count: usize) -> usize {
    min(min(series_count.div_ceil(2), 3 + series_count / 10), 16)
}

regions! {
    pub struct FactorRegions {
        errors,
        /// The weight of each row over its noise variance; 0 for a series that takes no part.
        precisions,
        /// The posterior means of L f and of f.
        fit,
        /// Their posterior variances.
        fit_variances,
        /// The columns of L above the identity, made orthonormal under `precisions`.
        basis,
    }
}

pub const fn plan_factors(series_count: usize) -> FactorRegions<usize> {
    let factor_count = count_factors(series_count);
    let row_count = series_count.saturating_add(factor_count);
    FactorRegions {
        errors: row_count,
        precisions: row_count,
        fit: row_count,
        fit_variances: row_count,
        basis: saturating_mul(row_count, factor_count),
    }
}

/// What the other series predict for one series' error.
pub struct LeaveOneOut<R> {
    /// The error, less that prediction.
    pub residual: R,
    /// The variance of that prediction.
    pub variance: R,
}

pub struct FactorModel<'a, R> {
    pub series_count: usize,
    pub factor_count: usize,
    pub loadings: &'a mut [R],
    pub work: FactorRegions<&'a mut [R]>,
}

#[inline(always)]
fn get_column<R>(matrix: &[R], row_count: usize, index: usize) -> &[R] {
    matrix.get_range(index * row_count..(index + 1) * row_count)
}

#[inline(never)]
fn multiply_weighted<R: Real>(a: &[R], b: &[R], weights: &[R]) -> R {
    a.iter().zip(b).zip(weights).fold(R::ZERO, |sum, ((&a, &b), &weight)| sum + a * b * weight)
}

#[inline(never)]
fn add_multiple<R: Real>(target: &mut [R], factor: R, source: &[R]) {
    target.iter_mut().zip(source).for_each(|(target, &source)| *target += factor * source);
}

impl<R: Real> FactorModel<'_, R> {
    /// Gives a series its first loadings.
    #[inline(never)]
    pub fn reset_loadings(&mut self, series: usize) {
        for factor in 0..self.factor_count {
            let is_own = factor == div_rem(series, self.factor_count).1;
            let loading = R::from_f32(if is_own { INITIAL_LOADING } else { 0.0 });
            self.loadings.set_element(factor * self.series_count + series, loading);
        }
    }

    /// Writes L times `factors` to `out`.
    #[inline(never)]
    pub fn multiply_loadings(&self, factors: &[R], out: &mut [R]) {
        out.fill(R::ZERO);
        for (index, &factor) in factors.iter().enumerate() {
            add_multiple(out, factor, get_column(self.loadings, self.series_count, index));
        }
    }

    /// The variance of a series' entry of L f before any reading.
    #[inline(always)]
    pub fn compute_prior_variance(&self, series: usize) -> R {
        (0..self.factor_count).fold(R::ZERO, |sum, factor| {
            sum + self.loadings.get_element(factor * self.series_count + series).abs2()
        })
    }

    /// Computes the posterior from `errors` and `precisions`, by modified Gram-Schmidt.
    #[inline(never)]
    pub fn compute_posterior(&mut self) {
        let (work, series_count, row_count) =
            (&mut self.work, self.series_count, self.series_count + self.factor_count);
        work.errors.get_range_mut(series_count..).fill(R::ZERO);
        work.precisions.get_range_mut(series_count..).fill(R::ONE);
        work.fit.fill(R::ZERO);
        work.fit_variances.fill(R::ZERO);
        for index in 0..self.factor_count {
            let (previous, rest) = work.basis.split_at_index(index * row_count);
            let column = rest.get_range_mut(..row_count);
            column.fill(R::ZERO);
            add_multiple(column, R::ONE, get_column(self.loadings, series_count, index));
            column.set_element(series_count + index, R::ONE);
            for other in (0..index).map(|other| get_column(previous, row_count, other)) {
                add_multiple(column, -multiply_weighted(column, other, work.precisions), other);
            }
            // The row of this factor's prior keeps the norm at 1 or more.
            let inverse_norm = R::ONE / sqrt(multiply_weighted(column, column, work.precisions));
            for (entry, variance) in column.iter_mut().zip(&mut *work.fit_variances) {
                *entry *= inverse_norm;
                *variance += entry.abs2();
            }
            add_multiple(work.fit, multiply_weighted(column, work.errors, work.precisions), column);
        }
    }

    /// Adds to `factors` the posterior mean of f for the given `errors`.
    #[inline(never)]
    pub fn add_factors(&self, errors: &[R], factors: &mut [R]) {
        for index in 0..self.factor_count {
            let column = get_column(self.work.basis, self.series_count + self.factor_count, index);
            add_multiple(
                factors,
                multiply_weighted(column, errors, self.work.precisions),
                column.get_range(self.series_count..),
            );
        }
    }

    /// The posterior mean of f.
    #[inline(always)]
    pub fn get_factors(&self) -> &[R] {
        self.work.fit.get_range(self.series_count..)
    }

    #[inline(never)]
    pub fn get_leave_one_out(&self, series: usize) -> LeaveOneOut<R> {
        let (work, variance) = (&self.work, self.work.fit_variances.get_element(series));
        let leverage = variance * work.precisions.get_element(series);
        let gain = R::ONE / (R::ONE - leverage).clamp_min(R::from_f32(1e-3));
        LeaveOneOut {
            residual: (work.errors.get_element(series) - work.fit.get_element(series)) * gain,
            variance: variance * gain,
        }
    }

    /// Takes a step of online EM, whose size for each series is in `steps`. The frame's errors have `volatility` times
    /// their usual variance. It overwrites `errors` and `fit_variances`.
    #[inline(never)]
    pub fn update_loadings(&mut self, steps: &[R], volatility: R) {
        let (work, series_count, row_count) =
            (&mut self.work, self.series_count, self.series_count + self.factor_count);
        let (expansion, factors) =
            (R::from_f32(EXPANSION_WEIGHT), work.fit.get_range(series_count..));
        // A frame weighs as it would if the factors had Student's t distribution with 4 degrees of freedom.
        let square = factors.iter().fold(R::from_f32(4.0), |sum, factor| sum + factor.abs2());
        let weight = (R::from_usize(4 + self.factor_count) / square).clamp_max(R::ONE);
        add_multiple(work.errors, expansion - R::ONE, work.fit);
        for (index, &factor) in factors.iter().enumerate() {
            let gradient = &mut *work.fit_variances;
            gradient.fill(R::ZERO);
            add_multiple(gradient, factor, work.errors);
            for column in
                (index..self.factor_count).map(|other| get_column(work.basis, row_count, other))
            {
                let covariance = column.get_element(series_count + index) * volatility;
                add_multiple(gradient, (expansion - R::ONE) * covariance, column);
            }
            let mut series = index;
            while let Some(entry) = gradient.get_mut(series) {
                *entry += R::from_f32(0.01 * INITIAL_LOADING);
                series += self.factor_count;
            }
            let column =
                self.loadings.get_range_mut(index * series_count..(index + 1) * series_count);
            for ((loading, &gradient), &step) in column.iter_mut().zip(&*gradient).zip(steps) {
                // The errors have unit variance, so the bound acts only on a sudden change.
                *loading = clamp_abs(
                    *loading + weight * step * (gradient - expansion * *loading),
                    R::from_f32(4.0),
                );
            }
        }
    }
}
