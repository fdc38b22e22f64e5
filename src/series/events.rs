//! The list of events, from the flags of the readings.

use super::findings::{SeriesEvent, SeriesEventKind};
use super::log::{encode_kind, flag};
use super::record::Record;
use super::solver::Solver;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;

const SEGMENT_KINDS: [SeriesEventKind; 4] = [
    SeriesEventKind::Stuck,
    SeriesEventKind::Noisy,
    SeriesEventKind::Offset,
    SeriesEventKind::Drift,
];
/// The flags that define the events of each class, in the order of precedence: segments, spikes and gaps.
const CLASS_MASKS: [u8; 3] = [flag::KIND | flag::FAULTY, flag::SPIKE, flag::MISSING];

impl<R: Real> Solver<'_, R> {
    /// Calls `visit` with the series, the first frame and the class of each event, in that order.
    #[inline(always)]
    fn for_each_event(&self, mut visit: impl FnMut(usize, usize, usize)) {
        for series in 0..self.shape.series_count {
            let mut previous = 0;
            for (time, &flags) in
                self.flags.get_range(self.shape.get_row(series)).iter().enumerate()
            {
                if flags != previous {
                    for (class, mask) in CLASS_MASKS.into_iter().enumerate() {
                        if flags & mask != 0 && flags & mask != previous & mask {
                            visit(series, time, class);
                        }
                    }
                }
                previous = flags;
            }
        }
    }

    /// Writes the events that fit, and returns the number of all.
    #[inline(never)]
    pub fn write_events(&self, records: &[R], events: &mut [SeriesEvent<R>]) -> usize {
        let mut quotas = [0; CLASS_MASKS.len()];
        self.for_each_event(|_, _, class| {
            let count = quotas.get_element(class);
            quotas.set_element(class, count + 1);
        });
        let (total, mut capacity) = (quotas.iter().sum(), events.len());
        for quota in &mut quotas {
            *quota = capacity.min(*quota);
            capacity -= *quota;
        }
        let mut slots = events.iter_mut();
        self.for_each_event(|series, start, class| {
            let Some(quota) = quotas.get_element(class).checked_sub(1) else { return };
            quotas.set_element(class, quota);
            if let Some(slot) = slots.next() {
                *slot = self.describe_event(
                    Record::new(records, series),
                    series,
                    start,
                    CLASS_MASKS.get_element(class),
                );
            }
        });
        total
    }

    fn describe_event(
        &self,
        record: Record<'_, R>,
        series: usize,
        start: usize,
        mask: u8,
    ) -> SeriesEvent<R> {
        let row = self.shape.get_row(series);
        let flags = self.flags.get_range(row.clone()).get_range(start..);
        let marks = flags.get_element(0) & mask;
        let end = start + flags.iter().take_while(|&&flags| flags & mask == marks).count();
        let segment_kind =
            SEGMENT_KINDS.into_iter().find(|&kind| encode_kind(kind) == marks & flag::KIND);
        let kind = segment_kind.unwrap_or(if marks == flag::SPIKE {
            SeriesEventKind::Spike
        } else {
            SeriesEventKind::Gap
        });
        // The spikes in a reported segment are events of their own.
        let scores = self.scores.get_range(row).get_range(start..end).iter().zip(flags);
        let scores = scores
            .filter(|pair| {
                pair.1 & flag::SPIKE == marks & flag::SPIKE && kind != SeriesEventKind::Gap
            })
            .map(|pair| pair.0);
        let is_replaced = marks & flag::REJECTED != 0 && !record.is_absent();
        SeriesEvent {
            series,
            start,
            end,
            kind,
            is_replaced,
            score: scores.fold(R::ZERO, |maximum, &score| maximum.clamp_min(score)),
        }
    }
}
