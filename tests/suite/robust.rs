//! The robust fit, and the cleaning of new frames.

use std::ops::ControlFlow;

use proptest::prelude::*;
use rand::RngExt;
use tenslet::{Findings, Masked, Noise, Options, Progress, Report, Stop, Tucker, View};

use crate::oracle::{Dense, Model};
use crate::support::*;
use crate::tucker::generate_shapes;

struct Fit<T: TestScalar> {
    model: Model,
    scores: Vec<f64>,
    weights: Vec<f64>,
    health: Vec<f64>,
    report: Report<T::Real>,
    noise: Noise<T::Real>,
}

fn try_compute_fit<T: TestScalar>(
    x: &Dense,
    missing: &[bool],
    ranks: &[usize],
    options: Options<'_, T::Real>,
) -> tenslet::Result<Fit<T>> {
    let (dims, entries) = (&x.dims, x.narrow::<T>());
    let mut core = allocate_poisoned(tenslet::core_len(dims, ranks)?);
    let mut factors = allocate_poisoned(tenslet::factors_len(dims, ranks)?);
    let mut work = allocate_poisoned(tenslet::robust_tucker_workspace(dims, ranks)?);
    let mut outputs = [entries.len(), entries.len(), dims.iter().sum()]
        .map(|len| vec![T::narrow_real(f64::NAN); len]);
    let [scores, weights, health] = outputs.each_mut().map(|buffer| &mut buffer[..]);
    let (x, findings) =
        (Masked { x: View::new(&entries, dims)?, missing }, Findings { scores, weights, health });
    let (report, noise) =
        tenslet::robust_tucker(x, ranks, &mut core, &mut factors, findings, options, &mut work)?;
    let [scores, weights, health] =
        outputs.map(|values| values.into_iter().map(T::widen_real).collect());
    Ok(Fit {
        model: unpack_model(dims, ranks, &core, &factors),
        scores,
        weights,
        health,
        report,
        noise,
    })
}

fn compute_fit<T: TestScalar>(x: &Dense, ranks: &[usize]) -> Fit<T> {
    try_compute_fit(x, &[], ranks, Options::default()).unwrap()
}

/// Adds 5 to 20 times the RMS entry to this fraction of them, and returns their mask.
pub fn add_outliers<T: TestScalar>(seed: u64, x: &Dense, fraction: f64) -> (Dense, Vec<bool>) {
    let (mut rng, mut x, rms) =
        (create_rng(!seed), x.clone(), x.norm() / (x.entries.len() as f64).sqrt());
    let spike = |entry: &mut C| {
        let (is_selected, direction) =
            (rng.random_bool(fraction), generate_gaussian::<T>(&mut rng, 1, 1)[0]);
        *entry += direction / direction.norm()
            * rms
            * rng.random_range(5.0..20.0)
            * f64::from(is_selected);
        is_selected
    };
    let is_outlier = x.entries.iter_mut().map(spike).collect();
    (x.scale::<T>(1.0), is_outlier)
}

fn get_max_exact_error<T: TestScalar>() -> f64 {
    if T::is_single() { 1e-5 } else { 1e-11 }
}

proptest! {
    #![proptest_config(create_proptest_config(6))]

    #[test]
    fn exact_data_are_recovered_at_any_scale(dims in prop::collection::vec(11..16usize, 3), decades in -20..=20, seed: u64) {
        fn check<T: TestScalar>(dims: &[usize], decades: i32, seed: u64) {
            let expected = Dense::generate_low_rank::<T>(&mut create_rng(seed), dims, &[2, 3, 2], 0.0).scale::<T>(10f64.powi(decades));
            let (x, is_outlier) = add_outliers::<T>(seed, &expected, 0.2);
            let fit = compute_fit::<T>(&x, &[2, 3, 2]);
            assert_below!(fit.model.relative_error(&expected), get_max_exact_error::<T>());
            assert!(is_outlier.iter().zip(&fit.weights).all(|(&is_outlier, &weight)| !is_outlier || weight == 0.0));
        }
        for_each_type!(check(&dims, decades, seed));
    }
}

