//! The periodogram s(f) = Σ |Σₙ y[n] exp(−2πi f n)|² of some signals y, and its maximum over the grid f = m / M.
//!
//! An FFT samples s at P frequencies, where P depends on the signal length N and hardly on M. As s is a
//! trigonometric polynomial of degree N − 1, Bernstein's inequality bounds it between two samples, and
//! interpolation gives any other value to rounding error. Branch and bound then evaluates few grid points.
//! If an FFT on the grid itself is no larger, every grid point is a sample.

use core::ops::Range;

use super::sincos::{fill_subset_products, sincos_2pi};
use crate::arch::divide::divide;
use crate::base::error::InternalResult;
use crate::base::interrupt::poll_interrupt;
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{max, min, regions, saturating_mul};
use crate::kernel::fft::{
    FftBuffers, HAS_ODD_RADICES, PowerRange, PowerUpdate, RECURRENCE_LEN, compute_power_spectrum,
    factor_row_count, get_column_count,
};
use crate::tensor::shape::div_rem;
use crate::tensor::{MatMut, MatRef};

/// The largest M.
pub const MAX_GRID_LEN: usize = 1 << 24;
/// P / N is at least this. At 2, interpolation would need all samples.
const MIN_OVERSAMPLING: usize = 3;
/// The largest column count of the FFT, and the smallest P.
const MAX_COLUMNS: usize = get_column_count::<f32>();
const MIN_COLUMNS: usize = get_column_count::<f64>();
/// The interpolation weights above ε, in `f64` and at `MIN_OVERSAMPLING`.
const MAX_WEIGHTS: usize = 68;
/// The rows of the FFT start at a multiple of this many bytes, so that no register crosses a cache line.
const CACHE_LINE_SIZE: usize = 64;
/// The most intervals that a bisection leaves pending: log₂ (M / P) + 1.
const MAX_PENDING: usize = (MAX_GRID_LEN / MAX_COLUMNS).ilog2() as usize + 1;
/// The samples are compared with a threshold in groups of this many, without branches.
const SCAN_LEN: usize = 8;

regions! {
    pub struct PeriodogramRegions {
        /// The buffers of `FftBuffers`. After the FFT, `rows` holds the pending intervals.
        twiddles,
        roots,
        phasors,
        power,
        rows,
        /// The barycentric weights of the samples on one side of the interpolated frequency.
        weights,
    }
}

/// The plan for signals of length `len` on any grid, in complex elements.
pub const fn plan_periodogram(len: usize) -> PeriodogramRegions<usize> {
    plan_bins(count_oversampled_bins(min(len, MAX_GRID_LEN)))
}

const fn plan_bins(bin_count: usize) -> PeriodogramRegions<usize> {
    PeriodogramRegions {
        twiddles: bin_count / (4 * MIN_COLUMNS),
        roots: if HAS_ODD_RADICES && !bin_count.is_power_of_two() {
            bin_count / MIN_COLUMNS
        } else {
            0
        },
        phasors: (2 + bin_count.div_ceil(RECURRENCE_LEN * MAX_COLUMNS)) * MAX_COLUMNS,
        power: bin_count / 2,
        rows: max(bin_count + CACHE_LINE_SIZE / size_of::<[f32; 2]>(), 2 * MAX_PENDING),
        weights: MAX_WEIGHTS / 2,
    }
}

const fn count_oversampled_bins(len: usize) -> usize {
    max(saturating_mul(MIN_OVERSAMPLING, len), MAX_COLUMNS).next_power_of_two()
}

/// An index m of the grid, and s(m / M).
#[derive(Clone, Copy)]
pub struct GridPoint<R> {
    pub index: usize,
    pub power: R,
}

/// The grid points `start..end`, and s at a frequency less than one grid step before and after them.
#[derive(Clone, Copy)]
struct Interval<R> {
    start: usize,
    end: usize,
    start_power: R,
    end_power: R,
}

impl<R: Real> Interval<R> {
    /// The form that the workspace stores. Indices up to `MAX_GRID_LEN` are exact in it.
    fn to_reals(self) -> [R; 4] {
        [R::from_usize(self.start), R::from_usize(self.end), self.start_power, self.end_power]
    }

    fn from_reals([start, end, start_power, end_power]: [R; 4]) -> Self {
        Self { start: start.to_usize(), end: end.to_usize(), start_power, end_power }
    }
}

