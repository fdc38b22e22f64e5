//! CP-ALS and both forms of D-JIRAFE, on tensors with known terms.

use core::ops::ControlFlow;

use proptest::prelude::*;
use rand::rngs::StdRng;
use tenslet::{
    Complex, Cp, Dictionary, Jirafe, NO_ATOM, Options, Report, Sparse, Stop, TriAlsStart,
};

use crate::fenv::run_and_get_flag;
use crate::oracle::Dense;
use crate::pursuits::build_harmonics;
use crate::support::*;

/// The tensor of a CP model, by its definition.
pub fn build_cp_tensor(weights: &[C], factors: &[Mat]) -> Dense {
    let dims: Vec<_> = factors.iter().map(Mat::nrows).collect();
    Dense::from_fn(&dims, |index| {
        let compute_term = |r: usize| {
            index.iter().zip(factors).map(|(&i, factor)| factor[(i, r)]).product::<C>() * weights[r]
        };
        (0..weights.len()).map(compute_term).sum()
    })
}

/// Terms of norm 0.6ʳ with `atoms` as their vectors of `mode`, plus noise of the relative norm `noise_level`.
pub fn generate_sparse_tensor<T: TestScalar>(
    rng: &mut StdRng,
    dims: &[usize],
    atoms: &Mat,
    mode: usize,
    noise_level: f64,
) -> Dense {
    let mut factors: Vec<_> =
        dims.iter().map(|&size| generate_gaussian::<T>(rng, size, atoms.ncols())).collect();
    factors[mode] = atoms.clone();
    for mut column in factors.iter_mut().flat_map(Mat::column_iter_mut) {
        column.normalize_mut();
    }
    let weights: Vec<_> = (0..atoms.ncols()).map(|r| 0.6f64.powi(r as i32).into()).collect();
    let (mut x, noise) =
        (build_cp_tensor(&weights, &factors), Dense::generate_gaussian::<T>(rng, dims));
    let noise_factor = noise_level * x.norm() / noise.norm();
    x.entries
        .iter_mut()
        .zip(noise.entries)
        .for_each(|(entry, noise)| *entry += noise * noise_factor);
    x.scale::<T>(1.0)
}

pub struct CpBuffers<T: TestScalar> {
    pub weights: Vec<T>,
    pub factors: Vec<T>,
    pub support: Vec<usize>,
    pub frequencies: Vec<T::Real>,
}

impl<T: TestScalar> CpBuffers<T> {
    pub fn new(dims: &[usize], rank: usize) -> Self {
        Self {
            weights: allocate_poisoned(rank),
            factors: allocate_poisoned(dims.iter().sum::<usize>() * rank),
            support: vec![7; rank],
            frequencies: vec![T::narrow_real(f64::NAN); rank],
        }
    }

    pub fn as_output(&mut self) -> Cp<'_, T> {
        let Self { weights, factors, support, frequencies } = self;
        Cp { weights, factors, support, frequencies }
    }

    fn unpack_factors(&self, dims: &[usize]) -> Vec<Mat> {
        let ranks = vec![self.weights.len(); dims.len()];
        unpack_model(dims, &ranks, &allocate_poisoned(ranks.iter().product()), &self.factors)
            .factors
    }

    /// Returns the model's relative error. Asserts that `report` and `cp_reconstruct` agree with the definition.
    fn compute_verified_error(&self, x: &Dense, report: &Report<T::Real>) -> f64 {
        let weights: Vec<_> = self.weights.iter().map(|weight| weight.widen()).collect();
        let expected = build_cp_tensor(&weights, &self.unpack_factors(&x.dims));
        let mut actual = allocate_poisoned(x.entries.len());
        run_with_exact_workspace(
            tenslet::cp_reconstruct_workspace(&x.dims, weights.len()),
            |work| {
                tenslet::cp_reconstruct(&x.dims, &self.weights, &self.factors, &mut actual, work)
            },
        )
        .unwrap();
        assert_below!(
            Dense::from_slice::<T>(&x.dims, &actual).distance_to(&expected),
            256.0 * T::EPS * x.norm()
        );
        let error = expected.distance_to(x) / x.norm().max(f64::MIN_POSITIVE);
        assert_below!((T::widen_real(report.error) - error).abs(), 1e-3 * error + 64.0 * T::EPS);
        error
    }
}

