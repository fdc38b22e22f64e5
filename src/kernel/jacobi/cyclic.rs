//! The scalar path of one-sided Jacobi: the row-cyclic ordering, which skips orthogonal pairs.

use super::rotation::{
    MAX_SWEEPS, OrthogonalRows, compute_orthogonality_tol, get_rescale_interval,
};
use super::scalar_rotation::{ScalarRotation, ScaledNorm};
use crate::arch::divide::divide;
use crate::arch::sqrt::sqrt;
use crate::arch::strided_ptr::{StridedPtr, repeat, to_byte_stride};
use crate::base::scalar::{Real, Scalar};
use crate::kernel::contiguous::{GROUP_LEN, add_dot, add_product};
use crate::kernel::padded_matrix::PaddedMatrix;
use crate::kernel::polling::InterruptPoller;

#[inline(always)]
pub fn run_cyclic<T: Scalar>(mut padded: PaddedMatrix<'_, T>) -> OrthogonalRows<'_, T> {
    let (converged, n) = (run_sweeps(&mut padded), padded.cols);
    let (columns, squared_norms) = padded.into_parts(n);
    OrthogonalRows { rows: columns.transpose(), squared_norms, converged }
}

/// Transposes the square, so that each row is contiguous, and iterates. Leaves the squared norms at the start
/// of the scratch, and returns whether it converged.
#[inline(never)]
pub fn run_sweeps<T: Scalar>(padded: &mut PaddedMatrix<'_, T>) -> bool {
    let (n, rank, stride) = (padded.cols, padded.rank, padded.stride);
    let (entries, group_count) = (padded.entries.as_mut_ptr(), n.div_ceil(GROUP_LEN));
    let squared_norms = padded.column_scratch.as_mut_ptr().cast::<T::Real>();
    let stats = squared_norms.wrapping_add(n).cast::<ScaledNorm<T::Real>>();
    let (one, tol) = (T::Real::ONE, compute_orthogonality_tol(n));
    let min_weight = one / T::Real::from_usize(1 << get_rescale_interval::<f32>());
    let pair_count = rank * rank.saturating_sub(1) / 2;
    // The consecutive pairs that must still be within the convergence tolerance.
    let (mut pending_count, mut poller) = (pair_count, InterruptPoller::default());

    // SAFETY: each of the `n` columns has `stride >= GROUP_LEN * group_count` elements, and `rank <= n`. The
    // scratch holds `3 * n` real numbers, and a `ScaledNorm` is two of them, with the same alignment.
    unsafe {
        let get_vector = |i: usize| entries.add(i * stride);
        for i in 0..n {
            (0..i).for_each(|j| get_vector(i).add(j).swap(get_vector(j).add(i)));
            (n..group_count * GROUP_LEN).for_each(|j| get_vector(i).add(j).write(T::ZERO));
            // The compiler may take the square root of both fields, so neither keeps a value from the workspace.
            stats.add(i).write(ScaledNorm { squared_norm: one, weight: one });
            poller.add_operations(n);
        }
        for sweep in 0.. {
            let is_done = pending_count == 0 || sweep == MAX_SWEEPS;
            // The norms that the rotations update drift slowly.
            if is_done || sweep % 2 == 0 {
                (0..n).for_each(|i| {
                    *squared_norms.add(i) =
                        rescale_vector(get_vector(i), group_count, &mut *stats.add(i));
                    poller.add_operations(n);
                });
            }
            if is_done {
                break;
            }
            // Since `pending_count` is not 0, `rank >= 2`.
            let (mut x, mut x_stats, last_stats) = (entries, stats, stats.add(rank - 1));
            let (mut y, mut y_stats) = (x.add(stride), x_stats.add(1));
            'sweep: loop {
                let mut dot = compute_dot(x, y, group_count);
                // Each rotation yields the next pair's product, until a pair is skipped or the row ends.
                loop {
                    poller.add_operations(n);
                    pending_count -= 1;
                    let (x_norm, y_norm) = (*x_stats, *y_stats);
                    let Some(rotation) = ScalarRotation::try_new(x_norm, y_norm, dot, tol) else {
                        break;
                    };
                    if !rotation.is_small {
                        pending_count = pair_count;
                    }
                    let squared_cosine = divide(one, rotation.squared_secant);
                    let update = |old: ScaledNorm<T::Real>, transfer: T::Real| ScaledNorm {
                        squared_norm: (old.squared_norm + transfer).abs(),
                        weight: old.weight * squared_cosine,
                    };
                    let x_norm = update(x_norm, rotation.norm_transfer);
                    let y_norm = update(y_norm, -rotation.norm_transfer);
                    (*x_stats, *y_stats) = (x_norm, y_norm);
                    let next = if y_stats == last_stats { y } else { y.add(stride) };
                    dot = rotate_and_dot(&rotation, x, y, next, group_count);
                    if x_norm.weight * y_norm.weight <= min_weight {
                        core::hint::cold_path();
                        rescale_vector(x, group_count, &mut *x_stats);
                        rescale_vector(y, group_count, &mut *y_stats);
                        break;
                    }
                    if y_stats == last_stats || pending_count == 0 {
                        break;
                    }
                    (y, y_stats) = (y.add(stride), y_stats.add(1));
                }
                if y_stats == last_stats {
                    (x, x_stats) = (x.add(stride), x_stats.add(1));
                    (y, y_stats) = (x, x_stats);
                }
                if x_stats == last_stats || pending_count == 0 {
                    break 'sweep;
                }
                (y, y_stats) = (y.add(stride), y_stats.add(1));
            }
        }
    }
    pending_count == 0
}

