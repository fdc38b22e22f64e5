//! Least squares by QR alone. It is several times faster than an SVD, but needs full column rank.

use super::qr::{compute_tsqr_r, tsqr_len};
use super::row_blocks::{DEFAULT_TSQR_BLOCK_ROWS, RowBlockSource};
use super::svd::jacobi::compute_default_rcond;
use super::triangular::{Triangle, solve_triangular};
use crate::arch::sqrt::sqrt;
use crate::base::error::InternalResult;
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{cast_to_indices, count_index_elements, max, regions, saturating_mul};
use crate::kernel;
use crate::tensor::{MatMut, MatRef, split_blocks};

/// The columns of R⁻¹ that are computed at a time, from the rows in which they are not zero.
const INVERSE_BLOCK_COLS: usize = 32;

/// [A B], padded with zero rows to be tall. B is scaled so far down that pivoting selects it last.
struct AugmentedMatrix<'a, T: Scalar> {
    a: MatRef<'a, T>,
    b: MatRef<'a, T>,
    b_scale_factor: T::Real,
}

impl<T: Scalar> RowBlockSource<T> for AugmentedMatrix<'_, T> {
    fn get_shape(&self) -> [usize; 2] {
        let cols = self.a.cols() + self.b.cols();
        [self.a.rows().max(cols), cols]
    }

    fn copy_rows(&self, block: MatMut<'_, T>, first_row: usize, scale_factor: T::Real) {
        let rows = first_row.min(self.a.rows())..self.a.rows().min(first_row + block.rows());
        let (block, padding) = block.split_at_row(rows.len());
        kernel::fill_zero(padding);
        let (a_block, b_block) = block.transpose().split_at_row(self.a.cols());
        kernel::copy(a_block.transpose(), self.a.row_range(rows.clone()), scale_factor);
        kernel::copy(b_block.transpose(), self.b.row_range(rows), self.b_scale_factor);
    }
}

regions! {
    struct QrLstsqRegions {
        /// For the factorization, and then for blocks of R⁻¹ and the solution.
        qr,
        /// The equilibrated R in pivot order, and QᴴB.
        augmented_r,
        /// What each column of A is divided by to give its column of `r`.
        column_scales,
        /// The pivot position of each column of A.
        positions,
    }
}

const fn plan_qr_lstsq(rows: usize, cols: usize, rhs_count: usize) -> QrLstsqRegions<usize> {
    let augmented_cols = cols.saturating_add(rhs_count);
    QrLstsqRegions {
        qr: tsqr_len(max(rows, augmented_cols), augmented_cols, DEFAULT_TSQR_BLOCK_ROWS),
        augmented_r: saturating_mul(cols, augmented_cols),
        column_scales: cols,
        positions: count_index_elements(cols),
    }
}

pub const fn qr_lstsq_len(rows: usize, cols: usize, rhs_count: usize) -> usize {
    plan_qr_lstsq(rows, cols, rhs_count).total_len()
}

/// The problem min ‖A X − B‖, for a tall A.
pub struct QrProblem<'a, T: Scalar> {
    pub a: MatRef<'a, T>,
    pub b: MatRef<'a, T>,
    pub b_norm: T::Real,
    /// As in `lstsq`.
    pub rcond: Option<T::Real>,
}

