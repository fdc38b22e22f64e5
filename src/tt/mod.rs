//! Tensor trains: X[i₀, i₁, …] ≈ G₀[i₀] G₁[i₁] …, a product of one matrix from each core.
//!
//! Bond k joins cores k − 1 and k, and has the rank rₖ. Bonds 0 and `order` have rank 1.

mod budget;
mod builder;
pub(crate) mod cores;
pub(crate) mod entry;
mod exponents;
pub(crate) mod hsvd;
pub(crate) mod model;
pub(crate) mod norm;
pub(crate) mod reconstruct;
mod remainder;
pub(crate) mod round;
pub(crate) mod small;
pub(crate) mod svd;
mod tree;

pub use self::cores::{train_len, train_len_with_ranks};
pub use self::entry::tt_entry_workspace;
pub use self::hsvd::{
    tt_hsvd, tt_hsvd_with_ranks, tt_hsvd_with_ranks_workspace, tt_hsvd_workspace,
};
pub use self::model::Train;
pub use self::norm::tt_norm_workspace;
pub use self::reconstruct::tt_reconstruct_workspace;
pub use self::round::tt_round_workspace;
pub use self::small::{tt_svd_small, tt_svd_small_workspace};
pub use self::svd::{tt_svd, tt_svd_with_ranks, tt_svd_with_ranks_workspace, tt_svd_workspace};
