//! The thin SVD.

use nalgebra::DVector;
use proptest::prelude::*;
use rand::seq::SliceRandom;
use tenslet::{MatMut, MatRef, svd_workspace};

use crate::fenv::run_and_get_flag;
use crate::oracle;
use crate::support::*;

fn compute_svd<T: TestScalar>(a: &Mat) -> (Mat, Vec<f64>, Mat) {
    let (rows, cols, value_count) = (a.nrows(), a.ncols(), a.nrows().min(a.ncols()));
    let (mut u, mut vh) = (
        allocate_poisoned_matrix::<T>(rows, value_count),
        allocate_poisoned_matrix::<T>(value_count, cols),
    );
    let (mut s, mut work) = (
        vec![T::narrow_real(f64::NAN); value_count],
        allocate_poisoned(svd_workspace(rows, cols).unwrap()),
    );
    let a = narrow_matrix::<T>(a);
    let (report, flag) = run_and_get_flag(|| tenslet::svd(&a, &mut u, &mut s, &mut vh, &mut work));
    assert!(report.unwrap().converged);
    assert_eq!(flag, None);
    (widen_matrix(&u), s.into_iter().map(T::widen_real).collect(), widen_matrix(&vh))
}

fn build_diagonal(values: &[f64]) -> Mat {
    Mat::from_diagonal(&DVector::from_iterator(
        values.len(),
        values.iter().map(|&value| value.into()),
    ))
}

/// With n the smaller size, 4 (n + 2) ε in the Frobenius norm, and a term for the rounding error of long sums.
fn compute_error_bound<T: TestScalar>(a: &Mat) -> f64 {
    T::EPS * (4.0 * (a.nrows().min(a.ncols()) + 2) as f64 + (a.len() as f64).sqrt())
}

/// Checks the factors, and the values against faer's.
fn check_svd<T: TestScalar>(a: &Mat) {
    let expected = oracle::svd(&round_matrix::<T>(a)).1;
    for (actual, value) in check_factors::<T>(a).iter().zip(&expected) {
        assert_below!((actual - value).abs(), compute_error_bound::<T>(a) * expected[0]);
    }
}

/// Checks the residual, orthogonality, order and signs, and returns the values.
fn check_factors<T: TestScalar>(a: &Mat) -> Vec<f64> {
    let (a, bound) = (round_matrix::<T>(a), compute_error_bound::<T>(a));
    let (u, s, vh) = compute_svd::<T>(&a);
    let scale_factor = C::from(1.0 / s[0].max(f64::MIN_POSITIVE));
    let a = a * scale_factor;
    assert!(s.is_sorted_by(|a, b| a >= b) && s[s.len() - 1] >= 0.0, "{s:?}");
    assert_below!(compute_orthogonality_error(&u), bound);
    assert_below!(compute_orthogonality_error(&vh.adjoint()), bound);
    assert_below!((&u * (build_diagonal(&s) * scale_factor) * &vh - &a).norm(), bound * a.norm());
    assert_phases_fixed(&if a.nrows() >= a.ncols() { vh.adjoint() } else { u });
    s
}

fn generate_with_singular_values<T: TestScalar>(
    seed: u64,
    rows: usize,
    cols: usize,
    value: impl Fn(usize) -> f64,
) -> Mat {
    let (rng, value_count) = (&mut create_rng(seed), rows.min(cols));
    let values: Vec<f64> = (0..value_count).map(value).collect();
    generate_orthonormal::<T>(rng, rows, value_count)
        * build_diagonal(&values)
        * generate_orthonormal::<T>(rng, cols, value_count).adjoint()
}

/// Scaling the columns of an orthonormal matrix, or the rows of a unitary one, gives known values.
fn check_graded_values<T: TestScalar>(rows: usize, cols: usize, range_fraction: f64, seed: u64) {
    let (rng, value_count) = (&mut create_rng(seed), rows.min(cols));
    let digits = range_fraction * if T::is_single() { 28.0 } else { 140.0 };
    let values: Vec<f64> =
        (0..value_count).map(|j| 10f64.powf(-digits * j as f64 / value_count as f64)).collect();
    let mut shuffled = values.clone();
    shuffled.shuffle(rng);
    let scaled_columns =
        generate_orthonormal::<T>(rng, rows.max(cols), value_count) * build_diagonal(&shuffled);
    let scaled_rows = (build_diagonal(&shuffled)
        * generate_orthonormal::<T>(rng, value_count, value_count))
    .resize_vertically(rows.max(cols), C::ZERO);
    for a in [scaled_columns, scaled_rows] {
        let actual = check_factors::<T>(&if rows >= cols { a } else { a.transpose() });
        for (actual, expected) in actual.iter().zip(&values) {
            assert_below!((actual / expected - 1.0).abs(), 4.0 * (value_count + 4) as f64 * T::EPS);
        }
    }
}

