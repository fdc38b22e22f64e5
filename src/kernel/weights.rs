//! The loss of the robust fits, and the passes that apply it to a tile of readings.
//!
//! A tile holds a block of frames. It is a row-major matrix with one row for each entry of a frame and one
//! column for each frame, so that the lanes of a register hold different frames.

use crate::arch::lanes::Lanes;
use crate::arch::packet::Packet;
use crate::base::scalar::{Real, Scalar};
use crate::tensor::{MatMut, MatRef};

/// The weight of a residual whose square is `ratio` times its squared threshold: 1 up to 0.5, and 0 from 1.5.
#[inline(always)]
pub fn compute_weights<V: Lanes>(ratio: V) -> V {
    let isa = ratio.isa();
    (V::from_f32(isa, 1.5) - ratio).max(V::zero(isa)).min(V::from_f32(isa, 1.0))
}

/// The bound of the parts of a whitened reading. Its square can be summed and divided by ε² without overflow.
#[inline(always)]
pub fn get_reading_bound<R: Real>() -> R {
    R::ROOT_HUGE * R::from_f32(1.0 / 1024.0)
}

/// The relative rounding error of a fitted value, in units of ε. No noise scale is below it.
pub const ROUNDING_ERROR: f32 = 16.0;

/// The rows of a profile: a matrix with one column for each frame, or for each entry of a frame. The value for
/// a reading is the product of those of its frame and of its entry.
pub mod profile {
    /// The factor from a reading to its whitened value.
    pub const WHITENING: usize = 0;
    /// The variance of the whitened noise, relative to `WeightParams::variance`.
    pub const VARIANCE: usize = 1;
    /// The size of the whitened signal relative to that of the whole tensor, at most 1.
    pub const SIGNAL_FRACTION: usize = 2;
    /// The standard deviation of the quantization error, before whitening. Only entries have one.
    pub const QUANTIZATION: usize = 3;
    /// The weighted sum of the clipped squared scores, to which `update_weights` adds.
    pub const SCORE_SUM: usize = 4;
    /// The sum of their weights: the residual degrees of freedom.
    pub const FREEDOM: usize = 5;
    pub const ROW_COUNT: usize = 6;
}

/// A tile of readings, in which a missing one is not finite, with its weights and profiles.
pub struct Tile<'a, T: Scalar> {
    pub readings: &'a mut [T],
    pub weights: &'a mut [T],
    pub frames: MatMut<'a, T::Real>,
    pub entries: MatMut<'a, T::Real>,
}

/// The squared threshold of a standardized residual with the noise variance s² is
/// min(`max_threshold` s², max(`min_threshold` s², `gross` (1 − leverage), `base_threshold`)).
#[derive(Clone, Copy)]
pub struct WeightParams<R> {
    /// The variance of the whitened noise in a typical slab.
    pub variance: R,
    /// The square whose rounding error reaches every entry: a multiple of the mean square of the whitened fit.
    pub mean_square: R,
    pub min_threshold: R,
    pub max_threshold: R,
    pub base_threshold: R,
    /// The square of a prediction error that is too large for the signal, whatever the noise.
    pub gross: R,
    /// The squared threshold of the scores that count as inliers.
    pub inlier_threshold: R,
    /// The bound of a squared score in `SCORE_SUM`.
    pub score_clip: R,
    /// A squared score beyond this adds only the fraction `outlier_term` of that bound.
    pub score_cutoff: R,
    pub outlier_term: R,
    /// A rejected reading has this weight, divided by the ratio of its square to the threshold.
    pub tail_weight: R,
    /// It pulls at least as much as a gross error with this weight would, as in Huber's loss.
    pub huber_weight: R,
    /// That pull ends where `gross` falls to this fraction of its square.
    pub min_huber_decay: R,
    /// The bound of the variance of a leave-one-out prediction.
    pub max_variance: R,
}

/// Sums over the observed readings.
#[derive(Clone, Copy)]
pub struct ResidualStats<R> {
    pub weight: R,
    pub inlier_count: R,
    /// The squared scores of the inliers.
    pub inlier_scores: R,
    /// The squares of the weighted, standardized residuals.
    pub sum_of_squares: R,
}

