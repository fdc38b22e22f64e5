//! OMP and SOMP against their definitions.

use proptest::prelude::*;
use rand::RngExt;
use tenslet::{Code, Complex, Dictionary, Ending, MatRef, NO_ATOM, Outcome};

use crate::fenv::run_and_get_flag;
use crate::support::*;

/// The atoms of `Dictionary::Harmonic(atom_count)`.
pub fn build_harmonics(len: usize, atom_count: usize) -> Mat {
    Mat::from_fn(len, atom_count, |n, m| {
        C::cis(std::f64::consts::TAU * (n * m % atom_count) as f64 / atom_count as f64)
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Pursuit {
    Omp,
    Somp,
}

struct SparseCode<T: TestScalar> {
    support: Vec<usize>,
    coefficients: Mat,
    outcomes: Vec<Outcome<T::Real>>,
}

/// Runs a pursuit with exact buffer sizes, and asserts that a successful call raises no floating-point flag.
fn run_pursuit<T: TestScalar>(
    pursuit: Pursuit,
    dictionary: Dictionary<'_, T>,
    signals: &Mat,
    n_atoms: usize,
    tol: f64,
) -> tenslet::Result<SparseCode<T>> {
    let ((len, signal_count), signals) = (signals.shape(), narrow_matrix::<T>(signals));
    let is_joint = pursuit == Pursuit::Somp;
    let support_count = if is_joint { 1 } else { signal_count };
    let mut support = vec![7; n_atoms * support_count];
    let mut coefficients = allocate_poisoned(n_atoms * signal_count);
    let outcome = Outcome { atoms: 0, residual: T::narrow_real(f64::NAN), ending: Ending::ATOMS };
    let mut outcomes = vec![outcome; support_count];
    let query = if is_joint { tenslet::somp_workspace } else { tenslet::omp_workspace };
    run_with_exact_workspace(query(len, dictionary.stored(), signal_count, n_atoms), |work| {
        let (result, flag) = run_and_get_flag(|| {
            let code = Code {
                support: &mut support,
                coefficients: &mut coefficients,
                outcomes: &mut outcomes,
            };
            let function = if is_joint { tenslet::somp } else { tenslet::omp };
            function(dictionary, &signals, n_atoms, T::narrow_real(tol), code, work)
        });
        result.inspect(|_| assert_eq!(flag, None))
    })?;
    let coefficients =
        Mat::from_row_iterator(n_atoms, signal_count, coefficients.into_iter().map(T::widen));
    Ok(SparseCode { support, coefficients, outcomes })
}

/// Asserts that each step selected an atom of maximal score, and that the coefficients solve least squares.
fn assert_greedy_least_squares<T: TestScalar>(
    atoms: &Mat,
    signals: &Mat,
    support: &[usize],
    coefficients: Mat,
    outcome: Outcome<T::Real>,
) {
    let mut residuals = signals.clone();
    for (step, &atom) in support.iter().enumerate() {
        let compute_score =
            |j: usize| (atoms.column(j).adjoint() * &residuals).norm() / atoms.column(j).norm();
        let max_score = (0..atoms.ncols()).map(compute_score).fold(0.0, f64::max);
        assert_below!(max_score - compute_score(atom), 64.0 * T::EPS * signals.norm());
        let q = atoms.select_columns(&support[..=step]).qr().q();
        residuals = signals - &q * (q.adjoint() * signals);
    }
    let actual_residuals = signals - atoms.select_columns(support) * coefficients;
    assert_below!((actual_residuals - &residuals).norm(), 256.0 * T::EPS * signals.norm());
    let expected_residual = residuals.norm() / signals.norm();
    assert_below!((T::widen_real(outcome.residual) - expected_residual).abs(), 64.0 * T::EPS);
}

proptest! {
    #![proptest_config(create_proptest_config(16))]

    #[test]
    fn pursuits_match_their_definitions(
        len in 8..70usize,
        atom_count in 8..600usize,
        signal_count in prop_oneof![4 => 1..15usize, 1 => 96..110usize],
        exponent in -20..20i32,
        seed: u64,
    ) {
        for_each_type!(check_random_problem([len, atom_count], signal_count, 10f64.powi(exponent), seed));
    }
}

fn check_random_problem<T: TestScalar>(
    [len, atom_count]: [usize; 2],
    signal_count: usize,
    scale: f64,
    seed: u64,
) {
    let rng = &mut create_rng(seed);
    let mut atoms = generate_gaussian::<T>(rng, len, atom_count);
    for (j, mut atom) in atoms.column_iter_mut().enumerate() {
        atom *= C::from(4f64.powi(j as i32 % 9));
    }
    let (column_major, transposed) =
        (narrow_matrix::<T>(&atoms), narrow_matrix::<T>(&atoms.transpose()));
    let (atoms, dictionary) = if T::COMPLEX && seed.is_multiple_of(2) {
        (build_harmonics(len, atom_count), Dictionary::Harmonic(atom_count))
    } else if seed.is_multiple_of(3) {
        (atoms, (&column_major).into())
    } else {
        (atoms, MatRef::from(&transposed).transpose().into())
    };
    let signals =
        round_matrix::<T>(&(generate_gaussian::<T>(rng, len, signal_count) * C::from(scale)));

    let code = run_pursuit(Pursuit::Somp, dictionary, &signals, 4, 0.0).unwrap();
    assert_greedy_least_squares::<T>(
        &atoms,
        &signals,
        &code.support,
        code.coefficients,
        code.outcomes[0],
    );
    let code = run_pursuit(Pursuit::Omp, dictionary, &signals, 4, 0.0).unwrap();
    for j in 0..signal_count {
        let support: Vec<_> = code.support.iter().skip(j).step_by(signal_count).copied().collect();
        let (signal, coefficients) =
            (signals.columns(j, 1).into(), code.coefficients.columns(j, 1).into());
        assert_greedy_least_squares::<T>(&atoms, &signal, &support, coefficients, code.outcomes[j]);
    }
}

proptest! {
    #![proptest_config(create_proptest_config(96))]

    #[test]
    fn harmonic_search_finds_the_maximum_on_any_grid(
        len in prop_oneof![1..12usize, 12..100usize],
        atom_count in prop_oneof![1..40usize, 40..3000usize, (0..12u32).prop_map(|bits| 1 << bits)],
        signal_count in 1..4usize,
        kind in 0..6usize,
        seed: u64,
    ) {
        let rng = &mut create_rng(seed);
        let noise = generate_gaussian::<C>(rng, len, signal_count);
        let [first, second] = [(); 2].map(|()| rng.random_range(0.0..std::f64::consts::TAU));
        let signals = Mat::from_fn(len, signal_count, |n, j| match kind {
            0 => noise[(n, j)],
            // Peaks of equal height, a flat spectrum, and a spectrum with `len` - 1 equal peaks.
            1 => C::cis(first * n as f64) + C::cis(second * n as f64),
            2 => C::from(f64::from(n == len / 2)),
            3 => C::from(f64::from(n == 0)) + C::cis(first) * f64::from(n + 1 == len),
            4 => C::cis(first * (n * n) as f64 / len as f64),
            _ => C::from(noise[(n, j)].re),
        });
        check_first_harmonic::<Complex<f32>>(&signals, atom_count);
        check_first_harmonic::<C>(&signals, atom_count);
    }
}

/// A dictionary that is not much larger than the signal, and has only small prime factors, is one FFT.
#[test]
fn harmonic_search_finds_the_maximum_with_each_radix() {
    for atom_count in [12, 45, 63, 100, 210, 243, 392, 480, 500] {
        for len in [atom_count / 2 + 1, atom_count, atom_count + 7] {
            let signals = generate_gaussian::<C>(&mut create_rng(len as u64), len, 2);
            check_first_harmonic::<Complex<f32>>(&signals, atom_count);
            check_first_harmonic::<C>(&signals, atom_count);
        }
    }
}

/// Compares the first atom of SOMP with a direct evaluation of all scores.
fn check_first_harmonic<T: TestScalar>(signals: &Mat, atom_count: usize) {
    let signals = round_matrix::<T>(signals);
    let code = run_pursuit::<T>(Pursuit::Somp, Dictionary::Harmonic(atom_count), &signals, 1, 0.0);
    let correlations = signals.adjoint() * build_harmonics(signals.nrows(), atom_count);
    let scores: Vec<_> = correlations.column_iter().map(|column| column.norm()).collect();
    let max_score = scores.iter().copied().fold(0.0, f64::max);
    let score = scores.get(code.unwrap().support[0]).copied().unwrap_or(0.0);
    let signal_scale = signals.norm() * (signals.nrows() as f64).sqrt();
    assert_below!(max_score - score, 16.0 * T::EPS * signal_scale);
}

/// The first length has the least oversampling, and the last ones take several cache blocks of the FFT.
#[test]
fn harmonic_search_resolves_adjacent_atoms_of_large_dictionaries() {
    for (len, atom_count) in [
        (1365, 65_537),
        (64, tenslet::MAX_ATOMS - 3),
        (9000, 1 << 16),
        (9000, 10_007),
        (9000, 25_200),
    ] {
        for atom in [0, 1, atom_count / 3, atom_count - 1] {
            let phase = |n: usize| (n * atom % atom_count) as f64 / atom_count as f64;
            let tone = Mat::from_fn(len, 1, |n, _| C::cis(std::f64::consts::TAU * phase(n)));
            let dictionary = Dictionary::Harmonic(atom_count);
            let code = run_pursuit::<C>(Pursuit::Omp, dictionary, &tone, 1, 0.0).unwrap();
            assert_eq!(code.support, [atom]);
            assert_below!(code.outcomes[0].residual, 8.0 * f64::EPSILON);
        }
    }
}

/// With many signals, a host updates the scores in most steps, and their errors must not accumulate.
#[test]
fn somp_stays_accurate_as_the_residuals_vanish() {
    fn check<T: TestScalar>(harmonic_count: Option<usize>) {
        let rng = &mut create_rng(3);
        let mut atoms = generate_gaussian::<T>(rng, 60, 130);
        let stored = narrow_matrix::<T>(&atoms);
        let mut dictionary = (&stored).into();
        let mut support: Vec<_> = (40..60).collect();
        if let Some(count) = harmonic_count {
            (atoms, dictionary) = (build_harmonics(60, count), Dictionary::Harmonic(count));
            support = (0..20).map(|term| term * 7 % 20 * count / 20).collect();
        }
        let mut coefficients = generate_gaussian::<T>(rng, 20, 9);
        for (i, mut row) in coefficients.row_iter_mut().enumerate() {
            row *= C::from(0.6f64.powi(i as i32));
        }
        let signals = round_matrix::<T>(&(atoms.select_columns(&support) * coefficients));
        let code = run_pursuit::<T>(Pursuit::Somp, dictionary, &signals, 20, 0.0).unwrap();
        assert_greedy_least_squares::<T>(
            &atoms,
            &signals,
            &code.support,
            code.coefficients,
            code.outcomes[0],
        );
    }
    for_each_type!(check(None));
    for harmonic_count in [70, 128, 251] {
        check::<Complex<f32>>(Some(harmonic_count));
        check::<C>(Some(harmonic_count));
    }
}

#[test]
fn somp_selects_by_the_l2_norm() {
    let (atoms, signals) =
        (narrow_matrix::<f64>(&Mat::identity(2, 2)), build_real_matrix(2, &[3.0, 0.0, 2.0, 2.0]));
    assert_eq!(
        run_pursuit::<f64>(Pursuit::Somp, (&atoms).into(), &signals, 1, 0.0).unwrap().support,
        [0]
    );
}

#[test]
fn atoms_of_extreme_norm_are_accepted_in_both_layouts() {
    fn check<T: TestScalar>(exponent: i32) {
        let rng = &mut create_rng(4);
        let scale = 10f64.powi(if T::is_single() { exponent } else { 6 * exponent });
        let unscaled = generate_gaussian::<T>(rng, 12, 20);
        let atoms = &unscaled * C::from(scale);
        let (column_major, transposed) =
            (narrow_matrix::<T>(&atoms), narrow_matrix::<T>(&atoms.transpose()));
        for stored in [MatRef::from(&column_major), MatRef::from(&transposed).transpose()] {
            let code = run_pursuit::<T>(
                Pursuit::Omp,
                stored.into(),
                &unscaled.columns(5, 1).into(),
                1,
                0.0,
            )
            .unwrap();
            assert_eq!(code.support, [5]);
            assert_below!((code.coefficients[0] * scale - 1.0).norm(), 16.0 * T::EPS);
        }
    }
    for exponent in [-30, -17, 14, 30] {
        for_each_type!(check(exponent));
    }
}

/// Entries of one sign and similar size are the worst case for a running sum.
#[test]
fn long_signals_keep_single_precision() {
    const LEN: usize = 200_000;
    let entry = |n: usize, j: usize| C::from(1.1 + 0.7 * f64::from(n.is_multiple_of(j + 2)));
    let atoms = round_matrix::<f32>(&Mat::from_fn(LEN, 3, entry));
    let expected = build_real_matrix(3, &[3.0, 2.0, -1.0, 0.5, 0.25, 1.0]);
    let (signals, transposed) = (&atoms * &expected, narrow_matrix::<f32>(&atoms.transpose()));
    let stored = MatRef::from(&transposed).transpose();
    let code = run_pursuit::<f32>(Pursuit::Somp, stored.into(), &signals, 3, 0.0).unwrap();
    assert_below!(
        (code.coefficients - expected.select_rows(&code.support)).norm(),
        256.0 * f32::EPS
    );

    let tone = build_harmonics(LEN, 8).columns(3, 1) * C::new(0.3, 1.1);
    let code =
        run_pursuit::<Complex<f32>>(Pursuit::Omp, Dictionary::Harmonic(8), &tone, 2, 1e-5).unwrap();
    assert_eq!(code.support, [3, NO_ATOM]);
    assert_below!((code.coefficients[0] - C::new(0.3, 1.1)).norm(), 16.0 * f32::EPS);
}

#[test]
fn workspace_is_linear_in_the_signal_length() {
    const LEN: usize = 100_000;
    for query in [tenslet::omp_workspace, tenslet::somp_workspace] {
        assert!(query(LEN, 0, 1, 32).unwrap() < 100 * LEN);
        assert!(query(LEN, 32, 1, LEN).unwrap() < 100 * LEN);
    }
}

/// Runs a pursuit of one real `signal`.
fn run_on_vector<T: TestScalar>(
    pursuit: Pursuit,
    atoms: &Mat,
    signal: &[f64],
    n_atoms: usize,
    tol: f64,
) -> tenslet::Result<SparseCode<T>> {
    let (stored, signal) = (narrow_matrix::<T>(atoms), build_real_matrix(signal.len(), signal));
    run_pursuit(pursuit, (&stored).into(), &signal, n_atoms, tol)
}

#[test]
fn pursuits_report_why_they_stopped() {
    fn check<T: TestScalar>(pursuit: Pursuit) {
        let unequal_norms = build_real_matrix(2, &[1.0, 10.0, 0.0, 10.0]);
        let code = run_on_vector::<T>(pursuit, &unequal_norms, &[1.0, 0.0], 1, 0.0).unwrap();
        assert_eq!((code.support, code.coefficients[0]), (vec![0], C::ONE));

        let (identity, signal) = (Mat::identity(3, 3), [2e-4, 0.3e-4, 0.0]);
        for (n_atoms, tol, atom_count, ending) in [
            (2, 0.0, 2, Ending::ATOMS),
            (5, 0.0, 2, Ending::EXHAUSTED),
            (5, 0.2, 1, Ending::TOLERANCE),
        ] {
            let code = run_on_vector::<T>(pursuit, &identity, &signal, n_atoms, tol).unwrap();
            assert_eq!((code.outcomes[0].atoms, code.outcomes[0].ending), (atom_count, ending));
            let expected: Vec<_> = (0..atom_count).chain([NO_ATOM; 5]).take(n_atoms).collect();
            assert_eq!(code.support, expected);
        }
        let code =
            run_on_vector::<T>(pursuit, &Mat::identity(3, 2), &[3.0, 2.0, 1.0], 3, 0.0).unwrap();
        assert_eq!(
            (code.support, code.outcomes[0].ending),
            (vec![0, 1, NO_ATOM], Ending::EXHAUSTED)
        );
        let code = run_on_vector::<T>(pursuit, &identity, &[0.0; 3], 2, 0.0).unwrap();
        assert_eq!(
            (code.support, T::widen_real(code.outcomes[0].residual)),
            (vec![NO_ATOM; 2], 0.0)
        );
    }
    for_each_type!(check(Pursuit::Omp));
    for_each_type!(check(Pursuit::Somp));
}

/// Both atoms together would need coefficients of 10,000 times the signal's norm.
#[test]
fn pursuits_stop_before_a_coefficient_overflows() {
    fn check<T: TestScalar>(pursuit: Pursuit) {
        let huge = if T::is_single() { 1e36 } else { 1e306 };
        let atoms = build_real_matrix(2, &[1.0, 1.0, 0.0, 1e-4]);
        let code = run_on_vector::<T>(pursuit, &atoms, &[huge, huge], 2, 0.0).unwrap();
        assert_eq!((code.support, code.outcomes[0].ending), (vec![1, NO_ATOM], Ending::EXHAUSTED));
        assert_below!((code.coefficients[0].re / huge - 1.0001).abs(), 1e-6);
        assert_eq!(code.coefficients[1], C::ZERO);
        assert_below!(
            (T::widen_real(code.outcomes[0].residual) - 0.9999 / 2f64.sqrt()).abs(),
            1e-6
        );
    }
    for_each_type!(check(Pursuit::Omp));
    for_each_type!(check(Pursuit::Somp));
}

#[test]
fn pursuits_reject_invalid_arguments() {
    fn check<T: TestScalar>(pursuit: Pursuit) {
        let (identity, signal) = (Mat::identity(3, 3), [2.0, 0.3, 0.0]);
        let get_message = |atoms: &Mat, signal: &[f64], n_atoms| {
            get_error_message(run_on_vector::<T>(pursuit, atoms, signal, n_atoms, 0.0))
        };
        assert_eq!(get_message(&identity, &signal[..2], 1), "dictionary: mode 0 has size 3, not 2");
        assert_eq!(get_message(&Mat::identity(3, 4), &signal, 1), "dictionary: atom 3 is zero");
        assert_eq!(
            get_message(&(&identity * C::from(f64::NAN)), &signal, 1),
            "dictionary: contains NaN or infinity"
        );
        assert_eq!(
            get_message(&identity, &[f64::INFINITY; 3], 1),
            "signals: contains NaN or infinity"
        );
        assert_eq!(get_message(&identity, &signal, 0), "n_atoms: must be at least 1");
        let huge = if T::is_single() { 1e25 } else { 1e200 };
        assert_eq!(
            get_message(&(&identity * C::from(1.0 / huge)), &[huge; 3], 1),
            "signals: values are out of range: the result would overflow"
        );

        let get_message = |atom_count| {
            get_error_message(run_pursuit::<T>(
                pursuit,
                Dictionary::Harmonic(atom_count),
                &identity,
                1,
                0.0,
            ))
        };
        assert_eq!(
            get_message(1 << 25),
            "dictionary: has 33554432 atoms, but may have at most 16777216"
        );
        assert_eq!(get_message(0), "dictionary: must be at least 1");
        if !T::COMPLEX {
            assert_eq!(get_message(8), "dictionary: harmonic atoms need complex data");
        }
    }
    for_each_type!(check(Pursuit::Omp));
    for_each_type!(check(Pursuit::Somp));
}
