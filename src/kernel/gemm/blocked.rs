//! The general SIMD kernel of a product: its partition into cache blocks, panels and tiles.
//!
//! The microkernel broadcasts entries of `a`, with any strides, against packets from the rows of `b`. So
//! `b` is read in place if its rows are contiguous, and is packed one block at a time if not.

use core::mem::MaybeUninit;
use core::ops::Range;

use super::microkernel::{Micropanel, TileOperands};
use super::problem::{GemmProblem, MAX_BLOCK_DEPTH, Update};
use crate::arch::lanes::{Lanes, MAX_LANES};
use crate::arch::packet::Packet;
use crate::base::scalar::Scalar;
use crate::base::workspace::round_up;
use crate::kernel::level1::copy;
use crate::kernel::polling::{InterruptPoller, POLL_INTERVAL};
use crate::tensor::{MatMut, MatRef, split_blocks};

/// The rows of `a` in one cache block (MC in BLIS), which stays in the L2 cache.
const BLOCK_ROWS: usize = 192;
/// A product of a few rows with a large `b` is bound by memory bandwidth, which is highest when this
/// many rows of `b` are read concurrently, for `STREAM_BYTES` each.
const STREAM_COUNT: usize = 32;
const STREAM_BYTES: usize = 4096;
const PREFETCH_DISTANCE_BYTES: usize = 384;
/// Rows of `b` up to this length are read as fast as one sequential stream.
const MAX_SHORT_ROW_BYTES: usize = 1024;
/// Up to this size of `b`, partitioning a product costs more than computing it.
const MAX_SMALL_OPERAND_BYTES: usize = 1024;
/// Operands up to this size are assumed to be in cache.
const MAX_CACHED_BYTES: usize = 256 << 10;
/// Rows whose stride is a multiple of this map to one or two sets of the L1 cache.
const CACHE_ALIASING_BYTES: usize = 2048;

/// The stack buffer for a packed block of `b`.
#[repr(align(64))]
struct PackBuffer([MaybeUninit<u8>; 16 << 10]);

/// One to three packets of columns of `b`, in a range of its rows.
struct Panel<T> {
    cols: Range<usize>,
    terms: Range<usize>,
    /// The entry at `terms.start` and `cols.start`, in `b` or in the packed block.
    origin: *const T,
    row_stride: isize,
    /// The products of the batch that are computed together; `origin` belongs to the first.
    batches: Range<usize>,
}

/// The partition of `b` into blocks of `depth` rows (KC) and `cols` columns (NC).
struct Blocking {
    depth: usize,
    cols: usize,
    is_packed: bool,
}

impl Blocking {
    /// A packed block fits the buffer, with its columns rounded up to the register `width`.
    #[inline(always)]
    fn new<T: Scalar>(problem: &GemmProblem<'_, T>, width: usize) -> Self {
        let (b, capacity) = (problem.b, size_of::<PackBuffer>() / size_of::<T>());
        let ([row_stride, col_stride], has_few_rows) =
            (b.strides(), problem.c.rows() <= STREAM_COUNT);
        let rows_alias =
            row_stride.unsigned_abs().is_multiple_of(CACHE_ALIASING_BYTES / size_of::<T>())
                && b.rows() > 8;
        if (col_stride != 1 && b.cols() > 1) || rows_alias {
            let max_depth =
                if rows_alias && has_few_rows { 2 * STREAM_COUNT } else { MAX_BLOCK_DEPTH };
            let depth = max_depth.min(b.rows()).min(capacity / (3 * width));
            Self { depth, cols: capacity / depth.max(1) / width * width, is_packed: true }
        } else if has_few_rows
            && b.cols() * size_of::<T>() > MAX_SHORT_ROW_BYTES
            && b.rows() * b.cols() * problem.batch_count * size_of::<T>() > MAX_CACHED_BYTES
        {
            Self { depth: STREAM_COUNT, cols: STREAM_BYTES / size_of::<T>(), is_packed: false }
        } else {
            // At this depth, a few rows of `a` stay in the L1 cache from one panel to the next.
            let depth = if has_few_rows {
                capacity / 2 / problem.c.rows().next_power_of_two()
            } else {
                MAX_BLOCK_DEPTH
            };
            Self {
                depth: depth.clamp(2 * STREAM_COUNT, MAX_BLOCK_DEPTH),
                cols: b.cols(),
                is_packed: false,
            }
        }
    }
}

