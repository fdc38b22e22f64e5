//! The outputs of a pursuit.

use crate::base::scalar::Scalar;

/// The value of the unused entries of a support.
pub const NO_ATOM: usize = usize::MAX;

/// The reason why a pursuit stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Ending(pub(crate) i32);

impl Ending {
    /// It selected `n_atoms` atoms.
    pub const ATOMS: Self = Self(0);
    /// The relative residual norm reached `tol`.
    pub const TOLERANCE: Self = Self(1);
    /// No remaining atom reduces the residual by more than rounding error, or the next one would
    /// make a coefficient overflow.
    pub const EXHAUSTED: Self = Self(2);
}

/// The final status of the pursuit of one support.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Outcome<R> {
    /// The number of selected atoms.
    pub atoms: usize,
    /// The norm of the residual, relative to the norm of the signals; 0 for zero signals.
    pub residual: R,
    /// The reason why the pursuit stopped.
    pub ending: Ending,
}

/// The output buffers of a pursuit. The matrices are row-major, with `n_atoms` rows.
#[derive(Debug)]
pub struct Code<'a, T: Scalar> {
    /// One column per support: its atom indices in the order of selection, padded with [`NO_ATOM`].
    pub support: &'a mut [usize],
    /// One column per signal: the coefficients of those atoms, not normalized, padded with 0.
    pub coefficients: &'a mut [T],
    /// One element per support, or empty.
    pub outcomes: &'a mut [Outcome<T::Real>],
}

impl<T: Scalar> Default for Code<'_, T> {
    fn default() -> Self {
        Self { support: &mut [], coefficients: &mut [], outcomes: &mut [] }
    }
}
