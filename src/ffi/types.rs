//! The structs of the C ABI.

use core::ffi::{c_char, c_void};

#[allow(unused_imports, reason = "TENSLET_TYPES may omit the complex types")]
pub use num_complex::{Complex32 as c32, Complex64 as c64};

/// A tensor or matrix (order 2) to read.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_view<T> {
    /// The entry with the lowest address, whatever the signs of the strides.
    pub data: *const T,
    /// The number of readable elements at `data`.
    pub len: usize,
    /// The number of modes, from 1 to TLET_MAX_ORDER.
    pub order: usize,
    /// The size of each mode.
    pub dims: *const usize,
    /// The stride of each mode, in elements; NULL for row-major.
    pub strides: *const isize,
}

/// A tensor of 16-bit counts to read, which are converted as they are read. For a complex routine, an entry
/// is two consecutive counts: I, then Q. A count has the value `count * scale + offset`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_int16_view<R> {
    /// The entry with the lowest address, whatever the signs of the strides.
    pub data: *const i16,
    /// The number of readable counts at `data`.
    pub len: usize,
    /// The number of modes, from 1 to TLET_MAX_ORDER.
    pub order: usize,
    /// The size of each mode.
    pub dims: *const usize,
    /// The stride of each mode, in entries; NULL for row-major.
    pub strides: *const isize,
    /// The value of one count. It must not be 0: use 1 for raw counts.
    pub scale: R,
    /// The value of the count 0.
    pub offset: R,
    /// Nonzero if `sentinel` applies.
    pub has_sentinel: i32,
    /// An entry with this count is missing: it is read as NaN.
    pub sentinel: i16,
}

/// An output or a workspace, and its length in elements.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_buf<T> {
    pub data: *mut T,
    pub len: usize,
}

/// An array to read, and its length in elements.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_array<T> {
    pub data: *const T,
    pub len: usize,
}

/// The noise model that tlet_robust_tucker estimates, in the units of the data. The standard
/// deviation at an entry is `floor + slope * level`, where `level` is the distance from `centre` of
/// the entry or of its fit, whichever is less.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_noise<R> {
    /// The median of the data: its real and imaginary parts.
    pub centre: [R; 2],
    pub floor: R,
    pub slope: R,
    /// Residuals up to this threshold have the weight 1.
    pub limit: R,
    /// Residuals above this threshold were rejected at initialization.
    pub gross: R,
}

/// The outputs of a Tucker fit. The fields after `factors` may be empty, and a routine writes them
/// only if it says so.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_tucker<T, R> {
    /// Row-major, of shape `ranks`: tlet_core_len elements.
    pub core: tlet_buf<T>,
    /// Concatenated row-major dims[n] x ranks[n] matrices: tlet_factors_len elements.
    pub factors: tlet_buf<T>,
    /// For each entry, its residual in standard deviations of its noise; 0 if it is missing.
    pub scores: tlet_buf<R>,
    /// For each entry, its weight in the fit, from 0 to 1.
    pub weights: tlet_buf<R>,
    /// For each slab of each mode, in order: 1 if its scores equal those of the mode's median slab,
    /// and closer to 0 the larger they are (a noisy or stuck sensor) or the smaller (a dead one).
    pub health: tlet_buf<R>,
    /// One noise model, or NULL.
    pub noise: *mut tlet_noise<R>,
}

/// A fitted Tucker model to read, laid out as in a tlet_tucker. It may be in flash.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_model<T> {
    pub order: usize,
    pub dims: *const usize,
    pub ranks: *const usize,
    pub core: tlet_array<T>,
    pub factors: tlet_array<T>,
}

/// A tensor train to read. Core n is a row-major ranks[n] x dims[n] x ranks[n + 1] tensor.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_train<T> {
    pub order: usize,
    pub dims: *const usize,
    /// `order` + 1 ranks. The first and the last are 1.
    pub ranks: *const usize,
    /// The concatenated cores.
    pub cores: tlet_array<T>,
}

/// A dictionary of stored atoms, or of harmonic ones, which need no storage but a complex type.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_dictionary<T> {
    /// A matrix whose columns are the atoms, of any nonzero norm; or NULL.
    pub stored: *const tlet_view<T>,
    /// If `stored` is NULL, the number of atoms. Entry n of atom m is exp(2 pi i n m / harmonics).
    pub harmonics: usize,
}

/// The outputs of a pursuit. The matrices are row-major, with `n_atoms` rows.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_code<T, R> {
    /// A column for each support: its atoms in the order of selection, padded with TLET_NO_ATOM.
    pub support: tlet_buf<usize>,
    /// A column for each signal: the coefficients of the unnormalized atoms, padded with 0.
    pub coefficients: tlet_buf<T>,
    /// One for each support, or empty.
    pub outcomes: tlet_buf<tlet_outcome<R>>,
}

/// The final state of the pursuit of one support.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_outcome<R> {
    /// The number of selected atoms.
    pub atoms: usize,
    /// The residual norm, relative to that of the signals.
    pub residual: R,
    /// A TLET_ENDING value.
    pub ending: i32,
}

/// The outputs of a CP fit: a sum of rank-one terms, in decreasing order of norm.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_cp<T, R> {
    /// One for each term. It includes the sign or phase.
    pub weights: tlet_buf<T>,
    /// Concatenated row-major dims[n] x rank matrices: tlet_cp_factors_len elements. Each column has
    /// norm 1 and a real, positive largest entry, except that a dictionary's mode has its atoms.
    pub factors: tlet_buf<T>,
    /// With a dictionary: the index of each term's atom.
    pub support: tlet_buf<usize>,
    /// With a dictionary: each term's atom index divided by the number of atoms, which for harmonic
    /// atoms is its frequency in cycles per sample. It may be empty.
    pub frequencies: tlet_buf<R>,
}

