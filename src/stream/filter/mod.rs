//! Cleaning a sensor log one frame at a time, in a state that does not grow. docs/algorithms.md gives the model.

mod factors;
mod params;
mod regression;
mod repair;
mod season;
mod series;
mod start;
mod state;
mod update;

use self::start::{SIMULATED_FRAME_COUNT, finish_simulation, plan_start, simulate_frame};
use self::state::{get_header, plan_state};
use self::update::{FrameUpdate, plan_update};
use crate::base::error::{Argument, InternalResult, Result, check_len, tri};
use crate::base::random::Lcg;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::base::state::{
    Checkpoint, Layout, check_memory, keep_intact_state, verify_checksum, write_checksum,
};
use crate::base::workspace::{check_work, checked_size};
use crate::robust::diagnostics::OUTLIER_THRESHOLD;
use crate::robust::masked_input::{Masked, is_observed};
use crate::robust::source::FrameSource;
use crate::series::SeriesModel;
use crate::tensor::Int16View;
use crate::tensor::shape::{check_dims, check_same_order, check_size, check_slab, count_entries};

/// The frames that a [`SeriesFilter`] remembers, unless there is a reason for another number.
pub const DEFAULT_FILTER_MEMORY: usize = 500;

/// The length of a [`SeriesFilter`]'s state, in elements: from 33 to 48 for each series, and about 120 more.
pub const fn filter_len(dims: &[usize]) -> Result<usize> {
    tri!(check_dims(Argument::Dims, dims));
    checked_size(Argument::State, plan_state(dims).total_len())
}

/// The workspace of [`SeriesFilter::update`], in elements: about 11 to 26 for each series.
pub const fn filter_workspace(dims: &[usize]) -> Result<usize> {
    plan_update(tri!(check_dims(Argument::Dims, dims))).check_total_len()
}

/// The workspace of [`SeriesFilter::from_model`], in elements: 6 more for each series than [`filter_workspace`].
pub const fn filter_start_workspace(dims: &[usize]) -> Result<usize> {
    plan_start(tri!(check_dims(Argument::Dims, dims))).check_total_len()
}

/// The buffers that [`SeriesFilter::update`] fills, each with one element for each series, in row-major order.
#[derive(Debug, Default)]
pub struct FilterOutput<'a, R> {
    /// The frame, with its gaps and outliers replaced. Accepted readings are copied bit for bit. A series is NaN until
    /// its first reading.
    pub repaired: &'a mut [R],
    /// Each reading's distance from its prediction by earlier frames and the other series, in standard deviations. It
    /// exceeds [`OUTLIER_THRESHOLD`] exactly where the reading is replaced, and is 0 where it is missing. May be empty.
    pub scores: &'a mut [R],
    /// The standard deviation of each filled or replaced value, and 0 for an accepted reading. May be empty.
    pub deviations: &'a mut [R],
}

/// What [`SeriesFilter::update`] found in a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FilterReport {
    /// The number of readings that are masked or not finite.
    pub missing_count: usize,
    /// The number of readings that were replaced.
    pub outlier_count: usize,
}

/// Fills the gaps and replaces the spikes in evenly spaced frames of sensor readings, with no delay. It learns each
/// series' scale and dynamics, the correlations between the series, and a common cycle.
///
/// All its data are in the caller's `state`, which contains no pointer. The state may be moved, stored or
/// retained during sleep, and then be [resumed](Self::resume).
///
/// ```
/// use tenslet::{DEFAULT_FILTER_MEMORY, FilterOutput, SeriesFilter, View, const_size, filter_len, filter_workspace};
///
/// const DIMS: [usize; 1] = [2];
/// let mut state = [0.0f32; const_size(filter_len(&DIMS))];
/// let mut work = [0.0; const_size(filter_workspace(&DIMS))];
/// let mut filter = SeriesFilter::new(&DIMS, DEFAULT_FILTER_MEMORY, &mut state)?;
///
/// for time in 0..300 {
///     let celsius = 20.0 + (0.1 * time as f32).sin();
///     let mut frame = [celsius, 32.0 + 1.8 * celsius];
///     match time {
///         200 => frame[0] = 85.0,
///         250..260 => frame[0] = f32::NAN,
///         _ => {}
///     }
///     let mut repaired = [0.0; 2];
///     let output = FilterOutput { repaired: &mut repaired, ..Default::default() };
///     filter.update(View::new(&frame, &DIMS)?, output, &mut work)?;
///     assert!((repaired[0] - celsius).abs() < 0.1);
/// }
/// # Ok::<(), tenslet::Error>(())
/// ```
#[derive(Debug)]
pub struct SeriesFilter<'a, R> {
    dims: &'a [usize],
    state: &'a mut [R],
}

/// Checks the header, the length and the checksum of a state of `len` elements.
#[inline(never)]
fn check_state<R: Real>(dims: &[usize], buffer: &[R], len: usize) -> Result<Layout> {
    get_header(dims).check_current(buffer, len)?;
    verify_checksum(buffer.get_range(..len), len..len).map(|()| Layout::Current)
}

