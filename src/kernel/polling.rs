//! Interrupt polling inside kernels. Without the `interrupt` feature, all of it compiles to nothing.
//!
//! A kernel calls `poll_interrupt` once on entry, so that a loop over small calls is interruptible, and
//! uses these helpers in each loop whose length depends on the input.

use core::ops::Range;

use crate::base::interrupt::poll_interrupt;
use crate::tensor::split_blocks;

/// The operations between two polls: below a millisecond, and thousands of times the cost of a poll.
pub const POLL_INTERVAL: usize = 1 << 16;

/// Counts operations, and polls once in each `POLL_INTERVAL` of them.
#[derive(Default)]
pub struct InterruptPoller {
    pending_count: usize,
}

impl InterruptPoller {
    #[inline(always)]
    pub fn add_operations(&mut self, count: usize) {
        if cfg!(feature = "interrupt") {
            self.pending_count += count;
            if self.pending_count >= POLL_INTERVAL {
                core::hint::cold_path();
                poll_interrupt(core::mem::take(&mut self.pending_count));
            }
        }
    }
}

/// Calls `process` on consecutive ranges that cover `0..len`, and polls between them. It is for loops
/// whose body is too short to count each iteration.
#[inline(always)]
pub fn for_each_polled_range(len: usize, mut process: impl FnMut(Range<usize>)) {
    if !cfg!(feature = "interrupt") {
        return process(0..len);
    }
    for range in split_blocks(len, POLL_INTERVAL) {
        if range.start > 0 {
            core::hint::cold_path();
            poll_interrupt(POLL_INTERVAL);
        }
        process(range);
    }
}
