//! The initialization of one more CP term from a tensor train. All cores but the *center* are orthonormal, so
//! the center holds the train's energy.

use super::model::CpModel;
use super::train_mttkrp::TrainMttkrp;
use crate::arch::sqrt::sqrt;
use crate::base::interrupt::poll_interrupt;
use crate::base::random::Lcg;
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{max, regions, saturating_mul};
use crate::kernel::{self, Update, gemm};
use crate::linalg::orthonormalize::orthonormalize;
use crate::linalg::svd::rank_one::approximate_rank_one;
use crate::sparse::search::AtomSearch;
use crate::tensor::{MatMut, MatRef};
use crate::tt::cores::{Cores, get_max_bond_rank};

/// In noise-free data a new term can be exactly orthogonal to the others, which is a saddle point of ALS. A
/// perturbation of about this norm moves it off.
const PERTURBATION: f32 = 0.03;

regions! {
    pub struct NewTermRegions {
        /// The residual of the center, and then each other core contracted with the term.
        core,
        /// The residual, contracted with the term's vector of the center's mode.
        bond_matrix,
        /// The term's vectors on the bonds to the left and to the right of the cores done so far.
        left_vector,
        right_vector,
    }
}

pub const fn plan_new_term(dims: &[usize], tt_rank: usize) -> NewTermRegions<usize> {
    let (mut bond_rank, mut core_len, mut mode) = (1, 0, 0);
    while mode < dims.len() {
        let left_rank = get_max_bond_rank(dims, tt_rank, mode);
        let right_rank = get_max_bond_rank(dims, tt_rank, mode + 1);
        bond_rank = max(bond_rank, right_rank);
        core_len = max(core_len, saturating_mul(saturating_mul(left_rank, right_rank), dims[mode]));
        mode += 1;
    }
    NewTermRegions {
        core: core_len,
        bond_matrix: saturating_mul(bond_rank, bond_rank),
        left_vector: bond_rank,
        right_vector: bond_rank,
    }
}

/// Writes the core `center_mode` minus the projection of `model` onto the other cores. `out` gets one row per
/// index of that mode, and one column per pair of bond indices.
#[inline(never)]
pub fn compute_core_residual<T: Scalar>(
    model: &CpModel<'_, T>,
    train: &mut TrainMttkrp<'_, T>,
    center_mode: usize,
    out: &mut [T],
) {
    if model.rank > 0 {
        (0..=center_mode).for_each(|mode| train.advance_to(model, mode));
    }
    let (core, factor) =
        (train.cores.get_right_unfolding(center_mode), model.get_factor(center_mode));
    let left = train.get_left_interface(center_mode, model.rank);
    let right = train.get_right_interface(center_mode, model.rank);
    let mut out = MatMut::dense(out, factor.rows(), left.rows() * right.rows());
    for a in 0..left.rows() {
        for b in 0..right.rows() {
            for i in 0..out.rows() {
                let mut entry = core.at(a, i * right.rows() + b);
                for r in 0..model.rank {
                    let interfaces = (left.at(a, r) * right.at(b, r)).conj_if(true);
                    entry -= model.get_weight(r) * factor.at(i, r) * interfaces;
                }
                out.set(i, a * right.rows() + b, entry);
            }
            poll_interrupt(out.rows() * model.rank);
        }
    }
}

/// Gives the last term of `model` the best atom for the residual in `regions.core`, and writes the projection of
/// the residual onto it to `regions.bond_matrix`.
#[inline(never)]
pub fn project_onto_best_atom<T: Scalar>(
    model: &mut CpModel<'_, T>,
    search: &mut AtomSearch<'_, T>,
    cores: &Cores<'_, T>,
    center_mode: usize,
    regions: &mut NewTermRegions<&mut [T]>,
) {
    let ([left_rank, size, right_rank], term) = (cores.get_shape(center_mode), model.rank - 1);
    let residual = MatRef::dense(regions.core, size, left_rank * right_rank);
    model.set_atom(center_mode, term, search.find_best_atom(&residual, &[]), search);
    let atom = model.get_factor(center_mode).col(term);
    gemm(
        MatMut::dense(regions.bond_matrix, 1, residual.cols()),
        Update::Assign,
        atom.adjoint(),
        residual,
    );
}

/// As `project_onto_best_atom`, with the residual's leading left singular vector.
#[inline(never)]
pub fn project_onto_singular_vector<T: Scalar>(
    model: &mut CpModel<'_, T>,
    cores: &Cores<'_, T>,
    center_mode: usize,
    regions: &mut NewTermRegions<&mut [T]>,
) {
    let ([left_rank, size, right_rank], term) = (cores.get_shape(center_mode), model.rank - 1);
    approximate_rank_one(
        &MatRef::dense(regions.core, size, left_rank * right_rank),
        &mut model.get_factor_mut(center_mode).col(term),
        &mut MatMut::dense(regions.bond_matrix, left_rank * right_rank, 1),
    );
}

