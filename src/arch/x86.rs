//! AVX2 and AVX-512 on x86-64: detection, and the operations that pulp lacks or does not inline.

use core::arch::x86_64::{__cpuid, _mm256_maskload_ps, _xgetbv};

#[cfg(tenslet_emulate_avx512)]
pub use pulp::x86::V3_512b as Avx512;
#[cfg(not(tenslet_emulate_avx512))]
pub use pulp::x86::V4 as Avx512;
pub use pulp::x86::{V3 as Avx2, V3_128b as Avx2Half};

use super::simd_level::SimdLevel;
use super::vector::{InstructionSet, Vector, cast};
use crate::base::scalar::Real;

#[inline(always)]
pub fn detect_avx512() -> Option<Avx512> {
    cfg_select! {
        tenslet_emulate_avx512 => Avx2::try_new().map(Avx512),
        _ => Avx512::try_new(),
    }
}

/// Without `std`, pulp queries the CPU but not whether the operating system saves the registers.
pub fn is_supported(level: SimdLevel) -> bool {
    const OSXSAVE: u32 = 1 << 27;
    const YMM_STATE: u64 = 0x06;
    const ZMM_STATE: u64 = if cfg!(tenslet_emulate_avx512) { YMM_STATE } else { 0xe6 };

    // SAFETY: every x86-64 CPU has CPUID, and OSXSAVE states that XGETBV is enabled.
    let saved_state = unsafe { if __cpuid(1).ecx & OSXSAVE == 0 { 0 } else { _xgetbv(0) } };
    match level {
        SimdLevel::Avx512 => saved_state & ZMM_STATE == ZMM_STATE && detect_avx512().is_some(),
        SimdLevel::Avx2 => saved_state & YMM_STATE == YMM_STATE && Avx2::is_available(),
        SimdLevel::Neon | SimdLevel::Scalar => false,
    }
}

impl InstructionSet for Avx2Half {}

impl InstructionSet for Avx2 {
    #[inline(always)]
    unsafe fn load_partial<R: Real>(self, source: *const R, len: usize) -> Vector<R, Self> {
        let mask = cast(Vector::<R, Self>::get_lane_mask(len));
        // SAFETY: `self` proves AVX2. The mask limits the read, which needs no alignment, to `len` values.
        Vector::new(self, cast(unsafe { _mm256_maskload_ps(source.cast(), mask) }))
    }

    // From the portable form, the compiler sometimes derives one load for each lane.
    #[inline(always)]
    fn shuffle<R: Real, const INTERLEAVE: bool, const HALF: usize>(
        self,
        a: Vector<R, Self>,
        b: Vector<R, Self>,
    ) -> Vector<R, Self> {
        /// Exchanges the second and third 64-bit words.
        macro_rules! swap_middle {
            ($register:expr) => {
                cast(self.avx2._mm256_permute4x64_pd::<0b11_01_10_00>(cast($register)))
            };
        }
        let (mut a, mut b, avx) = (a.register, b.register, self.avx);
        if INTERLEAVE {
            (a, b) = (swap_middle!(a), swap_middle!(b));
        }
        let is_single = size_of::<R>() == size_of::<f32>();
        let mixed: pulp::f32x8 = match (is_single, INTERLEAVE, HALF) {
            (false, _, 0) => cast(avx._mm256_unpacklo_pd(cast(a), cast(b))),
            (false, _, _) => cast(avx._mm256_unpackhi_pd(cast(a), cast(b))),
            (true, true, 0) => cast(avx._mm256_unpacklo_ps(cast(a), cast(b))),
            (true, true, _) => cast(avx._mm256_unpackhi_ps(cast(a), cast(b))),
            (true, false, 0) => cast(avx._mm256_shuffle_ps::<0b10_00_10_00>(cast(a), cast(b))),
            (true, false, _) => cast(avx._mm256_shuffle_ps::<0b11_01_11_01>(cast(a), cast(b))),
        };
        Vector::new(self, if INTERLEAVE { mixed } else { swap_middle!(mixed) })
    }

    // pulp takes four instructions for this.
    #[inline(always)]
    fn rotate_lanes<R: Real>(self, value: Vector<R, Self>) -> Vector<R, Self> {
        let is_single = size_of::<R>() == size_of::<f32>();
        let indices: [u32; 8] =
            if is_single { [1, 2, 3, 4, 5, 6, 7, 0] } else { [2, 3, 4, 5, 6, 7, 0, 1] };
        let rotated = self.avx2._mm256_permutevar8x32_ps(cast(value.register), cast(indices));
        Vector::new(self, cast(rotated))
    }
}

#[cfg(tenslet_emulate_avx512)]
impl InstructionSet for Avx512 {}

#[cfg(not(tenslet_emulate_avx512))]
impl InstructionSet for Avx512 {
    #[inline(always)]
    unsafe fn load_partial<R: Real>(self, source: *const R, len: usize) -> Vector<R, Self> {
        use core::arch::x86_64::_mm512_maskz_loadu_ps;
        // SAFETY: `self` proves AVX-512. The mask limits the unaligned read to `len` values.
        let register = unsafe { _mm512_maskz_loadu_ps(get_word_mask::<R>(len), source.cast()) };
        Vector::new(self, cast(register))
    }

    #[inline(always)]
    unsafe fn store_partial<R: Real>(self, value: Vector<R, Self>, target: *mut R, len: usize) {
        use core::arch::x86_64::_mm512_mask_storeu_ps;
        // SAFETY: `self` proves AVX-512. The mask limits the unaligned write to `len` values.
        unsafe {
            _mm512_mask_storeu_ps(target.cast(), get_word_mask::<R>(len), cast(value.register))
        }
    }

    #[inline(always)]
    fn shuffle<R: Real, const INTERLEAVE: bool, const HALF: usize>(
        self,
        a: Vector<R, Self>,
        b: Vector<R, Self>,
    ) -> Vector<R, Self> {
        let indices = const {
            let (mut indices, mut word, lane_words) = ([0u32; 16], 0, size_of::<R>() / 4);
            while word < 16 {
                let (width, lane) = (16 / lane_words, word / lane_words);
                let source = super::lanes::get_shuffle_index(INTERLEAVE, HALF, width, lane);
                indices[word] = (source * lane_words + word % lane_words) as u32;
                word += 1;
            }
            indices
        };
        let (a, b) = (cast(a.register), cast(b.register));
        Vector::new(self, cast(self.avx512f._mm512_permutex2var_ps(a, cast(indices), b)))
    }
}

/// One bit for each 32-bit word of the first `len` lanes.
#[cfg(not(tenslet_emulate_avx512))]
#[inline(always)]
fn get_word_mask<R: Real>(len: usize) -> u16 {
    !(u32::MAX << (len * size_of::<R>() / size_of::<u32>())) as u16
}
