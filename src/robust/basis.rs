//! The subspace of a frame: the Kronecker product of the factors of its modes.

use core::mem::swap;

use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::base::workspace::max;
use crate::kernel::multiply_dense_fibers;
use crate::tenalg::tucker_shape::TuckerShape;
use crate::tensor::shape::{count_entries, div_rem, get_size};

/// A mode that no tensor has.
pub const NO_MODE: usize = usize::MAX;

/// The shape of the frames that a Tucker model has along `frame_mode`, or of the whole model for `NO_MODE`.
#[derive(Clone, Copy)]
pub struct FrameShape<'a> {
    pub model: TuckerShape<'a>,
    pub frame_mode: usize,
}

/// A chain of mode products on `count` consecutive frames or cores.
pub struct Transform {
    /// From frames to cores with the adjoint factors, or else from cores to frames.
    pub is_projection: bool,
    /// A mode that is left as it is, or `NO_MODE`.
    pub skipped_mode: usize,
    pub count: usize,
}

impl Transform {
    pub const PROJECT: Self = Self { is_projection: true, skipped_mode: NO_MODE, count: 1 };
    pub const EXPAND: Self = Self { is_projection: false, skipped_mode: NO_MODE, count: 1 };
}

impl FrameShape<'_> {
    pub const fn count_entries(&self) -> usize {
        div_rem(count_entries(self.model.dims), get_size(self.model.dims, self.frame_mode)).0
    }

    pub const fn count_core_entries(&self) -> usize {
        div_rem(count_entries(self.model.ranks), get_size(self.model.ranks, self.frame_mode)).0
    }

    /// The scratch that `transform` needs for each frame: two tensors of which at least one mode is projected.
    pub const fn get_scratch_len(&self) -> usize {
        let (TuckerShape { dims, ranks }, mut len, mut mode) = (self.model, 0, 0);
        while mode < dims.len() {
            if mode != self.frame_mode {
                len = max(len, div_rem(self.count_entries(), dims[mode]).0 * get_size(ranks, mode));
            }
            mode += 1;
        }
        if dims.len() - (self.frame_mode < dims.len()) as usize > 1 {
            len.saturating_mul(2)
        } else {
            0
        }
    }

    #[inline(always)]
    pub fn modes(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let frame_mode = self.frame_mode;
        self.model.modes().filter(move |&mode| mode != frame_mode)
    }

    /// The product of the `sizes` of the frame's modes after `mode`.
    #[inline(never)]
    pub fn count_inner(&self, sizes: &[usize], mode: usize) -> usize {
        self.modes().filter(|&other| other > mode).map(|other| get_size(sizes, other)).product()
    }

    /// Writes the transform of `source` to `target`.
    #[inline(never)]
    pub fn transform<T: Scalar>(
        &self,
        transform: &Transform,
        factors: &[T],
        source: &[T],
        target: &mut [T],
        scratch: &mut [T],
    ) {
        let TuckerShape { dims, ranks } = self.model;
        let (from, to) = if transform.is_projection { (dims, ranks) } else { (ranks, dims) };
        let (mut current, mut next) = scratch.split_at_index(scratch.len() / 2);
        let first_len =
            if transform.is_projection { self.count_entries() } else { self.count_core_entries() };
        let (mut len, mut is_first) = (transform.count * first_len, true);
        let mut remaining = self.modes().filter(|&mode| mode != transform.skipped_mode).count();
        if remaining == 0 {
            copy_values(target, source.get_range(..len));
        }
        // The largest product is along the first mode, whose slabs are contiguous.
        for step in self.model.modes() {
            let mode = if transform.is_projection { step } else { dims.len() - 1 - step };
            if mode == self.frame_mode || mode == transform.skipped_mode {
                continue;
            }
            let mut inner = self.count_inner(dims, mode);
            if !transform.is_projection && transform.skipped_mode > mode {
                inner = div_rem(inner, get_size(dims, transform.skipped_mode)).0
                    * get_size(ranks, transform.skipped_mode);
            }
            let (factor, size) = (self.model.get_factor(factors, mode), get_size(from, mode));
            let matrix = if transform.is_projection { factor.adjoint() } else { factor };
            let outer = div_rem(len, size * inner).0;
            remaining -= 1;
            let out = if remaining == 0 { &mut *target } else { &mut *next };
            multiply_dense_fibers(
                out,
                &matrix,
                if is_first { source } else { current },
                [outer, size, inner],
            );
            swap(&mut current, &mut next);
            (len, is_first) = (outer * get_size(to, mode) * inner, false);
        }
    }
}

/// Calls `visit` on each of the `values` of a row-major tensor, with the element of `slabs` for its index along a
/// mode that has `inner` entries after it.
#[inline(always)]
pub fn visit_slabs<A, B>(
    values: &mut [A],
    slabs: &mut [B],
    inner: usize,
    visit: impl Fn(&mut A, &mut B),
) {
    for block in values.chunks_mut((slabs.len() * inner).max(1)) {
        if inner == 1 {
            block.iter_mut().zip(&mut *slabs).for_each(|(value, slab)| visit(value, slab));
            continue;
        }
        for (run, slab) in block.chunks_mut(inner.max(1)).zip(&mut *slabs) {
            run.iter_mut().for_each(|value| visit(value, slab));
        }
    }
}

/// Multiplies each slab of `values` by its factor.
#[inline(never)]
pub fn scale_slabs<R: Real>(values: &mut [R], factors: &mut [R], inner: usize) {
    visit_slabs(values, factors, inner, |value, factor| *value *= *factor);
}

/// Writes the sum of each slab of `values`.
#[inline(never)]
pub fn sum_slabs<R: Real>(values: &mut [R], sums: &mut [R], inner: usize) {
    sums.fill(R::ZERO);
    visit_slabs(values, sums, inner, |value, sum| *sum += *value);
}

/// Copies as many values as both slices have.
#[inline(never)]
pub fn copy_values<T: Copy>(target: &mut [T], source: &[T]) {
    target.iter_mut().zip(source).for_each(|(copy, &value)| *copy = value);
}

/// The sum of `values`.
#[inline(never)]
pub fn sum_values<R: Real>(values: &[R]) -> R {
    let sum_block = |block: &[R]| block.iter().fold(R::ZERO, |sum, &value| sum + value);
    values.chunks(256).fold(R::ZERO, |sum, block| sum + sum_block(block))
}
