//! CP fits, with and without a dictionary.

use pyo3::prelude::*;
use tenslet::{
    Argument, Cp, CpAls, Detection, ErrorKind, Jirafe, Masked, Options, Report, Sparse, TriAlsStart,
};

use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::input::{Input, Mask};
use crate::interrupt::run_routine;
use crate::options::{ReportFields, SolverOptions, convert_report};
use crate::plan::{FootprintEntry, Plan, Query};
use crate::scalar::{Real, RealOf, Scalar, dispatch};
use crate::sparse::DictionaryInput;

export_functions!(cp_als, d_jirafe, d_jirafe_tri_als, reconstruct_cp);

pub const FOOTPRINTS: &[FootprintEntry] = &[
    ("cp_als", |query| Ok(plan_cp_als(query.dims, query.get_single_rank()?)?.get_footprint())),
    ("cp_als_masked", |query| {
        Ok(plan_cp_als_masked(query.dims, query.get_single_rank()?)?.get_footprint())
    }),
    ("d_jirafe", |query| {
        let Query { dims, stored_atoms, mode, small_workspace, .. } = *query;
        let (rank, flags) =
            (query.get_single_rank()?, Jirafe { small_workspace, ..Jirafe::default() });
        Ok(plan_d_jirafe(dims, stored_atoms, rank, mode, flags)?.get_footprint())
    }),
    ("d_jirafe_tri_als", |query| {
        let Query { dims, stored_atoms, mode, .. } = *query;
        Ok(plan_tri_als(dims, stored_atoms, query.get_single_rank()?, mode)?.get_footprint())
    }),
];

/// The outputs are the weights and the packed factors.
pub fn plan_fit(workspace_len: usize, dims: &[usize], rank: usize) -> tenslet::Result<Plan<2>> {
    let output_shapes = [vec![rank], vec![tenslet::cp_factors_len(dims, rank)?]];
    Ok(Plan { workspace_len, output_shapes })
}

/// The weights, factors, support, frequencies and report. Terms that were left out have the atom -1.
type FitFields<T> = (Buffer<T>, Vec<Buffer<T>>, Buffer<usize>, Buffer<RealOf<T>>, ReportFields);

/// Allocates the buffers of `plan`, and runs `solver(output, options, work)`.
pub fn run_fit<T: Scalar<Real: Scalar>>(
    py: Python<'_>,
    plan: Plan<2>,
    dims: &[usize],
    init: Option<&[Input<'_>]>,
    options: &SolverOptions,
    solver: impl FnOnce(Cp<'_, T>, Options<'_, T::Real>, &mut [T]) -> tenslet::Result<Report<T::Real>>
    + Send,
) -> Result<FitFields<T>> {
    let [term_shape, factors_shape] = &plan.output_shapes;
    let mut weights = Buffer::<T>::new(py, term_shape)?;
    let mut factors = Buffer::<T>::new(py, factors_shape)?;
    let mut support = Buffer::<usize>::new(py, term_shape)?;
    let mut frequencies = Buffer::<T::Real>::new(py, term_shape)?;
    let mut work = Buffer::<T>::new(py, &[plan.workspace_len])?;
    let factor_shapes = dims.iter().map(|&size| [size, term_shape[0]]);
    if let Some(init) = init {
        factors.pack_init(init, factor_shapes.clone())?;
    }
    let report = options.run_solver(py, init.is_some(), |options| {
        let output = Cp {
            weights: &mut weights,
            factors: &mut factors,
            support: &mut support,
            frequencies: &mut frequencies,
        };
        solver(output, options, &mut work)
    })?;
    Ok((weights, factors.unpack(py, factor_shapes)?, support, frequencies, convert_report(report)))
}

fn plan_cp_als(dims: &[usize], rank: usize) -> tenslet::Result<Plan<2>> {
    plan_fit(tenslet::cp_als_workspace(dims, rank)?, dims, rank)
}

fn plan_cp_als_masked(dims: &[usize], rank: usize) -> tenslet::Result<Plan<2>> {
    plan_fit(tenslet::cp_als_masked_workspace(dims, rank)?, dims, rank)
}

#[pyfunction]
fn cp_als(
    py: Python<'_>,
    x: Input<'_>,
    missing: Mask,
    rank: usize,
    nonnegative: bool,
    init: Option<Vec<Input<'_>>>,
    options: SolverOptions,
) -> Result<Py<PyAny>> {
    let (dims, init) = (&x.dims, init.as_deref());
    dispatch!(py, x.scalar_type, |T| 'fit: {
        let input = Masked { x: x.as_view::<T>(Argument::X)?, missing: &missing.0 };
        // The unmasked routine needs far less workspace, and refuses NaN before it iterates.
        if missing.0.is_empty() && !nonnegative {
            let plan = plan_cp_als(dims, rank)?;
            match run_fit::<T>(py, plan, dims, init, &options, |output, options, work| {
                tenslet::cp_als(input.x, rank, output, options, work)
            }) {
                Err(Error::Core(error)) if error.kind == ErrorKind::NotFinite => {}
                fit => break 'fit fit?,
            }
        }
        let plan = plan_cp_als_masked(dims, rank)?;
        run_fit::<T>(py, plan, dims, init, &options, |output, options, work| {
            tenslet::cp_als_masked(input, rank, CpAls { nonnegative }, output, options, work)
        })?
    })
}

