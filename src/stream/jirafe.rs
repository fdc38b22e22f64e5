//! D-JIRAFE in one pass. Each block is one row of a tall matrix A. The state keeps a *sketch* UᴴA, for the
//! leading left singular vectors U: a small tensor with the same factors in the modes of a block.

use core::ops::Range;

use crate::arch::sqrt::sqrt;
use crate::base::error::{
    Argument, Error, ErrorKind, InternalResult, Result, check_index, check_len, tri,
};
use crate::base::options::{Options, Report};
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::{SliceAccess, try_split};
use crate::base::state::{
    Checkpoint, DAMAGED, Header, Kind, Layout, cast_to_words, cast_to_words_mut, check_memory,
    extend_crc, header_len, keep_intact_state, load_fields, store_fields, verify_checksum,
    write_checksum, write_current_version,
};
use crate::base::workspace::{
    cast_to_indices, check_work, checked_size, count_index_elements, max, min, regions,
    saturating_mul,
};
use crate::cp::jirafe::{Detection, Jirafe, run_d_jirafe};
use crate::cp::output::{Cp, cp_factors_len};
use crate::cp::params::{CpParams, OVERSAMPLING};
use crate::cp::problem::{CpProblem, SketchSummary};
use crate::kernel::{self, Update, copy_block, gemm};
use crate::linalg::norms::{NormAccumulator, check_norm, compute_unfolding_norm};
use crate::linalg::svd::truncated::{TruncationParams, compute_truncated_svd, truncated_svd_len};
use crate::sparse::dictionary::Dictionary;
use crate::tensor::shape::{check_slab, count_entries, div_rem};
use crate::tensor::{
    Int16View, MAX_ORDER, MatMut, MatRef, ModeOrder, Unfolding, View, split_blocks,
};

/// A truncation overwrites the sketch in panels of this many columns.
const PANEL_COLS: usize = 128;
/// A diagonal entry of U stays below this value only during about the first 1,000 blocks, whose rounding errors
/// are negligible.
const MIN_IDENTITY_DIAGONAL: f32 = 0.999;
/// The number of fields of `SketchStats` that precede the sketch.
const STATS_LEN: usize = 5;
/// A smaller decay is applied to the rows, so that the scaled new rows keep their range.
const MIN_DECAY: f32 = 1.0 / 256.0;

/// The shape of the sketch, as a matrix.
#[derive(Clone, Copy)]
struct SketchShape {
    /// The number of rows after a truncation.
    kept_rows: usize,
    /// The number of rows at which the next block triggers a truncation.
    max_rows: usize,
    block_len: usize,
}

const fn get_sketch_shape(dims: &[usize], rank: usize) -> SketchShape {
    let block_len = count_entries(dims);
    let kept_rows = min(rank.saturating_add(OVERSAMPLING), block_len);
    SketchShape { kept_rows, max_rows: kept_rows.saturating_add(max(kept_rows / 2, 1)), block_len }
}

/// The shape of the sketch as a tensor, in the first `dims.len()` + 1 elements.
const fn get_sketch_dims(dims: &[usize], rank: usize) -> [usize; MAX_ORDER] {
    let (mut sketch_dims, mut mode) = ([get_sketch_shape(dims, rank).max_rows; MAX_ORDER], 0);
    while mode < dims.len() && mode + 1 < MAX_ORDER {
        sketch_dims[mode + 1] = dims[mode];
        mode += 1;
    }
    sketch_dims
}

regions! {
    /// The stored format. A change here needs a new layout version. Layout 1 ends with `sketch`.
    struct StateRegions {
        header,
        stats,
        sketch,
        /// `SketchStats::decay`.
        decay,
        /// The CRC of the rows in use, which the checksum in the header leaves out.
        sketch_checksum,
    }
}

const fn plan_state(dims: &[usize], rank: usize) -> StateRegions<usize> {
    let shape = get_sketch_shape(dims, rank);
    StateRegions {
        header: header_len(dims.len(), 1),
        stats: STATS_LEN,
        sketch: saturating_mul(shape.max_rows, shape.block_len),
        decay: 1,
        sketch_checksum: 1,
    }
}

