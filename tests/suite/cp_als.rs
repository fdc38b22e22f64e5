//! `cp_als` on correlated factors and matrices, and `cp_als_masked` against least squares by enumeration.

use std::ops::ControlFlow;

use proptest::prelude::*;
use rand::RngExt;
use rand::rngs::StdRng;
use tenslet::{Cp, CpAls, Masked, Options, Progress, Report, Stop};

use crate::fenv::run_and_get_flag;
use crate::oracle::{self, Dense, unravel_index};
use crate::support::*;

const UNCONSTRAINED: CpAls = CpAls { nonnegative: false };
const NONNEGATIVE: CpAls = CpAls { nonnegative: true };

struct CpFit<T: TestScalar> {
    weights: Vec<C>,
    factors: Vec<Mat>,
    report: Report<T::Real>,
}

impl<T: TestScalar> CpFit<T> {
    fn reconstruct(&self) -> Dense {
        build_tensor(&self.weights, &self.factors)
    }

    fn get_error(&self) -> f64 {
        T::widen_real(self.report.error)
    }
}

struct CpInput<'a> {
    x: &'a Dense,
    missing: &'a [bool],
    rank: usize,
    how: CpAls,
    start: Option<&'a [Mat]>,
}

impl<'a> CpInput<'a> {
    fn new(x: &'a Dense, missing: &'a [bool], rank: usize, how: CpAls) -> Self {
        Self { x, missing, rank, how, start: None }
    }

    fn fit<T: TestScalar>(&self) -> CpFit<T> {
        self.try_fit(Options::default()).unwrap()
    }

    /// Calls `cp_als_masked` with exact buffer sizes. A fit must raise no floating-point flag, report its true
    /// error and meet its constraint, and a rejected call must write nothing.
    fn try_fit<T: TestScalar>(&self, options: Options<'_, T::Real>) -> tenslet::Result<CpFit<T>> {
        let Self { x, missing, rank, how, start } = *self;
        let stored = StoredTensor::<T>::new(x, rank.is_multiple_of(2));
        let mut weights = allocate_poisoned::<T>(rank);
        let factors_len = x.dims.iter().sum::<usize>() * rank;
        let mut factors = start.map_or_else(|| allocate_poisoned(factors_len), pack_factors);
        let mut options = Some(Options { warm_start: start.is_some(), ..options });
        let mut work = allocate_poisoned(tenslet::cp_als_masked_workspace(&x.dims, rank)?);
        let (result, flag) = run_and_get_flag(|| {
            let out = Cp { weights: &mut weights, factors: &mut factors, ..Cp::default() };
            let input = Masked { x: stored.view(), missing };
            tenslet::cp_als_masked(input, rank, how, out, options.take().unwrap(), &mut work)
        });
        let report = result.inspect_err(|_| assert!(weights.iter().all(|w| w.widen().is_nan())))?;
        assert_eq!(flag, None);
        if how.nonnegative {
            assert!(weights.iter().chain(&factors).all(|entry| entry.widen().re >= 0.0));
        }
        let mut entries = factors.into_iter().map(T::widen);
        let unpack =
            |&size: &usize| Mat::from_row_iterator(size, rank, entries.by_ref().take(size * rank));
        let factors = x.dims.iter().map(unpack).collect();
        let fit = CpFit { weights: weights.into_iter().map(T::widen).collect(), factors, report };
        let error = self.compute_error(&fit.reconstruct());
        assert_below!((fit.get_error() - error).abs(), 1e-3 * error + 256.0 * T::EPS);
        Ok(fit)
    }

    fn is_observed(&self, flat: usize) -> bool {
        self.x.entries[flat].is_finite() && self.missing.get(flat) != Some(&true)
    }

    /// The relative error of `model` over the observed entries.
    fn compute_error(&self, model: &Dense) -> f64 {
        let (mut residual_norm, mut norm) = (0f64, 0f64);
        for flat in (0..model.entries.len()).filter(|&flat| self.is_observed(flat)) {
            residual_norm =
                residual_norm.hypot((self.x.entries[flat] - model.entries[flat]).norm());
            norm = norm.hypot(self.x.entries[flat].norm());
        }
        if norm == 0.0 { residual_norm } else { residual_norm / norm }
    }

