//! Reconstruction and projection with a fitted model.

use crate::base::error::{
    Argument, Error, ErrorKind, InternalResult, Result, check_index, check_len, tri,
};
use crate::base::scalar::Scalar;
use crate::base::workspace::{check_work, saturating_mul};
use crate::kernel::{self, multiply_dense_fibers};
use crate::linalg::norms::{check_norm, compute_checked_norm, compute_unfolding_norm};
use crate::tenalg::ttm_chain::{ActiveRanks, StridedInput, TtmChain};
use crate::tenalg::ttm_order::{ModeSet, TtmBuffers, TtmOrder, get_mode_bit};
use crate::tenalg::tucker_shape::TuckerShape;
use crate::tensor::shape::{
    check_dims, check_ranks, check_same_order, check_size, count_entries, div_rem, get_size,
};
use crate::tensor::{MatMut, MatRef, View};

/// A Tucker model, X ≈ core ×₀ U₀ ×₁ U₁ …, borrowed from the buffers that a fit wrote.
///
/// `core` is row-major, of shape `ranks`. `factors` holds the factors consecutively, factor n being a
/// row-major `dims[n]` × `ranks[n]` matrix with orthonormal columns. In each column the largest entry is
/// real and positive.
#[derive(Clone, Copy, Debug)]
pub struct Tucker<'a, T> {
    pub(crate) shape: TuckerShape<'a>,
    pub(crate) core: &'a [T],
    pub(crate) factors: &'a [T],
}

/// The last product is written to the output.
const fn plan_reconstruction(
    dims: &[usize],
    ranks: &[usize],
    sliced_modes: ModeSet,
) -> TtmBuffers<usize> {
    TtmOrder::new(ranks, dims).slice_modes(sliced_modes).plan_buffers(false)
}

/// The workspace that [`Tucker::reconstruct`] needs, in elements.
pub const fn reconstruct_workspace(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_ranks(dims, ranks));
    plan_reconstruction(dims, ranks, 0).check_total_len()
}

/// The workspace that [`Tucker::reconstruct_slab`] needs for slabs of `mode`, in elements.
pub const fn reconstruct_slab_workspace(
    dims: &[usize],
    ranks: &[usize],
    mode: usize,
) -> Result<usize> {
    tri!(check_ranks(dims, ranks));
    tri!(check_index(Argument::Mode, mode, dims.len()));
    plan_reconstruction(dims, ranks, get_mode_bit(mode)).check_total_len()
}

/// The workspace that [`Tucker::project`] needs, in elements.
pub const fn project_workspace(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_ranks(dims, ranks));
    TtmOrder::new(dims, ranks).plan_buffers(true).check_total_len()
}

/// The workspace that [`Tucker::project_slabs`] needs for `count` slabs of `mode`, in elements.
pub const fn project_slabs_workspace(
    dims: &[usize],
    ranks: &[usize],
    mode: usize,
    count: usize,
) -> Result<usize> {
    tri!(check_ranks(dims, ranks));
    tri!(check_index(Argument::Mode, mode, dims.len()));
    let TtmBuffers { first, second } =
        TtmOrder::new(dims, ranks).skip_mode(mode).plan_buffers(true);
    let size = get_size(dims, mode);
    let first = saturating_mul(div_rem(first, size).0, count);
    TtmBuffers { first, second: saturating_mul(div_rem(second, size).0, count) }.check_total_len()
}

impl<'a, T: Scalar> Tucker<'a, T> {
    /// Borrows a model. Its entries must be finite.
    pub fn new(
        dims: &'a [usize],
        ranks: &'a [usize],
        core: &'a [T],
        factors: &'a [T],
    ) -> Result<Self> {
        let shape = TuckerShape::new(dims, ranks, core.len(), factors.len())?;
        check_norm(Argument::Core, kernel::norm(MatRef::dense(core, 1, count_entries(ranks))))?;
        shape.check_finite(factors)?;
        Ok(Self { shape, core, factors })
    }

