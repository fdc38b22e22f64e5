//! The selection, in each pool, of every series' parents and neighbors.

use super::log::{PADDING, is_unknown};
use super::params::{CHANGE_LAG_FRACTION, MAX_NEIGHBOR_CHANGE, MAX_NEIGHBOR_STEP, NEIGHBOR_RIDGE};
use super::pools::{Partition, Pool};
use super::record::{MAX_NEIGHBORS, MAX_PARENTS, Record, RecordMut, field};
use super::regression::{ForwardSelection, add_to_gram, solve_normal_equations, symmetrize};
use super::solver::{BLOCK_LEN, MAX_COLUMNS, Solver};
use super::statistics::{clamp_magnitude, estimate_quantile};
use crate::arch::sqrt::sqrt;
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::robust::OUTLIER_THRESHOLD;
use crate::tensor::shape::div_rem;
use crate::tensor::split_blocks;

/// A series offers its change, its previous change, its previous value and its value. A regressor's code is
/// `FEATURE_COUNT` times the series plus the feature.
pub const FEATURE_COUNT: usize = 4;
/// A longer log selects from every second block, which is enough to rank the candidates.
const MAX_FULL_LEN: usize = 1500;

/// The blocks of frames that a fit uses.
pub fn select_blocks(
    frame_count: usize,
    is_complete: bool,
) -> impl Iterator<Item = core::ops::Range<usize>> {
    let is_complete = is_complete || frame_count <= MAX_FULL_LEN;
    split_blocks(frame_count, BLOCK_LEN)
        .filter(move |block| is_complete || (block.start / BLOCK_LEN).is_multiple_of(2))
}

/// Writes the covariances of a feature with all others. The value is the sum of the change and the previous value.
fn write_feature_row<R: Real>(gram: &[R], len: usize, index: usize, row: &mut [R]) {
    let get_row = |index: usize| gram.get_range(index * 3 * len..(index + 1) * 3 * len);
    let (stored, derived) = row.split_at_index(3 * len);
    match index.checked_sub(3 * len) {
        None => stored.iter_mut().zip(get_row(index)).for_each(|(entry, &value)| *entry = value),
        Some(member) => {
            let sums = get_row(member).iter().zip(get_row(2 * len + member));
            stored.iter_mut().zip(sums).for_each(|(entry, (&a, &b))| *entry = a + b);
        }
    }
    let sums = stored.iter().zip(stored.get_range(2 * len..));
    derived.iter_mut().zip(sums).for_each(|(entry, (&a, &b))| *entry = a + b);
}