    /// The ALS update of one row, from the explicit design matrix of its observed entries. Under non-negativity,
    /// it is the best feasible solution over all subsets of the terms.
    fn solve_row(&self, factors: &[Mat], mode: usize, row: usize) -> Mat {
        let indices: Vec<_> = (0..self.x.entries.len())
            .filter(|&flat| self.is_observed(flat))
            .map(|flat| (flat, unravel_index(&self.x.dims, flat)))
            .filter(|(_, index)| index[mode] == row)
            .collect();
        let design = Mat::from_fn(indices.len(), self.rank, |i, r| {
            let others = (0..factors.len()).filter(|&other| other != mode);
            others.map(|other| factors[other][(indices[i].1[other], r)]).product()
        });
        let target = Mat::from_fn(indices.len(), 1, |i, _| self.x.entries[indices[i].0]);
        let solve_subset = |subset: usize| {
            let terms: Vec<_> = (0..self.rank).filter(|term| subset >> term & 1 == 1).collect();
            let qr = design.select_columns(&terms).qr();
            let values = qr.r().solve_upper_triangular(&(qr.q().adjoint() * &target))?;
            let mut solution = Mat::zeros(self.rank, 1);
            terms.iter().zip(&values).for_each(|(&term, &value)| solution[term] = value);
            Some(solution)
        };
        if !self.how.nonnegative {
            return solve_subset(usize::MAX).unwrap();
        }
        let compute_cost = |solution: &Mat| (&design * solution - &target).norm();
        let candidates =
            (1..1 << self.rank).filter_map(solve_subset).chain([Mat::zeros(self.rank, 1)]);
        candidates
            .filter(|solution| solution.iter().all(|entry| entry.re >= 0.0))
            .min_by(|a, b| compute_cost(a).total_cmp(&compute_cost(b)))
            .unwrap()
    }
}

fn build_tensor(weights: &[C], factors: &[Mat]) -> Dense {
    let dims: Vec<_> = factors.iter().map(Mat::nrows).collect();
    Dense::from_fn(&dims, |index| {
        let compute_term = |r: usize| {
            factors
                .iter()
                .zip(index)
                .fold(weights[r], |product, (factor, &i)| product * factor[(i, r)])
        };
        (0..weights.len()).map(compute_term).sum()
    })
}

/// Gaussian factors, or under non-negativity their positive parts.
fn generate_factors<T: TestScalar>(
    rng: &mut StdRng,
    dims: &[usize],
    rank: usize,
    how: CpAls,
) -> Vec<Mat> {
    let project = |entry: C| if how.nonnegative { entry.re.max(0.0).into() } else { entry };
    dims.iter()
        .map(|&size| round_matrix::<T>(&generate_gaussian::<T>(rng, size, rank).map(project)))
        .collect()
}

fn generate_mask(rng: &mut StdRng, dims: &[usize], missing_fraction: f64) -> Vec<bool> {
    (0..dims.iter().product()).map(|_| rng.random_bool(missing_fraction)).collect()
}

/// The largest angle from a column of `expected` to the nearest unit column of `actual`, in degrees.
fn compute_max_angle(actual: &[Mat], expected: &[Mat]) -> f64 {
    let mut min_cosine = 1f64;
    for (actual, expected) in actual.iter().zip(expected) {
        for column in expected.column_iter() {
            min_cosine =
                min_cosine.min((actual.adjoint() * column).map(C::norm).max() / column.norm());
        }
    }
    min_cosine.acos().to_degrees()
}

