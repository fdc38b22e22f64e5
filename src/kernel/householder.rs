//! Householder QR that keeps only R.
//!
//! Columns are pivoted, and so are rows where their sizes differ greatly (Powell and Reid), so graded
//! matrices keep their small singular values. Q is not kept, so no permutation is recorded: a pivot
//! column keeps its index, and R is triangular only up to a permutation of its columns.
//!
//! Sums run from the last row up: in TSQR the first rows are the large rows of the previous R, and
//! would absorb the small terms one at a time.

use super::contiguous::reflect_column;
use super::level1::update_argmax;
use super::padded_matrix::PaddedMatrix;
use super::polling::InterruptPoller;
use super::summation::{SUM_BLOCK_LEN, sum_in_blocks};
use crate::arch::IS_MICROCONTROLLER;
use crate::arch::divide::divide;
use crate::arch::lanes::Lanes;
use crate::arch::packet::Packet;
use crate::arch::sqrt::sqrt;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::{Real, Scalar};

/// Rows are exchanged only if the square of the diagonal entry is below this fraction of the mean square.
const ROW_PIVOT_THRESHOLD: f32 = 1.0 / 64.0;

impl<T: Scalar> PaddedMatrix<'_, T> {
    /// Replaces the matrix A in the first `rows` rows by a square R with RᴴR = AᴴA and decreasing row
    /// norms. The squared column norms must not overflow. Once the remaining part of every column has
    /// a norm below `abs_tol`, the remaining rows are set to zero.
    pub fn factor_qr_pivoted(&mut self, rows: usize, abs_tol: T::Real) {
        let rows = rows.max(self.cols).min(self.rows);
        let min_squares = (abs_tol * abs_tol).clamp_min(T::Real::TINY);
        poll_interrupt((rows * self.cols).wrapping_mul(self.cols));
        self.rank = dispatch!(factor_columns::<T>(self, rows, min_squares), lanes: rows / 2);
    }
}

/// Calls `add_terms` with the first row of each packet in `start..end`, last packet first, and returns
/// its sums. Both bounds must be multiples of `V::WIDTH`.
#[inline(always)]
fn sum_packets_upward<T: Scalar, V: Lanes<Real = T::Real>, const N: usize>(
    isa: V::Isa,
    start: usize,
    mut end: usize,
    mut add_terms: impl FnMut(usize, &mut [Packet<T, V>; N]),
) -> [Packet<T, V>; N] {
    // TSQR blocks have at most a few hundred rows if their R fits the RAM of a microcontroller.
    if !IS_MICROCONTROLLER && end - start > SUM_BLOCK_LEN * V::WIDTH {
        core::hint::cold_path();
        return sum_in_blocks(
            isa,
            (end - start) / V::WIDTH,
            #[inline(always)]
            |sums| {
                end -= V::WIDTH;
                add_terms(end, sums)
            },
        );
    }
    let mut sums = Packet::zeros(isa);
    while end > start {
        end -= V::WIDTH;
        add_terms(end, &mut sums);
    }
    sums
}

/// The reflection I + `weight` v vᴴ on the rows from `row` on. The first packet of v is `head`, and the
/// rest is stored in `pivot_column`.
struct Reflector<T, V> {
    head: Packet<T, V>,
    pivot_column: *const T,
    row: usize,
    weight: V,
}

