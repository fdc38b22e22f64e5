//! The stored state of a tracker.

use crate::base::error::{Argument, InternalResult, Result, check_len};
use crate::base::random::Lcg;
use crate::base::scalar::{Real, Scalar, cast_to_reals};
use crate::base::slices::SliceAccess;
use crate::base::state::{
    Header, Kind, Layout, header_len, load_fields, store_fields, verify_checksum,
};
use crate::base::workspace::{regions, saturating_mul};
use crate::linalg::orthonormalize::orthonormalize;
use crate::tenalg::tucker_shape::{TuckerShape, get_factor_offset};
use crate::tensor::shape::{count_entries, sum_sizes};

/// Layout 1 has 8 scalars, of which `TrackerStats` uses the first 5.
const STATS_LEN: usize = 8;

regions! {
    /// The stored format. A change here needs a new layout version. Layout 1 ends with `scales`.
    pub struct StateRegions { header, stats, factors, images, mean_core, scales, drifts, quantization, spare_flags }
}

pub const fn plan_state(dims: &[usize], ranks: &[usize]) -> StateRegions<usize> {
    let (factors, slab_count) = (get_factor_offset(dims, ranks, dims.len()), sum_sizes(dims));
    StateRegions {
        header: header_len(dims.len(), dims.len()),
        stats: STATS_LEN,
        factors,
        images: factors,
        mean_core: count_entries(ranks),
        scales: slab_count,
        drifts: slab_count,
        quantization: saturating_mul(3, slab_count),
        spare_flags: dims.len(),
    }
}

/// Checks the header, the length and the checksum of a state in either layout.
#[inline(never)]
pub fn check_state<T: Scalar>(shape: &TuckerShape<'_>, buffer: &[T]) -> Result<Layout> {
    let (TuckerShape { dims, ranks }, plan) = (*shape, plan_state(shape.dims, shape.ranks));
    let len = plan.total_len();
    let layout = Header { kind: Kind::Tracker, dims, ranks }
        .check(buffer, len - plan.drifts - plan.quantization - plan.spare_flags)?;
    check_len(Argument::State, buffer.len(), len)?;
    if layout == Layout::Current {
        verify_checksum(buffer.get_range(..len), len..len)?;
    }
    Ok(layout)
}

/// The scalars of a state, in their stored order.
#[derive(Clone, Copy)]
pub struct TrackerStats<R> {
    pub memory: R,
    /// The frames learned since the start. It stops growing at a few times the memory.
    pub age: R,
    /// The standard deviation of the noise in a slab of scale 1, or 0 before the first frame.
    pub noise: R,
    /// The number of surprising frames, less that of the usual ones since.
    pub surprise_count: R,
    /// The mean squared distance of a frame's core from `mean_core`.
    pub spread: R,
}

/// The model is that of the whitened frames: the readings divided by `stats.noise` and by their slabs' `scales`.
pub struct TrackerState<'a, T: Scalar> {
    pub shape: TuckerShape<'a>,
    pub stats: TrackerStats<T::Real>,
    stored_stats: &'a mut [T],
    pub factors: &'a mut [T],
    /// Each factor times the exponentially weighted scatter matrix of its mode.
    pub images: &'a mut [T],
    pub mean_core: &'a mut [T],
    pub scales: &'a mut [T::Real],
    /// For each slab, the recent mean of its scale's corrections, from −0.5 (too large) to 0.5 (too small).
    pub drifts: &'a mut [T::Real],
    /// For each slab, the state of `update_quantization`.
    pub quantization: &'a mut [T::Real],
    /// For each mode, 1 if a rank was unused when the current run of surprising frames began.
    pub spare_flags: &'a mut [T::Real],
}

impl<'a, T: Scalar> TrackerState<'a, T> {
    #[inline(never)]
    pub fn open(shape: TuckerShape<'a>, state: &'a mut [T]) -> InternalResult<Self> {
        let regions = plan_state(shape.dims, shape.ranks).split(state)?;
        let [memory, age, noise, surprise_count, spread] = load_fields(regions.stats);
        Ok(Self {
            shape,
            stats: TrackerStats { memory, age, noise, surprise_count, spread },
            stored_stats: regions.stats,
            factors: regions.factors,
            images: regions.images,
            mean_core: regions.mean_core,
            scales: cast_to_reals(regions.scales),
            drifts: cast_to_reals(regions.drifts),
            quantization: cast_to_reals(regions.quantization),
            spare_flags: cast_to_reals(regions.spare_flags),
        })
    }

    pub fn store_stats(&mut self) {
        let TrackerStats { memory, age, noise, surprise_count, spread } = self.stats;
        store_fields(self.stored_stats, [memory, age, noise, surprise_count, spread]);
    }

    /// Gives every slab the scale 1, with this `drift`.
    #[inline(never)]
    fn reset_scales(&mut self, drift: T::Real) {
        self.scales.fill(T::Real::ONE);
        self.drifts.fill(drift);
        self.spare_flags.fill(T::Real::ZERO);
    }

    /// Resets everything but the memory and the quantization steps, which belong to the sensors and not to the signal.
    #[inline(never)]
    pub fn restart(&mut self) {
        let (zero, mut generator) = (T::Real::ZERO, Lcg(1));
        // Positive entries overlap with an offset, and with any other direction.
        self.factors.iter_mut().for_each(|entry| *entry = T::from_re(generator.draw_uniform()));
        self.shape
            .modes()
            .for_each(|mode| orthonormalize(self.shape.get_factor_mut(self.factors, mode), 0));
        let weight = T::Real::from_f32(1e-3);
        self.images
            .iter_mut()
            .zip(&*self.factors)
            .for_each(|(image, entry)| *image = entry.mul_real(weight));
        self.mean_core.fill(T::ZERO);
        // The scales start at the size of the signal, so they have far to fall.
        self.reset_scales(T::Real::from_f32(-0.5));
        self.stats = TrackerStats {
            memory: self.stats.memory,
            age: zero,
            noise: zero,
            surprise_count: zero,
            spread: zero,
        };
    }

    /// Converts the fields of layout 1, which has one noise scale for all slabs.
    #[inline(never)]
    pub fn convert_first_layout(&mut self) {
        let [_, _, mean_residual, _, persistence, innovation_rms, _, scale_factor] =
            load_fields(self.stored_stats);
        let ratio = T::Real::from_f32(if T::COMPLEX { 0.886 } else { 0.798 });
        self.stored_stats.fill(T::ZERO);
        self.quantization.fill(T::Real::ZERO);
        self.reset_scales(T::Real::ZERO);
        self.stats.spread = T::Real::ZERO;
        if mean_residual > T::Real::ZERO {
            let inverse = ratio / mean_residual;
            self.stats.noise = mean_residual / ratio / scale_factor;
            self.stats.spread = (innovation_rms * inverse).abs2()
                * T::Real::from_usize(count_entries(self.shape.dims));
            self.images.iter_mut().for_each(|image| *image = image.mul_real(ratio * ratio));
            self.mean_core
                .iter_mut()
                .for_each(|entry| *entry = entry.mul_real(persistence).mul_real(inverse));
        } else if self.stats.age == T::Real::ZERO {
            self.restart();
        }
    }
}
