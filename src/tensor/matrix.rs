//! Borrowed strided matrices.
//!
//! The crate's own accessors cannot panic in a release build: a debug build asserts that a range is in
//! bounds, and a release build clamps it. So the algorithms are safe code that links no panic.

use core::marker::PhantomData;
use core::ops::Range;

use super::shape::{check_extent, check_matrix_dims, check_size};
use crate::base::error::{Argument, Result, check_len};
use crate::base::scalar::Scalar;
use crate::base::tuning::TUNING;
use crate::base::workspace::{checked_size, saturating_mul};

/// A borrowed matrix with any strides. A reference to an nalgebra matrix converts into one.
#[derive(Clone, Copy, Debug)]
pub struct MatRef<'a, T: Scalar> {
    // Invariant: every entry `origin + i * row_stride + j * col_stride` is aligned and readable for 'a.
    origin: *const T,
    rows: usize,
    cols: usize,
    row_stride: isize,
    col_stride: isize,
    conjugated: T::Conjugation,
    borrow: PhantomData<&'a [T]>,
}

/// A borrowed output matrix. A mutable reference to an nalgebra matrix converts into one.
#[derive(Debug)]
pub struct MatMut<'a, T: Scalar> {
    // Invariant: the entries are distinct and writable, nothing else borrows them, and none is conjugated.
    entries: MatRef<'a, T>,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: a `MatRef` is a shared borrow of its entries.
unsafe impl<T: Scalar> Send for MatRef<'_, T> {}
// SAFETY: a `MatRef` is a shared borrow of its entries, and `Scalar` implies `Sync`.
unsafe impl<T: Scalar> Sync for MatRef<'_, T> {}

#[inline(always)]
fn clamp_range(range: Range<usize>, len: usize) -> (usize, usize) {
    debug_assert!(range.start <= range.end && range.end <= len);
    (range.start, range.end.min(len).saturating_sub(range.start))
}

impl<'a, T: Scalar> MatRef<'a, T> {
    /// A row-major matrix at the start of `data`.
    pub fn new(data: &'a [T], rows: usize, cols: usize) -> Result<Self> {
        Self::with_strides(data, [rows, cols], [cols as isize, 1])
    }

    /// A matrix with the given strides, in elements, between rows and between columns. `data` starts
    /// at the entry with the lowest address, whatever the signs of the strides.
    pub fn with_strides(data: &'a [T], dims: [usize; 2], strides: [isize; 2]) -> Result<Self> {
        let ([rows, cols], [row_stride, col_stride]) = (dims, strides);
        check_matrix_dims(Argument::Dims, rows, cols)?;
        let row_span = saturating_mul(rows - 1, row_stride.unsigned_abs());
        let col_span = saturating_mul(cols - 1, col_stride.unsigned_abs());
        let extent = row_span.saturating_add(col_span).saturating_add(1);
        check_len(Argument::Data, data.len(), checked_size(Argument::Strides, extent)?)?;
        let origin =
            if row_stride < 0 { row_span } else { 0 } + if col_stride < 0 { col_span } else { 0 };
        // SAFETY: `data` holds the whole extent.
        Ok(unsafe { Self::from_raw(data.as_ptr().add(origin), dims, strides) })
    }

    /// # Safety
    /// Every entry must be aligned, valid for reads and unchanged for `'a`.
    #[inline(always)]
    pub(crate) unsafe fn from_raw(origin: *const T, dims: [usize; 2], strides: [isize; 2]) -> Self {
        let ([rows, cols], [row_stride, col_stride]) = (dims, strides);
        Self {
            origin,
            rows,
            cols,
            row_stride,
            col_stride,
            conjugated: Default::default(),
            borrow: PhantomData,
        }
    }

    /// A row-major matrix in a buffer whose length the caller has checked.
    #[inline(always)]
    pub(crate) fn dense(data: &'a [T], rows: usize, cols: usize) -> Self {
        let rows = check_row_count(data.len(), rows, cols);
        // SAFETY: `rows` whole rows fit in `data`.
        unsafe { Self::from_raw(data.as_ptr(), [rows, cols], [cols as isize, 1]) }
    }

    /// A matrix whose entries all equal `value`.
    #[inline(always)]
    pub(crate) fn broadcast(value: &'a T, rows: usize, cols: usize) -> Self {
        // SAFETY: with zero strides, every entry is `*value`.
        unsafe { Self::from_raw(value, [rows, cols], [0, 0]) }
    }

    /// The number of rows.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[inline(always)]
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// The entry in row `i` and column `j`, if there is one.
    #[inline(always)]
    pub fn get(&self, i: usize, j: usize) -> Option<T> {
        if i >= self.rows || j >= self.cols {
            return None;
        }
        // SAFETY: the entry is inside the matrix.
        Some(unsafe { self.ptr_at(i, j).read() }.conj_if(self.is_conjugated()))
    }

