//! SIMD registers, run-time dispatch, and the instructions that are specific to a target.

/// Evaluates `$body` for each `$i` below the constant `$count`, which is at most 8. Register blocks
/// must also be unrolled when optimizing for size, where the compiler would keep the loop.
macro_rules! unroll {
    ($i:ident in 0..$count:expr => $body:expr) => {
        unroll!(@each $i, $count, $body, 0 1 2 3 4 5 6 7)
    };
    (@each $i:ident, $count:expr, $body:expr, $($index:literal)*) => {{
        $(if const { $index < $count } {
            let $i = const { if $index < $count { $index } else { 0 } };
            $body;
        })*
    }};
}

#[macro_use]
pub(crate) mod dispatch;

#[cfg(all(feature = "c-library", target_arch = "arm", target_os = "none"))]
mod aeabi;
#[cfg(cortex_m_fpu)]
pub(crate) mod cortex_m;
pub(crate) mod divide;
pub(crate) mod fenv;
#[cfg(helium)]
pub(crate) mod helium;
pub(crate) mod lanes;
#[cfg(all(simd, target_arch = "aarch64"))]
pub(crate) mod neon;
pub(crate) mod packet;
mod simd_level;
pub(crate) mod sqrt;
pub(crate) mod strided_ptr;
#[cfg(simd)]
pub(crate) mod vector;
#[cfg(all(simd, target_arch = "x86_64"))]
pub(crate) mod x86;

/// Whether the target has a few kilobytes of stack, and an FPU that cannot trap exceptions.
pub(crate) const IS_MICROCONTROLLER: bool = cfg!(target_os = "none");
