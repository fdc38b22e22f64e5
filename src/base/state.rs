//! The header and the checksum of a stream's state. docs/streams.md gives the format.

use core::ops::Range;

use bytemuck::{must_cast_slice, try_cast_slice, try_cast_slice_mut};
use crc::{CRC_32_ISO_HDLC, Crc, Table};

use super::error::{Argument, Error, ErrorKind, Result, check_len};
use super::scalar::Scalar;
use super::slices::SliceAccess;
use super::tuning::TUNING;

const MARK: u32 = u32::from_le_bytes(*b"tlet");
/// Single precision still forgets at this rate, and counts this far.
const MAX_MEMORY: usize = 1_000_000;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Tracker = 1,
    Jirafe = 2,
    Filter = 3,
    SeriesModel = 4,
}

/// The version of a layout. Layout 2 appends fields to layout 1, so a migration moves nothing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    First = 1,
    Current = 2,
}

/// What a call to `checkpoint` did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checkpoint {
    /// The state was intact, and the backup is now a copy of it.
    Saved = 0,
    /// The state was damaged or not started, and is now a copy of the backup.
    Restored = 1,
}

#[derive(Clone, Copy)]
pub(crate) struct Header<'a> {
    pub kind: Kind,
    pub dims: &'a [usize],
    pub ranks: &'a [usize],
}

/// The elements of a header with this many sizes and ranks: one for each word.
pub(crate) const fn header_len(dim_count: usize, rank_count: usize) -> usize {
    4 + dim_count + rank_count
}

/// Checks the number of frames or blocks over which a stream forgets.
pub(crate) fn check_memory(memory: usize) -> Result<()> {
    match memory {
        2..=MAX_MEMORY => Ok(()),
        _ => Err(Error::new(ErrorKind::Setting, Argument::Memory)),
    }
}

#[inline(always)]
pub(crate) fn cast_to_words<T: Scalar>(elements: &[T]) -> &[u32] {
    let words = try_cast_slice(elements);
    debug_assert!(words.is_ok());
    words.unwrap_or_default()
}

#[inline(always)]
pub(crate) fn cast_to_words_mut<T: Scalar>(elements: &mut [T]) -> &mut [u32] {
    let words = try_cast_slice_mut(elements);
    debug_assert!(words.is_ok());
    words.unwrap_or_default()
}

/// The error for a state whose checksum or mark is wrong.
pub(crate) const DAMAGED: Error = Error::new(ErrorKind::NotStarted, Argument::State);

impl Header<'_> {
    /// The words after the checksum.
    fn get_words<T: Scalar>(&self, layout: Layout) -> impl Iterator<Item = u32> {
        let scalar = size_of::<T>() as u32 + u32::from(T::COMPLEX);
        let sizes = self.dims.iter().chain(self.ranks).map(|&size| size as u32);
        [MARK, layout as u32 | (self.kind as u32) << 8 | scalar << 16, self.dims.len() as u32]
            .into_iter()
            .chain(sizes)
    }

    /// Makes the start of `buffer` a state of `len` elements, all zero but for the header.
    #[inline(never)]
    pub fn start<'s, T: Scalar>(&self, buffer: &'s mut [T], len: usize) -> Result<&'s mut [T]> {
        check_len(Argument::State, buffer.len(), len)?;
        let state = buffer.get_range_mut(..len);
        state.fill(T::ZERO);
        let words = cast_to_words_mut(state).iter_mut().skip(1);
        words.zip(self.get_words::<T>(Layout::Current)).for_each(|(word, value)| *word = value);
        Ok(state)
    }

    /// Checks that `buffer` starts with this header, and returns its layout. A state in layout 1 has `first_len`
    /// elements, and its checksum is checked as well.
    #[inline(never)]
    pub fn check<T: Scalar>(&self, buffer: &[T], first_len: usize) -> Result<Layout> {
        let [checksum, words @ ..] = cast_to_words(buffer.get_range(..first_len.min(buffer.len())))
        else {
            return check_len(Argument::State, 0, first_len).map(|()| Layout::Current);
        };
        let layout = match words {
            [MARK, version, ..] if *version as u8 == Layout::First as u8 => Layout::First,
            [MARK, ..] => Layout::Current,
            _ => return Err(DAMAGED),
        };
        if words.iter().zip(self.get_words::<T>(layout)).any(|(&word, expected)| word != expected) {
            return Err(Error::new(ErrorKind::StateMismatch, Argument::State));
        }
        if layout == Layout::First {
            check_len(Argument::State, buffer.len(), first_len)?;
            if words.iter().fold(0u32, |sum, &word| sum.wrapping_add(word)) != *checksum {
                return Err(DAMAGED);
            }
        }
        Ok(layout)
    }

    /// Checks the header and the length of a state of `len` elements, whose kind never had layout 1.
    #[inline(always)]
    pub fn check_current<T: Scalar>(&self, buffer: &[T], len: usize) -> Result<()> {
        if self.check(buffer, len)? == Layout::First {
            return Err(Error::new(ErrorKind::StateMismatch, Argument::State));
        }
        check_len(Argument::State, buffer.len(), len)
    }
}

