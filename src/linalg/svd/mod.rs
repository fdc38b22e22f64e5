//! Thin and truncated singular value decompositions.

mod block_iteration;
pub(super) mod jacobi;
pub(crate) mod rank_one;
mod rank_selection;
pub(crate) mod thin;
pub(crate) mod truncated;
