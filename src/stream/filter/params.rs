//! The tuning constants of the filter, each with its reason. Variances are relative to a series' squared scale.

// Scores.

/// The squared scores that estimate a variance are clipped to this, so that 20% of outliers cannot make it diverge.
pub const SCORE_CLIP: f32 = 4.0;
/// The mean of min(z², `SCORE_CLIP`) for a standard Gaussian z.
pub const CLIPPED_MEAN: f32 = 0.9205;
/// The clip of a squared prediction error in a series' scale. It is wider, since a scale includes the common jumps.
pub const SCALE_CLIP: f32 = 12.0;
/// The changes over which a series' own noise is averaged: about as long as real sensors stay calm or volatile.
pub const NOISE_MEMORY: f32 = 64.0;
/// The bounds of that noise's variance. The lower keeps duplicate series from rejecting each other's rounding errors.
pub const MIN_NOISE: f32 = 0.003;
pub const MAX_NOISE: f32 = 10.0;
/// The relative error of any predicted change. Without it, a series with no noise would reject small deviations.
pub const MODEL_ERROR: f32 = 0.1;
/// An outlier changes its series by more than this multiple of the last change.
pub const MIN_ACCELERATION: f32 = 1.5;
/// A scale from n changes has its variance multiplied by 1 + this / n², as the tail of Student's t requires.
pub const WARMUP_INFLATION: f32 = 30.0;
/// A frame's volatility is pulled towards 1 with the weight of this many readings.
pub const VOLATILITY_PRIOR: f32 = 4.0;
/// The bounds of the volatility. The upper makes a frame of gross errors fail as a whole.
pub const MIN_VOLATILITY: f32 = 0.6;
pub const MAX_VOLATILITY: f32 = 25.0;
/// The bound of every quantity in units of a scale. Its square can be summed and divided without overflow.
pub const MAX_RATIO: f32 = 1e6;

// Level changes and restarts.

/// This many consecutive outliers, or changes far below the scale, restart a series. Fewer do after few changes.
pub const MAX_RUN_LEN: f32 = 8.0;
/// A change is far below the scale if it is under this fraction, as 3% of Gaussian ones are.
pub const SMALL_CHANGE: f32 = 0.04;
/// Two jumps have the same size if they differ by less than this fraction.
pub const JUMP_TOLERANCE: f32 = 0.2;
/// An accepted reading near the threshold may be a spike. This fraction of its squared residual is the variance of
/// the estimate, so that a return to the earlier level scores about 3.
pub const DOUBT_FRACTION: f32 = 0.1;

// Discrete series.

/// A series is discrete if its runs of equal readings are longer than this on average. Its scores fall with their length.
pub const DISCRETE_RUN_LEN: f32 = 12.0;
/// A series has a majority value if that leads all others together by this fraction of the readings.
pub const MAJORITY_MARGIN: f32 = 0.2;
/// The variance of its scores is then multiplied by this, since the nonzero values of rain or flow span two decades.
pub const MAJORITY_INFLATION: f32 = 1024.0;

// The common factors.

/// The passes that fit the factors to a frame. With 2, the error of filled values is 2% larger.
pub const PASS_COUNT: usize = 3;
/// Above these squared scores, a reading's weight in that fit is inversely proportional to its squared score: in the
/// first pass, where the score ignores the other series, and in the later ones.
pub const FIRST_WEIGHT_THRESHOLD: f32 = 4.0;
pub const WEIGHT_THRESHOLD: f32 = 9.0;
/// After n readings, the step of the loadings is `LOADING_GAIN` / (n + `LOADING_DELAY`). With a gain of 1, online EM
/// would never forget its first steps.
pub const LOADING_GAIN: f32 = 3.0;
pub const LOADING_DELAY: f32 = 20.0;
/// The weight of parameter expansion in that step. It corrects the factors' scales, which plain EM changes slowly.
pub const EXPANSION_WEIGHT: f32 = 0.25;
/// The first loading of a series. A hundredth of it is added in each step, so that an unused factor cannot vanish.
pub const INITIAL_LOADING: f32 = 0.3;
/// The fraction by which the factors of the levels decay in a frame, which bounds those that no reading determines.
pub const LEVEL_DECAY: f32 = 0.004;

// The regression on the past.

/// The rate of a series' moving average, which is its level without white noise.
pub const SMOOTHING_RATE: f32 = 0.2;
/// A prediction error of more standard deviations than this changes the coefficients less.
pub const REGRESSION_THRESHOLD: f32 = 4.0;
/// The bound of the impulse response that widens the deviation in a gap. Most gaps end before a larger one is reached.
pub const MAX_RESPONSE: f32 = 3.0;

// The season.

/// The weight of the newest period in the seasonal profile.
pub const PROFILE_RATE: f32 = 0.3;
/// The profile has its full weight if its autocorrelation reaches the reciprocal of this.
pub const SEASON_GAIN: f32 = 1.5;
/// The bound of a change that enters the season.
pub const MAX_SEASON_CHANGE: f32 = 20.0;
