//! Scalar loops over contiguous vectors, in groups that a Cortex-M loads with one instruction.
//!
//! They run from the last entry to the first, and their sums are not blocked.

use crate::arch::strided_ptr::{StridedPtr, repeat, to_byte_stride};
use crate::base::scalar::Scalar;

/// The entries in one iteration of a loop.
pub const GROUP_LEN: usize = 4;

/// `sum + a * b`, as one multiply-add for each pair of parts.
#[inline(always)]
pub fn add_product<T: Scalar>(sum: T, a: T, b: T) -> T {
    let ((re, im), (a_re, a_im), (b_re, b_im)) = (sum.parts(), a.parts(), b.parts());
    match T::COMPLEX {
        true => T::from_parts(re + a_re * b_re - a_im * b_im, im + a_re * b_im + a_im * b_re),
        false => sum + a * b,
    }
}

/// Adds to `sum` the dot product of the `group_count` groups before `x_end` and `y_end`.
///
/// # Safety
/// Those groups must be valid for reads, and `group_count` must not be 0.
#[inline(always)]
pub unsafe fn add_dot<T: Scalar>(
    mut sum: T,
    x_end: *const T,
    y_end: *const T,
    group_count: usize,
) -> T {
    #[cfg(cortex_m_fpu)]
    if const { size_of::<T>() == size_of::<f32>() } {
        use crate::arch::cortex_m::add_dot;
        // SAFETY: `T` is `f32`, and the contract is the same.
        let sum = unsafe { add_dot(bytemuck::cast(sum), x_end.cast(), y_end.cast(), group_count) };
        return bytemuck::cast(sum);
    }
    let (mut x, mut y) = (StridedPtr::from(x_end), StridedPtr::from(y_end));
    let step = to_byte_stride::<T>(-(GROUP_LEN as isize));
    repeat(
        group_count,
        #[inline(always)]
        || {
            let (x, y) = (x.post_increment(step), y.post_increment(step));
            // SAFETY: the loop visits `group_count` groups.
            unroll!(k in 0..GROUP_LEN => sum = unsafe { add_product(sum, (*x.sub(k + 1)).conj_if(true), *y.sub(k + 1)) });
        },
    );
    sum
}

/// Computes `y += factor * x` for the `group_count` groups before `x_end` and `y_end`. Returns the squared
/// norm of those groups of the new `y`.
///
/// # Safety
/// Those groups must be valid for reads, and for writes in `y`. `group_count` must not be 0.
#[inline(always)]
unsafe fn add_multiple<T: Scalar>(
    y_end: *mut T,
    factor: T,
    x_end: *const T,
    group_count: usize,
) -> T::Real {
    #[cfg(cortex_m_fpu)]
    if const { size_of::<T>() == size_of::<f32>() } {
        use crate::arch::cortex_m::add_multiple;
        // SAFETY: `T` is `f32`, and the contract is the same.
        let sum = unsafe {
            add_multiple(y_end.cast(), bytemuck::cast(factor), x_end.cast(), group_count)
        };
        return bytemuck::cast(sum);
    }
    let (mut x, mut y, mut squares) = (StridedPtr::from(x_end), StridedPtr(y_end), T::Real::ZERO);
    let step = to_byte_stride::<T>(-(GROUP_LEN as isize));
    repeat(
        group_count,
        #[inline(always)]
        || {
            let (x, y) = (x.post_increment(step), y.post_increment(step));
            // SAFETY: the loop visits `group_count` groups.
            unroll!(k in 0..GROUP_LEN => unsafe {
                *y.sub(k + 1) += factor * *x.sub(k + 1);
                squares += (*y.sub(k + 1)).abs2()
            });
        },
    );
    squares
}

/// Applies I + `weight` v vᴴ to `column`, where v is `head` and then the entries of `tail` from index 1 on.
/// Returns the squared norm of the new `column` without its first entry.
///
/// # Safety
/// `column` and `tail` must be distinct, and valid for `1 + tail_len` entries.
#[inline(always)]
pub unsafe fn reflect_column<T: Scalar>(
    column: *mut T,
    head: T,
    tail: *const T,
    tail_len: usize,
    weight: T::Real,
) -> T::Real {
    let (group_count, remainder) = (tail_len / GROUP_LEN, tail_len % GROUP_LEN);
    let (mut dot, mut squares) = (T::ZERO, T::Real::ZERO);
    // SAFETY: the groups end at the last entry, and the remainder starts at index 1.
    unsafe {
        let (column_end, tail_end) = (column.add(1 + tail_len), tail.add(1 + tail_len));
        if group_count > 0 {
            dot = add_dot(dot, tail_end, column_end, group_count);
        }
        unroll!(k in 0..GROUP_LEN - 1 => if k < remainder {
            dot += (*tail.add(k + 1)).conj_if(true) * *column.add(k + 1)
        });
        let factor = (dot + head.conj_if(true) * *column).mul_real(weight);
        *column += factor * head;
        if group_count > 0 {
            squares = add_multiple(column_end, factor, tail_end, group_count);
        }
        unroll!(k in 0..GROUP_LEN - 1 => if k < remainder {
            let entry = *column.add(k + 1) + factor * *tail.add(k + 1);
            *column.add(k + 1) = entry;
            squares += entry.abs2()
        });
    }
    squares
}
