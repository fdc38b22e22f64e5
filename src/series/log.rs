//! The arrays that hold a value for each reading, with one row for each series.

use core::ops::Range;

use super::findings::SeriesEventKind;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;

/// The elements before each row, which stand for the two frames before the first.
pub const PADDING: usize = 2;

#[derive(Clone, Copy)]
pub struct LogShape {
    pub series_count: usize,
    pub frame_count: usize,
}

impl LogShape {
    /// The length of an array with padded rows. A filter can read `PADDING` elements after the last.
    pub const fn get_padded_len(&self) -> usize {
        self.frame_count
            .saturating_add(PADDING)
            .saturating_mul(self.series_count)
            .saturating_add(PADDING)
    }

    /// The indices of a series' frames in a padded array.
    #[inline(always)]
    pub fn get_row(&self, series: usize) -> Range<usize> {
        let start = series * (self.frame_count + PADDING) + PADDING;
        start..start + self.frame_count
    }

    /// The same in an array without padding.
    #[inline(always)]
    pub fn get_dense_row(&self, series: usize) -> Range<usize> {
        series * self.frame_count..(series + 1) * self.frame_count
    }
}

/// The bits of a reading's state.
pub mod flag {
    pub const MISSING: u8 = 1;
    pub const SPIKE: u8 = 2;
    /// It is replaced as part of a segment.
    pub const FAULTY: u8 = 4;
    /// It is not accepted, but its value follows from other readings of its series, without the model.
    pub const HELD: u8 = 8;
    /// The `SeriesEventKind` of its segment, or 0.
    pub const KIND: u8 = 0x70;
    /// The kind of a segment that is too weak to report.
    pub const SUSPECTED: u8 = 0x70;
    /// Its segment may yet be attributed to a neighbor.
    pub const CANDIDATE: u8 = 0x80;
    pub const REJECTED: u8 = MISSING | SPIKE | FAULTY;
}

#[inline(always)]
pub const fn encode_kind(kind: SeriesEventKind) -> u8 {
    (kind as u8) << 4
}

#[inline(always)]
pub fn is_accepted(flags: u8) -> bool {
    flags & flag::REJECTED == 0
}

#[inline(always)]
pub fn is_outlier(flags: u8) -> bool {
    flags & flag::MISSING == 0 && !is_accepted(flags)
}

/// Whether the model must estimate the value.
#[inline(always)]
pub fn is_unknown(flags: u8) -> bool {
    !is_accepted(flags) & (flags & flag::HELD == 0)
}

/// 1 or 0, so that a loop needs no branch.
#[inline(always)]
pub fn to_indicator<R: Real>(condition: bool) -> R {
    if condition { R::ONE } else { R::ZERO }
}

/// The first maximal run from `start` on in which `flags & mask` has one nonzero value.
pub fn find_run(flags: &[u8], start: usize, mask: u8) -> Option<Range<usize>> {
    let start = start + flags.get_range(start..).iter().position(|&flags| flags & mask != 0)?;
    let value = flags.get_element(start) & mask;
    let len = flags.get_range(start..).iter().take_while(|&&flags| flags & mask == value).count();
    Some(start..start + len)
}
