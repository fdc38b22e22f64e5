//! A sequence of calls on one problem, and the checks after each call.

use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::LazyLock;

use bytemuck::pod_collect_to_vec;
use tenslet::Scalar;

use crate::errors;
use crate::memory::{Allocation, Fault, FaultKind, Memory, Role};
use crate::routines::Routine;
use crate::source::{MAX_LEN, Source};
use crate::types::tlet_report;

/// The errors that the header documents for every routine, except the internal one.
const COMMON_ERRORS: [i32; 8] = {
    use errors::*;
    [NULL, MISALIGNED, OVERLAP, TOO_SHORT, TOO_LARGE, ORDER, ORDER_MISMATCH, EMPTY_MODE]
};

static IS_TRACING: LazyLock<bool> = LazyLock::new(|| std::env::var_os("FUZZ_TRACE").is_some());

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    /// The argument that the report names, or `None` if the report was not written.
    pub argument: Option<&'static str>,
    pub limit: usize,
}

/// An array that persists between calls, so that one routine's output is the next one's input.
#[derive(Default)]
pub(crate) struct StoredArray {
    pub bytes: Vec<u8>,
    /// The length that the last report required.
    pub min_len: usize,
    /// An accepted call wrote it.
    pub is_result: bool,
}

/// The sizes that all calls of a case share.
#[derive(Debug)]
pub(crate) struct Problem {
    pub dims: Vec<usize>,
    pub mode: usize,
    pub rank: usize,
    /// The number of rows of the matrix `a`. Its number of columns is `dims[mode]`.
    pub row_count: usize,
    pub signal_count: usize,
    pub atom_count: usize,
}

impl Problem {
    pub fn get_mode_size(&self) -> usize {
        self.dims.get(self.mode).copied().unwrap_or(1)
    }
}

pub struct Case<'a, T: Scalar> {
    pub source: Source<'a>,
    pub(crate) problem: Problem,
    pub(crate) memory: Memory,
    pub(crate) arrays: HashMap<&'static str, StoredArray>,
    /// The bytes that determine the arguments of the current call, so that it can be repeated.
    pub(crate) call_source: Source<'a>,
    pub(crate) initial_call_source: Source<'a>,
    /// The arguments of the current call that its size query takes too.
    pub(crate) query_sizes: HashMap<&'static str, usize>,
    pub(crate) query_lists: HashMap<&'static str, Vec<usize>>,
    pub(crate) workspace_len: usize,
    /// False if a tensor has a shape of its own, which the size query does not receive.
    pub(crate) is_query_applicable: bool,
    /// False if the current call has an arbitrary model, from which finite results need not follow.
    pub(crate) expects_finite_results: bool,
    pub(crate) report: *const tlet_report<T::Real>,
}

impl<'a, T: Scalar> Case<'a, T> {
    pub fn new(mut source: Source<'a>) -> Self {
        let dims = source.draw_dims();
        let mode = source.draw_size(0, dims.len().saturating_sub(1));
        let mode_size = dims.get(mode).copied().unwrap_or(1);
        let problem = Problem {
            rank: source.draw_size(1, 5),
            row_count: if source.draw_index(4) == 0 {
                mode_size
            } else {
                source.draw_mode_size(mode_size)
            },
            signal_count: source.draw_mode_size(mode_size),
            atom_count: source.draw_size(1, 70),
            dims,
            mode,
        };
        let ranks: Vec<_> =
            problem.dims.iter().map(|&size| source.draw_size(1, size.min(24))).collect();
        let bond_ranks = source.draw_bond_ranks(problem.dims.len());
        let arrays = [("ranks", ranks), ("bond_ranks", bond_ranks)].map(|(key, list)| {
            (key, StoredArray { bytes: pod_collect_to_vec(&list), ..StoredArray::default() })
        });
        Self {
            problem,
            memory: Memory::default(),
            arrays: arrays.into(),
            call_source: source.clone(),
            initial_call_source: source.clone(),
            source,
            query_sizes: HashMap::new(),
            query_lists: HashMap::new(),
            workspace_len: 0,
            is_query_applicable: true,
            expects_finite_results: true,
            report: std::ptr::null(),
        }
    }

    /// The arrays and structs of the last call.
    pub fn get_allocations(&self) -> &[Allocation] {
        &self.memory.allocations
    }

    /// The result of the size query of the last call.
    pub fn get_workspace_len(&self) -> usize {
        self.workspace_len
    }

    /// A fault for a repetition of the last call.
    pub fn draw_fault(&mut self) -> Fault {
        let allocation_index = self.source.draw_index(self.memory.allocations.len());
        let overlap = FaultKind::Overlap(self.source.draw_index(allocation_index));
        let kinds = [FaultKind::Null, FaultKind::Misaligned, FaultKind::Short, overlap];
        Fault {
            allocation_index,
            kind: self.source.choose(&kinds[..if allocation_index > 0 { 4 } else { 3 }]),
        }
    }

    /// Calls `routine` with new arguments. Arrays start short, and grow to the lengths that its reports require.
    pub fn call(&mut self, routine: &Routine<T>) -> Outcome {
        self.corrupt_array();
        self.initial_call_source = self.source.clone();
        loop {
            let outcome = self.repeat_call(routine, None);
            if !self.grow_array(&outcome) {
                self.source = self.call_source.clone();
                return outcome;
            }
        }
    }