fn generate_shapes() -> impl Strategy<Value = (usize, usize)> {
    prop_oneof![4 => (1..12usize, 1..12usize), 3 => (1..45usize, 1..45usize), 1 => (200..700usize, 1..20usize), 1 => (1..20usize, 200..700usize)]
}

proptest! {
    #![proptest_config(create_proptest_config(60))]

    #[test]
    fn gaussian_matrices_match_the_oracle((rows, cols) in generate_shapes(), seed: u64) {
        fn check_case<T: TestScalar>(rows: usize, cols: usize, seed: u64) {
            check_svd::<T>(&generate_gaussian::<T>(&mut create_rng(seed), rows, cols));
        }
        for_each_type!(check_case(rows, cols, seed));
    }

    #[test]
    fn rank_deficient_matrices_match_the_oracle((rows, cols) in generate_shapes(), rank in 0..6usize, seed: u64) {
        fn check_case<T: TestScalar>(rows: usize, cols: usize, rank: usize, seed: u64) {
            check_svd::<T>(&generate_with_singular_values::<T>(seed, rows, cols, |j| f64::from(j < rank)));
            // Small integers make the dependence exact.
            let generate_integers = |rows, cols| generate_gaussian::<T>(&mut create_rng(seed), rows, cols).map(|z| C::new(z.re.round(), z.im.round()));
            check_svd::<T>(&(generate_integers(rows, rank) * generate_integers(rank, cols)));
        }
        for_each_type!(check_case(rows, cols, rank, seed));
    }

    #[test]
    fn ill_conditioned_matrices_match_the_oracle((rows, cols) in generate_shapes(), digits in 0.0..20.0, seed: u64) {
        fn check_case<T: TestScalar>(rows: usize, cols: usize, digits: f64, seed: u64) {
            let value_count = rows.min(cols) as f64;
            check_svd::<T>(&generate_with_singular_values::<T>(seed, rows, cols, |j| 10f64.powf(-digits * j as f64 / value_count)));
        }
        for_each_type!(check_case(rows, cols, digits, seed));
    }

    #[test]
    fn clustered_values_match_the_oracle((rows, cols) in generate_shapes(), digits in 0.0..17.0, seed: u64) {
        fn check_case<T: TestScalar>(rows: usize, cols: usize, digits: f64, seed: u64) {
            let value = |j: usize| (1.0 + j as f64 * 10f64.powf(-digits)) / (1 + j / 7) as f64;
            check_svd::<T>(&generate_with_singular_values::<T>(seed, rows, cols, value));
        }
        for_each_type!(check_case(rows, cols, digits, seed));
    }

    #[test]
    fn graded_values_keep_their_relative_accuracy((rows, cols) in generate_shapes(), range_fraction in 0.0..1.0, seed: u64) {
        for_each_type!(check_graded_values(rows, cols, range_fraction, seed));
    }

    #[test]
    fn parts_and_layouts_agree((rows, cols) in generate_shapes(), seed: u64) {
        fn check_case<T: TestScalar>(rows: usize, cols: usize, seed: u64) {
            let (a, value_count) = (generate_gaussian::<T>(&mut create_rng(seed), rows, cols), rows.min(cols));
            let expected = compute_svd::<T>(&a);
            let row_major = narrow_matrix::<T>(&a.transpose());
            for (computes_u, computes_vh) in [(true, true), (true, false), (false, true), (false, false)] {
                let (mut u, mut vh) = (allocate_poisoned_matrix::<T>(value_count, rows), allocate_poisoned_matrix::<T>(cols, value_count));
                let mut s = vec![T::narrow_real(0.0); value_count];
                tenslet::svd_parts(
                    MatRef::new(row_major.as_slice(), rows, cols).unwrap(),
                    computes_u.then(|| MatMut::new(u.as_mut_slice(), rows, value_count).unwrap()),
                    &mut s,
                    computes_vh.then(|| MatMut::new(vh.as_mut_slice(), value_count, cols).unwrap()),
                    &mut allocate_poisoned(svd_workspace(rows, cols).unwrap()),
                ).unwrap();
                assert_eq!(s.into_iter().map(T::widen_real).collect::<Vec<_>>(), expected.1);
                for (is_computed, actual, expected) in [(computes_u, u, &expected.0), (computes_vh, vh, &expected.2)] {
                    assert!(!is_computed || (widen_matrix(&actual).transpose() - expected).norm() < 8.0 * value_count as f64 * T::EPS);
                }
            }
        }
        for_each_type!(check_case(rows, cols, seed));
    }
}

