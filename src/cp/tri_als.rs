//! D-JIRAFE as in Algorithm 1 of Boudehane et al., "Dictionary-based tensor-train sparse coding": TT-SVD,
//! Tri-ALS with atom selection on one core, and Bi-ALS outwards for the other factors.

use super::als::Constraint::{BestAtoms, FixedAtoms, Unconstrained};
use super::als::{AlsInput, StoppingCriteria};
use super::jirafe::{Sparse, check_shape};
use super::model::{CpModel, model_len};
use super::new_term::{plan_new_term, propagate_rank_one};
use super::output::Cp;
use super::params::CpParams;
use super::problem::CpProblem;
use super::solver::CpSolver;
use crate::base::error::{Argument, Error, ErrorKind, InternalError, InternalResult, Result, tri};
use crate::base::options::{Options, Report};
use crate::base::scalar::{Real, Scalar};
use crate::base::workspace::{check_work, max, min, regions, saturating_mul};
use crate::kernel;
use crate::linalg::norms::compute_unfolding_norm;
use crate::linalg::svd::truncated::{TruncationParams, compute_truncated_svd, truncated_svd_len};
use crate::tenalg::mttkrp::{DenseMttkrp, plan_mttkrp};
use crate::tensor::shape::{count_entries, get_size, split_at_mode};
use crate::tensor::{MatMut, MatRef, Unfolding, View};
use crate::tt::cores::get_max_bond_rank;

/// The modes of a core: its CP factors are the paper's Mₖ₋₁, Pₖ and Mₖ⁻ᵀ.
const LEFT_BOND: usize = 0;
const PHYSICAL_MODE: usize = 1;
const RIGHT_BOND: usize = 2;

/// The initialization of Tri-ALS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TriAlsStart {
    /// Move the train's energy into the core, start from the leading singular vectors of its unfoldings, and
    /// select no atoms until ALS has converged.
    #[default]
    Dependable,
    /// As printed: start from random factors with this seed, and select atoms from the first sweep on. It finds
    /// the true support in about half of all trials.
    Printed(u32),
}

/// The core that Tri-ALS decomposes. The first and the last core are matrices, whose CP decomposition is not
/// unique, so their neighbors replace them.
const fn get_core_mode(order: usize, dictionary_mode: usize) -> usize {
    min(max(dictionary_mode, 1), order.saturating_sub(2))
}

const fn get_params(
    order: usize,
    stored: usize,
    rank: usize,
    mode: usize,
    start: TriAlsStart,
) -> CpParams {
    let center_mode = match start {
        TriAlsStart::Dependable => get_core_mode(order, mode),
        TriAlsStart::Printed(_) => order - 1,
    };
    CpParams {
        tt_rank: rank,
        center_mode,
        has_own_grid: false,
        ..CpParams::new(stored, rank, mode, false)
    }
}

regions! {
    struct CoreRegions {
        /// The CP model of the core.
        model,
        /// One at a time: `InitRegions`, the MTTKRP of the core, or Bi-ALS.
        scratch,
    }
}

regions! {
    struct InitRegions { singular_vectors, svd }
}

const fn plan_init(core_dims: &[usize], rank: usize, mode: usize) -> InitRegions<usize> {
    let [outer, rows, inner] = split_at_mode(core_dims, mode);
    InitRegions {
        singular_vectors: saturating_mul(rows, rank),
        svd: truncated_svd_len(rows, saturating_mul(outer, inner), min(rank, rows)),
    }
}

const fn plan_core(dims: &[usize], rank: usize, dictionary_mode: usize) -> CoreRegions<usize> {
    let core_mode = get_core_mode(dims.len(), dictionary_mode);
    let core_dims = [
        get_max_bond_rank(dims, rank, core_mode),
        get_size(dims, core_mode),
        get_max_bond_rank(dims, rank, core_mode + 1),
    ];
    let mut scratch =
        max(plan_mttkrp(&core_dims, rank).total_len(), plan_new_term(dims, rank).total_len());
    let mut mode = 0;
    while mode < core_dims.len() {
        scratch = max(scratch, plan_init(&core_dims, rank, mode).total_len());
        mode += 1;
    }
    CoreRegions { model: model_len(&core_dims, rank), scratch }
}

regions! {
    /// `CoreRegions` and `FitRegions`.
    struct TriAlsRegions { core, fit }
}

