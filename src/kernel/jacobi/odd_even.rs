//! The SIMD path of one-sided Jacobi: the odd-even ordering, with one pair of rows in each lane.
//!
//! Dot products then need no horizontal sum, and one square root serves a register of rotations.
//!
//! The rows occupy two rings of slots, *fixed* and *moving*, and the two rows in slot k are a pair. After
//! each step the moving ring rotates by one slot. After every second step, the row at each end of the
//! occupied slots is exchanged to the other ring. All pairs of n rows then meet in any n steps.
//!
//! Slot k is lane `k / group_count` of panel `k % group_count`, where a panel is one packet from each
//! column. So a rotation of the ring renumbers the panels, and shifts the lanes of only one.

use super::packet_rotation::{Rotation, VectorStats};
use super::rotation::{
    MAX_SWEEPS, OrthogonalRows, compute_orthogonality_tol, get_convergence_tol,
    get_rescale_interval,
};
use crate::arch::lanes::Lanes;
use crate::arch::packet::Packet;
use crate::base::scalar::{Real, Scalar};
use crate::kernel::padded_matrix::{PaddedMatrix, pad_len};
use crate::kernel::polling::InterruptPoller;
use crate::tensor::shape::div_rem;

/// The storage of both rings. A panel is identified by the offset of its first lane, which is the same in a
/// column and in the per-row arrays.
///
/// Invariant: the `cols` columns and the three arrays each have `2 * group_count * V::WIDTH` elements.
struct Rings<T: Scalar, V: Lanes> {
    isa: V::Isa,
    entries: *mut T,
    stride: usize,
    cols: usize,
    group_count: usize,
    /// The index, within its ring, of the moving panel that is paired with the first fixed one.
    ring_offset: usize,
    squared_norms: *mut T::Real,
    squared_scales: *mut T::Real,
    /// Two packets for each group: first its dot products, then the rotations computed from them.
    pair_scratch: *mut T,
    orthogonality_tol: V,
}

#[derive(Clone, Copy)]
struct Slot {
    lane: usize,
    group: usize,
}

/// The exchanges between the rings, and the stopping test.
struct Schedule<V> {
    /// The slot before the first occupied one, and the last occupied one.
    ends: [Slot; 2],
    sweep_len: usize,
    step_count: usize,
    /// In each lane, the consecutive steps that must still be within the convergence tolerance.
    pending_counts: V,
    /// The first step at which all the pending counts can be zero.
    next_check: usize,
}

impl<V: Lanes> Schedule<V> {
    /// Counts a step with these squared angles, and returns whether it is the last before a rescaling.
    #[inline(always)]
    fn record_step(&mut self, squared_angles: V) -> bool {
        let isa = squared_angles.isa();
        self.pending_counts = V::splat(isa, get_convergence_tol()).select_if_less(
            squared_angles,
            V::splat(isa, V::Real::from_usize(self.sweep_len)),
            self.pending_counts - V::from_f32(isa, 1.0),
        );
        self.step_count += 1;
        if self.step_count == self.next_check {
            self.next_check += self.pending_counts.reduce_max().clamp_min(V::Real::ZERO).to_usize();
        }
        self.is_done() || self.step_count.is_multiple_of(get_rescale_interval::<V::Real>())
    }

    #[inline(always)]
    fn is_done(&self) -> bool {
        self.step_count == self.next_check || self.step_count >= MAX_SWEEPS * self.sweep_len
    }

    /// Positive in the lanes of `group` whose rows are exchanged after this step; `None` if there are none.
    #[inline(always)]
    fn get_exchange_mask(&self, group: usize) -> Option<V> {
        let ([first, last], isa) = (self.ends, self.pending_counts.isa());
        if self.step_count % 2 == 1 || (first.group != group && last.group != group) {
            return None;
        }
        let get_lane = |slot: Slot| if slot.group == group { slot.lane } else { V::WIDTH };
        Some(V::one_hot(isa, get_lane(first)) + V::one_hot(isa, get_lane(last)))
    }

    /// The occupied slots move back by one at each exchange.
    #[inline(always)]
    fn advance_ends(&mut self, group_count: usize) {
        if self.step_count.is_multiple_of(2) {
            unroll!(end in 0..2 => self.ends[end] = match self.ends[end] {
                Slot { lane, group: 0 } => Slot { lane: (lane + V::WIDTH - 1) % V::WIDTH, group: group_count - 1 },
                Slot { lane, group } => Slot { lane, group: group - 1 },
            });
        }
    }
}

