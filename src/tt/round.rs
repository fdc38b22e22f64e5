//! TT-rounding: Algorithm 2 of Oseledets, "Tensor-train decomposition".

use super::budget::{ErrorBudget, count_spectra_values};
use super::builder::TrainBuilder;
use super::cores::{
    Core, Cores, Direction, check_train_shape, compute_core_offset, count_max_train_entries,
    find_largest_sizes, view_product,
};
use super::exponents::{BondExponents, scale_by_power_of_two, scale_strided};
use super::model::Train;
use crate::base::error::{Argument, InternalResult, Result, check_positive, tri};
use crate::base::options::Report;
use crate::base::scalar::{Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{check_work, max, regions, saturating_mul};
use crate::kernel::{self, Update, gemm};
use crate::linalg::norms::check_norm;
use crate::linalg::orthonormalize::orthonormalize;
use crate::linalg::svd::truncated::{
    TruncationParams, compute_truncated_svd, refine_discarded_norm, truncated_svd_len,
};
use crate::tensor::shape::get_size;
use crate::tensor::{MAX_ORDER, MatMut};

regions! {
    struct RoundRegions {
        /// The train, with all cores but the first right-orthonormal.
        orthogonal_cores,
        exponents,
        spectra,
        /// The factor that a step passes on to the next core: R, or S Vᴴ.
        factor,
        /// The current core, times that factor.
        product,
        /// An equilibrated core, and later the workspace of the SVD.
        scratch,
    }
}

const fn plan_round(dims: &[usize], ranks: &[usize]) -> RoundRegions<usize> {
    let largest = find_largest_sizes(dims, ranks);
    let (mut scratch, mut mode) = (largest.core_len, 0);
    while mode + 1 < dims.len() {
        let (rows, cols) =
            (saturating_mul(get_size(ranks, mode), dims[mode]), get_size(ranks, mode + 1));
        scratch = max(scratch, truncated_svd_len(rows, cols, cols));
        mode += 1;
    }
    RoundRegions {
        orthogonal_cores: compute_core_offset(dims, ranks, dims.len()),
        exponents: largest.rank,
        spectra: count_spectra_values(dims.len(), largest.rank),
        factor: saturating_mul(largest.rank, largest.rank),
        product: largest.core_len,
        scratch,
    }
}

/// The workspace of [`Train::round`], in elements.
pub const fn tt_round_workspace(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_train_shape(dims, ranks));
    plan_round(dims, ranks).check_total_len()
}

/// The regions that both sweeps use.
struct SweepBuffers<'a, T> {
    factor: &'a mut [T],
    product: &'a mut [T],
    scratch: &'a mut [T],
}

impl<T: Scalar> Train<'_, T> {
    /// Writes the train that [`tt_svd`](crate::tt_svd) would compute from this train's tensor, but with no
    /// rank above the current one, and without forming that tensor.
    ///
    /// `cores` has as many elements as the current cores, or [`train_len`](crate::train_len) for `max_rank`
    /// if that is less.
    pub fn round(
        &self,
        max_rank: usize,
        tol: T::Real,
        ranks: &mut [usize],
        cores: &mut [T],
        work: &mut [T],
    ) -> Result<Report<T::Real>> {
        let (dims, order) = (self.cores.dims, self.cores.dims.len());
        let plan = plan_round(dims, self.cores.ranks);
        check_positive(Argument::MaxRank, max_rank)?;
        let cores_len = plan.orthogonal_cores.min(count_max_train_entries(dims, max_rank));
        let mut rounded = TrainBuilder::try_new(order, cores_len, tol, ranks, cores)?;
        check_work(work, plan.check_total_len())?;
        let RoundRegions { orthogonal_cores, exponents, spectra, factor, product, scratch } =
            plan.split(work)?;
        let mut buffers = SweepBuffers { factor, product, scratch };

        let mut orthogonal_ranks = [1; MAX_ORDER + 1];
        let mut builder = TrainBuilder::new(&mut orthogonal_ranks, orthogonal_cores);
        let norm = orthogonalize_from_right(&self.cores, &mut builder, exponents, &mut buffers)?;
        let norm = check_norm(Argument::Cores, norm)?;
        let entries = builder.entries.get_range(builder.back..);
        let orthogonal = Cores { dims, ranks: builder.ranks, entries };

        let mut budget = ErrorBudget::new(tol, norm, order, plan.exponents, cast_to_reals(spectra));
        loop {
            let norm =
                truncate_from_left(&orthogonal, max_rank, &mut budget, &mut rounded, &mut buffers)?;
            if !budget.try_restart_sweep() {
                return Ok(budget.create_report(norm));
            }
        }
    }
}

