//! The tracker and the one-pass D-JIRAFE, and the states in which they live.

use proptest::prelude::*;
use rand::RngExt;
use rand::rngs::StdRng;
use tenslet::{
    Checkpoint, DEFAULT_MEMORY, Jirafe, JirafeStream, Tucker, TuckerTracker, Verdict, View,
};

use crate::jirafe_stream::OwnedStream;
use crate::oracle::{Dense, Model};
use crate::support::*;

/// Frames of unit size under fixed factors.
struct FrameSource {
    factors: Vec<Mat>,
    rng: StdRng,
}

const NOISE: f64 = 0.01;

impl FrameSource {
    fn new<T: TestScalar>(seed: u64, dims: &[usize], ranks: &[usize]) -> Self {
        let mut rng = create_rng(seed);
        Self {
            factors: dims
                .iter()
                .zip(ranks)
                .map(|(&size, &rank)| generate_orthonormal::<T>(&mut rng, size, rank))
                .collect(),
            rng,
        }
    }

    /// The expected, and the same with noise, and with outliers and gaps on half this fraction each.
    fn generate_frame<T: TestScalar>(&mut self, faults: f64) -> (Dense, Dense) {
        let ranks: Vec<_> = self.factors.iter().map(Mat::ncols).collect();
        let expected = Model {
            core: Dense::generate_gaussian::<T>(&mut self.rng, &ranks),
            factors: self.factors.clone(),
        }
        .reconstruct();
        let expected =
            expected.scale::<T>((expected.entries.len() as f64).sqrt() / expected.norm());
        let mut x = Dense::generate_gaussian::<T>(&mut self.rng, &expected.dims);
        for (entry, expected) in x.entries.iter_mut().zip(&expected.entries) {
            let fault = [12.0, -30.0, f64::NAN, f64::INFINITY][self.rng.random_range(0..4)];
            *entry =
                expected + *entry * NOISE + if self.rng.random_bool(faults) { fault } else { 0.0 };
        }
        (expected, x)
    }
}

/// Resumes from its state for each frame, as C does.
struct OwnedTracker<T> {
    dims: Vec<usize>,
    ranks: Vec<usize>,
    state: Vec<T>,
}

impl<T: TestScalar> OwnedTracker<T> {
    fn new(dims: &[usize], ranks: &[usize]) -> Self {
        let mut state = allocate_poisoned(tenslet::tracker_len(dims, ranks).unwrap());
        TuckerTracker::new(dims, ranks, DEFAULT_MEMORY, &mut state).unwrap();
        Self { dims: dims.to_vec(), ranks: ranks.to_vec(), state }
    }

    fn update(
        &mut self,
        x: &Dense,
        is_strided: bool,
    ) -> tenslet::Result<(Dense, Vec<f64>, Verdict)> {
        let (len, held) = (self.dims.iter().product(), StoredTensor::<T>::new(x, is_strided));
        let (mut cleaned, mut scores) =
            (allocate_poisoned(len), vec![T::narrow_real(f64::NAN); len]);
        let verdict = run_with_exact_workspace(
            tenslet::tracker_workspace(&self.dims, &self.ranks),
            |work| {
                TuckerTracker::resume(&self.dims, &self.ranks, &mut self.state)?.update(
                    held.view(),
                    &mut cleaned,
                    &mut scores,
                    work,
                )
            },
        )?;
        Ok((
            Dense::from_slice(&self.dims, &cleaned),
            scores.into_iter().map(T::widen_real).collect(),
            verdict,
        ))
    }

    /// The median relative error over this many frames.
    fn measure_median_error(
        &mut self,
        source: &mut FrameSource,
        frames: usize,
        change: impl Fn(&Dense) -> Dense,
    ) -> f64 {
        let mut errors: Vec<_> = (0..frames)
            .map(|time| {
                let (expected, x) = source.generate_frame::<T>(0.1);
                self.update(&change(&x), time % 2 == 0).unwrap().0.distance_to(&change(&expected))
                    / change(&expected).norm()
            })
            .collect();
        errors.sort_by(f64::total_cmp);
        errors[frames / 2]
    }