/// Returns the number of nonzero rows of R. `rows` must be from `padded.cols` to `padded.rows`.
#[inline(always)]
fn factor_columns<T: Scalar, V: Lanes<Real = T::Real>>(
    isa: V::Isa,
    padded: &mut PaddedMatrix<'_, T>,
    rows: usize,
    min_squares: T::Real,
) -> usize {
    let (cols, stride, entries) = (padded.cols, padded.stride, padded.entries.as_mut_ptr());
    let (padded_rows, zero) = (rows.next_multiple_of(V::WIDTH), Packet::<T, V>::zero(isa));
    // The indices of the columns that have not been a pivot yet.
    let active = padded.column_scratch.as_mut_ptr().cast::<u32>();
    const { assert!(size_of::<T>() >= size_of::<u32>() && align_of::<T>() >= align_of::<u32>()) };
    let (mut rank, mut poller) = (0, InterruptPoller::default());

    // SAFETY: each of the `cols` columns has `stride >= padded_rows` elements, and every row index is
    // below `padded_rows`. The scratch holds `cols` indices, which are written before they are read.
    unsafe {
        let get_column = |index: usize| entries.add(active.add(index).read() as usize * stride);
        // The index into `active` and the squared norm of the largest column.
        let mut argmax = (0, T::Real::ZERO);
        for j in 0..cols {
            active.add(j).write(j as u32);
            let column = get_column(j);
            let [squares] = sum_packets_upward::<T::Real, V, 1>(
                isa,
                0,
                padded_rows,
                #[inline(always)]
                |i, [sum]| {
                    let mut packet = Packet::<T, V>::load(isa, column.add(i));
                    if V::WIDTH > 1 && i + V::WIDTH > rows {
                        packet = Packet::blend_at(rows - i, packet, zero);
                        packet.store(column.add(i));
                    }
                    *sum = Packet::real(packet.inner_add(packet, sum.parts()[0]));
                },
            );
            update_argmax(&mut argmax, j, squares.reduce_sum());
            poller.add_operations(rows);
        }

        for row in 0..cols {
            let ((pivot_index, squares), active_count) = (argmax, cols - row - 1);
            let pivot_column = get_column(pivot_index);
            active.add(pivot_index).write(active.add(active_count).read());
            argmax = (0, T::Real::ZERO);

            let mut diagonal = T::ZERO;
            let (head_row, lane) = (row - row % V::WIDTH, row % V::WIDTH);
            let head = pivot_column.add(head_row);
            if squares >= min_squares {
                rank = row + 1;
                let mean_square = squares / T::Real::from_usize(rows - row);
                if pivot_column.add(row).read().abs2()
                    < mean_square * T::Real::from_f32(ROW_PIVOT_THRESHOLD)
                {
                    let mut pivot_row = (row, T::Real::ZERO);
                    for i in row..rows {
                        update_argmax(&mut pivot_row, i, pivot_column.add(i).read().abs2());
                        if pivot_row.1 >= mean_square {
                            break;
                        }
                    }
                    for j in 0..cols {
                        entries.add(j * stride + row).swap(entries.add(j * stride + pivot_row.0));
                    }
                }
                let (alpha, norm) = (pivot_column.add(row).read(), sqrt(squares));
                let abs_alpha = if T::COMPLEX { sqrt(alpha.abs2()) } else { alpha.parts().0.abs() };
                diagonal = -alpha.mul_real(divide(norm, abs_alpha));
                let v = Packet::blend_at(
                    lane + 1,
                    Packet::splat(isa, alpha - diagonal),
                    Packet::load(isa, head),
                );
                let reflector = Reflector {
                    head: Packet::blend_at(lane, zero, v),
                    pivot_column,
                    row,
                    weight: V::splat(isa, divide(-T::Real::ONE, squares + norm * abs_alpha)),
                };
                argmax = match T::COMPLEX || V::WIDTH == 1 {
                    true => {
                        reflector.apply::<2>(&get_column, active_count, padded_rows, &mut poller)
                    }
                    false => {
                        reflector.apply::<4>(&get_column, active_count, padded_rows, &mut poller)
                    }
                };
            }

            let from_diagonal = Packet::blend_at(lane + 1, Packet::splat(isa, diagonal), zero);
            Packet::blend_at(lane, Packet::load(isa, head), from_diagonal).store(head);
            let mut i = head_row + V::WIDTH;
            while i < padded_rows {
                zero.store_planar(pivot_column.add(i));
                i += V::WIDTH;
            }
            poller.add_operations(rows);
        }
    }
    rank
}