fn check_sweep<T: TestScalar>(
    dims: &[usize],
    rank: usize,
    missing_fraction: f64,
    how: CpAls,
    seed: u64,
) {
    let rng = &mut create_rng(seed);
    let (mut x, missing) =
        (Dense::generate_gaussian::<T>(rng, dims), generate_mask(rng, dims, missing_fraction));
    let mut start = generate_factors::<T>(rng, dims, rank, how);
    if how.nonnegative {
        // A model with these terms keeps every weight above 0, so that the oracle's rows are unique.
        start
            .iter_mut()
            .for_each(|factor| factor.view_mut((0, 0), (rank, rank)).fill_with_identity());
        let model = build_tensor(&vec![C::from(8.0); rank], &start);
        x.entries.iter_mut().zip(model.entries).for_each(|(entry, term)| *entry += term);
        x = x.scale::<T>(1.0);
    }
    let input = CpInput { start: Some(&start), ..CpInput::new(&x, &missing, rank, how) };
    let fit = input.try_fit::<T>(Options { max_iter: 1, ..Options::default() }).unwrap();

    let mut factors = start.clone();
    for (mode, &size) in dims.iter().enumerate() {
        let rows: Vec<_> = (0..size).map(|row| input.solve_row(&factors, mode, row)).collect();
        factors[mode] = Mat::from_fn(size, rank, |i, r| rows[i][r]);
    }
    let expected = build_tensor(&vec![C::ONE; rank], &factors);
    assert_below!(fit.reconstruct().distance_to(&expected), 256.0 * T::EPS * x.norm());
}

fn check_completion<T: TestScalar>(dims: &[usize], rank: usize, how: CpAls, scale: f64, seed: u64) {
    let rng = &mut create_rng(seed);
    let complete = build_tensor(&vec![C::ONE; rank], &generate_factors::<T>(rng, dims, rank, how))
        .scale::<T>(scale);
    let missing = generate_mask(rng, dims, 0.3);
    let mut x = complete.scale::<T>(1.0);
    for (flat, entry) in x.entries.iter_mut().enumerate().filter(|&(flat, _)| missing[flat]) {
        *entry = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY][flat % 3].into();
    }
    let fit = CpInput::new(&x, &[], rank, how).fit::<T>();
    assert!(fit.report.converged());
    assert_below!(
        fit.reconstruct().distance_to(&complete),
        (1e-9 + 1024.0 * T::EPS) * complete.norm()
    );

    let masked_fit = CpInput::new(&complete, &missing, rank, how).fit::<T>();
    assert!(masked_fit.weights == fit.weights && masked_fit.factors == fit.factors);
}

