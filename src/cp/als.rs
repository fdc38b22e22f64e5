//! Alternating least squares (ALS), with an optional dictionary constraint on one mode.

use super::model::CpModel;
use super::normal_equations::NormalEquations;
use super::train_mttkrp::TrainMttkrp;
use crate::arch::sqrt::sqrt;
use crate::base::options::Options;
use crate::base::scalar::{Real, Scalar};
use crate::base::slices::SliceAccess;
use crate::base::workspace::{max, regions, saturating_mul};
use crate::kernel::{Update, gemm};
use crate::linalg::norms::CANCELLATION_MARGIN;
use crate::sparse::search::AtomSearch;
use crate::tenalg::mttkrp::DenseMttkrp;
use crate::tensor::shape::get_size;
use crate::tensor::{MatMut, MatRef};

/// Below this relative squared error, the tolerance shrinks in proportion, so that exact data are fitted exactly.
const SMALL_SQUARED_ERROR: f32 = 0.01;

/// The tensor that ALS fits.
pub enum AlsInput<'a, T: Scalar> {
    Train(TrainMttkrp<'a, T>),
    Dense(DenseMttkrp<'a, T>),
}

/// The constraint on the factor of the dictionary's mode.
#[derive(Clone, Copy, PartialEq)]
pub enum Constraint {
    Unconstrained,
    /// Each column is an atom, selected anew in every sweep.
    BestAtoms,
    /// The columns stay as they are.
    FixedAtoms,
    /// Each column is a harmonic of any frequency near its current one.
    OffGrid,
}

#[derive(Clone, Copy)]
pub struct StoppingCriteria<R> {
    pub max_sweeps: usize,
    /// The bound on the sum of the squared changes of all unit vectors in one sweep. 0 disables the test.
    pub tol: R,
}

impl StoppingCriteria<f32> {
    pub fn cast<R: Real>(self) -> StoppingCriteria<R> {
        StoppingCriteria { max_sweeps: self.max_sweeps, tol: R::from_f32(self.tol) }
    }
}

regions! {
    /// `grams` has the Gram matrix of each factor. The others are the buffers of `NormalEquations`.
    pub struct AlsRegions { mttkrp, solution, grams, normal_matrix, cholesky, coupling, vector }
}

/// The plan also covers a model of any one TT core, which has 3 modes and bond ranks up to `max_rank`.
pub const fn plan_als(dims: &[usize], max_rank: usize) -> AlsRegions<usize> {
    let (mut max_size, mut mode) = (max_rank, 0);
    while mode < dims.len() {
        max_size = max(max_size, dims[mode]);
        mode += 1;
    }
    let factor_len = saturating_mul(max_size, max_rank);
    let gram_len = saturating_mul(max_rank, max_rank);
    AlsRegions {
        mttkrp: factor_len,
        solution: factor_len,
        grams: saturating_mul(max(dims.len(), 3), gram_len),
        normal_matrix: gram_len,
        cholesky: gram_len,
        coupling: gram_len,
        vector: max_size,
    }
}

pub struct Als<'a, 'o, T: Scalar> {
    pub search: Option<AtomSearch<'a, T>>,
    pub dictionary_mode: usize,
    /// ‖X‖², for X scaled like the model.
    pub total_energy: T::Real,
    pub options: &'a mut Options<'o, T::Real>,
    /// The number of sweeps in all runs so far.
    pub sweep_count: usize,
    pub is_cancelled: bool,
    pub regions: AlsRegions<&'a mut [T]>,
}

impl<T: Scalar> Als<'_, '_, T> {
    /// Sweeps until `criteria` are met, and returns whether the factors converged. Even a cancelled fit sweeps
    /// once, so that its weights match its factors.
    #[inline(never)]
    pub fn run_sweeps(
        &mut self,
        model: &mut CpModel<'_, T>,
        input: &mut AlsInput<'_, T>,
        constraint: Constraint,
        criteria: StoppingCriteria<T::Real>,
    ) -> bool {
        let order = model.dims.len();
        (0..order).for_each(|mode| self.update_gram(model, mode));
        for _ in 0..criteria.max_sweeps.max(1) {
            let mut change = T::Real::ZERO;
            for mode in 0..order {
                self.compute_mttkrp(model, input, mode);
                change += self.update_factor(model, mode, constraint, T::Real::ZERO);
                self.update_gram(model, mode);
            }
            if self.finish_sweep(model, change, criteria.tol) || self.is_cancelled {
                return !self.is_cancelled;
            }
        }
        false
    }

    /// Counts and reports a sweep that changed the unit vectors by `change`, and returns whether that meets `tol`.
    #[inline(always)]
    pub fn finish_sweep(&mut self, model: &CpModel<'_, T>, change: T::Real, tol: T::Real) -> bool {
        self.sweep_count += 1;
        // The offset is below rounding error, and makes the fraction 1 for a zero tensor.
        let offset = T::Real::TINY * T::Real::EPSILON;
        let explained_fraction = (model.explained_energy + offset) / (self.total_energy + offset);
        self.is_cancelled = self.is_cancelled
            || self.options.notify(self.sweep_count, explained_fraction).is_break();
        is_converged(change, tol, explained_fraction)
    }

    #[inline(never)]
    pub fn compute_mttkrp(
        &mut self,
        model: &CpModel<'_, T>,
        input: &mut AlsInput<'_, T>,
        mode: usize,
    ) {
        let out = &mut *self.regions.mttkrp;
        match input {
            AlsInput::Train(train) => train.compute_mttkrp(model, mode, out),
            AlsInput::Dense(dense) => dense.compute_mttkrp(&model.get_factors(), mode, out),
        }
    }

    /// Solves for the factor of `mode`, whose MTTKRP is computed, and returns the squared change of its vectors.
    #[inline(never)]
    pub fn update_factor(
        &mut self,
        model: &mut CpModel<'_, T>,
        mode: usize,
        constraint: Constraint,
        ridge: T::Real,
    ) -> T::Real {
        let mut equations = form_normal_equations(&mut self.regions, model, mode, ridge);
        let search = self.search.as_mut().filter(|_| mode == self.dictionary_mode);
        let change = match (constraint, search) {
            (Constraint::Unconstrained, _) | (_, None) => {
                equations.solve_unconstrained();
                equations.store_solution(model)
            }
            (Constraint::OffGrid, Some(search)) if T::COMPLEX => {
                equations.update_weights(model);
                let change = equations.refine_frequencies(model, search.get_atom_count());
                compute_gram(model, mode, equations.gram);
                equations.update_weights(model);
                change
            }
            (_, Some(search)) => {
                equations.update_weights(model);
                match constraint {
                    Constraint::BestAtoms => equations.select_atoms(model, search),
                    _ => T::Real::ZERO,
                }
            }
        };
        if mode + 1 == model.dims.len() {
            model.explained_energy = equations.compute_explained_energy();
        }
        change
    }

    #[inline(never)]
    pub fn update_gram(&mut self, model: &CpModel<'_, T>, mode: usize) {
        compute_gram(
            model,
            mode,
            self.regions.grams.get_range_mut(mode * model.rank * model.rank..),
        );
    }

    /// ‖X − model‖ from one MTTKRP, or `None` if cancellation leaves too few correct digits.
    #[inline(always)]
    pub fn try_compute_residual_norm(
        &mut self,
        model: &CpModel<'_, T>,
        input: &mut AlsInput<'_, T>,
    ) -> Option<T::Real> {
        (0..model.dims.len()).for_each(|mode| self.update_gram(model, mode));
        self.compute_mttkrp(model, input, 0);
        let mut equations = form_normal_equations(&mut self.regions, model, 0, T::Real::ZERO);
        equations.load_solution(model);
        let explained_energy = equations.compute_explained_energy();
        let residual_energy = self.total_energy - explained_energy;
        let magnitude = (0..model.rank)
            .fold(self.total_energy, |sum, term| sum + model.get_weight(term).abs2());
        let min_energy = magnitude * T::Real::EPSILON * T::Real::from_f32(CANCELLATION_MARGIN);
        (residual_energy >= min_energy).then(|| sqrt(residual_energy.clamp_min(T::Real::ZERO)))
    }
}

#[inline(never)]
fn compute_gram<T: Scalar>(model: &CpModel<'_, T>, mode: usize, out: &mut [T]) {
    let factor = model.get_factor(mode);
    gemm(MatMut::dense(out, model.rank, model.rank), Update::Assign, factor.adjoint(), factor);
}

/// Whether a sweep that changed the unit vectors by the sum of squares `change` meets `tol`.
#[inline(always)]
fn is_converged<R: Real>(change: R, tol: R, explained_fraction: R) -> bool {
    let squared_error = (R::ONE - explained_fraction).clamp_min(R::EPSILON);
    let tol_factor = (squared_error * R::from_f32(1.0 / SMALL_SQUARED_ERROR)).clamp_max(R::ONE);
    tol > R::ZERO && change <= tol * tol_factor
}

/// Forms H for `mode` from the Gram matrices, and adds `ridge` to its diagonal. The MTTKRP of `mode` must be in `regions`.
#[inline(never)]
pub fn form_normal_equations<'w, T: Scalar>(
    regions: &'w mut AlsRegions<&mut [T]>,
    model: &CpModel<'_, T>,
    mode: usize,
    ridge: T::Real,
) -> NormalEquations<'w, T> {
    let (rank, size) = (model.rank, get_size(model.dims, mode));
    let normal_matrix = regions.normal_matrix.get_range_mut(..rank * rank);
    normal_matrix.fill(T::ONE);
    (0..rank)
        .for_each(|r| normal_matrix.set_element(r * (rank + 1), T::from_re(T::Real::ONE + ridge)));
    for other in (0..model.dims.len()).filter(|&other| other != mode) {
        let gram = regions.grams.get_range(other * rank * rank..);
        normal_matrix.iter_mut().zip(gram).for_each(|(entry, &factor)| *entry *= factor);
    }
    NormalEquations {
        mode,
        normal_matrix: MatRef::dense(normal_matrix, rank, rank),
        mttkrp: MatRef::dense(regions.mttkrp, size, rank),
        solution: MatMut::dense(regions.solution, size, rank),
        gram: regions.grams.get_range_mut(mode * rank * rank..),
        cholesky: regions.cholesky,
        coupling: regions.coupling,
        vector: regions.vector,
    }
}
