//! Streams. Each call checks the caller's state before it uses it.

use super::parameters::{StreamParts, TrackerParts};
use crate::{JirafeStream, Result, Scalar, TuckerTracker, Verdict};

/// The default `memory` of a tracker, in frames.
pub const TLET_DEFAULT_MEMORY: usize = 30;
/// Most entries of the frame fit the model.
pub const TLET_FRAME_USUAL: i32 = 0;
/// Every entry of the frame is missing or zero. The state is unchanged.
pub const TLET_FRAME_EMPTY: i32 = 1;
/// Most entries do not fit the model, as in a burst of outliers. Only an unused rank has learned from it.
pub const TLET_FRAME_SURPRISING: i32 = 2;
/// Frames have been TLET_FRAME_SURPRISING for a third of `memory`, so the tracker restarts.
pub const TLET_FRAME_CHANGED: i32 = 3;
const _: () = assert!(
    TLET_DEFAULT_MEMORY == crate::DEFAULT_MEMORY
        && TLET_FRAME_USUAL == Verdict::Usual as i32
        && TLET_FRAME_EMPTY == Verdict::Empty as i32
        && TLET_FRAME_SURPRISING == Verdict::Surprising as i32
        && TLET_FRAME_CHANGED == Verdict::Changed as i32
);

