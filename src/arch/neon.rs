//! NEON on aarch64.

use super::simd_level::SimdLevel;
use super::vector::InstructionSet;

impl InstructionSet for pulp::aarch64::Neon {}

pub fn is_supported(level: SimdLevel) -> bool {
    level == SimdLevel::Neon
}
