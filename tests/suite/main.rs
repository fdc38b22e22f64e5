//! The Rust tests, as one program: the generic code is compiled once.

#[macro_use]
mod support;

mod architecture;
mod bad_input;
mod cp;
mod cp_als;
mod detection;
mod exceptions;
mod fenv;
mod fft;
mod filter;
mod int16;
mod jirafe_stream;
mod l1;
mod matrices;
mod models;
mod oracle;
mod pursuits;
mod real_data;
mod reweighted;
mod robust;
mod series;
mod svd;
mod tracker;
mod trains;
mod truncated_svd;
mod tucker;

/// A run that fell back to the scalar path would pass without testing the SIMD kernels.
#[test]
fn simd_level_is_best_allowed() {
    use tenslet::SimdLevel::*;

    #[cfg(target_arch = "x86_64")]
    let best = match is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        true if cfg!(tenslet_emulate_avx512) || is_x86_feature_detected!("avx512vl") => Avx512,
        true => Avx2,
        false => Scalar,
    };
    #[cfg(not(target_arch = "x86_64"))]
    let best = if cfg!(target_arch = "aarch64") { Neon } else { Scalar };
    let best = if cfg!(simd) { best } else { Scalar };
    assert_eq!(tenslet::simd_level(), best.min(support::read_simd_limit()));
}