    /// Calls `routine` with the arguments of the last `call`, and checks the outcome.
    pub fn repeat_call(&mut self, routine: &Routine<T>, fault: Option<Fault>) -> Outcome {
        self.memory.reset(fault);
        self.call_source = self.initial_call_source.clone();
        self.query_sizes.clear();
        self.query_lists.clear();
        (self.workspace_len, self.is_query_applicable, self.expects_finite_results) =
            (0, true, true);
        let status = (routine.call)(self);

        // SAFETY: `make_report_real_output` allocated the report. A written one names a static string.
        let report = unsafe { *self.report };
        let name = std::ptr::NonNull::new(report.fault.argument.cast_mut());
        let argument = name.map(|name| unsafe { CStr::from_ptr(name.as_ptr()) }.to_str().unwrap());
        let outcome = Outcome { status, argument, limit: report.fault.limit };
        let context = || {
            let Self { problem, query_sizes, query_lists, .. } = &*self;
            let scalar = std::any::type_name::<T>();
            format!(
                "{} in {scalar}: {outcome:?}, {fault:?}, {problem:?}, {query_sizes:?}, {query_lists:?}",
                routine.name
            )
        };
        if *IS_TRACING {
            eprintln!("{}", context());
        }

        let is_listed = routine.statuses.contains(&status) || COMMON_ERRORS.contains(&status);
        assert!(is_listed, "the header does not list the status of {}", context());
        if fault.is_none() {
            assert_eq!(report.fault.status, status, "{}", context());
            let has_workspace =
                self.is_query_applicable && (1..=MAX_LEN).contains(&self.workspace_len);
            assert!(
                !has_workspace || argument != Some("work"),
                "workspace rejected by {}",
                context()
            );
            let is_error_valid = !self.expects_finite_results || is_finite(&report.error);
            if !is_error_valid && *IS_TRACING {
                self.print_arrays();
            }
            assert!(is_error_valid, "report.error is not finite after {}", context());
        }
        for allocation in &self.memory.allocations {
            let is_valid = self.is_valid_after_call(allocation, status);
            if !is_valid && *IS_TRACING {
                self.print_arrays();
            }
            assert!(is_valid, "invalid write to {} by {}", allocation.argument, context());
        }
        if status >= 0 && fault.is_none() {
            self.store_results();
        }
        outcome
    }

    /// Prints each array of the last call as real values, before and after that call.
    fn print_arrays(&self) {
        for allocation in &self.memory.allocations {
            let [before, after] = [&allocation.initial_bytes[..], allocation.get_bytes()]
                .map(pod_collect_to_vec::<u8, T::Real>);
            eprintln!("{} before: {before:?}\n{0} after: {after:?}", allocation.argument);
        }
    }

    fn is_valid_after_call(&self, allocation: &Allocation, status: i32) -> bool {
        let (before, after) = (&allocation.initial_bytes[..], allocation.get_bytes());
        let has_fault = self.memory.fault.is_some();
        match allocation.role {
            Role::Workspace => true,
            // An accepted overlap is with an array that the routine ignores.
            _ if status >= 0 && has_fault && allocation.is_output() => true,
            Role::FloatOutput if status >= 0 && self.expects_finite_results => {
                let [before, after] = [before, after].map(pod_collect_to_vec::<u8, T::Real>);
                before
                    .iter()
                    .zip(&after)
                    .all(|(before, after)| is_finite(after) || !is_finite(before))
            }
            _ if status >= 0 && allocation.is_output() => true,
            _ => before == after,
        }
    }

    fn store_results(&mut self) {
        for allocation in self.memory.allocations.iter().filter(|allocation| allocation.is_output())
        {
            if let Some(key) = allocation.key {
                let array = self.arrays.entry(key).or_default();
                (array.bytes, array.is_result) =
                    (allocation.get_bytes().to_vec(), self.expects_finite_results);
            }
        }
    }

    /// Returns whether `outcome` reports a short array that now has the required length.
    fn grow_array(&mut self, outcome: &Outcome) -> bool {
        if outcome.status != errors::TOO_SHORT || outcome.limit > MAX_LEN {
            return false;
        }
        let allocations = self.memory.allocations.iter();
        let matches =
            allocations.filter(|allocation| Some(allocation.argument) == outcome.argument);
        let mut has_grown = false;
        for key in matches.filter_map(|allocation| allocation.key) {
            let array = self.arrays.entry(key).or_default();
            has_grown |= array.min_len < outcome.limit;
            array.min_len = array.min_len.max(outcome.limit);
        }
        has_grown
    }

    /// Rarely flips one bit of the state of a stream, as a RAM fault would.
    fn corrupt_array(&mut self) {
        for key in ["tracker.state", "stream.state", "filter.state"] {
            if let Some(array) = self.arrays.get_mut(key)
                && !array.bytes.is_empty()
                && self.source.is_rare()
            {
                let index = self.source.draw_index(array.bytes.len());
                array.bytes[index] ^= 1 << self.source.draw_index(8);
            }
        }
    }
}

fn is_finite<R: tenslet::Real>(value: &R) -> bool {
    *value * R::ZERO == R::ZERO
}
