//! Tucker fits that weight the entries, and the cleaning of new frames.

use pyo3::prelude::*;
use tenslet::{Argument, Findings, Masked, Noise, Reweighting, Tucker};

use crate::buffer::Buffer;
use crate::error::Result;
use crate::input::{Input, Mask};
use crate::interrupt::run_routine;
use crate::options::SolverOptions;
use crate::plan::FootprintEntry;
use crate::scalar::{Real, RealOf, dispatch, widen};
use crate::tucker::{FitBuffers, PackedTucker, get_fit_footprint, parse_fit_ranks};

export_functions!(robust_tucker, reweighted_l1_hooi, clean_frames, get_clean_workspace_len);

pub const FOOTPRINTS: &[FootprintEntry] = &[
    ("reweighted_l1_hooi", |query| get_fit_footprint(query, tenslet::reweighted_l1_hooi_workspace)),
    ("robust_tucker", |query| get_fit_footprint(query, tenslet::robust_tucker_workspace)),
];

/// The real and imaginary parts of `centre`, then `floor`, `slope`, `limit` and `gross`.
type NoiseFields = [f64; 6];

fn convert_to_fields<R: Real>(noise: Noise<R>) -> NoiseFields {
    let Noise { centre: [real, imaginary], floor, slope, limit, gross } = noise;
    [real, imaginary, floor, slope, limit, gross].map(widen)
}

fn convert_to_noise<R: Real>(fields: NoiseFields) -> Noise<R> {
    let [real, imaginary, floor, slope, limit, gross] = fields.map(R::round_from);
    Noise { centre: [real, imaginary], floor, slope, limit, gross }
}

/// Returns the fit, the fields of `RobustFit` from `weights` to `scales`, and the noise.
#[pyfunction]
fn robust_tucker(
    py: Python<'_>,
    x: Input<'_>,
    missing: Mask,
    ranks: &Bound<'_, PyAny>,
    init: Option<Vec<Input<'_>>>,
    options: SolverOptions,
) -> Result<Py<PyAny>> {
    let (ranks, init) = (parse_fit_ranks(ranks, &x.dims)?, init.as_deref());
    dispatch!(py, x.scalar_type, |T| {
        let input = Masked { x: x.as_view::<T>(Argument::X)?, missing: &missing.0 };
        let mut fit =
            FitBuffers::<T>::new(py, tenslet::robust_tucker_workspace, &x.dims, &ranks, init)?;
        let mut scores = Buffer::<RealOf<T>>::new(py, &x.dims)?;
        let mut weights = Buffer::<RealOf<T>>::new(py, &x.dims)?;
        let mut health = Buffer::<RealOf<T>>::new(py, &[x.dims.iter().sum()])?;
        let mut scales = Buffer::<RealOf<T>>::new(py, &[health.len()])?;
        let (report, noise) = options.run_solver(py, init.is_some(), |options| {
            let FitBuffers { core, factors, work } = &mut fit;
            let findings =
                Findings { scores: &mut scores, weights: &mut weights, health: &mut health };
            tenslet::robust_tucker_with_scales(
                input,
                &ranks,
                core,
                factors,
                findings,
                &mut scales,
                options,
                work,
            )
        })?;
        let mut repaired = Buffer::<T>::new(py, &x.dims)?;
        let mut work = Buffer::<T>::new(py, &[tenslet::reconstruct_workspace(&x.dims, &ranks)?])?;
        let (dims, core, factors, entry_scores) = (&x.dims, &*fit.core, &*fit.factors, &*scores);
        run_routine(py, repaired.len(), || {
            Tucker::new(dims, &ranks, core, factors)?.reconstruct(&mut repaired, &mut work)?;
            tenslet::repair(input, entry_scores, &mut repaired)
        })?;
        let scales = scales.unpack(py, x.dims.iter().map(|&size| [size]))?;
        let health = health.unpack(py, x.dims.iter().map(|&size| [size]))?;
        let fit = fit.into_fields(py, &x.dims, &ranks, report)?;
        (fit, (weights, scores, health, repaired, scales), convert_to_fields(noise))
    })
}

/// Returns the fit and the weights.
#[pyfunction]
fn reweighted_l1_hooi(
    py: Python<'_>,
    x: Input<'_>,
    alpha: Vec<f64>,
    ranks: &Bound<'_, PyAny>,
    init: Option<Vec<Input<'_>>>,
    options: SolverOptions,
) -> Result<Py<PyAny>> {
    let (ranks, init) = (parse_fit_ranks(ranks, &x.dims)?, init.as_deref());
    let get_workspace_len = tenslet::reweighted_l1_hooi_workspace;
    dispatch!(py, x.scalar_type, |T| {
        let tensor = x.as_view::<T>(Argument::X)?;
        let alpha: Vec<RealOf<T>> = alpha.into_iter().map(Real::round_from).collect();
        let mut fit = FitBuffers::<T>::new(py, get_workspace_len, &x.dims, &ranks, init)?;
        let mut weights = Buffer::<RealOf<T>>::new(py, &x.dims)?;
        let report = options.run_solver(py, init.is_some(), |options| {
            let FitBuffers { core, factors, work } = &mut fit;
            let reweighting = Reweighting { alpha: &alpha, weights: &mut weights };
            tenslet::reweighted_l1_hooi(tensor, &ranks, core, factors, reweighting, options, work)
        })?;
        (fit.into_fields(py, &x.dims, &ranks, report)?, weights)
    })
}

#[pyfunction]
fn get_clean_workspace_len(dims: Vec<usize>, ranks: Vec<usize>, mode: usize) -> Result<usize> {
    Ok(tenslet::clean_workspace(&dims, &ranks, mode)?)
}

/// Returns the cleaned frames, their scores and the repaired frames. `shape` is that of the frames, stacked along mode 0.
#[pyfunction]
fn clean_frames(
    py: Python<'_>,
    model: PackedTucker<'_>,
    noise: NoiseFields,
    scales: Vec<f64>,
    frames: Vec<Input<'_>>,
    shape: Vec<usize>,
    mode: usize,
) -> Result<Py<PyAny>> {
    let workspace_len = tenslet::clean_workspace(&model.dims, model.get_ranks(), mode)?;
    let frame_len: usize = shape.iter().skip(1).product();
    dispatch!(py, model.core.scalar_type, |T| {
        let (model, noise) = (model.as_model::<T>()?, convert_to_noise(noise));
        let frames: Vec<_> = frames
            .iter()
            .map(|frame| frame.as_view::<T>(Argument::Frame))
            .collect::<Result<_>>()?;
        let mut cleaned = Buffer::<T>::new(py, &shape)?;
        let mut scores = Buffer::<RealOf<T>>::new(py, &shape)?;
        let mut repaired = Buffer::<T>::new(py, &shape)?;
        let scales: Vec<RealOf<T>> = scales.into_iter().map(Real::round_from).collect();
        let mut work = Buffer::<T>::new(py, &[workspace_len])?;
        run_routine(py, cleaned.len(), || {
            frames.into_iter().enumerate().try_for_each(|(index, frame)| {
                let range = index * frame_len..(index + 1) * frame_len;
                let findings =
                    Findings { scores: &mut scores[range.clone()], ..Findings::default() };
                let (fit, repaired) = (&mut cleaned[range.clone()], &mut repaired[range.clone()]);
                model.clean_with_scales(&noise, &scales, frame, mode, fit, findings, &mut work)?;
                repaired.copy_from_slice(fit);
                tenslet::repair(frame, &scores[range], repaired)
            })
        })?;
        (cleaned, scores, repaired)
    })
}
