//! One error type for the core's errors and Python's exceptions, so that `?` takes both.

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use tenslet::ErrorKind;

pub type Result<T> = std::result::Result<T, Error>;

pub enum Error {
    Core(tenslet::Error),
    Python(PyErr),
}

impl Error {
    /// A `ValueError`.
    pub fn from_message(message: impl Into<String>) -> Self {
        Self::Python(PyValueError::new_err(message.into()))
    }
}

impl From<tenslet::Error> for Error {
    fn from(error: tenslet::Error) -> Self {
        Self::Core(error)
    }
}

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Core(error) if error.kind == ErrorKind::Internal => {
                PyRuntimeError::new_err(error.to_string())
            }
            Error::Core(error) => PyValueError::new_err(error.to_string()),
            Error::Python(error) => error,
        }
    }
}