proptest! {
    #![proptest_config(create_proptest_config(24))]

    /// Any shape, and any stopping point.
    #[test]
    fn outputs_are_valid_at_any_iteration_count((dims, ranks) in generate_shapes(), max_iter in 0..24usize, seed: u64) {
        fn check<T: TestScalar>(dims: &[usize], ranks: &[usize], max_iter: usize, seed: u64) {
            let x = add_outliers::<T>(seed, &Dense::generate_gaussian::<T>(&mut create_rng(seed), dims), 0.1).0;
            let fit = try_compute_fit::<T>(&x, &[], ranks, Options { max_iter, tol: T::narrow_real(0.0), ..Options::default() }).unwrap();
            assert_eq!(fit.report.iterations, max_iter);
            for factor in &fit.model.factors {
                assert_below!(compute_orthogonality_error(factor), 16.0 * T::EPS * (4 + factor.ncols()) as f64);
                assert_phases_fixed(factor);
            }
            assert!(fit.weights.iter().chain(&fit.health).all(|fraction| (0.0..=1.0).contains(fraction)));
            let weighted = |x: &Dense| Dense { dims: dims.to_vec(), entries: x.entries.iter().zip(&fit.weights).map(|(x, w)| x * w).collect() };
            let residual_norm = weighted(&x).distance_to(&weighted(&fit.model.reconstruct()));
            assert_below!((T::widen_real(fit.report.error) * weighted(&x).norm() - residual_norm).abs(), 256.0 * T::EPS * x.norm());
        }
        for_each_type!(check(&dims, &ranks, max_iter, seed));
    }
}

#[test]
fn noisy_data_fit_as_well_as_by_least_squares_and_scores_are_in_deviations() {
    fn check<T: TestScalar>() {
        let (ranks, x) = (
            [3, 2, 3],
            Dense::generate_low_rank::<T>(&mut create_rng(3), &[20, 18, 16], &[3, 2, 3], 0.1),
        );
        let hooi_error = Method::Hooi.fit::<T>(&x, &ranks).0.relative_error(&x);
        assert_below!(compute_fit::<T>(&x, &ranks).model.relative_error(&x), 1.002 * hooi_error);

        let (corrupted, is_outlier) = add_outliers::<T>(3, &x, 0.3);
        let fit = compute_fit::<T>(&corrupted, &ranks);
        assert!(fit.report.converged());
        assert_below!(fit.model.relative_error(&x), 1.02 * hooi_error);
        let inlier_scores: Vec<f64> =
            fit.scores.iter().zip(&is_outlier).filter(|pair| !pair.1).map(|pair| *pair.0).collect();
        assert_below!(
            (inlier_scores.iter().map(|score| score * score).sum::<f64>()
                / inlier_scores.len() as f64
                - 1.0)
                .abs(),
            0.15
        );
        assert!(
            fit.scores
                .iter()
                .zip(&is_outlier)
                .all(|(&score, &is_outlier)| is_outlier == (score > 6.0))
        );
    }
    for_each_type!(check());
}

/// Products of log-normal factors have a few entries that hold most of the energy.
#[test]
fn peaks_of_clean_data_are_not_rejected() {
    fn check<T: TestScalar>(seed: u64) {
        let (rng, dims) = (&mut create_rng(seed), [6, 5, 7, 4, 5]);
        let factors = dims.map(|size| generate_gaussian::<T>(rng, size, 2).map(C::exp));
        let x = crate::cp::build_cp_tensor(&[C::ONE; 2], &factors).scale::<T>(1.0);
        assert_below!(compute_fit::<T>(&x, &[2; 5]).model.relative_error(&x), 1e-4);
    }
    for seed in 0..16 {
        for_each_type!(check(seed));
    }
}

