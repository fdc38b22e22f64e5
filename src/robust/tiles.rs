//! The passes of the batch fit over the readings.

use core::ops::Range;

use super::basis::copy_values;
use super::diagnostics::FindingsWriter;
use super::solver::{
    BatchSolver, MAX_TILE_FRAMES, SLAB_ROW_COUNT, count_tile_entries, get_mode_range,
};
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::kernel::weights::{
    ResidualStats, Tile, TileFit, WeightParams, profile, update_weights, weight_readings,
};
use crate::kernel::weights_systems::{count_pairs, write_pair_products};
use crate::kernel::{Update, gemm};
use crate::tensor::{MatMut, MatRef, split_blocks};

/// What a pass does with each tile.
pub enum TileTask<'a, 'b, R> {
    /// Adds the tile's terms to the normal equations of its frames, in `systems`.
    AddToFrames,
    /// Adds them to the normal equations of the entries.
    AddToEntries,
    /// Computes new weights from the solved `systems`.
    Reweight(&'a mut Reweighting<'b, R>),
}

pub struct Reweighting<'a, R> {
    pub params: WeightParams<R>,
    pub stats: ResidualStats<R>,
    /// Without a model, the residuals are the readings.
    pub has_model: bool,
    /// Receives the results of the last pass.
    pub writer: Option<FindingsWriter<'a, R>>,
}

impl<T: Scalar> BatchSolver<'_, T> {
    /// Runs `task` on the tiles of a block of `frames`.
    #[inline(never)]
    pub fn visit_tiles(&mut self, frames: Range<usize>, mut task: TileTask<'_, '_, T::Real>) {
        let (rank, width) = (self.frame_rank, frames.len());
        let first_slab =
            get_mode_range(self.shape.model.dims, self.shape.frame_mode).start + frames.start;
        for entries in split_blocks(self.frame_len, count_tile_entries(self.frame_len)) {
            let (height, len) = (entries.len(), entries.len() * width);
            let (readings, rest) = self.scratch.split_at_index(len);
            self.input.gather_transposed(
                MatMut::dense(readings, height, width),
                [frames.start, entries.start],
                rest,
            );
            let first_weight = frames.start * self.frame_len + entries.start * width;
            let mut tile = Tile {
                readings,
                weights: self.weights.get_range_mut(first_weight..first_weight + len),
                frames: MatMut::dense(self.slabs.values, SLAB_ROW_COUNT, self.slabs.width)
                    .col_range(first_slab..first_slab + width),
                entries: MatMut::dense(self.entries.values, profile::ROW_COUNT, self.frame_len)
                    .col_range(entries.clone()),
            };
            let mut products = TileProducts {
                design: MatRef::dense(self.design, rank, self.frame_len).col_range(entries.clone()),
                pair_products: self.pair_products,
                systems: self.systems,
            };
            match &mut task {
                TileTask::AddToFrames => products.add_to_frames(&mut tile, entries.start == 0),
                TileTask::AddToEntries => {
                    let factor = self.shape.model.get_factor(self.factors, self.shape.frame_mode);
                    products.design =
                        factor.row_range(frames.clone()).col_range(0..rank).transpose();
                    let equations = self
                        .normal_equations
                        .get_range_mut(entries.start * (count_pairs(rank) + rank)..);
                    products.add_to_entries(&mut tile, equations, frames.start == 0);
                }
                TileTask::Reweight(reweighting) => {
                    let (values, variances) = rest.get_range_mut(..2 * len).split_at_index(len);
                    let mut fit = TileFit { values, variances };
                    products.reweight(&mut tile, &mut fit, reweighting, height == self.frame_len);
                    if let Some(writer) = &mut reweighting.writer {
                        let readings = MatMut::dense(fit.variances, height, width).transpose();
                        self.input.gather(readings, [frames.start, entries.start]);
                        writer.write_tile(
                            &mut tile,
                            &fit,
                            &self.input,
                            [frames.start, entries.start],
                        );
                    }
                }
            }
        }
    }

    /// The blocks of frames that tiles hold.
    #[inline(always)]
    pub fn split_frames(&self) -> impl Iterator<Item = Range<usize>> + use<T> {
        split_blocks(self.frame_count, MAX_TILE_FRAMES)
    }
}

/// The operands of the matrix products on a tile.
struct TileProducts<'a, T: Scalar> {
    /// The columns of the design for the tile's entries, or the factor's rows for its frames, transposed.
    design: MatRef<'a, T>,
    pair_products: &'a mut [T],
    systems: &'a mut [T],
}