/// Both rings must fit `pad_len(padded.cols)` rows, which holds for the register that `dispatch!` selects
/// for `padded.rank / 2` lanes, rounded up.
#[inline(always)]
pub fn run_odd_even<T: Scalar, V: Lanes<Real = T::Real>>(
    isa: V::Isa,
    padded: PaddedMatrix<'_, T>,
) -> OrthogonalRows<'_, T> {
    let (n, pair_count, scratch) =
        (padded.cols, padded.rank.div_ceil(2), padded.column_scratch.as_mut_ptr());
    let group_count = pair_count.div_ceil(V::WIDTH);
    debug_assert!(2 * group_count * V::WIDTH <= pad_len(n));
    let mut rings = Rings::<T, V> {
        isa,
        entries: padded.entries.as_mut_ptr(),
        stride: padded.stride,
        cols: n,
        group_count,
        ring_offset: 0,
        squared_norms: scratch.cast(),
        squared_scales: scratch.wrapping_add(pad_len(n)).cast(),
        pair_scratch: scratch.wrapping_add(2 * pad_len(n)),
        orthogonality_tol: V::splat(isa, compute_orthogonality_tol(n)),
    };
    let (lane, group) = div_rem(pair_count.saturating_sub(1), group_count);
    let ends =
        [Slot { lane: V::WIDTH - 1, group: group_count.saturating_sub(1) }, Slot { lane, group }];
    let sweep_len = if padded.rank > 1 { 2 * pair_count } else { 0 };
    let pending_counts = V::splat(isa, T::Real::from_usize(sweep_len));
    let mut schedule =
        Schedule { ends, sweep_len, step_count: 0, pending_counts, next_check: sweep_len };
    let mut poller = InterruptPoller::default();

    // SAFETY: each column and each third of the scratch has `pad_len(n)` elements, which covers both rings.
    // Each call of `run_steps_in_registers` has the actual number of groups.
    unsafe {
        rings.squared_norms.write_bytes(0, n);
        rings.assign_slots(&mut poller);
        loop {
            rings.rescale(&mut poller);
            match group_count {
                _ if schedule.is_done() => break,
                1 => rings.run_steps_in_registers::<1>(&mut schedule),
                2 => rings.run_steps_in_registers::<2>(&mut schedule),
                3 if !T::COMPLEX => rings.run_steps_in_registers::<3>(&mut schedule),
                _ => rings.run_steps(&mut schedule, &mut poller),
            }
        }
        rings.interleave_parts(&mut poller);
    }
    let (rows, squared_norms) = padded.into_parts(n.max(2 * group_count * V::WIDTH));
    OrthogonalRows { rows, squared_norms, converged: schedule.step_count == schedule.next_check }
}

/// The permutation of a group after its rotation. If `EXCHANGE`, the lanes in which `exchange_mask` is
/// positive change rings. Then, if the group is the `FIRST`, its moving rows shift down by one lane.
#[derive(Clone, Copy)]
struct Permutation<V, const EXCHANGE: bool, const FIRST: bool> {
    exchange_mask: V,
}

impl<V: Lanes, const EXCHANGE: bool, const FIRST: bool> Permutation<V, EXCHANGE, FIRST> {
    #[inline(always)]
    fn permute_lanes(self, x: V, y: V) -> (V, V) {
        let (zero, mask) = (V::zero(x.isa()), self.exchange_mask);
        let (x, y) = match EXCHANGE {
            true => (zero.select_if_less(mask, y, x), zero.select_if_less(mask, x, y)),
            false => (x, y),
        };
        (x, if FIRST { y.rotate_lanes() } else { y })
    }

    #[inline(always)]
    fn permute_packets<T: Scalar<Real = V::Real>>(
        self,
        [x, y]: [Packet<T, V>; 2],
    ) -> [Packet<T, V>; 2] {
        x.zip(
            y,
            #[inline(always)]
            |x, y| self.permute_lanes(x, y),
        )
        .into()
    }

    #[inline(always)]
    fn permute_stats(self, [x, y]: [VectorStats<V>; 2]) -> [VectorStats<V>; 2] {
        let norms = self.permute_lanes(x.squared_norm, y.squared_norm);
        let scales = self.permute_lanes(x.squared_scale, y.squared_scale);
        [
            VectorStats { squared_norm: norms.0, squared_scale: scales.0 },
            VectorStats { squared_norm: norms.1, squared_scale: scales.1 },
        ]
    }
}