#[derive(Clone, Copy)]
enum CpMethod {
    Als,
    DJirafe(Jirafe),
    TriAls(TriAlsStart),
}

const DEFAULTS: Jirafe =
    Jirafe { choose_rank: false, off_grid: false, polish: false, small_workspace: false };
const OFF_GRID: CpMethod = CpMethod::DJirafe(Jirafe { off_grid: true, ..DEFAULTS });
const PRINTED: CpMethod = CpMethod::TriAls(TriAlsStart::Printed(1));
const DICTIONARY_METHODS: [CpMethod; 3] = [
    CpMethod::DJirafe(DEFAULTS),
    CpMethod::DJirafe(Jirafe { polish: true, small_workspace: true, ..DEFAULTS }),
    CpMethod::TriAls(TriAlsStart::Dependable),
];

/// Fits with exact buffer sizes, and asserts that a successful call raises no floating-point flag. The start is
/// warm if there are `initial_factors`.
fn fit_from<T: TestScalar>(
    method: CpMethod,
    problem: &Sparse<'_, T>,
    rank: usize,
    initial_factors: Option<&[Mat]>,
) -> tenslet::Result<(CpBuffers<T>, Report<T::Real>)> {
    let (dims, stored, mode) = (problem.x.dims(), problem.dictionary.stored(), problem.mode);
    let workspace_len = match method {
        CpMethod::Als => tenslet::cp_als_workspace(dims, rank),
        CpMethod::DJirafe(how) => tenslet::d_jirafe_workspace(dims, stored, rank, mode, how),
        CpMethod::TriAls(_) => tenslet::d_jirafe_tri_als_workspace(dims, stored, rank, mode),
    };
    let mut buffers = CpBuffers::new(dims, rank);
    if let Some(factors) = initial_factors {
        buffers.factors = pack_factors(factors);
    }
    let report = run_with_exact_workspace(workspace_len, |work| {
        let (result, flag) = run_and_get_flag(|| {
            let options = Options { warm_start: initial_factors.is_some(), ..Options::default() };
            let out = buffers.as_output();
            match method {
                CpMethod::Als => tenslet::cp_als(problem.x, rank, out, options, work),
                CpMethod::DJirafe(how) => tenslet::d_jirafe(problem, rank, how, out, options, work),
                CpMethod::TriAls(start) => {
                    tenslet::d_jirafe_tri_als(problem, rank, start, out, options, work)
                }
            }
        });
        result.inspect(|_| assert_eq!(flag, None))
    })?;
    Ok((buffers, report))
}

fn fit_model<T: TestScalar>(
    method: CpMethod,
    problem: &Sparse<'_, T>,
    rank: usize,
) -> tenslet::Result<(CpBuffers<T>, Report<T::Real>)> {
    fit_from(method, problem, rank, None)
}

/// Fits `x` with stored `atoms`, and returns the verified relative error.
fn compute_fit_error<T: TestScalar>(
    method: CpMethod,
    x: &Dense,
    atoms: &Mat,
    rank: usize,
    mode: usize,
) -> tenslet::Result<f64> {
    let (tensor, atoms) = (StoredTensor::<T>::new(x, false), narrow_matrix::<T>(atoms));
    let problem = Sparse { x: tensor.view(), dictionary: (&atoms).into(), mode };
    let (model, report) = fit_model(method, &problem, rank)?;
    Ok(model.compute_verified_error(x, &report))
}

