//! The factors of a thin SVD, written from the contiguous rows that the scalar Jacobi kernels leave.
//!
//! It links no general product or copy, whose flash and fixed costs would dominate on a microcontroller.

use super::cyclic::{compute_dot, run_sweeps};
use super::direct::{AugmentedRow, MAX_DIRECT_ORDER, add_row_squares, run_direct};
use super::rotation::{compute_left_vector_factor, is_underflow};
use crate::arch::divide::divide;
use crate::arch::sqrt::sqrt;
use crate::arch::strided_ptr::{StridedPtr, repeat, to_byte_stride};
use crate::base::error::{InternalError, InternalResult};
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::Scalar;
use crate::kernel::contiguous::GROUP_LEN;
use crate::kernel::padded_matrix::{PaddedMatrix, pad_len};
use crate::kernel::phases::find_unit_phase;
use crate::tensor::{MatMut, MatRef};

/// A tall matrix and the outputs of its SVD.
pub struct SvdProblem<'a, T: Scalar> {
    pub a: MatRef<'a, T>,
    pub u: Option<MatMut<'a, T>>,
    pub values: &'a mut [T::Real],
    /// The rows of zero values are set to zero.
    pub vh: Option<MatMut<'a, T>>,
    /// The factor of `a` in the working copy.
    pub scale_factor: T::Real,
}

/// The unsorted rows of `scale_factor` ΣVᴴ, one for each column of A.
struct JacobiRows<T: Scalar> {
    entries: *mut T,
    stride: usize,
    squared_norms: *mut T::Real,
    /// Receives the offset in `entries` of the row of each sorted value. Null if these are `AugmentedRow`s.
    sorted_offsets: *mut u32,
}

