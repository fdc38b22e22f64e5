//! Tucker fits that weight the entries, and the cleaning of new frames.

use super::parameters::{MaskedFitParams, RobustTuckerBuffers, TuckerBuffers};
use super::types::{tlet_noise, tlet_report};
use crate::{Findings, Masked, Noise, Result, Reweighting, Scalar, View};

fn export_noise<R>(Noise { centre, floor, slope, limit, gross }: Noise<R>) -> tlet_noise<R> {
    tlet_noise { centre, floor, slope, limit, gross }
}

#[inline(always)]
fn fit_robust_model<T: Scalar>(
    x: View<'_, T>,
    ranks: &[usize],
    fit: RobustTuckerBuffers<'_, T>,
    scales: &mut [T::Real],
    options: MaskedFitParams<'_, T::Real>,
    work: &mut [T],
) -> Result<tlet_report<T::Real>> {
    let RobustTuckerBuffers { model: TuckerBuffers { core, factors }, findings, noise } = fit;
    let x = Masked { x, missing: options.missing };
    options.params.run(|options| {
        let (report, estimate) = crate::robust_tucker_with_scales(
            x, ranks, core, factors, findings, scales, options, work,
        )?;
        noise.fill(export_noise(estimate));
        Ok(report)
    })
}

/// The score above which a reading is an outlier, for every shape and type.
pub const TLET_OUTLIER_THRESHOLD: i32 = 6;
const _: () = assert!(TLET_OUTLIER_THRESHOLD as f32 == crate::OUTLIER_THRESHOLD);