/// The elements of the sketch in a state.
#[inline(never)]
fn get_sketch_range(dims: &[usize], rank: usize) -> Range<usize> {
    let plan = plan_state(dims, rank);
    plan.header + plan.stats..plan.header + plan.stats + plan.sketch
}

/// The length of a [`JirafeStream`]'s state, in elements: about 1.5 (`rank` + 2) blocks.
pub const fn jirafe_stream_len(dims: &[usize], rank: usize) -> Result<usize> {
    tri!(cp_factors_len(dims, rank));
    if dims.len() < 2 {
        return Err(Error::new(ErrorKind::TooFewModes, Argument::Dims).sizes(dims.len(), 2));
    } else if dims.len() == MAX_ORDER {
        return Err(Error::new(ErrorKind::Order, Argument::Dims).sizes(MAX_ORDER, MAX_ORDER - 1));
    }
    checked_size(Argument::State, plan_state(dims, rank).total_len())
}

regions! {
    struct TruncationRegions {
        singular_vectors,
        /// The workspace of the SVD, and then one panel of the new sketch.
        scratch,
    }
}

const fn plan_truncation(shape: &SketchShape) -> TruncationRegions<usize> {
    let SketchShape { kept_rows, max_rows, block_len } = *shape;
    let svd_len = truncated_svd_len(max_rows, block_len, kept_rows);
    TruncationRegions {
        singular_vectors: saturating_mul(max_rows, kept_rows),
        scratch: max(svd_len, saturating_mul(kept_rows, PANEL_COLS)),
    }
}

/// The workspace length of [`JirafeStream::push`] and [`JirafeStream::merge`], in elements.
pub const fn jirafe_push_workspace(dims: &[usize], rank: usize) -> Result<usize> {
    tri!(jirafe_stream_len(dims, rank));
    plan_truncation(&get_sketch_shape(dims, rank)).check_total_len()
}

/// `mode` is a mode of a block, so it is `mode` + 1 of the sketch.
const fn get_fit_params(stored: usize, rank: usize, mode: usize) -> CpParams {
    CpParams { is_sketch: true, ..CpParams::new(stored, rank, mode + 1, true) }
}

regions! {
    struct ResultRegions { sketch_dims, fit }
}

/// The workspace length of [`JirafeStream::result`], in elements, for `stored` stored atoms (0 for harmonic
/// atoms).
#[inline(never)]
pub const fn jirafe_result_workspace(
    dims: &[usize],
    stored: usize,
    rank: usize,
    mode: usize,
) -> Result<usize> {
    tri!(jirafe_stream_len(dims, rank));
    tri!(check_index(Argument::Mode, mode, dims.len()));
    let sketch_dims = get_sketch_dims(dims, rank);
    let sketch_dims = sketch_dims.split_at(min(dims.len() + 1, MAX_ORDER)).0;
    let plan = ResultRegions {
        sketch_dims: count_index_elements(sketch_dims.len()),
        fit: get_fit_params(stored, rank, mode).plan_fit(sketch_dims).total_len(),
    };
    plan.check_total_len()
}

/// Estimates the factors that [`d_jirafe`](crate::d_jirafe) finds in the modes of a block, from any number of
/// blocks that are each read once.
///
/// All its data are in the caller's `state`, which contains no pointer. The state may be moved, stored or
/// retained during sleep, and then be [resumed](Self::resume).
#[derive(Debug)]
pub struct JirafeStream<'a, T> {
    dims: &'a [usize],
    rank: usize,
    state: &'a mut [T],
    /// Whether the rows of the sketch have been checked against their CRC.
    is_verified: bool,
}

/// The scalars of a state, in their stored order. The count and the norms include the forgetting.
struct SketchStats<R> {
    /// Each new block multiplies the energy of all earlier blocks by this factor.
    forgetting_factor: R,
    /// The number of rows in use. The other rows are zero.
    row_count: usize,
    block_count: R,
    /// The norm of what the truncations have removed.
    discarded_norm: R,
    sketch_norm: R,
    /// The factor by which the stored rows are yet to be multiplied. A push divides its row by it, and so changes no other.
    decay: R,
}

