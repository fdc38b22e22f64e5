//! TT-SVD: Algorithm 1 of Oseledets, "Tensor-train decomposition".

use core::mem::swap;

use super::budget::{ErrorBudget, count_spectra_values};
use super::builder::TrainBuilder;
use super::cores::{CompressionParams, Direction, MaxRanks, get_sweep_mode};
use crate::base::error::{InternalResult, Result, tri};
use crate::base::options::Report;
use crate::base::scalar::{Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::base::tuning::TUNING;
use crate::base::workspace::{check_work, max, regions, saturating_mul};
use crate::kernel::{self, copy_block, multiply_fibers};
use crate::linalg::norms::compute_checked_norm;
use crate::linalg::svd::truncated::{
    NormAndGram, TruncationParams, compute_truncated_svd, refine_discarded_norm, truncated_svd_len,
    try_compute_norm_and_gram,
};
use crate::tensor::shape::{count_entries, div_rem, get_size, split_at_mode};
use crate::tensor::{MatMut, MatRef, ModeOrder, Unfolding, View};

/// Compresses `x` to a [`Train`](crate::Train), sweeping from the first mode to the last.
///
/// The ranks are the smallest, or close to the smallest, that keep the relative error within `tol`, but at
/// most `max_rank`. If `max_rank` makes the error exceed `tol`, the report says
/// [`Stop::Limit`](crate::Stop::Limit). Pass `usize::MAX` for no maximum rank, or 0 for no tolerance.
///
/// `ranks` receives the left rank of each core, and a final 1. `cores` has
/// [`train_len`](crate::train_len) elements, and receives the cores, packed for those ranks. All cores but
/// the last are left-orthonormal. The report's objective is the train's norm.
///
/// ```
/// use tenslet::{Tensor, Train, const_size, train_len, tt_svd, tt_svd_workspace};
///
/// const DIMS: [usize; 4] = [6, 5, 4, 3];
/// let x = Tensor::<f64, 360>::from_fn(&DIMS, |i| i.iter().sum::<usize>() as f64)?;
/// let (mut ranks, mut cores) = ([0; 5], [0.0; const_size(train_len(&DIMS, 4))]);
/// let mut work = [0.0; const_size(tt_svd_workspace(&DIMS, 4))];
///
/// tt_svd(&x, 4, 1e-12, &mut ranks, &mut cores, &mut work)?;
/// assert_eq!(ranks, [1, 2, 2, 2, 1]);
/// let entry = Train::new(&DIMS, &ranks, &cores)?.entry(&[5, 4, 3, 2], &mut work)?;
/// assert!((entry - 14.0).abs() < 1e-12);
/// # Ok::<(), tenslet::Error>(())
/// ```
pub fn tt_svd<'a, T: Scalar>(
    x: impl Into<View<'a, T>>,
    max_rank: usize,
    tol: T::Real,
    ranks: &mut [usize],
    cores: &mut [T],
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let x = x.into();
    compress(&x, MaxRanks::try_from_uniform(x.dims(), &max_rank)?, tol, ranks, cores, work)
}

/// [`tt_svd`] with a maximum rank for each bond.
///
/// `max_ranks` has order + 1 values, like `ranks`, and the first and the last are 1. `cores` has
/// [`train_len_with_ranks`](crate::train_len_with_ranks) elements. Without a tolerance, `ranks[k]` is the
/// smallest of `max_ranks[k]`, `ranks[k - 1] * dims[k - 1]` and the product of `dims[k..]`.
pub fn tt_svd_with_ranks<'a, T: Scalar>(
    x: impl Into<View<'a, T>>,
    max_ranks: &[usize],
    tol: T::Real,
    ranks: &mut [usize],
    cores: &mut [T],
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let x = x.into();
    compress(&x, MaxRanks::try_from_list(x.dims(), max_ranks)?, tol, ranks, cores, work)
}

/// The workspace of [`tt_svd`], in elements.
pub const fn tt_svd_workspace(dims: &[usize], max_rank: usize) -> Result<usize> {
    plan_tt_svd(dims, tri!(MaxRanks::try_from_uniform(dims, &max_rank))).check_total_len()
}

