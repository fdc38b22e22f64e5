//! What a robust fit reports about the readings: scores, weights, noise and the health of slabs.

use core::ops::Range;

use super::basis::copy_values;
use super::masked_input::{Masked, MaskedInput, is_observed};
use super::params::MIN_WEIGHT;
use super::scale::{compute_exp, compute_median};
use super::solver::{BatchSolver, get_mode_range};
use crate::arch::sqrt::sqrt;
use crate::base::error::{Argument, Result, check_len};
use crate::base::options::check_tolerance;
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::kernel::weights::{Tile, TileFit, profile};
use crate::tensor::shape::{count_entries, sum_sizes};
use crate::tensor::{Int16View, MatMut, ModeOrder, split_blocks};

/// The score above which a reading is an outlier, for every shape and type. Gaussian noise exceeds it in fewer than 1
/// of 100,000 entries, with the uncertainty of its estimated scale.
pub const OUTLIER_THRESHOLD: f32 = 6.0;

/// The optional outputs of a robust fit. An empty one is not written.
#[derive(Debug)]
pub struct Findings<'a, R> {
    /// For each entry, row-major: its leave-one-out residual, in standard deviations. A missing entry has 0.
    pub scores: &'a mut [R],
    /// For each entry: its weight, from 0 (an outlier, or missing) to 1.
    pub weights: &'a mut [R],
    /// For each slab of each mode in turn: 1 if its residuals are as large as those of the mode's median
    /// slab, and nearer to 0 the larger they are, as for a noisy or stuck sensor, or the smaller, as
    /// for a dead one. A slab in another unit, whose signal is scaled like its noise, has 1.
    pub health: &'a mut [R],
}

impl<R> Default for Findings<'_, R> {
    fn default() -> Self {
        Self { scores: &mut [], weights: &mut [], health: &mut [] }
    }
}

impl<R> Findings<'_, R> {
    pub(crate) fn check(&self, dims: &[usize]) -> Result<()> {
        let check_optional = |argument, len, required_len| {
            if len == 0 { Ok(()) } else { check_len(argument, len, required_len) }
        };
        check_optional(Argument::Scores, self.scores.len(), count_entries(dims))?;
        check_optional(Argument::Weights, self.weights.len(), count_entries(dims))?;
        check_optional(Argument::Health, self.health.len(), sum_sizes(dims))
    }
}

/// The noise that a robust fit found, in the units of the data. At an entry of a typical slab, its standard
/// deviation is `floor + slope * level`, where the level is the distance from `centre` of the reading or of the
/// fit, whichever is less. [`robust_tucker_with_scales`](crate::robust_tucker_with_scales) gives each slab's factor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Noise<R> {
    /// The weighted mean of the readings: its real and imaginary parts.
    pub centre: [R; 2],
    /// The standard deviation at the centre.
    pub floor: R,
    /// Its growth with the level. A fit returns 0, since the scales of the slabs describe that growth.
    pub slope: R,
    /// The residual at which a reading has half its weight.
    pub limit: R,
    /// Residuals above this size were gross errors from the start.
    pub gross: R,
}

impl<R: Real> Noise<R> {
    /// Checks that a fit could have returned it.
    #[inline(never)]
    pub(crate) fn check(&self) -> Result<()> {
        let get_size = |size: R| if size > R::ZERO { size } else { -R::ONE };
        let [re, im] = self.centre;
        for value in [
            re.abs(),
            im.abs(),
            self.slope,
            get_size(self.floor),
            get_size(self.limit),
            get_size(self.gross),
        ] {
            check_tolerance(Argument::Noise, value)?;
        }
        Ok(())
    }
}

