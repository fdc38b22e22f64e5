//! The SIMD kernel for operands that are both contiguous along the inner dimension, as in the Gram
//! matrix of rows: a tile of dot products, with one horizontal sum each.
//!
//! Complex vectors are read as real vectors of twice the length, which avoids deinterleaving.

use super::microkernel::prefetch;
use super::problem::GemmProblem;
use crate::arch::lanes::Lanes;
use crate::base::scalar::Scalar;
use crate::kernel::polling::InterruptPoller;
use crate::tensor::{MatRef, split_blocks};

/// The bytes of each vector in one block of terms, so that a tile's operands stay in the L1 cache.
const BLOCK_BYTES: usize = 2048;
/// Up to this many columns of `b`, one block of all of them stays in cache.
const MAX_CACHED_COLS: usize = 64;
const MAX_TILE_SIZE: usize = 3;

/// Sixteen registers hold the sums and operands of 3 × 3 real or 2 × 2 complex dot products.
pub const fn get_tile_size<T: Scalar>() -> usize {
    if T::COMPLEX { 2 } else { MAX_TILE_SIZE }
}

/// For each dot product, the lanes re·re and im·im, and if it is complex the lanes re·im and im·re.
type TileSums<V> = [[[V; 2]; MAX_TILE_SIZE]; MAX_TILE_SIZE];

/// The first entries of the rows of `a` and the columns of `b` in a tile.
struct TileVectors<T> {
    a_rows: [*const T; MAX_TILE_SIZE],
    b_cols: [*const T; MAX_TILE_SIZE],
}

/// The rows of `a` and the columns of `b` must be contiguous, and at least one register long. It reads
/// `b` once, so that should be the larger operand.
#[inline(always)]
pub fn gemm_dot<T: Scalar, V: Lanes<Real = T::Real>>(isa: V::Isa, problem: &GemmProblem<'_, T>) {
    let GemmProblem { c, a, b, batch_strides, .. } = problem;
    let one = V::from_f32(isa, 1.0);
    let sign = V::from_f32(isa, if problem.conjugates_b() { -1.0 } else { 1.0 });
    let (re_signs, im_signs) = (one.shuffle::<true, 0>(-sign), sign.shuffle::<true, 0>(one));
    // Long sequential reads are fastest from memory, and a few rows of `a` still stay in cache.
    let depth_factor =
        if b.cols() > MAX_CACHED_COLS && a.rows() <= 8 { size_of::<V>() / 8 } else { 1 };
    let (register_len, depth) =
        (size_of::<V>() / size_of::<T>(), depth_factor * BLOCK_BYTES / size_of::<T>());
    debug_assert!(a.strides()[1] == 1 && b.strides()[0] == 1 && a.cols() >= register_len);
    let mut poller = InterruptPoller::default();
    for batch in 0..problem.batch_count as isize {
        for terms in split_blocks(a.cols(), depth) {
            let mut tile_index = 0;
            for cols in split_blocks(c.cols(), get_tile_size::<T>()) {
                for rows in
                    split_blocks(problem.count_required_rows(cols.end), get_tile_size::<T>())
                {
                    // An edge tile repeats its last row or column.
                    let mut vectors =
                        TileVectors { a_rows: [a.ptr_at(0, 0); _], b_cols: [b.ptr_at(0, 0); _] };
                    unroll!(k in 0..get_tile_size::<T>() => {
                        let (i, j) = ((rows.start + k).min(rows.end - 1), (cols.start + k).min(cols.end - 1));
                        vectors.a_rows[k] = a.ptr_at(i, 0).wrapping_offset(batch * batch_strides.a);
                        vectors.b_cols[k] = b.ptr_at(0, j).wrapping_offset(batch * batch_strides.b)
                    });
                    // Each tile prefetches the next block of one column, or one of the next columns.
                    let next = match b.cols() <= MAX_CACHED_COLS {
                        true => b.ptr_at(depth, tile_index.min(b.cols() - 1)),
                        false => b.ptr_at(0, cols.end + tile_index % get_tile_size::<T>()),
                    };
                    let (mut sums, mut term) = ([[[V::zero(isa); 2]; _]; _], terms.start);
                    tile_index += 1;
                    // SAFETY: each register ends by `terms.end`, and starts at or after term 0 because
                    // the vectors are at least one register long. The tile is inside `c` and `tile`.
                    unsafe {
                        while term + register_len <= terms.end {
                            prefetch(next.wrapping_offset(batch * batch_strides.b + term as isize));
                            vectors.add_terms::<V>(isa, &mut sums, term, 0);
                            term += register_len;
                        }
                        if term < terms.end {
                            let last = terms.end - register_len;
                            vectors.add_terms(isa, &mut sums, last, term - last);
                        }
                        let mut tile = [[T::ZERO; MAX_TILE_SIZE]; MAX_TILE_SIZE];
                        unroll!(i in 0..get_tile_size::<T>() => unroll!(j in 0..get_tile_size::<T>() => {
                            let [re, im] = sums[i][j];
                            let re = if T::COMPLEX { re * re_signs } else { re };
                            tile[i][j] = T::from_parts(re.reduce_sum(), (im * im_signs).reduce_sum())
                        }));
                        let (shape, strides) =
                            ([rows.len(), cols.len()], [MAX_TILE_SIZE as isize, 1]);
                        let tile = MatRef::from_raw(tile.as_ptr().cast(), shape, strides);
                        let origin = c
                            .ptr_at(rows.start, cols.start)
                            .wrapping_offset(batch * batch_strides.c);
                        problem.scatter_tile(origin.cast_mut(), tile, terms.start);
                    }
                    poller.add_operations(terms.len());
                }
            }
        }
    }
}

impl<T: Scalar> TileVectors<T> {
    /// Adds one register of terms from `term` on, except the first `skipped_count`.
    ///
    /// # Safety
    /// Each vector must be valid for reads of one register at `term`.
    #[inline(always)]
    unsafe fn add_terms<V: Lanes<Real = T::Real>>(
        &self,
        isa: V::Isa,
        sums: &mut TileSums<V>,
        term: usize,
        skipped_count: usize,
    ) {
        let mut b_cols = [V::zero(isa); MAX_TILE_SIZE];
        unroll!(j in 0..get_tile_size::<T>() => {
            // SAFETY: the contract covers this register.
            b_cols[j] = unsafe { V::load(isa, self.b_cols[j].add(term).cast()) };
            if skipped_count > 0 {
                b_cols[j] = V::blend_at(skipped_count << usize::from(T::COMPLEX), V::zero(isa), b_cols[j]);
            }
        });
        unroll!(i in 0..get_tile_size::<T>() => {
            // SAFETY: the contract covers this register.
            let a_row = unsafe { V::load(isa, self.a_rows[i].add(term).cast()) };
            unroll!(j in 0..get_tile_size::<T>() => {
                sums[i][j][0] = a_row.mul_add(b_cols[j], sums[i][j][0]);
                if T::COMPLEX {
                    sums[i][j][1] = a_row.mul_add(b_cols[j].swap_pairs(), sums[i][j][1]);
                }
            })
        });
    }
}
