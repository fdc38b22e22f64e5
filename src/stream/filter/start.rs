//! The start from a model of `clean_series`, whose form differs: the filter learns from frames that the model generates.

use super::params::MAX_RATIO;
use super::series::{SeriesStats, clamp_abs};
use super::state::plan_state;
use super::update::plan_update;
use crate::base::error::InternalResult;
use crate::base::random::Lcg;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::base::workspace::{regions, saturating_mul};
use crate::series::model::{SeriesModel, SeriesSummary};

/// The loadings are then near their limits.
pub const SIMULATED_FRAME_COUNT: usize = 256;
/// The number of readings that the model counts as. Real frames soon outweigh it, since the simulation is Gaussian.
const MODEL_READING_COUNT: f32 = 64.0;
/// The lags from 0 that the simulation keeps. The model's periodic terms are left out, since their phase is unknown.
const LAG_COUNT: usize = 5;
/// The bound of a simulated reading in standard deviations. A fitted model may be slightly unstable.
const MAX_SIMULATED_READING: f32 = 6.0;

regions! {
    pub struct StartRegions { history, frame, update }
}

pub const fn plan_start(series_count: usize) -> StartRegions<usize> {
    StartRegions {
        history: saturating_mul(LAG_COUNT, series_count),
        frame: series_count,
        update: plan_update(series_count).total_len(),
    }
}

/// Appends a standardized frame to `history`, and copies it to `frame` with NaN for each discrete or absent series.
#[inline(never)]
pub fn simulate_frame<R: Real>(
    model: &SeriesModel<'_, R>,
    generator: &mut Lcg,
    history: &mut [R],
    frame: &mut [R],
) {
    for lags in history.as_chunks_mut::<LAG_COUNT>().0 {
        let [first, second, third, fourth, _] = *lags;
        *lags = [R::ZERO, first, second, third, fourth];
    }
    for (series, reading) in frame.iter_mut().enumerate() {
        let summary = model.get_summary(series);
        if summary.is_discrete || summary.is_absent {
            *reading = R::NAN;
            continue;
        }
        let prediction = model.predict_reading(series, |source, lag| match lag < LAG_COUNT {
            true => history.get_element(source * LAG_COUNT + lag),
            false => R::ZERO,
        });
        let noise = (0..12).fold(R::from_f32(-6.0), |sum, _| sum + generator.draw_uniform());
        *reading = clamp_abs(
            prediction + noise * summary.innovation_deviation,
            R::from_f32(MAX_SIMULATED_READING),
        );
        history.set_element(series * LAG_COUNT, *reading);
    }
}

/// The statistics of a series before its first real reading, which may be anywhere in its usual range.
#[inline(always)]
fn convert_stats<R: Real>(
    simulated: &SeriesStats<R>,
    summary: &SeriesSummary<R>,
) -> SeriesStats<R> {
    let mut stats = SeriesStats::start(summary.center);
    stats.reading_count = R::from_f32(MODEL_READING_COUNT);
    if !simulated.has_scale() {
        stats.majority_votes = stats.reading_count;
        return stats;
    }
    // A series that mostly repeats its reading has the simulated variance in fewer and larger changes.
    let scale =
        simulated.scale.abs().clamp_min(summary.resolution).clamp_min(R::from_f32(1.0 / MAX_RATIO));
    stats.change_count = stats.reading_count * (simulated.scale / scale).abs2();
    stats.set_scale(
        scale.clamp_max(R::MAX * R::from_f32(0.25) / summary.scale.clamp_min(R::ONE))
            * summary.scale,
    );
    if simulated.scale < R::ZERO {
        stats.scale = -stats.scale;
    }
    stats.noise_variance = simulated.noise_variance;
    stats.level_variance = R::ONE / scale.abs2();
    stats.signed_variance = stats.level_variance;
    stats
}

/// Converts the state to the series' units, and forgets the simulated levels and cycle.
#[inline(never)]
pub fn finish_simulation<R: Real>(
    model: &SeriesModel<'_, R>,
    dims: &[usize],
    state: &mut [R],
) -> InternalResult<()> {
    let state = plan_state(dims).split(state)?;
    for region in [state.last_factors, state.level_factors, state.season] {
        region.fill(R::ZERO);
    }
    for (series, record) in state.stats.as_chunks_mut().0.iter_mut().enumerate() {
        let summary = model.get_summary(series);
        if !summary.is_absent {
            convert_stats(&SeriesStats::load(record), &summary).store(record);
        }
    }
    Ok(())
}
