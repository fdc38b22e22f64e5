//! Products of a matrix with all the fibers along one mode, as strided batches.

use super::problem::{BatchStrides, GemmProblem, Update};
use crate::base::scalar::Scalar;
use crate::base::workspace::saturating_mul;
use crate::tensor::shape::div_rem;
use crate::tensor::{MatMut, MatRef, Unfolding};

/// Multiplies each fiber by `matrix`. `out` is dense, and `inner` is the stride of the mode in it: the
/// product of the sizes of the modes that precede it in the `ModeOrder` of `fibers`.
pub fn multiply_fibers<T: Scalar>(
    out: &mut [T],
    inner: usize,
    matrix: MatRef<'_, T>,
    fibers: &Unfolding<'_, T>,
) {
    let (rows, slab_cols, batch) = (matrix.rows(), fibers.slab_cols(), fibers.batch());
    let fits = saturating_mul(rows, fibers.cols()) <= out.len();
    debug_assert!(fits);
    if !fits {
        return;
    }
    let get_offset = |slab: usize| {
        let (outer_index, inner_index) = div_rem(slab * slab_cols, inner);
        outer_index * rows * inner + inner_index
    };
    let col_stride = if inner == 1 { rows } else { 1 };
    let mut slab = 0;
    while slab < fibers.slab_count() {
        debug_assert!(
            rows == 0
                || get_offset(slab)
                    + (batch.len - 1) * get_offset(1)
                    + (rows - 1) * inner
                    + (slab_cols - 1) * col_stride
                    < out.len()
        );
        // SAFETY: neither a slab nor a batch spans modes on both sides of the unfolded one, so each is
        // evenly spaced in `out`, which has an entry for every fiber and every row of `matrix`.
        unsafe {
            let (origin, strides) =
                (out.as_mut_ptr().add(get_offset(slab)), [inner as isize, col_stride as isize]);
            let target = MatMut::from_raw(origin, [rows, slab_cols], strides);
            let mut problem = GemmProblem::new(target, Update::Assign, matrix, fibers.slab(slab));
            problem.batch_count = batch.len;
            problem.batch_strides =
                BatchStrides { c: get_offset(1) as isize, a: 0, b: batch.stride };
            problem.run();
        }
        slab += batch.len;
    }
}

/// `multiply_fibers` along the middle mode of a row-major tensor of order 3, with less overhead.
#[inline(never)]
pub fn multiply_dense_fibers<T: Scalar>(
    out: &mut [T],
    matrix: &MatRef<'_, T>,
    data: &[T],
    [outer, size, inner]: [usize; 3],
) {
    let out_size = matrix.rows();
    let mut c = MatMut::dense(out, outer, out_size * inner).transpose();
    let mut b = MatRef::dense(data, outer, size * inner).transpose();
    let batch_count = if inner == 1 { 1 } else { c.cols().min(b.cols()) };
    if inner > 1 {
        (c, b) = (MatMut::dense(out, out_size, inner), MatRef::dense(data, size, inner));
    }
    let batch_strides =
        BatchStrides { c: (out_size * inner) as isize, a: 0, b: (size * inner) as isize };
    let problem = GemmProblem::new(c, Update::Assign, *matrix, b);
    // SAFETY: `dense` has checked that `out` and `data` each hold `batch_count` consecutive slabs.
    unsafe { GemmProblem { batch_count, batch_strides, ..problem }.run() }
}
