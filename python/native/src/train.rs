//! Tensor trains.

use std::slice;

use pyo3::prelude::*;
use tenslet::{Argument, Report, Train};

use crate::arguments::{parse_count, parse_counts};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::input::Input;
use crate::interrupt::run_routine;
use crate::plan::{Attempt, Footprint, FootprintEntry, Plan, Query, run_with_growing_cap};
use crate::scalar::{Real, Scalar, dispatch, widen};

export_functions!(tt_svd, reconstruct_train, compute_train_entry, compute_train_norm, round_train);

pub const FOOTPRINTS: &[FootprintEntry] =
    &[("tt_svd", get_train_footprint), ("tt_hsvd", get_train_footprint)];

fn get_train_footprint(query: &Query<'_, '_>) -> Result<Footprint> {
    let algorithm = Algorithm::select(query.method == "tt_hsvd", query.small_workspace);
    let method = match parse_counts("ranks", query.require_ranks()?)? {
        Some(ranks) if ranks.len() != 1 => {
            TtSvd::from_bond_ranks("ranks", ranks, query.dims.len(), algorithm)?
        }
        _ => TtSvd::from_rank(query.get_single_rank()?, algorithm),
    };
    Ok(method.plan(query.dims)?.get_footprint())
}

fn parse_max_rank(max_rank: Option<&Bound<'_, PyAny>>) -> Result<usize> {
    max_rank.map_or(Ok(usize::MAX), |rank| parse_count("max_rank", rank))
}

#[derive(Clone, Copy, PartialEq)]
enum Algorithm {
    Sequential,
    Hierarchical,
    SmallWorkspace,
}

impl Algorithm {
    fn select(is_hierarchical: bool, small_workspace: bool) -> Self {
        match (is_hierarchical, small_workspace) {
            (true, _) => Self::Hierarchical,
            (false, true) => Self::SmallWorkspace,
            (false, false) => Self::Sequential,
        }
    }
}

/// The core's variants of TT-SVD, with their maximum ranks.
#[derive(Clone)]
enum TtSvd {
    Uniform(usize),
    PerBond(Vec<usize>),
    SmallWorkspace(usize),
    HierarchicalUniform(usize),
    HierarchicalPerBond(Vec<usize>),
}

impl TtSvd {
    fn from_rank(max_rank: usize, algorithm: Algorithm) -> Self {
        match algorithm {
            Algorithm::Sequential => Self::Uniform(max_rank),
            Algorithm::Hierarchical => Self::HierarchicalUniform(max_rank),
            Algorithm::SmallWorkspace => Self::SmallWorkspace(max_rank),
        }
    }

    /// `ranks`, the parameter `name`, may omit the outer ranks of 1.
    fn from_bond_ranks(
        name: &str,
        ranks: Vec<usize>,
        order: usize,
        algorithm: Algorithm,
    ) -> Result<Self> {
        let from_ranks = match algorithm {
            Algorithm::Hierarchical => Self::HierarchicalPerBond,
            _ => Self::PerBond,
        };
        let cause = match ranks[..] {
            _ if algorithm == Algorithm::SmallWorkspace => {
                "small_workspace needs one rank for all bonds".to_owned()
            }
            _ if ranks.len() + 1 == order => {
                return Ok(from_ranks([&[1], &ranks[..], &[1]].concat()));
            }
            [1, .., 1] if ranks.len() == order + 1 => return Ok(from_ranks(ranks)),
            _ => format!(
                "{ranks:?} is not a rank for each of the {} bonds, with or without a 1 at both ends",
                order.saturating_sub(1)
            ),
        };
        Err(Error::from_message(format!("{name}: {cause}")))
    }

    fn get_max_rank(&self) -> usize {
        match self {
            Self::Uniform(rank) | Self::SmallWorkspace(rank) | Self::HierarchicalUniform(rank) => {
                *rank
            }
            Self::PerBond(ranks) | Self::HierarchicalPerBond(ranks) => {
                ranks.iter().copied().fold(1, usize::max)
            }
        }
    }

    fn apply_cap(&self, cap: usize) -> Self {
        let mut method = self.clone();
        let ranks = match &mut method {
            Self::Uniform(rank) | Self::SmallWorkspace(rank) | Self::HierarchicalUniform(rank) => {
                slice::from_mut(rank)
            }
            Self::PerBond(ranks) | Self::HierarchicalPerBond(ranks) => ranks,
        };
        ranks.iter_mut().for_each(|rank| *rank = cap.min(*rank));
        method
    }

