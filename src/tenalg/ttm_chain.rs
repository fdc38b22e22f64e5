//! Chains of tensor-times-matrix (TTM) products with the factors of a Tucker model.
//!
//! Each mode of an intermediate tensor has either its size or its rank, so one bit mask gives its shape.
//! That takes less time and stack than a list of sizes.

use core::mem::{swap, take};

use super::ttm_order::{ModeSet, TtmBuffers, get_mode_bit};
use super::tucker_shape::TuckerShape;
use crate::base::scalar::Scalar;
use crate::base::slices::SliceAccess;
use crate::kernel::{copy_block, multiply_fibers};
use crate::tensor::shape::{div_rem, get_size};
use crate::tensor::{MatMut, MatRef, ModeOrder, Unfolding, View};

/// The part of a model that a chain uses.
#[derive(Clone, Copy)]
pub struct ActiveRanks<'a> {
    pub shape: TuckerShape<'a>,
    /// The modes that have size 1 in every tensor of the chain.
    pub absent_modes: ModeSet,
}

impl<'a> ActiveRanks<'a> {
    #[inline(always)]
    pub fn new(shape: TuckerShape<'a>) -> Self {
        Self { shape, absent_modes: 0 }
    }

    pub fn modes(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let absent_modes = self.absent_modes;
        self.shape.modes().filter(move |&mode| absent_modes & get_mode_bit(mode) == 0)
    }

    /// The entries before `mode`, along it and after it, in a row-major tensor whose `projected_modes` have
    /// their ranks as sizes.
    #[inline(never)]
    pub fn split_at_mode(&self, projected_modes: ModeSet, mode: usize) -> [usize; 3] {
        let mut sizes = [1; 3];
        for other in self.modes() {
            let is_projected = projected_modes & get_mode_bit(other) != 0;
            let size =
                get_size(if is_projected { self.shape.ranks } else { self.shape.dims }, other);
            sizes[usize::from(other >= mode) + usize::from(other > mode)] *= size;
        }
        sizes
    }
}

/// A strided tensor at the start of a chain. Its products keep its order of modes in memory, so a
/// column-major tensor is read as fast as a row-major one.
pub struct StridedInput<'a, T> {
    x: &'a View<'a, T>,
    order: ModeOrder,
}

impl<'a, T: Scalar> StridedInput<'a, T> {
    #[inline(always)]
    pub fn new(x: &'a View<'a, T>) -> Self {
        Self { x, order: ModeOrder::from_strides(x) }
    }

    /// `ActiveRanks::split_at_mode`, in the input's order of modes.
    #[inline(never)]
    fn split_at_mode(&self, ranks: &[usize], projected_modes: ModeSet, mode: usize) -> [usize; 3] {
        let (mut outer, mut rows, mut inner) = (1, 1, 1);
        for other in self.order.modes().iter().map(|&other| usize::from(other)) {
            let is_projected = projected_modes & get_mode_bit(other) != 0;
            let size = get_size(if is_projected { ranks } else { self.x.dims() }, other);
            if other == mode {
                (inner, rows, outer) = (outer, size, 1);
            } else {
                outer *= size;
            }
        }
        [outer, rows, inner]
    }

    /// `out` = X ×ₙ `matrix`.
    #[inline(never)]
    pub fn multiply_into(&self, out: &mut [T], mode: usize, matrix: MatRef<'_, T>) {
        let inner = self.split_at_mode(&[], 0, mode)[2];
        multiply_fibers(out, inner, matrix, &Unfolding::from_view(self.x, &self.order, mode));
    }
}

/// The tensor after some products of a chain.
pub struct TtmChain<'a, T> {
    /// The modes whose size is their rank.
    pub projected_modes: ModeSet,
    /// The dense tensor that the chain starts from, until the first product.
    source: Option<&'a [T]>,
    /// The last product.
    pub current: &'a mut [T],
    /// The buffer of the next product.
    pub next: &'a mut [T],
}

