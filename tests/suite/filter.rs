//! `SeriesFilter`, against Gaussian conditioning and the theory of the processes that generate its input.

use std::f64::consts::TAU;

use nalgebra::{DMatrix, DVector};
use proptest::prelude::*;
use rand::RngExt;
use rand::rngs::StdRng;
use rand_distr::{Exp1, StandardNormal};
use tenslet::*;

use crate::fenv::run_and_get_flag;
use crate::oracle::Dense;
use crate::support::*;

/// One row for each frame.
type Log = DMatrix<f64>;

trait TestReal: TestScalar + Real {}
impl<R: TestScalar + Real> TestReal for R {}

struct Cleaned {
    repaired: Log,
    scores: Log,
    deviations: Log,
}

impl Cleaned {
    fn find_outliers(&self, series: usize) -> Vec<usize> {
        (0..self.scores.nrows()).filter(|&time| self.scores[(time, series)] > 6.0).collect()
    }
}

#[derive(Clone)]
struct OwnedFilter<R> {
    dims: Vec<usize>,
    state: Vec<R>,
}

impl<R: TestReal> OwnedFilter<R> {
    fn new(dims: &[usize], memory: usize) -> Self {
        let mut state = allocate_poisoned(filter_len(dims).unwrap());
        SeriesFilter::new(dims, memory, &mut state).unwrap();
        Self { dims: dims.to_vec(), state }
    }

    /// Pushes each frame, and checks what holds for any input.
    fn clean(&mut self, log: &Log) -> Cleaned {
        let mut filter = SeriesFilter::resume(&self.dims, &mut self.state).unwrap();
        let mut outputs = [log.clone(), log.clone(), log.clone()];
        let mut work = allocate_poisoned(filter_workspace(&self.dims).unwrap());
        let mut buffers = [(); 3].map(|()| allocate_poisoned::<R>(log.ncols()));
        for time in 0..log.nrows() {
            let frame: Vec<R> = log.row(time).iter().map(|&value| R::narrow_real(value)).collect();
            let ([repaired, scores, deviations], view) =
                (&mut buffers, View::new(&frame, &self.dims).unwrap());
            let (report, flag) = run_and_get_flag(|| {
                filter
                    .update(view, FilterOutput { repaired, scores, deviations }, &mut work)
                    .unwrap()
            });
            assert_eq!(flag, None, "frame {time}");
            let mut expected = FilterReport::default();
            for (series, &reading) in frame.iter().enumerate() {
                let [value, score, deviation] =
                    [0, 1, 2].map(|index| R::widen_real(buffers[index][series]));
                let reading = R::widen_real(reading);
                if !reading.is_finite() {
                    expected.missing_count += 1;
                    assert!(
                        score == 0.0
                            && (value.is_finite() && deviation.is_finite()
                                || value.is_nan() && deviation.is_nan())
                    );
                } else if score > 6.0 {
                    expected.outlier_count += 1;
                    assert!(value.is_finite() && score.is_finite() && deviation.is_finite());
                } else {
                    assert!(
                        value.to_bits() == reading.to_bits() && score >= 0.0 && deviation == 0.0
                    );
                }
                for (output, result) in outputs.iter_mut().zip([value, score, deviation]) {
                    output[(time, series)] = result;
                }
            }
            assert_eq!(report, expected);
        }
        let [repaired, scores, deviations] = outputs;
        Cleaned { repaired, scores, deviations }
    }
}

fn clean_log(log: &Log) -> Cleaned {
    OwnedFilter::<f32>::new(&[log.ncols()], DEFAULT_FILTER_MEMORY).clean(log)
}

fn generate_noise(rng: &mut StdRng, frame_count: usize, series_count: usize) -> Log {
    Log::from_fn(frame_count, series_count, |_, _| rng.sample(StandardNormal))
}

/// x[t] = `coefficient` x[t − 1] + `innovations`[t]
fn integrate_rows(mut innovations: Log, coefficient: f64) -> Log {
    for time in 1..innovations.nrows() {
        let row = innovations.row(time) + coefficient * innovations.row(time - 1);
        innovations.set_row(time, &row);
    }
    innovations
}

