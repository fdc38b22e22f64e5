//! Householder reduction of a Hermitian matrix to real tridiagonal form.

use super::sturm::PACKETS;
use crate::arch::divide::divide;
use crate::arch::lanes::Lanes;
use crate::arch::packet::Packet;
use crate::arch::sqrt::sqrt;
use crate::base::scalar::{Real, Scalar};
use crate::kernel::padded_matrix::pad_len;
use crate::kernel::polling::InterruptPoller;

/// A column-major Hermitian matrix of order `n >= 1`, which is reduced from the last column to the first.
/// Column k is replaced by the vector v of its reflection I − v vᴴ, which is zero from row k on.
pub struct Reduction<T, V: Lanes> {
    pub isa: V::Isa,
    pub entries: *mut T,
    pub stride: usize,
    pub n: usize,
}

// SAFETY (all methods): each column must have `pad_len(n)` elements, which must be a multiple of
// `PACKETS * V::WIDTH`. Then every row that `iterate_packets` yields starts a packet in bounds.
#[allow(unsafe_op_in_unsafe_fn)]
impl<T: Scalar, V: Lanes<Real = T::Real>> Reduction<T, V> {
    #[inline(always)]
    unsafe fn get_column(&self, j: usize) -> *mut T {
        self.entries.add(j * self.stride)
    }

    /// The first rows of the packets that cover `len` rows, in whole groups of `PACKETS`.
    #[inline(always)]
    fn iterate_packets(len: usize) -> impl Iterator<Item = usize> {
        (0..len.div_ceil(PACKETS * V::WIDTH) * PACKETS).map(|packet| packet * V::WIDTH)
    }

    /// Sets the rows from `len` on to zero, in a packet that starts at `row`.
    #[inline(always)]
    fn truncate(&self, len: usize, row: usize, packet: Packet<T, V>) -> Packet<T, V> {
        Packet::blend_at(len.saturating_sub(row), packet, Packet::zero(self.isa))
    }

