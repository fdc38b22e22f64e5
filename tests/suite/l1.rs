//! L1-PCA, L1-HOSVD and L1-HOOI.

use std::ops::ControlFlow;

use proptest::prelude::*;
use tenslet::{Options, Progress, Report};

use crate::oracle::{self, Dense};
use crate::support::*;
use crate::tucker::generate_shapes;

fn run_l1_pca<T: TestScalar>(a: &Mat, start: &Mat, warm_start: bool) -> (Mat, Report<T::Real>) {
    let mut q = narrow_matrix::<T>(start);
    let mut work =
        allocate_poisoned(tenslet::l1_pca_workspace(a.nrows(), a.ncols(), q.ncols()).unwrap());
    let options = Options { warm_start, max_iter: 10_000, ..Options::default() };
    let report = tenslet::l1_pca(&narrow_matrix::<T>(a), &mut q, options, &mut work).unwrap();
    (widen_matrix(&q), report)
}

fn compute_l1_norm(a: &Mat) -> f64 {
    a.iter().map(|entry| entry.norm()).sum()
}

proptest! {
    #![proptest_config(create_proptest_config(30))]

    #[test]
    fn l1_pca_reaches_a_fixed_point_above_its_start(rows in 4..30usize, cols in 30..300usize, rank in 1..5usize, seed: u64) {
        fn check_case<T: TestScalar>(rows: usize, cols: usize, rank: usize, seed: u64) {
            let a = generate_gaussian::<T>(&mut create_rng(seed), rows, cols);
            let start: Mat = oracle::svd(&a).0.columns(0, rank).into();
            let (q, report) = run_l1_pca::<T>(&a, &start, false);
            let objective = compute_l1_norm(&(q.adjoint() * &a));
            assert!(report.converged() && objective > compute_l1_norm(&(start.adjoint() * &a)));
            assert_below!(compute_orthogonality_error(&q), 32.0 * T::EPS);
            assert_phases_fixed(&q);
            assert_below!((T::widen_real(report.objective) / objective - 1.0).abs(), 16.0 * T::EPS);
            assert_below!((T::widen_real(report.error) - (&a - &q * q.adjoint() * &a).norm() / a.norm()).abs(), 64.0 * T::EPS);
            let next = oracle::polar(&(&a * oracle::compute_signs(&a, &q)));
            assert_below!(compute_l1_norm(&(next.adjoint() * &a)) / objective - 1.0, 1e-6);
        }
        for_each_type!(check_case(rows, cols, rank, seed));
    }

    /// With at least 25 fibers for each update, sign matrices have full rank.
    #[test]
    fn l1_methods_match_their_textbook_forms(dims in prop::collection::vec(7..14usize, 3), ranks in prop::collection::vec(5..7usize, 3), seed: u64) {
        let rng = &mut create_rng(seed);
        let x = Dense::generate_gaussian::<f64>(rng, &dims);
        let start: Vec<Mat> = dims.iter().zip(&ranks).map(|(&rows, &cols)| generate_orthonormal::<f64>(rng, rows, cols)).collect();
        let options = || Options { max_iter: 6, tol: 0.0, ..Options::default() };
        let (model, report) = Method::L1Hooi.fit_from::<f64>(&x, &ranks, Some(&start), options());
        let expected = oracle::l1_hooi(&x, start.clone(), 6);
        assert_below!((report.objective / expected.core.l1_norm() - 1.0).abs(), 1e-12);
        assert_below!(model.reconstruct().distance_to(&expected.reconstruct()), 1e-10 * x.norm());

        let expected = start.iter().enumerate().map(|(mode, q)| oracle::l1_pca(&x.unfold(mode), q)).collect();
        let model = Method::L1Hosvd.fit_from::<f64>(&x, &ranks, Some(&start), Options::default()).0;
        assert_below!(model.reconstruct().distance_to(&oracle::Model::from_factors(&x, expected).reconstruct()), 1e-10 * x.norm());
    }

    #[test]
    fn the_objective_never_decreases((dims, ranks) in generate_shapes(), seed: u64) {
        fn check_case<T: TestScalar>(dims: &[usize], ranks: &[usize], seed: u64) {
            let mut objectives = Vec::new();
            let mut record = |step: Progress<T::Real>| {
                objectives.push(T::widen_real(step.objective));
                ControlFlow::Continue(())
            };
            let options = Options { max_iter: 6, tol: T::narrow_real(0.0), warm_start: false, progress: Some(&mut record) };
            let report = Method::L1Hooi.fit_from::<T>(&Dense::generate_gaussian::<T>(&mut create_rng(seed), dims), ranks, None, options).1;
            objectives.push(T::widen_real(report.objective));
            assert!(objectives.is_sorted_by(|earlier, later| *later >= earlier * (1.0 - 16.0 * T::EPS)), "{objectives:?}");
        }
        for_each_type!(check_case(&dims, &ranks, seed));
    }
}

#[test]
fn l1_pca_resists_an_outlying_sample() {
    let mut a =
        build_real_matrix(2, &[1.0, 0.0]) * generate_gaussian::<f64>(&mut create_rng(1), 1, 200);
    a[(1, 0)] = 20.0.into();
    assert!(oracle::svd(&a).0[(0, 0)].norm() < 0.2);
    assert!(run_l1_pca::<f64>(&a, &Mat::zeros(2, 1), false).0[(0, 0)].re > 0.99);
}

/// The paper's ranks, (20, 4, 4), leave four columns of the first factor free.
#[test]
fn a_rank_above_the_product_of_the_others_converges() {
    fn check_case<T: TestScalar>() {
        let x = Dense::generate_low_rank::<T>(&mut create_rng(2), &[150, 5, 6], &[8, 3, 3], 0.01);
        let (model, report) = Method::L1Hooi.fit::<T>(&x, &[20, 4, 4]);
        assert!(report.converged() || T::COMPLEX);
        assert_below!(compute_orthogonality_error(&model.factors[0]), 128.0 * T::EPS);
        assert_below!(model.relative_error(&x), 0.02);
    }
    for_each_type!(check_case());
}
