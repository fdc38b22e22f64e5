//! The options of `clean_series`, and what it reports.

use crate::base::error::{Argument, Error, ErrorKind, Result, check_len};
use crate::base::scalar::Real;
use crate::robust::OUTLIER_THRESHOLD;

/// Below this, ordinary noise would be replaced, and the variance of the rest would fall without bound.
const MIN_THRESHOLD: f32 = 3.0;

/// Settings of [`clean_series`](crate::clean_series).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SeriesOptions<R> {
    /// The score above which a reading is replaced. It is at least 3, and by default [`OUTLIER_THRESHOLD`].
    pub threshold: R,
    /// Whether a persistent fault is replaced when the evidence is decisive, which is the default, or only reported.
    pub replace_segments: bool,
}

impl<R: Real> Default for SeriesOptions<R> {
    fn default() -> Self {
        Self { threshold: R::from_f32(OUTLIER_THRESHOLD), replace_segments: true }
    }
}

impl<R: Real> SeriesOptions<R> {
    pub(super) fn check(&self) -> Result<()> {
        if R::from_f32(MIN_THRESHOLD) <= self.threshold && self.threshold <= R::MAX {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Setting, Argument::Threshold))
    }
}

/// What a [`SeriesEvent`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum SeriesEventKind {
    /// Isolated readings are far from their prediction.
    #[default]
    Spike = 0,
    /// Readings are missing.
    Gap = 1,
    /// One value repeats for far longer than is usual in the series.
    Stuck = 2,
    /// The series has more noise than usual, and its neighbors do not.
    Noisy = 3,
    /// The series is displaced from its neighbors.
    Offset = 4,
    /// The series moves gradually away from its neighbors.
    Drift = 5,
}

/// A gap or a fault in consecutive frames of one series.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct SeriesEvent<R> {
    /// The row-major index of the series in a frame.
    pub series: usize,
    /// The first frame.
    pub start: usize,
    /// The frame after the last.
    pub end: usize,
    /// What was found.
    pub kind: SeriesEventKind,
    /// Whether its readings were filled or replaced, and not only reported.
    pub is_replaced: bool,
    /// The largest score of its readings, or 0 for a gap.
    pub score: R,
}

/// The optional outputs of [`clean_series`](crate::clean_series). An empty buffer is skipped. All but `events` are
/// row-major, with the shape of the input.
#[derive(Debug, Default)]
pub struct SeriesFindings<'a, R> {
    /// How far each reading is from its prediction, in standard deviations. A score exceeds the threshold exactly if
    /// the reading was replaced. A missing reading scores 0.
    pub scores: &'a mut [R],
    /// Whether each reading was present and replaced.
    pub outliers: &'a mut [bool],
    /// The standard deviation of each filled or replaced value, in the unit of its series, and 0 for the others.
    pub deviations: &'a mut [R],
    /// The events, sorted by series and start. If not all fit, persistent faults take precedence over spikes, and
    /// spikes over gaps.
    pub events: &'a mut [SeriesEvent<R>],
}

impl<R> SeriesFindings<'_, R> {
    pub(super) fn check(&self, len: usize) -> Result<()> {
        let check_optional = |argument, given| match given {
            0 => Ok(()),
            _ => check_len(argument, given, len),
        };
        check_optional(Argument::Scores, self.scores.len())?;
        check_optional(Argument::Outliers, self.outliers.len())?;
        check_optional(Argument::Deviations, self.deviations.len())
    }
}

/// The counts of what [`clean_series`](crate::clean_series) found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SeriesReport {
    /// The number of events. It can exceed the length of [`SeriesFindings::events`], which is then full.
    pub event_count: usize,
    /// The number of missing readings.
    pub missing_count: usize,
    /// The number of present readings that were replaced.
    pub outlier_count: usize,
}