proptest! {
    #![proptest_config(create_proptest_config(8))]

    #[test]
    fn sweep_solves_each_row(dims in prop::collection::vec(5..8usize, 3..5), rank in 1..5usize, seed: u64) {
        for_each_type!(check_sweep(&dims, rank, 0.3, UNCONSTRAINED, seed));
        for missing_fraction in [0.0, 0.1] {
            check_sweep::<f32>(&dims, rank, missing_fraction, NONNEGATIVE, seed);
            check_sweep::<f64>(&dims, rank, missing_fraction, NONNEGATIVE, seed);
        }
    }

    #[test]
    fn exact_tensors_are_completed(dims in prop::collection::vec(9..14usize, 3), rank in 1..4usize, exponent in -25..25i32, seed: u64) {
        let scale = 10f64.powi(exponent);
        for_each_type!(check_completion(&dims, rank, UNCONSTRAINED, scale, seed));
        check_completion::<f32>(&dims, rank, NONNEGATIVE, scale, seed);
        check_completion::<f64>(&dims, rank, NONNEGATIVE, scale, seed);
    }

    /// Plain ALS is degrees away from these factors after hundreds of sweeps.
    #[test]
    fn correlated_factors_are_recovered(dims in prop::collection::vec(5..9usize, 3..5), rank in 2..5usize, cosine in 0.9..0.97f64, seed: u64) {
        fn check<T: TestScalar>(dims: &[usize], rank: usize, cosine: f64, seed: u64) {
            let rng = &mut create_rng(seed);
            let gram = Mat::from_fn(rank, rank, |r, s| C::from(if r == s { 1.0 } else { cosine }));
            let mixing = gram.cholesky().unwrap().l().adjoint();
            let factors: Vec<_> = dims.iter().map(|&size| generate_orthonormal::<T>(rng, size, rank) * &mixing).collect();
            let x = build_tensor(&vec![C::ONE; rank], &factors).scale::<T>(1.0);
            for missing in [vec![], generate_mask(rng, dims, 0.1)] {
                let fit = CpInput::new(&x, &missing, rank, UNCONSTRAINED).fit::<T>();
                assert!(fit.report.converged());
                assert_below!(compute_max_angle(&fit.factors, &factors), if T::is_single() { 0.5 } else { 1e-3 });
            }
        }
        for_each_type!(check(&dims, rank, cosine, seed));
    }

    #[test]
    fn matrix_takes_one_sweep_to_its_truncated_svd(rows in 1..30usize, cols in 1..30usize, rank in 1..6usize, seed: u64) {
        fn check<T: TestScalar>(dims: &[usize], rank: usize, seed: u64) {
            let x = Dense::generate_gaussian::<T>(&mut create_rng(seed), dims);
            let values = oracle::svd(&x.unfold(0)).1;
            let expected = values.iter().skip(rank).fold(0f64, |norm, &value| norm.hypot(value)) / x.norm();
            let fit = CpInput::new(&x, &[], rank, UNCONSTRAINED).fit::<T>();
            assert_below!(fit.get_error(), 1.001 * expected + 256.0 * T::EPS);
            assert!(rank >= values.len() || (fit.report.converged() && fit.report.iterations == 1));
        }
        for_each_type!(check(&[rows, cols], rank, seed));
    }

    /// These fits are degenerate or underdetermined, so only `try_fit`'s checks and a bound on the error apply.
    #[test]
    fn any_small_tensor_gives_a_valid_model(dims in prop::collection::vec(1..5usize, 1..6), rank in 1..8usize, missing_fraction in 0.0..0.9f64, seed: u64) {
        fn check<T: TestScalar>(dims: &[usize], rank: usize, missing_fraction: f64, seed: u64) {
            let rng = &mut create_rng(seed);
            let (x, mut missing) = (Dense::generate_gaussian::<T>(rng, dims), generate_mask(rng, dims, missing_fraction));
            missing[0] = false;
            for how in [UNCONSTRAINED, NONNEGATIVE].into_iter().filter(|how| !T::COMPLEX || !how.nonnegative) {
                assert_below!(CpInput::new(&x, &missing, rank, how).fit::<T>().get_error(), 1.0 + 16.0 * T::EPS);
            }
        }
        for_each_type!(check(&dims, rank, missing_fraction, seed));
    }
}

/// Rank 12 has 78 pairs of terms, which take two MTTKRPs of the mask.
#[test]
fn sweep_solves_each_row_at_a_high_rank() {
    check_sweep::<C>(&[12, 13, 14], 12, 0.3, UNCONSTRAINED, 0);
}

/// Emission and excitation spectra, without the region of Rayleigh scatter. The short emission wavelengths of the
/// last term are hardly observed, and the least-squares optimum fills them with noise.
#[test]
fn spectra_are_recovered_beside_a_masked_region() {
    fn check<T: TestScalar>() {
        let rng = &mut create_rng(3);
        let build_peaks = |size, first: f64, width: f64| {
            Mat::from_fn(size, 3, |i, r| {
                (-0.5 * ((i as f64 - first - 7.0 * r as f64) / width).powi(2)).exp().into()
            })
        };
        let amounts = Mat::from_fn(10, 3, |_, _| rng.random::<f64>().into());
        let factors = [amounts, build_peaks(40, 12.0, 4.5), build_peaks(28, 6.0, 4.0)];
        let mut x = build_tensor(&[C::ONE; 3], &factors);
        let noise = Dense::generate_gaussian::<T>(rng, &x.dims);
        x.entries.iter_mut().zip(noise.entries).for_each(|(entry, noise)| *entry += noise * 0.005);
        let missing: Vec<_> =
            (0..x.entries.len()).map(|flat| flat / 28 % 40 + 3 < flat % 28).collect();
        let x = x.scale::<T>(1.0);
        for how in [UNCONSTRAINED, NONNEGATIVE] {
            let input = CpInput::new(&x, &missing, 3, how);
            let fit = input.fit::<T>();
            assert!(fit.report.converged());
            assert_below!(
                fit.get_error(),
                input.compute_error(&build_tensor(&[C::ONE; 3], &factors))
            );
            assert_below!(compute_max_angle(&fit.factors, &factors), 4.0);
        }
    }
    check::<f32>();
    check::<f64>();
}

