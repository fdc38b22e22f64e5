//! Dictionaries and matching pursuits.

use pyo3::prelude::*;
use pyo3::types::PyInt;
use tenslet::{Argument, Code, Dictionary, Ending, ErrorKind, MAX_ATOMS, Outcome};

use crate::arguments::parse_count;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::input::Input;
use crate::interrupt::run_routine;
use crate::plan::{Attempt, Footprint, FootprintEntry, Plan, Query, run_with_growing_cap};
use crate::scalar::{Real, RealOf, Scalar, dispatch};

export_functions!(run_pursuit);

pub const FOOTPRINTS: &[FootprintEntry] = &[
    ("omp", |query| get_pursuit_footprint(query, false)),
    ("somp", |query| get_pursuit_footprint(query, true)),
];

/// A number of harmonic atoms, or a matrix of stored ones.
pub enum DictionaryInput<'py> {
    Harmonic(usize),
    Stored(Input<'py>),
}

impl<'py> FromPyObject<'_, 'py> for DictionaryInput<'py> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match value.is_instance_of::<PyInt>() {
            true => value.extract().map(Self::Harmonic),
            false => value.extract().map(Self::Stored),
        }
    }
}

impl DictionaryInput<'_> {
    pub fn as_dictionary<T: Scalar>(&self) -> Result<Dictionary<'_, T>> {
        let dictionary = match self {
            Self::Harmonic(atom_count) => Dictionary::Harmonic(*atom_count),
            Self::Stored(atoms) => Dictionary::Stored(atoms.as_matrix(Argument::Dictionary)?),
        };
        // The routine checks this too, but only after its workspace has been allocated.
        if dictionary.atoms() > MAX_ATOMS {
            let (kind, argument) = (ErrorKind::TooManyAtoms, Argument::Dictionary);
            let (given, limit) = (dictionary.atoms(), MAX_ATOMS);
            return Err(tenslet::Error { kind, argument, mode: 0, given, limit }.into());
        }
        Ok(dictionary)
    }
}

/// The output is the coefficients.
fn plan_pursuit(
    [signal_len, signal_count]: [usize; 2],
    stored_atoms: usize,
    max_atoms: usize,
    is_simultaneous: bool,
) -> tenslet::Result<Plan<1>> {
    let get_workspace_len =
        if is_simultaneous { tenslet::somp_workspace } else { tenslet::omp_workspace };
    let workspace_len = get_workspace_len(signal_len, stored_atoms, signal_count, max_atoms)?;
    Ok(Plan { workspace_len, output_shapes: [vec![max_atoms, signal_count]] })
}

fn get_pursuit_footprint(query: &Query<'_, '_>, is_simultaneous: bool) -> Result<Footprint> {
    let (max_atoms, shape) = (query.get_single_rank()?, query.get_matrix_shape()?);
    Ok(plan_pursuit(shape, query.stored_atoms, max_atoms, is_simultaneous)?.get_footprint())
}

/// The index of a stopping reason in Python's `_STOP_REASONS`.
fn get_reason_index(ending: Ending) -> usize {
    match ending {
        Ending::ATOMS => 0,
        Ending::TOLERANCE => 1,
        _ => 2,
    }
}

/// `somp` if `is_simultaneous`, else `omp`. Returns the supports and the coefficients as matrices, the
/// residual and the stopping reason of each support, and the number of atoms in the dictionary.
#[pyfunction]
fn run_pursuit(
    py: Python<'_>,
    dictionary: DictionaryInput<'_>,
    signals: Input<'_>,
    n_atoms: Option<&Bound<'_, PyAny>>,
    tol: Option<f64>,
    is_simultaneous: bool,
) -> Result<Py<PyAny>> {
    let n_atoms = n_atoms.map_or(Ok(usize::MAX), |count| parse_count("n_atoms", count))?;
    dispatch!(py, signals.scalar_type, |T| {
        let dictionary = dictionary.as_dictionary::<T>()?;
        let signals = signals.as_matrix::<T>(Argument::Signals)?;
        let shape @ [signal_len, signal_count] = [signals.rows(), signals.cols()];
        let support_count = if is_simultaneous { 1 } else { signal_count };
        // One more than can be selected, so that an exhausted dictionary differs from reaching `n_atoms`.
        let max_atoms = n_atoms.min(signal_len.min(dictionary.atoms()) + 1);

        let plan_for_cap = |cap| plan_pursuit(shape, dictionary.stored(), cap, is_simultaneous);
        let attempt = |cap| {
            let plan = plan_for_cap(cap)?;
            let mut support = Buffer::<usize>::new(py, &[cap, support_count])?;
            let mut coefficients = Buffer::<T>::new(py, &plan.output_shapes[0])?;
            let mut outcomes = vec![Outcome::<RealOf<T>>::default(); support_count];
            let mut work = Buffer::<T>::new(py, &[plan.workspace_len])?;
            run_routine(py, signal_len.saturating_mul(signal_count + dictionary.atoms()), || {
                let routine = if is_simultaneous { tenslet::somp } else { tenslet::omp };
                let (support, coefficients) = (&mut *support, &mut *coefficients);
                let code = Code { support, coefficients, outcomes: &mut outcomes };
                let tol = Real::round_from(tol.unwrap_or(0.0));
                routine(dictionary, signals, cap, tol, code, &mut work)
            })?;
            let is_cap_reached = outcomes.iter().any(|outcome| outcome.ending == Ending::ATOMS);
            Ok(Attempt { output: (support, coefficients, outcomes), is_cap_reached })
        };
        let (support, coefficients, outcomes) = if tol.is_some() {
            let input_len = signal_len.saturating_mul(signal_count + dictionary.stored());
            run_with_growing_cap(max_atoms, input_len, plan_for_cap, attempt)?
        } else {
            attempt(max_atoms)?.output
        };

        let row_count = outcomes.iter().map(|outcome| outcome.atoms).max().unwrap_or(0);
        let mut residuals = Buffer::<RealOf<T>>::new(py, &[support_count])?;
        let mut reasons = Buffer::<usize>::new(py, &[support_count])?;
        for (index, outcome) in outcomes.iter().enumerate() {
            (residuals[index], reasons[index]) =
                (outcome.residual, get_reason_index(outcome.ending));
        }
        let support = Buffer::from_prefix(py, &[row_count, support_count], &support)?;
        let coefficients = Buffer::from_prefix(py, &[row_count, signal_count], &coefficients)?;
        (support, coefficients, residuals, reasons, dictionary.atoms())
    })
}
