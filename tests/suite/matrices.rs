//! The polar factor, least squares, the pseudo-inverse, and special cases of L1-PCA.

use proptest::prelude::*;
use rand::RngExt;
use tenslet::{ErrorKind, Options};

use crate::oracle;
use crate::support::*;

/// A matrix with singular values 1, 2, …, `rank`, and its pseudo-inverse.
fn generate_with_inverse<T: TestScalar>(
    seed: u64,
    rows: usize,
    cols: usize,
    rank: usize,
) -> (Mat, Mat) {
    let rng = &mut create_rng(seed);
    let (u, v) =
        (generate_orthonormal::<T>(rng, rows, rank), generate_orthonormal::<T>(rng, cols, rank));
    let build_values = |power: i32| {
        Mat::from_fn(rank, rank, |i, j| (f64::from(i == j) * (1.0 + i as f64).powi(power)).into())
    };
    (round_matrix::<T>(&(&u * build_values(1) * v.adjoint())), v * build_values(-1) * u.adjoint())
}

fn solve_lstsq<T: TestScalar>(a: &Mat, b: &Mat, rcond: Option<f64>) -> (Mat, usize) {
    let mut x = allocate_poisoned_matrix::<T>(a.ncols(), b.ncols());
    let mut work =
        allocate_poisoned(tenslet::lstsq_workspace(a.nrows(), a.ncols(), b.ncols()).unwrap());
    let report = tenslet::lstsq(
        &narrow_matrix(a),
        &narrow_matrix(b),
        &mut x,
        rcond.map(T::narrow_real),
        &mut work,
    )
    .unwrap();
    (widen_matrix(&x), report.rank)
}

proptest! {
    #![proptest_config(create_proptest_config(60))]

    #[test]
    fn polar_factor_is_the_nearest_orthonormal_matrix(rows in 1..40usize, cols in 1..40usize, rank_deficiency in 0..3usize, seed: u64) {
        fn check_case<T: TestScalar>(rows: usize, cols: usize, rank_deficiency: usize, seed: u64) {
            let value_count = rows.min(cols);
            let rank = value_count.saturating_sub(rank_deficiency).max(1);
            let (a, mut q) = (generate_with_inverse::<T>(seed, rows, cols, rank).0, allocate_poisoned_matrix::<T>(rows, cols));
            let mut work = allocate_poisoned(tenslet::polar_workspace(rows, cols).unwrap());
            assert_eq!(tenslet::polar(&narrow_matrix(&a), &mut q, &mut work).unwrap().rank, rank);
            let (q, bound) = (widen_matrix(&q), 8.0 * (value_count + 2) as f64 * T::EPS);
            assert_below!(compute_orthogonality_error(&if rows >= cols { q.clone() } else { q.adjoint() }), bound);
            assert_below!((q.dotc(&a).re / oracle::svd(&a).1.iter().sum::<f64>() - 1.0).abs(), bound);
            assert!(rank < value_count || (q - oracle::polar(&a)).norm() < bound * value_count as f64);
        }
        for_each_type!(check_case(rows, cols, rank_deficiency, seed));
    }

    #[test]
    fn solutions_have_minimum_norm(rows in 1..30usize, cols in 1..30usize, rank_deficiency in 0..3usize, rhs_count in 1..12usize, seed: u64) {
        fn check_case<T: TestScalar>(rows: usize, cols: usize, rank_deficiency: usize, rhs_count: usize, seed: u64) {
            let rank = rows.min(cols).saturating_sub(rank_deficiency).max(1);
            let ((a, inverse), b) = (generate_with_inverse::<T>(seed, rows, cols, rank), generate_gaussian::<T>(&mut create_rng(!seed), rows, rhs_count));
            let bound = 16.0 * (rank + 1) as f64 * T::EPS * inverse.norm();
            let (x, actual_rank) = solve_lstsq::<T>(&a, &b, None);
            assert_eq!(actual_rank, rank);
            assert_below!((x - &inverse * &b).norm(), bound * b.norm());

            let (mut x, mut work) = (allocate_poisoned_matrix::<T>(cols, rows), allocate_poisoned(tenslet::pinv_workspace(rows, cols).unwrap()));
            tenslet::pinv(&narrow_matrix(&a), &mut x, None, &mut work).unwrap();
            assert_below!((widen_matrix(&x) - inverse).norm(), bound);
        }
        for_each_type!(check_case(rows, cols, rank_deficiency, rhs_count, seed));
    }
}