    fn get_factors(&mut self) -> Vec<Mat> {
        let mut factors = allocate_poisoned(tenslet::factors_len(&self.dims, &self.ranks).unwrap());
        TuckerTracker::resume(&self.dims, &self.ranks, &mut self.state)
            .unwrap()
            .factors(&mut factors)
            .unwrap();
        unpack_model(&self.dims, &self.ranks, &factors.repeat(9), &factors).factors
    }
}

proptest! {
    #![proptest_config(create_proptest_config(6))]

    #[test]
    fn frames_of_any_order_and_scale_are_followed(order in 1..4usize, rank in 1..4usize, scale in -32..32i32, seed: u64) {
        fn check<T: TestScalar>(dims: &[usize], ranks: &[usize], scale: f64, seed: u64) {
            let (mut tracker, mut source) = (OwnedTracker::<T>::new(dims, ranks), FrameSource::new::<T>(seed, dims, ranks));
            tracker.measure_median_error(&mut source, 120, |x| x.scale::<T>(scale));
            assert_below!(tracker.measure_median_error(&mut source, 20, |x| x.scale::<T>(scale)), NOISE);
            for (actual, expected) in tracker.get_factors().iter().zip(&source.factors) {
                assert_below!(compute_orthogonality_error(actual), 16.0 * T::EPS);
                assert_below!((actual - expected * (expected.adjoint() * actual)).norm(), 2.0 * NOISE);
                assert_phases_fixed(actual);
            }
        }
        let dims: &[usize] = [&[60][..], &[13, 9], &[6, 5, 7]][order - 1];
        for_each_type!(check(dims, &vec![rank; order], 10f64.powi(scale), seed));
    }
}

#[test]
fn burst_is_distinguished_from_change() {
    fn check<T: TestScalar>() {
        let (dims, ranks) = ([12, 10], [2, 2]);
        let (mut tracker, mut source) =
            (OwnedTracker::<T>::new(&dims, &ranks), FrameSource::new::<T>(1, &dims, &ranks));
        tracker.measure_median_error(&mut source, 80, Dense::clone);
        let (before, mut other) = (tracker.get_factors(), FrameSource::new::<T>(2, &dims, &ranks));
        for _ in 0..8 {
            let (_, scores, verdict) =
                tracker.update(&other.generate_frame::<T>(0.0).1, false).unwrap();
            assert!(verdict == Verdict::Surprising && scores.iter().sum::<f64>() > 10.0 * 120.0);
        }
        for empty in [0.0, f64::NAN] {
            let state = tracker.state.clone();
            let (cleaned, _, verdict) =
                tracker.update(&Dense::from_fn(&dims, |_| empty.into()), false).unwrap();
            assert!(
                verdict == Verdict::Empty
                    && cleaned.norm().is_finite()
                    && get_bytes(&state) == get_bytes(&tracker.state)
            );
        }
        assert_eq!(tracker.get_factors(), before);
        assert_below!(tracker.measure_median_error(&mut source, 20, Dense::clone), NOISE);

        let verdicts: Vec<_> = (0..12)
            .map(|_| tracker.update(&other.generate_frame::<T>(0.0).1, false).unwrap().2)
            .collect();
        assert_eq!(verdicts[9..], [Verdict::Surprising, Verdict::Changed, Verdict::Usual]);
        assert_below!(tracker.measure_median_error(&mut other, 60, Dense::clone), NOISE);

        // One sensor's gain changes for good, which most of a frame does not show.
        let change_gain = |x: &Dense| {
            x.mode_product(
                0,
                &Mat::from_fn(12, 12, |i, j| {
                    C::from(f64::from(i == j) * if i == 3 { -4.0 } else { 1.0 })
                }),
            )
        };
        let finite = |x: &Dense| Dense {
            dims: x.dims.clone(),
            entries: x
                .entries
                .iter()
                .map(|&z| if z.is_finite() { z } else { 50.0.into() })
                .collect(),
        };
        tracker.measure_median_error(&mut other, 250, |x| change_gain(&finite(x)));
        assert_below!(
            tracker.measure_median_error(&mut other, 20, |x| change_gain(&finite(x))),
            NOISE
        );
    }
    for_each_type!(check());
}

