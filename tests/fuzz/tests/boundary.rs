//! Seeded runs of the fuzzer, and every pointer fault in every routine of the header.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tenslet::{Complex, Scalar};
use tenslet_fuzz::{
    Case, Fault, FaultKind, Role, Routine, Source, errors, list_routines, run_calls,
};

const MAX_ENTRY_COUNT: usize = 100;

fn generate_bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut rng = SmallRng::seed_from_u64(seed);
    (0..len).map(|_| rng.random()).collect()
}

/// Repeats an accepted call with each fault. `repeat_call` checks that a rejected call writes nothing.
fn check_every_fault<T: Scalar>(case: &mut Case<'_, T>, routine: &Routine<T>) {
    for allocation_index in 0..case.get_allocations().len() {
        let allocation = &case.get_allocations()[allocation_index];
        let (argument, role) = (allocation.argument, allocation.role);
        let mut faults = vec![];
        if !allocation.is_nullable {
            faults.push((FaultKind::Null, errors::NULL));
        }
        if allocation.alignment > 1 {
            faults.push((FaultKind::Misaligned, errors::MISALIGNED));
        }
        if allocation.is_output() {
            faults.extend(
                (0..allocation_index).map(|index| (FaultKind::Overlap(index), errors::OVERLAP)),
            );
        }
        if role == Role::Workspace {
            faults.push((FaultKind::Short, errors::TOO_SHORT));
        }
        for (kind, expected_status) in faults {
            let outcome = case.repeat_call(routine, Some(Fault { allocation_index, kind }));
            let context = format!("{}, {kind:?} in {argument}: {outcome:?}", routine.name);
            assert_eq!(outcome.status, expected_status, "{context}");
            match kind {
                _ if argument == "report" => assert_eq!(outcome.argument, None, "{context}"),
                // The report may name either of the two arguments.
                FaultKind::Overlap(index) => {
                    let names = [Some(argument), Some(case.get_allocations()[index].argument)];
                    assert!(names.contains(&outcome.argument), "{context}");
                }
                FaultKind::Short => {
                    assert_eq!(outcome.limit, case.get_workspace_len(), "{context}")
                }
                _ => assert_eq!(outcome.argument, Some(argument), "{context}"),
            }
        }
    }
}

fn check_every_routine<T: Scalar>() {
    // Several accepted calls of each routine, so that its optional arguments occur too.
    const CALL_COUNT: usize = 4;
    let mut routines = list_routines::<T>();
    routines.retain(|routine| !(T::COMPLEX && routine.statuses.contains(&errors::NOT_REAL)));
    let mut call_counts = vec![0; routines.len()];
    for seed in 0..200 {
        let bytes = generate_bytes(seed, 1 << 14);
        let mut case = Case::<T>::new(Source::new(&bytes, MAX_ENTRY_COUNT));
        // In the later passes, the routines find the models and states that the earlier ones wrote.
        for (pass, index) in
            (0..3).flat_map(|pass| (0..routines.len()).map(move |index| (pass, index)))
        {
            let routine = &routines[index];
            // A restart would empty a stream before the routines that precede its push.
            if pass == 1 && routine.name == "jirafe_start" {
                continue;
            }
            // Random arguments are rarely valid for some routines, so one that lacks calls gets several attempts.
            let attempt_count = if call_counts[index] < CALL_COUNT { 8 } else { 1 };
            let is_accepted = (0..attempt_count).any(|_| case.call(routine).status >= 0);
            if is_accepted && call_counts[index] < CALL_COUNT {
                check_every_fault(&mut case, routine);
                call_counts[index] += 1;
            }
        }
        if call_counts.iter().all(|&count| count == CALL_COUNT) {
            return;
        }
    }
    let counts: Vec<_> = routines.iter().map(|routine| routine.name).zip(call_counts).collect();
    panic!("a routine was accepted fewer than {CALL_COUNT} times: {counts:?}");
}

#[test]
fn real_routines_reject_every_pointer_fault() {
    check_every_routine::<f32>();
}

#[test]
fn complex_routines_reject_every_pointer_fault() {
    check_every_routine::<Complex<f64>>();
}

#[test]
fn seeded_calls_satisfy_the_contract() {
    let run_count = std::env::var("FUZZ_RUNS").map_or(500, |count| count.parse().unwrap());
    for seed in 0..run_count {
        run_calls(&generate_bytes(seed, 256), MAX_ENTRY_COUNT);
    }
}
