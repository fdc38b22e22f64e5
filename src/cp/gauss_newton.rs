//! The damped Gauss–Newton step of all factors at once, by preconditioned conjugate gradients (CG).
//!
//! The model changes by the sum over modes n and terms r of Vₙ[:, r] ∘ (the term's other unit vectors). In those
//! coordinates, JᴴJ depends only on the unit vectors Uₙ, and a product with it does not read the tensor:
//!
//! (JᴴJ V)ₙ = Vₙ Hₙᵀ + Uₙ dHₙᵀ, where Hₙ = ∗ₘ≠ₙ UₘᴴUₘ, and dHₙ is its derivative as each UₘᴴUₘ moves by UₘᴴVₘ.

use core::ops::Range;

use super::model::CpModel;
use crate::base::error::InternalResult;
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{regions, saturating_mul};
use crate::kernel::{self, Update, gemm};
use crate::linalg::cholesky::{factor_cholesky, solve_cholesky_rows};
use crate::tenalg::khatri_rao::count_rows_before;
use crate::tensor::shape::sum_sizes;
use crate::tensor::{MatMut, MatRef};

/// An inexact step suffices, as an ALS sweep follows it.
const MAX_CG_ITERATIONS: usize = 16;
/// CG stops when the squared norm of the preconditioned residual has fallen by this factor.
const CG_TOL: f32 = 1e-4;

regions! {
    /// The first three are vectors of CG: the matrices of all modes, stacked vertically and row-major.
    pub struct GaussNewtonRegions {
        step,
        direction,
        product,
        /// (Hₙ + `damping` · I)⁻ᵀ for each mode, which is the preconditioner.
        inverses,
        /// UₙᴴVₙ for each mode.
        cross_grams,
        hadamard,
        derivative,
    }
}

pub const fn plan_gauss_newton(dims: &[usize], rank: usize) -> GaussNewtonRegions<usize> {
    let (vector_len, gram_len) =
        (saturating_mul(sum_sizes(dims), rank), saturating_mul(rank, rank));
    GaussNewtonRegions {
        step: vector_len,
        direction: vector_len,
        product: vector_len,
        inverses: saturating_mul(dims.len(), gram_len),
        cross_grams: saturating_mul(dims.len(), gram_len),
        hadamard: gram_len,
        derivative: gram_len,
    }
}

/// The part of a vector of CG that belongs to `mode`.
#[inline(never)]
pub fn get_mode_range<T: Scalar>(model: &CpModel<'_, T>, mode: usize) -> Range<usize> {
    count_rows_before(model.dims, mode) * model.rank
        ..count_rows_before(model.dims, mode + 1) * model.rank
}

pub struct GaussNewton<'a, T: Scalar> {
    /// UₙᴴUₙ for each mode.
    grams: &'a [T],
    damping: T::Real,
    regions: GaussNewtonRegions<&'a mut [T]>,
}

impl<'a, T: Scalar> GaussNewton<'a, T> {
    #[inline(always)]
    pub fn new(
        model: &CpModel<'_, T>,
        grams: &'a [T],
        damping: T::Real,
        work: &'a mut [T],
    ) -> InternalResult<Self> {
        Ok(Self { grams, damping, regions: plan_gauss_newton(model.dims, model.rank).split(work)? })
    }

    /// Solves (JᴴJ + `damping` · I) V = `residual`, and overwrites `residual`. `project` zeroes the entries of a
    /// vector that must not move, as they are in `residual`.
    #[inline(never)]
    pub fn solve(
        &mut self,
        model: &CpModel<'_, T>,
        residual: &mut [T],
        project: impl Fn(&mut [T]),
    ) {
        (0..model.dims.len()).for_each(|mode| self.invert_diagonal_block(model, mode));
        self.regions.step.fill(T::ZERO);
        self.regions.direction.fill(T::ZERO);
        let (mut previous_energy, mut min_energy) = (T::Real::ONE, T::Real::TINY);
        for iteration in 0..MAX_CG_ITERATIONS {
            self.apply_preconditioner(model, residual);
            project(self.regions.product);
            let energy = compute_inner_product(self.regions.product, residual);
            if energy <= min_energy {
                return;
            } else if iteration == 0 {
                min_energy += energy * T::Real::from_f32(CG_TOL);
            }
            let GaussNewtonRegions { direction, product, .. } = &mut self.regions;
            combine_vectors(direction, energy / previous_energy, product, T::Real::ONE);
            self.multiply_direction(model);
            let GaussNewtonRegions { step, direction, product, .. } = &mut self.regions;
            project(product);
            // Only rounding error makes the curvature this small.
            let curvature = compute_inner_product(direction, product);
            if curvature <= energy * T::Real::EPSILON {
                return;
            }
            let length = energy / (curvature + T::Real::TINY);
            combine_vectors(step, T::Real::ONE, direction, length);
            combine_vectors(residual, T::Real::ONE, product, -length);
            previous_energy = energy;
        }
    }

