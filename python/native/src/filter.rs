//! `SeriesFilter`. As in `streams`, an update writes only to a copy of the state.

use pyo3::prelude::*;
use tenslet::{FilterOutput, SeriesFilter, SeriesModel, View};

use crate::buffer::Buffer;
use crate::error::Result;
use crate::input::Input;
use crate::interrupt::{poll_signals, run_routine};
use crate::plan::{Footprint, FootprintEntry, Plan};
use crate::scalar::{ScalarType, dispatch_real};

export_functions!(start_filter, start_filter_from_model, update_filter);

pub const FOOTPRINTS: &[FootprintEntry] = &[("SeriesFilter", |query| {
    let state_len = tenslet::filter_len(query.dims)?;
    Ok(Footprint { state_len, ..plan_update(query.dims)?.get_footprint() })
})];

/// The output is the repaired frame.
fn plan_update(dims: &[usize]) -> tenslet::Result<Plan<1>> {
    Ok(Plan { workspace_len: tenslet::filter_workspace(dims)?, output_shapes: [dims.to_vec()] })
}

#[pyfunction]
fn start_filter(
    py: Python<'_>,
    dims: Vec<usize>,
    memory: usize,
    scalar_type: ScalarType,
) -> Result<Py<PyAny>> {
    dispatch_real!(py, scalar_type, |R| {
        let mut state = Buffer::<R>::new(py, &[tenslet::filter_len(&dims)?])?;
        run_routine(py, state.len(), || SeriesFilter::new(&dims, memory, &mut state).map(drop))?;
        state
    })
}

#[pyfunction]
fn start_filter_from_model(
    py: Python<'_>,
    dims: Vec<usize>,
    model: Input<'_>,
    memory: usize,
) -> Result<Py<PyAny>> {
    dispatch_real!(py, model.scalar_type, |R| {
        let model = SeriesModel::new(model.as_slice::<R>()?)?;
        let mut state = Buffer::<R>::new(py, &[tenslet::filter_len(&dims)?])?;
        let mut work = Buffer::<R>::new(py, &[tenslet::filter_start_workspace(&dims)?])?;
        run_routine(py, state.len(), || {
            SeriesFilter::from_model(&dims, &model, memory, &mut state, &mut work).map(drop)
        })?;
        state
    })
}

/// `frames` is row-major, with time as mode 0. Returns the new state, the repaired frames, their scores and their
/// standard deviations.
#[pyfunction]
fn update_filter(py: Python<'_>, state: Input<'_>, frames: Input<'_>) -> Result<Py<PyAny>> {
    let dims = frames.dims.get(1..).unwrap_or_default();
    let (workspace_len, frame_len) = (plan_update(dims)?.workspace_len, dims.iter().product());
    dispatch_real!(py, state.scalar_type, |R| {
        let (readings, state) = (frames.as_slice::<R>()?, state.as_slice::<R>()?);
        let mut state = Buffer::<R>::from_prefix(py, &[state.len()], state)?;
        let mut repaired = Buffer::<R>::new(py, &frames.dims)?;
        let mut scores = Buffer::<R>::new(py, &frames.dims)?;
        let mut deviations = Buffer::<R>::new(py, &frames.dims)?;
        let mut work = Buffer::<R>::new(py, &[workspace_len])?;
        run_routine(py, readings.len(), || {
            let state_len = state.len();
            let mut filter = SeriesFilter::resume(dims, &mut state)?;
            for (index, frame) in readings.chunks(frame_len).enumerate() {
                let range = index * frame_len..(index + 1) * frame_len;
                let output = FilterOutput {
                    repaired: &mut repaired[range.clone()],
                    scores: &mut scores[range.clone()],
                    deviations: &mut deviations[range],
                };
                filter.update(View::new(frame, dims)?, output, &mut work)?;
                poll_signals(state_len);
            }
            Ok(())
        })?;
        (state, repaired, scores, deviations)
    })
}
