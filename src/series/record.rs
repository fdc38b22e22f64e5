//! The parameters of one series, as a flat record. An index or a count is stored as a real number.

use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;

/// `f32` represents every index below this.
pub const MAX_SERIES: usize = 1 << 24;
pub const MAX_PERIODS: usize = 2;
/// The frames before the current one that an equation reads, besides those a period earlier.
pub const RECENT_LAG_COUNT: usize = 4;
/// The other series in an equation.
pub const MAX_PARENTS: usize = 12;
/// The other series that predict the level of one.
pub const MAX_NEIGHBORS: usize = 8;
/// The terms of a series in its own equation: two for the last frames, and one for each period.
const MAX_OWN_TERMS: usize = 2 + MAX_PERIODS;
const TERM_LEN: usize = 5;

/// The indices of the scalars of a record. All after `SCALE` refer to the standardized series.
pub mod field {
    pub const CENTER: usize = 0;
    pub const SCALE: usize = 1;
    /// 1 if the series is never overwritten: it has one value in half of its readings, or its minimum in a third.
    pub const IS_DISCRETE: usize = 2;
    /// The number of readings in the training log.
    pub const READING_COUNT: usize = 3;
    /// The typical change of a series that mostly repeats its last reading or switches between levels, or else 0.
    pub const RESOLUTION: usize = 4;
    /// The typical change between two frames.
    pub const STEP: usize = 5;
    /// A longer run of equal readings is stuck.
    pub const MAX_RUN_LEN: usize = 6;
    /// The number of frames for which each sample is held.
    pub const HOLD_LEN: usize = 7;
    /// The variance that the periodic terms explain, which an innovation gains until they apply.
    pub const PERIODIC_VARIANCE: usize = 8;
    /// The fraction of the series' slow changes that its neighbors explain.
    pub const REDUNDANCY: usize = 9;
    /// The mean of the residual of the prediction by the neighbors, its variance, and that expected on new data.
    pub const LEVEL_MEAN: usize = 10;
    pub const LEVEL_VARIANCE: usize = 11;
    pub const NEW_LEVEL_VARIANCE: usize = 12;
    pub const NEIGHBOR_COUNT: usize = 13;
    /// The mean length of the run of equal readings that contains a reading.
    pub const RUN_LEN: usize = 14;
    /// The mean roughness of the residual of the prediction by the neighbors.
    pub const ROUGHNESS: usize = 15;
    /// The median interval between the screened spikes, at which they may be periodic pulses.
    pub const PULSE_INTERVAL: usize = 16;
    pub(super) const COUNT: usize = 17;
}

const NEIGHBORS_END: usize = field::COUNT + 2 * MAX_NEIGHBORS;
const UNIVARIATE_END: usize = NEIGHBORS_END + EQUATION_HEADER_LEN + TERM_LEN * MAX_OWN_TERMS;
const EQUATION_HEADER_LEN: usize = 3;
pub const RECORD_LEN: usize =
    UNIVARIATE_END + EQUATION_HEADER_LEN + TERM_LEN * (MAX_OWN_TERMS + MAX_PARENTS);

/// Each series has two equations.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// From its own past. It initializes gaps, and describes a series whose parents are missing.
    Univariate,
    /// From its own past and its parents.
    Joint,
}

impl Scope {
    fn get_range(self) -> core::ops::Range<usize> {
        match self {
            Self::Univariate => NEIGHBORS_END..UNIVARIATE_END,
            Self::Joint => UNIVARIATE_END..RECORD_LEN,
        }
    }
}

/// Adds Σₖ `taps[k]` z[`source`, t − `lag` − k] to the innovations of the frames t ≥ `lag`. For earlier frames, it takes
/// z to be the padding of the series.
#[derive(Clone, Copy)]
pub struct Term<R> {
    pub source: usize,
    pub lag: usize,
    pub taps: [R; 3],
}

/// An innovation is the sum of the terms minus the intercept. The first term has the series itself at lag 0, with
/// the tap 1. Any other series with a first tap at lag 0 has a lower index.
#[derive(Clone, Copy)]
pub struct Equation<'a, R> {
    pub intercept: R,
    pub variance: R,
    terms: &'a [[R; TERM_LEN]],
}

impl<'a, R: Real> Equation<'a, R> {
    #[inline(always)]
    pub fn get_terms(&self) -> impl ExactSizeIterator<Item = Term<R>> + use<'a, R> {
        self.terms.iter().map(|&[source, lag, first, second, third]| Term {
            source: source.to_usize(),
            lag: lag.to_usize(),
            taps: [first, second, third],
        })
    }
}