proptest! {
    #![proptest_config(create_proptest_config(12))]

    #[test]
    fn fits_recover_the_true_support(
        dims in prop::collection::vec(4..7usize, 3..6),
        mode in 0..5usize,
        exponent in -25..25i32,
        seed: u64,
    ) {
        for_each_type!(check_support_recovery(&dims, mode % dims.len(), 10f64.powi(exponent), seed));
    }
}

fn check_support_recovery<T: TestScalar>(dims: &[usize], mode: usize, scale: f64, seed: u64) {
    let (rng, mut dims) = (&mut create_rng(seed), dims.to_vec());
    dims[mode] = 16;
    let atoms =
        if T::COMPLEX { build_harmonics(16, 40) } else { generate_gaussian::<T>(rng, 16, 40) };
    let x =
        generate_sparse_tensor::<T>(rng, &dims, &atoms.select_columns(&[31, 2, 17]), mode, 0.01)
            .scale::<T>(scale);
    let (tensor, stored) =
        (StoredTensor::<T>::new(&x, seed.is_multiple_of(2)), narrow_matrix::<T>(&atoms));
    let dictionary = if T::COMPLEX && seed.is_multiple_of(3) {
        Dictionary::Harmonic(40)
    } else {
        (&stored).into()
    };
    let problem = Sparse { x: tensor.view(), dictionary, mode };
    for method in DICTIONARY_METHODS {
        let (model, report) = fit_model(method, &problem, 3).unwrap();
        let mut support = model.support.clone();
        assert_below!(
            (&model.unpack_factors(&dims)[mode] - atoms.select_columns(&support)).norm(),
            256.0 * T::EPS
        );
        support.sort();
        assert_eq!(support, [2, 17, 31]);
        assert_below!(model.compute_verified_error(&x, &report), 0.015);
    }
    let (model, report) = fit_model(CpMethod::Als, &problem, 3).unwrap();
    assert_below!(model.compute_verified_error(&x, &report), 0.0101);
    model.unpack_factors(&dims).iter().for_each(assert_phases_fixed);
    let (model, _) =
        fit_model(CpMethod::DJirafe(Jirafe { choose_rank: true, ..DEFAULTS }), &problem, 5)
            .unwrap();
    assert_eq!(model.support.iter().filter(|&&atom| atom != NO_ATOM).count(), 3);
}

proptest! {
    #![proptest_config(create_proptest_config(24))]

    #[test]
    fn noise_is_fitted_no_worse_than_by_zero(dims in prop::collection::vec(1..6usize, 3..6), rank in 1..5usize, seed: u64) {
        for_each_type!(check_noise_fit(&dims, rank, seed));
    }

    #[test]
    fn one_als_sweep_matches_its_definition(dims in prop::collection::vec(3..7usize, 2..6), rank in 1..3usize, seed: u64) {
        for_each_type!(check_als_sweep(&dims, rank, seed));
    }
}

fn check_noise_fit<T: TestScalar>(dims: &[usize], rank: usize, seed: u64) {
    let rng = &mut create_rng(seed);
    let tensor = StoredTensor::<T>::new(&Dense::generate_gaussian::<T>(rng, dims), false);
    let atoms = narrow_matrix::<T>(&generate_gaussian::<T>(rng, dims[1], 9));
    let problem = Sparse { x: tensor.view(), dictionary: (&atoms).into(), mode: 1 };
    for method in DICTIONARY_METHODS {
        assert_below!(T::widen_real(fit_model(method, &problem, rank).unwrap().1.error), 1.0001);
    }
}