#[test]
fn masked_values_do_not_leak() {
    fn check<T: TestScalar>() {
        let mut x = Dense::from_fn(&[3, 3, 2], |i| {
            ((i[0] + 1) as f64 * [1.0, 1.0, 2.0][i[1]] * [2.0, 1.0][i[2]]).into()
        });
        let missing: Vec<bool> = (0..18).map(|flat| flat == 16).collect();
        for (value, missing) in
            [(0.0, &missing[..]), (1e6, &missing), (f64::NAN, &missing), (f64::INFINITY, &[])]
        {
            x.entries[16] = value.into();
            let fit = try_compute_fit::<T>(&x, missing, &[1, 1, 1], Options::default()).unwrap();
            assert_below!((fit.model.reconstruct().entries[16] - 12.0).norm(), 1e-3);
            assert_eq!((fit.weights[16], fit.scores[16]), (0.0, 0.0));
        }
    }
    for_each_type!(check());
}

#[test]
fn sentinel_values_offsets_and_constants_are_fitted() {
    fn check<T: TestScalar>() {
        let mut expected =
            Dense::generate_low_rank::<T>(&mut create_rng(4), &[10, 8, 24], &[2, 2, 2], 0.0);
        let (signal, rms) = (expected.norm(), expected.norm() / 1920f64.sqrt());
        expected.entries.iter_mut().for_each(|entry| *entry += 300.0 * rms);
        for code in [-9999.0 * rms, 3e38] {
            let mut x = expected.scale::<T>(1.0);
            x.entries[192..260].fill(code.into());
            let fit = compute_fit::<T>(&x, &[3, 3, 3]);
            assert_below!(fit.model.reconstruct().distance_to(&expected), 0.01 * signal);
            assert!(
                fit.health[..10]
                    .iter()
                    .enumerate()
                    .all(|(slab, &health)| slab == 1 || health > fit.health[1])
            );
        }
        for value in [0.0, 7.0] {
            let x = Dense::from_fn(&[4, 3, 2], |_| value.into());
            let fit = compute_fit::<T>(&x, &[2, 2, 2]);
            assert!(fit.report.converged() && fit.weights == [1.0; 24]);
            assert_below!(
                fit.model.reconstruct().distance_to(&x),
                64.0 * T::EPS * x.norm().max(1e-30)
            );
        }
    }
    for_each_type!(check());
}

