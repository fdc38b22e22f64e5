//! The truncated SVD at sizes that hosts solve by block iteration, through the first split of `tt_svd`.

use nalgebra::DMatrix;
use tenslet::{Options, View};

use crate::oracle::{self, Dense};
use crate::support::*;

/// A matrix with these singular values and dense singular vectors.
fn generate_with_spectrum<T: TestScalar>(rows: usize, cols: usize, values: &[f64]) -> Mat {
    let rng = &mut create_rng(rows as u64);
    // A discrete cosine transform spreads each vector over all rows.
    let mut a = Mat::from_fn(rows, cols, |i, j| {
        let angle = std::f64::consts::PI * (i as f64 + 0.5) * j as f64 / rows as f64;
        let weight = (if j == 0 { 1.0 } else { 2.0 } / rows as f64).sqrt();
        C::from(values.get(j).map_or(0.0, |value| value * weight * angle.cos()))
    });
    for _ in 0..2 {
        for _ in 0..2 {
            let v = generate_gaussian::<T>(rng, a.nrows(), 1).normalize();
            a -= &v * (v.adjoint() * &a * C::from(2.0));
        }
        a = a.adjoint();
    }
    a
}

struct Truncation {
    rank: usize,
    /// ‖A − UUᴴA‖ / ‖A‖
    error: f64,
}

/// Truncates the unfolding of `x` along mode 0, and checks the vectors and the reported error.
fn truncate<T: TestScalar>(x: View<'_, T>, a: &Mat, max_rank: usize, tol: f64) -> Truncation {
    let mut ranks = [0; 3];
    let mut cores = allocate_poisoned::<T>(tenslet::train_len(x.dims(), max_rank).unwrap());
    let mut work = allocate_poisoned(tenslet::tt_svd_workspace(x.dims(), max_rank).unwrap());
    let report =
        tenslet::tt_svd(x, max_rank, T::narrow_real(tol), &mut ranks, &mut cores, &mut work)
            .unwrap();
    let u = Mat::from_row_iterator(a.nrows(), ranks[1], cores.iter().map(|entry| entry.widen()));
    assert_below!(compute_orthogonality_error(&u), 16.0 * ranks[1] as f64 * T::EPS);
    assert_phases_fixed(&u);
    let error = (a - &u * (u.adjoint() * a)).norm() / a.norm();
    assert_below!((T::widen_real(report.error) - error).abs(), 1e-3 * error + 16.0 * T::EPS);
    Truncation { rank: ranks[1], error }
}

fn truncate_matrix<T: TestScalar>(a: &Mat, scale: f64, max_rank: usize, tol: f64) -> Truncation {
    let entries: DMatrix<T> = narrow_matrix(&(a.transpose() * C::from(scale)));
    truncate(View::new(entries.as_slice(), &[a.nrows(), a.ncols()]).unwrap(), a, max_rank, tol)
}

fn compute_optimal_error(values: &[f64], rank: usize) -> f64 {
    let sum_squares = |values: &[f64]| values.iter().map(|value| value * value).sum::<f64>();
    (sum_squares(&values[rank..]) / sum_squares(values)).sqrt()
}

const ORDER: usize = 230;

fn build_spectrum(value: impl Fn(f64) -> f64) -> Vec<f64> {
    (0..ORDER).map(|j| value(j as f64)).collect()
}

#[test]
fn large_matrices_are_truncated_near_optimally() {
    fn check_case<T: TestScalar>(values: &[f64], max_excess: f64) {
        for (rows, cols) in [(ORDER, ORDER + 20), (ORDER + 20, ORDER)] {
            let a = generate_with_spectrum::<T>(rows, cols, values);
            let optimal = compute_optimal_error(values, 3);
            let error = truncate_matrix::<T>(&a, 1.0, 3, 0.0).error;
            assert_below!(error, optimal * (1.0 + max_excess) + 32.0 * T::EPS);
        }
    }
    let cases = [
        (build_spectrum(|j| if j < 3.0 { 3.0 - j } else { 1e-2 }), 1e-6),
        (build_spectrum(|j| 0.8f64.powf(j)), 1e-6),
        (build_spectrum(|j| 0.99f64.powf(j)), 1e-5),
        (build_spectrum(|j| (1.0 + j).powf(-0.5)), 1e-6),
        (build_spectrum(|_| 1.0), 1e-6),
        (build_spectrum(|j| if j == 0.0 { 1e4 } else { 0.9f64.powf(j) }), 1e-3),
        (build_spectrum(|j| if j < 2.0 { 1.0 } else { 0.0 }), 0.0),
        (build_spectrum(|j| if j < 3.0 { 1e-3f64.powf(j) } else { 0.0 }), 0.0),
        (build_spectrum(|j| if j < 3.0 { 1e-6f64.powf(j) } else { 0.0 }), 0.0),
    ];
    for (values, max_excess) in &cases {
        for_each_type!(check_case(values, *max_excess));
    }
}

