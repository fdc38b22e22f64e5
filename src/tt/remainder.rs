//! The remainder C of a TT-SVD step as a source of rows: the input, projected onto the finished cores.

use core::cell::Cell;
use core::ops::Range;

use super::builder::TrainBuilder;
use super::cores::{
    CompressionParams, Cores, Direction, compute_core_offset, get_max_bond_rank, view_product,
};
use crate::base::error::InternalResult;
use crate::base::scalar::Scalar;
use crate::base::slices::SliceAccess;
use crate::base::workspace::{max, min, regions, saturating_mul};
use crate::kernel::{self, Update, gemm};
use crate::linalg::row_blocks::RowBlockSource;
use crate::linalg::svd::truncated::truncated_svd_of_rows_len;
use crate::tenalg::matricization::Matricization;
use crate::tensor::shape::{count_entries, div_rem, get_size, split_at_mode};
use crate::tensor::{MatMut, MatRef, split_blocks};

/// Fewer rows than the default, for a smaller workspace.
const TSQR_BLOCK_ROWS: usize = 48;
/// The rows that are gathered at a time from a strided input.
const TILE_ROWS: usize = 12;

/// Wider tiles are faster, and only a tensor too large for a microcontroller gets them.
const fn get_tile_cols(dims: &[usize]) -> usize {
    if count_entries(dims) > 1 << 16 { 128 } else { 32 }
}

regions! {
    pub struct RemainderRegions {
        /// The product of the cores before the center.
        left,
        /// The product of the cores after the center, except the nearest.
        right,
        /// The workspace of the SVD, or the product of all cores after the center.
        large,
        /// A tile of the input, and its projection onto `left`.
        tile,
    }
}

pub const fn plan_remainder(dims: &[usize], params: &CompressionParams) -> RemainderRegions<usize> {
    let CompressionParams { max_rank, center } = *params;
    let [outer, _, inner] = split_at_mode(dims, center);
    let left = saturating_mul(outer, get_max_bond_rank(dims, max_rank, center));
    let mut large = max(left, saturating_mul(inner, get_max_bond_rank(dims, max_rank, center + 1)));
    let mut mode = 0;
    while mode < dims.len() {
        let [outer, size, inner] = split_at_mode(dims, mode);
        let (closed_bond, rows) = if mode < center { (mode, inner) } else { (mode + 1, outer) };
        let cols = saturating_mul(size, get_max_bond_rank(dims, max_rank, closed_bond));
        if mode != center {
            large = max(large, truncated_svd_of_rows_len(max(rows, cols), cols, TSQR_BLOCK_ROWS));
        }
        mode += 1;
    }
    let right_rows = split_at_mode(dims, center + 1)[2];
    RemainderRegions {
        left,
        right: saturating_mul(right_rows, get_max_bond_rank(dims, max_rank, center + 2)),
        large,
        tile: saturating_mul(get_tile_cols(dims), min(max_rank, outer).saturating_add(TILE_ROWS)),
    }
}

/// Cᵀ, with a column for each index of the current mode and of the bond behind it.
///
/// The input's modes are those of `left`, the current mode, the unsplit modes and those of `right`. From the
/// center on, the unsplit modes precede the current one.
pub struct Remainder<'a, T: Scalar> {
    /// The center counts as right to left.
    pub direction: Direction,
    input: &'a Matricization<'a, T>,
    left: MatRef<'a, T>,
    right: MatRef<'a, T>,
    mode_size: usize,
    unsplit_len: usize,
    tile_cols: usize,
    tile_buffer: Cell<&'a mut [T]>,
}

impl<'a, T: Scalar> Remainder<'a, T> {
    /// Multiplies out the cores of `train`, for the step at `mode`. Also returns the workspace of its SVD.
    #[inline(never)]
    pub fn new(
        input: &'a Matricization<'a, T>,
        dims: &[usize],
        params: &CompressionParams,
        mode: usize,
        train: &TrainBuilder<'_, T>,
        work: &'a mut [T],
    ) -> InternalResult<(Self, &'a mut [T])> {
        let RemainderRegions { left, right, large, tile } =
            plan_remainder(dims, params).split(work)?;
        let (direction, left_end, right_start) = match mode < params.center {
            true => (Direction::LeftToRight, mode, dims.len()),
            false => (Direction::RightToLeft, params.center, mode + 1),
        };
        let mut cores = Cores { dims, ranks: train.ranks, entries: train.entries };
        let rows = cores.contract(Direction::LeftToRight, left_end, left, large);
        let left =
            view_product(left, [rows, get_size(train.ranks, left_end)], Direction::LeftToRight);

        // The cores after the center are still at the end of the buffer.
        let gap = train.back - compute_core_offset(dims, train.ranks, right_start);
        cores.entries = train.entries.get_range(gap..);
        let (right, scratch) = if mode == params.center { (large, right) } else { (right, large) };
        let rows = cores.contract(Direction::RightToLeft, right_start, right, scratch);
        let right =
            view_product(right, [rows, get_size(train.ranks, right_start)], Direction::RightToLeft);

        let mode_size = get_size(dims, mode);
        let remainder = Self {
            direction,
            input,
            left,
            right,
            mode_size,
            unsplit_len: div_rem(count_entries(dims), left.rows() * mode_size * right.rows()).0,
            tile_cols: get_tile_cols(dims),
            tile_buffer: Cell::new(tile),
        };
        Ok((remainder, scratch))
    }