impl<T: Scalar, V: Lanes<Real = T::Real>> Reflector<T, V> {
    /// Reflects `count` columns, `GROUP` at a time. Returns the index and the squared norm of the one
    /// that is largest below `row`.
    ///
    /// # Safety
    /// The pivot column and the other columns must be distinct, and have `padded_rows` elements, which is
    /// a multiple of `V::WIDTH` above `row`.
    #[inline(always)]
    unsafe fn apply<const GROUP: usize>(
        &self,
        get_column: &impl Fn(usize) -> *mut T,
        count: usize,
        padded_rows: usize,
        poller: &mut InterruptPoller,
    ) -> (usize, T::Real) {
        let (head_row, lane) = (self.row - self.row % V::WIDTH, self.row % V::WIDTH);
        let (isa, mut argmax, mut start) = (self.weight.isa(), (0, T::Real::ZERO), 0);
        if !cfg!(simd) && !T::COMPLEX && (IS_MICROCONTROLLER || padded_rows <= SUM_BLOCK_LEN) {
            let (head, weight) = (self.head.reduce_sum(), self.weight.reduce_sum());
            let (tail, tail_len) =
                (self.pivot_column.wrapping_add(self.row), padded_rows - self.row - 1);
            for index in 0..count {
                // SAFETY: both columns have `1 + tail_len` elements from `row` on.
                let squares = unsafe {
                    reflect_column(get_column(index).add(self.row), head, tail, tail_len, weight)
                };
                update_argmax(&mut argmax, index, squares);
            }
            poller.add_operations(count * padded_rows);
            return argmax;
        }
        while start < count {
            // A partial group repeats its last column, which is harmless as all loads precede the stores.
            let get_index = |k: usize| (start + k).min(count - 1);
            let mut columns = [core::ptr::null_mut::<T>(); GROUP];
            let mut packets = Packet::zeros::<GROUP>(isa);
            unroll!(k in 0..GROUP => columns[k] = get_column(get_index(k)));
            // SAFETY: every packet starts at a multiple of `V::WIDTH` below `padded_rows`.
            unsafe {
                let mut factors = sum_packets_upward::<T, V, GROUP>(
                    isa,
                    head_row + V::WIDTH,
                    padded_rows,
                    #[inline(always)]
                    |i, dots| {
                        let v = Packet::load(isa, self.pivot_column.add(i));
                        unroll!(k in 0..GROUP => dots[k] = v.conj_mul_add(Packet::load(isa, columns[k].add(i)), dots[k]));
                    },
                );
                unroll!(k in 0..GROUP => {
                    let dot = self.head.conj_mul_add(Packet::load(isa, columns[k].add(head_row)), factors[k]);
                    factors[k] = Packet::splat(isa, dot.reduce_sum()).mul_real(self.weight)
                });
                let squares = sum_packets_upward::<T::Real, V, GROUP>(
                    isa,
                    head_row + V::WIDTH,
                    padded_rows,
                    #[inline(always)]
                    |i, squares| {
                        let v = Packet::load(isa, self.pivot_column.add(i));
                        unroll!(k in 0..GROUP => packets[k] = v.mul_add(factors[k], Packet::load(isa, columns[k].add(i))));
                        unroll!(k in 0..GROUP => {
                            packets[k].store(columns[k].add(i));
                            squares[k] = Packet::real(packets[k].inner_add(packets[k], squares[k].parts()[0]))
                        });
                    },
                );
                unroll!(k in 0..GROUP => {
                    packets[k] = self.head.mul_add(factors[k], Packet::load(isa, columns[k].add(head_row)))
                });
                unroll!(k in 0..GROUP => packets[k].store(columns[k].add(head_row)));
                unroll!(k in 0..GROUP => {
                    let below = Packet::blend_at(lane + 1, Packet::zero(isa), packets[k]);
                    let squares = below.inner_add(below, squares[k].parts()[0]).reduce_sum();
                    update_argmax(&mut argmax, get_index(k), squares)
                });
            }
            start += GROUP;
            poller.add_operations(GROUP * padded_rows);
        }
        argmax
    }
}
