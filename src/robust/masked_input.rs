//! Readings with missing entries, which are read in place, a block at a time.

use crate::base::error::{Argument, Result};
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::base::tuning::TUNING;
use crate::kernel::{copy, copy_block};
use crate::tensor::shape::{check_size, count_entries, div_rem, split_at_mode};
use crate::tensor::{MatMut, ModeOrder, Unfolding, View};

/// A level 1 cache repeats its sets every 4 KB, so 32 frames at a multiple of this stride exceed its ways.
const CACHE_ALIASING_BYTES: usize = 1024;

/// A tensor, and which of its entries to leave out. Whatever converts into a [`View`] converts into
/// one with no mask. Entries that are not finite are left out in any case.
#[derive(Clone, Copy, Debug)]
pub struct Masked<'a, T> {
    /// The readings.
    pub x: View<'a, T>,
    /// Row-major, and true where a reading is missing; or empty.
    pub missing: &'a [bool],
}

impl<'a, T: Scalar, X: Into<View<'a, T>>> From<X> for Masked<'a, T> {
    fn from(x: X) -> Self {
        Self { x: x.into(), missing: &[] }
    }
}

impl<T: Scalar> Masked<'_, T> {
    pub(crate) fn check(&self) -> Result<()> {
        match self.missing.len() {
            0 => Ok(()),
            len => check_size(Argument::Missing, 0, len, count_entries(self.x.dims())),
        }
    }
}

/// The unfolding of the readings along a mode: one row for each frame, with its entries in row-major order.
pub struct MaskedInput<'a, T: Scalar> {
    frames: Unfolding<'a, T>,
    missing: &'a [bool],
    /// The number of entries after the mode.
    inner: usize,
}

impl<'a, T: Scalar> MaskedInput<'a, T> {
    /// A `mode` past the last gives one frame with all the readings.
    #[inline(never)]
    pub fn new(input: &'a Masked<'a, T>, row_major: &'a ModeOrder, mode: usize) -> Self {
        let frames = Unfolding::from_view(&input.x, row_major, mode);
        Self { frames, missing: input.missing, inner: split_at_mode(input.x.dims(), mode)[2] }
    }

    /// The row-major index of an entry of a frame.
    #[inline(always)]
    pub fn get_index(&self, frame: usize, entry: usize) -> usize {
        let (outer, within) = div_rem(entry, self.inner);
        (outer * self.frames.rows() + frame) * self.inner + within
    }

    /// Fills `block` with the readings from `[first_frame, first_entry]` on, and NaN for the masked ones.
    #[inline(never)]
    pub fn gather(&self, mut block: MatMut<'_, T>, [first_frame, first_entry]: [usize; 2]) {
        copy_block(block.reborrow(), &self.frames, [first_frame, first_entry], T::Real::ONE);
        for entry in 0..if self.missing.is_empty() { 0 } else { block.cols() } {
            let missing =
                self.missing.get_range(self.get_index(first_frame, first_entry + entry)..);
            for frame in 0..block.rows() {
                if missing.get(frame * self.inner) == Some(&true) {
                    block.set(frame, entry, T::from_re(T::Real::NAN));
                }
            }
        }
    }

    /// `gather` into a row-major `tile` with one column for each frame. `scratch` is at least as long.
    #[inline(always)]
    pub fn gather_transposed(&self, tile: MatMut<'_, T>, corner: [usize; 2], scratch: &mut [T]) {
        // Frames at such a stride share a few cache sets, so reading across them would miss on every entry.
        let frame_stride = self.frames.slab(0).strides()[0].unsigned_abs() * size_of::<T>();
        if TUNING.match_operand_layout && frame_stride.is_multiple_of(CACHE_ALIASING_BYTES) {
            let mut rows = MatMut::dense(scratch, tile.cols(), tile.rows());
            self.gather(rows.reborrow(), corner);
            copy(tile, rows.view().transpose(), T::Real::ONE);
        } else {
            self.gather(tile.transpose(), corner);
        }
    }
}

/// Writes all the readings to `out`, row-major, with NaN for the masked ones.
#[inline(never)]
pub fn gather_readings<T: Scalar>(input: &Masked<'_, T>, out: &mut [T]) {
    let order = input.x.dims().len();
    MaskedInput::new(input, &ModeOrder::row_major(order), order)
        .gather(MatMut::dense(out, 1, count_entries(input.x.dims())), [0, 0]);
}

/// Whether a reading is finite. Unlike a comparison with NaN, it raises no floating-point flag.
#[inline(always)]
pub fn is_observed<T: Scalar>(reading: T) -> bool {
    let (re, im) = reading.parts();
    re.floor_power_of_two() < T::Real::MAX
        && (!T::COMPLEX || im.floor_power_of_two() < T::Real::MAX)
}

/// The larger of the absolute values of the parts, which cannot overflow.
#[inline(always)]
pub fn get_max_part<T: Scalar>(value: T) -> T::Real {
    let (re, im) = value.parts();
    if T::COMPLEX { re.abs().clamp_min(im.abs()) } else { re.abs() }
}
