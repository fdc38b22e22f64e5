//! Following a stream of frames in a state that does not grow.

mod state;
mod update;

use self::state::{TrackerState, check_state, plan_state};
use self::update::{FrameUpdate, copy_model, plan_update};
use crate::arch::sqrt::sqrt;
use crate::base::error::{Argument, InternalResult, Result, check_index, check_len, tri};
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::base::state::{
    Checkpoint, Header, Kind, Layout, check_memory, keep_intact_state, write_checksum,
    write_current_version,
};
use crate::base::workspace::{check_work, checked_size};
use crate::kernel;
use crate::linalg::orthonormalize::orthonormalize;
use crate::robust::basis::{FrameShape, NO_MODE, copy_values};
use crate::robust::frame::{FrameParams, FrameSolver, multiply_real, plan_frame};
use crate::robust::masked_input::{Masked, is_observed};
use crate::robust::params::{
    INLIER_THRESHOLD, PASS_BUDGET, START_FRAMES, SURPRISE_THRESHOLD, TREND_FRAMES, TRIM_THRESHOLD,
};
use crate::robust::scale::get_min_noise;
use crate::robust::source::FrameSource;
use crate::tenalg::tucker_shape::TuckerShape;
use crate::tensor::Int16View;
use crate::tensor::shape::{check_ranks, check_slab, count_entries, div_rem};
use crate::tucker::model::Tucker;

/// The frames that a tracker remembers, unless there is a reason for another number.
pub const DEFAULT_MEMORY: usize = 30;

/// The passes in which the frame solver rejects gross errors and accepts again the readings that they pulled away from the
/// fit. With 4, about 1% of 16 x 12 frames with 10% outliers were fitted badly. Most frames converge earlier.
const MIN_PASSES: usize = 9;
/// The passes of the smallest frames, in which it rejects one reading at a time.
const MAX_PASSES: usize = 16;
/// A frame whose mean square is below this fraction of the noise variance shows that the start was on invalid readings.
const MIN_ENERGY: f32 = 1.0 / 4096.0;

/// The length of a [`TuckerTracker`]'s state, in elements: twice its factors, and five for each slab.
pub const fn tracker_len(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_ranks(dims, ranks));
    checked_size(Argument::State, plan_state(dims, ranks).total_len())
}

/// The workspace of [`TuckerTracker::update`], in elements: about five frames.
pub const fn tracker_workspace(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_ranks(dims, ranks));
    plan_update(&FrameShape { model: TuckerShape { dims, ranks }, frame_mode: NO_MODE })
        .check_total_len()
}

/// A tracker's classification of a whole frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Most of it fits the model.
    Usual = 0,
    /// It is all missing or zero, and has changed nothing.
    Empty = 1,
    /// Most of it does not fit, as in a burst of outliers. Only an unused rank has learned from it.
    Surprising = 2,
    /// Surprises have lasted for a third of the memory, so the tracker starts to learn anew.
    Changed = 3,
}

/// Cleans one frame at a time, while it learns and follows the subspace of each of the frames' modes and the noise
/// scale of each slab.
///
/// All its data are in the caller's `state`, which contains no pointer. The state may be moved, stored or
/// retained during sleep, and then be [resumed](Self::resume).
///
/// ```
/// use tenslet::{DEFAULT_MEMORY, Tensor, TuckerTracker, const_size, tracker_len, tracker_workspace};
///
/// const DIMS: [usize; 2] = [8, 6];
/// let mut state = [0.0f32; const_size(tracker_len(&DIMS, &[1, 1]))];
/// let mut work = [0.0; const_size(tracker_workspace(&DIMS, &[1, 1]))];
/// let (mut cleaned, mut scores) = ([0.0; 48], [0.0; 48]);
///
/// let mut tracker = TuckerTracker::new(&DIMS, &[1, 1], DEFAULT_MEMORY, &mut state)?;
/// for time in 1..=50 {
///     let frame = Tensor::<f32, 48>::from_fn(&DIMS, |i| match (time, i) {
///         (50, [0, 0]) => 9000.0,
///         _ => (time * (i[0] + 2) * (i[1] + 3)) as f32,
///     })?;
///     tracker.update(&frame, &mut cleaned, &mut scores, &mut work)?;
/// }
/// assert!((cleaned[0] - 300.0).abs() < 0.1 && scores[0] > 100.0);
/// # Ok::<(), tenslet::Error>(())
/// ```
#[derive(Debug)]
pub struct TuckerTracker<'a, T> {
    shape: TuckerShape<'a>,
    state: &'a mut [T],
}

