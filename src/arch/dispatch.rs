//! Run-time selection of the instruction set.

#[cfg(all(simd, target_arch = "aarch64"))]
use super::neon::is_supported;
#[cfg(all(simd, target_arch = "x86_64"))]
use super::x86::{self, is_supported};

pub use super::simd_level::SimdLevel;

/// The selected instruction set, with the tokens that prove that the CPU supports it.
#[derive(Clone, Copy)]
pub enum DetectedIsa {
    Scalar,
    #[cfg(all(simd, target_arch = "aarch64"))]
    Neon(pulp::aarch64::Neon),
    #[cfg(all(simd, target_arch = "x86_64"))]
    Avx2(x86::Avx2),
    #[cfg(all(simd, target_arch = "x86_64"))]
    Avx512(x86::Avx512, x86::Avx2),
}

/// Returns the tokens of `simd_level()`. No other function creates one.
#[inline(always)]
pub fn detect_isa() -> DetectedIsa {
    let isa = match simd_level() {
        #[cfg(all(simd, target_arch = "aarch64"))]
        SimdLevel::Neon => pulp::aarch64::Neon::try_new().map(DetectedIsa::Neon),
        #[cfg(all(simd, target_arch = "x86_64"))]
        SimdLevel::Avx2 => x86::Avx2::try_new().map(DetectedIsa::Avx2),
        #[cfg(all(simd, target_arch = "x86_64"))]
        SimdLevel::Avx512 => x86::detect_avx512().map(|isa| DetectedIsa::Avx512(isa, *isa)),
        _ => None,
    };
    isa.unwrap_or(DetectedIsa::Scalar)
}

/// The instruction set in use: by default, the best that the CPU and operating system support.
#[inline]
pub fn simd_level() -> SimdLevel {
    #[cfg(simd)]
    return selection::get_level();
    #[cfg(not(simd))]
    SimdLevel::Scalar
}

/// Limits all threads to `max_level` from now on, and returns the level in use. This is for
/// comparing levels, or for getting the same bits from machines that differ in level.
pub fn limit_simd(max_level: SimdLevel) -> SimdLevel {
    #[cfg(simd)]
    selection::select_level(max_level);
    let _ = max_level;
    simd_level()
}

#[cfg(simd)]
mod selection {
    use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

    use super::SimdLevel::{self, Avx2, Avx512, Neon, Scalar};

    static LEVEL: AtomicU8 = AtomicU8::new(u8::MAX);

    #[inline]
    pub fn get_level() -> SimdLevel {
        match LEVEL.load(Relaxed) {
            0 => Scalar,
            1 => Neon,
            2 => Avx2,
            3 => Avx512,
            _ => select_level(get_default_limit()),
        }
    }

    #[cold]
    pub fn select_level(max_level: SimdLevel) -> SimdLevel {
        let is_usable = |&level: &SimdLevel| level <= max_level && super::is_supported(level);
        let level = [Avx512, Avx2, Neon].into_iter().find(is_usable).unwrap_or(Scalar);
        LEVEL.store(level as u8, Relaxed);
        level
    }

    /// Unit tests take the limit from `TENSLET_SIMD`, so none of them can run above it.
    fn get_default_limit() -> SimdLevel {
        #[cfg(test)]
        match std::env::var("TENSLET_SIMD").as_deref() {
            Ok("scalar") => return Scalar,
            Ok("avx2") => return Avx2,
            _ => {}
        }
        Avx512
    }
}

/// Calls `$kernel::<T, V>(isa, args..)` with the register type `V` of the current level and its token,
/// or evaluates `$scalar`. `lanes` is the number of lanes that the kernel can fill: AVX-512 is used
/// only if that exceeds an AVX2 register.
macro_rules! dispatch {
    ($kernel:ident::<$T:ty>($($arg:expr),*), lanes: $lanes:expr) => {
        dispatch!(
            $kernel::<$T>($($arg),*),
            lanes: $lanes,
            scalar: $kernel::<$T, $crate::arch::lanes::SingleLane<<$T>::Real>>((), $($arg),*)
        )
    };
    ($kernel:ident::<$T:ty>($($arg:expr),*), lanes: $lanes:expr, scalar: $scalar:expr) => {{
        use $crate::arch::dispatch::DetectedIsa;
        match $crate::arch::dispatch::detect_isa() {
            #[cfg(all(simd, target_arch = "x86_64"))]
            DetectedIsa::Avx512(isa, _) if $lanes > 32 / size_of::<<$T>::Real>() => {
                dispatch!(@with isa, $kernel::<$T>($($arg),*))
            }
            #[cfg(all(simd, target_arch = "x86_64"))]
            DetectedIsa::Avx512(_, isa) | DetectedIsa::Avx2(isa) => {
                dispatch!(@with isa, $kernel::<$T>($($arg),*))
            }
            #[cfg(all(simd, target_arch = "aarch64"))]
            DetectedIsa::Neon(isa) => dispatch!(@with isa, $kernel::<$T>($($arg),*)),
            DetectedIsa::Scalar => $scalar,
        }
    }};
    (@with $isa:expr, $kernel:ident::<$T:ty>($($arg:expr),*)) => {
        $crate::arch::vector::run_with_features(
            $isa,
            #[inline(always)]
            |isa| $kernel::<$T, $crate::arch::vector::Vector<<$T>::Real, _>>(isa, $($arg),*),
        )
    };
}
