//! Checks that C pointers are non-null, aligned, of a possible length and free of overlap.

use core::ops::Range;

// cbindgen would mistake the name `Vec` for that of `alloc`.
use heapless::Vec as BoundedVec;

use crate::tensor::shape::check_order;
use crate::{Argument, Error, ErrorKind, Result};

/// The maximum number of arrays and structs in one call. `tlet_d_jirafe_tri_als` has 18.
const MAX_RANGE_COUNT: usize = 20;

/// A failed check. The `Validator` holds its `Error`, so that this result fits in a register.
pub struct Rejected;

pub type Validation<T = ()> = core::result::Result<T, Rejected>;

/// How an argument uses its elements. It fits in one register.
#[derive(Clone, Copy)]
#[repr(C, align(4))]
struct Access {
    argument: Argument,
    is_output: bool,
    element_size: u8,
    alignment_mask: u8,
}

/// The state of the validation of one call.
#[repr(C)] // The scalar fields come first, where short instructions can address them.
pub struct Validator {
    /// The cause of the last `Rejected`, if any.
    pub result: Result<()>,
    /// The order of the last shape that was checked, which is the length of the lists after it.
    pub order: usize,
    /// Bit i is set if `ranges[i]` is an output.
    output_mask: u32,
    /// The addresses of the arguments so far.
    ranges: BoundedVec<Range<usize>, MAX_RANGE_COUNT>,
}

impl Validator {
    #[inline(always)]
    pub fn new() -> Self {
        Self { result: Ok(()), order: 0, output_mask: 0, ranges: BoundedVec::new() }
    }

    #[inline(never)]
    pub fn reject(&mut self, argument: Argument, kind: ErrorKind) -> Validation {
        self.result = Err(Error::new(kind, argument));
        Err(Rejected)
    }

    /// Checks the order of a shape, and records it.
    pub fn check_order(&mut self, argument: Argument, order: usize) -> Validation {
        self.order = order;
        check_order(argument, order).map_err(|error| {
            self.result = Err(error);
            Rejected
        })
    }

    /// Checks `len` elements at `start` against every earlier argument, and records their range.
    #[inline(never)]
    fn check_range(&mut self, start: usize, len: usize, access: Access) -> Validation {
        let Access { argument, is_output, element_size, alignment_mask } = access;
        let size = len.checked_mul(element_size.into()).filter(|&size| size <= isize::MAX as usize);
        let kind = match size.and_then(|size| start.checked_add(size)) {
            _ if start == 0 => ErrorKind::Null,
            _ if start & usize::from(alignment_mask) != 0 => ErrorKind::Misaligned,
            None => ErrorKind::TooLarge,
            Some(end) => {
                let conflict_mask = if is_output { u32::MAX } else { self.output_mask };
                let index = self.ranges.len();
                let is_conflict = |(index, other): (usize, &Range<usize>)| {
                    start < other.end && other.start < end && conflict_mask >> index & 1 == 1
                };
                if self.ranges.iter().enumerate().any(is_conflict) {
                    ErrorKind::Overlap
                } else if self.ranges.push(start..end).is_err() {
                    ErrorKind::Internal
                } else {
                    self.output_mask |= u32::from(is_output) << index;
                    return Ok(());
                }
            }
        };
        self.reject(argument, kind)
    }

    #[inline(always)]
    pub fn check_array<T>(
        &mut self,
        argument: Argument,
        data: *const T,
        len: usize,
        is_output: bool,
    ) -> Validation {
        const { assert!(size_of::<T>() <= u8::MAX as usize) };
        let (element_size, alignment_mask) = (size_of::<T>() as u8, align_of::<T>() as u8 - 1);
        let access = Access { argument, is_output, element_size, alignment_mask };
        self.check_range(data.addr(), len, access)
    }

    /// Checks the first `size` bytes of a struct.
    #[inline(always)]
    pub fn check_prefix<S>(
        &mut self,
        argument: Argument,
        pointer: *const S,
        size: usize,
        is_output: bool,
    ) -> Validation {
        let alignment_mask = align_of::<S>() as u8 - 1;
        let access = Access { argument, is_output, element_size: 1, alignment_mask };
        self.check_range(pointer.addr(), size, access)
    }

    #[inline(always)]
    pub fn check_input<T>(&mut self, argument: Argument, data: *const T, len: usize) -> Validation {
        self.check_array(argument, data, len, false)
    }

    /// An empty output may be null, so that a call can report the length that it needs.
    #[inline(never)]
    pub fn check_output<T>(&mut self, data: *mut T, len: usize, argument: Argument) -> Validation {
        if len == 0 { Ok(()) } else { self.check_array(argument, data, len, true) }
    }

    /// Checks the order and the list of sizes of a shape.
    #[inline(always)]
    pub fn check_shape(&mut self, order: usize, dims: *const usize) -> Validation {
        self.check_order(Argument::Dims, order)?;
        self.check_input(Argument::Dims, dims, order)
    }

    /// Checks a pointer to a struct that the call reads, and borrows the struct. Nothing is written
    /// during validation, so the borrow is sound even if a later argument overlaps it.
    ///
    /// # Safety
    /// If `pointer` is non-null and aligned, it must point to an `S`.
    #[inline(always)]
    pub unsafe fn check_struct<'a, S>(
        &mut self,
        argument: Argument,
        pointer: *const S,
    ) -> Validation<&'a S> {
        self.check_input(argument, pointer, 1)?;
        // SAFETY: `pointer` is non-null and aligned.
        Ok(unsafe { &*pointer })
    }
}
