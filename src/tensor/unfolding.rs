//! Unfoldings of a tensor without a copy, as a horizontal concatenation of strided matrices.

use super::matrix::MatRef;
use super::order::ModeOrder;
use super::shape::{count_entries, div_rem, get_size};
use super::view::View;
use crate::base::scalar::Scalar;

/// Modes whose combined index has a single stride.
#[derive(Clone, Copy)]
pub struct MergedModes {
    pub len: usize,
    pub stride: isize,
}

/// The matrix whose columns are the fibers along one mode, in a [`ModeOrder`].
///
/// It is a concatenation of slabs, each a strided matrix. The slabs of a batch are evenly spaced, and a
/// dense tensor has a single batch.
#[derive(Clone, Copy)]
pub struct Unfolding<'a, T: Scalar> {
    first_slab: MatRef<'a, T>,
    batch: MergedModes,
    batch_count: usize,
    /// The tensor, and the modes that index its batches.
    outer: Option<(&'a View<'a, T>, &'a [u8])>,
    mode: u8,
}

impl<'a, T: Scalar> From<MatRef<'a, T>> for Unfolding<'a, T> {
    fn from(first_slab: MatRef<'a, T>) -> Self {
        Self {
            first_slab,
            batch: MergedModes { len: 1, stride: 0 },
            batch_count: 1,
            outer: None,
            mode: 0,
        }
    }
}

impl<'a, T: Scalar> Unfolding<'a, T> {
    /// Unfolds a row-major tensor of order 3 along its middle mode.
    #[inline]
    pub fn along_middle_mode(data: &'a [T], [outer, rows, inner]: [usize; 3]) -> Self {
        if inner == 1 {
            return MatRef::dense(data, outer, rows).transpose().into();
        }
        let slab_count = MatRef::dense(data, outer, rows * inner).rows();
        let batch = MergedModes { len: slab_count, stride: (rows * inner) as isize };
        Self { batch, ..MatRef::dense(data, rows, inner).into() }
    }

    /// Unfolds `x`. `order` must be a permutation of its modes.
    pub fn from_view(x: &'a View<'a, T>, order: &'a ModeOrder, mode: usize) -> Self {
        let mut modes = order.modes();
        let mut groups = [MergedModes { len: 1, stride: 0 }; 2];
        for group in &mut groups {
            while let [next, rest @ ..] = modes {
                let next = usize::from(*next);
                let (len, stride) = (get_size(x.dims(), next), x.stride(next));
                // A group ends at the unfolded mode, so it can be merged in a mode product's result too.
                if next == mode && group.len > 1 {
                    break;
                } else if next != mode && len > 1 {
                    if group.len == 1 {
                        group.stride = stride;
                    } else if stride != group.stride.wrapping_mul(group.len as isize) {
                        break;
                    }
                    group.len *= len;
                }
                modes = rest;
            }
        }
        let ([col_modes, batch], rows) = (groups, get_size(x.dims(), mode));
        let batch_count = div_rem(count_entries(x.dims()), rows * col_modes.len * batch.len).0;
        let (dims, strides) = ([rows, col_modes.len], [x.stride(mode), col_modes.stride]);
        // SAFETY: each mode is in at most one group, so these are entries of `x`. An empty `x` has no slab.
        let first_slab = unsafe { MatRef::from_raw(x.origin(), dims, strides) };
        Self { first_slab, batch, batch_count, outer: Some((x, modes)), mode: mode as u8 }
    }

    /// All the entries of `x` as one row: the unfolding along a mode past the last.
    pub fn flatten(x: &'a View<'a, T>, order: &'a ModeOrder) -> Self {
        Self::from_view(x, order, x.dims().len())
    }

    /// The same fibers in wider slabs if possible, for callers that do not depend on their order.
    pub fn widen_slabs(self) -> Self {
        let (slab, batch) = (self.first_slab, self.batch);
        if batch.len <= slab.cols() {
            return self;
        }
        let [row_stride, stride] = slab.strides();
        let (dims, strides) = ([slab.rows(), batch.len], [row_stride, batch.stride]);
        // SAFETY: exchanging the two groups leaves the set of entries unchanged.
        let first_slab = unsafe { MatRef::from_raw(slab.ptr_at(0, 0), dims, strides) };
        Self { first_slab, batch: MergedModes { len: slab.cols(), stride }, ..self }
    }

    pub fn rows(&self) -> usize {
        self.first_slab.rows()
    }

    pub fn cols(&self) -> usize {
        self.slab_cols() * self.slab_count()
    }

    pub fn slab_cols(&self) -> usize {
        self.first_slab.cols()
    }

    pub fn slab_count(&self) -> usize {
        self.batch.len * self.batch_count
    }

    /// The number of slabs in a batch, and the stride between them.
    pub fn batch(&self) -> MergedModes {
        self.batch
    }

    /// The slab at `index`, or an empty matrix if `index` is out of range.
    pub fn slab(&self, index: usize) -> MatRef<'a, T> {
        let slab = self.first_slab;
        let (mut batch, index_in_batch) = div_rem(index, self.batch.len);
        let mut offset = index_in_batch as isize * self.batch.stride;
        if let Some((x, modes)) = self.outer {
            for &mode in modes.iter().filter(|&&mode| mode != self.mode) {
                let mode_index;
                (batch, mode_index) = div_rem(batch, get_size(x.dims(), mode.into()));
                offset += mode_index as isize * x.stride(mode.into());
            }
        }
        let dims = [slab.rows(), if index < self.slab_count() { slab.cols() } else { 0 }];
        // SAFETY: the offset fixes an index inside each mode that the slab does not span.
        unsafe { MatRef::from_raw(slab.ptr_at(0, 0).wrapping_offset(offset), dims, slab.strides()) }
    }

    pub fn slabs(&self) -> impl Iterator<Item = MatRef<'a, T>> {
        (0..self.slab_count()).map(|index| self.slab(index))
    }
}
