//! Workspace plans. An algorithm names its regions once; the size query sums them, and the call splits
//! the caller's slice into them.

use bytemuck::Pod;

use super::slices::SliceAccess;

use super::error::{Argument, Error, ErrorKind, Result, check_len, tri};

/// Defines a struct of named workspace regions.
///
/// As `Regions<usize>` it is a plan: the length of each region, in elements. The size query sums the plan,
/// and `split` turns it into `Regions<&mut [T]>`. Lengths saturate, so an overflow reaches the total.
macro_rules! regions {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident { $($(#[$doc:meta])* $region:ident),* $(,)? }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy)]
        $visibility struct $name<Region> {
            $($(#[$doc])* pub $region: Region,)*
        }

        #[allow(dead_code, reason = "a plan that is part of another needs only some of these")]
        impl $name<usize> {
            pub const fn total_len(&self) -> usize {
                0usize$(.saturating_add(self.$region))*
            }

            /// The result of a size query.
            pub const fn check_total_len(&self) -> $crate::Result<usize> {
                $crate::base::workspace::checked_size($crate::Argument::Work, self.total_len())
            }

            #[inline(always)]
            pub fn split<T>(
                self,
                rest: &mut [T],
            ) -> $crate::base::error::InternalResult<$name<&mut [T]>> {
                $(let ($region, rest) = $crate::base::slices::try_split(rest, self.$region)?;)*
                let _ = rest;
                Ok($name { $($region),* })
            }
        }
    };
}
pub(crate) use regions;

/// The number of elements that hold `count` aligned indices, for any scalar type and target.
pub(crate) const fn count_index_elements(count: usize) -> usize {
    2 * count + 1
}

/// Reinterprets a region as `count` indices. On the stack, they would take space for `MAX_ORDER`.
#[inline(never)]
pub(crate) fn cast_to_indices<T: Pod>(region: &mut [T], count: usize) -> &mut [usize] {
    bytemuck::pod_align_to_mut(region).1.get_range_mut(..count)
}

/// Rejects an element count that has saturated or exceeds the address space.
pub(crate) const fn checked_size(argument: Argument, len: usize) -> Result<usize> {
    if len > isize::MAX as usize / size_of::<f32>() {
        return Err(Error::new(ErrorKind::TooLarge, argument));
    }
    Ok(len)
}

/// Checks a workspace against the result of its size query.
#[inline]
pub(crate) const fn check_work<T>(work: &[T], size: Result<usize>) -> Result<()> {
    check_len(Argument::Work, work.len(), tri!(size))
}

/// Unwraps a size query at compile time.
///
/// ```
/// use tenslet::{const_size, hooi_workspace};
///
/// const WORK: usize = const_size(hooi_workspace(&[16, 8, 6], &[3, 2, 2]));
/// let work = [0.0f32; WORK];
/// ```
///
/// # Panics
/// If the query failed, which in a `const` stops the build:
///
/// ```compile_fail,E0080
/// const WORK: usize = tenslet::const_size(tenslet::hooi_workspace(&[4, 3, 2], &[4, 3, 5]));
/// ```
pub const fn const_size(size: Result<usize>) -> usize {
    match size {
        Ok(size) => size,
        Err(error) => match error.kind.text().to_str() {
            Ok(text) => panic!("{}", text),
            Err(_) => unreachable!(),
        },
    }
}

pub(crate) const fn min(a: usize, b: usize) -> usize {
    if a < b { a } else { b }
}

pub(crate) const fn max(a: usize, b: usize) -> usize {
    if a > b { a } else { b }
}

pub(crate) const fn saturating_mul(a: usize, b: usize) -> usize {
    if usize::BITS == 32 {
        // On a Cortex-M this takes half the instructions of the standard library's form.
        let product = a as u64 * b as u64;
        (product | (product >> 32).wrapping_neg() >> 32) as usize
    } else {
        a.saturating_mul(b)
    }
}

/// The next multiple of a power of two, saturating.
pub(crate) const fn round_up(len: usize, step: usize) -> usize {
    len.saturating_add(step - 1) & !(step - 1)
}