/// The oracle solves each mode by QR of the explicit Khatri–Rao product, so this tests the MTTKRP of every mode.
fn check_als_sweep<T: TestScalar>(dims: &[usize], rank: usize, seed: u64) {
    let rng = &mut create_rng(seed);
    let x = Dense::generate_gaussian::<T>(rng, dims);
    let mut factors: Vec<_> = dims
        .iter()
        .map(|&size| round_matrix::<T>(&generate_orthonormal::<T>(rng, size, rank)))
        .collect();
    let mut model =
        CpBuffers::<T> { factors: pack_factors(&factors), ..CpBuffers::new(dims, rank) };
    let options = Options { max_iter: 1, warm_start: true, ..Options::default() };
    let mut work = allocate_poisoned(tenslet::cp_als_workspace(dims, rank).unwrap());
    let tensor = StoredTensor::<T>::new(&x, seed.is_multiple_of(2));
    tenslet::cp_als(tensor.view(), rank, model.as_output(), options, &mut work).unwrap();

    let mut max_condition = 1f64;
    for mode in 0..dims.len() {
        let mut khatri_rao = Mat::from_element(1, rank, C::ONE);
        for factor in (0..dims.len()).filter(|&other| other != mode).map(|other| &factors[other]) {
            let size = factor.nrows();
            khatri_rao = Mat::from_fn(khatri_rao.nrows() * size, rank, |i, r| {
                khatri_rao[(i / size, r)] * factor[(i % size, r)]
            });
        }
        let values = Mat::from_fn(khatri_rao.nrows(), rank, |i, r| {
            khatri_rao[(i, r)] / khatri_rao.column(r).norm()
        })
        .singular_values();
        max_condition = max_condition.max(values.max() / values.min());
        let (q, r) = khatri_rao.qr().unpack();
        factors[mode] = r
            .solve_upper_triangular(&(q.adjoint() * x.unfold(mode).transpose()))
            .unwrap()
            .transpose();
    }
    let weights: Vec<_> = model.weights.iter().map(|weight| weight.widen()).collect();
    let actual = build_cp_tensor(&weights, &model.unpack_factors(dims));
    let expected = build_cp_tensor(&vec![C::ONE; rank], &factors);
    assert_below!(actual.distance_to(&expected), 256.0 * T::EPS * max_condition.powi(2) * x.norm());
}

#[test]
fn binary_factors_do_not_end_at_a_saddle_point() {
    fn check<T: TestScalar>(seed: u64) {
        let rng = &mut create_rng(seed);
        let factors = [7, 8, 6].map(|size| {
            generate_gaussian::<f64>(rng, size, 2).map(|z| C::from(f64::from(z.re > 0.0)))
        });
        let tensor = StoredTensor::<T>::new(&build_cp_tensor(&[C::ONE; 2], &factors), false);
        let problem = Sparse { x: tensor.view(), dictionary: Dictionary::Harmonic(1), mode: 0 };
        assert_below!(T::widen_real(fit_model(CpMethod::Als, &problem, 2).unwrap().1.error), 1e-2);
    }
    for seed in 0..80 {
        for_each_type!(check(seed));
    }
}

#[test]
fn warm_start_corrects_perturbed_factors() {
    fn check<T: TestScalar>() {
        let (rng, dims) = (&mut create_rng(5), [6, 16, 5]);
        let atoms = generate_gaussian::<T>(rng, 16, 40);
        let mut factors = dims.map(|size| generate_gaussian::<T>(rng, size, 2));
        factors[1] = atoms.select_columns(&[9, 30]);
        let x = build_cp_tensor(&[C::from(30.0), C::ONE], &factors).scale::<T>(1.0);
        let start = factors.map(|factor| {
            &factor + generate_gaussian::<T>(rng, factor.nrows(), 2) * C::from(0.003)
        });
        let (tensor, stored) = (StoredTensor::<T>::new(&x, true), narrow_matrix::<T>(&atoms));
        let problem = Sparse { x: tensor.view(), dictionary: (&stored).into(), mode: 1 };
        let (model, report) =
            fit_from(CpMethod::DJirafe(DEFAULTS), &problem, 2, Some(&start)).unwrap();
        assert!(report.converged());
        assert_eq!(model.support, [9, 30]);
        assert_below!(model.compute_verified_error(&x, &report), 1e-5);
        let message = get_error_message(fit_from(PRINTED, &problem, 2, Some(&start)));
        assert_eq!(message, "options: setting is out of range");
    }
    for_each_type!(check());
}

