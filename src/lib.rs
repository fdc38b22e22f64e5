//! Tensor decompositions with no heap, for firmware and hosts.
//!
//! Every routine takes borrowed inputs with any strides, the caller's outputs, and a workspace whose
//! length a `const fn` gives. It works in `f32`, `f64` and their [`Complex`] forms, and on invalid input
//! returns an [`Error`] before it has written anything.
//!
//! Start from [`robust_tucker`] to clean readings, [`hooi`] or [`tt_svd`] to compress them, and [`d_jirafe`] or
//! [`omp`] to find sparse components.
//!
//! ```
//! use tenslet::{Options, Tensor, Tucker, const_size, factors_len, l1_hooi, l1_hooi_workspace};
//!
//! const DIMS: [usize; 3] = [16, 8, 6];
//! const RANKS: [usize; 3] = [3, 2, 2];
//!
//! let x = Tensor::<f32, 768>::from_fn(&DIMS, |i| (i[0] * i[0] + i[1] * i[2]) as f32)?;
//! let mut core = Tensor::<f32, 12>::zeros(&RANKS)?;
//! let mut factors = [0.0; const_size(factors_len(&DIMS, &RANKS))];
//! let mut work = [0.0; const_size(l1_hooi_workspace(&DIMS, &RANKS))];
//!
//! let report = l1_hooi(&x, &RANKS, &mut core, &mut factors, Options::default(), &mut work)?;
//! assert!(report.converged() && report.error < 1e-5);
//!
//! let mut frame = [0.0; 8 * 6];
//! Tucker::new(&DIMS, &RANKS, &core, &factors)?.reconstruct_slab(0, 10, &mut frame, &mut work)?;
//! assert!((frame[0] - 100.0).abs() < 1e-3);
//! # Ok::<(), tenslet::Error>(())
//! ```

#![no_std]

#[cfg(test)]
extern crate std;

// The unit tests share a file with tests/suite, which names this crate.
#[cfg(test)]
extern crate self as tenslet;

// A module imports only from those above it.
mod base;

mod tensor;

#[macro_use]
mod arch;

mod kernel;

mod signal;

mod linalg;

mod tenalg;

mod tucker;

mod robust;

mod series;

mod tt;

mod sparse;

mod cp;

mod stream;

#[cfg(feature = "ffi")]
mod ffi;

pub use arch::dispatch::{SimdLevel, limit_simd, simd_level};
pub use arch::fenv::hold_exceptions;
pub use base::error::{Argument, Error, ErrorKind, Result};
#[cfg(feature = "interrupt")]
pub use base::interrupt::set_interrupt_hook;
pub use base::options::{Options, Progress, Report, Stop};
pub use base::scalar::{Real, Scalar};
pub use base::state::Checkpoint;
pub use base::workspace::const_size;
pub use cp::*;
pub use linalg::*;
pub use num_complex::Complex;
pub use robust::*;
pub use series::*;
pub use signal::fft;
pub use sparse::*;
pub use stream::*;
pub use tenalg::*;
pub use tensor::{Int16View, MAX_ORDER, MatMut, MatRef, Tensor, View};
pub use tt::*;
pub use tucker::*;