impl<R: Real> ResidualStats<R> {
    pub const ZERO: Self = Self {
        weight: R::ZERO,
        inlier_count: R::ZERO,
        inlier_scores: R::ZERO,
        sum_of_squares: R::ZERO,
    };
}

impl<T: Scalar> Tile<'_, T> {
    /// Whether the buffers and profiles have the sizes on which the kernels rely.
    #[inline(always)]
    fn is_consistent(&self, other_len: usize) -> bool {
        let len = self.frames.cols() * self.entries.cols();
        let is_consistent = len <= self.readings.len().min(self.weights.len()).min(other_len)
            && self.frames.rows() >= profile::ROW_COUNT
            && self.frames.view().strides()[1] == 1;
        debug_assert!(is_consistent);
        is_consistent
    }
}

/// A run of at most `V::WIDTH` frames.
#[derive(Clone, Copy)]
struct FrameRun<V: Lanes> {
    isa: V::Isa,
    first: usize,
    len: usize,
}

impl<V: Lanes> FrameRun<V> {
    #[inline(always)]
    fn split(isa: V::Isa, frame_count: usize) -> impl Iterator<Item = Self> {
        (0..frame_count.div_ceil(V::WIDTH)).map(move |index| {
            let first = index * V::WIDTH;
            Self { isa, first, len: V::WIDTH.min(frame_count - first) }
        })
    }

    /// # Safety
    /// The frames of the run must be readable in the `row`.
    #[inline(always)]
    unsafe fn load<T: Scalar<Real = V::Real>>(self, row: *const T) -> Packet<T, V> {
        // SAFETY: the caller's promise.
        unsafe {
            match V::WIDTH == 1 || self.len == V::WIDTH {
                true => Packet::load(self.isa, row.add(self.first)),
                false => Packet::load_partial(self.isa, row.add(self.first), self.len),
            }
        }
    }

    /// # Safety
    /// The frames of the run must be writable in the `row`.
    #[inline(always)]
    unsafe fn store<T: Scalar<Real = V::Real>>(self, row: *mut T, values: Packet<T, V>) {
        // SAFETY: the caller's promise.
        unsafe {
            match V::WIDTH == 1 || self.len == V::WIDTH {
                true => values.store(row.add(self.first)),
                false => values.store_partial(row.add(self.first), self.len),
            }
        }
    }

    /// # Safety
    /// `frames` must be the profile of a consistent tile.
    #[inline(always)]
    unsafe fn load_profile(self, frames: MatRef<'_, V::Real>, row: usize) -> V {
        // SAFETY: the profile has contiguous rows, with a column for each frame.
        unsafe { self.load(frames.ptr_at(row, 0)).parts()[0] }
    }
}

/// The product of a frame's and an entry's whitening. It saturates, as it would overflow in a slab of subnormal readings.
#[inline(always)]
fn combine_whitening<V: Lanes>(frame: V, entry: V) -> V {
    (frame * entry).min(V::splat(frame.isa(), V::Real::MAX * V::Real::from_f32(0.5)))
}

/// Returns the whitened readings, with 0 for a missing one, and 1 where a reading is observed.
#[inline(always)]
fn whiten<T: Scalar, V: Lanes<Real = T::Real>>(
    readings: Packet<T, V>,
    whitening: V,
) -> (Packet<T, V>, V) {
    let (isa, [re, im]) = (whitening.isa(), readings.parts());
    let (zero, bound) = (V::zero(isa), get_reading_bound::<T::Real>());
    let mut observed = re.select_if_finite(V::from_f32(isa, 1.0), zero);
    if T::COMPLEX {
        observed = im.select_if_finite(observed, zero);
    }
    // Clamping comes first, because the product could overflow.
    let limit = V::splat(isa, bound)
        * (whitening + V::splat(isa, bound * T::Real::TINY * T::Real::from_f32(1e-8)))
            .approx_reciprocal();
    let whitened = readings.map(
        #[inline(always)]
        |part| zero.select_if_less(observed, part, zero).min(limit).max(-limit) * whitening,
    );
    (whitened, observed)
}

