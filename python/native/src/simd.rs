//! The instruction set, by name.

use pyo3::prelude::*;
use tenslet::SimdLevel;

use crate::error::{Error, Result};

export_functions!(get_simd_level, limit_simd);

const fn get_name(level: SimdLevel) -> &'static str {
    match level {
        SimdLevel::Scalar => "scalar",
        SimdLevel::Neon => "NEON",
        SimdLevel::Avx2 => "AVX2",
        SimdLevel::Avx512 => "AVX-512",
    }
}

#[pyfunction]
fn get_simd_level() -> &'static str {
    get_name(tenslet::simd_level())
}

/// Sets the highest level to use, and returns the level in use.
#[pyfunction]
fn limit_simd(max_level: &str) -> Result<&'static str> {
    let level = [SimdLevel::Scalar, SimdLevel::Neon, SimdLevel::Avx2, SimdLevel::Avx512]
        .into_iter()
        .find(|&level| get_name(level) == max_level)
        .ok_or_else(|| {
            Error::from_message(format!("max_level: {max_level} is not a SIMD level"))
        })?;
    Ok(get_name(tenslet::limit_simd(level)))
}