impl<'a, T: Scalar> TuckerTracker<'a, T> {
    /// Starts cold. A frame's weight falls by the factor e over `memory` later ones, from 2 to a million.
    pub fn new(
        dims: &'a [usize],
        ranks: &'a [usize],
        memory: usize,
        state: &'a mut [T],
    ) -> Result<Self> {
        let len = tracker_len(dims, ranks)?;
        check_memory(memory)?;
        let state = Header { kind: Kind::Tracker, dims, ranks }.start(state, len)?;
        let mut tracker = Self { shape: TuckerShape { dims, ranks }, state };
        tracker.change_state(|state| {
            state.stats.memory = T::Real::from_usize(memory);
            state.quantization.fill(T::Real::ZERO);
            state.restart();
        })?;
        Ok(tracker)
    }

    /// Starts from a fit of frames that are stacked along `mode`. `dims` and `ranks` are the model's
    /// without that mode.
    pub fn from_fit(
        (dims, ranks): (&'a [usize], &'a [usize]),
        (model, mode): (&Tucker<'_, T>, usize),
        memory: usize,
        state: &'a mut [T],
        work: &mut [T],
    ) -> Result<Self> {
        check_work(work, tracker_workspace(dims, ranks))?;
        check_index(Argument::Mode, mode, model.shape.dims.len())?;
        check_slab(Argument::Dims, dims, model.shape.dims, mode)?;
        check_slab(Argument::Ranks, ranks, model.shape.ranks, mode)?;
        let mut tracker = Self::new(dims, ranks, memory, state)?;
        tracker.change_state(|state| {
            copy_model(state, model, mode, work);
            state.stats.age = T::Real::from_f32(START_FRAMES + TREND_FRAMES);
        })?;
        Ok(tracker)
    }

    /// Resumes from the `state` of a tracker with the same `dims`, `ranks` and scalar type.
    ///
    /// A state in layout 1 is migrated in place. It must be at the start of a buffer of [`tracker_len`] elements, which
    /// is longer than that state.
    pub fn resume(dims: &'a [usize], ranks: &'a [usize], state: &'a mut [T]) -> Result<Self> {
        let (len, shape) = (tracker_len(dims, ranks)?, TuckerShape { dims, ranks });
        let layout = check_state(&shape, state)?;
        let mut tracker = Self { shape, state: state.get_range_mut(..len) };
        if layout == Layout::First {
            write_current_version(tracker.state);
            tracker.change_state(|state| state.convert_first_layout())?;
        }
        Ok(tracker)
    }

    /// Keeps the last intact state through a reset. If `state` is intact, copies it to `backup`; if not, restores it from
    /// `backup`. Call it before each update, or before every few and after each reset. Both have [`tracker_len`] elements.
    /// If neither is intact, it returns the error of [`resume`](Self::resume) and writes nothing.
    pub fn checkpoint(
        dims: &[usize],
        ranks: &[usize],
        state: &mut [T],
        backup: &mut [T],
    ) -> Result<Checkpoint> {
        keep_intact_state(state, backup, tracker_len(dims, ranks)?, |buffer| {
            check_state(&TuckerShape { dims, ranks }, buffer)
        })
    }

    #[inline(always)]
    fn change_state(
        &mut self,
        change: impl FnOnce(&mut TrackerState<'_, T>),
    ) -> InternalResult<()> {
        let mut state = TrackerState::open(self.shape, self.state)?;
        change(&mut state);
        state.store_stats();
        write_checksum(self.state, self.state.len()..self.state.len());
        Ok(())
    }

    /// Writes the current factors, laid out as in a [`Tucker`] model of one frame.
    pub fn factors(&self, out: &mut [T]) -> Result<()> {
        let (shape, plan) = (self.shape, plan_state(self.shape.dims, self.shape.ranks));
        check_len(Argument::Factors, out.len(), plan.factors)?;
        let fields = self.state.get_range(plan.header + plan.stats..);
        let mut entries = out.iter_mut().zip(fields);
        let mut scales =
            fields.get_range(plan.factors + plan.images + plan.mean_core..).iter().flat_map(
                |scale| <[_; 2]>::from(scale.parts()).into_iter().take(1 + usize::from(T::COMPLEX)),
            );
        for (&size, &rank) in shape.dims.iter().zip(shape.ranks) {
            for scale in scales.by_ref().take(size) {
                entries.by_ref().take(rank).for_each(|(out, entry)| *out = entry.mul_real(scale));
            }
        }
        for mode in shape.modes() {
            orthonormalize(shape.get_factor_mut(out, mode), 0);
            kernel::normalize_columns(shape.get_factor_mut(out, mode));
        }
        Ok(())
    }

    /// Fits a frame without its outliers and missing entries, and learns from it. `cleaned` gets the fit, and `scores`,
    /// unless it is empty, each leave-one-out residual in standard deviations; 0 if it is missing.
    pub fn update<'b>(
        &mut self,
        frame: impl Into<Masked<'b, T>>,
        cleaned: &mut [T],
        scores: &mut [T::Real],
        work: &mut [T],
    ) -> Result<Verdict> {
        self.update_from(&frame.into(), cleaned, scores, work)
    }

    /// [`update`](Self::update) for a frame of 16-bit counts.
    pub fn update_int16(
        &mut self,
        frame: &Int16View<'_, T>,
        cleaned: &mut [T],
        scores: &mut [T::Real],
        work: &mut [T],
    ) -> Result<Verdict> {
        self.update_from(frame, cleaned, scores, work)
    }

    #[inline(always)]
    fn update_from(
        &mut self,
        frame: &impl FrameSource<T>,
        cleaned: &mut [T],
        scores: &mut [T::Real],
        work: &mut [T],
    ) -> Result<Verdict> {
        let TuckerShape { dims, ranks } = self.shape;
        check_work(work, tracker_workspace(dims, ranks))?;
        check_slab(Argument::Frame, frame.get_dims(), dims, dims.len())?;
        frame.check_source()?;
        check_len(Argument::Cleaned, cleaned.len(), count_entries(dims))?;
        if !scores.is_empty() {
            check_len(Argument::Scores, scores.len(), count_entries(dims))?;
        }

        let shape = FrameShape { model: self.shape, frame_mode: NO_MODE };
        let regions = plan_update(&shape).split(work)?;
        let mut update = FrameUpdate {
            state: TrackerState::open(self.shape, self.state)?,
            solver: FrameSolver::new(shape, plan_frame(&shape).split(regions.solver)?, cleaned),
            slab_values: cast_to_reals(regions.slab_values),
            fibers: regions.fibers,
            image: regions.image,
            rotation: regions.rotation,
        };
        frame.gather_readings(update.solver.residuals);
        let verdict = update.process_frame(scores);
        update.state.store_stats();
        write_checksum(self.state, self.state.len()..self.state.len());
        Ok(verdict)
    }
}

impl<T: Scalar> FrameUpdate<'_, T> {
    /// Fits, scores and classifies the gathered frame, learns from it, and leaves its fit in the solver's `image`.
    #[inline(never)]
    fn process_frame(&mut self, scores: &mut [T::Real]) -> Verdict {
        let (zero, one, stats) = (T::Real::ZERO, T::Real::ONE, self.state.stats);
        let (magnitude, is_starting) =
            (self.measure_readings(), stats.age < T::Real::from_f32(START_FRAMES));
        let (is_empty, is_first) = (magnitude == zero, stats.noise == zero);
        let is_young = !is_first && stats.age < T::Real::from_f32(START_FRAMES + TREND_FRAMES);
        if is_young && !is_empty {
            // The scales fall from the size of the readings, so they could not yet reject a dropout to zero.
            let zeros = self
                .solver
                .residuals
                .iter_mut()
                .filter(|reading| is_observed(**reading) && **reading == T::ZERO);
            zeros.for_each(|reading| *reading = T::from_re(T::Real::NAN));
        }
        let mut noise = stats.noise;
        if is_first {
            // After a batch fit, the noise is sought from below. At a cold start, all is noise.
            noise = if is_empty {
                one
            } else {
                magnitude
                    * if is_starting { one } else { T::Real::EPSILON * T::Real::from_f32(64.0) }
            };
        }
        noise = noise.clamp_min(get_min_noise()).clamp_max(T::Real::HUGE);
        self.write_deviations(noise);
        let (solver, factors) = (&mut self.solver, &*self.state.factors);
        let (frame_len, core_len) = (solver.image.len(), T::Real::from_usize(solver.core.len()));
        copy_values(solver.core, self.state.mean_core);
        let (mut spread, mut max_passes) =
            (stats.spread, div_rem(PASS_BUDGET, frame_len).0.clamp(MIN_PASSES, MAX_PASSES));
        if is_starting {
            // Neither the factors nor the mean core yet say where the signal is large.
            solver.core.fill(T::ZERO);
            solver.leverage.fill(core_len / T::Real::from_usize(frame_len + 1));
            (spread, max_passes) = (T::Real::from_usize(4 * frame_len) / core_len, 1);
        } else {
            solver.write_leverage(factors);
        }
        // Zeros where the stream has a clear offset are a dropout, and say nothing about the signal.
        if is_empty
            && multiply_real(solver.core, solver.core)
                > T::Real::from_f32(INLIER_THRESHOLD).abs2() * spread
        {
            max_passes = 0;
        }
        // As in the batch fit, trimming follows the start. A frame with few entries to spare cannot be trimmed.
        let is_trimming = is_young && !is_starting && frame_len > 8 * solver.core.len();
        let min_threshold =
            T::Real::from_f32(if is_trimming { TRIM_THRESHOLD } else { INLIER_THRESHOLD });
        solver.solve(factors, &FrameParams { spread, min_threshold, max_passes });
        let mut variance = solver.estimate_variance();
        let is_calibrating = is_first && !is_starting && !is_empty;
        solver.write_scores(scores, if is_calibrating { variance.clamp_min(one) } else { one });
        if is_empty {
            solver.write_fit(factors);
            return Verdict::Empty;
        }
        self.state.stats.noise = noise;
        if is_calibrating {
            let energy = multiply_real(solver.core, solver.core) / variance.clamp_min(one);
            self.state
                .images
                .iter_mut()
                .for_each(|image| *image = image.mul_real(energy * stats.memory));
            copy_values(self.state.mean_core, solver.core);
            self.state.stats.spread = multiply_real(solver.core, solver.core);
            solver.write_fit(factors);
            self.rescale_noise(sqrt(variance.clamp_min(one)));
            return Verdict::Usual;
        }

        // The median of a few residuals is uncertain, so a small frame must exceed the noise by more.
        let freedom = (T::Real::from_usize(solver.observed_count) - core_len).clamp_min(one);
        let is_large = !is_starting
            && variance
                > T::Real::from_f32(SURPRISE_THRESHOLD).abs2()
                    * (one + T::Real::from_f32(4.0) / freedom);
        let is_faint = multiply_real(solver.core, solver.core) / T::Real::from_usize(frame_len)
            + variance
            < T::Real::from_f32(MIN_ENERGY);
        variance = if is_starting { one } else { variance.clamp_min(one) };
        let is_surprising = is_large || is_faint;
        let threshold =
            T::Real::from_f32(if is_surprising { INLIER_THRESHOLD } else { SURPRISE_THRESHOLD })
                .abs2();
        self.impute_frame(
            (threshold * variance).clamp_min(if is_starting {
                zero
            } else {
                self.get_weak_direction_threshold()
            }),
            is_starting,
        );
        self.solver.unwhiten_image();
        self.state.stats.surprise_count =
            (stats.surprise_count + if is_surprising { one } else { -one }).clamp_min(zero);
        if self.state.stats.surprise_count * T::Real::from_f32(3.0) > stats.memory {
            self.state.restart();
            return Verdict::Changed;
        } else if is_surprising {
            self.learn_surprising_frame(variance);
            return Verdict::Surprising;
        }
        if is_starting {
            // The scales may yet be far too small, which must not make this frame outweigh all later ones.
            variance = (multiply_real(self.solver.residuals, self.solver.residuals)
                / T::Real::from_usize(frame_len))
            .clamp_min(one);
        }
        self.learn_usual_frame(variance, is_starting);
        if is_starting {
            self.write_deviations(self.state.stats.noise);
            copy_values(self.solver.core, self.state.mean_core);
            self.solver.write_fit(self.state.factors);
        }
        Verdict::Usual
    }
}