// SAFETY (all methods): by the invariant of `Rings`, every access is in bounds if `column < cols`,
// `group < group_count`, and each panel is one of the `2 * group_count`. The callers must ensure that.
#[allow(unsafe_op_in_unsafe_fn)]
impl<T: Scalar, V: Lanes<Real = T::Real>> Rings<T, V> {
    /// The fixed panel of a group, and the moving one that is paired with it.
    #[inline(always)]
    fn get_panels(&self, group: usize) -> [usize; 2] {
        let index = self.ring_offset + group;
        [
            group * V::WIDTH,
            (if index < self.group_count { index + self.group_count } else { index }) * V::WIDTH,
        ]
    }

    #[inline(always)]
    unsafe fn load(&self, panel: usize, column: usize) -> Packet<T, V> {
        Packet::load_planar(self.isa, self.entries.add(column * self.stride + panel))
    }

    #[inline(always)]
    unsafe fn store(&self, panel: usize, column: usize, packet: Packet<T, V>) {
        packet.store_planar(self.entries.add(column * self.stride + panel));
    }

    #[inline(always)]
    unsafe fn load_pair(&self, panels: [usize; 2], column: usize) -> [Packet<T, V>; 2] {
        [self.load(panels[0], column), self.load(panels[1], column)]
    }

    #[inline(always)]
    unsafe fn store_pair(&self, panels: [usize; 2], column: usize, packets: [Packet<T, V>; 2]) {
        unroll!(k in 0..2 => self.store(panels[k], column, packets[k]));
    }

    /// The first (`index` = 0) or second packet of a group in `pair_scratch`.
    #[inline(always)]
    unsafe fn get_scratch(&self, group: usize, index: usize) -> *mut T {
        self.pair_scratch.add((2 * group + index) * V::WIDTH)
    }

    #[inline(always)]
    unsafe fn load_panel_stats(&self, panel: usize) -> VectorStats<V> {
        VectorStats {
            squared_norm: V::load(self.isa, self.squared_norms.add(panel)),
            squared_scale: V::load(self.isa, self.squared_scales.add(panel)),
        }
    }

    #[inline(always)]
    unsafe fn load_stats(&self, panels: [usize; 2]) -> [VectorStats<V>; 2] {
        [self.load_panel_stats(panels[0]), self.load_panel_stats(panels[1])]
    }

    #[inline(always)]
    unsafe fn store_stats(&self, panels: [usize; 2], stats: [VectorStats<V>; 2]) {
        unroll!(k in 0..2 => {
            stats[k].squared_norm.store(self.squared_norms.add(panels[k]));
            stats[k].squared_scale.store(self.squared_scales.add(panels[k]))
        });
    }

    /// Moves rows 2k and 2k + 1 to slot k, in planar layout, and fills the remaining slots with zeros.
    #[inline(always)]
    unsafe fn assign_slots(&self, poller: &mut InterruptPoller) {
        let (isa, group_count, column_copy) = (self.isa, self.group_count, self.pair_scratch);
        for panel in 0..2 * group_count {
            V::from_f32(isa, 1.0).store(self.squared_scales.add(panel * V::WIDTH));
        }
        for column in 0..self.cols {
            for panel in (0..2 * group_count).map(|panel| panel * V::WIDTH) {
                let packet =
                    Packet::<T, V>::load(isa, self.entries.add(column * self.stride + panel));
                let row_count = self.cols.saturating_sub(panel).min(V::WIDTH);
                Packet::blend_at(row_count, packet, Packet::zero(isa))
                    .store(column_copy.add(panel));
            }
            for group in 0..group_count {
                unroll!(ring in 0..2 => {
                    let get_row = |lane: usize| column_copy.add(2 * (lane * group_count + group) + ring).read();
                    self.store((ring * group_count + group) * V::WIDTH, column, Packet::from_fn(isa, get_row))
                });
            }
            poller.add_operations(self.cols);
        }
    }

    /// Converts complex entries from planar layout back to interleaved.
    #[inline(always)]
    unsafe fn interleave_parts(&self, poller: &mut InterruptPoller) {
        for column in 0..if T::COMPLEX { self.cols } else { 0 } {
            for panel in (0..2 * self.group_count).map(|panel| panel * V::WIDTH) {
                self.load(panel, column).store(self.entries.add(column * self.stride + panel));
            }
            poller.add_operations(self.cols);
        }
    }

