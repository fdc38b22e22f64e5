//! D-JIRAFE as a detector, on radar scenes with known targets in noise of variance 1.

use std::f64::consts::TAU;
use std::ops::ControlFlow;

use rand::RngExt;
use rand::rngs::StdRng;
use tenslet::{
    Complex, Detection, Dictionary, Jirafe, JirafeStream, NO_ATOM, Options, Report, Sparse, Stop,
};

use crate::cp::{CpBuffers, build_cp_tensor};
use crate::fenv::run_and_get_flag;
use crate::jirafe_stream::OwnedStream;
use crate::oracle::Dense;
use crate::pursuits::build_harmonics;
use crate::support::*;

/// Chirps, samples and antennas. The dictionary is on the samples.
const DIMS: [usize; 3] = [8, 32, 4];
const ENTRY_COUNT: f64 = 1024.0;
const ATOM_COUNT: usize = 100;
const MAX_RANK: usize = 5;
const CHOOSE_RANK: Jirafe =
    Jirafe { choose_rank: true, off_grid: false, polish: false, small_workspace: false };

/// The position is an atom index. Targets with the same direction, in cycles per chirp and per antenna, are
/// collinear in those modes.
struct Target {
    position: f64,
    direction: f64,
    level_db: f64,
}

/// Noise of variance 1 times the square of the gain of its antenna.
fn generate_noise<T: TestScalar>(rng: &mut StdRng, gains: [f64; 4]) -> Dense {
    let mut noise = Dense::generate_gaussian::<T>(rng, &DIMS);
    let factor = ENTRY_COUNT.sqrt() / noise.norm();
    noise
        .entries
        .iter_mut()
        .zip(gains.iter().cycle())
        .for_each(|(entry, gain)| *entry *= factor * gain);
    noise
}

fn generate_scene(rng: &mut StdRng, targets: &[Target], gains: [f64; 4]) -> Dense {
    let factors = [0, 1, 2].map(|mode| {
        Mat::from_fn(DIMS[mode], targets.len(), |n, r| {
            let Target { position, direction, .. } = targets[r];
            C::cis(
                TAU * n as f64 * if mode == 1 { position / ATOM_COUNT as f64 } else { direction },
            )
        })
    });
    let weights: Vec<_> = targets
        .iter()
        .map(|target| C::from_polar(10f64.powf(target.level_db / 20.0), TAU * rng.random::<f64>()))
        .collect();
    let (mut x, noise) = (build_cp_tensor(&weights, &factors), generate_noise::<C>(rng, gains));
    x.entries.iter_mut().zip(noise.entries).for_each(|(entry, noise)| *entry += noise);
    x
}

struct Detections<T: TestScalar> {
    model: CpBuffers<T>,
    snr: Vec<T::Real>,
    report: Report<T::Real>,
}

impl<T: TestScalar> Detections<T> {
    fn list_atoms(&self) -> Vec<usize> {
        let mut atoms = self.model.support.clone();
        atoms.retain(|&atom| atom != NO_ATOM);
        atoms.sort();
        atoms
    }
}

#[derive(Clone, Copy)]
struct DetectorParams<'a, T: TestScalar> {
    dictionary: Dictionary<'a, T>,
    rank: usize,
    how: Jirafe,
    false_alarm_rate: f64,
    max_iter: usize,
    /// The chirps are the blocks of a stream.
    is_stream: bool,
}

impl<T: TestScalar> Default for DetectorParams<'_, T> {
    fn default() -> Self {
        Self {
            dictionary: Dictionary::Harmonic(ATOM_COUNT),
            rank: MAX_RANK,
            how: CHOOSE_RANK,
            false_alarm_rate: 1e-3,
            max_iter: 100,
            is_stream: false,
        }
    }
}

/// Asserts that a successful call raises no floating-point flag, and reports each sweep.
fn detect_targets<T: TestScalar>(
    x: &Dense,
    params: DetectorParams<'_, T>,
) -> tenslet::Result<Detections<T>> {
    let DetectorParams { dictionary, rank, how, false_alarm_rate, max_iter, is_stream } = params;
    let (tensor, mut stream) =
        (StoredTensor::<T>::new(x, false), OwnedStream::<T>::new(&DIMS[1..], rank, None));
    let workspace_len = if is_stream {
        stream.push_blocks(x, false)?;
        tenslet::jirafe_result_workspace(&DIMS[1..], dictionary.stored(), rank, 0)
    } else {
        tenslet::d_jirafe_workspace(&DIMS, dictionary.stored(), rank, 1, how)
    };
    let mut model = CpBuffers::new(&DIMS[usize::from(is_stream)..], rank);
    let mut snr = vec![T::narrow_real(f64::NAN); rank];
    let report = run_with_exact_workspace(workspace_len, |work| {
        let mut callback_count = 0;
        let (result, flag) = run_and_get_flag(|| {
            callback_count = 0;
            let mut count_callback = |_| {
                callback_count += 1;
                ControlFlow::Continue(())
            };
            let options =
                Options { max_iter, progress: Some(&mut count_callback), ..Options::default() };
            let detection =
                Detection { false_alarm_rate: T::narrow_real(false_alarm_rate), snr: &mut snr };
            if is_stream {
                let stream = JirafeStream::resume(&DIMS[1..], rank, &mut stream.state)?;
                stream.detect((dictionary, 0), how, detection, model.as_output(), options, work)
            } else {
                let problem = Sparse { x: tensor.view(), dictionary, mode: 1 };
                tenslet::d_jirafe_detect(
                    &problem,
                    rank,
                    how,
                    detection,
                    model.as_output(),
                    options,
                    work,
                )
            }
        });
        result.inspect(|report| assert_eq!((flag, callback_count), (None, report.iterations)))
    })?;
    Ok(Detections { model, snr, report })
}

