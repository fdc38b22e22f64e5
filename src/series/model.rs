//! The frozen model: a header, the threshold, the periods, and a record for each series.

use super::log::LogShape;
use super::record::{MAX_PERIODS, MAX_SERIES, RECORD_LEN, Record, Scope, field};
use crate::arch::sqrt::sqrt;
use crate::base::error::{Argument, Error, ErrorKind, Result, check_index, check_len, tri};
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::base::state::{
    Header, Kind, cast_to_words, header_len, verify_checksum, write_checksum,
};
use crate::base::workspace::checked_size;
use crate::tensor::MAX_ORDER;
use crate::tensor::shape::{
    check_dims, check_same_order, check_size, count_entries, split_at_mode,
};

/// The threshold and the periods.
const GLOBAL_LEN: usize = 1 + MAX_PERIODS;
/// The index of the word that holds the order of a frame. Its sizes follow.
const ORDER_WORD: usize = 3;

/// Checks the shape of a log.
pub(super) const fn check_shape(
    argument: Argument,
    dims: &[usize],
    time_axis: usize,
) -> Result<LogShape> {
    let len = tri!(check_dims(argument, dims));
    tri!(check_index(Argument::TimeAxis, time_axis, dims.len()));
    let [outer, frame_count, inner] = split_at_mode(dims, time_axis);
    // The workspace indexes readings with 32 bits.
    if outer * inner > MAX_SERIES || len > u32::MAX as usize {
        return Err(Error::new(ErrorKind::TooLarge, argument));
    }
    Ok(LogShape { series_count: outer * inner, frame_count })
}

const fn get_model_len(order: usize, series_count: usize) -> usize {
    series_count.saturating_mul(RECORD_LEN).saturating_add(header_len(order, 0) + GLOBAL_LEN)
}

/// The length of the model that [`clean_series`](crate::clean_series) writes, in elements. It does not depend on the
/// number of frames.
pub const fn series_model_len(dims: &[usize], time_axis: usize) -> Result<usize> {
    let shape = tri!(check_shape(Argument::Dims, dims, time_axis));
    checked_size(Argument::Model, get_model_len(dims.len() - 1, shape.series_count))
}

/// Writes a model to `buffer`, whose length the caller has checked.
#[inline(never)]
pub(super) fn write_model<R: Real>(
    buffer: &mut [R],
    frame_dims: impl Iterator<Item = usize>,
    parts: &ModelParts<'_, R>,
) -> Result<()> {
    let (mut dims, mut order) = ([0; MAX_ORDER], 0);
    for (target, size) in dims.iter_mut().zip(frame_dims) {
        (*target, order) = (size, order + 1);
    }
    let dims = dims.get_range(..order);
    let model = Header { kind: Kind::SeriesModel, dims, ranks: &[] }
        .start(buffer, get_model_len(order, count_entries(dims)))?;
    let values = [parts.threshold]
        .into_iter()
        .chain(parts.periods.map(R::from_usize))
        .chain(parts.records.iter().copied());
    model
        .iter_mut()
        .skip(header_len(order, 0))
        .zip(values)
        .for_each(|(target, value)| *target = value);
    write_checksum(model, model.len()..model.len());
    Ok(())
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ModelParts<'a, R> {
    pub threshold: R,
    pub periods: [usize; MAX_PERIODS],
    pub records: &'a [R],
}

/// A model that [`clean_series`](crate::clean_series) has fitted, applied to new data with frozen parameters.
///
/// It borrows one flat buffer, which holds its version, its element type, the shape of a frame and a checksum. To store
/// a model, store the buffer's bytes.
#[derive(Clone, Copy, Debug)]
pub struct SeriesModel<'a, R> {
    frame_dims: &'a [u32],
    pub(super) parts: ModelParts<'a, R>,
}

/// What a causal filter needs to know of a series. The deviations are those of (x − `center`) / `scale`.
pub(crate) struct SeriesSummary<R> {
    pub center: R,
    pub scale: R,
    /// That of `predict_reading` without its periodic terms.
    pub innovation_deviation: R,