/// The plan covers both starts.
const fn plan_tri_als(
    dims: &[usize],
    stored: usize,
    rank: usize,
    mode: usize,
) -> TriAlsRegions<usize> {
    let dependable = get_params(dims.len(), stored, rank, mode, TriAlsStart::Dependable);
    let printed = get_params(dims.len(), stored, rank, mode, TriAlsStart::Printed(0));
    TriAlsRegions {
        core: plan_core(dims, rank, mode).total_len(),
        fit: max(dependable.plan_fit(dims).total_len(), printed.plan_fit(dims).total_len()),
    }
}

/// The workspace length of [`d_jirafe_tri_als`], in elements, for `stored` stored atoms (0 for harmonic atoms).
pub const fn d_jirafe_tri_als_workspace(
    dims: &[usize],
    stored: usize,
    rank: usize,
    mode: usize,
) -> Result<usize> {
    tri!(check_shape(dims, rank, mode));
    plan_tri_als(dims, stored, rank, mode).check_total_len()
}

/// Fits the model of [`d_jirafe`](crate::d_jirafe) by the paper's scheme. It accepts no warm start, and is less
/// reliable in noise, or if `rank` exceeds the size of a mode.
pub fn d_jirafe_tri_als<T: Scalar>(
    problem: &Sparse<'_, T>,
    rank: usize,
    start: TriAlsStart,
    mut out: Cp<'_, T>,
    mut options: Options<'_, T::Real>,
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let Sparse { x, dictionary, mode } = problem;
    check_work(work, d_jirafe_tri_als_workspace(x.dims(), dictionary.stored(), rank, *mode))?;
    if options.warm_start {
        return Err(Error::new(ErrorKind::Setting, Argument::Options));
    }
    let mut regions = plan_tri_als(x.dims(), dictionary.stored(), rank, *mode).split(work)?;
    let params = get_params(x.dims().len(), dictionary.stored(), rank, *mode, start);
    let problem = CpProblem { x, dictionary: Some(dictionary), sketch: None, params };
    problem.check_dictionary_arguments(&out, &options, regions.fit)?;
    // Step 1: [G₁, …, G_Q] = TT-SVD(X, R).
    let norm = problem.compute_tt_svd(regions.fit)?;
    estimate_factors(&problem, norm, start, &mut out, &mut options, &mut regions)
}

/// Out of line, so that the solver is not on the stack during the TT-SVD.
#[inline(never)]
fn estimate_factors<T: Scalar>(
    problem: &CpProblem<'_, T>,
    norm: T::Real,
    start: TriAlsStart,
    out: &mut Cp<'_, T>,
    options: &mut Options<'_, T::Real>,
    regions: &mut TriAlsRegions<&mut [T]>,
) -> Result<Report<T::Real>> {
    let (dims, CpParams { max_rank: rank, dictionary_mode, .. }) =
        (problem.x.dims(), problem.params);
    let Ok(solver) = &mut CpSolver::new(problem, norm, options, regions.fit) else {
        return Err(InternalError.into());
    };
    solver.attach_search()?;
    let CoreRegions { model, scratch } =
        plan_core(dims, rank, dictionary_mode).split(regions.core)?;
    let core_mode = get_core_mode(dims.len(), dictionary_mode);
    let (core, core_dims) =
        (solver.cores.get_entries_from(core_mode), solver.cores.get_shape(core_mode));
    let (is_dependable, criteria) = (start == TriAlsStart::Dependable, solver.get_criteria());

    // Step 2: Tri-ALS on one core.
    let mut core_model = CpModel::new(&core_dims, rank, model)?;
    initialize_core_model(&mut core_model, core, start, scratch)?;
    let mut has_converged = run_tri_als(solver, &mut core_model, core, start, scratch)?;

    // Step 3: Bi-ALS for the factors of the other modes.
    run_bi_als(solver, &core_model, core_mode, scratch)?;
    if core_mode != dictionary_mode {
        let search = solver.als.search.as_mut().ok_or(InternalError)?;
        solver.model.select_nearest_atoms(dictionary_mode, search);
    }

    // Terms that cancel in the core need not cancel after Bi-ALS, unless they are refitted.
    if core_mode != dictionary_mode || is_dependable {
        solver.fit_train(FixedAtoms, StoppingCriteria { max_sweeps: 1, ..criteria })?;
    }
    // The whole train separates terms with neighboring atoms better than one core does.
    if !has_converged && is_dependable {
        has_converged = solver.fit_train(BestAtoms, criteria)?;
    }
    solver.write_result(has_converged, out)
}