/// A constant tensor is the worst case for a running sum: gemm's blocks of 256 equal terms lose up to 64 ε. The
/// device's TT-SVD needs the square of each mode but the center, so the dictionary is on the long mode.
#[test]
fn large_long_mode_keeps_single_precision() {
    const LEN: usize = 100_000;
    let atoms = narrow_matrix::<f32>(&Mat::from_fn(LEN, 2, |n, j| {
        C::from(if j == 1 { 0.7 } else { (n % 3) as f64 })
    }));
    for mode in 0..3 {
        let mut dims = vec![3, 2];
        dims.insert(mode, LEN);
        let x = Dense::from_fn(&dims, |_| C::from(101_325.0));
        for is_strided in [false, true] {
            let tensor = StoredTensor::<f32>::new(&x, is_strided);
            let problem = Sparse { x: tensor.view(), dictionary: (&atoms).into(), mode };
            for method in [CpMethod::Als, DICTIONARY_METHODS[0], DICTIONARY_METHODS[1]] {
                let (model, report) = fit_model(method, &problem, 1).unwrap();
                assert_below!(model.compute_verified_error(&x, &report), 64.0 * f32::EPS);
            }
        }
    }
}

#[test]
fn workspace_is_linear_in_a_long_mode() {
    for mode in 0..3 {
        let mut dims = [7, 30, 5];
        dims[mode] = 100_000;
        assert!(tenslet::cp_als_workspace(&dims, 3).unwrap() < 30_000_000);
        // A device has only the small TT-SVD, which needs the square of each mode without the dictionary.
        if cfg!(device_tuning) && mode != 1 {
            continue;
        }
        for how in [DEFAULTS, Jirafe { small_workspace: true, ..DEFAULTS }] {
            assert!(tenslet::d_jirafe_workspace(&dims, 50, 3, 1, how).unwrap() < 30_000_000);
        }
        assert!(tenslet::jirafe_result_workspace(&dims, 50, 3, 1).unwrap() < 200_000_000);
        if !cfg!(device_tuning) {
            assert!(tenslet::d_jirafe_tri_als_workspace(&dims, 50, 3, 1).unwrap() < 30_000_000);
        }
    }
}

#[test]
fn off_grid_frequencies_are_refined() {
    fn check<T: TestScalar>(len: usize, atom_count: usize, expected_support: [usize; 2]) {
        let frequencies = [0.333, 0.997];
        let atoms =
            Mat::from_fn(len, 2, |n, r| C::cis(std::f64::consts::TAU * n as f64 * frequencies[r]));
        let x = generate_sparse_tensor::<T>(&mut create_rng(2), &[5, len, 6], &atoms, 1, 0.0);
        let tensor = StoredTensor::<T>::new(&x, false);
        let problem =
            Sparse { x: tensor.view(), dictionary: Dictionary::Harmonic(atom_count), mode: 1 };
        let (model, _) = fit_model(OFF_GRID, &problem, 2).unwrap();
        assert_eq!(model.support, expected_support);
        let errors = model
            .frequencies
            .iter()
            .zip(frequencies)
            .map(|(&actual, expected)| T::widen_real(actual) - expected);
        assert_below!(errors.map(f64::abs).sum(), 1e-6);
    }
    check::<Complex<f32>>(20, 64, [21, 0]);
    check::<C>(20, 64, [21, 0]);
    check::<Complex<f32>>(300, 1024, [341, 1021]);
}