    /// Divides the rows by their scales, and recomputes their norms and dot products.
    #[inline(always)]
    unsafe fn rescale(&self, poller: &mut InterruptPoller) {
        let (isa, one) = (self.isa, V::from_f32(self.isa, 1.0));
        for group in 0..self.group_count {
            let panels = self.get_panels(group);
            let factors = [
                one / V::load(isa, self.squared_scales.add(panels[0])).sqrt(),
                one / V::load(isa, self.squared_scales.add(panels[1])).sqrt(),
            ];
            let mut stats = [VectorStats { squared_norm: V::zero(isa), squared_scale: one }; 2];
            let mut dot = Packet::zero(isa);
            for column in 0..self.cols {
                let mut packets = [Packet::zero(isa); 2];
                unroll!(k in 0..2 => {
                    packets[k] = self.load(panels[k], column).mul_real(factors[k]);
                    stats[k].squared_norm = packets[k].inner_add(packets[k], stats[k].squared_norm)
                });
                self.store_pair(panels, column, packets);
                dot = packets[0].conj_mul_add(packets[1], dot);
            }
            self.store_stats(panels, stats);
            dot.store_planar(self.get_scratch(group, 0));
            poller.add_operations(self.cols * V::WIDTH);
        }
    }

    /// Runs the steps up to the next rescaling.
    #[inline(always)]
    unsafe fn run_steps(&mut self, schedule: &mut Schedule<V>, poller: &mut InterruptPoller) {
        let (isa, zero) = (self.isa, V::zero(self.isa));
        loop {
            // In a loop of their own, the square roots and divisions of the groups overlap.
            let mut squared_angles = zero;
            for group in 0..self.group_count {
                let mut stats = self.load_stats(self.get_panels(group));
                let dot = Packet::load_planar(isa, self.get_scratch(group, 0));
                let (rotation, angles) =
                    Rotation::<T, V>::new(&mut stats, dot, self.orthogonality_tol);
                self.store_stats(self.get_panels(group), stats);
                rotation.from_y.store_planar(self.get_scratch(group, 0));
                rotation.from_x.store_planar(self.get_scratch(group, 1));
                squared_angles = squared_angles.max(angles);
            }
            let is_last_step = schedule.record_step(squared_angles);

            match schedule.get_exchange_mask(0) {
                Some(exchange_mask) => {
                    self.rotate_group(0, Permutation::<V, true, true> { exchange_mask })
                }
                None => self.rotate_group(0, Permutation::<V, false, true> { exchange_mask: zero }),
            }
            for group in 1..self.group_count {
                match schedule.get_exchange_mask(group) {
                    Some(exchange_mask) => {
                        self.rotate_group(group, Permutation::<V, true, false> { exchange_mask })
                    }
                    None => self.rotate_group(
                        group,
                        Permutation::<V, false, false> { exchange_mask: zero },
                    ),
                }
                poller.add_operations(self.cols * V::WIDTH);
            }
            self.ring_offset =
                if self.ring_offset + 1 == self.group_count { 0 } else { self.ring_offset + 1 };
            schedule.advance_ends(self.group_count);
            if is_last_step {
                return;
            }
            let [fixed, moving] = self.get_panels(self.group_count - 1);
            let dot = self.sum_products(
                #[inline(always)]
                |column| (self.load(fixed, column), self.load(moving, column)),
            );
            dot.store_planar(self.get_scratch(self.group_count - 1, 0));
        }
    }

    /// Rotates and permutes one group. Except in the first, the same pass computes the dot products of its
    /// moving panel with the fixed panel of the previous group, which is its next partner.
    #[inline(always)]
    unsafe fn rotate_group<const EXCHANGE: bool, const FIRST: bool>(
        &self,
        group: usize,
        permutation: Permutation<V, EXCHANGE, FIRST>,
    ) {
        let panels = self.get_panels(group);
        let rotation = Rotation {
            from_y: Packet::load_planar(self.isa, self.get_scratch(group, 0)),
            from_x: Packet::load_planar(self.isa, self.get_scratch(group, 1)),
        };
        if EXCHANGE || FIRST {
            self.store_stats(panels, permutation.permute_stats(self.load_stats(panels)));
        }
        let dot = self.sum_products(
            #[inline(always)]
            |column| {
                let [x, y] =
                    permutation.permute_packets(rotation.apply(self.load_pair(panels, column)));
                self.store_pair(panels, column, [x, y]);
                (if FIRST { x } else { self.load(panels[0] - V::WIDTH, column) }, y)
            },
        );
        if !FIRST {
            dot.store_planar(self.get_scratch(group - 1, 0));
        }
    }

