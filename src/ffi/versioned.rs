//! Structs that start with their own size, so that a later release can append fields.

use super::validator::{Validation, Validator};
use crate::{Argument, ErrorKind};

/// A `repr(C)` struct whose first field is its size as the caller compiled it.
///
/// To grow one, append fields that increase `size_of` on every target (a field in the tail padding would
/// be indistinguishable from garbage), and append the new size to `SIZES`.
///
/// # Safety
/// The first field is a `usize`, and each of `SIZES` is the size of a version that is a prefix of `Self`.
pub unsafe trait Versioned: Copy {
    /// The size in each release, in increasing order. The last is the current one.
    const SIZES: &[usize];
    /// The library writes this struct. It then accepts a version later than its own, too.
    const IS_OUTPUT: bool;

    #[inline(always)]
    fn accepts_size(size: usize) -> bool {
        const { assert!(Self::SIZES[Self::SIZES.len() - 1] == size_of::<Self>()) };
        #[expect(clippy::manual_contains, reason = "`contains` does not fold to a comparison")]
        let is_released = Self::SIZES.iter().any(|&released| released == size);
        is_released || (Self::IS_OUTPUT && size > size_of::<Self>())
    }

    /// The number of bytes that the caller's version and this one have in common, for an accepted `size`.
    /// It is a constant while there is only one version.
    #[inline(always)]
    fn get_common_size(size: usize) -> usize {
        size.min(size_of::<Self>()).max(const { Self::SIZES[0] })
    }
}

/// The size of the version of `S` that ends with the field at `offset`, of type `Field`.
pub const fn compute_version_size<S, Field>(offset: usize) -> usize {
    (offset + size_of::<Field>()).next_multiple_of(align_of::<S>())
}

/// Checks the pointer, the `size` field, and the bytes that the library accesses.
///
/// # Safety
/// If `pointer` is non-null and aligned, it must point to as many bytes as its first field says.
#[inline(always)]
pub unsafe fn validate<S: Versioned>(
    argument: Argument,
    pointer: *const S,
    validator: &mut Validator,
) -> Validation {
    let first_size = const { S::SIZES[0] };
    validator.check_prefix(argument, pointer, first_size, S::IS_OUTPUT)?;
    // SAFETY: `pointer` is non-null and aligned, and every version starts with its size.
    let size = unsafe { pointer.cast::<usize>().read() };
    if !S::accepts_size(size) {
        return validator.reject(argument, ErrorKind::Setting);
    }
    match S::get_common_size(size) - first_size {
        0 => Ok(()),
        len => {
            let later_fields = pointer.cast::<u8>().wrapping_add(first_size);
            validator.check_array(argument, later_fields, len, S::IS_OUTPUT)
        }
    }
}

/// Reads the caller's struct. Fields that its version lacks keep their values in `defaults`.
///
/// # Safety
/// `pointer` must have passed `validate`.
#[inline(always)]
pub unsafe fn read<S: Versioned>(pointer: *const S, mut defaults: S) -> S {
    // SAFETY: both structs have at least the common size.
    unsafe {
        let len = S::get_common_size(pointer.cast::<usize>().read());
        pointer.cast::<u8>().copy_to_nonoverlapping((&raw mut defaults).cast(), len);
    }
    defaults
}

/// Writes those fields of `value` that the caller's version has, except the size.
///
/// # Safety
/// `pointer` must be writable for `size` bytes, and `S` must accept that size.
#[inline(always)]
pub unsafe fn write<S: Versioned>(pointer: *mut S, size: usize, value: S) {
    let (source, target) = ((&raw const value).cast::<usize>(), pointer.cast::<usize>());
    let len = S::get_common_size(size) - size_of::<usize>();
    // SAFETY: both structs have at least the common size.
    unsafe { source.add(1).cast::<u8>().copy_to_nonoverlapping(target.add(1).cast(), len) };
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A struct whose second release appended `added`.
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(C)]
    struct Grown<const IS_OUTPUT: bool> {
        size: usize,
        original: usize,
        added: usize,
    }

    const WORD: usize = size_of::<usize>();

    // SAFETY: both versions are prefixes that start with `size`.
    unsafe impl<const IS_OUTPUT: bool> Versioned for Grown<IS_OUTPUT> {
        const SIZES: &[usize] = &[2 * WORD, 3 * WORD];
        const IS_OUTPUT: bool = IS_OUTPUT;
    }

    fn is_accepted<S: Versioned>(size: usize) -> bool {
        let words = [size, 0, 0, 0];
        // SAFETY: no size in these tests exceeds that of `words`.
        unsafe { validate(Argument::Options, words.as_ptr().cast::<S>(), &mut Validator::new()) }
            .is_ok()
    }

    #[test]
    fn accepts_every_released_size() {
        let sizes = [0, WORD, 2 * WORD, 2 * WORD + 1, 3 * WORD, 4 * WORD];
        assert_eq!(
            sizes.map(is_accepted::<Grown<false>>),
            [false, false, true, false, true, false]
        );
        assert_eq!(sizes.map(is_accepted::<Grown<true>>), [false, false, true, false, true, true]);
    }

    #[test]
    fn reads_defaults_for_missing_fields() {
        let defaults = Grown::<false> { size: 0, original: 1, added: 2 };
        for (size, added) in [(2 * WORD, 2), (3 * WORD, 8)] {
            // SAFETY: the array has at least `size` bytes.
            let actual = unsafe { read([size, 7, 8].as_ptr().cast(), defaults) };
            assert_eq!(actual, Grown { size, original: 7, added });
        }
    }

    #[test]
    fn writes_only_common_fields() {
        let value = Grown::<true> { size: 0, original: 7, added: 8 };
        for (size, added) in [(2 * WORD, 1), (3 * WORD, 8), (4 * WORD, 8)] {
            let mut words = [size, 1, 1, 1];
            // SAFETY: `words` has at least `size` bytes.
            unsafe { write(words.as_mut_ptr().cast(), size, value) };
            assert_eq!(words, [size, 7, added, 1]);
        }
    }
}
