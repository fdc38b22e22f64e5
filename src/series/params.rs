//! The tuning constants of `clean_series`, each with its reason. Readings are in standard deviations of their series.

// Screening.

/// The bound of a standardized reading. Its square can be weighted and summed in `f32`.
pub const MAX_READING: f32 = 1e6;
/// A run of equal readings is stuck if it exceeds this many frames, plus `STUCK_RATIO` times the usual long run.
pub const MIN_STUCK_LEN: f32 = 24.0;
/// With geometric run lengths, chance never gives this multiple of the 99th percentile.
pub const STUCK_RATIO: f32 = 12.0;
/// The first fit excludes a reading that is this many typical steps from its running median.
pub const SCREEN_STEPS: f32 = 8.0;
/// The lower bound of that distance, which keeps the fast parts of a smooth series.
pub const MIN_SCREEN_DISTANCE: f32 = 0.25;
/// Its upper bound, without which no spike of a white series would be excluded.
pub const MAX_SCREEN_DISTANCE: f32 = 2.5;
/// A burst of readings beyond this is excluded too. A state that fills 2% of a series is within 4.
pub const GROSS_READING: f32 = 12.0;
/// A jump between two levels exceeds this many typical steps, and the standard deviation of the series.
pub const MIN_JUMP_STEPS: f32 = 20.0;
/// A series is sampled and held if this fraction of its changes has one phase. Spikes cause the others.
pub const HOLD_FRACTION: f32 = 0.8;

// The equations.

/// The prior precision of a coefficient. It makes the equation of a short series a random walk.
pub const COEFFICIENT_PRECISION: f32 = 10.0;
/// The precision is doubled for a series of this many readings.
pub const SHORT_SERIES_LEN: f32 = 40.0;
/// A regressor must lower the deviance by this, plus twice the logarithm of the number of candidates like it.
pub const SELECTION_PENALTY: f32 = 1.0;
/// The readings that each selected regressor needs.
pub const READINGS_PER_REGRESSOR: f32 = 10.0;
/// The other series explain at most all but this fraction of an innovation, which bounds the condition number.
pub const MIN_UNEXPLAINED: f32 = 1e-3;
/// An innovation of this many standard deviations has half its weight in a fit. Real ones have heavy tails.
pub const FIT_THRESHOLD: f32 = 8.0;
/// The unknown frames add at most this fraction to a variance. Before they are filled, their innovations are too large.
pub const MAX_MOVED_FRACTION: f32 = 0.5;
/// The autocorrelation at a period exceeds its standard error by this factor.
pub const PERIOD_SIGNIFICANCE: f32 = 5.0;
/// The first period is the shortest whose peak has this fraction of the largest height.
pub const MIN_FUNDAMENTAL_HEIGHT: f32 = 0.6;

// Volatility.

/// The decay of an innovation's influence on the local variance, for each block of 4 frames.
pub const VOLATILITY_DECAY: f32 = 0.67;
/// The overall variance counts as this many innovations in the local variance.
pub const VOLATILITY_PRIOR: f32 = 6.0;
/// The same in the variance of a phase of the period.
pub const PHASE_PRIOR: f32 = 12.0;
/// The bound of a squared innovation in those variances, so that a spike does not mask itself.
pub const VOLATILITY_CLIP: f32 = 30.0;
/// The local variance of Gaussian innovations is within this factor of the overall one, so it is shrunk by as much.
pub const VOLATILITY_MARGIN: f32 = 1.5;
/// The lower bound of the result. A score uses at least 1, since a quiet stretch can end at any frame.
pub const MIN_VOLATILITY: f32 = 0.5;

/// The bound of a weighted squared innovation, so that a jump does not displace the fills around it.
pub const MAX_INNOVATION_ENERGY: f32 = 400.0;

// The conditional mean.

/// The conjugate gradients stop when the mean squared error is about this fraction of the posterior variance.
pub const FILL_TOLERANCE: f32 = 3e-3;
/// The same between two fits, which continue from the result.
pub const ROUGH_FILL_TOLERANCE: f32 = 2e-2;

