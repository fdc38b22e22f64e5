//! Eigenpairs of a real symmetric tridiagonal matrix, one in each lane: values from Sturm sequences, by
//! bisection and then Newton's method, and vectors from twisted factorizations (Parlett and Dhillon).

use crate::arch::lanes::Lanes;
use crate::base::scalar::Real;
use crate::tensor::split_blocks;

/// The registers that are processed together, to hide the latency of the recurrences.
pub const PACKETS: usize = 2;
/// The geometric bisections that leave a bracket narrow enough for Newton's method.
const BISECTION_COUNT: usize = 13;
/// Bisection alone converges within this many steps.
const MAX_STEPS: usize = 72;
/// An upper bound on the eigenvalues.
const MAX_EIGENVALUE: f32 = 4.5;

/// A positive semidefinite matrix of norm at most `MAX_EIGENVALUE`.
pub struct Tridiagonal<R> {
    pub diagonal: *const R,
    /// Entry k, which is positive, couples rows k − 1 and k. Entry 0 is 0.
    pub off_diagonal: *const R,
    pub n: usize,
}

/// The characteristic polynomial at a point, up to a positive factor.
#[derive(Clone, Copy)]
struct Evaluation<V> {
    /// The number of eigenvalues above the point, minus the number below it.
    signature: V,
    value: V,
    derivative: V,
}

/// One end of the bracket around an eigenvalue.
#[derive(Clone, Copy)]
struct Endpoint<V> {
    point: V,
    /// The signature at the point, minus the mean of its values on both sides of the eigenvalue.
    excess: V,
}

// SAFETY (all methods): `diagonal` and `off_diagonal` must have `n` entries, and every row index is below `n`.
#[allow(unsafe_op_in_unsafe_fn)]
impl<R: Real> Tridiagonal<R> {
    /// Runs the three-term recurrence of the leading principal minors.
    #[inline(always)]
    unsafe fn evaluate<V: Lanes<Real = R>, const DERIVATIVE: bool>(
        &self,
        points: [V; PACKETS],
    ) -> [Evaluation<V>; PACKETS] {
        // A row shrinks the sequence by about ε at worst, so this many cannot underflow.
        let rescale_interval = if size_of::<R>() == size_of::<f32>() { 4 } else { 16 };
        let isa = points[0].isa();
        let (zero, one) = (V::zero(isa), V::from_f32(isa, 1.0));
        let mut current = [Evaluation { signature: zero, value: one, derivative: zero }; PACKETS];
        let mut previous = [Evaluation { signature: zero, value: zero, derivative: zero }; PACKETS];
        let mut signs = [one; PACKETS];
        for rows in split_blocks(self.n, rescale_interval) {
            for i in rows {
                let diagonal = V::splat(isa, *self.diagonal.add(i));
                let coupling = V::splat(isa, self.get_squared_coupling(i));
                unroll!(k in 0..PACKETS => {
                    let (old, shifted) = (current[k], diagonal - points[k]);
                    current[k].value = shifted.mul_add(old.value, -coupling * previous[k].value);
                    if DERIVATIVE {
                        let addend = coupling.mul_sub_from(previous[k].derivative, -old.value);
                        current[k].derivative = shifted.mul_add(old.derivative, addend);
                    }
                    current[k].signature = current[k].value.sign().mul_add(signs[k], old.signature);
                    (previous[k], signs[k]) = (old, current[k].value.sign())
                });
            }
            unroll!(k in 0..PACKETS => {
                let max_abs = current[k].value.abs().max(previous[k].value.abs());
                let factor = max_abs.max(V::splat(isa, R::TINY)).approx_reciprocal();
                (current[k].value, current[k].derivative) = (current[k].value * factor, current[k].derivative * factor);
                (previous[k].value, previous[k].derivative) = (previous[k].value * factor, previous[k].derivative * factor)
            });
        }
        current
    }

    /// The square of an off-diagonal entry. A lower bound, below rounding, keeps two consecutive terms of a
    /// Sturm sequence from both being 0.
    #[inline(always)]
    unsafe fn get_squared_coupling(&self, i: usize) -> R {
        (*self.off_diagonal.add(i))
            .abs2()
            .clamp_min(R::EPSILON * R::EPSILON * R::from_f32(1.0 / 64.0))
    }