/// Makes all cores but the first right-orthonormal, and returns the train's norm. If that overflows, the
/// first core is not finite.
#[inline(never)]
fn orthogonalize_from_right<T: Scalar>(
    cores: &Cores<'_, T>,
    out: &mut TrainBuilder<'_, T>,
    exponents: &mut [T],
    buffers: &mut SweepBuffers<'_, T>,
) -> InternalResult<T::Real> {
    let (direction, mut exponents) = (Direction::RightToLeft, BondExponents::new(exponents)?);
    let (mut mode, mut rank) = (cores.dims.len(), 1);
    buffers.factor.set_element(0, T::ONE);
    loop {
        mode -= 1;
        // A ← (Gₖ Rᵀ)ᵀ, with a column for each index of the left bond
        let core = cores.get_core(mode);
        exponents.equilibrate_core(&core, buffers.scratch);
        let core = Core { entries: buffers.scratch, ..core };
        core.extend_product(buffers.factor, rank, direction, buffers.product);
        let a = view_product(buffers.product, [core.size * rank, core.left_rank], direction);
        rank = a.rows().min(a.cols());
        let mut q = out.push_core(mode, direction, [a.rows(), rank]);
        kernel::copy(q.reborrow(), a.col_range(0..rank), T::Real::ONE);
        if mode == 0 {
            let (norm, exponent) = (kernel::norm(a), exponents.get_exponent(0));
            scale_strided(out.entries.get_range_mut(out.back..out.back + a.rows()), 1, exponent);
            return Ok(scale_by_power_of_two(norm, exponent));
        }
        // A = Q R, Gₖ ← Qᵀ
        orthonormalize(q.reborrow(), 0);
        let r = MatMut::dense(buffers.factor, a.cols(), rank).transpose();
        gemm(r, Update::Assign, q.view().adjoint(), a);
        for col in 0..a.cols() {
            exponents
                .normalize_column(col, buffers.factor.get_range_mut(col * rank..(col + 1) * rank));
        }
    }
}

/// Truncates the right-orthonormal `cores` as TT-SVD would, and returns the norm of the result.
#[inline(never)]
fn truncate_from_left<T: Scalar>(
    cores: &Cores<'_, T>,
    max_rank: usize,
    budget: &mut ErrorBudget<'_, T::Real>,
    out: &mut TrainBuilder<'_, T>,
    buffers: &mut SweepBuffers<'_, T>,
) -> InternalResult<T::Real> {
    let (direction, mut mode, mut rank) = (Direction::LeftToRight, 0, 1);
    buffers.factor.set_element(0, T::ONE);
    out.clear();
    loop {
        // C ← S Vᴴ Gₖ
        let core = cores.get_core(mode);
        let is_last = mode + 1 >= cores.dims.len();
        let product = if is_last { out.get_free_entries() } else { &mut *buffers.product };
        core.extend_product(buffers.factor, rank, direction, product);
        let shape = [rank * core.size, core.right_rank];
        let norm = kernel::norm(view_product(product, shape, direction));
        if is_last {
            return Ok(norm);
        }
        // C = U S Vᴴ + E, Gₖ ← U
        let c = view_product(buffers.product, shape, direction);
        let params = TruncationParams {
            abs_tol: budget.compute_abs_tol(),
            ..TruncationParams::with_rank(max_rank.min(c.rows()).min(c.cols()))
        };
        let (unfolding, u) = (c.into(), out.get_free_entries());
        let stats = compute_truncated_svd(&unfolding, norm.into(), &params, u, buffers.scratch)?;
        budget.record_spectrum(&params, &stats, stats.get_singular_values(buffers.scratch));
        let u = out.push_core(mode, direction, [c.rows(), stats.rank]).into_view();
        let error = budget.get_discarded_norm();
        budget.add_discarded_norm(refine_discarded_norm(
            &unfolding,
            u,
            &stats,
            error,
            buffers.scratch,
        )?);
        gemm(MatMut::dense(buffers.factor, stats.rank, c.cols()), Update::Assign, u.adjoint(), c);
        (mode, rank) = (mode + 1, stats.rank);
    }
}