/// The input of `run_d_jirafe` for a stream.
struct SketchInput<'a, T: Scalar> {
    x: View<'a, T>,
    summary: SketchSummary<T::Real>,
    decay: T::Real,
    work: &'a mut [T],
}

/// Concatenated rows to append to a sketch.
trait NewRows<T: Scalar> {
    fn count_entries(&self) -> usize;

    /// The norm, which is not finite if an entry is not. `scratch` has at least `PANEL_COLS` elements.
    fn compute_norm(&self, scratch: &mut [T]) -> T::Real;

    /// Fills `row` with `factor` times the entries from index `first` on.
    fn copy_row(&self, first: usize, factor: T::Real, row: &mut [T]);
}

impl<T: Scalar> NewRows<T> for Unfolding<'_, T> {
    #[inline(always)]
    fn count_entries(&self) -> usize {
        self.cols()
    }

    #[inline(always)]
    fn compute_norm(&self, _: &mut [T]) -> T::Real {
        compute_unfolding_norm(self)
    }

    #[inline(always)]
    fn copy_row(&self, first: usize, factor: T::Real, row: &mut [T]) {
        copy_block(MatMut::dense(row, 1, row.len()), self, [0, first], factor);
    }
}

impl<T: Scalar> NewRows<T> for Int16View<'_, T> {
    fn count_entries(&self) -> usize {
        count_entries(self.dims())
    }

    #[inline(never)]
    fn compute_norm(&self, scratch: &mut [T]) -> T::Real {
        let mut total = NormAccumulator::new();
        for range in split_blocks(self.count_entries(), PANEL_COLS) {
            let values = scratch.get_range_mut(..range.len());
            self.read_entries(range.start, T::Real::ONE, values);
            total.add(kernel::norm(MatRef::dense(values, 1, range.len())));
        }
        total.get_norm()
    }

    fn copy_row(&self, first: usize, factor: T::Real, row: &mut [T]) {
        self.read_entries(first, factor, row);
    }
}

impl<'a, T: Scalar> JirafeStream<'a, T> {
    /// Starts a stream of blocks of shape `dims`, of order 2 or more, with up to `rank` terms. A block's energy
    /// decays by the factor e over `memory` later blocks, from 2 to 1,000,000; with `None`, it does not decay.
    pub fn new(
        dims: &'a [usize],
        rank: usize,
        memory: Option<usize>,
        state: &'a mut [T],
    ) -> Result<Self> {
        let (len, zero) = (jirafe_stream_len(dims, rank)?, T::Real::ZERO);
        let mut forgetting_factor = T::Real::ONE;
        if let Some(memory) = memory {
            check_memory(memory)?;
            forgetting_factor -= T::Real::ONE / T::Real::from_usize(memory);
        }
        let state = Header { kind: Kind::Jirafe, dims, ranks: &[rank] }.start(state, len)?;
        let mut stream = Self { dims, rank, state, is_verified: true };
        stream.commit_stats(
            0,
            &SketchStats {
                forgetting_factor,
                row_count: 0,
                block_count: zero,
                discarded_norm: zero,
                sketch_norm: zero,
                decay: T::Real::ONE,
            },
        );
        Ok(stream)
    }

    /// Resumes from the `state` of a stream with the same `dims`, `rank` and scalar type.
    ///
    /// A state in layout 1 is migrated in place. It must be at the start of a buffer of [`jirafe_stream_len`] elements,
    /// which is longer than that state.
    pub fn resume(dims: &'a [usize], rank: usize, state: &'a mut [T]) -> Result<Self> {
        let mut stream = Self::resume_for_push(dims, rank, state)?;
        stream.verify_rows()?;
        Ok(stream)
    }

    /// [`resume`](Self::resume) in a time that does not depend on the size of the state. The stored rows are checked by the
    /// first call that reads them, which a push does once in about (`rank` + 2) / 2 blocks.
    pub fn resume_for_push(dims: &'a [usize], rank: usize, state: &'a mut [T]) -> Result<Self> {
        let len = jirafe_stream_len(dims, rank)?;
        let layout = check_header(dims, rank, state)?;
        check_len(Argument::State, state.len(), len)?;
        let mut stream = Self {
            dims,
            rank,
            state: try_split(state, len)?.0,
            is_verified: layout == Layout::First,
        };
        if layout == Layout::First {
            let stats = read_state(dims, rank, stream.state, layout).0;
            write_current_version(stream.state);
            stream.commit_stats(0, &stats);
        }
        Ok(stream)
    }

