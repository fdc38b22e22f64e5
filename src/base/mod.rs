//! Errors, scalars, options and workspaces: what every other module uses.

pub(crate) mod error;
pub(crate) mod interrupt;
pub(crate) mod options;
pub(crate) mod random;
pub(crate) mod scalar;
pub(crate) mod slices;
pub(crate) mod state;
pub(crate) mod tuning;
pub(crate) mod workspace;