    /// The eigenvalues from index `first` on, in decreasing order; lanes from `count` on repeat the last.
    /// Those below ε are returned as about ε.
    #[inline(always)]
    pub unsafe fn compute_eigenvalues<V: Lanes<Real = R>>(
        &self,
        isa: V::Isa,
        first: usize,
        count: usize,
    ) -> [V; PACKETS] {
        let (zero, three, epsilon) =
            (V::zero(isa), V::from_f32(isa, 3.0), V::splat(isa, R::EPSILON));
        let max_eigenvalue = V::from_f32(isa, MAX_EIGENVALUE);
        // A point is below eigenvalue j if its signature exceeds 2j + 1 − n.
        let mut targets = [zero; PACKETS];
        unroll!(k in 0..PACKETS => targets[k] = V::from_fn(isa, |lane| {
            R::from_usize(2 * (first + k * V::WIDTH + lane).min(count - 1) + 1) - R::from_usize(self.n)
        }));
        let mut lows = [Endpoint { point: epsilon, excess: three }; PACKETS];
        let mut highs = [Endpoint { point: max_eigenvalue, excess: -three }; PACKETS];
        let mut points = [(epsilon * max_eigenvalue).sqrt(); PACKETS];
        for step in 0..MAX_STEPS {
            let is_bisection = step < BISECTION_COUNT;
            let evaluations = if is_bisection {
                self.evaluate::<V, false>(points)
            } else {
                self.evaluate::<V, true>(points)
            };
            // The largest change of a point, relative to its tolerance.
            let mut max_change = zero;
            unroll!(k in 0..PACKETS => {
                let (Evaluation { signature, value, derivative }, point) = (evaluations[k], points[k]);
                let (excess, low, high) = (signature - targets[k], &mut lows[k], &mut highs[k]);
                low.point = zero.select_if_less(excess, point, low.point);
                low.excess = zero.select_if_less(excess, excess, low.excess);
                high.point = zero.select_if_less(excess, high.point, point);
                high.excess = zero.select_if_less(excess, high.excess, excess);
                let midpoint = (low.point * high.point).sqrt();
                points[k] = midpoint;
                if !is_bisection {
                    // This bound only shortens steps that still leave every bracket, and avoids overflow.
                    let min_derivative = value.abs().mul_add(V::from_f32(isa, 0.5 / MAX_EIGENVALUE), V::splat(isa, R::TINY));
                    let newton = point - value * derivative.sign() / derivative.abs().max(min_derivative);
                    // The Newton step is taken if the bracket contains it and only one eigenvalue.
                    let bounded = newton.select_if_less(high.point + epsilon, newton, midpoint);
                    let bounded = (low.point - epsilon).select_if_less(newton, bounded, midpoint);
                    points[k] = (low.excess - high.excess).select_if_less(three, bounded, midpoint);
                    let tol = epsilon * (point * V::from_f32(isa, 4.0) + V::from_f32(isa, 0.25));
                    max_change = max_change.max((points[k] - point).abs() / tol);
                }
            });
            if !is_bisection && max_change.reduce_max() <= R::ONE {
                break;
            }
        }
        points
    }

    /// Writes the eigenvectors of `values` to `out`, and returns the factors that normalize them.
    ///
    /// # Safety
    /// `out` and `scratch` must each have `n` rows of `PACKETS` registers.
    #[inline(always)]
    pub unsafe fn compute_eigenvectors<V: Lanes<Real = R>>(
        &self,
        values: [V; PACKETS],
        out: *mut R,
        scratch: *mut R,
    ) -> [V; PACKETS] {
        let (n, isa) = (self.n, values[0].isa());
        let (zero, one, min_pivot) =
            (V::zero(isa), V::from_f32(isa, 1.0), V::splat(isa, R::EPSILON * R::EPSILON));
        let get_ptr = |panel: *mut R, i: usize, k: usize| panel.add((i * PACKETS + k) * V::WIDTH);
        let get_coupling = |i: usize| if i < n { *self.off_diagonal.add(i) } else { R::ZERO };

        // From the top, out[i] = -z[i - 1] / z[i]; from the bottom, scratch[i] = -z[i + 1] / z[i].
        let mut ratios = [[zero; PACKETS]; 2];
        for i in 0..n {
            let directions = [(out, i, i, i + 1), (scratch, n - 1 - i, n - i, n - 1 - i)];
            unroll!(direction in 0..2 => unroll!(k in 0..PACKETS => {
                let ((panel, row, previous, next), ratio) = (directions[direction], &mut ratios[direction][k]);
                ratio.store(get_ptr(panel, row, k));
                let shifted = V::splat(isa, *self.diagonal.add(row)) - values[k];
                let pivot = ratio.mul_sub_from(V::splat(isa, get_coupling(previous)), shifted);
                *ratio = V::splat(isa, get_coupling(next)) / pivot.sign().mul_add(min_pivot, pivot)
            }));
        }

        // The twist index is the row where both factorizations meet with the smallest residual; z is 1 there.
        let (mut min_residuals, mut twists) = ([V::splat(isa, R::MAX); PACKETS], [zero; PACKETS]);
        for i in 0..n {
            unroll!(k in 0..PACKETS => {
                let shifted = V::splat(isa, *self.diagonal.add(i)) - values[k];
                let (from_top, from_bottom) = (V::load(isa, get_ptr(out, i, k)), V::load(isa, get_ptr(scratch, i, k)));
                let pivot = from_top.mul_sub_from(V::splat(isa, get_coupling(i)), shifted);
                let residual = from_bottom.mul_sub_from(V::splat(isa, get_coupling(i + 1)), pivot).abs();
                twists[k] = residual.select_if_less(min_residuals[k], V::splat(isa, R::from_usize(i)), twists[k]);
                min_residuals[k] = min_residuals[k].min(residual)
            });
        }

        // Each recurrence yields zeros until it reaches the twist index.
        let (mut next, mut squares) = ([zero; PACKETS], [zero; PACKETS]);
        for i in (0..n).rev() {
            unroll!(k in 0..PACKETS => {
                let distance = (twists[k] - V::splat(isa, R::from_usize(i))).abs();
                let z = distance.select_if_less(V::from_f32(isa, 0.5), one, zero) + next[k];
                next[k] = -V::load(isa, get_ptr(out, i, k)) * z;
                z.store(get_ptr(out, i, k))
            });
        }
        next = [zero; PACKETS];
        for i in 0..n {
            unroll!(k in 0..PACKETS => {
                let (z, ratio) = (V::load(isa, get_ptr(out, i, k)) + next[k], V::load(isa, get_ptr(scratch, i, k)));
                next[k] = V::splat(isa, R::from_usize(i)).select_if_less(twists[k], zero, -ratio) * z;
                squares[k] = z.mul_add(z, squares[k]);
                z.store(get_ptr(out, i, k))
            });
        }
        unroll!(k in 0..PACKETS => squares[k] = one / squares[k].sqrt());
        squares
    }
}
