//! Points at which a host can abandon a long call. Without the `interrupt` feature they compile to nothing.

#[cfg(feature = "interrupt")]
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

#[cfg(feature = "interrupt")]
static HOOK: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());

/// Installs a function that the kernels of all threads call between blocks of work, with the approximate
/// number of arithmetic operations in the block.
///
/// The hook abandons a call by unwinding. No routine owns a resource, so nothing leaks, but the outputs and
/// the stream state of that call are left partly written.
#[cfg(feature = "interrupt")]
pub fn set_interrupt_hook(hook: fn(usize)) {
    HOOK.store(hook as *mut (), Relaxed);
}

/// Calls the hook, if one is installed.
#[inline(always)]
pub(crate) fn poll_interrupt(_operation_count: usize) {
    #[cfg(feature = "interrupt")]
    {
        // SAFETY: `HOOK` is null or was stored from a `fn(usize)`, and `None` is the null pointer.
        let hook =
            unsafe { core::mem::transmute::<*mut (), Option<fn(usize)>>(HOOK.load(Relaxed)) };
        if let Some(hook) = hook {
            hook(_operation_count);
        }
    }
}
