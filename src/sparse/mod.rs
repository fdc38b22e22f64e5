//! Dictionaries, and sparse approximation of signals by their atoms.

pub(crate) mod code;
pub(crate) mod dictionary;
pub(crate) mod harmonic;
mod incremental_qr;
pub(crate) mod omp;
mod score_cache;
pub(crate) mod search;

pub use self::code::{Code, Ending, NO_ATOM, Outcome};
pub use self::dictionary::{Dictionary, MAX_ATOMS};
pub use self::omp::{omp, omp_workspace, somp, somp_workspace};