/// The workspace of [`tt_svd_with_ranks`], in elements.
pub const fn tt_svd_with_ranks_workspace(dims: &[usize], max_ranks: &[usize]) -> Result<usize> {
    plan_tt_svd(dims, tri!(MaxRanks::try_from_list(dims, max_ranks))).check_total_len()
}

/// One sweep of Algorithm 1, which leaves the orthogonality center in `train`'s free entries. Returns
/// the length of that core.
///
/// The steps from `sweep.center` on are mirrored: they split cores off the right end. `c_norm` is the norm
/// of X. Without a `budget`, the ranks are the maximum ones.
#[inline(always)]
fn run_sweep<T: Scalar>(
    sweep: &Sweep<'_, T>,
    mut c_norm: NormAndGram<T::Real>,
    mut budget: Option<&mut ErrorBudget<'_, T::Real>>,
    train: &mut TrainBuilder<'_, T>,
    regions: &mut SweepRegions<&mut [T]>,
) -> InternalResult<usize> {
    let SweepRegions { remainder, next_remainder, right_vectors, svd: svd_work } = regions;
    let (mut remainder, mut next_remainder) = (&mut **remainder, &mut **next_remainder);
    // C ← X, r₀ ← 1
    let (mut c_len, mut is_c_input) = (count_entries(sweep.x.dims()), true);
    train.clear();
    for step in 0..sweep.x.dims().len() - 1 {
        // C ← reshape(C, [rₖ nₖ, numel(C) / (rₖ nₖ)])
        let split = sweep.get_split(step, train.ranks, c_len);
        let c = match is_c_input {
            true => sweep.unfold_input(&split),
            false => split.unfold(remainder),
        };
        let abs_tol = budget.as_deref_mut().and_then(ErrorBudget::compute_abs_tol);
        let params = TruncationParams { abs_tol, ..TruncationParams::with_rank(split.max_rank) };

        // C = U S Vᴴ + E, with ‖E‖ ≤ δₖ and rₖ₊₁ the rank of S
        let u = match split.direction {
            Direction::LeftToRight => train.get_free_entries(),
            Direction::RightToLeft => &mut **right_vectors,
        };
        let is_identity = split.is_identity(abs_tol.is_some());
        let rank = if is_identity {
            write_identity(u, split.rows);
            split.rows
        } else {
            let stats = compute_truncated_svd(&c, c_norm, &params, u, svd_work)?;
            if let Some(budget) = budget.as_deref_mut() {
                budget.record_spectrum(&params, &stats, stats.get_singular_values(svd_work));
                let (u, error) =
                    (MatRef::dense(u, split.rows, stats.rank), budget.get_discarded_norm());
                budget.add_discarded_norm(refine_discarded_norm(&c, u, &stats, error, svd_work)?);
            }
            c_norm = stats.kept_norm.into();
            stats.rank
        };

        // Gₖ ← reshape(U, [rₖ, nₖ, rₖ₊₁])
        let mut core = train.push_core(split.mode, split.direction, [split.rows, rank]);
        if split.direction == Direction::RightToLeft {
            let u = MatRef::dense(right_vectors, split.rows, rank);
            kernel::copy(core.reborrow(), u, T::Real::ONE);
        }

        // C ← S Vᴴ = Uᴴ C. For U = I, only an input that cannot be reshaped in place needs the product.
        if !is_identity || (is_c_input && sweep.flatten_input().slab_count() > 1) {
            multiply_fibers(next_remainder, split.get_row_stride(), core.view().adjoint(), &c);
            swap(&mut remainder, &mut next_remainder);
            (c_len, is_c_input) = (rank * split.cols, false);
        }
    }
    // The last core is C.
    let c = match is_c_input {
        true => sweep.flatten_input(),
        false => MatRef::dense(remainder, 1, c_len).into(),
    };
    copy_block(MatMut::dense(train.get_free_entries(), 1, c_len), &c, [0, 0], T::Real::ONE);
    Ok(c_len)
}

fn write_identity<T: Scalar>(out: &mut [T], size: usize) {
    let out = out.get_range_mut(..size * size);
    out.fill(T::ZERO);
    (0..size).for_each(|index| out.set_element(index * (size + 1), T::ONE));
}