    /// Keeps the last intact state through a reset, as [`TuckerTracker::checkpoint`](crate::TuckerTracker::checkpoint) does.
    /// `state` and `backup` have [`jirafe_stream_len`] elements.
    pub fn checkpoint(
        dims: &[usize],
        rank: usize,
        state: &mut [T],
        backup: &mut [T],
    ) -> Result<Checkpoint> {
        keep_intact_state(state, backup, jirafe_stream_len(dims, rank)?, |buffer| {
            check_state(dims, rank, buffer)
        })
    }

    fn verify_rows(&mut self) -> Result<()> {
        if !self.is_verified {
            check_rows(self.dims, self.rank, self.state)?;
            self.is_verified = true;
        }
        Ok(())
    }

    /// Ends a change of the state that has left its first `unchanged_rows` rows as they were: stores `stats`, and then the
    /// checksums.
    #[inline(never)]
    fn commit_stats(&mut self, unchanged_rows: usize, stats: &SketchStats<T::Real>) {
        let SketchStats { forgetting_factor, block_count, discarded_norm, sketch_norm, .. } =
            *stats;
        let row_count = T::Real::from_usize(stats.row_count);
        let fields: [_; STATS_LEN] =
            [forgetting_factor, row_count, block_count, discarded_norm, sketch_norm];
        let (sketch, block_len) =
            (get_sketch_range(self.dims, self.rank), count_entries(self.dims));
        store_fields(self.state.get_range_mut(sketch.start - STATS_LEN..), fields);
        let crc = if unchanged_rows > 0 { get_sketch_checksum(self.state, &sketch) } else { 0 };
        let changed =
            sketch.start + unchanged_rows * block_len..sketch.start + stats.row_count * block_len;
        let crc = extend_crc(crc, cast_to_words(self.state.get_range(changed)));
        store_fields(self.state.get_range_mut(sketch.end..), [stats.decay, T::Real::ZERO]);
        cast_to_words_mut(self.state.get_range_mut(sketch.end + 1..)).set_element(0, crc);
        write_checksum(self.state, sketch);
    }