/// The tables for signals of one length and one grid. `T` is complex.
pub struct Periodogram<'a, T: Scalar> {
    work: &'a mut [T],
    /// N. On the grid, entries M apart are indistinguishable, so a longer signal is folded to length M.
    folded_len: usize,
    /// M.
    pub grid_len: usize,
    /// P.
    bin_count: usize,
    weight_count: usize,
}

impl<'a, T: Scalar> Periodogram<'a, T> {
    /// `grid_len` is from 1 to `MAX_GRID_LEN`.
    #[inline(never)]
    pub fn new(len: usize, grid_len: usize, work: &'a mut [T]) -> InternalResult<Self> {
        let folded_len = len.min(grid_len);
        let oversampled_count = count_oversampled_bins(folded_len);
        // The least multiple of M that fills whole rows.
        let column_count = get_column_count::<T>();
        let exact_count =
            grid_len << column_count.trailing_zeros().saturating_sub(grid_len.trailing_zeros());
        let is_exact = exact_count <= oversampled_count
            && factor_row_count(exact_count / column_count).is_some()
            && plan_bins(exact_count).total_len() <= work.len();
        let bin_count = if is_exact { exact_count } else { oversampled_count };
        let regions = &mut plan_bins(bin_count).split(work)?;
        fill_fft_tables(regions, bin_count);
        let mut weight_count = 0;
        if !is_exact {
            let bandwidth = T::Real::from_usize(folded_len - 1);
            let sine = sincos_2pi::<T>(bandwidth, T::Real::from_usize(2 * bin_count)).parts().1;
            weight_count = fill_weights(cast_to_reals(regions.weights), sine * sine);
        }
        Ok(Self { work, folded_len, grid_len, bin_count, weight_count })
    }

    /// Samples the periodogram of the columns of `signals`.
    #[inline(never)]
    pub fn compute_samples(
        &mut self,
        signals: &MatRef<'_, T>,
        update: PowerUpdate,
    ) -> InternalResult<PowerRange<T::Real>> {
        let regions = plan_bins(self.bin_count).split(self.work)?;
        let padding =
            regions.rows.as_ptr().addr().wrapping_neg() % CACHE_LINE_SIZE / size_of::<T>();
        let buffers = &mut FftBuffers {
            rows: regions.rows.get_range_mut(padding..padding + self.bin_count),
            power: cast_to_reals(regions.power),
            twiddles: regions.twiddles,
            roots: regions.roots,
            phasors: regions.phasors,
        };
        Ok(compute_power_spectrum(buffers, signals, self.grid_len, update))
    }

    /// `Spectrum::find_maximum`, out of line so that the spectrum is not on the stack during the FFT.
    #[inline(never)]
    pub fn find_maximum(
        &mut self,
        range: PowerRange<T::Real>,
        excluded: &[usize],
    ) -> InternalResult<GridPoint<T::Real>> {
        Ok(self.get_spectrum(range)?.find_maximum(excluded))
    }

    /// The periodogram whose samples were computed last, and have this `range`.
    #[inline(never)]
    pub fn get_spectrum(
        &mut self,
        range: PowerRange<T::Real>,
    ) -> InternalResult<Spectrum<'_, T::Real>> {
        let regions = plan_bins(self.bin_count).split(self.work)?;
        let degree = if self.weight_count > 0 { self.folded_len - 1 } else { 0 };
        Ok(Spectrum {
            samples: cast_to_reals(regions.power),
            weights: cast_to_reals(regions.weights).get_range(..self.weight_count),
            grid_len: self.grid_len,
            max_sample: range.max,
            max_excess: compute_max_excess(range, degree, self.bin_count),
            pending: cast_to_reals(regions.rows).as_chunks_mut().0,
            best: GridPoint { index: 0, power: T::Real::ZERO },
        })
    }
}

#[inline(never)]
fn fill_fft_tables<T: Scalar>(regions: &mut PeriodogramRegions<&mut [T]>, bin_count: usize) {
    let PeriodogramRegions { twiddles, roots, phasors, .. } = regions;
    let column_count = get_column_count::<T>();
    let row_count = bin_count / column_count;
    let compute_phasor =
        |phase: usize| sincos_2pi::<T>(T::Real::from_usize(phase), T::Real::from_usize(bin_count));
    let mut twiddles = MatMut::dense(twiddles, (1 << row_count.trailing_zeros()) / 4, 1);
    fill_subset_products(&mut twiddles, T::ONE, |bit| {
        sincos_2pi(T::Real::ONE, T::Real::from_usize(8 << bit))
    });
    if HAS_ODD_RADICES && !roots.is_empty() {
        let mut roots = MatMut::dense(roots, row_count, 1);
        fill_subset_products(&mut roots, T::ONE, |bit| compute_phasor(column_count << bit));
    }
    let mut phasors = MatMut::dense(phasors, 2 + row_count.div_ceil(RECURRENCE_LEN), column_count);
    for column in 0..column_count {
        phasors.set(0, column, compute_phasor(column));
        phasors.set(1, column, compute_phasor(column * row_count));
        let restart_rows = 2..phasors.rows();
        fill_subset_products(&mut phasors.col(column).row_range(restart_rows), T::ONE, |bit| {
            compute_phasor((column * RECURRENCE_LEN) << bit)
        });
    }
}