impl<'a, T: Scalar> TtmChain<'a, T> {
    #[inline(always)]
    pub fn from_dense(
        source: &'a [T],
        projected_modes: ModeSet,
        buffers: TtmBuffers<&'a mut [T]>,
    ) -> Self {
        Self { projected_modes, source: Some(source), current: buffers.second, next: buffers.first }
    }

    /// A chain that starts from the `StridedInput` that is passed to its methods.
    #[inline(always)]
    pub fn new(buffers: TtmBuffers<&'a mut [T]>) -> Self {
        Self::from_dense(&[], 0, buffers)
    }

    #[inline(always)]
    pub fn get_data(&self) -> &[T] {
        self.source.unwrap_or(self.current)
    }

    /// The current tensor, and the buffer of the next product.
    #[inline(always)]
    pub fn get_operands(&mut self) -> (&[T], &mut [T]) {
        (self.source.unwrap_or(self.current), self.next)
    }

    /// Makes the product along `mode` that has just been written to `next` the current tensor.
    #[inline(always)]
    pub fn advance(&mut self, mode: usize) {
        swap(&mut self.current, &mut self.next);
        self.projected_modes ^= get_mode_bit(mode);
        self.source = None;
    }

    /// The unfolding along `mode` of a projection of `input` to `ranks`.
    #[inline(never)]
    pub fn unfold<'b>(
        &'b self,
        input: &'b StridedInput<'b, T>,
        ranks: &[usize],
        mode: usize,
    ) -> Unfolding<'b, T> {
        match self.projected_modes {
            0 => Unfolding::from_view(input.x, &input.order, mode),
            modes => Unfolding::along_middle_mode(
                self.get_data(),
                input.split_at_mode(ranks, modes, mode),
            ),
        }
    }

    /// Multiplies that tensor by the adjoint of `factor` along `mode`.
    #[inline(never)]
    pub fn project_mode(
        &mut self,
        input: &StridedInput<'_, T>,
        ranks: &[usize],
        mode: usize,
        factor: MatRef<'_, T>,
    ) {
        let (out, inner) =
            (take(&mut self.next), input.split_at_mode(ranks, self.projected_modes, mode)[2]);
        multiply_fibers(out, inner, factor.adjoint(), &self.unfold(input, ranks, mode));
        self.next = out;
        self.advance(mode);
    }

    /// That unfolding as one strided matrix, which is gathered in `next` if it has several slabs. The
    /// chain must be past its first product.
    pub fn into_matrix(
        self,
        input: &StridedInput<'_, T>,
        ranks: &[usize],
        mode: usize,
    ) -> MatRef<'a, T> {
        let shape = input.split_at_mode(ranks, self.projected_modes, mode);
        let unfolding = Unfolding::along_middle_mode(self.source.unwrap_or(self.current), shape);
        if unfolding.slab_count() == 1 {
            return unfolding.slab(0);
        }
        let mut matrix = MatMut::dense(self.next, unfolding.rows(), unfolding.cols());
        copy_block(matrix.reborrow(), &unfolding, [0, 0], T::Real::ONE);
        matrix.into_view()
    }

    /// Copies the last product to `out`, row-major.
    pub fn copy_row_major(&self, input: &StridedInput<'_, T>, ranks: &[usize], out: &mut [T]) {
        let last_mode = input.x.dims().len() - 1;
        let [outer, row_len, stride] = input.split_at_mode(ranks, self.projected_modes, last_mode);
        let mut offset = 0;
        for row in 0..outer * stride {
            for j in 0..row_len {
                out.set_element(row * row_len + j, self.current.get_element(offset + j * stride));
            }
            // Increments the index of the row, with a carry from each mode that wraps around.
            let mut quotient = row + 1;
            for mode in (0..last_mode).rev() {
                let [_, size, stride] = input.split_at_mode(ranks, self.projected_modes, mode);
                let index;
                (quotient, index) = div_rem(quotient, size);
                offset += stride;
                if index != 0 {
                    break;
                }
                offset -= size * stride;
            }
        }
    }
}