// Spikes.

/// The fits exclude the readings above this fraction of the threshold, or a missed spike would mask others.
pub const TRAINING_FRACTION: f32 = 0.75;
/// A spike's score is at least this fraction of its innovations. That of a step in a random walk is 0.71.
pub const MIN_SPIKE_FRACTION: f32 = 0.8;
/// The four squared innovations around a replaced spike rarely sum to more than this. An excess scales its variance.
pub const MAX_NEARBY_ENERGY: f32 = 8.0;
/// The standard deviation of a reading of a piecewise constant series is at least this fraction of its typical change.
pub const RESOLUTION_FRACTION: f32 = 0.5;
/// A variance from n readings is multiplied by 1 + this / n in a score, for the tails of Student's distribution.
pub const SMALL_SAMPLE_INFLATION: f32 = 20.0;

// Persistent faults.

/// Neighbors are fitted to differences over this fraction of the log, of which an offset affects few.
pub const CHANGE_LAG_FRACTION: f32 = 0.025;
/// That fit clamps each change between two frames to this multiple of their 99th percentile.
pub const MAX_NEIGHBOR_STEP: f32 = 1.5;
/// It clamps a change over its lag to this multiple of their 90th percentile.
pub const MAX_NEIGHBOR_CHANGE: f32 = 2.0;
/// The ridge of that fit, relative to each variance. It spreads the weight over similar neighbors.
pub const NEIGHBOR_RIDGE: f32 = 0.02;
/// Healthy sensors drift apart by at least this.
pub const MIN_BIAS_DEVIATION: f32 = 0.1;
/// The same for the level of their noise.
pub const MIN_NOISE_DEVIATION: f32 = 0.04;
/// The deviation of a window's mean is at least this fraction of the shortest interval with half of the longest windows.
pub const SPREAD_FRACTION: f32 = 0.75;
/// A segment above this fraction of the threshold is removed from its neighbors' residuals.
pub const ISOLATION_FRACTION: f32 = 0.67;
/// A segment is replaced only above this multiple of the threshold. Healthy real sensors exceed the threshold itself.
pub const DECISIVE_RATIO: f32 = 2.0;
/// The same for a straight residual without an abrupt edge, which two real microclimates can give.
pub const GRADUAL_RATIO: f32 = 3.0;
/// The same for a segment of any shape.
pub const GROSS_RATIO: f32 = 8.0;
/// The residual of an offset or a drift is within this fraction of its mean from a straight line.
pub const MAX_MISFIT: f32 = 0.15;
/// At an abrupt edge, the residual changes by this fraction of its mean.
pub const MIN_EDGE_JUMP: f32 = 0.7;
/// A drift's residual ends this fraction above its mean.
pub const MIN_DRIFT_RISE: f32 = 0.2;
/// The lag-1 autocorrelation of added noise is below this.
pub const MAX_NOISE_CORRELATION: f32 = 0.2;
/// It is replaced only if the neighbors explain this fraction of the series' changes, and so can contradict it.
pub const MIN_REDUNDANCY: f32 = 0.6;
/// It is replaced only if this fraction of the residual's change is in the series itself, and not in its neighbors.
pub const MIN_ATTRIBUTION: f32 = 0.6;

// Monitoring.

/// The weight of the current frame in the statistic. Averaging detects small lasting changes within a few frames.
pub const MONITOR_RATE: f32 = 0.15;
/// The bound of a squared score in the statistic, so that an alarm ends within about 20 frames of its cause.
pub const MONITOR_CLIP: f32 = 100.0;
/// A selected coefficient raises the variance on new data by about this many times 1 / n.
pub const OPTIMISM: f32 = 8.0;
/// The threshold's excess over 1 is this multiple of that of the training log's 99th percentile, which is uncertain.
pub const THRESHOLD_MARGIN: f32 = 2.0;
/// It adds this, because a process has slow variations that a training log does not show.
pub const THRESHOLD_ALLOWANCE: f32 = 0.15;
