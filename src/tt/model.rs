//! A borrowed tensor train. Each operation on it has its own file.

use super::cores::{Cores, check_train_shape};
use crate::base::error::{Argument, Error, ErrorKind, Result, check_len};
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::base::tuning::TUNING;
use crate::kernel;
use crate::tensor::MatRef;

/// A tensor train, borrowed from buffers such as those that [`tt_svd`](crate::tt_svd) wrote.
///
/// The cores are consecutive in memory, and core n is a row-major `ranks[n]` × `dims[n]` × `ranks[n + 1]`
/// tensor. The first and the last rank are 1.
///
/// Products of some of the cores may overflow or underflow. A method returns
/// [`ErrorKind::Overflow`](crate::ErrorKind::Overflow) only if its result is out of range.
#[derive(Clone, Copy, Debug)]
pub struct Train<'a, T> {
    pub(super) cores: Cores<'a, T>,
    /// A bound on the norm of each core, as the real part.
    norm_bound: T,
}

impl<'a, T: Scalar> Train<'a, T> {
    /// Borrows a train. The entries of `cores` must be finite.
    pub fn new(dims: &'a [usize], ranks: &'a [usize], cores: &'a [T]) -> Result<Self> {
        let len = check_train_shape(dims, ranks)?;
        check_len(Argument::Cores, cores.len(), len)?;
        let cores = cores.get_range(..len);
        let bound =
            compute_norm_bound(cores).ok_or(Error::new(ErrorKind::NotFinite, Argument::Cores))?;
        Ok(Self { cores: Cores { dims, ranks, entries: cores }, norm_bound: T::from_re(bound) })
    }

    /// The magnitude from which an unscaled product of the cores has lost no accuracy to underflow, or
    /// `None` if such a product could overflow.
    ///
    /// Both follow from a bound on every partial product, which also bounds the growth of an underflow error.
    pub(super) fn compute_underflow_threshold(&self) -> Option<T::Real> {
        let core_bound = self.norm_bound.parts().0.clamp_min(T::Real::ONE);
        let mut threshold = T::Real::TINY;
        for _ in self.cores.dims {
            threshold *= core_bound;
            if threshold > T::Real::ONE {
                return None;
            }
        }
        Some(threshold)
    }
}

/// An upper bound on the norm of `entries`, or `None` if one is not finite. It may saturate at `HUGE`.
#[inline(always)]
fn compute_norm_bound<T: Scalar>(entries: &[T]) -> Option<T::Real> {
    if TUNING.use_norm_kernel_for_trains {
        let norm = kernel::norm(MatRef::dense(entries, 1, entries.len()));
        return norm.partial_cmp(&norm).map(|_| norm);
    }
    // The 1-norm, scaled so that only an infinite entry makes it infinite.
    let sum = entries.iter().fold(T::Real::ZERO, |sum, entry| {
        let (re, im) = entry.mul_real(T::Real::TINY).parts();
        sum + if T::COMPLEX { re.abs() + im.abs() } else { re.abs() }
    });
    (sum <= T::Real::MAX).then(|| sum.clamp_max(T::Real::ONE) * T::Real::HUGE)
}
