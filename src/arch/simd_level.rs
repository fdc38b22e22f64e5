//! The instruction sets, as the public API names them.

/// An instruction set, from the least capable to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SimdLevel {
    /// No vector instructions.
    Scalar = 0,
    /// 128-bit vectors on aarch64.
    Neon = 1,
    /// 256-bit vectors and FMA on x86-64.
    Avx2 = 2,
    /// 512-bit vectors on x86-64.
    Avx512 = 3,
}
