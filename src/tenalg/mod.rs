//! Tensor algebra: mode products, their chains, and matricizations.

pub(crate) mod khatri_rao;
pub(crate) mod matricization;
pub(crate) mod mode_product;
pub(crate) mod mttkrp;
pub(crate) mod ttm_chain;
pub(crate) mod ttm_order;
pub(crate) mod tucker_shape;

pub use self::mode_product::mode_product;
pub use self::tucker_shape::{core_len, factors_len};
