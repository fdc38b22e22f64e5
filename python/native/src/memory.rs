//! `device_memory`, from the `FOOTPRINTS` table of each family.

use pyo3::prelude::*;
use tenslet::{Argument, ErrorKind};

use crate::arguments::{parse_count, parse_index};
use crate::error::{Error, Result};
use crate::plan::{Footprint, FootprintEntry, Query};
use crate::{cp, filter, matrices, robust, series, sparse, streams, train, tucker};

export_functions!(get_footprint);

const FAMILIES: [&[FootprintEntry]; 9] = [
    tucker::FOOTPRINTS,
    robust::FOOTPRINTS,
    matrices::FOOTPRINTS,
    train::FOOTPRINTS,
    cp::FOOTPRINTS,
    sparse::FOOTPRINTS,
    streams::FOOTPRINTS,
    filter::FOOTPRINTS,
    series::FOOTPRINTS,
];

#[pyfunction]
fn get_footprint(
    method: &str,
    dims: Vec<usize>,
    ranks: Option<&Bound<'_, PyAny>>,
    stored_atoms: &Bound<'_, PyAny>,
    mode: &Bound<'_, PyAny>,
    small_workspace: bool,
) -> Result<Footprint> {
    let entries = FAMILIES.into_iter().flatten();
    let Some((_, answer_query)) = entries.clone().find(|(name, _)| *name == method) else {
        let names: Vec<_> = entries.map(|(name, _)| *name).collect();
        let message = format!("method: {method} is not one of {}", names.join(", "));
        return Err(Error::from_message(message));
    };
    // Validates the shape alone.
    tenslet::core_len(&dims, &vec![1; dims.len()])?;
    let stored_atoms = parse_count("stored_atoms", stored_atoms)?;
    let mode = parse_index("mode", mode, dims.len())?;
    answer_query(&Query { method, dims: &dims, ranks, stored_atoms, mode, small_workspace })
        .map_err(rename_argument)
}

/// Names the parameter of `device_memory` instead of that of the routine.
fn rename_argument(error: Error) -> Error {
    let Error::Core(error) = error else { return error };
    match error.kind {
        ErrorKind::Rank => Error::Core(tenslet::Error { argument: Argument::Ranks, ..error }),
        ErrorKind::TooLarge => {
            Error::from_message("shape: the workspace would overflow the address space")
        }
        ErrorKind::TooFewModes => Error::from_message(format!(
            "shape: has {} modes, but needs at least {}",
            error.given, error.limit
        )),
        _ => Error::Core(error),
    }
}
