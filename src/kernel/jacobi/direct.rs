//! One-sided Jacobi on a square matrix of order at most 4, where a QR would cost more than it saves.
//!
//! The rotations are accumulated, so they give U. Without the QR a rotation may cancel most of a row, so the
//! norms are recomputed for each pair. Rows or columns of any scales keep their relative accuracy, as each
//! rounding error is small relative to both its row and its column (Demmel and Veselić).

use super::rotation::MAX_SWEEPS;
use super::scalar_rotation::{ScalarRotation, ScaledNorm};
use crate::arch::divide::divide;
use crate::arch::sqrt::sqrt;
use crate::arch::strided_ptr::{StridedPtr, repeat, to_byte_stride};
use crate::base::scalar::{Real, Scalar};
use crate::tensor::MatRef;

pub const MAX_DIRECT_ORDER: usize = 4;

/// A row of A and then a row of Uᴴ, both padded with zeros.
pub type AugmentedRow<T> = [T; 2 * MAX_DIRECT_ORDER];

/// `start` plus the squared norm of the first half of `row`.
#[inline(always)]
pub fn add_row_squares<T: Scalar>(mut start: T::Real, row: &AugmentedRow<T>) -> T::Real {
    unroll!(k in 0..MAX_DIRECT_ORDER => start += row[k].abs2());
    start
}

/// Sets the leading `rows` to [`scale_factor` ΣVᴴ, Uᴴ], unsorted. Returns whether the iteration converged.
///
/// # Safety
/// `a` must be square, of an order from 1 to `MAX_DIRECT_ORDER`.
#[inline(always)]
pub unsafe fn run_direct<T: Scalar>(
    a: &MatRef<'_, T>,
    scale_factor: T::Real,
    rows: &mut [AugmentedRow<T>; MAX_DIRECT_ORDER],
) -> bool {
    let (order, first_row) = (a.rows(), rows.as_mut_ptr());
    // `compute_orthogonality_tol` of `MAX_DIRECT_ORDER` entries.
    let tol = T::Real::EPSILON * T::Real::EPSILON;
    let pair_count = order * (order - 1) / 2;
    // The consecutive pairs that must still be within the convergence tolerance.
    let (mut pending_count, mut sweep_count) = (pair_count, 0);
    // SAFETY: every row and column index is below `order`, and `x` precedes `y`.
    unsafe {
        for i in 0..order {
            let (mut source, mut target) =
                (StridedPtr::from(a.ptr_at(i, 0)), first_row.add(i).cast::<T>());
            // Volatile, because the compiler would call `memset`, which takes several times as long.
            unroll!(k in 0..2 * MAX_DIRECT_ORDER => target.add(k).write_volatile(T::ZERO));
            target.add(MAX_DIRECT_ORDER + i).write(T::ONE);
            repeat(order, || {
                let entry = *source.post_increment(to_byte_stride::<T>(a.strides()[1]));
                target.write(entry.conj_if(a.is_conjugated()).mul_real(scale_factor));
                target = target.add(1);
            });
        }
        let last_row = first_row.add(order - 1);
        let (mut x, mut y) = (first_row, first_row);
        while pending_count > 0 {
            if y == last_row {
                x = x.add(1);
                if x == last_row {
                    (x, sweep_count) = (first_row, sweep_count + 1);
                    if sweep_count == MAX_SWEEPS {
                        return false;
                    }
                }
                y = x;
            }
            y = y.add(1);
            pending_count =
                if rotate_pair(&mut *x, &mut *y, tol) { pending_count - 1 } else { pair_count };
        }
    }
    true
}

/// Makes the first halves of `x` and `y` orthogonal. Returns whether the angle was small.
#[inline(always)]
fn rotate_pair<T: Scalar>(x: &mut AugmentedRow<T>, y: &mut AugmentedRow<T>, tol: T::Real) -> bool {
    let one = T::Real::ONE;
    let x_norm = ScaledNorm { squared_norm: add_row_squares(T::Real::TINY, x), weight: one };
    let y_norm = ScaledNorm { squared_norm: add_row_squares(T::Real::TINY, y), weight: one };
    let mut dot = x[0].conj_if(true) * y[0];
    unroll!(k in 0..MAX_DIRECT_ORDER - 1 => dot += x[k + 1].conj_if(true) * y[k + 1]);
    let Some(rotation) = ScalarRotation::try_new(x_norm, y_norm, dot, tol) else { return true };
    // Three shears take fewer operations than the rotation's matrix, and no cosine is rounded to 1.
    let secant = sqrt(rotation.squared_secant);
    let half_tangent = rotation.from_y.mul_real(divide(one, one + secant));
    let sine = rotation.from_x.mul_real(divide(one, secant));
    apply_shears(half_tangent, sine, x, y);
    rotation.is_small
}

#[inline(always)]
fn apply_shears<T: Scalar>(from_y: T, from_x: T, x: &mut AugmentedRow<T>, y: &mut AugmentedRow<T>) {
    #[cfg(cortex_m_fpu)]
    if const { size_of::<T>() == size_of::<f32>() } {
        use bytemuck::{cast, cast_mut};
        return crate::arch::cortex_m::apply_shears(
            cast(from_y),
            cast(from_x),
            cast_mut(x),
            cast_mut(y),
        );
    }
    for (x, y) in x.iter_mut().zip(y) {
        let sheared_x = *x + from_y * *y;
        let new_y = *y + from_x * sheared_x;
        (*x, *y) = (sheared_x + from_y * new_y, new_y);
    }
}