/// Writes the weights of Lagrange interpolation on 2h samples, which are binomial coefficients, as far as they
/// exceed ε. Returns their number. The error is below `decay`ʰ, where `decay` is sin²(π (N − 1) / P).
#[inline(never)]
fn fill_weights<R: Real>(weights: &mut [R], decay: R) -> usize {
    let (mut half_order, mut error) = (R::ONE, decay);
    while error > R::EPSILON {
        (half_order, error) = (half_order + R::ONE, error * decay);
    }
    let (mut weight, mut count) = (R::ONE, 0);
    while count < MAX_WEIGHTS && weight.abs() > R::EPSILON {
        weights.set_element(count, weight);
        count += 1;
        let offset = R::from_usize(count);
        weight *= divide(offset - half_order, offset + half_order);
    }
    count
}

/// A bound on how far s exceeds its chord between two adjacent samples: ⅛ max |s″| / P². By Bernstein's
/// inequality, |s″| ≤ (2π `degree`)² (max s − min s) / 2, and those extremes exceed `range` by at most the result.
fn compute_max_excess<R: Real>(range: PowerRange<R>, degree: usize, bin_count: usize) -> R {
    let angle = R::TAU * divide(R::from_usize(degree), R::from_usize(bin_count));
    let fraction = angle * angle * R::from_f32(1.0 / 16.0);
    divide((range.max - range.min) * fraction, R::ONE - fraction - fraction)
}

/// The samples of s. *Cell* k has the grid points with k / P ≤ m / M < (k + 1) / P.
pub struct Spectrum<'a, R> {
    samples: &'a [R],
    /// Empty if every grid point is a sample. Otherwise P is a power of two.
    weights: &'a [R],
    grid_len: usize,
    max_sample: R,
    max_excess: R,
    /// The state of `find_maximum`: a stack of intervals, and the best point so far.
    pending: &'a mut [[R; 4]],
    best: GridPoint<R>,
}

