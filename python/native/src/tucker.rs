//! Tucker fits, and operations on a Tucker model.

use pyo3::prelude::*;
use tenslet::{Argument, Report, Stop, Tucker};

use crate::arguments::parse_ranks;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::input::Input;
use crate::interrupt::run_routine;
use crate::options::{ReportFields, SolverOptions, convert_report};
use crate::plan::{Attempt, Footprint, FootprintEntry, Plan, Query, run_with_growing_cap};
use crate::scalar::{Real, Scalar, dispatch};

export_functions!(
    hosvd,
    hosvd_to_tolerance,
    hooi,
    hooi_with_fixed_factors,
    l1_hosvd,
    l1_hooi,
    reconstruct_tucker,
    reconstruct_slab,
    project_tensor,
    project_slabs,
);

pub const FOOTPRINTS: &[FootprintEntry] = &[
    ("hosvd", |query| get_fit_footprint(query, tenslet::hosvd_workspace)),
    ("hosvd_to_tolerance", |query| get_fit_footprint(query, tenslet::hosvd_to_tolerance_workspace)),
    ("hooi", |query| get_fit_footprint(query, tenslet::hooi_workspace)),
    ("l1_hosvd", |query| get_fit_footprint(query, tenslet::l1_hosvd_workspace)),
    ("l1_hooi", |query| get_fit_footprint(query, tenslet::l1_hooi_workspace)),
];

/// The core's workspace query of a fit, a function of the sizes and the ranks.
type WorkspaceQuery = fn(&[usize], &[usize]) -> tenslet::Result<usize>;

/// The outputs are the core and the packed factors.
fn plan_fit(
    get_workspace_len: WorkspaceQuery,
    dims: &[usize],
    ranks: &[usize],
) -> tenslet::Result<Plan<2>> {
    let output_shapes = [ranks.to_vec(), vec![tenslet::factors_len(dims, ranks)?]];
    Ok(Plan { workspace_len: get_workspace_len(dims, ranks)?, output_shapes })
}

pub fn get_fit_footprint(
    query: &Query<'_, '_>,
    get_workspace_len: WorkspaceQuery,
) -> Result<Footprint> {
    Ok(plan_fit(get_workspace_len, query.dims, &query.get_mode_ranks()?)?.get_footprint())
}

/// `None` selects the full ranks.
pub fn parse_fit_ranks(ranks: &Bound<'_, PyAny>, dims: &[usize]) -> Result<Vec<usize>> {
    if ranks.is_none() { Ok(dims.to_vec()) } else { parse_ranks(ranks, dims.len()) }
}

pub fn get_factor_shapes(
    dims: &[usize],
    ranks: &[usize],
) -> impl ExactSizeIterator<Item = [usize; 2]> {
    dims.iter().zip(ranks).map(|(&size, &rank)| [size, rank])
}

pub struct FitBuffers<T> {
    pub core: Buffer<T>,
    pub factors: Buffer<T>,
    pub work: Buffer<T>,
}

/// The core, the factors and the report.
pub type FitFields<T> = (Buffer<T>, Vec<Buffer<T>>, ReportFields);