impl<R: Real> Solver<'_, R> {
    fn count_known(&self, series: usize) -> R {
        R::from_usize(
            self.flags
                .get_range(self.shape.get_row(series))
                .iter()
                .filter(|&&flags| !is_unknown(flags))
                .count(),
        )
    }

    /// Writes the `regressors` of every series.
    #[inline(never)]
    pub fn select_parents(&mut self, partition: &Partition, records: &[R]) {
        for index in 0..partition.count_pools() {
            let pool = partition.get_pool(index);
            let fraction = self.accumulate_features(&pool, records);
            for member in 0..pool.len {
                let series = pool.get_series(member);
                let reading_count = self.count_known(series) * fraction;
                self.select_regressors(&pool, member, reading_count);
            }
        }
    }

    /// Writes the Gram matrix of the first three features of a pool, and returns the fraction of the frames in it.
    #[inline(never)]
    fn accumulate_features(&mut self, pool: &Pool<'_>, records: &[R]) -> R {
        let (order, mut frame_count) = (3 * pool.len, 0);
        self.gram.get_range_mut(..order * order).fill(R::ZERO);
        for frames in select_blocks(self.shape.frame_count, false) {
            let len = frames.len();
            for member in 0..pool.len {
                let series = pool.get_series(member);
                let values = self
                    .values
                    .get_range(self.shape.get_row(series).start + frames.start - PADDING..);
                // A gross error that is still accepted must not decide the selection.
                let level_bound = R::from_f32(2.0 * OUTLIER_THRESHOLD);
                let step_bound =
                    level_bound * Record::new(records, series).get(field::STEP).clamp_max(R::ONE);
                for feature in 0..3 {
                    let start = (feature * pool.len + member) * len;
                    let pairs = values.get_range(usize::from(feature == 0)..).array_windows();
                    for (entry, &[previous, value]) in
                        self.block.get_range_mut(start..start + len).iter_mut().zip(pairs)
                    {
                        *entry = if feature == 2 {
                            clamp_magnitude(value, level_bound)
                        } else {
                            clamp_magnitude(value - previous, step_bound)
                        };
                    }
                }
            }
            add_to_gram(self.gram, self.block, order, len);
            frame_count += len;
        }
        symmetrize(self.gram, order);
        R::from_usize(frame_count) / R::from_usize(self.shape.frame_count)
    }

    #[inline(never)]
    fn select_regressors(&mut self, pool: &Pool<'_>, member: usize, reading_count: R) {
        let (len, gram) = (pool.len, &*self.gram);
        let mut selection = ForwardSelection::new(self.selection, FEATURE_COUNT * len);
        pool.write_priorities(member, FEATURE_COUNT, selection.priorities);
        for other in 0..len {
            let get_entry = |a: usize, b: usize| {
                gram.get_element((a * len + other) * 3 * len + b * len + other)
            };
            let variances = [
                get_entry(0, 0),
                get_entry(1, 1),
                get_entry(2, 2),
                get_entry(0, 0) + get_entry(2, 2) + get_entry(0, 2) + get_entry(2, 0),
            ];
            let priority = selection.priorities.get_element(other);
            for (feature, variance) in variances.into_iter().enumerate() {
                // In its own frame a series depends only on earlier ones, so that the equations define a distribution.
                let is_allowed = other < member || feature == 1 || feature == 2;
                selection.priorities.set_element(
                    feature * len + other,
                    if is_allowed { priority } else { R::ZERO },
                );
                selection.variances.set_element(feature * len + other, variance.clamp_min(R::ZERO));
            }
        }
        write_feature_row(gram, len, member, selection.covariances);
        selection.start(member);
        for own in [2 * len + member, len + member] {
            selection.select(own, |row| write_feature_row(gram, len, own, row));
        }
        let codes = self.regressors.get_range_mut(pool.get_series(member) * (MAX_PARENTS + 1)..);
        codes.set_element(0, 0);
        let mut partner = None;
        for count in 1..=ForwardSelection::get_max_count(reading_count, MAX_PARENTS) {
            let Some(index) = partner.take().or_else(|| selection.find_best(reading_count)) else {
                break;
            };
            selection.select(index, |row| write_feature_row(gram, len, index, row));
            let (feature, other) = div_rem(index, len);
            codes.set_element(count, (pool.get_series(other) * FEATURE_COUNT + feature) as u32);
            codes.set_element(0, count as u32);
            // The level of the best parent gains little in one step, but it anchors the fill of a long gap.
            if count == 1 && feature == 0 {
                partner = Some(2 * len + other);
            }
        }
    }

    /// Regresses the second differences of each series, at a long lag, on those of its neighbors. Unlike levels, they hardly
    /// contain an offset or a drift.
    #[inline(never)]
    pub fn fit_neighbors(&mut self, partition: &Partition, records: &mut [R]) {
        let lag = (self.shape.frame_count as f32 * CHANGE_LAG_FRACTION) as usize + 1;
        for index in 0..partition.count_pools() {
            let pool = partition.get_pool(index);
            self.accumulate_changes(&pool, records, lag);
            for member in 0..pool.len {
                let series = pool.get_series(member);
                // Changes that overlap are not independent, though their noise is.
                let reading_count = self.count_known(series) / sqrt(R::from_usize(lag));
                self.select_neighbors(
                    &pool,
                    member,
                    reading_count,
                    &mut RecordMut::new(records, series),
                );
            }
        }
    }

    #[inline(never)]
    fn accumulate_changes(&mut self, pool: &Pool<'_>, records: &[R], lag: usize) {
        let (order, change_count) = (pool.len, self.shape.frame_count.saturating_sub(2 * lag));
        for member in 0..order {
            let series = pool.get_series(member);
            let row = self.shape.get_row(series);
            // Without their abrupt steps, series that fail together do not become each other's neighbors.
            let get_step = |time| {
                (self.values.get_element(row.start + time)
                    - self.values.get_element(row.start + time - 1))
                .abs()
            };
            let bound = estimate_quantile(row.len(), 0.99, self.sample, get_step)
                * R::from_f32(MAX_NEIGHBOR_STEP);
            let bound = bound
                .clamp_min(Record::new(records, series).get(field::RESOLUTION) * R::from_f32(2.0));
            let mut removed = R::ZERO;
            let levels = self.direction.get_range_mut(row.clone());
            for (level, &[previous, value]) in
                levels.iter_mut().zip(self.values.get_range(row.start - 1..).array_windows())
            {
                removed += value - previous - clamp_magnitude(value - previous, bound);
                *level = value - removed;
            }
            for time in 0..change_count {
                let [first, second, third] =
                    [0, lag, 2 * lag].map(|offset| levels.get_element(time + offset));
                levels.set_element(time, (second - first) - (third - second));
            }
            let get_change = |time| levels.get_element(time).abs();
            let bound = estimate_quantile(change_count, 0.9, self.sample, get_change)
                * R::from_f32(MAX_NEIGHBOR_CHANGE);
            self.per_series.set_element(member, bound);
        }
        self.gram.get_range_mut(..order * order).fill(R::ZERO);
        for frames in select_blocks(change_count, false) {
            for (member, block) in
                self.block.chunks_mut(frames.len().max(1)).enumerate().take(order)
            {
                let values = self
                    .direction
                    .get_range(self.shape.get_row(pool.get_series(member)))
                    .get_range(frames.start..);
                let bound = self.per_series.get_element(member);
                block
                    .iter_mut()
                    .zip(values)
                    .for_each(|(change, &value)| *change = clamp_magnitude(value, bound));
            }
            add_to_gram(self.gram, self.block, order, frames.len());
        }
        symmetrize(self.gram, order);
        for variance in self.gram.iter_mut().step_by(order.saturating_add(1)).take(order) {
            *variance *= R::from_f32(1.0 + NEIGHBOR_RIDGE);
        }
    }

    #[inline(never)]
    fn select_neighbors(
        &mut self,
        pool: &Pool<'_>,
        member: usize,
        reading_count: R,
        record: &mut RecordMut<'_, R>,
    ) {
        let (len, gram) = (pool.len, &*self.gram);
        let write_row = |index: usize, row: &mut [R]| {
            row.iter_mut()
                .zip(gram.get_range(index * len..))
                .for_each(|(entry, &value)| *entry = value);
        };
        let (normal, work) = self.selection.split_at_index(MAX_COLUMNS * MAX_COLUMNS);
        let mut selection = ForwardSelection::new(work, len);
        pool.write_priorities(member, 1, selection.priorities);
        for (other, variance) in selection.variances.iter_mut().enumerate() {
            *variance = gram.get_element(other * len + other);
        }
        write_row(member, selection.covariances);
        selection.start(member);
        let (mut columns, mut count) = ([member; MAX_NEIGHBORS + 1], 0);
        while count < ForwardSelection::get_max_count(reading_count, MAX_NEIGHBORS) {
            let Some(index) = selection.find_best(reading_count) else { break };
            selection.select(index, |row| write_row(index, row));
            columns.set_element(count, index);
            count += 1;
        }
        record.set(field::NEIGHBOR_COUNT, R::ZERO);
        if count == 0 {
            return record.set(field::REDUNDANCY, R::ZERO);
        }
        record.set(
            field::REDUNDANCY,
            R::ONE - selection.residual / (gram.get_element(member * len + member) + R::TINY),
        );
        let columns = columns.get_range(..=count);
        for (row, &a) in normal.chunks_mut(count.saturating_add(1)).zip(columns) {
            row.iter_mut()
                .zip(columns)
                .for_each(|(entry, &b)| *entry = gram.get_element(a * len + b));
        }
        solve_normal_equations(normal, count + 1);
        for (&other, &weight) in
            columns.iter().zip(normal.get_range(count * (count + 1)..)).take(count)
        {
            record.add_neighbor(pool.get_series(other), weight);
        }
    }
}
