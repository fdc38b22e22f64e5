//! The routines that read 16-bit counts. Each gives the same bits as its floating-point form.

use super::types::tlet_series_counts;
use crate::{FilterOutput, FilterReport, Findings, JirafeStream, SeriesFilter, TuckerTracker};

routines! {
    /// tlet_tracker_update for a frame of 16-bit counts.
    fn tracker_update_int16 {
        [in,out] tracker: TrackerHandle "The tracker."
        [in] frame: Int16Tensor(Frame) "A tensor of shape `tracker->dims`."
        [out] cleaned: Output(Cleaned) "The fit, of the shape of `frame`."
        [out] scores: RealOutput(Scores) "As in tlet_tracker_update, or empty."
        [out] verdict: VerdictOutput "One TLET_FRAME value, or NULL."
        workspace work: tlet_tracker_work;
        returns OK;
        errors SIZE_MISMATCH RANK OVERFLOW SETTING NOT_STARTED STATE_MISMATCH;
    } => {
        let frame = frame.create_view()?;
        let mut tracker = TuckerTracker::resume(tracker.dims, tracker.ranks, tracker.state)?;
        tracker.update_int16(&frame, cleaned, scores, work).map(|value| verdict.fill(value as i32))
    }

    /// tlet_jirafe_push for blocks of 16-bit counts. A sentinel among them gives TLET_ERR_NOT_FINITE, as NaN does.
    fn jirafe_push_int16 {
        [in,out] stream: StreamHandle "The stream."
        [in] block: Int16Tensor(Block) "A tensor whose shape ends with `stream->dims`. Any leading modes index blocks."
        workspace work: tlet_jirafe_push_work;
        returns OK;
        errors SIZE_MISMATCH NOT_FINITE OVERFLOW SETTING ZERO TOO_FEW_MODES NOT_STARTED STATE_MISMATCH;
    } => {
        let block = block.create_view()?;
        JirafeStream::resume_for_push(stream.dims, stream.rank, stream.state)?.push_int16(&block, work)
    }

    /// tlet_clean_with_scales for a frame of 16-bit counts.
    fn clean_int16 {
        [in] model: TuckerInput "The model."
        [in] noise: NoiseInput "The noise model that tlet_robust_tucker_with_scales estimated."
        [in] scales: OptionalRealInput(Scales) "The scales that it wrote, for every mode of `model`; or empty."
        [in] frame: Int16Tensor(Frame) "A tensor of shape `model->dims` without `mode`."
        [in] mode: Size "Below `model->order`."
        [out] cleaned: Output(Cleaned) "The fit, of the shape of `frame`."
        [out] scores: RealOutput(Scores) "Each residual in standard deviations of the noise, or empty."
        workspace work: tlet_clean_work;
        returns OK;
        errors SIZE_MISMATCH RANK INDEX NOT_FINITE OVERFLOW SETTING;
    } => {
        let findings = Findings { scores, ..Findings::default() };
        model.clean_int16(&noise, scales, &frame.create_view()?, mode, cleaned, findings, work)
    }

    /// tlet_repair for readings that are 16-bit counts.
    fn repair_int16 {
        [in] x: Int16Tensor(X) "The readings."
        [in] scores: RealInput(Scores) "Their scores, from tlet_clean_int16 or tlet_tracker_update_int16."
        [in,out] repaired: Output(Repaired) "The fit, of the shape of `x`."
        returns OK;
        errors SETTING;
    } => { crate::repair_int16(&x.create_view()?, scores, repaired) }
}

mod real_only {
    use super::*;

    real_routines! {
        /// tlet_filter_update for a frame of 16-bit counts.
        fn filter_update_int16 {
            [in,out] filter: FilterHandle "The filter."
            [in] frame: Int16Tensor(Frame) "A tensor of shape `filter->dims`."
            [out] repaired: Output(Repaired) "The values of the accepted readings, and an estimate of every other. A"
                "series that has had no reading yet is NaN."
            [out] scores: Output(Scores) "As in tlet_filter_update, or empty."
            [out] deviations: Output(Deviations) "As in tlet_filter_update, or empty. It is NaN where `repaired` is."
            [out] counts: CountsOutput "The numbers of missing and replaced readings, or NULL."
            workspace work: tlet_filter_work;
            returns OK;
            errors SIZE_MISMATCH SETTING NOT_STARTED STATE_MISMATCH;
        } => {
            let (frame, output) = (frame.create_view()?, FilterOutput { repaired, scores, deviations });
            let FilterReport { missing_count, outlier_count, .. } =
                SeriesFilter::resume(filter.dims, filter.state)?.update_int16(&frame, output, work)?;
            counts.fill(tlet_series_counts { event_count: 0, missing_count, outlier_count });
            Ok(())
        }
    }
}
