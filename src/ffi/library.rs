//! Version, SIMD level, messages and default options.

use core::ffi::{CStr, c_char};
use core::fmt::{self, Write};
use core::mem::MaybeUninit;
use core::slice;

use super::status::{TLET_ERR_NULL, TLET_ERR_SETTING, TLET_OK, get_error_kind, get_message};
use super::types::{tlet_fault, tlet_options};
use super::versioned::{self, Versioned};
use crate::{Argument, Error, Real, SimdLevel};

/// The maximum order of a tensor.
pub const TLET_MAX_ORDER: usize = 32;
const _: () = assert!(TLET_MAX_ORDER == crate::MAX_ORDER);

/// No vector instructions.
pub const TLET_SIMD_SCALAR: i32 = 0;
/// 128-bit vectors on aarch64.
pub const TLET_SIMD_NEON: i32 = 1;
/// 256-bit vectors and FMA on x86-64.
pub const TLET_SIMD_AVX2: i32 = 2;
/// 512-bit vectors on x86-64.
pub const TLET_SIMD_AVX512: i32 = 3;

const SIMD_LEVELS: [(i32, SimdLevel, &CStr); 4] = [
    (TLET_SIMD_SCALAR, SimdLevel::Scalar, c"scalar"),
    (TLET_SIMD_NEON, SimdLevel::Neon, c"NEON"),
    (TLET_SIMD_AVX2, SimdLevel::Avx2, c"AVX2"),
    (TLET_SIMD_AVX512, SimdLevel::Avx512, c"AVX-512"),
];

/// The version of the library, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn tlet_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The TLET_SIMD level in use: by default, the best that the CPU and operating system support.
#[unsafe(no_mangle)]
pub extern "C" fn tlet_simd_level() -> i32 {
    crate::simd_level() as i32
}

/// The name of the level in use, such as "AVX2".
#[unsafe(no_mangle)]
pub extern "C" fn tlet_simd_name() -> *const c_char {
    let level = SIMD_LEVELS.iter().find(|level| level.0 == tlet_simd_level());
    level.map_or(c"", |level| level.2).as_ptr()
}

/// Limits all threads to a TLET_SIMD level of at most `max_level`. Returns the level in use, or
/// TLET_ERR_SETTING.
#[unsafe(no_mangle)]
pub extern "C" fn tlet_limit_simd(max_level: i32) -> i32 {
    let level = SIMD_LEVELS.iter().find(|level| level.0 == max_level);
    level.map_or(TLET_ERR_SETTING, |level| crate::limit_simd(level.1) as i32)
}

/// The message of a status, in static storage.
#[unsafe(no_mangle)]
pub extern "C" fn tlet_status_message(status: i32) -> *const c_char {
    get_message(status).as_ptr()
}

/// Formats a fault as a message such as "ranks: rank 5 exceeds size 2 of mode 2".
///
/// @param[in] fault The `fault` of a report.
/// @param[out] text `len` bytes for the message and its terminator. A longer message is truncated.
/// @param[in] len 128 always suffices.
/// @return `text`, or "" if it is NULL or `len` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tlet_describe(
    fault: tlet_fault,
    text: *mut c_char,
    len: usize,
) -> *const c_char {
    if text.is_null() || len == 0 {
        return c"".as_ptr();
    }
    // SAFETY: by the C contract, `text` has `len` bytes. They need not be initialized.
    let buffer = unsafe { slice::from_raw_parts_mut(text.cast(), len.min(isize::MAX as usize)) };
    let mut writer = TruncatingWriter { remaining: buffer };
    // `TruncatingWriter` never fails.
    let _ = match get_error_kind(fault.status).filter(|_| !fault.argument.is_null()) {
        Some(kind) => {
            // SAFETY: by the C contract, the name of the argument is a string in static storage.
            let argument = unsafe { borrow_string(fault.argument) };
            let error = Error::new(kind, Argument::X).in_mode(fault.mode as usize);
            error.sizes(fault.given, fault.limit).describe(argument, &mut writer)
        }
        None => writer.write_str(get_message(fault.status).to_str().unwrap_or_default()),
    };
    if let [terminator, ..] = writer.remaining {
        terminator.write(0);
    }
    text
}

/// `CStr::from_ptr` without `strlen`, so that the library imports only the `mem*` functions.
///
/// # Safety
/// `start` must point to a null-terminated string in static storage.
unsafe fn borrow_string(start: *const c_char) -> &'static CStr {
    let mut len = 1;
    // SAFETY: no byte after the terminator is read. The optimizer turns plain reads into `strlen`.
    unsafe {
        while start.add(len - 1).read_volatile() != 0 {
            len += 1;
        }
        CStr::from_bytes_with_nul_unchecked(slice::from_raw_parts(start.cast(), len))
    }
}

/// Discards the text that does not fit, and keeps the last byte for a terminator.
struct TruncatingWriter<'a> {
    remaining: &'a mut [MaybeUninit<u8>],
}

impl Write for TruncatingWriter<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes().take(self.remaining.len().saturating_sub(1)) {
            if let Some(element) = self.remaining.split_off_first_mut() {
                element.write(byte);
            }
        }
        Ok(())
    }
}

/// # Safety
/// `options` must be null or writable for `size` bytes. It need not be aligned.
unsafe fn write_default_options<R: Real>(options: *mut tlet_options<R>, size: usize) -> i32 {
    if options.is_null() {
        return TLET_ERR_NULL;
    }
    if !tlet_options::<R>::accepts_size(size) {
        return TLET_ERR_SETTING;
    }
    // SAFETY: `options` has `size` bytes, and that size is accepted.
    unsafe {
        options.cast::<usize>().write_unaligned(size);
        versioned::write(options, size, tlet_options::default());
    }
    TLET_OK
}

/// Sets options to the defaults.
///
/// @param[out] options The options.
/// @param[in] size `sizeof *options`.
/// @return TLET_OK, TLET_ERR_NULL or TLET_ERR_SETTING.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tlet_default_options_f32(
    options: *mut tlet_options<f32>,
    size: usize,
) -> i32 {
    // SAFETY: the C contract.
    unsafe { write_default_options(options, size) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tlet_default_options_f64(
    options: *mut tlet_options<f64>,
    size: usize,
) -> i32 {
    // SAFETY: the C contract.
    unsafe { write_default_options(options, size) }
}
