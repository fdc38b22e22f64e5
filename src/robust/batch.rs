//! The batch fit: iteratively reweighted least squares with a noise scale for each slab.

use super::als::swap_leading_modes;
use super::basis::copy_values;
use super::diagnostics::{Findings, FindingsWriter, Noise};
use super::frame::multiply_real;
use super::masked_input::Masked;
use super::params::{MIN_WEIGHT, MISFIT_DAMPING, SCALE_GAIN, SETTLED_CHANGE, STAGE_LEN};
use super::scale::{compute_exp, compute_log, get_min_noise};
use super::schedule::{Schedule, Stage};
use super::solver::{BatchSolver, get_frame_shape, get_mode_range, plan_batch};
use super::tiles::{Reweighting, TileTask};
use crate::arch::sqrt::sqrt;
use crate::base::error::{Argument, Result, check_len, tri};
use crate::base::options::{Options, Report, Stop, check_tolerance};
use crate::base::random::Lcg;
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::base::workspace::check_work;
use crate::kernel;
use crate::kernel::weights::{ResidualStats, get_reading_bound, profile};
use crate::linalg::orthonormalize::orthonormalize;
use crate::tenalg::tucker_shape::TuckerShape;
use crate::tensor::ModeOrder;
use crate::tensor::shape::{check_ranks, split_at_mode, sum_sizes};

/// The workspace of [`robust_tucker`], in elements: the tensor's size, and about (R + 3)(R + 4) / 2 slabs of its longest
/// mode, whose rank is R.
pub const fn robust_tucker_workspace(dims: &[usize], ranks: &[usize]) -> Result<usize> {
    tri!(check_ranks(dims, ranks));
    plan_batch(dims, ranks).check_total_len()
}

/// Fits a [`Tucker`](crate::Tucker) model to readings with outliers and missing entries, by weighted least
/// squares on those that it accepts. Its reconstruction is the clean signal, with the gaps filled in. Slabs may
/// differ in unit, offset and noise. The `ranks` are upper bounds: a direction that is no stronger than noise
/// is shrunk away.
///
/// The objective is the mean weight of the observed readings, and the error is that of the weighted readings.
/// The fit has converged when, in its last stage, an iteration changes the weighted sum of squares by at most
/// the fraction 10 √`tol`.
///
/// ```
/// use tenslet::{Findings, Options, Tensor, const_size, robust_tucker, robust_tucker_workspace};
///
/// const DIMS: [usize; 3] = [10, 8, 6];
/// let x = Tensor::<f32, 480>::from_fn(&DIMS, |i| match i {
///     [3, 2, 1] => 900.0,
///     [5, 5, 5] => f32::NAN,
///     _ => ((i[0] + 1) * (i[1] + 2)) as f32,
/// })?;
/// let (mut core, mut factors, mut weights) = ([0.0], [0.0; 10 + 8 + 6], [0.0; 480]);
/// let mut work = [0.0; const_size(robust_tucker_workspace(&DIMS, &[1, 1, 1]))];
///
/// let findings = Findings { weights: &mut weights, ..Findings::default() };
/// robust_tucker(&x, &[1, 1, 1], &mut core, &mut factors, findings, Options::default(), &mut work)?;
/// assert_eq!(weights.iter().filter(|&&weight| weight == 0.0).count(), 2);
/// # Ok::<(), tenslet::Error>(())
/// ```
#[expect(clippy::type_complexity)]
#[inline(always)]
pub fn robust_tucker<'a, T: Scalar>(
    x: impl Into<Masked<'a, T>>,
    ranks: &[usize],
    core: &mut [T],
    factors: &mut [T],
    findings: Findings<'_, T::Real>,
    options: Options<'_, T::Real>,
    work: &mut [T],
) -> Result<(Report<T::Real>, Noise<T::Real>)> {
    robust_tucker_with_scales(x, ranks, core, factors, findings, &mut [], options, work)
}

