//! The causal cleaning of sensor readings, one frame at a time.

use super::types::tlet_series_counts;
use crate::{FilterOutput, FilterReport, SeriesFilter, SeriesModel};

/// The default `memory` of a filter, in frames.
pub const TLET_DEFAULT_FILTER_MEMORY: usize = 500;
const _: () = assert!(TLET_DEFAULT_FILTER_MEMORY == crate::DEFAULT_FILTER_MEMORY);

queries! {
    /// The length of the state of a filter of frames with this shape.
    fn tlet_filter_len(order: Order, dims: ModeList(Dims)) = filter_len(dims);
    bounds TLET_FILTER_LEN;
}

real_routines! {
    /// Initializes a filter without a model.
    fn filter_start {
        [out] filter: FilterHandle "The filter."
        [in] memory: Size "The number of frames over which a frame's weight decays by the factor e, from 2"
            "to 1,000,000. TLET_DEFAULT_FILTER_MEMORY suits most sensors."
        returns OK;
        errors SETTING;
    } => { SeriesFilter::new(filter.dims, memory, filter.state).map(drop) }

    /// Initializes a filter from the frozen model of a log, so that it is accurate from its first frame. This
    /// costs as much as a few hundred updates, so firmware may store the started state instead.
    fn filter_start_from {
        [out] filter: FilterHandle "The filter. Its shape is that of the model's frames, or 1 for a single series."
        [in] model: Input(Model) "The `model` that tlet_clean_series wrote."
        [in] memory: Size "As in tlet_filter_start."
        workspace work: tlet_filter_start_work(order: Order, dims: ModeList(Dims)) = filter_start_workspace(dims);
        bounds TLET_FILTER_START_WORK;
        returns OK;
        errors SIZE_MISMATCH SETTING NOT_STARTED STATE_MISMATCH;
    } => { SeriesFilter::from_model(filter.dims, &SeriesModel::new(model)?, memory, filter.state, work).map(drop) }

    /// Fills the readings of a frame that are not finite, replaces its outliers, and updates the filter. Each
    /// estimate follows from the past of its series and from the other series.
    fn filter_update {
        [in,out] filter: FilterHandle "The filter."
        [in] frame: Tensor(Frame) "A tensor of shape `filter->dims`."
        [out] repaired: Output(Repaired) "The accepted readings bit for bit, and an estimate of every other. A"
            "series that has had no reading yet is NaN."
        [out] scores: Output(Scores) "Each reading's error in standard deviations, which exceeds"
            "TLET_OUTLIER_THRESHOLD where it was replaced, and is 0 where it is missing; or empty."
        [out] deviations: Output(Deviations) "The standard deviation of each estimate, and 0 for an accepted"
            "reading; or empty. It is NaN where `repaired` is."
        [out] counts: CountsOutput "The numbers of missing and replaced readings, or NULL."
        workspace work: tlet_filter_work(order: Order, dims: ModeList(Dims)) = filter_workspace(dims);
        bounds TLET_FILTER_WORK;
        returns OK;
        errors SIZE_MISMATCH NOT_STARTED STATE_MISMATCH;
    } => {
        let output = FilterOutput { repaired, scores, deviations };
        let FilterReport { missing_count, outlier_count, .. } =
            SeriesFilter::resume(filter.dims, filter.state)?.update(frame, output, work)?;
        counts.fill(tlet_series_counts { event_count: 0, missing_count, outlier_count });
        Ok(())
    }

    /// Keeps the last intact state of a filter through a reset, as tlet_tracker_checkpoint does.
    fn filter_checkpoint {
        [in,out] filter: FilterHandle "The filter."
        [in,out] backup: Output(Backup) "As long as the state, in memory that a reset keeps."
        returns OK;
        errors NOT_STARTED STATE_MISMATCH;
    } => { SeriesFilter::checkpoint(filter.dims, filter.state, backup).map(drop) }
}