/// Mixtures of two smooth signals with a standard deviation of about 1, plus noise of 0.05.
fn generate_sensors(rng: &mut StdRng, frame_count: usize, series_count: usize) -> Log {
    let signals =
        integrate_rows(integrate_rows(generate_noise(rng, frame_count, 2), 0.9), 0.9) / 16.0;
    let mixing = Log::from_fn(2, series_count, |signal, series| {
        (series as f64 + signal as f64 * TAU / 4.0).cos()
    });
    signals * mixing + 0.05 * generate_noise(rng, frame_count, series_count)
}

fn hide_readings(log: &Log, mut is_hidden: impl FnMut(usize, usize) -> bool) -> Log {
    log.map_with_location(
        |time, series, value| if is_hidden(time, series) { f64::NAN } else { value },
    )
}

fn compute_rms(values: impl IntoIterator<Item = f64>) -> f64 {
    let values = DVector::from_vec(values.into_iter().collect());
    values.norm() / (values.len() as f64).sqrt()
}

/// The RMS of `values` where `input` is missing.
fn compute_gap_rms(values: &Log, input: &Log) -> f64 {
    compute_rms(
        values.iter().zip(input).filter(|(_, reading)| reading.is_nan()).map(|(&value, _)| value),
    )
}

#[test]
fn filled_values_are_the_gaussian_conditional_mean_of_the_documented_state() {
    let (series_count, factor_count, rng) = (24, 5, &mut create_rng(1));
    let mut filter = OwnedFilter::<f64>::new(&[8, 3], 200);
    filter.clean(&generate_sensors(rng, 400, series_count));
    let state = filter.state.clone();
    let words: &[u32] = bytemuck::cast_slice(&state);
    assert_eq!(
        words[..6],
        [
            crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(&get_bytes(&state)[4..]),
            u32::from_le_bytes(*b"tlet"),
            0x08_03_02,
            2,
            8,
            3
        ]
    );
    assert_eq!(state[6], 1.0 - 1.0 / 200.0);
    let get_field =
        |field: usize| DVector::from_fn(series_count, |series, _| state[7 + 15 * series + field]);
    let loadings = Log::from_column_slice(
        series_count,
        factor_count,
        &state[7 + 31 * series_count..][..factor_count * series_count],
    );
    let (scales, noise) = (Log::from_diagonal(&get_field(4)), get_field(9) + get_field(10).abs());
    let covariance =
        &scales * (&loadings * loadings.transpose() + Log::from_diagonal(&noise)) * &scales;

    // A lost frame gives the prediction from the past. The errors are small enough to keep their full weights.
    let prediction = filter.clone().clean(&Log::from_element(1, series_count, f64::NAN)).repaired;
    let errors =
        0.3 * covariance.clone().cholesky().unwrap().l() * generate_noise(rng, series_count, 1);
    let frame = hide_readings(&(&prediction + errors.transpose()), |_, series| series % 3 == 1);
    let observed: Vec<usize> = (0..series_count).filter(|series| series % 3 != 1).collect();
    let cross = covariance.select_columns(&observed);
    let expected = &cross
        * cross.select_rows(&observed).try_inverse().unwrap()
        * errors.select_rows(&observed);
    assert_below!(
        (filter.clean(&frame).repaired - prediction - expected.transpose()).amax(),
        1e-12
    );
}

#[test]
fn forecasts_and_deviations_match_an_autoregressive_process() {
    for coefficient in [0.0f64, 0.7, 0.98] {
        let truth = integrate_rows(generate_noise(&mut create_rng(2), 4000, 6), coefficient);
        let input = hide_readings(&truth, |time, _| time >= 500 && time % 25 < 5);
        let cleaned = clean_log(&input);
        for step in [0, 4] {
            let expected =
                (0..=step).map(|lag| coefficient.powi(2 * lag as i32)).sum::<f64>().sqrt();
            let times: Vec<usize> = (500 + step..4000).step_by(25).collect();
            for values in [&cleaned.repaired - &truth, cleaned.deviations.clone()] {
                let ratio = compute_rms(values.select_rows(&times).iter().copied()) / expected;
                assert_below!(ratio.ln().abs(), 0.15);
            }
        }
    }
}

#[test]
fn outage_is_filled_from_correlated_series() {
    let truth = generate_sensors(&mut create_rng(3), 2000, 12);
    let input = hide_readings(&truth, |time, series| time >= 500 && time / 24 % 12 == series);
    let cleaned = clean_log(&input);
    // The noise alone is 0.05, and holding the last value gives about 0.8.
    assert_below!(compute_gap_rms(&(&cleaned.repaired - &truth), &input), 0.2);
}