#[derive(Clone, Copy)]
pub struct Record<'a, R>(&'a [R]);

impl<'a, R: Real> Record<'a, R> {
    #[inline(always)]
    pub fn new(records: &'a [R], series: usize) -> Self {
        Self(records.get_range(series * RECORD_LEN..(series + 1) * RECORD_LEN))
    }

    #[inline(always)]
    pub fn get(self, field: usize) -> R {
        self.0.get_element(field)
    }

    #[inline(always)]
    pub fn is_discrete(self) -> bool {
        self.get(field::IS_DISCRETE) > R::ZERO
    }

    #[inline(always)]
    pub fn is_absent(self) -> bool {
        self.get(field::READING_COUNT) == R::ZERO
    }

    /// 1 + `strength` / n for n readings: the form of each allowance for a short series.
    pub fn get_inflation(self, strength: f32) -> R {
        R::ONE + R::from_f32(strength) / (self.get(field::READING_COUNT) + R::ONE)
    }

    pub fn get_equation(self, scope: Scope) -> Equation<'a, R> {
        let values = self.0.get_range(scope.get_range());
        let terms = values.get_range(EQUATION_HEADER_LEN..).as_chunks().0;
        Equation {
            intercept: values.get_element(1),
            variance: values.get_element(2),
            terms: terms.get_range(..values.get_element(0).to_usize()),
        }
    }

    /// The neighbors and their weights.
    pub fn get_neighbors(self) -> impl Iterator<Item = (usize, R)> + use<'a, R> {
        let pairs = self.0.get_range(field::COUNT..NEIGHBORS_END).as_chunks().0;
        let count = self.get(field::NEIGHBOR_COUNT).to_usize();
        pairs.iter().take(count).map(|&[series, weight]: &[R; 2]| (series.to_usize(), weight))
    }
}

pub struct RecordMut<'a, R>(&'a mut [R]);

impl<'a, R: Real> RecordMut<'a, R> {
    #[inline(always)]
    pub fn new(records: &'a mut [R], series: usize) -> Self {
        Self(records.get_range_mut(series * RECORD_LEN..(series + 1) * RECORD_LEN))
    }

    #[inline(always)]
    pub fn view(&self) -> Record<'_, R> {
        Record(self.0)
    }

    #[inline(always)]
    pub fn set(&mut self, field: usize, value: R) {
        self.0.set_element(field, value);
    }

    pub fn set_variance(&mut self, scope: Scope, variance: R) {
        self.0.set_element(scope.get_range().start + 2, variance);
    }

    pub fn set_intercept(&mut self, scope: Scope, intercept: R) {
        self.0.set_element(scope.get_range().start + 1, intercept);
    }

    /// Makes the equation of `series`, whose record this is, a random walk. It keeps its variance.
    pub fn reset_equation(&mut self, scope: Scope, series: usize) {
        let variance = self.view().get_equation(scope).variance;
        self.0.get_range_mut(scope.get_range()).fill(R::ZERO);
        self.set_variance(scope, variance);
        self.add_term(scope, &Term { source: series, lag: 0, taps: [R::ONE, -R::ONE, R::ZERO] });
    }

    /// Adds the taps to the term with the same source and lag, or else appends `term`.
    pub fn add_term(&mut self, scope: Scope, term: &Term<R>) {
        let terms = self.view().get_equation(scope).get_terms();
        let count = terms.len();
        let index = { terms }
            .position(|other| other.source == term.source && other.lag == term.lag)
            .unwrap_or(count);
        let values = self.0.get_range_mut(scope.get_range());
        values.set_element(0, R::from_usize(count.max(index + 1)));
        let stored = values.get_range_mut(EQUATION_HEADER_LEN + index * TERM_LEN..);
        stored.set_element(0, R::from_usize(term.source));
        stored.set_element(1, R::from_usize(term.lag));
        stored.iter_mut().skip(2).zip(term.taps).for_each(|(sum, tap)| *sum += tap);
    }

    pub fn add_neighbor(&mut self, series: usize, weight: R) {
        let count = self.view().get(field::NEIGHBOR_COUNT).to_usize();
        self.set(field::COUNT + 2 * count, R::from_usize(series));
        self.set(field::COUNT + 2 * count + 1, weight);
        self.set(field::NEIGHBOR_COUNT, R::from_usize(count + 1));
    }
}
