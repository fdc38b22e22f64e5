//! Hermitian eigenpairs by tridiagonal reduction.

mod eigenpairs;
mod reduction;
mod sturm;

pub use eigenpairs::plan_eigenpairs;