/// On hosts these are solved by TSQR, unless it detects a singular value near `rcond`.
#[test]
fn tall_problems_are_solved_at_any_condition() {
    fn check_case<T: TestScalar>(rows: usize, smallest_value: f64) {
        let rng = &mut create_rng(rows as u64);
        let (u, v) =
            (generate_orthonormal::<T>(rng, rows, 12), generate_orthonormal::<T>(rng, 12, 12));
        let values = Mat::from_fn(12, 12, |i, j| {
            C::from(f64::from(i == j) * if i < 11 { 1.0 } else { smallest_value })
        });
        let (a, b) =
            (round_matrix::<T>(&(&u * values * v.adjoint())), generate_gaussian::<T>(rng, rows, 3));
        let (x, rank) = solve_lstsq::<T>(&a, &b, Some(1e-3));
        let mut coefficients = u.adjoint() * &b;
        coefficients.row_mut(11).scale_mut(if smallest_value > 1e-3 {
            1.0 / smallest_value
        } else {
            0.0
        });
        assert_eq!(rank, if smallest_value > 1e-3 { 12 } else { 11 });
        assert_below!(
            (&x - v * coefficients).norm(),
            256.0 * T::EPS * b.norm() / smallest_value.max(1e-3).powi(2)
        );
    }
    for (rows, smallest_value) in
        [(40, 0.5), (500, 0.05), (11_000, 0.5), (40, 2e-3), (500, 5e-4), (40, 0.0)]
    {
        for_each_type!(check_case(rows, smallest_value));
    }
}

#[test]
fn special_problems_have_their_known_solutions() {
    fn check_case<T: TestScalar>() {
        let (a, b) = (
            build_real_matrix(4, &[1.0, 0.0, 1.0, 1.0, 1.0, 2.0, 1.0, 3.0]),
            build_real_matrix(4, &[1.0, 3.0, 5.0, 8.0]),
        );
        for scale in [1e-30, 1.0, 1e30].map(C::from) {
            let (x, _) = solve_lstsq::<T>(&(&a * scale), &(&b * scale), None);
            assert_below!((x - build_real_matrix(2, &[0.8, 2.3])).norm(), 32.0 * T::EPS);
        }
        assert_eq!(solve_lstsq::<T>(&Mat::zeros(4, 2), &b, None), (Mat::zeros(2, 1), 0));
        let (x, rank) = solve_lstsq::<T>(
            &build_real_matrix(2, &[1.0, 0.0, 0.0, 0.01]),
            &build_real_matrix(2, &[2.0, 1.0]),
            Some(0.1),
        );
        assert_eq!((x, rank), (build_real_matrix(2, &[2.0, 0.0]), 1));
    }
    for_each_type!(check_case());
}

fn scale_columns(a: &Mat, scales: &[f64]) -> Mat {
    Mat::from_fn(a.nrows(), a.ncols(), |i, j| a[(i, j)] * scales[j])
}

