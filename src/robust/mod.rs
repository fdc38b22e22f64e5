//! Tucker fits that reject outliers and fill gaps. docs/algorithms.md describes their statistical model.

mod als;
pub(crate) mod basis;
pub(crate) mod batch;
pub(crate) mod clean;
pub(crate) mod diagnostics;
pub(crate) mod frame;
pub(crate) mod masked_input;
pub(crate) mod params;
pub(crate) mod scale;
mod schedule;
mod slab_scales;
pub(crate) mod solver;
pub(crate) mod source;
mod tiles;

pub use self::batch::{robust_tucker, robust_tucker_with_scales, robust_tucker_workspace};
pub use self::clean::clean_workspace;
pub use self::diagnostics::{Findings, Noise, OUTLIER_THRESHOLD, repair, repair_int16};
pub use self::masked_input::Masked;
