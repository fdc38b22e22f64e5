//! What all Tucker fits share: the checked input, a warm start, and the final core and error.

use crate::base::error::{InternalResult, Result};
use crate::base::scalar::Scalar;
use crate::base::workspace::{max, regions};
use crate::kernel;
use crate::linalg::norms::{
    NormAccumulator, compute_checked_norm, compute_relative_error, compute_residual_norm,
    residual_norm_len,
};
use crate::linalg::orthonormalize::{reorthonormalize, reorthonormalize_len};
use crate::tenalg::ttm_chain::{StridedInput, TtmChain};
use crate::tenalg::ttm_order::{ModeSet, TtmBuffers, TtmOrder, get_mode_bit};
use crate::tenalg::tucker_shape::TuckerShape;
use crate::tensor::shape::{count_entries, div_rem, get_size};
use crate::tensor::{MatRef, View};

regions! {
    /// The buffers of a TTM chain, and the workspace of what is computed between its products.
    pub struct ChainRegions { first, second, scratch }
}

/// The workspace of the methods of `TuckerProblem`.
pub const fn plan_projection(dims: &[usize], ranks: &[usize]) -> ChainRegions<usize> {
    let (mut scratch, mut mode) = (0, 0);
    while mode < dims.len() {
        let (rows, rank) = (dims[mode], get_size(ranks, mode));
        let cols = div_rem(count_entries(dims), rows).0;
        scratch = max(scratch, residual_norm_len(rows, cols, rank));
        scratch = max(scratch, reorthonormalize_len(rows, rank));
        mode += 1;
    }
    let TtmBuffers { first, second } = TtmOrder::new(dims, ranks).plan_buffers(true);
    ChainRegions { first, second, scratch }
}

/// A finite tensor, its Frobenius norm, and the shape of the model to fit.
pub struct TuckerProblem<'a, T: Scalar> {
    pub x: &'a View<'a, T>,
    pub shape: TuckerShape<'a>,
    pub norm: T::Real,
}

impl<'a, T: Scalar> TuckerProblem<'a, T> {
    #[inline(always)]
    pub fn new(x: &'a View<'a, T>, shape: TuckerShape<'a>) -> Result<Self> {
        Ok(Self { x, shape, norm: compute_checked_norm(x)? })
    }

    /// The modes that are not in `fixed_modes`.
    #[inline(always)]
    pub fn free_modes(&self, fixed_modes: ModeSet) -> impl Iterator<Item = usize> + use<T> {
        self.shape.modes().filter(move |&mode| fixed_modes & get_mode_bit(mode) == 0)
    }

    /// Checks the caller's factors, and orthonormalizes those that are not fixed.
    pub fn prepare_warm_start(
        &self,
        fixed_modes: ModeSet,
        factors: &mut [T],
        work: &mut [T],
    ) -> Result<()> {
        self.shape.check_finite(factors)?;
        for mode in self.free_modes(fixed_modes) {
            reorthonormalize(self.shape.get_factor_mut(factors, mode), 0, work)?;
        }
        Ok(())
    }

    /// G = X ×₀ U₀ᴴ ×₁ U₁ᴴ ….
    #[inline(never)]
    pub fn compute_core(
        &self,
        factors: &[T],
        core: &mut [T],
        work: &mut [T],
    ) -> InternalResult<()> {
        let TuckerShape { dims, ranks } = self.shape;
        let ChainRegions { first, second, .. } = plan_projection(dims, ranks).split(work)?;
        let (input, mut chain) =
            (StridedInput::new(self.x), TtmChain::new(TtmBuffers { first, second }));
        for mode in TtmOrder::new(dims, ranks) {
            chain.project_mode(&input, ranks, mode, self.shape.get_factor(factors, mode));
        }
        chain.copy_row_major(&input, ranks, core);
        Ok(())
    }

    pub fn compute_core_norm(&self, core: &[T]) -> T::Real {
        kernel::norm(MatRef::dense(core, 1, count_entries(self.shape.ranks)))
    }

    /// ‖X − X̂‖ / ‖X‖, from the norm of the core unless that would cancel.
    pub fn compute_error(
        &self,
        factors: &[T],
        core_norm: T::Real,
        work: &mut [T],
    ) -> InternalResult<T::Real> {
        compute_relative_error(self.norm, core_norm, || self.compute_residual_norm(factors, work))
    }

    /// ‖X − X̂‖. The parts that successive projections discard are orthogonal, so their squares add.
    #[inline(never)]
    pub fn compute_residual_norm(&self, factors: &[T], work: &mut [T]) -> InternalResult<T::Real> {
        let TuckerShape { dims, ranks } = self.shape;
        let ChainRegions { first, second, scratch } = plan_projection(dims, ranks).split(work)?;
        let (input, mut chain) =
            (StridedInput::new(self.x), TtmChain::new(TtmBuffers { first, second }));
        let mut residual = NormAccumulator::new();
        for mode in TtmOrder::new(dims, ranks) {
            let factor = self.shape.get_factor(factors, mode);
            residual.add(compute_residual_norm(
                &chain.unfold(&input, ranks, mode),
                factor,
                scratch,
            )?);
            chain.project_mode(&input, ranks, mode, factor);
        }
        Ok(residual.get_norm())
    }
}