/// Approximates `regions.bond_matrix` by the product of the two bond vectors in `regions`.
#[inline(never)]
pub fn split_bond_matrix<T: Scalar>(
    cores: &Cores<'_, T>,
    center_mode: usize,
    regions: &mut NewTermRegions<&mut [T]>,
) {
    let [left_rank, _, right_rank] = cores.get_shape(center_mode);
    approximate_rank_one(
        &MatRef::dense(regions.bond_matrix, left_rank, right_rank),
        &mut MatMut::dense(regions.left_vector, left_rank, 1),
        &mut MatMut::dense(regions.right_vector, right_rank, 1),
    );
}

/// The paper's Bi-ALS, for one term whose vectors on the bonds of `start_mode` are in `regions`. Contracted with
/// such a vector, the next core outwards is a matrix of rank 1: the product of the term's vector of that mode
/// and its vector on the next bond. Returns the factor by which the term's weight must be multiplied.
#[inline(never)]
pub fn propagate_rank_one<T: Scalar>(
    model: &mut CpModel<'_, T>,
    term: usize,
    cores: &Cores<'_, T>,
    start_mode: usize,
    regions: &mut NewTermRegions<&mut [T]>,
) -> T {
    let mut weight_factor = T::Real::ONE;
    for mode in (0..start_mode).rev().chain(start_mode + 1..cores.dims.len()) {
        let is_left = mode < start_mode;
        let bond_vector =
            if is_left { &mut *regions.left_vector } else { &mut *regions.right_vector };
        let matrix = contract_core(cores, mode, is_left, bond_vector, regions.core);
        let mut next_vector = MatMut::dense(bond_vector, matrix.cols(), 1);
        approximate_rank_one(&matrix, &mut model.get_factor_mut(mode).col(term), &mut next_vector);
        let scale_factor = kernel::norm(next_vector.view()).compute_scale_factor(T::Real::ONE);
        kernel::scale(next_vector, T::from_re(scale_factor));
        weight_factor = weight_factor / scale_factor;
    }
    // The outer bonds have rank 1.
    (regions.left_vector.get_element(0) * regions.right_vector.get_element(0))
        .mul_real(weight_factor)
}

/// The core `mode` contracted with `bond_vector` on its right bond if `is_left`, or else on its left bond. The
/// result has one row per index of the mode.
#[inline(never)]
fn contract_core<'a, T: Scalar>(
    cores: &Cores<'_, T>,
    mode: usize,
    is_left: bool,
    bond_vector: &[T],
    out: &'a mut [T],
) -> MatRef<'a, T> {
    let [left_rank, size, right_rank] = cores.get_shape(mode);
    let core = if is_left {
        cores.get_left_unfolding(mode)
    } else {
        cores.get_right_unfolding(mode).transpose()
    };
    gemm(
        MatMut::dense(out, core.rows(), 1),
        Update::Assign,
        core,
        MatRef::dense(bond_vector, core.cols(), 1),
    );
    if is_left {
        MatRef::dense(out, left_rank, size).transpose()
    } else {
        MatRef::dense(out, size, right_rank)
    }
}

#[inline(never)]
pub fn perturb_term<T: Scalar>(model: &mut CpModel<'_, T>, term: usize) {
    let mut generator = Lcg(1 + term as u32);
    for mode in 0..model.dims.len() {
        let mut factor = model.get_factor_mut(mode);
        let amplitude = T::Real::from_f32(PERTURBATION) / sqrt(T::Real::from_usize(factor.rows()));
        for i in 0..factor.rows() {
            let offset = T::from_re(generator.draw_uniform::<T::Real>() * amplitude);
            factor.set(i, term, factor.at(i, term) + offset);
        }
    }
}

/// Sets the vectors of `term` to pseudo-random unit vectors.
#[inline(never)]
pub fn randomize_term<T: Scalar>(model: &mut CpModel<'_, T>, term: usize) {
    let mut generator = Lcg(1 + term as u32);
    for mode in 0..model.dims.len() {
        let mut vector = model.get_factor_mut(mode).col_range(term..term + 1);
        for i in 0..vector.rows() {
            let mut entry = [T::ZERO];
            generator.fill(&mut entry);
            vector.set(i, 0, entry[0]);
        }
        orthonormalize(vector, 0);
    }
}
