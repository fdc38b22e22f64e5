//! The Jacobi rotation of a pair of vectors, one pair in each lane.
//!
//! These are fast scaled rotations: the cosines are omitted and the stored vectors grow, so each entry
//! costs one multiply-add, and each rotation one square root and one division.

use crate::arch::lanes::Lanes;
use crate::arch::packet::Packet;
use crate::base::scalar::{Real, Scalar};

/// The norm and scaling of one vector of a pair.
#[derive(Clone, Copy)]
pub struct VectorStats<V> {
    /// The squared norm of the stored vector.
    pub squared_norm: V,
    /// The stored vector is the true one times the square root of this.
    pub squared_scale: V,
}

/// The update `x, y = x + from_y * y, y + from_x * x`.
#[derive(Clone, Copy)]
pub struct Rotation<T, V> {
    pub from_y: Packet<T, V>,
    pub from_x: Packet<T, V>,
}

impl<T: Scalar, V: Lanes<Real = T::Real>> Rotation<T, V> {
    /// Approximates the squared cosine between x and y, given `dot` = xᴴy of the stored vectors.
    #[inline(always)]
    pub fn estimate_squared_cosine([x, y]: &[VectorStats<V>; 2], dot: Packet<T, V>) -> V {
        let tiny = V::splat(x.squared_norm.isa(), T::Real::TINY);
        dot.mul_real((x.squared_norm + tiny).approx_reciprocal())
            .inner(dot.mul_real((y.squared_norm + tiny).approx_reciprocal()))
    }

    /// Returns the rotation that makes x and y orthogonal, or the identity if their squared cosine is within
    /// `orthogonality_tol`, and its squared angle: the larger of that cosine and its own squared tangent.
    /// It updates `stats` to their values after the rotation.
    #[inline(always)]
    pub fn new(
        stats: &mut [VectorStats<V>; 2],
        dot: Packet<T, V>,
        orthogonality_tol: V,
    ) -> (Self, V) {
        let isa = orthogonality_tol.isa();
        let (zero, tiny) = (V::zero(isa), V::splat(isa, T::Real::TINY));
        let (squared_cosine, [x, y]) = (Self::estimate_squared_cosine(stats, dot), *stats);
        // A common factor, which cancels, keeps the fourth powers in range.
        let scale_factor = (x.squared_norm + tiny + y.squared_norm).approx_reciprocal();
        let (off_diagonal, half) =
            (dot.mul_real(scale_factor), scale_factor * V::from_f32(isa, 0.5));
        let gap = (x.squared_norm * half)
            .mul_sub_from(y.squared_scale, y.squared_norm * half * x.squared_scale);
        let scaled = off_diagonal.mul_real(x.squared_scale * y.squared_scale);
        let root = off_diagonal.inner_add(scaled, gap.mul_add(gap, tiny)).sqrt();
        let sign = orthogonality_tol.select_if_less(squared_cosine, gap.sign(), zero);
        let tangent = off_diagonal.mul_real(sign).div_real(root + gap.abs());
        let (from_y, from_x) =
            (tangent.mul_real(-x.squared_scale), tangent.mul_real(y.squared_scale));

        let squared_tangent = tangent.mul_real(x.squared_scale).inner(from_x);
        unroll!(k in 0..2 => {
            let VectorStats { squared_norm, squared_scale } = stats[k];
            let squared_norm = if k == 0 { from_y } else { from_x }.inner_add(dot, squared_norm).abs();
            stats[k] = VectorStats {
                squared_norm: squared_norm.mul_add(squared_tangent, squared_norm),
                squared_scale: squared_scale.mul_add(squared_tangent, squared_scale),
            }
        });
        (Self { from_y: from_y.conj(), from_x }, squared_cosine.max(squared_tangent))
    }

    #[inline(always)]
    pub fn apply(&self, [x, y]: [Packet<T, V>; 2]) -> [Packet<T, V>; 2] {
        [y.mul_add(self.from_y, x), x.mul_add(self.from_x, y)]
    }
}