/// Sweeps until the budget accepts the ranks: once without a tolerance, and usually once or twice with one.
fn compress<T: Scalar>(
    x: &View<'_, T>,
    max_ranks: MaxRanks<'_>,
    tol: T::Real,
    ranks: &mut [usize],
    cores: &mut [T],
    work: &mut [T],
) -> Result<Report<T::Real>> {
    let (dims, order) = (x.dims(), x.dims().len());
    let plan = plan_tt_svd(dims, max_ranks);
    check_work(work, plan.check_total_len())?;
    let cores_len = max_ranks.count_train_entries(dims);
    let mut train = TrainBuilder::try_new(order, cores_len, tol, ranks, cores)?;
    let TtSvdRegions { spectra, sweep: sweep_work } = plan.split(work)?;
    let mut regions = plan_sweep(dims, max_ranks, order - 1).split(sweep_work)?;

    let sweep = Sweep::new(x, max_ranks, order - 1);
    let mut norm = sweep.compute_checked_norm(tol, regions.svd)?;
    let largest_rank = max_ranks.find_largest_rank(dims);
    let mut budget = ErrorBudget::new(tol, norm.norm, order, largest_rank, cast_to_reals(spectra));
    loop {
        let center_len = run_sweep(&sweep, norm, Some(&mut budget), &mut train, &mut regions)?;
        if !budget.try_restart_sweep() {
            return Ok(budget.create_report(train.compute_center_norm(center_len)));
        }
        norm = norm.norm.into();
    }
}

/// Compresses `x` to the largest ranks that `params` allows, and returns its norm. The buffers have been
/// checked, and `x` is checked before they are written.
#[inline(never)]
pub(crate) fn compress_to_max_rank<T: Scalar>(
    x: &View<'_, T>,
    params: &CompressionParams,
    ranks: &mut [usize],
    cores: &mut [T],
    work: &mut [T],
) -> Result<T::Real> {
    let sweep = Sweep::new(x, MaxRanks::from_uniform(&params.max_rank), params.center);
    let mut regions = plan_sweep(x.dims(), sweep.max_ranks, params.center).split(work)?;
    let norm = sweep.compute_checked_norm(T::Real::ZERO, regions.svd)?;
    let mut train = TrainBuilder::new(ranks, cores);
    let center_len = run_sweep(&sweep, norm, None, &mut train, &mut regions)?;
    train.close_gap(center_len);
    Ok(norm.norm)
}

/// The workspace of `compress_to_max_rank`.
pub(crate) const fn compression_len(dims: &[usize], params: &CompressionParams) -> usize {
    plan_sweep(dims, MaxRanks::from_uniform(&params.max_rank), params.center).total_len()
}

/// The input and the settings of a sweep.
struct Sweep<'a, T: Scalar> {
    x: &'a View<'a, T>,
    row_major: ModeOrder,
    max_ranks: MaxRanks<'a>,
    center: usize,
}

impl<'a, T: Scalar> Sweep<'a, T> {
    #[inline(always)]
    fn new(x: &'a View<'a, T>, max_ranks: MaxRanks<'a>, center: usize) -> Self {
        Self { x, row_major: ModeOrder::row_major(x.dims().len()), max_ranks, center }
    }

    /// `ranks` holds the ranks of the earlier steps, which have left C with `c_len` entries.
    #[inline(always)]
    fn get_split(&self, step: usize, ranks: &[usize], c_len: usize) -> Split {
        let dims = self.x.dims();
        let mode = get_sweep_mode(step, self.center, dims.len());
        let (direction, closed_bond, open_bond) = match step < self.center {
            true => (Direction::LeftToRight, mode, mode + 1),
            false => (Direction::RightToLeft, mode + 1, mode),
        };
        let rows = get_size(dims, mode) * get_size(ranks, closed_bond);
        let cols = div_rem(c_len, rows).0;
        let max_rank = self.max_ranks.get_bond_rank(dims, open_bond).min(rows).min(cols);
        Split { mode, direction, rows, cols, max_rank }
    }