    /// `run_steps` for `GROUPS == group_count` groups, which are so few that the steps are bound by latency.
    /// All state stays in registers, and the moving panels are moved in memory instead of renumbered.
    #[inline(always)]
    unsafe fn run_steps_in_registers<const GROUPS: usize>(&self, schedule: &mut Schedule<V>) {
        let (isa, zero) = (self.isa, V::zero(self.isa));
        let (mut stats, mut dots) =
            ([self.load_stats([0, 0]); GROUPS], [Packet::zero(isa); GROUPS]);
        unroll!(g in 0..GROUPS => {
            (stats[g], dots[g]) = (self.load_stats(self.get_panels(g)), Packet::load_planar(isa, self.get_scratch(g, 0)))
        });
        loop {
            let mut rotations = [Rotation { from_y: dots[0], from_x: dots[0] }; GROUPS];
            let mut squared_angles = zero;
            unroll!(g in 0..GROUPS => {
                let angles;
                (rotations[g], angles) = Rotation::new(&mut stats[g], dots[g], self.orthogonality_tol);
                squared_angles = squared_angles.max(angles)
            });
            let (is_last_step, mut masks) = (schedule.record_step(squared_angles), [zero; GROUPS]);
            dots = if schedule.step_count.is_multiple_of(2) {
                unroll!(g in 0..GROUPS => masks[g] = schedule.get_exchange_mask(g).unwrap_or(zero));
                self.rotate_all_groups::<GROUPS, true>(&mut stats, rotations, masks)
            } else {
                self.rotate_all_groups::<GROUPS, false>(&mut stats, rotations, masks)
            };
            schedule.advance_ends(GROUPS);
            if is_last_step {
                return unroll!(g in 0..GROUPS => self.store_stats(self.get_panels(g), stats[g]));
            }
        }
    }

    /// Rotates and permutes every group, and returns the dot products of the new pairs.
    #[inline(always)]
    unsafe fn rotate_all_groups<const GROUPS: usize, const EXCHANGE: bool>(
        &self,
        stats: &mut [[VectorStats<V>; 2]; GROUPS],
        rotations: [Rotation<T, V>; GROUPS],
        exchange_masks: [V; GROUPS],
    ) -> [Packet<T, V>; GROUPS] {
        /// Permutes the pair of each group, and passes each moving half to the previous group.
        macro_rules! rotate_ring {
            ($pairs:ident, $permute:ident) => {{
                let mut permuted = [$pairs[0]; GROUPS];
                unroll!(g in 0..GROUPS => permuted[g] = match g {
                    0 => Permutation::<V, EXCHANGE, true> { exchange_mask: exchange_masks[g] }.$permute($pairs[g]),
                    _ => Permutation::<V, EXCHANGE, false> { exchange_mask: exchange_masks[g] }.$permute($pairs[g]),
                });
                unroll!(g in 0..GROUPS => $pairs[g] = [permuted[g][0], permuted[(g + 1) % GROUPS][1]]);
            }};
        }
        rotate_ring!(stats, permute_stats);
        let mut dots = [[Packet::zero(self.isa); GROUPS]; 2];
        for column in 0..self.cols {
            let (mut packets, mut sums) = ([[Packet::zero(self.isa); 2]; GROUPS], dots[0]);
            let get_panels = |g: usize| [g * V::WIDTH, (GROUPS + g) * V::WIDTH];
            unroll!(g in 0..GROUPS => packets[g] = rotations[g].apply(self.load_pair(get_panels(g), column)));
            rotate_ring!(packets, permute_packets);
            unroll!(g in 0..GROUPS => {
                self.store_pair(get_panels(g), column, packets[g]);
                sums[g] = packets[g][0].conj_mul_add(packets[g][1], sums[g])
            });
            // A single group alternates between two sums, to hide the latency of each.
            dots = if GROUPS == 1 { [dots[1], sums] } else { [sums, dots[1]] };
        }
        if GROUPS == 1 {
            dots[0][0] = dots[0][0].add(dots[1][0]);
        }
        dots[0]
    }

    /// Sums conj(x) y over the columns, where `get_pair` returns x and y for a column.
    #[inline(always)]
    fn sum_products(
        &self,
        get_pair: impl Fn(usize) -> (Packet<T, V>, Packet<T, V>),
    ) -> Packet<T, V> {
        let (mut sums, mut column) = ([Packet::zero(self.isa); 4], 0);
        while column + 4 <= self.cols {
            unroll!(k in 0..4 => {
                let (x, y) = get_pair(column + k);
                sums[k] = x.conj_mul_add(y, sums[k])
            });
            column += 4;
        }
        unroll!(k in 0..3 => if column + k < self.cols {
            let (x, y) = get_pair(column + k);
            sums[k] = x.conj_mul_add(y, sums[k])
        });
        sums[0].add(sums[1]).add(sums[2].add(sums[3]))
    }
}
