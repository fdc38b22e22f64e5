//! The CP decomposition of a tensor with missing entries, and with non-negative factors.

use super::accelerated_als::{Target, run_accelerated_als};
use super::cp_als::{append_term, fit_complete_tensor, get_params};
use super::model::{CpModel, model_len};
use super::output::{Cp, cp_factors_len};
use super::problem::CpProblem;
use super::reconstruct::{compute_weighted_residual_norm, fill_gaps};
use super::row_solver::{RowSolver, plan_row_solver};
use super::solver::{CpSolver, NEW_TERM_CRITERIA};
use crate::base::error::{Argument, Error, ErrorKind, InternalError, InternalResult, Result, tri};
use crate::base::interrupt::poll_interrupt;
use crate::base::options::{Options, Report};
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{check_work, regions};
use crate::kernel;
use crate::linalg::norms::check_norm;
use crate::robust::masked_input::{Masked, gather_readings, is_observed};
use crate::tensor::shape::count_entries;
use crate::tensor::{MatMut, View};

/// The constraints of [`cp_als_masked`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpAls {
    /// Keep all weights and all entries of the factors at or above 0. The data must be real, and may have
    /// negative entries.
    pub nonnegative: bool,
}

regions! {
    struct MaskedRegions {
        /// The model, which outlasts the solver of each stage.
        model,
        stage,
    }
}

regions! {
    struct StageRegions {
        /// X, row-major and scaled to a norm of about 1. It is 0 at the missing entries, except in a TT-SVD.
        data,
        /// 1 at the observed entries, and 0 at the others.
        mask,
        row_solver,
        /// The workspace of `cp_als`.
        fit,
    }
}

#[inline(never)]
const fn plan_stage(dims: &[usize], rank: usize) -> StageRegions<usize> {
    StageRegions {
        data: count_entries(dims),
        mask: count_entries(dims),
        row_solver: plan_row_solver(dims, rank).total_len(),
        fit: get_params(dims, rank).plan_fit(dims).total_len(),
    }
}

const fn plan_masked(dims: &[usize], rank: usize) -> MaskedRegions<usize> {
    MaskedRegions { model: model_len(dims, rank), stage: plan_stage(dims, rank).total_len() }
}

/// The workspace length of [`cp_als_masked`], in elements. It includes twice the tensor's entries.
pub const fn cp_als_masked_workspace(dims: &[usize], rank: usize) -> Result<usize> {
    tri!(cp_factors_len(dims, rank));
    plan_masked(dims, rank).check_total_len()
}

/// [`cp_als`](crate::cp_als) for the observed entries of `x`, with an optional non-negativity constraint.
///
/// Entries that are masked or not finite are left out of the fit, and of the report's error and objective.
/// [`cp_reconstruct`](crate::cp_reconstruct) estimates them. A slab with no observed entry gets a zero row in
/// its factor. A small penalty on the model's norm keeps the gaps bounded where the observed entries hardly
/// determine them. It raises the error by about 0.05%, and vanishes for an exact fit.
///
/// With nothing missing and no constraint, the result is that of [`cp_als`](crate::cp_als).
///
/// ```
/// use tenslet::{Cp, CpAls, Options, Tensor, cp_als_masked, cp_als_masked_workspace, const_size};
///
/// const DIMS: [usize; 3] = [4, 3, 2];
/// let get_entry = |i: &[usize]| ((i[0] + 1) * (i[1] + 1) * (i[2] + 1)) as f64;
/// let x = Tensor::<f64, 24>::from_fn(&DIMS, |i| if i == [3, 2, 1] { f64::NAN } else { get_entry(i) })?;
/// let (mut weights, mut factors) = ([0.0], [0.0; 4 + 3 + 2]);
/// let mut work = [0.0; const_size(cp_als_masked_workspace(&DIMS, 1))];
///
/// let out = Cp { weights: &mut weights, factors: &mut factors, ..Cp::default() };
/// cp_als_masked(&x, 1, CpAls { nonnegative: true }, out, Options::default(), &mut work)?;
/// assert!((weights[0] * factors[3] * factors[6] * factors[8] - 24.0).abs() < 1e-8);
/// # Ok::<(), tenslet::Error>(())
/// ```
pub fn cp_als_masked<'a, T: Scalar>(
    x: impl Into<Masked<'a, T>>,
    rank: usize,
    how: CpAls,
    mut out: Cp<'_, T>,
    mut options: Options<'_, T::Real>,
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let input = &x.into();
    check_arguments(input, rank, how, &out, &options, work)?;
    let fit = &mut MaskedFit::new(input, rank, how, work);
    let fit = fit.as_mut().map_err(|error| *error)?;
    if !fit.stats.has_gaps && !how.nonnegative {
        return fit.run_cp_als(&input.x, &mut out, &mut options);
    }
    loop {
        if !options.warm_start {
            fit.compress_completed_tensor()?;
        }
        if let Some(result) = fit.run_stage(&mut out, &mut options).transpose() {
            return result;
        }
    }
}

