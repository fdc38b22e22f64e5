//! The floating-point exception flags of the current thread. The kernels' unit tests share this file.

use core::ffi::c_int;
use core::hint::black_box;

unsafe extern "C" {
    safe fn feclearexcept(flags: c_int) -> c_int;
    safe fn fetestexcept(flags: c_int) -> c_int;
}

/// The flags that hosts trap, with their values in `fenv.h`.
const TRAPPED_FLAGS: [(&str, c_int); 3] = match cfg!(target_arch = "aarch64") {
    true => [("invalid", 0x01), ("divide-by-zero", 0x02), ("overflow", 0x04)],
    false => [("invalid", 0x01), ("divide-by-zero", 0x04), ("overflow", 0x08)],
};

/// Calls `call`, and returns its result with the name of the first of those flags that it raised.
pub fn run_and_get_flag<R>(mut call: impl FnMut() -> R) -> (R, Option<&'static str>) {
    // The compiler may move arithmetic across the calls of `fenv.h`, but not out of an opaque call.
    let call: &mut dyn FnMut() -> R = black_box(&mut call);
    feclearexcept(TRAPPED_FLAGS.iter().map(|flag| flag.1).sum());
    // For aarch64 the compiler evaluates divisions speculatively, so only `hold_exceptions` keeps the flags clear.
    let result =
        if cfg!(target_arch = "aarch64") { tenslet::hold_exceptions(call) } else { call() };
    (result, TRAPPED_FLAGS.iter().find(|flag| fetestexcept(flag.1) != 0).map(|flag| flag.0))
}