/// Marks a state in layout 1 as one in the current layout.
pub(crate) fn write_current_version<T: Scalar>(state: &mut [T]) {
    let words = cast_to_words_mut(state);
    words.set_element(2, words.get_element(2) & !0xff | Layout::Current as u32);
}

/// Extends `crc`, the CRC-32 of some bytes (0 for none), by those of `words`.
#[inline(never)]
pub(crate) fn extend_crc(crc: u32, words: &[u32]) -> u32 {
    static BYTEWISE: Crc<u32, Table<1>> = Crc::<u32, Table<1>>::new(&CRC_32_ISO_HDLC);
    static SLICED: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_ISO_HDLC);
    let (mut crc, mut tail) = (crc, words);
    if TUNING.use_sliced_crc {
        // The initial value of a digest is that of the unreflected register.
        let mut digest = SLICED.digest_with_initial((!crc).reverse_bits());
        // The compiler removes the bounds checks of the sliced loop only for a constant length.
        let (blocks, remainder) = words.as_chunks::<4>();
        blocks.iter().for_each(|block| digest.update(must_cast_slice(block)));
        (crc, tail) = (digest.finalize(), remainder);
    }
    // One load for each word takes half the instructions of a digest on a Cortex-M.
    let shift_byte = |register: u32| BYTEWISE.table()[0][register as u8 as usize] ^ register >> 8;
    !tail.iter().fold(!crc, |register, word| {
        shift_byte(shift_byte(shift_byte(shift_byte(register ^ word.to_le()))))
    })
}

/// The CRC of `state` after its first word, without the elements in `skipped`.
#[inline(never)]
fn compute_checksum<T: Scalar>(state: &[T], skipped: Range<usize>) -> u32 {
    let crc = extend_crc(0, cast_to_words(state.get_range(..skipped.start)).get_range(1..));
    extend_crc(crc, cast_to_words(state.get_range(skipped.end..)))
}

/// Ends a change. A state that loses power before this is refused later.
#[inline(always)]
pub(crate) fn write_checksum<T: Scalar>(state: &mut [T], skipped: Range<usize>) {
    let checksum = compute_checksum(state, skipped);
    cast_to_words_mut(state).set_element(0, checksum);
}

#[inline(always)]
pub(crate) fn verify_checksum<T: Scalar>(state: &[T], skipped: Range<usize>) -> Result<()> {
    if cast_to_words(state).get_element(0) == compute_checksum(state, skipped) {
        Ok(())
    } else {
        Err(DAMAGED)
    }
}

/// Copies the first `len` elements of `state` to `backup` if `check` accepts it, and else those of `backup` to `state`.
/// A reset at any moment leaves one of them intact, since only one is written.
#[inline(always)]
pub(crate) fn keep_intact_state<T: Scalar>(
    state: &mut [T],
    backup: &mut [T],
    len: usize,
    check: impl Fn(&[T]) -> Result<Layout>,
) -> Result<Checkpoint> {
    check_len(Argument::State, state.len(), len)?;
    check_len(Argument::Backup, backup.len(), len)?;
    let (target, source, outcome) = match check(state) {
        Ok(_) => (backup, state, Checkpoint::Saved),
        Err(_) if check(backup).is_ok() => (state, backup, Checkpoint::Restored),
        Err(error) => return Err(error),
    };
    let words = cast_to_words(source.get_range(..len));
    cast_to_words_mut(target).iter_mut().zip(words).for_each(|(copy, &word)| *copy = word);
    Ok(outcome)
}

/// Reads numbers that a state keeps, one in each element.
#[inline(always)]
pub(crate) fn load_fields<T: Scalar, const N: usize>(elements: &[T]) -> [T::Real; N] {
    let mut values = [T::Real::ZERO; N];
    values.iter_mut().zip(elements).for_each(|(value, element)| *value = element.parts().0);
    values
}

#[inline(always)]
pub(crate) fn store_fields<T: Scalar, const N: usize>(elements: &mut [T], values: [T::Real; N]) {
    elements.iter_mut().zip(&values).for_each(|(element, &value)| *element = T::from_re(value));
}