/// Turns the reconstruction of a robust fit into the repaired readings, in place. Each entry of `repaired` whose
/// reading is observed and has a score of at most [`OUTLIER_THRESHOLD`] becomes that reading, bit for bit. Outliers
/// and missing readings keep the model's value.
///
/// `repaired` and `scores` are row-major. They come from [`Tucker::reconstruct`](crate::Tucker::reconstruct) and
/// [`robust_tucker`](crate::robust_tucker), from [`Tucker::clean`](crate::Tucker::clean), or from
/// [`TuckerTracker::update`](crate::TuckerTracker::update). It needs no workspace.
pub fn repair<'a, T: Scalar>(
    x: impl Into<Masked<'a, T>>,
    scores: &[T::Real],
    repaired: &mut [T],
) -> Result<()> {
    let input = x.into();
    let (len, order) = (count_entries(input.x.dims()), input.x.dims().len());
    input.check()?;
    let row_major = ModeOrder::row_major(order);
    let input = MaskedInput::new(&input, &row_major, order);
    restore_inliers(len, scores, repaired, |block, readings| {
        input.gather(MatMut::dense(readings, 1, block.len()), [0, block.start]);
    })
}

/// [`repair`] for readings that are 16-bit counts.
pub fn repair_int16<T: Scalar>(
    x: &Int16View<'_, T>,
    scores: &[T::Real],
    repaired: &mut [T],
) -> Result<()> {
    restore_inliers(count_entries(x.dims()), scores, repaired, |block, readings| {
        x.read_entries(block.start, T::Real::ONE, readings.get_range_mut(..block.len()));
    })
}

/// `gather` writes a range of the `len` readings to the start of its buffer.
#[inline(always)]
fn restore_inliers<T: Scalar>(
    len: usize,
    scores: &[T::Real],
    repaired: &mut [T],
    gather: impl Fn(&Range<usize>, &mut [T]),
) -> Result<()> {
    const BLOCK_LEN: usize = 16;
    check_len(Argument::Scores, scores.len(), len)?;
    check_len(Argument::Repaired, repaired.len(), len)?;
    let mut readings = [T::ZERO; BLOCK_LEN];
    for block in split_blocks(len, BLOCK_LEN) {
        gather(&block, &mut readings);
        let entries = repaired.get_range_mut(block.clone()).iter_mut().zip(scores.get_range(block));
        for ((entry, &score), &reading) in entries.zip(&readings) {
            if is_observed(reading) && score <= T::Real::from_f32(OUTLIER_THRESHOLD) {
                *entry = reading;
            }
        }
    }
    Ok(())
}

/// The term of a score in the health of its slabs. It is bounded, so that one spike does not dominate.
#[inline(always)]
pub fn get_health_term<R: Real>(score: R) -> R {
    score.clamp_max(R::from_f32(10.0))
}

/// Replaces each value by the ratio of the smaller to the larger of itself and the median, each plus `offset`.
#[inline(never)]
pub fn compare_with_median<R: Real>(values: &mut [R], offset: R, scratch: &mut [R]) {
    let median = compute_median(values, false, scratch) + offset;
    for value in values {
        *value = (*value + offset).clamp_max(median) / (*value + offset).clamp_min(median);
    }
}

/// Collects the results of the batch fit's last pass.
pub struct FindingsWriter<'a, R> {
    scores: &'a mut [R],
    weights: &'a mut [R],
    scale_factor: R,
    /// Weighted sums over the readings, which are multiplied by `scale_factor`.
    residual_squares: R,
    reading_squares: R,
    reading_sum: [R; 2],
    weight_sum: R,
}

impl<'a, R: Real> FindingsWriter<'a, R> {
    pub fn new(scores: &'a mut [R], weights: &'a mut [R], scale_factor: R) -> Self {
        let zero = R::ZERO;
        Self {
            scores,
            weights,
            scale_factor,
            residual_squares: zero,
            reading_squares: zero,
            reading_sum: [zero; 2],
            weight_sum: zero,
        }
    }

