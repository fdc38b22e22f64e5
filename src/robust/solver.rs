//! The workspace and the state of the batch fit.
//!
//! The fit treats the tensor as a matrix of frames along its longest mode. Readings are whitened: divided by the
//! product of one factor for each slab. The core is stored with the frame mode first.

use core::ops::Range;

use super::basis::FrameShape;
use super::masked_input::{Masked, MaskedInput};
use crate::base::error::InternalResult;
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{max, min, regions, saturating_mul};
use crate::kernel::weights::profile;
use crate::kernel::weights_systems::count_pairs;
use crate::tenalg::tucker_shape::TuckerShape;
use crate::tensor::ModeOrder;
use crate::tensor::shape::{count_entries, div_rem, get_size, sum_sizes};

/// The slabs' profile has two more rows: the logarithm of a slab's relative noise scale, and the sum of the squares of its
/// whitened fit.
pub const SLAB_ROW_COUNT: usize = profile::ROW_COUNT + 2;

/// The frames in a tile, and the systems in a batch: two registers of the widest instruction set.
pub const MAX_TILE_FRAMES: usize = 32;
/// Three tiles of this many entries in each frame fit a level 1 cache.
const MAX_TILE_ENTRIES: usize = 64;

/// The frames of a model along its longest mode.
pub const fn get_frame_shape(model: TuckerShape<'_>) -> FrameShape<'_> {
    let (mut frame_mode, mut mode) = (0, 1);
    while mode < model.dims.len() {
        if model.dims[mode] > get_size(model.dims, frame_mode) {
            frame_mode = mode;
        }
        mode += 1;
    }
    FrameShape { model, frame_mode }
}

/// The entries of a frame that a tile holds: a quarter of them, so that the tiles are smaller than the tensor.
pub const fn count_tile_entries(frame_len: usize) -> usize {
    min(frame_len, max(16, min(frame_len / 4, MAX_TILE_ENTRIES)))
}

regions! {
    pub struct BatchRegions {
        /// The weights, tile by tile.
        weights,
        /// For each entry of a frame, the normal equations of its coefficients in the frame mode's factor.
        normal_equations,
        /// The basis of the frames, or another partial expansion of the core.
        design,
        /// A batch of systems, and the scratch for solving them.
        systems,
        pair_products,
        /// The orthonormal rows of an unfolding of the core.
        directions,
        core_copy,
        /// The prior mean of the rows of the factor that is being solved for.
        prior_mean,
        /// The shrinkage factor of each column of each factor.
        gains,
        slab_profile,
        entry_profile,
        /// Three tiles, the scratch of a transform, or a copy of a factor.
        scratch,
    }
}

pub const fn plan_batch(dims: &[usize], ranks: &[usize]) -> BatchRegions<usize> {
    let shape = get_frame_shape(TuckerShape { dims, ranks });
    let (frame_len, core_len) = (shape.count_entries(), count_entries(ranks));
    let rank = min(get_size(ranks, shape.frame_mode), shape.count_core_entries());
    let (tile_frames, tile_entries) =
        (min(get_size(dims, shape.frame_mode), MAX_TILE_FRAMES), count_tile_entries(frame_len));
    let mut scratch =
        max(3 * tile_frames * tile_entries, saturating_mul(rank, shape.get_scratch_len()));
    let (mut max_rank, mut mode) = (rank, 0);
    while mode < dims.len() {
        let rank = if mode == shape.frame_mode { rank } else { get_size(ranks, mode) };
        (max_rank, scratch) = (
            max(max_rank, rank),
            max(scratch, saturating_mul(dims[mode].saturating_add(rank), rank)),
        );
        mode += 1;
    }
    BatchRegions {
        weights: count_entries(dims),
        normal_equations: saturating_mul(count_pairs(rank).saturating_add(rank), frame_len),
        design: saturating_mul(rank, frame_len),
        systems: saturating_mul(count_pairs(max_rank.saturating_add(2)), tile_frames),
        pair_products: saturating_mul(count_pairs(rank), max(tile_frames, tile_entries)),
        directions: core_len,
        core_copy: core_len,
        prior_mean: max_rank,
        gains: sum_sizes(ranks),
        slab_profile: saturating_mul(SLAB_ROW_COUNT, sum_sizes(dims)),
        entry_profile: saturating_mul(profile::ROW_COUNT, frame_len),
        scratch: max(scratch, saturating_mul(4, frame_len)),
    }
}

/// A matrix of reals with one column for each slab of each mode in turn, or for each entry of a frame.
pub struct Profile<'a, R> {
    pub values: &'a mut [R],
    pub width: usize,
}

