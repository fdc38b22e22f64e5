//! One-sided Jacobi.

mod cyclic;
mod direct;
mod factors;
#[cfg(simd)]
mod odd_even;
#[cfg(simd)]
mod packet_rotation;
mod rotation;
mod scalar_rotation;

use self::cyclic::run_cyclic;
pub use self::factors::SvdProblem;
use self::rotation::OrthogonalRows;
pub use self::rotation::{compute_left_vector_factor, is_underflow};
use super::padded_matrix::PaddedMatrix;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::Scalar;

impl<'a, T: Scalar> PaddedMatrix<'a, T> {
    /// Rotates the rows of the top square until they are orthogonal. Its norm must be below
    /// `2 * ROOT_HUGE`.
    #[inline(always)]
    pub fn orthogonalize_rows(self) -> OrthogonalRows<'a, T> {
        #[cfg(simd)]
        use self::odd_even::run_odd_even;
        poll_interrupt((self.rank * self.cols).wrapping_mul(self.rank));
        // The smallest matrices are bound by the latency of shuffles, which is lower within 128 bits.
        #[cfg(all(simd, target_arch = "x86_64"))]
        {
            use crate::arch::dispatch::{DetectedIsa, detect_isa};
            if !T::COMPLEX
                && self.rank <= 32 / size_of::<T>()
                && let DetectedIsa::Avx2(isa) | DetectedIsa::Avx512(_, isa) = detect_isa()
            {
                return dispatch!(@with crate::arch::x86::Avx2Half(isa), run_odd_even::<T>(self));
            }
        }
        dispatch!(run_odd_even::<T>(self), lanes: self.rank.div_ceil(2), scalar: run_cyclic(self))
    }
}
