//! Streams. Each function works on a copy of the state, and returns that copy if it changes it. So no
//! array that Python can reach is ever written, and a failed or interrupted call changes nothing.

use pyo3::prelude::*;
use tenslet::{Argument, Detection, Jirafe, JirafeStream, TuckerTracker, Verdict};

use crate::buffer::Buffer;
use crate::cp;
use crate::error::Result;
use crate::input::Input;
use crate::interrupt::run_routine;
use crate::options::SolverOptions;
use crate::plan::{Footprint, FootprintEntry, Plan, Query};
use crate::scalar::{Real, RealOf, Scalar, ScalarType, dispatch};
use crate::sparse::DictionaryInput;
use crate::tucker::{PackedTucker, get_factor_shapes};

export_functions!(
    start_tracker,
    start_tracker_from_fit,
    update_tracker,
    get_tracker_factors,
    start_jirafe_stream,
    get_push_workspace_len,
    push_blocks,
    merge_jirafe_states,
    fit_jirafe_stream,
);

pub const FOOTPRINTS: &[FootprintEntry] = &[
    ("JirafeStream", |query| {
        let (Query { dims, stored_atoms, mode, .. }, rank) = (query, query.get_single_rank()?);
        let state_len = tenslet::jirafe_stream_len(dims, rank)?;
        let fit = plan_stream_fit(dims, *stored_atoms, rank, *mode)?.get_footprint();
        let workspace_len = fit.workspace_len.max(tenslet::jirafe_push_workspace(dims, rank)?);
        Ok(Footprint { workspace_len, state_len, ..fit })
    }),
    ("TuckerTracker", |query| {
        let ranks = query.get_mode_ranks()?;
        let state_len = tenslet::tracker_len(query.dims, &ranks)?;
        Ok(Footprint { state_len, ..plan_tracker_update(query.dims, &ranks)?.get_footprint() })
    }),
];

/// Pads a state that is shorter than `len` with zeros. A state in layout 1 is migrated in that space, and any
/// other then fails its checksum.
fn copy_state<T: Scalar>(py: Python<'_>, state: &Input<'_>, len: usize) -> Result<Buffer<T>> {
    let source = state.as_slice()?;
    let mut copy = Buffer::new(py, &[source.len().max(len)])?;
    let (prefix, padding) = copy.split_at_mut(source.len());
    prefix.copy_from_slice(source);
    padding.fill(T::ZERO);
    Ok(copy)
}

#[pyfunction]
fn start_tracker(
    py: Python<'_>,
    dims: Vec<usize>,
    ranks: Vec<usize>,
    memory: usize,
    scalar_type: ScalarType,
) -> Result<Py<PyAny>> {
    dispatch!(py, scalar_type, |T| {
        let mut state = Buffer::<T>::new(py, &[tenslet::tracker_len(&dims, &ranks)?])?;
        run_routine(py, state.len(), || {
            TuckerTracker::new(&dims, &ranks, memory, &mut state).map(drop)
        })?;
        state
    })
}

#[pyfunction]
fn start_tracker_from_fit(
    py: Python<'_>,
    dims: Vec<usize>,
    ranks: Vec<usize>,
    memory: usize,
    model: PackedTucker<'_>,
    mode: usize,
) -> Result<Py<PyAny>> {
    dispatch!(py, model.core.scalar_type, |T| {
        let (entry_count, model) = (model.core.count_entries(), model.as_model::<T>()?);
        let mut state = Buffer::<T>::new(py, &[tenslet::tracker_len(&dims, &ranks)?])?;
        let mut work = Buffer::<T>::new(py, &[tenslet::tracker_workspace(&dims, &ranks)?])?;
        run_routine(py, entry_count + state.len(), || {
            TuckerTracker::from_fit((&dims, &ranks), (&model, mode), memory, &mut state, &mut work)
                .map(drop)
        })?;
        state
    })
}

/// The output is the cleaned frame.
fn plan_tracker_update(dims: &[usize], ranks: &[usize]) -> tenslet::Result<Plan<1>> {
    let workspace_len = tenslet::tracker_workspace(dims, ranks)?;
    Ok(Plan { workspace_len, output_shapes: [dims.to_vec()] })
}

/// Returns the new state, the fields of Python's `Tracked`, and the repaired frame.
#[pyfunction]
fn update_tracker(
    py: Python<'_>,
    dims: Vec<usize>,
    ranks: Vec<usize>,
    state: Input<'_>,
    frame: Input<'_>,
) -> Result<Py<PyAny>> {
    let Plan { workspace_len, output_shapes: [shape] } = plan_tracker_update(&dims, &ranks)?;
    dispatch!(py, state.scalar_type, |T| {
        let (frame, mut state) = (
            frame.as_view::<T>(Argument::Frame)?,
            copy_state::<T>(py, &state, tenslet::tracker_len(&dims, &ranks)?)?,
        );
        let mut repaired = Buffer::<T>::new(py, &shape)?;
        let mut cleaned = Buffer::<T>::new(py, &shape)?;
        let mut scores = Buffer::<RealOf<T>>::new(py, &shape)?;
        let mut work = Buffer::<T>::new(py, &[workspace_len])?;
        let verdict = run_routine(py, cleaned.len(), || {
            let mut tracker = TuckerTracker::resume(&dims, &ranks, &mut state)?;
            let verdict = tracker.update(frame, &mut cleaned, &mut scores, &mut work)?;
            repaired.copy_from_slice(&cleaned);
            tenslet::repair(frame, &scores, &mut repaired).map(|()| verdict)
        })?;
        (state, (cleaned, scores, get_verdict_name(verdict)), repaired)
    })
}