/// Evaluates `$body` with each vector bound to a pointer to its next entry.
macro_rules! for_each_entry {
    ($($vector:ident)*, $group_count:expr, $body:expr) => {{
        $(let mut $vector = StridedPtr::from($vector);)*
        repeat($group_count, #[inline(always)] || {
            unroll!(k in 0..GROUP_LEN => {
                $(let $vector = $vector.0.add(k);)*
                $body
            });
            $($vector.post_increment(to_byte_stride::<T>(GROUP_LEN as isize));)*
        })
    }};
}

/// Replaces a stored vector by the true one, and returns its squared norm.
///
/// # Safety
/// `x` must be valid for reads and writes of `group_count >= 1` groups.
#[inline(never)]
unsafe fn rescale_vector<T: Scalar>(
    x: *mut T,
    group_count: usize,
    stats: &mut ScaledNorm<T::Real>,
) -> T::Real {
    let (factor, mut squared_norm) = (sqrt(stats.weight), T::Real::ZERO);
    // SAFETY: the loop visits `group_count` groups.
    unsafe {
        for_each_entry!(x, group_count, {
            let entry = x.read().mul_real(factor);
            x.write(entry);
            squared_norm += entry.abs2()
        });
    }
    *stats = ScaledNorm { squared_norm: squared_norm + T::Real::TINY, weight: T::Real::ONE };
    squared_norm
}

/// # Safety
/// `x` and `y` must be valid for reads of `group_count >= 1` groups.
#[inline(always)]
pub unsafe fn compute_dot<T: Scalar>(x: *const T, y: *const T, group_count: usize) -> T {
    let len = group_count * GROUP_LEN;
    // SAFETY: the groups end at `len`.
    unsafe { add_dot(T::ZERO, x.add(len), y.add(len), group_count) }
}

/// Rotates `x` and `y`, and in the same pass computes the dot product of the new `x` with `next`.
///
/// # Safety
/// Each vector must be valid for reads and writes of `group_count >= 1` groups. `next` may be `y`.
#[inline(always)]
unsafe fn rotate_and_dot<T: Scalar>(
    rotation: &ScalarRotation<T>,
    x: *mut T,
    y: *mut T,
    next: *const T,
    group_count: usize,
) -> T {
    #[cfg(cortex_m_fpu)]
    if const { size_of::<T>() == size_of::<f32>() } {
        let from_y = bytemuck::cast(rotation.from_y);
        let from_x = bytemuck::cast(rotation.from_x);
        // SAFETY: `T` is `f32`, and the contract is the same.
        let sum = unsafe {
            crate::arch::cortex_m::rotate_and_dot(
                from_y,
                from_x,
                x.cast(),
                y.cast(),
                next.cast(),
                group_count,
            )
        };
        return bytemuck::cast(sum);
    }
    let mut sum = T::ZERO;
    // SAFETY: the loop visits `group_count` groups, through raw pointers, which may alias.
    unsafe {
        for_each_entry!(x y next, group_count, {
            let (old_x, old_y) = (*x, *y);
            let new_x = add_product(old_x, rotation.from_y, old_y);
            (*x, *y) = (new_x, add_product(old_y, rotation.from_x, old_x));
            sum = add_product(sum, new_x.conj_if(true), *next)
        });
    }
    sum
}