/// A = B C, for a Gaussian B and a C whose column j is a multiple of axis `j % rank`, with widely different
/// factors. The minimum-norm solution of each group of parallel columns is known in closed form.
#[test]
fn scaled_dependent_columns_get_the_minimum_norm_solution() {
    fn check_case<T: TestScalar>(rows: usize, cols: usize, rank: usize, seed: u64) {
        let rng = &mut create_rng(seed);
        let max_exponent = if T::is_single() { 25 } else { 100 };
        let scales: Vec<f64> =
            (0..cols).map(|_| 2f64.powi(rng.random_range(-max_exponent..max_exponent))).collect();
        let basis = generate_gaussian::<T>(rng, rows, rank);
        let a = Mat::from_fn(rows, cols, |i, j| basis[(i, j % rank)] * scales[j]);
        let b = generate_gaussian::<T>(rng, rows, 2);
        let (x, actual_rank) = solve_lstsq::<T>(&a, &b, None);
        assert_eq!(actual_rank, rank);

        let (u, values, vh) = oracle::svd(&basis);
        let inverse_values: Vec<f64> = values.iter().map(|value| value.recip()).collect();
        let inverse = scale_columns(&vh.adjoint(), &inverse_values) * u.adjoint();
        let y = &inverse * &b;
        let bound =
            32.0 * T::EPS * basis.norm() * inverse.norm() * (y.norm() + inverse.norm() * b.norm());
        for j in 0..cols {
            let group_norm =
                (j % rank..cols).step_by(rank).fold(0.0, |norm: f64, k| norm.hypot(scales[k]));
            let expected = y.row(j % rank) * C::from(scales[j] / group_norm / group_norm);
            assert_below!((x.row(j) - expected).norm() * group_norm, bound);
        }
    }
    for (rows, cols, rank) in [
        (30, 6, 6),
        (30, 6, 5),
        (30, 9, 3),
        (400, 12, 8),
        (4, 11, 4),
        (6, 15, 3),
        (3, 300, 3),
        (1, 4, 1),
    ] {
        for seed in 0..6 {
            for_each_type!(check_case(rows, cols, rank, seed));
        }
    }
}

#[test]
fn rank_does_not_depend_on_column_scales() {
    fn check_case<T: TestScalar>(rows: usize, cols: usize, rank: usize) {
        let rng = &mut create_rng(rank as u64);
        let (a, b) = (
            generate_with_inverse::<T>(1, rows, cols, rank).0,
            generate_gaussian::<T>(rng, rows, 1),
        );
        let residual_norm = (&a * solve_lstsq::<T>(&a, &b, None).0 - &b).norm();
        let scales: Vec<f64> = (0..cols).map(|_| 10f64.powf(rng.random_range(-9.0..9.0))).collect();
        let a = round_matrix::<T>(&scale_columns(&a, &scales));
        let (x, actual_rank) = solve_lstsq::<T>(&a, &b, None);
        assert_eq!(actual_rank, rank);
        assert_below!(((a * x - &b).norm() - residual_norm).abs(), 4096.0 * T::EPS * b.norm());
    }
    for (rows, cols, rank) in
        [(20, 7, 7), (150, 64, 64), (150, 70, 70), (20, 7, 5), (7, 20, 7), (7, 20, 4), (9, 9, 8)]
    {
        for_each_type!(check_case(rows, cols, rank));
    }
}

/// The samples are those of a polynomial, so a backward stable fit has a residual of ε Σ |aᵢⱼ xⱼ|.
#[test]
fn polynomials_are_fitted_on_raw_abscissas() {
    fn check_case<T: TestScalar>(degree: usize, first: f64, last: f64) {
        let fraction = |i: usize| i as f64 / 39.0;
        let a = round_matrix::<T>(&Mat::from_fn(40, degree + 1, |i, j| {
            C::from((first + (last - first) * fraction(i)).powi(j as i32))
        }));
        let expected = Mat::from_fn(degree + 1, 1, |j, _| {
            C::from((j as f64 + 1.0) * (-last).powi(-(j as i32)))
        });
        let b = round_matrix::<T>(&(&a * &expected));
        let (x, rank) = solve_lstsq::<T>(&a, &b, None);
        assert_eq!(rank, degree + 1);
        let abs = |matrix: &Mat| matrix.map(|entry| entry.norm());
        assert_below!((&a * x - b).norm(), 16.0 * T::EPS * (abs(&a) * abs(&expected)).norm());
    }
    for (first, last) in [(0.0, 1000.0), (1.0, 50.0), (200.0, 300.0), (0.0, 1e-3)] {
        check_case::<f64>(10, first, last);
        check_case::<C>(10, first, last);
    }
    for (first, last) in [(0.0, 4095.0), (1800.0, 2300.0), (0.0, 65535.0)] {
        for_each_type!(check_case(2, first, last));
    }
    check_case::<f64>(1, 1.7e9, 1.7e9 + 600.0);
}