    /// The core.
    pub fn core(&self) -> View<'a, T> {
        View::dense(self.core, self.shape.ranks)
    }

    /// The factor of a mode.
    pub fn factor(&self, mode: usize) -> Result<MatRef<'a, T>> {
        check_index(Argument::Mode, mode, self.shape.dims.len())?;
        Ok(self.shape.get_factor(self.factors, mode))
    }

    /// Writes the model's tensor to `out`, row-major.
    pub fn reconstruct(&self, out: &mut [T], work: &mut [T]) -> Result<()> {
        let TuckerShape { dims, ranks } = self.shape;
        check_len(Argument::Out, out.len(), count_entries(dims))?;
        check_work(work, reconstruct_workspace(dims, ranks))?;
        Ok(self.multiply_factors(0, 0, out, work)?)
    }

    /// Writes the slab of that tensor in which `mode` has this `index`, row-major.
    pub fn reconstruct_slab(
        &self,
        mode: usize,
        index: usize,
        out: &mut [T],
        work: &mut [T],
    ) -> Result<()> {
        let TuckerShape { dims, ranks } = self.shape;
        check_work(work, reconstruct_slab_workspace(dims, ranks, mode))?;
        check_index(Argument::Index, index, get_size(dims, mode))?;
        check_len(Argument::Out, out.len(), div_rem(count_entries(dims), get_size(dims, mode)).0)?;
        Ok(self.multiply_factors(get_mode_bit(mode), index, out, work)?)
    }

    /// `out` = core ×₀ U₀ ×₁ U₁ …, with only row `index` of the factors of `sliced_modes`.
    fn multiply_factors(
        &self,
        sliced_modes: ModeSet,
        index: usize,
        out: &mut [T],
        work: &mut [T],
    ) -> InternalResult<()> {
        let TuckerShape { dims, ranks } = self.shape;
        let buffers = plan_reconstruction(dims, ranks, sliced_modes).split(work)?;
        let mut chain = TtmChain::from_dense(self.core, ModeSet::MAX, buffers);
        let (mut active, mut order) =
            (ActiveRanks::new(self.shape), TtmOrder::new(ranks, dims).slice_modes(sliced_modes));
        while let Some(mode) = order.take_next_mode() {
            let (mut factor, shape) = (
                self.shape.get_factor(self.factors, mode),
                active.split_at_mode(chain.projected_modes, mode),
            );
            if sliced_modes & get_mode_bit(mode) != 0 {
                factor = factor.row_range(index..index + 1);
                active.absent_modes = sliced_modes;
            }
            let (data, next) = chain.get_operands();
            multiply_dense_fibers(if order.is_done() { out } else { next }, &factor, data, shape);
            chain.advance(mode);
        }
        Ok(())
    }

    /// Projects new data, of the model's shape, onto the factors. `out` receives their core.
    pub fn project<'b>(
        &self,
        x: impl Into<View<'b, T>>,
        out: &mut [T],
        work: &mut [T],
    ) -> Result<()> {
        let TuckerShape { dims, ranks } = self.shape;
        check_work(work, project_workspace(dims, ranks))?;
        self.project_modes(&x.into(), None, out, work)
    }

    /// Projects new slabs, such as later frames, onto the factors of all modes but `mode`. Along
    /// `mode`, `x` may have any size, and `out` has the same; along the others, it has the ranks.
    pub fn project_slabs<'b>(
        &self,
        x: impl Into<View<'b, T>>,
        mode: usize,
        out: &mut [T],
        work: &mut [T],
    ) -> Result<()> {
        let (x, TuckerShape { dims, ranks }) = (x.into(), self.shape);
        check_work(work, project_slabs_workspace(dims, ranks, mode, get_size(x.dims(), mode)))?;
        self.project_modes(&x, Some(mode), out, work)
    }

    fn project_modes(
        &self,
        x: &View<'_, T>,
        free_mode: Option<usize>,
        out: &mut [T],
        work: &mut [T],
    ) -> Result<()> {
        let TuckerShape { dims, ranks } = self.shape;
        check_dims(Argument::X, x.dims())?;
        check_same_order(Argument::X, x.dims().len(), dims.len())?;
        let order = TtmOrder::new(x.dims(), ranks);
        let order = free_mode.map_or(order, |mode| order.skip_mode(mode));
        let mut completed = order;
        for mode in &mut completed {
            check_size(Argument::X, mode, get_size(x.dims(), mode), get_size(dims, mode))?;
        }
        check_len(Argument::Out, out.len(), completed.entry_count)?;

        let (input, mut chain) =
            (StridedInput::new(x), TtmChain::new(order.plan_buffers(true).split(work)?));
        for mode in order {
            chain.project_mode(&input, ranks, mode, self.shape.get_factor(self.factors, mode));
        }
        // A non-finite entry propagates to the result, which is much smaller than `x` to check.
        if check_norm(Argument::X, compute_unfolding_norm(&chain.unfold(&input, ranks, dims.len())))
            .is_err()
        {
            compute_checked_norm(x)?;
            return Err(Error::new(ErrorKind::Overflow, Argument::X));
        }
        match chain.projected_modes {
            // The only mode of a vector is free.
            0 => kernel::copy(
                MatMut::dense(out, completed.entry_count, 1),
                x.as_matrix(),
                T::Real::ONE,
            ),
            _ => chain.copy_row_major(&input, ranks, out),
        }
        Ok(())
    }
}