impl<T: Scalar> TileProducts<'_, T> {
    #[inline(never)]
    fn add_to_frames(&mut self, tile: &mut Tile<'_, T>, is_first: bool) {
        let (pair_count, width) = (count_pairs(self.design.rows()), tile.frames.cols());
        let update = if is_first { Update::Assign } else { Update::Add };
        weight_readings(tile);
        write_pair_products(self.pair_products, self.design);
        let (triangles, targets) = self.systems.split_at_index(pair_count * width);
        multiply_tile(
            triangles,
            update,
            &MatRef::dense(self.pair_products, pair_count, self.design.cols()),
            tile.weights,
            width,
        );
        multiply_tile(targets, update, &self.design.conjugate(), tile.readings, width);
    }

    /// `equations` starts with those of the tile's first entry.
    #[inline(never)]
    fn add_to_entries(&mut self, tile: &mut Tile<'_, T>, equations: &mut [T], is_first: bool) {
        let ([rank, width], height) =
            ([self.design.rows(), self.design.cols()], tile.entries.cols());
        let (pair_count, update) =
            (count_pairs(rank), if is_first { Update::Assign } else { Update::Add });
        weight_readings(tile);
        write_pair_products(self.pair_products, self.design);
        let mut equations = MatMut::dense(equations, height, pair_count + rank);
        let pairs = MatRef::dense(self.pair_products, pair_count, width).transpose();
        gemm(
            equations.reborrow().col_range(0..pair_count),
            update,
            MatRef::dense(tile.weights, height, width),
            pairs,
        );
        gemm(
            equations.col_range(pair_count..pair_count + rank),
            update,
            MatRef::dense(tile.readings, height, width),
            self.design.adjoint(),
        );
    }

    #[inline(never)]
    fn reweight(
        &mut self,
        tile: &mut Tile<'_, T>,
        fit: &mut TileFit<'_, T>,
        reweighting: &mut Reweighting<'_, T::Real>,
        has_whole_frames: bool,
    ) {
        let ([rank, height], width) =
            ([self.design.rows(), self.design.cols()], tile.frames.cols());
        if reweighting.has_model {
            let (triangles, solutions) = self.systems.split_at_index(count_pairs(rank) * width);
            write_pair_products(self.pair_products, self.design);
            multiply_tile(fit.values, Update::Assign, &self.design.transpose(), solutions, width);
            multiply_tile(
                fit.variances,
                Update::Assign,
                &MatRef::dense(self.pair_products, count_pairs(rank), height).adjoint(),
                triangles,
                width,
            );
        } else {
            fit.values.fill(T::ZERO);
            fit.variances.fill(T::ZERO);
        }
        update_weights(tile, fit, &reweighting.params, &mut reweighting.stats);
        if reweighting.has_model && has_whole_frames && (rank + 1..=4 * rank).contains(&height) {
            keep_frames_overdetermined(tile.weights, fit.variances, rank, width);
        }
        copy_values(tile.weights, fit.variances);
    }
}

/// Updates `out` with the product of `matrix` and `tile`. Both are row-major, with `width` columns.
#[inline(never)]
fn multiply_tile<T: Scalar>(
    out: &mut [T],
    update: Update,
    matrix: &MatRef<'_, T>,
    tile: &[T],
    width: usize,
) {
    gemm(
        MatMut::dense(out, matrix.rows(), width),
        update,
        *matrix,
        MatRef::dense(tile, matrix.cols(), width),
    );
}

/// Restores the `old` weights of each frame in which the `new` ones would leave no residual degree of freedom. The
/// data cannot then say which reading is wrong, and the remaining ones would fit exactly and hide the fault.
#[inline(never)]
fn keep_frames_overdetermined<T: Scalar>(
    old: &[T],
    new: &mut [T],
    rank: usize,
    frame_count: usize,
) {
    let min_weight = T::Real::from_usize(rank) + T::Real::from_f32(0.5);
    for frame in 0..frame_count {
        let indices = || (frame..old.len()).step_by(frame_count.max(1));
        let sum = |weights: &[T]| {
            indices().fold(T::Real::ZERO, |sum, index| sum + weights.get_element(index).parts().0)
        };
        if sum(new) < sum(old).clamp_max(min_weight) {
            indices().for_each(|index| new.set_element(index, old.get_element(index)));
        }
    }
}