/// The maximum rows of a tile (MR) whose sums fit the registers, of which AVX-512 has twice as many.
const fn get_max_tile_rows<T: Scalar, V: Lanes>(packet_count: usize) -> usize {
    match packet_count {
        2.. if T::COMPLEX => 0,
        _ if size_of::<V>() == 64 => 8,
        _ if T::COMPLEX => 5,
        1 => 8,
        2 => 6,
        _ => 4,
    }
}

#[inline(always)]
pub fn gemm_blocked<T: Scalar, V: Lanes<Real = T::Real>>(
    isa: V::Isa,
    problem: &GemmProblem<'_, T>,
) {
    let GemmProblem { c, a, b, batch_strides, .. } = problem;
    let Blocking { depth, cols: block_cols, is_packed } = Blocking::new(problem, V::WIDTH);
    let (mut buffer, mut poller) =
        (PackBuffer([MaybeUninit::uninit(); _]), InterruptPoller::default());
    let max_packet_count =
        if get_max_tile_rows::<T, V>(3) == 8 || matches!(c.rows(), 1..=4 | 7 | 8) { 3 } else { 2 };

    // For small products, the loop over the batch is inside each tile shape.
    let is_small = !is_packed && c.cols() * a.cols() * size_of::<T>() <= MAX_SMALL_OPERAND_BYTES;
    let batch_block_len = if is_small { POLL_INTERVAL / 64 } else { 1 };

    for batches in split_blocks(problem.batch_count, batch_block_len) {
        for rows in split_blocks(c.rows(), if is_packed { 4 * BLOCK_ROWS } else { BLOCK_ROWS }) {
            for block in split_blocks(c.cols(), block_cols) {
                for terms in split_blocks(a.cols(), depth) {
                    let b_offset = batches.start as isize * batch_strides.b;
                    let mut origin = b.ptr_at(terms.start, block.start).wrapping_offset(b_offset);
                    let mut row_stride = b.strides()[0];
                    if is_packed {
                        // SAFETY: the block is inside `b`, and `Blocking` makes it fit the buffer.
                        (origin, row_stride) = unsafe {
                            buffer.pack(origin, b.strides(), terms.len(), &block, V::WIDTH)
                        };
                    }
                    let mut col = block.start;
                    while col < block.end {
                        let packet_count = match (block.end - col).div_ceil(V::WIDTH) {
                            _ if T::COMPLEX => 1,
                            remaining @ ..=3 => remaining,
                            4 => 2,
                            _ => max_packet_count,
                        };
                        let cols = col..block.end.min(col + packet_count * V::WIDTH);
                        let rows = rows.start..rows.end.min(problem.count_required_rows(cols.end));
                        let origin = origin.wrapping_add(col - block.start);
                        col = cols.end;
                        poller.add_operations(rows.len() * terms.len() * batches.len() * V::WIDTH);
                        let panel = Panel {
                            cols,
                            terms: terms.clone(),
                            origin,
                            row_stride,
                            batches: batches.clone(),
                        };
                        // SAFETY: the panel is inside `b` or the packed block, and the rows are inside `c`.
                        unsafe { panel.multiply::<V>(isa, problem, rows, packet_count) };
                    }
                }
            }
        }
    }
}

impl PackBuffer {
    /// Copies a block of `b` so that its rows are contiguous, and returns its origin and row stride. A block
    /// narrower than `width` is extended to the left, unless it starts at column 0.
    ///
    /// # Safety
    /// `origin` must be the entry of `b` at `cols.start`, which is a multiple of `width`. The block must be
    /// inside `b`, and fit the buffer with its columns rounded up to `width`.
    #[inline(never)]
    unsafe fn pack<T: Scalar>(
        &mut self,
        origin: *const T,
        strides: [isize; 2],
        rows: usize,
        cols: &Range<usize>,
        width: usize,
    ) -> (*const T, isize) {
        let extra_cols = if cols.start > 0 { width.saturating_sub(cols.len()) } else { 0 };
        let (shape, buffer) = ([rows, extra_cols + cols.len()], self.0.as_mut_ptr().cast::<T>());
        let row_stride = round_up(shape[1], width);
        debug_assert!(
            rows * row_stride * size_of::<T>() <= size_of::<Self>() && extra_cols <= cols.start
        );
        // SAFETY: both blocks are in bounds, the buffer is aligned, and `copy` does not read its target.
        unsafe {
            let source = MatRef::from_raw(
                origin.offset(-(extra_cols as isize) * strides[1]),
                shape,
                strides,
            );
            copy(MatMut::from_raw(buffer, shape, [row_stride as isize, 1]), source, T::Real::ONE);
            (buffer.add(extra_cols), row_stride as isize)
        }
    }
}