/// [`robust_tucker`], which also writes `scales`, unless that is empty: the relative noise scale of each slab of each
/// mode in turn. The standard deviation of the noise in an entry is [`Noise::floor`] times the scales of its slabs.
/// [`Tucker::clean_with_scales`](crate::Tucker::clean_with_scales) takes them.
#[expect(clippy::type_complexity, clippy::too_many_arguments)]
#[inline(always)]
pub fn robust_tucker_with_scales<'a, T: Scalar>(
    x: impl Into<Masked<'a, T>>,
    ranks: &[usize],
    core: &mut [T],
    factors: &mut [T],
    findings: Findings<'_, T::Real>,
    scales: &mut [T::Real],
    mut options: Options<'_, T::Real>,
    work: &mut [T],
) -> Result<(Report<T::Real>, Noise<T::Real>)> {
    let input = x.into();
    let dims = input.x.dims();
    check_arguments(&input, ranks, core, factors, &findings, scales, &options, work)?;
    let (shape, row_major) =
        (get_frame_shape(TuckerShape { dims, ranks }), ModeOrder::row_major(dims.len()));
    // Borrowing the result, and not moving it, keeps one copy of the solver on the stack.
    let mut solver = BatchSolver::new(&input, &row_major, shape, core, factors, work);
    let solver = solver.as_mut().map_err(|error| *error)?;
    let mut schedule =
        Schedule::new(solver.measure_readings()?, solver.weights.len(), options.warm_start);
    solver.start(&mut schedule, options.warm_start);
    if options.warm_start {
        solver.update_core();
    } else {
        solver.update_frame_basis();
    }
    solver.finish_iteration(&mut schedule, T::Real::ZERO, false);
    let (stop, iterations) = solver.iterate(&mut schedule, &mut options);
    let (error, noise) = solver.finish(&mut schedule, findings, scales);
    let objective = schedule.stats.weight / schedule.observed_count;
    Ok((Report { stop, iterations, objective, error }, noise))
}

#[expect(clippy::too_many_arguments)]
#[inline(never)]
fn check_arguments<T: Scalar>(
    input: &Masked<'_, T>,
    ranks: &[usize],
    core: &[T],
    factors: &[T],
    findings: &Findings<'_, T::Real>,
    scales: &[T::Real],
    options: &Options<'_, T::Real>,
    work: &[T],
) -> Result<()> {
    let dims = input.x.dims();
    check_tolerance(Argument::Tol, options.tol)?;
    let model = TuckerShape::new(dims, ranks, core.len(), factors.len())?;
    check_work(work, robust_tucker_workspace(dims, ranks))?;
    input.check()?;
    findings.check(dims)?;
    if !scales.is_empty() {
        check_len(Argument::Scales, scales.len(), sum_sizes(dims))?;
    }
    if options.warm_start { model.check_finite(factors) } else { Ok(()) }
}

