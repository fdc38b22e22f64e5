//! The floating-point environment of a host that traps exceptions or reads their flags.
//!
//! The compiler assumes that exceptions are masked, and may evaluate an operation whose result is not used.
//! So only masking them can guarantee that a call does not trap.

/// Runs `routine` with every floating-point exception masked, and then restores the caller's masks and its
/// invalid-operation, divide-by-zero and overflow flags, as C's `feholdexcept` and `fesetenv` do.
///
/// Every C and Python call does this. On targets other than x86-64 and aarch64 it only runs `routine`.
#[inline(always)]
pub fn hold_exceptions<Output>(routine: impl FnOnce() -> Output) -> Output {
    cfg_select! {
        any(
            all(target_arch = "x86_64", target_feature = "sse2"),
            all(target_arch = "aarch64", target_feature = "neon"),
        ) => {
            /// The call keeps the routine's arithmetic between the two changes of the environment.
            #[inline(never)]
            fn call<Output>(routine: impl FnOnce() -> Output) -> Output {
                core::hint::black_box(routine())
            }

            let _saved = SavedEnvironment::mask_exceptions();
            call(routine)
        }
        _ => routine(),
    }
}

cfg_select! {
    all(target_arch = "x86_64", target_feature = "sse2") => {
        use core::arch::asm;

        /// MXCSR, which is restored on drop.
        struct SavedEnvironment(u32);

        const EXCEPTION_MASKS: u32 = 0x1f80;
        const INEXACT_FLAG: u32 = 0x20;

        #[inline(always)]
        fn read_mxcsr() -> u32 {
            let mut mxcsr = 0;
            // SAFETY: it writes the four bytes of `mxcsr`.
            unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mxcsr, options(nostack, preserves_flags)) };
            mxcsr
        }

        #[inline(always)]
        fn write_mxcsr(mxcsr: u32) {
            // SAFETY: callers pass the thread's own value, at most with more exceptions masked.
            unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mxcsr, options(nostack)) };
        }

        impl SavedEnvironment {
            #[inline(always)]
            fn mask_exceptions() -> Self {
                let mxcsr = read_mxcsr();
                if mxcsr & EXCEPTION_MASKS != EXCEPTION_MASKS {
                    write_mxcsr(mxcsr | EXCEPTION_MASKS);
                }
                Self(mxcsr)
            }
        }

        impl Drop for SavedEnvironment {
            #[inline(always)]
            fn drop(&mut self) {
                // A write is slow, and nearly every call is inexact.
                if (read_mxcsr() ^ self.0) & !INEXACT_FLAG != 0 {
                    write_mxcsr(self.0);
                }
            }
        }
    }
    all(target_arch = "aarch64", target_feature = "neon") => {
        use core::arch::asm;

        /// FPCR and FPSR, which are restored on drop.
        struct SavedEnvironment {
            control: u64,
            status: u64,
        }

        const TRAP_ENABLE_BITS: u64 = 0x9f00;

        impl SavedEnvironment {
            #[inline(always)]
            fn mask_exceptions() -> Self {
                let (control, status): (u64, u64);
                // SAFETY: it reads both registers, and only disables traps.
                unsafe {
                    asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) control, out(reg) status, options(nostack));
                    if control & TRAP_ENABLE_BITS != 0 {
                        asm!("msr fpcr, {}", in(reg) control & !TRAP_ENABLE_BITS, options(nostack));
                    }
                }
                Self { control, status }
            }
        }

        impl Drop for SavedEnvironment {
            #[inline(always)]
            fn drop(&mut self) {
                // SAFETY: these are the thread's own values.
                unsafe {
                    asm!("msr fpsr, {}", in(reg) self.status, options(nostack));
                    if self.control & TRAP_ENABLE_BITS != 0 {
                        asm!("msr fpcr, {}", in(reg) self.control, options(nostack));
                    }
                }
            }
        }
    }
    _ => {}
}
