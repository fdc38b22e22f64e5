//! Calls every routine of tenslet.h with generated arguments that satisfy its contract but are often invalid.
//!
//! Each array is a separate allocation of the exact required length, so that AddressSanitizer detects any
//! access past its end. After each call: the status is one that the header lists, a rejected call has
//! written nothing, an accepted one has written only finite values, and the queried workspace sufficed.

#![allow(non_camel_case_types)]

mod arguments;
mod case;
mod memory;
mod routines;
mod source;
#[path = "../../../src/ffi/types.rs"]
pub mod types;

/// The `TLET_ERR_*` statuses.
pub mod errors {
    include!(concat!(env!("OUT_DIR"), "/errors.rs"));
}

pub use case::{Case, Outcome};
pub use memory::{Fault, FaultKind, Role};
pub use routines::{Routine, list_routines};
pub use source::Source;
use tenslet::{Complex, Scalar, SimdLevel};

/// Runs the sequence of calls that `bytes` encode, on tensors of at most `max_entry_count` entries.
pub fn run_calls(bytes: &[u8], max_entry_count: usize) {
    let mut source = Source::new(bytes, max_entry_count);
    tenslet::limit_simd(source.choose(&[SimdLevel::Avx512, SimdLevel::Avx2, SimdLevel::Scalar]));
    match source.draw_index(4) {
        0 => run_typed_calls::<f32>(source),
        1 => run_typed_calls::<f64>(source),
        2 => run_typed_calls::<Complex<f32>>(source),
        _ => run_typed_calls::<Complex<f64>>(source),
    }
}

fn run_typed_calls<T: Scalar>(source: Source<'_>) {
    const MAX_CALL_COUNT: usize = 12;
    let routines = list_routines::<T>();
    let mut case = Case::new(source);
    let mut index = case.source.draw_index(routines.len());
    for _ in 0..MAX_CALL_COUNT {
        let routine = &routines[index];
        case.call(routine);
        if case.source.is_rare() {
            let fault = case.draw_fault();
            case.repeat_call(routine, Some(fault));
        }
        // A stream needs many frames to leave its warm-up.
        for _ in 0..case.source.choose(&[0, 0, 1, 6]) {
            case.repeat_call(routine, None);
        }
        if case.source.is_empty() {
            break;
        }
        // Routines are sorted by name, so those that share a model or a state are mostly adjacent.
        let distance = case.source.choose(&[3, 3, routines.len() / 2]);
        let offset = routines.len() - distance + case.source.draw_index(2 * distance + 1);
        index = (index + offset) % routines.len();
    }
}
