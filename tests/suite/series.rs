//! `clean_series` and its frozen model, on processes whose truth is known.

use std::ops::Range;

use proptest::prelude::*;
use rand::RngExt;
use rand::rngs::StdRng;
use rand_distr::StandardNormal;
use tenslet::SeriesEventKind::{Drift, Gap, Noisy, Offset, Spike, Stuck};
use tenslet::{
    Masked, Real, SeriesEvent, SeriesEventKind, SeriesFindings, SeriesModel, SeriesOptions,
    SeriesReport, View, clean_series, clean_series_workspace, series_model_len,
};

use crate::fenv::run_and_get_flag;
use crate::support::*;

/// A log with one vector for each series.
type Columns = Vec<Vec<f64>>;

/// The outputs of a call, with the shape of its input.
struct Cleaned<R> {
    repaired: Vec<R>,
    scores: Vec<R>,
    outliers: Vec<bool>,
    deviations: Vec<R>,
    events: Vec<SeriesEvent<R>>,
    model: Vec<R>,
    report: SeriesReport,
}

struct Call<'a, R> {
    x: Masked<'a, R>,
    time_axis: usize,
    options: SeriesOptions<R>,
    event_capacity: usize,
    frozen: Option<&'a [R]>,
}

impl<'a, R: Real + TestScalar> Call<'a, R> {
    fn new(data: &'a [R], dims: &'a [usize], time_axis: usize) -> Self {
        let (x, options) = (View::new(data, dims).unwrap().into(), SeriesOptions::default());
        Self { x, time_axis, options, event_capacity: 2 * data.len(), frozen: None }
    }

    fn run(&self) -> Cleaned<R> {
        let dims = self.x.x.dims();
        let len = dims.iter().product();
        let [mut repaired, mut scores, mut deviations] = [len; 3].map(allocate_poisoned::<R>);
        let mut model = allocate_poisoned(series_model_len(dims, self.time_axis).unwrap());
        let mut work = allocate_poisoned(clean_series_workspace(dims, self.time_axis).unwrap());
        let mut outliers = vec![true; len];
        let event = SeriesEvent {
            series: 0,
            start: 0,
            end: 0,
            kind: Spike,
            is_replaced: false,
            score: R::ZERO,
        };
        let mut events = vec![event; self.event_capacity];
        let (report, flag) = run_and_get_flag(|| {
            let findings = SeriesFindings {
                scores: &mut scores,
                outliers: &mut outliers,
                deviations: &mut deviations,
                events: &mut events,
            };
            match self.frozen {
                None => clean_series(
                    self.x,
                    self.time_axis,
                    &mut repaired,
                    findings,
                    &mut model,
                    self.options,
                    &mut work,
                ),
                Some(buffer) => SeriesModel::new(buffer)?.clean(
                    self.x,
                    self.time_axis,
                    &mut repaired,
                    findings,
                    self.options,
                    &mut work,
                ),
            }
        });
        assert_eq!(flag, None);
        let report = report.unwrap();
        events.truncate(report.event_count);
        Cleaned { repaired, scores, outliers, deviations, events, model, report }
    }
}

/// Cleans `columns` with time as the last axis, so that series `i` is the `i`th chunk of each output.
fn clean_columns(columns: &Columns) -> Cleaned<f64> {
    Call::new(&columns.concat(), &[columns.len(), columns[0].len()], 1).run()
}

fn monitor<R: Real + TestScalar>(
    model: &[R],
    data: &[R],
    dims: &[usize],
    time_axis: usize,
) -> Vec<R> {
    let mut statistics = allocate_poisoned(dims[time_axis]);
    let mut work = allocate_poisoned(clean_series_workspace(dims, time_axis).unwrap());
    let (model, x) = (SeriesModel::new(model).unwrap(), View::new(data, dims).unwrap());
    let outcome = run_and_get_flag(|| model.monitor(x, time_axis, &mut statistics, &mut work));
    assert_eq!(outcome, (Ok(()), None));
    statistics
}

fn draw_gaussian(rng: &mut StdRng) -> f64 {
    rng.sample(StandardNormal)
}

/// A stationary first-order autoregression of variance 1.
fn generate_autoregression(rng: &mut StdRng, len: usize, coefficient: f64) -> Vec<f64> {
    let mut value = draw_gaussian(rng);
    let gain = (1.0 - coefficient * coefficient).sqrt();
    (0..len)
        .map(|_| {
            value = coefficient * value + gain * draw_gaussian(rng);
            value
        })
        .collect()
}