    /// The number of rows, without the zero rows that `get_shape` adds.
    pub fn count_rows(&self) -> usize {
        match self.direction {
            Direction::LeftToRight => self.unsplit_len,
            Direction::RightToLeft => self.unsplit_len * self.left.cols(),
        }
    }

    /// The columns `cols` of leftᴴ X, where the matrix X has as many rows as `left`.
    #[inline(never)]
    fn project_columns<'b>(&'b self, cols: Range<usize>, buffer: &'b mut [T]) -> MatRef<'b, T> {
        let (tile, projection) = buffer.split_at_index(TILE_ROWS * self.tile_cols);
        let input_cols = self.mode_size * self.unsplit_len * self.right.rows();
        // An orthonormal 1 × 1 matrix with the documented phase is 1.
        if self.left.rows() == 1 {
            return self.input.get_block(input_cols, 0..1, cols, tile);
        }
        let mut projection = MatMut::dense(projection, self.left.cols(), cols.len());
        let is_strided = self.input.get_matrix(input_cols).is_none();
        let block_rows = if is_strided { TILE_ROWS } else { self.left.rows() };
        for rows in split_blocks(self.left.rows(), block_rows) {
            let update = if rows.start == 0 { Update::Assign } else { Update::Add };
            let tile = self.input.get_block(input_cols, rows.clone(), cols.clone(), tile);
            gemm(projection.reborrow(), update, self.left.row_range(rows).adjoint(), tile);
        }
        projection.into_view()
    }

    /// A row is an unsplit index, and a column is a pair (left bond index, mode index).
    #[inline(always)]
    fn fill_left_to_right(&self, block: &mut MatMut<'_, T>, first_row: usize, buffer: &mut [T]) {
        for index in 0..self.mode_size {
            for rows in split_blocks(block.rows(), self.tile_cols) {
                let start = index * self.unsplit_len + first_row;
                let projection = self.project_columns(start + rows.start..start + rows.end, buffer);
                let cols = index..self.mode_size * self.left.cols();
                let target = block.reborrow().row_range(rows).col_range(cols);
                kernel::copy(
                    target.step_cols(self.mode_size),
                    projection.transpose(),
                    T::Real::ONE,
                );
            }
        }
    }

    /// A row is a pair (unsplit index, left bond index), and a column a pair (mode index, right bond index).
    #[inline(always)]
    fn fill_right_to_left(&self, block: &mut MatMut<'_, T>, first_row: usize, buffer: &mut [T]) {
        let (left_rank, slab_len) = (self.left.cols(), self.mode_size * self.right.rows());
        let start = div_rem(first_row, left_rank).0 * slab_len;
        let end = div_rem(first_row + block.rows() + left_rank - 1, left_rank).0 * slab_len;
        for cols in split_blocks(end - start, self.tile_cols) {
            let projection = self.project_columns(start + cols.start..start + cols.end, buffer);
            self.add_right_projection(block, first_row, &projection, start + cols.start);
        }
    }

    /// Projects `tile`, the columns of leftᴴ X from `first_col` on, onto `right`, and adds it to `block`. The
    /// tile may hold several fibers along the modes of `right`, or part of one.
    #[inline(never)]
    fn add_right_projection(
        &self,
        block: &mut MatMut<'_, T>,
        first_row: usize,
        tile: &MatRef<'_, T>,
        first_col: usize,
    ) {
        let (left_rank, right_rank) = (self.left.cols(), self.right.cols());
        let (fiber_len, end_row, mut col) = (self.right.rows(), first_row + block.rows(), 0);
        while col < tile.cols() {
            let (fiber, offset) = div_rem(first_col + col, fiber_len);
            let (unsplit_index, index) = div_rem(fiber, self.mode_size);
            let len = (fiber_len - offset).min(tile.cols() - col);
            let base_row = unsplit_index * left_rank;
            let rows = base_row.max(first_row)..(base_row + left_rank).min(end_row);
            gemm(
                block
                    .reborrow()
                    .row_range(rows.start - first_row..rows.end - first_row)
                    .col_range(index * right_rank..(index + 1) * right_rank),
                if offset == 0 { Update::Assign } else { Update::Add },
                tile.row_range(rows.start - base_row..rows.end - base_row)
                    .col_range(col..col + len),
                self.right.row_range(offset..offset + len).conjugate(),
            );
            col += len.max(1);
        }
    }
}

impl<T: Scalar> RowBlockSource<T> for Remainder<'_, T> {
    const TSQR_BLOCK_ROWS: usize = TSQR_BLOCK_ROWS;

    /// Zero rows make the matrix tall.
    fn get_shape(&self) -> [usize; 2] {
        let closed_rank = match self.direction {
            Direction::LeftToRight => self.left.cols(),
            Direction::RightToLeft => self.right.cols(),
        };
        let cols = self.mode_size * closed_rank;
        [self.count_rows().max(cols), cols]
    }

    fn copy_rows(&self, mut block: MatMut<'_, T>, first_row: usize, scale_factor: T::Real) {
        let (buffer, block_rows) = (self.tile_buffer.take(), block.rows());
        let data_rows = self.count_rows().saturating_sub(first_row).min(block_rows);
        kernel::fill_zero(block.reborrow().row_range(data_rows..block_rows));
        let mut block = block.row_range(0..data_rows);
        match self.direction {
            Direction::LeftToRight => self.fill_left_to_right(&mut block, first_row, buffer),
            Direction::RightToLeft => self.fill_right_to_left(&mut block, first_row, buffer),
        }
        kernel::scale(block, T::from_re(scale_factor));
        self.tile_buffer.set(buffer);
    }
}
