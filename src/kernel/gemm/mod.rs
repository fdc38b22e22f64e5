//! Matrix products for any strides, and the choice of a kernel for each.

#[cfg(simd)]
mod blocked;
mod compensated;
#[cfg(simd)]
mod dot;
mod driver;
mod fibers;
#[cfg(simd)]
mod gemv;
#[cfg(simd)]
mod microkernel;
mod problem;
mod scalar;
#[cfg(simd)]
mod selection;

pub use driver::{gemm, gemmt};
pub use fibers::{multiply_dense_fibers, multiply_fibers};
pub use problem::Update;
#[cfg(test)]
pub use scalar::gemm_by_entries;
