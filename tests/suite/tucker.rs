//! What all four Tucker fits promise, and HOSVD and HOOI against their textbook forms.

use std::ops::ControlFlow;

use proptest::prelude::*;
use rand::RngExt;
use rand::seq::SliceRandom;
use tenslet::{Options, Progress, Stop, View};

use crate::oracle::{self, Dense, Model, unravel_index};
use crate::support::*;

/// Any order up to 5, and any ranks up to the sizes.
pub fn generate_shapes() -> impl Strategy<Value = (Vec<usize>, Vec<usize>)> {
    let mode = |max_size: usize| (1..=max_size).prop_flat_map(|size| (Just(size), 1..=size.min(9)));
    let modes = |max_size, orders| prop::collection::vec(mode(max_size), orders);
    prop_oneof![modes(70, 1..3), modes(18, 3..4), modes(6, 4..6)]
        .prop_map(|modes| modes.into_iter().unzip())
}

/// Problems in which no rank exceeds the product of the others, so that the factors are determined.
pub fn generate_regular_shapes() -> impl Strategy<Value = (Vec<usize>, Vec<usize>)> {
    prop::collection::vec((5..12usize, 2..5usize), 3..5).prop_map(|modes| modes.into_iter().unzip())
}

/// Holds a tensor with its modes permuted in memory, some reversed, and gaps between entries.
pub fn store_with_random_strides<T: TestScalar>(x: &Dense, seed: u64) -> (Vec<T>, Vec<isize>) {
    let (rng, mut modes) = (&mut create_rng(seed), (0..x.dims.len()).collect::<Vec<_>>());
    modes.shuffle(rng);
    let (mut strides, mut len, mut origin) = (vec![0; modes.len()], 1, 0);
    for mode in modes {
        let step = len + usize::from(rng.random_bool(0.3));
        let is_reversed = rng.random_bool(0.2);
        strides[mode] = if is_reversed { -(step as isize) } else { step as isize };
        origin += if is_reversed { step * (x.dims[mode] - 1) } else { 0 };
        len = step * x.dims[mode];
    }
    let mut data = allocate_poisoned(len);
    for (flat, &entry) in x.entries.iter().enumerate() {
        let offset: isize = unravel_index(&x.dims, flat)
            .iter()
            .zip(&strides)
            .map(|(&i, stride)| i as isize * stride)
            .sum();
        data[origin.checked_add_signed(offset).unwrap()] = T::narrow(entry);
    }
    (data, strides)
}

fn assert_valid_model<T: TestScalar>(x: &Dense, model: &Model, error: T::Real) {
    for factor in &model.factors {
        assert_below!(
            compute_orthogonality_error(factor),
            8.0 * (factor.ncols() + 2) as f64 * T::EPS
        );
        assert_phases_fixed(factor);
    }
    assert_below!(
        model.core.distance_to(&x.project(&model.factors, None)),
        16.0 * T::EPS * x.norm()
    );
    assert_below!(
        (T::widen_real(error) - model.relative_error(x)).abs(),
        1e-3 * model.relative_error(x) + 64.0 * T::EPS
    );
}

fn create_sweep_options<'a, T: TestScalar>(max_iter: usize) -> Options<'a, T::Real> {
    Options { max_iter, tol: T::narrow_real(0.0), ..Options::default() }
}