    /// Adds one block, or several: any modes of `blocks` before those of a block index blocks, in row-major order.
    pub fn push<'b>(&mut self, blocks: impl Into<View<'b, T>>, work: &mut [T]) -> Result<()> {
        let x = blocks.into();
        self.check_blocks(x.dims())?;
        let row_major = ModeOrder::row_major(x.dims().len());
        self.append_rows(&Unfolding::flatten(&x, &row_major), None, work)
    }

    /// [`push`](Self::push) for blocks of 16-bit counts. This stream has no missing entries, so a sentinel is an error, as
    /// NaN is.
    pub fn push_int16(&mut self, blocks: &Int16View<'_, T>, work: &mut [T]) -> Result<()> {
        self.check_blocks(blocks.dims())?;
        self.append_rows(blocks, None, work)
    }

    #[inline(always)]
    fn check_blocks(&self, dims: &[usize]) -> Result<()> {
        let block_dims = dims.get_range(dims.len().saturating_sub(self.dims.len())..);
        check_slab(Argument::Block, block_dims, self.dims, MAX_ORDER)
    }

    /// Adds the stream whose state is `other`, without decaying either stream. Both must have the same `dims`
    /// and `rank`.
    pub fn merge(&mut self, other: &[T], work: &mut [T]) -> Result<()> {
        let layout = check_state(self.dims, self.rank, other)
            .map_err(|error| Error { argument: Argument::Other, ..error })?;
        let (stats, sketch) = read_state(self.dims, self.rank, other, layout);
        let rows = MatRef::dense(sketch, 1, stats.row_count * count_entries(self.dims));
        self.append_rows(&Unfolding::from(rows), Some(&stats), work)
    }

    /// Appends concatenated `rows` to the sketch: new blocks, or the sketch of the stream with `merged_stats`.
    #[inline(never)]
    fn append_rows(
        &mut self,
        rows: &impl NewRows<T>,
        merged_stats: Option<&SketchStats<T::Real>>,
        work: &mut [T],
    ) -> Result<()> {
        let (dims, rank) = (self.dims, self.rank);
        check_work(work, jirafe_push_workspace(dims, rank))?;
        let row_factor = merged_stats.map_or(T::Real::ONE, |merged| merged.decay);
        let added_norm = check_norm(Argument::Block, rows.compute_norm(work))? * row_factor;
        let mut stats = read_state(dims, rank, self.state, Layout::Current).0;
        if let Some(merged) = merged_stats {
            stats.discarded_norm = compute_hypot(stats.discarded_norm, merged.discarded_norm);
            stats.block_count += merged.block_count;
        }
        let previous_norm = compute_hypot(stats.sketch_norm, stats.discarded_norm);
        let max_norm = check_norm(Argument::Block, compute_hypot(previous_norm, added_norm))?;

        let shape = get_sketch_shape(dims, rank);
        let (block_len, block_count) =
            (shape.block_len, div_rem(rows.count_entries(), shape.block_len).0);
        let decay =
            if merged_stats.is_none() { sqrt(stats.forgetting_factor) } else { T::Real::ONE };
        let min_decay = T::Real::from_f32(MIN_DECAY)
            .clamp_min(max_norm / (T::Real::MAX * T::Real::from_f32(0.5)));
        if block_count > 1 || stats.row_count >= shape.max_rows || stats.decay * decay < min_decay {
            self.verify_rows()?;
        }
        let (sketch, mut unchanged_rows) =
            (self.state.get_range_mut(get_sketch_range(dims, rank)), stats.row_count);
        for index in 0..block_count {
            if stats.row_count >= shape.max_rows {
                apply_decay(sketch, &mut stats);
                truncate_sketch(sketch, &shape, &mut stats, work)?;
                unchanged_rows = 0;
            }
            if merged_stats.is_none() {
                stats.block_count = stats.block_count * stats.forgetting_factor + T::Real::ONE;
            }
            stats.sketch_norm *= decay;
            stats.discarded_norm *= decay;
            stats.decay *= decay;
            if stats.decay < min_decay {
                apply_decay(sketch, &mut stats);
                unchanged_rows = 0;
            }
            let row = sketch
                .get_range_mut(stats.row_count * block_len..(stats.row_count + 1) * block_len);
            rows.copy_row(index * block_len, row_factor / stats.decay, row);
            let row = MatRef::dense(row, 1, block_len);
            stats.sketch_norm = compute_hypot(stats.sketch_norm, kernel::norm(row) * stats.decay);
            stats.row_count += 1;
        }
        self.commit_stats(unchanged_rows, &stats);
        Ok(())
    }

    /// Fits the blocks so far, with the atoms of `dictionary` as the vectors of their `mode`. The state does not
    /// change.
    ///
    /// `out` gets the factors of a block's modes; a weight is the norm of the term's coefficients over all blocks.
    /// `how` may set `choose_rank` and `off_grid`. `how.polish` and `options.warm_start` are errors.
    pub fn result(
        &self,
        (dictionary, mode): (Dictionary<'_, T>, usize),
        how: Jirafe,
        out: Cp<'_, T>,
        options: Options<'_, T::Real>,
        work: &mut [T],
    ) -> Result<Report<T::Real>> {
        self.detect((dictionary, mode), how, Detection::default(), out, options, work)
    }

    /// [`result`](Self::result) with a false-alarm rate, and with the signal-to-noise ratio of each term over all
    /// blocks as an output.
    #[inline(always)]
    pub fn detect(
        &self,
        (dictionary, mode): (Dictionary<'_, T>, usize),
        how: Jirafe,
        mut detection: Detection<'_, T::Real>,
        mut out: Cp<'_, T>,
        mut options: Options<'_, T::Real>,
        work: &mut [T],
    ) -> Result<Report<T::Real>> {
        how.check_dictionary(&dictionary)?;
        if how.polish || options.warm_start {
            let argument = if how.polish { Argument::Flags } else { Argument::Options };
            return Err(Error::new(ErrorKind::Setting, argument));
        }
        let mut input = self.get_sketch_input(dictionary.stored(), mode, work);
        let SketchInput { x, summary, decay, work } = input.as_mut().map_err(|error| *error)?;
        let params = get_fit_params(dictionary.stored(), self.rank, mode);
        let problem = CpProblem { x, dictionary: Some(&dictionary), sketch: Some(summary), params };
        let report = run_d_jirafe(&problem, how, &mut detection, &mut out, &mut options, work)?;
        out.weights.iter_mut().take(self.rank).for_each(|weight| *weight = weight.mul_real(*decay));
        Ok(report)
    }

    /// Checks the workspace of `result`. The sketch's dims are stored there, which saves stack during the fit.
    #[inline(never)]
    fn get_sketch_input<'w>(
        &'w self,
        stored: usize,
        mode: usize,
        work: &'w mut [T],
    ) -> Result<SketchInput<'w, T>> {
        check_work(work, jirafe_result_workspace(self.dims, stored, self.rank, mode))?;
        if !self.is_verified {
            check_rows(self.dims, self.rank, self.state)?;
        }
        let (stats, sketch) = read_state(self.dims, self.rank, self.state, Layout::Current);
        if stats.row_count == 0 {
            return Err(Error::new(ErrorKind::NoBlock, Argument::State));
        }
        let order = self.dims.len() + 1;
        let (dims, work) = try_split(work, count_index_elements(order))?;
        let dims = cast_to_indices(dims, order);
        dims.iter_mut()
            .zip(get_sketch_dims(self.dims, self.rank))
            .for_each(|(out, size)| *out = size);
        let SketchStats { block_count, discarded_norm, decay, .. } = stats;
        let summary = SketchSummary { block_count, discarded_norm: discarded_norm / decay };
        Ok(SketchInput { x: View::dense(sketch, dims), summary, decay, work })
    }
}

