//! Dictionaries and their validation.

use crate::arch::sqrt::sqrt;
use crate::base::error::{Argument, Error, ErrorKind, Result};
use crate::base::scalar::{Real, Scalar};
use crate::kernel::{self, sum_column_squares};
use crate::linalg::norms::check_norm;
use crate::signal::periodogram::MAX_GRID_LEN;
use crate::tensor::MatRef;
use crate::tensor::shape::check_size;

/// The atoms from which a signal or a factor is built. A matrix converts into a dictionary.
#[derive(Clone, Copy, Debug)]
pub enum Dictionary<'a, T: Scalar> {
    /// The atoms are the columns of this matrix. They may have any nonzero norm.
    Stored(MatRef<'a, T>),
    /// This number M of atoms, where entry n of atom m is exp(2πi n m / M). They are generated on demand,
    /// have the length of the data, and require a complex type. They are searched by FFT, at a cost that
    /// hardly depends on M.
    Harmonic(usize),
}

impl<'a, T: Scalar, M: Into<MatRef<'a, T>>> From<M> for Dictionary<'a, T> {
    fn from(atoms: M) -> Self {
        Self::Stored(atoms.into())
    }
}

/// The maximum number of atoms in a [`Dictionary`]. `f32` represents every index up to it exactly.
pub const MAX_ATOMS: usize = 1 << 24;
const _: () = assert!(MAX_ATOMS <= MAX_GRID_LEN);

impl<T: Scalar> Dictionary<'_, T> {
    /// The number of atoms.
    pub fn atoms(&self) -> usize {
        match self {
            Self::Stored(atoms) => atoms.cols(),
            Self::Harmonic(atom_count) => *atom_count,
        }
    }

    /// The `stored` argument of the workspace queries: the number of stored atoms, or 0 for harmonic atoms.
    pub fn stored(&self) -> usize {
        if matches!(self, Self::Stored(_)) { self.atoms() } else { 0 }
    }

    /// Checks the number of atoms, their length and the scalar type.
    #[inline(always)]
    pub(crate) fn check_shape(&self, atom_len: usize) -> Result<()> {
        let create_error = |kind| Error::new(kind, Argument::Dictionary);
        match self {
            _ if self.atoms() == 0 => Err(create_error(ErrorKind::Zero)),
            _ if self.atoms() > MAX_ATOMS => {
                Err(create_error(ErrorKind::TooManyAtoms).sizes(self.atoms(), MAX_ATOMS))
            }
            Self::Stored(atoms) => check_size(Argument::Dictionary, 0, atoms.rows(), atom_len),
            Self::Harmonic(_) if T::COMPLEX => Ok(()),
            Self::Harmonic(_) => Err(create_error(ErrorKind::NotComplex)),
        }
    }
}

/// Writes the reciprocal of the norm of each column of `atoms`. Rejects a zero or non-finite atom.
#[inline(never)]
pub fn compute_inverse_norms<T: Scalar>(
    atoms: &MatRef<'_, T>,
    inverse_norms: &mut [T::Real],
) -> Result<()> {
    // The reciprocal of a smaller norm would be too close to overflow.
    let min_norm = T::Real::from_f32(4.0) / T::Real::MAX;
    // A larger sum of squares may have been clamped, or have overflowed.
    let max_squared_norm = T::Real::HUGE * T::Real::from_f32(1.0 / 16384.0);
    let is_row_major = atoms.strides()[1] == 1;
    if is_row_major {
        inverse_norms.fill(T::Real::ONE);
        sum_column_squares(atoms, inverse_norms);
    }
    for (atom, value) in inverse_norms.iter_mut().enumerate() {
        let norm = match is_row_major && T::Real::TINY <= *value && *value <= max_squared_norm {
            true => sqrt(*value),
            false => check_norm(Argument::Dictionary, kernel::norm(atoms.col(atom)))?,
        };
        if norm < min_norm {
            return Err(Error::new(ErrorKind::ZeroAtom, Argument::Dictionary).sizes(atom, 0));
        }
        *value = T::Real::ONE / norm;
    }
    Ok(())
}
