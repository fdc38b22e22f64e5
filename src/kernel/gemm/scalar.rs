//! The scalar kernel of a product, designed for microcontrollers: one square tile, with no packing. An
//! edge tile repeats its last row or column, which costs less than code for more shapes.

use core::hint::select_unpredictable;

use super::problem::{GemmProblem, MAX_BLOCK_DEPTH, Update};
use crate::arch::IS_MICROCONTROLLER;
use crate::arch::strided_ptr::{StridedPtr, repeat, to_byte_stride};
use crate::base::scalar::Scalar;
use crate::kernel::polling::InterruptPoller;
use crate::kernel::summation::add_carry;

/// Sixteen real sums and their operands fit the 32 registers of a small FPU.
const MAX_TILE_SIZE: usize = 4;

/// On a microcontroller, longer products are compensated, at about five times the cost. Up to this depth,
/// the number of blocks in a sum does not exceed the number of terms in a block.
const MAX_UNCOMPENSATED_DEPTH: usize = MAX_BLOCK_DEPTH * MAX_BLOCK_DEPTH;

const fn get_tile_size<T: Scalar>() -> usize {
    if T::COMPLEX { MAX_TILE_SIZE / 2 } else { MAX_TILE_SIZE }
}

#[inline(always)]
pub fn gemm_scalar<T: Scalar>(problem: &mut GemmProblem<'_, T>) {
    let mut poller = InterruptPoller::default();
    for _ in 0..problem.batch_count {
        let (mut col, mut term) = (0, 0);
        while term < problem.a.cols() && col < problem.c.cols() && problem.c.rows() > 0 {
            if IS_MICROCONTROLLER
                && size_of::<T::Real>() == size_of::<f32>()
                && problem.a.cols() > MAX_UNCOMPENSATED_DEPTH
            {
                // SAFETY: no dimension is 0.
                unsafe { multiply_by_entries(problem) };
                break;
            }
            // SAFETY: `col` and `term` are in bounds.
            unsafe { update_tile_column(problem, col, term) };
            poller.add_operations(problem.c.rows() * MAX_BLOCK_DEPTH.min(problem.a.cols()));
            col += get_tile_size::<T>();
            if col >= problem.c.cols() {
                (col, term) = (0, term + MAX_BLOCK_DEPTH);
            }
        }
        // SAFETY: the loop ends after the last product.
        unsafe { problem.advance_batch() };
    }
}

/// The byte offsets from each line (row or column) of a tile to the next, of which `line_count` exist.
/// The last offset leads back to the first line, `advance` elements further on.
#[inline(always)]
fn compute_steps<T: Scalar>(
    line_count: usize,
    stride: isize,
    advance: isize,
) -> [isize; MAX_TILE_SIZE] {
    let (mut steps, mut last_step) = ([0, 0, 0, 0], to_byte_stride::<T>(advance));
    unroll!(k in 0..get_tile_size::<T>() - 1 => {
        steps[k] = select_unpredictable(k + 1 < line_count, to_byte_stride::<T>(stride), 0);
        last_step = last_step.wrapping_sub(steps[k])
    });
    steps[get_tile_size::<T>() - 1] = last_step;
    steps
}

