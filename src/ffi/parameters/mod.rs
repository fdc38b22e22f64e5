//! The kinds of parameters that a table of routines can use. `c_type!` gives the C type of each.

mod arrays;
mod inputs;
mod int16;
mod options;
mod outputs;
mod parameter;
mod series;
mod values;

pub use arrays::*;
pub use inputs::*;
pub use int16::*;
pub use options::*;
pub use outputs::*;
pub use parameter::Parameter;
pub use series::*;
pub use values::*;