/// The sphere fit ‖p‖² = 2 p·center + c, for points on a circle at constant z.
#[test]
fn a_circle_does_not_determine_the_center_of_a_sphere() {
    fn check_case<T: TestScalar>(z: f64, z_error: f64) {
        let rng = &mut create_rng(3);
        let a = round_matrix::<T>(&Mat::from_fn(60, 4, |i, j| {
            let (sin, cos) = (i as f64 * std::f64::consts::TAU / 60.0).sin_cos();
            let z = z * (1.0 + z_error * T::EPS * rng.random_range(-1.0..1.0));
            C::from([2.0 * (12.0 + 40.0 * cos), 2.0 * (40.0 * sin - 7.0), 2.0 * z, 1.0][j])
        }));
        let b = Mat::from_fn(60, 1, |i, _| C::from(a.view((i, 0), (1, 3)).norm_squared() / 4.0));
        let (x, rank) = solve_lstsq::<T>(&a, &b, None);
        assert_eq!(rank, 3);
        assert_below!((x[0] - 12.0).norm() + (x[1] + 7.0).norm(), 4096.0 * T::EPS);
        // The minimum-norm solution is orthogonal to the null vector (0, 0, 1, −2z).
        assert_below!((x[2] - x[3] * 2.0 * z).norm(), 256.0 * T::EPS * x.norm() * (1.0 + z.abs()));
    }
    for (z, z_error) in [(0.0, 0.0), (33.3, 0.0), (-21.7, 4.0), (3e-15, 0.0)] {
        for_each_type!(check_case(z, z_error));
    }
}

#[test]
fn explicit_rcond_and_pinv_use_the_unscaled_matrix() {
    fn check_case<T: TestScalar>() {
        let (a, b) =
            (build_real_matrix(2, &[1.0, 0.0, 0.0, 1e-20]), build_real_matrix(2, &[2.0, 1e-20]));
        let (x, rank) = solve_lstsq::<T>(&a, &b, None);
        assert_eq!(rank, 2);
        assert_below!((x - build_real_matrix(2, &[2.0, 1.0])).norm(), 8.0 * T::EPS);
        assert_eq!(solve_lstsq::<T>(&a, &b, Some(1e-6)), (build_real_matrix(2, &[2.0, 0.0]), 1));
        let (mut inverse, mut work) = (
            allocate_poisoned_matrix::<T>(2, 2),
            allocate_poisoned(tenslet::pinv_workspace(2, 2).unwrap()),
        );
        assert_eq!(
            tenslet::pinv(&narrow_matrix(&a), &mut inverse, None, &mut work).unwrap().rank,
            1
        );
    }
    for_each_type!(check_case());
}

#[test]
fn an_overflowing_solution_is_an_error_and_is_not_written() {
    for (rows, cols) in [(3, 2), (2, 3)] {
        let a = nalgebra::DMatrix::<f32>::from_fn(rows, cols, |i, j| f32::from(i == j) * 1e-25);
        let (b, mut x) =
            (nalgebra::DMatrix::repeat(rows, 1, 1e25), nalgebra::DMatrix::repeat(cols, 1, 7.0));
        let mut work = allocate_poisoned(tenslet::lstsq_workspace(rows, cols, 1).unwrap());
        assert_eq!(
            tenslet::lstsq(&a, &b, &mut x, None, &mut work).unwrap_err().kind,
            ErrorKind::Overflow
        );
        assert!(x.iter().all(|&entry| entry == 7.0));
    }
}