#[test]
fn report_distinguishes_the_iteration_limit_from_cancellation() {
    let x = Dense::generate_gaussian::<f64>(&mut create_rng(0), &[5, 6, 7]);
    let tensor = StoredTensor::<f64>::new(&x, false);
    let mut work = allocate_poisoned(tenslet::cp_als_workspace(&x.dims, 4).unwrap());
    let mut cancel = |_| ControlFlow::Break(());
    for (options, expected_stop) in [
        (Options { max_iter: 2, ..Options::default() }, Stop::Limit),
        (Options { progress: Some(&mut cancel), ..Options::default() }, Stop::Cancelled),
    ] {
        let mut model = CpBuffers::new(&x.dims, 4);
        let report =
            tenslet::cp_als(tensor.view(), 4, model.as_output(), options, &mut work).unwrap();
        assert_eq!(report.stop, expected_stop);
        assert!(model.compute_verified_error(&x, &report) < 1.0);
    }
}

/// A tensor of ones, and two atoms for its first two modes, of which the first is constant.
fn build_constant_problem() -> (Dense, Mat) {
    (Dense::from_fn(&[3, 3, 2], |_| C::ONE), build_real_matrix(3, &[1.0, 1.0, 1.0, 0.0, 1.0, 0.0]))
}

#[test]
fn degenerate_tensors_are_fitted_exactly() {
    fn check<T: TestScalar>() {
        let (ones, atoms) = build_constant_problem();
        let conjugate_atoms = Mat::from_row_slice(2, 2, &[C::ONE, C::ONE, C::I, -C::I]);
        for method in DICTIONARY_METHODS.into_iter().chain([CpMethod::Als]) {
            assert_below!(
                compute_fit_error::<T>(method, &ones, &atoms, 2, 1).unwrap(),
                64.0 * T::EPS
            );
            for (rank, expected) in [(1, 0.316228), (2, 0.0)].into_iter().filter(|_| T::COMPLEX) {
                let error = compute_fit_error::<T>(
                    method,
                    &build_conjugate_pair(),
                    &conjugate_atoms,
                    rank,
                    1,
                );
                assert_below!((error.unwrap() - expected).abs(), 1e-5);
            }
        }
        for method in DICTIONARY_METHODS.into_iter().chain([CpMethod::Als, PRINTED]) {
            assert_eq!(
                compute_fit_error::<T>(method, &ones.scale::<T>(0.0), &atoms, 2, 1),
                Ok(0.0)
            );
        }
    }
    for_each_type!(check());
}

#[test]
fn fits_reject_invalid_arguments() {
    fn check<T: TestScalar>() {
        let (ones, atoms) = build_constant_problem();
        let get_message = |method, x: &Dense, atoms: &Mat, rank, mode| {
            get_error_message(compute_fit_error::<T>(method, x, atoms, rank, mode))
        };
        for method in DICTIONARY_METHODS.into_iter().chain([CpMethod::Als, PRINTED]) {
            assert_eq!(
                get_message(method, &ones.scale::<T>(f64::NAN), &atoms, 2, 1),
                "x: contains NaN or infinity"
            );
            assert_eq!(get_message(method, &ones, &atoms, 0, 1), "rank: must be at least 1");
        }
        for method in DICTIONARY_METHODS {
            assert_eq!(
                get_message(method, &ones, &atoms, 1, 2),
                "dictionary: mode 0 has size 3, not 2"
            );
            assert_eq!(
                get_message(method, &ones, &Mat::identity(3, 4), 1, 0),
                "dictionary: atom 3 is zero"
            );
            let huge = if T::is_single() { 1e25 } else { 1e200 };
            assert_eq!(
                get_message(method, &ones.scale::<T>(huge), &(&atoms * C::from(1.0 / huge)), 1, 0),
                "x: values are out of range: the result would overflow"
            );
            assert_eq!(get_message(method, &ones, &atoms, 1, 3), "mode: 3 is not below 3");
            let matrix = Dense::from_fn(&[3, 3], |_| C::ONE);
            assert_eq!(
                get_message(method, &matrix, &atoms, 1, 0),
                "x: has 2 modes, but needs at least 3"
            );
        }
        assert_eq!(
            get_message(OFF_GRID, &ones, &atoms, 1, 0),
            "dictionary: only harmonic atoms can leave their grid"
        );
    }
    for_each_type!(check());
}
