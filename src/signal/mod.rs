//! Signal-processing primitives.

mod fft;
pub(crate) mod periodogram;
pub(crate) mod sincos;

pub use self::fft::fft;