/// Python's `(x, dictionary, mode)`.
#[derive(FromPyObject)]
struct SparseInput<'py>(Input<'py>, DictionaryInput<'py>, usize);

impl SparseInput<'_> {
    fn as_problem<T: Scalar>(&self) -> Result<Sparse<'_, T>> {
        let Self(x, dictionary, mode) = self;
        let dictionary = dictionary.as_dictionary()?;
        Ok(Sparse { x: x.as_view(Argument::X)?, dictionary, mode: *mode })
    }
}

fn plan_d_jirafe(
    dims: &[usize],
    stored_atoms: usize,
    rank: usize,
    mode: usize,
    flags: Jirafe,
) -> tenslet::Result<Plan<2>> {
    plan_fit(tenslet::d_jirafe_workspace(dims, stored_atoms, rank, mode, flags)?, dims, rank)
}

/// Returns the fit and each term's SNR.
#[pyfunction]
fn d_jirafe(
    py: Python<'_>,
    input: SparseInput<'_>,
    rank: usize,
    flags: [bool; 4],
    false_alarm_rate: f64,
    init: Option<Vec<Input<'_>>>,
    options: SolverOptions,
) -> Result<Py<PyAny>> {
    let [choose_rank, off_grid, polish, small_workspace] = flags;
    let (flags, x) = (Jirafe { choose_rank, off_grid, polish, small_workspace }, &input.0);
    dispatch!(py, x.scalar_type, |T| {
        let problem = input.as_problem::<T>()?;
        let plan = plan_d_jirafe(&x.dims, problem.dictionary.stored(), rank, problem.mode, flags)?;
        let mut snr = Buffer::<RealOf<T>>::new(py, &[rank])?;
        let detection =
            Detection { false_alarm_rate: Real::round_from(false_alarm_rate), snr: &mut snr };
        let init = init.as_deref();
        let fit = run_fit::<T>(py, plan, &x.dims, init, &options, move |output, options, work| {
            tenslet::d_jirafe_detect(&problem, rank, flags, detection, output, options, work)
        })?;
        (fit, snr)
    })
}

fn plan_tri_als(
    dims: &[usize],
    stored_atoms: usize,
    rank: usize,
    mode: usize,
) -> tenslet::Result<Plan<2>> {
    plan_fit(tenslet::d_jirafe_tri_als_workspace(dims, stored_atoms, rank, mode)?, dims, rank)
}

#[pyfunction]
fn d_jirafe_tri_als(
    py: Python<'_>,
    input: SparseInput<'_>,
    rank: usize,
    seed: Option<u32>,
    options: SolverOptions,
) -> Result<Py<PyAny>> {
    let (start, x) = (seed.map_or(TriAlsStart::Dependable, TriAlsStart::Printed), &input.0);
    dispatch!(py, x.scalar_type, |T| {
        let problem = input.as_problem::<T>()?;
        let plan = plan_tri_als(&x.dims, problem.dictionary.stored(), rank, problem.mode)?;
        run_fit::<T>(py, plan, &x.dims, None, &options, move |output, options, work| {
            tenslet::d_jirafe_tri_als(&problem, rank, start, output, options, work)
        })?
    })
}

#[pyfunction]
fn reconstruct_cp(
    py: Python<'_>,
    dims: Vec<usize>,
    weights: Input<'_>,
    factors: Input<'_>,
) -> Result<Py<PyAny>> {
    let workspace_len = tenslet::cp_reconstruct_workspace(&dims, weights.count_entries())?;
    dispatch!(py, weights.scalar_type, |T| {
        let (weights, factors) = (weights.as_slice::<T>()?, factors.as_slice::<T>()?);
        let mut tensor = Buffer::<T>::new(py, &dims)?;
        let mut work = Buffer::<T>::new(py, &[workspace_len])?;
        run_routine(py, factors.len() + tensor.len(), || {
            tenslet::cp_reconstruct(&dims, weights, factors, &mut tensor, &mut work)
        })?;
        tensor
    })
}
