//! A scalar division that the compiler cannot vectorize.
//!
//! On x86-64, LLVM merges two `f32` divisions into one four-lane instruction. Its unused lanes then
//! divide by zero, which raises an exception flag.

use crate::base::scalar::Real;

#[inline(always)]
pub fn divide<R: Real>(dividend: R, divisor: R) -> R {
    let quotient = dividend / divisor;
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    if const { size_of::<R>() == size_of::<f32>() } {
        let mut opaque: f32 = bytemuck::cast(quotient);
        // SAFETY: the assembly is a comment, and returns its operand unchanged.
        unsafe {
            core::arch::asm!("/* {0} */", inout(xmm_reg) opaque, options(pure, nomem, nostack, preserves_flags));
        }
        return bytemuck::cast(opaque);
    }
    quotient
}
