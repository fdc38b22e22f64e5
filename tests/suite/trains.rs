//! TT-SVD against a reference implementation and a search over ranks, and the operations on a train.

use proptest::prelude::*;
use rand::RngExt;
use tenslet::{Report, Stop, Train};

use crate::fenv::run_and_get_flag;
use crate::oracle::{self, Dense, unravel_index};
use crate::support::*;

const OVERFLOW_MESSAGE: &str = "cores: values are out of range: the result would overflow";

/// `run_with_exact_workspace`, and a call that succeeds must raise no floating-point exception.
fn run_without_exceptions<T: TestScalar, R>(
    len: tenslet::Result<usize>,
    mut call: impl FnMut(&mut [T]) -> tenslet::Result<R>,
) -> tenslet::Result<R> {
    run_with_exact_workspace(len, |work| {
        let (result, flag) = run_and_get_flag(|| call(work));
        result.inspect(|_| assert_eq!(flag, None))
    })
}

struct OwnedTrain<T> {
    dims: Vec<usize>,
    ranks: Vec<usize>,
    cores: Vec<T>,
}

impl<T: TestScalar> OwnedTrain<T> {
    /// Packs cores of the shape [left rank, size, right rank].
    fn from_cores(cores: &[Dense]) -> Self {
        Self {
            dims: cores.iter().map(|core| core.dims[1]).collect(),
            ranks: cores.iter().map(|core| core.dims[0]).chain([1]).collect(),
            cores: cores.iter().flat_map(Dense::narrow).collect(),
        }
    }

    fn get_cores(&self) -> Vec<Dense> {
        let mut offset = 0;
        let get_core = |(ranks, &size): (&[usize], &usize)| {
            let core = Dense::from_slice(&[ranks[0], size, ranks[1]], &self.cores[offset..]);
            offset += core.entries.len();
            core
        };
        self.ranks.windows(2).zip(&self.dims).map(get_core).collect()
    }

    fn borrow_train(&self) -> Train<'_, T> {
        Train::new(&self.dims, &self.ranks, &self.cores).unwrap()
    }

    fn reconstruct(&self) -> tenslet::Result<Dense> {
        let mut out = allocate_poisoned(self.dims.iter().product());
        let len = tenslet::tt_reconstruct_workspace(&self.dims, &self.ranks);
        run_without_exceptions(len, |work| self.borrow_train().reconstruct(&mut out, work))
            .inspect_err(|_| assert!(out.iter().all(|entry| entry.widen().is_nan())))?;
        Ok(Dense::from_slice(&self.dims, &out))
    }

    fn compute_entry(&self, index: &[usize]) -> tenslet::Result<C> {
        let len = tenslet::tt_entry_workspace(&self.dims, &self.ranks);
        run_without_exceptions(len, |work| self.borrow_train().entry(index, work)).map(T::widen)
    }

    fn compute_norm(&self) -> tenslet::Result<f64> {
        let len = tenslet::tt_norm_workspace(&self.dims, &self.ranks);
        run_without_exceptions(len, |work| self.borrow_train().norm(work)).map(T::widen_real)
    }

    fn round(&self, max_rank: usize, tol: f64) -> tenslet::Result<Fit<T>> {
        let len = tenslet::train_len(&self.dims, max_rank)?.min(self.cores.len());
        let work_len = tenslet::tt_round_workspace(&self.dims, &self.ranks);
        Fit::compute(&self.dims, len, work_len, |ranks, cores, work| {
            self.borrow_train().round(max_rank, T::narrow_real(tol), ranks, cores, work)
        })
    }

    /// Checks all four operations against the tensor `expected`, to the absolute error `bound`.
    fn assert_represents(&self, expected: &Dense, bound: f64) {
        assert_below!(self.reconstruct().unwrap().distance_to(expected), bound);
        for (flat, entry) in expected.entries.iter().enumerate().step_by(7) {
            let actual = self.compute_entry(&unravel_index(&self.dims, flat)).unwrap();
            assert_below!((actual - entry).norm(), bound);
        }
        assert_below!((self.compute_norm().unwrap() - expected.norm()).abs(), bound);
        let rounded = self.round(usize::MAX, 0.0).unwrap().train;
        assert_below!(contract_cores(&rounded.get_cores()).distance_to(expected), bound);
    }
}