fn get_verdict_name(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Usual => "usual",
        Verdict::Empty => "empty",
        Verdict::Surprising => "surprising",
        Verdict::Changed => "changed",
    }
}

#[pyfunction]
fn get_tracker_factors(
    py: Python<'_>,
    dims: Vec<usize>,
    ranks: Vec<usize>,
    state: Input<'_>,
) -> Result<Py<PyAny>> {
    dispatch!(py, state.scalar_type, |T| {
        let mut state = copy_state::<T>(py, &state, tenslet::tracker_len(&dims, &ranks)?)?;
        let mut factors = Buffer::<T>::new(py, &[tenslet::factors_len(&dims, &ranks)?])?;
        run_routine(py, factors.len(), || {
            TuckerTracker::resume(&dims, &ranks, &mut state)?.factors(&mut factors)
        })?;
        factors.unpack(py, get_factor_shapes(&dims, &ranks))?
    })
}

#[pyfunction]
fn start_jirafe_stream(
    py: Python<'_>,
    dims: Vec<usize>,
    rank: usize,
    memory: Option<usize>,
    scalar_type: ScalarType,
) -> Result<Py<PyAny>> {
    dispatch!(py, scalar_type, |T| {
        let mut state = Buffer::<T>::new(py, &[tenslet::jirafe_stream_len(&dims, rank)?])?;
        run_routine(py, state.len(), || {
            JirafeStream::new(&dims, rank, memory, &mut state).map(drop)
        })?;
        state
    })
}

/// Python's `(block_shape, rank, state)`.
#[derive(FromPyObject)]
struct JirafeInput<'py>(Vec<usize>, usize, Input<'py>);

impl JirafeInput<'_> {
    /// Runs `update(stream, work)`, which reads `input_len` entries, and returns the new state.
    fn compute_next_state<T: Scalar>(
        &self,
        py: Python<'_>,
        input_len: usize,
        update: impl FnOnce(&mut JirafeStream<'_, T>, &mut [T]) -> tenslet::Result<()> + Send,
    ) -> Result<Buffer<T>> {
        let Self(dims, rank, state) = self;
        let mut state = copy_state::<T>(py, state, tenslet::jirafe_stream_len(dims, *rank)?)?;
        let mut work = Buffer::<T>::new(py, &[tenslet::jirafe_push_workspace(dims, *rank)?])?;
        run_routine(py, input_len + state.len(), || {
            update(&mut JirafeStream::resume_for_push(dims, *rank, &mut state)?, &mut work)
        })?;
        Ok(state)
    }
}

#[pyfunction]
fn get_push_workspace_len(dims: Vec<usize>, rank: usize) -> Result<usize> {
    Ok(tenslet::jirafe_push_workspace(&dims, rank)?)
}

#[pyfunction]
fn push_blocks(py: Python<'_>, stream: JirafeInput<'_>, blocks: Input<'_>) -> Result<Py<PyAny>> {
    dispatch!(py, blocks.scalar_type, |T| {
        let (entry_count, blocks) = (blocks.count_entries(), blocks.as_view(Argument::Block)?);
        stream.compute_next_state::<T>(py, entry_count, |stream, work| stream.push(blocks, work))?
    })
}

#[pyfunction]
fn merge_jirafe_states(
    py: Python<'_>,
    stream: JirafeInput<'_>,
    other: Input<'_>,
) -> Result<Py<PyAny>> {
    dispatch!(py, other.scalar_type, |T| {
        let other = other.as_slice()?;
        stream.compute_next_state::<T>(py, other.len(), |stream, work| stream.merge(other, work))?
    })
}

fn plan_stream_fit(
    dims: &[usize],
    stored_atoms: usize,
    rank: usize,
    mode: usize,
) -> tenslet::Result<Plan<2>> {
    cp::plan_fit(tenslet::jirafe_result_workspace(dims, stored_atoms, rank, mode)?, dims, rank)
}

/// Returns the fit and each term's SNR.
#[pyfunction]
fn fit_jirafe_stream(
    py: Python<'_>,
    stream: JirafeInput<'_>,
    dictionary: DictionaryInput<'_>,
    mode: usize,
    flags: [bool; 2],
    false_alarm_rate: f64,
    options: SolverOptions,
) -> Result<Py<PyAny>> {
    let JirafeInput(dims, rank, state) = stream;
    let [choose_rank, off_grid] = flags;
    let flags = Jirafe { choose_rank, off_grid, ..Jirafe::default() };
    dispatch!(py, state.scalar_type, |T| {
        let (dictionary, mut state) = (
            dictionary.as_dictionary::<T>()?,
            copy_state::<T>(py, &state, tenslet::jirafe_stream_len(&dims, rank)?)?,
        );
        let plan = plan_stream_fit(&dims, dictionary.stored(), rank, mode)?;
        let mut snr = Buffer::<RealOf<T>>::new(py, &[rank])?;
        let detection =
            Detection { false_alarm_rate: Real::round_from(false_alarm_rate), snr: &mut snr };
        let fit = cp::run_fit::<T>(py, plan, &dims, None, &options, |output, options, work| {
            let stream = JirafeStream::resume(&dims, rank, &mut state)?;
            stream.detect((dictionary, mode), flags, detection, output, options, work)
        })?;
        (fit, snr)
    })
}