#[inline(never)]
fn check_arguments<T: Scalar>(
    input: &Masked<'_, T>,
    rank: usize,
    how: CpAls,
    out: &Cp<'_, T>,
    options: &Options<'_, T::Real>,
    work: &mut [T],
) -> Result<()> {
    let dims = input.x.dims();
    check_work(work, cp_als_masked_workspace(dims, rank))?;
    input.check()?;
    if T::COMPLEX && how.nonnegative {
        return Err(Error::new(ErrorKind::NotReal, Argument::X));
    }
    CpProblem { x: &input.x, dictionary: None, sketch: None, params: get_params(dims, rank) }
        .check_arguments(out, options, work)
}

struct InputStats<R> {
    has_gaps: bool,
    observed_fraction: R,
    /// The power of two by which the data are multiplied.
    scale_factor: R,
    /// The norm of the observed entries, after that scaling.
    norm: R,
}

/// Fills `regions.data` and `regions.mask`.
#[inline(never)]
fn load_input<T: Scalar>(
    input: &Masked<'_, T>,
    regions: &mut StageRegions<&mut [T]>,
) -> Result<InputStats<T::Real>> {
    let (len, mut observed_count) = (regions.data.len(), 0);
    gather_readings(&input.x.into(), regions.data);
    let flags = input.missing.iter().chain(core::iter::repeat(&false));
    for ((entry, weight), &is_missing) in regions.data.iter_mut().zip(&mut *regions.mask).zip(flags)
    {
        let is_kept = is_observed(*entry) & !is_missing;
        (*entry, *weight) =
            core::hint::select_unpredictable(is_kept, (*entry, T::ONE), (T::ZERO, T::ZERO));
        observed_count += usize::from(is_kept);
    }
    poll_interrupt(len);
    if observed_count == 0 {
        return Err(Error::new(ErrorKind::AllMissing, Argument::X));
    }
    let data = MatMut::dense(regions.data, 1, len);
    let norm = check_norm(Argument::X, kernel::norm(data.view()))?;
    let scale_factor = norm.compute_scale_factor(T::Real::ONE);
    kernel::scale(data, T::from_re(scale_factor));
    Ok(InputStats {
        has_gaps: observed_count < len,
        observed_fraction: T::Real::from_usize(observed_count) / T::Real::from_usize(len),
        scale_factor,
        norm: norm * scale_factor,
    })
}

#[inline(never)]
fn apply_mask<T: Scalar>(entries: &mut [T], mask: &[T]) {
    entries
        .iter_mut()
        .zip(mask)
        .for_each(|(entry, weight)| *entry = entry.mul_real(weight.parts().0));
}

/// A fit in stages. Each starts from the TT-SVD of the tensor with the model in its gaps, so that the train's
/// residual is that of the observed entries. That takes one stage for each term, or one in all without gaps.
struct MaskedFit<'a, T: Scalar> {
    /// The `StageRegions`. Each method splits them, which keeps them off the caller's stack.
    work: &'a mut [T],
    model: CpModel<'a, T>,
    stats: InputStats<T::Real>,
    how: CpAls,
    sweep_count: usize,
    is_cancelled: bool,
}

#[inline(never)]
fn split_stage<'w, T: Scalar>(
    model: &CpModel<'_, T>,
    work: &'w mut [T],
) -> InternalResult<StageRegions<&'w mut [T]>> {
    plan_stage(model.dims, model.max_rank).split(work)
}

impl<'a, T: Scalar> MaskedFit<'a, T> {
    #[inline(never)]
    fn new(input: &'a Masked<'_, T>, rank: usize, how: CpAls, work: &'a mut [T]) -> Result<Self> {
        let MaskedRegions { model, stage: work } = plan_masked(input.x.dims(), rank).split(work)?;
        let model = CpModel::new(input.x.dims(), rank, model)?;
        let stats = load_input(input, &mut split_stage(&model, work)?)?;
        Ok(Self { work, model, stats, how, sweep_count: 0, is_cancelled: false })
    }

    #[inline(never)]
    fn run_cp_als(
        &mut self,
        x: &View<'_, T>,
        out: &mut Cp<'_, T>,
        options: &mut Options<'_, T::Real>,
    ) -> Result<Report<T::Real>> {
        fit_complete_tensor(x, self.model.max_rank, out, options, self.work)
    }

    #[inline(never)]
    fn compress_completed_tensor(&mut self) -> Result<()> {
        let model = &self.model;
        let StageRegions { data, mask, fit, .. } = split_stage(model, self.work)?;
        if model.rank > 0 {
            fill_gaps(data, mask, &model.get_factors(), model.get_weights(), fit)?;
        }
        let (x, params) = (&View::dense(data, model.dims), get_params(model.dims, model.max_rank));
        CpProblem { x, dictionary: None, sketch: None, params }.compute_tt_svd(fit)?;
        if model.rank > 0 {
            apply_mask(data, mask);
        }
        Ok(())
    }