routines! {
    /// Fits a Tucker model to data with outliers and missing entries, by least squares on the
    /// inliers. An entry is missing if it is not finite or is marked in `options->missing`. Slabs may
    /// differ in unit, offset and noise. The ranks are upper bounds.
    ///
    /// The objective is the mean weight of the observed entries, and the error is that of the
    /// weighted entries. It converges when, in its last stage, an iteration
    /// changes the weighted sum of squared residuals by at most the fraction 10 sqrt(`options->tol`).
    fn robust_tucker {
        [in] x: Tensor(X) "The tensor."
        [in] ranks: ModeList(Ranks) "One rank for each mode, from 1 to its size."
        [in,out] fit: RobustTuckerOutput "`core` and `factors`, and those of `scores`, `weights`, `health` and"
            "`noise` that are not empty. The factors are read only for a warm start."
        [in] options: MaskedFitOptions "The options, which may have a mask, or NULL."
        workspace work: tlet_robust_tucker_work(order: Order, dims: ModeList(Dims), ranks: ModeList(Ranks))
            = robust_tucker_workspace(dims, ranks);
        bounds TLET_ROBUST_TUCKER2_WORK TLET_ROBUST_TUCKER3_WORK TLET_ROBUST_TUCKER4_WORK;
        returns OK NOT_CONVERGED CANCELLED;
        errors SIZE_MISMATCH RANK NOT_FINITE OVERFLOW SETTING ALL_MISSING;
    } => { fit_robust_model(x, ranks, fit, &mut [], options, work) }

    /// tlet_robust_tucker, which also writes the relative noise scale of each slab. An entry's noise has the
    /// standard deviation `fit->noise->floor` times the scales of its slabs.
    fn robust_tucker_with_scales {
        [in] x: Tensor(X) "The tensor."
        [in] ranks: ModeList(Ranks) "One rank for each mode, from 1 to its size."
        [in,out] fit: RobustTuckerOutput "As in tlet_robust_tucker."
        [out] scales: RealOutput(Scales) "One value for each slab of each mode in turn, or empty."
        [in] options: MaskedFitOptions "The options, which may have a mask, or NULL."
        workspace work: tlet_robust_tucker_work;
        returns OK NOT_CONVERGED CANCELLED;
        errors SIZE_MISMATCH RANK NOT_FINITE OVERFLOW SETTING ALL_MISSING;
    } => { fit_robust_model(x, ranks, fit, scales, options, work) }

    /// Fits a new slab of `mode`, such as the next frame, as a linear combination of the model's
    /// slabs. The fit excludes outliers and entries that are not finite. All entries are taken to be
    /// equally noisy; for channels in different units, use tlet_clean_with_scales.
    fn clean {
        [in] model: TuckerInput "The model."
        [in] noise: NoiseInput "The noise model that tlet_robust_tucker estimated."
        [in] frame: Tensor(Frame) "A tensor of shape `model->dims` without `mode`."
        [in] mode: Size "Below `model->order`."
        [out] cleaned: Output(Cleaned) "The fit, of the shape of `frame`."
        [out] scores: RealOutput(Scores) "Each residual in standard deviations of the noise, or empty."
        workspace work: tlet_clean_work(order: Order, dims: ModeList(Dims), ranks: ModeList(Ranks), mode: Size)
            = clean_workspace(dims, ranks, mode);
        bounds TLET_CLEAN_WITH_RANK_WORK TLET_CLEAN_WORK;
        returns OK;
        errors SIZE_MISMATCH RANK INDEX NOT_FINITE OVERFLOW SETTING;
    } => { model.clean(&noise, frame, mode, cleaned, Findings { scores, ..Findings::default() }, work) }

    /// tlet_clean with a noise scale for each slab.
    fn clean_with_scales {
        [in] model: TuckerInput "The model."
        [in] noise: NoiseInput "The noise model that tlet_robust_tucker_with_scales estimated."
        [in] scales: OptionalRealInput(Scales) "The scales that it wrote, for every mode of `model`; or empty."
        [in] frame: Tensor(Frame) "A tensor of shape `model->dims` without `mode`."
        [in] mode: Size "Below `model->order`."
        [out] cleaned: Output(Cleaned) "The fit, of the shape of `frame`."
        [out] scores: RealOutput(Scores) "Each residual in standard deviations of the noise, or empty."
        workspace work: tlet_clean_work;
        returns OK;
        errors SIZE_MISMATCH RANK INDEX NOT_FINITE OVERFLOW SETTING;
    } => {
        let findings = Findings { scores, ..Findings::default() };
        model.clean_with_scales(&noise, scales, frame, mode, cleaned, findings, work)
    }

    /// Turns the result of a robust fit into the repaired readings, in place. Each entry of `repaired` whose
    /// reading is observed and scores at most TLET_OUTLIER_THRESHOLD becomes that reading, bit for bit.
    fn repair {
        [in] x: Tensor(X) "The readings."
        [in] scores: RealInput(Scores) "Their scores, from tlet_robust_tucker, tlet_clean or tlet_tracker_update."
        [in,out] repaired: Output(Repaired) "The fit, of the shape of `x`: the output of tlet_reconstruct, or `cleaned`."
        [in] options: MaskedFitOptions "The options of the fit if they have a mask, or NULL."
        returns OK;
        errors SIZE_MISMATCH SETTING;
    } => { crate::repair(Masked { x, missing: options.missing }, scores, repaired) }

    /// Algorithm 1 of Tountas et al.: runs tlet_l1_hooi on `x` times a weight for each entry, and
    /// recomputes the weights. It converges when their squared changes, which `progress` receives
    /// as the objective, sum to at most `options->tol`.
    ///
    /// A weight measures how much of the entry's fibers lies in the span of the factors, so a large
    /// outlier gets a HIGH weight. To detect or remove outliers, use tlet_robust_tucker.
    fn reweighted_l1_hooi {
        [in] x: Tensor(X) "The tensor."
        [in] ranks: ModeList(Ranks) "One rank for each mode, from 1 to its size."
        [in] alpha: ModeWeights(Alpha) "The importance of each mode, or NULL for equal values."
        [in,out] fit: WeightedTuckerOutput "`core` and `factors`, and the final `weights` unless that is empty. The"
            "factors are read only for a warm start."
        [in] options: FitOptions "The options, or NULL."
        workspace work: tlet_reweighted_l1_hooi_work(order: Order, dims: ModeList(Dims), ranks: ModeList(Ranks))
            = reweighted_l1_hooi_workspace(dims, ranks);
        bounds TLET_REWEIGHTED_L1_HOOI2_WORK TLET_REWEIGHTED_L1_HOOI3_WORK TLET_REWEIGHTED_L1_HOOI4_WORK;
        returns OK NOT_CONVERGED CANCELLED;
        errors RANK NOT_FINITE OVERFLOW SETTING;
    } => {
        let WeightedTuckerBuffers { model: TuckerBuffers { core, factors }, weights } = fit;
        let reweighting = Reweighting { alpha, weights };
        options.run(|options| crate::reweighted_l1_hooi(x, ranks, core, factors, reweighting, options, work))
    }
}