#[test]
fn common_cycle_is_predicted_in_lost_frames() {
    for period in [7, 24, 48] {
        let rng = &mut create_rng(period as u64);
        let (profile, gains) = (generate_noise(rng, period, 1), generate_noise(rng, 1, 8));
        let cycle = Log::from_fn(2000, 8, |time, series| profile[time % period] * gains[series]);
        let truth = &cycle + 0.05 * generate_noise(rng, 2000, 8);
        let input = hide_readings(&truth, |time, _| time >= 1000 && time % 23 == 0);
        // Without the period, the best prediction is the mean.
        assert_below!(
            compute_gap_rms(&(clean_log(&input).repaired - truth), &input),
            0.3 * compute_gap_rms(&cycle, &input)
        );
    }
}

#[test]
fn scores_are_calibrated_for_any_series_count() {
    for series_count in [1, 2, 5, 24, 150] {
        let rng = &mut create_rng(series_count as u64);
        for log in
            [generate_noise(rng, 1000, series_count), generate_sensors(rng, 1000, series_count)]
        {
            let scores = clean_log(&log).scores;
            assert_below!(compute_rms(scores.rows(300, 700).iter().copied()).ln().abs(), 0.08);
            assert_below!(
                scores.iter().filter(|&&score| score > 6.0).count() as f64,
                1e-4 * scores.len() as f64
            );
        }
    }
}

#[test]
fn spikes_bursts_and_invalid_frames_are_replaced() {
    let rng = &mut create_rng(4);
    let truth = generate_sensors(rng, 1000, 8);
    let input = truth.map_with_location(|time, series, value| match (time, series) {
        (500..504, 2) => -9999.0,
        (700, _) => f32::MAX.into(),
        (30.., _) if (time + 5 * series) % 41 == 0 => value + rng.random_range(5.0..10.0),
        _ => value,
    });
    let cleaned = clean_log(&input);
    assert_eq!(
        cleaned.scores.map(|score| score > 6.0),
        input.zip_map(&truth, |reading, value| reading != value)
    );
    assert_below!((cleaned.repaired - truth).amax(), 0.7);
}

/// Checks that series 0 of `log` is accepted from frame `start` on, but for added spikes.
fn assert_recovered(mut log: Log, start: usize, name: &str) {
    let spikes: Vec<usize> = (start + 20..log.nrows()).step_by(50).collect();
    spikes.iter().for_each(|&time| log[(time, 0)] += 10.0);
    let mut outliers = clean_log(&log).find_outliers(0);
    outliers.retain(|&time| time >= start);
    assert_eq!(outliers, spikes, "{name}");
}

#[test]
fn level_change_is_accepted_within_eight_frames() {
    let rng = &mut create_rng(5);
    for base in [generate_sensors(rng, 600, 4), 0.1 * generate_noise(rng, 600, 4)] {
        for (jump, series_count) in [(2.0, 1), (-40.0, 1), (1e4, 1), (40.0, 4)] {
            let mut log = base.clone();
            log.view_mut((300, 0), (300, series_count)).add_scalar_mut(jump);
            assert_recovered(log, 308, &format!("{jump} in {series_count} series"));
        }
    }
}

#[test]
fn invalid_start_is_forgotten() {
    let rng = &mut create_rng(6);
    let base = generate_sensors(rng, 400, 4).add_scalar(20.0);
    for frame_count in [1, 5, 100] {
        for (offset, scale) in [(0.0, 0.0), (-9999.0, 0.0), (0.0, 1e-20), (0.0, 1e3), (0.0, 1e37)] {
            let mut log = base.clone();
            log.rows_mut(0, frame_count)
                .copy_from(&(scale * generate_noise(rng, frame_count, 4)).add_scalar(offset));
            assert_recovered(
                log,
                frame_count + 20,
                &format!("{frame_count} frames of {offset} ± {scale}"),
            );
        }
    }
}

#[test]
fn lasting_noise_is_accepted() {
    let rng = &mut create_rng(7);
    for gain in [10.0, 100.0, 1e5] {
        let mut log = generate_noise(rng, 700, 3);
        log.view_mut((300, 0), (400, 1)).scale_mut(gain);
        assert!(clean_log(&log).find_outliers(0).iter().all(|&time| time < 400), "{gain}");
    }
}