const NOISE: f64 = 0.05;

/// Sensors that measure mixtures of two slow factors, with a variance of 1 and `NOISE`.
fn generate_network(rng: &mut StdRng, series_count: usize, len: usize) -> Columns {
    let [first, second] =
        [0.97, 0.9].map(|coefficient| generate_autoregression(rng, len, coefficient));
    let generate_series = |index: usize| {
        let (sine, cosine) = (0.4 * index as f64).sin_cos();
        first
            .iter()
            .zip(&second)
            .map(|(a, b)| cosine * a + sine * b + NOISE * draw_gaussian(rng))
            .collect()
    };
    (0..series_count).map(generate_series).collect()
}

fn compute_rms(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) =
        values.fold((0.0, 0.0), |(sum, count), value| (sum + value * value, count + 1.0));
    (sum / count).sqrt()
}

fn measure_error(estimate: &[f64], truth: &[f64], indices: impl IntoIterator<Item = usize>) -> f64 {
    compute_rms(indices.into_iter().map(|index| estimate[index] - truth[index]))
}

fn list_events(cleaned: &Cleaned<f64>) -> Vec<(usize, Range<usize>, SeriesEventKind)> {
    cleaned.events.iter().map(|event| (event.series, event.start..event.end, event.kind)).collect()
}

#[test]
fn gap_of_autoregression_has_closed_form_mean_and_deviation() {
    let (coefficient, len) = (0.8, 6000);
    let truth = generate_autoregression(&mut create_rng(1), len, coefficient);
    let (mut log, gaps) = (truth.clone(), (50..len).step_by(101));
    gaps.clone().for_each(|time| log[time] = f64::NAN);
    let cleaned = Call::new(&log, &[len], 0).run();

    let denominator = 1.0 + coefficient * coefficient;
    let deviation = ((1.0 - coefficient * coefficient) / denominator).sqrt();
    let get_mean = |time: usize| coefficient * (truth[time - 1] + truth[time + 1]) / denominator;
    assert_below!(
        compute_rms(gaps.clone().map(|time| cleaned.repaired[time] - get_mean(time))),
        0.1 * deviation
    );
    assert_below!(compute_rms(gaps.map(|time| cleaned.deviations[time] / deviation - 1.0)), 0.06);
    assert_eq!(cleaned.report.outlier_count, 0);
}

#[test]
fn fills_approach_noise_and_deviations_cover_errors() {
    let (rng, len) = (&mut create_rng(2), 1000);
    let truth = generate_network(rng, 12, len).concat();
    let random: Vec<_> = (0..truth.len()).filter(|_| rng.random_bool(0.15)).collect();
    let outages: Vec<_> = (0..12)
        .flat_map(|series| (0..40).map(move |time| series * (len + 70) + 100 + time))
        .collect();
    let lost: Vec<_> = (0..truth.len()).filter(|index| index % len % 23 == 11).collect();
    // In a lost frame, the factors' own conditional deviations of 0.17 and 0.32 remain.
    for (gaps, bound) in [(random, 1.4 * NOISE), (outages, 1.4 * NOISE), (lost, 0.3)] {
        let mut log = truth.clone();
        gaps.iter().for_each(|&index| log[index] = f64::NAN);
        let cleaned = Call::new(&log, &[12, len], 1).run();
        assert_below!(measure_error(&cleaned.repaired, &truth, gaps.clone()), bound);
        let ratios = gaps
            .iter()
            .map(|&index| (cleaned.repaired[index] - truth[index]) / cleaned.deviations[index]);
        assert_below!((compute_rms(ratios) - 1.0).abs(), 0.3);
        assert_eq!((cleaned.report.missing_count, cleaned.report.outlier_count), (gaps.len(), 0));
    }
}

#[test]
fn periodic_pattern_and_held_samples_fill_lost_frames() {
    let rng = &mut create_rng(3);
    let pattern: Vec<_> = (0..31).map(|_| draw_gaussian(rng)).collect();
    let periodic = (0..900).map(|time| pattern[time % 31] + NOISE * draw_gaussian(rng)).collect();
    let samples = generate_autoregression(rng, 226, 0.0);
    let truth = vec![periodic, (0..900).map(|time| samples[(time + 1) / 4]).collect::<Vec<_>>()];
    let (mut log, lost) = (truth.clone(), (400..900).step_by(17));
    lost.clone().for_each(|time| (log[0][time], log[1][time]) = (f64::NAN, f64::NAN));
    let repaired = clean_columns(&log).repaired;
    assert_below!(measure_error(&repaired, &truth[0], lost), 3.0 * NOISE);
    assert_eq!(repaired[900..], truth[1]);
}

