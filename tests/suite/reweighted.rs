//! Algorithm 1 against its textbook form.

use proptest::prelude::*;
use tenslet::{Options, Report, Reweighting, View};

use crate::oracle::{self, Dense, Model, unravel_index};
use crate::support::*;

fn run_fit<T: TestScalar>(
    x: View<'_, T>,
    start: &[Mat],
    alpha: &[f64],
    max_iter: usize,
) -> tenslet::Result<(Model, Vec<f64>, Report<T::Real>)> {
    let (dims, ranks) = (x.dims(), &start.iter().map(Mat::ncols).collect::<Vec<_>>());
    let (mut core, mut factors) = (allocate_poisoned(ranks.iter().product()), pack_factors(start));
    let mut weights = vec![T::narrow_real(f64::NAN); dims.iter().product()];
    let mut work = allocate_poisoned(tenslet::reweighted_l1_hooi_workspace(dims, ranks)?);
    let alpha: Vec<_> = alpha.iter().map(|&importance| T::narrow_real(importance)).collect();
    let reweighting = Reweighting { alpha: &alpha, weights: &mut weights };
    let options = Options { warm_start: true, max_iter, ..Options::default() };
    let report = tenslet::reweighted_l1_hooi(
        x,
        ranks,
        &mut core,
        &mut factors,
        reweighting,
        options,
        &mut work,
    )?;
    Ok((
        unpack_model(dims, ranks, &core, &factors),
        weights.into_iter().map(T::widen_real).collect(),
        report,
    ))
}

/// Equations 2 to 4.
fn compute_weights(x: &Dense, factors: &[Mat], alpha: &[f64]) -> Vec<f64> {
    let mut sums = vec![0.0; x.entries.len()];
    for (mode, factor) in factors.iter().enumerate() {
        let mut squares = x.mode_product(mode, &(factor * factor.adjoint()));
        squares.entries.iter_mut().for_each(|entry| *entry = entry.norm_sqr().into());
        let fiber_sums =
            squares.mode_product(mode, &Mat::repeat(x.dims[mode], x.dims[mode], C::ONE));
        sums.iter_mut()
            .zip(fiber_sums.entries)
            .for_each(|(sum, square)| *sum += alpha[mode] * square.re.sqrt());
    }
    let (min_sum, max_value) =
        sums.iter().fold((f64::MAX, 0f64), |(low, high), &sum| (low.min(sum), high.max(sum)));
    sums.iter().map(|sum| (sum - min_sum) / (max_value - min_sum)).collect()
}

/// The paper's function L1-HOOI, with ε = 1e-8 and the default bound on sweeps.
fn run_l1_hooi_to_convergence(x: &Dense, mut factors: Vec<Mat>) -> Vec<Mat> {
    for _ in 0..100 {
        let next = oracle::l1_hooi(x, factors.clone(), 1).factors;
        let changes = next
            .iter()
            .zip(&factors)
            .map(|(u, v)| (u * u.adjoint() - v * v.adjoint()).norm_squared());
        if changes.sum::<f64>() <= 1e-8 {
            return next;
        }
        factors = next;
    }
    factors
}

fn compute_max_difference(a: &[f64], b: &[f64]) -> f64 {
    a.iter()
        .zip(b)
        .map(|(a, b)| (a - b).abs())
        .fold(0.0, |max, difference| if difference <= max { max } else { difference })
}

fn generate_factors<T: TestScalar>(seed: u64, dims: &[usize], rank: usize) -> Vec<Mat> {
    dims.iter()
        .map(|&rows| generate_orthonormal::<T>(&mut create_rng(seed), rows, rank.min(rows)))
        .collect()
}

/// The shapes reach each way of blocking the weighted product.
#[test]
fn it_matches_the_textbook_form_in_both_layouts() {
    for (seed, dims) in [[7, 8, 9], [40, 7, 7], [7, 12, 70], [90, 13, 7]].iter().enumerate() {
        let (x, alpha) =
            (Dense::generate_gaussian::<f64>(&mut create_rng(seed as u64), dims), [0.5, 0.2, 0.3]);
        let first = generate_factors::<f64>(9, dims, 5);
        let (mut factors, mut weights) = (first.clone(), vec![1.0; x.entries.len()]);
        for _ in 0..2 {
            let entries =
                x.entries.iter().zip(&weights).map(|(entry, weight)| entry * weight).collect();
            factors = run_l1_hooi_to_convergence(&Dense { dims: x.dims.clone(), entries }, factors);
            weights = compute_weights(&x, &factors, &alpha);
        }
        let (rows, reversed) = (x.narrow::<f64>(), [dims[2], dims[1], dims[0]]);
        let columns: Vec<f64> = (0..rows.len())
            .map(|flat| unravel_index(&reversed, flat))
            .map(|i| rows[(i[2] * dims[1] + i[1]) * dims[2] + i[0]])
            .collect();
        let strides = [1, dims[0] as isize, (dims[0] * dims[1]) as isize];
        for view in [View::new(&rows, dims), View::with_strides(&columns, dims, &strides)] {
            assert_below!(
                compute_max_difference(
                    &run_fit(view.unwrap(), &first, &alpha, 2).unwrap().1,
                    &weights
                ),
                1e-9
            );
        }
    }
}

proptest! {
    #![proptest_config(create_proptest_config(12))]

    #[test]
    fn the_weights_and_core_are_consistent_with_the_factors(dims in prop::collection::vec(3..7usize, 2..5), seed: u64) {
        fn check_case<T: TestScalar>(dims: &[usize], seed: u64) {
            let x = Dense::generate_gaussian::<T>(&mut create_rng(seed), dims).scale::<T>(1e20);
            let (model, weights, _) = run_fit(View::new(&x.narrow::<T>(), dims).unwrap(), &generate_factors::<T>(seed, dims, 2), &[], 2).unwrap();
            assert_below!(compute_max_difference(&weights, &compute_weights(&x, &model.factors, &[1.0; 4])), 256.0 * T::EPS);
            assert_below!(model.core.distance_to(&x.project(&model.factors, None)), 64.0 * T::EPS * x.norm());
        }
        for_each_type!(check_case(&dims, seed));
    }
}

#[test]
fn equal_conformities_give_weights_of_one() {
    let (entries, dims) = ([3f32; 24], [4, 3, 2]);
    let (x, first) = (View::new(&entries, &dims).unwrap(), generate_factors::<f32>(1, &dims, 1));
    let (_, weights, report) = run_fit(x, &first, &[], 9).unwrap();
    assert!(report.converged() && weights == [1.0; 24]);
    let get_error_message = |alpha| run_fit(x, &first, alpha, 9).err().unwrap().to_string();
    assert_eq!(get_error_message(&[1.0, 1.0]), "alpha: is for 2 modes, not 3");
    assert_eq!(get_error_message(&[0.0; 3]), "alpha: setting is out of range");
}