    /// Takes a tile from `update_weights`, with its readings in `fit.variances`, and adds its health terms to the score sums of its profiles.
    #[inline(never)]
    pub fn write_tile<T: Scalar<Real = R>>(
        &mut self,
        tile: &mut Tile<'_, T>,
        fit: &TileFit<'_, T>,
        input: &MaskedInput<'_, T>,
        corner: [usize; 2],
    ) {
        let [height, width] = [tile.entries.cols(), tile.frames.cols()];
        let (mut residual_squares, mut reading_squares, mut reading_sum, mut weight_sum) =
            (R::ZERO, R::ZERO, T::ZERO, R::ZERO);
        for entry in 0..height {
            for frame in 0..width {
                let (index, output_index) =
                    (entry * width + frame, input.get_index(corner[0] + frame, corner[1] + entry));
                let (score, weight) = (
                    sqrt(tile.readings.get_element(index).parts().0),
                    tile.weights.get_element(index).parts().0,
                );
                let weight = if weight > R::from_f32(MIN_WEIGHT) { weight } else { R::ZERO };
                for (output, value) in [(&mut *self.scores, score), (&mut *self.weights, weight)] {
                    if !output.is_empty() {
                        output.set_element(output_index, value);
                    }
                }
                for (profile, column) in [(&mut tile.frames, frame), (&mut tile.entries, entry)] {
                    profile.set(
                        profile::SCORE_SUM,
                        column,
                        profile.at(profile::SCORE_SUM, column) + get_health_term(score),
                    );
                }
                if weight > R::ZERO {
                    let whitening = tile.frames.at(profile::WHITENING, frame) / self.scale_factor
                        * tile.entries.at(profile::WHITENING, entry);
                    let reading =
                        fit.variances.get_element(index).mul_real(self.scale_factor * weight);
                    residual_squares +=
                        fit.values.get_element(index).mul_real(weight / whitening).abs2();
                    (reading_squares, reading_sum, weight_sum) = (
                        reading_squares + reading.abs2(),
                        reading_sum + reading,
                        weight_sum + weight,
                    );
                }
            }
        }
        self.residual_squares += residual_squares;
        self.reading_squares += reading_squares;
        self.reading_sum = [
            self.reading_sum[0] + reading_sum.parts().0,
            self.reading_sum[1] + reading_sum.parts().1,
        ];
        self.weight_sum += weight_sum;
    }

    /// The relative error of the weighted readings, and their mean.
    pub fn finish(&self) -> (R, [R; 2]) {
        let error = sqrt(self.residual_squares.clamp_max(R::MAX))
            / sqrt(self.reading_squares.clamp_max(R::MAX) + R::TINY);
        (
            error,
            self.reading_sum.map(|sum| sum / self.weight_sum.clamp_min(R::ONE) / self.scale_factor),
        )
    }
}

impl<T: Scalar> BatchSolver<'_, T> {
    /// Writes those of `health` and `scales` that are not empty. Health is the product of two ratios to the median slab:
    /// that of the mean score, and the better of those of the noise and of the noise-to-signal ratio.
    #[inline(never)]
    pub fn write_slab_findings(&mut self, health: &mut [T::Real], scales: &mut [T::Real]) {
        let dims = self.shape.model.dims;
        for mode in self.shape.model.modes() {
            self.reduce_sums(mode);
            let (range, scratch) = (get_mode_range(dims, mode), cast_to_reals(self.scratch));
            let slab_len =
                T::Real::from_usize(self.weights.len()) / T::Real::from_usize(range.len());
            let [_, variances, _, _, score_sums, _, log_scales, energies] =
                self.slabs.get_rows(range.clone());
            for ((log_scale, energy), &variance) in
                log_scales.iter_mut().zip(&mut *energies).zip(&*variances)
            {
                let noise_energy = variance * self.noise.abs2() * slab_len + T::Real::TINY;
                (*log_scale, *energy) =
                    (compute_exp(*log_scale), sqrt(noise_energy / (noise_energy + *energy)));
            }
            if !scales.is_empty() {
                copy_values(scales.get_range_mut(range.clone()), log_scales);
            }
            if !health.is_empty() {
                compare_with_median(score_sums, slab_len * T::Real::from_f32(0.1), scratch);
                compare_with_median(log_scales, T::Real::ZERO, scratch);
                compare_with_median(energies, T::Real::EPSILON, scratch);
                let ratios = score_sums.iter().zip(&*log_scales).zip(&*energies);
                for (health, ((&scores, &noise), &relative_noise)) in
                    health.get_range_mut(range).iter_mut().zip(ratios)
                {
                    *health = scores * noise.clamp_min(relative_noise);
                }
            }
        }
    }
}