/// Replaces each reading by its whitened value times its weight.
#[inline(never)]
pub fn weight_readings<T: Scalar>(tile: &mut Tile<'_, T>) {
    if tile.is_consistent(usize::MAX) {
        dispatch!(weight_runs::<T>(tile), lanes: tile.frames.cols());
    }
}

#[inline(always)]
fn weight_runs<T: Scalar, V: Lanes<Real = T::Real>>(isa: V::Isa, tile: &mut Tile<'_, T>) {
    let frame_count = tile.frames.cols();
    for run in FrameRun::<V>::split(isa, frame_count) {
        // SAFETY: the tile is consistent, so each access is to a row of one of its matrices.
        unsafe {
            let frame_whitening = run.load_profile(tile.frames.view(), profile::WHITENING);
            for entry in 0..tile.entries.cols() {
                let whitening = V::splat(isa, tile.entries.at(profile::WHITENING, entry));
                let row = tile.readings.as_mut_ptr().add(entry * frame_count);
                let weights = run.load(tile.weights.as_ptr().add(entry * frame_count)).parts()[0];
                run.store(
                    row,
                    whiten(run.load(row), combine_whitening(frame_whitening, whitening))
                        .0
                        .mul_real(weights),
                );
            }
        }
    }
}

/// The model's values on a tile, from a fit with the tile's weights.
pub struct TileFit<'a, T> {
    /// The whitened fit. `update_weights` replaces it by the residuals.
    pub values: &'a mut [T],
    /// The variance of the fit, relative to the noise. `update_weights` replaces it by the new weights.
    pub variances: &'a mut [T],
}

/// Computes new weights from the leave-one-out residuals, and adds to `stats` and to the profiles' sums. The
/// readings are replaced by their squared scores.
#[inline(never)]
pub fn update_weights<T: Scalar>(
    tile: &mut Tile<'_, T>,
    fit: &mut TileFit<'_, T>,
    params: &WeightParams<T::Real>,
    stats: &mut ResidualStats<T::Real>,
) {
    if tile.is_consistent(fit.values.len().min(fit.variances.len())) {
        dispatch!(update_runs::<T>(tile, fit, params, stats), lanes: tile.frames.cols());
    }
}