proptest! {
    #![proptest_config(create_proptest_config(40))]

    #[test]
    fn models_are_valid_for_any_shape_and_strides((dims, ranks) in generate_shapes(), digits in 0..9, seed: u64) {
        fn check_case<T: TestScalar>(dims: &[usize], ranks: &[usize], noise: f64, seed: u64) {
            let x = Dense::generate_low_rank::<T>(&mut create_rng(seed), dims, ranks, noise);
            let (data, strides) = store_with_random_strides::<T>(&x, seed);
            for method in METHODS {
                let (model, report) = method.fit_view(View::with_strides(&data, dims, &strides).unwrap(), ranks, None, create_sweep_options::<T>(3));
                assert_valid_model::<T>(&x, &model, report.error);
                let is_l1 = matches!(method, Method::L1Hosvd | Method::L1Hooi);
                let objective = if is_l1 { model.core.l1_norm() } else { model.core.norm() };
                assert_below!((T::widen_real(report.objective) / objective - 1.0).abs(), 16.0 * T::EPS);
                assert!(is_l1 || model.relative_error(&x) < 2.3 * noise + 64.0 * T::EPS);
            }
        }
        for_each_type!(check_case(&dims, &ranks, 10f64.powi(-1 - 2 * digits), seed));
    }

    #[test]
    fn exact_low_rank_is_recovered_at_any_higher_rank((dims, ranks) in generate_shapes(), seed: u64) {
        fn check_case<T: TestScalar>(dims: &[usize], ranks: &[usize], seed: u64) {
            let x = Dense::generate_low_rank::<T>(&mut create_rng(seed), dims, &ranks.iter().map(|rank| rank.div_ceil(2)).collect::<Vec<_>>(), 0.0);
            for method in METHODS {
                assert_below!(method.fit::<T>(&x, ranks).0.relative_error(&x), 256.0 * T::EPS);
            }
        }
        for_each_type!(check_case(&dims, &ranks, seed));
    }

    #[test]
    fn hosvd_and_hooi_match_their_textbook_forms((dims, ranks) in generate_regular_shapes(), seed: u64) {
        fn check_case<T: TestScalar>(dims: &[usize], ranks: &[usize], seed: u64) {
            let x = Dense::generate_low_rank::<T>(&mut create_rng(seed), dims, ranks, 0.5);
            let start = oracle::hosvd(&x, ranks);
            let swept = oracle::hooi(&x, start.factors.clone(), 3);
            for (method, expected) in [(Method::Hosvd, start), (Method::Hooi, swept)] {
                let model = method.fit_from::<T>(&x, ranks, None, create_sweep_options::<T>(3)).0;
                assert_below!(model.reconstruct().distance_to(&expected.reconstruct()), 4096.0 * T::EPS * x.norm());
            }
        }
        for_each_type!(check_case(&dims, &ranks, seed));
    }

    #[test]
    fn units_do_not_matter((dims, ranks) in generate_regular_shapes(), seed: u64) {
        fn check_case<T: TestScalar>(dims: &[usize], ranks: &[usize], seed: u64) {
            let x = Dense::generate_low_rank::<T>(&mut create_rng(seed), dims, ranks, 0.1);
            for method in METHODS {
                let fit = |x: &Dense| method.fit_from::<T>(x, ranks, None, create_sweep_options::<T>(2)).0;
                let expected = fit(&x);
                for scale in [-1, 1].map(|sign| 2f64.powi(sign * if T::is_single() { 90 } else { 800 })) {
                    let model = fit(&x.scale::<T>(scale));
                    assert_below!(model.core.scale::<C>(1.0 / scale).distance_to(&expected.core), 4096.0 * T::EPS * x.norm());
                }
            }
        }
        if dims.len() == 3 {
            for_each_type!(check_case(&dims, &ranks, seed));
        }
    }

    #[test]
    fn a_tolerance_is_met_unless_a_maximum_rank_is_reached((dims, max_ranks) in generate_shapes(), digits in 0.3..12f64, uncapped: bool, seed: u64) {
        fn check_case<T: TestScalar>(dims: &[usize], max_ranks: &[usize], tol: f64, seed: u64) {
            let (noise, tol) = (Dense::generate_gaussian::<T>(&mut create_rng(seed), dims), tol.max(64.0 * T::EPS));
            let decay = |index: &[usize]| 0.2f64.powi(index.iter().sum::<usize>() as i32);
            let mut entries = noise.entries.iter();
            let core = Dense::from_fn(dims, |index| entries.next().unwrap() * decay(index));
            let x = Model { core, factors: dims.iter().map(|&size| generate_orthonormal::<T>(&mut create_rng(seed), size, size)).collect() }.reconstruct().scale::<T>(1.0);
            let (model, stop, error) = fit_to_tolerance::<T>(&x, tol, max_ranks);
            assert_valid_model::<T>(&x, &model, error);
            assert!(model.core.dims.iter().zip(max_ranks).all(|(rank, cap)| rank <= cap));
            match stop {
                Stop::Converged => assert_below!(model.relative_error(&x), 1.001 * tol + 16.0 * T::EPS),
                _ => assert!(max_ranks != dims && model.relative_error(&x) > 0.9 * tol),
            }
        }
        for_each_type!(check_case(&dims, if uncapped { &dims } else { &max_ranks }, 10f64.powf(-digits), seed));
    }
}

