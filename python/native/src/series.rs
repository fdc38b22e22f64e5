//! `clean_series` and its frozen model.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use tenslet::{Argument, SeriesEvent, SeriesFindings, SeriesModel, SeriesOptions};

use crate::buffer::Buffer;
use crate::error::Result;
use crate::input::Input;
use crate::interrupt::run_routine;
use crate::plan::{Footprint, FootprintEntry, Plan};
use crate::scalar::{Real, dispatch_real, widen};

export_functions!(clean_series, monitor_series);

pub const FOOTPRINTS: &[FootprintEntry] = &[("clean_series", |query| {
    let state_len = tenslet::series_model_len(query.dims, query.mode)?;
    Ok(Footprint { state_len, ..plan_clean_series(query.dims, query.mode)?.get_footprint() })
})];

/// Random gaps give at most one event for 4 readings. A log with more than this is cleaned twice.
const ENTRIES_PER_EVENT: usize = 3;

/// The output is the repaired log.
fn plan_clean_series(dims: &[usize], time_axis: usize) -> tenslet::Result<Plan<1>> {
    let workspace_len = tenslet::clean_series_workspace(dims, time_axis)?;
    Ok(Plan { workspace_len, output_shapes: [dims.to_vec()] })
}

/// The fields of Python's `EventTable`.
fn convert_events<R: Real>(py: Python<'_>, events: &[SeriesEvent<R>]) -> PyResult<Py<PyAny>> {
    let collect_indices = |get_index: fn(&SeriesEvent<R>) -> usize| {
        PyArray1::from_iter(py, events.iter().map(|event| get_index(event) as isize))
    };
    let fields = (
        collect_indices(|event| event.series),
        collect_indices(|event| event.start),
        collect_indices(|event| event.end),
        collect_indices(|event| event.kind as usize),
        PyArray1::from_iter(py, events.iter().map(|event| event.is_replaced)),
        PyArray1::from_iter(py, events.iter().map(|event| widen(event.score))),
    );
    pyo3::IntoPyObjectExt::into_py_any(fields, py)
}

/// Fits a model, unless `frozen` holds one. Returns the fields of Python's `RepairArrays` and `EventTable`, and the
/// fitted model.
#[pyfunction]
fn clean_series(
    py: Python<'_>,
    x: Input<'_>,
    time_axis: usize,
    frozen: Option<Input<'_>>,
    options: (f64, bool),
) -> Result<Py<PyAny>> {
    let (threshold, replace_segments) = options;
    dispatch_real!(py, x.scalar_type, |R| {
        let readings = x.as_view::<R>(Argument::X)?;
        let frozen = frozen.as_ref().map(Input::as_slice::<R>).transpose()?;
        let options = SeriesOptions { threshold: R::round_from(threshold), replace_segments };
        let Plan { workspace_len, output_shapes: [shape] } = plan_clean_series(&x.dims, time_axis)?;
        let model_len = match frozen {
            Some(_) => 0,
            None => tenslet::series_model_len(&x.dims, time_axis)?,
        };
        let mut repaired = Buffer::<R>::new(py, &shape)?;
        let mut scores = Buffer::<R>::new(py, &shape)?;
        let mut deviations = Buffer::<R>::new(py, &shape)?;
        let mut model = Buffer::<R>::new(py, &[model_len])?;
        let mut work = Buffer::<R>::new(py, &[workspace_len])?;
        let mut outliers = vec![false; repaired.len()];
        let mut events = vec![SeriesEvent::default(); repaired.len() / ENTRIES_PER_EVENT];
        run_routine(py, usize::MAX, || {
            loop {
                let findings = SeriesFindings {
                    scores: &mut scores,
                    outliers: &mut outliers,
                    deviations: &mut deviations,
                    events: &mut events,
                };
                let (repaired, work) = (&mut *repaired, &mut *work);
                let report = match frozen {
                    Some(buffer) => SeriesModel::new(buffer)?
                        .clean(readings, time_axis, repaired, findings, options, work),
                    None => tenslet::clean_series(
                        readings, time_axis, repaired, findings, &mut model, options, work,
                    ),
                }?;
                let is_complete = report.event_count <= events.len();
                events.resize(report.event_count, SeriesEvent::default());
                if is_complete {
                    return Ok(());
                }
            }
        })?;
        let arrays = (repaired, scores, outliers.into_pyarray(py), deviations);
        (arrays, convert_events(py, &events)?, model)
    })
}

/// Returns the statistic of each frame, and its threshold.
#[pyfunction]
fn monitor_series(
    py: Python<'_>,
    x: Input<'_>,
    time_axis: usize,
    model: Input<'_>,
) -> Result<Py<PyAny>> {
    dispatch_real!(py, x.scalar_type, |R| {
        let (readings, model) =
            (x.as_view::<R>(Argument::X)?, SeriesModel::new(model.as_slice()?)?);
        let workspace_len = plan_clean_series(&x.dims, time_axis)?.workspace_len;
        let mut statistics = Buffer::<R>::new(py, &[x.dims[time_axis]])?;
        let mut work = Buffer::<R>::new(py, &[workspace_len])?;
        run_routine(py, x.count_entries(), || {
            model.monitor(readings, time_axis, &mut statistics, &mut work)
        })?;
        (statistics, widen(model.get_threshold()))
    })
}