#[test]
fn large_frame_is_predicted_along_its_coupled_mode() {
    let (rng, len) = (&mut create_rng(4), 200);
    // Channel c of all 4 nodes measures one white signal, so only a pool with whole fibers can predict it.
    let signals: Columns = (0..150).map(|_| generate_autoregression(rng, len, 0.0)).collect();
    let truth: Vec<_> = (0..4 * 150 * len)
        .map(|index| signals[index / len % 150][index % len] + NOISE * draw_gaussian(rng))
        .collect();
    let (mut log, gaps) = (truth.clone(), (0..truth.len()).step_by(97));
    gaps.clone().for_each(|index| log[index] = f64::NAN);
    assert_below!(
        measure_error(&Call::new(&log, &[4, 150, len], 2).run().repaired, &truth, gaps),
        2.0 * NOISE
    );
}

#[test]
fn spikes_and_error_codes_are_replaced_but_steps_are_not() {
    let mut truth = generate_network(&mut create_rng(5), 6, 600);
    truth[0][300..].iter_mut().for_each(|value| *value += 30.0 * NOISE);
    let mut log = truth.clone();
    let spikes = [
        (1, 0..1, 5.0),
        (1, 200..201, 1.0),
        (2, 50..53, -4.0),
        (3, 400..412, -9999.0),
        (5, 599..600, 1e300),
    ];
    spikes.iter().for_each(|(series, frames, size)| {
        log[*series][frames.clone()].iter_mut().for_each(|value| *value += size)
    });
    let (data, dims) = (log.concat(), [6, 600]);
    let options = SeriesOptions { replace_segments: false, ..SeriesOptions::default() };
    let cleaned = Call { options, ..Call::new(&data, &dims, 1) }.run();
    let found: Vec<_> =
        list_events(&cleaned).into_iter().filter(|event| event.2 == Spike).collect();
    assert_eq!(found, spikes.map(|(series, frames, _)| (series, frames, Spike)));
    let replaced = (0..data.len()).filter(|&index| cleaned.outliers[index]);
    assert_below!(measure_error(&cleaned.repaired, &truth.concat(), replaced), 3.0 * NOISE);
}

#[test]
fn persistent_faults_are_named_and_replaced_only_on_request() {
    let (rng, frames) = (&mut create_rng(6), 700..900);
    let truth = generate_network(rng, 10, 1200);
    for kind in [Stuck, Noisy, Offset, Drift] {
        let mut log = truth.clone();
        for (time, value) in log[4][frames.clone()].iter_mut().enumerate() {
            *value = match kind {
                Stuck => 0.25,
                Noisy => *value + 1.5 * draw_gaussian(rng),
                Offset => *value + 3.0,
                _ => *value + time as f64 * 0.03,
            };
        }
        let (data, dims) = (log.concat(), [10, 1200]);
        for replace_segments in [true, false] {
            let options = SeriesOptions { replace_segments, ..SeriesOptions::default() };
            let cleaned = Call { options, ..Call::new(&data, &dims, 1) }.run();
            let segments: Vec<_> =
                cleaned.events.iter().filter(|event| event.kind != Spike).collect();
            let [event] = segments[..] else { panic!("{kind:?}: {segments:?}") };
            assert_eq!((event.series, event.kind, event.is_replaced), (4, kind, replace_segments));
            // A drift starts within the noise.
            assert!(
                event.start.abs_diff(frames.start) <= if kind == Drift { 50 } else { 8 },
                "{event:?}"
            );
            assert!(event.end.abs_diff(frames.end) <= 8, "{event:?}");
            if replace_segments {
                assert_below!(
                    measure_error(
                        &cleaned.repaired[4 * 1200..],
                        &truth[4],
                        event.start + 8..frames.end - 8
                    ),
                    0.3
                );
            }
        }
    }
}