#[test]
fn discrete_series_are_kept_and_filled_with_their_own_values() {
    for seed in 0..4 {
        let rng = &mut create_rng(seed);
        let (mut truth, mut switch, mut setpoint) = (generate_sensors(rng, 1500, 7), 0.0, 20.0);
        for mut frame in truth.row_iter_mut() {
            switch = if rng.random_bool(0.02) { 1.0 - switch } else { switch };
            setpoint = if rng.random_bool(0.01) { rng.random_range(15.0..25.0) } else { setpoint };
            let rain = if rng.random_bool(0.05) { rng.sample(Exp1) } else { 0.0 };
            frame.columns_mut(0, 4).copy_from_slice(&[switch, setpoint, rain, 7.0]);
        }
        let cleaned = clean_log(&hide_readings(&truth, |time, _| time % 100 == 99));
        for series in 0..4 {
            assert_eq!(cleaned.find_outliers(series), [0; 0], "seed {seed}, series {series}");
            for time in (99..1500).step_by(100) {
                let (value, previous) =
                    (cleaned.repaired[(time, series)], cleaned.repaired[(time - 1, series)]);
                assert!(
                    value == previous
                        || series == 2 && previous > 0.0 && (0.0..previous).contains(&value),
                    "{value} after {previous}"
                );
            }
        }
    }
}

#[test]
fn noisy_switch_is_learned_from_two_jumps() {
    let noise = 0.01 * generate_noise(&mut create_rng(8), 1000, 2);
    let log =
        noise.map_with_location(|time, series, value| value + (time / 60 % 2 * series) as f64);
    assert!(clean_log(&log).find_outliers(1).iter().all(|&time| time < 180));
}

#[test]
fn noiseless_signals_are_rarely_changed() {
    let log = Log::from_fn(3000, 5, |time, series| {
        let time = time as f64;
        [
            (time / 10.0).sin(),
            (time / 30.0).cos(),
            0.01 * time,
            (-time / 300.0).exp(),
            (time % 200.0 - 100.0).abs(),
        ][series]
    });
    assert_below!(clean_log(&log).scores.map(|score| f64::from(score > 6.0)).mean(), 1e-3);
}

#[test]
fn quantized_series_keeps_its_steps_and_loses_its_spikes() {
    let log = generate_sensors(&mut create_rng(9), 1000, 4);
    // With coarser steps one value can be the majority, and the series is then kept as a mostly-zero one is.
    for step in [0.1, 0.25] {
        assert_recovered(
            log.map(|value| (value / step).round() * step),
            30,
            &format!("step {step}"),
        );
    }
}

#[test]
fn late_series_is_nan_until_its_first_reading_and_then_uses_the_others() {
    let truth = generate_sensors(&mut create_rng(10), 1500, 8);
    let input = hide_readings(&truth, |time, series| {
        time < 3 || series == 0 && !(1000..1476).contains(&time)
    });
    let cleaned = clean_log(&input);
    assert_eq!(
        cleaned.repaired.map(f64::is_nan),
        truth.map_with_location(|time, series, _| time < if series == 0 { 1000 } else { 3 })
    );
    assert_below!((cleaned.repaired - truth).view((1476, 0), (24, 1)).amax(), 0.5);
}

#[test]
fn long_gap_stays_in_the_range_of_the_signal() {
    let truth = generate_sensors(&mut create_rng(11), 3500, 6);
    let cleaned = clean_log(&hide_readings(&truth, |time, _| (300..3300).contains(&time)));
    assert_below!(cleaned.repaired.amax(), 1.5 * truth.amax());
    assert_below!(cleaned.deviations.amax(), 3.0);
    assert_below!(cleaned.scores.amax(), 6.0);
}

fn generate_damaged_log(rng: &mut StdRng, frame_count: usize, series_count: usize) -> Log {
    generate_sensors(rng, frame_count, series_count).map(|value| match rng.random_range(0..50) {
        0 => value + 5.0,
        1..5 => f64::NAN,
        _ => value,
    })
}

fn check_powers_of_two<R: TestReal>(log: &Log, exponent: i32) {
    let units = Log::from_fn(log.nrows(), log.ncols(), |_, series| {
        [-1.0, 2f64.powi(exponent + 20), 2f64.powi(-exponent)][series % 3]
    });
    let clean = |log: &Log| OwnedFilter::<R>::new(&[log.ncols()], 100).clean(log);
    let (expected, scaled) = (clean(log), clean(&log.component_mul(&units)));
    assert_eq!(scaled.scores, expected.scores);
}