    fn plan(&self, dims: &[usize]) -> tenslet::Result<Plan<1>> {
        let workspace_len = match self {
            Self::Uniform(rank) => tenslet::tt_svd_workspace(dims, *rank)?,
            Self::PerBond(ranks) => tenslet::tt_svd_with_ranks_workspace(dims, ranks)?,
            Self::SmallWorkspace(rank) => tenslet::tt_svd_small_workspace(dims, *rank)?,
            Self::HierarchicalUniform(rank) => tenslet::tt_hsvd_workspace(dims, *rank)?,
            Self::HierarchicalPerBond(ranks) => tenslet::tt_hsvd_with_ranks_workspace(dims, ranks)?,
        };
        let cores_len = match self {
            Self::Uniform(rank) | Self::SmallWorkspace(rank) | Self::HierarchicalUniform(rank) => {
                tenslet::train_len(dims, *rank)?
            }
            Self::PerBond(ranks) | Self::HierarchicalPerBond(ranks) => {
                tenslet::train_len_with_ranks(dims, ranks)?
            }
        };
        Ok(Plan { workspace_len, output_shapes: [vec![cores_len]] })
    }

    fn compress<T: Scalar>(
        &self,
        py: Python<'_>,
        x: &Input<'_>,
        tol: f64,
    ) -> Result<Compression<T>> {
        let (tensor, tol) = (x.as_view::<T>(Argument::X)?, Real::round_from(tol));
        Compression::compute(
            py,
            self.plan(&x.dims)?,
            x.dims.len(),
            x.count_entries(),
            |ranks, cores, work| match self {
                Self::Uniform(rank) => tenslet::tt_svd(tensor, *rank, tol, ranks, cores, work),
                Self::PerBond(max_ranks) => {
                    tenslet::tt_svd_with_ranks(tensor, max_ranks, tol, ranks, cores, work)
                }
                Self::HierarchicalUniform(rank) => {
                    tenslet::tt_hsvd(tensor, *rank, tol, ranks, cores, work)
                }
                Self::HierarchicalPerBond(max_ranks) => {
                    tenslet::tt_hsvd_with_ranks(tensor, max_ranks, tol, ranks, cores, work)
                }
                Self::SmallWorkspace(rank) => {
                    tenslet::tt_svd_small(tensor, *rank, tol, ranks, cores, work)
                }
            },
        )
    }
}

/// The train that a routine wrote.
struct Compression<T: Scalar> {
    ranks: Vec<usize>,
    cores: Buffer<T>,
    report: Report<T::Real>,
}

impl<T: Scalar> Compression<T> {
    /// Runs `routine(ranks, cores, work)` on an input of this order and `entry_count` entries.
    fn compute(
        py: Python<'_>,
        plan: Plan<1>,
        order: usize,
        entry_count: usize,
        routine: impl FnOnce(&mut [usize], &mut [T], &mut [T]) -> tenslet::Result<Report<T::Real>>
        + Send,
    ) -> Result<Self> {
        let mut ranks = vec![1; order + 1];
        let mut cores = Buffer::<T>::new(py, &plan.output_shapes[0])?;
        let mut work = Buffer::<T>::new(py, &[plan.workspace_len])?;
        let report = run_routine(py, entry_count, || routine(&mut ranks, &mut cores, &mut work))?;
        Ok(Self { ranks, cores, report })
    }

    /// The fields of Python's `Train`.
    fn into_fields(self, py: Python<'_>, dims: &[usize]) -> Result<(Vec<Buffer<T>>, f64, bool)> {
        let shapes =
            self.ranks.array_windows().zip(dims).map(|(&[left, right], &size)| [left, size, right]);
        Ok((self.cores.unpack(py, shapes)?, widen(self.report.error), self.report.converged()))
    }
}