#[test]
fn channels_with_states_or_pulses_are_not_overwritten() {
    for seed in 0..4 {
        let (rng, len) = (&mut create_rng(seed), 1000);
        let mut log = generate_network(rng, 4, len);
        let [slow, fast, levels] =
            [0.97, 0.7, 0.0].map(|coefficient| generate_autoregression(rng, len, coefficient));
        let channels: [&mut dyn FnMut(usize) -> f64; 8] = [
            &mut |time| f64::from(slow[time] > 0.3),
            &mut |time| f64::from(slow[time] > 0.3) * 100.0 + 0.01 * levels[time],
            &mut |time| 20.0 + (4.0 * levels[time / 90]).round() / 2.0,
            &mut |time| f64::from(fast[time] > 1.3) * levels[time].exp(),
            &mut |time| (time as f64 * 0.03).sin().max(0.0),
            &mut |time| f64::from(time % 41 == 7) + 0.01 * levels[time],
            &mut |time| slow[time].round(),
            &mut |_| 7.0,
        ];
        log.extend(channels.map(|channel| (0..len).map(channel).collect()));
        let replaced: Vec<_> =
            clean_columns(&log).events.into_iter().filter(|event| event.is_replaced).collect();
        assert_eq!(replaced, [], "seed {seed}");
    }
}

#[test]
fn short_log_is_interpolated() {
    let cleaned = Call::new(&[1.0, f64::NAN, 3.0], &[3], 0).run();
    assert_below!((cleaned.repaired[1] - 2.0).abs(), 0.05);
    let cleaned = Call::new(&[5.0, f64::NAN], &[1, 2], 0).run();
    assert!(
        cleaned.repaired[0] == 5.0
            && cleaned.repaired[1].is_nan()
            && !cleaned.events[0].is_replaced
    );
}

#[test]
fn result_does_not_depend_on_units_layout_or_masked_values() {
    let (rng, len) = (&mut create_rng(7), 300);
    let mut log = generate_network(rng, 6, len).concat();
    (0..log.len()).step_by(37).for_each(|index| log[index] += 6.0);
    (0..log.len()).step_by(11).for_each(|index| log[index] = f64::NAN);
    let expected = Call::new(&log, &[2, 3, len], 2).run();

    let units =
        [(1e-200, 0.0), (1e200, 0.0), (1.8, 32.0), (0.01, 1013.0), (3.0, 0.0), (1.0, -273.15)];
    let converted: Vec<_> = log
        .iter()
        .enumerate()
        .map(|(index, value)| value * units[index / len].0 + units[index / len].1)
        .collect();
    let cleaned = Call::new(&converted, &[2, 3, len], 2).run();
    assert_eq!(cleaned.outliers, expected.outliers);
    for (index, (scale, offset)) in (0..log.len()).map(|index| (index, units[index / len])) {
        assert_below!(
            ((cleaned.repaired[index] - offset) / scale - expected.repaired[index]).abs(),
            1e-7
        );
        assert_below!((cleaned.deviations[index] / scale - expected.deviations[index]).abs(), 1e-7);
    }

    let (dims, strides) = ([2, len, 3], [3 * len as isize, 1, len as isize]);
    let sources: Vec<_> = (0..log.len())
        .map(|index| (index / (3 * len) * 3 + index % 3) * len + index / 3 % len)
        .collect();
    let missing: Vec<_> = sources.iter().map(|&source| log[source].is_nan()).collect();
    let filled: Vec<_> =
        log.iter().map(|value| if value.is_nan() { 1e9 } else { *value }).collect();
    let x = Masked { x: View::with_strides(&filled, &dims, &strides).unwrap(), missing: &missing };
    let cleaned = Call { x, ..Call::new(&filled, &dims, 1) }.run();
    assert!(
        sources
            .iter()
            .zip(&cleaned.repaired)
            .all(|(&source, &value)| value == expected.repaired[source])
    );
    assert_eq!(cleaned.events, expected.events);
}

#[test]
fn full_event_buffer_keeps_segments_before_spikes_before_gaps() {
    let mut log = generate_network(&mut create_rng(8), 4, 400);
    log[3][200..300].fill(0.5);
    (log[0][10], log[1][20], log[2][30]) = (f64::NAN, 40.0, f64::NAN);
    let (data, dims) = (log.concat(), [4, 400]);
    for (event_capacity, expected) in
        [(0, &[][..]), (1, &[Stuck]), (2, &[Spike, Stuck]), (3, &[Gap, Spike, Stuck])]
    {
        let cleaned = Call { event_capacity, ..Call::new(&data, &dims, 1) }.run();
        assert_eq!(cleaned.report.event_count, 4);
        assert!(cleaned.events.iter().map(|event| &event.kind).eq(expected));
    }
}