    /// Adds the terms of one stage. After the last term, it completes the fit and returns the report.
    #[inline(never)]
    fn run_stage(
        &mut self,
        out: &mut Cp<'_, T>,
        options: &mut Options<'_, T::Real>,
    ) -> Result<Option<Report<T::Real>>> {
        let (dims, max_rank) = (self.model.dims, self.model.max_rank);
        let Ok(StageRegions { data, mask, row_solver, fit }) =
            &mut split_stage(&self.model, self.work)
        else {
            return Err(InternalError.into());
        };
        let (x, mask_view) = (&View::dense(data, dims), &View::dense(mask, dims));
        let problem =
            &CpProblem { x, dictionary: None, sketch: None, params: get_params(dims, max_rank) };
        // The data are scaled already, so the solver gets the scale factor 1.
        let (Ok(solver), Ok(row_solver)) = (
            &mut CpSolver::new(problem, T::Real::ONE, options, fit),
            &mut RowSolver::new(mask_view, self.stats.has_gaps, max_rank, row_solver),
        ) else {
            return Err(InternalError.into());
        };
        row_solver.observed_fraction = self.stats.observed_fraction;
        row_solver.is_nonnegative = self.how.nonnegative;
        solver.model.copy_from(&self.model);
        solver.als.total_energy = self.stats.norm.abs2();
        (solver.als.sweep_count, solver.als.is_cancelled) = (self.sweep_count, self.is_cancelled);
        if solver.als.options.warm_start {
            load_warm_start(solver, out.factors, self.how);
        } else {
            add_terms(solver, row_solver, self.how)?;
        }
        if solver.model.rank < max_rank {
            self.model.copy_from(&solver.model);
            (self.sweep_count, self.is_cancelled) =
                (solver.als.sweep_count, solver.als.is_cancelled);
            return Ok(None);
        }
        row_solver.is_adding_terms = false;
        let has_converged =
            run_accelerated_als(solver, row_solver, Target::Tensor, solver.get_criteria())?;
        row_solver.restore_scale(&mut solver.model);
        write_masked_result(solver, mask, self.stats.scale_factor, has_converged, out)
    }
}

/// `CpSolver::write_result` with the error of the observed entries, for data that were scaled by `scale_factor`.
#[inline(never)]
fn write_masked_result<T: Scalar>(
    solver: &mut CpSolver<'_, '_, T>,
    mask: &[T],
    scale_factor: T::Real,
    has_converged: bool,
    out: &mut Cp<'_, T>,
) -> Result<Option<Report<T::Real>>> {
    let (factors, weights) = (solver.model.get_factors(), solver.model.get_weights());
    let residual_norm = compute_weighted_residual_norm(
        solver.problem.x,
        T::Real::ONE,
        &factors,
        weights,
        solver.scratch,
        |row, start| apply_mask(row, mask.get_range(start..)),
    )?;
    solver.scale_factor = scale_factor;
    solver.write_model(residual_norm, has_converged, out).map(Some)
}

#[inline(never)]
fn load_warm_start<T: Scalar>(solver: &mut CpSolver<'_, '_, T>, factors: &[T], how: CpAls) {
    solver.model.load_factors(factors);
    (0..solver.model.rank).for_each(|term| project_term(&mut solver.model, term, how));
    // The error is not known before the first sweep, which therefore has no penalty.
    solver.model.explained_energy = solver.als.total_energy;
}

/// Adds one term if the tensor has gaps. Otherwise it adds all, and fits them to the train.
#[inline(always)]
fn add_terms<T: Scalar>(
    solver: &mut CpSolver<'_, '_, T>,
    row_solver: &mut RowSolver<'_, T>,
    how: CpAls,
) -> InternalResult<()> {
    let has_gaps = row_solver.mask_grams.is_some();
    let target = if has_gaps { Target::Tensor } else { Target::Train };
    loop {
        let term = append_term(solver)?;
        project_term(&mut solver.model, term, how);
        run_accelerated_als(solver, row_solver, target, NEW_TERM_CRITERIA.cast())?;
        if has_gaps || term + 1 == solver.model.max_rank {
            break;
        }
    }
    if !has_gaps {
        run_accelerated_als(solver, row_solver, target, solver.get_criteria())?;
    }
    Ok(())
}

/// Under non-negativity, replaces each vector of `term` by its positive or its negative part, whichever is larger.
#[inline(never)]
fn project_term<T: Scalar>(model: &mut CpModel<'_, T>, term: usize, how: CpAls) {
    if T::COMPLEX || !how.nonnegative {
        return;
    }
    for mode in 0..model.dims.len() {
        let mut factor = model.get_factor_mut(mode);
        let (zero, rows) = (T::Real::ZERO, 0..factor.rows());
        let entries = rows.clone().map(|i| factor.at(i, term).parts().0);
        let excess = entries.fold(zero, |sum, entry| sum + entry * entry.abs());
        let sign = if excess < zero { -T::Real::ONE } else { T::Real::ONE };
        rows.for_each(|i| {
            factor.set(i, term, T::from_re((factor.at(i, term).parts().0 * sign).clamp_min(zero)))
        });
    }
    model.normalize_factors();
}
