//! The Jacobi rotation of one pair of vectors. Unlike the SIMD form, it branches to skip an orthogonal pair.

use super::rotation::get_convergence_tol;
use crate::arch::divide::divide;
use crate::arch::sqrt::sqrt;
use crate::base::scalar::{Real, Scalar};

/// The norm and scaling of one vector of a pair.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ScaledNorm<R> {
    /// The squared norm of the true vector, plus `TINY`.
    pub squared_norm: R,
    /// The true vector is the stored one times the square root of this.
    pub weight: R,
}

/// The update `x, y = x + from_y * y, y + from_x * x` of the stored vectors, which omits the cosine.
pub struct ScalarRotation<T: Scalar> {
    pub from_y: T,
    pub from_x: T,
    pub squared_secant: T::Real,
    /// The part of its squared norm that the true y passes to the true x.
    pub norm_transfer: T::Real,
    /// Whether the angle is within `get_convergence_tol`.
    pub is_small: bool,
}

/// The real part of `conj(a) * b`.
#[inline(always)]
fn compute_inner_product<T: Scalar>(a: T, b: T) -> T::Real {
    let ((a_re, a_im), (b_re, b_im)) = (a.parts(), b.parts());
    if T::COMPLEX { a_re * b_re + a_im * b_im } else { a_re * b_re }
}

impl<T: Scalar> ScalarRotation<T> {
    /// Returns the rotation that makes x and y orthogonal, given `dot` = xᴴy of the stored vectors, or `None`
    /// if their squared cosine is within `orthogonality_tol`.
    #[inline(always)]
    pub fn try_new(
        x: ScaledNorm<T::Real>,
        y: ScaledNorm<T::Real>,
        dot: T,
        orthogonality_tol: T::Real,
    ) -> Option<Self> {
        let (signed_larger, smaller) = match x.squared_norm < y.squared_norm {
            true => (-y.squared_norm, x.squared_norm),
            false => (x.squared_norm, y.squared_norm),
        };
        // A common factor, which cancels, keeps the fourth powers in range.
        let scale_factor = divide(T::Real::ONE, signed_larger);
        let y_dot = dot.mul_real(y.weight);
        let x_ratio = dot.mul_real(x.weight).mul_real(scale_factor);
        // Its magnitude is the squared cosine times `smaller`.
        let coupling = compute_inner_product(x_ratio, y_dot);
        if coupling.abs() <= orthogonality_tol * smaller {
            return None;
        }
        let gap = (x.squared_norm - y.squared_norm) * scale_factor * T::Real::from_f32(0.5);
        let squared_ratio = coupling * scale_factor;
        let inverse = divide(T::Real::ONE, gap + sqrt(squared_ratio + gap * gap));
        let squared_tangent = squared_ratio * inverse * inverse;
        Some(Self {
            from_y: y_dot.mul_real(scale_factor).mul_real(inverse).conj_if(true),
            from_x: -x_ratio.mul_real(inverse),
            squared_secant: T::Real::ONE + squared_tangent,
            norm_transfer: coupling * inverse,
            is_small: coupling.abs() + squared_tangent * smaller
                <= get_convergence_tol::<T::Real>() * smaller,
        })
    }
}