struct Fit<T: TestScalar> {
    train: OwnedTrain<T>,
    report: Report<T::Real>,
}

impl<T: TestScalar> Fit<T> {
    fn compute(
        dims: &[usize],
        cores_len: usize,
        work_len: tenslet::Result<usize>,
        call: impl Fn(&mut [usize], &mut [T], &mut [T]) -> tenslet::Result<Report<T::Real>>,
    ) -> tenslet::Result<Self> {
        let (mut ranks, mut cores) = (vec![0; dims.len() + 1], allocate_poisoned(cores_len));
        let report = run_without_exceptions(work_len, |work| call(&mut ranks, &mut cores, work))
            .inspect_err(|_| assert!(ranks.iter().all(|&rank| rank == 0)))?;
        Ok(Self { train: OwnedTrain { dims: dims.to_vec(), ranks, cores }, report })
    }

    /// The relative error of the train. The report's error and objective must agree with the train.
    fn measure_error(&self, x: &Dense) -> f64 {
        let approximation = contract_cores(&self.train.get_cores());
        let error = approximation.distance_to(x) / x.norm();
        let reported_error = T::widen_real(self.report.error);
        assert_below!((reported_error - error).abs(), 1e-3 * error + 64.0 * T::EPS);
        let objective = T::widen_real(self.report.objective);
        // A plain sum of 10⁵ squares would have a larger rounding error than the bound.
        let sum_block = |block: &[C]| block.iter().map(C::norm_sqr).sum::<f64>();
        let norm = approximation.entries.chunks(256).map(sum_block).sum::<f64>().sqrt();
        assert_below!((objective / norm - 1.0).abs(), 64.0 * T::EPS);
        error
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Variant {
    Contiguous,
    Strided,
    Small,
    SmallStrided,
    Hierarchical,
    HierarchicalStrided,
    /// `Train::round` of an exact train.
    Round,
}
use Variant::*;

fn compress<T: TestScalar>(
    x: &Dense,
    max_rank: usize,
    tol: f64,
    variant: Variant,
) -> tenslet::Result<Fit<T>> {
    let stored =
        StoredTensor::<T>::new(x, matches!(variant, Strided | SmallStrided | HierarchicalStrided));
    let (len, real_tol) = (tenslet::train_len(&x.dims, max_rank)?, T::narrow_real(tol));
    match variant {
        Contiguous | Strided => {
            let work_len = tenslet::tt_svd_workspace(&x.dims, max_rank);
            Fit::compute(&x.dims, len, work_len, |ranks, cores, work| {
                tenslet::tt_svd(stored.view(), max_rank, real_tol, ranks, cores, work)
            })
        }
        Small | SmallStrided => {
            let work_len = tenslet::tt_svd_small_workspace(&x.dims, max_rank);
            Fit::compute(&x.dims, len, work_len, |ranks, cores, work| {
                tenslet::tt_svd_small(stored.view(), max_rank, real_tol, ranks, cores, work)
            })
        }
        Hierarchical | HierarchicalStrided => {
            let work_len = tenslet::tt_hsvd_workspace(&x.dims, max_rank);
            Fit::compute(&x.dims, len, work_len, |ranks, cores, work| {
                tenslet::tt_hsvd(stored.view(), max_rank, real_tol, ranks, cores, work)
            })
        }
        Round => compress::<T>(x, usize::MAX, 0.0, Contiguous)?.train.round(max_rank, tol),
    }
}

fn compress_with_ranks<T: TestScalar>(
    x: &Dense,
    max_ranks: &[usize],
    tol: f64,
) -> tenslet::Result<Fit<T>> {
    let stored = StoredTensor::<T>::new(x, false);
    let len = tenslet::train_len_with_ranks(&x.dims, max_ranks)?;
    let work_len = tenslet::tt_svd_with_ranks_workspace(&x.dims, max_ranks);
    Fit::compute(&x.dims, len, work_len, |ranks, cores, work| {
        tenslet::tt_svd_with_ranks(
            stored.view(),
            max_ranks,
            T::narrow_real(tol),
            ranks,
            cores,
            work,
        )
    })
}

fn flatten_rows(a: &Mat) -> Vec<C> {
    a.transpose().as_slice().to_vec()
}

fn reshape_rows(entries: &[C], rows: usize) -> Mat {
    Mat::from_row_slice(rows, entries.len() / rows, entries)
}

/// Multiplies the cores out in double precision.
fn contract_cores(cores: &[Dense]) -> Dense {
    let entries = cores.iter().fold(vec![C::ONE], |product, core| {
        let product = reshape_rows(&product, product.len() / core.dims[0]);
        flatten_rows(&(product * reshape_rows(&core.entries, core.dims[0])))
    });
    Dense { dims: cores.iter().map(|core| core.dims[1]).collect(), entries }
}

/// The block-diagonal cores of the sum of two trains of order 2 or more.
fn add_trains(a: &[Dense], b: &[Dense]) -> Vec<Dense> {
    let add_cores = |mode: usize| {
        let left_offset = if mode == 0 { 0 } else { a[mode].dims[0] };
        let right_offset = if mode + 1 == a.len() { 0 } else { a[mode].dims[2] };
        let dims = [left_offset + b[mode].dims[0], a[mode].dims[1], right_offset + b[mode].dims[2]];
        let mut sum = Dense::from_fn(&dims, |_| C::ZERO);
        for (core, left, right) in [(&a[mode], 0, 0), (&b[mode], left_offset, right_offset)] {
            for (flat, &entry) in core.entries.iter().enumerate() {
                let i = unravel_index(&core.dims, flat);
                sum.entries[((left + i[0]) * dims[1] + i[1]) * dims[2] + right + i[2]] = entry;
            }
        }
        sum
    };
    (0..a.len()).map(add_cores).collect()
}

fn generate_cores<T: TestScalar>(seed: u64, dims: &[usize], rank: usize) -> Vec<Dense> {
    let mut rng = create_rng(seed);
    let get_rank = |bond: usize| if bond.is_multiple_of(dims.len()) { 1 } else { rank };
    (0..dims.len())
        .map(|mode| [get_rank(mode), dims[mode], get_rank(mode + 1)])
        .map(|shape| Dense::generate_gaussian::<T>(&mut rng, &shape))
        .collect()
}

/// A sum of outer products with these `weights` and norm 1, plus noise of the norm `noise`.
fn generate_cp_tensor<T: TestScalar>(dims: &[usize], weights: &[f64], noise: f64) -> Dense {
    let mut x = Dense::from_fn(dims, |_| C::ZERO);
    let add_term = |x: &mut Dense, term: Dense, norm: f64| {
        let factor = norm / term.norm();
        x.entries.iter_mut().zip(term.entries).for_each(|(sum, entry)| *sum += entry * factor);
    };
    for (seed, &weight) in (1..).zip(weights) {
        add_term(&mut x, contract_cores(&generate_cores::<T>(seed, dims, 1)), weight);
    }
    x = x.scale::<T>(1.0 / x.norm());
    add_term(&mut x, Dense::generate_gaussian::<T>(&mut create_rng(0), dims), noise);
    x.scale::<T>(1.0)
}

fn sum_squares(values: &[f64]) -> f64 {
    values.iter().map(|value| value * value).sum()
}

/// The ranks and the relative error of TT-SVD with the maximum rank `max_ranks[k]` at bond k.
fn run_reference_tt_svd(x: &Dense, max_ranks: &[usize]) -> (Vec<usize>, f64) {
    let (mut remainder, mut ranks, mut squared_error) = (x.entries.clone(), vec![1], 0.0);
    for mode in 0..x.dims.len() - 1 {
        let c = reshape_rows(&remainder, ranks[mode] * x.dims[mode]);
        let (u, values, _) = oracle::svd(&c);
        let rank = max_ranks[mode + 1].min(values.len());
        squared_error += sum_squares(&values[rank..]);
        remainder = flatten_rows(&(u.columns(0, rank).adjoint() * c));
        ranks.push(rank);
    }
    ([ranks, vec![1]].concat(), squared_error.sqrt() / x.norm())
}

fn compute_reference_error(x: &Dense, max_rank: usize) -> f64 {
    run_reference_tt_svd(x, &vec![max_rank; x.dims.len()]).1
}

/// The smallest sum of inner ranks at which TT-SVD of `remainder` stays within the squared error `budget`,
/// or `limit` if that is less. It is an exhaustive search.
fn search_min_rank_sum(remainder: &Mat, dims: &[usize], budget: f64, mut limit: usize) -> usize {
    if dims.len() == 1 {
        return 0;
    }
    let c = reshape_rows(&flatten_rows(remainder), remainder.nrows() * dims[0]);
    let (u, values, _) = oracle::svd(&c);
    for rank in 1..=values.len() {
        let budget = budget - sum_squares(&values[rank..]);
        if budget >= 0.0 && rank < limit {
            let remainder = u.columns(0, rank).adjoint() * &c;
            limit = rank + search_min_rank_sum(&remainder, &dims[1..], budget, limit - rank);
        }
    }
    limit
}

proptest! {
    #![proptest_config(create_proptest_config(24))]

    #[test]
    fn error_matches_reference(dims in prop::collection::vec(1..7usize, 1..6), max_rank in 1..8usize, exponent in -25..25i32, seed: u64) {
        fn check<T: TestScalar>(dims: &[usize], max_rank: usize, scale: f64, seed: u64) {
            let x = Dense::generate_gaussian::<T>(&mut create_rng(seed), dims).scale::<T>(scale);
            let expected = compute_reference_error(&x, max_rank);
            let measure_error = |variant| compress::<T>(&x, max_rank, 0.0, variant).unwrap().measure_error(&x);
            for variant in [Contiguous, Strided, Round] {
                assert_below!((measure_error(variant) - expected).abs(), 1e-3 * expected + 64.0 * T::EPS);
            }
            let small_error = measure_error(Small);
            assert_below!((small_error - measure_error(SmallStrided)).abs(), 1e-3 * small_error + 64.0 * T::EPS);
            assert_below!(small_error, (dims.len() as f64).sqrt() * expected + 64.0 * T::EPS);
        }
        for_each_type!(check(&dims, max_rank, 10f64.powi(exponent), seed));
    }

    #[test]
    fn rank_list_matches_reference(modes in prop::collection::vec((1..6usize, 1..9usize), 1..6), seed: u64) {
        fn check<T: TestScalar>(dims: &[usize], max_ranks: &[usize], seed: u64) {
            let x = Dense::generate_gaussian::<T>(&mut create_rng(seed), dims);
            let (expected_ranks, expected_error) = run_reference_tt_svd(&x, max_ranks);
            let fit = compress_with_ranks::<T>(&x, max_ranks, 0.0).unwrap();
            assert_eq!(fit.train.ranks, expected_ranks);
            assert_below!((fit.measure_error(&x) - expected_error).abs(), 1e-3 * expected_error + 64.0 * T::EPS);
            for core in &fit.train.get_cores()[..dims.len() - 1] {
                let left_unfolding = reshape_rows(&core.entries, core.dims[0] * core.dims[1]);
                assert_below!(compute_orthogonality_error(&left_unfolding), 64.0 * T::EPS);
            }

            // A tolerance that the maximum ranks can meet is met.
            let tol = 1.02 * expected_error + 1e-4;
            let fit = compress_with_ranks::<T>(&x, max_ranks, tol).unwrap();
            assert!(fit.report.converged() && fit.train.ranks.iter().zip(max_ranks).all(|(rank, max)| rank <= max));
            assert_below!(fit.measure_error(&x), tol);
        }
        let (dims, mut max_ranks): (Vec<_>, Vec<_>) = modes.into_iter().unzip();
        max_ranks[0] = 1;
        max_ranks.push(1);
        for_each_type!(check(&dims, &max_ranks, seed));
    }

    #[test]
    fn tolerance_is_met(dims in prop::collection::vec(1..7usize, 1..6), decay in 0.05..0.9f64, exponent in -5.0..0.3f64) {
        fn check<T: TestScalar>(dims: &[usize], decay: f64, tol: f64) {
            let weights: Vec<_> = (0..12).map(|index| decay.powi(index)).collect();
            let x = generate_cp_tensor::<T>(dims, &weights, 0.0);
            for variant in [Contiguous, Small, Hierarchical, Round] {
                let fit = compress::<T>(&x, 999, tol, variant).unwrap();
                assert!(fit.report.converged());
                assert_below!(fit.measure_error(&x), tol);
            }
        }
        for_each_type!(check(&dims, decay, 10f64.powf(exponent)));
    }

    #[test]
    fn operations_match_dense_tensor(dims in prop::collection::vec(1..6usize, 1..6), rank in 1..7usize, exponent in prop_oneof![-25..25i32, Just(-35), Just(33)], seed: u64) {
        fn check<T: TestScalar>(dims: &[usize], rank: usize, scale: f64, seed: u64) {
            let mut cores = generate_cores::<T>(seed, dims, rank);
            let term_norm: f64 = scale * cores.iter().map(Dense::norm).product::<f64>();
            let mode = seed as usize % dims.len();
            cores[mode] = cores[mode].scale::<T>(scale);
            OwnedTrain::<T>::from_cores(&cores).assert_represents(&contract_cores(&cores), 16.0 * T::EPS * term_norm);
        }
        for_each_type!(check(&dims, rank, 10f64.powi(exponent), seed));
    }

    /// Each bond index is scaled up in one core and down in the next, which does not change the tensor.
    #[test]
    fn operations_are_invariant_to_bond_scaling(order in 2..9usize, seed: u64) {
        fn check<T: TestScalar>(order: usize, seed: u64) {
            let (mut rng, dims) = (create_rng(seed), vec![2; order]);
            let max_step = if T::is_single() { 100 } else { 900 };
            let terms = [seed, seed ^ 1].map(|seed| generate_cores::<T>(seed, &dims, 2));
            let expected = contract_cores(&add_trains(&terms[0], &terms[1]));
            let [a, b] = terms.map(|mut cores| {
                for mode in 0..order / 2 {
                    let scale = 2f64.powi(rng.random_range(-max_step..=max_step));
                    cores[mode] = cores[mode].scale::<T>(scale);
                    cores[order - 1 - mode] = cores[order - 1 - mode].scale::<T>(1.0 / scale);
                }
                cores
            });
            OwnedTrain::<T>::from_cores(&add_trains(&a, &b)).assert_represents(&expected, 64.0 * T::EPS * expected.norm());
        }
        for_each_type!(check(order, seed));
    }
}

/// The norm of all singular values beyond `max_ranks[k]` in the unfolding at each bond k, relative to ‖X‖.
fn compute_tail_norms(x: &Dense, max_ranks: &[usize]) -> Vec<f64> {
    let compute_tail_norm = |bond: usize| {
        let values = oracle::svd(&reshape_rows(&x.entries, x.dims[..bond].iter().product())).1;
        sum_squares(&values[max_ranks[bond].min(values.len())..]).sqrt() / x.norm()
    };
    (1..x.dims.len()).map(compute_tail_norm).collect()
}

proptest! {
    #![proptest_config(create_proptest_config(24))]

    #[test]
    fn hsvd_recovers_exact_trains(dims in prop::collection::vec(1..5usize, 3..9), rank in 1..5usize, exponent in -25..25i32, seed: u64) {
        fn check<T: TestScalar>(dims: &[usize], rank: usize, scale: f64, seed: u64) {
            let x = contract_cores(&generate_cores::<T>(seed, dims, rank)).scale::<T>(scale);
            for (max_rank, variant) in [(rank, Hierarchical), (rank + 3, HierarchicalStrided)] {
                assert_below!(compress::<T>(&x, max_rank, 0.0, variant).unwrap().measure_error(&x), 32.0 * T::EPS);
            }
            let fit = compress::<T>(&x, usize::MAX, 256.0 * T::EPS, Hierarchical).unwrap();
            assert!(fit.report.converged() && fit.train.ranks.iter().all(|&actual| actual <= rank));
            assert_below!(fit.measure_error(&x), 256.0 * T::EPS);
        }
        for_each_type!(check(&dims, rank, 10f64.powi(exponent), seed));
    }

    /// The error is between the largest tail of an unfolding and the norm of all tails, like TT-SVD's.
    #[test]
    fn hsvd_is_quasi_optimal(modes in prop::collection::vec((1..4usize, 1..9usize), 1..9), seed: u64) {
        fn check<T: TestScalar>(dims: &[usize], max_ranks: &[usize], seed: u64) {
            let x = Dense::generate_gaussian::<T>(&mut create_rng(seed), dims);
            let stored = StoredTensor::<T>::new(&x, false);
            let compress_to = |tol: f64| {
                let len = tenslet::train_len_with_ranks(dims, max_ranks).unwrap();
                let work_len = tenslet::tt_hsvd_with_ranks_workspace(dims, max_ranks);
                let fit = Fit::compute(dims, len, work_len, |ranks, cores, work| {
                    tenslet::tt_hsvd_with_ranks(stored.view(), max_ranks, T::narrow_real(tol), ranks, cores, work)
                });
                fit.inspect(|fit| assert!(fit.train.ranks.iter().zip(max_ranks).all(|(rank, max)| rank <= max))).unwrap()
            };
            let (fit, tails) = (compress_to(0.0), compute_tail_norms(&x, max_ranks));
            let error = fit.measure_error(&x);
            assert_below!(error, sum_squares(&tails).sqrt() + 64.0 * T::EPS);
            assert_below!(tails.iter().copied().fold(0.0, f64::max), error + 64.0 * T::EPS);
            for core in &fit.train.get_cores()[..dims.len() - 1] {
                let left_unfolding = reshape_rows(&core.entries, core.dims[0] * core.dims[1]);
                assert_below!(compute_orthogonality_error(&left_unfolding), 64.0 * T::EPS);
            }

            // A tolerance that the maximum ranks can meet is met.
            let tol = 1.02 * error + 1e-4;
            let fit = compress_to(tol);
            assert!(fit.report.converged());
            assert_below!(fit.measure_error(&x), tol);
        }
        let (dims, mut max_ranks): (Vec<_>, Vec<_>) = modes.into_iter().unzip();
        max_ranks[0] = 1;
        max_ranks.push(1);
        for_each_type!(check(&dims, &max_ranks, seed));
    }
}

/// The first core spans the leading left singular vectors of U S, and not those of X.
#[test]
fn hsvd_splits_the_balanced_unfolding_first() {
    let x = Dense::generate_gaussian::<f64>(&mut create_rng(0), &[4, 3, 3, 4]);
    let (u, values, _) = oracle::svd(&reshape_rows(&x.entries, 12));
    let left = Mat::from_fn(12, 2, |i, j| u[(i, j)] * values[j]);
    let expected = oracle::svd(&reshape_rows(&flatten_rows(&left), 4)).0.columns(0, 2).into_owned();
    let fit = compress::<f64>(&x, 2, 0.0, Hierarchical).unwrap();
    let actual = reshape_rows(&fit.train.get_cores()[0].entries, 4);
    assert_below!((&actual * actual.adjoint() - &expected * expected.adjoint()).norm(), 1e-12);
}

/// Rank-one cores of size 2, each filled with one of `values`.
fn build_constant_cores(values: impl IntoIterator<Item = f64>) -> Vec<Dense> {
    values.into_iter().map(|value| Dense::from_fn(&[1, 2, 1], |_| value.into())).collect()
}

#[test]
fn partial_products_may_leave_the_range() {
    fn check<T: TestScalar>() {
        let large = if T::is_single() { 1e12 } else { 1e100 };
        let build = |first: f64, last: f64| build_constant_cores([[first; 4], [last; 4]].concat());
        let (rising, falling) = (build(1.0 / large, large), build(large, 1.0 / large));
        let mut cancelled = add_trains(&build(large, large), &build(1.0, 1.0));
        cancelled[3].entries.iter_mut().step_by(2).for_each(|entry| *entry = C::ZERO);
        let sum = add_trains(&rising, &falling);
        // The rank 66 puts the exponents of `entry` in the workspace.
        let long_sum = (1..33).fold(sum.clone(), |total, _| add_trains(&total, &sum));
        let underflowing = build(1.0 / large, large.powf(0.4));
        for (cores, entry) in [
            (rising, 1.0),
            (falling, 1.0),
            (cancelled, 1.0),
            (sum, 2.0),
            (long_sum, 66.0),
            (underflowing, large.powf(-2.4)),
        ] {
            let train = OwnedTrain::<T>::from_cores(&cores);
            let reconstructed = train.reconstruct().unwrap();
            let rounded = train.round(usize::MAX, 1e-3).unwrap().train;
            assert_eq!(rounded.ranks, [1; 9]);
            for actual in [
                reconstructed.entries[0],
                reconstructed.entries[255],
                train.compute_entry(&[1; 8]).unwrap(),
                C::from(train.compute_norm().unwrap() / 16.0),
                contract_cores(&rounded.get_cores()).entries[100],
            ] {
                assert_below!((actual.unscale(entry) - 1.0).norm(), 256.0 * T::EPS);
            }
        }

        let overflowing = OwnedTrain::<T>::from_cores(&build(large, 1.0));
        assert_eq!(get_error_message(overflowing.reconstruct()), OVERFLOW_MESSAGE);
        assert_eq!(get_error_message(overflowing.compute_entry(&[0; 8])), OVERFLOW_MESSAGE);
        assert_eq!(get_error_message(overflowing.compute_norm()), OVERFLOW_MESSAGE);
        assert_eq!(get_error_message(overflowing.round(1, 0.0)), OVERFLOW_MESSAGE);

        let zeros = Dense::from_fn(&[2; 8], |_| C::ZERO);
        OwnedTrain::<T>::from_cores(&build(large, 0.0)).assert_represents(&zeros, 0.0);
    }
    for_each_type!(check());
}

#[test]
fn small_difference_of_trains_is_resolved() {
    fn check<T: TestScalar>() {
        let perturbation = 512.0 * T::EPS;
        for seed in 0..8 {
            let cores = generate_cores::<T>(seed, &[4; 6], 3);
            let (mut perturbed, mut negated, mut exact) =
                (cores.clone(), cores.clone(), cores.clone());
            perturbed[2] = cores[2].scale::<T>(1.0 + perturbation);
            negated[0] = cores[0].scale::<T>(-1.0);
            // The difference is linear in core 2, and this subtraction is exact.
            let pairs = perturbed[2].entries.iter().zip(&cores[2].entries);
            exact[2].entries = pairs.map(|(a, b)| a - b).collect();
            let expected = contract_cores(&exact);
            let difference = OwnedTrain::<T>::from_cores(&add_trains(&perturbed, &negated));
            difference.assert_represents(&expected, 0.01 * expected.norm());
        }
    }
    for_each_type!(check());
}

#[test]
fn tolerance_above_noise_gives_signal_ranks() {
    fn check<T: TestScalar>() {
        for dims in [&[200, 16, 8][..], &[8, 16, 60], &[12, 60, 8], &[6, 7, 5, 6], &[4; 6]] {
            let x = generate_cp_tensor::<T>(dims, &[1.0; 3], 0.05);
            for variant in [Contiguous, Small, Hierarchical, Round] {
                let fit = compress::<T>(&x, 24, 0.06, variant).unwrap();
                assert_eq!(fit.train.ranks[1..dims.len()], vec![3; dims.len() - 1], "{variant:?}");
                assert_below!(fit.measure_error(&x), 0.06);
            }
        }
    }
    check::<f32>();
    check::<C>();
}

#[test]
fn tolerance_gives_nearly_minimal_ranks() {
    let geometric: Vec<_> = (0..16).map(|index| 0.6f64.powi(index)).collect();
    let harmonic: Vec<_> = (1..30).map(|index| 1.0 / f64::from(index)).collect();
    let (mut total, mut min_total) = (0, 0);
    for dims in [&[40, 10, 8][..], &[8, 10, 40], &[10, 40, 8], &[7, 6, 7, 6], &[4; 5]] {
        for (weights, noise, tol) in [
            (&geometric[..], 0.0, 0.1),
            (&geometric, 0.0, 0.01),
            (&geometric, 0.05, 0.06),
            (&geometric, 0.05, 0.1),
            (&harmonic, 0.0, 0.3),
            (&[1.0, 0.3, 0.05], 0.05, 0.06),
        ] {
            let x = generate_cp_tensor::<f64>(dims, weights, noise);
            let budget = (tol * x.norm()).powi(2);
            let min_sum = search_min_rank_sum(&reshape_rows(&x.entries, 1), dims, budget, 999);
            for variant in [Contiguous, Small, Hierarchical, Round] {
                let fit = compress::<f64>(&x, 40, tol, variant).unwrap();
                assert_below!(fit.measure_error(&x), tol);
                let rank_sum: usize = fit.train.ranks[1..dims.len()].iter().sum();
                assert_below!(rank_sum as f64, 1.15 * min_sum as f64 + 1.0);
                (total, min_total) = (total + rank_sum, min_total + min_sum);
            }
        }
    }
    assert_below!(total as f64, 1.03 * min_total as f64);
}

/// These shapes reach the blocked Gram matrix, block iteration and two-level TSQR.
#[test]
fn large_tensors_are_accurate_at_any_noise_level() {
    fn check<T: TestScalar>() {
        for (dims, noise) in
            [([3, 30, 30, 40], 0.1), ([24, 8, 9, 10], 0.03), ([3, 30, 30, 40], 1e-5)]
        {
            let x = Dense::generate_low_rank::<T>(&mut create_rng(1), &dims, &[2, 1, 1, 2], noise);
            let expected = compute_reference_error(&x, 2);
            for variant in [Contiguous, Small, Hierarchical] {
                let error = compress::<T>(&x, 2, 0.0, variant).unwrap().measure_error(&x);
                assert_below!(error, 1.01 * expected + 16.0 * T::EPS);
            }
        }
    }
    for_each_type!(check());
}

#[test]
fn large_mode_keeps_single_precision_and_linear_workspace() {
    for dims in [[100_000, 4, 3], [4, 100_000, 3], [4, 3, 100_000]] {
        let mut rng = create_rng(0);
        let x = Dense::from_fn(&dims, |_| rng.random_range(101_316.0..101_334.0).into());
        let x = x.scale::<f32>(1.0);
        for tol in [1e-5, 1e-4] {
            let fit = compress::<f32>(&x, usize::MAX, tol, Contiguous).unwrap();
            assert_below!(fit.measure_error(&x), tol);
            let norm = fit.train.compute_norm().unwrap();
            assert_below!((norm / x.norm() - 1.0).abs(), 8.0 * f32::EPS);
        }
        assert!(tenslet::tt_svd_workspace(&dims, usize::MAX).unwrap() < 4 * x.entries.len());
    }
}

#[test]
fn hard_cases_have_known_results() {
    fn check<T: TestScalar>() {
        let diagonal = Dense::from_fn(&[3, 3, 3], |i| {
            C::from(f64::from(i[0] == i[1] && i[1] == i[2]) * [1.0, 0.1, 0.001][i[0]])
        });
        for variant in [Contiguous, Small, Hierarchical, Round] {
            let compress = |x: &Dense, max_rank, tol| compress::<T>(x, max_rank, tol, variant);
            for (tol, rank, error) in [(0.2, 1, 0.099509), (0.01, 2, 0.000995), (1e-4, 3, 0.0)] {
                let fit = compress(&diagonal, 9, tol).unwrap();
                assert!(fit.report.converged() && fit.train.ranks == [1, rank, rank, 1]);
                assert_below!((fit.measure_error(&diagonal) - error).abs(), 1e-6);
            }
            assert_eq!(compress(&diagonal, 1, 0.01).unwrap().report.stop, Stop::Limit);
            let x = Dense::generate_gaussian::<T>(&mut create_rng(0), &[2, 2, 2, 9]);
            assert_eq!(compress(&x, 6, 0.0).unwrap().train.ranks, [1, 2, 4, 6, 1]);

            let zero = compress(&diagonal.scale::<T>(0.0), 2, 0.1).unwrap();
            assert_eq!(contract_cores(&zero.train.get_cores()).norm(), 0.0);
            assert_eq!(T::widen_real(zero.report.error), 0.0);
            for (rank, error) in [(1, 0.316228), (2, 0.0)].into_iter().filter(|_| T::COMPLEX) {
                let x = build_conjugate_pair();
                assert_below!(
                    (compress(&x, rank, 0.0).unwrap().measure_error(&x) - error).abs(),
                    1e-6
                );
            }
            for max_rank in [2, 3] {
                let result = compress(&diagonal.scale::<T>(f64::INFINITY), max_rank, 0.0);
                assert_eq!(get_error_message(result), "x: contains NaN or infinity");
            }
            assert_eq!(
                get_error_message(compress(&diagonal, 0, 0.0)),
                "max_rank: must be at least 1"
            );
        }
    }
    for_each_type!(check());
}

#[test]
fn invalid_rank_lists_are_rejected() {
    let x = Dense::generate_gaussian::<f32>(&mut create_rng(0), &[3, 4, 5]);
    for (max_ranks, message) in [
        (&[1, 2, 1][..], "max_rank: is for 2 modes, not 3"),
        (&[1, 2, 2, 1, 1], "max_rank: is for 4 modes, not 3"),
        (&[2, 2, 2, 1], "max_rank: mode 0 has size 2, not 1"),
        (&[1, 2, 2, 2], "max_rank: mode 3 has size 2, not 1"),
        (&[1, 2, 0, 1], "max_rank: rank of mode 2 is 0"),
    ] {
        assert_eq!(get_error_message(compress_with_ranks::<f32>(&x, max_ranks, 0.0)), message);
    }
}