/// Checks all of `state` but for the rows of a sketch in the current layout.
#[inline(never)]
fn check_header<T: Scalar>(dims: &[usize], rank: usize, state: &[T]) -> Result<Layout> {
    let (sketch, len) = (get_sketch_range(dims, rank), plan_state(dims, rank).total_len());
    let layout = Header { kind: Kind::Jirafe, dims, ranks: &[rank] }.check(state, sketch.end)?;
    if layout == Layout::Current {
        check_len(Argument::State, state.len(), len)?;
        verify_checksum(state.get_range(..len), sketch)?;
    }
    Ok(layout)
}

#[inline(always)]
fn get_sketch_checksum<T: Scalar>(state: &[T], sketch: &Range<usize>) -> u32 {
    cast_to_words(state.get_range(sketch.end + 1..)).get_element(0)
}

/// Checks that the rows in use have their CRC, and that the others are zero.
#[inline(never)]
fn check_rows<T: Scalar>(dims: &[usize], rank: usize, state: &[T]) -> Result<()> {
    let (stats, sketch) = read_state(dims, rank, state, Layout::Current);
    let used_len = stats.row_count * count_entries(dims);
    let crc = extend_crc(0, cast_to_words(sketch.get_range(..used_len)));
    let is_padded = cast_to_words(sketch.get_range(used_len..)).iter().all(|&word| word == 0);
    if is_padded && crc == get_sketch_checksum(state, &get_sketch_range(dims, rank)) {
        Ok(())
    } else {
        Err(DAMAGED)
    }
}

fn check_state<T: Scalar>(dims: &[usize], rank: usize, state: &[T]) -> Result<Layout> {
    let layout = check_header(dims, rank, state)?;
    if layout == Layout::Current {
        check_rows(dims, rank, state)?;
    }
    Ok(layout)
}

/// The statistics and the sketch of a checked `state`.
#[inline(never)]
fn read_state<'s, T: Scalar>(
    dims: &[usize],
    rank: usize,
    state: &'s [T],
    layout: Layout,
) -> (SketchStats<T::Real>, &'s [T]) {
    let sketch = get_sketch_range(dims, rank);
    let [forgetting_factor, row_count, block_count, discarded_norm, sketch_norm] =
        load_fields(state.get_range(sketch.start - STATS_LEN..));
    let row_count = row_count.to_usize().min(get_sketch_shape(dims, rank).max_rows);
    let decay = if layout == Layout::First {
        T::Real::ONE
    } else {
        state.get_element(sketch.end).parts().0
    };
    let stats = SketchStats {
        forgetting_factor,
        row_count,
        block_count,
        discarded_norm,
        sketch_norm,
        decay,
    };
    (stats, state.get_range(sketch))
}

