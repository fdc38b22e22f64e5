//! Least squares and the pseudo-inverse.

use super::lstsq_qr::{QrProblem, qr_lstsq_len, try_solve_by_qr};
use super::minimum_norm::{LinearSystem, divide_row};
use super::norms::{NormAccumulator, check_norm};
use super::row_blocks::RowBlockSource;
use super::svd::jacobi::{PartialSvd, PartialSvdParams, compute_default_rcond};
use super::svd::thin::{SvdReport, plan_svd};
use crate::arch::sqrt::sqrt;
use crate::base::error::{Argument, Error, ErrorKind, Result, tri};
use crate::base::options::check_tolerance;
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::{SliceAccess, try_split};
use crate::base::tuning::TUNING;
use crate::base::workspace::{check_work, max, min, regions, saturating_mul};
use crate::kernel::{self, Update, gemm};
use crate::tensor::shape::{check_dims, check_size};
use crate::tensor::{MatMut, MatRef};

/// Column norms within this ratio count as equal, as they do after scaling by powers of two in LAPACK's `geequb`.
const MAX_UNSCALED_NORM_RATIO: f32 = 2.0;
/// A wide matrix with σ₁ / σₘ below this has full rank at any column scales, and equilibration would gain
/// too little accuracy to repay its cost.
const MAX_UNSCALED_CONDITION: f32 = 64.0;

regions! {
    struct LstsqRegions {
        column_scale_factors,
        /// The singular vectors of the longer side.
        long_vectors,
        qr,
        /// For the SVD, and then for UᴴB and one more column.
        scratch,
    }
}

const fn plan_lstsq(rows: usize, cols: usize, rhs_count: usize) -> LstsqRegions<usize> {
    let svd = plan_svd(rows, cols);
    LstsqRegions {
        column_scale_factors: if rhs_count > 0 { cols } else { 0 },
        long_vectors: saturating_mul(rows, cols),
        qr: svd.qr,
        scratch: max(svd.scratch, saturating_mul(min(rows, cols), rhs_count.saturating_add(1))),
    }
}

/// The workspace that [`lstsq`] needs when `b` has `signals` columns, in elements.
pub const fn lstsq_workspace(rows: usize, cols: usize, signals: usize) -> Result<usize> {
    tri!(check_dims(Argument::A, &[rows, cols]));
    tri!(check_dims(Argument::B, &[rows, signals]));
    plan_lstsq(rows, cols, signals).check_total_len()
}

/// The workspace that [`pinv`] needs, in elements.
pub const fn pinv_workspace(rows: usize, cols: usize) -> Result<usize> {
    tri!(check_dims(Argument::A, &[rows, cols]));
    plan_lstsq(rows, cols, 0).check_total_len()
}

/// Writes to `x` the solution of least norm among those that minimize ‖A X − B‖, and reports the rank of `a`.
///
/// With the default `rcond`, `None`, the columns of `a` are scaled to equal norms (within a factor of 2),
/// and singular values up to 4 ε √max(rows, cols) times the largest count as zero. So neither the rank nor the
/// accuracy depends on the units of the columns. The norm that is minimized is that of `x` itself.
///
/// With an explicit `rcond`, the singular values of the unscaled `a` up to `rcond` times the largest count as
/// zero. Use that if the columns share one unit and a whole column may be noise.
///
/// ```
/// use nalgebra::{Matrix4x2, Vector2, Vector4};
/// use tenslet::{const_size, lstsq, lstsq_workspace};
///
/// let a = Matrix4x2::new(1.0, 0.0, 1.0, 1.0, 1.0, 2.0, 1.0, 3.0);
/// let (b, mut line) = (Vector4::new(1.0, 3.0, 5.0, 8.0), Vector2::zeros());
/// lstsq(&a, &b, &mut line, None, &mut [0.0f64; const_size(lstsq_workspace(4, 2, 1))])?;
/// assert!((line - Vector2::new(0.8, 2.3)).norm() < 1e-12);
/// # Ok::<(), tenslet::Error>(())
/// ```
pub fn lstsq<'a, T: Scalar>(
    a: impl Into<MatRef<'a, T>>,
    b: impl Into<MatRef<'a, T>>,
    x: impl Into<MatMut<'a, T>>,
    rcond: Option<T::Real>,
    work: &mut [T],
) -> Result<SvdReport> {
    let (a, b, mut x) = (a.into(), b.into(), x.into());
    let (rows, cols) = (a.rows(), a.cols());
    check_size(Argument::B, 0, b.rows(), rows)?;
    let work_len = lstsq_workspace(rows, cols, b.cols())?;
    check_work(work, Ok(work_len))?;
    x.check_shape(Argument::X, cols, b.cols())?;
    let b_norm = check_norm(Argument::B, kernel::norm(b))?;
    let mut params = RankParams::new(&a, rcond)?;

    if TUNING.use_qr_lstsq && cols <= rows {
        if b.cols() <= cols
            && qr_lstsq_len(rows, cols, b.cols()) <= work_len
            && try_solve_by_qr(&QrProblem { a, b, b_norm, rcond }, x.reborrow(), work)?
        {
            return Ok(SvdReport { rank: cols, converged: true });
        }
    } else if TUNING.use_qr_lstsq && rcond.is_none() {
        let rcond = T::Real::from_f32(1.0 / MAX_UNSCALED_CONDITION);
        let params = RankParams { rcond, equilibrate: false, min_rank: rows };
        let report = solve_by_svd(&a, Some(&b), &mut x, &params, work)?;
        if report.rank == rows {
            return Ok(report);
        }
    }
    params.equilibrate = rcond.is_none();
    solve_by_svd(&a, Some(&b), &mut x, &params, work)
}