/// The device table skips the QR up to order 4.
#[test]
fn small_squares_keep_their_accuracy() {
    fn check_case<T: TestScalar>(order: usize, seed: u64) {
        let fraction = (seed % 101) as f64 / 100.0;
        check_graded_values::<T>(order, order, fraction, seed);
        let gaussian = generate_gaussian::<T>(&mut create_rng(seed), order, order);
        check_svd::<T>(&gaussian);
        // Small integers give exact dependence, zero rows and columns, and equal values.
        check_svd::<T>(&gaussian.map(|z| C::new((0.7 * z.re).round(), (0.4 * z.im).round())));
        let rank = seed as usize % order;
        let (ratio, gap) = (10f64.powf(-6.0 * fraction), 10f64.powf(-17.0 * fraction));
        let spectra: [&dyn Fn(usize) -> f64; 3] =
            [&|j| f64::from(j < rank), &|j| ratio.powi(j as i32), &|j| 1.0 + gap * j as f64];
        for spectrum in spectra {
            check_svd::<T>(&generate_with_singular_values::<T>(seed, order, order, spectrum));
        }
    }
    for order in 1..=5 {
        for seed in 0..200 {
            for_each_type!(check_case(order, seed));
        }
    }
}

#[test]
fn large_matrices_keep_their_accuracy() {
    fn check_case<T: TestScalar>() {
        check_svd::<T>(&generate_gaussian::<T>(&mut create_rng(1), 131, 97));
        check_svd::<T>(
            &generate_gaussian::<T>(&mut create_rng(2), 20_000, 3).add_scalar(C::from(100.0)),
        );
        // The rounding errors of a sum of equal terms are biased.
        // Only the host table merges the R factors in two levels.
        let max_rows = if cfg!(device_tuning) { 100_000 } else { 400_000 };
        for rows in [3000, 10_403, max_rows] {
            let largest = check_factors::<T>(&Mat::from_element(rows, 3, C::from(0.1)))[0];
            assert_below!((largest / (0.03 * rows as f64).sqrt() - 1.0).abs(), 128.0 * T::EPS);
        }
    }
    for_each_type!(check_case());
}

#[test]
fn special_matrices_have_their_known_values() {
    fn check_case<T: TestScalar>() {
        let assert_values = |a: Mat, expected: &[f64]| {
            for (actual, value) in check_factors::<T>(&a).iter().zip(expected) {
                assert_below!((actual - value).abs(), 1e-6 * expected[0]);
            }
        };
        assert_values(
            build_real_matrix(4, &[0.1, 0.2, 0.2, 0.4])
                * build_real_matrix(1, &[0.2, 0.4, 0.5, 0.6]),
            &[0.45, 0.0, 0.0, 0.0],
        );
        assert_values(Mat::zeros(4, 3), &[0.0; 3]);
        assert_values(build_diagonal(&[1.0, -7.0, 3.0]), &[7.0, 3.0, 1.0]);
        assert_values(Mat::identity(9, 9), &[1.0; 9]);
        let singular = build_real_matrix(3, &[2.0, 1.0, 3.0, 1.0, 2.0, 3.0, 1.0, -1.0, 0.0]);
        assert_values(singular.transpose(), &[27f64.sqrt(), 3f64.sqrt(), 0.0]);
        assert_values(singular, &[27f64.sqrt(), 3f64.sqrt(), 0.0]);
        let extremes = if T::is_single() {
            [1e-37, 1e-25, 1e25, 1e37]
        } else {
            [1e-307, 1e-170, 1e170, 1e306]
        };
        for scale in extremes {
            assert_values(
                build_real_matrix(2, &[3.0, 0.0, 4.0, 5.0]) * C::from(scale),
                &[6.708204 * scale, 2.236068 * scale],
            );
        }
    }
    for_each_type!(check_case());
}
