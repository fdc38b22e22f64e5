//! Harmonic atoms dₘ[n] = exp(2πi n m / M).

use crate::arch::sqrt::sqrt;
use crate::base::scalar::{Real, Scalar};
use crate::signal::sincos::{fill_subset_products, sincos_2pi};
use crate::tensor::MatMut;
use crate::tensor::shape::div_rem;

/// The reciprocal of the norm of a harmonic atom.
#[inline(always)]
pub fn compute_inverse_norm<R: Real>(atom_len: usize) -> R {
    R::ONE / sqrt(R::from_usize(atom_len))
}

/// Writes the harmonic of frequency (`atom` + `fraction`) / `atom_count`, scaled to norm 1. The phase of `atom`
/// is reduced exactly.
#[inline(never)]
pub fn generate_unit_atom<T: Scalar>(
    column: &mut MatMut<'_, T>,
    atom: usize,
    mut fraction: T::Real,
    atom_count: usize,
) {
    let mut phase = atom;
    let first = T::from_re(compute_inverse_norm(column.rows()));
    fill_subset_products(column, first, |_| {
        let numerator = T::Real::from_usize(phase) + fraction;
        (phase, fraction) = (div_rem(2 * phase, atom_count).1, fraction + fraction);
        sincos_2pi(numerator, T::Real::from_usize(atom_count))
    });
}