/// Writes the Moore–Penrose pseudo-inverse to `x`, which is cols × rows.
///
/// Singular values of `a` up to `rcond` times the largest count as zero. The default, `None`, is
/// 4 ε √max(rows, cols). The columns are never scaled, so that rows and columns are treated alike: if their
/// units differ by orders of magnitude, use [`lstsq`].
pub fn pinv<'a, T: Scalar>(
    a: impl Into<MatRef<'a, T>>,
    x: impl Into<MatMut<'a, T>>,
    rcond: Option<T::Real>,
    work: &mut [T],
) -> Result<SvdReport> {
    let (a, mut x) = (a.into(), x.into());
    check_work(work, pinv_workspace(a.rows(), a.cols()))?;
    x.check_shape(Argument::X, a.cols(), a.rows())?;
    solve_by_svd(&a, None, &mut x, &RankParams::new(&a, rcond)?, work)
}

/// How the numerical rank is determined.
struct RankParams<R> {
    rcond: R,
    equilibrate: bool,
    /// Below this rank, only the rank is computed.
    min_rank: usize,
}

impl<R: Real> RankParams<R> {
    #[inline(always)]
    fn new<T: Scalar<Real = R>>(a: &MatRef<'_, T>, rcond: Option<R>) -> Result<Self> {
        let rcond = rcond.unwrap_or(compute_default_rcond(a.rows(), a.cols()));
        check_tolerance(Argument::Rcond, rcond)?;
        Ok(Self { rcond: rcond.clamp_max(R::ONE), equilibrate: false, min_rank: 0 })
    }
}

/// A D, or its transpose if that is tall. D is diagonal, and the identity if `scale_factors` is empty.
struct ScaledColumns<'a, T: Scalar> {
    tall: MatRef<'a, T>,
    is_transposed: bool,
    scale_factors: &'a [T::Real],
}

impl<T: Scalar> RowBlockSource<T> for ScaledColumns<'_, T> {
    fn get_shape(&self) -> [usize; 2] {
        self.tall.get_shape()
    }

    #[inline(never)]
    fn copy_rows(&self, mut block: MatMut<'_, T>, first_row: usize, scale_factor: T::Real) {
        if self.scale_factors.is_empty() {
            return self.tall.copy_rows(block, first_row, scale_factor);
        }
        let mut source = self.tall.row_range(first_row..first_row + block.rows());
        let mut scale_factors = self.scale_factors;
        if self.is_transposed {
            (block, source) = (block.transpose(), source.transpose());
            scale_factors = scale_factors.get_range(first_row..);
        }
        for (j, &column_factor) in (0..block.cols()).zip(scale_factors) {
            kernel::copy(block.col(j), source.col(j), column_factor * scale_factor);
        }
    }
}

/// Validates `a`, and returns a bound on ‖A D‖ and the diagonal of D, which is empty if D = I will do.
#[inline(always)]
fn equilibrate_columns<'a, T: Scalar>(
    a: &MatRef<'_, T>,
    region: &'a mut [T::Real],
) -> Result<(T::Real, &'a [T::Real])> {
    let scale_factors = region.get_range_mut(..a.cols());
    let (mut total, mut min_norm, mut max_norm) =
        (NormAccumulator::new(), T::Real::MAX, T::Real::ZERO);
    for (j, scale_factor) in scale_factors.iter_mut().enumerate() {
        let norm = kernel::norm(a.col(j));
        total.add(norm);
        (min_norm, max_norm) = (min_norm.clamp_max(norm), max_norm.clamp_min(norm));
        *scale_factor = T::Real::ONE / norm.clamp_min(T::Real::TINY);
    }
    let norm = check_norm(Argument::A, total.get_norm())?;
    if min_norm.clamp_min(T::Real::TINY)
        >= max_norm * T::Real::from_f32(1.0 / MAX_UNSCALED_NORM_RATIO)
    {
        return Ok((norm, &[]));
    }
    // With this bound the SVD applies no further factor, whose product with D could overflow.
    Ok((T::Real::ROOT_HUGE, scale_factors))
}

