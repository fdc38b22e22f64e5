//! The steps that HOOI and L1-HOOI share: projection onto all factors but one, and the test of convergence.

use core::ops::ControlFlow;

use super::problem::TuckerProblem;
use crate::base::error::InternalResult;
use crate::base::options::Stop;
use crate::base::scalar::{Real, Scalar};
use crate::base::workspace::{max, regions, saturating_mul};
use crate::kernel;
use crate::linalg::l1_pca::l1_fixed_point_len;
use crate::linalg::norms::{compute_residual_norm, residual_norm_len};
use crate::linalg::svd::truncated::truncated_svd_len;
use crate::tenalg::ttm_chain::{StridedInput, TtmChain};
use crate::tenalg::ttm_order::{TtmBuffers, TtmOrder, get_mode_bit};
use crate::tenalg::tucker_shape::TuckerShape;
use crate::tensor::shape::{count_entries, div_rem, get_size};
use crate::tensor::{MatMut, MatRef};

/// The norm of the core that a fit maximizes.
#[derive(Clone, Copy)]
pub enum CoreNorm {
    L1,
    L2,
}

regions! {
    pub struct SweepRegions {
        /// The input times one factor.
        cached_product,
        /// The buffers of the TTM chain that continues from it.
        first,
        second,
        previous_factor,
        /// The workspace of a factor's update.
        scratch,
    }
}

/// Above this many entries the buffers are a quarter longer, so that a mode whose product is slightly larger
/// can be cached. That can save a quarter of the reads of the input.
const MIN_ENTRIES_FOR_SLACK: usize = 1 << 16;

pub const fn plan_sweep(dims: &[usize], ranks: &[usize], norm: CoreNorm) -> SweepRegions<usize> {
    let mut plan =
        SweepRegions { cached_product: 0, first: 0, second: 0, previous_factor: 0, scratch: 0 };
    let mut mode = 0;
    while mode < dims.len() {
        let (rows, rank) = (dims[mode], get_size(ranks, mode));
        let mut others = TtmOrder::new(dims, ranks).skip_mode(mode);
        others.take_next_mode();
        plan.cached_product = max(plan.cached_product, others.entry_count);
        let buffers = others.plan_buffers(true);
        while others.take_next_mode().is_some() {}
        let gathered_len = if dims.len() > 2 { others.entry_count } else { 0 };
        plan.first = max(plan.first, buffers.first);
        plan.second = max(plan.second, max(buffers.second, gathered_len));
        let cols = div_rem(others.entry_count, rows).0;
        let update_len = match norm {
            CoreNorm::L1 => l1_fixed_point_len(rows, cols, rank),
            CoreNorm::L2 => truncated_svd_len(rows, cols, rank),
        };
        plan.previous_factor = max(plan.previous_factor, saturating_mul(rows, rank));
        plan.scratch = max(plan.scratch, max(update_len, residual_norm_len(rows, rank, rank)));
        mode += 1;
    }
    if dims.len() > 2 && count_entries(dims) > MIN_ENTRIES_FOR_SLACK {
        plan.cached_product = add_quarter(plan.cached_product);
        plan.first = add_quarter(plan.first);
        plan.second = add_quarter(plan.second);
    }
    plan
}

const fn add_quarter(len: usize) -> usize {
    len.saturating_add(len.div_ceil(4))
}

/// The tensor that a sweep fits: the input, or the input times weights.
pub trait SweepInput<T: Scalar> {
    /// `out` = the tensor ×ₙ `matrix`, in the input's order of modes in memory.
    fn multiply_into(&mut self, out: &mut [T], mode: usize, matrix: MatRef<'_, T>);
}

impl<T: Scalar> SweepInput<T> for &TuckerProblem<'_, T> {
    #[inline(never)]
    fn multiply_into(&mut self, out: &mut [T], mode: usize, matrix: MatRef<'_, T>) {
        StridedInput::new(self.x).multiply_into(out, mode, matrix);
    }
}

/// Why an iteration stopped, its sweeps, and its last objective.
pub struct SweepStats<R> {
    pub stop: Stop,
    pub iterations: usize,
    pub objective: R,
}

/// The state of an alternating iteration over the modes.
pub struct Sweep<'a, T: Scalar> {
    problem: &'a TuckerProblem<'a, T>,
    pub regions: SweepRegions<&'a mut [T]>,
    /// The mode of `regions.cached_product`.
    cached_mode: Option<usize>,
    /// Σₙ ‖UₙUₙᴴ − VₙVₙᴴ‖² over this sweep so far, where Vₙ is the factor before its update.
    subspace_change: T::Real,
    previous_objective: T::Real,
}

