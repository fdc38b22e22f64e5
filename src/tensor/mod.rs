//! Shapes, borrowed strided views and an owned tensor.

mod int16;
#[cfg(feature = "nalgebra")]
mod interop;
mod matrix;
mod order;
mod owned;
pub(crate) mod shape;
mod unfolding;
mod view;

pub use int16::Int16View;
pub(crate) use matrix::split_blocks;
pub use matrix::{MatMut, MatRef};
pub(crate) use order::ModeOrder;
pub use owned::Tensor;
pub use shape::MAX_ORDER;
pub(crate) use unfolding::Unfolding;
pub use view::View;