/// Writes the solution and returns true, if R⁻¹ proves that A has full rank and nothing is near overflow.
///
/// Householder QR is invariant to the scale of each column, so it is enough to equilibrate R.
pub fn try_solve_by_qr<T: Scalar>(
    &QrProblem { a, b, b_norm, rcond }: &QrProblem<'_, T>,
    mut x: MatMut<'_, T>,
    work: &mut [T],
) -> InternalResult<bool> {
    let (one, max_norm, a_norm) = (T::Real::ONE, T::Real::ROOT_HUGE, kernel::norm(a));
    let is_in_range = |norm: T::Real| one / max_norm <= norm && norm <= max_norm;
    if !is_in_range(a_norm) || !is_in_range(b_norm) {
        return Ok(false);
    }
    let (cols, augmented_cols) = (a.cols(), a.cols() + b.cols());
    let regions = plan_qr_lstsq(a.rows(), cols, b.cols()).split(work)?;
    let (a_unit, b_unit) = (a_norm.floor_power_of_two(), b_norm.floor_power_of_two());
    let scaled_b_unit = max_norm * T::Real::EPSILON.abs2();
    let augmented = AugmentedMatrix { a, b, b_scale_factor: scaled_b_unit / b_unit };
    let mut factored = compute_tsqr_r(&augmented, max_norm / a_unit, T::Real::ZERO, regions.qr)?;
    let factored = factored.as_matrix_mut().into_view().row_range(0..augmented_cols);

    // The last nonzero entry of a column is in the row of which it was the pivot.
    let mut r = MatMut::dense(regions.augmented_r, augmented_cols, cols).transpose();
    let positions = cast_to_indices(regions.positions, cols);
    let column_scales = cast_to_reals(regions.column_scales);
    (0..cols).for_each(|i| r.set(i, i, T::ZERO));
    for (j, (position, scale)) in positions.iter_mut().zip(&mut *column_scales).enumerate() {
        match (0..augmented_cols).rfind(|&i| factored.at(i, j) != T::ZERO) {
            Some(i) if i < cols => *position = i,
            _ => return Ok(false),
        }
        let column = factored.col(j).row_range(0..*position + 1);
        // A kernel call would cost more than these short sums.
        let sum_squares =
            || (0..column.rows()).fold(T::Real::ZERO, |sum, i| sum + column.at(i, 0).abs2());
        let norm = if rcond.is_none() { sqrt(sum_squares()) } else { max_norm };
        *scale = norm.clamp_min(one) / max_norm;
        let target = r.col(*position).row_range(0..column.rows());
        kernel::copy(target, column, one / norm.clamp_min(one));
    }
    let projected_b = factored.row_range(0..cols).col_range(cols..augmented_cols);
    kernel::copy(r.reborrow().col_range(cols..augmented_cols), projected_b, one / scaled_b_unit);

    // σ₁ ≤ ‖R‖ and σₙ ≥ 1 / ‖R⁻¹‖. The factor 2 allows for the rounding error of the inverse.
    let r_norm = if rcond.is_none() { sqrt(T::Real::from_usize(cols)) } else { a_norm / a_unit };
    let rcond = rcond.unwrap_or(compute_default_rcond(a.rows(), cols)).clamp_max(one);
    let min_value = T::Real::from_f32(2.0) * r_norm * rcond.clamp_min(T::Real::EPSILON);
    if (0..cols).any(|i| r.at(i, i).abs2() <= min_value * min_value) {
        return Ok(false);
    }
    let mut squared_inverse_norm = T::Real::ZERO;
    for block in split_blocks(cols, INVERSE_BLOCK_COLS) {
        // The last block has all rows, so it solves for QᴴB too.
        let rhs_cols = block.len() + if block.end == cols { b.cols() } else { 0 };
        let entries = regions.qr.get_range_mut(..block.end * rhs_cols);
        entries.fill(T::ZERO);
        let mut rhs = MatMut::dense(entries, block.end, rhs_cols);
        block.clone().for_each(|j| rhs.set(j, j - block.start, T::from_re(min_value)));
        for j in 0..rhs_cols - block.len() {
            rhs.col(block.len() + j).map_column_from(r.view().col(cols + j), |entry| entry);
        }
        solve_triangular(&r.view(), Triangle::Upper, &mut rhs);
        let norm = kernel::norm(rhs.view().col_range(0..block.len()));
        squared_inverse_norm += if norm < one { norm * norm } else { one };
        if squared_inverse_norm >= one {
            return Ok(false);
        }
    }

    let last_block_cols = (cols - 1) % INVERSE_BLOCK_COLS + 1;
    let rhs_cols = last_block_cols + b.cols();
    let solution = MatRef::dense(regions.qr, cols, rhs_cols).col_range(last_block_cols..rhs_cols);
    let min_scale = column_scales.iter().take(cols).fold(one, |min, &scale| min.clamp_max(scale));
    if b_unit / a_unit > T::Real::HUGE * min_scale {
        return Ok(false);
    }
    for (j, (&position, &scale)) in positions.iter().zip(&*column_scales).enumerate() {
        let factor = b_unit / a_unit / scale;
        (0..b.cols()).for_each(|k| x.set(j, k, solution.at(position, k).mul_real(factor)));
    }
    Ok(true)
}