#[inline(never)]
fn initialize_core_model<T: Scalar>(
    model: &mut CpModel<'_, T>,
    core: &[T],
    start: TriAlsStart,
    scratch: &mut [T],
) -> InternalResult<()> {
    model.randomize_factors(if let TriAlsStart::Printed(seed) = start { seed } else { 1 });
    // Where the rank exceeds the size of a mode, the remaining columns stay random.
    for mode in (0..model.dims.len()).filter(|_| start == TriAlsStart::Dependable) {
        let unfolding = Unfolding::along_middle_mode(core, split_at_mode(model.dims, mode));
        let rank = model.rank.min(unfolding.rows());
        let InitRegions { singular_vectors: vectors, svd: work } =
            plan_init(model.dims, model.rank, mode).split(scratch)?;
        let norm = compute_unfolding_norm(&unfolding).into();
        compute_truncated_svd(&unfolding, norm, &TruncationParams::with_rank(rank), vectors, work)?;
        let vectors = MatRef::dense(vectors, unfolding.rows(), rank);
        kernel::copy(model.get_factor_mut(mode).col_range(0..rank), vectors, T::Real::ONE);
    }
    model.normalize_factors();
    Ok(())
}

/// The repeat loop of Algorithm 1, which fits `model` to `core`. Returns whether it converged.
#[inline(never)]
fn run_tri_als<T: Scalar>(
    solver: &mut CpSolver<'_, '_, T>,
    model: &mut CpModel<'_, T>,
    core: &[T],
    start: TriAlsStart,
    scratch: &mut [T],
) -> InternalResult<bool> {
    let (criteria, als) = (solver.get_criteria(), &mut solver.als);
    let (dictionary_mode, total_energy) = (als.dictionary_mode, als.total_energy);
    let has_atoms = get_core_mode(solver.model.dims.len(), dictionary_mode) == dictionary_mode;
    let view = View::dense(core, model.dims);
    let input = &mut AlsInput::Dense(DenseMttkrp::new(&view, T::Real::ONE, model.rank, scratch)?);
    // Until the end of this function, `als` refers to the core.
    als.dictionary_mode = PHYSICAL_MODE;
    als.total_energy = kernel::norm(MatRef::dense(core, 1, count_entries(model.dims))).abs2();

    let mut has_converged = false;
    if start == TriAlsStart::Dependable || !has_atoms {
        has_converged = als.run_sweeps(model, input, Unconstrained, criteria);
    }
    if has_atoms {
        let mut previous_energy = -T::Real::HUGE;
        for _ in 0..criteria.max_sweeps.max(1) {
            // One Tri-ALS iteration, then S = SOMP(D, P) and P = D S, until the fit ceases to improve.
            als.run_sweeps(
                model,
                input,
                Unconstrained,
                StoppingCriteria { max_sweeps: 1, ..criteria },
            );
            model.select_nearest_atoms(PHYSICAL_MODE, als.search.as_mut().ok_or(InternalError)?);
            has_converged = criteria.tol > T::Real::ZERO
                && model.explained_energy - previous_energy <= criteria.tol * als.total_energy;
            if has_converged || als.is_cancelled {
                break;
            }
            previous_energy = model.explained_energy;
        }
        // P = D S has discarded the scale and phase of each column.
        has_converged &= als.run_sweeps(model, input, FixedAtoms, criteria);
    }
    (als.dictionary_mode, als.total_energy) = (dictionary_mode, total_energy);
    Ok(has_converged)
}

/// Extends `core_model`, the model of the core `core_mode`, to the whole train.
#[inline(never)]
fn run_bi_als<T: Scalar>(
    solver: &mut CpSolver<'_, '_, T>,
    core_model: &CpModel<'_, T>,
    core_mode: usize,
    scratch: &mut [T],
) -> InternalResult<()> {
    let model = &mut solver.model;
    let mut regions = plan_new_term(model.dims, model.max_rank).split(scratch)?;
    model.rank = core_model.rank;
    kernel::copy(
        model.get_factor_mut(core_mode),
        core_model.get_factor(PHYSICAL_MODE),
        T::Real::ONE,
    );
    for term in 0..model.rank {
        for (bond, out) in
            [(LEFT_BOND, &mut regions.left_vector), (RIGHT_BOND, &mut regions.right_vector)]
        {
            let vector = core_model.get_factor(bond).col(term);
            MatMut::dense(out, vector.rows(), 1).map_column_from(vector, |entry| entry);
        }
        let weight_factor = propagate_rank_one(model, term, &solver.cores, core_mode, &mut regions);
        model.set_weight(term, core_model.get_weight(term) * weight_factor);
        model.set_position(term, core_model.get_position(term));
    }
    Ok(())
}