#[test]
fn invalid_first_frame_is_forgotten() {
    fn check<T: TestScalar>(size: f64) {
        let (dims, ranks) = ([12, 10], [2, 2]);
        let (mut tracker, mut source) =
            (OwnedTracker::<T>::new(&dims, &ranks), FrameSource::new::<T>(1, &dims, &ranks));
        tracker
            .update(
                &Dense::generate_gaussian::<T>(&mut create_rng(0), &dims).scale::<T>(size),
                false,
            )
            .unwrap();
        tracker.measure_median_error(&mut source, 120, Dense::clone);
        assert_below!(tracker.measure_median_error(&mut source, 20, Dense::clone), NOISE);
    }
    for size in [1e-30, 1e-8, 1e4, 1e9, 1e30] {
        for_each_type!(check(size));
    }
}

#[test]
fn small_signals_on_a_large_offset_are_kept() {
    fn check<T: TestScalar>() {
        let (mut tracker, mut source) = (
            OwnedTracker::<T>::new(&[12, 10], &[3, 3]),
            FrameSource::new::<T>(3, &[12, 10], &[2, 2]),
        );
        let add_offset = |x: &Dense| Dense {
            dims: x.dims.clone(),
            entries: x.entries.iter().map(|entry| entry + 5000.0).collect(),
        };
        tracker.measure_median_error(&mut source, 200, add_offset);
        assert_below!(tracker.measure_median_error(&mut source, 20, add_offset) * 5000.0, NOISE);
    }
    for_each_type!(check());
}

#[test]
fn tracker_starts_from_a_fit() {
    fn check<T: TestScalar>() {
        let (dims, ranks, mut source) =
            ([9, 8], [2, 3], FrameSource::new::<T>(4, &[9, 8], &[2, 3]));
        let factors = pack_factors::<T>(&[
            source.factors[0].clone(),
            generate_orthonormal::<T>(&mut create_rng(0), 20, 6),
            source.factors[1].clone(),
        ]);
        let (core, mut tracker) = (
            Dense::generate_gaussian::<T>(&mut create_rng(0), &[2, 6, 3]).narrow::<T>(),
            OwnedTracker::<T>::new(&dims, &ranks),
        );
        let model = Tucker::new(&[9, 20, 8], &[2, 6, 3], &core, &factors).unwrap();
        let mut start = |mode| {
            run_with_exact_workspace(tenslet::tracker_workspace(&dims, &ranks), |work| {
                TuckerTracker::from_fit(
                    (&dims, &ranks),
                    (&model, mode),
                    DEFAULT_MEMORY,
                    &mut tracker.state,
                    work,
                )
                .map(drop)
            })
        };
        assert_eq!(get_error_message(start(0)), "dims: mode 0 has size 9, not 20");
        start(1).unwrap();
        assert_below!(tracker.measure_median_error(&mut source, 3, Dense::clone), NOISE);
    }
    for_each_type!(check());
}

/// Each thousand frames end in stretches of zeros, constants and gaps. It takes a few seconds.
#[test]
#[ignore = "long"]
fn error_does_not_grow_over_a_million_frames() {
    let (dims, ranks) = ([16, 12], [3, 3]);
    let (mut tracker, mut source) =
        (OwnedTracker::<f32>::new(&dims, &ranks), FrameSource::new::<f32>(5, &dims, &ranks));
    let frames: Vec<_> =
        (0..997).map(|_| source.generate_frame::<f32>(0.1).1.narrow::<f32>()).collect();
    tracker.measure_median_error(&mut source, 200, Dense::clone);
    let early = tracker.measure_median_error(&mut source, 200, Dense::clone);

    let mut resumed = TuckerTracker::resume(&dims, &ranks, &mut tracker.state).unwrap();
    let (mut cleaned, mut work) =
        ([0.0; 192], allocate_poisoned(tenslet::tracker_workspace(&dims, &ranks).unwrap()));
    for time in 0..1_000_000 {
        // The second half has one long run of ordinary frames, so that no restart hides a drift.
        let odd = [0.0, 7.0, f32::NAN]
            .get((time % 1000 / 50usize).wrapping_sub(17))
            .filter(|&&value| time < 500_000 || value != 7.0);
        let frame = odd.map_or_else(|| frames[time % 997].clone(), |&value| vec![value; 192]);
        resumed
            .update(View::new(&frame, &dims).unwrap(), &mut cleaned, &mut [], &mut work)
            .unwrap();
        assert!(cleaned.iter().all(|entry| entry.is_finite()));
    }
    let worst = tracker.get_factors().iter().map(compute_orthogonality_error).fold(0.0, f64::max);
    let late = tracker.measure_median_error(&mut source, 200, Dense::clone);
    println!("orthonormal to {worst:.1e}; error {early:.5} early and {late:.5} late");
    assert!(worst <= 1e-4 && late <= 1.05 * early);
}

