//! Order statistics by quickselect.

use core::cell::Cell;

use super::polling::for_each_polled_range;
use crate::base::interrupt::poll_interrupt;
use crate::base::random::Lcg;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;

/// Returns the value at `index` in sorted order, or 0 if `index` is out of range, and reorders `values`.
/// No value may be NaN.
pub fn select_nth<R: Real>(values: &mut [R], mut index: usize) -> R {
    poll_interrupt(values.len());
    let (mut values, mut generator) = (Cell::from_mut(values).as_slice_of_cells(), Lcg(1));
    while index < values.len() {
        // Pivots at fixed indices would be slow on periodic data.
        let pivot_index = (u64::from(generator.draw_bits()) * u64::from(values.len() as u32)) >> 32;
        let Some(pivot) = values.get(pivot_index as usize).map(Cell::get) else { break };
        let mut count = partition(values, |value| value < pivot);
        if count == 0 {
            // The pivot is the minimum. Removing all its duplicates avoids one iteration for each.
            count = partition(values, |value| value <= pivot);
            if index < count || count == 0 {
                return pivot;
            }
        }
        let (low, high) = values.split_at(count.min(values.len()));
        (values, index) = if index < count { (low, index) } else { (high, index - count) };
    }
    R::ZERO
}

/// Moves the values that satisfy `predicate` to the front and counts them, with no data-dependent branch.
#[inline(always)]
fn partition<R: Real>(values: &[Cell<R>], predicate: impl Fn(R) -> bool) -> usize {
    let mut count = 0;
    for_each_polled_range(
        values.len(),
        #[inline(always)]
        |range| {
            for cell in values.get_range(range) {
                let value = cell.get();
                if let Some(boundary) = values.get(count) {
                    cell.set(boundary.replace(value));
                }
                count += usize::from(predicate(value));
            }
        },
    );
    count
}
