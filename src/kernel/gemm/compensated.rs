//! Single-precision products with a long inner dimension.
//!
//! The kernels add one block of terms after another to `c`, so their error grows with the number of
//! blocks. Here that number is bounded, and the partial products are added with Kahan's compensation.

use core::mem::MaybeUninit;

use super::problem::{GemmProblem, MAX_BLOCK_DEPTH, Update};
use crate::arch::IS_MICROCONTROLLER;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::Scalar;
use crate::kernel::level1::fill_zero;
use crate::kernel::summation::add_carry;
use crate::tensor::{MatMut, split_blocks};

/// The compensation terms of one tile of `c`, which are on the stack.
type CarryBuffer = [MaybeUninit<f32>; 8192];

/// The kernels use blocks of as few as 32 terms if `c` has at most this many rows or columns.
const MAX_THIN_SIZE: usize = 32;

/// The number of terms for which a kernel adds at most 128 blocks to `c`.
#[inline(always)]
fn get_chunk_depth<T: Scalar>(problem: &GemmProblem<'_, T>) -> usize {
    let is_thin = problem.c.rows().min(problem.c.cols()) <= MAX_THIN_SIZE;
    128 * if is_thin { MAX_THIN_SIZE } else { MAX_BLOCK_DEPTH }
}

/// Whether the product needs `gemm_compensated`. A microcontroller has no stack for its buffer, and
/// compensates in `gemm_scalar`.
#[inline(always)]
pub fn is_long<T: Scalar>(problem: &GemmProblem<'_, T>) -> bool {
    !IS_MICROCONTROLLER
        && size_of::<T::Real>() == size_of::<f32>()
        && problem.a.cols() > get_chunk_depth(problem)
}

/// Computes a batch of long products. `run_kernel` computes an uncompensated one.
#[inline(always)]
pub fn gemm_compensated<T: Scalar>(
    problem: &mut GemmProblem<'_, T>,
    run_kernel: impl Fn(&mut GemmProblem<'_, T>) + Copy,
) {
    for _ in 0..problem.batch_count {
        multiply_by_tiles(problem, run_kernel);
        // SAFETY: the loop ends after the last product.
        unsafe { problem.advance_batch() };
    }
}

/// Accumulates each chunk of terms on top of the rounding error of the previous ones.
#[inline(never)]
fn multiply_by_tiles<T: Scalar>(
    problem: &GemmProblem<'_, T>,
    run_kernel: impl Fn(&mut GemmProblem<'_, T>),
) {
    const { assert!(size_of::<T::Real>() != size_of::<f32>() || align_of::<T>() == align_of::<f32>()) };
    debug_assert!(is_long(problem));
    let GemmProblem { c, a, b, update, is_upper, .. } = *problem;
    let mut buffer: CarryBuffer = [MaybeUninit::uninit(); _];
    let capacity = size_of::<CarryBuffer>() / size_of::<T>();
    // A square tile, unless `c` is thinner than that.
    let tile_cols = c.cols().min((capacity / c.rows().max(1)).max(capacity.isqrt() / 16 * 16));
    let tile_rows = capacity / tile_cols.max(1);
    let kernel_update = if update == Update::Subtract { update } else { Update::Add };
    for cols in split_blocks(c.cols(), tile_cols) {
        let row_count = problem.count_required_rows(cols.end);
        for rows in split_blocks(row_count, tile_rows) {
            let shape = [rows.len(), cols.len()];
            // The layout of `c` is the one for which the caller has arranged the operands.
            let strides =
                if c.strides()[0] == 1 { [1, shape[0] as isize] } else { [shape[1] as isize, 1] };
            // SAFETY: `buffer` is aligned for single-precision types and holds `capacity` entries, which
            // `fill_zero` initializes. The target is a block of `c`, to which nothing else refers.
            let (mut carry, mut target) = unsafe {
                let origin = c.ptr_at(rows.start, cols.start).cast_mut();
                (
                    MatMut::<T>::from_raw(buffer.as_mut_ptr().cast(), shape, strides),
                    MatMut::from_raw(origin, shape, c.strides()),
                )
            };
            fill_zero(carry.reborrow());
            if update == Update::Assign {
                fill_zero(target.reborrow());
            }
            for terms in split_blocks(a.cols(), get_chunk_depth(problem)) {
                let a = a.row_range(rows.clone()).col_range(terms.clone());
                let b = b.row_range(terms).col_range(cols.clone());
                let mut chunk = GemmProblem::new(carry.reborrow(), kernel_update, a, b);
                chunk.is_upper = is_upper && rows.end == row_count;
                run_kernel(&mut chunk);
                add_carries(&mut target, &mut carry);
                poll_interrupt(shape[0] * shape[1] * a.cols());
            }
        }
    }
}

fn add_carries<T: Scalar>(totals: &mut MatMut<'_, T>, carries: &mut MatMut<'_, T>) {
    for i in 0..totals.rows() {
        for j in 0..totals.cols() {
            let (mut total, mut carry) = (totals.at(i, j), carries.at(i, j));
            add_carry(&mut total, &mut carry);
            totals.set(i, j, total);
            carries.set(i, j, carry);
        }
    }
}
