//! A finite impulse response filter with up to three taps.

use crate::arch::lanes::Lanes;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;

/// `target[t] += Σₖ taps[k] * source[t + k]`. `source` has two more elements than `target`.
#[inline(never)]
pub fn add_correlation<R: Real>(target: &mut [R], source: &[R], taps: &[R; 3]) {
    poll_interrupt(3 * target.len());
    dispatch!(select_taps::<R>(target, source, taps), lanes: target.len())
}

/// Most filters have a tap that is 0, whose unaligned loads are saved.
#[inline(always)]
fn select_taps<R: Real, V: Lanes<Real = R>>(
    isa: V::Isa,
    target: &mut [R],
    source: &[R],
    taps: &[R; 3],
) {
    match *taps {
        [a, b, c] if c == R::ZERO => correlate::<R, V, 2>(isa, target, source, [a, b]),
        [a, b, c] if a == R::ZERO => {
            correlate::<R, V, 2>(isa, target, source.get_range(1..), [b, c])
        }
        taps => correlate::<R, V, 3>(isa, target, source, taps),
    }
}

#[inline(always)]
fn correlate<R: Real, V: Lanes<Real = R>, const COUNT: usize>(
    isa: V::Isa,
    target: &mut [R],
    source: &[R],
    taps: [R; COUNT],
) {
    debug_assert!(target.len() + COUNT - 1 <= source.len());
    let len = target.len().min(source.len().saturating_sub(COUNT - 1));
    let mut factors = [V::zero(isa); COUNT];
    for (factor, tap) in factors.iter_mut().zip(taps) {
        *factor = V::splat(isa, tap);
    }
    let (target, source, mut start) = (target.as_mut_ptr(), source.as_ptr(), 0);
    // SAFETY: `target` has `len` elements, and `source` has `len + COUNT - 1`. Each access ends within them.
    unsafe {
        while len - start >= V::WIDTH {
            let mut sum = V::load(isa, target.add(start));
            for (offset, &factor) in factors.iter().enumerate() {
                sum = V::load(isa, source.add(start + offset)).mul_add(factor, sum);
            }
            sum.store(target.add(start));
            start += V::WIDTH;
        }
        if start < len {
            let mut sum = V::load_partial(isa, target.add(start), len - start);
            for (offset, &factor) in factors.iter().enumerate() {
                sum = V::load_partial(isa, source.add(start + offset), len - start)
                    .mul_add(factor, sum);
            }
            sum.store_partial(target.add(start), len - start);
        }
    }
}