#[pyfunction]
fn tt_svd(
    py: Python<'_>,
    x: Input<'_>,
    max_rank: Option<&Bound<'_, PyAny>>,
    tol: f64,
    is_hierarchical: bool,
    small_workspace: bool,
) -> Result<Py<PyAny>> {
    let algorithm = Algorithm::select(is_hierarchical, small_workspace);
    let method = match max_rank.map(|ranks| parse_counts("max_rank", ranks)).transpose()?.flatten()
    {
        Some(ranks) => TtSvd::from_bond_ranks("max_rank", ranks, x.dims.len(), algorithm)?,
        None => TtSvd::from_rank(parse_max_rank(max_rank)?, algorithm),
    };
    let entry_count = x.count_entries();
    dispatch!(py, x.scalar_type, |T| {
        let train = if tol == 0.0 || small_workspace {
            method.compress::<T>(py, &x, tol)?
        } else {
            // A bond splits the entries into rows and columns, and its rank exceeds neither count.
            let max_cap = method.get_max_rank().min(entry_count.isqrt());
            let plan_for_cap = |cap| method.apply_cap(cap).plan(&x.dims);
            run_with_growing_cap(max_cap, entry_count, plan_for_cap, |cap| {
                let output = method.apply_cap(cap).compress::<T>(py, &x, tol)?;
                let is_cap_reached = !output.report.converged() || output.ranks.contains(&cap);
                Ok(Attempt { output, is_cap_reached })
            })?
        };
        train.into_fields(py, &x.dims)?
    })
}

/// Python's `(dims, ranks, packed cores)`.
struct PackedTrain<'py> {
    dims: Vec<usize>,
    ranks: Vec<usize>,
    cores: Input<'py>,
}

impl<'py> FromPyObject<'_, 'py> for PackedTrain<'py> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (dims, ranks, cores) = value.extract()?;
        Ok(Self { dims, ranks, cores })
    }
}

impl PackedTrain<'_> {
    fn as_model<T: Scalar>(&self) -> Result<Train<'_, T>> {
        Ok(Train::new(&self.dims, &self.ranks, self.cores.as_slice()?)?)
    }
}

#[pyfunction]
fn reconstruct_train(py: Python<'_>, train: PackedTrain<'_>) -> Result<Py<PyAny>> {
    dispatch!(py, train.cores.scalar_type, |T| {
        let model = train.as_model::<T>()?;
        let workspace_len = tenslet::tt_reconstruct_workspace(&train.dims, &train.ranks)?;
        let mut tensor = Buffer::<T>::new(py, &train.dims)?;
        let mut work = Buffer::<T>::new(py, &[workspace_len])?;
        let entry_count = train.cores.count_entries() + tensor.len();
        run_routine(py, entry_count, || model.reconstruct(&mut tensor, &mut work))?;
        tensor
    })
}

/// Returns an array of order 0, from which Python gets a NumPy scalar.
#[pyfunction]
fn compute_train_entry(
    py: Python<'_>,
    train: PackedTrain<'_>,
    index: Vec<usize>,
) -> Result<Py<PyAny>> {
    dispatch!(py, train.cores.scalar_type, |T| {
        let model = train.as_model::<T>()?;
        let workspace_len = tenslet::tt_entry_workspace(&train.dims, &train.ranks)?;
        let mut work = Buffer::<T>::new(py, &[workspace_len])?;
        let entry =
            run_routine(py, train.cores.count_entries(), || model.entry(&index, &mut work))?;
        Buffer::from_prefix(py, &[], &[entry])?
    })
}

#[pyfunction]
fn compute_train_norm(py: Python<'_>, train: PackedTrain<'_>) -> Result<Py<PyAny>> {
    dispatch!(py, train.cores.scalar_type, |T| {
        let model = train.as_model::<T>()?;
        let workspace_len = tenslet::tt_norm_workspace(&train.dims, &train.ranks)?;
        let mut work = Buffer::<T>::new(py, &[workspace_len])?;
        widen(run_routine(py, train.cores.count_entries(), || model.norm(&mut work))?)
    })
}

#[pyfunction]
fn round_train(
    py: Python<'_>,
    train: PackedTrain<'_>,
    max_rank: Option<&Bound<'_, PyAny>>,
    tol: f64,
) -> Result<Py<PyAny>> {
    let (max_rank, dims) = (parse_max_rank(max_rank)?, &train.dims);
    let entry_count = train.cores.count_entries();
    dispatch!(py, train.cores.scalar_type, |T| {
        let model = train.as_model::<T>()?;
        // Rounding raises no rank.
        let workspace_len = tenslet::tt_round_workspace(dims, &train.ranks)?;
        let plan = Plan { workspace_len, output_shapes: [vec![entry_count]] };
        Compression::<T>::compute(py, plan, dims.len(), entry_count, |ranks, cores, work| {
            model.round(max_rank, Real::round_from(tol), ranks, cores, work)
        })?
        .into_fields(py, dims)?
    })
}