impl<T: Scalar> BatchSolver<'_, T> {
    /// Sets the first factors, and finds the first scales and weights from the sizes of the readings alone.
    #[inline(never)]
    fn start(&mut self, schedule: &mut Schedule<T::Real>, is_warm_start: bool) {
        self.reset_model((!is_warm_start).then_some(1));
        self.weights.fill(T::ZERO);
        self.update_whitening(schedule.get_max_deviations(T::Real::ZERO));
        for _ in 0..STAGE_LEN {
            let mut reweighting = self.prepare_pass(schedule, false);
            reweighting.params.tail_weight = T::Real::ZERO;
            self.reweight(&mut reweighting);
            self.apply_pass(schedule, &reweighting.stats);
            schedule.stats = reweighting.stats;
        }
        if is_warm_start {
            self.grow_frame_rank(usize::MAX);
        }
    }

    /// Zeroes the core. With a `seed` it draws new factors, and otherwise orthonormalizes the given ones.
    #[inline(never)]
    fn reset_model(&mut self, seed: Option<u32>) {
        let model = self.shape.model;
        if let Some(mut generator) = seed.map(Lcg) {
            // Positive entries overlap with an offset, and with any other direction.
            let entries = self.factors.iter_mut().take(model.factors_len());
            entries.for_each(|entry| *entry = T::from_re(generator.draw_uniform()));
            // The first model is the mean frame, which an offset shows in even where it is no larger than the noise.
            let mut factor = model.get_factor_mut(self.factors, self.shape.frame_mode);
            (0..self.frame_count).for_each(|row| factor.set(row, 0, T::ONE));
        }
        model.modes().for_each(|mode| orthonormalize(model.get_factor_mut(self.factors, mode), 0));
        self.core.fill(T::ZERO);
        self.gains.fill(T::Real::from_f32(MIN_WEIGHT));
        self.frame_rank = 1;
    }

    /// Returns why the fit stopped, and the number of iterations.
    #[inline(always)]
    fn iterate(
        &mut self,
        schedule: &mut Schedule<T::Real>,
        options: &mut Options<'_, T::Real>,
    ) -> (Stop, usize) {
        for iteration in 1..=options.max_iter {
            self.update_frame_basis();
            let has_converged =
                self.finish_iteration(schedule, options.tol, iteration > options.max_iter / 2);

            if options.notify(iteration, schedule.stats.weight / schedule.observed_count).is_break()
            {
                return (Stop::Cancelled, iteration);
            } else if has_converged {
                return (Stop::Converged, iteration);
            }
            if schedule.try_restart(options.max_iter - iteration) {
                self.reset_model(Some(1 + schedule.restart_count));
            }
        }
        (Stop::Limit, options.max_iter)
    }

    /// Updates the shrinkage, the frames' factor, the weights and the scales for a new model, and returns
    /// whether the fit has converged.
    #[inline(never)]
    fn finish_iteration(
        &mut self,
        schedule: &mut Schedule<T::Real>,
        tol: T::Real,
        is_late: bool,
    ) -> bool {
        let (misfit, weight) = (schedule.stats.sum_of_squares, self.mean_weight);
        let unexplained = schedule.get_unexplained_fraction();
        self.damping =
            T::Real::from_f32(MISFIT_DAMPING) * weight * (T::Real::ONE - weight) * unexplained
                + T::Real::EPSILON;
        // The noise of the least-squares estimate that the missing and rejected readings leave.
        let mut variance = misfit / (weight.abs2() * T::Real::from_usize(self.weights.len()));
        if schedule.get_stage() == Stage::Refine {
            // The mean is dominated by the noisiest slabs, and would shrink directions that a typical slab shows clearly.
            variance = variance.clamp_max(self.noise.abs2() / weight);
        }
        self.update_gains(variance, schedule.get_growth());
        if schedule.get_stage() == Stage::Search {
            // The residuals are still mostly misfit, which is less like noise. Twice the ridge keeps sparse rows bounded.
            self.gains
                .iter_mut()
                .for_each(|gain| *gain = gain.abs2().clamp_min(T::Real::from_f32(MIN_WEIGHT)));
        }
        let mut reweighting = self.prepare_pass(schedule, true);
        self.reweight(&mut reweighting);
        self.orthonormalize_factor(self.shape.frame_mode, false);
        let noise_change = self.apply_pass(schedule, &reweighting.stats);
        schedule.advance(reweighting.stats, noise_change, tol, is_late)
    }

    /// Writes the design and the profiles for `reweight`, and returns its parameters.
    #[inline(never)]
    fn prepare_pass<'b>(
        &mut self,
        schedule: &mut Schedule<T::Real>,
        has_model: bool,
    ) -> Reweighting<'b, T::Real> {
        let (zero, len) = (T::Real::ZERO, T::Real::from_usize(self.weights.len()));
        if has_model {
            let energy = self.prepare_design(self.shape.frame_mode);
            let mean = self.prior_mean.get_range(..self.frame_rank);
            let mut mean_energy = multiply_real(mean, mean) * T::Real::from_usize(self.frame_count);
            if schedule.is_learning_mean_frame() {
                // Its offset is its projection onto a constant frame, which is whitened too.
                let whitening = &*self.entries.get_row(profile::WHITENING, 0..self.frame_len);
                let max =
                    whitening.iter().fold(T::Real::TINY, |max, &factor| max.clamp_min(factor));
                let (mut sum, mut norm_squared) = (T::ZERO, T::Real::TINY);
                for (entry, &factor) in whitening.iter().enumerate() {
                    let factor = factor / max;
                    let directions = self.design.iter().skip(entry).step_by(self.frame_len.max(1));
                    sum = directions.zip(mean).fold(sum, |sum, (&value, &coefficient)| {
                        sum + (value * coefficient).mul_real(factor)
                    });
                    norm_squared += factor * factor;
                }
                mean_energy = sum.abs2() / norm_squared * T::Real::from_usize(self.frame_count);
            }
            schedule.signal_variance = (energy - mean_energy).clamp_min(zero) / len;
            schedule.mean_square = energy / len;
        }
        self.update_signal_fractions();
        self.expand_profile();
        Reweighting {
            params: schedule.get_params::<T>(self.noise),
            stats: ResidualStats::ZERO,
            has_model,
            writer: None,
        }
    }

    /// Fits each frame to the shrunk model with the old weights, which gives its row of the factor, and computes the new ones.
    #[inline(never)]
    fn reweight(&mut self, reweighting: &mut Reweighting<'_, T::Real>) {
        let (mode, rank) = (self.shape.frame_mode, self.frame_rank);
        for frames in self.split_frames() {
            if reweighting.has_model {
                self.visit_tiles(frames.clone(), TileTask::AddToFrames);
                self.solve_rows(mode, frames.clone());
                self.finish_rows(mode, frames.clone(), reweighting.writer.is_some());
                // From −A⁻¹ to the coefficients of the pair products in the variance of the fit.
                let mut inverses = self.systems.chunks_mut(frames.len().max(1));
                for a in 0..rank {
                    for (b, entries) in (0..=a).zip(&mut inverses) {
                        let factor = T::Real::from_f32(if a == b { -1.0 } else { -2.0 });
                        entries.iter_mut().for_each(|entry| *entry = entry.mul_real(factor));
                    }
                }
            }
            self.visit_tiles(frames, TileTask::Reweight(reweighting));
        }
    }

    /// Updates the scales and the whitening, and returns the change of the logarithm of the noise.
    #[inline(never)]
    fn apply_pass(
        &mut self,
        schedule: &Schedule<T::Real>,
        stats: &ResidualStats<T::Real>,
    ) -> T::Real {
        let (one, half, is_refining) =
            (T::Real::ONE, T::Real::from_f32(0.5), schedule.get_stage() == Stage::Refine);
        // Full steps keep the scales of small slabs oscillating, so the fit could not converge.
        let gain = T::Real::from_f32(SCALE_GAIN) * if is_refining { half } else { one };
        let mut change = self.update_scales(Some(gain));
        if is_refining {
            // Unlike a quantile, the inliers' mean square does not depend on the fraction of outliers.
            change.common =
                half * compute_log((stats.inlier_scores + one) / (stats.inlier_count + one));
        }
        let (change, max_decrease) = (change.common + change.medians, change.max_decrease);
        let max_noise = get_reading_bound::<T::Real>() * T::Real::from_f32(1.0 / 1024.0);
        self.noise = (self.noise * compute_exp(change))
            .clamp_min(one / T::Real::ROOT_HUGE)
            .clamp_max(max_noise);
        self.mean_weight =
            (stats.weight + T::Real::ONE) / T::Real::from_usize(self.weights.len() + 1);
        self.update_whitening(schedule.get_max_deviations(change));
        self.expand_profile();
        // One slab that is still shedding its outliers hardly shows in the common scale.
        if max_decrease < -T::Real::from_f32(SETTLED_CHANGE) {
            change.clamp_max(max_decrease)
        } else {
            change
        }
    }

    /// Writes the findings, and the model in the units of the data. Returns its relative error and the noise.
    #[inline(never)]
    fn finish(
        &mut self,
        schedule: &mut Schedule<T::Real>,
        findings: Findings<'_, T::Real>,
        scales: &mut [T::Real],
    ) -> (T::Real, Noise<T::Real>) {
        schedule.skip_to_refinement();
        let Findings { scores, weights, health } = findings;
        let mut reweighting = self.prepare_pass(schedule, true);
        reweighting.params.score_clip = T::Real::ZERO;
        reweighting.writer = Some(FindingsWriter::new(scores, weights, self.scale_factor));
        self.reweight(&mut reweighting);
        schedule.stats = reweighting.stats;
        let (error, centre) = reweighting
            .writer
            .map_or((T::Real::ZERO, [T::Real::ZERO; 2]), |writer| writer.finish());
        self.write_slab_findings(health, scales);
        self.write_model();

        let floor = (self.noise / self.scale_factor).clamp_min(get_min_noise());
        let limit = floor * sqrt(reweighting.params.max_threshold);
        let gross = (sqrt(reweighting.params.gross)
            .clamp_max(T::Real::MAX * self.scale_factor.clamp_max(T::Real::ONE))
            / self.scale_factor)
            .clamp_min(limit);
        (error, Noise { centre, floor, slope: T::Real::ZERO, limit, gross })
    }

    /// Undoes the whitening, completes the factors, and moves the frame mode of the core to its position.
    #[inline(never)]
    fn write_model(&mut self) {
        let (model, frame_mode) = (self.shape.model, self.shape.frame_mode);
        // The last pass left the shrunk model in the frame mode's factor and `core_copy`.
        copy_values(
            self.core,
            self.core_copy.get_range(..self.frame_rank * self.shape.count_core_entries()),
        );
        for mode in model.modes() {
            let (rank, unit) = (
                self.get_rank(mode),
                if mode == frame_mode { self.scale_factor } else { T::Real::ONE },
            );
            let mut factor = model.get_factor_mut(self.factors, mode);
            for (row, &whitening) in self
                .slabs
                .get_row(profile::WHITENING, get_mode_range(model.dims, mode))
                .iter()
                .enumerate()
            {
                kernel::scale(
                    factor.reborrow().row_range(row..row + 1),
                    T::from_re(unit / whitening),
                );
            }
            copy_values(self.core_copy, self.core);
            self.orthonormalize_factor(mode, true);
            let mut factor = model.get_factor_mut(self.factors, mode);
            orthonormalize(factor.reborrow(), rank);
            let cols = factor.cols();
            kernel::normalize_columns(factor.col_range(rank..cols));
        }
        let bound = T::Real::MAX * self.scale_factor.clamp_max(T::Real::ONE);
        for (copy, entry) in self.core_copy.iter_mut().zip(&*self.core) {
            let [re, im] = <[_; 2]>::from(entry.parts())
                .map(|part| part.clamp_min(-bound).clamp_max(bound) / self.scale_factor);
            *copy = T::from_parts(re, im);
        }
        let [outer, rank, inner] = split_at_mode(model.ranks, frame_mode);
        swap_leading_modes(self.core, self.core_copy, [rank, outer, inner]);
    }
}
