//! Matrix decompositions, most of them built on one Jacobi SVD.

mod blocked_sum;
pub(crate) mod cholesky;
pub(crate) mod eigh;
mod gram;
pub(crate) mod l1_pca;
pub(crate) mod lstsq;
mod lstsq_qr;
mod minimum_norm;
pub(crate) mod norms;
pub(crate) mod orthonormalize;
pub(crate) mod polar;
mod qr;
pub(crate) mod row_blocks;
pub(crate) mod svd;
pub(crate) mod triangular;

pub use self::l1_pca::{l1_pca, l1_pca_workspace};
pub use self::lstsq::{lstsq, lstsq_workspace, pinv, pinv_workspace};
pub use self::polar::{polar, polar_proper, polar_workspace};
pub use self::svd::thin::{SvdReport, singular_values, svd, svd_parts, svd_workspace};
