//! Algorithm 1 of Tountas, Chachlakis, Markopoulos and Pados, "Iteratively Re-weighted L1-PCA of
//! Tensor Data".

use super::conformity::{MAX_BLOCK_LEN, WeightTensor, WeightedInput, count_fibers};
use super::hosvd::hosvd_len;
use super::l1_hooi::iterate_l1_hooi;
use super::l1_hosvd::{finish_l1_fit, initialize_factors};
use super::problem::TuckerProblem;
use super::sweep::{CoreNorm, SweepStats, plan_sweep};
use crate::base::error::{Argument, Error, ErrorKind, InternalResult, Result, check_len, tri};
use crate::base::options::{Options, Report, Stop, check_tolerance};
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::workspace::{check_work, checked_size, max, min, regions};
use crate::tenalg::tucker_shape::TuckerShape;
use crate::tensor::shape::{check_ranks, check_same_order, count_entries};
use crate::tensor::{ModeOrder, View};

regions! {
    struct ReweightingRegions { conformities, previous_conformities, entry_block, weight_block, sweep }
}

const fn plan_reweighting(dims: &[usize], ranks: &[usize]) -> ReweightingRegions<usize> {
    // A block holds at least one projected fiber.
    let (mut block_len, mut mode) = (min(MAX_BLOCK_LEN, count_entries(dims) / 4), 0);
    while mode < ranks.len() {
        block_len = max(block_len, ranks[mode]);
        mode += 1;
    }
    let fiber_count = count_fibers(dims);
    ReweightingRegions {
        conformities: fiber_count,
        previous_conformities: fiber_count,
        entry_block: block_len,
        weight_block: block_len,
        sweep: plan_sweep(dims, ranks, CoreNorm::L1).total_len(),
    }
}

/// The workspace that [`reweighted_l1_hooi`] needs, in elements.
pub const fn reweighted_l1_hooi_workspace(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_ranks(dims, ranks));
    checked_size(
        Argument::Work,
        max(hosvd_len(dims, ranks), plan_reweighting(dims, ranks).total_len()),
    )
}

/// The importance of each mode for [`reweighted_l1_hooi`], and the entry weights that it returns.
#[derive(Debug)]
pub struct Reweighting<'a, R> {
    /// The importance α of each mode; only the ratios matter. If empty, they are equal.
    pub alpha: &'a [R],
    /// Receives the weight tensor, row-major, from 0 to 1, unless it is empty.
    pub weights: &'a mut [R],
}

impl<R> Default for Reweighting<'_, R> {
    fn default() -> Self {
        Self { alpha: &[], weights: &mut [] }
    }
}

impl<R: Real> Reweighting<'_, R> {
    fn check_arguments(&self, dims: &[usize]) -> Result<()> {
        if !self.weights.is_empty() {
            check_len(Argument::Weights, self.weights.len(), count_entries(dims))?;
        }
        if self.alpha.is_empty() {
            return Ok(());
        }
        check_same_order(Argument::Alpha, self.alpha.len(), dims.len())?;
        self.alpha.iter().try_for_each(|&alpha| check_tolerance(Argument::Alpha, alpha))?;
        match self.alpha.iter().any(|&alpha| alpha > R::ZERO) {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Setting, Argument::Alpha)),
        }
    }
}

/// Alternates [`l1_hooi`](crate::l1_hooi) on `x` times a weight tensor W with an update of W, starting
/// from [`hosvd`](crate::hosvd). The core is the projection of `x` itself, and the objective is its L1
/// norm. Progress reports ‖ΔW‖², and it has converged when that is at most `tol`.
///
/// A weight sums the norms of the entry's fibers within the factors' subspaces. That grows with their
/// magnitude, so **a large outlier gets a high weight**. To find or remove outliers, use
/// [`robust_tucker`](crate::robust_tucker).
pub fn reweighted_l1_hooi<'a, T: Scalar>(
    x: impl Into<View<'a, T>>,
    ranks: &[usize],
    core: &mut [T],
    factors: &mut [T],
    reweighting: Reweighting<'_, T::Real>,
    mut options: Options<'_, T::Real>,
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let x = x.into();
    check_tolerance(Argument::Tol, options.tol)?;
    reweighting.check_arguments(x.dims())?;
    let shape = TuckerShape::new(x.dims(), ranks, core.len(), factors.len())?;
    check_work(work, reweighted_l1_hooi_workspace(x.dims(), ranks))?;
    let problem = TuckerProblem::new(&x, shape)?;

    initialize_factors(&problem, options.warm_start, factors, work)?;
    let stats = iterate_reweighting(&problem, factors, reweighting.alpha, &mut options, work)?;
    if !reweighting.weights.is_empty() {
        write_weights(&problem, factors, reweighting, work)?;
    }
    Ok(finish_l1_fit(&problem, &stats, core, factors, work)?)
}

#[inline(never)]
fn iterate_reweighting<T: Scalar>(
    problem: &TuckerProblem<'_, T>,
    factors: &mut [T],
    alpha: &[T::Real],
    options: &mut Options<'_, T::Real>,
    work: &mut [T],
) -> InternalResult<SweepStats<T::Real>> {
    let regions = plan_reweighting(problem.shape.dims, problem.shape.ranks).split(work)?;
    let order = ModeOrder::from_strides(problem.x);
    let mut input = WeightedInput {
        weights: WeightTensor::new(problem, &order, cast_to_reals(regions.conformities)),
        entry_block: regions.entry_block,
        weight_block: cast_to_reals(regions.weight_block),
    };
    let mut stats = SweepStats { stop: Stop::Limit, iterations: 0, objective: T::Real::ZERO };
    while stats.stop == Stop::Limit && stats.iterations < options.max_iter {
        // U ← L1-HOOI(X ∘ W)
        iterate_l1_hooi(problem, &mut input, factors, &mut Options::default(), regions.sweep)?;
        // W ← the normalized sums of the fibers' conformities
        let change =
            input.update_weights(factors, alpha, cast_to_reals(regions.previous_conformities));
        stats.iterations += 1;
        if options.notify(stats.iterations, change).is_break() {
            stats.stop = Stop::Cancelled;
        } else if change <= options.tol && options.tol > T::Real::ZERO {
            stats.stop = Stop::Converged;
        }
    }
    Ok(stats)
}

#[inline(never)]
fn write_weights<T: Scalar>(
    problem: &TuckerProblem<'_, T>,
    factors: &[T],
    reweighting: Reweighting<'_, T::Real>,
    work: &mut [T],
) -> InternalResult<()> {
    let TuckerShape { dims, ranks } = problem.shape;
    let (regions, row_major) =
        (plan_reweighting(dims, ranks).split(work)?, ModeOrder::row_major(dims.len()));
    let mut weights = WeightTensor::new(problem, &row_major, cast_to_reals(regions.conformities));
    weights.compute_conformities(factors, reweighting.alpha, regions.entry_block);
    weights.compute_weights(0..count_entries(dims), reweighting.weights);
    Ok(())
}
