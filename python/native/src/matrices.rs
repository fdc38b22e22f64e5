//! The SVD, the routines built on it, and the mode product.

use std::ffi::CString;

use pyo3::exceptions::PyRuntimeWarning;
use pyo3::prelude::*;
use tenslet::Argument;

use crate::arguments::{parse_count, parse_index};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::input::Input;
use crate::interrupt::run_routine;
use crate::options::SolverOptions;
use crate::plan::{FootprintEntry, Plan};
use crate::scalar::{Real, RealOf, dispatch};

export_functions!(svd, svdvals, polar, lstsq, pinv, l1_pca, mode_product);

pub const FOOTPRINTS: &[FootprintEntry] = &[
    ("svd", |query| Ok(plan_svd(query.get_matrix_shape()?)?.get_footprint())),
    ("polar", |query| Ok(plan_polar(query.get_matrix_shape()?)?.get_footprint())),
    ("pinv", |query| Ok(plan_pinv(query.get_matrix_shape()?)?.get_footprint())),
    ("lstsq", |query| {
        let rhs_count = query.ranks.map_or(Ok(1), |_| query.get_single_rank())?;
        Ok(plan_lstsq(query.get_matrix_shape()?, &[rhs_count])?.get_footprint())
    }),
    ("l1_pca", |query| {
        Ok(plan_l1_pca(query.get_matrix_shape()?, query.get_single_rank()?)?.get_footprint())
    }),
];

/// These routines return plain arrays, which have no `converged` attribute.
fn warn_unless_converged(py: Python<'_>, name: &str, converged: bool) -> PyResult<()> {
    if converged {
        return Ok(());
    }
    let message = CString::new(format!("{name} did not converge"))?;
    // Level 1 is the wrapper in the Python package.
    PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &message, 2)
}

fn parse_rcond(rcond: Option<&Bound<'_, PyAny>>) -> Result<Option<f64>> {
    let Some(rcond) = rcond else { return Ok(None) };
    match rcond.extract()? {
        ..0.0 => Err(Error::from_message(format!("rcond: {rcond} is negative"))),
        value => Ok(Some(value)),
    }
}

fn plan_svd([rows, cols]: [usize; 2]) -> tenslet::Result<Plan<3>> {
    let (workspace_len, value_count) = (tenslet::svd_workspace(rows, cols)?, rows.min(cols));
    let output_shapes = [vec![rows, value_count], vec![value_count], vec![value_count, cols]];
    Ok(Plan { workspace_len, output_shapes })
}

#[pyfunction]
fn svd(py: Python<'_>, a: Input<'_>) -> Result<Py<PyAny>> {
    dispatch!(py, a.scalar_type, |T| {
        let a = a.as_matrix::<T>(Argument::A)?;
        let plan = plan_svd([a.rows(), a.cols()])?;
        let [u_shape, s_shape, vh_shape] = &plan.output_shapes;
        let (mut u, mut vh) = (Buffer::<T>::new(py, u_shape)?, Buffer::<T>::new(py, vh_shape)?);
        let mut s = Buffer::<RealOf<T>>::new(py, s_shape)?;
        let mut work = Buffer::<T>::new(py, &[plan.workspace_len])?;
        let report = run_routine(py, a.rows() * a.cols(), || {
            tenslet::svd(a, u.as_matrix(u_shape)?, &mut s, vh.as_matrix(vh_shape)?, &mut work)
        })?;
        warn_unless_converged(py, "svd", report.converged)?;
        (u, s, vh)
    })
}

#[pyfunction]
fn svdvals(py: Python<'_>, a: Input<'_>) -> Result<Py<PyAny>> {
    dispatch!(py, a.scalar_type, |T| {
        let a = a.as_matrix::<T>(Argument::A)?;
        let plan = plan_svd([a.rows(), a.cols()])?;
        let [_, s_shape, _] = &plan.output_shapes;
        let mut s = Buffer::<RealOf<T>>::new(py, s_shape)?;
        let mut work = Buffer::<T>::new(py, &[plan.workspace_len])?;
        let report = run_routine(py, a.rows() * a.cols(), || {
            tenslet::singular_values(a, &mut s, &mut work)
        })?;
        warn_unless_converged(py, "svdvals", report.converged)?;
        s
    })
}

fn plan_polar([rows, cols]: [usize; 2]) -> tenslet::Result<Plan<1>> {
    let workspace_len = tenslet::polar_workspace(rows, cols)?;
    Ok(Plan { workspace_len, output_shapes: [vec![rows, cols]] })
}

#[pyfunction]
fn polar(py: Python<'_>, a: Input<'_>, proper: bool) -> Result<Py<PyAny>> {
    dispatch!(py, a.scalar_type, |T| {
        let a = a.as_matrix::<T>(Argument::A)?;
        let Plan { workspace_len, output_shapes: [shape] } = plan_polar([a.rows(), a.cols()])?;
        let mut q = Buffer::<T>::new(py, &shape)?;
        let mut work = Buffer::<T>::new(py, &[workspace_len])?;
        let report = run_routine(py, q.len(), || {
            let routine = if proper { tenslet::polar_proper } else { tenslet::polar };
            routine(a, q.as_matrix(&shape)?, &mut work)
        })?;
        warn_unless_converged(py, "polar", report.converged)?;
        q
    })
}