/// X = D V Σ⁺ Uᴴ B for A D = U Σ Vᴴ, corrected to minimum norm. No `b` stands for the identity.
#[inline(always)]
fn solve_by_svd<T: Scalar>(
    a: &MatRef<'_, T>,
    b: Option<&MatRef<'_, T>>,
    x: &mut MatMut<'_, T>,
    params: &RankParams<T::Real>,
    work: &mut [T],
) -> Result<SvdReport> {
    let (rows, cols, is_wide) = (a.rows(), a.cols(), a.rows() < a.cols());
    let regions = plan_lstsq(rows, cols, b.map_or(0, MatRef::cols)).split(work)?;

    let (norm, scale_factors) = match params.equilibrate {
        true => equilibrate_columns(a, cast_to_reals(regions.column_scale_factors))?,
        false => (check_norm(Argument::A, kernel::norm(*a))?, &[][..]),
    };
    let is_scaled = !scale_factors.is_empty();

    let tall = if is_wide { a.transpose() } else { *a };
    let scaled = ScaledColumns { tall, is_transposed: is_wide, scale_factors };
    let svd_params = PartialSvdParams { norm, min_value: T::Real::ZERO, vector_count: tall.cols() };
    let mut svd = PartialSvd::from_qr(&scaled, svd_params, regions.qr, regions.scratch)?;
    let rank = svd.count_values_above(params.rcond);
    let report = SvdReport { rank, converged: svd.converged };
    if TUNING.use_qr_lstsq && rank < params.min_rank {
        return Ok(report);
    } else if rank == 0 {
        kernel::fill_zero(x.reborrow());
        return Ok(report);
    }

    // With D ≠ I, the row space of A is not that of Vᴴ D, so only a unique solution comes from V.
    let needs_minimum_norm = is_scaled && rank < cols;
    let mut long_vectors = MatMut::dense(regions.long_vectors, tall.rows(), rank);
    if !is_wide {
        for (j, &factor) in (0..svd.vh.cols()).zip(scale_factors) {
            (0..svd.vh.rows()).for_each(|i| svd.vh.set(i, j, svd.vh.at(i, j).mul_real(factor)));
        }
    }
    if !(is_wide && is_scaled) {
        svd.compute_left_vectors(&tall, long_vectors.reborrow(), regions.scratch)?;
    }
    let threshold = params.rcond * svd.get_largest_value();
    let short_vectors = svd.vh.row_range(0..rank);
    let (u, vh) = match is_wide {
        true => (short_vectors.transpose(), long_vectors.transpose()),
        false => (long_vectors, short_vectors),
    };

    let (column_scratch, coefficients) = try_split(regions.scratch, rank)?;
    let mut system = match b {
        Some(b) => {
            let mut system =
                LinearSystem { w: vh, c: MatMut::dense(coefficients, b.cols(), rank).transpose() };
            gemm(system.c.reborrow(), Update::Assign, u.view().adjoint(), *b);
            if needs_minimum_norm {
                gemm(system.w.reborrow(), Update::Assign, u.view().adjoint(), *a);
            }
            system
        }
        // Uᴴ is conjugated below.
        None => LinearSystem { w: vh, c: u.transpose() },
    };
    if needs_minimum_norm {
        // Zeroing less than σᵣ / 2 in total keeps the rank.
        let max_threshold = svd.values.get_element(rank - 1) / sqrt(T::Real::from_usize(4 * cols));
        system.orthonormalize_rows(
            scale_factors,
            threshold.clamp_max(max_threshold),
            column_scratch,
        );
    } else {
        for (i, &value) in svd.values.iter().enumerate().take(rank) {
            divide_row(&mut system.c, i, value);
        }
    }

    let w_norm = match is_scaled && !needs_minimum_norm {
        true => scale_factors.iter().fold(T::Real::ZERO, |max, &factor| max.clamp_min(factor)),
        false => T::Real::ONE,
    };
    check_norm(Argument::A, w_norm * kernel::norm(system.c.view()))
        .or(Err(Error::new(ErrorKind::Overflow, Argument::A)))?;
    let c = if b.is_some() { system.c.view() } else { system.c.view().conjugate() };
    gemm(x.reborrow(), Update::Assign, system.w.view().adjoint(), c);
    Ok(report)
}
