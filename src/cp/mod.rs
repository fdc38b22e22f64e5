//! Canonical polyadic (CP) decompositions: X ≈ Σᵣ wᵣ · F₀[:, r] ∘ F₁[:, r] ∘ …
//!
//! `cp_als`, `jirafe` and `tri_als` are the three algorithms. `solver` has the steps that they share, and
//! `als` the sweep. `accelerated_als` is the iteration of `cp_als` and `cp_als_masked`.
//! `detector` selects the terms of D-JIRAFE.
//! The *energy* of a tensor is its squared Frobenius norm.

mod accelerated_als;
mod als;
mod atom_update;
pub(crate) mod cp_als;
pub(crate) mod cp_als_masked;
mod detector;
mod dictionary_fit;
mod fiber_scan;
mod gauss_newton;
pub(crate) mod jirafe;
mod local_search;
mod mask_grams;
mod model;
mod momentum;
mod new_term;
mod normal_equations;
pub(crate) mod output;
pub(crate) mod params;
pub(crate) mod problem;
pub(crate) mod reconstruct;
mod row_equations;
mod row_solver;
mod solver;
mod threshold;
mod train_mttkrp;
pub(crate) mod tri_als;
mod whitening;

pub use self::cp_als::{cp_als, cp_als_workspace};
pub use self::cp_als_masked::{CpAls, cp_als_masked, cp_als_masked_workspace};
pub use self::jirafe::{Detection, Jirafe, Sparse, d_jirafe, d_jirafe_detect, d_jirafe_workspace};
pub use self::output::{Cp, cp_factors_len};
pub use self::reconstruct::{cp_reconstruct, cp_reconstruct_workspace};
pub use self::tri_als::{TriAlsStart, d_jirafe_tri_als, d_jirafe_tri_als_workspace};