#[test]
fn frozen_model_repairs_and_monitors_new_data() {
    let log = generate_network(&mut create_rng(9), 8, 4000);
    let select_frames = |frames: Range<usize>| {
        log.iter().map(|series| series[frames.clone()].to_vec()).collect::<Columns>()
    };
    let model = clean_columns(&select_frames(0..1000)).model;
    let threshold = SeriesModel::new(&model).unwrap().get_threshold();
    let count_alarms = |new: &Columns| {
        monitor(&model, &new.concat(), &[8, 3000], 1)
            .iter()
            .filter(|&&value| value > threshold)
            .count()
    };
    let mut new = select_frames(1000..4000);
    assert!(count_alarms(&new) <= 30);
    // The shift is a third of the series' own deviation.
    new[2][2000..].iter_mut().for_each(|value| *value += 7.0 * NOISE);
    assert!((950..=1030).contains(&count_alarms(&new)));

    for len in [1, 30] {
        let (truth, dims) = (select_frames(2000..2000 + len).concat(), [8, len]);
        let mut data = truth.clone();
        data[3 * len..4 * len].fill(f64::NAN);
        data[len / 2] += if len > 1 { 2.0 } else { 0.0 };
        let cleaned = Call { frozen: Some(&model), ..Call::new(&data, &dims, 1) }.run();
        assert_below!(
            measure_error(&cleaned.repaired, &truth, (3 * len..4 * len).chain([len / 2])),
            3.0 * NOISE
        );
    }
}

#[test]
fn invalid_arguments_are_named_and_nothing_is_written() {
    let (data, dims) = (generate_network(&mut create_rng(10), 3, 20).concat(), [3, 20]);
    let (work_len, model_len) =
        (clean_series_workspace(&dims, 1).unwrap(), series_model_len(&dims, 1).unwrap());
    let get_message =
        |data: &[f64], time_axis, threshold, [repaired, scores, model, work]: [usize; 4]| {
            let mut buffers = [repaired, scores, model, work].map(|len| vec![7.0; len]);
            let [repaired, scores, model, work] = &mut buffers;
            let (findings, options) = (
                SeriesFindings { scores, ..Default::default() },
                SeriesOptions { threshold, replace_segments: true },
            );
            let result = clean_series(
                View::new(data, &dims).unwrap(),
                time_axis,
                repaired,
                findings,
                model,
                options,
                work,
            );
            assert!(buffers[..3].concat().iter().all(|&value| value == 7.0));
            get_error_message(result)
        };
    let lens = [60, 60, model_len, work_len];
    assert_eq!(get_message(&data, 2, 6.0, lens), "time_axis: 2 is not below 2");
    assert_eq!(get_message(&data, 1, f64::NAN, lens), "threshold: setting is out of range");
    assert_eq!(get_message(&[f64::INFINITY; 60], 1, 6.0, lens), "x: every entry is missing");
    for (index, name) in ["repaired", "scores", "model", "work"].into_iter().enumerate() {
        let mut short = lens;
        short[index] -= 1;
        assert_eq!(
            get_message(&data, 1, 6.0, short),
            format!("{name}: holds {} elements but needs {}", short[index], lens[index])
        );
    }

    let model = Call::new(&data, &dims, 1).run().model;
    let x = View::new(&data, &dims).unwrap();
    let mismatch = SeriesModel::new(&model).unwrap().monitor(
        x,
        0,
        &mut [0.0; 3],
        &mut vec![0.0; 20 * work_len],
    );
    assert_eq!(get_error_message(mismatch), "x: mode 1 has size 20, not 3");
    assert!(
        get_error_message(SeriesModel::new(&model[..model_len - 1])).starts_with("model: holds")
    );
    assert!(
        get_error_message(SeriesModel::<f32>::new(bytemuck::cast_slice(&model)))
            .contains("another shape, type")
    );
    for index in 0..model_len {
        let mut damaged = model.clone();
        damaged[index] = f64::from_bits(damaged[index].to_bits() ^ 1 << (index % 64));
        assert!(SeriesModel::new(&damaged).is_err(), "element {index}");
    }
}

