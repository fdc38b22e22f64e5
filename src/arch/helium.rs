//! The `f32` product and sum of squares in Helium (MVE), for which stable Rust has no intrinsics.
//!
//! Helium's arithmetic flushes subnormal numbers to zero, so the QR and Jacobi kernels do not use it.

use core::arch::asm;

/// The lanes of a register, and the rows and columns of a tile.
const TILE_SIZE: usize = 4;

/// `c = sign * a * b`, plus the old `c` if `accumulates`. Strides are in bytes, between rows and then columns.
pub struct TileColumn {
    pub c: *mut f32,
    pub a: *const f32,
    pub b: *const f32,
    pub c_strides: [isize; 2],
    pub a_strides: [isize; 2],
    pub b_strides: [isize; 2],
    pub rows: usize,
    /// At most `TILE_SIZE`.
    pub cols: usize,
    pub depth: usize,
    /// 1 unless `accumulates`.
    pub sign: f32,
    pub accumulates: bool,
}

/// The operands that the assembly loads from memory, at these byte offsets.
#[repr(C)]
struct TileOperands {
    /// 0
    b_col_offsets: [isize; TILE_SIZE],
    /// 16
    c_col_offsets: [isize; TILE_SIZE],
    /// 32
    c_rows: [*mut f32; TILE_SIZE],
    /// 48. It is 0 if `c` is assigned.
    sign: f32,
}

/// The byte offset of each line of a tile. Those after the first `line_count` repeat the last.
#[inline(always)]
fn compute_offsets(line_count: usize, stride: isize) -> [isize; TILE_SIZE] {
    let mut offsets = [0isize, 0, 0, 0];
    unroll!(k in 0..TILE_SIZE - 1 => {
        offsets[k + 1] = offsets[k].wrapping_add(if k + 1 < line_count { stride } else { 0 })
    });
    offsets
}

/// Computes the product, with a row of a tile in each register. Gathers and scatters allow any strides.
///
/// # Safety
/// No dimension may be 0. `c` (rows × cols) must be valid for writes and overlap nothing else, and `a`
/// (rows × depth) and `b` (depth × cols) must be valid for reads.
#[inline(always)]
pub unsafe fn update_tiles(column: &TileColumn) {
    let mut operands = TileOperands {
        b_col_offsets: compute_offsets(column.cols, column.b_strides[1]),
        c_col_offsets: compute_offsets(column.cols, column.c_strides[1]),
        c_rows: [column.c; TILE_SIZE],
        sign: if column.accumulates { column.sign } else { 0.0 },
    };
    let mut row = 0;
    while row < column.rows {
        let a_offsets = compute_offsets(column.rows - row, column.a_strides[0]);
        let c_offsets = compute_offsets(column.rows - row, column.c_strides[0]);
        let c = column.c.wrapping_byte_offset(column.c_strides[0].wrapping_mul(row as isize));
        let a = column.a.wrapping_byte_offset(column.a_strides[0].wrapping_mul(row as isize));
        unroll!(k in 0..TILE_SIZE => operands.c_rows[k] = c.wrapping_byte_offset(c_offsets[k]));
        // SAFETY: the offsets reach only entries that exist, and only the declared registers change. A
        // repeated entry of `c` gets the same value each time, as all loads precede the stores.
        unsafe {
            asm!(
                "vldrw.u32 q5, [{operands}]",
                "vmov.i32 q0, #0", "vmov.i32 q1, #0", "vmov.i32 q2, #0", "vmov.i32 q3, #0",
                "dls lr, lr",
                "2:",
                "vldrw.u32 q4, [{b}, q5]",
                "ldr {entry}, [{a}]", "vfma.f32 q0, q4, {entry}",
                "ldr {entry}, [{a}, {a_1}]", "vfma.f32 q1, q4, {entry}",
                "ldr {entry}, [{a}, {a_2}]", "vfma.f32 q2, q4, {entry}",
                "ldr {entry}, [{a}, {a_3}]", "vfma.f32 q3, q4, {entry}",
                "add {a}, {a_step}",
                "add {b}, {b_step}",
                "le lr, 2b",
                "vldrw.u32 q5, [{operands}, #16]",
                "ldrd {a}, {a_1}, [{operands}, #32]",
                "ldrd {a_2}, {a_3}, [{operands}, #40]",
                "ldr {entry}, [{operands}, #48]",
                "cmp {entry}, #0",
                "beq 3f",
                "vldrw.u32 q4, [{a}, q5]", "vfma.f32 q4, q0, {entry}", "vmov q0, q4",
                "vldrw.u32 q4, [{a_1}, q5]", "vfma.f32 q4, q1, {entry}", "vmov q1, q4",
                "vldrw.u32 q4, [{a_2}, q5]", "vfma.f32 q4, q2, {entry}", "vmov q2, q4",
                "vldrw.u32 q4, [{a_3}, q5]", "vfma.f32 q4, q3, {entry}", "vmov q3, q4",
                "3:",
                "vstrw.32 q0, [{a}, q5]", "vstrw.32 q1, [{a_1}, q5]",
                "vstrw.32 q2, [{a_2}, q5]", "vstrw.32 q3, [{a_3}, q5]",
                operands = in(reg) &operands, entry = out(reg) _, inout("lr") column.depth => _,
                a = inout(reg) a => _, a_step = in(reg) column.a_strides[1],
                a_1 = inout(reg) a_offsets[1] => _, a_2 = inout(reg) a_offsets[2] => _,
                a_3 = inout(reg) a_offsets[3] => _,
                b = inout(reg) column.b => _, b_step = in(reg) column.b_strides[0],
                out("s0") _, out("s1") _, out("s2") _, out("s3") _, out("s4") _, out("s5") _,
                out("s6") _, out("s7") _, out("s8") _, out("s9") _, out("s10") _, out("s11") _,
                out("s12") _, out("s13") _, out("s14") _, out("s15") _, out("s16") _, out("s17") _,
                out("s18") _, out("s19") _, out("s20") _, out("s21") _, out("s22") _, out("s23") _,
                options(nostack),
            );
        }
        row += TILE_SIZE;
    }
}

/// The sum of the squares of `entries`, in one running sum for each lane.
#[inline(always)]
pub fn sum_squares(entries: &[f32]) -> f32 {
    let sum: u32;
    // SAFETY: tail predication reads exactly `entries`, and only the declared registers change.
    unsafe {
        asm!(
            "vmov.i32 q0, #0",
            "wlstp.32 lr, {len}, 3f",
            "2:",
            "vldrw.u32 q1, [{entries}], #16",
            "vfma.f32 q0, q1, q1",
            "letp lr, 2b",
            "3:",
            "vadd.f32 s0, s0, s1", "vadd.f32 s2, s2, s3", "vadd.f32 s0, s0, s2",
            "vmov {len}, s0",
            entries = inout(reg) entries.as_ptr() => _, len = inout(reg) entries.len() => sum, out("lr") _,
            out("s0") _, out("s1") _, out("s2") _, out("s3") _,
            out("s4") _, out("s5") _, out("s6") _, out("s7") _,
            options(nostack, readonly),
        );
    }
    f32::from_bits(sum)
}
