//! Tucker models: X ≈ G ×₀ U₀ ×₁ U₁ …, with orthonormal factors Uₙ.
//!
//! A fit writes two buffers. `core` holds G, row-major, of shape `ranks`. `factors` holds the factors
//! consecutively, factor n being a row-major `dims[n]` × `ranks[n]` matrix.

mod conformity;
pub(crate) mod hooi;
pub(crate) mod hosvd;
pub(crate) mod l1_hooi;
pub(crate) mod l1_hosvd;
pub(crate) mod model;
mod problem;
pub(crate) mod reweighted;
mod sweep;
pub(crate) mod tolerance;

pub use self::hooi::{hooi, hooi_with_fixed_factors, hooi_workspace};
pub use self::hosvd::{hosvd, hosvd_workspace};
pub use self::l1_hooi::{l1_hooi, l1_hooi_workspace};
pub use self::l1_hosvd::{l1_hosvd, l1_hosvd_workspace};
pub use self::model::{
    Tucker, project_slabs_workspace, project_workspace, reconstruct_slab_workspace,
    reconstruct_workspace,
};
pub use self::reweighted::{Reweighting, reweighted_l1_hooi, reweighted_l1_hooi_workspace};
pub use self::tolerance::{hosvd_to_tolerance, hosvd_to_tolerance_workspace};