    /// The transpose, with no copy.
    #[inline(always)]
    pub fn transpose(self) -> Self {
        let Self { rows, cols, row_stride, col_stride, .. } = self;
        Self { rows: cols, cols: rows, row_stride: col_stride, col_stride: row_stride, ..self }
    }

    #[inline(always)]
    pub(crate) fn adjoint(self) -> Self {
        Self { conjugated: T::flip(self.conjugated), ..self.transpose() }
    }

    #[inline(always)]
    pub(crate) fn conjugate(self) -> Self {
        self.adjoint().transpose()
    }

    #[inline(always)]
    pub(crate) fn is_conjugated(&self) -> bool {
        T::COMPLEX && self.conjugated != Default::default()
    }

    #[inline(always)]
    pub(crate) fn at(&self, i: usize, j: usize) -> T {
        debug_assert!(i < self.rows && j < self.cols);
        self.get(i, j).unwrap_or(T::ZERO)
    }

    #[inline(always)]
    pub(crate) fn row_range(self, range: Range<usize>) -> Self {
        let (first, rows) = clamp_range(range, self.rows);
        Self { origin: self.ptr_at(first, 0), rows, ..self }
    }

    #[inline(always)]
    pub(crate) fn col_range(self, range: Range<usize>) -> Self {
        self.transpose().row_range(range).transpose()
    }

    #[inline(always)]
    pub(crate) fn col(self, j: usize) -> Self {
        self.col_range(j..j + 1)
    }

    /// Every `step`-th column, starting with the first.
    #[inline(always)]
    pub(crate) fn step_cols(self, step: usize) -> Self {
        let cols = self.cols.div_ceil(step.max(1));
        Self { cols, col_stride: self.col_stride.wrapping_mul(step.max(1) as isize), ..self }
    }

    /// The first row, reshaped to a row-major matrix with `cols` columns.
    #[inline(always)]
    pub(crate) fn reshape_row(self, cols: usize) -> Self {
        let rows = self.cols.checked_div(cols).unwrap_or(0) * self.rows.min(1);
        Self { rows, cols, row_stride: self.col_stride.wrapping_mul(cols as isize), ..self }
    }

    /// The real and imaginary parts as the entries of a matrix, if rows or columns are contiguous.
    #[inline(always)]
    pub(crate) fn as_real_parts(self) -> Option<MatRef<'a, T::Real>> {
        let a = if self.col_stride == 1 { self } else { self.transpose() };
        let part_count = size_of::<T>() / size_of::<T::Real>();
        let (dims, stride) =
            ([a.rows, a.cols * part_count], a.row_stride.wrapping_mul(part_count as isize));
        // SAFETY: `Complex` is `repr(C)`, so contiguous entries are twice as many contiguous parts.
        (a.col_stride == 1).then(|| unsafe { MatRef::from_raw(a.origin.cast(), dims, [stride, 1]) })
    }

    #[inline(always)]
    pub(crate) fn strides(&self) -> [isize; 2] {
        [self.row_stride, self.col_stride]
    }

    /// Moves the origin by `offset` elements.
    ///
    /// # Safety
    /// The invariant must hold at the new origin, unless no entry is read there.
    #[inline(always)]
    pub(crate) unsafe fn offset_origin(&mut self, offset: isize) {
        self.origin = self.origin.wrapping_offset(offset);
    }

    /// The address of an entry. The indices need not be in bounds.
    #[inline(always)]
    pub(crate) fn ptr_at(&self, i: usize, j: usize) -> *const T {
        self.origin
            .wrapping_offset((i as isize).wrapping_mul(self.row_stride))
            .wrapping_offset((j as isize).wrapping_mul(self.col_stride))
    }
}

#[inline(always)]
fn check_row_count(len: usize, rows: usize, cols: usize) -> usize {
    debug_assert!(saturating_mul(rows, cols) <= len);
    if saturating_mul(rows, cols) <= len { rows } else { 0 }
}

impl<'a, T: Scalar> MatMut<'a, T> {
    /// A row-major matrix at the start of `data`.
    pub fn new(data: &'a mut [T], rows: usize, cols: usize) -> Result<Self> {
        check_extent(data.len(), &[rows, cols], None)?;
        Ok(Self::dense(data, rows, cols))
    }

    /// # Safety
    /// The entries must be distinct, aligned, valid for writes and borrowed by nothing else for `'a`.
    #[inline(always)]
    pub(crate) unsafe fn from_raw(origin: *mut T, dims: [usize; 2], strides: [isize; 2]) -> Self {
        // SAFETY: this function's contract implies that of `MatRef::from_raw`.
        Self::from_entries(unsafe { MatRef::from_raw(origin, dims, strides) })
    }

    /// `entries` must be part of a `MatMut` that is consumed or reborrowed for `'a`.
    #[inline(always)]
    fn from_entries(entries: MatRef<'a, T>) -> Self {
        Self { entries, borrow: PhantomData }
    }

