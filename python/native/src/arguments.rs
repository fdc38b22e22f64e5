//! Parses integer arguments. A failure is a `ValueError` that names the parameter.

use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyInt;

use crate::error::{Error, Result};

export_functions!(parse_count, parse_index, parse_ranks);

fn parse_integer(name: &str, value: &Bound<'_, PyAny>) -> Result<isize> {
    value.extract().or_else(|error: PyErr| {
        let message = if error.is_instance_of::<PyTypeError>(value.py()) {
            format!("{name}: {} is not an integer", value.repr()?)
        } else if error.is_instance_of::<PyOverflowError>(value.py()) {
            format!("{name}: {value} is {}", if value.lt(0)? { "negative" } else { "too large" })
        } else {
            return Err(error.into());
        };
        Err(Error::from_message(message))
    })
}

/// A non-negative integer.
#[pyfunction]
pub fn parse_count(name: &str, value: &Bound<'_, PyAny>) -> Result<usize> {
    let integer = parse_integer(name, value)?;
    integer.try_into().map_err(|_| Error::from_message(format!("{name}: {integer} is negative")))
}

/// An index below `len`. A negative one counts from the end.
#[pyfunction]
pub fn parse_index(name: &str, value: &Bound<'_, PyAny>, len: usize) -> Result<usize> {
    let integer = parse_integer(name, value)?;
    let index = if integer < 0 { len.checked_add_signed(integer) } else { Some(integer as usize) };
    match index {
        Some(index) if index < len => Ok(index),
        Some(index) => Err(Error::from_message(format!("{name}: {index} is not below {len}"))),
        None => Err(Error::from_message(format!("{name}: {integer} is negative"))),
    }
}

/// The counts of an iterable, or `None` if `value` is not iterable.
pub fn parse_counts(name: &str, value: &Bound<'_, PyAny>) -> Result<Option<Vec<usize>>> {
    // The first test spares an `int` the cost of an exception.
    if !value.is_instance_of::<PyInt>()
        && let Ok(items) = value.try_iter()
    {
        return items.map(|item| parse_count(name, &item?)).collect::<Result<_>>().map(Some);
    }
    Ok(None)
}

/// A rank for each of `order` modes, from an iterable or from one rank for all.
#[pyfunction]
pub fn parse_ranks(value: &Bound<'_, PyAny>, order: usize) -> Result<Vec<usize>> {
    match parse_counts("ranks", value)? {
        None => Ok(vec![parse_count("ranks", value)?; order]),
        Some(ranks) if ranks.len() == order => Ok(ranks),
        Some(ranks) => Err(Error::from_message(format!(
            "ranks: {} given for a tensor with {order} modes",
            ranks.len()
        ))),
    }
}
