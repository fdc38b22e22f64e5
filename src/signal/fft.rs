//! The discrete Fourier transform of the columns of a matrix.

use num_complex::Complex;

use super::sincos::sincos_2pi;
use crate::arch::sqrt::sqrt;
use crate::base::error::{Argument, Error, ErrorKind, Result, check_len};
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::{SliceAccess, try_split};
use crate::kernel::{self, fft::transform_columns};
use crate::tensor::shape::check_dims;
use crate::tensor::{MatMut, MatRef};

/// Writes the discrete Fourier transform of each column of `a` to the row-major `out`, which has the shape of `a`:
/// out\[k, j\] = Σₙ a\[n, j\] exp(−2πi k n / rows). The number of rows must be a power of two. It needs no workspace.
///
/// It is meant for the coarse search that precedes a fit on a device, so it uses no SIMD registers. The columns share
/// their twiddle factors: one call for all of them is faster than one for each.
///
/// ```
/// use tenslet::{Complex, MatRef, fft};
///
/// let tone = [(1.0f32, 0.0), (0.0, 1.0), (-1.0, 0.0), (0.0, -1.0)].map(|(re, im)| Complex::new(re, im));
/// let mut spectrum = [Complex::ZERO; 4];
/// fft(MatRef::new(&tone, 4, 1)?, &mut spectrum)?;
/// assert_eq!(spectrum.map(|bin| bin.re), [0.0, 4.0, 0.0, 0.0]);
/// # Ok::<(), tenslet::Error>(())
/// ```
pub fn fft<'a, R: Real>(a: impl Into<MatRef<'a, Complex<R>>>, out: &mut [Complex<R>]) -> Result<()>
where
    Complex<R>: Scalar<Real = R>,
{
    let a = a.into();
    let (row_count, column_count) = (a.rows(), a.cols());
    let len = check_dims(Argument::A, &[row_count, column_count])?;
    if !row_count.is_power_of_two() {
        return Err(Error::new(ErrorKind::NotPowerOfTwo, Argument::A).sizes(row_count, 0));
    }
    check_len(Argument::Out, out.len(), len)?;
    // By Parseval's identity, the result's norm is √rows times that of `a`.
    let max_norm = R::MAX * R::from_f32(0.5) / sqrt(R::from_usize(row_count));
    match kernel::norm(a).partial_cmp(&max_norm) {
        None => return Err(Error::new(ErrorKind::NotFinite, Argument::A)),
        Some(core::cmp::Ordering::Greater) => {
            return Err(Error::new(ErrorKind::Overflow, Argument::A));
        }
        Some(_) => {}
    }

    // The kernel's exponent is positive, so it transforms the conjugate.
    let (out, bit_count) = (out.get_range_mut(..len), row_count.trailing_zeros());
    let reverse_bits = |index: usize| index.reverse_bits().unbounded_shr(usize::BITS - bit_count);
    kernel::copy(MatMut::dense(out, row_count, column_count), a.conjugate(), R::ONE);
    transform_columns(out, bit_count, |block| {
        sincos_2pi(R::from_usize(reverse_bits(4 * block)), R::from_usize(row_count))
    });
    for row in 0..row_count {
        let (current, later) = try_split(out.get_range_mut(row * column_count..), column_count)?;
        let conjugate = |bin: Complex<R>| bin.conj_if(true);
        match reverse_bits(row).checked_sub(row) {
            Some(0) => current.iter_mut().for_each(|bin| *bin = conjugate(*bin)),
            Some(distance) => {
                for (a, b) in
                    current.iter_mut().zip(later.get_range_mut((distance - 1) * column_count..))
                {
                    (*a, *b) = (conjugate(*b), conjugate(*a));
                }
            }
            None => {}
        }
    }
    Ok(())
}
