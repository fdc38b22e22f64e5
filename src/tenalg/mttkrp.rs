//! The matricized tensor times Khatri–Rao product (MTTKRP) of a dense tensor: X₍ₙ₎ conj(⊙ₘ≠ₙ Fₘ).
//!
//! The modes are split into two halves of about equal size. The product of X with the factors of one half
//! serves all modes of the other, so a sweep over the modes reads X twice at any order.

use core::mem::swap;
use core::ops::Range;

use super::khatri_rao::{FactorMatrices, compute_khatri_rao};
use super::matricization::Matricization;
use crate::base::error::InternalResult;
use crate::base::scalar::Scalar;
use crate::base::slices::SliceAccess;
use crate::base::tuning::TUNING;
use crate::base::workspace::{max, min, regions, saturating_mul};
use crate::kernel::{self, Update, add_carry, contract_columnwise, gemm};
use crate::tensor::shape::{count_entries, div_rem, find_balanced_split, get_size, split_at_mode};
use crate::tensor::{MatMut, MatRef, ModeOrder, View, split_blocks};

/// The shape of the tiles in which a tensor is gathered if its strides do not form a matrix.
pub const TILE_ROWS: usize = 16;
pub const TILE_COLS: usize = 64;
/// The products of this many tiles are summed before one compensated addition.
const TILES_PER_SUM: usize = 8;

/// The shape of the balanced matricization: the entry counts of the two halves of the modes.
pub const fn get_balanced_shape(dims: &[usize]) -> [usize; 2] {
    let [rows, size, inner] = split_at_mode(dims, find_balanced_split(dims));
    [rows, saturating_mul(size, inner)]
}

/// The number of entries in a tile of a matrix of this shape.
pub const fn count_tile_entries([rows, cols]: [usize; 2]) -> usize {
    min(rows, TILE_ROWS) * min(cols, TILE_COLS)
}

regions! {
    pub struct MttkrpRegions {
        /// X contracted with the factors of one half of the modes.
        partial_product,
        /// Two buffers for the Khatri–Rao product, and then for the contractions within the other half.
        current,
        next,
        tile,
    }
}

pub const fn plan_mttkrp(dims: &[usize], max_rank: usize) -> MttkrpRegions<usize> {
    let shape @ [rows, cols] = get_balanced_shape(dims);
    let len = saturating_mul(max(rows, cols), max_rank);
    MttkrpRegions { partial_product: len, current: len, next: len, tile: count_tile_entries(shape) }
}

/// The MTTKRPs of `scale_factor` · `x`.
pub struct DenseMttkrp<'a, T: Scalar> {
    x: &'a View<'a, T>,
    scale_factor: T::Real,
    regions: MttkrpRegions<&'a mut [T]>,
}

impl<'a, T: Scalar> DenseMttkrp<'a, T> {
    #[inline(never)]
    pub fn new(
        x: &'a View<'a, T>,
        scale_factor: T::Real,
        max_rank: usize,
        work: &'a mut [T],
    ) -> InternalResult<Self> {
        Ok(Self { x, scale_factor, regions: plan_mttkrp(x.dims(), max_rank).split(work)? })
    }

    /// Writes the MTTKRP of `mode` to `out`, row-major. `mode` is 0 or follows that of the previous call, and
    /// only the factor of that previous mode may have changed since.
    #[inline(always)]
    pub fn compute_mttkrp(&mut self, factors: &FactorMatrices<'_, T>, mode: usize, out: &mut [T]) {
        self.compute_mttkrp_from(factors, mode, true, out);
    }

    /// `compute_mttkrp`, which has no conditions unless `reuses_previous_call`.
    #[inline(always)]
    pub fn compute_mttkrp_from(
        &mut self,
        factors: &FactorMatrices<'_, T>,
        mode: usize,
        reuses_previous_call: bool,
        out: &mut [T],
    ) {
        let split_mode = find_balanced_split(factors.dims);
        let half = if mode < split_mode { 0..split_mode } else { split_mode..factors.dims.len() };
        if mode == half.start || !reuses_previous_call {
            self.contract_other_half(factors, &half);
        }
        self.contract_within_half(factors, &half, mode, out);
    }

