//! Cleaning a new frame with a fitted model.

use super::als::swap_leading_modes;
use super::basis::{FrameShape, NO_MODE, Transform, copy_values, scale_slabs, sum_slabs};
use super::diagnostics::{Findings, Noise, compare_with_median, get_health_term};
use super::frame::{FrameParams, FrameRegions, FrameSolver, multiply_real, plan_frame};
use super::masked_input::{Masked, get_max_part};
use super::params::INLIER_THRESHOLD;
use super::scale::get_min_noise;
use super::solver::get_mode_range;
use super::source::FrameSource;
use crate::arch::sqrt::sqrt;
use crate::base::error::{Argument, Error, ErrorKind, Result, check_index, check_len, tri};
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{check_work, max, min, regions, saturating_mul};
use crate::kernel::weights::get_reading_bound;
use crate::kernel::{self, Update, gemm};
use crate::linalg::orthonormalize::extend_basis;
use crate::tenalg::tucker_shape::TuckerShape;
use crate::tensor::shape::{
    check_ranks, check_slab, count_entries, get_size, split_at_mode, sum_sizes,
};
use crate::tensor::{Int16View, MatMut, MatRef};
use crate::tucker::model::Tucker;

/// Far more passes than a frame needs, since no deadline limits them.
const MAX_PASSES: usize = 50;

regions! {
    struct CleanRegions {
        /// An orthonormal basis of the whitened frames, as the columns of a row-major matrix.
        basis,
        /// The core with the frame mode first.
        core,
        solver,
    }
}

const fn get_max_basis_len(shape: &FrameShape<'_>) -> usize {
    min(get_size(shape.model.ranks, shape.frame_mode), shape.count_core_entries())
}

/// The frame solver sees a frame as a vector, and uses its scratch for the model's transforms as well.
const fn plan_solver(shape: &FrameShape<'_>) -> FrameRegions<usize> {
    let model = TuckerShape { dims: &[shape.count_entries()], ranks: &[get_max_basis_len(shape)] };
    let plan = plan_frame(&FrameShape { model, frame_mode: NO_MODE });
    FrameRegions { scratch: max(plan.scratch, shape.get_scratch_len()), ..plan }
}

const fn plan_clean(shape: &FrameShape<'_>) -> CleanRegions<usize> {
    CleanRegions {
        basis: saturating_mul(shape.count_entries(), get_max_basis_len(shape)),
        core: count_entries(shape.model.ranks),
        solver: plan_solver(shape).total_len(),
    }
}

/// The workspace of [`Tucker::clean`] for slabs of `mode`, in elements: about 5 frames, and one more for each rank of
/// `mode`.
pub const fn clean_workspace(dims: &[usize], ranks: &[usize], mode: usize) -> Result<usize> {
    tri!(check_ranks(dims, ranks));
    tri!(check_index(Argument::Mode, mode, dims.len()));
    plan_clean(&FrameShape { model: TuckerShape { dims, ranks }, frame_mode: mode })
        .check_total_len()
}