fn compute_rotation<T: TestScalar>(a: &Mat) -> tenslet::Result<Mat> {
    let mut q = allocate_poisoned_matrix::<T>(a.nrows(), a.ncols());
    run_with_exact_workspace(tenslet::polar_workspace(a.nrows(), a.ncols()), |work| {
        tenslet::polar_proper(&narrow_matrix(a), &mut q, work)
    })?;
    Ok(widen_matrix(&q))
}

/// The maximum of tr(QᵀA) over rotations is σ₁ + … + σₙ₋₁ + sign(det A) σₙ. In order 3, ranks 2 and 1 are
/// coplanar and collinear points.
#[test]
fn proper_polar_factor_is_the_nearest_rotation() {
    fn check_case<T: TestScalar>(order: usize, rank: usize, seed: u64) {
        let a = generate_with_inverse::<T>(seed, order, order, rank).0;
        let (q, bound) = (compute_rotation::<T>(&a).unwrap(), 8.0 * (order + 2) as f64 * T::EPS);
        assert_below!(compute_orthogonality_error(&q), bound);
        assert_below!((q.determinant() - 1.0).norm(), bound);
        let values = oracle::svd(&a).1;
        let correction = if a.determinant().re < 0.0 { 2.0 * values[order - 1] } else { 0.0 };
        let sum: f64 = values.iter().sum();
        assert_below!((q.dotc(&a).re - (sum - correction)).abs(), bound * sum);
    }
    for (order, rank) in [(1, 1), (2, 2), (2, 1), (3, 3), (3, 2), (3, 1), (7, 7), (30, 29)] {
        for seed in 0..8 {
            check_case::<f32>(order, rank, seed);
            check_case::<f64>(order, rank, seed);
        }
    }
    assert_below!(
        (compute_rotation::<f64>(&Mat::zeros(3, 3)).unwrap().determinant() - 1.0).norm(),
        1e-14
    );
}

#[test]
fn proper_polar_factor_requires_a_real_square_matrix() {
    assert_eq!(
        get_error_message(compute_rotation::<f64>(&Mat::identity(3, 2))),
        "a: mode 1 has size 2, not 3"
    );
    assert_eq!(compute_rotation::<C>(&Mat::identity(3, 3)).unwrap_err().kind, ErrorKind::NotReal);
}

/// The initial vector (1, 0) is orthogonal to a sample. It is a fixed point only if sgn(0) = 0.
#[test]
fn l1_pca_leaves_a_vector_that_is_orthogonal_to_a_sample() {
    fn check_case<T: TestScalar>() {
        let (a, mut q) =
            (narrow_matrix::<T>(&Mat::identity(2, 2)), allocate_poisoned_matrix::<T>(2, 1));
        let mut work = allocate_poisoned(tenslet::l1_pca_workspace(2, 2, 1).unwrap());
        let report = tenslet::l1_pca(&a, &mut q, Options::default(), &mut work).unwrap();
        assert_below!((T::widen_real(report.objective) - 2f64.sqrt()).abs(), 8.0 * T::EPS);
    }
    for_each_type!(check_case());
}

/// All samples are equal, so the rounding errors of a running sum would be biased.
#[test]
#[cfg_attr(device_tuning, ignore = "the device table sums in one level of blocks")]
fn large_l1_pca_keeps_single_precision() {
    let (sample, sample_count) = (nalgebra::Vector3::new(0.1f32, 0.7, 0.3), 2_000_000);
    let a = nalgebra::DMatrix::from_fn(3, sample_count, |i, _| sample[i]);
    let mut q = nalgebra::Vector3::zeros();
    let mut work = allocate_poisoned(tenslet::l1_pca_workspace(3, sample_count, 1).unwrap());
    let report = tenslet::l1_pca(&a, &mut q, Options::default(), &mut work).unwrap();
    assert_below!((q - sample.normalize()).norm().into(), 4e-6);
    assert_below!(
        (report.objective / sample.norm() / sample_count as f32 - 1.0).abs().into(),
        4e-6
    );
}
