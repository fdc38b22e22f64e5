//! Errors, and the checks that produce them.

use core::ffi::CStr;
use core::fmt;

/// The result of a call. After an `Err`, no output has been written.
pub type Result<T> = core::result::Result<T, Error>;

/// The cause of a failed call, and the invalid argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    /// The cause.
    pub kind: ErrorKind,
    /// The invalid argument.
    pub argument: Argument,
    /// The invalid mode, for the kinds that have one. A matrix's rows are mode 0.
    pub mode: u16,
    /// The length, size, rank or index that was given.
    pub given: usize,
    /// The required value, or the maximum.
    pub limit: usize,
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A C pointer is null.
    Null,
    /// A C pointer is not aligned for its type.
    Misaligned,
    /// An output shares memory with another argument.
    Overlap,
    /// A buffer holds `given` elements and needs `limit`.
    TooShort,
    /// A size does not fit in the address space.
    TooLarge,
    /// There are `given` modes, and the order must be from 1 to `limit`.
    Order,
    /// There are `given` modes, and the other arguments require `limit`.
    OrderMismatch,
    /// `mode` has size 0.
    EmptyMode,
    /// `mode` has size `given`, and the other arguments require `limit`.
    SizeMismatch,
    /// The rank `given` is 0, or exceeds the size `limit` of `mode`.
    Rank,
    /// The mode or index `given` is not below `limit`.
    Index,
    /// A value is NaN or infinite.
    NotFinite,
    /// The values are finite, but their norm or the result would overflow.
    Overflow,
    /// A setting is outside its range.
    Setting,
    /// Every entry is masked or not finite.
    AllMissing,
    /// A rank or a count is 0.
    Zero,
    /// The atom `given` is zero.
    ZeroAtom,
    /// Harmonic atoms are complex, and the data are real.
    NotComplex,
    /// There are `given` modes, and the method needs at least `limit`.
    TooFewModes,
    /// Off-grid refinement requires a harmonic dictionary.
    NotHarmonic,
    /// A stream's state is uninitialized or corrupt.
    NotStarted,
    /// A stream's state is for another shape, type or layout version.
    StateMismatch,
    /// No block has been pushed to the stream.
    NoBlock,
    /// A dictionary has `given` atoms, and the maximum is `limit`.
    TooManyAtoms,
    /// A workspace plan contradicts the code that uses it. This is a defect of the library, and the only
    /// error after which outputs may have been written.
    Internal,
    /// The columns of the fixed factor of `mode` are not orthonormal.
    NotOrthonormal,
    /// The routine is defined for real data only, and the data are complex.
    NotReal,
    /// `mode` has size `given`, and the routine needs a power of two.
    NotPowerOfTwo,
}

/// An [`ErrorKind::Internal`] on its way to an entry point. It has no size, so it costs no stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct InternalError;

pub(crate) type InternalResult<T> = core::result::Result<T, InternalError>;

impl From<InternalError> for Error {
    #[inline(always)]
    fn from(_: InternalError) -> Self {
        Self::new(ErrorKind::Internal, Argument::Work)
    }
}

macro_rules! arguments {
    ($($variant:ident $name:literal)*) => {
        /// An argument of a call. It displays as the parameter's name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Argument {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        const NAMES_TEXT: &[u8] = concat!($($name, "\0"),*).as_bytes();
    };
}

arguments! {
    A "a" B "b" X "x" U "u" S "s" Vh "vh" Q "q" Out "out"
    Data "data" Dims "dims" Strides "strides" Ranks "ranks" Rank "rank" Mode "mode" Index "index"
    Core "core" Factors "factors" Fit "fit" Model "model"
    Missing "missing" Scores "scores" Weights "weights" Health "health" Noise "noise" Alpha "alpha"
    Frame "frame" Cleaned "cleaned" MaxRank "max_rank" Cores "cores" Train "train"
    Dictionary "dictionary" Signals "signals" AtomCount "n_atoms" Code "code" Support "support"
    Coefficients "coefficients" Outcomes "outcomes" Frequencies "frequencies"
    Flags "flags" Seed "seed" Tracker "tracker" Stream "stream" State "state" Other "other"
    Memory "memory" Block "block" Verdict "verdict"
    Tol "tol" Rcond "rcond" Options "options" Work "work" Report "report" FixedModes "fixed_modes"
    Scales "scales" Repaired "repaired" Backup "backup" Deviations "deviations"
    FalseAlarmRate "false_alarm_rate" Snr "snr"
    Filter "filter" Counts "counts"
    TimeAxis "time_axis" Outliers "outliers" Statistics "statistics" Threshold "threshold" Events "events"
    Scale "scale" Offset "offset"
}

/// The names, concatenated. As literals they would share a section with every message, and firmware would
/// link all of those.
static NAMES: [u8; NAMES_TEXT.len()] = match NAMES_TEXT.first_chunk() {
    Some(names) => *names,
    None => unreachable!(),
};

impl Argument {
    /// The null-terminated name, followed by the later names.
    pub(crate) fn name(self) -> &'static [u8] {
        let (mut rest, mut before) = (&NAMES[..], self as u8);
        while let ([byte, later @ ..], 1..) = (rest, before) {
            (rest, before) = (later, before - u8::from(*byte == 0));
        }
        rest
    }

    fn text(self) -> &'static CStr {
        CStr::from_bytes_until_nul(self.name()).unwrap_or_default()
    }
}

