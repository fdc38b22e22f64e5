//! The cost model that chooses among the SIMD kernels of a product.

use super::dot::get_tile_size;
use super::problem::{BatchStrides, GemmProblem};
use crate::arch::dispatch::{SimdLevel, simd_level};
use crate::base::scalar::Scalar;
use crate::tensor::MatRef;

/// Returns whether `gemm_dot` is the cheapest kernel, and replaces the product by its transpose if the
/// chosen kernel is faster on that. Costs are in quarters of a cycle.
#[inline(always)]
pub fn orient_and_select_dot<T: Scalar>(problem: &mut GemmProblem<'_, T>) -> bool {
    let (avx2_width, has_avx512) = (32 / size_of::<T::Real>(), simd_level() == SimdLevel::Avx512);
    let get_width =
        |lanes: usize| if has_avx512 && lanes > avx2_width { 2 * avx2_width } else { avx2_width };
    let estimate_blocked_cost = |c: MatRef<'_, T>, b: MatRef<'_, T>| {
        let (m, n, k) = (c.rows() as u64, c.cols() as u64, b.rows() as u64);
        let width = get_width(c.cols());
        let is_strided = |matrix: MatRef<'_, T>| u64::from(n > 1 && matrix.strides()[1] != 1);
        let partial_store_cost = m * if c.cols() < width { 8 } else { 0 };
        2 * m.max(4) * n.div_ceil(width as u64) * k
            + n * (5 * k * is_strided(b) + 8 * m * is_strided(c))
            + partial_store_cost
    };
    let GemmProblem { c, a, b, batch_strides: strides, .. } = *problem;
    let direct_cost = estimate_blocked_cost(c, b);
    let transposed_cost = estimate_blocked_cost(c.transpose(), a.transpose());
    let width = get_width(a.cols() / 2);
    let pad = |len: usize| len.next_multiple_of(get_tile_size::<T>()) as u64;
    let dot_cost = pad(c.rows()) * pad(c.cols()) * (20 + 2 * a.cols().div_ceil(width) as u64);
    let uses_dot = a.strides()[1] == 1
        && b.strides()[0] == 1
        && a.cols() >= width
        && dot_cost < direct_cost.min(transposed_cost);
    let transposes = if uses_dot { c.rows() > c.cols() } else { transposed_cost < direct_cost };
    if transposes && !(problem.is_upper && c.rows() == c.cols()) {
        (problem.c, problem.a, problem.b) = (c.transpose(), b.transpose(), a.transpose());
        problem.batch_strides = BatchStrides { c: strides.c, a: strides.b, b: strides.a };
        problem.is_upper = false;
    }
    uses_dot
}