fn fit_to_tolerance<T: TestScalar>(
    x: &Dense,
    tol: f64,
    max_ranks: &[usize],
) -> (Model, Stop, T::Real) {
    let (dims, mut ranks) = (&x.dims, max_ranks.to_vec());
    let sizes = [tenslet::core_len, tenslet::factors_len, tenslet::hosvd_to_tolerance_workspace];
    let [mut core, mut factors, mut work] =
        sizes.map(|size| allocate_poisoned::<T>(size(dims, max_ranks).unwrap()));
    let data = x.narrow::<T>();
    let report = tenslet::hosvd_to_tolerance(
        View::new(&data, dims).unwrap(),
        T::narrow_real(tol),
        &mut ranks,
        &mut core,
        &mut factors,
        &mut work,
    )
    .unwrap();
    (unpack_model(dims, &ranks, &core, &factors), report.stop, report.error)
}

#[test]
fn a_tolerance_selects_the_ranks_of_a_diagonal_tensor() {
    fn check_case<T: TestScalar>() {
        let x = Dense::from_fn(&[3, 3, 3], |i| {
            (f64::from(i[0] == i[1] && i[1] == i[2]) * [1.0, 0.1, 0.001][i[0]]).into()
        });
        for (tol, rank, error) in [(0.2, 1, 0.099509), (0.01, 2, 0.000995), (1e-4, 3, 0.0)] {
            let (model, stop, actual) = fit_to_tolerance::<T>(&x, tol, &[3, 3, 3]);
            assert_eq!((model.core.dims, stop), (vec![rank; 3], Stop::Converged));
            assert_below!((T::widen_real(actual) - error).abs(), 1e-5);
        }
        assert_eq!(fit_to_tolerance::<T>(&x, 1e-4, &[2, 2, 2]).1, Stop::Limit);
    }
    for_each_type!(check_case());
}

#[test]
fn a_zero_tensor_gives_a_zero_core() {
    fn check_case<T: TestScalar>() {
        let x = Dense::from_fn(&[2, 3, 2], |_| C::ZERO);
        for method in METHODS {
            let (model, report) = method.fit::<T>(&x, &[2, 2, 1]);
            assert_eq!(
                (model.core.norm(), T::widen_real(report.error), report.stop),
                (0.0, 0.0, Stop::Converged)
            );
            model.factors.iter().for_each(|factor| {
                assert_below!(compute_orthogonality_error(factor), 4.0 * T::EPS)
            });
        }
    }
    for_each_type!(check_case());
}

#[test]
fn complex_factors_are_conjugated() {
    let u = [C::new(1.0, 0.0), C::i()].map(|entry| entry / 2f64.sqrt());
    let x = Dense::from_fn(&[2, 2, 2], |index| {
        let term: C = index.iter().map(|&i| u[i]).product();
        3.0 * term + term.conj()
    });
    for method in METHODS {
        assert_below!((method.fit::<C>(&x, &[1, 1, 1]).1.error - 0.316228).abs(), 1e-4);
        assert_below!(method.fit::<C>(&x, &[2, 2, 2]).1.error, 1e-14);
    }
}

/// Such data defeat a Gram matrix in `f32`.
#[test]
fn small_signals_survive_a_large_offset() {
    let (dims, ranks) = ([12, 10, 14], [3, 3, 3]);
    let mut x = Dense::generate_low_rank::<f64>(&mut create_rng(3), &dims, &[2, 2, 2], 0.02);
    x.entries.iter_mut().for_each(|entry| *entry += 500.0);
    let x = x.scale::<f32>(1.0);
    assert_below!(
        Method::Hooi.fit::<f32>(&x, &ranks).0.relative_error(&x),
        2.0 * oracle::hosvd(&x, &ranks).relative_error(&x)
    );
}

