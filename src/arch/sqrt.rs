//! The square root, by the hardware's instruction where libm would be slow.
//!
//! On x86-64 libm uses the SSE encoding, which stalls a kernel that is running AVX. On a Cortex-M and
//! on RISC-V it does not use the FPU.

use bytemuck::cast;

use crate::base::scalar::Real;

#[inline(always)]
pub fn sqrt<R: Real>(x: R) -> R {
    if size_of::<R>() == size_of::<f32>() {
        cast(sqrt_f32(cast(x)))
    } else {
        cast(sqrt_f64(cast(x)))
    }
}

#[inline(always)]
#[allow(unreachable_code)]
fn sqrt_f32(x: f32) -> f32 {
    #[cfg(all(simd, target_arch = "x86_64"))]
    {
        use core::arch::x86_64::{_mm_cvtss_f32, _mm_set1_ps, _mm_sqrt_ps};
        // SAFETY: `cfg(simd)` on x86-64 requires SSE2.
        return unsafe { _mm_cvtss_f32(_mm_sqrt_ps(_mm_set1_ps(x))) };
    }
    #[cfg(cortex_m_fpu)]
    return super::cortex_m::sqrt_f32(x);
    #[cfg(riscv_fpu)]
    {
        let root;
        // SAFETY: the target has the F extension, and only the declared register changes.
        unsafe {
            core::arch::asm!("fsqrt.s {0}, {1}", lateout(freg) root, in(freg) x, options(pure, nomem, nostack));
        }
        return root;
    }
    libm::sqrtf(x)
}

#[inline(always)]
#[allow(unreachable_code)]
fn sqrt_f64(x: f64) -> f64 {
    #[cfg(all(simd, target_arch = "x86_64"))]
    {
        use core::arch::x86_64::{_mm_cvtsd_f64, _mm_set1_pd, _mm_sqrt_pd};
        // SAFETY: `cfg(simd)` on x86-64 requires SSE2.
        return unsafe { _mm_cvtsd_f64(_mm_sqrt_pd(_mm_set1_pd(x))) };
    }
    #[cfg(cortex_m_fpu_f64)]
    return super::cortex_m::sqrt_f64(x);
    libm::sqrt(x)
}