impl<T: Scalar> Panel<T> {
    /// Updates the panel's columns of `c` in `rows`, by full tiles and then two of nearly equal height.
    ///
    /// # Safety
    /// The panel must be valid for reads, as must the columns that its last packet overlaps. It must span
    /// `packet_count` packets, and `rows` must be inside `c`.
    #[inline(always)]
    unsafe fn multiply<V: Lanes<Real = T::Real>>(
        &self,
        isa: V::Isa,
        problem: &GemmProblem<'_, T>,
        rows: Range<usize>,
        packet_count: usize,
    ) {
        let (mut remaining, max_rows) =
            (rows.len(), get_max_tile_rows::<T, V>(packet_count).max(1));
        let full_count = if remaining <= max_rows { 0 } else { remaining / max_rows };
        let mut full_count = if full_count * max_rows == remaining {
            full_count
        } else {
            full_count.saturating_sub(1)
        };
        while remaining > 0 {
            let (tile_rows, tile_count) = match core::mem::take(&mut full_count) {
                0 if remaining > max_rows => (remaining / 2, 2 - remaining % 2),
                0 => (remaining, 1),
                full_count => (max_rows, full_count),
            };
            macro_rules! match_tile_shape {
                ($($packets:literal: $($rows:literal)*;)*) => {
                    match (packet_count, tile_rows) {
                        $($(($packets, $rows) if const { $rows <= get_max_tile_rows::<T, V>($packets) } => {
                            // SAFETY: the tiles cover at most the `remaining` last rows of `rows`.
                            unsafe { self.update_tiles::<V, $rows, $packets>(isa, problem, rows.end - remaining, tile_count) }
                        })*)*
                        _ => debug_assert!(false, "no microkernel has this shape"),
                    }
                };
            }
            match_tile_shape!(1: 1 2 3 4 5 6 7 8; 2: 1 2 3 4 5 6 7 8; 3: 1 2 3 4 5 6 7 8;);
            remaining -= tile_rows * tile_count;
        }
    }