#[test]
fn mismatched_state_is_rejected_and_rejected_frame_changes_nothing() {
    let (mut tracker, damaged) =
        (OwnedTracker::<f32>::new(&[4, 3], &[2, 1]), "state: has not been started, or is damaged");
    let (state, foreign) =
        (tracker.state.repeat(9), "state: was made for another shape, type or layout version");
    let resume = |dims, ranks, mut state: Vec<f32>| {
        get_error_message(TuckerTracker::resume(dims, ranks, &mut state))
    };
    let flip_bits = |at: usize, bits: u32| {
        [&state[..at], &[f32::from_bits(state[at].to_bits() ^ bits)], &state[at + 1..]].concat()
    };
    assert_eq!(resume(&[4, 3], &[2, 1], vec![0.0; 999]), damaged);
    assert_eq!(resume(&[4, 3], &[2, 1], flip_bits(20, 1)), damaged);
    assert_eq!(resume(&[4, 3], &[2, 1], flip_bits(2, 1)), foreign);
    assert_eq!(resume(&[3, 4], &[2, 1], state.clone()), foreign);
    assert_eq!(resume(&[4, 3], &[1, 1], state.clone()), foreign);
    let mut complex: Vec<tenslet::Complex<f32>> = bytemuck::pod_collect_to_vec(&state);
    assert_eq!(get_error_message(TuckerTracker::resume(&[4, 3], &[2, 1], &mut complex)), foreign);
    assert_eq!(get_error_message(JirafeStream::resume(&[4, 3], 2, &mut state.clone())), foreign);
    assert_eq!(
        get_error_message(TuckerTracker::new(&[4, 3], &[2, 1], 1, &mut tracker.state)),
        "memory: setting is out of range"
    );

    assert_eq!(
        get_error_message(tracker.update(&Dense::from_fn(&[3, 4], |_| C::ONE), false)),
        "frame: mode 0 has size 3, not 4"
    );
    assert!(get_bytes(&state).starts_with(get_bytes(&tracker.state)));
}

/// Stored states must open in every later release. These are of layout 1, written out by hand.
#[test]
fn states_in_layout_1_are_migrated() {
    let build_first_layout = |header: &[u32], body: &[f32]| {
        let words: Vec<u32> =
            header.iter().copied().chain(body.iter().map(|value| value.to_bits())).collect();
        let sum = words.iter().fold(0u32, |sum, &word| sum.wrapping_add(word));
        // The buffer is longer than the state, and the rest of it is not initialized.
        [sum].into_iter().chain(words).map(f32::from_bits).chain([f32::NAN; 16]).collect::<Vec<_>>()
    };
    let (mark, factor) = (u32::from_le_bytes(*b"tlet"), [0.6, 0.8, 0.0]);
    let body = [
        &[30.0, 30.0, 0.01, 0.0, 1.0, 0.0, 0.0, 1.0][..],
        &factor,
        &[6e6, 8e6, 0.0],
        &[10.0],
        &[1.0; 3],
    ]
    .concat();
    let mut tracker = OwnedTracker {
        dims: vec![3],
        ranks: vec![1],
        state: build_first_layout(&[mark, 0x4_01_01, 1, 3, 1], &body),
    };
    let (cleaned, scores, _) =
        tracker.update(&Dense::from_slice::<f32>(&[3], &[6.0, f32::NAN, 0.02]), false).unwrap();
    assert_below!((cleaned.entries[1] - 8.0).norm() + (scores[2] - 1.596).abs(), 1e-3);

    let body = [&[1.0, 1.0, 1.0, 0.0, 5.0][..], &[0.0, 0.0, 3.0, 4.0], &[0.0; 12]].concat();
    let mut stream = OwnedStream {
        dims: vec![2, 2],
        rank: 1,
        state: build_first_layout(&[mark, 0x4_02_01, 2, 2, 2, 1], &body),
    };
    let actual = stream
        .compute_result((&narrow_matrix::<f32>(&Mat::identity(2, 2))).into(), Jirafe::default())
        .unwrap()
        .0;
    assert!(actual.support == [1] && (actual.weights[0] - 5.0).abs() < 1e-5);
}

