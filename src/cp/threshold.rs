//! The energy that one CP term explains in white Gaussian noise, at a given false-alarm rate.
//!
//! The rate is the expected number of local maxima of that energy above the threshold (the Kac–Rice formula),
//! in its saddle-point approximation. With nₖ + 1 slabs in each mode k without atoms, and a parameter u > 0:
//!
//! ```text
//! gₖ = (√(u² + 4nₖ) − u) / 2        λ = u + Σ gₖ        s = 1 − λu / ν        threshold = λ² / s
//! ln(rate per atom) ≈ −u² + Σ (nₖ ln(1 + u / gₖ) − u gₖ) + ν (ln s + 1 − s)
//! ```
//!
//! The terms in s account for a noise variance that is estimated with ν degrees of freedom. The exponent is
//! halved for real data. For one mode this is the tail of the F distribution, and for two that of the largest
//! eigenvalue of a Wishart matrix.

use crate::arch::sqrt::sqrt;
use crate::base::scalar::{Real, Scalar};
use crate::robust::scale::compute_log;

/// They resolve u to about 0.01% of its range.
const BISECTION_STEPS: usize = 14;
/// u² exceeds the logarithm of any representable rate, for real data too.
const MAX_MARGIN: f32 = 40.0;

/// The set of terms over which a detector searches.
pub struct SearchSpace<'a, R> {
    /// The number of slabs with noise in each mode, at least 1. It is 1 in the dictionary's mode.
    pub slab_counts: &'a [R],
    pub atom_len: R,
    /// The number of stored atoms, or 0 for harmonics of any frequency.
    pub stored_count: usize,
}

impl<R: Real> SearchSpace<'_, R> {
    /// The number of fibers of the dictionary's mode that have noise.
    #[inline(never)]
    pub fn count_fibers(&self) -> R {
        self.slab_counts.iter().fold(R::ONE, |product, &count| product * count)
    }

    /// The number of entries minus the number of parameters in `rank` terms, but at least 1.
    #[inline(never)]
    pub fn count_degrees_of_freedom(&self, rank: usize) -> R {
        let term_parameter_count =
            self.slab_counts.iter().fold(R::ONE, |sum, &count| sum + (count - R::ONE));
        (self.count_fibers() * self.atom_len - term_parameter_count * R::from_usize(rank))
            .clamp_min(R::ONE)
    }

    /// The ratio of a term's energy to the residual's that noise exceeds with the probability `rate`, when it
    /// is the last of `rank` terms.
    #[inline(never)]
    pub fn compute_threshold<T: Scalar<Real = R>>(&self, rank: usize, rate: R) -> R {
        let (half, freedom) = (R::from_f32(0.5), self.count_degrees_of_freedom(rank));
        let exponent_factor = if T::COMPLEX { R::ONE } else { half };
        let mut step =
            self.slab_counts.iter().fold(R::from_f32(MAX_MARGIN), |sum, &count| sum + sqrt(count));
        let (log_rate, mut lower_bound, mut threshold) = (compute_log(rate), R::ZERO, R::ZERO);
        for _ in 0..BISECTION_STEPS {
            step *= half;
            let u = lower_bound + step;
            let (mut amplitude, mut exponent, mut log_prefactor) = (u, -u * u, R::ZERO);
            for n in self.slab_counts.iter().map(|&count| count - R::ONE) {
                // gₖ = nₖ / denominator, a form with no cancellation.
                let denominator = half * (sqrt(u * u + R::from_f32(4.0) * n) + u);
                let g = n / denominator;
                amplitude += g;
                exponent += n * compute_log(R::ONE + u / (g + R::EPSILON)) - u * g;
                log_prefactor -=
                    half * compute_log(R::ONE + exponent_factor * R::TAU * n * u * u / (n + u * u));
            }
            // Rice's formula gives the number of independent frequencies.
            let atom_count = match self.stored_count {
                0 => self.atom_len * sqrt(R::ONE + amplitude * u * R::TAU / R::from_f32(6.0)),
                count => R::from_usize(count),
            };
            let s = (R::ONE - amplitude * u / freedom).clamp_min(R::EPSILON);
            exponent += freedom * (compute_log(s) + (R::ONE - s));
            if exponent_factor * exponent + log_prefactor + compute_log(atom_count) > log_rate {
                lower_bound = u;
            } else {
                threshold = amplitude * amplitude / (s * freedom);
            }
        }
        threshold
    }
}