impl<R: Real> Profile<'_, R> {
    /// The columns `range` of each row. Rows that the profile does not have are empty.
    #[inline(never)]
    pub fn get_rows(&mut self, range: Range<usize>) -> [&mut [R]; SLAB_ROW_COUNT] {
        let mut rows: [&mut [R]; SLAB_ROW_COUNT] = Default::default();
        for (row, values) in rows.iter_mut().zip(self.values.chunks_mut(self.width.max(1))) {
            *row = values.get_range_mut(range.clone());
        }
        rows
    }

    #[inline(never)]
    pub fn get_row(&mut self, row: usize, range: Range<usize>) -> &mut [R] {
        self.values.get_range_mut(row * self.width + range.start..row * self.width + range.end)
    }
}

pub struct BatchSolver<'a, T: Scalar> {
    pub input: MaskedInput<'a, T>,
    pub shape: FrameShape<'a>,
    pub frame_count: usize,
    pub frame_len: usize,
    /// The columns of the frame mode's factor that are in use, and so the rows of the core.
    pub frame_rank: usize,
    pub core: &'a mut [T],
    pub factors: &'a mut [T],
    pub weights: &'a mut [T],
    pub normal_equations: &'a mut [T],
    pub design: &'a mut [T],
    pub systems: &'a mut [T],
    pub pair_products: &'a mut [T],
    pub directions: &'a mut [T],
    pub core_copy: &'a mut [T],
    pub prior_mean: &'a mut [T],
    pub gains: &'a mut [T::Real],
    pub slabs: Profile<'a, T::Real>,
    pub entries: Profile<'a, T::Real>,
    pub scratch: &'a mut [T],
    /// The factor that brings a typical reading to 1. It is part of the whitening of the frames.
    pub scale_factor: T::Real,
    /// The standard deviation of the whitened noise in a typical slab.
    pub noise: T::Real,
    /// The mean weight over all entries, missing ones included.
    pub mean_weight: T::Real,
    /// The part of the ridge that all directions share.
    pub damping: T::Real,
}

impl<'a, T: Scalar> BatchSolver<'a, T> {
    #[inline(never)]
    pub fn new(
        input: &'a Masked<'a, T>,
        row_major: &'a ModeOrder,
        shape: FrameShape<'a>,
        core: &'a mut [T],
        factors: &'a mut [T],
        work: &'a mut [T],
    ) -> InternalResult<Self> {
        let TuckerShape { dims, ranks } = shape.model;
        let regions = plan_batch(dims, ranks).split(work)?;
        Ok(Self {
            input: MaskedInput::new(input, row_major, shape.frame_mode),
            shape,
            frame_count: get_size(dims, shape.frame_mode),
            frame_len: shape.count_entries(),
            frame_rank: 1,
            core: core.get_range_mut(..count_entries(ranks)),
            factors,
            weights: regions.weights,
            normal_equations: regions.normal_equations,
            design: regions.design,
            systems: regions.systems,
            pair_products: regions.pair_products,
            directions: regions.directions,
            core_copy: regions.core_copy,
            prior_mean: regions.prior_mean,
            gains: cast_to_reals(regions.gains),
            slabs: Profile { values: cast_to_reals(regions.slab_profile), width: sum_sizes(dims) },
            entries: Profile {
                values: cast_to_reals(regions.entry_profile)
                    .get_range_mut(..profile::ROW_COUNT * shape.count_entries()),
                width: shape.count_entries(),
            },
            scratch: regions.scratch,
            scale_factor: T::Real::ONE,
            noise: T::Real::ONE,
            mean_weight: T::Real::ONE,
            damping: T::Real::EPSILON,
        })
    }

    /// The columns of the factor of `mode` that are in use.
    pub fn get_rank(&self, mode: usize) -> usize {
        if mode == self.shape.frame_mode {
            self.frame_rank
        } else {
            get_size(self.shape.model.ranks, mode)
        }
    }

    /// The entries of the core in use before `mode`, along it and after it.
    #[inline(never)]
    pub fn split_core(&self, mode: usize) -> [usize; 3] {
        let (rank, len) = (self.get_rank(mode), self.shape.count_core_entries());
        if mode == self.shape.frame_mode {
            return [1, rank, len];
        }
        let inner = self.shape.count_inner(self.shape.model.ranks, mode);
        [div_rem(self.frame_rank * len, rank * inner).0, rank, inner]
    }
}

/// The range of a mode in a list that has `sizes[n]` elements for each mode n in turn.
#[inline(never)]
pub fn get_mode_range(sizes: &[usize], mode: usize) -> Range<usize> {
    let start = sum_sizes(sizes.get_range(..mode));
    start..start + get_size(sizes, mode)
}