/// `?` for `const fn`.
macro_rules! tri {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(error) => return Err(error),
        }
    };
}
pub(crate) use tri;

impl Error {
    pub(crate) const fn new(kind: ErrorKind, argument: Argument) -> Self {
        Self { kind, argument, mode: 0, given: 0, limit: 0 }
    }

    pub(crate) const fn sizes(self, given: usize, limit: usize) -> Self {
        Self { given, limit, ..self }
    }

    pub(crate) const fn in_mode(self, mode: usize) -> Self {
        Self { mode: mode as u16, ..self }
    }

    /// Writes the message, with `argument` as the argument's name.
    pub(crate) fn describe(&self, argument: &CStr, out: &mut dyn fmt::Write) -> fmt::Result {
        let Self { mode, given, limit, .. } = *self;
        out.write_str(argument.to_str().unwrap_or_default())?;
        out.write_str(": ")?;
        match self.kind {
            ErrorKind::TooShort => write!(out, "holds {given} elements but needs {limit}"),
            ErrorKind::Order => write!(out, "order {given} is not from 1 to {limit}"),
            ErrorKind::OrderMismatch => write!(out, "is for {given} modes, not {limit}"),
            ErrorKind::EmptyMode => write!(out, "mode {mode} has size 0"),
            ErrorKind::SizeMismatch => write!(out, "mode {mode} has size {given}, not {limit}"),
            ErrorKind::Rank if given == 0 => write!(out, "rank of mode {mode} is 0"),
            ErrorKind::Rank => write!(out, "rank {given} exceeds size {limit} of mode {mode}"),
            ErrorKind::Index => write!(out, "{given} is not below {limit}"),
            ErrorKind::TooManyAtoms => {
                write!(out, "has {given} atoms, but may have at most {limit}")
            }
            ErrorKind::NotOrthonormal => {
                write!(out, "fixed factor of mode {mode} is not orthonormal")
            }
            ErrorKind::NotPowerOfTwo => {
                write!(out, "mode {mode} has size {given}, which is not a power of two")
            }
            ErrorKind::ZeroAtom => write!(out, "atom {given} is zero"),
            ErrorKind::TooFewModes => write!(out, "has {given} modes, but needs at least {limit}"),
            kind => out.write_str(kind.text().to_str().unwrap_or_default()),
        }
    }
}

impl ErrorKind {
    pub(crate) const fn text(self) -> &'static CStr {
        match self {
            Self::Null => c"pointer is null",
            Self::Misaligned => c"pointer is not aligned for its type",
            Self::Overlap => c"buffer overlaps another argument",
            Self::TooShort => c"buffer is too short",
            Self::TooLarge => c"size overflows the address space",
            Self::Order => c"order is 0 or above the limit",
            Self::OrderMismatch => c"order does not match the other arguments",
            Self::EmptyMode => c"a mode has size 0",
            Self::SizeMismatch => c"size does not match the other arguments",
            Self::Rank => c"a rank is 0 or exceeds the size of its mode",
            Self::Index => c"mode or index is out of range",
            Self::NotFinite => c"contains NaN or infinity",
            Self::Overflow => c"values are out of range: the result would overflow",
            Self::Setting => c"setting is out of range",
            Self::AllMissing => c"every entry is missing",
            Self::Zero => c"must be at least 1",
            Self::ZeroAtom => c"an atom is zero",
            Self::NotComplex => c"harmonic atoms need complex data",
            Self::TooFewModes => c"has too few modes for this method",
            Self::NotHarmonic => c"only harmonic atoms can leave their grid",
            Self::NotStarted => c"has not been started, or is damaged",
            Self::StateMismatch => c"was made for another shape, type or layout version",
            Self::NoBlock => c"has had no block yet",
            Self::TooManyAtoms => c"has too many atoms",
            Self::NotOrthonormal => c"a fixed factor is not orthonormal",
            Self::NotReal => c"a proper rotation or a non-negative fit needs real data",
            Self::NotPowerOfTwo => c"a size is not a power of two",
            Self::Internal => c"internal inconsistency, which is a defect of the library",
        }
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.text().to_str().unwrap_or_default())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(self.argument.text(), out)
    }
}

impl core::error::Error for Error {}

/// Checks that a buffer of `given` elements has the `needed` ones.
#[inline]
pub(crate) const fn check_len(argument: Argument, given: usize, needed: usize) -> Result<()> {
    if given < needed {
        return Err(Error::new(ErrorKind::TooShort, argument).sizes(given, needed));
    }
    Ok(())
}

pub(crate) const fn check_positive(argument: Argument, count: usize) -> Result<()> {
    if count == 0 { Err(Error::new(ErrorKind::Zero, argument)) } else { Ok(()) }
}

/// Checks that a mode or an index is below `count`.
#[inline]
pub(crate) const fn check_index(argument: Argument, given: usize, count: usize) -> Result<()> {
    if given >= count {
        return Err(Error::new(ErrorKind::Index, argument).sizes(given, count));
    }
    Ok(())
}