proptest! {
    #![proptest_config(create_proptest_config(12))]

    #[test]
    fn results_do_not_depend_on_units_or_offsets(seed: u64, series_count in 1usize..20) {
        let rng = &mut create_rng(seed);
        let log = generate_damaged_log(rng, 200, series_count);
        check_powers_of_two::<f32>(&log, 96);
        check_powers_of_two::<f64>(&log, 900);

        let units = generate_noise(rng, 1, series_count).map(|value| value.signum() * (10.0 * value).exp());
        let convert = |log: &Log| log.map_with_location(|_, series, value| (value + 100.0 * series as f64) * units[series]);
        let clean = |log: &Log| OwnedFilter::<f64>::new(&[series_count], 100).clean(log);
        let (expected, converted) = (clean(&log), clean(&convert(&log)));
        assert_below!((converted.scores - expected.scores).amax(), 1e-6);
        let differences = (converted.repaired - convert(&expected.repaired)).map_with_location(|_, series, value| value / units[series]);
        prop_assert!(!differences.iter().any(|difference| difference.abs() > 1e-7));
    }

    /// `OwnedFilter::clean` has the assertions.
    #[test]
    fn arbitrary_readings_give_finite_results_and_raise_no_flag(seed: u64, series_count in 1usize..10, memory in prop::sample::select(&[2, 30, 1_000_000][..])) {
        let rng = &mut create_rng(seed);
        let mut log = generate_sensors(rng, 2000, series_count);
        let (mut gain, mut offset, mut invalid_fraction, max) = (1.0, 0.0, 0.0, f64::from(f32::MAX));
        for value in &mut log {
            if rng.random_bool(0.02) {
                [gain, offset] = [(); 2].map(|()| [0.0, 1e-42, 1e-3, 1.0, -1e7, max][rng.random_range(0..6)]);
                invalid_fraction = [0.0, 0.1, 1.0][rng.random_range(0..3)];
            }
            *value = match rng.random_bool(invalid_fraction) {
                true => [f64::INFINITY, f64::NAN, f32::from_bits(rng.random()).into()][rng.random_range(0..3)],
                false => (*value * gain + offset).clamp(-max, max),
            };
        }
        OwnedFilter::<f32>::new(&[series_count], memory).clean(&log);
    }
}

#[test]
fn error_does_not_grow_over_a_million_frames() {
    let rng = &mut create_rng(12);
    let mut filter = OwnedFilter::<f32>::new(&[3], DEFAULT_FILTER_MEMORY);
    let truth = generate_sensors(rng, 2000, 3).add_scalar(1000.0);
    let input = hide_readings(&truth, |time, series| time >= 1000 && (time + 3 * series) % 10 == 0);
    let first_error = compute_gap_rms(&(filter.clean(&input).repaired - &truth), &input);

    // Uncorrelated noise and a constant series leave the factors and the regression without excitation.
    let mut stream = SeriesFilter::resume(&[3], &mut filter.state).unwrap();
    let (mut work, repaired) = (vec![0.0; filter_workspace(&[3]).unwrap()], &mut [0.0; 3]);
    for _ in 0..1_000_000 {
        let frame =
            [1000.0 + 0.3 * rng.random::<f32>(), 1000.0 + 0.3 * rng.random::<f32>(), 1000.0];
        let output = FilterOutput { repaired, ..Default::default() };
        stream.update(View::new(&frame, &[3]).unwrap(), output, &mut work).unwrap();
    }
    filter.clean(&input);
    assert_below!(
        compute_gap_rms(&(filter.clean(&input).repaired - &truth), &input),
        1.1 * first_error
    );
}

/// Fits a model to `log`, with frames of the shape `frame_dims`, and starts a filter for `dims` from it.
fn start_from_model(log: &Log, frame_dims: &[usize], dims: &[usize]) -> Result<OwnedFilter<f32>> {
    let (log_dims, readings) =
        ([&[log.nrows()], frame_dims].concat(), log.transpose().cast::<f32>());
    let mut model = vec![0.0; series_model_len(&log_dims, 0)?];
    let (repaired, work) =
        (&mut vec![0.0; log.len()], &mut vec![0.0; clean_series_workspace(&log_dims, 0)?]);
    clean_series(
        View::new(readings.as_slice(), &log_dims)?,
        0,
        repaired,
        Default::default(),
        &mut model,
        Default::default(),
        work,
    )?;
    let (model, mut state) = (SeriesModel::new(&model)?, allocate_poisoned(filter_len(dims)?));
    let (result, flag) = run_and_get_flag(|| {
        run_with_exact_workspace(filter_start_workspace(dims), |work| {
            SeriesFilter::from_model(dims, &model, DEFAULT_FILTER_MEMORY, &mut state, work)
                .map(drop)
        })
    });
    assert_eq!(flag, None);
    result.map(|()| OwnedFilter { dims: dims.to_vec(), state })
}

