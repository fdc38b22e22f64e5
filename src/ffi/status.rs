//! Status codes, and the conversion of outcomes to reports.

use core::ffi::{CStr, c_char};

use super::types::{tlet_fault, tlet_report};
use crate::{Error, ErrorKind, Real, Report, Stop, SvdReport};

/// Success.
pub const TLET_OK: i32 = 0;
/// The outputs are valid, but the iteration or rank limit was reached before the tolerance.
pub const TLET_NOT_CONVERGED: i32 = 1;
/// The outputs are valid, but the progress callback cancelled the fit.
pub const TLET_CANCELLED: i32 = 2;

macro_rules! errors {
    ($($(#[doc = $doc:literal])* $name:ident = $code:literal $kind:ident;)*) => {
        $($(#[doc = $doc])* pub const $name: i32 = $code;)*

        pub(super) fn get_status(kind: ErrorKind) -> i32 {
            match kind {
                $(ErrorKind::$kind => $name,)*
            }
        }

        pub(super) fn get_error_kind(status: i32) -> Option<ErrorKind> {
            match status {
                $($name => Some(ErrorKind::$kind),)*
                _ => None,
            }
        }
    };
}

errors! {
    /// A pointer is NULL.
    TLET_ERR_NULL = -1 Null;
    /// A pointer is not aligned for its type.
    TLET_ERR_MISALIGNED = -2 Misaligned;
    /// An output overlaps another argument.
    TLET_ERR_OVERLAP = -3 Overlap;
    /// A buffer has `given` elements, and `limit` are required.
    TLET_ERR_TOO_SHORT = -4 TooShort;
    /// A size does not fit in the address space.
    TLET_ERR_TOO_LARGE = -5 TooLarge;
    /// The order is 0 or above TLET_MAX_ORDER.
    TLET_ERR_ORDER = -6 Order;
    /// There are `given` modes, and the other arguments require `limit`.
    TLET_ERR_ORDER_MISMATCH = -7 OrderMismatch;
    /// `mode` has size 0.
    TLET_ERR_EMPTY_MODE = -8 EmptyMode;
    /// `mode` has size `given`, and the other arguments require `limit`.
    TLET_ERR_SIZE_MISMATCH = -9 SizeMismatch;
    /// The rank `given` is 0, or exceeds the size `limit` of `mode`.
    TLET_ERR_RANK = -10 Rank;
    /// The mode or index `given` is not below `limit`.
    TLET_ERR_INDEX = -11 Index;
    /// A value is NaN or infinite.
    TLET_ERR_NOT_FINITE = -12 NotFinite;
    /// The values are finite, but their norm or the result would overflow.
    TLET_ERR_OVERFLOW = -13 Overflow;
    /// A setting, or the `size` of a struct, is outside its range.
    TLET_ERR_SETTING = -14 Setting;
    /// Every entry is masked or not finite.
    TLET_ERR_ALL_MISSING = -15 AllMissing;
    /// A rank or a count is 0.
    TLET_ERR_ZERO = -16 Zero;
    /// The atom `given` is zero.
    TLET_ERR_ZERO_ATOM = -17 ZeroAtom;
    /// Harmonic atoms are complex, and the data are real.
    TLET_ERR_NOT_COMPLEX = -18 NotComplex;
    /// There are `given` modes, and the method requires at least `limit`.
    TLET_ERR_TOO_FEW_MODES = -19 TooFewModes;
    /// TLET_OFF_GRID requires harmonic atoms.
    TLET_ERR_NOT_HARMONIC = -20 NotHarmonic;
    /// A stream's state is uninitialized or corrupted.
    TLET_ERR_NOT_STARTED = -21 NotStarted;
    /// A stream's state is for another shape, type or layout version.
    TLET_ERR_STATE_MISMATCH = -22 StateMismatch;
    /// A stream has no blocks.
    TLET_ERR_NO_BLOCK = -23 NoBlock;
    /// A dictionary has `given` atoms, and the maximum is `limit`.
    TLET_ERR_TOO_MANY_ATOMS = -24 TooManyAtoms;
    /// An internal inconsistency, which is a defect of the library. Outputs may have been written.
    TLET_ERR_INTERNAL = -25 Internal;
    /// The columns of the fixed factor of `mode` are not orthonormal.
    TLET_ERR_NOT_ORTHONORMAL = -26 NotOrthonormal;
    /// The routine is defined for real data only, and the data are complex.
    TLET_ERR_NOT_REAL = -27 NotReal;
    /// `mode` has size `given`, and the routine requires a power of two.
    TLET_ERR_NOT_POWER_OF_TWO = -28 NotPowerOfTwo;
}

pub(super) fn get_message(status: i32) -> &'static CStr {
    match status {
        TLET_OK => c"success",
        TLET_NOT_CONVERGED => c"a bound was reached before the tolerance",
        TLET_CANCELLED => c"cancelled by the progress callback",
        _ => get_error_kind(status).map_or(c"unknown status", ErrorKind::text),
    }
}

static EMPTY_STRING: c_char = 0;

impl<R: Real> tlet_report<R> {
    fn from_status(status: i32) -> Self {
        let fault = tlet_fault { status, mode: 0, argument: &EMPTY_STRING, given: 0, limit: 0 };
        let converged = i32::from(status == TLET_OK);
        Self {
            size: 0,
            fault,
            converged,
            iterations: 0,
            rank: 0,
            objective: R::ZERO,
            error: R::ZERO,
        }
    }
}

impl<R: Real> From<()> for tlet_report<R> {
    fn from((): ()) -> Self {
        Self::from_status(TLET_OK)
    }
}

/// From whether the call converged.
impl<R: Real> From<bool> for tlet_report<R> {
    fn from(converged: bool) -> Self {
        Self::from_status(if converged { TLET_OK } else { TLET_NOT_CONVERGED })
    }
}

impl<R: Real> From<SvdReport> for tlet_report<R> {
    fn from(SvdReport { rank, converged }: SvdReport) -> Self {
        Self { rank, ..converged.into() }
    }
}

impl<R: Real> From<Report<R>> for tlet_report<R> {
    fn from(Report { stop, iterations, objective, error }: Report<R>) -> Self {
        let status = match stop {
            Stop::Converged => TLET_OK,
            Stop::Limit => TLET_NOT_CONVERGED,
            Stop::Cancelled => TLET_CANCELLED,
        };
        Self { iterations, objective, error, ..Self::from_status(status) }
    }
}

impl<R: Real> From<Error> for tlet_report<R> {
    fn from(Error { kind, argument, mode, given, limit }: Error) -> Self {
        let (status, argument) = (get_status(kind), argument.name().as_ptr().cast());
        Self {
            fault: tlet_fault { status, mode: mode.into(), argument, given, limit },
            ..Self::from_status(status)
        }
    }
}