    /// The typical change of a series that mostly repeats its last reading, or else 0.
    pub resolution: R,

    pub is_discrete: bool,
    pub is_absent: bool,
}

impl<'a, R: Real> SeriesModel<'a, R> {
    /// Checks that `buffer` starts with an intact model of this element type and version.
    pub fn new(buffer: &'a [R]) -> Result<Self> {
        Self::parse(buffer).map_err(|error| Error { argument: Argument::Model, ..error })
    }

    #[inline(never)]
    fn parse(buffer: &'a [R]) -> Result<Self> {
        check_len(Argument::Model, buffer.len(), header_len(0, 0))?;
        let words = cast_to_words(buffer).get_range(ORDER_WORD..);
        let order = (words.get_element(0) as usize).min(MAX_ORDER).min(words.len() - 1);
        let frame_dims = words.get_range(1..=order);
        let mut dims = [0; MAX_ORDER];
        dims.iter_mut().zip(frame_dims).for_each(|(target, &size)| *target = size as usize);
        let dims = dims.get_range(..order);
        let len = get_model_len(order, count_entries(dims));
        Header { kind: Kind::SeriesModel, dims, ranks: &[] }.check_current(buffer, len)?;
        verify_checksum(buffer.get_range(..len), len..len)?;
        let values = buffer.get_range(header_len(order, 0)..len);
        let periods = core::array::from_fn(|index| values.get_element(1 + index).to_usize());
        Ok(Self {
            frame_dims,
            parts: ModelParts {
                threshold: values.get_element(0),
                periods,
                records: values.get_range(GLOBAL_LEN..),
            },
        })
    }

    /// The shape of a frame: that of the training log without its time axis.
    pub fn get_frame_dims(&self) -> impl ExactSizeIterator<Item = usize> + use<'a, R> {
        self.frame_dims.iter().map(|&size| size as usize)
    }

    /// The number of entries of a frame.
    pub fn get_series_count(&self) -> usize {
        self.parts.records.len() / RECORD_LEN
    }

    /// The value that the statistic of [`monitor`](Self::monitor) exceeds in at most about 1% of the frames of data
    /// like the cleaned training log.
    pub fn get_threshold(&self) -> R {
        self.parts.threshold
    }

    /// Checks that the frames of a log have the model's shape.
    pub(super) fn check_frames(&self, dims: &[usize], time_axis: usize) -> Result<()> {
        check_same_order(Argument::X, dims.len(), self.frame_dims.len() + 1)?;
        let sizes = dims.iter().enumerate().filter(|&(mode, _)| mode != time_axis);
        sizes
            .zip(self.get_frame_dims())
            .try_for_each(|((mode, &given), size)| check_size(Argument::X, mode, given, size))
    }
}

impl<R: Real> SeriesModel<'_, R> {
    pub(crate) fn get_summary(&self, series: usize) -> SeriesSummary<R> {
        let record = Record::new(self.parts.records, series);
        SeriesSummary {
            center: record.get(field::CENTER),
            scale: record.get(field::SCALE),
            innovation_deviation: sqrt(
                record.get_equation(Scope::Joint).variance + record.get(field::PERIODIC_VARIANCE),
            ),

            resolution: record.get(field::RESOLUTION),

            is_discrete: record.is_discrete(),
            is_absent: record.is_absent(),
        }
    }

    /// The expected standardized reading of `series`, given `history(series, lag)`. It reads lag 0 only of lower indices.
    pub(crate) fn predict_reading(&self, series: usize, history: impl Fn(usize, usize) -> R) -> R {
        let equation = Record::new(self.parts.records, series).get_equation(Scope::Joint);
        let mut prediction = equation.intercept;
        for term in equation.get_terms() {
            for (lag, tap) in
                (term.lag..).zip(term.taps).filter(|&(lag, _)| lag > 0 || term.source < series)
            {
                prediction -= tap * history(term.source, lag);
            }
        }
        prediction
    }
}
