//! `JirafeStream`, on blocks with known terms.

use std::ops::Range;

use proptest::prelude::*;
use tenslet::{Dictionary, Jirafe, JirafeStream, NO_ATOM, Options};

use crate::cp::{CpBuffers, generate_sparse_tensor};
use crate::fenv::run_and_get_flag;
use crate::oracle::Dense;
use crate::pursuits::build_harmonics;
use crate::support::*;

/// A stream that is resumed from its state for every call. Its dictionary is on mode 0 of a block.
pub struct OwnedStream<T> {
    pub dims: Vec<usize>,
    pub rank: usize,
    pub state: Vec<T>,
}

impl<T: TestScalar> OwnedStream<T> {
    pub fn new(dims: &[usize], rank: usize, memory: Option<usize>) -> Self {
        let mut state = allocate_poisoned(tenslet::jirafe_stream_len(dims, rank).unwrap());
        JirafeStream::new(dims, rank, memory, &mut state).unwrap();
        Self { dims: dims.to_vec(), rank, state }
    }

    /// Runs `call` with an exact workspace, and asserts that a success raises no floating-point flag.
    fn run_call<R>(
        &mut self,
        workspace_len: tenslet::Result<usize>,
        mut call: impl FnMut(JirafeStream<'_, T>, &mut [T]) -> tenslet::Result<R>,
    ) -> tenslet::Result<R> {
        run_with_exact_workspace(workspace_len, |work| {
            let (result, flag) = run_and_get_flag(|| {
                call(JirafeStream::resume(&self.dims, self.rank, &mut self.state)?, work)
            });
            result.inspect(|_| assert_eq!(flag, None))
        })
    }

    pub fn push_blocks(&mut self, blocks: &Dense, is_strided: bool) -> tenslet::Result<()> {
        let blocks = StoredTensor::<T>::new(blocks, is_strided);
        let workspace_len = tenslet::jirafe_push_workspace(&self.dims, self.rank);
        self.run_call(workspace_len, |mut stream, work| stream.push(blocks.view(), work))
    }

    fn merge_state(&mut self, other: &[T]) -> tenslet::Result<()> {
        let workspace_len = tenslet::jirafe_push_workspace(&self.dims, self.rank);
        self.run_call(workspace_len, |mut stream, work| stream.merge(other, work))
    }

    /// Returns the model and its reported error.
    pub fn compute_result(
        &mut self,
        dictionary: Dictionary<'_, T>,
        how: Jirafe,
    ) -> tenslet::Result<(CpBuffers<T>, f64)> {
        let mut model = CpBuffers::new(&self.dims, self.rank);
        let workspace_len =
            tenslet::jirafe_result_workspace(&self.dims, dictionary.stored(), self.rank, 0);
        let report = self.run_call(workspace_len, |stream, work| {
            stream.result((dictionary, 0), how, model.as_output(), Options::default(), work)
        })?;
        Ok((model, T::widen_real(report.error)))
    }
}

proptest! {
    #![proptest_config(create_proptest_config(8))]

    #[test]
    fn single_and_merged_streams_recover_the_terms(
        block_count in 12..40usize,
        split_index in 1..12usize,
        exponent in -25..25i32,
        seed: u64,
    ) {
        for_each_type!(check_term_recovery(block_count, split_index, 10f64.powi(exponent), seed));
    }
}

fn check_term_recovery<T: TestScalar>(
    block_count: usize,
    split_index: usize,
    scale: f64,
    seed: u64,
) {
    let (rng, dims) = (&mut create_rng(seed), [16, 5]);
    let atoms =
        if T::COMPLEX { build_harmonics(16, 40) } else { generate_gaussian::<T>(rng, 16, 40) };
    let x = generate_sparse_tensor::<T>(
        rng,
        &[block_count, 16, 5],
        &atoms.select_columns(&[31, 2]),
        1,
        0.05,
    )
    .scale::<T>(scale);
    let select_blocks = |range: Range<usize>| Dense {
        dims: vec![range.len(), 16, 5],
        entries: x.entries[80 * range.start..80 * range.end].to_vec(),
    };
    let [mut single, mut merged, mut other] =
        [(); 3].map(|()| OwnedStream::<T>::new(&dims, 4, None));
    single.push_blocks(&x, true).unwrap();
    for block in x.entries.chunks(80).take(split_index) {
        merged.push_blocks(&Dense { dims: dims.to_vec(), entries: block.to_vec() }, false).unwrap();
    }
    other.push_blocks(&select_blocks(split_index..block_count), false).unwrap();
    merged.merge_state(&other.state).unwrap();

    let (stored, how) =
        (narrow_matrix::<T>(&atoms), Jirafe { choose_rank: true, ..Jirafe::default() });
    for stream in [&mut single, &mut merged] {
        let (model, error) = stream.compute_result((&stored).into(), how).unwrap();
        assert_eq!(model.support, [31, 2, NO_ATOM, NO_ATOM]);
        assert_below!(
            (model.weights[1].widen() * atoms.column(2).norm() / scale - 0.6).norm(),
            0.02
        );
        assert_below!((error - 0.05).abs(), 0.004);
    }
}

/// 60 noisy blocks of shape 16 × 5 with one harmonic term of norm `scale`.
fn generate_blocks(atom: usize, scale: f64) -> Dense {
    let atoms = build_harmonics(16, 40).select_columns(&[atom]);
    generate_sparse_tensor::<C>(&mut create_rng(1), &[60, 16, 5], &atoms, 1, 0.1).scale::<C>(scale)
}

#[test]
fn memory_forgets_an_older_stronger_term() {
    for (memory, expected_atom) in [(None, 7), (Some(10), 9)] {
        let mut stream = OwnedStream::<C>::new(&[16, 5], 1, memory);
        stream.push_blocks(&generate_blocks(7, 3.0), false).unwrap();
        stream.push_blocks(&generate_blocks(9, 1.0), false).unwrap();
        let (model, _) =
            stream.compute_result(Dictionary::Harmonic(40), Jirafe::default()).unwrap();
        assert_eq!(model.support, [expected_atom]);
    }
}

#[test]
fn zero_blocks_give_a_zero_model() {
    let mut stream = OwnedStream::<C>::new(&[16, 5], 1, Some(10));
    stream.push_blocks(&generate_blocks(7, 0.0), false).unwrap();
    let (model, error) =
        stream.compute_result(Dictionary::Harmonic(40), Jirafe::default()).unwrap();
    assert_eq!((model.weights[0], error), (C::ZERO, 0.0));
}

/// The state is a running sum. While its increments exceed ε, their rounding errors total below ε √(block count).
#[test]
fn large_long_stream_keeps_its_weight_and_error() {
    const BLOCK_COUNT: usize = 100_000;
    let (rng, atoms) = (&mut create_rng(2), build_real_matrix(3, &[0.6, 1.0, 0.0, 0.0, 0.8, 0.0]));
    let x = generate_sparse_tensor::<f32>(
        rng,
        &[BLOCK_COUNT, 3, 2],
        &atoms.columns(0, 1).into(),
        1,
        0.05,
    );
    let mut stream = OwnedStream::<f32>::new(&[3, 2], 1, None);
    stream.push_blocks(&x, false).unwrap();
    let (model, error) =
        stream.compute_result((&narrow_matrix::<f32>(&atoms)).into(), Jirafe::default()).unwrap();

    // The oracle projects every block onto the returned vectors.
    let (atom, vector) = model.factors.split_at(3);
    let term = Mat::from_fn(6, 1, |i, _| atom[i / 2].widen() * vector[i % 2].widen());
    let expected_weight = (x.unfold(0) * term).norm();
    let bound = f32::EPS * (BLOCK_COUNT as f64).sqrt();
    assert_below!((f64::from(model.weights[0]) / expected_weight - 1.0).abs(), bound);
    assert_below!((error.powi(2) - (1.0 - (expected_weight / x.norm()).powi(2))).abs(), bound);
}

#[test]
fn rejected_calls_leave_the_state_unchanged() {
    let mut stream = OwnedStream::<C>::new(&[16, 5], 1, Some(10));
    let result = stream.compute_result(Dictionary::Harmonic(40), Jirafe::default());
    assert_eq!(get_error_message(result), "state: has had no block yet");
    stream.push_blocks(&generate_blocks(7, 3.0), false).unwrap();
    let expected_state = stream.state.clone();

    let mut blocks = generate_blocks(9, 1.0);
    blocks.entries[4000].im = f64::NAN;
    assert_eq!(
        get_error_message(stream.push_blocks(&blocks, false)),
        "block: contains NaN or infinity"
    );
    let transposed = Dense::from_fn(&[5, 16], |_| C::ONE);
    assert_eq!(
        get_error_message(stream.push_blocks(&transposed, false)),
        "block: mode 0 has size 5, not 16"
    );
    let result = stream.merge_state(&allocate_poisoned(999));
    assert_eq!(get_error_message(result), "other: has not been started, or is damaged");
    stream.compute_result(Dictionary::Harmonic(40), Jirafe::default()).unwrap();
    assert!(get_bytes(&expected_state) == get_bytes(&stream.state));
}
