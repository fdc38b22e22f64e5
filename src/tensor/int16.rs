//! A borrowed tensor of 16-bit counts, which are converted as they are read.

use super::shape::{check_extent, div_rem};
use crate::base::error::{Argument, Error, ErrorKind, Result};
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;

/// A borrowed tensor of 16-bit counts that is read as `T`. For a complex `T`, an entry is two consecutive
/// counts: I, then Q.
///
/// A count has the value `count * scale + offset`, with each operation rounded to `T::Real`. A routine's
/// result has the same bits as for a tensor of those values.
///
/// ```
/// use tenslet::{FilterOutput, Int16View, SeriesFilter, const_size, filter_len, filter_workspace};
///
/// const DIMS: [usize; 1] = [3];
/// let mut state = [0.0f32; const_size(filter_len(&DIMS))];
/// let mut work = [0.0; const_size(filter_workspace(&DIMS))];
/// let mut filter = SeriesFilter::new(&DIMS, 500, &mut state)?;
///
/// let counts = [40, i16::MIN, -8];
/// let frame = Int16View::new(&counts, &DIMS)?.with_calibration(0.25, 20.0)?.with_sentinel(i16::MIN);
/// let mut repaired = [0.0; 3];
/// let output = FilterOutput { repaired: &mut repaired, ..FilterOutput::default() };
/// assert_eq!(filter.update_int16(&frame, output, &mut work)?.missing_count, 1);
/// assert_eq!(repaired[0], 30.0);
/// # Ok::<(), tenslet::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Int16View<'a, T: Scalar> {
    data: &'a [i16],
    /// The index of the first entry, which negative strides move away from 0.
    origin: usize,
    dims: &'a [usize],
    strides: Option<&'a [isize]>,
    scale: T::Real,
    offset: T::Real,
    sentinel: Option<i16>,
}

impl<'a, T: Scalar> Int16View<'a, T> {
    const COUNTS_PER_ENTRY: usize = 1 + T::COMPLEX as usize;

    /// A row-major tensor at the start of `data`, with scale 1, offset 0 and no sentinel.
    pub fn new(data: &'a [i16], dims: &'a [usize]) -> Result<Self> {
        Self::with_optional_strides(data, dims, None)
    }

    /// A tensor with the given stride along each mode, in entries. `data` starts at the entry with the lowest
    /// address, whatever the signs of the strides.
    pub fn with_strides(data: &'a [i16], dims: &'a [usize], strides: &'a [isize]) -> Result<Self> {
        Self::with_optional_strides(data, dims, Some(strides))
    }

    #[inline(always)]
    pub(crate) fn with_optional_strides(
        data: &'a [i16],
        dims: &'a [usize],
        strides: Option<&'a [isize]>,
    ) -> Result<Self> {
        let origin =
            check_extent(data.len() / Self::COUNTS_PER_ENTRY, dims, strides).map_err(|error| {
                match error.kind {
                    ErrorKind::TooShort => {
                        error.sizes(data.len(), error.limit.saturating_mul(Self::COUNTS_PER_ENTRY))
                    }
                    _ => error,
                }
            })?;
        let (scale, offset) = (T::Real::ONE, T::Real::ZERO);
        Ok(Self { data, origin, dims, strides, scale, offset, sentinel: None })
    }

    /// Sets `scale` and `offset`, which apply to I and Q alike. `scale` must not be 0, and neither `offset` nor
    /// 32,768 `scale` may exceed a quarter of the largest finite value in magnitude.
    #[inline(always)]
    pub fn with_calibration(self, scale: T::Real, offset: T::Real) -> Result<Self> {
        let max_term = T::Real::MAX * T::Real::from_f32(0.25);
        let max_scale = max_term * T::Real::from_f32(1.0 / 32768.0);
        match (scale != T::Real::ZERO && scale.abs() <= max_scale, offset.abs() <= max_term) {
            (true, true) => Ok(Self { scale, offset, ..self }),
            (false, _) => Err(Error::new(ErrorKind::Setting, Argument::Scale)),
            (_, false) => Err(Error::new(ErrorKind::Setting, Argument::Offset)),
        }
    }

    /// An entry with a count equal to `sentinel` is missing: it is read as NaN.
    #[must_use]
    pub fn with_sentinel(self, sentinel: i16) -> Self {
        Self { sentinel: Some(sentinel), ..self }
    }

    /// The size of each mode.
    pub fn dims(&self) -> &'a [usize] {
        self.dims
    }

    /// Fills `out` with `factor` times the entries from the row-major index `first` on.
    #[inline(never)]
    pub(crate) fn read_entries(&self, first: usize, factor: T::Real, out: &mut [T]) {
        let Self { data, scale, offset, sentinel, .. } = *self;
        let sentinel = sentinel.map_or(i32::MAX, i32::from);
        let convert = |count: i16| (T::Real::from_f32(count.into()) * scale + offset) * factor;
        // A run has a single stride: it is the whole of a row-major tensor, or else a fiber of the last mode.
        let (run_len, stride) = match (self.dims, self.strides) {
            ([.., size], Some([.., stride])) => (*size, *stride),
            _ => (usize::MAX, 1),
        };
        let mut start = 0;
        while start < out.len() {
            let mut index = self.find_entry(first + start);
            let len = (run_len - div_rem(first + start, run_len).1).min(out.len() - start);
            for entry in out.get_range_mut(start..start + len) {
                let re = data.get_element(index * Self::COUNTS_PER_ENTRY);
                let im = data.get_element((index + 1) * Self::COUNTS_PER_ENTRY - 1);
                *entry = match i32::from(re) == sentinel || i32::from(im) == sentinel {
                    true => T::from_re(T::Real::NAN),
                    false => T::from_parts(convert(re), convert(im)),
                };
                index = index.wrapping_add_signed(stride);
            }
            start += len;
        }
    }

    /// The index in `data`, in entries, of the entry with the given row-major index.
    fn find_entry(&self, mut row_major_index: usize) -> usize {
        let Some(strides) = self.strides else { return row_major_index };
        self.dims.iter().zip(strides).rev().fold(self.origin, |index, (&size, &stride)| {
            let mode_index;
            (row_major_index, mode_index) = div_rem(row_major_index, size);
            index.wrapping_add_signed(mode_index as isize * stride)
        })
    }
}