impl<'a, T: Scalar> Sweep<'a, T> {
    #[inline(always)]
    pub fn new(
        problem: &'a TuckerProblem<'a, T>,
        norm: CoreNorm,
        work: &'a mut [T],
    ) -> InternalResult<Self> {
        let regions = plan_sweep(problem.shape.dims, problem.shape.ranks, norm).split(work)?;
        let (subspace_change, previous_objective) = (T::Real::ZERO, -T::Real::ONE);
        Ok(Self { problem, regions, cached_mode: None, subspace_change, previous_objective })
    }

    /// The mode-n unfolding of X ×ₘ Uₘᴴ over all m ≠ n, and a workspace for the update of Uₙ.
    ///
    /// Only the first product reads the whole input. It is cached until its own factor is updated, so a
    /// sweep reads the input at most twice, at any order.
    #[inline(always)]
    pub fn project_other_modes(
        &mut self,
        input: &mut impl SweepInput<T>,
        factors: &[T],
        mode: usize,
    ) -> (MatRef<'_, T>, &mut [T]) {
        if self.cached_mode.is_none_or(|cached_mode| cached_mode == mode) {
            self.cached_mode = self.choose_cached_mode(mode);
            if let Some(cached_mode) = self.cached_mode {
                let factor = self.problem.shape.get_factor(factors, cached_mode);
                input.multiply_into(self.regions.cached_product, cached_mode, factor.adjoint());
            }
        }
        self.project_cached_product(factors, mode)
    }

    /// The mode whose update comes last after `mode`, among those whose product fits the buffer.
    #[inline(never)]
    fn choose_cached_mode(&self, mode: usize) -> Option<usize> {
        let TuckerShape { dims, ranks } = self.problem.shape;
        (mode + 1..dims.len()).chain(0..mode).rev().find(|&other| {
            let fiber_count = div_rem(count_entries(dims), get_size(dims, other)).0;
            fiber_count * get_size(ranks, other) <= self.regions.cached_product.len()
        })
    }

    /// Also saves the factor of `mode`, for `measure_change`.
    #[inline(never)]
    fn project_cached_product(&mut self, factors: &[T], mode: usize) -> (MatRef<'_, T>, &mut [T]) {
        let shape @ &TuckerShape { dims, ranks } = &self.problem.shape;
        let SweepRegions { cached_product, first, second, previous_factor, scratch } =
            &mut self.regions;
        let factor = shape.get_factor(factors, mode);
        kernel::copy(
            MatMut::dense(previous_factor, factor.rows(), factor.cols()),
            factor,
            T::Real::ONE,
        );

        // Only a vector has no other mode to cache.
        let Some(cached_mode) = self.cached_mode else {
            return (self.problem.x.as_matrix(), scratch);
        };
        let (input, buffers) = (
            StridedInput::new(self.problem.x),
            TtmBuffers { first: &mut **first, second: &mut **second },
        );
        let mut y = TtmChain::from_dense(cached_product, get_mode_bit(cached_mode), buffers);
        for other in TtmOrder::new(dims, ranks).skip_mode(mode).skip_mode(cached_mode) {
            y.project_mode(&input, ranks, other, shape.get_factor(factors, other));
        }
        (y.into_matrix(&input, ranks, mode), scratch)
    }

    /// Adds ‖UUᴴ − VVᴴ‖² for the factor just updated, as 2 ‖U − VVᴴU‖², which does not cancel.
    #[inline(never)]
    pub fn measure_change(
        &mut self,
        factors: &[T],
        mode: usize,
        tol: T::Real,
    ) -> InternalResult<()> {
        if tol > T::Real::ZERO {
            let factor = self.problem.shape.get_factor(factors, mode);
            let previous =
                MatRef::dense(self.regions.previous_factor, factor.rows(), factor.cols());
            let residual = compute_residual_norm(&factor.into(), previous, self.regions.scratch)?;
            self.subspace_change += T::Real::from_f32(2.0) * residual.abs2();
        }
        Ok(())
    }

    /// Ends a sweep, and returns why the iteration stops, if it does. `progress` is the callback's result.
    #[inline(never)]
    pub fn check_stop(
        &mut self,
        progress: ControlFlow<()>,
        objective: T::Real,
        tol: T::Real,
    ) -> Option<Stop> {
        // Columns that the data do not determine never converge, but then the objective stalls.
        let has_stalled = objective <= self.previous_objective * (T::Real::ONE + T::Real::EPSILON);
        let has_converged = tol > T::Real::ZERO && (self.subspace_change <= tol || has_stalled);
        (self.subspace_change, self.previous_objective) = (T::Real::ZERO, objective);
        if progress.is_break() {
            Some(Stop::Cancelled)
        } else {
            has_converged.then_some(Stop::Converged)
        }
    }
}