    /// A row-major matrix in a buffer whose length the caller has checked.
    #[inline(always)]
    pub(crate) fn dense(data: &'a mut [T], rows: usize, cols: usize) -> Self {
        let rows = check_row_count(data.len(), rows, cols);
        // SAFETY: `rows` whole rows fit in `data`, which is borrowed exclusively.
        unsafe { Self::from_raw(data.as_mut_ptr(), [rows, cols], [cols as isize, 1]) }
    }

    /// A dense matrix of the shape of `other`, column-major if that is, so that a copy is fast.
    #[inline(always)]
    pub(crate) fn dense_like(data: &'a mut [T], other: MatRef<'_, T>) -> Self {
        match TUNING.match_operand_layout && other.row_stride == 1 {
            true => Self::dense(data, other.cols, other.rows).transpose(),
            false => Self::dense(data, other.rows, other.cols),
        }
    }

    /// The number of rows.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.entries.rows
    }

    /// The number of columns.
    #[inline(always)]
    pub fn cols(&self) -> usize {
        self.entries.cols
    }

    /// A read-only view of the matrix.
    #[inline(always)]
    pub fn view(&self) -> MatRef<'_, T> {
        self.entries
    }

    #[inline(always)]
    pub(crate) fn into_view(self) -> MatRef<'a, T> {
        self.entries
    }

    /// The matrix, with a shorter lifetime.
    #[inline(always)]
    pub fn reborrow(&mut self) -> MatMut<'_, T> {
        MatMut::from_entries(self.entries)
    }

    /// The transpose, with no copy. A column-major matrix is the transpose of a row-major one.
    #[inline(always)]
    pub fn transpose(self) -> Self {
        Self::from_entries(self.entries.transpose())
    }

    #[inline(always)]
    pub(crate) fn row_range(self, range: Range<usize>) -> Self {
        Self::from_entries(self.entries.row_range(range))
    }

    #[inline(always)]
    pub(crate) fn col_range(self, range: Range<usize>) -> Self {
        Self::from_entries(self.entries.col_range(range))
    }

    #[inline(always)]
    pub(crate) fn col(&mut self, j: usize) -> MatMut<'_, T> {
        MatMut::from_entries(self.entries.col(j))
    }

    #[inline(always)]
    pub(crate) fn step_cols(self, step: usize) -> Self {
        Self::from_entries(self.entries.step_cols(step))
    }

    /// The columns before `j`, and column `j`.
    #[inline(always)]
    pub(crate) fn split_at_col(&mut self, j: usize) -> (MatRef<'_, T>, MatMut<'_, T>) {
        (self.entries.col_range(0..j), MatMut::from_entries(self.entries.col(j)))
    }

    /// The rows before `i`, and the rows from `i` on.
    #[inline(always)]
    pub(crate) fn split_at_row(self, i: usize) -> (Self, Self) {
        let (entries, i) = (self.entries, clamp_range(0..i, self.rows()).1);
        (
            Self::from_entries(entries.row_range(0..i)),
            Self::from_entries(entries.row_range(i..entries.rows)),
        )
    }

    #[inline(always)]
    pub(crate) fn at(&self, i: usize, j: usize) -> T {
        self.entries.at(i, j)
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, i: usize, j: usize, value: T) {
        debug_assert!(i < self.rows() && j < self.cols());
        if i < self.rows() && j < self.cols() {
            // SAFETY: the entry is inside the matrix.
            unsafe { self.ptr_at(i, j).write(value) }
        }
    }

    #[inline(always)]
    pub(crate) fn ptr_at(&mut self, i: usize, j: usize) -> *mut T {
        self.entries.ptr_at(i, j).cast_mut()
    }

    /// Sets column 0 to `map` of column 0 of `column`. For a short column this is faster than a kernel.
    #[inline(always)]
    pub(crate) fn map_column_from(mut self, column: MatRef<'_, T>, map: impl Fn(T) -> T) {
        if self.cols() > 0 && column.cols > 0 {
            (0..self.rows().min(column.rows)).for_each(|i| self.set(i, 0, map(column.at(i, 0))));
        }
    }

    #[inline(always)]
    pub(crate) fn swap_rows(&mut self, a: usize, b: usize) {
        debug_assert!(a.max(b) < self.rows());
        for j in 0..if a.max(b) < self.rows() { self.cols() } else { 0 } {
            // SAFETY: both entries are inside the matrix.
            unsafe { self.ptr_at(a, j).swap(self.ptr_at(b, j)) }
        }
    }

    pub(crate) fn check_shape(&self, argument: Argument, rows: usize, cols: usize) -> Result<()> {
        check_size(argument, 0, self.rows(), rows)?;
        check_size(argument, 1, self.cols(), cols)
    }
}

/// Consecutive ranges of at most `block_len` indices that cover `0..len`.
#[inline(always)]
pub(crate) fn split_blocks(len: usize, block_len: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    core::iter::from_fn(move || {
        let block = start..len.min(start + block_len.max(1));
        start = block.end;
        (block.start < len).then_some(block)
    })
}
