//! The Frobenius norm of a train's tensor, by an LQ sweep from the last core to the first.
//!
//! The product of the cores after a bond is L Q, where Q has orthonormal rows; only L is kept. A sweep over
//! the Gram matrices L Lᴴ would lose half of the digits of a small difference of two trains.

use super::cores::{check_train_shape, find_largest_sizes};
use super::exponents::{BondExponents, scale_by_power_of_two};
use super::model::Train;
use crate::arch::sqrt::sqrt;
use crate::base::error::{Argument, Result, tri};
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{check_work, regions};
use crate::kernel;
use crate::linalg::norms::check_norm;
use crate::tensor::MatRef;

regions! {
    struct NormRegions {
        /// The lower triangle of L, packed by rows.
        triangle,
        /// The current core, times L.
        product,
        exponents,
    }
}

/// The number of entries in the first `rows` rows of a packed lower triangle.
const fn count_triangle_entries(rows: usize) -> usize {
    rows.saturating_mul(rows.saturating_add(1)) / 2
}

const fn plan_norm(dims: &[usize], ranks: &[usize]) -> NormRegions<usize> {
    let largest = find_largest_sizes(dims, ranks);
    NormRegions {
        triangle: count_triangle_entries(largest.rank),
        product: largest.core_len,
        exponents: largest.rank,
    }
}

/// The workspace of [`Train::norm`], in elements.
pub const fn tt_norm_workspace(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_train_shape(dims, ranks));
    plan_norm(dims, ranks).check_total_len()
}

impl<T: Scalar> Train<'_, T> {
    /// The Frobenius norm of the train's tensor. If the train is a sum of terms that cancel, the error is
    /// about ε times the norms of the terms.
    pub fn norm(&self, work: &mut [T]) -> Result<T::Real> {
        let plan = plan_norm(self.cores.dims, self.cores.ranks);
        check_work(work, plan.check_total_len())?;
        let NormRegions { triangle, product, exponents } = plan.split(work)?;
        let mut exponents = BondExponents::new(exponents)?;
        triangle.set_element(0, T::ONE);
        for mode in (0..self.cores.dims.len()).rev() {
            let core = self.cores.get_core(mode);
            let row_len = core.size * core.right_rank;
            exponents.equilibrate_core(&core, product);
            let product = product.get_range_mut(..core.left_rank * row_len);
            multiply_by_triangle(product, core.right_rank, triangle);
            for row in 0..core.left_rank {
                let l_row = triangle.get_range_mut(count_triangle_entries(row)..);
                orthonormalize_row(product, row_len, row, l_row);
                exponents.normalize_column(row, l_row.get_range_mut(..row + 1));
            }
        }
        let mantissa = triangle.get_element(0).parts().0;
        check_norm(Argument::Cores, scale_by_power_of_two(mantissa, exponents.get_exponent(0)))
    }
}

/// `target += factor * source`
#[inline(always)]
fn add_scaled<T: Scalar>(target: &mut [T], factor: T, source: &[T]) {
    target.iter_mut().zip(source).for_each(|(target, &source)| *target += factor * source);
}

/// A ← A L in place, as BLAS's `trmm`, for a row-major A with `cols` columns.
#[inline(never)]
fn multiply_by_triangle<T: Scalar>(a: &mut [T], cols: usize, triangle: &[T]) {
    for col in 0..cols {
        let start = count_triangle_entries(col);
        let (l_row, diagonal) =
            (triangle.get_range(start..start + col), triangle.get_element(start + col));
        poll_interrupt(a.len());
        for row in a.chunks_exact_mut(cols) {
            if let Some((earlier, [entry, ..])) = row.split_at_mut_checked(l_row.len()) {
                add_scaled(earlier, *entry, l_row);
                *entry *= diagonal;
            }
        }
    }
}

/// One step of modified Gram-Schmidt on the rows of `a`, which writes row `row` of L to `l_row`.
///
/// L is backward stable even if the rows lose their orthogonality (Björck and Paige).
fn orthonormalize_row<T: Scalar>(a: &mut [T], row_len: usize, row: usize, l_row: &mut [T]) {
    let dot =
        |a: &[T], b: &[T]| kernel::dot(MatRef::dense(a, 1, row_len), MatRef::dense(b, 1, row_len));
    let (basis, rest) = a.split_at_index(row * row_len);
    let (residual, later_rows) = rest.split_at_index(row_len);
    poll_interrupt(basis.len());
    for col in 0..row {
        let q_row = basis.get_range(col * row_len..);
        let coefficient = dot(q_row, residual);
        add_scaled(residual, -coefficient, q_row);
        l_row.set_element(col, coefficient);
    }
    // The row was a sum of terms of about 1, so a residual whose square underflows is rounding error.
    let square = dot(residual, residual).parts().0;
    let norm = sqrt(square.clamp_min(T::Real::TINY));
    let inverse = if square >= T::Real::TINY { T::Real::ONE / norm } else { T::Real::ZERO };
    if !later_rows.is_empty() {
        residual.iter_mut().for_each(|entry| *entry = entry.mul_real(inverse));
    }
    l_row.set_element(row, T::from_re(square * inverse));
}