    /// Updates `tile_count >= 1` vertically adjacent tiles from `first_row` on.
    ///
    /// # Safety
    /// As for `multiply`, with the rows of these tiles.
    #[inline(always)]
    unsafe fn update_tiles<V: Lanes<Real = T::Real>, const ROWS: usize, const PACKETS: usize>(
        &self,
        isa: V::Isa,
        problem: &GemmProblem<'_, T>,
        first_row: usize,
        tile_count: usize,
    ) {
        let GemmProblem { c, a, batch_strides, .. } = problem;
        let ([a_row_stride, a_col_stride], [c_row_stride, c_col_stride]) =
            (a.strides(), c.strides());
        // A partial last packet overlaps the columns before it, unless `c` is narrower than a packet.
        let overlap =
            if c.cols() < V::WIDTH { 0 } else { self.cols.len().wrapping_neg() % V::WIDTH };
        let is_narrow = PACKETS == 1 && c.cols() < V::WIDTH;
        let get_col_offset = |packet: usize| {
            (packet * V::WIDTH) as isize - if packet + 1 == PACKETS { overlap as isize } else { 0 }
        };
        let first_batch = self.batches.start as isize;
        let first_a =
            a.ptr_at(first_row, self.terms.start).wrapping_offset(first_batch * batch_strides.a);
        let first_c =
            c.ptr_at(first_row, self.cols.start).wrapping_offset(first_batch * batch_strides.c);
        let assigns = problem.update == Update::Assign && self.terms.start == 0;
        // Assigning a single overlapping packet would overwrite the finished sums of the previous block.
        let scatters = (c_col_stride != 1 && c.cols() > 1)
            || (assigns && PACKETS == 1 && overlap > 0 && self.terms.end < a.cols());
        // A whole packet may overrun a narrow row into the following rows, which are assigned later.
        let may_overrun = assigns && !problem.is_upper && c_row_stride == c.cols() as isize;
        let overrun_end_row = if may_overrun { c.rows().saturating_sub(V::WIDTH - 1) } else { 0 };
        let (re_sign, im_sign) = problem.get_signs();

        let (mut batch, mut row) = (0, 0);
        while batch < (self.batches.end - self.batches.start) as isize {
            let a_origin = first_a.wrapping_offset(batch * batch_strides.a + row * a_row_stride);
            let c_origin =
                first_c.wrapping_offset(batch * batch_strides.c + row * c_row_stride).cast_mut();
            let mut b_panel =
                Micropanel { starts: [self.origin; PACKETS], stride: self.row_stride };
            unroll!(j in 0..PACKETS => {
                b_panel.starts[j] = self.origin.wrapping_offset(batch * batch_strides.b + get_col_offset(j))
            });
            let mut a_panel = Micropanel { starts: [a_origin; ROWS], stride: a_col_stride };
            unroll!(i in 0..ROWS => a_panel.starts[i] = a_origin.wrapping_offset(i as isize * a_row_stride));
            // The hardware prefetcher does not follow many rows at once. If `a` is the large operand, its
            // next tile is prefetched sequentially; otherwise the next terms or panels of `b` are.
            let (start, stride) = if a_col_stride == 1 && c.rows() > c.cols() {
                (a_origin.wrapping_offset(4 * ROWS as isize * a_row_stride), ROWS as isize)
            } else if c.cols() * size_of::<T>() <= MAX_SHORT_ROW_BYTES && self.terms.end < a.cols()
            {
                (
                    self.origin.wrapping_offset(self.terms.len() as isize * self.row_stride),
                    self.row_stride,
                )
            } else {
                (self.origin.wrapping_byte_add(PREFETCH_DISTANCE_BYTES), self.row_stride)
            };
            let operands = TileOperands {
                a: a_panel,
                b: b_panel,
                prefetch: Micropanel { starts: [start], stride },
                depth: self.terms.len(),
                narrow_cols: c.cols(),
                conjugates_b: problem.conjugates_b(),
            };
            let get_c_ptr = |i: usize, j: usize| {
                c_origin.wrapping_offset(i as isize * c_row_stride + get_col_offset(j))
            };
            // SAFETY: the micropanels are inside `a` and the panel. Whole packets of `c` are accessed only
            // if its rows are contiguous, and they end within their row, or overrun it by at most
            // `V::WIDTH - 1` entries of a dense `c` that has as many more rows.
            unsafe {
                let mut sums = match const { PACKETS == 1 } && is_narrow {
                    true => operands.run_microkernel::<V, true>(isa),
                    false => operands.run_microkernel::<V, false>(isa),
                };
                if scatters {
                    // Each row has a margin on the left for the overlap of a single packet.
                    const STRIDE: usize = 4 * MAX_LANES;
                    let mut tile = [[MaybeUninit::<T>::uninit(); STRIDE]; ROWS];
                    let origin = tile.as_mut_ptr().cast::<T>().add(MAX_LANES);
                    unroll!(i in 0..ROWS => unroll!(j in 0..PACKETS => {
                        sums[i][j].store(origin.add(i * STRIDE).offset(get_col_offset(j)))
                    }));
                    let tile =
                        MatRef::from_raw(origin, [ROWS, self.cols.len()], [STRIDE as isize, 1]);
                    problem.scatter_tile(c_origin, tile, self.terms.start);
                } else if const { PACKETS == 1 }
                    && is_narrow
                    && first_row + row as usize + ROWS > overrun_end_row
                {
                    // A partial store stalls a load near it, so all loads come first.
                    let signs = [V::splat(isa, re_sign), V::splat(isa, im_sign)];
                    unroll!(i in 0..ROWS => {
                        let old = if assigns { Packet::zero(isa) } else { Packet::load_partial(isa, get_c_ptr(i, 0), c.cols()) };
                        sums[i][0] = sums[i][0].parts_mul_add(signs, old)
                    });
                    unroll!(i in 0..ROWS => sums[i][0].store_partial(get_c_ptr(i, 0), c.cols()));
                } else if assigns {
                    // Overlapping packets have equal values where they overlap.
                    unroll!(i in 0..ROWS => unroll!(j in 0..PACKETS => {
                        sums[i][j].mul_parts(V::from_f32(isa, 1.0), V::splat(isa, im_sign)).store(get_c_ptr(i, j))
                    }));
                } else {
                    // A single overlapping packet covers entries that the previous panel has updated.
                    let (updated_count, zero) =
                        (if PACKETS == 1 { overlap } else { 0 }, V::zero(isa));
                    let signs = [
                        V::blend_at(updated_count, zero, V::splat(isa, re_sign)),
                        V::blend_at(updated_count, zero, V::splat(isa, im_sign)),
                    ];
                    unroll!(i in 0..ROWS => {
                        unroll!(j in 0..PACKETS => sums[i][j] = sums[i][j].parts_mul_add(signs, Packet::load(isa, get_c_ptr(i, j))));
                        unroll!(j in 0..PACKETS => sums[i][j].store(get_c_ptr(i, j)))
                    });
                }
            }
            row += ROWS as isize;
            if row == (tile_count * ROWS) as isize {
                (batch, row) = (batch + 1, 0);
            }
        }
    }
}
