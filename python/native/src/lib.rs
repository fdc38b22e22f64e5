//! The extension module `tenslet._native`. It allocates the buffers that the core's plans ask for and
//! calls the core. The Python package converts arrays, builds the result objects and holds the docs.

/// Defines `register`, which adds the listed `#[pyfunction]`s to the module.
macro_rules! export_functions {
    ($($function:ident),* $(,)?) => {
        pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(module.add_function(wrap_pyfunction!($function, module)?)?;)*
            Ok(())
        }
    };
}

// Shared by all routines.
mod arguments;
mod buffer;
mod error;
mod input;
mod interrupt;
mod options;
mod plan;
mod scalar;
mod simd;

// One module for each family of routines.
mod cp;
mod filter;
mod matrices;
mod robust;
mod series;
mod sparse;
mod streams;
mod train;
mod tucker;

mod memory;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("MAX_ORDER", tenslet::MAX_ORDER)?;
    module.add("DEFAULT_MEMORY", tenslet::DEFAULT_MEMORY)?;
    module.add("DEFAULT_FILTER_MEMORY", tenslet::DEFAULT_FILTER_MEMORY)?;
    module.add("OUTLIER_THRESHOLD", tenslet::OUTLIER_THRESHOLD)?;
    module.add("DEFAULT_MAX_ITER", tenslet::Options::<f64>::default().max_iter)?;
    let false_alarm_rate = tenslet::Detection::<f64>::default().false_alarm_rate;
    module.add("DEFAULT_FALSE_ALARM_RATE", false_alarm_rate)?;
    interrupt::install_hook(module)?;
    [
        arguments::register,
        input::register,
        simd::register,
        cp::register,
        filter::register,
        matrices::register,
        robust::register,
        series::register,
        sparse::register,
        streams::register,
        train::register,
        tucker::register,
        memory::register,
    ]
    .iter()
    .try_for_each(|register| register(module))
}
