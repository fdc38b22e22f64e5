//! Batches of small Hermitian systems y A = t, as weighted least squares gives one for each row of a factor.
//!
//! A batch is a row-major matrix with one column for each system. Its rows are the lower triangle of A, row
//! by row, and then t. The loops run along the batch, so the compiler vectorizes them.

use crate::arch::lanes::Lanes;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::tensor::MatRef;

/// The entries in the lower triangle of a matrix of this order, which is also the offset of its next row.
#[inline(always)]
pub const fn count_pairs(order: usize) -> usize {
    order.saturating_mul(order.saturating_add(1)) / 2
}

/// Writes the lower triangle of vᵀ conj(v) for each column v of `vectors`, as a batch.
#[inline(never)]
pub fn write_pair_products<T: Scalar>(out: &mut [T], vectors: MatRef<'_, T>) {
    debug_assert!(!vectors.is_conjugated());
    if vectors.cols() == 0 {
        return;
    }
    let (mut rows, stride) = (out.chunks_exact_mut(vectors.cols()), vectors.strides()[1]);
    for a in 0..vectors.rows() {
        for (b, products) in (0..=a).zip(&mut rows) {
            let (left, right) = (vectors.ptr_at(a, 0), vectors.ptr_at(b, 0));
            for (index, product) in products.iter_mut().enumerate() {
                let offset = index as isize * stride;
                // SAFETY: `a` and `b` are rows of `vectors`, and `index` is one of its columns.
                *product = unsafe {
                    left.offset(offset).read() * right.offset(offset).read().conj_if(true)
                };
            }
        }
    }
}

/// `out` = `vector` A, for the Hermitian A whose lower triangle is `triangle`.
#[inline(always)]
pub fn multiply_hermitian<T: Scalar>(out: &mut [T], vector: &[T], triangle: &[T]) {
    let mut triangle = triangle.iter();
    for (a, &factor) in vector.iter().enumerate() {
        let mut sum = T::ZERO;
        for ((out, &other), &entry) in out.iter_mut().zip(vector).take(a).zip(&mut triangle) {
            *out += factor * entry;
            sum += other * entry.conj_if(true);
        }
        if let Some(&diagonal) = triangle.next() {
            out.set_element(a, sum + factor * diagonal);
        }
    }
}

/// Replaces each A by −A⁻¹ and each t by y, with the sweep operator. A is positive definite with a norm of
/// about 1. `scratch` has `order` + 2 rows.
#[inline(never)]
pub fn solve_systems<T: Scalar>(batch: &mut [T], [order, width]: [usize; 2], scratch: &mut [T]) {
    poll_interrupt(order * count_pairs(order) * width);
    dispatch!(sweep_pivots::<T>(batch, [order, width], scratch), lanes: width);
}

#[inline(always)]
fn sweep_pivots<T: Scalar, V: Lanes<Real = T::Real>>(
    _: V::Isa,
    batch: &mut [T],
    [order, width]: [usize; 2],
    scratch: &mut [T],
) {
    let get_range = |row: usize| row * width..(row + 1) * width;
    let (inverses, pivot_column) = scratch.split_at_index(width);
    for pivot in 0..order {
        for (inverse, entry) in
            inverses.iter_mut().zip(batch.get_range(get_range(count_pairs(pivot) + pivot)))
        {
            *inverse = T::from_re(T::Real::ONE / entry.parts().0.clamp_min(T::Real::EPSILON));
        }
        for i in 0..=order {
            let entries = batch.get_range_mut(get_range(count_pairs(i.max(pivot)) + i.min(pivot)));
            let copies = pivot_column.get_range_mut(get_range(i));
            for ((entry, copy), &inverse) in entries.iter_mut().zip(copies).zip(&*inverses) {
                *copy = entry.conj_if(i < pivot);
                *entry = if i == pivot { -inverse } else { entry.mul_real(inverse.parts().0) };
            }
        }
        for i in (0..=order).filter(|&i| i != pivot) {
            for j in (0..order.min(i + 1)).filter(|&j| j != pivot) {
                let entries = batch.get_range_mut(get_range(count_pairs(i) + j)).iter_mut();
                let left = pivot_column.get_range(get_range(i)).iter().zip(&*inverses);
                for ((entry, (left, inverse)), right) in
                    entries.zip(left).zip(pivot_column.get_range(get_range(j)))
                {
                    *entry -= left.mul_real(inverse.parts().0) * right.conj_if(true);
                }
            }
        }
    }
}