/// Vector frames of rank `rank` with noise of standard deviation `NOISE`.
fn generate_vector_frame<T: TestScalar>(source: &mut FrameSource) -> (Dense, Dense) {
    let (rng, factor) = (&mut source.rng, &source.factors[0]);
    let expected = factor * generate_gaussian::<T>(rng, factor.ncols(), 1);
    let noisy = &expected + generate_gaussian::<T>(rng, factor.nrows(), 1) * C::from(NOISE);
    [expected, noisy]
        .map(|x| Dense { dims: vec![x.len()], entries: x.iter().copied().collect() })
        .into()
}

#[test]
fn scores_are_calibrated_for_any_channel_count() {
    fn check<T: TestScalar>(size: usize, rank: usize) {
        let (mut tracker, mut source) =
            (OwnedTracker::<T>::new(&[size], &[rank]), FrameSource::new::<T>(7, &[size], &[rank]));
        let get_leverage = |row: usize| source.factors[0].row(row).norm_squared();
        let spike_index = (0..size).find(|&row| get_leverage(row) < 0.45).unwrap();
        let (mut squares, mut missed_count) = (vec![], 0);
        for time in 0..750 {
            let (mut x, has_spike) =
                (generate_vector_frame::<T>(&mut source).1, time >= 150 && time % 30 == 0);
            x.entries[spike_index] +=
                12.0 * NOISE * f64::from(has_spike) * if T::COMPLEX { 2f64.sqrt() } else { 1.0 };
            let scores = tracker.update(&x, false).unwrap().1;
            if has_spike {
                missed_count += usize::from(scores[spike_index] <= 6.0);
            } else if time >= 150 {
                squares.extend(scores.iter().map(|score| score * score));
            }
        }
        assert_below!(squares.iter().copied().fold(0.0, f64::max), 36.0);
        assert_below!((squares.iter().sum::<f64>() / squares.len() as f64 - 1.0).abs(), 0.2);
        assert!(missed_count <= 1);
    }
    for (size, rank) in [(3, 1), (4, 2), (8, 2), (40, 3)] {
        for_each_type!(check(size, rank));
    }
}

#[test]
fn channels_may_differ_in_unit_and_one_may_be_noisy() {
    fn check<T: TestScalar>() {
        let (mut tracker, mut source) =
            (OwnedTracker::<T>::new(&[24], &[2]), FrameSource::new::<T>(8, &[24], &[2]));
        let get_unit = |index: usize| 10f64.powi(index as i32 % 5 - 2);
        let mut squared_error = 0.0;
        for time in 0..600 {
            let (expected, mut x) = generate_vector_frame::<T>(&mut source);
            x.entries[0] +=
                generate_gaussian::<T>(&mut source.rng, 1, 1)[0] * f64::from(time >= 200) * 3.0;
            x.entries.iter_mut().enumerate().for_each(|(index, entry)| *entry *= get_unit(index));
            let cleaned = tracker.update(&x, false).unwrap().0;
            let get_error = |index: usize| {
                (cleaned.entries[index] / get_unit(index) - expected.entries[index]).norm_sqr()
            };
            squared_error += f64::from(time >= 400) * (1..24).map(get_error).sum::<f64>();
        }
        assert_below!((squared_error / (200.0 * 23.0)).sqrt(), 0.7 * NOISE);
    }
    for_each_type!(check());
}