#[inline(always)]
fn resume_tracker<T: Scalar>(tracker: TrackerParts<'_, T>) -> Result<TuckerTracker<'_, T>> {
    TuckerTracker::resume(tracker.dims, tracker.ranks, tracker.state)
}

#[inline(always)]
fn resume_stream<T: Scalar>(stream: StreamParts<'_, T>) -> Result<JirafeStream<'_, T>> {
    JirafeStream::resume(stream.dims, stream.rank, stream.state)
}

queries! {
    /// The length of the state of a tracker of frames with this shape and these ranks.
    fn tlet_tracker_len(order: Order, dims: ModeList(Dims), ranks: ModeList(Ranks))
        = tracker_len(dims, ranks);
    bounds TLET_TRACKER2_LEN TLET_TRACKER3_LEN;
    /// The length of the state of a one-pass D-JIRAFE of blocks with this shape.
    fn tlet_jirafe_stream_len(order: Order, dims: ModeList(Dims), rank: Size) = jirafe_stream_len(dims, rank);
    bounds TLET_JIRAFE_STREAM3_LEN;
}

routines! {
    /// Initializes a tracker without a model.
    fn tracker_start {
        [out] tracker: TrackerHandle "The tracker."
        [in] memory: Size "The number of frames over which a frame's weight decays by the factor e, from 2"
            "to 1,000,000. TLET_DEFAULT_MEMORY suits most streams."
        returns OK;
        errors RANK SETTING;
    } => { TuckerTracker::new(tracker.dims, tracker.ranks, memory, tracker.state).map(drop) }

    /// Initializes a tracker from a Tucker model of frames that are stacked along `mode`.
    fn tracker_start_from {
        [out] tracker: TrackerHandle "The tracker. Its sizes and ranks are those of `model` without `mode`."
        [in] model: TuckerInput "The model."
        [in] mode: Size "Below `model->order`."
        [in] memory: Size "As in tlet_tracker_start."
        workspace work: tlet_tracker_work;
        returns OK;
        errors SIZE_MISMATCH RANK INDEX NOT_FINITE OVERFLOW SETTING;
    } => {
        let TrackerParts { dims, ranks, state } = tracker;
        TuckerTracker::from_fit((dims, ranks), (&model, mode), memory, state, work).map(drop)
    }

    /// Fits a frame, excluding outliers and entries that are not finite, and updates the model.
    fn tracker_update {
        [in,out] tracker: TrackerHandle "The tracker."
        [in] frame: Tensor(Frame) "A tensor of shape `tracker->dims`."
        [out] cleaned: Output(Cleaned) "The fit, of the shape of `frame`."
        [out] scores: RealOutput(Scores) "Each residual in standard deviations of the recent noise, and 0 for a"
            "missing entry; or empty."
        [out] verdict: VerdictOutput "One TLET_FRAME value, or NULL."
        workspace work: tlet_tracker_work(order: Order, dims: ModeList(Dims), ranks: ModeList(Ranks))
            = tracker_workspace(dims, ranks);
        bounds TLET_TRACKER2_WORK TLET_TRACKER3_WORK;
        returns OK;
        errors SIZE_MISMATCH RANK OVERFLOW NOT_STARTED STATE_MISMATCH;
    } => { resume_tracker(tracker)?.update(frame, cleaned, scores, work).map(|value| verdict.fill(value as i32)) }

    /// Copies the current factors of a tracker.
    fn tracker_factors {
        [in] tracker: TrackerHandle "The tracker."
        [out] factors: Output(Factors) "tlet_factors_len elements, laid out as in a tlet_tucker."
        returns OK;
        errors RANK NOT_STARTED STATE_MISMATCH;
    } => { resume_tracker(tracker)?.factors(factors) }

    /// Checks the state of a tracker, and migrates it in place if it has layout 1. Every other call does so too.
    fn tracker_migrate {
        [in,out] tracker: TrackerHandle "The tracker. A state in layout 1 is at the start of a buffer of the current length."
        returns OK;
        errors RANK NOT_STARTED STATE_MISMATCH;
    } => { resume_tracker(tracker).map(drop) }

    /// Keeps the last intact state of a tracker through a reset. If the state is intact, copies it to `backup`;
    /// if not, restores it from `backup`. If neither is intact, it fails and writes nothing.
    fn tracker_checkpoint {
        [in,out] tracker: TrackerHandle "The tracker."
        [in,out] backup: Output(Backup) "As long as the state, in memory that a reset keeps."
        returns OK;
        errors RANK NOT_STARTED STATE_MISMATCH;
    } => { TuckerTracker::checkpoint(tracker.dims, tracker.ranks, tracker.state, backup).map(drop) }

    /// Initializes a one-pass tlet_d_jirafe.
    fn jirafe_start {
        [out] stream: StreamHandle "The stream."
        [in] memory: Size "The number of blocks over which a block's energy decays by the factor e, from 2"
            "to 1,000,000; or 0 for no decay."
        returns OK;
        errors SETTING ZERO TOO_FEW_MODES;
    } => { JirafeStream::new(stream.dims, stream.rank, (memory > 0).then_some(memory), stream.state).map(drop) }

    /// Adds one block, or several, to a stream. It checks the stored blocks only when it reads them.
    fn jirafe_push {
        [in,out] stream: StreamHandle "The stream."
        [in] block: Tensor(Block) "A tensor whose shape ends with `stream->dims`. Any leading modes index blocks."
        workspace work: tlet_jirafe_push_work(order: Order, dims: ModeList(Dims), rank: Size)
            = jirafe_push_workspace(dims, rank);
        bounds TLET_JIRAFE_PUSH3_WORK;
        returns OK;
        errors SIZE_MISMATCH NOT_FINITE OVERFLOW ZERO TOO_FEW_MODES NOT_STARTED STATE_MISMATCH;
    } => { JirafeStream::resume_for_push(stream.dims, stream.rank, stream.state)?.push(block, work) }

    /// Adds all blocks of another stream, as if they had just been pushed.
    fn jirafe_merge {
        [in,out] stream: StreamHandle "The stream."
        [in] other: Input(Other) "The state of a stream with the same shape and rank."
        workspace work: tlet_jirafe_push_work;
        returns OK;
        errors NOT_FINITE OVERFLOW ZERO TOO_FEW_MODES NOT_STARTED STATE_MISMATCH;
    } => { resume_stream(stream)?.merge(other, work) }

    /// Checks the state of a stream, and migrates it in place if it has layout 1. Every other call does so too.
    fn jirafe_migrate {
        [in,out] stream: StreamHandle "The stream. A state in layout 1 is at the start of a buffer of the current length."
        returns OK;
        errors ZERO TOO_FEW_MODES NOT_STARTED STATE_MISMATCH;
    } => { resume_stream(stream).map(drop) }

    /// Keeps the last intact state of a stream through a reset. If the state is intact, copies it to `backup`;
    /// if not, restores it from `backup`. If neither is intact, it fails and writes nothing.
    fn jirafe_checkpoint {
        [in,out] stream: StreamHandle "The stream."
        [in,out] backup: Output(Backup) "As long as the state, in memory that a reset keeps."
        returns OK;
        errors ZERO TOO_FEW_MODES NOT_STARTED STATE_MISMATCH;
    } => { JirafeStream::checkpoint(stream.dims, stream.rank, stream.state, backup).map(drop) }

    /// Fits the model of tlet_d_jirafe to the blocks so far. The stream is unchanged.
    fn jirafe_result {
        [in] stream: StreamHandle "The stream."
        [in] dictionary: DictionaryInput "Atoms of length `stream->dims[mode]`."
        [in] mode: Size "Below `stream->order`."
        [in] flags: JirafeFlags "0, or a bitwise or of TLET_CHOOSE_RANK and TLET_OFF_GRID."
        [out] fit: CpOutput "The factors of the blocks' modes. The weights are the norms of the terms over"
            "the whole stream."
        [in] options: FitOptions "The options without a warm start, or NULL."
        workspace work: tlet_jirafe_result_work(order: Order, dims: ModeList(Dims), stored: Size, rank: Size, mode: Size)
            = jirafe_result_workspace(dims, stored, rank, mode)
            "`stored` is the number of stored atoms, or 0 for harmonic ones.";
        bounds TLET_JIRAFE_RESULT3_WORK;
        returns OK NOT_CONVERGED CANCELLED;
        errors SIZE_MISMATCH INDEX NOT_FINITE OVERFLOW SETTING ZERO ZERO_ATOM NOT_COMPLEX TOO_FEW_MODES
            NOT_HARMONIC NOT_STARTED STATE_MISMATCH NO_BLOCK TOO_MANY_ATOMS;
    } => {
        let stream = resume_stream(stream)?;
        options.run(|options| stream.result((dictionary, mode), flags, fit, options, work))
    }

    /// tlet_jirafe_result with a given false-alarm rate, which also writes the signal-to-noise ratio of each term.
    fn jirafe_detect {
        [in] stream: StreamHandle "The stream."
        [in] dictionary: DictionaryInput "Atoms of length `stream->dims[mode]`."
        [in] mode: Size "Below `stream->order`."
        [in] flags: JirafeFlags "As in tlet_jirafe_result."
        [in] false_alarm_rate: RealValue "As in tlet_d_jirafe_detect."
        [out] fit: CpOutput "As in tlet_jirafe_result."
        [out] snr: RealOutput(Snr) "As in tlet_d_jirafe_detect, or empty."
        [in] options: FitOptions "The options without a warm start, or NULL."
        workspace work: tlet_jirafe_result_work;
        returns OK NOT_CONVERGED CANCELLED;
        errors SIZE_MISMATCH INDEX NOT_FINITE OVERFLOW SETTING ZERO ZERO_ATOM NOT_COMPLEX TOO_FEW_MODES
            NOT_HARMONIC NOT_STARTED STATE_MISMATCH NO_BLOCK TOO_MANY_ATOMS;
    } => {
        let (stream, detection) = (resume_stream(stream)?, crate::Detection { false_alarm_rate, snr });
        options.run(|options| stream.detect((dictionary, mode), flags, detection, fit, options, work))
    }
}
