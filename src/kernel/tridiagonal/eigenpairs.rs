//! The leading eigenpairs of a positive semidefinite matrix, through its real tridiagonal form.

use super::reduction::Reduction;
use super::sturm::{PACKETS, Tridiagonal};
use crate::arch::lanes::{Lanes, MAX_LANES};
use crate::arch::packet::Packet;
use crate::base::error::InternalResult;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::{Scalar, cast_to_reals};
use crate::base::slices::try_split;
use crate::base::workspace::{regions, saturating_mul};
use crate::kernel::padded_matrix::{PaddedMatrix, pad_len};
use crate::tensor::{MatMut, split_blocks};

regions! {
    /// The workspace of `compute_leading_eigenpairs`.
    pub struct EigenpairRegions {
        vectors,
        values,
        diagonal,
        off_diagonal,
        /// The diagonal unitary matrix that makes the tridiagonal form real.
        phases,
        /// Two panels of `PACKETS` registers per row, for one block of eigenvectors.
        panels,
    }
}

pub const fn plan_eigenpairs(n: usize, count: usize) -> EigenpairRegions<usize> {
    EigenpairRegions {
        vectors: saturating_mul(n, pad_len(count)),
        values: pad_len(count),
        diagonal: n,
        off_diagonal: n,
        phases: n,
        panels: saturating_mul(n, 2 * PACKETS * MAX_LANES),
    }
}

impl<T: Scalar> PaddedMatrix<'_, T> {
    /// Returns the `count` largest eigenvalues of the Hermitian top square, which is overwritten, and their
    /// eigenvectors as columns. Its trace must be at most 4, and not far below 1.
    ///
    /// Residuals are a few ε. The vectors are computed independently, so they are orthogonal only to ε over
    /// the gap between their values, and equal values get equal vectors.
    pub fn compute_leading_eigenpairs<'w>(
        &mut self,
        count: usize,
        work: &'w mut [T],
    ) -> InternalResult<(&'w mut [T::Real], MatMut<'w, T>)> {
        let (n, count) = (self.cols, count.min(self.cols));
        let mut regions = plan_eigenpairs(n, count).split(work)?;
        if count > 0 {
            poll_interrupt((n * n).wrapping_mul(n));
            // SAFETY: `regions` follows the plan. `dispatch!` selects registers of `MAX_LANES` only if
            // `count > MAX_LANES`, so `PACKETS` registers divide `pad_len(count)` and `pad_len(n)`.
            unsafe {
                dispatch!(compute_eigenpairs::<T>(self, count, &mut regions), lanes: count.div_ceil(PACKETS))
            }
        }
        let vectors = MatMut::dense(regions.vectors, n, pad_len(count)).col_range(0..count);
        Ok((try_split(cast_to_reals(regions.values), count)?.0, vectors))
    }
}

/// # Safety
/// `regions` must follow `plan_eigenpairs(padded.cols, count)` with `1 <= count <= padded.cols`, and
/// `PACKETS * V::WIDTH` must divide `pad_len(count)` and `pad_len(padded.cols)`.
#[inline(always)]
unsafe fn compute_eigenpairs<T: Scalar, V: Lanes<Real = T::Real>>(
    isa: V::Isa,
    padded: &mut PaddedMatrix<'_, T>,
    count: usize,
    regions: &mut EigenpairRegions<&mut [T]>,
) {
    let (n, block_len) = (padded.cols, PACKETS * V::WIDTH);
    debug_assert!(pad_len(count).is_multiple_of(block_len) && pad_len(n).is_multiple_of(block_len));
    let (vectors, values) =
        (regions.vectors.as_mut_ptr(), regions.values.as_mut_ptr().cast::<T::Real>());
    let (diagonal, off_diagonal) =
        (regions.diagonal.as_mut_ptr().cast(), regions.off_diagonal.as_mut_ptr().cast());
    let (phases, panel) = (regions.phases.as_mut_ptr(), regions.panels.as_mut_ptr());
    let reduction =
        Reduction::<T, V> { isa, entries: padded.entries.as_mut_ptr(), stride: padded.stride, n };
    // SAFETY: the columns and each third of the scratch have `pad_len(n)` elements. A panel has `n` rows of
    // `block_len` elements, and each block of eigenpairs ends by `pad_len(count)`.
    unsafe {
        reduction.tridiagonalize(
            padded.column_scratch.as_mut_ptr(),
            diagonal,
            off_diagonal,
            phases,
        );
        let tridiagonal = Tridiagonal { diagonal, off_diagonal, n };
        let real_panel = panel.add(n * block_len).cast();
        for first in split_blocks(count, block_len).map(|block| block.start) {
            let eigenvalues = tridiagonal.compute_eigenvalues::<V>(isa, first, count);
            unroll!(k in 0..PACKETS => eigenvalues[k].store(values.add(first + k * V::WIDTH)));
            let scale_factors =
                tridiagonal.compute_eigenvectors(eigenvalues, real_panel, panel.cast());
            for i in 0..n {
                unroll!(k in 0..PACKETS => {
                    let offset = i * block_len + k * V::WIDTH;
                    let entry = V::load(isa, real_panel.add(offset)) * scale_factors[k];
                    Packet::splat(isa, *phases.add(i)).mul_real(entry).store_planar(panel.add(offset))
                });
            }
            reduction.back_transform(panel);
            for i in 0..n {
                unroll!(k in 0..PACKETS => {
                    let packet = Packet::<T, V>::load_planar(isa, panel.add(i * block_len + k * V::WIDTH));
                    packet.store(vectors.add(i * pad_len(count) + first + k * V::WIDTH))
                });
            }
        }
    }
}