/// Asserts that `d_jirafe` and a stream find the atom nearest to each target and no other, in both precisions,
/// with the rank chosen and given.
fn assert_targets_found(targets: &[Target]) {
    fn check<T: TestScalar>(x: &Dense, expected: &[usize]) {
        let fixed = DetectorParams::<T> {
            rank: expected.len(),
            how: Jirafe::default(),
            ..Default::default()
        };
        for params in [DetectorParams::default(), fixed] {
            for is_stream in [false, true] {
                let detections = detect_targets(x, DetectorParams { is_stream, ..params }).unwrap();
                assert_eq!(detections.list_atoms(), expected);
            }
        }
    }
    let expected: Vec<_> = targets.iter().map(|target| target.position.round() as usize).collect();
    for seed in 0..3 {
        let x = generate_scene(&mut create_rng(seed), targets, [1.0; 4]);
        check::<Complex<f32>>(&x, &expected);
        check::<C>(&x, &expected);
    }
}

#[test]
fn collinear_targets_are_separated() {
    assert_targets_found(&[10.2, 12.1, 60.0].map(|position| Target {
        position,
        direction: 0.0,
        level_db: 20.0,
    }));
}

#[test]
fn targets_at_one_range_are_separated() {
    assert_targets_found(&[(40.0, 0.1), (40.2, 0.6)].map(|(position, direction)| Target {
        position,
        direction,
        level_db: 40.0,
    }));
}

#[test]
fn leakage_between_atoms_does_not_mask_targets_70_db_below() {
    assert_targets_found(&[
        Target { position: 1.4, direction: 0.0, level_db: 80.0 },
        Target { position: 21.0, direction: 0.0, level_db: 10.0 },
        Target { position: 33.1, direction: 0.3, level_db: 10.0 },
    ]);
}

#[test]
fn real_tone_gives_a_conjugate_pair() {
    let target = Target { position: 13.2, direction: 0.0, level_db: 20.0 };
    let mut x = generate_scene(&mut create_rng(0), &[target], [1.0; 4]);
    x.entries.iter_mut().for_each(|entry| entry.im = 0.0);
    assert_eq!(detect_targets::<C>(&x, DetectorParams::default()).unwrap().list_atoms(), [13, 87]);
}

#[test]
fn collinear_targets_are_separated_by_stored_atoms() {
    let targets =
        [10.0, 14.0, 60.0].map(|position| Target { position, direction: 0.2, level_db: 20.0 });
    let (x, atoms) = (
        generate_scene(&mut create_rng(0), &targets, [1.0; 4]),
        build_harmonics(DIMS[1], ATOM_COUNT),
    );
    let params = DetectorParams::<C> { dictionary: (&atoms).into(), ..Default::default() };
    assert_eq!(detect_targets(&x, params).unwrap().list_atoms(), [10, 14, 60]);
}

#[test]
fn noisy_antenna_neither_masks_nor_adds_targets() {
    for seed in 0..4 {
        let target = Target { position: 70.0, direction: 0.4, level_db: 0.0 };
        let x = generate_scene(&mut create_rng(seed), &[target], [1.0, 30.0, 1.0, 0.0]);
        let params =
            DetectorParams::<Complex<f32>> { is_stream: seed % 2 == 1, ..Default::default() };
        assert_eq!(detect_targets(&x, params).unwrap().list_atoms(), [70]);
    }
}

