//! Pointer stepping and counted loops for the scalar kernels.

/// A cursor over strided entries. It may step out of bounds; only dereferencing it is unsafe.
#[derive(Clone, Copy)]
pub struct StridedPtr<T>(pub *mut T);

impl<T> StridedPtr<T> {
    #[inline(always)]
    pub fn from(start: *const T) -> Self {
        Self(start.cast_mut())
    }

    /// Returns the current pointer, and advances by `byte_stride`.
    ///
    /// On a microcontroller the step is hidden from the compiler, which would otherwise replace it by
    /// more pointers than there are registers, or by a multiplication.
    #[inline(always)]
    pub fn post_increment(&mut self, byte_stride: isize) -> *mut T {
        let current = self.0;
        self.0 = current.wrapping_byte_offset(byte_stride);
        #[cfg(any(target_arch = "arm", target_arch = "riscv32"))]
        // SAFETY: the assembly is a comment, and returns the pointer unchanged.
        unsafe {
            core::arch::asm!("/* {0} */", inout(reg) self.0, options(pure, readonly, nostack, preserves_flags));
        }
        current
    }
}

/// Converts a stride from elements to bytes.
#[inline(always)]
pub fn to_byte_stride<T>(stride: isize) -> isize {
    stride.wrapping_mul(size_of::<T>() as isize)
}

/// Calls `body` `count` times; `count` must not be 0. When optimizing for size, the compiler would
/// not rotate a `for` loop to this form.
#[inline(always)]
pub fn repeat(mut count: usize, mut body: impl FnMut()) {
    debug_assert!(count > 0);
    loop {
        body();
        count = count.wrapping_sub(1);
        if count == 0 {
            return;
        }
    }
}