    /// Writes the tridiagonal matrix, with `off_diagonal[k]` between rows k − 1 and k, and the phases that
    /// make it real. The update of each step, A − v wᴴ − w vᴴ, is applied in the pass that computes the
    /// product A v of the next step.
    ///
    /// # Safety
    /// `scratch` must have `2 * pad_len(n)` elements, and each output `n`.
    #[inline(always)]
    pub unsafe fn tridiagonalize(
        &self,
        scratch: *mut T,
        diagonal: *mut T::Real,
        off_diagonal: *mut T::Real,
        phases: *mut T,
    ) {
        let (isa, n, mut phase, mut poller) =
            (self.isa, self.n, T::ONE, InterruptPoller::default());
        let (mut w, mut next_w) = (scratch, scratch.add(pad_len(n)));
        for i in Self::iterate_packets(n) {
            Packet::<T, V>::zero(isa).store(w.add(i));
            for j in 0..if i + V::WIDTH > n { n } else { 0 } {
                let entries = self.get_column(j).add(i);
                self.truncate(n, i, Packet::load(isa, entries)).store(entries);
            }
        }
        let mut v = w;
        for k in (0..n).rev() {
            // Column k is updated first, as the next reflection is computed from it.
            let (v_factor, w_factor) = (-(*w.add(k)).conj_if(true), -(*v.add(k)).conj_if(true));
            let (next_v, mut squares) = (self.get_column(k), V::zero(isa));
            let update_entry =
                |i: usize| *next_v.add(i) + *v.add(i) * v_factor + *w.add(i) * w_factor;
            (*diagonal.add(k), *phases.add(k)) = (update_entry(k).parts().0, phase);
            if k == 0 {
                *off_diagonal = T::Real::ZERO;
                return;
            }
            let alpha = update_entry(k - 1);
            for i in Self::iterate_packets(k) {
                let column = Packet::load(isa, next_v.add(i));
                let column =
                    Packet::load(isa, v.add(i)).mul_add(Packet::splat(isa, v_factor), column);
                let column =
                    Packet::load(isa, w.add(i)).mul_add(Packet::splat(isa, w_factor), column);
                let column = self.truncate(k - 1, i, column);
                squares = column.inner_add(column, squares);
                column.store(next_v.add(i));
            }

            // A lower bound on |alpha|, far below rounding, keeps the reflection defined.
            let min_alpha = T::Real::EPSILON * T::Real::EPSILON;
            let alpha =
                if alpha.abs2() < min_alpha * min_alpha { T::from_re(min_alpha) } else { alpha };
            let (abs_alpha, norm) = (sqrt(alpha.abs2()), sqrt(squares.reduce_sum() + alpha.abs2()));
            let direction = alpha.mul_real(divide(T::Real::ONE, abs_alpha));
            let scale_factor = V::splat(isa, divide(T::Real::ONE, sqrt(norm * (norm + abs_alpha))));
            (*off_diagonal.add(k), phase) = (norm, -(phase * direction));
            let last_entry = Packet::splat(isa, direction.mul_real(abs_alpha + norm));
            for i in Self::iterate_packets(k) {
                let (column, tail) =
                    (Packet::load(isa, next_v.add(i)), self.truncate(k, i, last_entry));
                Packet::blend_at((k - 1).saturating_sub(i), column, tail)
                    .mul_real(scale_factor)
                    .store(next_v.add(i));
            }

            // vᴴAv
            let mut quadratic_form = V::zero(isa);
            for i in Self::iterate_packets(k).step_by(PACKETS) {
                let [mut v_rows, mut w_rows, mut sums] = [[Packet::<T, V>::zero(isa); PACKETS]; 3];
                unroll!(p in 0..PACKETS => {
                    v_rows[p] = Packet::load(isa, v.add(i + p * V::WIDTH));
                    w_rows[p] = Packet::load(isa, w.add(i + p * V::WIDTH))
                });
                for j in 0..k {
                    let v_factor = Packet::splat(isa, *w.add(j)).conj();
                    let w_factor = Packet::splat(isa, *v.add(j)).conj();
                    let weight = Packet::splat(isa, *next_v.add(j));
                    unroll!(p in 0..PACKETS => {
                        let entries = self.get_column(j).add(i + p * V::WIDTH);
                        let column = v_rows[p].mul_sub_from(v_factor, Packet::load(isa, entries));
                        let column = w_rows[p].mul_sub_from(w_factor, column);
                        column.store(entries);
                        sums[p] = column.mul_add(weight, sums[p])
                    });
                }
                unroll!(p in 0..PACKETS => {
                    let row = i + p * V::WIDTH;
                    quadratic_form = Packet::load(isa, next_v.add(row)).inner_add(sums[p], quadratic_form);
                    self.truncate(k, row, sums[p]).store(next_w.add(row))
                });
                poller.add_operations(k * PACKETS * V::WIDTH);
            }
            let correction = V::splat(isa, quadratic_form.reduce_sum() * T::Real::from_f32(-0.5));
            for i in Self::iterate_packets(k) {
                let addend = Packet::load(isa, next_v.add(i)).mul_real(correction);
                Packet::load(isa, next_w.add(i)).add(addend).store(next_w.add(i));
            }
            (v, w, next_w) = (next_v, next_w, w);
        }
    }

    /// Applies the reflections, shortest first, to a panel. The update of each is applied in the pass that
    /// computes the dot products of the next.
    ///
    /// # Safety
    /// `panel` must have `n` rows of `PACKETS` packets, in planar layout.
    #[inline(always)]
    pub unsafe fn back_transform(&self, panel: *mut T) {
        let (isa, mut poller) = (self.isa, InterruptPoller::default());
        let mut dots = [Packet::<T, V>::zero(isa); PACKETS];
        for k in 1..=self.n {
            let (v, next_v) = (self.get_column(k - 1), self.get_column(k.min(self.n - 1)));
            let mut next_dots = [Packet::zero(isa); PACKETS];
            for i in 0..k {
                let v_entry = Packet::splat(isa, if i + 1 < k { *v.add(i) } else { T::ZERO });
                let next_entry = Packet::splat(isa, *next_v.add(i));
                unroll!(p in 0..PACKETS => {
                    let entries = panel.add((i * PACKETS + p) * V::WIDTH);
                    let row = v_entry.mul_sub_from(dots[p], Packet::load_planar(isa, entries));
                    row.store_planar(entries);
                    next_dots[p] = next_entry.conj_mul_add(row, next_dots[p])
                });
            }
            dots = next_dots;
            poller.add_operations(k * PACKETS * V::WIDTH);
        }
    }
}
