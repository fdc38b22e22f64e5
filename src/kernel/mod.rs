//! Products, reductions, reflections and rotations.
//!
//! Each kernel is written once over `Lanes`, and `dispatch!` compiles it for every instruction set. The
//! scalar path has one lane, and its own loop order for products and Jacobi.
//!
//! On valid input, no kernel raises the invalid, divide-by-zero or overflow flag, even in a lane that it
//! discards. A divisor is kept nonzero by an addition: the compiler may divide before a select.

mod columns;
mod contiguous;
mod copy_block;
mod elementwise;
pub(crate) mod fft;
pub(crate) mod fir;
mod gemm;
mod householder;
mod jacobi;
mod level1;
mod padded_matrix;
mod phases;
mod polling;
mod projection;
mod select;
mod summation;
#[cfg(test)]
mod tests;
mod tridiagonal;
pub(crate) mod weights;
pub(crate) mod weights_systems;

pub(crate) use self::gemm::{Update, gemm, gemmt, multiply_dense_fibers, multiply_fibers};
pub(crate) use columns::{contract_columnwise, sum_column_squares};
pub(crate) use copy_block::copy_block;
pub(crate) use jacobi::{SvdProblem, compute_left_vector_factor, is_underflow};
pub(crate) use level1::{apply_sign, copy, dot, fill_zero, norm, scale, update_argmax};
pub(crate) use padded_matrix::{PaddedMatrix, padded_matrix_len};
pub(crate) use phases::normalize_columns;
pub(crate) use projection::subtract_projection;
pub(crate) use select::select_nth;
pub(crate) use summation::add_carry;
pub(crate) use tridiagonal::plan_eigenpairs;
