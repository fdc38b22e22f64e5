//! Slice access that cannot panic in a release build.
//!
//! Code that sets up a computation uses `try_split`, and returns an inconsistency as an error. Inner loops,
//! whose buffers that code has sized, use `SliceAccess`, which asserts its bounds in a debug build.

use core::slice::SliceIndex;

use super::error::{InternalError, InternalResult};

/// Splits `slice` after `len` elements.
#[inline(always)]
pub fn try_split<T>(slice: &mut [T], len: usize) -> InternalResult<(&mut [T], &mut [T])> {
    slice.split_at_mut_checked(len).ok_or(InternalError)
}

/// The one check of an index or range that the caller has proved to be in bounds.
#[inline(always)]
#[track_caller]
fn assert_in_bounds<V>(value: Option<V>) -> Option<V> {
    debug_assert!(value.is_some(), "index or range is out of bounds");
    value
}

/// Indexing for inner loops. An access out of bounds fails a debug assertion, and so every test and fuzzer.
pub trait SliceAccess<T> {
    fn get_element(&self, index: usize) -> T
    where
        T: bytemuck::Pod;
    fn set_element(&mut self, index: usize, value: T);
    fn get_range(&self, range: impl SliceIndex<[T], Output = [T]>) -> &[T];
    fn get_range_mut(&mut self, range: impl SliceIndex<[T], Output = [T]>) -> &mut [T];
    fn split_at_index(&mut self, index: usize) -> (&mut [T], &mut [T]);
}

impl<T> SliceAccess<T> for [T] {
    #[inline(always)]
    fn get_element(&self, index: usize) -> T
    where
        T: bytemuck::Pod,
    {
        assert_in_bounds(self.get(index)).copied().unwrap_or(T::zeroed())
    }

    #[inline(always)]
    fn set_element(&mut self, index: usize, value: T) {
        if let Some(element) = assert_in_bounds(self.get_mut(index)) {
            *element = value;
        }
    }

    #[inline(always)]
    fn get_range(&self, range: impl SliceIndex<[T], Output = [T]>) -> &[T] {
        assert_in_bounds(self.get(range)).unwrap_or_default()
    }

    #[inline(always)]
    fn get_range_mut(&mut self, range: impl SliceIndex<[T], Output = [T]>) -> &mut [T] {
        assert_in_bounds(self.get_mut(range)).unwrap_or_default()
    }

    #[inline(always)]
    fn split_at_index(&mut self, index: usize) -> (&mut [T], &mut [T]) {
        assert_in_bounds((index <= self.len()).then_some(()));
        self.split_at_mut(index.min(self.len()))
    }
}