#[test]
fn cancellation_is_immediate_and_invalid_input_is_rejected() {
    let x = Dense::generate_gaussian::<f32>(&mut create_rng(5), &[6, 5, 4]);
    let mut cancel = |step: Progress<f32>| {
        if step.iteration == 3 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = Options { progress: Some(&mut cancel), ..Options::default() };
    let report = try_compute_fit::<f32>(&x, &[], &[3, 3, 3], options).unwrap().report;
    assert_eq!((report.stop, report.iterations), (Stop::Cancelled, 3));

    let get_error_message = |x, missing| {
        try_compute_fit::<f32>(x, missing, &[3, 3, 3], Options::default())
            .err()
            .unwrap()
            .to_string()
    };
    assert_eq!(get_error_message(&x, &[true; 120]), "x: every entry is missing");
    assert_eq!(get_error_message(&x, &[true; 7]), "missing: mode 0 has size 7, not 120");
    let mostly_largest =
        Dense::from_fn(&[87, 1, 1], |i| if i[0] < 34 { 1.0 } else { f64::from(f32::MAX) }.into());
    let overflow = "x: values are out of range: the result would overflow";
    assert_eq!(get_error_message(&x.scale::<f32>(5e37), &[]), overflow);
    let result = try_compute_fit::<f32>(&mostly_largest, &[], &[1, 1, 1], Options::default());
    assert_eq!(result.err().unwrap().to_string(), overflow);
}

#[test]
fn new_frames_are_cleaned_along_any_mode() {
    fn check<T: TestScalar>(mode: usize) {
        let (dims, ranks) = ([14, 13, 12], [2, 3, 4]);
        let expected =
            Dense::generate_low_rank::<T>(&mut create_rng(6), &dims, &ranks, 0.0).scale::<T>(1e-15);
        let fit = compute_fit::<T>(&add_outliers::<T>(6, &expected, 0.1).0, &ranks);
        let (core, factors) = (fit.model.core.narrow::<T>(), pack_factors::<T>(&fit.model.factors));
        let model = Tucker::new(&dims, &ranks, &core, &factors).unwrap();

        let mut frame =
            expected.mode_product(mode, &generate_gaussian::<T>(&mut create_rng(7), 1, dims[mode]));
        frame.dims.remove(mode);
        let (mut x, is_outlier) = add_outliers::<T>(8, &frame, 0.2);
        x.entries[5] = f64::NAN.into();
        let (entries, mut cleaned) = (x.narrow::<T>(), allocate_poisoned::<T>(is_outlier.len()));
        let (view, mut scores) =
            (View::new(&entries, &x.dims).unwrap(), vec![T::narrow_real(0.0); is_outlier.len()]);
        let mut work = allocate_poisoned(tenslet::clean_workspace(&dims, &ranks, mode).unwrap());
        let findings = Findings { scores: &mut scores, ..Findings::default() };
        model.clean(&fit.noise, view, mode, &mut cleaned, findings, &mut work).unwrap();
        assert_below!(
            Dense::from_slice(&x.dims, &cleaned).distance_to(&frame),
            get_max_exact_error::<T>() * frame.norm()
        );
        assert!(
            (0..is_outlier.len())
                .all(|i| (is_outlier[i] && i != 5) == (T::widen_real(scores[i]) > 100.0))
        );

        let mut get_error_message = |noise: &Noise<T::Real>, mode| {
            model
                .clean(noise, view, mode, &mut cleaned, Findings::default(), &mut work)
                .unwrap_err()
                .to_string()
        };
        assert_eq!(
            get_error_message(&Noise { floor: T::narrow_real(f64::NAN), ..fit.noise }, mode),
            "noise: setting is out of range"
        );
        assert_eq!(get_error_message(&fit.noise, 3), "mode: 3 is not below 3");
    }
    (0..3).for_each(|mode| for_each_type!(check(mode)));
}

/// A matrix of this rank with entries of size 1, and the same with noise of standard deviation 0.05.
fn generate_mixture<T: TestScalar>(
    seed: u64,
    [rows, cols]: [usize; 2],
    rank: usize,
) -> (Dense, Dense) {
    let rng = &mut create_rng(seed);
    let expected =
        generate_gaussian::<T>(rng, rows, rank) * generate_gaussian::<T>(rng, rank, cols);
    let noise = generate_gaussian::<T>(rng, rows, cols);
    let factor = 0.05 * ((rows * cols) as f64).sqrt() / noise.norm();
    let noisy = &expected + noise * C::from(factor);
    [expected, noisy].map(|x| Dense::from_fn(&[rows, cols], |index| x[(index[0], index[1])])).into()
}

#[test]
fn scores_are_calibrated_for_any_channel_count() {
    fn check<T: TestScalar>(cols: usize, rank: usize, seed: u64) {
        let (expected, mut x) = generate_mixture::<T>(seed, [200, cols], rank);
        let basis = crate::oracle::svd(&expected.unfold(1)).0;
        let spike_col =
            (0..cols).find(|&col| basis.view((col, 0), (1, rank)).norm_squared() < 0.45);
        spike_col.iter().for_each(|&col| x.entries[col] += 12.0 * 0.05);
        let scores = compute_fit::<T>(&x, &[rank, rank]).scores;
        assert!(spike_col.is_none_or(|col| scores[col] > 6.0));
        assert_below!(scores[cols..].iter().copied().fold(0.0, f64::max), 6.0);
        assert_below!(
            (scores[cols..].iter().map(|score| score * score).sum::<f64>() / (199 * cols) as f64
                - 1.0)
                .abs(),
            0.1
        );
    }
    for (seed, (cols, rank)) in [(3, 1), (3, 2), (4, 2), (8, 2), (50, 3)].into_iter().enumerate() {
        for_each_type!(check(cols, rank, seed as u64));
    }
}

#[test]
fn units_offsets_and_a_noisy_channel_do_not_affect_the_others() {
    fn check<T: TestScalar>() {
        let (expected, mut x) = generate_mixture::<T>(11, [200, 16], 2);
        let (get_unit, noise) = (
            |flat: usize| 10f64.powi(flat as i32 % 4 - 1),
            generate_gaussian::<T>(&mut create_rng(12), 200, 1),
        );
        for (flat, entry) in x.entries.iter_mut().enumerate() {
            *entry = (*entry
                + 100.0
                + noise[flat / 16] * 10.0 * f64::from(flat % 16 == 0)
                + f64::from(flat == 85))
                * get_unit(flat);
        }
        let fit = compute_fit::<T>(&x, &[3, 3]);
        let actual = fit.model.reconstruct();
        let get_error = |flat: usize| {
            (actual.entries[flat] / get_unit(flat) - 100.0 - expected.entries[flat]).norm_sqr()
        };
        assert_below!(
            ((0..3200).filter(|flat| flat % 16 > 0).map(get_error).sum::<f64>() / 3000.0).sqrt(),
            0.03
        );
        assert!(fit.scores.iter().enumerate().all(|(flat, &score)| (score > 6.0) == (flat == 85)));
    }
    for_each_type!(check());
}

#[test]
fn quantization_steps_are_inliers_and_a_spike_in_a_constant_is_not() {
    fn check<T: TestScalar>() {
        let noise = generate_gaussian::<f64>(&mut create_rng(13), 300, 8);
        let x = Dense::from_fn(&[300, 8], |index| {
            (18.0 + index[1] as f64 + 0.3 * noise[(index[0], index[1])].re).round().into()
        });
        assert!(compute_fit::<T>(&x, &[1, 1]).scores.iter().all(|&score| score < 6.0));
        for spike in [22.0, 31.5, 0.0, -9999.0] {
            let x = Dense::from_fn(&[40, 6, 4], |index| {
                if index == [17, 2, 1] { spike } else { 21.5 }.into()
            });
            let scores = compute_fit::<T>(&x, &[1, 1, 1]).scores;
            assert!(
                scores.iter().enumerate().all(|(flat, &score)| (score > 6.0) == (flat == 417)),
                "{spike}"
            );
        }
    }
    for_each_type!(check());
}

#[test]
fn missing_readings_are_not_a_quantization_step() {
    let is_missing = |index: &[usize]| (index[0] * 7 + index[1] * 5 + index[2] * 3) % 41 < 2;
    let x = Dense::from_fn(&[40, 6, 4], |index| {
        match index {
            [17, 2, 1] => 31.5,
            _ if is_missing(index) || index[0] > 35 => f64::NAN,
            _ => 21.5,
        }
        .into()
    });
    let scores = compute_fit::<f32>(&x, &[1, 1, 1]).scores;
    assert!(scores.iter().enumerate().all(|(flat, &score)| (score > 6.0) == (flat == 417)));
}

/// A frame that the fit explains best must not gain so much weight that the factors follow its noise.
#[test]
fn frames_of_large_amplitude_are_fitted() {
    for seed in 0..40 {
        let (mut expected, mut x) = generate_mixture::<f64>(seed, [200, 12], 2);
        for flat in 1200..1320 {
            x.entries[flat] += expected.entries[flat] * 7.0;
            expected.entries[flat] *= 8.0;
        }
        let fit = compute_fit::<f64>(&x, &[2, 2]);
        assert!(fit.report.converged());
        assert_below!(fit.model.relative_error(&expected), 0.02);
    }
}

/// A third of one sensor's readings, in whole fibers, are a fill value or a plausible constant.
#[test]
fn stuck_fibers_of_a_slab_with_an_offset_are_rejected() {
    for (seed, value) in (0..10).zip([0.0, 330.0, 1300.0, -3000.0, -9999.0].into_iter().cycle()) {
        let (rng, dims) = (&mut create_rng(seed), [10, 8, 24]);
        let signal = Dense::generate_low_rank::<f32>(rng, &dims, &[2, 2, 2], 0.0);
        let mut expected = signal.scale::<f32>(1920f64.sqrt() / signal.norm());
        expected.entries.iter_mut().for_each(|entry| *entry += 300.0);
        let mut x = Dense::generate_gaussian::<f32>(rng, &dims).scale::<f32>(0.03);
        x.entries.iter_mut().zip(&expected.entries).for_each(|(entry, value)| *entry += value);
        x.entries[192..260].fill(value.into());
        let actual = compute_fit::<f32>(&x, &[3, 3, 3]).model.reconstruct();
        assert_below!(actual.distance_to(&expected), 0.03 * 1920f64.sqrt());
    }
}

#[test]
fn tensor_is_completed_from_a_tenth_of_its_entries() {
    for seed in 0..8 {
        let rng = &mut create_rng(seed);
        let factors = [30; 3].map(|size| generate_gaussian::<f32>(rng, size, 3));
        let x = crate::cp::build_cp_tensor(&[C::ONE; 3], &factors).scale::<f32>(1.0);
        let missing: Vec<bool> = x.entries.iter().map(|_| rng.random_bool(0.9)).collect();
        let fit = try_compute_fit::<f32>(&x, &missing, &[3; 3], Options::default()).unwrap();
        assert_below!(fit.model.relative_error(&x), 0.01);
    }
}

#[test]
fn ranks_are_upper_bounds() {
    fn check<T: TestScalar>() {
        let expected =
            Dense::generate_low_rank::<T>(&mut create_rng(14), &[14, 14, 14], &[2, 2, 2], 0.0);
        let (mut x, noise) = (
            add_outliers::<T>(14, &expected, 0.1).0,
            Dense::generate_gaussian::<T>(&mut create_rng(15), &[14, 14, 14]),
        );
        x.entries
            .iter_mut()
            .zip(&noise.entries)
            .for_each(|(entry, value)| *entry += value * 0.1 * expected.norm() / noise.norm());
        let [exact, spare] =
            [2, 6].map(|rank| compute_fit::<T>(&x, &[rank; 3]).model.relative_error(&expected));
        assert_below!(spare, 1.25 * exact);
    }
    for_each_type!(check());
}

#[test]
fn repair_replaces_only_outliers_and_missing_readings() {
    fn check<T: TestScalar>() {
        let narrow = |values: [f64; 5]| {
            Dense { dims: vec![5], entries: values.map(C::from).to_vec() }.narrow::<T>()
        };
        let (readings, mut repaired) = (narrow([0.1, 2.0, f64::NAN, 4.0, 5.0]), narrow([9.0; 5]));
        let x = Masked {
            x: View::new(&readings, &[5]).unwrap(),
            missing: &[false, false, false, true, false],
        };
        let scores = [6.0, 6.01, 0.0, 0.0, 0.5].map(T::narrow_real);
        assert!(
            tenslet::repair(x, &scores[..4], &mut repaired).is_err()
                && repaired == narrow([9.0; 5])
        );
        tenslet::repair(x, &scores, &mut repaired).unwrap();
        assert_eq!(repaired, narrow([0.1, 9.0, 9.0, 9.0, 5.0]));
    }
    for_each_type!(check());
}
