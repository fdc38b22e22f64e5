//! The fuzzer. With `FUZZ_TRACE` set, it prints the calls that an input encodes.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tenslet_fuzz::run_calls(bytes, 3000));