impl<R: Real> Spectrum<'_, R> {
    /// The grid point of the largest s, apart from the `excluded` indices. Of equal values it returns the one
    /// with the lowest index, and index 0 if all are 0.
    #[inline(always)]
    fn find_maximum(&mut self, excluded: &[usize]) -> GridPoint<R> {
        // The cells at the largest sample come first, as their best point rules out most others.
        let peak = self.find_sample(0, self.max_sample).filter(|_| self.max_sample > R::ZERO);
        let (mut next, mut start) = (peak, 0);
        while let Some(sample) = next {
            if next != peak || start == 0 {
                self.search_adjacent_cells(sample, excluded);
            }
            next = self.find_sample(start, self.best.power - self.max_excess);
            start = next.unwrap_or(0) + 1;
        }
        self.best
    }

    /// The index of the first sample from `start` on that is at least `threshold`.
    #[inline(never)]
    fn find_sample(&self, start: usize, threshold: R) -> Option<usize> {
        let rest = self.samples.get_range(start..);
        let is_below = |group: &&[R; SCAN_LEN]| {
            group.iter().fold(true, |is_below, &sample| is_below & (sample < threshold))
        };
        let skipped = SCAN_LEN * rest.as_chunks().0.iter().take_while(is_below).count();
        let offset = rest.get_range(skipped..).iter().position(|&sample| sample >= threshold)?;
        Some(start + skipped + offset)
    }

    #[inline(always)]
    fn get_sample(&self, index: usize) -> R {
        self.samples.get_element(index & (self.samples.len() - 1))
    }

    /// Searches each of the two cells at `sample` whose larger end it is, so that no cell is searched twice.
    #[inline(always)]
    fn search_adjacent_cells(&mut self, sample: usize, excluded: &[usize]) {
        let power = self.samples.get_element(sample);
        if self.weights.is_empty() {
            if let (index, 0) = div_rem(sample, self.get_stride()) {
                self.update_best(GridPoint { index, power }, excluded);
            }
            return;
        }
        if power >= self.get_sample(sample + 1) {
            self.search_cell(sample, excluded);
        }
        let previous = sample.wrapping_sub(1) & (self.samples.len() - 1);
        if power > self.get_sample(previous) {
            self.search_cell(previous, excluded);
        }
    }

    /// The samples per grid point, if every grid point is a sample.
    #[inline(always)]
    fn get_stride(&self) -> usize {
        div_rem(self.samples.len(), self.grid_len).0
    }

    #[inline(never)]
    fn update_best(&mut self, point: GridPoint<R>, excluded: &[usize]) {
        if self.is_better(point.index, point.power) && !excluded.contains(&point.index) {
            self.best = point;
        }
    }

    /// The grid points of `cell`.
    #[inline(always)]
    fn get_cell(&self, cell: usize) -> Range<usize> {
        let (bin_count, grid_len) = (self.samples.len(), self.grid_len as u64);
        let (start, shift) =
            (cell as u64 * grid_len + bin_count as u64 - 1, bin_count.trailing_zeros());
        (start >> shift) as usize..((start + grid_len) >> shift) as usize
    }

    /// Adds `factor` · s(m / M) to `sums[m]`, for every m.
    #[inline(never)]
    pub fn add_to(&self, sums: &mut [R], factor: R) {
        if self.weights.is_empty() {
            let samples = self.samples.iter().step_by(self.get_stride().max(1));
            return sums.iter_mut().zip(samples).for_each(|(sum, &power)| *sum += power * factor);
        }
        for cell in 0..self.samples.len() {
            for index in self.get_cell(cell) {
                let power = self.interpolate(cell, index).clamp_min(R::ZERO);
                sums.set_element(index, sums.get_element(index) + power * factor);
            }
        }
    }

    /// Branch and bound by bisection, which descends into the more promising half first.
    #[inline(never)]
    fn search_cell(&mut self, cell: usize, excluded: &[usize]) {
        let cells_per_point =
            divide(R::from_usize(self.samples.len()), R::from_usize(self.grid_len));
        let Range { start, end } = self.get_cell(cell);
        let (start_power, end_power) = (self.get_sample(cell), self.get_sample(cell + 1));
        let (mut interval, mut pending_count) =
            (Interval { start, end, start_power, end_power }, 0);
        loop {
            let Interval { start, end, start_power, end_power } = interval;
            let width = (R::from_usize(end - start + 1) * cells_per_point).clamp_max(R::ONE);
            let bound = start_power.clamp_min(end_power) + self.max_excess * width * width;
            if start == end || !self.is_better(start, bound) {
                if pending_count == 0 {
                    return;
                }
                pending_count -= 1;
                interval = Interval::from_reals(self.pending.get_element(pending_count));
                continue;
            }
            let index = start + (end - start) / 2;
            let power = self.interpolate(cell, index);
            self.update_best(GridPoint { index, power }, excluded);
            let left = Interval { end: index, end_power: power, ..interval };
            let right = Interval { start: index + 1, start_power: power, ..interval };
            let (first, second) =
                if start_power >= end_power { (left, right) } else { (right, left) };
            self.pending.set_element(pending_count, second.to_reals());
            (interval, pending_count) = (first, pending_count + 1);
        }
    }

    #[inline(always)]
    fn is_better(&self, index: usize, power: R) -> bool {
        power > self.best.power || (power == self.best.power && index < self.best.index)
    }

    /// s at the grid point `index` of `cell`, by the barycentric formula.
    #[inline(never)]
    fn interpolate(&self, cell: usize, index: usize) -> R {
        // The products may wrap around, but their difference is below M.
        let offset =
            index.wrapping_mul(self.samples.len()).wrapping_sub(cell.wrapping_mul(self.grid_len));
        if offset == 0 {
            return self.get_sample(cell);
        }
        let mut left = divide(R::from_usize(offset), R::from_usize(self.grid_len));
        let (mut right, center) = (R::ONE - left, self.get_sample(cell));
        let (mut numerator, mut denominator) = (R::ZERO, R::ZERO);
        // Differences from one sample make a constant periodogram exact.
        for (distance, &weight) in self.weights.iter().enumerate() {
            let left_sample = self.get_sample(cell.wrapping_sub(distance)) - center;
            let right_sample = self.get_sample(cell + 1 + distance) - center;
            let factor = divide(weight, left * right);
            numerator += factor * (left_sample * right + right_sample * left);
            denominator += factor * (left + right);
            (left, right) = (left + R::ONE, right + R::ONE);
        }
        poll_interrupt(self.weights.len());
        center + divide(numerator, denominator)
    }
}