impl<T: Scalar> SvdProblem<'_, T> {
    /// Whether `solve_directly` applies.
    #[inline(always)]
    pub fn is_direct(&self) -> bool {
        self.a.rows() == self.a.cols() && self.a.rows() <= MAX_DIRECT_ORDER
    }

    /// Whether `a` is tall and not empty, and the outputs hold its thin SVD. The kernels rely on this for
    /// memory safety.
    #[inline(never)]
    fn has_valid_shapes(&self) -> bool {
        let (rows, cols) = (self.a.rows(), self.a.cols());
        (1..=rows).contains(&cols)
            && self.values.len() == cols
            && self.u.as_ref().is_none_or(|u| u.rows() == rows && u.cols() == cols)
            && self.vh.as_ref().is_none_or(|vh| vh.rows() == cols && vh.cols() == cols)
    }

    /// Writes the outputs without a QR, if `is_direct`. Returns whether the iteration converged.
    #[inline(never)]
    pub fn solve_directly(&mut self, work: &mut [T]) -> InternalResult<bool> {
        if !self.has_valid_shapes() || !self.is_direct() {
            return Err(InternalError);
        }
        const ROW_LEN: usize = 2 * MAX_DIRECT_ORDER;
        let work = work.first_chunk_mut::<{ (ROW_LEN + 1) * MAX_DIRECT_ORDER }>();
        let entries = work.ok_or(InternalError)?.as_mut_ptr();
        // SAFETY: the shapes are valid, and `work` holds the rows and then their norms.
        unsafe {
            let rows = &mut *entries.cast::<[AugmentedRow<T>; MAX_DIRECT_ORDER]>();
            let converged = run_direct(&self.a, self.scale_factor, rows);
            let squared_norms = entries.add(ROW_LEN * MAX_DIRECT_ORDER).cast::<T::Real>();
            for i in 0..self.a.rows() {
                *squared_norms.add(i) = add_row_squares(T::Real::ZERO, rows.get_unchecked(i));
            }
            let sorted_offsets = core::ptr::null_mut();
            self.write_sorted(&JacobiRows {
                entries,
                stride: ROW_LEN,
                squared_norms,
                sorted_offsets,
            });
            Ok(converged)
        }
    }

    /// Writes the outputs from the R factor of `scale_factor` A, with A V Σ⁻¹ for U, which the caller must
    /// orthonormalize. Returns whether the iteration converged.
    #[inline(always)]
    pub fn solve_from_r(&mut self, r: &mut PaddedMatrix<'_, T>) -> InternalResult<bool> {
        if !self.has_valid_shapes() || r.cols != self.a.cols() {
            return Err(InternalError);
        }
        let (converged, cols) = (run_sweeps(r), r.cols);
        let (scratch, group_count) = (r.column_scratch.as_mut_ptr(), cols.div_ceil(GROUP_LEN));
        // SAFETY: the scratch has three parts of `pad_len(cols)` elements, which is at least `group_count`
        // groups, and starts with the norms. `run_sweeps` has padded the rows with zeros.
        unsafe {
            let rows = JacobiRows {
                entries: r.entries.as_mut_ptr(),
                stride: r.stride,
                squared_norms: scratch.cast(),
                sorted_offsets: scratch.add(pad_len(cols)).cast(),
            };
            self.write_sorted(&rows);
            let (a, Some(u)) = (&self.a, &mut self.u) else { return Ok(converged) };
            let a_row = scratch.add(2 * pad_len(cols));
            unroll!(k in 0..GROUP_LEN => *a_row.add((group_count - 1) * GROUP_LEN + k) = T::ZERO);
            let u_stride = to_byte_stride::<T>(u.view().strides()[1]);
            for i in 0..a.rows() {
                let (source, stride) = (a.ptr_at(i, 0), a.strides()[1]);
                map_entries(a_row, 1, source, stride, cols, |entry| {
                    entry.conj_if(a.is_conjugated())
                });
                let (mut target, mut offset) = (StridedPtr(u.ptr_at(i, 0)), rows.sorted_offsets);
                repeat(cols, || {
                    let row = rows.entries.add(*offset as usize);
                    *target.post_increment(u_stride) = compute_dot(row, a_row, group_count);
                    offset = offset.add(1);
                });
                poll_interrupt(cols * cols);
            }
        }
        Ok(converged)
    }

    /// Writes the values and `vh` in decreasing order. From augmented rows it writes `u` too, and it turns
    /// other rows into those of Σ⁻¹Vᴴ.
    ///
    /// # Safety
    /// `has_valid_shapes` must hold, and `rows` must be valid for those shapes.
    #[inline(never)]
    unsafe fn write_sorted(&mut self, rows: &JacobiRows<T>) {
        let (cols, values, zero) = (self.a.cols(), self.values.as_mut_ptr(), T::Real::ZERO);
        for position in 0..cols {
            // SAFETY: every index is below `cols`.
            unsafe {
                let (mut index, mut square, mut candidate) = (0, -T::Real::ONE, 0);
                repeat(cols, || {
                    if *rows.squared_norms.add(candidate) > square {
                        (index, square) = (candidate, *rows.squared_norms.add(candidate));
                    }
                    candidate += 1;
                });
                *rows.squared_norms.add(index) = -T::Real::ONE;
                let row = rows.entries.add(index * rows.stride);
                let (mut value, mut phase, mut factor) = (zero, T::ONE, T::ZERO);
                if !is_underflow(square) {
                    let norm = sqrt(square);
                    (value, phase) = (norm / self.scale_factor, find_unit_phase(row, cols));
                    factor = phase.mul_real(divide(T::Real::ONE, norm));
                }
                *values.add(position) = value;
                if let Some(vh) = &mut self.vh {
                    let (target, stride) = (vh.ptr_at(position, 0), vh.view().strides()[1]);
                    map_entries(target, stride, row, 1, cols, |entry| entry * factor);
                }
                let Some(u) = &mut self.u else { continue };
                if rows.sorted_offsets.is_null() {
                    let (target, stride) = (u.ptr_at(0, position), u.view().strides()[0]);
                    map_entries(target, stride, row.add(MAX_DIRECT_ORDER), 1, cols, |entry| {
                        (entry * phase).conj_if(true)
                    });
                } else {
                    let inverse = compute_left_vector_factor(value, *values);
                    map_entries(row, 1, row, 1, cols, |entry| (entry * factor).mul_real(inverse));
                    *rows.sorted_offsets.add(position) = (index * rows.stride) as u32;
                    poll_interrupt(cols);
                }
            }
        }
    }
}

/// Sets each entry of `target` to `map` of the entry of `source`.
///
/// # Safety
/// Both vectors must be valid for `len >= 1` entries at their strides.
#[inline(always)]
unsafe fn map_entries<T: Scalar>(
    target: *mut T,
    target_stride: isize,
    source: *const T,
    source_stride: isize,
    len: usize,
    map: impl Fn(T) -> T,
) {
    let (mut target, mut source) = (target, source);
    repeat(len, || {
        // SAFETY: the loop visits `len` entries.
        unsafe { *target = map(*source) };
        (target, source) =
            (target.wrapping_offset(target_stride), source.wrapping_offset(source_stride));
    });
}