    fn flatten_input(&self) -> Unfolding<'_, T> {
        Unfolding::flatten(self.x, &self.row_major)
    }

    /// The matrix C of a split, if all earlier cores are identities.
    #[inline(always)]
    fn unfold_input(&self, split: &Split) -> Unfolding<'_, T> {
        if TUNING.skip_full_rank_tt_splits && split.rows != get_size(self.x.dims(), split.mode) {
            return self.flatten_input().slab(0).reshape_row(split.cols).into();
        }
        Unfolding::from_view(self.x, &self.row_major, split.mode)
    }

    /// Checks the values of X. If possible, the same pass leaves the first split's Gram matrix in `svd_work`.
    #[inline(always)]
    fn compute_checked_norm(
        &self,
        tol: T::Real,
        svd_work: &mut [T],
    ) -> Result<NormAndGram<T::Real>> {
        let has_tolerance = tol > T::Real::ZERO;
        let split = self.get_split(0, &[], count_entries(self.x.dims()));
        // The absolute tolerance needs the norm. Only its presence matters here.
        let abs_tol = has_tolerance.then_some(T::Real::ZERO);
        let params = TruncationParams { abs_tol, ..TruncationParams::with_rank(split.max_rank) };
        if TUNING.use_gram_svd
            && self.x.dims().len() > 1
            && !split.is_identity(has_tolerance)
            && let Some(norm) =
                try_compute_norm_and_gram(&self.unfold_input(&split), &params, svd_work)?
        {
            return Ok(norm);
        }
        compute_checked_norm(self.x).map(NormAndGram::from)
    }
}

/// One step of a sweep. The rows of its matrix C are the indices of `mode` and of the bond behind it.
struct Split {
    mode: usize,
    direction: Direction,
    rows: usize,
    cols: usize,
    max_rank: usize,
}

impl Split {
    /// Whether the split keeps all rows, so that U = I replaces its SVD.
    fn is_identity(&self, has_tolerance: bool) -> bool {
        TUNING.skip_full_rank_tt_splits
            && self.direction == Direction::LeftToRight
            && self.max_rank == self.rows
            && !has_tolerance
    }

    /// The distance between the rows of C, as the tensor that it unfolds is row-major.
    fn get_row_stride(&self) -> usize {
        if self.direction == Direction::LeftToRight { self.cols } else { 1 }
    }

    #[inline(always)]
    fn unfold<'a, T: Scalar>(&self, remainder: &'a [T]) -> Unfolding<'a, T> {
        match self.direction {
            Direction::LeftToRight => MatRef::dense(remainder, self.rows, self.cols).into(),
            Direction::RightToLeft => {
                MatRef::dense(remainder, self.cols, self.rows).transpose().into()
            }
        }
    }
}

regions! {
    struct TtSvdRegions { spectra, sweep }
}

const fn plan_tt_svd(dims: &[usize], max_ranks: MaxRanks<'_>) -> TtSvdRegions<usize> {
    TtSvdRegions {
        spectra: count_spectra_values(dims.len(), max_ranks.find_largest_rank(dims)),
        sweep: plan_sweep(dims, max_ranks, dims.len() - 1).total_len(),
    }
}

regions! {
    struct SweepRegions {
        /// C after the second product, and after every other later one. C never grows.
        remainder,
        /// C after the first product.
        next_remainder,
        /// U of a mirrored step. The other steps write U in place.
        right_vectors,
        svd,
    }
}

const fn plan_sweep(dims: &[usize], max_ranks: MaxRanks<'_>, center: usize) -> SweepRegions<usize> {
    let mut plan = SweepRegions { remainder: 0, next_remainder: 0, right_vectors: 0, svd: 0 };
    let mut step = 0;
    while step + 1 < dims.len() {
        let mode = get_sweep_mode(step, center, dims.len());
        let [outer, size, inner] = split_at_mode(dims, mode);
        let left_rank = max_ranks.get_bond_rank(dims, mode);
        let right_rank = max_ranks.get_bond_rank(dims, mode + 1);
        let (rows, cols, rank) = if step < center {
            (saturating_mul(left_rank, size), inner, right_rank)
        } else {
            let unsplit_len = div_rem(outer, split_at_mode(dims, center)[0]).0;
            let rows = saturating_mul(size, right_rank);
            plan.right_vectors = max(plan.right_vectors, saturating_mul(rows, left_rank));
            (rows, saturating_mul(max_ranks.get_bond_rank(dims, center), unsplit_len), left_rank)
        };
        match step {
            0 => plan.next_remainder = saturating_mul(rank, cols),
            1 => plan.remainder = saturating_mul(rank, cols),
            _ => {}
        }
        plan.svd = max(plan.svd, truncated_svd_len(rows, cols, rank));
        step += 1;
    }
    plan
}