impl<T: Scalar> Tucker<'_, T> {
    /// Fits a new slab of `mode`, such as the next frame, as a linear combination of the model's own slabs, without its
    /// outliers and missing entries. `frame` has the model's shape without that mode. `cleaned` gets the fit, which is
    /// the model's mean slab if every entry is missing. The scores in `findings` are on the scale of the `noise` that
    /// came with the model.
    ///
    /// All entries are taken to be equally noisy. For channels in different units, use
    /// [`clean_with_scales`](Self::clean_with_scales).
    #[inline(always)]
    pub fn clean<'b>(
        &self,
        noise: &Noise<T::Real>,
        frame: impl Into<Masked<'b, T>>,
        mode: usize,
        cleaned: &mut [T],
        findings: Findings<'_, T::Real>,
        work: &mut [T],
    ) -> Result<()> {
        self.clean_with_scales(noise, &[], frame, mode, cleaned, findings, work)
    }

    /// [`clean`](Self::clean) with the `scales` of [`robust_tucker_with_scales`](crate::robust_tucker_with_scales), for
    /// every mode of the model. If `scales` is empty, they are all 1.
    #[expect(clippy::too_many_arguments)]
    pub fn clean_with_scales<'b>(
        &self,
        noise: &Noise<T::Real>,
        scales: &[T::Real],
        frame: impl Into<Masked<'b, T>>,
        mode: usize,
        cleaned: &mut [T],
        findings: Findings<'_, T::Real>,
        work: &mut [T],
    ) -> Result<()> {
        self.clean_frame(noise, scales, &frame.into(), mode, cleaned, findings, work)
    }

    /// [`clean_with_scales`](Self::clean_with_scales) for a frame of 16-bit counts.
    #[expect(clippy::too_many_arguments)]
    pub fn clean_int16(
        &self,
        noise: &Noise<T::Real>,
        scales: &[T::Real],
        frame: &Int16View<'_, T>,
        mode: usize,
        cleaned: &mut [T],
        findings: Findings<'_, T::Real>,
        work: &mut [T],
    ) -> Result<()> {
        self.clean_frame(noise, scales, frame, mode, cleaned, findings, work)
    }

    #[expect(clippy::too_many_arguments)]
    #[inline(always)]
    fn clean_frame(
        &self,
        noise: &Noise<T::Real>,
        scales: &[T::Real],
        frame: &impl FrameSource<T>,
        mode: usize,
        cleaned: &mut [T],
        mut findings: Findings<'_, T::Real>,
        work: &mut [T],
    ) -> Result<()> {
        let (dims, model) = (frame.get_dims(), self.shape);
        check_work(work, clean_workspace(model.dims, model.ranks, mode))?;
        check_slab(Argument::Frame, dims, model.dims, mode)?;
        check_len(Argument::Cleaned, cleaned.len(), count_entries(dims))?;
        frame.check_source()?;
        findings.check(dims)?;
        noise.check()?;
        if !scales.is_empty() {
            check_len(Argument::Scales, scales.len(), sum_sizes(model.dims))?;
            let is_valid = |&scale: &T::Real| T::Real::ZERO < scale && scale <= T::Real::MAX;
            if !scales.iter().take(sum_sizes(model.dims)).all(is_valid) {
                return Err(Error::new(ErrorKind::Setting, Argument::Scales));
            }
        }

        let shape = FrameShape { model, frame_mode: mode };
        let regions = plan_clean(&shape).split(work)?;
        let (sizes, basis_len) = ([shape.count_entries()], [get_max_basis_len(&shape)]);
        let vector = FrameShape {
            model: TuckerShape { dims: &sizes, ranks: &basis_len },
            frame_mode: NO_MODE,
        };
        let mut solver =
            FrameSolver::new(vector, plan_solver(&shape).split(regions.solver)?, cleaned);
        solver.deviations.fill(noise.floor);
        for other in shape.modes().filter(|_| !scales.is_empty()) {
            let (scales, copies) =
                (scales.get_range(get_mode_range(model.dims, other)), &mut *solver.weights);
            copy_values(copies, scales);
            scale_slabs(
                solver.deviations,
                copies.get_range_mut(..scales.len()),
                shape.count_inner(model.dims, other),
            );
        }
        solver
            .deviations
            .iter_mut()
            .for_each(|deviation| *deviation = deviation.clamp_min(get_min_noise()));
        swap_leading_modes(regions.core, self.core, split_at_mode(model.ranks, mode));
        let spread = self.write_basis(&shape, regions.core, regions.basis, &mut solver);

        frame.gather_readings(solver.residuals);
        solver.write_leverage(regions.basis);
        solver.solve(
            regions.basis,
            &FrameParams {
                spread,
                min_threshold: T::Real::from_f32(INLIER_THRESHOLD),
                max_passes: MAX_PASSES,
            },
        );
        write_findings(&mut solver, &mut findings, dims);
        if noise.slope > T::Real::ZERO {
            apply_slope(&mut solver, regions.basis, noise, findings.scores);
        }
        solver.write_fit(regions.basis);
        Ok(())
    }

    /// Writes an orthonormal `basis` of the whitened slabs that are stronger than the noise, padded with zero columns, and
    /// the coefficients of the mean slab. Returns the mean squared distance of the slabs from it.
    #[inline(never)]
    fn write_basis(
        &self,
        shape: &FrameShape<'_>,
        core: &[T],
        basis: &mut [T],
        solver: &mut FrameSolver<'_, T>,
    ) -> T::Real {
        let (factor, len) =
            (self.shape.get_factor(self.factors, shape.frame_mode), solver.image.len());
        let weight = T::Real::ONE / T::Real::from_usize(factor.rows());
        let (mut spread, mut count) = (T::Real::ZERO, 0);
        basis.fill(T::ZERO);
        solver.residuals.fill(T::ZERO);
        let mut basis = MatMut::dense(basis, len, solver.core.len());
        for (k, coefficients) in core.chunks(shape.count_core_entries().max(1)).enumerate() {
            shape.transform(
                &Transform::EXPAND,
                self.factors,
                coefficients,
                solver.image,
                solver.scratch,
            );
            let mean =
                (0..factor.rows()).fold(T::ZERO, |sum, i| sum + factor.at(i, k)).mul_real(weight);
            let variance = (0..factor.rows())
                .fold(T::Real::ZERO, |sum, i| sum + (factor.at(i, k) - mean).abs2())
                * weight;
            for ((value, mean_slab), &deviation) in
                solver.image.iter_mut().zip(&mut *solver.residuals).zip(&*solver.deviations)
            {
                let divisor =
                    deviation.clamp_min(get_max_part(*value) / get_reading_bound::<T::Real>());
                *value = T::from_parts(value.parts().0 / divisor, value.parts().1 / divisor);
                *mean_slab += mean * *value;
            }
            let energy = multiply_real(solver.image, solver.image);
            spread += energy * variance;
            // A direction that the fit has shrunk away would only take up noise.
            if count < basis.cols() && energy * weight > T::Real::from_f32(0.1) {
                let (previous, mut column) = basis.split_at_col(count);
                kernel::copy(column.reborrow(), MatRef::dense(solver.image, len, 1), T::Real::ONE);
                match extend_basis(
                    &previous,
                    &mut column,
                    T::Real::EPSILON * T::Real::from_f32(16.0),
                ) {
                    true => count += 1,
                    false => kernel::fill_zero(column),
                }
            }
        }
        let cols = basis.cols();
        gemm(
            MatMut::dense(solver.core, cols, 1),
            Update::Assign,
            basis.view().adjoint(),
            MatRef::dense(solver.residuals, len, 1),
        );
        spread
    }
}

