//! The partition of a frame into pools: boxes of the tensor, in each of which series can predict each other.

use core::ops::Range;

use super::log::LogShape;
use super::params::SELECTION_PENALTY;
use super::record::MAX_SERIES;
use super::solver::{MAX_POOL_LEN, Solver};
use super::statistics::{compute_dot, get_part_start};
use crate::base::scalar::Real;
use crate::base::slices::SliceAccess;
use crate::robust::scale::compute_log;
use crate::tensor::shape::div_rem;

/// A mode of size 1 has no structure, and a frame has at most this many others.
const MAX_MODES: usize = MAX_SERIES.ilog2() as usize;
/// The pairs of series from which the coupling along a mode is estimated.
const PAIR_COUNT: usize = 64;
/// The squared correlation that a mode is assumed to have at least.
const MIN_COUPLING: f32 = 0.02;

#[derive(Clone, Copy)]
struct Mode {
    size: u32,
    part_count: u32,
}

pub struct Partition {
    /// From the last mode to the first.
    modes: [Mode; MAX_MODES],
    order: usize,
}

/// A box of a frame. Its members are its series, in increasing order.
pub struct Pool<'a> {
    partition: &'a Partition,
    index: usize,
    pub len: usize,
}

/// The mean squared correlation of the innovations of series that are adjacent along a mode.
fn estimate_coupling<R: Real>(
    innovations: &[R],
    shape: &LogShape,
    size: usize,
    stride: usize,
) -> R {
    let mut sum = R::ZERO;
    for pair in 0..PAIR_COUNT {
        let series = get_part_start(shape.series_count, PAIR_COUNT, pair)
            + div_rem(pair, shape.series_count / PAIR_COUNT).1;
        let is_last = div_rem(div_rem(series, stride).0, size).1 + 1 == size;
        let other = if is_last { series - stride } else { series + stride };
        let [a, b] = [series, other].map(|series| innovations.get_range(shape.get_row(series)));
        let product = compute_dot(a, b);
        sum += product / (compute_dot(a, a) + R::ROOT_HUGE * R::TINY) * product
            / (compute_dot(b, b) + R::ROOT_HUGE * R::TINY);
    }
    sum / R::from_usize(PAIR_COUNT)
}

impl Partition {
    /// Splits the modes until a pool is small enough. Its extent along each is proportional to the coupling there.
    #[inline(never)]
    pub fn new<R: Real>(solver: &mut Solver<'_, R>, dims: &[usize], time_axis: usize) -> Self {
        let mut partition = Self { modes: [Mode { size: 1, part_count: 1 }; MAX_MODES], order: 0 };
        let sizes =
            dims.iter().enumerate().rev().filter(|&(mode, &size)| mode != time_axis && size > 1);
        let mut stride = 1;
        for ((mode, (_, &size)), coupling) in
            partition.modes.iter_mut().zip(sizes).zip(&mut *solver.sample)
        {
            mode.size = size as u32;
            if solver.shape.series_count > MAX_POOL_LEN {
                *coupling = estimate_coupling(solver.innovations, &solver.shape, size, stride)
                    + R::from_f32(MIN_COUPLING);
            }
            (stride, partition.order) = (stride * size, partition.order + 1);
        }
        let get_extent = |mode: &Mode| mode.size.div_ceil(mode.part_count.max(1)) as usize;
        while partition.modes.iter().map(get_extent).product::<usize>() > MAX_POOL_LEN {
            let mut best = (None, R::ZERO);
            for (mode, &coupling) in partition
                .modes
                .iter_mut()
                .zip(&*solver.sample)
                .filter(|pair| get_extent(pair.0) > 1)
            {
                let excess = R::from_usize(get_extent(mode)) / coupling;
                if excess > best.1 {
                    best = (Some(mode), excess);
                }
            }
            let Some(mode) = best.0 else { break };
            mode.part_count += 1;
        }
        partition
    }

    fn get_modes(&self) -> &[Mode] {
        self.modes.get_range(..self.order)
    }

    pub fn count_pools(&self) -> usize {
        self.get_modes().iter().map(|mode| mode.part_count as usize).product()
    }

    pub fn get_pool(&self, index: usize) -> Pool<'_> {
        let pool = Pool { partition: self, index, len: 0 };
        Pool { len: pool.get_ranges().map(|(_, range)| range.len()).product(), ..pool }
    }
}

impl Pool<'_> {
    /// The size of each mode and the pool's indices along it, from the last mode to the first.
    fn get_ranges(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let mut rest = self.index;
        self.partition.get_modes().iter().map(move |mode| {
            let (size, part_count, part);
            (size, part_count) = (mode.size as usize, mode.part_count as usize);
            (rest, part) = div_rem(rest, part_count);
            (
                size,
                get_part_start(size, part_count, part)..get_part_start(size, part_count, part + 1),
            )
        })
    }

    #[inline(never)]
    pub fn get_series(&self, mut member: usize) -> usize {
        let (mut series, mut stride) = (0, 1);
        for (size, range) in self.get_ranges() {
            let (rest, offset) = div_rem(member, range.len());
            (member, series, stride) =
                (rest, series + (range.start + offset) * stride, stride * size);
        }
        series
    }

    /// Writes the inverse penalty of each member as a regressor of `member`, if each offers `feature_count` candidates.
    /// Few members share a fiber with it, such as its node's other channels, so those need less evidence.
    #[inline(never)]
    pub fn write_priorities<R: Real>(
        &self,
        member: usize,
        feature_count: usize,
        priorities: &mut [R],
    ) {
        let get_priority = |count: usize| {
            let candidate_count = R::from_usize(feature_count * count + 1);
            R::ONE
                / (R::from_f32(SELECTION_PENALTY) + R::from_f32(2.0) * compute_log(candidate_count))
        };
        priorities.get_range_mut(..self.len).fill(get_priority(self.len - 1));
        let (priority, mut stride) =
            (get_priority(self.get_ranges().map(|(_, range)| range.len() - 1).sum()), 1);
        for (_, range) in self.get_ranges() {
            let first = member - div_rem(div_rem(member, stride).0, range.len()).1 * stride;
            (0..range.len())
                .for_each(|offset| priorities.set_element(first + offset * stride, priority));
            stride *= range.len();
        }
        priorities.set_element(member, R::ZERO);
    }
}
