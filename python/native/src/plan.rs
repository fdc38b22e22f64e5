//! Buffer sizes. A routine and `device_memory` take them from the same plan, which asks the core.

use pyo3::prelude::*;

use crate::arguments::parse_ranks;
use crate::error::{Error, Result};

/// The buffers of one call, without its optional outputs.
pub struct Plan<const N: usize> {
    pub workspace_len: usize,
    pub output_shapes: [Vec<usize>; N],
}

/// The totals of a plan, in elements.
#[derive(IntoPyObject)]
pub struct Footprint {
    pub workspace_len: usize,
    pub output_len: usize,
    pub state_len: usize,
}

impl<const N: usize> Plan<N> {
    pub fn get_footprint(&self) -> Footprint {
        let count_entries =
            |shape: &Vec<usize>| shape.iter().copied().fold(1, usize::saturating_mul);
        let output_len =
            self.output_shapes.iter().map(count_entries).fold(0, usize::saturating_add);
        Footprint { workspace_len: self.workspace_len, output_len, state_len: 0 }
    }
}

/// The arguments of `device_memory`.
pub struct Query<'a, 'py> {
    pub method: &'a str,
    pub dims: &'a [usize],
    pub ranks: Option<&'a Bound<'py, PyAny>>,
    pub stored_atoms: usize,
    pub mode: usize,
    pub small_workspace: bool,
}

/// A row of a family's `FOOTPRINTS` table: a method's name, and how to answer a query about it.
pub type FootprintEntry = (&'static str, fn(&Query<'_, '_>) -> Result<Footprint>);

impl<'py> Query<'_, 'py> {
    pub fn get_matrix_shape(&self) -> Result<[usize; 2]> {
        self.dims.try_into().map_err(|_| {
            Error::from_message(format!("shape: must have 2 dimensions, not {}", self.dims.len()))
        })
    }

    pub fn require_ranks(&self) -> Result<&Bound<'py, PyAny>> {
        self.ranks.ok_or_else(|| Error::from_message(format!("ranks: {} needs them", self.method)))
    }

    pub fn get_mode_ranks(&self) -> Result<Vec<usize>> {
        parse_ranks(self.require_ranks()?, self.dims.len())
    }

    pub fn get_single_rank(&self) -> Result<usize> {
        match parse_ranks(self.require_ranks()?, 1)?[0] {
            0 => Err(Error::from_message("ranks: must be at least 1")),
            rank => Ok(rank),
        }
    }
}

/// The outcome of a call under a provisional cap on its ranks.
pub struct Attempt<Output> {
    pub output: Output,
    /// Whether a higher cap could have changed the output.
    pub is_cap_reached: bool,
}

/// Runs a routine that selects its ranks by a tolerance, with memory that follows those ranks.
///
/// The first cap is `max_cap` if its buffers take a few times the `input_len` entries at most, as they
/// usually do. Otherwise it starts lower and grows geometrically until it no longer limits the output.
pub fn run_with_growing_cap<const N: usize, Output>(
    max_cap: usize,
    input_len: usize,
    plan_for_cap: impl Fn(usize) -> tenslet::Result<Plan<N>>,
    mut attempt: impl FnMut(usize) -> Result<Attempt<Output>>,
) -> Result<Output> {
    /// The ratio of consecutive caps, and of the first attempt's buffers to the input.
    const GROWTH_FACTOR: usize = 4;
    /// Buffers of a few megabytes are not worth a second attempt.
    const MIN_BUDGET: usize = 1 << 20;

    let get_total_len = |cap| {
        plan_for_cap(cap).map_or(usize::MAX, |plan| {
            plan.workspace_len.saturating_add(plan.get_footprint().output_len)
        })
    };
    // What a cap of 1 needs, no cap can save.
    let budget =
        get_total_len(1).saturating_add(input_len.saturating_mul(GROWTH_FACTOR).max(MIN_BUDGET));
    let mut cap = max_cap;
    while cap > 1 && get_total_len(cap) > budget {
        cap = cap.div_ceil(2);
    }
    loop {
        let Attempt { output, is_cap_reached } = attempt(cap)?;
        if cap == max_cap || !is_cap_reached {
            return Ok(output);
        }
        cap = cap.saturating_mul(GROWTH_FACTOR).min(max_cap);
    }
}