/// A tracker: the shape and the ranks of its frames, and its state. The state has
/// tlet_tracker_len elements and contains no pointer, so it may be moved, stored or retained during
/// sleep. Only the tlet_tracker functions may modify it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_tracker<T> {
    pub order: usize,
    pub dims: *const usize,
    pub ranks: *const usize,
    pub state: tlet_buf<T>,
}

/// A one-pass D-JIRAFE: the shape of its blocks, of order 2 or more, the maximum number of terms,
/// and its state. The state has tlet_jirafe_stream_len elements, and may be moved like a tracker's.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_jirafe_stream<T> {
    pub order: usize,
    pub dims: *const usize,
    pub rank: usize,
    pub state: tlet_buf<T>,
}

/// A causal filter of sensor readings: the shape of its frames, in which each entry is one series, and its
/// state. The state has tlet_filter_len elements, and may be moved like a tracker's.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_filter<R> {
    pub order: usize,
    pub dims: *const usize,
    pub state: tlet_buf<R>,
}

/// What the cleaning of a log or a frame found.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_series_counts {
    /// The events of a log, including those that did not fit in the output. It is 0 for a filter.
    pub event_count: usize,
    /// The readings that are masked or not finite.
    pub missing_count: usize,
    /// The readings that were replaced.
    pub outlier_count: usize,
}

/// A run of frames in which one series is faulty or missing.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_series_event<R> {
    /// The row-major index of the series in a frame.
    pub series: usize,
    /// The first frame.
    pub start: usize,
    /// The frame after the last.
    pub end: usize,
    /// A TLET_EVENT value.
    pub kind: u32,
    /// 1 if `repaired` differs from the readings there, and 0 if the event is only reported.
    pub is_replaced: u8,
    /// The largest score in the event; 0 for a gap.
    pub score: R,
}

/// The outputs of the cleaning of a log. The first four are row-major, of the shape of the log. All except
/// `repaired` may be empty or NULL.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_series<R> {
    /// The accepted readings bit for bit, and an estimate of every other. A series with no reading is NaN.
    pub repaired: tlet_buf<R>,
    /// Each reading's error in standard deviations; 0 if it is missing.
    pub scores: tlet_buf<R>,
    /// The standard deviation of each estimate, in the unit of its series; 0 for an accepted reading.
    pub deviations: tlet_buf<R>,
    /// 1 where a reading was replaced, and 0 elsewhere.
    pub outliers: tlet_buf<u8>,
    /// Any number of events, sorted by series and start. If more are found than fit, the persistent faults
    /// are kept first, then the spikes, then the gaps.
    pub events: tlet_buf<tlet_series_event<R>>,
    pub counts: *mut tlet_series_counts,
    /// The frozen model: tlet_series_model_len elements. It has no pointer, and may be stored in flash.
    pub model: tlet_buf<R>,
}

/// The options of the cleaning of a log. A field that is 0 has its default.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_series_options<R> {
    /// The size of this struct. That of every earlier release is accepted too.
    pub size: usize,
    /// The score above which a reading is replaced: at least 3. The default is TLET_OUTLIER_THRESHOLD.
    pub threshold: R,
    /// 1 to only report stuck, noisy, offset and drifting segments, and never replace them.
    pub keep_segments: i32,
    /// Empty, or row-major with 1 where a reading is missing and 0 elsewhere.
    pub missing: tlet_array<u8>,
}

/// The options of an iterative fit. Initialize them with tlet_default_options.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_options<R> {
    /// The size of this struct. That of every earlier release is accepted too.
    pub size: usize,
    /// The maximum number of iterations. The default is 100.
    pub max_iter: usize,
    /// The convergence tolerance. The default is 1e-8, and 0 runs exactly `max_iter` iterations.
    pub tol: R,
    /// 1 to start from the factors in the output buffer, otherwise 0.
    pub warm_start: i32,
    /// If not NULL, called after each iteration, and with zeros while L1-HOOI initializes.
    /// It returns 0 to continue, or nonzero to cancel. It must return, and not modify any argument.
    pub progress:
        Option<unsafe extern "C" fn(context: *mut c_void, iteration: usize, objective: R) -> i32>,
    /// Passed to `progress`.
    pub context: *mut c_void,
    /// Empty, or row-major with 1 where an entry is missing and 0 elsewhere. A routine rejects a mask
    /// unless its `options` parameter mentions one.
    pub missing: tlet_array<u8>,
}

/// The cause of an error. tlet_describe formats it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_fault {
    /// The status that the call returned.
    pub status: i32,
    /// The invalid mode, for the errors that have one.
    pub mode: u32,
    /// The name of the invalid argument, in static storage; empty if there is none.
    pub argument: *const c_char,
    /// The length, size, rank or index that was given.
    pub given: usize,
    /// The required or maximum value.
    pub limit: usize,
}

/// The outcome of a call. Fields that do not apply to it are 0.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tlet_report<R> {
    /// The size of this struct. Set it before the call. That of every release is accepted.
    pub size: usize,
    pub fault: tlet_fault,
    /// 1 if the call converged.
    pub converged: i32,
    /// The number of iterations.
    pub iterations: usize,
    /// The numerical rank of a matrix.
    pub rank: usize,
    /// The value that a fit maximizes.
    pub objective: R,
    /// The relative error of a fit's reconstruction, in the Frobenius norm.
    pub error: R,
}