#[test]
fn filter_from_a_model_repairs_its_first_frames() {
    let truth = generate_sensors(&mut create_rng(15), 1040, 12);
    let (training, truth) = (truth.rows(0, 1000).into_owned(), truth.rows(1000, 40).into_owned());
    let mut input = hide_readings(&truth, |time, series| series == 0 && (2..26).contains(&time));
    (input[(0, 1)], input[(2, 2)]) = (input[(0, 1)] + 20.0, input[(2, 2)] + 3.0);
    for (unit, offset) in [(1.0, 0.0), (1e30, 1e32), (1e-30, 0.0)] {
        let convert = |log: &Log| (log * unit).add_scalar(offset);
        let cleaned = start_from_model(&convert(&training), &[4, 3], &[4, 3])
            .unwrap()
            .clean(&convert(&input));
        assert_eq!(
            cleaned.scores.map(|score| score > 6.0),
            input.zip_map(&truth, |reading, value| reading > value)
        );
        let cold_error = compute_gap_rms(&(clean_log(&input).repaired - &truth), &input);
        assert_below!(
            compute_gap_rms(&(cleaned.repaired - convert(&truth)), &input) / unit,
            0.5 * cold_error
        );
    }
}

#[test]
fn filter_from_a_model_keeps_discrete_series_and_leaves_absent_ones_cold() {
    let rng = &mut create_rng(16);
    let log = generate_sensors(rng, 800, 5).map_with_location(|time, series, value| match series {
        0 => f64::from(time % 40 > 30),
        1 => {
            if rng.random_bool(0.1) {
                rng.sample(Exp1)
            } else {
                0.0
            }
        }
        2 if time < 610 => f64::NAN,
        3 => 7.0,
        _ => value,
    });
    let mut filter = start_from_model(&log.rows(0, 600).into_owned(), &[5], &[5]).unwrap();
    let cleaned =
        filter.clean(&hide_readings(&log.rows(600, 200).into_owned(), |time, _| time == 0));
    assert_below!(cleaned.scores.max(), 6.0);
    assert_eq!([0, 1, 3].map(|series| cleaned.repaired[(0, series)]), [0.0, 0.0, 7.0]);
    assert!(cleaned.repaired[(9, 2)].is_nan() && cleaned.repaired[(0, 4)].is_finite());
}

#[test]
fn model_must_have_the_shape_of_the_frames() {
    let log = generate_sensors(&mut create_rng(17), 50, 6);
    assert_eq!(
        get_error_message(start_from_model(&log, &[2, 3], &[6])),
        "dims: is for 1 modes, not 2"
    );
    assert_eq!(
        get_error_message(start_from_model(&log, &[2, 3], &[3, 2])),
        "dims: mode 0 has size 3, not 2"
    );
    let series = log.columns(0, 1).into_owned();
    assert_eq!(
        get_error_message(start_from_model(&series, &[], &[2])),
        "dims: mode 0 has size 2, not 1"
    );
    start_from_model(&series, &[], &[1]).unwrap().clean(&series);
}

#[test]
fn state_is_small_and_grows_linearly() {
    assert!(filter_len(&[2, 3, 4]).unwrap() * size_of::<f32>() <= 4096);
    assert!(
        filter_len(&[1000, 100]).unwrap() <= 49 * 100_000
            && filter_workspace(&[1000, 100]).unwrap() <= 27 * 100_000
    );
}