impl<T: Scalar> FitBuffers<T> {
    /// Allocates the buffers, and copies `init` to the factors.
    pub fn new(
        py: Python<'_>,
        get_workspace_len: WorkspaceQuery,
        dims: &[usize],
        ranks: &[usize],
        init: Option<&[Input<'_>]>,
    ) -> Result<Self> {
        let Plan { workspace_len, output_shapes: [core_shape, factors_shape] } =
            plan_fit(get_workspace_len, dims, ranks)?;
        let mut factors = Buffer::new(py, &factors_shape)?;
        if let Some(init) = init {
            factors.pack_init(init, get_factor_shapes(dims, ranks))?;
        }
        Ok(Self {
            core: Buffer::new(py, &core_shape)?,
            factors,
            work: Buffer::new(py, &[workspace_len])?,
        })
    }

    pub fn into_fields(
        self,
        py: Python<'_>,
        dims: &[usize],
        ranks: &[usize],
        report: Report<T::Real>,
    ) -> Result<FitFields<T>> {
        drop(self.work);
        let factors = self.factors.unpack(py, get_factor_shapes(dims, ranks))?;
        Ok((self.core, factors, convert_report(report)))
    }
}

#[pyfunction]
fn hosvd(py: Python<'_>, x: Input<'_>, ranks: &Bound<'_, PyAny>) -> Result<Py<PyAny>> {
    let ranks = parse_fit_ranks(ranks, &x.dims)?;
    dispatch!(py, x.scalar_type, |T| {
        let tensor = x.as_view::<T>(Argument::X)?;
        let mut fit = FitBuffers::<T>::new(py, tenslet::hosvd_workspace, &x.dims, &ranks, None)?;
        let report = run_routine(py, x.count_entries(), || {
            tenslet::hosvd(tensor, &ranks, &mut fit.core, &mut fit.factors, &mut fit.work)
        })?;
        fit.into_fields(py, &x.dims, &ranks, report)?
    })
}

#[pyfunction]
fn hosvd_to_tolerance(
    py: Python<'_>,
    x: Input<'_>,
    max_ranks: &Bound<'_, PyAny>,
    tol: f64,
) -> Result<Py<PyAny>> {
    let max_ranks = parse_fit_ranks(max_ranks, &x.dims)?;
    dispatch!(py, x.scalar_type, |T| fit_to_tolerance::<T>(py, &x, &max_ranks, tol)?)
}

fn fit_to_tolerance<T: Scalar>(
    py: Python<'_>,
    x: &Input<'_>,
    max_ranks: &[usize],
    tol: f64,
) -> Result<FitFields<T>> {
    let (tensor, dims, entry_count) = (x.as_view::<T>(Argument::X)?, &x.dims, x.count_entries());
    // Validates the ranks.
    tenslet::core_len(dims, max_ranks)?;
    // The rank of an unfolding is at most its column count.
    let limits: Vec<_> =
        dims.iter().zip(max_ranks).map(|(size, &rank)| rank.min(entry_count / size)).collect();
    let apply_cap = |cap: usize| limits.iter().map(|&limit| limit.min(cap)).collect::<Vec<_>>();
    let get_workspace_len = tenslet::hosvd_to_tolerance_workspace;
    let plan_for_cap = |cap| plan_fit(get_workspace_len, dims, &apply_cap(cap));

    let max_cap = limits.iter().copied().max().unwrap_or(1);
    let (mut fit, ranks, mut report) =
        run_with_growing_cap(max_cap, entry_count, plan_for_cap, |cap| {
            let mut ranks = apply_cap(cap);
            let mut fit = FitBuffers::<T>::new(py, get_workspace_len, dims, &ranks, None)?;
            let report = run_routine(py, entry_count, || {
                let FitBuffers { core, factors, work } = &mut fit;
                let tol = Real::round_from(tol);
                tenslet::hosvd_to_tolerance(tensor, tol, &mut ranks, core, factors, work)
            })?;
            let is_cap_reached = !report.converged() || ranks.contains(&cap);
            Ok(Attempt { output: (fit, ranks, report), is_cap_reached })
        })?;

    // The core takes each limit for a cap, but only those of the caller can prevent convergence.
    let is_truncated = |mode: usize| {
        ranks[mode] == max_ranks[mode] && ranks[mode] < dims[mode].min(entry_count / dims[mode])
    };
    if !(0..dims.len()).any(is_truncated) {
        report.stop = Stop::Converged;
    }
    fit.core = Buffer::from_prefix(py, &ranks, &fit.core)?;
    fit.into_fields(py, dims, &ranks, report)
}

/// Defines the `#[pyfunction]` of a fit that has the signature of `tenslet::hooi`, with an optional list of
/// modes after the ranks.
macro_rules! define_iterative_fit {
    ($name:ident, $get_workspace_len:path $(, $modes:ident)?) => {
        #[pyfunction]
        fn $name(
            py: Python<'_>,
            x: Input<'_>,
            ranks: &Bound<'_, PyAny>,
            init: Option<Vec<Input<'_>>>,
            $($modes: Vec<usize>,)?
            options: SolverOptions,
        ) -> Result<Py<PyAny>> {
            let (ranks, init) = (parse_fit_ranks(ranks, &x.dims)?, init.as_deref());
            dispatch!(py, x.scalar_type, |T| {
                let tensor = x.as_view::<T>(Argument::X)?;
                let mut fit = FitBuffers::<T>::new(py, $get_workspace_len, &x.dims, &ranks, init)?;
                let report = options.run_solver(py, init.is_some(), |options| {
                    let FitBuffers { core, factors, work } = &mut fit;
                    tenslet::$name(tensor, &ranks, $(&$modes,)? core, factors, options, work)
                })?;
                fit.into_fields(py, &x.dims, &ranks, report)?
            })
        }
    };
}

define_iterative_fit!(hooi, tenslet::hooi_workspace);
define_iterative_fit!(hooi_with_fixed_factors, tenslet::hooi_workspace, fixed_modes);
define_iterative_fit!(l1_hosvd, tenslet::l1_hosvd_workspace);
define_iterative_fit!(l1_hooi, tenslet::l1_hooi_workspace);

/// Python's `(dims, core, packed factors)`.
pub struct PackedTucker<'py> {
    pub dims: Vec<usize>,
    pub core: Input<'py>,
    factors: Input<'py>,
}