/// `rhs_shape` is the shape of `b` without its first mode.
fn plan_lstsq([rows, cols]: [usize; 2], rhs_shape: &[usize]) -> tenslet::Result<Plan<1>> {
    let workspace_len = tenslet::lstsq_workspace(rows, cols, rhs_shape.iter().product())?;
    Ok(Plan { workspace_len, output_shapes: [[&[cols], rhs_shape].concat()] })
}

/// Returns the solution and the numerical rank of `a`.
#[pyfunction]
fn lstsq(
    py: Python<'_>,
    a: Input<'_>,
    b: Input<'_>,
    rcond: Option<&Bound<'_, PyAny>>,
) -> Result<Py<PyAny>> {
    let (rcond, entry_count) = (parse_rcond(rcond)?, a.count_entries() + b.count_entries());
    dispatch!(py, a.scalar_type, |T| {
        let (a, rhs) = (a.as_matrix::<T>(Argument::A)?, b.as_matrix::<T>(Argument::B)?);
        let Plan { workspace_len, output_shapes: [shape] } =
            plan_lstsq([a.rows(), a.cols()], &b.dims[1..])?;
        let mut x = Buffer::<T>::new(py, &shape)?;
        let mut work = Buffer::<T>::new(py, &[workspace_len])?;
        let report = run_routine(py, entry_count, || {
            tenslet::lstsq(a, rhs, x.as_matrix(&shape)?, rcond.map(Real::round_from), &mut work)
        })?;
        warn_unless_converged(py, "lstsq", report.converged)?;
        (x, report.rank)
    })
}

fn plan_pinv([rows, cols]: [usize; 2]) -> tenslet::Result<Plan<1>> {
    let workspace_len = tenslet::pinv_workspace(rows, cols)?;
    Ok(Plan { workspace_len, output_shapes: [vec![cols, rows]] })
}

#[pyfunction]
fn pinv(py: Python<'_>, a: Input<'_>, rcond: Option<&Bound<'_, PyAny>>) -> Result<Py<PyAny>> {
    let rcond = parse_rcond(rcond)?;
    dispatch!(py, a.scalar_type, |T| {
        let a = a.as_matrix::<T>(Argument::A)?;
        let Plan { workspace_len, output_shapes: [shape] } = plan_pinv([a.rows(), a.cols()])?;
        let mut x = Buffer::<T>::new(py, &shape)?;
        let mut work = Buffer::<T>::new(py, &[workspace_len])?;
        let report = run_routine(py, x.len(), || {
            tenslet::pinv(a, x.as_matrix(&shape)?, rcond.map(Real::round_from), &mut work)
        })?;
        warn_unless_converged(py, "pinv", report.converged)?;
        x
    })
}

fn plan_l1_pca([rows, cols]: [usize; 2], rank: usize) -> tenslet::Result<Plan<1>> {
    let workspace_len = tenslet::l1_pca_workspace(rows, cols, rank)?;
    Ok(Plan { workspace_len, output_shapes: [vec![rows, rank]] })
}

/// Returns the components, and whether the iteration converged.
#[pyfunction]
fn l1_pca(
    py: Python<'_>,
    a: Input<'_>,
    rank: &Bound<'_, PyAny>,
    init: Option<Vec<Input<'_>>>,
    options: SolverOptions,
) -> Result<Py<PyAny>> {
    let rank = parse_count("rank", rank)?;
    dispatch!(py, a.scalar_type, |T| {
        let a = a.as_matrix::<T>(Argument::A)?;
        let Plan { workspace_len, output_shapes: [shape] } =
            plan_l1_pca([a.rows(), a.cols()], rank)?;
        let mut q = Buffer::<T>::new(py, &shape)?;
        let mut work = Buffer::<T>::new(py, &[workspace_len])?;
        if let Some(init) = &init {
            q.pack_init(init, [[a.rows(), rank]].into_iter())?;
        }
        let report = options.run_solver(py, init.is_some(), |options| {
            tenslet::l1_pca(a, q.as_matrix(&shape)?, options, &mut work)
        })?;
        (q, report.converged())
    })
}

#[pyfunction]
fn mode_product(
    py: Python<'_>,
    x: Input<'_>,
    a: Input<'_>,
    mode: &Bound<'_, PyAny>,
) -> Result<Py<PyAny>> {
    let mode = parse_index("mode", mode, x.dims.len())?;
    dispatch!(py, x.scalar_type, |T| {
        let (tensor, a) = (x.as_view::<T>(Argument::X)?, a.as_matrix::<T>(Argument::A)?);
        let mut shape = x.dims.clone();
        shape[mode] = a.rows();
        let mut product = Buffer::<T>::new(py, &shape)?;
        run_routine(py, x.count_entries() + product.len(), || {
            tenslet::mode_product(tensor, mode, a, &mut product)
        })?;
        product
    })
}
