//! Checks and arithmetic on lists of sizes, usable at compile time.

use crate::base::error::{Argument, Error, ErrorKind, Result, check_len, tri};
use crate::base::workspace::{checked_size, saturating_mul};

/// The maximum number of modes of a tensor.
pub const MAX_ORDER: usize = 32;

/// The size of a mode. Modes past the last have size 1.
#[inline(always)]
pub const fn get_size(dims: &[usize], mode: usize) -> usize {
    if mode < dims.len() { dims[mode] } else { 1 }
}

/// The number of entries, saturating.
pub const fn count_entries(mut dims: &[usize]) -> usize {
    let mut count = 1usize;
    while let [size, rest @ ..] = dims {
        (count, dims) = (saturating_mul(count, *size), rest);
    }
    count
}

/// The sum of the sizes, saturating.
pub const fn sum_sizes(mut dims: &[usize]) -> usize {
    let mut total = 0usize;
    while let [size, rest @ ..] = dims {
        (total, dims) = (total.saturating_add(*size), rest);
    }
    total
}

/// The product of the sizes before `mode`, its size, and the product of the sizes after it.
pub const fn split_at_mode(dims: &[usize], mode: usize) -> [usize; 3] {
    match dims.split_at_checked(mode) {
        Some((outer, [size, inner @ ..])) => [count_entries(outer), *size, count_entries(inner)],
        _ => [count_entries(dims), 1, 1],
    }
}

/// The first mode that has at least as many entries before it as after it.
pub const fn find_balanced_split(dims: &[usize]) -> usize {
    let mut mode = 0;
    while split_at_mode(dims, mode)[0] < split_at_mode(dims, mode)[2] {
        mode += 1;
    }
    mode
}

/// The quotient and the remainder, or zeros if `size` is 0. It cannot panic.
#[inline(always)]
pub const fn div_rem(count: usize, size: usize) -> (usize, usize) {
    match count.checked_div(size) {
        Some(quotient) => (quotient, count - quotient * size),
        None => (0, 0),
    }
}

pub const fn check_order(argument: Argument, order: usize) -> Result<()> {
    if order == 0 || order > MAX_ORDER {
        return Err(Error::new(ErrorKind::Order, argument).sizes(order, MAX_ORDER));
    }
    Ok(())
}

pub const fn check_same_order(argument: Argument, given: usize, order: usize) -> Result<()> {
    if given != order {
        return Err(Error::new(ErrorKind::OrderMismatch, argument).sizes(given, order));
    }
    Ok(())
}

/// Checks a shape and returns its number of entries.
pub const fn check_dims(argument: Argument, dims: &[usize]) -> Result<usize> {
    tri!(check_order(argument, dims.len()));
    let (mut mode, mut count) = (0, 1);
    while mode < dims.len() {
        if dims[mode] == 0 {
            return Err(Error::new(ErrorKind::EmptyMode, argument).in_mode(mode));
        }
        (mode, count) = (mode + 1, saturating_mul(count, dims[mode]));
    }
    checked_size(argument, count)
}

/// `check_dims` of a matrix.
#[inline(always)]
pub const fn check_matrix_dims(argument: Argument, rows: usize, cols: usize) -> Result<usize> {
    if rows == 0 || cols == 0 {
        return Err(Error::new(ErrorKind::EmptyMode, argument).in_mode((rows != 0) as usize));
    }
    checked_size(argument, saturating_mul(rows, cols))
}

pub const fn check_rank(argument: Argument, mode: usize, rank: usize, size: usize) -> Result<()> {
    if rank == 0 || rank > size {
        return Err(Error::new(ErrorKind::Rank, argument).in_mode(mode).sizes(rank, size));
    }
    Ok(())
}

/// Checks a shape, and that each mode has a rank from 1 to its size.
pub const fn check_ranks(dims: &[usize], ranks: &[usize]) -> Result<()> {
    tri!(check_dims(Argument::Dims, dims));
    tri!(check_same_order(Argument::Ranks, ranks.len(), dims.len()));
    let mut mode = 0;
    while mode < dims.len() {
        tri!(check_rank(Argument::Ranks, mode, get_size(ranks, mode), dims[mode]));
        mode += 1;
    }
    Ok(())
}

#[inline]
pub const fn check_size(argument: Argument, mode: usize, given: usize, size: usize) -> Result<()> {
    if given != size {
        return Err(Error::new(ErrorKind::SizeMismatch, argument).in_mode(mode).sizes(given, size));
    }
    Ok(())
}

/// Checks that `given` equals `dims` with `mode` removed, if `dims` has that mode.
pub fn check_slab(argument: Argument, given: &[usize], dims: &[usize], mode: usize) -> Result<()> {
    check_same_order(argument, given.len(), dims.len() - usize::from(mode < dims.len()))?;
    for (slab_mode, &given) in given.iter().enumerate() {
        check_size(
            argument,
            slab_mode,
            given,
            get_size(dims, slab_mode + usize::from(slab_mode >= mode)),
        )?;
    }
    Ok(())
}

/// Checks that a shape with these strides (row-major, if none) lies within `len` elements, and
/// returns the index of its first entry, which negative strides move away from 0.
pub fn check_extent(len: usize, dims: &[usize], strides: Option<&[isize]>) -> Result<usize> {
    let mut extent = check_dims(Argument::Dims, dims)?;
    let mut origin = 0usize;
    if let Some(strides) = strides {
        check_same_order(Argument::Strides, strides.len(), dims.len())?;
        extent = 1;
        for (&size, &stride) in dims.iter().zip(strides) {
            let span = saturating_mul(size - 1, stride.unsigned_abs());
            extent = checked_size(Argument::Strides, extent.saturating_add(span))?;
            origin += if stride < 0 { span } else { 0 };
        }
    }
    check_len(Argument::Data, len, extent)?;
    Ok(origin)
}
