//! Unit tests of the kernels against naive loops, at the level that `TENSLET_SIMD` allows.
//!
//! Operands are misaligned and surrounded by signaling NaNs. So a kernel that computes with an element
//! outside them raises the invalid flag, and one that writes it fails the check of the padding.

#[macro_use]
mod support;

mod columns;
mod factorizations;
mod gemm;
#[cfg(feature = "interrupt")]
mod interrupts;
mod lanes;
mod level1;
