//! The cleaning of whole sensor logs, and their frozen models.

use super::types::tlet_series_counts;
use crate::{Masked, SeriesEventKind, SeriesModel, SeriesReport};

/// A short run of outliers.
pub const TLET_EVENT_SPIKE: u32 = 0;
/// A run of missing readings.
pub const TLET_EVENT_GAP: u32 = 1;
/// A series repeats one value for too long.
pub const TLET_EVENT_STUCK: u32 = 2;
/// A series has much more noise than usual.
pub const TLET_EVENT_NOISY: u32 = 3;
/// A series has a constant error.
pub const TLET_EVENT_OFFSET: u32 = 4;
/// A series has a growing error.
pub const TLET_EVENT_DRIFT: u32 = 5;
const _: () = assert!(
    TLET_EVENT_SPIKE == SeriesEventKind::Spike as u32
        && TLET_EVENT_GAP == SeriesEventKind::Gap as u32
        && TLET_EVENT_STUCK == SeriesEventKind::Stuck as u32
        && TLET_EVENT_NOISY == SeriesEventKind::Noisy as u32
        && TLET_EVENT_OFFSET == SeriesEventKind::Offset as u32
        && TLET_EVENT_DRIFT == SeriesEventKind::Drift as u32
);

fn export_counts(report: SeriesReport) -> tlet_series_counts {
    let SeriesReport { event_count, missing_count, outlier_count, .. } = report;
    tlet_series_counts { event_count, missing_count, outlier_count }
}

queries! {
    /// The length of the frozen model of a log with this shape. It does not depend on the number of frames.
    fn tlet_series_model_len(order: Order, dims: ModeList(Dims), time_axis: Size) = series_model_len(dims, time_axis);
    bounds TLET_SERIES_MODEL_LEN;
}

real_routines! {
    /// Cleans a sensor log: it fills the missing readings, replaces the faulty ones, and lists the faults as
    /// events. A reading is missing if it is not finite or is marked in `options->missing`. Each entry of a
    /// frame is one series, with any unit and offset.
    fn clean_series {
        [in] x: Tensor(X) "The log."
        [in] time_axis: Size "The mode that indexes the frames, which are equally spaced in time."
        [out] fit: SeriesOutput "`repaired`, and those other outputs that are not empty, including `model`."
        [in] options: SeriesFitOptions "The options, or NULL."
        workspace work: tlet_clean_series_work(order: Order, dims: ModeList(Dims), time_axis: Size)
            = clean_series_workspace(dims, time_axis);
        bounds TLET_CLEAN_SERIES_WORK;
        returns OK;
        errors SIZE_MISMATCH INDEX SETTING ALL_MISSING;
    } => {
        let x = Masked { x, missing: options.missing };
        let report = crate::clean_series(x, time_axis, fit.repaired, fit.findings, fit.model, options.options, work)?;
        fit.counts.fill(export_counts(report));
        Ok(())
    }

    /// tlet_clean_series with a frozen model, for any number of new frames.
    fn series_model_clean {
        [in] model: Input(Model) "The `model` that tlet_clean_series wrote."
        [in] x: Tensor(X) "A log whose frames have the shape of the model's."
        [in] time_axis: Size "The mode that indexes the frames."
        [out] fit: SeriesOutput "`repaired`, and those other outputs that are not empty, except the model."
        [in] options: SeriesFitOptions "The options, or NULL."
        workspace work: tlet_clean_series_work;
        returns OK;
        errors SIZE_MISMATCH INDEX SETTING NOT_STARTED STATE_MISMATCH;
    } => {
        let x = Masked { x, missing: options.missing };
        let report = SeriesModel::new(model)?.clean(x, time_axis, fit.repaired, fit.findings, options.options, work)?;
        fit.counts.fill(export_counts(report));
        Ok(())
    }

    /// Computes a statistic for each new frame, for process monitoring. It is about 1 on data like the model's
    /// log, and a value above `threshold` is an alarm.
    fn series_model_monitor {
        [in] model: Input(Model) "The `model` that tlet_clean_series wrote."
        [in] x: Tensor(X) "A log whose frames have the shape of the model's."
        [in] time_axis: Size "The mode that indexes the frames."
        [out] statistics: Output(Statistics) "One value for each frame."
        [out] threshold: RealValueOutput(Threshold) "One value: the model's threshold for about 1% false alarms."
        [in] options: SeriesFitOptions "The options, of which only `missing` applies, or NULL."
        workspace work: tlet_clean_series_work;
        returns OK;
        errors SIZE_MISMATCH INDEX SETTING NOT_STARTED STATE_MISMATCH;
    } => {
        let model = SeriesModel::new(model)?;
        model.monitor(Masked { x, missing: options.missing }, time_axis, statistics, work)?;
        threshold.fill(model.get_threshold());
        Ok(())
    }
}