#[inline(always)]
fn update_runs<T: Scalar, V: Lanes<Real = T::Real>>(
    isa: V::Isa,
    tile: &mut Tile<'_, T>,
    fit: &mut TileFit<'_, T>,
    params: &WeightParams<T::Real>,
    stats: &mut ResidualStats<T::Real>,
) {
    let splat = |value| V::splat(isa, value);
    let (zero, one, frame_count) = (V::zero(isa), V::from_f32(isa, 1.0), tile.frames.cols());
    let rounding = T::Real::EPSILON * T::Real::from_f32(ROUNDING_ERROR);
    // Keeps a quotient below `ROOT_HUGE`.
    let min_ratio = splat(T::Real::ONE / T::Real::ROOT_HUGE);
    let cutoff_factor = splat(T::Real::ONE / params.score_cutoff);
    let outlier_term = splat(params.outlier_term * params.score_clip);
    let inlier_factor = splat(T::Real::ONE / params.inlier_threshold);
    for run in FrameRun::<V>::split(isa, frame_count) {
        // SAFETY: the tile is consistent, so each access is to a row of one of its matrices.
        unsafe {
            let frames = tile.frames.view();
            let frame_whitening = run.load_profile(frames, profile::WHITENING);
            let frame_variance =
                run.load_profile(frames, profile::VARIANCE) * splat(params.variance);
            let frame_signal = run.load_profile(frames, profile::SIGNAL_FRACTION);
            let mut score_sum = run.load_profile(frames, profile::SCORE_SUM);
            let mut freedom_sum = run.load_profile(frames, profile::FREEDOM);
            let [mut weight_sum, mut inlier_sum, mut inlier_scores, mut sum_of_squares] = [zero; 4];
            let in_run = V::blend_at(run.len, one, zero);
            for entry in 0..tile.entries.cols() {
                let (offset, entries) = (entry * frame_count, &mut tile.entries);
                let whitening = combine_whitening(
                    frame_whitening,
                    splat(entries.at(profile::WHITENING, entry)),
                );
                let (reading, observed) =
                    whiten(run.load(tile.readings.as_ptr().add(offset)), whitening);
                let (observed, value) =
                    (observed * in_run, run.load(fit.values.as_ptr().add(offset)));
                let residual = reading.sub(value).mul_real(observed);

                // The leave-one-out residual is residual / slack, and has the variance 1 / freedom.
                let fit_variance =
                    run.load(fit.variances.as_ptr().add(offset)).parts()[0].max(zero);
                let old_weight = run.load(tile.weights.as_ptr().add(offset)).parts()[0];
                let slack = (one - old_weight * fit_variance).max(splat(rounding));
                let inverse =
                    one / (slack * (slack + fit_variance).min(splat(params.max_variance)));
                let (square, freedom) =
                    (residual.inner(residual) * inverse, slack * slack * inverse);

                // A quantization step has the bound of a reading, so that its square is finite.
                let step = (whitening * splat(entries.at(profile::QUANTIZATION, entry)))
                    .min(splat(get_reading_bound()));
                let signal = frame_signal * splat(entries.at(profile::SIGNAL_FRACTION, entry));
                let floor = step * step
                    + (value.inner(value) + signal * signal * splat(params.mean_square))
                        * splat(rounding * rounding);
                let noise = frame_variance * splat(entries.at(profile::VARIANCE, entry))
                    + splat(T::Real::TINY);
                let (bounded_noise, bounded_square) = (noise.max(floor), square.max(floor));

                let gross = signal * signal * splat(params.gross) * freedom;
                let threshold = (bounded_noise * splat(params.min_threshold))
                    .max(gross)
                    .max(splat(params.base_threshold))
                    .min(bounded_noise * splat(params.max_threshold));
                let ratio = square / (threshold + square * min_ratio);
                // The tail ends before the bound of `ratio`, from which on its pull would grow with the residual.
                let decay = one / ratio.max(one) - min_ratio * V::from_f32(isa, 16.0);
                let huber_decay = gross / (square.max(gross) + splat(T::Real::TINY))
                    - splat(params.min_huber_decay);
                let tail = (decay * splat(params.tail_weight))
                    .max(huber_decay.max(zero).sqrt() * splat(params.huber_weight));
                let weight = compute_weights(ratio).max(tail.min(one)) * observed;

                let score = bounded_square / (noise + bounded_square * min_ratio);
                let (inlier, freedom) =
                    (compute_weights(score * inlier_factor) * observed, freedom * observed);
                let excess = score.min(splat(params.score_clip)) - outlier_term;
                let term =
                    freedom * compute_weights(score * cutoff_factor).mul_add(excess, outlier_term);
                (score_sum, freedom_sum) = (score_sum + term, freedom_sum + freedom);
                for (row, terms) in [(profile::SCORE_SUM, term), (profile::FREEDOM, freedom)] {
                    entries.set(row, entry, entries.at(row, entry) + terms.reduce_sum());
                }
                weight_sum = weight_sum + weight;
                inlier_sum = inlier_sum + inlier;
                inlier_scores = inlier.mul_add(score, inlier_scores);
                sum_of_squares = (weight * weight).mul_add(square, sum_of_squares);

                let score = square / (bounded_noise + square * min_ratio);
                run.store(tile.readings.as_mut_ptr().add(offset), Packet::real(score));
                run.store(fit.values.as_mut_ptr().add(offset), residual);
                run.store(fit.variances.as_mut_ptr().add(offset), Packet::real(weight));
            }
            run.store(tile.frames.ptr_at(profile::SCORE_SUM, 0), Packet::real(score_sum));
            run.store(tile.frames.ptr_at(profile::FREEDOM, 0), Packet::real(freedom_sum));
            stats.weight += weight_sum.reduce_sum();
            stats.inlier_count += inlier_sum.reduce_sum();
            stats.inlier_scores += inlier_scores.reduce_sum();
            stats.sum_of_squares += sum_of_squares.reduce_sum();
        }
    }
}