    /// Replaces each unit vector u of `model` by `clamp`(w u + v), where w is its term's weight and v its step.
    /// The vectors are then not normalized.
    #[inline(never)]
    pub fn apply_step(&self, model: &mut CpModel<'_, T>, clamp: impl Fn(T) -> T) {
        for mode in 0..model.dims.len() {
            let step = self.regions.step.get_range(get_mode_range(model, mode));
            for term in 0..model.rank {
                let (weight, rank) = (model.get_weight(term), model.rank);
                let mut factor = model.get_factor_mut(mode);
                for i in 0..factor.rows() {
                    let entry = factor.at(i, term) * weight + step.get_element(i * rank + term);
                    factor.set(i, term, clamp(entry));
                }
            }
        }
    }

    /// Sets `hadamard` to Hₙ + `damping` · I, and with `has_derivative` sets `derivative` to dHₙ.
    #[inline(never)]
    fn form_blocks(&mut self, model: &CpModel<'_, T>, mode: usize, has_derivative: bool) {
        let GaussNewtonRegions { cross_grams, hadamard, derivative, .. } = &mut self.regions;
        hadamard.fill(T::ONE);
        derivative.fill(T::ZERO);
        for other in (0..model.dims.len()).filter(|&other| other != mode) {
            let offset = other * hadamard.len();
            let grams = self.grams.get_range(offset..).iter().zip(cross_grams.get_range(offset..));
            for ((product, slope), (&gram, &cross_gram)) in
                hadamard.iter_mut().zip(derivative.iter_mut()).zip(grams)
            {
                if has_derivative {
                    *slope = *slope * gram + *product * cross_gram;
                }
                *product *= gram;
            }
        }
        for index in (0..model.rank).map(|term| term * (model.rank + 1)) {
            hadamard.set_element(index, hadamard.get_element(index) + T::from_re(self.damping));
        }
    }

    #[inline(never)]
    fn invert_diagonal_block(&mut self, model: &CpModel<'_, T>, mode: usize) {
        self.form_blocks(model, mode, false);
        let rank = model.rank;
        let mut cholesky = MatMut::dense(self.regions.hadamard, rank, rank);
        factor_cholesky(&mut cholesky);
        let entries = self.regions.inverses.get_range_mut(mode * rank * rank..);
        let mut inverse = MatMut::dense(entries, rank, rank);
        kernel::fill_zero(inverse.reborrow());
        (0..rank).for_each(|term| inverse.set(term, term, T::ONE));
        solve_cholesky_rows(&cholesky.view(), &mut inverse);
    }

    /// `product` = `residual` times the preconditioner.
    #[inline(never)]
    fn apply_preconditioner(&mut self, model: &CpModel<'_, T>, residual: &[T]) {
        let rank = model.rank;
        for (mode, &size) in model.dims.iter().enumerate() {
            let start = get_mode_range(model, mode).start;
            gemm(
                MatMut::dense(self.regions.product.get_range_mut(start..), size, rank),
                Update::Assign,
                MatRef::dense(residual.get_range(start..), size, rank),
                MatRef::dense(self.regions.inverses.get_range(mode * rank * rank..), rank, rank),
            );
        }
    }

    /// `product` = (JᴴJ + `damping` · I) `direction`.
    #[inline(never)]
    fn multiply_direction(&mut self, model: &CpModel<'_, T>) {
        let rank = model.rank;
        for (mode, &size) in model.dims.iter().enumerate() {
            let cross_gram = self.regions.cross_grams.get_range_mut(mode * rank * rank..);
            let direction = self.regions.direction.get_range(get_mode_range(model, mode));
            gemm(
                MatMut::dense(cross_gram, rank, rank),
                Update::Assign,
                model.get_factor(mode).adjoint(),
                MatRef::dense(direction, size, rank),
            );
        }
        for (mode, &size) in model.dims.iter().enumerate() {
            self.form_blocks(model, mode, true);
            let GaussNewtonRegions { direction, product, hadamard, derivative, .. } =
                &mut self.regions;
            let start = get_mode_range(model, mode).start;
            let direction = MatRef::dense(direction.get_range(start..), size, rank);
            for (update, left, right) in [
                (Update::Assign, &direction, &*hadamard),
                (Update::Add, &model.get_factor(mode), &*derivative),
            ] {
                let product = MatMut::dense(product.get_range_mut(start..), size, rank);
                gemm(product, update, *left, MatRef::dense(right, rank, rank).transpose());
            }
        }
    }
}

/// Re(`a`ᴴ `b`), over the length of `a`.
#[inline(never)]
fn compute_inner_product<T: Scalar>(a: &[T], b: &[T]) -> T::Real {
    kernel::dot(MatRef::dense(a, 1, a.len()), MatRef::dense(b, 1, a.len())).parts().0
}

/// `target` = `target_factor` · `target` + `source_factor` · `source`.
#[inline(never)]
fn combine_vectors<T: Scalar>(
    target: &mut [T],
    target_factor: T::Real,
    source: &[T],
    source_factor: T::Real,
) {
    for (entry, &value) in target.iter_mut().zip(source) {
        *entry = entry.mul_real(target_factor) + value.mul_real(source_factor);
    }
}