#[test]
fn the_highest_order_and_repeated_entries_work() {
    let mut dims = [1; tenslet::MAX_ORDER];
    (dims[0], dims[7], dims[31]) = (3, 4, 5);
    let mut strides = [0; tenslet::MAX_ORDER];
    (strides[0], strides[31]) = (1, 3);
    let data: Vec<f64> = (0..15).map(f64::from).collect();
    let x = Dense::from_fn(&dims, |index| data[index[0] + 3 * index[31]].into());
    for method in METHODS {
        let view = View::with_strides(&data, &dims, &strides).unwrap();
        assert_below!(
            method
                .fit_view(view, &dims.map(|size| size.min(2)), None, Options::default())
                .0
                .relative_error(&x),
            1e-13
        );
    }
}

#[test]
fn progress_can_cancel_and_a_warm_start_resumes() {
    let ranks = [3, 3, 2];
    let x = Dense::generate_gaussian::<f64>(&mut create_rng(4), &[9, 8, 7]);
    for method in [Method::Hooi, Method::L1Hooi] {
        let mut cancel_at_second_sweep = |step: Progress<f64>| {
            if step.iteration < 2 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let (half, report) = method.fit_from::<f64>(
            &x,
            &ranks,
            None,
            Options {
                progress: Some(&mut cancel_at_second_sweep),
                ..create_sweep_options::<f64>(4)
            },
        );
        assert_eq!((report.stop, report.iterations), (Stop::Cancelled, 2));
        assert_valid_model::<f64>(&x, &half, report.error);

        let (complete, report) =
            method.fit_from::<f64>(&x, &ranks, None, create_sweep_options::<f64>(4));
        assert_eq!((report.stop, report.iterations), (Stop::Limit, 4));
        let scaled: Vec<Mat> = half.factors.iter().map(|factor| factor * C::from(3.0)).collect();
        assert_below!(
            method
                .fit_from::<f64>(&x, &ranks, Some(&scaled), create_sweep_options::<f64>(2))
                .0
                .core
                .distance_to(&complete.core),
            1e-10
        );
    }
}

#[test]
fn results_do_not_depend_on_the_workspace() {
    fn check_case<T: TestScalar>() {
        let (dims, ranks) = ([37, 6, 5], [9, 3, 4]);
        let data = Dense::generate_gaussian::<T>(&mut create_rng(5), &dims).narrow::<T>();
        for method in METHODS {
            let fit = |shift: usize, fill_value: T| {
                let (mut core, mut factors) = (vec![fill_value; 108], vec![fill_value; 371]);
                let mut work =
                    vec![fill_value; shift + method.workspace_len(&dims, &ranks).unwrap()];
                let buffers = [&mut core[..], &mut factors[..], &mut work[shift..]];
                (
                    method
                        .call(
                            View::new(&data, &dims).unwrap(),
                            &ranks,
                            buffers,
                            create_sweep_options::<T>(2),
                        )
                        .unwrap(),
                    core,
                    factors,
                )
            };
            assert_eq!(fit(0, T::ZERO), fit(3, T::nan()));
        }
    }
    for_each_type!(check_case());
}

#[test]
fn workspaces_stay_near_the_input_or_below() {
    for method in METHODS {
        assert!(
            method.workspace_len(&[2, 200, 200], &[2, 3, 3]).unwrap() <= 2 * 200 * 200 * 11 / 10
        );
        assert!(method.workspace_len(&[100_000, 8, 6], &[3, 2, 2]).unwrap() <= 100_000 * 8 * 6);
    }
}

/// The smallest sum of ranks at which the textbook HOSVD meets `tol`.
fn find_min_rank_sum(x: &Dense, tol: f64, max_rank: usize) -> usize {
    let bounds: Vec<_> = x.dims.iter().map(|&size| size.min(max_rank)).collect();
    let mut candidates: Vec<Vec<usize>> = (0..bounds.iter().product())
        .map(|flat| unravel_index(&bounds, flat).iter().map(|index| index + 1).collect())
        .filter(|ranks: &Vec<usize>| ranks.iter().all(|rank| rank * rank <= ranks.iter().product()))
        .collect();
    candidates.sort_by_key(|ranks| ranks.iter().sum::<usize>());
    let meets_tol = |ranks: &&Vec<usize>| {
        1.0 - (oracle::hosvd(x, ranks).core.norm() / x.norm()).powi(2) <= tol * tol
    };
    candidates.iter().find(meets_tol).unwrap().iter().sum()
}

#[test]
fn a_tolerance_above_the_noise_selects_the_ranks_of_the_signal() {
    fn check_case<T: TestScalar>(dims: &[usize], seed: u64) {
        let ranks = vec![3; dims.len()];
        let x = Dense::generate_low_rank::<T>(&mut create_rng(seed), dims, &ranks, 0.05);
        let (model, stop, error) = fit_to_tolerance::<T>(&x, 0.06, dims);
        assert_valid_model::<T>(&x, &model, error);
        assert_eq!((&model.core.dims, stop), (&ranks, Stop::Converged));
        assert_below!(model.relative_error(&x), 0.06);
    }
    let shapes: [&[usize]; 4] = [&[200, 16, 8], &[8, 16, 200], &[60, 50], &[9, 30, 7, 8]];
    for (seed, dims) in (0..).zip(shapes) {
        for_each_type!(check_case(dims, seed));
    }
}

#[test]
fn a_tolerance_selects_nearly_minimal_ranks_of_a_decaying_spectrum() {
    for (seed, tol) in (0..).zip([0.4, 0.3, 0.2, 0.1, 0.05, 0.03]) {
        let (rng, dims) = (&mut create_rng(seed), [12, 7, 9]);
        let mut entries = Dense::generate_gaussian::<f64>(rng, &dims).entries.into_iter();
        let x = Dense::from_fn(&dims, |index| {
            entries.next().unwrap() * 0.5f64.powi(index.iter().sum::<usize>() as i32)
        });
        let rank_sum: usize = fit_to_tolerance::<f64>(&x, tol, &dims).0.core.dims.iter().sum();
        assert!(rank_sum <= find_min_rank_sum(&x, tol, 7) + 1, "{tol}: {rank_sum}");
    }
}

#[test]
fn a_long_mode_is_truncated_last_without_loss() {
    let (dims, ranks) = ([140, 12, 11], [3, 2, 4]);
    let x = Dense::generate_low_rank::<f64>(&mut create_rng(6), &dims, &ranks, 0.1);
    let expected = oracle::hosvd(&x, &ranks).relative_error(&x);
    let (model, report) = Method::Hosvd.fit::<f64>(&x, &ranks);
    assert_valid_model::<f64>(&x, &model, report.error);
    assert_below!(report.error, 1.001 * expected);

    let (model, stop, error) = fit_to_tolerance::<f64>(&x, 0.105, &[9, 9, 9]);
    assert_valid_model::<f64>(&x, &model, error);
    assert_eq!((&model.core.dims[..], stop), (&ranks[..], Stop::Converged));
}

/// The W state of order N has a 1 where exactly one index is 1. Its best rank-1 approximation has the squared
/// relative norm (1 − 1/N)^(N − 1), and its HOSVD is a saddle point.
#[test]
fn iterations_leave_the_saddle_points_of_sparse_tensors() {
    fn check_case<T: TestScalar>(dims: &[usize]) {
        let x = Dense::from_fn(dims, |index| f64::from(index.iter().sum::<usize>() == 1).into());
        let order = dims.len() as f64;
        let expected = (1.0 - (1.0 - 1.0 / order).powf(order - 1.0)).sqrt();
        for method in [Method::Hooi, Method::L1Hooi] {
            let report = method.fit::<T>(&x, &vec![1; dims.len()]).1;
            assert_below!((T::widen_real(report.error) - expected).abs(), 1e-4);
        }
    }
    let shapes: [&[usize]; 5] = [&[2, 2, 2], &[4, 4, 4], &[90, 3, 40], &[3, 2, 4, 5], &[2; 6]];
    for dims in shapes {
        for_each_type!(check_case(dims));
    }
}

#[test]
fn hooi_is_never_worse_than_its_start() {
    let x = Dense::from_fn(&[6, 6, 6], |i| {
        (f64::from(i[0] == i[1] && i[1] == i[2]) * 0.9f64.powi(i[0] as i32)).into()
    });
    let start_error = Method::Hosvd.fit::<f64>(&x, &[2, 2, 2]).1.error;
    for max_iter in [0, 1, 2, 100] {
        let options = Options { max_iter, ..Options::default() };
        assert_below!(
            Method::Hooi.fit_from::<f64>(&x, &[2, 2, 2], None, options).1.error,
            start_error + 1e-14
        );
    }
}

fn fit_with_fixed_factors<T: TestScalar>(
    x: &Dense,
    start: &[Mat],
    fixed_modes: &[usize],
    options: Options<'_, T::Real>,
) -> tenslet::Result<(Model, T::Real)> {
    let (dims, ranks) = (&x.dims, &start.iter().map(Mat::ncols).collect::<Vec<_>>());
    let (data, mut factors) = (x.narrow::<T>(), pack_factors::<T>(start));
    let mut core = allocate_poisoned(ranks.iter().product());
    let mut work = allocate_poisoned(tenslet::hooi_workspace(dims, ranks)?);
    let view = View::new(&data, dims)?;
    let report = tenslet::hooi_with_fixed_factors(
        view,
        ranks,
        fixed_modes,
        &mut core,
        &mut factors,
        options,
        &mut work,
    )?;
    Ok((unpack_model(dims, ranks, &core, &factors), report.error))
}

proptest! {
    #![proptest_config(create_proptest_config(20))]

    #[test]
    fn fixed_factors_are_unchanged_and_the_others_optimal((dims, ranks) in generate_regular_shapes(), mask in 0..16usize, seed: u64) {
        fn check_case<T: TestScalar>(dims: &[usize], ranks: &[usize], mask: usize, seed: u64) {
            let rng = &mut create_rng(seed);
            let x = Dense::generate_low_rank::<T>(rng, dims, ranks, 0.3);
            let start: Vec<Mat> = dims.iter().zip(ranks).map(|(&rows, &cols)| round_matrix::<T>(&generate_orthonormal::<T>(rng, rows, cols))).collect();
            let (fixed_modes, free_modes): (Vec<_>, Vec<_>) = (0..dims.len()).partition(|mode| mask >> mode & 1 == 1);
            let mut expected = start.clone();
            for &mode in free_modes.iter().chain(&free_modes) {
                expected[mode] = oracle::svd(&x.project(&expected, Some(mode)).unfold(mode)).0.columns(0, ranks[mode]).into();
            }
            let options = Options { warm_start: true, ..create_sweep_options::<T>(2) };
            let (warm, error) = fit_with_fixed_factors::<T>(&x, &start, &fixed_modes, options).unwrap();
            assert_below!((T::widen_real(error) - Model::from_factors(&x, expected).relative_error(&x)).abs(), 256.0 * T::EPS);

            // A cold start does not read the other factors.
            let mut partial = start.clone();
            free_modes.iter().for_each(|&mode| partial[mode].fill(f64::NAN.into()));
            let (cold, error) = fit_with_fixed_factors::<T>(&x, &partial, &fixed_modes, Options::default()).unwrap();
            assert_below!((T::widen_real(error) - cold.relative_error(&x)).abs(), 64.0 * T::EPS);
            assert!(fixed_modes.iter().all(|&mode| warm.factors[mode] == start[mode] && cold.factors[mode] == start[mode]));
        }
        for_each_type!(check_case(&dims, &ranks, mask, seed));
    }
}

#[test]
fn invalid_fixed_factors_are_rejected() {
    let x = Dense::generate_gaussian::<f64>(&mut create_rng(7), &[4, 3]);
    let get_message = |factor: Mat, fixed_modes: &[usize]| {
        let start = [Mat::identity(4, 2), factor];
        get_error_message(fit_with_fixed_factors::<f64>(
            &x,
            &start,
            fixed_modes,
            Options::default(),
        ))
    };
    let expected = "factors: fixed factor of mode 1 is not orthonormal";
    assert_eq!(
        get_message(build_real_matrix(3, &[1.0, 0.6, 0.0, 0.8, 0.0, 0.0]), &[0, 1]),
        expected
    );
    assert_eq!(get_message(build_real_matrix(3, &[1.0, 0.0, 0.0, 0.0, 0.0, 0.0]), &[1]), expected);
    assert_eq!(get_message(Mat::identity(3, 2), &[2]), "fixed_modes: 2 is not below 2");
}