/// A log of series of many kinds, with time first. The first reading is present.
fn generate_mixed_log<R: Real + TestScalar>(
    rng: &mut StdRng,
    len: usize,
    series_count: usize,
) -> Vec<R> {
    let (max, shared) = (R::MAX.widen().re, generate_autoregression(rng, len, 0.9));
    let generate_series = |_| {
        let scale = [1.0, 1.0, 1e-3, max / 8.0, 4.0 / max][rng.random_range(0..5)];
        let (kind, missing_rate) =
            (rng.random_range(0..7), [0.0, 0.1, 0.7, 1.0][rng.random_range(0..4)]);
        let generate_reading = |time: usize| {
            let value = match kind {
                0 => shared[time],
                1 => shared[time].round(),
                2 => 1.0,
                3 => time as f64 / 100.0,
                4 => f64::from(time < len / 2) * draw_gaussian(rng),
                5 => 3.0 + 1e-6 * draw_gaussian(rng),
                _ => shared[time] + 0.1 * draw_gaussian(rng),
            };
            match rng.random_range(0..60) {
                _ if rng.random_bool(missing_rate) => [f64::NAN, f64::INFINITY][time % 2],
                0 => [max, -max, 0.0][time % 3],
                _ => (value * scale).clamp(-max, max),
            }
        };
        (0..len).map(generate_reading).collect()
    };
    let mut columns: Columns = (0..series_count).map(generate_series).collect();
    columns[0][0] = 1.0;
    (0..len * series_count)
        .map(|index| R::narrow(columns[index % series_count][index / series_count].into()))
        .collect()
}

/// Checks what the documentation promises for every input. `is_absent` tells the series that cannot be filled.
fn check_outputs<R: Real + TestScalar>(
    data: &[R],
    series_count: usize,
    cleaned: &Cleaned<R>,
    is_absent: impl Fn(usize) -> bool,
) {
    let mut is_covered = vec![false; data.len()];
    for event in cleaned.events.iter().filter(|event| event.is_replaced) {
        (event.start..event.end)
            .for_each(|time| is_covered[time * series_count + event.series] = true);
    }
    assert!(cleaned.events.is_sorted_by_key(|event| (event.series, event.start)));
    for (index, reading) in data.iter().enumerate() {
        let [value, score, deviation] = [&cleaned.repaired, &cleaned.scores, &cleaned.deviations]
            .map(|output| output[index].widen().re);
        let (reading, is_outlier) = (reading.widen().re, cleaned.outliers[index]);
        assert!(score >= 0.0 && score.is_finite() && (score > 6.0) == is_outlier, "score {score}");
        if reading.is_finite() && !is_outlier {
            assert_eq!(
                (value.to_bits(), deviation, is_covered[index]),
                (reading.to_bits(), 0.0, false)
            );
        } else if is_absent(index % series_count) {
            assert!(value.is_nan() && deviation.is_nan());
        } else {
            assert!(
                value.is_finite() && deviation.is_finite() && deviation >= 0.0 && is_covered[index]
            );
        }
    }
    assert_eq!(
        cleaned.report.outlier_count,
        cleaned.outliers.iter().filter(|&&is_outlier| is_outlier).count()
    );
}

fn check_mixed_log<R: Real + TestScalar>(seed: u64, dims: &[usize]) {
    let (rng, series_count) = (&mut create_rng(seed), dims[1..].iter().product());
    let [data, new] = [(); 2].map(|()| generate_mixed_log::<R>(rng, dims[0], series_count));
    let is_absent = |series| {
        !data.iter().skip(series).step_by(series_count).any(|value| value.widen().re.is_finite())
    };
    let cleaned = Call::new(&data, dims, 0).run();
    check_outputs(&data, series_count, &cleaned, is_absent);
    check_outputs(
        &new,
        series_count,
        &Call { frozen: Some(&cleaned.model), ..Call::new(&new, dims, 0) }.run(),
        is_absent,
    );
    assert!(
        monitor(&cleaned.model, &new, dims, 0).iter().all(|value| value.widen().re.is_finite())
    );
}

proptest! {
    #![proptest_config(create_proptest_config(150))]

    #[test]
    fn any_log_gives_consistent_outputs(
        seed: u64,
        len in prop_oneof![1..12usize, 12..260usize],
        frame_dims in prop::collection::vec(1..4usize, 0..4),
    ) {
        let dims = [&[len], &frame_dims[..]].concat();
        check_mixed_log::<f32>(seed, &dims);
        check_mixed_log::<f64>(seed, &dims);
    }
}