/// Updates the column of tiles at `col` with at most `MAX_BLOCK_DEPTH` terms from `term` on.
///
/// # Safety
/// `c` must have a row, `col` must be a column of `c`, and `term` a column of `a`.
#[inline(never)]
unsafe fn update_tile_column<T: Scalar>(problem: &GemmProblem<'_, T>, col: usize, term: usize) {
    let GemmProblem { c, a, b, .. } = problem;
    let ([a_row_stride, a_col_stride], [b_row_stride, b_col_stride]) = (a.strides(), b.strides());
    let [c_row_stride, c_col_stride] = c.strides();
    let depth = MAX_BLOCK_DEPTH.min(a.cols() - term);
    let accumulates = problem.update != Update::Assign || term > 0;
    #[cfg(helium)]
    if const { size_of::<T>() == size_of::<f32>() } {
        use crate::arch::helium::{TileColumn, update_tiles};
        let to_bytes =
            |[row, col]: [isize; 2]| [to_byte_stride::<T>(row), to_byte_stride::<T>(col)];
        let column = TileColumn {
            c: c.ptr_at(0, col).cast_mut().cast(),
            a: a.ptr_at(0, term).cast(),
            b: b.ptr_at(term, col).cast(),
            c_strides: to_bytes(c.strides()),
            a_strides: to_bytes(a.strides()),
            b_strides: to_bytes(b.strides()),
            rows: c.rows(),
            cols: MAX_TILE_SIZE.min(c.cols() - col),
            depth,
            sign: bytemuck::cast(problem.get_signs().0),
            accumulates,
        };
        // SAFETY: `T` is `f32`, and these blocks are inside the matrices.
        return unsafe { update_tiles(&column) };
    }
    let b_steps = compute_steps::<T>(c.cols() - col, b_col_stride, b_row_stride);
    let (mut row, mut poller) = (0, InterruptPoller::default());
    while row < c.rows() {
        let mut a_ptr = StridedPtr::from(a.ptr_at(row, term));
        let mut b_ptr = StridedPtr::from(b.ptr_at(term, col));
        let zeros = [T::ZERO, T::ZERO, T::ZERO, T::ZERO];
        let mut sums = [zeros, zeros, zeros, zeros];
        // Adjacent entries of `a` share a base address, so two terms per iteration take fewer steps.
        macro_rules! add_terms {
            ($term_count:literal) => {{
                let a_steps = compute_steps::<T>(c.rows() - row, a_row_stride, $term_count * a_col_stride);
                repeat(depth / $term_count, #[inline(always)] || {
                    let mut b_entries = [zeros, zeros];
                    unroll!(k in 0..$term_count => unroll!(j in 0..get_tile_size::<T>() => {
                        // SAFETY: the steps visit only columns of `b` that exist, in `depth` rows.
                        b_entries[k][j] = unsafe { *b_ptr.post_increment(b_steps[j]) }.conj_if(problem.conjugates_b())
                    }));
                    unroll!(i in 0..get_tile_size::<T>() => {
                        let a_row = a_ptr.post_increment(a_steps[i]);
                        unroll!(k in 0..$term_count => {
                            // SAFETY: the steps visit only rows of `a` that exist, in `depth` columns.
                            let a_entry = unsafe { a_row.add(k).read() };
                            unroll!(j in 0..get_tile_size::<T>() => sums[i][j] += a_entry * b_entries[k][j])
                        })
                    });
                })
            }};
        }
        if !T::COMPLEX && a_col_stride == 1 && depth.is_multiple_of(2) {
            add_terms!(2)
        } else {
            add_terms!(1)
        }

        // A repeated entry gets the same value each time, as all loads precede the stores.
        let row_steps = compute_steps::<T>(c.rows() - row, c_row_stride, 0);
        let col_steps = compute_steps::<T>(c.cols() - col, c_col_stride, 0);
        macro_rules! for_each_entry {
            (|$sum:ident, $entry:ident| $body:expr) => {{
                let mut c_rows = StridedPtr::from(c.ptr_at(row, col));
                unroll!(i in 0..get_tile_size::<T>() => {
                    let mut c_row = StridedPtr(c_rows.post_increment(row_steps[i]));
                    unroll!(j in 0..get_tile_size::<T>() => {
                        let ($sum, $entry) = (&mut sums[i][j], c_row.post_increment(col_steps[j]));
                        // SAFETY: the steps visit only entries of `c`, which is valid for writes.
                        unsafe { $body }
                    })
                });
            }};
        }
        let (conjugates, sign) = (a.is_conjugated(), problem.get_signs().0);
        if accumulates {
            for_each_entry!(|sum, entry| *sum = (*entry).conj_if(conjugates) + sum.mul_real(sign));
        }
        for_each_entry!(|sum, entry| *entry = sum.conj_if(conjugates));
        row += get_tile_size::<T>();
        poller.add_operations(depth);
    }
}

/// Computes one product with compensation of every term, in little code and with no buffer.
///
/// # Safety
/// No dimension may be 0.
#[inline(never)]
unsafe fn multiply_by_entries<T: Scalar>(problem: &GemmProblem<'_, T>) {
    let GemmProblem { c, a, b, .. } = problem;
    let (mut i, mut j) = (0, 0);
    while i < c.rows() {
        let (mut a_ptr, mut b_ptr) =
            (StridedPtr::from(a.ptr_at(i, 0)), StridedPtr::from(b.ptr_at(0, j)));
        let (entry, mut total, mut carry) = (c.ptr_at(i, j).cast_mut(), T::ZERO, T::ZERO);
        // SAFETY: the loop visits row `i` of `a` and column `j` of `b`, and `c` is valid for writes.
        unsafe {
            repeat(a.cols(), || {
                let b_entry = *b_ptr.post_increment(to_byte_stride::<T>(b.strides()[0]));
                let a_entry = *a_ptr.post_increment(to_byte_stride::<T>(a.strides()[1]));
                carry += a_entry * b_entry.conj_if(problem.conjugates_b());
                add_carry(&mut total, &mut carry);
            });
            let sum = total.conj_if(a.is_conjugated());
            *entry = match problem.update {
                Update::Assign => sum,
                Update::Add => *entry + sum,
                Update::Subtract => *entry - sum,
            };
        }
        j += 1;
        if j == c.cols() {
            (i, j) = (i + 1, 0);
        }
    }
}

/// The compensated path of a microcontroller, for the unit tests on a host.
#[cfg(test)]
pub fn gemm_by_entries<T: Scalar>(
    c: crate::MatMut<'_, T>,
    update: Update,
    a: crate::MatRef<'_, T>,
    b: crate::MatRef<'_, T>,
) {
    let shape = [c.rows(), c.cols(), a.cols()];
    assert!(shape == [a.rows(), b.cols(), b.rows()] && !shape.contains(&0));
    // SAFETY: the shapes agree, and no dimension is 0.
    unsafe { multiply_by_entries(&GemmProblem::new(c, update, a, b)) }
}