#[test]
fn masked_and_strided_frames_match_dense_ones() {
    let log = generate_damaged_log(&mut create_rng(13), 60, 6);
    let (mut filter, mut reference) =
        (OwnedFilter::<f32>::new(&[2, 3], 50), OwnedFilter::<f32>::new(&[2, 3], 50));
    reference.clean(&log);
    for frame in log.row_iter() {
        let missing: Vec<bool> = frame.iter().map(|value| value.is_nan()).collect();
        let readings: Vec<f64> =
            frame.iter().map(|&value| if value.is_nan() { 1e9 } else { value }).collect();
        let stored = StoredTensor::<f32>::new(&Dense::from_slice(&[2, 3], &readings), true);
        run_with_exact_workspace(filter_workspace(&[2, 3]), |work| {
            let output = FilterOutput { repaired: &mut [0.0; 6], ..Default::default() };
            SeriesFilter::resume(&[2, 3], &mut filter.state)?.update(
                Masked { x: stored.view(), missing: &missing },
                output,
                work,
            )
        })
        .unwrap();
    }
    assert_eq!(get_bytes(&filter.state), get_bytes(&reference.state));
}

#[test]
fn invalid_arguments_are_named_and_change_nothing() {
    let mut filter = OwnedFilter::<f32>::new(&[2, 3], 50);
    let (state, work) = (filter.state.clone(), &mut vec![0.0; filter_workspace(&[2, 3]).unwrap()]);
    for (dims, lengths, expected) in [
        ([3, 2], [6, 6, 6, 6], "frame: mode 0 has size 3, not 2"),
        ([2, 3], [5, 6, 6, 6], "missing: mode 0 has size 5, not 6"),
        ([2, 3], [6, 0, 6, 6], "repaired: holds 0 elements but needs 6"),
        ([2, 3], [6, 6, 5, 6], "scores: holds 5 elements but needs 6"),
        ([2, 3], [6, 6, 6, 5], "deviations: holds 5 elements but needs 6"),
    ] {
        let frame =
            Masked { x: View::new(&[1.0; 6], &dims).unwrap(), missing: &[false; 6][..lengths[0]] };
        let [repaired, scores, deviations] = &mut [1, 2, 3].map(|index| vec![7.0; lengths[index]]);
        let mut stream = SeriesFilter::resume(&[2, 3], &mut filter.state).unwrap();
        assert_eq!(
            get_error_message(stream.update(
                frame,
                FilterOutput { repaired, scores, deviations },
                work
            )),
            expected
        );
        assert!(repaired.iter().all(|&value| value == 7.0));
    }
    assert_eq!(
        get_error_message(SeriesFilter::new(&[2, 3], 1, &mut filter.state)),
        "memory: setting is out of range"
    );
    assert_eq!(
        get_error_message(SeriesFilter::new(&[2, 0], 50, &mut filter.state)),
        "dims: mode 1 has size 0"
    );
    assert_eq!(filter_len(&[usize::MAX / 16]).unwrap_err().kind, ErrorKind::TooLarge);
    assert_eq!(get_bytes(&filter.state), get_bytes(&state));

    let get_kind = |dims: &[usize], state: &[f32]| {
        SeriesFilter::resume(dims, &mut state.to_vec()).unwrap_err().kind
    };
    assert_eq!(get_kind(&[3, 2], &state), ErrorKind::StateMismatch);
    assert_eq!(get_kind(&[2, 3], &state[..state.len() - 1]), ErrorKind::TooShort);
    assert_eq!(get_kind(&[2, 3], &vec![0.0; state.len()]), ErrorKind::NotStarted);
    TuckerTracker::new(&[2, 3], &[1, 1], 50, &mut filter.state).unwrap();
    assert_eq!(get_kind(&[2, 3], &filter.state), ErrorKind::StateMismatch);
}

#[test]
fn checkpoint_restores_a_state_with_any_flipped_bit() {
    let mut filter = OwnedFilter::<f32>::new(&[3], 50);
    filter.clean(&generate_sensors(&mut create_rng(14), 50, 3));
    let (intact, mut backup) = (filter.state.clone(), vec![0.0; filter.state.len()]);
    assert_eq!(
        SeriesFilter::checkpoint(&[3], &mut filter.state, &mut backup),
        Ok(Checkpoint::Saved)
    );
    for bit in 0..32 * intact.len() {
        bytemuck::cast_slice_mut::<f32, u32>(&mut filter.state)[bit / 32] ^= 1 << (bit % 32);
        assert!(SeriesFilter::resume(&[3], &mut filter.state).is_err());
        assert_eq!(
            SeriesFilter::checkpoint(&[3], &mut filter.state, &mut backup),
            Ok(Checkpoint::Restored)
        );
        assert_eq!(get_bytes(&filter.state), get_bytes(&intact));
    }
}