#[test]
fn zero_frame_in_a_stream_with_an_offset_is_a_dropout() {
    fn check<T: TestScalar>() {
        let (mut tracker, mut source) =
            (OwnedTracker::<T>::new(&[24], &[3]), FrameSource::new::<T>(9, &[24], &[2]));
        for _ in 0..150 {
            let mut x = generate_vector_frame::<T>(&mut source).1;
            x.entries.iter_mut().for_each(|entry| *entry += 20.0);
            tracker.update(&x, false).unwrap();
        }
        let (cleaned, scores, verdict) =
            tracker.update(&Dense::from_fn(&[24], |_| C::ZERO), false).unwrap();
        assert_eq!(verdict, Verdict::Empty);
        assert!(
            cleaned.entries.iter().all(|entry| (entry - 20.0).norm() < 1.0)
                && scores.iter().all(|&score| score > 6.0)
        );
    }
    for_each_type!(check());
}

/// CRC-32 by its definition, one bit at a time.
fn compute_crc(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift))
}

/// A tracker and a `JirafeStream` that have each seen some data.
fn create_used_streams() -> (OwnedTracker<f32>, OwnedStream<f32>) {
    let (mut tracker, mut source) =
        (OwnedTracker::<f32>::new(&[4, 3], &[2, 1]), FrameSource::new::<f32>(3, &[4, 3], &[2, 1]));
    let mut stream = OwnedStream::<f32>::new(&[4, 3], 2, Some(10));
    for _ in 0..21 {
        let x = source.generate_frame::<f32>(0.0).1;
        tracker.update(&x, false).unwrap();
        stream.push_blocks(&x, false).unwrap();
    }
    (tracker, stream)
}

#[test]
fn checksums_are_the_documented_crcs_and_detect_any_two_flipped_signs() {
    let (tracker, stream) = create_used_streams();
    assert_eq!(tracker.state[0].to_bits(), compute_crc(get_bytes(&tracker.state[1..])));
    let (state, sketch) = (&stream.state, 12..stream.state.len() - 2);
    assert_eq!(
        state[0].to_bits(),
        compute_crc(get_bytes(&[&state[1..sketch.start], &state[sketch.end..]].concat()))
    );
    assert_eq!(
        state[sketch.end + 1].to_bits(),
        compute_crc(get_bytes(&state[sketch.start..][..12 * state[8] as usize]))
    );

    let check = |state: &[f32], is_accepted: &dyn Fn(&mut [f32]) -> bool| {
        assert!(is_accepted(&mut state.to_vec()));
        for (first, second) in
            (0..state.len()).flat_map(|second| (0..second).map(move |first| (first, second)))
        {
            let mut damaged = state.to_vec();
            for index in [first, second] {
                damaged[index] = -damaged[index];
            }
            assert!(!is_accepted(&mut damaged), "elements {first} and {second}");
        }
    };
    check(&tracker.state, &|state| TuckerTracker::resume(&[4, 3], &[2, 1], state).is_ok());
    check(&stream.state, &|state| JirafeStream::resume(&[4, 3], 2, state).is_ok());
}

#[test]
fn push_changes_only_its_row_and_damage_is_found_before_the_rows_are_read() {
    let (block, mut stream) = ([1.0f32; 12], create_used_streams().1);
    let mut work = allocate_poisoned(tenslet::jirafe_push_workspace(&[4, 3], 2).unwrap());
    let mut push = |state: &mut [f32]| {
        JirafeStream::resume_for_push(&[4, 3], 2, state)?
            .push(View::new(&block, &[4, 3])?, &mut work)
    };
    assert_eq!(stream.state[8], 5.0);
    stream.state[13] *= -1.0;
    let rows = stream.state[12..72].to_vec();
    push(&mut stream.state).unwrap();
    assert_eq!(stream.state[12..72], rows);
    assert_eq!(
        get_error_message(push(&mut stream.state)),
        "state: has not been started, or is damaged"
    );
}

