//! What the compiler does not emit for a Cortex-M with an FPU.
//!
//! Values pass through core registers, because Rust refuses `sreg` operands on these targets.

use core::arch::asm;

#[inline(always)]
pub fn sqrt_f32(x: f32) -> f32 {
    let mut bits = x.to_bits();
    // SAFETY: every FPU has the instruction, and only the declared registers change.
    unsafe {
        asm!(
            "vmov s0, {0}", "vsqrt.f32 s0, s0", "vmov {0}, s0",
            inout(reg) bits, out("s0") _, options(pure, nomem, nostack, preserves_flags),
        );
    }
    f32::from_bits(bits)
}

#[cfg(cortex_m_fpu_f64)]
#[inline(always)]
pub fn sqrt_f64(x: f64) -> f64 {
    let [mut first, mut second]: [u32; 2] = bytemuck::cast(x);
    // SAFETY: a double-precision FPU has the instruction, and only the declared registers change.
    unsafe {
        asm!(
            "vmov d0, {0}, {1}", "vsqrt.f64 d0, d0", "vmov {0}, {1}, d0",
            inout(reg) first, inout(reg) second, out("s0") _, out("s1") _,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    bytemuck::cast([first, second])
}

/// Adds to `sum` the dot product of the `4 * group_count` entries before `x_end` and `y_end`.
///
/// # Safety
/// Those entries must be aligned and valid for reads, and `group_count` must not be 0.
#[inline(always)]
pub unsafe fn add_dot(sum: f32, x_end: *const f32, y_end: *const f32, group_count: usize) -> f32 {
    let total: u32;
    // SAFETY: each iteration reads the previous four entries, and only the declared registers change.
    unsafe {
        asm!(
            "vmov s8, {sum}",
            "2:",
            "vldmdb {x}!, {{s0-s3}}",
            "vldmdb {y}!, {{s4-s7}}",
            "vmla.f32 s8, s3, s7", "vmla.f32 s8, s2, s6", "vmla.f32 s8, s1, s5", "vmla.f32 s8, s0, s4",
            "subs {group_count}, #1",
            "bne 2b",
            "vmov {sum}, s8",
            sum = inout(reg) sum.to_bits() => total, x = inout(reg) x_end => _, y = inout(reg) y_end => _,
            group_count = inout(reg) group_count => _,
            out("s0") _, out("s1") _, out("s2") _, out("s3") _, out("s4") _,
            out("s5") _, out("s6") _, out("s7") _, out("s8") _,
            options(nostack, readonly),
        );
    }
    f32::from_bits(total)
}

/// Computes `y += factor * x` for the `4 * group_count` entries before `x_end` and `y_end`, and returns the
/// sum of their squares in the new `y`.
///
/// # Safety
/// Those entries must be aligned and valid, and `group_count` must not be 0.
#[inline(always)]
pub unsafe fn add_multiple(
    y_end: *mut f32,
    factor: f32,
    x_end: *const f32,
    group_count: usize,
) -> f32 {
    let squares: u32;
    // SAFETY: each iteration accesses the previous four entries, and only the declared registers change.
    unsafe {
        asm!(
            "vmov s8, {factor}",
            "vsub.f32 s9, s8, s8",
            "2:",
            "vldmdb {x}!, {{s0-s3}}",
            "vldmdb {y}!, {{s4-s7}}",
            "vmla.f32 s4, s8, s0", "vmla.f32 s5, s8, s1", "vmla.f32 s6, s8, s2", "vmla.f32 s7, s8, s3",
            "vstmia {y}, {{s4-s7}}",
            "vmla.f32 s9, s7, s7", "vmla.f32 s9, s6, s6", "vmla.f32 s9, s5, s5", "vmla.f32 s9, s4, s4",
            "subs {group_count}, #1",
            "bne 2b",
            "vmov {factor}, s9",
            factor = inout(reg) factor.to_bits() => squares, x = inout(reg) x_end => _,
            y = inout(reg) y_end => _, group_count = inout(reg) group_count => _,
            out("s0") _, out("s1") _, out("s2") _, out("s3") _, out("s4") _,
            out("s5") _, out("s6") _, out("s7") _, out("s8") _, out("s9") _,
            options(nostack),
        );
    }
    f32::from_bits(squares)
}

/// Computes `x += from_y * y`, `y += from_x * x` and `x += from_y * y`, in that order.
#[inline(always)]
pub fn apply_shears(from_y: f32, from_x: f32, x: &mut [f32; 8], y: &mut [f32; 8]) {
    // SAFETY: it accesses only the two arrays, and only the declared registers change.
    unsafe {
        asm!(
            "vmov s16, s17, {from_y}, {from_x}",
            "vldmia {x}, {{s0-s7}}",
            "vldmia {y}, {{s8-s15}}",
            "vmla.f32 s0, s16, s8", "vmla.f32 s1, s16, s9", "vmla.f32 s2, s16, s10", "vmla.f32 s3, s16, s11",
            "vmla.f32 s4, s16, s12", "vmla.f32 s5, s16, s13", "vmla.f32 s6, s16, s14", "vmla.f32 s7, s16, s15",
            "vmla.f32 s8, s17, s0", "vmla.f32 s9, s17, s1", "vmla.f32 s10, s17, s2", "vmla.f32 s11, s17, s3",
            "vmla.f32 s12, s17, s4", "vmla.f32 s13, s17, s5", "vmla.f32 s14, s17, s6", "vmla.f32 s15, s17, s7",
            "vmla.f32 s0, s16, s8", "vmla.f32 s1, s16, s9", "vmla.f32 s2, s16, s10", "vmla.f32 s3, s16, s11",
            "vmla.f32 s4, s16, s12", "vmla.f32 s5, s16, s13", "vmla.f32 s6, s16, s14", "vmla.f32 s7, s16, s15",
            "vstmia {x}, {{s0-s7}}",
            "vstmia {y}, {{s8-s15}}",
            from_y = in(reg) from_y.to_bits(), from_x = in(reg) from_x.to_bits(),
            x = in(reg) x, y = in(reg) y,
            out("s0") _, out("s1") _, out("s2") _, out("s3") _, out("s4") _,
            out("s5") _, out("s6") _, out("s7") _, out("s8") _, out("s9") _,
            out("s10") _, out("s11") _, out("s12") _, out("s13") _, out("s14") _,
            out("s15") _, out("s16") _, out("s17") _,
            options(nostack, preserves_flags),
        );
    }
}

/// Computes `x, y = x + from_y * y, y + from_x * x` and returns the dot product of the new `x` with
/// `next`, in half the instructions of compiled code: each load or store moves four entries.
///
/// # Safety
/// Each pointer must be aligned and valid for `4 * group_count` entries, and `group_count` must not be 0.
#[inline(always)]
pub unsafe fn rotate_and_dot(
    from_y: f32,
    from_x: f32,
    x: *mut f32,
    y: *mut f32,
    next: *const f32,
    group_count: usize,
) -> f32 {
    let sum: u32;
    // SAFETY: each iteration accesses the next four entries, and only the declared registers change.
    unsafe {
        asm!(
            "vmov s12, s13, {from_y}, {from_x}",
            "vsub.f32 s14, s12, s12",
            "2:",
            "vldmia {x}, {{s0-s3}}",
            "vldmia {x}, {{s4-s7}}",
            "vldmia {y}, {{s8-s11}}",
            "vmla.f32 s0, s12, s8", "vmla.f32 s1, s12, s9", "vmla.f32 s2, s12, s10", "vmla.f32 s3, s12, s11",
            "vmla.f32 s8, s13, s4", "vmla.f32 s9, s13, s5", "vmla.f32 s10, s13, s6", "vmla.f32 s11, s13, s7",
            "vstmia {x}!, {{s0-s3}}",
            "vstmia {y}!, {{s8-s11}}",
            "vldmia {next}!, {{s4-s7}}",
            "vmla.f32 s14, s0, s4", "vmla.f32 s14, s1, s5", "vmla.f32 s14, s2, s6", "vmla.f32 s14, s3, s7",
            "subs {group_count}, #1",
            "bne 2b",
            "vmov {from_y}, s14",
            from_y = inout(reg) from_y.to_bits() => sum, from_x = in(reg) from_x.to_bits(),
            x = inout(reg) x => _, y = inout(reg) y => _, next = inout(reg) next => _,
            group_count = inout(reg) group_count => _,
            out("s0") _, out("s1") _, out("s2") _, out("s3") _, out("s4") _,
            out("s5") _, out("s6") _, out("s7") _, out("s8") _, out("s9") _,
            out("s10") _, out("s11") _, out("s12") _, out("s13") _, out("s14") _,
            options(nostack),
        );
    }
    f32::from_bits(sum)
}