/// Multiplies the stored rows by their decay.
#[inline(never)]
fn apply_decay<T: Scalar>(sketch: &mut [T], stats: &mut SketchStats<T::Real>) {
    let decay = core::mem::replace(&mut stats.decay, T::Real::ONE);
    if decay < T::Real::ONE {
        kernel::scale(MatMut::dense(sketch, 1, sketch.len()), T::from_re(decay));
    }
}

/// √(a² + b²) for `a`, `b` ≥ 0, without overflow or underflow. It adds an increment to the larger argument, so
/// that a long sequence of small terms is rounded without bias.
#[inline(never)]
fn compute_hypot<R: Real>(a: R, b: R) -> R {
    let (larger, smaller) = (a.clamp_min(b), a.clamp_max(b));
    let ratio = smaller / (larger + R::from_usize(usize::from(larger == R::ZERO)));
    larger + smaller * ratio / (R::ONE + sqrt(R::ONE + ratio * ratio))
}

/// Subtracts the identity from the leading columns of the orthonormal `u` that are close to it, and returns
/// their number. In a long stream, 1 − uⱼⱼ is near ε, and its rounding error would rescale row j of the sketch
/// at every truncation. The off-diagonal entries give it to full relative precision.
#[inline(never)]
fn subtract_identity<T: Scalar>(u: &mut MatMut<'_, T>) -> usize {
    for j in 0..u.cols() {
        let diagonal = u.at(j, j).parts().0;
        if diagonal < T::Real::from_f32(MIN_IDENTITY_DIAGONAL) {
            return j;
        }
        u.set(j, j, T::ZERO);
        let off_diagonal = kernel::norm(u.view().col(j));
        u.set(j, j, T::from_re(-off_diagonal.abs2() / (T::Real::ONE + diagonal)));
    }
    u.cols()
}

/// Replaces the full `sketch` A by UᴴA, for its `kept_rows` leading left singular vectors U, padded with zeros.
#[inline(never)]
fn truncate_sketch<T: Scalar>(
    sketch: &mut [T],
    shape: &SketchShape,
    stats: &mut SketchStats<T::Real>,
    work: &mut [T],
) -> InternalResult<()> {
    let SketchShape { kept_rows, max_rows, block_len } = *shape;
    let TruncationRegions { singular_vectors, scratch } = plan_truncation(shape).split(work)?;
    let truncation = compute_truncated_svd(
        &MatRef::dense(sketch, max_rows, block_len).into(),
        stats.sketch_norm.into(),
        &TruncationParams::with_rank(kept_rows),
        singular_vectors,
        scratch,
    )?;
    let mut u = MatMut::dense(singular_vectors, max_rows, kept_rows);
    let increment_count = subtract_identity(&mut u);
    for cols in split_blocks(block_len, PANEL_COLS) {
        let panel = MatRef::dense(sketch, max_rows, block_len).col_range(cols.clone());
        gemm(
            MatMut::dense(scratch, kept_rows, cols.len()),
            Update::Assign,
            u.view().adjoint(),
            panel,
        );
        for i in 0..kept_rows {
            let row = sketch.get_range_mut(i * block_len + cols.start..i * block_len + cols.end);
            let pairs = row.iter_mut().zip(scratch.get_range(i * cols.len()..));
            match i < increment_count {
                true => pairs.for_each(|(entry, &increment)| *entry += increment),
                false => pairs.for_each(|(entry, &value)| *entry = value),
            }
        }
    }
    try_split(sketch, kept_rows * block_len)?.1.fill(T::ZERO);
    stats.row_count = kept_rows;
    stats.sketch_norm = truncation.kept_norm;
    stats.discarded_norm = compute_hypot(stats.discarded_norm, truncation.discarded_norm);
    Ok(())
}