#[test]
fn degenerate_masked_inputs_have_known_results() {
    fn check<T: TestScalar>() {
        let ones = Dense::from_fn(&[4, 3, 2], |_| C::ONE);
        let first_slab: Vec<_> = (0..24).map(|flat| flat < 6).collect();
        for how in [UNCONSTRAINED, NONNEGATIVE] {
            let fit = CpInput::new(&ones, &first_slab, 2, how).fit::<T>();
            let expected = Dense::from_fn(&ones.dims, |i| f64::from(i[0] > 0).into());
            assert_below!(fit.reconstruct().distance_to(&expected), 256.0 * T::EPS);
            let zero = CpInput::new(&ones.scale::<T>(0.0), &first_slab, 2, how).fit::<T>();
            assert!(zero.weights == [C::ZERO; 2] && zero.get_error() == 0.0);
        }
        let negative = CpInput::new(&ones.scale::<T>(-1.0), &[], 2, NONNEGATIVE).fit::<T>();
        assert!(negative.weights == [C::ZERO; 2] && negative.report.converged());
    }
    check::<f32>();
    check::<f64>();
}

#[test]
fn masked_fit_counts_its_sweeps_and_can_be_cancelled() {
    let rng = &mut create_rng(0);
    let x = Dense::generate_gaussian::<f64>(rng, &[5, 6, 7]);
    let missing = generate_mask(rng, &x.dims, 0.2);
    let input = CpInput::new(&x, &missing, 3, UNCONSTRAINED);
    for (last_iteration, expected_stop) in [(2, Stop::Cancelled), (usize::MAX, Stop::Limit)] {
        let mut call_count = 0;
        let mut count_call = |step: Progress<f64>| {
            call_count += 1;
            assert_eq!(step.iteration, call_count);
            if call_count < last_iteration {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        };
        let options =
            Options { max_iter: 3, progress: Some(&mut count_call), ..Options::default() };
        let report = input.try_fit::<f64>(options).unwrap().report;
        assert_eq!(report.stop, expected_stop);
        assert_eq!(call_count, report.iterations.min(last_iteration));
    }
}

#[test]
fn masked_fit_rejects_invalid_arguments() {
    let x = Dense::from_fn(&[2, 2, 2], |_| C::ONE);
    let get_message =
        |input: CpInput<'_>| get_error_message(input.try_fit::<C>(Options::default()).map(drop));
    assert_eq!(
        get_message(CpInput::new(&x, &[true; 8], 1, UNCONSTRAINED)),
        "x: every entry is missing"
    );
    assert_eq!(
        get_message(CpInput::new(&x, &[true; 7], 1, UNCONSTRAINED)),
        "missing: mode 0 has size 7, not 8"
    );
    assert_eq!(get_message(CpInput::new(&x, &[], 0, UNCONSTRAINED)), "rank: must be at least 1");
    assert_eq!(
        get_message(CpInput::new(&x, &[], 1, NONNEGATIVE)),
        "x: a proper rotation or a non-negative fit needs real data"
    );
    let start = vec![Mat::from_element(2, 1, f64::NAN.into()); 3];
    let input = CpInput { start: Some(&start), ..CpInput::new(&x, &[], 1, UNCONSTRAINED) };
    assert_eq!(get_message(input), "factors: contains NaN or infinity");
}