/// 200 trials at a rate of 0.1 give 20 ± 4.2 false alarms.
#[test]
fn false_alarms_occur_at_the_requested_rate() {
    fn count_false_alarms<T: TestScalar>(dictionary: Dictionary<'_, T>, gains: [f64; 4]) -> usize {
        let (rng, params) = (
            &mut create_rng(0),
            DetectorParams { dictionary, rank: 1, false_alarm_rate: 0.1, ..Default::default() },
        );
        let trials =
            (0..200).map(|_| detect_targets(&generate_noise::<T>(rng, gains), params).unwrap());
        trials.filter(|detections| !detections.list_atoms().is_empty()).count()
    }
    let identity = narrow_matrix::<f32>(&Mat::identity(DIMS[1], DIMS[1]));
    for count in [
        count_false_alarms::<Complex<f32>>(Dictionary::Harmonic(ATOM_COUNT), [1.0; 4]),
        count_false_alarms::<Complex<f32>>(Dictionary::Harmonic(ATOM_COUNT), [1.0, 5.0, 2.0, 1.0]),
        count_false_alarms::<f32>((&identity).into(), [1.0, 5.0, 2.0, 1.0]),
    ] {
        assert!((6..=33).contains(&count), "{count} false alarms");
    }
}

#[test]
fn noise_and_zeros_give_rank_zero() {
    let noise = generate_noise::<C>(&mut create_rng(0), [1.0; 4]);
    for (x, expected_error) in [(noise.scale::<C>(0.0), 0.0), (noise, 1.0)] {
        for is_stream in [false, true] {
            let Detections { model, snr, report } =
                detect_targets::<C>(&x, DetectorParams { is_stream, ..Default::default() })
                    .unwrap();
            assert_eq!((model.support, snr), (vec![NO_ATOM; MAX_RANK], vec![0.0; MAX_RANK]));
            assert!(model.weights.iter().chain(&model.factors).all(|&entry| entry == C::ZERO));
            assert_eq!((report.stop, report.error), (Stop::Converged, expected_error));
        }
    }
}

/// The first target is midway between two atoms, whose mismatch is far above the noise.
#[test]
fn snr_is_the_energy_of_a_term_over_the_noise_variance() {
    let targets = [(20.5, 60.0), (50.0, 10.0)].map(|(position, level_db)| Target {
        position,
        direction: position / 7.0,
        level_db,
    });
    let x = generate_scene(&mut create_rng(0), &targets, [1.0; 4]).scale::<C>(1e-9);
    for (off_grid, is_stream) in [(false, false), (true, false), (false, true)] {
        let params = DetectorParams {
            how: Jirafe { off_grid, ..CHOOSE_RANK },
            is_stream,
            ..Default::default()
        };
        let snr = detect_targets::<C>(&x, params).unwrap().snr;
        for (actual, target) in snr.iter().zip(&targets) {
            assert_below!((10.0 * (actual / ENTRY_COUNT).log10() - target.level_db).abs(), 0.3);
        }
        assert_eq!(snr[2..], [0.0; MAX_RANK - 2]);
    }
}

#[test]
fn max_iter_bounds_all_sweeps() {
    let targets = [0.1, 0.15, 0.2, 0.25].map(|direction| Target {
        position: 40.0 + direction,
        direction,
        level_db: 60.0,
    });
    let (x, atoms) = (
        generate_scene(&mut create_rng(0), &targets, [1.0; 4]),
        build_harmonics(DIMS[1], ATOM_COUNT),
    );
    for dictionary in [Dictionary::Harmonic(ATOM_COUNT), (&atoms).into()] {
        for (how, max_iter) in
            [(CHOOSE_RANK, 1), (CHOOSE_RANK, 4), (Jirafe::default(), 1), (Jirafe::default(), 4)]
        {
            let params = DetectorParams::<C> { dictionary, how, max_iter, ..Default::default() };
            let report = detect_targets(&x, params).unwrap().report;
            assert!(report.iterations <= (MAX_RANK + 1) * max_iter + 2 * MAX_RANK + 8);
            assert_eq!(report.stop, Stop::Limit);
        }
    }
}

#[test]
fn invalid_rates_and_snr_lengths_are_rejected() {
    let x = generate_noise::<C>(&mut create_rng(0), [1.0; 4]);
    for false_alarm_rate in [0.0, 1.0, -0.1, f64::NAN] {
        let result =
            detect_targets::<C>(&x, DetectorParams { false_alarm_rate, ..Default::default() });
        assert_eq!(get_error_message(result), "false_alarm_rate: setting is out of range");
    }
    let (tensor, mut model) = (StoredTensor::<C>::new(&x, false), CpBuffers::new(&DIMS, 2));
    let problem =
        Sparse { x: tensor.view(), dictionary: Dictionary::Harmonic(ATOM_COUNT), mode: 1 };
    let detection = Detection { snr: &mut [0.0], ..Detection::default() };
    let result = tenslet::d_jirafe_detect(
        &problem,
        2,
        CHOOSE_RANK,
        detection,
        model.as_output(),
        Options::default(),
        &mut [],
    );
    assert_eq!(result.unwrap_err().argument, tenslet::Argument::Snr);
}