/// Writes those of the `findings` that are not empty, for a frame of shape `dims`.
#[inline(never)]
fn write_findings<T: Scalar>(
    solver: &mut FrameSolver<'_, T>,
    findings: &mut Findings<'_, T::Real>,
    dims: &[usize],
) {
    solver.write_scores(findings.scores, T::Real::ONE);
    copy_values(findings.weights, solver.weights);
    if findings.health.is_empty() {
        return;
    }
    for (term, value) in solver.weights.iter_mut().zip(&*solver.image) {
        *term = get_health_term(sqrt(value.parts().0));
    }
    for mode in 0..dims.len() {
        let ([outer, _, inner], health) =
            (split_at_mode(dims, mode), findings.health.get_range_mut(get_mode_range(dims, mode)));
        sum_slabs(solver.weights, health, inner);
        compare_with_median(
            health,
            T::Real::from_usize(outer * inner) * T::Real::from_f32(0.1),
            cast_to_reals(solver.scratch),
        );
    }
}

/// Rescales the `scores` for a noise that grows with the level, as a stored or hand-written [`Noise`] may describe.
#[inline(never)]
fn apply_slope<T: Scalar>(
    solver: &mut FrameSolver<'_, T>,
    basis: &[T],
    noise: &Noise<T::Real>,
    scores: &mut [T::Real],
) {
    let centre =
        T::from_parts(noise.centre[0], noise.centre[1]).mul_real(T::Real::ONE / noise.floor);
    solver.expand_core(basis);
    for ((score, &fit), &residual) in scores.iter_mut().zip(&*solver.image).zip(&*solver.residuals)
    {
        let level = sqrt((fit - centre).abs2().clamp_max((fit + residual - centre).abs2()));
        *score = *score / (T::Real::ONE + noise.slope * level);
    }
}
