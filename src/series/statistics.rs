//! Sums and order statistics of one series.

use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::kernel::{dot, select_nth};
use crate::robust::scale::compute_weight;
use crate::tensor::MatRef;
use crate::tensor::shape::div_rem;

/// A quantile is taken from at most this many values, which give a scale to within 8%.
pub const SAMPLE_LEN: usize = 256;

/// The `fraction` quantile of an evenly spread sample of `get_value(0..len)`, or 0 if there are no values.
#[inline(always)]
pub fn estimate_quantile<R: Real>(
    len: usize,
    fraction: f32,
    sample: &mut [R],
    get_value: impl Fn(usize) -> R,
) -> R {
    let sample = sample.get_range_mut(..len.min(SAMPLE_LEN));
    let is_complete = len <= SAMPLE_LEN;
    for (index, value) in sample.iter_mut().enumerate() {
        // Multiples of the golden ratio are in phase with no period.
        let position = u64::from((index as u32).wrapping_mul(0x9e37_79b9));
        let spread = (position * len.min(u32::MAX as usize) as u64) >> 32;
        *value = get_value(if is_complete { index } else { spread as usize });
    }
    select_quantile(sample, fraction)
}

/// Reorders `values`.
pub fn select_quantile<R: Real>(values: &mut [R], fraction: f32) -> R {
    let last = values.len().saturating_sub(1);
    select_nth(values, ((last as f32 * fraction + 0.5) as usize).min(last))
}

#[inline(always)]
pub fn compute_median_of_three<R: Real>(a: R, b: R, c: R) -> R {
    c.clamp_min(a.clamp_max(b)).clamp_max(a.clamp_min(b))
}

#[inline(always)]
pub fn clamp_magnitude<R: Real>(value: R, bound: R) -> R {
    value.clamp_min(-bound).clamp_max(bound)
}

#[inline(never)]
pub fn compute_dot<R: Real>(a: &[R], b: &[R]) -> R {
    let len = a.len().min(b.len());
    dot(MatRef::dense(a, 1, len), MatRef::dense(b, 1, len))
}

/// The sum of `get_term(a[i], b[i])`, in blocks that bound its rounding error, and in lanes that can be vectorized.
#[inline(always)]
pub fn sum_terms<R: Real, A: Copy, B: Copy>(a: &[A], b: &[B], get_term: impl Fn(A, B) -> R) -> R {
    let mut total = R::ZERO;
    for (a, b) in a.chunks(1024).zip(b.chunks(1024)) {
        let len = a.len().min(b.len());
        let (a, a_tail) = a.get_range(..len).as_chunks::<8>();
        let (b, b_tail) = b.get_range(..len).as_chunks::<8>();
        let mut sums = [R::ZERO; 8];
        for (a, b) in a.iter().zip(b) {
            sums.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (&a, &b))| *sum += get_term(a, b));
        }
        let tail = a_tail.iter().zip(b_tail).fold(R::ZERO, |sum, (&a, &b)| sum + get_term(a, b));
        total += sums.iter().fold(tail, |total, &sum| total + sum);
    }
    total
}

/// The mean of `squares` with the `weights`, each times the robust weight at `squared_threshold` times that mean.
pub fn compute_robust_mean<R: Real>(squares: &[R], weights: &[R], squared_threshold: R) -> R {
    let count = sum_terms(weights, weights, |weight, _| weight).clamp_min(R::ONE);
    let mut mean = compute_dot(squares, weights) / count;
    for _ in 0..4 {
        let (previous, bound) = (mean, squared_threshold * mean + R::TINY);
        let inverse = R::ONE / bound;
        mean = sum_terms(squares, weights, |square: R, weight: R| {
            weight * square * compute_weight(square.clamp_max(bound + bound) * inverse)
        }) / count;
        if mean > previous * R::from_f32(0.7) {
            break;
        }
    }
    mean
}

/// `index * len / count`: the start of one of `count` nearly equal parts of `len`.
pub fn get_part_start(len: usize, count: usize, index: usize) -> usize {
    let (part_len, remainder) = div_rem(len, count);
    index * part_len + index.min(remainder)
}
