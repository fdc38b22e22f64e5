//! The tuning constants of the robust fits, each with its reason. Thresholds are in standard deviations of the noise.

// The loss.

/// A residual of this size has half its weight in a noise scale, and in the fit of one frame. Gaussian noise then loses
/// 0.05% of its weight, and an outlier at the documented threshold of 6 has none.
pub const INLIER_THRESHOLD: f32 = 4.0;
/// The threshold while trimming. Two clusters of residuals pull a least-squares fit between them, and only a threshold
/// near 1 tells the larger cluster from the smaller.
pub const TRIM_THRESHOLD: f32 = 1.2;

// The schedule of the batch fit.

/// The iterations in which the scales, or the fit at given ranks, come near their limit. Each stage lasts a multiple.
pub const STAGE_LEN: usize = 4;
/// A stage is extended while an iteration changes the noise or the signal's variance by more than this fraction.
pub const SETTLED_CHANGE: f32 = 0.15;
/// The search accepts at least this: about the smaller half of a slab, which holds no gross error at 40% of them.
pub const SEARCH_THRESHOLD: f32 = 0.6;
/// A prediction error of this many standard deviations of the frames about their mean is gross, whatever the noise.
pub const GROSS_THRESHOLD: f32 = 1.8;
/// The same in the refinement, when an accepted error can no longer turn the factors towards itself. In the search,
/// a rejected residual of clean data pulls on the fit like one of this size.
pub const LATE_GROSS_THRESHOLD: f32 = 2.7;
/// The factor of a direction below the noise edge, and the weight of a reading that is just rejected. It is not 0, so that
/// the direction can still turn towards a signal, and a slab that is wholly rejected is fitted to its readings again.
pub const MIN_WEIGHT: f32 = 0.01;
/// That weight in the search, where a large residual may be a peak that the fit has yet to learn.
pub const SEARCH_TAIL_WEIGHT: f32 = 0.25;
/// A residual of this many gross errors is no such peak, but a fill value such as −9999.
pub const MAX_PEAK_RATIO: f32 = 14.0;
/// The bound of the variance of a prediction, relative to the noise. Without it, a spare direction that has turned to one
/// channel would predict nothing there, and so accept all of its spikes.
pub const MAX_PREDICTION_VARIANCE: f32 = 10.0;
/// The ridge over the fractions of missing entries and of unexplained energy. With less, a direction can concentrate
/// on entries that are missing and grow without bound; from 1, a fit of sparse readings stalls.
pub const MISFIT_DAMPING: f32 = 0.6;

/// A search of sparse readings is repeated if it leaves this fraction of their energy, which may be a missed component.
pub const MIN_RESTART_MISFIT: f32 = 0.003;
/// With 90% of the entries missing, one search in four misses a component, and in some tensors most searches do.
pub const MIN_RESTARTS: u32 = 4;

// The scales of slabs.

/// A scale gives the clipped squared scores this fraction of the clip as their mean, until the last stage calibrates it.
pub const SCALE_TARGET: f32 = 0.63;
/// A score beyond `SCALE_CUTOFF` counts as this fraction of the clip. Its ratio to `SCALE_TARGET` lets a scale settle on
/// a sixth of a slab's residuals: at 40% outliers, some slabs of 30 entries have more than 20.
pub const SCALE_OUTLIER_TERM: f32 = 0.75;
/// Above 3, outliers of the size of a large slab's signal hold its scale up; below 2, scales collapse on Gaussian noise.
pub const SCALE_CUTOFF: f32 = 2.5;
/// A scale is multiplied by this power of its mean term over the target. A scale that lags behind the fit admits outliers;
/// a larger power oscillates when the residuals are all of one size.
pub const SCALE_GAIN: f32 = 1.4;
/// That ratio counts as at least this. A slab with outliers falls more slowly, and if it lagged far behind, the product of
/// two such slabs' scales would admit them.
pub const MIN_SCALE_RATIO: f32 = 0.3;
/// The variance of the logarithm of a slab's estimated scale, times its degrees of freedom.
pub const LOG_SCALE_VARIANCE: f32 = 1.5;
/// The ratio to its value under noise alone at which a statistic shows something else.
pub const SIGNIFICANCE: f32 = 3.0;
/// A mode is in different units if the median of its slabs' absolute log scales exceeds this: a factor of 4. The misfit
/// of real data in one unit stays below.
pub const UNIT_DISPERSION: f32 = 1.4;
/// A single slab is whitened if its log scale is this many such medians away, beyond a factor of 2: more than the
/// largest of a heavy-tailed set.
pub const ISOLATED_DEVIATIONS: f32 = 7.0;
/// The same while the ranks grow, when a new direction could be spent on a noisy slab. With more, a fit of
/// heavy-tailed counts accepts outliers.
pub const EARLY_ISOLATED_DEVIATIONS: f32 = 2.0;

/// The first scales count a reading as at most e to this power times its frame's geometric mean: units 8 decades apart.
pub const MAX_LOG_UNIT_RATIO: f32 = 9.2;

// The frame solver.

/// Each pass sets the squared threshold to this fraction of the largest accepted squared score. The readings that an
/// outlier has pulled away from the fit score less.
pub const THRESHOLD_DECAY: f32 = 0.35;
/// The same where passes are plentiful: only the largest score loses all its weight, as an outlier of high leverage needs.
pub const GRADUAL_THRESHOLD_DECAY: f32 = 0.6;
/// A residual within this many times the variance that the core's error gives it is accepted, since an entry of high
/// leverage is the last to be fitted.
pub const CORE_ERROR_MARGIN: f32 = 6.0;
/// A tracker's passes visit about this many entries in all, which bounds the time of a small frame's update.
pub const PASS_BUDGET: usize = 800;

// The tracker.

/// The first frames give only the sizes of the slabs and rough factors. Recent frames are averaged over as many.
pub const START_FRAMES: f32 = 4.0;
/// The frames over which a trend is told from noise. A faulty sensor is reported for about as long before its scale grows.
pub const TREND_FRAMES: f32 = 16.0;
/// A frame is surprising if its residuals are this many times the noise, which the misfit of real frames rarely is. Only
/// residuals below it teach the factors.
pub const SURPRISE_THRESHOLD: f32 = 2.1;
/// The bound of the pull of a slab's scale towards the common one. It decides what the frames cannot, as with 4 channels
/// at rank 2, and biases other scales by 13%.
pub const MAX_SCALE_PULL: f32 = 0.06;