#[test]
fn large_noise_matrices_lose_under_one_percent_of_the_captured_energy() {
    fn check_case<T: TestScalar>() {
        let a = generate_gaussian::<T>(&mut create_rng(1), ORDER, ORDER);
        let optimal = compute_optimal_error(&oracle::svd(&a).1, 3);
        let error = truncate_matrix::<T>(&a, 1.0, 3, 0.0).error;
        assert_below!(1.0 - (1.0 - error * error) / (1.0 - optimal * optimal), 0.01);
    }
    for_each_type!(check_case());
}

#[test]
fn large_matrices_are_truncated_at_any_scale() {
    fn check_case<T: TestScalar>() {
        let values = build_spectrum(|j| 0.7f64.powf(j));
        let a = generate_with_spectrum::<T>(ORDER + 1, ORDER, &values);
        let scales =
            if T::is_single() { [1e-30, 1e-7, 1e14, 1e37] } else { [1e-300, 1e-60, 1e130, 1e307] };
        for scale in scales {
            let error = truncate_matrix::<T>(&a, scale, 3, 0.0).error;
            assert_below!(error, compute_optimal_error(&values, 3) * (1.0 + 1e-5));
        }
    }
    for_each_type!(check_case());
}

#[test]
fn large_zero_matrices_get_orthonormal_vectors() {
    for (dims, rank) in [([ORDER, ORDER], 3), ([ORDER + 1, ORDER], 3), ([30, 2100], 2)] {
        let (model, report) =
            Method::Hosvd.fit::<f32>(&Dense::from_fn(&dims, |_| C::ZERO), &[rank, rank]);
        assert_eq!(report.error, 0.0);
        model
            .factors
            .iter()
            .for_each(|factor| assert_below!(compute_orthogonality_error(factor), 1e-6));
    }
}

/// The ranks span one block, a grown block, a cap, tolerances below √ε, and the change to a direct method.
#[test]
fn large_matrices_get_the_minimal_rank_for_a_tolerance() {
    fn check_case<T: TestScalar>(ratio: f64, rank: usize, max_rank: usize) {
        let values = build_spectrum(|j| ratio.powf(j));
        let tol = compute_optimal_error(&values, rank) / ratio.sqrt();
        let a = generate_with_spectrum::<T>(ORDER + 170, ORDER + 170, &values);
        let truncation = truncate_matrix::<T>(&a, 1.0, max_rank, tol);
        assert_eq!(truncation.rank, rank.min(max_rank));
        assert_below!(
            truncation.error,
            compute_optimal_error(&values, truncation.rank) * (1.0 + 1e-3)
        );
    }
    check_case::<f64>(0.5, 2, ORDER);
    check_case::<tenslet::Complex<f32>>(0.7, 7, ORDER);
    check_case::<f32>(0.7, 7, 6);
    check_case::<f32>(0.5, 10, ORDER);
    check_case::<f64>(0.3, 20, ORDER);
    check_case::<f32>(0.85, 19, ORDER);
}

/// A sample of the columns misses the dominant vector of the last matrix.
#[test]
fn large_wide_matrices_are_truncated_optimally_with_or_without_a_gap() {
    fn check_case<T: TestScalar>(noise: f64, spike: f64) {
        let rng = &mut create_rng(2);
        let mut a = generate_gaussian::<T>(rng, 32, 2) * generate_gaussian::<T>(rng, 2, 2100)
            + generate_gaussian::<T>(rng, 32, 2100) * C::from(noise);
        a[(5, 100)] += spike;
        let optimal = compute_optimal_error(&oracle::svd(&a).1, 2);
        for a in [a.adjoint(), a] {
            assert_below!(
                truncate_matrix::<T>(&a, 1.0, 2, 0.0).error,
                optimal * (1.0 + 1e-5) + 32.0 * T::EPS
            );
        }
    }
    for (noise, spike) in [(0.0, 0.0), (1e-4, 0.0), (0.1, 0.0), (3.0, 0.0), (0.0, 2000.0)] {
        for_each_type!(check_case(noise, spike));
    }
}

/// Each unfolding has several slabs, and HOOI starts each update from the previous factor.
#[test]
fn large_strided_tensors_match_the_oracle() {
    fn check_case<T: TestScalar>(dims: &[usize], ranks: &[usize]) {
        let x = Dense::generate_low_rank::<T>(&mut create_rng(4), dims, ranks, 0.1);
        let start = oracle::hosvd(&x, ranks);
        let expected = oracle::hooi(&x, start.factors, 3).relative_error(&x);
        for is_strided in [false, true] {
            let stored = StoredTensor::<T>::new(&x, is_strided);
            let model = Method::Hooi.fit_view(stored.view(), ranks, None, Options::default()).0;
            assert_below!(model.relative_error(&x), expected * (1.0 + 1e-5));
        }
    }
    for (dims, ranks) in [([15, 240, 15], [15, 2, 15]), ([16, 220, 16], [16, 2, 16])] {
        check_case::<f32>(&dims, &ranks);
        check_case::<C>(&dims, &ranks);
    }
}

#[test]
#[cfg_attr(device_tuning, ignore = "the device table has no block iteration")]
fn workspace_is_linear_at_a_small_rank() {
    for order in [1000, 3000, 30_000] {
        assert!(tenslet::tt_svd_workspace(&[order, order], 3).unwrap() < 200 * order + 900_000);
    }
}