/// A reset leaves a buffer with a prefix or a suffix of its new contents.
#[test]
fn checkpoint_keeps_an_intact_state_through_a_reset_at_any_point() {
    type CheckpointFn<'a> = &'a dyn Fn(&mut [f32], &mut [f32]) -> tenslet::Result<Checkpoint>;
    let check = |old: &[f32], new: &[f32], checkpoint: CheckpointFn<'_>| {
        for (first, second, cut) in
            (0..=old.len()).flat_map(|cut| [(old, new, cut), (new, old, cut)])
        {
            let torn = [&first[..cut], &second[cut..]].concat();
            let is_new = get_bytes(&torn) == get_bytes(new);
            let (mut state, mut backup) = (torn.clone(), old.to_vec());
            let outcome = checkpoint(&mut state, &mut backup).unwrap();
            assert_eq!(outcome == Checkpoint::Saved, is_new || get_bytes(&torn) == get_bytes(old));
            assert!(
                get_bytes(&state) == get_bytes(if is_new { new } else { old })
                    && get_bytes(&state) == get_bytes(&backup)
            );

            let (mut state, mut backup) = (new.to_vec(), torn);
            assert_eq!(checkpoint(&mut state, &mut backup), Ok(Checkpoint::Saved));
            assert_eq!(get_bytes(&backup), get_bytes(new));
        }
        let (mut state, mut backup) = (vec![1.0; old.len()], vec![2.0; old.len()]);
        assert_eq!(
            get_error_message(checkpoint(&mut state, &mut backup)),
            "state: has not been started, or is damaged"
        );
        assert!(
            state.iter().all(|&value| value == 1.0) && backup.iter().all(|&value| value == 2.0)
        );
    };
    let (mut tracker, mut stream) = create_used_streams();
    let (old_tracker, old_stream) = (tracker.state.clone(), stream.state.clone());
    let x = FrameSource::new::<f32>(3, &[4, 3], &[2, 1]).generate_frame::<f32>(0.0).1;
    tracker.update(&x, false).unwrap();
    stream.push_blocks(&x, false).unwrap();
    check(&old_tracker, &tracker.state, &|state, backup| {
        TuckerTracker::checkpoint(&[4, 3], &[2, 1], state, backup)
    });
    check(&old_stream, &stream.state, &|state, backup| {
        JirafeStream::checkpoint(&[4, 3], 2, state, backup)
    });
}

#[test]
fn dropouts_to_zero_from_the_first_frame_are_rejected() {
    for (seed, size, fraction) in [(0, 12, 0.1), (1, 24, 0.2), (2, 24, 0.2), (3, 48, 0.3)] {
        let (mut tracker, mut source) =
            (OwnedTracker::<f32>::new(&[size], &[3]), FrameSource::new::<f32>(seed, &[size], &[2]));
        let mut errors: Vec<_> = (0..400)
            .map(|_| {
                let (mut expected, mut x) = generate_vector_frame::<f32>(&mut source);
                for (expected, reading) in expected.entries.iter_mut().zip(&mut x.entries) {
                    *expected += 20.0;
                    *reading = (*reading + 20.0) * f64::from(!source.rng.random_bool(fraction));
                }
                tracker.update(&x, false).unwrap().0.distance_to(&expected) / (size as f64).sqrt()
            })
            .skip(300)
            .collect();
        errors.sort_by(f64::total_cmp);
        assert_below!(errors[80], 2.0 * NOISE);
    }
}

#[test]
fn fit_of_the_largest_finite_readings_is_finite() {
    let mut tracker = OwnedTracker::<f32>::new(&[40, 2], &[2, 2]);
    for time in 0..8 {
        let x = Dense::from_fn(&[40, 2], |index| {
            (f64::from(f32::MAX) * if index[0] == time { -1.0 } else { 1.0 }).into()
        });
        assert!(tracker.update(&x, false).unwrap().0.norm().is_finite());
    }
}