impl<'a, R: Real> SeriesFilter<'a, R> {
    /// Starts cold, for frames of the shape `dims`. A frame's weight in the model falls by the factor e over `memory`
    /// later ones, from 2 to a million.
    pub fn new(dims: &'a [usize], memory: usize, state: &'a mut [R]) -> Result<Self> {
        let len = filter_len(dims)?;
        check_memory(memory)?;
        let state = get_header(dims).start(state, len)?;
        state.set_element(plan_state(dims).header, R::ONE - R::ONE / R::from_usize(memory));
        write_checksum(state, len..len);
        Ok(Self { dims, state })
    }

    /// Starts from a `model` of [`clean_series`](crate::clean_series), so that the first frames are already repaired.
    /// `dims` is the shape of the model's frames, or `[1]` for a single series. It takes as long as 256 updates.
    pub fn from_model(
        dims: &'a [usize],
        model: &SeriesModel<'_, R>,
        memory: usize,
        state: &'a mut [R],
        work: &mut [R],
    ) -> Result<Self> {
        check_work(work, filter_start_workspace(dims))?;
        check_same_order(Argument::Dims, dims.len(), model.get_frame_dims().len().max(1))?;
        for (mode, (&given, size)) in dims.iter().zip(model.get_frame_dims().chain([1])).enumerate()
        {
            check_size(Argument::Dims, mode, given, size)?;
        }
        let regions = plan_start(count_entries(dims)).split(work)?;
        let (mut filter, mut generator) = (Self::new(dims, memory, state)?, Lcg(1));
        regions.history.fill(R::ZERO);
        for _ in 0..SIMULATED_FRAME_COUNT {
            simulate_frame(model, &mut generator, regions.history, regions.frame);
            let output =
                FilterOutput { repaired: regions.frame, scores: &mut [], deviations: &mut [] };
            filter.repair_readings(output, regions.update)?;
        }
        finish_simulation(model, dims, filter.state)?;
        write_checksum(filter.state, filter.state.len()..filter.state.len());
        Ok(filter)
    }

    /// Resumes from the `state` of a filter with the same `dims` and scalar type.
    #[inline(always)]
    pub fn resume(dims: &'a [usize], state: &'a mut [R]) -> Result<Self> {
        let len = filter_len(dims)?;
        check_state(dims, state, len)?;
        Ok(Self { dims, state: state.get_range_mut(..len) })
    }

    /// Keeps the last intact state through a reset. If `state` is intact, copies it to `backup`; if not, restores it from
    /// `backup`. Call it before each update, or before every few and after each reset. Both have [`filter_len`] elements.
    /// If neither is intact, it returns the error of [`resume`](Self::resume) and writes nothing.
    pub fn checkpoint(dims: &[usize], state: &mut [R], backup: &mut [R]) -> Result<Checkpoint> {
        let len = filter_len(dims)?;
        keep_intact_state(state, backup, len, |buffer| check_state(dims, buffer, len))
    }

    /// Repairs a frame and learns from it. Pass a lost frame as one in which every reading is missing.
    pub fn update<'b>(
        &mut self,
        frame: impl Into<Masked<'b, R>>,
        output: FilterOutput<'_, R>,
        work: &mut [R],
    ) -> Result<FilterReport> {
        self.update_from(&frame.into(), output, work)
    }

    /// [`update`](Self::update) for a frame of 16-bit counts.
    pub fn update_int16(
        &mut self,
        frame: &Int16View<'_, R>,
        output: FilterOutput<'_, R>,
        work: &mut [R],
    ) -> Result<FilterReport> {
        self.update_from(frame, output, work)
    }

    #[inline(always)]
    fn update_from(
        &mut self,
        frame: &impl FrameSource<R>,
        output: FilterOutput<'_, R>,
        work: &mut [R],
    ) -> Result<FilterReport> {
        let (dims, series_count) = (self.dims, count_entries(self.dims));
        check_work(work, filter_workspace(dims))?;
        check_slab(Argument::Frame, frame.get_dims(), dims, dims.len())?;
        frame.check_source()?;
        check_len(Argument::Repaired, output.repaired.len(), series_count)?;
        for (argument, len) in [
            (Argument::Scores, output.scores.len()),
            (Argument::Deviations, output.deviations.len()),
        ] {
            if len != 0 {
                check_len(argument, len, series_count)?;
            }
        }
        frame.gather_readings(output.repaired);
        let report = self.repair_readings(output, work)?;
        write_checksum(self.state, self.state.len()..self.state.len());
        Ok(report)
    }

    /// On entry, `output.repaired` holds the readings.
    #[inline(never)]
    fn repair_readings(
        &mut self,
        output: FilterOutput<'_, R>,
        work: &mut [R],
    ) -> InternalResult<FilterReport> {
        let mut update = FrameUpdate::open(self.dims, self.state, work)?;
        let readings = output.repaired.get_range_mut(..update.stats.len());
        update.predict_frame(readings);
        update.fit_factors();
        let mut report = FilterReport::default();
        for (series, reading) in readings.iter_mut().enumerate() {
            let repair = update.update_series(series, *reading)?;
            report.missing_count += usize::from(!is_observed(*reading));
            report.outlier_count += usize::from(repair.score > R::from_f32(OUTLIER_THRESHOLD));
            *reading = repair.value;
            if let Some(score) = output.scores.get_mut(series) {
                *score = repair.score;
            }
            if let Some(deviation) = output.deviations.get_mut(series) {
                *deviation = repair.deviation;
            }
        }
        update.update_shared_model();
        Ok(report)
    }
}