    /// Contracts the partial product with the other factors of `half`: those before `mode` from the front, and
    /// those after it from the back.
    #[inline(never)]
    fn contract_within_half(
        &mut self,
        factors: &FactorMatrices<'_, T>,
        half: &Range<usize>,
        mode: usize,
        out: &mut [T],
    ) {
        let dims = factors.dims;
        let mut row_count = count_entries(dims.get_range(half.clone()));
        let (mut current, mut next) = (&mut *self.regions.current, &mut *self.regions.next);
        let mut first_source = Some(&*self.regions.partial_product);
        for other in (half.start..mode).chain((mode + 1..half.end).rev()) {
            row_count = div_rem(row_count, get_size(dims, other)).0;
            let outer_and_inner = if other < mode { [1, row_count] } else { [row_count, 1] };
            let source = first_source.take().unwrap_or(current);
            contract_columnwise(
                next,
                source,
                outer_and_inner,
                factors.get_factor(other).conjugate(),
            );
            swap(&mut current, &mut next);
        }
        let result = first_source.unwrap_or(current).iter().take(row_count * factors.rank);
        out.iter_mut().zip(result).for_each(|(out, &value)| *out = value);
    }

    /// Computes the partial product for the modes of `half`.
    #[inline(never)]
    fn contract_other_half(&mut self, factors: &FactorMatrices<'_, T>, half: &Range<usize>) {
        let MttkrpRegions { partial_product, current, next, tile } = &mut self.regions;
        let is_second_half = half.end == factors.dims.len();
        let modes = if is_second_half { 0..half.start } else { half.end..factors.dims.len() };
        let row_count = count_entries(factors.dims.get_range(half.clone()));
        let row_major = compute_khatri_rao(factors, modes, current).into_view().conjugate();
        // Against the rows of X, a column-major operand allows the faster dot-product kernel.
        let (khatri_rao, scratch) = if TUNING.match_operand_layout && !is_second_half {
            let mut copy = MatMut::dense(next, row_major.cols(), row_major.rows()).transpose();
            kernel::copy(copy.reborrow(), row_major, T::Real::ONE);
            (copy.into_view(), current)
        } else {
            (row_major, next)
        };
        let mut out = MatMut::dense(partial_product, row_count, factors.rank);
        multiply_matricization(self.x, is_second_half, &khatri_rao, &mut out, tile, scratch);
        kernel::scale(out, T::from_re(self.scale_factor));
    }
}

/// `out` = X `b`, or Xᵀ `b` if `is_transposed`, for the balanced matricization X of `x`. `scratch` has the
/// length of `out`.
#[inline(never)]
fn multiply_matricization<T: Scalar>(
    x: &View<'_, T>,
    is_transposed: bool,
    b: &MatRef<'_, T>,
    out: &mut MatMut<'_, T>,
    tile: &mut [T],
    scratch: &mut [T],
) {
    let row_major = ModeOrder::row_major(x.dims().len());
    let matrix = Matricization::new(x, &row_major);
    let width = if is_transposed { out.rows() } else { b.rows() };
    let (row_step, term_step) = match (matrix.get_matrix(width), is_transposed) {
        (Some(_), _) => (out.rows(), b.rows()),
        (None, false) => (TILE_ROWS, TILE_COLS),
        (None, true) => (TILE_COLS, TILE_ROWS),
    };
    for rows in split_blocks(out.rows(), row_step) {
        for (index, terms) in split_blocks(b.rows(), term_step).enumerate() {
            let (x_rows, x_cols) = if is_transposed { (&terms, &rows) } else { (&rows, &terms) };
            let mut a = matrix.get_block(width, x_rows.clone(), x_cols.clone(), tile);
            if is_transposed {
                a = a.transpose();
            }
            accumulate_product(out, rows.start, &a, b, &terms, index, scratch);
        }
    }
}

/// Adds tile number `index` of a row of tiles, `a` `b[terms, :]`, to the rows of `out` from `first_row`. All
/// tiles but the first go through `scratch`, which also keeps the rounding error of the sum (Kahan).
#[inline(never)]
fn accumulate_product<T: Scalar>(
    out: &mut MatMut<'_, T>,
    first_row: usize,
    a: &MatRef<'_, T>,
    b: &MatRef<'_, T>,
    terms: &Range<usize>,
    index: usize,
    scratch: &mut [T],
) {
    let mut sum = out.reborrow().row_range(first_row..first_row + a.rows());
    let mut pending = MatMut::dense(scratch, sum.rows(), sum.cols());
    let target = if index == 0 { sum.reborrow() } else { pending.reborrow() };
    let update = if index <= 1 { Update::Assign } else { Update::Add };
    gemm(target, update, *a, b.row_range(terms.clone()));
    if index > 0 && (index.is_multiple_of(TILES_PER_SUM) || terms.end == b.rows()) {
        for i in 0..sum.rows() {
            for j in 0..sum.cols() {
                let (mut total, mut carry) = (sum.at(i, j), pending.at(i, j));
                add_carry(&mut total, &mut carry);
                sum.set(i, j, total);
                pending.set(i, j, carry);
            }
        }
    }
}