impl<'py> FromPyObject<'_, 'py> for PackedTucker<'py> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (dims, core, factors) = value.extract()?;
        Ok(Self { dims, core, factors })
    }
}

impl PackedTucker<'_> {
    pub fn get_ranks(&self) -> &[usize] {
        &self.core.dims
    }

    pub fn as_model<T: Scalar>(&self) -> Result<Tucker<'_, T>> {
        let (core, factors) = (self.core.as_slice()?, self.factors.as_slice()?);
        Ok(Tucker::new(&self.dims, self.get_ranks(), core, factors)?)
    }

    /// Runs `operation(model, output, work)`, which also reads `input_len` entries of another array.
    fn apply<T: Scalar>(
        &self,
        py: Python<'_>,
        plan: Plan<1>,
        input_len: usize,
        operation: impl FnOnce(Tucker<'_, T>, &mut [T], &mut [T]) -> tenslet::Result<()> + Send,
    ) -> Result<Buffer<T>> {
        let model = self.as_model()?;
        let mut output = Buffer::<T>::new(py, &plan.output_shapes[0])?;
        let mut work = Buffer::<T>::new(py, &[plan.workspace_len])?;
        let entry_count = input_len + self.core.count_entries() + output.len();
        run_routine(py, entry_count, || operation(model, &mut output, &mut work))?;
        Ok(output)
    }
}

#[pyfunction]
fn reconstruct_tucker(py: Python<'_>, model: PackedTucker<'_>) -> Result<Py<PyAny>> {
    let workspace_len = tenslet::reconstruct_workspace(&model.dims, model.get_ranks())?;
    let plan = Plan { workspace_len, output_shapes: [model.dims.clone()] };
    dispatch!(py, model.core.scalar_type, |T| {
        model.apply::<T>(py, plan, 0, |model, output, work| model.reconstruct(output, work))?
    })
}

#[pyfunction]
fn reconstruct_slab(
    py: Python<'_>,
    model: PackedTucker<'_>,
    mode: usize,
    index: usize,
) -> Result<Py<PyAny>> {
    let workspace_len = tenslet::reconstruct_slab_workspace(&model.dims, model.get_ranks(), mode)?;
    let mut shape = model.dims.clone();
    shape.remove(mode);
    let plan = Plan { workspace_len, output_shapes: [shape] };
    dispatch!(py, model.core.scalar_type, |T| {
        model.apply::<T>(py, plan, 0, |model, output, work| {
            model.reconstruct_slab(mode, index, output, work)
        })?
    })
}

#[pyfunction]
fn project_tensor(py: Python<'_>, model: PackedTucker<'_>, x: Input<'_>) -> Result<Py<PyAny>> {
    let workspace_len = tenslet::project_workspace(&model.dims, model.get_ranks())?;
    let plan = Plan { workspace_len, output_shapes: [model.get_ranks().to_vec()] };
    dispatch!(py, x.scalar_type, |T| {
        let tensor = x.as_view(Argument::X)?;
        model.apply::<T>(py, plan, x.count_entries(), |model, output, work| {
            model.project(tensor, output, work)
        })?
    })
}

#[pyfunction]
fn project_slabs(
    py: Python<'_>,
    model: PackedTucker<'_>,
    x: Input<'_>,
    mode: usize,
) -> Result<Py<PyAny>> {
    dispatch!(py, x.scalar_type, |T| {
        let (tensor, slab_count) = (x.as_view(Argument::X)?, x.dims[mode]);
        let mut shape = model.get_ranks().to_vec();
        let workspace_len =
            tenslet::project_slabs_workspace(&model.dims, &shape, mode, slab_count)?;
        shape[mode] = slab_count;
        let plan = Plan { workspace_len, output_shapes: [shape] };
        model.apply::<T>(py, plan, x.count_entries(), |model, output, work| {
            model.project_slabs(tensor, mode, output, work)
        })?
    })
}
